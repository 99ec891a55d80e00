"""Studentized circular blocks with a persistence factor, and independent draws."""

from typing import Any

import numpy as np

from xassess.compiled import helper, kernel_using
from xassess.inference import settings
from xassess.inference.settings import FEWEST_FOR_BLOCKS, FEWEST_UNITS, LEAST_OF_A_YEAR, TWO_YEARS

kernel = kernel_using(settings)
_MOST_PERSISTENCE = 0.97
_LANES = 8
# A single year is judged in this many parts, of whose variance a cycle must explain these shares.
_PARTS = 24
_CYCLE_OF_ERRORS, _CYCLE_OF_OBSERVATIONS = 0.85, 0.75
# Its six terms leave 5 of the blocks' 11 degrees of freedom, at which Student's t is this wider.
_FEWER_BLOCKS = (2.57 / 2.20) ** 2
# A record with fewer independent stretches is too short for its memory.
_FEWEST_STRETCHES = 3.0
_FEWEST_FOR_RANGE = 60


@helper
def _block_length(m: int) -> int:
    return int(np.sqrt(m)) if m >= FEWEST_FOR_BLOCKS else 1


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
    length = _block_length(m)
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
def _is_short(u: Any, m: int, h: int, sums: Any) -> bool:
    """Whether sums of h runs are clearly persistent, and the record holds few such spells."""
    _window_sums(u, m, h, sums)
    # Not round the circle, whose jump from the end to the start would hide a drift.
    squares = changes = 0.0
    n = m - 2 * h + 1
    for j in range(n):
        squares += sums[j] ** 2 + sums[j + h] ** 2
        changes += (sums[j + h] - sums[j]) ** 2
    r, count = 1 - changes / squares, m / h
    rho = min(r + (1 + 4 * r) / count, 1.0)
    return r * np.sqrt(count) > 2 and count * (1 - rho) / (1 + rho) < _FEWEST_STRETCHES


@helper
def _fit_cycle(u: Any, weight: Any, waves: Any, m: int, basis: Any, rest: Any) -> int:
    """Fill `rest` with u less its regression on the `waves`, and `basis` with those, orthonormal.

    Returns the rows of `basis`, of which the first is the mean.
    """
    scale = np.sqrt((weight[:m] ** 2).sum())
    for j in range(m):
        basis[0, j], rest[j] = weight[j] / scale, u[j]
    rank = 1
    for wave in waves:
        q = basis[rank]
        for j in range(m):
            q[j] = weight[j] / scale * wave[j]
        for earlier in range(rank):
            _project_out(q, basis[earlier], m)
        size = np.sqrt((q[:m] ** 2).sum())
        if size > 0.05:  # otherwise these runs do not resolve it
            for j in range(m):
                q[j] /= size
            _project_out(rest, q, m)
            rank += 1
    return rank


@helper
def _share_explained(u: Any, rest: Any, m: int, sums: Any) -> float:
    length = m // _PARTS
    return 1 - _window_sums(rest, m, length, sums) / _window_sums(u, m, length, sums)


@helper
def _variance_without_cycle(
    u: Any, weight: Any, waves: Any, m: int, is_one_year: bool, sums: Any, basis: Any, rest: Any
) -> float:
    """As `_variance`, of the `rest` that an annual cycle leaves. NaN if none is clearly there."""
    rank = _fit_cycle(u, weight, waves[: 6 if is_one_year else 4], m, basis, rest)
    if rank == 1 or m < 3 * rank:
        return np.nan
    if is_one_year and not _share_explained(u, rest, m, sums) > _CYCLE_OF_ERRORS:
        return np.nan
    length = _block_length(m)
    # The part of the blocks' variance that the fit takes with it when there is no cycle.
    room, lost = length * (m - length), 0.0
    for k in range(1, rank):
        lost += _window_sums(basis[k], m, length, sums)
    variance = _variance(rest, m, sums) * room / (room - lost)
    if lost >= 0.7 * room:
        return np.nan
    if is_one_year:
        return variance * _FEWER_BLOCKS
    explained = 0.0
    for j in range(m):
        explained += (u[j] - rest[j]) ** 2
    # Noise alone puts about variance / m into each harmonic.
    return variance if explained > 3.0 * (rank - 1) * variance / m else np.nan


