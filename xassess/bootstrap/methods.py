"""The ways to find limits: studentized, by percentiles, by a jackknife, and for shares.

The gradient misses what a few large values do to a ratio, and the jackknife does not. But that
allows for no persistence beyond a block, so results span both intervals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xassess.bootstrap.influence import RunSums
from xassess.bootstrap.settings import (
    AT_ONCE,
    MIN_FOR_BLOCKS,
    MIN_UNITS,
    Draws,
    block_length,
    in_batches,
)
from xassess.fields import Array
from xassess.metrics import relative
from xassess.metrics.metric import LINEAR, LOG, POSITIVE, Metric, Scale
from xassess.statistics.tables import ClassCounts

# Past this share, replicates are too few, and Student's tail is fitted there.
_TAIL = 0.025
# Independent draws are made again for each batch of series, so these are larger.
_PIVOTS_OF_ONE_DRAW = 2**21
# A block that holds nearly all of the error would move a logarithm without limit.
_LARGEST_LOG_STEP = np.log(2)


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


class Sorted:
    def __init__(self, draws: Array) -> None:
        """Sorts `draws` in place."""
        draws.sort(axis=1)
        self.draws, self.n = draws, np.full(len(draws), draws.shape[1])
        gappy = np.isnan(draws[:, -1])
        self.n[gappy] -= np.isnan(draws[gappy]).sum(axis=1)

    def quantiles(self, shares: Array) -> Array:
        """For shares as (share, row) or (share, 1)."""
        place = np.clip(np.nan_to_num(shares * (self.n + 1) - 1), 0, np.maximum(self.n - 1, 0))
        rows = np.arange(len(self.n))
        below, above = (
            self.draws[rows, rounded(place).astype(int)] for rounded in (np.floor, np.ceil)
        )
        return np.where(
            below == above, below, below + place % 1 * (above - below)
        ) + 0 * np.asarray(shares)

    def tails(self, at: Array, dof: float) -> Array:
        """The shares below and above `at`, which go on falling beyond the replicates."""
        from scipy.special import stdtr, stdtrit

        low, middle, high = self.quantiles(np.array([[_TAIL], [0.5], [1 - _TAIL]]))
        rank = (
            (self.draws < at[:, None]).sum(axis=1) + (self.draws <= at[:, None]).sum(axis=1) + 1
        ) / 2
        edge = stdtrit(dof, _TAIL)
        below = np.where(
            at < low, stdtr(dof, edge * (middle - at) / (middle - low)), rank / (self.n + 1)
        )
        above = np.where(at > high, stdtr(dof, edge * (at - middle) / (high - middle)), 1 - below)
        return np.stack([np.where(at > high, 1 - above, below), above])


class Blocks(NamedTuple):
    """What the circular blocks of each series show. Series come first."""

    se: Array
    n_runs: Array
    #: The sums of the blocks, and those of an annual cycle that was taken out of them.
    sums: Array
    cycles: Array
    #: The least and the greatest departure of a twelfth of the record, or NaN.
    ranges: Array
    is_short: Array


class Pivot(NamedTuple):
    """For each series its standard error, the limits of its t statistic, and the p-value."""

    se: Array
    low: Array
    high: Array
    p_value: Array
    blocks: Blocks | None


class _Batch(NamedTuple):
    series: Array
    se: Array
    dof: int
    #: As (series, replicate); None where Student's t stands in for them.
    pivots: Array | None


def centred(influence: Array, weights: Array) -> Array:
    return influence - weights * (influence.sum(axis=0) / weights.sum(axis=0))


def _pivots(counts: Array, u: Array, squares: Array, sizes: Array) -> Array:
    variance = raw = counts @ squares
    total = np.zeros_like(raw)
    for size, end in zip(sizes, sizes.cumsum(), strict=True):
        stratum_sum = counts[:, end - size : end] @ u[end - size : end]
        total, variance = total + stratum_sum, variance - stratum_sum * stratum_sum / (size - 1)
    return np.where(variance > 1e-12 * raw, total / np.sqrt(variance), np.nan)


@dataclass(frozen=True)
class Studentizer:
    """Of one metric, for series whose runs have `weights`, as (run, series)."""

    weights: Array
    draws: Draws
    #: The annual harmonics of each group's runs, and each series' group.
    seasons: Array
    season_of: Array
    #: The weights and sums of the observations as (series, 2, run); no runs if they were not read.
    observed: Array
    #: As `weights`: whether each unit of a survey has an observation, in any group.
    is_labelled: Array | None
    n_estimates: int = 0
    #: Use Student's t, as for shares: their scale removes skew, and few events upset the pivots.
    is_symmetric: bool = False

    def _blocks(self, influence: Array) -> Blocks:
        from xassess.bootstrap import kernels

        by_series = influence.T.copy(), self.weights.T.copy()
        seasons = self.seasons, self.season_of, self.observed
        return Blocks(*kernels.block_sums(*by_series, *seasons, self.n_estimates))

    def _serial(self, blocks: Blocks) -> Iterator[_Batch]:
        from xassess.bootstrap import kernels

        n, se, runs = self.draws.n_resamples, blocks.se, blocks.n_runs
        for m in np.unique(runs[se >= 0]).tolist():
            series = np.flatnonzero((runs == m) & (se >= 0))
            dof = m // block_length(m) - 1
            if m < MIN_FOR_BLOCKS or self.is_symmetric:
                yield _Batch(series, se[series], dof, None)
                continue
            for batch in in_batches(series, max(AT_ONCE // n, 8)):
                pivots = np.empty((len(batch), n))
                kernels.pivots(blocks.sums, batch, self.draws.starts(m), pivots)
                yield _Batch(batch, se[batch], dof, pivots)

    def _independent(self, influence: Array) -> Iterator[_Batch]:
        draws, influence = self.draws, centred(influence, self.weights)
        for record, runs in draws.records(self.weights):
            sizes = np.array(draws.strata or [len(runs)])
            dof = int((self.weights[:, record[0]] > 0).sum()) - len(sizes)
            for batch in in_batches(
                np.arange(len(record)), _PIVOTS_OF_ONE_DRAW // draws.n_resamples
            ):
                u = influence[runs[:, batch % runs.shape[1]], record[batch]]
                labelled = np.ones((len(u), 1))
                if self.is_labelled is not None:
                    labelled = self.is_labelled[:, record[batch]]
                starts = sizes.cumsum() - sizes
                n = np.repeat(np.add.reduceat(labelled * 1.0, starts), sizes, axis=0)
                u = u - labelled * np.repeat(np.add.reduceat(u, starts), sizes, axis=0) / n
                squares, pivots = u * u * (n / (n - 1)), None
                if dof + 1 >= MIN_FOR_BLOCKS and not self.is_symmetric:
                    pivots = np.hstack(
                        [_pivots(c, u, squares, sizes).T for c in draws.counts(len(u))]
                    )
                yield _Batch(record[batch], np.sqrt(squares.sum(axis=0)), dof, pivots)

    def __call__(
        self, influence: Array, unseen: Array, confidence: float, distance: Array | None
    ) -> Pivot:
        """`unseen` is a variance to add, and `distance` that of each estimate from the null."""
        from scipy.special import stdtr, stdtrit

        shares = np.array([[1 - confidence], [1 + confidence]]) / 2
        out = np.full((4, len(unseen)), np.nan)
        blocks = self._blocks(influence) if self.draws.is_serial else None
        batches = self._independent(influence) if blocks is None else self._serial(blocks)
        for series, se, dof, pivots in batches:
            ordered = None if pivots is None else Sorted(pivots)
            # Where no run differs from the others, a sum of them is certain.
            out[0, series] = se = np.where(se > 0, np.sqrt(se**2 + unseen[series]), se)
            limits = stdtrit(dof, shares) if ordered is None else ordered.quantiles(shares)
            out[1:3, series] = np.where(se == 0, 0, limits)
            if distance is not None:
                t = distance[series] / se
                tail = stdtr(dof, -abs(t)) if ordered is None else ordered.tails(t, dof).min(axis=0)
                out[3, series] = np.where(se == 0, distance[series] == 0, 2 * tail)
        return Pivot(se=out[0], low=out[1], high=out[2], p_value=out[3], blocks=blocks)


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
