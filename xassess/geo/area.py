"""The areas of grid cells, from their bounds or from the spacing of their centres."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError, examples
from xassess.geo.axes import Labelled, bounds_name, find_axis, find_layout, variables_of
from xassess.geo.distance import unit_vectors
from xassess.geo.lines import Array, Line


def _band_areas(latitudes: Array, bounds: Array | None = None) -> Array:
    if np.abs(latitudes).max() > 90.001:
        raise InputError(
            f"Latitudes reach {np.abs(latitudes).max():g}, so they are not in degrees. Name a "
            "projected axis y, or count all cells equally with .weighted(None)."
        )
    if bounds is None:
        if len(latitudes) == 1:
            return np.ones(1)
        line = Line.of(latitudes)
        below, above = line.reach(is_latitude=True)
        bounds = line.in_axis_order(np.stack([line.centres - below, line.centres + above], 1))
    sines = np.sin(np.deg2rad(np.clip(bounds.astype(np.float64), -90, 90)))
    return np.abs(sines[:, 1] - sines[:, 0])


def _widths(labels: Array, bounds: Array | None = None, *, is_longitude: bool = False) -> Array:
    if len(labels) == 1:
        return np.ones(1)
    if bounds is None:
        line = Line.of(labels, is_longitude)
        return line.in_axis_order(np.add(*line.half_widths()))
    widths = np.abs(np.diff(bounds.astype(np.float64))[:, 0])
    return np.minimum(widths, np.abs(360 - widths)) if is_longitude else widths


_longitude_widths = partial(_widths, is_longitude=True)


def _curvilinear_areas(lon: Array, lat: Array, *corners: Array) -> Array:
    if corners:
        vertices = unit_vectors(*corners)
        spokes = vertices[..., 1:, :] - vertices[..., :1, :]
        return np.linalg.norm(np.cross(spokes[..., :-1, :], spokes[..., 1:, :]).sum(-2), axis=-1)
    centres = unit_vectors(lon, lat)
    sides = [_side(centres, axis) for axis in (0, 1) if lon.shape[axis] > 1]
    if len(sides) < 2:
        return np.linalg.norm(sides[0], axis=-1) if sides else np.ones(lon.shape)
    return np.linalg.norm(np.cross(sides[0], sides[1]), axis=-1)


def _side(centres: Array, axis: int) -> Array:
    """Each cell's extent along an axis, from whichever neighbours have coordinates."""
    steps = np.diff(centres, axis=axis, prepend=np.nan, append=np.nan)
    before, after = np.delete(steps, -1, axis), np.delete(steps, 0, axis)
    return np.where(
        np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2)
    )


def _relative(measure: Callable[..., Array], *arrays: Array) -> Array:
    areas = measure(*arrays)
    return areas / np.nanmean(areas)


@lru_cache(maxsize=32)
def _relative_along_axis(measure: Callable[..., Array], labels: bytes, dtype: str) -> Array:
    """Kept, because working it out again would add a tenth to a score of a large cube."""
    return _relative(measure, np.frombuffer(labels, dtype))


def _measured(obj: Labelled, measure: Callable[..., Array], *coords: xr.DataArray) -> xr.Variable:
    """`measure` of these coordinates, and of their bounds if they are there; lazily if chunked."""
    variables = variables_of(obj)
    dims = coords[-1].dims
    inputs = [c.variable if len(dims) == 1 else c.variable.transpose(*dims) for c in coords]
    bounds = [variables.get(bounds_name(variable)) for variable in inputs]
    if all(b is not None and b.ndim == len(dims) + 1 for b in bounds):
        inputs += [b.transpose(*dims, ...) for b in bounds if b is not None]
    if (
        len(inputs) == 1
        and isinstance(inputs[0], xr.IndexVariable)
        and inputs[0].dtype.kind in "iuf"
    ):
        labels = inputs[0].values
        return xr.Variable(dims, _relative_along_axis(measure, labels.tobytes(), labels.dtype.str))
    if all(variable.chunks is None for variable in inputs):
        return xr.Variable(dims, _relative(measure, *(variable.values for variable in inputs)))
    import dask.array as da

    args: list[Any] = [arg for v in inputs for arg in (v.chunk(-1).data, v.dims)]
    meta = np.empty((0,) * len(dims))
    areas = da.blockwise(partial(_relative, measure), dims, *args, concatenate=True, meta=meta)
    return xr.Variable(dims, areas)


def latitude_dims(obj: Labelled) -> tuple[Hashable, ...]:
    """The dims along which a geographic grid's latitude varies. Points have none."""
    horizontal = find_layout(obj)
    if horizontal is not None:
        return horizontal.y.dims if horizontal.geographic and horizontal.is_grid else ()
    latitude = find_axis(obj, "latitude")
    return (latitude,) if latitude in obj.dims else ()


def relative_areas(obj: Labelled) -> xr.Variable:
    """As `area_weights`, but without the x axis where all its cells are equally wide."""
    horizontal = find_layout(obj)
    if horizontal is None and latitude_dims(obj):
        return _measured(obj, _band_areas, obj[latitude_dims(obj)[0]])
    if horizontal is None or not horizontal.is_grid:
        raise InputError(
            "Area weights need a grid, with coordinates such as lat and lon, but there are only "
            f"{examples(obj.coords, 8)}. For points, give weights of your own."
        )
    x, y = horizontal.x, horizontal.y
    if horizontal.x.ndim == horizontal.y.ndim == 1:
        heights = _measured(obj, _band_areas if horizontal.geographic else _widths, y)
        widths = _measured(obj, _longitude_widths if horizontal.geographic else _widths, x)
        is_even = isinstance(widths.data, np.ndarray) and np.ptp(widths.data) < 1e-12
        return heights if is_even else heights * widths
    if not horizontal.geographic or horizontal.x.ndim != horizontal.y.ndim:
        raise InputError(
            f"Area weights need {x.name!r} and {y.name!r} both 1-D, or both 2-D and in degrees."
        )
    return _measured(obj, _curvilinear_areas, x, y)


def area_weights(obj: Labelled) -> xr.DataArray:
    """The area of each grid cell over the mean area of all cells.

    Areas come from the coordinates' CF bounds where a Dataset has them, otherwise from the spacing
    of the centres. Regular, Gaussian, curvilinear and projected grids all work.
    """
    areas = relative_areas(obj)
    if (horizontal := find_layout(obj)) is not None:
        areas = areas.set_dims({dim: obj.sizes[dim] for dim in horizontal.dims})
    areas = areas.copy()
    coords = {
        name: c.variable
        for name, c in obj.coords.items()
        if c.dims and set(c.dims) <= set(areas.dims)
    }
    attrs = {"long_name": "relative cell area", "units": "1"}
    return xr.DataArray(areas, coords, name="area_weights", attrs=attrs)
