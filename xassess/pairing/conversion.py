"""Putting a side in the observations' units, where the user has said that it may be."""

from dataclasses import replace
from functools import partial

import numpy as np

from xassess.coords.calendars import DAY, month_numbers, month_starts
from xassess.coords.directions import point_opposite_ways
from xassess.coords.units import (
    are_one_salinity,
    conversion,
    is_difference,
    months_in_rate,
    needs_molar_mass,
)
from xassess.errors import InputError
from xassess.fields import Array, MappedArray, SourceArray
from xassess.pairing.side import Side

_PINT_MONTH = 365.25 * DAY / 12


def _affine(scale: float, offset: float, values: Array) -> Array:
    converted = np.multiply(values, scale, dtype=np.float64)
    return converted + offset if offset else converted


def _calendar_lengths(side: Side, have: int, want: int) -> SourceArray | None:
    """What corrects a rate per mean month, or year, to the month or year of each value."""
    if bool(have) == bool(want) or not side.has_time or (axis := side.times.axis) is None:
        return None
    months = have or want
    if axis.step and axis.step.months > months:
        return None
    first = month_numbers(axis.middles) // months * months
    lengths = (month_starts(first + months, axis.dates) - month_starts(first, axis.dates)) / (
        months * _PINT_MONTH
    )
    return SourceArray(1 / lengths if have else lengths, axis.stamps.dims)


def in_units_of(side: Side, obs: Side, how: str | None) -> tuple[Side, str | None]:
    """The side as `units=` would have it, and a note if that changed anything."""
    if side.period is not None and point_opposite_ways(side.attrs, obs.attrs):
        raise InputError(
            f"One of {side.label} and {obs.label} is the direction that a flow comes from, and the "
            "other the one that it goes to. Add half a turn to one, and give it the other's "
            "attrs['standard_name']."
        )
    have, want = side.units, obs.units
    if have is None or want is None or have == want or are_one_salinity(side.attrs, obs.attrs):
        return side, None
    factors = conversion(have, want)
    if factors is not None and (is_difference(side.attrs) or is_difference(obs.attrs)):
        stated = [s.attrs.get("units_metadata", "") for s in (side, obs)]
        factors = None if any("on_scale" in str(text) for text in stated) else (factors[0], 0)
    if factors == (1, 0):
        return side, None
    if how == "ignore":
        return side, f"units ignored: pred in {have}, obs in {want}"
    if how == "convert" and factors is not None:
        field = MappedArray(partial(_affine, *factors), (side.field,))
        if (
            lengths := _calendar_lengths(side, months_in_rate(have), months_in_rate(want))
        ) is not None:
            field = MappedArray(np.multiply, (field, lengths))
        attrs = {**side.attrs, "units": want}
        return replace(
            side, field=field, attrs=attrs, dtype=np.dtype(float), period=obs.period
        ), f"pred converted from {have} to {want}"
    if needs_molar_mass(have, want):
        raise InputError(
            f"{side.label} is in {have!r} and {obs.label} in {want!r}. They cannot be converted "
            "without the molar mass of the gas and the density of the air: at 20 °C, 1 ppb is the "
            "molar mass in g/mol over 24.06, in µg m-3. Convert one side so, and set its "
            "attrs['units']."
        )
    convert = f"Pass units='convert' to put {side.role} in the observations' units, or"
    correct = "They cannot be converted. Correct the attribute, or pass"
    raise InputError(
        f"{side.label} is in {have!r} and {obs.label} in {want!r}. "
        f"{convert if factors else correct} units='ignore' if the numbers compare as they are, as "
        "anomalies in K and degC do."
    )
