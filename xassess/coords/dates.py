"""Dates as users store them (text, numbers, Arrow, time zones) as datetime64 on one clock."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import Data, find_time, role_of, variables_of, with_variables
from xassess.coords.calendars import holds_dates, to_ticks
from xassess.coords.labels import factorize
from xassess.errors import InputError, examples
from xassess.fields import Array

#: The attribute that marks times in UTC whose days and hours are those of another zone.
DAYS_IN = "days_in_zone"
# UTC, under a name that tells that the dates were written in the local time of several places.
_SEVERAL_ZONES = timezone(timedelta(0), "UTC, from several zones")
# Zones that agree at all stamps may differ between them, so those of the most people come first.
_USUAL_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "Australia/Sydney", "Pacific/Auckland"),
)
_FORMAT_OF_DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}
_OFFSET = r" ?(Z|[+-]\d\d:?\d\d)$"
# Numbers that spell a date outside these years are more likely counts of seconds.
_FIRST_YEAR, _LAST_YEAR = 1700, 2300


@cache
def _other_zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name)


def _zone_names() -> Iterator[str]:
    yield from _USUAL_ZONES
    yield from _other_zones()  # listing them reads the disk, which the usual ones are spared


def in_zone_of_offsets(instants: pd.DatetimeIndex, clocks: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Instants in a zone whose clocks show these dates at all of them, or in UTC if none does.

    A file holds +01:00 in winter and +02:00 in summer, but not the name of the zone.
    """
    known, clocks = instants[instants.notna()], clocks[instants.notna()]
    offsets = clocks - known.tz_localize(None)
    firsts = ~offsets.duplicated()
    samples = list(zip(known[firsts].floor("s").to_pydatetime(), offsets[firsts], strict=True))
    for name in _zone_names():
        may_fit = all(date.astimezone(ZoneInfo(name)).utcoffset() == by for date, by in samples)
        if may_fit and (known.tz_convert(name).tz_localize(None) == clocks).all():
            return instants.tz_convert(name)
    return instants.tz_convert(_SEVERAL_ZONES)


def has_several_zones(frame: xr.Dataset) -> bool:
    """Whether its dates came with offsets that no one zone has."""
    return any(str(index.tz) == str(_SEVERAL_ZONES) for index in _zoned(frame).values())


def in_zones_of(obj: Data, other: xr.Dataset) -> Data:
    """With its zoned dates in the zones that the other's of the same names have."""
    variables, moved = variables_of(obj), {}
    for name, index in _zoned(other).items():
        dates = variables.get(name)
        if dates is not None and isinstance(dates.dtype, pd.DatetimeTZDtype):
            moved[name] = dates.dims, pd.DatetimeIndex(dates.data).tz_convert(index.tz), dates.attrs
    return with_variables(obj, moved)


def _shared_zone(indexes: Sequence[pd.DatetimeIndex]) -> tzinfo | None:
    """One of their zones in which all read as they do in their own, whatever those are called."""
    zones = {str(index.tz): index.tz for index in indexes}
    if len(zones) == 1:
        return indexes[0].tz
    # Fixed offsets are tried last, since one may be no more than a named zone's summer time.
    for zone in sorted(zones.values(), key=lambda zone: zone.utcoffset(None) is not None):
        if all(i.tz_convert(zone).tz_localize(None).equals(i.tz_localize(None)) for i in indexes):
            return zone
    return None


def _zoned(frame: xr.Dataset) -> dict[Hashable, pd.DatetimeIndex]:
    return {
        name: pd.DatetimeIndex(variable.data)
        for name, variable in frame.variables.items()
        if isinstance(variable.dtype, pd.DatetimeTZDtype)
    }


def _are_days(index: pd.DatetimeIndex) -> bool:
    """Whether no day of the zone has more than one stamp."""
    distinct = index.dropna().unique()
    return bool(distinct.tz_localize(None).normalize().is_unique)


