"""Reading a column that orders the rows: counts, fractions, durations, dates or times of day."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Ints
from playout.files.cells import as_text, is_blank, scalar_text
from playout.logs.columns.labels import episode_keys
from playout.logs.sheet import Sheet, may_be_time

_TIME_OF_DAY = "^[0-9]+:"
_LIKE_A_DATE = r"^\w+[-/. ]\w+,?[-/. ][0-9]{2}"
_FEW_TIMES = 20
_EPOCH_SECONDS = 5e8, 4e9
"""From 1985 to 2096, as seconds since 1970."""
_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_DATES = (
    *(f"{first}{mark}{second}{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")
      for first, second in (("%d", "%m"), ("%m", "%d"))),
    *("%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)  # fmt: skip


@dataclass(frozen=True)
class Steps:
    """Each row's step, as a number that sorts."""

    values: np.ndarray
    counting: bool = False
    """Whether they are whole numbers, of which some could be missing."""
    ranked: bool = False
    """Whether only their order has a meaning."""
    day: int = 0
    """The length of a day, if they are dates or times."""
    dateless: bool = False
    """Whether they are times of day."""

    @property
    def timed(self) -> bool:
        """Whether they are on one calendar, and so order the episodes too."""
        return self.day > 0


def read_steps(sheet: Sheet) -> Steps:
    """Read the steps. Times of day go on past midnight, where the rows' order shows that."""
    steps = parse_steps(sheet)
    if not steps.dateless or sheet.asked.one_step:
        return steps
    rows, within = rows_by_episode(sheet)
    direction = np.sign(np.diff(steps.values[rows]))[within].sum()
    if direction < 0:  # The newest row comes first.
        rows, within = rows[::-1], within[::-1]
    times = steps.values[rows]
    falls = -np.diff(times) * within
    if direction and (2 * falls[falls > 0] > steps.day).all():
        values = np.empty_like(times)
        days = np.append(0, np.cumsum(falls > 0))
        days -= np.maximum.accumulate(np.where(np.append(False, within), 0, days))
        values[rows] = times + days * steps.day
        return replace(steps, values=values)
    frame = pl.DataFrame({"time": times, "episode": np.append(0, np.cumsum(~within))})
    time = pl.col("time")
    overnight = time.sort().diff().max() > steps.day - (time.max() - time.min())
    unclear = np.zeros(len(rows), bool)
    unclear[rows] = frame.select(overnight.over("episode").fill_null(False)).to_series().to_numpy()
    problem = "the episode of {} may cross midnight. Add dates to the times"
    sheet.refuse(sheet.column("step"), unclear, problem)
    return steps


def rows_by_episode(sheet: Sheet) -> tuple[Ints, Bools]:
    """Give the rows as filed within each episode, and whether each is of the next one's episode."""
    keys = episode_keys(sheet) if sheet.names_episodes else np.zeros(sheet.frame.height, int)
    rows = np.argsort(keys, kind="stable")
    return rows, np.diff(keys[rows]) == 0


def parse_steps(sheet: Sheet) -> Steps:
    """Read each step from its own cell alone."""
    name = sheet.column("step")
    column = sheet.frame[name]
    sheet.refuse(name, is_blank(column))
    if column.dtype == pl.Enum and as_text(column).cast(pl.Float64, strict=False).has_nulls():
        return Steps(column.to_physical().cast(pl.Int64).to_numpy(), ranked=True)
    if column.dtype.is_temporal():
        values = column.to_physical().cast(pl.Int64).to_numpy()
        if isinstance(column.dtype, pl.Datetime):
            return Steps(values, day=_DAY[column.dtype.time_unit])
        if column.dtype == pl.Time:
            return Steps(values, day=_DAY["ns"], dateless=True)
        return Steps(values, day=1) if column.dtype == pl.Date else Steps(values)
    if column.dtype.is_integer():
        signed = column.cast(pl.Int64, strict=False)
        if signed.has_nulls():
            return Steps(column.rank("dense").cast(pl.Int64).to_numpy(), ranked=True)
        return Steps(signed.to_numpy(), counting=True)
    text = scalar_text(column)
    like_a_time = text.head(1).str.contains(r"[0-9][-/: ]|\..*\.|[a-zA-Z]{3}").item()
    if like_a_time and not column.dtype.is_float():
        return _parse_times(sheet, name, text)
    whole = text.cast(pl.Int64, strict=False)  # A float cannot hold nanoseconds.
    if not whole.has_nulls():
        return Steps(whole.to_numpy(), counting=True)
    values = sheet.numbers(name)
    if (values % 1).any() or np.abs(values).max() > 2**53:
        return Steps(values)
    return Steps(values.astype(np.int64), counting=True)


def _parse_times(sheet: Sheet, name: str, text: pl.Series) -> Steps:
    """Read the text in each way that fits its first cell. The readings must agree on the order."""
    dateless = text.head(1).str.contains(_TIME_OF_DAY).item()
    readings = _readings(text)
    unread = min(readings, key=pl.Series.null_count).is_null()
    sheet.refuse(name, unread, "{} is not a number, or a time written as the others are")
    times, *others = (reading.to_numpy() for reading in readings if not reading.has_nulls())
    for other in others:
        if (np.argsort(times, kind="stable") != np.argsort(other, kind="stable")).any():
            ambiguous = "{} could have the day or the month first. Write dates as 2024-12-31"
            sheet.refuse(name, times != other, ambiguous)
    return Steps(times, day=_DAY["us"], dateless=dateless)


def calendar(cells: pl.Series) -> dict[str, pl.Series]:
    """Give a column of many dates or times as numbers, by what to call each. Any other gives none.

    They are the date, the day of the week and of the month, and the hour on the local clock.
    """
    times = _as_times(cells)
    if times is None or times.n_unique() <= _FEW_TIMES:
        return {}
    days, hours = times.dt.date(), times.dt.hour() + times.dt.minute().cast(pl.Float64) / 60
    parts = {
        "": days.to_physical(),
        " (weekday)": days.dt.weekday(),
        " (day)": days.dt.day(),
        " (hour)": hours,
    }
    return {suffix: part.alias(cells.name) for suffix, part in parts.items() if part.std()}


def _as_times(cells: pl.Series) -> pl.Series | None:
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
    if not text.drop_nulls().head(1).str.contains(f"{_LIKE_A_DATE}|{_TIME_OF_DAY}").any():
        return None
    local = text.str.replace(r"(:[0-9.]+) ?[+-][0-9]{2}:?[0-9]{2}$", "${1}")
    times = min(_readings(local), key=pl.Series.null_count)
    return times.cast(pl.Datetime("us")) if times.null_count() == text.null_count() else None


def _readings(text: pl.Series) -> list[pl.Series]:
    first = text.drop_nulls().head(1)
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
