"""Matching what modifiers are given (weights, labels, thresholds, baselines) with a pair."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords.axes import labels_its_source, level_kind, role_of, without_bounds
from xassess.coords.calendars import DAY, HOUR, PARTS_OF_DATES, Step
from xassess.coords.dates import Clock
from xassess.coords.inputs import UserData, as_labelled
from xassess.coords.labels import match_labels
from xassess.coords.matching import match_dates
from xassess.coords.tables import id_names, is_id_name
from xassess.coords.times import PERIOD, VALID_ATTRS, Times, as_start, as_valid_time, says_valid
from xassess.errors import InputError, did_you_mean, examples, some
from xassess.fields import MappedArray, in_memory
from xassess.pairing import forecasts, periods, resampling, tables
from xassess.pairing.align import align
from xassess.pairing.dates import DateRule
from xassess.pairing.forecasts import at_valid_times
from xassess.pairing.names import (
    at_column,
    column_called,
    common_names,
    with_bands_like,
    with_key_columns,
    with_single_labels_as_dims,
)
from xassess.pairing.pair import Pair
from xassess.pairing.places import OtherGrid
from xassess.pairing.side import Side

# These stand for values, and so hold at a valid time. Weights and labels only mark positions.
_OF_VALUES = ("baseline", "climatology", "threshold", "edges", "pred")
_LENGTH_OF_PART = {"hour": Step(ticks=HOUR), "month": Step(months=1), "season": Step(months=3)}
# The days of year of monthly stamps, with those of leap years, are fewer than this.
_MANY_DAYS = 100
GROUPER = "values to group"

_LENGTH_OF_PART |= dict.fromkeys(["day", "dayofyear", "dayofweek", "weekday"], Step(ticks=DAY))


def shift_advice(pair: Pair) -> str | None:
    """How to say what stamps stand for. A baseline, which pairs data with themselves, has none."""
    if pair.given_pred is pair.given.obs:
        return None
    return (
        "obs_shift='0h' and pred_shift='0h' if stamps start their period, or '-1MS' for both if "
        "they end a month"
    )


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


def _analysis_by_valid_time(pair: Pair, side: Side) -> bool:
    """Whether weights or labels at a lead of 0 come from the observations, not the forecast."""
    index, observed = (
        side.index(side.times.start_dim),
        pair.given.obs.index(pair.given.obs.times.start_dim),
    )
    if index is None or not index.equals(pair.index_of_starts):
        return True
    if observed is None or not index.equals(observed):
        return False
    raise InputError(
        f"{side.label} is at a lead of 0 on the forecast's start dates, which may be meant as "
        "starts or as valid times. Use .reset_coords(drop=True), and say which with "
        f".rename({side.times.start_dim}='init') or .rename({side.times.start_dim}='valid_time')."
    )


def _in_layout_of(pair: Pair, side: Side, role: str, rule: DateRule) -> Side:
    """The side in the pair's layout of time: by start and lead, or read at the valid times."""
    times = pair.times
    if side.time is None or times.undecided or not (side.has_time and pair.obs.has_time):
        return side
    side = forecasts.as_declared(side, pair.options, is_prediction=False)
    is_marking_analysis = role not in _OF_VALUES and forecasts.is_analysis(side)
    if is_marking_analysis and times.is_forecast and _analysis_by_valid_time(pair, side):
        side = forecasts.as_series(side)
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
    return at_valid_times(side, forecast, rule)[0]


def parts_of_dates(pair: Pair, side: Side) -> list[Hashable]:
    """The dims of a side that are months, hours or the like, if the pair has dates."""
    extra_dims = [
        dim for dim in side.sizes if dim not in pair.sizes and dim in side.frame.variables
    ]
    parts = [dim for dim in extra_dims if str(dim).lower() in PARTS_OF_DATES]
    return parts if parts and pair.obs.has_dates(pair.obs.time) else []


def at_parts_of_dates(side: Side, times: Times, parts: list[Hashable], advice: str | None) -> Side:
    """A side on months or the like, as a climatology is, read at each of these times."""
    times.require_decided(has_option=True)
    names = [str(dim).lower() for dim in parts]
    positions = {}
    for dim, name in zip(parts, names, strict=True):
        # A climatology by hour is one of stamps, so its days must be theirs too.
        values = times.named(f"time.{name}", advice, of_stamps="hour" in names)
        assert values is not None
        distinct, inverse = np.unique(values.values, return_inverse=True)
        found = match_labels(side.frame[dim].values, distinct, None).positions
        if (found < 0).all():
            raise InputError(
                f"{side.label} has none of the data's labels along {dim!r}: it has "
                f"{some(side.frame[dim].values)}, and they have {some(distinct)}. Label it as "
                f"groupby('time.{name}') does."
            )
        positions[dim] = xr.Variable(values.dims, found[inverse].reshape(values.shape))
    if len(parts) == 1:
        return side.gather(parts[0], positions[parts[0]])
    dims = {dim for along in positions.values() for dim in along.dims}
    if not dims & side.sizes.keys():
        return side.at_points(positions)
    # A model's own climatology has leads too.
    flat = xr.Variable((), 0)
    for dim, along in positions.items():
        flat = (flat * side.sizes[dim] + along).where((flat >= 0) & (along >= 0), -1)
    gathered = side.flattened(parts).gather(parts[0], flat)
    return gathered.with_frame(gathered.frame.drop_dims(parts, errors="ignore"))


