"""Tests of a correlation between sides whose values depend on their neighbours."""

from functools import partial

import numpy as np
import xarray as xr

from xassess.engine.plan import Plan
from xassess.engine.results import Labeller, score
from xassess.fields import Array
from xassess.inference.bootstrap import ROW, Bootstrapped, scores_of
from xassess.inference.limits import Limits
from xassess.inference.series import find_series
from xassess.inference.settings import Bootstrap
from xassess.inference.units import resampled_dims
from xassess.metrics.association import PAIRS, OfCorrelation
from xassess.metrics.catalogue import catalogue
from xassess.metrics.metric import Metric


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
