"""Compiling a simulator's plain functions, and the helpers that they call, with Numba.

Numba freezes globals when it compiles. So compiled code is kept, in memory and on disk, under a
fingerprint of the code and of every value that it refers to: an edit always compiles anew.
"""

import functools
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaWarning

from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError
from playout.simulators import cache
from playout.simulators.arithmetic import bare
from playout.simulators.cloning import Cloner
from playout.simulators.forms import OUTSIDE, UNSOUND, Forms
from playout.simulators.glue import Glue, numbers, places, store_leaves
from playout.simulators.layout import Layout, Node
from playout.simulators.linking import has_addresses, merged
from playout.simulators.measures import is_row, possible_names, put_measures
from playout.simulators.objects import is_object, survey, unbound
from playout.simulators.simulator import Simulator
from playout.simulators.structs import Struct, Structs
from playout.user_code.bytecode import home_of, plain_function
from playout.user_code.digests import fingerprint

_KEPT = 64


class Native(NamedTuple):
    """Functions of a slot, ready to be joined with a loop."""

    bitcode: bytes
    facts: Any = None
    """What compiling found out, in terms that JSON can hold."""


class Compiled(NamedTuple):
    bitcode: bytes
    """`begin` and `advance` call `start` and `step`, and give the key of what is then seen."""
    forms: Forms
    """What the trial showed, widened to all that the code can give."""
    precision: float
    """The relative difference from plain Python that rounding can explain."""
    jitted: bool
    """Whether the user compiled some of it, so that plain Python does not check that part."""


class Uncompilable(InputError):
    """The message names the line in the way."""


_made: dict[tuple[Any, ...], Native | str] = {}
_pointed_into: list[Any] = []
"""Values whose addresses are in machine code, which is never unloaded."""


def identify(simulator: Simulator) -> str:
    names = ("start", "step", "observe", "legal", "actions", "ranges", "horizon", "columns")
    space = simulator.action_space
    box = () if space.form[0] == "int" else (str(space), space.form)
    game = (simulator.players, simulator.turn) if simulator.turn else ()
    return fingerprint(*(getattr(simulator, name) for name in names), *box, *game)


def compiled(simulator: Simulator, forms: Forms) -> Compiled:
    """Compile a simulator, or raise `Uncompilable`."""
    if forms.obstacle:
        raise Uncompilable(f"Its state cannot be compiled, since {forms.obstacle}")
    entries = simulator.step, simulator.start, simulator.observe, simulator.turn
    bitcode, facts = remembered(_compile, entries, forms)
    state, seen = forms.state.of_types(facts["state"]), forms.observation.of_types(facts["seen"])
    wide = replace(forms, state=state, observation=seen, measures=tuple(facts["measures"]))
    own = Compiled(bitcode, wide, facts["precision"], facts["jitted"])
    return Compiled(*simulator.around(own))


def remembered(make: Callable[..., Native], code: Any, forms: Forms, *settings: Any) -> Native:
    """Call `make` with `Structs` and the other arguments, unless the cache has what it gives.

    `code` is the user's function, or a tuple of them.
    """
    functions, values, _ = survey(code, *(node.container for node in forms.nodes))
    variables = [_variables(function.__code__) for function in functions]
    options = [
        repr((one.targetoptions, one.locals)) for one in values if isinstance(one, Dispatcher)
    ]
    digest = fingerprint(make.__name__, forms, repr(settings), variables, options, *values)
    # What a library has compiled holds more than a fingerprint can see, and so is not stored.
    foreign = [one for one in values if callable(one) and _is_foreign(one)]
    if (key := (digest, *map(id, foreign))) not in _made:
        if len(_made) == _KEPT:
            del _made[next(iter(_made))]
        if not foreign and (stored := cache.read(digest)):
            _made[key] = Native(*stored)
            return Native(*stored)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NumbaWarning)
                _made[key] = made = _revised(make, code, forms, *settings)
        except Exception as error:  # Numba raises many kinds for code that it does not support.
            _made[key] = _obstacle(functions, error)
        else:
            if foreign or has_addresses(made.bitcode):
                _pointed_into.append(values)
            else:
                cache.write(digest, *made)
    if isinstance(found := _made[key], str):
        raise Uncompilable(found)
    return found


