"""Fits a run to this computer: device, precision, threads and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import loky
import psutil
import torch

from pixelq.config.settings import SMALL_NETWORKS, Settings
from pixelq.errors import PixelqError
from pixelq.learning.device import DeviceFrames
from pixelq.learning.network import QNetwork, torch_threads
from pixelq.replay.buffer import Replay
from pixelq.replay.history import History
from pixelq.training.memory import available_memory as available_memory

WEIGHT_COPIES = 10  # online, target, average, best, gradients and the optimiser's moments


def cores(requested: int = 0) -> int:
    """loky's count honours this process's affinity and a container's limit."""
    return requested or min(loky.cpu_count(), psutil.cpu_count(logical=False) or 1)


def device_for(settings: Settings) -> torch.device:
    wanted = settings.machine.device
    if wanted == "cuda" and not torch.cuda.is_available():
        raise PixelqError("machine.device = 'cuda', but PyTorch finds no CUDA device")
    if wanted == "auto":
        large = settings.network.kind not in SMALL_NETWORKS
        wanted = "cuda" if large and torch.cuda.is_available() else "cpu"
    return torch.device(wanted)


def precision_for(settings: Settings, device: torch.device) -> torch.dtype:
    wanted = settings.machine.precision
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return (
        torch.bfloat16 if wanted == "bfloat16" or (wanted == "auto" and native) else torch.float32
    )


def mirror_on_device(history: History, device: torch.device) -> None:
    """Only if the pictures leave half of its free memory; else each batch is sent from the host."""
    layout, slots = history.layout, len(history.ages)
    if device.type == "cuda" and layout.is_picture:
        free, _ = torch.cuda.mem_get_info(device)
        if slots * prod(layout.frame_shape) < free / 2:
            history.mirror = DeviceFrames(layout, slots, device)


def network_threads(kind: str, is_picture: bool, available: int, shared: bool) -> int:
    """`shared`: the environments work at the same time, and get half of the cores."""
    if not is_picture or kind in SMALL_NETWORKS:
        return 1
    return max(1, available // 2) if shared else available


def helper_pays(kind: str, is_picture: bool, available: int) -> bool:
    """Whether to split each update over two threads. On features they would queue for the GIL."""
    return is_picture and kind in SMALL_NETWORKS and available > 1


@contextmanager
def borrowed_torch(threads: int) -> Iterator[None]:
    """Leaves the caller's thread count and random numbers as they were."""
    with torch_threads(threads), torch.random.fork_rng(devices=[]), torch.enable_grad():
        yield


def memory_needs(settings: Settings, outline: QNetwork) -> dict[tuple[str, str], int]:
    """Bytes, by the part that needs them and the settings that decide its size."""
    layout = outline.layout
    slot = Replay.slot_bytes(layout)
    inputs = settings.learning.batch + settings.env.count
    return {
        ("replay", "replay.capacity or picture.size"): settings.replay.capacity * slot,
        ("the network", "network.dense or picture.size"): WEIGHT_COPIES
        * sum(4 * tensor.numel() for tensor in outline.state_dict().values()),
        ("a batch", "learning.batch or network.frames"): 16 * inputs * layout.frames * slot,
    }


def check_memory(settings: Settings, outline: QNetwork) -> None:
    needs, available = memory_needs(settings, outline), available_memory()
    if sum(needs.values()) > available:
        (part, setting), size = max(needs.items(), key=lambda need: need[1])
        raise PixelqError(
            f"{part} needs {size / 1e9:,.1f} GB of memory and {available / 1e9:,.1f} GB is "
            f"available; lower {setting}"
        )
