"""What `time=` asks for: which periods, by which method, and in how many steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xassess.coords import calendars
from xassess.coords.calendars import DAY, HOUR, SECOND, Duration, Step, calendar_of, duration_name
from xassess.coords.dates import has_several_zones
from xassess.coords.periods import stated_method
from xassess.coords.times import PERIOD, lead_lengths
from xassess.errors import InputError, shown
from xassess.pairing.dates import require_known_months
from xassess.pairing.forecasts import as_series, covered_by_one_value, has_distinct_valid_times
from xassess.pairing.options import Options
from xassess.pairing.side import Side

_SUNDAY = 3  # 1970 began on a Thursday
_WORDS = {"mean": "means", "sum": "totals", "max": "maxima", "min": "minima"}


@dataclass(frozen=True)
class Resampling:
    """One step of bringing a side to periods."""

    time: Duration
    how: str
    #: The share of a period's steps that must be present.
    coverage: float
    #: False where values only get the stamp that starts their own step.
    is_asked: bool = True
    #: The step that the sides had before they were paired, which a short overlap does not show.
    given_step: Step | None = None

    @cached_property
    def period(self) -> Step:
        return Step.named(self.time, "time")

    def __str__(self) -> str:
        return f"{_WORDS[self.how]} over {self.time}"


def asked_for(options: Options, how: str) -> Resampling:
    usual = 1.0 if how == "sum" else 0.75
    return Resampling(
        options.time, how, usual if options.min_coverage is None else options.min_coverage
    )


def step_of(side: Side) -> Step | None:
    """The step of a series, or that of a forecast's leads."""
    axis, times = side.axis("time"), side.times
    if not times.is_forecast or axis.bounds is not None:
        return axis.step
    span = covered_by_one_value(side)
    if times.lead_dim is None or side.sizes[times.lead_dim] == 1:
        steps = [step for step in (span, axis.step if times.lead_dim is None else None) if step]
        return max(steps, key=lambda step: step.length, default=None)
    first = {dim: 0 for dim in axis.stamps.dims if dim != times.lead_dim}
    return calendars.step_of(axis.stamps[first].values)


def is_in_days(side: Side) -> bool:
    """Whether each value is that of a day or more, so that no period can start within a day."""
    step = step_of(side)
    return step is None or step.length >= DAY


def is_shorter(step: Step | None, period: Step) -> bool:
    return step is not None and step.length < 0.9 * period.length


def as_series_if_needed(side: Side, options: Options) -> Side:
    """A forecast as a series, if only the values of several starts together can fill a period."""
    times, period = side.times, Step.named(options.time, "time")
    if not times.is_forecast or side.sizes.get(times.start_dim, 1) == 1:
        return side
    axis, step = side.axis("time"), step_of(side)
    if step is None and is_shorter(axis.step, Step(ticks=DAY)):
        step = axis.step  # a dim of one lead, whose starts are as many steps as a scalar lead's
    reach = np.ptp(axis.ticks.reshape(side.sizes[times.start_dim], -1), axis=1).max()
    is_short = step is not None and reach + step.length < 0.75 * period.length
    return as_series(side) if is_short and has_distinct_valid_times(side) else side


def _stated_how(pred: Side, obs: Side, period: Step) -> str:
    """What the sides' attrs say that values are to be combined by."""
    steps = [step_of(side) for side in (pred, obs)]
    methods = [stated_method(side.attrs) for side in (pred, obs)]
    if not any(is_shorter(step, period) for step in steps):
        return "mean"
    if methods == ["sum", "sum"]:
        return "sum"
    if "sum" in methods or set(methods) == {"max", "min"}:
        side = pred if methods[0] in ("sum", "max") else obs
        method = stated_method(side.attrs)
        raise InputError(
            f"{side.label} holds {_WORDS[str(method)]}, and the other side does not say that it "
            f"does. Pass how={method!r} to compare the {_WORDS[str(method)]} of each period, or "
            "how='mean' to compare the means of their steps."
        )
    within_days = [is_shorter(step, Step(ticks=min(DAY, period.length))) for step in steps]
    # A side that is on days already says what a day's value is.
    stated = [m for m, is_within in zip(methods, within_days, strict=True) if m and not is_within]
    extremes = [method for method in stated or methods if method in ("max", "min")]
    return extremes[0] if extremes and any(within_days) else "mean"


def to_starts_of(step: Step) -> Resampling | None:
    """What gives each value the stamp that starts its own step, if the calendar has such steps."""
    if step.months != 1 and (step.ticks < 60 * SECOND or DAY % step.ticks):
        return None
    return Resampling("MS" if step.months else duration_name(step.ticks), "mean", 0, is_asked=False)


