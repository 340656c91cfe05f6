"""Learning for the long-run average, by planning on a model of what the runs so far have shown.

A return with no end has no mean to tally, and one that is cut or discounted answers another
question. So steps are counted into a model, and the model is solved as `solve --average` would.
"""

import math
from functools import partial

import numpy as np

from playout.control.average.planning import Planner
from playout.control.average.transitions import Steps, Transitions
from playout.control.learner import BUDGET, SETTLED, Budget, Learner, Outcome, policy_table
from playout.core.arrays import Floats, Ints, one_hot
from playout.core.catalog import legal_actions
from playout.core.episodes import Limit
from playout.core.storing import Schema
from playout.evaluation.curve import Point, point
from playout.notes.average import CouldBeBetter, ModelMisleads, Unexplored
from playout.notes.base import Note
from playout.options.verbs import LearnOptions
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.run.jobs import Job, stream
from playout.run.runner import Runner
from playout.sources.base import Play
from playout.stats.intervals import FEWEST_RETURNS
from playout.stats.tallies import MEAN, SQUARES, VISITS

STEPS_PER_EPISODE = 1000
"""What each of --episodes allows, since the runs differ in length."""
_MOST_STEPS, _MOST_MOVES = 100_000_000, 5_000_000
"""The default budget at most, and the different moves that the model may hold."""
_FIRST_ROUND, _ROUND_SHARE = 4096, 0.3
"""A round takes that many steps, or this share of those so far."""
_LEAST_SHARE = 0.04
"""Of the budget, spent before the run may stop, so that a rare reward has its chance to come."""
_LONG_RUNS, _LONGEST = 16, 1 << 18
_EPSILON = 0.1
_VISITED = 0.01
"""A policy visits a state if its last trial made this share of all tries of its action there."""
_TOLERANCE, _LARGE_LOSS = 1e-3, 50
"""The default, as a share of the deviation of a step's reward; and what makes the verdict weak."""
_TIMES_TYPICAL = 10
_CLEARLY = 3.0
_AMPLE_TRIES = 100
"""While there is budget, a pair with fewer may still lead somewhere new."""
_WITHIN_REACH = 100
"""Hardly tried pairs count against a run whose steps could have reached them this often."""


