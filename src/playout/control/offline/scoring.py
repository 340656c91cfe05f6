"""Learning from most of a log's episodes, and scoring the policy on the rest."""

import math
from dataclasses import replace

import numpy as np

from playout.control.offline import by_safe_planning, by_weighted_tails
from playout.core.arrays import Floats
from playout.evaluation.estimates import difference
from playout.logs.log import Log
from playout.notes import logs as notes
from playout.notes.base import Note, Secondary
from playout.notes.off_policy import WrongProbabilities
from playout.offpolicy.behavior import Behavior, estimated_behavior
from playout.offpolicy.importance import MODEL
from playout.offpolicy.log_evaluation import LogEvaluator, counted
from playout.options.verbs import OFF_POLICY
from playout.policies.coded import CodedPolicy
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.results.labelling import listed_values
from playout.results.values import Estimate
from playout.run.jobs import stream

_GUESSES_AT_ONCE = 1_000_000
_AGAINST_THE_GAIN = (WrongProbabilities, notes.PerhapsMisread, notes.CutShort, notes.Confounded)
"""These put a gain in doubt. Its interval already allows for the value's other weaknesses."""


def learn_from_log(
    evaluator: LogEvaluator, method: str, holdout: float, seed: int
) -> tuple[Answer, PolicyTable]:
    log, behavior = evaluator.log, evaluator.behavior
    size = min(math.ceil(holdout * len(log) - 1e-9), len(log) - 1)
    held = np.random.default_rng(stream(seed, 0)).permutation(len(log)) < size
    training = log.select(~held)

    baseline = estimated_behavior(training) if behavior.given is None else behavior.table
    if method == OFF_POLICY:
        found = by_weighted_tails(
            training, behavior.log_probabilities(training), baseline, evaluator.discount
        )
    else:
        found = by_safe_planning(training, baseline, evaluator.discount, evaluator.horizon)
    pairs = training.pairs
    moved = np.abs(pairs.at(found.policy) - pairs.at(baseline)) > 1e-9
    changed = len(np.unique(pairs.states[moved]))
    del baseline
    policy = _policy(behavior, found.policy, pairs.by_state(found.visits))
    target, unlisted = found.policy, np.flatnonzero(~found.policy.any(axis=1))
    for codes in np.array_split(unlisted, len(unlisted) * target.shape[1] // _GUESSES_AT_ONCE + 1):
        target[codes] = policy.answer([log.labels[code] for code in codes.tolist()])

    answer, gain = Answer.empty(log), Estimate()
    if size:
        answer, gain = _scored(evaluator, log.select(held), target)
    used = float(found.visits.sum()) / len(pairs.codes)
    account = [notes.Gain(size, gain.low, gain.high), notes.ChangedStates(changed, len(policy))]
    if method == OFF_POLICY:
        account.append(notes.UsableTails(used))
    figures = [found.values, *np.full((3, len(pairs)), np.nan)]
    learned = listed_values(log, pairs.states, pairs.actions, figures, found.visits)
    answer = replace(answer, action_values=learned, gain=gain, notes=[*account, *answer.notes])
    diagnostics = {"usable_share": used, "changed_states": changed, "held_out_episodes": size}
    return counted(answer.adding([], diagnostics), training), policy


def _policy(behavior: Behavior, table: Floats, visits: Floats) -> PolicyTable:
    learned, given = PolicyTable.of(behavior.log, table), behavior.given
    labels, rows, counts = learned.labels, learned.table, visits[table.any(axis=1)].astype(np.int64)
    if given is not None:  # The behavior policy may also cover states that the log never showed.
        unseen = replace(behavior.log, labels=[s for s in given.states if not learned.lists(s)])
        more = PolicyTable.of(unseen, CodedPolicy.asking(given, unseen).probabilities)
        if len(more):
            labels, rows = [*labels, *more.labels], np.vstack([rows, more.table])
            counts = np.append(counts, np.zeros(len(more), np.int64))
    return replace(learned, labels=labels, table=rows, visits=counts, elsewhere="nearest")


def _scored(evaluator: LogEvaluator, held: Log, target: Floats) -> tuple[Answer, Estimate]:
    """Give the policy's value on the held-out episodes, and its gain over the behavior policy."""
    answer = evaluator.score(held, target).answer
    said: list[Note] = [
        note if isinstance(note, _AGAINST_THE_GAIN) else Secondary(note) for note in answer.notes
    ]
    value, model = answer.value, answer.estimates[MODEL]
    if value.mean is None and model.mean is not None:
        value = Estimate(model.mean)
        said.append(notes.ModelValue())
    # The two come from the same episodes and so move together. To take them as independent only
    # makes the interval wider than it need be.
    gain = difference(value, evaluator.score(held, None).answer.value, independent=True)
    return replace(answer, value=value, notes=said), gain
