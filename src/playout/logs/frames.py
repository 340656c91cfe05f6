"""Laying episodes out as a log's data frame, with a row for each step."""

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.episodes import ENDED, Episodes
from playout.core.label_rows import labels_at
from playout.core.labels import label_array
from playout.files.frames import label_frame

if TYPE_CHECKING:
    import polars as pl


def steps_frame(
    source: Any, batch: Episodes, probabilities: Floats | None, first: int
) -> "pl.DataFrame":
    """Lay out a batch of a source's episodes, numbered from `first`."""
    space, states = source.state_space, batch.observations  # Raw observations, if states are bins.
    if states is None:
        codes, rows = np.unique(batch.states, return_inverse=True)
        states = label_array(labels_at(source.labels, codes), len(space.columns))[rows]
    body = label_frame(space, states, source.action_space, batch.actions, {})
    return with_outcomes(body, batch, probabilities, first)


def with_outcomes(
    choices: "pl.DataFrame", batch: Episodes, probabilities: Floats | None, first: int
) -> "pl.DataFrame":
    """Put a log's other columns around those of the state and the action."""
    import polars as pl

    last = np.zeros(len(choices), bool)
    last[batch.bounds[1:] - 1] = True
    episodes = np.repeat(np.arange(len(batch)), np.diff(batch.bounds))
    ended = (batch.endings == ENDED)[episodes]
    others: dict[str, Any] = {"reward": batch.rewards}
    if probabilities is not None:
        others["probability"] = probabilities
    others |= {"terminated": last & ended, "truncated": last & ~ended}
    numbers = pl.DataFrame({"episode": first + episodes, "step": batch.times})
    return numbers.hstack(choices).hstack(pl.DataFrame(others))
