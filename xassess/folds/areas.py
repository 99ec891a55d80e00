"""The area to be mapped (a mask, raster, polygon or points), and each sample's part of it."""

from collections.abc import Hashable
from math import ceil, prod, sqrt
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.areas import find_areas
from xassess.coords.axes import Labelled, variables_of
from xassess.coords.decoding import decoded
from xassess.coords.inputs import as_labelled, data_names
from xassess.coords.places import MAX_LATITUDE, Horizontal, find_horizontal
from xassess.coords.units import power_of
from xassess.errors import InputError, examples
from xassess.fields import Array
from xassess.folds.places import Places
from xassess.folds.samples import flatten
from xassess.folds.source import Source, Tabular
from xassess.geo import polygons
from xassess.geo.distance import Points

if TYPE_CHECKING:
    from shapely import Geometry


Floats = NDArray[np.float64]
# A mask, a raster, points or a polygon.
Area: TypeAlias = Tabular | polygons.Shape
_TARGETS = 5_000
_MAX_CELLS = 4_000_000
_GOLDEN = (5**0.5 - 1) / 2
_LATTICE = 1_000_000


def polygon_of(area: Area, places: Places) -> "Geometry | None":
    """The area as one shapely geometry in the coordinates of `places`, or None if it is none."""
    if not polygons.is_shape(area):
        return None
    polygon = polygons.for_places(area, places.horizontal, None, "area=")
    west, south, east, north = polygon.bounds
    _require_same_kind(np.array([west, east]), np.array([south, north]), places)
    return polygon


def cells_of(area: Area, places: Places) -> tuple[Points, Floats]:
    """The valid cells or points of an area, and how many cells of mean size each stands for."""
    area = as_labelled(area)
    if not isinstance(area, xr.Dataset | xr.DataArray):
        raise InputError(
            "area= takes a mask, a raster, a table of points or a polygon, not a "
            f"{type(area).__name__}. Open a file first; wrap coordinates in a Dataset."
        )
    axes = _axes(area, places)
    stride = 1
    if axes.is_grid:
        stride = ceil(sqrt(prod(area.sizes[dim] for dim in axes.dims) / _MAX_CELLS)) or 1
        area = area.isel(dict.fromkeys(axes.dims, slice(None, None, stride)))
    cells = Places(Source(area, _mask(area, axes)), axes.x.name, axes.y.name)
    valid = cells.samples.valid[cells.known]
    x, y, sizes = cells.x[valid], cells.y[valid], np.ones(np.count_nonzero(valid))
    if places.horizontal.can_express(axes):
        x, y = places.horizontal.transform(axes, x, y)
    _require_same_kind(x, y, places)
    if axes.is_grid and (areas := find_areas(area)) is not None:
        sizes = flatten(areas.relative(), cells.samples.sizes)[cells.known][valid]
    return Points.at(x, y, geographic=places.geographic), np.nan_to_num(sizes) * stride**2


def targets_of(area: Area, places: Places) -> Points:
    """Some thousands of points that cover the area evenly."""
    if (polygon := polygon_of(area, places)) is not None:
        x, y, _ = polygons.lattice(polygon, _TARGETS, places.geographic)
        return Points.at(x, y, geographic=places.geographic)
    cells, sizes = cells_of(area, places)
    n = min(round(sizes.sum() / sizes.max()), _TARGETS)
    # Equal steps through a raster's rows could all land in a few of its columns.
    within = np.arange(n) * _GOLDEN % 1 if n < len(cells) else 0.5
    ends = np.cumsum(sizes)
    return cells[np.searchsorted(ends, (np.arange(n) + within) * (ends[-1] / n))]


def _axes(area: Labelled, places: Places) -> Horizontal:
    if set(places.samples.keys) <= set(variables_of(area)):
        x, y = places.samples.keys
        axes = find_horizontal(area, x, y)
    else:
        axes = find_horizontal(area, prefer_projected=not places.geographic)
    is_other_kind = axes is not None and axes.geographic and not places.geographic
    if axes is None or (is_other_kind and not places.horizontal.can_express(axes)):
        raise InputError(
            f"The samples are placed by {places.names}, but area= has "
            f"{examples(variables_of(area), 12)}. Give it coordinates of the same kind and names, "
            "name the samples' other coordinates with x= and y=, or state their CRS, as in "
            ".assign_attrs(crs='EPSG:32632')."
        )
    return axes


