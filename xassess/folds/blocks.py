"""What block splitters share: square cells over points, and giving whole blocks to folds."""

import heapq
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from xassess.coords.areas import unwrapped
from xassess.errors import InputError, did_you_mean
from xassess.fields import Array, is_present
from xassess.folds.partition import Numbers, Partition, Withhold, untested
from xassess.folds.places import Places
from xassess.folds.samples import Samples, classes_of, flatten, numbers_within
from xassess.folds.source import Column, Source, column
from xassess.folds.splitter import Division, Splitter, check_count, require_enough

_PLACED_ONE_BY_ONE = 500
_DRAWS = 5
_MAX_COUNTS = 10**8
# Row and column must fit in one integer together.
_MAX_CELLS_ACROSS = 2**31


@dataclass(frozen=True)
class Blocks:
    """Samples gathered into blocks that are numbered in order of time, or row by row."""

    # The block of each usable sample.
    of_sample: Numbers
    # The number of valid samples in each block.
    weights: NDArray[np.int64]
    # What they are, and how to get more, for messages.
    kind: str
    advice: str
    # Row plus column of each block, where blocks lie on a board.
    diagonal: Numbers | None = None


@dataclass(frozen=True, repr=False)
class BlockSplitter(Splitter):
    n_folds: int | None = 5
    _: KW_ONLY
    assign: str = "random"
    stratify: Column | None = None
    seed: int = 0
    repeats: int = 1

    _ASSIGNMENTS: ClassVar[tuple[str, ...]] = ("random", "systematic")

    def __post_init__(self) -> None:
        if self.n_folds is not None:
            check_count(self.n_folds, "n_folds", 2)
        check_count(self.seed, "seed", 0)
        check_count(self.repeats, "repeats", 1)
        if self.assign not in self._ASSIGNMENTS:
            raise InputError(
                f"assign={self.assign!r} is none of {self._ASSIGNMENTS}."
                + did_you_mean(self.assign, self._ASSIGNMENTS)
            )
        if self.stratify is not None and (self.n_folds is None or self.assign != "random"):
            raise InputError(
                "stratify= chooses each block's fold. It needs n_folds and assign='random'."
            )
        if self.repeats > 1 and (self.n_folds is None or self.assign != "random"):
            raise InputError(
                f"repeats={self.repeats} would give the same folds each time. Repeats need a "
                "number of folds and assign='random'."
            )

    def _partition(
        self,
        source: Source,
        samples: Samples,
        usable: NDArray[np.bool_],
        blocks: Blocks,
        withhold: Withhold | None,
    ) -> Division:
        filled = np.flatnonzero(blocks.weights)
        outcome = f"{len(filled):,} {blocks.kind}"
        n_folds = int(self.n_folds or max(len(filled), 2))
        require_enough(
            n_folds,
            len(filled),
            f"{n_folds} folds need as many blocks with values, but the data fill {outcome}. "
            + blocks.advice,
        )
        labels = untested(self.repeats, len(samples))
        fold_of_block = np.full(len(blocks.weights), -1, np.int32)
        rng = np.random.default_rng(self.seed)
        rows = slice(None) if usable.all() else usable
        counts = None
        if self.stratify is not None:
            counts = _counts_by_class(source, samples, usable, blocks, self.stratify)[filled]
        for fold_of_sample in labels:
            if counts is None:
                fold_of_block[filled] = self._deal(blocks, filled, n_folds, rng)
            else:
                fold_of_block[filled] = _stratified(counts, n_folds, rng)
            fold_of_sample[rows] = fold_of_block[blocks.of_sample]
        return samples, Partition.build(n_folds, labels, usable, withhold), outcome

    def _deal(
        self, blocks: Blocks, filled: Numbers, n_folds: int, rng: np.random.Generator
    ) -> Numbers:
        """The fold of each block that holds values."""
        if self.n_folds is None or self.assign == "systematic":
            return np.arange(len(filled)) % n_folds
        if self.assign == "random":
            return balanced(blocks.weights[filled], n_folds, rng)
        assert blocks.diagonal is not None
        folds = blocks.diagonal[filled] % n_folds
        if len(np.unique(folds)) < n_folds:
            raise InputError(
                f"A checkerboard of these blocks leaves one of {n_folds} folds empty. "
                + blocks.advice
            )
        return folds


