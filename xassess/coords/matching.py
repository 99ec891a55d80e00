"""Finding the same dates, leads, levels and rows on two sides, however each states them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import level_kind, role_of, run_opposite_ways
from xassess.coords.calendars import HOUR, Step, holds_dates, in_calendar, to_ticks
from xassess.coords.dates import clock_values, read_as_dates
from xassess.coords.labels import Match, factorize, in_native_order, match_labels, match_numbers
from xassess.coords.times import lead_lengths
from xassess.coords.units import conversion
from xassess.errors import InputError
from xassess.fields import Array


class Coordinate(NamedTuple):
    name: Hashable
    variable: xr.Variable
    #: The axis that it stands for, where its name and attrs alone do not tell.
    role: str | None = None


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


def nearest_dates(
    source: Array, target: Array, tolerance: int, series: tuple[Array, Array] | None = None
) -> Array:
    """For dates of any shape, the position of the nearest within `tolerance` ticks, or -1.

    With `series`, a number for each date of both sides, only those of one series meet.
    """
    ticks, exists = in_calendar(source, target)
    ours, theirs = series or (np.zeros(source.size, np.int64), np.zeros(target.size, np.int64))
    known = pd.DataFrame({"tick": ticks, "series": ours, "found": np.arange(source.size)})
    wanted = pd.DataFrame({"tick": to_ticks(target).ravel(), "series": theirs})
    known, wanted = known[exists & (ours >= 0)].sort_values("tick"), wanted.sort_values("tick")
    met = pd.merge_asof(
        wanted, known, on="tick", by="series", direction="nearest", tolerance=tolerance
    )
    positions = np.empty(target.size, np.int64)
    positions[wanted.index] = met["found"].fillna(-1)
    return positions.reshape(target.shape)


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


def label_factors(source: Coordinate, target: Coordinate) -> tuple[float, float]:
    """The scale and offset that put one axis' numbers in the other's terms, such as Pa in hPa."""
    ours, theirs = source.variable, target.variable
    if not ours.attrs or not theirs.attrs or not {ours.dtype.kind, theirs.dtype.kind} <= set("iuf"):
        return 1, 0
    have, want = ours.attrs.get("units"), theirs.attrs.get("units")
    factors = conversion(str(have), str(want)) if have and want else (1, 0)
    kinds = {level_kind(c.name, c.variable) for c in (source, target)}
    if factors is None and None not in kinds and kinds != {"other"}:
        raise InputError(
            f"The levels {source.name!r} are in {have!r} and {target.name!r} in {want!r}. "
            "Interpolate one side to the other's levels, or correct their attrs['units']."
        )
    scale, offset = factors or (1, 0)
    return (-scale, -offset) if run_opposite_ways(ours, theirs) else (scale, offset)


def _are_leads(source: Coordinate, target: Coordinate) -> bool:
    return any(
        role_of(c.name, c.variable) == "lead" or c.variable.dtype.kind == "m"
        for c in (source, target)
    )


def are_in_same_terms(source: Coordinate, target: Coordinate) -> bool:
    """Whether equal labels mean the same on both."""
    ours, theirs = source.variable, target.variable
    if holds_dates(ours) and holds_dates(theirs):
        is_numpy = ours.dtype.kind == theirs.dtype.kind == "M"
        return is_numpy or len({calendars.calendar_of(v.values) for v in (ours, theirs)}) == 1
    if ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf" and _are_leads(source, target):
        first, second = lead_lengths(*source[:2]), lead_lengths(*target[:2])
        if first is not None and second is not None:
            return first[1] == second[1] and np.array_equal(first[0], second[0])
    return label_factors(source, target) == (1, 0)


def match_coordinates(source: Coordinate, target: Coordinate) -> Match:
    """For each of the target's labels the position of the same one, among distinct labels."""
    ours, theirs = (in_native_order(clock_values(c.variable)) for c in (source, target))
    if holds_dates(source.variable) and holds_dates(target.variable):
        return Match(match_dates(ours, theirs))
    if _are_leads(source, target):
        first, second = lead_lengths(*source[:2]), lead_lengths(*target[:2])
        if first is not None and second is not None:
            if first[1] != second[1]:
                return Match(np.full(len(theirs), -1))
            return Match(match_numbers(first[0], second[0]).positions)
    scale, offset = label_factors(source, target)
    role = target.role or source.role or role_of(*target[:2]) or role_of(*source[:2])
    # Rounded, so that 85000 Pa is the whole number 850 in hPa.
    converted = ours if (scale, offset) == (1, 0) else np.round(ours * scale + offset, 10)
    return match_labels(converted, theirs, role)


def _in_any_calendar(dates: Array) -> Array:
    """Equal numbers for dates that read the same: a file may give cftime back as datetime64."""
    months = calendars.month_numbers(dates)
    within = to_ticks(dates) - calendars.month_starts(months, dates)
    return months * 31 * calendars.DAY + within


def _comparable(known: Array, given: Array, is_longitude: bool) -> tuple[Array, Array]:
    """Two columns as numbers that are at most 1 apart where their values are the same."""
    if (known.dtype.kind == "M") != (given.dtype.kind == "M"):
        known, given = (read_as_dates(xr.Variable("i", side)).values for side in (known, given))
    kinds = {known.dtype.kind, given.dtype.kind}
    if kinds <= set("fiu") and (is_longitude or "f" in kinds):
        values = np.concatenate([known, given], dtype=np.float64)
        finite = np.isfinite(values)
        is_single = any(side.dtype.kind == "f" and side.itemsize < 8 for side in (known, given))
        largest = 360 if is_longitude else np.abs(known[np.isfinite(known)]).max(initial=0) or 1
        tolerance = float(largest) * (1.2e-7 if is_single else 1e-13)
        values[~finite] = 0
        if is_longitude:
            values = (values + tolerance) % 360
        scaled = np.where(finite, values / tolerance, -1e18)
    else:
        sides = [known, given]
        if "O" in kinds and all(holds_dates(xr.Variable("i", side)) for side in sides):
            sides = [_in_any_calendar(side) for side in sides]
        elif len(kinds) > 1:
            sides = [side.astype(object) for side in sides]
        scaled = 4.0 * factorize(np.concatenate(sides))[0]
    return scaled[: len(known)], scaled[len(known) :]


def are_same_values(known: Array, given: Array, *, is_longitude: bool) -> bool:
    """Whether two columns agree row by row, but for what storing them in a file changes."""
    ours, theirs = _comparable(known, given, is_longitude)
    return bool((np.abs(ours - theirs) <= 1).all())


def find_rows(columns: Sequence[tuple[Array, Array, bool]]) -> Array:
    """The position of a known row that is the same as each given row, or -1.

    Each column is its known values, its given values, and whether those are longitudes.
    """
    from scipy.spatial import KDTree

    sides = zip(*(_comparable(*column) for column in columns), strict=True)
    known, given = (np.column_stack(side) for side in sides)
    distance, position = KDTree(known).query(given, p=np.inf, distance_upper_bound=1)
    return np.where(np.isfinite(distance), position, -1)
