"""The part of each network that turns a stack of observations into one vector."""

from collections.abc import Callable
from copy import deepcopy
from pkgutil import resolve_name

import torch
from torch import Tensor, nn

from pixelq.config.settings import SMALL_NETWORKS, NetworkSettings
from pixelq.errors import PixelqError, describe
from pixelq.learning.layers import (
    Conv,
    Magnitude,
    PixelConv,
    Residual,
    Rows,
    SamePad,
    Standardise,
)
from pixelq.replay.history import InputLayout

# A module, or a function that makes one from the shape of a single input.
CustomEncoder = nn.Module | Callable[[tuple[int, ...]], nn.Module]
PATCH = 4
NATURE_SHORTEST_SIDE = 36


class NamedEncoder:
    """The encoder that a user named as MODULE:NAME."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._custom: CustomEncoder = resolve_name(name)
        except Exception as error:
            raise PixelqError(f"cannot import the encoder {name!r}: {describe(error)}") from error

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        return _instance(self._custom, shape)


def _instance(custom: CustomEncoder, shape: tuple[int, ...]) -> nn.Module:
    return deepcopy(custom) if isinstance(custom, nn.Module) else custom(shape)


def tile_for(settings: NetworkSettings, frame_shape: tuple[int, ...]) -> int:
    sides = frame_shape[1:]
    patches_first = settings.kind not in ("pooled", "custom") and _is_large(sides)
    return PATCH if patches_first and not any(side % PATCH for side in sides) else 1


def _is_large(sides: tuple[int, ...]) -> bool:
    return bool(sides) and max(sides) >= 32 and min(sides) >= 8


class Encoder(nn.Module):
    """`width` is the length of its output."""

    width: int

    def observe(self, stacks: Tensor) -> None:
        """Called with every training batch."""

    def calibrate(self, stacks: Tensor) -> None:
        """Called once, with a sample of the warm-up."""


class PictureEncoder(Encoder):
    def __init__(self, settings: NetworkSettings, layout: InputLayout) -> None:
        super().__init__()
        self._settings = settings
        self.layers = nn.Sequential(*_picture_layers(settings, layout))
        self.width = _output_width(self, (*layout.grid, layout.frames * layout.depth))

    def forward(self, stacks: Tensor) -> Tensor:
        maps: Tensor = self.layers(stacks.permute(0, 3, 1, 2))
        return maps.permute(0, 2, 3, 1).flatten(1)

    def calibrate(self, stacks: Tensor) -> None:
        if self._settings.whiten:
            first = next(layer for layer in self.layers if isinstance(layer, PixelConv))
            first.whiten(stacks, self._settings.frames)


class FeatureEncoder(Encoder):
    def __init__(self, settings: NetworkSettings, choices: list[int]) -> None:
        super().__init__()
        self.standardise = Standardise(choices * settings.frames, settings.whiten)
        self.width = sum(max(choice, 1) for choice in choices) * settings.frames

    def forward(self, stacks: Tensor) -> Tensor:
        rows: Tensor = self.standardise(stacks)
        return rows

    def observe(self, stacks: Tensor) -> None:
        self.standardise.observe(stacks)


class UsersEncoder(Encoder):
    """Gives the user's module pictures as [batch, planes, height, width] in 0..1."""

    def __init__(
        self, custom: CustomEncoder, layout: InputLayout, features: FeatureEncoder | None
    ) -> None:
        super().__init__()
        self.features = features
        depth = layout.frames * layout.depth
        shape = (features.width,) if features else (depth, *layout.grid)
        try:
            self.module = _instance(custom, shape)
            self.width = _output_width(self, (*layout.grid, depth))
        except Exception as error:
            raise PixelqError(
                f"the encoder must take a batch of inputs of shape {shape}: {describe(error)}"
            ) from error

    def forward(self, stacks: Tensor) -> Tensor:
        inputs = self.features(stacks) if self.features else stacks.permute(0, 3, 1, 2) / 255
        outputs: Tensor = self.module(inputs.contiguous())
        return outputs.flatten(1)

    def observe(self, stacks: Tensor) -> None:
        if self.features:
            self.features.observe(stacks)


def make_encoder(
    settings: NetworkSettings, layout: InputLayout, choices: list[int], custom: CustomEncoder | None
) -> Encoder:
    if (settings.kind == "custom") != (custom is not None):
        raise PixelqError(
            "network.kind = 'custom' goes with your own encoder: pass encoder= in Python, "
            "or --encoder MODULE:NAME"
            if custom is None
            else f"an encoder was given, but network.kind is {settings.kind!r}, not 'custom'"
        )
    features = None if layout.is_picture else FeatureEncoder(settings, choices)
    if custom is not None:
        return UsersEncoder(custom, layout, features)
    if features and settings.kind not in SMALL_NETWORKS:
        raise PixelqError(
            f"network.kind = {settings.kind!r} needs pictures, and this environment observes "
            "features; use 'small', or --pixels (env.pixels)"
        )
    return features or PictureEncoder(settings, layout)


def _output_width(encoder: Encoder, shape: tuple[int, ...]) -> int:
    with torch.no_grad():
        return int(encoder.eval()(torch.zeros(2, *shape)).shape[1])


def _picture_layers(settings: NetworkSettings, layout: InputLayout) -> list[nn.Module]:
    depth, tile, sides = layout.frames * layout.depth, layout.tile, layout.frame_shape[1:]
    relu = nn.ReLU(inplace=True)

    if settings.kind == "pooled":
        layers: list[nn.Module] = []
        for conv in (PixelConv(depth, 32, 8, 4), Conv(32, 64, 4, 2), Conv(64, 64, 3)):
            pad = SamePad(conv.weight.shape[1], conv.stride)
            layers += [pad, conv, nn.MaxPool2d(2, ceil_mode=True), relu]
        return layers

    if settings.kind == "nature":
        if min(sides) < NATURE_SHORTEST_SIDE:
            raise PixelqError(
                f"network.kind = 'nature' needs a picture.size of at least "
                f"{NATURE_SHORTEST_SIDE} a side, not {list(sides)}"
            )
        first = PixelConv(depth, 32, 8 // tile, 4 // tile)
        return [first, relu, Conv(32, 64, 4, 2), relu, Conv(64, 64, 3), relu]

    channels = settings.channels
    if _is_large(sides):
        # Padding and strides are chosen so that no edge of the picture goes unseen.
        margins = [(-side % PATCH + 1) // 2 for side in sides]
        first = PixelConv(depth, channels, PATCH // tile, PATCH // tile, (margins[0], margins[1]))
        rows, columns = (-(-side // PATCH) for side in sides)
    else:
        first = PixelConv(depth, channels, 3, padding=(1, 1))
        rows, columns = sides
    if settings.kind == "rows":
        return [first, Magnitude(), Rows(channels, 3 * channels // 2, columns)]
    down, across = (int(side % 2 == 0 or side == 1) for side in (rows, columns))
    second = Conv(channels, channels, 3, 2, padding=(down, across))
    if settings.kind == "residual":
        return [first, Magnitude(), second, Residual(channels), Residual(channels), relu]
    return [first, Magnitude(), second, relu]
