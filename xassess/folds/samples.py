"""The samples that folds divide: where they are, and which of them have a value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.axes import Labelled, role_of, variables_of
from xassess.coords.dates import clock_values
from xassess.coords.decoding import decoded
from xassess.coords.inputs import axis_columns, data_names, holds_geometries
from xassess.coords.labels import factorize
from xassess.coords.places import grid_mapping
from xassess.coords.tables import has_row_numbers
from xassess.errors import InputError, examples
from xassess.fields import Array, is_present
from xassess.folds.source import TIMES, Column, Source, column

if TYPE_CHECKING:
    import dask.array as da


# One number for each row of a column; 0 where it has no value.
Fingerprint = NDArray[np.int32]
_AT_ONCE = 2**16  # few enough values that the intermediate arrays stay in the CPU cache
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_OWN_DIMS = ("fold", "repeat")
_MAX_READ_AT_ONCE = 2**23
WHERE_AND_WHEN = ("x", "y", "longitude", "latitude", *TIMES)
_VALUES = "<values>"
_MAX_CLASSES, _BINS = 20, 10


def columns_along(obj: Labelled, dim: Hashable) -> dict[str, xr.Variable]:
    """The variables along this dim alone, other than its index."""
    found = dict(variables_of(obj))
    if isinstance(obj, xr.DataArray):
        found.setdefault(obj.name, obj.variable)
    return {
        str(name): column for name, column in found.items() if column.dims == (dim,) and name != dim
    }


def fingerprints(columns: Mapping[str, xr.Variable]) -> dict[str, Fingerprint]:
    """Chunked columns are read in one graph."""
    hashed = {}
    for name, values in columns.items():
        plain = decoded(values.to_base_variable())
        if plain.chunks:
            hashed[name] = "row_", plain.data.map_blocks(_hashed, meta=np.empty(0, np.int32))
        else:
            hashed[name] = "row_", _hashed(np.asarray(plain.data))
    found = xr.Dataset(hashed).compute()
    return {name: found[name].values for name in columns}


def _hashed(values: Array) -> Fingerprint:
    """Part of the stored format, so it rests on no library's own hash."""
    if len(values) > _AT_ONCE:
        return np.concatenate(
            [_hashed(values[i : i + _AT_ONCE]) for i in range(0, len(values), _AT_ONCE)]
        )
    if values.dtype.kind in "biuf":
        # In single precision, which survives a trip through text or a narrower dtype.
        with np.errstate(over="ignore"):
            words = np.add(values, 0, dtype=np.float32).view(np.uint32).astype(np.uint64)
    elif values.dtype.kind in "mM":
        words = values.astype(f"{values.dtype.kind}8[us]").view(np.uint64)
    else:
        texts = (str(value).encode(errors="replace") for value in values.tolist())
        words = np.fromiter(map(crc32, texts), np.uint64, len(values))
    words *= _GOLDEN_RATIO
    words >>= 33
    return np.maximum(words.astype(np.int32), 1) * is_present(values)


def compare(
    known: Mapping[str, Fingerprint], given: Mapping[str, Fingerprint], rows: NDArray[np.intp]
) -> tuple[list[str], list[str]]:
    """The columns that confirm that the given rows are `rows`, and those that show they are not.

    A column with new values does neither. Nor does one that was shuffled on its own, as in a
    permutation test, if the others tell the rows apart.
    """
    same, moved = [], []
    for name, hashes in given.items():
        filled = hashes != 0
        if name not in known or not filled.any():
            continue
        if np.array_equal(known[name][rows[filled]], hashes[filled]):
            same.append(name)
        elif np.ptp(hashes[filled]) and _drawn_from(known[name], hashes[filled]):
            moved.append(name)
    if same and moved and _n_distinct(given, same) == _n_distinct(given, same + moved):
        return same, []
    return same, moved


def _drawn_from(known: Fingerprint, given: Fingerprint) -> bool:
    ours, theirs = (pd.Series(side).value_counts() for side in (known, given))
    return bool((theirs <= ours.reindex(theirs.index, fill_value=0)).all())


def _n_distinct(columns: Mapping[str, Fingerprint], names: list[str]) -> int:
    return len(pd.DataFrame({name: columns[name] for name in names}).drop_duplicates())


