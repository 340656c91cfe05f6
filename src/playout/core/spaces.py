"""States and actions as labels: flat tuples, however they were nested."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, partial
from typing import Any

import numpy as np

from playout.core.bins import Edges, bin_numbers, spell_bin
from playout.core.episodes import LONGEST_EPISODE
from playout.core.errors import InputError
from playout.core.labels import Label, as_label, key_name, plain_name, spell, unwrapped

MOST_ACTIONS = 10_000
UNBOUNDED = 1e30
"""A bound of this size stands for none, as the largest float32 does in Gymnasium."""
CLOCK = "clock"
WHOLE = int, np.integer, np.bool_
_ONLY_INT = {int}


def flatten(value: Any) -> Label:
    """List the whole numbers in an observation or action; a mapping's go in key order.

    Raises ValueError if it holds anything else.
    """
    if isinstance(value, WHOLE):
        return (int(value),)
    if type(value) is tuple and set(map(type, value)) == _ONLY_INT:
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return tuple(value.ravel().tolist())
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return (int(value),)
    if isinstance(value, tuple | list):
        return tuple(itertools.chain.from_iterable(map(flatten, value)))
    if (inner := unwrapped(value)) is not value:
        return flatten(inner)
    if hasattr(value, "tolist") and not isinstance(value, np.generic):  # arrays and tensors
        return flatten(value.tolist())
    raise ValueError(f"{value!r} is not a whole number")


def numbers_in(value: Any) -> Label:
    """List an observation's numbers as `flatten` does, fractions and all."""
    if isinstance(value, np.ndarray):
        return tuple(value.ravel().tolist())
    if type(value) in (int, float):
        return (value,)
    if isinstance(value := unwrapped(value), tuple | list):
        return tuple(itertools.chain.from_iterable(map(numbers_in, value)))
    return numbers_in(value.tolist()) if hasattr(value, "tolist") else (value,)


