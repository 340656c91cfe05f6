"""Ridge regression, linear or logistic, which adds the products of features that the data ask for.

The penalty is the one with the greatest marginal likelihood. A product joins when its score test
passes the universal threshold, the root of twice the log of the number of candidates.
"""

import numpy as np
from scipy.special import expit, logit

from playout.core.arrays import Floats, Ints

DEGREE = 3
_PENALTIES = np.geomspace(1e-2, 1e8, 31)
_ROUNDS, _NEW_TERMS = 4, 8
_NEWTON_STEPS, _CONVERGED, _SLACK = 10, 0.01, 5.0


def fit_linear(
    features: Floats, targets: Floats, weights: Floats, logistic: bool
) -> tuple[Ints, Floats]:
    """Give the terms, each as the features that it multiplies, and their coefficients.

    The first feature, and so the first term, is the constant 1.
    """
    terms = np.zeros((features.shape[1], DEGREE), np.int64)
    terms[:, -1] = np.arange(len(terms))
    design = features
    for rounds_left in reversed(range(_ROUNDS)):
        coefficients = _fit(design, targets, weights, logistic)
        scores = design @ coefficients
        residuals = weights * (targets - (expit(scores) if logistic else scores))
        new = _products(features, design, terms, residuals) if rounds_left else terms[:0]
        if not len(new):
            break
        terms, design = np.vstack([terms, new]), np.hstack([design, term_values(features, new)])
    return terms, coefficients


def term_values(features: Floats, terms: Ints) -> Floats:
    values = features[:, terms[:, -1]]
    for factors in terms.T[:-1]:
        values[:, factors > 0] *= features[:, factors[factors > 0]]
    return values


def _fit(design: Floats, targets: Floats, weights: Floats, logistic: bool) -> Floats:
    """A logistic fit is by reweighted least squares."""
    if not logistic:
        return _ridge(design, targets, weights, known_variance=False)
    logits = np.full(len(targets), logit(np.average(targets, weights=weights)))
    earlier, least = None, 0.0
    for _ in range(_NEWTON_STEPS):
        chances = expit(logits)
        variances = np.maximum(chances * (1 - chances), 1e-4)
        working = logits + (targets - chances) / variances
        coefficients = _ridge(design, working, weights * variances, known_variance=True)
        for _ in range(_NEWTON_STEPS):  # A step that overshoots is halved.
            logits = design @ coefficients
            loss = float(weights @ (np.logaddexp(0, logits) - targets * logits))
            if earlier is None or loss < least + _SLACK:
                break
            coefficients = (coefficients + earlier) / 2
        earlier, least = coefficients, loss
        if np.abs(expit(logits) - chances).max() < _CONVERGED:
            break
    return coefficients


def _ridge(design: Floats, targets: Floats, weights: Floats, known_variance: bool) -> Floats:
    total = weights.sum()
    mean, weighted = weights @ targets / total, design.T * weights
    gram, moments = weighted @ design, weighted[1:] @ (targets - mean)
    centres = gram[0, 1:] / total
    sizes, axes = np.linalg.eigh(gram[1:, 1:] - total * np.outer(centres, centres))
    shrunk, along = np.maximum(sizes, 0) + _PENALTIES[:, None], axes.T @ moments
    explained = (along**2 / shrunk).sum(axis=1)
    if not known_variance:
        squares = weights @ (targets - mean) ** 2 + 1e-300
        explained = -len(targets) * np.log(np.maximum(1 - explained / squares, 1e-12))
    evidence = explained - np.log(shrunk / _PENALTIES[:, None]).sum(axis=1)
    slopes = axes @ (along / shrunk[evidence.argmax()])
    return np.append(mean - centres @ slopes, slopes)


def _products(features: Floats, design: Floats, terms: Ints, residuals: Floats) -> Ints:
    """Give the products of a term and a feature that best explain the residuals."""
    growing = np.flatnonzero(terms[:, 0] == 0)[1:]
    weighted = design[:, growing] * residuals[:, None]
    spread = np.sqrt((weighted**2).T @ features**2)
    scores = np.abs(weighted.T @ features) / np.maximum(spread, 1e-150)
    least = np.sqrt(2 * np.log(max(scores.size, 1)))
    rows, columns = np.nonzero(scores > least)
    known, new = set(map(tuple, terms.tolist())), list[tuple[int, ...]]()
    for place in np.argsort(-scores[rows, columns], kind="stable"):
        term = tuple(sorted([*terms[growing[rows[place]], 1:].tolist(), int(columns[place])]))
        if term not in known and len(new) < _NEW_TERMS:
            known.add(term)
            new.append(term)
    return np.array(new, np.int64).reshape(-1, DEGREE)
