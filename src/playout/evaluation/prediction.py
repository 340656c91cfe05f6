"""Monte Carlo prediction (Sutton and Barto, sections 5.1 and 5.2)."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from playout.core.arrays import Ints
from playout.core.catalog import Labelled
from playout.core.episodes import Counts, Episodes, Limit
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.evaluation.collectors.bins import StepsInBins
from playout.evaluation.collectors.dependence import Dependence
from playout.evaluation.collectors.distribution import ReturnDistribution
from playout.evaluation.collectors.guesses import Guesses
from playout.evaluation.collectors.measures import Measures
from playout.evaluation.collectors.ratios import Ratios
from playout.evaluation.collectors.returns import EpisodeReturns
from playout.evaluation.collectors.seats import Seats
from playout.evaluation.collectors.settling import Settling
from playout.evaluation.collectors.states import StateReturns
from playout.evaluation.replications import ReplicatedJob
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Accumulator, Job, any_capped
from playout.run.runner import Runner
from playout.sources.base import Play
from playout.stats.returns import Visits, episode_returns
from playout.stats.tallies import Averaging

Kind = type[Collector[Any]]

COLLECTORS: tuple[Kind, ...] = (
    EpisodeReturns,
    StateReturns,
    ReturnDistribution,
    Guesses,
    Measures,
    Ratios,
    Seats,
    Settling,
    StepsInBins,
    Dependence,
)
"""These see a policy's own episodes in `evaluate`, in `compare` and in the scoring of `learn`."""

_PILOT = 100


def collectors_for(
    source: Labelled, options: EstimateOptions, averaging: Averaging
) -> list[Collector[Any]]:
    made = (kind.of(source, options, averaging) for kind in COLLECTORS)
    return [collector for collector in made if collector is not None]


class Counting(Accumulator, Protocol):
    counts: Counts


Found = TypeVar("Found", bound=Counting)
Wanted = TypeVar("Wanted", bound=Collector[Any])


@dataclass(frozen=True)
class Plan:
    """What to average, over how many episodes."""

    discount: float
    limit: Limit
    averaging: Averaging
    seed: int
    episodes: int
    most_steps: int | None = None
    """If given, play fewer episodes where the first ones show that they would take longer."""
    more: Callable[[Any], int] | None = None
    """If given, it is shown the findings after those episodes, and says how many to go on to."""
    growth: float = 3.0
    """Less makes the first chunks smaller, and so the convergence curve finer."""
    name: str | None = None
    """What a checkpoint files the episodes under, if they are the whole of the run."""
    metrics: tuple[str, ...] = ()
    """The keys of Gymnasium's `info` to keep as measures."""
    replicated: bool = False
    """Whether each episode is a run of a task that never ends, and returns its average."""

    def job(
        self, policy: CodedPolicy, summarise: Callable[[Episodes], Any], **how: Any
    ) -> Job[Any]:
        """Give a job that stops at the first episode to hit the safety cap."""
        play = Play(self.seed, self.limit, every_visit=self.averaging.every_visit, **how)
        halts = any_capped if self.limit.kind == "safety" else None
        return Job(policy, play, summarise, halts, growth=self.growth)


class Summaries(NamedTuple):
    """What each kind of collector keeps of one batch."""

    by_kind: dict[Kind, Any]

    def recoded(self, codes: Ints) -> "Summaries":
        return Summaries({kind: kind.recoded(one, codes) for kind, one in self.by_kind.items()})


@dataclass(frozen=True)
class Summariser:
    """Reduces a policy's batches for some empty collectors."""

    policy: CodedPolicy
    discount: float
    collectors: Sequence[Collector[Any]]

    @property
    def needs_visits(self) -> bool:
        return any(collector.needs_visits for collector in self.collectors)

    def __call__(self, episodes: Episodes) -> Summaries:
        return self.summarise(self.batch(episodes))

    def batch(self, episodes: Episodes) -> Batch:
        bounds, visits = episodes.bounds, None
        if episodes.tallies:
            whole = episodes.tallies.returns
        elif self.needs_visits:
            visits = Visits.of(episodes, self.discount, *self.policy.shape)
            whole = visits.returns[bounds[:-1]]
        else:
            whole = episode_returns(episodes.rewards, bounds, episodes.window, self.discount)
        return Batch(episodes, self.policy, self.discount, whole, visits)

    def summarise(self, batch: Batch) -> Summaries:
        return Summaries({type(one): one.summarise(batch) for one in self.collectors})


@stored("prediction", 2, "limit", "counts", "collectors")
class Prediction:
    """All that has been collected from one policy's episodes."""

    def __init__(self, summariser: Summariser, limit: Limit) -> None:
        self.limit, self.counts = limit, Counts()
        self.collectors = copy.deepcopy(list(summariser.collectors))

    def __getitem__(self, kind: type[Wanted]) -> Wanted:
        return next(one for one in self.collectors if isinstance(one, kind))

    def __contains__(self, kind: Kind) -> bool:
        return any(isinstance(one, kind) for one in self.collectors)

    @property
    def endless(self) -> bool:
        """Whether an episode hit the safety cap, so that its return is not known."""
        return self.limit.exceeded(self.counts)

    def absorb(self, counts: Counts, part: Summaries) -> None:
        self.counts += counts
        for collector in self.collectors:
            collector.merge(part.by_kind[type(collector)], self.counts)

    def pair(self, own: Sequence[Summaries], first: Sequence[Summaries]) -> None:
        """In `compare`, show the collectors a chunk beside the first policy's same episodes."""
        for collector in self.collectors:
            kind = type(collector)
            collector.pair([one.by_kind[kind] for one in own], [one.by_kind[kind] for one in first])


def predict(
    runner: Runner, policy: CodedPolicy, plan: Plan, collectors: Sequence[Collector[Any]]
) -> Prediction:
    """Play the policy's episodes, and give them to copies of these empty collectors."""
    summariser = Summariser(policy, plan.discount, collectors)
    can_tally = summariser.needs_visits and all(one.takes_tallies(policy) for one in collectors)
    job = plan.job(policy, summariser, tally_at=plan.discount if can_tally else None)
    return carry_out(runner, job, plan, Prediction(summariser, plan.limit))


def carry_out(runner: Runner, job: Job[Any], plan: Plan, found: Found) -> Found:
    """Play the plan's episodes, up to the first that hits the safety cap."""
    job = replace(job, how=replace(job.how, metrics=plan.metrics))
    if plan.replicated:
        job = ReplicatedJob.of(job)

    def total(found: Found, done: int) -> int:
        if plan.limit.exceeded(found.counts):
            return done
        pilot = min(_PILOT, plan.episodes)
        if done < pilot:
            return pilot
        planned = plan.episodes
        if plan.most_steps is not None:
            affordable = plan.most_steps * done // found.counts.work
            planned = min(planned, max(_PILOT, affordable // _PILOT * _PILOT))
        if done == pilot and planned > done:
            return planned
        return plan.more(found) if plan.more else done

    name = plan.name
    if name and plan.limit.kind == "horizon" and plan.limit.run_on:
        name += ", past the horizon"
    return runner.accumulate(name, job, found, total)
