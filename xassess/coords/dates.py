"""Dates as users store them (text, numbers, Arrow, time zones) as datetime64 or cftime."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import Data, role_of, variables_of, with_variables
from xassess.coords.calendars import holds_dates
from xassess.coords.labels import factorize
from xassess.coords.zones import in_zone_of_offsets
from xassess.errors import InputError, examples
from xassess.fields import Array

_FORMAT_OF_DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}
_OFFSET = r" ?(Z|[+-]\d\d:?\d\d)$"
# Numbers that spell a date outside these years are more likely counts of seconds.
_FIRST_YEAR, _LAST_YEAR = 1700, 2300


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
