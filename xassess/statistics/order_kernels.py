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


@helper
def _in_sequence(values: Array, order: Array, weights: Array, out: Array, masses: Array) -> int:
    """Fill `out` with the values that have weight, in order, and `masses` with their shares."""
    n, total = 0, 0.0
    for j in order:
        out[n], masses[n] = values[j], weights[j]
        total += weights[j]
        n += weights[j] > 0
    for k in range(n):
        masses[k] /= total
    return n


@kernel
def distances(
    obs: Array, obs_order: Array, pred: Array, pred_order: Array, weights: Array, scales: Array
) -> Array:
    """The area and the widest gap between the two distribution functions, as (2, cell).

    Each cell's predictions are first multiplied by its scale, which must be positive.
    """
    out = np.full((2, len(obs)), np.nan)
    x, x_masses, y, y_masses = np.empty((4, obs.shape[1] + 1))
    for cell in range(len(obs)):
        n = _in_sequence(obs[cell], obs_order[cell], weights[cell], x, x_masses)
        _in_sequence(pred[cell], pred_order[cell], weights[cell], y, y_masses)
        if not n:
            continue
        for k in range(n):
            y[k] *= scales[cell]
        x[n] = y[n] = np.inf
        i, j, gap, area, widest, last = 0, 0, 0.0, 0.0, 0.0, min(x[0], y[0])
        for _ in range(2 * n):
            is_obs = (j == n) | ((i < n) & (x[i] <= y[j]))
            value = x[i] if is_obs else y[j]
            if value > last:
                area, widest = area + abs(gap) * (value - last), max(widest, abs(gap))
            gap += x_masses[i] if is_obs else -y_masses[j]
            i, j, last = i + is_obs, j + (not is_obs), value
        out[0, cell], out[1, cell] = area, widest if widest > 1e-12 else 0.0
    return out


@kernel
def interpolated_quantiles(values: Array, order: Array, levels: Array, weights: Array) -> Array:
    """As (level, cell). With equal weights they are NumPy's default ones."""
    out = np.full((len(levels), len(values)), np.nan)
    x, masses = np.empty((2, values.shape[1] + 1))
    for cell in range(len(values)):
        n = _in_sequence(values[cell], order[cell], weights[cell], x, masses)
        span, k, position = 1 - (masses[0] + masses[max(n - 1, 0)]) / 2, 0, 0.0
        for i in range(len(levels) if n else 0):
            wanted = levels[i] * span
            while k < n - 1 and position + (masses[k] + masses[k + 1]) / 2 <= wanted:
                position, k = position + (masses[k] + masses[k + 1]) / 2, k + 1
            out[i, cell] = x[k]
            if k < n - 1 and x[k + 1] > x[k]:
                share = (wanted - position) / ((masses[k] + masses[k + 1]) / 2)
                out[i, cell] += share * (x[k + 1] - x[k])
    return out


@kernel
def means_from_top(
    values: Array, order: Array, weights: Array, starts: Array, stops: Array, of_logs: bool
) -> Array:
    """The mean between each two shares of the weight, counted from the largest value.

    The shares and the result are (stretch, cell).
    """
    out = np.zeros(starts.shape)
    x, masses = np.empty((2, values.shape[1] + 1))
    for cell in range(len(values)):
        n = _in_sequence(values[cell], order[cell], weights[cell], x, masses)
        for i in range(len(starts)):
            start, stop, above, total, mass = starts[i, cell], stops[i, cell], 0.0, 0.0, 0.0
            for k in range(n - 1, -1, -1):
                inside = min(above + masses[k], stop) - max(above, start)
                if inside > 1e-6 * min(masses[k], stop - start):
                    total += inside * (np.log(x[k]) if of_logs else x[k])
                    mass += inside
                above += masses[k]
                if above > stop:
                    break
            out[i, cell] = total / mass
    return out


@helper
def _ranks_and_ties(values: Array, order: Array, weights: Array, ranks: Array) -> float:
    """Number the distinct values from 1. Gives the sum of the squared weights of each."""
    rank, tied, squares = 0, 0.0, 0.0
    for k in range(len(order)):
        is_new = k == 0 or values[order[k]] != values[order[k - 1]]
        squares += tied * tied if is_new else 0.0
        rank, tied = rank + is_new, (0.0 if is_new else tied) + weights[order[k]]
        ranks[order[k]] = rank
    return squares + tied * tied


@kernel
def kendall_tau(
    obs: Array, obs_order: Array, pred: Array, pred_order: Array, weights: Array
) -> Array:
    """A Fenwick tree holds the weight of the lower observations by the rank of their prediction."""
    n = obs.shape[1]
    out, (tree, at_rank), ranks = np.empty(len(obs)), np.empty((2, n + 1)), np.empty(n, np.int64)
    for cell in range(len(obs)):
        w, order, x = weights[cell], obs_order[cell], obs[cell]
        pred_ties = _ranks_and_ties(pred[cell], pred_order[cell], w, ranks)
        tree[:], at_rank[:] = 0, 0
        first, total, obs_ties, balance = 0, 0.0, 0.0, 0.0
        while first < n:
            last, tied = first, 0.0
            while last < n and (last == first or x[order[last]] == x[order[first]]):
                rank, below = ranks[order[last]], 0.0
                node = rank - 1
                while node:
                    below, node = below + tree[node], node & (node - 1)
                balance += w[order[last]] * (2 * below + at_rank[rank] - total)
                last, tied = last + 1, tied + w[order[last]]
            for k in range(first, last):
                node, weight = ranks[order[k]], np.float64(w[order[k]])
                at_rank[node] += weight
                while node <= n:
                    tree[node] += weight
                    node += node & -node
            first, total, obs_ties = last, total + tied, obs_ties + tied * tied
        of_obs, of_pred = total * total - obs_ties, total * total - pred_ties
        varies = min(of_obs, of_pred) > 1e-13 * total * total
        out[cell] = 2 * balance / np.sqrt(of_obs * of_pred) if varies else np.nan
    return out


@kernel
def average_precision(events: Array, scores: Array, order: Array, weights: Array) -> Array:
    """Equal scores are warned of together."""
    out = np.empty(len(scores))
    for cell in range(len(scores)):
        x, steps = scores[cell], order[cell]
        hits = counted = warned = total = 0.0
        for k in range(len(steps) - 1, -1, -1):
            weight = np.float64(weights[cell, steps[k]])
            warned += weight
            hits += weight if events[cell, steps[k]] == 1 else 0.0
            if hits > counted and (k == 0 or x[steps[k - 1]] != x[steps[k]]):
                total, counted = total + (hits - counted) * hits / warned, hits
        out[cell] = total / hits
    return out
