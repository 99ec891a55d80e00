"""The loops that sum a recipe's terms over rows of memory.

Three serve every recipe: `sum_across` where the axis of the rows is kept, `sum_along` where it is
reduced, and `sum_scattered` where the slot changes every few values along it. The first two read
up to 8 values of a row at a time, so a shorter row needs padding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types

from xassess.compiled import INLINE, by_type, inlined, kernel_using
from xassess.states import cursors, lanes, recipes
from xassess.states.cursors import expect, is_given, memories, read, row_at
from xassess.states.lanes import Lanes, address, anywhere, load_each, spread, store_each, where

kernel = kernel_using(cursors, lanes, recipes)
# A row this long is prefetched some values ahead; a shorter one, a whole pass ahead.
_LONG_ROW, _AHEAD = 1024, 64


def _starts_of(recipe: Any) -> tuple[float, ...]:
    return recipe.instance_class().starts


@lanes.intrinsic
def _empty(context: Any, recipe: Any, like: Lanes) -> Any:
    """The fields of no pairs, as a tuple of lanes."""
    fields = [like.vector([start] * like.n) for start in _starts_of(recipe)]
    kind = types.UniTuple(like, len(fields))
    return kind(recipe, like), lambda context, builder, *_: context.make_tuple(
        builder, kind, fields
    )


@by_type
def _numbered(recipe: Any) -> Any:
    """As many lanes as leave the sums room in 16 registers of four, and each one's number."""
    n = 8 if len(_starts_of(recipe)) <= 3 or recipe.instance_class is recipes.Errors else 4
    return lambda recipe: (n, lanes.numbered(n))


def _merge(builder: Any, start: float, a: Any, b: Any) -> Any:
    if not start:
        return builder.fadd(a, b, flags=["contract"])
    keeps = builder.or_(builder.fcmp_ordered(">", a, b), builder.fcmp_unordered("!=", a, a))
    return builder.select(keeps, a, b)  # a NaN stays, as it does in a sum


