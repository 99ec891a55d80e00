"""Samples in order of time: their steps, periods and neighbours."""

from collections.abc import Callable, Hashable
from datetime import timedelta

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xassess.coords import calendars
from xassess.coords.dates import read_as_dates
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.partition import Numbers, Withhold, expand
from xassess.folds.splitter import is_count

# A number of steps, a calendar period or a duration.
Span = int | str | timedelta | np.timedelta64


class Timeline:
    """The distinct times among `values`, which are dates, durations or numbers, are its steps."""

    def __init__(
        self,
        values: Array,
        name: Hashable,
        by_calendar: Callable[[], Array] | None = None,
    ) -> None:
        """`by_calendar` gives dates that tell each value's month or year, as its stamp may not."""
        self.name, self._by_calendar = name, by_calendar
        if values.dtype.kind in "OUST":
            values = read_as_dates(xr.Variable("i", values, fastpath=True)).values
        self.known = xr.Variable("i", values, fastpath=True).notnull().values
        times = values[self.known]
        if not times.size:
            raise InputError(f"All of {name!r} is missing. Name another time with dim=.")
        self.dated = calendars.holds_dates(xr.Variable("i", times, fastpath=True))
        if not self.dated and times.dtype.kind not in "fium":
            raise InputError(
                f"{name!r} holds neither dates nor numbers but values like {times[0]!r}. Convert "
                "them with pd.to_datetime(labels, format=...), or name another time with dim=."
            )
        sortable = calendars.to_ticks(times) if times.dtype == object else times
        # `step` is the step of each known value.
        _, first, self.step = np.unique(sortable, return_index=True, return_inverse=True)
        self.steps, self._first = times[first], first

    def periods(self, span: Span, argument: str) -> Numbers:
        """A number for each step, which rises where a period of this span begins."""
        if is_count(span):
            return np.arange(len(self.steps)) // min(span, len(self.steps))
        ticks = self._ticks(span, argument)
        if not self.dated:
            return (ticks - ticks[0]) // calendars.duration(span, argument)
        dates = self.steps
        if self._by_calendar is not None:
            dates = self._by_calendar()[self.known][self._first]
        return np.searchsorted(
            calendars.period_edges(dates, span, argument), calendars.to_ticks(dates), "right"
        )

    def neighbours(self, span: Span, argument: str) -> Withhold:
        """A function from positions among the values to the positions at most `span` from them."""
        last = self.reach(span, argument)
        first = np.searchsorted(last, np.arange(len(last)))
        in_order = np.flatnonzero(self.known)[np.argsort(self.step, kind="stable")]
        begins = np.r_[0, np.cumsum(np.bincount(self.step))]
        step_of = np.full(len(self.known), -1)
        step_of[self.known] = self.step

        def near(positions: Numbers) -> Numbers:
            steps = np.unique(step_of[positions])
            steps = steps[steps >= 0]
            starts, stops = begins[first[steps]], begins[last[steps] + 1]
            starts[1:] = np.maximum(starts[1:], stops[:-1])
            return in_order[expand(starts, stops)]

        return near

    def reach(self, span: Span, argument: str) -> Numbers:
        """For each step, the last one that is at most `span` later."""
        n = len(self.steps)
        if is_count(span):
            return np.minimum(np.arange(n) + min(span, n), n - 1)
        ticks = self._ticks(span, argument)
        months = calendars.whole_months(span)
        if not months:
            return np.searchsorted(ticks, ticks + calendars.duration(span, argument), "right") - 1
        month = calendars.month_numbers(self.steps)
        day = (ticks - calendars.month_starts(month, self.steps)) // calendars.DAY + 1
        if ((day >= 14) & (day <= 17)).all() and np.diff(month).all():
            # Stamps in the middle of their months drift: 15 February to 16 March is one month.
            return np.searchsorted(month, month + months[0], "right") - 1
        # A month before 31 March is 28 February, but not the reverse: either direction counts.
        later = np.maximum.accumulate(calendars.add_months(self.steps, months[0]))
        earlier = np.minimum.accumulate(calendars.add_months(self.steps, -months[0])[::-1])[::-1]
        forward = np.searchsorted(ticks, later, "right")
        return np.maximum(forward, np.searchsorted(earlier, ticks, "right")) - 1

    def _ticks(self, span: Span, argument: str) -> NDArray[np.int64]:
        if self.dated:
            return calendars.to_ticks(self.steps)
        if self.steps.dtype.kind == "m" and not calendars.whole_months(span):
            return self.steps.astype("timedelta64[us]").view(np.int64)
        raise InputError(
            f"{argument}={span!r} needs dates, but {self.name!r} starts at {self.steps[0]}. "
            f"Give {argument}= as a whole number of steps, or name the dates with dim=."
        )
