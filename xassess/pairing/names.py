"""Which dims, columns and single labels of two sides are the same, and their joint coordinates."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import (
    bounds_name,
    cell_measure_names,
    labels_its_source,
    level_kind,
    role_of,
    single_levels,
    with_coordinates,
)
from xassess.coords.calendars import PARTS_OF_DATES, holds_dates
from xassess.coords.labels import factorize
from xassess.coords.matching import Coordinate, label_factors, match_coordinates
from xassess.coords.tables import Rows, as_key, is_id, is_id_name, is_key, may_label_rows
from xassess.coords.times import as_valid_time
from xassess.errors import InputError, some
from xassess.pairing.pair import MODEL
from xassess.pairing.side import Side


def column_called(table: xr.Dataset, name: Hashable, dims: Iterable[Hashable]) -> Hashable:
    """The column along one of these dims that has this name, in any letter case."""
    wanted, dims = str(name).strip().casefold(), set(dims)
    for column, variable in table.variables.items():
        is_column = variable.ndim == 1 and column not in dims and variable.dims[0] in dims
        if is_column and str(column).strip().casefold() == wanted:
            return column
    return None


def with_columns(side: Side, named: tuple[Hashable, ...] = ()) -> Side:
    """With those columns of its Dataset that could tell rows apart, and any that are `named`."""
    if side.source is None:
        return side
    source = side.source

    def columns() -> dict[Hashable, xr.Variable]:
        return {
            name: variable
            for name, variable in source.data_vars.variables.items()
            if name not in side.frame.variables and set(variable.dims) <= side.sizes.keys()
            if name in named or may_label_rows(name, variable)
        }

    every = side.of_frame(("columns", id(source), named), columns)
    found = {name: variable for name, variable in every.items() if name != side.name}
    return side.with_coords(found) if found else side


def with_key_columns(side: Side, other: Side, named: tuple[Hashable, ...] = ()) -> Side:
    """As `with_columns`. One that is called like a label of the other side is marked as a key."""
    side, found = with_columns(side, named), {}
    for name, labels in other.frame.variables.items():
        is_label = labels.dims in ((), (name,)) or is_key(labels)
        if name in side.sizes or not is_label or role_of(name, labels):
            continue
        table = side.frame
        if (column := column_called(table, name, side.sizes)) is None and side.source is not None:
            table = side.source
            column = None if name == side.name else column_called(table, name, side.sizes)
        if column is None or is_id(column, table.variables[column]):
            continue
        if table.variables[column].dims[0] not in other.sizes or labels.dims != (name,):
            found[name] = as_key(table.variables[column])
            side = side if column == name else side.without([column])
    return side.with_coords(found) if found else side


def _with_needed_keys(side: Side, other: Side) -> Side:
    """With a mark on the columns that both have, and without which the side's rows repeat."""
    if len(side.sizes) != 1:
        return side
    rows = Rows(side.frame, next(iter(side.sizes)))
    shared = [name for name in rows.others if column_called(other.frame, name, other.sizes)]
    needed = [name for name in shared if rows.tells_apart(name)]
    marked = {name: as_key(rows.columns[name]) for name in needed}
    return side.with_coords(marked) if marked else side


def with_keys(pred: Side, obs: Side, named: tuple[Hashable, ...]) -> tuple[Side, Side]:
    """Both sides with their key columns. What one table needs as a key is one in the other too."""
    pred, obs = with_key_columns(pred, obs, named), with_key_columns(obs, pred, named)
    marked = _with_needed_keys(pred, obs), _with_needed_keys(obs, pred)
    if marked[0] is pred and marked[1] is obs:
        return pred, obs
    return with_key_columns(marked[0], marked[1]), with_key_columns(marked[1], marked[0])


def with_single_labels_as_dims(side: Side, table: Side) -> Side:
    """One pollutant or depth of a cube meets only those rows of a table that are of it.

    A column with one label for each station, such as its height, selects nothing.
    """
    for name, label in side.frame.variables.items():
        column = table.frame.variables.get(name)
        if label.ndim or column is None or not is_key(column):
            continue
        rows = Rows(table.frame, column.dims[0])
        is_one_pressure = level_kind(name, label) == "pressure" and rows.is_fixed(name, [])
        if is_one_pressure or rows.tells_apart(name):
            side = side.expanded(name)
    return side


