"""Where samples lie, and what a length means in their coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from xassess.coords.areas import map_scale
from xassess.coords.axes import variables_of
from xassess.coords.places import MAX_LATITUDE, for_distances
from xassess.coords.units import conversion, length_in
from xassess.errors import InputError, examples
from xassess.folds.partition import Numbers
from xassess.folds.samples import Samples, flatten
from xassess.folds.source import Source
from xassess.geo.distance import METRES_PER_DEGREE, Points


class Located(ABC):
    """Samples of which the `known` ones are `points`, between which there are distances."""

    samples: Samples
    known: NDArray[np.bool_]
    points: Points
    #: What locates them, for messages.
    names: str

    @cached_property
    def sample_of_point(self) -> Numbers:
        return np.flatnonzero(self.known)

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """Which of the points have a value."""
        return self.samples.valid[self.known]

    @property
    @abstractmethod
    def distance_attrs(self) -> dict[str, str]:
        """The units of distances between `points`, if known."""

    @abstractmethod
    def sites(self) -> tuple[Numbers, Numbers]:
        """The first valid point at each distinct place, and the place of each valid point."""

    def _in_order(self, first: Numbers, site: Numbers) -> tuple[Numbers, Numbers]:
        """`sites` from what `np.unique` gives, with the places numbered as they first occur."""
        return np.flatnonzero(self.valid)[np.sort(first)], np.argsort(np.argsort(first))[site]

    def per_sample(self, folds: Numbers) -> NDArray[np.int32]:
        """The folds of the points, with -1 for the samples that have no position."""
        labels = np.full(len(self.samples), -1, np.int32)
        labels[self.known] = folds
        return labels


class Places(Located):
    """The samples of a source, with float64 `x` and `y` for the `known` ones that have both.

    On the sphere x and y are in degrees. `samples` may be given, if the source is their frame.
    """

    def __init__(
        self, source: Source, x: Hashable | None, y: Hashable | None, samples: Samples | None = None
    ) -> None:
        obj = source.obj
        if (axes := for_distances(obj, x, y)) is None:
            raise InputError(
                f"Found no horizontal coordinates among {examples(variables_of(obj), 12)}. "
                "Name them with x= and y=."
            )
        self.names = f"{axes.x.name!r} and {axes.y.name!r}"
        keys = axes.x.name, axes.y.name
        self.samples = (
            replace(samples, keys=keys) if samples else Samples.of(source, axes.dims, keys)
        )
        # The samples' frame has read chunked coordinates already.
        stored = [self.samples.frame[key] for key in keys]
        east, north = (flatten(axes.standard(c), self.samples.sizes) for c in stored)
        self.horizontal = axes
        # How far a coordinate may be from what was meant, relative to its size.
        self.rounding = 1.2e-7 if east.dtype.kind == "f" and east.itemsize < 8 else 1e-14
        self.known = np.isfinite(east) & np.isfinite(north)
        if not (self.known & self.samples.valid).any():
            raise InputError(f"No sample with a value has both {self.names}. Give other x= and y=.")
        if not self.known.all():
            east, north = east[self.known], north[self.known]
        self.x, self.y = np.asarray(east, np.float64), np.asarray(north, np.float64)
        # A rotated pole's coordinates are degrees on a sphere too.
        self.units, self.geographic = axes.units, axes.on_sphere
        self._degrees_per_unit = axes.scale_of(axes.y)
        if self.geographic and (furthest := max(self.y.max(), -self.y.min())) > MAX_LATITUDE:
            raise InputError(
                f"{axes.y.name!r} reaches {furthest:g}, which is no latitude. Check that x and y "
                "are not swapped, and that missing coordinates are NaN."
            )

    @cached_property
    def points(self) -> Points:  # type: ignore[override]
        """The known samples."""
        return Points.at(self.x, self.y, geographic=self.geographic)

    def sites(self) -> tuple[Numbers, Numbers]:
        x, y = self.x[self.valid], self.y[self.valid]
        if self.geographic:
            x = np.where(np.abs(y) >= 90, 0, np.round(x % 360, 9) % 360)
        return self._in_order(*np.unique(x + 1j * y, return_index=True, return_inverse=True)[1:])

    @property
    def distance_attrs(self) -> dict[str, str]:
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
        on_ground = length_in(length, self.units or "m", argument)
        return on_ground * map_scale(self.horizontal, self.x, self.y)

    def describe(self, length: float | str) -> str:
        if not isinstance(length, str):
            units = "radians" if self._degrees_per_unit != 1 else self.units
            return f"{length:g} {units}".strip() + f" in {self.names}"
        assumed = "" if self.geographic or self.units else " (taken as metres)"
        return f"{length} in {self.names}{assumed}"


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
