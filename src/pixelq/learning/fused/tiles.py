"""The `rows` and `centred` encoders, one picture at a time, so that nothing leaves the cache.

Going backwards looks at each picture again, which is quicker than storing what was seen.
"""

from collections.abc import Callable
from functools import lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pixelq.arrays import Array
from pixelq.learning.centring import PLACE_GAIN, SHARPNESS, Centring
from pixelq.learning.fused.bridge import OnArrays
from pixelq.learning.fused.product import (
    LANES,
    ZERO,
    helper,
    kernel,
    multiply,
    padded,
    room,
    widened,
)
from pixelq.learning.layers import PixelConv, Rows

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

    pixels: Array  # [row, column, number]
    signed: Array  # [column, row, channel], before the absolute value
    cells: Array
    scores: Array  # [cell, LANES]
    place: Array  # [column, row]
    ys: Array  # [1, row]
    xs: Array
    down: Array  # [1, padded bin * row]
    across: Array
    columns: Array  # [bin, row, channel]; without centring, the cells
    rows: Array  # [row, padded output]
    pooled: Array  # [bin, padded output]; without centring, the rows


def encode(stacks: Tensor, first: PixelConv, second: Rows | Centring) -> Tensor:
    return _Encode.run(stacks, *_tensors(first, second))


def frozen(first: PixelConv, second: Rows | Centring) -> Callable[[Array], Array]:
    """`encode` on arrays, with the weights as they are now."""
    weights, rows, _, bins = _laid_out(*(one.detach().numpy() for one in _tensors(first, second)))
    return lambda stacks: _encoded(stacks, weights, len(rows), bins)[0]


def _tensors(first: PixelConv, second: Rows | Centring) -> tuple[Tensor, ...]:
    centring = second if isinstance(second, Centring) else None
    rows = second.rows if isinstance(second, Centring) else second
    more = (centring.score.weight, centring.down, centring.across) if centring else ()
    return first.mixing, first.mean, first.weight, first.bias, rows.weight, rows.bias, *more


def _laid_out(*arrays: Array) -> tuple[Weights, Array, Array, int]:
    """Also the rows' and the score's weights as they were, and the number of bins down."""
    mixing, mean, pixels, pixel_bias, rows, row_bias, *centring = arrays
    score, down, across = centring or np.zeros((3, 0, 0), np.float32)
    pixels, rows = pixels[:, 0, 0] @ mixing, rows[:, 0]
    weights = Weights(
        widened(pixels.T),
        pixel_bias - pixels @ mean,
        *map(widened, (rows.transpose(1, 2, 0), row_bias, score.T, down, across)),
    )
    return weights, rows, score, down.shape[1] // max(len(down), 1)


def _encoded(stacks: Array, weights: Weights, outputs: int, bins: int) -> tuple[Array, Any]:
    count, height, width, _ = stacks.shape
    size = bins * outputs + len(weights.score) + height + width if bins else height * outputs
    shapes = stacks.shape[1:], weights.rows.shape, bins
    vectors = np.empty((count, size), np.float32)
    _forwards(stacks.reshape(count, -1), weights, outputs, _blank(*shapes, get_ident()), vectors)
    return vectors, shapes


class _Encode(OnArrays):
    @staticmethod
    def forwards(stacks: Array, *arrays: Array) -> tuple[Array, Any]:
        weights, rows, score, bins = _laid_out(*arrays)
        vectors, shapes = _encoded(stacks, weights, len(rows), bins)
        return vectors, (stacks.reshape(len(stacks), -1), *arrays[:2], weights, rows, score, shapes)

    @staticmethod
    def backwards(upstream: Array, kept: Any, _: Any) -> list[Array | None]:
        stacks, mixing, mean, weights, rows, score, shapes = kept
        sums = Weights(*(np.zeros(one.shape, np.float32) for one in weights))
        row_sums, score_sums = np.zeros_like(rows), np.zeros_like(score)
        seen, pulls = _blank(*shapes, get_ident()), _blank(*shapes, (get_ident(), "pulls"))
        pulls.signed[:] = pulls.pooled[:] = 0
        _backwards(stacks, upstream, weights, rows, score, seen, pulls, sums, row_sums, score_sums)
        pixel_sums = (sums.pixels.T - sums.pixel_bias[:, None] * mean) @ mixing.T
        return [
            *(None, None, None, pixel_sums[:, None, None], sums.pixel_bias),
            *(row_sums[:, None], sums.row_bias[: len(rows)]),
            *((score_sums, None, None) if len(score) else ()),
        ]


@lru_cache(16)
def _blank(stack: tuple[int, ...], weights: tuple[int, ...], bins: int, owner: object) -> Seen:
    (height, width, depth), (columns, channels, outputs) = stack, weights
    cells, rows = room(width, height, channels), room(height, outputs)
    return Seen(
        room(height, width, depth),
        room(width, height, channels),
        cells,
        room(width * height, LANES),
        room(width, height),
        room(1, height),
        room(1, width),
        room(1, padded(bins * height)),
        room(1, padded(columns * width)),
        room(columns, height, channels) if bins else cells,
        rows,
        room(bins, outputs) if bins else rows,
    )


@kernel
def _forwards(stacks: Array, weights: Weights, outputs: int, seen: Seen, vectors: Array) -> None:
    (bins, height, channels), width = seen.columns.shape, len(seen.cells)
    for item in range(len(stacks)):
        _look(stacks[item], weights, seen)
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
def _look(stack: Array, weights: Weights, seen: Seen) -> None:
    width, height, channels = seen.cells.shape
    _copy(stack, seen.pixels.reshape(-1))
    for column in range(width):
        multiply(seen.pixels[:, column], weights.pixels, weights.pixel_bias, seen.signed[column])
    signed, cells = seen.signed.reshape(-1), seen.cells.reshape(-1)
    for index in range(len(cells)):
        cells[index] = abs(signed[index])

    bins = len(seen.columns)
    if len(weights.score):
        multiply(cells.reshape(-1, channels), weights.score, None, seen.scores)
        _find_place(seen.scores, seen.place, seen.ys[0], seen.xs[0])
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
def _find_place(scores: Array, place: Array, ys: Array, xs: Array) -> None:
    """A softmax. Unlike a call to exp, a polynomial is worked out for many cells at once."""
    chances, best, total, one = place.reshape(-1), scores[0, 0], ZERO, np.float32(1)
    for cell in range(len(chances)):
        chances[cell] = scores[cell, 0]
        best = chances[cell] if chances[cell] > best else best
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
def _backwards(
    stacks: Array,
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
    signed, pulled = seen.signed.reshape(-1), pulls.cells.reshape(-1)
    bias_sums = pulls.signed.reshape(-1)
    for item in range(len(stacks)):
        _look(stacks[item], weights, seen)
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
        for index in range(len(pulled)):
            pulled[index] *= np.float32(signed[index] > 0) - np.float32(signed[index] < 0)
            bias_sums[index] += pulled[index]
        for column in range(len(seen.cells)):
            multiply(seen.pixels[:, column].T, pulls.cells[column], sums.pixels, sums.pixels)
    for index in range(len(bias_sums)):
        sums.pixel_bias[index % channels] += bias_sums[index]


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