def in_order(value: Any, form: Sequence[Any]) -> Any:
    """List the parts of any dicts and dataclasses in the order that a form has them."""
    match form:
        case ["dict", items] if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
            if not isinstance(value, Mapping):
                value = {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
            cells = {key_name(key): part for key, part in value.items()}
            if all(key in cells for key, _ in items):
                return [in_order(cells[key], inner) for key, inner in items]
        case ["tuple", forms] if isinstance(value, tuple | list) and len(value) == len(forms):
            return list(map(in_order, value, forms))
        case ["enum", names] if key_name(value) in names:
            return names.index(key_name(value))
    return value


def with_time(observation: Any, step: int, form: Sequence[Any] = ("any",)) -> Label:
    """Give an observation as a policy sees it under `--clock`. A dict or dataclass stays whole."""
    if isinstance(observation, Mapping) or form[0] == "dict":
        return observation, step
    return (*numbers_in(in_order(observation, form)), step)


def member_named(enum: str, names: Sequence[str], code: int) -> Any:
    """Find a member of an Enum that the program has defined. If it has none, give the name."""
    found, pending = [], [Enum]
    for one in pending:  # It grows.
        pending += one.__subclasses__()
        if one.__name__ == enum and [member.name for member in one] == list(names):
            found.append(one)
    # Playout loads a user's file under a name of its own, so prefer one that the user imported.
    found.sort(key=lambda one: not one.__module__.startswith("_playout"))
    return found[-1][names[code]] if found else names[code]


def read_label(text: str) -> Label:
    """Read `3`, `3.0`, `13,2,1`, `(13, 2, True)` and the like. Raises ValueError."""
    parts = text.translate(str.maketrans("()[],;", "      ")).lower().split()
    if not parts:
        raise ValueError("it is empty")
    return tuple(map(_read_part, parts))


def _read_part(text: str) -> int:
    if text in ("false", "true"):
        return int(text == "true")
    return int(text) if text.lstrip("+-").isdecimal() else flatten(float(text))[0]


@dataclass(frozen=True)
class Space:
    """The labels that states, or actions, may have.

    `form` says how the source nests a label's parts, in terms that JSON can hold:
    `["int"]`, `["array", shape, dtype]`, `["tuple", forms]` or `["dict", [[key, form], ...]]`.
    A state's Enum is `["enum", names]`, and actions from an Enum are `["int", its name]`.

    A log's spaces have no `low` and `high`. Its states are open, and its actions `listed`.
    """

    columns: tuple[str, ...]
    low: Label
    high: Label
    form: Sequence[Any] = ("int",)
    names: tuple[str, ...] = ()
    """A word for each member, where the members have words."""
    listed: tuple[Label, ...] = ()
    edges: Edges = ()
    """Where observations are binned. A label then holds bins' numbers, counting from 0."""
    clock: bool = False
    """Whether the last part is the step's number, which `--clock` added."""
    nest: Callable[[Iterator[Any]], Any] | None = field(default=None, compare=False, repr=False)
    """Nests a label's parts where `form` cannot, as in a user's named tuple. It is not saved."""
    enum: Any = field(default=None, compare=False, repr=False)
    """The Enum whose members a user's code takes for these actions. It is not saved."""

    @classmethod
    def open(cls, columns: Sequence[str]) -> "Space":
        form = ["int"] if len(columns) == 1 else ["tuple", [["int"]] * len(columns)]
        return cls(tuple(columns), (), (), form)

    @classmethod
    def listing(cls, members: Sequence[Label]) -> "Space":
        columns = [f"action_{part}" for part in range(len(members[0]))]
        return replace(cls.open(columns), listed=tuple(members))

    def with_clock(self, horizon: int | None) -> "Space":
        """Add the step's number, from 0, as the last part. See `with_time` for the nesting."""
        if CLOCK in map(plain_name, self.columns):
            raise InputError(f"The state already has a part called {CLOCK}. Leave out --clock.")
        forms = [self.form] if self.form[0] == "dict" else [["int"]] * len(self.columns)
        # With no horizon, a walk to an exploring start, its episode and the run-on may all be long.
        last = min(horizon or math.inf, 3 * LONGEST_EPISODE) - 1
        return replace(
            self,
            columns=(*self.columns, CLOCK),
            low=(*self.low, 0) if self.low else (),
            high=(*self.high, int(last)) if self.high else (),
            form=["tuple", [*forms, ["int"]]],
            edges=(*self.edges, ()) if self.edges else (),
            clock=True,
            nest=partial(_then_time, self.nest) if self.nest and self.form[0] == "dict" else None,
        )

    @cached_property
    def discrete(self) -> bool:
        """Whether every part is a whole number or a bin. A continuous part has floats for ends."""
        return not any(isinstance(end, float) for end in self.low)

    @cached_property
    def size(self) -> int:
        if not self.low:
            return len(self.listed)
        return math.prod(high - low + 1 for low, high in zip(self.low, self.high, strict=True))

    @cached_property
    def members(self) -> list[Label]:
        """Every label in order; a label's position is its code. For small spaces only."""
        if not self.low:
            return list(self.listed)
        ranges = (range(low, high + 1) for low, high in zip(self.low, self.high, strict=True))
        return list(itertools.product(*ranges))

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.members)}

    @cached_property
    def named(self) -> dict[str, Label]:
        """The members that have words, by the word in small letters."""
        return {name.strip().lower(): self.members[code] for code, name in enumerate(self.names)}

    @cached_property
    def part_words(self) -> list[Sequence[str]]:
        """For each part, the names of its values if it is an Enum."""
        words = _part_words(self.form)
        return words if len(words) == len(self.columns) else [()] * len(self.columns)

    def shown(self, part: int, value: Any) -> Any:
        """Give a part's value for people to read: a bin's range, an Enum's name, or itself."""
        if self.edges and self.edges[part]:
            return spell_bin(self.edges[part], value)
        return self.part_words[part][value] if self.part_words[part] else value

    def word(self, code: int) -> str:
        """Write a member for people to read."""
        return self.names[code] if self.names else spell(self.members[code])

    def numbers(self, value: Any) -> Label:
        return numbers_in(self.in_order(value))

    def in_order(self, value: Any) -> Any:
        """Prepare a member, in the user's own form, to be flattened."""
        if isinstance(value, Enum) and self.form[0] == "int" and len(self.form) > 1:
            return self.names.index(value.name) if value.name in self.names else value.name
        return value if self._is_flat or self.form[0] == "array" else in_order(value, self.form)

    def as_meant(self, answer: Any) -> Any:
        """Where actions are an IntEnum's, a user's number is a value. Raises ValueError."""
        return self.enum(answer) if type(answer) is int and self.has_values else answer

    @cached_property
    def has_values(self) -> bool:
        return bool(self.enum) and issubclass(self.enum, int)

    def as_given(self, action: Any) -> Any:
        """Turn what `rebuild` gives into what a user's code takes."""
        if self.form[0] != "int" or len(self.form) == 1:
            return action
        if self.enum:
            return self.enum[self.names[action]]
        return member_named(self.form[1], self.names, action)

    def observed(self, observation: Any) -> Label:
        """Label a raw observation. Raises ValueError if it is not one."""
        if not self.edges:
            return self.label(observation)
        try:
            label = bin_numbers(self.edges, self.numbers(observation))
        except (TypeError, ValueError):
            raise ValueError(f"{observation!r:.80} is not {len(self.edges)} numbers") from None
        return label if all(self.edges) else self.label(label)

    def label(self, value: Any) -> Label:
        """Label a member given in any spelling. Raises ValueError for anything else."""
        if type(value) is int and len(self.low) == 1 and self.low[0] <= value <= self.high[0]:
            return (value,)
        if not self.low:
            label = as_label(value)
            if len(label) != len(self.columns) or (self.listed and label not in self._codes):
                raise ValueError(f"{spell(label)} is not among {self}")
            return label
        if isinstance(value := self.in_order(value), str):
            word = value.strip().lower()
            label = self.named.get(word) or read_label(word)
        else:
            label = flatten(value)
        within = all(map(operator.le, self.low, label)) and all(map(operator.le, label, self.high))
        if len(label) != len(self.low) or not within:
            raise ValueError(f"{spell(label)} is outside {self}")
        return label

    def code(self, value: Any) -> int:
        """Give a member's position in `members`. Raises ValueError for anything else."""
        return self._codes[self.label(value)]

    def rebuild(self, label: Label) -> Any:
        """Give a label back the nesting and types that the source uses."""
        if self._is_bare:
            return label[0]
        if self._is_flat and type(label) is tuple and len(label) == len(self.columns):
            return label
        return self.nest(iter(label)) if self.nest else nested(self.form, iter(label))

    @cached_property
    def _is_bare(self) -> bool:
        return not self.nest and self.form[0] == "int"

    @cached_property
    def _is_flat(self) -> bool:
        return not self.nest and self.form == ["tuple", [["int"]] * len(self.columns)]

    def __str__(self) -> str:
        if self.listed:
            first = ", ".join(map(spell, self.listed[:10]))
            return first if self.size <= 10 else f"{first}, ..."
        if not self.low:
            return f"the labels of {', '.join(self.columns)}"
        return f"{spell(self.low)} to {spell(self.high)}"


