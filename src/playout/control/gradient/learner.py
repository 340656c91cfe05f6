"""Policy gradient as a learner: its rounds of play, its schedules and its trials.

The network that is being trained plays with noise. Each time that the run has grown by half, a
trial sets it, without noise, against the best so far. So a run that diverges keeps its best policy.
"""

import copy
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from playout.control.candidates.learner import KEPT
from playout.control.candidates.objective import Objective
from playout.control.gradient.networks import fresh, shape_for, trainee, value_shape
from playout.control.gradient.updates import Settings, Steps, Trainee, improve
from playout.control.learner import BUDGET, TRIAL_GROWTH
from playout.control.limits import LONGEST_WAIT, patience
from playout.control.search.champions import CHAMPIONS, TRIAL_SHARE, NetworkLearner
from playout.control.search.observations import standardisation
from playout.control.search.task import Task
from playout.core.arrays import Floats, Ints
from playout.core.episodes import CUT, ENDED, LONG_EPISODE, Counts, Episodes, Limit, steps_to_fade
from playout.core.labels import Label
from playout.core.one_thread import one_thread
from playout.core.storing import Schema, stored
from playout.options.verbs import GRADIENT
from playout.policies.base import Policy
from playout.policies.network import Deep, Network, NetworkPolicy, Valued, amount_ranges
from playout.run.jobs import Job, stream
from playout.sources.base import Play


class Defaults(NamedTuple):
    settings: Settings
    round_steps: int
    round_episodes: int
    """A round has at least so many steps and so many episodes."""
    look_ahead: int
    """In a long episode, rewards so many steps away are discounted to a third."""
    steps: int
    """The budget."""


COMPILED = Defaults(
    Settings(passes=1, stretch=16, lam=0.7, step_size=2e-3, entropy=0.06),
    round_steps=16_384,
    round_episodes=32,
    look_ahead=500,
    steps=20_000_000,
)
STEPPED = Defaults(
    Settings(passes=4, stretch=64, lam=0.9, step_size=5e-4, entropy=0.01),
    round_steps=4096,
    round_episodes=8,
    look_ahead=200,
    steps=3_000_000,
)
_LAST_NOISE = 0.1
_TRAINING = 1 - 3 * TRIAL_SHARE
"""The rest of the budget is for one more round and two trials."""
_SOFTENED = 0.25
"""A given network's scores are scaled by this, so that it tries other actions again."""
_CHUNKS = 8
_MOST_ROWS = 1 << 18
"""A round has fewer episodes where they would take more steps than this."""
_SHORTEST_MEMORY = 50
"""For a long-run average, returns look at least so many steps ahead."""


@stored("gradient round", 1, "counts", "parts")
@dataclass
class _Round:
    counts: Counts = field(default_factory=Counts)
    parts: list[list[Any]] = field(default_factory=list)

    def absorb(self, counts: Counts, part: "Columns") -> None:
        self.counts += counts
        self.parts.append(list(part))


class Columns(NamedTuple):
    observations: Any
    actions: Any
    masks: Any
    rewards: Floats
    lengths: Ints
    endings: Ints

    @classmethod
    def of(cls, batch: Episodes) -> "Columns":
        masks = np.zeros((len(batch.rewards), 0), bool) if batch.masks is None else batch.masks
        rows = batch.observations, batch.raw_actions, masks, batch.rewards.copy()
        return cls(*rows, np.diff(batch.bounds), batch.endings)

    def recoded(self, codes: Ints) -> "Columns":
        return self


