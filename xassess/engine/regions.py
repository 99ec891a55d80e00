"""Regions, which may overlap, as groups: from masks, polygons and boxes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import role_of
from xassess.coords.calendars import holds_dates
from xassess.coords.labels import match_labels
from xassess.engine.groups import Grouping, label_coords
from xassess.engine.job import Codes, Parts
from xassess.errors import InputError, examples
from xassess.fields import Array, SourceArray
from xassess.geo import polygons
from xassess.pairing.operands import GROUPER, conform
from xassess.pairing.pair import Pair

#: A mask, a polygon, or a box of labels by the names of their coordinates.
Region: TypeAlias = xr.DataArray | polygons.Shape | Mapping[Any, Any]
#: Masks along a dim of their own, a table of polygons, or any regions by name.
Regions: TypeAlias = xr.DataArray | xr.Dataset | polygons.Shape | Mapping[Any, Region]

REGION = "region"
MAX_REGIONS = 100_000
#: No cell may lie in more regions than this.
MAX_OVERLAP = 1000
_LAYER = "__layer__"
# Labels are often stored in float32, whose 0.1 must not fall outside a limit of 0.1.
_ROUNDING = 1.2e-7


def _coordinate(pair: Pair, name: Hashable) -> xr.DataArray:
    """What a box names: "lat" also finds `latitude`, and "time" is the valid time."""
    places, role = pair.obs.horizontal, role_of(name)
    if name not in pair.frame.variables and places is not None and places.geographic:
        name = {"longitude": places.x.name, "latitude": places.y.name}.get(str(role), name)
    side = conform(pair, name, GROUPER, may_lack=True)[0]
    return xr.DataArray(side.variable().compute(), name=name)


def _between(labels: xr.DataArray, limits: slice) -> Array:
    """Both limits are inside. Longitudes run east from the first, across any date line."""
    values, start, stop = labels.values, limits.start, limits.stop
    if limits.step is not None:
        raise InputError(f"The box's {labels.name!r} takes two limits and no step, not {limits}.")
    if holds_dates(labels.variable) or values.dtype.kind not in "iuf":
        distinct = np.unique(values)
        return np.isin(values, xr.DataArray(distinct, {"label": distinct}).sel(label=limits))
    if role_of(labels.name, labels.variable) == "longitude":
        if start is None or stop is None:
            raise InputError(
                f"Longitudes go round, so the box's {labels.name!r} needs both limits, west and "
                f"east, not {limits}."
            )
        width = stop - start if stop >= start else (stop - start) % 360
        leeway = 360 * _ROUNDING
        return (values.astype(float) - start + leeway) % 360 <= width + 2 * leeway
    low, high = sorted([-np.inf if start is None else start, np.inf if stop is None else stop])
    slack = _ROUNDING * abs(values) if values.dtype.kind == "f" else 0
    return (low <= values + slack) & (values - slack <= high)


def _in_box(pair: Pair, box: Mapping[Any, Any]) -> xr.Variable:
    inside = xr.Variable((), True)
    for name, wanted in box.items():
        labels = _coordinate(pair, name)
        if isinstance(wanted, slice):
            along = _between(labels, wanted)
        elif isinstance(wanted, tuple) and len(wanted) == 2 and labels.dtype.kind in "iuf":
            raise InputError(
                f"{name}={wanted} may be limits or two labels. Write slice{wanted} for limits, or "
                "a list for labels."
            )
        else:
            distinct, inverse = np.unique(labels.values, return_inverse=True)
            chosen = np.atleast_1d(wanted)
            if labels.dtype.kind in "mM":
                chosen = chosen.astype(labels.dtype)
            found = match_labels(distinct, chosen, role_of(name, labels.variable)).positions
            if (found < 0).any():
                raise InputError(
                    f"The data have no {examples(chosen[found < 0])} along {name!r}. For limits, "
                    "write slice(low, high)."
                )
            along = np.isin(inverse, found).reshape(labels.shape)
        inside = inside & xr.Variable(labels.dims, along)
    return inside


def _in_mask(pair: Pair, mask: xr.DataArray | str, name: Hashable) -> xr.Variable:
    side = conform(pair, mask, "region", may_lack=True)[0]
    values = side.variable().compute()
    is_yes_or_no = side.holds_numbers and ((values == 0) | (values == 1) | values.isnull()).all()
    if not is_yes_or_no:
        raise InputError(
            f"The region {name!r} must be true or false in each cell. Compare it with a limit, as "
            "in land > 0.5. Fractions go to .weighted, and a map of region numbers to .groupby."
        )
    return values == 1


class _Cells:
    """The centres of a pair's cells or its points, sorted so that a polygon tests few of them."""

    def __init__(self, pair: Pair) -> None:
        if (places := pair.obs.horizontal) is None:
            raise InputError(
                "Polygons need the positions of the data, as coordinates such as lat and lon."
            )
        self.places = places
        self.x, self.y = places.values()
        self.by_y = np.argsort(self.y, axis=None, kind="stable")
        self.sorted_y = self.y.ravel()[self.by_y]

    def inside(self, shape: polygons.Shape, crs: str | None) -> xr.Variable:
        import shapely

        polygon = polygons.for_places(shape, self.places, crs, "A region")
        west, south, east, north = polygon.bounds
        first = np.searchsorted(self.sorted_y, south - _ROUNDING * abs(south))
        near = self.by_y[first : np.searchsorted(self.sorted_y, north, "right")]
        x, y = self.x.ravel()[near], self.y.ravel()[near]
        # A centre on an edge that two polygons share goes to the one north or east of it.
        nudge = 1e-9 * max(east - west, north - south)
        if self.places.x.dtype == np.float32:
            nudge += _ROUNDING * max(abs(x).max(initial=0), abs(y).max(initial=0))
        x, y = x + nudge, np.minimum(y + nudge, 90 - nudge if self.places.on_sphere else np.inf)
        if self.places.on_sphere:
            x = (x - west) % 360 + west
        inside = np.zeros(self.x.size, bool)
        shapely.prepare(polygon)
        inside[near] = shapely.contains_xy(polygon, x, y)
        return xr.Variable(self.places.dims, inside.reshape(self.x.shape))


