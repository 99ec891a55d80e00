"""The loops that sum terms over rows of memory, and the terms themselves.

Two skeletons serve every state: `sum_across` where the contiguous axis is kept, `sum_along` where
it is reduced. The type of `recipe` picks the terms at compile time, which keeps numba's disk cache
working; passing a function would not.

The five operands are obs, pred, weight and two extras. Each is flat memory read at offsets: 1-D if
it varies along a row, one column if it is constant along it, None if it is absent.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import intrinsic, overload

from xassess.compiled import FASTMATH, kernel

# Cells summed at a time: long enough to stream, while their accumulators stay in the cache.
WIDTH = 32768
# Accumulator rows lie a cache line further apart, or they would all share a cache set.
PITCH = WIDTH + 8

_INLINE: Any = {"fastmath": FASTMATH, "error_model": "numpy", "forceinline": True}
_inline = njit(**_INLINE)
# An intrinsic is declared with a first argument that its callers do not pass.
_intrinsic: Any = intrinsic


class Squares(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 3


class Errors(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 5


class Moments(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 11


class Agreement(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 6


class Ratios(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 5


class Events(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 6


class Given(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 3


# Terms take obs, pred, weight and the extras. The count and the weight come before their own.


def _squares(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    e = p - o if used else 0.0
    return (w * e * e,)


def _errors(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    e = p - o if used else 0.0
    return w * e * e, w * e, abs(w * e)


def _moments(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    e = p - o if used else 0.0
    a = o - x if used else 0.0
    b = p - y if used else 0.0
    wa, wb, d = w * a, w * b, b - a
    return w * e * e, w * e, abs(w * e), wa, wb, wa * a, wb * b, wa * b, w * d * d


def _agreement(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    a = o - x if used else 0.0
    b = p - x if used else 0.0
    reach = abs(a) + abs(b)
    side = (1.0 if a > 0 else 0.0) - (1.0 if a < 0 else 0.0)
    both_sides = side + (1.0 if b > 0 else 0.0) - (1.0 if b < 0 else 0.0)
    return w * reach * reach, w * reach * both_sides, w * abs(a), w * side


def _ratios(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    wrong = used & (p != o)  # an exact 0 has no relative error
    relative = abs((p - o) / o) if wrong else 0.0
    fractional = 2 * (p - o) / (p + o) if wrong else 0.0
    within = used & (min(0.5 * o, 2 * o) <= p) & (p <= max(0.5 * o, 2 * o))
    return w * relative, w * fractional, w if within else 0.0


def _events(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    observed, predicted = o >= x, p >= y
    return (
        w if used & (not predicted) & (not observed) else 0.0,
        w if used & (not predicted) & observed else 0.0,
        w if used & predicted & (not observed) else 0.0,
        w if used & predicted & observed else 0.0,
    )


def _given(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    return (w * x if used else 0.0,)


_TERMS = {
    Squares: _squares,
    Errors: _errors,
    Moments: _moments,
    Agreement: _agreement,
    Ratios: _ratios,
    Events: _events,
    Given: _given,
}


def _by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels, whose body `choose` picks from the types of its arguments."""

    def compiled_only(*args: Any) -> Any:
        raise TypeError(f"{choose.__name__} exists only inside kernels")

    overload(compiled_only, jit_options=_INLINE, strict=False)(choose)
    return compiled_only


