"""`MCTS` and `Rollout`: policies that plan each decision."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from playout.core.errors import InputError
from playout.options.readers import Count
from playout.options.verbs import EvaluateOptions
from playout.policies.base import Policy
from playout.policies.planners import RolloutRequest, TreeRequest
from playout.problems.playing import opened_for
from playout.problems.policies import GivenPolicies


class _Planner:
    def on(
        self,
        source: Any,
        *,
        discount: float = 1.0,
        horizon: Count | None = "default",
        set: Mapping[str, Any] | None = None,
    ) -> Policy:
        """Give the policy for a source. Call that as `policy(observation, time=steps_so_far)`."""
        options = EvaluateOptions(source, self, discount=discount, horizon=horizon, set=set)
        with opened_for([self], options) as opened:
            is_stepped = opened.model and isinstance(opened.model(), gym.Env)
            if is_stepped and not isinstance(source, gym.Env):
                raise InputError(
                    f"A planner plays on copies of {opened.name} as it stands at each call. Give "
                    "`on` the very environment that you step."
                )
            return GivenPolicies.for_source(options, opened).targets[0]


class Rollout(RolloutRequest, _Planner):
    """At each decision, plays a `base` policy out from every legal action, and takes the best.

    `playouts` is their number in all, for one decision. Give it to a verb as its policy, or use
    `on` to call it from your own code.
    """


class MCTS(TreeRequest, _Planner):
    """Monte Carlo tree search, with so many `playouts` for each decision.

    The `base` policy plays on from the tree's leaves, and its choices are tried most. A network
    from policy gradient gives the leaves' values instead. Use it as you would a `Rollout`.
    """
