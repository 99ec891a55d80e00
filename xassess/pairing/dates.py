"""Which times of two sides meet, and refusing those that mean different periods."""

from typing import NamedTuple

import numpy as np

from xassess.coords import calendars
from xassess.coords.axes import bounds_name
from xassess.coords.calendars import DAY, HOUR, MONTH_NAMES, Step, calendar_of, duration_name
from xassess.coords.matching import fall_between, match_dates, nearest_dates
from xassess.coords.periods import TimeAxis, is_accumulated, is_stamped_by_cmor, stated_method
from xassess.errors import InputError, some
from xassess.fields import Array
from xassess.pairing.options import Options
from xassess.pairing.side import Side


class DateRule(NamedTuple):
    """How loosely dates are matched."""

    #: Whether both sides are known to be on the starts of the same periods.
    on_periods: bool = False
    #: In ticks: each date meets the nearest that is at most this far off.
    tolerance: int | None = None


def period_name(*axes: TimeAxis, at_least: Step | None = None) -> str:
    """The `time=` that would bring these axes together: that of the longest step."""
    axis = max(axes, key=lambda axis: axis.step.length if axis.step else 0)
    step = max(axis.step or Step(ticks=DAY), at_least or Step(), key=lambda step: step.length)
    if not step.months:
        return {DAY: "D", HOUR: "h"}.get(step.ticks) or duration_name(step.ticks)
    name = {1: "MS", 3: "QS", 12: "YS"}.get(step.months, f"{step.months}MS")
    first = axis.starts.ravel()[:1]
    month = calendars.month_numbers(first)
    is_start = calendars.to_ticks(first) == calendars.month_starts(month, first)
    is_anchored = step == axis.step and is_start.item() and month.item() % np.gcd(step.months, 12)
    return f"{name}-{MONTH_NAMES[month.item() % 12]}" if is_anchored else name


def require_comparable_days(source: TimeAxis, target: TimeAxis, step: Step | None) -> None:
    names = calendar_of(source.dates), calendar_of(target.dates)
    if names.count("360_day") == 1 and not (step and step.months):
        raise InputError(
            f"The days of a 360_day calendar are not real dates: {source.owner} has the "
            f"calendar {names[0]} along {source.name!r} and {target.owner} has "
            f"{names[1]}. Compare months with time='MS'."
        )


def shifts(role: str, step: Step) -> str:
    """The two shifts that say whether a side's stamps start or end their periods."""
    back = f"{step.months}MS" if step.months else duration_name(step.ticks)
    return (
        f"{role}_shift='0h' if stamps start their period, or {role}_shift='-{back}' if they end it"
    )


def _shifts(axis: TimeAxis) -> str | None:
    """Only the two sides have such an option."""
    role = axis.owner.split()[0]
    return shifts(role, axis.step or Step(ticks=DAY)) if role in ("pred", "obs") else None


def require_known_months(axis: TimeAxis) -> None:
    """Refuse monthly or longer values on a period's edge, whose bounds were left behind."""
    if axis.lacks_bounds_of(months=True):
        raise axis.unknown_periods(_shifts(axis))


def require_known_days(side: Side, other: Side, options: Options) -> None:
    """Refuse stamps of a day or longer whose attrs say that they may end their period."""
    is_grib = is_accumulated(side.attrs) and options.shift_of(side.role) is None
    if not side.has_time or not other.has_time or side.times.is_forecast or side.times.undecided:
        return
    if not is_grib and bounds_name(side.frame.variables[side.time]) is None:
        return
    axis, theirs = side.times.axis, None if other.times.undecided else other.times.axis
    if axis is None or theirs is None:
        return
    names_the_same = bounds_name(theirs.stamps) == axis.absent_bounds
    is_harmless = names_the_same or is_stamped_by_cmor(side.attrs)
    if axis.lacks_bounds_of(months=False) and not is_harmless:
        raise axis.unknown_periods(_shifts(axis))
    if not is_grib or axis.bounds is not None or axis.step is None or axis.step.length < DAY:
        return
    is_alike = is_accumulated(other.attrs) and theirs.step == axis.step
    if not is_alike or (match_dates(theirs.dates.ravel(), axis.dates) < 0).all():
        raise InputError(
            f"{side.label} holds GRIB totals with a step of {axis.step}. GRIB stamps the end of a "
            f"period, but resample stamps its start and keeps the attribute. Pass {_shifts(axis)}."
        )


def _are_readings(side: Side, axis: TimeAxis) -> bool:
    """Whether sparse values seem to be single readings, not means or totals of their step."""
    if axis.bounds is not None or stated_method(side.attrs) or not axis.step or axis.step.months:
        return False
    is_off_the_hour = axis.step.length >= DAY and bool((axis.ticks % HOUR).any())
    return axis.is_irregular or is_off_the_hour or axis.step.length >= 2 * DAY


