"""Cutting a series into the runs whose sums are resampled, for each group over its own steps."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from xassess.engine.groups import joint_codes
from xassess.engine.job import Codes
from xassess.engine.plan import Plan
from xassess.fields import Array, Field, MappedArray, SourceArray
from xassess.inference.series import Series

# Absent steps keep their place in time unless they would leave less than this share of the runs.
_LEAST_PRESENT = 0.25


@dataclass(frozen=True)
class Runs:
    """The slots of a bootstrap: for each group, `n` runs, of which the last may be empty."""

    plan: Plan
    codes: tuple[Codes, ...]
    n: int
    #: For each (group along the series, run) the mean of three annual harmonics, then of the year.
    seasons: Array | None

    @property
    def numbers(self) -> Field:
        """Each value's run within its group."""
        return MappedArray(np.remainder, (self.codes[-1].field, SourceArray(np.array(self.n), ())))


def _positions(series: Series, group: Array, step: Array, starts: Array) -> Array:
    """For each (group, step), in that order, how far it lies along the group's own steps."""
    counts = np.diff(starts, append=len(step))
    adjoining = np.r_[False, (np.diff(step) == 1) & (np.diff(group) == 0)]
    moves = np.where(adjoining, np.diff(series.clock[step], prepend=0), 1)
    spans = np.add.reduceat(moves, starts)
    moves[np.repeat(counts < _LEAST_PRESENT * spans, counts)] = 1
    along = moves.cumsum()
    return along - np.repeat(along[starts], counts)


def _seasons(years: Array, slots: Array, n_slots: int) -> Array:
    angle = 2 * np.pi * years
    terms = [*(wave(k * angle) for k in (1, 2, 3) for wave in (np.cos, np.sin)), years]
    sums = np.stack([np.bincount(slots, term, n_slots) for term in terms], axis=1)
    return sums / np.maximum(np.bincount(slots, minlength=n_slots), 1)[:, None]


def shared_runs(plan: Plan, series: Series) -> Runs:
    """One run per step, the same for all groups."""
    steps = Codes(SourceArray.of(series.steps), len(series.clock))
    return Runs(plan, (*(grouping.codes for grouping in plan.groupings), steps), steps.n, None)


def cut_runs(plan: Plan, series: Series, most: int) -> Runs:
    along = [g for g in plan.groupings if set(g.codes.field.sizes) & set(series.steps.dims)]
    across = [g for g in plan.groupings if not any(g is other for other in along)]
    n_groups, n_steps = prod(g.codes.n for g in along), len(series.clock)
    keys = series.steps
    if along:
        joint = joint_codes(along)
        keys = (joint * n_steps + keys).where((joint >= 0) & (keys >= 0), -1)
    used = keys.values >= 0
    if not used.any():
        return shared_runs(plan, series._replace(steps=series.steps * 0, clock=series.clock[:1]))
    distinct, key_of_value = np.unique(keys.values[used], return_inverse=True)
    group, step = np.divmod(distinct, n_steps)

    starts = np.flatnonzero(np.diff(group, prepend=-1))
    counts = np.diff(starts, append=len(step))
    position = _positions(series, group, step, starts)
    length = np.repeat(position[starts + counts - 1] + 1, counts)
    n = int(min(length.max(), most))
    slots = group * n + position * np.minimum(length, most) // length

    codes = np.full(keys.shape, -1)
    codes[used] = slots[key_of_value]
    seasons = None
    if series.years is not None:
        seasons = _seasons(series.years[step], slots, n_groups * n).reshape(n_groups, n, -1)
    return Runs(
        replace(plan, groupings=(*across, *along)),
        (
            *(grouping.codes for grouping in across),
            Codes(SourceArray(codes, keys.dims), n_groups * n),
        ),
        n,
        seasons,
    )
