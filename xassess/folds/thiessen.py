"""The part of an area that lies nearest to each sample."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xassess.coords.units import power_of
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.areas import Area, cells_of, polygon_of
from xassess.folds.places import Places
from xassess.folds.source import Source, Tabular
from xassess.geo import polygons
from xassess.geo.distance import Points

_LATTICE = 1_000_000


def thiessen_weights(
    points: Tabular,
    area: Area,
    *,
    target: Hashable | None = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
) -> xr.DataArray:
    """The size of each point's Voronoi cell inside `area`. Coincident points share theirs.

    A polygon gives areas: exact ones on a plane, and on the sphere square metres counted on a
    lattice of a million points. A mask, a raster or points give the number of nearest cells.
    Points without a position or a value (of `target`, if given) get 0.

    Use the weights to draw a `HoldOut` or to weight a score, never both.
    """
    places = Places(Source.of(points, target), x, y)
    first, site = places.sites()
    sites, polygon = places.points[first], polygon_of(area, places)
    sizes: Array
    if polygon is not None and not places.geographic:
        sizes = polygons.voronoi_areas(sites.cartesian, polygon)
        units = power_of(places.units, 2) if places.units else ""
    else:
        if polygon is None:
            (cells, shares), units = cells_of(area, places), "1"
        else:
            east, north, size = polygons.lattice(polygon, _LATTICE, geographic=True)
            cells, units = Points.at(east, north, geographic=True), "m2"
            shares = np.full(len(cells), size)
        sizes = np.bincount(sites.nearest(cells)[1], shares, len(sites))
    if not sizes.any():
        raise InputError("area= is empty. Check that it covers the region to be mapped.")
    weights = np.zeros(len(places.samples))
    weights[places.sample_of_point[places.valid]] = (sizes / np.bincount(site))[site]
    labelled = places.samples.label(weights, {}, "thiessen_weights")
    return labelled.assign_attrs(
        {"long_name": "Thiessen area"} | ({"units": units} if units else {})
    )
