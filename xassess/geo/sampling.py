"""Reading a grid at points, or at the cells of another grid."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError, examples
from xassess.geo.axes import (
    Horizontal,
    Labelled,
    describing_names,
    find_layout,
    find_time,
    grid_mapping_names,
)
from xassess.geo.crs import require_same_crs
from xassess.geo.inputs import as_labelled, decoded
from xassess.geo.lines import Array
from xassess.geo.stencils import Stencil, find_stencil

Raster = TypeVar("Raster", xr.DataArray, xr.Dataset)
METHODS = ("nearest", "linear")
# Points in one task, unless the raster's chunks hold more cells than this.
_POINTS_PER_TASK = 2**16
# Small chunks share a task, or scheduling would take longer than reading.
_VALUES_PER_TASK = 2**23


def _cells(places: Sequence[tuple[Array, Array]], *blocks: Array) -> list[Array]:
    """Each block's values at its rows and columns.

    The cells come first, so that putting them in order moves whole rows of memory.
    """
    pairs = zip(places, blocks, strict=True)
    return [np.moveaxis(block, (-2, -1), (0, 1))[at] for at, block in pairs]


def _blend(order: Array, weights: Array, dtype: Any, *batches: list[Array]) -> Array:
    """The weighted sum of each point's corners, which are the `order`-th of all the cells."""
    parts = [cells for batch in batches for cells in batch]
    if weights.shape[1] > 1:
        total = np.einsum("pc...,pc->p...", np.concatenate(parts)[order], weights, dtype=dtype)
        return np.moveaxis(total, 0, -1)
    total = np.empty((len(order), *parts[0].shape[1:]), dtype)
    points = np.split(np.argsort(order[:, 0]), np.cumsum([len(cells) for cells in parts[:-1]]))
    for own, cells in zip(points, parts, strict=True):
        total[own] = cells
    if (outside := np.isnan(weights[:, 0])).any():
        total[outside] = np.nan
    return np.moveaxis(total, 0, -1)


def _by_chunk(stencil: Stencil, edges: list[Array]) -> tuple[list[Any], Array]:
    """For each chunk that holds any of the cells, its index and their places in it.

    Also, for each corner, its number among all those cells.
    """
    rows, columns = stencil.rows.ravel(), stencil.columns.ravel()
    i, j = (
        np.searchsorted(e, at, "right") - 1 for e, at in zip(edges, (rows, columns), strict=True)
    )
    chunk = i * len(edges[1]) + j
    order = np.lexsort((columns, rows, chunk))
    reads = []
    for own in np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1):
        index = int(i[own[0]]), int(j[own[0]])
        reads.append((index, (rows[own] - edges[0][index[0]], columns[own] - edges[1][index[1]])))
    return reads, np.argsort(order).reshape(stencil.rows.shape)


def _read_lazily(data: Any, stencil: Stencil, dtype: Any, batch: int) -> Any:
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    token = tokenize(data, *stencil, dtype, batch)
    name, sizes = f"sample-{token}", []
    tasks: dict[Any, Task] = {}
    edges = [np.cumsum((0, *sizes)) for sizes in data.chunks[-2:]]
    chunks_per_task = max(_VALUES_PER_TASK // prod(data.chunksize), 1)
    for b, start in enumerate(range(0, len(stencil.rows), batch)):
        own = Stencil(*(array[start : start + batch] for array in stencil))
        reads, order = _by_chunk(own, edges)
        blend = partial(_blend, order, own.weights, dtype)
        sizes.append(len(order))
        for outer in product(*map(range, data.numblocks[:-2])):
            keys: list[Any] = []
            for first in range(0, len(reads), chunks_per_task):
                indexes, places = zip(*reads[first : first + chunks_per_task], strict=True)
                blocks = [TaskRef((data.name, *outer, *index)) for index in indexes]
                keys.append((f"cells-{token}", *outer, b, first))
                tasks[keys[-1]] = Task(keys[-1], partial(_cells, places), *blocks)
            tasks[name, *outer, b] = Task((name, *outer, b), blend, *map(TaskRef, keys))
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[data])
    chunks = (*data.chunks[:-2], tuple(sizes))
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _without_idle_corners(stencil: Stencil) -> Stencil:
    """Point corners that add nothing at a cell that is needed anyway.

    Then no gap spreads through a weight of 0, and no chunk is read for a point off the grid.
    """
    off = np.isnan(stencil.weights).any(1)
    corner = np.where(
        stencil.weights == 0, stencil.weights.argmax(1)[:, None], np.arange(stencil.rows.shape[1])
    )
    point = np.where(off, np.argmin(off), np.arange(off.size))[:, None]
    return Stencil(stencil.rows[point, corner], stencil.columns[point, corner], stencil.weights)


