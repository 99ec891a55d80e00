"""Studentized circular blocks with a persistence factor, and independent draws."""

from typing import Any

import numpy as np

from xassess.compiled import helper, kernel_using
from xassess.inference import settings
from xassess.inference.settings import FEWEST_FOR_BLOCKS, FEWEST_UNITS

kernel = kernel_using(settings)
_MOST_PERSISTENCE = 0.97
_LANES = 8


@helper
def _window_sums(u: Any, m: int, length: int, out: Any) -> float:
    """Fill `out` with the circular sums of `length` values; returns their sum of squares."""
    window = squares = 0.0
    for j in range(length):
        window += u[j]
    for j in range(m):
        out[j] = window
        squares += window * window
        ahead = j + length
        window += u[ahead - m if ahead >= m else ahead] - u[j]
    return squares


@helper
def _inflation(rho: float, x: float) -> float:
    """The variance of a sum of x values of an AR(1) series, over that of independent ones."""
    return (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**x) / (x * (1 - rho) ** 2)


@helper
def _persistence(u: Any, m: int, length: int, h: int, sums: Any) -> float:
    """How much more the mean varies than blocks of `length` show, judged from sums of h runs."""
    squares, products = _window_sums(u, m, h, sums), 0.0
    for j in range(m):
        products += sums[j] * sums[j + h - m if j + h >= m else j + h]
    r, count, block = products / squares, m / h, length / h
    rho = min(max(r + (1 + 4 * r) / count, 0.0), _MOST_PERSISTENCE)
    whole, share = _inflation(rho, count), block / count
    return (1 - share) * whole / (_inflation(rho, block) - share * whole)


