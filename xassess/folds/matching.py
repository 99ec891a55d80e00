"""Finding the samples of given data among those that folds were built on."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.axes import Labelled, role_of, variables_of
from xassess.coords.dates import clock_values, in_zones_of, with_dates
from xassess.coords.inputs import as_labelled, data_names
from xassess.coords.matching import are_same_values, find_rows
from xassess.coords.tables import has_row_numbers
from xassess.errors import InputError, examples
from xassess.folds.samples import (
    WHERE_AND_WHEN,
    Samples,
    columns_along,
    compare,
    fingerprints,
    flatten,
)
from xassess.folds.source import Tabular


def locate(samples: Samples, obj: Labelled, *, strict: bool = True) -> xr.Variable:
    """The number of each sample of `obj`, over the dims along which its samples run.

    Index labels are tried first, and hold if the keys agree. Failing that the keys alone decide,
    which serves shuffled tables, parts of curvilinear grids and stacked grids. Row numbers settle
    nothing: where they are all there is, positions, dates and values must bear them out. Without
    `strict`, it is enough that none of these contradicts them.
    """
    if not isinstance(obj, xr.Dataset | xr.DataArray):
        raise InputError(f"Folds apply to xarray's and pandas' data, not a {type(obj).__name__}.")
    obj = in_zones_of(with_dates(as_labelled(obj), strict=False), samples.frame)
    variables = variables_of(obj)
    numbered = {dim for dim in samples.sizes if has_row_numbers(samples.frame, dim)}
    given = {key: variables[key] for key in samples.keys if key in variables}
    has_keys = len(given) == len(samples.keys) and any(variable.ndim for variable in given.values())
    settled = has_keys and not numbered & given.keys()
    marks = {} if settled else _marks(samples, variables, numbered)
    found = _by_index(samples, obj)
    if found is not None and all(
        _agrees(samples, name, variable, found) for name, variable in (given | marks).items()
    ):
        if not settled and samples.fingerprints:
            confirmed = bool(marks or given.keys() - numbered)
            _check_values(samples, obj, found, must_confirm=strict and not confirmed)
        return found
    if marks:
        labelled = (samples.sizes.keys() - numbered) & variables.keys()
        marks |= {dim: variables[dim] for dim in labelled}
        if not pd.DataFrame({name: samples.flat(name) for name in marks}).duplicated().any():
            return _by_keys(samples, marks)
        if found is not None:
            raise InputError(
                f"The folds do not describe these rows: their {examples(marks)} differ from those "
                f"that the folds hold for their row numbers. {_remedy(samples)}"
            )
    if settled or (has_keys and found is None):
        return _by_keys(samples, given)
    alternative = f", or carry {' and '.join(map(repr, samples.keys))}" if samples.keys else ""
    raise InputError(
        f"The folds do not describe these data, whose sizes are {dict(obj.sizes)}. Data must have "
        f"the folds' labels along {dict(samples.sizes)}{alternative}. Otherwise build new folds."
    )


def locate_rows(samples: Samples, like: Tabular) -> NDArray[np.intp]:
    """The number of the sample in each row of a table, or each element of a raveled array."""
    if isinstance(like, pd.DataFrame | pd.Series):
        # The levels of an index become dims, which loses the order of the rows.
        numbers = as_labelled(pd.Series(np.arange(len(like)), like.index))
        found = locate(samples, as_labelled(like))
        if numbers.ndim == 1:
            return found.values
        rows, sample_numbers = numbers.values.ravel(), flatten(found, numbers.sizes)
        return sample_numbers[np.argsort(rows)[: len(like)]]
    if isinstance(like, xr.DataArray):
        column = like.ndim == 1 and samples.fingerprints
        return flatten(locate(samples, like.compute() if column else like), like.sizes)
    found = locate(samples, like)
    layouts = {like[name].dims for name in data_names(like, samples.keys)}
    layouts = {dims for dims in layouts if set(found.dims) <= set(dims)} or {found.dims}
    if len(layouts) > 1:
        raise InputError(
            f"like= has variables along {examples(sorted(layouts, key=str))}, so its rows have no "
            "one order. Keep only the target and what the folds were split by."
        )
    return flatten(found, {dim: like.sizes[dim] for dim in layouts.pop()})


def _marks(
    samples: Samples, variables: Mapping[Hashable, xr.Variable], numbered: set[Hashable]
) -> dict[Hashable, xr.Variable]:
    """The given positions and dates that the folds hold too, along dims without real labels."""
    return {
        name: variables[name]
        for name, variable in samples.frame.variables.items()
        if name in variables and name not in samples.sizes and numbered & set(variable.dims)
        if variables[name].ndim and role_of(name, variable) in WHERE_AND_WHEN
    }


def _check_values(samples: Samples, obj: Labelled, found: xr.Variable, must_confirm: bool) -> None:
    """Refuse a table whose values are not at the row numbers where the folds saw them."""
    known, columns = samples.fingerprints, columns_along(obj, found.dims[0])
    given = fingerprints(
        {k: column for k, column in columns.items() if k in known and not column.chunks}
    )
    same, moved = compare(known, given, found.values)
    if moved:
        raise InputError(
            f"The folds do not describe these rows: the values of {examples(moved)} are at other "
            "row numbers than when the folds were built, as after sorting or dropping rows and "
            f"reset_index. {_remedy(samples)}"
        )
    # Chunked columns and wider variables cannot be checked.
    data = obj.data_vars.values() if isinstance(obj, xr.Dataset) else [obj]
    if must_confirm and not same and all(array.ndim < 2 and not array.chunks for array in data):
        raise InputError(
            "These data have only row numbers, and no column as the folds saw it, so nothing shows "
            "that the rows are still in the same order. Pass the whole table, with one of "
            f"{examples(known)} unchanged, or build new folds."
        )


def _remedy(samples: Samples) -> str:
    key_columns = [key for key in samples.keys if key not in samples.sizes]
    if key_columns and len(key_columns) == len(samples.keys):
        names = " and ".join(map(repr, key_columns))
        return f"Pass the whole table, with {names}, or build new folds."
    return "Keep the table's original index, or build new folds."


def _by_index(samples: Samples, obj: Labelled) -> xr.Variable | None:
    along = []
    for dim, size in samples.sizes.items():
        if dim not in obj.dims:
            return None
        if dim not in samples.frame.indexes:
            positions = np.arange(size) if obj.sizes[dim] == size else None
        elif dim not in obj.indexes:
            positions = None
        elif samples.frame.indexes[dim].equals(obj.indexes[dim]):
            positions = np.arange(size)
        elif samples.frame.indexes[dim].is_unique:
            ours, theirs = (clock_values(side[dim].variable) for side in (samples.frame, obj))
            positions = find_rows([(ours, theirs, _is_longitude(samples, dim))])
        else:
            positions = None
        if positions is None or (positions < 0).any():
            return None
        along.append(positions)
    numbers = np.ravel_multi_index(np.ix_(*along), tuple(samples.sizes.values()))
    return xr.Variable(list(samples.sizes), numbers)


def _agrees(samples: Samples, key: Hashable, given: xr.Variable, found: xr.Variable) -> bool:
    if key in samples.sizes:  # an index, so it has been matched
        return True
    if not set(given.dims) <= set(found.dims):
        return False
    numbers = found.values.ravel()
    if given.chunks and given.data.name == samples.dask_names.get(key):
        return np.array_equal(numbers, np.arange(len(samples)))
    ours, theirs = samples.flat(key)[numbers], flatten(given, found.sizes)
    return are_same_values(ours, theirs, is_longitude=_is_longitude(samples, key))


def _by_keys(samples: Samples, given: Mapping[Hashable, xr.Variable]) -> xr.Variable:
    sizes = {dim: size for variable in given.values() for dim, size in variable.sizes.items()}
    values = {key: flatten(variable, sizes) for key, variable in given.items()}
    numbers = find_rows([(samples.flat(k), values[k], _is_longitude(samples, k)) for k in given])
    if (unknown := np.flatnonzero(numbers < 0)).size:
        shown = (" ".join(f"{key}={values[key][i]}" for key in given) for i in unknown)
        raise InputError(
            f"The folds do not describe {unknown.size} of these {numbers.size} samples "
            f"({examples(shown)}). Select the samples they were built on, or build new folds."
        )
    return xr.Variable(list(sizes), numbers.reshape(tuple(sizes.values())))


def _is_longitude(samples: Samples, name: Hashable) -> bool:
    return role_of(name, samples.frame.variables[name]) == "longitude"
