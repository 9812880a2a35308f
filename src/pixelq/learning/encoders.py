"""The parts of a network that each turn one stream's stack of frames into a vector."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pixelq.arrays import CODES, Array
from pixelq.config.settings import NetworkSettings
from pixelq.errors import PixelqError, UsersFailure, describe
from pixelq.learning.centring import Centring
from pixelq.learning.fused import repeats, tiles
from pixelq.learning.fused.product import LANES
from pixelq.learning.layers import (
    Conv,
    Magnitude,
    PixelConv,
    Residual,
    Rows,
    SamePad,
    Standardise,
)
from pixelq.replay.layout import Layout, StreamLayout
from pixelq.users_code import imported, name_of

# A module, a function that makes one from the shape of a single input, or MODULE:NAME of either.
CustomEncoder = nn.Module | Callable[[tuple[int, ...]], nn.Module] | str
PATCH = 4
NATURE_SHORTEST_SIDE = 36
BY_TILES = ("centred", "rows")  # whose first layer looks at each tile by itself
LIGHT = (*BY_TILES, "small")


def _by_cells(settings: NetworkSettings, stream: StreamLayout) -> bool:
    return stream.cell > 0 and settings.kind in BY_TILES


def tiled(settings: NetworkSettings, stream: StreamLayout) -> StreamLayout:
    if _by_cells(settings, stream):
        return replace(stream, tile=stream.cell)
    sides = stream.shape[1:]
    patches_first = settings.encoder not in ("pooled", "custom") and stream.kind == "pictures"
    fits = patches_first and is_large(sides) and not any(side % PATCH for side in sides)
    return replace(stream, tile=PATCH if fits else 1)


def is_large(sides: tuple[int, ...]) -> bool:
    return bool(sides) and max(sides) >= 32 and min(sides) >= 8


class Encoder(nn.Module):
    """Takes one stream's stacks as they were stored."""

    width: int  # of its output
    is_light = True  # its operations are too short for PyTorch's threads
    is_ours = True  # so it has no modes, draws no random numbers, and works in any precision
    precision, is_fused = torch.float32, False
    can_skip_repeats = False

    def observe(self, stacks: Tensor) -> None:
        """Called with every training batch."""

    def calibrate(self, stacks: Tensor) -> None:
        """Called once, with a sample of the warm-up."""

    def side_loss(self, vectors: Tensor, past_actions: Tensor) -> Tensor | None:
        """A loss of its own, from what it made of a training batch."""
        return None

    def frozen(self) -> Callable[[Array], Array]:
        """`forward` on arrays, for as long as the weights do not change."""
        forward = torch.inference_mode()(self.forward)
        return lambda stacks: forward(torch.from_numpy(stacks)).numpy()

    def _measure(self, stream: StreamLayout, frames: int) -> None:
        with torch.no_grad():
            self.width = self.eval()(_blank(stream, frames)).shape[1]


def _blank(stream: StreamLayout, frames: int) -> Tensor:
    return torch.zeros(2, *stream.grid, frames * stream.depth)


class GridEncoder(Encoder):
    """Makes maps of its stacks, and lays them out as they are or as seen from the player."""

    def __init__(self) -> None:
        super().__init__()
        self.centring: Centring | None = None

    def maps(self, stacks: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, stacks: Tensor) -> Tensor:
        maps = self.maps(stacks)
        return self.centring(maps) if self.centring else maps.permute(0, 2, 3, 1).flatten(1)

    def side_loss(self, vectors: Tensor, past_actions: Tensor) -> Tensor | None:
        if self.centring and past_actions.shape[1]:
            return self.centring.side_loss(vectors, past_actions)
        return None

    def _finish(self, settings: NetworkSettings, stream: StreamLayout, layout: Layout) -> None:
        if settings.kind == "centred":
            _, channels, *grid = self.maps(_blank(stream, settings.frames)).shape
            self.centring = Centring(channels, tuple(grid), (layout.parts, layout.widest))
        self._measure(stream, settings.frames)


class PictureEncoder(GridEncoder):
    def __init__(self, settings: NetworkSettings, stream: StreamLayout, layout: Layout) -> None:
        super().__init__()
        self._settings, self.is_light = settings, settings.encoder in LIGHT
        self.layers = nn.Sequential(*_picture_layers(settings, stream))
        self._first.whitens = settings.whiten
        by_tiles = (stream.tile > 1 or stream.cell > 0) and settings.kind in BY_TILES
        self._can_be_fused = by_tiles and settings.channels % LANES == 0
        is_of_words = settings.frames * stream.depth % repeats.WORD == 0
        self.can_skip_repeats = settings.kind in ("nature", "pooled") and is_of_words
        self._finish(settings, stream, layout)

    @property
    def _first(self) -> PixelConv:
        return next(layer for layer in self.layers if isinstance(layer, PixelConv))

    @property
    def _fused_layers(self) -> tuple[Any, Any] | None:
        if not (self.is_fused and self._can_be_fused):
            return None
        layers = [*self.layers]
        return layers[0], self.centring or layers[-1]

    def forward(self, stacks: Tensor) -> Tensor:
        if self.is_fused and self.can_skip_repeats:
            return repeats.encode(stacks, self.layers)
        layers = self._fused_layers
        return tiles.encode(stacks, *layers) if layers else super().forward(stacks)

    def frozen(self) -> Callable[[Array], Array]:
        if self.is_fused and self.can_skip_repeats:
            return repeats.frozen(self.layers)
        layers = self._fused_layers
        return tiles.frozen(*layers) if layers else super().frozen()

    def maps(self, stacks: Tensor) -> Tensor:
        maps: Tensor = self.layers(stacks.to(self.precision).permute(0, 3, 1, 2))
        return maps

    def calibrate(self, stacks: Tensor) -> None:
        if self._settings.whiten:
            self._first.whiten(stacks, self._settings.frames)


