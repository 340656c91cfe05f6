"""Holding the roles that were guessed from columns' names against their cells."""

import contextlib
from dataclasses import replace

import numpy as np
import polars as pl

from playout.core.errors import InputError
from playout.logs.columns.ends import true_and_false
from playout.logs.columns.labels import episode_keys
from playout.logs.columns.steps import as_times, read_steps
from playout.logs.roles import FLAGS, squeezed
from playout.logs.sheet import COUNTERS, TIMESTAMPS, Sheet, may_be_time
from playout.logs.thresholds import MOSTLY
from playout.notes.logs import PerhapsMisread

_VAGUE_STEPS = ("t", "steps")
"""These may as well be a temperature, or a walk's length."""


def with_fitting_roles(sheet: Sheet) -> Sheet:
    """Take each guessed role away from a column whose cells do not fit it, and note the others.

    Where the cells mostly fit, the others are faults, and not a sign of another meaning.
    """
    for role in filter(sheet.is_guessed, FLAGS):
        true, false = true_and_false(sheet.cells(role))
        if np.mean(true | false) < MOSTLY:
            sheet = sheet.without_role(role, "it does not hold true and false")
    for role, low, high in (("probability", 0, 1), ("log_probability", -np.inf, 0)):
        if sheet.is_guessed(role):
            values = sheet.probabilities(sheet.column(role))
            if np.mean((low <= values) & (values <= high)) < MOSTLY:
                sheet = sheet.without_role(role, f"it does not hold one {role} in each row")
    if "step" in sheet.roles and "step" not in sheet.asked.named and not _orders_rows(sheet):
        sheet = sheet.without_role("step", "it does not hold the steps' order")
    guessed = [role for role in sheet.roles if sheet.is_guessed(role)]
    if names := [f"{sheet.spelling(r)} as `{r}`" for r in guessed if sheet.spelling(r) != r]:
        return sheet.with_note(f"Columns were read by name: {', '.join(names)}.")
    return sheet


def _orders_rows(sheet: Sheet) -> bool:
    vague = sheet.column("step") in _VAGUE_STEPS
    if not vague and not sheet.asked.one_step:
        return True
    try:
        steps = read_steps(sheet)
    except InputError:
        return False
    if not vague or steps.kind == "date":
        return True
    filed = _changes(sheet, steps.values)
    in_order = _changes(sheet, steps.values, sort=True)
    ones = max(np.count_nonzero(changes == 1) for changes in (filed, in_order))
    return bool(np.count_nonzero(filed > 0) > MOSTLY * len(filed) or 2 * ones > len(filed))


def with_timestamp_as_step(sheet: Sheet) -> Sheet:
    """Take a timestamp for the step if the rows are not in its order, and flag other disorder."""
    if "step" in sheet.roles or "step" in sheet.asked.named or sheet.asked.one_step:
        return sheet
    names = [name for name in sheet.unused if may_be_time(sheet.frame[name])]
    for name in sorted(names, key=lambda name: squeezed(name) not in TIMESTAMPS):
        if not (falls := _share_of_falls(sheet, name)):
            continue
        dated, spelling = as_times(sheet.frame[name][:1]) is not None, sheet.spellings[name]
        is_timestamp = dated and squeezed(name) in TIMESTAMPS
        backwards = falls > MOSTLY and (dated or squeezed(name) in (*TIMESTAMPS, *COUNTERS))
        if is_timestamp and (backwards or (sheet.names_episodes and falls > 1 - MOSTLY)):
            return sheet.with_role("step", [name]).with_note(
                f"The rows were put in the order of {spelling}. To keep the file's, pass "
                "--column step=."
            )
        if backwards or (is_timestamp and sheet.names_episodes):
            caution = PerhapsMisread(
                f"The column {spelling} was not used, and it falls within episodes.",
                f"If it gives their order, pass --column step={spelling}. If not, pass --column "
                "step=.",
            )
            return replace(sheet, cautions=(*sheet.cautions, caution))
    return sheet


def _share_of_falls(sheet: Sheet, name: str) -> float:
    """Give the share of a column's changes within episodes that are falls."""
    cells = sheet.frame[name]
    is_iso = cells.dtype == pl.String and cells[:1].str.contains("^[0-9]{4}-").all()
    if is_iso and cells.is_sorted():
        return 0.0  # Such dates sort as text, which is far quicker.
    with contextlib.suppress(InputError):  # Then it holds no times.
        changes = _changes(sheet, read_steps(sheet.with_role("step", [name])).values)
        return float(np.mean(changes[changes != 0] < 0)) if changes.any() else 0.0
    return 0.0


def _changes(sheet: Sheet, values: np.ndarray, sort: bool = False) -> np.ndarray:
    """Give the changes from row to row within each episode, or each file if none is named."""
    keys = episode_keys(sheet) if sheet.names_episodes else sheet.file_numbers
    rows = np.lexsort((values, keys)) if sort else np.argsort(keys, kind="stable")
    return np.asarray(np.diff(values[rows])[np.diff(keys[rows]) == 0])
