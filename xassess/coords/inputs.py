"""Data as users hold them (tables, series, geometries, other indexes) as plain xarray objects."""

from collections.abc import Container, Hashable, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.axes import (
    Labelled,
    bounds_name,
    bounds_names,
    cell_measure_names,
    find_time,
    named_measure,
    role_of,
)
from xassess.coords.dates import from_arrow
from xassess.coords.labels import in_native_order
from xassess.coords.places import Crs, find_horizontal, grid_mapping, grid_mapping_names
from xassess.coords.tables import is_id
from xassess.errors import InputError
from xassess.fields import Array, as_variable

if TYPE_CHECKING:
    from pyproj import CRS

#: An xarray or pandas object, plain values, or the name of a variable.
UserData: TypeAlias = Labelled | xr.DataTree | pd.Series | pd.DataFrame | ArrayLike | str
#: One prediction, or several in a list or by the names of their models.
Predictions: TypeAlias = UserData | Sequence[UserData] | Mapping[Any, UserData]

_OF_BANDS = {"_FillValue", "scale_factor", "add_offset"}


def _from_frame(frame: pd.DataFrame) -> xr.Dataset:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The table has several columns named {repeated!r}: rename or drop them.")
    if (geometry := getattr(frame, "active_geometry_name", None)) is not None:
        shapes = [name for name, dtype in frame.dtypes.items() if dtype.name == "geometry"]
        table = pd.DataFrame(frame.drop(columns=shapes))
        if isinstance(table.index, pd.MultiIndex):
            table = table.reset_index(allow_duplicates=True)
        table = _from_frame(table)
        return _with_positions(table, next(iter(table.dims)), frame[geometry].values, frame.crs)
    index = frame.index
    if isinstance(index.dtype, pd.ArrowDtype):
        index = pd.Index(_column(index.to_series()), name=index.name)
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        index = index.set_levels([pd.Index(_column(x.to_series())) for x in index.levels])
        # Levels become dims unless the cube that they span would be nearly empty.
        if index.is_unique and prod(index.levshape) <= max(20 * len(index), 10**6):
            return xr.Dataset.from_dataframe(frame.set_axis(index)).assign_attrs(frame.attrs)
        return _from_frame(frame.reset_index(allow_duplicates=True))
    is_dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
    dim = index.name if index.name is not None else "time" if is_dated else "index"
    dim = "row" if dim in frame.columns else dim
    columns = {name: as_variable([dim], _column(column)) for name, column in frame.items()}
    coords: dict[Hashable, Any] = {dim: (dim, index.rename(dim))}
    parts = {str(name).lower(): column for name, column in frame.items()}
    if {"year", "month"} <= parts.keys() and not {"time", "date"} & parts.keys() and not is_dated:
        date_parts = {
            name: parts[name] for name in ("year", "month", "day", "hour") if name in parts
        }
        dates = pd.to_datetime(pd.DataFrame({"day": 1, **date_parts}), errors="coerce")
        if dates.notna().all():
            coords["time"] = dim, dates.to_numpy()
    return xr.Dataset(columns, coords, frame.attrs)


def _column(
    column: "pd.Series[Any]",
) -> Array | pd.DatetimeIndex | pd.api.extensions.ExtensionArray:
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        column = pd.Series(from_arrow(column))
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(column)  # xarray keeps the time zone of no other kind of array
    if isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype):
        return column.array
    if column.dtype != object and pd.api.types.is_string_dtype(column.dtype):
        # Rows share their strings, which then take little memory and are hashed once.
        codes, labels = column.factorize()
        return np.append(labels.to_numpy(object), np.nan)[codes]
    if isinstance(column.dtype, np.dtype) or not column.hasnans:
        return column.to_numpy()
    is_number = column.dtype.kind in "iuf"
    return column.to_numpy(np.float64 if is_number else object, na_value=np.nan)


def _with_positions(
    obj: Labelled, dim: Hashable, geometries: ArrayLike, crs: "CRS | str | None"
) -> Any:
    """With coordinates for points, or for the centres of other shapes, and with their CRS."""
    import shapely

    centres = shapely.centroid(np.asarray(geometries))
    centres[shapely.is_empty(centres)] = None
    is_geographic = crs is not None and Crs.named(crs).is_geographic
    if is_geographic:
        axes = {"lon": "longitude", "lat": "latitude"}
    else:
        axes = {"x": "projection_x_coordinate", "y": "projection_y_coordinate"}
    coords = {}
    known = obj.variables if isinstance(obj, xr.Dataset) else obj.coords
    for (name, standard_name), get in zip(
        axes.items(), (shapely.get_x, shapely.get_y), strict=True
    ):
        values = get(centres)
        # A column of that name may be data, or be left from another CRS.
        is_taken = name in known and not np.array_equal(known[name].values, values)
        coords[f"geometry_{name}" if is_taken else name] = (
            dim,
            values,
            {"standard_name": standard_name},
        )
    obj = obj.assign_coords(coords)
    return obj if crs is None else obj.assign_attrs(crs=str(crs))


