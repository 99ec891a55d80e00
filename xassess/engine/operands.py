"""The field of each operand that states ask for."""

from dataclasses import replace
from functools import cached_property, partial, reduce
from numbers import Real
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xassess.coords.axes import is_member
from xassess.coords.directions import nearest_turn
from xassess.coords.units import conversion
from xassess.engine.adjustments import as_difference, debiased, detrended, given_field
from xassess.engine.common_dates import on_common_dates
from xassess.engine.distributions import QUANTILE, Distribution
from xassess.engine.seeps import Seeps
from xassess.engine.terciles import ClimateShares, cut_at_own_quantiles, is_climatology
from xassess.engine.thresholds import Event
from xassess.errors import InputError
from xassess.fields import (
    Array,
    Field,
    MappedArray,
    SourceArray,
    blank,
    is_present,
    stack,
    with_room_for_gaps,
)
from xassess.geo.stencils import in_space
from xassess.pairing.models import on_common_pairs
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL
from xassess.pairing.side import Side
from xassess.statistics import cases
from xassess.statistics.tile import OBS, PRED, Form, Operand

if TYPE_CHECKING:
    from xassess.engine.plan import Plan


def _negated(values: Array) -> Array:
    return np.negative(values, dtype=np.result_type(values.dtype, np.float32))


def _any_missing(values: Array) -> Array:
    return values.sum(axis=0, dtype=np.float64) * 0


def _zero_if_present(values: Array) -> Array:
    return blank(np.zeros(values.shape, np.float32), is_present(values))


def _total(*parts: Array) -> Array:
    return reduce(np.add, parts)


def _numbers(side: Side) -> Field:
    if side.holds_classes:
        why = (
            "has CF flag_values, so it holds classes"
            if side.holds_numbers
            else f"holds {side.sample()}"
        )
        raise InputError(
            f"{side.label} {why}, and this score needs numbers. Use a score of classes, such "
            "as accuracy; if it is meant as numbers, convert text with pd.to_numeric, or "
            "drop that attribute."
        )
    return side.field


