"""Taking a climatology from both sides: each one's own, or one that is given."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr

from xassess.engine.formulas import Formulas
from xassess.engine.groups import Grouping, by_labels
from xassess.engine.job import Job
from xassess.engine.running import per_value, run
from xassess.errors import InputError
from xassess.fields import Array, Derived, Field, stack
from xassess.geo.calendars import holds_dates
from xassess.metrics.metric import Metric
from xassess.pairing.conversion import in_units_of
from xassess.pairing.models import on_common_pairs
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.side import Side
from xassess.states.moments import MOMENTS

BY_MONTH = "time.month"
_FEWEST_VALUES = 3
_SIDE = "__side__"
MEAN_OBS, MEAN_PRED = (
    Metric(name, name, attrgetter(name), MOMENTS, 1, None) for name in ("mean_obs", "mean_pred")
)


def _less(values: Array, means: Array) -> Array:
    return np.subtract(values, means, dtype=np.float64)


@dataclass(frozen=True)
class Anomalies:
    #: The dims that each side's own means run over, and the groups that they are taken in.
    along: tuple[Hashable, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    climatology: Field | None = None
    guards: tuple[Any, ...] = ()

    def __str__(self) -> str:
        if self.climatology is not None:
            return "from the given climatology"
        by = "".join(f" by {grouping.dim}" for grouping in self.groupings)
        return f"from each side's own mean{by}"

    def _own_means(self, sides: Sequence[Side], weight: Field | None) -> list[Field]:
        obs, *preds = (side.field for side in sides)
        operands = {"obs": on_common_pairs(obs, *preds), "pred": stack(preds, _SIDE)}
        if weight is not None and set(weight.sizes) & set(self.along):
            operands["weight"] = weight
        codes = tuple(grouping.codes for grouping in self.groupings)
        fields = (operands["pred"], *operands.values(), *(own.field for own in codes))
        sizes = {dim: n for field in fields for dim, n in field.sizes.items()}
        formulas = Formulas((MEAN_OBS, MEAN_PRED), tuple(own.n for own in codes), _FEWEST_VALUES)
        job = Job(sizes, self.along, operands, codes, formulas.states, formulas)
        of_obs, of_preds = (per_value(job, means) for means in run(job))
        # All models share their pairs, and so the observed means.
        of_obs = of_obs.take(_SIDE, xr.Variable((), 0))
        of_obs = of_obs if MODEL in obs.sizes else of_obs.take(MODEL, xr.Variable((), 0))
        return [of_obs, *(of_preds.take(_SIDE, xr.Variable((), i)) for i in range(len(preds)))]

    def of(self, sides: Sequence[Side], weight: Field | None) -> list[Side]:
        """The anomalies of the observations, which come first, and of each prediction."""
        for side in sides:
            if side.holds_classes:
                raise InputError(f"{side.label} holds classes, which have no anomalies.")
        means = (
            [self.climatology] * len(sides) if self.climatology else self._own_means(sides, weight)
        )
        return [
            replace(side, field=Derived(_less, (side.field, mean)), dtype=np.dtype(float))
            for side, mean in zip(sides, means, strict=True)
        ]


def find_anomalies(pair: Pair, by: Any, climatology: Any) -> Anomalies:
    if climatology is not None:
        side, guards = conform(pair, climatology, "climatology", may_lack=True)
        return Anomalies(
            climatology=in_units_of(side, pair.obs, pair.options.units)[0].field, guards=guards
        )
    times = pair.times_along(pair.observed_dims)
    if isinstance(by, str) and by == BY_MONTH and (times is None or not holds_dates(times)):
        by = None  # years have no months
    each = list(by) if isinstance(by, list | tuple) else [] if by is None else [by]
    groupings = tuple(by_labels(pair, item) for item in each)
    dims = {dim for grouping in groupings for dim in grouping.codes.field.sizes}
    if times is not None and (not dims or set(times.dims) & dims):
        along = times.dims
    elif dims or len(pair.observed_dims) == 1:
        along = tuple(dim for dim in pair.observed_dims if not dims or dim in dims)
    else:
        raise InputError(
            f"Anomalies are taken along time, and none of {pair.observed_dims} is. Rename that "
            "dim to 'time', or give climatology=."
        )
    return Anomalies(along, groupings, guards=tuple(g for own in groupings for g in own.guards))
