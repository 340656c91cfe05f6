"""`tune`: which parameters make my own rule best?"""

from playout.api.result import Result
from playout.api.running import run
from playout.api.verb import verb
from playout.options.verbs import TuneOptions
from playout.problems.online import OnlineProblem
from playout.problems.opening import Problem
from playout.results.findings import Findings


@verb(TuneOptions)
def tune(options: TuneOptions) -> Result:
    """Find the best parameters of a rule, and score it with them on fresh episodes.

    `policy` is `rule(observation, NAME, ...)`, and `params` gives each NAME a range `(low, high)`
    or a list of choices. The result has the winner's `parameters`, and serves as a policy.
    """

    def ask(problem: Problem) -> Findings:
        assert isinstance(problem, OnlineProblem)  # A log has been refused.
        return problem.tune(options)

    return run(options, ask)
