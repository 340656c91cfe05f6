"""The compiled loops for policies that act at each step: inside the loop, or beside it in waves.

An episode lives in a slot, which is a row as a trace has it. Its generators' bits are there too, so
many episodes can take turns, and a copy of two slots is all that a replay needs.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numba import types, uint64
from numba.core import cgutils

from playout.core.arrays import Bools, Floats, Ints
from playout.core.episodes import CUT, ENDED, LARGEST_REWARD
from playout.core.jit import njit
from playout.simulators.arithmetic import primitive
from playout.simulators.compiling import UNSOUND, Compiled
from playout.simulators.draws import GENERATOR
from playout.simulators.random_stream import GOLDEN, POLICY_STREAM
from playout.simulators.replaying import (
    ACTION,
    CHOOSING,
    DONE,
    EPISODE,
    GOES_ON,
    KEY,
    LEFT,
    OUTCOME,
    RAISED,
    REWARD,
    RNG_STATE,
    STATE,
    TIME,
)
from playout.sources.simulator import kernel as loop
from playout.sources.simulator.kernel import (
    BatchSpec,
    Buffers,
    as_advance,
    as_begin,
    as_reals,
    as_words,
    keep_extreme,
    mix,
)

_BEGIN, _ADVANCE, _LOOK, _ACT, _SETTINGS = range(5)
_NEXT_64, _NEXT_32, _NEXT_DOUBLE, _MASKED, _LEAST_KEY, _POLICY_RNG = range(6)
_GOLDEN, _POLICY_STREAM = np.uint64(GOLDEN), np.uint64(POLICY_STREAM)
_NEVER = 1 << 62

HIGHEST, LOWEST, FIRST, SPREAD = range(4)
"""The steps that a wave keeps for a replay: by reward, of an episode, and many by chance."""


def program(code: Compiled, look: Any, act: Any, least_key: int) -> Ints:
    """Give the functions' addresses and their settings. Keep the functions while it is in use."""
    rows = np.zeros((_SETTINGS + 1, 8), np.int64)
    rows[:_LOOK] = loop.addresses(code.begin, code.advance)
    for row, function in ((_LOOK, look), (_ACT, act)):
        if function is not None:
            rows[row] = loop.addresses(function, code.advance)[0]
    bits: Any = np.random.SFC64(0).ctypes
    draws = bits.next_uint64, bits.next_uint32, bits.next_double
    rows[_SETTINGS, :_MASKED] = [ctypes.cast(draw, ctypes.c_void_p).value or 0 for draw in draws]
    settings = look is not None, least_key, STATE + code.memory.policy_rng_at
    rows[_SETTINGS, _MASKED : _POLICY_RNG + 1] = settings
    return rows