def _revised(make: Callable[..., Native], code: Any, forms: Forms, *settings: Any) -> Native:
    """Try again for as long as a failure has taught something about the structs."""
    structs = Structs(forms.nodes)
    while True:
        revisions = structs.revisions
        try:
            return make(structs, code, forms, *settings)
        except Exception:
            if structs.revisions == revisions:
                raise


def _variables(code: CodeType) -> list[Any]:
    """List what a fingerprint leaves out of some code, since it seldom changes the meaning."""
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    inner = [_variables(one) for one in code.co_consts if isinstance(one, CodeType)]
    return [counts, code.co_varnames, code.co_cellvars, code.co_freevars, inner]


def _is_foreign(function: Any) -> bool:
    is_plain = isinstance(function, FunctionType | type | Enum) or plain_function(function)
    is_known = home_of(type(function)).partition(".")[0] in ("builtins", "numpy")
    return not (is_plain or is_known or unbound(function) or is_object(function))


def _compile(structs: Structs, entries: tuple[Any, ...], forms: Forms) -> Native:
    step, start, observe, turn = entries
    possible = possible_names(survey(step).functions, forms.measures)
    in_state = [0] if forms.state.has_arrays else []
    in_step = [*in_state, 1] if forms.actions.form[0] == "array" else in_state
    alone = not any(one is observe for one in survey(step, start, turn).values)
    shows = observe if alone and set(forms.observation.kinds) == {"f"} else None
    cloner = Cloner(structs, *entries, arrays=bool(in_step), measures=possible, shows=shows)
    step, start, observe, turn = map(cloner.entry, entries, (in_step, [], in_state, in_state))
    scope = {"start": start, "step": step, "observe": observe, "turn": turn}
    while True:  # A part that starts as 0 may later be a float.
        glue = Glue(forms, structs, **scope, measure=put_measures)
        bitcode = _glued(glue, forms, possible, observe is not None)
        results = _results(step)
        states = [*_results(start), *(result[0] for result in results)]
        state, seen = functools.reduce(_widened, states, forms.state), forms.observation
        if not forms.shape:
            seen = functools.reduce(_widened, _results(observe), seen) if observe else state
        given = {*forms.measures, *cloner.measures.given}
        if any(len(result) == 4 and not is_row(result[3]) for result in results):
            given.update(possible)
        names = tuple(name for name in possible if name in given)
        if (wider := replace(forms, state=state, observation=seen, measures=names)) == forms:
            break
        forms = wider
    jitted = any(isinstance(function, Dispatcher) for function in cloner.clones)
    single = any(leaf.base == "float32" for leaf in state.leaves + seen.leaves)
    facts = {"state": state.types, "seen": seen.types, "measures": forms.measures}
    precision = 1e-4 if single else cloner.precision
    return Native(bitcode, facts | {"precision": precision, "jitted": jitted})


def _results(function: Any) -> list[Any]:
    return [signature.return_type for signature in function.nopython_signatures]


def _widened(layout: Layout, kind: Any) -> Layout:
    """Give the layout that also holds a Numba type. Arrays keep the dtypes that they had."""

    def leaves(node: Node | None, kind: Any) -> Iterator[Any]:
        kind = bare(kind)  # A state may be None, once it is done.
        if node is None:
            yield kind
            return
        parts: Any = kind.values if isinstance(kind, Struct) else kind
        if not isinstance(parts, types.BaseTuple):
            parts = [kind.dtype] * len(node.parts)
        for pair in zip(node.parts, parts, strict=True):
            yield from leaves(*pair)

    def wide(leaf: Any, kind: Any) -> Any:
        if leaf.shape or not isinstance(kind, types.Integer | types.Float):
            return leaf.base
        return np.promote_types(leaf, int if isinstance(kind, types.Integer) else float)

    return layout.of_types(list(map(wide, layout.leaves, leaves(layout.nesting, kind))))


