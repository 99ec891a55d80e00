"""Coordinate reference systems: which one data state, and what it says of their coordinates."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xassess.coords.axes import Labelled, role_of, stated_name, variables_of
from xassess.errors import InputError
from xassess.fields import Array

if TYPE_CHECKING:
    import pyproj

_CRS_ATTRS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
_DEFINING_ATTRS = ("crs", "crs_wkt", "spatial_ref")


def _stating_crs(obj: Labelled) -> dict[Hashable, xr.Variable]:
    return {name: v for name, v in variables_of(obj).items() if v.attrs.keys() & _CRS_ATTRS}


def _named_mappings(obj: Labelled) -> list[str]:
    arrays = obj.values() if isinstance(obj, xr.Dataset) else [obj]
    named = " ".join(stated_name(array, "grid_mapping") or "" for array in arrays)
    return named.replace(":", " ").split()


def grid_mapping_names(obj: Labelled) -> set[Hashable]:
    """The variables that only state a reference system. Data and axes may state one too."""
    return {
        name
        for name, variable in _stating_crs(obj).items()
        if not role_of(name, variable) and (variable.size == 1 or name in _named_mappings(obj))
    }


def grid_mapping(obj: Labelled, of: xr.DataArray | None = None) -> xr.Variable | None:
    """The variable that states the coordinate reference system, if one is there.

    Of several it is the one that the data, or `of`, name; and then a projection, since longitudes
    and latitudes beside that speak for themselves.
    """
    found = _stating_crs(obj)
    if len(found) < 2:
        return next(iter(found.values()), None)
    named = _named_mappings(obj if of is None else of)

    def rank(name: Hashable) -> tuple[bool, bool]:
        return name not in named, found[name].attrs.get("grid_mapping_name") == "latitude_longitude"

    return found[min(found, key=rank)]


@lru_cache(maxsize=64)
def _parse(definition: str) -> "pyproj.CRS | None":
    import pyproj

    attrs = json.loads(definition)
    try:
        crs = pyproj.CRS(attrs["crs"]) if "crs" in attrs else pyproj.CRS.from_cf(attrs)
    except (pyproj.exceptions.CRSError, KeyError):
        return None
    # Heights have units of their own, which say nothing of x and y.
    return crs.sub_crs_list[0] if crs.is_compound else crs


@lru_cache(maxsize=16)
def _transformer(source: "Crs", target: "Crs") -> "pyproj.Transformer":
    import pyproj

    return pyproj.Transformer.from_crs(source.required(), target.required(), always_xy=True)


@dataclass(frozen=True)
class Crs:
    """A stated reference system. pyproj reads it only when its attrs do not answer."""

    #: The attrs of a CF grid mapping, or a `crs` attribute, as JSON.
    definition: str

    @classmethod
    def of_attrs(cls, attrs: Mapping[Any, Any]) -> "Crs":
        plain = {str(key): np.asarray(value).tolist() for key, value in attrs.items()}
        return cls(json.dumps(plain, sort_keys=True, default=str))

    @classmethod
    def named(cls, name: object) -> "Crs":
        return cls.of_attrs({"crs": str(name)})

    @cached_property
    def attrs(self) -> dict[str, Any]:
        return json.loads(self.definition)

    @property
    def parsed(self) -> "pyproj.CRS | None":
        return _parse(self.definition)

    def required(self) -> "pyproj.CRS":
        if self.parsed is None:
            raise InputError(f"The CRS {self.attrs} cannot be read: correct it, or drop it.")
        return self.parsed

    @property
    def is_rotated(self) -> bool:
        """Whether coordinates are degrees around another pole."""
        if name := self.attrs.get("grid_mapping_name"):
            return name == "rotated_latitude_longitude"
        return self.parsed is not None and self.parsed.is_geographic and self.parsed.is_derived

    @property
    def is_geographic(self) -> bool:
        """Whether coordinates are true longitudes and latitudes."""
        if name := self.attrs.get("grid_mapping_name"):
            return name == "latitude_longitude"
        return self.parsed is not None and self.parsed.is_geographic and not self.is_rotated

    @property
    def is_projected(self) -> bool:
        if self.is_geographic or self.is_rotated:
            return False
        return self.parsed is not None and self.parsed.is_projected

    @property
    def units(self) -> str:
        """The horizontal unit of a projection, such as "m" or "0.3048 m", else nothing."""
        if not self.is_projected:
            return ""
        metres = self.required().axis_info[0].unit_conversion_factor
        return "m" if metres == 1 else f"{metres!r} m"

    @property
    def has_datum(self) -> bool:
        """Longitudes and latitudes on a model's sphere, or beside a projection, are anyone's."""
        is_defined = any(key in self.attrs for key in _DEFINING_ATTRS)
        return is_defined and self.is_geographic and bool(self.required().to_authority())

    def equals(self, other: "Crs") -> bool:
        return self == other or self.required().equals(other.required(), ignore_axis_order=True)

    def transform(self, target: "Crs", x: Array, y: Array) -> tuple[Array, Array]:
        """The same places in another system, and NaN for those that it does not reach."""
        east, north = _transformer(self, target).transform(x, y)
        known = np.isfinite(east) & np.isfinite(north)
        return np.where(known, east, np.nan), np.where(known, north, np.nan)


LONGITUDE_LATITUDE = Crs.named("EPSG:4326")


def stated_crs(obj: Labelled) -> Crs | None:
    """The system of the CF grid mapping, else that of a `crs` attribute."""
    if (mapping := grid_mapping(obj)) is not None:
        return Crs.of_attrs(mapping.attrs)
    return Crs.named(obj.attrs["crs"]) if "crs" in obj.attrs else None


def healpix_grid(obj: Labelled) -> str | None:
    """The level and order of a HEALPix grid in words, however its attrs spell them."""
    for variable in variables_of(obj).values():
        attrs = variable.attrs
        if "healpix" in (attrs.get("grid_mapping_name"), attrs.get("grid_name")):
            level = attrs.get("refinement_level", attrs.get("level"))
            if "healpix_nside" in attrs:
                level = int(attrs["healpix_nside"]).bit_length() - 1
            order = str(attrs.get("indexing_scheme", attrs.get("healpix_order", "nested")))
            return f"level {level} in {'nested' if order == 'nest' else order} order"
    return None
