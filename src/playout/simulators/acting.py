"""Compiling a policy, and a simulator's `legal`, to work on an episode's slot."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from playout.options.parameters import Span
from playout.policies.acting import is_listed
from playout.policies.answers import ROUNDING
from playout.policies.base import Policy
from playout.policies.fixed import FixedPolicy
from playout.policies.functions import DrawingPolicy, FunctionPolicy
from playout.policies.network import NetworkPolicy
from playout.policies.network_kernel import FIRST_INPUT, forward
from playout.simulators.arithmetic import plain
from playout.simulators.checks import is_random
from playout.simulators.cloning import Cloner, refresh_jitted
from playout.simulators.compiling import Compiled, compiled, remembered
from playout.simulators.forms import NO_ACTION, OUTSIDE, Forms
from playout.simulators.glue import Glue, Native, cells, numbers, places, put
from playout.simulators.objects import survey
from playout.simulators.simulator import Simulator


class CompiledPolicy(NamedTuple):
    act: Native
    """Gives a counted action; or stores one from a Box, and gives 1 if it is outside, else 0."""
    precision: float = 0.0
    """The relative difference from plain Python that rounding can explain."""


class Program(NamedTuple):
    """All the compiled code with which a policy plays a simulator."""

    simulator: Simulator
    code: Compiled
    keyed: bool
    """Whether an observation that has no place in a table is a fault."""
    legal: Native | None = None
    """Stores the mask, and counts the legal actions. A table's rows have only those anyway."""
    policy: CompiledPolicy | None = None

    @classmethod
    def acting(cls, simulator: Simulator, forms: Forms) -> "Program":
        """Compile what any policy needs that acts at each step, or raise `Uncompilable`."""
        code = compiled(simulator, forms)
        legal = remembered(_legal, simulator.legal, code.forms) if simulator.legal else None
        return cls(simulator, code, bool(simulator.ranges), legal)

    @property
    def least_key(self) -> int:
        return 0 if self.keyed else OUTSIDE


def _legal(function: Any, forms: Forms) -> Native:
    arrays = [0] if forms.observation.has_arrays else []
    glue = Glue(forms, legal=Cloner(function, arrays=bool(arrays)).entry(function, arrays))
    seen = glue.load(forms.observation, "seen")
    lines = [
        "count = 0",
        f"for action in range({forms.mask_size}):",
        f"    slot.mask[action] = plain(legal({seen}, action)) != 0",
        "    count += slot.mask[action]",
        "return count",
    ]
    return glue.compile(lines)


def compiled_policy(policy: Policy, forms: Forms) -> CompiledPolicy | None:
    """Give None for a kind of policy that is never compiled. Any other may be `Uncompilable`."""
    actions, clock = policy.action_space, policy.state_space.clock
    if forms.box is not None and actions.discrete:
        return None
    if isinstance(policy, NetworkPolicy):
        return remembered(_network, None, forms, clock)
    if isinstance(policy, FixedPolicy) and policy.action is None and is_listed(actions):
        return remembered(_random, None, forms, actions.size)
    if (found := _as_function(policy)) is None:
        return None
    function, draws = found
    parameters = (policy.family.parameters if policy.family else {}).items()
    kinds = {name: one.whole if isinstance(one, Span) else one for name, one in parameters}
    return remembered(_rule, function, forms, clock, draws, kinds, actions.low, actions.high)


def _rule(
    function: Any, forms: Forms, clock: bool, draws: bool, kinds: dict[str, Any], *ends: Any
) -> CompiledPolicy:
    """`kinds` has each parameter's choices, or says if it is whole. `ends` are the actions'."""
    if any(map(is_random, survey(function).values)):
        raise TypeError("it has randomness of its own, where it could take `rng`")
    refresh_jitted(function)
    arrays = [0] if forms.observation.has_arrays and not clock else []
    cloner = Cloner(function, arrays=bool(arrays))
    glue = Glue(forms, policy=cloner.entry(function, arrays), chosen=_chosen, boxed=_boxed)
    arguments = [glue.load(forms.observation, "seen"), *(["rng"] if draws else [])]
    if clock:  # As `with_time` makes it. The slot's time already counts this step.
        arguments[0] = f"({', '.join(numbers(forms.observation, 'seen'))}, slot.time - 1)"
    for place, (name, kind) in enumerate(kinds.items()):
        arguments.append(f"{name}={_parameter(glue, kind, f'slot.vector[{place}]')}")
    answer = f"policy({', '.join(arguments)})"
    if forms.box is None:
        line = f"return chosen({answer}, {ends[1][0] + 1}, {glue.array('mask')}, rng)"
    else:
        line = f"return boxed({answer}, {glue.array('box')}, {glue.constant(np.array(ends))})"
    return CompiledPolicy(glue.compile([line], "policy_rng"), cloner.precision)


