import gymnasium as gym
import numpy as np
import pytest
from continuing import admission, holds, machine
from toys import FALSE_ALARM, Tabular, draw_nothing, random_problem, said

import playout
from playout.control.table.learner import TableLearner

TASK = {"average": True, "confidence": 1 - FALSE_ALARM, "seed": 0, "horizon": 4000}
TABLE = TASK | {"engine": "table", "episodes": 500}


def long_way_round(length=40):
    """Stay at the start for 1 a step, or go all the way round for 1.1 a step, paid at the end."""
    P = [
        [[(1.0, 0, float(n == 0), False)], [(1.0, (n + 1) % length, 0.0, False)]]
        for n in range(length)
    ]
    P[-1][1] = [(1.0, 0, 1.1 * length, False)]
    return Tabular(P, np.eye(length)[0])


def tempting_trap():
    """Take 1,000 now and then about 1 for ever, or nothing now and then about 2."""
    later = [[[(0.5, n, n + noise, False) for noise in (-1, 1)]] * 2 for n in (1, 2)]
    return Tabular([[[(1.0, 1, 1000.0, False)], [(1.0, 2, 0.0, False)]], *later], [1.0, 0, 0])


@pytest.mark.parametrize(
    "env", [machine(), admission(), long_way_round(), tempting_trap(), random_problem(0, ending=0)]
)
def test_the_learned_policy_has_the_best_average(env):
    learned = playout.learn(env, **TABLE)
    exact = playout.solve(env, learned, average=True).value.mean
    assert exact == pytest.approx(playout.solve(env, average=True).value.mean)
    assert holds(learned.value, exact)


def test_a_real_environment_is_learned_and_the_result_is_kept(tmp_path):
    task = TASK | {"horizon": 1000, "episodes": 20, "score_episodes": 20, "workers": 1}
    playout.learn(machine(), out=tmp_path, **task)
    result = playout.load(tmp_path)
    assert (result.engine, result.policy(0), result.policy(1)) == ("gymnasium", 0, 1)
    assert holds(result.value, 26 / 11)
    assert result.diagnostics["scoring"]["episodes"] == 20
    assert "per step in the long run" in said(result)
    assert "per step" in result.plot("learning").axes[0].get_ylabel()


def test_too_few_steps_to_rule_out_a_much_better_policy_are_weak():
    result = playout.learn(random_problem(0, 200, ending=0), **TABLE | {"episodes": 1})
    assert result.verdict == "weak"
    assert result.codes[0] == "possible_loss"


class Tiring(gym.Env):
    """Working pays 2, unless the step before was work too, which the state hides."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tired = 0
        return 0, {}

    def step(self, action):
        reward = (2.0 * (not self.tired) if action else 0.5) + self.np_random.random() / 10
        self.tired = action
        return 0, reward, False, False, {}


def test_a_state_that_hides_something_gives_the_better_policy_or_a_warning():
    task = TASK | {"horizon": 400, "episodes": 10, "score_episodes": 20, "workers": 1}
    result = playout.learn(Tiring, **task)
    assert result.policy(0) == 0 or result.verdict == "weak"


def test_an_interrupted_run_keeps_its_policy_and_resumes_to_the_same_end(tmp_path, monkeypatch):
    draw_nothing(monkeypatch)
    whole = playout.learn(admission(), workers=1, **TABLE)
    step = TableLearner.step

    def interrupted(learner):
        if len(learner.trials.curve) == 3:
            raise KeyboardInterrupt
        step(learner)

    monkeypatch.setattr("playout.run.checkpoint.SECONDS", 0)
    monkeypatch.setattr("playout.run.checkpoint.LEARNER_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(TableLearner, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            playout.learn(admission(), out=tmp_path, **TABLE)
    assert playout.load(tmp_path).policy(0) == 1
    resumed = playout.learn(admission(), out=tmp_path, resume=True, workers=2, **TABLE)
    assert (resumed.value, resumed.curve) == (whole.value, whole.curve)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "never ends, but an episode ended"),
        ({"method": "epsilon-greedy"}, "--method does not apply to a run with --average"),
        ({"epsilon": 0.2}, "--epsilon does not apply"),
    ],
)
def test_what_it_cannot_learn_is_refused(given, words):
    with pytest.raises(playout.InputError, match=words):
        playout.learn("FrozenLake-v1", average=True, **given)


def test_a_rare_accident_does_not_swell_the_tolerance():
    moves, rewards = np.zeros((2, 3, 3)), np.array([[1, 2], [3, 1], [-1e5, -1e5]])
    moves[:, :2], moves[:, 2, 0] = [0.5, 0.4999, 1e-4], 1
    result = playout.learn(playout.from_arrays(moves, rewards), episodes=500, **TASK)
    assert result.diagnostics["tolerance"] < 0.05


def test_a_river_that_was_not_swum_to_its_end_is_weak():
    def moves(n):
        upstream = [(0.35, min(n + 1, 59)), (0.6, n), (0.05, max(n - 1, 0))]
        left = [(1.0, max(n - 1, 0), 0.05 * (n == 0), False)]
        return [left, [(p, to, float(n == 59), False) for p, to in upstream]]

    river = Tabular([moves(n) for n in range(60)])
    short, long = (playout.learn(river, **TABLE | {"episodes": n}) for n in (20, None))
    assert (short.verdict, long.verdict) == ("weak", "ok")
    assert long.diagnostics["returned"] == "learned"
    assert min(short.value.mean, long.value.mean) > 0.8


def test_a_plan_that_fresh_runs_belie_is_not_ok():
    """So many states mix too slowly for the plan's sweeps, which then see only the first steps."""

    def step(queues, first_served, rng):
        first, second = queues
        event = rng.integers(0, 100)
        if event < 48:
            return (min(first + event % 2, 59), min(second + 1 - event % 2, 59)), 0.0, False
        if first and (first_served or not second):
            return (first - 1, second), -3.0 * first - second, False
        return (first, max(second - 1, 0)), -3.0 * first - second, False

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("playout.control.table.learner._LEAST_SWEPT", 10_000)
        patch.setattr("playout.problems.learning.can_search_instead", lambda *_: False)
        desk = playout.Simulator(lambda rng: (0, 0), step, 2, (60, 60))
        result = playout.learn(desk, average=True, episodes=3000, score_episodes=32, seed=0)
    assert result.verdict == "weak"
    assert "model_misleads" in result.codes
