"""What the sums of neighbouring runs tell of a series' memory. These are parts of kernels.

`u` holds the centred influences of a series' first `m` runs.
"""

import numpy as np

from xassess.compiled import helper
from xassess.fields import Array
from xassess.inference.settings import MIN_FOR_BLOCKS

_MAX_PERSISTENCE = 0.97
# A record with fewer independent spells is too short for its memory.
_MIN_SPELLS = 3.0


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
