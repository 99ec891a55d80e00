"""Percentile and BCa intervals, straight from the replicates of a metric."""

import numpy as np

from xassess.fields import Array
from xassess.inference.tails import Sorted


def percentile_interval(
    estimate: Array,
    replicates: Array,
    influence: Array | None,
    confidence: float,
    null: float | None,
    dof: int,
) -> Array:
    """For replicates as (series, replicate): lower, upper, se and, against a `null`, the p-value.

    With centred influences as (run, series), the limits are bias-corrected and accelerated.
    """
    from scipy.special import ndtr, ndtri

    finite = np.isfinite(replicates)
    n = finite.sum(axis=1)
    mean = np.where(finite, replicates, 0).sum(axis=1) / n
    se = np.sqrt((np.where(finite, replicates - mean[:, None], 0) ** 2).sum(axis=1) / (n - 1))
    ordered, z = Sorted(replicates), ndtri(np.array([[1 - confidence], [1 + confidence]]) / 2)
    bias = acceleration = np.zeros(len(estimate))
    if influence is not None:
        # Rounding must not decide on which side a replicate that equals the estimate falls.
        slack = 1e-9 * se
        below = sum(
            (replicates < edge[:, None]).sum(axis=1)
            for edge in (estimate - slack, estimate + slack)
        )
        bias = ndtri(below / (2 * ordered.n))
        acceleration = (influence**3).sum(axis=0) / (6 * (influence**2).sum(axis=0) ** 1.5)
    rows = [*ordered.quantiles(ndtr(bias + (bias + z) / (1 - acceleration * (bias + z)))), se]
    if null is not None:
        below, above = ordered.tails(np.full(len(estimate), null), dof)
        z = np.where(below < above, ndtri(below), -ndtri(above)) - bias
        rows.append(2 * ndtr(-abs(z / np.maximum(1 + acceleration * z, 1e-300) - bias)))
    else:
        rows.append(np.full(len(estimate), np.nan))
    return np.stack(rows)