def _on_finer_steps(pair: Pair, side: Side, parts: list[Hashable]) -> Side:
    """A climatology that changes within the pair's periods, as a series of the steps in them."""
    lengths = [_LENGTH_OF_PART.get(str(part).lower(), Step(months=12)) for part in parts]
    shortest = min(lengths, key=lambda step: step.length)
    if pair.finer is None:
        is_daily = any(side.sizes[part] > _MANY_DAYS for part in parts)
        if is_daily and (axis := pair.times.axis) and axis.step and axis.step.months:
            raise InputError(
                f"{side.label} has a value for each day, and the data one for each "
                f"{axis.step}. Give one on 'month', as groupby('time.month') makes."
            )
        return side
    last = pair.resampled[-1]
    if not resampling.is_shorter(shortest, last.period):
        return side
    if last.how == "sum" and resampling.is_shorter(resampling.step_of(pair.finer), shortest):
        raise InputError(
            f"{side.label} is on {some(parts)}, and may hold the totals of those or the means of "
            f"their steps. Give it on dates, with a total for each period of time={last.time!r}."
        )
    axis = pair.finer.axis("time")
    dates = np.unique(axis.dates if "hour" in parts else axis.middles)
    attrs = without_bounds(axis.stamps.attrs) | VALID_ATTRS
    steps = xr.Dataset(coords={"time": ("time", dates, attrs)})
    series = at_parts_of_dates(side, Times.of(steps), parts, None)
    return series.with_coords(steps.variables)


def _needs_periods(pair: Pair, side: Side) -> bool:
    """Whether it is a plain series that is not on the periods of `time=` yet."""
    times = side.times
    if times.is_forecast or times.valid not in side.sizes or not side.has_dates(times.valid):
        return False
    if times.lead_dim is not None and PERIOD not in side.frame[times.lead_dim].attrs:
        return False
    if pair.times.is_forecast and _is_on_starts(pair, side, "baseline"):
        return False
    return resampling.is_shorter(resampling.step_of(side), pair.resampled[-1].period)


def on_times_of(pair: Pair, side: Side, role: str) -> tuple[Side, DateRule]:
    """The side in the pair's layout of time, and the rule by which its dates meet the pair's.

    Under `time=`, what stands for values is combined over each period as the values are.
    """
    side, rule = tables.at_nearest_rows(side, pair.obs, pair.date_rule)
    if role in _OF_VALUES:
        side = tables.with_step_of_series(side, pair.options)
    if role in _OF_VALUES and (parts := parts_of_dates(pair, side)):
        side = _on_finer_steps(pair, side, parts)
    if role in _OF_VALUES and pair.resampled and not pair.pending and _needs_periods(pair, side):
        starts = pair.obs.axis("time").dates.ravel()
        for step in pair.resampled:
            each = pair.times.is_forecast and step is pair.resampled[-1]
            side = periods.series_over_periods(side, step, starts, each=each)
        side, rule = (
            side.with_frame(as_valid_time(side.frame, side.time)),
            DateRule(on_periods=True),
        )
    return _in_layout_of(pair, side, role, rule), rule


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
        side = pair.on_clock(Side.of(array, role, source))
        if side.time not in side.sizes or side.times.lead is not None:
            return side
        if (by := pair.options.shift_of(owner)) is not None:
            side = side.with_frame(side.axis(role).shifted(by, role))
        if pair.times.is_forecast and pair.obs.source is not pair.pred.source:
            is_start = owner == "pred" and side.time == pair.times.start_dim
            return side.with_frame((as_start if is_start else as_valid_time)(side.frame, side.time))
        return side
    return None


def _of_given_starts(pair: Pair, part: str, role: str) -> Side | None:
    """The starts, or a part of them, of a forecast that came as a series along its valid time."""
    pred = pair.given_pred
    starts = pred.times.named(f"init.{part}" if part else "init")
    if starts is None or pred.time not in starts.dims:
        return None
    labels = {pred.time: pred.frame.variables[pred.time]}
    side = Side.of(xr.DataArray(starts, labels, name=part or "init"), role)
    by = pair.options.pred_shift
    return side if by is None else side.with_frame(side.axis(role).shifted(by, role))


