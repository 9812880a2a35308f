"""The choices of device, precision and threads, and a network as a function of arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array
from pixelq.config.settings import MachineSettings
from pixelq.errors import PixelqError
from pixelq.learning.actor import Predict
from pixelq.learning.fused import dense, team
from pixelq.learning.head import MOST_MIXED
from pixelq.learning.network import QNetwork
from pixelq.learning.transfers import as_tensors
from pixelq.replay.layout import Inputs

CPU = torch.device("cpu")
Prediction = tuple[Tensor, Tensor | None]  # Q-values [item, return, part, choice], and new memories


def device_for(settings: MachineSettings) -> torch.device:
    """`auto` picks only what has been seen to work, and today's CUDA path has yet to be."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise PixelqError("machine.device = 'cuda', but PyTorch finds no CUDA device")
    return torch.device("cuda") if settings.device == "cuda" else CPU


def precision_for(settings: MachineSettings, device: torch.device) -> torch.dtype:
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    halved = settings.precision == "bfloat16" or (settings.precision == "auto" and native)
    return torch.bfloat16 if halved else torch.float32


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def borrowed_torch(threads: int) -> Iterator[None]:
    """Leaves the caller's thread count and random numbers as they were."""
    with torch_threads(threads), torch.random.fork_rng(devices=[]), torch.enable_grad():
        yield


@contextmanager
def threads_for(network: QNetwork, cores: int, shared: bool) -> Iterator[None]:
    """`borrowed_torch`, with the threads that this network gains by. `shared`: the games work at
    the same time, and get half of the cores.
    """
    count = 1 if network.is_light or not network.has_grids else max(1, cores // (1 + shared))
    with borrowed_torch(1 if network.skips_repeats else count), team.of(count):
        yield


@contextmanager
def repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Inside `borrowed_torch`. Leaves the caller's GPU as it was."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cuda":
        yield
        return
    # Not `cudnn.flags`, which also resets the caller's choice of precision.
    cudnn = torch.backends.cudnn
    usual = cudnn.deterministic, cudnn.benchmark
    with torch.random.fork_rng(devices=[device]):
        torch.cuda.manual_seed(seed)
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = usual


@torch.inference_mode()
def values(network: QNetwork, inputs: Inputs) -> Prediction:
    outputs = network(inputs)
    return network.q_values(outputs), outputs.memories


def predict(network: QNetwork, inputs: Inputs) -> tuple[Array, Any]:
    q_values, memories = values(network, as_tensors(inputs))
    return q_values.numpy(), None if memories is None else memories.numpy()


def frozen(network: QNetwork) -> Predict:
    """`predict` on the CPU, for as long as the weights do not change. On a few items, PyTorch's
    calls and laying out the weights would take most of the time.
    """
    layout, head = network.layout, network.head
    if not network.is_fused or network.memory is not None or head.bins or head.actions > MOST_MIXED:
        return partial(predict, network)
    encoders = [one.frozen() for one in network.encoders]
    layers = dense.frozen([network.first, *network.hidden, head], network.norm)
    mixing = None if head.mixing is None else head.mixing.numpy()

    def q_values(inputs: Inputs) -> tuple[Array, None]:
        vectors = [encoder(one) for encoder, one in zip(encoders, inputs.stacks, strict=True)]
        numbers = layers(np.concatenate([*vectors, inputs.past_actions], 1))
        mixed = numbers if mixing is None else numbers.reshape(-1, len(mixing)) @ mixing
        return mixed.reshape(-1, layout.returns, layout.parts, layout.widest), None

    return q_values
