"""Matching what modifiers are given (weights, labels, thresholds, baselines) with a pair."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords.axes import labels_its_source, role_of
from xassess.coords.inputs import UserData, as_labelled
from xassess.coords.levels import level_kind
from xassess.coords.tables import id_names, is_id_name
from xassess.coords.times import Times, as_start, as_valid_time
from xassess.coords.zones import Clock
from xassess.errors import InputError, did_you_mean, examples, some
from xassess.fields import MappedArray, in_memory
from xassess.pairing import tables
from xassess.pairing.align import align
from xassess.pairing.columns import (
    at_column,
    column_called,
    with_bands_like,
    with_key_columns,
    with_single_labels_as_dims,
)
from xassess.pairing.names import common_names
from xassess.pairing.operand_times import (
    at_parts_of_dates,
    on_times_of,
    parts_of_dates,
    shift_advice,
)
from xassess.pairing.pair import Pair
from xassess.pairing.places import OtherGrid
from xassess.pairing.side import Side

GROUPER = "values to group"


def _from_source(pair: Pair, name: Hashable, role: str) -> Side | None:
    """A variable of either side's Dataset, on the times that this side has in the pair."""
    for owner, source in (("obs", pair.obs.source), ("pred", pair.pred.source)):
        if source is None:
            continue
        if name in source.variables:
            array = source[name]
        else:  # a part of the dates in another column, such as "sampled.year"
            base, _, part = str(name).partition(".")
            if base not in source.data_vars or role_of(base) == "time":
                continue
            array = xr.DataArray(Times.of(source).named(name), source[base].coords, name=part)
        side = pair.on_clock(Side.of(array, role, source))
        if side.time not in side.sizes or side.times.lead is not None:
            return side
        if (by := pair.options.shift_of(owner)) is not None:
            side = side.with_frame(side.axis(role).shifted(by, role))
        if pair.times.is_forecast and pair.obs.source is not pair.pred.source:
            is_start = owner == "pred" and side.time == pair.times.start_dim
            return side.with_frame((as_start if is_start else as_valid_time)(side.frame, side.time))
        return side
    return None


def _of_given_starts(pair: Pair, part: str, role: str) -> Side | None:
    """The starts, or a part of them, of a forecast that came as a series along its valid time."""
    pred = pair.given_pred
    starts = pred.times.named(f"init.{part}" if part else "init")
    if starts is None or pred.time not in starts.dims:
        return None
    labels = {pred.time: pred.frame.variables[pred.time]}
    side = Side.of(xr.DataArray(starts, labels, name=part or "init"), role)
    by = pair.options.pred_shift
    return side if by is None else side.with_frame(side.axis(role).shifted(by, role))


def _named(pair: Pair, name: Hashable, role: str) -> Side:
    """A coordinate, a part of its dates ("time.season"), or a variable of the Datasets."""
    frame, times = pair.frame, pair.times
    base, dot, part = (name, "", "") if name in frame.variables else str(name).partition(".")
    if base not in frame.variables and base != "init" and not times.means_valid_time(base):
        base = pair.aliases.get(base, base)
    if base in ("init", times.undecided) or times.means_valid_time(base):
        times.require_decided(has_option=True)
    if role == GROUPER and not part and times.means_valid_time(base) and times.axis is not None:
        values: xr.Variable | None = times.axis.dates_in_periods(shift_advice(pair))
    else:
        values = times.named(f"{base}.{part}" if dot else base, shift_advice(pair))
    if values is None and not part and base in frame.variables:
        values = frame.variables[base].to_base_variable()
    if values is None and base == "init" and (side := _of_given_starts(pair, part, role)):
        return side
    if values is not None:
        return Side.of(xr.DataArray(values, name=part or base), role)
    if (side := _from_source(pair, name, role)) is not None:
        return side
    datasets = (ds for ds in (frame, pair.obs.source, pair.pred.source) if ds is not None)
    known = dict.fromkeys(known for ds in datasets for known in ds.variables)
    raise InputError(
        f"The {role} {name!r} is not among the variables ({examples(known, 12)})."
        + (did_you_mean(name, known) or " Pass a DataArray.")
    )


def as_given(pair: Pair, given: UserData | Side, role: str) -> Side:
    """What a modifier was given, with its dates as they came."""
    if isinstance(given, Side):
        return given
    given = as_labelled(given)
    if isinstance(given, xr.Dataset):
        if pair.obs.name not in given:
            raise InputError(f"The Dataset given as {role} has no variable {pair.obs.name!r}.")
        return Side.of(given[pair.obs.name], role, given)
    if isinstance(given, str):
        return _named(pair, given, role)
    if not isinstance(given, xr.DataArray):
        sizes = {dim: n for dim, n in pair.sizes.items() if dim not in pair.scalar_dims}
        if np.shape(given) not in ((), tuple(sizes.values())):
            raise InputError(
                f"Give the {role} as a DataArray with named dims, or as a variable's name."
            )
        given = xr.DataArray(given, dims=tuple(sizes)[: np.ndim(given)])
    return Side.of(given, role)


def as_side(pair: Pair, given: UserData | Side, role: str) -> Side:
    """What a modifier was given, with its dates on the pair's clock."""
    side = as_given(pair, given, role)
    times = side.times
    if times.is_forecast and times.start_dim is None and times.lead_dim is None:
        # GRIB dates even a land mask. A single field holds at all times, whoever wrote it.
        side = side.without([times.start, times.lead, times.valid])
    clock = pair.clock or Clock.of([side.frame], [side.label])
    return side if clock is None else side.with_frame(clock.read(side.frame))