def _counts_by_class(
    source: Source, samples: Samples, usable: NDArray[np.bool_], blocks: Blocks, stratify: Column
) -> Array:
    """(block, class). The classes may vary along dims that are not split, such as time."""
    classes = column(source.obj, stratify, "stratify")
    sizes = {**samples.sizes, **classes.sizes}
    block_of_sample = np.full(len(samples), -1)
    block_of_sample[usable] = blocks.of_sample
    block = np.where(samples.valid, block_of_sample, -1)[numbers_within(samples.sizes, sizes)]
    counted = block >= 0
    if source.target is not None and set(source.target.dims) <= set(sizes):
        counted &= is_present(flatten(source.target, sizes))
    codes = classes_of(flatten(classes, sizes)[counted], classes) + 1
    shape = len(blocks.weights), int(codes.max(initial=0)) + 1
    if shape[0] * shape[1] > _MAX_COUNTS:
        raise InputError(
            f"stratify= has {shape[1] - 1:,} classes for {shape[0]:,} blocks, and their product "
            f"may reach {_MAX_COUNTS:.0e}. Name a variable with fewer classes."
        )
    counts = np.bincount(block[counted] * shape[1] + codes, minlength=shape[0] * shape[1])
    return counts.reshape(shape)


def _stratified(counts: Array, n_folds: int, rng: np.random.Generator) -> Numbers:
    """Blocks with the rarest classes go first, each to the fold that has least of its classes."""
    counts = counts[:, counts.any(axis=0)]
    by_rarity = np.argsort(np.count_nonzero(counts, axis=0), kind="stable")
    shares = counts[:, by_rarity] / counts[:, by_rarity].sum(axis=0)
    rarest = np.argmax(shares > 0, axis=1)
    order = np.lexsort((-shares.max(axis=1) * rng.uniform(0.5, 1.5, len(shares)), rarest))
    loads, folds = np.zeros((n_folds, shares.shape[1])), np.empty(len(shares), np.intp)
    n_blocks = np.zeros(n_folds)
    for block in order.tolist():
        # A fold that has nothing yet, or none of the block's rarest class, comes before balance.
        cost = loads @ shares[block] + len(by_rarity) * (loads[:, rarest[block]] > 0) * 2
        cost -= n_blocks == 0
        folds[block] = fold = cost.argmin()
        loads[fold] += shares[block]
        n_blocks[fold] += 1
    return folds


def compact(codes: Numbers) -> tuple[Numbers, Numbers]:
    """The distinct codes, none negative, in order, and the position of each code among them."""
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_inverse=True)
    # Counting is many times faster than sorting.
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]


def stretches(weights: NDArray[np.int64], n_folds: int) -> Numbers:
    """Consecutive items in `n_folds` runs of about equal weight, none of them empty."""
    middles = np.cumsum(weights) - weights / 2
    rank = np.arange(1, n_folds)
    cuts = np.searchsorted(middles, weights.sum() * rank / n_folds)
    # A heavy item may span several cuts: push them apart.
    cuts = np.clip(np.maximum.accumulate(cuts - rank), 0, len(weights) - n_folds) + rank
    return np.searchsorted(cuts, np.arange(len(weights)), side="right")


def balanced(weights: NDArray[np.int64], n_folds: int, rng: np.random.Generator) -> Numbers:
    """The most even of a few draws, with folds numbered in the order of their first blocks."""
    draws = [_draw(weights, n_folds, rng) for _ in range(_DRAWS if len(weights) < 100 else 1)]
    folds = min(draws, key=lambda draw: np.bincount(draw, weights).std())
    return np.argsort(np.argsort(np.unique(folds, return_index=True)[1]))[folds]


