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

# Cells summed at a time, so that their accumulators stay in the L2 cache.
WIDTH = 4096
# Accumulator rows lie a cache line further apart, or they would all share a cache set.
PITCH = WIDTH + 8

_INLINE: dict[str, Any] = {"fastmath": FASTMATH, "error_model": "numpy", "forceinline": True}
_inline = njit(**_INLINE)
# An unsigned index has no wrap-around test, which would stop vectorisation.
_index = np.uint64


class Errors(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 5


class Moments(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 11


class Agreement(NamedTuple):
    zeros: tuple[float, ...] = (0.0,) * 6


# Terms take obs, pred, weight and the extras. The count and the weight come before their own.


def _errors(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    e = p - o if used else 0.0
    return w * e, w * e * e, abs(w * e)


def _moments(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    e = p - o if used else 0.0
    a = o - x if used else 0.0
    b = p - y if used else 0.0
    wa, wb, d = w * a, w * b, b - a
    return w * e, w * e * e, abs(w * e), wa, wb, wa * a, wb * b, wa * b, w * d * d


def _agreement(recipe: Any, o: float, p: float, w: float, x: float, y: float, used: bool) -> Any:
    a = o - x if used else 0.0
    b = p - x if used else 0.0
    reach = abs(a) + abs(b)
    side = (1.0 if a > 0 else 0.0) - (1.0 if a < 0 else 0.0)
    both_sides = side + (1.0 if b > 0 else 0.0) - (1.0 if b < 0 else 0.0)
    return w * reach * reach, w * reach * both_sides, w * abs(a), w * side


_TERMS = {Errors: _errors, Moments: _moments, Agreement: _agreement}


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


@_by_type
def _at(operand: Any, offset: Any, j: Any) -> Any:
    if isinstance(operand, types.NoneType):
        return lambda operand, offset, j: 1.0
    if operand.ndim == 2:
        return lambda operand, offset, j: operand[_index(offset), 0]
    return lambda operand, offset, j: operand[_index(offset + j)]


@intrinsic
def _add(context: Any, left: Any, right: Any) -> Any:
    """Two tuples of floats added in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for i in range(len(left)):
            pair = [builder.extract_value(arg, i) for arg in args]
            total = builder.insert_value(total, builder.fadd(*pair, flags=sorted(FASTMATH)), i)
        return total

    return left(left, right), generate


@_inline
def _row(cells: Any, cell: int, rows: Any, row: int) -> Any:
    return (
        cells[cell, 0] + rows[row, 0],
        cells[cell, 1] + rows[row, 1],
        cells[cell, 2] + rows[row, 2],
        cells[cell, 3] + rows[row, 3],
        cells[cell, 4] + rows[row, 4],
    )


@_inline
def _pair(operands: Any, row: Any, j: int) -> Any:
    o, p = _at(operands[0], row[0], j), _at(operands[1], row[1], j)
    w = np.float64(_at(operands[2], row[2], j))
    valid = (o == o) & (p == p)
    return o, p, w, valid, valid & (w > 0)


@_inline
def _terms(recipe: Any, operands: Any, row: Any, j: int, x: float, y: float) -> Any:
    o, p, w, valid, used = _pair(operands, row, j)
    if not _is_shifted(recipe):
        x, y = np.float64(_at(operands[3], row[3], j)), np.float64(_at(operands[4], row[4], j))
    w = w if w > 0 else 0.0
    own = _own_terms(recipe, np.float64(o), np.float64(p), w, x, y, used)
    return (1.0 if valid else 0.0, w if used else 0.0) + own  # noqa: RUF005


@_inline
def _finite(value: float) -> float:
    return value if abs(value) < np.inf else 0.0


@_inline
def _seed_shifts(operands: Any, row: Any, first: int, width: int, sums: Any, at: int) -> int:
    """Give cells without a weight so far this row's pair as shift. Returns how many still wait."""
    waiting = 0
    for j in range(width):
        o, p, _, _, used = _pair(operands, row, first + j)
        x, y, seeded = _index(at + j), _index(at + PITCH + j), _index(at + 2 * PITCH + j)
        was = sums[seeded] != 0
        take = used & (not was)
        sums[x] = _finite(np.float64(o)) if take else sums[x]
        sums[y] = _finite(np.float64(p)) if take else sums[y]
        sums[seeded] = 1.0 if used | was else 0.0
        waiting += 0 if used | was else 1
    return waiting


@kernel
def sum_across(
    recipe: Any, operands: Any, cells: Any, rows: Any, ends: Any, length: int, out: Any
) -> None:
    """Sum each slot's rows, which stop at `ends`, into `out[field, slot, cell, :length]`."""
    fields = len(recipe.zeros)
    shifts = fields * PITCH
    sums = np.empty(shifts + 3 * PITCH)
    for cell in range(len(cells)):
        for slot in range(len(ends)):
            start, end = ends[slot - 1] if slot else 0, ends[slot]
            for first in range(0, length, WIDTH):
                width = min(WIDTH, length - first)
                for field in range(fields + 3 * _is_shifted(recipe)):
                    for j in range(width):
                        sums[_index(field * PITCH + j)] = 0.0
                waiting = _is_shifted(recipe)
                # Four rows a pass quarter the traffic on the accumulators.
                for r in range(start, end, 4):
                    last = min(r + 4, end)
                    for k in range(r, last):
                        if _is_shifted(recipe) and waiting:
                            row = _row(cells, cell, rows, k)
                            waiting = _seed_shifts(operands, row, first, width, sums, shifts) > 0
                    if last - r == 4:
                        a, b = _row(cells, cell, rows, r), _row(cells, cell, rows, r + 1)
                        c, d = _row(cells, cell, rows, r + 2), _row(cells, cell, rows, r + 3)
                        for j in range(width):
                            x, y = sums[_index(shifts + j)], sums[_index(shifts + PITCH + j)]
                            t = _terms(recipe, operands, a, first + j, x, y)
                            t = _add(t, _terms(recipe, operands, b, first + j, x, y))
                            t = _add(t, _terms(recipe, operands, c, first + j, x, y))
                            t = _add(t, _terms(recipe, operands, d, first + j, x, y))
                            for field in range(fields):
                                sums[_index(field * PITCH + j)] += t[field]
                        continue
                    for k in range(r, last):
                        a = _row(cells, cell, rows, k)
                        for j in range(width):
                            x, y = sums[_index(shifts + j)], sums[_index(shifts + PITCH + j)]
                            t = _terms(recipe, operands, a, first + j, x, y)
                            for field in range(fields):
                                sums[_index(field * PITCH + j)] += t[field]
                for field in range(len(out)):
                    for j in range(width):
                        out[field, slot, cell, _index(first + j)] = sums[_index(field * PITCH + j)]


@kernel
def sum_along(recipe: Any, operands: Any, cells: Any, rows: Any, spans: Any, out: Any) -> None:
    """Add rows to `out[field, slot, cell]`.

    `spans` lists stretches of a row as (start, stop, slot); a row's last three columns say
    which of them are its own, and what it adds to their slots.
    """
    fields = len(recipe.zeros)
    for cell in range(len(cells)):
        for r in range(len(rows)):
            row = _row(cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                start, stop, slot = spans[span, 0], spans[span, 1], spans[span, 2] + rows[r, 7]
                x = y = 0.0
                if _is_shifted(recipe):
                    x, y = out[fields, slot, cell], out[fields + 1, slot, cell]
                    if out[1, slot, cell] == 0:
                        for j in range(start, stop):
                            o, p, _, _, used = _pair(operands, row, j)
                            if used:
                                x, y = _finite(np.float64(o)), _finite(np.float64(p))
                                break
                        out[fields, slot, cell], out[fields + 1, slot, cell] = x, y
                total = recipe.zeros
                for j in range(start, stop):
                    total = _add(total, _terms(recipe, operands, row, j, x, y))
                for field in range(fields):
                    out[field, slot, cell] += total[field]
