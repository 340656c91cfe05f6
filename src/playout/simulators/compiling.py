"""Compiling a simulator's plain functions, and the helpers that they call, with Numba.

Numba freezes globals when it compiles. So compiled code is kept only in memory, under a
fingerprint of the code and of every value that it refers to: an edit always compiles anew.
"""

import functools
import re
import warnings
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from numba import njit, types
from numba.core.errors import NumbaWarning

from playout.core.code_scan import (
    enclosed,
    fingerprint,
    is_users,
    plain_function,
    reachable,
    references,
)
from playout.core.spaces import Space
from playout.simulators.draws import GENERATOR, with_draws
from playout.simulators.layout import Layout
from playout.simulators.simulator import Simulator

OUTSIDE = -1
"""The key of an observation that is not in `shape`."""

_ROW = types.CPointer(types.int64), types.CPointer(types.float64)
BEGIN = types.int64(*_ROW, GENERATOR)
ADVANCE = types.Tuple((types.int64, types.float64, types.boolean))(*_ROW, types.int64, GENERATOR)

_KEPT = 16


class Compiled(NamedTuple):
    """Functions on a state in memory. Each gives the key of what is seen: its place in `shape`."""

    begin: Any
    advance: Any
    layout: Layout


class Uncompilable(Exception):
    """The message names the line in the way."""


_made: dict[tuple[str, Layout], Compiled | Uncompilable] = {}


def identify(simulator: Simulator) -> str:
    names = ("start", "step", "observe", "legal", "actions", "ranges", "horizon", "columns")
    return fingerprint(*(getattr(simulator, name) for name in names))


def compiled(simulator: Simulator, states: Space, layout: Layout) -> Compiled | Uncompilable:
    key = identify(simulator), layout
    if key not in _made:
        if len(_made) == _KEPT:
            del _made[next(iter(_made))]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NumbaWarning)
                _made[key] = _compile(simulator, layout, states.form[0] == "int")
        except Exception as error:  # Numba raises many kinds for code that it does not support.
            _made[key] = Uncompilable(_obstacle(simulator, error))
    return _made[key]


def _compile(simulator: Simulator, layout: Layout, bare: bool) -> Compiled:
    cloner = _Cloner()
    scope = {name: cloner.entry(getattr(simulator, name)) for name in ("start", "step", "observe")}
    scope |= {"with_draws": with_draws, "Container": layout.container}
    while True:  # A part that starts as 0 may later be a float.
        exec(_glue(simulator, layout, bare), scope)
        begin, advance = (
            njit(signature, nogil=True)(scope[name])
            for name, signature in (("begin", BEGIN), ("advance", ADVANCE))
        )
        states = [signature.return_type for signature in scope["start"].nopython_signatures]
        states += [signature.return_type[0] for signature in scope["step"].nopython_signatures]
        wider = functools.reduce(Layout.widened, map(_kinds, states), layout)
        if wider == layout:
            return Compiled(begin, advance, layout)
        layout = wider


def _kinds(state: Any) -> str:
    kinds: dict[Any, str] = {types.Boolean: "b", types.Integer: "i", types.Float: "f"}
    state = state.type if isinstance(state, types.Optional) else state  # None, once it is done.
    parts: Any = state if isinstance(state, types.BaseTuple) else [state]
    return "".join(kinds[type(types.unliteral(part))] for part in parts)


