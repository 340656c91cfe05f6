"""What a learner has spent and found, in terms that do not depend on how it works."""

from dataclasses import dataclass, field
from typing import Any

from playout.core.episodes import Counts
from playout.core.storing import stored


@stored("snapshot", 1, "counts", "curve", "best")
@dataclass(frozen=True)
class Snapshot:
    counts: Counts = field(default_factory=Counts)
    """What has been spent of the budget."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    best: Any = None
    """The best policy so far, if any: a table's action by state code, a network, or a setting."""

    def outweighs(self, later: Counts) -> bool:
        """Say whether its policy rests on more play than one that was learned afresh since."""
        return self.best is not None and self.counts.work >= later.work

    def followed_by(self, later: "Snapshot") -> "Snapshot":
        """Join it to the snapshot of a learner that began afresh after it."""
        spent = self.counts
        shifted = [
            point | {unit: point[unit] + getattr(spent, unit) for unit in ("episodes", "steps")}
            for point in later.curve
        ]
        best = self.best if later.best is None or self.outweighs(later.counts) else later.best
        return Snapshot(spent + later.counts, [*self.curve, *shifted], best)
