"""Gradient-boosted trees on binned features (Friedman, 2001), stopped early on held-out rows.

Every tree is complete: node i has the children 2i + 1 and 2i + 2, and a node that does not split
sends all its rows to the first.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.jit import njit

BINS = 64
RATE = 0.2
LEAST_LEAF = 10.0
"""In rows of average curvature. Each leaf is also drawn towards 0 as by so many rows."""
_MOST_TREES, _PATIENCE = 300, 8
_UNDERSMOOTHING = 2
"""So many times the best number of trees are kept. Noise averages out, and bias does not."""
_LEAST_EVIDENCE = 1.0
"""The held-out log likelihood must rise by this much before any tree is kept."""
_NEGLIGIBLE = 1e-4
"""A smaller fall, as a share of the first loss, is ignored. Without noise it would never stop."""
_DEEPER_FROM = 10_000

Bins = NDArray[np.uint8]


@dataclass(frozen=True)
class Trees:
    features: Ints
    cuts: Floats
    """A row goes to the second child if its feature is above the cut."""
    leaves: Floats

    def check(self, features: int) -> None:
        """Raise ValueError for arrays that would lead the kernel out of bounds."""
        if len(self.leaves):
            count, inner = self.features.shape
            shapes = self.cuts.shape == (count, inner) and self.leaves.shape == (count, inner + 1)
            if not (shapes and 0 <= self.features.min() <= self.features.max() < features):
                raise ValueError("the trees' arrays do not fit together")

    def __call__(self, features: Floats) -> Floats:
        if not len(self.leaves):
            return np.zeros(len(features))
        return _predict(features, self.features, self.cuts, self.leaves)


def binned(features: Floats) -> tuple[Bins, Floats]:
    """Give each cell's bin, and each feature's upper edges, of which the last is never passed."""
    sample = np.sort(features[:: len(features) // 20_000 + 1], axis=0)
    bins = np.empty(features.shape, np.uint8)
    edges = np.full((features.shape[1], BINS), np.finfo(float).max)
    for feature, cells in enumerate(sample.T):
        ends = np.flatnonzero(np.diff(cells))
        if len(ends) >= BINS:
            wanted = np.linspace(0, ends[-1], BINS + 1)[1:-1]
            ends = np.unique(ends[np.searchsorted(ends, wanted)])
        edges[feature, : len(ends)] = (cells[ends] + cells[ends + 1]) / 2
        bins[:, feature] = np.searchsorted(edges[feature, : len(ends)], features[:, feature])
    return bins, edges


def fit_trees(
    bins: Bins,
    edges: Floats,
    rows: tuple[Floats, Floats, Floats],
    training: int,
    logistic: bool,
) -> tuple[Trees, float]:
    """Fit the first `training` rows, and give the loss of the others.

    `rows` has the targets, the weights and the scores so far.
    """
    targets, weights, scores = rows
    depth = 3 if training < _DEEPER_FROM else 4
    features, cuts = np.zeros((2, _MOST_TREES, 2**depth - 1), np.int64)
    leaves, scores = np.zeros((_MOST_TREES, 2**depth)), scores.copy()
    slopes, curvatures = np.empty((2, len(targets)))
    kept = 0
    for count in range(_MOST_TREES):
        loss = _derivatives(targets, weights, scores, training, logistic, slopes, curvatures)
        if not count:  # In squared error, a unit of log likelihood is twice the variance.
            unit = 1.0 if logistic else 2 * loss / (len(targets) - training)
            first, least, needed = loss, loss, loss - _LEAST_EVIDENCE * unit
        if loss < min(least, needed):
            least, kept = loss, count
            needed = loss - _NEGLIGIBLE * first
        if count >= max(kept + _PATIENCE, _UNDERSMOOTHING * kept):
            break
        tree = features[count], cuts[count], leaves[count]
        grow(bins, slopes[:training], curvatures[:training], tree, scores)
    kept = min(_UNDERSMOOTHING * kept, count)
    return Trees(features[:kept], edges[features[:kept], cuts[:kept]], leaves[:kept]), least


@njit(cache=True, nogil=True)
def _derivatives(
    targets: Floats,
    weights: Floats,
    scores: Floats,
    training: int,
    logistic: bool,
    slopes: Floats,
    curvatures: Floats,
) -> float:
    """Fill in how the loss falls with each score, and give the loss of the held-out rows."""
    loss = 0.0
    for row in range(len(targets)):
        mean = 1 / (1 + np.exp(-scores[row])) if logistic else scores[row]
        gap = targets[row] - mean
        slopes[row] = weights[row] * gap
        curvatures[row] = weights[row] * (max(mean * (1 - mean), 1e-6) if logistic else 1.0)
        if row >= training:
            loss += weights[row] * (-np.log(max(1 - abs(gap), 1e-300)) if logistic else gap * gap)
    return loss


@njit(cache=True, nogil=True)
def grow(
    bins: Bins,
    slopes: Floats,
    curvatures: Floats,
    tree: tuple[Ints, Ints, Floats],
    scores: Floats,
) -> None:
    """Fill in one tree, level by level, from the rows that have slopes. Add it to all scores."""
    features, cuts, leaves = tree
    unit = 0.0
    for curvature in curvatures:
        unit += curvature
    unit /= len(curvatures)
    nodes, width = np.zeros(len(bins), np.int64), 1
    while width < len(leaves):
        sums = np.zeros((width, bins.shape[1], BINS, 2))
        for row in range(len(slopes)):
            node, slope, curvature = nodes[row], slopes[row], curvatures[row]
            for feature in range(bins.shape[1]):
                sums[node, feature, bins[row, feature], 0] += slope
                sums[node, feature, bins[row, feature], 1] += curvature
        for node in range(width):
            features[width - 1 + node], cuts[width - 1 + node] = _split(sums[node], unit)
        for row in range(len(bins)):
            at = width - 1 + nodes[row]
            nodes[row] = 2 * nodes[row] + (bins[row, features[at]] > cuts[at])
        width *= 2
    totals = np.zeros(width)
    for row in range(len(slopes)):
        leaves[nodes[row]] += slopes[row]
        totals[nodes[row]] += curvatures[row]
    for leaf in range(width):
        leaves[leaf] *= RATE / (totals[leaf] + LEAST_LEAF * unit)
    for row in range(len(bins)):
        scores[row] += leaves[nodes[row]]


@njit(cache=True, nogil=True)
def _split(sums: Floats, unit: float) -> tuple[int, int]:
    slope = curvature = 0.0
    for cut in range(BINS):
        slope += sums[0, cut, 0]
        curvature += sums[0, cut, 1]
    best, chosen = slope**2 / (curvature + LEAST_LEAF * unit), (0, BINS - 1)
    for feature in range(len(sums)):
        left = weight = 0.0
        for cut in range(BINS - 1):
            left += sums[feature, cut, 0]
            weight += sums[feature, cut, 1]
            if sums[feature, cut, 1] and min(weight, curvature - weight) >= LEAST_LEAF * unit:
                gain = left**2 / (weight + LEAST_LEAF * unit)
                gain += (slope - left) ** 2 / (curvature - weight + LEAST_LEAF * unit)
                if gain > best:
                    best, chosen = gain, (feature, cut)
    return chosen


@njit(cache=True, nogil=True)
def _predict(rows: Floats, features: Ints, cuts: Floats, leaves: Floats) -> Floats:
    sums, inner = np.zeros(len(rows)), features.shape[1]
    for row in range(len(rows)):
        for tree in range(len(leaves)):
            node = 0
            while node < inner:
                node = 2 * node + 1 + (rows[row, features[tree, node]] > cuts[tree, node])
            sums[row] += leaves[tree, node - inner]
    return sums
