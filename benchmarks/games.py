"""Games and tree search, against exact answers and OpenSpiel. It takes a quarter of an hour."""

import functools
import sys
import time
from pathlib import Path

import numpy as np
from tables import run_sections

import playout

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import connect_four
import game_2048
import kuhn_poker
import pig

UCT_C = 2**0.5
"""OpenSpiel's constant of exploration, for returns from −1 to 1."""


def open_spiel(simulations, solve=True, seed=0, c=UCT_C):
    import pyspiel

    game, evaluator = pyspiel.load_game("connect_four"), pyspiel.RandomRolloutEvaluator(1, seed)
    return game, pyspiel.MCTSBot(game, evaluator, c, simulations, 1000, solve, seed, False)


def seconds(call, repeats):
    call()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return np.median(times)


def speed():
    print("Simulations a second on an empty Connect Four board, on one core")
    for simulations in (100, 1000, 10_000):
        game, bot = open_spiel(simulations, solve=False)
        policy = playout.MCTS(simulations).on(connect_four.game)
        calls = (
            functools.partial(policy, connect_four.start(None)),
            functools.partial(bot.step, game.new_initial_state()),
        )
        ours, theirs = (simulations / seconds(call, 200_000 // simulations) for call in calls)
        print(f"  {simulations:6,}: {ours:9,.0f} against {theirs:9,.0f}, {ours / theirs:.1f} times")


def match(ours, theirs, games=400, **more):
    """Give Playout's mean score with its standard error, and the ratio of the thinking times."""
    policy, rng = playout.MCTS(ours).on(connect_four.game), np.random.default_rng(0)
    (game, bot), scores, spent = open_spiel(theirs, **more), [], [0.0, 0.0]
    for number in range(games):
        state, own, seat = game.new_initial_state(), connect_four.start(rng), number % 2
        while not state.is_terminal():
            began, is_theirs = time.perf_counter(), state.current_player() != seat
            action = bot.step(state) if is_theirs else policy(own, rng)
            spent[is_theirs] += time.perf_counter() - began
            state.apply_action(action)
            own = connect_four.step(own, action, rng)[0]
        scores.append((1 + state.returns()[seat]) / 2)
    return np.mean(scores), np.std(scores) / games**0.5, spent[0] / spent[1]


def strength():
    print("Connect Four against OpenSpiel's search with 1,000 simulations, over 400 games")
    for solve in (False, True):
        simulations = 1000
        for _ in ("equal simulations", "equal time"):
            score, error, ratio = match(simulations, 1000, solve=solve)
            print(
                f"  mcts:{simulations}, its solver {'on' if solve else 'off'}: "
                f"scores {score:.3f} ± {1.96 * error:.3f}, in {ratio:.2f} of its time"
            )
            simulations = int(simulations / ratio)


LINES = [*np.arange(9).reshape(3, 3), *np.arange(9).reshape(3, 3).T, (0, 4, 8), (2, 4, 6)]
LINES = tuple(tuple(map(int, line)) for line in LINES)


def mark(board, cell, rng):
    sign = 1 - 2 * sum(board)
    board[cell] = sign
    for a, b, c in LINES:
        if board[a] + board[b] + board[c] == 3 * sign:
            return board, (sign, -sign), True
    return board, (0, 0), np.all(board != 0)


NOUGHTS = playout.Game(
    lambda rng: np.zeros(9, int), mark, 9, 2, lambda b: b.sum(), legal=lambda b, cell: b[cell] == 0
)


@functools.cache
def minimax(board):
    """Give each cell's value to whoever marks it."""
    values = np.full(9, -np.inf)
    for cell in np.flatnonzero(np.array(board) == 0):
        after, rewards, done = mark(list(board), cell, None)
        done = rewards[0] or all(after)
        values[cell] = abs(rewards[0]) if done else -minimax(tuple(after)).max()
    return values


def perfect(board, rng):
    values = minimax(tuple(board.tolist()))
    return rng.choice(np.flatnonzero(values == values.max()))


def noughts():
    found = playout.compare(NOUGHTS, ["mcts:2000", perfect], episodes=1000, seed=0, workers=1)
    print(f"Noughts and crosses: mcts:2000 loses {-found.value.mean:.2%} to a perfect player")


def pig_values(rolls=None):
    """Give each player's chance of winning by scores and total, and whether the first rolls.

    The first plays its best, against a policy that `rolls` or against another best player.
    """
    from numba import njit

    @njit
    def solve(rolls, is_fixed):
        goal = len(rolls)
        wins, choices = np.ones((2, goal, goal, goal + 6)), np.ones((goal, goal, goal), np.bool_)
        for both in range(2 * goal - 2, -1, -1):
            for _ in range(60):
                for mine in range(max(both - goal + 1, 0), min(both + 1, goal)):
                    for who in range(2):
                        own, other, theirs = wins[who], wins[1 - who], both - mine
                        for total in range(goal - mine - 1, -1, -1):
                            rest = own[mine, theirs, total + 2 : total + 7].sum()
                            roll = (1 - other[theirs, mine, 0] + rest) / 6
                            hold = 1 - other[theirs, mine + total, 0] if total else -1.0
                            rolling = (
                                rolls[mine, theirs, total] if who and is_fixed else roll > hold
                            )
                            own[mine, theirs, total] = roll if rolling else hold
                            if not who:
                                choices[mine, theirs, total] = rolling
        return wins[:, 0, 0, 0], choices

    return solve(np.ones((pig.GOAL,) * 3, bool) if rolls is None else rolls, rolls is not None)


def best_reply_in_pig(policy):
    """Give what the exact best reply wins, over both seats."""
    wins = []
    for seat in range(2):
        cells = [one for one in np.ndindex((pig.GOAL,) * 3) if one[0] + one[2] < pig.GOAL]
        rolls = np.ones((pig.GOAL,) * 3, bool)
        rolls[tuple(np.transpose(cells))] = policy.answer([(*a, seat) for a in cells])[:, pig.ROLL]
        rolls[:, :, 0] = True
        replying, learned = pig_values(rolls)[0]
        wins.append(replying if seat else 1 - learned)
    return np.mean(wins)


def pig_play(seeds=3):
    (exact, _), choices = pig_values()
    table = choices.astype(np.int8)
    best = playout.evaluate(pig.game, lambda t: table[t.mine, t.theirs, t.total], seed=0).value
    print(f"Pig: the first of two best players wins {exact:.4f}; {best.low:.4f} to {best.high:.4f}")
    for seed in range(seeds):
        found = playout.learn(pig.game, time=30, seed=seed)
        print(
            f"  after 30 s the exact best reply wins {best_reply_in_pig(found.policy):.2%}"
            f", and the short search's {found.diagnostics['best_reply']['mean']:.2%}"
        )


def kuhn_value(policies, hand):
    """Give the first seat's exact return."""
    total = 0.0
    for action, chance in enumerate(policies[kuhn_poker.turn(hand)](kuhn_poker.observe(hand))):
        after, rewards, done = kuhn_poker.step(hand, action, None)
        total += chance * (rewards[0] if done else kuhn_value(policies, after))
    return total


def best_reply_in_kuhn(probabilities):
    """Give what the best of all pure strategies gains, over both seats."""
    deals, gains = [kuhn_poker.Hand(a, b) for a in range(3) for b in range(3) if a != b], []
    for seat in range(2):
        values = []
        for bets in np.ndindex((2,) * 6):

            def pure(seen, bets=bets):
                return np.eye(2)[bets[2 * seen[0] + seen[2]]]

            policies = (probabilities, pure) if seat else (pure, probabilities)
            values.append((1 - 2 * seat) * np.mean([kuhn_value(policies, a) for a in deals]))
        gains.append(max(values))
    return np.mean(gains)


def kuhn(seeds=3):
    found = playout.evaluate(kuhn_poker.game, kuhn_poker.equilibrium, episodes="10M", seed=0).value
    print(
        f"Kuhn poker: equilibrium play is worth {-1 / 18:.4f}; {found.low:.4f} to {found.high:.4f}"
    )
    for seed in range(seeds):
        learned = playout.learn(kuhn_poker.game, time=20, seed=seed)
        gain = best_reply_in_kuhn(functools.cache(learned.policy.probabilities))
        print(
            f"  after 20 s of self-play the exact best reply gains {gain:.4f}, "
            f"and the short search's {learned.diagnostics['best_reply']['mean']:.4f}"
        )


def tiles(games=40):
    print(f"2048, over {games} games")
    network = playout.learn(game_2048.game, method="gradient", time=120, seed=0)
    planners = {"rollout:200": "rollout:200", "mcts:200": "mcts:200", "the network": network}
    for name, policy in (planners | {"mcts:200 with it": playout.MCTS(200, network)}).items():
        playout.evaluate(game_2048.game, policy, episodes=1, horizon=2)
        began = time.perf_counter()
        found = playout.evaluate(game_2048.game, policy, episodes=games, seed=0, workers=1)
        each = (time.perf_counter() - began) / found.steps
        mean, error = found.value.mean, 1.96 * found.value.stderr
        print(f"  {name}: {mean:,.0f} ± {error:,.0f}, at {1000 * each:.2f} ms a move")


def coverage(repeats=400, episodes=100):
    """Three players of Kuhn poker, whose values against each other are known exactly."""
    policies = [kuhn_poker.equilibrium, lambda seen: (0.5, 0.5), lambda seen: (0.1, 0.9)]
    deals = [kuhn_poker.Hand(a, b) for a in range(3) for b in range(3) if a != b]
    first = np.array(
        [
            [np.mean([kuhn_value((a, b), hand) for hand in deals]) for b in policies]
            for a in policies
        ]
    )
    print("The share of intervals that miss")
    seats, pairs = [], []
    for seed in range(repeats):
        run = {"episodes": episodes, "seed": seed, "workers": 1}
        found = playout.evaluate(kuhn_poker.game, policies[0], opponent=policies[2], **run)
        seats += zip(found.seats, (first[0, 2], -first[2, 0]), strict=True)
        table = playout.compare(kuhn_poker.game, policies, **run).head_to_head
        pairs += [
            (table[i][j], (first[i, j] - first[j, i]) / 2) for i, j in ((0, 1), (0, 2), (1, 2))
        ]
    missed = (np.mean([not e.low <= x <= e.high for e, x in one]) for one in (seats, pairs))
    print("  {:,} deals: of seats {:.1%}, of pairs {:.1%}".format(episodes, *missed))


if __name__ == "__main__":
    run_sections(speed, strength, noughts, pig_play, kuhn, tiles, coverage)
