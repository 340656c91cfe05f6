"""Which pictures fit a result."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from playout.core.labels import label_array
from playout.envs.layouts import layout_of
from playout.envs.maps import GridMap, RouteMap, map_of
from playout.policies.network import NetworkPolicy
from playout.results.findings import Findings
from playout.show import cells, wording
from playout.show.conduct import each_policy
from playout.show.facets import chart_layout
from playout.show.names import Names
from playout.show.pictures import (
    candidates,
    charts,
    curves,
    distributions,
    intervals,
    maps,
    networks,
    trees,
    weights,
)
from playout.show.pictures.style import titled
from playout.show.rules import Words
from playout.show.tables import is_shown_as_table
from playout.show.vocabulary import in_own_words


class Kind(NamedTuple):
    draw: Callable[[Findings], Figure]
    caption: str

    def titled(self, findings: Findings) -> Figure:
        figure = self.draw(findings)
        for text in (one.label for axes in figure.axes for one in (axes.xaxis, axes.yaxis)):
            text.set_text(in_own_words(text.get_text(), findings))
        return titled(figure, in_own_words(self.caption, findings).removesuffix("."))


def pictures(findings: Findings) -> dict[str, Kind]:
    """Name the pictures that fit, the most telling first."""
    kinds = {}
    if findings.by:
        kinds["levels"] = Kind(intervals.levels, f"The answer by {findings.settings['by']}.")
    if findings.verb == "compare":
        caption = (
            f'Each policy\'s value, and how far it is from "{findings.settings["policy"][0]}".'
        )
        if findings.runs:
            caption = "Each method's value, with a red mark for each training run."
        kinds["comparison"] = Kind(intervals.comparison, caption)
        if findings.head_to_head:
            caption = "What each row's policy earns against each column's."
            kinds = {"head_to_head": Kind(intervals.head_to_head, caption)} | kinds
        if findings.distributions:
            caption = "What single episodes earn: a curve that lies to the right is better."
            kinds["distribution"] = Kind(distributions.together, caption)
        return kinds | _of_leader(findings) | _of_acting(findings)
    kinds |= _of_candidates(findings) | _of_acting(findings)
    kinds |= _of_leader(findings) | _of_states(findings)
    if words := Words.of(findings):
        kinds = {"tree": Kind(partial(trees.decision_tree, words=words), "The rule.")} | kinds
    if findings.distribution and not findings.distribution.exact:
        kinds["distribution"] = Kind(distributions.histogram, "What single episodes earn.")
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
        caption = "How the settings that were tried stand against the winner."
        kinds = {"parameters": Kind(candidates.settings, caption)}
        if findings.settings.get("require"):
            caption = "What the requirements cost: each setting's value against its measure."
            kinds = {"trade_off": Kind(candidates.trade_off, caption)} | kinds
        return kinds
    if findings.diagnostics.get("trade_off"):
        caption = "What a fitted policy gains as it is allowed more, on the held-out rows."
        return {"trade_off": Kind(candidates.gain_by_budget, caption)}
    return {}


def _of_acting(findings: Findings) -> dict[str, Kind]:
    found, kinds = findings.diagnostics, {}
    if found.get("extent") and isinstance(findings.policy, NetworkPolicy):
        legal = ", where it is legal" if findings.policy.masked else ""
        kinds["policy"] = Kind(networks.action_map, f"The action at each observation{legal}.")
    if found.get("effects"):
        caption = "What each input does to the action, if it alone is changed."
        kinds["inputs"] = Kind(networks.effects, caption)
    if "sample" in found and not is_shown_as_table(found["sample"]):
        kinds["episode"] = Kind(networks.episode, "A sample episode.")
    return kinds


def _of_leader(findings: Findings) -> dict[str, Kind]:
    """Draw the choices of a tuned rule, or of a comparison's winner."""
    leader = each_policy(findings)[0]
    if leader is findings or not (kind := _of_states(leader).get("policy")):
        return {}
    caption = f'What "{leader.settings["policy"]}" does.' if findings.values else kind.caption
    return {"policy": Kind(lambda _: kind.draw(leader), caption)}


def _of_states(findings: Findings) -> dict[str, Kind]:
    states, world = findings.states, map_of(findings.scene)
    table, space = findings.table, Names(findings).space
    policy: Kind | None = None
    values: Kind | None
    if layout := layout_of(findings.table):
        policy = Kind(partial(charts.strategy_chart, layout=layout), "The strategy chart.")
        surfaces = Kind(partial(charts.surfaces, layout=layout), "Each state's value.")
        values = surfaces if len(states) else None
    elif isinstance(world, GridMap) and not len(states):
        policy, values = Kind(partial(maps.grid_map, world=world), "The policy's moves."), None
    elif not len(states):
        values = None
        if panel := cells.plane(space, label_array(table.labels, len(space.columns))):
            policy = Kind(partial(charts.action_map, visited=panel), "Each state's action.")
    elif isinstance(world, GridMap):
        caption = "Each cell's value, and the policy's move."
        values = Kind(partial(maps.grid_map, world=world), caption)
        if states.visits is not None:
            caption = "The policy's moves, and where its episodes go."
            policy = Kind(partial(maps.grid_map, world=world, by_visits=True), caption)
    elif isinstance(world, RouteMap):
        caption = "The track's values, and the policy's routes."
        values = Kind(partial(maps.route_map, world=world), caption)
    elif panel := cells.plane(space, states.states):
        policy = Kind(partial(charts.action_map, visited=panel), "Each state's action.")
        values = Kind(partial(charts.heat_map, panel=panel), "Each state's value.")
    else:
        values = Kind(intervals.states, "Each state's value, from the best down.")
    if policy is None and (facets := chart_layout(findings)):
        policy = Kind(
            partial(charts.strategy_chart, layout=facets), f"The policy: {facets.caption}."
        )
    kinds = {"policy": policy if len(table) else None, "values": values}
    order = list(kinds) if findings.found_policy else reversed(kinds)
    return {name: kind for name in order if (kind := kinds[name])}
