from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from toys import z_bound

import playout
from playout.control.tree_search.origins import Known
from playout.control.tree_search.planner import best as searched
from playout.control.tree_search.search import Tree

QUICK = {"seed": 0, "workers": 1}


def deal(rng):
    return rng.integers(5), rng.integers(5), 0


def bet(state, action, rng):
    """Stop, raise the stake, or with a low card swap it. The higher of two cards wins."""
    own, hidden, raised = state
    if action == 0 or raised == 2:
        return state, (1.0 + raised) * ((own > hidden) - (own < hidden)), True
    return (rng.integers(5) if action == 2 else own, hidden, raised + 1), 0.0, False


def may(seen, action):
    return action < 2 or seen[0] < 2


OPEN = playout.Simulator(deal, bet, 3, (5, 5, 3), legal=may)
HIDDEN = replace(OPEN, shape=(5, 3), observe=lambda state: (state[0], state[2]))


def best(own, raised):
    """The value with the other card unseen."""
    stop = (1 + raised) * (2 * own - 4) / 5
    if raised == 2:
        return stop
    swap = np.mean([best(card, raised + 1) for card in range(5)]) if own < 2 else -np.inf
    return max(stop, best(own, raised + 1), swap)


OPTIMUM = np.mean([best(card, 0) for card in range(5)])


@pytest.mark.parametrize("planner", ["rollout:300", "mcts:300"])
def test_it_nears_the_optimum_of_a_game_with_a_hidden_card_and_cannot_beat_it(planner):
    found = playout.evaluate(HIDDEN, planner, episodes=2500, **QUICK).value
    noise = z_bound(2) * found.stderr
    assert OPTIMUM - 0.15 - noise < found.mean < OPTIMUM + noise


def test_a_look_at_that_card_would_beat_it():
    seeing = playout.evaluate(OPEN, "mcts:300", episodes=1500, **QUICK).value
    assert seeing.mean - z_bound(2) * seeing.stderr > OPTIMUM


def test_it_does_not_see_the_episodes_own_draws():
    coin = playout.from_arrays(
        np.tile([[0, 0.5, 0.5, 0], *[[0, 0, 0, 1]] * 3], (2, 1, 1)),
        np.array([[[0, 1, -1, 0], *[[0] * 4] * 3], [[0, -1, 1, 0], *[[0] * 4] * 3]]),
    )
    found = playout.evaluate(coin, "rollout:2", episodes=200, **QUICK).value
    assert abs(found.mean) < z_bound() * found.stderr


@pytest.mark.parametrize("nodes", [0, 100])
def test_the_compiled_search_agrees_with_its_twin(nodes):
    policy, found = playout.MCTS(10).on(HIDDEN, discount=0.9), []
    known = Known((1, 0), (1, 0), None)
    for exploring in policy.model.ways(known, 50, np.random.default_rng(0), 0):
        tree, sums = Tree.empty(nodes, 3, 1), np.zeros(3)
        exploring(tree, policy._settings(0), np.arange(3), 0, 50, sums)
        found.append((sums.tolist(), tree.sums[: tree.size[0]].tolist()))
    compiled, twin = found
    assert compiled == twin
    assert bool(twin[1]) == bool(nodes)


def test_it_keeps_to_its_simulations_and_spends_most_on_the_close_actions():
    rng, spent = np.random.default_rng(0), np.zeros(3)

    def exploring(tree, settings, actions, first, count, sums):
        spent[actions] += count
        sums[actions] += count * rng.normal([0, 0, -5], 0.1)[actions]
        return True

    assert searched(exploring, Tree.empty(0, 3, 1), None, np.arange(3), 400) != 2
    assert 390 < spent.sum() <= 400
    assert spent[2] * 2 < spent[0] == spent[1]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_tree_finds_the_one_good_path_that_random_playouts_miss(scale):
    """Action 0 ends the episode, and pays 0.6 at the first step. Four of action 1 pay 1."""
    moves, rewards = np.zeros((2, 5, 5)), np.zeros((5, 2))
    moves[0, :, 4] = moves[1, 4, 4] = 1
    moves[1, range(4), range(1, 5)] = 1
    rewards[0, 0], rewards[3, 1] = 0.6 * scale, scale
    table, rng = playout.from_arrays(moves, rewards), np.random.default_rng(0)
    assert playout.Rollout(400).on(table)(0, rng) == 0
    assert playout.MCTS(400).on(table)(0, rng) == 1


def test_a_base_policy_is_improved_on_as_far_as_one_greedy_step_goes():
    policy, exact = (
        playout.Rollout(4000, "stick:20").on("Blackjack-v1"),
        playout.solve("Blackjack-v1", "stick:20"),
    )
    rng = np.random.default_rng(0)
    for hand in [(11, 5, 0), (14, 10, 1), (18, 4, 0), (20, 10, 0)]:
        stick, hit = (exact.action_values[hand, action].mean for action in (0, 1))
        assert policy(hand, rng) == int(hit > stick)


