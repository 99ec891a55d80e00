"""Finishing a job with each metric's estimate, interval and standard error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt, prod

import numpy as np
import xarray as xr

from xassess.engine.formulas import Formulas
from xassess.engine.job import Output
from xassess.engine.reduction import Reduction
from xassess.engine.results import Labeller
from xassess.engine.running import run
from xassess.fields import Array
from xassess.inference.influence import RunSums
from xassess.inference.runs import MOST_RUNS, cut_runs
from xassess.inference.series import find_series
from xassess.inference.settings import Bootstrap
from xassess.metrics.metric import Metric

STATS = ("estimate", "lower", "upper", "se")
# Pivots held at a time, so that they stay in the cache.
_PIVOTS = 2**17


@lru_cache(maxsize=16)
def _starts(seed: int, n_resamples: int, m: int) -> Array:
    """The first run of each block. Records of any length share the same uniform numbers."""
    uniform = np.random.default_rng(seed).random((n_resamples, isqrt(MOST_RUNS) + 2))
    return (uniform[:, : m // isqrt(m)] * m).astype(np.int64)


def quantiles(draws: Array, shares: Sequence[float]) -> Array:
    """Quantiles of each row, NaN aside, as (share, row). Sorts `draws` in place."""
    draws.sort(axis=1)
    n = np.full(len(draws), draws.shape[1])
    gappy = np.isnan(draws[:, -1])
    n[gappy] -= np.isnan(draws[gappy]).sum(axis=1)
    place = np.clip(np.multiply.outer(shares, n + 1) - 1, 0, np.maximum(n - 1, 0))
    below, above, rows = np.floor(place).astype(int), np.ceil(place).astype(int), np.arange(len(n))
    return draws[rows, below] + (place - below) * (draws[rows, above] - draws[rows, below])


@dataclass(frozen=True)
class Intervals:
    formulas: Formulas
    bootstrap: Bootstrap
    n_runs: int
    seasons: Array | None

    @property
    def outputs(self) -> list[Output]:
        return [Output((len(STATS), *out.shape), out.dtype) for out in self.formulas.outputs]

    @property
    def cost(self) -> int:
        return (
            20
            * self.bootstrap.n_resamples
            * len(self.formulas.metrics)
            * prod(self.formulas.groups)
        )

    def _studentized(self, influence: Array, weights: Array) -> tuple[Array, Array]:
        """Each series' standard error, and the quantiles of its pivot at both tails."""
        from scipy.special import stdtrit

        from xassess.inference import kernels

        seasons = np.zeros((1, self.n_runs, 0)) if self.seasons is None else self.seasons
        cells = weights.shape[1] // prod(self.formulas.groups)
        season_of = np.arange(weights.shape[1]) // cells % len(seasons)
        se, runs, sums = kernels.block_sums(
            influence.T.copy(), weights.T.copy(), seasons, season_of
        )
        tail = (1 - self.bootstrap.confidence) / 2
        limits = np.full((2, len(se)), np.nan)
        n_resamples, batch = (
            self.bootstrap.n_resamples,
            max(_PIVOTS // self.bootstrap.n_resamples, 8),
        )
        for m in np.unique(runs[se > 0]).tolist():
            series = np.flatnonzero((runs == m) & (se > 0))
            if m < kernels.FEWEST_FOR_BLOCKS:
                limits[:, series] = stdtrit(m - 1, [[tail], [1 - tail]])
                continue
            for own in np.split(series, range(batch, len(series), batch)):
                draws = np.empty((len(own), n_resamples))
                kernels.pivots(sums, own, _starts(self.bootstrap.seed, n_resamples, m), draws)
                limits[:, own] = quantiles(draws, [tail, 1 - tail])
        return se, limits

    def _interval(self, metric: Metric, sums: RunSums) -> Array:
        estimate = self.formulas.value(metric, sums.views)
        if metric.counts == "pairs":
            return np.stack([estimate, estimate, estimate, np.zeros_like(estimate)])
        se, limits = self._studentized(sums.influence(metric), sums.weights)
        centre = metric.scale.forward(estimate)
        lower, upper = np.clip(metric.scale.back(centre - se * limits[::-1]), *metric.bounds)
        slope = np.imag(metric.scale.forward(estimate + 1e-100j)) / 1e-100
        spread = np.stack([lower, upper, se / slope])
        # Runs that differ by rounding alone say nothing of the uncertainty.
        is_known = np.isfinite(centre) & (upper - lower > 1e-12 * np.abs(estimate))
        return np.concatenate([estimate[None], np.where(is_known, spread, np.nan)])

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        sums = RunSums(self.formulas, summaries, self.n_runs)
        return [self._interval(metric, sums) for metric in self.formulas.metrics]


def score_with_intervals(
    reduction: Reduction, metrics: list[Metric], bootstrap: Bootstrap
) -> xr.Dataset:
    series = find_series(reduction.plan.pair, reduction.reduced)
    runs = cut_runs(reduction, series)
    formulas, labeller = runs.reduction.formulas(metrics), Labeller(runs.reduction)
    finish = Intervals(formulas, bootstrap, runs.n, runs.seasons)
    attrs = {
        "bootstrap_method": "studentized",
        "bootstrap_blocks": f"circular blocks of {isqrt(runs.n)} of {runs.n} runs of {series.kind}",
        "n_resamples": bootstrap.n_resamples,
        "confidence": bootstrap.confidence,
        "seed": bootstrap.seed,
    }
    results = zip(
        metrics, run(runs.reduction.job(formulas.states, finish, runs.codes)), strict=True
    )
    variables = {
        m.name: labeller.variable(values, labeller.attrs(m) | attrs, ["stat"])
        for m, values in results
    }
    return labeller.dataset(variables, {"stat": list(STATS)})
