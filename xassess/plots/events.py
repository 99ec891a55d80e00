"""Figures of yes and no: a score against the cut, the ROC curve, reliability; and ranks."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xassess.drawing.canvas import (
    COLOURS,
    GUIDE,
    Canvas,
    Drawn,
    Picture,
    others,
    slices,
    styles,
)
from xassess.drawing.text import position
from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import Dims, Metric, ratio
from xassess.plots.series import curves, series
from xassess.plots.subject import FIELD, Subject, drawable
from xassess.statistics.cloud import BINS, Cloud, Histogram2D, edges_over
from xassess.statistics.tables import Confusion, Events, Table
from xassess.statistics.tile import Operand

_OF_CUTS = Cloud((Operand("obs", "event"), Operand("pred", "score")))
_CUT = "cut"


def _cut_everywhere(
    subject: Subject, data: xr.Dataset, **formulas: Callable[[Table], Array]
) -> xr.Dataset:
    """Scores of warning from each bin's edge on. They are exact, since no bin straddles a cut."""
    dims = others(data, FIELD)
    clouds = [Histogram2D(part.cloud.values) for part in slices(data, dims)]
    if any(histogram.n_infinite for histogram in clouds):
        raise InputError("The prediction holds infinities, which no axis can: bound it with .clip.")
    ranges = [histogram.box[1] for histogram in clouds if histogram.n_placed] or [np.array([0, 1])]
    box = np.array([[0, 1], [np.min(ranges), np.max(ranges)]])
    cuts = edges_over(*box[1])
    # (observed, series, cut)
    cells = np.array(
        [histogram.cells(box)[[0, int(edges_over(0, 1).searchsorted(1))]] for histogram in clouds]
    )
    cells = np.pad(cells.swapaxes(0, 1), [(0, 0), (0, 0), (1, 1)])
    below, above = cells.cumsum(axis=2)[..., :-1], cells[..., ::-1].cumsum(axis=2)[..., -2::-1]
    counts = np.array([[histogram.fields[0]] * (BINS + 1) for histogram in clouds])
    table = Events().read(np.array([counts, (below + above).sum(axis=0), *below, *above]))
    is_thin, shape = counts < subject.plan.pair.options.min_count, [data.sizes[d] for d in dims]
    with np.errstate(all="ignore"):
        scores = {
            name: ((*dims, _CUT), np.where(is_thin, np.nan, formula(table)).reshape(*shape, -1))
            for name, formula in formulas.items()
        }
    result = data.drop_dims(FIELD).assign(scores)
    result = result.assign_coords({_CUT: -cuts if subject.plan.scores_are_negated else cuts})
    return result.isel({_CUT: slice(cuts.searchsorted(box[1, 1], "right") + 1)})


def threshold(subject: Subject, metric: str | Metric, dim: Dims = None) -> Picture:
    metric, plan = drawable(metric), subject.plan
    if "threshold" in plan.sizes:
        return series(subject, metric, "threshold", dim)
    if not metric.states or not all(isinstance(state, Confusion) for state in metric.states):
        raise InputError(
            f"A cut changes scores of the confusion table, such as 'pss', not {metric.name!r}. To "
            "vary the event itself under a score of events, give .event a list of thresholds."
        )
    clouds = subject.cloud(_OF_CUTS, dim)
    name = subject.quantity("predicted") if subject.cuts_numbers else "predicted probability"
    name = f"warning at or {'below' if plan.scores_are_negated else 'above'} this {name}"
    attrs = {
        "long_name": f"{metric.long_name} for {plan.event}" if plan.event else metric.long_name
    }

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        score = _cut_everywhere(subject, data, score=metric.formula).score.assign_attrs(attrs)
        score[_CUT].attrs["long_name"] = name
        return curves(score, _CUT, metric).show(ax)

    return Picture(clouds, draw, others(clouds, FIELD)[1:])


