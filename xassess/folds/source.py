"""The data that a splitter is applied to, and the variables that its arguments name."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.errors import InputError, did_you_mean, examples
from xassess.geo.axes import Labelled, describing_names, get_variable, role_of, variables_of
from xassess.geo.inputs import as_labelled, decoded, with_dates

Dims = Hashable | Sequence[Hashable] | None

TIMES = ("time", "init")


@dataclass(frozen=True, eq=False)
class Source:
    obj: Labelled
    # If given, this alone says which samples are valid.
    target: xr.Variable | None = None
    # What to split where a splitter names no dim.
    dims: tuple[Hashable, ...] | None = None
    # Inner folds adapt to a training part, which the user never saw.
    nested: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "obj", dated(self.obj))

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


def values_of(variable: xr.Variable) -> NDArray[Any]:
    """The values in numpy, with Python's dates as datetime64 and time zones dropped."""
    zoned = isinstance(variable.dtype, pd.DatetimeTZDtype)
    values = variable.data if zoned else variable.values
    if zoned or (values.ndim == 1 and pd.api.types.infer_dtype(values) in ("date", "datetime")):
        return pd.DatetimeIndex(values).tz_localize(None).to_numpy()
    return values


def as_dates(variable: xr.Variable) -> xr.Variable:
    """Times held as ISO text, periods or CF numbers as dates; any others as they are."""
    if variable.dtype.kind not in "OUST" and " since " not in str(variable.attrs.get("units")):
        return variable
    dims = [f"dim_{axis}" for axis in range(variable.ndim)]
    try:
        found = with_dates(xr.Dataset({"time": (dims, variable.data, variable.attrs)}))["time"]
    except ValueError:  # "months since" has no dates in most calendars, but still has an order
        return variable
    return xr.Variable(variable.dims, values_of(found.variable), found.attrs)


def dated(obj: Labelled) -> Labelled:
    """The data with dates in their time coordinates and columns. All else is left as it is."""
    for name, variable in variables_of(obj).items():
        is_level = name in obj.xindexes and obj.xindexes.is_multi(name)
        if is_level or variable.dtype.kind == "M" or role_of(name, variable) not in TIMES:
            continue
        if (dates := as_dates(variable)).dtype != variable.dtype:
            if isinstance(obj, xr.Dataset) and name in obj.data_vars:
                obj = obj.assign({name: dates})
            else:
                obj = obj.assign_coords({name: dates})
    return obj


def variable_behind(obj: Labelled, given: Any) -> Hashable | None:
    """The variable that a name such as "soil" or "time.year" reads, if there is one."""
    names = (given, given.partition(".")[0]) if isinstance(given, str) else ()
    return next((name for name in names if name in variables_of(obj)), None)


def data_names(obj: xr.Dataset, keys: Sequence[Hashable]) -> list[Hashable]:
    """The data variables other than bounds and `keys`."""
    others = {*describing_names(obj), *keys}
    return [name for name in obj.data_vars if name not in others]


def column(obj: Labelled, given: Any, argument: str) -> xr.Variable:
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
    if (behind := variable_behind(obj, given)) not in (None, given):
        dates = as_dates(variables_of(obj)[behind])
        if isinstance(dates.dtype, pd.DatetimeTZDtype):
            dates = xr.Variable(dates.dims, values_of(dates))
        if dates.chunks is None and pd.api.types.infer_dtype(dates.values.ravel()) == "string":
            raise InputError(
                f"{argument}={given!r} needs dates, but {behind!r} holds values like "
                f"{examples(dates.values.ravel()[:1])}. Convert them, as with pandas.to_datetime."
            )
        with suppress(AttributeError):
            part = getattr(xr.DataArray(dates).dt, str(given).partition(".")[2]).variable
            # The season of a missing date would be the text "nan".
            return part.where(dates.notnull(), "") if part.dtype.kind == "U" else part
    try:
        found = obj[given] if isinstance(given, str) else get_variable(obj, given, argument)
    except (KeyError, AttributeError):
        found = get_variable(obj, given, argument)
    return decoded(found.variable.to_base_variable(), repr(given))


def _in_order(obj: Labelled, array: xr.DataArray, argument: str) -> xr.DataArray:
    indexes, own = dated(obj).indexes, dated(array).indexes
    for dim in array.dims:
        if dim not in obj.dims:
            raise InputError(
                f"{argument} has the dim {dim!r}, which the data lack: they have "
                f"{examples(obj.dims, 12)}. Rename it, or select along it."
            )
        ours, theirs = indexes.get(dim), own.get(dim)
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
