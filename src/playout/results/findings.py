"""Everything that a run found."""

from dataclasses import dataclass, field
from typing import Any

from playout.notes.base import Verdict
from playout.policies.base import Policy
from playout.policies.fitted import FittedPolicy, Rules
from playout.policies.table import PolicyTable
from playout.results.answer import Estimates
from playout.results.distribution import Distribution

INTERRUPTED = "interrupted"


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings(Estimates):
    """Estimates with their verdict and the account of the run. `result.json` has a key a field."""

    verb: str
    source: str
    verdict: Verdict
    reasons: list[str]
    """What limits the answer, in plain sentences."""
    codes: list[str] = field(default_factory=list)
    """A name for each kind of reason and assumption, for programs. The cause's comes first."""
    cause: str | None = None
    next_step: str | None = None
    """Unless the verdict is `ok`: the chief reason, and what to do about it."""
    remarks: list[str] = field(default_factory=list)
    """Those of the reasons and assumptions that matter most beside an `ok`."""
    assumptions: list[str] = field(default_factory=list)
    """What the intervals take for granted."""
    budget: int | None = None
    """The episodes that were asked for, if any."""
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
    inputs: dict[str, Any] = field(default_factory=dict)
    """The source, policies and engine as they were typed. None stands for a Python object."""
    scene: dict[str, Any] = field(default_factory=dict)
    """For reports: a known task's map, and its names for things."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Digests of the code and data of the source and the policies."""
    versions: dict[str, str]
    policy: Policy
    """The policy that `value` belongs to."""

    @property
    def table(self) -> PolicyTable:
        """The policy if it is a table, and otherwise one that lists no state."""
        if isinstance(self.policy, PolicyTable):
            return self.policy
        return PolicyTable.empty(self.states.state_space, self.states.action_space)

    @property
    def rules(self) -> Rules | None:
        """The rules that were learned from a log, if they are the policy."""
        rules = self.policy.rules if isinstance(self.policy, PolicyTable | FittedPolicy) else None
        return rules if rules and self.found_policy and not rules.guesses else None

    @property
    def all_distributions(self) -> list[Distribution]:
        return self.distributions or ([self.distribution] if self.distribution else [])

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C stopped the learner, so that `--resume` has more to do."""
        return self.diagnostics.get("stopped") == INTERRUPTED

    @property
    def per_step(self) -> bool:
        """Whether values and measures are long-run averages per step."""
        return bool(self.settings.get("average"))

    @property
    def found_policy(self) -> bool:
        """Whether the policy is the run's answer, not its question."""
        solves = self.verb == "solve" and self.settings.get("policy") is None
        return solves or self.verb in ("learn", "tune")
