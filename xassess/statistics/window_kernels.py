"""Kernels on the neighbours in a grid: means over windows, and the power of waves."""

import numpy as np

from xassess.compiled import helper, kernel
from xassess.fields import Array


@helper
def _add_row(columns: Array, obs: Array, pred: Array, sign: float) -> None:
    for j in range(len(obs)):
        valid = (obs[j] == obs[j]) & (pred[j] == pred[j])
        columns[0, j] += sign if valid else 0.0
        columns[1, j] += sign * obs[j] if valid else 0.0
        columns[2, j] += sign * pred[j] if valid else 0.0


@kernel
def window_means(
    obs: Array,
    pred: Array,
    size: int,
    widths: Array,
    wraps: bool,
    rows: Array,
    row_pieces: Array,
    cols: Array,
    col_pieces: Array,
) -> Array:
    """Each side's mean of the valid pairs in each unbroken window, as (field, row, col).

    A window has `size` rows, and as many columns as `widths` gives for its middle row. Running
    sums make its size cost nothing.
    """
    out = np.full((2, *obs.shape), np.nan)
    for field in range(len(obs)):
        columns = np.zeros((3, len(col_pieces)))
        for i in range(len(rows)):
            _add_row(columns, obs[field, rows[i]], pred[field, rows[i]], 1.0)
            if i >= size:
                _add_row(columns, obs[field, rows[i - size]], pred[field, rows[i - size]], -1.0)
            if i < size - 1 or row_pieces[i] != row_pieces[i - size + 1]:
                continue
            n = o = p = 0.0
            row, width, n_cols = rows[i - size // 2], widths[i - size // 2], len(col_pieces)
            # `cols` holds the columns twice, for the windows that reach across the seam.
            for j in range(n_cols + width - 1 if wraps else n_cols):
                n, o, p = n + columns[0, cols[j]], o + columns[1, cols[j]], p + columns[2, cols[j]]
                if j >= width:
                    gone = cols[j - width]
                    n, o, p = n - columns[0, gone], o - columns[1, gone], p - columns[2, gone]
                if (
                    j >= width - 1
                    and n > 0
                    and (wraps or col_pieces[j] == col_pieces[j - width + 1])
                ):
                    col = cols[j - width // 2]
                    out[0, field, row, col], out[1, field, row, col] = o / n, p / n
    return out


@helper
def _add_power(total: Array, waves: Array, weight: float) -> None:
    for k in range(len(waves)):
        total[k] += weight * (np.float64(waves[k].real) ** 2 + np.float64(waves[k].imag) ** 2)


@kernel
def add_powers(obs: Array, pred: Array, weights: Array, places: Array, sums: Array) -> None:
    """Add each row's count, weight and squared amplitudes to the row of `sums` at its place."""
    n = obs.shape[1]
    for row in range(len(obs)):
        # A gap anywhere in a row makes its mean NaN.
        if np.isnan(obs[row, 0].real + pred[row, 0].real):
            continue
        total, weight = sums[places[row]], weights[row]
        total[0] += 1
        total[1] += weight
        if weight:
            _add_power(total[2 : 2 + n], obs[row], weight)
            _add_power(total[2 + n :], pred[row], weight)
