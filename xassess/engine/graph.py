"""A job as a dask graph: bring its arrays onto one grid of blocks, summarise each, and merge."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import count, product
from math import prod
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from xassess.chunks import BLOCK_SIZE, rechunked
from xassess.engine import tiles
from xassess.engine.job import Job, Partial, finish, merge, present_codes, touched_slots
from xassess.engine.tiles import shrink
from xassess.fields import Array, SourceArray

Chunks = dict[Hashable, tuple[int, ...]]
# With fewer steps in a block, its summaries would outweigh its data.
_MIN_STEPS = 32
_FAN_IN = 6
# No merge grows a partial past this, and no finishing task receives more.
_PARTIAL_BYTES = 2**25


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


class _Node(NamedTuple):
    """A task that gives a partial, and the slots that it will hold."""

    key: Key
    slots: Array


class _Last(NamedTuple):
    """A step that gives the list of a block's results, and the keys that it takes."""

    func: Callable[..., list[Array]]
    inputs: list[Key]

    def only(self, key: Key) -> Task:
        """A single task for a job with one result, which is cheaper than two for dask to fuse."""
        return Task(key, partial(_only, self.func), *map(TaskRef, self.inputs))


def _only(func: Callable[..., list[Array]], *inputs: Array | Partial) -> Array:
    return func(*inputs)[0]


@dataclass(frozen=True)
class _BlockJob:
    """A job without its data, small enough to travel with every task."""

    job: Job

    @classmethod
    def of(cls, job: Job, arrays: Sequence[SourceArray]) -> "_BlockJob":
        blanks = [SourceArray(np.empty((0,) * len(array.axes)), array.axes) for array in arrays]
        return cls(job.with_leaves(blanks, job.sizes))

    def on(self, blocks: Sequence[Array]) -> Job:
        pairs = zip(blocks, self.job.leaves, strict=True)
        leaves = [SourceArray(np.asarray(block), leaf.axes) for block, leaf in pairs]
        sizes = {dim: n for leaf in leaves for dim, n in leaf.sizes.items()}
        return self.job.with_leaves(
            leaves, {dim: sizes.get(dim, n) for dim, n in self.job.sizes.items()}
        )

    def score(self, *blocks: Array) -> list[Array]:
        return tiles.score(self.on(blocks), threads=1)

    def summarise(self, slots: Array, *blocks: Array) -> Partial:
        return tiles.summarise_block(self.on(blocks), slots)

    def merge(self, *parts: Partial) -> Partial:
        return merge(self.job.states, *parts)

    def finish(self, *parts: Partial) -> list[Array]:
        return finish(self.job, *parts)


def _cut(cells: tuple[Any, ...], part: Partial) -> Partial:
    # A view would keep the whole partial alive.
    return Partial(part.slots, [summary[(..., *cells)].copy() for summary in part.summaries])