class Sampler:
    """The places of `at` on the grid of `raster`, ready to read any variable on that grid."""

    def __init__(self, raster: Labelled, at: Labelled, method: str) -> None:
        if method not in METHODS:
            raise InputError(f"Interpolation is 'nearest' or 'linear', not {method!r}.")
        self.method = method
        self.grid, self.points = _comparable_places(raster, at)
        time = find_time(at)
        if (
            time is not None
            and find_time(raster) is not None
            and set(at[time].dims) & set(self.points.dims)
        ):
            raise InputError(
                f"Each point has its own {time!r}, but a grid is read at fixed places. For a "
                "table of stations, make station and date its index; for a track, use the grid's "
                ".interp with all three coordinates."
            )
        require_same_crs(raster, at, "The grid and the points", self.grid.geographic)
        x, y = self.points.values()
        self.shape = x.shape
        stencil = find_stencil(self.grid, x.ravel(), y.ravel(), method)
        self.n_outside = int(np.isnan(stencil.weights).any(1).sum())
        self.stencil = _without_idle_corners(stencil)

    def __call__(self, variable: xr.Variable) -> xr.Variable:
        if self.method == "linear" and (
            variable.dtype.kind not in "iuf" or "flag_values" in variable.attrs
        ):
            raise InputError("Classes and events cannot be interpolated linearly: use 'nearest'.")
        others = [dim for dim in variable.dims if dim not in self.grid.dims]
        if shared := set(others) & set(self.points.dims):
            raise InputError(
                f"The grid and the points both have the dim {shared.pop()!r}: rename one."
            )
        data = variable.transpose(*others, *self.grid.dims).data
        dtype = variable.dtype.newbyteorder("=")
        if self.method == "linear":
            dtype = np.dtype(np.float64)
        elif self.n_outside:
            dtype = np.result_type(dtype, np.float32) if dtype.kind in "biuf" else np.dtype(object)
        if variable.chunks is None:
            rows, columns, weights = self.stencil
            cells = _cells([(rows.ravel(), columns.ravel())], data)
            values = _blend(np.arange(rows.size).reshape(rows.shape), weights, dtype, cells)
        else:
            row = self.shape[-1] if len(self.shape) > 1 else 1
            batch = max(_POINTS_PER_TASK, data.chunksize[-2] * data.chunksize[-1])
            values = _read_lazily(data, self.stencil, dtype, max(batch // row, 1) * row)
        values = values.reshape(values.shape[:-1] + self.shape)
        attrs = {key: value for key, value in variable.attrs.items() if key != "grid_mapping"}
        return xr.Variable((*others, *self.points.dims), values, attrs)


def find_places(obj: Labelled, prefer_projected: bool = False) -> Horizontal | None:
    """The horizontal coordinates, those of a single station too."""
    if (found := find_layout(obj, prefer_projected=prefer_projected)) is not None:
        return found
    scalars = {name: c.variable.set_dims("point") for name, c in obj.coords.items() if not c.ndim}
    found = find_layout(xr.Dataset(scalars), prefer_projected=prefer_projected)
    return found and Horizontal(obj[found.x.name], obj[found.y.name], found.geographic)


def _comparable_places(raster: Labelled, at: Labelled) -> tuple[Horizontal, Horizontal]:
    grids = [find_layout(raster, prefer_projected=flag) for flag in (False, True)]
    grids = [grid for grid in grids if grid is not None and grid.is_grid]
    if not grids:
        raise InputError(
            "Only a grid can be read at other places, and it needs coordinates such as lon and "
            f"lat, or x and y. The data to read have no grid among {examples(raster.coords, 8)}."
        )
    points = [p for flag in (False, True) if (p := find_places(at, flag)) is not None]
    for grid, places in product(grids, points):
        if grid and grid.geographic == places.geographic:
            return grid, places
    have = "lon and lat" if grids[0] and grids[0].geographic else "x and y"
    raise InputError(
        f"The grid is on {have}, which the points lack. Name their coordinates so, or reproject "
        "them with pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)."
    )


def coords_after_sampling(raster: Labelled, at: Labelled, sampler: Sampler) -> dict[Hashable, Any]:
    """The raster's coordinates on its other dims, and those of the points."""
    grid, points, mappings = sampler.grid, sampler.points, grid_mapping_names(raster)
    coords = {
        name: c.variable
        for name, c in raster.coords.items()
        if not set(c.dims) & set(grid.dims) and name not in mappings
    }
    for name, c in (*at.coords.items(), (points.x.name, points.x), (points.y.name, points.y)):
        if set(c.dims) <= set(points.dims) and (c.ndim or name not in coords):
            coords[name] = c.variable
    return coords


def sample(raster: Raster, at: Labelled | pd.DataFrame, method: str = "nearest") -> Raster:
    """The values of a rectilinear or curvilinear grid at points, or at another grid's cells.

    `method` is "nearest" or "linear". Points off the grid are missing, and the attribute
    `points_outside` counts them. Chunked data stay lazy, and only the chunks needed are read.
    """
    points = as_labelled(at)
    sampler = Sampler(raster, points, method)
    coords = coords_after_sampling(raster, points, sampler)
    counted = {"points_outside": sampler.n_outside}
    attrs = {key: value for key, value in raster.attrs.items() if key != "crs"}
    if isinstance(raster, xr.DataArray):
        values = sampler(decoded(raster.variable, "The raster"))
        return xr.DataArray(values, coords, name=raster.name, attrs=values.attrs | counted)
    describing, mappings = describing_names(raster), grid_mapping_names(raster)
    variables = {}
    for name, array in raster.data_vars.items():
        on_grid = set(sampler.grid.dims) & set(array.dims)
        if len(on_grid) == 2 and name not in describing and name not in coords:
            variables[name] = sampler(decoded(array.variable, repr(name)))
            variables[name].attrs |= counted
        elif not on_grid and name not in mappings:
            variables[name] = array.variable
    return xr.Dataset(variables, coords, attrs | counted)
