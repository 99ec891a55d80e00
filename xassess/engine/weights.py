"""Weights: those that are given, and the cell areas that apply by default."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Derived, Field, Stored
from xassess.geo.area import latitude_dims, relative_areas
from xassess.pairing.guards import checked
from xassess.pairing.operands import conform
from xassess.pairing.pair import Pair

# cos(90°) in float32 is -4e-8: a weight this far below 0, as a share of the largest, is 0.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Weights:
    #: None counts all cells equally.
    field: Field | None
    description: str
    guards: tuple[Any, ...] = ()


def _require_usable(label: str, least: float, most: float) -> None:
    if least < -_ROUNDING * max(most, 0) or np.isinf(most):
        raise InputError(
            f"The {label} run from {least:g} to {most:g}, but must be finite and not negative. "
            "Give cells to leave out a weight of 0 or NaN."
        )


def find_weights(pair: Pair, given: Any) -> Weights:
    if given is None:
        return Weights(None, "none")
    side, guards = conform(pair, given, "weights")
    if side.dtype.kind not in "biuf":
        raise InputError(f"The {side.label} must be numbers, not {side.dtype}.")
    # Only the values that are used count, so the check follows the selection.
    values = side.variable().data
    least, most = (xr.Variable((), _extreme(func, values)) for func in (np.fmin, np.fmax))
    guards += checked(partial(_require_usable, side.label), least, most)
    return Weights(side.field, "given weights" if side.name is None else str(side.name), guards)


def _extreme(func: np.ufunc, values: Any) -> Any:
    """The least or the greatest value, gaps aside, without a warning where all are gaps."""
    if isinstance(values, np.ndarray):
        return np.float64(func.reduce(values, axis=None))
    import dask.array as da

    # Dask reads the signature, which a ufunc's method has only in recent NumPy.
    def reduce(block: Any, axis: Any, keepdims: bool) -> Any:
        return func.reduce(block, axis=axis, keepdims=keepdims)

    return da.reduction(values, reduce, reduce, dtype=values.dtype).astype(np.float64)


def with_areas(pair: Pair, given: Weights | None, reduced: Sequence[Hashable]) -> Weights:
    """The given weights, times cell areas if latitude is reduced and they do not vary with it."""
    if given is not None and given.field is None:
        return given
    along = set(latitude_dims(pair.frame))
    if not along & set(reduced) or (given and given.field and along & set(given.field.sizes)):
        return given or Weights(None, "none")
    areas = relative_areas(pair.frame)
    is_lazy = pair.pred.field.is_lazy or pair.obs.field.is_lazy
    field = Stored.of(areas if is_lazy or isinstance(areas.data, np.ndarray) else areas.compute())
    if given is None or given.field is None:
        return Weights(field, "cell area")
    return Weights(
        Derived(np.multiply, (field, given.field)), f"{given.description} times cell area"
    )
