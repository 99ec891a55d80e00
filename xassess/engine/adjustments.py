"""What is done to the values before anomalies: a transform, and taking out a trend or a bias."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.calendars import DAY, holds_dates, to_ticks
from xassess.coords.units import conversion
from xassess.engine.anomalies import (
    MEAN_OBS,
    SIDE,
    Climate,
    in_groups,
    is_left_out_climatology,
    of_side,
)
from xassess.engine.groups import By
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, SourceArray, as_array, stack
from xassess.metrics.catalogue import catalogue
from xassess.metrics.metric import Portable
from xassess.pairing.models import on_common_pairs
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.side import Side, in_units_of
from xassess.statistics.cases import departures

_NO_OFFSET = SourceArray(np.zeros(()), ())
_FUNCTIONS = {"log": np.log, "sqrt": np.sqrt, "inverse": np.reciprocal}


def given_field(pair: Pair, given: Any, role: str) -> Field:
    """A number or an array in the data's units, on the pair's labels."""
    side = conform(pair, given, role, may_lack=True)[0]
    return in_units_of(side, pair.obs, pair.options.units)[0].field


def as_difference(pair: Pair, side: Side) -> Field:
    """A spread or a limit in the data's units. It takes no offset, so kelvins serve for °C."""
    if not side.units or not pair.obs.units or pair.options.units == "ignore":
        return side.field
    factor = (conversion(side.units, pair.obs.units) or (None,))[0]
    if factor is None or (factor != 1 and pair.options.units != "convert"):
        raise InputError(
            f"{side.label} is in {side.units!r} and the data are in {pair.obs.units!r}. Give it in "
            "the data's units, or pass units='convert'."
        )
    return side.field if factor == 1 else MappedArray(partial(np.multiply, factor), (side.field,))


def _transformed(
    func: Callable[[Array], Array],
    name: str,
    label: str,
    values: Array,
    offset: Array,
    *partners: Array,
) -> Array:
    """An undefined value does no harm where one of the `partners` is missing."""
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    is_unshifted = offset.size == 1 and offset.item() == 0
    shifted = np.asarray(values, dtype) if is_unshifted else np.add(values, offset, dtype=dtype)
    shifted = shifted.view()
    shifted.flags.writeable = False
    # The processor notes an undefined result at no cost, so only then are the values searched.
    flags: list[str] = []
    with np.errstate(divide="call", invalid="call", call=lambda kind, _: flags.append(kind)):
        result = np.asarray(func(shifted), dtype)
    if result.shape != shifted.shape:
        raise InputError(f"The function {name} must give one value for each that it is given.")
    if flags or not isinstance(func, np.ufunc):
        is_undefined = np.isfinite(shifted) & ~np.isfinite(result)
        result = np.where(is_undefined | np.isnan(shifted), np.nan, result)
        for partner in partners:
            is_undefined = is_undefined & (partner == partner)
        if is_undefined.any():
            value = np.broadcast_to(values, shifted.shape)[is_undefined].min()
            raise InputError(
                f"{label} holds {value:g}, of which {name} is undefined. Pass an offset= to add "
                "first, such as a hundredth of the observed mean, or make such values missing."
            )
    return result


@dataclass(frozen=True)
class Transform:
    #: In words, which is all that sums keep of it.
    text: str
    func: Callable[[Array], Array] = np.positive
    offset: Field = _NO_OFFSET

    def __str__(self) -> str:
        return self.text

    @property
    def is_rising(self) -> bool:
        """Whether it is known to keep the order of the values."""
        return self.func in (np.log, np.log10, np.log2, np.log1p, np.sqrt, np.cbrt)

    def of_field(self, field: Field, label: str, partners: Sequence[Field] = ()) -> Field:
        transformed = partial(_transformed, self.func, self.text, label)
        return MappedArray(transformed, (field, self.offset, *partners))

    def of(self, sides: Sequence[Side]) -> list[Side]:
        def transformed(side: Side) -> Side:
            alike = [
                s.field for s in sides if s is not side and s.sizes.items() <= side.sizes.items()
            ]
            dtype = side.dtype if side.dtype == np.float32 else np.dtype(float)
            return replace(side, field=self.of_field(side.field, side.label, alike), dtype=dtype)

        return list(map(transformed, sides))


