"""Reading a grid at points, or at the cells of another grid."""

from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from functools import partial
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import Labelled, find_time, level_kind, role_of, variables_of
from xassess.coords.dates import with_dates
from xassess.coords.decoding import decoded
from xassess.coords.directions import mean_direction, period_of
from xassess.coords.inputs import as_labelled, describing_names
from xassess.coords.matching import fall_between, match_dates, nearest_dates
from xassess.coords.periods import TimeAxis
from xassess.coords.places import (
    Horizontal,
    comparable_places,
    find_layout,
    find_places,
    grid_mapping_names,
)
from xassess.errors import InputError, examples, some
from xassess.fields import Array, is_present
from xassess.geo import aggregating
from xassess.geo.rasters import Raster, by_band, in_pieces, is_large_file
from xassess.geo.stencils import Stencil, cells_within, find_stencil

if TYPE_CHECKING:
    import dask.array as da


# A chunk's index, and the positions of some cells within that chunk.
ChunkRead = tuple[tuple[int, ...], tuple[Array, ...]]
METHODS = ("nearest", "linear", *aggregating.METHODS)
# Points in one task, unless the raster's chunks hold more cells than this.
_POINTS_PER_TASK = 2**16
# Small chunks share a task, or scheduling would take longer than reading.
_VALUES_PER_TASK = 2**23


def _cells(places: Sequence[tuple[Array, ...]], *blocks: Array) -> list[Array]:
    """Each block's values at its positions along the last axes.

    The cells come first, so that putting them in order moves whole rows of memory.
    """
    pairs = zip(places, blocks, strict=True)
    return [np.moveaxis(block, range(-len(at), 0), range(len(at)))[at] for at, block in pairs]


def _blend(order: Array, weights: Array, dtype: np.dtype, *batches: list[Array]) -> Array:
    """The weighted sum of each point's corners, which are the `order`-th of all the cells."""
    parts = [cells for batch in batches for cells in batch]
    if weights.shape[1] > 1:
        from scipy.sparse import csr_array

        cells, starts = (
            np.concatenate(parts, dtype=dtype),
            np.arange(0, order.size + 1, order.shape[1]),
        )
        matrix = csr_array((weights.ravel(), order.ravel(), starts), (len(order), len(cells)))
        total = (matrix @ cells.reshape(len(cells), -1)).reshape(len(order), *cells.shape[1:])
        return np.moveaxis(total, 0, -1)
    total = np.empty((len(order), *parts[0].shape[1:]), dtype)
    points = np.split(np.argsort(order[:, 0]), np.cumsum([len(cells) for cells in parts[:-1]]))
    for rows, cells in zip(points, parts, strict=True):
        total[rows] = cells
    if (outside := np.isnan(weights[:, 0])).any():
        total[outside] = np.nan
    return np.moveaxis(total, 0, -1)


def _first_with_data(order: Array, weights: Array, dtype: np.dtype, *batches: list[Array]) -> Array:
    """As `_blend`, for corners that are candidates in the order of their distance."""
    cells = np.concatenate([cells for batch in batches for cells in batch])
    found = cells[order[:, 0]].astype(dtype)
    for candidates in order.T[1:]:
        is_gap = ~is_present(found)
        if not len(waiting := np.flatnonzero(is_gap.reshape(len(found), -1).any(axis=1))):
            break
        found[waiting] = np.where(is_gap[waiting], cells[candidates[waiting]], found[waiting])
    if (outside := np.isnan(weights[:, 0])).any():
        found[outside] = np.nan
    return np.moveaxis(found, 0, -1)


def _by_chunk(positions: Sequence[Array], edges: list[Array]) -> tuple[list[ChunkRead], Array]:
    """For each chunk that holds any of the cells, its index and their places in it.

    Also, for each corner, its number among all those cells.
    """
    flat = [along.ravel() for along in positions]
    indexes = [np.searchsorted(e, at, "right") - 1 for e, at in zip(edges, flat, strict=True)]
    chunk = np.ravel_multi_index(indexes, [len(e) for e in edges])
    order = np.lexsort((*flat[::-1], chunk))
    reads = []
    for cells in np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1):
        index = tuple(int(along[cells[0]]) for along in indexes)
        within = (at[cells] - e[i] for at, e, i in zip(flat, edges, index, strict=True))
        reads.append((index, tuple(within)))
    return reads, np.argsort(order).reshape(positions[0].shape)


