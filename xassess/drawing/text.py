"""Names, units and numbers as the text of figures and reports."""

import textwrap
from collections.abc import Hashable, Iterable
from typing import Any

import matplotlib
import numpy as np
import xarray as xr

from xassess.errors import shown

_SYMBOLS = {"r2": "R²", "pearson_r": "r", "pearson_r2": "r²", "f1": "F1", "brier": "Brier score"}
_ACRONYMS = {"rmse", "mse", "mae", "pss", "hss", "csi", "ets", "auc", "kge", "nse", "crps", "rps"}


def literal(text: object, width: int = 40, lines: int = 3) -> str:
    """Wrapped, and such that matplotlib draws it as it is and not as a formula."""
    rows = textwrap.wrap(str(text), width)
    if len(rows) > lines:  # long names tend to differ at their ends
        rows[lines - 1 :] = ["…" + " ".join(rows[lines - 1 :])[1 - width :]]
    wrapped = "\n".join(rows)
    return wrapped.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else wrapped


def short(name: Hashable) -> str:
    """A metric's name as papers print it."""
    name = str(name)
    return name.upper() if name in _ACRONYMS else _SYMBOLS.get(name, name.replace("_", " "))


def with_units(name: object, units: object) -> str:
    return str(name) if units in (None, "", "1", 1) else f"{name} ({units})"


def described(array: xr.DataArray) -> str:
    return with_units(array.attrs.get("long_name") or array.name, array.attrs.get("units"))


def number(value: float, sign: str = "") -> str:
    """Three significant digits, or all those before the point."""
    if np.isnan(value):
        return "–"
    text = f"{value:{sign},.0f}" if 100 <= abs(value) < 1e7 else f"{value:{sign}#.3g}"
    return ("0" if value == 0 else text.rstrip(".")).replace("-", "−")


def label(dim: Hashable, value: Any, units: object = None) -> str:
    """One position along a dim. Text speaks for itself, and a number needs its dim's name."""
    if isinstance(value, str):
        return value
    return f"{dim} {shown(value)}" + (f" {units}" if units not in (None, "", "1") else "")


def position(data: xr.Dataset | xr.DataArray, dims: Iterable[Hashable]) -> str:
    """Where a selection lies along the dims that it has lost."""
    return ", ".join(label(d, data[d].values[()], data[d].attrs.get("units")) for d in dims)
