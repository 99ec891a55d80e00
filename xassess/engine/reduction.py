"""A plan reduced along given dims: the job to run, in memory or lazily."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from xassess.engine import tiles
from xassess.engine.formulas import Formulas
from xassess.engine.groups import MOST_GROUPS, Grouping
from xassess.engine.job import Codes, Finish, Job
from xassess.engine.plan import Plan, Weights
from xassess.errors import InputError, did_you_mean, examples
from xassess.fields import Array, Derived, Field, Stored
from xassess.geo.area import latitude_dims, relative_areas
from xassess.metrics.metric import Dims, Metric
from xassess.states.base import State
from xassess.states.moments import Moments

_GROUP = "__group__"
_MEAN_OBS = Metric("mean_obs", "observed mean", lambda s: s.mean_obs, (Moments(),), 1, None)


def as_names(dim: Dims) -> list[Hashable]:
    return list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]


def find_dims(plan: Plan, dim: Dims, argument: str = "dim") -> tuple[Hashable, ...]:
    """The plan's own names for the dims that the user means."""
    sizes, aliases = plan.sizes, plan.pair.aliases
    if dim is None or dim is ...:
        return plan.pair.observed_dims if dim is None else tuple(plan.pair.sizes)
    names = [name if name in sizes else aliases.get(name, name) for name in as_names(dim)]
    for name in names:
        if name not in sizes:
            raise InputError(
                f"{argument}={name!r} is not among the dims ({examples(sizes, 12)})."
                + did_you_mean(name, sizes)
            )
    return tuple(dict.fromkeys(names))


def _lookup(sizes: tuple[int, ...], table: Array, *codes: Array) -> Array:
    """For each value its group's entry of `table`, whose first axis runs over the groups."""
    group = np.ravel_multi_index(np.broadcast_arrays(*codes), sizes, mode="clip")
    along = [axis for axis, n in enumerate(group.shape) if n > 1]
    if len(along) == 1 and table.shape[along[0] + 1] == 1:
        return np.moveaxis(table[group.ravel()].squeeze(along[0] + 1), 0, along[0])
    return np.take_along_axis(table, group[None], axis=0)[0]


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
        if (n := prod(reduction.group_shape)) > MOST_GROUPS:
            raise InputError(
                f"groupby makes {n:,} combinations of groups; the limit is {MOST_GROUPS:,}."
            )
        return reduction

    @cached_property
    def kept(self) -> dict[Hashable, int]:
        return {dim: n for dim, n in self.plan.sizes.items() if dim not in self.reduced}

    @property
    def group_shape(self) -> tuple[int, ...]:
        return tuple(grouping.codes.n for grouping in self.groupings)

    @cached_property
    def weights(self) -> Weights:
        """The given weights, times cell areas if latitude is reduced and they lack it."""
        given, pair = self.plan.weights, self.plan.pair
        if given is not None and given.field is None:
            return given
        along = set(latitude_dims(pair.frame))
        if not along & set(self.reduced) or (
            given and given.field and along & set(given.field.sizes)
        ):
            return given or Weights(None, "none")
        areas = relative_areas(pair.frame)
        field = Stored.of(
            areas if pair.pred.field.is_lazy or pair.obs.field.is_lazy else areas.compute()
        )
        if given is None or given.field is None:
            return Weights(field, "cell area")
        return Weights(
            Derived(np.multiply, (field, given.field)), f"{given.description} times cell area"
        )

    def formulas(self, metrics: Sequence[Metric]) -> Formulas:
        return Formulas(tuple(metrics), self.group_shape, self.plan.pair.options.min_count)

    def per_value(self, table: Any) -> Field:
        """A result per group and cell, as a field that gives each value its own."""
        if not self.groupings:
            return Stored(table, tuple(self.kept))
        flat = table.reshape((prod(self.group_shape), *self.kept.values()))
        args = (Stored(flat, (_GROUP, *self.kept)), *(g.codes.field for g in self.groupings))
        return Derived(partial(_lookup, self.group_shape), args, (_GROUP,))

    def _operands(self, states: Sequence[State]) -> dict[str, Field]:
        pair = self.plan.pair
        operands = {"obs": pair.obs.field, "pred": pair.pred.field}
        if self.weights.field is not None:
            operands["weight"] = self.weights.field
        if any("mean_obs" in state.extras for state in states):
            first_pass = replace(self.formulas([_MEAN_OBS]), min_count=1)
            operands["mean_obs"] = self.per_value(self.run(first_pass.states, first_pass)[0])
        return operands

    def run(
        self, states: Sequence[State], finish: Finish, codes: Sequence[Codes] | None = None
    ) -> list[Any]:
        """The outputs of `finish`, each with the kept dims last."""
        codes = [grouping.codes for grouping in self.groupings] if codes is None else codes
        job = Job(
            self.plan.sizes,
            self.reduced,
            self._operands(states),
            tuple(codes),
            tuple(states),
            finish,
        )
        if not any(leaf.is_lazy for leaf in job.leaves):
            return tiles.score(job, tiles.n_threads())
        from xassess.engine.graph import score_lazily

        return score_lazily(job)