def _read_lazily(
    data: Any,
    positions: Sequence[Array],
    weights: Array,
    dtype: np.dtype,
    batch: int,
    combine: Callable[..., Array],
) -> "da.Array":
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    token, n = tokenize(data, *positions, weights, dtype, batch, combine), len(positions)
    name, sizes = f"sample-{token}", []
    tasks: dict[Any, Task] = {}
    edges = [np.cumsum((0, *sizes)) for sizes in data.chunks[-n:]]
    chunks_per_task = max(_VALUES_PER_TASK // prod(data.chunksize), 1)
    for b, start in enumerate(range(0, len(weights), batch)):
        reads, order = _by_chunk([along[start : start + batch] for along in positions], edges)
        blend = partial(combine, order, weights[start : start + batch], dtype)
        sizes.append(len(order))
        for outer in product(*map(range, data.numblocks[:-n])):
            keys: list[Any] = []
            for first in range(0, len(reads), chunks_per_task):
                indexes, places = zip(*reads[first : first + chunks_per_task], strict=True)
                blocks = [TaskRef((data.name, *outer, *index)) for index in indexes]
                keys.append((f"cells-{token}", *outer, b, first))
                tasks[keys[-1]] = Task(keys[-1], partial(_cells, places), *blocks)
            tasks[name, *outer, b] = Task((name, *outer, b), blend, *map(TaskRef, keys))
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[data])
    chunks = (*data.chunks[:-n], tuple(sizes))
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _without_idle_corners(stencil: Stencil) -> Stencil:
    """Point corners that add nothing at a cell that is needed anyway, and share its weight.

    Then no gap spreads through a weight of 0, infinity is not multiplied by one, and no chunk is
    read for a point off the grid.
    """
    weights = stencil.weights
    off, is_idle, heaviest = np.isnan(weights).any(1), weights == 0, weights.argmax(1)[:, None]
    corner = np.where(is_idle, heaviest, np.arange(weights.shape[1]))
    point = np.where(off, np.argmin(off), np.arange(off.size))[:, None]
    # Idle corners get a weight too small to change the sum.
    weights = np.where(is_idle, np.finfo(float).tiny, weights)
    return Stencil(stencil.rows[point, corner], stencil.columns[point, corner], weights)


def steps_of_points(
    grid: TimeAxis, points: TimeAxis, tolerance: int | None, further_advice: str = ""
) -> xr.Variable:
    """For points that each have their own time, its position on the grid's time axis, or -1."""
    if tolerance is not None:
        return xr.Variable(
            points.stamps.dims, nearest_dates(grid.middles, points.middles, tolerance)
        )
    stamps = grid.starts if grid.ends_its_periods else grid.dates
    positions = match_dates(stamps, points.dates)
    is_finer = grid.step and points.step and grid.step.length < calendars.DAY == points.step.length
    if is_finer or fall_between(stamps, points.dates[positions < 0], grid.step):
        half = calendars.duration_name(calendars.median_gap(grid.ticks) / 2)
        raise InputError(
            f"The points have other times ({some(points.dates.flat)}) than the grid "
            f"({some(grid.dates)}). Pass tolerance={half!r} to read the grid at the nearest of its "
            f"times{further_advice}."
        )
    return xr.Variable(points.stamps.dims, positions)


