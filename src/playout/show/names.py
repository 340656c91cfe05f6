"""States and actions in the task's own words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from playout.core.brevity import MOST_PARTS
from playout.core.labels import Label, spell
from playout.core.spaces import Space
from playout.envs.layouts import Layout, layout_of
from playout.envs.maps import GridMap, map_of
from playout.envs.names import with_input_names
from playout.results.findings import Findings
from playout.show.wording import LINE_WIDTH

_DIRECTIONS = {"←": "left", "→": "right", "↑": "up", "↓": "down"}


def printable(words: str) -> str:
    """Show users' words without letting control characters act."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)


def shortened(words: str, most: int) -> str:
    """Cut out the middle. Names often differ only at one end."""
    return words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"


@dataclass(frozen=True)
class Names:
    findings: Findings

    @cached_property
    def _layout(self) -> Layout | None:
        return layout_of(self.findings.table)

    @cached_property
    def _grid(self) -> GridMap | None:
        world = map_of(self.findings.scene)
        return world if isinstance(world, GridMap) else None

    @cached_property
    def actions(self) -> list[str]:
        """A word for each action's code."""
        space = self.findings.table.action_space
        known = {one.code: one.name for one in self._layout.actions} if self._layout else {}
        if self._grid and not space.names:
            known = {code: _DIRECTIONS[arrow] for code, arrow in enumerate(self._grid.arrows)}
        return [known.get(code) or space.word(code) for code in range(space.size)]

    def action(self, word: str) -> str:
        """Name an action that the diagnostics hold as the source writes it."""
        space = self.findings.table.action_space
        words = list(map(space.word, range(space.size)))
        return self.actions[words.index(word)] if word in words else word

    @cached_property
    def space(self) -> Space:
        """The states' space, with the task's own names for the parts."""
        return with_input_names(self.findings.states.state_space, self.findings.scene)

    def known_parts(self, label: Label) -> dict[str, Any]:
        """Give a state's parts as a player would, if the task has its own way to do so."""
        if self._layout and self._layout.parts:
            return self._layout.parts(label)
        digits = self.findings.scene.get("digits", {})
        if self._grid:
            rows = self._grid.rows
            digits = {"row": range(1, len(rows) + 1), "column": range(1, len(rows[0]) + 1)}
        found, rest = {}, label[0]
        for name, values in reversed(digits.items()):
            rest, digit = divmod(rest, len(values))
            found[name] = values[digit]
        return dict(reversed(found.items()))

    def known_state(self, label: Label) -> str:
        if self._layout and self._layout.name:
            return self._layout.name(label)
        return ", ".join(f"{name} {value}" for name, value in self.known_parts(label).items())

    def parts(self, label: Label) -> str:
        """Write a state's parts, with bins as their ranges, and only the ends of a wide one."""
        parts = list(map(self.space.shown, range(len(label)), label))
        if len(parts) > MOST_PARTS:
            parts[MOST_PARTS - 2 : -1] = ["…"]
        return shortened(spell(tuple(parts)), LINE_WIDTH)

    def state(self, label: Label) -> str:
        """Name a state so that it can stand in a sentence."""
        columns = self.space.columns
        if known := self.known_state(label):
            return known
        if len(label) > MOST_PARTS or any(re.fullmatch(r"state(_\d+)?", one) for one in columns):
            return f"state {self.parts(label)}"
        return ", ".join(map(self.part, range(len(label)), label))

    def part(self, place: int, value: Any) -> str:
        return f"{self.space.columns[place]} {self.space.shown(place, value)}"

    def choices(self, labels: Sequence[Label]) -> list[str]:
        """Say what the policy's table does in each state."""
        policy = self.findings.table
        rows, guessed = policy.rows_of(labels), policy.guessed(labels)
        likeliest, probabilities = policy.table.argmax(axis=1), policy.table.max(axis=1)
        words = ["a guess" if policy.elsewhere else ""] * len(labels)
        for place in np.flatnonzero(rows >= 0).tolist():
            word, probability = self.actions[likeliest[rows[place]]], probabilities[rows[place]]
            word += "" if round(probability, 2) == 1 else f" ({probability:.0%})"
            words[place] = f"{word} (a guess)" if guessed is not None and guessed[place] else word
        return words
