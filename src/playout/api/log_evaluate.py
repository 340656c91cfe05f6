"""`evaluate` on a log."""

from typing import Any

from playout.api.log_option import LogOptions
from playout.api.log_study import Study, counts_of
from playout.api.policy_option import policy_table
from playout.api.result import Result
from playout.api.scoring import Scorer
from playout.api.task import Task
from playout.methods.importance import check_reach


def evaluate_log(
    source: Any,
    policy: Any,
    task: Task,
    scorer: Scorer,
    reading: LogOptions,
    *,
    every_visit: bool,
    estimator: str,
    workers: int,
) -> Result:
    log, given, behavior = reading.open(source, policy)
    study = Study.of(log, task, behavior, workers)
    log, target = study.log, None
    if given:
        actor = given.actor(log)
        target = actor.probabilities
        if not target.any(axis=1).all():
            check_reach(actor, log.episodes, study.log_ratios(log, target))
        given.audit(log, actor, study.counts.sum(axis=1))
    score = study.score(log, target, scorer, every_visit=every_visit, estimator=estimator)
    return task.finish(
        study.origin,
        {
            "policy": given.name if given else None,
            "visits": "every" if every_visit else "first",
            "estimator": estimator,
            "return_range": scorer.return_range,
            **reading.record(behavior),
        },
        verb="evaluate",
        method="every-visit" if every_visit else "first-visit",
        confidence=scorer.confidence,
        policy=given.tabulated(log, actor) if given else policy_table(log, study.player),
        **counts_of(log),
        **vars(score),
    )
