"""Finding the time, forecast and horizontal axes, from CF attributes and the usual names."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import xarray as xr

from xassess.errors import InputError, did_you_mean, examples
from xassess.geo.calendars import holds_dates

Role = Literal["latitude", "longitude", "x", "y", "time", "init", "lead"]
Labelled = xr.Dataset | xr.DataArray

_BOUNDS_ATTRS = ("bounds", "climatology")
_CRS_ATTRS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
_USUAL_NAMES: dict[Role, str] = {
    "latitude": "lat lats latitude latitudes nav_lat tlat xlat lat_rho",
    "longitude": "lon lons long lng longitude longitudes nav_lon tlon tlong xlong lon_rho",
    "x": "x easting eastings rlon xcoord x_coord",
    "y": "y northing northings rlat ycoord y_coord",
    "time": "time times date dates datetime timestamp valid_time time_counter year years",
    "init": "init init_time forecast_reference_time reftime sdate start_date",
    "lead": "lead lead_time leadtime forecast_period forecastmonth",
}
_ROLE_OF_NAME = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
_ROLE_OF_STANDARD_NAME: dict[str, Role] = {
    "forecast_reference_time": "init",
    "forecast_period": "lead",
}
_ROLE_OF_CF_KEY: dict[str, Role] = {
    "latitude": "latitude",
    "longitude": "longitude",
    "time": "time",
    "X": "x",
    "Y": "y",
}


def _stated_role(attrs: Mapping[Any, Any]) -> Role | None:
    if not attrs:
        return None
    if role := _ROLE_OF_STANDARD_NAME.get(str(attrs.get("standard_name"))):
        return role
    from cf_xarray.criteria import coordinate_criteria

    for key, role in _ROLE_OF_CF_KEY.items():
        for attr, accepted in coordinate_criteria[key].items():
            if isinstance(attrs.get(attr), str) and attrs[attr] in accepted:
                return role
    return None


def role_of(name: Hashable, variable: xr.Variable | None = None) -> Role | None:
    """The axis that a variable, or a dim without labels, stands for."""
    named = _ROLE_OF_NAME.get(str(name).strip().lower())
    if variable is None:
        return named
    stated = _stated_role(variable.attrs)
    # `axis="Y"` alone says less than the name `lat` does.
    if (stated, named) in (("y", "latitude"), ("x", "longitude")):
        units = str(variable.attrs.get("units", "degrees")).lower()
        if units.startswith("deg") and "standard_name" not in variable.attrs:
            return named
    return stated or named


def variables_of(obj: Labelled) -> Mapping[Hashable, xr.Variable]:
    """Everything that can be an axis: coordinates, and a Dataset's plain columns too."""
    return obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables


def get_variable(obj: Labelled, name: Hashable, argument: str) -> xr.DataArray:
    """The variable that `argument` names, or an error that lists those there are."""
    known = variables_of(obj)
    if name not in known:
        raise InputError(
            f"{argument}={name!r} is not among the variables ({examples(known, 12)})."
            + did_you_mean(name, known)
        )
    return obj[name]


def find_axis(obj: Labelled, role: Role) -> Hashable | None:
    """The name of the non-scalar variable with this role. Dates, then dims, come first."""
    variables = variables_of(obj)
    found = [name for name, v in variables.items() if role_of(name, v) == role and v.ndim]
    if len(found) > 1:
        bounds = {bounds_name(variable) for variable in variables.values()}
        found = [name for name in found if name not in bounds]

    def rank(name: Hashable) -> tuple[bool, ...]:
        return not holds_dates(variables[name]), name not in obj.dims, name not in obj.coords

    return min(found, key=rank) if len(found) > 1 else next(iter(found), None)


def find_time(obj: Labelled) -> Hashable | None:
    """The name of the variable that says when each value holds.

    Failing a CF time or a usual name, it is the only variable that holds dates.
    """
    if (name := find_axis(obj, "time")) is not None:
        return name
    dated = [name for name, variable in variables_of(obj).items() if variable.ndim == 1]
    dated = [name for name in dated if holds_dates(variables_of(obj)[name])]
    dated = [name for name in dated if name in obj.dims] or dated
    return dated[0] if len(dated) == 1 else None


def _stated(variable: xr.Variable | xr.DataArray, attribute: str) -> str | None:
    """An attribute that names other variables, wherever xarray's decoding has left it."""
    return variable.attrs.get(attribute) or variable.encoding.get(attribute)


