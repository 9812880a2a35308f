"""The `rows` and `centred` encoders: lays their weights and scratch arrays out for `tile_loops`."""

from collections.abc import Callable
from functools import lru_cache
from math import gcd
from threading import get_ident
from typing import Any

import numpy as np
from torch import Tensor

from pixelq.arrays import Array
from pixelq.learning.centring import Centring
from pixelq.learning.fused import tile_loops
from pixelq.learning.fused.bridge import OnArrays
from pixelq.learning.fused.product import (
    LANES,
    padded,
    room,
    widened,
)
from pixelq.learning.fused.tile_loops import Seen, Weights
from pixelq.learning.layers import PixelConv, Rows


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
    count, height, width, depth = stacks.shape
    size = bins * outputs + len(weights.score) + height + width if bins else height * outputs
    shapes = stacks.shape[1:], weights.rows.shape, bins
    vectors = np.empty((count, size), np.float32)
    kinds, flat = np.empty((count, height * width), np.int32), stacks.reshape(count, -1)
    tile_loops.number_kinds(flat.view(f"u{gcd(depth, 8)}"), kinds)
    tile_loops.forwards(flat, kinds, weights, outputs, _blank(*shapes, get_ident()), vectors)
    return vectors, (flat, kinds, shapes)


class _Encode(OnArrays):
    @staticmethod
    def forwards(stacks: Array, *arrays: Array) -> tuple[Array, Any]:
        weights, rows, score, bins = _laid_out(*arrays)
        vectors, pictures = _encoded(stacks, weights, len(rows), bins)
        return vectors, (*pictures, *arrays[:2], weights, rows, score)

    @staticmethod
    def backwards(upstream: Array, kept: Any, _: Any) -> list[Array | None]:
        stacks, kinds, shapes, mixing, mean, weights, rows, score = kept
        sums = Weights(*(np.zeros(one.shape, np.float32) for one in weights))
        row_sums, score_sums = np.zeros_like(rows), np.zeros_like(score)
        seen, pulls = _blank(*shapes, get_ident()), _blank(*shapes, (get_ident(), "pulls"))
        pulls.signed[:] = pulls.pooled[:] = 0
        tile_loops.backwards(
            stacks, kinds, upstream, weights, rows, score, seen, pulls, sums, row_sums, score_sums
        )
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
        room(height * width, depth),
        room(height * width, channels),
        room(height * width, channels),
        room(height * width, LANES),
        cells,
        room(width, height),
        room(1, height),
        room(1, width),
        room(1, padded(bins * height)),
        room(1, padded(columns * width)),
        room(columns, height, channels) if bins else cells,
        rows,
        room(bins, outputs) if bins else rows,
    )
