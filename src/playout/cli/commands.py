"""The commands. Each hands its options, by name, to the verb that it is named after."""

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Annotated, Any, TextIO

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
    behavior: flags.Behavior = None,
    estimator: flags.Estimator = "weighted",
    columns: flags.Columns = None,
    one_step: flags.OneStep = False,
    out: flags.Out = None,
    overwrite: flags.Overwrite = False,
    json: flags.Json = False,
) -> None:
    """Estimate a policy's value, and each state's, from sampled or logged episodes."""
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
    score_episodes: flags.ScoreEpisodes = None,
    behavior: flags.Behavior = None,
    columns: flags.Columns = None,
    one_step: flags.OneStep = False,
    holdout: flags.Holdout = None,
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
    """Learn a policy from sampled or logged episodes, and score it on others."""
    _run("learn", **locals())


@app.command()
def solve(
    source: flags.Environment,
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


@app.command()
def record(
    source: flags.Environment,
    policy: flags.Policy = None,
    horizon: flags.Horizon = "default",
    set: flags.Set = None,
    start: flags.Start = None,
    episodes: flags.Count = None,
    epsilon: flags.Noise = 0.0,
    seed: flags.Seed = None,
    engine: flags.Engine = "auto",
    workers: flags.Workers = None,
    out: flags.File = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Play a policy, and write its episodes to a log or print them."""
    with _reporting() as stdout:
        from playout.api.record import Recording
        from playout.show.episodes import episode_lines

        keywords = flags.keywords(set)
        recording = Recording.of(
            episodes, epsilon, seed, horizon, keywords, engine, start, workers, out is not None
        )
        if out is None:
            for frame in recording.frames(source, policy):
                print(*episode_lines(frame), sep="\n", file=stdout)
        else:
            recording.write(source, policy, out, overwrite)
        print(f"Recorded{f' in {out}' if out else ''} with seed {recording.seed}")


@contextlib.contextmanager
def _reporting() -> Iterator[TextIO]:
    """Turn errors into exit statuses. Only what is written to the stream given is a result."""
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(errors="backslashreplace")  # A label may be in any script.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield stdout
    except playout.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


def _run(verb: str, out: str | None, overwrite: bool, json: bool, **keywords: Any) -> None:
    with _reporting() as stdout:
        from playout.api.options import folder
        from playout.results.folder import check_folder

        keywords["set"] = flags.keywords(keywords["set"])
        if "columns" in keywords:
            keywords["columns"] = flags.columns(keywords["columns"])
        if out is not None:
            check_folder(folder(out), overwrite)
        result: playout.Result = getattr(playout, verb)(**keywords)
        # Printing comes first, so that a failure to save does not lose the answer. A reader that
        # has gone, as with `| head`, must not stop the saving.
        try:
            _print(result, json, stdout)
        finally:
            if out is not None:
                result.save(out, overwrite=overwrite)
                print(f"Saved in {out}")
    if result.verdict == "unanswerable":
        raise typer.Exit(UNANSWERABLE)


def _print(result: "playout.Result", json: bool, stdout: TextIO) -> None:
    if json:
        print(result.to_json(), end="", file=stdout, flush=True)
    elif stdout.isatty():
        from rich.console import Console

        Console(file=stdout).print(result)
    else:
        print(result, file=stdout, flush=True)
