"""Logged episodes as text for a person to read."""

from collections.abc import Iterator

import polars as pl

from playout.core.brevity import MOST_PARTS
from playout.core.labels import spell
from playout.envs.layouts import action_names


def episode_lines(steps: pl.DataFrame) -> Iterator[str]:
    """Describe the whole episodes in a frame that has the columns that `record` writes."""
    columns = steps.columns[2 : steps.columns.index("action")]
    if "probability" not in steps.columns:
        steps = steps.clone().insert_column(-2, pl.lit(None).alias("probability"))
    names = action_names(columns)
    total = 0.0
    for episode, step, *state, action, reward, probability, ended, cut in steps.iter_rows():
        if step == 0:
            total = 0.0
            yield f"Episode {episode}"
        total += reward
        state = list(map(_short, state))
        if len(state) <= MOST_PARTS:
            where = ", ".join(f"{name} {part}" for name, part in zip(columns, state, strict=True))
        else:
            where = spell(tuple(state))
        move = names[action] if names else f"action {_short(action)}"
        how_likely = "" if probability is None else f" (probability {probability:.3g})"
        yield f"  {step:>3}  {where}: {move}{how_likely}, reward {reward:g}"
        if ended or cut:
            yield f"       {'ended' if ended else 'cut by the time limit'}, return {total:g}"


def _short(part: object) -> object:
    return f"{part:.4g}" if isinstance(part, float) else part