def at_column(
    side: Side, dim: Hashable, column: xr.Variable, owner: str, *, may_lack: bool = True
) -> Side:
    """The side, read for each row of a table at the label that this column has there."""
    codes, labels = factorize(column.values)
    wanted = Coordinate(dim, xr.Variable((dim,), labels, column.attrs))
    known = Coordinate(dim, side.frame.variables[dim])
    found = match_coordinates(known, wanted).positions
    lacking, is_between = found < 0, False
    if not is_id_name(dim) and {labels.dtype.kind, known.variable.dtype.kind} <= set("iuf"):
        # Leaving out the depths between a model's levels would leave an arbitrary few.
        scale, offset = label_factors(known, wanted)
        levels = known.variable.values * scale + offset
        is_between = (lacking & (labels > levels.min()) & (labels < levels.max())).any()
    if lacking.all() or is_between or (lacking.any() and not may_lack):
        raise InputError(
            f"{side.label} and {owner} have other labels of {dim!r}: "
            f"{some(side.frame[dim].values)} against {some(labels[lacking])}. Give both the same; "
            f"for numbers, .interp({dim}=...) reads one side at the other's."
        )
    positions = xr.Variable(column.dims, np.append(found, -1)[codes])
    return side.gather(dim, positions)


def key_dims(side: Side, table: Side) -> list[Hashable]:
    """The dims of the side that are columns of the table."""
    columns = table.frame.variables
    dims = (dim for dim in side.sizes if dim not in table.sizes and dim in side.frame.variables)
    return [dim for dim in dims if dim in columns and is_key(columns[dim])]


def at_columns(side: Side, table: Side) -> Side:
    for dim in key_dims(side, table):
        side = at_column(side, dim, table.frame.variables[dim], table.label)
    return side


def _band_names(side: Side) -> list[str] | None:
    """rioxarray numbers the bands from 1, and lists what all of them hold in `long_name`."""
    names, bands = side.attrs.get("long_name"), side.frame.variables.get("band")
    names = (names,) if isinstance(names, str) else names
    if not isinstance(names, tuple) or bands is None or bands.dims != ("band",):
        return None
    if len(set(names)) < len(names) or not np.isin(bands.values, range(1, len(names) + 1)).all():
        return None
    return [names[int(band) - 1] for band in bands.values]


def with_bands_like(side: Side, obs: Side) -> Side:
    """A raster with the numbers that its bands have in the observations, going by their names."""
    ours, theirs = _band_names(side), _band_names(obs)
    if ours is None or theirs is None or not set(ours) & set(theirs):
        return side
    shared = [band for band, name in enumerate(theirs) if name in ours]
    side = side.take("band", np.array([ours.index(theirs[band]) for band in shared]))
    side = replace(side, attrs={**side.attrs, "long_name": obs.attrs["long_name"]})
    return side.with_coords({"band": obs.frame.variables["band"][shared]})


def _role(side: Side, rows: Rows) -> str | None:
    times, labels = side.times, side.frame.variables.get(rows.dim)
    if not times.is_plain and rows.dim in (times.start_dim, times.lead_dim):
        return "lead" if rows.dim == times.lead_dim else "init"
    if role := role_of(rows.dim, labels):
        return role
    is_dated = (labels is not None and holds_dates(labels)) or "time" in rows.times
    return "time" if is_dated and not rows.ids and not rows.positions else None


def _is_vertical(side: Side, rows: Rows) -> bool:
    """Without CF attributes, only pressures are sure to run the same way on both sides."""
    if rows.positions:  # stations, which have a height
        return False
    variables = side.frame.variables
    kinds = {name: level_kind(name, variables.get(name)) for name in (rows.dim, *rows.levels)}
    return any(
        kind == "pressure" or (kind and variables[name].attrs) for name, kind in kinds.items()
    )


def _meanings(side: Side, dim: Hashable) -> list[str | None]:
    """What a dim could be matched by, the surest first."""
    rows = Rows(side.frame, dim)
    role, is_station = _role(side, rows), is_id_name(dim) or bool(set(rows.ids) - {dim})
    return [
        str(dim).strip().casefold(),
        role,
        "level" if _is_vertical(side, rows) else None,
        "dated rows" if rows.times and role != "init" else None,
        "station" if is_station and not rows.times else None,
    ]