class _Builder:
    def __init__(self, job: Job, chunks: Chunks, arrays: list[SourceArray]) -> None:
        self.job, self.chunks, self.arrays = job, chunks, arrays
        self.steps = _BlockJob.of(job, arrays)
        self.token = tokenize(self.steps, [array.data.name for array in arrays])
        self.tasks: dict[Key, Task] = {}
        self.serial = count()
        self.edges = {dim: np.cumsum((0, *sizes)).tolist() for dim, sizes in chunks.items()}
        self.present = cache(self._present)

    def add(self, step: str, func: Callable[..., Partial | list[Array]], *inputs: Key) -> Key:
        key = (f"{step}-{self.token}", next(self.serial))
        self.tasks[key] = Task(key, func, *map(TaskRef, inputs))
        return key

    def blocks(self, dims: Sequence[Hashable]) -> Iterator[dict[Hashable, int]]:
        for index in product(*(range(len(self.chunks[dim])) for dim in dims)):
            yield dict(zip(dims, index, strict=True))

    def inputs(self, block: dict[Hashable, int]) -> list[Key]:
        return [(a.data.name, *(block.get(dim, 0) for dim in a.axes)) for a in self.arrays]

    def _present(self, which: int, block: tuple[tuple[Hashable, int], ...]) -> Array:
        codes = self.job.codes[which]
        if codes.field.is_lazy:
            return np.arange(codes.n)
        region = {dim: slice(*self.edges[dim][i : i + 2]) for dim, i in block}
        return present_codes(codes.field.read(tuple(self.job.sizes), region, {}))

    def summarise(self, block: dict[Hashable, int]) -> _Node:
        places = [tuple((dim, block[dim]) for dim in codes.field.sizes) for codes in self.job.codes]
        slots = touched_slots(self.job, [self.present(i, at) for i, at in enumerate(places)])
        step = partial(self.steps.summarise, slots)
        return _Node(self.add("summarise", step, *self.inputs(block)), slots)

    def merged(self, nodes: list[_Node], most_slots: float) -> list[_Node]:
        """Merge partials with like slots for as long as that keeps them small."""
        while True:
            batches: list[list[_Node]] = []
            held = np.empty(0, np.int64)
            for node in sorted(nodes, key=lambda node: node.slots[:1].tolist()):
                joint = np.union1d(held, node.slots) if self.job.codes else node.slots
                fits = len(joint) <= max(most_slots, len(held), len(node.slots))
                if batches and fits and len(batches[-1]) < _FAN_IN:
                    batches[-1].append(node)
                    held = joint
                else:
                    batches.append([node])
                    held = node.slots
            if len(batches) == len(nodes):
                return nodes
            nodes = [batch[0] if len(batch) == 1 else self._merge(batch) for batch in batches]

    def _merge(self, batch: list[_Node]) -> _Node:
        key = self.add("merge", self.steps.merge, *(node.key for node in batch))
        slots = [node.slots for node in batch]
        return _Node(key, reduce(np.union1d, slots) if self.job.codes else slots[0])

    def finished(self) -> tuple[Chunks, dict[tuple[int, ...], _Last]]:
        """The results' chunks on the kept dims, and for each the step that gives them."""
        job, chunks = self.job, {dim: self.chunks[dim] for dim in self.job.kept}
        stretches = list(self.blocks(job.reduced))
        if len(stretches) == 1:
            return chunks, {
                tuple(block.values()): _Last(self.steps.score, self.inputs(block))
                for block in self.blocks(job.kept)
            }
        extents = {dim: max(sizes) for dim, sizes in chunks.items()}
        most_slots = _PARTIAL_BYTES / (job.slot_bytes * prod(extents.values()))
        partials = {
            tuple(block.values()): self.merged(
                [self.summarise(block | stretch) for stretch in stretches], most_slots
            )
            for block in self.blocks(job.kept)
        }
        held = max(job.n_slots, *(sum(len(n.slots) for n in nodes) for nodes in partials.values()))
        tiles.shrink(extents, dict.fromkeys(job.kept, 1), held / max(most_slots, 1))
        parts = {dim: [even_chunks(n, extents[dim]) for n in chunks[dim]] for dim in job.kept}
        firsts = {dim: np.cumsum([0, *map(len, parts[dim])]).tolist() for dim in job.kept}
        lasts = {}
        for index, nodes in partials.items():
            block = dict(zip(job.kept, index, strict=True))
            regions = tiles.split({dim: chunks[dim][i] for dim, i in block.items()}, extents)
            for region in regions:
                inputs = [node.key for node in nodes]
                if len(regions) > 1:
                    cut = partial(_cut, tuple(region.values()))
                    inputs = [self.add("cut", cut, key) for key in inputs]
                place = (firsts[d][i] + region[d].start // extents[d] for d, i in block.items())
                lasts[tuple(place)] = _Last(self.steps.finish, inputs)
        return {dim: tuple(n for part in parts[dim] for n in part) for dim in job.kept}, lasts


def score_lazily(job: Job) -> list[da.Array]:
    """The job's results as dask arrays, which share one read of the data."""
    builder = _Builder(job, *onto_blocks(job))
    (chunks, lasts), outputs = builder.finished(), job.finish.outputs
    keys = {}
    if len(outputs) > 1:
        keys = {at: builder.add("finish", last.func, *last.inputs) for at, last in lasts.items()}
    shared = f"assess-{builder.token}"
    inputs = [array.data for array in builder.arrays]
    graph = HighLevelGraph.from_collections(shared, builder.tasks, dependencies=inputs)
    results = []
    for i, output in enumerate(outputs):
        name = f"result-{tokenize(builder.token, i)}"
        layer: dict[Key, Task] = {}
        for at, last in lasts.items():
            key: Key = (name, *(0,) * len(output.shape), *at)
            layer[key] = Task(key, getitem, TaskRef(keys[at]), i) if keys else last.only(key)
        layers = HighLevelGraph(
            {**graph.layers, name: layer},
            {**graph.dependencies, name: {shared, *graph.dependencies[shared]}},
        )
        shape = (*((n,) for n in output.shape), *chunks.values())
        results.append(
            da.Array(layers, name, shape, meta=np.empty((0,) * len(shape), output.dtype))
        )
    return results
