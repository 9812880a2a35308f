"""Getting arrays to a device and back, without waiting for the work that is queued there."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array
from pixelq.replay.buffer import History
from pixelq.replay.layout import StreamLayout

ALIGNMENT = 256  # bytes, as CUDA's own allocations are
# PyTorch never gives pinned memory back, and a resume sends all of replay's frames at once.
MOST_PINNED = 1024


def leaves(tree: Any, kind: type) -> list[Any]:
    """A tree is nested tuples."""
    if isinstance(tree, tuple):
        return [leaf for branch in tree for leaf in leaves(branch, kind)]
    return [tree] if isinstance(tree, kind) else []


def mapped(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [mapped(branch, kind, change) for branch in tree])
    return tree


def as_tensors(tree: Any) -> Any:
    return mapped(tree, np.ndarray, torch.from_numpy)


class Parcel:
    """Tensors that lie end to end, so that one copy moves them all."""

    def __init__(self, like: Sequence[Tensor], device: torch.device, pinned: bool = False) -> None:
        starts = [0, *accumulate(-(-one.nbytes // ALIGNMENT) * ALIGNMENT for one in like)]
        self.bytes = torch.zeros(starts[-1], dtype=torch.uint8, device=device, pin_memory=pinned)
        self.tensors = [
            self.bytes[start : start + one.nbytes].view(one.dtype).view(one.shape)
            for start, one in zip(starts, like, strict=False)
        ]


class Counterpart:
    """The host's side of a parcel that is on a device."""

    def __init__(self, parcel: Parcel) -> None:
        device = parcel.bytes.device
        ours = Parcel(parcel.tensors, torch.device("cpu"), pinned=device.type == "cuda")
        self._ours, self._theirs = ours.bytes, parcel.bytes
        self._arrays = [one.numpy() for one in ours.tensors]

    def send(self, arrays: Sequence[Array]) -> None:
        for goal, array in zip(self._arrays, arrays, strict=True):
            goal[...] = array
        self._theirs.copy_(self._ours, non_blocking=True)

    def fetch(self) -> None:
        self._ours.copy_(self._theirs, non_blocking=True)

    def read(self) -> list[Array]:
        """Once the device has done the `fetch`."""
        return [one.copy() for one in self._arrays]


class StoredStacks(NamedTuple):
    """Stands in a batch for stacks that are yet to be gathered on the device."""

    frames: DeviceFrames
    sources: Any  # [item, frame] slots


def gathered(tree: Any) -> Any:
    return mapped(tree, StoredStacks, lambda stored: stored.frames.gather(stored.sources))


class DeviceFrames:
    """A stream's frames on the device. Each crosses once, and an update sends only indices."""

    def __init__(self, stream: StreamLayout, slots: int, device: torch.device) -> None:
        self._grid = stream.grid
        shape = slots, prod(stream.grid), stream.depth
        self._frames = torch.zeros(shape, dtype=torch.uint8, device=device)
        self._rows = self._frames.flatten(1)

    def write(self, start: int, frames: Array) -> None:
        goal, source = self._rows[start : start + len(frames)], torch.from_numpy(frames)
        if goal.is_cuda and len(frames) <= MOST_PINNED:
            goal.copy_(source.pin_memory(), non_blocking=True)
        else:
            goal.copy_(source)

    def stacks(self, sources: Array) -> StoredStacks:
        return StoredStacks(self, sources)

    def gather(self, sources: Tensor) -> Tensor:
        return self._frames[sources].transpose(1, 2).reshape(len(sources), *self._grid, -1)


def mirror_on_device(history: History, device: torch.device) -> None:
    """Pictures that leave half of its free memory; others are sent with each batch."""
    slots = len(history.ages)
    for number, stream in enumerate(history.layout.streams if device.type == "cuda" else ()):
        if stream.grid and slots * stream.frame_bytes < torch.cuda.mem_get_info(device)[0] / 2:
            history.mirrors[number] = DeviceFrames(stream, slots, device)
