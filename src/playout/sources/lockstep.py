"""The loop that has a policy act on raw observations, in one episode or in many side by side.

Episodes begin together, in a wave, and the next wave begins only when all of them have ended. Each
numbered episode is so played whole, and short ones are not favoured.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.core.catalog import Catalog
from playout.core.episodes import CUT, ENDED, OUTSIDE_BOX, STOPPED, Episodes, measure_columns
from playout.core.errors import InputError, TooLarge, at_step
from playout.core.labels import NO_STATE, Label
from playout.core.spaces import UNCODED_ACTIONS, UNCODED_STATES, Space, numbers_in, with_time
from playout.policies.acting import Wave, is_listed
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.fixed import FixedPolicy, UnlistedFixedPolicy
from playout.sources.base import Engine, Play, Source
from playout.sources.faults import bad_reward, outside_space, unusable
from playout.sources.infos import InfoReader
from playout.sources.policy_draws import draws_seeded
from playout.sources.transcript import Transcript
from playout.user_code.seeding import Entropy


class Seen(NamedTuple):
    """What the running episodes show, in the order of `Wave.running`."""

    observations: Sequence[Any]
    masks: Sequence[Bools] | None = None


class Stepped(NamedTuple):
    """The outcome of one step of each running episode."""

    seen: Seen
    rewards: Sequence[float]
    terminated: Sequence[bool]
    truncated: Sequence[bool]
    measures: Sequence[Mapping[str, float]] = ()
    """Each episode's further measures, or nothing if none of them has any at this step."""
    infos: Iterable[Any] | None = None
    """Each episode's `info`, from a Gymnasium environment. It is read only for `--metric`."""


@dataclass
class _Rows:
    """A batch's steps, in the order in which they were played."""

    reader: InfoReader
    owners: list[int] = field(default_factory=list)
    """The position of each step's episode in the batch."""
    rewards: list[float] = field(default_factory=list)
    states: list[int] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    unlisted: list[Any] = field(default_factory=list)
    """Actions that nothing has held to their space, with an array for each step of a wave."""
    measures: dict[int, Mapping[str, float]] = field(default_factory=dict)
    """By row, for the steps that gave any."""
    endings: list[int] = field(default_factory=list)
    """By episode."""
    transcript: Transcript | None = None


