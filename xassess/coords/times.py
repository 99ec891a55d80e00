"""When values hold: a forecast's start, lead and valid time, in whichever layout they come.

Two of the three fix the third. Plain data have only a valid time.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import (
    Data,
    Labelled,
    bounds_names,
    find_time,
    role_of,
    variables_of,
    with_variables,
)
from xassess.coords.calendars import (
    DAY,
    HOUR,
    PARTS_OF_DATES,
    SECOND,
    Step,
    from_ticks,
    holds_dates,
    to_ticks,
)
from xassess.coords.dates import (
    clock_values,
    on_local_clock,
    read_as_dates,
    years_as_dates,
    zone_mark,
)
from xassess.coords.periods import TimeAxis
from xassess.errors import InputError, some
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
VALID = "valid_time"
_START_ATTRS = {"standard_name": "forecast_reference_time"}
#: A forecast made from an analysis inherits its standard name, so that alone does not tell.
VALID_ATTRS = {"standard_name": "time", "long_name": "valid time"}
_FINER_THAN_DAYS = ("hour", "minute", "second", "microsecond", "nanosecond", "time")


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


def says_valid(obj: Labelled, time: Hashable) -> bool:
    """Whether a variable's name or long name calls it the valid time."""
    long_name = str(variables_of(obj)[time].attrs.get("long_name"))
    return str(time).lower() == VALID or bool(re.search(r"(?i)\bvalid(ity)?\b", long_name))


def _is_valid_time(obj: Labelled, time: Hashable, lead: Hashable) -> bool:
    """Whether a time beside a lead says that it is the valid time."""
    variables = variables_of(obj)
    attrs, leads = variables[time].attrs, variables.get(lead)
    if says_valid(obj, time):
        return True
    if leads is None or lead in obj.dims:
        return False
    # CF's forecast period beside a CF time, as iris writes them, and a table's column of leads.
    is_period = lead == "forecast_period" or leads.attrs.get("standard_name") == "forecast_period"
    is_cf = attrs.get("standard_name") == "time" or attrs.get("axis") == "T"
    return (is_period and is_cf) or leads.ndim > 0 or not leads.values.astype(bool)


