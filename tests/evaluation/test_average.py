import re

import gymnasium as gym
import numpy as np
import pytest
from continuing import cycle, holds, machine, queue
from toys import FALSE_ALARM, Tabular, draw_nothing, said

import playout
from playout.run.runner import Runner
from playout.show.command import command
from playout.stats.settling import BlockMoments

SURE = {"average": True, "confidence": 1 - FALSE_ALARM, "seed": 0}
TABLE = SURE | {"engine": "table", "horizon": 20_000}
REPAIR = {0: 0, 1: 1}


class Warming(gym.Env):
    """Pays about 1 plus the action, and far more at first. Its `age` never settles."""

    observation_space, action_space = gym.spaces.Box(0, 1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age, draw = self.age + 1, self.np_random.random()
        info = {"sold": draw < 0.25 + 0.25 * action, "age": self.age}
        return np.zeros(1, np.float32), 2 * draw + action + 50 * 0.5**self.age, False, False, info


def test_the_value_is_per_step_and_is_shown_and_kept_as_such(tmp_path):
    limited = gym.wrappers.TimeLimit(machine(), 3)
    result = playout.evaluate(limited, REPAIR, out=tmp_path, **TABLE)
    assert result.verdict == "ok"
    assert holds(result.value, 26 / 11)
    assert result.diagnostics["average"]["lengths_tried"] == [20_000]
    assert (result.episodes, result.steps, result.truncated) == (128, 128 * 20_000, 0)
    assert not result.states
    assert re.search(r"averages 2\.36\d* per step in the long run", said(playout.load(tmp_path)))
    assert "per step in the long run" in (tmp_path / "report.html").read_text()
    assert result.plot().axes[0].get_ylabel() == "Value per step"
    assert {"--average", "--horizon"} <= set(command(result)[0].split())


def test_runs_grow_until_a_busy_queue_has_forgotten_that_it_began_empty(monkeypatch):
    monkeypatch.setattr("playout.evaluation.average.USUAL_RUN", 5000)
    result = playout.evaluate(queue(0.9), "random", **TABLE | {"horizon": None})
    assert len(result.diagnostics["average"]["lengths_tried"]) > 1
    assert result.verdict == "ok"
    assert holds(result.value, -9)


@pytest.mark.parametrize("load", [1.1, 1.0])
def test_an_unstable_queue_has_no_average(load):
    result = playout.evaluate(queue(load, room=3000), "random", precision=0.01, **TABLE)
    assert (result.verdict, result.value.mean) == ("unanswerable", None)
    assert result.codes[0] == "drifting"


def test_regimes_that_outlast_a_run_give_no_interval_even_if_the_mean_is_flat():
    P = [[[(1 - 1e-6, n, n, False), (1e-6, 1 - n, n, False)]] for n in (0, 1)]
    result = playout.evaluate(Tabular(P, [0.5, 0.5]), "random", **TABLE)
    assert (result.verdict, result.value.low) == ("weak", None)
    assert result.codes[0] == "slow_mixing"


@pytest.mark.parametrize("period", [1, 2, 3, 7, 24])
def test_a_cycle_gives_its_mean_whatever_its_period(period):
    result = playout.evaluate(cycle(*range(period)), "random", **TABLE)
    assert result.verdict == "ok"
    assert holds(result.value, (period - 1) / 2)


def test_a_comparison_is_paired_and_an_unstable_policy_spoils_only_its_own_value():
    policies = ["always:0", "always:1"]
    result = playout.compare(queue(0.5, 0.6), policies, **TABLE)
    assert result.best == "always:0"
    assert holds(result.differences[0], -0.5)
    assert re.search("wins, and averages .* per step", said(result))
    result = playout.compare(queue(0.5, 1.1, room=3000), policies, **TABLE)
    assert holds(result.values[0], -1)
    assert (result.values[1].mean, result.differences[0].mean, result.best) == (None, None, None)
    assert re.search("Under always:1, the reward .* had not settled", result.cause)
    assert "cannot tell" in str(result)


def test_measures_are_rates_for_policies_that_act():
    policies = [playout.batched(lambda seen, n=n: np.full(len(seen), n)) for n in (0, 1)]
    task = SURE | {"horizon": 400, "episodes": 64, "workers": 1}
    result = playout.compare(Warming, dict(enumerate(policies)), metrics=["sold", "age"], **task)
    assert all(map(holds, result.values, (1, 2)))
    assert holds(result.metrics["sold"], 0.25)
    assert holds(result.metric_differences["sold"][0], 0.25)
    assert (result.verdict, result.metrics["age"].low) == ("weak", None)


def test_a_precision_is_reached_alike_on_any_workers_and_after_an_interrupt(tmp_path, monkeypatch):
    draw_nothing(monkeypatch)
    task = TABLE | {"precision": 0.002, "episodes": 3000}
    whole = playout.evaluate(machine(), REPAIR, workers=1, **task)
    assert whole.value.high - whole.value.low <= 0.004
    assert holds(whole.value, 26 / 11)
    follow, calls = Runner._follow, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        follow(*arguments)

    monkeypatch.setattr("playout.run.checkpoint.SECONDS", 0)
    monkeypatch.setattr(Runner, "_follow", interrupted)
    with pytest.raises(KeyboardInterrupt):
        playout.evaluate(machine(), REPAIR, out=tmp_path, **task)
    resumed = playout.evaluate(machine(), REPAIR, out=tmp_path, resume=True, workers=2, **task)
    assert resumed.value == whole.value


@pytest.mark.parametrize(
    ("source", "given", "words"),
    [
        ("FrozenLake-v1", {}, "never ends, but an episode ended.*begin again"),
        (machine, {"discount": 0.9}, "--discount does not apply to a run with --average"),
        (machine, {"clock": True}, "--clock does not apply"),
        (machine, {"behavior": "random"}, "--behavior does not apply"),
        (machine, {"step_size": 0.1}, "--step-size does not apply"),
        (machine, {"horizon": 5}, "at least 20"),
        ("log.csv", {}, "--average does not apply to a log"),
    ],
)
def test_what_has_no_long_run_is_refused(source, given, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(source, "random", average=True, **given)


def test_the_messages_on_an_endless_episode_name_the_option():
    for result in (
        playout.evaluate(machine(), REPAIR, engine="table"),
        playout.solve(machine(), REPAIR),
        playout.solve(machine()),
    ):
        assert "--average" in result.reasons[0]


def test_block_moments_merge_and_pad_to_those_of_the_whole_sample():
    blocks = np.random.default_rng(0).normal(5, size=(30, 18))
    blocks[20:] = 0
    merged = (BlockMoments.of(blocks[:7]) + BlockMoments.of(blocks[7:20])).among(30)
    assert merged.means == pytest.approx(blocks.mean(axis=0))
    assert merged.products == pytest.approx(29 * np.cov(blocks.T))
