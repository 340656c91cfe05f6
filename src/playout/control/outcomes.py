"""Training a `PolicyLearner`, and evaluating its policy on fresh episodes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from playout.control.learner import Outcome, PolicyLearner, train
from playout.core.episodes import Limit
from playout.core.errors import Interrupted, is_interrupt
from playout.evaluation.average import long_run_average
from playout.evaluation.precision import Sampling
from playout.evaluation.run_on import reporting_limit
from playout.evaluation.scoring import evaluate_policy
from playout.notes.learning import LearningInterrupted
from playout.notes.scoring import NotScored
from playout.options.shared import PredictionOptions
from playout.options.verbs import LearnOptions, TuneOptions
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.findings import INTERRUPTED
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.stats.tallies import Averaging

_FEWEST_FRESH = 100


def train_and_evaluate(
    learner: PolicyLearner,
    runner: Runner,
    bar: ProgressBar,
    options: LearnOptions | TuneOptions,
    limit: Limit,
    seed: int,
    coded: Callable[[Policy], CodedPolicy],
) -> tuple[Answer, Policy]:
    """After Ctrl-C, give the policy so far with no value."""
    try:
        while True:
            train(learner, runner, bar)
            found = learner.outcome()
            assert found
            fresh, policy = stream(seed, 2, learner.scorings), coded(found.policy)
            estimate = partial(evaluate_policy, policy=policy, averaging=Averaging())
            if options.average:
                answer = long_run_average(runner, bar, _for_scoring(options), fresh, estimate)
            else:
                reported = reporting_limit(runner.source, policy, limit, fresh)
                name = f"scoring {learner.scorings}"
                sampling = Sampling(runner, bar, _for_scoring(options), reported, fresh, name=name)
                answer = estimate(sampling)
            if not learner.reconsider(answer):
                break
    except BaseException as error:
        if not is_interrupt(error):
            raise
        if (found := learner.outcome()) is None:
            raise Interrupted from None
        found = replace(found, notes=[], diagnostics=found.diagnostics | {"stopped": INTERRUPTED})
        return _joined(Answer.empty(runner.source, LearningInterrupted(), NotScored()), found)
    found = learner.outcome()
    assert found
    scoring = {"episodes": answer.episodes, "steps": answer.steps, "truncated": answer.truncated}
    return _joined(answer.adding([], {"scoring": scoring}), found)


def _joined(scored: Answer, found: Outcome) -> tuple[Answer, Policy]:
    answer = replace(
        scored.adding([], found.diagnostics),
        notes=[*found.notes, *scored.notes],
        curve=found.curve,
        baselines=found.baselines,
        parameters=found.parameters,
    )
    return answer.counting(found.counts.episodes, found.counts.steps, 0), found.policy


def _for_scoring(options: LearnOptions | TuneOptions) -> PredictionOptions:
    episodes = options.score_episodes
    if options.episodes and not (episodes or options.average):
        episodes = max(options.episodes // 5, _FEWEST_FRESH)
    return PredictionOptions(
        options.source,
        discount=options.discount,
        average=options.average,
        episodes=episodes,
        horizon=options.horizon,
        confidence=options.confidence,
        return_range=options.return_range,
        metrics=options.metrics,
    )
