import fractions
import math
import random
import re
import sys
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import z_bound

import playout
from playout import Simulator
from playout.core.errors import PlayoutWarning, SimulatorError
from playout.options.verbs import METHODS, NETWORK_METHODS, TREE

ENGINES = ["compiled", "interpreted"]
PRIZE = [1, 2.5]


def origin(rng):
    return (0,)


def climb(state, action, rng):
    """Action 1 climbs, and pays at the top; 0 takes a little and stops; 2 would pay most."""
    if action == 1 and state[0] < 3:
        return (state[0] + 1,), 0, rng.random() < 0.1
    return state, (1.0, 10.0, 99.0)[action], True


ladder = Simulator(origin, climb, ["stop", "Climb", "cheat"], (4,), legal=lambda s, a: a < 2)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("method", [one for one in METHODS if one != TREE])
def test_every_method_learns_and_keeps_to_legal_actions(engine, method):
    exploring = {"epsilon": 0.6} if method in ("epsilon-greedy", "off-policy") else {}
    task = {"episodes": 3000, "score_episodes": 3000, "seed": 0, "workers": 1}
    found = playout.learn(ladder, method, engine=engine, **task, **exploring)
    assert found.engine == engine
    assert [found.policy((level,)) for level in range(4)] == [1] * 4
    assert {action for _, action in found.action_values} == (
        set() if method in NETWORK_METHODS else {0, 1}
    )
    assert abs(found.value.mean - 7.29) < z_bound(8) * found.value.stderr
    assert "Climb" in str(found) or method in NETWORK_METHODS


@pytest.mark.parametrize("engine", ENGINES)
def test_every_verb_keeps_to_legal_actions(engine):
    task = {"engine": engine, "episodes": 2000, "seed": 0, "workers": 1}
    log = playout.record(ladder, lambda state: "climb", epsilon=0.5, **task)
    chances = {(a, p) for e in log for a, p in zip(e.actions, e.probabilities, strict=True)}
    assert chances == {(0, 0.25), (1, 0.75)}
    assert playout.compare(ladder, ["random", lambda s: 1], **task).best.endswith("<lambda>")
    weighed = playout.evaluate(ladder, lambda s: 1, behavior="random", **task)
    assert weighed.value.low < 7.29 < weighed.value.high
    assert playout.evaluate(ladder, lambda s: 1, start=3, **task).value.mean == 10
    with pytest.raises(playout.InputError, match=r"state 0 .* action 2, which is not legal"):
        playout.evaluate(ladder, lambda s: "cheat", **task)


Walker = namedtuple("Walker", "place drift")


def noise(rng):
    return rng.normal() * 0.1


def walk(state, action, rng):
    place = state.place + state.drift + noise(rng)
    return Walker(place, state.drift), PRIZE[1] * place, place > 0.5 or place < -0.5


walker = Simulator(
    lambda rng: Walker(0, rng.choice([-0.2, 0.3])), walk, 1, [range(-5, 6)],
    observe=lambda state: (math.floor(state.place * 10),),
)  # fmt: skip


def test_compiled_code_plays_the_episodes_that_plain_python_does():
    """The state has floats, a hidden part, and a part that starts as a whole number."""
    fast, slow = (playout.record(walker, "random", episodes=300, seed=1, engine=e) for e in ENGINES)
    assert [e.states for e in fast] == [e.states for e in slow]
    assert fast.episodes.rewards == pytest.approx(slow.episodes.rewards)
    assert len(fast.labels) > 5


@pytest.mark.parametrize("engine", ENGINES)
def test_exploring_starts_restart_from_states_that_were_reached(engine):
    """The hidden part is always 7 times what is seen, and pays only if that still holds."""

    def step(state, action, rng):
        level, hidden = state
        return (level + 1, hidden + 7), 1.0 * (hidden == 7 * level), action == 0 or level == 29

    chain = Simulator(lambda rng: (0, 0), step, 2, 30, observe=lambda state: state[0])
    task = {"episodes": 6000, "score_episodes": 20, "seed": 0, "workers": 1}
    found = playout.learn(chain, "exploring-starts", engine=engine, **task)
    assert {found.action_values[level, 0].mean for level in range(30)} == {1}
    assert found.value.mean == 30


def test_an_edit_is_never_answered_by_old_code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "prices.py").write_text("def price():\n    return 3")
    text = (
        "import playout, prices\nFEE = [{}]\n"
        "shop = playout.Simulator(lambda r: 0, lambda s, a, r: (s, prices.price() - FEE[0], "
        "True), 1, 1)"
    )
    values = []
    for fee in (1, 2):
        (tmp_path / "shop.py").write_text(text.format(fee))
        found = playout.evaluate(
            f"{tmp_path}/shop.py:shop", "random", episodes=1, engine="compiled"
        )
        values.append(found.value.mean)
    monkeypatch.setattr(sys.modules["prices"], "price", lambda: 10)
    values.append(playout.evaluate(f"{tmp_path}/shop.py:shop", "random", episodes=1).value.mean)
    del sys.modules["prices"]
    assert values == [2, 1, 8]


def test_code_that_cannot_be_compiled_runs_with_one_message():
    def third():
        return float(Fraction(1, 3))

    game = Simulator(origin, lambda state, action, rng: (state, third(), True), 1, (1,))
    with pytest.warns(PlayoutWarning) as caught:
        found = playout.evaluate(game, "random", episodes=5)
    (message,) = (str(warning.message) for warning in caught)
    assert f"test_simulator.py, line {third.__code__.co_firstlineno + 1}" in message
    assert (found.engine, found.value.mean) == ("interpreted", pytest.approx(1 / 3))