def _unit_square(
    data: xr.Dataset,
    dims: list[Hashable],
    ax: Axes | None,
    curve: Callable[[Axes, xr.Dataset, dict[str, Any]], Line2D],
) -> Canvas:
    canvas, hue = Canvas(data, dims[1:], ax, (3.6, 3.1)), dims[:1]
    for panel, part in canvas:
        panel.plot([0, 1], [0, 1], **GUIDE)
        entries = [
            (curve(panel, sliced, look), position(sliced, hue))
            for sliced, look in zip(slices(part, hue), styles(data, hue), strict=True)
        ]
        panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    if len(canvas.axes) == 1 and "auc" in data:  # one legend holds both names and areas
        entries = [
            (line, f"{line.get_label()}: {name}".removesuffix(": ")) for line, name in entries
        ]
    canvas.legend(entries)
    return canvas


def roc(subject: Subject, dim: Dims = None, cuts: Iterable[float] | None = None) -> Picture:
    is_binned = cuts is None and subject.cuts_numbers
    data = subject.cloud(_OF_CUTS, dim) if is_binned else subject.estimates.roc(dim, cuts=cuts)
    data = data.assign(auc=subject.estimates.auc(dim).variable)
    dims = others(data, FIELD, _CUT)

    def curve(ax: Axes, rates: xr.Dataset, look: dict[str, Any]) -> Line2D:
        look = look | {"markersize": 3, "marker": look["marker"] if rates.sizes[_CUT] < 40 else ""}
        area = f"AUC {rates.auc.item():.3f}"
        return ax.plot(rates.false_alarm_rate, rates.hit_rate, label=area, **look)[0]

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        if is_binned:
            data = _cut_everywhere(
                subject,
                data,
                hit_rate=drawable("hit_rate").formula,
                false_alarm_rate=drawable("false_alarm_rate").formula,
            )
        canvas = _unit_square(data, dims, ax, curve)
        if len(canvas.axes) > 1 and data.sizes[dims[0]] <= len(COLOURS):
            for panel in canvas.axes:
                panel.legend(loc="lower right", frameon=False, fontsize="small")
        canvas.label("false alarm rate", "hit rate")
        return canvas.drawn

    return Picture(data, draw, dims[1:])


def reliability(
    subject: Subject, dim: Dims = None, bins: int | Sequence[float] | None = None
) -> Picture:
    data = subject.scores.reliability(dim, bins=bins)
    dims = others(data, "bin")

    def curve(ax: Axes, binned: xr.Dataset, look: dict[str, Any]) -> Line2D:
        estimate = binned.sel(stat="estimate") if "stat" in binned.dims else binned
        used = estimate["count"].values > 0
        x, y, count = (
            estimate[name].values[used] for name in ("probability", "frequency", "count")
        )
        if "stat" in binned.dims:
            limits = binned.frequency.sel(stat=["lower", "upper"]).transpose("stat", ...).values
            ax.vlines(x, *limits[:, used], color=look["color"], linewidth=0.8)
        sizes = 4 + 300 * count / count.sum()
        ax.scatter(x, y, sizes, color=look["color"], marker=look["marker"], alpha=0.7, linewidths=0)
        return ax.plot(x, y, markersize=2, linewidth=1.2, **look)[0]

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        canvas = _unit_square(data, dims, ax, curve)
        canvas.label("predicted probability (area: share of cases)", "observed frequency")
        return canvas.drawn

    return Picture(data, draw, dims[1:])


def rank_histogram(subject: Subject, dim: Dims = None) -> Picture:
    counts = subject.estimates.rank_histogram(dim)
    panels = others(counts, "rank")

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        canvas = Canvas(data, panels, ax, (3.6, 2.5))
        for panel, part in canvas:
            cases = part.cases.values
            panel.bar(part["rank"], ratio(cases, cases.sum()), 0.9, color=COLOURS[0])
            panel.axhline(1 / len(cases), **GUIDE)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        canvas.label("rank of the observation among the members", "share of cases")
        return canvas.drawn

    return Picture(counts.to_dataset(name="cases"), draw, panels)
