"""Layers that keep pictures channels-last and compute in their input's precision."""

from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

Pair = tuple[int, int]
WHITENING_FLOOR = 0.001
STILL_GAIN = 0.2


class Dense(nn.Linear):
    def forward(self, values: Tensor) -> Tensor:
        if values.dtype == torch.float32:
            return functional.linear(values, self.weight, self.bias)
        return functional.linear(values, self.weight.to(values.dtype), self.bias.to(values.dtype))


def _initial(outputs: int, *window: int) -> tuple[nn.Parameter, nn.Parameter]:
    bound = prod(window) ** -0.5
    weight = torch.empty(outputs, *window).uniform_(-bound, bound)
    return nn.Parameter(weight), nn.Parameter(torch.zeros(outputs))


class Conv(nn.Module):
    """A convolution whose weight is stored [out, height, width, in]."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, padding: Pair = (0, 0)
    ) -> None:
        super().__init__()
        self.stride, self.padding = stride, padding
        self.weight, self.bias = _initial(outputs, kernel, kernel, inputs)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that apply to the maps as they come."""
        return self.weight, self.bias

    def forward(self, maps: Tensor) -> Tensor:
        weight, bias = (one.to(maps.dtype) for one in self.folded())
        return functional.conv2d(maps, weight.permute(0, 3, 1, 2), bias, self.stride, self.padding)


class Rows(nn.Module):
    """A convolution as wide as the picture and one cell high, which is a plain matrix product."""

    def __init__(self, inputs: int, outputs: int, columns: int) -> None:
        super().__init__()
        self.weight, self.bias = _initial(outputs, 1, columns, inputs)

    def forward(self, maps: Tensor) -> Tensor:
        rows = maps.permute(0, 2, 3, 1).flatten(2)
        weight, bias = self.weight.flatten(1).to(maps.dtype), self.bias.to(maps.dtype)
        return functional.linear(rows, weight, bias).relu().unsqueeze(2).permute(0, 3, 1, 2)


class PixelConv(Conv):
    """The first convolution. Scaling or whitening is folded into its weights, not the pixels."""

    mean: Tensor
    mixing: Tensor
    whitens = True  # else `mixing` only scales, and its products can be spared

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, padding: Pair = (0, 0)
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("mixing", torch.eye(inputs) / 255)

    def folded(self) -> tuple[Tensor, Tensor]:
        if not self.whitens:
            return self.weight * (1 / 255), self.bias
        weight = self.weight @ self.mixing
        return weight, self.bias - (weight @ self.mean).sum((1, 2))

    def whiten(self, stacks: Tensor, frames: int) -> None:
        """Decorrelate a tile's pixels in this sample, and play down what stands still."""
        tiles = stacks.flatten(0, -2).cpu().double()
        variances, directions = torch.linalg.eigh(torch.atleast_2d(tiles.T.cov()))
        floor = WHITENING_FLOOR * variances.max() + 1  # rare directions are not blown up
        whitening = directions * (variances + floor).rsqrt() @ directions.T
        if frames > 1:
            mean_of_frames = whitening.unflatten(0, (frames, -1)).mean(0).repeat(frames, 1)
            whitening -= (1 - STILL_GAIN) * mean_of_frames
        self.mean.copy_(tiles.mean(0))
        self.mixing.copy_(whitening)


class Magnitude(nn.Module):
    """An activation that answers alike to dark on light and to light on dark."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.abs()


class Standardise(nn.Module):
    """Standardises quantities by their running moments, and turns choices one-hot."""

    mean: Tensor
    variance: Tensor
    updates: Tensor
    quantity_columns: Tensor
    choice_columns: Tensor
    choice_offsets: Tensor

    def __init__(self, choices: list[int], enabled: bool) -> None:
        super().__init__()
        self.enabled, self.one_hot_width = enabled, sum(choices)
        sizes = torch.tensor(choices, device="cpu")
        chosen = sizes > 0
        self.register_buffer("quantity_columns", torch.where(~chosen)[0], persistent=False)
        self.register_buffer("choice_columns", torch.where(chosen)[0], persistent=False)
        self.register_buffer("choice_offsets", (sizes.cumsum(0) - sizes)[chosen], persistent=False)
        self.register_buffer("mean", torch.zeros(choices.count(0)))
        self.register_buffer("variance", torch.ones(choices.count(0), dtype=torch.float64))
        self.register_buffer("updates", torch.zeros(()))

    def forward(self, rows: Tensor) -> Tensor:
        quantities = rows[:, self.quantity_columns] if self.one_hot_width else rows
        if self.enabled:
            deviation = self.variance.sqrt().add_(1e-30).float()
            quantities = (quantities - self.mean).div_(deviation).clamp_(-10, 10)
        if not self.one_hot_width:
            return quantities
        hot = rows[:, self.choice_columns].long() + self.choice_offsets
        one_hot = rows.new_zeros(rows.shape[0], self.one_hot_width).scatter(1, hot, 1.0)
        return torch.cat([quantities, one_hot], 1)

    def observe(self, rows: Tensor) -> None:
        quantities = rows[:, self.quantity_columns] if self.one_hot_width else rows
        self.updates += 1
        share = 1 / self.updates
        self.mean.lerp_(quantities.mean(0), share)
        self.variance.lerp_((quantities - self.mean).double().square().mean(0), share.double())


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = Conv(channels, channels, 3, padding=(1, 1))
        self.second = Conv(channels, channels, 3, padding=(1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(maps.relu()).relu())
        return maps + change


class SamePad(nn.Module):
    """TensorFlow's SAME padding for the convolution that follows."""

    def __init__(self, kernel: int, stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride

    def margins(self, side: int) -> tuple[int, int]:
        total = max(self.kernel - (side % self.stride or self.stride), 0)
        return total // 2, total - total // 2

    def forward(self, maps: Tensor) -> Tensor:
        return functional.pad(maps, [*self.margins(maps.shape[3]), *self.margins(maps.shape[2])])