@primitive
def _generator(context: Any, bits: Any, next_64: Any, next_32: Any, next_double: Any) -> Any:
    """Make a generator of SFC64's bits at an address. Passing one from Python takes 10 µs."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        outer = cgutils.create_struct_proxy(GENERATOR)(context, builder)
        kind = context.data_model_manager[GENERATOR].get_member_fe_type("bit_generator")
        inner = cgutils.create_struct_proxy(kind)(context, builder)
        inner.state, inner.fnptr_next_uint64, inner.fnptr_next_uint32 = arguments[:3]
        inner.fnptr_next_double = arguments[3]
        outer.bit_generator = inner._getvalue()
        return outer._getvalue()

    return GENERATOR(*[types.int64] * 4), build


# `code` is the address of a `program`, and `at` that of a slot.


@njit(cache=True, inline="always")
def _setting(code: Any, which: int) -> Any:
    return as_words(code)[8 * _SETTINGS + which]


@njit(cache=True, inline="always")
def _rng(code: Any, address: Any) -> Any:
    draws = as_words(code + 64 * _SETTINGS)
    return _generator(address, draws[_NEXT_64], draws[_NEXT_32], draws[_NEXT_DOUBLE])


@njit(cache=True, inline="always")
def _call(code: Any, function: int, at: Any, bits: int) -> Any:
    memory = at + 8 * STATE
    called = as_begin(code + 64 * function)[0]
    return called(as_words(memory), as_reals(memory), _rng(code, at + 8 * bits))


@njit(cache=True, inline="always")
def _reseed(bits: Any, seed: Any) -> None:
    for word in range(3):
        bits[word] = mix(seed + uint64(word + 1) * _GOLDEN)
    bits[3], bits[4] = 1, 0


@njit(cache=True, inline="always")
def _arrive(code: Any, at: Any, key: int) -> None:
    """Note the key, once any legal actions are found."""
    slot = as_words(at)
    slot[KEY] = UNSOUND
    if key >= _setting(code, _LEAST_KEY) and _setting(code, _MASKED):
        key = key if _call(code, _LOOK, at, RNG_STATE) else UNSOUND
    slot[KEY] = key


@njit(cache=True, inline="always")
def _seed_episode(code: Any, at: Any, run_seed: Any, episode: int) -> Any:
    seed = mix(run_seed + uint64(episode) * _GOLDEN)
    _reseed(as_words(at + 8 * RNG_STATE), seed)
    _reseed(as_words(at + 8 * _setting(code, _POLICY_RNG)), seed ^ _POLICY_STREAM)
    return seed


@njit(cache=True, nogil=True)
def _begin(code: Any, at: Any, run_seed: Any, episode: int, window: int) -> None:
    slot = as_words(at)
    slot[EPISODE], slot[TIME], slot[LEFT], slot[OUTCOME] = episode, 0, window, RAISED
    _seed_episode(code, at, run_seed, episode)
    key = _call(code, _BEGIN, at, RNG_STATE)
    slot[OUTCOME], slot[REWARD] = GOES_ON, 0
    _arrive(code, at, key)


@njit(cache=True, inline="always")
def _advance(code: Any, at: Any, action: int) -> Any:
    slot, memory = as_words(at), at + 8 * STATE
    slot[ACTION], slot[OUTCOME] = action, RAISED
    advance = as_advance(code + 64 * _ADVANCE)[0]
    rng = _rng(code, at + 8 * RNG_STATE)
    key, reward, done = advance(as_words(memory), as_reals(memory), action, rng)
    as_reals(at)[REWARD], slot[OUTCOME] = reward, DONE if done else GOES_ON
    if not done:
        _arrive(code, at, key)
    return reward, done


@njit(cache=True, inline="always")
def _copy(source: Any, target: Any, words: int) -> None:
    for word in range(words):
        target[word] = source[word]


@njit(cache=True, nogil=True)
def _trace(trace: Ints, place: Ints, at: Any) -> bool:
    """Say whether there is room for another row, and then for one that fails."""
    _copy(as_words(at), trace[place[loop.TRACED]], trace.shape[1])
    place[loop.TRACED] += 1
    return bool(place[loop.TRACED] < len(trace) - 1)


@njit(cache=True, nogil=True, error_model="numpy")
def play(
    functions: Ints,
    row_of_slot: Ints,
    vectors: Floats,
    each: int,
    spec: BatchSpec,
    buffers: Buffers,
) -> int:
    """Play on from `buffers.place` with a compiled policy, and say why it stopped.

    Each of the policies' `vectors` has `each` episodes. Any `details` get each step's key.
    """
    code, at = np.int64(functions.ctypes.data), np.int64(row_of_slot.ctypes.data)
    _, actions, rewards, keys, bounds, endings, place = buffers[:7]
    extremes, extremes_at, trace, measures, measures_at = buffers[10:15]
    slot, reals, window = as_words(at), as_reals(at + 8 * STATE), spec.window
    episode, time, row, why = place[loop.EPISODE], place[loop.TIME], place[loop.ROW], loop.DONE
    since = spec.since if len(trace) else _NEVER
    low, high, total = -extremes[loop.REWARD_LOSS], extremes[loop.REWARD], extremes[loop.EXTREMES]
    least_key, policy_rng = _setting(code, _LEAST_KEY), _setting(code, _POLICY_RNG)
    member, vector = -1, as_reals(at + 8 * (len(row_of_slot) - vectors.shape[1]))

    while episode < spec.episodes and why == loop.DONE and (time >= 0 or row < spec.room):
        if time < 0:
            time, total = 0, 0.0
            place[loop.EPISODE], place[loop.TIME], place[loop.ROW] = episode, time, row
            if (spec.first + episode) // each != member:
                member = (spec.first + episode) // each
                _copy(vectors[member], vector, vectors.shape[1])
            _begin(code, at, spec.seed, spec.first + episode - member * each, window)
            if since == 0 and not _trace(trace, place, at):
                return loop.TRACE_FULL
        while True:
            key = slot[KEY]
            if key < least_key or row == len(rewards):
                why = loop.FAULT if key < least_key else loop.FULL
                break
            time += 1
            place[loop.TIME], place[loop.ROW] = time, row  # In case the user's code raises.
            slot[TIME], slot[LEFT], slot[OUTCOME] = time, window - time, CHOOSING
            action, reward, done = _call(code, _ACT, at, policy_rng), np.nan, False
            if action >= 0:
                reward, done = _advance(code, at, action)
            if time >= since and not _trace(trace, place, at):
                return loop.TRACE_FULL
            if not low <= reward <= high:
                if not abs(reward) <= LARGEST_REWARD:
                    why = loop.FAULT
                    break
                low, high = min(low, reward), max(high, reward)
                keep_extreme(extremes, extremes_at, loop.REWARD, reward, place)
                keep_extreme(extremes, extremes_at, loop.REWARD_LOSS, -reward, place)
            total += reward
            here = uint64(row)
            rewards[here], actions[here] = reward, action
            if keys.shape[1]:
                keys[here, 0] = key
            for name in range(measures.shape[1]):
                measures[here, name] = reals[measures_at + name]
            row += 1
            if done or time == window + spec.run_on:
                endings[episode] = ENDED if done and time <= window else CUT
                break
        if why == loop.DONE:
            if not -extremes[loop.RETURN_LOSS] <= total <= extremes[loop.RETURN]:
                keep_extreme(extremes, extremes_at, loop.RETURN, total, place)
                keep_extreme(extremes, extremes_at, loop.RETURN_LOSS, -total, place)
            bounds[episode + 1] = row
            episode, time = episode + 1, -1

    place[loop.EPISODE], place[loop.TIME], place[loop.ROW] = episode, time, row
    extremes[loop.EXTREMES] = total
    return why


@njit(cache=True, nogil=True, error_model="numpy")
def play_out(
    functions: Ints,
    row_of_slot: Ints,
    origins: Ints,
    actions: Ints,
    seed: Any,
    time: int,
    steps: int,
    discount: float,
    returns: Floats,
) -> bool:
    """Take each first action from some of the `origins`, and go on with the compiled policy.

    Fill in the returns, and say whether all went well.
    """
    code, at = np.int64(functions.ctypes.data), np.int64(row_of_slot.ctypes.data)
    slot, least_key, policy_rng = (
        as_words(at),
        _setting(code, _LEAST_KEY),
        _setting(code, _POLICY_RNG),
    )
    for row in range(len(actions)):
        for number in range(returns.shape[1]):
            origin = _seed_episode(code, at, seed, number) % uint64(len(origins))
            _copy(origins[origin], as_words(at + 8 * STATE), origins.shape[1])
            action, total, weight = actions[row], 0.0, 1.0
            for step in range(steps):
                slot[TIME] = time + step + 1
                if step:
                    action = _call(code, _ACT, at, policy_rng) if slot[KEY] >= least_key else -1
                    if action < 0:
                        return False
                reward, done = _advance(code, at, action)
                total, weight = total + weight * reward, weight * discount
                if done:
                    break
            if not abs(total) <= LARGEST_REWARD * steps:
                return False
            returns[row, number] = total
    return True


@njit(cache=True, nogil=True, error_model="numpy")
def keep_states(functions: Ints, row_of_slot: Ints, seed: Any, window: int, kept: Ints) -> bool:
    """Play episodes until each row holds the start of a step's memory. Say if all went well."""
    code, at = np.int64(functions.ctypes.data), np.int64(row_of_slot.ctypes.data)
    slot, episode, over = as_words(at), 0, True
    for row in range(len(kept)):
        if over:
            _begin(code, at, seed, episode, window)
            episode += 1
        if slot[KEY] < _setting(code, _LEAST_KEY):
            return False
        _copy(as_words(at + 8 * STATE), kept[row], kept.shape[1])
        slot[TIME] += 1
        action = _call(code, _ACT, at, _setting(code, _POLICY_RNG))
        if action < 0:
            return False
        over = _advance(code, at, action)[1] or slot[TIME] == window
    return True


