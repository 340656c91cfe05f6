"""`evaluate`: how good is this policy?"""

from collections.abc import Mapping
from typing import Any

from playout.api import options
from playout.api.policy_option import given_policy
from playout.api.result import Result
from playout.api.scoring import Scorer, truncated
from playout.api.task import Task
from playout.core.errors import InputError
from playout.methods.prediction import Plan, predict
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
    confidence: float = 0.95,
    return_range: tuple[float, float] | None = None,
    workers: int | None = None,
    out: options.Folder | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Estimate a policy's value, and each state's and action's, by Monte Carlo prediction.

    `source` is a Gymnasium id, an environment, a function that makes one, or `file.py:name`.
    `policy` is a function from a state to an action or to the actions' probabilities, a table
    (a mapping, array, data frame or CSV file), a result or its folder, "random" or "stick:N".
    The keywords are the command line's options; `horizon=None` means no time limit.
    """
    task = Task.of(discount, horizon, start, set, engine, out, overwrite)
    scorer, averaging = Scorer.of(confidence, return_range), averaging_of(visits, step_size)
    budget = None if episodes is None else options.count("episodes", episodes)
    seed, threads = options.seed(seed), options.workers(workers)

    with task.open(source) as problem, ProgressBar(progress) as bar:
        if policy is None:
            raise InputError("Say which policy to evaluate with --policy, such as --policy random.")
        player, sizes = problem.source, problem.source.engine
        given = given_policy(policy, player.state_space, player.action_space)
        actor = given.actor(player)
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
            found = predict(runner, actor, plan)

    given.audit(player, actor, found.states.cells(len(player.labels))[:, 0, VISITS])
    return task.finish(
        problem,
        {
            "policy": given.name,
            "visits": "every" if averaging.every_visit else "first",
            "step_size": averaging.step_size,
            "return_range": scorer.return_range,
        },
        verb="evaluate",
        method="every-visit" if averaging.every_visit else "first-visit",
        episodes=found.counts.episodes,
        steps=found.counts.steps,
        truncated=truncated(found.counts, plan.limit),
        seed=seed,
        confidence=scorer.confidence,
        policy=given.tabulated(player, actor),
        **vars(scorer.score(player, found)),
    )


def averaging_of(visits: str, step_size: float | None) -> Averaging:
    every = options.one_of("visits", visits, ("first", "every")) == "every"
    size = None if step_size is None else options.fraction("step-size", step_size, "(0, 1]")
    return Averaging(every, size)
