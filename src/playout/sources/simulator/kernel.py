"""The compiled loop that plays a user's simulator, with a table or a compiled policy.

It takes the user's functions by address, so it is itself compiled once and cached on disk. All that
it needs to go on is in its buffers. So it can stop for a new state, for more room or because the
user's code raised, and is then called again.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types, uint64
from numba.core import cgutils

from playout.core.arrays import GOLDEN, Floats, Ints, with_room
from playout.core.episodes import CUT, ENDED, STOPPED
from playout.core.errors import is_interrupt
from playout.core.hashing import Entries, find, mix
from playout.core.jit import njit
from playout.policies.base import Policy
from playout.policies.population import Population
from playout.simulators.acting import Program
from playout.simulators.arithmetic import primitive
from playout.simulators.forms import (
    ACTION,
    DONE,
    FAILED,
    KEY,
    NO_ACTION,
    POLICY_RNG,
    REWARD,
    RNG,
    SEED,
    STATE,
    TIME,
    UNSOUND,
)
from playout.simulators.random_stream import POLICY_STREAM
from playout.sources.starts import Origins

# Why the loop stopped.
FINISHED, FULL, NEW_STATE, FAULT = range(4)

# How far it has got: the episodes that it has begun and ended, and the rows that it has filled.
BEGUN, EPISODES, ROWS = range(3)

STRETCH = 4096
"""The rows of a run that is rewound, and so keeps only its latest steps."""
_POLICY_STREAM = np.uint64(POLICY_STREAM)


class Functions(NamedTuple):
    """The addresses of a `Program`'s functions, with 0 for one that it lacks."""

    begin: int
    advance: int
    legal: int
    act: int
    least_key: int

    @classmethod
    def of(cls, program: Program) -> "Functions":
        legal = program.legal.address if program.legal else 0
        act = program.policy.act.address if program.policy else 0
        code = program.code
        return cls(code.begin.address, code.advance.address, legal, act, program.least_key)


class Lookups(NamedTuple):
    """The states that have codes, and any table's cumulative probabilities."""

    coded: bool = False
    """Whether states get codes at all."""
    known: Entries = Entries.empty(0)
    clock: int = 0
    """The number of values of the clock, which is then a key's last digit. 0 for none."""
    by_code: Floats = np.zeros((0, 0))
    by_key: Floats = np.zeros((0, 0))
    """For states with no code yet, or one row for them all. With no rows, the loop stops there."""


class Spec(NamedTuple):
    """Which episodes to play, and how far."""

    seed: np.uint64
    first: int
    episodes: int
    window: int
    run_on: int = 0
    horizon: int = 0
    """No episode passes this, counting the steps before its restart. 0 for none."""
    origins: Origins = Origins.none()
    """For restarts. Their streams are numbers of episodes in the whole job."""
    discount: float = 1.0

    def part(self, skipped: int, most: int) -> "Spec":
        origins = Origins(*(column[skipped : skipped + most] for column in self.origins))
        episodes = min(most, self.episodes - skipped)
        return self._replace(first=self.first + skipped, episodes=episodes, origins=origins)


class Buffers(NamedTuple):
    """What the loop writes."""

    slot: Ints
    progress: Ints
    weight: Floats
    """One number: the discount of the current episode's next reward."""
    room: int
    """No episode is begun after this many rows."""

    # By episode.
    bounds: Ints
    endings: Ints
    returns: Floats

    # By step.
    states: Ints
    keys: Ints
    """Of the steps whose state has no code yet, and is -1."""
    actions: Ints
    rewards: Floats
    measures: Floats
    measures_at: int
    kept: Ints
    """Some words of the slot as they were before the step, from `kept_at` on."""
    kept_at: int