UNCODED_STATES, UNCODED_ACTIONS = Space.open(["state"]), Space.listing([(0,)])
"""Stand for spaces that no table could hold. Every step then has the code 0."""

ANYTHING = Space(("state",), (-math.inf,), (math.inf,), ["any"])
"""A model's observations and actions, of which nothing is known. They pass as they are."""


def _part_words(form: Sequence[Any]) -> list[Sequence[str]]:
    match form:
        case ["array", shape, _]:
            return [()] * math.prod(shape)
        case ["tuple", forms]:
            return [words for inner in forms for words in _part_words(inner)]
        case ["dict", items]:
            return [words for _, inner in items for words in _part_words(inner)]
        case _:
            return [form[1] if form[0] == "enum" else ()]


def _then_time(nest: Callable[[Iterator[Any]], Any], parts: Iterator[Any]) -> tuple[Any, Any]:
    return nest(parts), next(parts)


def nested(form: Sequence[Any], parts: Iterator[Any]) -> Any:
    """Nest an observation's or an action's parts as a space's `form` says."""
    match form:
        case ["array", shape, dtype]:
            return np.array(list(itertools.islice(parts, math.prod(shape))), dtype).reshape(shape)
        case ["tuple", forms]:
            return tuple(nested(inner, parts) for inner in forms)
        case ["dict", items]:
            return {key: nested(inner, parts) for key, inner in items}
        case _:
            return next(parts)
