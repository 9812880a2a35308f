"""Any action space as parts that each have a few choices, and choices as the game's actions."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate, groupby
from math import prod
from operator import getitem
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.envs.spaces import Place, leaves
from pixelq.errors import PixelqError

MOST_ACTIONS, MOST_PARTS = 100_000, 1000
MOST_JOINT = 32  # up to here every combination has its own value, which is exact
MOST_WHOLE_LEVELS = 11

Number = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
]  # fmt: skip


class Control(Section):
    """One array of an action. Each entry takes `counts` evenly spaced levels."""

    path: Place = ()
    shape: tuple[NonNegativeInt, ...] = ()
    dtype: Number = "int64"
    counts: tuple[PositiveInt, ...] = Field(min_length=1)
    lows: tuple[float, ...]
    highs: tuple[float, ...]

    @classmethod
    def of(cls, path: Place, space: Space[Any]) -> Self:
        low: Any
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            low = np.ravel(space.start)
            high = low + counts - 1
        elif isinstance(space, spaces.MultiBinary):
            counts = np.full(prod(space.shape), 2)
            low, high = 0 * counts, counts - 1
        elif isinstance(space, spaces.Box) and space.is_bounded():
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            counts = np.where(low == high, 1, 5 if low.size <= 2 else 3)
            if space.dtype.kind != "f":
                counts = np.minimum(high - low + 1, MOST_WHOLE_LEVELS).astype(int)
        else:
            why = "has no ends" if isinstance(space, spaces.Box) else "has no fixed set of choices"
            raise PixelqError(
                f"Q-learning picks among a few choices for each part of an action, and {space} "
                f"{why}; give the actions finite bounds, or list them as Discrete"
            )
        levels = {"counts": counts.tolist(), "lows": low.tolist(), "highs": high.tolist()}
        return cls.checked({"path": path, "shape": space.shape, "dtype": str(space.dtype)} | levels)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if not prod(self.shape) == len(self.counts) == len(self.lows) == len(self.highs):
            raise ValueError("the actions' levels do not match their shape")
        return self


class Actions(Section):
    """The network has one value for each choice of each part."""

    controls: tuple[Control, ...] = Field(min_length=1)
    joint: bool = False  # all entries make one part, with a choice for each combination

    @classmethod
    def of(cls, space: Space[Any]) -> Self:
        controls = [Control.of(*leaf) for leaf in leaves(space)]
        apart = cls.checked({"controls": controls})
        # The levels of a continuous range nearly add up, and are learned sooner part by part.
        return apart if apart.is_continuous else apart.joined()

    def joined(self) -> Self:
        """With a choice for each combination, if those are few."""
        joint = len(self.counts) > 1 and prod(self.counts) <= MOST_JOINT
        return self.checked({"controls": self.controls, "joint": joint})

    @property
    def is_continuous(self) -> bool:
        return any("float" in control.dtype for control in self.controls)

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and isinstance(count := stored.get("count"), int):
            start = stored.get("start", 0)
            return {
                "controls": [{"counts": [count], "lows": [start], "highs": [start + count - 1]}]
            }
        return stored

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if len(self.counts) > MOST_PARTS:
            raise ValueError(f"an action is over the limit of {MOST_PARTS:,} parts")
        if len(self.choices) * max(self.choices) > MOST_ACTIONS:
            raise ValueError(f"the actions are over the limit of {MOST_ACTIONS:,} choices")
        return self

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """Of each entry's levels."""
        return tuple(count for control in self.controls for count in control.counts)

    @property
    def choices(self) -> tuple[int, ...]:
        """Of each part."""
        return (prod(self.counts),) if self.joint else self.counts

    @cached_property
    def levels(self) -> list[list[float]]:
        """[entry][choice]"""
        return [
            (levels if "float" in control.dtype else levels.round()).tolist()
            for control in self.controls
            for levels in map(np.linspace, control.lows, control.highs, control.counts, strict=True)
        ]

    @cached_property
    def is_one_number(self) -> bool:
        first, *others = self.controls
        return not (others or first.path or first.shape or "float" in first.dtype)

    @property
    def summary(self) -> str:
        choices = self.choices
        if len(choices) == 1:
            counted = f"{choices[0]:,} action{'s' * (choices[0] > 1)}"
            counted += f", combining {len(self.counts)} parts" * self.joint
        else:
            sizes = "{} to {}" if min(choices) < max(choices) else "{}"
            counted = f"{len(choices)} parts of {sizes.format(min(choices), max(choices))} choices"
        return counted + ", at even levels of a continuous range" * self.is_continuous

    def entries(self, chosen: Sequence[int]) -> list[float]:
        if self.joint:
            chosen = np.array(np.unravel_index(chosen[0], self.counts)).tolist()
        return [levels[choice] for levels, choice in zip(self.levels, chosen, strict=True)]

    def for_the_game(self, chosen: Sequence[int]) -> Any:
        """The action that the space contains, from each part's choice."""
        if self.is_one_number:
            return int(self.levels[0][chosen[0]])
        entries = self.entries(chosen)
        ends = accumulate(len(control.counts) for control in self.controls)
        arrays = []
        for control, end in zip(self.controls, ends, strict=True):
            array = np.array(entries[end - len(control.counts) : end], control.dtype)
            whole = not control.shape and "float" not in control.dtype
            arrays.append((control.path, int(array[0]) if whole else array.reshape(control.shape)))
        return _nested(arrays)

    def mask(self, allowed: Any) -> Array:
        """[part * choice] booleans, from each entry's mask in turn. Choices that a part lacks are
        forbidden. A part with nothing allowed, as at an episode's end, allows everything.
        """
        counts = self.counts
        if allowed is None:
            allowed = np.ones(sum(counts))
        elif len(counts) > 1 or isinstance(allowed, Mapping):
            by_name = isinstance(allowed, Mapping)
            pieces = (
                [reduce(getitem, one.path, allowed) for one in self.controls]
                if by_name
                else allowed
            )
            allowed = np.concatenate([np.ravel(piece) for piece in pieces])
        flat = np.asarray(allowed, np.bool_)
        if flat.shape != (sum(counts),):
            raise PixelqError(
                f"expected an action mask of shape ({sum(counts)},), got {flat.shape}"
            )
        if len(counts) == 1:
            return flat.copy() if flat.any() else ~flat
        masks = [one if one.any() else ~one for one in np.split(flat, np.cumsum(counts)[:-1])]
        if self.joint:
            return np.asarray(np.all(np.meshgrid(*masks, indexing="ij"), 0)).ravel()
        return np.concatenate([np.pad(one, (0, max(counts) - len(one))) for one in masks])


def _nested(arrays: list[tuple[Place, Any]]) -> Any:
    if not arrays[0][0]:
        return arrays[0][1]
    children = {
        key: _nested([(path[1:], array) for path, array in group])
        for key, group in groupby(arrays, lambda item: item[0][0])
    }
    return tuple(children.values()) if list(children) == [*range(len(children))] else children
