"""Policy gradient: its arithmetic against finite differences, its answers against exact ones."""

import math
import runpy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, MultiDiscrete
from scipy.special import log_softmax
from scipy.stats import norm
from toys import skip_baselines, z_bound

import playout
from playout.control.gradient import learner, updates
from playout.control.gradient.networks import trainee
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.network import Deep, Network, NetworkPolicy, amount_ranges
from playout.results.formats import to_files

QUICK = {"seed": 0, "workers": 1}
STATES = Space(tuple("abc"), (-np.inf,) * 3, (np.inf,) * 3)


def random_network(rng, outputs, scores, knots=4):
    places = np.sort(rng.normal(size=(3, knots)))
    shape = Deep(rng.normal(size=3), rng.random(3) + 0.5, 7, outputs, scores, places)
    return Network(shape, rng.normal(0, 0.4, shape.size).astype(np.float32))


def slow_outputs(shape, weights, seen):
    units = list((seen - shape.centre) / shape.scale)
    for number, knots in zip(seen, shape.knots, strict=True):
        units += [np.interp(number, knots, peak) for peak in np.eye(len(knots))]
    first, second, last = shape.layers(weights.astype(float))
    for layer in (first, second):
        units = np.maximum(np.append(1, units) @ layer, 0)
    return np.append(1, units) @ last


def slopes_of(function, at, step=1e-5):
    shifts = step * np.eye(at.size).reshape(-1, *at.shape)
    found = [(function(at + one) - function(at - one)) / (2 * step) for one in shifts]
    return np.reshape(found, at.shape)


@pytest.mark.parametrize("knots", [0, 4])
def test_outputs_and_their_gradient(knots, tmp_path):
    rng = np.random.default_rng(knots)
    network, seen = random_network(rng, 2, False, knots), rng.normal(size=(5, 3))
    shape, own, slopes = network.architecture, trainee(network), rng.normal(size=(5, 2))

    def outputs(weights):
        return np.array([slow_outputs(shape, weights, row) for row in seen])

    expected, units = outputs(network.weights), own.forward(seen)
    actions = Space(("x", "y"), (-np.inf,) * 2, (np.inf,) * 2, ["array", [2], "float64"])
    policy = NetworkPolicy(STATES, actions, network)
    policy.export(tmp_path / "plan.py")
    for acting in (policy, runpy.run_path(str(tmp_path / "plan.py"))["policy"]):
        assert np.allclose(list(map(acting, seen)), expected, atol=1e-5)
    timed = policy.restated(STATES.with_clock(9), actions, False)
    assert np.allclose(timed([*seen[0], 3]), expected[0], atol=1e-5)
    assert np.allclose(units[-1], expected, atol=1e-5)
    wanted = slopes_of(lambda at: (outputs(at) * slopes).sum(), network.weights.astype(float))
    assert np.allclose(own.gradient(units, slopes.astype(np.float32)), wanted, atol=1e-4)


def test_the_slopes_of_a_choice_among_legal_actions():
    scores, legal = np.array([[0.3, -1.0, 2.0, 0.5]]), np.array([[True, True, False, True]])

    def logs(scores):
        return log_softmax(scores[legal])

    found, slopes, entropy_slopes = updates.softmax(scores, np.array([[3.0]]), legal)
    assert found[0] == pytest.approx(logs(scores)[2])
    assert np.allclose(slopes, slopes_of(lambda at: logs(at)[2], scores))
    assert np.allclose(entropy_slopes, slopes_of(lambda at: -np.exp(logs(at)) @ logs(at), scores))


def test_the_slopes_of_amounts_that_are_clipped_or_rounded():
    ranges = amount_ranges((0.0, 0.0, 0.0, 0), (4.0, 4.0, 4.0, 9))
    means, amounts = np.array([[0.2, -0.5, 0.1, 0.3]]), np.array([[1.0, 0.0, 4.0, 7.0]])

    def log_chance(means):
        a, b, c = (norm(2 + 2 * mean, 2 * 0.5) for mean in means[0, :3])
        whole = norm(4.5 + 5 * means[0, 3], 5 * 0.5)
        return a.logpdf(1) + b.logcdf(0) + c.logsf(4) + math.log(whole.cdf(7.5) - whole.cdf(6.5))

    (found, slopes, _), (other, *_) = (
        updates.normal(a, amounts, ranges, 0.5) for a in (means, -means)
    )
    assert found - other == pytest.approx(log_chance(means) - log_chance(-means))
    assert np.allclose(slopes, slopes_of(log_chance, means))


def test_the_slopes_of_the_clipped_objective():
    logs, gains = np.array([-0.5, -0.1, 0.1, 0.5] * 2), np.repeat([2.0, -3.0], 4)

    def objective(logs):
        return np.minimum(np.exp(logs) * gains, np.clip(np.exp(logs), 0.8, 1.2) * gains).sum()

    assert np.allclose(updates.clipped_slopes(logs, gains), slopes_of(objective, logs))


def test_lambda_returns_stop_at_an_end_and_take_the_value_at_a_cut():
    rewards, values = np.array([[1.0, 2, 3, 4, 5, 6]]), np.array([[10.0, 20, 30, 40, 50, 60]])
    is_last, is_cut = np.array([[[0, 1, 0, 1, 0, 0]], [[0, 0, 0, 1, 0, 0]]], bool)
    found = updates.lambda_returns(rewards, values, is_last, is_cut, 0.5, 0.25)
    assert found[0, :5].tolist() == [1 + 0.5 * (0.75 * 20 + 0.25 * 2), 2, 3 + 0.5 * 40, 40, 35]


