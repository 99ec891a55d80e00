"""Arrays with named dims that are selected and transformed only when a tile of them is read.

Pairing and the modifiers describe their work as fields, so that no in-memory input is ever
copied whole and no dask graph gains a layer per step.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

if TYPE_CHECKING:
    import dask.array as da

Array = NDArray[Any]
Region = Mapping[Hashable, slice]
_ALL = slice(None)
_FEW_RUNS = 8
# Of a file opened without chunks, a part this small is read at once and kept.
_MAX_BYTES_AT_ONCE = 2**25
_PIECE_BYTES = 2**24


def as_variable(
    dims: Iterable[Hashable], values: Any, attrs: Mapping[Any, Any] | None = None
) -> xr.Variable:
    """With text as it is. xarray would hand it to pandas and back, which copies each string."""
    is_object = isinstance(values, np.ndarray) and values.dtype == object and values.size > 0
    is_text = is_object and isinstance(values.flat[0], str)
    return xr.Variable(tuple(dims), values, attrs, fastpath=is_text)


def is_on_disk(variable: xr.Variable) -> bool:
    """Whether the values are those of a file opened without chunks, and have not been loaded."""
    if not variable.encoding or not variable.ndim or isinstance(variable, xr.IndexVariable):
        return False
    if variable.chunks is not None or variable.dtype.kind not in "biuf":
        return False
    # xarray has no public way to ask, but only slices of an array in memory are views of one base.
    try:
        first, second = (variable[(slice(0),) * variable.ndim].data for _ in range(2))
    except Exception:  # only the reader of a file, such as rioxarray, fails on an empty slice
        return True
    return isinstance(first, np.ndarray) and (first.base is None or first.base is not second.base)


@dataclass(frozen=True, eq=False)
class OnDisk:
    """A variable of a file opened without chunks. Slices of it are taken without reading."""

    variable: xr.Variable

    @property
    def shape(self) -> tuple[int, ...]:
        return self.variable.shape

    @property
    def is_large(self) -> bool:
        return self.variable.nbytes > _MAX_BYTES_AT_ONCE

    def __getitem__(self, key: tuple[slice | int | EllipsisType, ...]) -> "OnDisk":
        return OnDisk(self.variable[key])

    def read(self) -> Array:
        # Through a slice, so that the user's own variable does not keep the values.
        return self.variable[...].values

    @cached_property
    def array(self) -> "Array | da.Array":
        """The values in memory, or if they are many, as dask chunks of whole stored chunks."""
        if not self.is_large:
            return self.read()
        from dask.array.core import normalize_chunks

        variable = self.variable
        stored = variable.encoding.get("preferred_chunks", {})
        # Without stored chunks, the last dims are contiguous.
        contiguous = (1, *variable.shape[1:])
        pieces = tuple(stored.get(dim, n) for dim, n in zip(variable.dims, contiguous, strict=True))
        pieces = tuple(min(np.max(n), size) for n, size in zip(pieces, self.shape, strict=True))
        chunks = normalize_chunks(
            "auto", self.shape, limit=_PIECE_BYTES, dtype=variable.dtype, previous_chunks=pieces
        )
        return variable[...].chunk(dict(zip(variable.dims, chunks, strict=True))).data


def as_slice(positions: Array) -> slice | None:
    """Evenly spaced positions as a slice, which takes a view."""
    step = int(positions[1] - positions[0]) if len(positions) > 1 else 1
    if not len(positions) or not step or (np.diff(positions) != step).any():
        return None
    stop = int(positions[-1]) + step
    return slice(int(positions[0]), stop if stop >= 0 else None, step)


def _taken(data: "Array | da.Array", positions: Array, axis: int) -> "Array | da.Array":
    before: tuple[Any, ...] = (_ALL,) * axis
    breaks = np.flatnonzero(np.diff(positions) != 1) + 1
    if len(breaks) < _FEW_RUNS:  # slices are faster to copy, and spare dask a shuffle
        runs = np.split(positions, breaks)
        return np.concatenate([data[(*before, slice(run[0], run[-1] + 1))] for run in runs], axis)
    return data[(*before, positions)]


def _at_points(data: Any, positions: Sequence[Array], first: int) -> Any:
    """The values at positions along the axes from `first` on, which give way to their shape."""
    last = first + len(positions)
    if len(positions) > 1 and isinstance(data, np.ndarray):
        return data[(_ALL,) * first + tuple(positions)]
    before, sizes, after = data.shape[:first], data.shape[first:last], data.shape[last:]
    flat = np.ravel_multi_index(tuple(positions), sizes).ravel()
    taken = _taken(data.reshape((*before, prod(sizes), *after)), flat, first)
    return taken.reshape(before + positions[0].shape + after)


@dataclass(frozen=True, eq=False)
class SourceArray:
    """A NumPy or dask array, or a file's. Each axis is a dim, or the positions to read it at.

    Axes whose positions lie on the same dims are read point by point, as hour and day of year are.
    """

    values: Any
    axes: tuple[Any, ...]

    @classmethod
    def of(cls, variable: xr.Variable) -> "SourceArray":
        if is_on_disk(variable):
            return cls(OnDisk(variable), variable.dims)
        data = variable.data
        if not hasattr(data, "dask"):
            return cls(np.asarray(data), variable.dims)
        if data.size and any(0 in sizes for sizes in data.chunks):
            data = data.rechunk([tuple(n for n in sizes if n) for sizes in data.chunks])
        return cls(data, variable.dims)

    @property
    def data(self) -> Any:
        """The NumPy or dask array. Asking for it reads a small part of a file."""
        return self.values.array if isinstance(self.values, OnDisk) else self.values

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        sizes: dict[Hashable, int] = {}
        for axis, n in zip(self.axes, self.values.shape, strict=True):
            sizes.update(axis.sizes if isinstance(axis, xr.Variable) else {axis: n})
        return sizes

    @property
    def is_lazy(self) -> bool:
        if isinstance(self.values, OnDisk):
            return self.values.is_large
        return not isinstance(self.values, np.ndarray)

    @property
    def is_gathered(self) -> bool:
        return any(isinstance(axis, xr.Variable) for axis in self.axes)

    @property
    def axes_by_dims(self) -> dict[Hashable, list[int]]:
        """The numbers of the axes, by the dim of each or by the dims of its positions."""
        found: dict[Hashable, list[int]] = {}
        for i, axis in enumerate(self.axes):
            found.setdefault(axis.dims if isinstance(axis, xr.Variable) else axis, []).append(i)
        return found

    def leaves(self) -> Iterator["SourceArray"]:
        yield self

    def map_leaves(self, change: Callable[["SourceArray"], "SourceArray"]) -> "SourceArray":
        return change(self)

    def rename(self, names: Mapping[Hashable, Hashable]) -> "SourceArray":
        def renamed(axis: Hashable | xr.Variable) -> Hashable | xr.Variable:
            if isinstance(axis, xr.Variable):
                return xr.Variable([names.get(dim, dim) for dim in axis.dims], axis.data)
            return names.get(axis, axis)

        return SourceArray(self.values, tuple(map(renamed, self.axes)))

    def take(self, dim: Hashable, positions: xr.Variable, as_view: bool = True) -> "SourceArray":
        """The values at `positions` along `dim`, which gives way to their dims.

        Evenly spaced ones become a view, unless another axis is to be read point by point with it.
        """
        data, axes = self.values, list(self.axes)
        for i, axis in enumerate(self.axes):
            if isinstance(axis, xr.Variable):
                axes[i] = axis.isel({dim: positions}, missing_dims="ignore")
            elif axis == dim and not positions.ndim:
                return SourceArray(
                    data[(_ALL,) * i + (int(positions), ...)], (*axes[:i], *axes[i + 1 :])
                )
            elif axis == dim:
                view = as_slice(positions.values) if as_view and positions.ndim == 1 else None
                axes[i] = positions if view is None else positions.dims[0]
                if view is None and isinstance(data, OnDisk):  # only the stretch that is needed
                    first = int(positions.min())
                    view, axes[i] = slice(first, int(positions.max()) + 1), positions - first
                data = data[(_ALL,) * i + (view or _ALL,)]
        return SourceArray(data, tuple(axes))

    def gathered(self, region: Region) -> Any:
        """The values in `region`, with one axis for each of `sizes`."""
        plain = [_ALL if isinstance(a, xr.Variable) else region.get(a, _ALL) for a in self.axes]
        data = self.data[(*plain, ...)]
        if not self.is_gathered:
            return data
        groups = list(self.axes_by_dims.values())
        data, end = data.transpose([i for group in groups for i in group]), data.ndim
        for group in reversed(groups):
            start, axes = end - len(group), [self.axes[i] for i in group]
            if isinstance(axes[0], xr.Variable):
                cut = tuple(region.get(dim, _ALL) for dim in axes[0].dims)
                data = _at_points(data, [axis.values[cut] for axis in axes], start)
            end = start
        return data

    def read(self, dims: tuple[Hashable, ...], region: Region, done: dict[Any, Array]) -> Array:
        """The values in `region` on `dims`, of size 1 along those that the field lacks.

        Its other dims come first, whole. `done` remembers what this region has read already.
        """
        axes = tuple(id(axis) if isinstance(axis, xr.Variable) else axis for axis in self.axes)
        if (key := (id(self.values), axes, dims)) not in done:
            field_dims = list(self.sizes)
            order = [i for i, dim in enumerate(field_dims) if dim not in dims]
            order += [field_dims.index(dim) for dim in dims if dim in field_dims]
            spread = (..., *(_ALL if dim in field_dims else None for dim in dims))
            done[key] = self.gathered(region).transpose(order)[spread]
        return done[key]


@dataclass(frozen=True, eq=False)
class MappedArray:
    """An elementwise function of fields. It takes the `consumed` dims whole, as leading axes."""

    func: Callable[..., Array]
    args: tuple["Field", ...]
    consumed: tuple[Hashable, ...] = ()

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        sizes = {dim: n for arg in self.args for dim, n in arg.sizes.items()}
        return {dim: n for dim, n in sizes.items() if dim not in self.consumed}

    @property
    def is_lazy(self) -> bool:
        return any(arg.is_lazy for arg in self.args)

    def leaves(self) -> Iterator[SourceArray]:
        for arg in self.args:
            yield from arg.leaves()

    def map_leaves(self, change: Callable[[SourceArray], SourceArray]) -> "MappedArray":
        return MappedArray(
            self.func, tuple(arg.map_leaves(change) for arg in self.args), self.consumed
        )

    def rename(self, names: Mapping[Hashable, Hashable]) -> "MappedArray":
        args, consumed = (arg.rename(names) for arg in self.args), self.consumed
        return MappedArray(self.func, tuple(args), tuple(names.get(dim, dim) for dim in consumed))

    def take(self, dim: Hashable, positions: xr.Variable, as_view: bool = True) -> "MappedArray":
        return self.map_leaves(lambda leaf: leaf.take(dim, positions, as_view))

    def read(self, dims: tuple[Hashable, ...], region: Region, done: dict[Any, Array]) -> Array:
        if (key := (id(self), dims)) not in done:
            # Dims that a later function consumes must not be taken for those that this one does.
            wider = (*(dim for dim in self.sizes if dim not in dims), *dims)
            values = [arg.read(wider, region, done) for arg in self.args]
            # Fields that were made apart may still be one function of the same values.
            if (call := (id(self.func), *map(id, values))) not in done:
                done[call] = np.asarray(self.func(*values))
            done[key] = done[call]
        return done[key]


Field = SourceArray | MappedArray


def _with_leaves(field: Field, arrays: Sequence[Any]) -> Field:
    """The field on other arrays, one for each of its leaves, with an axis for each of its dims."""
    waiting = iter(arrays)
    return field.map_leaves(lambda leaf: SourceArray(next(waiting), tuple(leaf.sizes)))


def _read_blocks(field: Field, dims: tuple[Hashable, ...], *blocks: Array) -> Array:
    return _with_leaves(field, blocks).read(dims, {}, {})


def as_array(field: Field) -> Any:
    """The values as one array on the field's dims: lazy if the field is, and of one dtype."""
    dims = tuple(field.sizes)
    if isinstance(field, SourceArray):
        return field.gathered({})
    if not field.is_lazy:
        return field.read(dims, {}, {})
    import dask.array as da

    leaves = list(field.leaves())
    arrays = [leaf.gathered({}) for leaf in leaves]
    ones = [np.zeros((1,) * array.ndim, array.dtype) for array in arrays]
    read = partial(_read_blocks, _with_leaves(field, ones), dims)
    arguments: list[Any] = []
    for leaf, array in zip(leaves, arrays, strict=True):
        arguments += [array if leaf.is_lazy else da.from_array(array, chunks=-1), tuple(leaf.sizes)]
    meta = np.empty((0,) * len(dims), read(*ones).dtype)
    return da.blockwise(read, dims, *arguments, concatenate=True, meta=meta)


