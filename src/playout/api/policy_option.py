"""From whatever was given as POLICY to a rule for action probabilities."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from playout.core.actor import Actor, Rule, uniform
from playout.core.arrays import Floats, Ints
from playout.core.errors import InputError
from playout.core.policy import Policy
from playout.core.spaces import Label, Space, spell
from playout.core.user_code import attribute, load_module, name_of
from playout.envs import blackjack
from playout.policies.answers import read_answer
from playout.policies.functions import FunctionRule
from playout.policies.tables import read_policy_file, read_policy_frame
from playout.results.findings import Findings
from playout.results.formats import RECORD, read_folder
from playout.sources.base import Source

_FORMS = "a policy table, a result folder, file.py:function, random, or for Blackjack stick:N"


@dataclass(frozen=True)
class GivenPolicy:
    name: str
    rule: Rule
    table: Policy | None = None

    def actor(self, source: Source) -> Actor:
        return Actor(self.rule, source.labels, source.action_space.size)

    def audit(self, source: Source, actor: Actor, visits: Floats | Ints) -> None:
        """Refuse a function whose answers change, given the visits to each state."""
        if isinstance(self.rule, FunctionRule):
            self.rule.audit(source.labels, actor.probabilities, visits)

    def tabulated(self, source: Source, actor: Actor) -> Policy:
        return self.table or policy_table(source, actor.probabilities)


def policy_table(source: Source, probabilities: Floats) -> Policy:
    """List the coded states that have action probabilities."""
    codes = np.flatnonzero(probabilities.any(axis=1))
    labels = [source.labels[code] for code in codes.tolist()]
    return Policy(source.state_space, source.action_space, labels, probabilities[codes])


def given_policy(given: Any, states: Space, actions: Space) -> GivenPolicy:
    name = name_of(given)
    if isinstance(given, str | os.PathLike):
        name = str(given)
        rule = _built_in(given.strip().lower(), states, actions) if isinstance(given, str) else None
        if rule:
            return GivenPolicy(name, rule)
        given = _find(name, states, actions)
    if isinstance(given, Findings):
        given = given.policy
    if callable(given) and not isinstance(given, Policy):
        return GivenPolicy(name, FunctionRule(given, states, actions))
    table = _as_table(given, states, actions)
    return GivenPolicy(name, table.probabilities, table)


def _built_in(word: str, states: Space, actions: Space) -> Rule | None:
    if word == "random":
        return uniform(actions.size)
    if not word.startswith("stick:"):
        return None
    if not blackjack.is_blackjack(states):
        raise InputError(f"The policy {word} is for Blackjack only. Give {_FORMS}.")
    found = re.fullmatch(r"stick: *([0-9]{1,2})", word)
    if not found or int(found[1]) > 22:
        raise InputError(f"stick:N takes a total from 0 to 22, as in stick:19, not {word!r}.")
    total, moves = int(found[1]), np.eye(2)
    return lambda state: moves[blackjack.HIT if state[0] < total else blackjack.STICK]


def _find(text: str, states: Space, actions: Space) -> Any:
    path = Path(os.path.expanduser(text))
    if text and os.path.isdir(path):
        return read_folder(path)["policy"]
    if path.suffix.lower() == ".py":
        raise InputError(f"Name the function in that file, as in {text}:policy.")
    if text and os.path.exists(path):
        if path.name == RECORD:
            return read_folder(path.parent)["policy"]
        return read_policy_file(path, states, actions)
    where, _, name = text.rpartition(":")
    if not where or not name.replace(".", "").isidentifier():
        raise InputError(f"There is no policy or file called {text!r}. Give {_FORMS}.")
    return attribute(load_module(where), where, name)


def _as_table(given: Any, states: Space, actions: Space) -> Policy:
    if isinstance(given, Policy):
        return _fitted(given, states, actions)
    if hasattr(given, "columns"):
        return read_policy_frame(given, states, actions)
    if isinstance(given, Mapping):
        entries = {_label(state, states): entry for state, entry in given.items()}
    elif isinstance(given, list | tuple | np.ndarray):
        entries = _by_position(given, states)
    else:
        raise InputError(f"{given!r:.60} is not a policy. Give a function, a mapping or {_FORMS}.")
    rows = [read_answer(entry, state, actions) for state, entry in entries.items()]
    return Policy(states, actions, list(entries), np.array(rows).reshape(-1, actions.size))


def _by_position(given: Any, states: Space) -> dict[Label, Any]:
    """Read nested lists or an array, with an axis for each part of the state."""
    shape = tuple(high - low + 1 for low, high in zip(states.low, states.high, strict=True))
    entries = [given.tolist() if isinstance(given, np.ndarray) else given]
    for size in shape:
        if not all(isinstance(entry, list | tuple) and len(entry) == size for entry in entries):
            raise InputError(
                f"A policy given as an array needs an entry for every state: the shape {shape}, "
                "with one more axis for probabilities."
            )
        entries = [inner for entry in entries for inner in entry]
    return dict(zip(states.members, entries, strict=True))


def _fitted(policy: Policy, states: Space, actions: Space) -> Policy:
    if policy.action_space.members != actions.members:
        raise InputError(
            f"The policy has the actions {policy.action_space}, and this source has {actions}. "
            "Give a policy that was made for it."
        )
    for label in policy.labels:
        _label(label, states)
    return Policy(
        states, actions, policy.labels, policy.table, policy.visits, policy.random_elsewhere
    )


def _label(state: Any, states: Space) -> Label:
    try:
        return states.label(state)
    except ValueError:
        shown = spell(state) if isinstance(state, tuple) else repr(state)
        raise InputError(
            f"The policy lists the state {shown}, and this source's states run from {states}. "
            "Give a policy that was made for it."
        ) from None
