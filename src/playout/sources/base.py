"""What the methods ask of anything that plays episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from playout.core.actor import Actor
from playout.core.cells import Label
from playout.core.episodes import Episodes, Limit
from playout.core.spaces import Space


@dataclass(frozen=True)
class Play:
    """How to play a run's episodes."""

    seed: int
    """64 bits. With an episode's number, it fixes all that episode's randomness."""
    limit: Limit
    epsilon: float = 0.0
    """The chance of a uniformly random action in place of the actor's."""
    exploring_starts: bool = False
    every_visit: bool = False
    """If false, only first visits need their returns completed."""


@dataclass(frozen=True)
class Engine:
    """A way of sampling, with the sizes that suit its speed."""

    name: str
    threaded: bool
    chunk_steps: int
    safety_cap: int
    """With no horizon and no discount, an episode this long is taken never to end."""
    evaluation_episodes: int
    evaluation_steps: int
    learning_episodes: int


class Labelled(Protocol):
    """Whatever gives codes their meaning: a source, or a log."""

    @property
    def state_space(self) -> Space: ...

    @property
    def action_space(self) -> Space: ...

    @property
    def labels(self) -> Sequence[Label]:
        """The label of each state code. It may grow as episodes are played."""


class Source(Labelled, Protocol):
    engine: ClassVar[Engine]

    def play(self, actor: Actor, how: Play, first: int, count: int) -> Iterator[Episodes]:
        """Play episodes `first` to `first + count`, in batches of bounded size."""
