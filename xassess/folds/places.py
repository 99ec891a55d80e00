"""Where samples lie, and what a length means in their coordinates."""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from xassess.errors import InputError, examples
from xassess.folds.partition import Numbers
from xassess.folds.samples import Samples
from xassess.folds.source import Source
from xassess.geo.axes import Horizontal, Labelled, find_horizontal, grid_mapping, variables_of
from xassess.geo.distance import METRES_PER_DEGREE, Points
from xassess.units import conversion, length_in


class Places:
    """The samples of a source, with float64 `x` and `y` for the `known` ones that have both.

    On the sphere x and y are in degrees. `samples` may be given, if the source is their frame.
    """

    def __init__(
        self, source: Source, x: Hashable | None, y: Hashable | None, samples: Samples | None = None
    ) -> None:
        obj = source.obj
        axes = _horizontal(obj, x, y)
        self.names = f"{axes.x.name!r} and {axes.y.name!r}"
        keys = axes.x.name, axes.y.name
        self.samples: Samples = (
            replace(samples, keys=keys) if samples else Samples.of(source, axes.dims, keys)
        )
        east, north = (self.samples.flat(key) for key in self.samples.keys)
        if not {east.dtype.kind, north.dtype.kind} <= set("fiu"):
            raise InputError(f"{self.names} must hold numbers. Convert them, or give x= and y=.")
        # How far a coordinate may be from what was meant, relative to its size.
        self.rounding = 1.2e-7 if east.dtype.kind == "f" and east.itemsize < 8 else 1e-14
        self.known = np.isfinite(east) & np.isfinite(north)
        if not (self.known & self.samples.valid).any():
            raise InputError(f"No sample with a value has both {self.names}. Give other x= and y=.")
        if not self.known.all():
            east, north = east[self.known], north[self.known]
        self.x, self.y = np.asarray(east, np.float64), np.asarray(north, np.float64)
        self.units = _units(obj, axes)
        # A rotated pole's coordinates are degrees on a sphere too.
        self.geographic = axes.geographic or self.units.lower().startswith("deg")
        self._degrees_per_unit = 1.0
        if self.geographic and self.units.lower().startswith("rad"):
            self._degrees_per_unit = 180 / np.pi
            self.x, self.y = np.degrees(self.x), np.degrees(self.y)
        if self.geographic and (furthest := max(self.y.max(), -self.y.min())) > 90.001:
            raise InputError(
                f"{axes.y.name!r} reaches {furthest:g}, which is no latitude. Check that x and y "
                "are not swapped, and that missing coordinates are NaN."
            )
        east_units = axes.x.attrs.get("units", self.units)
        if not self.geographic and self.units and east_units != self.units:
            self.x = self.x * length_in(str(east_units), self.units, f"{axes.x.name}'s units")

    @cached_property
    def points(self) -> Points:
        """The known samples."""
        return Points.at(self.x, self.y, geographic=self.geographic)

    @cached_property
    def sample_of_point(self) -> Numbers:
        return np.flatnonzero(self.known)

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """Which of the points have a value."""
        return self.samples.valid[self.known]

    def sites(self) -> tuple[Numbers, Numbers]:
        """The first valid point at each distinct place, and the place of each valid point."""
        x, y = self.x[self.valid], self.y[self.valid]
        if self.geographic:
            x = np.where(np.abs(y) >= 90, 0, np.round(x % 360, 9) % 360)
        _, first, site = np.unique(x + 1j * y, return_index=True, return_inverse=True)
        return np.flatnonzero(self.valid)[np.sort(first)], np.argsort(np.argsort(first))[site]

    def per_sample(self, folds: Numbers) -> NDArray[np.int32]:
        """The folds of the points, with -1 for the samples that have no position."""
        labels = np.full(len(self.samples), -1, np.int32)
        labels[self.known] = folds
        return labels

    @property
    def distance_attrs(self) -> dict[str, str]:
        """The units of distances between `points`, if known."""
        units = "m" if self.geographic else self.units
        return {"units": units} if units else {}

    def distance(self, length: float | str, argument: str) -> float:
        """A length as a distance between `points`."""
        return self.length(length, argument) * (METRES_PER_DEGREE if self.geographic else 1)

    def length(self, length: float | str, argument: str) -> float:
        """A length in the units of `x` and `y`; on the sphere, in degrees of a great circle."""
        if not isinstance(length, str):
            return float(length) * self._degrees_per_unit
        if self.geographic:
            return length_in(length, "m", argument) / METRES_PER_DEGREE
        if not self.units and np.abs(self.x).max() <= 360 and np.abs(self.y).max() <= 90:
            raise InputError(
                f"{argument}={length!r} needs the units of {self.names}, which could be degrees. "
                "Set their attrs['units'] (such as 'm', or 'degrees_east' and 'degrees_north'), "
                f"or give {argument}= as a number in their units."
            )
        return length_in(length, self.units or "m", argument)

    def describe(self, length: float | str) -> str:
        if not isinstance(length, str):
            units = self.units or ("degrees" if self.geographic else "")
            return f"{length:g} {units.partition('_')[0]}".strip() + f" in {self.names}"
        assumed = not self.geographic and not self.units
        return f"{length} in {self.names}{' (taken as metres)' * assumed}"


def check_length(length: object, argument: str, *, may_be_zero: bool) -> None:
    if length is None:
        return
    value = np.nan
    if isinstance(length, str):
        value, _ = conversion(length, "m") or (np.nan, 0)
    elif isinstance(length, Real) and not isinstance(length, bool):
        value = float(length)
    if not (0 < value < np.inf or (may_be_zero and value == 0)):
        raise InputError(
            f"{argument}={length!r} must be a positive length such as '200 km', or a positive "
            "number in the coordinates' units."
        )


def _horizontal(obj: Labelled, x: Hashable | None, y: Hashable | None) -> Horizontal:
    axes = find_horizontal(obj, x, y)
    if axes is None:
        raise InputError(
            f"Found no horizontal coordinates among {examples(variables_of(obj), 12)}. "
            "Name them with x= and y=."
        )
    # Beside longitude and latitude, an x and y without a length may be indices or any columns.
    if axes.geographic and x is None:
        plane = find_horizontal(obj, prefer_projected=True)
        if plane and not plane.geographic and (units := _units(obj, plane)):
            return plane if conversion(units, "m") else axes
    return axes


def _units(obj: Labelled, axes: Horizontal) -> str:
    """The units that the coordinates state, else those of a projected CRS, else nothing."""
    if stated := axes.y.attrs.get("units") or axes.x.attrs.get("units"):
        return str(stated)
    crs = grid_mapping(obj)
    if crs is None or axes.geographic:
        return ""
    wkt = str(crs.attrs.get("crs_wkt") or crs.attrs.get("spatial_ref") or "")
    if wkt.startswith(("GEOGCS", "GEOGCRS")):
        return "degrees"
    # A projection's WKT gives its axes' unit last, as a number of metres.
    metres = re.findall(r'UNIT\["[^"]*",\s*([\d.]+)', wkt)
    return f"{metres[-1]} m".removeprefix("1 ") if metres else ""
