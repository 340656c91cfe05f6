"""Connect Four: a board game with no chance, and a good case for tree search.

    playout evaluate examples/connect_four.py:game --policy mcts:1000

Two players drop discs into seven columns of six, and the first with four in a line wins. A win
pays 1 and a loss −1. The state is the board and the number of discs on it. A cell is 1 for the
first player's disc, −1 for the second's and 0 if empty, and row 0 is at the bottom.
"""

import numpy as np

import playout

ROWS, COLUMNS = 6, 7


def start(rng):
    return np.zeros((ROWS, COLUMNS), np.int8), 0


def turn(state):
    return state[1] % 2


def legal(state, column):
    return state[0][ROWS - 1, column] == 0


def run(board, row, column, up, right):
    """Count the like discs that follow one in a direction."""
    disc, count = board[row, column], 0
    row, column = row + up, column + right
    while 0 <= row < ROWS and 0 <= column < COLUMNS and board[row, column] == disc:
        row, column, count = row + up, column + right, count + 1
    return count


def step(state, column, rng):
    board, discs = state
    row, disc = 0, 1 - 2 * turn(state)
    while board[row, column] != 0:
        row += 1
    board[row, column] = disc
    for up, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        if run(board, row, column, up, right) + run(board, row, column, -up, -right) >= 3:
            return (board, discs + 1), (disc, -disc), True
    return (board, discs + 1), (0, 0), discs + 1 == ROWS * COLUMNS


game = playout.Game(start, step, COLUMNS, 2, turn, legal=legal)

if __name__ == "__main__":
    print(playout.compare(game, ["mcts:200", "rollout:200"], episodes=50))
