"""Tests: whether the model beats a baseline, and whether it correlates with the observations."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.bootstrap.influence import RunSums
from xassess.bootstrap.methods import Limits, centred
from xassess.bootstrap.results import ROW, Bootstrapped, scores_of
from xassess.bootstrap.runs import cut_runs, find_series
from xassess.bootstrap.settings import MIN_UNITS, Bootstrap
from xassess.bootstrap.units import resampled_dims
from xassess.engine.anomalies import is_left_out_climatology
from xassess.engine.groups import Given, Grouping
from xassess.engine.job import Codes, Formulas, Output
from xassess.engine.plan import Plan
from xassess.engine.results import Labeller, score
from xassess.engine.running import run
from xassess.errors import InputError, examples
from xassess.fields import Array, SourceArray
from xassess.metrics import relative
from xassess.metrics.association import PAIRS, OfCorrelation
from xassess.metrics.catalogue import catalogue
from xassess.metrics.metric import Metric, one_of
from xassess.pairing.baselines import with_baseline
from xassess.pairing.pair import MODEL

REPEAT = "repeat"
#: Along a dim of scores: the sign of a difference by which the model is better.
BETTER_SIGN = "better_sign"
_CORRELATIONS = ("pearson_r", "pearson_r2", "spearman_r")


def against(plan: Plan, metrics: Sequence[Metric], baseline: Given | Hashable) -> Plan:
    models = plan.pair.frame.indexes.get(MODEL, ())
    if plan.held_scores is not None and not (isinstance(baseline, Hashable) and baseline in models):
        raise InputError(
            f"Sums compare only the models that they hold ({examples(models, 8) or 'just one'}). "
            "Make the baseline one of the models, as in xa.assess({'new': a, 'old': b}, obs=obs)."
        )
    pair, side, own_obs = with_baseline(plan.pair, baseline, plan.member)
    if any(metric.name in _CORRELATIONS for metric in metrics) and is_left_out_climatology(side):
        raise InputError(
            "A climatology that leaves out the value that it predicts correlates negatively with "
            "it by construction. Test the correlation with correlation_test, or compare the MSE. "
            "If the baseline is a forecast that was built on one, delete its attrs['baseline']."
        )
    anomalies = plan.anomalies and plan.anomalies.beside([side])
    label = baseline if isinstance(baseline, Hashable) and baseline in models else None
    return replace(
        plan,
        pair=pair,
        baseline=side,
        baseline_model=label,
        baseline_obs=own_obs,
        anomalies=anomalies,
    )


def _q_values(p_values: Array) -> Array:
    from scipy.stats import false_discovery_control

    q_values, known = np.full(p_values.shape, np.nan), np.isfinite(p_values)
    q_values[known] = false_discovery_control(np.minimum(p_values[known], 1))
    return q_values


def _with_repeats_as_groups(plan: Plan) -> Plan:
    n = plan.kept[REPEAT]
    grouping = Grouping(REPEAT, Codes(SourceArray(np.arange(n), (REPEAT,)), n), {})
    return replace(plan, reduced=(*plan.reduced, REPEAT), groupings=(grouping, *plan.groupings))


def better_sign(metric: Metric) -> int:
    return 1 if relative.higher_is_better(metric) else -1


def compare_each(
    plan: Plan, metrics: Sequence[Metric], settings: Bootstrap, with_change: bool = False
) -> list[xr.Dataset]:
    """The comparison by each metric, from one pass.

    `with_change` adds the percent `change` of the score's distance from its best value.
    """
    repeats = plan.kept.get(REPEAT, 1)
    if repeats > 1:
        plan = _with_repeats_as_groups(plan)
    wanted = [relative.difference(metric) for metric in metrics]
    if with_change:  # without a scale, no interval is worked out
        wanted += [replace(relative.skill(metric), scale=None) for metric in metrics]
    bootstrapped = Bootstrapped(plan, wanted, settings, repeats)
    limits = bootstrapped.limits(null=0)
    labeller = Labeller(replace(plan, groupings=plan.groupings[1:]) if repeats > 1 else plan)
    results = []
    for i, metric in enumerate(metrics):
        result = _comparison(bootstrapped, labeller, metric, i, limits[i])
        if with_change:
            result["change"] = -100 * limits[len(metrics) + i].isel({ROW: 0})
        results.append(result)
    return results


def judged_together(results: Sequence[xr.Dataset], confidence: float) -> list[xr.Dataset]:
    """Comparisons in memory, with the false discovery rate held over all of them."""
    p_values = [result.p_value.values for result in results]
    q_values = _q_values(np.concatenate([values.ravel() for values in p_values]))
    ends = np.cumsum([values.size for values in p_values])
    judged = []
    for result, q in zip(results, np.split(q_values, ends[:-1]), strict=True):
        q_value = result.p_value.copy(data=q.reshape(result.p_value.shape))
        leaning = np.sign(result.difference.fillna(0)) * result[BETTER_SIGN]
        verdict = (leaning * (q_value < 1 - confidence)).astype(np.int64)
        judged.append(result.assign(q_value=q_value, verdict=verdict))
    return judged


def _comparison(
    bootstrapped: Bootstrapped, labeller: Labeller, metric: Metric, position: int, rows: xr.Variable
) -> xr.Dataset:
    difference, settings = bootstrapped.formulas.metrics[position], bootstrapped.settings
    limits = Limits(*(rows.data[..., i] for i in range(len(Limits._fields))))
    p_values: Any = np.where(limits.is_short == 1, np.nan, limits.p_value)
    if rows.chunks is None:
        q_values = _q_values(np.asarray(p_values))
    else:
        q_values = p_values.rechunk(-1).map_blocks(_q_values, dtype=float).rechunk(p_values.chunks)
    sign = np.sign(limits.estimate) * better_sign(metric)
    verdicts = np.where(q_values < 1 - settings.confidence, sign, 0).astype(np.int64)

    attrs = labeller.attrs(difference) | bootstrapped.attrs(difference)
    name, plain = attrs["long_name"], attrs | {"units": "1"}
    results = {
        "difference": (limits.estimate, attrs),
        "lower": (limits.lower, attrs | {"long_name": f"lower limit of the {name}"}),
        "upper": (limits.upper, attrs | {"long_name": f"upper limit of the {name}"}),
        "p_value": (p_values, plain | {"long_name": f"p-value of the {name}"}),
        "q_value": (
            q_values,
            plain | {"long_name": "p-value adjusted for the false discovery rate"},
        ),
        "verdict": (
            verdicts,
            plain | {"long_name": "1 better, -1 worse than the baseline, 0 undecided"},
        ),
    }
    variables = {key: xr.Variable(rows.dims[:-1], *result) for key, result in results.items()}
    return labeller.dataset(variables, labeller.labels([difference]))


@dataclass(frozen=True)
class _DieboldMariano:
    formulas: Formulas
    n_steps: int
    horizon: int
    is_tapered: bool
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return self.formulas.outputs * 3

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        from scipy.special import stdtr

        sums, (metric,), h = (
            RunSums(self.formulas, summaries, self.n_steps, 1),
            self.formulas.metrics,
            self.horizon,
        )
        u = np.moveaxis(sums.influence(metric), -2, 0)
        u = centred(u, sums.weights.reshape(len(u), *(1,) * (u.ndim - 2), -1))
        variance = (u * u).sum(axis=0)
        for lag in range(1, min(h, len(u))):
            taper = 1 - lag / h if self.is_tapered else 1.0
            variance += 2 * taper * (u[lag:] * u[:-lag]).sum(axis=0)
        n, difference = (sums.weights > 0).sum(axis=0), sums.estimate(metric)
        variance = np.where((variance > 0) & (n >= max(MIN_UNITS, h + 1)), variance, np.nan)
        statistic = difference * np.sqrt((n + 1 - 2 * h + h * (h - 1) / n) / n / variance)
        return [difference, statistic, 2 * stdtr(n - 1, -abs(statistic))]


def diebold_mariano(plan: Plan, metric: Metric, horizon: int, variance: str) -> xr.Dataset:
    one_of(variance, ("acf", "bartlett"), "variance")
    if not isinstance(horizon, int | np.integer) or horizon < 1:
        raise InputError(f"horizon= counts steps from 1, not {horizon!r}.")
    series = find_series(plan.pair, resampled_dims(plan, None))
    if (
        series.kind == "space"
        or series.steps.ndim != 1
        or any(s.needs_series for s in metric.states)
    ):
        raise InputError(
            "The Diebold-Mariano test needs a mean loss along one series in time. Use compare."
        )
    runs = cut_runs(plan, series, int(series.clock[-1]) + 1)
    formulas, labeller = (
        runs.plan.formulas([relative.difference(metric)]),
        Labeller(runs.plan),
    )
    finish = _DieboldMariano(formulas, runs.n, horizon, variance == "bartlett")
    difference, statistic, p_value = run(runs.plan.job(formulas.states, finish, runs.codes))
    attrs = labeller.attrs(formulas.metrics[0])
    plain = attrs | {"units": "1", "horizon": horizon}
    results = {
        "difference": (difference, attrs),
        "statistic": (statistic, plain | {"long_name": "Diebold-Mariano statistic"}),
        "p_value": (p_value, plain | {"long_name": "p-value of the Diebold-Mariano test"}),
    }
    variables = {
        key: labeller.variable(*result, formulas.metrics[0].dims) for key, result in results.items()
    }
    return labeller.dataset(variables, labeller.labels(formulas.metrics))


def _tested(func: OfCorrelation, rows: Array, pairs: Array) -> Array:
    limits = Limits.from_last_axis(rows)
    r = limits.estimate
    with np.errstate(all="ignore"):
        # From n independent pairs, atanh r has the variance 1 / (n − 3).
        n = np.minimum(pairs, 3 + ((1 - r * r) / limits.se) ** 2)
        least_p = np.where(limits.is_short == 1, np.nan, limits.p_value)
        is_perfect = abs(r) > 1 - 1e-12
        return func(r, np.where(is_perfect, pairs, n), np.where(is_perfect, 0, least_p))


def score_tests(plan: Plan, metrics: list[Metric]) -> xr.Dataset:
    """The parts of tests, with as many independent pairs as the interval of r shows."""
    if find_series(plan.pair, resampled_dims(plan, None)).kind == "rows":
        return score(plan, metrics)
    correlation = catalogue.pearson_r()
    bootstrapped = Bootstrapped(plan, [correlation], Bootstrap(), student_t=True)
    (rows,) = bootstrapped.limits(null=0)
    pairs = scores_of(plan, PAIRS)
    labeller, variables = Labeller(plan), {}
    for metric in metrics:
        assert metric.of_correlation is not None
        variable = xr.apply_ufunc(
            partial(_tested, metric.of_correlation),
            rows,
            pairs,
            input_core_dims=[[ROW], []],
            dask="parallelized",
            output_dtypes=[float],
        )
        variable.attrs = labeller.attrs(metric) | bootstrapped.statements
        variables[metric.name] = variable
    return labeller.dataset(variables, {})
