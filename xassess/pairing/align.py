"""Matching the labels of two sides, on every dim that they share."""

from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import bounds_name, role_of
from xassess.coords.calendars import holds_dates
from xassess.coords.labels import combined_codes, require_distinct
from xassess.coords.matching import Coordinate, are_in_same_terms, match_coordinates, nearest_dates
from xassess.coords.periods import TimeAxis
from xassess.coords.tables import Pairs, Rows, repeated_rows, shared_keys
from xassess.errors import InputError, some
from xassess.fields import Array
from xassess.pairing import places
from xassess.pairing.dates import DateRule, match_axes
from xassess.pairing.guards import checked
from xassess.pairing.side import Side


@dataclass
class Alignment:
    """By dim, the source's position for each of the target's, or -1. Equal dims are left out."""

    positions: dict[Hashable, Array] = field(default_factory=dict)
    #: The dims that were matched by location, for lack of labels.
    by_place: list[Hashable] = field(default_factory=list)
    #: The columns that dims were matched by, in place of their index.
    by_columns: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    guards: tuple[Any, ...] = ()


def _require_equal(message: str, values: Array, others: Array) -> None:
    if not pd.Index(values.ravel()).equals(pd.Index(others.ravel())):
        raise InputError(message)


def _same_periods(source: TimeAxis, target: TimeAxis) -> tuple[Any, ...] | None:
    """For equal stamps: guards if they stand for the same periods, None if that is open."""
    names = bounds_name(source.stamps), bounds_name(target.stamps)
    if names == (None, None):
        return ()
    bounds = source.stored_bounds, target.stored_bounds
    if bounds[0] is None or bounds[1] is None:
        return () if names[0] == names[1] else None
    if bounds[0].chunks is None and bounds[1].chunks is None:
        return () if np.array_equal(bounds[0].values, bounds[1].values) else None
    message = (
        f"{source.owner} and {target.owner} have the same stamps along {target.name!r} "
        "but other bounds. Pass time=, as in time='MS', to pair them by the periods that they "
        "cover."
    )
    return checked(partial(_require_equal, message), bounds[0], bounds[1])


def _coordinate(side: Side, name: Hashable) -> Coordinate:
    """A variable, with what the side's CRS adds to its own attrs."""
    variable = side.frame.variables[name]
    places = side.horizontal if variable.dtype.kind in "iuf" else None
    if places is None or name not in (places.x.name, places.y.name):
        return Coordinate(name, variable)
    if places.units and "units" not in variable.attrs:
        variable = xr.Variable(variable.dims, variable.data, {"units": places.units})
    is_x = name == places.x.name
    return Coordinate(name, variable, "y" if not is_x else "longitude" if places.on_sphere else "x")


def _labels(side: Side, name: Hashable) -> pd.Index:
    variable = side.frame.variables[name]
    if isinstance(variable, xr.IndexVariable):
        return variable.to_index()
    values = variable.values
    return pd.Index(values, dtype=object if values.dtype == object else None)


def _match_distinct(
    source: Side, target: Side, names: tuple[Hashable, Hashable], dim: Hashable, rule: DateRule
) -> Array:
    """Match two variables that hold each label once."""
    ours, theirs = _coordinate(source, names[0]), _coordinate(target, names[1])
    are_dated = holds_dates(ours.variable), holds_dates(theirs.variable)
    if all(are_dated) and not (target.times.is_forecast and names[1] == target.times.start):
        axes = [
            (s, TimeAxis(s.frame, n, s.label)) for s, n in zip((source, target), names, strict=True)
        ]
        is_start = role_of(names[1], theirs.variable) == role_of(names[0], ours.variable) == "init"
        return match_axes(axes[0], axes[1], DateRule(on_periods=True) if is_start else rule)
    labels = f"{some(ours.variable.values)} against {some(theirs.variable.values)}"
    if any(are_dated) and not all(are_dated):
        raise InputError(
            f"Along {dim!r} only one of {source.label} and {target.label} has dates ({labels}). "
            "Convert the other's with pd.to_datetime(labels, format=...); for years, pass "
            "time='YS'."
        )
    match = match_coordinates(ours, theirs)
    if match.interleaved and names[1] == dim:
        is_time = role_of(dim, theirs.variable) == "time"
        raise places.OtherGrid(
            f"{source.label} and {target.label} are on different grids along {dim!r} ({labels}).",
            "Bring both to the same step first." if is_time else None,
        )
    return match.positions


def _match_one(
    source: Side, target: Side, dim: Hashable, names: tuple[Hashable, Hashable], rule: DateRule
) -> Array:
    labels = _labels(source, names[0]), _labels(target, names[1])
    for side, index in zip((source, target), labels, strict=True):
        require_distinct(index, side.label, dim)
    if isinstance(labels[0], pd.MultiIndex) and isinstance(labels[1], pd.MultiIndex):
        levels = list(labels[1].names)
        is_shuffled = set(labels[0].names) == set(levels)
        return (labels[0].reorder_levels(levels) if is_shuffled else labels[0]).get_indexer(
            labels[1]
        )
    return _match_distinct(source, target, names, dim, rule)


