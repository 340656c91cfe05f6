"""`learn` and `tune` on a source: choosing the learner, and what its policy has to face."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from playout.control.arena import Arena
from playout.control.candidates.objective import Objective
from playout.control.constant import best_constant
from playout.control.learner import BUDGET, LEAST_BUDGET, SETTLED
from playout.control.methods import make_learner, resolved_options
from playout.control.networks import NetworkLearning
from playout.control.scoring import Learned, train_and_score
from playout.control.search.task import Task
from playout.control.table.learner import TableLearner
from playout.control.tuning.learner import TuningLearner
from playout.control.tuning.settings import Settings
from playout.core.catalog import MOST_PAIRS
from playout.core.errors import InputError, is_interrupt
from playout.core.labels import Label, spell
from playout.evaluation.requirements import judged
from playout.notes.learning import LearningInterrupted, ModelMisleads
from playout.notes.scoring import CONSTANT, RANDOM, START, HandedOver
from playout.options.verbs import AUTO, SEARCH, LearnOptions, TuneOptions
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.policies.fixed import ConstantPolicy, FixedPolicy
from playout.policies.named import NamedPolicy, Reference
from playout.policies.network import NetworkPolicy
from playout.policies.rules import Rule, with_values
from playout.policies.table import PolicyTable
from playout.problems.attempts import Attempt
from playout.problems.online_run import OnlineRun
from playout.problems.policies import GivenPolicies, located_for
from playout.results.answer import Answer
from playout.results.findings import INTERRUPTED, Findings
from playout.run.choosing import make_executor
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.timer import OutOfTime
from playout.sources.base import OpenedSource, Source, Tabular
from playout.sources.choosing import acting_source, can_search_instead
from playout.stats.intervals import FEWEST_RETURNS

_MOST_RARE = 0.1
"""If more than this share of a table's states were hardly seen, there are many more to come."""
_TABLES_TIME = 0.3
"""Of --time: when to ask whether a table suits a task with no `shape`; a network's least."""

Found = tuple[Answer, Policy]


def learn_network(
    options: LearnOptions, opened: OpenedSource, attempt: Attempt, given: GivenPolicies
) -> Findings:
    if (options.episodes or LEAST_BUDGET) < LEAST_BUDGET:
        raise InputError(f"A network needs at least {LEAST_BUDGET} --episodes. Raise it.")
    method = SEARCH if (options.method, attempt.method) == (AUTO, SEARCH) else options.method
    task = Task(*opened.spaces, opened.masked, opened.horizon)
    policies = [task.playing(task.blank()), *given.targets]
    source = (
        _source(opened, policies) if method == SEARCH else acting_source(opened, policies, False)
    )
    run = OnlineRun(options, opened, attempt, given.targets, source)

    def work(runner: Runner, bar: ProgressBar) -> Found:
        learning = _Learning(run, options, given)
        return learning.kept(learning.by_network(arena_of(run, options, runner, bar), task, method))

    found = run.carry_out(method, work, MOST_PAIRS)
    if found.method != AUTO:
        return found
    return replace(
        found, method=found.diagnostics["network"], inputs=found.inputs | {"method": AUTO}
    )


