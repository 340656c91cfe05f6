"""Count, plan, check: the default learner wherever a table fits.

Each round does three things. It plays episodes and counts their transitions. It plans on those
counts, which gives the policy. And it checks that policy by the returns of other episodes, in which
one action departs from it. The check settles states, and corrects the plan where that is wrong.
Now and then a trial sets the policy against the best so far, from the task's own start.
"""

from dataclasses import replace

import numpy as np

from playout.control.learner import BUDGET, SETTLED, TRIAL_GROWTH, Budget, Learner, Outcome
from playout.control.limits import TRIES_TO_END
from playout.control.table.assessment import Assessment
from playout.control.table.check import Bounds, CheckedReturns
from playout.control.table.exploring import check_rivals, count_more
from playout.control.table.model import CountedModel
from playout.control.table.outcome import ENDLESS, endless_outcome, outcome_of
from playout.control.table.rounds import Progress, Rounds
from playout.control.table.trials import Trials, extended
from playout.core.arrays import Floats, Ints, with_room
from playout.core.catalog import legal_actions
from playout.core.episodes import Limit
from playout.core.storing import Schema
from playout.notes.learning import ModelMisleads
from playout.options.verbs import LearnOptions
from playout.results.answer import Answer
from playout.run.runner import Runner
from playout.run.snapshot import Snapshot
from playout.sources.base import Restartable, Tabular, first_pool
from playout.stats.intervals import ReturnRange

_ROUND_SHARE = 0.12
"""A round takes this share of the steps so far."""
_LEAST_EFFORT = 0.04
"""Of the budget, spent before the run may stop, so that a rare loss has its chance to come.

Without it, half the runs on the insurance problem miss the accident.
"""
_LEAST_SWEPT, _SWEPT = 1_000_000, 4
"""Transitions that one solution of the model looks at: at least, and for each step of a round."""
_MILDEST = 1 - 1e-6
"""The plan's discount is at most this, so that a loop which pays nothing is worth nothing."""
_TRIAL_SHARE = 0.04
"""A trial takes this share of the steps since the one before, and the last of the budget."""
_TOLERANCE = 1e-3
"""The default, as a share of the standard deviation of the policy's returns."""


