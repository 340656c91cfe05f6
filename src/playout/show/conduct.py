"""What a result's policy does, in a sentence or two."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playout.core.brevity import MOST_NAMED
from playout.core.labels import Label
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


def differing(runs: Sequence[Findings], labels: Sequence[Label]) -> list[bool]:
    """Mark the states in which the runs' tables do not all have the same likeliest action."""
    each = []
    for run in (run for run in runs if len(run.table)):
        words, likeliest = Names(run).actions, run.table.table.argmax(axis=1)
        each.append([words[likeliest[n]] if n >= 0 else None for n in run.table.rows_of(labels)])
    return [len(set(row) - {None}) > 1 for row in zip(*each, strict=True)]


def conduct(findings: Findings) -> str:
    """Say what the policy does. A tree gets no sentence, since `rule_lines` writes it out whole."""
    found, (first, *others) = findings.diagnostics, each_policy(findings)
    who = "It"
    if findings.verb == "compare":
        who = f'"{findings.best or findings.settings["policy"][0]}"'
    if "usual" in found:
        return f"{_usual(who, found['usual'])} {_drivers(found)}".strip()
    if others:
        differ = sum(differing([first, *others], first.table.labels))
        return (
            f"{who} {_of_table(first)}. The policies choose differently in {differ:,} of "
            f"the {counted(len(first.table), 'state')} in the table below."
        )
    if rule_lines(findings) or not len(first.table) or findings.verb == "compare":
        return ""
    world, said = map_of(findings.scene), f"It {_of_table(first)}."
    if isinstance(world, GridMap) and world.slips:
        said += " Moves may slip sideways, so an arrow may aim at a wall to stay safe."
    return said


def _of_table(findings: Findings) -> str:
    """Say what a table chooses most in each state. That is not how often an action is taken."""
    policy, names = findings.table, Names(findings)
    likeliest = policy.table.max(axis=1)
    is_even = np.allclose(likeliest * np.count_nonzero(policy.table, axis=1), 1)
    if is_even and likeliest.mean() <= 1 / 2:
        return "chooses at random"
    verb = "chooses" if policy.deterministic else "most often chooses"
    usual = [quoted(names.actions[code]) for code in policy.table.argmax(axis=1).tolist()]
    if len(counts := Counter(usual)) == 1:
        return f"{verb} {usual[0]} in every state that is listed"
    if len(policy) <= MOST_NAMED:
        states = (names.state(label) for label in policy.labels)
        return f"{verb} {listed(list(map('{} at {}'.format, usual, states)))}"
    parts = [(word, f"{count:,}") for word, count in counts.most_common()]
    return f"{verb} {_spread(parts, f'the {len(policy):,} states')}"


def _spread(shares: Sequence[tuple[str, str]], whole: str) -> str:
    parts = [f"{word} in {share}" for word, share in shares]
    if len(parts) > MOST_NAMED + 1:
        parts[MOST_NAMED:] = [f"{len(parts) - MOST_NAMED:,} other actions in the rest"]
    return listed([f"{parts[0]} of {whole}", *parts[1:]])


def quoted(action: str) -> str:
    return f'"{action}"' if any(map(str.isalpha, action)) else f"action {action}"


def _usual(who: str, usual: Mapping[str, Any]) -> str:
    sample = counted(usual["steps"], "sample decision")
    if "shares" in usual:
        ranked = Counter(usual["shares"]).most_common()
        parts = [(quoted(word), percent(round(n, 2) or n)) for word, n in ranked if n]
        return f"{who} chose {_spread(parts, sample)}."
    if len(ranges := usual["ranges"]) > 1:
        return f"{who} sets {listed(list(ranges))}."
    ((name, (least, most)),) = ranges.items()
    amount = f"was always {least:.4g}" if least == most else f"ran from {least:.3g} to {most:.3g}"
    return f"In {sample}, the {name}{'' if who == 'It' else f' of {who}'} {amount}."


def _drivers(found: Mapping[str, Any]) -> str:
    """Name the inputs that move the action most, and say which way where that is plain."""
    inputs = [one for one in found.get("effects", ()) if np.ptp(one["responses"], axis=1).any()]
    if not inputs:
        return ""
    said = f"It goes most by {listed([one['input'] for one in inputs[:2]])}."
    responses, words = np.array(inputs[0]["responses"]), [*found["usual"].get("shares", ())]
    rises = responses[:, -1] - responses[:, 0]
    most = int(rises.argmax() if words else np.abs(rises).argmax())
    is_steady = 2 * abs(rises[most]) > np.abs(np.diff(responses[most])).sum()
    if not is_steady or isinstance(inputs[0]["values"][0], str):
        return said
    if words:
        change = f"the likelier it is to choose {quoted(words[most])}"
    else:
        name = [*found["usual"]["ranges"]][most]
        change = f"the {'higher' if rises[most] > 0 else 'lower'} it sets the {name}"
    return f"{said} The higher {inputs[0]['input']} is, {change}."