class WaveBuffers(NamedTuple):
    slots: Ints
    latest: Ints
    """The slot that was last stepped, as it was before."""
    rewards: Floats
    done: Bools
    stopped: Bools
    """Whether an episode has come, at its limit or past it, to a state that cannot be shown."""
    kept: Ints
    """Pairs of rows for a replay: a slot before a step, and after it."""
    scores: Floats
    """A step is kept in place of one with a lower score."""

    @classmethod
    def blank(cls, width: int, words: int, spread: int) -> "WaveBuffers":
        return cls(
            np.zeros((width, words), np.int64),
            np.zeros(words, np.int64),
            np.zeros(width),
            np.zeros(width, bool),
            np.zeros(width, bool),
            np.zeros((SPREAD + spread, 2, words), np.int64),
            np.full(SPREAD + spread, -np.inf),
        )


@njit(cache=True, nogil=True)
def begin_wave(
    functions: Ints, wave: WaveBuffers, seed: Any, first: int, count: int, window: int
) -> bool:
    """Say whether all went well. If not, `latest` has the number of the episode that failed."""
    code = np.int64(functions.ctypes.data)
    for position in range(count):
        wave.latest[EPISODE] = first + position
        _begin(code, np.int64(wave.slots[position].ctypes.data), seed, first + position, window)
        if wave.slots[position, KEY] < _setting(code, _LEAST_KEY):
            return False
    return True


