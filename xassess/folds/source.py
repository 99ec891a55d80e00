"""The data that a splitter is applied to, and the variables that its arguments name."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError, did_you_mean, examples
from xassess.geo.axes import Labelled, bounds_name, get_variable, variables_of
from xassess.geo.inputs import as_labelled, decoded

Dims = Hashable | Sequence[Hashable] | None


@dataclass(frozen=True, eq=False)
class Source:
    obj: Labelled
    # If given, this alone says which samples are valid.
    target: xr.Variable | None = None
    # What to split where a splitter names no dim.
    dims: tuple[Hashable, ...] | None = None
    # Inner folds adapt to a training part, which the user never saw.
    nested: bool = False

    @classmethod
    def of(cls, obj: Any, target: Hashable | None = None) -> "Source":
        obj = as_labelled(obj)
        if not isinstance(obj, xr.Dataset | xr.DataArray):
            raise InputError(
                f"Expected a Dataset, a DataArray or a DataFrame, not a {type(obj).__name__}."
            )
        return cls(obj, None if target is None else column(obj, target, "target"))

    def dims_to_split(self, dim: Dims) -> tuple[Hashable, ...]:
        """The dims named, else those of the target, else those of the largest variable."""
        obj = self.obj
        if dim is not None:
            dims = tuple(dim) if isinstance(dim, list | tuple) else (dim,)
            for name in dims:
                if name not in obj.dims:
                    column_hint = f" To keep its values together, use Groups({name!r})."
                    raise InputError(
                        f"dim={name!r} is not among the dims ({examples(obj.dims, 12)})."
                        + (
                            column_hint
                            if name in variables_of(obj)
                            else did_you_mean(name, obj.dims)
                        )
                    )
            return dims
        if self.dims is not None:
            return self.dims
        if self.target is not None:
            return self.target.dims
        data = data_names(obj, ()) if isinstance(obj, xr.Dataset) else []
        if not data:
            return tuple(obj.dims)
        widest = max((obj[name].dims for name in data), key=len)
        if any(
            obj[name].ndim == len(widest) and set(obj[name].dims) != set(widest) for name in data
        ):
            raise InputError(
                f"The variables lie along different dims ({examples(obj.dims, 12)}). "
                "Name those to split with dim=."
            )
        return widest


def data_names(obj: xr.Dataset, keys: Sequence[Hashable]) -> list[Hashable]:
    """The data variables other than bounds and `keys`."""
    bounds = {bounds_name(variable) for variable in variables_of(obj).values()}
    return [name for name in obj.data_vars if name not in bounds and name not in keys]


def column(obj: Labelled, given: Any, argument: str) -> xr.Variable:
    """The decoded values of a name such as "soil" or "time.year", or of a DataArray.

    A DataArray is put in the order of the labels of `obj`.
    """
    if isinstance(given, pd.Series) and len(obj.dims) == 1:
        given = given.rename_axis(next(iter(obj.dims)))
    given = as_labelled(given)
    if isinstance(given, xr.DataArray):
        return decoded(_in_order(obj, given, argument).variable.to_base_variable())
    if not isinstance(given, Hashable):
        raise InputError(
            f"{argument}= takes a variable's name or a DataArray, not a {type(given).__name__}."
        )
    if isinstance(obj, xr.DataArray) and given == obj.name:
        return decoded(obj.variable.to_base_variable())
    try:
        found = obj[given] if isinstance(given, str) else get_variable(obj, given, argument)
    except (KeyError, AttributeError):
        found = get_variable(obj, given, argument)
    return decoded(found.variable.to_base_variable())


def _in_order(obj: Labelled, array: xr.DataArray, argument: str) -> xr.DataArray:
    for dim in array.dims:
        if dim not in obj.dims:
            raise InputError(
                f"{argument} has the dim {dim!r}, which the data lack: they have "
                f"{examples(obj.dims, 12)}. Rename it, or select along it."
            )
        ours, theirs = obj.indexes.get(dim), array.indexes.get(dim)
        if ours is None or theirs is None:
            if array.sizes[dim] != obj.sizes[dim]:
                raise InputError(
                    f"{argument} has {array.sizes[dim]} values along {dim!r} and the data have "
                    f"{obj.sizes[dim]}. Give both labels along it, or the same length."
                )
        elif not ours.equals(theirs):
            if not theirs.is_unique:
                raise InputError(f"{argument} repeats labels along {dim!r}. Drop the duplicates.")
            if "f" in (ours.dtype.kind, theirs.dtype.kind) and ours.dtype != theirs.dtype:
                ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
            positions = theirs.get_indexer(ours)
            if (positions < 0).any():
                raise InputError(
                    f"{argument} lacks labels of the data along {dim!r} "
                    f"({examples(ours[positions < 0])}). Give it a value for each."
                )
            array = array.isel({dim: positions})
    return array
