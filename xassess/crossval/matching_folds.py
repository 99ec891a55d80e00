"""The folds whose held-out rows are as new to a model as the data that it will predict."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import find_time, role_of
from xassess.coords.inputs import data_names
from xassess.coords.places import Horizontal, for_distances
from xassess.coords.tables import is_id, is_id_name
from xassess.folds import KNNDM, Groups, KFold, SpaceBlocks, Splitter, TimeBlocks

# With this share of the new data at stations that were trained on, it is their times that are new.
_SAME_PLACES = 0.9


def _places(ds: xr.Dataset | None, dims: set[Hashable] | None = None) -> Horizontal | None:
    places = None if ds is None else for_distances(ds, None, None)
    is_usable = (
        places is not None and places.dims and set(places.dims) <= (dims or set(places.dims))
    )
    return places if is_usable else None


def _station(ds: xr.Dataset, dims: list[Hashable], n_rows: int) -> Hashable:
    """The ids that several rows share, if there are any."""
    ids = (
        name
        for name, variable in ds.variables.items()
        if variable.ndim == 1 and variable.dims[0] in dims and is_id(name, variable)
    )
    return next((name for name in ids if 1 < pd.unique(ds[name].values).size < n_rows), None)


def _are_known(trained: Horizontal | xr.DataArray, new: Horizontal | xr.DataArray) -> bool:
    def keys(of: Horizontal | xr.DataArray) -> pd.Series:
        if isinstance(of, xr.DataArray):
            return pd.Series(of.values.ravel())
        x, y = (np.ravel(axis).astype(np.float32) for axis in of.values())
        return pd.Series(x + 1j * y)

    return bool(keys(new).isin(keys(trained)).mean() >= _SAME_PLACES)


def _as_area(new: xr.Dataset, places: Horizontal) -> xr.Dataset:
    """A lone feature of 0 and 1 must not be taken for a mask."""
    names = data_names(new, [places.x.name, places.y.name])
    return new.assign({names[0]: new[names[0]].notnull()}) if len(names) == 1 else new


def matching_folds(
    ds: xr.Dataset, target: xr.Variable, new: xr.Dataset | None, n_folds: int, seed: int
) -> Splitter:
    """By place or station where the data have those, or by time at the same ones; else random."""
    time = find_time(ds)
    in_time = set(ds[time].dims) & set(target.dims) if time is not None else set()
    # The dims that tell one series from another; of a table, its rows.
    series = [dim for dim in target.dims if dim not in in_time and role_of(dim) != "time"]
    apart = series if target.ndim > 1 else list(target.dims)
    places, new_places = _places(ds, set(target.dims)), _places(new)
    station = _station(ds, apart, target.size)
    if places is not None and not any(np.nanstd(axis) for axis in places.values()):
        places = None
    if new is None or not in_time:
        are_the_same = False
    elif places is not None and new_places is not None:
        is_small = np.prod([new.sizes[dim] for dim in new_places.dims]) <= 2 * target.size
        are_the_same = bool(is_small) and _are_known(places, new_places)
    else:
        are_the_same = station in new.variables and _are_known(ds[station], new[station])
    if are_the_same:
        return TimeBlocks(n_folds, dim=time)
    if places is not None:
        if new is not None and new_places is not None and places.can_express(new_places):
            return KNNDM(n_folds, _as_area(new, new_places), seed=seed)
        return SpaceBlocks(n_folds, seed=seed)
    if station is not None:
        return Groups(station, n_folds, seed=seed)
    of_stations = [dim for dim in series if is_id_name(dim) and target.sizes[dim] > 1]
    return KFold(n_folds, dim=of_stations or None, seed=seed)