def test_a_network_with_noise_draws_as_training_assumes():
    rng, seen, count = np.random.default_rng(0), np.zeros(3), 4000
    wave = Wave(0, range(1), [0] * count, generator=lambda _: rng)
    network = random_network(rng, 3, True)
    chances = np.exp(log_softmax(slow_outputs(network.architecture, network.weights, seen)))
    policy = NetworkPolicy(STATES, Space(("action",), (0,), (2,)), network, 1.0)
    shares = np.bincount(policy.act([seen] * count, wave), minlength=3) / count
    assert (abs(shares - chances) < z_bound(6) * np.sqrt(chances * (1 - chances) / count)).all()
    policy = NetworkPolicy(
        STATES, Space(("x",), (-np.inf,), (np.inf,)), random_network(rng, 1, False), 0.5
    )
    drawn = np.array(policy.act([seen] * count, wave))
    drawn -= slow_outputs(policy.architecture, policy.weights, seen)
    for z in (-1, 0, 2):
        error = math.sqrt(norm.cdf(z) * norm.sf(z) / count)
        assert abs(np.mean(drawn < 0.5 * z) - norm.cdf(z)) < z_bound(6) * error


def peaks(hour, action, rng):
    """Action 1 pays in three short spells, and action 2 would pay most, were it ever legal."""
    pays = 7 < hour < 9 or 12 < hour < 13 or 17 < hour < 19
    return hour, (0.0, 1.0 if pays else -1.0, 5.0)[action], True


PEAKS = playout.Simulator(lambda rng: 24 * rng.random(), peaks, 3, legal=lambda hour, a: a < 2)


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradient") / "peaks"
    return playout.learn(PEAKS, episodes="300k", out=folder, **QUICK), folder


def test_auto_takes_gradient_where_it_does_better(chosen):
    found, folder = chosen
    assert (found.method, found.engine) == ("gradient", "compiled")
    assert "chosen" in found.codes
    assert found.episodes <= 300_000
    assert 0.9 * 5 / 24 < found.value.mean < 5 / 24 + z_bound() * found.value.stderr
    assert "--method" not in (folder / "report.html").read_text()
    assert playout.learn(PEAKS, episodes="300k", out=folder, resume=True).loaded


def test_the_folder_keeps_both_networks(chosen):
    found, folder = chosen
    loaded, legal = playout.load(folder).policy, [1, 1, 0]
    assert [loaded(hour, mask=legal) for hour in (3.0, 8.0, 15.0, 18.0)] == [0, 1, 0, 1]
    assert (loaded.vector.tobytes()) == found.policy.vector.tobytes()
    value = loaded.network.value
    values = [slow_outputs(value.architecture, value.weights, [hour, 0])[0] for hour in (3.0, 8.0)]
    assert values == pytest.approx([0, 1], abs=0.2)
    again = playout.learn(PEAKS, "gradient", policy=folder, episodes=5000, **QUICK)
    assert again.value.mean > 0.15


def aiming(place, push, rng):
    return rng.uniform(-1, 1), -((push[0] - abs(place)) ** 2), False


def matching(state, action, rng):
    return (rng.integers(9), rng.integers(9)), -np.abs(action - np.array(state)).sum(), False


def saving(state, spends, rng):
    """To wait a step triples the next one's reward, which a steep discount does not repay."""
    return 0.0 if spends else 1.0, spends * (1 + 2 * state), False


SAVING = playout.Simulator(lambda rng: 0.0, saving, 2)


@pytest.mark.parametrize(
    ("source", "options", "least"),
    [
        (playout.Simulator(lambda rng: 0.5, aiming, Box(0, 1, (1,))), {"horizon": 10}, -0.03),
        (
            playout.Simulator(lambda rng: (0, 0), matching, MultiDiscrete([9, 9])),
            {"horizon": 10},
            -1,
        ),
        (SAVING, {"horizon": 3, "clock": True, "episodes": 3000}, 4 - 1e-9),
        (SAVING, {"discount": 0.25, "episodes": 2000}, 4 / 3 - 1e-3),
        (SAVING, {"average": True, "episodes": 200, "horizon": 320}, 1.5 - 1e-2),
    ],
    ids=["continuous", "several parts", "a clock", "a discount", "the long run"],
)
def test_it_nears_the_optimum(source, options, least, monkeypatch):
    skip_baselines(monkeypatch)
    task = {"episodes": 10_000, "score_episodes": 100, **options, **QUICK}
    assert playout.learn(source, "gradient", **task).value.mean > least


class Signs(gym.Env):
    observation_space, action_space = Box(-1, 1, (2,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.seen, {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        return (
            self.seen,
            float(action == (self.seen.prod() > 0)) + 9 * (action == 2),
            True,
            False,
            {},
        )


@pytest.mark.parametrize("source", [Signs, lambda: gym.vector.SyncVectorEnv([Signs] * 4)])
def test_it_learns_a_product_on_stepped_environments(source, monkeypatch):
    skip_baselines(monkeypatch)
    task = {"episodes": 12_000, "score_episodes": 500, "action_mask": True, **QUICK}
    assert 0.9 < playout.learn(source, "gradient", **task).value.mean <= 1


def test_any_workers_give_the_same_bytes():
    one, two = (playout.learn(PEAKS, "gradient", episodes="20k", seed=3, workers=n) for n in (1, 2))
    assert to_files(one) == to_files(two)


def test_a_run_that_diverges_keeps_its_best_policy(monkeypatch):
    calls = []

    def spoiling(policy, *arguments):
        calls.append(updates.improve(policy, *arguments))
        if len(calls) > 20:
            policy.weights[:] = np.nan if len(calls) % 2 else 0

    monkeypatch.setattr(learner, "improve", spoiling)
    assert playout.learn(PEAKS, "gradient", episodes="200k", **QUICK).value.mean > 0.1
    assert len(calls) > 22
