"""From whatever was given as a log, and the policies that go with it, to coded ones."""

import contextlib
import glob
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from playout.core.errors import InputError
from playout.core.label_rows import LABELS_AT_ONCE, labels_at
from playout.core.labels import Label, as_label, distinct_labels, plain_name
from playout.core.spaces import CLOCK, MOST_ACTIONS, Space
from playout.envs import stick
from playout.files.frames import BOOKKEEPING
from playout.files.locks import OWN_PREFIX
from playout.logs.log import Log
from playout.notes.base import Note
from playout.notes.logs import CrossFitted, OnlyHeldOut, WithoutBins
from playout.options.shared import LogOptions
from playout.options.verbs import EvaluateOptions
from playout.policies.base import Policy, Provenance
from playout.policies.fitted import FittedPolicy
from playout.policies.functions import is_batched
from playout.policies.models import has_predict
from playout.policies.spellings import Spellings
from playout.policies.table import PolicyTable
from playout.problems.policies import (
    ALWAYS,
    GivenPolicies,
    brings_clock,
    located,
    made_policy,
    policy_columns,
    policy_name,
)

_MOST_PAIRS, _MOST_PROBABILITIES = 20_000_000, 40_000_000
_SUFFIXES = r"\.(csv|tsv|txt|gz|parquet|pq|jsonl|ndjson|json|xls[xm]?|ods)$"


class OpenedLog(NamedTuple):
    log: Log
    policies: GivenPolicies
    notes: list[Note]
    cross_fitted: dict[int, Provenance]
    """By place, the policies that were learned from all of this log."""