def _by_name(pair: Pair, given: Any) -> tuple[Mapping[Any, Any], dict[Hashable, Any]]:
    """Each region by its name, and the other coordinates that lie along the regions."""
    if isinstance(given, xr.DataArray):
        added = [dim for dim in given.dims if pair.aliases.get(dim, dim) not in pair.sizes]
        added = [REGION] if REGION in given.dims else [d for d in added if role_of(d) is None]
        if len(added) != 1:
            raise InputError(
                f"Masks of regions need the dim {REGION!r}, and these are on {given.dims}. Name a "
                "single mask, as in .regions({'land': mask}). A map of region numbers goes to "
                ".groupby."
            )
        (dim,), given = added, given.compute()
        beside = {n: (REGION, c.values) for n, c in given.coords.items() if c.dims == (dim,)}
        names, masks = given[dim].values.tolist(), given.drop_vars(beside)
        beside.pop(dim, None)
        each: list[Any] = [(name, masks.isel({dim: i})) for i, name in enumerate(names)]
    elif hasattr(given, "geometry") and hasattr(given, "index"):  # GeoPandas
        each, beside = list(zip(given.index, given.geometry, strict=True)), {}
    elif isinstance(given, Mapping) and not polygons.is_shape(given):
        each, beside = list(given.items()), {}
    else:
        raise InputError(
            "regions takes a dict of masks, polygons and boxes by name, masks along a dim "
            f"{REGION!r}, or a GeoDataFrame, not a {type(given).__name__}."
        )
    if len(by_name := dict(each)) < len(each) or not 0 < len(each) <= MAX_REGIONS:
        raise InputError(
            f"regions takes 1 to {MAX_REGIONS:,} regions, each with a name of its own, not "
            f"{examples([name for name, _ in each], 8)}. Join polygons of one name with .dissolve."
        )
    return by_name, beside


