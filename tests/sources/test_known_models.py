"""An environment's table is used exactly where it is the same process."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, blackjack
from scipy import stats
from toys import FALSE_ALARM, Recorder, Tabular
from twins import episodes_of

import playout
from playout.core.episodes import ENDED, Limit
from playout.core.table import END
from playout.options.shared import PlayOptions
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play
from playout.sources.opening import open_source

KNOWN_MODELS = [
    ("Blackjack-v1", {"sab": sab, "natural": natural}, 8000)
    for sab in (True, False)
    for natural in (True, False)
] + [
    ("FrozenLake-v1", {}, 3000),
    ("FrozenLake8x8-v1", {"success_rate": 0.6, "reward_schedule": (5, -3, -1)}, 1000),
    ("FrozenLake-v1", {"desc": ["SFH", "FSG"], "is_slippery": False}, 1000),
    ("CliffWalking-v1", {}, 100),
    ("CliffWalkingSlippery-v1", {}, 150),
    ("Taxi-v4", {}, 150),
    ("Taxi-v4", {"is_rainy": True}, 150),
]


def drawn_outcomes(table, source, episodes):
    """Count (table state, action, next state, reward) in random play, and the first states."""
    policy = CodedPolicy(source.labels, table.actions)
    batches = list(source.play(policy, Play(1, Limit("horizon", 200)), 0, episodes))
    endings = np.concatenate([batch.endings for batch in batches])
    codes = {label: code for code, label in enumerate(table.labels)}
    showing = [int(np.argmax(table.shown == code)) for code in codes.values()]
    drawn, firsts = Counter(), Counter()
    for episode, ending in zip(episodes_of(batches), endings, strict=True):
        shown = [codes[source.labels[state]] for state, _, _ in episode]
        # A natural is the only hidden state. It can only come first, and it is listed last.
        states = [table.entries[shown[0]], *(showing[code] for code in shown[1:])]
        firsts[states[0]] += 1
        following = [*states[1:], END] if ending == ENDED else states[1:]
        for state, (_, action, reward), after in zip(states, episode, following, strict=False):
            drawn[state * table.actions + action, after, reward] += 1
    return drawn, firsts


def misfit(table, drawn, firsts):
    """Give the smallest two-sided binomial p-value of any outcome, times their number."""
    chances, tries = Counter(), Counter()
    outcomes = zip(table.pairs, table.following, table.rewards, strict=True)
    for outcome, chance in zip(outcomes, table.probabilities, strict=True):
        chances[outcome] += chance
    for (pair, _, _), count in drawn.items():
        tries[pair] += count
    rows = [(drawn[key], tries[key[0]], min(chances[key], 1)) for key in {*chances, *drawn}]
    rows += [(firsts[state], firsts.total(), chance) for state, chance in enumerate(table.start)]
    seen, total, chance = np.array(rows).T
    tails = np.minimum(
        stats.binom.cdf(seen, total, chance), stats.binom.sf(seen - 1, total, chance)
    )
    return 2 * tails.min() * len(rows)


def opened(name, options, engine):
    return open_source(PlayOptions(name, set=options, engine=engine, horizon=None))


@pytest.mark.parametrize(("name", "options", "episodes"), KNOWN_MODELS)
def test_both_engines_draw_from_the_table(name, options, episodes):
    with opened(name, options, "auto") as fast, opened(name, options, "gymnasium") as real:
        assert (fast.source.engine.name, real.source.engine.name) == ("table", "gymnasium")
        table = fast.source.table
        assert misfit(table, *drawn_outcomes(table, real.source, episodes)) > FALSE_ALARM
        assert misfit(table, *drawn_outcomes(table, fast.source, 3 * episodes)) > FALSE_ALARM


@pytest.mark.parametrize(
    ("name", "tabled", "stepped", "episodes"),
    [
        ("Blackjack-v1", {}, {"sab": False, "natural": True}, 8000),
        ("FrozenLake-v1", {}, {"success_rate": 0.4}, 3000),
    ],
)
def test_that_comparison_notices_another_process(name, tabled, stepped, episodes):
    with opened(name, tabled, "auto") as fast, opened(name, stepped, "gymnasium") as real:
        table = fast.source.table
        assert misfit(table, *drawn_outcomes(table, real.source, episodes)) < FALSE_ALARM


class Plain(FrozenLakeEnv):
    pass


class Generous(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


def patched():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = lambda _: (0, 7.0, True, False, {})
    return env


ALTERED = [
    lambda: gym.make("Taxi-v4", fickle_passenger=True),
    lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: reward - 1),
    lambda: Recorder(gym.make("Blackjack-v1")),
    Generous,
    patched,
]


@pytest.mark.parametrize("make", [*ALTERED, Plain, lambda: Tabular([[[(1.0, 0, 1, True)]]])])
def test_anything_else_is_stepped_for_real(make):
    assert playout.evaluate(make, "random", episodes=3, seed=0).engine == "gymnasium"


@pytest.mark.parametrize("make", ALTERED)
def test_solve_trusts_a_table_that_may_differ_only_when_told_to(make):
    with pytest.raises(playout.InputError, match="--engine table"):
        playout.solve(make)
    assert "trusted_table" in playout.solve(make, engine="table").codes


def test_a_changed_deck_is_stepped_for_real(monkeypatch):
    monkeypatch.setattr(blackjack, "deck", [10])
    found = playout.evaluate("Blackjack-v1", "stick:19", episodes=20, seed=0)
    assert (found.engine, found.value.mean, list(found.states)) == ("gymnasium", 0, [(20, 10, 0)])


def test_an_edited_table_is_read_as_edited():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.P[0] = {action: [(1.0, 15, 4.0, True)] for action in range(4)}
    found = playout.evaluate(env, "random", episodes=20, seed=0)
    assert (found.engine, found.value.mean) == ("table", 4)


@pytest.mark.parametrize(
    ("P", "message"),
    [
        ([[[(0.5, 0, 1, True)]]], "action 0 in state 0 .* sum to 0.5"),
        ([[[(1.5, 0, 1, True), (-0.5, 0, 0, True)]]], "at least 0"),
        ([[[(1.0, 0, 1)]]], "must list"),
        ([[[(1.0, 1, 1, False)]], []], "no outcomes for state 1"),
        ([[[(1.0, 5, 1, False)]]], "5 is outside"),
    ],
)
def test_a_broken_table_is_refused(P, message):
    with pytest.raises(playout.InputError, match=message):
        playout.solve(Tabular(P))


def test_a_random_start_must_be_stated():
    env = Tabular([[[(1.0, 0, 1, True)]], [[(1.0, 0, 2, True)]]])
    env.reset = lambda seed=None: (int(env.np_random.integers(2)), {})
    with pytest.raises(playout.InputError, match="initial_state_distrib"):
        playout.solve(env, engine="table")
    assert playout.solve(env, engine="table", start=1).value.mean == 2


def test_a_wrappers_own_table_is_read():
    class Coin(gym.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.observation_space = gym.spaces.Discrete(2)
            self.action_space = gym.spaces.Discrete(1)
            self.P = [[[(1.0, 0, 7.0, True)]], [[(0.5, 0, 1.0, False), (0.5, 0, 0.0, True)]]]

        def reset(self, **keywords):
            return 1, {}

    for name in ("Blackjack-v1", "FrozenLake-v1"):
        assert playout.solve(Coin(gym.make(name)), engine="table").value.mean == 4
    flat = gym.wrappers.FlattenObservation(gym.make("Blackjack-v1"))
    with pytest.raises(playout.InputError, match="does not fit the spaces"):
        playout.evaluate(flat, "random", engine="table")


def test_a_replaced_rule_is_played_and_not_the_table(monkeypatch):
    monkeypatch.setattr("gymnasium.envs.toy_text.blackjack.cmp", lambda player, dealer: 1.0)
    found = playout.evaluate("Blackjack-v1", "stick:0", episodes=50)
    assert (found.engine, found.value.mean) == ("gymnasium", 1)
