"""The coverage and the width of `compare`'s intervals, against the paired t-test's. One minute.

Run it with: python bootstrap.py benchmark pairing

One policy returns a normal draw of standard deviation 100, and the other that plus a difference.
Samples from NumPy go straight to the estimator. A miss is an interval that is shown and wrong.
"""

import numpy as np
from scipy import stats
from tables import heading, row

from playout.evaluation.estimates import paired_difference
from playout.stats.differences import DifferenceExtremes
from playout.stats.extremes import Extremes, keep_extremes
from playout.stats.intervals import ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import Averaging

RUNS, EPISODES = 1000, 1000

# Each is made from a normal draw z and a uniform one u, and comes with its mean.
DIFFERENCES = {
    "normal": (lambda z, u: z, 0),
    "exponential": (lambda z, u: -np.log(1 - u), 1),
    "1 in one episode of 5, else -1": (lambda z, u: 2.0 * (u < 0.2) - 1, -0.6),
    "normal in one episode of 10": (lambda z, u: z * (u < 0.1), 0),
    "normal in 3 episodes of 100": (lambda z, u: z * (u < 0.03), 0),
    "100 in one episode of 500": (lambda z, u: 100.0 * (u < 0.002), 0.2),
    "0.1, less 200 in one episode of 1,000": (lambda z, u: 0.1 - 200 * (u < 0.001), -0.1),
    "normal in one episode of 50, and 100 in one of 1,000": (
        lambda z, u: z * (u > 0.98) + 100 * (u < 0.001),
        0.1,
    ),
    "log-normal, sigma 2": (lambda z, u: np.exp(2 * z), np.exp(2)),
    "Pareto, index 1.5": (lambda z, u: (1 - u) ** (-1 / 1.5), 3),
    "normal, and 100 in one episode of 200": (lambda z, u: z + 100 * (u < 0.005), 0.5),
    "normal, and 100 in one episode of 1,000": (lambda z, u: z + 100 * (u < 0.001), 0.1),
}


def interval(first, gaps):
    """Give the ends that `compare` would. The first policy's returns have no heavy tail."""
    returns, own = np.array([first, first + gaps]), Extremes()
    keep_extremes(own.episodes, returns[1], returns[1])
    tails = own.of_episodes()
    if tails.unbounded:
        return np.nan, np.nan
    extremes = DifferenceExtremes.among(2)
    extremes.add(returns)
    cell, span = Averaging().overall(gaps)[0, 0], ReturnRange.of(returns)
    found = paired_difference(cell, extremes.of(1, 0), span, (tails, Tails()), 0.95)
    return found.low, found.high


def study(draw, exact, rng):
    shape = RUNS, EPISODES
    gaps = draw(rng.normal(size=shape), rng.random(shape))
    low, high = np.transpose(list(map(interval, rng.normal(0, 100, shape), gaps)))
    reach = stats.t.isf(0.025, EPISODES - 1) * stats.sem(gaps, axis=1)
    varied = reach > 1e-9
    return (
        f"{np.isfinite(low).mean():.0%}",
        f"{np.mean((low > exact) | (high < exact)):.1%}",
        f"{np.mean(np.abs(gaps.mean(axis=1) - exact) > reach):.1%}",
        *(
            f"{x:.2f}"
            for x in np.nanquantile((high - low)[varied] / reach[varied] / 2, (0.5, 0.95))
        ),
    )


if __name__ == "__main__":
    heading("The difference", "Shown", "Missed", "Missed by t", "Times as wide", "95th percentile")
    for seed, (name, (draw, exact)) in enumerate(DIFFERENCES.items()):
        row(name, *study(draw, exact, np.random.default_rng(seed)))
