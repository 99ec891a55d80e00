"""Forecasts on start and lead: meeting values on plain time, or another forecast."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import role_of
from xassess.coords.calendars import DAY, Step, from_ticks, holds_dates, to_ticks
from xassess.coords.labels import match_labels, require_distinct
from xassess.coords.matching import (
    Coordinate,
    fall_between,
    match_coordinates,
    match_dates,
    nearest_dates,
)
from xassess.coords.periods import TimeAxis, is_accumulated, stated_method
from xassess.coords.times import VALID, VALID_ATTRS, declared, lead_unit
from xassess.errors import InputError, some
from xassess.fields import Array, Derived, Stored, as_array
from xassess.pairing.dates import (
    DateRule,
    period_name,
    require_comparable_days,
    require_known_months,
    require_no_near_misses,
    settling_advice,
)
from xassess.pairing.guards import checked
from xassess.pairing.options import Options
from xassess.pairing.side import Side


def as_declared(side: Side, options: Options, *, is_prediction: bool) -> Side:
    """With the start and lead that the options name. Other sides take them only with a lead."""
    if (options.init, options.lead, options.lead_units) == (None, None, None):
        return side
    has_lead = side.times.lead is not None or options.lead in side.frame.variables
    # Observations that know their valid times have nothing to learn from the options.
    if not is_prediction and (not has_lead or (side.times.valid and side.times.start)):
        return side
    return side.with_frame(declared(side.frame, options.init, options.lead, options.lead_units))


def with_valid_times(side: Side) -> Side:
    """A forecast with a dim of starts, even for a single one, and its valid times stated."""
    side = side.with_frame(side.times.marked(side.frame))
    if side.times.start_dim is None and side.times.start is not None:
        side = side.expanded(side.times.start)
    times = side.times
    assert times.valid_times is not None
    dims = [dim for dim in (times.start_dim, times.lead_dim) if dim is not None]
    for dim in dims:
        if (index := side.index(dim)) is not None:
            require_distinct(index, side.label, dim)
    valid = times.valid_times.compute().set_dims({dim: side.sizes[dim] for dim in dims})
    valid.encoding = dict(times.valid_times.encoding)
    return side.with_coords({times.valid or VALID: valid})


def has_distinct_valid_times(side: Side) -> bool:
    valid = side.times.valid_times
    return valid is not None and len(np.unique(valid.values)) == valid.size


def as_series(side: Side) -> Side:
    """A forecast whose valid times are all distinct, on those, along a dim `time`."""
    side = with_valid_times(side)
    times = side.times
    valid = side.frame.variables[times.valid]
    dims = list(valid.dims)
    dim = dims[0] if role_of(dims[0]) == "time" else "time"
    attrs = {key: value for key, value in valid.attrs.items() if key != "bounds"} | VALID_ATTRS
    coords = {dim: xr.Variable((dim,), valid.values.ravel(), attrs)}
    if (axis := times.axis) is not None and (bounds := axis.stored_bounds) is not None:
        attrs["bounds"] = coords[dim].attrs["bounds"] = f"{dim}_bounds"
        coords[attrs["bounds"]] = xr.Variable((dim, bounds.dims[-1]), bounds.values.reshape(-1, 2))
    series = side.without([times.start, times.lead, times.valid]).flattened(dims)
    if len(dims) > 1:
        series = series.with_frame(series.frame.drop_dims(dims, errors="ignore"))
    series = series.rename({dims[0]: dim}).with_coords(coords)
    return series.take(dim, np.argsort(coords[dim].values, kind="stable"))


def _single_label(side: Side, name: Hashable) -> Coordinate | None:
    variable = side.frame.variables.get(name)
    if variable is None or variable.ndim:
        return None
    return Coordinate(name, variable.to_base_variable().compute().set_dims([name]))


def _are_one_label(first: Coordinate | None, second: Coordinate | None) -> bool:
    return bool(first and second and match_coordinates(first, second).positions[0] == 0)


def have_one_lead(first: Side, second: Side) -> bool:
    """Whether both hold a single lead, and the same."""
    return _are_one_label(*(_single_label(side, side.times.lead) for side in (first, second)))


def _have_one_start(first: Side, second: Side) -> bool:
    return _are_one_label(*(_single_label(side, side.times.start) for side in (first, second)))


def _is_analysis(side: Side) -> bool:
    """Whether it is a plain series in a forecast's dress: on `time`, at a single lead of 0."""
    times = side.times
    lead = _single_label(side, times.lead) if times.is_forecast else None
    is_on_time = times.start_dim is not None and role_of(times.start_dim) == "time"
    return (
        lead is not None
        and is_on_time
        and times.lead_dim is None
        and not lead.variable.values.astype(bool).any()
    )