def _glue(simulator: Simulator, layout: Layout, bare: bool) -> str:
    """Write the two functions that move a state between memory and the user's tuples."""
    reads = {"b": "words[{}] != 0", "i": "words[{}]", "f": "reals[{}]"}
    loaded = "".join(reads[kind].format(n) + ", " for n, kind in enumerate(layout.kinds))
    if layout.container is None:
        loaded = loaded.removesuffix(", ")
    named = "Container" if hasattr(layout.container, "_fields") else ""
    parts = [f"part{n}" for n in range(len(layout.kinds))]
    seen = [f"seen{n}" for n in range(len(simulator.ranges))]
    lines = [f"{', '.join(parts)}{'' if layout.container is None else ','} = state"]
    for n, kind in enumerate(layout.kinds):
        lines.append(f"reals[{n}] = float(part{n})" if kind == "f" else f"words[{n}] = part{n}")
    lines += [
        f"shown = {'observe(state)' if simulator.observe else 'state'}",
        f"{', '.join(seen)}{'' if bare else ','} = shown",
        "key, inside = 0, True",
        *(
            f"inside &= reals[{n}] == reals[{n}]"
            for n, kind in enumerate(layout.kinds)
            if kind == "f"
        ),
    ]
    for name, allowed in zip(seen, simulator.ranges, strict=True):
        lines += [
            f"inside &= ({name} >= {allowed.start}) & ({name} < {allowed.stop})",
            f"inside &= {name} == int({name})",
            f"key = key * {allowed.stop - allowed.start} + (int({name}) - {allowed.start})",
        ]
    store = "\n    ".join([*lines, f"key = key if inside else {OUTSIDE}"])
    return f"""
def begin(words, reals, rng):
    state = start(with_draws(rng))
    {store}
    return key

def advance(words, reals, action, rng):
    state, reward, done = step({named}({loaded}), action, with_draws(rng))
    if done:
        return 0, float(reward), True
    {store}
    return key, float(reward), False
"""


class _Cloner:
    """Copies functions, so that their helpers are compiled and the user's own are untouched."""

    def __init__(self) -> None:
        self._clones: dict[FunctionType, Any] = {}

    def entry(self, function: Any) -> Any:
        if function is not None and plain_function(function) is None:
            raise TypeError(f"a {type(function).__name__} is not a plain function")
        return self._converted(function)

    def _converted(self, value: Any) -> Any:
        if function := plain_function(value):
            return self._clones.get(function) or self._clone(function)
        if type(value) not in (list, tuple) or not value:
            return value
        # Numba takes no list as a global, and cannot index a tuple of mixed types.
        items = list(map(self._converted, value))
        mixed = type(value) is list and set(map(type, items)) == {int, float}
        return tuple(map(float, items) if mixed else items)

    def _clone(self, function: FunctionType) -> Any:
        code, scope = function.__code__, dict(function.__globals__)
        cells = {name: CellType() for name in code.co_freevars}
        defaults = function.__defaults__
        copy = FunctionType(code, scope, function.__name__, defaults, tuple(cells.values()))
        clone = self._clones[function] = njit(boundscheck=True)(copy)
        outer, found = function.__globals__ | enclosed(function), dict[str, Any]()
        for path, value, _ in references(function):
            root = outer[path[0]]
            if len(path) > 1 and is_users(root):  # Stand in for the user's own module.
                holder = found.setdefault(path[0], ModuleType(root.__name__))
                for name in path[1:-1]:
                    holder = vars(holder).setdefault(name, ModuleType(name))
                setattr(holder, path[-1], self._converted(value))
            else:
                found[path[0]] = self._converted(root)
        for name, value in found.items():
            if name in cells:
                cells[name].cell_contents = value
            else:
                scope[name] = value
        return clone


def _obstacle(simulator: Simulator, error: Exception) -> str:
    """Find the innermost of the user's lines, and the cause, in Numba's long message."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    functions = reachable(simulator.start, simulator.step, simulator.observe)
    files = {Path(function.__code__.co_filename).name for function in functions}
    places = re.findall(r'File "([^"]+)", line (\d+)|\b(?:at|from) (\S+) \((\d+)\)', text)
    named = [(Path(a or c).name, b or d) for a, b, c, d in places]
    own = [place for place in named if place[0] in files]
    if not own:  # Numba refused a function as a whole.
        code = (plain_function(simulator.step) or _obstacle).__code__
        own = [(Path(code.co_filename).name, code.co_firstlineno)] * (code.co_name != "_obstacle")
    lines = (line.strip() for line in text.splitlines())
    cause = next((line for line in lines if line and not line.startswith("Failed in ")), "")
    cause = re.sub(r" at 0x\w+|(Raised from|, defined at).*", "", cause)[:200].rstrip(".: ")
    where = f"{own[0][0]}, line {own[0][1]}" if own else "it"
    return f"Numba cannot compile {where}: {cause}"
