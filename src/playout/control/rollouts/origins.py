"""The states from which playouts begin. They follow from the observation alone.

The episode's own state is never looked at, so nothing that is hidden from a policy can reach one.
"""

from collections.abc import Callable

import numpy as np

from playout.control.rollouts.playouts import Playouts
from playout.core.arrays import Ints
from playout.core.episodes import LONG_EPISODE
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.table import Table
from playout.policies.base import Policy
from playout.simulators.forms import Forms
from playout.simulators.layout import OPAQUE
from playout.sources.simulator.kernel import FAULT, Run, Spec

Origins = Callable[[Label], Ints | None]
"""From an observation's numbers to packed states that could lie behind it, if any are known."""

_MOST_STEPS, _MOST_WORDS = 200_000, 4_000_000
_FEWEST_STATES, _MOST_UNKNOWN = 20, 0.05
"""An observation needs that many sampled states, and at most this share of steps may lack them."""


def of_table(table: Table) -> Origins:
    """Where several states look alike, take the likeliest start among them."""
    entries = dict(zip(table.labels, table.entries.astype(np.int64).reshape(-1, 1, 1), strict=True))
    return entries.get


def of_simulator(playouts: Playouts, random: Policy, forms: Forms, horizon: int | None) -> Origins:
    simulator, layout = playouts.simulator, playouts.layout
    if layout == OPAQUE:
        raise InputError(f"Rollouts cannot keep the simulator's state, since {forms.obstacle}.")
    trial = simulator.trial(horizon) if simulator.observe else []
    if all(
        _is_alike(layout.numbers(state), forms.observation.numbers(seen))
        for state, seen, _ in trial
    ):
        return lambda numbers: layout.pack(numbers)[None].copy()
    return _sampled(
        [one for one in (playouts, Playouts(simulator, forms, random)) if not one.obstacle], horizon
    )


def _is_alike(own: Label, shown: Label) -> bool:
    return len(own) == len(shown) and np.allclose(own, shown, rtol=1e-6, atol=0)


def _sampled(players: list[Playouts], horizon: int | None) -> Origins:
    """Keep the states behind each observation, in other episodes of the base and of random play."""
    refusal = (
        "Rollouts cannot be used, because the simulator's `observe` may hide part of its state, "
        "and {}. If it hides nothing, give a simulator without `observe`."
    )
    if not players:
        raise InputError(refusal.format("to sample that part it must be one that compiles"))
    forms, samples = players[0].program.code.forms, []
    kept = range(forms.words("state").start, forms.words("seen").stop)
    steps = min(_MOST_STEPS, _MOST_WORDS // len(kept))
    for seed, player in enumerate(players):
        spec = Spec(np.uint64(seed), 0, steps, horizon or LONG_EPISODE)
        run = Run(player.program, player.base, spec, steps, kept=kept)
        if run.resume() == FAULT:
            raise InputError(refusal.format("sampling that part failed. Try the base policy alone"))
        samples.append(run.out.kept)
    states, seen = np.split(np.concatenate(samples), [len(forms.words("state"))], axis=1)
    as_rows = np.ascontiguousarray(seen).view(f"V{8 * seen.shape[1]}").ravel()
    _, firsts, places, counts = np.unique(as_rows, True, True, True)
    if counts[counts < _FEWEST_STATES].sum() > _MOST_UNKNOWN * len(states):
        raise InputError(refusal.format("its observations repeat too seldom to sample that part"))
    groups = np.split(states[np.argsort(places, kind="stable")], counts.cumsum()[:-1])
    return {
        forms.observation.numbers(forms.observation.unpack(seen[first])): group
        for first, group in zip(firsts, groups, strict=True)
        if len(group) >= _FEWEST_STATES
    }.get
