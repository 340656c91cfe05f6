"""Each verb's options, and its command's help. Fields before `KW_ONLY` may be given by position."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from playout.core.errors import InputError
from playout.options import methods
from playout.options import readers as read
from playout.options.declaring import LOG, SIMULATOR, Option, refusal
from playout.options.measures import requirements
from playout.options.parameters import Parameters, parameters, typed_parameters
from playout.options.readers import Count, Folder
from playout.options.shared import (
    LEARNING,
    LOGS,
    OUTPUT,
    SAMPLING,
    TASK,
    AveragingOptions,
    EstimateOptions,
    PlayOptions,
    PredictionOptions,
    ResultOptions,
    TaskOptions,
)

AUTO, EXPLORING_STARTS, EPSILON_GREEDY, OFF_POLICY, SEARCH, GRADIENT, TREE = METHODS = (
    "auto",
    "exploring-starts",
    "epsilon-greedy",
    "off-policy",
    "search",
    "gradient",
    "tree",
)
NETWORK_METHODS = SEARCH, GRADIENT
_TEXTBOOK = ("behavior", "epsilon", "final_epsilon", "round", "visits", "step_size")
EPSILON, HOLDOUT, DEPTH = 0.1, 0.2, 2
"""Defaults that hold only for some methods or sources, and so are None in the signature."""
_DEEPEST = 6

POLICY_FORMS = (
    "a policy table, a result folder, file.py:function, model.zip, random, always:ACTION, "
    "mcts:N, rollout:N, or for Blackjack stick:N"
)


@dataclass
class OnePolicy(TaskOptions):
    policy: Option[Any, Any] = Option(
        None, read.later, "POLICY", TASK, f"Give {POLICY_FORMS}.", repeated=read.typed_policy
    )


@dataclass(kw_only=True)
class EvaluateOptions(AveragingOptions, PredictionOptions, OnePolicy):
    """Estimate a policy's value, and each state's, from sampled or logged episodes.

    Example: playout evaluate Blackjack-v1 --policy stick:19 --out run
    """

    verb = "evaluate"

    visits: Option[str, str] = Option(
        "first", read.one_of("first", "every"), "first|every", SAMPLING, "Which visits count."
    )
    estimator: Option[str, str] = Option(
        "weighted",
        read.one_of("weighted", "ordinary"),
        "NAME",
        LOGS,
        "For state values: weighted or ordinary.",
    )

    def __post_init__(self) -> None:
        self.refuse_with_average("behavior", "step_size", "visits", "estimator")
        if self.step_size and self.behavior is not None:
            raise refusal("--step-size", "importance sampling")
        if self.step_size and self.precision:
            raise refusal("--step-size", "a run with --precision")


@dataclass
class CompareOptions(PredictionOptions):
    """Tell which of several policies is best, on the same random numbers or the same log.

    Example: playout compare Blackjack-v1 --policy stick:17 --policy stick:19
    """

    verb = "compare"

    policy: Option[Sequence[Any] | Mapping[Any, Any], Sequence[Any] | Mapping[Any, Any]] = Option(
        (),
        methods.policies,
        "POLICY",
        TASK,
        f"Two or more, each {POLICY_FORMS}; or NAME=PATTERN for a method's training runs.",
        repeated=list,
    )
    _: KW_ONLY
    behavior: Option[Any, Any] = Option(
        None, read.later, "POLICY", LOGS, "Who played the log.", LOG
    )

    def __post_init__(self) -> None:
        self.refuse_with_average()
        if self.by and self.sizes:
            raise refusal("--by", "methods with several runs")

    @property
    def policies(self) -> list[Any]:
        return methods.flattened(self.policy)

    @property
    def sizes(self) -> dict[str, int | None]:
        """By name, each method's number of training runs. It is empty if none has a list."""
        named = self.policy.items() if isinstance(self.policy, Mapping) else ()
        sizes = {str(n): len(one) if isinstance(one, methods.Runs) else None for n, one in named}
        return sizes if any(sizes.values()) else {}