def _draw(weights: NDArray[np.int64], n_folds: int, rng: np.random.Generator) -> Numbers:
    # Giving heavy blocks first to the lightest fold evens the loads; noise makes seeds differ.
    order = np.argsort(-weights * rng.uniform(0.5, 1.5, len(weights)))
    heavy, light = np.split(order, [_PLACED_ONE_BY_ONE + n_folds])
    folds = np.empty(len(weights), np.intp)
    loads = [(0, fold) for fold in range(n_folds)]
    for block, weight in zip(heavy.tolist(), weights[heavy].tolist(), strict=True):
        load, fold = loads[0]
        folds[block] = fold
        heapq.heapreplace(loads, (load + weight, fold))
    if light.size:
        # The rest are too many for a loop, and so light that they can fill up the folds in bulk.
        room = np.maximum(weights.sum() / n_folds - np.bincount(folds[heavy], weights[heavy]), 0)
        poured = np.cumsum(weights[rng.permuted(light, out=light)]) - weights[light] / 2
        folds[light] = np.searchsorted(np.cumsum(room) / room.sum(), poured / weights[light].sum())
    return folds


class BlockGrid:
    """The box around some places, to be cut into cells. On the sphere, sizes are in degrees."""

    def __init__(self, places: Places) -> None:
        self._geographic = places.geographic
        x, y = places.x, places.y
        if places.geographic:
            x = unwrapped(x, y)
        west, east, self._south, north = x.min(), x.max(), y.min(), y.max()
        self._x, self._y = x - west, y - self._south
        self._width, self._height = east - west, north - self._south
        self._noise = places.rounding * np.abs([west, east, self._south, north]).max()

    def size_for(self, n_cells: int) -> float:
        """The size at which about `n_cells` cover the box, be it ever so narrow."""
        width = self._width
        if self._geographic:
            width *= np.cos(np.radians(self._south + np.linspace(0, self._height, 9))).mean()
        size = max(np.sqrt(width * self._height / n_cells), max(width, self._height) / n_cells)
        return float(size) or 1.0

    def cut(self, size: float, *, true_width: bool) -> tuple[Numbers, Numbers]:
        """The cell of each place, among the occupied ones row by row, and their row plus column.

        With `true_width`, cells on the sphere span more degrees of longitude towards the poles.
        """
        if max(self._width, self._height) > size * _MAX_CELLS_ACROSS:
            raise InputError(
                "size= is less than a billionth of the data's extent. Check its units: a number is "
                "in those of the coordinates."
            )
        # Rounding must not scatter a grid line that lies on an edge over both sides.
        nudge = min(2 * self._noise, size / 100)
        _, overhang = _cover(self._height, size, nudge)
        row = ((self._y + (overhang + nudge)) / size).astype(np.intp)
        # One width for all places, which the empty index selects, or one for each row.
        width: float | Array = size
        row_of_place: Numbers | tuple[()] = ()
        if self._geographic and true_width:
            rows, row_of_place = compact(row)
            edges = self._south - overhang + size * np.stack([rows, rows + 1])
            width = size / np.cos(np.radians(np.clip(edges, -90, 90).mean(axis=0)))
        count, overhang = _cover(self._width, np.asarray(width), nudge)
        if self._geographic:
            # Cells that would overlap behind the globe share the circle of latitude equally.
            closed = count * width > 360 + nudge
            count = np.where(closed, np.maximum(np.round(360 / width), 1), count)
            width = np.where(closed, 360 / count, width)
            overhang = np.where(closed, (360 - self._width) / 2, overhang)
        x = self._x + np.asarray(overhang + nudge)[row_of_place]
        column = (x / np.asarray(width)[row_of_place]).astype(np.intp)
        columns = int(column.max()) + 1
        cells, cell = compact(row * columns + column)
        return cell, cells // columns + cells % columns


def _cover(extent: float, size: float | Array, nudge: float) -> tuple[Array, Array]:
    """How many cells hold both ends of an extent, and how far they overhang on each side."""
    count = np.floor((extent + 3 * nudge) / size) + 1
    return count, (count * size - extent) / 2
