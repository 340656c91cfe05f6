"""A PettingZoo AEC environment as a `Game`, whose state is the environment as it is stepped."""

import copy
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from playout.core.arrays import Bools
from playout.core.errors import InputError
from playout.simulators.game import Game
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


class _Table:
    """One episode's environment. It is stepped in place, and never copied."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __deepcopy__(self, memo: Any) -> "_Table":
        return self

    def __repr__(self) -> str:
        return "the environment"


class _Rules:
    def __init__(self, original: Any) -> None:
        self._original, self._free = original, list[Any]()

    def __reduce__(self) -> Any:
        return _Rules, (self._original,)

    def start(self, rng: np.random.Generator) -> _Table:
        env = self._free.pop() if self._free else copy.deepcopy(self._original)
        seed_global_generators(*rng.integers(2**32, size=2).tolist())
        env.reset(seed=int(rng.integers(2**31)))
        weakref.finalize(table := _Table(env), self._free.append, env)
        return table

    def step(self, table: _Table, action: Any, rng: np.random.Generator) -> Any:
        env, rewards = table.env, dict.fromkeys(table.env.possible_agents, 0.0)
        while True:  # An agent that is out takes one more step, with no action.
            env.step(action)
            for agent, reward in env.rewards.items():
                rewards[agent] += reward
            action, agent = None, env.agent_selection
            if not env.agents or not (env.terminations[agent] or env.truncations[agent]):
                return table, list(rewards.values()), not env.agents

    def turn(self, table: _Table) -> Any:
        return table.env.possible_agents.index(table.env.agent_selection)

    def observe(self, table: _Table) -> Any:
        env = table.env
        seen, info = env.observe(env.agent_selection), env.infos[env.agent_selection]
        return {"observation": seen, KEY: info[KEY]} if KEY in info and not _mask(seen) else seen


class PettingZooGame(Game):
    is_stepped = True

    def mask(self, observation: Any) -> Bools | None:
        mask = np.array(observation[KEY], bool) if self.legal else None
        return mask if mask is None or mask.any() else super().mask(observation)


def as_game(env: Any) -> Game:
    first, *others = map(env.action_space, env.possible_agents)
    if not isinstance(first, spaces.Discrete) or first.start or any(a != first for a in others):
        raise InputError("A game needs the same Discrete actions, from 0, for all its agents.")
    rules = _Rules(env)
    is_masked = _mask(rules.observe(rules.start(np.random.default_rng(0))))
    legal: Callable[..., Any] | None = _is_legal if is_masked else None
    seats = int(first.n), 1 + len(others), rules.turn
    return PettingZooGame(rules.start, rules.step, *seats, legal=legal, observe=rules.observe)


def _mask(observation: Any) -> bool:
    return isinstance(observation, Mapping) and KEY in observation


def _is_legal(observation: Any, action: int) -> Any:
    return observation[KEY][action]
