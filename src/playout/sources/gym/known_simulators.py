"""Playing a classic control task as Playout's own simulator, where that is the same process."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from playout.core.errors import InputError
from playout.envs import known_control
from playout.options.shared import EstimateOptions, PlayOptions
from playout.options.verbs import LearnOptions
from playout.simulators.simulator import Simulator
from playout.sources.gym import wrappers
from playout.sources.gym.wrappers import Env
from playout.user_code.bytecode import reachable, references

_OPTIONS = {
    *("set", "policy", "engine", "horizon", "clock", "discount", "average", "visits", "step_size"),
    *("episodes", "precision", "seed", "confidence", "return_range"),
    *("method", "params", "tolerance", "score_episodes"),
    *("workers", "cluster", "progress", "out", "overwrite", "resume"),
}
"""Any other option needs the real environment."""


def known_simulator(env: Env, name: str, options: PlayOptions) -> Simulator | None:
    """Give the simulator to play in place of an environment, if any is to be."""
    if type(env.unwrapped) not in known_control.TASKS or options.engine in ("gymnasium", "table"):
        return None
    objection = next(_objections(env, options), None)
    if objection is None:
        horizon = wrappers.tightest(wrappers.time_limits(env)[0])
        return replace(known_control.simulator_of(env.unwrapped), horizon=horizon)
    if options.engine != "auto":
        raise InputError(
            f"--engine {options.engine} cannot play {name}, because {objection}. Use --engine auto."
        )
    return None


def _objections(env: Env, options: PlayOptions) -> Iterator[str]:
    core = env.unwrapped
    if not isinstance(options, EstimateOptions):
        yield f"`{getattr(options, 'verb', 'solve')}` needs the real environment"
    if isinstance(options, LearnOptions) and options.asks_for_table:
        yield "a table is learned on the real environment"
    for key, option in options.given().items():
        if key not in _OPTIONS:
            yield f"{option.flag} needs the real environment"
    if wrappers.peeled(env) is not core:
        yield f"it is wrapped in {type(wrappers.peeled(env)).__name__}"
    parts = {id(part) for part in (*wrappers.layers(env), core)}
    if any(id(one) in parts for policy in options.policies for one in _held_by(policy)):
        yield "a policy refers to the environment itself"
    yield from known_control.differences(core)


def _held_by(policy: Any) -> list[Any]:
    """List what a policy has at hand, as one does that reads `env.state`."""
    held = [policy, getattr(policy, "__self__", None)]
    if isinstance(policy, partial):
        held += [*policy.args, *policy.keywords.values()]
    for function in reachable(policy):
        held += [reference.value for reference in references(function)]
        held += function.__defaults__ or ()
    return held + [part for one in held for part in getattr(one, "__dict__", {}).values()]
