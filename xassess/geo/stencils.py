"""Which cells of a grid give the value at each point, and with which weights."""

from typing import NamedTuple

import numpy as np

from xassess.coords.areas import Line, map_scale, unit_vectors
from xassess.coords.places import Horizontal
from xassess.coords.units import length_in
from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo.distance import EARTH_RADIUS

_NEWTON_STEPS = 8
# In cells: how far rounding may put a point outside the last centre.
_SLACK = 1e-4
_MAX_CANDIDATES = 2 * 10**7


class Stencil(NamedTuple):
    """Arrays of (point, corner). A point off the grid has NaN weights."""

    rows: Array
    columns: Array
    weights: Array


def _outer(rows: tuple[Array, Array], columns: tuple[Array, Array]) -> Stencil:
    n = rows[0].shape[1]
    weights = np.repeat(rows[1], n, 1) * np.tile(columns[1], n)
    return Stencil(np.repeat(rows[0], n, 1), np.tile(columns[0], n), weights)


def in_space(x: Array, y: Array, geographic: bool) -> Array:
    """Places as vectors whose straight distances order like the real ones."""
    return unit_vectors(x, y) if geographic else np.stack([x, y], -1).astype(np.float64)


def nearest_places(places: Array, points: Array) -> tuple[Array, Array]:
    """For each point the distance to the nearest place, and its number. Both may hold NaN."""
    from scipy.spatial import KDTree

    known, placed = np.flatnonzero(np.isfinite(places).all(1)), np.isfinite(points).all(1)
    distance, number = np.full(len(points), np.inf), np.zeros(len(points), np.int64)
    if len(known):
        tree = KDTree(places[known], balanced_tree=False, compact_nodes=False)
        distance[placed], found = tree.query(points[placed], workers=-1)
        number[placed] = known[found]
    return distance, number


def cell_spacing(centres: Array) -> Array:
    """The distance from each centre of a grid to the nearest that adjoins it."""
    spacing = np.full(centres.shape[:2], np.nan)
    for axis in (0, 1):
        steps = np.linalg.norm(np.diff(centres, axis=axis, prepend=np.nan, append=np.nan), axis=-1)
        steps[steps == 0] = np.nan
        spacing = np.fmin(spacing, np.fmin(np.delete(steps, 0, axis), np.delete(steps, -1, axis)))
    return spacing


def _fractional_positions(centres: Array, points: Array, i: Array, j: Array) -> Array:
    """Invert the bilinear map from positions to places by Newton's method, starting at (i, j)."""
    last = np.array(centres.shape[:2]) - 2
    at = np.stack([i, j], 1).astype(np.float64)
    for _ in range(_NEWTON_STEPS):
        corner = np.clip(np.floor(np.nan_to_num(at)), 0, last).astype(np.int64)
        (i, j), (s, t) = corner.T, (at - corner).T[..., None]
        origin = centres[i, j]
        down, right = centres[i + 1, j] - origin, centres[i, j + 1] - origin
        twist = centres[i + 1, j + 1] - origin - down - right
        miss = points - (origin + s * down + t * right + s * t * twist)
        u, v = down + t * twist, right + s * twist
        uu, uv, vv, um, vm = (
            (a * b).sum(1) for a, b in [(u, u), (u, v), (v, v), (u, miss), (v, miss)]
        )
        step = np.stack([vv * um - uv * vm, uu * vm - uv * um], 1) / (uu * vv - uv * uv)[:, None]
        at += np.clip(step, -1, 1)
        if not (np.abs(step) > 1e-9).any():
            break
    # On the sphere a point on the far side also projects into a cell.
    return np.where(((miss * miss).sum(1) <= 4 * (uu + vv))[:, None], at, np.nan)


def _curvilinear(centres: Array, points: Array, method: str) -> Stencil:
    n_rows, n_columns = centres.shape[:2]
    distance, number = nearest_places(centres.reshape(n_rows * n_columns, -1), points)
    i, j = np.divmod(number, n_columns)
    seam, step = (np.linalg.norm(centres[:, 0] - centres[:, k], axis=1) for k in (-1, 1))
    if n_columns > 3 and (seam < 1.5 * step).mean() > 0.5:  # the grid goes round the globe
        centres, first = centres[:, np.r_[-1, :n_columns, 0]], 1
    else:
        first = 0
    with np.errstate(all="ignore"):
        at = _fractional_positions(centres, points, i, j + first)
    margin = _SLACK + 0.5 if method == "nearest" else _SLACK
    size = np.array(centres.shape[:2])
    inside = ((at >= -margin) & (at <= size - 1 + margin)).all(1)
    if method == "nearest":
        # Beside a cell without coordinates there is no map to invert.
        inside |= distance <= cell_spacing(centres)[i, j + first] / 2
        return Stencil(i[:, None], j[:, None], np.where(inside, 1.0, np.nan)[:, None])
    at = np.where(np.abs(at - np.rint(at)) < _SLACK, np.rint(at), at)
    corner = np.clip(np.floor(np.nan_to_num(at)), 0, size - 2).astype(np.int64)
    share = np.where(inside[:, None], at - corner, np.nan)
    sides = [(corner[:, [k]] + [0, 1], np.stack([1 - share[:, k], share[:, k]], 1)) for k in (0, 1)]
    return _outer(sides[0], ((sides[1][0] - first) % n_columns, sides[1][1]))


