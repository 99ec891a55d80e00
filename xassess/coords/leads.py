"""Leads: which variable is one, and how long its labels are."""

import re
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import Labelled, role_of, variables_of
from xassess.coords.calendars import DAY, HOUR, PARTS_OF_DATES, SECOND, Step, holds_dates
from xassess.errors import InputError
from xassess.fields import Array

LEAD_ATTRS = {"standard_name": "forecast_period"}
#: The attribute of leads that each begin a period, which it names as `time=` does.
PERIOD = "period"

_STEP_OF_UNITS = {
    r"s|secs?|seconds?": Step(ticks=SECOND),
    r"mins?|minutes?": Step(ticks=60 * SECOND),
    r"h|hrs?|hours?": Step(ticks=HOUR),
    r"d|days?": Step(ticks=DAY),
    r"pentads?": Step(ticks=5 * DAY),
    r"weeks?": Step(ticks=7 * DAY),
    r"months?": Step(months=1),
    r"seasons?": Step(months=3),
    r"yrs?|years?": Step(months=12),
}
_UNITS_OF_NAME = {"forecast_hour": "hours", "fhr": "hours", "forecastmonth": "months"}


def step_of_units(units: object) -> Step | None:
    text = str(units).strip().lower()
    return next((step for names, step in _STEP_OF_UNITS.items() if re.fullmatch(names, text)), None)


def is_duration(variable: xr.Variable) -> bool:
    units = variable.attrs.get("units")
    return variable.dtype.kind == "m" or (units is not None and step_of_units(units) is not None)


def lead_unit(name: Hashable, leads: xr.Variable) -> Step | None:
    """What one of a lead's numbers counts, if its units or its name say."""
    units = leads.attrs.get("units")
    units = _UNITS_OF_NAME.get(str(name).lower()) if units in (None, "", "1") else units
    if units is None or leads.dtype.kind not in "iuf":
        return None
    try:
        return step_of_units(units) or Step.named(units, "units")
    except InputError:
        return None


def lead_lengths(name: Hashable, leads: xr.Variable) -> tuple[Array, bool] | None:
    """Leads as whole months or else as ticks, and whether they are months. None without units."""
    if leads.dtype.kind == "m":
        return calendars.duration_ticks(leads.values), False
    if (unit := lead_unit(name, leads)) is None:
        return None
    # ECMWF's first forecast month is the month of the start.
    counts = leads.values.astype(np.float64) - (str(name).lower() == "forecastmonth")
    if unit.months:
        # Half months, as in a lead of 0.5, mark the middle of the month that they fall in.
        return np.floor(counts * unit.months).astype(np.int64), True
    return np.rint(counts * unit.ticks).astype(np.int64), False


def _is_lead(obj: Labelled, name: Hashable, role: str | None) -> bool:
    variables = variables_of(obj)
    variable = variables[name]
    is_axis = name in obj.dims or (not variable.ndim and name in obj.coords)
    if role == "lead":
        is_stated = variable.attrs.get("standard_name") == "forecast_period"
        if is_stated or is_duration(variable) or lead_unit(name, variable) is not None:
            return True
        # A column `lead`, or one in other units, may be the metal.
        return is_axis and variable.attrs.get("units") in (None, "", "1")
    if not is_axis or not is_duration(variable):
        return False
    if role == "time":  # elapsed time, beside the dates that it leads to
        return variable.dtype.kind == "m" and any(map(holds_dates, variables.values()))
    return role is None and str(name).lower() not in PARTS_OF_DATES


def find_lead(
    obj: Labelled, roles: Mapping[Hashable, str | None], dims: Iterable[Hashable]
) -> Hashable:
    """A dim or scalar that is a duration or has a lead's name, or else such a column."""
    variables = variables_of(obj)
    found = [
        name
        for name, role in roles.items()
        if variables[name].dtype.kind in "iufm" and _is_lead(obj, name, role)
    ]
    if found:
        return max(found, key=lambda n: (n in obj.dims, roles[n] == "lead", not variables[n].ndim))
    return next((dim for dim in dims if dim not in variables and role_of(dim) == "lead"), None)


def as_leads(name: Hashable, like: xr.Variable | None, counts: Array, step: Step) -> xr.Variable:
    """So many steps from the start, as labels in the units of the leads `like` where those fit."""
    unit = None if like is None else lead_unit(name, like)
    if step.months:
        months = counts * step.months + (str(name).lower() == "forecastmonth")
        return xr.Variable((name,), months, {**LEAD_ATTRS, "units": "months"})
    if like is None or unit is None or unit.months:
        dtype = like.dtype if like is not None and like.dtype.kind == "m" else "timedelta64[ns]"
        durations = (counts * step.ticks).astype("timedelta64[us]").astype(dtype)
        return xr.Variable((name,), durations, dict(LEAD_ATTRS))
    numbers = counts * step.ticks / unit.ticks
    return xr.Variable(
        (name,), numbers if (numbers % 1).any() else numbers.astype(like.dtype), like.attrs
    )
