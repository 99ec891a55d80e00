"""The loops that sum a declaration's terms over rows of memory.

Three serve every `PairSums`: `sum_across` where the axis of the rows is kept, `sum_along` where it
is reduced, and `sum_scattered` where the slot changes every few values along it. LLVM turns the
inner loops of the first two into vector code, so those choose values and never branch.

`operands` are obs, pred, the weight and two extras, each as a `rows.Memory`. A row's values lie
at an offset into each, which is the sum of a line of `cells` and a line of `rows`.
"""

import marshal
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numba import types
from numba.extending import overload

from xassess.compiled import INLINE, inlined, kernel, with_constants
from xassess.fields import Array
from xassess.statistics import base
from xassess.statistics.base import PairSums, Values
from xassess.statistics.rows import Memory

Operands = tuple[Memory, ...]
#: Where a row starts in the memory of each operand.
Offsets = tuple[int, ...]
#: One value for each of a declaration's fields.
Terms = tuple[float, ...]
#: The count, weight and terms of one or more pairs.
Part = tuple[float, float, Terms]

# Each declaration gets its own copy of the loops, in which `loops_for` has replaced these.
terms: Any = None
merge_terms: Any = None
N_SUMS, WIDTH = 0, 0
#: What the terms are without any pair.
EMPTY: Terms = ()
IS_SHIFTED = ARE_MAXIMA = False
# The sums of one pass over some columns fill this much of the processor's cache.
_SCRATCH_VALUES = 2**15
_COLUMNS = 256


@inlined
def _value(memory: Array | None, step: int | None, offset: int, j: int) -> float:
    """Numba keeps only the branch that the types call for."""
    if memory is None:
        return 1.0
    # An unsigned index spares the test for a negative one, which would stop vectorisation.
    if memory.ndim == 2:
        return np.float64(memory[np.uint64(offset), 0])
    if step is None:
        return np.float64(memory[np.uint64(offset + j)])
    return np.float64(memory[np.uint64(offset + j * step)])


@inlined
def _at(operand: Memory, offset: int, j: int) -> float:
    return _value(operand[0], operand[1], offset, j)


@inlined
def _offsets(cells: Array, cell: int, rows: Array, row: int) -> Offsets:
    return (
        cells[cell, 0] + rows[row, 0],
        cells[cell, 1] + rows[row, 1],
        cells[cell, 2] + rows[row, 2],
        cells[cell, 3] + rows[row, 3],
        cells[cell, 4] + rows[row, 4],
    )


@inlined
def _pair(operands: Operands, row: Offsets, j: int) -> tuple[float, float, float, bool, bool]:
    """Obs, pred and the weight, whether both sides are there, and whether it has weight too."""
    obs, pred = _at(operands[0], row[0], j), _at(operands[1], row[1], j)
    weight = _at(operands[2], row[2], j)
    is_valid = (obs == obs) & (pred == pred)
    return obs, pred, weight, is_valid, is_valid & (weight > 0)


@inlined
def _finite(value: float) -> float:
    return value if abs(value) < np.inf else 0.0


def _sum(first: Terms, second: Terms) -> Terms:
    return tuple(a + b for a, b in zip(first, second, strict=True))


@overload(_sum, jit_options=INLINE, strict=False)
def _compiled_sum(first: types.BaseTuple, second: types.BaseTuple) -> Callable[..., Terms]:
    """Numba cannot build a tuple in a loop, and only a tuple's sums stay in registers."""
    if len(first) == 1:
        return lambda first, second: (first[0] + second[0],)
    return lambda first, second: (first[0] + second[0],) + _sum(first[1:], second[1:])  # noqa: RUF005


@inlined
def _greater(a: float, b: float) -> float:
    """The maximum, or NaN if either is NaN, as in a sum."""
    return a if (a > b) | (a != a) else b


def _maxima(first: Terms, second: Terms) -> Terms:
    return tuple(_greater(a, b) for a, b in zip(first, second, strict=True))


@overload(_maxima, jit_options=INLINE, strict=False)
def _compiled_maxima(first: types.BaseTuple, second: types.BaseTuple) -> Callable[..., Terms]:
    if len(first) == 1:
        return lambda first, second: (_greater(first[0], second[0]),)
    return lambda first, second: (_greater(first[0], second[0]),) + _maxima(first[1:], second[1:])  # noqa: RUF005


def _pair_terms(
    operands: Operands, row: Offsets, j: int, shift_obs: float, shift_pred: float
) -> Part:
    """One pair's count, weight and terms."""
    obs, pred, weight, is_valid, is_used = _pair(operands, row, j)
    x, y = _at(operands[3], row[3], j), _at(operands[4], row[4], j)
    values = Values(
        weight if is_used else 0.0,
        obs - shift_obs if is_used else 0.0,
        pred - shift_pred if is_used else 0.0,
        pred - obs if is_used else 0.0,
        x if is_used else 0.0,
        y if is_used else 0.0,
    )
    return 1.0 if is_valid else 0.0, values.weight, terms(values)


def _merged(first: Part, second: Part) -> Part:
    return first[0] + second[0], first[1] + second[1], merge_terms(first[2], second[2])


