"""The picture of a sweep."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from playout.core.brevity import MOST_PARTS
from playout.results.findings import Findings
from playout.show import wording
from playout.show.pictures.candidates import places_on
from playout.show.pictures.style import CYCLE, key_below, label, new_figure, titled
from playout.show.sweeps import estimates


def picture(keys: Sequence[str], results: Sequence[Findings]) -> Figure:
    """Draw a line for each value of any second key, and for each policy that is compared."""
    first, lines = results[0], defaultdict(list)
    names = list(first.parameters)[:MOST_PARTS]
    for run, one in enumerate(results):
        for policy, value in estimates(one).items():
            words = [policy, *(f"{key}={one.options[key]}" for key in keys[1:])]
            lines[", ".join(filter(None, words))].append((run, value.mean, value.low, value.high))
    figure = new_figure(3.6 + 1.6 * len(names) + 0.1 * len(lines))
    top, *panels = figure.subplots(1 + len(names), sharex=True, squeeze=False)[:, 0]
    across, handles = places_on(top.xaxis, [one.options[keys[0]] for one in results]), []
    tuned = [
        places_on(axes.yaxis, [one.parameters[name] for one in results])
        for axes, name in zip(panels, names, strict=True)
    ]
    for (name, points), colour in zip(lines.items(), cycle(CYCLE)):
        runs, means, lows, highs = np.array(sorted(points, key=lambda p: across[p[0]]), float).T
        places = across[runs.astype(int)]
        handles += top.plot(places, means, "o-", color=colour, markersize=4, label=label(name, 40))
        top.vlines(places, lows, highs, color=colour)
        for axes, own in zip(panels, tuned, strict=True):
            axes.plot(places, own[runs.astype(int)], "o-", color=colour, markersize=4)
    for axes, name in zip(figure.axes, [f"Value{wording.per_step(first)}", *names], strict=True):
        axes.set_ylabel(label(name), parse_math=False)
        axes.grid(alpha=0.25)
    figure.axes[-1].set_xlabel(label(keys[0]), parse_math=False)
    key_below(figure, handles if len(handles) > 1 else [])
    level = "" if first.verb == "solve" else f", with its {wording.level(first)}"
    return titled(figure, f"The value at each {label(keys[0])}{level}")