def _masks(pair: Pair, regions: Mapping[Any, Any], crs: str | None) -> Iterator[xr.Variable]:
    """One at a time, since thousands of basins would not fit in memory together."""
    cells = None
    for name, region in regions.items():
        if polygons.is_shape(region):
            cells = cells or _Cells(pair)
            yield cells.inside(region, crs)
        elif isinstance(region, xr.DataArray | str):
            yield _in_mask(pair, region, name)
        elif isinstance(region, Mapping):
            yield _in_box(pair, region)
        else:
            raise InputError(
                f"The region {name!r} is a {type(region).__name__}, and no mask, polygon or box. "
                "A box is written as in {'north': {'lat': slice(20, 90)}}."
            )


def _in_layers(pair: Pair, masks: Iterable[xr.Variable]) -> xr.Variable:
    """Each cell's regions along `_LAYER`, filled up with -1."""
    layers = xr.Variable((_LAYER,), np.full(1, -1, np.int32))
    depth = xr.Variable((), 0)
    for number, mask in enumerate(masks):
        if not set(mask.dims) <= set(depth.dims):
            sizes = {d: n for d, n in pair.sizes.items() if d in (*mask.dims, *depth.dims)}
            layers = layers.set_dims({_LAYER: len(layers), **sizes}).copy()
            depth = depth.set_dims(sizes).copy()
        inside = np.flatnonzero(mask.set_dims(depth.sizes).values)
        free = depth.values.reshape(-1)[inside]
        if (free == len(layers)).any():
            if len(layers) == MAX_OVERLAP:
                raise InputError(f"At most {MAX_OVERLAP:,} regions may overlap in one place.")
            layers = layers.pad({_LAYER: (0, 1)}, constant_values=-1)
        layers.values.reshape(len(layers), -1)[free, inside] = number
        depth.values.reshape(-1)[inside] += 1
    return layers


def _parts(layers: xr.Variable, n_regions: int) -> Parts:
    """Cells that lie in the same regions are one part, so overlaps cost nothing to sum."""
    by_cell = layers.values.reshape(len(layers), -1)
    part = np.zeros(by_cell.shape[1], np.int64)
    for layer in by_cell:
        part = pd.factorize(part * (n_regions + 1) + layer + 1)[0]
    regions = by_cell[:, np.unique(part, return_index=True)[1]]
    numbers = np.broadcast_to(np.arange(regions.shape[1]), regions.shape).ravel()
    found = pd.Series(numbers).groupby(regions.ravel()).indices
    of_region = tuple(numbers[found.get(k, [])] for k in range(n_regions))
    codes = np.where(by_cell[0] < 0, -1, part).reshape(layers.shape[1:])
    return Parts(SourceArray(codes, layers.dims[1:]), regions.shape[1], of_region, _LAYER)


def by_regions(pair: Pair, given: Regions) -> Grouping:
    regions, beside = _by_name(pair, given)
    crs = None if isinstance(given, Mapping | xr.DataArray) else getattr(given, "crs", None)
    layers = _in_layers(pair, _masks(pair, regions, crs and str(crs)))
    if (layers < 0).all():
        raise InputError(
            f"None of the regions ({examples(regions)}) holds any of the data. Check their limits, "
            "and state the CRS of polygons and of the data."
        )
    coords = label_coords(REGION, pd.Index(list(regions), tupleize_cols=False)) | beside
    if len(layers) == 1:
        return Grouping(REGION, Codes(SourceArray.of(layers[0]), len(regions)), coords)
    codes = Codes(SourceArray.of(layers), len(regions), _parts(layers, len(regions)))
    return Grouping(REGION, codes, coords, overlaps=(_LAYER,))


def lies_alike(regions: Grouping, pair: Pair, other: Pair) -> bool:
    """Whether the regions found for one pair hold for the other."""
    dims = regions.codes.field.sizes.keys() - {_LAYER}
    frames = pair.frame.variables, other.frame.variables
    along = [
        {name for name, v in frame.items() if dims & set(v.dims) or not v.ndim} for frame in frames
    ]
    return (
        pair.obs.source is other.obs.source
        and all(pair.sizes[dim] == other.sizes.get(dim) for dim in dims)
        and along[0] == along[1]
        and all(frames[0][name].identical(frames[1][name]) for name in along[0])
    )
