"""Which steps of a series or a forecast make up each period of `time=`, and combining them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xassess.chunks import rechunked
from xassess.coords import calendars
from xassess.coords.calendars import (
    DAY,
    SECOND,
    Step,
    calendar_of,
    duration_name,
    from_ticks,
    to_ticks,
)
from xassess.coords.dates import DAYS_IN, from_local, to_local
from xassess.coords.directions import mean_direction
from xassess.coords.labels import require_distinct
from xassess.coords.periods import GAPS_OF_A_STEP, TimeAxis
from xassess.coords.times import PERIOD, as_leads
from xassess.coords.units import as_amount, months_in_rate
from xassess.errors import InputError, shown
from xassess.fields import Array, Field, MappedArray, SourceArray, as_array
from xassess.pairing.dates import period_name
from xassess.pairing.resampling import Resampling, is_in_days, is_shorter, step_of
from xassess.pairing.side import Side
from xassess.statistics.moments import Errors
from xassess.statistics.tile import OBS, PRED, WEIGHT, Tile
from xassess.threads import each, n_threads

if TYPE_CHECKING:
    import dask.array as da


_BLOCK_SIZE = 2**24
_SLAB_SIZE = 2**21


@dataclass(frozen=True)
class Periods:
    """The steps of each period, period by period. A step may serve several."""

    #: The position of each step, the number of its period, and its weight in a mean.
    steps: Array
    numbers: Array
    weights: Array
    #: How many steps each period must have.
    needed: Array


def _sums(values: Array, numbers: Array, weights: Array) -> tuple[Array, Array, Array]:
    """For each period along the first axis: the values present, their weight and their total."""
    along = (-1,) + (1,) * (values.ndim - 1)
    zero = np.zeros((1,) * values.ndim, np.float32)
    tile = Tile(
        shape=values.shape,
        reduced=(True,) + (False,) * (values.ndim - 1),
        operands={OBS: zero, PRED: values, WEIGHT: weights.reshape(along)},
        slots=(numbers.reshape(along),),
        n_slots=numbers[-1] + 1,
    )
    sums = Errors().read(Errors().summarise(tile))
    return sums.count, sums.weight, sums.total("error")


def _combine(
    values: Array, numbers: Array, weights: Array, needed: Array, how: str, period: float | None
) -> Array:
    """One value for each period along the first axis."""
    numbers, needed = numbers - numbers[0], needed.reshape((-1,) + (1,) * (values.ndim - 1))

    def of_numbers(values: Array) -> Array:
        if how in ("max", "min"):
            firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
            count = np.add.reduceat(values == values, firsts, dtype=np.int64)
            result = (np.fmax if how == "max" else np.fmin).reduceat(values, firsts).astype(float)
        else:
            count, weight, total = _sums(
                values, numbers, weights if how == "mean" else np.ones(len(numbers))
            )
            result = total / weight if how == "mean" else total
        return np.where(count >= needed, result, np.nan)

    with np.errstate(invalid="ignore"):
        return mean_direction(of_numbers, values, period)


def _in_memory(
    field: Field, dims: tuple[Hashable, ...], periods: Periods, combine: Callable[..., Array]
) -> Array:
    """Slab by slab, so that values which are gathered or converted are never there all at once."""
    n, per_step = len(periods.numbers), prod(field.sizes.values()) // len(periods.numbers)
    firsts = np.unique(periods.numbers[:: max(_SLAB_SIZE // per_step, 1)])
    cuts = [
        *zip(firsts, np.searchsorted(periods.numbers, firsts), strict=True),
        (len(periods.needed), n),
    ]

    def slab(ends: tuple[tuple[int, int], tuple[int, int]]) -> Array:
        (first, start), (last, stop) = ends
        values = field.read(dims, {dims[0]: slice(start, stop)}, {})
        return combine(
            values,
            periods.numbers[start:stop],
            periods.weights[start:stop],
            periods.needed[first:last],
        )

    slabs = list(pairwise(cuts))
    if len(slabs) > 1:  # a file is read once, not by each thread
        field.read(dims, {dims[0]: slice(0, 1)}, {})
    return np.concatenate(list(each(slab, slabs, n_threads())))


def _lazily(data: "da.Array", periods: Periods, combine: Callable[..., Array]) -> "da.Array":
    import dask.array as da

    numbers = periods.numbers
    # Move each cut between chunks back to the start of its period.
    firsts = np.unique(numbers.take(np.cumsum((0, *data.chunks[0][:-1])), mode="clip"))
    steps = tuple(np.diff(np.searchsorted(numbers, firsts), append=len(numbers)).tolist())
    counts = tuple(np.diff(firsts, append=len(periods.needed)).tolist())
    too_large = max(steps) * prod(data.chunksize[1:]) > max(_BLOCK_SIZE, 2 * prod(data.chunksize))
    data = rechunked(data, (steps, *(["auto"] * (data.ndim - 1) if too_large else data.chunks[1:])))
    axes = tuple(range(data.ndim))
    return da.blockwise(
        combine, axes, data, axes,
        da.from_array(numbers, chunks=(steps,)), (0,),
        da.from_array(periods.weights, chunks=(steps,)), (0,),
        da.from_array(periods.needed, chunks=(counts,)), (0,),
        adjust_chunks={0: counts}, align_arrays=False, meta=np.empty((0,) * data.ndim),
    )  # fmt: skip


def as_amounts(side: Side, durations: xr.Variable, step: Step) -> Side:
    """A rate as what it amounts to over each step's ticks; anything else as it is."""
    if (amount := as_amount(side.units or "")) is None:
        return side
    factors = durations.values / SECOND / amount[1]
    if step.months and (months := months_in_rate(side.units or "")):
        factors = np.full(durations.shape, step.months / months)
    field = side.field
    if (factors != 1).any():
        field = MappedArray(np.multiply, (field, SourceArray(factors, durations.dims)))
    return replace(side, field=field, attrs={**side.attrs, "units": amount[0]})


