"""Scoring a learned policy on fresh episodes, whether its learner finished or was interrupted."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from playout.control.arena import Arena
from playout.control.baselines import Contest
from playout.control.learner import (
    BUDGET,
    LEAST_BUDGET,
    TRAINING,
    Learner,
    Outcome,
    fresh_episodes,
    train,
)
from playout.core.episodes import LONG_EPISODE
from playout.core.errors import InputError, Interrupted, is_interrupt
from playout.evaluation.run_on import reporting_limit
from playout.evaluation.scoring import evaluate_policy
from playout.notes.base import Severity, verdict
from playout.notes.games import PaidBeforeTurn
from playout.notes.learning import LearningInterrupted
from playout.notes.scoring import KEPT, BeganAfresh, NotScored, TimeRanOut
from playout.policies.base import Policy
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.results.findings import INTERRUPTED
from playout.results.labelling import estimated_values
from playout.run.executors import Executor
from playout.run.jobs import stream
from playout.run.runner import Runner
from playout.run.snapshot import Snapshot
from playout.run.timer import FEWEST_EPISODES, OutOfTime
from playout.stats.intervals import means_only
from playout.stats.tallies import Averaging

_WAITS = 0.5, 3.0
"""Seconds for the scoring after an interrupt."""


class Learned(NamedTuple):
    answer: Answer
    outcome: Outcome
    winner: str | None = None
    """The baseline that took the learned policy's place, if one did."""


def train_and_score(
    learner: Learner,
    arena: Arena,
    seed: int,
    baselines: Callable[[], Mapping[str, Policy]] | None = None,
    share: float = TRAINING,
) -> Learned:
    """Learn, and score the policy on episodes that had no part in choosing it.

    `baselines` is asked for those once learning is over. If one does better, it is the result.
    """
    try:
        found, scored = _trained(learner, arena, seed, share)
        if baselines and verdict(found.notes) != "unanswerable":
            return _contested(Contest(arena, stream(seed, 5), baselines(), found, scored))
        return _joined(scored, found, arena)
    except BaseException as error:
        return cut_short(learner, arena, seed, error)


def _trained(learner: Learner, arena: Arena, seed: int, share: float) -> tuple[Outcome, Answer]:
    """Give the learner's outcome and its scoring, or those of an inherited policy that beats it."""
    while True:
        train(learner, arena.runner, arena.bar, share=share)
        own, scored = _own(learner), Answer.empty(arena.runner.source)
        if own is None or verdict(own.notes) == "unanswerable":
            break
        scored = _scored(own, arena, stream(seed, 2, learner.scorings))
        if not learner.reconsider(scored):
            own = _own(learner)
            break
    if kept := _inherited(learner, arena):
        contest = own and Contest(arena, stream(seed, 6), {KEPT: kept.policy}, own, scored)
        if not contest or scored.value.mean is None or contest.winner(contest.duels()):
            return kept, _scored(kept, arena, stream(seed, 2, learner.scorings + 1))
    assert own
    return own, scored


def _own(learner: Learner) -> Outcome | None:
    """Give the learner's outcome, with what it inherited counted in."""
    earlier = learner.inherited
    found = learner.outcome() if learner.budget.spent or earlier.best is None else None
    if found is None or not earlier.counts.episodes:
        return found
    whole = earlier.followed_by(Snapshot(found.counts, found.curve))
    notes = [*found.notes, BeganAfresh(kept=False)]
    return replace(found, counts=whole.counts, curve=whole.curve, notes=notes)


def _inherited(learner: Learner, arena: Arena) -> Outcome | None:
    """Give the policy that the learner inherited, with the account of the whole run."""
    if learner.inherited.best is None:
        return None
    found = learner.outcome_of(learner.inherited.best, arena.runner.source)
    whole = learner.inherited.followed_by(learner.snapshot())
    found = replace(found, notes=[BeganAfresh(kept=True)], stopped=BUDGET)
    return replace(found, counts=whole.counts, curve=whole.curve)


def _so_far(learner: Learner, arena: Arena) -> Outcome | None:
    """Choose with no play between the learner's policy and one that it inherited."""
    if learner.inherited.outweighs(learner.snapshot().counts):
        return _inherited(learner, arena)
    return _own(learner) or _inherited(learner, arena)


def _contested(contest: Contest) -> Learned:
    """Give the outcome and the scoring of the learned policy, or of a baseline that beats it."""
    found, scored, duels = contest.learned, contest.scored, contest.duels()
    if winner := contest.winner(duels):
        policy = contest.baselines[winner]
        # What the learner doubts still stands, but what it claims is of another policy.
        doubts = [note for note in found.notes if note.severity >= Severity.WEAK]
        diagnostics = {k: v for k, v in found.diagnostics.items() if k != "closest_calls"}
        found = replace(found, policy=policy, notes=doubts, diagnostics=diagnostics)
        with contest.arena.suiting([policy]) as arena:
            scored = _scored(found, arena, stream(contest.seed, len(duels)))
        duels = contest.duels_of(winner, scored.value)
        if isinstance(table := contest.learned.policy, PolicyTable) and policy.tabular:
            found = replace(found, policy=_in_place_of(table, policy, contest.arena))
    return _joined(contest.report(scored, duels, winner), found, contest.arena, winner)


