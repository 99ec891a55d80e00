"""Figures that are tables: the confusion table and the scorecard."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from xassess.drawing.canvas import Canvas, Drawn, Picture, labelled, others, slices
from xassess.drawing.text import literal, name_ticks, number, position, short, with_units
from xassess.errors import InputError, examples, shown
from xassess.metrics.metric import Dims, Metric
from xassess.plots.subject import Subject
from xassess.scoring import Baseline

_MAX_WRITTEN, _MAX_CARD_CELLS = 15, 1200
#: By verdict, from -1.
VERDICTS = ("worse", "undecided", "better")
_SIGNS, _FILLS = ("▼ ", "", "▲ "), ("#F2B38A", "#F2F2F2", "#92C5DE")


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


def comparisons(
    subject: Subject, metrics: Sequence[Metric], baseline: Baseline, dim: Dims, prefix: str = ""
) -> xr.Dataset:
    """The results of `compare`, along a dim `score`."""
    if by_class := [m.name for m in metrics if subject.has_classes(m)]:
        raise InputError(
            f"{by_class[0]} has one value per class: pass "
            f"xa.catalogue.{by_class[0]}(average='macro')."
        )
    results = [subject.compared(metric, baseline, dim) for metric in metrics]
    names = [
        with_units(
            prefix + _compared(subject.as_compared(metric)), result.difference.attrs.get("units")
        )
        for metric, result in zip(metrics, results, strict=True)
    ]
    joined = xr.concat(results, "score", coords="minimal", compat="override", join="exact")
    return joined.assign_coords(score=names)


def _compared(metric: Metric) -> str:
    """What `compare` takes the difference of."""
    name = f"fair {short(metric.name)}" if metric.variant == "fair" else short(metric.name)
    if metric.best in metric.bounds:
        return name
    return f"|{name} − {metric.best:g}|" if metric.best else f"|{name}|"


def card(results: xr.Dataset) -> Picture:
    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        if data.verdict.size > _MAX_CARD_CELLS:
            raise InputError(
                f"This scorecard has {data.verdict.size:,} cells, along {examples(data.dims)}, and "
                f"the limit is {_MAX_CARD_CELLS:,}. Choose with sel=, or add a dim to dim=."
            )
        across = [*others(data, "model", "score"), "score"][:1]
        down = others(data, *across)
        data = data.transpose(*down, *across)
        rows = [position(part, down) for part in slices(data, down)]
        columns = [shown(label) for label in data[across[0]].values]
        differences, verdicts = (
            np.nan_to_num(data[name].values, nan=fill).reshape(len(rows), -1)
            for name, fill in (("difference", np.nan), ("verdict", 0))
        )
        longest = max(map(len, rows))
        width, height = 0.95 * len(columns), (0.42 if longest > 36 else 0.3) * len(rows)
        size = 0.8 * (width + 0.8 + 0.08 * min(longest, 36)), 0.8 * (height + 1.1)
        canvas = Canvas(data, [], ax, size)
        (panel,) = canvas.axes
        edges = (np.arange(len(names) + 1) - 0.5 for names in (columns, rows))
        panel.pcolormesh(*edges, verdicts, cmap=ListedColormap(_FILLS), vmin=-1, vmax=1, ec="white")
        for (i, j), value in np.ndenumerate(differences):
            text = _SIGNS[int(verdicts[i, j]) + 1] + number(value, "+")
            panel.text(j, i, text, ha="center", va="center", size="small")
        _name_sides(panel, columns, rows, width)
        panel.invert_yaxis()
        panel.spines[:].set_visible(False)
        panel.set_title("model − baseline", fontsize="medium")
        panel.set_xlabel("" if across == ["score"] else literal(across[0]))
        keys = zip(_FILLS, _SIGNS, VERDICTS, strict=True)
        canvas.legend([(Patch(color=fill), sign + name) for fill, sign, name in keys][::-1])
        return canvas.drawn

    return Picture(results, draw)


def scorecard(
    subjects: Mapping[Hashable, Subject],
    metrics: Sequence[Metric] | None,
    baseline: Baseline,
    dim: Dims,
) -> Picture:
    results = []
    for name, subject in subjects.items():
        prefix = f"{name} " if len(subjects) > 1 else ""
        compared = comparisons(subject, metrics or subject.comparable, baseline, dim, prefix)
        results.append(labelled(compared))
    if len({frozenset(result.dims) for result in results}) > 1:
        raise InputError("The variables keep different dims. Draw each: a.plot[name].scorecard().")
    return card(xr.concat(results, "score", coords="minimal", compat="override", join="outer"))
