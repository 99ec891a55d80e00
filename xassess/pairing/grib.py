"""Forecasts whose values are not those at their valid time: totals, and seasonal means."""

from dataclasses import replace

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.calendars import DAY, Step, from_ticks, holds_dates, to_ticks
from xassess.coords.periods import is_accumulated, is_of_grib_periods
from xassess.coords.times import lead_unit
from xassess.errors import InputError
from xassess.fields import Array, MappedArray, SourceArray, as_array
from xassess.pairing.dates import shifts
from xassess.pairing.forecasts import with_valid_times
from xassess.pairing.options import Options
from xassess.pairing.resampling import step_of
from xassess.pairing.side import Side


def _less_earlier(total: Array, earlier: Array, is_first: Array) -> Array:
    return np.subtract(total, np.where(is_first, 0, earlier), dtype=np.float64)


def is_meant_by_accumulated(side: Side) -> bool:
    """The option is for the variables that GRIB marks, or for all if it marks none."""
    if "GRIB_stepType" in side.attrs:
        return is_accumulated(side.attrs)
    variables = () if side.source is None else side.source.variables.values()
    return side.role != "obs" and not any(is_accumulated(v.attrs) for v in variables)


def with_totals_per_step(side: Side, other: Side, options: Options) -> Side:
    """A forecast of totals, with each as that of the period since the lead before it."""
    if options.accumulated is None or not is_meant_by_accumulated(side):
        is_alike = other.times.is_forecast and is_accumulated(other.attrs) and options.time is None
        if is_accumulated(side.attrs) and not is_alike:
            raise InputError(
                f"{side.label} holds GRIB totals along a lead. Pass accumulated='start' if each "
                "runs from the start of its forecast, as ECMWF's do, or accumulated='step' if "
                "each covers only the step before it."
            )
        return side
    side = _with_bounds_of_steps(side, other, from_start=options.accumulated == "start")
    attrs = {key: value for key, value in side.attrs.items() if key != "GRIB_stepType"}
    return replace(side, attrs=attrs | {"cell_methods": "time: sum"})


def with_periods_of_steps(side: Side, other: Side, options: Options) -> Side:
    """A forecast of GRIB's means or extremes, with each as that of the step up to its lead."""
    is_alike = other.times.is_forecast and is_of_grib_periods(other.attrs) and options.time is None
    if not is_of_grib_periods(side.attrs) or is_alike or options.shift_of(side.role) is not None:
        return side
    side = with_valid_times(side)
    if side.times.axis is None or other.times.axis is None or _month_steps(side) is not None:
        return side
    step = step_of(side if side.sizes.get(side.times.lead_dim, 1) > 1 else other)
    if step is not None and step.length >= DAY:
        raise InputError(
            f"{side.label} holds GRIB means or extremes along a lead. GRIB stamps the end of a "
            f"period, but resample stamps its start and keeps the attribute. Pass "
            f"{shifts(side.role, step)}."
        )
    return side if options.time is None else _with_bounds_of_steps(side, other, from_start=False)


def _with_bounds_of_steps(side: Side, other: Side, *, from_start: bool) -> Side:
    """With each value for the period since the lead before it. Totals may run `from_start`."""
    side = with_valid_times(side)
    axis, times, lead = side.axis("accumulated"), side.times, side.times.lead_dim
    if times.start_dates is None or not holds_dates(times.start_dates):
        raise InputError(
            f"accumulated= needs the start dates of {side.label}: name them with init=."
        )
    starts = to_ticks(times.start_dates.values).reshape(-1, 1)
    ends = axis.ticks.reshape(len(starts), -1)
    if lead is not None:
        order = np.argsort(ends[0])
        order = order[ends[0, order] > starts[0]]  # a lead of 0 has no total
        if not len(order):
            raise InputError(f"{side.label} has only a lead of 0, which holds no total.")
        side, ends = side.take(lead, order), ends[:, order]
    n = ends.shape[1]
    if from_start:
        first = starts
    elif n > 1:
        first = np.maximum(2 * ends[:, :1] - ends[:, 1:2], starts)
    else:  # a single lead does not tell its step, so it is the other side's
        first = ends - (other.axis("accumulated").step or Step(ticks=DAY)).length
    if from_start and n > 1:
        earlier = side.field.take(lead, xr.Variable((lead,), np.maximum(np.arange(n) - 1, 0)))
        is_first = SourceArray(np.arange(n) == 0, (lead,))
        side = replace(side, field=MappedArray(_less_earlier, (side.field, earlier, is_first)))
    axis = side.axis("accumulated")
    bounds = np.stack([np.c_[first, ends[:, :-1]], ends], -1).reshape(*axis.stamps.shape, 2)
    return side.with_frame(axis.with_ticks(axis.ticks, bounds, axis.dates))


