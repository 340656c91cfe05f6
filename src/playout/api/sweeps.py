"""`sweep`: one verb for each value of one or two keywords."""

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import quote

from playout.api.result import Result
from playout.core.errors import InputError
from playout.files.digests import BLANK, digest, with_own_digest
from playout.files.frames import to_csv
from playout.files.locks import locked
from playout.options.shared import ResultOptions
from playout.results.as_json import jsonable
from playout.results.folder import check_folder, write_folder
from playout.results.formats import SWEEP
from playout.results.record import FORMAT

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure
    from rich.console import RenderableType

_TABLE = "sweep.csv"

Given = TypeVar("Given", bound=ResultOptions)


@dataclass(frozen=True, repr=False)
class Sweep:
    """The results of a verb, one for each value of the `keys` or for each pair of values."""

    keys: list[str]
    results: list[Result]

    def to_frame(self) -> "pl.DataFrame":
        """Give a Polars data frame with a row for each run, or after `compare` for each policy."""
        import polars as pl

        from playout.show import sweeps

        rows = sweeps.rows(self.keys, self.results)
        names = dict.fromkeys(name for row in rows for name in row)
        return pl.DataFrame({name: [row.get(name) for row in rows] for name in names}, strict=False)

    def plot(self) -> "Figure":
        """Draw the value, and any tuned parameters, against the first key."""
        from playout.show.pictures.sweeps import picture

        return picture(self.keys, self.results)

    def summary(self, *, verbose: bool = False) -> str:
        from playout.show.terminal import as_text

        return as_text(self.__rich__(verbose))

    def to_json(self) -> str:
        runs = [json.loads(result.to_json()) for result in self.results]
        return json.dumps({"keys": self.keys, "results": runs}, indent=2) + "\n"

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Sweep: {len(self.results)} runs over {' and '.join(self.keys)}>"

    def __rich__(self, verbose: bool = False) -> "RenderableType":
        from playout.show import sweeps

        return sweeps.summary(self.keys, self.results, verbose)


def sweeping(verb: Callable[[Given], Result]) -> Callable[[Given], Result]:
    """With `sweep` the verb gives a `Sweep`, which its annotation cannot say."""

    @functools.wraps(verb)
    def call(options: Given) -> Result:
        return cast(Result, _swept(verb, options)) if options.sweep else verb(options)

    return call


def _swept(verb: Callable[[Given], Result], options: Given) -> Sweep:
    assert options.sweep
    keys, out = list(options.sweep), options.out
    if both := set(keys) & set(options.set or ()):
        raise InputError(f"--set and --sweep both give {both.pop()}. Keep one of them.")
    runs = [dict(zip(keys, one, strict=True)) for one in itertools.product(*options.sweep.values())]
    folders = [out and out / _folder_name(run) for run in runs]
    if out and len({str(folder).lower() for folder in folders}) < len(folders):
        raise InputError("Two values of --sweep would give one folder's name. Give plain values.")
    same: dict[str, Any] = {"sweep": None}
    if options.verb == "solve":  # It keeps no progress, and is quick to repeat.
        same |= {"resume": False, "overwrite": options.overwrite or options.resume}
    with locked(out) if out else contextlib.nullcontext():
        if out and not (options.resume or options.overwrite) and any(out.glob("*=*")):
            raise InputError(
                f"The folder {out} holds a sweep. Pass --resume to carry it on, or --overwrite "
                "to start again."
            )
        if out and not options.resume:
            check_folder(out, options.overwrite)
        results = {}
        # All take the seed of the first, so one that has begun goes before the others.
        for place in sorted(range(len(runs)), key=lambda n: not os.path.exists(folders[n] or "")):
            own = replace(
                options, set=(options.set or {}) | runs[place], out=folders[place], **same
            )
            results[place] = result = verb(own)
            same |= {} if result.seed is None else {"seed": result.seed}
        sweep = Sweep(keys, [results[place] for place in range(len(runs))])
        if out:
            write_folder(out, _files(sweep, [folder.name for folder in folders if folder]))
    return sweep


def _folder_name(run: dict[str, Any]) -> str:
    words = (f"{key}={jsonable(value)}" for key, value in run.items())
    return quote(",".join(words), safe="=,+")[:200]


def _files(sweep: Sweep, folders: list[str]) -> dict[str, bytes]:
    from playout.show.pictures.style import to_png

    table = to_csv(sweep.to_frame())
    record = {"format": FORMAT, "digest": BLANK, "keys": sweep.keys, "runs": folders}
    record |= {"versions": sweep.results[0].versions, "digests": {_TABLE: digest(table)}}
    text = with_own_digest(f"{json.dumps(record, indent=2)}\n".encode())
    return {_TABLE: table, "sweep.png": to_png(sweep.plot()), SWEEP: text}
