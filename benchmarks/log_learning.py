"""How good a policy learned from a log is, and how wide the easy cells' intervals are.

Run it with: python bootstrap.py benchmark log_learning
"""

import gymnasium as gym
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


def copy_of(frame, actions):
    """Take the player's commonest action in each logged state, and any action elsewhere."""
    state = frame.columns[2 : frame.columns.index("action")]
    rows = frame.group_by(state).agg(pl.col("action").mode().min()).rows()
    usual = {row[:-1] if len(state) > 1 else row[0]: np.eye(actions)[row[-1]] for row in rows}
    return lambda state: usual.get(state, np.full(actions, 1 / actions))


def from_a_good_player(name, source, epsilon, logs=40):
    best = playout.solve(source).policy

    def player(state):
        return (1 - epsilon) * (p := best.probabilities(state)) + epsilon / len(p)

    table, values = playout.solve(source, player), []
    for seed in range(logs):
        log = playout.record(source, table, episodes=200, seed=seed).to_frame()
        learned = playout.learn(log.drop("probability"), holdout=0)
        policies = copy_of(log, best.action_space.size), learned
        values.append([playout.solve(source, policy).value.mean for policy in policies])
    figures = table.value.mean, *np.mean(values, axis=0)
    row(f"{name}, ε {epsilon}", *(f"{x:.3f}" for x in figures))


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
    heading("Good player", "The player", "A copy", "The learned policy")
    sources = {name: name for name in ("FrozenLake-v1", "Blackjack-v1", "Taxi-v4")}
    sources["Rainy Taxi"] = gym.make("Taxi-v4", is_rainy=True)
    for name, source in sources.items():
        for epsilon in (0.02, 0.1):
            from_a_good_player(name, source, epsilon)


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


def long_episodes(logs=3):
    heading("Task and player", "Episodes", "The player", "The learned policies", "Longest run")
    network = playout.learn("CartPole-v1", seed=1)
    players = [
        ("CartPole-v1", "a trained network, ε 0.3", network, 0.3, 100),
        ("CartPole-v1", "a wobbly rule", wobbly_cart, 0, 1000),
        ("CartPole-v1", "by the lean alone, ε 0.4", lambda s: int(s[2] > 0), 0.4, 1000),
        ("MountainCar-v0", "with the speed, ε 0.2", lambda s: 2 * int(s[1] > 0), 0.2, 200),
        ("Acrobot-v1", "with the swing, ε 0.3", lambda s: 2 * int(s[5] > 0), 0.3, 200),
    ]
    for task, name, player, epsilon, episodes in players:
        own, values, times = [], [], []
        for seed in range(logs):
            log = playout.record(task, player, epsilon=epsilon, episodes=episodes, seed=seed)
            found, seconds = timed(playout.learn, log.to_frame().drop("probability"), seed=seed)
            own.append(log.episodes.rewards.sum() / episodes)
            values.append(playout.evaluate(task, found, episodes=100, seed=0).value.mean)
            times.append(seconds)
        learned = ", ".join(f"{x:.0f}" for x in values)
        row(f"{task}, {name}", episodes, f"{np.mean(own):.0f}", learned, f"{max(times):.0f} s")


if __name__ == "__main__":
    run_sections(tables, good_players, easy_widths, covariates, long_episodes)
