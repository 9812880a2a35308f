"""Array types shared by every layer, and the decorator for compiled loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

# What a checkpoint holds: nested dicts whose leaves are arrays or JSON values.
State = dict[str, Any]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk for the next process."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
