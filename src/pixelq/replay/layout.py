"""The shapes that replay gives and a network takes."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from pixelq.arrays import Array


@dataclass(frozen=True)
class StreamLayout:
    """Pictures are cut into `tile` x `tile` squares when stored, which turns the first convolution
    into a matrix product and spares a copy in every update.
    """

    kind: Literal["pictures", "codes", "features"]
    shape: tuple[int, ...]  # (planes, height, width) of uint8, or (features,) of float32
    choices: tuple[int, ...] = ()  # how many values each feature can take; 0 for a quantity
    tile: int = 1
    cell: int = 0  # the side of a cell, in the pictures of a game on a grid

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.kind == "features" else np.uint8)

    @property
    def frame_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """Tiles down and across; empty for features."""
        return tuple(side // self.tile for side in self.shape[1:])

    @cached_property
    def depth(self) -> int:
        """Numbers in one tile of one frame."""
        return self.shape[0] * self.tile**2

    @cached_property
    def _line(self) -> np.dtype[Any]:
        return np.dtype(f"V{self.tile}")

    def store(self, frames: Array, stored: Array) -> None:
        """Into [copy, number], tile by tile."""
        if not self.grid:
            stored[:] = frames
            return
        # Moving a tile's line as one item is several times faster than moving its bytes.
        (rows, columns), count = self.grid, len(frames)
        lines = np.ascontiguousarray(frames).view(self._line)
        lines = lines.reshape(count, -1, rows, self.tile, columns).transpose(0, 2, 4, 1, 3)
        stored.view(self._line).reshape(lines.shape)[:] = lines


@dataclass(frozen=True)
class Layout:
    """Values come as a row for each part of an action, `widest` long. A part with fewer choices
    has the rest forbidden.
    """

    streams: tuple[StreamLayout, ...]
    frames: int
    past_actions: int
    choices: tuple[int, ...]  # of each part
    masked: bool = False
    memory: int = 0
    returns: int = 1  # kinds of return, each with values of its own

    @cached_property
    def parts(self) -> int:
        return len(self.choices)

    @cached_property
    def widest(self) -> int:
        return max(self.choices)

    @cached_property
    def reach(self) -> int:
        """Rows that one input is built from."""
        return max(self.frames, self.past_actions)


class Inputs(NamedTuple):
    """Arrays from replay, and tensors once an executor has placed them."""

    stacks: tuple[Any, ...]  # for each stream, [item, *grid, frame * depth], oldest frame first
    past_actions: Any  # [item, step * part * choice], one-hot, newest first
    masks: Any  # [item * part, choice], or None if everything is allowed
    memories: Any  # the state before each item, or before each sequence of them; or None


class Batch(NamedTuple):
    """Always of the same shapes. For a network with memory, the items are sequences end to end."""

    inputs: Inputs
    next_inputs: Inputs  # includes the steps at which the returns end
    next_rows: Any  # [item * return], where those are among its values; None if item by item
    actions: Any  # [item * return * part]
    returns: Any  # [item * return], in `unit`s
    discounts: Any  # [item * return], 0 where the episode terminated
    weights: Any  # [item], 0 where a sequence ran past its episode or into the future
    next_target_values: Any = None  # gives the target network's for `next_inputs`, if they are kept


class Draw(NamedTuple):
    batch: Batch
    starts: Array  # the slot of each item, or of each sequence
    ends: Array  # the slots at which the returns end
    unit: float  # of the returns
    largest: float  # reward, in that unit
