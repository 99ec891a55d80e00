"""Kernels on ensembles as (member, row, case) in any layout, in which missing members are NaN.

Ensembles are short, so each kernel copies some cases side by side and vectorises across them.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from xassess.compiled import helper, kernel_using
from xassess.states import lanes
from xassess.states.lanes import (
    address,
    anywhere,
    intrinsic,
    load,
    numbered,
    prefetch,
    store_each,
    where,
)

kernel = kernel_using(lanes)
_CASES = 64


@helper
def _load(members: Any, first: int, block: Any) -> int:
    """Copy cases from `first` on into `block`, as (member, case). Returns how many."""
    row, column = divmod(first, members.shape[2])
    width, source, target = min(_CASES, members.shape[2] - column), address(members), address(block)
    size, strides = members.itemsize, members.strides
    by_member, by_row, by_case = strides[0] // size, strides[1] // size, strides[2] // size
    start, line = row * by_row + column * by_case, 64 // size
    ahead = _CASES * by_case if column + _CASES < members.shape[2] else by_row - column * by_case
    if by_case == 1:
        for i in range(len(members)):
            for j in range(0, _CASES, line):
                prefetch(source, start + ahead + i * by_member + j)
            for j in range(width):
                target[i * _CASES + j] = source[start + i * by_member + j]
        return width
    for j in range(0, width, 8):
        for i in range(len(members)):
            prefetch(source, start + ahead + j * by_case + 8 * i * by_member)
            for k in range(j, j + 8):
                target[i * _CASES + k] = source[start + i * by_member + min(k, width - 1) * by_case]
    return width


@lru_cache(maxsize=8)
def sorting_network(n: int) -> Any:
    """The pairs that Batcher's merge exchange compares, in order, to sort any n values."""
    pairs, places = [np.empty((0, 2), np.int64)], np.arange(n)
    p = top = 1 << max((n - 1).bit_length() - 1, 0)
    while p:
        q, r, d = top, 0, p
        while d:
            low = places[(places & p == r) & (places + d < n)]
            pairs.append(np.stack([low, low + d], axis=1))
            q, r, d = q // 2, p, q - p
        p //= 2
    return np.concatenate(pairs)


@intrinsic
def _exchange(context: Any, block: Any, low: Any, high: Any) -> Any:
    """Put the lesser of two rows' values in row `low`. As a loop it runs 8 times slower."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = ir.VectorType(context.get_data_type(block.dtype), _CASES)
        rows = builder.bitcast(
            context.make_array(block)(context, builder, args[0]).data, row.as_pointer()
        )
        places = [builder.gep(rows, [index]) for index in args[1:]]
        both = [builder.load(place, align=4) for place in places]
        for place, name in zip(places, ("minnum", "maxnum"), strict=True):
            name = f"llvm.{name}.v{_CASES}f{block.dtype.bitwidth}"
            choose = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(row, [row, row]))
            builder.store(builder.call(choose, both, fastmath=("nnan", "nsz")), place, align=4)
        return context.get_dummy_value()

    return types.void(block, low, high), generate


@kernel
def crps(members: Any, obs: Any, fair: bool, block: Any, network: Any) -> Any:
    """With the members in order, the sum over all their pairs takes one pass."""
    out, counts, first = np.empty(len(obs) + _CASES), np.empty(_CASES, np.int32), 0
    values, like = address(block), numbered(8)
    while first < len(obs):
        width = _load(members, first, block)
        counts[:], out[first : first + width] = 0, obs[first : first + width]
        for i in range(len(block)):
            for j in range(_CASES):
                counts[j] += np.int32(values[i * _CASES + j] == values[i * _CASES + j])
        if counts[:width].min() < len(block):  # missing members go last
            for j in range(block.size):
                values[j] = values[j] if values[j] == values[j] else np.inf
        for k in range(len(network)):
            _exchange(block, network[k, 0], network[k, 1])
        for j in range(0, width, 8):
            m, o = load(like, address(counts), j, None), load(like, address(out), first + j, None)
            others, balance, total = where(m - fair > 1, m - fair, 1), 1 - m, 0 * m
            for i in range(len(block)):
                distance = load(like, values, i * _CASES + j, None) - o
                total += where(balance < m, abs(distance) * others - balance * distance, 0)
                balance += 2
            # Infinity is a value, and NaN would be taken for a gap.
            score = where(total == total, total / (m * others), np.inf)
            store_each((score,), address(out), first + j, 0)
        first += width
    return out[: len(obs)]


@kernel
def moments(members: Any, block: Any) -> Any:
    """Each case's count, mean and variance by m - 1, which an infinite member makes infinite."""
    cases = members.shape[1] * members.shape[2]
    out, values, zero, first = np.empty((3, cases + _CASES)), address(block), 0 * numbered(8), 0
    while first < cases:
        width = _load(members, first, block)
        for j in range(0, width, 8):
            # Around the first member, so that one pass is accurate.
            shift, i = load(zero, values, j, None), 1
            while i < len(block) and anywhere(~(shift == shift)):
                shift = where(shift == shift, shift, load(zero, values, i * _CASES + j, None))
                i += 1
            shift, n, total, squares = where(abs(shift) < np.inf, shift, 0), zero, zero, zero
            for i in range(len(block)):
                x = load(zero, values, i * _CASES + j, None)
                d = where(x == x, x - shift, 0)
                n, total, squares = n + where(x == x, 1, 0), total + d, squares + d * d
            variance = (squares - total * total / n) / (n - 1)
            variance = where(n > 1, where(variance == variance, abs(variance), np.inf), np.nan)
            store_each((n, shift + total / n, variance), address(out), first + j, out.shape[1])
        first += width
    return out[:, :cases]


@kernel
def reaching(members: Any, cuts: Any, block: Any) -> Any:
    """How many members reach each of (cut, case)."""
    out, values, first = np.empty(cuts.shape, np.int32), address(block), 0
    while first < cuts.shape[1]:
        width = _load(members, first, block)
        for k in range(len(cuts)):
            cut, count = address(cuts[k, first:]), address(out[k, first:])
            for j in range(width):
                count[j] = 0
            for i in range(len(block)):
                for j in range(width):
                    count[j] += np.int32(values[i * _CASES + j] >= cut[j])
        first += width
    return out


@kernel
def interval_scores(low: float, high: float, obs: Any, lower: Any, upper: Any) -> Any:
    out, under, over = np.empty(len(obs)), 1 / low, 1 / (1 - high)
    for j in range(len(obs)):
        o, least, most = np.float64(obs[j]), np.float64(lower[j]), np.float64(upper[j])
        misses = ((least - o) * under if o < least else 0) + ((o - most) * over if o > most else 0)
        out[j] = most - least + misses
    return out


def scratch(members: Any) -> Any:
    """Room for a block, from the start of a cache line: vectors that straddle two are slow."""
    dtype = np.result_type(members.dtype, np.float32)
    memory = np.zeros(len(members) * _CASES * dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + len(memory) - 64].view(dtype).reshape(-1, _CASES)
