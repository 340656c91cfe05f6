"""Finding the tree whose actions have the greatest total score (Zhou, Athey and Wager, 2023).

Each question is the best one with two levels looked ahead, so a tree of depth 2 is the
optimum among the candidate cuts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.policies.tree import Branch, Leaf, Question, Tree
from playout.stats.intervals import FEWEST_RETURNS

CUTS = 63
_MOST_ORDERINGS, _FEW_NAMES = 40, 6
_LEAST_EVIDENCE = 2.0
"""Standard errors of gain that a last question needs."""


@dataclass(frozen=True)
class _Ordering:
    """Nested questions about one column. A row's code is the first that it answers with yes."""

    codes: Ints
    count: int
    question: Callable[[int], Question]
    """Makes a question from its place. Of the many that are weighed, only one is asked."""


def best_tree(values: Floats, is_text: Bools, scores: Floats, weights: Floats, depth: int) -> Tree:
    """`weights` are the rows' sampling weights."""
    scores = scores * weights[:, None]

    def asked(question: Question, rows: Ints, depth: int) -> Branch:
        yes = question(values[rows])
        return Branch(question, grown(rows[yes], depth - 1), grown(rows[~yes], depth - 1))

    def grown(rows: Ints, depth: int) -> Tree:
        own = scores[rows]
        leaf = Leaf(own.mean(axis=0).tolist(), float(weights[rows].sum() / weights.sum()))
        if not depth or len(rows) < 2 * FEWEST_RETURNS:
            return leaf
        advantages = own - own.mean(axis=1, keepdims=True)
        question = _best_question(values[rows], is_text, advantages, depth)
        if question is None:
            return leaf
        tree = asked(question, rows, depth)
        chosen = tree(values[rows]).argmax(axis=1)
        for side in (tree.yes, tree.no):  # A later question may make this one needless.
            if isinstance(side, Branch) and (side(values[rows]).argmax(axis=1) == chosen).all():
                tree = asked(side.question, rows, depth - 1)
                chosen = tree(values[rows]).argmax(axis=1)
                break
        gains = own[np.arange(len(rows)), chosen] - own[:, np.argmax(leaf.scores)]
        return tree if gains.sum() > _LEAST_EVIDENCE * np.sqrt(gains @ gains) else leaf

    return grown(np.arange(len(scores)), depth)


def _best_question(values: Floats, is_text: Bools, scores: Floats, depth: int) -> Question | None:
    orderings = [
        ordering
        for column, text in enumerate(is_text)
        for ordering in (_of_names if text else _of_numbers)(column, values[:, column], scores)
        if ordering.count
    ]
    if not orderings:
        return None
    codes = np.column_stack([one.codes for one in orderings]).astype(np.uint8)
    sizes = np.array([one.count + 1 for one in orderings])
    if len(orderings) > _MOST_ORDERINGS:  # Looking ahead takes time by their square.
        alone = totals_by_cut(codes, sizes, scores, False).max(axis=1)
        kept = np.sort(np.argsort(-alone, kind="stable")[:_MOST_ORDERINGS])
        orderings, codes, sizes = [orderings[n] for n in kept], codes[:, kept].copy(), sizes[kept]
    totals = totals_by_cut(codes, sizes, scores, depth > 1)
    if not np.isfinite(totals.max()):
        return None
    # Two questions in either order may give one tree, and rounding must not choose between them.
    best = totals >= totals.max() - 1e-9 * np.abs(scores).sum()
    place, cut = divmod(int(best.argmax()), CUTS)
    return orderings[place].question(cut)


def _of_numbers(column: int, cells: Floats, scores: Floats) -> Iterator[_Ordering]:
    """Cut at round numbers. Missing cells go with the least, or else with the greatest."""
    gaps = np.isnan(cells)
    known = np.sort(cells[~gaps])
    if not len(known):
        return
    cuts = np.unique(known)[:-1]
    if len(cuts) > CUTS - 2:
        cuts = np.unique(known[np.linspace(0, len(known) - 1, CUTS).astype(int)[1:-1]])
        if len(cuts) > 1:
            digits = -np.floor(np.log10(np.gradient(cuts))).astype(int)
            cuts = np.unique(list(map(round, cuts.tolist(), digits.tolist())))
    codes = np.searchsorted(cuts, cells)

    def ordering(codes: Ints, limits: list[float | None], missing: bool | None) -> _Ordering:
        return _Ordering(codes, len(limits), lambda n: Question(column, limits[n], [], missing))

    if gaps.any():
        yield ordering(codes, cuts.tolist(), False)
        yield ordering(np.where(gaps, 0, codes + 1), [None, *cuts.tolist()], True)
    else:
        yield ordering(codes, cuts.tolist(), None)


