"""Lets a function on NumPy arrays take part in PyTorch's backpropagation."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pixelq.arrays import Array


class OnArrays:
    # Gives the result, and what to keep for going backwards.
    forwards: Callable[..., tuple[Array, Any]]
    # From the result's gradient, what was kept and which gradients are needed, to the arguments'.
    backwards: Callable[[Array, Any, Sequence[bool]], list[Array | None]]

    @classmethod
    def run(cls, *tensors: Tensor, **options: Any) -> Tensor:
        if not torch.is_grad_enabled():
            return torch.from_numpy(cls.forwards(*[one.numpy() for one in tensors], **options)[0])
        result: Tensor = _Node.apply(cls, options, *tensors)
        return result


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(node: Any, function: OnArrays, options: dict[str, Any], *tensors: Tensor) -> Tensor:
        result, node.kept = function.forwards(*[one.numpy() for one in tensors], **options)
        node.function = function
        return torch.from_numpy(result)

    @staticmethod
    def backward(node: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        needed = node.needs_input_grad[2:]
        found = node.function.backwards(upstream.contiguous().numpy(), node.kept, needed)
        return None, None, *[None if one is None else torch.from_numpy(one) for one in found]
