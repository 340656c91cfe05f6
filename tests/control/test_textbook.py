import gymnasium as gym
import numpy as np
import pytest
from toys import Recorder, Script, Tabular, loop, random_problem, skip_baselines, z_bound
from twins import OffPolicyBook, OnPolicyBook, batch_of, episodes_of, epsilon_greedy

import playout
from playout.control.off_policy import importance_weights
from playout.options.verbs import EPSILON_GREEDY, EXPLORING_STARTS, OFF_POLICY
from playout.sources.gym.source import GymSource
from playout.sources.table.source import TableSource
from playout.stats.returns import Visits

METHODS = (EXPLORING_STARTS, EPSILON_GREEDY, OFF_POLICY)


@pytest.fixture(autouse=True)
def the_books_methods_alone(monkeypatch):
    skip_baselines(monkeypatch)


@pytest.fixture
def rounds(monkeypatch):
    """Note each request for episodes: the policy by label, how it is played, and the episodes."""
    noted = []

    def spy(play):
        def spied(source, coded, how, first, count):
            policy = dict(zip(source.labels, coded.probabilities.copy(), strict=True))
            batches = list(play(source, coded, how, first, count))
            episodes = [
                [(source.labels[state], action, reward) for state, action, reward in episode]
                for episode in episodes_of(batches)
            ]
            noted.append((policy, how, episodes))
            return iter(batches)

        return spied

    for kind in (TableSource, GymSource):
        monkeypatch.setattr(kind, "play", spy(kind.play))
    return noted


def assert_same_values(found, book):
    assert len(found.action_values) == sum(map(np.count_nonzero, book.Q.values())) > 0
    for (state, action), value in found.action_values.items():
        assert value.mean == pytest.approx(book.Q[state,][action], rel=1e-9)
        assert value.low is None


@pytest.mark.parametrize(
    ("method", "engine", "epsilon"),
    [
        ("exploring-starts", "table", None),
        ("epsilon-greedy", "table", 0.2),
        ("epsilon-greedy", "gymnasium", 0.2),
        ("off-policy", "table", 0.3),
        ("off-policy", "gymnasium", 0.3),
    ],
)
@pytest.mark.parametrize("discount", [1.0, 0.9])
def test_rounds_of_one_are_the_book_step_for_step(rounds, method, engine, epsilon, discount):
    found = playout.learn(
        random_problem(3), method, engine=engine, epsilon=epsilon, discount=discount,
        episodes=400, score_episodes=2, round=1, seed=0,
    )  # fmt: skip
    book = (OffPolicyBook if method == "off-policy" else OnPolicyBook)(3, discount)
    for policy, how, (episode,) in rounds[:400]:
        assert (how.epsilon, bool(how.starts)) == (epsilon or 0, method == "exploring-starts")
        for state, probabilities in policy.items():
            assert probabilities == pytest.approx(epsilon_greedy(book.Q[state], 0))
        if method == "off-policy":
            book.learn(episode, lambda state: epsilon_greedy(book.Q[state], epsilon))
        else:
            book.learn(episode)
    assert_same_values(found, book)
    assert all(found.policy(state) == values.argmax() for state, values in book.Q.items())
    if method == "off-policy":
        assert found.diagnostics["usable_share"] == book.used / found.steps < 1


def test_off_policy_from_a_given_behavior_is_the_book():
    env, behavior = Recorder(random_problem(4), noise=0.1), lambda _: [0.2, 0.3, 0.5]
    found = playout.learn(env, "off-policy", behavior=behavior, episodes=600, seed=0, round=1)
    book = OffPolicyBook(3, 1.0)
    for episode in env.episodes[:600]:
        book.learn([((state,), action, reward) for state, action, reward in episode], behavior)
    assert_same_values(found, book)


def test_importance_ratios_cover_the_window_of_a_return():
    """Action 0 is greedy and was played with probability 1/2. The window is 3 steps."""
    played = [[(0, action, 0.0) for action in episode] for episode in ([1, 0, 0, 0, 1], [0, 1, 0])]
    batch = batch_of(played, window=3)
    visits = Visits.of(batch, 1.0, 1, 2)
    steps = (visits.states, visits.actions, visits.returns, np.log(np.full(8, 0.5)), visits.owners)
    values, totals = np.array([[1.0, -1.0]]), np.full((1, 2), 20.0)
    weights = importance_weights(steps, batch.bounds, 3, values, totals)
    assert np.exp(weights) == pytest.approx([4, 4, 0, 0, 0, 0, 2, 1])


def test_exploring_starts_try_every_pair_evenly(rounds):
    playout.learn("FrozenLake-v1", "exploring-starts", episodes=8800, round=8800, seed=0)
    firsts = [episode[0][:2] for _, how, played in rounds if how.starts for episode in played]
    counts = np.array([firsts.count(pair) for pair in set(firsts)])
    assert len(counts) == 11 * 4
    assert np.abs(counts - 200).max() < z_bound(44) * np.sqrt(200)


def test_epsilon_decays_geometrically(rounds):
    task = {"epsilon": 0.8, "final_epsilon": 0.1, "episodes": 4, "round": 1}
    playout.learn("Blackjack-v1", "epsilon-greedy", **task)
    assert [how.epsilon for _, how, _ in rounds[:4]] == pytest.approx([0.8, 0.4, 0.2, 0.1])


@pytest.mark.parametrize("engine", ["table", "gymnasium"])
def test_epsilon_is_the_chance_of_a_random_action(engine):
    bandit = Tabular([[[(1.0, 0, reward, True)] for reward in (1, -1, -1, -1)]])
    found = playout.learn(
        bandit, "epsilon-greedy", epsilon=0.4, episodes=20_000, engine=engine, seed=0
    )
    for action in (1, 2, 3):
        error = abs(found.action_values[0, action].visits - 2000)
        assert error < z_bound(3) * np.sqrt(2000 * 0.9) + 4  # The first few episodes are ties.


