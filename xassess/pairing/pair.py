"""`Pair`: two sides on the same labels."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Stored
from xassess.geo.axes import find_axis, find_time, role_of
from xassess.geo.calendars import (
    DAY,
    holds_dates,
    to_ticks,
)
from xassess.pairing.clock import Clock
from xassess.pairing.dates import ends_its_period
from xassess.pairing.options import Options
from xassess.pairing.report import Pairing, some
from xassess.pairing.side import Side

MODEL = "model"


@dataclass(frozen=True)
class Pair:
    """Two sides on the same labels. Both have the same frame."""

    pred: Side
    obs: Side
    #: What `dim=None` reduces.
    observed_dims: tuple[Hashable, ...]
    #: Names that a side had for a dim, with the name that it has now.
    aliases: Mapping[Hashable, Hashable]
    #: Lazy scalars that raise when computed, if the values fail a check.
    guards: tuple[Any, ...]
    options: Options
    report: Pairing
    #: The prediction and the observations as they came.
    given: tuple[Side, Side]
    #: The dim of start dates and the coordinate of valid times, if obs was read at those.
    forecast: tuple[Hashable, Hashable] | None = None
    #: The predictions that `pred` stacks, if it was made of several.
    models: tuple[Side, ...] = ()

    @property
    def frame(self) -> xr.Dataset:
        return self.obs.frame

    @property
    def sizes(self) -> dict[Hashable, int]:
        return {**self.pred.sizes, **self.obs.sizes}

    def times_along(self, dims: Iterable[Hashable]) -> xr.Variable | None:
        """The times that run along one of `dims`; of a forecast, its start dates."""
        variables, time, dims = self.frame.variables, find_time(self.frame), set(dims)
        names = [self.forecast[0]] if self.forecast else []
        names += [find_axis(self.frame, "init")] if time is None or variables[time].ndim > 1 else []
        for name in (*names, time, *(variables[time].dims if time else ())):
            times = variables.get(name)
            if times is None or times.ndim != 1 or times.dims[0] not in dims:
                continue
            times = times.to_base_variable().compute()
            if times.dtype.kind in "iufm" or holds_dates(times):
                return times
            if name == time:
                raise InputError(
                    f"{name!r} holds text like {some(times.values)}, whose order in time is not "
                    "known. Convert it with pd.to_datetime(labels, format=...)."
                )
        if time is not None and (own := dims & set(variables[time].dims)):
            return variables[time][{d: 0 for d in variables[time].dims if d not in own}].compute()
        for dim in self.sizes:
            if dim in dims and role_of(dim) in ("time", "init"):
                return xr.Variable((dim,), np.arange(self.sizes[dim]))
        return None

    @cached_property
    def dated_frame(self) -> xr.Dataset:
        """The frame for telling months or seasons: stamps that end their bounds move into them."""
        time = find_time(self.frame)
        if (
            time is None
            or (clock := Clock(self.obs, time)).stored_bounds is None
            or not holds_dates(clock.stamps)
        ):
            return self.frame
        may_end = not (to_ticks(clock.dates) % DAY).any() and ends_its_period(clock)
        return (
            self.frame.assign_coords({time: (clock.stamps.dims, clock.middles)})
            if may_end
            else self.frame
        )

    def has_variable(self, name: str) -> bool:
        """Whether a modifier could be given this name, as of a variable or a part of its dates."""
        known = (self.frame, self.obs.source, self.pred.source)
        return any(
            ds is not None and own in ds.variables
            for ds in known
            for own in (name, name.partition(".")[0])
        )

    def placeholder(self) -> xr.DataArray:
        """An array with the pair's dims and coordinates, to hold against folds.

        A table's column keeps its name and values, by which folds tell renumbered rows.
        """
        sizes = self.sizes
        coords = self.frame.drop_dims([dim for dim in self.frame.dims if dim not in sizes]).coords
        field = self.obs.field
        if len(sizes) == 1 and isinstance(field, Stored) and not field.is_lazy and field.sizes:
            return xr.DataArray(field.gathered({}), coords, tuple(sizes), self.obs.name)
        return xr.DataArray(np.broadcast_to(0.0, tuple(sizes.values())), coords, tuple(sizes))
