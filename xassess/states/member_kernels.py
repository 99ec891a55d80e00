"""Kernels on ensembles as (member, case) in any layout, in which missing members are NaN.

Ensembles are short, so each kernel copies some cases side by side and vectorises across them.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xassess.compiled import kernel

_LANES = 64
_intrinsic: Any = intrinsic


@kernel
def _load(members: Any, first: int, lanes: Any) -> int:
    """Copy the cases from `first` on into `lanes`, as (member, lane). Returns how many."""
    width = min(_LANES, members.shape[1] - first)
    if abs(members.strides[0]) > abs(members.strides[1]):
        for i in range(len(members)):
            row = members[i, first:]
            for j in range(width):
                lanes[i, j] = row[j]
    else:
        for j in range(width):
            case = members[:, first + j]
            for i in range(len(case)):
                lanes[i, j] = case[i]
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


@_intrinsic
def _exchange(context: Any, lanes: Any, low: Any, high: Any) -> Any:
    """Put the lesser of two rows' values in row `low`. As a loop it runs 8 times slower."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = ir.VectorType(context.get_data_type(lanes.dtype), _LANES)
        rows = builder.bitcast(
            context.make_array(lanes)(context, builder, args[0]).data, row.as_pointer()
        )
        places = [builder.gep(rows, [index]) for index in args[1:]]
        both = [builder.load(place, align=4) for place in places]
        for place, name in zip(places, ("minnum", "maxnum"), strict=True):
            name = f"llvm.{name}.v{_LANES}f{lanes.dtype.bitwidth}"
            choose = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(row, [row, row]))
            builder.store(builder.call(choose, both, fastmath=("nnan", "nsz")), place, align=4)
        return context.get_dummy_value()

    return types.void(lanes, low, high), generate


@kernel
def crps(members: Any, obs: Any, fair: bool, lanes: Any, network: Any) -> Any:
    """With the members in order, the sum over all their pairs takes one pass."""
    out, counts, sums = np.empty(len(obs)), np.empty(_LANES, np.int32), np.empty(_LANES)
    for first in range(0, len(obs), _LANES):
        width, o = _load(members, first, lanes), obs[first:]
        counts[:], sums[:] = 0, 0.0
        for i in range(len(lanes)):
            for j in range(width):
                counts[j] += np.int32(lanes[i, j] == lanes[i, j])
        if counts[:width].min() < len(lanes):  # missing members go last
            for i in range(len(lanes)):
                for j in range(width):
                    lanes[i, j] = lanes[i, j] if lanes[i, j] == lanes[i, j] else np.inf
        for k in range(len(network)):
            _exchange(lanes, network[k, 0], network[k, 1])
        for i in range(len(lanes)):
            for j in range(width):
                m, distance = np.float64(counts[j]), np.float64(lanes[i, j]) - o[j]
                term = abs(distance) * max(m - fair, 1.0) - (2 * i + 1 - m) * distance
                sums[j] += term if i < m else 0.0
        for j in range(width):
            m = counts[j]
            # Infinity is a value, and NaN would be taken for a gap.
            out[first + j] = np.inf if np.isnan(sums[j]) else sums[j] / (m * max(m - fair, 1))
    return out


@kernel
def moments(members: Any, lanes: Any) -> Any:
    """The count, mean and sum of squared deviations of each case."""
    out = np.zeros((3, members.shape[1]))
    for first in range(0, members.shape[1], _LANES):
        width = _load(members, first, lanes)
        n, mean, squares = out[0, first:], out[1, first:], out[2, first:]
        for i in range(len(lanes)):
            for j in range(width):
                x = np.float64(lanes[i, j])
                n[j] += 1.0 if x == x else 0.0
                mean[j] += x if x == x else 0.0
        for j in range(width):
            mean[j] /= n[j]
        for i in range(len(lanes)):
            for j in range(width):
                x = np.float64(lanes[i, j])
                squares[j] += (x - mean[j]) ** 2 if x == x else 0.0
    return out


@kernel
def reaching(members: Any, cuts: Any, lanes: Any) -> Any:
    """How many members reach each of (cut, case)."""
    out = np.zeros(cuts.shape, np.int32)
    for first in range(0, members.shape[1], _LANES):
        width = _load(members, first, lanes)
        for k in range(len(cuts)):
            cut, count = cuts[k, first:], out[k, first:]
            for i in range(len(lanes)):
                for j in range(width):
                    count[j] += np.int32(lanes[i, j] >= cut[j])
    return out


def scratch(members: Any) -> Any:
    """Room for the lanes, from the start of a cache line: vectors that straddle two are slow."""
    dtype = np.result_type(members.dtype, np.float32)
    memory = np.zeros(len(members) * _LANES * dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + len(memory) - 64].view(dtype).reshape(-1, _LANES)
