"""An environment's transition table, and whether it is the process that stepping gives."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from playout.core.catalog import check_pairs
from playout.core.errors import InputError, describe
from playout.core.labels import Label, spell
from playout.core.spaces import Space
from playout.core.table import END, Outcome, Table
from playout.envs import known
from playout.envs.alterations import difference
from playout.sources.gym.spaces import same_labels
from playout.sources.gym.wrappers import Env, is_patched, layers, peeled, starts_alike

_TRIAL_RESETS, _DRAWING_RESETS = 1000, 50_000
"""A reset that draws random numbers gets many more trials, since another start may be rare."""


def is_built_in(env: Env) -> bool:
    """Say whether the environment is one of the classes whose code has been read against ours."""
    return type(env.unwrapped) in known.TABLES and env.render_mode != "human"


def has_table(env: Env) -> bool:
    return isinstance(env.unwrapped, known.TABULATED) or hasattr(_owner(env), "P")


def _owner(env: Env) -> Env:
    """Give the outermost wrapper that has a `P`, or else the environment within."""
    return next((layer for layer in layers(env) if hasattr(layer, "P")), env.unwrapped)


def objection(env: Env) -> str | None:
    """Say why the environment's table may not be the process that stepping it gives."""
    core = env.unwrapped
    if peeled(env) is not core:
        return f"it is wrapped in {type(peeled(env)).__name__}"
    if is_patched(core):
        return "one of its methods has been replaced"
    return difference(core)


def read_table(env: Env, states: Space, actions: Space, start: Label | None) -> Table:
    """Build the environment's table. With `start`, every episode begins in that state."""
    owner = _owner(env)
    if not same_labels(env, owner):
        raise InputError(
            f"The table of {type(owner).__name__} does not fit the spaces that its wrappers give "
            "it. Give the outermost wrapper a P of its own, or use --engine auto."
        )
    table = known.tabulate(owner)
    if table is None:
        try:
            table = _from_p(env, states, actions, start)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The environment's table could not be read: {describe(error)}. P[state][action] "
                "must list (probability, next state, reward, terminated) for every action."
            ) from error
    if start is None:
        return table
    if start not in table.labels:
        raise InputError(
            f"No episode can begin in state {spell(start)}, as there is never a decision to make "
            "there. Give --start another state."
        )
    return table.starting_in(start)


def _from_p(env: Env, states: Space, actions: Space, start: Label | None) -> Table:
    labels: dict[Any, Label] = {}  # A state is named many times over, and labelled once.

    def label(state: Any) -> Label:
        if state not in labels:
            labels[state] = states.label(state)
        return labels[state]

    choices = [member[0] if len(member) == 1 else member for member in actions.members]
    table: Any = _owner(env).P  # type: ignore[attr-defined]
    listed = {label(state): row for state, row in _items(table, states)}
    check_pairs(len(listed), actions.size)
    starts = {start: 1.0} if start else _start_distribution(env, states)
    entered: dict[bool, set[Label]] = {True: set(), False: set()}
    acting = set()
    for state, row in listed.items():
        for action in choices if len(row) else ():
            for p, after, _, done in row[action]:
                acting.add(state)
                if float(p) > 0:
                    entered[bool(done)].add(label(after))
    final = entered[True] - entered[False] - (set() if start else set(starts))
    shown = sorted(acting - final)
    codes = {state: code for code, state in enumerate(shown)}
    if missing := (entered[False] | (set() if start else set(starts))) - set(codes):
        raise InputError(
            f"The environment's P has no outcomes for state {spell(min(missing))}. Add them."
        )

    def outcomes(state: int, action: int) -> Iterable[Outcome]:
        given = listed[shown[state]][choices[action]]
        row = [(float(p), label(after), float(r), done) for p, after, r, done in given]
        where = f"action {spell(actions.members[action])} in state {spell(shown[state])}"
        total = _total([outcome[0] for outcome in row], f"P's probabilities for {where}")
        return ((p / total, END if done else codes[after], r) for p, after, r, done in row if p)

    weights = np.array([starts.get(state, 0.0) for state in shown])
    return Table.build(shown, weights, actions.size, outcomes)


def _items(by_state: Any, states: Space) -> Iterable[tuple[Any, Any]]:
    """Read a mapping from states, or a sequence in the order of the states."""
    if isinstance(by_state, Mapping):
        return by_state.items()
    if len(by_state) != states.size:
        raise ValueError(f"it has {len(by_state)} entries for {states.size} states")
    return zip(states.members, by_state, strict=True)


def _start_distribution(env: Env, states: Space) -> dict[Label, float]:
    owner = _owner(env)
    given = _given_starts(env, owner)
    if given is not None:
        probabilities = {states.label(state): float(p) for state, p in _items(given, states)}
        total = _total(list(probabilities.values()), "The probabilities in initial_state_distrib")
        return {state: p / total for state, p in probabilities.items() if p}
    try:
        firsts = {states.label(owner.reset(seed=0)[0])}
        before = owner.np_random.bit_generator.state
        firsts |= {states.label(owner.reset()[0]) for _ in range(_TRIAL_RESETS)}
        if len(firsts) == 1 and owner.np_random.bit_generator.state != before:
            firsts |= {states.label(owner.reset()[0]) for _ in range(_DRAWING_RESETS)}
    except Exception as error:
        raise InputError(f"The environment's reset failed with {describe(error)}.") from error
    if len(firsts) > 1:
        raise InputError(
            "The environment starts in differing states, and P does not say how often. Give it "
            "an `initial_state_distrib` with each state's probability, or pass --start."
        )
    return {firsts.pop(): 1.0}


def _given_starts(env: Env, owner: Env) -> Any:
    """Find `initial_state_distrib`, but not inside an `owner` of P that starts in its own way."""
    beyond = False
    for layer in (*layers(env), env.unwrapped):
        if hasattr(layer, "initial_state_distrib"):
            return layer.initial_state_distrib
        beyond = beyond or layer is owner
        if beyond and not starts_alike(layer):
            return None
    return None


def _total(probabilities: list[float], what: str) -> float:
    total = sum(probabilities)
    if not abs(total - 1) <= 1e-6 or min(probabilities) < 0:
        raise InputError(f"{what} must be at least 0 and sum to 1, but they sum to {total:.6g}.")
    return total
