"""`Simulator`: a problem given as two plain functions."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from playout.core.arrays import Bools
from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError, SimulatorError, TooLarge, at_step, describe
from playout.core.labels import Label, spell
from playout.core.spaces import MOST_ACTIONS, Space, in_order, numbers_in
from playout.simulators.forms import Forms, open_ranges
from playout.simulators.layout import NUMBERS, OPAQUE, Layout, as_state, holds_nan
from playout.simulators.random_stream import PlainGenerator, RandomStream, plain_number

Outcome = tuple[Any, float, bool, Mapping[str, float]]
"""The next state, the reward, whether the episode is over, and any further measures."""
Paid = tuple[float, Mapping[str, float]]

_TRIAL_STEPS = 40
_MOST_LEAVES = 512
"""Compiling takes too long beyond this, as each number outside an array has its own lines."""
_NO_MEASURES: Mapping[str, float] = {}
NEEDS_NUMBERS = (
    "This needs numbers, and the simulator's state is not always as many of them. Give `observe=` "
    "a function from the state to the numbers that the policy sees."
)


class BadResult(Exception):
    """The message says what `step` should give."""


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """A problem that Playout compiles, and that every verb takes as its source.

    `start(rng)` gives the first state: numbers, arrays and Enums' members, alone or in tuples,
    lists, dicts and dataclasses. Any other state that can be copied runs as plain Python.
    `step(state, action, rng)` gives `(next_state, reward, done)`, and may add a mapping of further
    measures. All randomness must come from `rng`, a `numpy.random.Generator`.
    """

    start: Callable[..., Any]
    step: Callable[..., Any]
    actions: int | Sequence[str] | type[Enum] | spaces.MultiDiscrete | spaces.Box
    """A count or a list of names, for actions that count from 0; an Enum; or a space of arrays."""
    shape: int | Sequence[int | range] | None = None
    """For each part of what the policy sees, a size `n` for 0 to n − 1, or a `range`."""
    _: KW_ONLY
    observe: Callable[..., Any] | None = None
    """From a state to the numbers that the policy sees. By default it sees the state."""
    legal: Callable[..., Any] | None = None
    """`legal(observation, action)` says whether an action may be taken."""
    resample: Callable[..., Any] | None = None
    """`resample(state, rng)` draws anew all that `observe` hides, so that a planner may use it."""
    horizon: int | None = None
    """The task's own time limit."""
    columns: Sequence[str] | None = None
    """A name for each part of what the policy sees."""
    action_space: Space = field(init=False)
    ranges: tuple[range, ...] = field(init=False)
    """`shape`, with a range for each part. Without a shape there are none."""
    players: int = field(default=1, init=False)
    turn: Any = field(default=None, init=False)
    opponent: Any = field(default=None, init=False)
    """Only a game has these."""

    is_stepped = False
    """Whether its state is a real environment, which cannot be copied or compiled."""

    def __post_init__(self) -> None:
        for name in ("start", "step", "observe", "legal", "resample"):
            given = getattr(self, name)
            if not callable(given) and (given is not None or name in ("start", "step")):
                raise InputError(f"A Simulator's `{name}` must be a function, not {given!r:.60}.")
        if self.horizon is not None and not (is_whole(self.horizon) and self.horizon > 0):
            raise InputError(f"`horizon` must be a number of steps or None, not {self.horizon!r}.")
        vars(self).update(action_space=_action_space(self.actions), ranges=_ranges(self.shape))
        names = [] if self.columns is None else list(self.columns)
        if self.columns is not None and not (
            _differ(names) and len(self.ranges) in (0, len(names))
        ):
            raise InputError("`columns` must have a different name for each part that is seen.")
        if self.legal is not None and not self.counted:
            raise InputError(
                f"`legal` needs at most {MOST_ACTIONS:,} actions, and no Box. Have `step` clip the "
                "action."
            )

    @property
    def counted(self) -> bool:
        """Whether each action has a code, which counts from 0."""
        return not isinstance(self.actions, spaces.Box) and self.action_space.size <= MOST_ACTIONS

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
        (states, shown, paid), obstacle = zip(*trial, strict=True), ""
        try:
            state = Layout.of(*states)
            if not all(map(state.keeps_dtypes, states)):
                raise ValueError("an array changes its dtype")
        except ValueError as error:
            state, obstacle = OPAQUE, str(error)
        try:
            seen = Layout.of(*shown)
        except ValueError as error:
            if self.observe or self.columns:
                raise InputError(
                    f"What the simulator shows the policy cannot be used, since {error}. Give "
                    "`observe=` a function that always makes as many numbers."
                ) from None
            seen = OPAQUE
        if self.columns is not None and len(self.columns) != len(seen.kinds):
            raise InputError(
                f"The policy sees {len(seen.kinds)} numbers, so `columns` needs as many names."
            )
        if max(len(state.leaves), len(seen.leaves)) > _MOST_LEAVES:
            obstacle = f"it has over {_MOST_LEAVES} numbers outside arrays"
        if not all(type(key) is str for node in state.nodes + seen.nodes for key in node.keys):
            obstacle = "a dict's keys are not all text"
        _, *array = self.action_space.form
        return Forms(
            state=state,
            observation=seen,
            measures=tuple({name: None for _, measures in paid for name in measures}),
            obstacle=obstacle,
            actions=self.action_space,
            shape=self.ranges,
            columns=tuple(() if self.columns is None else self.columns),
            box=None if self.counted else np.dtype((array[1], tuple(array[0]))),
            mask_size=self.action_space.size if self.legal else 0,
            players=self.players,
        )

    def begin(self, rng: np.random.Generator) -> Any:
        """Call `start`, and check what it gives."""
        try:
            given = self.start(rng)
        except Exception as error:
            raise SimulatorError.of("start", error) from error
        if given is None:
            raise InputError("the simulator's start gave None. It must return a state.")
        return _copied(given)

    def advance(self, state: Any, action: Any, rng: np.random.Generator, /) -> Outcome:
        """Call `step`, on a copy of the state, and check what it gives."""
        given = self.as_action(action)
        try:
            result = self.step(as_state(state), given, rng)
        except Exception as error:
            raise SimulatorError.of(f"step({state}, {action}, rng)", error) from error
        try:
            if not (isinstance(result, tuple) and len(result) in (3, 4)):
                raise BadResult("It must return (next_state, reward, done).")
            if not isinstance(done := result[2], int | np.bool_ | np.integer):
                raise BadResult(
                    "It must return (next_state, reward, done), where done is True or False."
                )
            reward, measures = self.paid(state, result[1])
            if len(result) == 4:
                measures = {**measures, **_as_measures(result[3])}
            if result[0] is None and not done:
                raise BadResult("The next state must not be None, unless it is done.")
        except BadResult as fault:
            raise InputError(
                f"the simulator's step({state}, {action}, rng) gave {result!r:.120}. {fault}"
            ) from None
        return result[0] if done else _copied(result[0]), reward, bool(done), measures

    def paid(self, state: Any, given: Any) -> Paid:
        """Read what `step` gave as its reward."""
        if not is_usable(reward := plain_number(given)):
            raise BadResult(
                f"Make every reward a finite number, at most {LARGEST_REWARD:g} in size."
            )
        return float(reward), _NO_MEASURES

    def seat(self, state: Any) -> int:
        """Say who acts."""
        return 0

    def located(self, state: Any, time: int, /) -> tuple[Any, int]:
        """Give a state and its time as the user's own rules have them."""
        return state, time

    def state_in(self, slot: Any, forms: Forms) -> Any:
        return forms.state.nest(slot["state"].item())

    def around(self, code: Any) -> Any:
        """Given the user's functions compiled, give all that `begin` and `advance` do."""
        return code

    def observation(self, state: Any) -> Any:
        """Give what the policy sees of a state, checked against any `shape`."""
        shown = self.shown(state)
        if self.ranges:
            return self._first_seen.build(iter(self._label(shown)))
        if holds_nan(shown):
            raise InputError(f"the simulator's observe({state}) holds NaN. Mend what made it.")
        return shown

    def label(self, state: Any) -> Label:
        """Give what the policy sees of a state, as a table has it."""
        return self._label(self.shown(state))

    def shown(self, state: Any, /) -> Any:
        if holds_nan(state):
            raise InputError(f"the simulator's state {state!r:.120} holds NaN. Mend what made it.")
        if self.observe is None:
            return as_state(state)
        try:
            given = self.observe(as_state(state))
        except Exception as error:
            raise SimulatorError.of(f"observe({state})", error) from error
        return _copied(given)

    @functools.cached_property
    def _first_seen(self) -> Layout:
        """It settles the order of a dict's keys, as the first step of a trial does."""
        stream = RandomStream()
        stream.reseed(0)
        shown = self.shown(self.begin(stream.rng))
        try:
            return Layout.of(shown)
        except ValueError:
            return OPAQUE

    def _label(self, shown: Any) -> Label:
        try:
            parts = self._first_seen.numbers(shown)
            label = tuple(map(int, parts))
        except (ValueError, OverflowError):
            parts, label = (shown,), ()
        ranges = self.ranges or open_ranges(len(parts))
        if label != parts:
            fault = (
                "which is not whole numbers, nested as at first. Give `observe=` a function that "
                "makes them."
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
        """Give what `step` takes, for an action or its code."""
        space = self.action_space
        if space.form[0] == "int":
            return space.as_given(space.code(action) if isinstance(action, Enum) else int(action))
        if self.counted and np.ndim(action) == 0:
            action = space.members[action]
        return np.array(action, space.form[2]).reshape(space.form[1])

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
            actions = map(self.as_action, range(self.action_space.size))
            answers = [self.legal(as_state(observation), action) for action in actions]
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
        if seen == OPAQUE:
            raise InputError(NEEDS_NUMBERS)
        self._bare, self._seen = seen.names == [""], seen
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
            if isinstance(simulator.actions, spaces.Space)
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
        if self.simulator.counted:
            try:
                action = self.simulator.action_space.code(action)
            except ValueError as error:
                raise InputError(f"action {error}.") from None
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
        if self.state is None:
            raise InputError(f"{self.state!r:.80} is not a state.")
        seen, space = self.simulator.observation(self.state), self.observation_space
        numbers = numbers_in(in_order(seen, self._seen.form))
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
            self._observation = int(numbers[0]) if self._bare else tuple(map(int, numbers))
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
    if isinstance(error, SimulatorError) and len(actions) <= 1000 and not error.advice:
        start = "" if state is None else f", state={state!r}"
        listed = [np.asarray(action).tolist() for action in actions]
        error.advice = f"To replay the episode: simulator.replay({seed}, {listed}{start})"
    return error


def is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _differ(names: Sequence[object]) -> bool:
    """Say whether these are all text, and neither blank nor alike but for their case."""
    distinct = {name.strip().lower() for name in names if isinstance(name, str)} - {""}
    return len(distinct) == len(names)


def _copied(given: Any) -> Any:
    try:
        return as_state(given)
    except Exception as error:
        raise InputError(
            f"the simulator gave {given!r:.80}, which cannot be copied ({describe(error)}). Keep "
            "only data in its state."
        ) from None


def is_usable(number: Any) -> bool:
    return isinstance(number, int | float) and abs(number) <= LARGEST_REWARD


def _as_measures(given: Any) -> Mapping[str, float]:
    if isinstance(given, Mapping) and all(isinstance(name, str) for name in given):
        numbers = {name: plain_number(number) for name, number in given.items()}
        if all(map(is_usable, numbers.values())):
            return {name: float(number) for name, number in numbers.items()}
    raise BadResult('A fourth item must map names to finite numbers, as in {"stockouts": 1.0}.')


def _action_space(actions: Any) -> Space:
    if isinstance(actions, spaces.MultiDiscrete) and actions.nvec.size:
        actions = spaces.Box(actions.start, actions.start + actions.nvec - 1, dtype=actions.dtype)
    if isinstance(actions, spaces.Box) and actions.low.size:
        kind = float if actions.low.dtype.kind == "f" else int
        low, high = (tuple(map(kind, end.flat)) for end in (actions.low, actions.high))
        columns = tuple(f"action_{part}" for part in range(len(low)))
        return Space(columns, low, high, ["array", list(actions.shape), actions.low.dtype.name])
    if isinstance(actions, type) and issubclass(actions, Enum):
        space = _action_space([member.name for member in actions])
        return replace(space, form=["int", actions.__name__], enum=actions)
    names = tuple(actions) if isinstance(actions, list | tuple) else ()
    count = len(names) or actions
    if not (is_whole(count) and 1 <= count <= MOST_ACTIONS and _differ(names)):
        raise InputError(
            f"`actions` must be a count from 1 to {MOST_ACTIONS:,}, a list of different names as "
            f"text, an Enum, or Gymnasium's MultiDiscrete or Box, not {actions!r:.80}."
        )
    return Space(("action",), (0,), (int(count) - 1,), names=names)


def _ranges(shape: Any) -> tuple[range, ...]:
    if shape is None:
        return ()
    parts = shape if isinstance(shape, list | tuple) else [shape]
    ranges = tuple(range(part) if is_whole(part) else part for part in parts)
    if not ranges or not all(isinstance(r, range) and r and r.step == 1 for r in ranges):
        raise InputError(
            f"`shape` must give a size or a range for each part, as in (21, range(-5, 6)), not "
            f"{shape!r:.80}."
        )
    if math.prod(part.stop - part.start for part in ranges) > 2**62:
        raise InputError("`shape` allows more than 2^62 states, which is the limit. Coarsen it.")
    return ranges
