"""Choosing one action: the search's root, which shares the simulations out among the actions."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.control.tree_search.python_worlds import World
from playout.control.tree_search.search import Settings, Tree, explore
from playout.control.tree_search.world import Slot
from playout.core.arrays import Floats, Ints
from playout.core.errors import InputError, is_interrupt, within
from playout.policies.base import Policy
from playout.policies.network import NetworkPolicy
from playout.simulators.acting import Program, compiled_policy
from playout.simulators.compiling import Uncompilable, compiled_resample
from playout.simulators.forms import Forms
from playout.simulators.linking import Loop, renamed
from playout.simulators.simulator import Simulator
from playout.sources.simulator import kernel
from playout.user_code.seeding import GLOBAL_GENERATORS

_AT_ONCE = 4096
"""Compiled code runs at most so many simulations of an action before Ctrl-C can be heard."""

Explore = Callable[[Tree, Settings, Ints, int, int, Floats], Any]


def rounds(actions: int, simulations: int) -> list[tuple[int, int]]:
    """Give each round's actions, and its simulations for each, by sequential halving.

    The rounds get equal shares, and the better half goes on (Karnin, Koren and Somekh, 2013).
    """
    planned: list[tuple[int, int]] = []
    while actions > 1 and (simulations >= actions or not planned):
        each = max(simulations // (actions * math.ceil(math.log2(actions))), 1)
        planned.append((actions, each))
        actions, simulations = math.ceil(actions / 2), simulations - each * actions
    return planned


def best(
    exploring: Explore, tree: Tree, settings: Settings, actions: Ints, simulations: int
) -> int | None:
    """Give the action that returned most, or the first of several; or None at a fault."""
    sums, done, order = np.zeros(len(tree.legal)), 0, actions
    for count, each in rounds(len(actions), simulations):
        order = order[:count]
        for first in range(done, done + each, _AT_ONCE):
            some = min(done + each - first, _AT_ONCE)
            if not exploring(tree, settings, order, first, some, sums):
                return None
        order, done = order[np.argsort(-sums[order], kind="stable")], done + each
    return int(order[0])


def in_python(world: World, origins: Sequence[Any], seed: int, time: int) -> Explore:
    world.prepare(origins, seed, time)

    def exploring(*arguments: Any) -> Any:
        try:
            with GLOBAL_GENERATORS.kept():
                return explore(world, *arguments)
        except InputError as error:
            raise within(error, "In a playout") from error.__cause__

    return exploring


class CompiledSearch:
    def __init__(
        self, simulator: Simulator, forms: Forms, base: Policy, values: NetworkPolicy | None
    ) -> None:
        """Raises `Uncompilable`."""
        program = Program.acting(simulator, forms)
        self.forms = forms = program.code.forms
        self.program = program._replace(policy=compiled_policy(base, forms))
        if not self.program.policy:
            raise Uncompilable("The base is no plain function")
        valuing = values and compiled_policy(values, forms)
        self._parts = [renamed(valuing.bitcode, act="value")] if valuing else []
        self.resamples = False
        if simulator.resample and simulator.observe:
            with contextlib.suppress(Uncompilable):  # The origins are then drawn in Python.
                self._parts.append(compiled_resample(simulator, forms).bitcode)
                self.resamples = True
        self._vectors = [np.array(one.vector if one else [], float) for one in (base, values)]
        seen, mask = forms.words("seen"), forms.words("mask")
        self._constants: dict[str, Any] = {"players": forms.players, "has_values": bool(values)}
        self._constants |= {"seen_at": seen.start, "seen": len(seen)}
        self._constants |= {
            "mask_at": mask.start,
            "mask": forms.mask_size,
            "resamples": self.resamples,
        }
        self._call: Callable[[Any], int] | None = None

    def packed(self, states: Any) -> Ints | None:
        """Give None if the slot cannot hold these states as they are."""
        if isinstance(states, np.ndarray):
            return states
        layout, seat = self.forms.state, self.program.simulator.seat
        rows = np.zeros((len(states), 1 + len(self.forms.restart)), np.int64)
        try:
            rows[:, 0] = list(map(seat, states))
            rows[:, 1:].view(layout.dtype)[:, 0] = [tuple(layout.leaves_in(a)) for a in states]
        except (ValueError, OverflowError):
            return None
        return rows

    def exploring(self, origins: Ints, seed: int, time: int) -> Explore:
        home = np.zeros(self.forms.slot.itemsize // 8, np.int64)
        world = home, origins, np.uint64(seed), time, *(one.copy() for one in self._vectors)

        def exploring(*more: Any) -> Any:
            arguments = *world, *more
            self._call = self._call or kernel.prepared(
                _explore, self.program, arguments, parts=tuple(self._parts), **self._constants
            )
            try:
                return self._call(arguments)
            except Exception as error:
                if is_interrupt(error):
                    raise KeyboardInterrupt from None
                return False

        return exploring


@Loop
def _explore(
    home: Ints,
    origins: Ints,
    seed: np.uint64,
    time: int,
    vector: Floats,
    value_vector: Floats,
    tree: Tree,
    settings: Settings,
    actions: Ints,
    first: int,
    count: int,
    sums: Floats,
) -> int:
    words = kernel.reserve(home) if kernel.local() else home
    world = Slot(words, home, origins, seed, time, vector, value_vector)
    return int(explore(world, tree, settings, actions, first, count, sums))
