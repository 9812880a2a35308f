"""The `nature` and `pooled` encoders, working out each distinct patch of a batch only once.

A game's pictures repeat themselves: of a batch's 12,000 first patches, 1,000 to 4,000 differ. So a
layer's maps are a table of distinct vectors, and a grid of row numbers that says which stands
where. Row 0 holds zeros, for padding. Each thread takes some of the batch's items.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from pixelq.arrays import Array
from pixelq.learning.fused import team
from pixelq.learning.fused.bridge import OnArrays
from pixelq.learning.fused.patches import distinct
from pixelq.learning.fused.product import LANES, ZERO, helper, kernel, multiply, room, widened
from pixelq.learning.layers import Conv, SamePad

WORD = 4  # bytes, of which a cell of a stack must hold a whole number
BLOCK = 72  # patches that are laid out at a time, and so stay in the cache
FEWEST_ITEMS = 4  # that repay a thread


class Stage(NamedTuple):
    """A convolution and a ReLU, with or without `pooled`'s padding and pooling."""

    side: int
    stride: int
    pad: SamePad | None
    turned: Array  # the weight, [number in a patch, channel]
    weight: Array  # [channel, number in a patch]
    bias: Array


class Seen(NamedTuple):
    """What a stage made of its inputs."""

    inputs: Array  # a table, or the first stage's patches of pixels
    rows: Array  # [patch, cell] in that table; no cells in the first stage
    outputs: Array
    winners: Array | None  # for each pooled value, its row of the outputs


def encode(stacks: Tensor, layers: nn.Sequential) -> Tensor:
    return _Encode.run(stacks, *_tensors(layers), layers=layers)


def frozen(layers: nn.Sequential) -> Callable[[Array], Array]:
    """`encode` on arrays, with the weights as they are now."""
    stages = _stages(layers, [one.detach().numpy().copy() for one in _tensors(layers)])
    return lambda stacks: _encoded(stacks, stages)[0]


def _tensors(layers: nn.Sequential) -> list[Tensor]:
    return [tensor for layer in layers if isinstance(layer, Conv) for tensor in layer.folded()]


def _stages(layers: nn.Sequential, arrays: Sequence[Array]) -> list[Stage]:
    stages, pad, numbers = [], None, iter(arrays)
    for layer in layers:
        if isinstance(layer, SamePad):
            pad = layer
        elif isinstance(layer, Conv):
            weight, bias = next(numbers), next(numbers)
            flat = weight.reshape(len(bias), -1)
            stages.append(Stage(weight.shape[1], layer.stride, pad, widened(flat.T), flat, bias))
    return stages


def _encoded(stacks: Array, stages: list[Stage]) -> tuple[Array, Any]:
    shares, words = team.shares(len(stacks), FEWEST_ITEMS), np.ascontiguousarray(stacks)
    found = team.each(partial(_forwards, stages), [words[one].view(np.uint32) for one in shares])
    vectors, *kept = zip(*found, strict=True)
    return np.concatenate(vectors), [*zip(shares, *kept, strict=True)]


class _Encode(OnArrays):
    @staticmethod
    def forwards(stacks: Array, *arrays: Array, layers: nn.Sequential) -> tuple[Array, Any]:
        vectors, pieces = _encoded(stacks, stages := _stages(layers, arrays))
        return vectors, (stages, pieces, [one.shape for one in arrays])

    @staticmethod
    def backwards(upstream: Array, kept: Any, _: Any) -> list[Array | None]:
        stages, pieces, shapes = kept
        found = team.each(lambda piece: _backwards(stages, upstream[piece[0]], *piece[1:]), pieces)
        sums = (sum(others, first) for first, *others in zip(*found, strict=True))
        return [None, *(one.reshape(shape) for one, shape in zip(sums, shapes, strict=True))]


def _forwards(stages: list[Stage], grid: Array) -> tuple[Array, list[Seen], Array, int]:
    """Also what going backwards needs: what was seen, the last grid, and its table's length."""
    seen: list[Seen] = []
    for side, stride, pad, turned, _, bias in stages:
        down, across = (pad.margins(one) if pad else (0, 0) for one in grid.shape[1:3])
        rows, grid = distinct(grid, side, stride, (down, across))
        if not seen:
            table, rows = rows.view(np.uint8), np.empty((len(rows), 0), np.uint32)
        inputs, outputs, winners = table, room(1 + len(rows), len(bias)), None
        _convolve(inputs, rows, turned, bias, _room_for_patches(len(turned)), outputs)
        table = outputs
        if pad:
            fours, grid = distinct(grid, 2, 2, ((0, grid.shape[1] % 2), (0, grid.shape[2] % 2)))
            table = np.zeros((1 + len(fours), len(bias)), np.float32)
            _pool(outputs, fours, table, winners := np.zeros(table.shape, np.uint32))
        seen.append(Seen(inputs, rows, outputs, winners))
    places = grid.reshape(len(grid), -1)
    return table.take(places, 0).reshape(len(grid), -1), seen, places, len(table)


