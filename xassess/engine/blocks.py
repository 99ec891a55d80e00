"""Bringing a job's arrays, however they are chunked, onto one grid of blocks."""

from collections.abc import Hashable
from math import prod

import dask.array as da
import numpy as np

from xassess.chunks import BLOCK_SIZE, rechunked
from xassess.engine.job import Job
from xassess.engine.tiles import shrink
from xassess.fields import SourceArray

Chunks = dict[Hashable, tuple[int, ...]]

# With fewer steps in a block, its summaries would outweigh its data.
_MIN_STEPS = 32


def even_chunks(size: int, extent: int) -> tuple[int, ...]:
    n_full, rest = divmod(size, extent)
    full = (extent,) * n_full
    return (*full, rest) if rest else full


def _as_dask(leaf: SourceArray) -> SourceArray:
    chunks = -1 if leaf.data.dtype == object else "auto"  # dask cannot size objects
    data = leaf.data if leaf.is_lazy else da.from_array(leaf.data, chunks=chunks)
    return SourceArray(SourceArray(data, leaf.axes).gathered({}), tuple(leaf.sizes))


def _shared_chunks(job: Job, arrays: list[SourceArray]) -> Chunks:
    """Cuts wherever an array has one, which copies nothing, unless that makes many more blocks."""
    arrays = sorted(arrays, key=lambda a: (a.data.size, a.data.npartitions))
    by_array = [dict(zip(array.axes, array.data.chunks, strict=True)) for array in arrays]
    leading: Chunks = {dim: (n,) for dim, n in job.sizes.items()}
    for chunks in by_array:
        leading.update({dim: sizes for dim, sizes in chunks.items() if dim in leading})
    finest: Chunks = {}
    for dim, sizes in leading.items():
        cuts = [np.cumsum((0, *chunks.get(dim, sizes))) for chunks in (*by_array, leading)]
        finest[dim] = tuple(np.diff(np.unique(np.concatenate(cuts))).tolist())
    most = max(prod(map(len, leading.values())), *(a.data.npartitions for a in arrays))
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


def onto_blocks(job: Job) -> tuple[Chunks, list[SourceArray]]:
    """The grid of blocks, and the job's leaves as dask arrays on it.

    Dims that only a derived field consumes are whole.
    """
    arrays = [_as_dask(leaf) for leaf in job.leaves]
    lazy = [array for array, leaf in zip(arrays, job.leaves, strict=True) if leaf.is_lazy]
    chunks = _fit_for_job(job, _shared_chunks(job, lazy))

    def cut(array: SourceArray, leaf: SourceArray) -> SourceArray:
        wanted = tuple(chunks.get(dim, -1) for dim in array.axes)
        if leaf.is_lazy or array.data.size > BLOCK_SIZE:
            return SourceArray(rechunked(array.data, wanted), array.axes)
        # Tasks that cut up group codes would come late in dask's order. Every chunk that another
        # score in the same compute has loaded would wait for them in memory.
        return SourceArray(da.from_array(leaf.gathered({}), chunks=wanted), array.axes)

    return chunks, list(map(cut, arrays, job.leaves))
