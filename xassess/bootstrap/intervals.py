"""Finishing a job with each metric's interval, or with its replicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from xassess.bootstrap.influence import RunSums, by_run
from xassess.bootstrap.methods import (
    Blocks,
    Limits,
    Studentizer,
    centred,
    jackknife,
    of_distances,
    percentile_interval,
    scale_for_skew,
    with_unseen_misses,
    with_wilson,
)
from xassess.bootstrap.settings import MIN_FOR_BLOCKS, Draws, block_length, in_batches
from xassess.engine.job import Formulas, Output
from xassess.fields import Array
from xassess.metrics import relative
from xassess.metrics.metric import LINEAR, Metric, Scale
from xassess.statistics.base import State

_REPLICATED_SUMS = 2**22


def is_symmetric(metric: Metric) -> bool:
    """Whether it is a share or a score of a table, whose limits are Student's t's."""
    is_share = metric.scale is not None and metric.scale.of_shares
    return is_share or any(state.is_table for state in metric.states[:1])


@dataclass(frozen=True)
class Resampling:
    """What every finish of a bootstrap has."""

    formulas: Formulas
    draws: Draws
    n_runs: int
    seasons: Array | None
    #: The size of a first grouping that results are averaged over, or 1.
    repeats: int

    @property
    def cost(self) -> int:
        return 20 * self.draws.n_resamples * len(self.formulas.metrics) * prod(self.formulas.groups)

    def _outputs(self, first: int) -> list[Output]:
        """With an axis of this size first, and without that of the repeats."""
        outputs = []
        for metric, output in zip(self.formulas.metrics, self.formulas.outputs, strict=True):
            axes, groups = output.shape[: len(metric.dims)], output.shape[len(metric.dims) :]
            if self.repeats > 1:
                groups = groups[1:]
            dtype = np.int64 if metric.counts == "pairs" else np.float64
            outputs.append(Output((first, *axes, *groups), dtype))
        return outputs

    def _replicates(self, metric: Metric, sums: RunSums) -> Iterator[tuple[Array, int, Array]]:
        """Some series at a time, with their number of runs and (..., replicate, series)."""
        size = _REPLICATED_SUMS // (
            self.draws.n_resamples * self.repeats * sum(map(len, sums.parts))
        )
        for record, runs in self.draws.records(sums.weights):
            for batch in in_batches(np.arange(len(record)), size):
                drawn = runs[:, batch % runs.shape[1]]
                yield (
                    record[batch],
                    len(runs),
                    sums.replicates(metric, self.draws, record[batch], drawn),
                )


@dataclass(frozen=True)
class Replicates(Resampling):
    @property
    def outputs(self) -> list[Output]:
        return [
            Output(output.shape, np.float64) for output in self._outputs(self.draws.n_resamples)
        ]

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        sums, results = RunSums(self.formulas, summaries, self.n_runs, self.repeats), []
        for metric in self.formulas.metrics:
            values = np.full((self.draws.n_resamples, *sums.estimate(metric).shape), np.nan)
            for series, _, replicates in self._replicates(metric, sums):
                values[..., series] = np.moveaxis(replicates, -2, 0)
            results.append(values)
        return results


def _slope(scale: Scale, estimate: Array) -> Array:
    return np.imag(scale.forward(estimate + 1e-100j)) / 1e-100


def _skewed(metric: Metric, estimate: Array, arms: Array, plain: Array) -> Array:
    """Student's t cannot find a skew as replicates do, so it needs a scale that has none."""
    scale = scale_for_skew(metric)
    limits = scale.back(scale.forward(estimate) + arms * _slope(scale, estimate))
    return np.where(np.isnan(limits), plain, limits)


def _within_range(
    limits: Array, blocks: Blocks, scale: Scale, estimate: Array, slope: Array, null: float | None
) -> Array:
    """Clip limits to the range of the scores of the record's twelfths, as a drift inflates them."""
    if scale.of_shares:  # a share is a mean of its runs only on its own scale
        least, most = estimate + blocks.ranges.T / slope
    else:
        least, most = scale.back(scale.forward(estimate) + blocks.ranges.T)
    if null is not None:  # so that the limits agree with the p-value
        least, most = np.minimum(least, null), np.maximum(most, null)
    return np.stack([np.fmax(limits[0], least), np.fmin(limits[1], most)])


