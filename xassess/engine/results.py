"""Labelling results so that they describe themselves, and write to netCDF and Zarr as they are."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from xassess.chunks import evenly_chunked
from xassess.coords.axes import without_bounds
from xassess.coords.places import find_horizontal, grid_mapping
from xassess.coords.units import power_of
from xassess.engine.job import ArrayOrLazy
from xassess.engine.plan import Plan
from xassess.engine.running import run
from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import Metric
from xassess.pairing.pair import MODEL


def _first(values: Array, *guards: Array) -> Array:
    return values


def guarded(values: ArrayOrLazy, guards: Sequence[Any]) -> ArrayOrLazy:
    """The values, which are computed only once the checks of lazy inputs have passed."""
    if not guards:
        return values
    import dask.array as da

    return da.map_blocks(_first, da.asarray(values), *guards, dtype=values.dtype)


def _portable(variable: xr.Variable) -> xr.Variable:
    """A coordinate without references to what the result lacks: bounds, and a file's layout."""
    variable = variable.copy(deep=False)
    variable.attrs = without_bounds(variable.attrs)
    variable.encoding = {k: v for k, v in variable.encoding.items() if k in ("units", "calendar")}
    if not isinstance(variable, xr.IndexVariable) and variable.chunks is not None:
        variable.data = evenly_chunked(variable.data)
    return variable


class Labeller:
    """Makes the DataArrays of one plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @cached_property
    def coords(self) -> xr.Coordinates:
        frame, kept = self.plan.pair.frame, self.plan.kept
        added = self.plan.added_coords
        crs = grid_mapping(frame)
        horizontal = crs is not None and find_horizontal(frame)
        is_placed = not horizontal or set(horizontal.dims) & set(kept)
        variables = {}
        for name, variable in frame.variables.items():
            if (
                set(variable.dims) <= set(kept)
                and name not in added
                and (is_placed or variable is not crs)
            ):
                variables[name] = _portable(variable)
        indexes = (
            {name: index for name, index in frame.xindexes.items() if name in variables}
            if kept
            else {}
        )
        coords = xr.Coordinates(variables, indexes)
        added = {
            name: c
            for name, c in added.items()
            if name not in self.plan.reduced or name in {g.dim for g in self.plan.groupings}
        }
        return coords.assign(added) if added else coords

    @cached_property
    def _shared_attrs(self) -> dict[str, Any]:
        frame = self.plan.pair.frame
        crs = grid_mapping(frame)
        names = (name for name in self.coords if frame.variables.get(name) is crs)
        name = None if crs is None else next(names, None)
        return {"grid_mapping": name} if name else {}

    def attrs(self, metric: Metric) -> dict[str, Any]:
        obs = self.plan.pair.obs
        subject = obs.attrs.get("long_name")
        attrs = {"long_name": f"{metric.long_name} of {subject}" if subject else metric.long_name}
        if metric.totals_weights:
            attrs |= {"units": units} if (units := self.plan.weights.units) else {}
        elif isinstance(metric.units, str):
            attrs["units"] = metric.units
        elif metric.units == 0 or (metric.units and self.plan.units):
            attrs["units"] = power_of(self.plan.units or "1", metric.units)
        attrs["weighting"] = "none" if metric.counts == "pairs" else self.plan.weights.description
        return attrs | self.plan.modifier_attrs | self._shared_attrs

    def variable(
        self, values: ArrayOrLazy, attrs: Mapping[str, Any], first: Sequence[Hashable] = ()
    ) -> xr.Variable:
        """Values on the dims `first`, then the groups and the kept dims, in the order users see."""
        plan = self.plan
        dims = (*first, *(grouping.dim for grouping in plan.groupings), *plan.kept)
        if len(set(dims)) < len(dims):
            clash = next(dim for dim in first if dims.count(dim) > 1)
            raise InputError(f"The result needs the dim {clash!r} for itself: rename the data's.")
        values = guarded(values, self.plan.guards)
        if not isinstance(values, np.ndarray | np.generic):
            values = evenly_chunked(values)
        variable = xr.Variable(dims, values, dict(attrs))
        leading = [dim for dim in plan.group_dims if dim in dims]
        if MODEL in dims:
            leading.insert(0, MODEL)
        last = sorted(first, key=lambda dim: dim in ("stat", "replicate"))
        order = tuple(dict.fromkeys([*leading, *plan.kept, *last]))
        return variable if order == dims else variable.transpose(*order)

    def dataset(
        self, variables: Mapping[Any, xr.Variable], labels: Mapping[Any, Any]
    ) -> xr.Dataset:
        """The variables with their coordinates, and with `labels` for dims of their own."""
        taken = [
            name
            for name in (*variables, *labels)
            if name in self.coords and name not in self.coords.dims
        ]
        coords = self.coords.to_dataset().drop_vars(taken).coords if taken else self.coords
        if scalars := [dim for dim in self.plan.pair.scalar_dims if dim in self.plan.kept]:
            return xr.Dataset(variables, coords.assign(labels)).squeeze(scalars)
        if len(variables) == 1 and not coords and not labels:  # a third of the time of a merge
            ((name, variable),) = variables.items()
            return xr.DataArray(variable, coords, variable.dims, name, variable.attrs).to_dataset()
        return xr.Dataset(variables, coords.assign(labels) if labels else coords)

    def labels(self, metrics: Sequence[Metric]) -> dict[Hashable, Any]:
        """The coordinates of the axes that these metrics add."""
        axes = {dim: metric for metric in metrics for dim in metric.dims}
        return {
            name: c for dim, m in axes.items() for name, c in self.plan.axis_coords(m, dim).items()
        }


def score(plan: Plan, metrics: list[Metric]) -> xr.Dataset:
    """Each metric's values, from one pass."""
    formulas, labeller = plan.formulas(metrics), Labeller(plan)
    results = zip(formulas.metrics, run(plan.job(formulas.states, formulas)), strict=True)
    variables = {
        m.name: labeller.variable(values, labeller.attrs(m), m.dims) for m, values in results
    }
    return labeller.dataset(variables, labeller.labels(formulas.metrics))
