"""Gymnasium spaces as plain data that an agent file can carry."""

from collections.abc import Iterator
from math import prod
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.errors import PixelqError

MOST_ACTIONS = 100_000
MOST_FEATURES = 10_000_000  # counting each value of a choice


class Actions(Section):
    count: int = Field(ge=1, le=MOST_ACTIONS)
    start: int = 0

    @classmethod
    def of(cls, space: Space[Any]) -> Self:
        if not isinstance(space, spaces.Discrete):
            why = "these are continuous" if isinstance(space, spaces.Box) else "these are not"
            raise PixelqError(
                f"Q-learning picks one of a fixed set of actions, a Discrete space; {why}: {space}"
            )
        if space.n > MOST_ACTIONS:
            raise PixelqError(f"{space} is over the limit of {MOST_ACTIONS:,} actions")
        return cls(count=int(space.n), start=int(space.start))

    def mask(self, allowed: Any) -> Array:
        """An action mask as booleans. With no action allowed, as at an episode's end, all are."""
        mask = np.asarray(allowed, np.bool_)
        if mask.shape != (self.count,):
            raise PixelqError(f"expected an action mask of shape ({self.count},), got {mask.shape}")
        return mask if mask.any() else ~mask

    def mask_in(self, info: dict[str, Any]) -> Array:
        return self.mask(info.get("action_mask", np.ones(self.count)))


class Part(Section):
    """One array of an observation."""

    path: tuple[int | str, ...] = ()
    shape: tuple[NonNegativeInt, ...]
    # For Discrete and MultiDiscrete: how many values each entry has, and the first of them.
    choices: tuple[PositiveInt, ...] = ()
    starts: tuple[int, ...] = ()

    def read(self, observation: Any) -> Array:
        where = "".join(f"[{key!r}]" for key in self.path)
        try:
            for key in self.path:
                observation = observation[key]
            values = np.asarray(observation)
        except (LookupError, TypeError, ValueError) as error:
            if isinstance(error, KeyError):
                raise PixelqError(f"the observation has no {where}") from None
            values = np.array(None)
        if values.dtype.kind not in "biuf":
            got = type(observation).__name__
            if isinstance(observation, tuple) and observation and isinstance(observation[-1], dict):
                got += "; reset() and step() give the observation first, then more"
            raise PixelqError(
                f"expected numbers of shape {self.shape} in observation{where}, got {got}"
            )
        if values.shape != self.shape:
            raise PixelqError(
                f"expected observation{where} of shape {self.shape}, got {values.shape}"
            )
        return values


class Features(Section):
    """Turns an observation into a row of floats. A choice stays one number, counted from 0."""

    kind: Literal["features"] = "features"
    parts: tuple[Part, ...] = Field(min_length=1)

    @classmethod
    def of(cls, space: Space[Any]) -> Self:
        return cls.checked({"parts": tuple(_parts(space, ()))})

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if sum(prod(part.shape) + sum(part.choices) for part in self.parts) > MOST_FEATURES:
            raise ValueError(f"the observation is over the limit of {MOST_FEATURES:,} features")
        for part in self.parts:
            if part.choices and not len(part.choices) == len(part.starts) == prod(part.shape):
                raise ValueError("the observation's choices do not match its shape")
        return self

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
        row = np.concatenate(pieces, dtype=np.float32)
        if not np.isfinite(row).all():
            raise PixelqError(
                "the observation holds NaN, infinity, or a number too large for float32"
            )
        return row


def _parts(space: Space[Any], path: tuple[int | str, ...]) -> Iterator[Part]:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Part(path=path, shape=space.shape)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        choices = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        starts = np.ravel(space.start).tolist()
        yield Part(path=path, shape=space.shape or (), choices=choices.tolist(), starts=starts)
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, child in children:
            yield from _parts(child, (*path, key))
    else:
        raise PixelqError(
            f"cannot learn from a {type(space).__name__} observation; --pixels learns from render()"
        )
