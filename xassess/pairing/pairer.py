"""From two sides to a `Pair`: the steps of pairing, in order."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.geo.axes import bounds_name, find_time, role_of
from xassess.geo.calendars import (
    Step,
    calendar_of,
    from_ticks,
    holds_dates,
    in_calendar,
)
from xassess.pairing import forecasts, places
from xassess.pairing.align import Alignment, align, overlap
from xassess.pairing.clock import Clock, without_time_zones
from xassess.pairing.conversion import in_units_of
from xassess.pairing.dates import require_comparable_days
from xassess.pairing.labels import require_distinct
from xassess.pairing.leads import VALID, Forecast, find_forecast, observed_at_valid_time
from xassess.pairing.names import common_names, with_time_as_dim
from xassess.pairing.options import Options
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.periods import resampled
from xassess.pairing.report import DimPairing, Extent, Pairing, some
from xassess.pairing.side import Side
from xassess.units import as_amount


class _Pairer:
    """The state of one pairing, as its steps change the two sides."""

    def __init__(self, pred: Side, obs: Side, options: Options) -> None:
        self.pred, self.obs = without_time_zones([pred.as_numbers(), obs.as_numbers()])
        self.options = options
        self.notes: list[tuple[Hashable, str]] = []
        self.aliases: dict[Hashable, Hashable] = {}
        self.guards: tuple[Any, ...] = ()
        self.forecast: Forecast | None = None
        self.valid_name: Hashable = None
        self.starts: Hashable = None

    def note(self, text: str, dim: Hashable = None) -> None:
        self.notes.append((dim, text))

    def share_units(self) -> None:
        """A side without units takes the other's."""
        for role, other in (("pred", self.obs), ("obs", self.pred)):
            side = getattr(self, role)
            if side.units is None and other.units is not None and side.dtype.kind != "b":
                if self.options.how == "sum" and as_amount(other.units):
                    raise InputError(
                        f"{other.label} is a rate, in {other.units!r}, and {side.label} has no "
                        "units, so it may hold rates or amounts. Set its attrs['units']."
                    )
                setattr(self, role, replace(side, attrs={**side.attrs, "units": other.units}))
                self.note(f"{role} has no units and is taken to be in {other.units}")

    def find_times(self) -> None:
        options = self.options
        if self.pred.sizes.keys() != self.obs.sizes.keys():
            self.pred = with_time_as_dim(self.pred, self.obs)
            self.obs = with_time_as_dim(self.obs, self.pred)
        self.obs = observed_at_valid_time(self.obs, self.pred)
        self.forecast = find_forecast(self.pred, self.obs, options)
        if self.forecast is not None:
            self.pred = self.forecast.side
        if options.time is not None:
            self.pred, self.obs = _years_as_dates(self.pred), _years_as_dates(self.obs)
        for role in ("pred", "obs"):
            if (by := getattr(options, f"{role}_shift")) is not None:
                clock = self.clock(role, f"{role}_shift")
                setattr(self, role, clock.shifted(by, f"{role}_shift"))
                self.note(f"{role} shifted by {by}", clock.stamps.dims[0])

    def clock(self, role: str, argument: str) -> Clock:
        clock = Clock.of(getattr(self, role), argument)
        return Clock(self.pred, VALID) if role == "pred" and self.forecast is not None else clock

    def resample(self) -> None:
        options = self.options
        pred, obs = self.clock("pred", "time"), self.clock("obs", "time")
        require_comparable_days(pred, obs, Step.named(options.time, "time"))
        for clock in [obs] if self.forecast else [pred, obs]:
            if clock.stamps.ndim != 1:
                raise InputError(
                    f"time= needs one date per step, but {clock.name!r} has {clock.stamps.dims}."
                )
            require_distinct(clock.dates, clock.side.label, clock.name)
        coarser = pred if pred.step and obs.step and pred.step.length > obs.step.length else obs
        origin = from_ticks(in_calendar(coarser.starts, obs.dates)[0], obs.dates)
        self.obs = resampled(obs, options, origin)
        if self.forecast is None:
            self.pred = resampled(pred, options, origin)
        else:
            self.forecast = forecasts.on_periods(
                replace(self.forecast, side=self.pred), options, origin
            )
            self.pred = self.forecast.side
        kind = "totals" if options.how == "sum" else "means"
        self.note(
            f"steps of {pred.step or '?'} (pred) and {obs.step or '?'} (obs) brought to {kind} "
            f"over {options.time}, missing where under {options.coverage:.0%} of the steps are "
            "present",
            obs.stamps.dims[0],
        )

    def observe_forecast(self, forecast: Forecast) -> None:
        """Put the observations on the forecast's start dates and leads."""
        time = find_time(self.obs.frame)
        dim = self.obs.frame.variables[time].dims[0]
        forecast = replace(forecast, side=self.pred)
        positions = forecasts.observed_positions(forecast, self.obs, time)
        missing = int((positions.values < 0).sum())
        self.note(
            f"obs ({_extent(self.obs, dim)}) read at the valid time of each {forecast.init} and "
            f"{forecast.lead}; {missing} of {positions.size} valid times have no observation"
        )
        self.valid_name = VALID if time in self.pred.sizes else time
        self.pred = replace(
            self.pred, frame=self.pred.frame.drop_vars({self.valid_name} - {VALID}, errors="ignore")
        )
        self.pred = replace(self.pred, frame=self.pred.frame.rename_vars({VALID: self.valid_name}))
        names = [name for name in (*positions.dims, self.valid_name) if name in self.pred.frame]
        labels = {name: self.pred.frame.variables[name] for name in names}
        obs = self.obs.gather(dim, positions)
        frame = obs.frame.drop_vars(positions.dims, errors="ignore")  # an analysis' scalar lead
        self.obs = replace(obs, frame=frame.assign_coords(labels))
        starts = [d for d in positions.dims if d != forecast.lead] or list(positions.dims)
        self.starts = starts[0]
        self.aliases |= {time: self.starts, dim: self.starts}

    def rename(self) -> None:
        names = common_names(self.pred, self.obs)
        self.pred = self.pred.rename(names)
        self.aliases |= names
        for old, new in names.items():
            self.note(f"pred calls it {old!r}", new)

    def require_nested_dims(self) -> None:
        pred, obs = self.pred, self.obs
        own = [dim for dim in pred.sizes if dim not in obs.sizes and dim != MODEL]
        other = [dim for dim in obs.sizes if dim not in pred.sizes]
        if own and other:
            raise InputError(
                f"Each side has a dim that the other lacks: {pred.label} has {some(own)} and "
                f"{obs.label} has {some(other)}. If two are the same, rename one, as in "
                f".rename({{{own[0]!r}: {other[0]!r}}}); for a forecast name its axes with init= "
                "and lead=."
            )
        for side, rival, dims in ((obs, pred, own), (pred, obs, other)):
            for dim in dims:
                if (
                    dim in side.frame.variables
                    and role_of(dim, side.frame.variables[dim]) != "lead"
                ):
                    raise InputError(
                        f"{side.label} holds the single {dim!r} "
                        f"{some(side.frame[dim].values.flat)}, and {rival.label} has "
                        f"{rival.sizes[dim]} along it. To score that one alone use "
                        f".expand_dims({dim!r}); to score it against all use .drop_vars({dim!r})."
                    )

    def align(self) -> None:
        alignment = align(self.pred, self.obs, on_periods=self.options.time is not None)
        self.guards += alignment.guards
        self.describe(alignment)
        self.pred, self.obs = overlap(self.pred, self.obs, alignment)

    def describe(self, alignment: Alignment) -> None:
        for name in self.pred.frame.variables.keys() & self.obs.frame.variables.keys():
            both = [side.frame.variables[name] for side in (self.pred, self.obs)]
            if all(not v.ndim and v.chunks is None for v in both) and not both[0].equals(both[1]):
                at = [some(v.values.flat) for v in both]
                self.note(f"pred is at {name} {at[0]}, and obs at {at[1]}")
        for dim in alignment.by_place:
            self.note("matched by location", dim)
        for dim, positions in alignment.positions.items():
            found = positions[positions >= 0]
            alone = {
                "pred": np.setdiff1d(np.arange(self.pred.sizes[dim]), found),
                "obs": np.flatnonzero(positions < 0),
            }
            for role, left_out in alone.items():
                index = getattr(self, role).index(dim)
                if len(left_out):
                    labels = "" if index is None else f" ({some(index[left_out[:4]])})"
                    self.note(f"{len(left_out)} only in {role}, left out{labels}", dim)
            if (np.diff(found) < 0).any():
                self.note("pred reordered", dim)
            own, other = self.pred.frame.variables.get(dim), self.obs.frame.variables.get(dim)
            if own is None or other is None:
                continue
            if holds_dates(own) and calendar_of(own.values) != calendar_of(other.values):
                self.note(
                    f"calendars {calendar_of(own.values)} and {calendar_of(other.values)} matched "
                    "by date",
                    dim,
                )
            elif (
                role_of(dim, other) == "longitude"
                and np.abs(own.values[found] - other.values[positions >= 0]).max() > 180
            ):
                self.note("longitudes 360 degrees apart matched", dim)

    def convert_units(self) -> None:
        self.pred, note = in_units_of(self.pred, self.obs, self.options.units)
        if note:
            self.note(note)

    def finish(self, given: tuple[Side, Side]) -> Pair:
        frame = _joint_frame(self.pred, self.obs)
        pred, obs = replace(self.pred, frame=frame), replace(self.obs, frame=frame)
        sizes = {**pred.sizes, **obs.sizes}
        old_names = {new: old for old, new in self.aliases.items() if old in given[0].sizes}
        dims = {
            dim: DimPairing(
                _extent(given[0], dim if dim in given[0].sizes else old_names.get(dim)),
                None if dim in self.valid_dims else _extent(given[1], dim),
                Extent(n, obs.index(dim)),
                tuple(text for at, text in self.notes if at == dim),
            )
            for dim, n in sizes.items()
        }
        notes = tuple(text for at, text in self.notes if at not in sizes)
        report = Pairing(f"{pred.label} against {obs.label}", dims, notes)
        observed, forecast = tuple(dim for dim in obs.sizes if dim != MODEL), None
        if self.forecast is not None:
            starts = self.starts
            observed = tuple(dim for dim in observed if dim == starts or dim not in self.valid_dims)
            forecast = starts, self.valid_name
        return Pair(
            pred, obs, observed, self.aliases, self.guards, self.options, report, given, forecast
        )

    @property
    def valid_dims(self) -> tuple[Hashable, ...]:
        return () if self.forecast is None else self.forecast.valid.dims


