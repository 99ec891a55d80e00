"""How kernels read their five operands: obs, pred, weight and two extras.

Each is a view of its first value, from which the others lie at offsets. That is 1-D if a row is
contiguous, 1-D beside its step if it is strided, 2-D if it is constant, and None if it is absent.
"""

from typing import Any

from numba import types

from xassess.compiled import by_type, inlined
from xassess.states.lanes import Lanes, address, load, prefetch, spread


@by_type
def _memory(operand: Any) -> Any:
    if isinstance(operand, types.NoneType):
        return lambda operand: None
    if isinstance(operand, types.BaseTuple):
        return lambda operand: (address(operand[0]), operand[1])
    if operand.ndim == 2:
        return lambda operand: address(operand)
    return lambda operand: (address(operand), None)


@inlined
def memories(operands: Any) -> Any:
    o, p, w, x, y = operands
    return _memory(o), _memory(p), _memory(w), _memory(x), _memory(y)


@by_type
def _cursor(memory: Any, offset: Any) -> Any:
    """An operand in one row: its memory, offset and step, or its value if that is constant."""
    if isinstance(memory, types.NoneType):
        return lambda memory, offset: 1.0
    if isinstance(memory, types.BaseTuple):
        return lambda memory, offset: (memory[0], offset, memory[1])
    return lambda memory, offset: memory[offset]


@inlined
def row_at(memories: Any, cells: Any, cell: int, rows: Any, row: int) -> Any:
    """The operands' cursors, from two tables of offsets."""
    of_cell, i, of_row, k = address(cells), cell * 5, address(rows), row * rows.shape[1]
    return (
        _cursor(memories[0], of_cell[i] + of_row[k]),
        _cursor(memories[1], of_cell[i + 1] + of_row[k + 1]),
        _cursor(memories[2], of_cell[i + 2] + of_row[k + 2]),
        _cursor(memories[3], of_cell[i + 3] + of_row[k + 3]),
        _cursor(memories[4], of_cell[i + 4] + of_row[k + 4]),
    )


@by_type
def _index(cursor: Any, j: Any) -> Any:
    if isinstance(cursor[2], types.NoneType):
        return lambda cursor, j: cursor[1] + j
    return lambda cursor, j: cursor[1] + j * cursor[2]


@by_type
def read(like: Any, cursor: Any, j: Any) -> Any:
    """The value at j; if `like` is lanes, as many values from there on."""
    if not isinstance(cursor, types.BaseTuple):
        if isinstance(like, Lanes):
            return lambda like, cursor, j: spread(like, cursor)
        return lambda like, cursor, j: cursor
    if isinstance(like, Lanes):
        return lambda like, cursor, j: load(like, cursor[0], _index(cursor, j), cursor[2])
    return lambda like, cursor, j: cursor[0][_index(cursor, j)]


@by_type
def expect(cursor: Any, j: Any, offset: Any) -> Any:
    """Prefetch what lies at `offset` from the value at j."""
    if isinstance(cursor, types.BaseTuple):
        return lambda cursor, j, offset: prefetch(cursor[0], _index(cursor, j) + offset)
    return lambda cursor, j, offset: None


@by_type
def is_given(memory: Any) -> Any:
    given = not isinstance(memory, types.NoneType)
    return lambda memory: given