def _mask(area: Labelled, axes: Horizontal) -> xr.Variable | None:
    """For a lone variable that is a mask, values that are missing outside it."""
    if isinstance(area, xr.DataArray):
        variable = area.variable
    else:
        names: list[Hashable] = data_names(area, [axes.x.name, axes.y.name])
        names = [name for name in names if set(axes.dims) <= set(area[name].dims)]
        if len(names) != 1:
            return None
        variable = area.variables[names[0]]
    variable = decoded(variable)
    if variable.dtype == bool:
        if not variable.any():
            raise InputError("area= is false everywhere. It must be true where the map is made.")
        return variable.astype(np.float32).where(variable)
    if axes.is_grid and variable.dtype.kind in "iuf" and variable.ndim == 2:
        variable = variable.compute()
        zero, one = variable == 0, variable == 1
        if zero.any() and one.any() and (zero | one | variable.isnull()).all():
            raise InputError(
                "area= holds only 0 and 1, so it could be a mask or a raster of values. Pass "
                "`area == 1` for the first, or `area.notnull()` for the second."
            )
    return variable


def _require_same_kind(x: Floats, y: Floats, places: Places) -> None:
    """Refuse degrees against metres, which data without a stated CRS would let through."""

    def could_be_degrees(x: Floats, y: Floats) -> bool:
        return bool(np.abs(x).max() <= 360 and np.abs(y).max() <= MAX_LATITUDE)

    apart = any(
        theirs.min() > ours.max() or theirs.max() < ours.min()
        for ours, theirs in [(places.x, x), (places.y, y)]
    )
    if could_be_degrees(x, y) != could_be_degrees(places.x, places.y) and (
        apart or places.geographic
    ):
        raise InputError(
            f"area= lies near ({x.mean():g}, {y.mean():g}) and the samples near "
            f"({places.x.mean():g}, {places.y.mean():g}), so only one seems to be in degrees. "
            "State the CRS of each, as in .assign_attrs(crs='EPSG:32632'), or reproject one."
        )


def thiessen_weights(
    points: Tabular,
    area: Area,
    *,
    target: Hashable | None = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
) -> xr.DataArray:
    """The size of each point's Voronoi cell inside `area`. Coincident points share theirs.

    A polygon gives areas: exact ones on a plane, and on the sphere square metres counted on a
    lattice of a million points. A mask, a raster or points give the number of nearest cells.
    Points without a position or a value (of `target`, if given) get 0.

    Use the weights to draw a `HoldOut` or to weight a score, never both.
    """
    places = Places(Source.of(points, target), x, y)
    first, site = places.sites()
    sites, polygon = places.points[first], polygon_of(area, places)
    sizes: Array
    if polygon is not None and not places.geographic:
        sizes = polygons.voronoi_areas(sites.cartesian, polygon)
        units = power_of(places.units, 2) if places.units else ""
    else:
        if polygon is None:
            (cells, shares), units = cells_of(area, places), "1"
        else:
            east, north, size = polygons.lattice(polygon, _LATTICE, geographic=True)
            cells, units = Points.at(east, north, geographic=True), "m2"
            shares = np.full(len(cells), size)
        sizes = np.bincount(sites.nearest(cells)[1], shares, len(sites))
    if not sizes.any():
        raise InputError("area= is empty. Check that it covers the region to be mapped.")
    weights = np.zeros(len(places.samples))
    weights[places.sample_of_point[places.valid]] = (sizes / np.bincount(site))[site]
    labelled = places.samples.label(weights, {}, "thiessen_weights")
    return labelled.assign_attrs(
        {"long_name": "Thiessen area"} | ({"units": units} if units else {})
    )
