"""Rows: the columns that tell them apart, matching those of two sides, and their cube."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import Labelled, is_member, level_kind, role_of, states_level, variables_of
from xassess.coords.calendars import holds_dates
from xassess.coords.dates import clock_values
from xassess.coords.labels import combined_codes, factorize, match_labels
from xassess.coords.places import find_horizontal
from xassess.coords.times import Times
from xassess.errors import InputError, examples
from xassess.fields import Array

_SITES = (
    "station|stn|site|location|basin|catchment|watershed|gauge|gage|well|plot|point|sample|sensor"
    "|buoy|platform|city|profile|pedon|borehole|cast"
)
_ID_NAME = re.compile(
    rf"(?i)(n?({_SITES})s?([ _.-]?(id|code|no|nr|num|number|name)s?)?|id|name|staid|wmo|icao)$"
)
_LAYER_NAME = re.compile(r"(?i)(depth|layer|horizon|top|bottom|upper|lower|hzdep\w*)([ _.(\[].*)?$")
# The attribute that marks a column which the other side of a pair shows to be a key.
_KEY = "labels_rows"
Pairs = list[tuple[Hashable, Hashable]]
# A cube may have this many times the rows of its table, or this many cells, whichever is more.
_MAX_SPARSENESS, _MAX_SPARSE_CELLS = 20, 5 * 10**7


def is_id_name(name: Hashable) -> bool:
    return bool(_ID_NAME.match(str(name).strip()))


def is_id(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a variable names stations or the like, by its CF role or by what it is called."""
    if str(variable.attrs.get("cf_role")).endswith("_id"):
        return True
    return variable.ndim == 1 and is_id_name(name) and "units" not in variable.attrs


def id_names(obj: Labelled, dim: Hashable) -> list[Hashable]:
    variables = variables_of(obj)
    return [n for n, v in variables.items() if v.dims == (dim,) and n != dim and is_id(n, v)]


def _is_text(variable: xr.Variable) -> bool:
    if isinstance(variable.dtype, pd.CategoricalDtype) or variable.dtype.kind in "UST":
        return True
    if variable.dtype.kind != "O":
        return False
    return pd.api.types.infer_dtype(np.asarray(variable[:100].values)) in ("string", "bytes")


def as_key(variable: xr.Variable) -> xr.Variable:
    marked = variable.copy(deep=False)
    marked.attrs[_KEY] = "yes"
    return marked


def is_key(variable: xr.Variable) -> bool:
    return _KEY in variable.attrs


