"""What a policy does, kept with a result so that its report can show it.

A policy that has an answer for each state is kept as those choices. One that acts on observations
is kept as a sample episode, and as the effect of each input on its action: the partial dependence
of Friedman (2001), which sets one input to the same value in many observations that were met.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.brevity import FEW_ACTIONS, MOST_LISTED, MOST_PARTS
from playout.core.episodes import ENDED, SEAT, Episodes, Limit
from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.envs.names import with_input_names
from playout.policies.acting import Wave, is_listed
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.table import PolicyTable
from playout.results.as_json import jsonable
from playout.results.values import Values
from playout.sources.base import OpenedSource, Play, Source

_MOST_STEPS, _MOST_QUESTIONS = 500, 4000


def choices_of(policies: Sequence[Policy], visited: Values) -> dict[str, Any]:
    """Give each policy's likeliest action, and its probability, in the states that matter most."""
    tables = [one for one in policies if isinstance(one, PolicyTable) and len(one)]
    if len(tables) < len(policies):
        return {}
    states = list(map(tuple, visited.states[visited.most_visited(MOST_LISTED)].tolist()))
    states += [state for table in tables for state in table.labels[:MOST_LISTED]]
    states = list(dict.fromkeys(states))[:MOST_LISTED]
    rows = [table.answer(states) for table in tables]
    choices = {
        "states": list(zip(*states, strict=True)),
        "actions": [one.argmax(axis=1) for one in rows],
        "probabilities": [one.max(axis=1) for one in rows],
    }
    return {"choices": jsonable(choices)}


def sample_of(
    opened: OpenedSource, source: Source, policy: Policy, how: Play, with_effects: bool
) -> dict[str, Any]:
    """Play a sample episode, and give the diagnostics `sample` and `effects`."""
    states, actions = opened.spaces
    if states.columns == ("state",) and states.form[0] != "int":
        return {}  # Its observations are pictures, or a model's own objects.
    how = Play(how.seed, Limit("horizon", min(how.limit.steps, _MOST_STEPS)), observations=True)
    coded = CodedPolicy.asking(policy, source, acts=True)
    try:
        batches = list(source.play(coded, how, 0, 1))
        if with_effects and (more := _MOST_STEPS // len(batches[0].rewards)):
            batches += source.play(coded, how, 1, min(more, _MOST_STEPS // 10))
    except InputError:  # A rare fault here must not cost the user the answer.
        return {}
    episode, names = batches[0], with_input_names(states, opened.scene).columns
    if episode.observations is None or episode.raw_actions is None:
        return {}
    found: dict[str, Any] = {}
    amounts = opened.scene.get("amounts", _part_names(actions))[:MOST_PARTS]
    if with_effects:
        # The user's policy may well refuse an observation that was never met.
        with contextlib.suppress(Exception):
            found["effects"] = _effects(policy, batches, names, amounts)
    ranked = [names.index(one["input"]) for one in found.get("effects", {}).get("inputs", [])]
    shown = sorted(list(dict.fromkeys([*ranked, *range(len(names))]))[:MOST_PARTS])
    rows = slice(episode.bounds[1])
    seen, taken = episode.observations[rows].reshape(rows.stop, -1), episode.raw_actions[rows]
    sample = {
        "inputs": {names[part]: seen[:, part] for part in shown},
        "rewards": episode.rewards[rows],
        "ended": episode.endings[0] == ENDED,
    }
    if _is_choice(actions):
        sample["actions"] = list(map(actions.word, _codes(actions, taken)))
    else:
        sample["amounts"] = dict(zip(amounts, taken.T, strict=False))
    if opened.game and SEAT in episode.measures:
        sample["seats"] = episode.measures[SEAT][rows].astype(int)
    return dict(jsonable(found | {"sample": sample}))


def _effects(
    policy: Policy, batches: Sequence[Episodes], names: Sequence[str], amounts: Sequence[str]
) -> dict[str, Any]:
    """Give each action's share, or each amount's mean, as each input runs through its range."""
    states, actions = policy.state_space, policy.action_space
    seen, taken = (_stacked(batches, name) for name in ("observations", "raw_actions"))
    levels = np.linspace(0.02, 0.98, 9)
    count = max(_MOST_QUESTIONS // (len(levels) * len(names)), 2)
    rows = np.random.default_rng(0).permutation(len(seen))[:count]
    masks = None if batches[0].masks is None else list(_stacked(batches, "masks")[rows] > 0)
    is_whole = [isinstance(end, int) and not states.edges for end in states.low]

    def averaged(numbers: Floats) -> Floats:
        if _is_choice(actions):
            return np.bincount(_codes(actions, numbers), minlength=actions.size) / len(numbers)
        return np.asarray(numbers.mean(axis=0)[:MOST_PARTS])

    def response(part: int, value: float) -> Floats:
        changed = seen[rows]
        changed[:, part] = value
        labels = np.where(is_whole, changed.astype(int).astype(object), changed).tolist()
        wave = Wave(0, range(len(rows)), list(range(len(rows))), masks)
        answers = policy.act([states.rebuild(tuple(one)) for one in labels], wave)
        return averaged(np.array(list(map(actions.numbers, answers)), float))

    inputs: list[dict[str, Any]] = []
    for part, name in enumerate(names):
        values = np.unique(np.quantile(seen[:, part], levels, method="nearest"))
        if len(values) > 1:
            responses = np.transpose([response(part, value) for value in values])
            inputs.append({"input": name, "values": values, "responses": responses})
    inputs.sort(key=lambda one: -np.ptp(one["responses"], axis=1).sum())
    words = list(map(actions.word, range(actions.size))) if _is_choice(actions) else []
    usual = dict(zip(words or amounts, averaged(taken), strict=True))
    return {"shares" if words else "means": usual, "inputs": inputs[:MOST_PARTS]}


def _stacked(batches: Sequence[Episodes], column: str) -> Floats:
    rows = np.concatenate([getattr(batch, column) for batch in batches], dtype=float)
    return rows.reshape(len(rows), -1)


def _is_choice(actions: Space) -> bool:
    """Say whether actions are kinds, to be counted. Otherwise they are amounts, to be averaged."""
    return is_listed(actions) and (bool(actions.names) or actions.size <= FEW_ACTIONS)


def _codes(actions: Space, numbers: Floats) -> Ints:
    codes = {member: code for code, member in enumerate(actions.members)}
    return np.array([codes[tuple(row)] for row in numbers.reshape(len(numbers), -1).tolist()])


def _part_names(actions: Space) -> list[str]:
    parts = range(len(actions.low))
    return ["action"] if len(parts) == 1 else [f"action {part}" for part in parts]
