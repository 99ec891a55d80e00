"""Matching what modifiers are given (weights, labels, thresholds, baselines) with a pair."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords.axes import role_of
from xassess.coords.calendars import PARTS_OF_DATES
from xassess.coords.dates import in_zone, shared_zone
from xassess.coords.inputs import as_labelled
from xassess.coords.labels import match_labels
from xassess.coords.matching import match_dates
from xassess.coords.times import Times, as_start, as_valid_time, says_valid
from xassess.errors import InputError, did_you_mean, examples, some
from xassess.fields import Derived, in_memory
from xassess.pairing import forecasts, tables
from xassess.pairing.align import align
from xassess.pairing.names import common_names
from xassess.pairing.pair import Pair
from xassess.pairing.places import OtherGrid
from xassess.pairing.side import Side
from xassess.pairing.valid_times import at_valid_times

GROUPER = "values to group"
# These stand for values, and so hold at a valid time. Weights and labels only mark positions.
_OF_VALUES = ("baseline", "climatology", "threshold", "edges", "pred")
_SHIFTS = (
    "obs_shift='0h' and pred_shift='0h' if stamps start their period, or '-1MS' for both if they "
    "end a month"
)


def _from_source(pair: Pair, name: Hashable, role: str) -> Side | None:
    """A variable of either side's Dataset, on the times that this side has in the pair."""
    for owner, source in (("obs", pair.obs.source), ("pred", pair.pred.source)):
        if source is None:
            continue
        if name in source.variables:
            array = source[name]
        else:  # a part of the dates in another column, such as "sampled.year"
            base, _, part = str(name).partition(".")
            if base not in source.data_vars or role_of(base) == "time":
                continue
            array = xr.DataArray(Times.of(source).named(name), source[base].coords, name=part)
        side = Side.of(array, role, source)
        if side.time not in side.sizes or side.times.lead is not None:
            return side
        if (by := pair.options.shift_of(owner)) is not None:
            side = side.with_frame(side.axis(role).shifted(by, role))
        if pair.times.is_forecast and pair.obs.source is not pair.pred.source:
            is_start = owner == "pred" and side.time == pair.times.start_dim
            return side.with_frame((as_start if is_start else as_valid_time)(side.frame, side.time))
        return side
    return None


def _named(pair: Pair, name: Hashable, role: str) -> Side:
    """A coordinate, a part of its dates ("time.season"), or a variable of the Datasets."""
    frame, times = pair.frame, pair.times
    base, dot, part = (name, "", "") if name in frame.variables else str(name).partition(".")
    if base not in frame.variables and base != "init" and not times.means_valid_time(base):
        base = pair.aliases.get(base, base)
    if base in ("init", times.undecided) or times.means_valid_time(base):
        times.require_decided(has_option=True)
    if role == GROUPER and not part and times.means_valid_time(base) and times.axis is not None:
        values: xr.Variable | None = times.axis.calendar_dates(_SHIFTS)
    else:
        values = times.named(f"{base}.{part}" if dot else base, _SHIFTS)
    if values is None and not part and base in frame.variables:
        values = frame.variables[base].to_base_variable()
    if values is not None:
        return Side.of(xr.DataArray(values, name=part or base), role)
    if (side := _from_source(pair, name, role)) is not None:
        return side
    datasets = (ds for ds in (frame, pair.obs.source, pair.pred.source) if ds is not None)
    known = dict.fromkeys(known for ds in datasets for known in ds.variables)
    raise InputError(
        f"The {role} {name!r} is not among the variables ({examples(known, 12)})."
        + (did_you_mean(name, known) or " Pass a DataArray.")
    )


def _as_side(pair: Pair, given: Any, role: str) -> Side:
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
        sizes = {dim: n for dim, n in pair.sizes.items() if dim not in pair.scalar_dims}
        if np.shape(given) not in ((), tuple(sizes.values())):
            raise InputError(
                f"Give the {role} as a DataArray with named dims, or as a variable's name."
            )
        given = xr.DataArray(given, dims=tuple(sizes)[: np.ndim(given)])
    return Side.of(given, role)


def as_side(pair: Pair, given: Any, role: str) -> Side:
    """What a modifier was given, with its dates on the pair's clock."""
    side = _as_side(pair, given, role)
    times = side.times
    if times.is_forecast and times.start_dim is None and times.lead_dim is None:
        # GRIB dates even a land mask. A single field holds at all times, whoever wrote it.
        side = side.without([times.start, times.lead, times.valid])
    if (zone := shared_zone([side.frame], [side.label])) is None:
        return side
    sides = pair.given_pred, pair.given.obs
    zone = shared_zone([s.frame for s in sides], [s.label for s in sides]) or zone
    return side.with_frame(in_zone(side.frame, zone))


