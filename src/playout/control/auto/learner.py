"""The default learner: when to search, when to check, and when to stop.

    SEARCH <──> EARLY_CHECK ──> LAST_CHECK ──> FIXED

A phase is skipped when a check settles early, or when the budget runs short. Until the policy is
fixed, trials from the usual start break in now and then.
"""

import copy
from enum import StrEnum

import numpy as np

from playout.control.action_values import extended
from playout.control.auto import constants as const
from playout.control.auto.advantages import AdvantageBounds
from playout.control.auto.check import Check
from playout.control.auto.history import AutoHistory
from playout.control.auto.loss import Advantages, possible_loss, small_loss
from playout.control.auto.search import Search
from playout.control.auto.training import Training
from playout.control.auto.trials import hold_trial, repaired, with_departures
from playout.control.episode_cap import TRIES_TO_END
from playout.control.learner import BUDGET, SETTLED, Budget, Learner, Outcome, policy_table
from playout.core.arrays import Bools, Floats, Ints
from playout.core.episodes import Counts, Limit
from playout.core.storing import Schema
from playout.evaluation.curve import point
from playout.notes import learning
from playout.notes.base import Note
from playout.notes.evaluation import Endless
from playout.options.verbs import LearnOptions
from playout.results.answer import Answer
from playout.run.runner import Runner
from playout.sources.base import Restartable, first_pool
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange
from playout.stats.tallies import MEAN, VISITS, WEIGHT

ENDLESS = "endless"


class Phase(StrEnum):
    SEARCH = "search"
    """Soft policy iteration looks for a candidate."""
    EARLY_CHECK = "early check"
    """A stable candidate is checked. If it does not settle in time, the search goes on."""
    LAST_CHECK = "last check"
    """The check has the rest of the budget. A clearly better action still changes the policy."""
    FIXED = "fixed"
    """The last trials are over, and the check only judges the policy."""