def settling_advice(*sides: tuple[Side, TimeAxis], by_last: bool = False) -> str:
    """The options that bring times of other steps or stamps together, the likelier one first.

    The period to name is that of the longer step, or `by_last` that of the last side.
    """
    axes = [axis for _, axis in sides]
    gaps = [calendars.median_gap(axis.ticks.ravel()) for axis in axes]
    sparser = [side for side, gap in zip(sides, gaps, strict=True) if gap >= 0.9 * max(gaps)]
    tolerance = f"tolerance={duration_name(min(*gaps, 366 * DAY) / 2)!r}"
    if sides[0][0].role not in ("pred", "obs", "baseline"):
        period = period_name(axes[-1])
        return f"Give it the data's dates, as .resample({axes[0].name}={period!r}).first() does"
    nearest = "to pair each reading with the nearest value of the other side"
    if any(axis.is_irregular for axis in axes):
        return f"Pass {tolerance} {nearest}"
    period = f"time={period_name(*(axes[-1:] if by_last else axes))!r}"
    if any(_are_readings(*side) for side in sparser):
        return f"Pass {tolerance} {nearest}, or {period} if they are means of their step"
    advice = f"Pass {period} to bring both to that period (how='sum' for totals)"
    is_monthly = any(axis.step and axis.step.months for axis in axes)
    return advice if is_monthly else f"{advice}, {tolerance} if they are single readings"


def match_axes(
    source: tuple[Side, TimeAxis], target: tuple[Side, TimeAxis], rule: DateRule
) -> Array:
    """For each of the target's times the source's that covers the same period, or -1."""
    ours, theirs = source[1], target[1]
    if rule.on_periods:
        return match_dates(ours.dates, theirs.dates)
    for axis in (ours, theirs):
        require_known_months(axis)
    if rule.tolerance is not None:
        require_comparable_days(ours, theirs, None)
        return nearest_dates(ours.middles, theirs.middles, rule.tolerance)
    steps = ours.step, theirs.step
    owners = f"{ours.owner} and {theirs.owner}"
    labels = f"{some(ours.dates)} against {some(theirs.dates)}"
    is_irregular = ours.is_irregular or theirs.is_irregular
    if None not in steps and steps[0] != steps[1] and not is_irregular:
        raise InputError(
            f"{owners} have different steps along {theirs.name!r}, {steps[0]} and {steps[1]} "
            f"({labels}). {settling_advice(source, target)}, or select the same dates on both "
            "sides."
        )
    require_comparable_days(ours, theirs, steps[0] or steps[1])
    if ours.bounds is not None and theirs.bounds is not None:
        positions = match_dates(ours.starts, theirs.starts)
    else:
        positions = match_dates(ours.dates, theirs.dates)
        for axis in (ours, theirs):
            if axis.ends_its_periods:
                raise InputError(
                    f"{axis.owner} is stamped at the end of its time bounds, and the other side "
                    f"has none. Pass time={period_name(ours, theirs)!r}; the bounds then place "
                    "each value, and no shift is needed."
                )
    if is_irregular:
        require_no_near_misses(source, target, positions)
    elif fall_between(ours.middles, theirs.middles[positions < 0], steps[0] or steps[1]):
        raise InputError(
            f"{owners} are stamped differently along {theirs.name!r} ({labels}). "
            f"{settling_advice(source, target)}, or move one side's stamps with obs_shift= or "
            "pred_shift=."
        )
    return positions


def require_no_near_misses(
    source: tuple[Side, TimeAxis], target: tuple[Side, TimeAxis], positions: Array
) -> None:
    """Refuse irregular times of which the sparser side's fall between those of the other."""
    ours, theirs = source[1], target[1]
    gaps = [calendars.median_gap(axis.ticks.ravel()) for axis in (ours, theirs)]
    if gaps[0] > gaps[1]:
        dense, alone = theirs, np.delete(ours.dates, positions[positions >= 0])
    else:
        dense, alone = ours, theirs.dates[positions < 0]
    # Two sides on one lattice, each with absent steps, only overlap.
    is_one_lattice = ours.step == theirs.step and ours.step and ours.step.length >= HOUR
    if not is_one_lattice and fall_between(dense.dates.ravel(), alone, Step(ticks=int(min(gaps)))):
        raise InputError(
            f"{ours.owner} and {theirs.owner} are at irregular times along {theirs.name!r} "
            f"({some(ours.dates.flat)} against {some(theirs.dates.flat)}). "
            f"{settling_advice(source, target)}."
        )
