"""Checking a `Simulator`, and choosing between compiled code and plain Python for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import EnumMeta
from functools import partial
from typing import Any

from playout.core.errors import InputError, warn
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.notes.base import Note
from playout.notes.sources import RanAsPlainPython
from playout.options.declaring import refusal
from playout.options.shared import EstimateOptions, PlayOptions
from playout.options.verbs import LearnOptions, RecordOptions
from playout.policies.base import Policy
from playout.policies.rules import Rule
from playout.simulators.acting import Program
from playout.simulators.checks import check_simulator
from playout.simulators.compiling import Compiled, Uncompilable, compiled, identify
from playout.simulators.forms import Forms
from playout.simulators.layout import OPAQUE
from playout.simulators.objects import survey
from playout.simulators.simulator import NEEDS_NUMBERS, Simulator
from playout.sources.base import OpenedSource, Source
from playout.sources.gym.spaces import binned
from playout.sources.simulator.acting import CompiledPolicies, CompiledWaves, compiled_inside
from playout.sources.simulator.compiled import CompiledSource
from playout.sources.simulator.interpreted import InterpretedSource, InterpretedWaves, OpaqueSource
from playout.sources.starts import start_label
from playout.user_code.digests import fingerprint


def open_simulator(
    simulator: Simulator, name: str, options: PlayOptions, needs_table: bool
) -> OpenedSource:
    if needs_table or options.engine == "table":
        raise InputError(
            f"{name} is a Simulator, which has no transition table. Use `playout evaluate` or "
            "`playout learn` with --engine auto."
        )
    if options.action_mask or (options.bins is not None and simulator.ranges):
        raise InputError(
            "--action-mask is for Gymnasium environments, and --bins for those and for a Simulator "
            "with no `shape`. Give the Simulator `observe=` or `legal=`."
        )
    if simulator.turn:
        _refuse_for_game(options)
    horizon = simulator.horizon if options.horizon == "default" else options.horizon
    options = replace(options, engine="interpreted") if simulator.is_stepped else options
    forms = check_simulator(simulator, horizon)
    needs_numbers = (
        isinstance(options, LearnOptions | RecordOptions) or options.bins or options.clock
    )
    if forms.observation == OPAQUE and needs_numbers:
        raise InputError(NEEDS_NUMBERS)
    start = _start(simulator, name, forms, options.start)
    if start is not None:
        try:
            simulator = replace(simulator, start=_always(forms.state.build(iter(start))))
        except (KeyError, ValueError):
            raise InputError(
                f"--start {options.start} has a number that no member of its Enum has. Give an "
                "IntEnum's value, or any other member's position from 0."
            ) from None
    notes: tuple[Note, ...] = ()
    code = None
    try:
        code = compiled(simulator, forms) if options.engine in ("auto", "compiled") else None
    except Uncompilable as obstacle:
        _give_up(obstacle, name, options)
        notes = (RanAsPlainPython(f"{obstacle}."),)
    own = (code.forms if code else forms).space
    states = own if options.bins is None else _binned(simulator, own, options.bins)
    states = states.with_clock(horizon) if options.clock else states
    spaces = states, simulator.action_space
    no_tables = _why_no_table(simulator, name, forms, states)
    is_opaque = forms.state == OPAQUE or forms.is_seated
    kind = CompiledSource if code else OpaqueSource if is_opaque else InterpretedSource
    game, no_values = simulator if simulator.turn and not forms.is_seated else None, ""
    if game:
        no_values = "several seats act in them"
        no_tables = f"This needs one player, and {name} is a game. Fill its seats with --opponent."
    elif simulator.opponent and simulator.opponent.slowness > 1:
        no_values = "the opponent takes long over each"

    def lockstep(coded: bool, batched: bool, policies: Sequence[Policy]) -> Source:
        if not (policies and code and _has_compiled_legal(simulator, forms, options)):
            width = InterpretedWaves.WIDTH if any(policy.batched for policy in policies) else 1
            engine = replace(InterpretedWaves.ENGINE, wave_episodes=width)
            return InterpretedWaves(simulator, forms, spaces, coded, engine)
        outside = [one for one in policies if not _goes_inside(one, code, states, coded, options)]
        if not outside:
            engine, slowness = CompiledPolicies.ENGINE, max(a.compiled_slowness for a in policies)
            engine = replace(engine, evaluation_steps=engine.evaluation_steps // slowness)
            return CompiledPolicies(simulator, forms, spaces, coded, engine)
        # The slowest policy sets the defaults, and a batched one still gets its whole wave.
        engine = CompiledWaves.BATCHED
        if not all(policy.batched for policy in outside):
            width = engine.wave_episodes if any(policy.batched for policy in outside) else 1
            engine = replace(CompiledWaves.ENGINE, wave_episodes=width)
        return CompiledWaves(simulator, forms, spaces, coded, engine)

    legal: Any = simulator.mask if simulator.legal else None
    if legal and options.clock:
        legal = partial(_mask_without_clock, simulator, own, states)
    return OpenedSource(
        name,
        None if no_tables else kind(simulator, forms, states),
        spaces,
        lockstep,
        horizon,
        horizon,
        fingerprint(name, simulator.players) if simulator.is_stepped else identify(simulator),
        start,
        notes,
        legal=legal,
        model=None if simulator.is_stepped else lambda: getattr(simulator, "game", simulator),
        game=game,
        opponent=simulator.opponent,
        no_values=no_values,
        masked=legal is not None,
        shapeless=not simulator.ranges,
        no_tables=no_tables,
        enums=_enums(simulator, forms),
    )


def _refuse_for_game(options: PlayOptions) -> None:
    for name, option in options.given().items():
        if name in ("start", "clock", "bins", "discount", "average"):
            raise refusal(option.flag, "a game")


def _enums(simulator: Simulator, forms: Forms) -> tuple[type, ...]:
    found: list[Any] = [node.container for node in forms.observation.nodes]
    if forms.observation == OPAQUE:
        found = survey(simulator.start, simulator.step).values
    return tuple({one for one in found if isinstance(one, EnumMeta)})


def _give_up(obstacle: Uncompilable, name: str, options: PlayOptions) -> None:
    """Say that a simulator runs as plain Python, or refuse that."""
    if options.engine == "compiled":
        raise InputError(f"{obstacle}. Change that line, or use --engine auto.") from None
    warn(f"Running {name} as plain Python. {obstacle}.")


def _has_compiled_legal(simulator: Simulator, forms: Forms, options: PlayOptions) -> bool:
    """A table asks `legal` in Python, once for each state. Without one it is asked at each step."""
    try:
        Program.acting(simulator, forms)
    except Uncompilable as obstacle:
        _give_up(obstacle, "the simulator", options)
        return False
    return True


def _goes_inside(
    policy: Policy, code: Compiled, states: Space, coded: bool, options: PlayOptions
) -> bool:
    """Say whether a policy is to run inside the compiled loop, which keeps only what it paid."""
    has_behavior = len(options.all_policies) > len(options.policies)
    if has_behavior or not isinstance(options, EstimateOptions):
        return False
    try:
        return compiled_inside(policy, code, states, coded) is not None
    except Uncompilable as obstacle:
        if (is_rule := isinstance(policy.family, Rule)) or options.engine == "compiled":
            what = "the rule" if is_rule else f"the policy {policy.name}"
            warn(f"Running {what} as plain Python. {obstacle}.")
        return False


def _start(simulator: Simulator, name: str, forms: Forms, given: object) -> Label | None:
    if given is not None and simulator.observe:
        raise InputError(
            f"--start cannot be used, because {name} hides part of its state. Change its "
            "`start` function, or read that state's row of the values."
        )
    if given is not None and not forms.space.discrete:
        raise InputError(
            f"--start takes whole numbers, and the state of {name} has floats. Change its `start` "
            "function."
        )
    return start_label(given, forms.space)


def _binned(simulator: Simulator, own: Space, bins: Any) -> Space:
    """Whole numbers have no bounds either, so their bins too span what random play shows."""
    whole = [isinstance(end, int) for end in own.low]
    high = tuple(10**40 if is_whole else math.inf for is_whole in whole)
    unbounded = replace(own, low=tuple(-end for end in high), high=high)
    cut = binned(simulator.to_env(), unbounded, simulator.action_space, bins)
    if not cut.edges:
        raise InputError(
            "--bins cuts nothing, since one entry serves only floats. Give an entry for each of "
            f"{', '.join(own.columns)}."
        )
    return cut


def _why_no_table(simulator: Simulator, name: str, forms: Forms, states: Space) -> str:
    if not simulator.counted:
        return (
            f"This needs a table, and the actions of {name} are a Box. Give it a count of actions, "
            "and have `step` turn each into its amount."
        )
    if simulator.ranges and states.size > 2**62:
        raise InputError("With --clock, `shape` allows more than 2^62 states. Coarsen it.")
    if not (forms.ranges and states.discrete) or states.edges or states.size > 2**62:
        return (
            f"This needs a table of states, and {name} has no `shape`. Give it one, with an "
            "`observe=` that turns its state into a few whole numbers."
        )
    return ""


def _mask_without_clock(simulator: Simulator, own: Space, states: Space, observation: Any) -> Any:
    return simulator.mask(own.rebuild(states.numbers(observation)[:-1]))


def _always(state: Any) -> Callable[[Any], Any]:
    return lambda rng: state
