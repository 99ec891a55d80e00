"""Finishing `time=` on pairs of one step, so that a period uses the steps that all sides have."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from xassess.fields import Array, Field, MappedArray, blank, is_present
from xassess.pairing import periods, resampling
from xassess.pairing.conversion import in_units_of
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.resampling import Resampling
from xassess.pairing.side import Side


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


def over_common_steps(pairs: dict[Hashable, Pair]) -> dict[Hashable, Pair]:
    """The pairs of several predictions with the same observations, with nothing pending."""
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
        pairs = pairs | {
            label: _next_step(pair, _on_labels_of(pair, first, observed))
            for label, pair in group.items()
        }
    return pairs