class Run:
    """The loop at work on some episodes. `policy` is the compiled one, if the program has any."""

    def __init__(
        self,
        program: Program,
        policy: Policy | None,
        spec: Spec,
        rows: int,
        *,
        room: int | None = None,
        kept: range = range(0),
    ) -> None:
        forms, self.spec, self._functions = program.code.forms, spec, Functions.of(program)
        self._vectors = np.atleast_2d(policy.vector if policy and program.policy else [])
        self._each = policy.each if isinstance(policy, Population) else 0
        self.raised: Exception | None = None
        """What the user's code raised last."""
        self.out = Buffers(
            slot=np.zeros(forms.slot.itemsize // 8 + self._vectors.shape[1], np.int64),
            progress=np.zeros(ROWS + 1, np.int64),
            weight=np.ones(1),
            room=room or rows + 1,
            bounds=np.zeros(spec.episodes + 1, np.int64),
            endings=np.empty(spec.episodes, np.int8),
            returns=np.empty(spec.episodes),
            states=np.empty(rows, np.int32),
            keys=np.empty(rows, np.int64),
            actions=np.empty(rows, np.int32),
            rewards=np.empty(rows),
            measures=np.empty((rows, len(forms.measures))),
            measures_at=forms.words("measures").start,
            kept=np.empty((rows, len(kept)), np.int64),
            kept_at=kept.start,
        )

    def restart(self, spec: Spec) -> None:
        """Turn to other episodes, no more of them than at first. It is quicker than a new run."""
        self.spec, self.raised, self.out.progress[:], self.out.bounds[0] = spec, None, 0, 0

    @property
    def episodes(self) -> int:
        """Those that have ended."""
        return int(self.out.progress[EPISODES])

    @property
    def rows(self) -> int:
        return int(self.out.progress[ROWS])

    def resume(self, lookups: Lookups = Lookups()) -> int:  # noqa: B008  It is never changed.
        """Play on, and say why the loop stopped."""
        while True:
            try:
                return play(
                    self._functions, lookups, self._vectors, self._each, self.spec, self.out
                )
            except Exception as error:
                if is_interrupt(error):
                    raise KeyboardInterrupt from None
                if self.out.slot[KEY] != FAILED:
                    raise
                self.raised = error  # The loop will find that the call failed, and decide.

    def enlarge(self) -> None:
        """Make room for more steps."""
        names, rows = ("states", "keys", "actions", "rewards", "measures", "kept"), self.rows + 1
        larger: Any = {name: with_room(getattr(self.out, name), rows) for name in names}
        self.out = self.out._replace(**larger)

    def rewind(self) -> None:
        """Make room for more steps by forgetting those so far."""
        self.out.bounds[self.episodes] -= self.rows
        self.out.progress[ROWS] = 0


# These kernels allocate nothing, so they do without Numba's counting of references.
_kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)


@primitive
def _call(context: Any, function: Any, slot: Any) -> Any:
    """Call the `Native` at an address, and pass on anything that it raises."""
    given = [types.CPointer(types.int64)]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        calling, words = context.call_conv, context.make_array(slot)(context, builder, arguments[1])
        kind = calling.get_function_type(types.int64, given)
        callee = builder.inttoptr(arguments[0], kind.as_pointer())
        status, result = calling.call_function(builder, callee, types.int64, given, [words.data])
        with cgutils.if_unlikely(builder, status.is_error):
            calling.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, slot), build


@njit(cache=True, forceinline=True, _nrt=False)
def _seed(slot: Ints, run_seed: Any, episode: int) -> None:
    """Ready a slot for an episode, with the generators that `RandomStream.reseed` would give."""
    seed = mix(run_seed + uint64(episode) * GOLDEN)
    slot[SEED], slot[TIME], slot[ACTION], slot[REWARD], slot[DONE] = seed, 0, 0, 0, 0
    for at, bits in ((RNG, seed), (POLICY_RNG, seed ^ _POLICY_STREAM)):
        for word in range(3):
            slot[at + word] = mix(bits + uint64(word + 1) * GOLDEN)
        slot[at + 3], slot[at + 4] = 1, 0


@njit(cache=True, forceinline=True, _nrt=False)
def _move(functions: Functions, function: int, slot: Ints) -> None:
    """Call `begin` or `advance`, find the legal actions there, and note the key."""
    slot[KEY] = FAILED  # It stays so if the user's code raises.
    key = _call(function, slot)
    if functions.legal and key >= functions.least_key and not slot[DONE]:
        key = key if _call(functions.legal, slot) else UNSOUND
    slot[KEY] = key


@njit(cache=True, forceinline=True, _nrt=False)
def _draw(sums: Floats, row: int, slot: Ints) -> int:
    """Draw from a row of a table. The step's number fixes the draw, whatever the policy."""
    bits = mix((uint64(slot[SEED]) ^ _POLICY_STREAM) + uint64(slot[TIME]) * GOLDEN)
    draw, low, size = np.int64(bits >> uint64(11)) * 2.0**-53, 0, sums.shape[1]
    while size > 1:
        half = size >> 1
        low += half * (sums[uint64(row), uint64(low + half - 1)] <= draw)
        size -= half
    return low if draw < sums[uint64(row), uint64(low)] else NO_ACTION


