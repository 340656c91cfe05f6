"""`learn` and `tune` on a source: choosing the learner, and what its policy has to face."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from playout.control.arena import Arena
from playout.control.candidates.objective import Objective
from playout.control.constant import best_constant
from playout.control.learner import SETTLED
from playout.control.methods import make_learner, resolved_options
from playout.control.scoring import train_and_score
from playout.control.search.choosing import can_search_instead
from playout.control.search.learner import SearchLearner
from playout.control.search.task import Task
from playout.control.tuning.learner import TuningLearner
from playout.control.tuning.settings import Settings
from playout.core.catalog import MOST_PAIRS
from playout.core.errors import InputError, is_interrupt
from playout.core.labels import Label, spell
from playout.notes.learning import LearningInterrupted, ModelMisleads
from playout.notes.scoring import CONSTANT, RANDOM, START, HandedOver
from playout.options.verbs import SEARCH, LearnOptions, TuneOptions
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
from playout.sources.base import OpenedSource, Source, Tabular
from playout.sources.choosing import acting_source
from playout.stats.intervals import FEWEST_RETURNS

_FEWEST_EPISODES = 100
"""For policy search."""
_MOST_RARE = 0.1
"""If more than this share of a table's states were hardly seen, there are many more to come."""

Found = tuple[Answer, Policy]


def search(
    options: LearnOptions, opened: OpenedSource, attempt: Attempt, given: GivenPolicies
) -> Findings:
    if (options.episodes or _FEWEST_EPISODES) < _FEWEST_EPISODES:
        raise InputError(f"Policy search needs at least {_FEWEST_EPISODES} --episodes. Raise it.")
    task = Task(*opened.spaces, opened.masked)
    source = _source(opened, [task.playing(task.blank()), *given.targets])
    run = OnlineRun(options, opened, attempt, given.targets, source)

    def work(runner: Runner, bar: ProgressBar) -> Found:
        return _Learning(run, options, given).by_search(_arena(run, options, runner, bar), task)

    return run.carry_out(SEARCH, work, MOST_PAIRS)


