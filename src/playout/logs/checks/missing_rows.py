"""Signs that rows are missing. Each has an innocent reading too, so none is an error."""

import contextlib
from collections.abc import Iterator

import numpy as np

from playout.core.errors import InputError
from playout.logs.columns.ends import next_state_breaks
from playout.logs.episodes.layout import Layout
from playout.notes.logs import PerhapsMisread

_UNEVEN = 0.11
"""Regular times may be off by this share of their rise, as the lengths of months are."""


def gaps_in_steps(layout: Layout) -> Iterator[PerhapsMisread]:
    """Find steps that rise evenly but for some skips, and counts that begin late."""
    if layout.steps is None or layout.steps.kind == "rank" or layout.last.all():
        return
    steps, bounds, lengths = layout.steps.values, layout.bounds, layout.lengths
    if layout.steps.kind == "count" and steps.min() == 0 and (steps[layout.last] < lengths).all():
        return  # The usual case, told quickly.
    firsts, rises = steps[bounds[:-1]], np.diff(steps)[layout.within]
    stride, counts = rises.min(), layout.steps.kind == "count"
    sheet, name = layout.sheet, layout.sheet.spelling("step")
    advice = "If no row is missing, number each episode's steps from 0, or pass --column step=."
    if rises.max() > stride:
        strides = np.rint(rises / stride)
        longest_is_whole = (steps[bounds[1:] - 1] - firsts).max() == stride * (lengths.max() - 1)
        even = np.allclose(rises / stride, strides, rtol=0 if counts else _UNEVEN)
        if not (even and (longest_is_whole or 2 * np.count_nonzero(strides > 1) <= len(rises))):
            return  # Irregular times cannot show that a row is missing.
        if len(skips := np.flatnonzero(layout.within)[strides > 1]):
            yield PerhapsMisread(
                f"Rows seem to be missing: {name} skips before {len(skips):,} of the rows, as at "
                f"{sheet.place(skips[0] + 1)}.",
                f"Add the rows. {advice}",
            )
    late = firsts > firsts.min()
    if not late.any():  # If all begin at a step from 2 to 9, all may lack their first rows.
        late[:] = stride == 1 and 1 < firsts[0] < 10
    elif len(late) > 2 and np.count_nonzero(~late) == 1:
        return  # No two begin together, so the steps are a calendar's, or one count for all.
    if counts and late.any():
        yield PerhapsMisread(
            f"{np.count_nonzero(late):,} of the episodes seem to begin midway, as at "
            f"{sheet.place(bounds[late.argmax()])}.",
            f"Add their first rows, or remove them. {advice}",
        )


def gaps_in_states(layout: Layout) -> Iterator[PerhapsMisread]:
    """Find rows whose next state is not where their episode goes on."""
    sheet = layout.sheet
    if "next_state" not in sheet.roles:
        return
    with contextlib.suppress(InputError):  # The episodes were found without that column.
        broken = next_state_breaks(sheet) & ~layout.last
        if broken.any():
            yield PerhapsMisread(
                f"The next state is not the state of the episode's next row in {broken.sum():,} "
                f"of the rows, as at {sheet.place(int(broken.argmax()))}.",
                "Rows are missing or repeated, or an end is not marked. If they are not, pass "
                "--column next_state=.",
            )