def find_transform(pair: Pair, how: str | Callable[[Array], Array], offset: Any) -> Transform:
    func = _FUNCTIONS.get(how.lower()) if isinstance(how, str) else how
    if not callable(func):
        raise InputError(f"transform takes 'log', 'sqrt', 'inverse' or a function, not {how!r}.")
    name = how.lower() if isinstance(how, str) else getattr(how, "__name__", "a function")
    added = f" + {offset:g}" if isinstance(offset, Real) else " + offset"
    text = f"{name}(x{'' if added == ' + 0' else added})"
    func = func if isinstance(func, np.ufunc) else Portable(func)
    return Transform(text, func, given_field(pair, offset, "offset"))


def _steps(pair: Pair, climate: Climate) -> Field:
    """Each value's time as a number."""
    times = pair.times_along(climate.along)
    if times is None or not (holds_dates(times) or times.dtype.kind in "iufm"):
        return SourceArray(np.arange(float(pair.sizes[climate.along[0]])), climate.along[:1])
    if not holds_dates(times):
        return SourceArray(times.values.astype(np.float64), times.dims)
    ticks = to_ticks(times.values)
    return SourceArray((ticks - ticks.flat[0]) / DAY, times.dims)


def _without_trend(values: Array, steps: Array, slope: Array, middle: Array) -> Array:
    line = slope * steps
    line -= slope * middle
    return np.subtract(values, line, out=line if line.shape == values.shape else None)


def detrended(
    climate: Climate, pair: Pair, sides: Sequence[Side], singles: Sequence[Side]
) -> list[Side]:
    """The lines are those of `singles`, over the pairs that all sides have."""
    steps = _steps(pair, climate)
    slopes, middles = in_groups(
        climate, steps, [side.field for side in singles], None, catalogue.slope(), MEAN_OBS
    )
    fields = (
        (side.field, steps, of_side(slopes, i, side), of_side(middles, i, side))
        for i, side in enumerate(sides)
    )
    return [
        replace(side, field=MappedArray(_without_trend, given), dtype=np.dtype(float))
        for side, given in zip(sides, fields, strict=True)
    ]


def find_debiasing(pair: Pair, by: By) -> Climate:
    climate = Climate.of(pair, by)
    codes = climate.years(pair).field
    years = xr.Variable(tuple(codes.sizes), as_array(codes))
    both = (climate.by_series(pair, each) for each in (climate.groups, years))
    for group, year in zip(*np.broadcast_arrays(*both), strict=True):
        if pd.Series(year).groupby(group).nunique().min() < 2:
            raise InputError(
                "debiased takes each year's bias from the other years, but a month or other group "
                "has only one year. Pool the groups with by=None, or score a longer record."
            )
    return climate


def _error(pred: Array, obs: Array) -> Array:
    return np.subtract(pred, obs, dtype=np.float64)


def debiased(
    climate: Climate, pair: Pair, sides: Sequence[Side], singles: Sequence[Side]
) -> list[Side]:
    """A climatology that leaves out the year has no bias, and would only gain an error."""
    obs, *preds = (side.field for side in singles)
    shared = on_common_pairs(obs, *preds)
    errors = []
    for i, pred in enumerate(preds):
        # Where each model has its own analysis, a baseline's only tells its gaps here.
        own = xr.Variable((), i % obs.sizes.get(MODEL, 1))
        observed = shared if MODEL in pred.sizes else shared.take(MODEL, own)
        errors.append(MappedArray(_error, (pred, observed)))
    stacked = stack(errors, SIDE)
    biases = climate.other_years(pair, stacked, stacked, keeps_lone_year=False).mean

    def corrected(i: int, side: Side) -> Side:
        field = MappedArray(departures, (side.field, of_side(biases, i, side)))
        return replace(side, field=field, dtype=np.dtype(float))

    return [
        sides[0],
        *(s if is_left_out_climatology(s) else corrected(i, s) for i, s in enumerate(sides[1:])),
    ]