def _on_cubes(pair: Pair, side: Side) -> Side:
    """A column of a long table, laid out as that table was. Another table goes by its own keys."""
    is_own = side.source is not None and any(side.source is s.source for s in (pair.obs, pair.pred))
    is_other_dated = not is_own and side.time is not None and pair.obs.time in pair.sizes
    rows = tables.dated_rows(side) if is_other_dated else None
    if rows is not None and rows.dim not in pair.sizes and (rows.ids or rows.positions):
        return tables.laid_out(side, rows, pair.obs)
    for table in (pair.obs, pair.pred):
        cube = table.cube
        if cube is not None and cube.rows.dim in side.sizes.keys() - pair.sizes.keys():
            dim, labels = cube.rows.dim, cube.rows.frame.indexes.get(cube.rows.dim)
            index = side.index(dim)
            if index is not None and labels is not None and not index.equals(labels):
                side = side.gather(dim, xr.Variable((dim,), index.get_indexer(labels)))
            if side.sizes[dim] == len(cube.series):
                return tables.operand_on_cube(side, cube)
    return side


def _with_labels_of_baseline(pair: Pair, side: Side) -> Side:
    """With its key columns, and with a single pollutant or level as a dim of that one label."""
    side = with_key_columns(with_bands_like(side, pair.obs), pair.obs)
    side = with_single_labels_as_dims(side, pair.obs)
    for name, label in side.frame.variables.items():
        is_free = not role_of(name, label) and not labels_its_source(name)
        if not label.ndim and is_free and pair.obs.sizes.get(name, 1) > 1:
            side = side.expanded(name)
    return side


def _columns_for(pair: Pair, side: Side, dims: list[Hashable]) -> dict[Hashable, xr.Variable]:
    """For those dims of the side that are columns of a table, each row's label."""
    tables = [ds for ds in (pair.frame, pair.obs.source, pair.pred.source) if ds is not None]
    found = {}
    for dim in dims:
        names = [column_called(table, dim, pair.given.obs.sizes) for table in tables]
        if is_id_name(dim):
            names += [name for rows in pair.obs.sizes for name in id_names(pair.frame, rows)]
        if (name := next((name for name in names if name is not None), None)) is not None:
            found[dim] = conform(pair, name, "labels", may_lack=True)[0].variable()
    return found


def conform(
    pair: Pair,
    given: UserData | Side,
    role: str,
    *,
    may_lack: bool = False,
    may_add_dims: bool = False,
    apart: Iterable[Hashable] = (),
) -> tuple[Side, tuple[Any, ...]]:
    """`given` on the pair's labels, and guards.

    With `may_lack`, labels that it lacks are gaps. Its dims in `apart` have nothing to do with the
    pair's of those names, as one ensemble's members have not with another's.
    """
    side = as_side(pair, given, role)
    hidden = {dim: f"__{dim}__" for dim in apart if dim in side.sizes}
    if role == "baseline":
        side = _with_labels_of_baseline(pair, side)
    side, rule = on_times_of(pair, _on_cubes(pair, side.rename(hidden)), role)
    both = MappedArray(np.add, (pair.pred.field, pair.obs.field))
    target = replace(pair.pred, label="the data", field=both)
    parts = parts_of_dates(pair, side)
    # A table's column of pressures would make its rows look like levels.
    labelled_dims = [
        dim for dim in side.sizes if dim in side.frame.variables and dim not in target.sizes
    ]
    levels = [dim for dim in labelled_dims if level_kind(dim, side.frame.variables[dim])]
    kept = [*parts, *hidden.values(), *_columns_for(pair, side, levels)]
    without_levels = side.without(set(levels) & set(kept))
    renamed = common_names(without_levels, target)
    side = side.rename({old: new for old, new in renamed.items() if old not in kept})
    extra = [dim for dim in side.sizes if dim not in (*target.sizes, *parts, *hidden.values())]
    columns = _columns_for(pair, side, [dim for dim in extra if dim in side.frame.variables])
    extra = [dim for dim in extra if dim not in columns]
    if extra == ["band"] and side.sizes["band"] == 1:  # rioxarray gives even a single band a dim
        side, extra = side.select("band", 0), []
    if extra and not may_add_dims:
        raise InputError(
            f"{side.label} has the dim {extra[0]!r}, which the data on {tuple(target.sizes)} lack. "
            "Rename it, or select one label of it."
        )
    try:
        alignment = align(side, target, rule)
    except OtherGrid as error:
        raise error.with_advice(f"Read the {role} at the data with xa.sample.") from None
    for dim, positions in alignment.positions.items():
        if (lacking := np.flatnonzero(positions < 0)).size and not may_lack:
            labels = lacking if (index := target.index(dim)) is None else index[lacking]
            raise InputError(
                f"{side.label} lacks {len(lacking)} of the data's labels along {dim!r}: "
                f"{some(labels)}. Add them with .reindex({dim}=..., fill_value=...), or select "
                "the data that it covers."
            )
        side = side.gather(dim, xr.Variable((dim,), positions))
    for dim, column in columns.items():
        side = at_column(side, dim, column, "the data", may_lack=may_lack)
    if parts:
        side = at_parts_of_dates(side, pair.times, parts, shift_advice(pair))
    if not both.is_lazy:  # so that the result is in memory too
        side = replace(side, field=in_memory(side.field))
    return side.rename({new: old for old, new in hidden.items()}), alignment.guards
