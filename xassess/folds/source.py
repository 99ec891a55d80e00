"""The data that a splitter is applied to, and the variables that its arguments name."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import Labelled, get_variable, role_of, variables_of
from xassess.coords.dates import clock_values, with_dates
from xassess.coords.decoding import decoded
from xassess.coords.inputs import as_labelled, data_names
from xassess.coords.labels import factorize
from xassess.coords.matching import Coordinate, match_coordinates
from xassess.coords.periods import is_accumulated, with_grib_periods
from xassess.coords.times import Times
from xassess.errors import InputError, did_you_mean, examples

Dims = Hashable | Sequence[Hashable] | None
# The data that users pass, from xarray or pandas.
Tabular: TypeAlias = Labelled | pd.DataFrame | pd.Series
# A name such as "soil" or "time.year", or the labelled values themselves.
Column: TypeAlias = Hashable | xr.DataArray | pd.Series

TIMES = ("time", "init")


@dataclass(frozen=True, eq=False)
class Source:
    obj: Labelled
    # If given, this alone says which samples are valid.
    target: xr.Variable | None = None
    # What to split where a splitter names no dim.
    dims: tuple[Hashable, ...] | None = None
    # True for inner folds, which adapt instead of failing, as the user never saw their data.
    nested: bool = False

    def __post_init__(self) -> None:
        obj = with_dates(self.obj, strict=False)
        if self.target is not None:
            attrs = self.target.attrs
        elif isinstance(obj, xr.Dataset):
            attrs = next(
                (v.attrs for v in obj.data_vars.variables.values() if is_accumulated(v.attrs)), {}
            )
        else:
            attrs = obj.attrs
        object.__setattr__(self, "obj", with_grib_periods(obj, attrs))

    @classmethod
    def of(cls, obj: Tabular, target: Hashable | None = None) -> "Source":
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
        data = data_names(obj) if isinstance(obj, xr.Dataset) else []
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


def variable_behind(obj: Labelled, given: Column) -> Hashable | None:
    """The variable that a name such as "soil" or "time.year" reads, if there is one."""
    names = (given, given.partition(".")[0]) if isinstance(given, str) else ()
    name = next((name for name in names if name in variables_of(obj)), None)
    times = Times.of(obj)
    # A forecast's valid time follows from more than one variable.
    is_derived = times.is_forecast and times.means_valid_time(name) and name != times.valid
    return None if is_derived else name


def column(obj: Labelled, given: Column, argument: str) -> xr.Variable:
    """The decoded values of a name such as "soil" or "time.year", or of a DataArray.

    A DataArray is put in the order of the labels of `obj`.
    """
    if isinstance(given, pd.Series) and len(obj.dims) == 1:
        given = given.rename_axis(next(iter(obj.dims)))
    given = as_labelled(given)
    if isinstance(given, xr.DataArray):
        return decoded(_in_order(obj, given, argument).variable.to_base_variable(), argument)
    if not isinstance(given, Hashable):
        raise InputError(
            f"{argument}= takes a variable's name or a DataArray, not a {type(given).__name__}."
        )
    if isinstance(obj, xr.DataArray) and given == obj.name:
        return decoded(obj.variable.to_base_variable(), repr(given))
    may_be_time = given not in variables_of(obj) or role_of(given) == "time"
    if may_be_time and (found := Times.of(with_dates(obj, strict=False)).named(given)) is not None:
        return found
    return decoded(get_variable(obj, given, argument).variable.to_base_variable(), repr(given))


def _in_order(obj: Labelled, array: xr.DataArray, argument: str) -> xr.DataArray:
    obj, array = with_dates(obj, strict=False), with_dates(array, strict=False)
    indexes, array_indexes = obj.indexes, array.indexes
    for dim in array.dims:
        if dim not in obj.dims:
            raise InputError(
                f"{argument} has the dim {dim!r}, which the data lack: they have "
                f"{examples(obj.dims, 12)}. Rename it, or select along it."
            )
        ours, theirs = indexes.get(dim), array_indexes.get(dim)
        if ours is None or theirs is None:
            if array.sizes[dim] != obj.sizes[dim]:
                raise InputError(
                    f"{argument} has {array.sizes[dim]} values along {dim!r} and the data have "
                    f"{obj.sizes[dim]}. Give both labels along it, or the same length."
                )
        elif not ours.equals(theirs):
            if not theirs.is_unique:
                raise InputError(f"{argument} repeats labels along {dim!r}. Drop the duplicates.")
            if isinstance(ours, pd.MultiIndex):
                positions = theirs.get_indexer(ours)
            else:
                codes, labels = factorize(clock_values(obj[dim].variable))
                wanted = Coordinate(dim, xr.Variable((dim,), labels, obj[dim].attrs))
                found = match_coordinates(Coordinate(dim, array[dim].variable), wanted).positions
                positions = np.append(found, -1)[codes]
            if (positions < 0).any():
                raise InputError(
                    f"{argument} lacks labels of the data along {dim!r} "
                    f"({examples(ours[positions < 0])}). Give it a value for each."
                )
            array = array.isel({dim: positions})
    return array
