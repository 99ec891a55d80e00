"""A side's own climate: the times and groups that it is taken over, and means of other years."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.calendars import holds_dates
from xassess.engine.groups import By, Grouping, by_labels, each_of, joint_codes
from xassess.engine.job import Codes, Job, Output
from xassess.engine.running import per_value, run_first
from xassess.errors import InputError
from xassess.fields import Array, Field, SourceArray
from xassess.pairing.pair import Pair
from xassess.states.operands import OBS, PRED, WEIGHT
from xassess.states.terms import Mean

BY_MONTH = "time.month"
# The share of the fullest year's values that makes a year whole, so that 28 of 29 days do.
_NEARLY_ALL = 0.96


def _lacks_monthly_bounds(pair: Pair) -> bool:
    axis = None if pair.times.undecided else pair.times.axis
    return axis is not None and axis.lacks_bounds_of(months=True)


def years_of(pair: Pair, times: xr.Variable, of_stamps: bool = False) -> xr.Variable:
    """The year in which each value holds. Where times are numbers, each is a year of its own."""
    if holds_dates(times):
        years = pair.times.named("time.year", of_stamps=of_stamps)
    else:
        years = pair.times.valid_times if pair.times.is_forecast else times
    assert years is not None
    return years


class OtherYears(NamedTuple):
    """For each value, the mean and the number of the values of its group in the other years."""

    mean: Field
    n: Field
    #: The mean in its own year, if that has as many values as any; else NaN.
    whole_year: Field


@dataclass(frozen=True)
class _LeaveYearOut:
    """Finishes a job whose last codes are years. A year that has no others keeps its own."""

    slots: tuple[int, ...]
    fewest: int
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return [Output(self.slots, np.float64)] * 3

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        by_year = summaries[0].reshape(3, prod(self.slots[:-1]), self.slots[-1], -1)
        total = by_year.sum(axis=2, keepdims=True)
        others = total - by_year
        count, weight, values = np.where(others[1] > 0, others, total)
        is_whole = by_year[0] >= _NEARLY_ALL * by_year[0].max(axis=1, keepdims=True)
        return [
            np.where(total[0] >= self.fewest, values / weight, np.nan),
            count,
            np.where(is_whole, by_year[2] / by_year[1], np.nan),
        ]


@dataclass(frozen=True)
class Climate:
    """The dims that a side's own climatology runs along, and the groups that it is taken in."""

    along: tuple[Hashable, ...]
    groupings: tuple[Grouping, ...]

    @classmethod
    def of(cls, pair: Pair, by: By) -> "Climate":
        times = pair.times_along(pair.observed_dims)
        is_default = isinstance(by, str) and by == BY_MONTH
        if is_default and (times is None or not holds_dates(times)):
            by = None  # years have no months
        elif is_default and _lacks_monthly_bounds(pair):
            # Whichever end of a month is stamped, the same values go together.
            by = xr.DataArray(pair.times.named(BY_MONTH, of_stamps=True), name="month")
        groupings = tuple(by_labels(pair, item) for item in each_of(by))
        dims = {dim for grouping in groupings for dim in grouping.codes.field.sizes}
        if times is not None and (not dims or set(times.dims) & dims):
            _require_one_series(times, groupings)
            return cls(times.dims, groupings)
        if not dims and len(pair.observed_dims) > 1:
            raise InputError(
                f"A climatology is taken along time, and none of {pair.observed_dims} is. Rename "
                "that dim to 'time'."
            )
        return cls(tuple(dim for dim in pair.observed_dims if not dims or dim in dims), groupings)

    @property
    def codes(self) -> tuple[Codes, ...]:
        return tuple(grouping.codes for grouping in self.groupings)

    def sizes(self, *fields: Field) -> dict[Hashable, int]:
        return {
            dim: n
            for field in (*fields, *(c.field for c in self.codes))
            for dim, n in field.sizes.items()
        }

    def _years(self, pair: Pair) -> Codes:
        times = pair.times_along(self.along)
        if times is None:
            shape = [pair.sizes[dim] for dim in self.along]
            years = xr.Variable(self.along, np.arange(prod(shape)).reshape(shape))
        else:
            years = years_of(pair, times, of_stamps=_lacks_monthly_bounds(pair))
        codes, distinct = pd.factorize(years.values.ravel())
        return Codes(SourceArray(codes.reshape(years.shape), years.dims), len(distinct))

    def other_years(
        self, pair: Pair, values: Field, where: Field, weight: Field | None = None, fewest: int = 1
    ) -> OtherYears:
        """Over the positions at which `where` has a value, for groups with `fewest` of them."""
        codes = (*self.codes, self._years(pair))
        operands = {OBS: where, PRED: values}
        if weight is not None:
            operands[WEIGHT] = weight
        job = Job(
            sizes=self.sizes(*operands.values(), codes[-1].field),
            reduced=self.along,
            operands=operands,
            codes=codes,
            states=(Mean(PRED),),
            finish=_LeaveYearOut(tuple(axis.n for axis in codes), fewest),
        )
        return OtherYears(*(per_value(job, result) for result in run_first(job)))


def _require_one_series(times: xr.Variable, groupings: Sequence[Grouping]) -> None:
    """A long table's stations must not share one climatology by accident."""
    if not holds_dates(times) or len(np.unique(times.values)) == times.size:
        return
    groups = (
        joint_codes([g for g in groupings if tuple(g.codes.field.sizes) == times.dims])
        .set_dims(times.sizes)
        .values
    )
    if pd.DataFrame({"time": times.values, "group": groups})[groups >= 0].duplicated().any():
        raise InputError(
            f"Dates repeat along {times.dims[0]!r}, so the rows hold several series. Add what "
            "tells them apart to by=, as in by=['station', 'time.month']."
        )
