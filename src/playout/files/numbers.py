"""The parser of numbers as people write them: 1,200.5, 1.200,5, 1 200, $5 or 25%."""

import polars as pl

from playout.core.labels import PLAIN_DIGITS

SAMPLE_ROWS = 1000
"""So many of a column's cells are looked at, to save looking at them all."""


def plain_numerals(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Respell numbers with a decimal point and no other marks. Any other cell becomes null."""
    thousands, point = (r"[.\s']", ",") if decimal_comma else (r"[,\s']", ".")
    text = text.str.strip_chars().str.replace_many({chr(c): to for c, to in PLAIN_DIGITS.items()})
    whole = rf"([0-9]*|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+)"
    numerals = text.str.extract(rf"^([+-]?{whole}([{point}][0-9]*)?([eE][+-]?[0-9]+)?)$")
    return numerals.str.replace_all(thousands, "").str.replace(point, ".", literal=True)


def readings(text: pl.Series) -> list[pl.Series]:
    """Read a column with a decimal point and with a decimal comma. Give those that read the most.

    So there are two, in that order, only if no cell shows which it has.
    """
    point = text.cast(pl.Float64, strict=False)
    if point.count() < text.count():
        point = point.fill_null(_parsed(text.set(point.is_not_null(), None), decimal_comma=False))
    if shows_decimal_point(text):
        return [point]
    comma = _parsed(text, decimal_comma=True)
    if comma.count() < point.count() or comma.equals(point):
        return [point]
    return [comma] if comma.count() > point.count() else [point, comma]


def shows_decimal_point(text: pl.Series) -> bool:
    """Say whether one of the first cells has a point that cannot mark thousands."""
    telling = r"^[+-]?(0?|[0-9]{4,})\.[0-9]|\.([0-9]{1,2}|[0-9]{4,})([eE]|$)"
    return text[:SAMPLE_ROWS].str.contains(telling).any()


def as_numbers(column: pl.Series) -> pl.Series:
    """Give null for a cell that is no number. This refuses nothing, so it suits unused columns."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    return readings(column.cast(pl.String))[0]


def _parsed(text: pl.Series, decimal_comma: bool) -> pl.Series:
    text = text.str.strip_chars().str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
    for currency in text.str.extract("([$€£¥])").drop_nulls().head(1):  # Others stay unread.
        text = text.str.replace(rf"\s*[{currency}]\s*", "")
    numerals = plain_numerals(text.str.strip_suffix("%"), decimal_comma)
    return numerals.cast(pl.Float64, strict=False) / (1 + 99.0 * text.str.ends_with("%"))
