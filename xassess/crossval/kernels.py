"""Least squares in each of many cells."""

import numpy as np

from xassess.compiled import helper, kernel
from xassess.fields import Array

# A column that the earlier ones explain to within this share is left out, as in R's lm.
_ALIASED = 1e-7
# Below this distance from 1, a leverage divides by rounding noise.
_LEVERAGE = 1e-6


@helper
def _dot(a: Array, b: Array, m: int) -> float:
    total = 0.0
    for i in range(m):
        total += a[i] * b[i]
    return total


@helper
def _solve(q: Array, m: int, r: Array, means: Array, beta: Array) -> None:
    """Modified Gram-Schmidt on the first `m` rows of the columns `q`, of which the last is y.

    It leaves orthonormal columns and the residuals in `q`. Normal equations would lose twice the
    digits.
    """
    p = len(q) - 1
    for j in range(p + 1):
        column = q[j]
        # Around the first value, so that a constant becomes exactly zero.
        first, total = column[0], 0.0
        for i in range(m):
            total += column[i] - first
        means[j] = first + total / m
        for i in range(m):
            column[i] -= means[j]
        before = _dot(column, column, m)
        for k in range(j):
            earlier = q[k]
            share = _dot(earlier, column, m)
            r[k, j] = share
            for i in range(m):
                column[i] -= share * earlier[i]
        if j < p:
            after = _dot(column, column, m)
            r[j, j] = np.sqrt(after) if after > _ALIASED**2 * before else 0.0
            scale = 1 / r[j, j] if r[j, j] else 0.0
            for i in range(m):
                column[i] *= scale
    for j in range(p - 1, -1, -1):
        rest = r[j, p]
        for k in range(j + 1, p):
            rest -= r[j, k] * beta[k]
        beta[j] = rest / r[j, j] if r[j, j] else 0.0


@helper
def _gather(
    columns: Array, complete: Array, rows: Array, skipped: int, q: Array, kept: Array
) -> int:
    m = 0
    for row in rows:
        kept[m] = row
        m += complete[row] and row != skipped
    for j in range(len(q)):
        gathered, source = q[j], columns[j]
        for i in range(m):
            gathered[i] = source[kept[i]]
    return m


@helper
def _predict(columns: Array, row: int, means: Array, beta: Array) -> float:
    value = means[-1]
    for j in range(len(beta)):
        value += beta[j] * (columns[j, row] - means[j])
    return value


@kernel
def fit_and_predict(
    data: Array, complete: Array, train: Array, test: Array, each: bool, out: Array
) -> None:
    """Fit each cell of `data` (cell, features then y, sample) on `train`, and predict `test`.

    With `each`, every sample of `train` is predicted from all the others instead, by its leverage.
    """
    p, n = data.shape[1] - 1, len(train)
    q, r = np.empty((p + 1, n)), np.empty((p + 1, p + 1))
    means, beta = np.empty(p + 1), np.empty(p)
    kept, alone = np.empty(n + 1, np.intp), np.empty(n, np.intp)
    for cell in range(len(data)):
        columns, known, pred = data[cell], complete[cell], out[cell]
        m = _gather(columns, known, train, -1, q, kept)
        if m <= p + each:
            continue
        _solve(q, m, r, means, beta)
        if not each:
            for row in test:
                if known[row]:
                    pred[row] = _predict(columns, row, means, beta)
            continue
        n_alone = 0
        for i in range(m):
            free = 1 - 1 / m
            for j in range(p):
                free -= q[j, i] * q[j, i]
            pred[kept[i]] = columns[p, kept[i]] - q[p, i] / free
            alone[n_alone] = kept[i]
            n_alone += free < _LEVERAGE
        # A sample that alone decides a coefficient needs a real refit.
        for row in alone[:n_alone]:
            _solve(q, _gather(columns, known, train, row, q, kept), r, means, beta)
            pred[row] = _predict(columns, row, means, beta)
