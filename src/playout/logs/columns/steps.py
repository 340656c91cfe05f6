"""Reading a column that orders the rows: counts, fractions, durations, dates or times of day."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from playout.files.cells import as_text, is_blank, scalar_text
from playout.logs.sheet import Sheet, may_be_time
from playout.logs.thresholds import FEW_VALUES

_TIME_OF_DAY = "^[0-9]+:"
_LIKE_A_TIME = rf"^\w+[-/. ]\w+,?[-/. ][0-9]{{2}}|{_TIME_OF_DAY}"
_EPOCH_SECONDS = 5e8, 4e9
"""From 1985 to 2096, as seconds since 1970."""
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_DATES = (
    *(f"{first}{mark}{second}{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")
      for first, second in (("%d", "%m"), ("%m", "%d"))),
    *("%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)  # fmt: skip


class StepColumn(NamedTuple):
    """Each row's step, as a number that sorts."""

    values: np.ndarray
    kind: Literal["count", "amount", "rank", "date", "time of day"]
    """Of ranks, only the order has a meaning. Dates order the episodes too."""


def read_steps(sheet: Sheet) -> StepColumn:
    name = sheet.column("step")
    column = sheet.frame[name]
    sheet.refuse(name, is_blank(column))
    if column.dtype == pl.Enum and as_text(column).cast(pl.Float64, strict=False).has_nulls():
        return StepColumn(column.to_physical().cast(pl.Int64).to_numpy(), "rank")
    if column.dtype in (pl.Date, pl.Datetime, pl.Duration):
        values = column.to_physical().cast(pl.Int64).to_numpy()
        return StepColumn(values, "amount" if column.dtype == pl.Duration else "date")
    if not column.dtype.is_numeric():
        column = scalar_text(column)
        if column[:1].str.contains(_LIKE_A_TIME).item():
            return _read_times(sheet, name, column)
    if not column.dtype.is_float():  # A float cannot hold nanoseconds.
        whole = column.cast(pl.Int64, strict=False)
        if not whole.has_nulls():
            return StepColumn(whole.to_numpy(), "count")
        if column.dtype.is_integer():
            return StepColumn(column.rank("dense").cast(pl.Int64).to_numpy(), "rank")
    values = sheet.finite_numbers(name)
    return StepColumn(values, "amount" if (values % 1).any() else "count")


def _read_times(sheet: Sheet, name: str, text: pl.Series) -> StepColumn:
    """Read the text in each way that fits its first cell. The readings must agree on the order."""
    readings = _readings(text)
    unread = min(readings, key=pl.Series.null_count).is_null()
    sheet.refuse(name, unread, "{} is not a number, or a time written as the others are")
    times, *others = (reading.to_numpy() for reading in readings if not reading.has_nulls())
    for other in others:
        if (np.argsort(times, kind="stable") != np.argsort(other, kind="stable")).any():
            ambiguous = "{} could have the day or the month first. Write dates as 2024-12-31"
            sheet.refuse(name, times != other, ambiguous)
    # Where both readings fit, the right one keeps the dates closer together.
    times = min([times, *others], key=np.ptp)
    has_no_date = text[:1].str.contains(_TIME_OF_DAY).item()
    return StepColumn(times, "time of day" if has_no_date else "date")


def calendar(cells: pl.Series) -> dict[str, pl.Series]:
    """Give a column of many dates or times as numbers, by what to call each. Any other gives none.

    They are the date, the day of the week and of the month, and the hour on the local clock.
    """
    times = as_times(cells)
    if times is None or times.n_unique() <= FEW_VALUES:
        return {}
    days, hours = times.dt.date(), times.dt.hour() + times.dt.minute().cast(pl.Float64) / 60
    parts = {
        "": days.to_physical(),
        " (weekday)": days.dt.weekday(),
        " (day)": days.dt.day(),
        " (hour)": hours,
    }
    return {suffix: part.alias(cells.name) for suffix, part in parts.items() if part.std()}


def as_times(cells: pl.Series) -> pl.Series | None:
    """Give the local times in a column that holds dates or times, and nothing else."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells
    if may_be_time(cells) and (cells.dtype.is_numeric() or cells.dtype == pl.String):
        numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
        for per_second in (1, 10**3, 10**6, 10**9):
            if numbers.count() and (numbers / per_second).is_between(*_EPOCH_SECONDS).all():
                return (numbers / per_second * 10**6).cast(pl.Int64).cast(pl.Datetime("us"))
    if cells.dtype not in (pl.String, pl.Categorical, pl.Time):
        return None
    text = cells.cast(pl.String).str.strip_chars()
    text = text.set(~text.str.contains("[0-9]").fill_null(False), None)
    if not text.drop_nulls()[:1].str.contains(_LIKE_A_TIME).any():
        return None
    local = text.str.replace(r"(:[0-9.]+) ?[+-][0-9]{2}:?[0-9]{2}$", "${1}")
    times = min(_readings(local), key=pl.Series.null_count)
    return times.cast(pl.Datetime("us")) if times.null_count() == text.null_count() else None


def _readings(text: pl.Series) -> list[pl.Series]:
    first = text.drop_nulls()[:1]
    if first.str.contains(_TIME_OF_DAY).item():
        return [_parsed("2000-01-01 " + text, [f"%Y-%m-%d{clock}" for clock in _CLOCKS[1:]])]
    if first.str.contains("^[0-9]{4}-").item():
        iso = text.str.replace("T", " ").str.replace("Z$| UTC$", "+00:00")
        formats = [f"%Y-%m-%d{clock}{zone}" for clock in _CLOCKS[:3] for zone in ("", "%#z")]
        return [_parsed(iso, formats)]
    families = [[date + clock for clock in _CLOCKS] for date in _DATES]
    fitting = [family for family in families if not _parsed(first, family).has_nulls()]
    return [_parsed(text, family) for family in fitting or families[:1]]


def _parsed(text: pl.Series, formats: list[str]) -> pl.Series:
    """Give each cell's microseconds in the first format that fits it, or null."""
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for form in formats:
        if times.has_nulls():
            parsed = text.str.to_datetime(form, time_unit="us", strict=False)
            times = times.zip_with(times.is_not_null(), parsed.to_physical())
    return times
