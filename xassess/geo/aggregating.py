"""Bringing a fine grid onto a coarse one. A fine cell counts where its centre lies."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from math import ceil, prod, sqrt
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.chunks import rechunked
from xassess.coords.areas import find_areas
from xassess.coords.axes import Labelled
from xassess.coords.directions import mean_direction
from xassess.coords.places import Horizontal
from xassess.errors import InputError
from xassess.fields import Array, is_present
from xassess.geo.stencils import find_stencil
from xassess.threads import each, n_threads

METHODS = ("mean", "mode")
# The fine cells whose coarse cells are looked up, to find the part that each tile needs.
_LATTICE = 2**18
# The fine cells of one tile, and the values in one task.
_TILE_CELLS, _TASK_VALUES = 2**20, 2**23

Window = tuple[slice, slice]


def _part(grid: Horizontal, window: Window) -> Horizontal:
    cut = dict(zip(grid.dims, window, strict=True))
    x, y = (c.isel(cut, missing_dims="ignore") for c in (grid.x, grid.y))
    return Horizontal(x, y, grid.geographic, grid.crs)


def _coarse_cells(fine: Horizontal, coarse: Horizontal) -> tuple[Array, Array]:
    """The row and the column of the coarse cell that holds each fine centre, or -1."""
    if fine.x.ndim == coarse.x.ndim == 1 and coarse.has_system_of(fine):
        # Rows and columns can be looked up apart, beside any place that is on the grid.
        x, y = coarse.transform(
            fine, *(fine.standard(c).values.astype(float) for c in (fine.x, fine.y))
        )
        x0, y0 = (float(coarse.standard(c).values[0]) for c in (coarse.x, coarse.y))
        down = find_stencil(coarse, np.full(len(y), x0), y, "nearest")
        across = find_stencil(coarse, x, np.full(len(x), y0), "nearest")
        return (
            np.where(down.weights == 1, down.rows, -1),
            np.where(across.weights == 1, across.columns, -1).T,
        )
    x, y = coarse.express(fine)
    found = find_stencil(coarse, x.ravel(), y.ravel(), "nearest")
    rows, columns = (np.where(found.weights == 1, at, -1) for at in found[:2])
    return rows.reshape(x.shape), columns.reshape(x.shape)


def _shape(grid: Horizontal) -> tuple[int, ...]:
    return tuple({**grid.x.sizes, **grid.y.sizes}[dim] for dim in grid.dims)


def cells_in_one(fine: Horizontal, coarse: Horizontal) -> float:
    """How many cells of the first grid lie in one of the second, on average; 0 if none does."""
    rows, columns = np.broadcast_arrays(*_coarse_cells(_part(fine, _lattice(fine)), coarse))
    if not (inside := np.argwhere((rows >= 0) & (columns >= 0))).size:
        return 0
    middle = inside[len(inside) // 2] * (_lattice(fine)[0].step)
    down, across = (slice(max(i - 50, 0), i + 50) for i in middle)
    rows, columns = np.broadcast_arrays(*_coarse_cells(_part(fine, (down, across)), coarse))
    cells = (rows * _shape(coarse)[1] + columns)[(rows >= 0) & (columns >= 0)]
    return len(cells) / len(np.unique(cells))


def _lattice(grid: Horizontal) -> Window:
    step = ceil(sqrt(prod(_shape(grid)) / _LATTICE))
    return slice(None, None, step), slice(None, None, step)


def _means(cells: Array, weights: Array, n_cells: int, values: Array) -> Array:
    present = np.where(values == values, weights, 0)
    return np.bincount(cells, present * np.where(present > 0, values, 0), n_cells) / np.bincount(
        cells, present, n_cells
    )


def _modes(cells: Array, weights: Array, n_cells: int, values: Array) -> Array:
    """Of classes that cover the same area, the lowest."""
    known = is_present(values)
    codes, classes = pd.factorize(values[known], sort=True)
    pairs, keys = pd.factorize(cells[known] * max(len(classes), 1) + codes, sort=True)
    areas = np.bincount(pairs, weights[known])
    cell, code = np.divmod(keys, max(len(classes), 1))
    # Rounding must not decide between equal areas.
    order = np.lexsort((code, -np.round(areas / weights.max(initial=1e-300), 6), cell))
    first = order[np.diff(cell[order], prepend=-1) > 0]
    modes = np.full(n_cells, np.nan, float if values.dtype.kind in "biuf" else object)
    modes[cell[first]] = classes[code[first]]
    return modes


@dataclass(frozen=True, eq=False)
class _Tile:
    """Some coarse cells, and the fine ones around them."""

    fine: Horizontal
    coarse: Horizontal
    window: Window
    method: str
    period: float | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(cut.stop - cut.start for cut in self.window)

    def __call__(self, values: Array, areas: Array) -> Array:
        rows, columns = (
            at - cut.start
            for at, cut in zip(_coarse_cells(self.fine, self.coarse), self.window, strict=True)
        )
        height, width = self.shape
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        weights = np.broadcast_to(areas, inside.shape)[inside].astype(float)
        func = _means if self.method == "mean" else _modes
        of_field = partial(
            func, (rows * width + columns)[inside], np.nan_to_num(weights), height * width
        )
        fields = values.reshape(-1, *values.shape[-2:])
        with np.errstate(invalid="ignore", divide="ignore"):
            found = [mean_direction(of_field, field[inside], self.period) for field in fields]
        return np.reshape(found, (*values.shape[:-2], height, width))


class Aggregator:
    """As `Sampler`, for the mean or the most common value of the fine cells in each coarse one."""

    def __init__(self, raster: Labelled, grid: Horizontal, points: Horizontal, method: str) -> None:
        if not points.is_grid:
            raise InputError(
                f"{method!r} brings a fine grid onto a coarse one, and these are points. Read the "
                "grid at them with 'nearest' or 'linear'."
            )
        self.grid, self.points, self.method = grid, points, method
        self.dims: tuple[Hashable, ...] = grid.dims
        self.shape = _shape(points)
        cells = find_areas(raster)
        self.areas = cells.relative() if cells is not None and cells.dims else xr.Variable((), 1.0)
        if not (per_cell := cells_in_one(grid, points)):
            self.n_outside, self.tiles = prod(self.shape), []
            return
        step = _lattice(grid)[0].step
        rows, columns = np.broadcast_arrays(*_coarse_cells(_part(grid, _lattice(grid)), points))
        # A tile must span several steps of the lattice, or none of that may fall into it.
        side = max(int(sqrt(max(_TILE_CELLS, 64 * step**2) / self._most_in_one(per_cell))), 1)
        down, across = ([slice(i, min(i + side, n)) for i in range(0, n, side)] for n in self.shape)
        inside = (rows >= 0) & (columns >= 0)
        lattice = pd.DataFrame(np.argwhere(inside) * step)
        by_tile = lattice.groupby([rows[inside] // side, columns[inside] // side])
        firsts, lasts = by_tile.min() - 3 * (step - 1), by_tile.max() + 3 * (step - 1) + 1
        needed = {
            tile: tuple(slice(max(a, 0), b) for a, b in zip(first, last, strict=True))
            for tile, first, last in zip(firsts.index, firsts.values, lasts.values, strict=True)
        }
        self.tiles = [
            [((a, b), needed.get((i, j))) for j, b in enumerate(across)] for i, a in enumerate(down)
        ]
        reached = len(np.unique((rows * self.shape[1] + columns)[inside]))
        self.n_outside = prod(self.shape) - reached if step == 1 else 0

    def _most_in_one(self, per_cell: float) -> float:
        """`cells_in_one` looks at 100 cells a side, so it may see only a part of a coarse one."""
        return (
            per_cell
            if per_cell < 500
            else max(per_cell, prod(_shape(self.grid)) / prod(self.shape))
        )

    def __call__(self, variable: xr.Variable, period: float | None = None) -> xr.Variable:
        are_numbers = variable.dtype.kind in "iuf" and "flag_values" not in variable.attrs
        if self.method == "mean" and not are_numbers:
            raise InputError("Classes and events have no mean: use 'mode'.")
        others = [dim for dim in variable.dims if dim not in self.dims]
        data = variable.transpose(*others, *self.dims).data
        areas = self.areas.set_dims(self.dims).data
        is_lazy, dtype = variable.chunks is not None, float if data.dtype.kind in "biuf" else object

        def of_tile(windows: tuple[Window, Any]) -> Any:
            window, needed = windows
            needed = needed or (slice(1), slice(1))  # it reaches no fine cell, and stays missing
            tile = _Tile(
                _part(self.grid, needed),
                self.points,
                window,
                self.method,
                period if self.method == "mean" else None,
            )
            cut = tuple(
                part if n > 1 else slice(None) for part, n in zip(needed, areas.shape, strict=True)
            )
            if not is_lazy:
                return tile(data[(..., *needed)], np.asarray(areas[cut]))
            return _lazily(tile, data[(..., *needed)], areas[cut], dtype)

        flat = [windows for row in self.tiles for windows in row]
        parts = iter(list(each(of_tile, flat, 1 if is_lazy else n_threads())))
        rows = [np.concatenate([next(parts) for _ in row], axis=-1) for row in self.tiles]
        values = np.concatenate(rows, axis=-2)
        if self.method == "mode" and variable.dtype.kind == "f":
            values = values.astype(variable.dtype.newbyteorder("="))
        return xr.Variable((*others, *self.points.dims), values, placeless(variable.attrs))


def _lazily(tile: _Tile, values: Any, areas: Any, dtype: type) -> Any:
    import dask.array as da

    budget = max(_TASK_VALUES // prod(values.shape[-2:]), 1)
    leading = []
    for sizes in values.chunks[:-2]:
        leading.append(sizes if max(sizes) <= budget else budget)
        budget = max(budget // max(sizes), 1)
    values = rechunked(values, (*leading, -1, -1))
    axes = tuple(range(values.ndim))
    return da.blockwise(
        tile, axes, values, axes, da.asarray(areas).rechunk(-1), axes[-2:],
        adjust_chunks=dict(zip(axes[-2:], tile.shape, strict=True)),
        align_arrays=False, meta=np.empty((0,) * values.ndim, dtype),
    )  # fmt: skip


def placeless(attrs: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """Without what describes the grid that values were read from."""
    return {k: v for k, v in attrs.items() if k not in ("grid_mapping", "cell_measures", "crs")}
