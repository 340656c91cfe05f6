"""A log of episodes, coded and in order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.episodes import ENDED, STOPPED, Episodes
from playout.core.label_rows import LabelRows
from playout.core.labels import spell
from playout.core.spaces import UNCODED_ACTIONS, Space
from playout.files.frames import label_frame, rows_frame
from playout.logs.thresholds import FEW_VALUES
from playout.notes.logs import PerhapsMisread

if TYPE_CHECKING:
    import polars as pl

    from playout.logs.pairs import Pairs

NO_WINDOW = 2**62
"""A log's episodes have no run-on."""
_FEW_DISCRETE = 1000
"""Up to so many states of whole numbers are listed, even if few of them repeat."""


@dataclass(frozen=True)
class Episode:
    """One episode, with an entry for each step in each list."""

    states: list[Any]
    actions: list[Any]
    rewards: list[float]
    probabilities: list[float] | None
    terminated: bool

    @property
    def truncated(self) -> bool:
        return not self.terminated

    def __len__(self) -> int:
        return len(self.rewards)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Episodes that were played before. `log[i]` is an `Episode`, and `len(log)` their number."""

    name: str
    state_space: Space
    action_space: Space
    labels: LabelRows
    episodes: Episodes
    log_probabilities: Floats | None
    """Of each step's action, under the behavior policy."""
    notes: tuple[str, ...] = ()
    """How the table was read, where that was not plain."""
    timed: bool = True
    """Whether the order of the episodes is one of time."""
    cautions: tuple[PerhapsMisread, ...] = ()
    """Signs that its episodes are not whole. They keep every verdict from `ok`."""
    unread: tuple[str, ...] = ()
    """Where no state was found: the unused columns, any of which may be it."""
    unused: Mapping[str, "pl.Series"] = field(default_factory=dict)
    """The columns that have no role, with a cell for each step."""
    outcomes: Mapping[str, Floats] = field(default_factory=dict)
    """Further measures, by step."""
    unbinned: LabelRows | None = None
    """With bins: each step's state before it was cut."""
    adjust: LabelRows | None = None
    """For each step, what else was known before the action."""
    adjust_columns: tuple[str, ...] = ()
    groups: Ints | None = None
    """Each episode's group, where episodes are not independent."""
    grouped_by: str = ""
    weights: Floats | None = None
    """Each episode's sampling weight, which is above 0."""
    unrewarded: Bools | None = None
    """The cut episodes whose last reward was never seen, if there are any. It is held as 0."""
    listable: bool = True
    """False if a state has several codes, as its legal actions vary, or actions were not coded."""

    @cached_property
    def lists_states(self) -> bool:
        """Whether a table of its states says something: they repeat, and no cell is missing."""
        values, steps = self.labels.values, len(self.episodes.states)
        if not self.listable or np.isnan(values).any():
            return False
        if self.state_space.edges or self.has_named_states or 2 * len(values) <= steps:
            return True
        return len(values) <= (FEW_VALUES if (values % 1).any() else _FEW_DISCRETE)

    @property
    def has_named_states(self) -> bool:
        """Whether the state is one whole number or name, as an environment's cell is."""
        values = self.labels.values
        return values.shape[1] - self.state_space.clock == 1 and not (values % 1).any()

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.episodes.bounds)

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @property
    def step_groups(self) -> Ints | None:
        return None if self.groups is None else np.repeat(self.groups, self.lengths)

    @property
    def step_weights(self) -> Floats | None:
        return None if self.weights is None else np.repeat(self.weights, self.lengths)

    @property
    def cut(self) -> Bools:
        """For each episode, whether it was cut before it ended."""
        return np.not_equal(self.episodes.endings, ENDED)

    @cached_property
    def pairs(self) -> "Pairs":
        from playout.logs.pairs import Pairs

        return Pairs.of(self.episodes, (len(self.labels), self.action_space.size))

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, number: int) -> Episode:
        number, batch = range(len(self))[number], self.episodes
        rows = slice(*batch.bounds[number : number + 2])
        states, actions, logs = self.state_space, self.action_space, self.log_probabilities
        return Episode(
            list(map(states.rebuild, self.raw_states(rows))),
            [actions.rebuild(actions.members[code]) for code in batch.actions[rows].tolist()],
            batch.rewards[rows].tolist(),
            None if logs is None else [float(f"{p:.14g}") for p in np.exp(logs[rows])],
            bool(batch.endings[number] == ENDED),
        )

    def __iter__(self) -> Iterator[Episode]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Log: {self.name}, {len(self):,} episodes, {len(self.episodes.states):,} steps>"

    def to_frame(self) -> "pl.DataFrame":
        """Give a Polars data frame with a row for each step, as `record` writes it."""
        import polars as pl

        batch, logs, actions = self.episodes, self.log_probabilities, self.action_space
        raw = self.labels if self.unbinned is None else self.unbinned
        states = rows_frame(self.state_space.columns, raw)
        states = states[batch.states] if self.unbinned is None else states
        taken = label_frame(Space.open(()), np.zeros((0, 0)), actions, batch.actions, {})
        frame = steps_frame(states.hstack(taken), batch, None if logs is None else np.exp(logs), 0)
        if self.adjust is not None:
            frame = frame.with_columns(rows_frame(self.adjust_columns, self.adjust))
        if self.groups is not None:
            frame = frame.with_columns(group=self.step_groups)
        if self.weights is not None:
            frame = frame.with_columns(sample_weight=self.step_weights)
        if self.unrewarded is not None:
            frame[batch.bounds[1:][self.unrewarded] - 1, "reward"] = None
        if self.labels.masks is not None:
            words = np.array(list(map(spell, actions.members)))
            allowed = pl.Series(["|".join(words[mask]) for mask in self.labels.masks])
            frame = frame.with_columns(allowed=allowed.gather(batch.states))
        return frame

    def raw_states(self, rows: slice | Ints) -> LabelRows:
        """Give some steps' states, with their own values in place of bins' numbers."""
        if self.unbinned is None:
            return self.labels.take(self.episodes.states[rows])
        return self.unbinned.take(rows)

    def rows(self, episodes: slice) -> slice:
        """Give the steps of one of the `batches`."""
        return slice(*self.episodes.bounds[[episodes.start, episodes.stop]])

    def part(self, episodes: slice) -> "Log":
        """Give consecutive episodes, without copying them."""
        first, end, _ = episodes.indices(len(self))
        bounds = self.episodes.bounds[first : end + 1]
        return self._with(slice(bounds[0], bounds[-1]), bounds - bounds[0], episodes)

    def batches(self, steps: int) -> Iterator[slice]:
        """Split the episodes into runs of about that many steps."""
        bounds = self.episodes.bounds
        ends = np.append(np.arange(0, bounds[-1], steps), bounds[-1])
        edges = np.unique(np.searchsorted(bounds, ends))
        return map(slice, edges[:-1].tolist(), edges[1:].tolist())

    def select(self, chosen: Bools) -> "Log":
        """Give the marked episodes."""
        return self.take(np.flatnonzero(chosen))

    def take(self, episodes: Ints) -> "Log":
        """Give the episodes of these numbers, which may repeat."""
        lengths = self.lengths[episodes]
        bounds = np.append(0, lengths.cumsum())
        rows = np.repeat(self.episodes.bounds[episodes] - bounds[:-1], lengths)
        rows += np.arange(len(rows))
        return self._with(rows, bounds, episodes)

    def cut_at(self, horizon: int) -> "Log":
        """Keep each episode's first steps."""
        if self.longest <= horizon:
            return self
        kept = np.flatnonzero(self.episodes.times < horizon)
        bounds = np.append(0, np.minimum(self.lengths, horizon).cumsum())
        shorter = self._with(kept, bounds, slice(None))
        endings = np.where(self.lengths > horizon, np.int8(STOPPED), self.episodes.endings)
        if self.unrewarded is not None:
            shorter = replace(shorter, unrewarded=self.unrewarded & (self.lengths <= horizon))
        return replace(shorter, episodes=replace(shorter.episodes, endings=endings))

    def with_actions(self, actions: Space) -> "Log":
        """Code the actions by a space that holds them all."""
        if actions.members == self.action_space.members:
            return self
        codes = np.array([actions.code(label) for label in self.action_space.members], np.int32)
        episodes, labels = replace(self.episodes, actions=codes[self.episodes.actions]), self.labels
        if labels.masks is not None:
            masks = np.zeros((len(labels), actions.size), bool)
            masks[:, codes] = labels.masks
            labels = replace(labels, masks=masks)
        return replace(self, action_space=actions, episodes=episodes, labels=labels)

    def without_actions(self) -> "Log":
        episodes = replace(self.episodes, actions=np.zeros_like(self.episodes.actions))
        return replace(self, action_space=UNCODED_ACTIONS, episodes=episodes, listable=False)

    def without_bins(self) -> "Log":
        from playout.logs.coding import distinct_rows

        assert self.unbinned is not None
        codes, rows = distinct_rows(self.unbinned.values, self.episodes.states)
        masks = self.labels.take(self.episodes.states[rows]).masks
        return replace(
            self,
            state_space=replace(self.state_space, edges=()),
            labels=replace(self.unbinned.take(rows), masks=masks),
            episodes=replace(self.episodes, states=codes),
            unbinned=None,
        )

    def with_clock(self) -> "Log":
        """Add each step's number to its state."""
        from playout.logs.coding import combined, dense

        if self.state_space.clock:
            return self
        space, steps = self.state_space.with_clock(None), self.episodes.times
        codes, rows = dense(combined([self.episodes.states, steps]))

        def timed(states: LabelRows, times: Ints) -> LabelRows:
            clock = LabelRows(times[:, None].astype(float), ((),))
            return replace(LabelRows.joined([states, clock]), masks=states.masks)

        return replace(
            self,
            state_space=space,
            labels=timed(self.labels.take(self.episodes.states[rows]), steps[rows]),
            episodes=replace(self.episodes, states=codes),
            unbinned=None if self.unbinned is None else timed(self.unbinned, steps),
        )

    def spell_pair(self, pair: int) -> str:
        state, action = self.pairs.states[pair], self.pairs.actions[pair]
        return f"{spell(self.action_space.members[action])} in state {spell(self.labels[state])}"

    def _with(self, rows: slice | Ints, bounds: Ints, episodes: slice | Ints) -> "Log":
        old, logs = self.episodes, self.log_probabilities
        columns = old.states[rows], old.actions[rows], old.rewards[rows]
        return replace(
            self,
            episodes=Episodes(*columns, bounds, old.endings[episodes], NO_WINDOW),
            log_probabilities=None if logs is None else logs[rows],
            unused={name: cells[rows] for name, cells in self.unused.items()},
            outcomes={name: cells[rows] for name, cells in self.outcomes.items()},
            unbinned=None if self.unbinned is None else self.unbinned.take(rows),
            adjust=None if self.adjust is None else self.adjust.take(rows),
            groups=None if self.groups is None else self.groups[episodes],
            weights=None if self.weights is None else self.weights[episodes],
            unrewarded=None if self.unrewarded is None else self.unrewarded[episodes],
        )


def steps_frame(
    choices: "pl.DataFrame", batch: Episodes, probabilities: Floats | None, first: int
) -> "pl.DataFrame":
    """Put a log's other columns around the states and actions. Episodes count from `first`."""
    import polars as pl

    last = np.zeros(len(choices), bool)
    last[batch.bounds[1:] - 1] = True
    episodes = np.repeat(np.arange(len(batch)), np.diff(batch.bounds))
    ended = (batch.endings == ENDED)[episodes]
    others: dict[str, Any] = {"reward": batch.rewards}
    if probabilities is not None:
        others["probability"] = probabilities
    others |= {"terminated": last & ended, "truncated": last & ~ended}
    numbers = pl.DataFrame({"episode": first + episodes, "step": batch.times})
    return numbers.hstack(choices).hstack(pl.DataFrame(others))
