"""The table learner's account of its policy."""

from typing import Any

import numpy as np

from playout.control.learner import SETTLED, Outcome, policy_table
from playout.control.table.assessment import Assessment
from playout.control.table.rounds import Rounds
from playout.control.table.trials import Trials
from playout.core.arrays import Bools, Floats
from playout.notes import learning
from playout.notes.base import Note
from playout.notes.evaluation import Endless
from playout.sources.base import Source
from playout.stats.intervals import FEWEST_RETURNS
from playout.stats.tallies import MEAN, VISITS

ENDLESS = "endless"
_OF_VALUE, _OF_LEAD, _NEAR_ZERO = 0.02, 0.2, 20
"""A loss is small within those shares of the value and of the lead over random play. This many
tolerances stand in for a value near zero."""
_LISTED_CALLS = 10


def endless_outcome(rounds: Rounds, trials: Trials) -> Outcome:
    blank = policy_table(rounds.source, trials.best[:0], trials.best[:0])
    note = Endless(rounds.task_limit.steps, "Every episode that was tried")
    return Outcome(blank, rounds.played.counts, trials.curve, [note], stopped=ENDLESS)


def _is_coarse(source: Source) -> bool:
    """Say whether the learner sees less than the whole state, through `observe` or bins."""
    return source.hides or bool(source.state_space.edges)


def outcome_of(
    found: Assessment, values: Floats, rounds: Rounds, trials: Trials, stopped: str | None
) -> Outcome:
    """`values` are the plan's, by state."""
    source, played, model = rounds.source, rounds.played, found.model
    average = rounds.options.average
    doubt = trials.doubt / rounds.limit.steps if average else trials.doubt
    loss, small = found.possible_loss(rounds) + doubt, _small_loss(found, rounds, trials)
    is_settled = stopped == SETTLED and not average
    told = loss if loss < found.width else np.inf  # A larger figure would tell nothing.
    how = found.tolerance, is_settled, average, _is_coarse(source)
    notes: list[Note] = [learning.PossibleLoss(told, small, *how)]
    shown = loss if np.isfinite(loss) else None
    diagnostics: dict[str, Any] = {"could_gain": shown}
    if not average:
        notes += _remarks(found, rounds, stopped)
        diagnostics = _diagnostics(found, rounds) | {"possible_loss": shown}
    # One more step from the start gains the plan's value, or in the long run its gain.
    known = model.tried.any(axis=1)
    promise = model.starts[known] @ (found.plan.values.max(axis=1) - average * values)[known]
    can_promise = np.isfinite(loss) and not (found.is_approximate or found.runs_out)
    visits = found.tries.sum(axis=1).astype(np.int64)
    return Outcome(
        policy_table(source, found.policy, visits, None if average else found.settled),
        played.counts,
        trials.curve,
        notes,
        diagnostics,
        action_values=None if average else _action_values(found),
        truncated=0 if average else played.truncated,
        promise=float(promise - small - loss) if can_promise else None,
        stopped=stopped,
        tolerance=found.tolerance,
    )


def _small_loss(found: Assessment, rounds: Rounds, trials: Trials) -> float:
    """Give the largest loss with which a policy still counts as good."""
    near_zero, legal = _NEAR_ZERO * found.tolerance, found.model.legal
    visits = rounds.played.visitation(len(legal))
    if rounds.options.average:
        visits = visits / visits.sum()
    lead = -float(visits @ np.mean(found.advantages[0], axis=1, where=legal))
    value = abs(trials.curve[-1]["mean"] or 0) if trials.curve else 0.0
    return max(near_zero / 4, min(_OF_LEAD * lead, max(_OF_VALUE * value, near_zero)))


def _remarks(found: Assessment, rounds: Rounds, stopped: str | None) -> list[Note]:
    matters, options = rounds.matters(len(found.policy)), rounds.options
    notes: list[Note] = [
        learning.SettledStates(
            stopped,
            budget=rounds.budget.total,
            unit="episode" if options.episodes else "step",
            states=int(matters.sum()),
            settled=int(found.settled[matters].sum()),
            tolerance=found.tolerance,
            confidence=options.confidence,
        )
    ]
    if _is_coarse(rounds.source) or (found.corrections.any() and not found.runs_out):
        notes.append(learning.HiddenState())
    if found.runs_out:
        notes.append(learning.HiddenTime())
    if rounds.played.abandoned:
        notes.append(learning.AbandonedEpisodes(rounds.played.abandoned))
    return notes


def _diagnostics(found: Assessment, rounds: Rounds) -> dict[str, Any]:
    matters, visits = rounds.matters(len(found.policy)), rounds.played.visitation(len(found.policy))
    unsettled = matters & ~found.settled
    return {
        "states_that_matter": int(matters.sum()),
        "settled_states": int(found.settled[matters].sum()),
        "settled_share": float(visits @ found.settled / (visits.sum() or 1)),
        "closest_calls": _closest(found, rounds.source, unsettled if unsettled.any() else matters),
        "abandoned_episodes": rounds.played.abandoned,
        "trial_episodes": rounds.played.trial_episodes,
    }


def _closest(found: Assessment, source: Source, among: Bools) -> list[learning.CloseCall]:
    """List the rivals that come nearest to the chosen action, in some states."""
    highs, (advantages, errors) = found.bounds.highs, found.advantages
    # Less one standard error, or the pairs that were tried least would fill the list.
    gaps = np.where(among[:, None] & np.isfinite(highs), advantages - errors, -np.inf)
    rivals, nearest = gaps.argmax(axis=1), gaps.max(axis=1)
    listed = min(_LISTED_CALLS, np.isfinite(nearest).sum())
    return [
        learning.CloseCall(
            state=list(source.labels[state]),
            action=source.action_space.word(found.policy[state]),
            rival=source.action_space.word(rivals[state]),
            advantage=float(advantages[state, rivals[state]]),
            at_most=float(highs[state, rivals[state]]),
        )
        for state in np.argsort(-nearest, kind="stable")[:listed].tolist()
    ]


def _action_values(found: Assessment) -> Floats:
    """Give the plan's as tallies, or the check's returns where the plan is not to be trusted."""
    checked, tried = found.bounds.evidence.returns.cells(len(found.policy)), found.model.tried
    cells = np.zeros_like(checked)
    cells[tried, VISITS], cells[tried, MEAN] = found.model.tries[tried], found.plan.values[tried]
    if found.is_approximate or found.corrections.any():
        enough = checked[..., VISITS] >= FEWEST_RETURNS
        cells[enough] = checked[enough]
    return cells
