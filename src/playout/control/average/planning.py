"""Planning on the counted model: the best policy, its likeliest rival, and a way to the unknown."""

import copy
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from playout.control.average.sweeps import improved, swept
from playout.control.average.transitions import Transitions
from playout.core.arrays import Bools, Floats, Ints, one_hot
from playout.exact.average import gain_and_bias, policy_iteration
from playout.exact.chains import Chain
from playout.stats.intervals import FEWEST_RETURNS
from playout.stats.tallies import MEAN, SQUARES, VISITS

_CAUTION, _DOUBT = 0.5, 2.5
"""Standard errors that are held against a policy to adopt it, and granted to its rivals."""
_MOST_SOLVED, _MOST_ITERATIONS = 500, 200
"""A model with up to that many states is solved exactly, in at most this many improvements."""


class Planner:
    """The model as it stands. Errors are those of one step's reward plus the bias that follows."""

    def __init__(self, transitions: Transitions, legal: Bools, policy: Ints) -> None:
        """`policy` is the best so far, for the states that were known when it was made."""
        self._model, self._legal = transitions.model(len(legal)), legal
        cells = transitions.rewards.cells(len(legal))
        self.tries = cells[..., VISITS]
        tried = self.tries > 0
        spread = np.sqrt(cells[..., SQUARES] / np.maximum(self.tries, 1))
        # Rewards are measured from the lowest, which is also what an untried pair is taken to pay.
        self._floor = float(cells[..., MEAN][tried].min())
        self._rewards = np.where(tried, cells[..., MEAN] - self._floor, 0)
        self._known = np.where(tried.any(axis=1, keepdims=True), tried, legal)
        self._first = np.append(policy, self._known[len(policy) :].argmax(axis=1))

        bias = self._solved(self._first, self._rewards)[1]
        ahead = self._model.moves @ bias
        gaps = self._model.moves.copy()
        gaps.data *= (bias[gaps.indices] - np.repeat(ahead, np.diff(gaps.indptr))) ** 2
        onward = gaps @ (np.arange(len(bias)) < len(legal))  # A restart is no outcome of a step.
        spread_ahead = np.sqrt(onward[: tried.size]).reshape(tried.shape)
        unseen = (self._rewards + spread).max() / (self.tries + 1)
        self._errors = (spread + spread_ahead) / np.sqrt(np.maximum(self.tries, 1)) + unseen

    def gain(self) -> float:
        """Give what the policy that was best so far earns per step."""
        return self._floor + self._solved(self._first, self._rewards)[0]

    def best(self) -> Ints:
        return self._plan(self._rewards - _CAUTION * self._errors, self._known, self._first)

    def rival(self, policy: Ints, visited: Bools) -> tuple[Ints, float]:
        """Give the policy that could be furthest ahead of this one, and by how much.

        The errors go against the policy's own actions in the states that it has `visited`, and in
        favour of all others. Where the two policies act alike, they cancel.
        """
        own = (one_hot(policy, self._legal.shape[1]) > 0) & visited[:, None]
        rewards = self._rewards + _DOUBT * np.where(own, -self._errors, self._errors)
        rival = self._plan(rewards, self._legal, policy)
        return rival, max(self._solved(rival, rewards)[0] - self._solved(policy, rewards)[0], 0)

    @property
    def hardly_tried(self) -> Bools:
        return self._legal & (self.tries < FEWEST_RETURNS)

    def exploring_rate(self, tries: int) -> float:
        """Give the most often, per step, that runs could be steered to a pair with fewer tries."""
        wanted = self._legal & (self.tries < tries)
        few = np.append(wanted, np.zeros(self._legal.shape[1], bool))
        if not few.any():
            return 0.0
        moves, rows = self._model.moves, np.flatnonzero(few)
        ends = rows, np.full(len(rows), len(self._legal))  # There a new run begins.
        moves = diags_array(1.0 * ~few) @ moves + csr_array((np.ones(len(rows)), ends), moves.shape)
        cut, rewards = copy.copy(self), wanted.astype(np.float64)
        cut._model = replace(self._model, moves=csr_array(moves))
        return cut._solved(cut._plan(rewards, self._legal, self._first), rewards)[0]

    def explorer(self) -> Floats:
        """Give probabilities that head for the least tried pairs, and share out among them."""
        least = np.where(self._legal, self.tries, np.inf).argmin(axis=1)
        route = one_hot(self._plan(1 / (self.tries + 1), self._legal, least), self._legal.shape[1])
        weights = route + self.hardly_tried
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _plan(self, rewards: Floats, allowed: Bools, first: Ints) -> Ints:
        model, first = self._paying(rewards), np.append(first, 0)
        allowed = np.vstack([allowed, np.ones(allowed.shape[1], bool)])
        if len(first) > _MOST_SOLVED:
            return improved(model, allowed, first)[:-1]
        return policy_iteration(model, allowed, first, _MOST_ITERATIONS)[:-1]

    def _solved(self, policy: Ints, rewards: Floats) -> tuple[float, Floats]:
        model, policy = self._paying(rewards), np.append(policy, 0)
        if len(policy) > _MOST_SOLVED:
            return swept(model, policy, np.zeros(len(policy)), effort=4)[:2]
        gain, bias = gain_and_bias(model.under(one_hot(policy, rewards.shape[1])))
        return float(gain[-1]), bias

    def _paying(self, rewards: Floats) -> Chain:
        return replace(self._model, rewards=np.append(rewards, np.zeros(rewards.shape[1])))
