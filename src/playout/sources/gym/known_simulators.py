"""Playing a classic control task as Playout's own simulator, where that is the same process."""

from collections.abc import Iterator
from dataclasses import replace

from playout.core.errors import InputError
from playout.envs import known_control
from playout.options.shared import EstimateOptions, PlayOptions
from playout.options.verbs import LearnOptions
from playout.simulators.simulator import Simulator
from playout.sources.gym import wrappers
from playout.sources.gym.wrappers import Env
from playout.user_code.walk import things_in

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
    if any(id(one) in parts for one in things_in(*options.policies)):
        yield "a policy refers to the environment itself"
    if difference := known_control.difference(core):
        yield difference