def test_it_knows_the_time_left_and_the_discount():
    """Action 1 pays 5 a step later, and action 0 pays 1 now."""
    moves = np.array([[[1, 0], [1, 0]], [[0, 1], [1, 0]]])
    table = playout.from_arrays(moves, np.array([[1, 0], [5, 5]]))
    policy = playout.Rollout(4, "always:0").on(table, horizon=5)
    assert [policy(0, time=time) for time in (0, 3, 4)] == [1, 1, 0]
    assert playout.Rollout(4, "always:0").on(table, horizon=5, discount=0.1)(0) == 0
    result = playout.evaluate(table, "rollout:4:always:0", horizon=5, episodes=10, **QUICK)
    assert (result.value.mean, result.policy(0)) == (11, 1)
    assert playout.evaluate(table, policy, horizon=5, episodes=10, **QUICK).value.mean == 11


def test_a_learned_table_is_a_compiled_base_and_any_other_runs_in_python():
    table = {(a, b, c): int(a > b) for a in range(5) for b in range(5) for c in range(3)}
    assert not playout.Rollout(10, table).on(OPEN).obstacle
    with pytest.warns(playout.PlayoutWarning, match="Planning as plain Python"):
        policy = playout.Rollout(40, playout.batched(lambda seen: 0 * seen[:, 0])).on(OPEN)
    assert (policy((4, 0, 0)), policy((2, 4, 0))) == (1, 0)


def test_an_illegal_action_of_the_base_is_named():
    with pytest.raises(playout.InputError, match=r"In a playout: .*action 2, which is not legal"):
        playout.Rollout(20, "always:2").on(OPEN)((0, 0, 0), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("source", "policy", "more", "words"),
    [
        ("Pendulum-v1", "rollout:10", {"engine": "interpreted"}, "each action in turn"),
        (OPEN, "rollout:none", {}, "number of playouts"),
        (OPEN, "rollout:10:", {}, "rollout:N:POLICY"),
    ],
)
def test_what_cannot_be_played_out_is_refused(source, policy, more, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(source, policy, **more)


def test_hidden_state_that_cannot_be_sampled_is_refused():
    hiding = playout.Simulator(
        lambda rng: (rng.random(), rng.random()),
        lambda s, a, rng: (s, s[1], True),
        2,
        observe=lambda s: s[0],
    )
    with pytest.raises(playout.InputError, match="repeat too seldom"):
        playout.evaluate(hiding, "rollout:10")


def test_a_compiled_resample_draws_anew_for_each_simulation():
    """With the middle card, stopping is worth 0, whichever card is really hidden."""
    game = replace(HIDDEN, resample=lambda state, rng: (state[0], rng.integers(5), state[2]))
    policy, sums = playout.MCTS(10).on(game), np.zeros(3)
    assert policy.model.compiled.resamples
    ways = policy.model.ways(Known((2, 0), (2, 0), (2, 0, 0)), 1, np.random.default_rng(0), 0)
    next(ways)(Tree.empty(0, 3, 1), policy._settings(0), np.arange(1), 0, 10_000, sums)
    assert abs(sums[0]) < z_bound() * (0.8 * 10_000) ** 0.5


@pytest.mark.parametrize("resample", [lambda state, rng: deal(rng), lambda state, rng: None])
def test_a_resample_must_keep_what_is_seen(resample):
    with pytest.raises(playout.InputError, match="sees the same"):
        playout.evaluate(replace(HIDDEN, resample=resample), "mcts:30", **QUICK)


def test_a_resample_that_leaves_a_hidden_card_in_place_is_refused():
    with pytest.raises(playout.InputError, match="drew nothing"):
        playout.evaluate(replace(HIDDEN, resample=lambda state, rng: state), "mcts:30", **QUICK)


class Coin(gym.Env):
    """Call a coin, which is tossed by the step or, if `early`, by the reset."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, early=False):
        self.early = early

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2) if self.early else None
        return 0, {}

    def step(self, action):
        side = self.side if self.early else self.np_random.integers(2)
        return 0, float(action == side), True, False, {}


class LateCoin(Coin):
    """The coin is tossed unseen only after ten steps of action 1, which random play never takes."""

    def reset(self, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        if self.steps == 10:
            self.side = self.np_random.integers(2)
        if self.steps > 10:
            return 0, float(action == self.side), True, False, {}
        return 0, float(action), not action, False, {}


class Forgetful(Coin):
    def __deepcopy__(self, memo):
        made = Forgetful()
        made.step = lambda action: (0, 5.0, True, False, {})
        return made if self._np_random else Forgetful()


def test_copies_of_an_environment_draw_anew():
    found = playout.evaluate(Coin, "mcts:2", episodes=100, **QUICK).value
    assert abs(found.mean - 0.5) < z_bound() * found.stderr


def test_an_environment_is_planned_on_as_it_stands():
    env = gym.make("FrozenLake-v1", is_slippery=False, desc=["SFG"])
    env = gym.wrappers.TransformReward(env, lambda reward: reward - 0.1)
    policy, rng = playout.MCTS(60).on(env), np.random.default_rng(0)
    seen, _ = env.reset(seed=0)
    for _ in range(2):
        seen, reward, *_ = env.step(policy(seen, rng))
    assert reward == 0.9


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Coin(early=True), "side may hold"),
        (LateCoin(), "side may hold"),
        (Forgetful(), "does not play as"),
    ],
)
def test_copies_that_hide_something_or_play_otherwise_are_refused(env, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(env, "mcts:2", episodes=50, **QUICK)
