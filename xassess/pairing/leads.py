"""Predictions on start date and lead: finding those axes, and when each value is valid."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.geo import calendars
from xassess.geo.axes import find_axis, find_time, get_variable, role_of
from xassess.geo.calendars import DAY, Step, from_ticks, holds_dates, to_ticks
from xassess.pairing.labels import require_distinct
from xassess.pairing.options import Options
from xassess.pairing.report import some
from xassess.pairing.side import Side

VALID = "valid_time"
_TIME_UNITS = r"(?i)(second|minute|hour|day|week|month|year)s?$|[hd]$"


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


def _is_duration(labels: xr.Variable | None) -> bool:
    if labels is None:
        return False
    return labels.dtype.kind == "m" or bool(
        re.match(_TIME_UNITS, str(labels.attrs.get("units", "")))
    )


def _lead_axis(side: Side, options: Options | None = None) -> Hashable:
    variables = side.frame.variables
    for dim in side.sizes:
        is_step = str(dim).lower() == "step" and (
            _is_duration(variables.get(dim))
            or (options and options.lead_units)
            or find_axis(side.frame, "init")
        )
        if is_step or role_of(dim, variables.get(dim)) == "lead":
            return dim if dim in variables else None
    return next(
        (dim for dim in side.sizes if dim in variables and variables[dim].dtype.kind == "m"), None
    )


def _time_as_start(side: Side, lead: Hashable, options: Options) -> Hashable:
    """A dim called time beside a lead could hold either kind of date."""
    time = find_time(side.frame)
    if time is None or str(lead).lower() == "step" or options.lead or options.lead_units:
        return time
    is_valid = str(time).lower() == VALID or side.frame[time].attrs.get("standard_name") == "time"
    if not is_valid and (
        _is_duration(side.frame.variables[lead]) or str(lead).lower() == "forecastmonth"
    ):
        raise InputError(
            f"{side.label} has the lead {lead!r}, so its {time!r} may be the start date or the "
            f"valid time. Pass init={time!r} if it is the start, or .rename({time}='valid_time') "
            "if it is not."
        )
    return None


def observed_at_valid_time(obs: Side, pred: Side) -> Side:
    """An analysis in a forecast's layout, with one valid time per start, on those valid times."""
    name = _stated_valid_time(obs)
    if name is None or (valid := obs.frame.variables[name]).ndim != 1:
        return obs
    if name in pred.frame.variables and pred.frame.variables[name].compute().equals(
        valid.compute()
    ):
        return obs
    frame = obs.frame.drop_vars([name]).assign_coords({valid.dims[0]: valid.values})
    return replace(obs, frame=frame).rename(
        {} if valid.dims[0] == "time" else {valid.dims[0]: "time"}
    )


def _lead_step(side: Side, lead: Hashable, options: Options) -> Step | None:
    """What one unit of a numeric lead counts."""
    units = options.lead_units or side.frame.variables[lead].attrs.get("units")
    return Step.named(units, "lead_units") if units else None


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
    lead, stated = options.lead or _lead_axis(side, options), _stated_valid_time(side)
    init = options.init or find_axis(side.frame, "init")
    init = init if options.init or init in side.sizes else None
    if init is None and lead is not None and stated is None:
        init = _time_as_start(side, lead, options)
    if stated is not None and not options.lead_units:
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
    elif init is not None and role_of(time, other.frame.variables[time]) != "init":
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
