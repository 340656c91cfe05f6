"""What a policy does, kept with a result so that its report can show it.

A policy that has an answer for each state is kept as those choices. One that acts on observations
is kept as a sample episode, and as the effect of each input on its action: the partial dependence
of Friedman (2001), which sets one input to the same value in many observations that were met.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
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
from playout.sources.policy_draws import draws_seeded
from playout.sources.stepping import COPIES
from playout.user_code.seeding import Entropy, seeded

if TYPE_CHECKING:
    from playout.logs.log import Log

_MOST_STEPS = 500
"""A sample episode is cut here, and no more are played once they have so many steps in all."""
_MOST_QUESTIONS = 4000
"""About so many changed observations are put to a policy, to find its inputs' effects."""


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
    opened: OpenedSource,
    source: Source,
    policy: Policy,
    how: Play,
    most_episodes: int,
    with_effects: bool,
) -> dict[str, Any]:
    """Play a few episodes, and give the diagnostics `sample`, `usual` and `effects`."""
    states, actions = opened.spaces
    if states.columns == ("state",) and states.form[0] not in ("int", "enum"):
        return {}  # Its observations are pictures, or a model's own objects.
    how = Play(how.seed, Limit("horizon", min(how.limit.steps, _MOST_STEPS)), observations=True)
    coded = CodedPolicy.asking(policy, source, acts=True)
    batches, played, steps = list[Episodes](), 0, 0
    try:
        while played < most_episodes and steps < _MOST_STEPS:
            count = min(played or 1, most_episodes - played)
            batches += source.play(coded, how, played, count)
            played, steps = played + count, sum(len(batch.rewards) for batch in batches)
    except InputError:  # A rare fault here must not cost the user the answer.
        return {}
    episode, names = batches[0], with_input_names(states, opened.scene).columns
    if episode.observations is None or episode.raw_actions is None:
        return {}
    seen, taken = (_stacked(batches, name) for name in ("observations", "raw_actions"))
    words = opened.scene.get("amounts", _part_names(actions))[:MOST_PARTS]
    words = list(map(actions.word, range(actions.size))) if _is_choice(actions) else words
    effects: list[dict[str, Any]] = []
    if with_effects:
        masks = None if episode.masks is None else _stacked(batches, "masks") > 0
        seeding = draws_seeded(policy, Entropy((how.seed, "effects")), how.seed, 0)
        # The user's policy may well refuse an observation that was never met.
        with contextlib.suppress(Exception), seeded(how.seed, "effects"), seeding:
            effects = _effects(seen, names, partial(_acted, policy, masks))
    ranked = [names.index(one["input"]) for one in effects]
    shown = sorted(list(dict.fromkeys([*ranked, *range(len(names))]))[:MOST_PARTS])
    rows = slice(len(episode.rewards))
    sample: dict[str, Any] = {"inputs": {names[part]: seen[rows, part] for part in shown}}
    sample |= {"rewards": episode.rewards, "ended": episode.endings[0] == ENDED}
    usual: dict[str, Any] = {"steps": steps}
    if _is_choice(actions):
        sample["actions"] = list(map(actions.word, _codes(actions, taken[rows])))
        usual["shares"] = dict(zip(words, _averaged(actions, taken), strict=True))
    else:
        sample["amounts"] = dict(zip(words, taken[rows].T, strict=False))
        ends = zip(taken.min(axis=0), taken.max(axis=0), strict=True)
        usual["ranges"] = dict(zip(words, ends, strict=False))
    if opened.game and SEAT in episode.measures:
        sample["seats"] = episode.measures[SEAT].astype(int)
    found = {"sample": sample, "usual": usual} | ({"effects": effects} if effects else {})
    return dict(jsonable(found))


def effects_on_log(policy: Policy, log: "Log") -> dict[str, Any]:
    """Give `usual` and `effects` for a fitted model, from a sample of the log's steps."""
    if log.longest > 1 or log.action_space.size > FEW_ACTIONS or log.unbinned is not None:
        return {}
    chances = None if log.weights is None else log.weights / log.weights.sum()
    steps = np.random.default_rng(0).choice(len(log), _MOST_QUESTIONS, p=chances)
    states, columns = log.raw_states(steps), log.state_space.columns

    def answered(rows: Ints, values: Floats) -> Floats:
        changed = replace(states.take(rows), values=values)
        return np.asarray(policy.answer_among(changed, changed.masks).mean(axis=0))

    effects = _effects(states.values, columns, answered)
    for one in effects:
        if names := states.categories[columns.index(one["input"])]:
            one["values"] = [str(names[int(place)]) for place in one["values"]]
    words = map(policy.action_space.word, range(policy.action_space.size))
    shares = dict(zip(words, answered(np.arange(len(steps)), states.values), strict=True))
    return dict(jsonable({"usual": {"steps": len(steps), "shares": shares}, "effects": effects}))


def _effects(
    seen: Floats, names: Sequence[str], respond: Callable[[Ints, Floats], Floats]
) -> list[dict[str, Any]]:
    """Give each action's share, or each amount's mean, as each input runs through its range.

    `respond` gives those for some rows of `seen`, when they hold other numbers.
    """
    levels, inputs = np.linspace(0, 1, 9), list[dict[str, Any]]()
    count = np.clip(_MOST_QUESTIONS // (len(levels) * len(names)), 2, COPIES)
    rows = np.random.default_rng(0).permutation(len(seen))[:count]
    for part, name in enumerate(names):
        known = seen[np.isfinite(seen[:, part]), part]
        values = np.unique(np.quantile(known, levels, method="nearest")) if len(known) else known
        if len(values) > 1:
            is_changed = np.arange(len(names)) == part
            responses = [respond(rows, np.where(is_changed, x, seen[rows])) for x in values]
            inputs.append({"input": name, "values": values, "responses": np.transpose(responses)})
    return sorted(inputs, key=lambda one: -np.ptp(one["responses"], axis=1).sum())[:MOST_PARTS]


def _acted(policy: Policy, masks: Bools | None, rows: Ints, numbers: Floats) -> Floats:
    states, actions = policy.state_space, policy.action_space
    is_whole = [isinstance(end, int) and not states.edges for end in states.low]
    labels = [
        [int(x) if w else x for w, x in zip(is_whole, row, strict=True)] for row in numbers.tolist()
    ]
    legal = None if masks is None else list(masks[rows])
    wave = Wave(0, range(len(rows)), list(range(len(rows))), legal)
    answers = policy.act([states.rebuild(tuple(one)) for one in labels], wave)
    return _averaged(actions, np.array(list(map(actions.numbers, answers)), float))


def _averaged(actions: Space, numbers: Floats) -> Floats:
    if _is_choice(actions):
        return np.bincount(_codes(actions, numbers), minlength=actions.size) / len(numbers)
    return np.asarray(numbers.mean(axis=0)[:MOST_PARTS])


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