@_by_type
def _own_terms(recipe: Any, o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
    return _TERMS[recipe.instance_class]


@_by_type
def _is_shifted(recipe: Any) -> Any:
    """Whether the extras are the first pair of each series, stored after the sums."""
    shifted = recipe.instance_class is Moments
    return lambda recipe: shifted


@_intrinsic
def _address(context: Any, array: Any) -> Any:
    """An array's memory. Its reference counts and negative indices would stop vectorisation."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@_by_type
def _memory(operand: Any) -> Any:
    if isinstance(operand, types.NoneType):
        return lambda operand: None
    if operand.ndim == 2:
        return lambda operand: (_address(operand),)
    return lambda operand: _address(operand)


@_inline
def _memories(operands: Any) -> Any:
    o, p, w, x, y = operands
    return _memory(o), _memory(p), _memory(w), _memory(x), _memory(y)


@_by_type
def _cursor(operand: Any, offset: Any) -> Any:
    """An operand in one row: its memory and offset, or its value if that is constant there."""
    if isinstance(operand, types.NoneType):
        return lambda operand, offset: 1.0
    if isinstance(operand, types.BaseTuple):
        return lambda operand, offset: operand[0][offset]
    return lambda operand, offset: (operand, offset)


@_by_type
def _at(cursor: Any, j: Any) -> Any:
    if isinstance(cursor, types.BaseTuple):
        return lambda cursor, j: cursor[0][cursor[1] + j]
    return lambda cursor, j: cursor


@_by_type
def _is_weighted(weight: Any) -> Any:
    weighted = not isinstance(weight, types.NoneType)
    return lambda weight: weighted


def _tuple_addition(*flags: str) -> Any:
    @_intrinsic
    def add(context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            total = args[0]
            for i in range(len(left)):
                pair = [builder.extract_value(arg, i) for arg in args]
                total = builder.insert_value(total, builder.fadd(*pair, flags=flags), i)
            return total

        return left(left, right), generate

    return add


# A sum along a row vectorises only if it may be reordered. Across rows that spills registers.
_add, _add_in_any_order = _tuple_addition("contract"), _tuple_addition("contract", "reassoc")


@_inline
def _row(operands: Any, cells: Any, cell: int, rows: Any, row: int) -> Any:
    return (
        _cursor(operands[0], cells[cell, 0] + rows[row, 0]),
        _cursor(operands[1], cells[cell, 1] + rows[row, 1]),
        _cursor(operands[2], cells[cell, 2] + rows[row, 2]),
        _cursor(operands[3], cells[cell, 3] + rows[row, 3]),
        _cursor(operands[4], cells[cell, 4] + rows[row, 4]),
    )


@_inline
def _pair(row: Any, j: int) -> Any:
    o, p = _at(row[0], j), _at(row[1], j)
    w = np.float64(_at(row[2], j))
    valid = (o == o) & (p == p)
    return o, p, w, valid, valid & (w > 0)


@_inline
def _terms(recipe: Any, operands: Any, row: Any, j: int, x: float, y: float) -> Any:
    o, p, w, valid, used = _pair(row, j)
    if not _is_shifted(recipe):
        x, y = np.float64(_at(row[3], j)), np.float64(_at(row[4], j))
    w = w if used or not _is_weighted(operands[2]) else 0.0
    own = _own_terms(recipe, np.float64(o), np.float64(p), w, x, y, used)
    return (1.0 if valid else 0.0, w if used else 0.0) + own  # noqa: RUF005


@_inline
def _finite(value: float) -> float:
    return value if abs(value) < np.inf else 0.0


@_inline
def _four_rows(operands: Any, cells: Any, cell: int, rows: Any, r: int) -> Any:
    a, b = _row(operands, cells, cell, rows, r), _row(operands, cells, cell, rows, r + 1)
    return a, b, _row(operands, cells, cell, rows, r + 2), _row(operands, cells, cell, rows, r + 3)


@_inline
def _add_three(
    total: Any, recipe: Any, operands: Any, rows: Any, j: int, x: float, y: float
) -> Any:
    total = _add(total, _terms(recipe, operands, rows[1], j, x, y))
    total = _add(total, _terms(recipe, operands, rows[2], j, x, y))
    return _add(total, _terms(recipe, operands, rows[3], j, x, y))


@_inline
def _accumulate(sums: Any, j: int, terms: Any, weighted: bool) -> None:
    for field in range(len(terms)):
        if weighted or field != 1:  # the count stands in for unit weights
            sums[field * PITCH + j] += terms[field]


@_inline
def _seed(row: Any, first: int, sums: Any, shifts: int, waiting: Any, width: int) -> bool:
    """Give the cells that still wait for a shift this row's pair. Returns whether any waits on."""
    found = np.int32(0)
    for j in range(width):
        o, p, _, _, used = _pair(row, first + j)
        found = np.int32(found | (waiting[j] & np.int32(used)))
    if found:
        left = np.int32(0)
        for j in range(width):
            o, p, _, _, used = _pair(row, first + j)
            take = (waiting[j] & np.int32(used)) != 0
            x, y = sums[shifts + j], sums[shifts + PITCH + j]
            sums[shifts + j] = _finite(np.float64(o)) if take else x
            sums[shifts + PITCH + j] = _finite(np.float64(p)) if take else y
            waiting[j] &= np.int32(not used)
            left |= waiting[j]
        return left != 0
    return True


@kernel
def sum_across(
    recipe: Any, arrays: Any, cells: Any, rows: Any, ends: Any, scratch: Any, out: Any
) -> None:
    """Sum each slot's rows, which stop at `ends`, into `out[field, slot, cell, :]`."""
    operands, length = _memories(arrays), out.shape[3]
    weighted, shifts = _is_weighted(operands[2]), len(recipe.zeros) * PITCH
    sums, waiting, results = _address(scratch[0]), _address(scratch[1]), _address(out)
    for cell in range(len(cells)):
        for slot in range(len(ends)):
            for first in range(0, length, WIDTH):
                r, width = ends[slot - 1] if slot else 0, min(WIDTH, length - first)
                for field in range(len(out)):
                    for j in range(width):
                        sums[field * PITCH + j] = 0.0
                any_waits = _is_shifted(recipe)
                for j in range(width * any_waits):
                    waiting[j] = 1
                while r < ends[slot]:
                    # Eight rows a pass cut the traffic on the accumulators to an eighth.
                    batch = 8 if r + 8 <= ends[slot] else 1
                    for k in range(r, r + batch):
                        if _is_shifted(recipe) and any_waits:
                            row = _row(operands, cells, cell, rows, k)
                            any_waits = _seed(row, first, sums, shifts, waiting, width)
                    if batch == 8:
                        a, b = (
                            _four_rows(operands, cells, cell, rows, r),
                            _four_rows(operands, cells, cell, rows, r + 4),
                        )
                        for j in range(width):
                            x, y = sums[shifts + j], sums[shifts + PITCH + j]
                            terms = _terms(recipe, operands, a[0], first + j, x, y)
                            terms = _add_three(terms, recipe, operands, a, first + j, x, y)
                            terms = _add(terms, _terms(recipe, operands, b[0], first + j, x, y))
                            terms = _add_three(terms, recipe, operands, b, first + j, x, y)
                            _accumulate(sums, j, terms, weighted)
                    else:
                        row = _row(operands, cells, cell, rows, r)
                        for j in range(width):
                            x, y = sums[shifts + j], sums[shifts + PITCH + j]
                            terms = _terms(recipe, operands, row, first + j, x, y)
                            _accumulate(sums, j, terms, weighted)
                    r += batch
                for field in range(len(out)):
                    source = field * PITCH if weighted or field != 1 else 0
                    target = ((field * len(ends) + slot) * len(cells) + cell) * length + first
                    for j in range(width):
                        results[target + j] = sums[source + j]


@kernel
def sum_along(recipe: Any, arrays: Any, cells: Any, rows: Any, spans: Any, out: Any) -> None:
    """Add the spans of rows, as `Rows.with_spans` gives them, to `out[field, slot, cell]`."""
    operands, fields = _memories(arrays), len(recipe.zeros)
    for cell in range(len(cells)):
        for r in range(len(rows)):
            row = _row(operands, cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                start, stop, slot = spans[span, 0], spans[span, 1], spans[span, 2] + rows[r, 7]
                x = y = 0.0
                if _is_shifted(recipe):
                    x, y = out[fields, slot, cell], out[fields + 1, slot, cell]
                    if out[1, slot, cell] == 0:
                        for j in range(start, stop):
                            o, p, _, _, used = _pair(row, j)
                            if used:
                                x, y = _finite(np.float64(o)), _finite(np.float64(p))
                                break
                        out[fields, slot, cell], out[fields + 1, slot, cell] = x, y
                total = recipe.zeros
                for j in range(start, stop):
                    total = _add_in_any_order(total, _terms(recipe, operands, row, j, x, y))
                for field in range(fields):
                    out[field, slot, cell] += total[field]


@_inline
def _count(classes: int, row: Any, j: int, results: Any, first: int, per_field: int) -> bool:
    o, p, w, valid, used = _pair(row, j)
    if used:
        results[first + (2 + np.int64(p) * classes + np.int64(o)) * per_field] += w
    return valid


@kernel
def tally(classes: int, arrays: Any, cells: Any, rows: Any, spans: Any, out: Any) -> None:
    """Count pairs of class numbers into `out[2 + pred * classes + obs, slot, cell, :]`."""
    operands, results = _memories(arrays), _address(out)
    _, n_slots, n_cells, length = out.shape
    per_field = n_slots * n_cells * length
    for cell in range(n_cells):
        for r in range(len(rows)):
            row = _row(operands, cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                first = ((spans[span, 2] + rows[r, 7]) * n_cells + cell) * length
                start, stop = spans[span, 0], spans[span, 1]
                if length > 1:
                    for j in range(start, stop):
                        results[first + j] += _count(classes, row, j, results, first + j, per_field)
                else:
                    count = 0
                    for j in range(start, stop):
                        count += _count(classes, row, j, results, first, per_field)
                    results[first] += count
