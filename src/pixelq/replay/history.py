"""A ring of frames, one row for each step of all copies, from which network inputs are built."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from pixelq.arrays import Array, Series, State, compiled


@dataclass(frozen=True)
class InputLayout:
    """What a network takes.

    Pictures are cut into `tile` x `tile` squares when stored, which turns the first convolution
    into a matrix product and spares a copy in every update.
    """

    frame_shape: tuple[int, ...]  # (planes, height, width) of uint8, or (features,) of float32
    frames: int
    past_actions: int
    actions: int
    masked: bool = False
    tile: int = 1
    memory: int = 0

    @property
    def is_picture(self) -> bool:
        return len(self.frame_shape) == 3

    @property
    def grid(self) -> tuple[int, ...]:
        """Tiles down and across; empty for features."""
        return tuple(side // self.tile for side in self.frame_shape[1:])

    @property
    def depth(self) -> int:
        """Numbers in one tile of one frame."""
        return self.frame_shape[0] * self.tile**2

    @property
    def reach(self) -> int:
        """Rows that one input is built from."""
        return max(self.frames, self.past_actions)

    def tiled(self, frames: Array) -> Array:
        if not self.is_picture:
            return frames
        # Moving a tile's line as one item is several times faster than moving its bytes.
        lines = np.ascontiguousarray(frames).view(f"V{self.tile}")
        lines = lines.reshape(len(frames), -1, self.grid[0], self.tile, self.grid[1])
        return np.ascontiguousarray(lines.transpose(0, 2, 4, 1, 3)).view(np.uint8)


class Inputs(NamedTuple):
    stacks: Any  # [item, *grid, frame * depth], oldest frame first; from a mirror, its own type
    past_actions: Array  # [item, step * action], one-hot, newest first
    masks: Array | None
    memories: Array | None  # a recurrent network's state before it saw the frame


class Mirror(Protocol):
    """A copy of the frames in some other memory, where stacks are then built."""

    def write(self, start: int, frames: Array) -> None: ...

    def stacks(self, sources: Array) -> Any: ...


class History:
    """A slot is row * copies + copy. It holds a frame and the action that led to it."""

    def __init__(self, layout: InputLayout, rows: int, copies: int) -> None:
        self.layout, self.rows, self.copies = layout, rows, copies
        self.rows_added = 0
        self.mirror: Mirror | None = None
        slots = rows * copies
        self._frames = np.zeros(
            (slots, prod(layout.frame_shape)), np.uint8 if layout.is_picture else np.float32
        )
        self.ages = np.zeros(slots, np.int32)  # steps since the episode's first frame
        self.actions = np.zeros(slots, np.int32)
        self._masks = np.zeros((slots, layout.actions * layout.masked), np.bool_)
        self._memories = np.zeros((slots, layout.memory), np.float16)
        tile_bytes = layout.depth * self._frames.itemsize
        self._word = next(
            word
            for word in (np.complex128, np.uint32, np.uint8)
            if tile_bytes % np.dtype(word).itemsize == 0
        )

    @staticmethod
    def slot_bytes(layout: InputLayout) -> int:
        frame = prod(layout.frame_shape) * (1 if layout.is_picture else 4)
        return frame + 8 + layout.actions * layout.masked + 2 * layout.memory

    def row(self, back: int = 0) -> slice:
        """The slots of the newest row, or of one that many before it."""
        start = (self.rows_added - 1 - back) % self.rows * self.copies
        return slice(start, start + self.copies)

    def slots(self, back: int = 0) -> Array:
        row = self.row(back)
        return np.arange(row.start, row.stop)

    def add(
        self,
        frames: Array,
        first: Array,
        actions: Array,
        masks: Array | None = None,
        memories: Array | None = None,
    ) -> None:
        ages = np.where(first, 0, self.ages[self.row()] + 1)
        self.rows_added += 1
        row = self.row()
        self._frames[row] = self.layout.tiled(frames).reshape(self.copies, -1)
        if self.mirror:
            self.mirror.write(row.start, self._frames[row])
        self.ages[row], self.actions[row] = ages, actions
        if self.layout.masked:
            self._masks[row] = True if masks is None else masks
        if self.layout.memory:
            self._memories[row] = 0 if memories is None else memories * ~first[:, None]

    def inputs(self, slots: Array) -> Inputs:
        layout = self.layout
        sources = np.empty((len(slots), layout.frames), np.int64)
        past_actions = np.zeros((len(slots), layout.past_actions * layout.actions), np.float32)
        one_hot = past_actions.reshape(len(slots), layout.past_actions, layout.actions)
        _look_back(self.ages, self.actions, self.copies, slots, sources, one_hot)
        stacks = self.mirror.stacks(sources) if self.mirror else self._stacks(sources)
        masks = self._masks[slots] if layout.masked else None
        memories = self._memories[slots].astype(np.float32) if layout.memory else None
        return Inputs(stacks, past_actions, masks, memories)

    def _stacks(self, sources: Array) -> Array:
        layout, count = self.layout, len(sources)
        stacks = np.empty((count, *layout.grid, layout.frames * layout.depth), self._frames.dtype)
        words = stacks.reshape(count, -1).view(self._word)
        _interleave(self._frames.view(self._word), sources, words, prod(layout.grid))
        return stacks

    @property
    def filled(self) -> int:
        return min(self.rows_added, self.rows) * self.copies

    def state(self) -> State:
        """The arrays are views, which a checkpoint is read straight into."""
        frame_bytes = self._frames[0].nbytes
        cell_bytes = self.layout.depth if self.layout.tile > 1 else frame_bytes
        places = self.copies * frame_bytes // cell_bytes
        return {
            "frames": Series(self._frames[: self.filled], places, cell_bytes),
            "ages": self.ages[: self.filled],
            "actions": self.actions[: self.filled],
            "masks": self._masks[: self.filled],
            "memories": self._memories[: self.filled],
        }


@compiled
def _look_back(
    ages: Array, actions: Array, copies: int, slots: Array, sources: Array, past_actions: Array
) -> None:
    depth = sources.shape[1]
    for item in range(len(slots)):
        slot = slots[item]
        for position in range(depth):
            # Before its episode began, a stack repeats the first frame.
            back = min(depth - 1 - position, ages[slot])
            sources[item, position] = (slot - back * copies) % len(ages)
        for back in range(min(past_actions.shape[1], ages[slot])):
            past_actions[item, back, actions[(slot - back * copies) % len(ages)]] = 1


@compiled
def _interleave(frames: Array, sources: Array, stacks: Array, tiles: int) -> None:
    words, depth = frames.shape[1] // tiles, sources.shape[1]
    for item in range(len(sources)):
        stack = stacks[item]
        for position in range(depth):
            frame = frames[sources[item, position]]
            for word in range(words):
                for tile in range(tiles):
                    goal = np.uint64((tile * depth + position) * words + word)
                    stack[goal] = frame[np.uint64(tile * words + word)]