def _named(pair: Pair, name: Hashable, role: str) -> Side:
    """A coordinate, a part of its dates ("time.season"), or a variable of the Datasets."""
    frame, times = pair.frame, pair.times
    base, dot, part = (name, "", "") if name in frame.variables else str(name).partition(".")
    if base not in frame.variables and base != "init" and not times.means_valid_time(base):
        base = pair.aliases.get(base, base)
    if base in ("init", times.undecided) or times.means_valid_time(base):
        times.require_decided(has_option=True)
    if role == GROUPER and not part and times.means_valid_time(base) and times.axis is not None:
        values: xr.Variable | None = times.axis.dates_in_periods(shift_advice(pair))
    else:
        values = times.named(f"{base}.{part}" if dot else base, shift_advice(pair))
    if values is None and not part and base in frame.variables:
        values = frame.variables[base].to_base_variable()
    if values is None and base == "init" and (side := _of_given_starts(pair, part, role)):
        return side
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


def as_given(pair: Pair, given: UserData | Side, role: str) -> Side:
    """What a modifier was given, with its dates as they came."""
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


def as_side(pair: Pair, given: UserData | Side, role: str) -> Side:
    """What a modifier was given, with its dates on the pair's clock."""
    side = as_given(pair, given, role)
    times = side.times
    if times.is_forecast and times.start_dim is None and times.lead_dim is None:
        # GRIB dates even a land mask. A single field holds at all times, whoever wrote it.
        side = side.without([times.start, times.lead, times.valid])
    clock = pair.clock or Clock.of([side.frame], [side.label])
    return side if clock is None else side.with_frame(clock.read(side.frame))


def _on_cubes(pair: Pair, side: Side) -> Side:
    """A column of a long table, laid out as that table was. Another table goes by its own keys."""
    is_own = side.source is not None and any(side.source is s.source for s in (pair.obs, pair.pred))
    is_other_dated = not is_own and side.time is not None and pair.obs.time in pair.sizes
    rows = tables.dated_rows(side) if is_other_dated else None
    if rows is not None and rows.dim not in pair.sizes and (rows.ids or rows.positions):
        return tables.laid_out(side, rows, pair.obs)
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


def _with_labels_of_baseline(pair: Pair, side: Side) -> Side:
    """With its key columns, and with a single pollutant or level as a dim of that one label."""
    side = with_key_columns(with_bands_like(side, pair.obs), pair.obs)
    side = with_single_labels_as_dims(side, pair.obs)
    for name, label in side.frame.variables.items():
        is_free = not role_of(name, label) and not labels_its_source(name)
        if not label.ndim and is_free and pair.obs.sizes.get(name, 1) > 1:
            side = side.expanded(name)
    return side


def _columns_for(pair: Pair, side: Side, dims: list[Hashable]) -> dict[Hashable, xr.Variable]:
    """For those dims of the side that are columns of a table, each row's label."""
    tables = [ds for ds in (pair.frame, pair.obs.source, pair.pred.source) if ds is not None]
    found = {}
    for dim in dims:
        names = [column_called(table, dim, pair.given.obs.sizes) for table in tables]
        if is_id_name(dim):
            names += [name for rows in pair.obs.sizes for name in id_names(pair.frame, rows)]
        if (name := next((name for name in names if name is not None), None)) is not None:
            found[dim] = conform(pair, name, "labels", may_lack=True)[0].variable()
    return found


def conform(
    pair: Pair,
    given: UserData | Side,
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
    if role == "baseline":
        side = _with_labels_of_baseline(pair, side)
    side, rule = on_times_of(pair, _on_cubes(pair, side.rename(hidden)), role)
    both = MappedArray(np.add, (pair.pred.field, pair.obs.field))
    target = replace(pair.pred, label="the data", field=both)
    parts = parts_of_dates(pair, side)
    # A table's column of pressures would make its rows look like levels.
    labelled_dims = [
        dim for dim in side.sizes if dim in side.frame.variables and dim not in target.sizes
    ]
    levels = [dim for dim in labelled_dims if level_kind(dim, side.frame.variables[dim])]
    kept = [*parts, *hidden.values(), *_columns_for(pair, side, levels)]
    without_levels = side.without(set(levels) & set(kept))
    renamed = common_names(without_levels, target)
    side = side.rename({old: new for old, new in renamed.items() if old not in kept})
    extra = [dim for dim in side.sizes if dim not in (*target.sizes, *parts, *hidden.values())]
    columns = _columns_for(pair, side, [dim for dim in extra if dim in side.frame.variables])
    extra = [dim for dim in extra if dim not in columns]
    if extra == ["band"] and side.sizes["band"] == 1:  # rioxarray gives even a single band a dim
        side, extra = side.select("band", 0), []
    if extra and not may_add_dims:
        raise InputError(
            f"{side.label} has the dim {extra[0]!r}, which the data on {tuple(target.sizes)} lack. "
            "Rename it, or select one label of it."
        )
    try:
        alignment = align(side, target, rule)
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
    for dim, column in columns.items():
        side = at_column(side, dim, column, "the data", may_lack=may_lack)
    if parts:
        side = at_parts_of_dates(side, pair.times, parts, shift_advice(pair))
    if not both.is_lazy:  # so that the result is in memory too
        side = replace(side, field=in_memory(side.field))
    return side.rename({new: old for old, new in hidden.items()}), alignment.guards
