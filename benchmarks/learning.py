"""How good `auto` is, scored exactly. All the sections take about twenty minutes.

Run it alone: python bootstrap.py benchmark learning [SECTION ...]
"""

import json
import os
import runpy
import subprocess
import tempfile
import venv
from pathlib import Path

import numpy as np
from random_problems import lake, problem, ward
from tables import heading, row, run_sections, timed

import playout

SEEDS = range(1000, 1010)
OPEN = {"discount": 0.99, "horizon": None}
SOURCES = [
    "FrozenLake-v1",
    "FrozenLake8x8-v1",
    "Taxi-v4",
    "CliffWalking-v1",
    "CliffWalkingSlippery-v1",
]


def exact(source, policy, task):
    return playout.solve(source, policy, **task).value.mean


def gap_closed(source, found, task):
    own, best, random = (exact(source, policy, task) for policy in (found, None, "random"))
    return (own - random) / (best - random)


def wrongly_settled(source, found, task):
    """Count the settled states with an action better by over the tolerance, and all of them."""
    values, policy = playout.solve(source, found, **task).action_values, found.policy
    tolerance, actions = found.diagnostics["tolerance"], range(policy.action_space.size)
    states = [
        state for state, settled in zip(policy.labels, policy.settled, strict=True) if settled
    ]
    gains = [max(values[*s, a].mean for a in actions) - values[*s, policy(s)].mean for s in states]
    return np.array([sum(gain > tolerance for gain in gains), len(states)])


def study(name, source, task, seeds, within, **keywords):
    runs = [timed(playout.learn, source, seed=seed, **task, **keywords) for seed in seeds]
    values, best = (
        np.array([exact(source, run, task) for run, _ in runs]),
        exact(source, None, task),
    )
    wrong, settled = sum(wrongly_settled(source, run, task) for run, _ in runs)
    row(
        name,
        f"{best:.5g}",
        f"{values.min():.5g}",
        f"{np.sum(best - values <= within * abs(best))} of {len(runs)}",
        sum(run.diagnostics["stopped"] == "settled" for run, _ in runs),
        f"{max(run.episodes for run, _ in runs) / 1e6:.2g}M",
        f"{max(seconds for _, seconds in runs):.1f} s",
        f"{wrong} of {settled:,}",
    )


def columns(within):
    names = [
        "Optimum",
        "Worst",
        within,
        "Stopped settled",
        "Most episodes",
        "Longest",
        "Wrongly settled",
    ]
    heading("Problem", *names)


def blackjack():
    playout.learn("Blackjack-v1", episodes="1M")
    columns("Optimal in every state")
    study("Blackjack-v1", "Blackjack-v1", {}, range(1000, 1020), 1e-9)


def toy_text():
    columns("Within 1%")
    for source in SOURCES:
        study(f"{source}, 0.99", source, OPEN, SEEDS, 0.01)
    for source in ("Taxi-v4", "CliffWalking-v1", "FrozenLake-v1"):
        best = exact(source, None, {})
        values = [exact(source, playout.learn(source, seed=seed), {}) for seed in SEEDS[:3]]
        row(f"{source}, no options", f"{best:.5g}", f"{min(values):.5g}", *[""] * 5)


def hard():
    """Each run has a problem of its own."""
    heading("Family", "Runs", "Least of the gap closed", "`ok`", "Longest", "Wrongly settled")
    for name, seeds, make in (
        (
            "A ward of 700 states and 25 actions",
            SEEDS[:3],
            lambda s: (ward(s), {"engine": "table"}),
        ),
        ("A slippery lake of 30 × 30", SEEDS, lambda s: ("FrozenLake-v1", lake(s))),
    ):
        closed, good, times, counts = [], 0, [], 0
        for seed in seeds:
            source, task = make(seed)
            found, seconds = timed(playout.learn, source, seed=seed, **task)
            closed.append(gap_closed(source, found, task))
            times.append(seconds)
            good += found.verdict == "ok"
            counts += wrongly_settled(source, found, task)
        wrong = "{} of {:,}".format(*counts)
        row(name, len(seeds), f"{min(closed):.1%}", good, f"{max(times):.0f} s", wrong)


