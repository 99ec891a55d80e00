"""Matching what modifiers are given (weights, labels, thresholds, baselines) with a pair."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError, did_you_mean, examples
from xassess.fields import Derived
from xassess.geo.axes import find_time, role_of
from xassess.geo.calendars import holds_dates
from xassess.geo.inputs import as_labelled
from xassess.pairing import forecasts
from xassess.pairing.align import align
from xassess.pairing.clock import Clock, without_time_zones
from xassess.pairing.labels import match_labels
from xassess.pairing.leads import VALID, Forecast
from xassess.pairing.names import common_names
from xassess.pairing.pair import Pair
from xassess.pairing.places import INTERP
from xassess.pairing.report import some
from xassess.pairing.side import Side

GROUPER = "values to group"
_PARTS_OF_DATES = ("year", "season", "quarter", "month", "dayofyear", "dayofweek", "hour")


def _named(pair: Pair, name: Hashable, role: str) -> Side:
    """A coordinate, a part of its dates ("time.season"), or a variable of the Datasets."""
    base, _, part = str(name).partition(".")
    frame = pair.dated_frame if part or role == GROUPER else pair.frame
    own = name if name in frame.variables or not part else base
    own = own if own in frame.variables else pair.aliases.get(own, own)
    if own == "time" and own not in frame.variables:
        own = find_time(frame)
    if own in frame.variables:
        try:
            array = frame[own] if own == name or not part else getattr(frame[own].dt, part)
        except (AttributeError, TypeError) as error:
            if holds_dates(frame.variables[own]):
                raise InputError(f"{name!r} is no part of dates: {error}") from error
            raise InputError(
                f"{name!r} needs dates, but {own!r} holds {some(frame[own].values.flat)}. Convert "
                "them with pd.to_datetime(labels, format=...)."
            ) from error
        return Side.of(
            array.reset_coords(drop=True).drop_vars(array.indexes, errors="ignore"), role
        )
    sources = {"obs": pair.obs.source, "pred": pair.pred.source}
    for owner, source in sources.items():
        if source is not None and (name in source.variables or base in source.variables):
            side = Side.of(source[name], role, source)
            by = getattr(pair.options, f"{owner}_shift")
            has_time = by is not None and find_time(side.frame) is not None
            return Clock.of(side, role).shifted(by, role) if has_time else side
    known = dict.fromkeys(
        n for ds in (frame, *sources.values()) if ds is not None for n in ds.variables
    )
    raise InputError(
        f"The {role} {name!r} is not among the variables ({examples(known, 12)})."
        + (did_you_mean(name, known) or " Pass a DataArray.")
    )


def as_side(pair: Pair, given: Any, role: str) -> Side:
    if isinstance(given, Side):
        return given
    given = as_labelled(given)
    if isinstance(given, xr.Dataset):
        if pair.obs.name not in given:
            raise InputError(f"The Dataset given as {role} has no variable {pair.obs.name!r}.")
        return Side.of(given[pair.obs.name], role, given)
    if isinstance(given, str):
        return _named(pair, given, role)
    if not isinstance(given, xr.DataArray):
        sizes = pair.sizes
        if np.shape(given) not in ((), tuple(sizes.values())):
            raise InputError(
                f"Give the {role} as a DataArray with named dims, or as a variable's name."
            )
        given = xr.DataArray(given, dims=tuple(sizes)[: np.ndim(given)])
    return without_time_zones([Side.of(given, role)])[0]


def at_valid_times(side: Side, target: Side, starts: Hashable, valid: Hashable) -> Side:
    """A side on plain time, read at the valid times of a forecast; any other as it is."""
    time, times = find_time(side.frame), target.frame.variables[valid]
    if time not in side.sizes or role_of(time, side.frame.variables[time]) == "init":
        return side
    is_start = time == starts and side.frame[time].attrs.get("standard_name") != "time"
    if is_start and (
        set(times.dims) <= set(side.sizes) or side.frame.indexes[time].equals(target.index(time))
    ):
        return side
    forecast = Forecast(replace(target, frame=xr.Dataset(coords={VALID: times})), None, None, None)
    positions = forecasts.observed_positions(forecast, side, time)
    for lead in set(times.dims) & set(side.sizes) - {time}:
        own = match_labels(side.frame[lead].values, target.frame[lead].values, None).positions
        side = side.gather(lead, xr.Variable((lead,), own))
    return side.gather(time, positions)


def _at_parts_of_dates(side: Side, pair: Pair) -> Side:
    """A side on months or the like, as a climatology is, read at each of the pair's dates."""
    time = find_time(pair.frame)
    for dim in [d for d in side.sizes if d in _PARTS_OF_DATES and d not in pair.sizes]:
        if time is not None and holds_dates(pair.frame.variables[time]) and dim in side.frame:
            parts = getattr(pair.dated_frame[time].dt, str(dim)).variable.to_base_variable()
            positions = side.frame.indexes[dim].get_indexer(parts.values.ravel())
            side = side.gather(dim, parts.copy(data=positions.reshape(parts.shape)))
    return side


def conform(
    pair: Pair, given: Any, role: str, *, may_lack: bool = False, may_add_dims: bool = False
) -> tuple[Side, tuple[Any, ...]]:
    """`given` on the pair's labels, and guards. With `may_lack`, labels that it lacks are gaps."""
    side = as_side(pair, given, role)
    target = replace(
        pair.pred, label="the data", field=Derived(np.add, (pair.pred.field, pair.obs.field))
    )
    if pair.forecast is not None:
        side = at_valid_times(side, target, *pair.forecast)
    side = side.rename(common_names(side, target))
    side = _at_parts_of_dates(side, pair)
    extra = [dim for dim in side.sizes if dim not in target.sizes]
    if extra and not may_add_dims:
        raise InputError(
            f"{side.label} has the dim {extra[0]!r}, which the data on {tuple(target.sizes)} lack. "
            "Rename it, or select one label of it."
        )
    try:
        alignment = align(side, target)
    except InputError as error:
        raise InputError(
            str(error).replace(INTERP, f"Read the {role} at the data with xa.sample.")
        ) from None
    for dim, positions in alignment.positions.items():
        if (lacking := np.flatnonzero(positions < 0)).size and not may_lack:
            labels = lacking if (index := target.index(dim)) is None else index[lacking]
            raise InputError(
                f"{side.label} lacks {len(lacking)} of the data's labels along {dim!r}: "
                f"{some(labels)}. Add them with .reindex({dim}=..., fill_value=...), or select "
                "the data that it covers."
            )
        side = side.gather(dim, xr.Variable((dim,), positions))
    return side, alignment.guards
