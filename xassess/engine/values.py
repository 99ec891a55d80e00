"""The operands that states ask for, by name.

A name is a side and a form, such as "obs_class"; the plain numbers are "obs" and "pred".
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from xassess.coords.directions import nearest_turn
from xassess.engine.distributions import Distribution
from xassess.engine.plan import QUANTILE, Plan
from xassess.engine.terciles import ClimateShares, cut_at_own_quantiles, is_climatology
from xassess.engine.thresholds import Event
from xassess.errors import InputError
from xassess.fields import Array, Derived, Field, stack
from xassess.pairing.models import on_common_pairs
from xassess.pairing.pair import MODEL
from xassess.pairing.side import Side
from xassess.states import cases


def _negated(values: Array) -> Array:
    return np.negative(values, dtype=np.result_type(values.dtype, np.float32))


def _any_missing(values: Array) -> Array:
    return values.sum(axis=0, dtype=np.float64) * 0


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


class Values:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.event = plan.event or Event()
        self._operands: dict[str, Field] = {}

    def _singles(self, sides: list[Side]) -> list[Side]:
        if not self.plan.consumed:
            return sides
        return [
            sides[0],
            *(Distribution(self.plan, side, sides[0], sides).single() for side in sides[1:]),
        ]

    @property
    def whole(self) -> list[Side]:
        """The sides after anomalies and cuts at their own quantiles, with all their members."""
        return self._modified[0]

    @cached_property
    def _modified(self) -> tuple[list[Side], ClimateShares | None]:
        plan, sides = self.plan, list(self.plan.sides)
        plan.require_meaning()
        if plan.anomalies is not None:
            if plan.kind == "classes" and not (plan.classes and plan.classes.cuts_numbers):
                raise InputError(
                    "Anomalies are numbers: cut them into classes with .classes(edges=[...])."
                )
            sides = plan.anomalies.of(
                plan.pair, sides, self._singles(sides), plan.weights.field if plan.weights else None
            )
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
            preds = [replace(pred, field=Derived(turn, (obs.field, pred.field))) for pred in preds]
        return [obs, *preds]

    def _happens(self, side: Side) -> Field:
        plan = self.plan
        if plan.kind != "classes":
            return self.event.happens(side)
        plan.class_set.require_two()
        return plan.class_set.numbers(side, self.whole)

    def _of_side(self, form: str, side: Side) -> Field:
        if form == "class" or (form == "outcome" and self.plan.kind == "classes"):
            return self.plan.class_set.numbers(side, self.whole)
        if form in ("event", "outcome"):
            return self._happens(side)
        if form == "value":  # what the user's own metrics see
            return self._of_side(
                "number" if self.plan.event is self.plan.classes is None else "outcome", side
            )
        return _numbers(side) if form in ("", "number") else getattr(self.event, form)(side)

    def _score(self, distribution: Distribution, side: Side) -> Field:
        """A number that is higher where the event is more likely."""
        if distribution.is_probabilistic or (side.holds_classes and self.plan.event is None):
            return distribution.probability()
        if self.event.op in ("==", "!=") or side.dtype.kind == "b" or side.holds_classes:
            return self._happens(side)
        return Derived(_negated, (side.field,)) if self.event.below else side.field

    def _of_prediction(self, form: str, i: int) -> Field:
        climate = self._modified[1] if is_climatology(self.whole[i]) else None
        own = Distribution(self.plan, self.whole[i], self.whole[0], self.whole, climate)
        name, _, level = form.partition(" ")
        is_fair, name = name.startswith("fair_"), name.removeprefix("fair_")
        match name:
            case "crps":
                _numbers(self.whole[i])
                return own.crps(is_fair)
            case "brier" | "log_loss" | "rps":
                return own.scored(name, is_fair, self._of_side("outcome", self.whole[0]))
            case "variance":
                return own.of_moments(cases.member_variance)
            case "expected_square_error":
                return own.of_moments(cases.expected_square_error)
            case "coverage" | "interval_score":
                return own.of_interval(name, level)
            case "probability" | "quantile" | "quantile_level" | "ranks":
                return getattr(own, name)()
            case "share":
                return own.probability() if own.is_probabilistic else self._happens(self.sides[i])
            case "score":
                return self._score(own, self.sides[i])
        return self._of_side(form, self.sides[i])

    def _present(self, side: Side) -> Field:
        is_spanned = QUANTILE in self.plan.consumed and QUANTILE in side.sizes
        return Derived(_any_missing, (side.field,), (QUANTILE,)) if is_spanned else side.field

    def where_predicted(self, field: Field) -> Field:
        """The field, missing where any of several predictions is. States see to a single one."""
        return on_common_pairs(field, *map(self._present, self.sides[1:]))

    @property
    def first_prediction(self) -> Field:
        """One value per case, which is missing where the case has no prediction."""
        return self._present(self.sides[1])

    def __getitem__(self, name: str) -> Field:
        if name not in self._operands:
            owner, _, form = name.partition("_")
            if owner == "baseline":
                field = self._of_prediction(form, len(self.whole) - 1)
            elif owner == "pred":
                fields = [
                    self._of_prediction(form, i + 1) for i in range(len(self.plan.pair.models) or 1)
                ]
                field = stack(fields, MODEL) if self.plan.pair.models else fields[0]
            else:
                field = self._of_side(form, self.whole[0])
                field = self.event.where_known(field) if form == "level" else field
                if form != "cut":
                    field = self.where_predicted(field)
            self._operands[name] = field
        return self._operands[name]
