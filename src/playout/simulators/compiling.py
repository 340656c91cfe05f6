"""Compiling a simulator's plain functions, and the helpers that they call, with Numba.

Numba freezes globals when it compiles. So compiled code is kept only in memory, under a
fingerprint of the code and of every value that it refers to: an edit always compiles anew.
"""

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Hashable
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
from playout.simulators.forms import OUTSIDE, UNSOUND, Forms
from playout.simulators.glue import Glue, Native, numbers, store
from playout.simulators.layout import Layout
from playout.simulators.measures import possible_names, put_measures
from playout.simulators.objects import is_object, survey, unbound
from playout.simulators.simulator import Simulator
from playout.user_code.digests import fingerprint

_KEPT = 64

Code = TypeVar("Code")


class Compiled(NamedTuple):
    """A simulator's `start` and `step`, on a slot. Each gives the key of what is then seen."""

    begin: Native
    advance: Native
    forms: Forms
    """What the trial showed, widened to all that the code can give."""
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
    return remembered(_compile, (simulator.step, simulator.start, simulator.observe), forms)


def remembered(make: Callable[..., Code], code: Any, forms: Forms, *settings: Any) -> Code:
    """Call `make` with the other arguments, unless that has been done for the same code and values.

    `code` is the user's function, or a tuple of them.
    """
    functions, values = survey(code)
    # What a library has compiled or wrapped holds more than a fingerprint can see.
    called = (one for one in values if callable(one) and not (unbound(one) or is_object(one)))
    wrapped = (one for one in called if not isinstance(one, FunctionType | MethodType | type))
    hashable = (one for one in wrapped if isinstance(one, Hashable))
    key = make, fingerprint(*values), forms, repr(settings), *hashable
    if key not in _made:
        if len(_made) == _KEPT:
            del _made[next(iter(_made))]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NumbaWarning)
                _made[key] = make(code, forms, *settings)
        except Exception as error:  # Numba raises many kinds for code that it does not support.
            _made[key] = _obstacle(functions, error)
    found: Code | str = _made[key]
    if isinstance(found, str):
        raise Uncompilable(found)
    return found


def _compile(entries: tuple[Any, Any, Any], forms: Forms) -> Compiled:
    step, start, observe = entries
    forms = replace(forms, measures=possible_names(survey(step).functions, forms.measures))
    in_state = [0] if forms.state.has_arrays else []
    in_step = in_state if forms.box is None else [*in_state, 1]
    alone = not any(one is observe for one in survey(step, start).values)
    shows = observe if alone and set(forms.observation.kinds) == {"f"} else None
    cloner = Cloner(*entries, arrays=bool(in_step), measures=forms.measures, shows=shows)
    step, start, observe = map(cloner.entry, entries, (in_step, [], in_state))
    while True:  # A part that starts as 0 may later be a float.
        begin, advance = _glued(forms, step, start, observe)
        results = _results(step)
        states = [*_results(start), *(result[0] for result in results)]
        state, seen = functools.reduce(_widened, states, forms.state), forms.observation
        if not forms.shape:
            seen = functools.reduce(_widened, _results(observe), seen) if observe else state
        names = forms.measures if any(len(result) == 4 for result in results) else ()
        if (wider := replace(forms, state=state, observation=seen, measures=names)) == forms:
            break
        forms = wider
    jitted = any(isinstance(function, Dispatcher) for function in cloner.clones)
    single = any(leaf.base == "float32" for leaf in state.leaves + seen.leaves)
    return Compiled(begin, advance, forms, 1e-4 if single else cloner.precision, jitted)


def _results(function: Any) -> list[Any]:
    return [signature.return_type for signature in function.nopython_signatures]


def _widened(layout: Layout, kind: Any) -> Layout:
    """Give the layout that also holds a Numba type. Arrays keep the dtypes that they had."""

    def example(value: Any, kind: Any) -> Any:
        kind = kind.type if isinstance(kind, types.Optional) else kind  # None, once it is done.
        if isinstance(value, tuple):
            return tuple(example(*pair) for pair in zip(value, kind, strict=True))
        if isinstance(kind, types.Integer | types.Float):
            return 0 if isinstance(kind, types.Integer) else 0.0
        return value

    return layout.widened(Layout.of(example(layout.build(itertools.repeat(False)), kind)))


def _glued(forms: Forms, step: Any, start: Any, observe: Any) -> tuple[Native, Native]:
    """Compile the two functions that move a state between its slot and the user's code."""
    glue = Glue(forms, start=start, step=step, observe=observe, put_measures=put_measures)
    state = glue.load(forms.state, "state", copy=True)
    shown = f"observe({state})" if observe else glue.load(forms.state, "state")
    showing = [
        "key, inside, sound = 0, True, True",
        *store(forms.state, "state", "state"),
        *store(forms.observation, "seen", shown),
    ]
    for number, allowed in zip(numbers(forms.observation, "seen"), forms.ranges, strict=False):
        showing += [
            f"part = {number}",
            f"inside &= (part >= {allowed.start}) & (part < {allowed.stop}) & (part == int(part))",
            f"key = key * {allowed.stop - allowed.start} + (int(part) - {allowed.start})",
        ]
    showing.append(f"return (key if inside else {OUTSIDE}) if sound else {UNSOUND}")

    stepping = ["action = slot.action"]
    if forms.box is not None:
        stepping = [f"action = {glue.array('box_copy')}", f"put(action, {glue.array('box')})"]
        if forms.box.ndim != 1:
            stepping.append(f"action = action.reshape({forms.box.shape})")
    stepping.append(f"result = step({state}, action, rng)")
    if forms.measures:
        stepping.append(f"put_measures(slot.measures, {glue.constant(forms.measures)}, result)")
    stepping += [
        f"state, reward, done = result{'[:3]' if forms.measures else ''}",
        "slot.reward, slot.done = float(plain(reward)), 1 if done else 0",
        f"if not abs(slot.reward) <= {LARGEST_REWARD}: raise ValueError('a bad reward')",
        "if done: return 0",
    ]
    return glue.compile(["state = start(rng)", *showing]), glue.compile([*stepping, *showing])


def _obstacle(functions: list[FunctionType], error: Exception) -> str:
    """Find the innermost of the user's lines, and the cause, in Numba's long message."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    firsts = [(Path(f.__code__.co_filename).name, f.__code__.co_firstlineno) for f in functions]
    places = re.findall(r'File "([^"]+)", line (\d+)|\b(?:at|from) (\S+) \((\d+)\)', text)
    named = [(Path(a or c).name, b or d) for a, b, c, d in places]
    own = [place for place in named if place[0] in dict(firsts)] or firsts
    lines = (line.strip() for line in text.splitlines())
    cause = next((line for line in lines if line and not line.startswith("Failed in ")), "")
    cause = re.sub(r" at 0x\w+|(Raised from|, defined at).*", "", cause)[:200].rstrip(".: ")
    where = f"{own[0][0]}, line {own[0][1]}" if own else "it"
    return f"Numba cannot compile {where}: {cause}"
