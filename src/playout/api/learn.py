"""`learn`: what is the best policy?"""

from collections.abc import Mapping
from typing import Any

from playout.api import options
from playout.api.evaluate import averaging_of
from playout.api.learned_policy import conclude
from playout.api.log_option import LogOptions, is_log
from playout.api.policy_option import GivenPolicy, given_policy
from playout.api.result import Result
from playout.api.scoring import Scorer, truncated
from playout.api.task import Origin, Task
from playout.core.actor import Rule
from playout.core.arrays import Floats
from playout.core.cells import Label, spell
from playout.core.errors import InputError
from playout.methods.control import (
    EPSILON_GREEDY,
    EXPLORING_STARTS,
    METHODS,
    OFF_POLICY,
    Learner,
    Lesson,
)
from playout.run.runner import Runner, stream
from playout.show.progress import ProgressBar
from playout.sources.opening import Problem
from playout.sources.table_source import TableSource
from playout.stats.tallies import VISITS, Averaging

_EPSILON = 0.1
_HOLDOUT = 0.2
_AUTO_EPSILONS = (0.5, 0.02)


def learn(
    source: Any,
    method: str = "auto",
    *,
    episodes: options.Count | None = None,
    seed: int | None = None,
    discount: float = 1.0,
    horizon: options.Count | None = "default",
    set: Mapping[str, Any] | None = None,
    engine: str = "auto",
    epsilon: float | None = None,
    final_epsilon: float | None = None,
    round: options.Count | None = None,
    behavior: Any = None,
    visits: str | None = None,
    step_size: float | None = None,
    start: Any = None,
    score_episodes: options.Count | None = None,
    columns: Mapping[str, Any] | None = None,
    one_step: bool = False,
    holdout: float | None = None,
    confidence: float = 0.95,
    return_range: tuple[float, float] | None = None,
    workers: int | None = None,
    out: options.Folder | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Learn a policy by Monte Carlo control, and score it on fresh episodes.

    `source` is as for `evaluate`. `method` is "exploring-starts", "epsilon-greedy",
    "off-policy" or "auto". The keywords are the command line's options. The result's `value`
    and `states` come from the scoring, and its `action_values` from learning. On a log the fresh
    episodes are a `holdout` share of it, and `gain` compares the policy with whoever played.
    """
    task = Task.of(discount, horizon, start, set, engine, out, overwrite)
    scorer, seed = Scorer.of(confidence, return_range), options.seed(seed)
    method, threads = options.one_of("method", method, ("auto", *METHODS)), options.workers(workers)
    if is_log(source):
        from playout.api.log_learn import learn_log

        task.refuse_for_log(
            episodes=episodes,
            epsilon=epsilon,
            final_epsilon=final_epsilon,
            round=round,
            visits=visits,
            step_size=step_size,
            score_episodes=score_episodes,
        )
        share = options.fraction("holdout", _HOLDOUT if holdout is None else holdout, "[0, 1)")
        reading = LogOptions(columns, one_step, behavior)
        return learn_log(
            source, method, task, scorer, reading, holdout=share, seed=seed, workers=threads
        )
    options.refuse("a simulator", columns=columns, one_step=one_step, holdout=holdout)
    scoring = None if score_episodes is None else options.count("score-episodes", score_episodes)

    with task.open(source) as problem, ProgressBar(progress) as bar:
        player = problem.source
        given = None
        if behavior is not None:
            given = given_policy(behavior, player.state_space, player.action_space)
        method, epsilon, final_epsilon = _exploration(
            problem, method, epsilon, final_epsilon, given
        )
        budget = player.engine.learning_episodes if episodes is None else episodes
        lesson = Lesson(
            method,
            options.count("episodes", budget),
            task.discount,
            task.limit(problem),
            _averaging(method, visits, step_size),
            stream(seed, 0),
            epsilon,
            final_epsilon,
            None if round is None else options.count("round", round),
            None if given is None else given.rule if epsilon else _soft(given.rule),
        )
        with Runner(player, threads, bar.advance) as runner:
            bar.stage("Learning", lesson.episodes)
            learner = Learner(runner, lesson)
            learner.learn()
            if given:
                seen = learner.table.returns.cells(len(player.labels))[..., VISITS].sum(axis=1)
                given.audit(player, learner.actor, seen)
            policy, score = conclude(runner, learner, scorer, scoring, bar)

    return task.finish(
        Origin.of(problem),
        {
            "epsilon": None if method == EXPLORING_STARTS else epsilon,
            "final_epsilon": final_epsilon,
            "round": lesson.round,
            "behavior": given.name if given else None,
            "visits": "every" if lesson.averaging.every_visit else "first",
            "step_size": lesson.averaging.step_size,
            "score_episodes": scoring,
            "return_range": scorer.return_range,
        },
        verb="learn",
        method=method,
        episodes=learner.counts.episodes,
        steps=learner.counts.steps,
        truncated=truncated(learner.counts, lesson.limit),
        seed=seed,
        confidence=scorer.confidence,
        policy=policy,
        **vars(score),
    )


def _exploration(
    problem: Problem,
    method: str,
    epsilon: float | None,
    final: float | None,
    behavior: GivenPolicy | None,
) -> tuple[str, float, float | None]:
    """Settle the method, its first ε and its last."""
    settable = isinstance(problem.source, TableSource)
    has_epsilon = epsilon is not None or final is not None
    if method == "auto":
        if behavior:
            method = OFF_POLICY
        elif has_epsilon:
            method = EPSILON_GREEDY
        elif settable:
            method = EXPLORING_STARTS
        else:
            return EPSILON_GREEDY, *_AUTO_EPSILONS
    if behavior and method != OFF_POLICY:
        raise InputError(f"--behavior needs --method off-policy; {method} plays its own policy.")
    if method == EXPLORING_STARTS:
        if not settable:
            raise InputError(
                f"Exploring starts must set the state, which cannot be done while {problem.name} "
                "is stepped for real. Use --method epsilon-greedy."
            )
        if has_epsilon:
            raise InputError("Exploring starts use no --epsilon. Use --method epsilon-greedy.")
        return method, 0.0, None

    if epsilon is None:
        epsilon = 0.0 if behavior and final is None else _EPSILON
    soft = final is not None or (method == OFF_POLICY and not behavior)
    epsilon = options.fraction("epsilon", epsilon, "(0, 1]" if soft else "[0, 1]")
    if final is not None:
        final = options.fraction("final-epsilon", final, "(0, 1]")
        if final > epsilon:
            raise InputError(
                f"--final-epsilon {final:g} is above --epsilon {epsilon:g}. Raise that."
            )
    return method, epsilon, final


def _averaging(method: str, visits: str | None, step_size: float | None) -> Averaging:
    averaging = averaging_of(visits or ("every" if method == OFF_POLICY else "first"), step_size)
    if method == OFF_POLICY and averaging != Averaging(every_visit=True):
        raise InputError(
            "Off-policy control takes a weighted average over every visit. Leave out --visits "
            "and --step-size, or use --method epsilon-greedy."
        )
    return averaging


def _soft(rule: Rule) -> Rule:
    def checked(state: Label) -> Floats:
        probabilities = rule(state)
        if not probabilities.all():
            raise InputError(
                f"the behavior policy never takes some action in state {spell(state)}, so its "
                "value cannot be learned. Give every action a chance, or add --epsilon 0.1."
            )
        return probabilities

    return checked
