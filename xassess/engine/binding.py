"""Fitting a metric's declaration to a plan: the states that suit its data, and the axes it adds."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from xassess.coords.axes import role_of
from xassess.coords.lines import neighbouring_cells
from xassess.engine.plan import Plan
from xassess.errors import InputError, examples
from xassess.metrics.metric import Metric
from xassess.states.base import State
from xassess.states.bins import Bins, Ranks
from xassess.states.fractions import Fractions, GridAxis
from xassess.states.moments import Squares
from xassess.states.operands import OBS, Operand
from xassess.states.tables import Classes, Confusion, Events
from xassess.states.terms import BrierOfEvent, LogLossOfEvent, Mean

_MAX_SHARES = 100
# A whole table is quicker to count, but with more classes too large for each run of a bootstrap.
_FEW_CLASSES = 24
# The sums that score the probability of one event as they read it.
_OF_ONE_EVENT = {
    Operand("pred", "brier"): BrierOfEvent,
    Operand("pred", "log_loss"): LogLossOfEvent,
}


def counting_state(plan: Plan, in_runs: bool) -> State:
    """The cheapest state that counts the plan's pairs."""
    are_numbers = plan.kind != "classes" and not any(side.holds_classes for side in plan.sides)
    return Squares() if are_numbers and plan.event is None else _table(plan, Confusion(), in_runs)


def _table(plan: Plan, wanted: Confusion, in_runs: bool) -> State:
    if plan.kind != "classes":
        return Events(plan.event is not None and plan.event.below, side=wanted.side)
    if wanted.needs_order:
        plan.class_set.require_order()
    n = len(plan.class_set.labels)
    by_class = in_runs and n > _FEW_CLASSES and not wanted.needs_cells
    return Classes(n, by_class=by_class, side=wanted.side)


def _default_edges(plan: Plan, state: Bins) -> tuple[float, ...]:
    m = plan.n_members
    if (
        not state.of_probabilities
        and not m
        and plan.event is not None
        and plan.pair.pred.dtype.kind in "iuf"
        and not plan.pair.pred.holds_classes
        and not plan.consumed
    ):
        raise InputError(
            "roc needs cuts=, the predicted values to warn from, unless they are probabilities."
        )
    if state.of_probabilities and 0 < m <= _MAX_SHARES:
        return tuple((k + 0.5) / m for k in range(m))
    if state.of_probabilities:
        return tuple(k / 10 for k in range(1, 10))
    n = m or 1000
    return tuple(k / n for k in range(1, n + 1))


def _grid_axis(plan: Plan, dim: Hashable) -> GridAxis:
    labels, n = plan.pair.frame.variables.get(dim), plan.sizes[dim]
    if labels is None or labels.dtype.kind not in "iuf" or n < 3:
        return GridAxis(dim, tuple(range(n)), (0,) * n)
    order, stretches = neighbouring_cells(labels.values, role_of(dim, labels) == "longitude")
    return GridAxis(dim, tuple(order.tolist()), tuple(stretches.tolist()))


def _fractions(plan: Plan, state: Fractions) -> Fractions:
    places, sizes = plan.pair.obs.horizontal, plan.sizes
    named = [dim for dim in sizes if role_of(dim) in ("x", "y", "longitude", "latitude")]
    dims = state.space or (places.dims if places is not None and places.is_grid else named)
    dims = [plan.pair.aliases.get(dim, dim) for dim in dims]
    if len(set(dims)) != 2 or not set(dims) <= set(sizes):
        raise InputError(
            f"fss needs the two dims of a grid: name them with space=, from {examples(sizes, 8)}."
        )
    if state.window > min(sizes[dim] for dim in dims):
        raise InputError(
            f"A window of {state.window} cells does not fit into the grid of "
            f"{[sizes[d] for d in dims]}."
        )
    return replace(state, space=tuple(_grid_axis(plan, dim) for dim in dims))


def _bound_state(plan: Plan, state: State, in_runs: bool) -> State:
    if isinstance(state, Confusion):
        return _table(plan, state, in_runs)
    if isinstance(state, Bins) and state.edges is None:
        return replace(state, edges=_default_edges(plan, state))
    if isinstance(state, Bins) and not state.of_probabilities and plan.scores_are_negated:
        return replace(state, edges=tuple(-edge for edge in reversed(state.edges or ())))
    if isinstance(state, Mean) and state.of in _OF_ONE_EVENT and not plan.has_several_classes:
        return _OF_ONE_EVENT[state.of](side=state.side)
    if isinstance(state, Ranks):
        return replace(state, n_members=plan.n_members)
    return _fractions(plan, state) if isinstance(state, Fractions) else state


def bound(plan: Plan, metric: Metric, in_runs: bool) -> Metric:
    if (plan.event or plan.classes) and any(s.inputs[:1] == (OBS,) for s in metric.states):
        modifier = "classes" if plan.event is None else "event"
        raise InputError(f"{metric.name} is a score of numbers: ask for it without .{modifier}.")
    is_on_circle = plan.pair.obs.period is not None and plan.kind == "numbers"
    if is_on_circle and metric.states and not metric.of_errors:
        raise InputError(
            f"{plan.pair.obs.label} holds directions, and {metric.name} means nothing on a circle. "
            "Use bias, mae or rmse, or sectors with .classes(edges=[...]); if the values are no "
            "directions, add .circular(None)."
        )
    if metric.divides_by_mean and plan.anomalies is not None and plan.anomalies.climatology is None:
        raise InputError(
            f"{metric.name} divides by a mean, which for anomalies is 0: ask for it without "
            ".anomalies."
        )
    states = [_bound_state(plan, state, in_runs) for state in metric.states]
    dims = tuple(dim for dim in metric.dims if dim != "label" or plan.kind == "classes")
    return (
        metric
        if (tuple(states), dims) == (metric.states, metric.dims)
        else replace(metric, states=tuple(states), dims=dims)
    )


def axis_coords(plan: Plan, metric: Metric, dim: str) -> dict[Hashable, Any]:
    """The labels of an axis that a bound metric adds."""
    state = metric.states[0]
    if isinstance(state, Bins) and dim == "bin":
        edges = np.r_[0, state.edges or (), 1]
        return {
            dim: np.arange(state.n_bins),
            "bin_left": (dim, edges[:-1]),
            "bin_right": (dim, edges[1:]),
        }
    if isinstance(state, Bins):
        return {
            dim: np.r_[-np.inf, state.edges or (), np.inf] * (-1 if plan.scores_are_negated else 1)
        }
    if dim == "window":
        return {
            dim: [s.window for s in metric.states if isinstance(s, Fractions) and s.side == "pred"]
        }
    if dim in ("rank", "edge"):
        return {
            dim: np.arange(1, plan.n_members + 2)
            if dim == "rank"
            else np.arange(len(plan.class_set.labels) - 1)
        }
    return plan.class_set.coords(dim) if plan.kind == "classes" else {dim: [False, True]}
