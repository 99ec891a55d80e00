"""Running a plan through the bootstrap, and labelling what comes out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.bootstrap import statements
from xassess.bootstrap.influence import MAX_HALVES, Resampled
from xassess.bootstrap.intervals import Intervals, Replicates, is_symmetric
from xassess.bootstrap.methods import Limits, final, in_quadrature, without_shrinkage
from xassess.bootstrap.settings import (
    LEAST_OF_A_YEAR,
    MAX_SUMS,
    MAX_UNITS,
    MIN_FOR_BLOCKS,
    STUDENT_T,
    Bootstrap,
    Draws,
)
from xassess.bootstrap.totals import with_normal_limits
from xassess.bootstrap.units import Units, find_ways
from xassess.engine.groups import Grouping
from xassess.engine.job import Formulas
from xassess.engine.plan import Plan
from xassess.engine.results import Labeller
from xassess.engine.running import run
from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import POSITIVE, Metric
from xassess.statistics.base import State
from xassess.statistics.series import Evaluate, Series
from xassess.statistics.terms import Extremes, Mean
from xassess.statistics.tile import RUN, Operand

STATS = ("estimate", "lower", "upper", "se")
#: The dim of the fields of `Limits`.
ROW = "__row__"
_OBSERVED = Operand("obs", "unmodified")
#: The sum of the observations, in which intervals look for an annual cycle.
OBSERVED_SUM = Mean(_OBSERVED, obs=_OBSERVED)
_MIN_BUNDLES = 32
# In a longer record, a cell that has only one year of it gets too few runs to fit a cycle to.
_MAX_YEARS_AROUND_ONE = 4


def _resampled(metric: Metric, n_runs: int, draws: Draws | None) -> Metric:
    states = [s for s in metric.states if isinstance(s, Series)]
    by_run = (
        Resampled(s.prepare, s.of, 1, s.influence, n_runs, draws, side=s.side) for s in states
    )
    return replace(metric, states=tuple(by_run))


def _no_value(obs: Array, same: Array) -> Evaluate:
    return lambda weights: np.zeros(len(weights))


def _weighted_values(obs: Array, same: Array) -> Evaluate:
    return lambda weights: weights * np.nan_to_num(obs)


def _observed_state(units: Units, of_series: bool) -> State | None:
    """What sums the observations by run, where one year of errors may follow the seasons."""
    seasons = units.runs.seasons
    if seasons is None:
        return None
    years = np.where(seasons.any(axis=2), seasons[..., -1], np.nan)
    spans = np.fmax.reduce(years, axis=1) - np.fmin.reduce(years, axis=1)
    if not ((spans > 0.9 * LEAST_OF_A_YEAR) & (spans < _MAX_YEARS_AROUND_ONE)).any():
        return None
    if of_series:
        return Resampled(_no_value, (_OBSERVED, _OBSERVED), 1, _weighted_values, units.runs.n)
    return OBSERVED_SUM


def _most_units(formulas: Formulas) -> int:
    """The most units whose sums fit in memory; a large table has many sums per unit."""
    if any(isinstance(state, Series) and state.influence is None for state in formulas.states):
        return MAX_HALVES - 1
    n_fields = sum(state.n_fields for state in formulas.states)
    if n_fields > MAX_SUMS // _MIN_BUNDLES * 4:
        raise InputError(
            f"These scores need {n_fields:,} sums for each resampled block, too many for an "
            "interval. Ask for the confusion table, or for curves of so many cuts, without "
            ".bootstrap."
        )
    return int(np.clip(MAX_SUMS // n_fields, _MIN_BUNDLES, MAX_UNITS))


def scores_of(plan: Plan, metric: Metric) -> xr.Variable:
    """A metric without an interval, on the dims that one would have."""
    formulas = plan.formulas([metric])
    (values,) = run(plan.job(formulas.states, formulas))
    return Labeller(plan).variable(values, {}, formulas.metrics[0].dims)


def _joined(metric: Metric, confidence: float, dof: int, left_out: Array, *ways: Array) -> Array:
    """The `Limits` of all ways as one, each along the last axis."""
    each = [Limits.from_last_axis(way) for way in ways]
    with np.errstate(all="ignore"):
        limits = each[0] if len(each) == 1 else in_quadrature(each, confidence, dof)
        if metric.counts == "pairs":
            count = limits.estimate
            return np.stack([count, count, count, *np.zeros((3, *count.shape))], axis=-1)
        return np.stack(final(without_shrinkage(limits, left_out), metric.bounds), axis=-1)


class Bootstrapped:
    """One plan's units and draws, for any finish."""

    def __init__(
        self,
        plan: Plan,
        metrics: Sequence[Metric],
        settings: Bootstrap,
        repeats: int = 1,
        student_t: bool = False,
    ) -> None:
        """`repeats` is the size of a first grouping to average over, or 1."""
        if any(
            (m.compares or m).scale is None and not isinstance(m.states[0], Extremes)
            for m in metrics
        ):
            raise InputError(
                "Tests, Moran's I and chosen cuts have no interval: ask for them without "
                ".bootstrap."
            )
        self.plan, self.settings = plan, settings
        self.repeats, self.student_t = repeats, student_t
        self.declared, self.formulas = metrics, plan.formulas(metrics, in_runs=True)
        self.ways = find_ways(plan, settings, _most_units(self.formulas))

    @cached_property
    def statements(self) -> dict[str, str]:
        """The attrs that say whom the intervals speak for, and whether the blocks suffice."""
        resampled = {way.noun: way.dims for way in self.ways}
        return {
            statements.POPULATION: statements.population(self.plan.pair, resampled),
            **statements.of_few_units(min(way.runs.n for way in self.ways)),
        }

    def strata_for(self, metric: Metric) -> Grouping | None:
        """Those of a survey, if the metric is a total that has the textbook interval."""
        plan = self.plan
        if not metric.totals_weights or not self.settings.is_studentized:
            return None
        return plan.strata or (plan.given_weights.strata if plan.given_weights else None)

    def attrs(self, metric: Metric, of_limits: bool = True) -> dict[str, Any]:
        settings, n_runs = self.settings, min(way.runs.n for way in self.ways)
        method = "studentized" if settings.is_studentized else settings.method
        takes_t = max(way.runs.n for way in self.ways) < MIN_FOR_BLOCKS or is_symmetric(metric)
        if of_limits and settings.is_studentized and takes_t:
            method = STUDENT_T
        if of_limits and self.strata_for(metric) is not None:
            method = "normal"
        return {
            "bootstrap_method": method,
            "bootstrap_blocks": ", and apart from those ".join(w.description for w in self.ways),
            "bootstrap_runs": n_runs,
            **self.statements,
            **({"comment": statements.READING} if of_limits and settings.is_studentized else {}),
            "n_resamples": settings.n_resamples,
            "confidence": settings.confidence,
            "seed": settings.seed,
        }

    def _run(self, way: int, dim: str, null: float | None = None) -> list[xr.Variable]:
        """Each metric's `Limits` along `ROW`, or its replicates along another dim.

        Metrics on sums share one job, whose slots are runs, and those on whole series another.
        """
        units, settings, metrics = self.ways[way], self.settings, self.formulas.metrics
        runs, plan = units.runs, units.runs.plan
        draws = Draws(settings.n_resamples, settings.seed + way, units.is_serial, units.strata)
        needs_pivots = dim == ROW and settings.is_studentized
        on_series = [any(state.needs_series for state in metric.states) for metric in metrics]
        if not any(m.states for m, flag in zip(metrics, on_series, strict=True) if not flag):
            on_series = [True] * len(metrics)
        groupings = plan.groupings[1:] if self.repeats > 1 else plan.groupings
        labeller = Labeller(replace(plan, groupings=groupings))
        results = {}
        for whole in set(on_series):
            batch = [
                metric for metric, flag in zip(metrics, on_series, strict=True) if flag == whole
            ]
            if whole:
                batch = [_resampled(m, runs.n, None if needs_pivots else draws) for m in batch]
            formulas = replace(self.formulas, metrics=tuple(batch), groups=plan.group_shape)
            states = formulas.states
            observed = _observed_state(units, whole) if needs_pivots else None
            if observed is not None:
                states = (*states, observed)
            finish: Replicates | Intervals = Replicates(
                formulas, draws, runs.n, runs.seasons, self.repeats
            )
            if dim == ROW:
                finish = Intervals(
                    **vars(finish),
                    method=settings.method,
                    confidence=settings.confidence,
                    null=null,
                    along_time=units.along_time,
                    student_t=self.student_t,
                    observed=observed,
                )
            job = plan.job(states, finish, None if whole else runs.codes, {RUN: runs.numbers})
            for metric, values in zip(batch, run(job), strict=True):
                variable = labeller.variable(values, {}, (dim, *metric.dims))
                results[metric.name] = variable.transpose(..., dim)
        return [results[metric.name] for metric in metrics]

    def _with_years_left_out(self, metric: Metric) -> xr.Variable:
        """The size of the errors of anomalies from other years' means; NaN for anything else."""
        plan = self.plan
        is_shrunk = plan.anomalies and plan.anomalies.climate and not plan.anomalies.leaves_out_year
        is_size = metric.bounds == POSITIVE and metric.best is not None and not plan.event
        if plan.anomalies is None or not is_shrunk or not is_size or metric.scale is None:
            return xr.Variable((), np.nan)
        anomalies = replace(plan.anomalies, leaves_out_year=True)
        components = tuple(replace(part, anomalies=anomalies) for part in plan.components)
        return scores_of(replace(plan, anomalies=anomalies, components=components), metric)

    def limits(self, null: float | None = None) -> list[xr.Variable]:
        """Each metric's `Limits` along `ROW`, with p-values against `null`."""
        by_way = [self._run(way, ROW, null) for way in range(len(self.ways))]
        dof = min(way.dof for way in self.ways)
        return [
            xr.apply_ufunc(
                partial(_joined, metric, self.settings.confidence, dof),
                self._with_years_left_out(metric),
                *ways,
                input_core_dims=[[], *([ROW] for _ in ways)],
                output_core_dims=[[ROW]],
                dask="parallelized",
                output_dtypes=[float],
            )
            for metric, *ways in zip(self.declared, *by_way, strict=True)
        ]

    def replicates(self) -> list[xr.Variable]:
        """Several ways each add their own departures from the estimate."""
        totals = self._run(0, "replicate")
        for way in range(1, len(self.ways)):
            totals = [
                (total + replicates - scores_of(self.plan, metric)).clip(*metric.bounds)
                for total, replicates, metric in zip(
                    totals, self._run(way, "replicate"), self.declared, strict=True
                )
            ]
        return totals

    def dataset(
        self, results: Sequence[xr.Variable], dim: str, labels: list[str] | Array
    ) -> xr.Dataset:
        labeller, metrics = Labeller(self.plan), self.formulas.metrics
        for metric, variable in zip(metrics, results, strict=True):
            variable.attrs = labeller.attrs(metric) | self.attrs(metric, dim == "stat")
        variables = {metric.name: result for metric, result in zip(metrics, results, strict=True)}
        return labeller.dataset(variables, labeller.labels(metrics) | {dim: labels})


