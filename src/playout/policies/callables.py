"""Telling the kinds of a user's function or model apart."""

from typing import Any

from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.policies.base import Policy
from playout.policies.batched import BatchedPolicy, PredictPolicy, has_predict, is_batched
from playout.policies.functions import DrawingPolicy, FunctionPolicy, takes_rng
from playout.policies.stable_baselines import Statistics, Trained
from playout.user_code.digests import fingerprint
from playout.user_code.networks import is_stable_baselines


def policy_of(
    given: Any, states: Space, actions: Space, applied: Statistics | None = None
) -> Policy:
    """Take a function, or an object with `predict`. The source may have `applied` statistics."""
    if is_stable_baselines(given, "BaseAlgorithm"):
        # When it is deterministic, these libraries' `predict` only calls that of the network.
        delegates = given.predict.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        network = given.policy if delegates else given
        given = Trained.of(network, vars(given), given.get_vec_normalize_env())
    if isinstance(given, Trained):
        return PredictPolicy(states, actions, given.network, _still_to_apply(given, applied))
    if has_predict(given):
        return PredictPolicy(states, actions, given)
    if is_batched(given):
        return BatchedPolicy(states, actions, given)
    return (DrawingPolicy if takes_rng(given) else FunctionPolicy)(states, actions, given)


def _still_to_apply(model: Trained, applied: Statistics | None) -> Statistics | None:
    if applied is None and model.lacks_statistics:
        raise InputError(
            "The model was trained under VecNormalize, and was loaded without its statistics. Give "
            "both files, as model.zip+vecnormalize.pkl. If its observations need no scaling here, "
            "give playout.batched(lambda x: model.predict(x, deterministic=True)[0])."
        )
    if applied and model.statistics and fingerprint(applied) != fingerprint(model.statistics):
        raise InputError(
            "The source's VecNormalize has other statistics than the model's own. Give the "
            "environment without it, and the model's are applied."
        )
    return None if applied else model.statistics