class AutoLearner(Learner):
    kept = Schema.of(
        "auto learner",
        2,
        *("search", "check", "stopped", "scorings"),
        ledger="history",
        phase="_phase",
        checking_until="_early_check_end",
        champion="_incumbent",
        leads="_incumbent_leads",
        reviewed="_last_trial",
        amended="_made_last_amendment",
        unsteady="_gained_late",
    )

    def __init__(self, runner: Runner, options: LearnOptions, limit: Limit, seed: int) -> None:
        self._runner, self._options, self._limit, self._seed = runner, options, limit, seed
        self._actions = runner.source.action_space.size
        self._restartable = runner.source if isinstance(runner.source, Restartable) else None
        self.history = AutoHistory(limit, self._actions)
        whole_state = self._restartable is not None and not runner.source.hides
        self.search = Search(self._actions, options, seed, whole_state)
        self.check: Check | None = None
        self.stopped: str | None = None
        self.scorings = 0
        self._phase = Phase.SEARCH
        self._early_check_end, self._last_trial = 0.0, 0
        """Both are counts of the steps played."""
        self._incumbent: Ints | None = None
        """The policy that has done best in trials. With hidden state, learning can get worse."""
        self._incumbent_leads = self._made_last_amendment = False
        self._gained_late = False
        """Whether the last amendment found a much better action, so that more may be to come."""

    @property
    def training(self) -> Training:
        # It is made afresh because a checkpoint replaces the history.
        return Training(
            self._runner, self._options, self._limit, self._seed, self.history, self._restartable
        )

    @property
    def phase(self) -> Phase:
        """An early check lapses when its steps are spent, even if a trial spent them."""
        lapsed = self.history.counts.work >= self._early_check_end
        return Phase.SEARCH if self._phase == Phase.EARLY_CHECK and lapsed else Phase(self._phase)

    @property
    def policy(self) -> Ints:
        """The best policy so far. It has no action for states found since it was made."""
        if self._incumbent_leads and self._incumbent is not None:
            return self._incumbent
        return self.search.policy

    @property
    def budget(self) -> Budget:
        if self._options.episodes:
            return Budget(self._options.episodes, self.history.counts.episodes)
        steps = self._runner.source.engine.learning_steps
        return Budget(steps, self.history.counts.work, "steps at most")

    @property
    def finished(self) -> bool:
        return self.stopped is not None

    def prepare(self) -> None:
        self.history.pool = self.history.pool or first_pool(
            self._runner.source, self._limit.horizon
        )

    def step(self) -> None:
        training = self.training
        if training.progress < 1:
            self._advance(training)
        none_ended = self.history.cap.none_ended
        if none_ended and training.work > TRIES_TO_END * self._limit.steps:
            self.stopped = ENDLESS
        elif not self.stopped and training.progress >= 1:
            self.stopped = ENDLESS if none_ended else BUDGET

    def _advance(self, training: Training) -> None:
        fixed = self.phase == Phase.FIXED
        next_trial = const.TRIAL_GROWTH * self._last_trial + 4 * training.round_steps
        if training.progress >= const.FIX_AT and not fixed:
            self._fix_policy(training)
        elif training.progress >= const.LAST_AMENDMENT_AT and not self._made_last_amendment:
            self._made_last_amendment, self._gained_late = True, self._amend(training)
        elif training.work > next_trial and not fixed:
            self._review(training, const.TRIAL_SHARE * (training.work - self._last_trial))
            if self._incumbent_leads and self.phase != Phase.SEARCH:
                self._begin_check(self.policy, self.phase)  # The best known policy takes over.
        elif self.phase == Phase.SEARCH:
            self._search(training)
        else:
            self._check(training)

    def _search(self, training: Training) -> None:
        """Play a round of the search, and begin a check if it is time for one."""
        search, history = self.search, self.history
        search.play_round(training)
        fewest_episodes = const.EPISODES_PER_PAIR * np.count_nonzero(training.legal)
        if training.progress >= self._last_check_at(training):
            self._begin_check(search.finalist(training), Phase.LAST_CHECK)
        elif (
            # A candidate may stand only because little is known, or a rare reward is yet unseen.
            history.counts.episodes > fewest_episodes
            and self._effort(history.counts) > const.LEAST_SEARCH
            and not self._hardly_tried().any()
            and search.is_stable(training.work)
        ):
            again = self.check and np.array_equal(self.check.policy, search.policy)
            policy = search.policy if again else search.finalist(training)
            self._begin_check(policy, Phase.EARLY_CHECK)
            self._early_check_end = const.EARLY_CHECK_GROWTH * training.work

    def _last_check_at(self, training: Training) -> float:
        """Give the share of the budget at which the search makes way for good."""
        search, counts = self.search, self.history.counts
        per_pair = counts.episodes / np.count_nonzero(training.legal)
        for_check = per_pair / training.progress * (1 - const.LAST_CHECK_AT)
        if for_check <= const.EPISODES_PER_PAIR or (search.guide and not search.planned):
            return const.LATE_CHECK_AT
        ample = per_pair > const.AMPLE_PER_PAIR and self._effort(counts) > const.LEAST_IN_ALL
        if training.source.hides and ample and not self._hardly_tried().any():
            return 0.0
        paired = search.planned and self._restartable
        return const.PLANNED_CHECK_AT if paired else const.LAST_CHECK_AT

    def _begin_check(self, policy: Ints, phase: Phase) -> None:
        self.check, self.search.policy, self._phase = self._check_of(policy), policy, phase

    def _check(self, training: Training) -> None:
        """Move on if the check has settled every state, and otherwise play a round of it."""
        check, phase, before = self.check, self.phase, training.work
        assert check
        if (
            self._effort(Counts(check.episodes, check.steps)) >= const.LEAST_CHECK
            and self._effort(self.history.counts) >= const.LEAST_IN_ALL
            and training.work >= training.source.engine.least_chunk_steps
            and check.is_done(training)
        ):
            has_new_states = self._hardly_tried().any() or len(check.policy) < len(training.legal)
            if not has_new_states:
                if phase == Phase.FIXED:
                    self.stopped = SETTLED
                else:
                    self._fix_policy(training)
                return
            if training.progress < const.LAST_CHECK_AT:
                self._phase, self.search.changed = Phase.SEARCH, before
                return
        if training.source.hides:  # Its search may be long over, and its walks find rare states.
            check.policy = self.search.policy = self._covering(check.policy)
        found = check.play_round(training)
        if found and phase == Phase.EARLY_CHECK:  # The search may go on, and should know of it.
            self.search.learn_from([found], before, training.work)
        if phase != Phase.FIXED and (better := check.improved(training)):
            if check.slack + check.effect(training, better[1]) < check.tolerance / 4:
                check.amend(training, *better)
            self._begin_check(self._covering(better[0]), phase)
        if self.phase != Phase.SEARCH:
            return
        if training.progress >= const.LAST_CHECK_AT:  # A new search has no time to do better.
            self._phase = Phase.LAST_CHECK
        else:
            self.search.take_over(self._check_of(self.policy).returns.cells(len(self.policy)))
            self.search.changed = training.work

    def _review(self, training: Training, steps: float) -> None:
        """Hold a trial: for the curve, against the incumbent, and between the guides."""
        search = self.search
        guides = [*search.tables, search.plan] if self.phase == Phase.SEARCH else []
        others = [table.choose(training.legal) for table in guides]
        own = self._covering(search.policy)
        incumbent = own if self._incumbent is None else self._covering(self._incumbent)
        trial = hold_trial(training, [*others, own, incumbent], max(steps, training.round_steps))
        self._last_trial = training.work
        if not trial:
            return
        new, old = len(others), len(others) + 1
        self.history.curve.append(point(self.history.counts, trial.cell(new), trial.has_value(new)))
        self._check_of(self.policy).allow_for(trial.span(old if self._incumbent_leads else new))
        if self._options.tolerance is None:
            search.scale_tolerance(trial.deviation(new))
            if self.check:
                self.check.tolerance = min(self.check.tolerance, search.tolerance)
        self._incumbent_leads = trial.lead(old, new) > const.CLEARLY
        self._incumbent = incumbent if trial.mean(old) > trial.mean(new) else own
        if guides:
            search.choose_guide(trial)
            search.planned = search.planned and not self.history.moves.is_full

    def _fix_policy(self, training: Training) -> None:
        """Break the policy's loops, hold the last trials, and fix whichever policy wins."""
        if self.phase == Phase.SEARCH:
            self._begin_check(self.search.finalist(training), Phase.LAST_CHECK)
        self._incumbent_leads = False
        if self.history.cap.ended and self.history.counts.cut:
            own = self._covering(self.policy)
            without_loops = repaired(training, own, self.search.guiding)
            if not np.array_equal(without_loops, own):
                self._challenge_incumbent(training, without_loops)
        self._review(training, const.LAST_TRIAL_SHARE * training.work)
        policy, values = self.policy, self._action_values()[..., MEAN]
        self._incumbent_leads = False
        # If returns may depend on more than the state, action values can mislead.
        if training.restartable is None or training.source.hides or training.hides_time:
            policy = with_departures(training, policy, values)
        self._begin_check(policy, Phase.FIXED)
        self._amend(training)
        if self._check_of(self.policy).slack > self.search.tolerance / 2:
            self.check = Check(self.policy, self._actions, self.search.tolerance)

    def _challenge_incumbent(self, training: Training, challenger: Ints) -> None:
        incumbent = challenger if self._incumbent is None else self._incumbent
        candidates = [self._covering(challenger), self._covering(incumbent)]
        trial = hold_trial(training, candidates, const.LAST_TRIAL_SHARE * training.work / 2)
        self._incumbent = incumbent if trial and trial.mean(1) > trial.mean(0) else challenger

    def _amend(self, training: Training) -> bool:
        """Replace the actions that the figures clearly reject, unless a trial speaks against it.

        The check keeps its returns. Say whether a large loss was found, or had to be left.
        """
        check = self._check_of(self.policy)
        policy, states, bounds = check.policy, np.arange(len(check.policy)), check.bounds(training)
        # A plan misjudges the time a little, but unpaired returns are noisier still.
        by_plan = self.search.planned and not (training.hides_time and self._restartable)
        gains, errors = self._advantages(bounds, by_plan)
        # Many paired returns outweigh whatever the search went by.
        needed = 1e-9 if training.source.hides else const.REJECTING
        margins = np.where(bounds.rivals, gains - needed * errors, -np.inf)
        rivals, clear = margins.argmax(axis=1), margins.max(axis=1) > check.tolerance
        if not clear.any():
            return False
        amended, gains = np.where(clear, rivals, policy), gains[states, rivals] * clear
        # The figures may be stale, or mislead where the state hides something. Bins always do.
        trial = hold_trial(training, [amended, policy], const.LAST_TRIAL_SHARE * training.work / 4)
        if training.source.hides and not (trial and trial.cell(0)[WEIGHT] >= FEWEST_RETURNS):
            return False
        binned = training.source.state_space.edges
        if trial and trial.lead(0, 1) <= (0 if binned else -const.CLEARLY):
            return True
        check.amend(training, amended, gains)
        self.search.policy, least = amended, gains - const.REJECTING * errors[states, rivals]
        large = (gains > const.LARGE_LOSS * check.tolerance) & (least > 0)
        return bool(large[check.matters(training)].any())

    def reconsider(self, scored: Answer) -> bool:
        """Go back to the check if fresh returns spread so widely that a state is unsettled."""
        check = self._check_of(self.policy)
        seen = scored.diagnostics.get("return_range")
        widened = (
            seen
            and seen["source"] == "observed"
            and check.allow_for(ReturnRange(*seen["episodes"]))
        )
        if not widened or self.stopped != SETTLED or check.is_done(self.training):
            return False
        self.stopped, self._phase, self.scorings = None, Phase.LAST_CHECK, self.scorings + 1
        return True

    def outcome(self) -> Outcome:
        training, history = self.training, self.history
        actions = self.policy[:0] if self.stopped == ENDLESS else self.policy
        check, states = self._check_of(actions), len(actions)
        tries = np.maximum(
            self.search.cells(states)[..., VISITS], check.returns.cells(states)[..., VISITS]
        )
        bounds, visitation = check.bounds(training), history.visitation(states)
        settled, matters = check.settled(bounds), check.matters(training)
        calls = check.closest_calls(training, bounds)
        found = self._advantages(bounds, self.search.planned and not self.scorings)
        loss = possible_loss(training, found, bounds) if states else np.inf
        # One return at the far end of the range may have been missed, as the scoring can show.
        loss += (bounds.span.high - bounds.span.low) / max(history.counts.episodes, 1)
        value = (history.curve[-1]["mean"] if history.curve else None) or 0.0
        outcome = learning.SettledStates(
            self.stopped,
            budget=self.budget.total,
            unit="episode" if self._options.episodes else "step",
            states=int(matters.sum()),
            settled=int((settled & matters).sum()),
            tolerance=check.tolerance,
            confidence=self._options.confidence,
        )
        small = small_loss(visitation, found, bounds, value, check.tolerance)
        notes: list[Note] = [
            learning.PossibleLoss(loss, small, check.tolerance, self.stopped == SETTLED),
            outcome,
        ]
        if untried := int(self._hardly_tried().any(axis=1).sum()):
            notes.append(learning.HardlyTried(untried))
        if self._gained_late:
            notes.append(learning.LateImprovement())
        if training.source.hides:
            notes.append(learning.HiddenState())
        if training.hides_time:
            notes.append(learning.HiddenTime())
        if self.search.short_sighted:
            notes.append(learning.ShortLookAhead())
        if history.cap.abandoned:
            notes.append(learning.AbandonedEpisodes(history.cap.abandoned))
        diagnostics = {
            "stopped": self.stopped,
            "tolerance": check.tolerance,
            "states_that_matter": outcome.states,
            "settled_states": outcome.settled,
            "settled_share": float(visitation @ settled / (visitation.sum() or 1)),
            "possible_loss": loss if loss < 1e100 else None,
            "closest_calls": calls,
            "abandoned_episodes": history.cap.abandoned,
            "trial_episodes": history.trial_episodes,
        }
        if (promise := self.search.plan.promise(training)) is not None and loss < 1e100:
            diagnostics["promised"] = promise - small - loss
        cells, visits = self._action_values()[:states], tries.sum(axis=1).astype(np.int64)
        if not states:
            notes = [Endless(self._limit.steps, "Every episode that was tried")]
        policy = policy_table(self._runner.source, actions, visits, settled)
        counts, truncated, curve = history.counts, history.truncated, history.curve
        return Outcome(policy, counts, curve, notes, diagnostics, {}, cells, truncated)

    def _check_of(self, policy: Ints) -> Check:
        """Give the current check if it is of this policy, and otherwise one with no returns."""
        if self.check and np.array_equal(self.check.policy, policy):
            return self.check
        return Check(policy, self._actions, self.search.tolerance)

    def _advantages(self, bounds: AdvantageBounds, planned: bool) -> Advantages:
        """Give the check's figures, pooled with the plan's or else with the search's returns."""
        search, states = self.search, len(bounds.chosen)
        if planned:
            plan = copy.deepcopy(search.plan)  # `outcome` must change nothing.
            plan.plan(self.training)
            return Advantages.of(plan.returns.cells(states), bounds).checked(bounds)
        if not self._restartable:  # Unpaired returns also went to the search, so count them once.
            return Advantages.of(self._action_values(), bounds)
        own = Advantages.of(search.cells(states), bounds)
        if search.short_sighted:
            own.errors[:] = np.inf
        return own.checked(bounds)

    def _action_values(self) -> Floats:
        """Give the check's tallies, or the search's where those have too few returns."""
        checked = self._check_of(self.policy).returns.cells(len(self.policy))
        # The search's returns are of other policies, and may have been cut short.
        enough = (checked[..., WEIGHT] >= FEWEST_RETURNS) | self.search.short_sighted
        return np.where(enough[..., None], checked, self.search.cells(len(checked)))

    def _hardly_tried(self) -> Bools:
        """Mark the pairs that could be tried, and have had few returns in the whole run."""
        legal, startable = self.training.legal, self.training.startable
        tries = self.search.cells(len(legal))[..., VISITS]
        if self.check:
            tries = np.maximum(tries, self.check.returns.cells(len(legal))[..., VISITS])
        few = legal & (tries < FEWEST_RETURNS)
        return np.asarray(few if startable is None else few & startable[:, None])

    def _effort(self, counts: Counts) -> float:
        """Give the share spent of the budget, or of the default one if that is smaller."""
        steps = self._runner.source.engine.learning_steps
        return max(counts.episodes / (self._options.episodes or np.inf), counts.work / steps)

    def _covering(self, policy: Ints) -> Ints:
        """Give a policy the search's actions in the states that were found after it was made."""
        legal = self.training.legal
        if len(policy) == len(legal):
            return policy
        return extended(policy, self.search.guiding.choose(legal))
