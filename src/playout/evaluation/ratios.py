"""The ratio of two means from the same episodes."""

from collections.abc import Callable

from playout.results.values import Estimate

_ITERATIONS = 30


def ratio(top: float, bottom: Estimate, residual: Callable[[float], Estimate]) -> Estimate:
    """Give Fieller's interval (1954): each r for which the mean of `top - r * bottom` may be 0.

    `residual(r)` estimates that mean, so the interval allows for skew as any other does.
    """
    assert bottom.mean
    mean, scale = top / bottom.mean, bottom.mean
    own = residual(mean)
    if own.stderr is None or (bottom.low is not None and bottom.low * (bottom.high or 0) <= 0):
        return Estimate(mean)
    ends = []
    for side in ("low", "high"):
        end = mean
        for _ in range(_ITERATIONS):
            if (left := getattr(residual(end), side)) is None:
                return Estimate(mean)
            end += left / scale
            if abs(left) <= 1e-3 * own.stderr:
                break
        ends.append(end)
    return Estimate(mean, own.stderr / abs(scale), min(ends), max(ends))