class OperandFields:
    """Applies the modifiers of a plan to its sides, as far as each operand needs that."""

    def __init__(self, plan: "Plan") -> None:
        self.plan = plan
        self.event = plan.event or Event()
        self._operands: dict[Operand, Field] = {}

    def _singles(self, sides: list[Side]) -> list[Side]:
        if not self.plan.consumed:
            return sides
        return [
            sides[0],
            *(Distribution(self.plan, side, sides[0], sides).single() for side in sides[1:]),
        ]

    @property
    def whole(self) -> list[Side]:
        """The sides after every modifier that changes their values, with all their members."""
        return self._modified[0]

    @cached_property
    def _modified(self) -> tuple[list[Side], ClimateShares | None]:
        plan, sides = self.plan, list(self.plan.sides)
        plan.require_meaning()
        if plan.pair.options.common_dates:
            sides[0] = on_common_dates(plan.pair, self._singles(sides))
        anomalies = plan.anomalies
        if plan.transform is not None:
            sides = plan.transform.of(sides)
            if anomalies is not None and anomalies.climatology is not None:
                climatology = plan.transform.of_field(anomalies.climatology, "The climatology")
                anomalies = replace(anomalies, climatology=climatology)
        if plan.detrending is not None:
            sides = detrended(plan.detrending, plan.pair, sides, self._singles(sides))
        if plan.debiasing is not None:
            sides = debiased(plan.debiasing, plan.pair, sides, self._singles(sides))
        if anomalies is not None:
            if plan.kind == "classes" and not (plan.classes and plan.classes.cuts_numbers):
                raise InputError(
                    "Anomalies are numbers: cut them into classes with .classes(edges=[...])."
                )
            weight = plan.given_weights.field if plan.given_weights else None
            sides = anomalies.of(plan.pair, sides, self._singles(sides), weight)
        if plan.classes is not None and plan.classes.quantiles is not None:
            return cut_at_own_quantiles(
                plan.classes.quantiles, plan.pair, sides, self._singles(sides), plan.member
            )
        return sides, None

    @cached_property
    def sides(self) -> list[Side]:
        """The same with one value per case."""
        obs, *preds = self._singles(self.whole)
        if obs.period is not None and self.plan.kind == "numbers":
            turn = partial(nearest_turn, obs.period)
            preds = [
                replace(pred, field=MappedArray(turn, (obs.field, pred.field))) for pred in preds
            ]
        return [obs, *preds]

    @cached_property
    def _seeps(self) -> Seeps:
        if changes := self.plan.modifier_attrs.keys() & {"anomalies", "transform", "detrended"}:
            raise InputError(f"seeps judges amounts of rain: ask for it without .{min(changes)}.")
        return Seeps(self.plan.pair, self.whole[0], self.plan.given["seeps"])

    def _happens(self, side: Side) -> Field:
        plan = self.plan
        if plan.kind != "classes":
            return self.event.happens(side)
        plan.class_set.require_two()
        return plan.class_set.numbers(side, self.whole)

    def of_side(self, form: Form, side: Side) -> Field:
        plan = self.plan
        if form == "value":
            form = "number" if plan.event is None and plan.classes is None else "outcome"
        if form == "outcome":
            form = "class" if plan.kind == "classes" else "event"
        match form:
            case "number":
                return _numbers(side)
            case "class":
                return plan.class_set.numbers(side, self.whole)
            case "event":
                return self._happens(side)
            case "level":
                return self.event.level(side)
            case "cut":
                return self.event.cut(side)
        raise ValueError(f"Only a prediction has the form {form!r}.")

    def _of_obs(self, form: Form) -> Field:
        if form == "unmodified":
            obs = self.plan.pair.obs
            if not obs.holds_numbers or obs.holds_classes:
                return with_room_for_gaps(self._of_obs("outcome"))
            return obs.field if obs.dtype.kind == "f" else with_room_for_gaps(obs.field)
        field = self.of_side(form, self.whole[0])
        if form == "cut":
            return field
        return self.where_predicted(self.event.where_known(field) if form == "level" else field)

    def _score(self, distribution: Distribution, side: Side) -> Field:
        """A number that is higher where the event is more likely."""
        if distribution.is_probabilistic or (side.holds_classes and self.plan.event is None):
            return distribution.probability()
        if self.event.op in ("==", "!=") or side.dtype.kind == "b" or side.holds_classes:
            return self._happens(side)
        return MappedArray(_negated, (side.field,)) if self.event.below else side.field

    def _range_of_values(self, name: str) -> tuple[Field, Field] | None:
        """The range of values that a score is kept to."""
        if not name:
            return None
        low, high = (
            SourceArray(np.array(none), ())
            if limit is None
            else given_field(self.plan.pair, limit, "threshold")
            for limit, none in zip(self.plan.given[name], (-np.inf, np.inf), strict=True)
        )
        return low, high

    def _of_prediction(self, operand: Operand, i: int) -> Field:
        """Of the prediction that is side `i`."""
        climate = self._modified[1] if is_climatology(self.whole[i]) else None
        distribution = Distribution(self.plan, self.whole[i], self.whole[0], self.whole, climate)
        match form := operand.form:
            case "crps":
                _numbers(self.whole[i])
                return distribution.crps(operand.fair, self._range_of_values(operand.name))
            case "limited" if isinstance(self.plan.given[operand.name], Real):
                return _numbers(self.sides[i])  # a number has no gaps, so nothing is copied
            case "limited":
                number, limit = _numbers(self.sides[i]), self._given(operand.name).field
                return on_common_pairs(number, limit, limit)
            case "log_density":
                return distribution.log_density()
            case "pit":
                return distribution.pit()
            case "brier" | "log_loss" | "rps":
                outcome = self.of_side("outcome", self.whole[0])
                return distribution.scored(form, operand.fair, outcome)
            case "variance":
                return distribution.of_moments(cases.member_variance)
            case "expected_square_error":
                return distribution.of_moments(cases.expected_square_error)
            case "fair_square_error":
                return distribution.fair_square_error()
            case "seeps":
                return self._seeps.of(self.sides[i])
            case "coverage" | "interval_score":
                return distribution.of_interval(form, operand.level)
            case "probability":
                return distribution.probability()
            case "quantile":
                return self.whole[i].field
            case "quantile_level":
                return distribution.quantile_level()
            case "ranks":
                return distribution.ranks()
            case "share" if distribution.is_probabilistic:
                return distribution.probability()
            case "share":
                return self._happens(self.sides[i])
            case "score":
                return self._score(distribution, self.sides[i])
        return self.of_side(form, self.sides[i])

    def _present(self, side: Side) -> Field:
        is_spanned = QUANTILE in self.plan.consumed and QUANTILE in side.sizes
        return MappedArray(_any_missing, (side.field,), (QUANTILE,)) if is_spanned else side.field

    def where_predicted(self, field: Field) -> Field:
        """The field, missing where any of several predictions is; states mask a single one."""
        return on_common_pairs(field, *map(self._present, self.sides[1:]))

    def where_every_model_is(self) -> Field:
        """Zeros, missing where a case lacks any of its predictions."""
        return self.where_predicted(MappedArray(_zero_if_present, (self._present(self.sides[1]),)))

    @cached_property
    def _components(self) -> list["OperandFields"]:
        """Those of a vector. A member that lacks one component is left out of all."""
        plans = self.plan.components
        if self.plan.member is None:
            return [plan.fields for plan in plans]

        def whole(plan: "Plan", i: int) -> Side:
            every = (other.sides[i].field for other in plans)
            return replace(plan.sides[i], field=on_common_pairs(plan.sides[i].field, *every))

        parts = []
        for plan in plans:
            preds = [whole(plan, i) for i in range(1, len(plan.sides))]
            baseline = preds.pop() if plan.baseline else None
            changed: dict[str, Any] = (
                {"models": tuple(preds)} if plan.pair.models else {"pred": preds[0]}
            )
            parts.append(
                replace(plan, pair=replace(plan.pair, **changed), baseline=baseline).fields
            )
        return parts

    def _of_ensembles_of_vectors(self, operand: Operand) -> Field:
        plan, parts = self.plan, self._components
        if plan.member is None and (plan.normal or any(map(is_member, plan.pair.pred.sizes))):
            raise InputError("This score needs an ensemble: name its members with .ensemble.")
        is_of_baseline = operand.side == "baseline"
        obs = [part[Operand("baseline_obs") if is_of_baseline else OBS] for part in parts]
        score = partial(cases.energy_score, operand.fair)
        score = partial(cases.variogram_score, operand.level) if operand.level else score

        def of_side(i: int) -> Field:
            own = xr.Variable((), max(i - 1, 0))
            observed = [field.take(MODEL, own) for field in obs] if plan.pair.models else obs
            members = [_numbers(part.whole[i]) for part in parts]
            return MappedArray(score, (*observed, *members), (plan.member,))

        if is_of_baseline or not plan.pair.models:
            return of_side(-1 if is_of_baseline else 1)
        return stack([of_side(i + 1) for i in range(len(plan.pair.models))], MODEL)

    def _of_vectors(self, operand: Operand) -> Field:
        """Squared lengths, and sums of other squares over the components."""
        parts = self._components
        if operand.form == "unmodified":
            return parts[0][operand]
        if operand.form in ("energy", "variogram"):
            return self._of_ensembles_of_vectors(operand)
        if operand.form not in ("number", "squared_error"):
            return MappedArray(_total, tuple(part[operand] for part in parts))
        is_of_baseline = operand.side in ("baseline", "baseline_obs")
        both = (Operand("baseline_obs"), Operand("baseline")) if is_of_baseline else (OBS, PRED)
        lengths = MappedArray(
            cases.squared_lengths, tuple(part[side] for part in parts for side in both)
        )
        row = 2 if operand.form == "squared_error" else both.index(operand)
        return MappedArray(itemgetter(row), (lengths,))

    @cached_property
    def _of_baseline(self) -> "OperandFields":
        """The same operands, where the observations are the baseline's own analysis."""
        plan = self.plan
        assert plan.baseline_obs is not None
        pair = replace(plan.pair, obs=plan.baseline_obs)
        return replace(plan, pair=pair, baseline_obs=None).fields

    @cached_property
    def _positions(self) -> dict[str, Field]:
        places = self.plan.pair.obs.horizontal
        if places is None or not set(places.dims) & set(self.plan.reduced):
            raise InputError(
                "This score needs the places of the data, as coordinates such as lon and lat or x "
                "and y, and their dims among those that are reduced."
            )
        axes = [*np.moveaxis(in_space(*places.values(), places.on_sphere), -1, 0)]
        fields = [SourceArray(axis, places.dims) for axis in axes]
        return dict(zip("xyz", [*fields, SourceArray(np.zeros(()), ())], strict=False))

    def _given(self, name: str) -> Side:
        side = conform(self.plan.pair, self.plan.given[name], "field", may_lack=True)[0]
        if not side.holds_numbers:
            raise InputError(f"The {name} holds {side.sample()}, and must be numbers.")
        return side

    @property
    def _rounding(self) -> float:
        """The relative precision of the sides as they came."""
        given = self.plan.pair.given
        sides = given.obs, *given.preds.values(), *self.plan.sides
        return float(np.finfo("f4" if any(s.dtype == np.float32 for s in sides) else "f8").eps)

    def _largest_error(self, name: str) -> Field:
        """Widened by the rounding that a value in kelvins keeps when it is put in °C."""
        pair = self.plan.pair
        units = [pred.units for pred in pair.given.preds.values() if pred.units]
        factors = [conversion(each, pair.obs.units) for each in units if pair.obs.units]
        slack = self._rounding * max((abs(each[1]) for each in factors if each), default=0)
        limit = as_difference(pair, self._given(name))
        return MappedArray(partial(np.add, slack), (limit,)) if slack else limit

    def _times(self) -> Field:
        """Of a forecast, the valid times."""
        pair = self.plan.pair
        times = pair.times.valid_times if pair.times.is_forecast else pair.times_along(pair.sizes)
        if times is None:
            raise InputError("The metric's function takes the times, but the data have none.")
        return SourceArray(times.values, times.dims)

    def _field_of(self, operand: Operand) -> Field:
        if operand.form == "position":
            return self._positions[operand.name]
        if operand.form == "given":
            return self._given(operand.name).field
        if operand.form == "limit":
            return self._largest_error(operand.name)
        if operand.form == "rounding":
            return SourceArray(np.array(self._rounding), ())
        if operand.form == "time":
            return self._times()
        if self.plan.components:
            return self._of_vectors(operand)
        if self.plan.baseline_obs is not None and operand.side in ("baseline", "baseline_obs"):
            return self._of_baseline[operand]
        if operand.side == "baseline_obs":
            return self[operand._replace(side="obs")]
        if operand.side == "obs":
            return self._of_obs(operand.form)
        if operand.side == "baseline":
            return self._of_prediction(operand, len(self.whole) - 1)
        if not (models := self.plan.pair.models):
            return self._of_prediction(operand, 1)
        return stack([self._of_prediction(operand, i + 1) for i in range(len(models))], MODEL)

    def __getitem__(self, operand: Operand) -> Field:
        """Each is made once, so that all states share its evaluation."""
        if operand not in self._operands:
            self._operands[operand] = self._field_of(operand)
        return self._operands[operand]
