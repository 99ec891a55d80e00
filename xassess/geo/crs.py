"""Refusing to compare places that are stated in different coordinate reference systems."""

from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.geo.axes import Labelled, grid_mapping


def stated_crs(obj: Labelled) -> dict[str, Any] | None:
    """The CF grid mapping's attrs, or a `crs` attribute in that form."""
    if (mapping := grid_mapping(obj)) is not None:
        return {key: np.asarray(value).tolist() for key, value in mapping.attrs.items()}
    return {"crs": str(obj.attrs["crs"])} if "crs" in obj.attrs else None


def _parsed(stated: dict[str, Any]) -> Any:
    import pyproj

    try:
        return pyproj.CRS(stated["crs"]) if "crs" in stated else pyproj.CRS.from_cf(stated)
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(f"The CRS {stated} cannot be read: correct it, or drop it.") from error


def require_same_crs(first: Labelled, second: Labelled, names: str, geographic: bool) -> None:
    """Raise if both state a CRS and those differ. `geographic`: both are placed in degrees."""
    stated = stated_crs(first), stated_crs(second)
    if stated[0] is None or stated[1] is None or stated[0] == stated[1]:
        return
    if geographic and not any(
        crs.keys() & {"crs", "crs_wkt", "spatial_ref"} for crs in stated if crs
    ):
        return
    one, other = _parsed(stated[0]), _parsed(stated[1])
    if one.equals(other, ignore_axis_order=True):
        return
    # Longitudes and latitudes on a model's sphere, or beside a projection, count as anyone's.
    if geographic and not all(crs.is_geographic and crs.to_authority() for crs in (one, other)):
        return
    raise InputError(
        f"{names} state different coordinate reference systems, {one.name!r} and {other.name!r}. "
        "Reproject one first: a raster with rioxarray's .rio.reproject_match(other), points with "
        "pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)."
    )
