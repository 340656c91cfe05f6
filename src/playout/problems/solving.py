"""`solve` on a source whose transition table is known."""

from playout.exact.answer import solve_table
from playout.options.shared import PlayOptions
from playout.options.verbs import SolveOptions
from playout.problems.playing import opened_for, refuse_time
from playout.problems.policies import GivenPolicies
from playout.problems.setup import Setup
from playout.results.findings import Findings
from playout.sources.base import Tabular


def solved(options: SolveOptions) -> Findings:
    task = PlayOptions(
        options.source,
        horizon=None if options.average else options.horizon,
        set=options.set,
        start=options.start,
        clock=options.clock,
        engine=options.engine,
    )
    with opened_for(options.policies, task, needs_table=True) as opened:
        source, horizon = opened.source, opened.horizon
    assert isinstance(source, Tabular)
    policies = GivenPolicies.for_source(options, opened).targets
    given = policies[0] if policies else None
    if options.average:
        refuse_time(opened)
    answer, policy = solve_table(source, given, options.discount, horizon, options.average)
    setup = Setup(
        options,
        "dynamic-programming",
        opened.name,
        source.engine.name,
        horizon,
        opened.notes,
        start=opened.start,
        scene=opened.scene,
    )
    return setup.findings(answer, policy)
