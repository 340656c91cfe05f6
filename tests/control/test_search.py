import json

import gymnasium as gym
import numpy as np
import pytest
from toys import z_bound

import playout
from playout.core.errors import TooLarge
from playout.results.formats import to_files
from playout.run.runner import Runner

QUICK = {"seed": 0, "workers": 1}


def offer(state, action, rng):
    """Take a uniform offer, or wait for the next of three. Action 2 is legal only at first."""
    value, left = state
    if action == 2:
        return state, 0.3, True
    if action == 1 or not left:
        return state, value, True
    return (rng.random(), left - 1), 0.0, False


OFFERS = playout.Simulator(
    lambda rng: (rng.random(), 2), offer, 3, legal=lambda state, action: action < 2 or state[1] == 2
)
BEST = 0.6953125


def best_rule(state):
    return int(state[0] > (0.0, 0.5, 0.625)[state[1]])


def hasty(state):
    return int(state[0] > 0.2)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search") / "offers"
    return playout.learn(OFFERS, episodes="1M", out=folder, **QUICK), folder


def test_auto_searches_where_states_are_continuous_and_nears_the_optimum(learned):
    result, _ = learned
    assert (result.method, result.engine, result.verdict) == ("search", "compiled", "ok")
    assert result.episodes <= 10**6
    assert BEST - 0.01 < result.value.mean < BEST + z_bound() * result.value.stderr
    random = playout.evaluate(OFFERS, "random", **QUICK).value
    lead = result.baselines["random"]
    error = np.hypot(lead.stderr, np.hypot(random.stderr, result.value.stderr))
    assert abs(lead.mean - (result.value.mean - random.mean)) < z_bound() * error
    assert "levelled" in result.codes


def test_the_saved_network_acts_alike_everywhere(learned):
    result, folder = learned
    loaded = playout.load(folder)
    assert to_files(loaded) == to_files(result)
    assert {path.name for path in folder.glob("*.png")} >= {"policy.png", "learning.png"}
    for value in np.linspace(0, 1, 30):
        assert loaded.policy((value, 1), mask=[1, 1, 0]) == result.policy((value, 1)) != 2
    with pytest.raises(playout.InputError, match="mask="):
        loaded.policy((0.5, 1))
    task = {"episodes": 200, "seed": 1}
    assert playout.compare(OFFERS, [folder, result], **task).differences[0].mean == 0
    compiled = playout.evaluate(OFFERS, folder, **task).value.mean
    assert playout.evaluate(OFFERS, result, engine="interpreted", **task).value.mean == compiled
    log = playout.record(OFFERS, folder, **task).to_frame()
    assert log["reward"].sum() / 200 == pytest.approx(compiled)


def test_a_network_for_another_task_or_a_damaged_one_is_refused(learned, tmp_path):
    with pytest.raises(playout.InputError, match="observations of 2 numbers"):
        playout.evaluate("FrozenLake-v1", learned[1])
    for name, content in to_files(learned[0]).items():
        (tmp_path / name).write_bytes(content)
    record = json.loads((tmp_path / "result.json").read_text())
    record["policy"]["network"]["first"].pop()
    (tmp_path / "result.json").write_text(json.dumps(record))
    with pytest.raises(playout.InputError, match="do not fit together"):
        playout.load(tmp_path)


def test_threads_give_the_same_bytes():
    one, two = (playout.learn(OFFERS, episodes="30k", seed=1, workers=n) for n in (1, 2))
    assert to_files(one) == to_files(two)


def test_a_start_is_kept_unless_it_is_clearly_beaten(tmp_path):
    kept = playout.learn(OFFERS, policy=best_rule, episodes=2000, **QUICK)
    assert kept.diagnostics["returned"] == "start"
    assert [kept.policy((value, 2)) for value in (0.62, 0.63)] == [0, 1]
    better = playout.learn(OFFERS, "search", policy=hasty, episodes="10k", **QUICK)
    assert better.baselines["start"].low > 0


def test_a_search_that_is_cut_short_is_weak():
    result = playout.learn(OFFERS, episodes=200, **QUICK)
    assert result.episodes <= 200
    assert result.verdict == "weak"
    assert "still improving" in result.reasons[0]


