"""Monte Carlo tree search (Sutton and Barto, section 8.11), over flat arrays.

A node is what the acting seat sees at some depth. So chance needs no nodes of its own, paths that
meet share their node, and no seat's choice depends on what is hidden from it. The same code runs
compiled and in plain Python: `world.py` has all that it does to the task.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from playout.control.tree_search import world as on
from playout.core.arrays import Bools, Floats, Ints
from playout.core.hashing import Entries, find
from playout.simulators.forms import NO_ACTION

_EXPLORATION = 2.0
_MOST_CELLS = 1 << 22
"""A tree stops growing at so many pairs of a node and an action."""

_inlined = register_jitable(**on.INLINED)


class Settings(NamedTuple):
    steps: int
    """A simulation takes at most so many."""
    discount: float
    usual: float
    """This is taken off each reward, if the values of leaves leave it out."""
    trust: float
    """The share of a node's prior that goes to the base policy's action."""


class Tree(NamedTuple):
    # By node.
    keys: Ints
    slots: Ints
    size: Ints
    suggested: Ints
    """The base policy's action."""
    visits: Floats
    sums: Floats
    """Of the acting seat's returns. Both have a column for each action, and a last for them all."""

    # By seat.
    lows: Floats
    highs: Floats
    """Of the simulations' returns. They give the exploration its scale."""

    # Of the current simulation.
    totals: Floats
    is_open: Bools
    """By seat: the discounted rewards so far, and whether they still count."""
    legal: Bools
    path: Ints
    marks: Floats
    """For each choice: its node, action and seat; and that seat's total, and the weight, then."""

    @classmethod
    def empty(cls, nodes: int, actions: int, players: int) -> "Tree":
        nodes = min(nodes, _MOST_CELLS // actions)
        _, keys, slots = Entries.empty(nodes)
        visits, sums = np.empty((2, nodes, actions + 1))
        by_node = np.zeros(1, int), np.empty(nodes, int), visits, sums
        by_seat = np.full(players, np.inf), np.full(players, -np.inf), np.empty(players)
        flags = np.empty(players, bool), np.ones(actions, bool)
        path = np.empty((nodes, 3), int), np.empty((nodes, 2))
        return cls(keys, slots, *by_node, *by_seat, *flags, *path)


@_inlined
def explore(
    world: Any, tree: Tree, settings: Settings, actions: Ints, first: int, count: int, sums: Floats
) -> bool:
    """Add some numbered simulations' returns to each first action's sum. False at a fault.

    Simulations with one number begin in the same state, and have the same random numbers.
    """
    for number in range(first, first + count):
        for action in actions:
            if not on.begin(world, number):
                return False
            sums[action] += _simulated(world, tree, settings, action)
            if math.isnan(sums[action]):
                return False
    return True


@_inlined
def _simulated(world: Any, tree: Tree, settings: Settings, action: int) -> float:
    """Go down the tree, add a node, play on with the base policy, and back the returns up."""
    totals, is_open, seats = tree.totals, tree.is_open, on.players(world)
    for seat in range(seats):
        totals[seat], is_open[seat] = 0.0, True
    searcher, weight, length, waiting = on.turn(world), 1.0, 0, seats
    is_inside = len(tree.keys) > 0
    for depth in range(1, settings.steps + 1):
        if action == NO_ACTION or not on.move(world, action):
            return math.nan
        for seat in range(seats):
            totals[seat] += is_open[seat] * weight * (on.reward(world, seat) - settings.usual)
        weight *= settings.discount
        if on.is_done(world) or depth == settings.steps:
            break
        seat, node = on.turn(world), -1
        if is_inside:
            key = on.look(world, depth, tree.legal)
            node, place = find(tree.keys, tree.slots, tree.size[0], key)
            is_inside = node >= 0
            if node < 0 and tree.size[0] < len(tree.keys):
                node = _added(tree, key, place)
        action = _selected(tree, node, seat, settings.trust) if is_inside else on.choose(world)
        if node >= 0:
            tree.suggested[node] = tree.suggested[node] if is_inside else action
            tree.path[length, 0], tree.path[length, 1], tree.path[length, 2] = node, action, seat
            tree.marks[length, 0], tree.marks[length, 1] = totals[seat], weight
            length += 1
        # A network gives the value of the seat that acts, so play goes on until each has acted.
        if on.has_values(world) and not is_inside and is_open[seat] and action != NO_ACTION:
            totals[seat] += weight * on.value(world)
            is_open[seat], waiting = False, waiting - 1
            if not waiting:
                break
    for seat in range(seats):
        tree.lows[seat] = min(tree.lows[seat], totals[seat])
        tree.highs[seat] = max(tree.highs[seat], totals[seat])
    for place in range(length):
        node, action, seat = tree.path[place, 0], tree.path[place, 1], tree.path[place, 2]
        found = (totals[seat] - tree.marks[place, 0]) / tree.marks[place, 1]
        for column in (action, len(tree.legal)):
            tree.visits[node, column] += 1
            tree.sums[node, column] += found
    return float(totals[searcher])


@_inlined
def _added(tree: Tree, key: int, place: Any) -> int:
    node = int(tree.size[0])
    tree.size[0], tree.keys[node], tree.slots[place] = node + 1, key, node + 1
    for column in range(len(tree.legal) + 1):
        tree.visits[node, column] = tree.sums[node, column] = 0
    return node


@_inlined
def _selected(tree: Tree, node: int, seat: int, trust: float) -> int:
    """Choose by PUCT, on returns scaled by their range (Schrittwieser et al., arXiv:1911.08265).

    An untried action counts as the node's mean. Ties go to the least tried, from the suggested on.
    """
    count, suggested, legal = len(tree.legal), tree.suggested[node], 0
    for action in range(count):
        legal += tree.legal[action]
    total, spread = tree.visits[node, count], tree.highs[seat] - tree.lows[seat]
    mean, reach = tree.sums[node, count] / total, _EXPLORATION * spread * math.sqrt(total)
    best, top, fewest = NO_ACTION, -math.inf, 0.0
    for later in range(count):
        action = suggested + later - count * (suggested + later >= count)
        if tree.legal[action]:
            visits, prior = tree.visits[node, action], (1 - trust) / legal + trust * (later == 0)
            score = tree.sums[node, action] / visits if visits else mean
            score += reach * prior / (1 + visits)
            if score > top or (score == top and visits < fewest):
                best, top, fewest = action, score, visits
    return best
