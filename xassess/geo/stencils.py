"""Which cells of a grid give the value at each point, and with which weights."""

from typing import NamedTuple

import numpy as np

from xassess.coords.lines import Line, unit_vectors
from xassess.coords.places import Horizontal
from xassess.fields import Array

_NEWTON_STEPS = 8
# In cells: how far rounding may put a point outside the last centre.
_SLACK = 1e-4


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