def _horizontal_names(source: Side, target: Side) -> dict[Hashable, Hashable]:
    """Dims that two sets of points, or two grids with 2-D coordinates, are laid out on."""
    ours, theirs = source.horizontal, target.horizontal
    if ours is None or theirs is None or len(ours.dims) != len(theirs.dims):
        return {}
    if (ours.x.ndim, ours.is_grid) != (theirs.x.ndim, theirs.is_grid):
        return {}
    if ours.is_grid and ours.geographic != theirs.geographic:
        return {}
    dims = ours.dims
    if ours.x.ndim == 2:
        sizes, wanted = [source.sizes[d] for d in dims], [target.sizes[d] for d in theirs.dims]
        dims = dims[::-1] if sizes != wanted and sizes[::-1] == wanted else dims
    return dict(zip(dims, theirs.dims, strict=True))


def common_names(source: Side, target: Side) -> dict[Hashable, Hashable]:
    """The target's names for those dims of the source that it knows by another."""
    ours = [dim for dim in source.sizes if dim not in (*target.sizes, *key_dims(source, target))]
    theirs = [dim for dim in target.sizes if dim not in (*source.sizes, *key_dims(target, source))]
    if not ours or not theirs:
        return {}
    meanings = {dim: _meanings(source, dim) for dim in ours}
    wanted = {dim: _meanings(target, dim) for dim in theirs}
    names: dict[Hashable, Hashable] = {}
    for level in range(len(meanings[ours[0]])):
        for dim in ours:
            meaning = meanings[dim][level]
            rivals = [d for d in ours if d not in names and meanings[d][level] == meaning]
            alike = [d for d in theirs if d not in names.values() and wanted[d][level] == meaning]
            if meaning is not None and rivals == [dim] and len(alike) == 1:
                names[dim] = alike[0]
    for dim, name in _horizontal_names(source, target).items():
        if dim in ours and dim not in names and name in theirs and name not in names.values():
            names[dim] = name
    return names


def _single_label_along(side: Side, other: Side, dim: Hashable) -> Hashable:
    """A scalar coordinate of the side that says at which label of the other's dim it lies."""
    if labels_its_source(dim) or dim == other.times.lead_dim:
        return None
    if dim in side.frame.variables:
        return None if side.frame.variables[dim].ndim else dim
    if dim == other.time and side.time is not None and not side.has_time:
        return side.times.valid
    is_pressure = level_kind(dim, other.frame.variables.get(dim)) == "pressure"
    return single_levels(side.frame).get("pressure") if is_pressure else None


def _without_lone_band(side: Side, other: Side) -> Side:
    """rioxarray gives even a single band a dim."""
    if side.sizes.get("band") == 1 and "band" not in other.sizes:
        return side.select("band", 0)
    return side


def with_nested_dims(pred: Side, obs: Side) -> tuple[Side, Side]:
    """The sides, if the dims of one are among those of the other."""

    def only_in(side: Side, other: Side) -> list[Hashable]:
        known = [*other.sizes, *key_dims(side, other)]
        return [dim for dim in side.sizes if dim not in known and (dim != MODEL or side is obs)]

    if only_in(pred, obs) and only_in(obs, pred):
        pred, obs = _without_lone_band(pred, obs), _without_lone_band(obs, pred)
    ours, theirs = only_in(pred, obs), only_in(obs, pred)
    if theirs and (parts := [dim for dim in ours if dim in PARTS_OF_DATES]):
        raise InputError(
            f"{pred.label} is on {some(parts)}, as a climatology is. Pass it as baseline=, or put "
            f"it on the dates with .sel({parts[0]}=obs.time.dt.{parts[0]})."
        )
    if ours and theirs:
        raise InputError(
            f"Each side has a dim that the other lacks: {pred.label} has {some(ours)} and "
            f"{obs.label} has {some(theirs)}. If two are the same, rename one, as in "
            f".rename({{{ours[0]!r}: {theirs[0]!r}}}); for a forecast name its axes with init= "
            "and lead=."
        )
    for side, other, dims in ((obs, pred, ours), (pred, obs, theirs)):
        for dim in dims:
            if (name := _single_label_along(side, other, dim)) is not None:
                raise InputError(
                    f"{side.label} holds the single {name!r} {some(side.frame[name].values.flat)}, "
                    f"and {other.label} has {other.sizes[dim]} along it. To score that one alone "
                    f"use .expand_dims({name!r}); to score it against all use .drop_vars({name!r})."
                )
    return pred, obs


def _scalars(side: Side) -> dict[Hashable, xr.Variable]:
    return {n: v for n, v in side.frame.variables.items() if not v.ndim and v.chunks is None}


