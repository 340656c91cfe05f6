"""Pig, a dice game for two: the first to 100 points wins.

    playout compare examples/pig.py:game --policy examples/pig.py:at_20 --policy mcts:500
    playout learn examples/pig.py:game --time 30s

Roll to add to the turn's total, or hold to bank it. A 1 loses the total and the turn. A win pays
1, so a value is a chance of winning. The first of two best players wins 0.5306 of the games
(Neller and Presser, 2004).
"""

from typing import NamedTuple

import playout

GOAL = 100
HOLD, ROLL = range(2)


class Table(NamedTuple):
    mine: int  # The score of whoever is to act.
    theirs: int
    total: int
    seat: int


def start(rng):
    return Table(0, 0, 0, 0)


def step(table, action, rng):
    if action == HOLD:
        return Table(table.theirs, table.mine + table.total, 0, 1 - table.seat), (0, 0), False
    die = rng.integers(1, 7)
    if die == 1:
        return Table(table.theirs, table.mine, 0, 1 - table.seat), (0, 0), False
    table = table._replace(total=table.total + die)
    if table.mine + table.total >= GOAL:
        return table, (1 - table.seat, table.seat), True
    return table, (0, 0), False


def legal(table, action):
    return action == ROLL or table.total > 0


game = playout.Game(start, step, ["hold", "roll"], 2, lambda table: table.seat, legal=legal)


def hold_at(table, total):
    return ROLL if table.total < total else HOLD


def at_20(table):
    return hold_at(table, 20)


def at_25(table):
    return hold_at(table, 25)


if __name__ == "__main__":
    print(playout.compare(game, [at_20, at_25]))