def _two_forecasts(pred: Side, obs: Side) -> tuple[Side, Side]:
    """They meet by start and lead where the observations are laid out for that."""
    ours, theirs = pred.times, obs.times
    if theirs.lead_dim is None:
        return (
            (pred, obs)
            if have_one_lead(pred, obs) and (theirs.start_dim is None) == (ours.start_dim is None)
            else (pred, as_series(obs))
        )
    if theirs.start_dim is None:
        if not _have_one_start(pred, obs):
            return pred, as_series(obs)
    elif ours.start_dim is None and ours.start is not None:
        pred = pred.with_frame(ours.marked(pred.frame)).expanded(ours.start)
    if ours.lead_dim is None and ours.lead is not None:
        pred = pred.expanded(ours.lead)
    return pred, obs


def in_common_layout(pred: Side, obs: Side, options: Options) -> tuple[Side, Side]:
    """The sides as they can meet: both in one layout, or a forecast and a series."""
    if all(side.times.lead is None and side.times.start is None for side in (pred, obs)):
        if not pred.times.is_forecast and not obs.times.is_forecast:
            return pred, obs
    if pred.times.undecided and obs.times.undecided:
        if have_one_lead(pred, obs) or None not in (pred.times.lead_dim, obs.times.lead_dim):
            return pred, obs
        if obs.times.lead_dim is not None:
            return pred.expanded(pred.times.lead), obs
    if pred.time is None or obs.time is None:
        return pred, obs
    for side in (pred, obs):
        side.times.require_decided(has_option=True)
    if obs.times.lead_dim is None:
        # Resampling an analysis drops its valid times, and leaves values that are no instants.
        may_be_periods = is_accumulated(pred.attrs) or pred.times.valid is options.init is None
        pred = as_series(pred) if may_be_periods and _is_analysis(pred) else pred
        obs = as_series(obs) if _is_analysis(obs) else obs
    pred, obs = (side.with_frame(side.times.marked(side.frame)) for side in (pred, obs))
    ours, theirs = pred.times, obs.times
    if ours.is_forecast and theirs.is_forecast:
        return _two_forecasts(pred, obs)
    if theirs.is_forecast and pred.has_time and ours.lead_dim is None:
        is_series = ours.valid is not None and has_distinct_valid_times(obs)
        return pred, as_series(obs) if is_series else obs
    if ours.is_forecast and not obs.has_time and (ours.start_dim or ours.lead_dim):
        return pred, obs.without([theirs.start, theirs.lead] if theirs.valid else []).expanded(
            obs.time
        )
    if (
        ours.start in pred.sizes
        and ours.valid is ours.lead is None
        and theirs.valid is not None
        and obs.has_time
    ):
        raise InputError(
            f"{pred.label} is on start dates ({ours.start!r}) and {obs.label} on time, but there "
            "is no lead to tell when each prediction is valid. Name it with lead=, even a scalar "
            f"one, or rename {ours.start!r} to a plain time coordinate."
        )
    return pred, obs


def _less_earlier(total: Array, earlier: Array, is_first: Array) -> Array:
    return np.subtract(total, np.where(is_first, 0, earlier), dtype=np.float64)


def _is_meant_by_accumulated(side: Side) -> bool:
    """The option is for the variables that GRIB marks, or for all if it marks none."""
    if "GRIB_stepType" in side.attrs:
        return is_accumulated(side.attrs)
    variables = () if side.source is None else side.source.variables.values()
    return side.role != "obs" and not any(is_accumulated(v.attrs) for v in variables)


