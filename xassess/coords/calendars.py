"""Dates in any CF calendar as integers, and the periods and durations that strings name."""

import re
from datetime import timedelta
from typing import Any, NamedTuple

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.errors import InputError

#: A length of time, such as "6h", or where calendar periods are allowed, "MS".
Duration = str | timedelta | np.timedelta64

# Ticks are microseconds since 1970 in the dates' own calendar.
SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_TICK_UNITS = "microseconds since 1970-01-01"

# Periods are always counted from their start, however the alias is spelt.
_START_ALIAS = {
    **dict.fromkeys(["Y", "YE", "YS", "A", "AS", "YEAR", "YEARS", "YR"], "YS"),
    **dict.fromkeys(["Q", "QE", "QS"], "QS"),
    **dict.fromkeys(["M", "ME", "MS", "MONTH", "MONTHS"], "MS"),
}
_MONTHS_IN = {"YS": 12, "QS": 3, "MS": 1}
#: The dims that a climatology lies along, in place of time.
PARTS_OF_DATES = ("year", "season", "quarter", "month", "day", "dayofyear", "dayofweek", "hour")
MONTH_NAMES = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


def holds_dates(variable: xr.Variable) -> bool:
    """Whether the values are datetime64 or cftime dates. Chunked values are not read."""
    if variable.dtype.kind == "M":
        return True
    if variable.dtype != object or variable.chunks is not None or not variable.size:
        return False
    return isinstance(variable.values.flat[0], cftime.datetime)


def calendar_of(dates: NDArray[Any]) -> str:
    return dates.flat[0].calendar if dates.dtype == object else "proleptic_gregorian"


def to_ticks(dates: NDArray[Any]) -> NDArray[np.int64]:
    if dates.dtype == object:
        return np.asarray(cftime.date2num(dates, _TICK_UNITS, calendar_of(dates)), np.int64)
    return dates.astype("datetime64[us]").view(np.int64)


def as_numbers(times: NDArray[Any]) -> NDArray[np.float64]:
    """Dates as ticks, and other times as they are, with NaN for missing ones."""
    known, numbers = pd.notna(times), np.full(times.shape, np.nan)
    present = times[known]
    numbers[known] = to_ticks(present) if times.dtype.kind in "MO" else present.astype(float)
    return numbers


def from_ticks(ticks: NDArray[np.int64], like: NDArray[Any]) -> NDArray[Any]:
    """Dates of the type and calendar of `like`."""
    if like.dtype == object:
        return cftime.num2date(ticks, _TICK_UNITS, calendar_of(like))
    return ticks.astype("datetime64[us]")


def year_length(dates: NDArray[Any]) -> float:
    """The calendar's mean year, in ticks."""
    days = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
    return days.get(calendar_of(dates), 365.2425) * DAY


def whole_months(period: object) -> tuple[int, int] | None:
    """Length in months and first month (0 is January) of "MS", "QS-DEC", "2YS" and the like."""
    match = re.fullmatch(r"\s*(\d*)\s*([A-Z]+)(?:-([A-Z]{3}))?\s*", str(period).upper())
    # Lower-case "ms" and "m" are pandas' milliseconds and minutes.
    if not match or match[2] not in _START_ALIAS or re.search(r"(?<![a-z])ms?$", str(period)):
        return None
    count, alias, anchor = match.groups()
    if int(count or 1) == 0 or anchor not in (None, *MONTH_NAMES):
        return None
    # "YE-SEP" names the month that ends the period, "YS-OCT" the one that starts it.
    first = MONTH_NAMES.index(anchor) + (not alias.endswith("S")) if anchor else 0
    return int(count or 1) * _MONTHS_IN[_START_ALIAS[alias]], first % 12


def duration(text: Duration, argument: str) -> int:
    """A fixed duration such as "30D" or "1h", in ticks."""
    spelt = text
    try:
        if isinstance(text, str):
            spelt = re.sub(r"^\s*(?=[A-Za-z])", "1", text).lower().strip()
            spelt = re.sub(r"d$", "D", re.sub(r"w(eeks?)?$", "W", spelt))
        if isinstance(text, int | float) or (isinstance(spelt, str) and not spelt[-1:].isalpha()):
            raise ValueError("no unit")
        return int(pd.Timedelta(spelt) / pd.Timedelta(1, "us"))
    except ValueError as error:
        raise InputError(
            f"{argument}={text!r} is no duration. Write it like '6h' or '30D'."
        ) from error


def month_numbers(dates: NDArray[Any]) -> NDArray[np.int64]:
    """Months since January 1970."""
    if dates.dtype == object:
        months = [(date.year - 1970) * 12 + date.month - 1 for date in dates.flat]
        return np.array(months, np.int64).reshape(dates.shape)
    return dates.astype("datetime64[M]").view(np.int64)