def _in_place_of(learned: PolicyTable, policy: Policy, arena: Arena) -> PolicyTable:
    """Give a policy as a table with the learned one's columns. No action is a guess, or settled."""
    table = arena.coded(policy).table(arena.runner.source)
    visits = np.ones(len(table), np.int64) if table.visits is None else table.visits
    settled = None if learned.settled is None else np.zeros(len(table), bool)
    return replace(
        table, visits=visits, settled=settled, elsewhere=table.elsewhere or learned.elsewhere
    )


def _scored(found: Outcome, arena: Arena, seed: int) -> Answer:
    options, engine = arena.options, arena.runner.source.engine
    episodes, most_steps = options.score_episodes, None
    if not episodes and found.action_values is not None:
        episodes, most_steps = fresh_episodes(found.counts), engine.evaluation_steps
    elif not episodes and options.episodes and not options.average:
        episodes = max(options.episodes // 5, LEAST_BUDGET)
    if engine.threaded and not episodes:
        most_steps = engine.evaluation_steps // found.policy.compiled_slowness
    if (least := found.least_scoring) and not options.score_episodes:
        if options.average:
            most_steps = max(most_steps or engine.evaluation_steps, least.steps)
        else:
            episodes, most_steps = max(episodes or LEAST_BUDGET, least.episodes), None
    return _evaluated(found.policy, arena, seed, episodes, most_steps)


def _evaluated(
    policy: Policy, arena: Arena, seed: int, episodes: int | None, most_steps: int | None = None
) -> Answer:
    coded = arena.coded(replace(policy, name=policy.name or "learned"))
    if not arena.options.average:
        arena = replace(arena, limit=reporting_limit(arena.runner.source, coded, arena.limit, seed))
    estimate = partial(evaluate_policy, policy=coded, averaging=Averaging())
    answer = arena.sample(estimate, seed, episodes, most_steps)
    scoring = {"episodes": answer.episodes, "steps": answer.steps, "truncated": answer.truncated}
    return answer.adding([], {"scoring": scoring})


def cut_short(learner: Learner, arena: Arena, seed: int, error: BaseException) -> Learned:
    """After Ctrl-C or `OutOfTime`, keep the policy so far, and score it in a short while."""
    if not ((is_late := isinstance(error, OutOfTime)) or is_interrupt(error)):
        raise error
    found, source, began = _so_far(learner, arena), arena.runner.source, time.monotonic()
    arena.bar.close()
    arena.runner.close()
    if found is None or verdict(found.notes) == "unanswerable":
        raise error if is_late else Interrupted from None
    here = replace(arena, runner=Runner(Executor(source)))
    scored = Answer.empty(source, NotScored())
    with contextlib.suppress(KeyboardInterrupt, InputError):  # The policy matters more.
        # Each scoring takes as long as all before it. It waits longer for enough for an interval.
        while time.monotonic() - began < _WAITS[scored.episodes < FEWEST_EPISODES] / 2:
            episodes = 2 * scored.episodes or (FEWEST_EPISODES if arena.options.average else 1)
            steps = LONG_EPISODE * episodes if arena.options.average else None
            scored = _evaluated(found.policy, here, stream(seed, 7), episodes, steps)
    note, stopped = (TimeRanOut(), BUDGET) if is_late else (LearningInterrupted(), INTERRUPTED)
    found = replace(found, notes=[note, *found.notes], stopped=stopped)
    return _joined(scored, found, arena)


def _joined(scored: Answer, found: Outcome, arena: Arena, winner: str | None = None) -> Learned:
    """Give the scoring's estimates with the learner's account."""
    policy, notes = found.policy, [*found.notes, *scored.notes]
    if verdict(scored.notes) == "unanswerable":  # Nothing that learning found can be relied on.
        notes = list(scored.notes)
        if isinstance(policy, PolicyTable) and policy.settled is not None:
            policy = replace(policy, settled=policy.settled & False)
    answer = replace(scored, notes=notes, curve=found.curve, parameters=found.parameters)
    if (cells := found.action_values) is not None and len(cells) and PaidBeforeTurn() not in notes:
        learned = estimated_values(arena.runner.source, means_only(cells), cells, by_action=True)
        answer = replace(answer, action_values=learned)
    diagnostics = dict(found.diagnostics)
    if found.stopped:
        diagnostics |= {"stopped": found.stopped, "tolerance": found.tolerance}
    if found.promise is not None:
        diagnostics["promised"] = found.promise
    answer = answer.counting(found.counts.episodes, found.counts.steps, found.truncated)
    return Learned(answer.adding([], diagnostics), replace(found, policy=policy), winner)