class Sampler:
    """The places of `at` on the grid of `raster`, ready to read any variable on that grid.

    With `steps`, each point is read at its own position along the raster's time.
    """

    def __init__(
        self,
        raster: Labelled,
        at: Labelled,
        method: str,
        steps: xr.Variable | None = None,
        within: str | float | None = None,
    ) -> None:
        self.combine = _blend if within is None else _first_with_data
        self.method = method
        self.grid, self.points = _comparable_places(raster, at)
        x, y = self.grid.express(self.points)
        self.shape = x.shape
        if within is None:
            stencil = find_stencil(self.grid, x.ravel(), y.ravel(), method)
        else:
            stencil = cells_within(self.grid, x.ravel(), y.ravel(), within)
        self.n_outside = int(np.isnan(stencil.weights).any(1).sum())
        #: The raster's dims that give way to those of the points.
        self.dims = self.grid.dims
        self.steps = None
        if steps is not None:
            self.dims = (*variables_of(raster)[find_time(raster)].dims, *self.dims)
            flat = steps.set_dims(
                dict(zip(self.points.dims, self.shape, strict=True))
            ).values.ravel()
            stencil.weights[flat < 0] = np.nan
            self.steps = np.where(flat < 0, flat.max(initial=0), flat)[:, None]
        self.has_gaps = bool(np.isnan(stencil.weights).any())
        self.stencil = _without_idle_corners(stencil)

    def _read(self, data: Any, positions: Sequence[Array], dtype: np.dtype) -> "Array | da.Array":
        weights = self.stencil.weights
        if isinstance(data, np.ndarray):
            at, order = tuple(along.ravel() for along in positions), np.arange(weights.size)
            if weights.shape[1] > 1:  # neighbouring points share their corners
                sizes = data.shape[-len(at) :]
                order, distinct = pd.factorize(np.ravel_multi_index(at, sizes))
                at = np.unravel_index(distinct, sizes)
            return self.combine(order.reshape(weights.shape), weights, dtype, _cells([at], data))
        row = self.shape[-1] if len(self.shape) > 1 else 1
        batch = max(_POINTS_PER_TASK, data.chunksize[-2] * data.chunksize[-1])
        return _read_lazily(
            data, positions, weights, dtype, max(batch // row, 1) * row, self.combine
        )

    def __call__(self, variable: xr.Variable, period: float | None = None) -> xr.Variable:
        """The values at the points. With a `period`, they are directions."""
        is_linear = self.method == "linear"
        if is_linear and (variable.dtype.kind not in "iuf" or "flag_values" in variable.attrs):
            raise InputError("Classes and events cannot be interpolated linearly: use 'nearest'.")
        dims = [dim for dim in self.dims if dim in variable.dims]
        others = [dim for dim in variable.dims if dim not in dims]
        if shared := set(others) & set(self.points.dims):
            raise InputError(
                f"The grid and the points both have the dim {shared.pop()!r}: rename one."
            )
        positions = [self.stencil.rows, self.stencil.columns]
        if self.steps is not None and len(dims) == len(self.dims):
            positions.insert(0, np.broadcast_to(self.steps, positions[0].shape))
        dtype = variable.dtype.newbyteorder("=")
        if is_linear:
            dtype = np.dtype(np.float64)
        elif self.has_gaps:
            dtype = np.result_type(dtype, np.float32) if dtype.kind in "biuf" else np.dtype(object)
        read = partial(self._read, positions=positions, dtype=dtype)
        data = variable.transpose(*others, *dims).data
        values = mean_direction(read, data, period if is_linear else None)
        values = values.reshape(values.shape[:-1] + self.shape)
        return xr.Variable(
            (*others, *self.points.dims), values, aggregating.placeless(variable.attrs)
        )


def _comparable_places(raster: Labelled, at: Labelled) -> tuple[Horizontal, Horizontal]:
    layouts = [find_layout(raster, prefer_projected=flag) for flag in (False, True)]
    grids: list[Horizontal | None] = [grid for grid in layouts if grid is not None and grid.is_grid]
    if not grids and any(grid is not None and grid.is_moving_grid for grid in layouts):
        raise InputError(
            "The grid moves with time, and is read only while it stands still. Select one step at "
            "a time, read each with xa.sample, and join them with xr.concat."
        )
    if not grids:
        raise InputError(
            "Only a grid can be read at other places, and it needs coordinates such as lon and "
            f"lat, or x and y. The data to read have no grid among {examples(raster.coords, 8)}."
        )
    points = [find_places(at, prefer_projected=flag) for flag in (False, True)]
    if (found := comparable_places(grids, points)) is not None:
        return found
    have = "lon and lat" if grids[0] and grids[0].geographic else "x and y"
    raise InputError(
        f"The grid is on {have}, which the points lack. State the CRS of the side on x and y, as "
        "in .assign_attrs(crs='EPSG:32632'), or pass the Dataset that has its grid mapping. If "
        "the points are in the grid's system already, name their coordinates so."
    )


def reader(
    raster: Labelled,
    at: Labelled,
    method: str,
    steps: xr.Variable | None = None,
    within: str | float | None = None,
) -> Sampler | aggregating.Aggregator:
    """What reads the raster's variables at these places, by that method."""
    if method not in METHODS:
        raise InputError(f"The method is one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    if within is not None and method != "nearest":
        raise InputError("within= looks for the nearest cell that has data, so it needs 'nearest'.")
    if method in aggregating.METHODS:
        return aggregating.Aggregator(raster, *_comparable_places(raster, at), method)
    return Sampler(raster, at, method, steps, within)


def is_coarser(raster: Labelled, other: Labelled) -> bool:
    """Whether both are grids, and the cells of the first are the larger."""
    grid, places = _comparable_places(raster, other)
    if not places.is_grid or not places.can_express(grid):
        return False
    return aggregating.cells_in_one(places, grid) > 1.05 * aggregating.cells_in_one(grid, places)


def coords_after_sampling(
    raster: Labelled, at: Labelled, sampler: Sampler | aggregating.Aggregator
) -> dict[Hashable, xr.Variable]:
    """The raster's coordinates on its other dims, and those of the points."""
    points, mappings = sampler.points, grid_mapping_names(raster)
    coords = {
        name: c.variable
        for name, c in raster.coords.items()
        if not set(c.dims) & set(sampler.dims) and name not in mappings
    }
    for name, c in (*at.coords.items(), (points.x.name, points.x), (points.y.name, points.y)):
        # The points' own single date or level is not the raster's.
        is_place = c.ndim or name in (points.x.name, points.y.name, *grid_mapping_names(at))
        is_axis = role_of(name, c.variable) or level_kind(name, c.variable)
        is_free = name not in coords and name not in raster.dims and not is_axis
        is_taken = name in coords and name in raster.dims
        if set(c.dims) <= set(points.dims) and (is_place or is_free) and not is_taken:
            coords[name] = c.variable
    return coords


def _own_steps(
    raster: Labelled, at: Labelled, tolerance: str | timedelta | None
) -> xr.Variable | None:
    """`steps_of_points`, if the raster has a time and each point has its own."""
    ours, theirs, places = find_time(raster), find_time(at), find_layout(at)
    if ours is None or theirs is None or places is None:
        return None
    if not set(at[theirs].dims) <= set(places.dims):
        return None
    axes = TimeAxis(raster, ours, "The grid"), TimeAxis(at, theirs, "at=")
    if axes[0].stamps.ndim != 1 or not all(calendars.holds_dates(axis.stamps) for axis in axes):
        raise InputError(
            f"Each point has its own {theirs!r}, so both it and the grid's {ours!r} must hold "
            "dates, the grid's along one dim. Convert them, or drop the points' to read all times."
        )
    ticks = None if tolerance is None else calendars.duration(tolerance, "tolerance")
    return steps_of_points(axes[0], axes[1], ticks)


def sample(
    raster: Raster,
    at: Labelled | pd.DataFrame,
    method: str = "nearest",
    *,
    tolerance: str | timedelta | None = None,
    within: str | float | None = None,
) -> Raster:
    """The values of a rectilinear or curvilinear grid at points, or at another grid's cells.

    `at` may be a table or a GeoDataFrame, in any stated CRS. `method` is "nearest" or "linear".
    With "nearest" and a distance `within`, such as "20 km", a point on a cell without data takes
    the nearest that has some. "mean" and "mode" bring a fine grid onto a coarser one, by area.
    Points that each have their own time are read at that time, or with a `tolerance` such as
    "3h" at the nearest one. Points off the grid are missing, and the attribute `points_outside`
    counts them. Chunked data stay lazy, and only the chunks needed are read.

    Examples
    --------
    >>> grid = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], {"lat": [50, 51], "lon": [7, 8]})
    >>> sample(grid, pd.DataFrame({"lon": [7.5], "lat": [50.0]}), "linear").values
    array([1.5])
    """
    raster, points = as_labelled(raster), as_labelled(at)
    if not isinstance(raster, Labelled) or not isinstance(points, Labelled):
        raise InputError("sample takes a grid, and points as a table, a Dataset or a DataArray.")
    if find_time(raster) is not None and find_time(points) is not None:
        raster, points = with_dates(raster, strict=False), with_dates(points, strict=False)
    if (
        isinstance(raster, xr.DataArray)
        and "band" in raster.dims
        and {"scales", "offsets"} & {*raster.attrs}
    ):
        read = sample(by_band(raster), points, method, tolerance=tolerance, within=within)
        return read.to_dataarray("band", raster.name).assign_coords(band=raster["band"].values)
    if is_large_file(raster) and in_pieces(raster) is not raster:
        return sample(
            in_pieces(raster), points, method, tolerance=tolerance, within=within
        ).compute()
    sampler = reader(raster, points, method, _own_steps(raster, points, tolerance), within)
    if method in aggregating.METHODS and sampler.n_outside == prod(sampler.shape):
        raise InputError("The two grids do not overlap. Check their coordinates and their CRS.")
    coords = coords_after_sampling(raster, points, sampler)
    counted: dict[str, Any] = {"points_outside": sampler.n_outside}
    attrs = {key: value for key, value in raster.attrs.items() if key != "crs"}
    if "crs" in points.attrs:
        counted["crs"] = points.attrs["crs"]
    if isinstance(raster, xr.DataArray):
        values = sampler(decoded(raster.variable, "The raster"), period_of(raster.attrs))
        return xr.DataArray(values, coords, name=raster.name, attrs=values.attrs | counted)
    describing, mappings = describing_names(raster), grid_mapping_names(raster)
    variables = {}
    for name, array in raster.data_vars.items():
        on_grid = set(sampler.grid.dims) & set(array.dims)
        if len(on_grid) == 2 and name not in describing and name not in coords:
            variables[name] = sampler(decoded(array.variable, repr(name)), period_of(array.attrs))
            variables[name].attrs |= counted
        elif not set(sampler.dims) & set(array.dims) and name not in mappings:
            variables[name] = array.variable
    return xr.Dataset(variables, coords, attrs | counted)
