"""Checks on values that run at once in memory, and inside the graph for chunked arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.fields import Array


def _passes(check: Callable[..., None], *arrays: Array) -> np.bool_:
    check(*arrays)
    return np.True_


def checked(check: Callable[..., None], *variables: xr.Variable) -> tuple[Any, ...]:
    """Call `check` with the values, or return a guard: a lazy scalar that will."""
    if all(variable.chunks is None for variable in variables):
        check(*(variable.values for variable in variables))
        return ()
    import dask.array as da

    args = [arg for v in variables for arg in (v.chunk(-1).data, v.dims)]
    return (
        da.blockwise(partial(_passes, check), (), *args, concatenate=True, meta=np.empty((), bool)),
    )
