"""Guarding the files that a run reads against its own `--out`."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from playout.core.errors import InputError
from playout.options.shared import TaskOptions
from playout.results.formats import OPTIONAL, RECORD, TABLES


def check_inputs(options: TaskOptions, outputs: Iterable[Path]) -> None:
    """Refuse to write over a file that the run reads, by whatever name or link."""
    sources = options.source if isinstance(options.source, list | tuple) else [options.source]
    inputs = [
        *sources,
        *options.all_policies,
        getattr(options, "opponent", None),
        *(options.set or {}).values(),
    ]
    existing = [path for path in outputs if os.path.exists(path)]
    if not existing:
        return
    for given in inputs:
        for path in _files(given):
            for output in existing:
                if os.path.exists(path) and output.samefile(path):
                    raise InputError(
                        f"This run reads {given}, and would replace {output}. Choose another --out."
                    )


def _files(given: Any) -> Iterator[Path]:
    """List the files that a log, a policy or an option's value may name."""
    if not isinstance(given, str | os.PathLike):
        return
    name = os.path.expanduser(given)
    if os.path.isdir(name) or os.path.basename(name) == RECORD:
        yield from (Path(name.removesuffix(RECORD), file) for file in (RECORD, *TABLES, *OPTIONAL))
    elif os.path.exists(name):
        yield Path(name)
    elif "\0" not in name:
        yield from map(Path, glob.iglob(name, recursive=True))
