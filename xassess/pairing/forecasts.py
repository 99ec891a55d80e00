"""Forecasts on start and lead: layouts that can meet, and reading a series at their valid times."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import role_of
from xassess.coords.calendars import DAY, Step, holds_dates, to_ticks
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
from xassess.fields import Array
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
    span, spacing = covered_by_one_value(forecast), ours.step
    if ours.bounds is not None and not (span and span.months):
        lengths = np.ptp(ours.bounds, axis=-1)
        span, spacing = Step(ticks=int(lengths.max())), Step(ticks=int(lengths.min()))
    is_too_long = bool(span and step and step.length < 0.9 * span.length)
    is_too_short = bool(spacing and step and spacing.length < 0.9 * step.length)
    is_open = theirs.ends_its_periods and not by_starts
    if is_too_long or is_too_short or is_open or fall_between(known, wanted[positions < 0], step):
        if is_too_long or is_open or ours.bounds is not None:
            advice = (
                f"Pass time={period_name(theirs, at_least=span)!r} to bring both to that period"
            )
        else:
            advice = settling_advice(*sides, by_last=True)
        raise InputError(
            f"{forecast.label} is valid at {some(ours.dates.flat)} and {series.label} has "
            f"{some(theirs.dates)}, which is another step or stamp along {series.time!r}. "
            f"{advice}, or select the leads and observations that belong together."
        )
    return positions


def _at_leads(series: Side, forecast: Side) -> Side:
    """A side on valid time and lead, as persistence is, at a forecast's leads."""
    dim, wanted = series.times.lead_dim, forecast.times.leads
    if wanted is None or dim not in series.frame.variables:
        raise InputError(
            f"{series.label} has the lead {dim!r}, and it or {forecast.label} has no labels for "
            "its leads. Add them with .assign_coords."
        )
    flat = xr.Variable(("lead",), wanted.values.ravel(), wanted.attrs)
    known = Coordinate(dim, series.frame.variables[dim])
    found = match_coordinates(known, Coordinate(forecast.times.lead, flat)).positions
    positions = xr.Variable(wanted.dims, found.reshape(wanted.shape))
    return series.rename({dim: "__lead__"}).gather("__lead__", positions)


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
    if times.lead_dim is not None:
        series = _at_leads(series, forecast)
    # An analysis' own start and lead say nothing about the forecast's.
    series = series.without({times.start, times.lead} - {series.time})
    return series.rename({stamps.dims[0]: "__time__"}).gather("__time__", positions), positions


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


def have_one_start(first: Side, second: Side) -> bool:
    """Whether both hold a single start, and the same."""
    return _are_one_label(*(_single_label(side, side.times.start) for side in (first, second)))


def is_analysis(side: Side) -> bool:
    """Whether it is a plain series in a forecast's layout: on `time`, at a single lead of 0."""
    times = side.times
    if not times.is_forecast or times.lead_dim is not None or role_of(times.start_dim) != "time":
        return False
    lead = _single_label(side, times.lead)
    return lead is not None and not lead.variable.values.astype(bool).any()


def _have_other_starts(first: Side, second: Side) -> bool:
    """Whether no start is common to both, as of a forecast and the short runs of a reanalysis."""
    ours, theirs = (side.index(side.times.start_dim) for side in (first, second))
    are_dates = first.has_dates(first.times.start_dim) and second.has_dates(second.times.start_dim)
    if ours is None or theirs is None or not are_dates:
        return False
    return bool((match_dates(ours.values, theirs.values) < 0).all())


