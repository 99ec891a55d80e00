"""Means over square windows, from running sums, so that their size costs nothing."""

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
    rows: Array,
    row_pieces: Array,
    cols: Array,
    col_pieces: Array,
) -> Array:
    """Each side's mean of the valid pairs in each unbroken window, as (field, row, col)."""
    out = np.full((2, *obs.shape), np.nan)
    for field in range(len(obs)):
        columns = np.zeros((3, len(cols)))
        for i in range(len(rows)):
            _add_row(columns, obs[field, rows[i]], pred[field, rows[i]], 1.0)
            if i >= size:
                _add_row(columns, obs[field, rows[i - size]], pred[field, rows[i - size]], -1.0)
            if i < size - 1 or row_pieces[i] != row_pieces[i - size + 1]:
                continue
            n = o = p = 0.0
            for j in range(len(cols)):
                n, o, p = n + columns[0, cols[j]], o + columns[1, cols[j]], p + columns[2, cols[j]]
                if j >= size:
                    gone = cols[j - size]
                    n, o, p = n - columns[0, gone], o - columns[1, gone], p - columns[2, gone]
                if j >= size - 1 and n > 0 and col_pieces[j] == col_pieces[j - size + 1]:
                    row, col = rows[i - size // 2], cols[j - size // 2]
                    out[0, field, row, col], out[1, field, row, col] = o / n, p / n
    return out
