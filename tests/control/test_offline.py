import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from scipy import stats
from toys import FALSE_ALARM, log_of, random_problem
from twins import OffPolicyBook

import playout
from playout.core.spaces import Space
from playout.policies.table import PolicyTable


@pytest.fixture(scope="module")
def random_hands():
    return playout.record("Blackjack-v1", "random", episodes="100k", seed=0).to_frame()


@pytest.fixture
def no_drawings(monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})


def test_off_policy_is_the_book_over_the_logged_episodes():
    log = playout.record(random_problem(3), lambda _: [0.2, 0.3, 0.5], episodes=500, seed=0)
    found = playout.learn(log, "off-policy", discount=0.9, holdout=0)
    book = OffPolicyBook(3, 0.9)
    for episode in log:
        steps = list(zip(episode.states, episode.actions, episode.rewards, strict=True))
        book.learn(steps, lambda _: [0.2, 0.3, 0.5])
    learned = {pair: value.mean for pair, value in found.action_values.items()}
    assert learned == pytest.approx({(s, a): book.Q[s][a] for s, a in book.C})
    assert found.diagnostics["usable_share"] == book.used / found.steps
    assert (found.verdict, found.value.mean, found.gain.mean) == ("weak", None, None)


def test_a_long_tail_does_not_overflow():
    found = playout.learn(log_of([(0, 0, 1, 0.5)] * 1100), "off-policy")
    assert found.action_values[0, 0].mean == pytest.approx(1099)


@pytest.mark.parametrize("method", ["auto", "off-policy"])
def test_random_behavior_is_beaten(random_hands, method, tmp_path, no_drawings):
    found = playout.learn(random_hands.drop("probability"), method, seed=0, out=tmp_path)
    exact, behavior = (playout.solve("Blackjack-v1", p).value.mean for p in (tmp_path, "random"))
    assert exact > playout.solve("Blackjack-v1", "stick:17").value.mean
    assert found.value.low < exact < found.value.high
    assert 0 < found.gain.low < exact - behavior < found.gain.high
    assert (found.verdict, found.episodes, playout.load(tmp_path).gain) == (
        "ok",
        80_000,
        found.gain,
    )


def test_auto_uses_more_than_the_tails():
    log = (
        playout.record("FrozenLake-v1", "random", episodes="100k", seed=0)
        .to_frame()
        .drop("probability")
    )
    runs = [playout.learn(log, method, discount=0.99, seed=0) for method in ("auto", "off-policy")]
    planned, tails = (
        playout.solve("FrozenLake-v1", r, discount=0.99, horizon=None).value.mean for r in runs
    )
    assert planned > max(0.5, tails)
    assert (runs[0].verdict, runs[0].codes[0]) == ("weak", "gain")


def test_the_behavior_policy_is_kept_where_the_log_is_thin():
    thin = [[("thin", "usual", 0)]] * 30 + [[("thin", "lucky", 9)]] * 2
    thick = [[("thick", "usual", 0)] * 6] * 50 + [[("thick", "better", 9)]] * 100
    policy = playout.learn(log_of(*thin, *thick), holdout=0).policy
    assert policy("thick") == "better"
    assert sorted(policy.probabilities("thin")) == pytest.approx([0, 0, 1], abs=1e-4)


def test_a_table_drops_the_random_actions_of_a_nearly_perfect_player():
    rainy = gym.make("Taxi-v4", is_rainy=True)
    best = playout.solve(rainy)
    player = playout.solve(rainy, lambda state: 0.9 * best.policy.probabilities(state) + 0.1 / 6)
    found = playout.learn(playout.record(rainy, player, episodes=2000, seed=0, workers=1), seed=0)
    lost = best.value.mean - playout.solve(rainy, found).value.mean
    assert lost < 0.05 * (best.value.mean - player.value.mean)


def test_a_given_behavior_policy_also_covers_the_states_that_the_log_lacks():
    log = playout.record("Blackjack-v1", "stick:17", episodes=200, seed=0)
    found = playout.learn(log, behavior="stick:17", seed=0)
    exact = [playout.solve("Blackjack-v1", policy).value.mean for policy in (found, "stick:17")]
    assert exact[0] == pytest.approx(exact[1])


def test_a_table_carries_its_choices_over_to_unseen_states(random_hands, tmp_path):
    log = random_hands.filter(pl.col("episode") < 30_000)
    unseen = (pl.col("player") == 20) & (pl.col("dealer") == 6)
    found = playout.learn(log.filter(~unseen.any().over("episode")), seed=0, out=tmp_path)
    for policy in (found.policy, playout.load(tmp_path).policy):
        assert (20, 6, 0) not in policy
        assert policy.probabilities((20, 6, 0))[0] > 0.99


def test_the_table_of_an_earlier_release_copies_the_nearest_of_its_kind():
    spaces = Space.open(["kind", "level"]), Space.listing([(0,), (1,)])
    states, table = [("a", 1), ("a", 9), ("b", 4)], np.eye(2)[[0, 1, 1]]
    policy = PolicyTable(*spaces, states, table, elsewhere="nearest")
    chances = [policy.probabilities(one)[1] for one in [("a", 4), ("a", 70), ("b", 1), ("c", 4)]]
    assert chances == pytest.approx([0.01, 0.99, 0.99, 0.5])


