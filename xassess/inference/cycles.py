"""Finding an annual cycle in a series' runs, which would otherwise pass for persistence.

These are parts of kernels. `basis`, `rest` and `work` are arrays for them to fill.
"""

import numpy as np

from xassess.compiled import helper
from xassess.fields import Array
from xassess.inference.persistence import (
    correlation_of_sums,
    runs_per_block,
    variance_of_sum,
    window_sums,
)
from xassess.inference.settings import LEAST_OF_A_YEAR, TWO_YEARS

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
