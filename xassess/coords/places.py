"""Where values lie: the horizontal coordinates, their units and their reference system."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xassess.coords.axes import (
    Labelled,
    Role,
    find_axis,
    get_variable,
    role_of,
    stated_name,
    variables_of,
)
from xassess.coords.decoding import decoded
from xassess.coords.units import conversion
from xassess.errors import InputError
from xassess.fields import Array

if TYPE_CHECKING:
    import pyproj


_CRS_ATTRS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
_DEFINING_ATTRS = ("crs", "crs_wkt", "spatial_ref")
# Rounding may take a latitude a little past the pole.
MAX_LATITUDE = 90.001
_LEAST_GAP_CODE = 999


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


def _stated_units(coordinate: xr.DataArray) -> str:
    return str(coordinate.attrs.get("units") or "").strip()


def _without_gap_codes(longitudes: xr.Variable) -> xr.Variable:
    """Tables mark a missing position by -999, which would wrap round to 81 degrees east."""
    if longitudes.chunks is None and not (np.abs(longitudes.values) >= _LEAST_GAP_CODE).any():
        return longitudes
    return longitudes.where(abs(longitudes) < _LEAST_GAP_CODE)


def _is_constant(coordinate: xr.Variable, dim: Hashable) -> bool:
    values = np.moveaxis(coordinate.values, coordinate.get_axis_num(dim), 0)
    # The first two slices tell most grids at no cost.
    return not any(
        (np.fmax.reduce(part) > np.fmin.reduce(part)).any() for part in (values[:2], values)
    )


def _is_constant_by_chunks(coordinate: xr.Variable, dim: Hashable) -> bool:
    return not (coordinate.max([dim]) > coordinate.min([dim])).any()


@dataclass(frozen=True)
class Horizontal:
    """Two coordinates that place values on a plane or on the sphere."""

    x: xr.DataArray
    y: xr.DataArray
    #: Whether they are true longitudes and latitudes.
    geographic: bool
    #: What the data state. Longitudes and latitudes may stand beside a projection.
    crs: Crs | None = None

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(self.y.dims + self.x.dims))

    @cached_property
    def is_grid(self) -> bool:
        """True for rectilinear and curvilinear grids, False for points."""
        return len(self.dims) == 2 and not any(map(self._is_no_grid_axis, self.dims))

    @property
    def is_moving_grid(self) -> bool:
        return len(self.dims) == 3 and sum(map(self._is_no_grid_axis, self.dims)) == 1

    @property
    def grid_dims(self) -> tuple[Hashable, ...]:
        return tuple(dim for dim in self.dims if not self._is_no_grid_axis(dim))

    def _is_no_grid_axis(self, dim: Hashable) -> bool:
        labels = {**self.x.coords.variables, **self.y.coords.variables}.get(dim)
        is_numbered = labels is None or labels.dtype.kind in "iuf"
        return role_of(dim, labels) in ("time", "init") or not is_numbered

    @cached_property
    def on_sphere(self) -> bool:
        """Whether they are angles, around the true pole or a rotated one."""
        if self.geographic or _stated_units(self.y).lower().startswith(("deg", "rad")):
            return True
        is_rotated = self.y.attrs.get("standard_name") == "grid_latitude" or self.y.name == "rlat"
        return is_rotated or (self.crs is not None and self.crs.is_rotated)

    @cached_property
    def units(self) -> str:
        """Those of `values`: degrees, else what the coordinates or their CRS state, else none."""
        if self.on_sphere:
            return "degrees"
        stated = _stated_units(self.y) or _stated_units(self.x)
        return stated or (self.crs.units if self.crs else "")

    def scale_of(self, coordinate: xr.DataArray) -> float:
        """What puts the numbers of x or y in `units`."""
        stated = _stated_units(coordinate)
        if self.on_sphere:
            return 180 / np.pi if stated.lower().startswith("rad") else 1
        return between_units(stated, self.units)

    def standard(self, coordinate: xr.DataArray) -> xr.Variable:
        """x or y in `units`, without fill values. Its precision stays, to tell its rounding."""
        variable = coordinate.variable
        if not isinstance(variable, xr.IndexVariable):
            variable = decoded(variable)
        if variable.dtype.kind not in "iuf":
            raise InputError(
                f"{self.x.name!r} and {self.y.name!r} must hold numbers. Convert them with "
                "pd.to_numeric, or name other coordinates with x= and y=."
            )
        scale = self.scale_of(coordinate)
        if self.geographic and coordinate is self.x and not isinstance(variable, xr.IndexVariable):
            variable = _without_gap_codes(variable)
        return variable if scale == 1 else variable.to_base_variable() * scale

    def values(self) -> tuple[Array, Array]:
        """x and y as float64 arrays on `dims`, in `units`. Chunked coordinates are read."""
        sizes = {dim: {**self.x.sizes, **self.y.sizes}[dim] for dim in self.dims}
        x, y = (self.standard(c).astype(float).set_dims(sizes).values for c in (self.x, self.y))
        return x, y

    def fixed(self) -> "Horizontal":
        """Without the dims along which no place changes, such as time in a long table or in WRF.

        Chunked coordinates with such a dim are read to find out.
        """
        x, y = self.x, self.y
        for dim in x.dims if x.ndim > 1 and x.dims == y.dims else ():
            if x.ndim == 1 or (x.ndim == 2 and x.sizes[dim] == 1 and self.is_grid):
                continue
            if x.chunks is None and y.chunks is None:
                is_idle = all(_is_constant(c.variable, dim) for c in (x, y))
            else:
                are_constant = (_is_constant_by_chunks(c.variable, dim) for c in (x, y))
                is_idle = self._is_no_grid_axis(dim) and all(are_constant)
            if is_idle:
                x, y = (
                    c.max([dim], keep_attrs=True) if c.chunks else _first(c, dim) for c in (x, y)
                )
        return self if x is self.x else replace(self, x=x, y=y)

    @property
    def system(self) -> Crs | None:
        """The reference system of these two coordinates, if it is known."""
        if self.geographic:
            return self.crs if self.crs and self.crs.has_datum else LONGITUDE_LATITUDE
        return None if self.crs is None or self.crs.is_geographic else self.crs

    def has_system_of(self, other: "Horizontal") -> bool:
        """Whether the numbers of both mean the same places, their units aside."""
        if self.geographic != other.geographic:
            return False
        if self.crs is None or other.crs is None or self.crs == other.crs:
            return True
        if self.geographic and not (self.crs.has_datum and other.crs.has_datum):
            return True
        return self.crs.equals(other.crs)

    def can_express(self, other: "Horizontal") -> bool:
        """Whether `express` can put the other's places in these coordinates."""
        return self.has_system_of(other) or None not in (self.system, other.system)

    def express(self, other: "Horizontal") -> tuple[Array, Array]:
        """The other's `values`, in the system and units of these coordinates."""
        return self.transform(other, *other.values())

    def transform(self, other: "Horizontal", x: Array, y: Array) -> tuple[Array, Array]:
        """Places that are given as the other's `values` are, in the terms of these coordinates."""
        if self.has_system_of(other):
            scale = between_units(other.units, self.units)
            return (x, y) if scale == 1 else (x * scale, y * scale)
        source, target = other.system, self.system
        assert source is not None and target is not None
        before = between_units(other.units, source.units)
        after = between_units(target.units, self.units)
        x, y = source.transform(target, x * before, y * before)
        return x * after, y * after


