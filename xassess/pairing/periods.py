"""Bringing a side to the periods of `time=`: means or totals, where enough steps are present."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xassess.chunks import rechunked
from xassess.errors import InputError
from xassess.fields import Array, Derived, Field, Stored
from xassess.geo import calendars
from xassess.geo.calendars import DAY, HOUR, SECOND, Step, from_ticks, to_ticks
from xassess.pairing.clock import Clock
from xassess.pairing.dates import period_name
from xassess.pairing.options import Options
from xassess.pairing.report import shown
from xassess.pairing.side import Side
from xassess.states.moments import Errors, ErrorSums
from xassess.states.tile import Tile
from xassess.units import as_amount, months_in_rate

_BLOCK_SIZE = 2**24
_SUNDAY = 3  # 1970 began on a Thursday


@dataclass(frozen=True)
class Periods:
    """The periods that a series of steps falls into."""

    #: For each step the number of its period, and its weight there.
    numbers: Array
    weights: Array
    #: For each period its first tick, and how many steps it must have.
    starts: Array
    needed: Array
    step: Step


def _durations(clock: Clock, step: Step) -> Array:
    if clock.bounds is not None:
        return np.ptp(clock.bounds, axis=-1)
    if not step.months:
        return np.full(clock.dates.shape, step.ticks)
    months = calendars.month_numbers(clock.dates)
    return calendars.month_starts(months + step.months, clock.dates) - calendars.month_starts(
        months, clock.dates
    )


def _require_known_days(clock: Clock, options: Options) -> None:
    role = clock.side.label.split()[0]
    if getattr(options, f"{role}_shift", None) is not None or clock.bounds is not None:
        return
    clock.require_known_periods()
    if clock.step == Step(ticks=7 * DAY) and to_ticks(clock.dates)[0] // DAY % 7 == _SUNDAY:
        raise InputError(
            f"{clock.side.label} has weekly values stamped on Sundays and no time bounds. Pass "
            f"{role}_shift='-6D' if a stamp ends its week, as in pandas, or '0h' if it starts it."
        )
    hours = to_ticks(clock.dates) % DAY / HOUR
    odd = np.abs((hours + 6) % 12 - 6) > 0.1
    if clock.step and DAY <= clock.step.length < 2 * DAY and odd.any():
        raise InputError(
            f"{clock.side.label} has daily values stamped like {shown(clock.dates[odd][0])} and "
            "no time bounds, so a stamp may end one day, or start the next in another time zone. "
            "Move the stamps into the day that they stand for with "
            f"{role}_shift='{round(24 - hours[odd][0])}h', or pass {role}_shift='0h' if they are "
            "in it."
        )


def _require_within_periods(clock: Clock, step: Step, edges: Array, options: Options) -> None:
    """Refuse values that reach well into a second period, wherever in them their stamps may lie."""
    if clock.bounds is not None:
        readings = [clock.bounds]
    elif step.length >= 2 * DAY:
        stamps = to_ticks(clock.dates)[:, None]
        readings = [
            stamps + np.array([-before, step.length - before])
            for before in (0, step.length // 2, step.length - DAY)
        ]
    else:
        return
    # Months differ from their mean length, and a rain day may reach 9 hours into the next month.
    slack = max(np.diff(edges).min() // 20, 3 * DAY * bool(step.months))
    period = np.searchsorted(edges, to_ticks(clock.middles), "right") - 1
    starts, ends = edges[period] - slack, edges[period + 1] + slack
    if not any(((own[:, 0] >= starts) & (own[:, 1] <= ends)).all() for own in readings):
        raise InputError(
            f"The values of {clock.side.label} cover {step} each, from {shown(clock.starts[0])}, "
            f"and so straddle the periods of time={options.time!r}. Choose periods that hold them "
            f"whole, such as time={period_name(clock)!r}, or move both sides with obs_shift= and "
            "pred_shift=."
        )


def find_periods(clock: Clock, options: Options, origin: Array) -> Periods:
    _require_known_days(clock, options)
    period = Step.named(options.time, "time")
    step = clock.step or period
    if step.length > period.length * 1.02:
        raise InputError(
            f"{clock.side.label} has a step of {step} along {clock.name!r}, longer than "
            f"time={options.time!r}. Choose a period that is at least that long; if each value "
            "stands for a shorter one, fill in the absent dates with .reindex."
        )
    edges = calendars.period_edges(clock.middles, options.time, "time", origin)
    ticks = to_ticks(clock.middles)
    # A stamp that rounding has put just before midnight belongs after it.
    rounding = min(step.length // 500, 10 * 60 * SECOND) * bool((ticks % (60 * SECOND)).any())
    edges = np.append(edges, edges[-1] + period.length)
    _require_within_periods(clock, step, edges, options)
    used, numbers = np.unique(
        np.searchsorted(edges, ticks + rounding, "right") - 1, return_inverse=True
    )
    steps = (
        np.full(len(used), period.months / step.months)
        if period.months and step.months
        else np.diff(edges)[used] / step.length
    )
    needed = np.maximum(np.ceil(options.coverage * np.floor(steps + 0.02) - 1e-9), 1)
    return Periods(numbers, _durations(clock, step) / SECOND, edges[used], needed, step)


def _combine(values: Array, numbers: Array, weights: Array, needed: Array, how: str) -> Array:
    """The means or totals along the first axis."""
    along = (-1,) + (1,) * (values.ndim - 1)
    zero = np.zeros((1,) * values.ndim, np.float32)
    tile = Tile(
        shape=values.shape,
        reduced=(True,) + (False,) * (values.ndim - 1),
        operands={"obs": zero, "pred": values, "weight": weights.reshape(along)},
        slots=((numbers - numbers.min()).reshape(along),),
        n_slots=len(needed),
    )
    count, weight, total = Errors().summarise(tile)[[0, 1, ErrorSums.errors]]
    with np.errstate(invalid="ignore"):
        return np.where(
            count >= needed.reshape(along), total / weight if how == "mean" else total, np.nan
        )


def _combine_lazily(variable: xr.Variable, periods: Periods, weights: Array, how: str) -> Any:
    import dask.array as da

    order = np.argsort(periods.numbers, kind="stable")
    numbers, data = (
        periods.numbers[order],
        Stored.of(variable)
        .take(variable.dims[0], xr.Variable(variable.dims[:1], order))
        .gathered({}),
    )
    # Move each cut between chunks back to the start of its period.
    firsts = np.unique(numbers.take(np.cumsum((0, *data.chunks[0][:-1])), mode="clip"))
    steps = tuple(np.diff(np.searchsorted(numbers, firsts), append=len(numbers)).tolist())
    counts = tuple(np.diff(firsts, append=len(periods.needed)).tolist())
    too_large = max(steps) * prod(data.chunksize[1:]) > max(_BLOCK_SIZE, 2 * prod(data.chunksize))
    data = rechunked(data, (steps, *(["auto"] * (data.ndim - 1) if too_large else data.chunks[1:])))
    axes = tuple(range(data.ndim))
    return da.blockwise(
        partial(_combine, how=how), axes, data, axes,
        da.from_array(numbers, chunks=(steps,)), (0,),
        da.from_array(weights[order], chunks=(steps,)), (0,),
        da.from_array(periods.needed, chunks=(counts,)), (0,),
        adjust_chunks={0: counts}, align_arrays=False, meta=np.empty((0,) * data.ndim),
    )  # fmt: skip


def over_periods(side: Side, dim: Hashable, periods: Periods, how: str) -> Side:
    """The side with one value per period along `dim`, and no labels there.

    Means weigh each step by its length. The total of a rate is what it amounts to.
    """
    weights, attrs = periods.weights / periods.weights.max(), dict(side.attrs)
    if how == "sum":
        amount = as_amount(side.units or "")
        weights = periods.weights / amount[1] if amount else np.ones(len(weights))
        if amount and periods.step.months and (months := months_in_rate(side.units or "")):
            weights = np.full(len(weights), periods.step.months / months)
        attrs |= {"units": amount[0]} if amount else {}
    frame, dtype = side.frame.drop_dims([dim], errors="ignore"), side.dtype
    field: Field
    if len(periods.needed) == len(periods.numbers) and (periods.needed == 1).all():
        field = side.field
        if how == "sum" and (weights != 1).any():
            field = Derived(np.multiply, (field, Stored(weights, (dim,))))
        field = field.take(dim, xr.Variable((dim,), np.argsort(periods.numbers)))
    elif side.dtype.kind not in "iuf" or "flag_values" in attrs:
        raise InputError(f"{side.label} holds classes or events, which time= cannot average.")
    else:
        variable, dtype = side.variable().transpose(dim, ...), side.dtype_of_means
        if variable.chunks is None:
            data = _combine(variable.values, periods.numbers, weights, periods.needed, how)
        else:
            data = _combine_lazily(variable, periods, weights, how)
        field = Stored(data, variable.dims)
    return replace(side, field=field, frame=frame, attrs=attrs, dtype=dtype)


def in_calendar_of(clock: Clock, like: Array) -> Clock:
    """The clock on the same dates in another calendar, without those that it lacks."""
    if calendars.calendar_of(clock.dates) == calendars.calendar_of(like):
        return clock
    ticks, exists = calendars.in_calendar(clock.middles, like)
    bounds = (
        None if clock.bounds is None else clock.bounds + (ticks - to_ticks(clock.middles))[:, None]
    )
    side = clock.with_ticks(ticks, bounds, like).take(clock.stamps.dims[0], np.flatnonzero(exists))
    return Clock(side, clock.name)


def resampled(clock: Clock, options: Options, origin: Array) -> Side:
    """The side on the periods of `time=`, labelled by their starts."""
    if not calendars.whole_months(options.time):
        clock = in_calendar_of(clock, origin)
    periods, dim = find_periods(clock, options, origin), clock.stamps.dims[0]
    side = over_periods(clock.side, dim, periods, options.how)
    return side.with_coords({clock.name: (dim, from_ticks(periods.starts, clock.dates))})
