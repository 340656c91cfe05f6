"""Monte Carlo prediction one step at a time, as the textbook writes it, for `explain`.

These are Sutton and Barto's sections 5.1 and 5.6, for the values of states. The compiled estimators
give the same figures, and the tests hold the two against each other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import Episodes
from playout.core.errors import InputError
from playout.core.labels import Label

MOST_STEPS = 20_000


@dataclass(frozen=True)
class Played:
    """A few episodes, with what names their states and actions."""

    name: str
    source: Labelled
    batches: list[Episodes]
    ratios: list[Floats] | None
    """For each batch: the policy's probability of each action, over the player's."""


class Step(NamedTuple):
    episode: int
    step: int
    state: Label
    action: str
    reward: float
    following: float
    """The return G."""
    first_visit: bool
    visits: int
    ratio: float
    weight: float
    total_weight: float
    """W and C."""
    before: float | None
    after: float | None
    """The state's value, which is None until a return with any weight has come."""
    cut: bool


def worked(played: Played, discount: float, every_visit: bool) -> Iterator[Step]:
    if sum(len(batch.rewards) for batch in played.batches) > MOST_STEPS:
        raise InputError(
            f"These episodes have more than {MOST_STEPS:,} steps, which is the most that `explain` "
            "prints. Ask for fewer --episodes, or set a --horizon."
        )
    counts, totals, values = Counter[int](), defaultdict[int, float](float), dict[int, float]()
    for episode, (steps, cut) in enumerate(_episodes(played)):
        following, weight, backwards = 0.0, 1.0, []
        for _, _, reward, ratio in reversed(steps):
            following, weight = reward + discount * following, weight * ratio
            backwards.append((following, weight))
        seen = set[int]()
        for number, (state, action, reward, ratio) in enumerate(steps):
            (following, weight), before = backwards.pop(), values.get(state)
            if every_visit or state not in seen:
                counts[state] += 1
                totals[state] += weight
                if weight:
                    old = before or 0.0
                    values[state] = old + weight / totals[state] * (following - old)
            place = episode, number, played.source.labels[state]
            outcome = played.source.action_space.word(action), reward, following
            counting = state not in seen, counts[state], ratio, weight, totals[state]
            yield Step._make((*place, *outcome, *counting, before, values.get(state), cut))
            seen.add(state)


def _episodes(played: Played) -> Iterator[tuple[list[tuple[int, int, float, float]], bool]]:
    """Give each episode's states, actions, rewards and ratios, and whether it was cut."""
    for place, batch in enumerate(played.batches):
        ratios = played.ratios[place].tolist() if played.ratios else [1.0] * len(batch.rewards)
        columns = batch.states.tolist(), batch.actions.tolist(), batch.rewards.tolist(), ratios
        steps = list(zip(*columns, strict=True))
        for first, end, ending in zip(batch.bounds, batch.bounds[1:], batch.endings, strict=False):
            yield steps[first:end], bool(ending)