def _match_rows(
    source: Side, target: Side, rows: tuple[Rows, Rows], keys: Pairs, rule: DateRule
) -> Array:
    """Match rows by columns whose labels may each repeat, such as station and date."""
    if not rows[0].are_distinct([ours for ours, _ in keys]):
        # An index has taken the name of the other side's dim, which its user has never seen.
        names = [theirs if ours == rows[0].dim else ours for ours, theirs in keys]
        raise repeated_rows(source.label, names)
    nearest = None
    if rule.tolerance is not None:
        nearest = next((pair for pair in keys if pair[1] == rows[1].times.get("time")), None)
    columns = [np.zeros(source.sizes[rows[0].dim] + target.sizes[rows[1].dim], np.int64)]
    for pair in keys:
        if pair != nearest:
            distinct = [
                side.with_frame(xr.Dataset(coords={name: table.distinct(name)}))
                for side, table, name in zip((source, target), rows, pair, strict=True)
            ]
            found = np.append(
                _match_distinct(distinct[0], distinct[1], pair, rows[1].dim, rule), -1
            )
            columns.append(
                np.r_[rows[0].factorized(pair[0])[0], found[rows[1].factorized(pair[1])[0]]]
            )
    codes = combined_codes(columns)
    ours, theirs = np.split(codes, [source.sizes[rows[0].dim]])
    if nearest is not None and rule.tolerance is not None:
        dates = [
            TimeAxis(s.frame, n, s.label).middles
            for s, n in zip((source, target), nearest, strict=True)
        ]
        return nearest_dates(dates[0], dates[1], rule.tolerance, (ours, theirs))
    row_of_code = np.full(codes.max() + 2, -1)
    row_of_code[ours[ours >= 0]] = np.flatnonzero(ours >= 0)
    return row_of_code[theirs]


def _are_equal(source: Side, target: Side, names: tuple[Hashable, Hashable]) -> bool:
    ours, theirs = source.frame.variables[names[0]], target.frame.variables[names[1]]
    if ours.shape != theirs.shape:
        return False
    if ours.chunks and theirs.chunks and ours.data.name == theirs.data.name:
        return True
    if not are_in_same_terms(Coordinate(names[0], ours), Coordinate(names[1], theirs)):
        return False
    labels = _labels(source, names[0]), _labels(target, names[1])
    return labels[0].is_(labels[1]) or labels[0].equals(labels[1])


def _align_labels(
    source: Side,
    target: Side,
    rows: tuple[Rows, Rows],
    keys: Pairs,
    rule: DateRule,
    into: Alignment,
) -> None:
    dim = rows[1].dim
    is_index = keys == [(dim, dim)]
    if all(_are_equal(source, target, names) for names in keys):
        guards: tuple[Any, ...] | None = ()
        for names in keys:
            if guards is not None and target.has_dates(names[1]):
                guards = _same_periods(
                    TimeAxis(source.frame, names[0], source.label),
                    TimeAxis(target.frame, names[1], target.label),
                )
        if guards is not None:
            # Rows of one table are paired whatever their labels.
            if is_index and not _labels(source, dim).is_(index := _labels(target, dim)):
                require_distinct(index, source.label, dim)
            into.guards += guards
            return
    is_plain = len(keys) == 1 and _labels(target, keys[0][1]).is_unique
    if is_index or (is_plain and _labels(source, keys[0][0]).is_unique):
        positions = _match_one(source, target, dim, keys[0], rule)
    else:
        positions = _match_rows(source, target, rows, keys, rule)
    if (positions < 0).all():
        ours, theirs = (
            some(s.frame[n].values) for s, n in zip((source, target), keys[0], strict=True)
        )
        raise InputError(
            f"{source.label} and {target.label} have no label in common along "
            f"{' and '.join(repr(name) for _, name in keys)}: {ours} against {theirs}. Check the "
            "selections and the spelling of the labels."
        )
    into.positions[dim] = positions
    if not is_index:
        into.by_columns[dim] = [name for _, name in keys]


def align(
    source: Side, target: Side, rule: DateRule | None = None, settled: Container[Hashable] = ()
) -> Alignment:
    """Match sides whose dims have common names. Along `settled` dims they are paired already."""
    alignment, rule = Alignment(), rule or DateRule()
    shared = [dim for dim in target.sizes if dim in source.sizes and dim not in settled]
    rows = {dim: (Rows(source.frame, dim), Rows(target.frame, dim)) for dim in shared}
    keys = {dim: shared_keys(*rows[dim]) for dim in shared}
    located = places.unlabelled_places(source, target)
    dims = () if located is None else located[1].dims
    if located is not None and set(dims) <= set(shared) and not all(keys[dim] for dim in dims):
        alignment.by_place = list(dims)
        positions = places.match_places(source, target, *located)
        alignment.positions |= positions or {}
        alignment.guards += () if positions else places.require_same_places(source, target)
    for dim in shared:
        if dim in alignment.by_place:
            continue
        if not keys[dim] and all(side.index is not None for side in rows[dim]):
            keys[dim] = [(dim, dim)]
        if keys[dim]:
            _align_labels(source, target, rows[dim], keys[dim], rule, alignment)
        elif source.sizes[dim] != target.sizes[dim]:
            raise InputError(
                f"{source.label} has {source.sizes[dim]} values along {dim!r} and {target.label} "
                f"has {target.sizes[dim]}, and they cannot be matched without labels on both. Add "
                f"a coordinate with .assign_coords({dim}=...)."
            )
    if not alignment.by_place and places.need_comparing(source, target, shared, rows):
        alignment.guards += places.require_same_places(*overlap(source, target, alignment))
    return alignment


def overlap(source: Side, target: Side, alignment: Alignment) -> tuple[Side, Side]:
    """Both sides on the labels that they have in common, in the target's order."""
    for dim, positions in alignment.positions.items():
        found = np.flatnonzero(positions >= 0)
        source, target = source.take(dim, positions[found]), target.take(dim, found)
    return source, target
