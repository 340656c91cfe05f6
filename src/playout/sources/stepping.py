"""The one loop that plays episodes in Python, on one copy of a task or on many side by side.

Episodes begin together, in a wave, and the next wave begins only when all of them have ended. Each
numbered episode is so played whole, and short ones are not favoured.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from playout.core.arrays import Bools, Ints
from playout.core.catalog import Catalog
from playout.core.episodes import CUT, ENDED, STOPPED, Episodes
from playout.core.errors import CompiledMismatch, InputError, TooLarge, at_step
from playout.core.labels import NO_STATE, Label
from playout.core.spaces import UNCODED_ACTIONS, UNCODED_STATES, Space, with_time
from playout.policies.acting import Wave, is_listed
from playout.policies.coded import CodedPolicy
from playout.policies.fixed import FixedPolicy
from playout.sources.actors import Act, Acting, Actor
from playout.sources.base import Engine, Play, Source
from playout.sources.drawing import Drawing, recent_choices
from playout.sources.faults import outside_space
from playout.sources.infos import InfoReader
from playout.sources.policy_draws import draws_seeded
from playout.sources.rows import Rows
from playout.user_code.seeding import Entropy

STEPPED = Engine(
    "gymnasium",
    threaded=False,
    least_chunk_steps=256,
    chunk_steps=1 << 14,
    safety_cap=250_000,
    evaluation_episodes=10_000,
    evaluation_steps=1_000_000,
    learning_episodes=20_000,
    learning_steps=5_000_000,
)
COPIES = 64
"""A batched policy's call costs about as much as this many of its observations."""

Outcome = tuple[float, bool, bool, Any]
"""Of one step: its reward, `terminated`, `truncated`, and its `info` or its measures."""
Outcomes = tuple[Sequence[float], Sequence[bool], Sequence[bool], Iterable[Any]]
"""The same by column, for the running episodes of a wave."""


