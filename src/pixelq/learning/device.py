"""Getting data to a GPU without making the host wait for it."""

from math import prod

import torch
from torch import Tensor

from pixelq.arrays import Array
from pixelq.replay.history import InputLayout


def sent(array: Array | Tensor, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(array)
    if tensor.is_cpu and device.type == "cuda":
        # A plain copy would wait for all the work that is queued on the device.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class DeviceFrames:
    """Replay's pictures on the device. Each crosses once, and an update sends only indices."""

    def __init__(self, layout: InputLayout, slots: int, device: torch.device) -> None:
        self._grid = layout.grid
        shape = slots, prod(layout.grid), layout.depth
        self._frames = torch.zeros(shape, dtype=torch.uint8, device=device)

    def write(self, start: int, frames: Array) -> None:
        self._frames.flatten(1)[start : start + len(frames)].copy_(torch.from_numpy(frames))

    def stacks(self, sources: Array) -> Tensor:
        frames = self._frames[sent(sources, self._frames.device)]
        return frames.transpose(1, 2).reshape(len(sources), *self._grid, -1)
