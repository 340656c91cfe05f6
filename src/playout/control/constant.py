"""Finding the best constant action, by tuning it as if it were a rule's parameters."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from playout.control.arena import Arena
from playout.control.baselines import SHARE
from playout.control.candidates.objective import Objective
from playout.control.learner import LEAST_BUDGET, train
from playout.control.limits import LONGEST_WAIT, MOST_STEPS
from playout.control.tuning.learner import TuningLearner
from playout.control.tuning.settings import Settings
from playout.core.arrays import Floats
from playout.core.episodes import Limit
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import UNBOUNDED, Space
from playout.options.parameters import Parameters, Span, values_at
from playout.policies.base import Policy

_FURTHEST = 1e6
"""How far out an action with no bounds is tried."""


def best_constant(
    arena: Arena, seed: int, actions: Space, always: Callable[[Label], Policy]
) -> Label | None:
    """Give the action whose policy, as `always` makes it, returns most.

    There is none if the source cannot bear one action for ever, as when that overflows a queue.
    """
    spans: Parameters = {
        str(part): Span(*(x if abs(x) < UNBOUNDED else math.copysign(_FURTHEST, x) for x in ends))
        for part, ends in enumerate(zip(actions.low, actions.high, strict=True))
    }

    def action(setting: Floats) -> Label:
        return tuple(values_at(spans, setting).values())

    engine, episodes = arena.runner.source.engine, arena.options.episodes
    episodes = episodes and max(int(SHARE * episodes), LEAST_BUDGET)
    options = replace(arena.options, episodes=episodes, tolerance=None)
    # Under a safety cap, episodes are followed only as far as the budget allows.
    limit = arena.limit if arena.limit.steps <= LONGEST_WAIT else Limit("safety", arena.limit.steps)
    arena = replace(arena, runner=arena.runner.aside(), options=options, limit=limit)
    steps = int(SHARE * min(engine.learning_steps, MOST_STEPS))
    settings = Settings(spans, lambda setting: always(action(setting)))
    learner = TuningLearner(Objective(arena, seed, engine, steps), settings)
    with contextlib.suppress(InputError):
        train(learner, arena.runner, arena.bar, "Trying constant actions", SHARE)
        return action(learner.winner)
    return None
