"""Labels that are a dim of one side and a column of the other, as depths or pollutants may be."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from xassess.coords.axes import role_of
from xassess.coords.labels import factorize
from xassess.coords.levels import level_kind
from xassess.coords.matching import Coordinate, label_factors, match_coordinates
from xassess.coords.tables import Rows, as_key, is_id, is_id_name, is_key, may_label_rows
from xassess.errors import InputError, some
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
    found = {
        name: variable
        for name, variable in side.source.data_vars.variables.items()
        if name != side.name and name not in side.frame.variables
        if set(variable.dims) <= side.sizes.keys()
        if name in named or may_label_rows(name, variable)
    }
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
