"""Around every verb's work: holding `out`, resuming from it, and saving the result there."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from playout.api.result import Result, load
from playout.core.errors import CompiledMismatch, InputError, Interrupted, Unsaved
from playout.files.locks import locked
from playout.options.shared import EstimateOptions, ResultOptions
from playout.problems.attempts import Attempt, TooManyStates, seed_or_drawn, with_fallback
from playout.problems.inputs import check_inputs
from playout.problems.opening import Problem, open_problem
from playout.results.findings import Findings
from playout.results.folder import RESULT_FILES, check_folder, clear_checkpoint, write_folder
from playout.results.formats import RECORD
from playout.run.checkpoint import read_checkpoint


def run(options: EstimateOptions, ask: Callable[[Problem], Findings]) -> Result:
    """Open the problem, put the verb's question to it, and keep the answer."""

    def work(attempt: Attempt) -> Findings:
        try:
            with open_problem(options, attempt) as problem:
                return ask(problem)
        except (CompiledMismatch, TooManyStates):
            if options.out is not None:  # The episodes so far are void.
                clear_checkpoint(options.out)
            raise

    with holding_out(options, options.resume):
        attempt = Attempt.first(options)
        attempt = replace(_resumed(options), timer=attempt.timer) if options.resume else attempt
        findings = with_fallback(work, attempt, options.engine)
        if isinstance(findings, Result):  # It was loaded, because the run had finished.
            return findings
        result = saved(findings, options.out, options.overwrite or options.resume)
    if result.interrupted:
        interrupt = Interrupted()
        interrupt.result = result
        raise interrupt
    return result


@contextlib.contextmanager
def holding_out(options: ResultOptions, resume: bool = False) -> Iterator[None]:
    """Lock the folder, and refuse it now, and not after a long run, if it cannot be used."""
    if options.out is None:
        yield
        return
    with locked(options.out):
        check_inputs(options, [options.out / name for name in RESULT_FILES])
        check_folder(options.out, options.overwrite, resume)
        yield


def saved(findings: Findings, out: Path | None, may_replace: bool) -> Result:
    """Give the result, and save it in the folder that the verb holds."""
    result = Result(**vars(findings), folder=out)
    if out is None:
        return result
    try:
        if not may_replace and (out / RECORD).exists():
            raise InputError(f"Another {RECORD} has appeared in {out} during the run.")
        write_folder(out, result.files())
    except InputError as error:
        unsaved = Unsaved(*error.args)
        unsaved.result = result
        raise unsaved from error.__cause__
    if not result.interrupted:
        clear_checkpoint(out)
    return result


def _resumed(options: EstimateOptions) -> Attempt:
    """Read the run to carry on. Its seed is needed before the source is made."""
    if options.out is None:
        raise InputError("--resume needs --out, with the folder of the run to carry on.")
    checkpoint, earlier = read_checkpoint(options.out), None
    if checkpoint:
        seed, inputs = checkpoint.identity["seed"], checkpoint.identity.get("inputs", {})
    elif (options.out / RECORD).exists():
        earlier = load(options.out)
        seed, inputs = earlier.seed, earlier.inputs
    else:
        return Attempt(seed_or_drawn(options.seed))
    seed = seed_or_drawn(seed if options.seed is None else options.seed)
    difference = inputs.get("difference") if options.engine == "auto" else None
    return Attempt(seed, difference, checkpoint, earlier, inputs.get("by_state", True))