def find_stencil(grid: Horizontal, x: Array, y: Array, method: str) -> Stencil:
    """The stencil of the points (x, y). Rows and columns run along `grid.dims`."""
    if grid.x.ndim == 1 and grid.y.ndim == 1:
        rows = Line.of(grid.standard(grid.y).values)
        columns = Line.of(grid.standard(grid.x).values, grid.on_sphere)
        if method == "nearest":
            return _outer(rows.nearest(y, grid.on_sphere), columns.nearest(x))
        return _outer(rows.linear(y), columns.linear(x))
    centres = in_space(*grid.values(), grid.on_sphere)
    return _curvilinear(centres, in_space(x, y, grid.on_sphere), method)


def _reach(grid: Horizontal, x: Array, y: Array, within: str | float) -> float:
    """A distance in the terms of `in_space`. A number is in the units of the coordinates."""
    if grid.on_sphere:
        is_text = isinstance(within, str)
        angle = (
            length_in(str(within), "m", "within") / EARTH_RADIUS if is_text else np.radians(within)
        )
        return float(2 * np.sin(min(angle, np.pi) / 2))
    if not isinstance(within, str):
        return within
    return length_in(within, grid.units or "m", "within") * map_scale(grid, x, y)


def cells_within(grid: Horizontal, x: Array, y: Array, within: str | float) -> Stencil:
    """For each point its own cell, then those whose centres are within reach, nearest first."""
    from scipy.spatial import KDTree

    own, placed = find_stencil(grid, x, y, "nearest"), np.isfinite(x + y)
    if not placed.any():
        return own
    reach = _reach(grid, x[placed], y[placed], within)
    if not 0 < reach < np.inf:
        raise InputError(f"within={within!r} must be a positive length, such as '20 km'.")
    points = in_space(x[placed], y[placed], grid.on_sphere)
    if grid.x.ndim == 1:
        # Only rows and columns near some point matter, which of a large raster are few.
        xs, ys = (grid.standard(c).values.astype(float) for c in (grid.x, grid.y))
        rows, columns = np.arange(len(ys)), np.arange(len(xs))
        band = np.degrees(2 * np.arcsin(reach / 2)) if grid.on_sphere else reach
        rows = rows[nearest_places(y[placed, None], ys[:, None])[0] <= band * 1.001]
        if not grid.on_sphere:
            columns = columns[nearest_places(x[placed, None], xs[:, None])[0] <= band * 1.001]
        rows, columns = (at.ravel() for at in np.meshgrid(rows, columns, indexing="ij"))
        centres = in_space(xs[columns], ys[rows], grid.on_sphere)
    else:
        every = in_space(*grid.values(), grid.on_sphere)
        rows, columns = np.nonzero(np.isfinite(every).all(axis=-1))
        centres = every[rows, columns]
    tree = KDTree(centres.reshape(-1, points.shape[1]), balanced_tree=False, compact_nodes=False)
    if not (most := int(tree.query_ball_point(points, reach, return_length=True).max())):
        return own
    if most * len(x) > _MAX_CANDIDATES:
        raise InputError(
            f"within={within!r} reaches up to {most:,} cells from each of {len(x):,} places, and "
            f"may reach {_MAX_CANDIDATES:,} in all. Use a shorter distance."
        )
    found = np.full((len(x), most), len(centres))
    found[placed] = tree.query(
        points, np.arange(1, most + 1), distance_upper_bound=reach * (1 + 1e-12)
    )[1]
    is_cell = np.hstack([own.weights == 1, found < len(centres)])
    rows = np.hstack([own.rows, np.append(rows, 0)[found]])
    columns = np.hstack([own.columns, np.append(columns, 0)[found]])
    # Where a point has fewer candidates, its first one stands in for the others.
    order = np.where(is_cell, np.arange(most + 1), is_cell.argmax(axis=1)[:, None])
    weights = np.where(is_cell.any(axis=1, keepdims=True), np.ones(most + 1), np.nan)
    return Stencil(
        np.take_along_axis(rows, order, 1), np.take_along_axis(columns, order, 1), weights
    )
