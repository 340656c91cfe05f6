"""`evaluate`: how good is this policy?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from playout.api import options
from playout.api.log_option import LogOptions, is_log
from playout.api.policy_option import GivenPolicy, given_policy
from playout.api.result import Result
from playout.api.scoring import Score, Scorer, cut_reasons, endless, truncated
from playout.api.task import Origin, Task
from playout.api.weighed_scoring import Evidence, weighed_score
from playout.core.actor import Actor
from playout.core.episodes import Counts
from playout.core.errors import InputError
from playout.methods.importance import ORDINARY, WEIGHTED
from playout.methods.prediction import Plan, predict, predict_off_policy
from playout.run.runner import Runner, stream
from playout.show.progress import ProgressBar
from playout.stats.tallies import VISITS, Averaging


def evaluate(
    source: Any,
    policy: Any = None,
    *,
    episodes: options.Count | None = None,
    seed: int | None = None,
    discount: float = 1.0,
    horizon: options.Count | None = "default",
    set: Mapping[str, Any] | None = None,
    engine: str = "auto",
    visits: str = "first",
    step_size: float | None = None,
    start: Any = None,
    behavior: Any = None,
    estimator: str = "weighted",
    columns: Mapping[str, Any] | None = None,
    one_step: bool = False,
    confidence: float = 0.95,
    return_range: tuple[float, float] | None = None,
    workers: int | None = None,
    out: options.Folder | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Estimate a policy's value, and each state's and action's, by Monte Carlo prediction.

    `source` is a Gymnasium id, an environment, a function that makes one, or `file.py:name`;
    or a log, as `read_log` takes it, for which no `policy` means whoever played.
    `policy` is a function from a state to an action or to the actions' probabilities, a table
    (a mapping, array, data frame or CSV file), a result or its folder, "random" or "stick:N".
    The keywords are the command line's options; `horizon=None` means no time limit.
    """
    task = Task.of(discount, horizon, start, set, engine, out, overwrite)
    scorer, averaging = Scorer.of(confidence, return_range), averaging_of(visits, step_size)
    estimator = options.one_of("estimator", estimator, (WEIGHTED, ORDINARY))
    threads = options.workers(workers)
    if is_log(source):
        from playout.api.log_evaluate import evaluate_log

        task.refuse_for_log(episodes=episodes, step_size=step_size)
        reading = LogOptions(columns, one_step, behavior)
        return evaluate_log(
            source,
            policy,
            task,
            scorer,
            reading,
            every_visit=averaging.every_visit,
            estimator=estimator,
            workers=threads,
        )
    options.refuse("a simulator", columns=columns, one_step=one_step)
    options.refuse("importance sampling", step_size=None if behavior is None else step_size)
    budget = None if episodes is None else options.count("episodes", episodes)
    seed = options.seed(seed)

    with task.open(source) as problem, ProgressBar(progress) as bar:
        if policy is None:
            raise InputError("Say which policy to evaluate with --policy, such as --policy random.")
        player, sizes = problem.source, problem.source.engine
        given = given_policy(policy, player.state_space, player.action_space)
        actor, acting = given.actor(player), None
        if behavior is not None:
            acting = given_policy(behavior, player.state_space, player.action_space)
        plan = Plan(
            task.discount,
            task.limit(problem),
            averaging,
            stream(seed, 0),
            budget or sizes.evaluation_episodes,
            None if budget else sizes.evaluation_steps,
        )
        bar.stage("Evaluating", plan.episodes)
        with Runner(player, threads, bar.advance) as runner:
            if acting is None:
                found = predict(runner, actor, plan)
                counts, score = found.counts, scorer.score(player, found)
                given.audit(player, actor, found.states.cells(len(player.labels))[:, 0, VISITS])
            else:
                counts, score = _off_policy(runner, (given, actor), acting, plan, scorer, estimator)

    return task.finish(
        Origin.of(problem),
        {
            "policy": given.name,
            "behavior": acting.name if acting else None,
            "estimator": estimator,
            "visits": "every" if averaging.every_visit else "first",
            "step_size": averaging.step_size,
            "return_range": scorer.return_range,
        },
        verb="evaluate",
        method="every-visit" if averaging.every_visit else "first-visit",
        episodes=counts.episodes,
        steps=counts.steps,
        truncated=truncated(counts, plan.limit),
        seed=seed,
        confidence=scorer.confidence,
        policy=given.tabulated(player, actor),
        **vars(score),
    )


def _off_policy(
    runner: Runner,
    target: tuple[GivenPolicy, Actor],
    behavior: GivenPolicy,
    plan: Plan,
    scorer: Scorer,
    estimator: str,
) -> tuple[Counts, Score]:
    source, acting = runner.source, behavior.actor(runner.source)
    weighing, counts = predict_off_policy(runner, acting, target[1], plan)
    for given, actor in (target, (behavior, acting)):
        given.audit(source, actor, weighing.states.whole(len(source.labels)).visits[:, 0])
    if plan.limit.exceeded(counts):
        return counts, Score.empty(source, endless(plan.limit, "An episode"))
    evidence = Evidence("given", target[1].probabilities)
    score = weighed_score(source, weighing, evidence, scorer, estimator)
    return counts, replace(score, reasons=score.reasons + cut_reasons(counts, plan.limit))


def averaging_of(visits: str, step_size: float | None) -> Averaging:
    every = options.one_of("visits", visits, ("first", "every")) == "every"
    size = None if step_size is None else options.fraction("step-size", step_size, "(0, 1]")
    return Averaging(every, size)
