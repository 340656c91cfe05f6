"""Sampling weights and counts, which say how many episodes each one stands for."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.files.numbers import SAMPLE_ROWS, as_numbers
from playout.logs.episodes.layout import Layout
from playout.logs.log import Log
from playout.logs.sheet import Sheet
from playout.logs.thresholds import FEWEST_CASES
from playout.notes.logs import PerhapsMisread

MOST_COUNTED_STEPS = 30_000_000
"""Counted episodes are written out, which at this limit takes about 12 GB."""

_WEIGHT = r"^(?!.*(body|birth|_kg|_lb)).*(weight|wgh?t|wt$)|^wt[a-z]|(^|_)p?w$"
_COUNT = (
    r"^(counts?|cnt|n|num|freq|frequency|n_?obs|(n_?|num_?)?(users|visitors|customers|"
    r"patients|people|subjects|cases|episodes|impressions|rows|records))$"
)
_MEANINGS = {"weight": "a sampling weight", "count": "a count of like episodes"}


def with_weights(log: Log, layout: Layout) -> Log:
    """Give the episodes their weights, and write out as many of each as its count says.

    An episode whose weight or count is 0 stands for nobody, and is left out.
    """
    sheet, copies = layout.sheet, np.ones(len(log))
    if "count" in sheet.roles:
        copies = _by_episode(layout, "count")
        _refuse_rates(log, copies, sheet)
    if "weight" in sheet.roles:
        weights = _by_episode(layout, "weight")
        log, copies = replace(log, weights=weights), copies * (weights > 0)
    if (copies == 1).all():
        return log
    steps = copies @ log.lengths
    if not steps:
        raise InputError(f"Every episode of {log.name} has a weight or a count of 0. Check them.")
    if steps > max(MOST_COUNTED_STEPS, sheet.frame.height):
        raise InputError(
            f"The counts in {sheet.spelling('count')} come to {steps:,.0f} steps, and the limit is "
            f"{MOST_COUNTED_STEPS:,}. Count a random sample of the episodes, or a shorter period."
        )
    episodes = np.repeat(np.arange(len(log)), copies.astype(np.int64))
    if copies.max() == 1:
        return log.take(episodes)
    if layout.steps is None or not (layout.steps.kind == "date" or sheet.asked.one_step):
        return replace(log.take(episodes), timed=False)
    # Copies that lay side by side would look like a player who keeps changing.
    episodes = np.random.default_rng(0).permutation(episodes)
    starts = layout.steps.values[layout.bounds[:-1]]
    return log.take(episodes[np.argsort(starts[episodes], kind="stable")])


def _refuse_rates(log: Log, counts: Floats, sheet: Sheet) -> None:
    """A share of a row's count is no outcome. To take it for one would hide most of the noise."""
    returns = np.add.reduceat(log.episodes.rewards, log.episodes.bounds[:-1])
    shares, totals = np.unique(returns[(returns > 0) & (returns < 1)]), returns * counts
    if len(shares) >= FEWEST_CASES and np.allclose(totals, totals.round(), rtol=0, atol=1e-6):
        raise InputError(
            f"Each {sheet.spelling('reward')} is a whole number over its count, so it looks like "
            "a rate and not an outcome. Give two rows in its place: one with the reward 1 and the "
            "count of successes, and one with 0 and the count of the rest."
        )


def possible_weights(layout: Layout) -> Iterator[tuple[str, PerhapsMisread]]:
    """Give each unused column that may be a weight or a count, with a caution about it."""
    sheet = layout.sheet
    for role, pattern in (("weight", _WEIGHT), ("count", _COUNT)):
        if role in sheet.roles or role in sheet.asked.named:
            continue
        any_name = role == "count" and sheet.unused and _is_cross_table(sheet)
        for name in sheet.unused:
            if not (any_name or re.search(pattern, name)):
                continue
            values = as_numbers(sheet.frame[name]).to_numpy()
            known = values[np.isfinite(values)]
            if not len(known) or known.min() < 0 or (values < _largest(layout, values)).any():
                continue
            if role == "weight":
                would_matter = known.min() < known.max()
            else:  # As text, 1,250 and 1.250 may both be counts.
                whole = sheet.frame[name].dtype == pl.String or not (known % 1).any()
                would_matter = whole and (known != 1).any()
            if would_matter:
                spelling = sheet.spellings[name]
                caution = PerhapsMisread(
                    f"The column {spelling} was not used, and may be {_MEANINGS[role]}.",
                    f"If it is, pass --column {role}={spelling}. If it is not, pass --column "
                    f"{role}=.",
                )
                yield name, caution


def _is_cross_table(sheet: Sheet) -> bool:
    """Say whether the rows list most combinations of their states, actions and rewards, once."""
    cells = sheet.frame.select(sheet.used)
    if not sheet.asked.one_step or cells.head(SAMPLE_ROWS).is_duplicated().any():
        return False
    rewards = cells[sheet.column("reward")].n_unique()
    combinations = math.prod(column.n_unique() for column in cells)
    return 2 * rewards <= len(cells) <= combinations <= 2 * len(cells)


def _by_episode(layout: Layout, role: str) -> Floats:
    """Read a role's number for each episode. It need stand on only one of the episode's rows."""
    sheet, name = layout.sheet, layout.sheet.column(role)
    values = sheet.finite_numbers(name, may_be_missing=True)
    sheet.refuse(name, values < 0, f"{{}} is negative, and {_MEANINGS[role]} cannot be")
    if role == "count":
        problem = f"{{}} is no whole number. For a sampling weight, use --column weight={name}"
        sheet.refuse(name, values % 1 > 0, problem)
    largest = _largest(layout, values)
    problem = f"{{}} is not the {role} in the episode's other rows. Give each episode one {role}"
    sheet.refuse(name, values < largest, problem)
    sheet.refuse(name, np.isnan(largest), "{} is missing. Fill it in")
    return largest[layout.last]


def _largest(layout: Layout, values: Floats) -> Floats:
    """Give each row the largest of its episode's values."""
    return np.repeat(np.fmax.reduceat(values, layout.bounds[:-1]), layout.lengths)
