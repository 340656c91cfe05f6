"""Reading transition and reward matrices, dense or sparse, as pymdptoolbox lays them out."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from playout.core.arrays import SLIGHTLY_OFF, Bools, Floats, Ints, one_hot
from playout.core.catalog import check_pairs
from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError
from playout.core.spaces import MOST_ACTIONS
from playout.envs.arrays import ArrayModel, Outcomes


def from_arrays(P: Any, R: Any, start: Any = 0) -> ArrayModel:
    """Make a source from `P[action, state, next]`, which every verb takes as a table.

    `R` is `R[state, action]`, `R[action, state, next]` or `R[state]`. Each may be dense, or hold
    SciPy's sparse matrices, one for each action. `start` is the first state, or each state's
    probability of being it. A state that no action leaves, and that pays nothing, ends the episode.
    A state lacks an action if its row of `P` is all 0, or if its reward is −inf.
    """
    matrix, shape = _read(P, "P")
    if len(shape) != 3 or shape[1] != shape[2] or not all(shape):
        swapped = len(shape) == 3 and shape[0] == shape[2] != shape[1]
        raise InputError(
            f"P has the shape {shape}. Give P[action, state, next]: a square matrix for each "
            "action." + (" For P[state, action, next], swap the first two axes." if swapped else "")
        )
    actions, states, _ = shape
    if actions > MOST_ACTIONS:
        raise InputError(f"P has {actions:,} actions, and the limit is {MOST_ACTIONS:,}.")
    check_pairs(states, actions)
    by_pair = matrix[np.arange(actions * states).reshape(actions, states).T.ravel()]
    by_pair.sum_duplicates()
    by_pair.eliminate_zeros()
    pairs = np.repeat(np.arange(states * actions), np.diff(by_pair.indptr))
    rewards = _rewards(R, pairs, by_pair.indices, states, actions)
    legal = np.diff(by_pair.indptr) > 0
    legal[pairs[rewards == -np.inf]] = False
    sums, masks = _row_sums(by_pair, pairs, legal, actions), legal.reshape(states, actions)
    # An action that a state lacks gets the outcomes of its first, so that a table stays whole.
    twins = np.where(
        legal,
        np.arange(len(legal)),
        np.repeat(np.arange(states) * actions + masks.argmax(axis=1), actions),
    )
    sizes = np.diff(by_pair.indptr)[twins]
    offsets = np.append(0, sizes.cumsum(dtype=np.int64))
    rows = np.arange(offsets[-1]) + np.repeat(by_pair.indptr[twins] - offsets[:-1], sizes)
    probabilities, rewards = by_pair.data[rows] / sums[pairs[rows]], rewards[rows]
    pairs, following = pairs[rows], by_pair.indices[rows].astype(np.int32)
    goes_on = (following != pairs // actions) | (rewards != 0)
    final = np.bincount(pairs[goes_on] // actions, minlength=states) == 0
    return ArrayModel(
        Outcomes(_start(start, states), offsets, probabilities, following, rewards, final),
        None if legal.all() else masks,
    )


def _read(given: Any, name: str) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """Give numbers as one sparse matrix whose columns are their last axis, and their shape."""
    listed = isinstance(given, list | tuple) or (
        isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    )
    if listed and any(getattr(one, "ndim", 0) == 2 for one in given):
        matrices, shapes = zip(*(_read(one, name) for one in given), strict=True)
        if len(kinds := dict.fromkeys(shapes)) > 1:
            raise InputError(
                f"The matrices of {name} differ in shape: {', '.join(map(str, kinds))}. Give "
                "each a row and a column for every state."
            )
        return sparse.vstack(matrices, format="csr"), (len(given), *shapes[0])
    try:
        numbers = given if sparse.issparse(given) else np.asarray(given)
        if numbers.dtype.kind not in "biufO":
            raise TypeError(numbers.dtype)
        rows = numbers.astype(float, copy=False).reshape(math.prod(numbers.shape[:-1]), -1)
        return sparse.csr_array(rows), numbers.shape
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be an array of real numbers with rows of one length, not {given!r:.80}."
        ) from None


def _row_sums(by_pair: Any, pairs: Ints, legal: Bools, actions: int) -> Floats:
    if (faulty := ~(by_pair.data >= 0)).any():
        entry = faulty.argmax()
        state, action = divmod(pairs[entry], actions)
        raise InputError(
            f"P[{action}, {state}, {by_pair.indices[entry]}] is {by_pair.data[entry]:g}. "
            "Probabilities must be at least 0."
        )
    sums = np.bincount(pairs, by_pair.data, by_pair.shape[0]).astype(float)
    if (faulty := legal & (np.abs(sums - 1) > SLIGHTLY_OFF)).any():
        state, action = divmod(faulty.argmax(), actions)
        raise InputError(
            f"The row P[{action}, {state}], for action {action} in state {state}, sums to "
            f"{sums[faulty.argmax()]:.9g}. Make every row sum to 1."
        )
    if (stuck := ~legal.reshape(-1, actions).any(axis=1)).any():
        raise InputError(
            f"State {stuck.argmax()} has no action, as each has a row of zeros or the reward -inf. "
            "To end the episode in a state, let it lead to itself and pay 0."
        )
    return sums


def _rewards(given: Any, pairs: Ints, following: Ints, states: int, actions: int) -> Floats:
    """Give each outcome's reward. Those of outcomes that cannot happen are not read."""
    (matrix, shape), (state, action) = _read(given, "R"), np.divmod(pairs, actions)
    if shape == (actions, states, states):
        rewards = matrix[action * states + state, following]
    elif shape in ((states, actions), (states,)):
        rewards = matrix.toarray().ravel()[pairs if len(shape) == 2 else state]
    else:
        raise InputError(
            f"R has the shape {shape}. Give R[state, action] of the shape {(states, actions)}, or "
            f"R[action, state, next] of the shape {(actions, states, states)}."
        )
    if (faulty := ~(np.abs(rewards) <= LARGEST_REWARD) & (rewards != -np.inf)).any():
        row = faulty.argmax()
        raise InputError(
            f"R gives action {action[row]} in state {state[row]} the reward {rewards[row]:g}. "
            f"Make every reward a finite number, at most {LARGEST_REWARD:g} in size."
        )
    return np.asarray(rewards, float)


def _start(given: Any, states: int) -> Floats:
    if isinstance(given, int | np.integer) and not isinstance(given, bool) and 0 <= given < states:
        return one_hot(np.array([given]), states).ravel()
    matrix, shape = _read(given, "`start`")
    if shape != (states,):
        raise InputError(
            f"`start` must be a state from 0 to {states - 1}, or the {states} states' "
            f"probabilities, not {given!r:.80}."
        )
    numbers = matrix.toarray()[0]
    if not (numbers.min() >= 0 and abs(numbers.sum() - 1) <= SLIGHTLY_OFF):
        raise InputError(
            "The probabilities in `start` must be at least 0 and sum to 1, but the least is "
            f"{numbers.min():g} and they sum to {numbers.sum():.9g}."
        )
    return np.asarray(numbers / numbers.sum())
