"""A job as a dask graph: summarise each block, merge in a tree, finish tiles of cells."""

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

from xassess.engine import tiles
from xassess.engine.blocks import Chunks, Input, Reading, even_chunks, onto_blocks
from xassess.engine.job import Job, Partial, finish, merge, present_codes, touched_slots
from xassess.fields import Array, SourceArray

_FAN_IN = 6
# No merge grows a partial past this, and no finishing task receives more.
_PARTIAL_BYTES = 2**25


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
    def of(cls, job: Job) -> "_BlockJob":
        blanks = [SourceArray(np.empty((0,) * len(x.sizes)), tuple(x.sizes)) for x in job.leaves]
        return cls(job.with_leaves(blanks, job.sizes))

    def on(self, readings: Sequence[Reading], chunks: Sequence[Array]) -> Job:
        waiting = iter(chunks)
        leaves = [reading.array(waiting) for reading in readings]
        sizes = {dim: n for leaf in leaves for dim, n in leaf.sizes.items()}
        return self.job.with_leaves(
            leaves, {dim: sizes.get(dim, n) for dim, n in self.job.sizes.items()}
        )

    def score(self, readings: Sequence[Reading], *chunks: Array) -> list[Array]:
        return tiles.score(self.on(readings, chunks), threads=1)

    def summarise(self, slots: Array, readings: Sequence[Reading], *chunks: Array) -> Partial:
        return tiles.summarise_block(self.on(readings, chunks), slots)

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
        self.steps = _BlockJob.of(job)
        self.token = tokenize(self.steps, [(array.data.name, array.axes) for array in arrays])
        self.tasks: dict[Key, Task] = {}
        self.serial = count()
        self.edges = {dim: np.cumsum((0, *sizes)).tolist() for dim, sizes in chunks.items()}
        self.inputs = [Input(array, self.edges) for array in arrays]
        self.present = cache(self._present)

    def add(self, step: str, func: Callable[..., Partial | list[Array]], *inputs: Key) -> Key:
        key = (f"{step}-{self.token}", next(self.serial))
        self.tasks[key] = Task(key, func, *map(TaskRef, inputs))
        return key

    def blocks(self, dims: Sequence[Hashable]) -> Iterator[dict[Hashable, int]]:
        for index in product(*(range(len(self.chunks[dim])) for dim in dims)):
            yield dict(zip(dims, index, strict=True))

    def handed(self, block: dict[Hashable, int]) -> tuple[list[Reading], list[Key]]:
        """How a block's task reads each array, and the chunks of them all."""
        each = [array.for_block(block) for array in self.inputs]
        return [reading for reading, _ in each], [key for _, keys in each for key in keys]

    def scored(self, block: dict[Hashable, int]) -> _Last:
        readings, keys = self.handed(block)
        return _Last(partial(self.steps.score, readings), keys)

    def _present(self, which: int, block: tuple[tuple[Hashable, int], ...]) -> Array:
        codes = self.job.codes[which]
        if codes.field.is_lazy:
            return np.arange(codes.n)
        region = {dim: slice(*self.edges[dim][i : i + 2]) for dim, i in block}
        return present_codes(codes.field.read(tuple(self.job.sizes), region, {}))

    def summarise(self, block: dict[Hashable, int]) -> _Node:
        places = [tuple((dim, block[dim]) for dim in codes.field.sizes) for codes in self.job.codes]
        slots = touched_slots(self.job, [self.present(i, at) for i, at in enumerate(places)])
        readings, keys = self.handed(block)
        step = partial(self.steps.summarise, slots, readings)
        return _Node(self.add("summarise", step, *keys), slots)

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
                tuple(block.values()): self.scored(block | stretches[0])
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
