"""What every kind of policy has in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.errors import InputError
from playout.core.labels import Label, as_label, plain_name, spell
from playout.core.masks import mask_forms, read_mask
from playout.core.spaces import Space
from playout.policies.acting import Wave, drawn
from playout.policies.answers import action_code


@dataclass(frozen=True)
class Provenance:
    """What tells the episodes that a policy was learned from, without giving any of them away."""

    seed: int
    holdout: float | None
    """The share that was held out; None if the log was cross-fitted."""
    method: str
    depth: int
    discount: float
    whole: str
    training: str
    """Digests of the log's episodes, and of those that were learned from."""
    choices: str
    """A digest of the states and actions in their order, if chance had a part in that."""
    samples: dict[str, list[str]]
    """The smallest hashes of the latter's states with their "rewards", and with their "actions".
    There are none where episodes are too alike to be known by them."""


@dataclass(frozen=True, eq=False, repr=False)
class Policy(ABC):
    """Gives action probabilities for states. Call it on an observation to get an action.

    A kind of policy implements `answer`. The other methods have defaults that suit most kinds.
    """

    state_space: Space
    action_space: Space
    name: str = field(default="", kw_only=True)
    """What the user called it."""
    family: Any = field(default=None, kw_only=True)
    """Shared by policies that differ only in their `vector`, and so are compiled only once."""
    vector: Floats = field(default_factory=lambda: np.zeros(0), kw_only=True)
    provenance: Provenance | None = field(default=None, kw_only=True)
    """If it was learned from a log."""
    masked: bool = field(default=False, kw_only=True)
    """Whether some actions may be illegal, so that a user's call needs `legal` or a mask."""
    legal: Callable[[Any], Bools | None] | None = field(default=None, kw_only=True)
    """A simulator's rule for which actions are legal. It is not saved."""

    reads_observations: ClassVar[bool] = False
    """Whether a raw observation tells it more than the bins that the observation falls in."""
    batched: ClassVar[bool] = False
    """Whether `act` wants many episodes at once. Otherwise it sees one from end to end."""
    draws: ClassVar[bool] = False
    """Whether it draws its own actions, so that their probabilities are not known."""

    @abstractmethod
    def answer(self, states: Sequence[Label]) -> Floats:
        """Give a row of action probabilities for each state, or of zeros where it has none."""

    @property
    def everywhere(self) -> Floats | None:
        """Its answer, if that is the same in every state."""
        return None

    def only_action(self, state: Label) -> int | None:
        """Give the code of a state's one action, if that is far quicker to find than `answer`."""
        return None

    def answer_among(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        """Answer where only some actions are legal, for a policy that has a second choice."""
        return self.answer(states)

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        """Give each running episode's action, in the form that the source's `step` takes."""
        labels = list(map(self._label, observations))
        rows: Any = map(self.at, labels)
        if wave.masks is not None:
            among = zip(self.answer_among(labels, np.array(wave.masks)), labels, strict=True)
            rows = (row if row.any() else self.at(label) for row, label in among)
        return [drawn(one, self.action_space, wave, row) for row, one in enumerate(rows)]

    @property
    def tabular(self) -> bool:
        """Whether one `answer` for each state says all that it does, so that it need not `act`."""
        return not (self.reads_observations and self.state_space.edges)

    @property
    def takes_masks(self) -> bool:
        """Whether it is to be given an environment's action masks even without --action-mask."""
        return False

    @property
    def compiled_slowness(self) -> int:
        """Inside a compiled loop, how many times a simple step's time it takes to act."""
        return 1

    @property
    def slowness(self) -> float:
        """How many ordinary steps in Python one of its decisions is known to take as long as."""
        return 1.0

    def fault(self, state: Label) -> InputError:
        """Say why a state's row was zeros."""
        return InputError(
            f"the policy has no entry for state {spell(state)}. Give it an action there."
        )

    def guessed(self, states: Sequence[Label]) -> Bools | None:
        """Mark the states in which the answer is a guess. None if the policy never guesses."""
        return None

    def audit(self, states: Sequence[Label], answers: Floats, visits: Floats | Ints) -> None:
        """Raise if the answers that a run has relied on are not given again."""
        return

    @property
    def content(self) -> tuple[Any, ...]:
        """The code or data behind the answers, by which `--resume` notices a change."""
        return ()

    @property
    def states(self) -> Sequence[Label]:
        """The states that it is known to cover, if it has a list of them."""
        return ()

    def at(self, state: Label) -> Floats:
        """Give one state's probabilities, or raise its fault."""
        row: Floats = self.answer([state])[0]
        if not np.count_nonzero(row):
            raise self.fault(state)
        return row

    def probabilities(self, state: Any, mask: Any = None) -> Floats:
        """Give each action's probability in `state`, in the order of the action space.

        `mask` marks the legal actions, in any form that `info["action_mask"]` may have.
        """
        label = self._label(state)
        probabilities = self.at(label)
        legal = self._legal(label, mask)
        if legal is None or not probabilities[~legal].any():
            return probabilities
        probabilities = self.answer_among([label], legal[None])[0]
        kept = probabilities * legal if probabilities[legal].any() else legal
        return np.asarray(kept / kept.sum())

    def __call__(self, state: Any, rng: np.random.Generator | None = None, mask: Any = None) -> Any:
        """Choose an action that `env.step` accepts. `rng` makes a stochastic choice repeatable.

        `mask` is as for `probabilities`. A data frame gives an array, with an action for each row.
        """
        if type(state).__name__ != "DataFrame":
            return self._chosen(state, rng, mask)
        columns = {plain_name(str(name)): name for name in state.columns}
        keys = [plain_name(str(key)) for key in self._keys]
        keys = [key if key in columns else key.removeprefix("state_") for key in keys]
        if missing := [key for key in keys if key not in columns]:
            raise InputError(
                f"The policy asks about {', '.join(missing)}, and the data frame has "
                f"{', '.join(list(columns)[:40])}. Name its columns as the policy's."
            )
        rows = list(zip(*(state[columns[key]].to_list() for key in keys), strict=True))
        masks = [None] * len(rows) if mask is None else list(mask)
        if len(masks) != len(rows):
            raise InputError("With a data frame, `mask` needs an entry for each row.")
        return np.array(self._chosen_for(rows, rng, masks))

    def _chosen_for(
        self, rows: Sequence[Label], rng: np.random.Generator | None, masks: Sequence[Any]
    ) -> list[Any]:
        states = map(self.state_space.rebuild, rows)
        return [self._chosen(state, rng, mask) for state, mask in zip(states, masks, strict=True)]

    def _chosen(self, state: Any, rng: np.random.Generator | None, mask: Any) -> Any:
        probabilities = self.probabilities(state, mask)
        code = int(probabilities.argmax())
        if probabilities[code] < 1:
            code = int((rng or self._rng).choice(len(probabilities), p=probabilities))
        space = self.action_space
        return space.as_given(space.rebuild(space.members[code]))

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a Python file with a function `policy(observation)`, which needs only NumPy."""
        from playout.policies.exporting import write_export

        states = self.state_space
        data: dict[str, Any] = {
            "columns": states.columns,
            "keys": self._keys,
            "edges": states.edges,
            "state_form": states.form,
            "action_names": self.action_space.names,
        }
        data |= {"action_form": self.action_space.form, "needs_mask": self.masked}
        write_export(Path(path).expanduser(), data | self._exported(), overwrite)

    def _exported(self) -> dict[str, Any]:
        """Give its `kind`, and the data that the kind's function in `exported.py` reads."""
        raise InputError(
            "Only a table, a network or a rule from a log can be exported. This policy is your "
            "own code, or needs the simulator: use that, with any `parameters` of the result."
        )

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng()

    @cached_property
    def _keys(self) -> Sequence[Any]:
        space = self.state_space
        return [key for key, _ in space.form[1]] if space.form[0] == "dict" else space.columns

    def _selected(self, observation: Any) -> Any:
        """From a mapping or a data frame's row, take the parts that the policy looks at."""
        if not hasattr(observation := self.state_space.in_order(observation), "keys"):
            return observation
        if all(key in observation for key in self._keys):
            return [observation[key] for key in self._keys]
        cells = {plain_name(str(key)): cell for key, cell in observation.items()}
        keys = [plain_name(str(key)) for key in self._keys]
        return [cells[key] for key in keys] if set(keys) <= set(cells) else observation

    def _label(self, state: Any) -> Label:
        state = self._selected(state)
        try:
            return self.state_space.observed(state) if self.state_space.edges else as_label(state)
        except ValueError as error:
            raise InputError(f"{state!r} is not a state: {error}.") from None

    def _legal(self, state: Any, mask: Any) -> Bools | None:
        """Mark the legal actions for a user's call. None if all are."""
        if mask is None:
            legal = self.legal(state) if self.legal else None
            if legal is None and self.masked:
                raise InputError(
                    "the policy cannot tell which actions are legal. Pass mask=, with 1 for each "
                    "legal action and 0 for each other."
                )
            return legal
        space = self.action_space
        names = mask.split("|") if isinstance(mask, str) else mask
        try:
            if isinstance(names, list | tuple | set) and any(isinstance(n, str) for n in names):
                return np.isin(range(space.size), [action_code(name, space) for name in names])
            return read_mask(mask, space)
        except ValueError as error:
            forms = mask_forms(space) + (f" (for {space}), or their names" if space.listed else "")
            raise InputError(f"`mask` must have {forms}, but {error}.") from None
