"""Dates with a time zone: the clock on which those of several sides are read."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import Data, find_time, variables_of, with_variables
from xassess.coords.calendars import to_ticks
from xassess.errors import InputError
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
