"""What every verb does first and last: open the problem, and record and save the result."""

import contextlib
import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playout.api import options
from playout.api.log_option import is_log
from playout.api.result import Result
from playout.core.arrays import Floats
from playout.core.cells import Label, label_array, label_order, spell
from playout.core.episodes import Limit
from playout.core.errors import InputError
from playout.core.user_code import name_of
from playout.results.folder import check_folder
from playout.results.values import Values
from playout.sources.base import Labelled
from playout.sources.opening import Problem, Request, open_problem

ENGINES = ("auto", "gymnasium", "table")

_VERSIONS = {"python": platform.python_version()} | {
    name: version(name) for name in ("playout", "gymnasium", "numpy", "numba", "scipy")
}


class Origin(NamedTuple):
    """Where a result's episodes came from."""

    name: str
    engine: str
    horizon: int | None
    start: Label | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, problem: Problem) -> "Origin":
        engine = problem.source.engine.name
        return cls(problem.name, engine, problem.horizon, problem.start, problem.notes)


@dataclass(frozen=True)
class Task:
    """The options that all verbs share, checked."""

    request: Request
    discount: float
    out: Path | None
    overwrite: bool

    @classmethod
    def of(
        cls,
        discount: float,
        horizon: options.Count | None,
        start: Any,
        keywords: Mapping[str, Any] | None,
        engine: str,
        out: options.Folder | None,
        overwrite: bool,
        *,
        exact: bool = False,
    ) -> "Task":
        engine = options.one_of("engine", engine, ("auto", "table") if exact else ENGINES)
        request = Request(
            options.keywords(keywords), engine, options.horizon(horizon), start, exact
        )
        folder = None if out is None else options.folder(out)
        if folder is not None:
            check_folder(folder, overwrite)  # Now, not after a long run.
        return cls(request, options.fraction("discount", discount), folder, overwrite)

    @contextlib.contextmanager
    def open(self, source: Any) -> Iterator[Problem]:
        if is_log(source):
            raise InputError(
                "This needs an environment, not a log. `evaluate` and `learn` take logs."
            )
        with open_problem(source, self.request) as problem:
            yield problem

    def refuse_for_log(self, **others: Any) -> None:
        request = self.request
        engine = None if request.engine == "auto" else request.engine
        options.refuse("a log", set=request.options, start=request.start, engine=engine, **others)

    def limit(self, problem: Problem) -> Limit:
        return Limit.of(problem.own_horizon, self.discount, problem.source.engine.safety_cap)

    def finish(
        self, origin: Origin, settings: Mapping[str, Any], reasons: list[str], **found: Any
    ) -> Result:
        """Add what is needed to repeat the run, and save the result if asked."""
        start = None if origin.start is None else spell(origin.start)
        result = Result(
            source=origin.name,
            discount=self.discount,
            horizon=origin.horizon,
            engine=origin.engine,
            options=_jsonable(self.request.options),
            settings=_jsonable({**settings, "start": start}),
            versions=dict(_VERSIONS),
            reasons=[*reasons, *origin.notes],
            **found,
        )
        if self.out is not None:
            result.save(self.out, overwrite=self.overwrite)
        return result


def values_of(
    source: Labelled, figures: Sequence[Floats], visits: Floats | None, by_action: bool
) -> Values:
    """Label the four figures, each an array by state code and action, and drop the unvisited."""
    stacked = np.stack(figures, axis=-1)
    listed = source.labels[: len(stacked)]
    labels = label_array(listed, len(source.state_space.columns))
    order = np.array(label_order(listed), np.int64)
    positions, actions = np.nonzero(~np.isnan(figures[0][order]))
    rows = order[positions]
    return Values(
        source.state_space,
        source.action_space,
        labels[rows],
        actions if by_action else None,
        stacked[rows, actions],
        None if visits is None else visits[rows, actions].astype(np.int64),
    )


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(inner) for inner in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes | Path):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return value if value is None or isinstance(value, str | int) else f"<{name_of(value)}>"
