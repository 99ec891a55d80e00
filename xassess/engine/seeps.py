"""Each case's SEEPS, from the local shares of dry days and the threshold of heavy rain."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.units import conversion
from xassess.engine.anomalies import Climate
from xassess.engine.groups import Given
from xassess.engine.job import Formulas, Job
from xassess.engine.running import per_value, run_first
from xassess.engine.thresholds import SideDtype, in_precision_of
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, blank
from xassess.metrics.metric import Metric
from xassess.metrics.rain import SeepsClimate
from xassess.pairing.operands import conform
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side, in_units_of
from xassess.statistics.series import Evaluate, Series
from xassess.statistics.tile import OBS, PRED

_DRY_MM = 0.2
# Where nearly all days are dry or wet, a few cases would decide the score.
_LEAST_DRY, _MOST_DRY = 0.1, 0.85
_MIN_VALUES = 20


def _dry_limit(obs: Side, given: float | None) -> float:
    if given is not None:
        return given
    for units in ("mm", "mm/day") if obs.units else ():
        if (factors := conversion(units, obs.units or "")) is not None:
            return _DRY_MM * factors[0]
    raise InputError(
        f"seeps counts up to {_DRY_MM} mm as dry, but {obs.label} is in "
        f"{obs.units or 'no stated units'}. Give that limit in the data's units with dry=."
    )


def _observed_climate(dry: float, obs: Array, same: Array) -> Evaluate:
    def evaluate(weights: Array) -> Array:
        """The dry share, and the value that a third of the wet ones exceed."""
        is_wet = (weights > 0) & (obs > dry)
        wet, n_wet = np.sort(blank(obs, is_wet), axis=1), is_wet.sum(axis=1)
        (place, thirds), cells = np.divmod(2 * np.maximum(n_wet - 1, 0), 3), np.arange(len(obs))
        low, high = wet[cells, place], wet[cells, place + (thirds > 0)]
        return np.array([1 - n_wet / (weights > 0).sum(axis=1), low + thirds / 3 * (high - low)])

    return evaluate


def _require_enough(pair: Pair, climate: Climate) -> None:
    """Otherwise the cases of a short month would drop out of the score unseen."""
    each = climate.by_series(pair, climate.groups)
    fewest = min(pd.Series(series).value_counts().min() for series in each)
    if fewest < _MIN_VALUES:
        raise InputError(
            f"seeps finds each place's climate from the paired observations, and needs "
            f"{_MIN_VALUES} in each month or other group, but one has {fewest}. Give dry_share= "
            "and heavy= from a longer record, or pool the groups, as with by='time.season' or "
            "by=None."
        )


def _from_observations(pair: Pair, obs: Side, dry: float, by: Given | None) -> list[Field]:
    climate = Climate.of(pair, by)
    _require_enough(pair, climate)
    limit = in_precision_of(obs.dtype, np.array(dry)).item()
    state = Series(partial(_observed_climate, limit), n_values=2)
    metrics = tuple(
        Metric(str(i), "", formula=lambda s, i=i: s.values[i], states=(state,), units=1, best=None)
        for i in range(2)
    )
    formulas = Formulas(metrics, tuple(codes.n for codes in climate.codes), _MIN_VALUES)
    operands = {OBS: obs.field, PRED: obs.field}
    job = Job(climate.sizes(obs.field), climate.along, operands, climate.codes, (state,), formulas)
    return [per_value(job, result) for result in run_first(job)]


def _scores(
    dry: float, dtypes: Sequence[SideDtype], obs: Array, pred: Array, dry_share: Array, heavy: Array
) -> Array:
    """The mean of two Peirce-like penalties: for crossing the dry limit, and the heavy one."""
    if np.nanmax(dry_share, initial=0) > 1:
        raise InputError(
            "dry_share= is a share from 0 to 1. If it is in percent, divide it by 100."
        )
    dry_share = blank(dry_share, (dry_share >= _LEAST_DRY - 1e-7) & (dry_share <= _MOST_DRY + 1e-7))
    dry_share = np.where(np.isnan(heavy), np.nan, dry_share.astype(np.float64))
    total = 0.0 * pred
    for limit, share_below in ((np.array(dry), dry_share), (heavy, (2 + dry_share) / 3)):
        observed, predicted = (
            values > in_precision_of(dtype, np.maximum(limit, dry))
            for values, dtype in zip((obs, pred), dtypes, strict=True)
        )
        penalty = np.where(observed, 0.5 / (1 - share_below), 0.5 / share_below)
        total = total + (observed != predicted) * penalty
    return total


class Seeps:
    """The climate that all predictions of a pair are judged by."""

    def __init__(self, pair: Pair, obs: Side, given: SeepsClimate) -> None:
        self.obs, self.dry = obs, _dry_limit(obs, given.dry)
        if given.dry_share is None:
            self.climate = _from_observations(pair, obs, self.dry, given.by)
            return
        # A share often keeps the units of the rain that it was counted from.
        share = given.dry_share
        share = share.drop_attrs(deep=False) if isinstance(share, xr.DataArray) else share
        heavy = conform(pair, given.heavy, "threshold", may_lack=True)[0]
        self.climate = [
            conform(pair, share, "threshold", may_lack=True)[0].field,
            in_units_of(heavy, pair.obs, pair.options.units)[0].field,
        ]

    def of(self, pred: Side) -> Field:
        score = partial(_scores, self.dry, (self.obs.dtype, pred.dtype))
        return MappedArray(score, (self.obs.field, pred.field, *self.climate))
