"""Seeing a tile of any layout as rows of contiguous memory, copying only where it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[Any]
# Shorter rows cost more in loop overhead than a transposing copy does.
SHORT_ROW = 24
# Rows this long gain nothing from being joined by copying a small operand.
_LONG_ROW = 256
_OPERANDS = 5


@dataclass(frozen=True)
class Tile:
    """Arrays on the same axes, of size 1 where they broadcast.

    The `slots` add up to the number of the summary that a value goes to, one of `n_slots`, or to
    a negative number for none. They stay apart because their sum would fill the whole tile.
    `extras` holds whatever else the states asked for, by name.
    """

    shape: tuple[int, ...]
    reduced: tuple[bool, ...]
    obs: Array
    pred: Array
    weight: Array | None
    slots: tuple[Array, ...]
    n_slots: int
    extras: dict[str, Array]

    @property
    def kept_shape(self) -> tuple[int, ...]:
        return tuple(n for n, reduced in zip(self.shape, self.reduced, strict=True) if not reduced)


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether numba can read this dtype as it is."""
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def as_native(array: Array) -> Array:
    if array.dtype == bool:
        return array.view(np.uint8)
    if is_native(array.dtype) and array.flags.aligned:
        return array
    if array.dtype.kind in "biu":
        return array.astype(array.dtype.newbyteorder("="))
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)


