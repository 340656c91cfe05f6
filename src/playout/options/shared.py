"""The groups of options that several verbs take."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from playout.options import readers as read
from playout.options.declaring import LOG, SIMULATOR, Option, Options, refusal
from playout.options.measures import Requirement, parts_of
from playout.options.readers import Count, Folder, Horizon
from playout.options.sweeps import sweep, typed_sweep

TASK, SAMPLING, LEARNING, OUTPUT = "The task", "Sampling", "Learning", "Output"
LOGS = "Logs and importance sampling"


@dataclass
class TaskOptions(Options):
    """What the task is."""

    source: Any
    _: KW_ONLY
    horizon: Option[Count | None, Horizon] = Option(
        "default",
        read.horizon,
        "N|none",
        TASK,
        "Steps per episode. Default: the environment's limit.",
        setting=False,
    )
    set: Option[Mapping[str, Any] | None, dict[str, Any] | None] = Option(
        None,
        read.keywords,
        "KEY=VALUE",
        TASK,
        "Keywords for the environment.",
        SIMULATOR,
        setting=False,
        repeated=read.typed_keywords,
    )
    start: Option[Any, Any] = Option(
        None, read.later, "STATE", TASK, "Begin every episode here, as in 13,2,1.", SIMULATOR
    )
    clock: Option[bool, bool] = Option(
        False, read.switch, None, TASK, "Let the state hold the step's number, as its last part."
    )

    @property
    def policies(self) -> list[Any]:
        """The policies that the run is about, as they were given."""
        policy = getattr(self, "policy", None)  # Each verb declares it in its own words.
        return [] if policy is None else [policy]

    @property
    def all_policies(self) -> list[Any]:
        """Those, and then the behavior policy if there is one."""
        return self.policies


@dataclass(kw_only=True)
class PlayOptions(TaskOptions):
    """How to play its episodes."""

    opponent: Option[Any, Any] = Option(
        None, read.later, "POLICY", TASK, "Who plays a game's other seats.", SIMULATOR
    )
    bins: Option[Any, Any] = Option(
        None, read.later, "SPEC", TASK, "Cut continuous states: 8, or each N, LOW:HIGH:N or A/B/C."
    )
    action_mask: Option[bool, bool] = Option(
        False, read.switch, None, TASK, "Take only the actions that a mask allows.", SIMULATOR
    )
    reset: Option[Mapping[str, Any] | None, dict[str, Any] | None] = Option(
        None,
        read.keywords,
        "KEY=VALUE",
        TASK,
        "Passed to the environment's reset(options=...).",
        SIMULATOR,
        repeated=partial(read.typed_keywords, usage="--reset takes KEY=VALUE, as in low=-0.1"),
    )
    observe: Option[str | Sequence[str] | None, tuple[str, ...] | None] = Option(
        None,
        read.keys,
        "KEY[,KEY]",
        TASK,
        "The keys of a Dict observation that the policy sees.",
        SIMULATOR,
        repeated=",".join,
    )
    episodes: Option[Count | None, int | None] = Option(
        None,
        read.count,
        "N",
        SAMPLING,
        "Such as 500k or 1e6. `record` needs it; otherwise the default suits the engine.",
        SIMULATOR,
        setting=False,
    )
    time: Option[float | str | None, str | None] = Option(
        None,
        read.duration,
        "TIME",
        SAMPLING,
        "Such as 90s, 10m or 2h: play for so long, in place of --episodes.",
        SIMULATOR,
    )
    seed: Option[int | None, int | None] = Option(
        None, read.seed, "N", SAMPLING, "Default: drawn, and printed.", setting=False
    )
    engine: Option[str, str] = Option(
        "auto",
        read.one_of("auto", "gymnasium", "table", "compiled", "interpreted"),
        "ENGINE",
        SAMPLING,
        "gymnasium steps the environment; table trusts its P; or compiled, or interpreted.",
        SIMULATOR,
        setting=False,
    )
    workers: Option[int | None, int | None] = Option(
        None,
        read.workers,
        "N",
        SAMPLING,
        "Threads or processes. Default: all cores.",
        setting=False,
    )
    progress: Option[bool, bool] = Option(
        True, read.switch, None, None, "Show a progress bar in a terminal.", setting=False
    )

    def refuse_two_budgets(self) -> None:
        if self.time and self.episodes:
            raise refusal("--episodes", "a run with --time")

    @property
    def info_keys(self) -> tuple[str, ...]:
        """The keys of Gymnasium's `info` that the run reads."""
        return ()


