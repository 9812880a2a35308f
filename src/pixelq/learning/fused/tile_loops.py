"""The loops of `tiles.py`: one picture at a time, so that nothing leaves the cache.

Going backwards looks at each picture again, which is quicker than storing what was seen. A tile
that repeats the one before it, as on a plain background, goes through the first layer only once.
"""

from typing import Any, NamedTuple

import numpy as np

from pixelq.arrays import Array
from pixelq.learning.centring import PLACE_GAIN, SHARPNESS
from pixelq.learning.fused.product import (
    LANES,
    ZERO,
    add_lanes,
    copy_lanes,
    helper,
    kernel,
    multiply,
)

FAINTEST = np.float32(-20)  # the logarithm of a cell's chance, against the likeliest cell's


class Weights(NamedTuple):
    """Or their gradients. Without centring, the last three are empty."""

    pixels: Array  # [number in a tile, channel]
    pixel_bias: Array
    rows: Array  # [column, channel, padded output]
    row_bias: Array
    score: Array  # [channel, LANES], of which the first column counts
    down: Array  # [place, padded bin * row]
    across: Array


class Seen(NamedTuple):
    """What was made of one picture, or the gradients of that."""

    pixels: Array  # [kind of tile, number]
    signed: Array  # [kind, channel], before the absolute value
    magnitudes: Array
    scores: Array  # [kind, LANES]
    cells: Array  # [column, row, channel]
    place: Array  # [column, row]
    ys: Array  # [1, row]
    xs: Array
    down: Array  # [1, padded bin * row]
    across: Array
    columns: Array  # [bin, row, channel]; without centring, the cells
    rows: Array  # [row, padded output]
    pooled: Array  # [bin, padded output]; without centring, the rows


