"""The `table` engine: episodes drawn from a transition table by compiled code."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from playout.core.actor import Actor
from playout.core.arrays import keep_pages
from playout.core.cells import Label
from playout.core.episodes import LONGEST_EPISODE, Episodes
from playout.core.errors import at_step
from playout.core.spaces import Space
from playout.core.table import Table
from playout.sources.base import Engine, Play
from playout.sources.faults import check_rewards, unusable
from playout.sources.table_kernel import Notes, Transitions, unfold, walk


class TableSource:
    engine: ClassVar[Engine] = Engine(
        "table",
        threaded=True,
        chunk_steps=1 << 17,
        safety_cap=LONGEST_EPISODE,
        evaluation_episodes=100_000,
        evaluation_steps=200_000_000,
        learning_episodes=1_000_000,
    )

    def __init__(self, table: Table, state_space: Space, action_space: Space) -> None:
        self.table = table
        self.state_space = state_space
        self.action_space = action_space
        keep_pages()
        self._sound_rewards = not unusable(table.rewards).any()

    @property
    def labels(self) -> Sequence[Label]:
        return self.table.labels

    @cached_property
    def _usual(self) -> Transitions:
        return Transitions.of(self.table, self.table.start)

    @cached_property
    def _exploring(self) -> Transitions:
        table = self.table
        weights = np.zeros(len(table.start))
        weights[table.entries[table.shown[table.reachable()]]] = 1
        return Transitions.of(table, weights)

    def play(self, actor: Actor, how: Play, first: int, count: int) -> Iterator[Episodes]:
        transitions = self._exploring if how.exploring_starts else self._usual
        policy, width = actor.slots.ravel(), self.table.actions
        chance = round(how.epsilon * 2**30)
        exploring = (2**30 if how.exploring_starts else chance, chance)
        limit, seed = (how.limit.steps, how.limit.run_on), np.uint64(how.seed)
        room = min(2 * self.engine.chunk_steps, count * sum(limit))
        end, most = first + count, room
        while first < end:
            notes = Notes.blank(room, min(most, end - first))
            played, noted, stuck = walk(
                transitions, policy, width, exploring, limit, seed, first, notes
            )
            if stuck >= 0:
                raise at_step(actor.complaint(stuck), noted, first + played)
            if played:
                columns = unfold(transitions.steps, notes, played, noted, how.limit.steps)
                batch = Episodes(*columns, notes.endings[:played], how.limit.steps)
                if not self._sound_rewards:
                    check_rewards(self, batch, first)
                yield batch
                first, most = first + played, room
            elif len(notes.lengths) > 1:
                most = 1  # The first episode is too long to share the room.
            else:
                room = min(8 * room, sum(limit))
