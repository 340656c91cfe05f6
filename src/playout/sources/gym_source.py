"""The `gymnasium` engine: episodes played on the real environment."""

import itertools
import random
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from playout.core.actor import Actor
from playout.core.cells import Label
from playout.core.episodes import CUT, ENDED, STOPPED, Episodes
from playout.core.errors import InputError, at_step, describe
from playout.core.spaces import Space, flatten
from playout.sources.base import Engine, Play
from playout.sources.faults import bad_reward, check_rewards, spell_pair
from playout.sources.wrappers import Env

_Choice = tuple[int, int, list[float]]
"""A state's code times the number of actions; and its only action, or cumulative probabilities."""

_NO_RESULT = object()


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
        self._env = env
        self.state_space = state_space
        self.action_space = action_space
        self._width = action_space.size
        self._actions = _concrete_actions(action_space)
        self._labels: list[Label] = []
        self._codes: dict[Label, int] = {}
        self._key: Callable[[Any], Hashable] | None = None
        """Makes observations hashable. None for as long as they are plain numbers or tuples."""
        self._choices: dict[Hashable, _Choice] = {}
        self._chosen_by: object = None

    @property
    def labels(self) -> Sequence[Label]:
        return self._labels

    def play(self, actor: Actor, how: Play, first: int, count: int) -> Iterator[Episodes]:
        if self._chosen_by != (actor, actor.version, how.epsilon):
            self._chosen_by = (actor, actor.version, how.epsilon)
            self._choices.clear()
        stream = random.Random(first << 64 | how.seed)
        seed: int | None = stream.getrandbits(32)  # Seeding is slow: once for each chunk.
        episodes = range(first, first + count)
        while episodes:
            batch = self._batch(actor, how, episodes, seed, stream.random)
            check_rewards(self, batch, episodes.start)
            yield batch
            episodes, seed = episodes[len(batch) :], None

    def _batch(
        self, actor: Actor, how: Play, episodes: range, seed: int | None, draw: Callable[[], float]
    ) -> Episodes:
        """Play episodes until they fill a batch.

        This loop must be no slower than the one a user would write. So it calls nothing that it
        need not, and works out what went wrong only when something has.
        """
        reset, step, concrete = self._env.reset, self._env.step, self._actions
        choices, key = self._choices, self._key
        window, room = how.limit.steps, 2 * self.engine.chunk_steps
        pairs: list[int] = []
        rewards: list[float] = []
        bounds, endings = [0], []
        for episode in episodes:
            try:
                result: Any = reset(seed=seed)
                if seed is not None:
                    seed = None
                    _check_reset(result)
                observation, _ = result
            except Exception as error:
                raise at_step(
                    f"the environment's reset failed with {describe(error)}.", 0, episode
                ) from error
            left, ending = window, ENDED
            try:
                while left:
                    try:
                        base, action, sums = choices[key(observation) if key else observation]
                    except (KeyError, TypeError, ValueError):
                        base, action, sums = self._choose(observation, actor, how.epsilon)
                        key = self._key
                    if sums:
                        action = bisect(sums, draw())
                    try:
                        result = _NO_RESULT
                        result = step(concrete[action])
                        observation, reward, terminated, truncated, _ = result
                        rewards.append(float(reward))
                    except Exception as error:
                        raise self._failed_step(error, result, base + action) from error
                    pairs.append(base + action)
                    if terminated:
                        break
                    left -= 1
                    if truncated:
                        left, ending = 0, STOPPED
                    elif not left and ending == ENDED:
                        left, ending = _steps_owed(pairs[bounds[-1] :], how), CUT
            except InputError as error:
                # Past the limit, neither the environment nor the policy has promised to work.
                if ending == ENDED:
                    raise at_step(error, window - left, episode) from error.__cause__
                ending = STOPPED
            bounds.append(len(pairs))
            endings.append(ending)
            if bounds[-1] >= room:
                break
        states, actions = np.divmod(np.array(pairs, np.int64), self._width)
        return Episodes(
            states.astype(np.int32),
            actions.astype(np.int32),
            np.array(rewards),
            np.array(bounds, np.int64),
            np.array(endings, np.int8),
            window,
        )

    def _choose(self, observation: Any, actor: Actor, epsilon: float) -> _Choice:
        state = self._code(observation)
        chances = actor.probabilities[state].tolist()
        if not any(chances):
            raise actor.complaint(state)
        if epsilon == 0 and 1.0 in chances:
            choice: _Choice = (state * self._width, chances.index(1.0), [])
        else:
            floor = epsilon / self._width
            sums = list(itertools.accumulate(floor + (1 - epsilon) * p for p in chances))
            choice = (state * self._width, 0, [total / sums[-1] for total in sums])
        if self._key is None and not _is_plain(observation):
            self._key = _key_of
        self._choices[self._key(observation) if self._key else observation] = choice
        return choice

    def _code(self, observation: Any) -> int:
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

    def _failed_step(self, error: Exception, result: Any, pair: int) -> InputError:
        where = spell_pair(self, *divmod(pair, self._width))
        if result is _NO_RESULT:
            return InputError(f"{where} made the environment raise {describe(error)}.")
        if isinstance(result, tuple | list) and len(result) == 5:
            return bad_reward(where, result[1])
        return InputError(
            "the environment's step must return (observation, reward, terminated, truncated, info)."
        )


def _check_reset(result: Any) -> None:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError("it must return (observation, info)")


def _steps_owed(pairs: list[int], how: Play) -> int:
    """Count the steps of run-on that complete the return of the last visit that counts."""
    if how.every_visit:
        return how.limit.run_on
    latest_first_visit = pairs.index(next(reversed(dict.fromkeys(pairs))))
    return max(0, latest_first_visit + 1 + how.limit.run_on - how.limit.steps)


def _is_plain(observation: Any) -> bool:
    parts = observation if isinstance(observation, tuple) else (observation,)
    return all(isinstance(part, int | np.integer | np.bool_) for part in parts)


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
