"""Matching two time axes by date, and refusing those that mean different periods."""

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo.calendars import (
    DAY,
    HOUR,
    MONTH_NAMES,
    Step,
    calendar_of,
    in_calendar,
    month_numbers,
    month_starts,
    to_ticks,
)
from xassess.pairing.clock import Clock
from xassess.pairing.labels import match_numbers
from xassess.pairing.report import some


def period_name(*clocks: Clock, at_least: Step | None = None) -> str:
    """The `time=` that would bring these clocks together: that of the longest step."""
    clock = max(clocks, key=lambda clock: clock.step.length if clock.step else 0)
    step = max(clock.step or Step(ticks=DAY), at_least or Step(), key=lambda step: step.length)
    if not step.months:
        unit, size = ("D", DAY) if step.ticks >= DAY else ("h", HOUR)
        count = max(step.ticks // size, 1)
        return unit if count == 1 else f"{count}{unit}"
    name = {1: "MS", 3: "QS", 12: "YS"}.get(step.months, f"{step.months}MS")
    month = month_numbers(clock.starts.ravel()[:1])
    is_start = to_ticks(clock.starts.ravel()[:1]) == month_starts(month, clock.dates)
    is_anchored = step == clock.step and is_start.item() and month.item() % np.gcd(step.months, 12)
    return f"{name}-{MONTH_NAMES[month.item() % 12]}" if is_anchored else name


def require_comparable_days(source: Clock, target: Clock, step: Step | None) -> None:
    calendars = calendar_of(source.dates), calendar_of(target.dates)
    if calendars.count("360_day") == 1 and not (step and step.months):
        raise InputError(
            f"The days of a 360_day calendar are not real dates: {source.side.label} has the "
            f"calendar {calendars[0]} along {source.name!r} and {target.side.label} has "
            f"{calendars[1]}. Compare months with time='MS'."
        )


def match_dates(source: Array, target: Array) -> Array:
    """For dates of any shape, the position of the same year, month, day and hour, or -1."""
    ticks, exists = in_calendar(source, target)
    usable = np.flatnonzero(exists)
    if not len(usable):
        return np.full(target.shape, -1)
    wanted, inverse = np.unique(to_ticks(target), return_inverse=True)
    positions = match_numbers(ticks[usable], wanted).positions
    # Rounding is a share of the step, which for sparse dates could reach into another hour.
    found = (positions >= 0) & (np.abs(ticks[usable[positions]] - wanted) < HOUR // 6)
    return np.where(found, usable[positions], -1)[inverse].reshape(target.shape)


def ends_its_period(clock: Clock) -> bool:
    if clock.bounds is None or not clock.step or clock.step.length < DAY:
        return False
    return bool((to_ticks(clock.dates) == clock.bounds[:, 1]).all())


def match_clocks(source: Clock, target: Clock) -> Array:
    """For each of the target's values the source's that covers the same period, or -1."""
    for clock in (source, target):
        clock.require_known_periods()
    steps = source.step, target.step
    owners = f"{source.side.label} and {target.side.label}"
    labels = f"{some(source.dates)} against {some(target.dates)}"
    period = period_name(source, target)
    fix = f"Pass time={period!r} to bring both to that period (how='sum' for totals)"
    if None not in steps and steps[0] != steps[1]:
        raise InputError(
            f"{owners} have different steps along {target.name!r}, {steps[0]} and {steps[1]} "
            f"({labels}). {fix}, or select the same dates on both sides."
        )
    require_comparable_days(source, target, steps[0] or steps[1])
    if source.bounds is not None and target.bounds is not None:
        positions = match_dates(source.starts, target.starts)
    else:
        positions = match_dates(source.dates, target.dates)
        for clock in filter(ends_its_period, (source, target)):
            raise InputError(
                f"{clock.side.label} is stamped at the end of its time bounds, and the other side "
                f"has none. {fix}; the bounds then place each value, and no shift is needed."
            )
    if fall_between(source.middles, target.middles[positions < 0], steps[0] or steps[1]):
        raise InputError(
            f"{owners} are stamped differently along {target.name!r} ({labels}). {fix}, or move "
            "one side's stamps with obs_shift= or pred_shift=."
        )
    return positions


def fall_between(dates: Array, unmatched: Array, step: Step | None) -> bool:
    """Whether any of `unmatched` lies within a step of one of `dates`."""
    if step is None or not len(unmatched):
        return False
    ticks, exists = in_calendar(dates, unmatched)
    line = np.concatenate([[-(2**62)], np.sort(ticks[exists]), [2**62]])
    alone = to_ticks(unmatched)
    after = np.searchsorted(line, alone)
    return bool(
        (np.minimum(line[after] - alone, alone - line[after - 1]) < 0.75 * step.length).any()
    )
