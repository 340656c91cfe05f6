"""The verbs on a source that plays episodes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from playout.core.arrays import logarithms
from playout.core.catalog import MOST_PAIRS
from playout.core.episodes import Limit
from playout.core.errors import InputError, TooLarge
from playout.evaluation.average import long_run_average
from playout.evaluation.paired_scoring import compare_policies
from playout.evaluation.precision import Sampling
from playout.evaluation.run_on import reporting_limit
from playout.evaluation.scoring import evaluate_policy
from playout.evaluation.tournament import lineups, tournament
from playout.offpolicy.importance import check_defined
from playout.offpolicy.prediction import evaluate_off_policy
from playout.options.declaring import refusal
from playout.options.shared import EstimateOptions, PredictionOptions
from playout.options.verbs import (
    NETWORK_METHODS,
    SEARCH,
    TREE,
    CompareOptions,
    EvaluateOptions,
    LearnOptions,
    TuneOptions,
)
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.direct import DirectPolicy
from playout.problems.attempts import Attempt, TooManyStates
from playout.problems.explaining import MOST_STEPS, Played
from playout.problems.online_run import OnlineRun
from playout.problems.playing import refuse_time
from playout.problems.policies import GivenPolicies
from playout.results.answer import Answer
from playout.results.findings import Findings
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.simulators.simulator import Simulator
from playout.sources.base import OpenedSource, Play
from playout.sources.choosing import Plan, acting_source, can_search_instead, plan_for, source_for
from playout.stats.tallies import Averaging

_AFTER_PROBE = 0.75
_TOO_MANY = Plan(False, "the states proved too many")


class OnlineProblem:
    def __init__(self, options: EstimateOptions, opened: OpenedSource, attempt: Attempt) -> None:
        if options.average:
            refuse_time(opened)
        self._options, self._opened, self._attempt = options, opened, attempt

    def evaluate(self, options: EvaluateOptions) -> Findings:
        targets, behavior = given = self._given()
        if not targets:
            raise InputError("Say which policy to evaluate with --policy, such as --policy random.")
        if options.metrics and behavior is not None:
            raise refusal("--metric", "importance sampling")
        run, averaging = self._run(given), Averaging(options.visits == "every", options.step_size)

        def work(runner: Runner, bar: ProgressBar) -> tuple[Answer, Policy]:
            target = run.coded(targets[0])

            def estimate(sampling: Sampling) -> Answer:
                if behavior is None:
                    return evaluate_policy(sampling, target, averaging)
                acting = run.coded(behavior)
                return evaluate_off_policy(sampling, target, acting, averaging, options.estimator)

            return _sampled(run, runner, bar, options, target, estimate), _kept(run, target)

        with self._or_without_states(_can_drop_states(run, given)):
            return run.carry_out(f"{options.visits}-visit", work, MOST_PAIRS)

    def compare(self, options: CompareOptions) -> Findings:
        if self._opened.game:
            return self._tournament(options, self._opened.game)
        run = self._run(given := self._given())

        def work(runner: Runner, bar: ProgressBar) -> tuple[Answer, Policy]:
            policies = list(map(run.coded, given.targets))
            estimate = partial(compare_policies, policies=policies)
            answer = _sampled(run, runner, bar, options, policies[0], estimate)
            return answer, _kept(run, policies[0])

        most_pairs = MOST_PAIRS * 10 // max(len(options.policies), 10)  # Each policy has a table.
        with self._or_without_states(_can_drop_states(run, given)):
            return run.carry_out("common-random-numbers", work, most_pairs)

    def _tournament(self, options: CompareOptions, game: Simulator) -> Findings:
        if options.sizes:
            raise InputError("To compare methods on a game, give them all one --opponent.")
        policies, opened = self._given().targets, self._opened
        source = acting_source(opened, lineups(policies, game), False)
        run = OnlineRun(options, opened, self._attempt, policies, source)

        def work(runner: Runner, bar: ProgressBar) -> tuple[Answer, Policy]:
            sampling = Sampling(runner, bar, options, run.limit, run.attempt.seed)
            return tournament(sampling, policies, game, run.coded), _kept(
                run, run.coded(policies[0])
            )

        return run.carry_out("tournament", work, MOST_PAIRS)

    def learn(self, options: LearnOptions) -> Findings:
        # The other verbs start sooner without this.
        from playout.problems.games import self_play
        from playout.problems.learning import fill_table, learn_network

        if options.method == TREE:
            raise InputError("--method tree learns from a log. `record` one with --epsilon first.")
        if self._opened.game:
            return self_play(options, self._opened, self._attempt)
        attempt, given = self._attempt, self._given()
        if not attempt.by_state:
            plan = _TOO_MANY
        elif options.method in NETWORK_METHODS or attempt.method == SEARCH:
            plan = Plan(False, "that is the run's method")
        elif not can_search_instead(options, self._opened):
            plan = Plan(True, "the options or the task's own table ask for one")
        else:
            plan = plan_for(
                self._opened, [], learns=True, average=options.average, is_late=self._is_late
            )
        opened = self._planned(
            "A table is learned" if plan.by_state else "A network is learned", plan
        )
        if not plan.by_state:
            return learn_network(options, opened, attempt, given)
        behavior = [] if given.behavior is None else [given.behavior]
        _refuse_raw_readers(behavior)
        run = OnlineRun(options, opened, attempt, [*given.targets, *behavior], opened.for_tables())
        with self._or_without_states(can_search_instead(options, opened)):
            return fill_table(run, options, given)

    def tune(self, options: TuneOptions) -> Findings:
        from playout.problems.learning import tune

        return tune(options, self._opened, self._attempt)

    def played(self, episodes: int) -> Played:
        """Play as `record` does, so that one seed gives both the same episodes."""
        opened, ((target,), behavior) = self._opened, self._given()
        if not opened.spaces[0].discrete:
            raise InputError(
                "`explain` needs states of whole numbers. For a Gymnasium environment, pass "
                "--bins, as in --bins 4. For a Simulator, round the numbers in `observe`."
            )
        source, player = opened.for_tables(), target if behavior is None else behavior
        _refuse_raw_readers([target, player], "`explain`")
        own, playing = (CodedPolicy.asking(one, source) for one in (target, player))
        steps = min(opened.own_horizon or MOST_STEPS + 1, MOST_STEPS + 1)
        how, batches = Play(stream(self._attempt.seed, 0), Limit("horizon", steps)), []
        for batch in source.play(playing, how, 0, episodes):
            batches.append(batch)
            if sum(len(one.rewards) for one in batches) > MOST_STEPS:
                break
        ratios = [own.of_steps(batch) / playing.of_steps(batch) for batch in batches]
        for batch, ratio in zip(batches, ratios, strict=True):
            check_defined(own, batch, logarithms(ratio))
        return Played(opened.name, source, batches, None if behavior is None else ratios)

    def _is_late(self) -> bool:
        """Say whether a probe has had its share of --time."""
        timer = self._attempt.timer
        return bool(timer and timer.decide(timer.left < _AFTER_PROBE * timer.seconds))

    def _given(self) -> GivenPolicies:
        return GivenPolicies.for_source(self._options, self._opened)

    def _run(self, given: GivenPolicies) -> OnlineRun:
        opened, (targets, behavior) = self._opened, given
        policies = targets if behavior is None else [*targets, behavior]
        if behavior is not None:  # Importance weights need tables.
            _refuse_raw_readers(policies)
            source = opened.for_tables()
        else:
            plan = (
                plan_for(opened, targets, is_late=self._is_late)
                if self._attempt.by_state
                else _TOO_MANY
            )
            source = source_for(opened, targets, plan)
            opened = self._planned(f"States get {'values' if plan.by_state else 'no values'}", plan)
        return OnlineRun(self._options, opened, self._attempt, policies, source)

    def _planned(self, decision: str, plan: Plan) -> OpenedSource:
        """Give the source with the account of one more decision."""
        sentences = f"{self._opened.plan} {decision}, because {plan.why}."
        return replace(self._opened, plan=sentences.lstrip())

    @contextlib.contextmanager
    def _or_without_states(self, possible: bool) -> Iterator[None]:
        """If the states prove too many, ask for a new start without them, where one can work."""
        try:
            yield
        except TooLarge as error:
            if not (possible and self._attempt.by_state):
                raise
            raise TooManyStates(*error.args) from None


def _can_drop_states(run: OnlineRun, given: GivenPolicies) -> bool:
    """Not if bins were asked for, and not if a table's guesses are counted by state."""
    guessing = any(policy.guessed([]) is not None for policy in given.targets)
    return not (run.opened.spaces[0].edges or guessing) and given.behavior is None


def _kept(run: OnlineRun, policy: CodedPolicy) -> Policy:
    """Give a policy as the result holds it."""
    origin = policy.origin
    return origin if run.acts and isinstance(origin, DirectPolicy) else policy.table(run.source)


def _sampled(
    run: OnlineRun,
    runner: Runner,
    bar: ProgressBar,
    options: PredictionOptions,
    first: CodedPolicy,
    estimate: Callable[[Sampling], Answer],
) -> Answer:
    """Estimate from whole episodes, or for --average from long runs."""
    seed = run.attempt.seed
    if options.average:
        return long_run_average(runner, bar, options, seed, estimate)
    limit = reporting_limit(run.source, first, run.limit, seed)
    return estimate(Sampling(runner, bar, options, limit, seed))


def _refuse_raw_readers(policies: Sequence[Policy], what: str = "--behavior") -> None:
    for policy in policies:
        states = policy.state_space
        if policy.reads_observations and (states.edges or not states.discrete):
            raise InputError(
                f"{what} needs one answer for each state, and the policy {policy.name} reads "
                f"continuous observations. Give a table of the bins, or do without {what}."
            )