@dataclass(kw_only=True)
class ResultOptions(TaskOptions):
    """What a return is, and where the result goes."""

    discount: Option[float, float] = Option(
        1.0, read.fraction("[0, 1]"), "G", TASK, "From 0 to 1.", setting=False
    )
    average: Option[bool, bool] = Option(
        False,
        read.switch,
        None,
        TASK,
        "The value is the long-run reward per step of a task that never ends.",
        SIMULATOR,
    )
    out: Option[Folder | None, Path | None] = Option(
        None,
        read.path,
        "DIR",
        OUTPUT,
        "Save the result and its report here.",
        setting=False,
    )
    overwrite: Option[bool, bool] = Option(
        False, read.switch, None, OUTPUT, "Let --out replace what is there.", setting=False
    )
    resume: Option[bool, bool] = Option(
        False, read.switch, None, OUTPUT, "Carry on the run in --out.", SIMULATOR, setting=False
    )
    sweep: Option[Mapping[str, Any] | None, dict[str, list[Any]] | None] = Option(
        None,
        sweep,
        "KEY=a,b,c",
        TASK,
        "Repeat the run for each value of one or two keywords of --set.",
        SIMULATOR,
        setting=False,
        repeated=typed_sweep,
    )

    def refuse_with_average(self, *names: str) -> None:
        """Raise if --average comes with a discount, a clock, or any of these other options."""
        for name in ("discount", "clock", *names) if self.average else ():
            option = self.declared()[name]
            if getattr(self, name) != option.default:
                raise refusal(option.flag, "a run with --average")


@dataclass(kw_only=True)
class EstimateOptions(ResultOptions, PlayOptions):
    """How to estimate values."""

    confidence: Option[float, float] = Option(
        0.95, read.fraction("(0, 1)"), "C", SAMPLING, "Of the intervals.", setting=False
    )
    return_range: Option[tuple[float, float] | None, tuple[float, float] | None] = Option(
        None, read.return_range, "LOW HIGH", SAMPLING, "The least and most an episode can return."
    )
    metrics: Option[Sequence[str] | None, tuple[str, ...] | None] = Option(
        None,
        read.names,
        "NAME",
        SAMPLING,
        "Also estimate this key of info, this column of a log, share:ACTION, or A/B. Repeatable.",
        flag="--metric",
        repeated=list,
    )
    cluster: Option[Any, Any] = Option(
        None,
        read.later,
        "ADDRESS",
        SAMPLING,
        "Play on this Dask scheduler's workers.",
        SIMULATOR,
        setting=False,
    )

    @property
    def requirements(self) -> list[Requirement]:
        return list(map(Requirement.read, getattr(self, "require", None) or ()))

    @property
    def measures(self) -> tuple[str, ...]:
        """Those that were asked for, and those that are required."""
        required = (one.measure for one in self.requirements)
        return tuple(dict.fromkeys((*(self.metrics or ()), *required)))

    @property
    def info_keys(self) -> tuple[str, ...]:
        """A name with a slash is a ratio, unless it proves to be a key."""
        return tuple(
            dict.fromkeys(key for name in self.measures for key in (name, *parts_of(name)))
        )


@dataclass(kw_only=True)
class LogOptions(EstimateOptions):
    """For the verbs that also take a log, or another policy's episodes."""

    behavior: Option[Any, Any] = Option(
        None, read.later, "POLICY", LOGS, "Who plays a simulator, or who played a log."
    )
    columns: Option[Mapping[str, Any] | None, Any] = Option(
        None,
        read.later,
        "ROLE=NAME",
        LOGS,
        "For each role, the log's column, several columns or none.",
        LOG,
        flag="--column",
        repeated=read.typed_columns,
    )
    one_step: Option[bool, bool] = Option(
        False, read.switch, None, LOGS, "Each row of the log is an episode.", LOG
    )

    @property
    def all_policies(self) -> list[Any]:
        return self.policies if self.behavior is None else [*self.policies, self.behavior]


@dataclass(kw_only=True)
class PredictionOptions(LogOptions):
    precision: Option[float | None, float | None] = Option(
        None, read.positive, "W", SAMPLING, "Run until the half-width is at most W.", SIMULATOR
    )
    by: Option[str | None, str | None] = Option(
        None,
        lambda flag, given: str(given),
        "COLUMN",
        LOGS,
        "Also answer for each of its levels.",
        LOG,
    )


@dataclass(kw_only=True)
class AveragingOptions(LogOptions):
    step_size: Option[float | None, float | None] = Option(
        None,
        read.fraction("(0, 1]"),
        "A",
        SAMPLING,
        "A constant step size, in place of plain averages.",
        SIMULATOR,
    )
