"""Bringing what modifiers are given to a pair's times: its starts, valid times or periods."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from xassess.coords.axes import without_bounds
from xassess.coords.calendars import DAY, HOUR, PARTS_OF_DATES, Step
from xassess.coords.labels import match_labels
from xassess.coords.leads import PERIOD
from xassess.coords.matching import match_dates
from xassess.coords.times import VALID_ATTRS, Times, as_start, as_valid_time, says_valid
from xassess.errors import InputError, some
from xassess.pairing import forecasts, periods, resampling, tables
from xassess.pairing.align import align
from xassess.pairing.dates import DateRule
from xassess.pairing.names import common_names
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side
from xassess.pairing.valid_times import at_valid_times

# These stand for values, and so hold at a valid time. Weights and labels only mark positions.
_OF_VALUES = ("baseline", "climatology", "threshold", "edges", "pred")
_LENGTH_OF_PART = {"hour": Step(ticks=HOUR), "month": Step(months=1), "season": Step(months=3)}
_LENGTH_OF_PART |= dict.fromkeys(["day", "dayofyear", "dayofweek", "weekday"], Step(ticks=DAY))
# The days of year of monthly stamps, with those of leap years, are fewer than this.
_MANY_DAYS = 100


def shift_advice(pair: Pair) -> str | None:
    """How to say what stamps stand for. A baseline, which pairs data with themselves, has none."""
    if pair.given_pred is pair.given.obs:
        return None
    return (
        "obs_shift='0h' and pred_shift='0h' if stamps start their period, or '-1MS' for both if "
        "they end a month"
    )


def _is_on_starts(pair: Pair, side: Side, role: str) -> bool:
    """Whether a plain dim of dates holds a forecast's starts, as it may if both are `time`."""
    time = side.time
    if side.times.valid is None:
        return True
    if time != pair.times.start_dim or says_valid(side.frame, time):
        return False
    index, observed = side.index(time), pair.given.obs.index(pair.given.obs.time)
    if index is None or not index.equals(pair.index_of_starts):
        return False
    is_observed_too = observed is not None and index.equals(observed)
    if is_observed_too == (role in _OF_VALUES):
        return not is_observed_too
    raise InputError(
        f"{side.label} is on a {time!r} that has the forecast's start dates, which may be meant as "
        f"starts or as valid times. Say which with .rename({time}='init') or "
        f".rename({time}='valid_time')."
    )


def _by_starts(side: Side, pair: Pair) -> Side:
    """A side on start dates, for a pair that is laid out by valid time and lead."""
    starts, dim = pair.times.start_dates, side.times.start_dim
    if pair.times.is_forecast or starts is None or dim is None or pair.times.start in pair.sizes:
        return side
    side = side.rename(common_names(side.select(dim, 0), pair.pred))
    others = set(pair.sizes) - {pair.times.lead_dim}
    for lead, found in align(side, pair.pred, settled=others).positions.items():
        side = side.gather(lead, xr.Variable((lead,), found))
    positions = starts.copy(data=match_dates(side.frame[dim].values, starts.values))
    return side.rename({dim: "__start__"}).gather("__start__", positions)


def _require_other_starts(pair: Pair, side: Side) -> None:
    """Refuse a baseline of one lead that may be meant by its start or by its valid time."""
    starts = side.index(side.times.start_dim)
    if pair.times.lead_dim is None or starts is None or not starts.equals(pair.index_of_starts):
        return
    names = [name for name in (side.times.lead, side.times.valid) if name is not None]
    raise InputError(
        f"{side.label} is one lead of a forecast from the same starts. To hold it for every lead "
        f"from its start, use .drop_vars({names}).rename({side.times.start}='init'); to read it "
        "at each valid time, make it one of the models."
    )


def _one_start_for(pair: Pair, side: Side) -> Side:
    """A forecast from a single start, in the form that meets the pair at the right times."""
    if pair.times.start_dim is not None or not pair.times.is_forecast:
        return side.expanded(side.times.start)
    return side if forecasts.have_one_start(side, pair.pred) else forecasts.as_series(side)


def _analysis_by_valid_time(pair: Pair, side: Side) -> bool:
    """Whether weights or labels at a lead of 0 come from the observations, not the forecast."""
    index, observed = (
        side.index(side.times.start_dim),
        pair.given.obs.index(pair.given.obs.times.start_dim),
    )
    if index is None or not index.equals(pair.index_of_starts):
        return True
    if observed is None or not index.equals(observed):
        return False
    raise InputError(
        f"{side.label} is at a lead of 0 on the forecast's start dates, which may be meant as "
        "starts or as valid times. Use .reset_coords(drop=True), and say which with "
        f".rename({side.times.start_dim}='init') or .rename({side.times.start_dim}='valid_time')."
    )


def _in_layout_of(pair: Pair, side: Side, role: str, rule: DateRule) -> Side:
    """The side in the pair's layout of time: by start and lead, or read at the valid times."""
    times = pair.times
    if side.time is None or times.undecided or not (side.has_time and pair.obs.has_time):
        return side
    side = forecasts.as_declared(side, pair.options, is_prediction=False)
    is_marking_analysis = role not in _OF_VALUES and forecasts.is_analysis(side)
    if is_marking_analysis and times.is_forecast and _analysis_by_valid_time(pair, side):
        side = forecasts.as_series(side)
    has_one_lead = side.times.lead is not None and side.times.lead_dim is None
    if role in _OF_VALUES or not has_one_lead:
        side.times.require_decided()
    elif side.times.undecided or times.is_forecast:  # it was taken from one lead of the forecast
        return side.with_frame(as_start(side.frame, side.times.undecided or side.times.start_dim))
    if side.times.is_forecast and has_one_lead and not forecasts.have_one_lead(side, pair.pred):
        if role == "baseline":
            _require_other_starts(pair, side)
        side = forecasts.as_series(side)
    if side.times.is_forecast:
        side = side.with_frame(side.times.marked(side.frame))
        if role in _OF_VALUES and side.times.start_dim is None and side.times.start is not None:
            side = _one_start_for(pair, side)
    if side.times.is_forecast:
        return _by_starts(side, pair)
    if not times.is_forecast or side.time not in side.sizes:
        return side
    if _is_on_starts(pair, side, role):
        return side.with_frame(as_start(side.frame, side.time))
    forecast = replace(pair.pred, label="the data")
    return at_valid_times(side, forecast, rule)[0]