def fill_table(run: OnlineRun, options: LearnOptions, given: GivenPolicies) -> Findings:
    opened, may_search = run.opened, can_search_instead(options, run.opened)
    options = resolved_options(options, run.source, opened.name)
    run = replace(run, options=options)
    learning = _Learning(run, options, given)

    def work(runner: Runner, bar: ProgressBar) -> Found:
        arena = _arena(run, options, runner, bar)
        found = learning.by_table(arena)
        if may_search and (cause := _unsuited(*found)):
            return learning.handed_over(arena, found, cause)
        return found

    # A learner keeps several tallies for each pair, so the states times one less than the
    # actions may be a quarter of the usual limit.
    actions = run.source.action_space.size
    return run.carry_out(options.method, work, MOST_PAIRS // 4 // max(actions - 1, 1) * actions)


def tune(options: TuneOptions, opened: OpenedSource, attempt: Attempt) -> Findings:
    states, actions = opened.spaces
    rule = Rule(located_for(options.policy, opened), options.params)
    settings = Settings(rule.parameters, partial(rule.policy, states=states, actions=actions))
    first, seed = settings.policy(settings.middle), stream(attempt.seed, 0)
    run = OnlineRun(options, opened, attempt, [first], _source(opened, [first]))

    def work(runner: Runner, bar: ProgressBar) -> Found:
        arena = _arena(run, options, runner, bar)
        learner = TuningLearner(Objective(arena, seed, run.source.engine), settings)
        answer, policy = train_and_score(learner, arena, seed)
        reference, values = Reference.to(options.policy), dict(answer.parameters)
        known = with_values(rule.function, values), policy
        return answer, NamedPolicy(states, actions, reference, values, known)

    return run.carry_out("race", work, MOST_PAIRS)


@dataclass(frozen=True)
class _Learning:
    run: OnlineRun
    options: LearnOptions
    given: GivenPolicies

    def by_table(self, arena: Arena) -> Found:
        opened, seed = self.run.opened, stream(self.run.attempt.seed, 0)
        states, actions = opened.spaces
        learner = make_learner(arena.runner, self.options, arena.limit, seed, self.given.behavior)

        def always(action: Label) -> Policy:
            return ConstantPolicy(states, actions, actions.code(action))

        def baselines() -> dict[str, Policy]:
            action = best_constant(arena, stream(seed, 8), actions, always)
            return self._baselines(FixedPolicy(states, actions), always, action)

        answer, policy = train_and_score(learner, arena, seed, baselines)
        return answer, self._kept(policy)

    def by_search(self, arena: Arena, task: Task) -> Found:
        opened, seed = self.run.opened, stream(self.run.attempt.seed, 1)

        def always(action: Label) -> Policy:
            return task.playing(task.constant(action))

        action = best_constant(arena, stream(seed, 8), task.actions, always)
        engine = arena.runner.source.engine
        if self.given.targets:  # A start that stays in Python plays little, and lowers no budget.
            engine = _source(opened, [task.playing(task.blank())]).engine
        objective = Objective(arena, seed, engine, task.most_steps)
        learner = SearchLearner(objective, task, next(iter(self.given.targets), None), action)
        baselines = partial(self._baselines, task.random(), always, action)
        answer, policy = train_and_score(learner, arena, seed, baselines)
        return answer, self._kept(policy)

    def handed_over(self, arena: Arena, by_table: Found, cause: str) -> Found:
        """Search as well, on a budget of its own, and give whichever policy scores higher."""
        opened, table = self.run.opened, by_table[0]
        if (self.options.episodes or _FEWEST_EPISODES) < _FEWEST_EPISODES:
            return by_table
        arena.runner.close()
        try:
            task = Task(*opened.spaces, opened.masked)
            with arena.acting(arena, [task.playing(task.blank()), *self.given.targets]) as acting:
                by_search = self.by_search(acting, task)
        except InputError:  # No network suits the task, or one has met a fault that no table did.
            return by_table
        except BaseException as error:
            if not is_interrupt(error):
                raise
            return table.adding([LearningInterrupted()], {"stopped": INTERRUPTED}), by_table[1]
        network = by_search[0]
        means = [-np.inf if one.value.mean is None else one.value.mean for one in (table, network)]
        answer, policy = by_search if means[1] > means[0] else by_table
        if network.diagnostics["stopped"] == INTERRUPTED and answer is table:
            answer = answer.adding([LearningInterrupted()], {"stopped": INTERRUPTED})
        own = table.diagnostics
        settled = own["stopped"] == SETTLED and own["returned"] == "learned"
        cut_short = bool(self.options.episodes) and own["stopped"] != SETTLED
        answer = answer.adding([HandedOver(cause, means[1] > means[0], settled, cut_short)])
        episodes, steps = table.episodes + network.episodes, table.steps + network.steps
        return answer.counting(episodes, steps, answer.truncated), policy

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

    def _kept(self, policy: Policy) -> Policy:
        """Give a policy as the result holds it."""
        opened = self.run.opened
        if isinstance(policy, PolicyTable):
            return replace(policy, legal=opened.legal)
        if isinstance(policy, NetworkPolicy):
            return policy
        given = self.options.policy if policy in self.given.targets else RANDOM
        return NamedPolicy(*opened.spaces, Reference.to(given), known=(given, policy))


def _unsuited(answer: Answer, policy: Policy) -> str | None:
    """Say what shows that a table does not suit the task, if anything does."""
    stopped = answer.diagnostics.get("stopped")
    if stopped == INTERRUPTED or answer.value.mean is None:
        return None
    if (returned := answer.diagnostics["returned"]) != "learned":
        return None if returned == START else "a simple baseline beat it"
    promised, high = answer.diagnostics.get("promised"), answer.value.high
    falls_short = promised is not None and high is not None and high < promised
    if falls_short or any(isinstance(note, ModelMisleads) for note in answer.notes):
        return "it did not earn what its counts had promised"
    visits = policy.visits if isinstance(policy, PolicyTable) else None
    if stopped != SETTLED and visits is not None and np.mean(visits < FEWEST_RETURNS) > _MOST_RARE:
        return "its states kept growing"
    return None


def _arena(
    run: OnlineRun, options: LearnOptions | TuneOptions, runner: Runner, bar: ProgressBar
) -> Arena:
    @contextlib.contextmanager
    def acting(first: Arena, policies: Sequence[Policy]) -> Iterator[Arena]:
        second = replace(run, source=acting_source(run.opened, policies, False))
        with contextlib.closing(
            make_executor(second.source, options.workers, options.cluster)
        ) as executor:
            yield _arena(second, options, first.runner.on(executor), bar)

    return Arena(runner, bar, options, run.limit, run.acts, acting)


def _source(opened: OpenedSource, policies: Sequence[Policy]) -> Source:
    """Only a transition table is quicker with each candidate as a table."""
    if isinstance(opened.source, Tabular) and all(policy.tabular for policy in policies):
        return opened.source
    return acting_source(opened, policies, False)
