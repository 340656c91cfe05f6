"""`learn` on a game with no opponent: self-play, and then two opponents for what it learned."""

from dataclasses import replace
from functools import partial

from playout.control.arena import Arena
from playout.control.candidates.objective import Objective
from playout.control.gradient.self_play import SelfPlayLearner
from playout.control.learner import LEAST_BUDGET, train
from playout.control.scoring import cut_short, train_and_score
from playout.control.search.task import Task
from playout.core.catalog import MOST_PAIRS
from playout.core.errors import InputError
from playout.evaluation.tournament import lineups, tournament
from playout.notes.games import AgainstRandom, BestReply
from playout.notes.scoring import RANDOM
from playout.options.verbs import AUTO, GRADIENT, LearnOptions
from playout.policies.base import Policy
from playout.problems.attempts import Attempt
from playout.problems.learning import Found, arena_of
from playout.problems.online_run import OnlineRun
from playout.results.answer import Answer
from playout.results.findings import Findings
from playout.results.values import Estimate, figures_of
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.simulators.simulator import Simulator
from playout.sources.base import OpenedSource
from playout.sources.choosing import acting_source

_SELF_PLAY, _REPLY = 0.72, 0.65
"""Each one's share of the --time that is left."""
_REPLYS_SHARE = 5
"""Otherwise the search for a reply gets one part in so many of what self-play took."""


def self_play(options: LearnOptions, opened: OpenedSource, attempt: Attempt) -> Findings:
    if options.method not in (AUTO, GRADIENT) or options.asks_for_table or options.policies:
        raise InputError(
            "Self-play learns a new network by policy gradient. For another --method, its options "
            "or a --policy to start from, fill the other seats with --opponent."
        )
    if (options.episodes or LEAST_BUDGET) < LEAST_BUDGET:
        raise InputError(f"A network needs at least {LEAST_BUDGET} --episodes. Raise it.")
    game, task = opened.game, Task(*opened.spaces, opened.masked)
    assert game
    blank = task.playing(task.blank())
    source = acting_source(opened, [blank, *lineups([blank, task.random()], game)], False)
    run = OnlineRun(options, opened, attempt, [], source)

    def work(runner: Runner, bar: ProgressBar) -> Found:
        return _learned(arena_of(run, options, runner, bar), task, game, stream(attempt.seed, 1))

    return run.carry_out(GRADIENT, work, MOST_PAIRS)


def _learned(arena: Arena, task: Task, game: Simulator, seed: int) -> Found:
    engine = arena.runner.source.engine
    learner = SelfPlayLearner(Objective(arena, seed, engine), task, game)
    try:
        train(learner, arena.runner, arena.bar, "Playing itself", _SELF_PLAY)
        learned = learner.outcome()
        assert learned
        policy, spent = learned.policy, learned.counts
        steps = spent.work // _REPLYS_SHARE
        random = _match(arena, [policy, replace(task.random(), name=RANDOM)], game, seed, steps)
        if random.value.mean is not None:  # The policy may play one and the same game with itself.
            low, high = random.diagnostics["return_range"]["episodes"]
            arena.runner.return_range = (low, high) if low < high else None
        episodes = arena.options.episodes and max(spent.episodes // _REPLYS_SHARE, LEAST_BUDGET)
        aside = replace(arena, options=replace(arena.options, episodes=episodes))
        replier = SelfPlayLearner(
            Objective(aside, stream(seed, 10), engine, steps), task, game, policy
        )
        train(replier, arena.runner, arena.bar, "Seeking a reply", _REPLY)
        reply = replace(replier.outcome().policy, name="reply")  # type: ignore[union-attr]
        replied = _match(arena, [reply, policy], game, stream(seed, 11), steps)
    except BaseException as error:
        return cut_short(learner, arena, seed, error).answer, learner.outcome().policy  # type: ignore[union-attr]
    answer = train_and_score(learner, arena, seed).answer
    if not answer.seats or random.value.mean is None:
        return answer.adding(random.notes * bool(answer.seats)), policy
    lead, own = random.differences[0].negated(), _mean(answer.seats)
    figures = {"against_random": figures_of(random.value), "best_reply": figures_of(replied.value)}
    figures["baseline_values"] = {RANDOM: random.values[1].mean}
    notes = AgainstRandom(lead), BestReply(replied.value, own)
    return replace(answer.adding(notes, figures), baselines={RANDOM: lead}), policy


def _match(arena: Arena, pair: list[Policy], game: Simulator, seed: int, steps: int) -> Answer:
    estimate = partial(tournament, policies=pair, game=game, coded=arena.coded)
    return arena.sample(estimate, stream(seed, 12), None, steps)


def _mean(seats: list[Estimate]) -> float:
    return sum(one.mean or 0 for one in seats) / len(seats)