def in_memory(field: Field) -> Field:
    """The field with all that it has in a file opened without chunks read."""

    def loaded(leaf: SourceArray) -> SourceArray:
        is_large_file = isinstance(leaf.values, OnDisk) and leaf.values.is_large
        return SourceArray(leaf.values.read(), leaf.axes) if is_large_file else leaf

    return field.map_leaves(loaded) if field.is_lazy else field


def blank(values: Array, keep: Array | np.bool_) -> Array:
    """The values, missing where `keep` is false."""
    if values.dtype.kind in "biuf":
        dtype = np.result_type(values.dtype, np.float32)
        if keep.all() and np.broadcast_shapes(keep.shape, values.shape) == values.shape:
            return values.astype(dtype, copy=False)
        return np.where(keep, values, dtype.type(np.nan))
    if values.dtype.kind in "mM":
        return np.where(keep, values, values.dtype.type("NaT"))
    return np.where(keep, values.astype(object), np.nan)


@dataclass(frozen=True)
class WithoutCode:
    """Makes gaps of one code among whole numbers. Classes are numbered without this step."""

    code: int

    def __call__(self, values: Array) -> Array:
        return np.where(values == self.code, np.float32(np.nan), values)


def with_gap_code(field: Field) -> tuple[Field, int | None]:
    """The whole numbers as they are stored and their code for a gap, or else the field itself."""
    if isinstance(field, MappedArray) and isinstance(field.func, WithoutCode):
        return field.args[0], field.func.code
    return field, None


def with_room_for_gaps(field: "Field") -> "MappedArray":
    """The same values, in the dtype that `blank` gives them."""
    return MappedArray(blank, (field, SourceArray(np.array(True), ())))


def is_present(values: Array) -> Array:
    """Empty text is missing too, as netCDF has no other way to say so."""
    if values.dtype.kind in "biufmM":
        return values == values
    if values.dtype.kind in "SU":
        return values != values.dtype.type()
    return np.where(pd.notna(values), values, "") != ""


def _pick(which: Array, *options: Array) -> Array:
    chosen = [options[i] for i in which.ravel()]
    shape = np.broadcast_shapes((1,) * which.ndim, *(option.shape for option in chosen))
    chosen = [np.broadcast_to(option, shape) for option in chosen]
    axis = int(np.argmax(which.shape)) - which.ndim
    return chosen[0] if len(chosen) == 1 else np.concatenate(chosen, axis=axis)


def stack(fields: Sequence[Field], dim: Hashable) -> MappedArray:
    """The fields side by side on a new first dim."""
    return MappedArray(_pick, (SourceArray(np.arange(len(fields)), (dim,)), *fields))
