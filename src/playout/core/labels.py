"""Labels that come from tables, where a part may be text or a fraction."""

import dataclasses
import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Label = tuple[Any, ...]
"""A state's or an action's parts. A simulator's are whole numbers."""

NO_STATE: Label = (0,)
"""The one state of a log that has no state column."""

FORMULA = r"^'*[=+\-@\t\r]"
"""Text that a spreadsheet would run. In a CSV file it gets one more apostrophe in front."""

PLAIN_DIGITS = {ord("\N{MINUS SIGN}"): "-"} | {ord(c) + 0xFEE0: c for c in "0123456789.+-"}
"""For `str.translate`. Full-width forms lie at a fixed distance from ASCII's."""

_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,3})?", re.I)
_PADDED = re.compile(r"[+-]?(0|[1-9][0-9]*)?\.[0-9]*[1-9]0+")
_BRACKETED = re.compile(r"[(\[]([^()\[\]]+)[)\]]")
_TRUTHS = {"false": 0, "true": 1}


class ArrayLabels(Sequence[Label]):
    """Labels that stay in an array until someone asks for one."""

    @abstractmethod
    def whole_numbers(self) -> NDArray[np.int64] | None:
        """Give a row for each label, if every part is a whole number."""


def _whole_numbers(labels: Sequence[Label]) -> NDArray[np.int64] | None:
    return labels.whole_numbers() if isinstance(labels, ArrayLabels) and len(labels) else None


def read_part(cell: Any) -> int | float | str:
    """Give the one spelling of a cell: `12.0` and ` 12 ` are 12, true is 1, and `007` is text.

    So is `1.10`, which may be another name than `1.1`. Only its column can tell.
    """
    if isinstance(cell, str):
        text = cell.strip().replace("\N{NO-BREAK SPACE}", " ")
        too_long = len(text) > 18 + 8 * ("." in text)
        if too_long or not _NUMBER.fullmatch(text) or _PADDED.fullmatch(text):
            return _TRUTHS.get(text.lower(), text)
        cell = int(text) if text.lstrip("+-").isdigit() else float(text)
        if not math.isfinite(cell):
            return text
    if isinstance(cell, int | np.integer | np.bool_):
        return int(cell) if -(2**63) <= int(cell) < 2**63 else str(cell)
    if isinstance(cell, float | np.floating) and math.isfinite(cell):
        number = float(str(cell))  # By its digits, so that a 32-bit 0.1 is 0.1.
        return int(number) if number.is_integer() and abs(number) < 1e18 else number
    raise ValueError(f"{cell!r} is neither text nor a finite number")


def padded_as_number(part: Any) -> Any:
    """Read a fraction that ends in zeros as its number. Any other part stays."""
    return float(part) if isinstance(part, str) and _PADDED.fullmatch(part) else part


def unwrapped(value: Any) -> Any:
    """List a dataclass's fields, or a mapping's values in key order. Give a member's number.

    That is an IntEnum's value, and any other Enum's position.
    """
    if isinstance(value, Enum):
        return int(value) if isinstance(value, int) else list(type(value)).index(value)
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return value


def key_name(key: Any) -> Any:
    return key.name if isinstance(key, Enum) else key


def as_label(value: Any) -> Label:
    """Flatten a state or action, which may hold text. `(13, 2, 1)` as text is three parts."""
    if type(value) is tuple and all(type(part) is int for part in value):
        return value
    if isinstance(value, str):
        inside = _BRACKETED.fullmatch(value.strip())
        cells = inside[1].replace(",", " ").split() if inside else ()
        parts = tuple(padded_as_number(read_part(cell)) for cell in cells)
        return parts if parts and not has_text(parts) else (read_part(value),)
    if hasattr(value := unwrapped(value), "tolist") and not isinstance(value, np.generic):
        return as_label(value.tolist())
    if isinstance(value, tuple | list):
        nested = ((read_part(item),) if isinstance(item, str) else as_label(item) for item in value)
        return tuple(part for label in nested for part in label)
    return (read_part(value),)


def with_plain_digits(text: str) -> str:
    """Respell a number that has a typographic minus or full-width digits."""
    if text.isascii():
        return text
    plain = text.translate(PLAIN_DIGITS)
    return plain if _NUMBER.fullmatch(plain) else text


def has_text(label: Label) -> bool:
    return any(isinstance(part, str) for part in label)


def spell(label: Label) -> str:
    """Write a label as `3`, `cart` or `(13, 2, 1)`."""
    return str(label[0]) if len(label) == 1 else f"({', '.join(map(str, label))})"


def unescape(text: str) -> str:
    """Undo what keeps a formula text in a CSV file."""
    return text[1:] if text.startswith("'") and re.match(FORMULA, text) else text


def plain_name(name: str) -> str:
    """Give a column's name in the spelling that names are compared in."""
    return re.sub(r"[\s_-]+", "_", unescape(name.strip()).lower())


def label_order(labels: Sequence[Label]) -> NDArray[np.int64]:
    """Give the positions that sort labels: numbers, then text, then what is missing."""
    if (rows := _whole_numbers(labels)) is not None:
        return np.lexsort(rows.T[::-1])
    labels = list(labels)
    try:
        return np.array(sorted(range(len(labels)), key=labels.__getitem__), np.int64)
    except TypeError:
        keys = [[(p is None, isinstance(p, str), p or 0) for p in label] for label in labels]
        return np.array(sorted(range(len(labels)), key=keys.__getitem__), np.int64)


def distinct_labels(labels: Iterable[Label]) -> list[Label]:
    """Give each label once, in order."""
    distinct = list(set(labels))
    return [distinct[position] for position in label_order(distinct).tolist()]


def label_array(labels: Sequence[Label], parts: int) -> NDArray[Any]:
    """Give labels as rows: of integers if they all are, and otherwise of objects."""
    if (rows := _whole_numbers(labels)) is not None:
        return rows
    labels = list(labels)
    whole = all(type(part) is int for label in labels for part in label)
    return np.array(labels, np.int64 if whole else object).reshape(len(labels), parts)
