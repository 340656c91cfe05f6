"""Which steps of compiled episodes are replayed in plain Python.

A batch only names some of its episodes. To replay one, the loop plays it again and keeps its slots.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.episodes import Episodes
from playout.core.errors import InputError, at_step, naming
from playout.policies.base import Policy
from playout.policies.population import Population
from playout.simulators.acting import Program
from playout.simulators.forms import NO_ACTION, TIME
from playout.simulators.random_stream import RandomStream, episode_seed
from playout.simulators.replaying import Replayer
from playout.simulators.simulator import with_replay
from playout.sources.simulator.kernel import FULL, STRETCH, Lookups, Run, Spec

_SPREAD_EPISODES = 128
"""A sample names no more episodes than this, since it carries their origins."""


class Selection(NamedTuple):
    """Consecutive episodes to replay."""

    spec: Spec
    step: int
    """Of a long episode, only the `STRETCH` that has this step is replayed."""
    reward_size: float


class Sample(NamedTuple):
    steps: int
    spread: Selection
    """Episodes that the seed chose."""
    extremes: list[tuple[float, Selection]]
    """The greatest reward, loss, return and loss of a whole episode, each with where it was."""

    @classmethod
    def of(cls, run: Run) -> "Sample":
        spec, episodes, steps = run.spec, run.episodes, run.rows
        rewards, returns = run.out.rewards[:steps], run.out.returns[:episodes]
        (high, low), (best, worst) = _peaks(rewards), _peaks(returns)
        bounds, size = run.out.bounds[: episodes + 1], float(max(rewards[high], -rewards[low]))

        def around(row: int) -> Selection:
            episode = int(bounds.searchsorted(row, side="right")) - 1
            return Selection(spec.part(episode, 1), int(row - bounds[episode]), size)

        extremes = [
            (rewards[high], around(high)),
            (-rewards[low], around(low)),
            (returns[best], around(bounds[best + 1] - 1)),
            (-returns[worst], around(bounds[worst + 1] - 1)),
        ]
        count, bits = min(episodes, _SPREAD_EPISODES), episode_seed(int(spec.seed), ~spec.first)
        first, step = bits % (episodes - count + 1), (bits >> 32) % (steps // episodes)
        return cls(steps, Selection(spec.part(first, count), step, size), extremes)


@dataclass(frozen=True, kw_only=True)
class SampledEpisodes(Episodes):
    sample: Sample


def replay(
    program: Program, policy: Policy | None, lookups: Lookups, selection: Selection, calls: int
) -> int:
    """Check about so many calls of the simulator, and say how many.

    `policy` is the one that the program has compiled, if any.
    """
    replayer, made = Replayer(program, RandomStream(), policy, selection.reward_size), 0
    whole_slot = range(program.code.forms.slot.itemsize // 8)
    run = Run(program, policy, selection.spec, STRETCH, kept=whole_slot)
    for place in range(selection.spec.episodes):
        run.restart(selection.spec.part(place, 1))
        episode, name = run.spec.first, ""
        if isinstance(policy, Population):
            member, episode = divmod(episode, policy.each)
            replayer.policy, name = policy.members[member], policy.members[member].name
        with naming(name):
            made += _replay_episode(replayer, run, lookups, episode, selection.step, calls)
        if made >= calls:
            break
    return made


def _replay_episode(
    replayer: Replayer, run: Run, lookups: Lookups, episode: int, step: int, calls: int
) -> int:
    skipped, restarted = 0, len(run.spec.origins.times) > 0
    while run.resume(lookups) == FULL and skipped + STRETCH <= step:
        skipped += STRETCH
        run.rewind()
    kept, last = run.out.kept, run.out.slot
    steps = last[TIME] - run.spec.origins.times.sum() - skipped
    slots = np.vstack((kept[:steps], last)).view(replayer.program.code.forms.slot)
    slots = slots.ravel()
    chosen = _telling_rows(slots, calls)
    for row in chosen:
        given_by_table = not replayer.policy and slots[row]["action"] == NO_ACTION
        if given_by_table or (not row and (skipped or restarted)):
            continue  # The simulator was not called.
        try:
            left = run.spec.window - skipped - row
            replayer.check(slots[row - 1] if row else None, slots[row], left, run.raised)
        except InputError as error:
            if not skipped:
                actions = list(map(replayer.action, slots[1 : row + 1]))
                origin = replayer.state(slots[0]) if restarted else None
                with_replay(error, int(slots[0]["seed"]), actions, origin)
            raise at_step(error, max(skipped + row - 1, 0), episode) from error.__cause__
    return len(chosen)


def _telling_rows(slots: Any, count: int) -> list[int]:
    """Choose the rows of the extreme rewards, of each part's largest changes, and a spread."""
    if len(slots) <= count:
        return list(range(len(slots)))
    leaves = (slots["state"][name].reshape(len(slots), -1) for name in slots["state"].dtype.names)
    with np.errstate(all="ignore"):
        changes = np.diff(np.hstack(list(leaves), dtype=float), axis=0)
    peaks = np.column_stack((changes.argmin(axis=0), changes.argmax(axis=0))).ravel() + 1
    spread = np.linspace(0, len(slots) - 1, count, dtype=int)
    paying = (row + 1 for row in _peaks(slots["reward"][1:]))
    return sorted({*paying, *peaks[:count].tolist(), *spread.tolist()})


def _peaks(numbers: Floats) -> tuple[int, int]:
    return int(numbers.argmax()), int(numbers.argmin())
