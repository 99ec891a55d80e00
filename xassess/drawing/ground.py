"""Drawing values at their places: as the cells of a grid, or as points."""

from types import EllipsisType
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.ticker import MaxNLocator

from xassess.coords.areas import unwrapped
from xassess.coords.places import Horizontal
from xassess.drawing.canvas import Canvas
from xassess.drawing.text import with_units
from xassess.fields import Array

PLACE = "__place__"
_MAX_DOTS_ACROSS = 50


def as_points(places: Array, like: Horizontal) -> Horizontal:
    """Positions given as x + iy, along the dim `PLACE`."""
    x, y = (
        xr.DataArray(values, dims=PLACE, name=coord.name, attrs=coord.attrs)
        for values, coord in ((places.real, like.x), (places.imag, like.y))
    )
    return Horizontal(x, y, like.geographic)


def _in_one_piece(longitudes: Array) -> Array:
    """So that no region is torn at Greenwich or the date line. Those in one piece stay as given."""
    known, joined = np.isfinite(longitudes), longitudes.copy()
    joined[known] = unwrapped(longitudes[known], np.zeros(1))
    if np.ptp(joined[known]) > np.ptp(longitudes[known]) - 30:
        return longitudes
    return joined - 360 if joined[known].min() >= 180 else joined


class MapLayout:
    """The places of a map. Values are given on the dims of `horizontal`, in their order."""

    def __init__(self, horizontal: Horizontal) -> None:
        self.horizontal = horizontal
        x, y = horizontal.values()
        x = _in_one_piece(x) if horizontal.geographic else x
        self.order: EllipsisType | tuple[Array, ...] = ...
        self.is_mesh = horizontal.is_grid and min(x.shape) > 1 and np.isfinite(x + y).all()
        if self.is_mesh and horizontal.x.ndim == horizontal.y.ndim == 1:
            self.order = np.ix_(np.argsort(y[:, 0]), np.argsort(x[0]))
        elif self.is_mesh and horizontal.geographic:
            # Cells across the seam of a global curvilinear grid would streak over the map.
            self.is_mesh = all(abs(np.diff(x, axis=axis)).max() < 180 for axis in (0, 1))
        self.x, self.y = x[self.order], y[self.order]
        middle = (np.nanmin(y) + np.nanmax(y)) / 2
        self.aspect = 1 / max(np.cos(np.radians(middle)), 0.2) if horizontal.geographic else 1
        width, height = np.nanmax(x) - np.nanmin(x), np.nanmax(y) - np.nanmin(y)
        self.shape = self.aspect * height / width if width and height else 1

    @property
    def size(self) -> tuple[float, float]:
        """Of a panel, in inches."""
        width = 7 if self.shape < 0.25 else 4.8 if self.shape < 0.7 else 3.4
        return width, float(np.clip((width - 0.5) * self.shape + 0.3, 1.7, 4.2))

    def fill(self, ax: Axes, values: Array, **options: Any) -> Collection:
        values = values[self.order]
        if "transform" not in options:  # a map projection sets its own aspect and ticks
            ax.set_facecolor("0.75" if self.is_mesh else "white")
            ax.set_aspect(self.aspect if 0.2 < self.shape < 5 else "auto")
            ax.ticklabel_format(useOffset=False, style="plain")
            ax.tick_params(labelsize="medium" if self.horizontal.geographic else "x-small")
            ax.xaxis.set_major_locator(
                MaxNLocator(6) if self.horizontal.geographic else MaxNLocator(3, prune="both")
            )
        if self.is_mesh:
            regular = self.order is not ...
            x, y = (self.x[0], self.y[:, 0]) if regular else (self.x, self.y)
            return ax.pcolormesh(x, y, values, shading="nearest", rasterized=True, **options)
        size = float(np.clip(8000 / values.size, 2, 70))
        edge = 0.4 if size > 6 else 0.0
        look: dict[str, Any] = {"s": size, "edgecolors": "0.3", "linewidths": edge}
        return ax.scatter(self.x, self.y, c=values, **look | options)

    def stipple(self, ax: Axes, marked: Array, **options: Any) -> None:
        """A dot on each marked place; on a fine grid, on every so many, to leave it visible."""
        steps = (-(-n // _MAX_DOTS_ACROSS) if self.is_mesh else 1 for n in self.x.shape)
        thin = tuple(slice(step // 2, None, step) for step in steps)
        marked = marked[self.order][thin]
        size = 3.5 if marked.size > 400 else 8
        x, y = self.x[thin][marked], self.y[thin][marked]
        ax.scatter(x, y, s=size, c="black", edgecolors="white", linewidths=0.3, **options)

    def label(self, canvas: Canvas) -> None:
        where = self.horizontal
        if where.geographic:
            canvas.label("longitude (°E)", "latitude (°N)")
        else:
            canvas.label(*(with_units(c.name, c.attrs.get("units")) for c in (where.x, where.y)))