@dataclass
class LearnOptions(AveragingOptions):
    """Learn a policy from sampled or logged episodes, and score it on others.

    Example: playout learn Blackjack-v1 --out best
    """

    verb = "learn"

    method: Option[str, str] = Option(
        AUTO,
        read.one_of(*METHODS),
        "METHOD",
        LEARNING,
        "auto chooses. search finds a small network, and gradient a larger one; tree, on a log, a "
        "few nested questions; or the textbook's exploring-starts, epsilon-greedy, off-policy.",
        setting=False,
    )
    _: KW_ONLY
    policy: Option[Any, Any] = Option(
        None,
        read.later,
        "POLICY",
        LEARNING,
        "Return no policy that is worse than this one. A network also starts from it.",
        SIMULATOR,
        repeated=read.typed_policy,
    )
    tolerance: Option[float | None, float | None] = Option(
        None,
        read.positive,
        "T",
        LEARNING,
        "Actions or policies closer than this are equally good. Default: suits the returns.",
        SIMULATOR,
    )
    epsilon: Option[float | None, float | None] = Option(
        None,
        read.fraction("[0, 1]"),
        "E",
        LEARNING,
        f"The chance of a random action. Default: {EPSILON}.",
        SIMULATOR,
    )
    final_epsilon: Option[float | None, float | None] = Option(
        None, read.fraction("(0, 1]"), "E", LEARNING, "Let epsilon decay to this.", SIMULATOR
    )
    round: Option[Count | None, int | None] = Option(
        None,
        read.count,
        "N",
        LEARNING,
        "Episodes between improvements; 1 is the textbook. Default: 2% of those so far.",
        SIMULATOR,
    )
    visits: Option[str | None, str | None] = Option(
        None,
        read.one_of("first", "every"),
        "first|every",
        LEARNING,
        "Which visits count. Default: first, and for off-policy every.",
        SIMULATOR,
    )
    score_episodes: Option[Count | None, int | None] = Option(
        None,
        read.count,
        "N",
        LEARNING,
        "Fresh episodes to score the policy on. Default: a tenth of those learned from.",
        SIMULATOR,
    )
    require: Option[str | Sequence[str] | None, tuple[str, ...] | None] = Option(
        None,
        requirements,
        "MEASURE>=X",
        TASK,
        "Or <=. On a one-step log, keep to this budget.",
        LOG,
        repeated=list,
    )
    holdout: Option[float | None, float | None] = Option(
        None,
        read.fraction("[0, 1)"),
        "SHARE",
        LOGS,
        f"Of a log, to score the policy on. Default: {HOLDOUT}, or cross-fit a small log.",
        LOG,
    )
    depth: Option[Count | None, int | None] = Option(
        None, read.count, "D", LOGS, f"The most questions that a tree asks. Default: {DEPTH}.", LOG
    )

    def __post_init__(self) -> None:
        self.refuse_with_average(
            *_TEXTBOOK, *(() if self.method in NETWORK_METHODS else ("method",))
        )
        if self.depth is not None and self.method not in (AUTO, TREE):
            raise refusal("--depth", f"the method {self.method}")
        if (self.depth or 0) > _DEEPEST:
            raise InputError(f"--depth may be at most {_DEEPEST}. For a finer policy, use auto.")
        for name, option in self.given().items() if self.method in NETWORK_METHODS else ():
            if name in (*_TEXTBOOK, "bins"):
                raise refusal(option.flag, f"policy {self.method}")

    @property
    def asks_for_table(self) -> bool:
        textbook = self.method not in (
            AUTO,
            *NETWORK_METHODS,
        ) or not self.given().keys().isdisjoint(_TEXTBOOK)
        return textbook or self.bins is not None


