"""Recognises a picture in whatever form it comes, and turns it into small uint8 planes."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, model_validator

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.config.settings import PictureSettings, Side
from pixelq.envs.hues import colour_helps
from pixelq.envs.lattice import lattice_of
from pixelq.envs.shrinking import resized
from pixelq.envs.spaces import Part
from pixelq.errors import PixelqError

SHORTEST_SIDE = 8  # smaller grids are learned as features
WIDEST_RANGE = 65_535  # bounds beyond this say nothing about the values
USUAL_TOPS = (1, 255, WIDEST_RANGE)
SLACK = 0.1  # this much outside the range is noise, and is clipped
AUTO_PIXELS, LARGEST_GRID_PIXELS = 48 * 48, 60 * 60
ADAPTIVE_WINDOW, ADAPTIVE_OFFSET = 11, 2
Margin = Annotated[int, Field(ge=0, le=4096)]


def is_picture(space: Space[Any], shape: tuple[int, ...]) -> bool:
    if isinstance(space, spaces.Box):
        # Signed or unbounded floats are measurements unless they have a picture's channels.
        if len(shape) == 2 and not (space.low.min() >= 0 and space.high.max() <= WIDEST_RANGE):
            return False
    elif not isinstance(space, spaces.MultiBinary):
        return False
    return 2 <= len(shape) <= 4 and sorted(shape[-3:])[-2] >= SHORTEST_SIDE


class Pictures(Section):
    kind: Literal["pictures"] = "pictures"
    source: Part
    channels_first: bool
    # What the source's channels are: shades to keep apart, or the colours of one picture.
    channels: Literal["planes", "rgb", "rgba"]
    black: float = 0
    white: float = 255
    size: tuple[Side, Side]
    planes: int = Field(ge=1, le=1024)
    threshold: Literal["none", "adaptive", "binary"] = "none"
    # In a game on a grid: the side of a cell at `size`, and the source's margins to whole cells.
    cell: int = Field(default=0, ge=0, le=16)
    margins: tuple[Margin, Margin, Margin, Margin] = (0, 0, 0, 0)

    @classmethod
    def of(
        cls, source: Part, space: Space[Any], samples: Sequence[Any], settings: PictureSettings
    ) -> Self:
        """The samples settle what the space leaves open or has wrong, such as the range."""
        shape = source.shape[-3:]
        channels_first = len(shape) == 3 and channels_come_first(shape)
        seen = np.stack([read_planes(source, one, channels_first) for one in samples])
        count = seen.shape[3]
        black, white = _value_range(space, seen, settings.white)

        yes_or_no = seen.dtype.kind != "f" and white == 1
        channels: Literal["planes", "rgb", "rgba"] = "planes"
        if count == 3 and not yes_or_no:
            channels = "rgb"
        elif count == 4 and not yes_or_no and (seen[..., 3] == white).all():
            channels = "rgba"  # with any transparency, four planes lose nothing
        colour = settings.colour
        if colour == "auto" and channels != "planes":
            colour = settings.threshold == "none" and colour_helps(seen[..., :3], black, white)
        return cls.checked(
            {
                "source": source,
                "channels_first": channels_first,
                "channels": channels,
                "black": black,
                "white": white,
                **_sizing(seen, settings),
                "planes": count if channels == "planes" else 3 if colour else 1,
                "threshold": settings.threshold,
            }
        )

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.white <= self.black:
            raise ValueError("picture.white must be above the observation's lowest value")
        if not 2 <= len(self.source.shape) <= 4:
            raise ValueError("a picture has two to four axes")
        if self.channels != "planes" and self.planes not in (1, 3):
            raise ValueError("a colour picture gives one plane or three")
        if self.cell and any(side % self.cell for side in self.size):
            raise ValueError("a picture's size must be of whole cells")
        return self

    @property
    def name(self) -> str:
        return self.source.name or "picture"

    @property
    def summary(self) -> str:
        shades = "in colour" if self.in_colour else "in grey"
        planes = f"in {self.planes} planes" if self.planes > 1 and not self.in_colour else shades
        sides = "x".join(map(str, self.size))
        if self.cell:
            sides += f" ({'x'.join(str(side // self.cell) for side in self.size)} cells)"
        return f"{self.name} {sides} {planes}"

    @property
    def in_colour(self) -> bool:
        return self.channels != "planes" and self.planes == 3

    @property
    def settings(self) -> PictureSettings:
        """Those that give such pictures from any game."""
        return PictureSettings(size=self.size, colour=self.in_colour, threshold=self.threshold)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return (self.planes, *self.size)

    def with_cells_of(self, other: Pictures) -> Self:
        """For the same game, drawn at another size."""
        ours, theirs = (
            np.repeat(one.source.shape[-3:][one.channels_first :][:2], 2) for one in (self, other)
        )
        margins = np.rint(other.margins * ours / theirs).astype(int).tolist()
        return self.model_copy(update={"cell": other.cell, "margins": tuple(margins)})

    def __call__(self, observation: Any) -> Array:
        return self.finish(self.shrink(self.shades(observation)))

    def shown(self, observation: Any) -> Array:
        """RGB at full size, for a game that cannot render itself."""
        picture = self._scaled(observation)
        if self.channels == "planes":
            dealt = np.arange(3) % picture.shape[2]
            return np.dstack([picture[..., plane::3].max(2) for plane in dealt])
        return picture[..., :3]

    def shades(self, observation: Any) -> Array:
        """(height, width, planes) in uint8, at full size."""
        picture = self._scaled(observation)
        if self.channels == "planes":
            return picture
        return picture[..., :3] if self.planes == 3 else grey(picture[..., :3])[..., None]

    def _scaled(self, observation: Any) -> Array:
        picture = read_planes(self.source, observation, self.channels_first)
        if picture.dtype != np.uint8 or (self.black, self.white) != (0, 255):
            scaled = (picture.astype(np.float32) - self.black) * (255 / (self.white - self.black))
            if scaled.min() < -255 * SLACK or scaled.max() > 255 * (1 + SLACK):
                raise PixelqError(
                    f"expected picture values from {self.black:g} to {self.white:g}, got "
                    f"{picture.min():g} to {picture.max():g}; picture.white sets the top"
                )
            picture = scaled.clip(0, 255).round().astype(np.uint8)
        return picture

    def shrink(self, shades: Array) -> Array:
        """(planes, height, width) at the agent's size."""
        if any(self.margins):
            padded = cv2.copyMakeBorder(shades, *self.margins, cv2.BORDER_REPLICATE)
            shades = np.atleast_3d(padded)
        if self.threshold == "adaptive":
            shades = np.dstack([adaptive_threshold(one) for one in np.moveaxis(shades, 2, 0)])
        return resized(shades, self.size)

    def finish(self, frames: Array) -> Array:
        """The step that follows shrinking, for one frame or many."""
        return (frames > 1) * np.uint8(255) if self.threshold == "binary" else frames


