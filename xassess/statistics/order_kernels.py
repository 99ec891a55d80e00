"""Kernels on series in sorted order. Arrays are (cell, step), and gaps have the weight 0."""

import numpy as np

from xassess.compiled import helper, kernel
from xassess.fields import Array

_SAMPLE = 2**13


@helper
def _mass_below(values: Array, order: Array, masses: Array, out: Array) -> None:
    below, first = 0.0, 0
    while first < len(order):
        last, tied = first + 1, np.float64(masses[order[first]])
        while last < len(order) and values[order[last]] == values[order[first]]:
            tied += masses[order[last]]
            last += 1
        for k in range(first, last):
            out[order[k]] = below + tied / 2
        below, first = below + tied, last


@kernel
def rank_correlation(
    obs: Array, obs_order: Array, pred: Array, pred_order: Array, weights: Array
) -> Array:
    out, x, y = np.empty(len(obs)), np.empty(obs.shape[1]), np.empty(obs.shape[1])
    for cell in range(len(obs)):
        w, total = weights[cell], 0.0
        for j in range(len(w)):
            total += w[j]
        _mass_below(obs[cell], obs_order[cell], w, x)
        _mass_below(pred[cell], pred_order[cell], w, y)
        xx = yy = xy = 0.0
        for j in range(len(w)):
            a, b = x[j] / total - 0.5, y[j] / total - 0.5
            xx, yy, xy = xx + w[j] * a * a, yy + w[j] * b * b, xy + w[j] * a * b
        # A series of one value has ranks of 0, but for rounding.
        out[cell] = xy / np.sqrt(xx * yy) if min(xx, yy) > 1e-20 * total else np.nan
    return out


@helper
def _swap(values: Array, weights: Array, i: int, j: int) -> None:
    values[i], values[j], weights[i], weights[j] = values[j], values[i], weights[j], weights[i]


@helper
def _split(
    values: Array, weights: Array, low: int, high: int, pivot: float, equal: bool
) -> tuple[int, float]:
    """Move the values below, or equal to, the pivot to the front. Gives their end and weight."""
    weight = 0.0
    for j in range(low, high):
        moves = values[j] == pivot if equal else values[j] < pivot
        weight += weights[j] * moves
        # Always swap, since a branch would be mispredicted half the time.
        _swap(values, weights, low, j)
        low += moves
    return low, weight


@helper
def _select(
    series: Array, weights: Array, share: float, least: float, most: float, values: Array, w: Array
) -> float:
    """The quantile if it lies between `least` and `most`, else NaN. It fills `values`, `w`."""
    n, total, under, undefined = 0, 0.0, 0.0, False
    for j in range(len(series)):
        value, weight = series[j], np.float64(weights[j])
        values[n], w[n] = value, weight
        total, under = total + weight, under + weight * (value < least)
        undefined |= (weight > 0) & np.isnan(value)
        n += (weight > 0) & (least <= value) & (value <= most)
    wanted, slack = share * total - under, 1e-12 * total
    if undefined or not slack < wanted < w[:n].sum() - slack:
        return np.nan
    low, high, state = 0, n, 1
    while True:
        state = (state * 48271) % 2147483647
        pivot = values[low + state % (high - low)]
        middle, below = _split(values, w, low, high, pivot, False)
        if middle > low and below >= wanted - slack:
            high = middle
            continue
        low, equal = _split(values, w, middle, high, pivot, True)
        wanted -= below + equal
        if wanted <= slack or low == high:
            return (pivot + values[low:n].min()) / 2 if abs(wanted) <= slack and low < n else pivot


@kernel
def quantile(series: Array, weights: Array, shares: Array) -> Array:
    """The value with each cell's share of the weight below it; in a gap, its middle."""
    out = np.full(len(series), np.nan)
    values, w = np.empty(series.shape[1]), np.empty(series.shape[1])
    for cell in range(len(series)):
        row, weight, share = series[cell], weights[cell], shares[cell]
        step = len(row) // _SAMPLE
        if step > 4:  # a sample tells which few values can matter
            sample, sampled = row[::step].copy(), weight[::step].copy()
            least = _select(sample, sampled, share - 0.03, -np.inf, np.inf, values, w)
            most = _select(sample, sampled, share + 0.03, -np.inf, np.inf, values, w)
            out[cell] = _select(row, weight, share, least, most, values, w)
        if np.isnan(out[cell]):
            out[cell] = _select(row, weight, share, -np.inf, np.inf, values, w)
    return out


@kernel
def mass_below(values: Array, order: Array, masses: Array) -> Array:
    """For each value the mass of the lower ones, and half that of the equal ones."""
    out = np.empty(values.shape)
    for cell in range(len(values)):
        _mass_below(values[cell], order[cell], masses[cell], out[cell])
    return out
