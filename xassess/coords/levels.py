"""Vertical coordinates: pressures, heights and depths, with their units and direction."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
import xarray as xr

from xassess.coords.axes import Labelled, variables_of
from xassess.coords.units import conversion

Kind = Literal["pressure", "length", "other"]

_PRESSURE_NAMES = {"plev", "pressure", "pressure_level", "isobaricinhpa", "isobaric"}
_LENGTH_NAMES = {"depth", "height", "altitude", "heightaboveground", "depthbelowlandlayer"}
_LEVEL_NAMES = {"lev", "level", "levels"}
_POSITIVE = {"depth": "down", "height": "up", "altitude": "up"}
_STANDARD_NAMES = {"air_pressure", "sea_water_pressure", *_POSITIVE}
# A `level` without units is in hPa if it takes only these, as no numbering of model levels does.
_USUAL_PRESSURES = [50, 70, *range(100, 1001, 25)]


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