@dataclass(frozen=True, eq=False)
class Times:
    """The names of the start, lead and valid time that `obj` states. Messages call it `owner`."""

    obj: Labelled
    owner: str
    #: Those of the values, which a frame of coordinates lacks where they have no labels.
    dims: tuple[Hashable, ...]
    start: Hashable = None
    lead: Hashable = None
    valid: Hashable = None
    #: A lone time beside a lead, which may be the start or the valid time.
    undecided: Hashable = None

    @classmethod
    def of(cls, obj: Labelled, owner: str = "The data", dims: Iterable[Hashable] = ()) -> "Times":
        dims, variables = (*obj.dims, *dims), variables_of(obj)
        roles = {name: role_of(name, variable) for name, variable in variables.items()}
        lead = find_lead(obj, roles, dims)
        start, time = _find_dates(obj, roles, lead)
        if start is not None or lead is None or time is None or variables[time].ndim > 1:
            return cls(obj, owner, dims, start, lead, time)
        if lead in variables[time].dims or _is_valid_time(obj, time, lead):
            return cls(obj, owner, dims, None, lead, time)
        if str(lead).lower() == "step" and lead in variables and is_duration(variables[lead]):
            return cls(obj, owner, dims, time, lead)
        return cls(obj, owner, dims, None, lead, None, time)

    def _variable(self, name: Hashable) -> xr.Variable:
        variable = variables_of(self.obj)[name]
        if isinstance(variable.dtype, pd.DatetimeTZDtype):
            return read_as_dates(variable)
        return variable.to_base_variable()

    def _is_axis(self, name: Hashable) -> bool:
        return name is not None and (name in self.dims or not self._variable(name).ndim)

    @property
    def is_plain(self) -> bool:
        """Whether there is no start and no lead."""
        return self.start is None and self.lead is None and not self.is_forecast

    @cached_property
    def is_forecast(self) -> bool:
        """Whether values are laid out by start and lead, not along the time at which they hold."""
        if self.valid is None:
            return self._is_axis(self.start) and self._is_axis(self.lead)
        if self.valid in self.dims:
            return False
        dims, is_named = variables_of(self.obj)[self.valid].dims, str(self.valid).lower() == VALID
        if not dims:
            is_laid_out = self.start in self.dims or self.lead in self.dims
            return is_laid_out or (is_named and self.start is not None)
        return self.start in dims or self.lead in dims or (is_named and len(dims) == 2)

    @cached_property
    def start_dim(self) -> Hashable:
        """The dim along which a forecast's start changes."""
        if self.start in self.dims:
            return self.start
        dims = () if self.valid is None or not self.is_forecast else self._variable(self.valid).dims
        return next((dim for dim in dims if dim != self.lead), None)

    @cached_property
    def lead_dim(self) -> Hashable:
        """The dim along which the lead changes, even if only the valid times tell by how much."""
        if self.lead in self.dims:
            return self.lead
        dims = () if self.valid is None or not self.is_forecast else self._variable(self.valid).dims
        return next((dim for dim in dims if dim != self.start_dim), None)

    def dim_called(self, name: Hashable) -> Hashable:
        """The dim that "time", "init" or "lead" stands for in any layout; else the name itself."""
        if name == "lead" and self.lead_dim is not None:
            return self.lead_dim
        if name not in ("time", VALID, "init"):
            return name
        if self.is_forecast and self.start_dim is not None:
            return self.start_dim
        dims = () if self.valid is None or name == "init" else self._variable(self.valid).dims
        return dims[0] if len(dims) == 1 and role_of(dims[0]) == "time" else name

    def is_beside_valid_time(self, name: Hashable) -> bool:
        """Whether these are other dates along a dim of valid times, as cfgrib's starts may be."""
        if self.valid not in self.dims or variables_of(self.obj)[name].dims != (self.valid,):
            return False
        return name == self.start or says_valid(self.obj, self.valid)

    def require_decided(self, *, has_option: bool = False) -> None:
        """`has_option`: whether the caller takes ``init=``."""
        if (time := self.undecided) is None:
            return
        start = f"Pass init={time!r}" if has_option else f"Use .rename({time}='init')"
        raise InputError(
            f"{self.owner} has the lead {self.lead!r}, so its {time!r} may be the start date or "
            f"the valid time. {start} if it is the start, or .rename({time}='valid_time') if it is "
            "not."
        )

    def _moved(self, name: Hashable, sign: int) -> xr.Variable:
        """The times of this variable, a lead later or earlier."""
        if self.lead not in variables_of(self.obj):
            raise InputError(
                f"The lead {self.lead!r} of {self.owner} has no labels. Add them, as in "
                f".assign_coords({self.lead}=pd.to_timedelta([1, 2], 'D'))."
            )
        times, leads = self._variable(name), self._variable(self.lead)
        sizes = {**times.sizes, **leads.sizes}
        lengths = lead_lengths(self.lead, leads)
        if not holds_dates(times):
            # Numbers are years, or else count what the lead does.
            fitting = None, Step(months=12), lead_unit(name, times)
            is_alike = leads.dtype.kind != "m" and lead_unit(self.lead, leads) in fitting
            if times.dtype.kind not in "iuf" or not is_alike:
                raise InputError(
                    f"The times {name!r} of {self.owner} ({some(times.values.flat)}) are not "
                    f"dates, so the lead {self.lead!r} cannot be added to them. Assign dates to "
                    f"{name!r}."
                )
            return xr.Variable(sizes, (times.astype(float) + sign * leads).set_dims(sizes).values)
        if lengths is None:
            raise InputError(
                f"The lead {self.lead!r} of {self.owner} ({some(leads.values.flat)}) has no "
                "units. Say what it counts: lead_units='hours', 'days', 'months' or 'years' in "
                "assess, or the same as its attrs['units']."
            )
        dates, ahead = (
            xr.Variable(dims, values).set_dims(sizes).values
            for dims, values in [(times.dims, clock_values(times)), (leads.dims, sign * lengths[0])]
        )
        ticks = calendars.add_months(dates, ahead) if lengths[1] else to_ticks(dates) + ahead
        moved = xr.Variable(sizes, from_ticks(np.asarray(ticks), dates))
        if dates.dtype != object:
            moved = moved.where(times.notnull() & leads.notnull())
        moved.attrs = zone_mark(times)
        return moved

    @cached_property
    def valid_times(self) -> xr.Variable | None:
        """When each value holds. Data on start dates alone, without a lead, hold at those."""
        self.require_decided()
        if self.valid is not None:
            return self._variable(self.valid)
        if self.start is None:
            return None
        return self._variable(self.start) if self.lead is None else self._moved(self.start, 1)

    @cached_property
    def start_dates(self) -> xr.Variable | None:
        self.require_decided()
        if self.start is not None:
            return self._variable(self.start)
        return None if self.lead is None or self.valid is None else self._moved(self.valid, -1)

    @cached_property
    def leads(self) -> xr.Variable | None:
        if self.lead in variables_of(self.obj):
            return self._variable(self.lead)
        if self.start is None or self.valid is None:
            return None
        start, valid = self._variable(self.start), self._variable(self.valid)
        if not holds_dates(start) or not holds_dates(valid):
            return None
        ticks = [xr.Variable(v.dims, to_ticks(v.values)) for v in (start, valid)]
        return (ticks[1] - ticks[0]).astype("timedelta64[us]")

    @cached_property
    def axis(self) -> TimeAxis | None:
        """The valid times with their bounds, if they are dates."""
        valid = self.valid_times
        if valid is None or not _are_dates(valid):
            return None
        if self.valid is not None or self.lead is None:
            return TimeAxis(self.obj, self.start if self.valid is None else self.valid, self.owner)
        return TimeAxis(xr.Dataset(coords={VALID: valid}), VALID, self.owner)

    def means_valid_time(self, name: Hashable) -> bool:
        """The names time and valid_time do in every layout, even if the starts are called so."""
        if name in (None, self.lead) or (self.valid, self.start, self.undecided) == (None,) * 3:
            return False
        is_called_time = name == self.start and role_of(name) == "time"
        return name in ("time", VALID, self.valid, self.undecided) or is_called_time

    def named(
        self, name: Hashable, advice: str | None = None, *, of_stamps: bool = False
    ) -> xr.Variable | None:
        """The values of "time", "init", "lead" or a part of dates such as "time.month".

        None if the name is none of these. `advice` is that of `TimeAxis.calendar_dates`. Days and
        longer parts are those of each value's period, unless they are to be `of_stamps`.
        """
        variables = variables_of(self.obj)
        is_whole = name in variables or not isinstance(name, str)
        base, _, part = (name, "", "") if is_whole else str(name).partition(".")
        values: xr.Variable | None
        if self.means_valid_time(base):
            is_of_periods = part and part not in _FINER_THAN_DAYS and not of_stamps
            axis = self.axis if is_of_periods else None
            values = self.valid_times if axis is None else axis.calendar_dates(advice)
            base = base if self.valid is None else self.valid
        elif base in variables:
            values = self._variable(base) if part else None
        else:
            values = self.start_dates if base == "init" else self.leads if base == "lead" else None
        return _part_of(values, part, name, base) if values is not None and part else values

    def marked(self, obj: Data) -> Data:
        """`obj` with attrs that state this reading, whatever its variables are called later."""
        if self.lead is None and not self.is_forecast:
            return obj
        lone = None if self.start is not None else self.valid
        return _with_attrs(
            obj, {self.start: _START_ATTRS, self.lead: LEAD_ATTRS, lone: VALID_ATTRS}
        )


