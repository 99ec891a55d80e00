"""Taylor's diagram (Taylor 2001), in units of the observed standard deviation."""

from math import prod

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Wedge
from matplotlib.ticker import MaxNLocator

from xassess.drawing.canvas import GUIDE, Canvas, Drawn, Picture, others, slices, styles
from xassess.drawing.text import position
from xassess.metrics.metric import Dims
from xassess.plots.subject import Subject

_CORRELATIONS = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99])
_MAX_NAMED = 30


def _frame(ax: Axes, reach: float, has_negative: bool) -> None:
    """On plain Axes, so that any `ax=` will do."""
    span = 180 if has_negative else 90
    rim = ax.add_patch(Wedge((0, 0), reach, 0, span, fill=False, linewidth=0.8))
    turn = np.linspace(0, np.pi, 181)
    arc = np.array([np.cos(turn), np.sin(turn)])
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, reach))
    ticks = ticks[ticks <= reach]
    lines = ax.plot(*arc, **GUIDE)
    for radius in ticks[1:]:
        x, y = 1 + radius * arc[0], radius * arc[1]
        lines += ax.plot(x, y, color="0.65", linewidth=0.7, linestyle=":")
        if np.hypot(x[125], y[125]) < 0.95 * reach and (x[125] > 0.05 or has_negative):
            ax.text(x[125], y[125], f"{radius:g}", color="0.45", size="x-small", ha="center")
    for line in lines:
        line.set_clip_path(rim)
    for r in np.r_[-_CORRELATIONS, 0, _CORRELATIONS] if has_negative else _CORRELATIONS:
        x, y = reach * r, reach * np.sqrt(1 - r * r)
        ax.plot([0, x], [0, y], color="0.85", linewidth=0.6, zorder=0)
        text = f"{r:g}".replace("-", "−")
        ax.text(1.07 * x, 1.05 * y, text, size="small", ha="center", va="center")
    x, y, slant = (0, 1.17, 0) if has_negative else (0.83, 0.83, -45)
    ax.text(x * reach, y * reach, "correlation", rotation=slant, ha="center", va="center")
    ax.set(xticks=ticks, yticks=[] if has_negative else ticks, aspect="equal")
    left = -1.15 * reach if has_negative else 0.0
    ax.set(xlim=(left, 1.15 * reach), ylim=(0, (1.12 + y / 12) * reach))
    ax.spines[:].set_visible(False)


def taylor(subject: Subject, dim: Dims = None) -> Picture:
    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        dims = others(data)
        if prod(data.sizes.values()) > _MAX_NAMED:
            dims = dims[:1] if data.sizes[dims[0]] <= _MAX_NAMED else []
        has_negative = bool((data.pearson_r < 0).any())
        canvas = Canvas(data, [], ax, (5.4, 3) if has_negative else (3.8, 3.6))
        (panel,), ratios = canvas.axes, data.std_ratio.values
        _frame(panel, 1.15 * np.max(ratios, initial=1.1, where=np.isfinite(ratios)), has_negative)
        entries = [(panel.plot(1, 0, "k*", markersize=11, clip_on=False)[0], "observed")]
        for part, look in zip(slices(data, dims), styles(data, dims), strict=True):
            ratio, r = part.std_ratio.values.ravel(), part.pearson_r.values.ravel()
            r = np.where(ratio == 0, 0, r)  # a constant lies at the origin, whatever the angle
            look |= {"linestyle": "none", "markersize": 7 if r.size == 1 else 3, "clip_on": False}
            (handle,) = panel.plot(ratio * r, ratio * np.sqrt(1 - r * r), label="scores", **look)
            name = position(part, dims) or "predicted"
            if np.isnan(ratio * r).all():
                name += " (undefined)"
            entries.append((handle, name))
        canvas.legend(entries)
        canvas.label("standard deviation / observed; dotted arcs: centred RMSE / observed σ", "")
        return canvas.drawn

    return Picture(subject.estimates.metrics(["std_ratio", "pearson_r"], dim), draw)
