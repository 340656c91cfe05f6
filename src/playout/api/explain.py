"""`explain`: the arithmetic of Monte Carlo prediction on a few episodes."""

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from playout.api.verb import verb
from playout.core.labels import label_array, spell
from playout.core.spaces import Space
from playout.envs.layouts import action_names
from playout.files.frames import label_frame
from playout.options.declaring import LOG, SIMULATOR
from playout.options.verbs import EvaluateOptions, ExplainOptions
from playout.problems.attempts import Attempt, with_fallback
from playout.problems.explaining import Step, worked
from playout.problems.log_policies import is_log
from playout.problems.opening import open_problem

if TYPE_CHECKING:
    import polars as pl

_NAMES = {"following": "return", "visits": "count", "weight": "W", "total_weight": "C"}
_WEIGHING = "ratio", "weight", "total_weight"


@dataclass(frozen=True, repr=False)
class Explanation:
    """Each step's arithmetic. Print it, or take it as a data frame."""

    title: str
    states: Space
    steps: list[Step]
    discount: float
    every_visit: bool
    off_policy: bool

    @property
    def _figures(self) -> list[str]:
        return [one for one in Step._fields[3:-1] if self.off_policy or one not in _WEIGHING]

    def to_frame(self) -> "pl.DataFrame":
        """Give a Polars data frame with a row for each step."""
        import polars as pl

        rest = pl.DataFrame(self.steps, orient="row", infer_schema_length=None, strict=False)
        rest = rest.cast({"before": pl.Float64, "after": pl.Float64})
        labels = label_array([step.state for step in self.steps], len(self.states.columns))
        states = label_frame(self.states, labels, self.states, None, {})
        figures = rest.select(self._figures).rename(_NAMES, strict=False)
        states = states.rename(lambda name: f"state_{name}" if name in figures.columns else name)
        return rest.select("episode", "step").hstack(states).hstack(figures)

    def __repr__(self) -> str:
        from playout.show.names import printable

        lines = [self.title, *self._key()]
        for episode, group in groupby(self.steps, lambda step: step.episode):
            steps = list(group)
            rows = [["step", "state", *(_NAMES.get(n, n.replace("_", " ")) for n in self._figures)]]
            for step in steps:
                state = tuple(self.states.shown(*part) for part in enumerate(step.state))
                cells = (_written(getattr(step, name)) for name in self._figures)
                rows.append([str(step.step), *map(printable, [spell(state), *cells])])
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            cut = " was cut short, so its returns cover only these steps" if steps[0].cut else ""
            lines += ["", f"Episode {episode}{cut}"]
            lines += ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join(lines)

    def _key(self) -> list[str]:
        later = "the" if self.discount == 1 else f"{self.discount:.10g} times the"
        which = "every visit" if self.every_visit else "its first visit in an episode"
        lines = [
            f"The state is {spell(self.states.columns)}." if self.states.columns[1:] else "",
            f"A step's return is its reward plus {later} next step's return.",
            f"A state's count and value change at {which}:",
            "    after = before + (return - before) / count",
        ]
        if self.off_policy:
            lines[-1:] = [
                "    after = before + (return - before) * W / C",
                "The ratio is the policy's probability of the action, over the player's.",
                "W is the product of the ratios from that step on, and C the state's sum of W.",
            ]
        return [*filter(None, lines), "A dash is a value that is not known yet, and counts as 0."]


def _written(cell: object) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:z.0f}" if 1e4 <= abs(cell) < 1e12 else f"{cell:z.4g}"
    return "-" if cell is None else str(cell)


@verb(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    """Work through the first episodes of a log, or a few that a source plays.

    On a source, `policy` plays, unless a `behavior` policy is given to play in its place. Where
    the policy is not the player, the returns are weighted by importance sampling.
    """
    on_log = is_log(options.source)
    options.refuse_others(LOG if on_log else SIMULATOR)
    given: dict[str, Any] = vars(options) | {"episodes": None, "progress": False}
    given["policy"] = "random" if options.policy is None and not on_log else options.policy
    asked = EvaluateOptions(**given)

    def work(attempt: Attempt) -> Explanation:
        with open_problem(asked, attempt) as problem:
            played = problem.played(options.episodes)
        every_visit, states = options.visits == "every", played.source.state_space
        steps = list(worked(played, options.discount, every_visit))
        if names := action_names(states.columns):  # A log has only the numbers.
            words = dict(zip("01", names, strict=True))
            steps = [step._replace(action=words.get(step.action, step.action)) for step in steps]
        title = played.name if on_log else f"{played.name}, seed {attempt.seed}"
        return Explanation(
            title, states, steps, options.discount, every_visit, played.ratios is not None
        )

    return with_fallback(work, Attempt.first(asked), asked.engine)
