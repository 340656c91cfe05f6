"""Where compiled code and plain Python part, every verb gives Python's answer."""

import collections
import functools
import math
import re

import numba
import numpy as np
import pytest
from distributed import Client
from numba.extending import overload
from toys import z_bound

import playout
from playout import Simulator
from playout.core.errors import SimulatorError
from playout.run import checkpoint
from playout.sources.simulator.compiled import CompiledSource
from playout.user_code.digests import fingerprint

STOCK = np.array([3, 5], np.uint8)


def oddities(state, action, rng):
    pay = 0.0
    if action == 0:
        pay = 8 * 2**-state
    elif action == 1:
        pay = max(int(STOCK[0]) - int(STOCK[1]), 0)
    elif action == 2:
        pay = (rng.integers(1, 7) > 0) + (rng.choice(6) >= 0)
    elif action == 3:
        pay = 365 ** (state + 7) / 1e25
    elif action == 4:
        pay = rng.poisson(rng.normal(5, 1.5))
    elif action == 5:
        pay = math.sqrt(rng.normal(3.5))
    elif action == 6:
        if rng.random() > 1e-3:
            bonus = 1
        pay = bonus
    return state, pay, True


odd = Simulator(lambda rng: 3, oddities, 7, 4)


@pytest.mark.parametrize("engine", ["compiled", "interpreted"])
def test_both_engines_have_pythons_arithmetic(engine):
    found = playout.compare(odd, [lambda s, a=a: a for a in range(3)], episodes=20, engine=engine)
    assert [value.mean for value in found.values] == [1, 0, 2]
    env = odd.to_env()
    env.reset(seed=0)
    assert env.step(2)[1] == 2


def test_an_overflow_gets_pythons_answer():
    with pytest.warns(playout.PlayoutWarning, match="Starting again in plain Python"):
        found = playout.evaluate(odd, lambda state: 3, episodes=20)
    assert (found.engine, found.value.mean) == ("interpreted", pytest.approx(365**10 / 1e25))
    assert any("step 0 of episode 0" in reason for reason in found.reasons)
    with pytest.raises(playout.InputError, match=r"step 0 of episode 0: .*step\(3, 3, rng\)"):
        playout.evaluate(odd, lambda state: 3, engine="compiled")


@pytest.mark.parametrize(
    ("action", "error"), [(4, ValueError), (5, ValueError), (6, UnboundLocalError)]
)
def test_a_rare_error_is_the_one_that_python_gives(action, error):
    with pytest.raises(SimulatorError) as caught:
        playout.evaluate(odd, lambda state: action, seed=0)
    assert isinstance(caught.value.__cause__, error)


@overload(math.ulp)
def _(x):
    """Stands for a library that means something else when compiled: this rounds to 1, not 0."""
    return lambda x: 1.0


LENGTH = 60
COMMON, RARE, LATE, HIDDEN, NEVER = range(5)


def faulty(state, action, rng):
    """Action 0 pays up to 1 a step. Compiled, the others may pay more, at once or in the end."""
    time, debt = state
    luck, error = rng.random(), round(math.ulp(1.0))
    wrong = (True, luck < 2e-5, time == LENGTH - 1, False, False)[action]
    debt += error * (action == HIDDEN and luck < 2e-5)
    pay = luck + error * wrong * (100 if action == RARE else 0.001) + 0.999 * debt * (1 - luck)
    return (time + 1, debt), pay, time + 1 == LENGTH


game = Simulator(lambda rng: (0, 0), faulty, 5, LENGTH, observe=lambda state: state[0])


def always(action):
    return lambda state: action


def step_named(result):
    (named,) = (
        found for text in result.reasons if (found := re.search(r"step (\d+) of episode \d+", text))
    )
    return named


