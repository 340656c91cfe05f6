"""Intervals for a mean that hold for few, skewed or rare returns.

The normal interval fails when the sample has missed a rare outcome. So each end is found by
adding one imagined return at that end of the range, and taking a quantile of the mean under
uniform Dirichlet weights. The quantile is that of a beta distribution with the same two
moments, so a tally is all it needs. For returns of two values in a known range this is the
Clopper-Pearson interval, and with many returns it becomes the normal one.

The bound is Learned-Miller and Thomas's (arXiv:1905.06208).
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betaincinv, ndtri

from playout.core.arrays import Bools, Floats
from playout.core.storing import stored
from playout.stats.tails import Tails
from playout.stats.tallies import FIELDS, MEAN, SQUARES, VISITS, WEIGHT, WEIGHT2

FEWEST_RETURNS = 10
"""With only the observed range to go on, fewer returns, or groups, than this give no interval."""

HEADROOM = 15.0
"""An observed range of n returns is stretched about the mean by a factor 1 + this / n."""

ROUNDING = 1e-13
"""Returns that differ by less than this share of their size count as equal."""
_NORMAL_FROM = 1e7


@stored("range", 2, "low", "high", "given", "tails")
@dataclass(frozen=True)
class ReturnRange:
    """The least and greatest return, as the user gave them or as they were observed."""

    low: float = np.inf
    high: float = -np.inf
    given: bool = False
    tails: Tails = field(default_factory=Tails)
    """What an observed range needs to allow for heavy tails."""

    @classmethod
    def of(cls, returns: Floats) -> "ReturnRange":
        return cls(float(returns.min(initial=np.inf)), float(returns.max(initial=-np.inf)))

    @property
    def is_point(self) -> bool:
        return abs(self.high - self.low) <= ROUNDING * abs(self.high) < np.inf

    def with_tails(self, tails: Tails) -> "ReturnRange":
        return replace(self, tails=tails)

    def joined(self, other: "ReturnRange") -> "ReturnRange":
        low, high = min(self.low, other.low), max(self.high, other.high)
        if self.given or other.given:
            return ReturnRange(low, high, given=True)
        return ReturnRange(low, high, tails=self.tails.joined(other.tails))

    def stretched(self, centre: Floats | float, count: Floats | int) -> tuple[Floats, Floats]:
        """Give the ends to allow for, when `count` returns have the mean `centre`."""
        stretch = np.asarray(1.0 if self.given else 1 + HEADROOM / count)
        return (
            centre - (centre - self.low) * stretch * self.tails.below,
            centre + (self.high - centre) * stretch * self.tails.above,
        )


@dataclass(frozen=True)
class Figures:
    """A figure for each cell. One that is not known is NaN."""

    mean: Floats
    stderr: Floats
    low: Floats
    high: Floats
    too_few: Bools
    all_equal: Bools


def standard_errors(cells: Floats) -> tuple[Floats, Floats]:
    """Give each cell's standard error (NaN for one episode) and effective number of episodes."""
    with np.errstate(divide="ignore", invalid="ignore"):
        count = cells[..., WEIGHT] ** 2 / cells[..., WEIGHT2]
        variance = np.maximum(cells[..., SQUARES], 0) / cells[..., WEIGHT] ** 2
        return np.where(count > 1, np.sqrt(variance * count / (count - 1)), np.nan), count


def means_only(cells: Floats) -> Figures:
    """Give the means of cells whose returns were not drawn from one distribution."""
    unknown, none = np.full(cells.shape[:-1], np.nan), np.zeros(cells.shape[:-1], bool)
    mean = np.where(cells[..., VISITS] > 0, cells[..., MEAN], np.nan)
    return Figures(mean, unknown, unknown, unknown, none, none)


def estimate(
    cells: Floats, span: ReturnRange, confidence: float, certain: Bools | bool = False
) -> Figures:
    """Give each cell's mean, with a standard error and an interval wherever they hold.

    Where nothing is random, as `certain` marks, equal returns are the exact answer.
    """
    mean = means_only(cells).mean
    stderr, count = standard_errors(cells)
    all_equal = stderr * np.sqrt(count) <= ROUNDING * np.abs(mean)
    too_few = (count <= 1) if span.given else (count < FEWEST_RETURNS)
    exact = certain & (all_equal | (count == 1))
    shown = ~np.isnan(mean) & ~too_few & (span.given | ~all_equal) & (not span.tails.unbounded)

    centre, count = np.clip(mean[shown], span.low, span.high), count[shown]
    variance = stderr[shown] ** 2 * (count - 1)
    below, above = np.abs(np.array(span.stretched(centre, count)) - centre)
    level = (1 + confidence) / 2
    low, high = np.full_like(mean, np.nan), np.full_like(mean, np.nan)
    low[shown] = np.maximum(centre - reach(variance, count, above, below, level), span.low)
    high[shown] = np.minimum(centre + reach(variance, count, below, above, level), span.high)
    stderr = np.where(all_equal | span.tails.unbounded, np.nan, stderr)
    low[exact], high[exact], stderr[exact] = mean[exact], mean[exact], 0
    return Figures(mean, stderr, low, high, too_few & ~exact, all_equal & ~too_few & np.isnan(low))


def from_standard_error(
    mean: float, stderr: float, count: float, span: ReturnRange, confidence: float
) -> tuple[float, float] | None:
    """Give the interval of an estimate that is as good as the mean of `count` returns."""
    cell = np.zeros((1, FIELDS))
    cell[0, [VISITS, WEIGHT, WEIGHT2, MEAN]] = count, count, count, mean
    cell[0, SQUARES] = stderr**2 * count * (count - 1)
    found = estimate(cell, span, confidence)
    return None if np.isnan(found.low[0]) else (float(found.low[0]), float(found.high[0]))


def reach(variance: Floats, count: Floats, behind: Floats, ahead: Floats, level: float) -> Floats:
    """Give how far the interval reaches from the mean towards an end that lies `ahead` of it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # Unequal weights can imply more variance than the range allows. Fewer returns of the
        # greatest possible variance have the same standard error.
        allowed = np.minimum(variance, behind * ahead)
        count = np.where(allowed < variance, count * allowed / variance, count)
        shift = ahead / (count + 1)
        spread = count * (allowed + ahead * shift) / ((count + 1) * (count + 2))
        behind_now, ahead_now = behind + shift, ahead - shift
        size = behind_now * ahead_now / spread - 1
        width = behind + ahead
        alpha, beta = size * behind_now / width, size * ahead_now / width
        normal = np.minimum(alpha, beta) > _NORMAL_FROM
        # Measure from the nearer end of the range, where the quantile has all its digits.
        from_behind = alpha <= beta
        quantile = betaincinv(
            np.minimum(np.minimum(alpha, beta), _NORMAL_FROM),
            np.maximum(alpha, beta),
            np.where(from_behind, level, 1 - level),
        )
        distance = np.where(from_behind, width * quantile - behind, ahead - width * quantile)
        distance = np.where(normal, shift + ndtri(level) * np.sqrt(spread), distance)
    return np.where(np.isfinite(distance), np.maximum(distance, 0), ahead)
