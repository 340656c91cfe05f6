"""Matching the way a policy spells a state or an action to the way a log does."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from playout.core.labels import Label, as_label, padded_as_number, read_part, with_plain_digits


class Spellings:
    """`CALL` is the log's `call`, unless the log has both; among numbers, `0.50` is its 0.5."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = labels

    @cached_property
    def _texts(self) -> list[dict[str, list[str]]]:
        """For each part, the log's texts by their small letters."""
        texts: list[dict[str, list[str]]] = []
        for parts in zip(*self._labels, strict=True):
            texts.append({})
            for text in {part for part in parts if isinstance(part, str)}:
                texts[-1].setdefault(_loose(text), []).append(text)
        return texts

    def match(self, value: Any) -> Label:
        """Give a label in the log's spelling, though the log may lack it. Raises ValueError."""
        label = as_label(value)
        if not self._labels or not any(isinstance(part, str) for part in label):
            return label
        if len(label) == 1 < len(self._texts):
            parts = label[0].strip("()[]").split(",")
            label = tuple(map(read_part, parts)) if len(parts) == len(self._texts) else label
        # A policy's state may lack the log's last part, the clock.
        return label if len(label) > len(self._texts) else tuple(map(_matched, label, self._texts))

    def match_all(self, labels: Sequence[Label]) -> list[Label]:
        """Match a policy's states. Those that it tells apart stay apart."""
        taken, matched = set(labels), []
        for label in labels:
            found = self.match(label)
            matched.append(label if found in taken else found)
            taken.add(found)
        return matched


def _loose(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _matched(part: Any, texts: dict[str, list[str]]) -> Any:
    if not isinstance(part, str):
        return part
    if not texts:
        return padded_as_number(read_part(with_plain_digits(part)))
    alike = texts.get(_loose(part), [])
    return alike[0] if len(alike) == 1 else part
