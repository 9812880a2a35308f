"""A large dense layer, whose products are shared out among the team."""

from typing import Any

from torch import Tensor, nn

from pixelq.arrays import Array
from pixelq.learning.fused import team
from pixelq.learning.fused.bridge import OnArrays
from pixelq.learning.fused.product import LANES, kernel, multiply, room, widened

FEWEST_PRODUCTS = 4_000_000  # multiplications that repay a thread
ROWS, DEPTH = 96, 128  # of the piece of the left factor that is kept in the cache


def through(inputs: Tensor, layer: nn.Linear) -> Tensor:
    if len(inputs) < LANES // 2 or len(inputs) * layer.weight.numel() < FEWEST_PRODUCTS:
        outputs: Tensor = layer(inputs)
        return outputs
    return _Product.run(inputs, layer.weight) + layer.bias


class _Product(OnArrays):
    @staticmethod
    def forwards(inputs: Array, weight: Array) -> tuple[Array, Any]:
        return _product(weight, inputs.T).T, (inputs, weight)

    @staticmethod
    def backwards(upstream: Array, kept: Any, _: Any) -> list[Array | None]:
        inputs, weight = kept
        return [_product(weight.T, upstream.T).T, _product(upstream.T, inputs)]


def _product(left: Array, right: Array) -> Array:
    wide = widened(right)
    result = room(len(left), wide.shape[1])
    shares = team.shares(len(left), 1 + FEWEST_PRODUCTS // wide.size)
    team.each(lambda rows: _multiply(left, wide, rows.start, rows.stop, result), shares)
    return result[:, : right.shape[1]]


@kernel
def _multiply(left: Array, right: Array, start: int, stop: int, result: Array) -> None:
    for row in range(start, stop, ROWS):
        rows, sums = left[row : min(row + ROWS, stop)], result[row:]
        multiply(rows[:, :DEPTH], right, None, sums)
        for first in range(DEPTH, len(right), DEPTH):
            multiply(rows[:, first : first + DEPTH], right[first:], sums, sums)