class LockstepSource(ABC):
    """A subclass resets and steps its copies of the simulator, and this does the rest."""

    hides = False

    def __init__(
        self, spaces: tuple[Space, Space], coded: bool, engine: Engine, width: int
    ) -> None:
        """If `coded`, states get values, although the policy still sees raw observations."""
        self.spaces, self.width, self._coded = spaces, width, coded
        self.state_space = spaces[0] if coded else UNCODED_STATES
        self._codes_actions = coded and is_listed(spaces[1])
        self.action_space = spaces[1] if self._codes_actions else UNCODED_ACTIONS
        self.engine, self._entropy = replace(engine, wave_episodes=width), Entropy()
        self.labels = Catalog(self.action_space.size, masked=False)
        if not coded:
            self.labels.add(NO_STATE)

    @abstractmethod
    def recipe(self) -> Callable[[], Source]: ...

    @abstractmethod
    def _reset(self, wave: Wave, reseed: bool) -> Seen:
        """Begin a wave. Unless `reseed`, the copies' generators may go on from the last wave."""

    @abstractmethod
    def _step(self, wave: Wave, actions: Sequence[Any]) -> Stepped: ...

    def adopt(self, labels: Sequence[Label]) -> None:
        assert isinstance(labels, Catalog)
        self.labels = labels

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        acting = self._random() if policy.origin is None else policy.origin
        left = range(first, first + count)
        while left:
            rows, start = _Rows(InfoReader(how.metrics)), left.start
            if how.observations:
                rows.transcript = Transcript(acting, self._random, how.epsilon)
            with draws_seeded(acting, self._entropy, how.seed, start):
                while left and len(rows.owners) < 2 * self.engine.chunk_steps:
                    # If episodes never end, one should find that out, and not a whole wave.
                    width = 1 if how.limit.kind == "safety" and not left.start else self.width
                    episodes, left = left[:width], left[width:]
                    wave = Wave(how.seed, episodes, list(range(len(episodes))))
                    wave.wants_masks = acting.takes_masks
                    self._play_wave(
                        acting, how, wave, rows, how.paired or episodes.start in (first, 1)
                    )
            yield self._batch(rows, how, start)

    def _random(self) -> Policy:
        if is_listed(self.spaces[1]):
            return FixedPolicy(*self.spaces)
        return UnlistedFixedPolicy.of(*self.spaces, None)

    def _play_wave(self, policy: Policy, how: Play, wave: Wave, rows: _Rows, reseed: bool) -> None:
        # Only the values of states need episodes to run on past the limit.
        window, run_on = how.limit.steps, how.limit.run_on if self._coded else 0
        before, time, clock = len(rows.endings), 0, self.spaces[0].clock
        owners = [before + position for position in wave.running]
        rows.endings += [CUT] * len(owners)
        act = policy.act if rows.transcript is None else rows.transcript.act
        space = self.spaces[1]
        unlisted = not is_listed(space)
        try:
            seen = self._reset(wave, reseed)
            while owners and time < window + run_on:
                (observations, wave.masks), wave.time = seen, time
                if clock:
                    observations = [with_time(observation, time) for observation in observations]
                states = self._codes(observations) if self._coded else ()
                actions = act(observations, wave)
                if unlisted:
                    numbers = _as_numbers(actions)
                    if how.clipped:
                        inside = np.clip(numbers, space.low, space.high).tolist()
                        actions = [space.rebuild(tuple(row)) for row in inside]
                codes = list(map(self.action_space.code, actions)) if self._codes_actions else ()
                seen, rewards, terminated, truncated, measures, infos = self._step(wave, actions)
                if how.metrics and infos is not None:
                    measures = list(map(rows.reader, infos))
                if measures:
                    rows.measures.update(enumerate(measures, len(rows.owners)))
                if unlisted:
                    rows.unlisted.append(numbers)
                rows.owners += owners
                rows.rewards.extend(rewards)
                rows.states += states
                rows.actions += codes
                time += 1
                if any(terminated) or any(truncated):
                    going_on = []
                    for row, owner in enumerate(owners):
                        if terminated[row]:
                            rows.endings[owner] = ENDED if time <= window else CUT
                        elif truncated[row]:
                            rows.endings[owner] = STOPPED
                        else:
                            going_on.append(row)
                    owners, wave.running = _kept(owners, going_on), _kept(wave.running, going_on)
                    seen = Seen(_kept(seen.observations, going_on), _kept(seen.masks, going_on))
        except InputError as error:
            if isinstance(error, TooLarge):
                raise
            if time < window:
                episode = wave.episodes[wave.running[0]] if len(owners) == 1 else None
                raise at_step(error, time, episode) from error.__cause__
            for owner in owners:  # Past the limit, nothing has promised to work.
                rows.endings[owner] = STOPPED

    def _codes(self, observations: Sequence[Any]) -> list[int]:
        try:
            labels = list(map(self.state_space.observed, observations))
        except ValueError as error:
            raise outside_space(error) from None
        return list(map(self.labels.add, labels))

    def _batch(self, rows: _Rows, how: Play, first: int) -> Episodes:
        owners = np.array(rows.owners, np.int64)
        order = np.argsort(owners, kind="stable")
        bounds = np.append(0, np.bincount(owners).cumsum())
        rewards = np.array(rows.rewards, float)[order]
        if (faulty := unusable(rewards)).any():
            row = int(faulty.argmax())
            episode = int(owners[order[row]])
            fault = bad_reward("the simulator", float(rewards[row]))
            raise at_step(fault, row - bounds[episode], first + episode)
        states, actions = (
            np.array(codes, np.int32)[order] if codes else np.zeros(len(order), np.int32)
            for codes in (rows.states, rows.actions)
        )
        endings = np.array(rows.endings, np.int8)
        by_step = [rows.measures.get(row, {}) for row in order.tolist()] if rows.measures else []
        raw = {} if rows.transcript is None else rows.transcript.columns(order)
        batch = Episodes(states, actions, rewards, bounds, endings, how.limit.steps, **raw)
        measures = measure_columns(by_step)
        if rows.unlisted:
            taken, space = np.concatenate(rows.unlisted), self.spaces[1]
            if (outside := (taken < space.low) | (taken > space.high)).any():
                measures[OUTSIDE_BOX] = outside[order].max(axis=1).astype(float)
        return replace(batch, measures=measures, info_keys=rows.reader.keys)


def _as_numbers(actions: Sequence[Any]) -> Floats:
    """Copy them, since an environment may edit its action."""
    if isinstance(actions[0], np.ndarray):
        return np.array(actions, float).reshape(len(actions), -1)
    return np.array(list(map(numbers_in, actions)), float)


def _kept(items: Any, rows: list[int]) -> Any:
    if items is None:
        return None
    return items[rows] if isinstance(items, np.ndarray) else [items[row] for row in rows]
