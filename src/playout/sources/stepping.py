"""The loop that plays an environment or a simulator in plain Python, a step at a time."""

import itertools
import random
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Catalog
from playout.core.episodes import CUT, ENDED, STOPPED, Episodes, measure_columns
from playout.core.errors import InputError, SimulatorError, TooLarge, at_step
from playout.core.labels import Label
from playout.core.spaces import WHOLE, Space, flatten
from playout.policies.coded import CodedPolicy
from playout.sources.base import Engine, Play
from playout.sources.faults import bad_reward, check_rewards, outside_space, spell_pair
from playout.sources.infos import InfoReader
from playout.user_code.seeding import Entropy

_Choice = tuple[int, int, list[float]]
"""A state's code times the number of actions; and its only action, or cumulative probabilities."""
Draw = Callable[[], float]
Begin = Callable[[int], tuple[Any, int, int]]
"""Begins an episode. It gives the observation, any first action or -1, and the step's number."""

Step = tuple[Any, Any, bool, bool, Any]
"""What an adapter's `step` gives: Gymnasium's five."""

_NO_RESULT = object()
_NO_SUMS: list[float] = []


class Unlabelled:
    """Stands for a state that has no label. That is an error only if an action is needed there."""

    def __init__(self, error: InputError) -> None:
        self.error = error


class _Choices(dict[Hashable, _Choice]):
    """A policy's choice for each observation that it has met."""

    def __init__(self, policy: CodedPolicy, epsilon: float) -> None:
        self.policy, self.epsilon, self.first_new = policy, epsilon, len(policy.labels)
        row = policy.elsewhere
        self.usual = None if row is None else _drawing((1 - epsilon) * row + epsilon / len(row))
        """What it does in the states from `first_new` on, if that is the same in all."""


def _drawing(probabilities: Floats) -> tuple[int, list[float]]:
    chances = probabilities.tolist()
    if 1.0 in chances:
        return chances.index(1.0), []
    sums = list(itertools.accumulate(chances))
    return 0, [total / sums[-1] for total in sums]