def _showing(glue: Glue, forms: Forms, observes: bool) -> list[str]:
    """Give lines that store `state`, whose turn it is and what is seen, and that return its key."""
    state = glue.load(forms.state, "state", copy=True)
    showing = ["key, inside, sound = 0, True, True", *glue.store(forms.state, "state", "state")]
    if forms.players > 1:
        showing += [f"seat = plain(turn({state}))", "slot.turn = seat"]
        showing.append(f"sound &= (slot.turn == seat) & (seat >= 0) & (seat < {forms.players})")
    if observes:
        showing += glue.store(forms.observation, "seen", f"observe({state})")
    else:
        showing += store_leaves(forms.observation, "seen", places(forms.state, "state"))
    for number, allowed in zip(numbers(forms.observation, "seen"), forms.ranges, strict=False):
        showing += [
            f"part = {number}",
            f"inside &= (part >= {allowed.start}) & (part < {allowed.stop}) & (part == int(part))",
            f"key = key * {allowed.stop - allowed.start} + (int(part) - {allowed.start})",
        ]
    return [*showing, f"return (key if inside else {OUTSIDE}) if sound else {UNSOUND}"]


def compiled_resample(simulator: Simulator, forms: Forms) -> Native:
    return remembered(_resample, (simulator.resample, simulator.observe, simulator.turn), forms)


def _resample(structs: Structs, entries: tuple[Any, ...], forms: Forms) -> Native:
    in_state = [0] if forms.state.has_arrays else []
    cloner = Cloner(structs, *entries, arrays=bool(in_state))
    resample, observe, turn = (cloner.entry(one, in_state) for one in entries)
    glue = Glue(forms, structs, resample=resample, observe=observe, turn=turn)
    drawing = f"state = resample({glue.load(forms.state, 'state', copy=True)}, rng)"
    return Native(glue.compile("resample", [drawing, *_showing(glue, forms, observes=True)]))


def _glued(glue: Glue, forms: Forms, possible: tuple[str, ...], observes: bool) -> bytes:
    """Compile the two functions that move a state between its slot and the user's code."""
    state, showing = glue.load(forms.state, "state", copy=True), _showing(glue, forms, observes)
    action = glue.action("slot.move" if forms.is_seated else "slot.action")
    stepping = [*action, f"result = step({state}, action, rng)"]
    if forms.measures:
        names, at = forms.measures, tuple(map(possible.index, forms.measures))
        stepping.append(f"measure(slot.measures, {glue.constant(names)}, {at}, result)")
    reward = "reward[0]" if forms.players > 1 else "reward"
    stepping += [
        f"if len(result) > {4 if possible else 3}: raise ValueError('a bad result')",
        "state, reward, done = result[:3]",
        *(_paying(forms) if forms.players > 1 else ()),
        f"slot.reward, slot.done = float(plain({reward})), 1 if done else 0",
        f"if not abs(slot.reward) <= {LARGEST_REWARD}: raise ValueError('a bad reward')",
        "if done: return 0",
    ]
    advance = glue.compile("advance", [*stepping, *showing])
    begin = glue.compile("begin", ["state = start(rng)", *showing])
    return merged(advance, begin)


def _paying(forms: Forms) -> Iterator[str]:
    """Give lines that do as `Game.paid` does."""
    yield f"if len(reward) != {forms.players}: raise ValueError('bad rewards')"
    for seat in range(forms.players):
        yield f"slot.measures[{seat}] = float(plain(reward[{seat}]))"
        yield f"if not abs(slot.measures[{seat}]) <= {LARGEST_REWARD}: raise ValueError('a reward')"
    yield f"slot.measures[{forms.players}] = slot.turn"


def _obstacle(functions: list[FunctionType], error: Exception) -> str:
    """Find the innermost of the user's lines, and the cause, in Numba's long message."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    firsts = [(Path(f.__code__.co_filename).name, f.__code__.co_firstlineno) for f in functions]
    found = re.findall(r'File "([^"]+)", line (\d+)|\b(?:at|from) (\S+) \((\d+)\)', text)
    named = [(Path(a or c).name, b or d) for a, b, c, d in found]
    own = [place for place in named if place[0] in dict(firsts)] or firsts
    lines = (line.strip() for line in text.splitlines())
    cause = next((line for line in lines if line and not line.startswith("Failed in ")), "")
    cause = re.sub(r" at 0x\w+|(Raised from|, defined at).*", "", cause)[:200].rstrip(".: ")
    where = f"{own[0][0]}, line {own[0][1]}" if own else "it"
    return f"Numba cannot compile {where}: {cause}"