@dataclass(frozen=True)
class Intervals(Resampling):
    """Gives the fields of `Limits` along a first axis."""

    method: str
    confidence: float
    #: The value that p-values are against.
    null: float | None
    #: Whether the runs follow each other in time, not in space or at random.
    along_time: bool
    #: Whether Student's t stands in for the replicates, whatever the metric.
    student_t: bool
    #: A last state of the job, whose third field sums the observations, if their cycle matters.
    observed: State | None

    @property
    def outputs(self) -> list[Output]:
        return [Output(output.shape, np.float64) for output in self._outputs(len(Limits._fields))]

    def _studentizer(self, sums: RunSums, observed: Sequence[Array]) -> Studentizer:
        """For any metric, until its own `n_estimates` and `is_symmetric` are set."""
        seasons = np.zeros((1, self.n_runs, 0)) if self.seasons is None else self.seasons
        n_series = sums.weights.shape[1]
        n_groups = prod(self.formulas.groups) // self.repeats
        season_of = np.arange(n_series) // (n_series // n_groups) % len(seasons)
        of_obs = np.zeros((n_series, 2, 0))
        if self.observed is not None:
            _, parts = by_run(self.observed, observed[0], self.n_runs, self.repeats)
            of_obs = parts[1:, :, 0].transpose(2, 0, 1).copy()
        is_labelled = None
        if self.draws.strata:
            counts = sums.parts[0][0].sum(axis=1).reshape(self.n_runs, n_groups, -1)
            is_labelled = np.tile(counts.any(axis=1), n_groups)
        return Studentizer(sums.weights, self.draws, seasons, season_of, of_obs, is_labelled)

    def _smooth(self, metric: Metric, sums: RunSums, studentizer: Studentizer) -> Limits:
        """The interval of a metric without a kink, for each label along its own axes."""
        studentize = replace(
            studentizer,
            n_estimates=max(state.n_estimates for state in metric.states),
            is_symmetric=self.student_t or is_symmetric(metric),
        )
        estimate, influence = sums.estimate(metric), sums.influence(metric)
        unseen = np.broadcast_to(sums.unseen_variance(metric), estimate.shape)
        rows = np.empty((len(Limits._fields), *estimate.shape))
        for label in np.ndindex(estimate.shape[:-1]):
            rows[(slice(None), *label)] = self._of_series(
                metric, sums, studentize, estimate[label], influence[label], unseen[label]
            )
        return Limits(*rows)

    def _of_series(
        self,
        metric: Metric,
        sums: RunSums,
        studentize: Studentizer,
        estimate: Array,
        influence: Array,
        unseen: Array,
    ) -> Limits:
        """The envelope of the studentized interval and the jackknife's."""
        scale = metric.scale or LINEAR
        centre, slope = scale.forward(estimate), _slope(scale, estimate)
        distance = None if self.null is None else centre - scale.forward(self.null)
        se, low, high, p_value, blocks = studentize(influence, unseen, self.confidence, distance)
        arms = -se * np.stack([high, low])
        limits = scale.back(centre + arms)

        # Counts and shares have no large values, and a survey's limits follow from its design.
        is_bounded = is_symmetric(metric.compares or metric) or bool(metric.dims)
        may_be_skewed = not is_bounded and not self.draws.strata
        if may_be_skewed:
            has_few_runs = (sums.weights > 0).sum(axis=0) < MIN_FOR_BLOCKS
            limits = np.where(has_few_runs, _skewed(metric, estimate, arms / slope, limits), limits)
        if blocks is not None and self.along_time:
            inside = _within_range(limits, blocks, scale, estimate, slope, self.null)
            limits = np.where(unseen > 0, limits, inside)
        lower, upper = limits
        if may_be_skewed:
            cycle = blocks.cycles.T if blocks is not None and blocks.cycles.any() else None
            second = jackknife(metric, sums, cycle, self.confidence, self.null)
            # Where either has none, these comparisons keep the first.
            lower = np.where(second[0] < lower, second[0], lower)
            upper = np.where(second[1] > upper, second[1], upper)
            p_value = np.where(second[2] > p_value, second[2], p_value)

        is_short = np.zeros(len(se)) if blocks is None else blocks.is_short
        rows = np.where(np.isfinite(centre), [lower, upper, se / slope, p_value, is_short], np.nan)
        return Limits(estimate, *rows)

    def _studentized(self, metric: Metric, sums: RunSums, studentizer: Studentizer) -> Limits:
        if metric.compares is None or not relative.has_interior_best(metric.compares):
            return self._smooth(metric, sums, studentizer)
        less, plus = (
            self._smooth(relative.signed_distances(metric, sign), sums, studentizer)
            for sign in (-1, 1)
        )
        if not relative.is_skill(metric):
            return of_distances(sums.estimate(metric), less, plus, is_skill=False)
        plain = replace(self, student_t=True)._smooth(metric, sums, studentizer)
        return of_distances(plain.estimate, less, plus, is_skill=True)._replace(se=plain.se)

    def _from_replicates(self, metric: Metric, sums: RunSums) -> Limits:
        estimate = sums.estimate(metric)
        rows = np.full((4, *estimate.shape), np.nan)
        influence = sums.influence(metric) if self.method == "bca" else None
        for series, m, replicates in self._replicates(metric, sums):
            dof = (m // block_length(m) if self.draws.is_serial else m) - 1
            for label in np.ndindex(estimate.shape[:-1]):
                u = (
                    None
                    if influence is None
                    else centred(influence[label][:, series], sums.weights[:, series])
                )
                rows[(slice(None), *label)][:, series] = percentile_interval(
                    estimate[label][series],
                    replicates[label].T.copy(),
                    u,
                    self.confidence,
                    self.null,
                    dof,
                )
        lower, upper, se, p_value = rows
        return Limits(estimate, lower, upper, se, p_value, np.zeros_like(estimate))

    def _interval(self, metric: Metric, sums: RunSums, studentizer: Studentizer) -> Limits:
        if metric.counts == "pairs" or metric.scale is None:
            estimate = sums.estimate(metric)
            return Limits(estimate, *np.full((len(Limits._fields) - 1, *estimate.shape), np.nan))
        if self.method in ("percentile", "bca"):
            return self._from_replicates(metric, sums)
        limits = self._studentized(metric, sums, studentizer)
        if metric.cases is not None:
            limits = with_wilson(metric, limits, sums, self.confidence)
        if metric.is_per_class and metric.compares is None and self.draws.strata:
            sizes = np.array(self.draws.strata)
            limits = with_unseen_misses(metric, limits, sums, sizes, self.confidence)
        return limits

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        n = len(self.formulas.states)
        sums = RunSums(self.formulas, summaries[:n], self.n_runs, self.repeats, self.draws)
        studentizer = self._studentizer(sums, summaries[n:])
        return [np.stack(self._interval(m, sums, studentizer)) for m in self.formulas.metrics]
