"""Finds the distinct patches of a grid, and numbers them from 1."""

import numpy as np

from pixelq.arrays import Array, compiled
from pixelq.learning.fused.product import helper

Margins = tuple[tuple[int, int], tuple[int, int]]  # above and below, left and right
# A patch's words are multiplied by these in turn. They decide only how long a search takes.
_FACTORS = np.random.default_rng(0).integers(2**32, size=256, dtype=np.uint32) | 1


@compiled
def distinct(grid: Array, side: int, stride: int, margins: Margins) -> tuple[Array, Array]:
    """From uint32 [item, row, column, word], padded with 0: the [patch, word] that differ, and a
    like grid of their numbers.
    """
    (top, bottom), (left, right) = margins
    count, rows, columns, words = grid.shape
    height, width, line = top + rows + bottom, (left + columns + right) * words, side * words
    down, across = (height - side) // stride + 1, (width // words - side) // stride + 1
    numbers = np.empty((count, down, across, 1), np.uint32)
    patches = np.empty((numbers.size, side * line), np.uint32)
    picture, factors = np.zeros(height * width, np.uint32), np.empty(side * line, np.uint32)
    for word in range(len(factors)):
        factors[word] = _FACTORS[word % len(_FACTORS)]
    size = 2
    while size < 2 * numbers.size:
        size *= 2
    index, found, cells, stored = np.zeros(size, np.uint32), 0, grid.ravel(), patches.ravel()

    for item in range(count):
        for row in range(rows):
            start = (item * rows + row) * columns * words
            _copy(cells, start, picture, (top + row) * width + left * words, columns * words)
        for row in range(down):
            for column in range(across):
                for step in range(side):
                    start = (row * stride + step) * width + column * stride * words
                    _copy(picture, start, stored, (found * side + step) * line, line)
                place = _place(stored, found, factors, index)
                if index[place] == 0:
                    found += 1
                    index[place] = found
                numbers[item, row, column, 0] = index[place]
    return patches[:found], numbers


@helper
def _copy(source: Array, start: int, goal: Array, first: int, length: int) -> None:
    # Unsigned indices spare a wrap-around check that would stop vectorisation.
    for word in range(length):
        goal[np.uint64(first + word)] = source[np.uint64(start + word)]


@helper
def _place(stored: Array, newest: int, factors: Array, index: Array) -> np.int64:
    """In the hash table `index`: that of the newest patch's twin, or else a free one."""
    size, code = len(factors), np.uint64(0)
    for word in range(size):
        code += np.uint64(stored[np.uint64(newest * size + word)]) * np.uint64(factors[word])
    code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    place = np.int64(code >> np.uint64(32)) & (len(index) - 1)
    while index[place]:
        theirs, difference = (np.int64(index[place]) - 1) * size, np.uint32(0)
        for word in range(size):
            ours = stored[np.uint64(newest * size + word)]
            difference = np.uint32(difference | (ours ^ stored[np.uint64(theirs + word)]))
        if difference == 0:
            break
        place = (place + 1) & (len(index) - 1)
    return place
