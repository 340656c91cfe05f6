"""From figures by state code to `Values`, which are by label."""

from collections.abc import Sequence

import numpy as np

from playout.core.arrays import Floats
from playout.core.cells import label_array, label_order
from playout.results.values import Values
from playout.sources.base import Labelled


def values_of(
    source: Labelled, figures: Sequence[Floats], visits: Floats | None, by_action: bool
) -> Values:
    """Label the four figures, each an array by state code and action, and drop the unvisited."""
    stacked = np.stack(figures, axis=-1)
    listed = source.labels[: len(stacked)]
    labels = label_array(listed, len(source.state_space.columns))
    order = np.array(label_order(listed), np.int64)
    positions, actions = np.nonzero(~np.isnan(figures[0][order]))
    rows = order[positions]
    return Values(
        source.state_space,
        source.action_space,
        labels[rows],
        actions if by_action else None,
        stacked[rows, actions],
        None if visits is None else visits[rows, actions].astype(np.int64),
    )
