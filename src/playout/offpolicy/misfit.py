"""Testing fitted models for a misfit that would bias the doubly robust estimate.

The bias is the product of the two models' errors. A step's ratio less 1 shows the error of its
probability, and the residuals of its nearest neighbours show the error of its expected return.
Their noise is independent, so the mean of their products estimates the bias.

Among many columns no step is near another. So neighbours are sought in several views, each of a
few columns, and the view that shows most names the columns at fault. One more view is of a
weighted sum of all the columns, since choices often go by a cut-off on a total score.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from playout.core.arrays import Bools, Floats, Ints
from playout.notes.off_policy import Misfit
from playout.offpolicy.covariates import FOLDS, Covariates
from playout.stats.independence import FALSE_ALARM
from playout.stats.regression import SOME_ROWS, Regression
from playout.stats.scores import design_effect, student_factor

_NEIGHBOURS = 10
_VIEW_SIZES = (3, 4, 6, 12)
"""Besides single columns and pairs, so many of the leading columns are viewed together."""
_PAIRED_ROWS, _FEWEST_PAIRED = 600_000, 4
"""Rows times the square of the number of columns that are paired, which bounds the time."""
_SHUFFLED_ROWS = 300


@dataclass(frozen=True)
class Neighbourhoods:
    covariates: Covariates
    rows: Ints
    """The steps that are tested, which in a large log are a sample."""
    views: list[tuple[tuple[int, ...], Ints]]
    """For some columns of `Covariates.known`: each step's neighbours, as places in `rows`."""

    @classmethod
    def of(cls, covariates: Covariates, rewards: Floats) -> "Neighbourhoods":
        rows = covariates.sample(np.arange(len(covariates.stages)))[0]
        (values, is_text), folds = covariates.known, covariates.step_ranks[rows] % FOLDS
        if len(rows) - np.bincount(folds).max() < _NEIGHBOURS:
            return cls(covariates, rows, [])
        varying = _by_reliance(covariates, rewards, rows[:SOME_ROWS])
        ranked = varying[: max(_VIEW_SIZES)]
        paired = ranked[: max(int(np.sqrt(_PAIRED_ROWS / len(rows))), _FEWEST_PAIRED)]
        larger = {tuple(ranked[:size]) for size in _VIEW_SIZES if len(ranked) > 2}
        views = [*combinations(paired, 1), *combinations(paired, 2), *sorted(larger)]

        def nearest(view: tuple[int, ...]) -> Ints:
            points = _whitened(values[rows[:, None], view], is_text[list(view)])
            return _nearest(lambda others: points, covariates.stages[rows], folds)

        new = [view for view in views if view not in covariates.neighbours]
        with ThreadPoolExecutor(covariates.workers) as executor:
            covariates.neighbours.update(zip(new, executor.map(nearest, new), strict=True))
        found = [(view, covariates.neighbours[view]) for view in views]
        if len(ranked) > 2:
            points = _standardised(values[rows[:, None], varying])
            total = partial(_total_score, points, _is_usual(covariates)[rows])
            found.append((tuple(ranked), _nearest(total, covariates.stages[rows], folds)))
        return cls(covariates, rows, found)

    def misfit(
        self, surpluses: Floats, residuals: Floats, weightings: list[Floats]
    ) -> Misfit | None:
        """Give the bias of an episode's score, if it is beyond chance.

        All arrays are by step. A surplus is the weight that a step's residual gets, less the one
        that it gets on average if the probabilities are right. Each of the `weightings` says how
        much a step counts as a neighbour.
        """
        log, rows, found = self.covariates.log, self.rows, None
        groups = None if log.groups is None else self.covariates.step_ranks[rows]
        level = 1 - FALSE_ALARM / max(len(self.views) * len(weightings), 1)
        least = float(ndtri((1 + level) / 2)) * student_factor(groups, level)
        for view, neighbours in self.views:
            for weights in weightings:
                products = weights[rows][neighbours]
                products *= (surpluses[rows] / np.maximum(products.sum(axis=1), 1e-100))[:, None]
                products *= residuals[rows][neighbours]
                # If one model is right, the products are independent by the step of its noise.
                lent = np.bincount(neighbours.ravel(), products.ravel(), len(rows)).astype(float)
                sides = products.sum(axis=1), lent
                error = np.sqrt(max(side @ side * design_effect(side, groups) for side in sides))
                if abs(total := float(sides[0].sum())) > least * error:
                    least, names = abs(total) / error, map(self.covariates.name, sorted(view))
                    bias = total / len(rows) * log.lengths.mean()
                    found = Misfit(list(dict.fromkeys(names)), bias)
        return found


