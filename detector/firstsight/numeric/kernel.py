"""How kernels are compiled, and the array types that they share."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from firstsight.numeric.cache import KernelCache

Floats = NDArray[np.float64]
Points = NDArray[np.float32]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Records = NDArray[Any]  # A structured array.


_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL.

    Fast-math stays off: it would let rounding, and so decisions, differ between processors.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(cast(FunctionType, function), _OPTIONS)
    return cast(Function, compiled)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile into each calling kernel: for small helpers that run once a row."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
