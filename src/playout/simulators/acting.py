"""Compiling a policy, and a simulator's `legal`, to work on an episode's slot."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from playout.core.spaces import Space
from playout.options.parameters import Span
from playout.policies import network_kernel
from playout.policies.acting import is_listed
from playout.policies.answers import ROUNDING
from playout.policies.base import Policy
from playout.policies.fixed import FixedPolicy
from playout.policies.functions import DrawingPolicy, FunctionPolicy
from playout.policies.network import NETWORK, NetworkPolicy
from playout.simulators.arithmetic import plain
from playout.simulators.checks import is_random
from playout.simulators.cloning import Cloner, refresh_jitted
from playout.simulators.compiling import Compiled, compiled, has_arrays, remembered
from playout.simulators.forms import Forms
from playout.simulators.layout import ARRAY, Layout
from playout.simulators.memory import NO_ACTION, OUTSIDE, POLICY_RNG, TIME, Glue, Memory, Native
from playout.simulators.objects import survey
from playout.simulators.simulator import Simulator

_STEP = f"words[{TIME}] - 1"
"""The number of the step for which a policy is choosing."""
_LONGEST_VECTOR = 1 << 30
"""A network's vector holds its own sizes, so compiled code needs no other."""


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
    """None for a table of a policy, whose rows have only legal actions."""
    policy: CompiledPolicy | None = None

    @classmethod
    def acting(cls, simulator: Simulator, forms: Forms) -> "Program":
        """Compile what any policy needs that acts at each step, or raise `Uncompilable`."""
        code = compiled(simulator, forms)
        legal = _compiled_legal(simulator, code.memory) if simulator.legal else None
        return cls(simulator, code, bool(simulator.ranges), legal)

    @property
    def least_key(self) -> int:
        return 0 if self.keyed else OUTSIDE


def _compiled_legal(simulator: Simulator, memory: Memory) -> Native:
    """Give what stores the mask and counts the legal actions."""

    def make() -> Native:
        assert memory.mask
        arrays = has_arrays(memory.observation)
        legal = Cloner(simulator.legal, arrays=arrays).entry(
            simulator.legal, (0,) if arrays else ()
        )
        glue = Glue(legal=legal)
        seen = glue.load(memory.observation, memory.observation_at)
        lines = [
            f"mask = {glue.load(memory.mask, memory.mask_at)}",
            "count = 0",
            "for action in range(len(mask)):",
            f"    mask[action] = plain(legal({seen}, action)) != 0",
            "    count += mask[action]",
            "return count",
        ]
        return glue.compile(lines)

    return remembered([simulator.legal], ("legal", memory), make)


def compiled_policy(policy: Policy, memory: Memory) -> CompiledPolicy | None:
    """Give None for a kind of policy that is never compiled. Any other may be `Uncompilable`."""
    found, actions, clock = _as_function(policy), policy.action_space, policy.state_space.clock
    if memory.action and actions.discrete:
        return None
    if isinstance(policy, NetworkPolicy):
        return remembered([], (NETWORK, memory, clock), lambda: _network(memory, clock))
    if isinstance(policy, FixedPolicy) and policy.action is None and is_listed(actions):
        return remembered(
            [], ("random", memory, actions.size), lambda: _random(memory, actions.size)
        )
    if found is None:
        return None
    function, draws = found
    parameters = policy.family.parameters if policy.family else {}
    listed = [each for each in parameters.values() if not isinstance(each, Span)]

    def make() -> CompiledPolicy:
        if any(map(is_random, survey(function).values)):
            raise TypeError("it has randomness of its own, where it could take `rng`")
        refresh_jitted(function)
        arrays = has_arrays(memory.observation) and not clock
        cloner = Cloner(function, arrays=arrays)
        entry = cloner.entry(function, (0,) if arrays else ())
        glue = Glue(policy=entry, chosen=_chosen, put_action=_put_action)
        arguments = [_seen(glue, memory, clock), *(["rng"] if draws else [])]
        for at, (name, each) in enumerate(parameters.items(), memory.words):
            arguments.append(f"{name}={_parameter(glue, each, at)}")
        answer = f"policy({', '.join(arguments)})"
        if memory.action:
            target = glue.load(memory.action, memory.action_at)
            low, high = (glue.constant(np.array(end)) for end in (actions.low, actions.high))
            ((flat, size),) = glue.numbers(memory.action, memory.action_at)
            lines = [
                f"code = put_action({target}, {answer})",
                f"for n in range({size}): code |= ({flat}[n] < {low}[n]) | ({flat}[n] > {high}[n])",
                "return code",
            ]
        else:
            mask = glue.load(memory.mask, memory.mask_at) if memory.mask else None
            lines = [f"return chosen({answer}, {actions.size}, {mask}, rng)"]
        return CompiledPolicy(glue.compile(lines, POLICY_RNG), cloner.precision)

    kinds = [(name, getattr(each, "whole", None)) for name, each in parameters.items()]
    settings = "policy", memory, (actions.low, actions.high), draws, clock, repr((kinds, listed))
    return remembered([function], settings, make)


def _seen(glue: Glue, memory: Memory, clock: bool) -> str:
    """Give the observation, which with a clock is as `with_time` makes it."""
    if not clock:
        return glue.load(memory.observation, memory.observation_at)
    parts: list[str] = []
    for value, size in glue.numbers(memory.observation, memory.observation_at):
        parts += [value] if size is None else [f"plain({value}[{n}])" for n in range(size)]
    return f"({', '.join(parts)}, {_STEP})"


