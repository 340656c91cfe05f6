"""Simulators with no `shape`, and the ways in which a policy acts on a simulator."""

import functools
import math
import warnings
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from distributed import Client
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env
from numba.extending import overload
from toys import z_bound

import playout
from playout import Simulator
from playout.core.episodes import Limit
from playout.core.errors import SimulatorError
from playout.options.verbs import EvaluateOptions
from playout.policies.coded import CodedPolicy
from playout.problems.policies import GivenPolicies
from playout.run import checkpoint
from playout.sources.base import Play
from playout.sources.choosing import source_for
from playout.sources.opening import open_source

EMPTY = np.zeros(2, np.int64)


class Stock(NamedTuple):
    price: float
    ordered: np.ndarray


@dataclass(slots=True)
class Shop:
    demand: float = 1.5

    @property
    def margin(self):
        return 2 * self.demand

    def sales(self, held, rng):
        return min(held, rng.poisson(self.demand))

    def start(self, rng):
        return Stock(1, EMPTY)

    def step(self, state, action, rng):
        ordered, sold = state.ordered, self.sales(state.ordered[0], rng)
        ordered[0] += ordered[1] - sold  # In place, and at first in a global.
        ordered[1] = action
        following = Stock(state.price + rng.normal(0, 0.1), ordered)
        if rng.random() < 0.1:
            return following, 0.0, True
        if ordered[0] > 6:
            return following, -1.0, False, {"full": True, "sold": sold}
        return following, self.margin * sold * state.price - action, False, {"sold": sold}

    def simulator(self):
        return Simulator(self.start, self.step, 4, legal=fits, horizon=30)


def fits(state, action):
    return action == 0 or state.ordered.sum() + action <= 9


def up_to(state, level):
    return min(3, max(0, level - state.ordered.sum()))


def wavering(state, rng):
    return up_to(state, rng.integers(3, 10))


def drift(state, action, rng):
    push = np.clip(action[0], -1, 1)
    action[0] = 99
    place = state[0] + float(push) + rng.normal()
    return (place, state[1] + 1), -abs(place), abs(place) > 3


def seen(state):
    return np.array(state, np.float32)


shop = Shop().simulator()
boat = Simulator(lambda rng: (rng.normal(), 0), drift, Box(-2, 2, (1,)), observe=seen, horizon=20)


def steer(observation):
    return -observation[:1]


steer_all = playout.batched(lambda observations: -observations[:, :1])


LAYERS = [np.random.default_rng(0).normal(size=(n, m)) for n, m in ((2, 99), (99, 99), (99, 1))]


@playout.batched
def network(observations):
    """Its products are large enough to be split between threads."""
    return functools.reduce(lambda seen, layer: np.tanh(seen @ layer), LAYERS, observations)


def in_python(policy):
    def drawing(observation, rng):
        Fraction(1)
        return policy(observation, rng) if policy is wavering else policy(observation)

    return drawing


def played(simulator, policy, engine="auto", episodes=60):
    """Give the kind of source that plays a policy, and each column of its episodes."""
    options = EvaluateOptions(source=simulator, policy=policy, engine=engine)
    with open_source(options) as opened:
        (given,), _ = GivenPolicies.read(options, [policy], *opened.spaces)
        source = source_for(opened, [given])
        coded = CodedPolicy.asking(given, source, acts=source is not opened.source)
        (batch,) = source.play(coded, Play(7, Limit("horizon", opened.horizon)), 5, episodes)
    columns = {"rewards": batch.rewards, "bounds": batch.bounds, "endings": batch.endings}
    return type(source).__name__, columns | dict(batch.measures)


def assert_alike(one, other, precision=1e-9):
    assert one.keys() == other.keys()
    for name in one:
        assert one[name] == pytest.approx(other[name], rel=precision, abs=precision), name


@pytest.mark.parametrize("policy", [functools.partial(up_to, level=9), wavering, "random"])
def test_methods_arrays_and_measures_mean_the_same_on_every_path(policy):
    kind, slow = played(shop, policy, "interpreted")
    assert (kind, slow.keys() >= {"sold"}) == ("InterpretedWaves", True)
    kind, fast = played(shop, policy)
    assert kind == "CompiledPolicies"
    assert_alike(slow, fast)
    if policy != "random":
        kind, beside = played(shop, in_python(policy))
        assert kind == "CompiledWaves"
        assert_alike(slow, beside)
    assert not EMPTY.any()


