"""Kernels of the studentized bootstrap: a series' memory, its annual cycle, and the resamples.

An annual cycle is found first, since it would pass for persistence. `u` holds the centred
influences of a series' first `m` runs. `basis`, `rest` and `work` are arrays for helpers to fill.
"""

import numpy as np

from xassess.bootstrap import settings
from xassess.bootstrap.settings import LEAST_OF_A_YEAR, MIN_FOR_BLOCKS, MIN_UNITS, TWO_YEARS
from xassess.compiled import helper, kernel_using
from xassess.fields import Array

_MAX_PERSISTENCE = 0.97
# A record with fewer independent spells is too short for its memory.
_MIN_SPELLS = 3.0
# The rows of `waves` are three annual harmonics, the year, and the observed cycle and its square.
_YEAR, _OBSERVED, N_WAVES = 6, 7, 9
# A single year is judged in this many parts, of whose variance a cycle must explain these shares.
_PARTS = 24
_CYCLE_OF_ERRORS, _CYCLE_OF_OBSERVATIONS = 0.85, 0.75
# Slow noise seldom keeps step with the observations, so less will do for a cycle that does.
_CYCLE_IN_STEP = 0.6
_LEAST_LIKENESS = 0.3
# A cycle's six terms leave 5 of 11 degrees of freedom, so the variance grows as Student's t².
_FEWER_BLOCKS = (2.57 / 2.20) ** 2
kernel = kernel_using(settings)
_LANES = 8
# With fewer runs, the range of their scores may be narrower than their mean is uncertain.
_MIN_FOR_RANGE = 60


@helper
def runs_per_block(m: int) -> int:
    return int(np.sqrt(m)) if m >= MIN_FOR_BLOCKS else 1


@helper
def window_sums(u: Array, m: int, length: int, out: Array) -> float:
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
def _persistence(u: Array, m: int, length: int, h: int, sums: Array) -> float:
    """How much more the mean varies than blocks of `length` show, judged from sums of h runs."""
    squares, products = window_sums(u, m, h, sums), 0.0
    for j in range(m):
        products += sums[j] * sums[j + h - m if j + h >= m else j + h]
    r, count, block = products / squares, m / h, length / h
    rho = min(max(r + (1 + 4 * r) / count, 0.0), _MAX_PERSISTENCE)
    whole, share = _inflation(rho, count), block / count
    return (1 - share) * whole / (_inflation(rho, block) - share * whole)


