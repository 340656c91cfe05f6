"""Compiling a policy, and a simulator's `legal`, to work on an episode's slot."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import register_jitable
from numba.np.numpy_support import carray

from playout.core.arrays import Floats, Ints
from playout.options.parameters import Span
from playout.policies.acting import is_listed
from playout.policies.answers import ROUNDING
from playout.policies.base import Policy
from playout.policies.deep_kernel import deep_forward
from playout.policies.fixed import FixedPolicy
from playout.policies.functions import DrawingPolicy, FunctionPolicy
from playout.policies.lineup import Lineup
from playout.policies.network import Deep, NetworkPolicy
from playout.policies.network_kernel import FIRST_INPUT, INPUTS, OUTPUTS, SCORES, forward
from playout.simulators.arithmetic import generic, plain
from playout.simulators.checks import is_random
from playout.simulators.cloning import Cloner, refresh_jitted
from playout.simulators.compiling import Compiled, Native, compiled, remembered
from playout.simulators.forms import NO_ACTION, OUTSIDE, Forms
from playout.simulators.glue import Glue, cells, numbers, places, put
from playout.simulators.linking import linked_call, merged, renamed
from playout.simulators.objects import survey
from playout.simulators.simulator import Simulator
from playout.simulators.structs import Structs, placing

_LONGEST_VECTOR = 1 << 27
"""A network's vector holds its own sizes, so any length will do."""


class CompiledPolicy(NamedTuple):
    bitcode: bytes
    """`act` gives a counted action; or stores one from a Box, and gives 1 if it is outside."""
    precision: float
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
        return cls(simulator, code, bool(simulator.ranges), compiled_legal(simulator, code.forms))

    @property
    def least_key(self) -> int:
        return 0 if self.keyed else OUTSIDE

    @property
    def parts(self) -> tuple[bytes, ...]:
        return tuple(part.bitcode for part in (self.code, self.legal, self.policy) if part)

    def seat_opponent(self, slots: Ints) -> Floats:
        """Point slots to a new copy of any opponent's vector. Keep that while they are in use."""
        if not self.simulator.opponent:
            return np.zeros(0)
        vector = np.array(self.simulator.opponent.vector, float)
        slots[..., self.code.forms.words("opponent").start] = vector.ctypes.data
        return vector


def compiled_legal(simulator: Simulator, forms: Forms) -> Native | None:
    return remembered(_legal, simulator.legal, forms) if simulator.legal else None


def _legal(structs: Structs, function: Any, forms: Forms) -> Native:
    arrays = [0] if forms.observation.has_arrays else []
    arrays += [1] if forms.actions.form[0] == "array" else []
    cloner = Cloner(structs, function, arrays=bool(arrays))
    glue = Glue(forms, structs, legal=cloner.entry(function, arrays))
    seen = glue.load(forms.observation, "seen")
    lines = [
        "count = 0",
        f"for code in range({forms.mask_size}):",
        *(f"    {line}" for line in glue.action("code")),
        f"    slot.mask[code] = plain(legal({seen}, action)) != 0",
        "    count += slot.mask[code]",
        "return count",
    ]
    return Native(glue.compile("legal", lines))


def compiled_policy(policy: Policy, forms: Forms) -> CompiledPolicy | None:
    """Give None for a kind of policy that is never compiled. Any other may be `Uncompilable`."""
    actions, clock = policy.action_space, policy.state_space.clock
    if forms.box is not None and is_listed(actions):
        return None
    if isinstance(policy, Lineup):
        return _lineup(policy, forms)
    if isinstance(policy, NetworkPolicy):
        return CompiledPolicy(*remembered(_network, None, forms, clock, policy.family is Deep))
    if isinstance(policy, FixedPolicy) and policy.action is None and is_listed(actions):
        return CompiledPolicy(*remembered(_random, None, forms, actions.size))
    if (found := _as_function(policy)) is None:
        return None
    function, draws = found
    parameters = (policy.family.parameters if policy.family else {}).items()
    kinds = {name: one.whole if isinstance(one, Span) else one for name, one in parameters}
    return CompiledPolicy(*remembered(_rule, function, forms, clock, draws, kinds))


def _lineup(lineup: Lineup, forms: Forms) -> CompiledPolicy | None:
    one, others = (compiled_policy(member, forms) for member in (lineup.one, lineup.others))
    if not (one and others):
        return None
    parts = renamed(one.bitcode, act="one"), renamed(others.bitcode, act="others")
    whole = merged(remembered(_by_seat, None, forms).bitcode, *parts)
    return CompiledPolicy(whole, max(one.precision, others.precision))


def _by_seat(structs: Structs, _: None, forms: Forms) -> Native:
    glue = Glue(forms, structs, carray=carray, one=linked_call("one"), others=linked_call("others"))
    lines = [
        "first = np.int64(carray(vector, 2).ctypes.data)",
        "if slot.turn == vector[0]: return one(slot, first + 8 * 2)",
        "return others(slot, first + 8 * int(vector[1]))",
    ]
    return Native(glue.compile("act", lines))


