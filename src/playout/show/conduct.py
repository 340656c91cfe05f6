"""What a result's policy does, in a sentence or two."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from playout.core.arrays import one_hot
from playout.core.brevity import MOST_NAMED
from playout.envs.maps import GridMap, map_of
from playout.notes.numbers import counted, listed, percent
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.results.findings import Findings
from playout.show.names import Names
from playout.show.rules import rule_lines


def each_policy(findings: Findings) -> list[Findings]:
    """Give the result as it is for each of its policies that has a table, with any winner first.

    The states' values are the first policy's, and are left out if another has won.
    """
    if not (choices := findings.diagnostics.get("choices")):
        return [findings]
    spaces = findings.states.state_space, findings.states.action_space
    labels, size = list(zip(*choices["states"], strict=True)), spaces[1].size
    views: list[Findings] = []
    for codes, chances in zip(choices["actions"], choices["probabilities"], strict=True):
        rows = np.flatnonzero(chances)
        likeliest = np.array(chances)[rows, None]
        # Only the likeliest action was kept, so the others share the rest, a little short of it.
        table = np.repeat((1 - likeliest) / size, size, axis=1)
        np.put_along_axis(table, np.array(codes)[rows, None], likeliest, axis=1)
        policy = PolicyTable(*spaces, [labels[row] for row in rows], table)
        has_values = not views and (
            not findings.best or findings.best == findings.settings["policy"][0]
        )
        states = findings.states if has_values else Answer.empty(policy).states
        views.append(replace(findings, policy=policy, states=states))
    if findings.verb != "compare":
        return views
    names = findings.settings["policy"]
    views = [
        replace(view, verb="evaluate", settings=findings.settings | {"policy": name})
        for view, name in zip(views, names, strict=True)
    ]
    return sorted(views, key=lambda view: view.settings["policy"] != findings.best)


def conduct(findings: Findings) -> str:
    """It is empty for rules from a log, which are written out whole."""
    found, (first, *others) = findings.diagnostics, each_policy(findings)
    who = "It"
    if findings.verb == "compare":
        who = f'"{findings.best or findings.settings["policy"][0]}"'
    if "effects" in found:
        return f"{who} {_usual(found['effects'])}. {_drivers(found['effects'])}"
    if "sample" in found:
        return f"{who} {_did(found['sample'])}."
    if others:
        chosen = (Names(view).choices(first.table.labels) for view in (first, *others))
        differ = sum(len(set(row)) > 1 for row in zip(*chosen, strict=True))
        return (
            f"{who} chooses {_of_table(first)}. The policies choose differently in {differ:,} of "
            f"the {counted(len(first.table), 'state')} that are listed below."
        )
    if rule_lines(findings) or not len(first.table) or findings.verb == "compare":
        return ""
    world, said = map_of(findings.scene), f"It chooses {_of_table(first)}."
    if isinstance(world, GridMap) and world.slips:
        said += " Moves may slip sideways, so an arrow may aim at a wall to stay safe."
    return said


def _of_table(findings: Findings) -> str:
    """Weigh each state by its visits, where they are known."""
    policy, states = findings.table, findings.states
    rows = policy.rows_of(list(map(tuple, states.states.tolist())))
    if states.visits is not None and (rows >= 0).any() and "choices" not in findings.diagnostics:
        totals, whole = states.visits[rows >= 0] @ policy.table[rows[rows >= 0]], "its decisions"
    elif policy.table.max() * policy.action_space.size < 1 + 1e-9 < policy.action_space.size:
        return "at random"
    else:
        usual = one_hot(policy.table.argmax(axis=1), policy.action_space.size)
        totals, whole = usual.sum(axis=0), "the states"
    return _shares(dict(zip(Names(findings).actions, totals, strict=True)), whole)


def _shares(totals: Mapping[str, float], whole: str) -> str:
    ranked = [(word, n / sum(totals.values())) for word, n in Counter(totals).most_common() if n]
    parts = [f"{quoted(word)} in {percent(round(share, 2) or share)}" for word, share in ranked]
    if len(parts) > MOST_NAMED + 1:
        parts[MOST_NAMED:] = [f"{len(parts) - MOST_NAMED:,} other actions in the rest"]
    return listed([f"{parts[0]} of {whole}", *parts[1:]])


def quoted(action: str) -> str:
    return f'"{action}"' if any(map(str.isalpha, action)) else f"action {action}"


def _usual(effects: Mapping[str, Any]) -> str:
    if "shares" in effects:
        return f"chooses {_shares(effects['shares'], 'its decisions')}"
    if len(means := effects["means"]) > 1:
        return f"sets {listed(list(means))}"
    ((name, mean),) = means.items()
    return f"sets {name} to {mean:.3g} on average"


def _drivers(effects: Mapping[str, Any]) -> str:
    """Name the inputs that move the action most, and say which way where that is plain."""
    inputs = [one for one in effects["inputs"] if np.ptp(one["responses"], axis=1).any()]
    if not inputs:
        return "No single input changes that, in the range that it meets."
    said = f"It goes most by {listed([one['input'] for one in inputs[:2]])}."
    responses, words = np.array(inputs[0]["responses"]), [*effects.get("shares", ())]
    rises = responses[:, -1] - responses[:, 0]
    most = int(rises.argmax() if words else np.abs(rises).argmax())
    if 2 * abs(rises[most]) <= np.abs(np.diff(responses[most])).sum():  # It goes up and down.
        return said
    if words:
        change = f"the likelier it is to choose {quoted(words[most])}"
    else:
        change = (
            f"the {'higher' if rises[most] > 0 else 'lower'} it sets {[*effects['means']][most]}"
        )
    return f"{said} The higher {inputs[0]['input']} is, {change}."


def _did(sample: Mapping[str, Any]) -> str:
    steps = f"the {counted(len(sample['rewards']), 'step')} of a sample episode"
    if "actions" in sample:
        return f"chose {_shares(Counter(sample['actions']), steps)}"
    name, amounts = next(iter(sample["amounts"].items()))
    return f"set {name} from {min(amounts):.3g} to {max(amounts):.3g} over {steps}"