def fill_table(run: OnlineRun, options: LearnOptions, given: GivenPolicies) -> Findings:
    opened, may_search = run.opened, can_search_instead(options, run.opened)
    options = resolved_options(options, run.source, opened.name)
    run = replace(run, options=options)
    learning = _Learning(run, options, given)

    def work(runner: Runner, bar: ProgressBar) -> Found:
        arena = arena_of(run, options, runner, bar)
        found = learning.by_table(arena)
        if may_search and (cause := _unsuited(found)):
            found = learning.handed_over(arena, found, cause)
        return learning.kept(found)

    # A learner keeps several tallies for each pair, so the states times one less than the
    # actions may be a quarter of the usual limit.
    actions = run.source.action_space.size
    return run.carry_out(options.method, work, MOST_PAIRS // 4 // max(actions - 1, 1) * actions)


def tune(options: TuneOptions, opened: OpenedSource, attempt: Attempt) -> Findings:
    opened.refuse_open_seats()
    states, actions = opened.spaces
    rule = Rule(located_for(options.policy, opened), options.params)
    settings = Settings(rule.parameters, partial(rule.policy, states=states, actions=actions))
    first, seed = settings.policy(settings.middle), stream(attempt.seed, 0)
    run = OnlineRun(options, opened, attempt, [first], _source(opened, [first]))

    def work(runner: Runner, bar: ProgressBar) -> Found:
        arena = arena_of(run, options, runner, bar)
        learner = TuningLearner(Objective(arena, seed, run.source.engine), settings)
        answer, outcome, _ = train_and_score(learner, arena, seed)
        answer = answer.adding(judged(options.requirements, answer))
        reference, values = Reference.to(options.policy), dict(answer.parameters)
        known = with_values(rule.function, values), outcome.policy
        return answer, NamedPolicy(states, actions, reference, values, known)

    return run.carry_out("race", work, MOST_PAIRS)


@dataclass(frozen=True)
class _Learning:
    run: OnlineRun
    options: LearnOptions
    given: GivenPolicies

    def by_table(self, arena: Arena) -> Learned:
        opened, seed = self.run.opened, stream(self.run.attempt.seed, 0)
        states, actions = opened.spaces
        learner = make_learner(arena.runner, self.options, arena.limit, seed, self.given.behavior)

        def always(action: Label) -> Policy:
            return ConstantPolicy(states, actions, actions.label(action))

        def baselines() -> dict[str, Policy]:
            action = best_constant(arena, stream(seed, 8), actions, always)
            return self._baselines(FixedPolicy(states, actions), always, action)

        if arena.runner.timer and opened.shapeless and can_search_instead(self.options, opened):
            found = train_and_score(learner, arena, seed, baselines, _TABLES_TIME)
            if found.outcome.stopped != BUDGET or _unsuited(found):
                return found
            assert isinstance(learner, TableLearner)
            learner.reopen()
        return train_and_score(learner, arena, seed, baselines)

    def by_network(self, arena: Arena, task: Task, method: str) -> Learned:
        opened, seed = self.run.opened, stream(self.run.attempt.seed, 1)

        def always(action: Label) -> Policy:
            return task.playing(task.constant(action))

        action = best_constant(arena, stream(seed, 8), task.actions, always)
        engine = arena.runner.source.engine
        if self.given.targets:  # A start that stays in Python plays little, and lowers no budget.
            engine = _source(opened, [task.playing(task.blank())]).engine
        baselines = partial(self._baselines, task.random(), always, action)
        learning = NetworkLearning(arena, seed, engine, task, action, baselines)
        return learning.by(method, next(iter(self.given.targets), None))

    def handed_over(self, arena: Arena, table: Learned, cause: str) -> Learned:
        """Learn a network too, on a budget of its own, and give whichever scores higher."""
        opened, timer = self.run.opened, arena.runner.timer
        if (self.options.episodes or LEAST_BUDGET) < LEAST_BUDGET:
            return table
        if timer and timer.decide(timer.left < _TABLES_TIME * timer.seconds):
            return table
        arena.runner.close()
        interrupted = table.answer.adding([LearningInterrupted()], {"stopped": INTERRUPTED})
        try:
            task = Task(*opened.spaces, opened.masked, opened.horizon)
            with arena.acting(arena, [task.playing(task.blank()), *self.given.targets]) as acting:
                network = self.by_network(acting, task, AUTO)
        except (InputError, OutOfTime):  # No network suits the task, or has met a new fault.
            return table
        except BaseException as error:
            if not is_interrupt(error):
                raise
            return table._replace(answer=interrupted)
        if network.outcome.stopped == INTERRUPTED:
            table = table._replace(answer=interrupted)
        old, new = table.answer, network.answer
        gained = new.value.mean is not None and new.value.mean > (old.value.mean or 0.0)
        settled = table.outcome.stopped == SETTLED
        cut_short = bool(self.options.episodes) and not settled
        note = HandedOver(cause, gained, settled and not table.winner, cut_short)
        better = network if gained else table
        answer = better.answer.adding([note])
        spent = old.episodes + new.episodes, old.steps + new.steps
        return better._replace(answer=answer.counting(*spent, answer.truncated))

    def _baselines(
        self, random: Policy, always: Callable[[Label], Policy], action: Label | None
    ) -> dict[str, Policy]:
        baselines, actions = {RANDOM: replace(random, name=RANDOM)}, self.run.opened.spaces[1]
        if action is not None:
            name = spell(tuple(float(f"{part:.6g}") for part in action))
            name = actions.word(actions.code(action)) if is_listed(actions) else name
            baselines[CONSTANT] = replace(always(action), name=name)
        if self.given.targets:
            baselines[START] = self.given.targets[0]
        return baselines

    def kept(self, found: Learned) -> Found:
        """Give the answer, and the policy as the result holds it."""
        opened, policy = self.run.opened, found.outcome.policy
        if isinstance(policy, PolicyTable):
            policy = replace(policy, legal=opened.legal)
        elif not isinstance(policy, NetworkPolicy):
            given = self.options.policy if found.winner == START else RANDOM
            policy = NamedPolicy(*opened.spaces, Reference.to(given), known=(given, policy))
        return found.answer, policy


def _unsuited(found: Learned) -> str | None:
    """Say what shows that a table does not suit the task, if anything does."""
    outcome = found.outcome
    if outcome.stopped == INTERRUPTED or found.answer.value.mean is None:
        return None
    if found.winner:
        return None if found.winner == START else "a simple baseline beat it"
    if any(isinstance(note, ModelMisleads) for note in outcome.notes):
        return "it did not earn what its counts had promised"
    visits = outcome.policy.visits if isinstance(outcome.policy, PolicyTable) else None
    keeps_growing = visits is not None and np.mean(visits < FEWEST_RETURNS) > _MOST_RARE
    return "its states kept growing" if keeps_growing and outcome.stopped != SETTLED else None


def arena_of(
    run: OnlineRun, options: LearnOptions | TuneOptions, runner: Runner, bar: ProgressBar
) -> Arena:
    @contextlib.contextmanager
    def acting(first: Arena, policies: Sequence[Policy]) -> Iterator[Arena]:
        second = replace(run, source=acting_source(run.opened, policies, False))
        with contextlib.closing(
            make_executor(second.source, options.workers, options.cluster)
        ) as executor:
            yield arena_of(second, options, first.runner.on(executor), bar)

    return Arena(runner, bar, options, run.limit, run.acts, acting)


def _source(opened: OpenedSource, policies: Sequence[Policy]) -> Source:
    """Only a transition table is quicker with each candidate as a table."""
    if isinstance(opened.source, Tabular) and all(policy.tabular for policy in policies):
        return opened.source
    return acting_source(opened, policies, False)