def _rule(
    structs: Structs, function: Any, forms: Forms, clock: bool, draws: bool, kinds: dict[str, Any]
) -> Native:
    """`kinds` has each parameter's choices, or says if it is whole."""
    if any(map(is_random, survey(function).values)):
        raise TypeError("it has randomness of its own, where it could take `rng`")
    refresh_jitted(function)
    is_flattened = clock and forms.observation.form[0] != "dict"  # As `with_time` does it.
    arrays = [0] if forms.observation.has_arrays and not is_flattened else []
    cloner, actions = Cloner(structs, function, arrays=bool(arrays)), forms.actions
    glue = Glue(forms, structs, policy=cloner.entry(function, arrays), chosen=_chosen, boxed=_boxed)
    seen = glue.load(forms.observation, "seen")
    if clock:  # The slot's time already counts this step.
        parts = numbers(forms.observation, "seen") if is_flattened else [seen]
        seen = f"({', '.join(parts)}, slot.time - 1)"
    arguments, ends = [seen, *(["rng"] if draws else [])], np.array([actions.low, actions.high])
    for place, (name, kind) in enumerate(kinds.items()):
        arguments.append(f"{name}={_parameter(glue, kind, f'vector[{place}]')}")
    answer = f"policy({', '.join(arguments)})"
    if forms.box is None:
        answer, mask = f"{glue.constant(placing(actions.enum))}({answer})", glue.array("mask")
        line = f"return chosen({answer}, {glue.constant(ends)}, {actions.size}, {mask}, rng)"
    else:
        line = f"return boxed({answer}, {glue.array('box')}, {glue.constant(ends)})"
    return Native(glue.compile("act", [line], forms.policy_stream), cloner.precision)


def _parameter(glue: Glue, kind: bool | list[Any], number: str) -> str:
    if isinstance(kind, bool):
        return f"int({number})" if kind else number
    classes = set(map(type, kind))
    if classes not in ({bool}, {int}, {float}, {int, float}, {str}):
        raise TypeError("a parameter's choices are not all numbers or all text")
    return f"{glue.constant(tuple(kind) if str in classes else np.array(kind))}[int({number})]"


def _random(structs: Structs, _: None, forms: Forms, count: int) -> Native:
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
    return Native(Glue(forms, structs).compile("act", lines, forms.policy_stream), 0.0)


def _network(structs: Structs, _: None, forms: Forms, clock: bool, is_deep: bool) -> Native:
    glue = Glue(forms, structs, forward=deep_forward if is_deep else forward, carray=carray)
    inputs, mask = list(places(forms.observation, "seen")), glue.array("mask")
    lines = [f"net, at = carray(vector, {_LONGEST_VECTOR}), {FIRST_INPUT}"]
    for leaf in [*inputs, "slot.time - 1"] if clock else inputs:
        lines.append(f"for number in cells({leaf}): net[at], at = number, at + 1")
    if is_deep:
        noise = f"net[at + int(net[{OUTPUTS}] + 2 * net[{INPUTS}])]"
        lines.append(f"code = forward(net, net, {mask}, rng.random() if {noise} else 0.0)")
    else:
        lines.append(f"code = forward(net, {mask})")
    actions = forms.actions
    amounts = f"net[at : at + {len(actions.low)}]"
    if forms.box is not None:
        lines += [f"put({glue.array('box')}, {amounts})", "code = 0"]
    elif len(actions.low) > 1:
        ends = glue.constant(np.array([actions.low, actions.high]))
        lines.append(f"if not net[{SCORES}]: code = {glue.constant(_code)}({amounts}, {ends})")
    return Native(glue.compile("act", [*lines, "return code"], forms.policy_stream), 0.0)


def _as_function(policy: Policy) -> tuple[Callable[..., Any], bool] | None:
    """Give what the policy computes, and whether that takes `rng`."""
    if isinstance(policy, FunctionPolicy | DrawingPolicy):
        function = policy.family.function if policy.family else policy.function
        return function, isinstance(policy, DrawingPolicy)
    if not isinstance(policy, FixedPolicy):
        return None
    actions = policy.action_space
    if policy.action is not None:
        answer: Any = policy.action if is_listed(actions) else np.array(policy.action)
        answer = int(actions.as_given(answer[0])) if actions.has_values else answer
        return lambda observation: answer, False
    low, high, whole = np.array(actions.low), np.array(actions.high), actions.discrete

    def uniform(observation: Any, rng: Any) -> Any:
        action = low.copy()
        for part in range(len(low)):
            least, most = low[part], high[part]
            action[part] = rng.integers(least, most + 1) if whole else rng.uniform(least, most)
        return action

    return uniform, True


# These follow `action_from` in `policies/acting.py`. An empty mask allows every action.


@generic
def _chosen(answer: Any, ends: Any, count: Any, mask: Any, rng: Any) -> Any:
    def from_row(answer: Any, ends: Any, count: Any, mask: Any, rng: Any) -> Any:
        row = cells(answer)
        return _drawn(row, mask, rng) if len(row) == count > 1 else _allowed(row, ends, mask)

    if isinstance(answer, types.Number | types.Boolean):  # This spares compiling `_drawn`.
        return lambda answer, ends, count, mask, rng: _allowed((answer,), ends, mask)
    return from_row


@register_jitable(forceinline=True)
def _allowed(parts: Any, ends: Any, mask: Any) -> int:
    code = _code(parts, ends) if len(parts) == ends.shape[1] else NO_ACTION
    return code if code == NO_ACTION or not len(mask) or mask[code] else NO_ACTION


@register_jitable(forceinline=True)
def _code(parts: Any, ends: Any) -> int:
    code = 0
    for place in range(len(parts)):
        number, low, high = plain(parts[place]), ends[0, place], ends[1, place]
        if not (low <= number <= high and number == int(number)):
            return NO_ACTION
        code = code * (high - low + 1) + int(number) - low
    return code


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


@register_jitable(forceinline=True)
def _boxed(answer: Any, action: Any, ends: Any) -> int:
    put(action, answer)
    outside = 0
    for place, number in enumerate(cells(action)):
        if not math.isfinite(number):
            return NO_ACTION
        outside |= not ends[0, place] <= number <= ends[1, place]
    return outside
