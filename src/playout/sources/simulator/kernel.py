"""The compiled loop that plays a user's simulator, with a table or a compiled policy.

It is written once, and joined with each program's functions. All that it needs to go on is in its
buffers. So it can stop for a new state, for more room or because the user's code raised, and is
then called again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from playout.core.arrays import GOLDEN, Floats, Ints, with_room
from playout.core.episodes import CUT, ENDED, STOPPED
from playout.core.errors import is_interrupt
from playout.core.hashing import Entries, find, mix
from playout.core.jit import njit
from playout.policies.base import Policy
from playout.policies.population import Population
from playout.simulators.acting import Program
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
    TOTAL,
    UNSOUND,
    WEIGHT,
)
from playout.simulators.linking import (
    Loop,
    copy_words,
    linked_constant,
    linked_function,
    local_words,
)
from playout.simulators.random_stream import POLICY_STREAM, seed_words
from playout.sources.starts import Origins

# Why the loop stopped.
FINISHED, FULL, NEW_STATE, FAULT = range(4)

# How far it has got: the episodes that it has begun and ended, and the rows that it has filled.
BEGUN, EPISODES, ROWS = range(3)

STRETCH = 4096
"""The rows of a run that is rewound, and so keeps only its latest steps."""
_MOST_LOCAL = 256
"""A slot of more words than this stays in its buffer, since copying it would cost more."""
_WORTH_A_LOOP = 1 << 18
"""Runs of more rows get a loop of their own, with no code to keep slots or to restart."""
_POLICY_STREAM = np.uint64(POLICY_STREAM)


def prepared(
    loop: Loop,
    program: Program,
    example: tuple[Any, ...],
    coded: bool = False,
    plain: bool = False,
    parts: tuple[bytes, ...] = (),
    **more: int,
) -> Callable[[Any], int]:
    """Join a loop with a program, and with any further parts and constants."""
    forms = program.code.forms
    measures, words = forms.words("measures"), forms.slot.itemsize // 8
    constants = {
        "coded": coded,
        "plain": plain,
        "has_legal": program.legal is not None,
        "has_policy": program.policy is not None,
        "has_box": forms.box is not None,
        "least_key": program.least_key,
        "measures_at": measures.start,
        "measures": len(measures),
        "local": words if words <= _MOST_LOCAL else 0,
    }
    return loop.prepared(program.parts + parts, constants | more, example)


_begin, advance, _legal, act = map(linked_function, ("begin", "advance", "legal", "act"))
_coded, _plain, _has_legal, _has_policy, _has_box = map(
    linked_constant, ("coded", "plain", "has_legal", "has_policy", "has_box")
)
least_key, measures_at, _measures, local = map(
    linked_constant, ("least_key", "measures_at", "measures", "local")
)
reserve = local_words("local")


class Lookups(NamedTuple):
    """The states that have codes, and any table's cumulative probabilities."""

    coded: bool = False
    """Whether states get codes at all."""
    known: Entries = Entries.empty(0)
    clock: int = 0
    """The number of values of the clock, which is then a key's last digit. 0 for none."""
    only: Ints = np.zeros(0, np.int64)
    """By code, the action of a state that has just one. That is known sooner than a draw."""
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
    room: int
    """No episode is begun after this many rows."""

    # By episode.
    bounds: Ints
    endings: Ints
    returns: Floats

    # By step.
    states: Ints
    """Without codes these are 0. So are the actions, but for a 1 where one is outside its Box."""
    keys: Ints
    """Of the steps whose state has no code yet, and is -1."""
    actions: Ints
    rewards: Floats
    measures: Floats
    kept: Ints
    """Some words of the slot as they were before the step, from `kept_at` on."""
    kept_at: int
    keeps_choices: bool
    """Whether they are kept only once the policy has chosen. The actions are then filled in too."""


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
        keeps_choices: bool = False,
    ) -> None:
        forms, self.spec, self._program = program.code.forms, spec, program
        self._vectors = np.array(policy.vector if policy and program.policy else [], float, ndmin=2)
        self._each = policy.each if isinstance(policy, Population) else 0
        self.raised: Exception | None = None
        """What the user's code raised last."""
        self.out = Buffers(
            slot=np.zeros(forms.slot.itemsize // 8, np.int64),
            progress=np.zeros(ROWS + 1, np.int64),
            room=room or rows + 1,
            bounds=np.zeros(spec.episodes + 1, np.int64),
            endings=np.empty(spec.episodes, np.int8),
            returns=np.empty(spec.episodes),
            states=np.zeros(rows, np.int32),
            keys=np.empty(rows, np.int64),
            actions=np.zeros(rows, np.int32),
            rewards=np.empty(rows),
            measures=np.empty((rows, len(forms.measures))),
            kept=np.empty((rows, len(kept)), np.int64),
            kept_at=kept.start,
            keeps_choices=keeps_choices,
        )
        self._opponents_vector = program.seat_opponent(self.out.slot)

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
        arguments = lookups, self._vectors, self._each, self.spec, self.out
        has_extras = self.out.kept.shape[1] or len(self.spec.origins.codes)
        plain = not has_extras and len(self.out.rewards) > _WORTH_A_LOOP
        play = prepared(_play, self._program, arguments, lookups.coded, plain)
        while True:
            try:
                return play(arguments)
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


@njit(cache=False, inline="always")
def _bits(number: float) -> Any:
    return np.float64(number).view(np.int64)


@njit(cache=False, inline="always")
def real(word: Any) -> Any:
    return np.int64(word).view(np.float64)


@njit(cache=False, inline="always")
def seed_slot(slot: Ints, run_seed: Any, episode: int) -> None:
    """Ready a slot for an episode, with the generators that `RandomStream.reseed` would give."""
    seed = mix(run_seed + uint64(episode) * GOLDEN)
    slot[SEED], slot[TIME], slot[ACTION], slot[REWARD], slot[DONE] = seed, 0, 0, 0, 0
    slot[TOTAL], slot[WEIGHT] = 0, _bits(1.0)
    seed_words(slot, RNG, seed)
    if _has_policy():
        seed_words(slot, POLICY_RNG, seed ^ _POLICY_STREAM)


@njit(cache=False, inline="always")
def arrive(slot: Ints, vector: Floats, home: Ints, key: int) -> None:
    """Find the legal actions, and note the key that `begin` or `advance` gave."""
    if _has_legal() and key >= least_key() and not slot[DONE]:
        key = key if _legal(slot, vector, home) else UNSOUND
    slot[KEY] = key


@njit(cache=False, inline="always")
def _keep(slot: Ints, out: Buffers, row: Any) -> None:
    copy_words(out.slot, slot, local())
    copy_words(out.kept[row], out.slot[out.kept_at :], out.kept.shape[1])


@njit(cache=True, forceinline=True, _nrt=False)
def _draw(sums: Floats, row: int, seed: int, time: int) -> int:
    """Draw from a row of a table. The step's number fixes the draw, whatever the policy."""
    bits = mix((uint64(seed) ^ _POLICY_STREAM) + uint64(time) * GOLDEN)
    draw, low, size = np.int64(bits >> uint64(11)) * 2.0**-53, 0, sums.shape[1]
    while size > 1:
        half = size >> 1
        low += half * (sums[uint64(row), uint64(low + half - 1)] <= draw)
        size -= half
    return low if draw < sums[uint64(row), uint64(low)] else NO_ACTION


@Loop
def _play(lookups: Lookups, vectors: Floats, each: int, spec: Spec, out: Buffers) -> int:
    """Play on from `out.progress`, and say why it stopped.

    A compiled policy gets the first of the `vectors`; or if `each` is not 0, each of them in turn
    plays that many episodes.
    """
    # The loop works on a copy of the slot, and indexes it by constants, so it can be in registers.
    home, progress, origins, known = out.slot, out.progress, spec.origins, lookups.known
    slot = reserve(home) if local() else home
    copy_words(slot, home, local())
    restarts, row, why = not _plain() and len(origins.codes) > 0, progress[ROWS], FINISHED
    for episode in range(progress[EPISODES], spec.episodes):
        number = origins.streams[episode] if restarts else spec.first + episode
        member, number = divmod(number, each) if each else (0, number)
        vector = vectors[uint64(member)]
        if progress[BEGUN] == episode:
            if row >= out.room:
                break
            progress[BEGUN] = episode + 1
            if restarts:
                for part in range(origins.states.shape[1]):
                    home[STATE + part] = origins.states[episode, part]
                copy_words(slot, home, local())
            seed_slot(slot, spec.seed, number)
            if restarts:
                key = known.keys[origins.codes[episode]] if _coded() else 0
                slot[TIME], slot[KEY] = origins.times[episode], key // max(lookups.clock, 1)
            else:
                slot[KEY] = FAILED  # It stays so if the user's code raises.
                arrive(slot, vector, home, _begin(slot, vector, home))

        first, ending = out.bounds[uint64(episode)], CUT
        end = first + spec.window + spec.run_on
        if spec.horizon:
            end = min(end, row + spec.horizon - slot[TIME])
        given = origins.actions[episode] if restarts else NO_ACTION
        stop = min(end, len(out.rewards))
        while row < stop and slot[KEY] >= least_key():
            key, code, at = slot[KEY], 0, uint64(row)
            action = given if row == first else NO_ACTION
            if _coded():
                key = key * lookups.clock + slot[TIME] if lookups.clock else key
                code = find(known.keys, known.slots, known.size, key)[0]
                if not _has_policy() and action == NO_ACTION:
                    if code >= 0:
                        action = lookups.only[uint64(code)]
                        if action == NO_ACTION:
                            action = _draw(lookups.by_code, code, slot[SEED], slot[TIME])
                    elif len(lookups.by_key):
                        place = min(key, len(lookups.by_key) - 1)
                        action = _draw(lookups.by_key, place, slot[SEED], slot[TIME])
                if code < 0:
                    out.keys[at] = key
                    if not _has_policy() and action == NO_ACTION:
                        why = NEW_STATE
                        break
                out.states[at] = code
            if not _plain() and out.kept.shape[1]:
                _keep(slot, out, at)

            slot[TIME], slot[ACTION], slot[KEY] = slot[TIME] + 1, action, FAILED
            if _has_policy() and action == NO_ACTION:
                slot[ACTION] = action = act(slot, vector, home)
            if action == NO_ACTION:
                break
            if not _plain() and out.keeps_choices:
                _keep(slot, out, at)
                out.actions[at] = action
            arrive(slot, vector, home, advance(slot, vector, home))

            out.rewards[at] = reward = real(slot[REWARD])
            if _coded() or _has_box():
                out.actions[at] = action
            for name in range(_measures()):
                out.measures[at, name] = real(slot[measures_at() + name])
            slot[TOTAL] = _bits(real(slot[TOTAL]) + real(slot[WEIGHT]) * reward)
            slot[WEIGHT] = _bits(real(slot[WEIGHT]) * spec.discount)
            progress[ROWS] = row = row + 1
            if slot[DONE]:
                break

        if why == NEW_STATE:
            break
        if slot[KEY] != FAILED and (slot[DONE] or 0 < spec.horizon == slot[TIME]):
            ending = CUT if row - first > spec.window else ENDED if slot[DONE] else STOPPED
        elif row < end:
            if slot[KEY] >= least_key() or row - first < spec.window:
                why = FULL if slot[KEY] >= least_key() else FAULT
                break
            ending = STOPPED  # Past the limit, nothing has promised to work.
        place = uint64(episode)
        out.endings[place], out.returns[place] = ending, real(slot[TOTAL])
        out.bounds[place + uint64(1)], progress[EPISODES] = row, episode + 1
    copy_words(home, slot, local())
    return why


@Loop
def move_each(slots: Ints, seed: Any, first: int, begins: bool, rewards: Floats) -> int:
    """For a policy that stays in Python: begin an episode in each slot, or take its action.

    Gives the lowest key, and puts the lowest and the highest reward in `rewards`.
    """
    key, rewards[0], rewards[1] = 0, np.inf, -np.inf
    for row in range(len(slots)):
        slot = slots[row]
        if begins:
            seed_slot(slot, seed, first + row)
        slot[KEY] = FAILED
        found = _begin(slot, rewards, slot) if begins else advance(slot, rewards, slot)
        arrive(slot, rewards, slot, found)  # None of these reads the vector.
        reward, key = real(slot[REWARD]), min(key, slot[KEY])
        rewards[0], rewards[1] = min(rewards[0], reward), max(rewards[1], reward)
    return key
