"""Several predictions as one `model` dim, scored on the pairs that all of them have."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Array, Derived, Field, blank, is_present, stack
from xassess.geo.axes import find_time
from xassess.pairing.align import align
from xassess.pairing.operands import conform
from xassess.pairing.options import Options
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.pairer import pair_sides
from xassess.pairing.report import DimPairing, Extent
from xassess.pairing.variables import Sides

MEMBER_NAMES = {
    "member",
    "members",
    "number",
    "realization",
    "realisation",
    "ensemble",
    "ens",
    "member_id",
}
_EVERY_MODEL = "__every_model__"


def _where_all_present(obs: Array, *preds: Array) -> Array:
    present: Any = np.True_
    for pred in preds:
        is_like_obs = obs.dtype.kind == "f" and pred.shape[pred.ndim - obs.ndim :] == obs.shape
        if is_like_obs and pred.dtype.kind in "biuf" and not np.isnan(pred.max()):
            continue  # the usual case, which needs no copy
        own = is_present(pred)
        present = present & (own.all(axis=0) if own.ndim > obs.ndim else own)
    return obs if present is np.True_ else blank(obs, present)


def on_common_pairs(obs: Field, *preds: Field) -> Field:
    """The observations, missing wherever any model is."""
    if len(preds) == 1 and preds[0].sizes.get(MODEL, 1) == 1:
        return obs
    every = tuple(
        pred.rename({MODEL: _EVERY_MODEL}) if MODEL in pred.sizes else pred for pred in preds
    )
    return Derived(_where_all_present, (obs, *every), (_EVERY_MODEL,))


def _has_same_labels(pair: Pair, other: Pair) -> bool:
    indexes = other.frame.indexes
    return (
        pair.sizes == other.sizes
        and all(
            name in indexes and own.equals(indexes[name])
            for name, own in pair.frame.indexes.items()
        )
        and not any("location" in note for own in other.report.dims.values() for note in own.notes)
    )


def _narrowed(pair: Pair, other: Pair) -> Pair:
    """The pair on those of its labels that the other has too, in that one's order."""
    alignment = align(pair.pred, other.pred, on_periods=True)
    pred, obs = pair.pred, pair.obs
    for dim, positions in alignment.positions.items():
        found = positions[positions >= 0]
        pred, obs = pred.take(dim, found), obs.take(dim, found) if dim in obs.sizes else obs
    return replace(pair, pred=pred, obs=replace(obs, frame=pred.frame))


def _on_valid_time(pair: Pair, starts: Hashable, valid: Hashable) -> Pair:
    """A forecast of one lead as a plain series, labelled by its valid times."""
    time = next(name for name, dim in pair.aliases.items() if dim == starts)
    frame = pair.frame.drop_vars([valid]).assign_coords({starts: pair.frame[valid].values})
    names = {} if starts == time else {starts: time}
    pred, obs = (replace(side, frame=frame).rename(names) for side in (pair.pred, pair.obs))
    dims = {names.get(dim, dim): own for dim, own in pair.report.dims.items()}
    observed = tuple(names.get(dim, dim) for dim in pair.observed_dims)
    report = replace(pair.report, dims=dims)
    return replace(
        pair,
        pred=pred,
        obs=obs,
        observed_dims=observed,
        aliases=names,
        report=report,
        forecast=None,
    )


def _like_forecast(pair: Pair, forecast: Pair) -> Pair:
    """A prediction on plain time, read at a forecast's valid times."""
    series = pair.pred.frame[find_time(pair.frame)].assign_attrs(standard_name="time")
    side, guards = conform(
        forecast, pair.pred.with_coords({series.name: series}), "pred", may_lack=True
    )
    pred = replace(side, frame=forecast.frame)
    return replace(forecast, pred=pred, guards=pair.guards + guards)


