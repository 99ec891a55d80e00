"""`Assessment`: an immutable plan for scoring, its modifiers, and `assess`, which makes one."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from html import escape
from typing import Any, Unpack, overload

import xarray as xr

from xassess.engine import groups
from xassess.engine.plan import Plan, find_weights
from xassess.engine.reduction import Reduction, as_names, find_dims
from xassess.engine.results import score
from xassess.errors import InputError
from xassess.folds import Folds
from xassess.inference.intervals import score_with_intervals
from xassess.inference.settings import Bootstrap
from xassess.metrics.catalogue import AllScores, catalogue, find_metric
from xassess.metrics.metric import Dims, Metric, Result
from xassess.pairing.models import pair_models
from xassess.pairing.options import Options, PairingOptions
from xassess.pairing.report import Pairing
from xassess.pairing.variables import find_sides


@dataclass(frozen=True)
class Request:
    """One plan per scored variable, and what applies to them all."""

    plans: Mapping[Hashable, Plan]
    as_datasets: bool
    bootstrap: Bootstrap | None = None

    def reductions(self, dim: Dims) -> dict[Hashable, Reduction]:
        """As in xarray, each variable is reduced along those of the dims that it has."""
        if len(self.plans) == 1 or dim is None or dim is ...:
            return {name: Reduction.of(plan, dim) for name, plan in self.plans.items()}
        asked = as_names(dim)
        own = {
            name: [d for d in asked if d in plan.sizes or d in plan.pair.aliases]
            for name, plan in self.plans.items()
        }
        widest = max(self.plans.values(), key=lambda plan: len(plan.sizes))
        find_dims(widest, [d for d in asked if not any(d in dims for dims in own.values())])
        return {
            name: Reduction.of(self.plans[name], dims)
            for name, dims in own.items()
            if dims or not asked
        }


def _merged(parts: Iterable[xr.Dataset]) -> xr.Dataset:
    """The results of several variables, whose labels may differ."""
    return xr.merge(parts, compat="override", join="outer", combine_attrs="override")


class Assessment(AllScores[Result]):
    """A prediction paired with observations. It computes nothing until a score is asked for.

    Modifiers return a new Assessment and combine in any order. Every score takes `dim`, the dims
    to reduce; None reduces those of the observations and keeps what only the prediction has.
    """

    def __init__(self, request: Request) -> None:
        self._fixed = request

    @property
    def _request(self) -> Request:
        return self._fixed

    def _with_plans(self, change: Callable[[Plan], Plan]) -> "Assessment[Result]":
        request = self._request
        return Assessment(replace(request, plans={k: change(p) for k, p in request.plans.items()}))

    def weighted(self, weights: xr.DataArray | str | None) -> "Assessment[Result]":
        """Weight every mean by a DataArray or a variable of that name; NaN counts as 0.

        Where latitude is reduced, cell areas apply too, unless the weights vary with latitude.
        None counts all cells equally.
        """
        return self._with_plans(
            lambda plan: replace(plan, weights=find_weights(plan.pair, weights))
        )

    def groupby(self, by: Any = None, **groupers: xr.groupers.Grouper) -> "Assessment[Result]":
        """Score each group by itself, along a new dim.

        `by` is a name such as "time.season", a DataArray of labels, `Folds`, or a list of these.
        xarray's Groupers go by keyword, as in ``groupby(lat=BinGrouper([-90, 0, 90]))``.
        """
        if isinstance(by, Mapping):
            by, groupers = None, {**by, **groupers}
        each = list(by) if isinstance(by, list | tuple) else [] if by is None else [by]
        if not each and not groupers:
            raise InputError("groupby needs something to group by, such as 'time.season'.")

        def grouped(plan: Plan) -> Plan:
            for item in each:
                labels = (
                    item.labels_like(plan.pair.placeholder()) if isinstance(item, Folds) else item
                )
                plan = plan.grouped(groups.by_labels(plan.pair, labels))
            for name, grouper in groupers.items():
                plan = plan.grouped(groups.by_grouper(plan.pair, name, grouper))
            return plan

        return self._with_plans(grouped)

    def bootstrap(
        self, n_resamples: int = 1000, *, confidence: float = 0.95, seed: int = 0
    ) -> "Assessment[Result]":
        """Add the dim `stat`: estimate, lower, upper and se."""
        return Assessment(
            replace(self._request, bootstrap=Bootstrap(n_resamples, confidence, seed))
        )

    def _scores(
        self, request: Request, metrics: Callable[[Plan], list[Metric]], dim: Dims
    ) -> dict[Hashable, xr.Dataset]:
        return {
            name: score(reduction, metrics(reduction.plan))
            if request.bootstrap is None
            else score_with_intervals(reduction, metrics(reduction.plan), request.bootstrap)
            for name, reduction in request.reductions(dim).items()
        }

    def _score(self, metric: Metric, dim: Dims) -> Any:
        request = self._request
        results = self._scores(request, lambda plan: [metric], dim)
        if request.as_datasets:
            return _merged(result.rename({metric.name: name}) for name, result in results.items())
        return next(iter(results.values()))[metric.name]

    def _table(self, metrics: Callable[[Plan], list[Metric]], dim: Dims) -> xr.Dataset:
        request = self._request
        results = self._scores(request, metrics, dim)
        if request.as_datasets:
            return _merged(r.rename({m: f"{name}_{m}" for m in r}) for name, r in results.items())
        return next(iter(results.values()))

    def metrics(
        self, metrics: Iterable[str | Metric] | str | Metric, dim: Dims = None
    ) -> xr.Dataset:
        """Several metrics from one read of the data, as one variable each."""
        given = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
        found = [find_metric(metric) for metric in given]
        names = [metric.name for metric in found]
        if not names or len(set(names)) < len(names):
            raise InputError(f"metrics takes at least one metric and each name once, not {names}.")
        return self._table(lambda plan: found, dim)

    def summary(self, dim: Dims = None) -> xr.Dataset:
        """The recommended scores: n, bias, rmse and r2."""
        n = replace(catalogue.count(), name="n")
        return self._table(lambda plan: [n, *map(find_metric, ["bias", "rmse", "r2"])], dim)

    @property
    def pairing(self) -> Pairing | dict[Hashable, Pairing]:
        """What each side had, what matched, and what was converted or left out.

        For Datasets, one such report per variable.
        """
        request = self._request
        reports = {name: plan.pair.report for name, plan in request.plans.items()}
        return reports if request.as_datasets else next(iter(reports.values()))

    def _modifiers(self) -> list[str]:
        request = self._request
        plan = next(iter(request.plans.values()))
        lines = [f"weights: {plan.weights.description}"] if plan.weights else []
        lines += [f"groups: {g.dim} ({g.codes.n})" for g in plan.groupings]
        return lines + (
            [f"bootstrap: {request.bootstrap.n_resamples} resamples"] if request.bootstrap else []
        )

    def __repr__(self) -> str:
        reports = [repr(plan.pair.report) for plan in self._request.plans.values()]
        return "\n".join(["<xassess.Assessment>", *reports, *self._modifiers()])

    def _repr_html_(self) -> str | None:
        reports = [plan.pair.report._repr_html_() for plan in self._request.plans.values()]
        lines = [f"<div>{escape(line)}</div>" for line in self._modifiers()]
        return f"<div><div>xassess.Assessment</div>{''.join(reports + lines)}</div>"


def make_request(data: Any, pred: Any, obs: Any, options: PairingOptions) -> Request:
    settings = Options.of(options)
    sides, as_datasets = find_sides(data, pred, obs)
    return Request(
        {name: Plan(pair_models(own, settings)) for name, own in sides.items()}, as_datasets
    )


@overload
def assess(
    data: xr.Dataset, /, *, obs: xr.Dataset, **options: Unpack[PairingOptions]
) -> Assessment[xr.Dataset]: ...
@overload
def assess(
    data: Any = None, /, *, pred: Any = None, obs: Any = None, **options: Unpack[PairingOptions]
) -> Assessment[xr.DataArray]: ...
def assess(
    data: Any = None, /, *, pred: Any = None, obs: Any = None, **options: Unpack[PairingOptions]
) -> Assessment[Any]:
    """Pair a prediction with observations.

    Parameters
    ----------
    data
        The prediction: a DataArray, Dataset, Series or plain array, or a dict of these for several
        models. Or a Dataset or DataFrame that holds both sides.
    pred, obs
        Arrays, or names in `data`; a list of predictions adds a `model` dim. In a Dataset, names
        such as "pred" and "obs", or "q_sim" and "q_obs", are found without them.
    time, how, min_coverage
        Bring both sides to a period such as "D" or "MS", as means or, with ``how="sum"``, totals.
        A mean needs 75% of its steps and a total all of them, unless `min_coverage` says otherwise.
    obs_shift, pred_shift
        Move a side's dates first, by a duration ("1h") or by months ("-1MS").
    init, lead, lead_units
        A forecast's start dates and leads, where their names do not tell, and what a lead counts.
    units
        "convert" puts the prediction in the observations' units; "ignore" takes both as they are.
    interp
        "nearest" or "linear" reads a gridded prediction at the places of the observations.
    min_count
        Scores from fewer pairs are NaN.
    """
    return Assessment(make_request(data, pred, obs, options))
