"""The plan of a vector, from those of its components."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import xarray as xr

from xassess.coords.units import conversion
from xassess.engine.plan import Plan
from xassess.errors import InputError, examples
from xassess.fields import Field
from xassess.pairing.side import Side


def _have_same_labels(plan: Plan, other: Plan) -> bool:
    ours, theirs = plan.pair.frame.indexes, other.pair.frame.indexes
    return plan.sizes == other.sizes and all(
        name in theirs and index.equals(theirs[name]) for name, index in ours.items()
    )


def of_components(name: Hashable, components: Sequence[Plan]) -> Plan:
    first, *rest = components
    obs = first.pair.obs
    for other in rest:
        both = f"{obs.label} and {other.pair.obs.label}"
        if not _have_same_labels(first, other):
            raise InputError(
                f"{both} lie on different dims or labels, so they make no vector. Bring them onto "
                "the same ones first; on a staggered grid, interpolate both to the cell centres."
            )
        units = obs.units, other.pair.obs.units
        if units[0] and units[1] and units[0] != units[1] and conversion(*units) != (1, 0):
            raise InputError(f"{both} are in {examples(units)}. Give a vector one unit.")
    attrs: dict[Hashable, str] = {"long_name": str(name)}
    if obs.units:
        attrs["units"] = obs.units
    guards = tuple(guard for plan in components for guard in plan.guards)
    pair = replace(first.pair, obs=replace(obs, attrs=attrs), guards=guards)
    return replace(first, pair=pair, components=tuple(components))


def _component(plan: Plan, dim: Hashable, position: int) -> Plan:
    along = [name for name, labels in plan.pair.frame.variables.items() if dim in labels.dims]

    def of_side(side: Side) -> Side:
        return side.select(dim, position).without(along)

    def at(field: Field) -> Field:
        return field.take(dim, xr.Variable((), position))

    pair, anomalies = plan.pair, plan.anomalies
    if anomalies is not None and anomalies.climatology is not None:
        anomalies = replace(anomalies, climatology=at(anomalies.climatology))
    pair = replace(
        pair,
        pred=of_side(pair.pred),
        obs=of_side(pair.obs),
        models=tuple(map(of_side, pair.models)),
        observed_dims=tuple(name for name in pair.observed_dims if name != dim),
    )
    return replace(
        plan,
        pair=pair,
        anomalies=anomalies,
        transform=plan.transform and replace(plan.transform, offset=at(plan.transform.offset)),
        normal=plan.normal and replace(plan.normal, sd=at(plan.normal.sd)),
        baseline=plan.baseline and of_side(plan.baseline),
        baseline_obs=plan.baseline_obs and of_side(plan.baseline_obs),
    )


def along_dim(plan: Plan, dim: Hashable) -> Plan:
    """The vector whose components lie along a dim."""
    marks = [grouping.codes.field for grouping in plan.groupings]
    if plan.given_weights is not None and plan.given_weights.field is not None:
        marks.append(plan.given_weights.field)
    if any(dim in field.sizes for field in marks):
        raise InputError(
            f"Weights and groups hold for whole vectors, so they cannot lie along {dim!r}."
        )
    obs = plan.pair.obs
    components = [_component(plan, dim, i) for i in range(plan.pair.sizes[dim])]
    return of_components(obs.attrs.get("long_name", "the vector"), components)
