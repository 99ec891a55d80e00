"""The paired and modified values themselves, for whatever xarray is to do with them."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords.labels import flag_meanings
from xassess.engine.classes import LABEL
from xassess.engine.plan import Plan
from xassess.engine.results import guarded
from xassess.fields import (
    Array,
    Field,
    MappedArray,
    SourceArray,
    as_array,
    blank,
    is_present,
    stack,
)
from xassess.pairing.models import on_common_pairs
from xassess.pairing.pair import KEPT_APART, MODEL
from xassess.pairing.side import Side

_DESCRIBING = ("long_name", "standard_name", "cell_methods", "cell_measures", "grid_mapping")
_FLAGS = ("flag_values", "flag_meanings")


def _zero_if_any_present(obs: Array, pred: Array) -> Array:
    present = np.asarray(is_present(pred).any(axis=tuple(range(pred.ndim - obs.ndim))))
    return blank(np.zeros(present.shape, np.float32), present)


def _where_observed(pred: Array, obs: Array) -> Array:
    return blank(pred, is_present(obs))


def _as_members(side: Side, plan: Plan) -> Side:
    """Beside ensembles, a single prediction is the first member and the others are missing."""
    if plan.member is None or plan.member in side.sizes:
        return side
    is_first = SourceArray(np.arange(plan.n_members) == 0, (plan.member,))
    return replace(side, field=MappedArray(blank, (side.field, is_first)))


def _attrs(plan: Plan, side: Side) -> dict[Any, Any]:
    if plan.event is not None:
        return {"event": str(plan.event)}
    if plan.classes is not None:
        labels = plan.class_set.labels
        codes = np.arange(float(len(labels)))
        return {"flag_values": codes, "flag_meanings": flag_meanings(labels)}
    is_changed = plan.transform is not None or plan.anomalies is not None
    kept = ("cell_methods", "cell_measures", "grid_mapping") if is_changed else _DESCRIBING
    attrs = {key: value for key, value in plan.pair.obs.attrs.items() if key in kept}
    attrs |= {key: side.attrs[key] for key in _FLAGS if key in side.attrs}
    return attrs | ({"units": plan.units} if plan.units else {}) | plan.modifier_attrs


def pairs_of(plan: Plan) -> xr.Dataset:
    """A dim that only the prediction has stays its own, so that it is not pooled afterwards."""
    obs, *preds = plan.fields.whole
    preds = [_as_members(side, plan) for side in preds]

    def values(side: Side) -> Field:
        is_cut = (plan.event is not None or plan.classes is not None) and LABEL not in side.sizes
        return plan.fields.of_side("outcome", side) if is_cut else side.field

    observed, present = values(obs), []
    for side in preds:
        # Under other names, since the result has these dims too.
        own = {dim: f"__any_{dim}__" for dim in side.sizes if dim not in (*obs.sizes, MODEL)}
        fields = obs.field, side.field.rename(own)
        present.append(MappedArray(_zero_if_any_present, fields, tuple(own.values())))
    observed = on_common_pairs(observed, obs.field, *present)
    predicted = stack(list(map(values, preds)), MODEL) if plan.pair.models else values(preds[0])
    both = {"obs": observed, "pred": MappedArray(_where_observed, (predicted, observed))}
    variables = {}
    for (name, field), side in zip(both.items(), (obs, preds[0]), strict=True):
        data = as_array(field)
        if isinstance(data, np.ndarray):  # editing the result must leave the user's array alone
            is_shared = any(np.may_share_memory(data, leaf.data) for leaf in field.leaves())
            data = np.broadcast_to(data, tuple(field.sizes.values())).copy() if is_shared else data
        variable = xr.Variable(tuple(field.sizes), guarded(data, plan.guards), _attrs(plan, side))
        variables[name] = variable.transpose(..., *plan.pair.sizes, missing_dims="ignore")
    frame = plan.pair.frame.assign_coords((plan.event and plan.event.coords) or {})
    for dim in set(obs.sizes) & set(frame.variables) - {*plan.pair.observed_dims, MODEL}:
        frame = frame.assign_coords({dim: frame[dim].assign_attrs({KEPT_APART: "yes"})})
    return frame.assign(variables).squeeze(list(plan.pair.scalar_dims))
