"""What every source of episodes can do, and the capabilities that only some have.

Test for a capability with `isinstance`, as in `isinstance(source, Restartable)`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from playout.core.arrays import Bools
from playout.core.catalog import Labelled
from playout.core.episodes import Episodes, Limit
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.reward_bounds import RewardBounds
from playout.core.spaces import MOST_ACTIONS, Space
from playout.core.table import Table
from playout.notes.base import Note
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.stable_baselines import Statistics
from playout.sources.starts import Pool, Starts

if TYPE_CHECKING:
    from playout.simulators.simulator import Simulator
    from playout.sources.simulator.samples import Selection

OnlyAction = Callable[[Label], int | None]
"""Gives a policy's only action in a state, or None if it has several."""


@dataclass(frozen=True)
class Play:
    """How to play a run's episodes."""

    seed: int
    """64 bits. With an episode's number, it fixes all that episode's randomness."""
    limit: Limit
    epsilon: float = 0.0
    """The chance of a uniformly random legal action in place of the policy's."""
    starts: Starts | None = None
    every_visit: bool = False
    """If false, only first visits need their returns completed."""
    paired: bool = False
    """Whether an episode's randomness must be its own even where that is slow, for comparisons."""
    full_states: bool = False
    """Whether a simulator is to fill `Episodes.full_states`."""
    observations: bool = False
    """Whether to fill `Episodes.observations`, and the columns that go with it."""
    probabilities: bool = False
    """With those, whether to fill `Episodes.probabilities` too."""
    metrics: tuple[str, ...] = ()
    """The keys of Gymnasium's `info` to keep as measures."""
    clipped: bool = False
    """Whether actions are clipped to their space."""
    tally_at: float | None = None
    """A discount, if `Episodes.tallies` at that discount are all that is needed."""


@dataclass(frozen=True)
class Engine:
    """A way of sampling, with the sizes that suit its speed."""

    name: str
    threaded: bool
    """Whether it runs as compiled code, without Python's lock, so that episodes are cheap."""
    least_chunk_steps: int
    chunk_steps: int
    safety_cap: int
    """With no horizon and no discount, an episode this long is taken never to end."""
    evaluation_episodes: int
    evaluation_steps: int
    learning_episodes: int
    """The budget of the textbook's methods."""
    learning_steps: int
    """The budget of `auto`."""
    wave_episodes: int = 1
    """How many episodes it plays side by side. A chunk holds a multiple of this."""
    plays_populations: bool = False
    """Whether a `Population` may stand for its members."""
    own_processes: bool = False
    """Whether it plays in processes of its own, so that workers would only compete with them."""

    def slowed(self, slowness: float) -> "Engine":
        """Give the sizes for steps that take so many times as long."""
        names = "least_chunk_steps", "evaluation_steps", "learning_steps"
        sizes: Any = {name: math.ceil(getattr(self, name) / max(slowness, 1)) for name in names}
        return replace(self, **sizes)


class Sampler(Protocol):
    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        """Play episodes `first` to `first + count`, in batches of bounded size."""


class Source(Labelled, Sampler, Protocol):
    """Plays episodes, and labels their states and actions."""

    @property
    def engine(self) -> Engine: ...

    @property
    def hides(self) -> bool:
        """Whether restarts draw from a sample of hidden states, which only resembles the truth."""

    def recipe(self) -> "Callable[[], Source]":
        """Give what makes a copy of this source in another process."""

    def adopt(self, labels: Sequence[Label]) -> None:
        """In such a copy, code the states as the coordinator does."""


@runtime_checkable
class Tabular(Source, Protocol):
    """A source that draws its episodes from a transition table."""

    @property
    def table(self) -> Table: ...


@runtime_checkable
class Restartable(Source, Protocol):
    """A source whose episodes can begin in a chosen state."""

    def startable(self, pool: Pool | None) -> Bools:
        """Mark the states in which an episode can be begun."""


@runtime_checkable
class Threadable(Source, Protocol):
    """A source that several threads can play at once. Any other needs processes."""

    def for_threads(self, policy: CodedPolicy, how: Play) -> Sampler:
        """Get ready for a job, and give a sampler that changes nothing while it plays."""