@dataclass
class TuneOptions(EstimateOptions):
    """Find the best parameters of your own rule, and score them afresh.

    Example: playout tune shop.py:shop --policy shop.py:rule --param level=10:40
    """

    verb = "tune"

    policy: Option[Any, Any] = Option(
        None,
        read.later,
        "RULE",
        TASK,
        "file.py:function, which takes an observation and then the parameters by name.",
        repeated=read.typed_policy,
    )
    params: Option[Mapping[str, Any] | tuple[()], Parameters] = Option(
        (),
        parameters,
        "NAME=VALUES",
        TASK,
        "LOW:HIGH, which with whole ends means whole numbers; or a,b,c.",
        flag="--param",
        repeated=typed_parameters,
    )
    _: KW_ONLY
    require: Option[str | Sequence[str] | None, tuple[str, ...] | None] = Option(
        None,
        requirements,
        "MEASURE>=X",
        TASK,
        "Or <=. Give the best setting that is shown to meet it.",
        repeated=list,
    )
    tolerance: Option[float | None, float | None] = Option(
        None,
        read.positive,
        "T",
        LEARNING,
        "Settings closer than this are equally good. Default: 0.2% of the value.",
    )
    score_episodes: Option[Count | None, int | None] = Option(
        None, read.count, "N", LEARNING, "Fresh episodes to score the winner on."
    )

    def __post_init__(self) -> None:
        self.refuse_with_average()
        if self.policy is None:
            raise InputError("Say which rule to tune, as in --policy shop.py:rule.")
        if self.bins is not None:
            raise refusal("--bins", "`tune`")


@dataclass(kw_only=True)
class SolveOptions(ResultOptions, OnePolicy):
    """Give the exact best policy, or a policy's exact value, from the transition table.

    Example: playout solve FrozenLake-v1 --discount 0.99
    """

    verb = "solve"

    engine: Option[str, str] = Option(
        "auto",
        read.one_of("auto", "table"),
        "ENGINE",
        TASK,
        "table trusts P despite any wrapper.",
        setting=False,
    )

    def __post_init__(self) -> None:
        self.refuse_with_average()
        if self.resume and not self.sweep:
            raise refusal("--resume", "`solve` without --sweep")
        if self.average and isinstance(self.horizon, int):
            raise refusal("--horizon", "`solve --average`")


@dataclass(kw_only=True)
class RecordOptions(PlayOptions, OnePolicy):
    """Play a policy, and write its episodes to a log or print them.

    Example: playout record Blackjack-v1 --policy random --episodes 10k --out plays.csv
    """

    verb = "record"

    epsilon: Option[float, float] = Option(
        0.0, read.fraction("[0, 1]"), "E", SAMPLING, "The chance of a random action."
    )
    out: Option[Folder | None, Path | None] = Option(
        None, read.path, "FILE", OUTPUT, "A .csv, .jsonl or .parquet file. Default: print them."
    )
    overwrite: Option[bool, bool] = Option(
        False, read.switch, None, OUTPUT, "Let --out replace the file."
    )

    def __post_init__(self) -> None:
        if self.episodes is None and self.time is None:
            raise InputError("Say how many episodes to record with --episodes, or give --time.")


_EVALUATE = EvaluateOptions.declared()


@dataclass(kw_only=True)
class ExplainOptions(OnePolicy):
    """Print the arithmetic of Monte Carlo prediction, step by step, on a few episodes.

    Example: playout explain Blackjack-v1 --policy stick:17 --behavior random
    """

    verb = "explain"

    episodes: Option[Count, int] = Option(5, read.count, "N", SAMPLING, "Default: 5.")
    behavior: Option[Any, Any] = _EVALUATE["behavior"]
    discount: Option[float, float] = _EVALUATE["discount"]
    visits: Option[str, str] = _EVALUATE["visits"]
    seed: Option[int | None, int | None] = _EVALUATE["seed"]
    bins: Option[Any, Any] = _EVALUATE["bins"]
    opponent: Option[Any, Any] = _EVALUATE["opponent"]
    action_mask: Option[bool, bool] = _EVALUATE["action_mask"]
    columns: Option[Mapping[str, Any] | None, Any] = _EVALUATE["columns"]
    one_step: Option[bool, bool] = _EVALUATE["one_step"]


VERBS: dict[str, type[TaskOptions]] = {
    one.verb: one
    for one in (
        EvaluateOptions,
        LearnOptions,
        TuneOptions,
        CompareOptions,
        SolveOptions,
        RecordOptions,
        ExplainOptions,
    )
}
