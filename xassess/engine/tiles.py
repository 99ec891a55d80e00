"""Running a job on arrays in memory, tile by tile: the user's own, or one block of a dask graph."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import product
from math import ceil, prod

import numpy as np

from xassess.engine.job import Job, Partial, absorb, empty, finish, merge, summarise
from xassess.fields import Array, Region, SourceArray
from xassess.statistics.rows import SHORT_ROW, is_native
from xassess.threads import each

# Values in a tile that is read in place: some milliseconds, so that Ctrl-C is felt.
_LARGE_TILE = 2**25
# Values in a tile that is copied or transformed, so that the copies stay in the cache.
_SMALL_TILE = 2**20
# Less work than this is not worth handing to a thread.
_THREAD_WORK = 2**18
# Memory is read at full speed only in stretches about this long.
_STRETCH = 2**11
# The most work in finishing a tile: some tenths of a second, so that Ctrl-C stops a call soon.
_LONG_FINISH = 2**28
_SUMMARY_BYTES = 2**23


def shrink(extents: dict[Hashable, int], floors: Mapping[Hashable, int], excess: float) -> float:
    """Cut the dims in `floors`, first to last, until the tile is `excess` times smaller.

    Returns the excess that remains.
    """
    for dim, floor in floors.items():
        if excess <= 1:
            break
        n = extents[dim]
        extents[dim] = ceil(n / min(ceil(excess), max(1, n // floor)))
        excess = 1 if n // floor >= excess else excess * extents[dim] / n
    return excess


def split(sizes: Mapping[Hashable, int], extents: Mapping[Hashable, int]) -> list[Region]:
    """The regions of at most these extents that tile `sizes`."""
    cuts = [
        [slice(i, min(i + extents[dim], n)) for i in range(0, n, extents[dim])]
        for dim, n in sizes.items()
    ]
    return [dict(zip(sizes, region, strict=True)) for region in product(*cuts)]


def _memory_order(job: Job, leaf: SourceArray) -> list[Hashable]:
    """The job's dims from outermost to innermost in this array."""
    strides = {
        dim: abs(stride)
        for axis, stride in zip(leaf.axes, leaf.data.strides, strict=True)
        for dim in getattr(axis, "dims", (axis,))
    }
    dims = [dim for dim, n in job.sizes.items() if n > 1]
    return sorted(dims, key=lambda dim: -(strides.get(dim) or np.inf))


def _is_read_in_place(job: Job, order: Sequence[Hashable]) -> bool:
    size = prod(job.sizes.values())
    if any(prod(codes.field.sizes.values()) * 16 > size for codes in job.codes):
        return False
    for field in job.operands.values():
        if prod(field.sizes.values()) * 16 <= size:
            continue
        if (
            not isinstance(field, SourceArray)
            or field.is_gathered
            or not is_native(field.data.dtype)
        ):
            return False
    return job.sizes[order[-1]] >= SHORT_ROW and all(s.in_place for s in job.states)


def _extents(job: Job, n_slots: int, threads: int) -> dict[Hashable, int]:
    """The shape of a tile."""
    extents = dict(job.sizes)
    size, cells = prod(extents.values()), prod(extents[dim] for dim in job.kept)
    size *= job.depth
    finishing = cells * job.finish.cost
    summary_bytes = cells * n_slots * job.slot_bytes
    is_one_task = size + finishing <= (_SMALL_TILE if threads == 1 else _THREAD_WORK)
    if is_one_task and summary_bytes <= _SUMMARY_BYTES:
        return extents
    order = _memory_order(job, max(job.leaves, key=lambda leaf: leaf.data.size))
    # Where the observations are broadcast, cutting last lets one tile of them serve all.
    shared = [dim for dim in order if dim not in job.operands[job.states[0].inputs[0]].sizes]
    shared = [dim for dim in shared if dim not in job.whole]
    kept = [dim for dim in order if dim in job.kept and dim not in (*shared, *job.whole)]
    reduced = [dim for dim in order if dim in job.reduced and dim not in job.whole]
    all_kept = kept + [dim for dim in shared if dim in job.kept]

    tasks = 1 if threads == 1 else min(threads, ceil((size + finishing) / _THREAD_WORK))
    by_cells = max(
        summary_bytes / _SUMMARY_BYTES, tasks if finishing > size else 1, finishing / _LONG_FINISH
    )
    shrink(extents, dict.fromkeys(all_kept, 1), by_cells)

    largest = _LARGE_TILE if order and _is_read_in_place(job, order) else _SMALL_TILE
    largest *= 2 if job.depth > 4 else 1  # members are read in place, and only cases are copied
    excess = job.depth * prod(extents.values()) / min(largest, ceil(size / tasks) * 1.1)
    if any(state.needs_series for state in job.states):
        shrink(extents, dict.fromkeys(all_kept, 1), excess)
        return extents
    floors = {
        dim: ceil(_STRETCH / job.depth / prod(extents[inner] for inner in order[i + 1 :]))
        for i, dim in enumerate(order)
    }
    # Whole fields are contiguous, and so quickest to transform, if their summaries cost little.
    is_by_fields = (
        largest < _LARGE_TILE and 2 * summary_bytes <= largest and order[:1] == reduced[:1]
    )
    dims = kept + reduced + shared
    if is_by_fields:
        dims = reduced[:1] + dims
    shrink(extents, {dim: floors[dim] for dim in dims}, excess)
    return extents


def _by_tiles(
    job: Job, slots: Array, threads: int, step: Callable[[Partial], list[Array]]
) -> list[Array]:
    """`step` of each tile of cells' summaries, put together."""
    extents = _extents(job, len(slots), threads)
    if extents == job.sizes:
        return step(merge(job.states, summarise(job, {}), slots=slots))
    regions = split({dim: job.sizes[dim] for dim in job.kept}, extents)
    stretches = split({dim: job.sizes[dim] for dim in job.reduced}, extents)
    # Threads share out the cells, or if those are too few, the stretches of each series.
    outer, inner = (threads, 1) if len(regions) >= threads else (1, threads)

    def piece_at(region: Region) -> list[Array]:
        if len(stretches) == 1:
            return step(merge(job.states, summarise(job, region), slots=slots))
        total = empty(job.states, slots, [cut.stop - cut.start for cut in region.values()])
        for part in each(lambda stretch: summarise(job, {**region, **stretch}), stretches, inner):
            absorb(job.states, total, part)
        return step(total)

    if len(regions) == 1:
        return piece_at(regions[0])
    cells = tuple(job.sizes[dim] for dim in job.kept)
    wholes: list[Array] = []
    for region, piece in zip(regions, each(piece_at, regions, outer), strict=True):
        wholes = wholes or [np.empty(p.shape[: -len(cells)] + cells, p.dtype) for p in piece]
        for whole, part in zip(wholes, piece, strict=True):
            whole[(slice(None),) * (part.ndim - len(cells)) + tuple(region.values())] = part
    return wholes


def score(job: Job, threads: int) -> list[Array]:
    """The job's results."""
    return _by_tiles(job, np.arange(job.n_slots), threads, partial(finish, job))


def summarise_block(job: Job, slots: Array) -> Partial:
    """The summaries of all the job's cells, for `slots`, which include all that it touches."""
    return Partial(slots, _by_tiles(job, slots, 1, lambda total: total.summaries))
