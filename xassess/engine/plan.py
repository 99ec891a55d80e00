"""`Plan`: a pair, what the modifiers ask of it and which dims to reduce. It makes the job."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from xassess.engine import grids
from xassess.engine.adjustments import Transform
from xassess.engine.anomalies import MEAN_OBS, Anomalies, Climate
from xassess.engine.classes import LABEL, ClassRule, ClassSet, has_shares
from xassess.engine.distributions import QUANTILE
from xassess.engine.groups import MAX_GROUPS, Grouping
from xassess.engine.job import Codes, Finish, Formulas, Job
from xassess.engine.normal import Normal
from xassess.engine.operands import OperandFields
from xassess.engine.running import per_value, run_first
from xassess.engine.thresholds import Event
from xassess.engine.weights import Weights, keeping_strata, with_areas
from xassess.errors import InputError, did_you_mean, examples
from xassess.fields import Field
from xassess.metrics.metric import Dims, Known, Metric
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side
from xassess.statistics.base import GridAxis, State
from xassess.statistics.moments import Comoments, Squares
from xassess.statistics.series import Series
from xassess.statistics.tables import Confusion
from xassess.statistics.tile import OBS, WEIGHT, Operand


class NoMeaning(InputError):
    """A score that one variable cannot have, while others beside it may."""


def as_names(dim: Dims) -> list[Hashable]:
    return list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]


@dataclass(frozen=True)
class Plan:
    pair: Pair
    #: None until `.weighted` is called.
    given_weights: Weights | None = None
    #: In the order in which sums hold them, which a bootstrap may change.
    groupings: tuple[Grouping, ...] = ()
    #: Their dims as they were asked for, which is the order of results.
    group_dims: tuple[Hashable, ...] = ()
    transform: Transform | None = None
    #: The series that each have a trend, or a bias, of their own to be taken out.
    detrending: Climate | None = None
    debiasing: Climate | None = None
    anomalies: Anomalies | None = None
    normal: Normal | None = None
    event: Event | None = None
    classes: ClassRule | None = None
    baseline: Side | None = None
    #: Its label, if it was one of the models.
    baseline_model: Hashable = None
    #: The baseline's own analysis, where each model has one.
    baseline_obs: Side | None = None
    #: Of a vector, the plan of each component.
    components: tuple["Plan", ...] = ()
    #: What the metrics at hand were given; see `Metric.given`.
    given: Mapping[str, Any] = field(default_factory=dict)
    #: Those given to `.bootstrap`.
    strata: Grouping | None = None
    #: The dim of the members, after `.ensemble`.
    member: Hashable = None
    #: Whether the metrics at hand span the dim of quantiles.
    spans_quantiles: bool = False
    #: The dims to reduce, which `along` sets.
    reduced: tuple[Hashable, ...] = ()
    #: Classes that were found, with what they were found from. Changed plans share this list.
    _found_classes: list[tuple[tuple[object, ...], ClassSet]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.event is not None and self.classes is not None:
            raise InputError(
                "Use .event for one yes or no, or .classes for several classes, not both."
            )

    def require_meaning(self) -> None:
        """Refuse modifiers that the values cannot bear, in whichever order they were called."""
        is_relative = self.anomalies is not None or (self.classes and self.classes.quantiles)
        if is_relative and self.pair.obs.period is not None:
            raise InputError(
                f"{self.pair.obs.label} holds directions, which have no anomalies or quantiles. "
                "Score them as they are; if they are no directions, add .circular(None)."
            )
        self._require_meaning_of_adjustments()
        is_equality = self.event is not None and self.event.op in ("==", "!=")
        are_codes = self.kind == "classes" and not (self.classes and self.classes.cuts_numbers)
        for side in self.sides if is_equality or are_codes else ():
            if side.blended_by is not None and LABEL not in side.sizes:
                fix = (
                    "Use interp='nearest' or 'mode'."
                    if side.blended_by == "interp"
                    else "Leave out time=."
                )
                raise InputError(
                    f"{side.label} is scored as classes, but {side.blended_by}= has averaged their "
                    f"codes. {fix}"
                )

    def _require_meaning_of_adjustments(self) -> None:
        asked = {
            "transform": self.transform,
            "detrended": self.detrending,
            "debiased": self.debiasing,
            "normal": self.normal,
        }
        for name in (name for name, modifier in asked.items() if modifier is not None):
            for side in self.sides:
                if side.holds_classes or side.dtype.kind == "b" or self.pair.obs.period is not None:
                    raise NoMeaning(
                        f".{name} is for plain numbers, and {side.label} holds classes, events or "
                        "directions. Leave it out."
                    )
            if name != "transform" and QUANTILE in self.pair.pred.sizes:
                raise InputError(f"Quantiles have no mean for .{name} to use. Leave it out.")
        if self.transform and QUANTILE in self.pair.pred.sizes and not self.transform.is_rising:
            raise InputError(
                f"{self.transform} may turn the order of the quantiles round. Transform them and "
                "the observations yourself, and label each with the level that it then has."
            )
        if self.normal is not None and (self.member is not None or self.classes is not None):
            raise InputError(
                ".normal does not go with .ensemble or .classes. To fit a normal to members, pass "
                "their mean as the prediction and their standard deviation as sd."
            )

    @property
    def units(self) -> str | None:
        """Those of the values that are scored."""
        return self.pair.obs.units if self.transform is None else None

    @property
    def modifier_attrs(self) -> dict[str, str]:
        """In words, what was done to the values."""

        def by(climate: Climate) -> str:
            return "".join(f" by {grouping.dim}" for grouping in climate.groupings)

        words = {
            "transform": self.transform,
            "detrended": self.detrending and f"each side's own line{by(self.detrending)}",
            "debiased": self.debiasing and f"the mean error of the other years{by(self.debiasing)}",
            "anomalies": self.anomalies,
            "event": self.event,
        }
        return {name: str(text) for name, text in words.items() if text}

    def stated(self, attr: str) -> Any:
        """An attribute of the data, if they are a result of `cross_validate`."""
        source = self.pair.given.obs.source
        return source.attrs.get(attr) if source is not None and "fold" in source else None

    @property
    def known(self) -> Known:
        return Known(
            n_features=int(self.stated("n_features") or 1),
            is_density=self.normal is not None and self.event is None,
            has_quantiles=QUANTILE in self.pair.pred.sizes and self.member != QUANTILE,
        )

    def dim_called(self, name: Hashable) -> Hashable:
        """The dim that a user means by a name, in whichever layout the data came."""
        if name in self.sizes:
            return name
        if name in self.pair.aliases:
            return self.pair.aliases[name]
        return self.pair.times.dim_called(name)

    @property
    def has_given_weights(self) -> bool:
        return self.given_weights is not None and self.given_weights.field is not None

    def has_dim(self, name: Hashable) -> bool:
        return self.dim_called(name) in self.sizes

    @property
    def held_scores(self) -> list[str] | None:
        """The names of the only scores that it can give; None if it has the data themselves."""
        return None

    def grouped(self, grouping: Grouping) -> Self:
        if any(other.dim == grouping.dim for other in self.groupings):
            raise InputError(f"Two groupings would both add the dim {grouping.dim!r}: rename one.")
        return replace(
            self, groupings=(*self.groupings, grouping), group_dims=(*self.group_dims, grouping.dim)
        )

    @property
    def sides(self) -> tuple[Side, ...]:
        """The observations, each prediction, and last any baseline."""
        return (
            self.pair.obs,
            *(self.pair.models or [self.pair.pred]),
            *filter(None, [self.baseline]),
        )

    @property
    def kind(self) -> Literal["numbers", "events", "classes"]:
        """From the modifiers, dtypes and attrs, never from the values."""
        if self.event is not None or self.classes is not None:
            return "events" if self.classes is None else "classes"
        if self.pair.obs.dtype.kind == "b":
            return "events"
        if LABEL in self.consumed or any(side.holds_classes for side in self.sides):
            return "classes"
        return "events" if self.pair.pred.dtype.kind == "b" else "numbers"

    @cached_property
    def consumed(self) -> tuple[Hashable, ...]:
        """The dims that belong to each case, not to the cases."""
        has_labels = has_shares(self.pair.pred, self.pair.obs)
        dims = {
            self.member: self.member is not None,
            LABEL: has_labels,
            QUANTILE: self.spans_quantiles,
        }
        return tuple(dim for dim, is_consumed in dims.items() if is_consumed)

    @property
    def is_distribution(self) -> bool:
        return bool(self.consumed) or self.normal is not None

    @property
    def n_members(self) -> int:
        return self.pair.sizes.get(self.member, 0)

    @property
    def scores_are_negated(self) -> bool:
        """Whether predictions rank the other way round, since low values are the event."""
        return self.event is not None and self.event.op in ("<", "<=") and not self.is_distribution

    @property
    def is_vector(self) -> bool:
        return bool(self.components)

    def has_meaning_for(self, metric: Metric) -> bool:
        """False for those that a table leaves out for a vector, such as the bias."""
        if not self.is_vector:
            return not metric.needs_vectors
        return metric.of_vectors and self.kind == "numbers"

    @property
    def is_below(self) -> bool:
        return self.event is not None and self.event.below

    @property
    def predicts_event_by_number(self) -> bool:
        """Whether the prediction is one number on the data's scale, as no probability is."""
        is_number = self.pair.pred.dtype.kind in "iuf" and not self.pair.pred.holds_classes
        return self.event is not None and is_number and not self.is_distribution

    def as_ensemble(self, member: Hashable) -> Self:
        member, pair = self.pair.aliases.get(member, member), self.pair
        if member not in pair.pred.sizes or member in pair.obs.sizes:
            pred_only = [dim for dim in pair.pred.sizes if dim not in pair.obs.sizes]
            raise InputError(
                f"Members lie along a dim that only the prediction has, here "
                f"{examples(pred_only)}, not along {member!r}."
            )
        return replace(self, member=member)

    @cached_property
    def class_set(self) -> ClassSet:
        """Remembered, since finding it may take a pass over the data."""
        self.require_meaning()
        sources = self.classes, self.pair, self.baseline
        for earlier, found in self._found_classes:
            if all(a is b for a, b in zip(earlier, sources, strict=True)):
                return found
        found = ClassSet.of(self.classes or ClassRule(), self.sides)
        self._found_classes[:] = [(sources, found)]
        return found

    def n_classes(self, *, in_order: bool) -> int:
        if in_order:
            self.class_set.require_order()
        return len(self.class_set.labels)

    @property
    def has_several_classes(self) -> bool:
        """More than two, which would be one event."""
        return self.kind == "classes" and len(self.class_set.labels) > 2

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        """The dims of the pair, and those that modifiers broadcast it along."""
        fields = [grouping.codes.field for grouping in self.groupings]
        fields += [self.event.threshold.field] if self.event and self.event.threshold else []
        added = {dim: n for field in fields for dim, n in field.sizes.items()}
        sizes = {dim: n for dim, n in added.items() if dim not in self.pair.sizes} | self.pair.sizes
        return {dim: n for dim, n in sizes.items() if dim not in self.consumed}

    @property
    def added_coords(self) -> dict[Hashable, Any]:
        coords = {name: c for grouping in self.groupings for name, c in grouping.coords.items()}
        return coords | ((self.event and self.event.coords) or {})

    @property
    def guards(self) -> tuple[Any, ...]:
        parts = (
            self.pair,
            self.given_weights,
            self.anomalies,
            self.normal,
            self.event,
            self.classes,
            *self.groupings,
        )
        return tuple(guard for part in parts if part is not None for guard in part.guards)

    def grid_axes(self, dims: Sequence[Hashable] | None) -> tuple[GridAxis, ...]:
        return grids.grid_axes(self.pair, self.sizes, dims)

    def cells_in(self, axes: Sequence[GridAxis], length: str) -> tuple[int, tuple[int, ...]]:
        return grids.cells_in(self.pair, axes, length)

    def zonal_axis(self) -> GridAxis:
        return grids.zonal_axis(self.pair, self.reduced)

    def find_dims(self, dim: Dims, argument: str = "dim") -> tuple[Hashable, ...]:
        """The plan's own names for the dims that the user means."""
        if dim is None:
            return self.pair.observed_dims
        if dim is ...:
            return tuple(name for name in self.pair.sizes if name in self.sizes)
        names = [self.dim_called(name) for name in as_names(dim)]
        for name in names:
            if name not in self.sizes:
                raise InputError(
                    f"{argument}={name!r} is not among the dims ({examples(self.sizes, 12)})."
                    + did_you_mean(name, self.sizes)
                )
        return tuple(dict.fromkeys(names))

    def along(self, dim: Dims) -> Self:
        """The plan that reduces these dims."""
        overlaps = [name for grouping in self.groupings for name in grouping.overlaps]
        plan = replace(self, reduced=(*self.find_dims(dim), *overlaps))
        for grouping in plan.groupings:
            along = [d for d in grouping.codes.field.sizes if d in plan.pair.sizes]
            if along and not set(along) & set(plan.reduced):
                raise InputError(
                    f"The groups {grouping.dim!r} lie along {examples(along)}, which dim= does "
                    f"not reduce. Add {'it' if len(along) == 1 else 'them'} to dim=, or leave out "
                    "groupby or regions."
                )
            if grouping.dim in plan.kept:
                raise InputError(
                    f"The groups and a kept dim are both called {grouping.dim!r}: rename one."
                )
        if (n := prod(plan.group_shape)) > MAX_GROUPS:
            raise InputError(
                f"groupby makes {n:,} combinations of groups; the limit is {MAX_GROUPS:,}."
            )
        return plan

    def for_metrics(self, metrics: Sequence[Metric]) -> Self:
        """With what they were given, and without a dim of quantiles that they read whole."""
        plan = self
        if given := {name: data for metric in metrics for name, data in metric.given.items()}:
            components = tuple(replace(part, given=given) for part in self.components)
            plan = replace(plan, given=given, components=components)
        if (dim := metrics[0].spans) is None:
            return plan
        reduced = tuple(name for name in self.reduced if name != dim)
        return replace(plan, spans_quantiles=True, reduced=reduced)

    @cached_property
    def kept(self) -> dict[Hashable, int]:
        return {dim: n for dim, n in self.sizes.items() if dim not in self.reduced}

    @property
    def group_shape(self) -> tuple[int, ...]:
        return tuple(grouping.codes.n for grouping in self.groupings)

    @cached_property
    def weights(self) -> Weights:
        """What weights each pair: the given weights, cell areas, and the strata of a survey."""
        cells = None if self.given_weights and self.given_weights.area is False else self.pair.areas
        weights = with_areas(self.pair, self.given_weights, self.reduced, cells)
        strata = self.strata or (self.given_weights and self.given_weights.strata)
        if not strata:
            return weights
        predicted = self.fields.where_every_model_is()
        return keeping_strata(weights, strata, self.pair.obs, predicted, self.sizes, self.reduced)

    @cached_property
    def fields(self) -> OperandFields:
        return OperandFields(self)

    def _require_meaning_of(self, metric: Metric) -> None:
        if metric.needs_vectors and not self.is_vector:
            raise NoMeaning(
                f"{metric.name} is a score of vectors. Name their components with .vector, or "
                "use crps."
            )
        if not self.has_meaning_for(metric):
            raise NoMeaning(
                f"{metric.name} has no meaning for vectors. Use rmse, mae, uncentered_r or "
                "activity without .event and .classes, or score the components without .vector."
            )
        if metric.totals_weights and not self.has_given_weights:
            raise InputError(
                f"{metric.name} needs the area that each sample stands for. Add "
                ".weighted(xa.stratified_weights(strata, sizes))."
            )
        if (self.event or self.classes) and any(s.inputs[:1] == (OBS,) for s in metric.states):
            modifier = "classes" if self.event is None else "event"
            raise InputError(
                f"{metric.name} is a score of numbers: ask for it without .{modifier}."
            )
        is_on_circle = self.pair.obs.period is not None and self.kind == "numbers"
        if is_on_circle and metric.states and not metric.of_errors:
            raise InputError(
                f"{self.pair.obs.label} holds directions, and {metric.name} means nothing on a "
                "circle. Use bias, mae or rmse, or sectors with .classes(edges=[...]); if the "
                "values are no directions, add .circular(None)."
            )
        if (
            metric.divides_by_mean
            and self.anomalies is not None
            and self.anomalies.climatology is None
        ):
            raise InputError(
                f"{metric.name} divides by a mean, which for anomalies is 0: ask for it without "
                ".anomalies."
            )

    def _suited(self, metric: Metric, in_runs: bool) -> Metric:
        self._require_meaning_of(metric)
        states = tuple(state.suited_to(self, in_runs) for state in metric.states)
        if in_runs and states and isinstance(states[0], Series) and states[0].each:
            states = states[0].each
        dims = tuple(dim for dim in metric.dims if dim != "label" or self.kind == "classes")
        if (states, dims) == (metric.states, metric.dims) and not metric.given:
            return metric
        return replace(metric, states=states, dims=dims, given={})

    def _counting_state(self, in_runs: bool) -> State:
        """The cheapest state that counts the pairs."""
        are_numbers = self.kind != "classes" and not any(side.holds_classes for side in self.sides)
        if are_numbers and self.event is None:
            return Squares().suited_to(self, in_runs)
        return Confusion().suited_to(self, in_runs)

    def axis_coords(self, metric: Metric, dim: str) -> dict[Hashable, Any]:
        """The labels of an axis that a metric of `formulas` adds."""
        if metric.labels and dim == metric.dims[0]:
            return {dim: list(metric.labels)}
        if (labels := metric.states[0].labels(dim, self)) is not None:
            return labels
        if dim == "edge":
            return {dim: np.arange(len(self.class_set.labels) - 1)}
        return self.class_set.coords(dim) if self.kind == "classes" else {dim: [False, True]}

    def formulas(self, metrics: Sequence[Metric], *, in_runs: bool = False) -> Formulas:
        """`in_runs` says that each run of a bootstrap will have sums of its own."""
        suited = [self._suited(metric, in_runs) for metric in metrics]
        # Any other state has the count too, unless it leaves out cases of its own.
        states = [state for metric in suited for state in metric.states]
        if self.member is not None or not states or any(state.whole_dims for state in states):
            suited = [
                m if m.states else replace(m, states=(self._counting_state(in_runs),))
                for m in suited
            ]
        axes = {dim: len(self.axis_coords(m, dim)[dim]) for m in suited for dim in m.dims}
        is_weighted = self.weights.field is not None
        return Formulas(
            tuple(suited), self.group_shape, self.pair.options.min_count, axes, is_weighted
        )

    def _field_of(self, operand: Operand) -> Field:
        if operand.form != "mean":
            return self.fields[operand]
        is_apart = operand.side == "baseline_obs" and self.baseline_obs is not None
        states = (Comoments(side="baseline" if is_apart else "pred"),)
        means = Formulas((replace(MEAN_OBS, states=states),), self.group_shape)
        job = self.job(means.states, means)
        return per_value(job, run_first(job)[0])

    def _time_order(self) -> xr.Variable | None:
        """The positions that sort a series by time, as users' functions expect; None if sorted."""
        pair = self.pair
        time = pair.times.start if pair.times.is_forecast else pair.obs.time
        times = pair.frame.variables.get(time)
        if (
            times is None
            or times.ndim != 1
            or times.dims[0] not in self.reduced
            or times.chunks
            or times.dtype.kind in "US"
        ):
            return None
        order = pd.Series(times.values).sort_values(kind="stable").index.to_numpy()
        return xr.Variable(times.dims, order) if (np.diff(order) < 0).any() else None

    def job(
        self,
        states: Sequence[State],
        finish: Finish,
        codes: Sequence[Codes] | None = None,
        given: Mapping[Operand, Field] | None = None,
    ) -> Job:
        """By default there is one slot per group. `given` are operands that the plan lacks."""
        given, wanted = given or {}, dict.fromkeys(x for state in states for x in state.inputs)
        operands = {x: given[x] if x in given else self._field_of(x) for x in wanted}
        if self.weights.field is not None:
            operands[WEIGHT] = self.weights.field
        codes = [grouping.codes for grouping in self.groupings] if codes is None else codes
        if (
            any(state.needs_series for state in states)
            and (order := self._time_order()) is not None
        ):
            operands = {name: field.take(order.dims[0], order) for name, field in operands.items()}
            codes = [Codes(each.field.take(order.dims[0], order), each.n) for each in codes]
        return Job(self.sizes, self.reduced, operands, tuple(codes), tuple(states), finish)