def failing(state, action, rng):
    """Goes wrong, as the action says, at the 50th step: too late for the trial to see."""
    if state[0] < 50:
        return (state[0] + 1,), 0.0, False
    if action == 0:
        return (10**9,), 0.0, False
    return state, math.nan if action == 1 else PRIZE[state[0]], True


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("action", "message"),
    [
        (0, r"state \(1000000000,\), which is outside its `shape`, 0 to 50"),
        (1, r"step 50 of episode 0: .*nan.* finite number"),
        (2, r"step 50 of episode 0: .*step\(\(50,\), 2, rng\) raised IndexError"),
    ],
)
def test_faults_are_named(engine, action, message):
    game = Simulator(origin, failing, 3, (51,))
    with pytest.raises(playout.InputError, match=message) as caught:
        playout.evaluate(game, lambda state: action, engine=engine)
    if action == 2:
        assert "PRIZE[state[0]]" in str(caught.value)
        assert isinstance(caught.value.__cause__, IndexError)
        with pytest.raises(SimulatorError, match="IndexError"):
            eval(re.search(r"simulator\.replay\(.*\)", str(caught.value))[0], {"simulator": game})
    for horizon in (50, 30):  # Past the limit nothing is promised.
        within = playout.evaluate(
            game, lambda s: action, engine=engine, horizon=horizon, episodes=3
        )
        assert (within.value.mean, within.truncated) == (0, 3)


OWN = np.random.default_rng(0)
COUNTER = iter(range(10**6))


def imports_it(state, action, rng):
    import random as hidden

    return state, 0 * hidden.random(), True


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda s, a, r: (s, random.random() if a == 9 else 0, True),
            r"from random.random \(test_",
        ),
        (lambda s, a, r: (s, np.random.rand(), True), "from np.random.rand"),  # noqa: NPY002
        (lambda s, a, r: (s, OWN.random(), True), "from OWN"),
        (lambda s, a, r: (s, np.random.default_rng().random(), True), "differently twice"),
        (lambda s, a, r: (s, next(COUNTER), True), "remembers something"),
        (imports_it, "draws from `random`"),
        (lambda s, a, r: (s, 1), r"must return \(next_state, reward, done\)"),
        (lambda s, a, r: (s, False, 0.5), "done is True or False"),
        (lambda s, a, r: ((0, 0), 1, False), "nested as at first"),
        (lambda s, a, r: (None, 1, False), "next state must not be None"),
        (lambda s, a, r: ((0.5,), 1, False), "not whole numbers"),
        (lambda s, a, r: ((math.nan,), 1, False), "holds NaN"),
        (lambda s, a, r: (s, a == "go", True), "Compare it with 0"),
        (lambda s, a: 0, "raised TypeError"),
    ],
)
def test_mistakes_are_caught(step, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(Simulator(origin, step, ["go"], (2,)), "random", engine="interpreted")


@pytest.mark.parametrize(
    "keywords",
    [
        {"actions": 0},
        {"actions": ["a", "A"]},
        {"shape": (0,)},
        {"shape": (2.5,)},
        {"shape": (2**40, 2**40)},
        {"step": None},
        {"horizon": 0},
        {"columns": ["a", "b"]},
    ],
)
def test_bad_definitions(keywords):
    with pytest.raises(playout.InputError, match=f"`{next(iter(keywords))}`"):
        Simulator(**{"start": origin, "step": climb, "actions": 2, "shape": (4,)} | keywords)


def test_memory_follows_the_states_visited_and_any_number_of_threads_agree():
    def step(state, action, rng):
        return (rng.integers(3000) * 10**11,), rng.random(), rng.random() < 0.01

    game = Simulator(lambda rng: (0,), step, 2, (10**15,))
    one, three = (
        playout.evaluate(game, "random", episodes=9000, seed=0, workers=w) for w in (1, 3)
    )
    assert (len(one.states), one.engine) == (3000, "compiled")
    assert one.states.to_frame().equals(three.states.to_frame())


@pytest.mark.parametrize(
    "simulator", [ladder, walker, Simulator(origin, failing, 1, (51,), horizon=3)]
)
def test_it_converts_to_a_gymnasium_environment(simulator):
    env = simulator.to_env()
    check_env(env, skip_render_check=True)
    masked = simulator.legal is not None
    real = playout.evaluate(
        env, "random", episodes=2000, seed=0, action_mask=masked, workers=1
    ).value
    own = playout.evaluate(simulator, "random", episodes=20_000, seed=0).value
    assert abs(real.mean - own.mean) <= z_bound(3) * math.hypot(real.stderr or 0, own.stderr or 0)


def test_a_warning_points_at_the_users_call():
    def step(state, action, rng):
        return 0, float(fractions.Fraction(1, 2)), True

    with pytest.warns(playout.PlayoutWarning, match="plain Python") as caught:
        playout.evaluate(playout.Simulator(lambda rng: 0, step, 1, 1), "random", episodes=5)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("engine", ENGINES)
def test_a_restart_under_a_clock_keeps_its_state_and_its_time(engine):
    def step(level, action, rng):
        return level + action, 1.0 * level, False

    stairs = Simulator(lambda rng: 0, step, 2, 5, horizon=3)
    task = {"engine": engine, "episodes": 2000, "score_episodes": 20, "seed": 0, "workers": 1}
    values = playout.learn(stairs, "exploring-starts", clock=True, **task).action_values
    assert [values[(level, 2), 0].mean for level in range(3)] == [0, 1, 2]
    assert [values[(1, 1), action].mean for action in range(2)] == [2, 3]
