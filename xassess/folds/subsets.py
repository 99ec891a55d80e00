"""The part of the data that a mask over its samples selects."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
import xarray as xr

from xassess.coords.inputs import data_names
from xassess.folds.rows import positions

Data = TypeVar("Data", xr.Dataset, xr.DataArray)


def subset(obj: Data, mask: xr.Variable, keys: Sequence[Hashable]) -> Data:
    """Along one dim, the selected samples. On a grid, which keeps its shape, the rest missing.

    `mask` may count a bootstrap's draws. A grid cannot repeat cells, and gets them as a coordinate.
    """
    if mask.ndim == 1:
        return obj.isel({mask.dims[0]: positions(mask.values)})
    if mask.dtype != bool:
        obj, mask = obj.assign_coords(draws=mask), mask > 0
    if isinstance(obj, xr.DataArray):
        blanked = _blank(obj.variable, mask)
        part = obj.copy(deep=False, data=blanked.data)
        part.encoding = blanked.encoding
        return part
    on_grid = [name for name in data_names(obj, keys) if set(mask.dims) <= set(obj[name].dims)]
    return obj.assign({name: _blank(obj.variables[name], mask) for name in on_grid})


def _blank(variable: xr.Variable, mask: xr.Variable) -> xr.Variable:
    # xarray would make objects of booleans, which nothing can compute with.
    values = variable.astype(np.float32) if variable.dtype == bool else variable
    # The rest of the encoding may be for a dtype that cannot hold a gap.
    encoding = {key: value for key, value in variable.encoding.items() if key == "grid_mapping"}
    return xr.Variable(variable.dims, values.where(mask).data, variable.attrs, encoding)