@pytest.mark.parametrize("method", METHODS)
def test_blackjack_is_learned_and_scored_on_fresh_episodes(method):
    found = playout.learn("Blackjack-v1", method, episodes="3M", seed=0)
    exact, best = playout.solve("Blackjack-v1", found), playout.solve("Blackjack-v1")
    assert best.value.mean - exact.value.mean < 0.005  # Sticking on 17 loses 0.033.
    assert abs(found.value.mean - exact.value.mean) < z_bound() * found.value.stderr
    assert (found.episodes, found.method, found.diagnostics["halvings"]) == (3_000_000, method, 0)


@pytest.mark.study
def test_the_score_of_an_overfitted_policy_is_honest():
    runs = [playout.learn("Blackjack-v1", episodes=500, seed=seed) for seed in range(30)]
    errors = [run.value.mean - playout.solve("Blackjack-v1", run).value.mean for run in runs]
    assert abs(sum(errors)) < z_bound() * np.linalg.norm([run.value.stderr for run in runs])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_learning_gets_past_policies_that_never_end(method, seed):
    found = playout.learn("CliffWalking-v1", method, episodes=5000, seed=seed)
    assert found.value.mean == playout.solve("CliffWalking-v1", found).value.mean
    assert found.value.mean > -30  # Any route that ends without a fall, and without wandering.
    assert found.truncated == 0


@pytest.mark.parametrize(("engine", "round"), [("gymnasium", None), ("table", 1), ("table", 500)])
def test_it_gets_past_them_with_any_engine_or_round(engine, round):
    task = {"episodes": 500, "score_episodes": 10, "seed": 0, "workers": 1}
    found = playout.learn("CliffWalking-v1", engine=engine, round=round, **task)
    assert found.verdict != "unanswerable"
    assert found.value.mean == playout.solve("CliffWalking-v1", found).value.mean


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("horizon", [None, 50])
def test_the_returned_policy_does_not_loop_on_a_tie(method, horizon):
    corridor = Tabular(
        [
            [
                [(1.0, state, 0, False)],
                [(1.0, (state + 1) % 5, 0, state == 4)],
                [(1.0, 0, 0, False)],
            ]
            for state in range(5)
        ]
    )
    for seed in range(3):
        found = playout.learn(
            corridor, method, engine="table", horizon=horizon, episodes=500, seed=seed
        )
        assert [found.policy(state) for state in range(5)] == [1] * 5


@pytest.mark.parametrize("method", METHODS)
def test_nor_on_a_near_tie(method):
    for seed in range(4):
        found = playout.learn(
            "FrozenLake-v1", method, set={"is_slippery": False}, episodes=20_000, seed=seed
        )
        assert found.value.mean == 1


def test_ties_break_at_random_while_learning():
    env = Script([0], [0], actions=4)
    # With a fixed round, no trials of the greedy policy come between the episodes.
    playout.learn(env, "epsilon-greedy", epsilon=0, round=20, episodes=400, seed=0)
    assert np.abs(np.bincount(env.received[:400]) - 100).max() < z_bound(4) * np.sqrt(75)


def test_an_episode_that_is_merely_long_is_followed_to_its_end():
    slow = [(1 - 1 / 3000, 1, 0.0, False), (1 / 3000, 0, 5.0, True)]
    env = Tabular([[[(1.0, 0, 1.0, True)], [(1.0, 1, 0.0, False)]], [slow, slow]])
    for seed in range(3):
        found = playout.learn(env, "epsilon-greedy", engine="table", episodes=2000, seed=seed)
        assert (found.policy(0), found.value.mean) == (1, 5)


@pytest.mark.parametrize("method", ["auto", "exploring-starts"])
def test_a_task_that_never_ends(tmp_path, method, monkeypatch):
    monkeypatch.setitem(vars(TableSource.engine), "safety_cap", 100_000)
    found = playout.learn(loop(), method, engine="table", out=tmp_path)
    assert (found.verdict, found.value.mean) == ("unanswerable", None)
    assert "--horizon" in found.reasons[0]
    assert playout.load(tmp_path).reasons == found.reasons


def test_a_discount_gives_it_a_value():
    faded = playout.learn(loop(), "epsilon-greedy", engine="table", discount=0.9, episodes=50)
    assert (faded.value.mean, faded.action_values[0, 0].mean) == pytest.approx((10, 10))


def test_a_learned_policy_acts_in_states_that_learning_never_saw(tmp_path):
    env = gym.make("Taxi-v4")
    task = {"engine": "gymnasium", "episodes": 2, "score_episodes": 20, "seed": 0, "horizon": 5}
    found = playout.learn(env, out=tmp_path, **task)
    unseen = next(state for state in range(500) if state not in found.policy)
    assert env.action_space.contains(found.policy(unseen))
    assert found.diagnostics["guessed_share"] > 0.5
    assert found.verdict == "weak"
    assert playout.solve(env, tmp_path).value.mean < 0
    with pytest.raises(playout.InputError, match="no entry for state"):
        playout.solve(env, tmp_path / "policy.csv")


def test_the_options_of_a_textbook_method_choose_it():
    methods = [
        playout.learn("FrozenLake-v1", episodes=20, score_episodes=2, **keywords).method
        for keywords in (
            {},
            {"round": 5},
            {"engine": "gymnasium", "round": 5},
            {"epsilon": 0.2},
            {"behavior": "random"},
        )
    ]
    assert methods == ["auto", "exploring-starts", "epsilon-greedy", "epsilon-greedy", "off-policy"]
