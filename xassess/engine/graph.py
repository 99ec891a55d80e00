"""A job as a dask graph: summarise each block, merge in a tree, finish tiles of cells."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import count, product
from math import prod
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from xassess.chunks import HELD_BYTES, even_chunks
from xassess.engine import tiles
from xassess.engine.blocks import Chunks, Input, Reading, onto_blocks
from xassess.engine.job import Job, Partial, finish, merge, present_codes, touched_slots
from xassess.engine.rereading import read_again
from xassess.fields import Array, SourceArray

_FAN_IN = 6
# No merge grows a partial past this, and no finishing task receives more.
_PARTIAL_BYTES = 2**25
# The most that the summaries of all leads may take, to be merged in one tree.
_BUNDLE_BYTES = 2**27

#: The index of a block along the kept dims.
Index = tuple[int, ...]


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

    def bundle(self, indices: Sequence[Index | None], *inputs: Any) -> dict[Index, Partial]:
        """Merge by kept block. Each input is the partial of one, or for None a bundle of them."""
        by_block: dict[Index, list[Partial]] = {}
        for index, given in zip(indices, inputs, strict=True):
            for at, part in (given if index is None else {index: given}).items():
                by_block.setdefault(at, []).append(part)
        return {at: self.merge(*parts) for at, parts in by_block.items()}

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
        self.copies: dict[str, Input] = {}
        self.present = cache(self._present)

    def add(self, step: str, func: Callable[..., object], *inputs: Key) -> Key:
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

    def in_order_of_time(
        self, by_block: dict[Index, list[tuple[int, _Node]]]
    ) -> dict[Index, list[_Node]]:
        """Merge the blocks of all leads in one tree, in which those of one date lie together.

        Dask finishes one tree before the next. With a tree for each lead, all the observations
        would wait in memory from the first lead to the last.
        """
        dated = [
            (date, index, node.key) for index, nodes in by_block.items() for date, node in nodes
        ]
        level: list[tuple[Index | None, Key]] = [
            (i, key) for _, i, key in sorted(dated, key=itemgetter(0))
        ]
        while len(level) > 1 or level[0][0] is not None:
            batches = [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)]
            level = []
            for indices, keys in (zip(*batch, strict=True) for batch in batches):
                level.append((None, self.add("bundle", partial(self.steps.bundle, indices), *keys)))
        return {
            index: [
                _Node(
                    self.add("unbundle", itemgetter(index), level[0][1]),
                    np.unique(np.concatenate([node.slots for _, node in nodes])),
                )
            ]
            for index, nodes in by_block.items()
        }

    def with_own_reads(self, index: Index) -> None:
        """From now on, read large repeated arrays anew for this lead, so that none waits."""
        for i, array in enumerate(self.arrays):
            if array.is_gathered and array.data.nbytes > HELD_BYTES:
                token = tokenize(array.data.name, index)
                if token not in self.copies:
                    self.copies[token] = Input(
                        SourceArray(read_again(array.data, token), array.axes), self.edges
                    )
                self.inputs[i] = self.copies[token]

    def partials(
        self, stretches: list[dict[Hashable, int]], most_slots: float
    ) -> dict[Index, list[_Node]] | None:
        """What each kept block is finished from. None where each is scored by a task of its own."""
        job, blocks = self.job, list(self.blocks(self.job.kept))
        repeated = [each for each in self.inputs if each.axes]
        largest = max(repeated, key=lambda each: each.array.data.nbytes, default=None)
        shared: list[Hashable] = []
        if largest is not None and sum(each.array.data.nbytes for each in repeated) > HELD_BYTES:
            # Blocks along these dims, such as the leads, read the same observations.
            dims = {dim for each in repeated for dim in each.positions[0].dims}
            shared = [dim for dim in job.kept if dim in dims and len(self.chunks[dim]) > 1]
        n_blocks = prod(len(self.chunks[dim]) for dim in shared)
        is_small = job.n_slots * n_blocks * _PARTIAL_BYTES <= most_slots * _BUNDLE_BYTES
        found: dict[Index, list[_Node]] = {}
        if largest is not None and shared and is_small:
            trees: dict[Index, dict[Index, list[tuple[int, _Node]]]] = {}
            for block in blocks:
                tree = trees.setdefault(tuple(i for d, i in block.items() if d not in shared), {})
                parts = [block | stretch for stretch in stretches]
                tree[tuple(block.values())] = [
                    (largest.first_position(p), self.summarise(p)) for p in parts
                ]
            for tree in trees.values():
                found |= self.in_order_of_time(tree)
            return found
        if len(stretches) == 1:
            return None
        for block in blocks:
            if len(shared) == 1 and largest is not None and largest.positions[0].ndim > 1:
                self.with_own_reads((block[shared[0]],))
            nodes = [self.summarise(block | stretch) for stretch in stretches]
            found[tuple(block.values())] = self.merged(nodes, most_slots)
        return found

    def finished(self) -> tuple[Chunks, dict[tuple[int, ...], _Last]]:
        """The results' chunks on the kept dims, and for each the step that gives them."""
        job, chunks = self.job, {dim: self.chunks[dim] for dim in self.job.kept}
        stretches = list(self.blocks(job.reduced))
        extents = {dim: max(sizes) for dim, sizes in chunks.items()}
        most_slots = _PARTIAL_BYTES / (job.slot_bytes * prod(extents.values()))
        if (partials := self.partials(stretches, most_slots)) is None:
            return chunks, {
                tuple(block.values()): self.scored(block | stretches[0])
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
    inputs += [copy.array.data for copy in builder.copies.values()]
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
