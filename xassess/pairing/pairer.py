"""From two sides to a `Pair`: the steps of pairing, in order."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import bounds_name, role_of
from xassess.coords.calendars import calendar_of, holds_dates
from xassess.coords.dates import Clock, years_as_dates, zone_mark
from xassess.coords.times import VALID
from xassess.coords.units import as_amount
from xassess.errors import InputError, some
from xassess.geo import aggregating
from xassess.geo.sampling import is_coarser
from xassess.pairing import forecasts, grib, names, periods, places, resampling, tables
from xassess.pairing.align import Alignment, align, overlap
from xassess.pairing.dates import DateRule, require_comparable_days, require_known_days
from xassess.pairing.forecasts import at_valid_times
from xassess.pairing.names import (
    at_columns,
    with_bands_like,
    with_columns,
    with_keys,
    with_single_labels_as_dims,
)
from xassess.pairing.options import Options
from xassess.pairing.pair import KEPT_APART, MODEL, Pair, Sides
from xassess.pairing.report import DimPairing, Extent, Pairing
from xassess.pairing.resampling import Resampling
from xassess.pairing.side import Side, in_units_of


class _Pairer:
    """The state of one pairing, as its steps change the two sides."""

    def __init__(self, pred: Side, obs: Side, options: Options) -> None:
        self.given = Sides(obs, {None: pred})
        self.pred, self.obs = pred.as_numbers(), obs.as_numbers()
        frames, owners = [pred.frame, obs.frame], [pred.label, obs.label]
        self.clock = options.clock or Clock.of(frames, owners, by_days=options.is_by_days)
        if self.clock is not None:
            self.pred, self.obs = (s.with_frame(self.clock.read(s.frame)) for s in self.sides)
        self.options = options
        self.rule = DateRule(tolerance=options.tolerance_ticks)
        self.notes: list[tuple[Hashable, str]] = []
        self.aliases: dict[Hashable, Hashable] = {}
        self.guards: tuple[Any, ...] = ()
        #: The dims along which an earlier step has paired the sides.
        self.settled: set[Hashable] = set()
        #: The dims that the observations have only from being read at valid times.
        self.forecast_dims: tuple[Hashable, ...] = ()
        self.resampled: tuple[Resampling, ...] = ()
        self.pending: tuple[Resampling, ...] = ()
        self.finer: Side | None = None

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.pred, self.obs

    def note(self, text: str, dim: Hashable = None) -> None:
        self.notes.append((dim, text))

    def share_attrs(self) -> None:
        """A side without units takes the other's, and directions on one side are so on both."""
        for role, other in (("pred", self.obs), ("obs", self.pred)):
            side = getattr(self, role)
            if side.units is None and other.units is not None and side.dtype.kind != "b":
                if self.options.how == "sum" and as_amount(other.units):
                    raise InputError(
                        f"{other.label} is a rate, in {other.units!r}, and {side.label} has no "
                        "units, so it may hold rates or amounts. Set its attrs['units']."
                    )
                side = replace(side, attrs={**side.attrs, "units": other.units})
                self.note(f"{role} has no units and is taken to be in {other.units}")
            if side.period is None and other.period is not None:
                side = side.with_period_of(other)
            setattr(self, role, side)

    def lay_out(self) -> None:
        """Bring tables and forecasts into forms that can meet."""
        options, before = self.options, (set(self.pred.sizes), set(self.obs.sizes))
        pred, obs = with_keys(self.pred, self.obs, (options.init, options.lead))
        pred = with_single_labels_as_dims(with_bands_like(pred, obs), obs)
        obs = with_single_labels_as_dims(obs, pred)
        pred = forecasts.as_declared(pred, options, is_prediction=True)
        obs = forecasts.as_declared(obs, options, is_prediction=False)
        pred, obs = tables.in_common_shape(pred, obs, options)
        if obs.times.is_forecast and obs.times.lead_dim and not pred.times.is_forecast:
            obs = grib.with_totals_per_step(obs, pred, options)
        self.pred, self.obs = forecasts.in_common_layout(pred, obs, options)
        for dims, side in zip(before, self.sides, strict=True):
            lost, gained = dims - side.sizes.keys(), side.sizes.keys() - dims
            if len(lost) == 1 and side.time in gained:
                self.aliases[lost.pop()] = side.time

    def prepare_times(self) -> None:
        """Say what each value's time stands for, and move it as the options ask."""
        options, prepared = self.options, []
        meets_series = self.pred.times.is_forecast != self.obs.times.is_forecast
        for side, other in (self.sides, self.sides[::-1]):
            if side.times.is_forecast and other.has_time:
                if meets_series or options.time or options.shift_of(side.role):
                    side = forecasts.with_valid_times(side)
                side = grib.with_totals_per_step(side, other, options)
                side = grib.with_periods_of_steps(side, other, options)
            if options.time is not None and side.time is not None:
                years = years_as_dates(side.frame.variables[side.time])
                side = side if years is None else side.with_coords({side.time: years})
            by, argument = options.shift_of(side.role), f"{side.role}_shift"
            if side.times.is_forecast and meets_series and other.has_time:
                side = grib.shifted(side, options)
            elif by is not None:
                side = side.with_frame(side.axis(argument).shifted(by, argument))
            if by is not None:
                self.note(f"{side.role} shifted by {by}", side.axis(argument).stamps.dims[0])
            prepared.append(tables.with_step_of_series(side, options))
        self.pred, self.obs = prepared
        require_known_days(self.pred, self.obs, options)
        require_known_days(self.obs, self.pred, options)

    def interpolate(self) -> None:
        assert self.options.interp is not None
        is_track = places.has_own_times(self.pred, self.obs)
        if is_track and self.pred.times.is_forecast and self.pred.times.lead_dim is None:
            self.pred = forecasts.as_series(self.pred)
        if is_track and self.options.time is not None:
            self.pred, self.resampled = places.grid_over_periods(self.pred, self.obs, self.options)
        if self.options.interp in aggregating.METHODS and is_coarser(
            self.pred.frame, self.obs.frame
        ):
            self.obs, dims, note = places.interpolated(self.obs, self.pred, self.options)
        else:
            self.pred, dims, note = places.interpolated(self.pred, self.obs, self.options)
        self.settled.update(dims)
        self.note(note)

    def resample(self) -> None:
        options = self.options
        self.pred = resampling.as_series_if_needed(self.pred, options)
        axes = [side.axis("time") for side in self.sides]
        period = calendars.Step.named(options.time, "time")
        require_comparable_days(axes[0], axes[1], period)
        steps = [resampling.step_of(side) for side in self.sides]
        if self.clock is not None:
            resampling.require_days_of_one_zone((self.given.preds[None], self.given.obs), steps)
        for side in self.sides:
            resampling.require_known_stamps(side, options)
        for side, step in zip(self.sides, steps, strict=True):
            if resampling.is_shorter(step, period):
                self.finer = side
        first, self.pending = resampling.plan_resampling(self.pred, self.obs, options)
        if first is not None:
            self.pred, self.obs = periods.both_over_periods(self.pred, self.obs, first)
            self.rule = DateRule(on_periods=True)
        self.resampled = tuple(rule for rule in (first, *self.pending) if rule and rule.is_asked)
        self.note(
            f"steps of {steps[0] or '?'} (pred) and {steps[1] or '?'} (obs) brought to "
            f"{', then '.join(map(str, self.resampled))}, missing where under "
            f"{self.resampled[-1].coverage:.0%} of the steps are present"
            + (" in both" if self.pending else ""),
            axes[1].stamps.dims[0],
        )

    def read_at_valid_times(self) -> None:
        """Put the side on plain time on the other's start dates and leads."""
        is_observed = self.pred.times.is_forecast
        forecast, series = self.sides if is_observed else self.sides[::-1]
        time, times = series.time, forecast.times
        dim = series.frame.variables[time].dims[0]
        read, positions = at_valid_times(series, forecast, self.rule)
        self.note(
            f"{series.role} ({_extent(series, dim)}) read at the valid time of each "
            f"{' and '.join(map(str, positions.dims))}; {int((positions.values < 0).sum())} of "
            f"{positions.size} valid times have no {'observation' if is_observed else 'prediction'}"
        )
        name = VALID if time in forecast.sizes or time == times.start else time
        frame = forecast.frame.drop_vars({name} - {times.valid}, errors="ignore")
        forecast = forecast.with_frame(frame.rename_vars({times.valid: name}))
        variables = forecast.frame.variables
        shared = (*positions.dims, times.start, times.lead, name, bounds_name(variables[name]))
        labels = {key: variables[key] for key in shared if key in variables}
        read = read.without(labels).with_coords(labels)
        self.pred, self.obs = (forecast, read) if is_observed else (read, forecast)
        self.settled.update(positions.dims)
        self.forecast_dims = positions.dims if is_observed else ()
        self.aliases |= dict.fromkeys([time, dim], positions.dims[0])

    def rename(self) -> None:
        renamed = names.common_names(self.pred, self.obs)
        if renamed:
            self.pred = self.pred.rename(renamed)
            self.aliases = {
                old: renamed.get(new, new) for old, new in self.aliases.items()
            } | renamed
        for old, new in renamed.items():
            self.note(f"pred calls it {old!r}", new)

    def meet_nearest(self) -> None:
        """Where the prediction is the sparser side, each of its values takes an observation."""
        dim = self.obs.frame.variables[self.obs.time].dims[0]
        others = [other for other in self.obs.sizes if other != dim]
        alignment = align(self.obs, self.pred, self.rule, settled=others)
        self.obs, self.pred = overlap(self.obs, self.pred, alignment)
        stamps = self.pred.frame.variables[self.pred.time]
        dates = {self.obs.time: (dim, stamps.values, zone_mark(stamps))}
        self.obs = self.obs.without([self.obs.time]).with_coords(dates)
        self.settled.add(dim)

    def align(self) -> None:
        alignment = align(self.pred, self.obs, self.rule, self.settled)
        self.guards += alignment.guards
        self.describe(alignment)
        self.pred, self.obs = overlap(self.pred, self.obs, alignment)
        times = self.obs.times
        are_forecasts = self.pred.times.is_forecast and times.is_forecast
        if are_forecasts and times.start_dim not in self.settled:
            self.guards += forecasts.require_same_valid_times(self.pred, self.obs)

    def describe(self, alignment: Alignment) -> None:
        for note in names.single_label_notes(self.pred, self.obs):
            self.note(note)
        for dim in alignment.by_place:
            self.note("matched by location", dim)
        for dim, keys in alignment.by_columns.items():
            self.note(f"matched by {' and '.join(map(str, keys))}", dim)
        for dim, positions in alignment.positions.items():
            found = positions[positions >= 0]
            is_unused = np.ones(self.pred.sizes[dim], bool)
            is_unused[found] = False
            for side, is_alone in zip(self.sides, (is_unused, positions < 0), strict=True):
                index, left_out = side.index(dim), np.flatnonzero(is_alone)
                if len(left_out):
                    labels = "" if index is None else f" ({some(index[left_out[:4]])})"
                    self.note(f"{len(left_out)} only in {side.role}, left out{labels}", dim)
            if (np.diff(found) < 0).any():
                self.note("pred reordered", dim)
            ours, theirs = (side.frame.variables.get(dim) for side in self.sides)
            if ours is None or theirs is None:
                continue
            if holds_dates(ours) and holds_dates(theirs):
                both = calendar_of(ours.values), calendar_of(theirs.values)
                if both[0] != both[1]:
                    self.note(f"calendars {both[0]} and {both[1]} matched by date", dim)
            elif role_of(dim, theirs) == "longitude":
                apart = np.abs(ours.values[found] - theirs.values[positions >= 0])
                if apart.max() > 180:
                    self.note("longitudes 360 degrees apart matched", dim)

    def match(self) -> None:
        options = self.options
        self.lay_out()
        self.prepare_times()
        is_pred_sparser = False
        if options.tolerance is not None:
            pred, obs = (tables.usual_gap(side) for side in self.sides)
            is_pred_sparser = pred > obs and not self.pred.times.is_forecast
            if is_pred_sparser or self.pred.times.is_forecast:
                self.obs, self.rule = tables.at_nearest_rows(self.obs, self.pred, self.rule)
            else:
                self.pred, self.rule = tables.at_nearest_rows(self.pred, self.obs, self.rule)
            self.note(f"readings paired with the nearest within {options.tolerance}")
        if options.interp is not None:
            self.interpolate()
        else:
            places.require_no_grid_against_points(self.pred, self.obs)
        if options.time is not None and not self.resampled:
            self.resample()
        # From here on labels are cut and reordered, which the marks of rows do not follow.
        self.pred, self.obs = (
            side if side.reported is None else replace(side, reported=None) for side in self.sides
        )
        is_forecast = self.pred.times.is_forecast, self.obs.times.is_forecast
        if is_forecast[0] != is_forecast[1] and self.pred.has_time and self.obs.has_time:
            self.read_at_valid_times()
        self.rename()
        places.require_same_kind_of_place(self.pred, self.obs, self.settled)
        self.pred, self.obs = names.with_nested_dims(self.pred, self.obs)
        if is_pred_sparser and not self.settled & set(self.obs.frame[self.obs.time].dims):
            self.meet_nearest()
        self.align()
        self.pred = at_columns(self.pred, self.obs)
        self.obs = at_columns(self.obs, self.pred)

    def finish(self) -> Pair:
        if not self.pending:
            self.pred, note = in_units_of(self.pred, self.obs, self.options.units)
            if note:
                self.note(note)
        given_pred, given_obs = self.given.preds[None], self.given.obs
        frame = names.joint_frame(self.pred, self.obs)
        pred, obs = self.pred.with_frame(frame), self.obs.with_frame(frame)
        sizes = {**pred.sizes, **obs.sizes}
        old_names = {new: old for old, new in self.aliases.items() if old in given_pred.sizes}
        dims = {
            dim: DimPairing(
                _extent(given_pred, dim if dim in given_pred.sizes else old_names.get(dim)),
                None if dim in self.forecast_dims else _extent(given_obs, dim),
                obs.extent(dim, n),
                tuple(text for at, text in self.notes if at == dim),
            )
            for dim, n in sizes.items()
        }
        notes = tuple(text for at, text in self.notes if at not in sizes)
        # The lead is the forecast's own dim, even though the observations now lie along it.
        apart = [name for name, labels in obs.frame.variables.items() if KEPT_APART in labels.attrs]
        apart += [MODEL, *self.forecast_dims[1:]]
        observed = tuple(dim for dim in obs.sizes if dim not in apart)
        scalars = (dim for dim in self.forecast_dims[:1] if dim in given_pred.frame.variables)
        return Pair(
            pred,
            obs,
            observed,
            self.aliases,
            self.guards,
            self.options,
            Pairing(f"{pred.label} against {obs.label}", dims, notes),
            self.given,
            resampled=self.resampled,
            pending=self.pending,
            finer=self.finer,
            clock=self.clock,
            scalar_dims=tuple(dim for dim in scalars if not given_pred.frame.variables[dim].ndim),
        )


