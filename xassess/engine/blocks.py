"""Bringing a job's arrays, however they are chunked, onto one grid of blocks.

Observations read at each start and lead, and a climatology read at each date, repeat their values.
They are never built in that shape. A block's task is handed the chunks that it needs of them.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.typing import Key

from xassess.chunks import BLOCK_SIZE, even_chunks, rechunked
from xassess.engine.job import Job
from xassess.engine.tiles import shrink
from xassess.fields import Array, SourceArray

Chunks = dict[Hashable, tuple[int, ...]]
# With fewer steps in a block, its summaries would outweigh its data.
_MIN_STEPS = 32
# Fields with this many values are quicker copied one by one than through an index.
_LARGE_FIELD = 2**12


def _plain_chunks(array: SourceArray) -> Chunks:
    along = zip(array.axes, array.data.chunks, strict=True)
    return {axis: sizes for axis, sizes in along if not isinstance(axis, xr.Variable)}


def _repeating_axes(leaf: SourceArray) -> list[int]:
    """Those axes, read point by point, that repeat their values most; none if none do."""
    most = 1.0
    found: list[int] = []
    for group in leaf.axes_by_dims.values():
        if isinstance(first := leaf.axes[group[0]], xr.Variable) and first.ndim:
            sizes = [leaf.data.shape[i] for i in group]
            flat = np.ravel_multi_index([leaf.axes[i].values.ravel() for i in group], sizes)
            repeats = flat.size / len(pd.unique(flat))
            # Dask would also reshape for several axes or dims, which takes many tasks.
            if repeats > most or (not found and len(group) * first.ndim > 1):
                most, found = repeats, group
    return found


def _without_unused(
    data: "Array | da.Array", axis: int, positions: xr.Variable
) -> tuple["Array | da.Array", xr.Variable]:
    """One axis of the data and its positions, cut down if its chunks hold little that is used."""
    used, renumbered = np.unique(positions.values, return_inverse=True)
    touched = data.shape[axis]
    if isinstance(data, da.Array):
        sizes = np.array(data.chunks[axis])
        touched = sizes[np.unique(np.searchsorted(sizes.cumsum(), used, "right"))].sum()
    if 4 * len(used) > touched or data.size * touched < BLOCK_SIZE * data.shape[axis]:
        return data, positions
    fewer = data[(slice(None),) * axis + (used,)]
    return fewer, positions.copy(data=renumbered.reshape(positions.shape))


def _laid_out(leaf: SourceArray) -> SourceArray:
    """On plain dims, but for the axes that repeat values. Those keep their positions."""
    data, axes = leaf.data, list(leaf.axes)
    repeating: dict[Hashable, xr.Variable] = {}
    for i in _repeating_axes(leaf):
        data, repeating[f"__axis_{i}__"] = _without_unused(data, i, axes[i])
        axes[i] = f"__axis_{i}__"
    plain = SourceArray(data, tuple(axes))
    return SourceArray(plain.gathered({}), tuple(repeating.get(dim, dim) for dim in plain.sizes))


def _shared_chunks(job: Job, arrays: list[SourceArray]) -> Chunks:
    """Cuts wherever an array has one, which copies nothing, unless that makes many more blocks."""
    arrays = sorted(arrays, key=lambda a: (a.data.size, a.data.npartitions))
    by_array = list(map(_plain_chunks, arrays))
    leading: Chunks = {dim: (n,) for dim, n in job.sizes.items()}
    for chunks in by_array:
        leading.update({dim: sizes for dim, sizes in chunks.items() if dim in leading})
    # Where no array is chunked along the dims of positions, a block must not span them all.
    chunked = {dim for chunks in by_array for dim in chunks}
    uncut = [dim for array in arrays for dim in array.sizes if dim in leading.keys() - chunked]
    extents = {dim: max(sizes) for dim, sizes in leading.items()}
    shrink(extents, dict.fromkeys(uncut, 1), prod(extents.values()) / BLOCK_SIZE)
    leading |= {dim: even_chunks(job.sizes[dim], extents[dim]) for dim in uncut}
    finest: Chunks = {}
    for dim, sizes in leading.items():
        cuts = [np.cumsum((0, *chunks.get(dim, sizes))) for chunks in (*by_array, leading)]
        finest[dim] = tuple(np.diff(np.unique(np.concatenate(cuts))).tolist())
    most = max(prod(map(len, leading.values())), *(prod(map(len, c.values())) for c in by_array))
    if prod(map(len, finest.values())) <= 4 * most:
        return finest
    return {dim: tuple(n for n in sizes if n) for dim, sizes in leading.items()}


def _joined(sizes: tuple[int, ...], count: int) -> tuple[int, ...]:
    return tuple(sum(sizes[i : i + count]) for i in range(0, len(sizes), count))


def _fit_for_job(job: Job, chunks: Chunks) -> Chunks:
    extents = {dim: max(sizes) for dim, sizes in chunks.items()}
    size = prod(extents.values())
    extents |= {dim: job.sizes[dim] for dim in job.whole}
    chunks |= {dim: (job.sizes[dim],) for dim in job.whole}
    for dim in job.reduced:
        steps = prod(extents[other] for other in job.reduced)
        count = min(_MIN_STEPS // steps, 2 * BLOCK_SIZE // (job.depth * prod(extents.values())))
        if count > 1:
            chunks[dim] = _joined(chunks[dim], count)
            extents[dim] = max(chunks[dim])
            size = job.depth * prod(extents.values())  # what is joined is not cut again
    excess = job.depth * prod(extents.values()) / max(size, BLOCK_SIZE)
    shrink(extents, {dim: 1 for dim in (*job.kept, *job.reduced) if dim not in job.whole}, excess)
    return {
        dim: tuple(part for n in sizes for part in even_chunks(n, extents[dim]))
        for dim, sizes in chunks.items()
    }


class Reading(NamedTuple):
    """How a task makes one array of its block from the chunks that it is handed."""

    #: The dims of the axes that are taken as they are.
    dims: tuple[Hashable, ...]
    #: The other axes, and for each chunk the points along those that are needed of it.
    axes: tuple[int, ...] = ()
    points: tuple[Array, ...] = ()
    #: The dims of the positions, and for each position its number among all those points.
    position_dims: tuple[Hashable, ...] = ()
    numbers: Array = np.zeros(0, np.int64)

    def array(self, chunks: Iterator[Array]) -> SourceArray:
        """It takes as many of the chunks as are its own."""
        if not self.axes:
            return SourceArray(np.asarray(next(chunks)), self.dims)
        first = range(len(self.axes))
        parts = [np.moveaxis(np.asarray(next(chunks)), self.axes, first) for _ in self.points]
        if len(parts) == 1:  # its tiles can be read from the chunk itself
            along = (xr.Variable(self.position_dims, axis[self.numbers]) for axis in self.points[0])
            return SourceArray(parts[0], (*along, *self.dims))
        fields: list[Array] = []
        for part, points in zip(parts, self.points, strict=True):
            if prod(part.shape[len(self.axes) :]) >= _LARGE_FIELD:
                fields += [part[(*point, None)] for point in points.T]
            else:
                fields.append(part[tuple(points)])
        values, numbers = np.concatenate(fields), self.numbers
        if np.array_equal(numbers.ravel(), np.arange(numbers.size)):
            in_order = values.reshape(numbers.shape + values.shape[1:])
            return SourceArray(in_order, (*self.position_dims, *self.dims))
        return SourceArray(values, (xr.Variable(self.position_dims, numbers), *self.dims))


class Input:
    """One of a job's arrays on the grid of blocks."""

    def __init__(self, array: SourceArray, edges: Mapping[Hashable, Sequence[int]]) -> None:
        self.array, self.edges = array, edges
        self.dims = tuple(_plain_chunks(array))
        self.axes = tuple(i for i, axis in enumerate(array.axes) if isinstance(axis, xr.Variable))
        self.positions: list[xr.Variable] = [array.axes[i] for i in self.axes]
        self.starts = [np.cumsum((0, *array.data.chunks[i])) for i in self.axes]
        self._found: dict[tuple[int | None, ...], tuple[Reading, list[list[int]]]] = {}

    def _reading(self, block: Mapping[Hashable, int]) -> tuple[Reading, list[list[int]]]:
        """The reading for a block, and the index of each of its chunks along `axes`."""
        if not self.axes:
            return Reading(self.dims), [[]]
        dims = self.positions[0].dims
        cut = tuple(
            slice(*self.edges[dim][block[dim] : block[dim] + 2]) if dim in block else slice(None)
            for dim in dims
        )
        wanted = np.array([along.values[cut] for along in self.positions])
        points = wanted.reshape(len(wanted), -1)
        by_axis = list(zip(self.starts, points, strict=True))
        indices = np.array([np.searchsorted(starts, at, "right") - 1 for starts, at in by_axis])
        within = points - [starts[i] for starts, i in zip(self.starts, indices, strict=True)]
        # Chunks and points are numbered as they come, so that most blocks are joined in order.
        sizes = [starts[-1] for starts in self.starts]
        chunk_of = pd.factorize(np.ravel_multi_index(tuple(indices), sizes))[0]
        point_of = pd.factorize(np.ravel_multi_index(tuple(points), sizes))[0]
        order = chunk_of * points.shape[1] + point_of
        _, distinct, numbers = np.unique(order, return_index=True, return_inverse=True)
        by_chunk = np.split(distinct, np.flatnonzero(np.diff(chunk_of[distinct])) + 1)
        needed = tuple(within[:, at] for at in by_chunk)
        reading = Reading(self.dims, self.axes, needed, dims, numbers.reshape(wanted.shape[1:]))
        return reading, [indices[:, at[0]].tolist() for at in by_chunk]

    def first_position(self, block: Mapping[Hashable, int]) -> int:
        along = self.positions[-1]
        return along.values[tuple(self.edges[d][block[d]] if d in block else 0 for d in along.dims)]

    def for_block(self, block: Mapping[Hashable, int]) -> tuple[Reading, list[Key]]:
        """How to read it for the block of these indices, and the keys of its chunks."""
        place = tuple(block.get(dim) for along in self.positions[:1] for dim in along.dims)
        if place not in self._found:
            self._found[place] = self._reading(block)
        reading, chunks = self._found[place]
        keys: list[Key] = []
        for along_axes in chunks:
            index = [block.get(dim, 0) for dim in self.dims]
            for axis, i in zip(self.axes, along_axes, strict=True):
                index.insert(axis, i)
            keys.append((self.array.data.name, *index))
        return reading, keys


