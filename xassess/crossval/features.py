"""Features as the columns of a table, whatever dims they lie along."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.chunks import evenly_chunked
from xassess.coords.dates import clock_values
from xassess.coords.inputs import as_labelled, describing_coordinates, holds_geometries
from xassess.coords.labels import in_native_order, without_padding
from xassess.coords.units import conversion
from xassess.errors import InputError, examples
from xassess.fields import Array
from xassess.folds.partition import Numbers
from xassess.folds.source import Tabular, column

if TYPE_CHECKING:
    import dask.array as da

Sizes = Mapping[Hashable, int]
State = TypeVar("State")

_VALUES_AT_ONCE = 2**22


def as_dataset(given: Tabular, argument: str) -> xr.Dataset:
    data = as_labelled(given)
    if isinstance(data, xr.DataArray) and data.name is not None:
        return data.to_dataset()
    if not isinstance(data, xr.Dataset):
        raise InputError(
            f"{argument} must be a Dataset or a DataFrame with one variable for each feature, not "
            f"a {type(data).__name__}. Bands become variables with .to_dataset('band')."
        )
    return data


def feature_names(features: Iterable[Hashable] | None) -> list[Hashable]:
    names = list(features) if isinstance(features, Iterable) else []
    names = [features] if isinstance(features, str) else names
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise InputError("features= must list the predictors' names, such as ['slope', 'soil'].")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"features= lists {twice!r} twice. Remove one.")
    return [str(name) if isinstance(name, str) else name for name in names]


@dataclass(frozen=True)
class Features:
    """Decoded variables of numpy or dask, and the dtypes of those that were categoricals."""

    variables: dict[Hashable, xr.Variable]
    categories: dict[Hashable, pd.CategoricalDtype]

    @classmethod
    def of(cls, ds: xr.Dataset, names: list[Hashable], argument: str = "features") -> "Features":
        found = {name: column(ds, name, argument) for name in names}
        # Estimators take no durations, such as a forecast's lead.
        found |= {n: v / np.timedelta64(1, "D") for n, v in found.items() if v.dtype.kind == "m"}
        categories = {
            name: variable.dtype
            for name, variable in found.items()
            if isinstance(variable.dtype, pd.CategoricalDtype)
        }
        return cls({name: plain(variable) for name, variable in found.items()}, categories)

    @property
    def sizes(self) -> dict[Hashable, int]:
        """The dims of all features, in the order of the one with most."""
        widest_first = sorted(self.variables.values(), key=lambda variable: -variable.ndim)
        return {dim: size for variable in widest_first for dim, size in variable.sizes.items()}

    def require_within(self, sizes: Sizes) -> None:
        for name, variable in self.variables.items():
            if extra := [dim for dim in variable.dims if dim not in sizes]:
                raise InputError(
                    f"The feature {name!r} has the dim {extra[0]!r}, which the target lacks: it "
                    f"has {examples(sizes, 8)}. Select along it, make each label a feature with "
                    f".to_dataset({extra[0]!r}), or read a raster at the points with xa.sample."
                )

    def require_same_units(self, trained: "Features") -> None:
        for name, variable in self.variables.items():
            ours, theirs = variable.attrs.get("units"), trained.variables[name].attrs.get("units")
            if ours and theirs and conversion(str(ours), str(theirs)) != (1, 0):
                raise InputError(
                    f"{name!r} is in {theirs!r} in the training data and in {ours!r} in new. "
                    "Convert one."
                )

    def table(self, sizes: Sizes, rows: Numbers) -> pd.DataFrame:
        """These rows, in C order of `sizes`. Chunked features are read, in one graph."""
        arrays = [_expanded(variable, sizes) for variable in self.variables.values()]
        if any(variable.chunks for variable in self.variables.values()):
            import dask

            arrays = list(dask.compute(*arrays))
        return _table(list(self.variables), self.categories, arrays, tuple(sizes.values()), rows)

    def map(
        self, func: Callable[[State, pd.DataFrame], Array], state: State, width: int
    ) -> xr.Variable:
        """`width` floats for each element, from ``func(state, table)``; lazy if any feature is."""
        sizes = self.sizes
        if not sizes or 0 in sizes.values():
            raise InputError(f"new has nothing to predict at: its features have sizes {sizes}.")
        arrays = [_expanded(variable, sizes) for variable in self.variables.values()]
        block = partial(_map_block, func, list(self.variables), self.categories, width)
        dims = ("<output>", *sizes)
        if not any(variable.chunks for variable in self.variables.values()):
            return xr.Variable(dims, block(state, *arrays))
        import dask
        import dask.array as da

        index = tuple(range(1, len(dims)))
        args = [arg for array in arrays for arg in (_as_dask(array), index)]
        # One key for the state, so that a cluster is sent it once.
        shared = dask.delayed(state, traverse=False)
        meta = np.empty((0,) * len(dims))
        lazy = da.blockwise(block, (0, *index), shared, None, *args, new_axes={0: width}, meta=meta)
        return xr.Variable(dims, lazy)


def plain(variable: xr.Variable) -> xr.Variable:
    """The variable on numpy or dask, with text as Python's strings."""
    if variable.chunks is not None:
        return variable
    values = np.asarray(clock_values(variable))
    if values.dtype.kind in "ST":
        values = values.astype(str if values.dtype.kind == "S" else object)
    return xr.Variable(variable.dims, in_native_order(values), variable.attrs)


