import itertools
import runpy

import connect_four
import kuhn_poker
import numpy as np
import pig
import pytest
from toys import z_bound

import playout
from playout.results.formats import to_files

QUICK = {"seed": 0, "workers": 1}
KUHN = kuhn_poker.game
DEALS = [kuhn_poker.Hand(*cards) for cards in itertools.permutations(range(3), 2)]


def bold(seen):
    return 0.1, 0.9


def first_seat(policies, hand=None):
    """The exact return in Kuhn poker."""
    if hand is None:
        return np.mean([first_seat(policies, one) for one in DEALS])
    total = 0.0
    for action, chance in enumerate(policies[kuhn_poker.turn(hand)](kuhn_poker.observe(hand))):
        after, rewards, done = kuhn_poker.step(hand, action, None)
        total += chance * (rewards[0] if done else first_seat(policies, after))
    return total


def by_seat(policy, opponent):
    return np.array([first_seat((policy, opponent)), -first_seat((opponent, policy))])


def best_reply(opponent):
    def pure(bets):
        return lambda seen: np.eye(2)[bets[2 * seen[0] + seen[2]]]

    return np.max([by_seat(pure(bets), opponent) for bets in np.ndindex((2,) * 6)], axis=0).mean()


def assert_near(estimates, exact):
    for found, value in zip(estimates, exact, strict=True):
        assert abs(found.mean - value) <= z_bound(len(exact)) * found.stderr + 1e-12


def test_each_seat_has_its_value():
    found = playout.evaluate(KUHN, kuhn_poker.equilibrium, episodes="400k", **QUICK)
    assert found.engine == "compiled"
    assert_near([found.value, *found.seats], [-1 / 18, -1 / 18, 1 / 18])


def test_against_an_opponent_the_value_is_over_all_seats(tmp_path):
    exact, run = by_seat(kuhn_poker.equilibrium, bold), {"opponent": bold, **QUICK}
    found = playout.evaluate(KUHN, kuhn_poker.equilibrium, episodes="200k", out=tmp_path, **run)
    assert found.engine == "compiled"
    assert_near([found.value, *found.seats], [exact.mean(), *exact])
    assert playout.load(tmp_path).seats == found.seats
    compiled, twin = (
        playout.evaluate(KUHN, "always:bet", episodes=300, engine=engine, **run)
        for engine in ("compiled", "interpreted")
    )
    assert compiled.seats == twin.seats


def test_learning_against_an_opponent_finds_the_best_reply():
    found = playout.learn(KUHN, opponent=bold, episodes="200k", score_episodes=1000, **QUICK)
    assert by_seat(found.policy.probabilities, bold).mean() == pytest.approx(best_reply(bold))


def test_a_tournament_has_each_pairs_value_on_any_workers(tmp_path):
    policies, run = [kuhn_poker.equilibrium, bold], {"episodes": "50k", "seed": 0}
    found = playout.compare(KUHN, policies, workers=1, out=tmp_path, **run)
    exact, table = by_seat(*policies).mean(), found.head_to_head
    assert_near([table[0][1], table[1][0]], [exact, -exact])
    assert (table[0][0], found.best) == (None, "equilibrium")
    assert playout.load(tmp_path).head_to_head == table
    assert (tmp_path / "head_to_head.png").exists()
    assert to_files(playout.compare(KUHN, policies, workers=2, **run)) == to_files(found)


def throw(state, action, rng):
    """Rock, paper, scissors. The state is the first throw, or -1."""
    won = (0, 1, -1)[(state - action) % 3]
    return (action, (0, 0), False) if state < 0 else (state, (won, -won), True)


def test_a_circle_has_no_best():
    game = playout.Game(lambda rng: -1, throw, ["rock", "paper", "scissors"], 2, lambda s: s >= 0)
    names = ["always:rock", "always:paper", "always:scissors"]
    found = playout.compare(game, names, episodes=200, engine="interpreted", **QUICK)
    assert (found.best, found.verdict) == (None, "weak")
    assert "circle" in found.codes
    assert [one.mean for one in found.head_to_head[0][1:]] == [-1, 1]


def bid(turns, action, rng):
    """Seats 2, 2 and 0 act. The bidder gains its bid, which seat 1 pays and never acts."""
    return turns + 1, (action * (turns == 2), -action, action * (turns < 2)), turns == 2


