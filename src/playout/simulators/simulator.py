"""`Simulator`: a problem given as two plain functions."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from playout.core.arrays import Bools
from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError, SimulatorError, TooLarge, at_step
from playout.core.labels import Label, spell
from playout.core.spaces import MOST_ACTIONS, Space, numbers_in
from playout.simulators.forms import Forms, open_ranges
from playout.simulators.layout import MOST_PARTS, NUMBERS, Layout, as_state, flat_numbers, holds_nan
from playout.simulators.random_stream import PlainGenerator, RandomStream, plain_number

Outcome = tuple[Any, float, bool, Mapping[str, float]]
"""The next state, the reward, whether the episode is over, and any further measures."""

_TRIAL_STEPS = 40
_NO_MEASURES: Mapping[str, float] = {}
_STATES = f"a number, a NumPy array of numbers, or a tuple of up to {MOST_PARTS} of these"


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """A problem that Playout compiles, and that every verb takes as its source.

    `start(rng)` gives the first state: a number, an array, or a tuple of these.
    `step(state, action, rng)` gives `(next_state, reward, done)`, and may add a mapping of further
    measures. All randomness must come from `rng`, a `numpy.random.Generator`.
    """

    start: Callable[..., Any]
    step: Callable[..., Any]
    actions: int | Sequence[str] | spaces.Box
    """A count or a list of names, for actions that count from 0; or a `Box`, for arrays."""
    shape: int | Sequence[int | range] | None = None
    """For each part of what the policy sees, a size `n` for 0 to n − 1, or a `range`."""
    _: KW_ONLY
    observe: Callable[..., Any] | None = None
    """From a state to the numbers that the policy sees. By default it sees the state."""
    legal: Callable[..., Any] | None = None
    """`legal(observation, action)` says whether an action may be taken."""
    horizon: int | None = None
    """The task's own time limit."""
    columns: Sequence[str] | None = None
    """A name for each part of what the policy sees."""
    action_space: Space = field(init=False)
    ranges: tuple[range, ...] = field(init=False)
    """`shape`, with a range for each part. Without a shape there are none."""

    def __post_init__(self) -> None:
        for name in ("start", "step", "observe", "legal"):
            given = getattr(self, name)
            if not callable(given) and (given is not None or name in ("start", "step")):
                raise InputError(f"A Simulator's `{name}` must be a function, not {given!r:.60}.")
        if self.horizon is not None and not (_is_whole(self.horizon) and self.horizon > 0):
            raise InputError(f"`horizon` must be a number of steps or None, not {self.horizon!r}.")
        vars(self).update(action_space=_action_space(self.actions), ranges=_ranges(self.shape))
        names = [] if self.columns is None else list(self.columns)
        if self.columns is not None and not (
            _differ(names) and len(self.ranges) in (0, len(names))
        ):
            raise InputError("`columns` must have a different name for each part that is seen.")
        if self.legal is not None and not self.counted:
            raise InputError(
                "`legal` needs `actions` to be a count or a list of names. With a Box, have `step` "
                "clip the action."
            )

    @property
    def counted(self) -> bool:
        """Whether an action is a number that counts from 0, and not an array."""
        return not isinstance(self.actions, spaces.Box)

    def __repr__(self) -> str:
        actions = f"{self.action_space.size} actions" if self.counted else self.actions
        return f"<Simulator: shape {self.shape}, {actions}>"

    def to_env(self) -> "SimulatorEnv":
        """Give the same problem as a Gymnasium environment."""
        return SimulatorEnv(self)

    def replay(self, seed: int, actions: Sequence[Any], state: Any = None) -> list[Any]:
        """Play the episode that an error names, in plain Python, and give its states."""
        stream = RandomStream()
        stream.reseed(seed)
        states = [self.begin(stream.rng) if state is None else state]
        for action in actions:
            self.observation(states[-1])
            states.append(self.advance(states[-1], action, stream.rng)[0])
        self.observation(states[-1])
        return states

    def trial(self, horizon: int | None) -> list[tuple[Any, Any, Any]]:
        """Play a few steps at random. Give each state, its observation, and what it paid."""
        stream, chooser = RandomStream(), np.random.default_rng(0)
        played: list[tuple[Any, Any, Any]] = []
        while len(played) < _TRIAL_STEPS:
            seed, actions = len(played), list[Any]()
            stream.reseed(seed)
            try:
                state, done = self.begin(stream.rng), False
                while not done and len(actions) < min(horizon or _TRIAL_STEPS, _TRIAL_STEPS // 2):
                    observation = self.observation(state)
                    actions.append(self.any_action(observation, chooser))
                    following, reward, done, measures = self.advance(state, actions[-1], stream.rng)
                    played.append((state, observation, (reward, measures)))
                    state = following
            except InputError as error:
                if played:  # It may lie off the policy's path. The run will tell.
                    break
                raise at_step(with_replay(error, seed, actions, None), 0) from error.__cause__
        return played

    def forms(self, trial: Sequence[tuple[Any, Any, Any]]) -> Forms:
        """Describe the values that a trial showed."""
        states, seen = ([Layout.of(step[place]) for step in trial] for place in (0, 1))
        fixed = all(one.form == alike[0].form for alike in (states, seen) for one in alike)
        if any(one.outline != seen[0].outline for one in seen):
            raise InputError(
                "What the simulator shows the policy changes its length or nesting. Give "
                "`observe=` a function that always makes as many numbers."
            )
        count = len(seen[0].kinds)
        if not count or (self.columns is not None and len(self.columns) != count):
            raise InputError(
                f"The policy sees {count} numbers. It needs at least one, and `columns` must have "
                "a name for each."
            )
        actions: Any = self.actions
        return Forms(
            state=functools.reduce(Layout.widened, states) if fixed else states[0],
            observation=functools.reduce(Layout.widened, seen),
            measures=tuple({name: None for *_, (_, measures) in trial for name in measures}),
            fixed=fixed,
            shape=self.ranges,
            columns=tuple(() if self.columns is None else self.columns),
            box=None if self.counted else np.dtype((actions.dtype, actions.shape)),
            mask_size=self.action_space.size if self.legal else 0,
        )

    def begin(self, rng: np.random.Generator) -> Any:
        """Call `start`, and check what it gives."""
        try:
            given = self.start(rng)
        except Exception as error:
            raise SimulatorError.of("start", error) from error
        if (state := as_state(given)) is None:
            raise InputError(
                f"the simulator's start gave {given!r:.80}. It must return a state: {_STATES}."
            )
        return state

    def advance(self, state: Any, action: Any, rng: np.random.Generator) -> Outcome:
        """Call `step`, on copies of any arrays, and check what it gives."""
        given = action if type(action) is int and self.counted else self.as_action(action)
        try:
            result = self.step(as_state(state), given, rng)
        except Exception as error:
            raise SimulatorError.of(f"step({state}, {action}, rng)", error) from error
        if not (isinstance(result, tuple) and len(result) in (3, 4)):
            fault = "It must return (next_state, reward, done)."
        elif not isinstance(result[2], int | np.bool_ | np.integer):
            fault = "It must return (next_state, reward, done), where done is True or False."
        elif not _is_usable(reward := plain_number(result[1])):
            fault = f"Make every reward a finite number, at most {LARGEST_REWARD:g} in size."
        elif (measures := _as_measures(result[3]) if len(result) == 4 else _NO_MEASURES) is None:
            fault = 'A fourth item must map names to finite numbers, as in {"stockouts": 1.0}.'
        elif result[2]:
            return result[0], float(reward), True, measures
        elif (following := as_state(result[0])) is None:
            fault = f"The next state must be {_STATES}."
        elif _size(following) != _size(state):
            fault = "The next state must be a tuple of as many numbers as the first state."
        else:
            return following, float(reward), False, measures
        raise InputError(
            f"the simulator's step({state}, {action}, rng) gave {result!r:.120}. {fault}"
        )

    def observation(self, state: Any) -> Any:
        """Give what the policy sees of a state, checked against any `shape`."""
        shown = self._shown(state)
        if self.ranges:
            return _nested_as(shown, iter(self._label(shown)))
        if holds_nan(shown):
            raise InputError(f"the simulator's observe({state}) holds NaN. Mend what made it.")
        return shown

    def label(self, state: Any) -> Label:
        """Give what the policy sees of a state, as a table has it."""
        return self._label(self._shown(state))

    def _shown(self, state: Any) -> Any:
        if holds_nan(state):
            raise InputError(f"the simulator's state {state!r:.120} holds NaN. Mend what made it.")
        if self.observe is None:
            return as_state(state)
        try:
            given = self.observe(as_state(state))
            shown = as_state(np.array(given) if isinstance(given, list) else given)
        except Exception as error:
            raise SimulatorError.of(f"observe({state})", error) from error
        if shown is None:
            raise InputError(
                f"the simulator's observe({state}) gave {given!r:.80}. It must return {_STATES}."
            )
        return shown

    def _label(self, shown: Any) -> Label:
        parts = flat_numbers(shown)
        try:
            label = tuple(map(int, parts))
        except (ValueError, OverflowError):
            label = ()
        ranges = self.ranges or open_ranges(len(parts))
        if label != parts:
            fault = (
                "which is not a tuple of whole numbers. Give `observe=` a function that makes one."
            )
        elif len(label) != len(ranges):
            fault = f"and `shape` has {len(ranges)} parts. Mend that, or give `observe=`."
        elif all(map(operator.contains, ranges, label)):
            return label
        else:
            ends = (spell(tuple(part[end] for part in ranges)) for end in (0, -1))
            fault = "which is outside its `shape`, {} to {}. Enlarge that.".format(*ends)
        if not self.ranges:
            raise outgrown(shown)
        raise InputError(f"the simulator showed the state {shown!r:.120}, {fault}")

    def as_action(self, action: Any) -> Any:
        if self.counted:
            return int(action)
        _, shape, dtype = self.action_space.form
        return np.array(action, dtype).reshape(shape)

    def any_action(self, observation: Any, chooser: np.random.Generator) -> Any:
        if self.counted:
            mask = self.mask(observation)
            return int(
                chooser.choice(self.action_space.size if mask is None else mask.nonzero()[0])
            )
        low, high = self.action_space.low, self.action_space.high
        middle = np.clip(0.0, low, high)
        ends = np.maximum(low, middle - 1e3), np.minimum(high, middle + 1e3)
        return self.as_action(chooser.uniform(*ends))

    def mask(self, observation: Any) -> Bools | None:
        """Mark the legal actions. None if the simulator has no `legal`."""
        if self.legal is None:
            return None
        try:
            answers = [self.legal(as_state(observation), a) for a in range(self.action_space.size)]
        except Exception as error:
            raise SimulatorError.of(f"legal({observation}, action)", error) from error
        if not all(isinstance(answer, NUMBERS) for answer in answers):
            raise InputError("the simulator's legal(observation, action) must give True or False.")
        if not any(answers):
            raise InputError(
                f"the simulator has no legal action in state {observation}. Allow one, or end "
                "the episode on reaching that state."
            )
        return np.array(answers, bool)


class SimulatorEnv(gym.Env[Any, Any]):
    """With a `shape`, observations are tuples of whole numbers; without one, they are arrays.

    `info` has any measures, and any legal actions as `action_mask`. An illegal action is replaced
    by the first legal one, since Gymnasium's tools try them all.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        horizon = 1 if simulator.ranges else simulator.horizon  # A shape tells nearly all.
        seen = simulator.forms(simulator.trial(horizon)).observation
        self._bare = seen.outline == ()
        if simulator.ranges:
            parts = [spaces.Discrete(len(part), start=part.start) for part in simulator.ranges]
            self.observation_space = parts[0] if self._bare else spaces.Tuple(parts)
        else:
            whole: Any = ["array", [len(seen.kinds)], float if "f" in seen.kinds else int]
            _, shape, dtype = seen.form if seen.form[0] == "array" else whole
            dtype = np.dtype(np.int8 if dtype == "bool" else dtype)
            ends: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            halved = 2 if dtype.itemsize == 8 else 1  # Gymnasium's `sample` takes the span.
            low, high = ends.min // halved, ends.max // halved
            self.observation_space = spaces.Box(low, high, shape, dtype)
        self.action_space = (
            copy.deepcopy(simulator.actions)
            if isinstance(simulator.actions, spaces.Box)
            else spaces.Discrete(simulator.action_space.size)
        )
        self.state: Any = None
        self._observation: Any = None
        self._mask: Bools | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._time = self.simulator.begin(self._rng), 0
        self._look()
        return self._observation, self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        if self.simulator.counted and not self.action_space.contains(action):
            raise InputError(f"action {action!r} is outside {self.simulator.action_space}.")
        if self._mask is not None and not self._mask[action]:
            action = self._mask.argmax()
        state, reward, done, measures = self.simulator.advance(self.state, action, self._rng)
        self.state, self._time = state, self._time + 1
        cut = not done and self._time >= (self.simulator.horizon or np.inf)
        try:
            self._look()
        except InputError:
            if not (done or cut):  # The last state needs no action, so it may be outside `shape`.
                raise
            self._observation = copy.copy(self._observation)
        return self._observation, reward, done, cut, {**measures, **self._info()}

    @property
    def _rng(self) -> PlainGenerator:
        return PlainGenerator(self.np_random.bit_generator)

    def _look(self) -> None:
        if as_state(self.state) is None:
            raise InputError(f"{self.state!r:.80} is not a state.")
        seen, space = self.simulator.observation(self.state), self.observation_space
        numbers = numbers_in(seen)
        if isinstance(space, spaces.Box):
            array = np.array(numbers).astype(space.dtype)
            lost = array.dtype.kind != "f" and tuple(array.tolist()) != numbers
            if lost or array.size != math.prod(space.shape):
                raise InputError(
                    f"the simulator showed {seen!r:.80}, which does not fit {space}. Let it show "
                    "numbers of one kind and count from the start."
                )
            self._observation = array.reshape(space.shape)
        else:
            self._observation = seen if self._bare else tuple(map(int, numbers))
        self._mask = self.simulator.mask(seen)

    def _info(self) -> dict[str, Any]:
        return {} if self._mask is None else {"action_mask": self._mask.astype(np.int8)}


def outgrown(shown: Any) -> TooLarge:
    return TooLarge(
        f"the simulator showed the state {shown!r:.120}, and without a `shape` a table has room "
        "only for small whole numbers. Give it a `shape`, and an `observe=` that keeps to it."
    )


def with_replay(error: InputError, seed: int, actions: list[Any], state: Any) -> InputError:
    """Add the call that plays a failed episode again."""
    if isinstance(error, SimulatorError) and len(actions) <= 1000:
        start = "" if state is None else f", state={state!r}"
        listed = [np.asarray(action).tolist() for action in actions]
        error.advice = f"To replay the episode: simulator.replay({seed}, {listed}{start})"
    return error


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _differ(names: Sequence[object]) -> bool:
    """Say whether these are all text, and neither blank nor alike but for their case."""
    distinct = {name.strip().lower() for name in names if isinstance(name, str)} - {""}
    return len(distinct) == len(names)


def _size(state: Any) -> int | None:
    return len(state) if isinstance(state, tuple) else None


def _is_usable(number: Any) -> bool:
    return isinstance(number, int | float) and abs(number) <= LARGEST_REWARD


def _as_measures(given: Any) -> Mapping[str, float] | None:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        return None
    numbers = {name: plain_number(number) for name, number in given.items()}
    if not all(map(_is_usable, numbers.values())):
        return None
    return {name: float(number) for name, number in numbers.items()}


def _nested_as(shown: Any, numbers: Iterator[int]) -> Any:
    """Put whole numbers in the places of an observation's own."""
    if isinstance(shown, tuple):
        return tuple([_nested_as(part, numbers) for part in shown])
    if isinstance(shown, np.ndarray):
        return np.fromiter(numbers, shown.dtype, shown.size).reshape(shown.shape)
    return next(numbers)


def _action_space(actions: Any) -> Space:
    if isinstance(actions, spaces.Box) and actions.low.size:
        kind = float if actions.low.dtype.kind == "f" else int
        low, high = (tuple(map(kind, end.flat)) for end in (actions.low, actions.high))
        columns = tuple(f"action_{part}" for part in range(len(low)))
        return Space(columns, low, high, ["array", list(actions.shape), actions.low.dtype.name])
    names = tuple(actions) if isinstance(actions, list | tuple) else ()
    count = len(names) or actions
    if not (_is_whole(count) and 1 <= count <= MOST_ACTIONS and _differ(names)):
        raise InputError(
            f"`actions` must be a count from 1 to {MOST_ACTIONS:,}, a list of different names as "
            f"text, or a gymnasium.spaces.Box, not {actions!r:.80}."
        )
    return Space(("action",), (0,), (int(count) - 1,), names=names)


def _ranges(shape: Any) -> tuple[range, ...]:
    if shape is None:
        return ()
    parts = shape if isinstance(shape, list | tuple) else [shape]
    ranges = tuple(range(part) if _is_whole(part) else part for part in parts)
    if not ranges or not all(isinstance(r, range) and r and r.step == 1 for r in ranges):
        raise InputError(
            f"`shape` must give a size or a range for each part, as in (21, range(-5, 6)), not "
            f"{shape!r:.80}."
        )
    if math.prod(part.stop - part.start for part in ranges) > 2**62:
        raise InputError("`shape` allows more than 2^62 states, which is the limit. Coarsen it.")
    return ranges
