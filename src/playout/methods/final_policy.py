"""Turning action values into a policy that does not go round in circles.

At discount 1, an action that leads nowhere can be worth as much as one that leads on, and noise
then decides between them. Exploration hid the loop; the greedy policy would stay in it. So where
greedy play is cut short, policies that treat close calls as ties get a trial.
"""

from dataclasses import dataclass, replace

import numpy as np

from playout.core.actor import Actor, uniform
from playout.core.arrays import Ints
from playout.methods.action_values import ActionValues
from playout.methods.prediction import Plan, predict
from playout.run.runner import Runner
from playout.stats.intervals import standard_errors
from playout.stats.tallies import MEAN

_SLACKS = (1.0, 2.0, 4.0, 8.0, 32.0)
_CLEARLY = 3.0
"""Standard errors by which a challenger must win, to displace the greedy policy."""


@dataclass(frozen=True)
class Choice:
    actions: Ints
    slack: float
    """Actions within this many standard errors of the best were taken as tied."""
    trial_episodes: int


@dataclass(frozen=True)
class _Trial:
    episodes: int
    endless: bool
    cut: int
    mean: float
    error: float

    def beats(self, other: "_Trial") -> bool:
        if self.endless or other.endless:
            return not self.endless
        gain = self.mean - other.mean
        clear = gain > _CLEARLY * np.hypot(self.error, other.error)
        return self.cut < other.cut and (gain == 0 or bool(clear))


def actor_for(runner: Runner, actions: Ints) -> Actor:
    """Play the given action in each coded state, and at random in states found later."""
    width = runner.source.action_space.size
    actor = Actor(uniform(width), runner.source.labels, width)
    chosen = np.zeros((len(actions), width))
    chosen[np.arange(len(actions)), actions] = 1
    actor.assign(slice(len(actions)), chosen)
    return actor


def choose(runner: Runner, table: ActionValues, trial: Plan) -> Choice:
    """Give the greedy policy, unless it loops and a policy with wider ties does clearly better."""
    states = len(runner.source.labels)
    best = Choice(table.choose(states, 0.0), 0.0, 0)
    record = _try(runner, best.actions, trial)
    played, last = record.episodes, best.actions
    for slack in _SLACKS:
        if not record.cut:
            break
        actions = table.choose(states, slack)
        if (actions != last).any():
            last, challenger = actions, _try(runner, actions, trial)
            played += challenger.episodes
            if challenger.beats(record):
                best, record = Choice(actions, slack, 0), challenger
    return replace(best, trial_episodes=played)


def _try(runner: Runner, actions: Ints, trial: Plan) -> _Trial:
    found = predict(runner, actor_for(runner, actions), trial)
    cell = found.start.cells(1)[0, 0]
    error = float(np.nan_to_num(standard_errors(cell)[0]))
    return _Trial(found.counts.episodes, found.endless, found.counts.cut, cell[MEAN], error)
