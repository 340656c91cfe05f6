"""Signs that rows are missing: from a count of steps, from even times or from a chain of states."""

import contextlib
from collections.abc import Iterator

import numpy as np
import polars as pl

from playout.core.arrays import Ints
from playout.core.errors import InputError
from playout.logs.columns.ends import next_state_breaks
from playout.logs.episodes.layout import Layout

_MOST_SKIPS = 0.55
"""Numbers that skip more often than this are times, and no count."""
_FEWEST_RISES, _MOST_GAPS = 20, 0.25
"""Times count as regular only with this many rises, of which at most this share are gaps."""
_UNEVEN = 0.11
"""Regular times may be off by this share of their usual rise, as February is."""


def missing_rows(layout: Layout) -> list[str]:
    """Give cautions. Each sign has an innocent reading too, so none is an error."""
    if layout.last.all():
        return []
    return [*_gaps_in_count(layout), *_gaps_in_times(layout), *_gaps_in_states(layout)]


def _gaps_in_count(layout: Layout) -> Iterator[str]:
    """Find rows that are missing from the count of steps."""
    if layout.steps is None or not layout.steps.counting:
        return
    steps, within, bounds = layout.steps.values[layout.order], layout.within, layout.bounds
    lengths, firsts = layout.lengths, steps[bounds[:-1]]
    lowest = firsts.min()
    if lowest in (0, 1) and np.array_equal(steps[bounds[1:] - 1] - lowest + 1, lengths):
        return  # The usual case, told quickly.
    rises = np.diff(steps)
    stride = rises[within].min()
    skips, late = within & (rises != stride), firsts > lowest
    if late.any() and len(np.unique(firsts)) == len(firsts) and pl.Series(steps).is_unique().all():
        # One count runs through all the episodes, so what one skips may be another's.
        ranks = pl.Series(steps).rank("dense").cast(pl.Int64).to_numpy()
        skips &= rises > stride * np.diff(ranks)
        late[:] = False
    name = layout.sheet.spelling("step")
    advice = f"If {name} is a time, and no row is missing, number each episode's steps from 0."
    if skips.any():
        regular = np.count_nonzero(skips) <= _MOST_SKIPS * np.count_nonzero(within)
        longest_is_whole = (steps[bounds[1:] - 1] - firsts).max() == stride * (lengths.max() - 1)
        if (rises[skips] % stride).any() or not (regular or longest_is_whole):
            return
        row = int(skips.argmax())
        yield (
            f"Rows seem to be missing within {len(np.unique(np.cumsum(~within)[skips])):,} of the "
            f"episodes: {name} skips before {layout.place(row + 1)}. Add the rows. {advice}"
        )
    if not late.any():  # If all begin at a step from 2 to 9, all may lack their first rows.
        late[:] = stride == 1 and 1 < lowest < 10
    elif not ((lowest <= stride and late.mean() <= 2 / 3) or _are_shorter(firsts, lengths)):
        return
    if late.any():
        yield (
            f"{np.count_nonzero(late):,} of the episodes seem to begin midway, as at "
            f"{layout.place(bounds[late.argmax()])}. Add their first rows, or remove them. {advice}"
        )


def _gaps_in_times(layout: Layout) -> Iterator[str]:
    """Find rows that are missing from dates or fractions that otherwise rise evenly."""
    steps, within = layout.steps, layout.within
    if steps is None or steps.counting or steps.ranked or np.count_nonzero(within) < _FEWEST_RISES:
        return
    times, rows = steps.values[layout.order], np.flatnonzero(within)
    rises = times[rows + 1] - times[rows]
    usual = np.median(rises[:: len(rises) // 1000 + 1])
    strides = np.rint(rises / usual)
    skips = strides > 1
    if not 0 < skips.mean() <= _MOST_GAPS:
        return
    if (np.abs(rises / usual - strides) > _UNEVEN * np.sqrt(strides)).any():
        return
    rows = rows[skips]
    if steps.timed:
        # Nights and weekends are no gaps, unless another episode has a row in them.
        closes = usual < steps.day or (usual == steps.day and ((times // usual + 3) % 7 < 5).all())
        closed = closes & (times[rows + 1] // steps.day > times[rows] // steps.day)
        known, margin = np.sort(times), int(usual / 2)
        after = np.searchsorted(known, times[rows] + margin, "right")
        rows = rows[~closed | (np.searchsorted(known, times[rows + 1] - margin) > after)]
    if len(rows):
        name = layout.sheet.spelling("step")
        yield (
            f"Rows seem to be missing: {name} rises evenly, but skips before {len(rows):,} of the "
            f"rows, as at {layout.place(rows[0] + 1)}. Add the rows; or, if none is missing, "
            "number each episode's steps from 0."
        )


def _are_shorter(firsts: Ints, lengths: Ints) -> bool:
    """Say whether the episodes that begin later clearly have fewer steps."""
    if lengths.min() == lengths.max():
        return False
    return bool(np.corrcoef(firsts, lengths)[0, 1] < -max(4 / np.sqrt(len(firsts)), 0.1))


def _gaps_in_states(layout: Layout) -> Iterator[str]:
    """Find rows whose next state is not where their episode goes on."""
    within = ~layout.last
    if "next_state" in layout.sheet.roles:
        with contextlib.suppress(InputError):  # The episodes were found without that column.
            broken = next_state_breaks(layout.sheet, layout.order) & within
            if 0 < np.count_nonzero(broken) < 0.9 * np.count_nonzero(within):
                yield (
                    f"The next state is not the state of the episode's next row in "
                    f"{np.count_nonzero(broken):,} of the rows, as at "
                    f"{layout.place(int(broken.argmax()))}. Rows are missing or repeated, or an "
                    "end is not marked. If they are not, pass --column next_state=."
                )