def test_a_changed_attribute_is_never_answered_by_old_code():
    owner = Shop()
    rule = Simulator(lambda rng: 0.0, lambda s, a, rng: (s, owner.margin, True), 1)
    found = []
    for owner.demand in (1.0, 4.0):
        found.append(playout.evaluate(rule, in_python(int), episodes=2, engine="auto"))
    assert [(one.engine, one.value.mean) for one in found] == [("compiled", 2), ("compiled", 8)]


def test_continuous_actions_get_the_same_luck_on_every_path():
    _, slow = played(boat, steer, "interpreted")
    for policy, engine in ((steer, "auto"), (steer_all, "auto"), (steer_all, "interpreted")):
        assert_alike(slow, played(boat, policy, engine)[1], 1e-5)
    assert_alike(played(boat, "random", "interpreted")[1], played(boat, "random")[1], 1e-5)
    mixed = {"rule": steer, "batched": steer_all, "python": in_python(steer)}
    found = playout.compare(boat, mixed, episodes=300, seed=0, workers=1)
    assert found.engine == "compiled"
    assert [one.mean for one in found.differences] == pytest.approx([0, 0], abs=1e-4)


@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_a_box_may_have_any_shape(shape):
    game = Simulator(lambda rng: 0.5, lambda s, a, rng: (s, a.sum(), True), Box(0, 2, shape))
    answer = np.full(shape, 1.5)
    for policy in (lambda state: answer, in_python(lambda state: answer)):
        found = playout.evaluate(game, policy, episodes=9, workers=1)
        assert (found.engine, found.value.mean) == ("compiled", answer.sum())


def test_an_array_of_flags_is_compiled():
    def step(marks, action, rng):
        marks[action, rng.integers(3)] = True
        return marks, marks.sum(), False

    def coin(marks, rng):
        return rng.integers(2) * marks[0, 0]

    game = Simulator(lambda rng: np.zeros((2, 3), np.bool_), step, 2, horizon=4)
    (_, slow), (kind, fast) = (played(game, coin, one) for one in ("interpreted", "auto"))
    assert kind == "CompiledPolicies"
    assert_alike(slow, fast)


def test_a_dict_of_measures_may_have_two_names():
    def step(state, action, rng):
        measures = same = {"first": 1.0}
        same["second"] = 2.0
        return state, 0.0, True, measures

    game = Simulator(lambda rng: 0.5, step, 1)
    found = playout.evaluate(game, "random", episodes=9, engine="compiled")
    assert {name: one.mean for name, one in found.metrics.items()} == {"first": 1, "second": 2}


def test_a_wave_that_would_fill_memory_is_played_narrower(monkeypatch):
    endless = replace(boat, horizon=None)
    wide = playout.evaluate(endless, steer_all, episodes=50, seed=0, workers=1)
    monkeypatch.setattr("playout.sources.simulator.acting.MOST_WAVE_STEPS", 2000)
    sizes = []
    counting = playout.batched(lambda seen: sizes.append(len(seen)) or steer_all(seen))
    narrow = playout.evaluate(endless, counting, episodes=50, seed=0, workers=1)
    assert narrow.value.mean == pytest.approx(wide.value.mean)
    assert (narrow.episodes, narrow.steps) == (50, wide.steps)
    assert sum(sizes) > narrow.steps


def test_the_value_is_the_exact_one_and_bins_only_summarise():
    """Steering leaves a standard normal, cut to (-1, 1) by the clip, plus another."""
    once = replace(boat, horizon=1)
    rng = np.random.default_rng(0)
    first = rng.normal(size=2_000_000)
    exact = -np.abs(first - first.clip(-1, 1) + rng.normal(size=len(first))).mean()
    found = playout.evaluate(once, steer, episodes=20_000, seed=0)
    assert abs(found.value.mean - exact) < z_bound(1) * found.value.stderr
    plain, binned = (
        playout.evaluate(once, steer_all, episodes=500, seed=0, workers=1, **bins)
        for bins in ({}, {"bins": "-1:1:4,0:1:1"})
    )
    assert (binned.value.mean, len(binned.states)) == (pytest.approx(plain.value.mean), 4)


