"""A PettingZoo AEC environment as a `Game`, whose state is the environment as it is stepped."""

import copy
import sys
import weakref
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from playout.core.arrays import Bools
from playout.core.errors import InputError
from playout.simulators.game import Game
from playout.simulators.layout import as_state
from playout.sources.gym.masks import KEY
from playout.user_code.seeding import seed_global_generators


def is_petting_zoo(thing: Any) -> bool:
    module = sys.modules.get("pettingzoo")
    if module and isinstance(thing, module.ParallelEnv):
        raise InputError(
            "PettingZoo's parallel environments are not games of turns. Give the AEC form, which "
            "is `env()` or pettingzoo.utils.parallel_to_aec(env)."
        )
    return module is not None and isinstance(thing, module.AECEnv)


class _Episode:
    """One episode's environment. It is stepped in place, and never copied."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.look()

    def look(self) -> None:
        """Note who acts and what they see, which a game that is over can no longer tell."""
        env, agent = self.env, self.env.agent_selection
        seen, info = env.observe(agent), env.infos[agent]
        if KEY in info and not _has_mask(seen):
            seen = {"observation": seen, KEY: info[KEY]}
        self.seat, self.seen = env.possible_agents.index(agent), as_state(seen)

    def __deepcopy__(self, memo: Any) -> "_Episode":
        return self

    def __repr__(self) -> str:
        return "the environment"


class _Starter:
    """Starts each episode on a copy of the environment, which a later episode uses again."""

    def __init__(self, original: Any) -> None:
        self._original, self._free = original, list[Any]()

    def __reduce__(self) -> Any:
        return _Starter, (self._original,)

    def start(self, rng: np.random.Generator) -> _Episode:
        env = self._free.pop() if self._free else copy.deepcopy(self._original)
        seed_global_generators(*rng.integers(2**32, size=2).tolist())
        env.reset(seed=int(rng.integers(2**31)))
        weakref.finalize(episode := _Episode(env), self._free.append, env)
        return episode


def _step(episode: _Episode, action: Any, rng: np.random.Generator) -> Any:
    env, rewards = episode.env, dict.fromkeys(episode.env.possible_agents, 0.0)
    while True:  # An agent that is out takes one more step, with no action.
        env.step(action)
        for agent, reward in env.rewards.items():
            rewards[agent] += reward
        if not env.agents:
            return episode, list(rewards.values()), True
        action, agent = None, env.agent_selection
        if not (env.terminations[agent] or env.truncations[agent]):
            episode.look()
            return episode, list(rewards.values()), False


class PettingZooGame(Game):
    is_stepped = True

    def mask(self, observation: Any) -> Bools | None:
        mask = np.array(observation[KEY], bool) if self.legal else None
        return mask if mask is None or mask.any() else super().mask(observation)


def as_game(env: Any) -> Game:
    first, *others = map(env.action_space, env.possible_agents)
    if not isinstance(first, spaces.Discrete) or first.start or any(a != first for a in others):
        raise InputError("A game needs the same Discrete actions, from 0, for all its agents.")
    start, turn, observe = _Starter(env).start, attrgetter("seat"), attrgetter("seen")
    legal = _is_legal if _has_mask(start(np.random.default_rng(0)).seen) else None
    players = 1 + len(others)
    return PettingZooGame(start, _step, int(first.n), players, turn, legal=legal, observe=observe)


def _has_mask(observation: Any) -> bool:
    return isinstance(observation, Mapping) and KEY in observation


def _is_legal(observation: Any, action: int) -> Any:
    return observation[KEY][action]