def _steps(array: Array) -> list[int]:
    sizes = zip(array.shape, array.strides, strict=True)
    return [stride // array.itemsize if n > 1 else 0 for n, stride in sizes]


def _row_step(array: Array, shape: Sequence[int], inner: Sequence[int]) -> int | None:
    """1 if the array is contiguous along a row, 0 if it is constant there, else None."""
    steps = _steps(array)
    step = expected = steps[inner[-1]] if inner else 1
    for axis in reversed(inner):
        if steps[axis] != expected:
            return None
        expected *= shape[axis]
    return step if step in (0, 1) else None


def _choose_row(arrays: list[Array], shape: Sequence[int], summed: Sequence[bool]) -> list[int]:
    """The axes that make up a row, outermost first: all kept or all summed."""
    steps = _steps(max(arrays[:2], key=np.size))
    order = [axis for axis, n in enumerate(shape) if n > 1]
    if not order:
        return []
    order.sort(key=lambda axis: -abs(steps[axis]) if steps[axis] else -np.inf)

    def is_cheap(array: Array, inner: list[int]) -> bool:
        copied = prod(shape[i] if i in inner else n for i, n in enumerate(array.shape))
        is_worth_it = copied * 8 <= prod(shape) and prod(shape[i] for i in inner[1:]) < _LONG_ROW
        return is_worth_it or _row_step(array, shape, inner) is not None

    def grown(axes: list[int]) -> list[int]:
        inner = axes[-1:]
        for axis in reversed(axes[:-1]):
            short = prod(shape[i] for i in inner) < SHORT_ROW
            if not short and not all(is_cheap(array, [axis, *inner]) for array in arrays):
                break
            inner.insert(0, axis)
        return inner

    inner = grown([axis for axis in order if summed[axis] == summed[order[-1]]])
    if prod(shape[axis] for axis in inner) < SHORT_ROW:
        other = grown([axis for axis in order if summed[axis] != summed[order[-1]]])
        if prod(shape[axis] for axis in other) >= 4 * SHORT_ROW:
            return other
    return inner


def _in_row_order(array: Array, shape: Sequence[int], inner: Sequence[int]) -> Array:
    """A copy that is contiguous along rows."""
    order = [axis for axis in range(array.ndim) if axis not in inner] + list(inner)
    full = np.broadcast_to(
        array, [shape[i] if i in inner else n for i, n in enumerate(array.shape)]
    )
    return full.transpose(order).copy().transpose(np.argsort(order))


def _flat(array: Array, shape: Sequence[int], inner: Sequence[int]) -> tuple[Array, int, list[int]]:
    """An operand as a kernel takes it, with its first offset and its step on each axis."""
    array = as_native(array)
    step = _row_step(array, shape, inner)
    if step is None:
        array = _in_row_order(array, shape, inner)
    steps, first = _steps(array), 0
    if array.flags.c_contiguous:
        flat = array.reshape(-1).view()
        flat.flags.writeable = False  # one signature for read-only and writable inputs
    else:
        reach = [s * (n - 1) for s, n in zip(steps, array.shape, strict=True)]
        first = -sum(r for r in reach if r < 0)
        lowest = array[tuple(slice(None, None, -1 if s < 0 else 1) for s in steps)]
        flat = as_strided(lowest, (sum(map(abs, reach)) + 1,), (array.itemsize,), writeable=False)
    return (flat[:, None] if step == 0 else flat), first, steps


def _offsets(steps: Array, shape: Sequence[int], axes: Sequence[int], first: Any) -> Array:
    """One line per position on `axes`, in C order, with each operand's offset there."""
    table = np.array([first], np.int64)
    for axis in axes:
        table = table[:, None] + np.arange(shape[axis])[:, None] * steps[axis]
        table = table.reshape(-1, len(first))
    return table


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


def sum_terms(recipe: Any, fields: int, tile: Tile, *extras: Array) -> Array:
    """The sums of a kernel recipe's terms, as (field, slot, *kept axes)."""
    from xassess.states import kernels

    shape, slots, n_slots = tile.shape, list(tile.slots), tile.n_slots
    axes = range(len(shape))
    # Where slots vary along a kept axis, that axis becomes part of the slot.
    folded = [i for i in axes if not tile.reduced[i] and any(s.shape[i] > 1 for s in slots)]
    if folded:
        n = prod(shape[axis] for axis in folded)
        within = np.arange(n).reshape([shape[axis] if axis in folded else 1 for axis in axes])
        slots, n_slots = [*(s * n for s in slots), within], n_slots * n
    summed = [tile.reduced[axis] or axis in folded for axis in axes]

    given = [tile.obs, tile.pred, tile.weight, *extras, None, None][:_OPERANDS]
    inner = _choose_row([a for a in given if a is not None] + slots, shape, summed)
    length = prod(shape[axis] for axis in inner)
    kept = [axis for axis in axes if not summed[axis] and axis not in inner]
    outer = [axis for axis in axes if summed[axis] and axis not in inner]

    flats = [(None, 0, [0] * len(shape)) if a is None else _flat(a, shape, inner) for a in given]
    operands, firsts, steps = zip(*flats, strict=True)
    cells = _offsets(np.array(steps, np.int64).T, shape, kept, firsts)
    rows = _offsets(np.array(steps, np.int64).T, shape, outer, [0] * _OPERANDS)

    def by_row(array: Array) -> Array:
        return np.broadcast_to(array, [shape[i] if i in outer else 1 for i in axes]).ravel()

    varying = [s for s in slots if any(s.shape[axis] > 1 for axis in inner)]
    constant = [s for s in slots if all(s.shape[axis] == 1 for axis in inner)]
    slot = by_row(reduce(np.add, constant)) if constant else np.zeros(len(rows), np.int64)

    if inner and not summed[inner[-1]]:
        order = np.argsort(slot, kind="stable")[np.count_nonzero(slot < 0) :]
        ends = np.bincount(slot[order], minlength=n_slots).cumsum()
        out = np.empty((fields, n_slots, len(cells), length))
        scratch = np.empty((len(recipe.zeros) + 2) * kernels.PITCH), np.empty(length, np.int32)
        kernels.sum_across(recipe, operands, cells, rows[order], ends, scratch, out)
        kept += inner
    else:
        table = np.empty((len(rows), _OPERANDS + 3), np.int64)
        table[:, :_OPERANDS], table[:, -3], table[:, -2], table[:, -1] = rows, 0, 1, slot
        spans = np.array([[0, length, 0]])
        if varying:
            lines = _in_row_order(reduce(np.add, varying), shape, inner)
            spans, begins = _spans(lines.transpose(kept + outer + inner).reshape(-1, length))
            line = np.arange(len(begins) - 1)
            line = by_row(line.reshape([lines.shape[i] if i in outer else 1 for i in axes]))
            table[:, -3], table[:, -2] = begins[line], begins[line + 1]
        out = np.zeros((fields, n_slots, len(cells)))
        kernels.sum_along(
            recipe, operands, cells, table[slot >= 0] if constant else table, spans, out
        )

    stored = folded + kept
    out = out.reshape(fields, tile.n_slots, *(shape[axis] for axis in stored))
    out = out.transpose(0, 1, *(2 + stored.index(axis) for axis in sorted(stored)))
    return out.reshape(fields, tile.n_slots, *tile.kept_shape)
