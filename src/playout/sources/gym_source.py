"""The `gymnasium` engine: episodes played on the real environment."""

import itertools
import operator
import random
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from playout.core.actor import Actor
from playout.core.episodes import CUT, ENDED, STOPPED, Episodes
from playout.core.errors import InputError, at_step, describe
from playout.core.spaces import Label, Space, flatten, spell
from playout.sources.base import LARGEST_REWARD, Engine, Play, bad_reward
from playout.sources.wrappers import Env

_Choice = tuple[int, int, list[float]]
"""A state's code, and either its only action or its actions' cumulative probabilities."""


class GymSource:
    engine: ClassVar[Engine] = Engine(
        "gymnasium",
        threaded=False,
        chunk_steps=1 << 14,
        safety_cap=250_000,
        evaluation_episodes=10_000,
        evaluation_steps=1_000_000,
        learning_episodes=20_000,
    )

    def __init__(self, env: Env, state_space: Space, action_space: Space) -> None:
        self.env = env
        self.state_space = state_space
        self.action_space = action_space
        self._labels: list[Label] = []
        self._codes: dict[Label, int] = {}

    @property
    def labels(self) -> Sequence[Label]:
        return self._labels

    def code(self, observation: Any) -> int:
        """Give an observation's code. States are numbered as they are first seen."""
        try:
            label = self.state_space.label(observation)
        except ValueError as error:
            raise InputError(
                f"the environment showed a state that is not in its observation space: {error}. "
                "Mend the space or the observation."
            ) from None
        if label not in self._codes:
            self._codes[label] = len(self._labels)
            self._labels.append(label)
        return self._codes[label]

    def play(self, actor: Actor, how: Play, first: int, count: int) -> Iterator[Episodes]:
        player = _Player(self, actor, how, first)
        for episode in range(first, first + count):
            player.play(episode)
            if len(player.states) >= 2 * self.engine.chunk_steps or episode == first + count - 1:
                yield player.take()


class _Player:
    """Plays one chunk's episodes into lists."""

    def __init__(self, source: GymSource, actor: Actor, how: Play, first: int) -> None:
        self._source, self._actor, self._how = source, actor, how
        stream = random.Random(first << 64 | how.seed)
        self._seed: int | None = stream.getrandbits(32)  # Seeding is slow: once for each chunk.
        self._draw = stream.random
        self._key = _key_function(source.state_space)
        self._action = _action_function(source.action_space)
        self._choices: dict[Hashable, _Choice] = {}
        self._clear()

    def _clear(self) -> None:
        self.states: list[int] = []
        self._actions: list[int] = []
        self._rewards: list[float] = []
        self._bounds = [0]
        self._endings: list[int] = []

    def take(self) -> Episodes:
        batch = Episodes(
            np.array(self.states, np.int32),
            np.array(self._actions, np.int32),
            np.array(self._rewards, np.float64),
            np.array(self._bounds, np.int64),
            np.array(self._endings, np.int8),
            self._how.limit.steps,
        )
        self._clear()
        return batch

    def play(self, episode: int) -> None:
        begin = len(self.states)
        try:
            observation, ending = self._advance(self._reset(), self._how.limit.steps)
        except InputError as error:
            raise at_step(error, len(self.states) - begin, episode) from error.__cause__
        if ending == CUT and self._how.limit.run_on:
            try:
                if self._advance(observation, self._steps_owed(begin))[1] == STOPPED:
                    ending = STOPPED
            except InputError:
                # Past the limit, neither the environment nor the policy has promised to work.
                ending = STOPPED
        self._bounds.append(len(self.states))
        self._endings.append(ending)

    def _reset(self) -> Any:
        try:
            result = self._source.env.reset(seed=self._seed)
        except Exception as error:
            raise InputError(f"the environment's reset raised {describe(error)}.") from error
        self._seed = None
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError("the environment's reset must return (observation, info).")
        return result[0]

    def _advance(self, observation: Any, steps: int) -> tuple[Any, int]:
        """Take up to `steps` steps. Give the last observation, and what brought them to an end."""
        step, key, concrete, draw = self._source.env.step, self._key, self._action, self._draw
        choices, states, actions, rewards = self._choices, self.states, self._actions, self._rewards
        for _ in range(steps):
            try:
                state, action, cumulative = choices[key(observation)]
            except (KeyError, TypeError, ValueError):
                state, action, cumulative = self._choose(observation)
            if cumulative:
                action = bisect(cumulative, draw())
            try:
                result = step(concrete(action))
            except Exception as error:
                raise InputError(
                    "action {1} in state {0} made the environment raise {2}.".format(
                        *self._spell(state, action), describe(error)
                    )
                ) from error
            try:
                observation, paid, terminated, truncated, _ = result
                reward = float(paid)
                sound = -LARGEST_REWARD <= reward <= LARGEST_REWARD
            except (TypeError, ValueError, OverflowError):
                sound = False
            if not sound:
                raise self._bad_step(result, state, action)
            states.append(state)
            actions.append(action)
            rewards.append(reward)
            if terminated or truncated:
                return observation, ENDED if terminated else STOPPED
        return observation, CUT

    def _choose(self, observation: Any) -> _Choice:
        state, epsilon = self._source.code(observation), self._how.epsilon
        chances = self._actor.probabilities[state].tolist()
        if not any(chances):
            raise self._actor.complaint(state)
        if epsilon == 0 and 1.0 in chances:
            choice: _Choice = (state, chances.index(1.0), [])
        else:
            floor = epsilon / len(chances)
            sums = list(itertools.accumulate(floor + (1 - epsilon) * p for p in chances))
            choice = (state, 0, [total / sums[-1] for total in sums])
        try:
            self._choices[self._key(observation)] = choice
        except TypeError:  # The observation is in the space, but not in its usual type.
            self._key = flatten
        return choice

    def _steps_owed(self, begin: int) -> int:
        """Count the steps that complete the return of the last visit that counts."""
        limit = self._how.limit
        if self._how.every_visit:
            return limit.run_on
        pairs = list(zip(self.states[begin:], self._actions[begin:], strict=True))
        latest_first_visit = pairs.index(next(reversed(dict.fromkeys(pairs))))
        return max(0, latest_first_visit + 1 + limit.run_on - limit.steps)

    def _spell(self, state: int, action: int) -> tuple[str, str]:
        return spell(self._source.labels[state]), spell(self._source.action_space.members[action])

    def _bad_step(self, result: Any, state: int, action: int) -> InputError:
        if isinstance(result, tuple | list) and len(result) == 5:
            return InputError(bad_reward(result[1], *self._spell(state, action)))
        return InputError(
            "the environment's step must return (observation, reward, terminated, truncated, info)."
        )


def _key_function(space: Space) -> Callable[[Any], Hashable]:
    """Choose the quickest way to make the space's observations hashable."""
    match space.form:
        case ["int"]:
            return operator.index
        case ["tuple", forms] if all(form[0] == "int" for form in forms):
            return tuple
        case ["array", [_], _]:
            return lambda array: tuple(np.ndarray.tolist(array))
        case _:
            return flatten


def _action_function(space: Space) -> Callable[[int], Any]:
    """Turn codes into actions. Arrays are made afresh, as the environment may keep or edit them."""
    if space.form[0] == "int":
        return space.low[0].__add__
    return lambda code: space.rebuild(space.members[code])
