"""Everything that a run found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from playout.core.policy import Policy
from playout.results.values import Estimate, Values

Verdict = Literal["ok", "weak", "unanswerable"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """The fields before `states` are the keys of `result.json`, in order."""

    verb: str
    source: str
    value: Estimate
    """The expected return of an episode; after `learn`, from episodes it was not learned on."""
    gain: Estimate | None = None
    """After `learn` on a log: the policy's value less the logged player's."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """Off-policy: each estimator's figures."""
    verdict: Verdict
    reasons: list[str]
    """What limits the answer, in plain sentences."""
    assumptions: list[str] = field(default_factory=list)
    """What the intervals take for granted."""
    episodes: int = 0
    steps: int = 0
    truncated: int = 0
    """Episodes that a time limit cut."""
    seed: int | None = None
    discount: float
    horizon: int | None
    engine: str
    method: str
    confidence: float | None = None
    options: dict[str, Any]
    """The keywords that the environment was made with."""
    settings: dict[str, Any]
    """The verb's other keywords."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str]

    states: Values
    action_values: Values
    policy: Policy
    """The policy that `value` belongs to."""

    @property
    def found_policy(self) -> bool:
        """Whether the policy is the run's answer, not its question."""
        return self.verb != "evaluate" and self.settings.get("policy") is None
