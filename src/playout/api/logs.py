"""The verbs that give a `Log`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from playout.api.verb import verb
from playout.logs.log import Log
from playout.options.shared import LogOptions
from playout.options.verbs import RecordOptions
from playout.problems.attempts import Attempt, with_fallback
from playout.problems.log_policies import read_given_log
from playout.problems.recording import recorded_frames, write_recording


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


@verb(RecordOptions)
def record(options: RecordOptions) -> Log:
    """Play episodes, with a chance `epsilon` of a random action, and give them as a log.

    With `out`, they are also written to that CSV, JSON Lines or Parquet file. The other arguments
    are as for `evaluate`.
    """
    import polars as pl

    def work(attempt: Attempt) -> Log:
        if options.out is None:
            log = read_log(pl.concat(recorded_frames(options, attempt)))
            log = replace(log, name=f"episodes of seed {attempt.seed}")
        else:
            write_recording(options, attempt, options.out)
            log = read_log(options.out)
        return replace(log, notes=(*log.notes, *map(str, attempt.notes)))

    return with_fallback(work, Attempt.first(options), options.engine)
