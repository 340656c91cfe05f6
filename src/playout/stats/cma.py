"""The covariance matrix adaptation evolution strategy, with the rates of Hansen's tutorial (2016).

It needs only the order of each generation's scores. Samples come in mirrored pairs, which cancels
much of the noise. Its whole state is a few arrays, so a checkpoint can hold it.
"""

import math

import numpy as np

from playout.core.arrays import Floats
from playout.core.storing import stored

_MOST_FULL = 400
"""In more dimensions it adapts only the variances (Ros and Hansen, 2008)."""
_ON_A_PLATEAU = 1.2
"""Where all scores are equal, the step size grows by this."""


@stored("cma", 1, "mean", "sigma", "widest", "covariance", "sigma_path", "path")
class Cma:
    def __init__(self, mean: Floats, steps: Floats, widest: float) -> None:
        """`steps` is the first spread in each dimension, and none ever grows past `widest`."""
        size = len(mean)
        self.mean, self.sigma, self.widest = mean, float(steps.max()), widest
        variances = (steps / self.sigma) ** 2
        self.covariance: Floats = np.diag(variances) if size <= _MOST_FULL else variances
        self.sigma_path: Floats = np.zeros(size)
        self.path: Floats = np.zeros(size)

    @property
    def spread(self) -> Floats:
        """The samples' standard deviation in each dimension."""
        full = self.covariance.ndim == 2
        return self.sigma * np.sqrt(self.covariance.diagonal() if full else self.covariance)

    def ask(self, rng: np.random.Generator, pairs: int) -> tuple[Floats, Floats]:
        """Give the samples, and the standard normal draws behind them."""
        half = rng.standard_normal((pairs, len(self.mean)))
        draws = np.concatenate((half, -half))
        if self.covariance.ndim == 1:
            return self.mean + self.spread * draws, draws
        return self.mean + self.sigma * draws @ np.linalg.cholesky(self.covariance).T, draws

    def tell(self, samples: Floats, draws: Floats, scores: Floats) -> None:
        """Move towards the samples with the higher scores."""
        if scores.min() == scores.max():
            self.sigma *= _ON_A_PLATEAU if self.spread.max() < self.widest else 1
            return
        size, weights, full = len(self.mean), _weights(scores), self.covariance.ndim == 2
        squares, steps = float(weights @ weights), (samples - self.mean) / self.sigma
        parents = 1 / squares
        # A mirrored pair partly cancels, so chance alone makes the mean's step this much shorter.
        by_chance = math.sqrt(squares - (1 - squares) / (len(scores) - 1))
        rate_sigma = (parents + 2) / (size + parents + 5)
        rate_path = (4 + parents / size) / (size + 4 + 2 * parents / size)
        boost = 1 if full else (size + 2) / 3
        rank_one = boost * 2 / ((size + 1.3) ** 2 + parents)
        rank_mu = boost * 2 * (parents - 1.75 + 1 / parents) / ((size + 2) ** 2 + parents)
        rank_mu = min(rank_mu, 0.9 - rank_one)

        step = weights @ steps
        self.mean = self.mean + self.sigma * step
        self.sigma_path = _faded(self.sigma_path, weights @ draws / by_chance, rate_sigma)
        self.path = _faded(self.path, step / by_chance, rate_path)
        if full:
            new = rank_one * np.outer(self.path, self.path) + rank_mu * (steps.T * weights) @ steps
        else:
            new = rank_one * self.path**2 + rank_mu * weights @ steps**2
        self.covariance = (1 - rank_one - rank_mu) * self.covariance + new
        if full:  # It must stay positive definite in spite of rounding.
            self.covariance += 1e-10 * np.diag(self.covariance.diagonal())

        expected = math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
        damping = 1 + 2 * max(0, math.sqrt((parents - 1) / (size + 1)) - 1) + rate_sigma
        change = rate_sigma / damping * (float(np.linalg.norm(self.sigma_path)) / expected - 1)
        self.sigma *= math.exp(min(change, 1))
        self.sigma *= min(1.0, self.widest / self.spread.max())


def _weights(scores: Floats) -> Floats:
    """Weigh the better half by rank. Equal scores share their weights."""
    count = len(scores)
    by_rank = np.maximum(math.log((count + 1) / 2) - np.log(np.arange(1, count + 1)), 0)
    _, places, ties = np.unique(-scores, return_inverse=True, return_counts=True)
    shared = np.add.reduceat(by_rank, ties.cumsum() - ties) / ties
    return np.asarray(shared[places] / by_rank.sum())


def _faded(path: Floats, step: Floats, rate: float) -> Floats:
    return (1 - rate) * path + math.sqrt(rate * (2 - rate)) * step