def casino():
    heading("Casino Blackjack, seed", "Less basic strategy", "Other actions in", "Time")
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / "casino.py")
    game, basic = example["game"], example["basic"]
    for seed in SEEDS[:2]:
        found, seconds = timed(playout.learn, game, seed=seed)
        gap = playout.compare(game, [basic, found], episodes="30M", seed=seed).differences[0]
        others = [state for state in found.policy.labels if found.policy(state) != basic(state)]
        row(seed, f"{gap.low:.4%} to {gap.high:.4%}", others, f"{seconds:.0f} s")


def stepped():
    columns("Within 3%")
    source = "FrozenLake8x8-v1"
    study(source, source, {"discount": 0.99}, SEEDS, 0.03, engine="gymnasium", workers=1)


def unseen():
    """Problems whose seeds had no part in choosing the defaults."""
    heading(
        "States × actions",
        "Rewards",
        "Transitions",
        "Ending",
        "Discount",
        "Gap closed",
        "Time",
        "Wrongly settled",
    )
    rng = np.random.default_rng(2024)
    for number, (states, actions) in enumerate(
        [(20, 3), (150, 6), (400, 16), (1000, 25), (1000, 2)] * 4
    ):
        sparse, local = bool(number // 5 % 2), bool(number // 10)
        ending, discount = [(0, 0.9), (0, 0.98), (0.03, 1), (0.1, 1), (0.005, 0.99)][
            rng.integers(5)
        ]
        scale = [1, 1e-3, 1e6][number % 3]
        env = problem(
            5000 + number, states, actions, sparse=sparse, ending=ending, local=local, scale=scale
        )
        task = {"engine": "table", "discount": discount}
        found, seconds = timed(playout.learn, env, seed=number, **task)
        wrong, settled = wrongly_settled(env, found, task)
        kinds = f"{'sparse' if sparse else 'dense'} × {scale:g}", "local" if local else "anywhere"
        closed = f"{gap_closed(env, found, task):.1%}"
        row(
            f"{states:,} × {actions}",
            *kinds,
            ending,
            discount,
            closed,
            f"{seconds:.0f} s",
            f"{wrong} of {settled}",
        )


PEER = """
import json, sys, time, gymnasium
from bettermdptools.algorithms.rl import RL
began = time.perf_counter()
policy = RL(gymnasium.make("FrozenLake8x8-v1")).q_learning(seed=int(sys.argv[1]))[2]
print(json.dumps([time.perf_counter() - began, [int(policy[state]) for state in range(64)]]))
"""


def peer_runs(seeds):
    """Run bettermdptools in an environment of its own, since it needs NumPy 1."""
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder) / ("Scripts" if os.name == "nt" else "bin") / "python"
        install = [python, "-m", "pip", "install", "bettermdptools==0.9.0"]
        if subprocess.run(install, capture_output=True).returncode:
            return []
        outputs = (
            subprocess.run([python, "-c", PEER, str(s)], capture_output=True, check=True)
            for s in seeds
        )
        return [json.loads(output.stdout.splitlines()[-1]) for output in outputs]


def race():
    """Quality against time on FrozenLake8x8-v1: medians of three seeds, scoring included."""
    source, seeds, budgets = "FrozenLake8x8-v1", SEEDS[:3], ["10k", "30k", "100k", "300k", "1M"]
    methods = {
        "auto": {},
        "exploring-starts": {"round": 1000},
        "epsilon-greedy": {"round": 1000},
        "off-policy": {"round": 1000},
    }
    heading("Episodes", *(f"`{method}`" for method in methods))
    results = {}
    for budget in ["2k", *budgets]:  # The first only warms up.
        for method, keywords in methods.items():
            runs = [
                timed(playout.learn, source, method, episodes=budget, seed=s, **OPEN, **keywords)
                for s in seeds
            ]
            results[method, budget] = np.median(
                [(exact(source, run, OPEN), t) for run, t in runs], axis=0
            )
        if budget in budgets:
            row(
                budget,
                *("{:.3f} in {:.2f} s".format(*results[method, budget]) for method in methods),
            )
    if not (peers := peer_runs(seeds)):
        print("\nbettermdptools could not be installed.")
        return
    value, seconds = np.median([(exact(source, policy, OPEN), t) for t, policy in peers], axis=0)
    ours = next(
        results["auto", budget][1] for budget in budgets if results["auto", budget][0] >= value
    )
    print(
        f"\nQ-learning: {value:.3f} in {seconds:.1f} s. `auto` matches it in {ours:.2f} s, "
        f"{seconds / ours:.0f} × less."
    )


if __name__ == "__main__":
    run_sections(blackjack, toy_text, hard, casino, stepped, unseen, race)
