"""The distribution of returns: of one policy, and of several together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from playout.notes.numbers import number
from playout.results.distribution import Distribution
from playout.results.findings import Findings
from playout.show.pictures.style import BLUE, CYCLE, RED, key_below, label, new_figure

_BARS = 60
_LINES = ("-", "--", "-.", ":")
_FAR = 0.01
"""The share at each end that is left out of view, if it would squeeze the rest."""


def histogram(findings: Findings) -> Figure:
    """Draw each value's share of the episodes if there are few values, and otherwise bars."""
    assert findings.distribution
    figure, distribution = new_figure(4.2), findings.distribution
    axes, (low, high, mean, counts) = figure.subplots(), distribution.sample.bins
    shares, (left, right) = counts / counts.sum(), _view(axes, [distribution])
    seen, rounding = (left <= mean) & (mean <= right), 1e-9 * (right - left)
    stems = np.flatnonzero(np.diff(mean[seen], prepend=-np.inf) > rounding)
    if len(stems) <= _BARS and (high - low <= rounding)[seen].all():
        heights = np.add.reduceat(shares[seen], stems)
        axes.vlines(mean[seen][stems], 0, heights, color=BLUE, linewidth=2)
        axes.plot(mean[seen][stems], heights, "o", color=BLUE, markersize=5)
    else:
        edges = np.linspace(left, right, _BARS + 1)
        if (mean[seen] % 1 == 0).all():  # Each bar then holds equally many whole numbers.
            width = np.ceil((right - left) / _BARS)
            edges = np.arange(left - 0.5, right + width, width)
        bars = np.histogram(mean[seen], edges, weights=shares[seen])[0]
        axes.stairs(bars, edges, fill=True, color=BLUE, alpha=0.75)
    marks = [
        ("mean", findings.value.mean, "black", "--"),
        ("mean of the worst 5%", distribution.cvars["0.05"].mean, RED, ":"),
    ]
    keys = [
        axes.axvline(at, color=colour, ls=line, label=name)
        for name, at, colour, line in marks
        if at is not None and left <= at <= right
    ]
    axes.set_ylabel("Share of episodes")
    axes.set_ylim(bottom=0)
    key_below(figure, keys)
    return figure


def together(findings: Findings) -> Figure:
    """Draw each policy's cumulative distribution. The better policy lies to the right."""
    names, each = findings.settings["policy"], findings.distributions
    figure = new_figure(4.2 + 0.07 * len(names))
    axes, keys = figure.subplots(), list[Any]()
    left, right = _view(axes, each)
    margin = (right - left) / 25 or 1
    for place, (name, one) in enumerate(zip(names, each, strict=True)):
        returns = np.concatenate(([-np.inf], one.sample.bins.high, [np.inf]))
        shares = np.concatenate(([0], one.sample.ranks / one.sample.known, [1]))
        keys += axes.step(
            np.clip(returns, left - 2 * margin, right + 2 * margin),
            shares,
            where="post",
            color=CYCLE[place % len(CYCLE)],
            linestyle=_LINES[(place + place // len(CYCLE)) % len(_LINES)],
            label=label(name, 20),
        )
    axes.set(xlim=(left - margin, right + margin), ylabel="Episodes that earn this or less")
    key_below(figure, keys)
    return figure


def _view(axes: Axes, each: Sequence[Distribution]) -> tuple[float, float]:
    """Label the axes, and give the range of returns to draw."""
    lowest = min(float(one.sample.bins.low[0]) for one in each)
    highest = max(float(one.sample.bins.high[-1]) for one in each)
    inner = [one.quantile(share).mean or 0.0 for one in each for share in (_FAR, 1 - _FAR)]
    left, right = min(inner), max(inner)
    means = [np.average(one.sample.bins.mean, weights=one.sample.bins.episodes) for one in each]
    # What is left out must not be what decides the value.
    room = 2 * (right - left) if left < min(means) and max(means) < right else np.inf
    left, right = (
        lowest if left - lowest <= room else left,
        highest if highest - right <= room else right,
    )
    name = "What an episode earns in all"
    if (left, right) != (lowest, highest):
        ends = (number(end, (right - left) / 2) for end in (lowest, highest))
        name += f"\n(some are out of view; all lie from {' to '.join(ends)})"
    axes.set_xlabel(name)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
    axes.locator_params(axis="x", nbins=6)
    axes.grid(alpha=0.25)
    return left, right
