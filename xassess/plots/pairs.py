"""Figures of the pairs themselves: scatter, residuals and Taylor's diagram."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Wedge
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.ndimage import gaussian_filter1d

from xassess.drawing.canvas import (
    COLOURS,
    GUIDE,
    Canvas,
    Drawn,
    Picture,
    note,
    others,
    slices,
    styles,
)
from xassess.drawing.text import literal, number, position, short
from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import Dims, one_of
from xassess.plots.subject import FIELD, Subject
from xassess.statistics.cloud import BINS, MAX_POINTS, Cloud, Histogram2D, edges_over

_LINE: dict[str, Any] = {"color": COLOURS[1], "linewidth": 1.5}
_CORRELATIONS = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99])
_MAX_NAMED = 30


def _gathered(subject: Subject, state: Cloud, scores: list[str], dim: Dims) -> xr.Dataset:
    if subject.plan.kind != "numbers":
        raise InputError(
            f"This figure shows numbers, and these are {subject.plan.kind}. Use .plot.confusion(), "
            "or .plot.reliability() for probabilities, or leave out .event and .classes."
        )
    cloud = subject.cloud(state, dim).cloud
    return subject.estimates.metrics(["count", *scores], dim).assign(cloud=cloud.variable)


def _limits(boxes: list[Array]) -> Array:
    low, high = (np.min(boxes), np.max(boxes)) if boxes else (0, 1)
    margin = 0.03 * (high - low) or 0.03 * abs(high) or 1
    return np.array([low - margin, high + margin])


def _smoothed(histogram: Histogram2D) -> tuple[Array, Array]:
    """Running means of both x and y, which keeps a straight line straight at its ends."""
    x, y = (
        edges[:-1] + np.diff(edges) / 2
        for edges in (edges_over(*limits) for limits in histogram.box)
    )
    cells = histogram.cells(histogram.box)
    mass = cells.sum(axis=1)
    used = np.flatnonzero(mass)
    width = (used[-1] + 1) * max(0.3 * histogram.n_placed**-0.2, 0.02)
    sums = gaussian_filter1d([mass, mass * x, cells @ y], width, mode="constant")[:, used]
    # A mean of fewer than about ten pairs would follow their noise.
    sums = sums[:, sums[0] * 2.5 * width * histogram.n_placed >= 10 * mass.sum()]
    return sums[1] / sums[0], sums[2] / sums[0]


def _draw_clouds(canvas: Canvas, box_of: Callable[[list[Array]], Array]) -> list[Histogram2D]:
    """Points, or where any panel has too many, densities in the same bins and colours."""
    clouds = [Histogram2D(part.cloud.values) for part in canvas.parts]
    box = box_of([histogram.box for histogram in clouds if histogram.n_placed])
    most = max(histogram.n_placed for histogram in clouds)
    if most <= MAX_POINTS:
        size, alpha = (14, 0.7) if most < 500 else (5, 0.4)
        for ax, histogram in zip(canvas.axes, clouds, strict=True):
            x, y = histogram.points.T
            ax.scatter(x, y, s=size, alpha=alpha, color=COLOURS[0], linewidths=0)
    else:
        # Weights are scaled to a mean of 1, so that bins add up to the number of pairs.
        tables = [
            histogram.cells(box) * histogram.n_placed / (histogram.fields[1] or 1)
            for histogram in clouds
        ]
        norm = LogNorm(1, max(np.max(tables), 10), clip=True)
        for ax, table in zip(canvas.axes, tables, strict=True):
            edges = (edges_over(*limits) for limits in box)
            cells = np.ma.masked_equal(table.reshape(BINS, BINS).T, 0)
            mesh = ax.pcolormesh(*edges, cells, norm=norm, cmap="viridis", rasterized=True)
        is_weighted = canvas.parts[0].cloud.weighting != "none"
        name = "weighted pairs per bin" if is_weighted else "pairs per bin"
        canvas.colorbar(mesh, name, ticks=LogLocator(), format="{x:,.0f}")
        mesh.colorbar.ax.yaxis.set_minor_formatter(NullFormatter())  # type: ignore[union-attr]
    for ax in canvas.axes:
        ax.set(xlim=box[0], ylim=box[1])
    return clouds


def _corner(part: xr.Dataset, histogram: Histogram2D, names: list[str]) -> str:
    lines = [f"n = {part['count'].item():,}"]
    for name in names:
        units = part[name].attrs.get("units", "1")
        suffix = "" if units == "1" else f" {units}"
        lines.append(f"{short(name)} = {number(part[name].item())}{suffix}")
    if part.cloud.weighting != "none":
        lines.append(f"weights: {part.cloud.weighting}")
    if histogram.n_infinite:
        lines.append(f"{histogram.n_infinite:,} infinite, not drawn")
    return "\n".join(literal(line, 30, 2) for line in lines)


def scatter(subject: Subject, dim: Dims = None, line: str | None = "fit") -> Picture:
    one_of(line, ("fit", "smooth", None), "line")
    data = _gathered(subject, Cloud(), ["bias", "rmse", "r2", "slope", "intercept"], dim)
    panels = others(data, FIELD)

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        canvas = Canvas(data, panels, ax, (3.3, 3.2))
        clouds = _draw_clouds(canvas, lambda boxes: np.array([_limits(boxes)] * 2))
        for (panel, part), histogram in zip(canvas, clouds, strict=True):
            panel.plot(panel.get_xlim(), panel.get_xlim(), label="1:1", **GUIDE)
            if line == "fit":
                fitted = part.intercept.item() + part.slope.item() * histogram.box[0]
                panel.plot(histogram.box[0], fitted, label="least squares", **_LINE)
            elif line and histogram.n_placed:
                panel.plot(*_smoothed(histogram), label="running mean", **_LINE)
            panel.set_aspect("equal")
            note(panel, _corner(part, histogram, ["bias", "rmse", "r2"]))
        canvas.axes[0].legend(loc="lower right", frameon=False, fontsize="small")
        canvas.label(subject.quantity("observed"), subject.quantity("predicted"))
        return canvas.drawn

    return Picture(data, draw, panels)


def residuals(subject: Subject, dim: Dims = None, against: str = "pred") -> Picture:
    one_of(against, ("pred", "obs"), "against")
    state = Cloud(errors_against=int(against == "pred"))
    data = _gathered(subject, state, ["bias", "rmse"], dim)
    panels = others(data, FIELD)

    def box_of(boxes: list[Array]) -> Array:
        errors = [sign * box[1] for box in boxes for sign in (1, -1)]
        return np.array([_limits([box[0] for box in boxes]), _limits(errors)])

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        canvas = Canvas(data, panels, ax, (3.6, 2.9))
        for (panel, part), histogram in zip(canvas, _draw_clouds(canvas, box_of), strict=True):
            panel.axhline(0, **GUIDE)
            if histogram.n_placed:
                panel.plot(*_smoothed(histogram), label="running mean", **_LINE)
            note(panel, _corner(part, histogram, ["bias", "rmse"]))
        if canvas.axes[0].get_legend_handles_labels()[0]:
            canvas.axes[0].legend(loc="lower right", frameon=False, fontsize="small")
        x = subject.quantity("predicted" if against == "pred" else "observed")
        canvas.label(x, subject.quantity("predicted − observed"))
        return canvas.drawn

    return Picture(data, draw, panels)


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
