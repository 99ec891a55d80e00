"""The textbook interval of an area from a stratified sample, which needs no resamples."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
import xarray as xr

from xassess.engine.groups import Grouping
from xassess.engine.plan import Plan
from xassess.engine.results import score
from xassess.metrics.catalogue import catalogue
from xassess.metrics.metric import Metric

_STRATUM = "__stratum__"
_SIZE = replace(catalogue.count(), name="size", formula=attrgetter("weight"), counts=None)


def with_normal_limits(
    plan: Plan, metric: Metric, strata: Grouping, confidence: float
) -> xr.Variable:
    """The estimate, its limits and its standard error, along a last dim `stat`.

    How much of a stratum lies in a group, or in the part that was predicted, is estimated too.
    So a share is always taken of all the stratum's labelled samples.
    """
    from scipy.special import ndtri

    strata = Grouping(_STRATUM, strata.codes, {}, guards=strata.guards)
    totals = score(plan.grouped(strata), [metric])[metric.name].variable
    labelled = replace(plan.pair, pred=plan.pair.obs, models=())
    reduced = tuple(dim for dim in plan.reduced if dim in labelled.sizes)
    survey = replace(plan, pair=labelled, groupings=(), group_dims=(), reduced=reduced)
    whole = score(survey.grouped(strata), [_SIZE, catalogue.count()])
    size, n = whole["size"].variable, whole["count"].variable
    estimate = totals.sum(_STRATUM, skipna=True, min_count=1)
    totals = totals.fillna(0)
    variances = (totals * (size - totals).clip(0) / (n - 1).where(n != 1)).where(n > 0, 0)
    se = np.sqrt(variances.sum(_STRATUM, skipna=False)).where(estimate.notnull())
    arm = ndtri((1 + confidence) / 2) * se
    stats = [estimate, (estimate - arm).clip(*metric.bounds), estimate + arm, se]
    return xr.Variable.concat(stats, "stat").transpose(*estimate.dims, "stat")
