"""What a decision rested on: hides each part of the observation in turn, and looks again."""

from itertools import product

import numpy as np

from pixelq.arrays import Array
from pixelq.learning import hardware
from pixelq.learning.actor import Actor
from pixelq.learning.layers import Standardise
from pixelq.learning.network import QNetwork
from pixelq.replay.layout import Inputs, StreamLayout

PATCHES_A_SIDE, MOST_FEATURE_GROUPS = 8, 512
# Only a negative shows that an empty place matters, but the network has seldom seen its like.
NEGATIVE_WEIGHT = 0.15
BATCH_NUMBERS = 4_000_000


def saliency(network: QNetwork, actor: Actor) -> list[Array]:
    """Of the last choice of an actor that has one copy: for each stream, [height, width] or
    [feature]. The largest entry of all is 1, unless all are 0.
    """
    inputs = actor.history.inputs(actor.history.slots())
    maps = [_map(network, inputs, number) for number in range(len(inputs.stacks))]
    largest = max(one.max() for one in maps) or 1
    return [np.asarray(one / largest, np.float32) for one in maps]


def _map(network: QNetwork, inputs: Inputs, number: int) -> Array:
    stand_ins = _stand_ins(network, number, inputs.stacks[number])
    maps = [weight * _changes(network, inputs, number, one) for weight, one in stand_ins]
    return np.asarray(np.sum(maps, 0))


def _changes(network: QNetwork, inputs: Inputs, number: int, stand_in: Array) -> Array:
    stream, stack = network.layout.streams[number], inputs.stacks[number]
    values, patches = _advantages(network, inputs, number, stack), _patches(stream)
    total, covered = np.zeros((2, *(stream.shape[1:] or stream.shape)))
    size = max(BATCH_NUMBERS // stack.size, 1)
    for group in (patches[first : first + size] for first in range(0, len(patches), size)):
        hidden = np.zeros((len(group), *stream.shape), np.uint8)
        for mask, patch in zip(hidden, group, strict=True):
            mask[..., *patch] = 1
        stream.store(hidden, tiles := np.empty((len(group), *stream.grid, stream.depth), np.uint8))
        stacks = np.where(np.tile(tiles, network.layout.frames), stand_in, stack)
        changes = np.linalg.norm(_advantages(network, inputs, number, stacks) - values, axis=1)
        for patch, change in zip(group, changes, strict=True):
            total[patch] += change
            covered[patch] += 1
    return np.asarray(total / covered)


def _patches(stream: StreamLayout) -> list[tuple[slice, ...]]:
    """Single features and cells. Other patches overlap by half."""
    sides = stream.shape[1:] or stream.shape
    if stream.kind == "features":
        size = stride = -(-sides[0] // MOST_FEATURE_GROUPS)
    elif stream.kind == "codes" or stream.cell:
        size = stride = stream.cell or 1
    else:
        stride = max(round((sides[0] * sides[1]) ** 0.5 / PATCHES_A_SIDE / 2), 1)
        size = 2 * stride
    spans = ([slice(one, one + size) for one in range(0, side, stride)] for side in sides)
    return list(product(*spans))


def _stand_ins(network: QNetwork, number: int, stack: Array) -> list[tuple[float, Array]]:
    """What is put in a hidden part's place, with the weight of each."""
    stream, frames = network.layout.streams[number], network.layout.frames
    if stream.kind == "features":
        moments = next(
            one for one in network.encoders[number].modules() if isinstance(one, Standardise)
        )
        usual = (stack + 1) % np.maximum(stream.choices * frames, 1)  # a choice becomes the next
        usual[:, moments.quantity_columns.numpy()] = moments.mean.numpy()
        return [(1, usual.astype(np.float32))]
    by_plane = np.moveaxis(stack.reshape(-1, stream.shape[0], stream.tile**2), 1, 0)
    shades = np.quantile(by_plane.reshape(len(by_plane), -1), 0.5, 1, method="lower")
    background = np.tile(shades.repeat(stream.tile**2), frames)
    if stream.kind == "codes":
        return [(1, background)]
    return [(1, background), (NEGATIVE_WEIGHT, 255 - stack)]


def _advantages(network: QNetwork, inputs: Inputs, number: int, stacks: Array) -> Array:
    """Each allowed choice's value above their mean, with each stack in that stream's place."""

    def for_each(one: Array) -> Array:
        return None if one is None else one.repeat(len(stacks), 0)

    others = [*map(for_each, inputs.stacks)]
    others[number] = stacks
    batch = Inputs(tuple(others), for_each(inputs.past_actions), None, for_each(inputs.memories))
    values = hardware.predict(network, batch)[0].mean(1)[:, inputs.masks]
    return np.asarray(values - values.mean(1, keepdims=True))
