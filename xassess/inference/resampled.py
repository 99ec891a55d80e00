"""The state that a bootstrap needs of a metric on whole series, which has no sums to resample."""

from dataclasses import dataclass

import numpy as np

from xassess.fields import Array
from xassess.inference.draws import Draws
from xassess.states.operands import RUN, Operand
from xassess.states.series import Evaluate, Series

#: Without a formula for its influence, a function is tried on this many halves of the runs, less 1.
MAX_HALVES = 256


def _half_sample_influence(evaluate: Evaluate, weight: Array, runs: Array, n_runs: int) -> Array:
    """Each run's effect over balanced halves. Unlike a jackknife, it holds for medians."""
    from scipy.linalg import hadamard

    signs = hadamard(2 ** n_runs.bit_length())[:, 1:]
    # In their own order the columns would split a series into long stretches.
    signs = signs[:, np.random.default_rng(0).permutation(signs.shape[1])[:n_runs]]
    values = np.array([evaluate(weight * (1 + half)[runs]) for half in signs])
    n = np.isfinite(values).sum(axis=0)
    return signs.T @ np.nan_to_num(values - np.nansum(values, axis=0) / n) / n


@dataclass(frozen=True)
class Resampled(Series):
    """After count, weight and value come each run's weight and influence, then any replicates."""

    n_runs: int = 0
    draws: Draws | None = None

    @property
    def reads(self) -> tuple[Operand, ...]:
        return *self.of, RUN

    @property
    def n_fields(self) -> int:
        return 3 + 2 * self.n_runs + (self.draws.n_resamples if self.draws else 0)

    def _by_run(self, values: Array, runs: Array) -> Array:
        places = runs * len(runs) + np.arange(len(runs))[:, None]
        return np.bincount(places.ravel(), values.ravel(), self.n_runs * len(runs)).reshape(
            self.n_runs, -1
        )

    def _replicates(self, draws: Draws, arrays: list[Array], weight: Array, runs: Array) -> Array:
        values = np.full((draws.n_resamples, len(weight)), np.nan)
        for series, drawn in draws.records(self._by_run(weight, runs)):
            evaluate, cells = (
                self.prepare(*(array[series] for array in arrays)),
                np.arange(len(series)),
            )
            place = np.zeros((self.n_runs, len(series)), np.int64)
            place[drawn, cells] = np.arange(len(drawn))[:, None]
            weights, places = weight[series], place[runs[series], cells[:, None]]
            values[:, series] = [
                evaluate(weights * row[places]) for rows in draws.counts(len(drawn)) for row in rows
            ]
        return values

    def fields_of(self, valid: Array, weight: Array, *arrays: Array) -> Array:
        *sides, runs = arrays
        weight, evaluate = weight.astype(np.float64), self.prepare(*sides)
        if self.influence is None:
            influence = _half_sample_influence(evaluate, weight, runs, self.n_runs)
        else:
            influence = self._by_run(self.influence(*sides)(weight), runs)
        totals = [np.count_nonzero(valid, axis=1), weight.sum(axis=1), evaluate(weight)]
        replicates = [self._replicates(self.draws, sides, weight, runs)] if self.draws else []
        return np.concatenate([totals, self._by_run(weight, runs), influence, *replicates])