def _merge_into(sums: Array, first: int, pitch: int, part: Part) -> None:
    """Into the fields that start at `first` and lie `pitch` apart."""
    sums[np.uint64(first)] += part[0]
    sums[np.uint64(first + pitch)] += part[1]
    for k in range(N_SUMS - 2):
        at = np.uint64(first + (k + 2) * pitch)
        sums[at] = merge_terms((sums[at],), (part[2][k],))[0]


def _clear(sums: Array, pitch: int, n: int) -> None:
    for field in range(N_SUMS + 2 * IS_SHIFTED):
        start = EMPTY[field - 2] if 2 <= field < N_SUMS else 0.0
        for j in range(n):
            sums[np.uint64(field * pitch + j)] = start


def _shifts(sums: Array, first: int, pitch: int) -> tuple[float, float]:
    if not IS_SHIFTED:
        return 0.0, 0.0
    return sums[np.uint64(first + N_SUMS * pitch)], sums[np.uint64(first + (N_SUMS + 1) * pitch)]


def _offer_shifts(
    sums: Array, first: int, pitch: int, operands: Operands, row: Offsets, j: int
) -> bool:
    """Make this pair the shifts of a series without sums, so that its squares keep their digits.

    Returns whether the series has no sums yet.
    """
    obs, pred, _, _, is_used = _pair(operands, row, j)
    is_empty, (x, y) = sums[np.uint64(first + pitch)] == 0, _shifts(sums, first, pitch)
    sums[np.uint64(first + N_SUMS * pitch)] = _finite(obs) if is_empty & is_used else x
    sums[np.uint64(first + (N_SUMS + 1) * pitch)] = _finite(pred) if is_empty & is_used else y
    return is_empty


def sum_across(
    operands: Operands, cells: Array, rows: Array, ends: Array, sums: Array, out: Array
) -> None:
    """Sum each slot's rows, which stop at `ends`, into `out[field, slot, cell, :]`.

    `sums` is room for the fields of `WIDTH` columns. Each pass over them adds four rows.
    """
    length = out.shape[3]
    for cell in range(len(cells)):
        for first in range(0, length, WIDTH):
            width, r = min(WIDTH, length - first), 0
            for slot in range(len(ends)):
                _clear(sums, WIDTH, width)
                n_empty = width if IS_SHIFTED else 0
                while r < ends[slot]:
                    n_rows = 4 if ends[slot] - r >= 4 else 1
                    # Backwards, so that the first pair is the last to be offered.
                    for k in range(r + n_rows - 1, r - 1, -1):
                        if n_empty:
                            row, n_empty = _offsets(cells, cell, rows, k), 0
                            for j in range(width):
                                n_empty += _offer_shifts(sums, j, WIDTH, operands, row, first + j)
                    a = _offsets(cells, cell, rows, r)
                    if n_rows == 1:
                        for j in range(width):
                            x, y = _shifts(sums, j, WIDTH)
                            _merge_into(sums, j, WIDTH, _pair_terms(operands, a, first + j, x, y))
                    else:
                        b = _offsets(cells, cell, rows, r + 1)
                        c = _offsets(cells, cell, rows, r + 2)
                        d = _offsets(cells, cell, rows, r + 3)
                        for j in range(width):
                            x, y = _shifts(sums, j, WIDTH)
                            part = _pair_terms(operands, a, first + j, x, y)
                            part = _merged(part, _pair_terms(operands, b, first + j, x, y))
                            part = _merged(part, _pair_terms(operands, c, first + j, x, y))
                            part = _merged(part, _pair_terms(operands, d, first + j, x, y))
                            _merge_into(sums, j, WIDTH, part)
                    r += n_rows
                for field in range(len(out)):
                    for j in range(width):
                        out[field, slot, cell, np.uint64(first + j)] = sums[
                            np.uint64(field * WIDTH + j)
                        ]


def _in_columns(
    operands: Operands, row: Offsets, start: int, stop: int, out: Array, first: int, pitch: int
) -> int:
    """Merge most of a long span into `out` by way of columns. Returns where the rest begins.

    LLVM vectorises a running sum by itself, but not a running maximum.
    """
    columns = np.empty(N_SUMS * _COLUMNS)
    _clear(columns, _COLUMNS, _COLUMNS)
    while start + _COLUMNS <= stop:
        for j in range(_COLUMNS):
            _merge_into(columns, j, _COLUMNS, _pair_terms(operands, row, start + j, 0.0, 0.0))
        start += _COLUMNS
    for field in range(N_SUMS):
        at = first + field * pitch
        for value in columns[field * _COLUMNS : (field + 1) * _COLUMNS]:
            out[at] = out[at] + value if field < 2 else _greater(out[at], value)
    return start


