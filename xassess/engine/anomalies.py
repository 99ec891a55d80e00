"""Taking a climatology from both sides: each one's own, or one that is given."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.calendars import holds_dates
from xassess.engine.groups import By, Given, Grouping, by_labels, each_of, joint_codes
from xassess.engine.job import Codes, Formulas, Job, Output
from xassess.engine.running import per_value, run_first
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, SourceArray, as_array, stack
from xassess.metrics.metric import Metric
from xassess.pairing.models import on_common_pairs
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.side import COMPUTED_FROM, Side, in_units_of
from xassess.statistics.cases import departures
from xassess.statistics.moments import COMOMENTS, ComomentSums
from xassess.statistics.terms import Mean
from xassess.statistics.tile import OBS, PRED, WEIGHT

BY_MONTH = "time.month"
# The share of the fullest year's values that makes a year whole, so that 28 of 29 days do.
_NEARLY_ALL = 0.96
_MIN_VALUES = 3
SIDE = "__side__"
MEAN_OBS, MEAN_PRED = (
    Metric(name, name, formula=attrgetter(name), states=COMOMENTS, units=1, best=None)
    for name in ("mean_obs", "mean_pred")
)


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
    """Finishes a job whose last codes are years. A year that has no others may keep its own."""

    slots: tuple[int, ...]
    fewest: int
    keeps_lone_year: bool
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return [Output(self.slots, np.float64)] * 3

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        by_year = summaries[0].reshape(3, prod(self.slots[:-1]), self.slots[-1], -1)
        total = by_year.sum(axis=2, keepdims=True)
        others = total - by_year
        count, weight, values = np.where(others[1] > 0, others, total * self.keeps_lone_year)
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

    @property
    def groups(self) -> xr.Variable:
        """One number for each combination of the groupings, or NaN."""
        group = xr.Variable((), 0)
        for codes in self.codes:
            numbers = xr.Variable(tuple(codes.field.sizes), np.asarray(as_array(codes.field)))
            group = group * codes.n + numbers.where(numbers >= 0)
        return group

    def by_series(self, pair: Pair, labels: xr.Variable) -> Array:
        """As (series, step), with one series for each lead, say, that has labels of its own."""
        others = {dim: n for dim, n in labels.sizes.items() if dim not in self.along}
        along = {dim: pair.sizes[dim] for dim in self.along}
        return labels.set_dims(others | along).values.reshape(prod(others.values()), -1)

    def years(self, pair: Pair) -> Codes:
        times = pair.times_along(self.along)
        if times is None:
            shape = [pair.sizes[dim] for dim in self.along]
            years = xr.Variable(self.along, np.arange(prod(shape)).reshape(shape))
        else:
            years = years_of(pair, times, of_stamps=_lacks_monthly_bounds(pair))
        codes, distinct = pd.factorize(years.values.ravel())
        return Codes(SourceArray(codes.reshape(years.shape), years.dims), len(distinct))

    def other_years(
        self,
        pair: Pair,
        values: Field,
        where: Field,
        weight: Field | None = None,
        fewest: int = 1,
        *,
        keeps_lone_year: bool = True,
    ) -> OtherYears:
        """Over the positions at which `where` has a value, for groups with `fewest` of them."""
        codes = (*self.codes, self.years(pair))
        operands = {OBS: where, PRED: values}
        if weight is not None:
            operands[WEIGHT] = weight
        job = Job(
            sizes=self.sizes(*operands.values(), codes[-1].field),
            reduced=self.along,
            operands=operands,
            codes=codes,
            states=(Mean(PRED),),
            finish=_LeaveYearOut(tuple(axis.n for axis in codes), fewest, keeps_lone_year),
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


def is_left_out_climatology(side: Side) -> bool:
    return "leave-out" in str(side.attrs.get("baseline"))


def is_plain_baseline(side: Side) -> bool:
    """Whether it is an unchanged baseline, not a sum or stack that inherited a baseline's attrs."""
    return MODEL not in side.sizes and not str(side.attrs["baseline"]).startswith(COMPUTED_FROM)


def _only_reflects_obs(s: ComomentSums) -> Array:
    """Whether a climatology varies in a group only through the observations that it leaves out.

    It then correlates negatively with them, unlike one with a seasonal cycle or a forecast added.
    """
    return (s.covariance <= 0) & (s.var_pred <= -s.covariance * (1 + 1e-6))


def _predicts_nothing(s: ComomentSums) -> Array:
    """Whether yearly means vary as little as a climatology's, unless it was changed in place."""
    return (s.var_pred <= s.var_obs / 25) | (s.covariance <= 0)


_ONLY_REFLECTS_OBS, _PREDICTS_NOTHING = (
    Metric(formula.__name__, "", formula=formula, states=COMOMENTS, units=0, best=None)
    for formula in (_only_reflects_obs, _predicts_nothing)
)


def _where_known(is_chosen: Array, chosen: Array, other: Array) -> Array:
    return np.where((is_chosen == 1) & ~np.isnan(chosen), chosen, other)


def _moved_by(mean: Array, mean_obs: Array, other_years_obs: Array) -> Array:
    return other_years_obs + (mean - mean_obs)


