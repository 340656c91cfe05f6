"""The game 2048: too many boards for a table, and a good case for rollouts.

    playout evaluate examples/game_2048.py:game --policy rollout:200

A move slides all tiles to one side, and joins equal neighbours for their sum in points. A new tile
then appears, a 2 or one time in ten a 4. Random play scores about 1,100. The state is the sixteen
cells, row by row, each as its tile's power of two, or 0 if it is empty.
"""

import itertools

import numpy as np

import playout

LEFT, RIGHT, UP, DOWN = range(4)


def slid(line):
    """Give a line of four cells after a move towards its start, and the points."""
    tiles, joined, points = [tile for tile in line if tile], [], 0
    while tiles:
        tile = tiles.pop(0)
        if tiles and tiles[0] == tile < 15:
            tile = tiles.pop(0) + 1
            points += 2**tile
        joined.append(tile)
    return joined + [0] * (4 - len(joined)), points


def tables():
    """Slide every line both ways, once, so that a move only looks its four lines up."""
    lines, weights = (
        np.array(list(itertools.product(range(16), repeat=4))),
        16 ** np.arange(4)[::-1],
    )
    results, points = map(np.array, zip(*map(slid, lines.tolist()), strict=True))
    mirrored = lines[:, ::-1] @ weights
    after = np.column_stack((results @ weights, results[mirrored, ::-1] @ weights))
    return after.astype(np.uint16), points.astype(np.int32), (lines == 0).sum(axis=1, dtype=np.int8)


AFTER, POINTS, EMPTY = tables()


def transposed(board):
    a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q = board
    return a, e, i, n, b, f, j, o, c, g, k, p, d, h, m, q


def number(a, b, c, d):
    return 4096 * a + 256 * b + 16 * c + d


def lines_of(board, move):
    """Give the four rows or columns that a move slides, each as one number."""
    a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q = board if move < UP else transposed(board)
    return number(a, b, c, d), number(e, f, g, h), number(i, j, k, m), number(n, o, p, q)


def cells(line):
    return line >> 12, line >> 8 & 15, line >> 4 & 15, line & 15


def after(line, move):
    return int(AFTER[line, move & 1])


def legal(board, move):
    a, b, c, d = lines_of(board, move)
    return (after(a, move) ^ a | after(b, move) ^ b | after(c, move) ^ c | after(d, move) ^ d) > 0


def filled(line, skipped, tile):
    """Give a line's cells with the tile in an empty one, once so many have been skipped."""
    a, b, c, d = cells(line)
    to_b = skipped - int(a == 0)
    to_c = to_b - int(b == 0)
    to_d = to_c - int(c == 0)
    return (
        a + tile * ((a | skipped) == 0),
        b + tile * ((b | to_b) == 0),
        c + tile * ((c | to_c) == 0),
        d + tile * ((d | to_d) == 0),
    )


def with_new_tile(a, b, c, d, rng):
    """Give the board of these lines and one more tile, and whether that was the last empty cell."""
    before_b = int(EMPTY[a])
    before_c = before_b + int(EMPTY[b])
    before_d = before_c + int(EMPTY[c])
    empty = before_d + int(EMPTY[d])
    place, tile = int(rng.random() * empty), 1 + int(rng.random() < 0.1)
    upper = filled(a, place, tile) + filled(b, place - before_b, tile)
    lower = filled(c, place - before_c, tile) + filled(d, place - before_d, tile)
    return upper + lower, empty == 1


def start(rng):
    a, b, c, d = lines_of(with_new_tile(0, 0, 0, 0, rng)[0], LEFT)
    return with_new_tile(a, b, c, d, rng)[0]


def step(board, move, rng):
    a, b, c, d = lines_of(board, move)
    points = int(POINTS[a]) + int(POINTS[b]) + int(POINTS[c]) + int(POINTS[d])
    board, full = with_new_tile(after(a, move), after(b, move), after(c, move), after(d, move), rng)
    board = board if move < UP else transposed(board)
    return board, points, full and not legal(board, LEFT) and not legal(board, UP)


game = playout.Simulator(start, step, ["left", "right", "up", "down"], legal=legal)

if __name__ == "__main__":
    print(playout.compare(game, ["rollout:20", "random"], episodes=20))