class SteppedSource(ABC):
    engine = Engine(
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
    gives_measures = False
    """Whether a step's fifth item is its measures, in place of `info`."""

    def __init__(self, env: Any, spaces: tuple[Space, Space], masked: bool) -> None:
        """`env` has Gymnasium's `step`. An adapter may also have `legal` and `detail`."""
        self.env, self._entropy = env, Entropy()
        self.state_space, self.action_space = spaces
        self._width = self.action_space.size
        self._actions = _concrete_actions(self.action_space)
        self._key: Callable[[Any], Hashable] | None = None
        """Makes observations hashable. None for as long as they are plain numbers or tuples."""
        self.adopt(Catalog(self._width, masked=masked))

    def adopt(self, labels: Sequence[Label]) -> None:
        assert isinstance(labels, Catalog)
        self.labels = labels
        self._choices: dict[tuple[CodedPolicy, int, float], _Choices] = {}

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        stream, episodes = random.Random(first << 64 | how.seed), range(first, first + count)
        begin = self._beginner(how, episodes, stream)
        while episodes:
            with self._entropy.in_use():
                batch = self._batch(policy, how, episodes, begin, stream.random)
            check_rewards(self, batch, episodes.start)
            yield batch
            episodes = episodes[len(batch) + batch.missed :]

    @abstractmethod
    def _beginner(self, how: Play, episodes: range, stream: random.Random) -> Begin:
        """Give what begins each of these episodes. `stream` draws the policy's actions."""

    def _batch(
        self,
        policy: CodedPolicy,
        how: Play,
        episodes: range,
        begin: Begin,
        draw: Draw,
    ) -> Episodes:
        """Play episodes until they fill a batch.

        This loop must be no slower than the one a user would write. So it calls nothing that it
        need not, and works out what went wrong only when something has.
        """
        step, concrete, key = self.env.step, self._actions, self._key
        walks = how.starts is not None and how.starts.walk
        epsilon = 0.0 if walks else how.epsilon
        choices = self._choices_of(policy, epsilon)
        known, window, room = choices.get, how.limit.steps, 2 * self.engine.chunk_steps
        pairs: list[int] = []
        rewards: list[float] = []
        wanted = how.observations or (how.full_states and self.gives_measures)
        details: list[Any] | None = [] if wanted and hasattr(self.env, "detail") else None
        bounds, endings, began, walked, missed = [0], [], [], 0, 0
        horizon = how.starts and how.starts.horizon
        reader = InfoReader(how.metrics) if how.metrics and not self.gives_measures else None
        measuring, measured = bool(reader or self.gives_measures), dict[int, Mapping[str, float]]()
        for episode in episodes:
            left = counted = window
            ending, lead = ENDED, 0
            try:
                observation, forced, lead = begin(episode)
                if walks:
                    observation, forced, lead = self._walk(policy, how, observation, draw)
                    walked, missed, key = walked + lead, missed + (forced < 0), self._key
                    if forced < 0:
                        if walked >= room:
                            break
                        continue
                if horizon:
                    left = counted = min(window, horizon - lead)
                while left:
                    try:
                        choice = known(key(observation) if key else observation)
                    except (TypeError, ValueError):
                        choice = None
                    if choice is None:
                        choice, key = self._choose(observation, choices), self._key
                    base, action, sums = choice
                    if forced >= 0:
                        action, forced = forced, -1
                    elif sums:
                        action = bisect(sums, draw())
                    elif how.paired:
                        draw()  # So that each step has the same draw under every policy.
                    if details is not None:
                        details[len(pairs) :] = [self.env.detail()]
                    try:
                        result: Any = _NO_RESULT
                        result = step(concrete[action])
                        observation, reward, terminated, truncated, info = result
                        rewards.append(float(reward))
                    except Exception as error:
                        raise self._failed_step(error, result, base + action) from _cause(error)
                    pairs.append(base + action)
                    if measuring and info:
                        measured[len(pairs) - 1] = reader(info) if reader else info
                    if terminated:
                        break
                    left -= 1
                    if truncated:
                        left, ending = 0, STOPPED
                    elif not left and ending == ENDED:
                        left, ending = _steps_owed(pairs[bounds[-1] :], how), CUT
                        if horizon:
                            left = min(left, horizon - lead - counted)
                            ending = STOPPED if lead + counted == horizon else CUT
            except TooLarge:
                raise
            except InputError as error:
                # Past the limit, neither the environment nor the policy has promised to work.
                if ending == ENDED:
                    raise at_step(error, counted - left, episode) from error.__cause__
                ending = STOPPED
            bounds.append(len(pairs))
            endings.append(ending)
            began.append(lead)
            if bounds[-1] + walked >= room:
                break
        states, actions = np.divmod(np.array(pairs, np.int64), self._width)
        kept = None if details is None else np.array(details[: len(pairs)])
        return Episodes(
            states.astype(np.int32),
            actions.astype(np.int32),
            np.array(rewards),
            np.array(bounds, np.int64),
            np.array(endings, np.int8),
            window,
            kept if how.full_states else None,
            walked,
            missed,
            np.array(began, np.int64) if how.starts else None,
            measure_columns(
                [measured.get(row, {}) for row in range(len(pairs) if measured else 0)]
            ),
            reader.keys if reader else (),
            kept if how.observations else None,
        )

    def _walk(
        self, policy: CodedPolicy, how: Play, observation: Any, draw: Draw
    ) -> tuple[Any, int, int]:
        """Play up to an exploring start. Give its observation, its action or -1, and the steps."""
        assert how.starts
        policy = how.starts.walker or policy
        choices, triggers = self._choices_of(policy, how.epsilon), how.starts.triggers
        unstarted, least_left = 1.0, how.starts.least_left
        for steps in range(min(how.limit.steps, how.starts.horizon or how.limit.steps)):
            try:
                base, action, sums = choices[self._key(observation) if self._key else observation]
            except (KeyError, TypeError, ValueError):
                base, action, sums = self._choose(observation, choices)
            state, left = base // self._width, max(unstarted, least_left)
            chance = draw() * left
            if state < len(triggers):
                if chance < triggers[state][-1]:
                    return observation, bisect(triggers[state], chance), steps
                unstarted *= 1 - triggers[state][-1] / left
            action = bisect(sums, draw()) if sums else action
            try:
                result: Any = _NO_RESULT
                result = self.env.step(self._actions[action])
                observation, _, terminated, truncated, _ = result
            except Exception as error:
                raise self._failed_step(error, result, base + action) from _cause(error)
            if terminated or truncated:
                break
        return observation, -1, steps + 1

    def _choices_of(self, policy: CodedPolicy, epsilon: float) -> _Choices:
        name = policy, policy.version, epsilon
        if name not in self._choices:
            if len(self._choices) >= 8:
                del self._choices[next(iter(self._choices))]
            self._choices[name] = _Choices(policy, epsilon)
        return self._choices[name]

    def _choose(self, observation: Any, choices: _Choices) -> _Choice:
        """Code an observation, and note what the policy does there."""
        if isinstance(observation, Unlabelled):
            raise observation.error
        try:
            label = self.state_space.label(observation)
        except ValueError as error:
            raise outside_space(error) from None
        labels, policy = self.labels, choices.policy
        masked = labels.masks is not None
        state = labels.add(label, self.env.legal(label) if masked and label not in labels else None)
        if choices.usual and state >= choices.first_new:
            action, sums = choices.usual
        elif masked or choices.epsilon or (only := policy.only_action(state, label)) is None:
            if not (chances := policy.exploring(state, choices.epsilon)).any():
                raise policy.fault(state)
            action, sums = _drawing(chances)
        else:
            action, sums = only, _NO_SUMS
        plain = type(observation) is int or label is observation
        if not (plain or self._key or _is_plain(observation)):
            self._key = _key_of
        choice = state * self._width, action, sums
        choices[self._key(observation) if self._key else observation] = choice
        return choice

    def _failed_step(self, error: Exception, result: Any, pair: int) -> InputError:
        where = spell_pair(self, *divmod(pair, self._width))
        if isinstance(error, InputError):
            return error
        if result is _NO_RESULT:
            return SimulatorError.of(f"step, for {where},", error)
        if isinstance(result, tuple | list) and len(result) == 5:
            return bad_reward(where, result[1])
        return InputError(
            "the environment's step must return (observation, reward, terminated, truncated, info)."
        )


def _cause(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, InputError) else error


def _steps_owed(pairs: list[int], how: Play) -> int:
    """Count the steps of run-on that complete the return of the last visit that counts."""
    if how.every_visit:
        return how.limit.run_on
    latest_first_visit = pairs.index(next(reversed(dict.fromkeys(pairs))))
    return max(0, latest_first_visit + 1 + how.limit.run_on - how.limit.steps)


def _is_plain(observation: Any) -> bool:
    parts = observation if isinstance(observation, tuple) else (observation,)
    return all(map(isinstance, parts, itertools.repeat(WHOLE)))


def _key_of(observation: Any) -> Hashable:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist())
    if isinstance(observation, dict):
        return tuple((name, _key_of(part)) for name, part in observation.items())
    return observation if type(observation) is int else flatten(observation)


class _FreshActions:
    """Makes an action anew for each step, as the environment may keep or edit an array."""

    def __init__(self, space: Space) -> None:
        self._space = space

    def __getitem__(self, code: int) -> Any:
        return self._space.rebuild(self._space.members[code])


def _concrete_actions(space: Space) -> list[int] | _FreshActions:
    return (
        [action for (action,) in space.members] if space.form[0] == "int" else _FreshActions(space)
    )
