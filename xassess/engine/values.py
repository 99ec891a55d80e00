"""The operands that states ask for, by name, and the states that suit a plan's kind of data.

An operand's name is a side and a form, such as "obs_class"; the plain numbers are "obs" and "pred".
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from xassess.engine.plan import Plan
from xassess.engine.thresholds import Event
from xassess.errors import InputError
from xassess.fields import Array, Derived, Field, stack
from xassess.metrics.metric import Metric
from xassess.pairing.models import on_common_pairs
from xassess.pairing.pair import MODEL
from xassess.pairing.side import Side
from xassess.states.base import State
from xassess.states.moments import Squares
from xassess.states.tables import Classes, Confusion, Events


def _negated(values: Array) -> Array:
    return np.negative(values, dtype=np.result_type(values.dtype, np.float32))


class Values:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.event = plan.event or Event()
        self._operands: dict[str, Field] = {}

    @cached_property
    def sides(self) -> list[Side]:
        plan = self.plan
        if plan.anomalies is None:
            return list(plan.sides)
        if plan.kind == "classes" and not (plan.classes and plan.classes.edges):
            raise InputError(
                "Anomalies are numbers: cut them into classes with .classes(edges=[...])."
            )
        return plan.anomalies.of(plan.sides, plan.weights.field if plan.weights else None)

    def _numbers(self, side: Side) -> Field:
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

    def _score(self, side: Side) -> Field:
        """A number that is higher where the event is more likely."""
        if self.event.op in ("==", "!=") or side.dtype.kind == "b":
            return self.event.happens(side)
        field = side.field if side.holds_numbers else self._numbers(side)
        return Derived(_negated, (field,)) if self.event.below else field

    def _form(self, form: str) -> Callable[[Side], Field]:
        forms: dict[str, Callable[[Side], Field]] = {
            "": self._numbers,
            "level": self.event.level,
            "cut": self.event.cut,
            "event": self.event.happens,
            "score": self._score,
            "class": lambda side: self.plan.class_set.numbers(side, self.sides),
        }
        return forms[form]

    def __getitem__(self, name: str) -> Field:
        if name not in self._operands:
            owner, _, form = name.partition("_")
            obs, *preds = self.sides
            if owner == "baseline":
                field = self._form(form)(preds[-1])
            elif owner == "pred":
                fields = list(map(self._form(form), preds[: len(self.plan.pair.models) or 1]))
                field = stack(fields, MODEL) if self.plan.pair.models else fields[0]
            else:
                field = self._form(form)(obs)
                field = self.event.where_known(field) if form == "level" else field
                field = (
                    field if form == "cut" else on_common_pairs(field, *(p.field for p in preds))
                )
            self._operands[name] = field
        return self._operands[name]

    @property
    def plain_state(self) -> State:
        """The cheapest state that counts this plan's pairs."""
        plan = self.plan
        return (
            Squares() if plan.kind != "classes" and plan.event is None else self._table(Confusion())
        )

    def _table(self, wanted: Confusion) -> State:
        if self.plan.kind != "classes":
            return Events(self.event.below, side=wanted.side)
        classes = self.plan.class_set
        if wanted.needs_order:
            classes.require_order()
        return Classes(len(classes.labels), side=wanted.side)

    def bound(self, metric: Metric) -> Metric:
        """The metric on the states of this plan's kind of data."""
        plan = self.plan
        if any("obs" in state.inputs for state in metric.states):
            if plan.event is not None or plan.classes is not None:
                modifier = "classes" if plan.event is None else "event"
                raise InputError(
                    f"{metric.name} is a score of numbers: ask for it without .{modifier}."
                )
            return metric
        if not any(isinstance(state, Confusion) for state in metric.states):
            return metric
        states = tuple(self._table(s) if isinstance(s, Confusion) else s for s in metric.states)
        dims = tuple(dim for dim in metric.dims if dim != "label" or plan.kind == "classes")
        return replace(metric, states=states, dims=dims)

    def coords(self, dim: str) -> dict[Hashable, Any]:
        """The labels of an axis that a metric adds."""
        if dim == "edge":
            return {dim: np.arange(len(self.plan.class_set.labels) - 1)}
        return (
            self.plan.class_set.coords(dim) if self.plan.kind == "classes" else {dim: [False, True]}
        )
