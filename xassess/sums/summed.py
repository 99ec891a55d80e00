"""The sums of one variable, and making them from a plan."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import xarray as xr

from xassess.bootstrap.results import OBSERVED_SUM
from xassess.coords.areas import mean_cell_area, unsized_axes
from xassess.coords.axes import bounds_names, labels_its_source
from xassess.coords.calendars import holds_dates
from xassess.engine.classes import plain_edges
from xassess.engine.job import ArrayOrLazy, Output
from xassess.engine.plan import Plan
from xassess.engine.results import Labeller
from xassess.engine.running import run
from xassess.engine.weights import with_areas
from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.catalogue import catalogue, fair_form
from xassess.metrics.metric import Metric
from xassess.pairing.pair import MODEL
from xassess.statistics.base import State
from xassess.sums.coverage import Box, box_of

FIELD = "__field__"
#: The coordinate that holds the areas of cells which the sums keep apart.
CELL_AREA = "summed_cell_area"
_NO_COORDS = xr.Dataset()


class Meaning(NamedTuple):
    """What was summed. Sums add only where all of this is the same."""

    units: str | None
    kind: str
    weighting: str
    #: The comparison, and the whole event in words.
    event: tuple[str, str] | None
    classes: tuple[Any, ...] | None
    classes_are_ordered: bool
    edges: tuple[float, ...] | None
    anomalies: bool
    is_ensemble: bool
    is_vector: bool
    period: float | None
    #: What `time=` brought the values to.
    periods: str
    own_analyses: bool = False
    transform: str = ""
    is_normal: bool = False
    #: Rows or columns whose size cannot be told, and so not weighed against other cells.
    unsized_cells: str = ""


class Details(NamedTuple):
    """What else results need to know. Of two sums that are added, those of the first stay."""

    scores: tuple[str, ...]
    long_name: str | None
    n_members: int
    pred_is_boolean: bool
    min_count: int
    #: The kept dims that a score reduces by default, and the names of those that are summed.
    observed_dims: tuple[str, ...]
    summed_dims: tuple[str, ...]
    aliases: Mapping[str, str]
    #: The dims along which cells of unequal area are still to be pooled.
    area_dims: tuple[str, ...]
    has_quantiles: bool = False


@dataclass(frozen=True)
class Summed:
    meaning: Meaning
    details: Details
    #: The dims that are kept, and their coordinates.
    sizes: Mapping[Hashable, int]
    frame: xr.Dataset
    #: Each as (field, *kept dims).
    summaries: Mapping[State, ArrayOrLazy]
    covered: tuple[Box, ...]
    #: Weights are areas over this mean area, which was taken over so many cells.
    mean_area: float = 1.0
    n_cells: int = 0


@dataclass(frozen=True)
class _AsTheyAre:
    """Finishes a job with its summaries."""

    states: tuple[State, ...]
    groups: tuple[int, ...]
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return [Output((state.n_fields, *self.groups), float) for state in self.states]

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        return list(summaries)


def _require_adding(plan: Plan, metrics: Sequence[Metric]) -> None:
    for metric in metrics:
        depends_on_record = not metric.adds or metric.of_correlation is not None
        if depends_on_record or not all(state.adds for state in metric.states):
            advice = " Give it dry_share= and heavy=." if "seeps" in metric.given else ""
            raise InputError(
                f"{metric.name} needs the whole record at once, so its sums do not add. Leave it "
                f"out, and score it from the data.{advice}"
            )
    if len({metric.spans for metric in metrics}) > 1:
        raise InputError(
            "Scores of each quantile and of whole intervals lie on different dims. Make sums of "
            "each kind apart."
        )
    if plan.anomalies is not None and plan.anomalies.climatology is None:
        raise InputError(
            "Anomalies from each side's own mean depend on the batch, so their sums do not add. "
            "Give one climatology for all batches, with .anomalies(climatology=...)."
        )
    if plan.detrending is not None or plan.debiasing is not None:
        raise InputError(
            "A trend or a bias depends on the batch, so sums after .detrended or .debiased do not "
            "add. Correct the data first."
        )
    if plan.classes is not None and plan.classes.quantiles is not None:
        raise InputError(
            "Classes at each side's own quantiles depend on the batch, so their sums do not add. "
            "Give the same edges for all batches, with .classes(edges=...)."
        )
    if plan.pair.options.common_dates:
        raise InputError(
            "The dates that all leads share depend on the batch, so sums under common_dates=True "
            "do not add. Leave it out."
        )
    if plan.strata or (plan.given_weights and plan.given_weights.strata):
        raise InputError(
            "The weights of a survey's strata depend on all of its samples, so their sums do not "
            "add. Score the whole survey at once."
        )


def _meaning(plan: Plan, weighting: str, uses_areas: bool) -> Meaning:
    classes = plan.class_set if plan.kind == "classes" else None
    edges = plain_edges(classes.rule.edges) if classes else None
    return Meaning(
        units=plan.pair.obs.units,
        kind=plan.kind,
        weighting=weighting,
        event=None if plan.event is None else (plan.event.op, str(plan.event)),
        classes=classes.labels if classes else None,
        classes_are_ordered=classes is not None and classes.is_ordered,
        edges=None if edges is None else tuple(edges[1:-1].tolist()),
        anomalies=plan.anomalies is not None,
        is_ensemble=plan.member is not None,
        is_vector=plan.is_vector,
        period=plan.pair.obs.period,
        periods=", then ".join(map(str, plan.pair.resampled)),
        transform=str(plan.transform or ""),
        is_normal=plan.normal is not None,
        own_analyses=plan.pair.given.analyses is not None,
        unsized_cells=unsized_axes(plan.pair.frame) if uses_areas else "",
    )


def _frame(plan: Plan, dims: Sequence[Hashable]) -> xr.Dataset:
    """The coordinates along the kept dims, with their bounds."""
    frame, times = plan.pair.frame, plan.pair.times
    bounds, variables = bounds_names(frame), {}
    for name, variable in frame.variables.items():
        is_kept = set(variable.dims[:-1] if name in bounds else variable.dims) <= set(dims)
        is_of_batch = not variable.ndim and (
            name in (times.start, times.valid) or labels_its_source(name)
        )
        is_bound_of_date = name in bounds and variable.ndim == 1
        if is_kept and not is_of_batch and not is_bound_of_date:
            variables[name] = variable.compute() if variable.chunks else variable
    added = {name: c for name, c in plan.added_coords.items() if name not in plan.reduced}
    return xr.Dataset(coords=variables | added) if variables or added else _NO_COORDS


def summed(plan: Plan, metrics: Sequence[Metric], keeps_date: bool) -> Summed:
    """`keeps_date` makes a dim of a single date, so that sums of several join along it."""
    _require_adding(plan, metrics)
    names, pair = tuple(metric.name for metric in metrics), plan.pair
    if MODEL in pair.sizes:  # `compare` and `skill` ask for these
        is_ensemble = plan.member is not None
        metrics = [*metrics, *(fair_form(metric, is_ensemble=is_ensemble) for metric in metrics)]
    plan = plan.for_metrics(metrics)
    states = plan.formulas([*metrics, catalogue.count()]).states
    date = pair.frame.variables.get(pair.times.valid)
    keeps_date = keeps_date and date is not None and not date.ndim and holds_dates(date)
    if keeps_date or (plan.kept and pair.times_along(plan.kept) is not None):
        states = (*states, OBSERVED_SUM)  # in which intervals look for an annual cycle
    labeller = Labeller(plan)
    results = run(plan.job(states, _AsTheyAre(states, plan.group_shape)))
    variables = [
        labeller.variable(values, {}, (FIELD,)).transpose(FIELD, ...) for values in results
    ]
    frame = _frame(plan, variables[0].dims)
    observed_dims = [dim for dim in pair.observed_dims if dim in plan.kept]
    if keeps_date and date is not None:
        time = pair.times.valid
        frame = frame.assign_coords({time: date.set_dims([time])})
        variables = [v.set_dims((FIELD, time, *v.dims[1:])) for v in variables]
        observed_dims.append(time)

    weights, mean_area, n_cells = plan.weights, 1.0, 0
    area_dims: tuple[Hashable, ...] = ()
    if weights.has_areas:
        mean_area, n_cells = pair.obs.of_frame("mean area", partial(mean_cell_area, pair.frame))
    elif (
        pair.areas is not None
        and with_areas(pair, plan.given_weights, plan.kept, pair.areas).has_areas
    ):
        areas = pair.areas.relative().compute() * mean_cell_area(pair.frame)[0]
        lost = [dim for dim in areas.dims if dim not in plan.kept]
        frame, area_dims = frame.assign_coords({CELL_AREA: areas.mean(lost)}), pair.areas.dims
    summed_dims = [*plan.reduced, *(n for n in pair.aliases if pair.aliases[n] in plan.reduced)]
    summed_dims += [n for n in ("time", "init", "lead") if plan.dim_called(n) in plan.reduced]
    details = Details(
        scores=names,
        long_name=pair.obs.attrs.get("long_name"),
        n_members=plan.n_members,
        pred_is_boolean=pair.pred.dtype.kind == "b",
        min_count=int(pair.options.min_count),
        observed_dims=tuple(map(str, observed_dims)),
        summed_dims=tuple(dict.fromkeys(map(str, summed_dims))),
        aliases={str(old): str(new) for old, new in pair.aliases.items()},
        has_quantiles=plan.known.has_quantiles,
        area_dims=tuple(map(str, area_dims)),
    )
    box = box_of(pair, plan.sizes)
    return Summed(
        meaning=_meaning(
            plan, weights.description, uses_areas=weights.has_areas or bool(area_dims)
        ),
        details=details,
        sizes={dim: n for dim, n in variables[0].sizes.items() if dim != FIELD},
        frame=frame,
        summaries={state: v.data for state, v in zip(states, variables, strict=True)},
        covered=(box,) if box else (),
        mean_area=mean_area,
        n_cells=n_cells,
    )
