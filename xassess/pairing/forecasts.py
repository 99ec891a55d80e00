"""Meeting a forecast with observations on plain time."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Array
from xassess.geo import calendars
from xassess.geo.calendars import Step, from_ticks, holds_dates, to_ticks
from xassess.pairing.clock import Clock
from xassess.pairing.dates import (
    ends_its_period,
    fall_between,
    match_dates,
    period_name,
    require_comparable_days,
)
from xassess.pairing.labels import match_labels, require_distinct
from xassess.pairing.leads import VALID, Forecast
from xassess.pairing.options import Options
from xassess.pairing.periods import find_periods, over_periods
from xassess.pairing.report import some
from xassess.pairing.side import Side


def on_periods(forecast: Forecast, options: Options, origin: Array) -> Forecast:
    """The forecast with each valid time at the start of its period, leads within one combined."""
    side, valid, lead = forecast.side, forecast.valid, forecast.lead
    if not calendars.whole_months(options.time):
        origin = from_ticks(calendars.in_calendar(origin, valid.values)[0], valid.values)
    edges = calendars.period_edges(valid.values, options.time, "time", origin)
    starts = valid.copy(data=edges[np.searchsorted(edges, to_ticks(valid.values), "right") - 1])
    along = lead if lead in valid.dims else valid.dims[0]
    first = {dim: 0 for dim in valid.dims if dim != along}
    series = replace(side, frame=xr.Dataset(coords={VALID: valid[first]}))
    periods = find_periods(Clock(series, VALID), options, origin)
    if len(periods.starts) < valid.sizes[along] or (periods.needed > 1).any():
        pattern = np.diff(starts.transpose(..., along).values) > 0
        if (pattern != pattern.reshape(-1, pattern.shape[-1])[0]).any() or len(
            set(periods.needed)
        ) > 1:
            raise InputError(
                f"The leads of {side.label} fall into periods of time={options.time!r} "
                "differently for each start date. Select start dates of one hour or month, or "
                "combine the leads first."
            )
    _, firsts = np.unique(periods.numbers, return_index=True)
    labels = side.frame.drop_vars(VALID).isel({along: firsts}, missing_dims="ignore").coords
    side = over_periods(side, along, periods, options.how).with_coords(labels)
    starts = starts[{along: firsts}]
    side = side.with_coords({VALID: (starts.dims, from_ticks(starts.values, valid.values))})
    return replace(forecast, side=side, span=Step.named(options.time, "time"))


def observed_positions(forecast: Forecast, obs: Side, time: Hashable) -> xr.Variable:
    """For each start and lead the position of the observation at its valid time, or -1."""
    valid, stamps = forecast.valid, obs.frame.variables[time]
    require_distinct(stamps.values, obs.label, time)
    owners = f"{forecast.side.label} is valid at {some(valid.values.flat)}"
    owners += f" and {obs.label} has {some(stamps.values)}"
    if holds_dates(valid) != holds_dates(stamps):
        raise InputError(
            f"{owners}: one has dates and the other numbers. For years, pass time='YS'."
        )
    if not holds_dates(valid):
        wanted, inverse = np.unique(valid.values, return_inverse=True)
        positions = (
            match_labels(stamps.values, wanted, "time").positions[inverse].reshape(valid.shape)
        )
    else:
        clock = Clock(obs, time)
        clock.require_known_periods()
        step = clock.step
        require_comparable_days(Clock(forecast.side, VALID), clock, step)
        positions = match_dates(clock.dates, valid.values)
        own = calendars.step_of(valid.values)
        too_fine = forecast.span and step and step.length < 0.9 * forecast.span.length
        too_coarse = own and step and own.length < 0.9 * step.length
        between = fall_between(clock.dates, valid.values[positions < 0], step)
        if too_fine or too_coarse or between or ends_its_period(clock):
            raise InputError(
                f"{owners}, which is another step or stamp along {time!r}. Pass "
                f"time={period_name(clock, at_least=forecast.span)!r} to bring both to that "
                "period, or select the leads and observations that belong together."
            )
    if (positions < 0).all():
        raise InputError(
            f"{owners}: no time along {time!r} is common to both. Check the periods and the "
            "lead's units."
        )
    return xr.Variable(valid.dims, positions)
