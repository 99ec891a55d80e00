"""Several predictions as one `model` dim, scored on the pairs that all of them have."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from xassess.coords.axes import get_variable, is_member
from xassess.coords.dates import Clock
from xassess.coords.directions import DEGREES_PER_TURN, one_turn
from xassess.coords.times import as_valid_time
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, blank, is_present, stack
from xassess.pairing import forecasts, periods, resampling
from xassess.pairing.align import align
from xassess.pairing.dates import DateRule
from xassess.pairing.names import common_names
from xassess.pairing.operands import conform
from xassess.pairing.options import Options
from xassess.pairing.pair import MODEL, Pair, Sides
from xassess.pairing.pairer import start_pair
from xassess.pairing.report import DimPairing
from xassess.pairing.resampling import Resampling
from xassess.pairing.side import Side, in_units_of

_BASELINE = "__baseline__"
_EVERY_MODEL = "__every_model__"


def _any_present(depth: int, values: Array) -> Array:
    return np.asarray(is_present(values).any(axis=tuple(range(depth))))


def _all_true(present: Array) -> Array:
    return np.asarray(present.all(axis=0))


def _with_gaps_of(field: Field, other: Field) -> Field:
    """The field, missing where the other is: in all of its members, or in any of its models."""
    further = [dim for dim in other.sizes if dim not in field.sizes]
    hidden = {dim: f"__{dim}_of_gaps__" for dim in further}
    members = tuple(hidden[dim] for dim in further if dim != MODEL)
    present = MappedArray(partial(_any_present, len(members)), (other.rename(hidden),), members)
    if MODEL in further:
        present = MappedArray(_all_true, (present,), (hidden[MODEL],))
    return MappedArray(blank, (field, present))


def _resampled(pred: Side, obs: Side, rule: Resampling) -> tuple[Side, Side]:
    """Paired sides on periods. Series have the same dates, so their periods are found once."""
    if obs.times.is_forecast:
        obs, pred = (
            periods.forecast_over_periods(side, rule, from_midnight=resampling.is_in_days(side))
            for side in (obs, pred)
        )
        return pred, obs
    found = periods.periods_of_series(obs, rule, obs.axis("time").starts)
    obs = found.combine(obs, rule.how).with_coords(found.labels)
    return found.combine(pred, rule.how).with_frame(obs.frame), obs


def _next_step(pair: Pair, observed: Field) -> Pair:
    """The pair after its next resampling, on the steps that these observations have."""
    rule, *pending = pair.pending
    pred = replace(pair.pred, field=_with_gaps_of(pair.pred.field, observed))
    pred, obs = _resampled(pred, replace(pair.obs, field=observed), rule)
    report = pair.report
    if not pending:
        pred, note = in_units_of(pred, obs, pair.options.units)
        report = report if note is None else replace(report, notes=(*report.notes, note))
    sizes = {**pred.sizes, **obs.sizes}
    dims = {d: replace(old, matched=obs.extent(d, sizes[d])) for d, old in report.dims.items()}
    report = replace(report, dims=dims)
    return replace(
        pair, pred=pred.with_frame(obs.frame), obs=obs, pending=tuple(pending), report=report
    )


def _on_labels_of(pair: Pair, other: Pair, field: Field) -> Field:
    if other is pair:
        return field
    side = replace(other.pred, field=field)
    apart = field.sizes.keys() - other.obs.sizes.keys()
    return conform(pair, side, "pred", may_lack=True, may_add_dims=True, apart=apart)[0].field


def _stamped_alike(pairs: dict[Hashable, Pair]) -> dict[Hashable, Pair]:
    """A prediction with the observed stamps has kept them, where others got their steps' starts."""
    first, *others = pairs.values()
    step = first.pending[0].given_step
    if not others or first.times.is_forecast or step is None or step.months:
        return pairs
    moved = [k for k, pair in pairs.items() if (pair.obs.axis("time").ticks % step.ticks).any()]
    if len(moved) == len(pairs) or (rule := resampling.to_starts_of(step)) is None:
        return pairs
    return pairs | {
        k: _next_step(replace(pairs[k], pending=(rule, *first.pending)), pairs[k].obs.field)
        for k in moved
    }