def combined(side: Side, dim: Hashable, periods: Periods, how: str) -> Side:
    """The side with one value per period along `dim`, and no labels there."""
    field = side.field.take(dim, xr.Variable((dim,), periods.steps))
    side = replace(side, field=field, frame=side.frame.drop_dims([dim], errors="ignore"))
    if len(periods.needed) == len(periods.numbers) and (periods.needed == 1).all():
        return side
    is_event_extreme = side.dtype.kind == "b" and how in ("max", "min")
    if not is_event_extreme and (side.holds_classes or side.dtype.kind == "b"):
        raise InputError(f"{side.label} holds classes or events, which time= cannot average.")
    if side.period is not None and how != "mean":
        raise InputError(f"{side.label} holds directions, which have no {how}. Pass how='mean'.")
    dims = (dim, *(other for other in field.sizes if other != dim))
    combine = partial(_combine, how=how, period=side.period)
    data: Array | da.Array
    if field.is_lazy:
        data = _lazily(
            xr.Variable(tuple(field.sizes), as_array(field)).transpose(*dims).data, periods, combine
        )
    else:
        data = _in_memory(field, dims, periods, combine)
    if how in ("max", "min"):
        return replace(side, field=SourceArray(data, dims))
    return replace(
        side, field=SourceArray(data, dims), dtype=side.dtype_of_means, blended_by="time"
    )


def _require_step_within(axis: TimeAxis, step: Step, rule: Resampling) -> None:
    if step.length > rule.period.length * 1.02:
        raise InputError(
            f"{axis.owner} has a step of {step} along {axis.name!r}, longer than "
            f"time={rule.time!r}. Choose a period that is at least that long; if each value "
            "stands for a shorter one, fill in the absent dates with .reindex."
        )


