"""Maps of a score, or of its difference from a baseline's."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from xassess.coords.labels import factorize
from xassess.coords.places import Horizontal
from xassess.drawing.canvas import Canvas, Drawn, Picture, others
from xassess.drawing.ground import PLACE, MapLayout, as_points
from xassess.drawing.text import described
from xassess.errors import InputError, examples
from xassess.fields import Array
from xassess.metrics.metric import Dims, Metric
from xassess.metrics.relative import higher_is_better
from xassess.plots.subject import Subject, drawable
from xassess.scoring import Baseline

_ZERO_WITHOUT_SKILL = "r2 nse pearson_r spearman_r concordance pss success_index hss kappa mcc"
#: What a prediction without information scores. For the KGE that is the observed mean.
NO_SKILL = dict.fromkeys([*_ZERO_WITHOUT_SKILL.split(), "ets", "sedi", "gerrity"], 0.0) | {
    "auc": 0.5,
    "odds_ratio": 1.0,
    "kge": 1 - 2**0.5,
}


def neutral(metric: Metric) -> float | None:
    """The centre of a diverging scale: the best value if inside the range, else no skill."""
    is_interior = metric.best is not None and metric.best not in metric.bounds
    return metric.best if is_interior else NO_SKILL.get(metric.name)


def _colours(metric: Metric, values: Array, is_difference: bool) -> dict[str, Any]:
    """Blue is better, or too low. A few extreme cells do not flatten the rest."""
    values = values[np.isfinite(values)]
    tail = 0.01 if values.size > 200 else 0.0
    low, high = np.quantile(values, [tail, 1 - tail]) if values.size else (0, 1)
    centre = 0 if is_difference else neutral(metric)
    if centre is None:
        return {"cmap": "viridis", "vmin": low, "vmax": high if high > low else low + 1}
    reach = max(high - centre, centre - low) or 1
    if not is_difference and higher_is_better(metric):
        reach = min(reach, metric.bounds[1] - centre)
    cmap = "RdBu" if higher_is_better(metric) else "RdBu_r"
    return {"cmap": cmap, "vmin": centre - reach, "vmax": centre + reach}


def _by_place(subject: Subject, where: Horizontal) -> tuple[Subject, Horizontal]:
    """Rows at one position, as in a long table, are scored together and not drawn over another."""
    x, y = where.values()
    codes, places = factorize((x + 1j * y).ravel())
    if len(places) == (codes >= 0).sum():
        return subject, where
    labels = np.where(codes < 0, np.nan, codes).reshape(x.shape)
    frame = subject.plan.pair.frame
    coords = {dim: frame[dim] for dim in where.dims if dim in frame.coords}
    grouped = subject.scores.groupby(xr.DataArray(labels, coords, where.dims, PLACE))
    return subject.changed(grouped), as_points(places, where)


def score_map(
    subject: Subject,
    metric: str | Metric,
    dim: Dims = None,
    baseline: Baseline = None,
    **style: Any,
) -> Picture:
    metric, where = drawable(metric), subject.plan.pair.obs.horizontal
    if where is None:
        raise InputError(
            "A map needs longitude and latitude, or x and y, and the coordinates are "
            f"{examples(subject.plan.pair.frame.coords, 8)}. Add them with .assign_coords."
        )
    asked = subject.observed_but(where.dims) if dim is None else subject.plan.find_dims(dim)
    if lost := [d for d in asked if d in where.dims]:
        raise InputError(f"A map keeps {examples(lost)}: take that out of dim=.")
    subject, places = (subject, where) if where.is_grid else _by_place(subject, where)
    subject = subject.keeping(places.dims)
    reduced = [*asked, *(d for d in where.dims if d not in places.dims)]
    if baseline is None:
        data = subject.estimates.metrics([metric], reduced).rename({metric.name: "score"})
    else:
        result = subject.compared(metric, baseline, reduced)
        data = result[["difference", "verdict"]].rename(difference="score")
    panels = others(data, *places.dims)

    def draw(data: xr.Dataset, ax: Axes | None) -> Drawn:
        if any(data.sizes[d] != n for d, n in {**places.x.sizes, **places.y.sizes}.items()):
            raise InputError("sel= chooses panels. For a part of the map, use ax.set_xlim.")
        ground, values = MapLayout(places), data.score.values
        canvas = Canvas(data.transpose(..., *places.dims), panels, ax, ground.size)
        default_scale = {} if "norm" in style else _colours(metric, values, baseline is not None)
        projected = {key: style[key] for key in style.keys() & {"transform"}}
        for panel, part in canvas:
            artist = ground.fill(panel, part.score.values, **default_scale | style)
            if baseline is not None:
                ground.stipple(panel, part.verdict.values != 0, **projected)
        below, above = (values < artist.norm.vmin).any(), (values > artist.norm.vmax).any()
        if below and above:
            ends = "both"
        elif below:
            ends = "min"
        else:
            ends = "max" if above else "neither"
        name = described(data.score)
        if baseline is not None:
            name += "; dots: a verdict"
        canvas.colorbar(artist, name, extend=ends)
        ground.label(canvas)
        return canvas.drawn

    return Picture(data, draw, panels)