def over_common_steps(pairs: dict[Hashable, Pair], have_own_obs: bool) -> dict[Hashable, Pair]:
    """The pairs of several predictions, with nothing pending."""
    while waiting := [pair for pair in pairs.values() if pair.pending]:
        pending = max((pair.pending for pair in waiting), key=len)
        group = {label: pair for label, pair in pairs.items() if pair.pending == pending}
        # A series can be read at a forecast's valid times, but not the reverse.
        is_forecast = max(pair.times.is_forecast for pair in group.values())
        group = {label: p for label, p in group.items() if p.times.is_forecast == is_forecast}
        group = _stamped_alike(group)
        first = next(iter(group.values()))
        observed = first.obs.field
        for pair in group.values():
            observed = _with_gaps_of(observed, _on_labels_of(first, pair, pair.pred.field))
            if have_own_obs:
                observed = _with_gaps_of(observed, _on_labels_of(first, pair, pair.obs.field))
        for label, pair in group.items():
            common = _on_labels_of(pair, first, observed)
            obs = _with_gaps_of(pair.obs.field, common) if have_own_obs else common
            pairs = pairs | {label: _next_step(pair, obs)}
    return pairs


def _where_all_present(obs: Array, *preds: Array) -> Array:
    present: Array | np.bool_ = np.True_
    for pred in preds:
        is_like_obs = obs.dtype.kind == "f" and pred.shape[pred.ndim - obs.ndim :] == obs.shape
        if is_like_obs and pred.dtype.kind in "biuf" and not np.isnan(pred.max()):
            continue  # the usual case, which needs no copy
        has_value = is_present(pred)
        present = present & (has_value.all(axis=0) if has_value.ndim > obs.ndim else has_value)
    return obs if present is np.True_ else blank(obs, present)


def on_common_pairs(obs: Field, *preds: Field) -> Field:
    """The observations, missing wherever any model is."""
    if len(preds) == 1 and preds[0].sizes.get(MODEL, 1) == 1:
        return obs
    every = tuple(
        pred.rename({MODEL: _EVERY_MODEL}) if MODEL in pred.sizes else pred for pred in preds
    )
    return MappedArray(_where_all_present, (obs, *every), (_EVERY_MODEL,))


def _has_same_labels(pair: Pair, other: Pair) -> bool:
    indexes = other.frame.indexes
    return (
        pair.sizes == other.sizes
        and all(
            name in indexes and index.equals(indexes[name])
            for name, index in pair.frame.indexes.items()
        )
        and not any("location" in note for dim in other.report.dims.values() for note in dim.notes)
    )


def _narrowed(pair: Pair, other: Pair) -> Pair:
    """The pair on those of its labels that the other has too, in that one's order."""
    alignment = align(pair.pred, other.pred, DateRule(on_periods=True))
    pred, obs = pair.pred, pair.obs
    for dim, positions in alignment.positions.items():
        found = positions[positions >= 0]
        pred, obs = pred.take(dim, found), obs.take(dim, found) if dim in obs.sizes else obs
    return replace(pair, pred=pred, obs=obs.with_frame(pred.frame))


def _renamed(pair: Pair, pred: Side, obs: Side, names: dict[Hashable, Hashable]) -> Pair:
    """The pair with these sides, whose dims have other names."""
    dims = {names.get(dim, dim): report for dim, report in pair.report.dims.items()}
    return replace(
        pair,
        pred=pred,
        obs=obs,
        observed_dims=tuple(names.get(dim, dim) for dim in pair.observed_dims),
        aliases={old: names.get(new, new) for old, new in pair.aliases.items()} | names,
        report=replace(pair.report, dims=dims),
        scalar_dims=tuple(names.get(dim, dim) for dim in pair.scalar_dims),
    )


def _as_series(pair: Pair) -> Pair:
    """A forecast of one lead as a plain series, labelled by its valid times."""
    pred, obs = forecasts.as_series(pair.pred), forecasts.as_series(pair.obs)
    time = pair.given.obs.time if pair.given.obs.time in pair.given.obs.sizes else pred.time
    names = {pred.time: time}
    return _renamed(pair, pred.rename(names), obs.rename(names), {pair.times.start_dim: time})


