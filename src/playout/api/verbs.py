"""The verbs that give a `Result`."""

from playout.api.result import Result
from playout.api.running import holding_out, run, saved
from playout.api.sweeps import sweeping
from playout.api.verb import verb
from playout.options.verbs import (
    CompareOptions,
    EvaluateOptions,
    LearnOptions,
    SolveOptions,
    TuneOptions,
)
from playout.problems.online import OnlineProblem
from playout.problems.opening import Problem
from playout.problems.solving import solved
from playout.results.findings import Findings


@verb(EvaluateOptions)
@sweeping
def evaluate(options: EvaluateOptions) -> Result:
    """Estimate a policy's value, and each state's and action's, by Monte Carlo prediction.

    `source` is a Gymnasium id, an environment, a `Simulator`, `Game` or `Model`, a function that
    makes one, or `file.py:name`; or a log, for which no `policy` means whoever played.
    `policy` is a function from a state to an action or to the actions' probabilities, a table
    (a mapping, array, data frame or CSV file), a result or its folder, "random",
    "always:ACTION", "mcts:N", "rollout:N", "stick:N" or `file.py:name`.
    The keywords are the command line's options; `horizon=None` means no time limit.
    """
    return run(options, lambda problem: problem.evaluate(options))


@verb(CompareOptions)
@sweeping
def compare(options: CompareOptions) -> Result:
    """Estimate several policies' values on the same episodes, and their differences.

    `policy` is a list of policies, or a mapping from names to policies. On a simulator each plays
    `episodes` with the same random numbers. The result has `values`, `differences` from the first
    policy, and `best`; its `value` and `states` are the first policy's. The rest is as for
    `evaluate`.
    """
    return run(options, lambda problem: problem.compare(options))


@verb(LearnOptions)
@sweeping
def learn(options: LearnOptions) -> Result:
    """Learn a policy, and score it on episodes that had no part in choosing it.

    `source` is as for `evaluate`. The result's `value` and `states` come from the scoring, and its
    `action_values` from learning. On a log the fresh episodes are a `holdout` share of it, and
    `gain` compares the policy with whoever played.
    """
    return run(options, lambda problem: problem.learn(options))


@verb(TuneOptions)
@sweeping
def tune(options: TuneOptions) -> Result:
    """Find the best parameters of a rule, and score it with them on fresh episodes.

    `policy` is `rule(observation, NAME, ...)`, and `params` gives each NAME a range `(low, high)`
    or a list of choices. The result has the winner's `parameters`, and serves as a policy.
    """

    def ask(problem: Problem) -> Findings:
        assert isinstance(problem, OnlineProblem)  # A log has been refused.
        return problem.tune(options)

    return run(options, ask)


@verb(SolveOptions)
@sweeping
def solve(options: SolveOptions) -> Result:
    """Give a policy's exact values by dynamic programming; with no policy, the best one's.

    The best policy is the stationary one with the greatest `value`; with `clock` it may depend on
    the time left. The arguments are as for `evaluate`.
    """
    with holding_out(options):
        return saved(solved(options), options.out, options.overwrite)