def _of_names(column: int, cells: Floats, scores: Floats) -> Iterator[_Ordering]:
    """Order the names by how well each action does with them; and of few, ask about each alone."""
    known = np.nan_to_num(cells, nan=-1).astype(int)
    names, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: CUTS - 1]
    common = common[counts[common] >= FEWEST_RETURNS]
    means = np.array([np.bincount(codes, one)[common] / counts[common] for one in scores.T])
    leading = np.argsort(-scores.sum(axis=0), kind="stable")[: 1 if len(means) == 2 else 3]
    orders = [common[np.argsort(means[action], kind="stable")] for action in leading]
    if 2 < len(common) <= _FEW_NAMES:
        orders += list(common[:, None])

    def question(order: Ints, last: int) -> Question:
        among = sorted(names[order[: last + 1]].tolist())
        missing = None if names[0] >= 0 else among[0] < 0
        return Question(column, None, among[bool(missing) :], missing)

    for order in orders:
        places = np.full(len(names), len(order))
        places[order] = np.arange(len(order))
        yield _Ordering(places[codes], len(order), partial(question, order))


@njit(cache=True, nogil=True)
def totals_by_cut(codes: NDArray[np.uint8], sizes: Ints, scores: Floats, ahead: bool) -> Floats:
    """Give, for each ordering and cut, the total score of the best tree that begins with it.

    With `ahead`, each side may ask one more question. A cut that leaves few rows gets -inf.
    """
    count, actions = len(sizes), scores.shape[1]
    totals = np.full((count, CUTS), -np.inf)
    inner = sizes if ahead else np.ones(1, np.int64)
    for first in range(count):
        # The last cell of each holds the number of rows.
        sums = np.zeros((sizes[first], len(inner), inner.max(), actions + 1))
        for row in range(len(codes)):
            own = codes[row, first]
            for second in range(len(inner)):
                code = codes[row, second] if ahead else 0
                for action in range(actions):
                    sums[own, second, code, action] += scores[row, action]
                sums[own, second, code, actions] += 1
        flat = sums.reshape(len(sums), -1)
        yes, no = np.zeros(sums.shape[1:]), np.zeros(sums.shape[1:])
        before, after = yes.reshape(-1), no.reshape(-1)
        for cut in range(len(flat)):
            for cell in range(len(after)):
                after[cell] += flat[cut, cell]
        for cut in range(len(flat) - 1):
            for cell in range(len(after)):
                before[cell] += flat[cut, cell]
                after[cell] -= flat[cut, cell]
            totals[first, cut] = _best_total(yes, inner) + _best_total(no, inner)
    return totals


@njit(cache=True, nogil=True)
def _best_total(sums: Floats, sizes: Ints) -> float:
    """Give the best total of one action for all, or of one on each side of any cut."""
    actions = sums.shape[2] - 1
    whole, part = np.zeros(actions + 1), np.zeros(actions + 1)
    for code in range(sizes[0]):
        for action in range(actions + 1):
            whole[action] += sums[0, code, action]
    best = -np.inf
    if whole[actions] < FEWEST_RETURNS:
        return best
    for action in range(actions):
        best = max(best, whole[action])
    for second in range(len(sizes)):
        for action in range(actions + 1):
            part[action] = 0
        for code in range(sizes[second] - 1):
            yes = no = -np.inf
            for action in range(actions):
                part[action] += sums[second, code, action]
                yes, no = max(yes, part[action]), max(no, whole[action] - part[action])
            part[actions] += sums[second, code, actions]
            if min(part[actions], whole[actions] - part[actions]) >= FEWEST_RETURNS:
                best = max(best, yes + no)
    return best