@njit(cache=True, nogil=True, error_model="numpy")
def step_wave(functions: Ints, wave: WaveBuffers, running: Ints, actions: Ints) -> bool:
    """Step the slots that are running, and say whether all went well."""
    code, words = np.int64(functions.ctypes.data), wave.slots.shape[1]
    latest, spread = as_words(wave.latest.ctypes.data), uint64(len(wave.scores) - SPREAD)
    for row in range(len(running)):
        at = np.int64(wave.slots.ctypes.data) + 8 * words * running[row]
        slot = as_words(at)
        _copy(slot, latest, words)
        slot[TIME], slot[LEFT] = slot[TIME] + 1, slot[LEFT] - 1
        reward, done = _advance(code, at, actions[row])
        unseen = not done and slot[KEY] < _setting(code, _LEAST_KEY)
        if not abs(reward) <= LARGEST_REWARD or (unseen and slot[LEFT] > 0):
            return False
        wave.rewards[row], wave.done[row], wave.stopped[row] = reward, done, unseen

        bits = mix(mix(uint64(slot[EPISODE]) + _GOLDEN) + uint64(slot[TIME]) * _GOLDEN)
        chance = np.float64(bits >> uint64(11))
        for which, score in (
            (HIGHEST, reward),
            (LOWEST, -reward),
            (FIRST, chance if slot[TIME] == 1 else -np.inf),
            (SPREAD + np.int64((bits & uint64(2047)) * spread >> uint64(11)), chance),
        ):
            if score > wave.scores[which]:
                wave.scores[which] = score
                _copy(latest, wave.kept[which, 0], words)
                _copy(slot, wave.kept[which, 1], words)
    return True
