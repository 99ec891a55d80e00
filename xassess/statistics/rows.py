"""A tile of any layout as kernels read it: rows of memory, copied only where it has none."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from xassess.fields import Array
from xassess.statistics.tile import Tile

# Rows with fewer values than this fill no vector of the processor.
_VECTOR = 8
# Shorter rows cost more in loop overhead than reading across them does.
SHORT_ROW = 24
# Rows this long gain nothing from being joined by copying a small operand.
_LONG_ROW = 256
Axes = tuple[int, ...]
#: An operand's flat memory, and its step along a row unless that is 1. The memory is None if
#: the operand is absent, and a column if it is constant along each row.
Memory = tuple[Array | None, int | None]
# Copying these is quicker than compiling a kernel for their step.
_FEW_VALUES = 2**14
# Stretches of one slot that are shorter on average are quicker summed pair by pair.
_SHORT_SPAN = 6
_OPERANDS = 5


class Spacing(NamedTuple):
    """An array's shape, and its strides counted in values; 0 where it is broadcast."""

    shape: Axes
    steps: Axes

    @classmethod
    def of(cls, array: Array) -> "Spacing":
        size, sizes = array.itemsize, zip(array.shape, array.strides, strict=True)
        return cls(array.shape, tuple([stride // size if n > 1 else 0 for n, stride in sizes]))

    def along(self, inner: Sequence[int], shape: Sequence[int]) -> int | None:
        """How far apart the values of a row lie, if they are evenly spaced."""
        step = expected = self.steps[inner[-1]] if inner else 1
        for axis in reversed(inner):
            if self.steps[axis] != expected:
                return None
            expected *= shape[axis]
        return step


@lru_cache(maxsize=256)  # most tiles and chunks are alike
def choose_row(arrays: tuple[Spacing, ...], shape: Axes, summed: tuple[bool, ...]) -> Axes:
    """The axes that make up a row, outermost first: all kept or all summed."""
    steps = max(arrays[:2], key=lambda array: prod(array.shape)).steps
    order = [axis for axis, n in enumerate(shape) if n > 1]
    if not order:
        return ()
    order.sort(key=lambda axis: -abs(steps[axis]) if steps[axis] else -inf)

    def length(axes: Axes) -> int:
        return prod(shape[axis] for axis in axes)

    def is_cheap(array: Spacing, inner: Axes) -> bool:
        copied = prod(shape[i] if i in inner else n for i, n in enumerate(array.shape))
        is_worth_it = copied * 8 <= prod(shape) and length(inner[1:]) < _LONG_ROW
        return is_worth_it or array.along(inner, shape) is not None

    def grown(is_summed: bool) -> Axes:
        inner: Axes = ()
        for axis in [axis for axis in reversed(order) if summed[axis] == is_summed]:
            wider = (axis, *inner)
            if length(inner) >= SHORT_ROW and not all(is_cheap(array, wider) for array in arrays):
                break
            inner = wider
        return inner

    inner, other = grown(summed[order[-1]]), grown(not summed[order[-1]])
    fills_no_vector = not summed[order[-1]] and length(inner) < _VECTOR
    # Summing across rows whose values lie apart is slower than summing along rather short ones.
    too_short = _VECTOR if summed[order[-1]] else SHORT_ROW
    is_outdone = length(inner) < too_short and length(other) >= 4 * SHORT_ROW
    return other if fills_no_vector or is_outdone else inner


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether numba can read this dtype as it is."""
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def as_native(array: Array) -> Array:
    if array.dtype == bool:
        return array.view(np.uint8)
    # Chunks that came over the network start at any byte, which numba's processors all allow.
    if is_native(array.dtype) and not any(step % array.itemsize for step in array.strides):
        return array
    if array.dtype.kind in "biu":
        return array.astype(array.dtype.newbyteorder("="))
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)


def _in_row_order(array: Array, shape: Sequence[int], inner: Sequence[int]) -> Array:
    """A copy that is contiguous along rows."""
    order = [axis for axis in range(array.ndim) if axis not in inner] + list(inner)
    full = np.broadcast_to(
        array, [shape[i] if i in inner else n for i, n in enumerate(array.shape)]
    )
    return full.transpose(order).copy().transpose(np.argsort(order))


def flat_memory(array: Array) -> tuple[Array, int]:
    """A 1-D view of all that lies between the array's values, and where its first value is."""
    if array.flags.c_contiguous:
        memory, first = array.reshape(-1), 0
    else:
        reaches = [(n - 1) * step for n, step in zip(*Spacing.of(array), strict=True)]
        lowest = array[tuple(slice(-1, None) if reach < 0 else slice(1) for reach in reaches)]
        memory = as_strided(lowest, (sum(map(abs, reaches)) + 1,), (array.itemsize,))
        first = -sum(reach for reach in reaches if reach < 0)
    memory.flags.writeable = False  # one signature for read-only and writable inputs
    return memory, first


def _flat(array: Array, spacing: Spacing, shape: Axes, inner: Axes) -> tuple[Memory, int, Axes]:
    """An operand as kernels take it, the offset of its first value, and its step on each axis."""
    step = spacing.along(inner, shape)
    if step is None or (step not in (0, 1) and array.size < _FEW_VALUES):
        array, step = _in_row_order(array, shape, inner), 1
        spacing = Spacing.of(array)
    memory, first = flat_memory(array)
    if step == 0:
        memory = memory.reshape(-1, 1)
    return (memory, None if step in (0, 1) else step), first, spacing.steps


def _offsets(steps: Array, shape: Axes, axes: Sequence[int]) -> Array:
    """One line per position on `axes`, in C order, with each operand's offset there."""
    lines = [np.arange(shape[axis])[:, None] * steps[axis] for axis in axes]
    if not lines:
        return np.zeros((1, _OPERANDS), np.int64)
    return reduce(lambda table, line: (table[:, None] + line).reshape(-1, _OPERANDS), lines)


def _spans(slots: Array) -> tuple[Array, Array]:
    """The stretches of equal slots in each line, and where each line's stretches begin."""
    length = slots.shape[1]
    begins = np.ones(slots.shape, bool)
    np.not_equal(slots[:, 1:], slots[:, :-1], out=begins[:, 1:])
    first = np.flatnonzero(begins)
    line, start = np.divmod(first, length)
    spans = np.stack([start, start + np.diff(first, append=slots.size), slots.ravel()[first]], 1)
    used = spans[:, 2] >= 0
    return spans[used], np.searchsorted(line[used], np.arange(len(slots) + 1))


class Rows:
    """A tile's operands as kernels take them: flat memory, and tables of offsets into it."""

    def __init__(self, tile: Tile, obs: Array, pred: Array, *extras: Array | None) -> None:
        self.tile, shape = tile, tile.shape
        slots, self.n_slots, axes = list(tile.slots), tile.n_slots, range(len(shape))
        # Where slots vary along a kept axis, that axis becomes part of the slot.
        folded = [i for i in axes if not tile.reduced[i] and any(s.shape[i] > 1 for s in slots)]
        if folded:
            n = prod(shape[axis] for axis in folded)
            within = np.arange(n).reshape([shape[axis] if axis in folded else 1 for axis in axes])
            slots, self.n_slots = [*(s * n for s in slots), within], self.n_slots * n
        summed = tuple([tile.reduced[axis] or axis in folded for axis in axes])

        given = [obs, pred, tile.weight, *extras, None, None][:_OPERANDS]
        arrays = {i: as_native(array) for i, array in enumerate(given) if array is not None}
        spacings = tuple(map(Spacing.of, (*arrays.values(), *slots)))
        self.inner = inner = choose_row(spacings, shape, summed)
        self.length = prod([shape[axis] for axis in inner])
        self.is_across = bool(inner) and not summed[inner[-1]]
        self.kept = [axis for axis in axes if not summed[axis] and axis not in inner]
        self.outer = [axis for axis in axes if summed[axis] and axis not in inner]
        self.stored = [*folded, *self.kept, *inner] if self.is_across else [*folded, *self.kept]

        flats: list[tuple[Memory, int, Axes]] = [((None, None), 0, (0,) * len(shape))] * _OPERANDS
        for (i, array), spacing in zip(arrays.items(), spacings, strict=False):
            flats[i] = _flat(array, spacing, shape, inner)
        self.operands, firsts, steps = zip(*flats, strict=True)
        by_axis = np.array(steps, np.int64).T
        self.cells = _offsets(by_axis, shape, self.kept)
        self.rows = _offsets(by_axis, shape, self.outer)
        if any(firsts):
            self.rows += firsts

        self.varying = [s for s in slots if any(s.shape[axis] > 1 for axis in inner)]
        constant = [s for s in slots if all(s.shape[axis] == 1 for axis in inner)]
        self.slots = self._by_row(reduce(np.add, constant)) if constant else None

    def _on_outer_axes(self, shape: Sequence[int]) -> list[int]:
        return [n if axis in self.outer else 1 for axis, n in enumerate(shape)]

    def _by_row(self, array: Array) -> Array:
        return np.broadcast_to(array, self._on_outer_axes(self.tile.shape)).ravel()

    def by_slot(self) -> tuple[Array, Array]:
        """The rows in the order of their slots, and where each slot's rows end."""
        if self.slots is None:
            return self.rows, np.array([len(self.rows)])
        order = np.argsort(self.slots, kind="stable")[np.count_nonzero(self.slots < 0) :]
        return self.rows[order], np.bincount(self.slots[order], minlength=self.n_slots).cumsum()

    def with_lines(self) -> tuple[Array, Array]:
        """The rows, and the distinct lines of slots along them.

        After a row's offsets come its line, the line after that, and what it adds to their slots.
        """
        rows = np.zeros((len(self.rows), _OPERANDS + 3), np.int64)
        rows[:, :_OPERANDS], rows[:, -2] = self.rows, 1
        lines = np.zeros((1, 1), np.int64)
        if self.varying:
            lines = _in_row_order(reduce(np.add, self.varying), self.tile.shape, self.inner)
            numbers = np.arange(lines.size // self.length).reshape(self._on_outer_axes(lines.shape))
            rows[:, -3] = self._by_row(numbers)
            rows[:, -2] = rows[:, -3] + 1
            lines = lines.transpose(*self.kept, *self.outer, *self.inner).reshape(-1, self.length)
        if self.slots is None:
            return rows, lines
        rows[:, -1] = self.slots
        return rows[self.slots >= 0], lines

    def is_scattered(self, lines: Array) -> bool:
        """Whether the slot changes every few values along these lines."""
        changes = np.count_nonzero(lines[:, 1:] != lines[:, :-1]) if self.varying else 0
        return bool(changes * _SHORT_SPAN > lines.size)

    def with_spans(self, rows: Array, lines: Array) -> tuple[Array, Array]:
        """`with_lines`, as the stretches of a line that share a slot: (start, stop, slot)."""
        if not self.varying:
            return rows, np.array([[0, self.length, 0]])
        spans, begins = _spans(lines)
        rows[:, -3:-1] = begins[rows[:, -3:-1]]
        return rows, spans

    def out_shape(self, fields: int) -> tuple[int, ...]:
        return fields, self.n_slots, len(self.cells), self.length if self.is_across else 1

    def as_summary(self, out: Array) -> Array:
        """A kernel's output as (field, slot, *kept axes)."""
        tile, stored = self.tile, self.stored
        out = out.reshape(len(out), tile.n_slots, *(tile.shape[axis] for axis in stored))
        out = out.transpose(0, 1, *(2 + stored.index(axis) for axis in sorted(stored)))
        return out.reshape(len(out), tile.n_slots, *tile.kept_shape)
