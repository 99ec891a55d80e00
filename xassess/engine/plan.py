"""A pair with what the modifiers have asked of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.engine.groups import Grouping
from xassess.errors import InputError
from xassess.fields import Field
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

    return da.reduction(values, func.reduce, func.reduce, dtype=values.dtype).astype(np.float64)


@dataclass(frozen=True)
class Plan:
    pair: Pair
    #: None until `.weighted` is called.
    weights: Weights | None = None
    groupings: tuple[Grouping, ...] = ()

    def grouped(self, grouping: Grouping) -> "Plan":
        if any(other.dim == grouping.dim for other in self.groupings):
            raise InputError(f"Two groupings would both add the dim {grouping.dim!r}: rename one.")
        return replace(self, groupings=(*self.groupings, grouping))

    @property
    def sizes(self) -> dict[Hashable, int]:
        """The dims of the pair, and those that modifiers broadcast it along."""
        added = {dim: n for g in self.groupings for dim, n in g.codes.field.sizes.items()}
        return {dim: n for dim, n in added.items() if dim not in self.pair.sizes} | self.pair.sizes

    @property
    def guards(self) -> tuple[Any, ...]:
        parts: Any = (self.pair, *self.groupings, *([self.weights] if self.weights else []))
        return tuple(guard for part in parts for guard in part.guards)
