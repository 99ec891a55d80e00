"""A plan reduced along given dims: the job to run, in memory or lazily."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd
import xarray as xr

from xassess.engine import binding
from xassess.engine.anomalies import MEAN_OBS
from xassess.engine.formulas import Formulas
from xassess.engine.groups import MAX_GROUPS, Grouping
from xassess.engine.job import Codes, Finish, Job
from xassess.engine.plan import Plan
from xassess.engine.running import per_value, run_first
from xassess.engine.strata import keeping_strata
from xassess.engine.values import Values
from xassess.engine.weights import Weights, with_areas
from xassess.errors import InputError, did_you_mean, examples
from xassess.fields import Field
from xassess.metrics.metric import Dims, Metric
from xassess.states.base import State
from xassess.states.operands import WEIGHT, Operand


def as_names(dim: Dims) -> list[Hashable]:
    return list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]


def find_dims(plan: Plan, dim: Dims, argument: str = "dim") -> tuple[Hashable, ...]:
    """The plan's own names for the dims that the user means."""
    sizes = plan.sizes
    if dim is None or dim is ...:
        return (
            plan.pair.observed_dims
            if dim is None
            else tuple(d for d in plan.pair.sizes if d in sizes)
        )
    names = [plan.dim_called(name) for name in as_names(dim)]
    for name in names:
        if name not in sizes:
            raise InputError(
                f"{argument}={name!r} is not among the dims ({examples(sizes, 12)})."
                + did_you_mean(name, sizes)
            )
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Reduction:
    plan: Plan
    reduced: tuple[Hashable, ...]
    #: The plan's groupings, in the order of the summaries' slots.
    groupings: tuple[Grouping, ...]

    @classmethod
    def of(cls, plan: Plan, dim: Dims) -> "Reduction":
        overlaps = [d for grouping in plan.groupings for d in grouping.overlaps]
        reduction = cls(plan, (*find_dims(plan, dim), *overlaps), plan.groupings)
        for grouping in plan.groupings:
            along = [d for d in grouping.codes.field.sizes if d in plan.pair.sizes]
            if along and not set(along) & set(reduction.reduced):
                raise InputError(
                    f"The groups {grouping.dim!r} lie along {examples(along)}, which dim= does "
                    f"not reduce. Add {'it' if len(along) == 1 else 'them'} to dim=, or leave out "
                    "groupby."
                )
            if grouping.dim in reduction.kept:
                raise InputError(
                    f"The groups and a kept dim are both called {grouping.dim!r}: rename one."
                )
        if (n := prod(reduction.group_shape)) > MAX_GROUPS:
            raise InputError(
                f"groupby makes {n:,} combinations of groups; the limit is {MAX_GROUPS:,}."
            )
        return reduction

    def spanning(self, dim: str | None) -> "Reduction":
        """The reduction for metrics that read all the quantiles of a case together."""
        if dim is None:
            return self
        return replace(
            self,
            plan=replace(self.plan, spans_quantiles=True),
            reduced=tuple(d for d in self.reduced if d != dim),
        )

    @cached_property
    def kept(self) -> dict[Hashable, int]:
        return {dim: n for dim, n in self.plan.sizes.items() if dim not in self.reduced}

    @property
    def group_shape(self) -> tuple[int, ...]:
        return tuple(grouping.codes.n for grouping in self.groupings)

    @cached_property
    def weights(self) -> Weights:
        plan = self.plan
        weights = with_areas(plan.pair, plan.weights, self.reduced)
        strata = plan.strata or (plan.weights and plan.weights.strata)
        if not strata:
            return weights
        return keeping_strata(weights, strata, self.values, plan.sizes, self.reduced)

    @cached_property
    def values(self) -> Values:
        return Values(self.plan)

    def formulas(self, metrics: Sequence[Metric], *, in_runs: bool = False) -> Formulas:
        """`in_runs` says that each run of a bootstrap will have sums of its own."""
        bound = [binding.bound(self.plan, metric, in_runs) for metric in metrics]
        # Any other state has the count too, unless it leaves out cases of its own.
        states = [state for metric in bound for state in metric.states]
        if self.plan.member is not None or not states or any(state.whole_dims for state in states):
            bound = [
                m if m.states else replace(m, states=(binding.counting_state(self.plan, in_runs),))
                for m in bound
            ]
        axes = {
            dim: len(binding.axis_coords(self.plan, m, dim)[dim]) for m in bound for dim in m.dims
        }
        is_weighted = self.weights.field is not None
        return Formulas(
            tuple(bound), self.group_shape, self.plan.pair.options.min_count, axes, is_weighted
        )

    def _field_of(self, operand: Operand) -> Field:
        if operand.form != "mean":
            return self.values[operand]
        means = Formulas((MEAN_OBS,), self.group_shape)
        job = self.job(means.states, means)
        return per_value(job, run_first(job)[0])

    def _time_order(self) -> xr.Variable | None:
        """The positions that sort a series by time, as users' functions expect; None if sorted."""
        pair = self.plan.pair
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
            codes = [Codes(field.take(order.dims[0], order), n) for field, n in codes]
        return Job(self.plan.sizes, self.reduced, operands, tuple(codes), tuple(states), finish)