def result_on(
    ds: xr.Dataset,
    sizes: Sizes,
    variables: Mapping[str, xr.Variable],
    without: Iterable[Hashable] = (),
    described: Mapping[Hashable, Any] | None = None,
) -> xr.Dataset:
    """The variables beside what describes these dims, and any cell areas that `described` names.

    All are in forms that netCDF and Zarr can hold.
    """

    def even(variable: xr.Variable) -> xr.Variable:
        return variable.copy(data=evenly_chunked(variable.data)) if variable.chunks else variable

    ds = ds.reset_index([dim for dim in sizes if dim in ds.indexes and ds.indexes[dim].nlevels > 1])
    like = xr.DataArray(
        np.broadcast_to(0, tuple(sizes.values())), dims=tuple(sizes), attrs=described or {}
    )
    coords = {
        name: even(plain(variable.to_base_variable())).copy(deep=False)
        for name, variable in describing_coordinates(ds, like, {*variables, *without}).items()
        if not holds_geometries(variable)
    }
    attrs = {"crs": ds.attrs["crs"]} if "crs" in ds.attrs else {}
    return xr.Dataset({name: even(variables[name]) for name in variables}, coords, attrs)


def _expanded(variable: xr.Variable, sizes: Sizes) -> Any:
    """The data on all the dims, with length 1 along those that it lacks."""
    return variable.set_dims(list(sizes)).data


def _as_dask(array: "Array | da.Array") -> "da.Array":
    import dask.array as da

    return array if isinstance(array, da.Array) else da.from_array(array, chunks=-1)


def _table(
    names: list[Hashable],
    categories: Mapping[Hashable, pd.CategoricalDtype],
    arrays: Iterable[Array],
    shape: tuple[int, ...],
    rows: Numbers,
) -> pd.DataFrame:
    columns = {}
    for name, array in zip(names, arrays, strict=True):
        whole = np.broadcast_to(array, shape)
        values: Array = whole.ravel()[rows] if whole.flags.c_contiguous else whole.flat[rows]
        if values.dtype.kind in "OU":
            values = values.astype(object) if name in categories else without_padding(values)
        columns[name] = pd.Series(values).astype(categories[name]) if name in categories else values
    return pd.DataFrame(columns, copy=False)


def _map_block(
    func: Callable[[State, pd.DataFrame], Array],
    names: list[Hashable],
    categories: Mapping[Hashable, pd.CategoricalDtype],
    width: int,
    state: State,
    *arrays: Array,
) -> NDArray[np.float64]:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    out, step = np.empty((width, prod(shape))), max(_VALUES_AT_ONCE // len(names), 1)
    for start in range(0, prod(shape), step):
        rows = np.arange(start, min(start + step, prod(shape)))
        out[:, start : start + step] = func(state, _table(names, categories, arrays, shape, rows))
    return out.reshape(width, *shape)