@dataclass(frozen=True)
class Anomalies:
    climate: Climate | None = None
    climatology: Field | None = None
    guards: tuple[Any, ...] = ()
    #: Whether each side's mean leaves out the year that it is subtracted from.
    leaves_out_year: bool = False

    def __str__(self) -> str:
        if self.climate is None:
            return "from the given climatology"
        groups = "".join(f" by {grouping.dim}" for grouping in self.climate.groupings)
        years = " in the other years" if self.leaves_out_year else ""
        return f"from each side's own mean{groups}{years}"

    def beside(self, preds: Sequence[Side]) -> "Anomalies":
        """Means that hold the scored year would beat a climatology that leaves it out."""
        if any(map(is_left_out_climatology, preds)):
            return replace(self, leaves_out_year=True)
        return self

    def of(
        self, pair: Pair, sides: Sequence[Side], singles: Sequence[Side], weight: Field | None
    ) -> list[Side]:
        """The anomalies of obs, then of each prediction. Their means are those of `singles`."""
        for side in sides:
            if side.holds_classes:
                raise InputError(f"{side.label} holds classes, which have no anomalies.")
        if self.climate is None:
            assert self.climatology is not None
            means = [self.climatology] * len(sides)
        else:
            if weight is not None and not set(weight.sizes) & set(self.climate.along):
                weight = None
            if self.leaves_out_year:
                means = _means_of_other_years(self.climate, pair, singles, weight)
            else:
                means = _own_means(self.climate, singles, weight)
        return [
            replace(side, field=MappedArray(departures, (side.field, mean)), dtype=np.dtype(float))
            for side, mean in zip(sides, means, strict=True)
        ]


def of_side(stacked: Field, position: int, side: Side) -> Field:
    """One side's part. All models share their pairs, and so the means of a side without any."""
    field = stacked.take(SIDE, xr.Variable((), position))
    return field if MODEL in side.sizes else field.take(MODEL, xr.Variable((), 0))


def in_groups(
    climate: Climate, obs: Field, preds: Sequence[Field], weight: Field | None, *metrics: Metric
) -> list[Field]:
    """Each metric of each value's group, for all predictions side by side."""
    operands = {PRED: stack(preds, SIDE), OBS: on_common_pairs(obs, *preds)}
    if weight is not None:
        operands[WEIGHT] = weight
    formulas = Formulas(metrics, tuple(codes.n for codes in climate.codes), _MIN_VALUES)
    job = Job(
        sizes=climate.sizes(*operands.values()),
        reduced=climate.along,
        operands=operands,
        codes=climate.codes,
        states=formulas.states,
        finish=formulas,
    )
    return [per_value(job, result) for result in run_first(job)]


def _own_means(climate: Climate, sides: Sequence[Side], weight: Field | None) -> list[Field]:
    obs, *preds = sides
    of_obs, of_preds = in_groups(
        climate, obs.field, [p.field for p in preds], weight, MEAN_OBS, MEAN_PRED
    )
    return [
        of_side(of_obs, 0, obs),
        *(of_side(of_preds, i, pred) for i, pred in enumerate(preds)),
    ]


def _means_of_other_years(
    climate: Climate, pair: Pair, sides: Sequence[Side], weight: Field | None
) -> list[Field]:
    fields = [side.field for side in sides]
    years = climate.other_years(
        pair, stack(fields, SIDE), on_common_pairs(*fields), weight, _MIN_VALUES
    )
    means = [of_side(years.mean, i, side) for i, side in enumerate(sides)]
    for i, side in enumerate(sides):
        if i and is_left_out_climatology(side):
            obs = replace(sides[0], field=on_common_pairs(*fields))
            whole_year = of_side(years.whole_year, i, side)
            means[i] = _centre_of_climatology(climate, obs, side, weight, means[0], whole_year)
    return means


def _centre_of_climatology(
    climate: Climate,
    obs: Side,
    side: Side,
    weight: Field | None,
    other_years_obs: Field,
    whole_year: Field,
) -> Field:
    """What to take from a climatology, so that it predicts no anomaly beyond its own cycle.

    Its own means would not do: those of the other years hold the scored observation.
    """

    def of_groups(pred: Side, *metrics: Metric) -> list[Field]:
        return [
            of_side(f, 0, side)
            for f in in_groups(climate, obs.field, [pred.field], weight, *metrics)
        ]

    is_flat, mean, mean_obs = of_groups(side, _ONLY_REFLECTS_OBS, MEAN_PRED, MEAN_OBS)
    centre = MappedArray(_moved_by, (mean, mean_obs, other_years_obs))
    centre = MappedArray(_where_known, (is_flat, side.field, centre))
    if not is_plain_baseline(side):
        return centre
    # Prefer its mean over a whole year of a group, which is exact; `centre` only removes an offset.
    (predicts_nothing,) = of_groups(replace(side, field=whole_year), _PREDICTS_NOTHING)
    return MappedArray(_where_known, (predicts_nothing, whole_year, centre))


def find_anomalies(pair: Pair, by: By, climatology: Given | None) -> Anomalies:
    if climatology is None:
        if "quantile" in pair.pred.sizes:
            raise InputError(
                "Quantiles have no mean of their own to take anomalies from: give climatology=."
            )
        climate = Climate.of(pair, by)
        guards = tuple(guard for grouping in climate.groupings for guard in grouping.guards)
        return Anomalies(climate, guards=guards).beside(pair.models or [pair.pred])
    side, guards = conform(pair, climatology, "climatology", may_lack=True)
    return Anomalies(None, in_units_of(side, pair.obs, pair.options.units)[0].field, guards)
