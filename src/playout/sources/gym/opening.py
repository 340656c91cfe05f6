"""Opening a single environment, on the engine that suits it and with its horizon."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from playout.core.errors import InputError
from playout.core.table import Table
from playout.envs.alterations import reward_bounds
from playout.envs.arrays import ArrayModel
from playout.envs.known import simulator_of
from playout.envs.maps import scene_of
from playout.envs.names import names_of
from playout.notes.base import Note
from playout.notes.sources import ConstantSeed, TrustedTable
from playout.options.shared import PlayOptions
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.sources.base import OpenedSource, Source
from playout.sources.gym import known_models, wrappers
from playout.sources.gym.copies import usable_copies
from playout.sources.gym.engines import SIMULATOR, TABLE, choose_engine
from playout.sources.gym.source import GymSource
from playout.sources.gym.spaces import spaces_of
from playout.sources.gym.validation import own_time_limit
from playout.sources.gym.wrappers import Env
from playout.sources.making import Made
from playout.sources.starts import start_label
from playout.sources.table.source import TableSource
from playout.user_code.constant_seeds import constant_seeds
from playout.user_code.digests import fingerprint


@contextlib.contextmanager
def open_environment(
    found: Made, options: PlayOptions, needs_table: bool
) -> Iterator[OpenedSource]:
    """Open an environment. Its time limits are restored afterwards."""
    env, name, masked = found.thing, found.name, options.action_mask
    masks = env.unwrapped.masks if isinstance(env.unwrapped, ArrayModel) else None
    masked |= masks is not None
    engine, why = choose_engine(env, name, options, needs_table)
    plan, rewards = f"{engine}, because {why}.", reward_bounds(wrappers.paying_core(env))
    liftable, embedded = wrappers.time_limits(env)
    if engine == SIMULATOR:
        from playout.sources.simulator.opening import open_simulator  # It loads the compiler.

        simulator = replace(simulator_of(env.unwrapped), horizon=wrappers.tightest(liftable))
        opened = open_simulator(simulator, name, options, needs_table)
        yield replace(opened, rewards=rewards, plan=plan, scene=names_of(env))
        return
    if engine != TABLE and options.start is not None:
        raise InputError(
            f"--start cannot be used, because the state of {name} cannot be set while it is "
            "stepped for real. Leave it out and read that state's row of the values, or learn "
            "with --method epsilon-greedy. With a transition table P, --engine table works."
        )
    states, actions = spaces_of(env, options.bins)
    default = wrappers.tightest(liftable + embedded)
    horizon = default if options.horizon == "default" else options.horizon
    # A limit inside a wrapper that has its own `step` is part of the task, unless overridden.
    keeps_limit = bool(embedded) and horizon == default
    again, cleanup = partial(_lifted, found.again, keeps_limit), contextlib.ExitStack()
    start = start_label(options.start, states)
    notes: tuple[Note, ...]
    source: Source | None = None

    def read_model() -> Table:
        table = known_models.read_table(env, states, actions, start)
        return table.with_clock(horizon) if options.clock else table

    def lockstep(coded: bool, batched: bool, policies: Sequence[Policy]) -> Source:
        if options.engine == "table" or start is not None:
            raise InputError(
                "This policy must act on the real environment, where neither --engine table nor "
                "--start can be used. Leave them out, or give the actions' probabilities."
            )
        any_masked = masked or any(policy.takes_masks for policy in policies)
        width = usable_copies(env, again, actions if any_masked else None) if batched else 1
        source = GymSource(env, again, spaces, width, coded=coded, masked=masked)
        return cleanup.enter_context(contextlib.closing(source))

    if engine == TABLE:
        table = known_models.read_table(env, states, actions, start)
        digest = fingerprint(table.start, table.probabilities, table.following, table.rewards)
        is_built_in = known_models.is_built_in(env)
        if options.engine != "table" and not is_built_in:
            horizon = own_time_limit(env.unwrapped, table, states, actions, horizon) or horizon
        objection = known_models.objection(env) if options.engine == "table" else None
        notes = (TrustedTable(objection),) if objection else ()
        table, own_horizon = table.with_clock(horizon) if options.clock else table, horizon
        rewards = table.reward_bounds() if is_built_in else None
    else:
        digest = fingerprint(wrappers.makeup(env), states.edges)
        resets = (type(one).reset for one in (*wrappers.layers(env), env.unwrapped))
        notes = tuple(map(ConstantSeed, constant_seeds(*resets)))
        own_horizon = wrappers.tightest(liftable) if keeps_limit else horizon
    spaces = states.with_clock(horizon) if options.clock else states, actions
    has_table = known_models.has_table(env) and not states.edges
    with wrappers.lifted(liftable if keeps_limit else liftable + embedded), cleanup:
        if engine == TABLE:
            source = TableSource(table, *spaces)
        elif states.discrete and is_listed(actions):
            source = GymSource(env, again, spaces, 1, coded=True, masked=masked, tabular=True)
        yield OpenedSource(
            name,
            source,
            spaces,
            lockstep,
            horizon,
            own_horizon,
            digest,
            start,
            notes,
            scene=names_of(env) | ({} if states.edges or options.clock else scene_of(env)),
            masked=masked,
            legal=None if masks is None else lambda state: masks[int(np.ravel(state)[0])],
            model=read_model if has_table else partial(wrappers.peeled, env),
            rewards=rewards,
            plan=plan,
        )


def _lifted(maker: Callable[[], Env], keeps_limit: bool) -> Env:
    env = maker()
    liftable, embedded = wrappers.time_limits(env)
    wrappers.lift(liftable if keeps_limit else liftable + embedded)
    return env
