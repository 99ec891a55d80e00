"""Studentized circular blocks with a persistence factor, and independent draws."""

import numpy as np

from xassess.compiled import helper, kernel_using
from xassess.fields import Array
from xassess.inference import cycles, persistence, settings
from xassess.inference.cycles import (
    N_WAVES,
    gather_runs,
    has_cycle_in_one_year,
    span_in_years,
    variance_without_cycle,
)
from xassess.inference.persistence import (
    has_few_spells,
    range_over_twelfths,
    runs_per_block,
    variance_of_sum,
    window_sums,
)
from xassess.inference.settings import MIN_UNITS, TWO_YEARS

kernel = kernel_using(settings, persistence, cycles)
_LANES = 8
# With fewer runs, the range of their scores may be narrower than their mean is uncertain.
_MIN_FOR_RANGE = 60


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
