"""Policy search and `tune`, which both play many candidate policies on one source."""

from collections.abc import Sequence

from playout.control.candidates.objective import Objective
from playout.control.outcomes import train_and_evaluate
from playout.control.search.learner import SearchLearner
from playout.control.search.task import Task
from playout.control.tuning.learner import TuningLearner
from playout.control.tuning.settings import Settings
from playout.core.catalog import MOST_PAIRS
from playout.core.errors import InputError
from playout.options.verbs import SEARCH, LearnOptions, TuneOptions
from playout.policies.base import Policy
from playout.policies.named import NamedPolicy, Reference
from playout.policies.network import NetworkPolicy
from playout.policies.rules import Rule, with_values
from playout.policies.table import PolicyTable
from playout.problems.attempts import Attempt
from playout.problems.online_run import OnlineRun
from playout.problems.policies import located
from playout.results.answer import Answer
from playout.results.findings import Findings
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.sources.base import OpenedSource, Source, Tabular
from playout.sources.choosing import acting_source

_FEWEST_EPISODES = 100


def search(
    options: LearnOptions, opened: OpenedSource, attempt: Attempt, given: list[Policy]
) -> Findings:
    if (options.episodes or _FEWEST_EPISODES) < _FEWEST_EPISODES:
        raise InputError(f"Policy search needs at least {_FEWEST_EPISODES} --episodes. Raise it.")
    task = Task(*opened.spaces, opened.masked)
    network = task.playing(task.blank())
    source = _source(opened, [network, *given])
    # A start that has to stay in Python plays few episodes, so it does not lower the budget.
    engine = _source(opened, [network]).engine if given else source.engine
    run, seed = OnlineRun(options, opened, attempt, given, source), stream(attempt.seed, 0)

    def work(runner: Runner, bar: ProgressBar) -> tuple[Answer, Policy]:
        objective = Objective(runner, options, run.limit, seed, engine, task.most_steps)
        learner = SearchLearner(objective, task, given[0] if given else None)
        answer, policy = train_and_evaluate(
            learner, runner, bar, options, run.limit, seed, run.coded
        )
        if isinstance(policy, NetworkPolicy | PolicyTable):
            return answer, policy
        return answer, NamedPolicy(
            *opened.spaces, Reference.to(options.policy), known=(options.policy, policy)
        )

    return run.carry_out(SEARCH, work, MOST_PAIRS)


def tune(options: TuneOptions, opened: OpenedSource, attempt: Attempt) -> Findings:
    rule = Rule(located(options.policy, *opened.spaces), options.params)
    settings = Settings(rule, *opened.spaces)
    first = settings.policy(settings.middle)
    run = OnlineRun(options, opened, attempt, [first], _source(opened, [first]))
    seed = stream(attempt.seed, 0)

    def work(runner: Runner, bar: ProgressBar) -> tuple[Answer, Policy]:
        objective = Objective(runner, options, run.limit, seed, run.source.engine)
        learner = TuningLearner(objective, settings)
        answer, policy = train_and_evaluate(
            learner, runner, bar, options, run.limit, seed, run.coded
        )
        reference, values = Reference.to(options.policy), dict(answer.parameters)
        known = with_values(rule.function, values), policy
        return answer, NamedPolicy(*opened.spaces, reference, values, known)

    return run.carry_out("race", work, MOST_PAIRS)


def _source(opened: OpenedSource, policies: Sequence[Policy]) -> Source:
    """Only a transition table is quicker with each candidate as a table."""
    if isinstance(opened.source, Tabular) and all(policy.tabular for policy in policies):
        return opened.source
    return acting_source(opened, policies, False)