def _shared_step(pred: Side, obs: Side, period: Step) -> Resampling | bool:
    """How to pair sides of one step value by value: as they are (True), or not at all (False)."""
    step = step_of(pred)
    if step is None or step != step_of(obs) or not is_shorter(step, period):
        return False
    axes = pred.axis("time"), obs.axis("time")
    names = [calendar_of(axis.dates) for axis in axes]
    if any(axis.is_irregular for axis in axes) or (names.count("360_day") == 1 and not step.months):
        return False
    has_bounds = any(axis.bounds is not None for axis in axes)
    is_plain = not has_bounds and names[0] == names[1] and not pred.times.is_forecast
    if is_plain and np.array_equal(axes[0].ticks, axes[1].ticks):
        return True
    if (restamping := to_starts_of(step)) is not None:
        return restamping
    return is_plain and bool(np.isin(axes[0].ticks, axes[1].ticks).any())


def plan_resampling(
    pred: Side, obs: Side, options: Options
) -> tuple[Resampling | None, tuple[Resampling, ...]]:
    """What each side does by itself before they are paired, and what the pair does afterwards.

    Sides of one step are paired first, so that each period uses the steps that both have.
    """
    period = Step.named(options.time, "time")
    steps = [asked_for(options, options.how or _stated_how(pred, obs, period))]
    how, coverage = steps[0].how, steps[0].coverage
    if options.how is None and how in ("max", "min") and period.length > DAY:
        # A month's tasmax is the mean of its days' maxima.
        of_days = Resampling(options.time, "mean", coverage, given_step=Step(ticks=DAY))
        steps = [Resampling("D", how, coverage), of_days]
    shared = coverage < 1 and _shared_step(pred, obs, steps[0].period)
    if shared is False:
        return steps[0], tuple(steps[1:])
    steps[0] = replace(steps[0], given_step=step_of(obs))
    return None if shared is True else shared, tuple(steps)


def require_days_of_one_zone(given: Sequence[Side], steps: Sequence[Step | None]) -> None:
    """Refuse to combine hours into days that begin at another instant for each station."""
    day = Step(ticks=DAY)
    if not any(is_shorter(step, day) for step in steps):
        return
    for side, step in zip(given, steps, strict=True):
        if not is_shorter(step, day) and has_several_zones(side.frame):
            raise InputError(
                f"The dates of {side.label} have the offsets of several time zones, so its days "
                "do not all begin at the same instant. Score the stations of each zone by "
                "themselves."
            )


def _require_lead_of_a_period(side: Side, options: Options) -> None:
    """Refuse a single lead within a period: it may be one of its steps, or stand for all of it."""
    times, axis, period = side.times, side.axis("time"), Step.named(options.time, "time")
    if times.leads is None or side.sizes.get(times.lead_dim, 1) > 1 or PERIOD in times.leads.attrs:
        return
    if (lengths := lead_lengths(times.lead, times.leads.compute())) is None or lengths[1]:
        return
    if period.months:
        starts = calendars.month_starts(calendars.month_numbers(axis.dates), axis.dates)
        is_on_edge = (axis.ticks == starts).all()
    else:
        is_on_edge = period.ticks <= DAY and not (axis.ticks % period.ticks).any()
    # Months have no fixed length, so only a lead of 0 from monthly starts is whole ones.
    is_whole = not (lengths[0] % period.length).any()
    is_whole = is_whole and not (period.months and is_shorter(axis.step, period))
    if not is_on_edge and not is_whole:
        raise InputError(
            f"{side.label} has a single lead, valid at {shown(axis.dates.flat[0])}, which may be "
            f"one step of a period of time={options.time!r} or stand for all of it. If it is one "
            "step, leave out time= to score it at that time, or pass all leads and select from the "
            f"result. If it stands for the period that holds it, pass {side.role}_shift='0h'."
        )


def require_known_stamps(side: Side, options: Options) -> None:
    """Refuse stamps without bounds that may lie in another period than the one they stand for."""
    role, axis = side.role, side.axis("time")
    if options.shift_of(role) is not None or axis.bounds is not None:
        return
    if side.times.is_forecast:
        _require_lead_of_a_period(side, options)
        return
    require_known_months(axis)
    if axis.step == Step(ticks=7 * DAY) and axis.ticks.flat[0] // DAY % 7 == _SUNDAY:
        raise InputError(
            f"{side.label} has weekly values stamped on Sundays and no time bounds. Pass "
            f"{role}_shift='-6D' if a stamp ends its week, as in pandas, or '0h' if it starts it."
        )
    hours = axis.ticks % DAY / HOUR
    odd = np.abs((hours + 6) % 12 - 6) > 0.1
    if axis.step and DAY <= axis.step.length < 2 * DAY and odd.any():
        if hours[odd][0] > 18:
            ahead = f"{np.ceil(24 - hours[odd & (hours > 18)].min()):.0f}h"
            fix = f"{role}_shift={ahead!r}, or pass {role}_shift='0h' if they are in it"
        else:
            fix = f"{role}_shift='0h' if they are in it, or {role}_shift='-1D' for the day before"
        raise InputError(
            f"{side.label} has daily values stamped like {shown(axis.dates[odd][0])} and "
            "no time bounds, so a stamp may end one day, or start the next in another time zone. "
            f"Move the stamps into the day that they stand for with {fix}."
        )
