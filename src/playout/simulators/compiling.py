"""Compiling a simulator's plain functions, and the helpers that they call, with Numba.

Numba freezes globals when it compiles. So compiled code is kept only in memory, under a
fingerprint of the code and of every value that it refers to: an edit always compiles anew.
"""

import functools
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar

from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaWarning

from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError
from playout.simulators.cloning import Cloner
from playout.simulators.forms import Forms
from playout.simulators.layout import ARRAY, TUPLE, Layout
from playout.simulators.measures import possible_names, put_measures
from playout.simulators.memory import (
    ACTION,
    DONE,
    OUTSIDE,
    REWARD,
    STATE,
    UNSOUND,
    Glue,
    Memory,
    Native,
)
from playout.simulators.objects import is_object, survey, unbound
from playout.simulators.simulator import Simulator
from playout.user_code.bytecode import plain_function
from playout.user_code.digests import fingerprint

_KEPT = 64
_KINDS: dict[Any, str] = {types.Boolean: "b", types.Integer: "i", types.Float: "f"}

Code = TypeVar("Code")


class Compiled(NamedTuple):
    """A simulator's `start` and `step`, on a slot. Each gives the key of what is then seen."""

    begin: Native
    advance: Native
    forms: Forms
    """What the trial showed, widened to all that the code can give."""
    memory: Memory
    precision: float
    """The relative difference from plain Python that rounding can explain."""
    jitted: bool
    """Whether the user compiled some of it, so that plain Python does not check that part."""


class Uncompilable(InputError):
    """The message names the line in the way."""


_made: dict[tuple[Any, ...], Any] = {}


def identify(simulator: Simulator) -> str:
    names = ("start", "step", "observe", "legal", "actions", "ranges", "horizon", "columns")
    box = () if simulator.counted else (str(simulator.action_space), simulator.action_space.form)
    return fingerprint(*(getattr(simulator, name) for name in names), *box)


def compiled(simulator: Simulator, forms: Forms) -> Compiled:
    """Compile a simulator, or raise `Uncompilable`."""
    if not forms.fixed:
        raise Uncompilable("Numba cannot compile it: an array changes its shape or its dtype")
    functions = simulator.step, simulator.start, simulator.observe
    return remembered(functions, (identify(simulator), forms), lambda: _compile(simulator, forms))


def remembered(functions: Sequence[Any], settings: Hashable, make: Callable[[], Code]) -> Code:
    """Compile some functions, unless that has been done for the same code, values and settings."""
    values = survey(*functions).values
    # What a library has compiled or wrapped holds more than a fingerprint can see.
    called = (one for one in values if callable(one) and not (unbound(one) or is_object(one)))
    wrapped = (one for one in called if not isinstance(one, FunctionType | MethodType | type))
    digest = fingerprint(*functions, *values)
    key = digest, settings, *(one for one in wrapped if isinstance(one, Hashable))
    if key not in _made:
        if len(_made) == _KEPT:
            del _made[next(iter(_made))]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NumbaWarning)
                _made[key] = make()
        except Exception as error:  # Numba raises many kinds for code that it does not support.
            _made[key] = _obstacle(functions, error)
    found: Code | str = _made[key]
    if isinstance(found, str):
        raise Uncompilable(found)
    return found


def has_arrays(layout: Layout) -> bool:
    return any(leaf.kind == ARRAY for leaf in layout.leaves)


def _compile(simulator: Simulator, forms: Forms) -> Compiled:
    names = possible_names(survey(simulator.step).functions, forms.measures)
    in_state = (0,) if has_arrays(forms.state) else ()
    in_step = in_state if simulator.counted else (*in_state, 1)
    entries = simulator.start, simulator.step, simulator.observe
    alone = not any(one is simulator.observe for one in survey(*entries[:2]).values)
    shows = simulator.observe if alone and forms.observation.dtype.startswith("float") else None
    cloner = Cloner(*entries, arrays=bool(in_step), measures=names, shows=shows)
    start, step, observe = map(cloner.entry, entries, ((), in_step, in_state))
    glue = Glue(start=start, step=step, observe=observe, put_measures=put_measures)
    masked = simulator.legal is not None
    while True:  # A part that starts as 0 may later be a float.
        memory = Memory.of(forms.state, forms.observation, names, simulator.action_space, masked)
        begin, advance = _glued(glue, memory, forms.ranges)
        results = _results(step)
        state = functools.reduce(
            _widened, [*_results(start), *(r[0] for r in results)], forms.state
        )
        seen = forms.observation
        if not simulator.ranges:
            seen = functools.reduce(_widened, _results(observe), seen) if observe else state
        given = names if any(len(result) == 4 for result in results) else ()
        if (state, seen, given) == (forms.state, forms.observation, names):
            break
        forms, names = replace(forms, state=state, observation=seen), given
    jitted = any(isinstance(function, Dispatcher) for function in cloner.clones)
    arrays = (leaf.dtype for leaf in (*state.leaves, *seen.leaves))
    precision = 1e-4 if "float32" in arrays else cloner.precision
    return Compiled(begin, advance, forms, memory, precision, jitted)