def _extent(side: Side, dim: Hashable) -> Extent | None:
    return Extent(side.sizes[dim], side.index(dim)) if dim in side.sizes else None


def _years_as_dates(side: Side) -> Side:
    name = VALID if VALID in side.frame.variables else find_time(side.frame)
    years = side.frame.variables.get(name)
    if years is None or years.dtype.kind not in "iuf" or (years.values % 1).any():
        return side
    if not ((years.values > 500) & (years.values < 3000)).all():
        return side
    dates = (years.values - 1970).astype(np.int64).astype("datetime64[Y]").astype("datetime64[s]")
    return side.with_coords({name: (years.dims, dates)})


def _joint_frame(pred: Side, obs: Side) -> xr.Dataset:
    """The observations' coordinates, and those that only the prediction has."""
    frame = obs.frame
    if (
        pred.frame.variables.keys() <= frame.variables.keys()
        and pred.sizes.keys() <= obs.sizes.keys()
    ):
        return frame
    frame = frame.drop_vars([dim for dim in pred.sizes if dim not in obs.sizes], errors="ignore")
    roles = {role_of(name, v) for name, v in frame.variables.items() if v.ndim} - {None}
    own_bounds = {bounds_name(v) for name, v in pred.frame.variables.items() if name not in frame}
    known = [
        name
        for name, variable in pred.frame.variables.items()
        if name in frame.variables
        or (name in obs.sizes and variable.dims != (name,))
        or (name not in own_bounds and not set(variable.dims) <= set(pred.sizes))
        or (role_of(name, variable) in roles and set(variable.dims) <= set(obs.sizes))
    ]
    return frame.assign_coords(pred.frame.drop_vars(known, errors="ignore").coords)


def pair_sides(pred: Side, obs: Side, options: Options) -> Pair:
    pairer = _Pairer(pred, obs, options)
    pairer.share_units()
    if (
        pred.source is None
        or pred.source is not obs.source
        or pred.sizes != obs.sizes
        or options.moves_labels
    ):
        pairer.find_times()
        if options.interp is not None:
            pairer.pred, note = places.interpolated(pairer.pred, pairer.obs, options.interp)
            pairer.note(note)
        if options.time is not None:
            pairer.resample()
        if pairer.forecast is not None:
            pairer.observe_forecast(pairer.forecast)
        pairer.rename()
        places.require_same_kind_of_place(pairer.pred, pairer.obs)
        pairer.require_nested_dims()
        pairer.align()
    pairer.convert_units()
    return pairer.finish((pred, obs))
