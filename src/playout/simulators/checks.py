"""Checking a simulator before it is run."""

import dis
import os
import random
import secrets
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from playout.core.errors import InputError
from playout.simulators.cloning import refresh_jitted
from playout.simulators.forms import Forms
from playout.simulators.objects import survey
from playout.simulators.simulator import Simulator
from playout.user_code.bytecode import references
from playout.user_code.digests import fingerprint
from playout.user_code.seeding import GLOBAL_GENERATORS
from playout.user_code.walk import GENERATORS

_OTHER_SOURCES = (os.urandom, random.SystemRandom, secrets.randbelow)
_USE_RNG = "Draw from the `rng` argument alone, as in rng.random() or rng.integers(1, 7)."


def check_simulator(simulator: Simulator, horizon: int | None) -> Forms:
    """Refuse a simulator that would mislead. Give the forms of its state and observation."""
    if simulator.is_stepped:
        return simulator.forms(simulator.trial(horizon))
    code = simulator.start, simulator.step, simulator.observe, simulator.legal, simulator.turn
    for function in survey(*code, simulator.resample).functions:
        _check_randomness(function)
    _check_names(simulator)
    refresh_jitted(*code)
    shared, before = GLOBAL_GENERATORS.is_shared, _global_draws()
    states, again = simulator.trial(horizon), simulator.trial(horizon)
    if _global_draws() != before and not (shared or GLOBAL_GENERATORS.is_shared):
        raise InputError(f"The simulator draws from `random` or `numpy.random`. {_USE_RNG}")
    if fingerprint(states) != fingerprint(again):
        raise InputError(
            "The simulator played differently twice with the same `rng`, so it has other "
            f"randomness, or remembers something outside its state. {_USE_RNG}"
        )
    forms = simulator.forms(states)
    for function in survey(*code, *(node.container for node in forms.nodes)).functions:
        _check_randomness(function)  # The state's methods are known only now.
    return forms


def is_random(value: Any) -> bool:
    """Say whether a value is a source of randomness, or one's method."""
    owner = getattr(value, "__self__", value)
    return isinstance(owner, GENERATORS) or any(value is other for other in _OTHER_SOURCES)


def _check_randomness(function: FunctionType) -> None:
    for path, value, line in references(function):
        if is_random(value):
            raise InputError(
                f"The simulator takes randomness from {'.'.join(path)} "
                f"({Path(function.__code__.co_filename).name}, line {line}), which seeds and "
                f"workers cannot control. {_USE_RNG}"
            )


def _check_names(simulator: Simulator) -> None:
    """Refuse `action == "hit"`, which would always be false."""
    code, names = getattr(simulator.step, "__code__", None), simulator.action_space.names
    taken = isinstance(simulator.step, MethodType)
    if code is None or simulator.action_space.enum or code.co_argcount != 3 + taken:
        return
    steps = list(dis.get_instructions(code))
    for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        compares = third.opname in ("COMPARE_OP", "CONTAINS_OP")
        if compares and first.argval == code.co_varnames[1 + taken]:
            many = isinstance(second.argval, tuple | frozenset)
            for name in second.argval if many else [second.argval]:
                if second.opname == "LOAD_CONST" and name in names:
                    raise InputError(
                        f"The simulator's step compares the action with {name!r}, but it is given "
                        f"the action's position in `actions`. Compare it with {names.index(name)}."
                    )


def _global_draws() -> Any:
    state: Any = np.random.get_state()  # noqa: NPY002
    return random.getstate(), state[1].tobytes(), state[2]