def _by_reliance(covariates: Covariates, rewards: Floats, rows: Ints) -> list[int]:
    """Rank the columns that vary by how far shuffling them moves a fit of actions and returns."""
    (values, is_text), log = covariates.known, covariates.log
    returns = np.repeat(np.add.reduceat(rewards, log.episodes.bounds[:-1]), log.lengths)
    targets = np.column_stack([returns[rows], _is_usual(covariates)[rows]])
    model = Regression.fit(values[rows], is_text, targets, covariates.sample(rows)[1])
    some = values[rows[:: len(rows) // _SHUFFLED_ROWS + 1]]
    fitted, spreads = model(some), targets.var(axis=0) + 1e-300

    def reliance(column: int) -> float:
        shuffled = some.copy()
        shuffled[:, column] = np.roll(some[:, column], len(some) // 2)
        return float(np.sum((model(shuffled) - fitted).var(axis=0) / spreads))

    varying = [place for place, cells in enumerate(values[rows].T) if len(np.unique(cells)) > 1]
    return sorted(varying, key=reliance, reverse=True)


def _is_usual(covariates: Covariates) -> Bools:
    actions = covariates.log.episodes.actions
    return np.asarray(actions == np.bincount(actions).argmax())


def _standardised(values: Floats) -> Floats:
    """A missing cell lies at the mean."""
    inner = np.clip(values, *np.nanquantile(values, [0.001, 0.999], axis=0))
    spreads = np.nanstd(inner, axis=0) + 1e-300
    return np.asarray(np.nan_to_num((inner - np.nanmean(inner, axis=0)) / spreads))


def _total_score(points: Floats, is_usual: Bools, among: Ints) -> Floats:
    """Give the sum of the columns that best predicts the action among some of the rows."""
    known, ridge = points[among], np.eye(points.shape[1])
    slopes = np.linalg.solve(known.T @ known + ridge, known.T @ (is_usual - is_usual.mean())[among])
    return np.asarray(points @ slopes[:, None])


def _whitened(values: Floats, is_text: Bools) -> Floats:
    """Standardise the columns, and take from each number what the numbers before it tell of it.

    That brings out such things as the gap between two dates.
    """
    points = _standardised(values)
    axes, sizes = np.linalg.qr(points[:, ~is_text])
    points[:, ~is_text] = axes * np.sqrt(len(points)) * (np.abs(sizes.diagonal()) > 1e-6)
    return np.asarray(points)


def _nearest(placed: Callable[[Ints], Floats], stages: Ints, folds: Ints) -> Ints:
    """Give each step's neighbours in its stage. They are from other folds, and so independent.

    `placed` gives a point for every step, and may learn from the steps of those other folds.
    """
    from scipy.spatial import KDTree  # It is slow to load.

    found = np.empty((len(stages), _NEIGHBOURS), np.int32)
    for fold in np.unique(folds):
        own, others = folds == fold, np.flatnonzero(folds != fold)
        points = placed(others)
        # Without the jitter, all equal points would have the same few neighbours.
        jitter = np.random.default_rng(0).normal(0, 1e-6, points.shape)
        points = np.column_stack([points + jitter, 1e3 * stages.astype(float)])
        tree = KDTree(points[others], balanced_tree=False)
        # In many columns an exact search would take nearly all pairs of points.
        found[own] = others[tree.query(points[own], _NEIGHBOURS, eps=points.shape[1] / 4)[1]]
    return found
