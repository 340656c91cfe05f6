"""Which pictures fit a result."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from playout.envs.layouts import layout_of
from playout.envs.maps import GridMap, RouteMap, map_of
from playout.policies.network import NetworkPolicy
from playout.results.findings import Findings
from playout.show import cells, wording
from playout.show.facets import chart_layout
from playout.show.pictures import (
    candidates,
    charts,
    curves,
    distributions,
    intervals,
    maps,
    trees,
    weights,
)
from playout.show.pictures.style import titled
from playout.show.rules import Words


class Kind(NamedTuple):
    draw: Callable[[Findings], Figure]
    caption: str

    def titled(self, findings: Findings) -> Figure:
        return titled(self.draw(findings), self.caption.removesuffix("."))


def pictures(findings: Findings) -> dict[str, Kind]:
    """Name the pictures that fit, the most telling first."""
    kinds = {}
    if findings.by:
        kinds["levels"] = Kind(intervals.levels, f"The answer by {findings.settings['by']}.")
    if findings.verb == "compare":
        caption = "Each policy's value, and its difference from the first."
        if findings.runs:
            caption = "Each method's value, with a red mark for each training run."
        kinds["comparison"] = Kind(intervals.comparison, caption)
        if findings.head_to_head:
            caption = "What each row's policy earns against each column's."
            kinds = {"head_to_head": Kind(intervals.head_to_head, caption)} | kinds
        if findings.distributions:
            caption = "The policies' returns: a curve that lies to the right is better."
            kinds["distribution"] = Kind(distributions.together, caption)
        return kinds
    kinds |= _of_candidates(findings) | _of_states(findings)
    if words := Words.of(findings):
        kinds = {"tree": Kind(partial(trees.decision_tree, words=words), "The rule.")} | kinds
    if findings.distribution and not findings.distribution.exact:
        kinds["distribution"] = Kind(distributions.histogram, "The distribution of returns.")
    if sum(point["mean"] is not None for point in findings.curve) > 1:
        if findings.verb in ("learn", "tune"):
            kinds["learning"] = Kind(curves.learning, "The learning curve.")
        else:
            kinds["convergence"] = Kind(curves.convergence, "The estimate as the episodes came in.")
    if wording.estimators(findings):
        kinds["estimators"] = Kind(intervals.estimators, "The estimators side by side.")
        if findings.diagnostics.get("weight_shares"):
            caption = "How much of the weight lies on how few episodes."
            kinds["weights"] = Kind(weights.concentration, caption)
        if findings.diagnostics.get("coverage"):
            held = findings.verb == "learn" and findings.settings.get("holdout") is not None
            episodes = "held-out episodes" if held else "episodes"
            caption = f"What the policy does, and what the {episodes} tried."
            kinds["coverage"] = Kind(weights.coverage, caption)
    return kinds


def _of_candidates(findings: Findings) -> dict[str, Kind]:
    if findings.diagnostics.get("tried"):
        caption = "The value of each setting that was tried."
        kinds = {"parameters": Kind(candidates.settings, caption)}
        if findings.settings.get("require"):
            caption = "What the requirements cost: each setting's value against its measure."
            kinds = {"trade_off": Kind(candidates.trade_off, caption)} | kinds
        return kinds
    if findings.diagnostics.get("trade_off"):
        caption = "What a fitted policy gains as it is allowed more, on the held-out rows."
        return {"trade_off": Kind(candidates.gain_by_budget, caption)}
    if findings.diagnostics.get("extent") and isinstance(findings.policy, NetworkPolicy):
        legal = ", where it is legal" if findings.policy.masked else ""
        return {"policy": Kind(candidates.network_map, f"The action at each observation{legal}.")}
    return {}


def _of_states(findings: Findings) -> dict[str, Kind]:
    states, world = findings.states, map_of(findings.scene)
    policy: Kind | None = None
    values: Kind | None
    if layout := layout_of(findings.table):
        policy = Kind(partial(charts.strategy_chart, layout=layout), "The strategy chart.")
        surfaces = Kind(partial(charts.surfaces, layout=layout), "Each state's value.")
        values = surfaces if len(states) else None
    elif not len(states):
        values = None
    elif isinstance(world, GridMap):
        caption = "Each cell's value, and the policy's move."
        values = Kind(partial(maps.grid_map, world=world), caption)
        if states.visits is not None:
            caption = "The policy's moves, and where its episodes go."
            policy = Kind(partial(maps.grid_map, world=world, by_visits=True), caption)
    elif isinstance(world, RouteMap):
        caption = "The track's values, and the policy's routes."
        values = Kind(partial(maps.route_map, world=world), caption)
    elif panel := cells.plane(states.state_space, states.states):
        policy = Kind(partial(charts.action_map, visited=panel), "Each state's action.")
        values = Kind(partial(charts.heat_map, panel=panel), "Each state's value.")
    else:
        values = Kind(intervals.states, "Each state's value, from the best down.")
    if policy is None and (facets := chart_layout(findings)):
        policy = Kind(
            partial(charts.strategy_chart, layout=facets), f"The policy: {facets.caption}."
        )
    if policy and findings.found_policy:
        return {"policy": policy} | ({"values": values} if values else {})
    return {"values": values} if values else {}