def _extent(side: Side, dim: Hashable) -> Extent | None:
    return side.extent(dim) if dim in side.sizes else None


def _have_same_attrs(first: xr.Variable, second: xr.Variable) -> bool:
    """Attrs may hold arrays, which text compares in one go."""
    return str(first.attrs) == str(second.attrs) and bounds_name(first) == bounds_name(second)


def _are_paired_already(pred: Side, obs: Side, options: Options) -> bool:
    """Whether both have the same distinct labels and nothing else, as most small inputs do."""
    ours, theirs = pred.frame.variables, obs.frame.variables
    is_alike = pred.sizes == obs.sizes and set(ours) == set(theirs) <= set(obs.sizes)
    if not is_alike or pred.frame.attrs or obs.frame.attrs:
        return False
    # In Datasets, further columns may tell rows apart, and a forecast's axes have to be marked.
    of_datasets = [side for side in (pred, obs) if side.source is not None]
    if of_datasets and not obs.times.is_plain:
        return False
    if any(with_columns(side) is not side for side in of_datasets):
        return False
    is_from_grib = "GRIB_stepType" in pred.attrs or "GRIB_stepType" in obs.attrs
    if options.interp or options.tolerance or is_from_grib or "band" in obs.sizes:
        return False
    # Most variables of two Datasets have the same two frames.
    compared, are_same = obs.of_frame("labels", lambda: (pred.frame, _have_same_labels(pred, obs)))
    return are_same if compared is pred.frame else _have_same_labels(pred, obs)


def _have_same_labels(pred: Side, obs: Side) -> bool:
    ours, theirs = pred.frame.variables, obs.frame.variables
    for dim, labels in theirs.items():
        if labels.dtype.kind == "O" or not _have_same_attrs(labels, ours[dim]):
            return False
        index = labels.to_index()
        if not index.equals(ours[dim].to_index()) or not index.is_unique:
            return False
    return True


def start_pair(pred: Side, obs: Side, options: Options) -> Pair:
    """The sides on the same labels. Under `time=`, some of the resampling may be `pending`."""
    pairer = _Pairer(pred, obs, options)
    pairer.share_attrs()
    is_one_table = pred.source is not None and pred.source is obs.source and pred.sizes == obs.sizes
    if options.moves_labels or not (is_one_table or _are_paired_already(pred, obs, options)):
        try:
            pairer.match()
        except places.OtherGrid as error:
            raise InputError(str(error)) from None
    return pairer.finish()
