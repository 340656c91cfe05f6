"""Choosing the method of learning on a simulator, and making its learner."""

from dataclasses import replace

from playout.control.learner import Learner
from playout.control.table.learner import TableLearner
from playout.control.textbook.learner import TextbookLearner
from playout.core.episodes import Limit
from playout.core.errors import InputError
from playout.options import readers as read
from playout.options.declaring import refusal
from playout.options.verbs import (
    AUTO,
    EPSILON,
    EPSILON_GREEDY,
    EXPLORING_STARTS,
    OFF_POLICY,
    LearnOptions,
)
from playout.policies.base import Policy
from playout.run.runner import Runner
from playout.sources.base import Restartable, Source


def resolved_options(options: LearnOptions, source: Source, name: str) -> LearnOptions:
    """Choose the method, fill in its defaults, and refuse the options that do not go with it.

    `name` is what a message calls the source.
    """
    can_set_state = isinstance(source, Restartable)
    method = _implied_method(options, can_set_state) if options.method == AUTO else options.method
    if method == AUTO:
        return options
    if options.tolerance is not None:
        raise refusal("--tolerance", f"the method {method}")
    if options.behavior is not None and method != OFF_POLICY:
        raise InputError(f"--behavior needs --method off-policy; {method} plays its own policy.")
    if method == EXPLORING_STARTS and not can_set_state:
        raise InputError(
            f"Exploring starts must set the state, which cannot be done while {name} is stepped "
            "for real. Use --method epsilon-greedy, or auto."
        )
    epsilon, visits = _first_epsilon(options, method), _visits(options, method)
    return replace(options, method=method, epsilon=epsilon, visits=visits)


def make_learner(
    runner: Runner, options: LearnOptions, limit: Limit, seed: int, behavior: Policy | None
) -> Learner:
    """Make the learner for options from `resolved_options`. All its randomness is from `seed`."""
    limit = limit.within_horizon()  # Nothing past the horizon may sway a decision.
    if options.method == AUTO:
        return TableLearner(runner, options, limit, seed)
    return TextbookLearner(runner, options, limit, seed, behavior)


def _implied_method(options: LearnOptions, can_set_state: bool) -> str:
    """An option that only the textbook's methods have asks for one of them."""
    if options.behavior is not None:
        return OFF_POLICY
    if options.epsilon is not None or options.final_epsilon is not None:
        return EPSILON_GREEDY
    if options.round is None and options.visits is None and options.step_size is None:
        return AUTO
    return EXPLORING_STARTS if can_set_state else EPSILON_GREEDY


def _first_epsilon(options: LearnOptions, method: str) -> float | None:
    epsilon, final = options.epsilon, options.final_epsilon
    has_behavior = options.behavior is not None
    if method == EXPLORING_STARTS:
        if epsilon is not None or final is not None:
            raise InputError("Exploring starts use no --epsilon. Use --method epsilon-greedy.")
        return None
    if epsilon is None:
        epsilon = 0.0 if has_behavior and final is None else EPSILON
    if final is not None or (method == OFF_POLICY and not has_behavior):
        read.fraction("(0, 1]")("--epsilon", epsilon)  # 0 can neither decay nor explore.
    if final is not None and final > epsilon:
        raise InputError(f"--final-epsilon {final:g} is above --epsilon {epsilon:g}. Raise that.")
    return epsilon


def _visits(options: LearnOptions, method: str) -> str:
    if method != OFF_POLICY:
        return options.visits or "first"
    if options.visits == "first" or options.step_size is not None:
        raise InputError(
            "Off-policy control takes a weighted average over every visit. Leave out --visits "
            "and --step-size, or use --method epsilon-greedy."
        )
    return "every"