def _require_within_periods(
    axis: TimeAxis, step: Step, steps: Array, windows: Array, rule: Resampling
) -> None:
    """Refuse values that reach well into a second period, wherever in them their stamps may lie."""
    if axis.bounds is not None:
        readings = [axis.bounds.reshape(-1, 2)[steps]]
    elif step.length >= 2 * DAY:
        readings = [
            axis.ticks.ravel()[steps, None] + np.array([-before, step.length - before])
            for before in (0, step.length // 2, step.length - DAY)
        ]
    else:
        return
    # Months differ from their mean length, and a rain day may reach 9 hours into the next month.
    slack = max(np.ptp(windows, axis=1).min() // 20, 3 * DAY if step.months else 0)
    starts, ends = windows[:, 0] - slack, windows[:, 1] + slack
    if not any(((spans[:, 0] >= starts) & (spans[:, 1] <= ends)).all() for spans in readings):
        longest = step
        if axis.bounds is not None and not step.months:
            longest = Step(ticks=int(np.ptp(axis.bounds, axis=-1).max()))
        raise InputError(
            f"The values of {axis.owner} cover {longest} each, from {shown(axis.starts.flat[0])}, "
            f"and so straddle the periods of time={rule.time!r}. Choose periods that hold them "
            f"whole, such as time={period_name(axis, at_least=longest)!r}, or move both sides with "
            "obs_shift= and pred_shift=."
        )


def _rounded_ticks(axis: TimeAxis, step: Step) -> Array:
    """A stamp that rounding has put just before midnight belongs after it."""
    ticks = to_ticks(axis.middles)
    is_off_the_minute = (ticks % (60 * SECOND)).any()
    return ticks + (min(step.length // 500, 10 * 60 * SECOND) if is_off_the_minute else 0)


def _periods(
    ticks: Array, durations: Array, windows: Array, step: Step, rule: Resampling
) -> tuple[Periods, Array]:
    """The steps in each window that holds any, and which windows do. Windows may overlap."""
    order = np.argsort(ticks, kind="stable")
    first, last = np.searchsorted(ticks[order], windows.T)
    used = np.flatnonzero(last > first)
    counts = (last - first)[used]
    numbers = np.repeat(np.arange(len(used)), counts)
    steps = order[np.repeat(last[used] - np.cumsum(counts), counts) + np.arange(counts.sum())]
    # The step may change along a record, so each period counts in its own.
    fitting = (
        np.ptp(windows[used], axis=1)
        * counts
        / np.maximum(np.bincount(numbers, durations[steps]), 1)
    )
    whole = np.rint(fitting) if step.months else np.floor(fitting + 0.02)
    needed = np.maximum(np.ceil(rule.coverage * whole - 1e-9), 1)
    return Periods(steps, numbers, durations[steps] / max(durations.max(), 1), needed), used


def _in_calendar_of(side: Side, like: Array) -> Side:
    """A series on the same dates in another calendar, without those that it lacks."""
    axis = side.axis("time")
    if calendar_of(axis.dates) == calendar_of(like):
        return side
    ticks, exists = calendars.in_calendar(axis.middles, like)
    moved = ticks - to_ticks(axis.middles)
    bounds = None if axis.bounds is None else axis.bounds + moved[:, None]
    side = side.with_frame(axis.with_ticks(ticks, bounds, like))
    return side.take(axis.stamps.dims[0], np.flatnonzero(exists))


@dataclass(frozen=True)
class SeriesPeriods:
    """How the steps of a series fall into periods, which is the same for all sides on its dates."""

    dim: Hashable
    step: Step
    #: The ticks that each step covers.
    durations: Array
    periods: Periods
    #: The start of each period, as the new time coordinate.
    labels: dict[Hashable, Any]

    def combine(self, side: Side, how: str) -> Side:
        """The side with one value per period, and no labels there yet."""
        if how == "sum":
            side = as_amounts(side, xr.Variable((self.dim,), self.durations), self.step)
        return combined(side, self.dim, self.periods, how)


def periods_of_series(
    side: Side, rule: Resampling, origin: Array, *, each: bool = False
) -> SeriesPeriods:
    """Durations count from the first midnight of `origin`, or from `each` of its dates."""
    axis, period = side.axis("time"), rule.period
    if axis.stamps.ndim != 1:
        raise InputError(
            f"time= needs one date per step, but {axis.name!r} has {axis.stamps.dims}."
        )
    require_distinct(axis.dates, side.label, axis.name)
    is_short = axis.stamps.size <= GAPS_OF_A_STEP
    known_step = rule.given_step if is_short and rule.given_step else axis.step
    step, dim = known_step or period, axis.stamps.dims[0]
    _require_step_within(axis, step, rule)
    ticks, durations = _rounded_ticks(axis, step), axis.durations(step, period)
    zone = axis.stamps.attrs.get(DAYS_IN) if period.length >= DAY else None
    dates = from_ticks(ticks, axis.dates) if zone is None else to_local(ticks, zone)
    if each and not period.months:
        starts = np.unique(to_ticks(origin))
        labels = np.stack([starts, starts + period.ticks], 1)
    else:
        edges = calendars.period_edges(dates, rule.time, "time", origin)
        labels = np.stack([edges[:-1], edges[1:]], 1)
    windows = labels if zone is None else from_local(labels.ravel(), zone).reshape(-1, 2)
    periods, used = _periods(ticks, durations, windows, step, rule)
    if not len(used):
        raise InputError(
            f"{side.label} ({shown(axis.dates.min())} to {shown(axis.dates.max())}) has no time in "
            "common with the forecast. Check the periods and the lead's units."
        )
    if rule.is_asked:
        _require_within_periods(axis, step, periods.steps, windows[used][periods.numbers], rule)
    if axis.is_irregular and (np.bincount(periods.numbers) < periods.needed).all():
        raise InputError(
            f"{side.label} is at irregular times, so no period of time={rule.time!r} has "
            f"{rule.coverage:.0%} of its steps. Pass min_coverage=0 to use the readings that each "
            "period has, or pair single readings with tolerance= in place of time=."
        )
    kept = ("standard_name", "long_name", DAYS_IN if zone is None else None)
    attrs = {key: value for key, value in axis.stamps.attrs.items() if key in kept}
    time = dim, from_ticks(labels[used, 0], axis.dates), attrs
    return SeriesPeriods(dim, step, durations, periods, {axis.name: time})


def series_over_periods(side: Side, rule: Resampling, origin: Array, *, each: bool = False) -> Side:
    """A series on the periods that `periods_of_series` finds, labelled by their starts."""
    side = side if rule.period.months else _in_calendar_of(side, origin)
    found = periods_of_series(side, rule, origin, each=each)
    return found.combine(side, rule.how).with_coords(found.labels)


def _lead_windows(
    side: Side, rule: Resampling, ticks: Array, from_midnight: bool
) -> tuple[Array, Array]:
    """The edges of each start's periods, and each value's period, counted from the start's own."""
    axis, period, times = side.axis("time"), rule.period, side.times
    has_starts = side.has_dates(times.start) and times.start == times.start_dim
    starts = to_ticks(side.frame[times.start].values) if has_starts else ticks.min(axis=1)
    if period.months:
        every = from_ticks(np.r_[starts, ticks.min(), ticks.max()], axis.dates)
        edges = calendars.period_edges(every, rule.time, "time")
        zero = np.searchsorted(edges, starts, "right")[:, None] - 1
        numbers = np.searchsorted(edges, ticks, "right") - 1 - zero
        months = calendars.month_numbers(from_ticks(edges, axis.dates))[zero]
        ahead = np.arange(numbers.min(), numbers.max() + 2)
        return calendars.month_starts(months + ahead * period.months, axis.dates), numbers
    if period.ticks <= DAY or from_midnight:
        starts = starts - starts % DAY % min(period.ticks, DAY)
    numbers = (ticks - starts[:, None]) // period.ticks
    if np.ptp(numbers) > 10**6:
        raise InputError(f"time={rule.time!r} is too short a period for these leads.")
    return starts[:, None] + np.arange(numbers.min(), numbers.max() + 2) * period.ticks, numbers


def _joined_starts(parts: list[tuple[Array, Side]], dim: Hashable) -> SourceArray:
    """The values of groups of starts, in the order of the starts."""
    variable = xr.Variable.concat([part.variable() for _, part in parts], dim)
    order = np.argsort(np.concatenate([starts for starts, _ in parts]))
    return SourceArray.of(variable).take(dim, xr.Variable((dim,), order))


def forecast_over_periods(side: Side, rule: Resampling, *, from_midnight: bool) -> Side:
    """A forecast with each valid time at the start of its period, and leads within one combined.

    Periods of several days count from each start, or with `from_midnight` from that day's start.
    """
    axis, times, period = side.axis("time"), side.times, rule.period
    start, lead, dims = times.start_dim, times.lead_dim, axis.stamps.dims
    has_step = lead is not None or axis.bounds is not None
    step = (step_of(side) or rule.given_step or period) if has_step else period
    _require_step_within(axis, step, rule)
    shape = side.sizes.get(start, 1), side.sizes.get(lead, 1)
    ticks, durations = _rounded_ticks(axis, step).reshape(shape), np.full(shape, step.ticks)
    if axis.bounds is not None or step.months:
        durations = axis.durations(step, period).reshape(shape)
    elif lead is not None and shape[1] > 1:  # leads are often further apart later on
        first = TimeAxis(xr.Dataset(coords={"t": axis.dates.reshape(shape)[0]}), "t", side.label)
        durations = np.broadcast_to(first.durations(step, period, fewest_gaps=2), shape)
    edges, numbers = _lead_windows(side, rule, ticks, from_midnight)
    ahead, numbers = np.unique(numbers), numbers - numbers.min()
    windows = np.stack([edges[:, :-1], edges[:, 1:]], -1)
    if rule.is_asked:
        value_windows = np.take_along_axis(windows, numbers[..., None], 1).reshape(-1, 2)
        _require_within_periods(axis, step, np.arange(ticks.size), value_windows, rule)
    if rule.how == "sum":
        side = as_amounts(side, xr.Variable(dims, durations.reshape(axis.stamps.shape)), step)
    side = side.without([times.valid])
    are_alike = (numbers == numbers[0]).all()
    is_one_each = not is_shorter(step, period) and are_alike and len(ahead) == shape[1]
    if lead is None or (is_one_each and axis.bounds is None):
        valid = np.take_along_axis(edges, numbers, 1).reshape(axis.stamps.shape)
        return side.with_coords({times.valid: (dims, from_ticks(valid, axis.dates))})
    windows = windows[:, ahead - ahead[0]]
    # Starts whose leads fall into periods alike are combined together.
    patterns = np.c_[numbers, durations, np.ptp(windows, axis=-1)]
    kinds, parts = np.unique(patterns, axis=0, return_inverse=True)[1].ravel(), []
    for kind in range(kinds.max() + 1):
        rows = np.flatnonzero(kinds == kind)
        periods, used = _periods(ticks[rows[0]], durations[rows[0]], windows[rows[0]], step, rule)
        part = combined(side if start is None else side.take(start, rows), lead, periods, rule.how)
        position = np.full(len(ahead), -1)
        position[used] = np.arange(len(used))
        parts.append((rows, part.gather(lead, xr.Variable((lead,), position))))
    field = parts[0][1].field if len(parts) == 1 else _joined_starts(parts, start)
    leads = as_leads(lead, side.frame.variables.get(lead), ahead, period)
    leads.attrs[PERIOD] = f"{period.months}MS" if period.months else duration_name(period.ticks)
    frame = side.frame.drop_dims([lead], errors="ignore")
    valid = from_ticks(windows[..., 0], axis.dates).reshape(*axis.stamps.shape[:-1], -1)
    return replace(
        parts[0][1],
        field=field,
        frame=frame.assign_coords({lead: leads, times.valid: (dims, valid)}),
    )


def _origin_of_series(pred: Side, obs: Side) -> Array:
    """Durations count from the first date of the side with the longer step."""
    ours, theirs = step_of(pred), step_of(obs)
    coarser = pred if ours and theirs and ours.length > theirs.length else obs
    like = obs.axis("time").dates
    return from_ticks(calendars.in_calendar(coarser.axis("time").starts, like)[0], like)


def both_over_periods(pred: Side, obs: Side, rule: Resampling) -> tuple[Side, Side]:
    """Each side by itself on the same periods. A series takes those of a forecast."""
    series = [side for side in (pred, obs) if not side.times.is_forecast]
    if len(series) == 2:
        origin = _origin_of_series(pred, obs)
        return series_over_periods(pred, rule, origin), series_over_periods(obs, rule, origin)
    from_midnight = any(is_in_days(side) for side in series)
    forecast, other = (pred, obs) if pred.times.is_forecast else (obs, pred)
    forecast = forecast_over_periods(forecast, rule, from_midnight=from_midnight)
    if other.times.is_forecast:
        other = forecast_over_periods(other, rule, from_midnight=from_midnight)
    else:
        other = series_over_periods(other, rule, forecast.axis("time").dates.ravel(), each=True)
    return (forecast, other) if pred.times.is_forecast else (other, forecast)
