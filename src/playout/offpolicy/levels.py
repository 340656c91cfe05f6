"""`--by`: the answer for each level of something that was known before the first action."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtri

from playout.core.arrays import Bools
from playout.core.errors import InputError
from playout.files.cells import scalar_text
from playout.files.frames import rows_frame
from playout.files.numbers import as_numbers
from playout.logs.thresholds import MOST_LEVELS
from playout.notes.base import Note, Secondary, Severity, cause_of
from playout.notes.levels import LevelsDiffer
from playout.offpolicy.log_evaluation import LogEvaluator
from playout.offpolicy.log_measures import named
from playout.offpolicy.weighing import Weigher
from playout.results.answer import Answer, Level
from playout.results.values import Estimate


def levels_of(weigher: Weigher, name: str) -> dict[str, Bools]:
    """Mark each level's episodes."""
    cells = _first_cells(weigher, name)
    text = scalar_text(cells).replace("", None)
    is_numeric = (numbers := as_numbers(text)).null_count() == text.null_count()
    keys = numbers if is_numeric else text.str.to_lowercase()
    if (count := keys.n_unique()) > MOST_LEVELS:
        raise InputError(
            f"--by {name} has {count:,} levels, and the limit is {MOST_LEVELS}. Add a column that "
            "puts them in fewer groups."
        )
    levels = {}
    for key in keys.unique().sort(nulls_last=True):
        chosen = keys.eq_missing(key).to_numpy()
        word = text[int(chosen.argmax())] or "(missing)"
        levels[word.removesuffix(".0") if is_numeric else word] = chosen
    return levels


def _first_cells(weigher: Weigher, name: str) -> pl.Series:
    log, firsts = weigher.log, weigher.log.episodes.bounds[:-1]
    known = rows_frame(log.state_space.columns, log.raw_states(firsts)).to_dict()
    if log.adjust is not None:
        known |= rows_frame(log.adjust_columns, log.adjust.take(firsts)).to_dict()
    if column := named(name, known):
        return known[column]
    if not (column := named(name, log.unused)):
        raise InputError(
            f"--by needs a column of {log.name} that was known before the first action, and no "
            f"outcome; not {name!r}. The choices: {', '.join([*known, *log.unused][:40])}."
        )
    cells, sign = log.unused[column], ""
    if not cells.eq_missing(cells[np.repeat(firsts, log.lengths)]).all():
        sign = "it changes within an episode"
    elif weigher.checks.goes_with_action(cells):
        sign = "it goes with the action, beyond what the state explains"
    if sign:
        raise InputError(
            f"--by {name} is refused, as the action may have changed it: {sign}. If it was known "
            f"before the action, say so with --column adjust={name}."
        )
    return cells[firsts]


def with_levels(
    answer: Answer,
    evaluator: LogEvaluator,
    name: str,
    levels: dict[str, Bools],
    ask: Callable[[LogEvaluator, Bools], Answer],
) -> Answer:
    """Put the question to each level, with intervals that hold together (Bonferroni)."""
    risk = 1 - evaluator.intervals.confidence
    stricter = replace(evaluator.intervals, confidence=1 - risk / len(levels))
    evaluator = replace(evaluator, intervals=stricter, kept={})
    by, notes = {}, list[Note]()
    for level, chosen in levels.items():
        own = ask(evaluator, chosen)
        by[level] = Level(own.value, own.values, own.differences, int(chosen.sum()))
        if not own.values and (cause := cause_of(own.notes)) and cause not in answer.notes:
            notes.append(Secondary(cause, Severity.REMARK, f"{name} {level}"))
    # After `compare`, the question is whether the policies' differences differ.
    series = list(zip(*(one.differences or [one.value] for one in by.values()), strict=True))
    reach = float(ndtri(1 - risk / len(levels) / len(series) / 2))
    chances = [chance for own in series if (chance := _chance_if_alike(own, reach)) is not None]
    differ = min(chances) < risk / len(series) if chances else None
    notes.append(LevelsDiffer(name, differ, bool(answer.values)))
    return replace(answer, by=by).adding(notes, {"levels_differ": differ})


def _chance_if_alike(estimates: Sequence[Estimate], reach: float) -> float | None:
    """Give the p-value of Cochran's Q. An interval reaches so many errors each way."""
    figures = np.array([(one.mean, one.low, one.high) for one in estimates], float)
    means, lows, highs = figures[~np.isnan(figures).any(axis=1)].T
    if len(means) < 2:
        return None
    weights = np.maximum((highs - lows) / (2 * reach), 1e-100) ** -2
    statistic = weights @ (means - np.average(means, weights=weights)) ** 2
    return float(chdtrc(len(means) - 1, statistic))
