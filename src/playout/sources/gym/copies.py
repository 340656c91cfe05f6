"""Making further copies of an environment, to play side by side."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

from playout.core.errors import describe, warn
from playout.core.spaces import Space, numbers_in
from playout.sources.gym.masks import OfferedMask, mask_method
from playout.sources.gym.wrappers import Env
from playout.sources.stepping import COPIES
from playout.user_code.digests import differing, snapshot
from playout.user_code.seeding import seeded

_TRIAL_STEPS = 20


def usable_copies(env: Env, again: Callable[[], Env], masked: Space | None) -> int:
    """Give the number of copies to play side by side: one, unless a copy is seen to play alike.

    `masked` is the action space, if only some of its actions may be tried.
    """
    try:
        with contextlib.closing(another(env, again)) as other:
            names = differing(snapshot(env), snapshot(other))
            alike = _traces([env], masked) * 2 == _traces([env, other], masked)
            # What play has made equal was only left over from an earlier episode.
            if names and (names := names & differing(snapshot(env), snapshot(other))):
                cause = f"a copy differs in {', '.join(sorted(names)[:3])}"
            elif not alike:
                cause = "two copies do not play as one does alone"
            else:
                return COPIES
    except Exception as error:
        cause = f"copying it failed with {describe(error)}"
    warn(
        f"The policy gets one observation at a time, which is slower, because {cause}. Give a "
        "function that makes the environment, or a vector environment."
    )
    return 1


def another(env: Env, again: Callable[[], Env]) -> Env:
    other = again()
    return copy.deepcopy(env) if other.unwrapped is env.unwrapped else other


def _traces(envs: Sequence[Env], masked: Space | None) -> list[list[Any]]:
    """Play the same episode in each, turn by turn, with the global generators seeded alike."""
    space, traces = copy.deepcopy(envs[0].action_space), [list[Any]() for _ in envs]
    space.seed(0)
    offered = OfferedMask(None, False)
    for time in range(_TRIAL_STEPS):
        action = space.sample()
        if masked and offered.mask is not None:
            action = offered.first_legal(masked)
        for env, trace in zip(envs, traces, strict=True):
            with seeded(time, "copies", env):
                observation, *rest, info = env.step(action) if time else env.reset(seed=0)
            trace.append(repr((numbers_in(observation), rest)))
        if any(rest[1:]):
            break
        if masked:
            offered = OfferedMask.find(mask_method(env), info, observation)
    return traces
