"""The dense layers, from the encoders' vectors to the head's numbers.

Values lie [feature, item] here, so that weights of any shape are read where they are.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from pixelq.arrays import Array
from pixelq.learning.fused.bridge import OnArrays
from pixelq.learning.fused.product import LANES, ZERO, helper, kernel, multiply, padded, room

EPSILON = np.float32(1e-5)  # nn.LayerNorm's


class Weights(NamedTuple):
    """Or their gradients. Without normalisation, the last two are empty."""

    matrices: tuple[Array, ...]
    biases: tuple[Array, ...]
    gain: Array
    shift: Array


class Seen(NamedTuple):
    values: tuple[Array, ...]  # before each layer, and after the last
    standard: Array  # the first layer's outputs, normalised
    figures: Array  # for each item: one over its deviation, and room for two sums


def through(inputs: Tensor, layers: Sequence[nn.Linear], norm: nn.Module) -> Tensor:
    """`norm` follows the first layer, and a ReLU all but the last."""
    return _Through.run(inputs, *_tensors(layers, norm), depth=len(layers))


def frozen(layers: Sequence[nn.Linear], norm: nn.Module) -> Callable[[Array], Array]:
    """`through` on arrays, with the weights as they are now."""
    arrays = [one.detach().numpy().copy() for one in _tensors(layers, norm)]
    weights = _sorted(arrays, len(layers))
    blank = lru_cache(1)(partial(_blank, weights))
    return lambda inputs: _outputs(inputs, weights, blank(padded(len(inputs))))


def _tensors(layers: Sequence[nn.Linear], norm: nn.Module) -> tuple[Tensor, ...]:
    matrices, biases = [one.weight for one in layers], [one.bias for one in layers]
    return *matrices, *biases, *((norm.weight, norm.bias) if isinstance(norm, nn.LayerNorm) else ())


def _sorted(arrays: Sequence[Array], depth: int) -> Weights:
    gain, shift = arrays[2 * depth :] or (room(0), room(0))
    return Weights(tuple(arrays[:depth]), tuple(arrays[depth : 2 * depth]), gain, shift)


def _blank(weights: Weights, columns: int) -> Seen:
    widths = weights.matrices[0].shape[1], *map(len, weights.biases)
    *values, standard, figures = (room(one, columns) for one in (*widths, widths[1], 3))
    return Seen(tuple(values), standard, figures)


def _outputs(inputs: Array, weights: Weights, seen: Seen) -> Array:
    outputs = np.empty((len(inputs), len(weights.biases[-1])), np.float32)
    _forwards(np.ascontiguousarray(inputs), weights, seen, outputs)
    return outputs


class _Through(OnArrays):
    @staticmethod
    def forwards(inputs: Array, *arrays: Array, depth: int) -> tuple[Array, Any]:
        weights = _sorted(arrays, depth)
        seen = _blank(weights, padded(len(inputs)))
        return _outputs(inputs, weights, seen), (weights, seen)

    @staticmethod
    def backwards(upstream: Array, kept: Any, needed: Sequence[bool]) -> list[Array | None]:
        weights, seen = kept
        shapes = [one.shape for one in weights.matrices]
        sums = Weights(
            tuple(room(outputs, padded(inputs)) for outputs, inputs in shapes),
            tuple(map(np.empty_like, weights.biases)),
            *map(np.empty_like, (weights.gain, weights.shift)),
        )
        pulls = tuple(room(*one.shape) for one in seen.values)
        by_item = tuple(room(one.shape[1], padded(len(one))) for one in seen.values)
        _backwards(upstream, weights, seen, needed[0], pulls, by_item, sums)
        return [
            by_item[0][: len(upstream), : shapes[0][1]] if needed[0] else None,
            *(one[:, :inputs] for one, (_, inputs) in zip(sums.matrices, shapes, strict=True)),
            *sums.biases,
            *((sums.gain, sums.shift) if len(sums.gain) else ()),
        ]


@kernel
def _forwards(inputs: Array, weights: Weights, seen: Seen, outputs: Array) -> None:
    _turn(inputs, seen.values[0])
    for layer in range(len(weights.matrices)):
        values, normalises = seen.values[layer + 1], layer == 0 and len(weights.gain) > 0
        rectifies = layer < len(weights.matrices) - 1 and not normalises
        multiply(weights.matrices[layer], seen.values[layer], None, values)
        for feature in range(len(values)):
            bias = weights.biases[layer][feature]
            for item in range(values.shape[1]):
                value = values[feature, item] + bias
                values[feature, item] = ZERO if rectifies & (value < 0) else value
        if normalises:
            _normalise(values, weights.gain, weights.shift, seen.standard, seen.figures)
    for item in range(len(outputs)):
        for feature in range(outputs.shape[1]):
            outputs[item, feature] = values[feature, item]


@kernel
def _backwards(
    upstream: Array,
    weights: Weights,
    seen: Seen,
    reaches_inputs: bool,
    pulls: tuple[Array, ...],
    by_item: tuple[Array, ...],
    sums: Weights,
) -> None:
    """`pulls` get the gradients of the values; those of the inputs end in `by_item[0]`."""
    _turn(upstream, pulls[-1])
    for layer in range(len(weights.matrices) - 1, -1, -1):
        inputs, later, earlier = seen.values[layer], pulls[layer + 1], pulls[layer]
        if layer == 0 and len(weights.gain):
            _unnormalise(later, weights.gain, seen.standard, seen.figures, sums.gain, sums.shift)
        _turn(inputs, by_item[layer])
        multiply(later, by_item[layer], None, sums.matrices[layer])
        for feature in range(len(later)):
            total = ZERO
            for item in range(later.shape[1]):
                total += later[feature, item]
            sums.biases[layer][feature] = total
        if layer or reaches_inputs:
            multiply(weights.matrices[layer].T, later, None, earlier)
        for feature in range(len(earlier) if layer else 0):
            for item in range(earlier.shape[1]):
                earlier[feature, item] *= np.float32(inputs[feature, item] > 0)
    if reaches_inputs:
        _turn(pulls[0], by_item[0])


@helper
def _turn(source: Array, goal: Array) -> None:
    """Transposes, a cache line at a time, and fills what is left of the goal's rows with 0."""
    whole = len(source) // LANES * LANES
    for first in range(0, whole, LANES):
        for column in range(source.shape[1]):
            for lane in range(LANES):
                unsigned = np.uint64(first + lane)
                goal[column, unsigned] = source[unsigned, column]
    for column in range(source.shape[1]):
        for row in range(whole, goal.shape[1]):
            goal[column, row] = source[row, column] if row < len(source) else ZERO


