"""How often 95% intervals miss on logs with covariates, and how wide they are beside DoubleML's.

Run it with: python bootstrap.py benchmark covariate_intervals

A miss is an interval that is shown and wrong, counted over all runs. A cell that is over the limit
is run once more, on fresh seeds, and those decide.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from cohorts import COVARIATES, Cohort
from log_intervals import FRESH_REPEATS, LIMIT, REPEATS
from tables import heading, row, run_sections

import playout

CELLS = [
    *(Cohort(n, shape=shape) for n in (300, 1000) for shape in ("linear", "curved", "steps")),
    *(Cohort(1000, shape=shape) for shape in ("rare", "skewed")),
    Cohort(10_000, shape="curved"),
    Cohort(100_000, shape="steps"),
    *(Cohort(n, shape=shape, overlap="poor") for n, shape in ((300, "linear"), (3000, "curved"))),
    Cohort(3000, shape="steps", overlap="poor"),
    Cohort(3000, overlap="poor", probabilities="logged"),
    Cohort(300, 2),
    Cohort(2000, 2, "curved"),
    Cohort(2000, 2, overlap="poor"),
    Cohort(2000, 3, probabilities="logged"),
    Cohort(3000, 4),
    *(Cohort(2000, groups=groups) for groups in (12, 50)),
    Cohort(1000, 2, groups=30),
    Cohort(2000, 3, dropouts=True),
]


def tally(cell, seeds):
    """Give each figure's share of misses, share shown and median width; and the share of `ok`."""
    rows, verdicts = [], []
    for result, figures in cell.trials(seeds):
        verdicts.append(result.verdict == "ok")
        rows.append([(found.low, found.high, truth) for found, truth in figures.values()])
    low, high, truth = np.array(rows, float).T
    missed, shown = ((low > truth) | (high < truth)).mean(axis=1), np.isfinite(low).mean(axis=1)
    return list(zip(missed, shown, np.nanmedian(high - low, axis=1), strict=True)), np.mean(
        verdicts
    )


def study(cell):
    repeats = REPEATS if cell.episodes < 100_000 else REPEATS // 4
    figures, ok = tally(cell, range(repeats))
    if max(missed for missed, _, _ in figures) > LIMIT:
        first, repeats = repeats, repeats * FRESH_REPEATS // REPEATS
        figures, ok = tally(cell, range(first, first + repeats))
    traits = [cell.shape, *["poor overlap"] * (cell.overlap == "poor")]
    traits += ["logged"] * (cell.probabilities == "logged") + ["drop-outs"] * cell.dropouts
    traits += [f"{cell.groups} groups"] * bool(cell.groups)
    cells = (f"{missed:.1%} ({shown:.0%}), {width:.2g}" for missed, shown, width in figures)
    return ", ".join(traits), f"{cell.episodes:,}", cell.stages, f"{repeats:,}", *cells, f"{ok:.0%}"


def coverage():
    heading("Cohort", "Episodes", "Stages", "Logs", "`value`", "Difference", "`ok`")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for cells in pool.map(study, CELLS):
            row(*cells)


def peer_width(log, binary, boosted):
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LinearRegression, LogisticRegression

    trees = {"max_depth": 3, "early_stopping": True}
    chooser = HistGradientBoostingClassifier(**trees) if boosted else LogisticRegression()
    outcome = HistGradientBoostingRegressor(**trees) if boosted else LinearRegression()
    arrays = (log[name].to_numpy() for name in (COVARIATES, "reward", "action"))
    fitted = DoubleMLIRM(DoubleMLData.from_arrays(*arrays), chooser if binary else outcome, chooser)
    return np.ptp(fitted.fit().confint().to_numpy())


def peer(logs=10):
    heading("Treating all against none", "Rows", "Width", "To DoubleML's, linear", "And boosted")
    for shape, rows in [
        (s, n) for s in ("linear", "curved", "steps", "rare", "skewed") for n in (1000, 10_000)
    ]:
        widths = []
        for seed in range(logs):
            log = Cohort(rows, shape=shape).log(seed)
            found = playout.compare(
                log, ["always:0", "always:1"], columns={"state": None, "adjust": COVARIATES}
            )
            (gap,) = found.differences
            theirs = [peer_width(log, shape == "rare", boosted) for boosted in (False, True)]
            widths.append([np.inf if gap.low is None else gap.high - gap.low, *theirs])
        ours, *theirs = np.median(widths, axis=0)
        row(shape, f"{rows:,}", f"{ours:.3g}", *(f"{ours / one:.2f} ×" for one in theirs))


if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = "1"
    run_sections(coverage, peer)
