"""`Rollout`: a policy that plans each decision."""

from collections.abc import Mapping
from typing import Any

from playout.options.readers import Count
from playout.options.verbs import EvaluateOptions
from playout.policies.base import Policy
from playout.policies.rollouts import RolloutRequest
from playout.problems.playing import opened_for
from playout.problems.policies import GivenPolicies


class Rollout(RolloutRequest):
    """At each decision, plays a `base` policy out from every legal action, and takes the best.

    `playouts` is their number in all, for one decision. Give it to a verb as its policy, with a
    `Simulator` or a table as the source; or use `on` to call it from your own code.
    """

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
            return GivenPolicies.for_source(options, opened).targets[0]
