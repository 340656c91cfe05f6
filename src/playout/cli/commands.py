"""The commands. Each hands its options, by name, to the verb that it is named after."""

import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from inspect import Parameter, Signature, getdoc
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

import playout
from playout.cli.parameters import keywords, parameters
from playout.cli.warming import compiling_beside
from playout.core.errors import PlayoutWarning, Unsaved
from playout.options.shared import OUTPUT, ResultOptions, TaskOptions
from playout.options.verbs import VERBS, ExplainOptions, RecordOptions

BAD_INPUT, UNANSWERABLE, INTERRUPTED = 2, 3, 130

_Json = Annotated[
    bool, typer.Option("--json", help="Print result.json, not the summary.", rich_help_panel=OUTPUT)
]
_Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose", help="Also print each assumption and detail.", rich_help_panel=OUTPUT
    ),
]
_Overwrite = Annotated[bool, typer.Option("--overwrite", help="Let --out replace what is there.")]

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


def _add_verb(group: type[TaskOptions]) -> None:
    """Add the command that is named after a verb, with a flag for each of the verb's options."""

    def command(source: str, json: bool = False, verbose: bool = False, **typed: Any) -> None:
        with _reporting() as stdout:
            given = keywords(group, typed)
            if group is RecordOptions:
                _record(RecordOptions(source, **given, progress="out" in given), stdout)
            elif group is ExplainOptions:
                print(playout.explain(source, **given), file=stdout)
            else:
                _answer(group.verb, source, given, partial(_print, json, verbose, stdout))

    metavar, text = "ENV", "A Gymnasium id, file.py:name or module:name."
    if "columns" in group.declared():
        metavar, text = "SOURCE", f"{text} Or a log: a file, a glob or a Minari set."
    argument = Annotated[str, typer.Argument(metavar=metavar, help=text, show_default=False)]
    listed = [Parameter("source", Parameter.KEYWORD_ONLY, annotation=argument), *parameters(group)]
    if issubclass(group, ResultOptions):
        for name, flag in (("verbose", _Verbose), ("json", _Json)):
            listed.append(Parameter(name, Parameter.KEYWORD_ONLY, default=False, annotation=flag))
    vars(command)["__signature__"] = Signature(listed)
    command.__annotations__ = {one.name: one.annotation for one in listed}
    app.command(group.verb, help=getdoc(group))(command)


for _group in VERBS.values():
    _add_verb(_group)


@app.command()
def report(
    folders: Annotated[list[str], typer.Argument(metavar="DIR...", help="Result folders.")],
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The page to write. Default: DIR/report.html, or for several report.html.",
        ),
    ] = None,
    overwrite: _Overwrite = False,
) -> None:
    """Redraw a saved result's report and pictures, or set several results side by side.

    Example: playout report best run --out both.html
    """
    with _reporting():
        print(f"Wrote {playout.report(*folders, out=out, overwrite=overwrite)}")


@app.command()
def demo(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Leave it out for a list.")
    ] = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to put the figure.")] = ".",
    seed: Annotated[int | None, typer.Option(metavar="N", help="Default: drawn.")] = None,
    overwrite: _Overwrite = False,
) -> None:
    """Run one of the textbook's experiments, and set its numbers beside the exact ones.

    Example: playout demo racetrack
    """
    with _reporting() as stdout:
        from playout.demos.catalogue import listing

        if name is None:
            print(listing(), file=stdout)
        else:
            print(playout.demo(name, seed=seed, out=out, overwrite=overwrite), file=stdout)


@contextlib.contextmanager
def _reporting() -> Iterator[TextIO]:
    """Turn errors into exit statuses. Only what is written to the stream given is a result."""
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(errors="backslashreplace")  # A label may be in any script.
    try:
        with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.simplefilter("always", PlayoutWarning)
            warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
            yield stdout
    except playout.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


def _answer(
    verb: str, source: str, given: dict[str, Any], show: "Callable[[playout.Result], None]"
) -> None:
    out = given.get("out")
    try:
        with compiling_beside(learns=verb == "learn"):
            result: playout.Result = getattr(playout, verb)(source, **given)
    except Unsaved as error:  # The answer must not be lost with the files.
        show(error.result)
        raise
    except KeyboardInterrupt as interrupt:
        if so_far := getattr(interrupt, "result", None):
            show(so_far)
        from playout.results.formats import CHECKPOINT

        if out is not None and (
            so_far or "sweep" in given or Path(out, CHECKPOINT).expanduser().exists()
        ):
            kept = "The policy so far is in" if so_far else "The progress is kept in"
            print(f"{kept} {out}. To carry on, repeat the command with --resume.")
        raise
    show(result)
    each = getattr(result, "results", [result])
    if "sweep" in given and out is not None:
        print(f"Saved in {out}; see sweep.csv and sweep.png there, and a report for each run.")
    elif "sweep" not in given and result.loaded:
        print(f"The run in {out} had finished, so nothing was run.")
    elif out is not None:
        print(f"Saved in {out}; open {os.path.join(out, 'report.html')}")
    if all(one.verdict == "unanswerable" for one in each):
        raise typer.Exit(UNANSWERABLE)


def _record(options: RecordOptions, stdout: TextIO) -> None:
    """Unlike `playout.record`, hold no log in memory."""
    from playout.problems.attempts import Attempt, with_fallback
    from playout.problems.recording import recorded_frames, write_recording
    from playout.show.episodes import episode_lines

    def work(attempt: Attempt) -> None:
        if options.out is None:
            for frame in recorded_frames(options, attempt, final=True):
                print(*episode_lines(frame), sep="\n", file=stdout)
        else:
            write_recording(options, attempt, options.out)
        where = "" if options.out is None else f" in {options.out}"
        timed = f" and --time {attempt.timer}" if attempt.timer else ""
        print(f"Recorded{where} with seed {attempt.seed}{timed}")

    with_fallback(work, Attempt.first(options), options.engine)


def _print(json: bool, verbose: bool, stdout: TextIO, result: "playout.Result") -> None:
    if json:
        print(result.to_json(), end="", file=stdout, flush=True)
    elif stdout.isatty():
        from rich.console import Console

        Console(file=stdout).print(result.__rich__(verbose))
    else:
        print(result.summary(verbose=verbose), file=stdout, flush=True)


def run() -> None:
    """Run the command. Most of what it makes lives until the end, so collect garbage seldom."""
    gc.set_threshold(100_000)
    try:
        app(prog_name="playout")
    finally:
        gc.freeze()
