"""A policy over three or more parts, laid out as small charts side by side."""

import string
from collections import Counter

import numpy as np

from playout.core.brevity import MOST_PARTS
from playout.core.labels import Label, distinct_labels, label_array
from playout.envs.layouts import Action, Layout, Panel, layout_of
from playout.envs.maps import map_of
from playout.results.findings import Findings
from playout.show import cells
from playout.show.names import Names
from playout.show.wording import MOST_ROWS

_MOST_PANELS = 12
_MARKS = string.ascii_uppercase + string.punctuation


def chart_layout(findings: Findings) -> Layout | None:
    """Give the task's own layout, or else one with a panel for each value of the lesser parts."""
    policy, space = findings.table, Names(findings).space
    if own := layout_of(policy):
        return own
    if not (len(policy) and 3 <= len(space.columns) <= MOST_PARTS):
        return None
    states, taken = label_array(policy.labels, len(space.columns)), policy.table.argmax(axis=1)
    used = np.unique(taken).tolist()
    sizes = [len(set(part.tolist())) for part in states.T]
    rows, columns, *others = np.argsort(-np.array(sizes), kind="stable").tolist()
    if map_of(findings.scene) or sizes[rows] > MOST_ROWS or len(used) > len(_MARKS):
        return None
    others.sort()
    keys = list(map(tuple, states[:, others].tolist()))
    weights = Counter[Label]()
    visits = np.ones(len(keys), int) if policy.visits is None else policy.visits
    for key, count in zip(keys, visits.tolist(), strict=True):
        weights[key] += count
    with_choice = _with_choice(findings, others)
    shown = [key for key, _ in weights.most_common() if key in with_choice or not with_choice]
    names, panels, whole = Names(findings), [], cells.plane(space, states, (rows, columns))
    assert whole is not None
    for key in distinct_labels(shown[:_MOST_PANELS]):
        present = set(states[[one == key for one in keys], rows].tolist())
        kept = [place for place, value in enumerate(whole.rows.values) if value in present]
        side = whole.rows._replace(
            values=[whole.rows.values[n] for n in kept], ticks=[whole.rows.ticks[n] for n in kept]
        )
        fixed = dict(zip(others, key, strict=True))
        title = ", ".join(names.part(part, value) for part, value in fixed.items())
        panels.append(Panel(side, whole.columns, title, fixed))
    caption = f"{space.columns[rows]} by {space.columns[columns]}"
    if len(panels) < len(shown):
        caption += f", in the commonest {len(panels)} of {len(shown):,} cases"
    return Layout(panels, caption, _lettered(used, names.actions), (), (0, 0))


def _with_choice(findings: Findings, parts: list[int]) -> set[Label]:
    """Give the values of these parts at which some state has several actions with a value."""
    states = findings.action_values.states
    repeated = (states[1:] == states[:-1]).all(axis=1)
    return set(map(tuple, states[1:][repeated][:, parts].tolist()))


def _lettered(codes: list[int], words: list[str]) -> list[Action]:
    """Mark each action by its number if that is short, or else by a letter of its own."""
    actions: list[Action] = []
    for code in codes:
        word, taken = words[code], {one.letter for one in actions}
        letters = [word] if word.isdigit() and len(word) <= 2 else []
        letters += [one for one in word.upper() if one.isalpha()]
        letters += _MARKS
        actions.append(Action(code, next(one for one in letters if one not in taken), word))
    return actions