def _on_one_kind_of_time(pairs: dict[Hashable, Pair]) -> dict[Hashable, Pair]:
    """Models are compared at the same valid times, whichever of them are forecasts."""
    pairs = {
        label: _on_valid_time(pair, *pair.forecast)
        if pair.forecast and pair.frame[pair.forecast[1]].ndim == 1
        else pair
        for label, pair in pairs.items()
    }
    if (forecast := next((pair for pair in pairs.values() if pair.forecast), None)) is None:
        return pairs
    return {
        label: pair if pair.forecast else _like_forecast(pair, forecast)
        for label, pair in pairs.items()
    }


def _with_all_members(pairs: dict[Hashable, Pair]) -> dict[Hashable, Pair]:
    """Ensembles of other sizes are filled up with missing members, so that none loses any."""
    sizes: dict[Hashable, set[int]] = {}
    for pair in pairs.values():
        for dim in pair.pred.sizes.keys() - pair.obs.sizes.keys():
            if str(dim).lower() in MEMBER_NAMES:
                sizes.setdefault(dim, set()).add(pair.sizes[dim])

    def filled(pair: Pair, dim: Hashable, n: int) -> Pair:
        positions = np.where(np.arange(n) < pair.sizes[dim], np.arange(n), -1)
        pred = pair.pred.gather(dim, xr.Variable((dim,), positions))
        return replace(pair, pred=pred, obs=replace(pair.obs, frame=pred.frame))

    for dim, own in sizes.items():
        having = [pair for pair in pairs.values() if dim in pair.sizes]
        if not all(_has_same_labels(having[0], other) for other in having[1:]):
            pairs = {
                k: filled(pair, dim, max(own)) if dim in pair.sizes else pair
                for k, pair in pairs.items()
            }
    return pairs


def _stacked(pairs: dict[Hashable, Pair]) -> Pair:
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
    valid = [pair.frame.variables[pair.forecast[1]] for pair in each if pair.forecast]
    if not all(own.broadcast_equals(valid[0]) for own in valid):
        raise InputError(
            "The predictions have the same start dates and leads but other valid times."
        )
    widest = max(each, key=lambda pair: len(pair.sizes))
    frame = widest.frame.assign_coords({MODEL: list(pairs)})
    models = tuple(pair.pred for pair in each)
    stacked = stack([model.field for model in models], MODEL)
    pred = replace(first.pred, label="pred", field=stacked, frame=frame)
    obs = replace(widest.obs, frame=frame)

    labels = Extent(len(pairs), list(pairs))
    dims: dict[Hashable, DimPairing] = {MODEL: DimPairing(labels, None, labels)}
    for dim, own in widest.report.dims.items():
        notes = [
            (label, note)
            for label, pair in pairs.items()
            if dim in pair.report.dims
            for note in pair.report.dims[dim].notes
        ]
        dims[dim] = replace(
            own, matched=Extent(widest.sizes[dim], obs.index(dim)), notes=_merged(notes, len(pairs))
        )
    notes = [(label, note) for label, pair in pairs.items() for note in pair.report.notes]
    report = replace(
        widest.report,
        title=f"{len(pairs)} predictions against {obs.label}",
        dims=dims,
        notes=_merged(notes, len(pairs)),
    )
    aliases = {old: new for pair in each for old, new in pair.aliases.items()}
    guards = tuple(guard for pair in each for guard in pair.guards)
    return replace(
        widest, pred=pred, obs=obs, aliases=aliases, guards=guards, report=report, models=models
    )


def _merged(notes: list[tuple[Hashable, str]], n_models: int) -> tuple[str, ...]:
    """Each note once, with the models that it is about unless those are all."""
    about: dict[str, list[str]] = {}
    for label, note in notes:
        about.setdefault(note, []).append(str(label))
    return tuple(
        note if len(own) == n_models else f"{', '.join(own)}: {note}" for note, own in about.items()
    )


def pair_models(sides: Sides, options: Options) -> Pair:
    obs, stated = sides.obs, [pred.units for pred in sides.preds.values() if pred.units]
    if obs.units is None and len(set(stated)) > 1:  # so that the models are held to one unit
        obs = replace(obs, attrs={**obs.attrs, "units": stated[0]})
    pairs = {label: pair_sides(pred, obs, options) for label, pred in sides.preds.items()}
    return pairs[None] if None in pairs else _stacked(_on_one_kind_of_time(pairs))