@lanes.intrinsic
def _merged(context: Any, recipe: Any, total: Any, terms: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = [
            _merge(builder, start, *(builder.extract_value(own, k) for own in args[1:]))
            for k, start in enumerate(_starts_of(recipe))
        ]
        return context.make_tuple(builder, total, fields)

    return total(recipe, total, terms), generate


@lanes.intrinsic
def _merge_into(context: Any, recipe: Any, total: Any, memory: Any, index: Any, pitch: Any) -> Any:
    """Merge all lanes of each field into one number. Those lie `pitch` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.gep(args[2], [args[3]])
        for k, start in enumerate(_starts_of(recipe)):
            field = builder.extract_value(args[1], k)
            while half := field.type.count // 2:
                picks = ir.VectorType(ir.IntType(32), half)
                ends = [picks(list(range(first, first + half))) for first in (0, half)]
                field = _merge(
                    builder, start, *(builder.shuffle_vector(field, field, e) for e in ends)
                )
            value = builder.extract_element(field, ir.IntType(32)(0))
            builder.store(_merge(builder, start, builder.load(place), value), place)
            place = builder.gep(place, [args[4]])
        return context.get_dummy_value()

    return types.void(recipe, total, memory, types.intp, types.intp), generate


@by_type
def _own_terms(recipe: Any, values: Any) -> Any:
    terms = njit(**INLINE)(recipe.instance_class.terms)
    return lambda recipe, values: terms(*values)


@by_type
def _is_shifted(recipe: Any) -> Any:
    shifted = recipe.instance_class in recipes.SHIFTED
    return lambda recipe: shifted


@inlined
def _pair(like: Any, row: Any, j: int) -> Any:
    o, p, w = read(like, row[0], j), read(like, row[1], j), read(like, row[2], j)
    valid = (o == o) & (p == p)
    return o, p, w, valid, valid & (w > 0)


@inlined
def _added(recipe: Any, total: Any, weighted: bool, row: Any, j: int, inside: Any, xy: Any) -> Any:
    """`total` with the pairs from j on, in the lanes that are `inside`. `xy` are any shifts."""
    like = total[0]
    o, p, w, valid, used = _pair(like, row, j)
    valid, used = valid & inside, used & inside
    x, y = xy if _is_shifted(recipe) else (read(like, row[3], j), read(like, row[4], j))
    counted = where(used, w, 0)
    # A weight that is seen to be 1 costs no multiplication, and the count stands in for its sum.
    own = _own_terms(recipe, (o, p, counted if weighted else w, x, y, used))
    total = _merged(recipe, total, (where(valid, 1, 0), counted) + own)  # noqa: RUF005
    return (total[0], total[1] if weighted else total[0]) + total[2:]  # noqa: RUF005


@inlined
def _seed(sums: Any, held: int, pitch: int, empty: Any, waiting: Any, row: Any, j: int) -> Any:
    """Store this row's pairs as the shifts of the lanes that wait for one. Which wait on?"""
    x, y = load_each(empty[:2], sums, held, pitch)
    o, p, _, _, used = _pair(x, row, j)
    x = where(waiting & used & (abs(o) < np.inf), o, x)
    y = where(waiting & used & (abs(p) < np.inf), p, y)
    store_each((x, y), sums, held, pitch)
    return waiting & ~used


@kernel
def sum_across(
    recipe: Any, arrays: Any, cells: Any, rows: Any, ends: Any, batch: int, room: Any, out: Any
) -> None:
    """Sum each slot's rows, which stop at `ends`, into `out[field, slot, cell, :]`.

    A pass adds `batch` rows to some columns' sums, which `room` holds, with any shifts after them.
    """
    operands, results, (n, numbers) = memories(arrays), address(out), _numbered(recipe)
    weighted, empty, length = is_given(operands[2]), _empty(recipe, numbers), out.shape[3]
    aligned = room[-np.int64(room.ctypes.data) // 8 % 8 :]  # to a line of the cache
    sums, depth, shifts = address(aligned), len(empty) + 2, len(empty) * n
    width = len(aligned) // depth // n * n
    blocks, one = -(-length // width), min(batch, 1)  # a step of a known 1 is unrolled, and spills
    for block in range(len(cells) * blocks):
        cell, first, r = block // blocks, block % blocks * width, 0
        columns = range(0, min(width, length - first), n)
        for slot in range(len(ends)):
            for column in columns:
                store_each(empty + empty[:2], sums, column * depth, n)
            any_waits = True
            while r < ends[slot]:
                stop = ends[slot] if ends[slot] - r <= 1.5 * batch else r + batch
                if _is_shifted(recipe) and any_waits:
                    any_waits = False
                    for column in columns:
                        j, held = min(first + column, length - n), column * depth
                        waiting, k = load_each(empty, sums, held, n)[1] == 0, r
                        while k < stop and anywhere(waiting):
                            row, k = row_at(operands, cells, cell, rows, k), k + 1
                            waiting = _seed(sums, held + shifts, n, empty, waiting, row, j)
                        any_waits |= anywhere(waiting)
                ahead, ahead_o, ahead_p = _AHEAD, 0, 0
                if length < _LONG_ROW:  # the next pass is taken to lie as its first row does
                    next_cell = min(cell + (stop == len(rows)), len(cells) - 1)
                    ahead, next_row = 0, stop % len(rows)
                    ahead_o = cells[next_cell, 0] + rows[next_row, 0] - cells[cell, 0] - rows[r, 0]
                    ahead_p = cells[next_cell, 1] + rows[next_row, 1] - cells[cell, 1] - rows[r, 1]
                for column in columns:
                    j = min(first + column, length - n)  # the last lanes overlap those before
                    total, k = load_each(empty, sums, column * depth, n), r
                    xy = load_each(empty[:2], sums, column * depth + shifts, n)
                    while k < stop:
                        row, k = row_at(operands, cells, cell, rows, k), k + one
                        expect(row[0], j + ahead, ahead_o)
                        expect(row[1], j + ahead, ahead_p)
                        total = _added(recipe, total, weighted, row, j, numbers >= 0, xy)
                    store_each(total, sums, column * depth, n)
                r = stop
            for field in range(len(out)):
                target = ((field * len(ends) + slot) * len(cells) + cell) * length
                for column in columns:
                    done = load_each(empty[:1], sums, column * depth + field * n, n)
                    store_each(done, results, target + min(first + column, length - n), n)


@inlined
def _started(recipe: Any, out: Any) -> int:
    """Fill `out` with the summaries of no pairs. Returns how far apart its fields lie."""
    results, pitch = address(out), out.size // len(out)
    for field in range(len(out)):
        start = recipe.starts[field] if field < len(recipe.starts) else 0.0
        for j in range(pitch):
            results[field * pitch + j] = start
    return pitch


@kernel
def sum_along(
    recipe: Any, arrays: Any, cells: Any, rows: Any, spans: Any, length: int, out: Any
) -> None:
    """Sum the spans of rows, as `Rows.with_spans` gives them, into `out[field, slot, cell]`."""
    operands, results, (n, numbers) = memories(arrays), address(out), _numbered(recipe)
    weighted, empty, pitch = is_given(operands[2]), _empty(recipe, numbers), _started(recipe, out)
    step = n * min(length, 1)  # a known step is unrolled, and spills
    for cell in range(len(cells)):
        for r in range(len(rows)):
            row = row_at(operands, cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                j, stop, total = spans[span, 0], spans[span, 1], empty
                target = x = y = (spans[span, 2] + rows[r, 7]) * len(cells) + cell
                if _is_shifted(recipe):
                    x, y = target + len(empty) * pitch, target + (len(empty) + 1) * pitch
                    for k in range(j, stop if results[pitch + target] == 0 else j):
                        o, p, _, _, used = _pair(0.0, row, k)
                        if used:
                            results[x] = o if abs(o) < np.inf else 0
                            results[y] = p if abs(p) < np.inf else 0
                            break
                while j + n <= stop:
                    expect(row[0], j + 8 * _AHEAD, 0)
                    expect(row[1], j + 8 * _AHEAD, 0)
                    xy = spread(numbers, results[x]), spread(numbers, results[y])
                    total = _added(recipe, total, weighted, row, j, numbers >= 0, xy)
                    j += step
                if j < stop:
                    first = max(min(j, length - n), 0)
                    inside = (numbers >= j - first) & (numbers < stop - first)
                    xy = spread(numbers, results[x]), spread(numbers, results[y])
                    total = _added(recipe, total, weighted, row, first, inside, xy)
                _merge_into(recipe, total, results, target, pitch)


@kernel
def sum_scattered(recipe: Any, arrays: Any, cells: Any, rows: Any, lines: Any, out: Any) -> None:
    """As `sum_along`, pair by pair, with the slots that `Rows.with_lines` gives."""
    operands, results, one = memories(arrays), address(out), lanes.numbered(1)
    weighted, empty, pitch = is_given(operands[2]), _empty(recipe, one), _started(recipe, out)
    for cell in range(len(cells)):
        for r in range(len(rows)):
            row, slots = row_at(operands, cells, cell, rows, r), address(lines[rows[r, 5]])
            first = rows[r, 7] * len(cells) + cell
            for j in range(lines.shape[1]):
                if slots[j] < 0:
                    continue
                target, xy = first + slots[j] * len(cells), empty[:2]
                total = load_each(empty, results, target, pitch)
                if _is_shifted(recipe):
                    shifts = target + len(empty) * pitch
                    if anywhere(total[1] == 0):
                        _seed(results, shifts, pitch, empty, one == 0, row, j)
                    xy = load_each(xy, results, shifts, pitch)
                total = _added(recipe, total, weighted, row, j, one == 0, xy)
                store_each(total, results, target, pitch)


@inlined
def _count(table: Any, row: Any, j: int, results: Any, first: int, per_field: int) -> bool:
    classes, by_class = table
    o, p, w, valid, used = _pair(0.0, row, j)
    observed, predicted = np.int64(o), np.int64(p)
    if used and not by_class:
        results[first + (2 + predicted * classes + observed) * per_field] += w
    elif used:
        # By arithmetic, since a branch on whether the pair is right could not be predicted.
        is_wrong = np.int64(observed != predicted)
        results[first + (2 + 2 * classes * is_wrong + observed) * per_field] += w
        results[first + (2 + classes + predicted) * per_field] += w * is_wrong
    return valid


@kernel
def tally(table: Any, arrays: Any, cells: Any, rows: Any, spans: Any, out: Any) -> None:
    """Count pairs of class numbers into `out[2 + pred * classes + obs, slot, cell, :]`.

    `table` is the number of classes, and whether to count only their hits, false alarms and misses.
    """
    operands, results = memories(arrays), address(out)
    _, n_slots, n_cells, length = out.shape
    per_field = n_slots * n_cells * length
    for cell in range(n_cells):
        for r in range(len(rows)):
            row = row_at(operands, cells, cell, rows, r)
            for span in range(rows[r, 5], rows[r, 6]):
                first = ((spans[span, 2] + rows[r, 7]) * n_cells + cell) * length
                start, stop = spans[span, 0], spans[span, 1]
                if length > 1:
                    for j in range(start, stop):
                        results[first + j] += _count(table, row, j, results, first + j, per_field)
                else:
                    count = 0
                    for j in range(start, stop):
                        count += _count(table, row, j, results, first, per_field)
                    results[first] += count