def holds_geometries(variable: xr.Variable) -> bool:
    if variable.dtype.kind != "O" or variable.chunks is not None or not variable.size:
        return False
    return hasattr(np.asarray(variable.values).flat[0], "geom_type")


def _is_native(dtype: np.dtype[Any] | pd.api.extensions.ExtensionDtype) -> bool:
    return not isinstance(dtype, np.dtype) or dtype.isnative


def _with_plain_indexes(obj: Labelled) -> Labelled:
    """With what the indexes of xvec, xproj and rasterix know as plain coordinates and attrs."""
    for name, variable in obj.coords.variables.items():
        is_usual = isinstance(variable, xr.IndexVariable) and variable.dtype.kind in "iufMm"
        if (is_usual and _is_native(variable.dtype)) or name not in obj.xindexes:
            continue
        index = obj.xindexes[name]
        if is_usual:
            native = in_native_order(np.array(variable.values, variable.dtype))
            obj = obj.assign_coords({name: (variable.dims, native, variable.attrs)})
            continue
        crs = getattr(index, "crs", None)
        if holds_geometries(variable):
            if (found := find_horizontal(obj)) is None or found.dims != variable.dims:
                obj = _with_positions(obj, variable.dims[0], variable.values, crs)
        elif not isinstance(index, xr.indexes.PandasIndex):
            names = list(obj.xindexes.get_all_coords(name))
            plain = {n: (obj[n].dims, obj[n].values, obj[n].attrs) for n in names}
            obj = obj.drop_vars(names).assign_coords(plain)
            obj = obj if crs is None else obj.assign_attrs(crs=str(crs))
    return obj


def _with_attrs_of_bands(ds: xr.Dataset) -> xr.Dataset:
    """`raster.to_dataset("band")` leaves the fill value and the packing with the Dataset."""
    stated = {key: ds.attrs[key] for key in ds.attrs.keys() & _OF_BANDS}
    bands = [name for name, band in ds.data_vars.items() if band.ndim > 1 and not band.attrs]
    return ds.assign({name: ds[name].assign_attrs(stated) for name in bands})


def as_labelled(data: Any) -> Any:
    """A table as a Dataset, a Series as a DataArray, and anything else as it is."""
    if data is None or isinstance(data, str):  # nothing, or the name of a variable
        return data
    if isinstance(data, xr.Dataset) and data.attrs.keys() & _OF_BANDS:
        data = _with_attrs_of_bands(data)
    if isinstance(data, xr.DataArray | xr.Dataset):
        return _with_plain_indexes(data)
    if isinstance(data, pd.DataFrame):
        return _from_frame(data)
    if isinstance(data, pd.Series) and data.dtype.name == "geometry":
        return _from_frame(data.to_frame("geometry").set_geometry("geometry"))
    if isinstance(data, pd.Series):
        array = _from_frame(data.to_frame("values"))["values"].assign_attrs(data.attrs)
        array.name = data.name
        return array
    return data


def describing_names(ds: xr.Dataset) -> set[Hashable]:
    """The variables that hold no data: bounds, grid mappings and the areas of cells."""
    return bounds_names(ds) | grid_mapping_names(ds) | cell_measure_names(ds)


def data_names(ds: xr.Dataset, without: Sequence[Hashable] = ()) -> list[Hashable]:
    """The data variables, other than those that describe the rest and those named."""
    others = {*describing_names(ds), *without}
    return [name for name in ds.data_vars if name not in others]


def axis_columns(ds: xr.Dataset) -> list[Hashable]:
    """The variables that say when and where values hold, be they coordinates or columns."""
    places = find_horizontal(ds)
    return [find_time(ds), *((places.x.name, places.y.name) if places else ())]


def describing_coordinates(
    ds: xr.Dataset, array: xr.DataArray, data: Container[Hashable] = ()
) -> dict[Hashable, xr.Variable]:
    """What the Dataset says about where and when one of its arrays lies, beyond its coordinates.

    That is a table's columns of ids, times and positions, bounds, cell areas and the CRS. The
    variables named in `data` are none of those.
    """
    dims, crs, coords = set(array.dims), grid_mapping(ds, of=array), ds.coords.variables
    measure = named_measure(array)
    found = {
        name: variable
        for name, variable in ds.variables.items()
        if name not in data and set(variable.dims) <= dims
        if name in coords
        or variable is crs
        or name == measure
        or role_of(name, variable)
        or is_id(name, variable)
    }
    bounds = (bounds_name(variable) for variable in found.values())
    return found | {name: ds.variables[name] for name in bounds if name in ds.variables}
