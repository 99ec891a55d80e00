"""What a model learns from: the features as the columns of a table, and the target."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xassess.chunks import even_chunks, evenly_chunked
from xassess.coords.axes import Labelled
from xassess.coords.dates import clock_values
from xassess.coords.inputs import as_labelled, describing_coordinates, holds_geometries
from xassess.coords.labels import factorize, in_native_order, without_padding
from xassess.coords.units import conversion
from xassess.errors import InputError, examples
from xassess.fields import Array, is_present
from xassess.folds.partition import Numbers
from xassess.folds.samples import numbers_within
from xassess.folds.source import Tabular, column
from xassess.geo.rasters import by_band

if TYPE_CHECKING:
    import dask.array as da


Sizes = Mapping[Hashable, int]
State = TypeVar("State")
_VALUES_AT_ONCE = 2**22
Floats = NDArray[np.float64]
_FLAGS = ("flag_values", "flag_meanings")
_MAX_CLASSES = 1_000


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


def as_new_data(new: Tabular) -> xr.Dataset:
    """What is to be predicted, with a variable for each band of a raster."""
    data = as_labelled(new)
    return as_dataset(by_band(data) if isinstance(data, Labelled) else new, "new")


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
        small = _in_small_chunks(list(map(_as_dask, arrays)), width)
        args = [arg for array in small for arg in (array, index)]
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


def _in_small_chunks(arrays: "list[da.Array]", width: int) -> "list[da.Array]":
    """Results may take many times the memory of their features, so large chunks are cut."""
    cells = prod(np.max([array.chunksize for array in arrays], axis=0).tolist())
    first = max((array.chunks[0] for array in arrays), key=sum)
    most = max(max(first) * 2 * _VALUES_AT_ONCE // (cells * width), 1)
    cut = tuple(n for length in first for n in even_chunks(length, most))
    return [a.rechunk({0: cut}) if a.shape[0] > 1 else a for a in arrays]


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


class Target:
    """A row is an element that has a value; rows are numbered in C order.

    Predictions travel as floats: numbers, or positions among `labels`, and NaN for none.
    `as_classes=None` leaves the kind to the dtype and the attrs.
    """

    def __init__(self, ds: xr.Dataset, name: Hashable, as_classes: bool | None) -> None:
        if not isinstance(name, Hashable) or name in ds.dims:
            raise InputError("target= must be the name of a variable of the Dataset.")
        given = column(ds, name, "target")
        self.name, self.variable = name, plain(given)
        self.sizes = dict(self.variable.sizes)
        self._order = getattr(given.dtype, "categories", None)
        self._is_ordered = bool(getattr(given.dtype, "ordered", False))
        kind = self.variable.dtype.kind
        if kind not in "biufOU" or not self.sizes:
            raise InputError(
                f"The target {name!r} must be an array of numbers, booleans or text, not of "
                f"{given.dtype} with shape {given.shape}. Convert it."
            )
        marked = kind in "bOU" or self._order is not None or "flag_values" in given.attrs
        self.is_classes = marked if as_classes is None else as_classes

    def leave_out(self, is_kept: xr.Variable) -> None:
        """Count the other elements as missing. Call it before anything has read the rows."""
        self.variable = self.variable.where(is_kept)

    def load(self) -> None:
        self.variable = self.variable.compute()

    @cached_property
    def elements(self) -> Numbers:
        """The position of each row in the flattened target."""
        return np.flatnonzero(is_present(self.variable.values.ravel()))

    @cached_property
    def values(self) -> Array:
        """The rows as a model is to see them."""
        values = self.variable.values.ravel()[self.elements]
        if values.dtype == object:
            values = pd.Series(values, dtype=object).infer_objects().to_numpy()
        if values.dtype.kind in "OU":
            if not self.is_classes:
                raise InputError(
                    f"The target {self.name!r} holds text such as {str(values[0])!r}. Use a "
                    "classifier, or convert it to numbers."
                )
            codes, labels = factorize(
                values.astype(str), f"The target {self.name!r}" if self._order is None else None
            )
            return np.asarray(labels).astype(str)[codes]
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise InputError(
                f"The target {self.name!r} holds infinity, which no model can fit. Make it "
                "missing, with .where(np.isfinite(...))."
            )
        if not self.is_classes:
            return values if values.dtype.kind == "f" else values.astype(np.float64)
        if values.dtype.kind == "f" and (values != values.round()).any():
            raise InputError(
                f"The target {self.name!r} holds fractions, which are no classes. Use a regressor, "
                "or make classes of it first."
            )
        return values if values.dtype == bool else values.astype(np.int64)

    @cached_property
    def labels(self) -> Array:
        """The classes that occur, sorted, or in the order of a categorical."""
        labels = np.unique(self.values)
        if len(labels) > _MAX_CLASSES:
            raise InputError(
                f"The target {self.name!r} has {len(labels):,} classes, and may have "
                f"{_MAX_CLASSES:,}. Use a regressor."
            )
        if self._order is not None:
            order = pd.Index(self._categories(labels))
            return labels[np.argsort(order.get_indexer(pd.Index(labels)), kind="stable")]
        return labels

    def _categories(self, labels: Array) -> Array:
        """All classes of a categorical, spelt as the labels are: intervals become text."""
        return np.asarray(self._order, object).astype(labels.dtype.type)

    @property
    def _flags(self) -> dict[Hashable, Any]:
        """The attrs that mark classes and state their order, which a dtype does in 1-D only."""
        labels, stated = self.labels, self.variable.attrs
        if "flag_values" in stated and np.isin(labels, stated["flag_values"]).all():
            return {key: stated[key] for key in _FLAGS if key in stated}
        flags = self._categories(labels) if self._is_ordered else np.sort(labels)
        if labels.dtype.kind == "U":
            return {"flag_values": flags.tolist()} if self._is_ordered and len(flags) > 1 else {}
        flags = np.array([False, True]) if labels.dtype == bool else flags
        return {"flag_values": flags.astype(float), "flag_meanings": " ".join(map(str, flags))}

    def encode(self, predicted: ArrayLike) -> Floats:
        """A model's output as floats."""
        predicted = np.asarray(predicted)
        if not self.is_classes:
            return predicted.astype(np.float64)
        given = is_present(predicted)
        codes, known = np.full(predicted.shape, np.nan), self.labels
        found = predicted[given].astype(str if known.dtype.kind == "U" else np.float64)
        known = known if known.dtype.kind == "U" else known.astype(np.float64)
        order = np.argsort(known)
        position = order[np.minimum(np.searchsorted(known, found, sorter=order), len(known) - 1)]
        if (unknown := known[position] != found).any():
            raise InputError(
                f"It predicted {examples(found[unknown])}, but the classes of {self.name!r} are "
                f"{examples(self.labels, 8)}. To predict numbers, make the target a plain float, "
                "without attrs['flag_values']."
            )
        codes[given] = position
        return codes

    def positions(self, sizes: dict[Hashable, int]) -> Numbers:
        """For each row, its position in C order over some of the target's dims."""
        return numbers_within(sizes, self.sizes)[self.elements]

    def only(self, rows: Numbers) -> xr.Variable:
        """The target as floats that are missing outside these rows."""
        values = np.full(len(self.elements), np.nan)
        kept = self.values[rows]
        values[rows] = self.encode(kept) if kept.dtype.kind == "U" else kept
        return self.spread(values, ())

    def spread(self, values: Array, leading: tuple[str, ...]) -> xr.Variable:
        """Floats whose last axis runs over the rows, in the target's shape."""
        whole = np.full((*values.shape[:-1], self.variable.size), np.nan)
        whole[..., self.elements] = values
        shape = (*values.shape[:-1], *self.variable.shape)
        return xr.Variable((*leading, *self.sizes), whole.reshape(shape))

    def observed(self) -> xr.Variable:
        """The target as the result holds it."""
        variable = self.variable
        if self.is_classes and variable.dtype != bool:
            return self.predicted(self.spread(self.encode(self.values), ()))
        if variable.dtype == object:
            variable = self.spread(self.values, ())
        data = (
            variable.data.astype(float)
            if not self.is_classes and variable.dtype == bool
            else variable.data
        )
        # A copy, so that editing the result leaves the user's array alone.
        return xr.Variable(variable.dims, data.copy(), self._described)

    def predicted(self, encoded: xr.Variable) -> xr.Variable:
        """Encoded predictions as the result holds them."""
        if not self.is_classes:
            return xr.Variable(encoded.dims, encoded.data, self._described)
        labels, attrs = self.labels, self._described | self._flags
        codes = np.nan_to_num(encoded.values, nan=-1).astype(np.intp)
        if labels.dtype.kind == "U":
            return xr.Variable(encoded.dims, np.append(labels, "")[codes], attrs)
        return xr.Variable(encoded.dims, np.append(labels.astype(float), np.nan)[codes], attrs)

    @property
    def _described(self) -> dict[Hashable, Any]:
        kept = ("long_name", "standard_name", "units", "crs", "cell_measures", "GRIB_stepType")
        return {key: value for key, value in self.variable.attrs.items() if key in kept}
