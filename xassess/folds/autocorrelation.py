"""How far values are alike in space."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xassess.coords.inputs import data_names
from xassess.errors import InputError, examples
from xassess.folds.places import Places
from xassess.folds.samples import flatten
from xassess.folds.source import Column, Source, Tabular, column
from xassess.geo import variograms
from xassess.geo.distance import some_of

_MAX_PLACES = 3_000
_MAX_SLICES = 24
# A model that explains less of the sill than this is fitted to noise.
_LEAST_STRUCTURE = 0.1


def variogram(
    data: Tabular,
    variable: Column | None = None,
    *,
    x: Hashable | None = None,
    y: Hashable | None = None,
) -> xr.Dataset:
    """The empirical variogram of a variable, with a spherical and an exponential model.

    It has `semivariance`, `pairs` and `distance` for 15 lags up to a third of the data's diagonal,
    and `nugget`, `partial_sill`, `range`, `practical_range` and `sse` for each `shape`. Fits are
    weighted by pairs over squared distance. Larger data are represented by 3,000 random places
    and, along other dims such as time, by 24 slices.
    """
    source = Source.of(data)
    return of_places(Places(source, x, y), source, variable)


def of_places(places: Places, source: Source, variable: Column | None) -> xr.Dataset:
    values, sizes = _response(source, places, variable), places.samples.sizes
    if values.dtype.kind not in "biuf" or not set(sizes) <= set(values.dims):
        raise InputError(
            f"A variogram needs numbers along {examples(sizes)}. Name them with variable=, or "
            "give a size= of your own."
        )
    rng = np.random.default_rng(0)
    kept = np.flatnonzero(places.valid)
    kept = kept[some_of(len(kept), _MAX_PLACES, rng)]
    others = {dim: size for dim, size in values.sizes.items() if dim not in sizes}
    slices = some_of(int(np.prod(list(others.values()))), _MAX_SLICES, rng)
    if others:
        at = np.unravel_index(slices, tuple(others.values()))
        values = values.isel(
            {d: xr.Variable("<slice>", i) for d, i in zip(others, at, strict=True)}
        )
    table = flatten(values, {"<slice>": len(slices), **sizes}).reshape(len(slices), -1)
    found = variograms.fitted(places.points[kept], table[:, places.sample_of_point[kept]])
    for name in ("distance", "range", "practical_range"):
        found[name].attrs = places.distance_attrs
    return found


def practical_range(places: Places, source: Source, variable: Column | None) -> float:
    """The distance beyond which values are unrelated, by the model that fits best."""
    found = of_places(places, source, variable)
    best = found.isel(shape=int(found["sse"].values.argmin()))
    reach, lags = float(best["practical_range"]), found["distance"].values
    rise = float(best["partial_sill"]) * min(lags[-1] / reach, 1)
    if rise <= _LEAST_STRUCTURE * (rise + float(best["nugget"])):
        return float(lags[0])
    if reach >= found.attrs["diagonal"]:
        raise InputError(
            "size='auto' found a variogram that does not level off within the data, as with a "
            "trend. Give a model's residuals as variable=, or a size= of your own."
        )
    return max(reach, float(lags[0]))


def _response(source: Source, places: Places, variable: Column | None) -> xr.Variable:
    obj = source.obj
    if variable is not None:
        return column(obj, variable, "variable")
    if source.target is not None:
        return source.target
    if isinstance(obj, xr.DataArray):
        return column(obj, obj, "variable")
    names = data_names(obj, places.samples.keys)
    names = [name for name in names if set(places.samples.sizes) <= set(obj[name].dims)]
    if len(names) != 1:
        raise InputError(
            f"A variogram needs one variable, and there are {examples(names, 8)}. Name the "
            "response or the residuals with variable=."
        )
    return column(obj, names[0], "variable")