def _results(function: Any) -> list[Any]:
    return [signature.return_type for signature in function.nopython_signatures]


def _widened(layout: Layout, kind: Any) -> Layout:
    """Give the layout that also holds a Numba type."""
    kind = kind.type if isinstance(kind, types.Optional) else kind  # None, once it is done.
    if layout.kind == TUPLE:
        parts = zip(layout.parts, kind, strict=True)
        return replace(layout, parts=tuple(_widened(*pair) for pair in parts))
    if layout.kind == ARRAY:
        return layout
    return layout.widened(Layout(_KINDS[type(types.unliteral(kind))]))


def _glued(glue: Glue, memory: Memory, ranges: Sequence[range]) -> tuple[Native, Native]:
    """Compile the two functions that move a state between memory and the user's code."""
    state = glue.load(memory.state, STATE, copy=True)
    shown = f"observe({state})" if glue.scope["observe"] else glue.load(memory.state, STATE)
    seen: list[str] = []
    store = [
        "key, inside, sound = 0, True, True",
        *glue.store(memory.state, STATE, "state", []),
        f"shown = {shown}",
        *glue.store(memory.observation, memory.observation_at, "shown", seen),
    ]
    for name, allowed in zip(seen, ranges, strict=False):
        store += [
            f"inside &= ({name} >= {allowed.start}) & ({name} < {allowed.stop})",
            f"inside &= {name} == int({name})",
            f"key = key * {allowed.stop - allowed.start} + (int({name}) - {allowed.start})",
        ]
    store.append(f"return (key if inside else {OUTSIDE}) if sound else {UNSOUND}")

    stepping, action = [], f"words[{ACTION}]"
    if memory.action:
        action = glue.load(memory.action, memory.action_at + memory.action.words)
        stepping = [f"put_array({action}, {glue.load(memory.action, memory.action_at)})"]
    stepping.append(f"result = step({state}, {action}, rng)")
    if memory.names:
        floats = Layout(ARRAY, shape=(len(memory.names),), dtype="float64")
        target = glue.load(floats, memory.measures_at)
        stepping.append(f"put_measures({target}, {glue.constant(memory.names)}, result)")
    stepping += [
        f"state, reward, done = result{'[:3]' if memory.names else ''}",
        f"reals[{REWARD}], words[{DONE}] = float(plain(reward)), 1 if done else 0",
        f"if not abs(reals[{REWARD}]) <= {LARGEST_REWARD}: raise ValueError('a bad reward')",
        "if done: return 0",
    ]
    return glue.compile(["state = start(rng)", *store]), glue.compile([*stepping, *store])


def _obstacle(entries: Sequence[Any], error: Exception) -> str:
    """Find the innermost of the user's lines, and the cause, in Numba's long message."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    functions = survey(*entries).functions
    files = {Path(function.__code__.co_filename).name for function in functions}
    places = re.findall(r'File "([^"]+)", line (\d+)|\b(?:at|from) (\S+) \((\d+)\)', text)
    named = [(Path(a or c).name, b or d) for a, b, c, d in places]
    own = [place for place in named if place[0] in files]
    bound = unbound(entries[0])
    if not own and (main := plain_function(bound.function if bound else entries[0])):
        # Numba refused it as a whole.
        own = [(Path(main.__code__.co_filename).name, main.__code__.co_firstlineno)]
    lines = (line.strip() for line in text.splitlines())
    cause = next((line for line in lines if line and not line.startswith("Failed in ")), "")
    cause = re.sub(r" at 0x\w+|(Raised from|, defined at).*", "", cause)[:200].rstrip(".: ")
    where = f"{own[0][0]}, line {own[0][1]}" if own else "it"
    return f"Numba cannot compile {where}: {cause}"
