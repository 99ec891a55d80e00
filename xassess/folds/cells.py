"""Square cells over points on a plane or on the sphere."""

import numpy as np

from xassess.coords.lines import unwrapped
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.blocks import compact
from xassess.folds.partition import Numbers
from xassess.folds.places import Places

# Row and column must fit in one integer together.
_MAX_CELLS_ACROSS = 2**31


class BlockGrid:
    """The box around some places, to be cut into cells. On the sphere, sizes are in degrees."""

    def __init__(self, places: Places) -> None:
        self._geographic = places.geographic
        x, y = places.x, places.y
        if places.geographic:
            x = unwrapped(x, y)
        west, east, self._south, north = x.min(), x.max(), y.min(), y.max()
        self._x, self._y = x - west, y - self._south
        self._width, self._height = east - west, north - self._south
        self._noise = places.rounding * np.abs([west, east, self._south, north]).max()

    def size_for(self, n_cells: int) -> float:
        """The size at which about `n_cells` cover the box, be it ever so narrow."""
        width = self._width
        if self._geographic:
            width *= np.cos(np.radians(self._south + np.linspace(0, self._height, 9))).mean()
        size = max(np.sqrt(width * self._height / n_cells), max(width, self._height) / n_cells)
        return float(size) or 1.0

    def cut(self, size: float, *, true_width: bool) -> tuple[Numbers, Numbers]:
        """The cell of each place, among the occupied ones row by row, and their row plus column.

        With `true_width`, cells on the sphere span more degrees of longitude towards the poles.
        """
        if max(self._width, self._height) > size * _MAX_CELLS_ACROSS:
            raise InputError(
                "size= is less than a billionth of the data's extent. Check its units: a number is "
                "in those of the coordinates."
            )
        # Rounding must not scatter a grid line that lies on an edge over both sides.
        nudge = min(2 * self._noise, size / 100)
        _, overhang = _cover(self._height, size, nudge)
        row = ((self._y + (overhang + nudge)) / size).astype(np.intp)
        # One width for all places, which the empty index selects, or one for each row.
        width: float | Array = size
        row_of_place: Numbers | tuple[()] = ()
        if self._geographic and true_width:
            rows, row_of_place = compact(row)
            edges = self._south - overhang + size * np.stack([rows, rows + 1])
            width = size / np.cos(np.radians(np.clip(edges, -90, 90).mean(axis=0)))
        count, overhang = _cover(self._width, np.asarray(width), nudge)
        if self._geographic:
            # Cells that would overlap behind the globe share the circle of latitude equally.
            closed = count * width > 360 + nudge
            count = np.where(closed, np.maximum(np.round(360 / width), 1), count)
            width = np.where(closed, 360 / count, width)
            overhang = np.where(closed, (360 - self._width) / 2, overhang)
        x = self._x + np.asarray(overhang + nudge)[row_of_place]
        column = (x / np.asarray(width)[row_of_place]).astype(np.intp)
        columns = int(column.max()) + 1
        cells, cell = compact(row * columns + column)
        return cell, cells // columns + cells % columns


def _cover(extent: float, size: float | Array, nudge: float) -> tuple[Array, Array]:
    """How many cells hold both ends of an extent, and how far they overhang on each side."""
    count = np.floor((extent + 3 * nudge) / size) + 1
    return count, (count * size - extent) / 2
