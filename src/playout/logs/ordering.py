"""Putting a sheet's rows in order, and finding where its episodes end."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Ints
from playout.core.errors import InputError
from playout.logs.coding import coded, combined, dense, identities
from playout.logs.measures import moments, truths
from playout.logs.sheet import FILE, Sheet, is_blank


@dataclass(frozen=True)
class Layout:
    order: Ints | slice
    """The sheet's rows, episode by episode and step by step."""
    last: Bools
    """In that order, whether a row is its episode's last."""
    arrival: Ints | None = None
    notes: tuple[str, ...] = ()


def lay_out(sheet: Sheet, one_step: bool) -> tuple[Layout, Bools]:
    """Give the layout, and whether each episode was cut short."""
    flags = {
        role: truths(sheet, sheet.roles[role][0])
        for role in ("terminated", "truncated")
        if role in sheet.roles
    }
    ends = np.logical_or.reduce(list(flags.values())) if flags else None
    if one_step:
        layout = Layout(slice(None), np.ones(sheet.frame.height, bool))
    elif "episode" in sheet.roles:
        layout = _by_episode(sheet, ends)
    else:
        layout = _by_marks(sheet, ends)
    if "terminated" in flags:
        return layout, ~flags["terminated"][layout.order][layout.last]
    return layout, flags.get("truncated", np.zeros_like(layout.last))[layout.order][layout.last]


def _by_episode(sheet: Sheet, ends: Bools | None) -> Layout:
    names = [identities(sheet, name) for name in sheet.roles["episode"]]
    keys = names[0] if len(names) == 1 else combined([dense(name)[0] for name in names])
    steps = moments(sheet, sheet.roles["step"][0]) if "step" in sheet.roles else None
    try:
        return _grouped(sheet, keys, steps, ends)
    except InputError:
        if len(sheet.files) == 1:
            raise
    layout = _grouped(sheet, combined([sheet.frame[FILE].to_numpy(), dense(keys)[0]]), steps, ends)
    note = "Episodes' names repeat from file to file, so each file's were taken as its own."
    return replace(layout, notes=(note,))


def _grouped(
    sheet: Sheet, episodes: Ints, steps: tuple[np.ndarray, bool] | None, ends: Bools | None
) -> Layout:
    together = episodes[1:] == episodes[:-1]
    in_order = episodes[1:] > episodes[:-1]
    in_order |= together if steps is None else together & (steps[0][1:] > steps[0][:-1])
    timed = steps is not None and steps[1]
    if in_order.all() and not timed:
        layout = Layout(slice(None), np.append(~together, True))
    else:
        keys = pl.DataFrame({"episode": episodes, "step": steps[0] if steps else 0})
        began = [pl.col("step").min().over("episode")] if timed else []
        order = keys.select(pl.arg_sort_by(*began, "episode", "step", maintain_order=True))
        rows = order.to_series().to_numpy()
        last = np.append(np.diff(episodes[rows]) != 0, True)
        whole = np.count_nonzero(~together) + 1 == np.count_nonzero(last)
        layout = Layout(rows, last, dense(rows[last])[0] if whole and not timed else None)
        if steps:
            repeated = "{} is also the step of %s, in the same episode. Make the steps differ"
            _refuse_second(sheet, layout, np.diff(steps[0][rows]) == 0, "step", repeated)
        elif ends is None or not ends[rows][last].all():
            apart = (
                "episode {} was last seen at %s. Keep its rows together, or give their order "
                "with --column step=NAME"
            )
            _refuse_second(sheet, layout, np.diff(rows) != 1, "episode", apart)
    if ends is not None:
        ended = "episode {} has already ended, at %s. Give each episode a name of its own"
        _refuse_second(sheet, layout, ends[layout.order][:-1], "episode", ended)
    return layout


def _by_marks(sheet: Sheet, ends: Bools | None) -> Layout:
    if ends is None and "next_state" not in sheet.roles:
        raise InputError(
            f"Nothing in {sheet.files[0]} marks where its episodes end. If each row is an episode, "
            "pass --one-step. Otherwise name a column with --column episode=NAME, "
            "--column terminated=NAME or --column next_state=NAME."
        )
    order: Ints | slice = slice(None)
    steps = moments(sheet, sheet.roles["step"][0])[0] if "step" in sheet.roles else None
    if steps is not None and len(np.unique(steps)) == len(steps):
        order = np.argsort(steps)  # One clock runs through all the episodes.
    notes: tuple[str, ...] = ()
    if ends is None:
        last = _breaks(sheet, order)
        notes = (
            "Episodes were taken to end wherever a row's next state is not the next row's state. "
            "An ending in the state that the next episode starts in cannot be seen.",
        )
    else:
        last = ends[order].copy()
    files = sheet.frame[FILE].to_numpy()[order]
    if steps is not None:
        backwards = (
            "{} does not follow the step of %s. Name the episodes with --column episode=NAME"
        )
        same_file = files[1:] == files[:-1]
        _refuse_second(
            sheet, Layout(order, last), (np.diff(steps[order]) <= 0) & same_file, "step", backwards
        )
        last[:-1] |= np.diff(steps[order]) <= 0
    elif len(sheet.files) > 1 and not last[:-1][files[1:] != files[:-1]].all():
        notes += ("An episode that had not ended in one file was taken to go on in the next.",)
    last[-1] = True
    return Layout(order, last, None, notes)


def _breaks(sheet: Sheet, order: Ints | slice) -> Bools:
    here, after = sheet.roles["state"], sheet.roles["next_state"]
    if len(here) != len(after):
        raise InputError(f"--column next_state needs {len(here)} columns, as the state has.")
    # A missing next state is an ending. It borrows the row's own state, only to be coded.
    gone = is_blank(sheet.frame[after[0]])
    filled = [
        sheet.frame[own]
        .cast(pl.String)
        .zip_with(gone, sheet.frame[name].cast(pl.String))
        .alias(name)
        for own, name in zip(here, after, strict=True)
        if gone.any()
    ]
    states, labels = coded(sheet, here)
    following, next_labels = coded(replace(sheet, frame=sheet.frame.with_columns(filled)), after)
    codes = {label: code for code, label in enumerate(labels)}
    following = np.array([codes.get(label, -1) for label in next_labels])[following]
    last: Bools = np.append(following[order][:-1] != states[order][1:], True)
    return np.asarray(last | gone.to_numpy()[order])


def _refuse_second(sheet: Sheet, layout: Layout, bad: Bools, role: str, problem: str) -> None:
    """Raise at the second of two rows of one episode, for the first marked pair of neighbours."""
    bad = bad & ~layout.last[:-1]
    if bad.any():
        first, second = np.arange(len(layout.last))[layout.order][np.argmax(bad) :][:2]
        raise sheet.fault(second, sheet.roles[role][0], problem % sheet.place(first))