@helper
def _variance(u: Any, m: int, sums: Any) -> float:
    """The variance of the sum of u. Leaves the sums of its blocks in `sums`."""
    length = int(np.sqrt(m)) if m >= FEWEST_FOR_BLOCKS else 1
    factor = _persistence(u, m, length, 1, sums)
    if length > 3:
        factor = max(factor, _persistence(u, m, length, length // 2, sums))
    if length == 1:
        factor *= m / (m - 1)
    return _window_sums(u, m, length, sums) / length * factor


@helper
def _project_out(u: Any, q: Any, m: int) -> float:
    along = 0.0
    for j in range(m):
        along += u[j] * q[j]
    for j in range(m):
        u[j] -= along * q[j]
    return along


@helper
def _variance_without_cycle(u: Any, weight: Any, cycle: Any, m: int, sums: Any, work: Any) -> float:
    """As `_variance`, without the annual harmonics in `cycle` if they are clearly there."""
    basis, rest = work[:5], work[5]
    scale = np.sqrt((weight[:m] ** 2).sum())
    for j in range(m):
        basis[0, j], rest[j] = weight[j] / scale, u[j]
    rank, explained = 1, 0.0
    for harmonic in range(4):
        q = basis[rank]
        for j in range(m):
            q[j] = weight[j] / scale * cycle[harmonic, j]
        for earlier in range(rank):
            _project_out(q, basis[earlier], m)
        size = np.sqrt((q[:m] ** 2).sum())
        if size > 0.05:  # otherwise these runs do not resolve it
            for j in range(m):
                q[j] /= size
            explained += _project_out(rest, q, m) ** 2
            rank += 1
    if rank == 1 or m < 3 * rank:
        return _variance(u, m, sums)
    length = int(np.sqrt(m)) if m >= FEWEST_FOR_BLOCKS else 1
    # The part of the blocks' variance that the fit takes with it when there is no cycle.
    room, lost = length * (m - length), 0.0
    for k in range(1, rank):
        lost += _window_sums(basis[k], m, length, sums)
    variance = _variance(rest, m, sums) * room / (room - lost)
    # Noise alone puts about variance / m into each harmonic.
    if lost < 0.7 * room and explained > 3.0 * (rank - 1) * variance / m:
        return variance
    return _variance(u, m, sums)


@kernel
def block_sums(influence: Any, weights: Any, seasons: Any, season_of: Any, n_estimates: int) -> Any:
    """For each series its standard error, its number of runs, and the sums of its blocks.

    `influence` and `weights` are (series, run). Runs without weight are dropped.
    """
    n_series, n_runs = influence.shape
    se, counts = np.full(n_series, np.nan), np.zeros(n_series, np.int64)
    sums = np.zeros((n_series, n_runs))
    u, weight = np.empty(n_runs), np.empty(n_runs)
    cycle, work = np.empty((5, n_runs)), np.empty((6, n_runs))
    for i in range(n_series):
        m, total, total_weight, size = 0, 0.0, 0.0, 0.0
        for run in range(n_runs):
            if weights[i, run] > 0:
                u[m], weight[m] = influence[i, run], weights[i, run]
                total, total_weight = total + u[m], total_weight + weight[m]
                for k in range(seasons.shape[2]):
                    cycle[k, m] = seasons[season_of[i], run, k]
                m += 1
        counts[i] = m
        for j in range(m):
            u[j] -= total * weight[j] / total_weight
            size += u[j] * u[j]
        if m < FEWEST_UNITS or not 0 < size < np.inf:
            continue
        if seasons.shape[2] and (cycle[4, m - 1] - cycle[4, 0]) * m / (m - 1) > 1.98:
            variance = _variance_without_cycle(u, weight, cycle, m, sums[i], work)
        else:
            variance = _variance(u, m, sums[i])
        # Influences made with estimates from the same data are too small, as residuals are.
        independent_runs = m * size / variance
        se[i] = np.sqrt(variance * (1 + n_estimates / max(independent_runs, n_estimates + 1)))
    return se, counts, sums


@kernel
def pivots(sums: Any, series: Any, starts: Any, out: Any) -> None:
    """Each replicate's studentized sum, for those `series` of `sums` that share `starts`.

    `starts` is (replicate, block) and `out` (series, replicate). Equal blocks give NaN.
    """
    n_replicates, k = starts.shape
    lanes = np.zeros(sums.shape[1] * _LANES)
    results = np.empty(n_replicates * _LANES)
    a, q = np.empty(_LANES), np.empty(_LANES)
    for first in range(0, len(series), _LANES):
        width = min(_LANES, len(series) - first)
        for lane in range(width):
            for j in range(sums.shape[1]):
                lanes[j * _LANES + lane] = sums[series[first + lane], j]
        for r in range(n_replicates):
            for lane in range(_LANES):
                a[lane] = q[lane] = 0.0
            for b in range(k):
                at = starts[r, b] * _LANES
                for lane in range(_LANES):
                    s = lanes[np.uint64(at + lane)]
                    a[lane] += s
                    q[lane] += s * s
            for lane in range(_LANES):
                spread = q[lane] - a[lane] * a[lane] / k
                pivot = a[lane] / np.sqrt(spread)
                results[np.uint64(r * _LANES + lane)] = (
                    pivot if spread > 1e-12 * q[lane] else np.nan
                )
        for lane in range(width):
            for r in range(n_replicates):
                out[first + lane, r] = results[np.uint64(r * _LANES + lane)]


@helper
def _mixed(z: Any) -> Any:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def draw_units(seed: int, first: int, sizes: Any, out: Any) -> None:
    """Count, from replicate `first` on, how often each unit is drawn within its stratum.

    Each replicate has its own stream of SplitMix64, so that batches do not change the draw.
    """
    step, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    tally = np.empty(out.shape[1], np.int16)  # small enough for the L1 cache
    for r in range(len(out)):
        tally[:] = 0
        state, start = _mixed(_mixed(np.uint64(seed) + step) + np.uint64(first + r)), 0
        for size in sizes:
            counts, n = tally[start:], np.uint64(size)
            for drawn in range(0, size, 2):  # each half of the bits makes one draw
                state += step
                bits = _mixed(state)
                counts[((bits >> half) * n) >> half] += 1
                counts[((bits & np.uint64(0xFFFFFFFF)) * n) >> half] += drawn + 1 < size
            start += size
        for unit in range(len(tally)):
            out[r, unit] = tally[unit]
