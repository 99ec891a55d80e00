"""Reading a side on plain time at the valid times of a forecast."""

import numpy as np
import xarray as xr

from xassess.coords.calendars import DAY, Step, holds_dates
from xassess.coords.labels import match_labels, require_distinct
from xassess.coords.leads import lead_unit
from xassess.coords.matching import (
    Coordinate,
    fall_between,
    match_coordinates,
    match_dates,
    nearest_dates,
)
from xassess.coords.periods import TimeAxis, stated_method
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
