"""A time axis: its stamps, and the periods that its values stand for."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import (
    STAMP,
    Data,
    Labelled,
    bounds_name,
    find_time,
    variables_of,
    with_variables,
    without_bounds,
)
from xassess.coords.calendars import DAY, SECOND, Step, from_ticks, holds_dates, to_ticks
from xassess.coords.dates import clock_values, on_local_clock, read_as_dates
from xassess.errors import InputError, shown
from xassess.fields import Array

_METHOD_OF_CF = {"sum": "sum", "maximum": "max", "minimum": "min", "mean": "mean"}
_METHOD_OF_GRIB = {"accum": "sum", "max": "max", "min": "min", "avg": "mean"}
# So many equal gaps in a row are a step, not absent values.
GAPS_OF_A_STEP = 7
#: The attribute of the dates of several series together: the ticks of the step that each has.
SERIES_STEP = "step_of_each_series"


def stated_method(attrs: Mapping[Hashable, Any]) -> str | None:
    """How each value sums up its period, if CF or GRIB say: "mean", "sum", "max" or "min"."""
    methods = re.sub(r"\(.*?\)", "", str(attrs.get("cell_methods", "")))
    # The last one is the outermost, as in "time: sum within days time: mean over days".
    if found := re.findall(r"\b(?:\w*time\w*|step|date|t): *(?:\w+: *)*(\w+)", methods):
        return _METHOD_OF_CF.get(found[-1])
    return _METHOD_OF_GRIB.get(str(attrs.get("GRIB_stepType")))


def is_accumulated(attrs: Mapping[Hashable, Any]) -> bool:
    return attrs.get("GRIB_stepType") == "accum"


def is_of_grib_periods(attrs: Mapping[Hashable, Any]) -> bool:
    """Whether GRIB says that each value is a total, a mean or an extreme up to its stamp."""
    return attrs.get("GRIB_stepType") in _METHOD_OF_GRIB


def is_stamped_by_cmor(attrs: Mapping[Hashable, Any]) -> bool:
    """Whether CMOR 2, which wrote CMIP5 and CORDEX, wrote this variable.

    It stamps the middle of each period. Stamps at midnight therefore come from flooring or
    resampling those, and start their day.
    """
    return "gridspecFile" in str(attrs.get("associated_files"))


def with_grib_periods(obj: Data, attrs: Mapping[Hashable, Any]) -> Data:
    """With a mark on the time, if these attrs say that GRIB stamped each period at its end."""
    if not is_of_grib_periods(attrs) or (time := find_time(obj)) is None:
        return obj
    marked = obj[time].variable.copy(deep=False)
    marked.attrs[STAMP] = "end"
    return with_variables(obj, {time: marked}) if marked.ndim == 1 else obj


class SeriesSteps(NamedTuple):
    """The steps of series that each have their own times, in ticks.

    Stations that report hourly, one at :53 and one at :56, together have no step of an hour.
    """

    #: The step that the gaps within all series are multiples of.
    common: int
    #: For each series its middle gap, and whether enough gaps are that long to call it a step.
    gaps: Array
    are_regular: Array

    @classmethod
    def of(cls, ticks: Array, series: Array) -> "SeriesSteps | None":
        """From each row's time and series, counted from 0. None if no gap is under a month."""
        order = np.lexsort((ticks, series))
        gaps, owners = np.diff(ticks[order]), series[order][1:]
        is_within = (gaps > 0) & (np.diff(series[order]) == 0)
        gaps, owners = gaps[is_within], owners[is_within]
        if not len(gaps) or gaps.min() >= 27 * DAY:
            return None
        counts = np.bincount(owners, minlength=series.max() + 1)
        in_order = np.append(gaps[np.lexsort((gaps, owners))], 0)
        middles = np.where(counts > 0, in_order[np.cumsum(counts) - counts + counts // 2], 0)
        n_equal = np.bincount(owners, gaps == middles[owners], len(counts))
        are_regular = (n_equal >= GAPS_OF_A_STEP) & (2 * n_equal > counts) & (middles < 27 * DAY)
        usual = calendars.usual_gap(np.cumsum(np.r_[0, gaps]))
        return cls(int(middles[are_regular].min(initial=usual)), middles, are_regular)

    def are_hidden_by(self, step: Step | None) -> bool:
        """Whether this step, of all their dates together, is one that no series has."""
        return step is not None and step.length < 0.9 * self.common


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The variable `name` of `obj`, which holds dates. Messages call the data `owner`."""

    obj: Labelled
    name: Hashable
    owner: str

    @property
    def stamps(self) -> xr.Variable:
        return variables_of(self.obj)[self.name]

    @cached_property
    def dates(self) -> Array:
        dates = clock_values(self.stamps)
        if dates.dtype.kind == "M" and np.isnat(dates).any():
            raise InputError(
                f"{self.owner} has missing dates in {self.name!r}. Leave them out with "
                f".isel({self.stamps.dims[0]}=data[{self.name!r}].notnull()), or in pandas by the "
                "rows where the dates are .notna()."
            )
        return dates

    @cached_property
    def ticks(self) -> Array:
        return to_ticks(self.dates)

    @property
    def stored_bounds(self) -> xr.Variable | None:
        bounds = variables_of(self.obj).get(bounds_name(self.stamps))
        return None if bounds is None else bounds.transpose(*self.stamps.dims, ...)

    @property
    def absent_bounds(self) -> str | None:
        """The name of bounds that were left behind, as by taking a variable from its Dataset."""
        return bounds_name(self.stamps) if self.stored_bounds is None else None

    @cached_property
    def bounds(self) -> Array | None:
        """The ticks at which each value's period starts and ends. Chunked bounds are read."""
        if (stored := self.stored_bounds) is not None:
            if (dates := stored.values).dtype.kind not in "MO":
                return None
            bounds = np.sort(to_ticks(dates), axis=-1)
            if calendars.calendar_of(dates) != calendars.calendar_of(self.dates):
                # xarray's convert_calendar converts the stamps and leaves their bounds.
                offsets = bounds - calendars.in_calendar(self.dates, dates)[0][..., None]
                if (offsets[..., 0] > 0).any() or (offsets[..., 1] < 0).any():
                    return None
                bounds = self.ticks[..., None] + offsets
            # A model's first record may be its initial state, which covers no time.
            return bounds if np.ptp(bounds, axis=-1).astype(bool).mean() >= 0.5 else None
        # GRIB's attrs outlive resampling, so they tell nothing about days or longer steps.
        if self.stamps.attrs.get(STAMP) == "end" and self._spacing and self._spacing.length < DAY:
            return np.stack([self.ticks - self._local_steps(DAY, before=True), self.ticks], -1)
        return None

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
    def _spacing(self) -> Step | None:
        if (ticks := self.stamps.attrs.get(SERIES_STEP)) is not None:
            return Step(ticks=ticks)
        return calendars.step_of(self.dates)

    @cached_property
    def step(self) -> Step | None:
        if self.bounds is None:
            return self._spacing
        width = int(np.median(np.ptp(self.bounds, axis=-1)))
        months = round(width / Step(months=1).length)
        is_months = months and abs(width - Step(months=months).length) <= (2.5 + months / 2) * DAY
        return Step(months=months) if is_months else Step(ticks=width)

    @property
    def is_irregular(self) -> bool:
        """Whether the dates lie on no lattice but a far finer one, as overpasses and visits do."""
        if self.bounds is not None or self.step is None or self.step.length >= DAY:
            return False
        return calendars.median_gap(self.ticks.ravel()) > 3 * self.step.length

    @property
    def ends_its_periods(self) -> bool:
        """Whether values of a day or longer are stamped at the end of their bounds."""
        if self.bounds is None or not self.step or self.step.length < DAY:
            return False
        return bool((self.ticks == self.bounds[..., 1]).all())

    def _local_steps(
        self, longest: float, *, before: bool = False, fewest_gaps: int = GAPS_OF_A_STEP
    ) -> Array:
        """The step at each value of a record whose step may change, as from 3 hours to 1."""
        assert self._spacing is not None
        ticks, position = np.unique(self.ticks, return_inverse=True)
        gaps = np.diff(ticks)
        if (gaps == self._spacing.ticks).all():
            return np.full(self.ticks.shape, self._spacing.ticks)
        run = np.cumsum(np.diff(gaps, prepend=-1) != 0)
        is_step = (np.bincount(run)[run] >= fewest_gaps) & (gaps < longest)
        known = pd.Series(
            np.insert(np.where(is_step, gaps, np.nan), 0 if before else len(gaps), np.nan)
        )
        steps = np.fmin(known.ffill(), known.bfill()).fillna(self._spacing.ticks).to_numpy(np.int64)
        # No value reaches past its neighbour.
        steps = np.minimum(steps, np.insert(gaps, 0 if before else len(gaps), steps.max()))
        return steps[position].reshape(self.ticks.shape)

    def durations(self, step: Step, period: Step, fewest_gaps: int = GAPS_OF_A_STEP) -> Array:
        """The ticks that each value covers, in a record of this step on its way to `period`."""
        if self.bounds is not None:
            return np.ptp(self.bounds, axis=-1)
        if step.months:
            months = calendars.month_numbers(self.dates)
            ends = calendars.month_starts(months + step.months, self.dates)
            return ends - calendars.month_starts(months, self.dates)
        has_own_gaps = SERIES_STEP not in self.stamps.attrs and not self.is_irregular
        if self.step != step or not has_own_gaps or step.length < SECOND:
            return np.full(self.dates.shape, step.ticks)
        return self._local_steps(period.length, fewest_gaps=fewest_gaps)

    def lacks_bounds_of(self, *, months: bool) -> bool:
        """Whether months, or else days, are stamped on an edge and have lost their bounds."""
        if self.absent_bounds is None or self.step is None or (self.ticks % DAY).any():
            return False
        if not months:
            return not self.step.months and self.step.length >= DAY
        starts = calendars.month_starts(calendars.month_numbers(self.dates), self.dates)
        return bool(self.step.months) and bool((self.ticks == starts).all())

    @property
    def hides_its_months(self) -> bool:
        """Whether absent bounds may put each value in the calendar period before its stamp's.

        A year that is stamped on 1 June lies on no edge of the calendar's years.
        """
        if self.step is None or not self.lacks_bounds_of(months=True):
            return False
        return not (calendars.month_numbers(self.dates) % np.gcd(self.step.months, 12)).any()

    def unknown_periods(self, advice: str | None) -> InputError:
        by_hand = f"once the stamps start their periods, del data[{self.name!r}].attrs['bounds']"
        return InputError(
            f"{self.owner} is stamped on the edge of its periods ({shown(self.dates.flat[0])}), "
            f"and the bounds {self.absent_bounds!r} that say whether a stamp starts or ends one "
            f"are not there. Pass the Dataset that has them, or {advice or by_hand}."
        )

    def calendar_dates(self, advice: str | None = None) -> xr.Variable:
        """For each value a date that tells its day, month and year, whichever end it is stamped at.

        `advice` says what else settles absent bounds, where the caller has an option for that.
        """
        return on_local_clock(self.dates_in_periods(advice), self.stamps)

    def dates_in_periods(self, advice: str | None = None) -> xr.Variable:
        """As `calendar_dates`, but on the stamps' own clock, which shows no hour twice."""
        stamps = self.stamps
        if holds_dates(stamps) and stamps.ndim and stamps.attrs.keys() | stamps.encoding.keys():
            if self.absent_bounds is not None and self.hides_its_months:
                raise self.unknown_periods(advice)
            may_have_bounds = self.stored_bounds is not None or STAMP in stamps.attrs
            if may_have_bounds and self.bounds is not None and self.step is not None:
                return xr.Variable(stamps.dims, self.middles)
        dates = clock_values(stamps)
        # Without `fastpath`, xarray sends NumPy's dates through pandas once more.
        return read_as_dates(xr.Variable(stamps.dims, dates, fastpath=dates.dtype.kind == "M"))

    def with_ticks(self, ticks: Array, bounds: Array | None, like: Array) -> xr.Dataset:
        """The frame with other stamps and bounds, in the calendar of `like`."""
        assert isinstance(self.obj, xr.Dataset)
        attrs, name = without_bounds(self.stamps.attrs), bounds_name(self.stamps)
        coords: dict[Hashable, Any] = {}
        if bounds is not None:
            attrs["bounds"] = name = name or f"{self.name}_bounds"
            stored = self.stored_bounds
            dims = (*self.stamps.dims, "__edge__") if stored is None else stored.dims
            coords[name] = (dims, from_ticks(bounds, like))
        coords[self.name] = (self.stamps.dims, from_ticks(ticks, like), attrs)
        return self.obj.drop_vars([name], errors="ignore").assign_coords(coords)

    def shifted(self, by: calendars.Duration, argument: str) -> xr.Dataset:
        """The frame with its dates moved. That also settles what unbounded stamps stand for."""
        bounds = None if self.stored_bounds is None else self.bounds
        if bounds is not None:
            bounds = calendars.shift(from_ticks(bounds, self.dates), by, argument)
        return self.with_ticks(calendars.shift(self.dates, by, argument), bounds, self.dates)
