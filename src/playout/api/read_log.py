"""`read_log`: read a log once, to look at it or to give it to several verbs."""

from collections.abc import Mapping, Sequence
from typing import Any

from playout.logs.log import Log
from playout.options.shared import LogOptions
from playout.problems.log_policies import read_given_log


def read_log(
    source: Any,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    one_step: bool = False,
    bins: Any = None,
    clock: bool = False,
) -> Log:
    """Read a log from a file, a glob, a list of them, a Minari folder or a data frame.

    `columns` maps a role to the column, or columns, that play it. With `one_step`, each row is an
    episode. `bins` cuts numeric state columns into states. `clock` adds the step's number to them.
    """
    options = LogOptions(source, columns=columns, one_step=one_step, bins=bins, clock=clock)
    return read_given_log(options)
