"""How good a policy learned from a log is, and how wide the easy cells' intervals are.

Run it with: python bootstrap.py benchmark log_learning
"""

import numpy as np
import polars as pl
from cohorts import Customers
from log_cells import Cell
from tables import heading, row, run_sections, timed

import playout

FREE = {"discount": 0.99, "horizon": None}
RULES = [
    ("tree", 10_000, "auto", 40),
    ("tree", 10_000, "tree", 40),
    ("tree", 1000, "auto", 40),
    ("slanted", 10_000, "auto", 20),
    ("none", 10_000, "auto", 100),
    ("none", 500, "auto", 100),
]


def from_random_play(source, task):
    values = []
    for seed in range(20):
        log = playout.record(source, "random", episodes="100k", seed=seed).to_frame()
        log, discount = log.drop("probability"), task.get("discount", 1)
        runs = [playout.learn(log, m, discount=discount, seed=seed) for m in ("auto", "off-policy")]
        values.append([playout.solve(source, run, **task).value.mean for run in runs])
    for method, found in zip(("auto", "off-policy"), np.sort(values, axis=0).T, strict=True):
        print(
            f"| {source}, `{method}` | {np.median(found):.4f} | {found[2]:.4f} | {found[0]:.4f} |"
        )


def from_a_good_player(source, span, epsilon, logs=100):
    best = playout.solve(source).policy

    def player(state):
        return (1 - epsilon) * (p := best.probabilities(state)) + epsilon / len(p)

    table = playout.solve(source, player)
    worse = []
    for seed in range(logs):
        log = playout.record(source, table, episodes=200, seed=seed).to_frame()
        policies = [playout.learn(frame, seed=seed) for frame in (log.drop("probability"), log)]
        values = [playout.solve(source, policy).value.mean for policy in policies]
        worse.append(np.array(values) < table.value.mean - 0.01 * span)
    print(f"| {source}, ε {epsilon} | {' | '.join(f'{s:.1%}' for s in np.mean(worse, axis=0))} |")


def widths(cell):
    ratios = []
    for result, _ in cell.trials(range(50)):
        value, weighted = result.value, result.estimates["weighted"]
        if weighted.low is not None:
            ratios.append((value.high - value.low) / (weighted.high - weighted.low))
    print(f"| {cell.episodes:,}, {cell.probabilities} | {np.median(ratios):.2f} × |")


def wobbly_cart(observation):
    """It balances well, but seven times in ten it pushes at random, and lasts about 60 steps."""
    _, speed, angle, spin = observation
    right = 0.5 + (0.15 if angle + 0.5 * spin + 0.05 * speed > 0 else -0.15)
    return [1 - right, right]


def tables():
    heading("100,000 random episodes", "Median", "9 in 10 reach", "Worst")
    from_random_play("Blackjack-v1", {})
    from_random_play("FrozenLake-v1", FREE)


def good_players():
    heading("Good player", "Counted", "Logged")
    for source, span in (("FrozenLake-v1", 1), ("Blackjack-v1", 2), ("Taxi-v4", 20)):
        for epsilon in (0.02, 0.1):
            from_a_good_player(source, span, epsilon)


def easy_widths():
    heading("Blackjack, ε 0.4", "`value`'s width to `weighted`'s")
    for episodes in (10_000, 100_000):
        for probabilities in ("logged", "counted"):
            widths(Cell("Blackjack", episodes, 0.4, probabilities))


def covariates():
    names = "Best rule", "Rows", "Method", "Logs", "Of the possible gain", "Gain claimed"
    heading(*names, "`value` missed", "`gain` missed")
    for rule, rows, method, logs in RULES:
        problem, runs = Customers(rule, rows), []
        for seed in range(logs):
            found = problem.learned(seed, method)
            value, player, best = problem.true_values(found.policy)
            truths = (found.value, value), (found.gain, value - player)
            missed = [e.low is not None and not e.low <= truth <= e.high for e, truth in truths]
            share = (value - player) / (best - player) if rule != "none" else np.nan
            runs.append([share, (found.gain.low or 0) > 0, *missed])
        shares = ("" if np.isnan(x) else f"{x:.1%}" for x in np.mean(runs, axis=0))
        row(rule, f"{rows:,}", f"`{method}`", logs, *shares)


def cartpole(logs=3):
    heading("2,000 episodes of CartPole", "The player", "The learned policies", "Longest run")
    players = {
        "A wobbly rule": (wobbly_cart, 0),
        "Pushing to where the pole leans and spins, ε 0.7": (lambda s: int(s[2] + s[3] > 0), 0.7),
    }
    for name, (player, epsilon) in players.items():
        values, times = [], []
        for seed in range(logs):
            log = playout.record("CartPole-v1", player, epsilon=epsilon, episodes=2000, seed=seed)
            frame = log.to_frame().drop("probability")
            found, seconds = timed(playout.learn, frame, seed=seed)
            values.append(playout.evaluate("CartPole-v1", found, episodes=200, seed=0).value.mean)
            times.append(seconds)
        lasts = frame.select(pl.len() / pl.col("episode").n_unique()).item()
        row(name, f"{lasts:.0f}", ", ".join(f"{x:.0f}" for x in values), f"{max(times):.0f} s")


if __name__ == "__main__":
    run_sections(tables, good_players, easy_widths, covariates, cartpole)
