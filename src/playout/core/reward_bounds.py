"""The range of an episode's return that follows from the range of each step's reward."""

import math
from typing import NamedTuple

Range = tuple[float, float]


class RewardBounds(NamedTuple):
    """The least and greatest reward of a step."""

    continuing: Range
    terminal: Range | None
    """Of a step that ends its episode. None if no step does."""

    def return_range(self, horizon: int | None, discount: float) -> Range | None:
        """Give the least and greatest return, or None if it has no bound."""
        steps = horizon or math.inf

        def total(reward: float, count: float) -> float:
            weight = count if discount == 1 else (1 - discount**count) / (1 - discount)
            return reward * weight if reward else 0.0

        returns = [total(reward, steps) for reward in self.continuing]
        if self.terminal:
            # The bounds are monotone in an episode's length, so its two extremes are enough.
            for reward, last in zip(self.continuing, self.terminal, strict=True):
                returns += [last, total(reward, steps - 1) + discount ** (steps - 1) * last]
        return (min(returns), max(returns)) if all(map(math.isfinite, returns)) else None
