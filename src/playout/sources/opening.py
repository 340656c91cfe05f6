"""Choosing the engine and the horizon for an environment."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from playout.core.cells import Label
from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.sources import stand_ins, wrappers
from playout.sources.base import Source
from playout.sources.gym_source import GymSource
from playout.sources.gym_spaces import spaces_of
from playout.sources.making import environment
from playout.sources.table_source import TableSource

Horizon = int | Literal["default"] | None


@dataclass(frozen=True)
class Request:
    """The options that say what the task is, and how to sample it."""

    options: Mapping[str, Any]
    engine: str
    horizon: Horizon
    start: Any
    needs_table: bool = False


@dataclass(frozen=True)
class Problem:
    name: str
    source: Source
    horizon: int | None
    own_horizon: int | None
    """The horizon that Playout applies. It is None where the environment cuts episodes itself."""
    start: Label | None
    notes: tuple[str, ...]


@contextlib.contextmanager
def open_problem(given: Any, request: Request) -> Iterator[Problem]:
    with environment(given, request.options) as (env, name):
        states, actions = spaces_of(env)
        liftable, embedded = wrappers.time_limits(env)
        default = wrappers.tightest(liftable + embedded)
        horizon = default if request.horizon == "default" else request.horizon
        doubt = stand_ins.doubt(env)

        if _uses_table(env, name, request, doubt):
            start = _start(request.start, states)
            table = stand_ins.read_table(env, states, actions, start)
            notes = (f"The environment's table was trusted, although {doubt}.",) if doubt else ()
            yield Problem(name, TableSource(table, states, actions), horizon, horizon, start, notes)
            return

        if request.start is not None:
            raise InputError(
                f"--start cannot be used, because the state of {name} cannot be set while it is "
                "stepped for real. Leave it out and read that state's row of the values, or learn "
                "with --method epsilon-greedy. With a transition table P, --engine table works."
            )
        keeps_limit = bool(embedded) and horizon == default
        own_horizon = wrappers.tightest(liftable) if keeps_limit else horizon
        with wrappers.lifted(liftable if keeps_limit else liftable + embedded):
            source = GymSource(wrappers.peeled(env), states, actions)
            yield Problem(name, source, horizon, own_horizon, None, ())


def _uses_table(env: wrappers.Env, name: str, request: Request, doubt: str | None) -> bool:
    if request.engine != "table" and not request.needs_table:
        return request.engine == "auto" and doubt is None and stand_ins.is_built_in(env)
    mend = (
        "Use `playout evaluate` or `playout learn`, which need none."
        if request.needs_table
        else "Use --engine auto."
    )
    if not stand_ins.has_table(env):
        raise InputError(f"{name} has no transition table (an attribute P). {mend}")
    if doubt and request.engine != "table":
        raise InputError(
            f"The table of {name} may not be the real process, because {doubt}. Use `playout "
            "evaluate` or `playout learn`, or pass --engine table to trust the table."
        )
    return True


def _start(given: Any, states: Space) -> Label | None:
    if given is None:
        return None
    try:
        return states.label(given)
    except ValueError:
        raise InputError(
            f"--start {given} is not a state. Give {','.join(states.columns)} from {states}."
        ) from None