@pytest.mark.parametrize("action", [COMMON, RARE, LATE, HIDDEN])
def test_a_difference_is_found_at_one_step_by_any_workers(action):
    task = {"episodes": 6000, "seed": 1, "engine": "compiled"}
    messages = set()
    for workers in (1, 3):
        with pytest.raises(playout.InputError, match=r"in Python, but .* when compiled") as caught:
            playout.evaluate(game, always(action), workers=workers, **task)
        messages.add(str(caught.value))
    (message,) = messages
    assert action != LATE or f"step {LENGTH - 1} of" in message
    assert playout.evaluate(game, always(NEVER), **task).engine == "compiled"


def test_a_difference_on_a_cluster_is_found_at_the_same_step():
    rare = Simulator(
        lambda rng: 0, lambda s, a, rng: (s, 365 ** (10 * (rng.random() < 1e-5)), True), 1, 1
    )
    task = {"episodes": 10**6, "seed": 1, "engine": "compiled"}
    with pytest.raises(playout.InputError, match="not in Python") as here:
        playout.evaluate(rare, "random", workers=1, **task)
    local = "127.0.0.1:0"
    with (
        Client(
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=local,
            worker_dashboard_address=local,
        ) as client,
        pytest.raises(playout.InputError) as there,
    ):
        playout.evaluate(rare, "random", cluster=client, **task)
    assert str(there.value) == str(here.value)


@pytest.mark.filterwarnings("ignore:Starting again in plain Python")
def test_every_verb_gives_what_the_interpreted_engine_does(tmp_path):
    task = {"episodes": 60, "seed": 2, "workers": 1}
    for verb, *arguments in [
        (playout.evaluate, "random"),
        (playout.compare, [always(NEVER), always(COMMON)]),
        (playout.learn, "exploring-starts"),
        (playout.learn, "auto"),
    ]:
        scoring = {"score_episodes": 30} if verb is playout.learn else {}
        found, right = (
            verb(game, *arguments, engine=engine, **task, **scoring)
            for engine in ("auto", "interpreted")
        )
        assert (found.engine, found.value) == ("interpreted", right.value)
        assert step_named(found)
    right = playout.record(game, "random", engine="interpreted", **task)
    for out in (None, tmp_path / "log.parquet"):
        log = playout.record(game, "random", out=out, **task)
        assert log.episodes.rewards.tolist() == right.episodes.rewards.tolist()
        assert "of episode" in log.notes[-1]


def test_restarts_are_replayed_as_well_as_whole_episodes(monkeypatch):
    def step(state, action, rng):
        return (state + action) % 5, rng.normal() + action, rng.random() < 0.1

    def replaying(source, policy, how, *rest):
        made = replay(source, policy, how, *rest)
        calls["restart" if how.starts else "whole"] += made
        return made

    calls, replay = collections.Counter(), CompiledSource.replay
    monkeypatch.setattr(CompiledSource, "replay", replaying)
    ring = Simulator(lambda rng: 0, step, 2, 3, observe=lambda state: state // 2)
    found = playout.learn(ring, episodes=100_000, engine="compiled", seed=0)
    assert abs(found.value.mean - 10) < z_bound(1) * found.value.stderr
    assert min(calls["restart"], calls["whole"]) > 0


@pytest.mark.filterwarnings("ignore:Starting again in plain Python")
def test_a_run_that_changed_engine_can_be_resumed(tmp_path, monkeypatch, no_drawings):
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    task = {"episodes": 6000, "workers": 1, "out": tmp_path / "run", "resume": True}
    write = checkpoint.Checkpointer._write
    engines = []

    def writing(checkpointer):
        write(checkpointer)
        engines.append(checkpoint.read_checkpoint(task["out"]).identity["engine"])
        if engines.count("interpreted") == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpointer, "_write", writing)
    with pytest.raises(KeyboardInterrupt):
        playout.evaluate(game, always(RARE), seed=1, horizon=20, **task)
    assert (engines[0], engines[-1]) == ("compiled", "interpreted")
    monkeypatch.setattr(checkpoint.Checkpointer, "_write", lambda _: None)
    resumed, again = (playout.evaluate(game, always(RARE), horizon=20, **task) for _ in range(2))
    assert abs(resumed.value.mean - 10) < z_bound(1) * resumed.value.stderr
    assert (again.value, again.seed) == (resumed.value, 1)
    assert step_named(again)[0] == step_named(resumed)[0]