def grey(rgb: Array) -> Array:
    # pygame's frames lie column by column, and turning one plane is far quicker than three.
    if rgb.strides[0] < rgb.strides[1]:
        return cv2.transpose(cv2.cvtColor(rgb.swapaxes(0, 1), cv2.COLOR_RGB2GRAY))
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def adaptive_threshold(shades: Array) -> Array:
    method, output = cv2.ADAPTIVE_THRESH_GAUSSIAN_C, cv2.THRESH_BINARY
    return cv2.adaptiveThreshold(shades, 255, method, output, ADAPTIVE_WINDOW, ADAPTIVE_OFFSET)


def channels_come_first(shape: tuple[int, ...]) -> bool:
    first, middle, last = shape
    if min(first, last) >= SHORTEST_SIDE and (first == middle) != (middle == last):
        return middle == last  # a square board with many planes
    return first < last


def read_planes(source: Part, observation: Any, channels_first: bool) -> Array:
    """(height, width, channels)"""
    picture = source.read(observation)
    if picture.dtype.kind == "f" and not np.isfinite(picture).all():
        raise PixelqError("the observation holds NaN or infinity")
    if picture.ndim == 4:
        picture = picture[-1]  # a ready-made stack, of which the agent keeps its own
    if picture.ndim == 2:
        return picture[..., None]
    return picture.transpose(1, 2, 0) if channels_first else picture


def _value_range(space: Space[Any], seen: Array, white: float) -> tuple[float, float]:
    if not isinstance(space, spaces.Box):
        return 0, white or 1
    low, high = float(space.low.min()), float(space.high.max())
    darkest, brightest = float(seen.min()), float(seen.max())
    if low < -WIDEST_RANGE:
        low = 0 if darkest >= 0 else min(darkest, -1)
    if darkest < low - SLACK * (min(high, 255) - low):
        low = -1 if darkest >= -1 - SLACK else darkest
    if white:
        return low, white
    if brightest > high + SLACK * (high - low):  # the space is wrong
        low = max(low, 0) if darkest >= 0 else low
        high = next((top for top in USUAL_TOPS if brightest <= top * (1 + SLACK)), brightest)
    elif high > WIDEST_RANGE or (seen.dtype.kind == "f" and high in (1, 255)):
        if brightest > 0:
            high = 1 if brightest <= 2 and seen.dtype.kind == "f" else max(brightest, 255)
        elif high != 1:
            raise PixelqError(
                "the first pictures are all black, so their range is unknown; set picture.white"
            )
    return low, high if high > low else low + 1


def _sizing(seen: Array, settings: PictureSettings) -> dict[str, Any]:
    if settings.size != "auto":
        return {"size": settings.size}
    if not (lattice := lattice_of(seen) if settings.cells else None):
        return {"size": _auto_size(*seen.shape[1:3])}
    rows, columns = lattice.cells
    # At least 2x2 pixels, which still show the way that a thing faces.
    wanted = max((LARGEST_GRID_PIXELS / (rows * columns)) ** 0.5, 2)
    cell = 2 ** int(np.log2(min(wanted, *lattice.periods)))
    return {"size": (rows * cell, columns * cell), "cell": cell, "margins": lattice.margins}


def _auto_size(height: int, width: int) -> tuple[int, int]:
    scale = min(1, (AUTO_PIXELS / (height * width)) ** 0.5)
    if scale == 1 and max(height, width) < 32:
        return height, width
    rows, columns = (max(SHORTEST_SIDE, 4 * round(side * scale / 4)) for side in (height, width))
    return rows, columns
