"""Choosing between an environment's transition table and stepping it, and its horizon."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from playout.core.errors import InputError
from playout.core.table import Table
from playout.envs.known_control import reward_bounds
from playout.envs.maps import scene_of
from playout.notes.sources import ConstantSeed, TrustedTable
from playout.options.shared import PlayOptions
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.sources.base import OpenedSource, Source
from playout.sources.gym import known_models, wrappers
from playout.sources.gym.copies import usable_copies
from playout.sources.gym.known_simulators import known_simulator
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
    env, name = found.thing, found.name
    rewards = reward_bounds(wrappers.paying_core(env))
    if simulator := known_simulator(env, name, options):
        from playout.sources.simulator.opening import open_simulator  # It loads the compiler.

        yield replace(open_simulator(simulator, name, options, needs_table), rewards=rewards)
        return
    if options.engine in ("compiled", "interpreted"):
        raise InputError(
            f"--engine {options.engine} is for a Simulator, or one of Gymnasium's classic control "
            "tasks. Use --engine auto."
        )
    states, actions = spaces = spaces_of(env, options.bins)
    liftable, embedded = wrappers.time_limits(env)
    default = wrappers.tightest(liftable + embedded)
    horizon = default if options.horizon == "default" else options.horizon
    objection = known_models.objection(env)
    scene = {} if states.edges or options.clock else scene_of(env)
    # A limit inside a wrapper that has its own `step` is part of the task, unless overridden.
    keeps_limit = bool(embedded) and horizon == default
    again, masked = partial(_lifted, found.again, keeps_limit), options.action_mask
    cleanup = contextlib.ExitStack()

    def lockstep(coded: bool, batched: bool, policies: Sequence[Policy]) -> Source:
        if options.engine == "table" or options.start is not None:
            raise InputError(
                "This policy must act on the real environment, where neither --engine table nor "
                "--start can be used. Leave them out, or give the actions' probabilities."
            )
        any_masked = masked or any(policy.takes_masks for policy in policies)
        width = usable_copies(env, again, actions if any_masked else None) if batched else 1
        source = GymSource(env, again, spaces, width, coded=coded, masked=masked)
        return cleanup.enter_context(contextlib.closing(source))

    if _uses_table(env, name, options, needs_table, objection):
        start = start_label(options.start, states)
        table = known_models.read_table(env, states, actions, start)
        notes = (TrustedTable(objection),) if objection else ()
        digest = fingerprint(table.start, table.probabilities, table.following, table.rewards)
        if options.engine != "table" and not known_models.is_built_in(env):
            cut = own_time_limit(env.unwrapped, table, states, actions, horizon)
            horizon = cut or horizon
        if options.clock:
            table, spaces = table.with_clock(horizon), (states.with_clock(horizon), actions)
        tabular = TableSource(table, *spaces)
        with wrappers.lifted(liftable), cleanup:
            yield OpenedSource(
                name,
                tabular,
                spaces,
                lockstep,
                horizon,
                horizon,
                digest,
                start,
                notes,
                scene,
                model=lambda: table,
                rewards=table.reward_bounds() if known_models.is_built_in(env) else None,
            )
        return

    if options.start is not None:
        raise InputError(
            f"--start cannot be used, because the state of {name} cannot be set while it is "
            "stepped for real. Leave it out and read that state's row of the values, or learn "
            "with --method epsilon-greedy. With a transition table P, --engine table works."
        )
    if options.clock:
        spaces = states.with_clock(horizon), actions

    def read_model() -> Table:
        table = known_models.read_table(env, states, actions, None)
        return table.with_clock(horizon) if options.clock else table

    own_horizon = wrappers.tightest(liftable) if keeps_limit else horizon
    digest = fingerprint(wrappers.makeup(env), states.edges)
    with wrappers.lifted(liftable if keeps_limit else liftable + embedded), cleanup:
        source = None
        if states.discrete and is_listed(actions):
            source = GymSource(env, again, spaces, 1, coded=True, masked=masked, tabular=True)
        resets = (type(one).reset for one in (*wrappers.layers(env), env.unwrapped))
        seeds = tuple(map(ConstantSeed, constant_seeds(*resets)))
        yield OpenedSource(
            name,
            source,
            spaces,
            lockstep,
            horizon,
            own_horizon,
            digest,
            notes=seeds,
            scene=scene,
            masked=masked,
            model=read_model if known_models.has_table(env) and not states.edges else None,
            rewards=rewards,
        )


def _lifted(maker: Callable[[], Env], keeps_limit: bool) -> Env:
    env = maker()
    liftable, embedded = wrappers.time_limits(env)
    wrappers.lift(liftable if keeps_limit else liftable + embedded)
    return env


def _uses_table(
    env: Env, name: str, options: PlayOptions, needs_table: bool, objection: str | None
) -> bool:
    stepped_only = options.bins is not None or options.action_mask
    if options.engine != "table" and not needs_table:
        trusted = objection is None and known_models.is_built_in(env)
        return options.engine == "auto" and trusted and not stepped_only
    if stepped_only:
        raise InputError("--bins and --action-mask need the real environment. Use --engine auto.")
    mend = (
        "Use `playout evaluate` or `playout learn`, which need none."
        if needs_table
        else "Use --engine auto."
    )
    if not known_models.has_table(env):
        raise InputError(f"{name} has no transition table (an attribute P). {mend}")
    if objection and options.engine != "table":
        raise InputError(
            f"The table of {name} may not be the real process, because {objection}. Use `playout "
            "evaluate` or `playout learn`, or pass --engine table to trust the table."
        )
    return True