@pytest.mark.parametrize("engine", ["compiled", "interpreted"])
def test_three_seats_act_in_any_order_or_not_at_all(engine):
    game = playout.Game(lambda rng: 0, bid, 4, 3, lambda turns: 2 * (turns < 2))
    run = {"episodes": 200, "engine": engine, **QUICK}
    found = playout.evaluate(game, "always:3", opponent="always:1", **run)
    assert [one.mean for one in found.seats] == [3, -3, 6]
    assert not found.states  # Seat 1's games would count for a state in which seat 0 acts.


@pytest.mark.parametrize(
    ("step", "turn", "words"),
    [
        (lambda s, a, rng: (s, 1.0, True), lambda s: 0, "Give 2 rewards"),
        (lambda s, a, rng: (s, (1, 0), True), lambda s: 2, "seat from 0 to 1"),
    ],
)
def test_a_games_faults_are_named(step, turn, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(playout.Game(lambda rng: 0, step, 2, 2, turn), "random")


def test_search_cannot_beat_the_best_honest_reply():
    """One that saw the other card would never call and lose."""
    found = playout.compare(KUHN, ["mcts:100", kuhn_poker.equilibrium], episodes=2000, **QUICK)
    assert found.value.mean < best_reply(kuhn_poker.equilibrium) + z_bound() * found.value.stderr


def test_search_takes_a_win_and_blocks_one():
    policy, rng = playout.MCTS(500).on(connect_four.game), np.random.default_rng(0)
    for columns in ([0, 6, 0, 6, 0, 5], [0, 6, 0, 6, 0]):
        state = connect_four.start(rng)
        for column in columns:
            state = connect_four.step(state, column, rng)[0]
        assert policy(state, rng) == 0


def test_self_play_stays_random_where_a_card_is_hidden(tmp_path):
    found = playout.learn(KUHN, episodes="150k", out=tmp_path / "run", **QUICK)
    chances = playout.load(tmp_path / "run").policy.probabilities
    assert best_reply(chances) < 1 / 6  # No policy without chance does better.
    assert {"best_reply", "against_random"} <= set(found.codes)
    reply, against = (found.diagnostics[name] for name in ("best_reply", "against_random"))
    assert reply["mean"] < best_reply(chances) + z_bound(2) * reply["stderr"]
    exact = by_seat(chances, lambda seen: (0.5, 0.5)).mean()
    assert abs(against["mean"] - exact) < z_bound(2) * against["stderr"]

    found.policy.export(tmp_path / "player.py")
    exported, rng = runpy.run_path(tmp_path / "player.py")["policy"], np.random.default_rng(0)
    seen = kuhn_poker.QUEEN, 1, True
    calls = np.mean([exported(seen, rng=rng) for _ in range(2000)])
    assert abs(calls - chances(seen)[1]) < z_bound() * (0.25 / 2000) ** 0.5


def test_pig_has_the_published_chances_of_two_who_hold_at_20():
    """Neller and Presser (2004) give 0.5347 for the first player."""
    found = playout.evaluate(pig.game, pig.at_20, episodes="200k", **QUICK)
    assert_near(found.seats, [0.5347, 0.4653])


def test_a_petting_zoo_environment_is_a_game():
    """At random, the first player wins 737 and loses 363 of 1,260 games of noughts and crosses."""
    from pettingzoo.classic.tictactoe import tictactoe

    found = playout.evaluate(tictactoe.env(), "random", episodes=600, **QUICK)
    assert_near(found.seats, [374 / 1260, -374 / 1260])
    found = playout.evaluate(tictactoe.env(), "random", opponent="random", episodes=400, **QUICK)
    assert_near(found.seats, [374 / 1260, -374 / 1260])
    with pytest.raises(playout.InputError, match="Simulator or Game"):
        playout.evaluate(tictactoe.env(), "mcts:10")


def test_a_petting_zoo_game_may_end_before_the_players_first_turn():
    from pettingzoo.classic.tictactoe import tictactoe

    class Sudden(tictactoe.raw_env):
        """The first move wins."""

        def step(self, action):
            super().step(action)
            if action is not None:
                self.rewards = dict(zip(self.agents, (1, -1), strict=True))
                self.terminations = dict.fromkeys(self.agents, True)

    found = playout.evaluate(Sudden(), "random", opponent="random", episodes=20, **QUICK)
    assert [one.mean for one in found.seats] == [1, -1]