def require_zones(frames: Sequence[xr.Dataset], owners: Sequence[str]) -> None:
    """Refuse plain dates beside those of a zone other than UTC: they may be in either."""
    zoned = [_zoned(frame) for frame in frames]
    indexes = (index for found in zoned for index in found.values())
    local = [i for i in indexes if not i.tz_localize(None).equals(i.tz_convert(None))]
    for frame, found, owner in zip(frames, zoned, owners, strict=True):
        if local and not found and (time := find_time(frame)):
            dates = f"pd.DatetimeIndex(data[{time!r}].values).tz_localize(zone)"
            raise InputError(
                f"The dates of {owner} have no time zone and the other side's have one, as in "
                f"{local[0].dropna()[0]}. Give them theirs, such as 'UTC', with .tz_localize(zone) "
                "on their index, or .dt.tz_localize(zone) on their column; in xarray, that is "
                f".assign_coords({time}=({frame[time].dims[0]!r}, {dates}))."
            )


class Clock(NamedTuple):
    zone: tzinfo | str
    #: Whether steps shorter than a day stay in UTC, on their way to the days of the zone. Those
    #: have 23 or 25 hours when the clocks change.
    by_days: bool = False
    #: Whether all stamps stay in UTC, since the zone's clocks show an hour twice.
    repeats: bool = False

    @classmethod
    def of(
        cls, frames: Sequence[xr.Dataset], owners: Sequence[str], *, by_days: bool = False
    ) -> "Clock | None":
        """The frames' common zone, or else UTC. None if none has a zone.

        `by_days`, it is the zone of a side that is on days already, or else the common one.
        """
        indexes = [index for frame in frames for index in _zoned(frame).values()]
        if not indexes:
            return None
        require_zones(frames, owners)
        deciding = (by_days and list(filter(_are_days, indexes))) or indexes
        if (zone := _shared_zone(deciding)) is None:
            return cls("UTC")
        repeats = any(index.tz_localize(None).nunique() < index.nunique() for index in indexes)
        return cls(zone, by_days, repeats and not by_days)

    def read(self, frame: xr.Dataset) -> xr.Dataset:
        """The frame with plain dates in place of those that have a time zone."""
        dates = {}
        for name, index in _zoned(frame).items():
            zone, attrs = self.zone, frame[name].attrs
            if self.repeats or (self.by_days and not _are_days(index)):
                # Results keep the attribute, and a file can hold a zone only by its name.
                named = getattr(zone, "key", None) or getattr(zone, "zone", zone)
                zone, attrs = "UTC", attrs | {DAYS_IN: named}
            dates[name] = frame[name].dims, index.tz_convert(zone).tz_localize(None).values, attrs
        return frame.assign_coords(dates) if dates else frame

    def with_zones(self, frame: xr.Dataset, given: xr.Dataset) -> xr.Dataset:
        """A frame that was read from `given`, with a zone again on the dates that are in UTC."""
        dates = {}
        for name in _zoned(given).keys() & frame.variables.keys():
            stamps = frame.variables[name]
            zone = "UTC" if str(self.zone) == "UTC" else stamps.attrs.get(DAYS_IN)
            if zone is not None and stamps.ndim == 1:
                attrs = {key: value for key, value in stamps.attrs.items() if key != DAYS_IN}
                index = pd.DatetimeIndex(stamps.values, tz="UTC").tz_convert(zone)
                dates[name] = stamps.dims, index, attrs
        return frame.assign_coords(dates)


def to_local(ticks: Array, zone: tzinfo | str) -> Array:
    """Ticks in UTC as the dates that the zone's clocks show."""
    instants = pd.DatetimeIndex(ticks.astype("datetime64[us]"), tz="UTC")
    return instants.tz_convert(zone).tz_localize(None).to_numpy()


def zone_mark(stamps: xr.Variable) -> dict[str, Any]:
    """The attrs that times made from these stamps need, to be read on the same clock."""
    return {DAYS_IN: stamps.attrs[DAYS_IN]} if DAYS_IN in stamps.attrs else {}