def _stated(side: Side, name: Hashable) -> str:
    variable = side.frame.variables[name]
    return f"{some(variable.values.flat)} {variable.attrs.get('units', '')}".strip()


def single_label_notes(pred: Side, obs: Side) -> Iterator[str]:
    """Where the sides lie at other heights, dates or the like. Other pressures are refused."""
    ours, theirs = _scalars(pred), _scalars(obs)
    if not ours or not theirs:
        return
    levels = single_levels(pred.frame), single_levels(obs.frame)
    for kind in levels[0].keys() & levels[1].keys() - {"other"}:
        names = levels[0][kind], levels[1][kind]
        first, second = (
            Coordinate(name, side.frame.variables[name].compute().set_dims([name]))
            for side, name in zip((pred, obs), names, strict=True)
        )
        ours.pop(names[0], None)
        if match_coordinates(first, second).positions[0] == 0:
            continue
        at = f"pred is at {names[0]} {_stated(pred, names[0])}, and obs at {_stated(obs, names[1])}"
        if kind == "pressure":
            raise InputError(
                f"{at}. Select the same level of both; to compare these, use "
                f".drop_vars({names[0]!r}) on the prediction."
            )
        yield at
    for name in ours.keys() & theirs.keys():
        if not ours[name].equals(theirs[name]):
            yield f"pred is at {name} {_stated(pred, name)}, and obs at {_stated(obs, name)}"


def _with_joint_attrs(pred: Side, obs: Side) -> xr.Dataset:
    """The observations' frame, with a CRS or cell areas that only the prediction states."""
    frame, theirs = obs.frame, pred.frame
    if not theirs.attrs:
        return frame
    if obs.horizontal and pred.horizontal and not obs.horizontal.has_system_of(pred.horizontal):
        return frame
    attrs = theirs.attrs | frame.attrs
    if cell_measure_names(theirs) and not cell_measure_names(frame):
        attrs["cell_measures"] = theirs.attrs["cell_measures"]
    return frame.assign_attrs(attrs)


def _said_by_obs(pred: Side, obs: Side, frame: xr.Dataset) -> Iterator[Hashable]:
    """The prediction's coordinates that would repeat or contradict those of the observations."""
    variables = frame.variables
    roles: set[str | None] = {role_of(n, v) for n, v in variables.items() if v.ndim}
    roles.discard(None)
    if obs.horizontal is not None:
        is_plane = obs.horizontal.is_grid and not obs.horizontal.geographic
        roles |= {"x", "y"} if is_plane else {"x", "y", "longitude", "latitude"}
    bounds = {
        bounds_name(variable)
        for name, variable in pred.frame.variables.items()
        if name not in variables or bounds_name(variables[name]) == bounds_name(variable)
    }
    for name, variable in pred.frame.variables.items():
        dims = set(variable.dims)
        is_known = name in variables or (name in obs.sizes and variable.dims != (name,))
        is_loose = name not in bounds and not dims <= pred.sizes.keys()
        has_rival = role_of(name, variable) in roles and dims <= obs.sizes.keys()
        is_source_time = name in (pred.times.start, pred.times.lead) and name not in pred.sizes
        if is_known or is_loose or has_rival or (is_source_time and obs.has_time):
            yield name


def joint_frame(pred: Side, obs: Side) -> xr.Dataset:
    """The observations' coordinates, and those that only the prediction has."""
    frame, theirs = _with_joint_attrs(pred, obs), pred.frame
    if set(theirs.variables).issubset(frame.variables) and pred.sizes.keys() <= obs.sizes.keys():
        return frame
    added = [dim for dim in pred.sizes if dim not in obs.sizes]
    if pred.times.lead_dim in added and obs.time in obs.sizes:
        # Beside the prediction's lead, the observations' time must not look like a start.
        frame = as_valid_time(frame, obs.time)
        added += {obs.times.start, obs.times.lead} - {obs.time}
    if in_the_way := [name for name in added if name in frame.variables]:
        frame = frame.drop_vars(in_the_way)
    said = set(_said_by_obs(pred, obs, frame))
    if any(isinstance(pred.index(dim), pd.MultiIndex) for dim in pred.sizes):
        return frame.assign_coords(theirs.drop_vars(said).coords)
    return with_coordinates(frame, {n: v for n, v in theirs.variables.items() if n not in said})
