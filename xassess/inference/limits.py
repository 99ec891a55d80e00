"""An interval while it is being made, and the ways in which several are joined into one."""

from typing import NamedTuple

import numpy as np

from xassess.fields import Array


class Limits(NamedTuple):
    """Errors that never vary give limits at the estimate, and too few units give NaN."""

    estimate: Array
    lower: Array
    upper: Array
    se: Array
    #: Two-sided, against the value that was asked for; else NaN.
    p_value: Array
    #: 1 where the record is too short for the memory of its errors, else 0.
    is_short: Array

    @classmethod
    def from_last_axis(cls, rows: Array) -> "Limits":
        return cls(*np.moveaxis(rows, -1, 0))


def of_distances(estimate: Array, less: Limits, plus: Limits, is_skill: bool) -> Limits:
    """Of |u| − |v|, or of 1 − |u| / |v|, from the intervals of u − v and u + v.

    Those two are smooth where the distances u and v from a best value have a kink, and the model
    is only better or worse if neither is 0. The standard error is left to the caller.
    """
    d, s = np.stack([less.lower, less.upper])[:, None], np.stack([plus.lower, plus.upper])
    u, v = (np.reshape(twice / 2, (4, *estimate.shape)) for twice in (s + d, s - d))
    corners = 1 - abs(u / v) if is_skill else abs(u) - abs(v)
    lower, upper = corners.min(axis=0), corners.max(axis=0)
    if is_skill:
        lower = np.where(v.min(axis=0) * v.max(axis=0) <= 0, -np.inf, lower)
        upper = np.where(u.min(axis=0) * u.max(axis=0) <= 0, 1, upper)
    return Limits(
        estimate=estimate,
        lower=lower,
        upper=upper,
        se=np.full(estimate.shape, np.nan),
        p_value=np.maximum(less.p_value, plus.p_value),
        is_short=np.maximum(less.is_short, plus.is_short),
    )


def in_quadrature(ways: list[Limits], confidence: float, dof: int) -> Limits:
    """Of a score whose times and stations are resampled, from the interval of each by itself.

    The p-value is against 0, from Student's t with `dof` degrees of freedom.
    """
    from scipy.special import stdtr, stdtrit

    estimate = ways[0].estimate
    below = np.sqrt(sum((estimate - way.lower) ** 2 for way in ways))
    above = np.sqrt(sum((way.upper - estimate) ** 2 for way in ways))
    towards_zero = np.where(estimate > 0, below, above)
    t = abs(estimate) / towards_zero * stdtrit(dof, (1 + confidence) / 2)
    return Limits(
        estimate=estimate,
        lower=estimate - below,
        upper=estimate + above,
        se=np.sqrt(sum(way.se**2 for way in ways)),
        p_value=np.max([2 * stdtr(dof, -t), *(way.p_value for way in ways)], axis=0),
        is_short=np.max([way.is_short for way in ways], axis=0),
    )


def without_shrinkage(limits: Limits, left_out: Array) -> Limits:
    """Limits of anomalies' errors that reach the score that the true climatologies would give.

    Means of N years that hold the scored year take (N − 1) / N off a squared error, and means that
    leave it out, which give the score `left_out`, add as much. The truth lies half way.
    """
    factor = np.sqrt(left_out / limits.estimate)
    factor = np.where(np.isfinite(factor), factor, 1)
    return limits._replace(
        lower=limits.lower * np.minimum(factor, 1), upper=limits.upper * np.maximum(factor, 1)
    )


def is_point(limits: Limits) -> Array:
    """Runs that differ by rounding alone say nothing of the uncertainty."""
    return limits.upper - limits.lower <= 1e-12 * np.abs(limits.estimate)


def final(limits: Limits, bounds: tuple[float, float]) -> Limits:
    """Within the metric's range, and with NaN for all that the data cannot tell."""
    lower, upper = np.clip([limits.lower, limits.upper], *bounds)
    limits = limits._replace(lower=lower, upper=upper)
    is_known = ~is_point(limits) & ~np.isnan(limits.estimate + (upper - lower))
    lower, upper, se, p_value = np.where(is_known, limits[1:5], np.nan)
    return Limits(limits.estimate, lower, upper, se, p_value, is_known * limits.is_short)