def _backwards(
    stages: list[Stage], upstream: Array, seen: list[Seen], places: Array, length: int
) -> list[Array]:
    """The gradients of each stage's weight and bias."""
    pulls, sums = np.zeros((length, len(stages[-1].bias)), np.float32), list[Array]()
    _add_to_table(upstream, places, pulls)
    for stage, (inputs, rows, outputs, winners) in zip(stages[::-1], seen[::-1], strict=True):
        if winners is not None:
            _unpool(pulls, winners, pulls := np.zeros_like(outputs))
        sums[:0] = np.zeros_like(stage.weight), np.zeros_like(stage.bias)
        earlier = np.zeros(inputs.shape if rows.size else (0, 0), np.float32)
        patches = _room_for_patches(len(stage.turned))
        _unconvolve(inputs, rows, stage.weight, outputs, pulls, patches, sums[0], sums[1], earlier)
        pulls = earlier
    return sums


def _room_for_patches(size: int) -> Array:
    """Rows a power of two apart would crowd each other out of the cache."""
    return room(BLOCK, size + LANES)


@kernel
def _convolve(
    inputs: Array, rows: Array, turned: Array, bias: Array, patches: Array, outputs: Array
) -> None:
    for channel in range(len(bias)):
        outputs[0, channel] = 0
    for first in range(0, len(rows), BLOCK):
        count = _lay_out(inputs, rows, first, patches)
        multiply(patches[:count, : len(turned)], turned, bias, outputs[1 + first :])
        for line in range(1 + first, 1 + first + count):
            for channel in range(len(bias)):
                value = outputs[line, channel]
                outputs[line, channel] = ZERO if value < 0 else value


@kernel
def _unconvolve(
    inputs: Array,
    rows: Array,
    weight: Array,
    outputs: Array,
    pulls: Array,
    patches: Array,
    weight_sums: Array,
    bias_sums: Array,
    earlier: Array,
) -> None:
    """From `pulls`, the outputs' gradients, to `earlier`, the inputs'."""
    for first in range(0, len(rows), BLOCK):
        count = _lay_out(inputs, rows, first, patches)
        for line in range(1 + first, 1 + first + count):
            for channel in range(len(bias_sums)):
                pulls[line, channel] *= np.float32(outputs[line, channel] > 0)
                bias_sums[channel] += pulls[line, channel]
        later, block = pulls[1 + first : 1 + first + count], patches[:count, : weight.shape[1]]
        multiply(later.T, block, weight_sums, weight_sums)
        if len(earlier):
            multiply(later, weight, None, block)
            _add_rows(patches, rows[first : first + count], earlier)


@helper
def _lay_out(inputs: Array, rows: Array, first: int, patches: Array) -> int:
    """A block of patches, from `first` on. Gives their number."""
    count, width = min(BLOCK, len(rows) - first), inputs.shape[1]
    for line in range(count):
        patch = patches[line]
        for cell in range(max(rows.shape[1], 1)):
            source = inputs[np.int64(rows[first + line, cell]) if rows.shape[1] else first + line]
            for number in range(width):
                patch[np.uint64(cell * width + number)] = source[number]
    return count


@helper
def _add_rows(patches: Array, rows: Array, table: Array) -> None:
    width = table.shape[1]
    for line in range(len(rows)):
        patch = patches[line]
        for cell in range(rows.shape[1]):
            goal = table[rows[line, cell]]
            for number in range(width):
                goal[number] += patch[np.uint64(cell * width + number)]


@kernel
def _add_to_table(patches: Array, rows: Array, table: Array) -> None:
    _add_rows(patches, rows, table)


@kernel
def _pool(outputs: Array, fours: Array, largest: Array, winners: Array) -> None:
    """Into zeros, which no output of a ReLU is below."""
    for line in range(len(fours)):
        best, winner = largest[1 + line], winners[1 + line]
        for cell in range(fours.shape[1]):
            row = fours[line, cell]
            values = outputs[row]
            for channel in range(len(best)):
                value = values[channel]
                wins = (value > best[channel]) | (value != value)  # NaN must spread
                best[channel] = value if wins else best[channel]
                winner[channel] = row if wins else winner[channel]


@kernel
def _unpool(pulls: Array, winners: Array, earlier: Array) -> None:
    for line in range(len(pulls)):
        for channel in range(pulls.shape[1]):
            earlier[winners[line, channel], channel] += pulls[line, channel]
