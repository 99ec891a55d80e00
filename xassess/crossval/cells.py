"""One linear model in each cell of the dims that folds do not split."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from xassess.chunks import rechunked, whole_along
from xassess.crossval.features import Features, Floats, Target
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.partition import RowSplits
from xassess.threads import each, n_threads

if TYPE_CHECKING:
    import dask.array as da

# Values in one tile of cells: few enough for the cache, but enough to outweigh Python's overhead.
_TILE = 2**19


@dataclass(frozen=True)
class CellRegression:
    """Least squares with an intercept, in each cell of the dims that the folds do not split.

    It is a model for `cross_validate`: with folds in time, each grid cell or station gets its own
    coefficients. Chunked data give a lazy result. A sample counts in a cell where the target and
    all features are finite, and a cell with fewer training samples than coefficients predicts
    nothing. A feature that is constant in a cell, or follows from earlier ones, is left out there.
    Under `LeaveOneOut` one fit per cell gives all predictions, and their SSE is PRESS.
    """


def predict_cells(
    target: Target, features: Features, sizes: dict[Hashable, int], splits: RowSplits | None
) -> xr.Variable:
    """Predictions on `repeat` and the target's dims. Without splits, those of a fit to all."""
    variables = [*features.variables.values(), target.variable]
    for name, variable in zip([*features.variables, target.name], variables, strict=True):
        if variable.dtype.kind not in "biuf" or name in features.categories:
            raise InputError(
                f"CellRegression takes numbers, but {name!r} holds none. Convert dates to "
                "numbers, and classes to 0/1 variables."
            )
    repeats = 1 if splits is None else len(splits.partition.labels)
    cells = [dim for dim in target.sizes if dim not in sizes]
    dims = (*cells, *sizes)
    arrays = [variable.set_dims(dims).data for variable in variables]
    values: Floats | da.Array
    if not any(variable.chunks for variable in variables):
        values = _block(len(cells), repeats, n_threads(), splits, *arrays)
    else:
        values = _lazily(len(cells), repeats, splits, arrays)
    return xr.Variable(("repeat", *dims), values).transpose("repeat", *target.sizes)


def _lazily(
    n_cell_dims: int, repeats: int, splits: RowSplits | None, arrays: "list[Array | da.Array]"
) -> "da.Array":
    import dask
    import dask.array as da

    # Whole series of some cells; all variables follow the target's chunks.
    y = da.asarray(arrays[-1])
    if any(len(sizes) > 1 for sizes in y.chunks[n_cell_dims:]):
        y = whole_along(y, range(n_cell_dims, y.ndim))
    index, args = tuple(range(1, y.ndim + 1)), []
    for array in [*arrays[:-1], y]:
        chunks = [
            lengths if n > 1 else (1,) for lengths, n in zip(y.chunks, array.shape, strict=True)
        ]
        args += [rechunked(da.asarray(array), tuple(chunks)), index]
    block, meta = partial(_block, n_cell_dims, repeats, 1), np.empty((0,) * (y.ndim + 1))
    shared = dask.delayed(splits, traverse=False)
    return da.blockwise(block, (0, *index), shared, None, *args, new_axes={0: repeats}, meta=meta)


def _block(
    n_cell_dims: int, repeats: int, threads: int, splits: RowSplits | None, *arrays: Array
) -> Floats:
    from xassess.crossval.kernels import fit_and_predict

    shape = arrays[-1].shape
    grid, n = shape[:n_cell_dims] or (1,), prod(shape[n_cell_dims:])
    views = [np.broadcast_to(array, shape).reshape(grid + shape[n_cell_dims:]) for array in arrays]
    out = np.full((repeats, prod(grid), n), np.nan)
    per_tile = max(_TILE // (n * len(arrays)), 1)
    is_one_by_one = splits is not None and _leaves_one_out(splits)

    def tile(start: int) -> None:
        pred = out[:, start : start + per_tile]
        at = np.unravel_index(np.arange(start, start + pred.shape[1]), grid)
        data = np.empty((pred.shape[1], len(views), n))
        for j, view in enumerate(views):
            data[:, j] = view[at].reshape(-1, n)
        complete = np.asarray(np.isfinite(data).all(axis=1))
        if splits is None:
            fit_and_predict(data, complete, np.arange(n), np.arange(n), False, pred[0])
        elif is_one_by_one:
            rows = np.flatnonzero(splits.partition.usable[splits.sample_of_row])
            fit_and_predict(data, complete, rows, rows, True, pred[0])
            pred[0][:, splits.labels[0] < 0] = np.nan
        else:
            for split in splits.numbers:
                repeat = split // splits.partition.n_folds
                fit_and_predict(data, complete, *splits.at(split), False, pred[repeat])

    list(each(tile, range(0, prod(grid), per_tile), threads))
    return out.reshape(repeats, *shape)


def _leaves_one_out(splits: RowSplits) -> bool:
    partition = splits.partition
    if len(partition.labels) > 1 or partition.withheld.size or partition.draws is not None:
        return False
    return bool(np.bincount(splits.labels[0] + 1)[1:].max(initial=0) == 1)
