"""A score along time, leads, groups or cuts, and by the strategy of a cross-validation."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from xassess.drawing.canvas import GUIDE, Canvas, Drawn, Picture, others, slices, styles
from xassess.drawing.text import Ruler, breaks, described, position
from xassess.errors import InputError, examples
from xassess.fields import Array
from xassess.metrics.metric import Dims, Metric
from xassess.plots.maps import neutral
from xassess.plots.subject import Along, Subject, drawable


def _stat(score: xr.DataArray, name: str) -> Array:
    if "stat" in score.dims:
        return score.sel(stat=name).values
    return score.values if name == "estimate" else np.full(score.shape, np.nan)


def _offset(i: int, n: int) -> float:
    """Where the i-th of n series stands beside a named tick."""
    return (i - (n - 1) / 2) * min(0.7 / n, 0.2)


def _line(
    ax: Axes, ruler: Ruler, score: xr.DataArray, style: dict[str, Any], shift: float
) -> Line2D:
    rows = np.array([ruler.x, *(_stat(score, name) for name in ("estimate", "lower", "upper"))])
    if ruler.names:
        x, y, lower, upper = rows
        ax.vlines(x + shift, lower, upper, color=style["color"])
        style = style | {"linestyle": "none"}
        return ax.plot(x + shift, y, markersize=5, **style)[0]
    rows = rows[:, np.argsort(ruler.x)]
    x, y, lower, upper = np.insert(rows, breaks(rows[0]), np.nan, 1) if ruler.is_dated else rows
    if "stat" in score.dims:
        ax.fill_between(x, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
    known = np.pad(np.isfinite(y), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]  # a line does not show isolated points
    ax.vlines(x[alone], lower[alone], upper[alone], color=style["color"], alpha=0.4)
    marked = alone if len(x) > 40 else None
    return ax.plot(x, y, markersize=3.5, markevery=marked, linewidth=1.3, **style)[0]


def _score_label(score: xr.DataArray) -> str:
    has_limits = np.isfinite(_stat(score, "lower")).any()
    level = f", with {100 * score.confidence:g}% intervals" if has_limits else ""
    return described(score) + level


def _neutral_line(ax: Axes, metric: Metric) -> None:
    if (level := neutral(metric)) is not None:
        ax.axhline(level, **GUIDE)


def curves(score: xr.DataArray, along: Hashable, metric: Metric) -> Picture:
    """One line for each label of the first other dim, and panels for the rest."""
    dims = others(score, along)
    hue, panels = dims[:1], dims[1:]

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        canvas, ruler, looks = Canvas(data, panels, ax), Ruler(data[along]), styles(data, hue)
        for panel, part in canvas:
            entries = [
                (
                    _line(panel, ruler, curve.score, look, _offset(i, len(looks))),
                    position(curve, hue),
                )
                for i, (curve, look) in enumerate(zip(slices(part, hue), looks, strict=True))
            ]
            _neutral_line(panel, metric)
        for panel in canvas.axes:
            ruler.mark(panel)
        canvas.legend(entries)
        canvas.label(ruler.name, _score_label(data.score))
        return canvas.drawn

    return Picture(score.to_dataset(name="score"), draw, panels)


def natural_axis(subject: Subject) -> Hashable | None:
    """The groups, else the leads, else time."""
    plan, times = subject.plan, subject.plan.pair.times
    if plan.groupings:
        return plan.groupings[0].dim
    if times.lead_dim is not None:
        return times.lead_dim
    if times.is_forecast:
        return times.start_dim
    return plan.pair.obs.time if plan.pair.obs.has_time else None


def series(
    subject: Subject, metric: str | Metric, along: Along = None, dim: Dims = None
) -> Picture:
    metric, plan = drawable(metric), subject.plan
    if along is None and (along := natural_axis(subject)) is None:
        raise InputError(
            f"Say with along= what the score runs along: one of {examples(plan.sizes, 8)}, or "
            "anything that groupby takes."
        )
    is_name = isinstance(along, str | int)
    axis = plan.dim_called(along) if isinstance(along, str | int) else None
    if is_name and axis in plan.sizes:
        subject = subject.keeping([axis])
        dim = subject.observed_but([axis]) if dim is None else dim
    elif not is_name or axis not in [grouping.dim for grouping in plan.groupings]:
        subject = subject.changed(subject.scores.groupby(axis if is_name else along))
        axis = subject.plan.groupings[-1].dim
    score = subject.scores.metrics([metric], dim)[metric.name]
    if axis not in score.dims:
        raise InputError(f"The figure runs along {axis!r}: take that out of dim=.")
    return curves(score, axis, metric)


def strategies(subject: Subject, metric: str | Metric, dim: Dims = None) -> Picture:
    metric = drawable(metric)
    if not {"strategy", "repeat"} & set(subject.plan.sizes):
        raise InputError(
            "This figure needs a `strategy` or a `repeat` dim: give cross_validate a dict of "
            "folds, or a splitter with repeats=. For single folds use .plot.series(along='fold')."
        )
    score = subject.estimates.metrics([metric], dim)[metric.name]
    along = "strategy" if "strategy" in score.dims else "model"
    score = score if along in score.dims else score.expand_dims(model=["prediction"])
    score = score if "repeat" in score.dims else score.expand_dims("repeat")
    dims = others(score, along, "repeat")
    hue, panels = dims[:1], dims[1:]

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        data = data.transpose(..., along, "repeat").assign_coords({along: data[along].astype(str)})
        canvas, ruler, looks = Canvas(data, panels, ax), Ruler(data[along]), styles(data, hue)
        half = 0.4 * min(0.7 / len(looks), 0.2)
        for panel, part in canvas:
            entries = []
            for i, (repeats, look) in enumerate(zip(slices(part, hue), looks, strict=True)):
                x, n = ruler.x + _offset(i, len(looks)), data.sizes["repeat"]
                spread = x[:, None] + half * np.linspace(-1, 1, n + 2)[1:-1]
                dots: dict[str, Any] = look | {"linestyle": "none", "markersize": 4, "alpha": 0.6}
                (handle,) = panel.plot(spread.ravel(), repeats.score.values.ravel(), **dots)
                panel.hlines(repeats.score.mean("repeat"), x - half, x + half, color=look["color"])
                entries.append((handle, position(repeats, hue)))
            _neutral_line(panel, metric)
            ruler.mark(panel)
        canvas.legend(entries)
        canvas.label(f"{along} (dots: repeats; bars: their mean)", described(data.score))
        return canvas.drawn

    return Picture(score.to_dataset(name="score"), draw, panels)