def _find_dates(
    obj: Labelled, roles: Mapping[Hashable, str | None], lead: Hashable
) -> tuple[Hashable, Hashable]:
    """The names of the start dates and of the time, where there are such."""
    variables = variables_of(obj)
    starts = [name for name, role in roles.items() if role == "init"]
    times = [name for name, role in roles.items() if role == "time" and name != lead]
    if len(starts) > 1 or len(times) > 1:
        bounds = bounds_names(obj)
        starts = [name for name in starts if name not in bounds]
        times = [name for name in times if name not in bounds]

    def likelihood(name: Hashable) -> tuple[bool, ...]:
        variable = variables[name]
        is_stated = str(name).lower() == VALID or (variable.ndim > 1 and lead in variable.dims)
        is_axis = variable.ndim > 0, name in obj.dims, name in obj.coords
        return holds_dates(variable), is_stated, *is_axis

    start = max(starts, key=lambda name: name in obj.dims, default=None)
    time = max(times, key=likelihood) if len(times) > 1 else next(iter(times), None)
    if variables and (time is None or (start is lead is None and not variables[time].ndim)):
        dated = find_time(obj)
        time = time if dated in (None, start, lead) else dated
    if start is None and time is not None and time not in obj.dims:
        start = _start_behind(obj, time, times)
    return start, time


def _start_behind(obj: Labelled, valid: Hashable, times: list[Hashable]) -> Hashable:
    """Beside a stated valid time, other dates are the starts, as cfgrib's `time` is."""
    variables = variables_of(obj)
    dims = variables[valid].dims
    if str(valid).lower() != VALID and len(dims) < 2:
        return None
    names = [*dims, *(name for name in times if name != valid and name == "time")]
    return next((n for n in names if n in variables and holds_dates(variables[n])), None)