def _like_forecast(pair: Pair, forecast: Pair, has_own_obs: bool) -> Pair:
    """A prediction on plain time, read at a forecast's valid times."""
    series = pair.pred.with_frame(as_valid_time(pair.frame, pair.pred.time))
    extra_dims = [
        dim for dim in series.sizes if dim not in pair.obs.sizes and dim != pair.times.lead_dim
    ]
    side, guards = conform(forecast, series, "pred", may_lack=True, apart=extra_dims)
    theirs = forecast.pred.sizes.keys() - forecast.obs.sizes.keys()
    frame = forecast.frame.drop_dims(theirs, errors="ignore").drop_vars(extra_dims, errors="ignore")
    frame = frame.assign_coords(
        {dim: series.frame[dim].variable for dim in extra_dims if dim in series.frame}
    )
    dims = {dim: report for dim, report in forecast.report.dims.items() if dim not in theirs}
    report = replace(
        forecast.report, dims={dim: pair.report.dims[dim] for dim in extra_dims} | dims
    )
    pred, obs = side.with_frame(frame), forecast.obs.with_frame(frame)
    if has_own_obs:
        analysis = pair.obs.with_frame(series.frame.drop_dims(extra_dims, errors="ignore"))
        obs = conform(forecast, analysis, "pred", may_lack=True)[0].with_frame(frame)
    return replace(forecast, pred=pred, obs=obs, guards=pair.guards + guards, report=report)


def _with_names_of(pair: Pair, other: Pair) -> Pair:
    """With the other's names for start dates, leads and members."""
    names = common_names(pair.pred, other.pred)
    members = [
        [dim for dim in p.pred.sizes if is_member(dim) and dim not in p.obs.sizes]
        for p in (pair, other)
    ]
    names |= dict(zip(*members, strict=False))
    names = {old: new for old, new in names.items() if old != new}
    if not names:
        return pair
    pred = pair.pred.rename(names)
    return _renamed(pair, pred, pair.obs.rename(names), names)


def _on_one_kind_of_time(pairs: dict[Hashable, Pair], have_own_obs: bool) -> dict[Hashable, Pair]:
    """Models are compared at the same valid times, whichever of them are forecasts."""
    first = next(iter(pairs.values()))
    if not all(forecasts.have_one_lead(first.pred, pair.pred) for pair in pairs.values()):
        pairs = {
            label: _as_series(pair)
            if pair.times.is_forecast and pair.times.lead_dim is None and pair.times.start_dim
            else pair
            for label, pair in pairs.items()
        }
    if (forecast := next((p for p in pairs.values() if p.times.is_forecast), None)) is not None:
        pairs = {
            label: pair
            if pair.times.is_forecast or not pair.pred.has_time
            else _like_forecast(pair, forecast, have_own_obs)
            for label, pair in pairs.items()
        }
    widest = forecast or max(pairs.values(), key=lambda pair: len(pair.sizes))
    return {label: _with_names_of(pair, widest) for label, pair in pairs.items()}


def _with_all_members(pairs: dict[Hashable, Pair]) -> dict[Hashable, Pair]:
    """Ensembles of other sizes are filled up with missing members, so that none loses any."""
    sizes: dict[Hashable, set[int]] = {}
    for pair in pairs.values():
        for dim in pair.pred.sizes.keys() - pair.obs.sizes.keys():
            if is_member(dim):
                sizes.setdefault(dim, set()).add(pair.sizes[dim])

    def filled(pair: Pair, dim: Hashable, n: int) -> Pair:
        positions = np.where(np.arange(n) < pair.sizes[dim], np.arange(n), -1)
        pred = pair.pred.gather(dim, xr.Variable((dim,), positions))
        return replace(pair, pred=pred, obs=replace(pair.obs, frame=pred.frame))

    for dim, member_counts in sizes.items():
        having = [pair for pair in pairs.values() if dim in pair.sizes]
        if not all(_has_same_labels(having[0], other) for other in having[1:]):
            pairs = {
                k: filled(pair, dim, max(member_counts)) if dim in pair.sizes else pair
                for k, pair in pairs.items()
            }
    return pairs


