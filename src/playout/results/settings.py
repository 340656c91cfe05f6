"""The settings that `tune` raced, best first, and how each stands against the winner."""

from typing import Any

import numpy as np

from playout.results.findings import Findings

WINNER, AS_GOOD, MAY_BE, WORSE = "winner", "as good", "may be as good", "worse"
BARRED = "not shown to keep the limits"


def standings(findings: Findings) -> list[str]:
    """A setting is as good only if the race showed it to be within the tolerance."""
    tried, tolerance = findings.diagnostics["tried"], findings.diagnostics["tolerance"]
    behind, margins = np.array(tried["behind"], float), np.array(tried["margin"], float)
    allowed = np.array(tried.get("allowed", [True] * len(behind)))
    cases = [~allowed, behind + margins <= tolerance, behind - margins > tolerance]
    return [WINNER, *np.select(cases, [BARRED, AS_GOOD, WORSE], MAY_BE)[1:].tolist()]


def settings_columns(findings: Findings) -> dict[str, list[Any]]:
    """Give the columns of `settings.csv`."""
    tried = findings.diagnostics["tried"]
    own = {"standing": standings(findings)}
    own |= {name: tried[name] for name in ("behind", "margin", "episodes")}
    own |= {f"metric_{name}": cells for name, cells in tried.get("measures", {}).items()}
    given = {
        f"param_{name}" if name in own else name: [
            str(cell) if isinstance(cell, list | dict) else cell for cell in cells
        ]
        for name, cells in tried["parameters"].items()
    }
    return given | own
