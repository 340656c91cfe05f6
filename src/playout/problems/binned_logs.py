"""A function as a policy on a log whose states were cut into bins."""

from dataclasses import replace

import numpy as np

from playout.core.label_rows import labels_at
from playout.logs.log import Log
from playout.policies.base import Policy
from playout.policies.table import PolicyTable

_CELLS_AT_ONCE = 20_000


def by_bin(policy: Policy, log: Log) -> Policy | None:
    """Ask about each row's own values, and give a table if the answers are alike in each bin."""
    if log.unbinned is None or not policy.reads_observations:
        return policy
    raw = replace(policy, state_space=replace(log.state_space, edges=()))
    codes, block = log.episodes.states, max(1, _CELLS_AT_ONCE // log.action_space.size)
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