@kernel
def number_kinds(words: Array, kinds: Array) -> None:
    """In reading order, from 0: a tile that differs from the one before it is of the next kind."""
    length = np.uint64(words.shape[1] // kinds.shape[1])
    for item in range(len(words)):
        picture, place, kind = words[item], length, 0
        kinds[item, 0] = 0
        for tile in range(1, kinds.shape[1]):
            differences = np.uint64(0)
            for word in range(place, place + length):
                differences |= picture[word] ^ picture[word - length]
            kind, place = kind + (differences != 0), place + length
            kinds[item, tile] = kind


@kernel
def forwards(
    stacks: Array, kinds: Array, weights: Weights, outputs: int, seen: Seen, vectors: Array
) -> None:
    (bins, height, channels), width = seen.columns.shape, len(seen.cells)
    for item in range(len(stacks)):
        _look(stacks[item], kinds[item], weights, seen)
        vector = vectors[item]
        if len(weights.score):
            multiply(seen.ys, seen.columns[bins // 2], None, vectors[item : item + 1, :channels])
            for row in range(height):
                vector[row - height - width] = PLACE_GAIN * seen.ys[0, row]
            for column in range(width):
                vector[column - width] = PLACE_GAIN * seen.xs[0, column]
            vector = vector[channels:]
        for row in range(len(seen.pooled)):
            _copy(seen.pooled[row, :outputs], vector[row * outputs :])


@helper
def _look(stack: Array, kinds: Array, weights: Weights, seen: Seen) -> None:
    (width, height, channels), count = seen.cells.shape, kinds[-1] + 1
    _take_one_of_each(stack, kinds, seen.pixels)
    multiply(seen.pixels[:count], weights.pixels, weights.pixel_bias, seen.signed)
    signed, magnitudes = seen.signed.reshape(-1), seen.magnitudes.reshape(-1)
    for index in range(count * channels):
        magnitudes[index] = abs(signed[index])
    cells = seen.cells.reshape(-1)
    for lane in range(0, channels, LANES):
        for column in range(width):
            for row in range(height):
                kind, cell = kinds[np.uint64(row * width + column)], column * height + row
                copy_lanes(magnitudes, kind * channels + lane, cells, cell * channels + lane)

    bins = len(seen.columns)
    if len(weights.score):
        multiply(seen.magnitudes[:count], weights.score, None, seen.scores)
        _find_place(seen.scores[:count], kinds, seen.place, seen.ys[0], seen.xs[0])
        multiply(seen.ys, weights.down, None, seen.down)
        multiply(seen.xs, weights.across, None, seen.across)
        across = seen.across[0, : bins * width].reshape(-1, width)
        multiply(across, cells.reshape(width, -1), None, seen.columns.reshape(bins, -1))

    multiply(seen.columns[0], weights.rows[0], weights.row_bias, seen.rows)
    for column in range(1, bins):
        multiply(seen.columns[column], weights.rows[column], seen.rows, seen.rows)
    rows = seen.rows.reshape(-1)
    for index in range(len(rows)):
        rows[index] = ZERO if rows[index] < 0 else rows[index]
    if len(weights.score):
        down = seen.down[0, : len(seen.pooled) * height].reshape(-1, height)
        multiply(down, seen.rows, None, seen.pooled)


@helper
def _take_one_of_each(stack: Array, kinds: Array, pixels: Array) -> None:
    """A whole stretch at a time, which on a detailed picture is all of it."""
    first, depth, goal = 0, pixels.shape[1], pixels.reshape(-1)
    for tile in range(1, len(kinds) + 1):
        if tile == len(kinds) or kinds[tile] == kinds[tile - 1]:
            if first < tile:
                _copy(stack[first * depth : tile * depth], goal[kinds[first] * depth :])
            first = tile + 1


@helper
def _find_place(scores: Array, kinds: Array, place: Array, ys: Array, xs: Array) -> None:
    """A softmax. Unlike a call to exp, a polynomial is worked out for many cells at once."""
    chances, best, total, one = place.reshape(-1), scores[0, 0], ZERO, np.float32(1)
    for kind in range(len(scores)):
        best = scores[kind, 0] if scores[kind, 0] > best else best
    for column in range(len(xs)):
        for row in range(len(ys)):
            place[column, row] = scores[np.uint64(kinds[np.uint64(row * len(xs) + column)]), 0]
    for cell in range(len(chances)):
        power = np.float32(SHARPNESS) * (chances[cell] - best)
        power, chance = (FAINTEST if power < FAINTEST else power) / np.float32(16), one
        for term in range(9, 0, -1):
            chance = one + chance * power * np.float32(1 / term)
        for _ in range(4):
            chance *= chance
        chances[cell] = chance
        total += chance
    for cell in range(len(chances)):
        chances[cell] *= one / total
    for row in range(len(ys)):
        ys[row] = 0
    for column in range(len(xs)):
        total = ZERO
        for row in range(len(ys)):
            ys[row] += place[column, row]
            total += place[column, row]
        xs[column] = total


@kernel
def backwards(
    stacks: Array,
    kinds: Array,
    upstream: Array,
    weights: Weights,
    rows: Array,
    score: Array,
    seen: Seen,
    pulls: Seen,
    sums: Weights,
    row_sums: Array,
    score_sums: Array,
) -> None:
    """`pulls` are the gradients of what was `seen`; `sums` add up those of the weights."""
    outputs, bins, channels = rows.shape
    centres = len(score) > 0
    signed, pulled = seen.signed.reshape(-1), pulls.magnitudes.reshape(-1)
    bias_sums = pulls.signed.reshape(-1)
    for item in range(len(stacks)):
        _look(stacks[item], kinds[item], weights, seen)
        vector = upstream[item, channels * centres :]
        for row in range(len(pulls.pooled)):
            _copy(vector[row * outputs : (row + 1) * outputs], pulls.pooled[row])
        if centres:
            down = seen.down[0, : len(seen.pooled) * len(seen.rows)].reshape(-1, len(seen.rows))
            multiply(down.T, pulls.pooled, None, pulls.rows)
        for row in range(len(seen.rows)):
            for output in range(outputs):
                pulls.rows[row, output] *= np.float32(seen.rows[row, output] > 0)
                sums.row_bias[output] += pulls.rows[row, output]
        live = pulls.rows[:, :outputs]
        for column in range(bins):
            multiply(live.T, seen.columns[column], row_sums[:, column], row_sums[:, column])
            multiply(live, rows[:, column], None, pulls.columns[column])
        if centres:
            _uncentre(upstream[item], outputs, weights, score, seen, pulls, score_sums)
        count = kinds[item, -1] + 1
        _sum_by_kind(pulls.cells, kinds[item], pulled[: count * channels])
        for index in range(count * channels):
            pulled[index] *= np.float32(signed[index] > 0) - np.float32(signed[index] < 0)
            bias_sums[index] += pulled[index]
        multiply(seen.pixels[:count].T, pulls.magnitudes, sums.pixels, sums.pixels)
    for index in range(len(bias_sums)):
        sums.pixel_bias[index % channels] += bias_sums[index]


@helper
def _sum_by_kind(cells: Array, kinds: Array, sums: Array) -> None:
    width, height, channels = cells.shape
    for index in range(len(sums)):
        sums[index] = 0
    for lane in range(0, channels, LANES):
        for column in range(width):
            for row in range(height):
                kind, cell = kinds[np.uint64(row * width + column)], column * height + row
                add_lanes(cells, cell * channels + lane, sums, kind * channels + lane)


@helper
def _uncentre(
    upstream: Array,
    outputs: int,
    weights: Weights,
    score: Array,
    seen: Seen,
    pulls: Seen,
    score_sums: Array,
) -> None:
    """From the gradients of the columns and of the vector, to those of the cells."""
    (bins, height, channels), width = seen.columns.shape, len(seen.cells)
    middle, pulled_middle = upstream[:channels].reshape(1, -1), pulls.columns[bins // 2]
    multiply(seen.ys.T, middle, pulled_middle, pulled_middle)
    cells, columns = seen.cells.reshape(width, -1), pulls.columns.reshape(bins, -1)
    across = seen.across[0, : bins * width].reshape(-1, width)
    multiply(across.T, columns, None, pulls.cells.reshape(width, -1))

    down, across = pulls.down[0, : len(seen.pooled) * height], pulls.across[0, : bins * width]
    for one in range(len(seen.pooled)):
        for row in range(height):
            down[one * height + row] = _dot(pulls.pooled[one, :outputs], seen.rows[row])
    for one in range(bins):
        for column in range(width):
            across[one * width + column] = _dot(columns[one], cells[column])
    ys, xs = pulls.ys[0], pulls.xs[0]
    for row in range(height):
        ys[row] = _dot(down, weights.down[row]) + _dot(middle[0], seen.columns[bins // 2, row])
        ys[row] += PLACE_GAIN * upstream[row - height - width]
    for column in range(width):
        xs[column] = _dot(across, weights.across[column]) + PLACE_GAIN * upstream[column - width]

    mean = _dot(ys, seen.ys[0]) + _dot(xs, seen.xs[0])
    for column in range(width):
        for row in range(height):
            share = np.float32(SHARPNESS) * seen.place[column, row]
            pulls.place[column, row] = share * (ys[row] + xs[column] - mean)
    pulled_cells = pulls.cells.reshape(-1, channels)
    multiply(pulls.place.reshape(-1, 1), score, pulled_cells, pulled_cells)
    multiply(pulls.place.reshape(1, -1), cells.reshape(-1, channels), score_sums, score_sums)


@helper
def _copy(source: Array, goal: Array) -> None:
    for index in range(len(source)):
        goal[index] = source[index]


@helper
def _dot(short: Array, long: Array) -> Any:
    total = ZERO
    for index in range(len(short)):
        total += short[index] * long[index]
    return total
