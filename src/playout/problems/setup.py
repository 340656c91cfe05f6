"""The account of what was run, which makes an answer into findings and tells two runs apart."""

import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from typing import Any

from playout.core.labels import Label, spell
from playout.evaluation.training_runs import over_runs
from playout.notes.base import Note, Severity, cause_of, unwrapped, verdict
from playout.options.declaring import LOG, SIMULATOR
from playout.options.parameters import spelled
from playout.options.shared import EstimateOptions
from playout.options.verbs import CompareOptions, SolveOptions, TuneOptions
from playout.policies.base import Policy
from playout.problems.policies import policy_name, policy_names
from playout.results.answer import Answer, Estimates
from playout.results.as_json import bins_text, jsonable, typed
from playout.results.findings import Findings

_VERSIONS = {"python": platform.python_version()} | {
    name: version(name) for name in ("playout", "gymnasium", "numpy", "numba", "scipy")
}


@dataclass(frozen=True)
class Setup:
    given: EstimateOptions | SolveOptions
    method: str
    source: str
    engine: str
    horizon: int | None
    notes: Sequence[Note]
    """On the source."""
    seed: int | None = None
    start: Label | None = None
    scene: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    difference: str | None = None
    by_state: bool = True

    def findings(self, answer: Answer, policy: Policy) -> Findings:
        if isinstance(given := self.given, CompareOptions) and given.sizes:
            answer = over_runs(answer, given.sizes, given.confidence)
        notes = [*answer.notes, *self.notes]
        cause = cause_of(notes)
        remarks = [note for note in notes if unwrapped(note).is_prominent and note is not cause]
        return Findings(
            **{one.name: getattr(answer, one.name) for one in fields(Estimates)},
            **self.identity,
            verdict=verdict(notes),
            reasons=[note.in_full for note in notes if note.severity != Severity.ASSUMPTION],
            codes=list(dict.fromkeys(note.code for note in [cause, *notes] if note is not None)),
            assumptions=[str(note) for note in notes if note.severity == Severity.ASSUMPTION],
            cause=None if cause is None else str(cause),
            next_step=None if cause is None else self._advice(cause),
            remarks=[
                str(note)
                for note in sorted(remarks, key=lambda note: (not note.is_root, note.severity))
            ],
            inputs=self.inputs,
            scene=dict(self.scene),
            versions=dict(_VERSIONS),
            policy=policy,
        )

    def _advice(self, cause: Note) -> str | None:
        if cause.advice and getattr(self.given, "time", None):
            return re.sub("(--time or )?--episodes", "--time", cause.advice)
        return cause.advice

    @property
    def identity(self) -> dict[str, Any]:
        """The keys of the findings that decide all the others."""
        return {
            "verb": self.verb,
            "method": self.method,
            "confidence": self.confidence,
            "seed": self.seed,
            "budget": self.budget,
            "fingerprints": dict(self.fingerprints),
            "source": self.source,
            "discount": self.given.discount,
            "horizon": self.horizon,
            "engine": self.engine,
            "options": self.options,
            "settings": self.settings,
        }

    @property
    def verb(self) -> str:
        return self.given.verb

    @property
    def budget(self) -> int | None:
        return self.given.episodes if isinstance(self.given, EstimateOptions) else None

    @property
    def confidence(self) -> float | None:
        return self.given.confidence if isinstance(self.given, EstimateOptions) else None

    @property
    def options(self) -> dict[str, Any]:
        return dict(jsonable(self.given.set or {}))

    @property
    def settings(self) -> dict[str, Any]:
        """Each option's value, with policies by name and the rest as the command line takes it."""
        given = self.given
        settings = given.settings(LOG if self.engine == "log" else SIMULATOR)
        settings |= self._by_role(policy_names(given))
        if isinstance(given, CompareOptions) and given.sizes:
            settings["policy"] = list(given.sizes)
        if settings.get("opponent") is not None:
            settings["opponent"] = policy_name(settings["opponent"])
        if self.start is not None:
            settings["start"] = spell(self.start)
        if settings.get("bins") is not None:
            settings["bins"] = bins_text(settings["bins"])
        if isinstance(given, TuneOptions):
            settings["params"] = {name: spelled(one) for name, one in given.params.items()}
        if columns := settings.get("columns"):
            settings["columns"] = {role: "" if n is None else n for role, n in columns.items()}
        return dict(jsonable(settings))

    @property
    def inputs(self) -> dict[str, Any]:
        """The arguments as they were typed, for the command that repeats the run."""
        given = self.given
        inputs: dict[str, Any] = {"source": typed(given.source)} | self._by_role(
            list(map(typed, given.all_policies))
        )
        if isinstance(given, CompareOptions) and given.sizes:
            names = (name for name, size in given.sizes.items() for _ in range(size or 1))
            inputs["policy"] = [
                one and f"{n}={one}" for n, one in zip(names, inputs["policy"], strict=True)
            ]
        inputs |= {"engine": given.engine, "horizon": given.horizon != "default"}
        if any(str(value).startswith("<") for value in self.options.values()):
            inputs["objects"] = True
        if (opponent := getattr(given, "opponent", None)) is not None:
            inputs["opponent"] = typed(opponent)
        if self.difference:
            inputs["difference"] = self.difference
        if not self.by_state:
            inputs["by_state"] = False
        return inputs

    def _by_role(self, words: Sequence[str | None]) -> dict[str, Any]:
        """Share out a word for each of `all_policies` between `policy` and `behavior`."""
        count, roles = len(self.given.policies), dict[str, Any]()
        if count:
            roles["policy"] = words[:count] if isinstance(self.given, CompareOptions) else words[0]
        if words[count:]:
            roles["behavior"] = words[count]
        return roles