@pytest.mark.parametrize("policy", [steer, network])
def test_workers_a_cluster_and_resuming_give_the_same(policy, tmp_path, monkeypatch, no_drawings):
    def run(**where):
        found = playout.evaluate(boat, policy, episodes=10_000, seed=0, **where)
        return found.value, found.steps

    alone = run(workers=1)
    assert run(workers=2) == alone
    local = {"host": "127.0.0.1", "protocol": "tcp"}
    local |= dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with Client(processes=False, n_workers=1, **local) as client:
        assert run(cluster=client) == alone
    ends, end_chunk = iter(range(99)), checkpoint.Checkpointer.end_chunk

    def interrupted(self):
        end_chunk(self)
        if next(ends) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpointer, "end_chunk", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(workers=1, out=tmp_path)
    assert run(workers=1, out=tmp_path, resume=True) == alone


class Rung(NamedTuple):
    height: int


def climb(state, action, rng):
    if action == 1 and state.height < 3:
        measures = {"height": state.height}
        measures["climbs"] = 0.5
        return Rung(state.height + 1), 0, rng.random() < 0.1, measures
    return state, (1.0, 10.0)[action], True, {}


ladder = Simulator(lambda rng: Rung(0), climb, 2, horizon=9)


@pytest.mark.parametrize("engine", ["compiled", "interpreted"])
def test_a_few_whole_numbers_get_a_table_with_no_shape(engine):
    task = {"engine": engine, "seed": 0, "workers": 1, "episodes": 2000}
    learned = playout.learn(ladder, score_episodes=200, **task)
    assert [learned.policy((height,)) for height in range(4)] == [1] * 4
    found = playout.evaluate(ladder, lambda state: int(state.height >= 0), **task)
    drawing = playout.evaluate(ladder, lambda state, rng: 1, **task)
    assert (found.states[3].mean, drawing.states[3].mean) == (10, 10)
    assert drawing.value.mean == pytest.approx(found.value.mean)
    _, columns = played(ladder, "always:1", engine)
    assert (2 * columns["climbs"]).tolist() == (columns["rewards"] == 0).tolist()


def test_whole_numbers_that_grow_get_no_table():
    counter = Simulator(lambda rng: (0, 0, 0), lambda s, a, r: ((s[0] + 10**6, 0, 0), 1, False), 1)
    found = playout.evaluate(counter, "random", horizon=50, episodes=3, engine="interpreted")
    assert (found.value.mean, len(found.states)) == (50, 0)


def test_a_rare_large_number_drops_the_table_and_not_the_run():
    def step(state, action, rng):
        return (10**15 * (rng.random() < 1e-4), 0), 1.0, False

    lottery = Simulator(lambda rng: (0, 0), step, 1, horizon=50)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", playout.PlayoutWarning)
        found = playout.evaluate(lottery, "random", episodes=3000, seed=0, workers=1)
    assert (found.engine, found.value.mean, len(found.states)) == ("compiled", 50, 0)


def test_a_state_outside_the_shape_is_a_fault_only_within_the_horizon():
    game = Simulator(lambda rng: rng.integers(2), lambda s, a, rng: (s + 1, 1.0, False), 1, 51)
    for policy in (lambda state, rng: 0, in_python(lambda state: 0)):
        within = playout.evaluate(game, policy, horizon=50, episodes=9, seed=0, workers=1)
        assert (within.engine, within.value.mean, within.truncated) == ("compiled", 50, 9)
        with pytest.raises(playout.InputError, match="51, which is outside its `shape`"):
            playout.evaluate(game, policy, horizon=52, workers=1)


def test_an_array_in_a_state_with_a_shape_is_restarted_from():
    def step(state, action, rng):
        state[0] += action
        return state, float(state[0] == 3), action == 0 or state[0] == 3

    game = Simulator(lambda rng: EMPTY, step, 2, (4, 1))
    for engine in ("compiled", "interpreted"):
        task = {"episodes": 500, "score_episodes": 20, "seed": 0, "engine": engine}
        assert playout.learn(game, "exploring-starts", **task).value.mean == 1