@helper
def variance_of_sum(u: Array, m: int, sums: Array) -> float:
    """The variance of the sum of u. Leaves the sums of its blocks in `sums`."""
    length = runs_per_block(m)
    factor = _persistence(u, m, length, 1, sums)
    if length > 3:
        factor = max(factor, _persistence(u, m, length, length // 2, sums))
    if length == 1:
        factor *= m / (m - 1)
    return window_sums(u, m, length, sums) / length * factor


@helper
def correlation_of_sums(u: Array, m: int, h: int, sums: Array) -> float:
    """Of the sum of h runs with that of the next h."""
    window_sums(u, m, h, sums)
    # Not round the circle, whose jump from the end to the start would hide a drift.
    squares = changes = 0.0
    n = m - 2 * h + 1
    for j in range(n):
        squares += sums[j] ** 2 + sums[j + h] ** 2
        changes += (sums[j + h] - sums[j]) ** 2
    return 1 - changes / squares


@helper
def has_few_spells(u: Array, m: int, h: int, sums: Array) -> bool:
    """Whether sums of h runs are clearly persistent, and the record holds few such spells."""
    r, count = correlation_of_sums(u, m, h, sums), m / h
    rho = min(r + (1 + 4 * r) / count, 1.0)
    return r * np.sqrt(count) > 2 and count * (1 - rho) / (1 + rho) < _MIN_SPELLS


@helper
def range_over_twelfths(
    u: Array, weight: Array, m: int, sums: Array, weights: Array, out: Array
) -> None:
    """The least and the greatest departure of the score of any twelfth from that of the whole."""
    length = max(m // 12, 1)
    window_sums(u, m, length, sums)
    window_sums(weight, m, length, weights)
    total, least, most = weight[:m].sum(), 0.0, 0.0
    for j in range(m):
        departure = sums[j] * total / weights[j]
        least, most = min(least, departure), max(most, departure)
    out[0], out[1] = least, most


@helper
def _project_out(u: Array, q: Array, m: int) -> float:
    along = 0.0
    for j in range(m):
        along += u[j] * q[j]
    for j in range(m):
        u[j] -= along * q[j]
    return along


@helper
def _fit_cycle(u: Array, weight: Array, waves: Array, m: int, basis: Array, rest: Array) -> int:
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
def _share_explained(u: Array, rest: Array, m: int, sums: Array) -> float:
    length = m // _PARTS
    return 1 - window_sums(rest, m, length, sums) / window_sums(u, m, length, sums)


@helper
def variance_without_cycle(
    u: Array,
    weight: Array,
    waves: Array,
    m: int,
    is_one_year: bool,
    sums: Array,
    basis: Array,
    rest: Array,
) -> float:
    """The variance of the sum of the `rest` that an annual cycle leaves; NaN if none is clear."""
    rank = _fit_cycle(u, weight, waves[: _YEAR if is_one_year else 4], m, basis, rest)
    if rank == 1 or m < 3 * rank:
        return np.nan
    length = runs_per_block(m)
    # The part of the blocks' variance that the fit takes with it when there is no cycle.
    room, lost = length * (m - length), 0.0
    for k in range(1, rank):
        lost += window_sums(basis[k], m, length, sums)
    variance = variance_of_sum(rest, m, sums) * room / (room - lost)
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
def gather_runs(
    values: Array, weights: Array, seasons: Array, u: Array, weight: Array, waves: Array
) -> int:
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
def span_in_years(waves: Array, m: int) -> float:
    return (waves[_YEAR, m - 1] - waves[_YEAR, 0]) * m / (m - 1)


@helper
def _add_observed_cycle(
    observed: Array, weights: Array, seasons: Array, waves: Array, basis: Array, work: Array
) -> bool:
    """Add the observations' standardised cycle at the runs with `weights` to `waves`, if any.

    `observed` has their weights and sums by run, and so gaps of its own.
    """
    u, weight, rest = np.empty(len(weights)), np.empty(len(weights)), np.empty(len(weights))
    observed_waves = np.empty_like(waves)
    m = gather_runs(observed[1], observed[0], seasons, u, weight, observed_waves)
    if m < _PARTS:
        return False
    _fit_cycle(u, weight, observed_waves[:_YEAR], m, basis, rest)
    if not _share_explained(u, rest, m, work) > _CYCLE_OF_OBSERVATIONS:
        return False
    squares = 0.0
    for j in range(m):
        u[j] = (u[j] - rest[j]) / weight[j]
        squares += u[j] * u[j]
    of_observed, of_errors = -1, 0
    for run in range(len(weights)):
        of_observed += observed[0, run] > 0
        if weights[run] > 0:
            level = u[of_observed] / np.sqrt(squares / m)
            waves[_OBSERVED, of_errors], waves[_OBSERVED + 1, of_errors] = level, level * level
            of_errors += 1
    return True


@helper
def has_cycle_in_one_year(
    u: Array,
    weight: Array,
    waves: Array,
    m: int,
    source: tuple[Array, Array, Array],
    basis: Array,
    rest: Array,
    work: Array,
) -> bool:
    """Whether harmonics explain nearly all of u, or a parabola in the observed cycle most of it.

    `source` is the observations' weights and sums, the errors' weights and the seasons, by run.
    """
    observed, weights, seasons = source
    if m < _PARTS or not LEAST_OF_A_YEAR < span_in_years(waves, m) <= TWO_YEARS:
        return False
    # A cycle that large makes neighbouring parts alike, which is far quicker to see.
    if not observed.size or not correlation_of_sums(u, m, m // _PARTS, work) > _LEAST_LIKENESS:
        return False
    if not _add_observed_cycle(observed, weights, seasons, waves, basis, work):
        return False
    _fit_cycle(u, weight, waves[:_YEAR], m, basis, rest)
    if _share_explained(u, rest, m, work) > _CYCLE_OF_ERRORS:
        return True
    _fit_cycle(u, weight, waves[_OBSERVED:], m, basis, rest)
    return _share_explained(u, rest, m, work) > _CYCLE_IN_STEP


@kernel
def block_sums(
    influence: Array,
    weights: Array,
    seasons: Array,
    season_of: Array,
    observed: Array,
    n_estimates: int,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The fields of `studentized.Blocks`. Runs without weight are dropped.

    `influence` and `weights` are (series, run). `observed` has the weights and the sums
    of the observations as (series, 2, run), or no runs if those were not read.
    """
    n_series, n_runs = influence.shape
    se, counts = np.full(n_series, np.nan), np.zeros(n_series, np.int64)
    sums, removed = np.zeros((n_series, n_runs)), np.zeros((n_series, n_runs))
    ranges, is_short = np.full((n_series, 2), np.nan), np.zeros(n_series, np.bool_)
    u, weight, rest, work = np.empty(n_runs), np.empty(n_runs), np.empty(n_runs), np.empty(n_runs)
    waves, basis = np.zeros((N_WAVES, n_runs)), np.empty((N_WAVES, n_runs))
    for i in range(n_series):
        counts[i] = m = gather_runs(
            influence[i], weights[i], seasons[season_of[i]], u, weight, waves
        )
        size = 0.0
        for j in range(m):
            size += u[j] * u[j]
        if m < MIN_UNITS or not size < np.inf:
            continue
        if size == 0:
            se[i] = 0
            continue
        range_over_twelfths(u, weight, m, work, rest, ranges[i])

        length, variance = runs_per_block(m), np.nan
        source = observed[i], weights[i], seasons[season_of[i]]
        is_one_year = has_cycle_in_one_year(u, weight, waves, m, source, basis, rest, work)
        if is_one_year or span_in_years(waves, m) > TWO_YEARS:
            variance = variance_without_cycle(
                u, weight, waves, m, is_one_year, sums[i], basis, rest
            )
        if np.isnan(variance):
            variance = variance_of_sum(u, m, sums[i])
        else:
            window_sums(u, m, length, removed[i])
            for j in range(m):
                removed[i, j] -= sums[i, j]
                u[j] = rest[j]
        is_short[i] = has_few_spells(u, m, 1, work) or (
            length > 3 and has_few_spells(u, m, length // 2, work)
        )
        if m < _MIN_FOR_RANGE and not is_short[i]:
            ranges[i] = np.nan
        # Influences made with estimates from the same data are too small, as residuals are.
        independent_runs = m * size / variance
        se[i] = np.sqrt(variance * (1 + n_estimates / max(independent_runs, n_estimates + 1)))
    return se, counts, sums, removed, ranges, is_short


@kernel
def without_blocks(total: Array, parts: Array, length: int) -> Array:
    """The total (field, series) less each circular block of the parts (field, run, series).

    Further fields of the total stay as they are.
    """
    _, m, n_series = parts.shape
    out = np.empty((len(total), m, n_series))
    for field in range(len(total)):
        is_summed = field < len(parts)
        for i in range(n_series):
            out[field, 0, i] = total[field, i]
        for run in range(length if is_summed else 0):
            for i in range(n_series):
                out[field, 0, i] -= parts[field, run, i]
        for run in range(1, m):
            before, now = out[field, run - 1], out[field, run]
            if not is_summed:
                for i in range(n_series):
                    now[i] = before[i]
                continue
            back, gone = parts[field, run - 1], parts[field, (run + length - 1) % m]
            for i in range(n_series):
                now[i] = before[i] + (back[i] - gone[i])
    return out


@kernel
def pivots(sums: Array, series: Array, starts: Array, out: Array) -> None:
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
def _mixed(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def draw_units(seed: int, first: int, sizes: Array, out: Array) -> None:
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
