"""Choosing what plays an environment: its table, Playout's own simulator of it, or itself."""

from playout.core.errors import InputError
from playout.envs.alterations import difference
from playout.envs.known import SIMULATORS
from playout.options.shared import EstimateOptions, PlayOptions
from playout.options.verbs import LearnOptions
from playout.sources.gym import known_models, wrappers
from playout.sources.gym.wrappers import Env
from playout.user_code.walk import things_in

TABLE = "The environment's transition table is played"
SIMULATOR = "Playout's own simulator of the environment is played"
STEPPING = "The real environment is stepped"

_NEED_THE_ENVIRONMENT = "bins", "action_mask", "reset", "observe", "metrics", "require"
"""The options that read or change what only the real environment has."""


def choose_engine(env: Env, name: str, options: PlayOptions, needs_table: bool) -> tuple[str, str]:
    """Give `TABLE`, `SIMULATOR` or `STEPPING`, and a clause that says why."""
    if options.engine == "table" or needs_table:
        _check_table(env, name, options, needs_table)
        return TABLE, "that was asked for"
    if options.engine == "gymnasium":
        return STEPPING, "that was asked for"
    if options.engine == "auto" and known_models.is_built_in(env):
        engine = TABLE
        objection = _need_of(options, *_NEED_THE_ENVIRONMENT) or known_models.objection(env)
    else:
        engine, objection = SIMULATOR, _objection_to_simulator(env, options)
    if objection is None:
        return engine, "it is known to be the same process"
    if options.engine != "auto":
        raise InputError(
            f"--engine {options.engine} cannot play {name}, because {objection}. Use --engine auto."
        )
    return STEPPING, objection


def _need_of(options: PlayOptions, *keys: str) -> str | None:
    flags = [one.flag for key, one in options.given().items() if key in keys]
    return f"{flags[0]} needs the real environment" if flags else None


def _objection_to_simulator(env: Env, options: PlayOptions) -> str | None:
    core = env.unwrapped
    if type(core) not in SIMULATORS:
        if options.engine == "auto":
            return "Playout knows no quicker form of it"
        return "it is not a Simulator, or one of Gymnasium's classic control tasks"
    if not isinstance(options, EstimateOptions):
        return f"`{getattr(options, 'verb', 'solve')}` needs the real environment"
    if isinstance(options, LearnOptions) and options.asks_for_table:
        return "a table is learned on the real environment"
    if need := _need_of(options, *_NEED_THE_ENVIRONMENT, "start", "behavior"):
        return need
    if wrappers.peeled(env) is not core:
        return f"it is wrapped in {type(wrappers.peeled(env)).__name__}"
    parts = {id(part) for part in (*wrappers.layers(env), core)}
    if any(id(one) in parts for one in things_in(*options.policies)):
        return "a policy refers to the environment itself"
    return difference(core)


def _check_table(env: Env, name: str, options: PlayOptions, needs_table: bool) -> None:
    if need := _need_of(options, *_NEED_THE_ENVIRONMENT):
        raise InputError(f"{need}, and not its table. Use --engine auto.")
    if not known_models.has_table(env):
        verbs = "`playout evaluate` or `playout learn`, which need none"
        mend = verbs if needs_table else "--engine auto"
        raise InputError(f"{name} has no transition table (an attribute P). Use {mend}.")
    if options.engine != "table" and (objection := known_models.objection(env)):
        raise InputError(
            f"The table of {name} may not be the real process, because {objection}. Use `playout "
            "evaluate` or `playout learn`, or pass --engine table to trust the table."
        )
