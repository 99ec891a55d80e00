"""Which axis a variable stands for, vertical ones too, from CF attributes and the usual names."""

import re
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np
import xarray as xr

from xassess.coords.calendars import holds_dates
from xassess.coords.units import conversion
from xassess.errors import InputError, did_you_mean, examples

Role = Literal["latitude", "longitude", "x", "y", "time", "init", "lead"]
Labelled = xr.Dataset | xr.DataArray
Data = TypeVar("Data", bound=Labelled)
#: The attribute that marks a time whose stamps end their steps, where no bounds say so.
STAMP = "stamped_at"
_BOUNDS_ATTRS = ("bounds", "climatology")
_USUAL_NAMES: dict[Role, str] = {
    "latitude": "lat lats latitude latitudes nav_lat tlat xlat lat_rho",
    "longitude": "lon lons long lng longitude longitudes nav_lon tlon tlong xlong lon_rho",
    "x": "x easting eastings rlon xc xcoord x_coord",
    "y": "y northing northings rlat yc ycoord y_coord",
    "time": "time times date dates datetime timestamp valid_time time_counter xtime year years",
    "init": "init init_time init_date initial_time issue_time issue_date forecast_reference_time "
    "reference_time reftime sdate start_date",
    "lead": "lead lead_time leadtime forecast_period forecastmonth step prediction_timedelta "
    "forecast_hour fhr",
}
_ROLE_OF_NAME = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
MEMBER_NAMES = {
    "member",
    "members",
    "number",
    "realization",
    "realisation",
    "ensemble",
    "ens",
    "member_id",
}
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
Kind = Literal["pressure", "length", "other"]
_PRESSURE_NAMES = {"plev", "pressure", "pressure_level", "isobaricinhpa", "isobaric"}
_LENGTH_NAMES = {"depth", "height", "altitude", "heightaboveground", "depthbelowlandlayer"}
_LEVEL_NAMES = {"lev", "level", "levels"}
_POSITIVE = {"depth": "down", "height": "up", "altitude": "up"}
_STANDARD_NAMES = {"air_pressure", "sea_water_pressure", *_POSITIVE}
# A `level` without units is in hPa if it takes only these, as no numbering of model levels does.
_USUAL_PRESSURES = [50, 70, *range(100, 1001, 25)]


@cache
def _cf_criteria() -> list[tuple[str, Any, Role]]:
    """Each attribute that can state an axis, with its values that do, and that axis."""
    from cf_xarray.criteria import coordinate_criteria

    return [
        (attr, accepted, role)
        for key, role in _ROLE_OF_CF_KEY.items()
        for attr, accepted in coordinate_criteria[key].items()
    ]


def _stated_role(attrs: Mapping[Any, Any]) -> Role | None:
    if role := _ROLE_OF_STANDARD_NAME.get(str(attrs.get("standard_name"))):
        return role
    for attr, accepted, role in _cf_criteria():
        if attr in attrs and isinstance(attrs[attr], str) and attrs[attr] in accepted:
            return role
    return None


def role_of(name: Hashable, variable: xr.Variable | None = None) -> Role | None:
    """The axis that a variable, or a dim without labels, stands for."""
    named = _ROLE_OF_NAME.get(str(name).strip().lower())
    if variable is None or not variable.attrs:
        return named
    stated = _stated_role(variable.attrs)
    # Attrs outlive a rename, so a name that says which kind of date this is has the last word.
    is_vague = str(name).lower() in ("time", "date", "start_date")
    if {stated, named} == {"time", "init"} and not is_vague:
        return named
    # `axis="Y"` alone says less than the name `lat` does.
    if (stated, named) in (("y", "latitude"), ("x", "longitude")):
        units = str(variable.attrs.get("units", "degrees")).lower()
        if units.startswith("deg") and "standard_name" not in variable.attrs:
            return named
    return stated or named


def variables_of(obj: Labelled) -> Mapping[Hashable, xr.Variable]:
    """Everything that can be an axis: coordinates, and a Dataset's plain columns too."""
    return obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables


def with_variables(obj: Data, variables: Mapping[Any, Any]) -> Data:
    """With these variables in place of those of their names. New ones become coordinates."""
    changed: Any = obj
    if not variables:
        return obj
    columns = obj.data_vars if isinstance(obj, xr.Dataset) else ()
    if isinstance(obj, xr.Dataset) and not columns:
        changed = with_coordinates(obj, variables)
        return changed
    if coords := {name: new for name, new in variables.items() if name not in columns}:
        changed = changed.assign_coords(coords)
    if len(coords) < len(variables):
        changed = changed.assign({name: variables[name] for name in variables if name in columns})
    return changed


