"""Time and memory of `evaluate` on large logs, beside a process that only reads the file.

Run it alone, on Linux or macOS: python bootstrap.py benchmark log_speed [WORDS ...]

With words, it runs only the logs whose names contain one of them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from cohorts import Customers
from speed import PLAYOUT, peak_megabytes, seconds
from tables import heading, row


def recorded(path, episodes):
    playing = ["record", "Blackjack-v1", "--policy", "stick:20", "--epsilon", "0.4", "--seed", "0"]
    seconds([*PLAYOUT, *playing, "--episodes", str(episodes), "--out", path])


def made_up(path, rows, length, states):
    rng, steps = np.random.default_rng(0), np.arange(rows)
    columns = {
        "episode": steps // length,
        "step": steps % length,
        "state": rng.permutation(rows) % states,
    }
    columns |= {"action": rng.integers(2, size=rows), "reward": rng.integers(2, size=rows)}
    pl.DataFrame(columns).with_columns(probability=0.5).write_csv(path)


def with_covariates(path, rows):
    Customers("tree", rows).log(0).with_row_index("episode").write_csv(path, float_precision=4)


LOGS = [
    ("Blackjack, 1M rows", "stick:17", lambda path: recorded(path, 620_000)),
    ("Blackjack, 10M rows", "stick:17", lambda path: recorded(path, 6_200_000)),
    ("One episode of 100,000 steps", "random", lambda path: made_up(path, 10**5, 10**5, 100)),
    ("One episode of 1M steps", "random", lambda path: made_up(path, 10**6, 10**6, 100)),
    ("100,000 states, 200,000 rows", "random", lambda path: made_up(path, 2 * 10**5, 10, 10**5)),
    ("1M states, 2M rows", "random", lambda path: made_up(path, 2 * 10**6, 10, 10**6)),
    ("20 covariates, 250,000 rows", "always:1", lambda path: with_covariates(path, 250_000)),
    ("20 covariates, 1M rows", "always:1", lambda path: with_covariates(path, 10**6)),
]

if __name__ == "__main__":
    heading("Log", "Polars reads it", "`evaluate`", "Ratio", "Peak memory")
    for name, policy, make in LOGS:
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.csv")
            make(path)
            reading = [
                sys.executable,
                "-c",
                "import polars, sys; polars.read_csv(sys.argv[1])",
                path,
            ]
            evaluating = [*PLAYOUT, "evaluate", path, "--policy", policy]
            peak = peak_megabytes(evaluating)
            times = [(seconds(reading), seconds(evaluating)) for _ in range(3)]
            read, whole = np.median(times, axis=0)
            row(name, f"{read:.2f} s", f"{whole:.1f} s", f"{whole / read:.1f} ×", f"{peak:,.0f} MB")
