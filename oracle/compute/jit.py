"""Compiles the few loops that numpy cannot run fast enough."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from opverify.types.dtypes import Array

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """IEEE arithmetic, cached on disk, and without the GIL so that chunks run in parallel."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def compiled_sums(function: Function) -> Function:
    """As `compiled`, but terms may be added in any order, which lets a sum use vector instructions."""
    return cast(Function, numba.njit(**_OPTIONS, fastmath={"reassoc"})(function))


def loop_input(array: Array) -> Array:
    """`array` as read-only, contiguous float32 or float64, since numba compiles a loop anew for each kind of array."""
    needs_float64 = array.dtype.itemsize == 8 or array.dtype.name in ("int32", "uint32")
    view = np.require(array, np.float64 if needs_float64 else np.float32, ("C", "A")).view()
    view.flags.writeable = False
    return view