def month_starts(months: NDArray[np.int64], like: NDArray[Any]) -> NDArray[np.int64]:
    """The ticks at which these month numbers begin, in the calendar of `like`."""
    if like.dtype != object:
        return to_ticks(months.astype("datetime64[M]"))
    distinct, position = np.unique(months, return_inverse=True)
    calendar = calendar_of(like)
    starts = [cftime.datetime(1970 + m // 12, m % 12 + 1, 1, calendar=calendar) for m in distinct]
    return to_ticks(np.array(starts))[position].reshape(months.shape)


def add_months(dates: NDArray[Any], months: int | NDArray[np.int64]) -> NDArray[np.int64]:
    """The ticks of the same day and hour `months` later, or of that month's last day."""
    month = month_numbers(dates)
    day, hour = np.divmod(to_ticks(dates) - month_starts(month, dates), DAY)
    start, end = month_starts(month + months, dates), month_starts(month + months + 1, dates)
    return np.minimum(start + day * DAY, end - DAY) + hour


def shift(dates: NDArray[Any], by: Duration, argument: str, sign: int = 1) -> NDArray[np.int64]:
    """The ticks of dates moved by a duration ("-6h") or by calendar months ("1MS", "-1YS")."""
    if months := whole_months(str(by).strip().lstrip("+-")):
        return add_months(dates, (-sign if str(by).strip()[0] == "-" else sign) * months[0])
    return to_ticks(dates) + sign * duration(by, argument)


def period_edges(
    dates: NDArray[Any], period: Duration, argument: str, origin: NDArray[Any] | None = None
) -> NDArray[np.int64]:
    """The ticks at which the periods around all `dates` begin, and the last one ends.

    Calendar periods start on their first month; durations count from midnight. Longer ones are
    counted from the earliest date of `origin`, by default of `dates` themselves.
    """
    origin = dates if origin is None else origin
    if months := whole_months(period):
        length, anchor = months
        month, zero = month_numbers(dates), month_numbers(origin).min()
        zero -= (zero - anchor) % np.gcd(length, 12)
        first = month.min() - (month.min() - zero) % length
        return month_starts(np.arange(first, month.max() + length + 1, length), dates)
    ticks, length = to_ticks(dates), duration(period, argument)
    if length <= 0 or np.ptp(ticks) // length > max(10**7, 2 * ticks.size):
        raise InputError(f"{argument}={period!r} is too short a period for these dates.")
    first = ticks.min() - (ticks.min() - to_ticks(origin).min() // DAY * DAY) % length
    return np.arange(first, ticks.max() + length + 1, length)


def in_calendar(dates: NDArray[Any], like: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The ticks of the same dates and hours in the calendar of `like`, and which exist there."""
    if calendar_of(dates) == calendar_of(like):
        return to_ticks(dates), np.ones(dates.shape, bool)
    months = month_numbers(dates)
    ticks = to_ticks(dates) - month_starts(months, dates) + month_starts(months, like)
    return ticks, ticks < month_starts(months + 1, like)


class Step(NamedTuple):
    """The spacing of a time axis: so many calendar months, or else so many ticks."""

    months: int = 0
    ticks: int = 0

    @classmethod
    def named(cls, period: Duration, argument: str) -> "Step":
        months = whole_months(period)
        return cls(months=months[0]) if months else cls(ticks=duration(period, argument))

    @property
    def length(self) -> int:
        """In ticks, with months of average length."""
        return self.ticks + self.months * 2_629_746 * SECOND

    def __str__(self) -> str:
        count, unit = (self.months, "month") if self.months % 12 else (self.months // 12, "year")
        for name, size in [
            ("second", SECOND),
            ("minute", 60 * SECOND),
            ("hour", HOUR),
            ("day", DAY),
        ]:
            if self.ticks and self.ticks % size == 0:
                count, unit = self.ticks // size, name
        if not count:
            return f"{self.ticks / SECOND} seconds"
        return f"1 {unit}" if count == 1 else f"{count} {unit}s"


def usual_gap(positions: NDArray[np.int64]) -> int:
    """The step of the lattice on which sorted, distinct positions lie, a few odd ones aside."""
    gaps = np.diff(positions)
    if (gaps == gaps[0]).all():
        return int(gaps[0])
    middle = int(np.partition(gaps, len(gaps) // 2)[len(gaps) // 2])
    # Dates decoded from floats jitter a little.
    alike = np.abs(gaps - middle) <= middle // 200
    if alike.mean() > 0.5 and (gaps < 0.9 * middle).mean() < 0.05:
        return middle
    return int(np.gcd.reduce(gaps))


def median_gap(ticks: NDArray[np.int64], series: NDArray[np.int64] | None = None) -> float:
    """The middle gap between distinct times, within each of the numbered `series`."""
    series = np.zeros(len(ticks), np.int64) if series is None else series
    order = np.lexsort((ticks, series))
    gaps = np.diff(ticks[order])
    gaps = gaps[(gaps > 0) & (np.diff(series[order]) == 0)]
    return float(np.median(gaps)) if len(gaps) else np.inf


def duration_name(ticks: float) -> str:
    """A duration as users write it, such as "12h", rounded down to a unit that it fills."""
    for unit, size in [("D", DAY), ("h", HOUR), ("min", 60 * SECOND), ("s", SECOND)]:
        if ticks >= size and (ticks % size == 0 or ticks >= 10 * size):
            return f"{int(ticks // size)}{unit}"
    return f"{int(ticks)}us"


def duration_ticks(durations: NDArray[Any]) -> NDArray[np.int64]:
    return durations.astype("timedelta64[us]").view(np.int64)


def step_of(dates: NDArray[Any]) -> Step | None:
    """The usual spacing of dates, absent ones aside. A single date has none."""
    dates = dates[~np.isnat(dates)] if dates.dtype.kind == "M" else dates
    ticks, first = np.unique(to_ticks(dates), return_index=True)
    if len(ticks) < 2:
        return None
    if np.diff(ticks).min() >= 27 * DAY:
        months = month_numbers(dates.ravel()[first])
        # Starts, middles and ends of months each stay within a few days of their place.
        if np.ptp(ticks - month_starts(months, dates)) <= 3.5 * DAY:
            return Step(months=usual_gap(months))
    gap = usual_gap(ticks)
    unit = next(
        (
            u
            for u in (DAY, HOUR, 60 * SECOND, SECOND)
            if abs(gap - round(gap / u) * u) <= gap // 200
        ),
        1,
    )
    return Step(ticks=round(gap / unit) * unit)