def _month_steps(side: Side) -> Array | None:
    """For seasonal GRIB, whose leads run to the first of a month: which starts and leads do."""
    times = side.times
    if times.start_dim is None or (axis := times.axis) is None or times.leads is None:
        return None
    unit = lead_unit(times.lead, times.leads)
    is_duration = times.leads.dtype.kind == "m" or (unit and not unit.months)
    if not is_duration or axis.bounds is not None or not side.has_dates(times.start):
        return None
    starts = to_ticks(side.frame[times.start].values).reshape(-1, 1)
    ticks = axis.ticks.reshape(len(starts), -1)
    months = (ticks[0] - starts[0]) / Step(months=1).length
    if (np.abs(months - np.rint(months)) > 0.12).any():
        return None
    is_grib = any(str(key).startswith("GRIB_") for key in side.attrs)
    on_first = axis.ticks == calendars.month_starts(calendars.month_numbers(axis.dates), axis.dates)
    on_first = on_first.reshape(ticks.shape)
    if (on_first.any(0) & (months > 0.5)).sum() < (1 if is_grib else 2):
        return None
    # Months differ in length, so a lead that suits one start is empty for another.
    for lead in np.flatnonzero(~on_first.all(0)):
        empty = side.select(times.start_dim, int(on_first[:, lead].argmin()))
        empty = empty if times.lead_dim is None else empty.select(times.lead_dim, int(lead))
        if not np.isnan(as_array(empty.field)).all():
            return None
    return on_first


def shifted(side: Side, options: Options) -> Side:
    """A forecast with its valid times moved as the options say, and seasonal GRIB in months."""
    by, argument = options.shift_of(side.role), f"{side.role}_shift"
    if (on_first := _month_steps(side)) is not None and by is None:
        raise InputError(
            f"The leads of {side.label} all run to the first of a month, as in seasonal GRIB, so "
            f"its values may be monthly means. Pass {argument}='-1MS' if each is that of the month "
            f"before its valid time, as in ECMWF's files, or {argument}='0h' if it starts there."
        )
    side = side if by is None else side.with_frame(side.axis(argument).shifted(by, argument))
    if on_first is None:
        return side
    if side.times.lead_dim is None:  # the starts that it does not suit are empty
        return side.take(side.times.start_dim, np.flatnonzero(on_first))
    times, axis = side.times, side.axis(argument)
    first = calendars.month_numbers(side.frame[times.start].values)[:, None]
    ahead = calendars.month_numbers(axis.dates) - first
    months = np.unique(ahead[on_first])
    positions = np.full((len(first), len(months)), -1)
    row, column = np.nonzero(on_first)
    positions[row, np.searchsorted(months, ahead[on_first])] = column
    dims = times.start_dim, times.lead_dim
    valid = from_ticks(calendars.month_starts(first + months, axis.dates), axis.dates)
    attrs = {"standard_name": "forecast_period", "units": "months"}
    gathered = side.gather(times.lead_dim, xr.Variable(dims, positions))
    return gathered.with_coords({dims[1]: (dims[1], months, attrs), times.valid: (dims, valid)})