class TableLearner(Learner):
    kept = Schema.of(
        "table learner",
        1,
        *("played", "policy", "values", "corrections", "evidence", "trials", "stopped", "scorings"),
    )

    def __init__(self, runner: Runner, options: LearnOptions, limit: Limit, seed: int) -> None:
        self._runner, self._options, self._limit, self._seed = runner, options, limit, seed
        self._source, actions = runner.source, runner.source.action_space.size
        self.played, self.trials = Progress(), Trials()
        self._restartable = self._source if isinstance(self._source, Restartable) else None
        self._is_tabular = isinstance(self._source, Tabular)
        self.evidence = CheckedReturns(actions, is_paired=self._restartable is not None)
        self.policy: Ints = np.zeros(0, np.int64)
        self.values: Floats = np.zeros(0)
        """The plan's, by state. Each round's planning goes on from them."""
        self.corrections = np.zeros((0, actions))
        """What the check has shown to be missing from the plan's action values."""
        self.stopped: str | None = None
        self.scorings = 0
        self._final: Outcome | None = None
        self._allowed = 0

    @property
    def rounds(self) -> Rounds:
        task = self._runner, self._options, self._limit, self._seed
        spending = self.inherited.counts, self.played, self._allowed
        return Rounds(*task, *spending, self._restartable, self._is_tabular)

    @property
    def budget(self) -> Budget:
        return self.rounds.budget

    def allow(self, total: int) -> None:
        self._allowed = total

    @property
    def finished(self) -> bool:
        return self.stopped is not None

    def snapshot(self) -> Snapshot:
        best = self.trials.best if self.trials.leads else self.policy
        return Snapshot(self.played.counts, self.trials.curve, best if len(best) else None)

    def prepare(self) -> None:
        self.played.pool = self.played.pool or first_pool(self._source, self._limit.horizon)

    def step(self) -> None:
        rounds, trials, work = self.rounds, self.trials, self.played.counts.work
        least = rounds.least_steps
        if not work:
            rounds.count(self.corrections, least, typical=True)  # With no rows, it plays at random.
            return
        found = self._replanned()
        if rounds.progress >= 1 - _TRIAL_SHARE:
            self._finish(found)
            return
        is_due = work > TRIAL_GROWTH * trials.held_at + least
        is_done = (is_due or not self._options.average) and self._is_done(found)
        if is_due or is_done:
            steps = max(_TRIAL_SHARE * (work - trials.held_at), least / 2)
            self._hold_trial(found, rounds.within(steps, 1))
            found = replace(found, tolerance=self._tolerance(found.model))
        is_ending = (is_done and not trials.leads) or rounds.progress > 1 - 4 * _TRIAL_SHARE
        if is_ending and self._may_hide(found) and work > TRIAL_GROWTH * trials.challenged_at:
            trials.challenge(rounds, found, rounds.within(work / 4, rounds.progress + _TRIAL_SHARE))
        if rounds.none_ended and work > TRIES_TO_END * self._limit.steps:
            self.stopped = ENDLESS
        elif is_done and not trials.leads and self._is_done(found):
            self.stopped = SETTLED
        else:
            steps = rounds.within(max(least, _ROUND_SHARE * work), 1 - _TRIAL_SHARE * 3 / 4)
            checked = 0 if self._options.average else check_rivals(rounds, found, steps)
            count_more(rounds, found, max(steps - checked, 1))

    def _replanned(self) -> Assessment:
        """Plan on the counts, and take up whatever now seems best."""
        found, evidence = self._assessed(len(self._source.labels)), self.evidence
        if found.is_approximate:
            self.corrections += found.corrections
        self.policy, gains = found.improved()
        if gains.any() and found.bounds.counts.any():
            # The returns so far lack what the changes gain, after some actions more than others.
            evidence.slack += found.model.shifts(self.policy, gains, found.discount)
        evidence.forget(found.bounds.outdated(found.tolerance), self.policy)
        plan = found.plan
        if found.is_approximate:
            plan = plan._replace(values=plan.values + found.corrections)
        return replace(found, plan=plan, bounds=replace(found.bounds, policy=self.policy))

    def _assessed(self, states: int) -> Assessment:
        rounds, source, options = self.rounds, self._source, self._options
        legal = np.array(legal_actions(source.labels, source.action_space.size)[:states])
        steps = max(rounds.least_steps, _ROUND_SHARE * self.played.counts.work)
        work = int(_SWEPT * steps) + _LEAST_SWEPT
        model = CountedModel(self.played.transitions.rows, legal, work)
        self.values = with_room(self.values, states)[:states]
        self.corrections = with_room(self.corrections, states)[:states]
        self.policy = extended(self.policy, legal.argmax(axis=1))
        self.evidence.cover(self.policy)
        # Where the state does not show the time, the plan's episodes run out of it at random.
        time_outs = min(self.trials.time_outs, 0.5) if model.hides_time else 0.0
        discount = min(options.discount, _MILDEST) * (1 - time_outs)
        plan = model.plan(1.0 if options.average else discount, self.values)
        is_approximate = rounds.can_restart and (source.hides or time_outs > 0)
        if is_approximate:
            plan = plan._replace(values=plan.values + self.corrections)
        bounds = Bounds(self.evidence, self.policy, legal, model.reward_ranges, options.confidence)
        tolerance = self._tolerance(model)
        return Assessment(model, plan, bounds, discount, tolerance, time_outs > 0, is_approximate)

    def _tolerance(self, model: CountedModel) -> float:
        if self._options.tolerance:
            return self._options.tolerance
        if not self._options.average:
            return _TOLERANCE * self.trials.deviation
        # A rare accident swells the deviation of a step's reward, but not its usual size.
        sizes = np.abs(model.rewards[model.tried])
        usual = np.median(sizes) or sizes.mean()
        return _TOLERANCE * float(min(model.reward_deviation, 10 * usual))

    def _is_done(self, found: Assessment) -> bool:
        rounds, work, engine = self.rounds, self.played.counts.work, self._source.engine
        effort = max(rounds.progress, work / engine.learning_steps)
        if effort < _LEAST_EFFORT or work < engine.least_chunk_steps:
            return False
        if self._options.average:
            return found.possible_loss(rounds) <= found.tolerance
        return bool(found.settled[rounds.matters(len(self.policy))].all())

    def _may_hide(self, found: Assessment) -> bool:
        """Say whether returns may depend on more than the state, such as on the time left."""
        return found.runs_out or not self._restartable or self._source.hides

    def _hold_trial(self, found: Assessment, steps: int | None) -> None:
        span = self.trials.hold(self.rounds, self.policy, steps, found.model.reward_width)
        if not self._options.average:  # The check must allow for any return that has been seen.
            self.evidence.span = self.evidence.span.joined(span)

    def _finish(self, found: Assessment) -> None:
        """Spend the rest of the budget on a trial, and keep whichever policy wins it."""
        rounds, trials = self.rounds, self.trials
        self._hold_trial(found, None)
        if trials.leads:
            self.policy = trials.best
            self.evidence.forget(np.ones(len(self.policy), bool), self.policy)
        self.stopped = ENDLESS if rounds.none_ended else BUDGET

    def reconsider(self, scored: Answer) -> bool:
        """Go on if fresh returns spread far more widely than those that settled the states."""
        span, found, options = self.evidence.span, self._final, self._options
        assert found
        is_vouched_for = self.stopped == SETTLED and not options.average
        if scored.distribution and not (options.average or options.return_range):
            bins = scored.distribution.sample.bins
            fresh = ReturnRange(float(bins.low[0]), float(bins.high[-1]))
            if fresh.high - fresh.low > 2 * (span.high - span.low):
                self.evidence.span, self._final = span.joined(fresh), None
                if is_vouched_for:
                    self.reopen()
                    return True
                self._final = self._outcome(len(self.policy))  # Not the states of the scoring.
                return False
        high = np.inf if scored.value.high is None else scored.value.high
        if not is_vouched_for and found.promise is not None and high < found.promise:
            self._final = replace(found, notes=[*found.notes, ModelMisleads()])
        return False

    def reopen(self) -> None:
        self.stopped, self._final, self.scorings = None, None, self.scorings + 1

    def outcome(self) -> Outcome | None:
        if not self.played.counts.work:
            return None
        if self.stopped == ENDLESS:
            return endless_outcome(self.rounds, self.trials)
        if self._final is None or not self.stopped:
            self._final = self._outcome(len(self._source.labels))
        return self._final

    def _outcome(self, states: int) -> Outcome:
        found = self._assessed(states)
        return outcome_of(found, self.values, self.rounds, self.trials, self.stopped)
