"""The areas of grid cells: as CF states them, or from their bounds, spacing and projection."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xassess.coords.axes import Labelled, bounds_name, cell_measure_names, find_axis, variables_of
from xassess.coords.decoding import decoded
from xassess.coords.inputs import as_labelled
from xassess.coords.places import (
    MAX_LATITUDE,
    Crs,
    Horizontal,
    between_units,
    find_layout,
    healpix_grid,
)
from xassess.coords.tables import id_names, is_id_name
from xassess.errors import InputError, examples
from xassess.fields import Array

# A gap this many times wider than those beside it is a hole in the grid, not a wide cell.
_HOLE = 1.9
# Cells of a projected grid count as equal while their true areas are this close.
_EQUAL_AREAS = 1.01
# Lengths on a map count as true within this share, as in any national grid.
_TRUE_LENGTHS = 0.05
# A projection's scale is smooth, so it is found at this many points a side and read in between.
_SCALE_POINTS = 129
_MAX_CELLS_AT_ONCE = 2**22
# The land cells of a global grid fill about a quarter of it; stations fill far less of theirs.
_MIN_SHARE_OF_GRID = 0.2
_MIN_CELLS = 6


@dataclass(frozen=True)
class Line:
    """Cell centres in ascending order; `order` gives their positions on the axis."""

    centres: Array
    order: Array
    #: The distance from each centre to the next; NaN at a hole, and at the end unless it closes.
    gaps: Array
    is_longitude: bool

    @classmethod
    def of(cls, labels: Array, is_longitude: bool = False) -> "Line":
        values = labels.astype(np.float64) % 360 if is_longitude else labels.astype(np.float64)
        order = np.argsort(values, kind="stable")
        centres = values[order]
        wraps = is_longitude and len(centres) > 1
        gaps = np.diff(centres, append=centres[0] + 360 if wraps else np.nan)
        beside = np.fmax(np.roll(gaps, 1), np.roll(gaps, -1))
        at_end = np.isnan(np.roll(gaps, 1) + np.roll(gaps, -1))
        gaps[gaps > np.where(at_end, 2 * _HOLE, _HOLE) * beside] = np.nan
        if wraps and np.nanmax(gaps) > 180:
            gaps[np.nanargmax(gaps)] = np.nan
        return cls(centres, order, gaps, is_longitude)

    def half_widths(self) -> tuple[Array, Array]:
        """How far each cell reaches below and above its centre. An edge cell is symmetric."""
        known = self.gaps[~np.isnan(self.gaps)]
        usual = np.median(known) if len(known) else 0.0
        # Even out the jitter of labels that were once float32.
        jitter = 4 * np.finfo(np.float32).eps * np.abs(self.centres).max()
        regular = len(known) and np.ptp(known) <= min(jitter, 0.05 * usual)
        above = self.gaps * 0 + known.mean() if regular else self.gaps
        below = np.roll(above, 1)
        below, above = (
            np.where(np.isnan(below), above, below),
            np.where(np.isnan(above), below, above),
        )
        return np.nan_to_num(below, nan=usual) / 2, np.nan_to_num(above, nan=usual) / 2

    def reach(self, is_latitude: bool = False) -> tuple[Array, Array]:
        """`half_widths`, with the outer rows of a Gaussian grid reaching the poles."""
        below, above = self.half_widths()
        if is_latitude and np.ptp(below) > 0:
            if 90 + self.centres[0] < 1.7 * below[0]:
                below[0] = 90 + self.centres[0]
            if 90 - self.centres[-1] < 1.7 * above[-1]:
                above[-1] = 90 - self.centres[-1]
        return below, above

    def in_axis_order(self, values: Array) -> Array:
        return values[np.argsort(self.order)]

    def _bracket(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """The cells before and after each point, and the distances to them."""
        n = len(self.centres)
        points = points % 360 if self.is_longitude else points
        after = np.searchsorted(self.centres, points, side="right")
        before, after = (after - 1) % n, after % n
        behind, ahead = points - self.centres[before], self.centres[after] - points
        if self.is_longitude:
            return before, after, behind % 360, ahead % 360
        return (
            before,
            after,
            np.where(behind < 0, np.inf, behind),
            np.where(ahead < 0, np.inf, ahead),
        )

    def _slack(self) -> float:
        usual = np.median(self.half_widths()[0])
        rounding = 2 * np.finfo(np.float32).eps * np.abs(self.centres).max()
        return float(min(rounding, 1e-3 * usual) if usual else rounding)

    def nearest(self, points: Array, is_latitude: bool = False) -> tuple[Array, Array]:
        """For each point the position of its cell, and a weight: 1, or NaN off the grid."""
        before, after, behind, ahead = self._bracket(points)
        below, above = self.reach(is_latitude)
        inside = (behind <= above[before] + self._slack()) | (ahead <= below[after] + self._slack())
        inside |= ~np.isnan(self.gaps[before]) & np.isfinite(behind + ahead)
        cell = np.where(behind < ahead, before, after)
        return self.order[cell][:, None], np.where(inside, 1.0, np.nan)[:, None]

    def linear(self, points: Array) -> tuple[Array, Array]:
        """For each point the positions of the centres around it, and their weights."""
        before, after, behind, ahead = self._bracket(points)
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.where(np.isfinite(behind + ahead), behind / self.gaps[before], np.nan)
        share = np.where(behind <= self._slack(), 0.0, np.where(ahead <= self._slack(), 1.0, share))
        return self.order[np.stack([before, after], 1)], np.stack([1 - share, share], 1)


def neighbouring_cells(labels: Array, is_longitude: bool) -> tuple[Array, Array]:
    """The positions on an axis with neighbours side by side, and the stretch that each lies in.

    A hole in the grid begins a new stretch.
    """
    # A meridian that the grid has at both ends has neighbours at both.
    line = Line.of(labels, is_longitude and np.ptp(labels) < 360)
    ends = np.isnan(line.gaps)
    # Start after a hole, or on a whole circle at the westernmost label.
    first = np.flatnonzero(ends)[-1] + 1 if ends.any() else np.argmin(labels[line.order])
    order, ends = np.roll(line.order, -first), np.roll(ends, -first)
    return order, ends.cumsum() - ends


def unwrapped(lon: NDArray[np.float64], lat: NDArray[np.float64]) -> NDArray[np.float64]:
    """Longitudes that rise eastwards from the widest gap between them, however they were given."""
    lon = lon - 360 * np.floor(lon / 360)
    at_pole = np.abs(lat) >= 90
    if at_pole.any():  # one place, whatever its longitude
        lon[at_pole] = lon[at_pole.argmin()]
    ordered = np.sort(lon)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    # On a global grid all gaps are equal but for rounding.
    west = ordered[np.argmax(gaps >= gaps.max() - 1e-4)]
    return lon + 360.0 * (lon < west)


def unit_vectors(lon: ArrayLike, lat: ArrayLike) -> NDArray[np.float64]:
    """Places in degrees as vectors from the centre of a unit sphere, along a new last axis."""
    east, north = np.radians(lon, dtype=np.float64), np.radians(lat, dtype=np.float64)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-1)


def _band_areas(latitudes: Array, bounds: Array | None = None) -> Array:
    if np.abs(latitudes).max() > MAX_LATITUDE:
        raise InputError(
            f"Latitudes reach {np.abs(latitudes).max():g}, so they are not in degrees. Name a "
            "projected axis y and correct its attrs, or count all cells equally with "
            ".weighted(None)."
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
    if bounds is None:
        if len(labels) == 1:
            return np.ones(1)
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
    sides = [_side(centres, axis) for axis in (-3, -2) if centres.shape[axis] > 1]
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
    return areas if np.isnan(areas).all() else areas / np.nanmean(areas)


@lru_cache(maxsize=32)
def _relative_along_axis(measure: Callable[..., Array], labels: bytes, dtype: str) -> Array:
    """Kept, because working it out again would add a tenth to a score of a large cube."""
    return _relative(measure, np.frombuffer(labels, dtype))


def _measured_from(
    obj: Labelled, places: Horizontal, *coords: xr.DataArray
) -> tuple[tuple[Hashable, ...], list[xr.Variable]]:
    """The dims of these coordinates, and their values followed by their bounds, if any."""
    variables = variables_of(obj)
    dims = tuple(sorted(coords[-1].dims, key=lambda dim: dim in places.grid_dims))
    inputs = [places.standard(c) for c in coords]
    inputs = inputs if len(dims) == 1 else [variable.transpose(*dims) for variable in inputs]
    bounds = [variables.get(bounds_name(c)) for c in coords]
    if all(b is not None and b.ndim == len(dims) + 1 for b in bounds):
        scale = places.scale_of(places.y)
        inputs += [b.transpose(*dims, ...) * scale for b in bounds if b is not None]
    return dims, inputs


def _measured(
    obj: Labelled, places: Horizontal, measure: Callable[..., Array], *coords: xr.DataArray
) -> xr.Variable:
    """`measure` of these coordinates over its mean; lazily if they are chunked."""
    dims, inputs = _measured_from(obj, places, *coords)
    is_one_index = len(inputs) == 1 and isinstance(inputs[0], xr.IndexVariable)
    if is_one_index and inputs[0].dtype.kind in "iuf":
        labels = inputs[0].values
        return xr.Variable(dims, _relative_along_axis(measure, labels.tobytes(), labels.dtype.str))
    if all(variable.chunks is None for variable in inputs):
        return xr.Variable(dims, _relative(measure, *(variable.values for variable in inputs)))
    import dask.array as da

    args: list[Any] = [arg for v in inputs for arg in (v.chunk(-1).data, v.dims)]
    meta = np.empty((0,) * len(dims))
    areas = da.blockwise(partial(_relative, measure), dims, *args, concatenate=True, meta=meta)
    return xr.Variable(dims, areas)


def _rectilinear(obj: Labelled, places: Horizontal) -> xr.Variable:
    """Without the x axis where all its cells are equally wide."""
    heights = _measured(obj, places, _band_areas if places.on_sphere else _widths, places.y)
    widths = _measured(obj, places, _longitude_widths if places.on_sphere else _widths, places.x)
    is_even = isinstance(widths.data, np.ndarray) and np.ptp(widths.data) < 1e-12
    return heights if is_even else heights * widths


def _curvilinear(obj: Labelled, places: Horizontal) -> xr.Variable:
    """A cell that lacks a position has the area that rotated axes give it, or else the mean."""
    areas = _measured(obj, places, _curvilinear_areas, places.x, places.y)
    axes = find_layout(obj, prefer_projected=True)
    is_rotated = axes is not None and axes.on_sphere and axes.x.ndim == axes.y.ndim == 1
    if axes is not None and is_rotated and set(axes.dims) <= set(areas.dims):
        return areas.fillna(_rectilinear(obj, axes))
    return areas.fillna(1)


@lru_cache(maxsize=16)
def _log_true_areas(crs: Crs, box: tuple[float, float, float, float]) -> Array:
    """The logarithm of the ground that one unit of the map covers, on a lattice over the box."""
    import pyproj
    from scipy.ndimage import distance_transform_edt

    west, east, south, north = box
    x, y = np.meshgrid(
        *(np.linspace(*ends, _SCALE_POINTS) for ends in [(west, east), (south, north)])
    )
    projection = pyproj.Proj(crs.required())
    with np.errstate(all="ignore"):
        logs = -np.log(projection.get_factors(*projection(x, y, inverse=True)).areal_scale)
    # The corners of a satellite's image lie beside the Earth.
    beside = ~np.isfinite(logs)
    if beside.all():
        return np.zeros(logs.shape)
    nearest = distance_transform_edt(beside, return_distances=False, return_indices=True)
    return logs[tuple(nearest)]


def _between_points(positions: Array) -> Array:
    """The weights that read a lattice of `_SCALE_POINTS` at these positions, linearly."""
    along = (positions - positions.min()) / (np.ptp(positions) or 1) * (_SCALE_POINTS - 1)
    return np.maximum(1 - np.abs(along[:, None] - np.arange(_SCALE_POINTS)), 0)


def _map_scales(places: Horizontal) -> tuple[Array, Array, Array] | None:
    """`_log_true_areas` over these places, and their x and y; None where areas are about equal."""
    crs = places.crs
    if places.on_sphere or crs is None or not crs.is_projected:
        return None
    scale = between_units(places.units, crs.units)
    x, y = (places.standard(c).values.astype(np.float64) * scale for c in (places.x, places.y))
    logs = _log_true_areas(crs, (x.min(), x.max(), y.min(), y.max()))
    return (logs, x, y) if np.ptp(logs) > np.log(_EQUAL_AREAS) else None


def map_scale(places: Horizontal, x: Array, y: Array) -> float:
    """Lengths on the map over those on the ground, around these places. Near 1, it is 1."""
    crs = places.crs
    if places.on_sphere or crs is None or not crs.is_projected:
        return 1
    x, y = (values * between_units(places.units, crs.units) for values in (x, y))
    scale = np.exp(-np.median(_log_true_areas(crs, (x.min(), x.max(), y.min(), y.max()))) / 2)
    return 1 if abs(scale - 1) < _TRUE_LENGTHS else float(scale)


def _projected(obj: Labelled, places: Horizontal) -> xr.Variable:
    """A large raster's areas are lazy, since they would take more memory than its values."""
    on_map = _rectilinear(obj, places)
    if (scales := _map_scales(places)) is None:
        return on_map
    logs, x, y = scales
    rows, columns = _between_points(y), _between_points(x)
    logs = logs - np.log(rows.mean(axis=0) @ np.exp(logs) @ columns.mean(axis=0))
    if np.ptp(logs, axis=1).max() < 1e-6:  # a cylindrical projection
        return on_map * xr.Variable(places.y.dims, np.exp(rows @ logs[:, 0]))
    by_row: Any = rows @ logs
    if len(x) * len(y) > _MAX_CELLS_AT_ONCE:
        import dask.array as da

        by_row = da.from_array(by_row, chunks=(max(_MAX_CELLS_AT_ONCE // len(x), 1), -1))
    return on_map * xr.Variable(places.dims, np.exp(by_row @ columns.T))


def _is_evenly_spaced(values: Array) -> bool:
    """Whether distinct, sorted values lie on a lattice, which may have holes or be Gaussian."""
    gaps = np.diff(values)
    steps = gaps / np.median(gaps)
    return bool((np.abs(steps - np.rint(steps)) < 0.03).all() and steps.min() > 0.5)


def _fill_a_lattice(n_cells: int, xs: Array, ys: Array) -> bool:
    """Whether so many places, with these distinct x and y, are cells of a regular grid."""
    shorter, longer = sorted([len(xs), len(ys)])
    # A transect has as many places as it has rows.
    fewest = max(_MIN_SHARE_OF_GRID * shorter * longer, 1.5 * longer, _MIN_CELLS)
    return shorter > 1 and n_cells >= fewest and _is_evenly_spaced(ys) and _is_evenly_spaced(xs)


def _ring_widths(lon: Array, ring: Array) -> Array | None:
    """The width of the cells in each ring of a reduced grid, if that is what these places are."""
    order = np.lexsort((lon % 360, ring))
    gaps = pd.Series(np.diff(lon[order] % 360)).where(np.diff(ring[order]) == 0)
    widths = gaps.groupby(ring[order][:-1]).min().reindex(range(ring.max() + 1)).ffill().bfill()
    steps = (gaps / widths.to_numpy()[ring[order][:-1]]).dropna()
    is_even = len(steps) > len(lon) / 2 and (np.abs(steps - steps.round()) < 0.02 * steps).all()
    return widths.to_numpy() if is_even and widths.min() > 0 else None


def _flattened(obj: Labelled, places: Horizontal) -> xr.Variable | None:
    """The areas of cells that lie along one dim: a stacked or a reduced grid, not stations."""
    (dim,) = places.dims
    index = obj.indexes.get(dim)
    is_stacked = isinstance(index, pd.MultiIndex) and places.y.name in index.names
    if not is_stacked and (is_id_name(dim) or id_names(obj, dim) or places.y.size < _MIN_CELLS):
        return None
    # Scattered points share no rows, which their first thousand show.
    head = places.y.variable[:1000].values
    if head.dtype.kind not in "iuf" or (not is_stacked and 2 * len(set(head)) > len(head) > 999):
        return None
    x, y = places.values()
    if not np.isfinite(x + y).all() or (places.on_sphere and np.abs(y).max() > MAX_LATITUDE):
        return None
    (row, ys), (column, xs) = pd.factorize(y, sort=True), pd.factorize(x, sort=True)
    n_cells = len(pd.unique(row * len(xs) + column))
    is_lattice = is_stacked or _fill_a_lattice(n_cells, xs, ys)
    if is_lattice and places.on_sphere:
        areas = _band_areas(ys)[row] * _longitude_widths(xs)[column]
    elif is_lattice and (scales := _map_scales(places)) is not None:
        logs = _between_points(ys) @ scales[0] @ _between_points(xs).T
        areas = np.exp(logs[row, column])
    elif places.on_sphere and len(ys) > 3 and n_cells == len(x) and _is_evenly_spaced(ys):
        if (widths := _ring_widths(x, row)) is None:
            return None
        areas = (_band_areas(ys) * widths)[row]
    else:
        return None
    return xr.Variable(places.dims, areas)


def _stated(obj: Labelled, name: Hashable) -> xr.Variable:
    areas = decoded(variables_of(obj)[name].to_base_variable(), repr(name)).astype(np.float64)
    return areas / areas.mean()


@dataclass(frozen=True)
class CellAreas:
    """The cells of a grid, whose areas are worked out only when a score needs them."""

    #: Reducing one of these dims pools cells of unequal area.
    dims: tuple[Hashable, ...]
    #: Gives each cell's area over the mean area, on the dims along which that varies.
    relative: Callable[[], xr.Variable]


def find_areas(obj: Labelled) -> CellAreas | None:
    """The cells of a grid of any kind. Points have none."""
    places = find_layout(obj)
    if names := cell_measure_names(obj):
        name = min(names, key=str)
        return CellAreas(variables_of(obj)[name].dims, partial(_stated, obj, name))
    if places is None:
        latitude = find_axis(obj, "latitude")
        if latitude not in obj.dims:
            return None
        zonal = Horizontal(obj[latitude], obj[latitude], geographic=True)
        return CellAreas((latitude,), partial(_measured, obj, zonal, _band_areas, zonal.y))
    if len(places.dims) == 1:
        if healpix_grid(obj) is not None:
            return CellAreas((), partial(xr.Variable, (), 1.0))
        areas = _flattened(obj, places)
        return None if areas is None else CellAreas(places.dims, (areas / areas.mean()).copy)
    if not places.is_grid and not places.is_moving_grid:
        return None
    if places.x.ndim == places.y.ndim == 1:
        if places.on_sphere:
            return CellAreas(places.y.dims, partial(_rectilinear, obj, places))
        unequal = () if _map_scales(places) is None else places.dims
        return CellAreas(unequal, partial(_projected, obj, places))
    if not places.on_sphere or places.x.ndim != places.y.ndim:
        return None
    return CellAreas(places.grid_dims, partial(_curvilinear, obj, places))


@lru_cache(maxsize=32)
def _mean_along_axis(measure: Callable[..., Array], labels: bytes, dtype: str) -> float:
    return float(measure(np.frombuffer(labels, dtype)).mean())


def _mean_measure(
    obj: Labelled, places: Horizontal, measure: Callable[..., Array], *coords: xr.DataArray
) -> float:
    dims, inputs = _measured_from(obj, places, *coords)
    if len(inputs) == len(dims) == 1:
        return _mean_along_axis(measure, inputs[0].values.tobytes(), inputs[0].dtype.str)
    return float(np.nanmean(measure(*(variable.values for variable in inputs))))


def mean_cell_area(obj: Labelled) -> tuple[float, int]:
    """What `relative` has divided by, in a unit that all parts of one grid share, and of how many.

    Sums over different parts of a grid are put on one scale by it.
    """
    places = find_layout(obj)
    if names := cell_measure_names(obj):
        areas = decoded(variables_of(obj)[min(names, key=str)].to_base_variable())
        return float(areas.astype(np.float64).mean().values), areas.size
    if places is None:
        latitude = obj[find_axis(obj, "latitude")]
        zonal = Horizontal(latitude, latitude, geographic=True)
        return _mean_measure(obj, zonal, _band_areas, latitude), latitude.size
    x, y = places.x, places.y
    if len(places.dims) == 1:
        flat = None if healpix_grid(obj) else _flattened(obj, places)
        return 1.0 if flat is None else float(flat.values.mean()), x.size
    if x.ndim > 1:
        return _mean_measure(obj, places, _curvilinear_areas, x, y), x.size
    height = _mean_measure(obj, places, _band_areas if places.on_sphere else _widths, y)
    width = _mean_measure(obj, places, _longitude_widths if places.on_sphere else _widths, x)
    if (scales := _map_scales(places)) is not None:
        rows, columns = (_between_points(along).mean(axis=0) for along in (scales[2], scales[1]))
        width *= float(rows @ np.exp(scales[0]) @ columns)
    return height * width, x.size * y.size


def unsized_axes(obj: Labelled) -> str:
    """In words, the grid's axes that have one cell and no bounds, so that its size is unknown."""
    places, words = find_layout(obj), []
    if cell_measure_names(obj) or (places is not None and len(places.dims) == 1):
        return ""
    y = obj[find_axis(obj, "latitude")] if places is None else places.y
    if 1 in y.shape and bounds_name(y) not in variables_of(obj):
        words.append(f"a single row at {float(y.variable.mean().values):g}")
    if (
        places is not None
        and places.x.shape == (1,)
        and bounds_name(places.x) not in variables_of(obj)
    ):
        words.append("a single column")
    return " and ".join(words)


def required_areas(obj: Labelled) -> CellAreas:
    if (areas := find_areas(obj)) is None:
        raise InputError(
            "Area weights need a grid, with coordinates such as lat and lon that are both 1-D, or "
            f"both 2-D and in degrees, but there are only {examples(obj.coords, 8)}. For points, "
            "give weights of your own."
        )
    return areas


def is_stated_mask(attrs: Mapping[Hashable, Any]) -> bool:
    """Whether CF calls this a mask, or the share of each cell that something covers."""
    return bool(re.search(r"binary_mask$|area_fraction$", str(attrs.get("standard_name"))))


def area_weights(obj: Labelled) -> xr.DataArray:
    """The area of each grid cell over the mean area of all cells.

    Areas come from CF's `cell_measures` where that variable is there, otherwise from the bounds or
    the spacing of the coordinates. Regular, Gaussian, reduced, stacked, rotated and curvilinear
    grids all work, and a projected grid that states its CRS gets its true areas.

    Examples
    --------
    >>> grid = xr.DataArray(np.ones((2, 1)), {"lat": [15, 45], "lon": [0]})
    >>> area_weights(grid).values.round(2).tolist()
    [[1.15], [0.85]]
    """
    obj = as_labelled(obj)
    areas = required_areas(obj).relative()
    if (horizontal := find_layout(obj)) is not None:
        areas = areas.set_dims({dim: obj.sizes[dim] for dim in (*horizontal.dims, *areas.dims)})
    if areas.chunks is not None and not obj.chunks:
        areas = areas.compute()
    areas = areas.copy()
    coords = {
        name: c.variable
        for name, c in obj.coords.items()
        if c.dims and set(c.dims) <= set(areas.dims)
    }
    attrs = {"long_name": "relative cell area", "units": "1"}
    return xr.DataArray(areas, coords, name="area_weights", attrs=attrs)