def _in_units_of_first(pairs: dict[Hashable, Pair]) -> dict[Hashable, Pair]:
    """Models with their own analyses are still scored in one unit."""
    first = next(iter(pairs.values()))

    def converted(side: Side) -> Side:
        return in_units_of(side, first.obs, first.options.units)[0]

    return {k: replace(p, pred=converted(p.pred), obs=converted(p.obs)) for k, p in pairs.items()}


def _stacked(pairs: dict[Hashable, Pair], observed_by: Hashable) -> Pair:
    """The predictions side by side, against the observations of one pair, or of each for None."""
    pairs = _with_all_members(pairs)
    first, *rest = pairs.values()
    widest = max(pairs.values(), key=lambda pair: len(pair.sizes))
    for pair in pairs.values():
        if MODEL in pair.sizes:
            raise InputError(
                f"{pair.pred.label} has a dim {MODEL!r} already: assess it by itself, or select "
                "one model."
            )
        if not pair.sizes.keys() <= widest.sizes.keys():
            raise InputError(
                f"{pair.pred.label} on {tuple(pair.sizes)} cannot stand beside the other "
                f"predictions, on {tuple(widest.sizes)}, along a new dim {MODEL!r}. Give them the "
                "same dims."
            )
    if not all(_has_same_labels(first, other) for other in rest):
        for other in rest:
            first = _narrowed(first, other)
        rest = [_narrowed(other, first) for other in rest]
    each = [first, *rest]
    guards = tuple(guard for pair in each for guard in pair.guards)
    for other in rest:
        if first.times.is_forecast:
            guards += forecasts.require_same_valid_times(first.pred, other.pred)
    widest = max(each, key=lambda pair: len(pair.sizes))
    frame = widest.frame.assign_coords({MODEL: list(pairs)})
    models = tuple(pair.pred for pair in each)
    stacked = stack([model.field for model in models], MODEL)
    pred = replace(first.pred, label="pred", field=stacked, frame=frame)
    if observed_by is None:
        analyses = stack([pair.obs.field for pair in each], MODEL)
        shared_gaps = on_common_pairs(analyses, analyses)
        obs, models = replace(first.obs, label="obs", field=shared_gaps, frame=frame), ()
    else:
        obs = each[list(pairs).index(observed_by)].obs.with_frame(frame)

    labels = pred.extent(MODEL)
    dims: dict[Hashable, DimPairing] = {MODEL: DimPairing(labels, None, labels)}
    for dim, dim_report in widest.report.dims.items():
        notes = [
            (label, note)
            for label, pair in pairs.items()
            if dim in pair.report.dims
            for note in pair.report.dims[dim].notes
        ]
        dims[dim] = replace(
            dim_report, matched=obs.extent(dim, widest.sizes[dim]), notes=_merged(notes, len(pairs))
        )
    notes = [(label, note) for label, pair in pairs.items() for note in pair.report.notes]
    report = replace(
        widest.report,
        title=f"{len(pairs)} predictions against {obs.label}",
        dims=dims,
        notes=_merged(notes, len(pairs)),
    )
    aliases = {old: new for pair in each for old, new in pair.aliases.items()}
    return replace(
        widest, pred=pred, obs=obs, aliases=aliases, guards=guards, report=report, models=models
    )


def _merged(notes: list[tuple[Hashable, str]], n_models: int) -> tuple[str, ...]:
    """Each note once, with the models that it is about unless those are all."""
    about: dict[str, list[str]] = {}
    for label, note in notes:
        about.setdefault(note, []).append(str(label))
    return tuple(
        note if len(models) == n_models else f"{', '.join(models)}: {note}"
        for note, models in about.items()
    )


