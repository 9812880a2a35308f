"""Small grids whose numbers name kinds of cell, so that 2 is no nearer to 3 than to 9."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import model_validator

from pixelq.arrays import CODES, Array
from pixelq.config.section import Section
from pixelq.envs.pictures import WIDEST_RANGE, channels_come_first, read_planes
from pixelq.envs.spaces import Part
from pixelq.errors import PixelqError

SHORTEST_SIDE, LONGEST_SIDE = 3, 32
LARGEST_SEEN, LARGEST_SEEN_IN_RGB = 32, 16  # a picture's shades soon pass these
Wanted = bool | Literal["auto"]
LOWEST = -32
# The numbers that have a code: small ones, a byte's largest, and the tiles of 2048.
KNOWN = np.array([*range(LOWEST, 192), 255, *(2**power for power in range(8, 39))])


def is_grid_of_codes(
    source: Part, space: Space[Any], samples: Sequence[Any], wanted: Wanted
) -> bool:
    shape = source.shape
    if len(shape) not in (2, 3) or wanted != "auto":
        return len(shape) in (2, 3) and bool(wanted)
    if not SHORTEST_SIDE <= sorted(shape)[-2] <= LONGEST_SIDE:
        return False
    if isinstance(space, spaces.MultiDiscrete):
        return bool(2 < space.nvec.max() <= 128)
    if not isinstance(space, spaces.Box):
        return False
    declared = float(space.high.max()) - float(space.low.min())
    seen = np.unique([source.read(one) for one in samples]).astype(np.float64)
    may_be_rgb = declared == 255 and len(shape) == 3 and 3 in (shape[0], shape[2])
    if (seen % 1).any() or abs(seen).max() > (LARGEST_SEEN_IN_RGB if may_be_rgb else LARGEST_SEEN):
        return False
    if space.dtype.kind == "f":  # whole values may be only how a measurement starts
        return len(seen) > 2 and (declared <= LARGEST_SEEN or declared == 255)
    # Other bounds, such as 100 or 1,000, were thought about, and mean counts.
    says_nothing = declared == 255 or declared >= WIDEST_RANGE
    return 1 < declared <= LARGEST_SEEN or bool(
        (says_nothing or declared <= 1) and np.ptp(seen) > 1
    )


class Codes(Section):
    kind: Literal["codes"] = "codes"
    source: Part
    channels_first: bool
    # 1: `centred` looks at each cell by itself, which finds the player sooner.
    cell: Literal[0, 1] = 0

    @classmethod
    def of(cls, source: Part) -> Self:
        shape = source.shape
        square_last = len(shape) == 3 and shape[0] != shape[1] == shape[2]
        square_first = len(shape) == 3 and shape[0] == shape[1]
        first = square_last or (len(shape) == 3 and not square_first and channels_come_first(shape))
        return cls(source=Part(path=source.path, shape=shape), channels_first=first, cell=1)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if len(self.source.shape) not in (2, 3) or not all(self.source.shape):
            raise ValueError("a grid has two or three axes")
        return self

    @property
    def name(self) -> str:
        return self.source.name or "grid"

    @property
    def summary(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.source.shape))} of codes"

    @property
    def frame_shape(self) -> tuple[int, ...]:
        shape = self.source.shape
        return (
            (1, *shape)
            if len(shape) == 2
            else shape
            if self.channels_first
            else (shape[2], *shape[:2])
        )

    def __call__(self, observation: Any) -> Array:
        cells = read_planes(self.source, observation, self.channels_first)
        places = KNOWN.searchsorted(cells).clip(max=CODES - 1)
        if (is_other := KNOWN[places] != cells).any():
            raise PixelqError(
                f"the observation was taken for a grid of codes, and holds {cells[is_other][0]}; "
                "if its numbers are quantities or shades, set env.codes=false"
            )
        return np.ascontiguousarray((places + LOWEST).transpose(2, 0, 1), np.uint8)

    def shown(self, observation: Any) -> Array:
        return painted(self(observation))


def painted(frame: Array) -> Array:
    """RGB, with a colour of its own for each kind of cell. Zeros are dark."""
    weights = np.random.default_rng(1).integers(40, 216, (len(frame), 3))
    return (frame.transpose(1, 2, 0) @ weights % 224 + 32).astype(np.uint8)
