"""Matching the labels of two sides, on every dim that they share."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo.axes import bounds_name, role_of
from xassess.geo.calendars import calendar_of, holds_dates
from xassess.pairing import places
from xassess.pairing.clock import Clock
from xassess.pairing.dates import match_clocks, match_dates
from xassess.pairing.guards import checked
from xassess.pairing.labels import match_labels, require_distinct
from xassess.pairing.report import some
from xassess.pairing.side import Side
from xassess.units import conversion


@dataclass
class Alignment:
    """By dim, the source's position for each of the target's, or -1. Equal dims are left out."""

    positions: dict[Hashable, Array] = field(default_factory=dict)
    #: The dims that were matched by location, for lack of labels.
    by_place: list[Hashable] = field(default_factory=list)
    guards: tuple[Any, ...] = ()


def _ids(side: Side, dim: Hashable) -> Hashable:
    """A coordinate beside the index that labels a dim: ids, or dates."""
    for name, variable in side.frame.variables.items():
        if (
            name != dim
            and variable.dims == (dim,)
            and (
                "cf_role" in variable.attrs
                or variable.dtype.kind in "USO"
                or role_of(name, variable) == "time"
            )
        ):
            return name
    return None


def _keys(source: Side, target: Side, dim: Hashable) -> tuple[Hashable, Hashable]:
    """The coordinates to match a dim by. Ids and dates come before mere row numbers."""
    indexes = source.index(dim), target.index(dim)
    if all(index is not None and index.dtype.kind not in "iu" for index in indexes):
        return dim, dim
    ids = _ids(source, dim), _ids(target, dim)
    if None not in ids and (dim in ("index", "row") or all(map(_only_counts, indexes))):
        return ids
    return ids[0] if indexes[0] is None else dim, ids[1] if indexes[1] is None else dim


def _only_counts(index: pd.Index | None) -> bool:
    """Whether labels merely number the positions."""
    if index is None:
        return True
    return index.dtype.kind in "iu" and index.min() in (0, 1) and np.ptp(index) == len(index) - 1


def _require_equal(message: str, values: Array, others: Array) -> None:
    if not pd.Index(values.ravel()).equals(pd.Index(others.ravel())):
        raise InputError(message)


def _same_periods(source: Clock, target: Clock) -> tuple[Any, ...] | None:
    """For equal stamps: guards if they stand for the same periods, None if that is open."""
    bounds = source.stored_bounds, target.stored_bounds
    if bounds[0] is None or bounds[1] is None:
        names = bounds_name(source.stamps), bounds_name(target.stamps)
        is_plain = names == (None, None)
        return (
            ()
            if is_plain or (names[0] == names[1] and source.stamps.identical(target.stamps))
            else None
        )
    if bounds[0].chunks is None and bounds[1].chunks is None:
        return () if bounds[0].equals(bounds[1]) else None
    message = (
        f"{source.side.label} and {target.side.label} have the same stamps along {target.name!r} "
        "but other bounds. Pass time=, as in time='MS', to pair them by the periods that they "
        "cover."
    )
    return checked(partial(_require_equal, message), bounds[0], bounds[1])


def _factors(own: xr.Variable, other: xr.Variable) -> tuple[float, float]:
    """What puts one axis' labels in the units of the other's, such as Pa in hPa."""
    units = own.attrs.get("units"), other.attrs.get("units")
    if None in units or own.dtype.kind not in "iuf" or str(units[0]).lower().startswith("deg"):
        return 1, 0
    return conversion(str(units[0]), str(units[1])) or (1, 0)


def _role(side: Side, dim: Hashable, name: Hashable) -> str | None:
    horizontal = side.horizontal
    if horizontal is not None and horizontal.geographic and name == horizontal.x.name:
        return "longitude"
    return role_of(name, side.frame.variables[name]) if name == dim else None


def _match(source: Side, target: Side, dim: Hashable, names: Any, on_periods: bool) -> Array:
    own, other = source.frame.variables[names[0]], target.frame.variables[names[1]]
    indexes = source.index(dim), target.index(dim)
    if isinstance(indexes[0], pd.MultiIndex) and isinstance(indexes[1], pd.MultiIndex):
        levels = list(indexes[1].names)
        index = (
            indexes[0].reorder_levels(levels)
            if set(indexes[0].names) == set(levels)
            else indexes[0]
        )
        return index.get_indexer(indexes[1])
    if holds_dates(own) and holds_dates(other):
        if on_periods or role_of(dim, other) == "init":
            return match_dates(own.values, other.values)
        return match_clocks(Clock(source, names[0]), Clock(target, names[1]))
    labels = f"{some(own.values)} against {some(other.values)}"
    if holds_dates(own) or holds_dates(other):
        raise InputError(
            f"Along {dim!r} only one of {source.label} and {target.label} has dates ({labels}). "
            "Convert the other's with pd.to_datetime(labels, format=...); for years, pass "
            "time='YS'."
        )
    role = _role(target, dim, names[1]) or _role(source, dim, names[0])
    scale, offset = _factors(own, other)
    match = match_labels(
        own.values if (scale, offset) == (1, 0) else own.values * scale + offset, other.values, role
    )
    if match.interleaved:
        fix = "Bring both to the same step first." if role == "time" else places.INTERP
        raise InputError(
            f"{source.label} and {target.label} are on different grids along {dim!r} ({labels}). "
            f"{fix}"
        )
    return match.positions


def _align_labels(
    source: Side, target: Side, dim: Hashable, on_periods: bool, into: Alignment
) -> None:
    names = _keys(source, target, dim)
    own, other = source.frame.variables[names[0]], target.frame.variables[names[1]]
    is_chunked = names != (dim, dim) and (own.chunks is not None or other.chunks is not None)
    if is_chunked and own.shape == other.shape:
        message = (
            f"{source.label} and {target.label} differ in {names[1]!r}: .load() it to match by it."
        )
        into.guards += checked(partial(_require_equal, message), own, other)
        return
    labels = [
        side.frame.indexes[dim] if name == dim else pd.Index(side.frame.variables[name].values)
        for side, name in zip((source, target), names, strict=True)
    ]
    is_dated = holds_dates(own) and holds_dates(other)
    if is_dated and calendar_of(own.values) != calendar_of(other.values):
        equal = False
    else:
        equal = (labels[0].is_(labels[1]) or labels[0].equals(labels[1])) and _factors(
            own, other
        ) == (1, 0)
    # Rows of one table are paired whatever their labels.
    if not (equal and (labels[0].is_(labels[1]) or names != (dim, dim))):
        for side, index in zip((source, target), labels, strict=True):
            require_distinct(index, side.label, dim)
    if equal:
        guards = _same_periods(Clock(source, names[0]), Clock(target, names[1])) if is_dated else ()
        if guards is not None:
            into.guards += guards
            return
    positions = _match(source, target, dim, names, on_periods)
    if (positions < 0).all():
        fix = "Check the selections and the spelling of the labels."
        raise InputError(
            f"{source.label} and {target.label} have no label in common along {dim!r}: "
            f"{some(own.values)} against {some(other.values)}. {fix}"
        )
    into.positions[dim] = positions


def align(source: Side, target: Side, on_periods: bool = False) -> Alignment:
    """Match sides whose dims have common names. `on_periods`: dates start equal periods."""
    alignment = Alignment()
    shared = [dim for dim in target.sizes if dim in source.sizes]
    unlabelled = [dim for dim in shared if None in _keys(source, target, dim)]
    if (located := places.unlabelled_places(source, target)) is not None:
        dims = located[1].dims
        has_ids = [
            _ids(s, d) is not None or not _only_counts(s.index(d))
            for s in (source, target)
            for d in dims
        ]
        if not all(has_ids):
            alignment.by_place = list(dims)
            positions = places.match_places(source, target, *located)
            alignment.positions |= positions or {}
            alignment.guards += () if positions else places.require_same_places(source, target)
    for dim in shared:
        if dim in alignment.by_place:
            continue
        if dim not in unlabelled:
            _align_labels(source, target, dim, on_periods, alignment)
        elif source.sizes[dim] != target.sizes[dim]:
            raise InputError(
                f"{source.label} has {source.sizes[dim]} values along {dim!r} and {target.label} "
                f"has {target.sizes[dim]}, and they cannot be matched without labels on both. Add "
                f"a coordinate with .assign_coords({dim}=...)."
            )
    if located is not None and located[1].is_grid and not alignment.by_place:
        alignment.guards += places.require_same_places(*overlap(source, target, alignment))
    return alignment


def overlap(source: Side, target: Side, alignment: Alignment) -> tuple[Side, Side]:
    """Both sides on the labels that they have in common, in the target's order."""
    for dim, positions in alignment.positions.items():
        found = np.flatnonzero(positions >= 0)
        source, target = source.take(dim, positions[found]), target.take(dim, found)
    return source, target
