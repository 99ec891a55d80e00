"""Distances between points on a plane or on the sphere."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EARTH_RADIUS = 6_371_010.0
METRES_PER_DEGREE = EARTH_RADIUS * np.pi / 180


def unit_vectors(lon: ArrayLike, lat: ArrayLike) -> NDArray[np.float64]:
    """Places in degrees as vectors from the centre of a unit sphere, along a new last axis."""
    east, north = np.radians(lon, dtype=np.float64), np.radians(lat, dtype=np.float64)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-1)


@dataclass(frozen=True, eq=False)
class Points:
    """Places in a Cartesian space, so that one KD-tree serves the plane and the sphere.

    Distances are in the coordinates' units on a plane, and metres of great circle on the sphere.
    """

    cartesian: NDArray[np.float64]
    geographic: bool

    @classmethod
    def at(cls, x: ArrayLike, y: ArrayLike, *, geographic: bool) -> Points:
        """Points at finite x and y, which on the sphere are longitude and latitude in degrees."""
        east, north = np.asarray(x, np.float64).ravel(), np.asarray(y, np.float64).ravel()
        if not geographic:
            return cls(np.column_stack([east, north]), False)
        return cls(EARTH_RADIUS * unit_vectors(east, north), True)

    def __len__(self) -> int:
        return len(self.cartesian)

    def __getitem__(self, which: Any) -> Points:
        return Points(self.cartesian[which], self.geographic)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.cartesian, balanced_tree=False)

    def nearest(self, others: Points) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """For each of `others`, the distance to the nearest of these points, and its position."""
        distance, position = self._tree.query(others.cartesian)
        if self.geographic:
            distance = 2 * EARTH_RADIUS * np.arcsin(np.minimum(distance / (2 * EARTH_RADIUS), 1))
        return distance, position

    def around(self, others: Points, radius: float) -> NDArray[np.intp]:
        """The positions of the points that are at most `radius` from any of `others`."""
        if self.geographic:
            radius = 2 * EARTH_RADIUS * np.sin(min(radius / EARTH_RADIUS, np.pi) / 2)
        # A neighbour at exactly the radius is inside, however its coordinates were rounded.
        reach = radius + max(1e-14 * (np.abs(others.cartesian).max() + radius), 1e-100)
        low, high = others.cartesian.min(axis=0), others.cartesian.max(axis=0)
        if len(others) * 20 < len(self):
            # Few points are usually close together: spare the search from all that are far off.
            ball = (low + high) / 2, np.linalg.norm(high - low) / 2 + 2 * reach
            candidates = np.array(self._tree.query_ball_point(*ball, return_sorted=True), np.intp)
        else:
            candidates = np.arange(len(self))
        distance, _ = others._tree.query(self.cartesian[candidates], distance_upper_bound=reach)
        return candidates[np.isfinite(distance)]