def _on_grid(array: SourceArray, chunks: Chunks) -> SourceArray:
    data = array.data
    given = data.chunks if array.is_lazy else [(n,) for n in data.shape]
    wanted = [
        sizes if isinstance(axis, xr.Variable) else chunks.get(axis, (sum(sizes),))
        for axis, sizes in zip(array.axes, given, strict=True)
    ]
    # Joining chunks along the other axes must not make them large.
    repeating = [i for i, axis in enumerate(array.axes) if isinstance(axis, xr.Variable)]
    extents: dict[Hashable, int] = {i: max(sizes) for i, sizes in enumerate(wanted)}
    largest = max(prod(data.chunksize) if array.is_lazy else 0, BLOCK_SIZE)
    shrink(extents, dict.fromkeys(repeating, 1), prod(extents.values()) / largest)
    for i in repeating:
        wanted[i] = tuple(part for n in wanted[i] for part in even_chunks(n, extents[i]))
    if array.is_lazy:
        return SourceArray(rechunked(data, tuple(wanted)), array.axes)
    # Tasks that cut up group codes would come late in dask's order. Every chunk that another
    # score in the same compute has loaded would wait for them in memory.
    return SourceArray(da.from_array(data, chunks=tuple(wanted)), array.axes)


def onto_blocks(job: Job) -> tuple[Chunks, list[SourceArray]]:
    """The grid of blocks, and the job's leaves as dask arrays on it.

    Dims that only a derived field consumes are whole.
    """
    arrays = [_laid_out(leaf) for leaf in job.leaves]
    chunks = _fit_for_job(job, _shared_chunks(job, [array for array in arrays if array.is_lazy]))
    return chunks, [_on_grid(array, chunks) for array in arrays]