class CodeEncoder(GridEncoder):
    """Each code of each plane has a vector, and a cell is the sum of its planes' vectors."""

    offsets: Tensor

    def __init__(self, settings: NetworkSettings, stream: StreamLayout, layout: Layout) -> None:
        super().__init__()
        planes, channels = settings.frames * stream.depth, settings.channels
        self.vectors = nn.Parameter(torch.randn(planes * CODES, channels) / planes**0.5)
        self.register_buffer("offsets", torch.arange(planes) * CODES, persistent=False)
        self.neighbours = (
            Conv(channels, channels, 1)
            if stream.cell and settings.kind == "centred"
            else Conv(channels, channels, 3, 1 if max(stream.grid) <= 12 else 2, (1, 1))
        )
        self._finish(settings, stream, layout)

    def maps(self, stacks: Tensor) -> Tensor:
        rows = (stacks.long() + self.offsets).flatten(0, 2)
        cells = functional.embedding_bag(rows, self.vectors, mode="sum").to(self.precision)
        maps: Tensor = self.neighbours(cells.view(*stacks.shape[:3], -1).permute(0, 3, 1, 2))
        return maps.relu()


class FeatureEncoder(Encoder):
    def __init__(self, settings: NetworkSettings, stream: StreamLayout) -> None:
        super().__init__()
        self.standardise = Standardise([*stream.choices] * settings.frames, settings.whiten)
        self.width = sum(max(choice, 1) for choice in stream.choices) * settings.frames

    def forward(self, stacks: Tensor) -> Tensor:
        rows: Tensor = self.standardise(stacks)
        return rows

    def observe(self, stacks: Tensor) -> None:
        self.standardise.observe(stacks)


class UsersEncoder(Encoder):
    """Gives the user's module [batch, planes, height, width], or standardised features."""

    is_light = is_ours = False

    def __init__(
        self, settings: NetworkSettings, stream: StreamLayout, custom: CustomEncoder
    ) -> None:
        super().__init__()
        self.features = FeatureEncoder(settings, stream) if stream.kind == "features" else None
        self._name, self._top = name_of(custom), 255 if stream.kind == "pictures" else 1
        depth, made = settings.frames * stream.depth, imported(custom, "encoder")
        shape = (self.features.width,) if self.features else (depth, *stream.grid)
        try:
            self.module = deepcopy(made) if isinstance(made, nn.Module) else made(shape)
            self._measure(stream, settings.frames)
        except Exception as error:
            reason = describe(error.__cause__ or error)
            raise PixelqError(
                f"the encoder must take a batch of inputs of shape {shape}: {reason}"
            ) from error

    def forward(self, stacks: Tensor) -> Tensor:
        inputs = self.features(stacks) if self.features else stacks.permute(0, 3, 1, 2) / self._top
        try:
            outputs: Tensor = self.module(inputs.contiguous())
            return outputs.flatten(1)
        except Exception as error:
            raise UsersFailure(f"the encoder {self._name!r} raised {describe(error)}") from error

    def observe(self, stacks: Tensor) -> None:
        if self.features:
            self.features.observe(stacks)


def make_encoders(
    settings: NetworkSettings, layout: Layout, custom: CustomEncoder | None
) -> list[Encoder]:
    """A user's encoder takes each picture or grid or, where there is none, the features."""
    if (settings.kind == "custom") != (custom is not None):
        raise PixelqError(
            "network.kind = 'custom' goes with your own encoder: pass encoder= in Python, "
            "or --encoder MODULE:NAME"
            if custom is None
            else f"an encoder was given, but network.kind is {settings.kind!r}, not 'custom'"
        )
    streams = layout.streams
    has_pictures = any(stream.kind == "pictures" for stream in streams)
    if custom is None and settings.encoder not in LIGHT and not has_pictures:
        raise PixelqError(
            f"network.kind = {settings.kind!r} needs pictures, and this environment observes "
            "none; use 'small', or --pixels (env.pixels)"
        )

    def encoder_of(stream: StreamLayout) -> Encoder:
        if custom is not None and (stream.grid or len(streams) == 1):
            return UsersEncoder(settings, stream, custom)
        if stream.kind == "features":
            return FeatureEncoder(settings, stream)
        return (CodeEncoder if stream.kind == "codes" else PictureEncoder)(settings, stream, layout)

    return [encoder_of(stream) for stream in streams]


def _picture_layers(settings: NetworkSettings, stream: StreamLayout) -> list[nn.Module]:
    depth, tile, sides = settings.frames * stream.depth, stream.tile, stream.shape[1:]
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
    if _by_cells(settings, stream):
        first, (rows, columns) = PixelConv(depth, channels, 1), stream.grid
    elif is_large(sides):
        # Padding and strides are chosen so that no edge of the picture goes unseen.
        margins = [(-side % PATCH + 1) // 2 for side in sides]
        first = PixelConv(depth, channels, PATCH // tile, PATCH // tile, (margins[0], margins[1]))
        rows, columns = (-(-side // PATCH) for side in sides)
    else:
        first = PixelConv(depth, channels, 3, padding=(1, 1))
        rows, columns = sides
    if settings.kind == "centred":
        return [first, Magnitude()]
    if settings.kind == "rows":
        return [first, Magnitude(), Rows(channels, 3 * channels // 2, columns)]
    down, across = (int(side % 2 == 0 or side == 1) for side in (rows, columns))
    second = Conv(channels, channels, 3, 2, padding=(down, across))
    if settings.kind == "residual":
        return [first, Magnitude(), second, Residual(channels), Residual(channels), relu]
    return [first, Magnitude(), second, relu]