def with_coordinates(frame: xr.Dataset, coords: Mapping[Any, Any]) -> xr.Dataset:
    """As `assign_coords` on a frame that they fit, without the time that it takes to align."""
    if not coords:
        return frame
    added = xr.Coordinates(coords)
    indexes = {name: index for name, index in frame.xindexes.items() if name not in coords}
    variables = {**frame.variables, **added.variables}
    joint = xr.Coordinates(variables, indexes | dict(added.xindexes)).to_dataset()
    joint.attrs = frame.attrs
    return joint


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
    if len(found) < 2:
        return found[0] if found else None
    bounds = bounds_names(obj)
    found = [name for name in found if name not in bounds]

    def rank(name: Hashable) -> tuple[bool, ...]:
        return not holds_dates(variables[name]), name not in obj.dims, name not in obj.coords

    return min(found, key=rank, default=None)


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


def stated_name(variable: xr.Variable | Labelled, attribute: str) -> str | None:
    """An attribute that names other variables, wherever xarray's decoding has left it."""
    return variable.attrs.get(attribute) or variable.encoding.get(attribute)


def bounds_name(variable: xr.Variable | xr.DataArray) -> str | None:
    """The name of a coordinate's CF bounds. A climatology's span its years, and are not meant."""
    return stated_name(variable, "bounds")


def without_bounds(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """The attrs of a coordinate that leaves its bounds behind."""
    return {key: value for key, value in attrs.items() if key not in (*_BOUNDS_ATTRS, STAMP)}


def bounds_names(obj: Labelled) -> set[Hashable]:
    """The variables that hold bounds, those of a climatology too."""
    variables = variables_of(obj)
    named = {stated_name(variable, key) for variable in variables.values() for key in _BOUNDS_ATTRS}
    return {name for name in variables if name in named}


def named_measure(array: Labelled | xr.Variable) -> str | None:
    measures = stated_name(array, "cell_measures")
    found = re.search(r"\barea: *(\S+)", str(measures)) if measures else None
    return found[1] if found else None


def cell_measure_names(obj: Labelled) -> set[Hashable]:
    """The variables that CF's `cell_measures` names as the areas of cells, and that are there."""
    variables = variables_of(obj)
    named = {named_measure(obj), *map(named_measure, variables.values())}
    return {name for name in variables if name in named}


def is_member(name: Hashable) -> bool:
    """Whether this is a usual name for the members of an ensemble."""
    return str(name).lower() in MEMBER_NAMES


def labels_its_source(name: Hashable) -> bool:
    """Whether a single label of this name says where data come from, not where or when they lie."""
    return is_member(name) or str(name).lower() in ("band", "expver", "model")


def states_level(variable: xr.Variable) -> bool:
    """Whether CF attributes make this a vertical coordinate."""
    attrs = variable.attrs
    is_axis = attrs.get("axis") == "Z" or "positive" in attrs
    return is_axis or str(attrs.get("standard_name")) in _STANDARD_NAMES


def level_kind(name: Hashable, variable: xr.Variable | None) -> Kind | None:
    """What a vertical coordinate measures, or None if this is none."""
    name = str(name).lower()
    is_named = name in _PRESSURE_NAMES or name in _LENGTH_NAMES or name in _LEVEL_NAMES
    if variable is None or not (is_named or states_level(variable)):
        return None
    if variable.dtype.kind not in "iuf":
        return None
    units, standard_name = variable.attrs.get("units"), str(variable.attrs.get("standard_name"))
    if units and conversion(str(units), "m"):
        return "length"
    if units:
        return "pressure" if conversion(str(units), "Pa") else "other"
    if name in _PRESSURE_NAMES or standard_name.endswith("pressure"):
        return "pressure"
    if name in _LENGTH_NAMES or standard_name in _POSITIVE:
        return "length"
    is_usual = variable.chunks is None and np.isin(variable.values, _USUAL_PRESSURES).all()
    return "pressure" if name in _LEVEL_NAMES and is_usual else "other"


def _positive(variable: xr.Variable) -> str | None:
    stated = variable.attrs.get("positive")
    if stated:
        return str(stated).lower()
    return _POSITIVE.get(str(variable.attrs.get("standard_name")))


def run_opposite_ways(first: xr.Variable, second: xr.Variable) -> bool:
    """Whether one counts lengths upwards and the other downwards."""
    if {_positive(first), _positive(second)} != {"up", "down"}:
        return False
    return not {level_kind(None, first), level_kind(None, second)} & {"pressure"}


def single_levels(obj: Labelled) -> dict[Kind, Hashable]:
    """The scalar coordinates that say at which level all values lie, by what they measure."""
    scalars = {name: v for name, v in variables_of(obj).items() if not v.ndim}
    return {kind: name for name, v in scalars.items() if (kind := level_kind(name, v))}
