"""What every verb does first and last: open the problem, and record and save the result."""

import contextlib
import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playout.api import options
from playout.api.log_option import is_log
from playout.api.policy_option import policy_bins
from playout.api.result import Result
from playout.core.arrays import Floats
from playout.core.cells import Label, label_array, label_order, spell
from playout.core.episodes import Limit
from playout.core.errors import InputError, Unsaved
from playout.core.spaces import Space
from playout.core.user_code import name_of
from playout.results.folder import check_folder, clear_checkpoint
from playout.results.values import Values
from playout.sources.base import Labelled
from playout.sources.opening import Problem, Request, open_problem

ENGINES = ("auto", "gymnasium", "table", "compiled", "interpreted")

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
    scene: Mapping[str, Any] = {}

    @classmethod
    def of(cls, problem: Problem) -> "Origin":
        engine = problem.source.engine.name
        return cls(
            problem.name, engine, problem.horizon, problem.start, problem.notes, problem.scene
        )


@dataclass(frozen=True)
class Task:
    """The options that all verbs share, checked."""

    request: Request
    discount: float
    out: Path | None = None
    overwrite: bool = False
    resume: bool = False
    inputs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[str, Any], *, exact: bool = False) -> "Task":
        """Read them from a verb's arguments. A verb need not take them all."""
        engine = options.one_of("engine", given["engine"], ("auto", "table") if exact else ENGINES)
        request = Request(
            options.keywords(given["set"]),
            engine,
            options.horizon(given["horizon"]),
            given["start"],
            exact,
            given.get("bins"),
            bool(given.get("action_mask")),
        )
        discount = options.fraction("discount", given.get("discount", 1.0))
        overwrite, resume = bool(given.get("overwrite")), bool(given.get("resume"))
        inputs: dict[str, Any] = {
            role: _typed(given[role])
            for role in ("source", "policy", "behavior")
            if given.get(role) is not None
        }
        if given.get("several"):
            inputs["policy"] = list(map(_typed, given["several"]))
        inputs |= {"engine": engine, "horizon": request.horizon != "default"}
        if any(str(value).startswith("<") for value in jsonable(request.options).values()):
            inputs["objects"] = True
        if given.get("out") is None:
            if resume:
                raise InputError("--resume needs --out, with the folder of the run to carry on.")
            return cls(request, discount, inputs=inputs)
        folder = options.folder(given["out"])
        check_folder(folder, overwrite, resume)  # Now, not after a long run.
        return cls(request, discount, folder, overwrite, resume, inputs)

    def with_bins_of(self, *policies: Any) -> "Task":
        """Where no bins were given, take those that a policy was learned with."""
        if self.request.bins is not None:
            return self
        return replace(self, request=replace(self.request, bins=policy_bins(*policies)))

    @contextlib.contextmanager
    def open(self, source: Any) -> Iterator[Problem]:
        if is_log(source):
            raise InputError(
                "This needs an environment, not a log. `evaluate`, `learn` and `compare` take logs."
            )
        with open_problem(source, self.request) as problem:
            yield problem

    def refuse_for_log(self, **others: Any) -> None:
        request = self.request
        options.refuse(
            "a log",
            set=request.options,
            start=request.start,
            engine=None if request.engine == "auto" else request.engine,
            action_mask=request.action_mask,
            resume=self.resume,
            **others,
        )

    def limit(self, problem: Problem) -> Limit:
        return Limit.of(problem.own_horizon, self.discount, problem.source.engine.safety_cap)

    def heading(self, origin: Origin, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Give the keys of a result that say what the task was."""
        request = self.request
        extra = {
            "bins": None if isinstance(request.bins, Space) else _bins_record(request.bins),
            "action_mask": request.action_mask or None,
        }
        extra = {name: value for name, value in extra.items() if value is not None}
        start = None if origin.start is None else spell(origin.start)
        return {
            "source": origin.name,
            "discount": self.discount,
            "horizon": origin.horizon,
            "engine": origin.engine,
            "options": jsonable(request.options),
            "settings": jsonable({**settings, **extra, "start": start}),
        }

    def result(
        self, origin: Origin, settings: Mapping[str, Any], reasons: list[str], **found: Any
    ) -> Result:
        return Result(
            **self.heading(origin, settings),
            versions=dict(_VERSIONS),
            reasons=[*reasons, *origin.notes],
            inputs=dict(self.inputs),
            scene=dict(origin.scene),
            **found,
        )

    def finish(self, origin: Origin, settings: Mapping[str, Any], **found: Any) -> Result:
        """Add what is needed to repeat the run, and save the result if asked."""
        return self.saved(self.result(origin, settings, **found))

    def saved(self, result: Result, *, done: bool = True, owned: bool = False) -> Result:
        """Save a result in `out`, which the run `owned` if it may have put a checkpoint there."""
        if self.out is not None:
            try:
                result.save(self.out, overwrite=self.overwrite or owned)
            except InputError as error:
                unsaved = Unsaved(*error.args)
                unsaved.result = result
                raise unsaved from error.__cause__
            if done:
                clear_checkpoint(self.out)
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


def _typed(given: Any) -> str | None:
    return str(given) if isinstance(given, str | os.PathLike) else None


def _bins_record(spec: Any) -> str | None:
    """Write `bins` as the command line takes it. JSON could not tell a range from cut points."""

    def entry(one: Any) -> str:
        if isinstance(one, list | np.ndarray):
            return "/".join(map(str, one)) + "/" * (len(one) == 1)
        return (
            ":".join(map(str, one)) if isinstance(one, tuple) else "-" if one is None else str(one)
        )

    if isinstance(spec, Mapping):
        return ",".join(f"{name}={entry(one)}" for name, one in spec.items())
    if isinstance(spec, list | tuple | np.ndarray):
        return ",".join(map(entry, spec))
    return None if spec is None else str(spec)


def jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(inner) for inner in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes | Path):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return value if value is None or isinstance(value, str | int) else f"<{name_of(value)}>"