def _two_forecasts(pred: Side, obs: Side) -> tuple[Side, Side]:
    """They meet by start and lead where the observations are laid out for that."""
    ours, theirs = pred.times, obs.times
    if theirs.lead_dim is None:
        have_starts = {times.start_dim is not None for times in (ours, theirs)}
        is_alike = have_one_lead(pred, obs) and len(have_starts) == 1
        return pred, obs if is_alike else as_series(obs)
    if theirs.start_dim is None and not have_one_start(pred, obs):
        return pred, as_series(obs)
    if _have_other_starts(pred, obs) and has_distinct_valid_times(obs):
        if is_accumulated(obs.attrs):
            raise InputError(
                f"{obs.label} holds GRIB totals from other starts than {pred.label}. Put them on "
                "their valid times: cfgrib does with time_dims=['valid_time'], and each must then "
                "be the total of its own step, as ERA5's are."
            )
        return pred, as_series(obs)
    if theirs.start_dim is not None and ours.start_dim is None and ours.start is not None:
        pred = pred.expanded(ours.start)
    if ours.lead_dim is None and ours.lead is not None:
        pred = pred.expanded(ours.lead)
    return pred, obs


def _two_undecided(pred: Side, obs: Side) -> tuple[Side, Side] | None:
    """Sides that are both on a lone time and a lead meet label by label, whichever time that is."""
    if not (pred.times.undecided and obs.times.undecided):
        return None
    if obs.times.lead_dim is None:
        return (pred, obs) if have_one_lead(pred, obs) else None
    return pred.expanded(pred.times.lead) if pred.times.lead_dim is None else pred, obs


def _require_lead(pred: Side, obs: Side) -> None:
    times = pred.times
    is_on_starts = times.start in pred.sizes and times.valid is None and times.lead is None
    if is_on_starts and obs.times.valid is not None and obs.has_time:
        raise InputError(
            f"{pred.label} is on start dates ({times.start!r}) and {obs.label} on time, but there "
            "is no lead to tell when each prediction is valid. Name its coordinate with lead=, or "
            "add one, as in .assign_coords(lead=pd.Timedelta('2D')); if they are valid times, use "
            f".rename({times.start}='valid_time')."
        )


def in_common_layout(pred: Side, obs: Side, options: Options) -> tuple[Side, Side]:
    """The sides as they can meet: both in one layout, or a forecast and a series."""
    if (pred.times.is_plain and obs.times.is_plain) or pred.time is None or obs.time is None:
        return pred, obs
    if (both := _two_undecided(pred, obs)) is not None:
        return both
    for side in (pred, obs):
        side.times.require_decided(has_option=True)
    if obs.times.lead_dim is None:
        # Resampling an analysis drops its valid times, and leaves values that are no instants.
        may_be_periods = is_accumulated(pred.attrs) or pred.times.valid is options.init is None
        pred = as_series(pred) if may_be_periods and is_analysis(pred) else pred
        obs = as_series(obs) if is_analysis(obs) else obs
    pred, obs = (side.with_frame(side.times.marked(side.frame)) for side in (pred, obs))
    ours, theirs = pred.times, obs.times
    if ours.valid in pred.sizes and ours.start in pred.sizes and ours.start == theirs.valid:
        return pred.rename({ours.start: "init"}), obs  # or it would meet the observations' time
    if ours.is_forecast and theirs.is_forecast:
        return _two_forecasts(pred, obs)
    if theirs.is_forecast and pred.has_time and ours.lead_dim is None:
        is_series = ours.valid is not None and has_distinct_valid_times(obs)
        return pred, as_series(obs) if is_series else obs
    if ours.is_forecast and not obs.has_time and (ours.start_dim or ours.lead_dim):
        # Observations of a single time meet only the forecasts that are valid then.
        return pred, obs.without({theirs.start, theirs.lead} - {obs.time}).expanded(obs.time)
    _require_lead(pred, obs)
    return pred, obs


def _require_equal_times(message: str, first: Array, second: Array) -> None:
    if not np.array_equal(calendars.in_calendar(first, second)[0], to_ticks(second)):
        raise InputError(message)


def require_same_valid_times(pred: Side, obs: Side) -> tuple[Any, ...]:
    """Check the valid times of forecasts that are paired by start and lead; returns guards."""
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