@pytest.mark.parametrize(
    ("source", "span"), [("Blackjack-v1", 2), ("FrozenLake-v1", 1), ("Taxi-v4", 0)]
)
def test_a_few_episodes_of_good_behavior_do_no_harm(source, span):
    best = playout.solve(source).policy
    behavior = playout.solve(source, lambda s: 0.95 * (p := best.probabilities(s)) + 0.05 / len(p))
    played = playout.record(source, behavior, episodes=4000, seed=0)
    logs = (played.part(slice(first, first + 200)).to_frame() for first in range(0, 4000, 200))
    values = [playout.solve(source, playout.learn(log, holdout=0)).value.mean for log in logs]
    harmed = np.sum(np.array(values) < behavior.value.mean - 0.01 * span)
    assert harmed <= stats.binom.isf(FALSE_ALARM, 20, 0.05)


def test_the_score_comes_from_episodes_that_were_not_learned_on():
    """Noise teaches nothing, yet a policy scored on its own episodes would seem to gain."""
    rng = np.random.default_rng(0)
    log = log_of(
        *[
            [(int(rng.integers(200)), int(rng.integers(2)), int(rng.integers(2)), 0.5)]
            for _ in range(6000)
        ]
    )
    found = playout.learn(log, seed=0, confidence=0.9999)
    assert found.gain.low < 0 < found.gain.high
    assert found.verdict == "weak"


@pytest.mark.parametrize(
    ("verb", "keywords", "message"),
    [
        (playout.learn, {"method": "epsilon-greedy"}, "auto, tree or off-policy"),
        (playout.learn, {"epsilon": 0.1}, "--epsilon does not apply to a log"),
        (playout.learn, {"holdout": 1}, "--holdout"),
        (playout.evaluate, {"episodes": 5}, "--episodes does not apply"),
        (playout.evaluate, {"policy": "stick:17"}, "Blackjack only"),
        (playout.solve, {}, "not a log"),
    ],
)
def test_options_that_do_not_fit_a_log(verb, keywords, message):
    with pytest.raises(playout.InputError, match=message):
        verb(log_of([(0, 0, 1)]), **keywords)


@pytest.mark.parametrize("behavior", [None, "stick:18", lambda hand: int(hand[0] < 18)])
def test_the_names_of_columns_do_not_change_what_is_learned(behavior):
    hands = playout.record("Blackjack-v1", "stick:18", episodes=12, seed=0).to_frame()
    names = {"player": "total", "dealer": "shown", "ace": "soft"}
    usual = playout.learn(hands, behavior=behavior, seed=0)
    other = playout.learn(
        hands.rename(names), behavior=behavior, columns={"state": list(names.values())}, seed=0
    )
    assert other.policy.to_frame().rows() == usual.policy.to_frame().rows()
    assert other.reasons == usual.reasons


@pytest.mark.parametrize("names", [["player", "dealer", "ace"], ["age", "weight", "smokes"]])
def test_the_stick_policy_needs_hands_of_blackjack_whatever_the_columns_are_called(names):
    frame = pl.DataFrame([[54, 12], [81, 40], [1, 0], [0, 1], [1, 0]], [*names, "action", "reward"])
    with pytest.raises(playout.InputError, match="no hand of Blackjack"):
        playout.evaluate(frame, "stick:17", columns={"state": names}, one_step=True)


def test_sampling_weights_enter_the_planned_table():
    """Going on pays in the sample, and costs in the population."""
    paths = [[(0, "stop", 0)], [(0, "go", 0), (1, "stop", 1)], [(0, "go", 0), (2, "stop", -1)]]
    frame = log_of(*[paths[0]] * 100, *[paths[1]] * 200, *[paths[2]] * 100)
    weights = 1 + 9 * (pl.col("state") == 2).any().over("episode")
    assert playout.learn(frame, holdout=0).policy(0) == "go"
    assert playout.learn(frame.with_columns(sample_weight=weights), holdout=0).policy(0) == "stop"


def test_a_state_that_a_log_settles_has_the_best_action():
    best = playout.solve("Blackjack-v1").policy
    log = playout.record("Blackjack-v1", "random", episodes=60_000, seed=0)
    table = playout.learn(log, seed=0).policy
    marks = zip(table.labels, table.table.argmax(axis=1), table.settled, strict=True)
    right = [action == best(hand) for hand, action, settled in marks if settled]
    assert 50 < len(right) < len(table)
    assert np.mean(right) > 0.95  # Two standard errors let through about one in forty at most.


def test_evaluate_gives_the_gain_over_the_player():
    log = playout.record("Blackjack-v1", "random", episodes=20_000, seed=0)
    own, player = (playout.solve("Blackjack-v1", one).value.mean for one in ("stick:17", "random"))
    gain = playout.evaluate(log, "stick:17", confidence=0.999).gain
    assert 0 < gain.low < own - player < gain.high