def sum_along(
    operands: Operands, cells: Array, rows: Array, spans: Array, pitch: int, out: Array
) -> None:
    """Sum the spans of rows, as `Rows.with_spans` gives them, into a flat (field, slot, cell)."""
    _clear(out, pitch, pitch)
    for cell in range(len(cells)):
        for r in range(len(rows)):
            row = _offsets(cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                start, stop = spans[span, 0], spans[span, 1]
                target = (spans[span, 2] + rows[r, 7]) * len(cells) + cell
                if IS_SHIFTED and out[pitch + target] == 0:
                    for j in range(start, stop):
                        if _pair(operands, row, j)[4]:
                            _offer_shifts(out, target, pitch, operands, row, j)
                            break
                if ARE_MAXIMA and stop - start > 4 * _COLUMNS:
                    start = _in_columns(operands, row, start, stop, out, target, pitch)
                (x, y), total = _shifts(out, target, pitch), (0.0, 0.0, EMPTY)
                for j in range(stop - start):
                    total = _merged(total, _pair_terms(operands, row, start + j, x, y))
                _merge_into(out, target, pitch, total)


def sum_scattered(
    operands: Operands, cells: Array, rows: Array, lines: Array, pitch: int, out: Array
) -> None:
    """As `sum_along`, pair by pair, with the slots that `Rows.with_lines` gives."""
    _clear(out, pitch, pitch)
    for cell in range(len(cells)):
        for r in range(len(rows)):
            row, line = _offsets(cells, cell, rows, r), rows[r, 5]
            for j in range(lines.shape[1]):
                if lines[line, j] < 0:
                    continue
                target = (lines[line, j] + rows[r, 7]) * len(cells) + cell
                if IS_SHIFTED and out[pitch + target] == 0:
                    _offer_shifts(out, target, pitch, operands, row, j)
                x, y = _shifts(out, target, pitch)
                _merge_into(out, target, pitch, _pair_terms(operands, row, j, x, y))


class Loops(NamedTuple):
    across: Callable[[Operands, Array, Array, Array, Array, Array], None]
    along: Callable[[Operands, Array, Array, Array, int, Array], None]
    scattered: Callable[[Operands, Array, Array, Array, int, Array], None]
    #: The columns that `across` takes at a time.
    width: int


@cache
def loops_for(declared: type[PairSums]) -> Loops:
    """The three loops with one declaration's terms in them. Each compiles on its first call."""
    n_sums = 2 + len(declared.fields)
    # Fields that lie a power of two apart would share a few lines of the cache.
    width = _SCRATCH_VALUES // n_sums // 64 * 64 + 8
    constants = dict(
        globals(),
        terms=inlined(declared.terms),
        merge_terms=_maxima if declared.are_maxima else _sum,
        N_SUMS=n_sums,
        WIDTH=width,
        EMPTY=(-np.inf if declared.are_maxima else 0.0,) * len(declared.fields),
        ARE_MAXIMA=declared.are_maxima,
        IS_SHIFTED=declared.is_shifted,
    )
    for part in (_pair_terms, _merged, _merge_into, _clear, _shifts, _offer_shifts, _in_columns):
        constants[part.__name__] = inlined(with_constants(part, constants))
    # The cache must tell this declaration from any other, and from its earlier versions.
    name, sources = declared.__qualname__, [base]
    if declared.__module__.startswith("xassess."):
        sources += [sys.modules[declared.__module__], sys.modules[declared.terms.__module__]]
    else:  # a notebook has no file to watch
        code = marshal.dumps((declared.terms.__code__, declared.are_maxima, declared.is_shifted))
        name += f"{crc32(code):x}"
    across, along, scattered = (
        kernel(with_constants(loop, constants, name), tuple(sources))
        for loop in (sum_across, sum_along, sum_scattered)
    )
    return Loops(across, along, scattered, width)


@kernel
def tally(
    table: tuple[int, bool],
    operands: Operands,
    cells: Array,
    rows: Array,
    spans: Array,
    shape: tuple[int, ...],
    out: Array,
) -> None:
    """Count pairs of class numbers into the flat `out[2 + pred * classes + obs, slot, cell, :]`.

    `table` is the number of classes, and whether to count only their hits, false alarms and misses.
    """
    (classes, by_class), (_, n_slots, n_cells, length) = table, shape
    pitch = n_slots * n_cells * length
    for cell in range(n_cells):
        for r in range(len(rows)):
            row = _offsets(cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                first = ((spans[span, 2] + rows[r, 7]) * n_cells + cell) * length
                start, stop = spans[span, 0], spans[span, 1]
                count, step = 0, int(length > 1)
                for j in range(start, stop):
                    obs, pred, weight, is_valid, is_used = _pair(operands, row, j)
                    at = first + j * step
                    if step:
                        out[np.uint64(at)] += is_valid
                    else:
                        count += is_valid
                    if is_used and not by_class:
                        out[np.uint64(at + (2 + int(pred) * classes + int(obs)) * pitch)] += weight
                    elif is_used:
                        # By arithmetic, since a branch on whether it is right is unpredictable.
                        is_wrong = int(obs != pred)
                        hit_or_miss = 2 + 2 * classes * is_wrong + int(obs)
                        out[np.uint64(at + hit_or_miss * pitch)] += weight
                        out[np.uint64(at + (2 + classes + int(pred)) * pitch)] += weight * is_wrong
                out[first] += count