class AverageLearner(Learner):
    kept = Schema.of(
        "average learner",
        1,
        *("seen", "policy", "curve", "stopped", "could_gain", "tolerance", "misled", "unexplored"),
        rival="_rival",
        explorer="_explorer",
        champion="_champion",
        record="_record",
    )

    def __init__(self, runner: Runner, options: LearnOptions, seed: int) -> None:
        self._runner, self._options, self._seed = runner, options, seed
        self._width = runner.source.action_space.size
        self.seen, self.curve = Transitions(self._width), list[Point]()
        self.policy: Ints = np.zeros(0, np.int64)
        self._rival: Ints = self.policy
        self._champion: Ints = self.policy
        self._explorer = np.zeros((0, self._width))
        self._record: float | None = None
        """The best lower bound that a trial has given. `_champion` is the policy that made it."""
        self.stopped: str | None = None
        self.could_gain = self.tolerance = 0.0
        self.misled = self.unexplored = False

    @property
    def budget(self) -> Budget:
        steps = (self._options.episodes or 0) * STEPS_PER_EPISODE or self._default_steps
        return Budget(steps, self.seen.counts.work, "steps at most")

    @property
    def _default_steps(self) -> int:
        return min(self._runner.source.engine.learning_steps, _MOST_STEPS)

    @property
    def finished(self) -> bool:
        return self.stopped is not None

    def step(self) -> None:
        """Play a round: the policy alone and with random actions, its rival and an explorer."""
        total, spent, _ = self.budget
        # A round also takes a step or two for each move of the model, to be worth planning for.
        steps = max(int(_ROUND_SHARE * spent), 2 * self.seen.size)
        steps = max(min(steps, total - spent), _FIRST_ROUND)
        before = self.seen.rewards.cells(len(self._runner.source.labels))[..., VISITS].copy()
        trial = self._trial(self.policy, steps)
        # Short runs meet the first states often, and long ones meet those of the long run.
        long_turn = len(self.curve) % 2 == 0
        self._play(self._chances(self.policy), _EPSILON, 0.35 * steps, long=long_turn)
        self._play(self._chances(self._rival), _EPSILON / 10, 0.35 * steps, long=not long_turn)
        self._play(self._explorer, 0.0, 0.15 * steps, long=False)
        self._note(trial)

        legal = legal_actions(self._runner.source.labels, self._width)
        planner = Planner(self.seen, legal, self.policy)
        policy, states = planner.best(), np.arange(len(legal))
        in_trial = trial.rewards.cells(len(legal))[..., VISITS].sum(axis=1)
        visited = in_trial > _VISITED * planner.tries[states, policy]
        self._rival, self.could_gain = planner.rival(policy, visited)
        self.policy, self._explorer = policy, planner.explorer()
        self.tolerance = self._options.tolerance or _TOLERANCE * (
            _deviation(trial, len(legal)) or _deviation(self.seen, len(legal))
        )

        spent = self.seen.counts.work
        exploring = np.count_nonzero(planner.tries) > np.count_nonzero(before)
        enough = spent >= _LEAST_SHARE * min(total, self._default_steps) and not exploring
        must_stop = spent >= total or self.seen.size > _MOST_MOVES
        settled = enough and self.could_gain <= self.tolerance and not must_stop
        if settled or must_stop:
            tries = FEWEST_RETURNS if must_stop else _AMPLE_TRIES
            self.unexplored = planner.exploring_rate(tries) * spent > _WITHIN_REACH
            settled = settled and not self.unexplored
        if settled or must_stop:
            self._last_trials(steps)
            self.stopped = SETTLED if settled else BUDGET

    def _note(self, trial: Transitions) -> None:
        self.curve.append(point(self.seen.counts, trial.late.cells(1)[0, 0]))
        mean, error = _figures(trial)
        if len(self.policy) and (self._record is None or mean - _CLEARLY * error > self._record):
            self._champion, self._record = self.policy, mean - _CLEARLY * error

    def _last_trials(self, steps: int) -> None:
        """Go back to an earlier policy that did better, as one may if the state is hidden."""
        mean, error = _figures(self._trial(self.policy, steps))
        margin = _CLEARLY * error + _LARGE_LOSS * self.tolerance
        if self._record is not None and self._record > mean + _CLEARLY * error:
            champion = np.append(self._champion, self.policy[len(self._champion) :])
            other, other_error = _figures(self._trial(champion, steps))
            if other - mean > _CLEARLY * math.hypot(error, other_error) + self.tolerance:
                self.policy, self.misled = champion, other > mean + margin

    def reconsider(self, scored: Answer) -> bool:
        """Hold the plan to fresh runs. It may be unfinished, or the state may hide something."""
        legal = legal_actions(self._runner.source.labels, self._width)
        promised = Planner(self.seen, legal, self.policy).gain()
        value, allowed = scored.value, _LARGE_LOSS * self.tolerance + self.could_gain
        if value.mean is not None:
            self.misled |= abs(value.mean - promised) > _CLEARLY * (value.stderr or 0) + allowed
        return False

    def _trial(self, policy: Ints, steps: int) -> Transitions:
        return self._play(self._chances(policy), 0.0, 0.15 * steps, long=True)

    def _chances(self, policy: Ints) -> Floats:
        return one_hot(policy, self._width)

    def _play(self, chances: Floats, epsilon: float, steps: float, *, long: bool) -> Transitions:
        labels = self._runner.source.labels
        length = int(min(steps / _LONG_RUNS, _LONGEST) if long else math.sqrt(steps))
        how = Play(stream(self._seed, 1, self.seen.counts.work), Limit("horizon", length), epsilon)
        digest = partial(Steps.of, width=self._width)
        job = Job(CodedPolicy.of(chances.copy(), labels), how, digest, kind=f"runs of {length}")
        found = self._runner.fold(job, range(int(steps / length)), Transitions(self._width))
        self.seen.add(found, len(labels))
        return found

    def outcome(self) -> Outcome | None:
        if not len(self.policy):
            return None
        cells = self.seen.rewards.cells(len(self.policy))
        large = self.could_gain > _LARGE_LOSS * self.tolerance
        notes: list[Note] = [CouldBeBetter(self.could_gain, large)]
        if self.unexplored:
            notes.append(Unexplored())
        if self.misled:
            notes.append(ModelMisleads())
        diagnostics = {
            "stopped": self.stopped,
            "tolerance": self.tolerance,
            "could_gain": self.could_gain,
        }
        visits = cells[..., VISITS].sum(axis=1).astype(np.int64)
        table = policy_table(self._runner.source, self.policy, visits)
        return Outcome(table, self.seen.counts, self.curve, notes, diagnostics)


def _figures(trial: Transitions) -> tuple[float, float]:
    found = point(trial.counts, trial.late.cells(1)[0, 0])
    return found["mean"], found["stderr"]


def _deviation(seen: Transitions, states: int) -> float:
    """Give the standard deviation of one step's reward, as far as rare rewards do not swell it."""
    cells = seen.rewards.cells(states)
    tries, means = cells[..., VISITS], cells[..., MEAN]
    mean = np.average(means, weights=tries)
    deviation = math.sqrt((cells[..., SQUARES] + tries * (means - mean) ** 2).sum() / tries.sum())
    typical = np.median(np.abs(means[tries > 0])) or np.average(np.abs(means), weights=tries)
    deviation = min(deviation, _TIMES_TYPICAL * float(typical) or deviation)
    return deviation if deviation > 1e-9 * abs(mean) else 0.0
