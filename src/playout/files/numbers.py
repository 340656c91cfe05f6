"""Reading a column of numbers as people write them: 1,200.5, 1.200,5, 1 200 or 25%."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from playout.core.arrays import Floats
from playout.core.labels import PLAIN_DIGITS
from playout.files.cells import Cells, scalar_text

POINTED = r"[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+"
"""A number whose points may mark thousands."""
SHORT = r"[+-]?[0-9]{1,3}"
"""A number that is too short to have such a mark."""
_GROUPED = r"^-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?$"
_DECORATION = r"^(-?)[$€£¥]\s*|\s*[$€£¥%]$|[\s']([0-9]{3})\b"
"""A currency, a percent sign, or a space between thousands."""


def read_numbers(cells: Cells, name: str, probabilities: Sequence[str]) -> Floats:
    """Give NaN for a cell that is no number, and refuse a column whose marks are ambiguous.

    The columns that `probabilities` names have no thousands, and may hold fractions such as 1/4.
    """
    column = cells.frame[name]
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64).to_numpy()
    text = scalar_text(column)
    if column.dtype.is_nested():
        return _floats(text)
    if name not in probabilities:
        text = _without_thousands_points(cells, name, text)
    plain = text.cast(pl.Float64, strict=False)
    if not plain.has_nulls():
        return plain.to_numpy()
    text = _plain_digits(text)
    spaced = text.str.contains(r"^-?[0-9]{1,3}(\s[0-9]{3})+([.,][0-9]*)?$").fill_null(False)
    text = text.str.replace_all(r"\s", "").zip_with(spaced, text).str.to_lowercase()
    text = text.str.replace_many(["true", "false"], ["1", "0"])
    divisors = np.where(text.str.ends_with("%").fill_null(False).to_numpy(), 100.0, 1.0)
    if (divisors > 1).any():
        text = text.str.replace_all(r"%$|[\s']", "")
    if name in probabilities:
        text = text.str.replace(r"^([^.,]*),([^.,]*)$", "${1}.${2}")
        fraction = r"\s*/\s*([0-9]*[1-9][0-9]*)$"
        divisors *= _floats(text.str.extract(fraction).fill_null("1"))
        text = text.str.replace(fraction, "")
    if text.str.contains(",", literal=True).any():
        text = _without_commas(cells, name, text)
    return _floats(text) / divisors


def plain_numerals(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Take the marks off the amounts in a column that may also hold names, and refuse nothing."""
    text = text.str.strip_chars()
    if text.cast(pl.Float64, strict=False).null_count() > text.null_count():
        text = _plain_digits(text).str.replace_all(_DECORATION, "${1}${2}")
    if decimal_comma and text.str.contains(",", literal=True).any():
        return text.str.replace_all(r"\.([0-9]{3})\b", "${1}").str.replace(",", ".", literal=True)
    grouped = text.str.contains(_GROUPED).fill_null(False)
    return text.str.replace_all(",", "").zip_with(grouped, text) if grouped.any() else text


def _plain_digits(text: pl.Series) -> pl.Series:
    return text.str.replace_many({chr(code): to for code, to in PLAIN_DIGITS.items()})


def _floats(text: pl.Series) -> Floats:
    return text.cast(pl.Float64, strict=False).to_numpy()


def _without_thousands_points(cells: Cells, name: str, text: pl.Series) -> pl.Series:
    """Decide what the points mark in a column where each could mark thousands, as in 1.250."""
    either = f"^({POINTED}|{SHORT})?$"
    if not text.head(100).str.contains(either).all():
        return text
    pointed = text.str.contains(".", literal=True).fill_null(False)
    if not pointed.any() or not text.str.contains(either).all():
        return text
    if text.str.contains(r"\..*\.").any():
        return text.str.replace_all(".", "", literal=True)
    # A program that writes decimals gives 250.000 beside 1.250, or 250 beside 1.25.
    padded = (pointed & text.str.ends_with("0")).any()
    if cells.decimal_comma or (padded and text.str.contains("^[+-]?[1-9][0-9]{2}$").any()):
        problem = (
            "the point in {} may mark decimals or thousands. Remove the marks of thousands, or "
            "write a fourth decimal"
        )
        cells.refuse(name, pointed, problem)
    return text


def _without_commas(cells: Cells, name: str, text: pl.Series) -> pl.Series:
    """Decide, for a whole column, whether its commas mark decimals or thousands."""

    def fits(thousands: str, decimals: str) -> pl.Series:
        grouped = f"^[+-]?[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+([{decimals}][0-9]*)?$"
        unmarked = ~text.str.contains(thousands, literal=True)
        return (text.str.contains(grouped) | unmarked).fill_null(True)

    as_thousands = fits(thousands=",", decimals=".")
    as_decimals = fits(thousands=".", decimals=",") & (text.str.count_matches(",") <= 1)
    if as_decimals.all():
        if as_thousands.all() and not cells.decimal_comma:
            commas = text.str.contains(",", literal=True).fill_null(False)
            cells.refuse(name, commas, "the comma in {} may mark decimals or thousands. Remove it")
        return text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    mixed = "{} has a decimal comma, and other cells a decimal point. Use one of them"
    cells.refuse(name, ~as_thousands, mixed)
    return text.str.replace_all(",", "")
