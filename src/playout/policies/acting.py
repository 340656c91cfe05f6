"""Choosing actions step by step, for policies that are not drawn from as a table."""

import copy
import dataclasses
import itertools
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.core.errors import InputError
from playout.core.spaces import MOST_ACTIONS, Space, numbers_in
from playout.policies.answers import read_answer

_POLICY_STREAM = 0x706F6C
UNLISTED = "This needs discrete actions, few enough to have a probability each."


@dataclass
class Wave:
    """Episodes that began together, and are played side by side, one step of each at a time."""

    seed: int
    episodes: range
    running: list[int]
    """The positions in `episodes` of those that have not ended, in the observations' order."""
    masks: Sequence[Bools] | None = None
    """The legal actions of each that is running, where some may be illegal."""
    wants_masks: bool = field(default=False, kw_only=True)
    """Whether the policy takes masks unasked. It gets None for each if the source has none."""
    memory: Any = None
    """Whatever a recurrent policy keeps from one step to the next."""
    generator: Callable[[int], np.random.Generator] | None = None
    """Makes an episode's generator for the policy, if the source has its own way."""
    probabilities: dict[int, Floats] | None = None
    """If they are wanted: by row, the probabilities that this step's action was drawn from."""
    time: int = 0
    """The number of the step to come."""
    state: "Callable[[Wave, int], tuple[Any, int]] | None" = None
    """Gives a row's whole state or its environment, and the time by the task's own rules.

    Users' policies never see it. A planner may use only what the observation tells of it.
    """
    _generators: dict[int, np.random.Generator] = field(default_factory=dict)

    def rng(self, row: int) -> np.random.Generator:
        """Give a running episode's generator for the policy, which the simulator does not share."""
        episode = self.episodes[self.running[row]]
        if episode not in self._generators:
            self._generators[episode] = (
                self.generator(episode)
                if self.generator
                else np.random.default_rng([self.seed, _POLICY_STREAM, episode])
            )
        return self._generators[episode]


def is_listed(actions: Space) -> bool:
    """Say whether the actions are few enough to have a probability each."""
    return actions.discrete and actions.size <= MOST_ACTIONS


def stacked(observations: Sequence[Any]) -> Any:
    """Give observations as one array, or as one mapping or dataclass with arrays in it."""
    if isinstance(observations[0], Mapping):
        return {key: stacked([one[key] for one in observations]) for key in observations[0]}
    if dataclasses.is_dataclass(first := observations[0]):
        whole = copy.copy(first)
        for one in dataclasses.fields(first):
            column = stacked([getattr(observation, one.name) for observation in observations])
            object.__setattr__(whole, one.name, column)
        return whole
    try:
        return np.array(observations)
    except ValueError:  # A tuple whose parts differ in shape.
        return tuple(map(stacked, zip(*observations, strict=True)))


def action_from(answer: Any, observation: Any, actions: Space, wave: Wave, row: int) -> Any:
    """Turn one answer, which is an action or the actions' probabilities, into what `step` takes."""
    if isinstance(answer, np.integer | np.bool_ | bool) and actions.form[0] == "int":
        answer = int(answer)
    if type(answer) is int and wave.masks is None and _are_numbers(actions, answer, answer):
        return answer
    if is_listed(actions):
        parts = numbers_in(observation)[:8]
        state = tuple(round(part, 4) if isinstance(part, float) else part for part in parts)
        return drawn(read_answer(answer, state, actions), actions, wave, row)
    try:
        return _formed(answer, actions.form)
    except (TypeError, ValueError, LookupError):
        raise InputError(
            f"the policy gave {answer!r:.80}. Give an action of {len(actions.low)} finite numbers, "
            "nested as the action space is."
        ) from None


def actions_from(answers: Any, observations: Sequence[Any], actions: Space, wave: Wave) -> Any:
    """Do the same for a batch, at once where it is an array of plain actions."""
    count = len(observations)
    answers = rows_of(answers, count)
    if isinstance(answers, np.ndarray) and answers.dtype.kind in "biuf":
        if not actions.discrete and actions.form[0] == "array":
            _, shape, dtype = actions.form
            if answers.size == count * len(actions.low) and np.isfinite(answers).all():
                return answers.astype(dtype).reshape(count, *shape)
        whole = answers.shape == (count,) and answers.dtype.kind != "f"
        if whole and wave.masks is None and _are_numbers(actions, answers.min(), answers.max()):
            return answers.astype(np.int64).tolist()
    pairs = enumerate(zip(answers, observations, strict=True))
    return [action_from(answer, seen, actions, wave, row) for row, (answer, seen) in pairs]


def rows_of(answers: Any, count: int) -> Any:
    """Check that a batched policy gave an answer for each observation."""
    if hasattr(answers, "__array__"):  # A tensor, too.
        answers = np.asarray(answers.detach() if hasattr(answers, "detach") else answers)
        if answers.shape == (count, 1) and answers.dtype.kind != "f":
            answers = answers[:, 0]
    is_sequence = isinstance(answers, list | tuple) or getattr(answers, "ndim", 0) > 0
    if not is_sequence or len(answers) != count:
        raise InputError(
            f"the policy gave {answers!r:.80} for {count} observations. Give an action for each."
        )
    return answers


def drawn(probabilities: Floats, actions: Space, wave: Wave, row: int) -> Any:
    """Draw an action. Where some are illegal, a uniform answer stands for a random legal one."""
    if wave.masks is not None and probabilities[~(legal := wave.masks[row])].any():
        if probabilities.min() < probabilities.max():
            raise InputError(
                f"the policy takes action {np.argmax(probabilities * ~legal)}, which is not legal "
                f"there. Keep it to the actions {', '.join(map(str, np.flatnonzero(legal)[:20]))}, "
                "counting from 0."
            )
        probabilities = legal / legal.sum()
    if wave.probabilities is not None:
        wave.probabilities[row] = probabilities
    listed = probabilities.tolist()
    if 1.0 in listed:
        code = listed.index(1.0)
    else:
        sums = list(itertools.accumulate(listed))
        code = bisect(sums, wave.rng(row).random() * sums[-1])
    return actions.rebuild(actions.members[code])


def _are_numbers(actions: Space, least: int, greatest: int) -> bool:
    are_codes = actions.form[0] == "int" and not actions.has_values
    return are_codes and bool(actions.low[0] <= least <= greatest <= actions.high[0])


def _formed(answer: Any, form: Sequence[Any]) -> Any:
    match form:
        case ["any"]:
            return answer
        case ["array", shape, dtype]:
            numbers = np.array(answer, float).reshape(shape)
            is_whole = np.dtype(dtype).kind != "f"
            if not np.isfinite(numbers).all() or (is_whole and (numbers % 1).any()):
                raise ValueError(answer)
            return numbers.astype(dtype)
        case ["tuple", forms]:
            return tuple(_formed(part, inner) for part, inner in zip(answer, forms, strict=True))
        case ["dict", items]:
            return {key: _formed(answer[key], inner) for key, inner in items}
        case _:
            return int(_formed(answer, ["array", [], "int64"]))
