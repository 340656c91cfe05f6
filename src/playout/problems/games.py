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
from playout.core.episodes import Counts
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
from playout.results.findings import INTERRUPTED, Findings
from playout.results.values import Estimate, figures_of
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.simulators.simulator import Simulator
from playout.sources.base import OpenedSource
from playout.sources.choosing import acting_source

_SELF_PLAY, _REPLY = 0.75, 0.7
"""Each one's share of the --time that is left."""
_PARTS = 5
"""Otherwise the search for a reply, and each match, gets one part in so many of self-play's."""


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
    learner = SelfPlayLearner(Objective(arena, seed, arena.runner.source.engine), task, game)
    try:
        train(learner, arena.runner, arena.bar, "Playing itself", _SELF_PLAY)
        policy, spent = learner.policy, learner.spending.counts
        random = _match(arena, policy, replace(task.random(), name=RANDOM), game, seed, spent)
        if random.value.mean is not None:  # The policy may play one and the same game with itself.
            low, high = random.diagnostics["return_range"]["episodes"]
            arena.runner.return_range = (low, high) if low < high else None
        answer, outcome, _ = train_and_score(learner, arena, seed)
        if outcome.stopped == INTERRUPTED or not answer.seats:
            return answer, policy
        reply = _best_reply(arena, task, game, policy, stream(seed, 10), spent)
    except BaseException as error:
        answer, outcome, _ = cut_short(learner, arena, seed, error)
        return answer, outcome.policy
    own = sum(one.mean or 0 for one in answer.seats) / game.players
    lead, figures = random.differences[0].negated(), {"best_reply": figures_of(reply)}
    if lead.mean is not None:
        figures["against_random"] = figures_of(random.value)
        figures["baseline_values"] = {RANDOM: random.values[1].mean}
        answer = replace(answer, baselines={RANDOM: lead})
    return answer.adding([AgainstRandom(lead), BestReply(reply, own)], figures), policy


def _best_reply(
    arena: Arena, task: Task, game: Simulator, policy: Policy, seed: int, spent: Counts
) -> Estimate:
    """Train a copy of the policy against it, and give what that then earns on fresh deals."""
    episodes = arena.options.episodes and max(spent.episodes // _PARTS, LEAST_BUDGET)
    own = replace(arena, options=replace(arena.options, episodes=episodes))
    objective = Objective(own, seed, arena.runner.source.engine, spent.work // _PARTS)
    learner = SelfPlayLearner(objective, task, game, policy)
    train(learner, arena.runner, arena.bar, "Seeking a reply", _REPLY)
    return _match(arena, replace(learner.policy, name="reply"), policy, game, seed, spent).value


def _match(
    arena: Arena, one: Policy, other: Policy, game: Simulator, seed: int, spent: Counts
) -> Answer:
    estimate = partial(tournament, policies=[one, other], game=game, coded=arena.coded)
    return arena.sample(estimate, stream(seed, 12), None, spent.work // _PARTS)
