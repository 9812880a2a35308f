"""Array types shared by every layer, saved state, and the decorator for compiled loops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CODES = 256  # that a cell of a grid can hold

# What a checkpoint holds: nested dicts whose leaves are arrays, series or JSON values.
State = dict[str, Any]


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the machine code on disk for the next process."""
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, jit(cache=True))
    except RuntimeError:  # neither the install nor the home folder can be written
        return cast(Function, jit())


@dataclass(frozen=True)
class Series:
    """An array of steps, each of `places` cells in each of `copies`. A cell tends to stay as it
    was, and to be like that at its place in another copy.
    """

    array: Array
    places: int
    cell_bytes: int
    copies: int


class StoredArray(Protocol):
    """An array in a checkpoint. Reading it in place spares a second copy of replay."""

    def read_into(self, array: Array) -> None: ...


def fill(live: State, stored: State) -> None:
    """Overwrite each array in `live` with the stored one of the same name, unless that is None."""
    for name, value in live.items():
        if isinstance(value, dict):
            fill(value, stored[name])
        elif isinstance(value, Series | np.ndarray) and stored[name] is not None:
            array = value.array if isinstance(value, Series) else value
            cast(StoredArray, stored[name]).read_into(array)