def parts_of_dates(pair: Pair, side: Side) -> list[Hashable]:
    """The dims of a side that are months, hours or the like, if the pair has dates."""
    extra_dims = [
        dim for dim in side.sizes if dim not in pair.sizes and dim in side.frame.variables
    ]
    parts = [dim for dim in extra_dims if str(dim).lower() in PARTS_OF_DATES]
    return parts if parts and pair.obs.has_dates(pair.obs.time) else []


def at_parts_of_dates(side: Side, times: Times, parts: list[Hashable], advice: str | None) -> Side:
    """A side on months or the like, as a climatology is, read at each of these times."""
    times.require_decided(has_option=True)
    names = [str(dim).lower() for dim in parts]
    flat = xr.Variable((), 0)
    for dim, name in zip(parts, names, strict=True):
        # A climatology by hour is one of stamps, so its days must be theirs too.
        values = times.named(f"time.{name}", advice, of_stamps="hour" in names)
        assert values is not None
        distinct, inverse = np.unique(values.values, return_inverse=True)
        found = match_labels(side.frame[dim].values, distinct, None).positions
        if (found < 0).all():
            raise InputError(
                f"{side.label} has none of the data's labels along {dim!r}: it has "
                f"{some(side.frame[dim].values)}, and they have {some(distinct)}. Label it as "
                f"groupby('time.{name}') does."
            )
        positions = xr.Variable(values.dims, found[inverse].reshape(values.shape))
        flat = (flat * side.sizes[dim] + positions).where((flat >= 0) & (positions >= 0), -1)
    gathered = side.flattened(parts).gather(parts[0], flat)
    return gathered.with_frame(gathered.frame.drop_dims(parts, errors="ignore"))


def _on_finer_steps(pair: Pair, side: Side, parts: list[Hashable]) -> Side:
    """A climatology that changes within the pair's periods, as a series of the steps in them."""
    lengths = [_LENGTH_OF_PART.get(str(part).lower(), Step(months=12)) for part in parts]
    shortest = min(lengths, key=lambda step: step.length)
    if pair.finer is None:
        is_daily = any(side.sizes[part] > _MANY_DAYS for part in parts)
        if is_daily and (axis := pair.times.axis) and axis.step and axis.step.months:
            raise InputError(
                f"{side.label} has a value for each day, and the data one for each "
                f"{axis.step}. Give one on 'month', as groupby('time.month') makes."
            )
        return side
    last = pair.resampled[-1]
    if not resampling.is_shorter(shortest, last.period):
        return side
    if last.how == "sum" and resampling.is_shorter(resampling.step_of(pair.finer), shortest):
        raise InputError(
            f"{side.label} is on {some(parts)}, and may hold the totals of those or the means of "
            f"their steps. Give it on dates, with a total for each period of time={last.time!r}."
        )
    axis = pair.finer.axis("time")
    dates = np.unique(axis.dates if "hour" in parts else axis.middles)
    attrs = without_bounds(axis.stamps.attrs) | VALID_ATTRS
    steps = xr.Dataset(coords={"time": ("time", dates, attrs)})
    series = at_parts_of_dates(side, Times.of(steps), parts, None)
    return series.with_coords(steps.variables)


def _needs_periods(pair: Pair, side: Side) -> bool:
    """Whether it is a plain series that is not on the periods of `time=` yet."""
    times = side.times
    if times.is_forecast or times.valid not in side.sizes or not side.has_dates(times.valid):
        return False
    if times.lead_dim is not None and PERIOD not in side.frame[times.lead_dim].attrs:
        return False
    if pair.times.is_forecast and _is_on_starts(pair, side, "baseline"):
        return False
    return resampling.is_shorter(resampling.step_of(side), pair.resampled[-1].period)


def on_times_of(pair: Pair, side: Side, role: str) -> tuple[Side, DateRule]:
    """The side in the pair's layout of time, and the rule by which its dates meet the pair's.

    Under `time=`, what stands for values is combined over each period as the values are.
    """
    side, rule = tables.at_nearest_rows(side, pair.obs, pair.date_rule)
    if role in _OF_VALUES:
        side = tables.with_step_of_series(side, pair.options)
    if role in _OF_VALUES and (parts := parts_of_dates(pair, side)):
        side = _on_finer_steps(pair, side, parts)
    if role in _OF_VALUES and pair.resampled and not pair.pending and _needs_periods(pair, side):
        starts = pair.obs.axis("time").dates.ravel()
        for step in pair.resampled:
            each = pair.times.is_forecast and step is pair.resampled[-1]
            side = periods.series_over_periods(side, step, starts, each=each)
        side, rule = (
            side.with_frame(as_valid_time(side.frame, side.time)),
            DateRule(on_periods=True),
        )
    return _in_layout_of(pair, side, role, rule), rule