def with_totals_per_step(side: Side, other: Side, options: Options) -> Side:
    """A forecast of totals, with each as that of the period since the lead before it."""
    if options.accumulated is None or not _is_meant_by_accumulated(side):
        is_alike = other.times.is_forecast and is_accumulated(other.attrs) and options.time is None
        if is_accumulated(side.attrs) and not is_alike:
            raise InputError(
                f"{side.label} holds GRIB totals along a lead. Pass accumulated='start' if each "
                "runs from the start of its forecast, as ECMWF's do, or accumulated='step' if "
                "each covers only the step before it."
            )
        return side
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
    if options.accumulated == "start":
        first = starts
    elif n > 1:
        first = np.maximum(2 * ends[:, :1] - ends[:, 1:2], starts)
    else:  # a single lead does not tell its step, so it is the other side's
        first = ends - (other.axis("accumulated").step or Step(ticks=DAY)).length
    if options.accumulated == "start" and n > 1:
        earlier = side.field.take(lead, xr.Variable((lead,), np.maximum(np.arange(n) - 1, 0)))
        is_first = Stored(np.arange(n) == 0, (lead,))
        side = replace(side, field=Derived(_less_earlier, (side.field, earlier, is_first)))
    axis = side.axis("accumulated")
    bounds = np.stack([np.c_[first, ends[:, :-1]], ends], -1).reshape(*axis.stamps.shape, 2)
    attrs = {key: value for key, value in side.attrs.items() if key != "GRIB_stepType"}
    return replace(
        side,
        frame=axis.with_ticks(axis.ticks, bounds, axis.dates),
        attrs=attrs | {"cell_methods": "time: sum"},
    )


def _month_steps(side: Side) -> Array | None:
    """For seasonal GRIB, whose leads run to the first of a month: which starts and leads do."""
    times = side.times
    if times.lead_dim is None or times.start_dim is None or (axis := times.axis) is None:
        return None
    leads = side.frame.variables.get(times.lead_dim)
    unit = None if leads is None else lead_unit(times.lead_dim, leads)
    is_duration = leads is not None and (leads.dtype.kind == "m" or (unit and not unit.months))
    if not is_duration or axis.bounds is not None or not side.has_dates(times.start):
        return None
    ahead = axis.ticks - to_ticks(side.frame[times.start].values)[:, None]
    on_first = axis.ticks == calendars.month_starts(calendars.month_numbers(axis.dates), axis.dates)
    if (ahead[0] >= 28 * DAY).sum() < 2 or not (on_first.any(0).all() and on_first.any(1).all()):
        return None
    # Months differ in length, so a lead that suits one start is empty for another.
    for lead in np.flatnonzero(~on_first.all(0)):
        field = side.select(times.lead_dim, lead).select(
            times.start_dim, on_first[:, lead].argmin()
        )
        if not np.isnan(as_array(field.field)).all():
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


def covered_by_one_value(side: Side) -> Step | None:
    """The least that one of a forecast's values covers, if its bounds, lead or attrs tell."""
    times, axis = side.times, side.axis("time")
    if axis.bounds is not None:
        return axis.step
    leads = side.frame.variables.get(times.lead)
    if leads is not None and (unit := lead_unit(times.lead, leads)) and unit.length >= DAY:
        return unit
    return axis.step if stated_method(side.attrs) else None


