"""A step's further measures in compiled code, where a dict would cost more than the step.

A dict that is only filled and returned becomes a tuple of floats, with a place for each name that
the step may give. Any other stays a dict, and is read more slowly.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from numba import types
from numba.core import ir
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import register_jitable

from playout.core.episodes import LARGEST_REWARD
from playout.simulators.arithmetic import generic, plain
from playout.simulators.editing import Editor, reads
from playout.user_code.bytecode import instructions, references

_MAKES_A_DICT = {"BUILD_MAP", "BUILD_CONST_KEY_MAP"}


class MeasureNames(NamedTuple):
    possible: tuple[str, ...]
    """A step's tuple of measures has a place for each of these."""
    given: set[str]
    """Compiling adds those that are put in such a tuple."""


def possible_names(functions: Iterable[Any], seen: Iterable[str]) -> tuple[str, ...]:
    """Add to the names that a trial has seen all the text of the functions that make a dict."""
    found: list[Any] = [*seen]
    for function in functions:
        steps = instructions(function.__code__)
        if any(step.opname in _MAKES_A_DICT for step in steps):
            for constant in (step.argval for step in steps if step.opname == "LOAD_CONST"):
                found += constant if isinstance(constant, tuple) else [constant]
            found += [*(reference.value for reference in references(function)), ""]
    names = tuple(dict.fromkeys(name for name in found if isinstance(name, str)))
    return tuple(filter(None, names)) or names


@register_jitable
def _measure(number: Any) -> float:
    value = float(plain(number))
    if not abs(value) <= LARGEST_REWARD:
        raise ValueError("a measure is not finite")
    return value


@generic
def put_measures(target: Any, names: Any, places: Any, result: Any) -> Any:
    """Store the measures of what `step` gave. `places` says where a tuple has those names."""

    def from_row(target: Any, names: Any, places: Any, result: Any) -> None:
        for place in range(len(places)):
            target[place] = result[3][places[place]]

    def from_dict(target: Any, names: Any, places: Any, result: Any) -> None:
        target.fill(math.nan)
        for name, number in result[3].items():
            target[names.index(name)] = _measure(number)

    if len(result) == 3:
        return lambda target, names, places, result: target.fill(math.nan)
    return from_row if is_row(result[3]) else from_dict


def is_row(kind: Any) -> bool:
    return isinstance(kind, types.UniTuple) and kind.dtype == types.float64


def rewrite_measures(editor: Editor, measures: MeasureNames) -> None:
    """Turn a function's dicts of measures into tuples, and add one where it returns none."""
    names = measures.possible
    given: dict[int, dict[Any, Any]] = {}  # By statement, the items that it puts in a dict.
    for statement in editor.assigning("build_map"):
        items = {id(statement): {editor.constant(k): v for k, v in statement.value.items}}
        for use in _other_uses(statement.target, editor):
            key = use.index if isinstance(use, ir.StaticSetItem) else None
            key = editor.constant(use.index) if isinstance(use, ir.SetItem) else key
            items[id(use)] = {key: getattr(use, "value", None)}
        if all(key in names for keys in items.values() for key in keys):
            given |= items
            measures.given.update(*items.values())
    results = [editor.definition(one.value.value) for one in editor.assigning("cast")]
    short = {id(one) for one in results if getattr(one, "op", "") == "build_tuple"}
    none = (math.nan,) * len(names)

    def change(statement: Any) -> Any:
        if id(statement) in given:
            row = editor.new(none) if isinstance(statement, ir.Assign) else statement.target
            for name, value in given[id(statement)].items():
                place, number = editor.new(names.index(name)), editor.call(_measure, value)
                row = editor.call(tuple_setitem, row, place, number)
            return ir.Assign(row, statement.target, statement.loc)
        if id(getattr(statement, "value", None)) in short and len(statement.value.items) == 3:
            items = [*statement.value.items, editor.new(none)]
            statement.value = ir.Expr.build_tuple(items, statement.loc)
        return statement

    if given:
        editor.edit(change)


def _other_uses(variable: Any, editor: Editor) -> list[Any]:
    """List the statements that use a dict, other than as a tuple's fourth item."""
    names = {variable.name}
    copies: list[Any] = [one for one in editor.assignments if isinstance(one.value, ir.Var)]
    while new := {one.target.name for one in copies if one.value.name in names} - names:
        names |= new
    # What is set in a tuple under one of the user's names for it would not show under another.
    harmless = copies if sum(not name.startswith("$") for name in names) <= 1 else []
    for one in editor.assigning("build_tuple"):
        if [item.name in names for item in one.value.items] == [False, False, False, True]:
            harmless.append(one)
    return [one for one in editor.statements if names & reads(one) and one not in harmless]