def is_log(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        tabular = any(hasattr(source, name) for name in ("iloc", "collect_schema", "column_names"))
        return isinstance(source, Log | list | Mapping) or tabular
    text = os.path.expanduser(source)
    if os.path.isdir(text):  # A folder may be named after the environment whose result it holds.
        held = os.listdir(text) if os.access(text, os.R_OK) else []
        if held and all(name.startswith(OWN_PREFIX) for name in held):
            return False  # It was made just now, for this run's result.
        minari = any(os.path.exists(os.path.join(text, n, "metadata.json")) for n in ("", "data"))
        return minari or not re.fullmatch(r"[\w/]+-v[0-9]+", text)
    if text.lower().endswith(".py"):
        return False
    named = re.search(_SUFFIXES, text, re.I) or (glob.has_magic(text) and ".py:" not in text)
    return bool(named) or os.path.isfile(text)


def read_given_log(options: LogOptions, state_columns: Sequence[str] = ()) -> Log:
    """Read the source as a log. `state_columns` are those of a policy table that goes with it."""
    from playout.logs.reading import read
    from playout.logs.roles import Roles

    source, bins = options.source, options.bins
    if not isinstance(source, Log):
        log = read(source, Roles.of(options.columns, state_columns, options.one_step), bins)
    elif options.columns or options.one_step:
        raise InputError("This log is already read. Give `columns` and `one_step` to read_log.")
    elif bins is not None and not source.state_space.edges:
        columns = {"state": source.state_space.columns, "group": None, "weight": None}
        cut = read(source.to_frame(), Roles.of(columns, (), False), bins)
        kept = ("state_space", "labels", "episodes", "unbinned", "listable")
        log = replace(source, **{name: getattr(cut, name) for name in kept})
    else:
        log = source
    return log.with_clock() if options.clock else log


def log_with_policies(options: LogOptions) -> OpenedLog:
    """Give the log and its policies, on the actions that any of them takes."""
    named = options.all_policies
    headers = [list(map(plain_name, policy_columns(given))) for given in named]
    log = read_given_log(options, max(headers, key=lambda h: (CLOCK in h, bool(h)), default=()))
    if not named and isinstance(options, EvaluateOptions) and log.action_space.size > MOST_ACTIONS:
        log = log.without_actions()  # The player's own value needs none.
    _check_size(log, log.action_space.members)
    for one, header in zip(named, headers, strict=True):
        stateless = header and set(header) <= {"action", "probability", "", *BOOKKEEPING}
        if stateless and (log.labels.categories[0] or log.labels.values[:, 0].any()):
            raise InputError(
                f"The policy {policy_name(one)} has no state column, and the log's states "
                f"need {', '.join(log.state_space.columns)}. Add them, or use always:ACTION."
            )
    if CLOCK not in map(plain_name, log.state_space.columns) and brings_clock(*named):
        log = log.with_clock()
    any_action = Space.open(["action"])
    found = [_respelled(located(given, log.state_space, any_action), log) for given in named]
    log, notes, own = _not_learned_from(log, options.policies, found)
    members = set(log.action_space.members).union(*(_actions(one, log) for one in found))
    if len(set(map(len, members))) > 1:
        raise InputError(f"The policy's actions are not like the log's: {log.action_space}.")
    _check_size(log, members)
    held = sum(len(one) for one in found if isinstance(one, PolicyTable | Mapping)) * len(members)
    if held > _MOST_PROBABILITIES:
        raise InputError(
            f"The policy tables' states times the {len(members):,} actions come to {held:,}, "
            f"and the limit is {_MOST_PROBABILITIES:,}. Compare fewer at once."
        )
    log = log.with_actions(Space.listing(distinct_labels(members)))
    targets, behavior = GivenPolicies.read(options, found, log.state_space, log.action_space)
    policies = targets if behavior is None else [*targets, behavior]
    tables = [table for policy in policies if (table := _by_bin(policy, log)) is not None]
    if len(tables) == len(policies):
        given = GivenPolicies(tables[: len(targets)], None if behavior is None else tables[-1])
        return OpenedLog(log, given, notes, own)
    log = log.without_bins()
    _check_size(log, members)
    given = GivenPolicies.read(options, found, log.state_space, log.action_space)
    return OpenedLog(log, given, [*notes, WithoutBins()], own)


def _check_size(log: Log, actions: Collection[Label]) -> None:
    """Refuse a log on whose states and these actions no table can be made."""
    states = len(log.labels)
    if len(actions) <= MOST_ACTIONS and states * len(actions) <= _MOST_PAIRS:
        return
    mend = "Group them into fewer, as --bins does, or check --column."
    if any(isinstance(part, float) for action in actions for part in action):
        mend = "Its actions are real numbers, and this needs a few distinct ones. Round them."
    raise InputError(
        f"{log.name} has {states:,} states and {len(actions):,} actions. The limits are "
        f"{MOST_ACTIONS:,} actions, and {_MOST_PAIRS:,} for their product. {mend}"
    )


def _by_bin(policy: Policy, log: Log) -> Policy | None:
    """Ask about each row's own values, and give a table if the answers are alike in each bin."""
    if log.unbinned is None or not policy.reads_observations:
        return policy
    raw = replace(policy, state_space=replace(log.state_space, edges=()))
    codes, block = log.episodes.states, max(1, LABELS_AT_ONCE // log.action_space.size)
    seen, firsts = np.unique(codes, return_index=True)
    examples = log.raw_states(firsts)
    table = raw.answer(examples)
    raw.audit(examples, table, np.bincount(codes)[seen])
    _, distinct = np.unique(log.unbinned.values, axis=0, return_index=True)
    for start in range(0, len(distinct), block):
        rows = distinct[start : start + block]
        states, places = log.raw_states(rows), np.searchsorted(seen, codes[rows])
        answers = raw.answer(states)
        if not (answered := answers.any(axis=1)).all():
            raise raw.fault(states[int(answered.argmin())])
        if np.abs(answers - table[places]).max() > 1e-9:
            return None
    labels = labels_at(log.labels, seen)
    return PolicyTable(log.state_space, log.action_space, labels, table, name=policy.name)


def _not_learned_from(
    log: Log, named: Sequence[Any], found: Sequence[Any]
) -> tuple[Log, list[Note], dict[int, Provenance]]:
    """Leave out the episodes that any of the policies was learned from."""
    from playout.logs.provenance import not_learned_from

    fresh, own = np.ones(len(log), bool), {}
    for place, (given, policy) in enumerate(zip(named, found, strict=False)):
        # A result's policy.csv has no provenance of its own, but the record beside it has.
        made = made_policy(given)
        made = made_policy(policy) if made is None else made
        origin = None if made is None else made.provenance
        if origin is not None:
            marks = not_learned_from(log, origin, policy.state_space.columns, policy_name(given))
            if marks is None:
                own[place] = origin
            else:
                fresh &= marks
    if fresh.all():
        return log, [CrossFitted()] if own else [], own
    if own or not fresh.any():
        raise InputError(
            f"Every episode of {log.name} was learned from by one of the policies. Learn them with "
            "the same --seed and --holdout, so that they hold the same episodes out."
        )
    return log.select(fresh), [OnlyHeldOut(int(fresh.sum()), len(log))], own


def _respelled(policy: Any, log: Log) -> Any:
    """Spell a policy's states as the log does."""
    if isinstance(policy, str):
        word = policy.removeprefix(ALWAYS).strip().lower()
        if _is_numbered(log) and (number := stick.action_number(word, log.labels)) is not None:
            return f"{ALWAYS}{number}"
    elif isinstance(policy, PolicyTable):
        return replace(policy, labels=Spellings(log.labels).match_all(policy.labels))
    elif isinstance(policy, FittedPolicy):
        return policy
    elif log.unread and (callable(policy) or isinstance(policy, Mapping)):
        raise InputError(
            f"{log.name} has no state column to ask the policy about. It has "
            f"{', '.join(log.unread[:40])}. Name it with --column state=NAME, or say that there "
            "is none with --column state=."
        )
    elif isinstance(policy, Mapping):
        with contextlib.suppress(ValueError):  # A bad state is named later.
            states = Spellings(log.labels).match_all(list(map(as_label, policy)))
            return dict(zip(states, policy.values(), strict=True))
    return policy


def _is_numbered(log: Log) -> bool:
    return all(type(label[0]) is int and len(label) == 1 for label in log.action_space.members)


def _actions(policy: Any, log: Log) -> set[Label]:
    """List the actions that a policy names. The log need not have tried them."""
    match, numbered = Spellings(log.action_space.members).match, _is_numbered(log)
    if isinstance(policy, PolicyTable | FittedPolicy):
        return {match(a[0] if len(a) == 1 else a) for a in policy.action_space.members}
    if isinstance(policy, str) and policy.startswith(ALWAYS):
        action = policy.removeprefix(ALWAYS).strip()
        return {match(action)} if action else set()
    if isinstance(policy, str):
        return {(0,), (1,)} if numbered and policy != "random" else set()
    actions: set[Label] = set()
    plain: set[Any] = set()
    for answer in _answers(policy, log):
        if type(answer) in (int, str, bool):  # Most are alike, and are read only once.
            if answer in plain:
                continue
            plain.add(answer)
        answer = answer.tolist() if hasattr(answer, "tolist") else answer
        if isinstance(answer, list | tuple) and len(answer) > len(log.action_space.columns):
            # These are probabilities, which may be of more numbered actions than the log has.
            are_more = numbered and len(answer) != log.action_space.size
            answer = dict.fromkeys(range(len(answer)) if are_more else ())
        with contextlib.suppress(ValueError):  # A bad answer is named when its state is reached.
            actions.update(map(match, answer) if isinstance(answer, Mapping) else [match(answer)])
    return actions


def _answers(policy: Any, log: Log) -> Iterable[Any]:
    if isinstance(policy, Mapping):
        yield from policy.values()
    elif callable(policy) and not (is_batched(policy) or has_predict(policy)):
        for label in log.labels if log.unbinned is None else log.unbinned:
            with contextlib.suppress(Exception):
                yield policy(log.state_space.rebuild(label))
