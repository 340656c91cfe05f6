"""From states, actions and episodes' names to integer codes that sort as they do."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from playout.core.arrays import Ints
from playout.core.labels import (
    Label,
    as_label,
    distinct_labels,
    has_text,
    padded_as_number,
    read_part,
    with_plain_digits,
)
from playout.files.cells import as_text, is_blank
from playout.logs.coding import combined, dense
from playout.logs.sheet import MISSING, Sheet

_FAILED = r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#NAME\?"
_MISSING_PART = "{} is missing, or has a missing part. Fill it in"


def read_labels(sheet: Sheet, names: Sequence[str]) -> tuple[Ints, list[Label]]:
    """Give each row's code for the label in these columns, and each code's label."""
    parts = [read_column(sheet, name, alone=len(names) == 1) for name in names]
    for name, (codes, labels) in zip(names, parts, strict=True):
        sheet.refuse(name, np.array([None in label for label in labels])[codes], _MISSING_PART)
    if len(parts) == 1:
        return parts[0]
    codes, rows = dense(combined([codes for codes, _ in parts]))
    picked = ([labels[code] for code in codes[rows].tolist()] for codes, labels in parts)
    return codes, [sum(label, ()) for label in zip(*picked, strict=True)]


def episode_keys(sheet: Sheet, role: str = "episode") -> Ints:
    """Give keys for episodes' names, which are too many to label. Numbers in names sort by size."""
    keys = [_keys(sheet, name) for name in sheet.roles[role]]
    return keys[0] if len(keys) == 1 else combined([dense(part)[0] for part in keys])


def _keys(sheet: Sheet, name: str) -> Ints:
    column = sheet.frame[name]
    sheet.refuse(name, is_blank(column))
    if not (column.dtype.is_integer() or column.dtype.is_temporal()):
        text = as_text(column).str.strip_chars().str.replace(r"^(-?[0-9]+)[.,]0+$", "${1}")
        column = text.cast(pl.Int64, strict=False)
        if column.has_nulls() or text.str.contains("^-?0[0-9]").any():
            missing = text.str.contains(f"^({MISSING}|{_FAILED})$")
            missing &= (text != "NA") | (not _are_codes(text.unique().head(1000).to_list()))
            sheet.refuse(name, missing, "{} is missing. Fill it in")
            lengths = text.str.len_bytes().to_numpy()
            return dense(combined([lengths, text.rank("dense").to_numpy()]))[0]
    return column.to_physical().cast(pl.Int64, wrap_numerical=True).to_numpy()


def read_column(sheet: Sheet, name: str, alone: bool) -> tuple[Ints, list[Label]]:
    """Give each row's code, and each code's label. A missing cell has None for its parts."""
    column = sheet.frame[name]
    if (column.dtype.is_integer() or column.dtype == pl.Boolean) and not column.has_nulls():
        codes, rows = dense(column.cast(pl.Int64, wrap_numerical=True).to_numpy())
        return codes, [(read_part(cell),) for cell in column.gather(rows).to_list()]
    if column.dtype.is_nested():
        sheet.refuse(name, column.is_null())
        codes, rows = dense(column.rank("dense").to_numpy())
        labels = list(map(_nested_label, column.gather(rows).to_list()))
        sheet.refuse(name, np.array([not label for label in labels])[codes], _MISSING_PART)
    else:
        blank = is_blank(column)
        filled = as_text(column).set(blank, "NaN") if blank.any() else column
        cells = sheet.with_columns(filled)
        codes, labels = cells.read_distinct(name, partial(_text_label, alone=alone))
        na_is_name = _are_codes([label[0] for label in labels if label != ("NA",)])
        gaps = [(None,)] if na_is_name else [(None,), ("NA",)]
        parts = max(map(len, labels))
        labels = [(None,) * parts if label in gaps else label for label in labels]
    if len(set(map(len, labels))) > 1:
        odd = np.array([len(label) != len(labels[codes[0]]) for label in labels])
        sheet.refuse(name, odd[codes], "{} has another number of parts than the first row's")
    labels = _with_numbers(labels, codes, sheet.file_numbers)
    distinct = distinct_labels(labels)
    places = {label: code for code, label in enumerate(distinct)}
    return np.array([places[label] for label in labels], np.int32)[codes], distinct


def _are_codes(names: Sequence[object]) -> bool:
    """Among names such as EU and APAC, NA is one too."""
    known = [str(name) for name in names if name is not None]
    return bool(known) and all(re.fullmatch("[A-Z]{2,5}", name) for name in known)


def _nested_label(cell: object) -> Label:
    try:
        return as_label(cell)
    except ValueError:
        return ()


def _text_label(text: str, alone: bool) -> Label:
    """Only a column that is `alone` in its role may hold several parts, such as `(13, 2, 1)`."""
    if re.fullmatch(_FAILED, text):
        raise ValueError(_MISSING_PART)
    if text != "NA" and re.fullmatch(MISSING, text):
        return (None,)
    # An accent may be part of its letter or follow it, and both look the same.
    text = with_plain_digits(unicodedata.normalize("NFC", text))
    return as_label(text) if alone else (read_part(text),)


def _with_numbers(labels: list[Label], codes: Ints, files: Ints) -> list[Label]:
    """Read `0.50` as 0.5, unless the column holds names: other text, or 0.5 in the same file."""
    numbers = [tuple(map(padded_as_number, label)) for label in labels]
    if numbers == labels or any(map(has_text, numbers)):
        return labels
    in_files = pl.DataFrame({"file": files, "code": codes}).unique().rows()
    spellings = {(file, labels[code]) for file, code in in_files}
    values = {(file, numbers[code]) for file, code in in_files}
    return numbers if len(spellings) == len(values) else labels