@dataclass(frozen=True, eq=False)
class Samples:
    """One sample per element of the split dims, numbered in C order.

    `keys` name the variables that decide a sample's fold, such as x and y, so that samples with
    equal keys are interchangeable. `frame` holds them, the coordinates and positions along the
    split dims, and the CRS.
    """

    sizes: Mapping[Hashable, int]
    frame: xr.Dataset
    keys: tuple[Hashable, ...]
    valid: NDArray[np.bool_]
    # Recognising chunked keys by their dask names spares reading them a second time.
    dask_names: Mapping[Hashable, str] = field(default_factory=dict)
    # Of the columns of a table that has only row numbers.
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict)

    @classmethod
    def along(
        cls, source: Source, dims: Sequence[Hashable], also: Sequence[Hashable] = ()
    ) -> Samples:
        """Samples that only their own labels tell apart."""
        indexes = [source.obj.indexes.get(dim) for dim in dims]
        labelled = all(i is not None and i.nlevels == 1 and i.is_unique for i in indexes)
        return cls.of(source, dims, list(dict.fromkeys(dims)) if labelled else [], also)

    @classmethod
    def of(
        cls,
        source: Source,
        dims: Sequence[Hashable],
        keys: Sequence[Hashable],
        also: Sequence[Hashable] = (),
    ) -> Samples:
        """`also` names variables that have a say in a sample's fold without settling it."""
        obj = source.obj
        sizes = {dim: obj.sizes[dim] for dim in obj.dims if dim in dims}
        if not sizes or 0 in sizes.values():
            raise InputError(f"There is nothing to split: the dims to split have sizes {sizes}.")
        if taken := [dim for dim in _OWN_DIMS if dim in sizes]:
            raise InputError(f"Folds have a dim {taken[0]!r} of their own. Rename the data's.")
        whole = obj if isinstance(obj, xr.Dataset) else obj.coords.to_dataset()
        along = {
            name
            for name, coordinate in whole.coords.variables.items()
            if coordinate.ndim and set(coordinate.dims) <= set(sizes) and name not in _OWN_DIMS
            if not holds_geometries(coordinate)
        }
        along |= {
            name
            for name, variable in whole.data_vars.variables.items()
            if variable.ndim == 1 and variable.dims[0] in sizes
            if role_of(name, variable) in WHERE_AND_WHEN
        }
        frame = whole.drop_vars(set(whole.variables) - along - {*keys, *also})
        if (crs := grid_mapping(obj)) is not None:
            frame = frame.assign(fold_crs=((), 0, crs.attrs))
        names = {key: frame[key].data.name for key in frame.variables if frame[key].chunks}
        # A copy, so that later edits to the data do not reach the folds.
        frame = frame.compute().copy(deep=True)
        frame.attrs = {"crs": str(obj.attrs["crs"])} if "crs" in obj.attrs else {}
        if source.target is not None and not set(sizes) <= set(source.target.dims):
            raise InputError(
                f"The folds split {examples(sizes)}, but the target lies along "
                f"{examples(source.target.dims)}. Split only dims that it has."
            )
        data = _data_of(obj, keys) if source.target is None else [source.target]
        prints: dict[str, Fingerprint] = {}
        dim = next(iter(sizes))
        if len(sizes) == 1 and has_row_numbers(obj, dim) and not source.nested:
            prints, data = _fingerprinted(obj, frame, dim, data)
        valid = _valid(data, sizes)
        if not valid.any():
            raise InputError("There is nothing to split: all values are missing.")
        return cls(sizes, frame, tuple(keys), valid, names, prints)

    def __len__(self) -> int:
        return len(self.valid)

    def flat(self, name: Hashable) -> Array:
        """A variable of the frame with one value per sample."""
        return flatten(self.frame.variables[name], self.sizes)

    def codes(self, labels: xr.Variable, owner: str) -> NDArray[np.intp]:
        """The number of each sample's label, or -1 where it has none."""
        is_categorical = isinstance(labels.dtype, pd.CategoricalDtype)
        return factorize(flatten(labels, self.sizes), None if is_categorical else owner)[0]

    def column(self, source: Source, given: Column, argument: str) -> Array:
        """One value per sample, of a name or a DataArray."""
        variable = column(source.obj, given, argument)
        if extra := [dim for dim in variable.dims if dim not in self.sizes]:
            raise InputError(
                f"{argument}= varies along {extra[0]!r}, which is not split. Reduce it to one "
                f"value for each sample along {examples(self.sizes)}."
            )
        return flatten(variable, self.sizes)

    def label(
        self, values: Array | da.Array, leading: Mapping[str, int], name: str
    ) -> xr.DataArray:
        """Values whose last axis runs over the samples, on the split dims' coordinates."""
        sizes = dict([*leading.items(), *self.sizes.items()])
        numbers = {dim: np.arange(size) for dim, size in leading.items()}
        shaped = xr.Variable(list(sizes), values.reshape(tuple(sizes.values())))
        # Through a Dataset, which shares the coordinates where a DataArray would copy them.
        labelled = self.frame.drop_vars(list(self.frame.data_vars)).assign_coords(numbers)
        return labelled.assign({_VALUES: shaped})[_VALUES].rename(name)


