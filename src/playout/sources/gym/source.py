"""The `gymnasium` engine: episodes played on the real environment."""

import random
from collections.abc import Callable
from typing import Any

from playout.core.errors import InputError, SimulatorError
from playout.core.spaces import Space
from playout.core.table import Table
from playout.sources.base import OnlyAction, Play, Source
from playout.sources.gym import known_models
from playout.sources.gym.adapter import EnvAdapter
from playout.sources.gym.determinism import is_deterministic
from playout.sources.gym.wrappers import Env, peeled
from playout.sources.stepping import Begin, SteppedSource
from playout.user_code.seeding import Entropy, OwnGenerators, seed_global_generators


class GymSource(SteppedSource):
    hides = False

    def __init__(
        self, env: Env, spaces: tuple[Space, Space], masked: bool, recipe: Callable[[], Source]
    ) -> None:
        self.environment, self._recipe = peeled(env), recipe
        self.generators = OwnGenerators(self.environment)
        if masked or spaces[0].edges or spaces[0].clock:
            super().__init__(EnvAdapter(self.environment, *spaces, masked), spaces, masked)
        else:
            super().__init__(self.environment, spaces, masked)

    def recipe(self) -> Callable[[], Source]:
        return self._recipe

    def known_model(self) -> Table | None:
        env = self.environment
        if self.env is not env or not known_models.is_built_in(env) or known_models.objection(env):
            return None
        return known_models.read_table(env, self.state_space, self.action_space, None)

    def is_deterministic(self, only_action: OnlyAction, steps: int) -> bool:
        return is_deterministic(self.env, self.state_space, self.action_space, only_action, steps)

    def _beginner(self, how: Play, episodes: range, stream: random.Random) -> Begin:
        def begin(episode: int) -> tuple[Any, int, int]:
            if episode == episodes.start or how.paired:  # Seeding is slow.
                seed = reseeded(self.generators, self._entropy, stream, how.seed, episode)
                return checked_reset(self.env, seed)[0], -1, 0
            return checked_reset(self.env, None)[0], -1, 0

        return begin


def reseeded(
    generators: OwnGenerators, entropy: Entropy, stream: random.Random, seed: int, episode: int
) -> int:
    """Seed all that an episode may draw from, and give the seed for its `reset`."""
    stream.seed(episode << 64 | seed)
    # Many environments draw from the global generators, and not from their own.
    seed_global_generators(stream.getrandbits(64), stream.getrandbits(32))
    entropy.restart((episode, seed))
    generators.reseed(entropy)
    return stream.getrandbits(32)


def checked_reset(env: Any, seed: int | None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except InputError:
        raise
    except Exception as error:
        raise SimulatorError.of("reset", error) from error
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise InputError("the environment's reset must return (observation, info).")
    return result
