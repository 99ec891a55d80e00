"""Limits for what a sample shows no sign of: shares that never vary, and misses not drawn."""

import numpy as np

from xassess.fields import Array
from xassess.inference.influence import RunSums
from xassess.inference.limits import Limits, is_point
from xassess.inference.settings import MIN_UNITS
from xassess.metrics.metric import Metric
from xassess.states.tables import ClassCounts


def with_wilson(metric: Metric, limits: Limits, sums: RunSums, confidence: float) -> Limits:
    """Three hits of three events do not vary from run to run, and yet have an interval."""
    from scipy.special import ndtri

    share = limits.estimate
    has_runs = (sums.weights > 0).sum(axis=0) >= MIN_UNITS
    lacks = ((share == 0) | (share == 1) | is_point(limits)) & has_runs
    if metric.cases is None or not lacks.any():
        return limits
    cases = metric.cases(sums.view_by_run(metric)).sum(axis=-2)
    # Kish's effective number, in which the cases of one run count as one.
    n, z = cases.sum(axis=-2) ** 2 / (cases**2).sum(axis=-2), ndtri((1 + confidence) / 2)
    centre = (n * share + z * z / 2) / (n + z * z)
    se = np.sqrt(n * share * (1 - share) + z * z / 4) / (n + z * z)
    lower, upper = np.minimum(centre - z * se, share), np.maximum(centre + z * se, share)
    wilson = Limits(share, lower, upper, se, limits.p_value, np.zeros_like(se))
    return Limits(*np.where(lacks, wilson, limits))


def with_unseen_misses(
    metric: Metric, limits: Limits, sums: RunSums, sizes: Array, confidence: float
) -> Limits:
    """A large stratum whose sample has none of a rare class may yet hold much of that class.

    The limits reach the score with those misses added, one class at a time. `sizes` are the
    numbers of runs in the strata.
    """
    table, starts = sums.view_by_run(metric), sizes.cumsum() - sizes
    # As (class, run, series).
    hits, false_alarms, misses, _ = (counts.sum(axis=2) for counts in table.by_class)
    has_none = np.add.reduceat(hits + misses, starts, axis=1) == 0
    one_sample = (has_none * np.maximum.reduceat(sums.weights, starts)).max(axis=1)
    # With this many cases to be expected, a sample still has none in half of 1 − confidence.
    unseen = -np.log((1 - confidence) / 2) * one_sample
    totals = [counts.sum(axis=1) for counts in (hits, false_alarms, misses)]
    weight, lower, upper = sums.weights.sum(axis=0), limits.lower, limits.upper
    classes = np.arange(len(unseen))[:, None]
    for label in np.flatnonzero(unseen.any(axis=1)):
        more_misses = totals[2] + np.where(classes == label, unseen, 0)
        fields = np.vstack([weight, weight, *totals[:2], more_misses])
        score = metric.formula(ClassCounts(fields, table.of_events))
        lower, upper = np.where(score < lower, score, lower), np.where(score > upper, score, upper)
    return limits._replace(lower=lower, upper=upper)
