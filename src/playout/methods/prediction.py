"""Monte Carlo prediction (Sutton and Barto, sections 5.1 and 5.2)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from playout.core.actor import Actor
from playout.core.arrays import Floats, Ints, logarithms
from playout.core.episodes import Counts, Episodes, Limit
from playout.methods.importance import Part, Steps, Weighing, check_reach
from playout.run.runner import Job, Runner
from playout.sources.base import Play
from playout.stats.intervals import ReturnRange
from playout.stats.returns import Visits
from playout.stats.tallies import Averaging, Tally

Digest = TypeVar("Digest")

_PILOT = 100
_ONLY_ROW = np.zeros(1, np.int64)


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
    epsilon: float = 0.0


class _Part(NamedTuple):
    rows: Ints
    start: Floats
    states: Floats
    pairs: Floats
    episode_range: ReturnRange
    visit_range: ReturnRange


class Prediction:
    """Tallies of the returns of whole episodes, of states and of state-action pairs."""

    def __init__(self, actions: int, plan: Plan) -> None:
        self.plan = plan
        self.counts = Counts()
        self.start, self.states, self.pairs = (
            Tally(width, plan.averaging.keep) for width in (1, 1, actions)
        )
        self.episode_range = self.visit_range = ReturnRange(np.inf, -np.inf)

    @property
    def endless(self) -> bool:
        """Whether an episode hit the safety cap, so that its return is not known."""
        return self.plan.limit.exceeded(self.counts)

    def absorb(self, counts: Counts, part: _Part) -> None:
        self.counts += counts
        self.start.merge(_ONLY_ROW, part.start)
        self.states.merge(part.rows, part.states)
        self.pairs.merge(part.rows, part.pairs)
        self.episode_range = self.episode_range.joined(part.episode_range)
        self.visit_range = self.visit_range.joined(part.visit_range)


def predict(runner: Runner, actor: Actor, plan: Plan) -> Prediction:
    """Play the actor's episodes, and average the returns that follow each state and pair."""
    source, averaging = runner.source, plan.averaging
    actions = source.action_space.size

    def digest(batch: Episodes) -> _Part:
        visits = Visits.of(batch, plan.discount, len(source.labels), actions)
        whole = visits.returns[batch.bounds[:-1]]
        return _Part(
            visits.rows,
            averaging.overall(whole),
            averaging.by_state(visits),
            averaging.by_pair(visits),
            ReturnRange(float(whole.min()), float(whole.max())),
            ReturnRange(visits.lowest, visits.highest),
        )

    prediction = Prediction(actions, plan)
    for counts, part in played(runner, actor, plan, digest):
        prediction.absorb(counts, part)
    return prediction


def predict_off_policy(
    runner: Runner, behavior: Actor, target: Actor, plan: Plan
) -> tuple[Weighing, Counts]:
    """Play the behaviour's episodes, and weigh them for the target."""
    source = runner.source
    weighing = Weighing(source.action_space.size, plan.discount, plan.averaging.every_visit)

    def digest(batch: Episodes) -> Part:
        log_ratios = logarithms(target.chances(batch) / behavior.chances(batch))
        check_reach(target, batch, log_ratios)
        steps = Steps(log_ratios, np.zeros(len(batch), bool))
        return weighing.digest(batch, steps, len(source.labels))

    total = Counts()
    for counts, part in played(runner, behavior, plan, digest):
        total += counts
        weighing.absorb(part)
    return weighing, total


def played(
    runner: Runner, actor: Actor, plan: Plan, digest: Callable[[Episodes], Digest]
) -> Iterator[tuple[Counts, Digest]]:
    """Play the plan's episodes, up to the first that hits the safety cap."""
    how = Play(plan.seed, plan.limit, plan.epsilon, every_visit=plan.averaging.every_visit)
    job = Job(actor, how, digest, halts=plan.limit.kind == "safety")
    pilot = Counts()
    for counts, part in runner.run(job, range(min(_PILOT, plan.episodes))):
        pilot += counts
        yield counts, part
    if plan.limit.exceeded(pilot):
        return
    episodes = plan.episodes
    if plan.most_steps is not None:
        affordable = plan.most_steps * pilot.episodes // pilot.work
        episodes = min(episodes, max(_PILOT, affordable // _PILOT * _PILOT))
    yield from runner.run(job, range(_PILOT, episodes))
