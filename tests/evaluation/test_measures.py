import json
import math

import gymnasium as gym
import numpy as np
import pytest
from toys import FALSE_ALARM

import playout
from playout.show.command import command

SURE = {"confidence": 1 - FALSE_ALARM, "seed": 0, "workers": 1}


class Shop(gym.Env):
    """Each step sells with chance 0.3, or 0.35 after action 1. It reuses its info."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self):
        self.info = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        draw = self.np_random.random()
        self.info.clear()
        self.info.update(sold=np.bool_(draw < 0.3 + 0.05 * action), note="open", one=np.ones(1))
        if draw < 0.001:
            self.info["rare"] = 2
        return 0, draw + action, False, False, self.info


def drawing(observation, rng):
    return 0


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize("policy", ["always:0", drawing, playout.batched(np.zeros_like)])
def test_measures_are_undiscounted_sums_within_the_horizon(policy):
    result = playout.evaluate(
        Shop,
        policy,
        metrics=["sold", "rare", "one"],
        horizon=5,
        discount=0.5,
        episodes=4000,
        **SURE,
    )
    sold, rare, one = (result.metrics[name] for name in ("sold", "rare", "one"))
    assert holds(sold, 1.5)
    assert sold.stderr == pytest.approx(math.sqrt(5 * 0.21 / 4000), rel=0.06)
    assert holds(rare, 0.01)
    assert (one.mean, one.low) == (5, None)
    assert result.verdict == "ok"
    assert "measures_without_interval" in result.codes


def test_a_name_that_most_batches_lack_has_the_figures_of_the_plain_sample():
    class Counted(Shop):
        given = 0

        def step(self, action):
            outcome = super().step(action)
            Counted.given += "rare" in self.info
            return outcome

    result = playout.evaluate(Counted, "random", metrics="rare", horizon=1, episodes=5000, **SURE)
    sample = np.zeros(5000)
    sample[: Counted.given] = 2
    assert result.metrics["rare"].mean == pytest.approx(sample.mean())
    assert result.metrics["rare"].stderr == pytest.approx(sample.std(ddof=1) / math.sqrt(5000))


def test_compare_pairs_measures_and_the_result_keeps_and_shows_them(tmp_path):
    policies = ["always:0", "always:1"]
    result = playout.compare(
        Shop, policies, metrics=["sold"], horizon=5, episodes=1000, out=tmp_path, **SURE
    )
    (gap,) = result.metric_differences["sold"]
    assert holds(gap, 0.25)
    assert gap.stderr == pytest.approx(math.sqrt(5 * 0.05 * 0.95 / 1000), rel=0.15)
    assert all(map(holds, result.metric_values["sold"], (1.5, 1.75)))
    loaded = playout.load(tmp_path)
    assert (loaded.metrics, loaded.metric_differences["sold"]) == (result.metrics, [gap])
    assert json.loads(result.to_json())["metrics"]["sold"]["mean"] == result.metrics["sold"].mean
    assert "sold" in str(result)
    assert ">sold</th>" in (tmp_path / "report.html").read_text()
    assert "--metric sold" in command(loaded)[0]


def test_learn_reports_the_measures_of_its_policy():
    result = playout.learn(
        Shop, "epsilon-greedy", metrics=["sold"], horizon=5, episodes=500, **SURE
    )
    assert holds(result.metrics["sold"], 1.75)


def test_no_table_stands_in_for_an_environment_whose_info_is_read():
    result = playout.evaluate("FrozenLake-v1", "random", metrics=["prob"], episodes=200, **SURE)
    assert result.engine == "gymnasium"
    assert result.metrics["prob"].mean == pytest.approx(result.steps / 200 / 3)


@pytest.mark.parametrize("policy", ["always:0", drawing])
@pytest.mark.parametrize(
    ("name", "words"),
    [("sales", "No step gave 'sales'.*note, one"), ("note", "'open'.*finite number.*one, sold")],
)
def test_a_key_that_is_missing_or_no_number_is_refused_with_those_seen(policy, name, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(Shop, policy, metrics=[name], horizon=2, episodes=20, **SURE)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"engine": "table"}, "--metric needs the real environment"),
        ({"behavior": "random"}, "importance sampling"),
        ({"metrics": [3]}, "takes names"),
    ],
)
def test_what_cannot_give_measures_is_refused(given, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate("FrozenLake-v1", "random", **({"metrics": ["prob"]} | given))


def test_a_key_that_looks_misspelt_is_named_before_the_run_is_over():
    task = {"horizon": 2, "episodes": 20, **SURE}
    with (
        pytest.warns(playout.PlayoutWarning, match="given 'solds' so far. If you meant 'sold'"),
        pytest.raises(playout.InputError, match="No step gave"),
    ):
        playout.evaluate(Shop, "always:0", metrics=["solds"], **task)


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_vector_environment_gives_the_long_run_rate_of_a_measure(mode):
    shops = gym.vector.SyncVectorEnv([Shop] * 8, autoreset_mode=mode)
    task = {"average": True, "metrics": ["sold"], "horizon": 100, "episodes": 64, **SURE}
    result = playout.evaluate(shops, playout.batched(np.zeros_like), **task)
    assert holds(result.value, 0.5)
    assert holds(result.metrics["sold"], 0.3)


@pytest.mark.parametrize("policy", ["random", lambda state, rng: 0])
def test_a_running_total_is_also_given_at_the_last_step(policy):
    class Scoring(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            self.score = 0
            return 0, {}

        def step(self, action):
            self.score += 1
            return 0, 1.0, False, False, {"score": self.score}

    for name in ("score", "score:last"):
        found = playout.evaluate(Scoring, policy, metrics=[name], horizon=4, episodes=3)
        means = {name: estimate.mean for name, estimate in found.metrics.items()}
        assert means == {"score": 10, "score:last": 4}
    both = playout.compare(Scoring, [policy, "always:0"], metrics=["score"], horizon=4, episodes=3)
    assert both.metric_differences["score:last"][0].mean == 0
