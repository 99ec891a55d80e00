"""Predictions on start date and lead: finding those axes, and when each value is valid."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo import calendars
from xassess.geo.axes import find_axis, find_time, get_variable, role_of
from xassess.geo.calendars import DAY, Step, from_ticks, holds_dates, to_ticks
from xassess.pairing.clock import Clock
from xassess.pairing.dates import (
    ends_its_period,
    fall_between,
    match_dates,
    period_name,
    require_comparable_days,
)
from xassess.pairing.labels import match_labels, require_distinct
from xassess.pairing.options import Options
from xassess.pairing.periods import find_periods, over_periods
from xassess.pairing.report import some
from xassess.pairing.side import Side

VALID = "valid_time"


@dataclass(frozen=True)
class Forecast:
    """A side whose coordinate `valid_time` runs along the dims of `init` and `lead`."""

    side: Side
    init: Hashable
    lead: Hashable
    #: The least that one value covers, if the lead's units or the side's attrs tell.
    span: Step | None

    @property
    def valid(self) -> xr.Variable:
        return self.side.frame.variables[VALID]

    @property
    def init_dims(self) -> tuple[Hashable, ...]:
        return self.side.frame.variables[self.init].dims if self.init else ()


def _stated_valid_time(side: Side) -> Hashable:
    """A coordinate of dates that is no dim of its own, but says when each value holds."""
    for name, variable in side.frame.variables.items():
        is_valid = str(name).lower() == VALID or (
            variable.ndim == 2 and role_of(name, variable) == "time"
        )
        if (
            is_valid
            and variable.ndim
            and name not in side.sizes
            and (variable.chunks or holds_dates(variable))
        ):
            return name
    return None


def _lead_axis(side: Side) -> Hashable:
    lead = find_axis(side.frame, "lead")
    if lead not in side.sizes:
        dims = [
            dim for dim in side.sizes if dim in side.frame and side.frame[dim].dtype.kind == "m"
        ]
        steps = [
            dim
            for dim in side.sizes
            if str(dim).lower() == "step" and find_axis(side.frame, "init")
        ]
        lead = next(iter(dims + steps), None)
    return lead


def _lead_step(side: Side, lead: Hashable, options: Options) -> Step | None:
    """What one unit of a numeric lead counts."""
    units = options.lead_units or side.frame.variables[lead].attrs.get("units")
    return (
        Step.named(re.sub(r"(?i)^(week|yr)s?$", lambda m: m[1][0], str(units)), "lead_units")
        if units
        else None
    )


def _valid_times(side: Side, init: Hashable, lead: Hashable, options: Options) -> xr.Variable:
    starts, leads = xr.broadcast(side.frame[init], side.frame[lead])
    dates, ahead = starts.values, leads.values
    unit = None if ahead.dtype.kind == "m" else _lead_step(side, lead, options)
    if not holds_dates(starts.variable):
        if (
            ahead.dtype.kind == "m"
            or dates.dtype.kind not in "iuf"
            or unit not in (None, Step(months=12))
        ):
            raise InputError(
                f"The start dates {init!r} of {side.label} ({some(side.frame[init].values.flat)}) "
                f"are not dates, so the lead {lead!r} cannot be added to them. Assign dates to "
                f"{init!r}."
            )
        return xr.Variable(starts.dims, dates.astype(np.float64) + ahead)
    if ahead.dtype.kind == "m":
        ticks = to_ticks(dates) + ahead.astype("timedelta64[us]").view(np.int64)
    elif unit is None or ahead.dtype.kind not in "iuf":
        raise InputError(
            f"The lead {lead!r} of {side.label} ({some(side.frame[lead].values.flat)}) has no "
            "units. Say what it counts: lead_units='hours', 'days', 'months' or 'years'."
        )
    elif unit.months:
        # Half months, as in a lead of 0.5, mark the middle of the month that they fall in.
        ticks = calendars.add_months(dates, np.floor(ahead * unit.months).astype(np.int64))
    else:
        ticks = to_ticks(dates) + np.rint(ahead.astype(np.float64) * unit.ticks).astype(np.int64)
    return xr.Variable(starts.dims, from_ticks(ticks, dates))


def _span(side: Side, lead: Hashable, options: Options) -> Step | None:
    labels = side.frame.variables.get(lead)
    unit = (
        _lead_step(side, lead, options)
        if labels is not None and labels.dtype.kind in "iuf"
        else None
    )
    if unit and unit.length >= DAY:
        return unit
    is_period = re.search(
        r"(time|step): *(mean|sum|max|min)", str(side.attrs.get("cell_methods", ""))
    )
    if is_period or side.attrs.get("GRIB_stepType", "instant") != "instant":
        return calendars.step_of(side.frame.variables[VALID].values)
    return None


def find_forecast(side: Side, other: Side, options: Options) -> Forecast | None:
    """The side as a forecast, if it is one and the other side is on plain time."""
    for argument in ("init", "lead"):
        if (name := getattr(options, argument)) is not None:
            get_variable(side.frame, name, argument)
    time = find_time(other.frame)
    if (
        time is None
        or other.frame.variables[time].ndim != 1
        or _lead_axis(other)
        or _stated_valid_time(other)
    ):
        return None
    lead, stated = options.lead or _lead_axis(side), _stated_valid_time(side)
    init = options.init or find_axis(side.frame, "init")
    init = init if options.init or init in side.sizes else None
    if init is None and lead is not None and stated is None:
        # With a lead beside it, a dim called time could hold either kind of date.
        time = find_time(side.frame)
        is_cfgrib = (str(time).lower(), str(lead).lower()) == ("time", "step")
        init = time if is_cfgrib or options.lead else None
    if stated is not None and not (options.init or options.lead or options.lead_units):
        valid = side.frame.variables[stated].compute()
        init = init or next(
            (
                d
                for d in valid.dims
                if d != lead and d in side.frame and holds_dates(side.frame.variables[d])
            ),
            None,
        )
        lead = lead or next((dim for dim in valid.dims if dim != init and valid.ndim == 2), None)
    elif init is not None and lead is not None:
        valid = _valid_times(side, init, lead, options)
    elif init is not None:
        raise InputError(
            f"{side.label} is on start dates ({init!r}) and {other.label} on time, but there is "
            "no lead to tell when each prediction is valid. Name it with lead=, even a scalar "
            f"one, or rename {init!r} to a plain time coordinate."
        )
    else:
        return None
    side = replace(
        side, frame=side.frame.drop_vars([stated], errors="ignore").assign_coords({VALID: valid})
    )
    for dim in valid.dims:
        if (index := side.index(dim)) is not None:
            require_distinct(index, side.label, dim)
    return Forecast(side, init, lead, _span(side, lead, options) if holds_dates(valid) else None)


def on_periods(forecast: Forecast, options: Options, origin: Array) -> Forecast:
    """The forecast with each valid time at the start of its period, leads within one combined."""
    side, valid, lead = forecast.side, forecast.valid, forecast.lead
    if not calendars.whole_months(options.time):
        origin = from_ticks(calendars.in_calendar(origin, valid.values)[0], valid.values)
    edges = calendars.period_edges(valid.values, options.time, "time", origin)
    starts = valid.copy(data=edges[np.searchsorted(edges, to_ticks(valid.values), "right") - 1])
    along = lead if lead in valid.dims else valid.dims[0]
    first = {dim: 0 for dim in valid.dims if dim != along}
    series = replace(side, frame=xr.Dataset(coords={VALID: valid[first]}))
    periods = find_periods(Clock(series, VALID), options, origin)
    if len(periods.starts) < valid.sizes[along] or (periods.needed > 1).any():
        pattern = np.diff(starts.transpose(..., along).values) > 0
        if (pattern != pattern.reshape(-1, pattern.shape[-1])[0]).any() or len(
            set(periods.needed)
        ) > 1:
            raise InputError(
                f"The leads of {side.label} fall into periods of time={options.time!r} "
                "differently for each start date. Select start dates of one hour or month, or "
                "combine the leads first."
            )
    _, firsts = np.unique(periods.numbers, return_index=True)
    labels = side.frame.drop_vars(VALID).isel({along: firsts}, missing_dims="ignore").coords
    side = over_periods(side, along, periods, options.how).with_coords(labels)
    starts = starts[{along: firsts}]
    side = side.with_coords({VALID: (starts.dims, from_ticks(starts.values, valid.values))})
    return replace(forecast, side=side, span=Step.named(options.time, "time"))


def observed_positions(forecast: Forecast, obs: Side, time: Hashable) -> xr.Variable:
    """For each start and lead the position of the observation at its valid time, or -1."""
    valid, stamps = forecast.valid, obs.frame.variables[time]
    require_distinct(stamps.values, obs.label, time)
    owners = f"{forecast.side.label} is valid at {some(valid.values.flat)}"
    owners += f" and {obs.label} has {some(stamps.values)}"
    if holds_dates(valid) != holds_dates(stamps):
        raise InputError(
            f"{owners}: one has dates and the other numbers. For years, pass time='YS'."
        )
    if not holds_dates(valid):
        wanted, inverse = np.unique(valid.values, return_inverse=True)
        positions = (
            match_labels(stamps.values, wanted, "time").positions[inverse].reshape(valid.shape)
        )
    else:
        clock = Clock(obs, time)
        clock.require_known_periods()
        step = clock.step
        require_comparable_days(Clock(forecast.side, VALID), clock, step)
        positions = match_dates(clock.dates, valid.values)
        own = calendars.step_of(valid.values)
        too_fine = forecast.span and step and step.length < 0.9 * forecast.span.length
        too_coarse = own and step and own.length < 0.9 * step.length
        between = fall_between(clock.dates, valid.values[positions < 0], step)
        if too_fine or too_coarse or between or ends_its_period(clock):
            raise InputError(
                f"{owners}, which is another step or stamp along {time!r}. Pass "
                f"time={period_name(step, forecast.span)!r} to bring both to that period, or "
                "select the leads and observations that belong together."
            )
    if (positions < 0).all():
        raise InputError(
            f"{owners}: no time along {time!r} is common to both. Check the periods and the "
            "lead's units."
        )
    return xr.Variable(valid.dims, positions)