def _first(coordinate: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """The one position along `dim`, whichever steps lack it."""
    return coordinate.reduce(np.fmax.reduce, [dim], keep_attrs=True)


def between_units(source: str, target: str) -> float:
    """What puts lengths in other units. Where either side has none, they are the same."""
    if not source or not target or source == target:
        return 1
    if (factors := conversion(source, target)) is None:
        raise InputError(
            f"Coordinates in {source!r} cannot be compared with those in {target!r}. Correct their "
            "attrs['units'], or state each side's CRS in attrs['crs'], such as 'EPSG:32632'."
        )
    return factors[0]


def _horizontal(obj: Labelled, x: Hashable, y: Hashable) -> Horizontal:
    east, north, crs = get_variable(obj, x, "x"), get_variable(obj, y, "y"), stated_crs(obj)
    geographic = role_of(y, north.variable) == "latitude"
    if not geographic and crs is not None and crs.is_geographic:
        # Beside longitudes and latitudes, x and y number the cells or come from another system.
        geographic = find_axis(obj, "latitude") is None
    return Horizontal(east, north, geographic, crs)


def find_horizontal(
    obj: Labelled,
    x: Hashable | None = None,
    y: Hashable | None = None,
    *,
    prefer_projected: bool = False,
) -> Horizontal | None:
    """The horizontal coordinates: those named, else longitude and latitude, else x and y."""
    if (x is None) != (y is None):
        raise InputError("Give both x= and y=, or neither.")
    if x is not None:
        return _horizontal(obj, x, y)
    if len(variables_of(obj)) < 2:  # such as the dates of a plain series
        return None
    roles: list[tuple[Role, Role]] = [("longitude", "latitude"), ("x", "y")]
    if prefer_projected:
        roles.reverse()
    for across, up in roles:
        if (y := find_axis(obj, up)) is not None and (x := find_axis(obj, across)) is not None:
            return _horizontal(obj, x, y)
    return None


def find_layout(obj: Labelled, *, prefer_projected: bool = False) -> Horizontal | None:
    """The horizontal coordinates on those dims alone that lay them out in space."""
    horizontal = find_horizontal(obj, prefer_projected=prefer_projected)
    return horizontal and horizontal.fixed()


def find_places(obj: Labelled, *, prefer_projected: bool = False) -> Horizontal | None:
    """The horizontal coordinates, those of a single station too."""
    if (found := find_layout(obj, prefer_projected=prefer_projected)) is not None:
        return found
    scalars = {name: v.set_dims("point") for name, v in variables_of(obj).items() if not v.ndim}
    found = find_horizontal(xr.Dataset(scalars), prefer_projected=prefer_projected)
    return found and _horizontal(obj, found.x.name, found.y.name)


def for_distances(obj: Labelled, x: Hashable | None, y: Hashable | None) -> Horizontal | None:
    """The coordinates to measure in: x and y if they are lengths, else longitude and latitude."""
    found = find_horizontal(obj, x, y)
    if found is not None and found.geographic and x is None:
        plane = find_horizontal(obj, prefer_projected=True)
        if plane is not None and plane.units and conversion(plane.units, "m"):
            return plane
    return found


def comparable_places(
    reference: list[Horizontal | None], others: list[Horizontal | None]
) -> tuple[Horizontal, Horizontal] | None:
    """A pair of which the first can express the second, without a transformation if possible."""
    pairs = [(one, other) for one in reference for other in others if one and other]
    for is_fit in (Horizontal.has_system_of, Horizontal.can_express):
        for one, other in pairs:
            if is_fit(one, other):
                return one, other
    return None


def with_fixed_places(frame: xr.Dataset) -> xr.Dataset:
    """The frame without the steps along which its coordinates only repeat, as WRF's do."""
    if all(variable.ndim < 3 for variable in frame.variables.values()):
        return frame
    found = find_horizontal(frame)
    if found is None or found.x.ndim < 3 or (fixed := found.fixed()) is found:
        return frame
    return frame.assign_coords({c.name: c.variable for c in (fixed.x, fixed.y)})
