"""Finding the samples of given data among those that folds were built on."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.errors import InputError, examples
from xassess.fields import is_present
from xassess.folds.samples import Samples, flatten, values_of
from xassess.folds.source import as_dates, dated
from xassess.geo import calendars
from xassess.geo.axes import Labelled, role_of, variables_of

# Known and given values of one coordinate, scaled so that equal ones are at most 1 apart.
Scaled = tuple[NDArray[np.float64], NDArray[np.float64]]


def locate(samples: Samples, obj: Labelled) -> xr.Variable:
    """The number of each sample of `obj`, over the dims along which its samples run.

    Index labels are tried first, and hold if the keys agree. Failing that the keys alone decide,
    which serves shuffled tables, parts of curvilinear grids and stacked grids.
    """
    if not isinstance(obj, xr.Dataset | xr.DataArray):
        raise InputError(f"Folds apply to a Dataset or a DataArray, not a {type(obj).__name__}.")
    obj = dated(obj)
    given = {key: variables_of(obj)[key] for key in samples.keys if key in variables_of(obj)}
    found = _by_index(samples, obj)
    if found is not None and all(_agrees(samples, key, given[key], found) for key in given):
        return found
    if len(given) == len(samples.keys) and any(variable.ndim for variable in given.values()):
        return _by_keys(samples, given)
    alternative = f", or carry {' and '.join(map(repr, samples.keys))}" if samples.keys else ""
    raise InputError(
        f"The folds do not describe these data, whose sizes are {dict(obj.sizes)}. Data must have "
        f"the folds' labels along {dict(samples.sizes)}{alternative}. Otherwise build new folds."
    )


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
            ours, theirs = (values_of(side[dim].variable) for side in (samples.frame, obj))
            positions = _search([_scaled(samples, dim, ours, theirs)])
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
    ours, theirs = _scaled(samples, key, samples.flat(key)[numbers], flatten(given, found.sizes))
    return bool((np.abs(ours - theirs) <= 1).all())


def _by_keys(samples: Samples, given: Mapping[Hashable, xr.Variable]) -> xr.Variable:
    sizes = {dim: size for variable in given.values() for dim, size in variable.sizes.items()}
    values = {key: flatten(variable, sizes) for key, variable in given.items()}
    numbers = _search([_scaled(samples, key, samples.flat(key), values[key]) for key in given])
    if (unknown := np.flatnonzero(numbers < 0)).size:
        shown = (" ".join(f"{key}={values[key][i]}" for key in given) for i in unknown)
        raise InputError(
            f"The folds do not describe {unknown.size} of these {numbers.size} samples "
            f"({examples(shown)}). Select the samples they were built on, or build new folds."
        )
    return xr.Variable(list(sizes), numbers.reshape(tuple(sizes.values())))


def _search(columns: list[Scaled]) -> NDArray[np.intp]:
    """The position of a known row that equals each given row, or -1."""
    from scipy.spatial import KDTree

    known, given = (np.column_stack(side) for side in zip(*columns, strict=True))
    distance, position = KDTree(known).query(given, p=np.inf, distance_upper_bound=1)
    return np.where(np.isfinite(distance), position, -1)


def _scaled(samples: Samples, name: Hashable, known: NDArray[Any], given: NDArray[Any]) -> Scaled:
    if (known.dtype.kind == "M") != (given.dtype.kind == "M"):
        known, given = (values_of(as_dates(xr.Variable("i", side))) for side in (known, given))
    kinds = {known.dtype.kind, given.dtype.kind}
    circular = role_of(name, samples.frame.variables[name]) == "longitude"
    if kinds <= set("fiu") and (circular or "f" in kinds):
        values = np.concatenate([known, given], dtype=np.float64)
        finite = np.isfinite(values)
        single = any(side.dtype.kind == "f" and side.itemsize < 8 for side in (known, given))
        largest = 360 if circular else np.abs(known[np.isfinite(known)]).max(initial=0) or 1
        tolerance = float(largest) * (1.2e-7 if single else 1e-13)
        values[~finite] = 0
        if circular:
            values = (values + tolerance) % 360
        scaled = np.where(finite, values / tolerance, -1e18)
    else:
        sides = [known, given]
        if "O" in kinds and all(calendars.holds_dates(xr.Variable("i", side)) for side in sides):
            sides = [_in_any_calendar(side) for side in sides]
        elif len(kinds) > 1:
            sides = [side.astype(str if side.dtype.kind == "S" else object) for side in sides]
        labels = np.concatenate(sides)
        # A file gives a missing label back as empty text.
        scaled = 4.0 * np.where(is_present(labels), pd.factorize(labels)[0], -1)
    return scaled[: len(known)], scaled[len(known) :]


def _in_any_calendar(dates: NDArray[Any]) -> NDArray[np.int64]:
    """Equal numbers for dates that read the same: a file may give cftime back as datetime64."""
    months = calendars.month_numbers(dates)
    within = calendars.to_ticks(dates) - calendars.month_starts(months, dates)
    return months * 31 * calendars.DAY + within
