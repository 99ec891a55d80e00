"""The confusion table as a figure."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from xassess.drawing.canvas import Canvas, Drawn, Picture, others
from xassess.drawing.text import literal, name_ticks, number
from xassess.errors import shown
from xassess.metrics.metric import Dims
from xassess.plots.subject import Subject

_MAX_WRITTEN = 15


def _name_sides(ax: Axes, columns: list[str], rows: list[str], inches: float) -> None:
    name_ticks(ax, columns, 11 * inches)
    step = len(rows) // 80 + 1
    ax.set_yticks(range(0, len(rows), step), [literal(name, 36, 2) for name in rows[::step]])
    ax.tick_params(length=0)


def confusion(subject: Subject, dim: Dims = None) -> Picture:
    table = subject.estimates.confusion(dim).transpose(..., "predicted", "observed")
    panels = others(table, "predicted", "observed")

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        names = {side: list(map(shown, data[side].values)) for side in ("observed", "predicted")}
        if subject.plan.kind == "events":
            names = {side: ["yes" if x else "no" for x in data[side].values] for side in names}
        n = len(names["observed"])
        side = float(np.clip(1.6 + 0.5 * n, 3, 7))
        margin = 0.05 * min(max(map(len, names["predicted"])), 30)
        canvas = Canvas(data, panels, ax, (side + margin, side + margin / 2))
        for panel, part in canvas:
            counts = part.table.values
            shares = counts / np.where(counts.sum(axis=0) > 0, counts.sum(axis=0), np.nan)
            image = panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            if n <= _MAX_WRITTEN:
                for (i, j), count in np.ndenumerate(counts):
                    colour = "white" if shares[i, j] > 0.6 else "black"
                    text = f"{count:,}" if counts.dtype.kind == "i" else number(count)
                    panel.text(j, i, text, ha="center", va="center", color=colour, size="small")
            _name_sides(panel, names["observed"], names["predicted"], side)
        weighted = "" if table.weighting == "none" else f"; weights: {table.weighting}"
        canvas.colorbar(image, f"share of the observed class{weighted}")
        event = f" {subject.plan.event}" if subject.plan.event else ""
        canvas.label(f"observed{event}", f"predicted{event}")
        return canvas.drawn

    return Picture(table.to_dataset(name="table"), draw, panels)