@helper
def _normalise(values: Array, gain: Array, shift: Array, standard: Array, figures: Array) -> None:
    """Layer normalisation and a ReLU, in place."""
    features, items = values.shape
    spreads, means, share = figures[0], figures[1], np.float32(1 / features)
    for item in range(items):
        means[item] = spreads[item] = 0
    for feature in range(features):
        for item in range(items):
            means[item] += share * values[feature, item]
    for feature in range(features):
        for item in range(items):
            values[feature, item] -= means[item]
            spreads[item] += share * values[feature, item] * values[feature, item]
    for item in range(items):
        spreads[item] = 1 / np.sqrt(spreads[item] + EPSILON)
    for feature in range(features):
        factor, offset = gain[feature], shift[feature]
        for item in range(items):
            standard[feature, item] = value = values[feature, item] * spreads[item]
            value = value * factor + offset
            values[feature, item] = ZERO if value < 0 else value


@helper
def _unnormalise(
    pulls: Array,
    gain: Array,
    standard: Array,
    figures: Array,
    gain_sums: Array,
    shift_sums: Array,
) -> None:
    features, items = pulls.shape
    spreads, means, slopes = figures[0], figures[1], figures[2]
    for item in range(items):
        means[item] = slopes[item] = 0
    for feature in range(features):
        factor, gain_sum, shift_sum = gain[feature] / np.float32(features), ZERO, ZERO
        for item in range(items):
            pull = pulls[feature, item]
            gain_sum += pull * standard[feature, item]
            shift_sum += pull
            means[item] += factor * pull
            slopes[item] += factor * pull * standard[feature, item]
        gain_sums[feature], shift_sums[feature] = gain_sum, shift_sum
    for feature in range(features):
        factor = gain[feature]
        for item in range(items):
            common = means[item] + slopes[item] * standard[feature, item]
            pulls[feature, item] = spreads[item] * (factor * pulls[feature, item] - common)
