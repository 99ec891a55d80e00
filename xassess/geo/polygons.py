"""Polygons: reading them, covering them with points, and dividing them among points."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.places import Crs, Horizontal
from xassess.errors import InputError
from xassess.geo.distance import EARTH_RADIUS

if TYPE_CHECKING:
    from shapely import Geometry

Floats = NDArray[np.float64]

_MAX_TRIED = 2**24


class HasGeoInterface(Protocol):
    @property
    def __geo_interface__(self) -> Mapping[str, Any]: ...


# A shapely or GeoPandas object, or GeoJSON.
Shape = HasGeoInterface | Mapping[str, Any]


def is_shape(area: object) -> TypeGuard[Shape]:
    is_geojson = isinstance(area, Mapping) and not isinstance(area, xr.Dataset) and "type" in area
    kinds = getattr(area, "geom_type", None)
    are_points = isinstance(kinds, pd.Series) and (kinds == "Point").all()
    return (hasattr(area, "__geo_interface__") or is_geojson) and not are_points


def for_places(area: Shape, places: Horizontal, crs: str | None, owner: str) -> Geometry:
    """One geometry in the terms of these coordinates. `crs` is its own, unless it states one."""
    polygon, stated = read(area, owner)
    if (name := stated or crs) is None:
        return polygon
    return in_coordinates_of(polygon, Crs.named(name), places)


def read(area: Shape, owner: str) -> tuple[Geometry, str | None]:
    """One valid geometry from shapely, GeoPandas or GeoJSON, and the CRS if it states one."""
    import shapely

    crs = getattr(area, "crs", None)
    if not isinstance(area, shapely.Geometry):
        mapping: Any = getattr(area, "__geo_interface__", area)
        crs = crs or (mapping.get("crs") or {}).get("properties", {}).get("name")
        try:
            area = shapely.from_geojson(json.dumps(mapping, default=str))
        except shapely.errors.GEOSException as error:
            raise InputError(f"{owner} is no GeoJSON ({error}). Pass a shapely polygon.") from error
    polygon = shapely.union_all(shapely.make_valid(shapely.get_parts(area)))
    if not polygon.area > 0:
        raise InputError(
            f"{owner} encloses nothing. Pass a polygon, or points as a table with x and y columns."
        )
    return polygon, None if crs is None else str(crs)


def in_coordinates_of(polygon: Geometry, crs: Crs, places: Horizontal) -> Geometry:
    """A polygon that is stated in `crs`, in the system and units of these coordinates."""
    import shapely

    none = xr.DataArray(np.nan)
    stated = Horizontal(none, none, crs.is_geographic, crs)
    if not places.can_express(stated):
        return polygon
    if not places.has_system_of(stated):  # straight edges bend in another system
        polygon = shapely.segmentize(
            polygon, np.ptp(np.reshape(polygon.bounds, (2, 2)), axis=0).max() / 100
        )

    def moved(xy: Floats) -> Floats:
        return np.column_stack(places.transform(stated, xy[:, 0], xy[:, 1]))

    return shapely.make_valid(shapely.transform(polygon, moved))


def lattice(polygon: Geometry, n: int, geographic: bool) -> tuple[Floats, Floats, float]:
    """About `n` points inside that stand for equal areas, and that area; on the sphere in m²."""
    import shapely

    west, south, east, north = polygon.bounds
    width, height = east - west, north - south
    tried = min(n * width * height / polygon.area, _MAX_TRIED)
    columns = int(np.clip(np.sqrt(tried * width / height), 1, tried))
    rows = int(tried // columns)
    if geographic:
        south, north = np.sin(np.radians([south, north]))
    x = west + (np.arange(columns) + 0.5) * (width / columns)
    y = south + (np.arange(rows) + 0.5) * ((north - south) / rows)
    size = width * (north - south) / (rows * columns)
    if geographic:
        y, size = np.degrees(np.arcsin(y)), np.radians(size) * EARTH_RADIUS**2
    shapely.prepare(polygon)
    row, column = np.nonzero(shapely.contains_xy(polygon, x, y[:, None]))
    if not row.size:
        raise InputError("area= is too thin to cover with points. Pass points or a mask.")
    return x[column], y[row], float(size)


def voronoi_areas(sites: Floats, polygon: Geometry) -> Floats:
    """The area of the polygon that is nearest to each of the distinct sites, on a plane."""
    import shapely

    if len(sites) == 1:
        return np.array([polygon.area])
    diagram = shapely.voronoi_polygons(shapely.multipoints(sites), extend_to=polygon, ordered=True)
    cells = shapely.make_valid(shapely.get_parts(diagram))
    shapely.prepare(polygon)
    cut = ~shapely.contains(polygon, cells)
    cells[cut] = shapely.intersection(cells[cut], polygon)
    return shapely.area(cells)