def on_local_clock(dates: xr.Variable, stamps: xr.Variable) -> xr.Variable:
    """Dates as the local clocks show them, if the stamps that they come from were kept in UTC."""
    if (zone := stamps.attrs.get(DAYS_IN)) is None or dates.dtype.kind != "M":
        return dates
    local = to_local(to_ticks(dates.values).ravel(), zone)
    return xr.Variable(dates.dims, local.reshape(dates.shape))


def from_local(ticks: Array, zone: tzinfo | str) -> Array:
    """The ticks in UTC at which the zone's clocks first reach these."""
    clocks, is_first = pd.DatetimeIndex(ticks.astype("datetime64[us]")), np.ones(len(ticks), bool)
    instants = clocks.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    return to_ticks(instants.tz_convert(None).to_numpy())


def from_arrow(values: "pd.Index[Any] | pd.Series[Any]") -> pd.DatetimeIndex:
    """Arrow's dates and timestamps as NumPy's, with their time zone."""
    zone = getattr(values.dtype.pyarrow_dtype, "tz", None)
    dtype = "datetime64[us]" if zone is None else pd.DatetimeTZDtype("us", zone)
    if zone is None:
        return pd.DatetimeIndex(values.astype("timestamp[us][pyarrow]").astype(dtype))
    return pd.DatetimeIndex(values.astype(dtype))


def _from_digits(numbers: Array) -> pd.DatetimeIndex | None:
    """20120101 as a date, if all the numbers spell one."""
    known = numbers[numbers == numbers]
    if not len(known) or not 1e7 < known[0] < 1e12 or (known % 1).any():
        return None
    if (digits := len(str(int(known[0])))) not in _FORMAT_OF_DIGITS:
        return None
    codes, distinct = pd.factorize(numbers.astype(np.float64))
    text = distinct.astype(np.int64).astype(str)
    dates = pd.to_datetime(text, format=_FORMAT_OF_DIGITS[digits], errors="coerce")
    is_date = (dates.year >= _FIRST_YEAR) & (dates.year <= _LAST_YEAR)
    if not (is_date & (np.char.str_len(text) == digits)).all():
        return None
    return dates.take(codes, allow_fill=True, fill_value=pd.NaT)


def _from_text(text: Array) -> pd.DatetimeIndex | None:
    """ISO 8601 and WRF's 2020-01-01_06:00:00. 01/02/2024 has two readings, so it stays text."""
    codes, distinct = factorize(text)
    spelt = pd.Index(distinct, dtype=object).astype(str).str.replace("_", "T")
    offsets = spelt.str.extract(rf":\d\d(?:\.\d+)?{_OFFSET}", expand=False)
    try:
        dates = pd.to_datetime(spelt, format="ISO8601", utc=offsets.nunique() > 1)
        if offsets.nunique() > 1:  # as daylight saving time changes them
            clocks = pd.to_datetime(spelt.str.replace(_OFFSET, "", regex=True), format="ISO8601")
            dates = in_zone_of_offsets(dates, clocks)
    except ValueError:
        return None
    return dates.take(codes, allow_fill=True, fill_value=pd.NaT)