class GradientLearner(NetworkLearner):
    method = GRADIENT
    kept = Schema.of(
        "gradient learner", 1, *KEPT, *CHAMPIONS, "trainees", "rounds", "memory", "terms"
    )

    def __init__(
        self, objective: Objective, task: Task, start: Policy | None, constant: Label | None
    ) -> None:
        self._defaults = COMPILED if objective.engine.threaded else STEPPED
        most_steps = min(objective.most_steps, self._defaults.steps)
        super().__init__(replace(objective, most_steps=most_steps), task, start, constant)
        self.trainees: list[Trainee] = []
        """The policy's network and the value's."""
        self.rounds = 0
        self.memory = float(_SHORTEST_MEMORY)
        """For a long-run average: the steps over which rewards stay alike."""
        self.terms = [1.0, 0.0]
        """The discount and the usual reward of the latest round."""

    def step(self) -> None:
        objective = self.objective
        if not self.trainees:
            self._begin()
        elif objective.progress >= _TRAINING or objective.episodes_left < 3 * objective.few(32):
            self._trial()
            self._finish(BUDGET)
        elif self.rounds > self.next_trial and objective.progress > TRIAL_SHARE / 2:
            self._trial()
        else:
            self._round()

    def _begin(self) -> None:
        objective, task, start = self.objective, self._task, self._measure_simple()
        if isinstance(start, NetworkPolicy) and isinstance(start.architecture, Deep):
            policy = start.network
        else:
            shape = shape_for(task, self._observed(task.random()).states, objective.engine.threaded)
            policy = fresh(shape, objective.rng)
        assert isinstance(policy.architecture, Deep)
        value = fresh(value_shape(policy.architecture, self._task.horizon), objective.rng)
        if isinstance(policy, Valued) and policy.value.architecture.size == value.architecture.size:
            value = policy.value
        self.trainees, self.champions = [trainee(policy), trainee(value)], [policy]
        if policy.architecture.scores:
            self.trainees[0].shape.layers(self.trainees[0].weights)[-1] *= _SOFTENED

    def _network(self) -> Network:
        policy, value = copy.deepcopy(self.trainees)
        value.rescale(0.0, 1.0)
        values = Network(value.shape, value.weights)
        return Valued(policy.shape, policy.weights, values, *self.terms)

    def _trial(self) -> None:
        entrants = [self._network(), self.champions[-1], self.champions[0]]
        race, _ = self._race(entrants)
        # The later network is the likelier to be better, where the trial cannot tell.
        behind = race.standings(0)
        self._crown(entrants, race, int(-behind.gaps[1] > behind.errors[1]))
        self.next_trial = TRIAL_GROWTH * self.rounds

    def _scheduled(self) -> Settings:
        left, settings = 1 - self.objective.progress / _TRAINING, self._defaults.settings
        return settings._replace(
            step_size=left * settings.step_size,
            entropy=left * settings.entropy,
            noise=_LAST_NOISE + left * (settings.noise - _LAST_NOISE),
        )

    def _for_round(self, playing: NetworkPolicy) -> tuple[Policy, Callable[[Episodes], Columns]]:
        """Give who plays, and what to learn from."""
        return playing, Columns.of

    def _round(self) -> None:
        settings = self._scheduled()
        played = self._play(1.0 if self.trainees[0].shape.scores else settings.noise)
        if not len(played.rewards):  # In a game, a seat may have had no turn.
            self.rounds += 1
            return
        settings = settings._replace(discount=self._discount(played))
        usual = float(played.rewards.mean()) if self.objective.options.average else 0.0
        self.terms = [settings.discount, usual]
        actions, rng = self._task.actions, self.objective.rng
        policy, value = copy.deepcopy(self.trainees)  # An interrupt leaves the old ones whole.
        with one_thread(), ThreadPoolExecutor(1) as pool, np.errstate(all="ignore"):
            mapping: Any = map if self.objective.options.workers == 1 else pool.map
            ranges = amount_ranges(actions.low, actions.high)
            improve(policy, value, self._steps(played), ranges, settings, rng, mapping)
        if np.isfinite(policy.weights).all() and np.isfinite(value.weights).all():
            self.trainees = [policy, value]
        self.rounds += 1
        self._restandardise(played)

    def _play(self, noise: float) -> Columns:
        objective, defaults, policy = self.objective, self._defaults, self.trainees[0]
        latest, spending = self.spending.latest, self.spending
        length = latest.work / latest.episodes
        episodes = max(defaults.round_steps / length, defaults.round_episodes)
        episodes = min(episodes, _MOST_ROWS / length, objective.episodes_for(TRIAL_SHARE))
        playing = replace(self._task.playing(Network(policy.shape, policy.weights)), noise=noise)
        limit = Limit("horizon", min(objective.length, self._longest))
        how = Play(stream(objective.seed, 1, spending.rounds), limit, observations=True)
        chunk = max(int(episodes * length / _CHUNKS), 1)
        acting, columns = self._for_round(playing)
        job = Job(objective.arena.coded(acting), how, columns, kind="round", least_steps=chunk)
        found = objective.arena.runner.fold(job, range(math.ceil(episodes) or 1), _Round())
        spending.add(found.counts)
        played = Columns(*map(np.concatenate, zip(*found.parts, strict=True)))
        if (ended := played.lengths[played.endings == ENDED]).size:
            spending.length = max(spending.length, patience(ended.mean()))
        return played

    @property
    def _longest(self) -> int:
        """Steps that the discount has all but wiped out would only distract the policy."""
        discount = self.objective.options.discount
        return min(1 + steps_to_fade(discount, 0.01), _MOST_ROWS) if discount < 1 else _MOST_ROWS

    def _discount(self, played: Columns) -> float:
        """Returns that look further ahead than the task remembers would only be noisier."""
        options, length = self.objective.options, float(played.lengths.mean())
        if not options.average:
            fading = min(2 * length / LONG_EPISODE, 1) ** 2 / self._defaults.look_ahead
            return options.discount * (1 - fading)
        means = np.add.reduceat(played.rewards, played.lengths.cumsum() - played.lengths)
        memory = np.var(means / played.lengths) * length / 2 / (played.rewards.var() or 1)
        self.memory += 0.1 * (np.clip(memory, _SHORTEST_MEMORY, LONG_EPISODE) - self.memory)
        self.spending.length = int(np.clip(10 * self.memory, LONG_EPISODE, LONGEST_WAIT))
        return float(1 - 1 / self.memory)

    def _steps(self, played: Columns) -> Steps:
        lasts, count, horizon = played.lengths.cumsum() - 1, len(played.rewards), self._task.horizon
        times = np.arange(count) - np.repeat(lasts + 1 - played.lengths, played.lengths)
        is_last, is_cut = np.zeros((2, count), bool)
        is_last[lasts], is_cut[lasts] = True, (played.endings == CUT) & (played.lengths != horizon)
        actions, space = played.actions.astype(float), self._task.actions
        if self.trainees[0].shape.scores:
            places = (actions - space.low).astype(int).T
            sizes = np.subtract(space.high, space.low) + 1
            actions = np.ravel_multi_index(tuple(places), sizes)[:, None].astype(float)
        # In the long run only differences from the usual reward matter, and they need no discount.
        rewards = played.rewards - self.terms[1]
        seen = np.column_stack((played.observations, times * bool(horizon))).astype(float)
        return Steps(seen, actions, played.masks, rewards, is_last, is_cut)

    def _restandardise(self, played: Columns) -> None:
        """Follow the observations of all the rounds so far, unless the network was given."""
        if isinstance(self._start, NetworkPolicy) and self._start.family is Deep:
            return
        rows = played.observations[:: max(len(played.rewards) // 1000, 1)]
        centre, scale = standardisation(rows)
        for one in self.trainees:
            old, share = one.shape, 1 / (1 + self.rounds)
            centres, scales, own = old.centre.copy(), old.scale.copy(), slice(len(centre))
            variance = scale**2 + (centre - centres[own]) ** 2
            centres[own] += share * (centre - centres[own])
            scales[own] = np.sqrt((1 - share) * scales[own] ** 2 + share * variance)
            one.shape = replace(old, centre=centres, scale=scales)
