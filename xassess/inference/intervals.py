"""Finishing a job with each metric's interval, or with its replicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from xassess.engine.formulas import Formulas
from xassess.engine.job import Output
from xassess.fields import Array
from xassess.inference.draws import Draws, in_batches
from xassess.inference.influence import RunSums
from xassess.inference.percentile import percentile_interval
from xassess.inference.settings import block_length
from xassess.inference.studentized import Studentizer, centred
from xassess.metrics.metric import Metric
from xassess.metrics.scales import Scale

STATS = ("estimate", "lower", "upper", "se")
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
            own, groups = (
                output.shape[: len(metric.dims)],
                output.shape[len(metric.dims) + (self.repeats > 1) :],
            )
            outputs.append(
                Output((first, *own, *groups), np.int64 if metric.counts == "pairs" else np.float64)
            )
        return outputs

    def _replicates(self, metric: Metric, sums: RunSums) -> Iterator[tuple[Array, int, Array]]:
        """Some series at a time, with their number of runs and (..., replicate, series)."""
        size = _REPLICATED_SUMS // (
            self.draws.n_resamples * self.repeats * sum(map(len, sums.parts))
        )
        for record, runs in self.draws.records(sums.weights):
            for batch in in_batches(np.arange(len(record)), size):
                own = runs[:, batch % runs.shape[1]]
                yield (
                    record[batch],
                    len(runs),
                    sums.replicates(metric, self.draws, record[batch], own),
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


@dataclass(frozen=True)
class Intervals(Resampling):
    method: str
    confidence: float
    #: Adds a two-sided p-value against this value to the `STATS`.
    null: float | None = None

    @property
    def outputs(self) -> list[Output]:
        return self._outputs(len(STATS) + (self.null is not None))

    def _studentized(self, metric: Metric, scale: Scale, estimate: Array, sums: RunSums) -> Array:
        seasons = np.zeros((1, self.n_runs, 0)) if self.seasons is None else self.seasons
        n_series = sums.weights.shape[1]
        cells = n_series * self.repeats // prod(self.formulas.groups)
        season_of = np.arange(n_series) // cells % len(seasons)
        n_estimates = max(state.n_estimates for state in metric.states)
        studentize = Studentizer(
            sums.weights, self.draws, seasons, season_of, n_estimates, is_symmetric(metric)
        )
        unseen = np.broadcast_to(sums.unseen_variance(metric), estimate.shape)
        centre, influence = scale.forward(estimate), sums.influence(metric)
        slope = np.imag(scale.forward(estimate + 1e-100j)) / 1e-100
        rows = np.empty((3 + (self.null is not None), *estimate.shape))
        for own in np.ndindex(estimate.shape[:-1]):
            distance = None if self.null is None else centre[own] - scale.forward(self.null)
            se, low, high, *p_value = studentize(
                influence[own], unseen[own], self.confidence, distance
            )
            limits = scale.back(centre[own] - se * np.stack([high, low]))
            rows[(slice(None), *own)] = [*limits, se / slope[own], *p_value]
        return np.where(np.isfinite(centre), rows, np.nan)

    def _from_replicates(self, metric: Metric, estimate: Array, sums: RunSums) -> Array:
        rows = np.full((3 + (self.null is not None), *estimate.shape), np.nan)
        influence = sums.influence(metric) if self.method == "bca" else None
        for series, m, replicates in self._replicates(metric, sums):
            freedom = (m // block_length(m) if self.draws.is_serial else m) - 1
            for own in np.ndindex(estimate.shape[:-1]):
                u = (
                    None
                    if influence is None
                    else centred(influence[own][:, series], sums.weights[:, series])
                )
                rows[(slice(None), *own)][:, series] = percentile_interval(
                    estimate[own][series],
                    replicates[own].T.copy(),
                    u,
                    self.confidence,
                    self.null,
                    freedom,
                )
        return rows

    def _interval(self, metric: Metric, sums: RunSums) -> Array:
        estimate = sums.estimate(metric)
        if metric.counts == "pairs":
            return np.stack([estimate, estimate, estimate, np.zeros_like(estimate)])
        if metric.scale is None:
            rows = np.full((3 + (self.null is not None), *estimate.shape), np.nan)
        elif self.method in ("percentile", "bca"):
            rows = self._from_replicates(metric, estimate, sums)
        else:
            rows = self._studentized(metric, metric.scale, estimate, sums)
        rows[:2] = np.clip(rows[:2], *metric.bounds)
        # Runs that differ by rounding alone say nothing of the uncertainty.
        is_known = rows[1] - rows[0] > 1e-12 * np.abs(estimate)
        return np.concatenate([estimate[None], np.where(is_known, rows, np.nan)])

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        sums = RunSums(self.formulas, summaries, self.n_runs, self.repeats)
        return [self._interval(metric, sums) for metric in self.formulas.metrics]