def _stats(dtype: type, rows: Array) -> Array:
    limits = Limits.from_last_axis(rows)
    se = np.where(limits.is_short == 1, np.inf, limits.se)
    return np.stack([limits.estimate, limits.lower, limits.upper, se], axis=-1).astype(dtype)


def score_with_intervals(plan: Plan, metrics: list[Metric], settings: Bootstrap) -> xr.Dataset:
    bootstrapped, results = Bootstrapped(plan, metrics, settings), []
    for metric, rows in zip(metrics, bootstrapped.limits(), strict=True):
        if "stat" in rows.dims:
            raise InputError("The result needs the dim 'stat' for itself: rename the data's.")
        dtype = np.int64 if metric.counts == "pairs" else np.float64
        stats = xr.apply_ufunc(
            partial(_stats, dtype),
            rows,
            input_core_dims=[[ROW]],
            output_core_dims=[["stat"]],
            dask="parallelized",
            output_dtypes=[dtype],
            dask_gufunc_kwargs={"output_sizes": {"stat": len(STATS)}},
        )
        if (strata := bootstrapped.strata_for(metric)) is not None:
            stats = with_normal_limits(plan, metric, strata, settings.confidence)
        results.append(stats)
    return bootstrapped.dataset(results, "stat", list(STATS))


def score_replicates(plan: Plan, metrics: list[Metric], settings: Bootstrap) -> xr.Dataset:
    bootstrapped = Bootstrapped(plan, metrics, settings)
    return bootstrapped.dataset(
        bootstrapped.replicates(), "replicate", np.arange(settings.n_resamples)
    )
