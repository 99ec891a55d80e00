"""What the bootstrap treats as a series, and cutting it into the runs whose sums are resampled."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import role_of
from xassess.engine.groups import joint_codes
from xassess.engine.job import Codes
from xassess.engine.plan import Plan
from xassess.fields import Array, Field, MappedArray, SourceArray
from xassess.geo.stencils import in_space
from xassess.pairing.pair import Pair

_ROW_NAMES = re.compile(
    r"(?i)(^|_)(index|rows?|samples?|points?|stations?|sites?|locations?|ids?|obs|cases?|records?"
    r"|plots?|cells?|basins?|catchments?|gauges?|dim|i|n)(_|\d|$)"
)
# Absent steps keep their place in time unless they would leave less than this share of the runs.
_LEAST_PRESENT = 0.25


class Series(NamedTuple):
    """The order of the values along some dims."""

    kind: str
    #: Each value's step, from 0; -1 where it has none.
    steps: xr.Variable
    #: For each step, how many steps by the clock it lies after the first. Absent ones count.
    clock: Array
    #: For each step, its time in years, if there are dates.
    years: Array | None = None


def in_order(kind: str, dims: Sequence[Hashable], steps: Array) -> Series:
    return Series(kind, xr.Variable(dims, steps), np.arange(steps.max() + 1))


def along_time(times: xr.Variable) -> Series:
    values, numbers = times.values, calendars.as_numbers(times.values)
    known, is_dated = ~np.isnan(numbers), calendars.holds_dates(times)
    distinct, known_steps = np.unique(numbers[known], return_inverse=True)
    steps = np.full(values.shape, -1)
    steps[known] = known_steps
    gaps = np.diff(distinct) / np.median(np.diff(distinct)) if len(distinct) > 1 else np.ones(0)
    clock = np.r_[0, np.maximum(np.rint(gaps), 1).cumsum()].astype(np.int64)
    years = distinct / calendars.year_length(values) if is_dated else None
    return Series("time", xr.Variable(times.dims, steps), clock, years)


def _halving_order(places: Array) -> Array:
    """The places in the order of halving them along their longer side, again and again."""
    n = len(places)
    ranks = np.stack(
        [np.argsort(np.argsort(side, kind="stable"), kind="stable") for side in places.T]
    )
    order, starts = np.arange(n), np.zeros(1, np.int64)
    while len(starts) < n:
        sizes, ordered = np.diff(starts, append=n), places[order]
        extents = np.maximum.reduceat(ordered, starts) - np.minimum.reduceat(ordered, starts)
        part = np.repeat(np.arange(len(starts)), sizes)
        # Rounding must not decide between equal sides.
        longer = np.argmax(extents >= 0.999 * extents.max(axis=1, keepdims=True), axis=1)
        order = order[np.argsort(part * n + ranks[longer[part], order])]
        starts = np.union1d(starts, starts + sizes // 2)
    return order


def through_space(dims: Sequence[Hashable], places: Array) -> Series:
    """Values at one place share a step."""
    flat = places.reshape(-1, places.shape[-1])
    known = np.isfinite(flat).all(axis=1)
    order = np.lexsort(flat[known].T[::-1])
    ordered = flat[known][order]
    is_new = np.r_[True, (np.diff(ordered, axis=0) != 0).any(axis=1)]
    steps = np.full(len(flat), -1)
    rank = np.argsort(_halving_order(ordered[is_new]))
    steps[np.flatnonzero(known)[order]] = rank[np.cumsum(is_new) - 1]
    return in_order("space", dims, steps.reshape(places.shape[:-1]))


def find_places(pair: Pair, dims: set[Hashable]) -> tuple[tuple[Hashable, ...], Array] | None:
    """The dims among `dims` that run through space, and the places along them."""
    horizontal = pair.obs.horizontal
    if horizontal is not None and dims & set(horizontal.dims):
        places = in_space(*horizontal.values(), horizontal.on_sphere)
        if not np.isfinite(places).all(axis=-1).any():  # without positions, their order tells most
            places = np.moveaxis(np.indices(places.shape[:-1], np.float64), 0, -1)
        # Along one dim of a grid, its middle row stands for all.
        middle = tuple(slice(None) if d in dims else pair.sizes[d] // 2 for d in horizontal.dims)
        return tuple(d for d in horizontal.dims if d in dims), places[middle]
    roles = ("x", "y", "longitude", "latitude")
    spatial = tuple(
        d for d in pair.sizes if d in dims and role_of(d, pair.frame.variables.get(d)) in roles
    )
    lines = [pair.frame[d].values if d in pair.frame else np.arange(pair.sizes[d]) for d in spatial]
    if not spatial or any(line.dtype.kind not in "iuf" for line in lines):
        return None
    return spatial, np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).astype(np.float64)


def as_rows(pair: Pair, dims: Iterable[Hashable]) -> Series:
    """Each position along these dims by itself, in the order of their labels."""
    ordered = sorted(dims, key=str)
    rows = np.zeros((), np.int64)
    for dim in ordered:
        index, ranks = pair.obs.index(dim), np.arange(pair.sizes[dim])
        if index is not None and (index.dtype.kind in "iufmM" or index.inferred_type == "string"):
            ranks = np.argsort(np.argsort(index, kind="stable"))
        rows = rows[..., None] * len(ranks) + ranks
    return in_order("rows", ordered, rows)


def find_series(pair: Pair, dims: set[Hashable]) -> Series:
    times = pair.times_along(dims)
    if times is not None and len((series := along_time(times)).clock) > 1:
        return series
    if (places := find_places(pair, dims)) is not None:
        return through_space(*places)
    return as_rows(pair, dims)


def doubtful_dim(pair: Pair, dims: Iterable[Hashable]) -> Hashable:
    """A dim whose numbers could be steps of a series as well as independent rows."""
    for dim in dims:
        labels = pair.frame.variables.get(dim)
        is_numbered = (
            labels.dtype.kind in "iufm" if labels is not None else str(dim).lower() in ("step", "t")
        )
        if is_numbered and not _ROW_NAMES.search(str(dim)):
            return dim
    return None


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
