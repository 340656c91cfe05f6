"""Telling the kinds of a user's function or model apart."""

from typing import Any

from playout.core.spaces import Space
from playout.policies.base import Policy
from playout.policies.batched import BatchedPolicy, PredictPolicy, has_predict, is_batched
from playout.policies.functions import DrawingPolicy, FunctionPolicy, takes_rng
from playout.user_code.networks import deciding_part


def policy_of(given: Any, states: Space, actions: Space) -> Policy:
    """Take a function, or an object with `predict`."""
    if has_predict(given):
        return PredictPolicy(states, actions, deciding_part(given))
    if is_batched(given):
        return BatchedPolicy(states, actions, given)
    return (DrawingPolicy if takes_rng(given) else FunctionPolicy)(states, actions, given)
