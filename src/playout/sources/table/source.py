"""The `table` engine: episodes drawn from a transition table by compiled code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from playout.core.arrays import Bools, Floats, Ints, keep_pages
from playout.core.catalog import masks_of
from playout.core.episodes import LONGEST_EPISODE, Counts, Episodes, Tallies
from playout.core.errors import at_step
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.core.table import END, Table
from playout.policies.coded import CodedPolicy
from playout.sources.base import Engine, Play
from playout.sources.faults import check_rewards, unusable
from playout.sources.starts import Pool, Starts, reached
from playout.sources.table.kernel import LANES, PAGE, Transitions, cut_short, key_of, unfold, walk
from playout.sources.table.tallying import has_cycles, tally
from playout.stats.tallies import first_visit_cells, first_visit_sums


def _in_time_left(batch: Episodes, how: Play, first: int, done: int) -> Episodes:
    """Give each restart a time at which its state is met, and drop what lies past the horizon.

    The batch begins with episode `first`, after `done` others of its chunk.
    """
    starts = how.starts
    assert starts
    assert starts.horizon
    if starts.given:
        began = starts.given.times[done : done + len(batch)]
    else:
        assert starts.pool
        rng = np.random.default_rng([how.seed, first])
        began = starts.pool.times[starts.entries(batch.states[batch.bounds[:-1]], rng)]
    steps = batch.states, batch.actions, batch.rewards
    rows = cut_short(steps, batch.bounds, batch.endings, starts.horizon - began, batch.window)
    states, actions, rewards = batch.states[:rows], batch.actions[:rows], batch.rewards[:rows]
    return replace(batch, states=states, actions=actions, rewards=rewards, began=began)


class TableSource:
    hides = False
    engine = Engine(
        "table",
        threaded=True,
        least_chunk_steps=1 << 17,
        chunk_steps=1 << 19,
        safety_cap=LONGEST_EPISODE,
        evaluation_episodes=100_000,
        evaluation_steps=200_000_000,
        learning_episodes=1_000_000,
        learning_steps=400_000_000,
    )

    def __init__(self, table: Table, state_space: Space, action_space: Space) -> None:
        self.table = table
        self.state_space = state_space
        self.action_space = action_space
        # A chunk's tallies have a cell for each pair, so a large table needs larger chunks.
        pairs = len(table.labels) * table.actions
        least = min(max(self.engine.least_chunk_steps, 4 * pairs), 1 << 21)
        most = max(least, self.engine.chunk_steps)
        self.engine = replace(self.engine, least_chunk_steps=least, chunk_steps=most)
        keep_pages()
        self._sound_rewards = not unusable(table.rewards).any()
        self._weighed: Starts | None = None

    @property
    def labels(self) -> Sequence[Label]:
        return self.table.labels

    @cached_property
    def _usual(self) -> Transitions:
        return Transitions.of(self.table, restarts=False)

    @cached_property
    def _restarting(self) -> Transitions:
        return Transitions.of(self.table, restarts=True)

    @cached_property
    def _rewards(self) -> Floats:
        return np.unique(self.table.rewards)

    @cached_property
    def _has_cycles(self) -> bool:
        """Whether an episode can come to a state twice."""
        table, on = self.table, self.table.following != END
        left = table.shown[table.pairs[on] // table.actions]
        reached = table.shown[table.following[on]]
        return has_cycles(left.astype(np.int64), reached.astype(np.int64), len(self.labels))

    @cached_property
    def _reachable(self) -> Bools:
        return np.isin(np.arange(len(self.labels)), self.table.shown[self.table.reachable()])

    def startable(self, pool: Pool | None) -> Bools:
        return reached(pool, len(self.labels)) if pool else self._reachable

    def for_threads(self, policy: CodedPolicy, how: Play) -> "TableSource":
        # Both are built when first asked for, which threads must not race to do.
        self._transitions(how)
        _ = policy.slots
        return self

    def recipe(self) -> "Callable[[], TableSource]":
        return partial(TableSource, self.table, self.state_space, self.action_space)

    def adopt(self, labels: Sequence[Label]) -> None:
        """Every copy has the same codes already."""

    def _transitions(self, how: Play) -> Transitions:
        if how.starts is None:
            return self._usual
        if how.starts is not self._weighed and not how.starts.given:
            self._restarting.weigh(how.starts.probabilities)
            self._weighed = how.starts
        return self._restarting

    def play(self, coded: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        transitions = self._transitions(how)
        if how.epsilon and masks_of(self.labels) is not None:  # The kernel explores any action.
            coded, how = coded.with_exploration(how.epsilon), replace(how, epsilon=0.0)
        policy, width, limit = coded.slots, self.table.actions, how.limit
        exploring, longest = round(how.epsilon * 2**30), limit.steps + limit.run_on
        given = np.zeros((0, 2), np.int64)
        if origins := how.starts and how.starts.given:
            outcomes = transitions.first_start + origins.codes * width + origins.actions
            given = np.column_stack((outcomes, origins.streams - np.arange(count)))
        done, most, room = 0, self.engine.chunk_steps, 3 * self.engine.chunk_steps
        while episodes := min(most, count - done):
            lanes = min(LANES, episodes)
            edges = np.arange(lanes + 1) * episodes // lanes
            size = min(room, episodes * (longest + 1)) // PAGE + 2 * lanes
            pages = np.empty((size, PAGE), np.uint32), np.empty(size, np.uint32)
            key, own = key_of(how.seed, first + done), given[done : done + episodes]
            used = walk(transitions, policy, exploring, longest, key, own, edges, *pages)
            if not used:  # The episodes are longer than was expected.
                most, room = max(episodes // 8, 1), room * (8 if episodes == 1 else 1)
                continue
            rows, pages = used * PAGE, (pages[0][:used], pages[1])
            batch = self._tallied(transitions, how, edges, pages)
            yield batch or self._unfolded(transitions, coded, how, edges, pages, first + done, done)
            done += episodes
            most = max(most, min(2 * most, episodes * self.engine.chunk_steps // rows))

    def _tallied(
        self, transitions: Transitions, how: Play, edges: Ints, pages: tuple[Ints, Ints]
    ) -> Episodes | None:
        """Give None where the steps are needed, or are too few to be worth a cell for each pair."""
        states, width, window = len(self.labels), self.table.actions, how.limit.steps
        if how.tally_at is None or not self._sound_rewards or pages[0].size < states * width:
            return None
        sums, figures = first_visit_sums(states + 1, width), np.empty((3, edges[-1]))
        counts, repeats = np.zeros(3, np.int64), self._has_cycles or window < states
        found = sums, figures, counts
        if not tally(transitions.steps, edges, pages, window, how.tally_at, repeats, found):
            return None
        cells = first_visit_cells(sums[: -2 * width], width)
        (returns, lows, highs), played = figures, Counts(int(edges[-1]), *counts.tolist())
        tallies = Tallies(played, returns, lows, highs, *cells, self._rewards)
        none = np.zeros(0, np.int32)
        return Episodes(none, none, np.zeros(0), none, none, window, tallies=tallies)

    def _unfolded(
        self,
        transitions: Transitions,
        coded: CodedPolicy,
        how: Play,
        edges: Ints,
        pages: tuple[Ints, Ints],
        first: int,
        done: int,
    ) -> Episodes:
        """The batch begins with episode `first`, after `done` others of its chunk."""
        rows, episodes, window = pages[0].size, edges[-1], how.limit.steps
        steps = np.empty(rows, np.int32), np.empty(rows, np.int32), np.empty(rows)
        bounds, endings = np.empty(episodes + 1, np.int64), np.empty(episodes, np.int8)
        columns, width = (*steps, bounds, endings), self.table.actions
        stuck, outcome = unfold(transitions.steps, width, edges, *pages, window, columns)
        if stuck >= 0:
            fault = coded.fault(int(transitions.shown[int(transitions.moves[outcome]) >> 32]))
            raise at_step(fault, int(bounds[stuck + 1] - bounds[stuck]), first + stuck)
        kept = slice(bounds[-1])
        batch = Episodes(steps[0][kept], steps[1][kept], steps[2][kept], bounds, endings, window)
        if how.starts and how.starts.horizon:
            batch = _in_time_left(batch, how, first, done)
        if not self._sound_rewards:
            check_rewards(self, batch, first)
        return batch
