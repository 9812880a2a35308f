"""The numbers and choices of an observation, as one row."""

from math import prod
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.envs.spaces import Part
from pixelq.errors import PixelqError

MOST_FEATURES = 10_000_000  # counting each value of a choice


class Features(Section):
    """Turns an observation into a row of floats. A choice stays one number, counted from 0."""

    kind: Literal["features"] = "features"
    parts: tuple[Part, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if sum(prod(part.shape) + sum(part.choices) for part in self.parts) > MOST_FEATURES:
            raise ValueError(f"the observation is over the limit of {MOST_FEATURES:,} features")
        for part in self.parts:
            if part.choices and not len(part.choices) == len(part.starts) == prod(part.shape):
                raise ValueError("the observation's choices do not match its shape")
        return self

    @property
    def name(self) -> str:
        return "features"

    @property
    def summary(self) -> str:
        return f"{self.frame_shape[0]:,} number{'s' * (self.frame_shape[0] != 1)}"

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return (sum(prod(part.shape) for part in self.parts),)

    @property
    def choices(self) -> list[int]:
        """For each number in the row: how many values it can take, or 0 for a quantity."""
        return [n for part in self.parts for n in part.choices or [0] * prod(part.shape)]

    def __call__(self, observation: Any) -> Array:
        pieces = []
        for part in self.parts:
            values = part.read(observation).ravel()
            if part.choices:
                values = values - part.starts
                if ((values < 0) | (values >= part.choices)).any():
                    raise PixelqError(f"the observation {observation!r:.60} is outside its space")
            pieces.append(values)
        row = np.concatenate(pieces, dtype=np.float32) if pieces[1:] else values.astype(np.float32)
        if np.count_nonzero(np.isfinite(row)) < len(row):
            raise PixelqError(
                "the observation holds NaN, infinity, or a number too large for float32"
            )
        return row