@_kernel
def play(
    functions: Functions, lookups: Lookups, vectors: Floats, each: int, spec: Spec, out: Buffers
) -> int:
    """Play on from `out.progress`, and say why it stopped.

    A compiled policy gets the first of the `vectors`; or if `each` is not 0, each of them in turn
    plays that many episodes.
    """
    slot, progress, origins, known = out.slot, out.progress, spec.origins, lookups.known
    restarts, member, row = len(origins.codes) > 0, -1, progress[ROWS]
    for episode in range(progress[EPISODES], spec.episodes):
        if progress[BEGUN] == episode:
            if row >= out.room:
                break
            progress[BEGUN], out.returns[episode], out.weight[0] = episode + 1, 0.0, 1.0
            number = origins.streams[episode] if restarts else spec.first + episode
            whose, number = divmod(number, each) if each else (0, number)
            if whose != member:
                member, at = whose, len(slot) - vectors.shape[1]
                for part in range(vectors.shape[1]):
                    slot[at + part] = np.float64(vectors[member, part]).view(np.int64)
            _seed(slot, spec.seed, number)
            if restarts:
                key = known.keys[origins.codes[episode]] if lookups.coded else 0
                slot[TIME], slot[KEY] = origins.times[episode], key // max(lookups.clock, 1)
                for part in range(origins.states.shape[1]):
                    slot[STATE + part] = origins.states[episode, part]
            else:
                _move(functions, functions.begin, slot)

        first = out.bounds[episode]
        while True:
            key, code, at = slot[KEY], 0, uint64(row)
            if key < functions.least_key:
                if row - first < spec.window:
                    return FAULT
                ending = STOPPED  # Past the limit, nothing has promised to work.
                break
            if row == len(out.rewards):
                return FULL
            if lookups.coded:
                key = key * lookups.clock + slot[TIME] if lookups.clock else key
                code = find(known.keys, known.slots, known.size, key)[0]

            action = NO_ACTION
            if restarts and row == first:
                action = origins.actions[episode]
            elif not functions.act and code >= 0:
                action = _draw(lookups.by_code, code, slot)
            elif not functions.act and len(lookups.by_key):
                action = _draw(lookups.by_key, min(key, len(lookups.by_key) - 1), slot)
            if code < 0:
                out.keys[at] = key
                if not functions.act and action == NO_ACTION:
                    return NEW_STATE
            out.states[at] = code
            for word in range(out.kept.shape[1]):
                out.kept[at, word] = slot[uint64(out.kept_at + word)]

            slot[TIME], slot[ACTION], slot[KEY] = slot[TIME] + 1, action, FAILED
            if functions.act and action == NO_ACTION:
                slot[ACTION] = action = _call(functions.act, slot)
            if action == NO_ACTION:
                continue
            _move(functions, functions.advance, slot)

            reward = np.int64(slot[REWARD]).view(np.float64)
            out.actions[at], out.rewards[at] = action, reward
            for name in range(out.measures.shape[1]):
                measure = np.int64(slot[uint64(out.measures_at + name)])
                out.measures[at, name] = measure.view(np.float64)
            out.returns[uint64(episode)] += out.weight[0] * reward
            out.weight[0] *= spec.discount
            progress[ROWS] = row = row + 1
            if slot[DONE] or slot[TIME] == spec.horizon:
                ending = CUT if row - first > spec.window else ENDED if slot[DONE] else STOPPED
                break
            if row - first == spec.window + spec.run_on:
                ending = CUT
                break
        out.endings[episode], out.bounds[episode + 1], progress[EPISODES] = ending, row, episode + 1
    return FINISHED


@_kernel
def move_each(
    functions: Functions, slots: Ints, seed: Any, first: int, begins: bool
) -> tuple[int, float, float]:
    """For a policy that stays in Python: begin an episode in each slot, or take its action.

    Gives the lowest key, and the lowest and highest reward.
    """
    key, low, high = 0, np.inf, -np.inf
    for row in range(len(slots)):
        if begins:
            _seed(slots[row], seed, first + row)
        _move(functions, functions.begin if begins else functions.advance, slots[row])
        reward = np.int64(slots[row, REWARD]).view(np.float64)
        key, low, high = min(key, slots[row, KEY]), min(low, reward), max(high, reward)
    return key, low, high
