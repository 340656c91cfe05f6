"""Which pictures fit a result."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from playout.results.findings import Findings
from playout.show import blackjack as game
from playout.show.pictures import blackjack, curves, intervals, maps, planes, weights
from playout.show.pictures.style import to_png


class Kind(NamedTuple):
    draw: Callable[[Findings], Figure]
    caption: str


def pictures(findings: Findings) -> dict[str, Kind]:
    """Name the pictures that fit, the most telling first."""
    if findings.verb == "compare":
        caption = "Each policy's value, and its difference from the first."
        return {"comparison": Kind(intervals.comparison, caption)}
    kinds = _of_states(findings)
    if sum(point["mean"] is not None for point in findings.curve) > 1:
        if findings.verb == "learn":
            kinds["learning"] = Kind(curves.learning, "The learning curve.")
        else:
            kinds["convergence"] = Kind(curves.convergence, "The estimate as the episodes came in.")
    if findings.estimates and (findings.found_policy or findings.settings["policy"] is not None):
        kinds["estimators"] = Kind(intervals.estimators, "The estimators side by side.")
        if findings.diagnostics.get("weight_shares"):
            caption = "How much of the weight lies on how few episodes."
            kinds["weights"] = Kind(weights.concentration, caption)
        if findings.diagnostics.get("coverage"):
            caption = "What the policy does, against what the episodes tried."
            kinds["coverage"] = Kind(weights.coverage, caption)
    return kinds


def pngs(findings: Findings) -> dict[str, bytes]:
    return {name: to_png(kind.draw(findings)) for name, kind in pictures(findings).items()}


def _of_states(findings: Findings) -> dict[str, Kind]:
    policy, values = None, None
    if game.fits(findings):
        policy = Kind(blackjack.strategy_chart, "The strategy chart.")
        values = Kind(blackjack.surfaces, "Each state's value.")
    elif not len(findings.states):
        return {}
    elif "grid" in findings.scene:
        values = Kind(maps.grid_world, "Each cell's value, and the policy's move.")
    elif "track" in findings.scene:
        values = Kind(maps.racetrack, "The track's values, and the policy's routes.")
    elif planes.is_plane(findings):
        policy = Kind(planes.action_map, "Each state's action.")
        values = Kind(planes.heat_map, "Each state's value.")
    else:
        values = Kind(intervals.states, "States' values, from the best down.")
    return ({"policy": policy} if policy and findings.found_policy else {}) | {"values": values}