class SteppedSource(ABC):
    """A subclass resets, shows and steps its copies of the task, and this does the rest."""

    hides, engine = False, STEPPED
    gives_measures = True
    """Whether a step gives measures. Otherwise it gives an `info`, which `--metric` reads."""
    own_form: Sequence[Any] = ("any",)
    """That of its observations before any clock is added, if the order of their keys matters."""
    steps_together = False
    """Whether its copies cannot step alone, so that it replaces `_step` and not `_step_copy`."""

    def __init__(
        self,
        spaces: tuple[Space, Space],
        engine: Engine,
        *,
        coded: bool,
        masked: bool,
        tabular: bool = False,
    ) -> None:
        """If `coded`, states get values. If `tabular`, policies are drawn from and do not act."""
        self.spaces, self.engine = spaces, engine
        self._coded, self._masked, self._tabular = coded, masked, tabular
        self.state_space = spaces[0] if coded else UNCODED_STATES
        self.action_space = spaces[1] if coded and is_listed(spaces[1]) else UNCODED_ACTIONS
        self.labels = Catalog(self.action_space.size, masked=masked and tabular)
        if not coded:
            self.labels.add(NO_STATE)
        self._entropy, self._choices = Entropy(), recent_choices(self.state_space, self._code)

    @abstractmethod
    def recipe(self) -> Callable[[], Source]: ...

    @abstractmethod
    def _reset(self, wave: Wave, reseed: bool) -> None:
        """Begin a wave. Unless `reseed`, the copies' generators may go on from the last wave."""

    @abstractmethod
    def _look(self, wave: Wave) -> Sequence[Any]:
        """Give the running episodes' observations. It is called only where actions are needed."""

    def _masks(self, wave: Wave) -> Sequence[Bools] | None:
        """Mark the legal actions of the running episodes, after `_look`."""
        return None

    def _state(self, wave: Wave, row: int) -> tuple[Any, int]:
        """Give what `Wave.state` does, if the source has a `model` that a planner needs it for."""
        return None, wave.time

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Outcomes:
        outcomes = map(self._step_copy, wave.running, actions)
        rewards, ended, cut, infos = zip(*outcomes, strict=True)
        return rewards, ended, cut, infos

    def _step_copy(self, position: int, action: Any) -> Outcome:
        raise NotImplementedError

    def _restore(self, wave: Wave, full_state: Ints, episode: int) -> None:
        """If `Restartable`: begin a lone episode in a state, on that episode's random numbers."""
        raise NotImplementedError

    def _full_states(self, wave: Wave) -> list[list[int]]:
        """If `Restartable`: give the running episodes' states, as `_restore` takes them."""
        return []

    def adopt(self, labels: Sequence[Label]) -> None:
        assert isinstance(labels, Catalog)
        self.labels, self._choices = labels, recent_choices(self.state_space, self._code)

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        starts, following, end, origins = how.starts, first, first + count, {}
        if starts and starts.restarts:
            _, actions, times, states, streams = starts.draw(how.seed, first, count)
            columns = actions.tolist(), times.tolist(), states, (first + streams).tolist()
            origins = dict(enumerate(zip(*columns, strict=True), first))
        room, widest = 2 * self.engine.chunk_steps, self._width(policy, how)
        while following < end:
            rows, start = Rows(), following
            if how.metrics and not self.gives_measures:
                rows.reader = InfoReader(how.metrics)
            actor = self._actor(policy, how, rows)
            with self._seeded(actor, how.seed, start):
                while following < end and len(rows.owners) + rows.walked < room:
                    width = widest if following + widest <= end else end - following
                    if not following and how.limit.kind == "safety":
                        width = 1  # If episodes never end, one should find that out, and not many.
                    wave = Wave(how.seed, range(following, following + width), [*range(width)])
                    wave.state = self._state
                    # Seeding is slow. Episode 1 may be the first to need the other copies.
                    reseed = how.paired or following in (start, 1)
                    self._play_wave(wave, actor, how, rows, reseed, origins.get(following))
                    following += width
            yield rows.episodes(how, self.spaces, self.action_space.size)

    def _width(self, policy: CodedPolicy, how: Play) -> int:
        """Give the number of episodes to play side by side."""
        return self.engine.wave_episodes

    def _actor(self, policy: CodedPolicy, how: Play, rows: Rows) -> Actor:
        if self._tabular:
            return Drawing(policy, how, rows, self._choices, self.action_space)
        acting = FixedPolicy(*self.spaces) if policy.origin is None else policy.origin
        return Acting(acting, how, rows, self.spaces, self._code if self._coded else None)

    def _seeded(self, actor: Actor, seed: int, episode: int) -> AbstractContextManager[None]:
        """Put what a batch draws beyond its episodes' own generators under the seed."""
        if actor.policy is None:
            return self._entropy.in_use()
        return draws_seeded(actor.policy, self._entropy, seed, episode)

    def _play_wave(
        self, wave: Wave, actor: Actor, how: Play, rows: Rows, reseed: bool, origin: Any
    ) -> None:
        """Play any walk to an exploring start, then the steps that count, and then any run-on."""
        starts, window = how.starts, how.limit.steps
        horizon = (starts and starts.horizon) or sys.maxsize
        try:
            actor.begin(wave, reseed)
            if origin:
                actor.first_action, wave.time, full_state, stream = origin
                self._restore(wave, full_state, stream)
            else:
                self._reset(wave, reseed)
            if starts and starts.walker:
                assert isinstance(actor, Drawing)
                self._advance(wave, actor.walk, how, Rows(), min(window, horizon))
                rows.walked += wave.time
                if actor.first_action is None:
                    rows.missed += 1
                    return
            if starts:
                rows.began.append(wave.time)
                window = min(window, horizon - wave.time)
            self._advance(wave, actor.act, how, rows, wave.time + window)
        except TooLarge:
            raise
        except InputError as error:
            episode = wave.episodes[wave.running[0]] if len(wave.running) == 1 else None
            raise at_step(error, wave.time, episode) from error.__cause__
        if wave.running:
            self._run_on(wave, actor, how, rows, horizon)

    def _run_on(self, wave: Wave, actor: Actor, how: Play, rows: Rows, horizon: int) -> None:
        """Take cut episodes past the limit, as far as their late visits' returns need."""
        owed = how.limit.run_on if self._coded else 0  # Only the values of states need it.
        if owed and self._tabular and not how.every_visit:
            pairs = rows.pairs[-how.limit.steps :]
            last_first_visit = pairs.index(next(reversed(dict.fromkeys(pairs))))
            owed -= len(pairs) - 1 - last_first_visit
        try:
            if wave.time < horizon:
                self._advance(wave, actor.act, how, rows, min(wave.time + owed, horizon), CUT)
                return
        except (TooLarge, CompiledMismatch):
            raise
        except InputError:  # Past the limit, neither the task nor the policy has promised to work.
            rows.drop_unfinished_step()
        rows.endings |= dict.fromkeys(_episodes_running(wave), STOPPED)

    def _advance(
        self, wave: Wave, act: Act, how: Play, rows: Rows, until: int, ending: int = ENDED
    ) -> None:
        """Step the running episodes up to a time, or until `act` gives no actions.

        `ending` is noted for any episode that terminates.
        """
        is_alone = len(wave.episodes) == 1 and not self.steps_together
        owners = [wave.episodes.start] if is_alone else _episodes_running(wave)
        clock, masked = self.spaces[0].clock, self._masked or wave.wants_masks
        measured = self.gives_measures or rows.reader
        is_plain = not (clock or masked or how.observations or how.full_states)
        while owners and wave.time < until:
            observations = self._look(wave)
            if not is_plain:
                if clock:
                    observations = [
                        with_time(one, wave.time, self.own_form) for one in observations
                    ]
                if masked:
                    wave.masks = self._masks(wave)
                if how.observations:  # Before the policy can edit them.
                    rows.observations += map(self.spaces[0].numbers, observations)
                    offered = () if wave.masks is None else wave.masks  # Each may be None.
                    rows.masks += (bytes(mask) for mask in offered if mask is not None)
                if how.full_states:
                    rows.full_states += self._full_states(wave)
            if (actions := act(observations, wave)) is None:
                return
            if is_alone:  # The usual case, which must be nearly as quick as a user's own loop.
                reward, terminated, truncated, info = self._step_copy(0, actions[0])
                if measured and info:
                    rows.measure([info])
                rows.rewards.append(reward)
                over = [(0, terminated)] if terminated or truncated else None
            else:
                rewards, ended, cut, infos = self._step(wave, actions)
                if measured:
                    rows.measure(infos)
                rows.rewards += rewards
                over = _over(ended, cut) if any(ended) or any(cut) else None
            rows.owners += owners
            wave.time += 1
            while over:  # From the last row, so that the others keep their places.
                row, terminated = over.pop()
                rows.endings[owners.pop(row)] = ending if terminated else STOPPED
                del wave.running[row]

    def _code(self, observation: Any, wave: Wave) -> int:
        """Give the code of an observation's state, which is a new one if need be."""
        try:
            label = self.state_space.observed(observation)
        except ValueError as error:
            raise self._outside(observation, error) from None
        if self.labels.masks is None or label in self.labels:
            return self.labels.add(label)
        masks = self._masks(wave)
        assert masks is not None
        return self.labels.add(label, masks[0])

    def _outside(self, observation: Any, error: ValueError) -> InputError:
        return outside_space(error)


def _episodes_running(wave: Wave) -> list[int]:
    return [wave.episodes[position] for position in wave.running]


def _over(terminated: Sequence[bool], truncated: Sequence[bool]) -> list[tuple[int, bool]]:
    """List the rows whose episodes are over, each with whether it terminated."""
    return [(row, ended) for row, ended in enumerate(terminated) if ended or truncated[row]]
