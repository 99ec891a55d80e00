"""Kernels for each case's score: of a normal, of quantiles, or of an ensemble of vectors."""

import math

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import erfc

from xassess.compiled import kernel
from xassess.fields import Array

# The cases that are worked on side by side.
_CASES = 256


def _excess(x: Array) -> Array:
    """The mean of |x + noise| less x, for x ≥ 0 and normal noise of variance ½."""
    return np.exp(-x * x) / np.sqrt(np.pi) - x * erfc(x)


# Beyond this reach the excess is below 1e-17. Within it, the series is good to 1e-14, and unlike
# C's error function it works on several cases at once.
_REACH = 6.0
_SERIES = Chebyshev.interpolate(_excess, 37, (0, _REACH)).coef[::-1].copy()


@kernel
def normal_crps(obs: Array, mean: Array, sd: Array) -> Array:
    out, (x, last, before) = np.empty(len(obs)), np.empty((3, _CASES))
    for first in range(0, len(obs), _CASES):
        part = slice(first, first + _CASES)
        observed, predicted, spread, scores = obs[part], mean[part], sd[part], out[part]
        for j in range(len(scores)):
            scores[j] = abs(np.float64(observed[j]) - predicted[j])
            scaled = scores[j] / (spread[j] * math.sqrt(2))
            x[j] = scaled * (4 / _REACH) - 2 if scaled < _REACH else 2.0
        last[:], before[:] = 0, 0
        for coefficient in _SERIES:  # Clenshaw's recurrence
            for j in range(len(scores)):
                last[j], before[j] = coefficient + x[j] * last[j] - before[j], last[j]
        for j in range(len(scores)):
            excess = last[j] - x[j] / 2 * before[j]
            scores[j] += spread[j] * (math.sqrt(2) * excess - 1 / math.sqrt(math.pi))
    return out


@kernel
def quantile_crps(levels: Array, obs: Array, quantiles: Array) -> Array:
    """Of (level, row, case). It is twice the mean pinball loss."""
    _, n_rows, length = quantiles.shape
    out = np.zeros(len(obs))
    for row in range(n_rows):
        for first in range(0, length, _CASES):
            last = min(first + _CASES, length)
            observed = obs[row * length + first : row * length + last]
            total = out[row * length + first : row * length + last]
            for i in range(len(levels)):
                predicted, level = quantiles[i, row, first:last], levels[i]
                for j in range(last - first):
                    error = np.float64(predicted[j]) - observed[j]
                    total[j] += error * (1 - level if error > 0 else -level)
    return out * (2 / len(levels))


@kernel
def energy_scores(obs: Array, members: Array, fair: bool) -> Array:
    """Of (component, case) and (component, member, case). A member has all components or none."""
    n_components, n_members, n = members.shape
    out, block = np.empty(n), np.zeros((n_members + 1, n_components, _CASES))
    squares, to_obs, among, present = np.zeros((4, _CASES))
    for first in range(0, n, _CASES):
        width = min(_CASES, n - first)
        for k in range(n_components):
            block[0, k, :width] = obs[k, first : first + width]
            for i in range(n_members):
                block[i + 1, k, :width] = members[k, i, first : first + width]
        to_obs[:], among[:], present[:] = 0, 0, 0
        for i in range(1, n_members + 1):
            for other in range(i):
                squares[:] = 0
                for k in range(n_components):
                    ours, theirs = block[i, k], block[other, k]
                    for j in range(_CASES):
                        squares[j] += (ours[j] - theirs[j]) ** 2
                total = among if other else to_obs
                for j in range(_CASES):
                    total[j] += math.sqrt(squares[j]) if squares[j] == squares[j] else 0.0
                if not other:
                    for j in range(_CASES):
                        present[j] += squares[j] == squares[j]
        for j in range(width):
            m = present[j]
            out[first + j] = to_obs[j] / m - among[j] / (m * max(m - fair, 1.0))
    return out


@kernel
def variogram_scores(obs: Array, members: Array, order: float) -> Array:
    """As `energy_scores`."""
    n_components, n_members, n = members.shape
    out, sizes, total, present = np.zeros(n), np.empty(_CASES), np.empty(_CASES), np.empty(_CASES)
    for first in range(0, n, _CASES):
        last = min(first + _CASES, n)
        width = last - first
        for k in range(n_components):
            for other in range(k):
                total[:], present[:] = 0, 0
                for i in range(n_members):
                    ours, theirs = members[k, i, first:last], members[other, i, first:last]
                    for j in range(width):
                        sizes[j] = abs(np.float64(ours[j]) - theirs[j])
                    if order == 0.5:
                        for j in range(width):
                            sizes[j] = math.sqrt(sizes[j])
                    elif order != 1:
                        for j in range(width):
                            sizes[j] = sizes[j] ** order
                    for j in range(width):
                        total[j] += sizes[j] if sizes[j] == sizes[j] else 0.0
                        present[j] += sizes[j] == sizes[j]
                for j in range(width):
                    gap = abs(np.float64(obs[k, first + j]) - obs[other, first + j])
                    observed = math.sqrt(gap) if order == 0.5 else gap**order
                    out[first + j] += 2 * (total[j] / present[j] - observed) ** 2
    return out
