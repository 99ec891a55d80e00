"""Names, units, numbers and labels as the text and the ticks of figures and reports."""

import textwrap
from collections.abc import Hashable, Iterable
from math import ceil
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xassess.coords import calendars
from xassess.errors import shown
from xassess.fields import Array

_SYMBOLS = {"r2": "R²", "pearson_r": "r", "pearson_r2": "r²", "f1": "F1", "brier": "Brier score"}
_ACRONYMS = {"rmse", "mse", "mae", "pss", "hss", "csi", "ets", "auc", "kge", "nse", "crps", "rps"}
_MAX_TICKS = 40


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


def name_ticks(ax: Axes, names: list[str], letters: float = 55) -> None:
    """Names at 0, 1, ..., slanted unless they fit side by side in so many letters."""
    step = ceil(len(names) / _MAX_TICKS)
    room = int(letters / len(names))
    fits = all(
        len(name) <= 2 * room and max(map(len, name.split() or [""])) < room for name in names
    )
    texts = [literal(name, room if fits else 24, 3 if fits else 2) for name in names[::step]]
    ax.set_xticks(range(0, len(names), step), texts)
    if not fits:
        for text in ax.get_xticklabels():
            slant = 40 if len(names) < 12 else 90
            text.set(rotation=slant, ha="right", va="center", rotation_mode="anchor", size="small")


def _real_dates(values: Array) -> Array:
    """A model calendar's dates, at the same share of the same real month."""
    months = calendars.month_numbers(values)
    start, end = (calendars.month_starts(months + i, values) for i in (0, 1))
    real = np.array([f"{date.year:04}-{date.month:02}" for date in values], "datetime64[M]")
    first, last = dates.date2num(real), dates.date2num(real + 1)
    return first + (last - first) * (calendars.to_ticks(values) - start) / (end - start)


class Ruler:
    def __init__(self, labels: xr.DataArray) -> None:
        values = labels.values
        self.name, self.names = described(labels), []
        self.is_dated = calendars.holds_dates(labels.variable)
        self.is_whole = values.dtype.kind in "iu"
        if self.is_dated:
            self.x = dates.date2num(values) if values.dtype.kind == "M" else _real_dates(values)
        elif values.dtype.kind == "m":
            hours = values / np.timedelta64(1, "h")
            self.x, units = (hours / 24, "days") if np.nanmax(hours) > 120 else (hours, "hours")
            self.name = with_units(labels.attrs.get("long_name", labels.name), units)
        elif values.dtype.kind in "iuf":
            self.x = values.astype(float)
        else:
            self.x, self.names = np.arange(float(len(values))), list(map(shown, values))

    def mark(self, ax: Axes) -> None:
        if self.names:
            name_ticks(ax, self.names)
            ax.set_xlim(-0.5, len(self.names) - 0.5)
        elif self.is_dated:
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            # Margins must not reach before the year 1, where matplotlib's dates end.
            ax.set_xlim(left=max(ax.get_xlim()[0], dates.date2num(np.datetime64("0001-01-01"))))
        elif self.is_whole:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def breaks(x: Array) -> Array:
    """The positions in rising `x` that follow absent steps."""
    gaps = np.diff(x)
    return np.flatnonzero(gaps > 1.5 * np.median(gaps)) + 1 if gaps.size else np.empty(0, int)