def _as_dates(name: Hashable, variable: xr.Variable) -> pd.DatetimeIndex | Array | None:
    """A variable's values as dates, or None if they are none or need no change.

    They are an index, since xarray keeps the time zone of no other kind of array.
    """
    dtype = variable.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return pd.PeriodIndex(variable.values).to_timestamp().to_numpy()
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind == "M":
        return from_arrow(pd.Index(variable.data))
    if dtype.kind not in "OUSTiuf" or variable.ndim != 1:
        return None
    is_time = role_of(name, variable) in ("time", "init")
    if dtype.kind in "iuf":
        return _from_digits(variable.values) if is_time and "units" not in variable.attrs else None
    if variable.chunks is not None and not is_time:
        return None
    values = np.asarray(variable.values)
    kind = pd.api.types.infer_dtype(values[:100])
    if kind in ("date", "datetime") and not holds_dates(variable):
        zones = {getattr(date, "tzinfo", None) for date in values[pd.notna(values)]}
        dates = pd.to_datetime(values, utc=len(zones) > 1)
        if len(zones) == 1 or None in zones:
            return dates
        clocks = [date.replace(tzinfo=None) if pd.notna(date) else None for date in values]
        return in_zone_of_offsets(dates, pd.DatetimeIndex(clocks))
    return _from_text(values) if is_time and kind in ("string", "bytes") else None


def _with_cf_dates(frame: xr.Dataset, counted: set[str]) -> xr.Dataset:
    try:
        return xr.decode_cf(
            frame, mask_and_scale=False, decode_timedelta=False, decode_coords=False
        )
    except ValueError as error:
        raise InputError(
            f"Times in {examples(map(repr, counted))} have no dates in their calendar. Assign "
            "dates, as with xr.date_range; for 'months since', attrs['calendar'] = '360_day' "
            "will do."
        ) from error


def with_dates(obj: Data, *, strict: bool = True) -> Data:
    """The data with dates in their coordinates and time columns, however those were stored.

    Without `strict`, CF times that have no dates stay numbers, which still have an order.
    """
    variables: Mapping[Hashable, xr.Variable] = variables_of(obj)
    units = {name: str(v.attrs["units"]) for name, v in variables.items() if "units" in v.attrs}
    counted: dict[Hashable, str] = {name: text for name, text in units.items() if " since " in text}
    if counted:
        names = [*counted, *(variables[name].attrs.get("bounds") for name in counted)]
        times = xr.Dataset({name: variables[name] for name in names if name in variables})
        try:
            obj = with_variables(obj, dict(_with_cf_dates(times, set(counted.values())).variables))
        except InputError:
            if strict:
                raise
    dated = {}
    for name, variable in variables_of(obj).items():
        if isinstance(variable.dtype, np.dtype) and variable.dtype.kind == "M":
            continue
        # The levels of a stacked dim cannot be replaced one by one.
        is_level = isinstance(variable, xr.IndexVariable) and variable.dims != (name,)
        if not is_level and (dates := _as_dates(name, variable)) is not None:
            dated[name] = variable.dims, dates, variable.attrs
    return with_variables(obj, dated)


def read_as_dates(variable: xr.Variable) -> xr.Variable:
    """A variable that is named as a time, whatever it is called, with dates on its own clock."""
    if variable.dtype.kind in "OUST" and variable.ndim == 1:
        dates = _as_dates("time", variable)
        variable = variable if dates is None else xr.Variable(variable.dims, dates)
    is_zoned = isinstance(variable.dtype, pd.DatetimeTZDtype)
    return xr.Variable(variable.dims, clock_values(variable)) if is_zoned else variable


def clock_values(variable: xr.Variable) -> Array:
    """The values in NumPy, with dates as the clocks of their time zone show them."""
    is_zoned = isinstance(variable.dtype, pd.DatetimeTZDtype)
    values = variable.data if is_zoned else variable.values
    are_objects = values.dtype.kind == "O" and values.ndim == 1
    if is_zoned or (are_objects and pd.api.types.infer_dtype(values) in ("date", "datetime")):
        return pd.DatetimeIndex(values).tz_localize(None).to_numpy()
    return values


def years_as_dates(years: xr.Variable) -> xr.Variable | None:
    """Whole numbers that could be years, as the first day of each."""
    if years.dtype.kind not in "iuf" or ((values := years.values) % 1).any():
        return None
    if not ((values > 500) & (values < 3000)).all():
        return None
    dates = (values - 1970).astype(np.int64).astype("datetime64[Y]").astype("datetime64[s]")
    return xr.Variable(years.dims, dates)
