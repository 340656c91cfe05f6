"""The end of learning on a simulator: the policy, its score, and an account of the run."""

from dataclasses import replace
from typing import Any

import numpy as np

from playout.api.scoring import Score, Scorer, endless, labelled, truncated
from playout.core.actor import Actor
from playout.core.arrays import Ints, one_hot
from playout.core.policy import Policy
from playout.methods.control import (
    OFF_POLICY,
    Learner,
)
from playout.methods.final_policy import Choice, choose
from playout.methods.prediction import Plan, predict
from playout.run.runner import Runner, stream
from playout.show.progress import ProgressBar
from playout.show.wording import counted
from playout.sources.base import Source
from playout.sources.table_source import TableSource
from playout.stats.intervals import means_only
from playout.stats.tallies import VISITS, Averaging

_FEWEST_SCORING_EPISODES, _MOST_SCORING_EPISODES = 1_000, 1_000_000
_GUESSES_PER_EPISODE = 0.01
"""A policy that has to guess more often than this gets the verdict `weak`."""


def conclude(
    runner: Runner, learner: Learner, scorer: Scorer, episodes: int | None, bar: ProgressBar
) -> tuple[Policy, Score]:
    """Fix the policy, and score it on episodes that had no part in choosing it."""
    source, lesson = runner.source, learner.lesson
    if learner.stranded:
        policy = _policy(source, np.zeros(0, np.int64), np.zeros(0, np.int64))
        played = "Every episode that was tried"
        return policy, Score.empty(source, endless(lesson.limit, played))

    usual = min(max(lesson.episodes // 10, _FEWEST_SCORING_EPISODES), _MOST_SCORING_EPISODES)
    seed, most_steps = stream(lesson.seed, 1), source.engine.evaluation_steps
    trial = Plan(lesson.discount, lesson.limit, Averaging(), seed, usual, most_steps)
    bar.stage("Checking for loops", trial.episodes)
    choice = choose(runner, learner, trial)
    cells = learner.table.returns.cells(len(choice.actions))
    visits = cells[..., VISITS].sum(axis=1).astype(np.int64)

    plan = replace(trial, seed=stream(lesson.seed, 2))
    if episodes:
        plan = replace(plan, episodes=episodes, most_steps=None)
    bar.stage("Scoring", plan.episodes)
    found = predict(
        runner, Actor.playing(choice.actions, source.labels, source.action_space.size), plan
    )
    score = scorer.score(source, found)

    guesses = found.states.cells(len(source.labels))[:, 0, VISITS].copy()
    guesses[np.flatnonzero(visits)] = 0
    guesswork = guesses.sum() > _GUESSES_PER_EPISODE * found.counts.episodes
    reasons, diagnostics = _account(learner, choice, int(visits.sum()), int((guesses > 0).sum()))
    diagnostics["scoring"] = {
        "episodes": found.counts.episodes,
        "steps": found.counts.steps,
        "truncated": truncated(found.counts, plan.limit),
    }
    scored = (
        f"The value is from {counted(found.counts.episodes, 'fresh episode')}. It says how good "
        "this policy is, not that none is better. Action values average over the policies "
        "tried on the way, and so have no intervals."
    )
    return _policy(source, choice.actions, visits), replace(
        score,
        action_values=labelled(source, means_only(cells), cells, by_action=True),
        verdict="weak" if score.verdict == "ok" and guesswork else score.verdict,
        reasons=[*([] if found.endless else [scored]), *score.reasons, *reasons],
        diagnostics=score.diagnostics | diagnostics,
    )


def _policy(source: Source, actions: Ints, visits: Ints) -> Policy:
    table = one_hot(actions, source.action_space.size)
    labels = source.labels[: len(actions)]
    # A table has listed all its states. A real environment may yet show new ones.
    elsewhere: Any = None if isinstance(source, TableSource) else "random"
    return Policy(source.state_space, source.action_space, labels, table, visits, elsewhere)


def _account(
    learner: Learner, choice: Choice, used: int, guessed: int
) -> tuple[list[str], dict[str, Any]]:
    """Say what happened during learning that bears on the policy."""
    reasons = []
    diagnostics: dict[str, Any] = {
        "abandoned_episodes": learner.patience.abandoned,
        "trial_episodes": learner.trial_episodes + choice.trial_episodes,
        "halvings": learner.halvings,
        "non_greedy_states": choice.departures,
    }
    if learner.lesson.method == OFF_POLICY:
        share = diagnostics["usable_share"] = used / learner.counts.steps
        reasons.append(
            f"Learning could use {100 * share:.3g}% of the steps: those from each episode's last "
            "non-greedy action on."
        )
    if learner.patience.abandoned:
        reasons.append(
            f"Learning gave up on {counted(learner.patience.abandoned, 'episode')} that did "
            "not end."
        )
    if learner.halvings:
        reasons.append(
            f"At {counted(learner.halvings, 'point')} in learning the policy did not end all its "
            "episodes, and the returns up to then lost half their weight."
        )
    if choice.departures:
        reasons.append(
            "The greedy policy went round in circles. This one did better in a trial, and differs "
            f"from it in {counted(choice.departures, 'state')}."
        )
    if guessed:
        reasons.append(
            f"Scoring reached {counted(guessed, 'state')} about which nothing was learned, where "
            "the action is a guess. Raise --episodes."
        )
    return reasons, diagnostics
