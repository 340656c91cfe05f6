"""The commands. Each hands its options, by name, to the verb that it is named after."""

import contextlib
import sys
from typing import Annotated, Any

import typer

import playout
from playout.cli import flags

BAD_INPUT, UNANSWERABLE, INTERRUPTED = 2, 3, 130

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"playout {playout.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Monte Carlo reinforcement learning: how good is a policy, and what is the best one?

    Try: playout evaluate Blackjack-v1 --policy stick:19 --episodes 500k --out run
    """


@app.command()
def evaluate(
    source: flags.Source,
    policy: flags.Policy = None,
    discount: flags.Discount = 1.0,
    horizon: flags.Horizon = "default",
    set: flags.Set = None,
    start: flags.Start = None,
    episodes: flags.Episodes = None,
    seed: flags.Seed = None,
    engine: flags.Engine = "auto",
    visits: flags.Visits = "first",
    step_size: flags.StepSize = None,
    confidence: flags.Confidence = 0.95,
    return_range: flags.ReturnRange = None,
    workers: flags.Workers = None,
    out: flags.Out = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Estimate a policy's value, and each state's, from sampled episodes."""
    _run("evaluate", **locals())


@app.command()
def learn(
    source: flags.Source,
    discount: flags.Discount = 1.0,
    horizon: flags.Horizon = "default",
    set: flags.Set = None,
    start: flags.Start = None,
    method: flags.Method = "auto",
    epsilon: flags.Epsilon = None,
    final_epsilon: flags.FinalEpsilon = None,
    round: flags.Round = None,
    behavior: flags.Behavior = None,
    score_episodes: flags.ScoreEpisodes = None,
    episodes: flags.Episodes = None,
    seed: flags.Seed = None,
    engine: flags.Engine = "auto",
    visits: flags.Visits = None,
    step_size: flags.StepSize = None,
    confidence: flags.Confidence = 0.95,
    return_range: flags.ReturnRange = None,
    workers: flags.Workers = None,
    out: flags.Out = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Learn a policy from sampled episodes, and score it on fresh ones."""
    _run("learn", **locals())


@app.command()
def solve(
    source: flags.Source,
    policy: flags.Policy = None,
    discount: flags.Discount = 1.0,
    horizon: flags.Horizon = "default",
    set: flags.Set = None,
    start: flags.Start = None,
    engine: flags.TableEngine = "auto",
    out: flags.Out = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Give the exact best policy, or a policy's exact value, from the transition table."""
    _run("solve", **locals())


def _run(verb: str, out: str | None, overwrite: bool, json: bool, **keywords: Any) -> None:
    try:
        from playout.api.options import folder
        from playout.results.folder import check_folder

        keywords["set"] = flags.keywords(keywords["set"])
        if out is not None:
            check_folder(folder(out), overwrite)
        with contextlib.redirect_stdout(sys.stderr):  # What the user's code prints is no result.
            result: playout.Result = getattr(playout, verb)(**keywords)
        # Printing comes first, so that a failure to save does not lose the answer. A reader that
        # has gone, as with `| head`, must not stop the saving.
        try:
            _print(result, json)
        finally:
            if out is not None:
                result.save(out, overwrite=overwrite)
                print(f"Saved in {out}", file=sys.stderr)
    except playout.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if result.verdict == "unanswerable":
        raise typer.Exit(UNANSWERABLE)


def _print(result: "playout.Result", json: bool) -> None:
    if json:
        print(result.to_json(), end="", flush=True)
    elif sys.stdout.isatty():
        from rich.console import Console

        Console().print(result)
    else:
        print(result, flush=True)