class UncodedState(Exception):
    """A thread met a state that has no code yet, so its chunk must be played in turn."""


@runtime_checkable
class Replayable(Source, Protocol):
    """A source that runs compiled user code, and whose batches are `SampledEpisodes`.

    Its episodes count only once a sample of them has been replayed in plain Python.
    """

    def replay(self, policy: CodedPolicy, how: Play, selection: "Selection", calls: int) -> int:
        """Check about so many calls in some episodes against plain Python, and say how many."""


@runtime_checkable
class Inspectable(Source, Protocol):
    """A source that can tell whether it draws anything at random."""

    def is_deterministic(self, only_action: OnlyAction, steps: int) -> bool:
        """Say whether every episode of a policy must be the same for its first `steps` steps."""


@runtime_checkable
class EnvironmentBacked(Source, Protocol):
    """A source that steps a Gymnasium environment."""

    @property
    def environment(self) -> Any: ...

    def known_model(self) -> Table | None:
        """Give the table that is known to be the same process, if this environment has one."""


def first_pool(source: Source, horizon: int | None) -> Pool | None:
    """Give what is known, before any play, of how early each state can be reached."""
    if horizon is None or not isinstance(source, Tabular):
        return None
    times = source.table.earliest_by_label()
    rows = np.flatnonzero(times < horizon)
    return Pool(rows, np.zeros((len(rows), 0), np.int64), times[rows].astype(np.int64))


@dataclass(frozen=True)
class OpenedSource:
    """A source that is ready to play, with what was settled in opening it."""

    name: str
    source: Source | None
    """What draws from policies as tables. None if no table could hold the states or actions."""
    spaces: tuple[Space, Space]
    """Of the states and the actions, as a policy sees them."""
    lockstep: Callable[[bool, bool, Sequence[Policy]], Source]
    """Makes the source on which some policies act at each step, given `coded` and `batched`."""
    horizon: int | None
    own_horizon: int | None
    """The horizon that Playout applies. It is None where the environment cuts episodes itself."""
    fingerprint: str
    """Changes when the source's code or data does."""
    start: Label | None = None
    notes: tuple[Note, ...] = ()
    scene: dict[str, Any] = field(default_factory=dict)
    legal: Any = None
    """A simulator's rule for which actions are legal."""
    shapeless: bool = False
    """Whether it is a simulator whose states' bounds are only a guess."""
    no_tables: str = ""
    """Why there is no `source`, if the spaces are not the cause."""
    masked: bool = False
    """Whether some actions may be illegal."""
    model: Callable[[], Any] | None = None
    """Gives what a planner can play on: a simulator, a table, or an environment to copy."""
    game: "Simulator | None" = None
    """A game whose seats are all for the policies."""
    opponent: Policy | None = None
    no_values: str = ""
    """A clause that says why states are to get no values, whatever their number."""
    rewards: RewardBounds | None = None
    """What a step can pay, if the task is a known one."""
    statistics: Statistics | None = None
    """Those with which the source itself scales its observations."""
    plan: str = ""
    """Sentences that say why the engine, and any table of states, were chosen."""
    enums: tuple[type, ...] = ()
    """Those that a simulator may show. A policy must have the very same classes, to compare."""
    seed: int = 0
    """It fixed what was drawn as the source's file was loaded, and as the source was made."""

    def refuse_open_seats(self) -> None:
        if self.game:
            raise InputError(self.no_tables)

    def for_tables(self) -> Source:
        """Give `source`, or say why there is none."""
        if self.source is not None:
            return self.source
        if self.no_tables:
            raise InputError(self.no_tables)
        states, actions = self.spaces
        if not actions.discrete:
            raise InputError(
                "The action space is continuous, and this needs a discrete one. Wrap the "
                "environment in gymnasium.wrappers.DiscretizeAction."
            )
        if not states.discrete:
            raise InputError(
                "The observation space is continuous, and this needs states. Cut it with --bins, "
                "as in --bins 8, or give its Box an integer dtype if it holds whole numbers."
            )
        raise InputError(
            f"The environment has more than {MOST_ACTIONS:,} actions, which is the limit for this. "
            "Wrap it so that it offers fewer."
        )
