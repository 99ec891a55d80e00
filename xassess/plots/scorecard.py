"""The scorecard: how models differ from a baseline, by variable, level, lead and region."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import ceil, prod
from typing import Any, NamedTuple

import dask
import matplotlib
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from xassess.bootstrap import comparison
from xassess.bootstrap.settings import Bootstrap
from xassess.coords.axes import level_kind
from xassess.drawing.canvas import Canvas, Drawn, Picture, labelled, others, selected
from xassess.drawing.text import Ruler, label, literal, name_ticks, number, short, with_units
from xassess.engine.plan import Plan
from xassess.engine.regions import REGION
from xassess.errors import InputError, examples, shown
from xassess.fields import Array
from xassess.metrics.catalogue import fair_form
from xassess.metrics.metric import Dims, Metric
from xassess.metrics.relative import has_interior_best
from xassess.pairing.pair import MODEL
from xassess.plans import Plans
from xassess.plots.subject import Subject
from xassess.scoring import Baseline

SCORE, VARIABLE, ROW = "score", "variable", "__row__"
#: By verdict, from -1.
VERDICTS = ("worse", "undecided", "better")
_SIGNS, _MARKERS = ("▼ ", "", "▲ "), {1: "^", -1: "v"}
_FILLS = ("#F2B38A", "#F2F2F2", "#92C5DE")
_PERCENT_STEPS = (-50, -20, -10, -5, -2, -1, 1, 2, 5, 10, 20, 50)
_MAX_COLUMNS, _MAX_ROWS = 250, 200
_MAX_CELLS = 200_000
# Beyond so many inches numbers give way to marks, and beyond so many rows panels take over.
_WRITTEN_WIDTH, _ROWS_IN_A_PANEL = 12, 60
_LETTERS = 36


def _name_of(metric: Metric, units: object, is_relative: bool) -> str:
    """What is compared: the score, or its distance from the best value."""
    name = f"fair {short(metric.name)}" if metric.variant == "fair" else short(metric.name)
    if has_interior_best(metric):
        name = f"|{name} − {metric.best:g}|" if metric.best else f"|{name}|"
    elif is_relative and metric.best:
        name = f"{metric.best:g} − {name}"
    return name if is_relative else with_units(name, units)


def comparisons(
    plan: Plan, metrics: Sequence[Metric], settings: Bootstrap | None, is_relative: bool = False
) -> xr.Dataset:
    """The results of `compare` for a plan with a baseline, from one pass, along a dim `score`."""
    if plan.kind == "classes" and (by_class := [m.name for m in metrics if "label" in m.dims]):
        raise InputError(
            f"{by_class[0]} has one value per class: pass "
            f"xa.catalogue.{by_class[0]}(average='macro')."
        )
    metrics = [
        fair_form(metric, is_ensemble=plan.member is not None)
        for metric in list(filter(plan.has_meaning_for, metrics)) or metrics
    ]
    results = {}
    for spans in dict.fromkeys(metric.spans for metric in metrics):
        part = [metric for metric in metrics if metric.spans == spans]
        found = comparison.compare_each(
            plan.for_metrics(part), part, settings or Bootstrap(), with_change=is_relative
        )
        for metric, result in zip(part, found, strict=True):
            name = _name_of(metric, result.difference.attrs.get("units"), is_relative)
            results[name if name not in results else f"{name} {metric.name}"] = (
                result.assign_coords({comparison.BETTER_SIGN: comparison.better_sign(metric)})
            )
    joined = xr.concat(
        results.values(), SCORE, coords=[comparison.BETTER_SIGN], compat="override", join="exact"
    )
    return joined.assign_coords({SCORE: list(results)})


def _selected(
    results: Mapping[Hashable, xr.Dataset], sel: Mapping[Any, Any]
) -> dict[Hashable, xr.Dataset]:
    """Each variable takes the labels of the dims that it has."""
    wanted = dict(sel)
    names = list(map(str, np.atleast_1d(wanted.pop(VARIABLE, list(map(str, results))))))
    known = {dim for result in results.values() for dim in result.dims}
    if unknown := [*(set(names) - set(map(str, results))), *(wanted.keys() - known)]:
        raise InputError(
            f"sel= names {examples(unknown)}, but the scorecard has the variables "
            f"{examples(results, 12)} on {examples(known, 8)}."
        )
    chosen = {}
    for name, result in results.items():
        if str(name) in names:
            of_variable = {dim: labels for dim, labels in wanted.items() if dim in result.dims}
            chosen[name] = selected(result, of_variable, list(result.dims))
    return chosen


@dataclass(frozen=True)
class _Layout:
    across: Hashable
    panels: list[Hashable]

    @classmethod
    def of(cls, results: Sequence[xr.Dataset], lead: Hashable, has_one_axes: bool) -> "_Layout":
        """Leads run across, or else models. Regions are panels, and all else makes the rows."""
        sizes = {dim: n for result in results for dim, n in result.sizes.items()}
        shared = [
            dim
            for dim in others(results[0], SCORE, MODEL)
            if all(dim in result.dims for result in results)
            and not level_kind(dim, results[0].variables[dim])
        ]
        if lead in sizes:
            across = lead
        elif sizes.get(MODEL, 1) > 1:
            across = MODEL
        else:
            across = [*sorted(shared, key=lambda dim: dim == REGION), SCORE][0]
        if has_one_axes:
            return cls(across, [])
        panels: list[Hashable] = [REGION] if REGION in shared and across != REGION else []
        for dim in (MODEL, *shared):
            n_rows = sum(
                prod(n for d, n in result.sizes.items() if d not in (across, *panels))
                for result in results
            )
            if n_rows > _ROWS_IN_A_PANEL and sizes.get(dim, 1) > 1 and dim not in (across, *panels):
                panels.append(dim)
        return cls(across, panels)


def _row_names(
    name: Hashable, result: xr.Dataset, down: list[Hashable], of_scores: bool
) -> list[str]:
    """Such as "new, z 500 hPa, RMSE". The model and the score are named where there are several."""
    words: dict[Hashable, list[str]] = {}
    for dim in down:
        labels, units = result.variables[dim], result[dim].attrs.get("units")
        if level_kind(dim, labels) and name:
            words[dim] = [f"{shown(value)} {units or ''}".strip() for value in labels.values]
        else:
            words[dim] = [label(dim, value, units) for value in labels.values]
    names = []
    for combination in product(*words.values()):
        row = dict(zip(down, combination, strict=True))
        model, score = row.pop(MODEL, ""), row.pop(SCORE, "")
        parts = [
            model if result.sizes.get(MODEL, 1) > 1 else "",
            f"{name or ''} {', '.join(row.values())}".strip(),
            score if of_scores else "",
        ]
        names.append(", ".join(filter(None, parts)) or model or score)
    return names


def _in_rows(results: Mapping[Hashable, xr.Dataset], layout: _Layout) -> xr.Dataset:
    """All variables along one dim of rows."""
    scores = {name for result in results.values() for name in result[SCORE].values.tolist()}
    drawn, parts = [layout.across, *layout.panels], []
    for name, result in results.items():
        rest = [dim for dim in drawn if dim in result.dims]
        down = sorted(others(result, *rest), key=lambda dim: (dim != MODEL, dim != SCORE))
        names = _row_names(name, result, down, of_scores=len(scores) > 1)
        shape = len(names), *(result.sizes[dim] for dim in rest)
        variables = {
            key: ((ROW, *rest), array.transpose(*down, *rest).values.reshape(shape))
            for key, array in result.data_vars.items()
        }
        of_rows = {"name": (ROW, names), VARIABLE: (ROW, [str(name)] * len(names))}
        parts.append(xr.Dataset(variables, {dim: result[dim].variable for dim in rest} | of_rows))
    data = xr.concat(parts, ROW, join="outer", data_vars="all", coords="minimal", compat="override")
    # Joining sorts labels, but names stay in the order in which they were given.
    for dim in drawn:
        if data[dim].dtype.kind in "OU":
            given = (x for part in parts for x in part.indexes.get(dim, ()))
            data = data.sel({dim: list(dict.fromkeys(given))})
    return data.assign_attrs(score=scores.pop() if len(scores) == 1 else "")


def _name_columns(panel: Axes, labels: xr.DataArray, is_lead: bool, inches: float) -> str:
    """Returns the name of the axis."""
    if not is_lead:
        name_ticks(panel, [shown(value) for value in labels.values], 11 * inches)
        return "" if labels.name in (SCORE, MODEL, REGION) else str(labels.name)
    ruler = Ruler(labels.rename("lead").assign_attrs(long_name="lead"))
    at = np.arange(len(ruler.x))
    room = max(int(inches / 0.3), 2)
    if len(at) > room and (is_whole := ruler.x % 1 == 0).sum() > 1:
        at = at[is_whole]
    at = at[:: ceil(len(at) / room)]
    panel.set_xticks(at, [f"{x:g}" for x in ruler.x[at]])
    return ruler.name


def _mark(
    panel: Axes, values: Array, verdicts: Array, is_dark: Array, text: Any, size: float
) -> None:
    """Numbers where `text` writes them, and else a triangle for each verdict."""
    colours = np.where(is_dark, "white", "black")
    if text is not None:
        for (i, j), value in np.ndenumerate(values):
            written = _SIGNS[verdicts[i, j] + 1] + text(value)
            panel.text(j, i, written, ha="center", va="center", size="small", color=colours[i, j])
        return
    for verdict, marker in _MARKERS.items():
        rows, columns = np.nonzero(verdicts == verdict)
        panel.scatter(
            columns, rows, size, colours[rows, columns].tolist(), marker=marker, linewidths=0
        )


def _percent(value: float) -> str:
    if not np.isfinite(value):
        return "–"
    return f"{value:+.{0 if abs(value) >= 9.95 else 1}f}".replace("-", "−")


class _Sizes(NamedTuple):
    """In inches."""

    is_written: bool
    column: float
    panel: tuple[float, float]
    names: float

    @classmethod
    def of(cls, data: xr.Dataset, layout: _Layout) -> "_Sizes":
        is_relative, columns = "change" in data, data[layout.across].values
        n_panels = prod(data.sizes[dim] for dim in layout.panels)
        longest = max(map(len, data["name"].values))
        column, row = 0.58 if is_relative else 0.95, 0.42 if longest > _LETTERS else 0.28
        is_written = column * len(columns) * min(n_panels, 3) <= _WRITTEN_WIDTH
        if not is_written:
            column = float(np.clip((9 if n_panels == 1 else 3) / len(columns), 0.085, 0.3))
            row -= 0.09
        width, height = max(column * len(columns), 1.4), row * data.sizes[ROW]
        if n_panels > 1:
            panel = width + 0.1, max(height, 2.2 if is_relative and n_panels < 5 else 0) + 0.3
        else:
            are_upright = not is_written and columns.dtype.kind in "OU"
            below = 0.07 * min(max(map(len, map(str, columns))), 24) if are_upright else 0
            # A colour bar needs some height, and a lone panel is drawn a quarter larger.
            panel = 0.8 * width, 0.8 * (max(height, 2 if is_relative else 0) + 0.7 + below)
        return cls(is_written, column, panel, 0.6 + 0.07 * min(longest, _LETTERS))


def _draw(layout: _Layout, is_lead: bool, title: str, data: xr.Dataset, ax: Axes | None) -> Drawn:
    is_relative, names = "change" in data, data["name"].values.tolist()
    n_columns, sizes = data.sizes[layout.across], _Sizes.of(data, layout)
    canvas = Canvas(data, layout.panels, ax, sizes.panel)
    canvas.widen(sizes.names)
    if is_relative:
        colours: Any = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.8")
        norm: Normalize = BoundaryNorm(_PERCENT_STEPS, colours.N, extend="both")
    else:
        colours, norm = ListedColormap(_FILLS), Normalize(-1, 1)
    text = (_percent if is_relative else partial(number, sign="+")) if sizes.is_written else None
    edges = [np.arange(n + 1) - 0.5 for n in (n_columns, len(names))]
    starts = np.flatnonzero(data[VARIABLE].values[1:] != data[VARIABLE].values[:-1]) + 0.5
    for panel, part in canvas:
        part = part.transpose(ROW, layout.across)
        verdicts = np.nan_to_num(part.verdict.values).astype(int)
        values = part["change" if is_relative else "difference"].values
        shaded = np.ma.masked_invalid(values) if is_relative else verdicts
        mesh = panel.pcolormesh(*edges, shaded, cmap=colours, norm=norm, ec="white", lw=0.4)
        is_dark = is_relative & (abs(values) >= 20)
        _mark(panel, values, verdicts, is_dark, text, min(43 * sizes.column, 5.5) ** 2)
        panel.hlines(starts, -0.5, n_columns - 0.5, "white", linewidth=2)
        across = _name_columns(panel, data[layout.across], is_lead, sizes.column * n_columns)
        panel.set_yticks(range(len(names)), [literal(name, _LETTERS, 2) for name in names])
        panel.set(xlim=(-0.5, n_columns - 0.5), ylim=(len(names) - 0.5, -0.5))
        panel.tick_params(length=0, labelsize="small")
        panel.spines[:].set_visible(False)
    title = literal(", ".join(filter(None, [data.attrs["score"], title])), 70)
    if len(canvas.axes) > 1:
        canvas.figure.suptitle(title, fontsize="medium")
    else:
        region = canvas.axes[0].get_title()
        canvas.axes[0].set_title(f"{region}: {title}" if region else title, fontsize="medium")
    canvas.label(across, "")
    keys: list[tuple[Artist, str]]
    if is_relative:
        canvas.colorbar(mesh, "change (%); blue is better", ticks=_PERCENT_STEPS)
        keys = [
            (Line2D([], [], color="black", marker=marker, linestyle=""), VERDICTS[verdict + 1])
            for verdict, marker in _MARKERS.items()
        ]
    else:
        fills = zip(_FILLS, _SIGNS, VERDICTS, strict=True)
        keys = [(Patch(color=fill), sign + name) for fill, sign, name in reversed(list(fills))]
    canvas.legend(keys)
    return canvas.drawn


def card(
    results: Mapping[Hashable, xr.Dataset],
    lead: Hashable = None,
    title: str = "model − baseline",
    has_one_axes: bool = False,
) -> Picture:
    """Of `comparisons` in memory, by variable."""
    results = {name: labelled(result) for name, result in results.items()}
    layout = _Layout.of(list(results.values()), lead, has_one_axes)
    data = _in_rows(results, layout)
    if data.sizes[layout.across] > _MAX_COLUMNS or data.sizes[ROW] > _MAX_ROWS:
        raise InputError(
            f"This scorecard has {data.sizes[ROW]:,} rows and {data.sizes[layout.across]:,} "
            f"columns, along {layout.across!r}, and the limits are {_MAX_ROWS} and {_MAX_COLUMNS}. "
            "Choose with sel=, or add a dim to dim=."
        )
    return Picture(data, partial(_draw, layout, layout.across == lead, title), layout.panels)


def _default_metrics(plans: Plans, name: Hashable, is_relative: bool) -> list[Metric]:
    """A percentage of a bias near 0 says little, and that of 1 − R² only repeats the RMSE's."""
    metrics = Subject(plans.only(name)).comparable
    telling = [m for m in metrics if not has_interior_best(m) and m.name != "r2"]
    return telling if is_relative and telling else metrics