def _options_by_model(preds: dict[Hashable, Side], options: Options) -> dict[Hashable, Options]:
    """`init=` and `lead=` must name a variable of some prediction, if not of all."""
    if options.init is None and options.lead is None:
        return dict.fromkeys(preds, options)
    known = [pred.frame if pred.source is None else pred.source for pred in preds.values()]
    for argument, name in (("init", options.init), ("lead", options.lead)):
        if name is not None and not any(name in ds.variables for ds in known):
            get_variable(known[0], name, argument)
    has_lead = {k: p.times.lead is not None or options.lead in p.frame for k, p in preds.items()}
    # Beside a forecast, a model without a lead is on valid times.
    of_series = replace(options, init=None) if any(has_lead.values()) else options
    return {label: options if has_lead[label] else of_series for label in preds}


def _is_grid(side: Side) -> bool:
    return side.horizontal is not None and side.horizontal.is_grid


def _pair_all(
    sides: Sides, options: Options, baseline: tuple[Side, Options] | None = None
) -> tuple[Pair, Pair | None]:
    """The pair of all predictions, and that of a baseline, whose gaps then count for `time=`."""
    obs, stated = sides.obs, [pred.units for pred in sides.preds.values() if pred.units]
    if obs.units is None and len(set(stated)) > 1:  # so that the models are held to one unit
        obs = replace(obs, attrs={**obs.attrs, "units": stated[0]})
    if len(sides.preds) > 1:
        every = [*sides.preds.values(), *(sides.analyses or {None: obs}).values()]
        frames, owners = [side.frame for side in every], [side.label for side in every]
        options = replace(options, clock=Clock.of(frames, owners, by_days=options.is_by_days))
    by_model = _options_by_model(sides.preds, options)
    if options.interp and any(map(_is_grid, sides.preds.values())):
        at_points = [label for label, pred in sides.preds.items() if not _is_grid(pred)]
        by_model |= {label: replace(by_model[label], interp=None) for label in at_points}
    observed = sides.analyses or dict.fromkeys(sides.preds, obs)
    started = {k: start_pair(pred, observed[k], by_model[k]) for k, pred in sides.preds.items()}
    if any(pair.obs.cube is not None for pair in started.values()):
        for label in [label for label, pair in started.items() if pair.obs.cube is None]:
            as_cubes = replace(by_model[label], as_cubes=True)
            started[label] = start_pair(sides.preds[label], observed[label], as_cubes)
    pairs = dict(started)
    if baseline is not None:
        pairs[_BASELINE] = start_pair(baseline[0], obs, baseline[1])
    pairs = over_common_steps(pairs, sides.analyses is not None)
    of_baseline = pairs.pop(_BASELINE, None)
    if None in pairs:
        return pairs[None], of_baseline

    def completeness(label: Hashable) -> tuple[bool, int, int]:
        """The observations to use are on all dims, and have the gaps of models of their step."""
        pair = started[label]
        return pair.times.is_forecast, len(pair.pending), len(pair.obs.sizes)

    have_own_obs = sides.analyses is not None
    pairs = _on_one_kind_of_time(_in_units_of_first(pairs) if have_own_obs else pairs, have_own_obs)
    stacked = _stacked(pairs, None if have_own_obs else max(started, key=completeness))
    return replace(stacked, given=sides, options=options), of_baseline


def pair_models(sides: Sides, options: Options) -> Pair:
    return _pair_all(sides, options)[0]


def on_circle(pair: Pair, period: float | None) -> Pair:
    """The same pair of directions. It is made afresh, since pairing may have averaged them."""
    if period == DEGREES_PER_TURN:
        period = one_turn(pair.obs.attrs)
    obs = replace(pair.given.obs, period=period)
    preds = {label: replace(pred, period=None) for label, pred in pair.given.preds.items()}
    analyses = {k: replace(side, period=period) for k, side in (pair.given.analyses or {}).items()}
    return pair_models(Sides(obs, preds, analyses or None), pair.options)


def pair_with_baseline(pair: Pair, baseline: Side, options: Options) -> tuple[Pair, Side]:
    """A baseline that has gone through these options, and the pair on the steps that it has too."""
    alone = start_pair(baseline, pair.given.obs, options)
    if not alone.pending:
        return pair, alone.pred
    again, of_baseline = _pair_all(pair.given, pair.options, (baseline, options))
    assert of_baseline is not None
    return again, of_baseline.pred
