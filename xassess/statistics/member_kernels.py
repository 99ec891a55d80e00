"""Kernels on single cases: mostly ensembles, as `members_of` gives them, with NaN for gaps.

Ensembles are short, so each kernel copies some cases side by side and vectorises across them.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, overload

from xassess.compiled import INLINE, helper, kernel
from xassess.fields import Array
from xassess.statistics.rows import Axes, Spacing, flat_memory

Members = tuple[Array, int, Axes, Axes]

# The cases that are sorted side by side.
_CASES = 64
# Memory is read at full speed only in long stretches, but a block must stay in the cache.
_MAX_CASES, _BLOCK_VALUES = 1024, 2**16


def members_of(array: Array) -> Members:
    """An array on (member, row, case) as kernels take it: memory, offset, steps and shape."""
    return *flat_memory(array), Spacing.of(array).steps, array.shape


def _aligned(shape: tuple[int, int], like: Array) -> Array:
    """Zeros from the start of a cache line: vectors that straddle two are slow."""
    dtype = np.result_type(like.dtype, np.float32)
    memory = np.zeros(shape[0] * shape[1] * dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + len(memory) - 64].view(dtype).reshape(shape)


def block_for(array: Array) -> Array:
    """Room for some cases of an ensemble, as (member, case)."""
    n_cases = min(_BLOCK_VALUES // len(array), _MAX_CASES) // _CASES * _CASES
    are_side_by_side = array.strides[2] == array.itemsize
    return _aligned((len(array), max(n_cases if are_side_by_side else 0, _CASES)), array)


def block_to_sort(array: Array) -> Array:
    return _aligned((len(array), _CASES), array)


@helper
def _load(members: Members, first: int, block: Array) -> int:
    """Copy cases from `first` on into `block`. Returns how many."""
    memory, offset, (by_member, by_row, by_case), (_, _, length) = members
    row, column = divmod(first, length)
    start, width = offset + row * by_row + column * by_case, min(block.shape[1], length - column)
    if by_case == 1:
        for i in range(len(block)):
            for j in range(width):
                block[i, j] = memory[np.uint64(start + i * by_member + j)]
    else:
        for j in range(width):
            for i in range(len(block)):
                block[i, j] = memory[np.uint64(start + i * by_member + j * by_case)]
    return width


@lru_cache(maxsize=8)
def sorting_network(n: int) -> Array:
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


def _exchange(block: Array, low: int, high: int) -> None:
    """Put the lesser of two rows' values in row `low`, and the greater in row `high`."""
    block[[low, high]] = np.sort(block[[low, high]], axis=0)


@overload(_exchange, jit_options=INLINE, strict=False)
def _compiled_exchange(
    block: types.Array, low: types.Integer, high: types.Integer
) -> Callable[..., None]:
    return lambda block, low, high: _exchange_vectors(block, low, high)  # type: ignore[call-arg]


