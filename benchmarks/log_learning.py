"""How good a policy learned from a log is, and how wide the easy cells' intervals are.

Run it with: python bootstrap.py benchmark log_learning
"""

import numpy as np
from log_cells import Cell

import playout

FREE = {"discount": 0.99, "horizon": None}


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


def from_a_good_player(source, span, epsilon):
    best = playout.solve(source).policy

    def player(state):
        return (1 - epsilon) * (p := best.probabilities(state)) + epsilon / len(p)

    table = playout.solve(source, player)
    worse = []
    for seed in range(200):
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


if __name__ == "__main__":
    print("| 100,000 random episodes | Median | 9 in 10 reach | Worst |\n|---|---|---|---|")
    from_random_play("Blackjack-v1", {})
    from_random_play("FrozenLake-v1", FREE)
    print("\n| Good player | Counted | Logged |")
    print("|---|---|---|")
    for source, span in (("FrozenLake-v1", 1), ("Blackjack-v1", 2)):
        for epsilon in (0.02, 0.1):
            from_a_good_player(source, span, epsilon)
    print("\n| Blackjack, ε 0.4 | `value`'s width to `weighted`'s |\n|---|---|")
    for episodes in (10_000, 100_000):
        for probabilities in ("logged", "counted"):
            widths(Cell("Blackjack", episodes, 0.4, probabilities))
