"""Empirical variograms, and models fitted to them."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo.distance import Points

Floats = NDArray[np.float64]

_LAGS = 15
# Each shape as a function of distance over range, and its practical range over its range.
_SHAPES: dict[str, tuple[Callable[[Floats], Floats], int]] = {
    "spherical": (lambda h: np.where(h < 1, 1.5 * h - 0.5 * h**3, 1), 1),
    "exponential": (lambda h: -np.expm1(-h), 3),
}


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