def test_ctrl_c_keeps_the_network_so_far(monkeypatch):
    fold, calls = Runner.fold, iter(range(100))

    def interrupted(*arguments):
        if next(calls) == 20:
            raise KeyboardInterrupt
        return fold(*arguments)

    monkeypatch.setattr(Runner, "fold", interrupted)
    with pytest.raises(playout.Interrupted) as caught:
        playout.learn(OFFERS, **QUICK)
    result = caught.value.result
    assert (result.interrupted, result.verdict) == (True, "weak")
    assert result.policy((0.5, 1)) in (0, 1)


class Aim(gym.Env):
    """One shot, best at twice the wind, with a switch that is best on in a headwind."""

    observation_space = gym.spaces.Dict(wind=gym.spaces.Box(-1, 1, ()))
    action_space = gym.spaces.Tuple([gym.spaces.Box(-3, 3, (1,)), gym.spaces.Discrete(2)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wind = self.np_random.uniform(-1, 1)
        return {"wind": np.float32(self.wind)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = -abs(action[0][0] - 2 * self.wind) - action[1] * self.wind
        return {"wind": np.float32(0)}, reward, True, False, {}


def test_a_stepped_environment_with_nested_spaces():
    result = playout.learn(Aim, episodes=20_000, score_episodes=1000, **QUICK)
    assert result.value.mean > 0  # Random play has -1.7, and the best 0.25.
    assert Aim.action_space.contains(result.policy({"wind": 0.5}))


def test_a_table_can_be_searched_and_the_network_solved():
    result = playout.learn("Blackjack-v1", "search", episodes="20k", **QUICK)
    exact = playout.solve("Blackjack-v1", result).value.mean
    assert result.engine == "table"
    assert exact > -0.1
    assert abs(result.value.mean - exact) < z_bound() * result.value.stderr
    for name, policy in {"random": "random", "constant": "always:stick"}.items():
        lead, other = result.baselines[name], playout.solve("Blackjack-v1", policy).value.mean
        assert abs(lead.mean - (exact - other)) < z_bound(2) * lead.stderr


class Scatter(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, used):
        self.observation_space, self.used = gym.spaces.Discrete(10**9), used

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return int(self.np_random.integers(self.used)), float(action), False, False, {}


@pytest.mark.parametrize(("used", "method"), [(20, "auto"), (10**9, "search")])
def test_auto_turns_to_search_if_states_seldom_repeat(used, method, monkeypatch):
    monkeypatch.setattr("playout.sources.choosing._LONG_PROBE_STEPS", 3000)
    result = playout.learn(Scatter(used), horizon=10, episodes=300, **QUICK)
    assert result.method == method


def test_auto_turns_to_search_if_its_table_overflows(monkeypatch):
    monkeypatch.setattr("playout.problems.learning.MOST_PAIRS", 40)
    task = {"horizon": 10, "episodes": 300, **QUICK}
    assert playout.learn(Scatter(20), **task).method == "search"
    with pytest.raises(TooLarge):
        playout.learn(Scatter(20), "epsilon-greedy", **task)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"method": "search", "bins": 4}, "--bins does not apply to policy search"),
        ({"method": "search", "epsilon": 0.1}, "--epsilon does not apply to policy search"),
        ({"episodes": 20}, "at least 100"),
    ],
)
def test_what_does_not_go_with_search_is_refused(given, words):
    with pytest.raises(playout.InputError, match=words):
        playout.learn(OFFERS, **given)


@pytest.mark.parametrize("known", [None, (-2000, 0)])
def test_a_rare_loss_keeps_a_network_from_replacing_its_start(known):
    moves, rewards = np.zeros((2, 3, 3)), np.array([[-0.8, 0.0], [-2000, -2000], [0, 0]])
    moves[:, :, 2], moves[1, 0] = 1, [0, 1e-3, 1 - 1e-3]
    task = {"episodes": 1000, "score_episodes": 20_000, "return_range": known, **QUICK}
    result = playout.learn(playout.from_arrays(moves, rewards), "search", policy="always:0", **task)
    assert result.value.mean == pytest.approx(-0.8)


def test_a_network_ignores_a_clock(learned):
    task = {"episodes": 100, "horizon": 5, "engine": "interpreted", "seed": 0}
    plain, timed = (playout.evaluate(OFFERS, learned[0], clock=on, **task) for on in (False, True))
    assert plain.value == timed.value
