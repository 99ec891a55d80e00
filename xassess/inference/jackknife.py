"""A second interval, from the whole formula without each block of runs in turn.

The gradient misses what a few large values do to a ratio, and this does not. It allows for no
persistence beyond a block, so results span both intervals.
"""

import numpy as np

from xassess.fields import Array
from xassess.inference.influence import RunSums
from xassess.metrics import relative
from xassess.metrics.metric import POSITIVE, Metric
from xassess.metrics.scales import LINEAR, LOG, Scale

# A block that holds nearly all of the error would move a logarithm without limit.
_LARGEST_LOG_STEP = np.log(2)


def scale_for_skew(metric: Metric) -> Scale:
    """Sizes of errors go by their logarithm, on which a ratio of two is a difference."""
    scale = metric.scale or LINEAR
    if scale == LINEAR and metric.bounds == POSITIVE:
        return LOG
    return scale.of_skewed or scale


def _standard_error(values: Array, length: int, cycle: Array | None) -> tuple[Array, Array]:
    """From the values without each block, as (block, series), with its degrees of freedom.

    Those fall with the kurtosis, since a variance that rests on a few blocks is uncertain.
    """
    m = len(values)
    deviations = values - values.mean(axis=0)
    if cycle is not None:
        size = (cycle * cycle).sum(axis=0)
        deviations -= cycle * ((deviations * cycle).sum(axis=0) / np.where(size > 0, size, 1))
    squares = deviations * deviations
    variance = squares.mean(axis=0)
    kurtosis = np.einsum("ij,ij->j", squares, squares) / m / variance**2
    n_blocks = m // length
    dof = np.clip(2 * n_blocks / (kurtosis - 1), 2, n_blocks - 1)
    return np.sqrt((m - length) / length * variance), dof


def jackknife(
    metric: Metric, sums: RunSums, cycle: Array | None, confidence: float, null: float | None
) -> Array:
    """The lower and upper limit and the p-value against `null`, as (3, series).

    `cycle` is the sums over each block of an annual cycle to regress out, as (block, series).
    """
    from scipy.special import stdtr, stdtrit

    is_difference = metric.compares is not None and not relative.is_skill(metric)
    parts = relative.sides(metric) if is_difference else (metric,)
    scale = scale_for_skew(parts[0])
    centres = [scale.forward(sums.estimate(part)) for part in parts]
    se, dof = np.full((2, len(centres[0])), np.nan)
    for blocks in sums.without_blocks:
        steps = [
            scale.forward(sums.value(part, blocks.fields, blocks.series)) - centre[blocks.series]
            for part, centre in zip(parts, centres, strict=True)
        ]
        values = steps[0] - steps[1] if is_difference else steps[0]
        if scale != LINEAR:
            values = np.clip(values, -_LARGEST_LOG_STEP, _LARGEST_LOG_STEP)
        own_cycle = None if cycle is None else cycle[: len(values), blocks.series]
        se[blocks.series], dof[blocks.series] = _standard_error(values, blocks.length, own_cycle)

    arms = np.outer([-1, 1], se * stdtrit(dof, (1 + confidence) / 2))
    if is_difference:
        model, baseline = centres
        limits = scale.back(model + arms / 2) - scale.back(baseline - arms / 2)
        distance = model - baseline
    else:
        limits = scale.back(centres[0] + arms)
        distance = centres[0] - scale.forward(np.float64(np.nan if null is None else null))
    p_value = np.full(len(se), np.nan) if null is None else 2 * stdtr(dof, -abs(distance) / se)
    return np.vstack([limits, p_value])
