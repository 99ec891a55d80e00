"""Finding the baseline that a model is compared with, and putting it on the pair's labels."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords.calendars import from_ticks
from xassess.coords.dates import require_zones
from xassess.coords.labels import match_labels
from xassess.coords.matching import match_dates
from xassess.coords.times import PERIOD, as_valid_time, lead_lengths, says_valid
from xassess.errors import InputError, examples
from xassess.pairing.dates import DateRule
from xassess.pairing.forecasts import as_declared, at_valid_times, with_valid_times
from xassess.pairing.grib import is_meant_by_accumulated
from xassess.pairing.models import on_common_pairs, pair_with_baseline
from xassess.pairing.operands import as_given, as_side, conform
from xassess.pairing.options import Options
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.pairer import start_pair
from xassess.pairing.places import interpolated
from xassess.pairing.resampling import is_shorter, step_of
from xassess.pairing.side import Side, in_units_of


def _among_models(pair: Pair, position: int) -> tuple[Pair, Side, Side | None]:
    others = np.delete(np.arange(pair.sizes[MODEL]), position)
    if not len(others):
        raise InputError("The baseline is the only model: there is nothing to compare it with.")
    if pair.models:
        baseline, models = pair.models[position], tuple(pair.models[i] for i in others)
    else:
        baseline, models = pair.pred.select(MODEL, position), ()
    pred = pair.pred.take(MODEL, others)
    if MODEL not in pair.obs.sizes:
        obs, own_obs = pair.obs, None
    else:
        # A gap in any analysis is one for all models, as a gap in any model is.
        obs = replace(pair.obs, field=on_common_pairs(pair.obs.field, pair.obs.field))
        obs, own_obs = obs.take(MODEL, others), obs.select(MODEL, position).with_frame(pred.frame)
    return (
        replace(pair, pred=pred, obs=obs.with_frame(pred.frame), models=models),
        baseline,
        own_obs,
    )


def _has_times_of(side: Side, other: Side) -> bool:
    if not side.has_time or not other.has_time:
        return False
    return side.frame.variables[side.time].equals(other.frame.variables[other.time])


def _options_for(pair: Pair, side: Side) -> Options | None:
    """Those options of `assess` that concern a baseline, if any do."""
    options, obs = pair.options, pair.on_clock(pair.given.obs)
    is_grid = side.horizontal is not None and side.horizontal.is_grid
    moves = options.time, options.obs_shift, options.pred_shift, options.accumulated
    is_moved = side.has_time and any(move is not None for move in moves)
    if not is_moved and not (options.interp and is_grid):
        return None
    options = replace(options, interp=options.interp if is_grid else None, clock=pair.clock)
    if not side.has_time:
        return options.without_time()
    is_observed = _has_times_of(side, obs) and not side.times.is_forecast
    preds = map(pair.on_clock, pair.given.preds.values())
    is_predicted = any(_has_times_of(side, pred) for pred in preds)
    shift = options.obs_shift if is_observed else options.pred_shift if is_predicted else None
    options = replace(options, pred_shift=shift)
    if side.times.lead is None or (side.times.valid and says_valid(side.frame, side.times.valid)):
        options = replace(options, init=None, lead=None, lead_units=None)
    if options.time is not None and options.how is None and len(pair.resampled) == 1:
        options = replace(options, how=pair.resampled[0].how)
    return options


def _is_series(side: Side) -> bool:
    return not side.times.is_forecast and side.times.valid in side.sizes


def _is_combined_alike(side: Side, forecast: Side, options: Options) -> bool:
    """Whether a baseline has a value for each of the forecast's steps, and of the same kind."""
    is_of_totals = options.accumulated is not None and is_meant_by_accumulated(forecast)
    if is_of_totals and side.attrs.get("baseline") == "persistence":
        return False  # it repeats one observed step, which is no total up to each lead
    step = step_of(side)
    return step is None or not is_shorter(step_of(forecast), step)


def _last_period_before_start(pair: Pair, side: Side) -> Side | None:
    """Persistence of values that are periods of `time=` already, for the pair's combined leads."""
    lead, period, axis = side.times.lead_dim, pair.resampled[-1].period, side.axis("time")
    if side.attrs.get("baseline") != "persistence" or period.months or axis.step != period:
        return None
    leads = pair.frame.variables.get(pair.times.lead_dim)
    if leads is None or PERIOD not in leads.attrs:
        return None
    given = lead_lengths(lead, side.frame.variables[lead])
    combined = lead_lengths(pair.times.lead_dim, leads)
    if given is None or combined is None or given[1]:
        return None
    # A lead of whole periods holds the observations themselves, moved by that much.
    if not len(whole := np.flatnonzero(given[0] % period.ticks == 0)):
        return None
    shortest = int(whole[given[0][whole].argmin()])
    moved = side.select(lead, shortest).without([lead])
    observed = from_ticks(axis.ticks - given[0][shortest], axis.dates)
    wanted = from_ticks(axis.ticks[:, None] - combined[0] - period.ticks, axis.dates)
    dims = side.time, pair.times.lead_dim
    lagged = moved.gather(side.time, xr.Variable(dims, match_dates(observed, wanted)))
    return lagged.with_coords({side.time: axis.stamps, dims[1]: leads})


