"""Kernels on class labels that are whole numbers, where a table beats hashing tenfold."""

import numpy as np

from xassess.compiled import kernel
from xassess.fields import Array


@kernel
def look_up(values: Array, lowest: int, table: Array, out: Array) -> bool:
    """`table[value - lowest]`, or NaN for NaN. Returns whether all were found, as 0 or more."""
    for j in range(len(values)):
        value = values[j]
        if value != value:
            out[j] = np.nan
            continue
        if not lowest <= value < lowest + len(table) or value != np.int64(value):
            return False
        out[j] = table[np.int64(value) - lowest]
        if out[j] < 0:
            return False
    return True


@kernel
def mark_present(values: Array, lowest: int, present: Array) -> bool:
    """Set `present[value - lowest]`. Returns whether all were whole numbers in that range."""
    for j in range(len(values)):
        value = values[j]
        if value == value:
            if not lowest <= value < lowest + len(present) or value != np.int64(value):
                return False
            present[np.int64(value) - lowest] = True
    return True


@kernel
def present_bits(values: Array, lowest: np.integer) -> np.uint32:
    """One bit for each value that occurs, of the 32 from `lowest` on. This loop vectorises."""
    bits = np.uint32(0)
    for j in range(len(values)):
        bits = np.uint32(
            bits | np.uint32(np.uint32(1) << (np.uint32(values[j] - lowest) & np.uint32(31)))
        )
    return bits


@kernel
def are_zero_or_one(values: Array) -> bool:
    """Whether every value is 0, 1 or NaN."""
    others = np.int32(0)
    for j in range(len(values)):
        others = np.int32(others | (values[j] != 0) & (values[j] != 1) & (values[j] == values[j]))
    return others == 0


@kernel
def present_codes(codes: Array) -> Array:
    """Which of the values of an unsigned dtype of one or two bytes occur."""
    present = np.zeros(2**16, np.bool_)
    for code in codes:
        present[code] = True
    return present


@kernel
def look_up_codes(codes: Array, table: Array, out: Array) -> bool:
    """As `look_up`, with a table that has every value of the dtype, so that no test is needed."""
    lacking = False
    for j in range(len(codes)):
        out[j] = table[codes[j]]
        lacking |= out[j] < 0
    return not lacking