def _are_dates(variable: xr.Variable) -> bool:
    """Chunked objects are read to see whether they are cftime's."""
    return holds_dates(variable.compute() if variable.dtype == object else variable)


def _part_of(dates: xr.Variable, part: str, name: Hashable, base: Hashable) -> xr.Variable:
    dates = on_local_clock(read_as_dates(dates), dates)
    if part == "year" and role_of(base) in ("time", "init") and years_as_dates(dates) is not None:
        return dates
    if dates.dtype.kind != "m" and not _are_dates(dates):
        raise InputError(
            f"{name!r} needs dates, but {base!r} holds {some(dates.values.flat)}. Convert them "
            "with pd.to_datetime(labels, format=...)."
        )
    try:
        values = getattr(xr.DataArray(dates).dt, part).variable.to_base_variable()
    except AttributeError as error:
        raise InputError(
            f"{name!r} is no part of dates. Use one such as {', '.join(PARTS_OF_DATES)}."
        ) from error
    values.attrs = {}
    # The season of a missing date would be the text "nan".
    return values.where(dates.notnull(), "") if values.dtype.kind == "U" else values


def _with_attrs(obj: Data, attrs: dict[Hashable, dict[str, Any]]) -> Data:
    variables, changed = variables_of(obj), {}
    for name, added in attrs.items():
        if name not in variables or added.items() <= variables[name].attrs.items():
            continue
        # The levels of a stacked dim cannot be replaced one by one.
        if name in obj.dims or name not in obj.xindexes:
            changed[name] = variables[name].copy(deep=False)
            changed[name].attrs |= added
    return with_variables(obj, changed)


def as_start(obj: Data, time: Hashable) -> Data:
    return _with_attrs(obj, {time: _START_ATTRS})


def as_valid_time(obj: Data, time: Hashable) -> Data:
    return _with_attrs(obj, {time: VALID_ATTRS})


def times_along(times: Times, sizes: Mapping[Hashable, int]) -> xr.Variable | None:
    """The times that order values along one of these dims; of a forecast, its start dates."""
    variables = variables_of(times.obj)
    time = times.valid if times.undecided is None else times.undecided
    is_plain = time is not None and not times.is_forecast and variables[time].ndim == 1
    names = [time, times.start] if is_plain else [times.start, time]
    for name in (*names, *(variables[time].dims if time is not None else ())):
        found = variables.get(name)
        if found is None or found.ndim != 1 or found.dims[0] not in sizes:
            continue
        found = found.to_base_variable().compute()
        if found.dtype.kind in "iufm" or holds_dates(found):
            return found
        if name == time:
            raise InputError(
                f"{name!r} holds text like {some(found.values)}, whose order in time is not "
                "known. Convert it with pd.to_datetime(labels, format=...)."
            )
    if time is not None and (along := sizes.keys() & set(variables[time].dims)):
        first = {dim: 0 for dim in variables[time].dims if dim not in along}
        return variables[time][first].compute()
    unlabelled = [dim for dim in sizes if role_of(dim) in ("time", "init")]
    return xr.Variable(unlabelled[:1], np.arange(sizes[unlabelled[0]])) if unlabelled else None


def declared(
    frame: xr.Dataset, init: Hashable, lead: Hashable, lead_units: str | None
) -> xr.Dataset:
    """The frame with attrs that state what the user has said of its start and lead."""
    frame = _with_attrs(frame, {lead: LEAD_ATTRS})
    if lead is None and lead_units is not None:
        columns = (name for name, v in frame.variables.items() if role_of(name, v) == "lead")
        lead = Times.of(frame).lead or next(columns, None)
    if lead in frame.variables and lead_units is not None and frame[lead].dtype.kind in "iuf":
        if step_of_units(lead_units) is None:
            Step.named(lead_units, "lead_units")  # which refuses what is no duration either
        frame = _with_attrs(frame, {lead: {**LEAD_ATTRS, "units": lead_units}})
        # The user's units overrule stated valid times.
        if (times := Times.of(frame)).is_forecast and None not in (times.valid, times.start):
            frame = times.marked(frame).drop_vars([times.valid])
    times = Times.of(frame)
    if init not in frame.variables and lead in frame.variables and times.start is None:
        # Naming the lead says that a lone time beside it is the start.
        time = times.undecided or times.valid
        is_lone = time is not None and frame[time].ndim == 1 and lead not in frame[time].dims
        init = time if is_lone else None
    is_valid = init is not None and init == times.valid and says_valid(frame, init)
    return frame if is_valid else as_start(frame, init)