def _all_but_levels(plans: Plans) -> list[Hashable] | None:
    pairs = [plan.pair for plan in plans.by_variable.values()]
    dims = [
        dim
        for pair in pairs
        for dim in pair.observed_dims
        if dim not in pair.frame.variables or not level_kind(dim, pair.frame.variables[dim])
    ]
    return list(dict.fromkeys(dims)) or None


def scorecard(
    plans: Plans,
    metrics: Sequence[Metric] | None,
    baseline: Baseline,
    dim: Dims,
    is_relative: bool,
    sel: Mapping[Any, Any] | None,
    ax: Axes | None,
) -> Drawn:
    wanted = {n: metrics or _default_metrics(plans, n, is_relative) for n in plans.by_variable}
    every = [metric for of_variable in wanted.values() for metric in of_variable]
    against = plans.changed(lambda plan: comparison.against(plan, every, baseline))
    results = against.results(
        lambda name, plan: labelled(comparisons(plan, wanted[name], plans.bootstrap, is_relative)),
        _all_but_levels(plans) if dim is None else dim,
    )
    results = _selected(results, sel or {})
    if (n := sum(result.verdict.size for result in results.values())) > _MAX_CELLS:
        raise InputError(f"This scorecard has {n:,} cells. Choose with sel=, or add a dim to dim=.")
    (results,) = dask.compute(results)
    confidence = (plans.bootstrap or Bootstrap()).confidence
    results = dict(
        zip(results, comparison.judged_together(list(results.values()), confidence), strict=True)
    )
    if not plans.as_datasets or len(plans.by_variable) == 1:
        results = {None: next(iter(results.values()))}
    other = baseline if isinstance(baseline, str) else "baseline"
    models = {str(m) for result in results.values() for m in result.indexes.get(MODEL, ["model"])}
    model = models.pop() if len(models) == 1 else "model"
    title = f"{model} against {other}" if is_relative else f"{model} − {other}"
    lead = next(filter(None, (p.pair.times.lead_dim for p in plans.paired.values())), None)
    return card(results, lead, title, ax is not None).show(ax)