def _on_combined_leads(pair: Pair, side: Side, forecast: Side) -> Side:
    """A baseline with the forecast's own leads, where it cannot be combined as the forecast is."""
    if (lagged := _last_period_before_start(pair, side)) is not None:
        return lagged
    raise InputError(
        f"{side.label} has the leads that {forecast.label} came with, but its values are not those "
        f"of the steps between them, which time={pair.options.time!r} combines. Give it the "
        f"combined leads, as in xa.persistence(obs, a.count()[{pair.times.lead_dim!r}]), where a "
        "is this assessment."
    )


def _series_for_forecast(pair: Pair, side: Side) -> Side:
    """A baseline on plain time, for a forecast whose periods count from each start."""
    options = _options_for(pair, side)
    assert options is not None
    lead = side.times.lead_dim
    if lead is not None and PERIOD not in side.frame[lead].attrs:
        # It has the leads that the forecast came with, so it is combined as the forecast is.
        sides = *pair.given.preds.values(), pair.given.obs
        forecast = next((given for given in sides if not given.times.is_plain), sides[0])
        forecast = as_declared(pair.on_clock(forecast), pair.options, is_prediction=True)
        forecast = with_valid_times(forecast)
        side = side.with_frame(as_valid_time(side.frame, side.time))
        if _is_combined_alike(side, forecast, options):
            read, positions = at_valid_times(side, forecast, DateRule())
            times, labels = forecast.times, forecast.frame.variables
            names = {*positions.dims, times.start, times.lead, times.valid} & labels.keys()
            side = read.without(names).with_coords({name: labels[name] for name in names})
            return start_pair(side, pair.given.obs, replace(options, pred_shift=None)).pred
        side = _on_combined_leads(pair, side, forecast)
    if options.pred_shift is not None:
        side = side.with_frame(side.axis("pred_shift").shifted(options.pred_shift, "pred_shift"))
    if options.interp is not None:
        side = interpolated(side, pair.given.obs, options)[0]
    return side


def with_baseline(
    pair: Pair, given: Any, member: Hashable = None
) -> tuple[Pair, Side, Side | None]:
    """The pair without the baseline, the baseline, and any observations of the baseline's own."""
    labels = pair.pred.index(MODEL)
    if isinstance(given, Hashable) and labels is not None and given in labels:
        return _among_models(pair, int(labels.get_loc(given)))
    if given is None or (isinstance(given, str) and not pair.has_variable(given)):
        models = "" if labels is None else f"one of the models ({examples(labels, 8)}), "
        raise InputError(f"baseline= is {models}a variable's name or a DataArray, not {given!r}.")
    if (
        isinstance(given, xr.Dataset)
        and pair.pred.name in given
        and not given.get(pair.obs.name, given).attrs.get("baseline")
    ):
        given = Side.of(
            given[pair.pred.name], "baseline", given
        )  # such as another cross-validation
    if isinstance(given, str):
        source = next(
            s
            for s in (pair.pred.source, pair.obs.source, pair.frame)
            if s is not None and given in s
        )
        given = Side.of(source[given], "baseline", source)
    given = as_given(pair, given, "baseline")
    side = as_side(pair, given, "baseline").as_numbers()
    side = side.with_period_of(pair.obs)
    if pair.resampled and pair.times.is_forecast and _is_series(side):
        side = _series_for_forecast(pair, side)
    elif (options := _options_for(pair, side)) is not None:
        require_zones([given.frame, pair.given.obs.frame], [given.label, pair.obs.label])
        pair, side = pair_with_baseline(pair, side, options)
    levels = side.index("quantile"), pair.pred.index("quantile")
    if (
        levels[0] is not None
        and levels[1] is not None
        and (match_labels(levels[0].values, levels[1].values, None).positions < 0).any()
    ):
        raise InputError(
            f"The baseline has the quantiles {examples(levels[0], 8)}, and needs the model's."
        )
    side, guards = conform(pair, side, "baseline", may_lack=True, apart=[member])
    side = in_units_of(side.with_frame(pair.frame), pair.obs, pair.options.units)[0]
    return replace(pair, guards=pair.guards + guards), side, None
