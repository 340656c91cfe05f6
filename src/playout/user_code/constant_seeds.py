"""Noticing code that seeds a generator with the same number in every episode."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from playout.user_code.bytecode import reachable, references


def constant_seeds(*roots: Any) -> Iterator[str]:
    """Place each `seed(42)` or `reset(seed=42)` that these functions, or theirs, always run."""
    for function in reachable(*roots):
        try:
            lines, first = inspect.getsourcelines(function)
            (tree,) = ast.parse(textwrap.dedent("".join(lines))).body
        except (OSError, SyntaxError, ValueError):
            continue
        for statement in tree.body if isinstance(tree, ast.FunctionDef) else ():
            call = getattr(statement, "value", None)
            if isinstance(call, ast.Call) and _seeds_with_constant(call, function):
                yield f"{Path(function.__code__.co_filename).name}, line {first + call.lineno - 1}"


def _seeds_with_constant(call: ast.Call, function: FunctionType) -> bool:
    name = getattr(call.func, "attr", getattr(call.func, "id", ""))
    given = [one.value for one in call.keywords if one.arg == "seed"]
    given = [*given, *call.args] if name == "seed" else given if name == "reset" else []
    if len(given) != 1:
        return False
    if isinstance(given[0], ast.Name):
        used = {one.path: one.value for one in references(function)}
        return isinstance(used.get((given[0].id,)), int)
    return isinstance(given[0], ast.Constant) and isinstance(given[0].value, int)