def bounds_name(variable: xr.Variable | xr.DataArray) -> str | None:
    """The name of a coordinate's CF bounds. A climatology's span its years, and are not meant."""
    return _stated(variable, "bounds")


def without_bounds(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """The attrs of a coordinate that leaves its bounds behind."""
    return {key: value for key, value in attrs.items() if key not in _BOUNDS_ATTRS}


def describing_names(obj: Labelled) -> set[Hashable]:
    """The variables that hold no data: bounds, those of a climatology, and grid mappings."""
    variables = variables_of(obj)
    bounds = {_stated(own, key) for own in variables.values() for key in _BOUNDS_ATTRS}
    return {name for name in variables if name in bounds} | grid_mapping_names(obj)


def _stating_crs(obj: Labelled) -> dict[Hashable, xr.Variable]:
    return {name: own for name, own in variables_of(obj).items() if own.attrs.keys() & _CRS_ATTRS}


def _named_mappings(obj: Labelled) -> list[str]:
    data = obj.values() if isinstance(obj, xr.Dataset) else [obj]
    return " ".join(_stated(own, "grid_mapping") or "" for own in data).replace(":", " ").split()


def grid_mapping_names(obj: Labelled) -> set[Hashable]:
    """The variables that only state a reference system. Data and axes may state one too."""
    return {
        name
        for name, own in _stating_crs(obj).items()
        if not role_of(name, own) and (own.size == 1 or name in _named_mappings(obj))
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


def _is_constant(coordinate: xr.DataArray, dim: Hashable) -> bool:
    values = np.moveaxis(coordinate.values, coordinate.get_axis_num(dim), 0)
    # The first two slices tell most grids at no cost.
    return not any(
        (np.fmax.reduce(own) > np.fmin.reduce(own)).any() for own in (values[:2], values)
    )


@dataclass(frozen=True)
class Horizontal:
    """Two coordinates that place values on a plane or, if `geographic`, on the sphere."""

    x: xr.DataArray
    y: xr.DataArray
    geographic: bool

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(self.y.dims + self.x.dims))

    @property
    def is_grid(self) -> bool:
        """True for rectilinear and curvilinear grids, False for points."""
        return len(self.dims) == 2 and not any(map(self._is_no_grid_axis, self.dims))

    def _is_no_grid_axis(self, dim: Hashable) -> bool:
        labels = {**self.x.coords.variables, **self.y.coords.variables}.get(dim)
        is_numbered = labels is None or labels.dtype.kind in "iuf"
        return role_of(dim, labels) in ("time", "init") or not is_numbered

    def fixed(self) -> "Horizontal":
        """Without the dims along which no place changes, such as time in a long table or in WRF."""
        x, y = self.x, self.y
        for dim in x.dims if x.ndim > 1 and x.dims == y.dims else ():
            if x.ndim == 1 or x.chunks is not None:
                is_idle = x.ndim > 2 and self._is_no_grid_axis(dim)
            else:
                is_idle = (x.sizes[dim] > 1 or x.ndim > 2) and all(
                    _is_constant(c, dim) for c in (x, y)
                )
            if is_idle:
                x, y = (
                    c.isel({dim: 0}, drop=True)
                    if c.chunks
                    else c.reduce(np.fmax.reduce, [dim], keep_attrs=True)
                    for c in (x, y)
                )
        return Horizontal(x, y, self.geographic)

    def values(self) -> tuple[Any, Any]:
        """x and y as float64 arrays on `dims`. Chunked coordinates are read."""
        sizes = {dim: {**self.x.sizes, **self.y.sizes}[dim] for dim in self.dims}
        x, y = (c.variable.astype(float).set_dims(sizes).values for c in (self.x, self.y))
        return x, y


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
    if x is None:
        roles: list[tuple[Role, Role]] = [("longitude", "latitude"), ("x", "y")]
        for across, up in roles[:: -1 if prefer_projected else 1]:
            if (y := find_axis(obj, up)) is not None and (x := find_axis(obj, across)) is not None:
                break
        else:
            return None
    east, north = get_variable(obj, x, "x"), get_variable(obj, y, "y")
    crs = grid_mapping(obj)
    geographic = role_of(y, north.variable) == "latitude" or (
        crs is not None and crs.attrs.get("grid_mapping_name") == "latitude_longitude"
    )
    return Horizontal(east, north, geographic)


def find_layout(obj: Labelled, *, prefer_projected: bool = False) -> Horizontal | None:
    """The horizontal coordinates on those dims alone that lay them out in space."""
    horizontal = find_horizontal(obj, prefer_projected=prefer_projected)
    return horizontal and horizontal.fixed()