def _parameter(glue: Glue, kind: bool | list[Any], number: str) -> str:
    if isinstance(kind, bool):
        return f"int({number})" if kind else number
    types = set(map(type, kind))
    if types not in ({bool}, {int}, {float}, {int, float}, {str}):
        raise TypeError("a parameter's choices are not all numbers or all text")
    return f"{glue.constant(tuple(kind) if str in types else np.array(kind))}[int({number})]"


def _random(_: None, forms: Forms, count: int) -> CompiledPolicy:
    """Draw a legal action without a branch on each, since rollouts spend their time here."""
    lines = [f"return int(rng.random() * {count})" if count > 1 else "return 0"]
    if forms.mask_size:
        lines = [
            "legal, action = 0, 0",
            f"for n in range({count}): legal += slot.mask[n]",
            "left = int(rng.random() * legal) if legal > 1 else 0",
            f"for n in range({count}):",
            "    left -= slot.mask[n]",
            "    action += left >= 0",
            "return action",
        ]
    return CompiledPolicy(Glue(forms).compile(lines, "policy_rng"))


def _network(_: None, forms: Forms, clock: bool) -> CompiledPolicy:
    glue, inputs = Glue(forms, forward=forward), list(places(forms.observation, "seen"))
    lines = [f"net, at = view(slot.vector, np.float64), {FIRST_INPUT}"]
    for leaf in [*inputs, "slot.time - 1"] if clock else inputs:
        lines.append(f"for number in cells({leaf}): net[at], at = number, at + 1")
    lines.append(f"code = forward(net, {glue.array('mask')})")
    if forms.box is not None:
        lines.append(f"put({glue.array('box')}, net[at : at + {math.prod(forms.box.shape)}])")
    return CompiledPolicy(glue.compile([*lines, "return code"]))


def _as_function(policy: Policy) -> tuple[Callable[..., Any], bool] | None:
    """Give what the policy computes, and whether that takes `rng`."""
    if isinstance(policy, FunctionPolicy | DrawingPolicy):
        function = policy.family.function if policy.family else policy.function
        return function, isinstance(policy, DrawingPolicy)
    if not isinstance(policy, FixedPolicy):
        return None
    actions = policy.action_space
    if policy.action is not None:
        answer = actions.code(policy.action) if is_listed(actions) else np.array(policy.action)
        return lambda observation: answer, False
    low, high = np.array(actions.low), np.array(actions.high)

    def uniform(observation: Any, rng: Any) -> Any:
        action = low.copy()
        for part in range(len(low)):
            action[part] = rng.uniform(low[part], high[part])
        return action

    return uniform, True


# These follow `action_from` in `policies/acting.py`. An empty mask allows every action.


@register_jitable
def _chosen(answer: Any, count: int, mask: Any, rng: Any) -> int:
    row = cells(answer)
    if len(row) != 1:
        return _drawn(row, mask, rng) if len(row) == count else NO_ACTION
    number = plain(row[0])
    is_action = 0 <= number < count and number == int(number)
    return int(number) if is_action and (not len(mask) or mask[int(number)]) else NO_ACTION


@register_jitable
def _drawn(row: Any, mask: Any, rng: Any) -> int:
    total, lowest, highest, illegal, legal = 0.0, math.inf, 0.0, False, 0
    for action in range(len(row)):
        chance = float(plain(row[action]))
        total, lowest, highest = total + chance, min(lowest, chance), max(highest, chance)
        if len(mask):
            illegal, legal = illegal or (chance > 0 and not mask[action]), legal + mask[action]
    if not (lowest >= 0 and abs(total - 1) <= ROUNDING) or (illegal and lowest < highest):
        return NO_ACTION
    if illegal:  # A uniform answer stands for a random legal action.
        total = highest * legal
    draw, so_far = 0.0 if highest == total else rng.random() * total, 0.0
    for action in range(len(row)):
        so_far += row[action] if not len(mask) or mask[action] else 0.0
        if draw < so_far:
            return action
    return NO_ACTION


@register_jitable
def _boxed(answer: Any, action: Any, ends: Any) -> int:
    put(action, answer)
    outside = 0
    for place, number in enumerate(cells(action)):
        if not math.isfinite(number):
            return NO_ACTION
        outside |= not ends[0, place] <= number <= ends[1, place]
    return outside
