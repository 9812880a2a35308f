"""Walks Gymnasium's spaces, and reads the arrays that they describe."""

from collections.abc import Iterator
from typing import Any, Self

import cv2
import numpy as np
from gymnasium import Space, spaces
from pydantic import NonNegativeInt, PositiveInt

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.errors import PixelqError

Place = tuple[int | str, ...]  # the keys that lead to an array inside tuples and dicts
USUAL_MASKS = (0xFF0000, 0xFF00, 0xFF)  # of red, green and blue in a pygame Surface


def leaves(space: Space[Any], path: Place = ()) -> Iterator[tuple[Place, Space[Any]]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, child in children:
            yield from leaves(child, (*path, key))
    else:
        yield path, space


def modern(space: Any) -> Any:
    """One of the old Gym's spaces as Gymnasium's; anything else as it is."""
    kinds = [] if isinstance(space, Space) else [kind.__name__ for kind in type(space).__mro__]
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Tuple" in kinds:
        return spaces.Tuple(map(modern, space.spaces))
    if "Dict" in kinds:
        return spaces.Dict({key: modern(child) for key, child in space.spaces.items()})
    return space


def as_array(shown: Any) -> Array:
    """A pygame Surface gives a copy in RGB, since the next copy of a game may draw on it too."""
    if isinstance(shown, np.ndarray) or not hasattr(shown, "get_masks"):
        return np.asarray(shown)
    import pygame

    width, height = shown.get_size()
    if shown.get_bytesize() == 4 and shown.get_masks()[:3] == USUAL_MASKS and width * height:
        words = np.asarray(shown.get_view("2")).T  # pygame's own copy takes 15 times as long
        return cv2.cvtColor(words[..., None].view(np.uint8), cv2.COLOR_BGRA2RGB)
    return np.frombuffer(pygame.image.tobytes(shown, "RGB"), np.uint8).reshape(height, width, 3)


def array_at(observation: Any, path: Place) -> Array:
    try:
        for key in path:
            observation = observation[key]
        values = as_array(observation)
    except KeyError:
        raise PixelqError(f"the observation has no {_where(path)}") from None
    except LookupError, TypeError, ValueError:
        values = np.array(None)
    if values.dtype.kind not in "biuf":
        got = type(observation).__name__
        if isinstance(observation, tuple) and observation and isinstance(observation[-1], dict):
            got += "; reset() and step() give the observation first, then more"
        raise PixelqError(f"expected numbers in observation{_where(path)}, got {got}")
    return values


def _where(path: Place) -> str:
    return "".join(f"[{key!r}]" for key in path)


class Part(Section):
    """One array of an observation."""

    path: Place = ()
    shape: tuple[NonNegativeInt, ...]
    # For Discrete and MultiDiscrete: how many values each entry has, and the first of them.
    choices: tuple[PositiveInt, ...] = ()
    starts: tuple[int, ...] = ()

    @classmethod
    def of(cls, path: Place, space: Space[Any], sample: Any) -> Self:
        """A `Box` has the shape of its sample, whatever it says."""
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            choices = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start).tolist()
            return cls(path=path, shape=space.shape or (), choices=choices.tolist(), starts=starts)
        return cls(path=path, shape=array_at(sample, path).shape)

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    def read(self, observation: Any) -> Array:
        values = array_at(observation, self.path)
        if values.shape != self.shape:
            raise PixelqError(
                f"expected observation{_where(self.path)} of shape {self.shape}, got {values.shape}"
            )
        return values
