"""How often 95% intervals miss on logs with covariates, and how wide they are beside DoubleML's.

Run it with: python bootstrap.py benchmark covariate_intervals

A miss is an interval that is shown and wrong, counted over all runs. A cell that is over the limit
is run once more, on fresh seeds, and those decide.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from cohorts import COVARIATES, Calls, Cohort, Money, compare_arms
from log_intervals import FRESH_REPEATS, LIMIT, REPEATS
from tables import heading, row, run_sections

import playout

LOGS = 100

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
HIDDEN = [
    *(Calls(kind) for kind in ("evening", "late", "price", "pairs", "rings", "parity", "waves")),
    Calls("price", idle=8),
    Calls("price", 1500),
]
SKEWED = [
    *(Money(kind) for kind in ("savings", "log-normal", "mostly nothing", "gamma", "Pareto 2.5")),
    Money("savings", 10_000),
    Money("savings", sway=4),
    *(Money(kind) for kind in ("Pareto 1.5", "Pareto 1.1")),
]


def summarised(figures):
    """Give the share of misses, the share shown and the median width, from ends and truths."""
    low, high, truth = np.array(figures, float).T
    missed, shown = ((low > truth) | (high < truth)).mean(), np.isfinite(low).mean()
    return missed, shown, np.nanmedian(high - low) if shown else np.nan


def tally(cell, seeds):
    """Give each figure's summary, and the shares of logs that are `ok` and that misfit."""
    rows, verdicts = [], []
    for result, figures in cell.trials(seeds):
        verdicts.append((result.verdict == "ok", "misfit" in result.codes))
        rows.append([(found.low, found.high, truth) for found, truth in figures.values()])
    return list(map(summarised, zip(*rows, strict=True))), np.mean(verdicts, axis=0)


def study(cell):
    repeats = LOGS if cell.episodes < 100_000 else LOGS // 4
    figures, shares = tally(cell, range(repeats))
    if max(missed for missed, _, _ in figures) > LIMIT:
        first, repeats = repeats, repeats * FRESH_REPEATS // REPEATS
        figures, shares = tally(cell, range(first, first + repeats))
    traits = [cell.shape, *["poor overlap"] * (cell.overlap == "poor")]
    traits += ["logged"] * (cell.probabilities == "logged") + ["drop-outs"] * cell.dropouts
    traits += [f"{cell.groups} groups"] * bool(cell.groups)
    cells = [f"{missed:.1%} ({shown:.0%}), {width:.2g}" for missed, shown, width in figures]
    cells += [f"{share:.0%}" for share in shares]
    return ", ".join(traits), f"{cell.episodes:,}", cell.stages, f"{repeats:,}", *cells


def hidden_cause(cell):
    outcomes = []
    for seed in range(LOGS):
        result = compare_arms(cell.log(seed))
        (gap,) = result.differences
        wrong = gap.low is not None and not gap.low <= 0 <= gap.high
        outcomes.append(("misfit" in result.codes, wrong, wrong and result.verdict == "ok"))
    shares = (f"{share:.0%}" for share in np.mean(outcomes, axis=0))
    return cell.kind, f"{cell.rows:,}", cell.idle, *shares


def skewed_outcome(cell, peer_logs=10):
    gaps, values, ratios = [], [], []
    for seed in range(LOGS):
        log = cell.log(seed)
        result = compare_arms(log)
        (gap,), value = result.differences, result.values[0]
        gaps.append((gap.low, gap.high, cell.effect))
        values.append((value.low, value.high, cell.untreated))
        if seed < peer_logs and gap.low is not None:
            theirs = [peer_width(log, ["income"], False, boosted) for boosted in (False, True)]
            ratios.append((gap.high - gap.low) / np.array(theirs))
    cells = ("{:.1%} ({:.0%}), {:.2g}".format(*summarised(one)) for one in (values, gaps))
    ratios = np.median(ratios or [[np.nan] * 2], axis=0)
    name = cell.kind + (", poor overlap" if cell.sway > 2 else "")
    return name, f"{cell.rows:,}", *cells, *(f"{ratio:.2f} ×" for ratio in ratios)


def rows_of(work, cells):
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for found in pool.map(work, cells):
            row(*found)


def coverage():
    heading("Cohort", "Episodes", "Stages", "Logs", "`value`", "Difference", "`ok`", "Misfit")
    rows_of(study, CELLS)


def misfit():
    heading("Cause", "Rows", "Idle columns", "Misfit found", "Wrong", "Wrong and `ok`")
    rows_of(hidden_cause, HIDDEN)


def skewed():
    heading("Outcome", "Rows", "`value`", "Difference", "To DoubleML's, linear", "And boosted")
    rows_of(skewed_outcome, SKEWED)


def peer_width(log, columns, binary, boosted):
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LinearRegression, LogisticRegression

    trees = {"max_depth": 3, "early_stopping": True}
    chooser = HistGradientBoostingClassifier(**trees) if boosted else LogisticRegression()
    outcome = HistGradientBoostingRegressor(**trees) if boosted else LinearRegression()
    arrays = (log[name].to_numpy() for name in (columns, "reward", "action"))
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
            theirs = [
                peer_width(log, COVARIATES, shape == "rare", boosted) for boosted in (False, True)
            ]
            widths.append([np.inf if gap.low is None else gap.high - gap.low, *theirs])
        ours, *theirs = np.median(widths, axis=0)
        row(shape, f"{rows:,}", f"{ours:.3g}", *(f"{ours / one:.2f} ×" for one in theirs))


if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = "1"
    run_sections(coverage, misfit, skewed, peer)
