"""Distances between points on a plane or on the sphere, and variograms over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xassess.coords.areas import unit_vectors
from xassess.errors import InputError
from xassess.fields import Array

if TYPE_CHECKING:
    from scipy.spatial import KDTree


Lengths = TypeVar("Lengths", Array, np.floating)
EARTH_RADIUS = 6_371_010.0
METRES_PER_DEGREE = EARTH_RADIUS * np.pi / 180
Floats = NDArray[np.float64]
_LAGS = 15
# Each shape as a function of distance over range, and its practical range over its range.
_SHAPES: dict[str, tuple[Callable[[Floats], Floats], int]] = {
    "spherical": (lambda h: np.where(h < 1, 1.5 * h - 0.5 * h**3, 1), 1),
    "exponential": (lambda h: -np.expm1(-h), 3),
}


def some_of(n: int, most: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """All of `n` positions, or `most` random ones, in order."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def _workers(queries: int) -> int:
    # Starting threads costs more than a few queries do.
    return -1 if queries > 20_000 else 1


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

    def __getitem__(self, which: Array | list[int]) -> Points:
        return Points(self.cartesian[which], self.geographic)

    @cached_property
    def _tree(self) -> KDTree:
        from scipy.spatial import KDTree

        # Among many features few branches can be ruled out, and larger leaves are quicker.
        axes = self.cartesian.shape[1]
        return KDTree(self.cartesian, 10 if axes <= 3 else min(7 * axes, 64), balanced_tree=False)

    def nearest(self, others: Points) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """For each of `others`, the distance to the nearest of these points, and its position."""
        distance, position = self._tree.query(others.cartesian, workers=_workers(len(others)))
        return self._arc(distance), position

    def neighbours(self, others: Points, k: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """As `nearest`, for the `k` nearest, or all if there are fewer, along a second axis."""
        ranks = np.arange(1, min(k, len(self)) + 1)
        distance, position = self._tree.query(
            others.cartesian, ranks, workers=_workers(len(others))
        )
        return self._arc(distance), position

    def pairs(
        self, radius: float
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
        """Both positions and the distance of each pair at most `radius` apart."""
        first, second = self._tree.query_pairs(self._reach(radius), output_type="ndarray").T
        chords = np.linalg.norm(self.cartesian[first] - self.cartesian[second], axis=1)
        return first, second, self._arc(chords)

    def diagonal(self) -> float:
        """The distance across the box around the points."""
        return float(self._arc(np.linalg.norm(np.ptp(self.cartesian, axis=0))))

    def ball(self, position: int, radius: float) -> NDArray[np.intp]:
        """The positions of the points at most `radius` from one of them."""
        found = self._tree.query_ball_point(self.cartesian[position], self._reach(radius))
        return np.array(found, np.intp)

    @cached_property
    def _largest(self) -> float:
        return float(np.abs(self.cartesian).max())

    def _arc(self, chord: Lengths) -> Lengths:
        if not self.geographic:
            return chord
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS), 1))

    def _reach(self, radius: float) -> float:
        """The chord to search within, widened so that rounding drops no point at the radius."""
        if self.geographic:
            radius = 2 * EARTH_RADIUS * np.sin(min(radius / EARTH_RADIUS, np.pi) / 2)
        return radius + max(1e-14 * (self._largest + radius), 1e-100)

    def around(self, others: Points, radius: float) -> NDArray[np.intp]:
        """The positions of the points that are at most `radius` from any of `others`."""
        reach = others._reach(radius)
        low, high = others.cartesian.min(axis=0), others.cartesian.max(axis=0)
        if len(others) * 20 < len(self):
            # Few points are usually close together: spare the search from all that are far off.
            ball = (low + high) / 2, np.linalg.norm(high - low) / 2 + 2 * reach
            candidates = np.array(self._tree.query_ball_point(*ball, return_sorted=True), np.intp)
        else:
            candidates = np.arange(len(self))
        distance, _ = others._tree.query(self.cartesian[candidates], distance_upper_bound=reach)
        return candidates[np.isfinite(distance)]


def fitted(points: Points, slices: Array) -> xr.Dataset:
    """The variogram of values on (slice, point), which are paired within each slice."""
    diagonal = points.diagonal()
    distance, semivariance, pairs = _empirical(points, slices, diagonal / 3)
    if len(pairs) < 4 or not semivariance.any():
        raise InputError(
            "A variogram needs values that vary, at four or more distances. Use more places or "
            "another variable=; for blocks, give a size= of your own."
        )
    fits = np.array([_fit(shape, distance, semivariance, pairs) for shape, _ in _SHAPES.values()])
    names = "nugget", "partial_sill", "range", "sse"
    return xr.Dataset(
        {
            "semivariance": ("lag", semivariance),
            "pairs": ("lag", pairs),
            **{name: ("shape", values) for name, values in zip(names, fits.T, strict=True)},
            "practical_range": ("shape", fits[:, 2] * [times for _, times in _SHAPES.values()]),
        },
        {"distance": ("lag", distance), "shape": list(_SHAPES)},
        {"diagonal": diagonal},
    )


def _empirical(points: Points, slices: Array, cutoff: float) -> tuple[Floats, Floats, Array]:
    first, second, distance = points.pairs(cutoff)
    apart = distance > 0
    first, second, distance = first[apart], second[apart], distance[apart]
    lag = np.minimum(np.ceil(distance * _LAGS / cutoff).astype(np.intp), _LAGS) - 1
    sums = np.zeros((3, _LAGS))
    for values in slices.astype(np.float64):
        values[np.isinf(values)] = np.nan
        halves = (values[first] - values[second]) ** 2 / 2
        both = ~np.isnan(halves)
        sums += [
            np.bincount(lag[both], term, _LAGS) for term in (distance[both], halves[both], None)
        ]
    lengths, halves, pairs = sums[:, sums[2] > 0]
    return lengths / pairs, halves / pairs, pairs.astype(np.int64)


def _fit(
    shape: Callable[[Floats], Floats], distance: Floats, semivariance: Floats, pairs: Array
) -> tuple[float, float, float, float]:
    """Nugget, partial sill, range and the weighted sum of squares."""
    from scipy.optimize import least_squares

    # In units of the largest lag and semivariance, so that one tolerance serves all data.
    far, high = distance[-1], semivariance.max()
    weights = np.sqrt(pairs) / distance

    def misfit(p: Floats) -> Floats:
        model = p[0] + p[1] * shape(distance / (far * p[2]))
        return (model - semivariance / high) * (weights / weights.max())

    bounds = [0, 0, 1e-3], [np.inf, np.inf, 10]
    tries = [least_squares(misfit, [0.1, 0.9, r], bounds=bounds, gtol=1e-14) for r in (0.1, 0.4, 1)]
    best = min(tries, key=lambda found: found.cost)
    nugget, sill, reach = best.x * [high, high, far]
    return nugget, sill, reach, 2 * best.cost * (high * weights.max()) ** 2