@intrinsic
def _exchange_vectors(
    context: Context, block: Any, low: types.Integer, high: types.Integer
) -> tuple[Signature, Callable[..., ir.Value]]:
    """`_exchange` in vector instructions, since a plain loop runs 8 times slower."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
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


@helper
def _sorted_crps(ordered: Array, counts: Array, observed: Array, fair: bool, totals: Array) -> None:
    """With the members in order, the sum over all their pairs takes one pass."""
    for j in range(_CASES):
        totals[j] = 0
    for i in range(len(ordered)):
        for j in range(_CASES):
            m, distance = np.float64(counts[j]), ordered[i, j] - observed[j]
            # Member i lies above i of the others, and below m − 1 − i.
            term = abs(distance) * max(m - fair, 1.0) - (2 * i + 1 - m) * distance
            totals[j] += term if i < m else 0.0
    for j in range(_CASES):
        m, total = np.float64(counts[j]), totals[j]
        # Infinity is a value, and NaN would be taken for a gap.
        totals[j] = total / (m * max(m - fair, 1.0)) if total == total else np.inf


@kernel
def crps(
    members: Members, obs: Array, fair: bool, block: Array, ordered: Array, network: Array
) -> Array:
    out, first = np.empty(len(obs)), 0
    observed, counts, scores = np.zeros(_CASES), np.empty(_CASES, np.int32), np.empty(_CASES)
    while first < len(obs):
        width = _load(members, first, block)
        for start in range(0, width, _CASES):
            for j in range(_CASES):
                counts[j] = 0
            for i in range(len(block)):
                for j in range(_CASES):
                    value = block[i, np.uint64(start + j)]
                    counts[j] += np.int32(value == value)
                    ordered[i, j] = value if value == value else np.float32(np.inf)  # gaps go last
            for k in range(len(network)):
                _exchange(ordered, network[k, 0], network[k, 1])
            n_cases = min(_CASES, width - start)
            for j in range(n_cases):
                observed[j] = obs[np.uint64(first + start + j)]
            _sorted_crps(ordered, counts, observed, fair, scores)
            for j in range(n_cases):
                out[np.uint64(first + start + j)] = scores[j]
        first += width
    return out


@kernel
def moments(members: Members, block: Array) -> Array:
    """Each case's count, mean and variance by m - 1, which an infinite member makes infinite."""
    _, n_rows, length = members[3]
    out, first, most = np.empty((3, n_rows * length)), 0, block.shape[1]
    shifts, counts, totals, squares = np.empty(most), np.empty(most), np.empty(most), np.empty(most)
    while first < out.shape[1]:
        width = _load(members, first, block)
        # Around the first member that is there, so that one pass is accurate.
        for j in range(width):
            shifts[j], counts[j], totals[j], squares[j] = np.nan, 0, 0, 0
        for i in range(len(block)):
            n_without = 0
            for j in range(width):
                shifts[j] = shifts[j] if shifts[j] == shifts[j] else block[i, j]
                n_without += shifts[j] != shifts[j]
            if n_without == 0:
                break
        for j in range(width):
            shifts[j] = shifts[j] if abs(shifts[j]) < np.inf else 0.0
        # Four members a pass, so that the sums are not read and written for each.
        for i in range(0, len(block), 4):
            for j in range(width):
                count, total, square = counts[j], totals[j], squares[j]
                for k in range(4):
                    value = np.float64(block[min(i + k, len(block) - 1), j])
                    is_there = (value == value) & (i + k < len(block))
                    deviation = value - shifts[j] if is_there else 0.0
                    count, total = count + is_there, total + deviation
                    square += deviation * deviation
                counts[j], totals[j], squares[j] = count, total, square
        for j in range(width):
            m, case = counts[j], np.uint64(first + j)
            variance = (squares[j] - totals[j] * totals[j] / m) / (m - 1)
            variance = abs(variance) if variance == variance else np.inf
            out[0, case], out[1, case] = m, shifts[j] + totals[j] / m
            out[2, case] = variance if m > 1 else np.nan
        first += width
    return out


@kernel
def reaching(members: Members, cuts: Array, block: Array) -> Array:
    """How many members reach each of (cut, case)."""
    out, first = np.zeros(cuts.shape, np.int32), 0
    while first < cuts.shape[1]:
        width = _load(members, first, block)
        for k in range(len(cuts)):
            counts, cut = out[k, first : first + width], cuts[k, first : first + width]
            for i in range(len(block)):
                for j in range(width):
                    counts[j] += np.int32(block[i, j] >= cut[j])
        first += width
    return out


@kernel
def interval_scores(low: float, high: float, obs: Array, lower: Array, upper: Array) -> Array:
    out, under, over = np.empty(len(obs)), 1 / low, 1 / (1 - high)
    for j in range(len(obs)):
        o, least, most = np.float64(obs[j]), np.float64(lower[j]), np.float64(upper[j])
        misses = ((least - o) * under if o < least else 0) + ((o - most) * over if o > most else 0)
        out[j] = most - least + misses
    return out


@kernel
def squared_lengths(components: tuple[Array, ...]) -> Array:
    """Of obs, of pred and of the error, from obs and pred of one component after another."""
    lengths = np.empty((3, len(components[0])))
    # Some cases at a time, so that their sums stay in the cache from one component to the next.
    for start in range(0, lengths.shape[1], _MAX_CASES):
        cut = slice(start, start + _MAX_CASES)
        of_obs, of_pred, of_error = lengths[0, cut], lengths[1, cut], lengths[2, cut]
        for j in range(len(of_obs)):
            of_obs[j], of_pred[j], of_error[j] = 0, 0, 0
        for k in range(0, len(components), 2):
            obs, pred = components[k][cut], components[k + 1][cut]
            for j in range(len(obs)):
                o, p = np.float64(obs[j]), np.float64(pred[j])
                of_obs[j] += o * o
                of_pred[j] += p * p
                of_error[j] += (p - o) * (p - o)
    return lengths


@kernel
def subtract(values: Array, means: Array, out: Array) -> None:
    """Both are flat: the values of the shape of `out`, and the means without its middle axis."""
    n_outer, n_repeats, length = out.shape
    for i in range(n_outer):
        mean = means[i * length : (i + 1) * length]
        if length == 1:
            row, into = values[i * n_repeats : (i + 1) * n_repeats], out[i].reshape(n_repeats)
            for k in range(n_repeats):
                into[k] = np.float64(row[k]) - np.float64(mean[0])
            continue
        for k in range(n_repeats):
            start = (i * n_repeats + k) * length
            for j in range(length):
                out[i, k, j] = np.float64(values[np.uint64(start + j)]) - np.float64(mean[j])
