"""From a run's options to a source that is ready to play."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import gymnasium as gym

from playout.notes.sources import DrawnProblem
from playout.options.shared import PlayOptions
from playout.simulators.model import Model
from playout.simulators.simulator import Simulator
from playout.sources.base import OpenedSource
from playout.sources.gym.adjusting import adjusted, refuse_adjustments
from playout.sources.gym.opening import open_environment
from playout.sources.gym.vector import open_vector
from playout.sources.gym.wrappers import statistics_frozen
from playout.sources.making import Made, made
from playout.sources.model import open_model
from playout.user_code.seeding import GLOBAL_GENERATORS, OwnGenerators


@contextlib.contextmanager
def open_source(options: PlayOptions, *, needs_table: bool = False) -> Iterator[OpenedSource]:
    """Make `options.source` ready to play. The seed fixes what is drawn while it is made.

    With `needs_table`, the source is `Tabular`, or else this raises.
    """
    seed = options.seed or 0
    with (
        GLOBAL_GENERATORS.kept(),
        made(options.source, options.set or {}, seed) as found,
        _opened(found, options, needs_table) as opened,
    ):
        notes = (*opened.notes, DrawnProblem()) if found.drawn else opened.notes
        yield replace(opened, notes=notes, seed=seed)


@contextlib.contextmanager
def _opened(found: Made, options: PlayOptions, needs_table: bool) -> Iterator[OpenedSource]:
    if not isinstance(found.thing, gym.Env | gym.vector.VectorEnv):
        refuse_adjustments(options, found.name)
    if isinstance(found.thing, Simulator):
        from playout.sources.simulator.opening import open_simulator  # It loads the compiler.

        yield open_simulator(found.thing, found.name, options, needs_table)
    elif isinstance(found.thing, Model):
        yield open_model(found.thing, found.name, options, needs_table)
    else:
        own = OwnGenerators(found.thing)
        with own.kept(envs_too=True), statistics_frozen(own.envs):
            if isinstance(found.thing, gym.vector.VectorEnv):
                yield open_vector(found, options, needs_table)
                return
            with open_environment(adjusted(found, options), options, needs_table) as opened:
                yield opened