def flatten(variable: xr.Variable, sizes: Mapping[Hashable, int]) -> Array:
    """The values broadcast to `sizes`, in C order, without fill values and packing."""
    plain = xr.Variable(variable.dims, clock_values(variable), variable.attrs, variable.encoding)
    return decoded(plain).set_dims(dict(sizes)).values.ravel()


def classes_of(values: Array, stratify: xr.Variable) -> NDArray[np.intp]:
    """The stratum of some of its values, or -1. Numbers of many values are cut into deciles."""
    is_categorical = isinstance(stratify.dtype, pd.CategoricalDtype)
    codes, classes = factorize(values, None if is_categorical else "stratify=")
    # Strata are numbered as they first appear, which a seed's draw depends on.
    codes = np.where(codes < 0, -1, pd.factorize(codes)[0])
    if values.dtype.kind in "iuf" and len(classes) > max(_MAX_CLASSES, len(values) // 20):
        edges = np.nanquantile(values, np.arange(1, _BINS) / _BINS)
        return np.where(codes < 0, -1, np.searchsorted(edges, values))
    return codes


def numbers_within(part: Mapping[Hashable, int], whole: Mapping[Hashable, int]) -> NDArray[np.intp]:
    """For each element of `whole`, its number in C order over those dims that `part` has."""
    numbers = np.arange(np.prod(list(part.values()))).reshape(tuple(part.values()))
    return flatten(xr.Variable(list(part), numbers), whole)


def _data_of(obj: Labelled, keys: Sequence[Hashable]) -> list[xr.Variable]:
    if isinstance(obj, xr.DataArray):
        return [obj.variable]
    return [obj.variables[name] for name in data_names(obj, [*keys, *axis_columns(obj)])]


def _fingerprinted(
    obj: Labelled, frame: xr.Dataset, dim: Hashable, data: list[xr.Variable]
) -> tuple[dict[str, Fingerprint], list[xr.Variable]]:
    """The fingerprints of a table, and `data` with stand-ins that spare reading a column twice."""
    lazy = {variable.data.name for variable in data if variable.chunks}
    columns = columns_along(obj, dim) | columns_along(frame, dim)
    columns = {
        name: variable
        for name, variable in columns.items()
        if not variable.chunks or variable.data.name in lazy
    }
    prints = fingerprints(columns)
    read = {
        variable.data.name: xr.Variable((dim,), np.where(prints[name], 1, np.nan))
        for name, variable in columns.items()
        if variable.chunks
    }
    stand_ins = [
        read.get(variable.data.name, variable) if variable.chunks else variable for variable in data
    ]
    return prints, stand_ins


def _valid(data: list[xr.Variable], sizes: Mapping[Hashable, int]) -> NDArray[np.bool_]:
    """Where any variable that has all the split dims has a value; everywhere if none has them."""
    data = [variable for variable in data if set(sizes) <= set(variable.dims)]
    valid = np.full(np.prod(list(sizes.values())), not data)
    for variable in data:
        if variable.chunks is None and not valid.all():
            valid |= flatten(_has_value(variable, sizes), sizes)
    if not valid.all():
        # In one graph, since the variables may share their inputs.
        lazy = {
            i: _has_value(variable, sizes) for i, variable in enumerate(data) if variable.chunks
        }
        for found in xr.Dataset(lazy).compute().variables.values():
            valid |= flatten(found, sizes)
    return valid


def _has_value(variable: xr.Variable, kept: Mapping[Hashable, int]) -> xr.Variable:
    if variable.chunks is None and variable.size > _MAX_READ_AT_ONCE:
        # By halves, so that a file opened without chunks is never in memory as a whole.
        dim, size = next(item for item in variable.sizes.items() if item[1] > 1)
        halves = slice(size // 2), slice(size // 2, None)
        first, second = (_has_value(variable.isel({dim: half}), kept) for half in halves)
        return xr.Variable.concat([first, second], dim) if dim in kept else first | second
    plain = decoded(variable.to_base_variable())
    found = plain.notnull(keep_attrs=False)
    if plain.dtype.kind in "OU" and isinstance(plain.data, np.ndarray):
        found = found.copy(data=is_present(plain.data))
    return found.any([dim for dim in variable.dims if dim not in kept])
