"""Taking a climatology from both sides: each one's own, or one that is given."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.calendars import holds_dates
from xassess.engine.formulas import Formulas
from xassess.engine.groups import Grouping, by_labels, each_of, joint_codes
from xassess.engine.job import Codes, Job
from xassess.engine.running import per_value, run_first
from xassess.errors import InputError
from xassess.fields import Array, Derived, Field, stack
from xassess.metrics.metric import Metric
from xassess.pairing.conversion import in_units_of
from xassess.pairing.models import on_common_pairs
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.side import Side
from xassess.states.moments import COMOMENTS

BY_MONTH = "time.month"
_FEWEST_VALUES = 3
_SIDE = "__side__"
MEAN_OBS, MEAN_PRED = (
    Metric(name, name, attrgetter(name), COMOMENTS, 1, None) for name in ("mean_obs", "mean_pred")
)


def _less(values: Array, means: Array) -> Array:
    return np.subtract(values, means, dtype=np.float64)


def _lacks_monthly_bounds(pair: Pair) -> bool:
    axis = None if pair.times.undecided else pair.times.axis
    return axis is not None and axis.lacks_bounds_of(months=True)


@dataclass(frozen=True)
class Climate:
    """The dims that a side's own climatology runs along, and the groups that it is taken in."""

    along: tuple[Hashable, ...]
    groupings: tuple[Grouping, ...]

    @classmethod
    def of(cls, pair: Pair, by: Any) -> "Climate":
        times = pair.times_along(pair.observed_dims)
        is_default = isinstance(by, str) and by == BY_MONTH
        if is_default and (times is None or not holds_dates(times)):
            by = None  # years have no months
        elif is_default and _lacks_monthly_bounds(pair):
            # Whichever end of a month is stamped, the same values go together.
            by = xr.DataArray(pair.times.named(BY_MONTH, of_stamps=True), name="month")
        groupings = tuple(by_labels(pair, item) for item in each_of(by))
        dims = {dim for grouping in groupings for dim in grouping.codes.field.sizes}
        if times is not None and (not dims or set(times.dims) & dims):
            _require_one_series(times, groupings)
            return cls(times.dims, groupings)
        if not dims and len(pair.observed_dims) > 1:
            raise InputError(
                f"A climatology is taken along time, and none of {pair.observed_dims} is. Rename "
                "that dim to 'time'."
            )
        return cls(tuple(dim for dim in pair.observed_dims if not dims or dim in dims), groupings)

    @property
    def codes(self) -> tuple[Codes, ...]:
        return tuple(grouping.codes for grouping in self.groupings)

    def sizes(self, *fields: Field) -> dict[Hashable, int]:
        return {
            dim: n
            for field in (*fields, *(c.field for c in self.codes))
            for dim, n in field.sizes.items()
        }


def _require_one_series(times: xr.Variable, groupings: Sequence[Grouping]) -> None:
    """A long table's stations must not share one climatology by accident."""
    if not holds_dates(times) or len(np.unique(times.values)) == times.size:
        return
    groups = (
        joint_codes([g for g in groupings if tuple(g.codes.field.sizes) == times.dims])
        .set_dims(times.sizes)
        .values
    )
    if pd.DataFrame({"time": times.values, "group": groups})[groups >= 0].duplicated().any():
        raise InputError(
            f"Dates repeat along {times.dims[0]!r}, so the rows hold several series. Add what "
            "tells them apart to by=, as in by=['station', 'time.month']."
        )


@dataclass(frozen=True)
class Anomalies:
    climate: Climate | None = None
    climatology: Field | None = None
    guards: tuple[Any, ...] = ()

    def __str__(self) -> str:
        if self.climate is None:
            return "from the given climatology"
        return "from each side's own mean" + "".join(f" by {g.dim}" for g in self.climate.groupings)

    def of(
        self, sides: Sequence[Side], singles: Sequence[Side], weight: Field | None
    ) -> list[Side]:
        """The anomalies of obs, then of each prediction. Their means are those of `singles`."""
        for side in sides:
            if side.holds_classes:
                raise InputError(f"{side.label} holds classes, which have no anomalies.")
        means: Any = (
            [self.climatology] * len(sides)
            if self.climate is None
            else _own_means(self.climate, singles, weight)
        )
        return [
            replace(side, field=Derived(_less, (side.field, mean)), dtype=np.dtype(float))
            for side, mean in zip(sides, means, strict=True)
        ]


def _own_means(climate: Climate, sides: Sequence[Side], weight: Field | None) -> list[Field]:
    obs, *preds = (side.field for side in sides)
    operands = {"pred": stack(preds, _SIDE), "obs": on_common_pairs(obs, *preds)}
    if weight is not None and set(weight.sizes) & set(climate.along):
        operands["weight"] = weight
    formulas = Formulas(
        (MEAN_OBS, MEAN_PRED), tuple(own.n for own in climate.codes), _FEWEST_VALUES
    )
    job = Job(
        climate.sizes(*operands.values()),
        climate.along,
        operands,
        climate.codes,
        formulas.states,
        formulas,
    )
    of_obs, of_preds = (per_value(job, means) for means in run_first(job))
    # All models share their pairs, and so the observed means.
    of_obs = of_obs.take(_SIDE, xr.Variable((), 0))
    of_obs = of_obs if MODEL in obs.sizes else of_obs.take(MODEL, xr.Variable((), 0))
    return [of_obs, *(of_preds.take(_SIDE, xr.Variable((), i)) for i in range(len(preds)))]


def find_anomalies(pair: Pair, by: Any, climatology: Any) -> Anomalies:
    if climatology is None:
        if "quantile" in pair.pred.sizes:
            raise InputError(
                "Quantiles have no mean of their own to take anomalies from: give climatology=."
            )
        climate = Climate.of(pair, by)
        return Anomalies(
            climate, guards=tuple(guard for own in climate.groupings for guard in own.guards)
        )
    side, guards = conform(pair, climatology, "climatology", may_lack=True)
    return Anomalies(None, in_units_of(side, pair.obs, pair.options.units)[0].field, guards)