def _match_valid_times(forecast: Side, series: Side, rule: DateRule) -> Array:
    ours, theirs = forecast.axis("lead"), TimeAxis(series.frame, series.time, series.label)
    if rule.on_periods:
        return match_dates(theirs.dates, ours.dates)
    require_known_months(theirs)
    step = theirs.step
    require_comparable_days(ours, theirs, step)
    if rule.tolerance is not None:
        return nearest_dates(theirs.middles, ours.middles, rule.tolerance)
    by_starts = ours.bounds is not None and (theirs.bounds is not None or ours.ends_its_periods)
    wanted, known = (ours.starts, theirs.starts) if by_starts else (ours.dates, theirs.dates)
    positions = match_dates(known, wanted)
    sides = (forecast, ours), (series, theirs)
    if theirs.is_irregular:
        require_no_near_misses(sides[1], sides[0], positions)
        return positions
    span = covered_by_one_value(forecast)
    if ours.bounds is None:
        spacing = ours.step.length if ours.step else np.inf
        shortest, longest = spacing, span.length if span else 0
    else:
        shortest, longest = (f(np.ptp(ours.bounds, axis=-1)) for f in (np.min, np.max))
        span = span if span and span.months else Step(ticks=int(longest))
    is_other_step = step and (step.length < 0.9 * longest or shortest < 0.9 * step.length)
    is_open = theirs.ends_its_periods and not by_starts
    if is_other_step or is_open or fall_between(known, wanted[positions < 0], step):
        is_longer = span and step and span.length > step.length
        advice = (
            settling_advice(*sides, at_least=span)
            if not is_longer and ours.step and step and ours.step.length <= step.length
            else f"Pass time={period_name(theirs, at_least=span)!r} to bring both to that period (how='sum' for totals)"
        )
        raise InputError(
            f"{forecast.label} is valid at {some(ours.dates.flat)} and {series.label} has "
            f"{some(theirs.dates)}, which is another step or stamp along {series.time!r}. "
            f"{advice}, or select the leads and observations that belong together."
        )
    return positions


def at_valid_times(series: Side, forecast: Side, rule: DateRule) -> tuple[Side, xr.Variable]:
    """A side on plain time, read at a forecast's valid times, and its positions for those."""
    valid, stamps = forecast.times.valid_times, series.frame.variables[series.time]
    assert valid is not None
    require_distinct(stamps.values, series.label, series.time)
    owners = f"{forecast.label} is valid at {some(valid.values.flat)}"
    owners += f" and {series.label} has {some(stamps.values)}"
    if holds_dates(valid) != holds_dates(stamps):
        raise InputError(
            f"{owners}: one has dates and the other numbers. For years, pass time='YS'."
        )
    if holds_dates(valid):
        found = _match_valid_times(forecast, series, rule)
    else:
        wanted, inverse = np.unique(valid.values, return_inverse=True)
        found = match_labels(stamps.values, wanted, "time").positions[inverse].reshape(valid.shape)
    if (found < 0).all():
        raise InputError(
            f"{owners}: no time along {series.time!r} is common to both. Check the periods and "
            "the lead's units."
        )
    positions, times = xr.Variable(valid.dims, found), series.times
    lead, their_lead = times.lead_dim, forecast.times.lead_dim
    if lead is not None:  # it has a value for each lead at each valid time, as persistence has
        wanted_leads = forecast.times.leads
        if wanted_leads is None or lead not in series.frame.variables:
            raise InputError(f"{series.label} has the lead {lead!r}, and {forecast.label} none.")
        leads = match_coordinates(
            Coordinate(lead, series.frame.variables[lead]),
            Coordinate(
                forecast.times.lead,
                xr.Variable(("lead",), wanted_leads.values.ravel(), wanted_leads.attrs),
            ),
        ).positions
        series = series.rename({lead: "__lead__"}).gather(
            "__lead__", xr.Variable(wanted_leads.dims, leads.reshape(wanted_leads.shape))
        )
    dim = stamps.dims[0]
    # An analysis' own start and lead say nothing about the forecast's.
    series = series.without({times.start, times.lead} - {series.time, their_lead if lead else None})
    return series.rename({dim: "__time__"}).gather("__time__", positions), positions


def _require_equal_times(message: str, first: Array, second: Array) -> None:
    if not np.array_equal(calendars.in_calendar(first, second)[0], to_ticks(second)):
        raise InputError(message)


def require_same_valid_times(pred: Side, obs: Side) -> tuple[Any, ...]:
    """Check two forecasts that are paired by start and lead, if both state those; returns guards."""
    if not (pred.has_dates(pred.times.valid) and obs.has_dates(obs.times.valid)):
        return ()
    ours, theirs = (
        side.frame.variables[side.times.valid].to_base_variable() for side in (pred, obs)
    )
    if set(ours.dims) != set(theirs.dims) or not ours.ndim:
        return ()
    message = (
        f"{pred.label} and {obs.label} have the same start dates and leads but other valid times. "
        "Pass the observations on plain time."
    )
    return checked(partial(_require_equal_times, message), ours.transpose(*theirs.dims), theirs)