def _parameter(glue: Glue, values: Span | list[Any], at: int) -> str:
    if isinstance(values, Span):
        return f"int(reals[{at}])" if values.whole else f"reals[{at}]"
    kinds = set(map(type, values))
    if kinds in ({bool}, {int}, {float}, {int, float}):
        return f"{glue.constant(np.array(values))}[int(reals[{at}])]"
    if kinds == {str}:
        return f"{glue.constant(tuple(values))}[int(reals[{at}])]"
    raise TypeError("a parameter's choices are not all numbers or all text")


def _random(memory: Memory, count: int) -> CompiledPolicy:
    """Draw a legal action without a branch on each, since rollouts spend their time here."""
    glue = Glue()
    if memory.mask is None:
        lines = [f"return int(rng.random() * {count})" if count > 1 else "return 0"]
    else:
        lines = [
            f"mask, legal, action = {glue.load(memory.mask, memory.mask_at)}, 0, 0",
            f"for n in range({count}): legal += mask[n]",
            "left = int(rng.random() * legal) if legal > 1 else 0",
            f"for n in range({count}):",
            "    left -= mask[n]",
            "    action += left >= 0",
            "return action",
        ]
    return CompiledPolicy(glue.compile(lines, POLICY_RNG))


def _network(memory: Memory, clock: bool) -> CompiledPolicy:
    glue = Glue(forward=network_kernel.forward, np=np)
    at = network_kernel.FIRST_INPUT
    lines = [f"net = carray(address(words, {memory.words}), {_LONGEST_VECTOR}, np.float64)"]
    numbers = [*glue.numbers(memory.observation, memory.observation_at), *[(_STEP, None)] * clock]
    for value, size in numbers:
        each = f"for n in range({size}): net[{at} + n] = {value}[n]"
        lines.append(f"net[{at}] = {value}" if size is None else each)
        at += size or 1
    no_mask = Layout(ARRAY, shape=(0,), dtype="bool")
    lines.append(f"code = forward(net, {glue.load(memory.mask or no_mask, memory.mask_at)})")
    if memory.action:
        ((target, size),) = glue.numbers(memory.action, memory.action_at)
        lines.append(f"for n in range({size}): {target}[n] = net[{at} + n]")
    return CompiledPolicy(glue.compile([*lines, "return code"]))


def _as_function(policy: Policy) -> tuple[Callable[..., Any], bool] | None:
    """Give what the policy computes, and whether that takes `rng`."""
    if isinstance(policy, FunctionPolicy | DrawingPolicy):
        function = policy.family.function if policy.family else policy.function
        return function, isinstance(policy, DrawingPolicy)
    if not isinstance(policy, FixedPolicy):
        return None
    action, actions = policy.action, policy.action_space
    if action is None:
        return _uniform(actions), True
    return _constant(actions.code(action) if is_listed(actions) else np.array(action)), False


def _constant(answer: Any) -> Callable[..., Any]:
    return lambda observation: answer


def _uniform(actions: Space) -> Callable[..., Any]:
    low, high = np.array(actions.low), np.array(actions.high)

    def policy(observation: Any, rng: Any) -> Any:
        action = low.copy()
        for part in range(len(low)):
            action[part] = rng.uniform(low[part], high[part])
        return action

    return policy


# These follow `action_from` in `policies/acting.py`, and are only for compiled code.


def _chosen(answer: Any, count: int, mask: Any, rng: Any) -> int:
    raise NotImplementedError


def _put_action(target: Any, answer: Any) -> int:
    raise NotImplementedError


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Boolean | types.Float)


@overload(_chosen, strict=False)
def _choosing(answer: Any, count: Any, mask: Any, rng: Any) -> Any:
    def from_number(answer: Any, count: Any, mask: Any, rng: Any) -> Any:
        return _if_legal(plain(answer), count, mask)

    def from_row(answer: Any, count: Any, mask: Any, rng: Any) -> Any:
        row = np.asarray(answer)
        if len(row) == 1:
            return _if_legal(plain(row[0]), count, mask)
        return _drawn(row, mask, rng) if len(row) == count else NO_ACTION

    return from_number if _is_number(answer) else from_row


@register_jitable
def _if_legal(number: Any, count: int, mask: Any) -> int:
    if not (0 <= number < count and number == int(number)):
        return NO_ACTION
    if mask is not None:  # Numba drops the whole branch where there is no mask.
        return int(number) if mask[int(number)] else NO_ACTION
    return int(number)


@register_jitable
def _drawn(row: Any, mask: Any, rng: Any) -> int:
    total, lowest, highest, illegal, legal = 0.0, math.inf, 0.0, False, 0
    for action in range(len(row)):
        chance = float(row[action])
        total, lowest, highest = total + chance, min(lowest, chance), max(highest, chance)
        if mask is not None:
            illegal, legal = illegal or (chance > 0 and not mask[action]), legal + mask[action]
    if not (lowest >= 0 and abs(total - 1) <= ROUNDING) or (illegal and lowest < highest):
        return NO_ACTION
    if illegal:  # A uniform answer stands for a random legal action.
        total = highest * legal
    draw, so_far = 0.0 if highest == total else rng.random() * total, 0.0
    for action in range(len(row)):
        so_far += float(row[action]) if _if_legal(action, len(row), mask) >= 0 else 0.0
        if draw < so_far:
            return action
    return NO_ACTION


@overload(_put_action, strict=False)
def _putting(target: Any, answer: Any) -> Any:
    def from_number(target: Any, answer: Any) -> Any:
        target.flat[0] = answer
        return 0 if target.size == 1 and math.isfinite(answer) else NO_ACTION

    def from_numbers(target: Any, answer: Any) -> Any:
        numbers = np.asarray(answer)
        if numbers.size != target.size:
            return NO_ACTION
        for place, number in enumerate(numbers.flat):
            if not math.isfinite(number):
                return NO_ACTION
            target.flat[place] = number
        return 0

    return from_number if _is_number(answer) else from_numbers