def test_rounding_in_a_chaotic_simulator_is_no_difference():
    def step(state, action, rng):
        """Compiled, the map is off by its last digit."""
        following = 3.99 * state * (1 - state) * (1 + 3e-16 * round(math.ulp(1.0)))
        return following, following - state, False

    chaos = Simulator(
        lambda rng: rng.random(), step, 1, 2, observe=lambda x: round(x), horizon=5000
    )
    assert (
        playout.evaluate(chaos, "random", episodes=300, seed=0, engine="compiled").steps
        == 300 * 5000
    )


@pytest.mark.filterwarnings("ignore:Starting again in plain Python")
def test_a_state_beyond_64_bits_is_learned_in_python():
    def step(state, action, rng):
        return (state[0] + 1, state[1] * 10**7), action * (state[1] % 3), state[0] == 5

    growing = Simulator(lambda rng: (0, 1), step, 2, 6, observe=lambda state: state[0])
    task = {"episodes": 500, "score_episodes": 20, "seed": 0, "workers": 1}
    found = playout.learn(growing, "epsilon-greedy", **task)
    assert (found.engine, found.value.mean) == ("interpreted", 6)
    with pytest.raises(playout.InputError, match="beyond 64 bits"):
        playout.learn(growing, "exploring-starts", workers=1)


def paying(helper):
    return Simulator(lambda rng: 0, lambda state, action, rng: (state, helper(1.0), True), 1, 1)


def test_an_edited_wrapped_helper_is_compiled_anew():
    wrappers = numba.vectorize, numba.cfunc("f8(f8)"), functools.cache, np.vectorize
    for wrapper in wrappers:
        assert fingerprint(wrapper(lambda x: x + 1)) != fingerprint(wrapper(lambda x: x + 2))
    for helper, value in ((lambda x: x + 1, 2), (lambda x: x + 2, 3)):
        shop = paying(numba.vectorize(helper))
        assert playout.evaluate(shop, "random", episodes=2, engine="compiled").value.mean == value


def test_a_jitted_helper_sees_a_changed_value():
    fee = 1
    shop = paying(numba.njit(lambda x: x - fee))
    for fee in (1, 5):
        for engine in ("compiled", "interpreted"):
            assert playout.evaluate(shop, "random", episodes=2, engine=engine).value.mean == 1 - fee


def test_the_trial_keeps_within_the_horizon_of_the_run():
    days = set()

    def step(day, action, rng):
        days.add(day)
        return day + 1, 0, False

    playout.evaluate(
        Simulator(lambda rng: 0, step, 1, 99), "random", horizon=3, engine="interpreted", episodes=5
    )
    assert days == {0, 1, 2}


def test_a_fault_late_in_a_long_episode_is_replayed_from_its_own_stretch():
    def step(time, action, rng):
        return time + 1, math.sqrt(9000 - time), False

    long = Simulator(lambda rng: 0, step, 1, 1, observe=lambda time: 0)
    for policy in ("random", lambda seen, rng: 0):
        with pytest.raises(SimulatorError, match=r"step 9001 of episode 0: .*step\(9001, 0, rng\)"):
            playout.evaluate(long, policy, engine="compiled", workers=1)


def test_a_rule_that_raises_is_a_fault_only_within_the_horizon():
    def legal(day, action):
        return math.sqrt(49 - day) >= 0

    days = Simulator(lambda rng: 0, lambda s, a, rng: (s + 1, 1.0, False), 1, 200, legal=legal)
    for policy in ("random", lambda day, rng: 0):
        task = {"engine": "compiled", "episodes": 9, "workers": 1}
        assert playout.evaluate(days, policy, horizon=49, **task).value.mean == 49
        with pytest.raises(SimulatorError, match=r"legal\(50, action\) raised ValueError"):
            playout.evaluate(days, policy, horizon=52, **task)
