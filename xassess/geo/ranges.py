"""Holding the values of a file against the valid range that its CF attributes state."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError

_RANGE_ATTRS = ("valid_range", "valid_min", "valid_max")


def _valid_range(variable: xr.Variable) -> tuple[float, float] | None:
    """The CF valid range in the units of the values, if these are still as a file gave them."""
    attrs, encoding = variable.attrs, variable.encoding
    if (
        not attrs.keys() & _RANGE_ATTRS
        or "dtype" not in encoding
        or variable.dtype.kind not in "iuf"
    ):
        return None
    given = attrs.get(
        "valid_range", [attrs.get("valid_min", np.nan), attrs.get("valid_max", np.nan)]
    )
    limits = np.asarray(pd.to_numeric(np.ravel(given), errors="coerce"), float)
    if len(limits) != 2 or limits[0] >= limits[1]:
        return None
    # CF wants it in packed units. Some files with packed integers give it in floats, unpacked.
    stated = next(np.asarray(attrs[name]) for name in _RANGE_ATTRS if name in attrs)
    if stated.dtype.kind != "f" or np.dtype(encoding["dtype"]).kind == "f":
        limits = limits * encoding.get("scale_factor", 1) + encoding.get("add_offset", 0)
    return (limits[0], limits[1]) if encoding.get("scale_factor", 1) > 0 else (limits[1], limits[0])


def _require_within(label: str, low: float, high: float, values: Any) -> Any:
    """Such values are codes, or the attribute has outlived a change of units: only users know."""
    slack = 0.01 * np.nanmax([high - low, 0.1])  # humidities of 100.2% are values
    least, most = (
        func.reduce(values, axis=None) if values.size else np.nan for func in (np.fmin, np.fmax)
    )
    if least < low - slack or most > high + slack:
        raise InputError(
            f"{label} holds {least if least < low - slack else most:g}, but its valid range is "
            f"{np.fmax(low, -np.inf):g} to {np.fmin(high, np.inf):g}. Mask such codes with "
            ".where(...), or if they are values, delete the attribute valid_range, valid_min or "
            "valid_max."
        )
    return values


def within_valid_range(variable: xr.Variable, label: str) -> xr.Variable:
    """The same values, or an error: at once, or when a chunk is read."""
    if (limits := _valid_range(variable)) is None:
        return variable
    check, data = partial(_require_within, label, *limits), variable.data
    data = check(data) if variable.chunks is None else data.map_blocks(check, meta=data)
    return xr.Variable(variable.dims, data, variable.attrs)
