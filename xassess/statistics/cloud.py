"""The state behind scatter plots: the pairs while they are few, and a histogram of them all.

Bins are a power of two wide and start at multiples of that, so a wider range only joins bins.
One pass is therefore enough, and the result does not depend on how the data were cut.
"""

from dataclasses import dataclass
from math import floor, frexp, ldexp

import numpy as np

from xassess.fields import Array
from xassess.statistics.base import State
from xassess.statistics.tile import OBS, PRED, Operand, Tile

BINS, MAX_POINTS = 192, 5000
_POINTS = 8
_CELLS = _POINTS + 2 * MAX_POINTS


def edges_over(low: float, high: float) -> Array:
    """The edges of the narrowest `BINS` bins that hold this range."""
    # Bins stay wide enough for their numbers to be exact in float64.
    width = ldexp(1, frexp(max((high / 2 - low / 2) / BINS, max(-low, high) / 2**40, 1e-290))[1])
    while floor(high / width) - floor(low / width) >= BINS:
        width *= 2
    return (floor(low / width) + np.arange(BINS + 1)) * width


def _tally(x: Array, y: Array, weights: Array | None, box: Array) -> Array:
    def numbers(values: Array, edges: Array) -> Array:
        width = edges[1] - edges[0]
        return np.floor(values / width) - edges[0] / width

    cells = numbers(x, edges_over(*box[0])) * BINS + numbers(y, edges_over(*box[1]))
    return np.bincount(cells.astype(np.intp), weights, BINS**2).reshape(BINS, BINS)


class Histogram2D:
    """One series' summary. Pairs without weight and infinite ones have no place in the picture."""

    def __init__(self, fields: Array) -> None:
        self.fields = fields
        self.n_placed, self.n_infinite = int(fields[2]), int(fields[3])
        #: (x or y, least or greatest)
        self.box = fields[4:_POINTS].reshape(2, 2)

    @property
    def points(self) -> Array:
        """(pair, x or y); none if there are more than `MAX_POINTS`."""
        n = self.n_placed if self.n_placed <= MAX_POINTS else 0
        return self.fields[_POINTS : _POINTS + 2 * n].reshape(n, 2)

    def cells(self, box: Array) -> Array:
        """The weight in each (x, y) bin of the edges over `box`, which must contain `self.box`."""
        weights = self.fields[_CELLS:].reshape(BINS, BINS)
        i, j = np.nonzero(weights)
        return _tally(edges_over(*self.box[0])[i], edges_over(*self.box[1])[j], weights[i, j], box)


def _fields(sums: Array, box: Array, points: Array, cells: Array) -> Array:
    kept = np.zeros(2 * MAX_POINTS)
    if sums[2] <= MAX_POINTS:
        kept[: points.size] = points.ravel()
    return np.concatenate([sums, box.ravel(), kept, cells.ravel()])


@dataclass(frozen=True)
class Cloud(State):
    """Of the two operands in `of` or, with `errors_against` one of them, of that and the error."""

    of: tuple[Operand, Operand] = (OBS, PRED)
    errors_against: int | None = None
    in_place = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return self.of

    @property
    def n_fields(self) -> int:
        return _CELLS + BINS**2

    def _of_series(self, obs: Array, pred: Array, weights: Array | None = None) -> Array:
        x, y = obs.astype(np.float64), pred.astype(np.float64)
        if self.errors_against is not None:
            x, y = (x, y)[self.errors_against], y - x
        placed = np.isfinite(x) & np.isfinite(y)
        count, n_finite = len(x), placed.sum()
        if weights is not None:
            placed &= weights > 0
        if not placed.all():
            x, y, weights = x[placed], y[placed], None if weights is None else weights[placed]
        if not len(x):
            return np.pad([count, 0.0, 0, count - n_finite], (0, self.n_fields - 4))
        box = np.array([[x.min(), x.max()], [y.min(), y.max()]])
        cells = _tally(x, y, weights, box)
        sums = np.array([count, cells.sum(), len(x), count - n_finite])
        return _fields(sums, box, np.c_[x[:MAX_POINTS], y[:MAX_POINTS]], cells)

    def summarise(self, tile: Tile) -> Array:
        arrays = self.operands(tile) + ([] if tile.weight is None else [tile.weight])
        summary = np.zeros((self.n_fields, tile.n_slots, *tile.kept_shape))
        by_cell = summary.reshape(self.n_fields, tile.n_slots, -1)
        for slot, (belongs, series) in enumerate(tile.series(*arrays)):
            shape = by_cell.shape[2], series[0].shape[1]
            valid = (series[0] == series[0]) & (series[1] == series[1])
            valid = np.broadcast_to(valid if belongs is None else valid & belongs, shape)
            for cell, is_valid in enumerate(valid):
                rows = (np.broadcast_to(values, shape)[cell][is_valid] for values in series)
                by_cell[:, slot, cell] = self._of_series(*rows)
        return summary

    def merge(self, total: Array, part: Array) -> None:
        for index in np.ndindex(total.shape[1:]):
            at = (slice(None), *index)
            first, second = Histogram2D(total[at]), Histogram2D(part[at])
            sums = first.fields[:4] + second.fields[:4]
            if first.n_placed and second.n_placed:
                corners = np.c_[first.box, second.box]
                box = np.c_[corners.min(axis=1), corners.max(axis=1)]
                cells = first.cells(box) + second.cells(box)
                total[at] = _fields(sums, box, np.r_[first.points, second.points], cells)
            else:
                total[at] = np.r_[sums, (first if first.n_placed else second).fields[4:]]

    def pool(self, parts: Array) -> tuple[Array, Array]:
        total = parts[:, 0].copy()
        for i in range(1, parts.shape[1]):
            self.merge(total, parts[:, i])
        return total, parts[:4]
