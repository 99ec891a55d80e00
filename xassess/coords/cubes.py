"""A long table as a cube, with a dim for its stations and one for its dates."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.tables import Rows, is_key, repeated_rows
from xassess.errors import InputError, examples
from xassess.fields import Array

# A cube may have this many times the rows of its table, or this many cells, whichever is more.
_MAX_SPARSENESS, _MAX_SPARSE_CELLS = 20, 5 * 10**7


@dataclass(frozen=True, eq=False)
class Cube:
    """A long table's rows, laid out on a dim for each of the columns that tell them apart."""

    rows: Rows
    #: The row in each cell, or -1.
    positions: xr.Variable
    coords: dict[Hashable, xr.Variable]
    #: The dim of stations or the like, each row's station, and a row of each station.
    series_dim: Hashable
    series: Array
    first_rows: Array

    @classmethod
    def of(cls, rows: Rows, owner: str, *, has_series: bool) -> "Cube":
        """A table with one row for each date gets a dim of stations only if it `has_series`."""
        times = rows.times
        first = "start" if {"start", "lead"} <= times.keys() or "time" not in times else "time"
        keys = [times[role] for role in (first, "lead") if role in times]
        places = rows.series_keys() if has_series or not rows.are_distinct(keys) else []
        starts = [times["start"]] if first == "time" and "start" in times else []
        for name in [*starts, *rows.ids[1:], *rows.others]:
            if not rows.are_distinct(places + keys) and not rows.is_fixed(name):
                keys.append(name)
        if not rows.are_distinct(places + keys):
            raise repeated_rows(owner, places + keys)
        if places and not (rows.codes(places) >= 0).any():
            raise InputError(f"All of {examples(places)} is missing in {owner}. Drop that column.")
        series, first_rows = _numbered(rows.codes(places))
        series_dim = None if not places else places[0] if len(places) == 1 else "station"
        codes = {name: rows.factorized(name)[0] for name in keys}
        coords = {name: rows.distinct(name) for name in keys}
        sizes = {name: coords[name].size for name in keys}
        if places:
            codes, sizes = {series_dim: series} | codes, {series_dim: len(first_rows)} | sizes
        if prod(sizes.values()) > max(_MAX_SPARSENESS * len(series), _MAX_SPARSE_CELLS):
            raise InputError(
                f"The {len(series):,} rows of {owner} span a cube of {sizes}, which is almost "
                "empty. Round their dates, as with .dt.round('h'), or score a part of them at once."
            )
        known = np.logical_and.reduce([column >= 0 for column in codes.values()])
        positions = np.full(tuple(sizes.values()), -1)
        positions[tuple(column[known] for column in codes.values())] = np.flatnonzero(known)
        marked = [name for name in rows.others if is_key(rows.columns[name])]
        for name in dict.fromkeys([*places, *rows.ids, *rows.positions, *marked]):
            if name in keys or not rows.is_fixed(name, places) or (not places and name in rows.ids):
                continue
            values = _per_series(rows, name, series)
            attrs = rows.frame.variables[name].attrs
            if places:
                coords[name] = xr.Variable((series_dim,), values, attrs)
            else:
                coords[name] = xr.Variable((), values[0], attrs)
        return cls(
            rows, xr.Variable(tuple(sizes), positions), coords, series_dim, series, first_rows
        )


def _per_series(rows: Rows, name: Hashable, series: Array) -> Array:
    """The one label that a column has in each series, whichever of its rows lack it."""
    codes, labels = rows.factorized(name)
    code = pd.Series(codes[series >= 0]).groupby(series[series >= 0]).max()
    return pd.Series(np.asarray(labels)).reindex(code).to_numpy()


def _numbered(codes: Array) -> tuple[Array, Array]:
    """Codes counted from 0 without holes, and the first row with each."""
    distinct, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
    has_gaps = int(distinct[0] < 0)
    return numbers - has_gaps, first[has_gaps:]