@helper
def _gather(values: Any, weights: Any, seasons: Any, u: Any, weight: Any, waves: Any) -> int:
    """Copy the runs that have weight, with the values centred. Returns their number."""
    m, total, total_weight = 0, 0.0, 0.0
    for run in range(len(values)):
        if weights[run] > 0:
            u[m], weight[m] = values[run], weights[run]
            total, total_weight = total + u[m], total_weight + weight[m]
            for k in range(seasons.shape[1]):
                waves[k, m] = seasons[run, k]
            m += 1
    for j in range(m):
        u[j] -= total * weight[j] / total_weight
    return m


@helper
def _years(waves: Any, m: int) -> float:
    return (waves[6, m - 1] - waves[6, 0]) * m / (m - 1)


@helper
def _is_one_year(waves: Any, m: int) -> bool:
    return m >= _PARTS and LEAST_OF_A_YEAR < _years(waves, m) <= TWO_YEARS


@kernel
def shows_cycle(values: Any, weights: Any, seasons: Any, season_of: Any) -> Any:
    """Whether each series of under two years follows the seasons. Sums are (series, run)."""
    n_series, n_runs = values.shape
    shown = np.zeros(n_series, np.bool_)
    u, weight, rest, sums = np.empty(n_runs), np.empty(n_runs), np.empty(n_runs), np.empty(n_runs)
    waves, basis = np.empty((7, n_runs)), np.empty((7, n_runs))
    for i in range(n_series):
        m = _gather(values[i], weights[i], seasons[season_of[i]], u, weight, waves)
        if _is_one_year(waves, m):
            _fit_cycle(u, weight, waves[:6], m, basis, rest)
            shown[i] = _share_explained(u, rest, m, sums) > _CYCLE_OF_OBSERVATIONS
    return shown


@helper
def _range_over_twelfths(u: Any, weight: Any, m: int, sums: Any, weights: Any, out: Any) -> None:
    """The least and the greatest departure of the score of any twelfth from that of the whole."""
    _window_sums(u, m, m // 12, sums)
    _window_sums(weight, m, m // 12, weights)
    total, least, most = weight[:m].sum(), 0.0, 0.0
    for j in range(m):
        departure = sums[j] * total / weights[j]
        least, most = min(least, departure), max(most, departure)
    out[0], out[1] = least, most


@kernel
def block_sums(
    influence: Any, weights: Any, seasons: Any, season_of: Any, is_seasonal: Any, n_estimates: int
) -> Any:
    """The fields of `studentized.Blocks`. Runs without weight are dropped.

    `influence` and `weights` are (series, run), and `is_seasonal` is the result of `shows_cycle`.
    """
    n_series, n_runs = influence.shape
    se, counts = np.full(n_series, np.nan), np.zeros(n_series, np.int64)
    sums, cycles = np.zeros((n_series, n_runs)), np.zeros((n_series, n_runs))
    ranges, is_short = np.full((n_series, 2), np.nan), np.zeros(n_series, np.bool_)
    u, weight, rest, work = np.empty(n_runs), np.empty(n_runs), np.empty(n_runs), np.empty(n_runs)
    waves, basis = np.zeros((7, n_runs)), np.empty((7, n_runs))
    for i in range(n_series):
        counts[i] = m = _gather(influence[i], weights[i], seasons[season_of[i]], u, weight, waves)
        size = 0.0
        for j in range(m):
            size += u[j] * u[j]
        if m < FEWEST_UNITS or not size < np.inf:
            continue
        if size == 0:
            se[i] = 0
            continue
        if m >= _FEWEST_FOR_RANGE:
            _range_over_twelfths(u, weight, m, work, rest, ranges[i])

        length, variance = _block_length(m), np.nan
        is_one_year = is_seasonal[i] and _is_one_year(waves, m)
        if is_one_year or _years(waves, m) > TWO_YEARS:
            variance = _variance_without_cycle(
                u, weight, waves, m, is_one_year, sums[i], basis, rest
            )
        if np.isnan(variance):
            variance = _variance(u, m, sums[i])
        else:
            _window_sums(u, m, length, cycles[i])
            for j in range(m):
                cycles[i, j] -= sums[i, j]
                u[j] = rest[j]
        is_short[i] = _is_short(u, m, 1, work) or (
            length > 3 and _is_short(u, m, length // 2, work)
        )
        # Influences made with estimates from the same data are too small, as residuals are.
        independent_runs = m * size / variance
        se[i] = np.sqrt(variance * (1 + n_estimates / max(independent_runs, n_estimates + 1)))
    return se, counts, sums, cycles, ranges, is_short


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
