"""The one regression that logs use: a ridge fit, and boosted trees on what it leaves.

Where the truth is smooth the trees stop at once. Where they do not, trees alone are tried too. A
fitted model is plain arrays, so a policy that holds one is stored without a pickle.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from playout.core.arrays import Bools, Floats, Ints
from playout.stats.boosting import LEAST_LEAF, Trees, binned, fit_trees
from playout.stats.features import Features
from playout.stats.linear import DEGREE, fit_linear, term_values

MOST_ROWS = 100_000
"""A fit takes a sample of this many, so that time grows only by the predictions."""
SOME_ROWS = 20_000
"""So many do for a rough fit, and are predicted at once."""
_FEW_TREES = 4
_NO_TREES = Trees(np.zeros((0, 1), np.int64), np.zeros((0, 1)), np.zeros((0, 2)))


@dataclass(frozen=True)
class Output:
    terms: Ints
    coefficients: Floats
    trees: Trees
    low: float
    high: float
    """The range of the targets, which no prediction leaves."""


@dataclass(frozen=True)
class Regression:
    features: Features
    outputs: list[Output]
    logistic: bool
    mirrored: bool
    """Whether one output stands for two: the second of two chances, or of two opposite scores."""

    @classmethod
    def fit(
        cls,
        values: Floats,
        is_text: Bools,
        targets: Floats,
        held_out: Bools,
        weights: Floats | None = None,
        *,
        logistic: bool = False,
    ) -> "Regression":
        """Fit each column of `targets`. `weights` has a column for each, or one for all.

        The `held_out` rows say when the trees are to stop.
        """
        order = np.argsort(held_out, kind="stable")
        features, training = Features.of(values, is_text), np.count_nonzero(~held_out)
        cells, targets = features(values[order]), targets[order]
        weights = np.broadcast_to(1.0 if weights is None else weights[order], targets.shape)
        mirrored = targets.shape[1] == 2 and np.allclose(targets.sum(axis=1), logistic, atol=1e-6)
        if mirrored:
            targets, weights = targets[:, 1:], weights.min(axis=1, keepdims=True)
        with_trees = min(training, len(order) - training) >= LEAST_LEAF
        bins = binned(cells) if with_trees else None

        def output(column: Floats, weight: Floats) -> Output:
            used = column[weight > 0] if weight.any() else np.zeros(1)
            low, high = float(used.min()), float(used.max())
            if low == high:
                return Output(np.zeros((1, DEGREE), np.int64), np.zeros(1), _NO_TREES, low, high)
            terms, coefficients = fit_linear(cells, column, weight, logistic)
            if bins is None:
                return Output(terms, coefficients, _NO_TREES, low, high)
            rows = column, weight, term_values(cells, terms) @ coefficients
            trees, loss = fit_trees(*bins, rows, int(training), logistic)
            if len(trees.leaves) > _FEW_TREES:
                mean = np.average(column, weights=weight)
                start = np.full(len(column), logit(mean) if logistic else mean)
                alone, own = fit_trees(*bins, (column, weight, start), int(training), logistic)
                if own < loss:
                    return Output(terms[:1], start[:1].copy(), alone, low, high)
            return Output(terms, coefficients, trees, low, high)

        outputs = list(map(output, targets.T.copy(), weights.T.copy()))
        return cls(features, outputs, logistic, mirrored)

    def __call__(self, values: Floats) -> Floats:
        """Give a row of predictions for each row of values."""
        found = np.empty((len(values), len(self.outputs)))
        for first in range(0, len(values), SOME_ROWS):
            cells = self.features(values[first : first + SOME_ROWS])
            for place, one in enumerate(self.outputs):
                scores = term_values(cells, one.terms) @ one.coefficients + one.trees(cells)
                means = expit(scores) if self.logistic else scores
                found[first : first + len(cells), place] = np.clip(means, one.low, one.high)
        return np.hstack([self.logistic - found, found]) if self.mirrored else found
