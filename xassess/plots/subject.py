"""What a figure is about: one variable of an Assessment."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import attrgetter

import xarray as xr

from xassess.drawing.text import with_units
from xassess.engine.job import Formulas
from xassess.engine.plan import Plan
from xassess.engine.results import Labeller
from xassess.engine.running import run
from xassess.errors import InputError, examples
from xassess.folds.folds import Folds
from xassess.metrics.catalogue import fair_form, find_metric
from xassess.metrics.metric import Dims, Metric
from xassess.plans import Plans
from xassess.scoring import Baseline, Scoring, recommended
from xassess.statistics.cloud import Cloud

#: A dim, or what `groupby` takes: a name, an array of labels, folds, or a list of these.
Along = Hashable | xr.DataArray | Folds | Sequence[Hashable | xr.DataArray | Folds]

FIELD = "__field__"
_MAX_CLOUDS = 1000


def drawable(metric: str | Metric) -> Metric:
    found = find_metric(metric)
    if found.parts or len(found.dims) > 1:
        raise InputError(f"{found.name} is no single score. Draw one such as 'rmse' or 'pss'.")
    return found


@dataclass(frozen=True)
class Subject:
    plans: Plans

    @classmethod
    def each(cls, plans: Plans) -> dict[Hashable, "Subject"]:
        return {name: cls(plans.only(name)) for name in plans.by_variable}

    @property
    def plan(self) -> Plan:
        return next(iter(self.plans.by_variable.values()))

    @property
    def scores(self) -> Scoring[xr.DataArray]:
        """With intervals, if those were asked for."""
        return Scoring(self.plans)

    @property
    def estimates(self) -> Scoring[xr.DataArray]:
        return Scoring(replace(self.plans, bootstrap=None))

    @property
    def cuts_numbers(self) -> bool:
        """Whether the event is predicted by one number on the data's scale."""
        plan = self.plan
        is_cut = plan.event is not None and plan.event.op not in ("==", "!=")
        return is_cut and not plan.consumed and plan.pair.pred.dtype.kind != "b"

    @property
    def has_probabilities(self) -> bool:
        """Of one event: the shares of an ensemble, or numbers against observed yes and no."""
        plan, pred = self.plan, self.plan.pair.pred
        is_plain = plan.event is None and pred.dtype.kind == "f" and not pred.holds_classes
        return plan.kind == "events" and (bool(plan.consumed) or is_plain)

    @property
    def has_probabilities_beside(self) -> bool:
        """Whether a classifier of two classes left them next to its predictions."""
        plan = self.plan
        source = plan.pair.given_pred.source
        is_there = self.plan.stated("target") is not None and source and "probability" in source
        return bool(is_there) and (plan.kind == "events" or len(plan.class_set.labels) == 2)

    @property
    def recommended(self) -> list[Metric]:
        """The count, then the scores."""
        count, *scores = recommended(self.plan)
        anomalies = self.plan.anomalies
        if anomalies and anomalies.climatology is None and not self.plan.groupings:
            # Each side has lost its own mean, so the bias is only rounding.
            scores = [metric for metric in scores if metric.name != "bias"]
        return [count, *scores]

    def has_classes(self, metric: Metric) -> bool:
        return "label" in metric.dims and self.plan.kind == "classes"

    @property
    def comparable(self) -> list[Metric]:
        """Those recommended scores that are one number with a best value."""
        return [m for m in self.recommended if m.best is not None and not self.has_classes(m)]

    def as_compared(self, metric: Metric) -> Metric:
        return fair_form(metric, is_ensemble=self.plan.member is not None)

    def compared(self, metric: Metric, baseline: Baseline, dim: Dims) -> xr.Dataset:
        return self.scores.compare(self.as_compared(metric), baseline, dim)

    def changed(self, assessment: Scoring[xr.DataArray]) -> "Subject":
        return Subject(assessment._plans)

    def keeping(self, dims: Iterable[Hashable]) -> "Subject":
        """Without the groups that lie along these dims alone, and so divide nothing."""
        kept = set(dims) | (set(self.plan.sizes) - set(self.plan.pair.sizes))
        groupings = tuple(g for g in self.plan.groupings if set(g.codes.field.sizes) - kept)
        return Subject(self.plans.changed(lambda plan: replace(plan, groupings=groupings)))

    def observed_but(self, dims: Iterable[Hashable]) -> list[Hashable]:
        return [dim for dim in self.plan.pair.observed_dims if dim not in dims]

    def quantity(self, role: str) -> str:
        """Such as "observed air temperature (K)"."""
        obs = self.plan.pair.obs
        standard_name = str(obs.attrs.get("standard_name", "")).replace("_", " ")
        name = obs.attrs.get("long_name") or standard_name
        name = name or (
            self.plan.stated("target") or "value" if obs.name in (None, "obs") else obs.name
        )
        name = re.sub(r"(?i)^observed\s+", "", str(name))
        if self.plan.transform:
            name = str(self.plan.transform).replace("(x", f"({name}", 1)
        if self.plan.anomalies:
            name += " anomaly"
        return with_units(f"{role} {name}", self.plan.units)

    def cloud(self, state: Cloud, dim: Dims) -> xr.Dataset:
        """The state's summaries, as the variable `cloud` along `FIELD`."""
        self.plans.require_values("This figure")
        plan = self.plan.along(dim)
        if plan.is_vector:
            raise InputError("This figure shows numbers, not vectors. Draw one of the components.")
        if (n := prod((*plan.kept.values(), *plan.group_shape))) > _MAX_CLOUDS:
            dims = [*plan.kept, *(grouping.dim for grouping in plan.groupings)]
            raise InputError(
                f"This figure has {n:,} parts, along {examples(dims)}. Select fewer from the data, "
                "or pool a dim by adding it to dim=."
            )
        metric = Metric(
            "cloud",
            "",
            formula=attrgetter("fields"),
            states=(state,),
            units=None,
            best=None,
            dims=(FIELD,),
        )
        finish = Formulas((metric,), plan.group_shape, axes={FIELD: state.n_fields})
        labeller, (fields,) = Labeller(plan), run(plan.job((state,), finish))
        attrs = {"weighting": plan.weights.description}
        return labeller.dataset({"cloud": labeller.variable(fields, attrs, (FIELD,))}, {})
