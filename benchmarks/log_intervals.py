"""How often 95% intervals from logs miss the exact value. It takes about ten minutes.

Run it with: python bootstrap.py benchmark log_intervals

A miss is an interval that is shown and wrong, counted over all runs. A cell that is over a limit is
run once more, on fresh seeds, and those decide.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from log_cells import Cell, problem, tally

REPEATS, FRESH_REPEATS = 200, 2000
LIMIT, OTHERS_LIMIT = 0.075, 0.10

CELLS = [
    *(
        Cell("Blackjack", n, 0.4, p)
        for n in (100, 1000, 10_000, 100_000)
        for p in ("logged", "counted")
    ),
    Cell("Blackjack", 10_000, 0.02),
    *(Cell("Blackjack", n, 0.2, p) for n in (1000, 20_000) for p in ("improving", "pooled")),
    Cell("FrozenLake", 100, 0.1),
    Cell("FrozenLake", 1000, 0.02),
    Cell("FrozenLake", 1000, 0.1, "counted"),
    Cell("FrozenLake", 10_000, 0.1),
    Cell("FrozenLake", 10_000, 0.1, horizon=None),
    Cell("FrozenLake", 10_000, 0.3, "counted", horizon=None),
    Cell("FrozenLake", 10_000, 1.0),
    Cell("FrozenLake", 3000, 0.1, "improving"),
    Cell("FrozenLake", 3000, 0.1, "pooled"),
    Cell("Taxi", 200, 1.0),
    Cell("Taxi", 2000, 0.1),
    *(Cell("clicks", n, 0.5) for n in (100, 3000, 10_000, 100_000)),
    Cell("clicks", 30_000, 0.5, "counted"),
    Cell("clicks", 10_000, 0.1, "improving"),
    *(Cell("small MDP", n, e) for n, e in ((100, 0.3), (3000, 0.3), (10_000, 1.0))),
    Cell("small MDP", 3000, 0.3, "counted", horizon=4),
    Cell("small MDP", 1000, 0.2, "improving"),
    Cell("small MDP", 1000, 0.2, "pooled"),
    Cell("large MDP", 1000, 0.2),
    Cell("large MDP", 1000, 0.2, "counted"),
    Cell("large MDP", 10_000, 0.2, "counted"),
    *(Cell("hidden", 5000, 0.5, p) for p in ("logged", "counted", "improving", "pooled")),
    *(Cell("hidden", n, 0.5, "improving") for n in (100, 300)),
    Cell("Blackjack", 1000, 0.4, learns=True),
    Cell("Blackjack", 20_000, 1.0, "counted", learns=True),
    Cell("FrozenLake", 3000, 0.1, learns=True),
    Cell("clicks", 10_000, 0.5, learns=True),
    Cell("small MDP", 3000, 0.5, "counted", learns=True),
    Cell("hidden", 3000, 0.5, learns=True),
]


def worst(cell, summary):
    """Give the highest miss rates of the answers, and of the other estimators where they apply."""
    answers = [summary[name][0] for name in ("value", "gain") if name in summary]
    exempt = {"value", "gain", *["model"] * problem(cell.problem).hidden}
    return max(answers), max(row[0] for name, row in summary.items() if name not in exempt)


def study(cell):
    summary, doubted = tally(cell, range(REPEATS))
    answer, others = worst(cell, summary)
    rerun = bool(answer > LIMIT or others > OTHERS_LIMIT)
    if rerun and "--once" not in sys.argv:
        summary, doubted = tally(cell, range(REPEATS, REPEATS + FRESH_REPEATS))
        answer, others = worst(cell, summary)

    def figures(name):
        if name not in summary:
            return ""
        missed, shown, width = summary[name]
        return f"{missed:.1%} ({shown:.0%}), {width:.2g}" if shown else "none"

    sampling = [row for name, row in summary.items() if name not in ("value", "gain", "model")]
    horizon = "" if cell.horizon == "default" else f", horizon {cell.horizon or 'none'}".lower()
    cells = [
        f"{cell.problem}{horizon}{' (rerun)' * rerun}",
        f"{cell.episodes:,}",
        f"{cell.epsilon:g}",
        cell.probabilities,
        f"{doubted:.0%}",
        *map(figures, ("value", "gain", "model")),
        f"{max(row[0] for row in sampling):.1%} ({max(row[1] for row in sampling):.0%})",
    ]
    return f"| {' | '.join(cells)} |", answer <= LIMIT and others <= OTHERS_LIMIT


if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = "1"
    names = ["Problem", "Episodes", "ε", "Probabilities", "Doubted", "`value`", "`gain`", "`model`"]
    print(f"| {' | '.join(names)} | Worst other |\n{'|---' * (len(names) + 1)}|")
    holds = True
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for line, within in pool.map(study, CELLS):
            print(line, flush=True)
            holds &= within
    sys.exit(0 if holds else "A cell is over its limit.")