def _on_cubes(pair: Pair, side: Side) -> Side:
    """A column of a long table, laid out as that table was."""
    for table in (pair.obs, pair.pred):
        cube = table.cube
        if cube is not None and cube.rows.dim in side.sizes.keys() - pair.sizes.keys():
            dim, labels = cube.rows.dim, cube.rows.frame.indexes.get(cube.rows.dim)
            index = side.index(dim)
            if index is not None and labels is not None and not index.equals(labels):
                side = side.gather(dim, xr.Variable((dim,), index.get_indexer(labels)))
            if side.sizes[dim] == len(cube.series):
                return tables.operand_on_cube(side, cube)
    return side


def _is_on_starts(pair: Pair, side: Side, role: str) -> bool:
    """Whether a plain dim of dates holds a forecast's starts, as it may if both are `time`."""
    time = side.time
    if side.times.valid is None:
        return True
    if time != pair.times.start_dim or says_valid(side.frame, time):
        return False
    index, observed = side.index(time), pair.given.obs.index(pair.given.obs.time)
    if index is None or not index.equals(pair.index_of_starts):
        return False
    is_observed_too = observed is not None and index.equals(observed)
    if is_observed_too == (role in _OF_VALUES):
        return not is_observed_too
    raise InputError(
        f"{side.label} is on a {time!r} that has the forecast's start dates, which may be meant as "
        f"starts or as valid times. Say which with .rename({time}='init') or "
        f".rename({time}='valid_time')."
    )


def _by_starts(side: Side, pair: Pair) -> Side:
    """A side on start dates, for a pair that is laid out by valid time and lead."""
    starts, dim = pair.times.start_dates, side.times.start_dim
    if pair.times.is_forecast or starts is None or dim is None or pair.times.start in pair.sizes:
        return side
    side = side.rename(common_names(side.select(dim, 0), pair.pred))
    others = set(pair.sizes) - {pair.times.lead_dim}
    for lead, found in align(side, pair.pred, settled=others).positions.items():
        side = side.gather(lead, xr.Variable((lead,), found))
    positions = starts.copy(data=match_dates(side.frame[dim].values, starts.values))
    return side.rename({dim: "__start__"}).gather("__start__", positions)


def _require_other_starts(pair: Pair, side: Side) -> None:
    """Refuse a baseline of one lead that may be meant by its start or by its valid time."""
    starts = side.index(side.times.start_dim)
    if pair.times.lead_dim is None or starts is None or not starts.equals(pair.index_of_starts):
        return
    names = [name for name in (side.times.lead, side.times.valid) if name is not None]
    raise InputError(
        f"{side.label} is one lead of a forecast from the same starts. To hold it for every lead "
        f"from its start, use .drop_vars({names}).rename({side.times.start}='init'); to read it "
        "at each valid time, make it one of the models."
    )


def _one_start_for(pair: Pair, side: Side) -> Side:
    """A forecast from a single start, in the form that meets the pair at the right times."""
    if pair.times.start_dim is not None or not pair.times.is_forecast:
        return side.expanded(side.times.start)
    return side if forecasts.have_one_start(side, pair.pred) else forecasts.as_series(side)


def _on_times_of(pair: Pair, side: Side, role: str) -> Side:
    """The side in the pair's layout of time: by start and lead, or read at the valid times."""
    times = pair.times
    if side.time is None or times.undecided or not (side.has_time and pair.obs.has_time):
        return side
    side = forecasts.as_declared(side, pair.options, is_prediction=False)
    has_one_lead = side.times.lead is not None and side.times.lead_dim is None
    if role in _OF_VALUES or not has_one_lead:
        side.times.require_decided()
    elif side.times.undecided or times.is_forecast:  # it was taken from one lead of the forecast
        return side.with_frame(as_start(side.frame, side.times.undecided or side.times.start_dim))
    if side.times.is_forecast and has_one_lead and not forecasts.have_one_lead(side, pair.pred):
        if role == "baseline":
            _require_other_starts(pair, side)
        side = forecasts.as_series(side)
    if side.times.is_forecast:
        side = side.with_frame(side.times.marked(side.frame))
        if role in _OF_VALUES and side.times.start_dim is None and side.times.start is not None:
            side = _one_start_for(pair, side)
    if side.times.is_forecast:
        return _by_starts(side, pair)
    if not times.is_forecast or side.time not in side.sizes:
        return side
    if _is_on_starts(pair, side, role):
        return side.with_frame(as_start(side.frame, side.time))
    forecast = replace(pair.pred, label="the data")
    return at_valid_times(side, forecast, pair.date_rule)[0]


