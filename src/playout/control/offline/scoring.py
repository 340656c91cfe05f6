"""Learning from a log, and scoring the policy on episodes that it was not learned from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle

import numpy as np

from playout.control.offline.budgets import Budgeting
from playout.control.offline.choosing import Learned, OfflineLearner
from playout.core.arrays import Bools, Floats
from playout.core.brevity import FEW_ACTIONS
from playout.core.catalog import masks_of
from playout.evaluation.requirements import judged
from playout.logs.log import Log
from playout.logs.provenance import held_out
from playout.notes import logs as notes
from playout.notes.base import Note, Secondary
from playout.notes.off_policy import Misfit, UntriedActions, WrongProbabilities
from playout.offpolicy.importance import MODEL
from playout.offpolicy.log_evaluation import LogEvaluator, counted
from playout.offpolicy.log_measures import LogMeasures
from playout.offpolicy.weighing import Targets, Weigher
from playout.options.measures import Requirement
from playout.options.verbs import OFF_POLICY
from playout.policies.base import Policy, Provenance
from playout.policies.coded import CodedPolicy
from playout.policies.fitted import best_of
from playout.results.answer import Answer
from playout.results.as_json import jsonable
from playout.results.values import Estimate, figures_of
from playout.stats.intervals import FEWEST_RETURNS

_MOST_EPISODES, _MOST_STEPS, _MOST_PAIRS = 5000, 20_000, 1_000_000
_MOST_GROUPS = 200
_AGAINST_THE_GAIN = (
    *(WrongProbabilities, notes.PerhapsMisread, notes.Censored),
    *(notes.Confounded, notes.FewGroups, Misfit),
)
"""These put a gain in doubt. Its interval already allows for the value's other weaknesses."""


def is_small(log: Log) -> bool:
    """Say whether a log is better scored by cross-fitting than by holding a part out."""
    groups = len(log) if log.groups is None else len(np.unique(log.groups))
    few = len(log) <= _MOST_EPISODES and len(log.episodes.states) <= _MOST_STEPS
    few |= log.groups is not None and groups <= _MOST_GROUPS
    pairs = len(log.labels) * log.action_space.size
    return few and pairs <= _MOST_PAIRS and groups >= FEWEST_RETURNS


def learn_from_log(
    evaluator: LogEvaluator,
    learner: OfflineLearner,
    holdout: float | None,
    measures: LogMeasures,
    wanted: Sequence[Requirement],
) -> tuple[Answer, Policy]:
    """With no `holdout`, each fold is scored by the policy that the other folds give."""
    log, covariates = evaluator.log, evaluator.weigher.behavior.covariates
    held = held_out(covariates.ranks, holdout or 0)
    budgeting = Budgeting(learner, measures, wanted, held) if wanted else None
    learned = budgeting.learn() if budgeting else learner.learn(~held)
    scored = len(log) if holdout is None else int(held.sum())
    answer = empty = replace(Answer.empty(log), gain=Estimate())
    if holdout is None:
        answer = _scored(evaluator, measures, [learned, *_by_fold(learner)], None)
    elif scored:
        answer = _scored(evaluator, measures, [learned], held)

    gain, diagnostics = answer.gain or Estimate(), {"usable_share": learned.usable}
    account: list[Note] = [notes.Gain(scored, gain.low, gain.high)]
    if budgeting:  # The player need not have kept to the requirements, and so is no yardstick.
        targets, names = _targets(log, [learned]), [one.measure for one in wanted]
        required = {name: measures.widened(name, targets, answer.metrics[name]) for name in names}
        answer = replace(answer, metrics=answer.metrics | required)
        points = jsonable(budgeting.trade_off(evaluator.intervals.confidence))
        answer, account = answer.adding([], {"trade_off": points}), judged(wanted, answer)
    if learned.changed is not None:
        account.append(notes.ChangedStates(learned.changed, len(learned.policy.states)))
        diagnostics["changed_states"] = learned.changed
    if learner.method == OFF_POLICY:
        account.append(notes.UsableTails(learned.usable))
    if holdout is None:
        account.append(notes.CrossFitted())
    constant = log.action_space.word(int(learned.constant.argmax()))
    values = empty.action_values if learned.action_values is None else learned.action_values
    answer = replace(answer, action_values=values, notes=[*account, *answer.notes])
    answer = answer.adding([], {**diagnostics, "held_out_episodes": scored, "constant": constant})
    return counted(answer, log.select(~held)), learned.policy


def refit(weigher: Weigher, origin: Provenance) -> Targets:
    """Learn again the policies that scored a cross-fitted one."""
    weigher = replace(weigher, discount=origin.discount)
    learner = OfflineLearner(weigher, origin.method, origin.depth)
    return _targets(weigher.log, _by_fold(learner))


def _by_fold(learner: OfflineLearner) -> list[Learned]:
    folds = learner.weigher.behavior.covariates.folds
    return [learner.learn(folds != fold) for fold in range(folds.max() + 1)]


def _targets(log: Log, learned: list[Learned]) -> Targets:
    return [CodedPolicy.asking(one.policy, log).probabilities for one in learned]


def _scored(
    evaluator: LogEvaluator, measures: LogMeasures, learned: list[Learned], held: Bools | None
) -> Answer:
    """Give the value, and how far it is above the player's and the best constant action's."""
    log, targets = evaluator.log, _targets(evaluator.log, learned)
    found = evaluator.score(targets, held)
    answer = measures.report(found.answer, [targets], held)
    said: list[Note] = []
    for note in answer.notes:
        if isinstance(note, UntriedActions) and held is not None:
            note = replace(note, where="the held-out episodes")
        said.append(note if isinstance(note, _AGAINST_THE_GAIN) else Secondary(note))
    value, model = answer.value, answer.estimates[MODEL]
    if value.mean is None and model.mean is not None:
        value = Estimate(model.mean)
        said.append(notes.ModelValue())

    @cache
    def against_always(*rankings: tuple[float, ...]) -> tuple[Estimate, Estimate]:
        """Give a constant action's value, and the lead over it. Each fold may have its own."""
        others = [_always(log, np.array(ranking)) for ranking in rankings]
        if all(map(np.array_equal, targets, cycle(others))):
            return value, Estimate(0.0, 0.0, 0.0, 0.0)
        return evaluator.lead(value, found.scores, others, held)

    space, singles = log.action_space, {}
    constants = [tuple(one.constant) for one in learned]
    if log.longest == 1 and space.size <= FEW_ACTIONS and masks_of(log.labels) is None:
        rankings = list(map(tuple, np.eye(space.size)))
        for code, ranking in enumerate(rankings):
            own, lead = map(figures_of, against_always(ranking))
            singles[space.word(code)] = {"value": own, "gain": lead}
        first = _always(log, learned[0].constant)[0]
        if len(learned) == 1 and tuple(first) in rankings:  # It has just been scored.
            constants = [tuple(first)]
    _, gain = evaluator.lead(value, found.scores, [], held)
    baselines = {"player": gain, "constant": against_always(*constants)[1]}
    answer = replace(answer, value=value, gain=gain, baselines=baselines, notes=said)
    return answer.adding([], {"single_actions": singles} if singles else {})


def _always(log: Log, scores: Floats) -> Floats:
    """Take the action with the best score, or where that is not legal the next best."""
    ranks = np.unique(scores, return_inverse=True)[1].astype(float)
    legal = masks_of(log.labels)
    if legal is None:
        return np.tile(best_of(ranks[None], None), (len(log.labels), 1))
    return best_of(np.broadcast_to(ranks, legal.shape), legal)
