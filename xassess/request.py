"""What an Assessment holds, and putting the results of its variables together."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr

from xassess.engine.plan import Plan
from xassess.engine.reduction import Reduction, as_names, find_dims
from xassess.engine.results import score
from xassess.inference.bootstrap import score_with_intervals
from xassess.inference.settings import Bootstrap
from xassess.metrics.metric import Dims, Metric
from xassess.pairing.models import pair_models
from xassess.pairing.options import Options, PairingOptions
from xassess.pairing.variables import find_sides

Work = Callable[[Reduction], xr.Dataset]


def _merged(results: Iterable[xr.Dataset]) -> xr.Dataset:
    return xr.merge(results, compat="override", join="outer", combine_attrs="override")


@dataclass(frozen=True)
class Request:
    """One plan per scored variable, and what applies to them all."""

    plans: Mapping[Hashable, Plan]
    as_datasets: bool
    bootstrap: Bootstrap | None = None

    @classmethod
    def of(cls, data: Any, pred: Any, obs: Any, options: PairingOptions) -> "Request":
        settings = Options.of(options)
        sides, as_datasets = find_sides(data, pred, obs)
        return cls(
            {name: Plan(pair_models(own, settings)) for name, own in sides.items()}, as_datasets
        )

    def with_plans(self, change: Callable[[Plan], Plan]) -> "Request":
        return replace(self, plans={name: change(plan) for name, plan in self.plans.items()})

    def scoring(self, metrics: Callable[[Plan], list[Metric]]) -> Work:
        """The work of scoring each plan's metrics, with intervals if those were asked for."""

        def work(reduction: Reduction) -> xr.Dataset:
            own, results = metrics(reduction.plan), []
            for spans in dict.fromkeys(metric.spans for metric in own):
                part = [metric for metric in own if metric.spans == spans]
                over = reduction.spanning(spans)
                results.append(
                    score(over, part)
                    if self.bootstrap is None
                    else score_with_intervals(over, part, self.bootstrap)
                )
            return (
                results[0]
                if len(results) == 1
                else _merged(results)[[metric.name for metric in own]]
            )

        return work

    def _reductions(self, dim: Dims) -> dict[Hashable, Reduction]:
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

    def _results(
        self, work: Work, dim: Dims, name_of: Callable[[Hashable, Hashable], Hashable]
    ) -> xr.Dataset:
        results = {name: work(reduction) for name, reduction in self._reductions(dim).items()}
        if not self.as_datasets:
            return next(iter(results.values()))
        named = (
            own.rename({key: name_of(name, key) for key in own}) for name, own in results.items()
        )
        return _merged(named)

    def table(self, work: Work, dim: Dims) -> xr.Dataset:
        """The variables that `work` gives; for Datasets, each after its variable's name."""
        return self._results(work, dim, lambda name, key: f"{name}_{key}")

    def one(self, work: Work, dim: Dims) -> Any:
        """The single variable that `work` gives; for Datasets, under each variable's name."""
        results = self._results(work, dim, lambda name, key: name)
        return results if self.as_datasets else results[next(iter(results))]