def _at_parts_of_dates(side: Side, pair: Pair, parts: list[Hashable]) -> Side:
    """A side on months or the like, as a climatology is, read at each of the pair's dates."""
    pair.times.require_decided(has_option=True)
    names = [str(dim).lower() for dim in parts]
    flat = xr.Variable((), 0)
    for dim, name in zip(parts, names, strict=True):
        # A climatology by hour is one of stamps, so its days must be theirs too.
        values = pair.times.named(f"time.{name}", _SHIFTS, of_stamps="hour" in names)
        assert values is not None
        distinct, inverse = np.unique(values.values, return_inverse=True)
        found = match_labels(side.frame[dim].values, distinct, None).positions
        if (found < 0).all():
            raise InputError(
                f"{side.label} has none of the data's labels along {dim!r}: it has "
                f"{some(side.frame[dim].values)}, and they have {some(distinct)}. Label it as "
                f"groupby('time.{name}') does."
            )
        positions = xr.Variable(values.dims, found[inverse].reshape(values.shape))
        flat = (flat * side.sizes[dim] + positions).where((flat >= 0) & (positions >= 0), -1)
    gathered = side.flattened(parts).gather(parts[0], flat)
    return gathered.with_frame(gathered.frame.drop_dims(parts, errors="ignore"))


def conform(
    pair: Pair,
    given: Any,
    role: str,
    *,
    may_lack: bool = False,
    may_add_dims: bool = False,
    apart: Iterable[Hashable] = (),
) -> tuple[Side, tuple[Any, ...]]:
    """`given` on the pair's labels, and guards.

    With `may_lack`, labels that it lacks are gaps. Its dims in `apart` have nothing to do with the
    pair's of those names, as one ensemble's members have not with another's.
    """
    side = as_side(pair, given, role)
    hidden = {dim: f"__{dim}__" for dim in apart if dim in side.sizes}
    side = _on_times_of(pair, _on_cubes(pair, side.rename(hidden)), role)
    both = Derived(np.add, (pair.pred.field, pair.obs.field))
    target = replace(pair.pred, label="the data", field=both)
    extra = [dim for dim in side.sizes if dim not in target.sizes and dim in side.frame.variables]
    parts = [dim for dim in extra if str(dim).lower() in PARTS_OF_DATES]
    parts = parts if parts and pair.obs.has_dates(pair.obs.time) else []
    renamed = common_names(side, target)
    side = side.rename(
        {
            old: new
            for old, new in renamed.items()
            if old not in parts and old not in hidden.values()
        }
    )
    extra = [dim for dim in side.sizes if dim not in (*target.sizes, *parts, *hidden.values())]
    if extra == ["band"] and side.sizes["band"] == 1:  # rioxarray gives even a single band a dim
        side, extra = side.select("band", 0), []
    if extra and not may_add_dims:
        raise InputError(
            f"{side.label} has the dim {extra[0]!r}, which the data on {tuple(target.sizes)} lack. "
            "Rename it, or select one label of it."
        )
    try:
        alignment = align(side, target, pair.date_rule)
    except OtherGrid as error:
        raise error.with_advice(f"Read the {role} at the data with xa.sample.") from None
    for dim, positions in alignment.positions.items():
        if (lacking := np.flatnonzero(positions < 0)).size and not may_lack:
            labels = lacking if (index := target.index(dim)) is None else index[lacking]
            raise InputError(
                f"{side.label} lacks {len(lacking)} of the data's labels along {dim!r}: "
                f"{some(labels)}. Add them with .reindex({dim}=..., fill_value=...), or select "
                "the data that it covers."
            )
        side = side.gather(dim, xr.Variable((dim,), positions))
    if parts:
        side = _at_parts_of_dates(side, pair, parts)
    if not both.is_lazy:  # so that the result is in memory too
        side = replace(side, field=in_memory(side.field))
    return side.rename({new: old for old, new in hidden.items()}), alignment.guards