def may_label_rows(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a table's column could tell rows apart, as measured numbers do not."""
    if variable.ndim != 1:
        return False
    is_code = variable.dtype.kind in "iu" and (str(name).lower().endswith("_id") or is_member(name))
    is_layer = bool(_LAYER_NAME.match(str(name).strip()))
    is_level = (is_layer or level_kind(name, variable) is not None) and variable.chunks is None
    return is_id(name, variable) or is_key(variable) or is_code or is_level or _is_text(variable)


def only_counts(index: "pd.Index[Any] | None") -> bool:
    """Whether labels merely number the positions, from 0 or from 1."""
    if index is None:
        return True
    if index.dtype.kind not in "iu" or not len(index):
        return False
    return index.min() in (0, 1) and index.max() - index.min() == len(index) - 1


def has_row_numbers(obj: Labelled, dim: Hashable) -> bool:
    """Whether a dim has no labels but row numbers, which sorting a table may deal out anew."""
    if (index := obj.indexes.get(dim)) is None:
        return True
    if index.dtype.kind not in "iu" or role_of(dim, obj[dim].variable):
        return False
    return dim in ("index", "row") or np.array_equal(index, np.arange(len(index)))


@dataclass(frozen=True, eq=False)
class Rows:
    """The positions along one dim of a frame, and the variables that label them."""

    frame: xr.Dataset
    dim: Hashable
    _codes: dict[Hashable, tuple[Array, Any]] = field(default_factory=dict)

    @cached_property
    def columns(self) -> dict[Hashable, xr.Variable]:
        variables = self.frame.variables
        return {n: v for n, v in variables.items() if v.dims == (self.dim,) and n != self.dim}

    @cached_property
    def index(self) -> "pd.Index[Any] | None":
        labels = self.frame.variables.get(self.dim)
        return None if labels is None else labels.to_index()

    @cached_property
    def has_labels(self) -> bool:
        """Whether the index says more than the columns beside it could."""
        labels = self.frame.variables.get(self.dim)
        if labels is None or labels.dtype.kind == "M":
            return labels is not None
        if isinstance(index := labels.to_index(), pd.MultiIndex):
            return True
        if role_of(self.dim, labels) == "time" and not holds_dates(labels):
            return not any(map(holds_dates, self.columns.values()))
        if index.dtype == object and hasattr(index[0], "geom_type"):
            return False
        if index.dtype.kind not in "iu" or states_level(labels):
            return True
        return self.dim not in ("index", "row") and not only_counts(index)

    @cached_property
    def times(self) -> dict[str, Hashable]:
        """The start, lead and valid time that run along the rows."""
        times = Times.of(self.frame)
        names = {"start": times.start, "lead": times.lead, "time": times.valid or times.undecided}
        along = {*self.columns, *([self.dim] if self.has_labels else [])}
        if names["start"] in along and names["lead"] is None:
            # A column `lead` without units is no metal beside start dates.
            leads = (n for n, v in self.columns.items() if role_of(n, v) == "lead")
            names["lead"] = next(leads, None)
        return {role: name for role, name in names.items() if name in along}

    @cached_property
    def ids(self) -> list[Hashable]:
        """The variables that name each row's station or the like, the surest first."""
        names = id_names(self.frame, self.dim)
        index = self.index
        if index is None or self.dim in self.times.values():
            return names
        if self.has_labels:
            return [self.dim, *names]
        # Stations 1, 2 and 3 are ids, though they also count the positions.
        is_from_one = index.dtype.kind in "iu" and index.min() == 1
        return [*names, self.dim] if is_id_name(self.dim) and is_from_one else names

    @cached_property
    def positions(self) -> list[Hashable]:
        places = find_horizontal(self.frame)
        return [places.x.name, places.y.name] if places and places.dims == (self.dim,) else []

    @cached_property
    def levels(self) -> list[Hashable]:
        return [name for name, v in self.columns.items() if level_kind(name, v)]

    @cached_property
    def others(self) -> list[Hashable]:
        """Further columns that may tell rows apart."""
        if not self.columns:
            return []
        known = {*self.ids, *self.times.values(), *self.positions}
        return [n for n, v in self.columns.items() if n not in known and may_label_rows(n, v)]

    @property
    def texts(self) -> list[Hashable]:
        return [name for name in self.ids + self.others if _is_text(self.frame.variables[name])]

    def factorized(self, name: Hashable) -> tuple[Array, Any]:
        """Each row's code in this column, and the labels. Chunked columns are read."""
        if name not in self._codes:
            variable = self.frame.variables[name]
            is_categorical = isinstance(variable.dtype, pd.CategoricalDtype)
            values = pd.Categorical(variable.data) if is_categorical else clock_values(variable)
            owner = repr(name) if name != self.dim and name in self.ids else None
            self._codes[name] = factorize(values, owner)
        return self._codes[name]

    def distinct(self, name: Hashable) -> xr.Variable:
        """A column's labels, each once and in order."""
        return xr.Variable((name,), np.asarray(self.factorized(name)[1]), self.frame[name].attrs)

    def codes(self, names: list[Hashable]) -> Array:
        """One number for each combination of these columns' labels."""
        none = np.zeros(self.frame.sizes[self.dim], np.int64)
        return combined_codes([self.factorized(name)[0] for name in names] or [none])

    def repeats(self, names: list[Hashable]) -> int:
        """How many rows have the same labels in these columns as an earlier one."""
        codes = self.codes(names)
        is_used = np.zeros(codes.max(initial=0) + 2, bool)
        is_used[codes] = True
        return int(np.count_nonzero(codes >= 0) - np.count_nonzero(is_used[:-1]))

    def are_distinct(self, names: list[Hashable]) -> bool:
        return not self.repeats(names)

    def series_keys(self) -> list[Hashable]:
        """The columns that tell apart the series in a long table: ids, else positions."""
        if self.ids:
            return self.ids[:1]
        return [] if self.are_distinct(list(self.times.values())) else self.positions

    @cached_property
    def main_keys(self) -> list[Hashable]:
        """The columns that say where and when each row holds."""
        return [*(self.ids[:1] or self.positions), *self.times.values()]

    def tells_apart(self, name: Hashable) -> bool:
        """Whether a column tells apart rows of one place and time, as a depth or pollutant does."""
        keys = self.main_keys
        return bool(keys) and self.repeats([*keys, name]) < self.repeats(keys)

    def series_codes(self) -> Array | None:
        """Each row's series, if this is a long table of several stations, depths or the like."""
        keys = [*(self.ids[:1] or self.positions), *filter(self.tells_apart, self.others)]
        if not keys or not self.times:
            return None
        codes = self.codes(keys)
        codes = np.where(codes < 0, -1, pd.factorize(codes)[0])
        # Places that were each sampled once have no series.
        return codes if 0 < codes.max() < len(codes) / 2 else None

    def is_fixed(self, name: Hashable, keys: list[Hashable] | None = None) -> bool:
        """Whether a column has one label within each series, which `keys` may tell apart."""
        keys = self.series_keys() if keys is None else keys
        n_series, n_labels = (
            len(np.unique(c[c >= 0])) for c in map(self.codes, (keys, [*keys, name]))
        )
        return n_labels <= n_series


def repeated_rows(owner: str, keys: list[Hashable]) -> InputError:
    named = [str(name) for name in keys]
    return InputError(
        f"{owner} has several rows with the same {examples(named, 8)}. If they are of several "
        "series, give each table a column 'station' of their ids; if another column tells them "
        "apart, make it part of each table's index with .set_index. If they are replicates, "
        f"average them with .groupby({named}).mean(); if they are copies, keep one with "
        f".drop_duplicates({named}). Both take a DataFrame that has these as columns."
    )


def is_key_column(table: xr.Dataset, name: Hashable) -> bool:
    """Whether a column of a few codes or levels tells apart rows that have one id and date."""
    variable = table.variables[name]
    if variable.dtype.kind not in "iuf" or not may_label_rows(name, variable):
        return False
    rows = Rows(table, variable.dims[0])
    keys = [*rows.ids[:1], *rows.times.values()]
    is_repeated = 2 * len(rows.factorized(name)[1]) <= variable.size
    return bool(keys) and is_repeated and not rows.are_distinct(keys)


def _are_nested(first: xr.Variable, second: xr.Variable) -> bool:
    """Whether all the numbers of one column are among the other's, as measured ones are not."""
    ours, theirs = (pd.unique(column.values) for column in (first, second))
    return bool(np.isin(ours, theirs).all() or np.isin(theirs, ours).all())


def _require_no_shuffled_ids(first: Rows, second: Rows, names: list[Hashable]) -> None:
    """For tables that would be paired by row number."""
    if not all(has_row_numbers(rows.frame, rows.dim) for rows in (first, second)):
        return
    for name in names:
        ours, theirs = first.columns[name], second.columns[name]
        if ours.dtype.kind not in "iu" or not _are_nested(ours, theirs):
            continue
        by_row = pd.Series(ours.values, first.index), pd.Series(theirs.values, second.index)
        are_unique = all(column.is_unique and column.index.is_unique for column in by_row)
        if are_unique and (by_row[0] - by_row[1]).abs().max() > 0:
            raise InputError(
                f"Both tables have the same numbers in {name!r}, but in other rows. If they are "
                "ids, rename that column 'id' in both; if they are values, pass the columns to "
                "score one at a time."
            )


def numeric_keys(first: xr.Dataset, second: xr.Dataset, names: list[Hashable]) -> list[Hashable]:
    """Those of two tables' columns of numbers that tell apart the rows of one station and date.

    Such a column, as of depths, has the same labels in both. Unless its name tells, it also has
    each equally often, which no measured column has.
    """
    if len(names) < 2 or len(first.dims) != 1 or len(second.dims) != 1:
        return []
    ours, theirs = (Rows(table, next(iter(table.dims))) for table in (first, second))
    names = [name for name in names if name in ours.columns and name in theirs.columns]
    names = [n for n in names if ours.columns[n].chunks is theirs.columns[n].chunks is None]
    is_indexed = theirs.has_labels and theirs.index is not None and theirs.index.is_unique
    if len(names) < 2 or is_indexed:
        return []
    if not theirs.main_keys and not theirs.texts and not theirs.others:
        _require_no_shuffled_ids(ours, theirs, names)
    if not any(rows.repeats(rows.main_keys) for rows in (ours, theirs)):
        return []

    def is_shared_key(name: Hashable) -> bool:
        columns = ours.columns[name], theirs.columns[name]
        if may_label_rows(name, columns[1]):
            is_needed = any(rows.tells_apart(name) or not rows.main_keys for rows in (ours, theirs))
            return is_needed and _are_nested(*columns)
        if not np.array_equal(np.sort(columns[0].values), np.sort(columns[1].values)):
            return False
        known = [*theirs.main_keys, *theirs.others]
        is_few = 2 * len(theirs.factorized(name)[1]) <= columns[1].size
        if not known or not is_few:
            return False
        return theirs.repeats([*known, name]) == 0 < theirs.repeats(known)

    return [name for name in names if is_shared_key(name)]


def _firsts(first: list[Hashable], second: list[Hashable]) -> Pairs:
    return [(first[0], second[0])] if first and second else []


def _same_names(first: list[Hashable], second: list[Hashable]) -> Pairs:
    folded = {str(name).strip().casefold(): name for name in first}
    return [(folded[key], n) for n in second if (key := str(n).strip().casefold()) in folded]


@dataclass(frozen=True)
class _KeySearch:
    """What the rows of two sides could be matched by."""

    source: Rows
    target: Rows

    def overlap(self, pair: tuple[Hashable, Hashable]) -> bool:
        """Whether these two columns have any label in common."""
        ours, theirs = self.source.distinct(pair[0]).values, self.target.distinct(pair[1]).values
        if not len(ours) or not len(theirs):
            return False
        return bool((match_labels(ours, theirs, None).positions >= 0).any())

    def repeats(self, pairs: Pairs) -> int:
        """How many rows of both sides these columns do not tell from an earlier one."""
        ours, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return self.source.repeats(ours) + self.target.repeats(theirs)

    def lone_key(self) -> Pairs:
        """For rows without times or known ids: text that names each once, else their levels."""
        source, target = self.source, self.target
        texts = _same_names(source.texts, target.texts) or _firsts(source.texts, target.texts)
        if ids := [pair for pair in texts if not self.repeats([pair]) and self.overlap(pair)]:
            return ids[:1]
        shared = list(filter(self.overlap, _same_names(source.others, target.others)))
        if len(shared) > 1 and not self.repeats(shared):  # such as a soil profile and its horizon
            return shared
        # Beside positions, a height is that of a station, on which two sides need not agree.
        if (source.positions and target.positions) or not (source.levels or target.levels):
            return []
        return _firsts(source.levels + source.ids, target.levels + target.ids)

    def keys(self) -> Pairs:
        source, target = self.source, self.target
        keys = [(source.times[r], name) for r, name in target.times.items() if r in source.times]
        ids = _same_names(source.ids, target.ids) or _firsts(source.ids, target.ids)
        if not ids and not keys:
            keys = self.lone_key()
        # Two single series may be called anything, such as "model" and "gauge".
        elif ids and (not keys or self.repeats(keys) or self.overlap(ids[0])):
            keys.insert(0, ids[0])
        positions = list(zip(source.positions, target.positions, strict=False))
        columns = [[pair] for pair in ids[1:] + _same_names(source.others, target.others)]
        for more in [*columns, positions] if ids else [positions, *columns]:
            if not keys or not (repeats := self.repeats(keys)):
                break
            if all(map(self.overlap, more)) and self.repeats(keys + more) < repeats:
                keys += more
        return keys


def shared_keys(source: Rows, target: Rows) -> Pairs:
    """The variables of each side by which their rows are matched, or none if they share none."""
    dim = target.dim
    if source.has_labels and target.has_labels:
        is_plain = not source.columns or not target.columns
        are_unique = (rows.index is not None and rows.index.is_unique for rows in (source, target))
        if is_plain or all(are_unique):
            return [(dim, dim)]
    if not (source.columns or source.has_labels) or not (target.columns or target.has_labels):
        return []
    return _KeySearch(source, target).keys()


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
