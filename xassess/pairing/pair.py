"""`Pair`: two sides on the same labels."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.areas import CellAreas, find_areas
from xassess.coords.dates import Clock
from xassess.coords.times import Times, times_along
from xassess.fields import SourceArray
from xassess.pairing.dates import DateRule
from xassess.pairing.options import Options
from xassess.pairing.report import Pairing
from xassess.pairing.resampling import Resampling
from xassess.pairing.side import Side

MODEL = "model"
#: An attr of a coordinate, such as the lead of `pairs()`, that `dim=None` is not to reduce.
KEPT_APART = "scored_apart"


class Sides(NamedTuple):
    """One observed variable, and its predictions by model label, which is None for a lone one."""

    obs: Side
    preds: dict[Hashable, Side]
    #: Where each model has its own analysis, those by model. `obs` is then the first.
    analyses: dict[Hashable, Side] | None = None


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
    #: The observations and the predictions as they came.
    given: Sides
    #: What `time=` has done, in order, and what it has still to do.
    resampled: tuple[Resampling, ...] = ()
    pending: tuple[Resampling, ...] = ()
    #: A side before `time=` combined its steps; the observations, if it combined theirs.
    finer: Side | None = None
    #: How dates with a time zone were read.
    clock: Clock | None = None
    #: Dims of one label that were scalars in both sides, and are again in results.
    scalar_dims: tuple[Hashable, ...] = ()
    #: The predictions that `pred` stacks, if it was made of several.
    models: tuple[Side, ...] = ()

    @property
    def frame(self) -> xr.Dataset:
        return self.obs.frame

    @property
    def sizes(self) -> dict[Hashable, int]:
        return {**self.pred.sizes, **self.obs.sizes}

    @property
    def given_pred(self) -> Side:
        """The first prediction as it came."""
        return next(iter(self.given.preds.values()))

    def on_clock(self, side: Side) -> Side:
        """A side as it came, with its dates on the pair's clock."""
        return side if self.clock is None else side.with_frame(self.clock.read(side.frame))

    @property
    def date_rule(self) -> DateRule:
        """How the dates of weights, labels and baselines meet the pair's."""
        return DateRule(tolerance=self.options.tolerance_ticks)

    @cached_property
    def times(self) -> Times:
        dims = tuple(self.sizes)
        return self.obs.of_frame(
            ("times of pair", dims), partial(Times.of, self.frame, "The data", dims)
        )

    @property
    def index_of_starts(self) -> pd.Index:
        """The start dates that the forecast came with."""
        dim = self.times.start_dim
        index = self.given_pred.index(dim)
        return self.pred.index(dim) if index is None else index

    @cached_property
    def areas(self) -> CellAreas | None:
        if not self.frame.variables:
            return None
        return self.obs.of_frame("areas", partial(find_areas, self.frame))

    def times_along(self, dims: Iterable[Hashable]) -> xr.Variable | None:
        """The times that order the values along one of `dims`; of a forecast, its start dates."""
        return times_along(self.times, {dim: self.sizes[dim] for dim in dims if dim in self.sizes})

    def has_variable(self, name: str) -> bool:
        """Whether a modifier could be given this name, as of a variable or a part of its dates."""
        known, base = (self.frame, self.obs.source, self.pred.source), name.partition(".")[0]
        if self.times.means_valid_time(base) or (base == "init" and self.times.is_forecast):
            return True
        return any(
            ds is not None and (name in ds.variables or base in ds.variables) for ds in known
        )

    def placeholder(self) -> xr.DataArray:
        """An array with the pair's dims and coordinates, to hold against folds.

        A table's column keeps its name and values, by which folds tell renumbered rows.
        """
        sizes = self.sizes
        frame = self.frame.drop_dims([dim for dim in self.frame.dims if dim not in sizes])
        if self.clock is not None:
            frame = self.clock.with_zones(frame, self.given.obs.frame)
        field, attrs = self.obs.field, dict(self.frame.attrs)
        if len(sizes) == 1 and isinstance(field, SourceArray) and not field.is_lazy and field.sizes:
            return xr.DataArray(
                field.gathered({}), frame.coords, tuple(sizes), self.obs.name, attrs
            )
        zeros = np.broadcast_to(0.0, tuple(sizes.values()))
        return xr.DataArray(zeros, frame.coords, tuple(sizes), attrs=attrs)
