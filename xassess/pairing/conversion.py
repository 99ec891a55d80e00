"""Putting a side in the observations' units, where the user has said that it may be."""

from dataclasses import replace
from functools import partial

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array, Derived, Stored
from xassess.geo.axes import find_time
from xassess.geo.calendars import DAY, holds_dates, month_numbers, month_starts
from xassess.pairing.clock import Clock
from xassess.pairing.side import Side
from xassess.units import conversion, months_in_rate

_PINT_MONTH = 365.25 * DAY / 12


def _affine(scale: float, offset: float, values: Array) -> Array:
    converted = np.multiply(values, scale, dtype=np.float64)
    return converted + offset if offset else converted


def _calendar_lengths(side: Side, have: int, want: int) -> Stored | None:
    """What corrects a rate per mean month, or year, to the month or year of each value."""
    time = find_time(side.frame)
    if bool(have) == bool(want) or time is None or not holds_dates(side.frame.variables[time]):
        return None
    clock, months = Clock(side, time), have or want
    if clock.step and clock.step.months > months:
        return None
    first = month_numbers(clock.middles) // months * months
    lengths = (month_starts(first + months, clock.dates) - month_starts(first, clock.dates)) / (
        months * _PINT_MONTH
    )
    return Stored(1 / lengths if have else lengths, clock.stamps.dims)


def in_units_of(side: Side, obs: Side, how: str | None) -> tuple[Side, str | None]:
    """The side as `units=` would have it, and a note if that changed anything."""
    have, want = side.units, obs.units
    if have is None or want is None or (factors := conversion(have, want)) == (1, 0):
        return side, None
    if how == "ignore":
        return side, f"units ignored: pred in {have}, obs in {want}"
    if how == "convert" and factors is not None:
        field = Derived(partial(_affine, *factors), (side.field,))
        if (
            lengths := _calendar_lengths(side, months_in_rate(have), months_in_rate(want))
        ) is not None:
            field = Derived(np.multiply, (field, lengths))
        attrs = {**side.attrs, "units": want}
        return replace(
            side, field=field, attrs=attrs, dtype=np.dtype(float)
        ), f"pred converted from {have} to {want}"
    role = side.label.split()[0]
    convert = f"Pass units='convert' to put {role} in the observations' units, or"
    correct = "They cannot be converted. Correct the attribute, or pass"
    raise InputError(
        f"{side.label} is in {have!r} and {obs.label} in {want!r}. "
        f"{convert if factors else correct} units='ignore' if the numbers compare as they are, as "
        "anomalies in K and degC do."
    )
