"""The summaries of some series run by run, and how resampling the runs moves a metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xassess.bootstrap.settings import Draws, block_length
from xassess.engine.job import Formulas
from xassess.fields import Array
from xassess.metrics.metric import LINEAR, Metric
from xassess.statistics.base import State, cached
from xassess.statistics.series import Evaluate, Series
from xassess.statistics.tile import RUN, Operand

#: Without a formula for its influence, a function is tried on this many halves of the runs, less 1.
MAX_HALVES = 256
# A complex step has no cancellation, so it can be far below any curvature.
_STEP = 1e-12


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


class WithoutBlocks(NamedTuple):
    """For some series with equally many runs, their sums without each block of `length` runs."""

    series: Array
    length: int
    #: For each state, as (field, block, repeat, series).
    fields: list[Array]


def _with_rest(sums: Array, total: Array) -> Array:
    """Resampled sums, followed by the fields of their total that no resample changes."""
    rest = total[len(sums) :, None]
    if not len(rest):
        return sums
    return np.concatenate([sums, np.broadcast_to(rest, (len(rest), *sums.shape[1:]))])


def by_run(state: State, summary: Array, n_runs: int, repeats: int) -> tuple[Array, Array]:
    """A state's total as (field, repeat, series), and its parts as (field, run, repeat, series)."""
    if state.needs_series:
        fields = summary.reshape(len(summary), repeats, -1)
        weights, influence = fields[3 : 3 + 2 * n_runs].reshape(2, n_runs, repeats, -1)
        return fields, np.stack([weights, weights, influence])
    runs = summary.reshape(len(summary), summary.shape[1] // n_runs, n_runs, -1)
    return state.pool(runs.swapaxes(1, 2).reshape(len(summary), n_runs, repeats, -1))


class RunSums:
    """A series is a group in a cell. Results are averaged over `repeats`, the first groups."""

    def __init__(
        self,
        formulas: Formulas,
        summaries: Sequence[Array],
        n_runs: int,
        repeats: int,
        draws: Draws | None = None,
    ) -> None:
        self.formulas, self.draws = formulas, draws
        self.totals, self.parts = [], []
        for state, summary in zip(formulas.states, summaries, strict=True):
            total, parts = by_run(state, summary, n_runs, repeats)
            self.totals.append(total)
            self.parts.append(parts)
        self.of_series = formulas.states[0].needs_series
        #: As (run, series).
        self.weights = self.parts[0][1].sum(axis=1)

    def _value(self, metric: Metric, fields: Sequence[Array]) -> Array:
        fields = [summary[:3] for summary in fields] if self.of_series else fields
        return self.formulas.value(metric, self.formulas.read(fields))

    def _averaged(self, values: Array, series: Array | slice = slice(None)) -> Array:
        """The mean of (..., repeat, series) over those repeats that have any pairs."""
        if values.shape[-2] == 1:
            return values[..., 0, :]
        present = self.totals[0][0][:, series] > 0
        return np.where(present, values, 0).sum(axis=-2) / present.sum(axis=0)

    def value(
        self, metric: Metric, fields: Sequence[Array], series: Array | slice = slice(None)
    ) -> Array:
        return self._averaged(self._value(metric, fields), series)

    def estimate(self, metric: Metric) -> Array:
        return self.value(metric, self.totals)

    def _without_blocks(self, total: Array, parts: Array, length: int) -> Array:
        from xassess.bootstrap.kernels import without_blocks

        sums = parts.sum(axis=1) if self.of_series else total
        rest = without_blocks(
            np.ascontiguousarray(sums.reshape(len(sums), -1)),
            np.ascontiguousarray(parts.reshape(*parts.shape[:2], -1)),
            length,
        ).reshape(len(sums), *parts.shape[1:])
        if self.of_series:  # the value moves to where the influence of the other runs would put it
            rest[2] = total[2] + rest[2] * sums[1] / rest[1] - sums[2]
        return rest

    @cached
    def without_blocks(self) -> list[WithoutBlocks]:
        """Ordered fullest records first, so that later entries overwrite series with gaps."""
        assert self.draws is not None
        found = []
        for series, runs in self.draws.records(self.weights):
            length = block_length(len(runs)) if self.draws.is_serial else 1
            n_runs, n_series = self.weights.shape
            # Where few series have empty runs, doing those twice is quicker than copying the rest.
            is_whole = len(runs) == n_runs and 2 * len(series) > n_series
            series = np.arange(n_series) if is_whole else series
            fields = []
            for total, parts in zip(self.totals, self.parts, strict=True):
                if not is_whole:
                    total = total[..., series]
                    parts = np.moveaxis(parts[:, runs, :, series], (0, 1), (1, 3))
                fields.append(self._without_blocks(total, parts, length))
            found.append(WithoutBlocks(series, length, fields))
        return found[::-1]

    def view_by_run(self, metric: Metric) -> Any:
        """The metric's first view, whose sums are (..., run, repeat, series)."""
        source = self.formulas.sources(metric)[0]
        return self.formulas.states[source].read(self.parts[source])

    def _slopes(self, metric: Metric, source: int, directions: Array) -> Array:
        """The metric's change along (field, direction, repeat, series) of one state's sums."""
        fields = [total[:3, None] if self.of_series else total[:, None] for total in self.totals]
        fields[source] = np.repeat(fields[source], directions.shape[1], axis=1).astype(complex)
        fields[source].imag[: len(directions)] = _STEP * directions
        return np.imag((metric.scale or LINEAR).forward(self._value(metric, fields))) / _STEP

    def influence(self, metric: Metric) -> Array:
        """The change of the metric, on its scale, that each run brings: (..., run, series).

        It is the gradient of the formula times the run's sums.
        """
        total: Any = 0
        for source in dict.fromkeys(self.formulas.sources(metric)):
            parts = self.parts[source]
            # An infinite sum, as of relative errors at 0, must not spoil formulas on the others.
            if not np.isfinite(self.totals[source]).all():
                parts = np.where(np.isfinite(parts), parts, 0)
            if len(parts) >= parts.shape[1]:  # with so few runs, going along each is cheaper
                total = total + self._slopes(metric, source, parts)
                continue
            sizes = np.abs(parts).sum(axis=1)
            slopes = self._slopes(metric, source, np.eye(len(parts))[..., None, None] * sizes)
            total = total + np.einsum(
                "...fks,frks->...rks", slopes / np.where(sizes == 0, 1, sizes), parts
            )
        return self._averaged(total)

    def unseen_variance(self, metric: Metric) -> Array:
        """What half a case in each empty cell of an event's table would add to the variance.

        Three hits of three events show no variation, but do not make the hit rate certain.
        """
        total: Any = 0.0
        for source in dict.fromkeys(self.formulas.sources(metric)):
            sums = self.totals[source]
            if self.formulas.states[source].is_table and len(sums) == 6 and (sums[2:] == 0).any():
                one_case = np.eye(6)[:, 2:, None, None] * (sums[2:] == 0) * (sums[1] / sums[0])
                total = (
                    total
                    + self._averaged((self._slopes(metric, source, one_case) ** 2).sum(axis=-3)) / 2
                )
        return total

    def replicates(self, metric: Metric, draws: Draws, series: Array, runs: Array) -> Array:
        """The metric of each resample of these series' `runs`: (..., replicate, series)."""
        if self.of_series:
            first = 3 + 2 * len(self.weights)
            fields = [
                np.stack(np.broadcast_arrays(*t[:2, None, :, series], t[first:, :, series]))
                for t in self.totals
            ]
            return self.value(metric, fields, series)
        # As (field, run, repeat, series).
        parts = [np.moveaxis(p[:, runs, :, series], (0, 1), (1, 3)) for p in self.parts]
        totals = [total[..., series] for total in self.totals]
        values = []
        for counts in draws.counts(len(runs)):
            counts *= len(runs) / counts[0].sum()  # blocks may not quite fill the series
            fields = []
            for part, total in zip(parts, totals, strict=True):
                sums = (counts @ part.reshape(*part.shape[:2], -1)).reshape(
                    len(part), -1, *part.shape[2:]
                )
                fields.append(_with_rest(sums, total))
            values.append(self.value(metric, fields, series))
        return np.concatenate(values, axis=-2)
