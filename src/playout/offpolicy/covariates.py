"""What was known at each step of a log, and models of it that are fitted on the other episodes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.errors import InputError
from playout.core.label_rows import LabelRows
from playout.logs.log import Log
from playout.offpolicy.balance import MOST_THIN
from playout.stats.intervals import FEWEST_RETURNS
from playout.stats.regression import MOST_ROWS, Regression

MOST_STAGES = 5
"""Episodes of up to this many steps get a model for each step; longer ones, one for all."""
MOST_FITTED_ACTIONS, _MOST_COLUMNS, _MOST_CELLS = 100, 1000, 50_000_000
FOLDS = 5
LARGE = 200_000
"""With more steps than this, two folds do as well as five."""
FEWEST_TO_FIT = 50
"""Fewer episodes, or steps of a stage, get no model of their own."""
_FEW_STATES, _MOST_PAST_COLUMNS = 30, 100
_SMOOTHING = 0.05


@dataclass(frozen=True)
class Covariates:
    log: Log
    ranks: Ints
    """Each episode's place in a random order, which a group shares. It decides the folds."""
    workers: int = 1
    shares: Floats | None = None
    """By step: further columns, from `level_shares`."""
    must_fit: bool = False
    neighbours: dict[tuple[int, ...], Ints] = field(default_factory=dict, init=False)
    """Those that the test for misfit has found, by the columns of `known`. Outcomes share them."""

    @cached_property
    def folds(self) -> Ints:
        """Each episode's fold."""
        count = FOLDS if len(self.log.episodes.states) <= LARGE else 2
        return (self.ranks % count).astype(np.int8)

    @cached_property
    def are_countable(self) -> bool:
        """Whether counting by state says all that a model could."""
        log, visits = self.log, self.log.pairs.visits
        if log.adjust is not None or self.must_fit:
            return False
        if log.unbinned is not None and log.log_probabilities is None:
            return self.obstacle is not None  # The player saw more than the bins.
        if len(log) < FEWEST_TO_FIT or len(visits) <= _FEW_STATES or self.obstacle:
            return True
        if log.has_named_states and log.longest > 1:
            return True  # Neighbouring numbers need not be alike.
        return bool(visits[visits < FEWEST_RETURNS].sum() <= MOST_THIN * visits.sum())

    @property
    def are_short(self) -> bool:
        return self.log.longest <= MOST_STAGES

    @property
    def obstacle(self) -> str | None:
        """Say which limit keeps models from being fitted, if one does."""
        log, actions = self.log, self.log.action_space.size
        columns = len(log.state_space.columns) + len(log.adjust_columns)
        for count, most, what in (
            (actions, MOST_FITTED_ACTIONS, "actions"),
            (columns, _MOST_COLUMNS, "columns"),
            (actions * len(log.episodes.states), _MOST_CELLS, "rows times actions"),
        ):
            if count > most:
                return f"{log.name} has {count:,} {what}, and fitted models take up to {most:,}"
        return None

    def check(self) -> None:
        if self.obstacle:
            raise InputError(f"{self.obstacle}. Give it fewer.")

    @cached_property
    def present(self) -> LabelRows:
        """Each step's state and `adjust` columns."""
        states = self.log.raw_states(slice(None))
        return states if self.log.adjust is None else LabelRows.joined([states, self.log.adjust])

    @property
    def past(self) -> tuple[Floats, Bools]:
        """Give the step before's action and reward; in short episodes, all of the earlier steps."""
        batch, now, longest = self.log.episodes, self.present, self.log.longest
        step, is_text, lags = np.column_stack([batch.actions, batch.rewards]), np.array([1, 0]), 1
        if self.are_short:
            differs = np.nan_to_num(np.diff(now.values, axis=0)) != 0
            changes = differs[batch.times[1:] > 0].any(axis=0)
            step = np.hstack([step, now.values[:, changes]])
            is_text = np.append(is_text, now.is_text[changes])
            lags = min(longest - 1, max(_MOST_PAST_COLUMNS // len(is_text), 1))
        earlier = [
            np.where(batch.times[:, None] >= lag, np.roll(step, lag, axis=0), np.nan)
            for lag in range(1, lags + 1)
        ]
        return np.hstack(earlier), np.tile(is_text, lags).astype(bool)

    @cached_property
    def known(self) -> tuple[Floats, Bools]:
        """Give all that the models may use at each step, and mark the columns that are text."""
        batch, masks = self.log.episodes, self.log.labels.masks
        parts = [(self.present.values, self.present.is_text)]
        numbers = [] if self.shares is None else [self.shares]
        if masks is not None:
            numbers.append(masks[batch.states].astype(float))
        if self.log.longest > 1:
            parts.append(self.past)
            numbers.append(batch.times[:, None].astype(float))
        parts += [(one, np.zeros(one.shape[1], bool)) for one in numbers]
        values, is_text = zip(*parts, strict=True)
        return values[0] if len(parts) == 1 else np.hstack(values), np.concatenate(is_text)

    def name(self, column: int) -> str:
        """Name a column of `known`."""
        names = (*self.log.state_space.columns, *self.log.adjust_columns)
        return names[column] if column < len(names) else "what else was known"

    @cached_property
    def sampling(self) -> Floats:
        """Each step's sampling weight. They average 1 over the episodes."""
        weights = self.log.weights
        if weights is None:
            return np.broadcast_to(1.0, len(self.log.episodes.states))
        return np.repeat(weights / weights.mean(), self.log.lengths)

    @cached_property
    def stages(self) -> Ints:
        """Each step's stage, which has its own models. A rare late step joins the one before."""
        times = self.log.episodes.times
        if not self.are_short:
            return np.zeros(len(times), np.int8)
        last = np.count_nonzero(np.bincount(times)[1:] >= FEWEST_TO_FIT)
        return np.minimum(times, last).astype(np.int8)

    @cached_property
    def step_ranks(self) -> Ints:
        return np.repeat(self.ranks, self.log.lengths)

    def of_episodes(self, chosen: Bools) -> "Covariates":
        ranks = np.unique(self.ranks[chosen], return_inverse=True)[1]
        shares = None if self.shares is None else self.shares[np.repeat(chosen, self.log.lengths)]
        return replace(self, log=self.log.select(chosen), ranks=ranks, shares=shares)

    def level_shares(self, levels: Ints, events: Bools, among: Bools | None = None) -> Floats:
        """Give each step the log odds of each event among the steps of its level and stage.

        Given those, the level tells no more about the event, however many levels there are and
        though it may be in one fold alone (Arkhangelsky and Imbens, 2024).
        """
        cells = levels.astype(np.int64) * MOST_STAGES + self.stages
        totals = np.bincount(cells, self.sampling * (1 if among is None else among))[cells, None]
        counts = np.array([np.bincount(cells, self.sampling * one)[cells] for one in events.T]).T
        return np.asarray(np.log((counts + _SMOOTHING) / (totals - counts + _SMOOTHING)))

    def sample(self, rows: Ints) -> tuple[Ints, Bools]:
        """Give the steps to fit on, in their random order, and mark a fifth for early stopping."""
        rows = rows[np.argsort(self.step_ranks[rows], kind="stable")[:MOST_ROWS]]
        return rows, np.unique(self.step_ranks[rows], return_inverse=True)[1] % FOLDS == FOLDS - 1

    def cross_fit(self, rows: Ints, fit: Callable[[Ints, Ints], Floats]) -> Floats:
        """Call `fit(training, predicted)` for each fold, and give the predictions for `rows`."""
        folds = np.repeat(self.folds, self.log.lengths)[rows]

        def predict(fold: int) -> Floats:
            others = rows[folds != fold]
            return fit(others if len(others) else rows, rows[folds == fold])

        with ThreadPoolExecutor(self.workers) as executor:
            parts = list(executor.map(predict, np.unique(folds).tolist()))
        found = np.empty((len(rows), *parts[0].shape[1:]))
        found[np.argsort(folds, kind="stable")] = np.concatenate(parts)
        return found

    def chances(
        self,
        known: tuple[Floats, Bools],
        events: Bools,
        possible: Bools | None = None,
        among: Bools | None = None,
    ) -> Floats:
        """Cross-fit the probability of each column of `events`, where it is `possible`.

        Steps that are not `among` those of interest get NaN.
        """
        values, is_text = known

        def fit(training: Ints, predicted: Ints) -> Floats:
            rows, held_out = self.sample(training)
            weights = self.sampling[rows, None] * (1 if possible is None else possible[rows])
            targets = events[rows].astype(float)
            model = Regression.fit(values[rows], is_text, targets, held_out, weights, logistic=True)
            return model(values[predicted])

        found = np.full(events.shape, np.nan)
        for stage in range(self.stages.max() + 1):
            rows = np.flatnonzero((self.stages == stage) & (True if among is None else among))
            if len(rows):
                found[rows] = self.cross_fit(rows, fit)
        return found
