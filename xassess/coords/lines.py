"""The cells along one axis of a rectilinear grid: in any order, with holes, or round the globe."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xassess.fields import Array

# A gap this many times wider than those beside it is a hole in the grid, not a wide cell.
_HOLE = 1.9


@dataclass(frozen=True)
class Line:
    """Cell centres in ascending order; `order` gives their positions on the axis."""

    centres: Array
    order: Array
    #: The distance from each centre to the next; NaN at a hole, and at the end unless it closes.
    gaps: Array
    is_longitude: bool

    @classmethod
    def of(cls, labels: Array, is_longitude: bool = False) -> "Line":
        values = labels.astype(np.float64) % 360 if is_longitude else labels.astype(np.float64)
        order = np.argsort(values, kind="stable")
        centres = values[order]
        wraps = is_longitude and len(centres) > 1
        gaps = np.diff(centres, append=centres[0] + 360 if wraps else np.nan)
        beside = np.fmax(np.roll(gaps, 1), np.roll(gaps, -1))
        at_end = np.isnan(np.roll(gaps, 1) + np.roll(gaps, -1))
        gaps[gaps > np.where(at_end, 2 * _HOLE, _HOLE) * beside] = np.nan
        if wraps and np.nanmax(gaps) > 180:
            gaps[np.nanargmax(gaps)] = np.nan
        return cls(centres, order, gaps, is_longitude)

    def half_widths(self) -> tuple[Array, Array]:
        """How far each cell reaches below and above its centre. An edge cell is symmetric."""
        known = self.gaps[~np.isnan(self.gaps)]
        usual = np.median(known) if len(known) else 0.0
        # Even out the jitter of labels that were once float32.
        jitter = 4 * np.finfo(np.float32).eps * np.abs(self.centres).max()
        regular = len(known) and np.ptp(known) <= min(jitter, 0.05 * usual)
        above = self.gaps * 0 + known.mean() if regular else self.gaps
        below = np.roll(above, 1)
        below, above = (
            np.where(np.isnan(below), above, below),
            np.where(np.isnan(above), below, above),
        )
        return np.nan_to_num(below, nan=usual) / 2, np.nan_to_num(above, nan=usual) / 2

    def reach(self, is_latitude: bool = False) -> tuple[Array, Array]:
        """`half_widths`, with the outer rows of a Gaussian grid reaching the poles."""
        below, above = self.half_widths()
        if is_latitude and np.ptp(below) > 0:
            if 90 + self.centres[0] < 1.7 * below[0]:
                below[0] = 90 + self.centres[0]
            if 90 - self.centres[-1] < 1.7 * above[-1]:
                above[-1] = 90 - self.centres[-1]
        return below, above

    def in_axis_order(self, values: Array) -> Array:
        return values[np.argsort(self.order)]

    def _bracket(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """The cells before and after each point, and the distances to them."""
        n = len(self.centres)
        points = points % 360 if self.is_longitude else points
        after = np.searchsorted(self.centres, points, side="right")
        before, after = (after - 1) % n, after % n
        behind, ahead = points - self.centres[before], self.centres[after] - points
        if self.is_longitude:
            return before, after, behind % 360, ahead % 360
        return (
            before,
            after,
            np.where(behind < 0, np.inf, behind),
            np.where(ahead < 0, np.inf, ahead),
        )

    def _slack(self) -> float:
        usual = np.median(self.half_widths()[0])
        rounding = 2 * np.finfo(np.float32).eps * np.abs(self.centres).max()
        return float(min(rounding, 1e-3 * usual) if usual else rounding)

    def nearest(self, points: Array, is_latitude: bool = False) -> tuple[Array, Array]:
        """For each point the position of its cell, and a weight: 1, or NaN off the grid."""
        before, after, behind, ahead = self._bracket(points)
        below, above = self.reach(is_latitude)
        inside = (behind <= above[before] + self._slack()) | (ahead <= below[after] + self._slack())
        inside |= ~np.isnan(self.gaps[before]) & np.isfinite(behind + ahead)
        cell = np.where(behind < ahead, before, after)
        return self.order[cell][:, None], np.where(inside, 1.0, np.nan)[:, None]

    def linear(self, points: Array) -> tuple[Array, Array]:
        """For each point the positions of the centres around it, and their weights."""
        before, after, behind, ahead = self._bracket(points)
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.where(np.isfinite(behind + ahead), behind / self.gaps[before], np.nan)
        share = np.where(behind <= self._slack(), 0.0, np.where(ahead <= self._slack(), 1.0, share))
        return self.order[np.stack([before, after], 1)], np.stack([1 - share, share], 1)


def neighbouring_cells(labels: Array, is_longitude: bool) -> tuple[Array, Array]:
    """The positions on an axis with neighbours side by side, and the stretch that each lies in.

    A hole in the grid begins a new stretch.
    """
    # A meridian that the grid has at both ends has neighbours at both.
    line = Line.of(labels, is_longitude and np.ptp(labels) < 360)
    ends = np.isnan(line.gaps)
    # Start after a hole, or on a whole circle at the westernmost label.
    first = np.flatnonzero(ends)[-1] + 1 if ends.any() else np.argmin(labels[line.order])
    order, ends = np.roll(line.order, -first), np.roll(ends, -first)
    return order, ends.cumsum() - ends


def unwrapped(lon: NDArray[np.float64], lat: NDArray[np.float64]) -> NDArray[np.float64]:
    """Longitudes that rise eastwards from the widest gap between them, however they were given."""
    lon = lon - 360 * np.floor(lon / 360)
    at_pole = np.abs(lat) >= 90
    if at_pole.any():  # one place, whatever its longitude
        lon[at_pole] = lon[at_pole.argmin()]
    ordered = np.sort(lon)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    # On a global grid all gaps are equal but for rounding.
    west = ordered[np.argmax(gaps >= gaps.max() - 1e-4)]
    return lon + 360.0 * (lon < west)


def unit_vectors(lon: ArrayLike, lat: ArrayLike) -> NDArray[np.float64]:
    """Places in degrees as vectors from the centre of a unit sphere, along a new last axis."""
    east, north = np.radians(lon, dtype=np.float64), np.radians(lat, dtype=np.float64)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-1)