def odd(number):
    return number


@overload(odd)
def _odd_when_compiled(number):
    return lambda number: -number


odd.__module__ = "numpy"  # So it is taken for a library's, whose compiled form is its own.


def test_a_policy_or_a_wave_that_differs_when_compiled_gets_pythons_answer():
    task = {"episodes": 50, "seed": 0, "workers": 1}
    right = playout.evaluate(boat, steer, engine="interpreted", **task).value.mean
    with pytest.warns(playout.PlayoutWarning, match="policy, shown .* when compiled"):
        found = playout.evaluate(boat, lambda seen: odd(-seen[0]), **task)
    assert (found.engine, found.value.mean) == ("interpreted", right)
    game = Simulator(lambda rng: 0.5, lambda s, a, rng: (s, odd(s), True), 1)
    with pytest.warns(playout.PlayoutWarning, match="Starting again"):
        found = playout.evaluate(game, playout.batched(lambda seen: [0] * len(seen)), **task)
    assert found.value.mean == 0.5


def test_a_policy_that_remembers_or_has_its_own_randomness_stays_in_python():
    @dataclass
    class Counting:
        calls: int = 0

        def __call__(self, observation):
            self.calls += 1
            return 0.0

    assert played(boat, policy := Counting())[0] == "CompiledWaves"
    assert policy.calls > 60

    class Keeping:
        def __init__(self):
            self.total, self.last = np.zeros(1), 0.0

        def adding(self, observation):
            self.total[0] += observation[0]
            return 0.0

        def noting(self, observation):
            self.last = observation[0]
            return 0.0

    assert {played(boat, f)[0] for f in (Keeping().adding, Keeping().noting)} == {"CompiledWaves"}
    assert played(boat, lambda seen: np.random.rand())[0] == "CompiledWaves"  # noqa: NPY002


@pytest.mark.parametrize("engine", ["auto", "interpreted"])
def test_faults_are_named_with_pythons_error(engine):
    task = {"engine": engine, "seed": 0, "workers": 1}
    with pytest.raises(
        playout.InputError, match=r"step \d+ of episode \d+: .*3, which is not legal"
    ):
        playout.evaluate(shop, "always:3", **task)
    with pytest.raises(playout.InputError, match=r"step 5 of .*the policy raised ValueError"):
        playout.evaluate(boat, lambda seen: 0 * math.sqrt(4 - seen[1]), **task)
    late = Simulator(lambda rng: 50.0, lambda s, a, rng: (s - 1, math.sqrt(s), False), 1)
    first = playout.batched(lambda seen: np.zeros(len(seen), int))
    with pytest.raises(SimulatorError, match=r"step 51\b.*step\(-1.0, 0, rng\) raised ValueError"):
        playout.evaluate(late, first, **task)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: playout.learn(replace(shop, legal=None), epsilon=0.1, engine="interpreted"),
            "no `shape`",
        ),
        (lambda: playout.learn(boat, epsilon=0.1, engine="interpreted"), "are a Box"),
        (lambda: replace(boat, legal=fits), "clip the action"),
        (lambda: replace(boat, columns=["one"]).to_env(), "as many names"),
        (lambda: replace(boat, observe=lambda s: np.zeros(s[1] + 1)).to_env(), "changes its shape"),
        (lambda: replace(boat, observe=str).to_env(), "it holds a str"),
        (lambda: replace(boat, step=lambda s, a, r: (s, 0, True, {"a": "b"})).to_env(), "fourth"),
    ],
)
def test_what_does_not_fit_is_refused(make, message):
    with pytest.raises(playout.InputError, match=message):
        make()


@pytest.mark.filterwarnings("ignore:.*Box")
@pytest.mark.parametrize("simulator", [shop, boat, ladder])
def test_it_converts_to_a_gymnasium_environment(simulator):
    env = simulator.to_env()
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    assert ("climbs" in env.step(1)[4]) == (simulator is ladder)
