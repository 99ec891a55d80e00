"""Data as users hold them (tables, series, undecoded files) as plain xarray objects."""

from collections.abc import Hashable
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError, examples
from xassess.geo.axes import role_of
from xassess.geo.calendars import holds_dates
from xassess.geo.ranges import within_valid_range

_ENCODING_ATTRS = {
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "_Unsigned",
    "nodatavals",
}
_NUMBER_KINDS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}


def _from_frame(frame: pd.DataFrame) -> xr.Dataset:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The table has several columns named {repeated!r}: rename or drop them.")
    index = frame.index
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        # Levels become dims unless the cube that they span would be nearly empty.
        if index.is_unique and prod(index.levshape) <= max(20 * len(index), 10**6):
            return xr.Dataset.from_dataframe(frame.set_axis(index)).assign_attrs(frame.attrs)
        return _from_frame(frame.reset_index(allow_duplicates=True))
    is_dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
    dim = index.name if index.name is not None else "time" if is_dated else "index"
    dim = "row" if dim in frame.columns else dim
    columns = {name: (dim, _column(column)) for name, column in frame.items()}
    coords: dict[Hashable, Any] = {dim: (dim, index.rename(dim))}
    parts = {str(name).lower(): column for name, column in frame.items()}
    if {"year", "month"} <= parts.keys() and not {"time", "date"} & parts.keys() and not is_dated:
        own = {name: parts[name] for name in ("year", "month", "day", "hour") if name in parts}
        if (
            (dates := pd.to_datetime(pd.DataFrame({"day": 1, **own}), errors="coerce"))
            .notna()
            .all()
        ):
            coords["time"] = dim, dates.to_numpy()
    return xr.Dataset(columns, coords, frame.attrs)


def _column(column: "pd.Series[Any]") -> Any:
    keeps_meaning = isinstance(column.dtype, pd.CategoricalDtype | pd.DatetimeTZDtype)
    if keeps_meaning:
        return column.array
    if isinstance(column.dtype, np.dtype) or not column.hasnans:
        return column.to_numpy()
    is_number = column.dtype.kind in "iuf"
    return column.to_numpy(np.float64 if is_number else object, na_value=np.nan)


def as_labelled(data: Any) -> Any:
    """A DataFrame as a Dataset and a Series as a DataArray; anything else as it is."""
    if isinstance(data, pd.DataFrame):
        return _from_frame(data)
    if isinstance(data, pd.Series):
        array = _from_frame(data.to_frame("values"))["values"].assign_attrs(data.attrs)
        array.name = data.name
        return array
    return data


def _with_typed_fills(variable: xr.Variable) -> dict[Hashable, Any]:
    """Attrs whose fill values have the data's precision, as they must to equal any value."""
    attrs = dict(variable.attrs)
    if fills := [fill for fill in np.ravel(attrs.pop("nodatavals", ())) if fill is not None]:
        attrs.setdefault("missing_value", fills[0])
    for name in attrs.keys() & {"_FillValue", "missing_value"}:
        if variable.dtype.kind in "iuf":
            fill = np.asarray(pd.to_numeric(np.ravel(attrs[name]), errors="coerce")).squeeze()
            attrs[name] = (fill.astype(variable.dtype) if variable.dtype.kind == "f" else fill)[()]
    return attrs


def unwrapped(variable: xr.Variable) -> xr.Variable:
    """With the units of a pint array as an attribute, and the masks of chunks as gaps."""
    if hasattr(data := variable.data, "magnitude"):
        attrs = variable.attrs | {"units": f"{data.units:~}" or "1"}
        return unwrapped(xr.Variable(variable.dims, data.magnitude, attrs))
    if hasattr(data, "dask") and variable.dtype.kind in "iuf":
        from dask.array.utils import meta_from_array

        if np.ma.isMaskedArray(meta_from_array(data)):  # newer versions of xarray fill them
            meta = np.empty(0, np.result_type(data.dtype, np.float32))
            return variable.copy(
                data=data.astype(meta.dtype).map_blocks(np.ma.filled, np.nan, meta=meta)
            )
    return variable


def decoded(variable: xr.Variable, label: str | None = None) -> xr.Variable:
    """The variable without fill values and packing, and with numbers held as numbers.

    With a `label` to call it by, values outside its valid range are refused.
    """
    if variable.attrs.keys() & _ENCODING_ATTRS:
        raw = xr.Dataset({"values": variable.to_base_variable()})
        raw["values"].encoding, raw["values"].attrs = {}, _with_typed_fills(variable)
        options: dict[str, Any] = dict.fromkeys(
            ["decode_times", "decode_timedelta", "decode_coords"], False
        )
        variable = xr.decode_cf(raw, **options)["values"].variable
    variable = variable if label is None else within_valid_range(variable, label)
    is_plain = isinstance(variable.dtype, np.dtype) and variable.dtype != object
    if is_plain or variable.chunks is not None or isinstance(variable.dtype, pd.CategoricalDtype):
        return variable
    values = np.asarray(variable.values)
    kind, attrs = pd.api.types.infer_dtype(values.ravel(), skipna=True), variable.attrs
    if kind in _NUMBER_KINDS or kind == "boolean":
        values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    # Booleans with gaps are marked the way xarray marks those that it stores as numbers.
    return xr.Variable(
        variable.dims, values, attrs | {"dtype": "bool"} if kind == "boolean" else attrs
    )


def _as_dates(name: Hashable, variable: xr.Variable) -> Any:
    """A time coordinate's values as datetime64 or cftime, or None if they need no change."""
    if isinstance(variable.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(variable.values).to_timestamp().to_numpy()
    if variable.dtype.kind not in "OUST" or variable.ndim != 1 or variable.chunks is not None:
        return None
    kind = pd.api.types.infer_dtype(variable.values[:100])
    if kind in ("date", "datetime") and not holds_dates(variable):
        return pd.to_datetime(variable.values).array
    if kind != "string" or role_of(name, variable) not in ("time", "init"):
        return None
    try:
        return pd.to_datetime(variable.values, format="ISO8601").array
    except ValueError:  # 01/02/2024 has two readings, so it stays text
        return None


def with_dates(frame: xr.Dataset) -> xr.Dataset:
    """Coordinates whose dates are decoded, be they CF numbers, ISO text or Python objects."""
    units = (str(variable.attrs.get("units")) for variable in frame.variables.values())
    if counted := {own for own in units if " since " in own}:
        try:
            frame = xr.decode_cf(
                frame, mask_and_scale=False, decode_timedelta=False, decode_coords=False
            )
        except ValueError as error:
            raise InputError(
                f"Times in {examples(map(repr, counted))} have no dates in their calendar. Assign "
                "dates, as with xr.date_range; for 'months since', attrs['calendar'] = '360_day' "
                "will do."
            ) from error
    dated = {
        name: (variable.dims, dates, variable.attrs)
        for name, variable in frame.variables.items()
        if (dates := _as_dates(name, variable)) is not None
    }
    return frame.assign_coords(dated) if dated else frame
