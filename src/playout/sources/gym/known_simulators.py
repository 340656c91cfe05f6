"""Playing a classic control task as Playout's own simulator, where that is the same process."""

from collections.abc import Iterator
from dataclasses import replace

from playout.envs import known_control
from playout.options.shared import EstimateOptions, PlayOptions
from playout.options.verbs import LearnOptions
from playout.simulators.simulator import Simulator
from playout.sources.gym import wrappers
from playout.sources.gym.wrappers import Env
from playout.user_code.walk import things_in

_NEED_THE_ENVIRONMENT = "start", "bins", "reset", "observe", "metrics", "action_mask", "behavior"
"""The options that read or change what only the real environment has."""


def known_simulator(env: Env) -> Simulator:
    """Give the simulator to play in place of an environment that has no `objection`."""
    horizon = wrappers.tightest(wrappers.time_limits(env)[0])
    return replace(known_control.simulator_of(env.unwrapped), horizon=horizon)


def objection(env: Env, options: PlayOptions) -> str | None:
    """Say why none of Playout's simulators can stand in for an environment."""
    if type(env.unwrapped) not in known_control.TASKS:
        return "it is not one of Gymnasium's classic control tasks"
    return next(_objections(env, options), None)


def _objections(env: Env, options: PlayOptions) -> Iterator[str]:
    core = env.unwrapped
    if not isinstance(options, EstimateOptions):
        yield f"`{getattr(options, 'verb', 'solve')}` needs the real environment"
    if isinstance(options, LearnOptions) and options.asks_for_table:
        yield "a table is learned on the real environment"
    for key, option in options.given().items():
        if key in _NEED_THE_ENVIRONMENT:
            yield f"{option.flag} needs the real environment"
    if wrappers.peeled(env) is not core:
        yield f"it is wrapped in {type(wrappers.peeled(env)).__name__}"
    parts = {id(part) for part in (*wrappers.layers(env), core)}
    if any(id(one) in parts for one in things_in(*options.policies)):
        yield "a policy refers to the environment itself"
    if difference := known_control.difference(core):
        yield difference
