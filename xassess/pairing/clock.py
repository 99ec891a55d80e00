"""A side's time axis: its stamps, the periods that they stand for, and moving them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo import calendars
from xassess.geo.axes import bounds_name, find_time, without_bounds
from xassess.geo.calendars import DAY, Step, from_ticks, holds_dates, to_ticks
from xassess.pairing.report import shown
from xassess.pairing.side import Side


@dataclass(frozen=True)
class Clock:
    side: Side
    name: Hashable

    @classmethod
    def of(cls, side: Side, argument: str) -> "Clock":
        """The side's time axis, which `argument` needs."""
        name = find_time(side.frame)
        if name is None or not holds_dates(side.frame.variables[name]):
            raise InputError(
                f"{argument}= needs a time coordinate with dates, and {side.label} has none."
            )
        return cls(side, name)

    @property
    def stamps(self) -> xr.Variable:
        return self.side.frame.variables[self.name]

    @cached_property
    def dates(self) -> Array:
        dates = self.stamps.values
        if dates.dtype.kind == "M" and np.isnat(dates).any():
            raise InputError(
                f"{self.side.label} has missing dates in {self.name!r}. Drop them with "
                f".dropna({self.stamps.dims[0]!r}) on a Dataset, or .isel with .notnull()."
            )
        return dates

    @property
    def stored_bounds(self) -> xr.Variable | None:
        bounds = self.side.frame.variables.get(bounds_name(self.stamps))
        return None if bounds is None else bounds.transpose(*self.stamps.dims, ...)

    @cached_property
    def bounds(self) -> Array | None:
        """The ticks at which each value's period starts and ends. Chunked bounds are read."""
        if (
            self.stored_bounds is None
            or (dates := self.stored_bounds.values).dtype.kind not in "MO"
        ):
            return None
        bounds = np.sort(to_ticks(dates), axis=-1)
        return bounds if np.ptp(bounds, axis=-1).all() else None

    @cached_property
    def middles(self) -> Array:
        """A date within each value's period: the middle if bounds tell, else the stamp."""
        if self.bounds is None:
            return self.dates
        return from_ticks(self.bounds.sum(axis=-1) // 2, self.dates)

    @property
    def starts(self) -> Array:
        """When each value's period starts if bounds tell, else its stamp."""
        return self.dates if self.bounds is None else from_ticks(self.bounds[..., 0], self.dates)

    @cached_property
    def step(self) -> Step | None:
        if self.bounds is None:
            return calendars.step_of(self.dates)
        width = int(np.median(np.ptp(self.bounds, axis=-1)))
        months = round(width / Step(months=1).length)
        is_months = months and abs(width - Step(months=months).length) <= (2.5 + months / 2) * DAY
        return Step(months=months) if is_months else Step(ticks=width)

    def require_known_periods(self) -> None:
        """Refuse monthly or longer values on a period's edge, whose bounds were left behind."""
        name = bounds_name(self.stamps)
        if name is None or self.stored_bounds is not None or not (self.step and self.step.months):
            return
        starts = calendars.month_starts(calendars.month_numbers(self.dates), self.dates)
        if (to_ticks(self.dates) == starts).all():
            role = self.side.label.split()[0]
            raise InputError(
                f"{self.side.label} is stamped on the edge of its periods "
                f"({shown(self.dates.flat[0])}), and the bounds {name!r} that say whether a stamp "
                "starts or ends one are not there. Pass the Dataset that has them, or "
                f"{role}_shift='0h' if stamps start their period, or "
                f"{role}_shift='-{self.step.months}MS' if they end it."
            )

    def with_ticks(self, ticks: Array, bounds: Array | None, like: Array) -> Side:
        """The side with other stamps and bounds, in the calendar of `like`."""
        attrs = without_bounds(self.stamps.attrs)
        coords: dict[Any, Any] = {}
        if bounds is not None and self.stored_bounds is not None:
            attrs["bounds"] = bounds_name(self.stamps)
            coords[attrs["bounds"]] = (self.stored_bounds.dims, from_ticks(bounds, like))
        coords[self.name] = (self.stamps.dims, from_ticks(ticks, like), attrs)
        frame = self.side.frame.drop_vars([bounds_name(self.stamps)], errors="ignore")
        return replace(self.side, frame=frame.assign_coords(coords))

    def shifted(self, by: Any, argument: str) -> Side:
        bounds = self.bounds
        if bounds is not None:
            bounds = calendars.shift(from_ticks(bounds, self.dates), by, argument)
        return self.with_ticks(calendars.shift(self.dates, by, argument), bounds, self.dates)


def _zones(side: Side) -> dict[Hashable, Any]:
    dtypes = {name: variable.dtype for name, variable in side.frame.variables.items()}
    return {name: d.tz for name, d in dtypes.items() if isinstance(d, pd.DatetimeTZDtype)}


def without_time_zones(sides: list[Side]) -> list[Side]:
    """Sides on one clock: their common zone's if no stamp then repeats, else UTC."""
    zones = [_zones(side) for side in sides]
    if not any(zones):
        return sides
    stamps = [
        {name: pd.DatetimeIndex(side.frame.variables[name].data) for name in own}
        for side, own in zip(sides, zones, strict=True)
    ]
    indexes = [index for own in stamps for index in own.values()]
    naive = [
        side for side, own in zip(sides, zones, strict=True) if not own and find_time(side.frame)
    ]
    local = [i for i in indexes if not i.tz_localize(None).equals(i.tz_convert(None))]
    if naive and local:
        raise InputError(
            f"The dates of {naive[0].label} have no time zone and the other side's are in "
            f"{local[0].tz}. Give them theirs with .tz_localize(zone)."
        )
    keep_wall = len({str(index.tz) for index in indexes}) == 1 and all(
        index.tz_localize(None).nunique() == index.nunique() for index in indexes
    )
    return [
        side.with_coords(
            {
                name: (
                    side.frame[name].dims,
                    (i.tz_localize if keep_wall else i.tz_convert)(None).values,
                )
                for name, i in own.items()
            }
        )
        for side, own in zip(sides, stamps, strict=True)
    ]
