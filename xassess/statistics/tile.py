"""The operands that a state can ask for, and the tile of them that it summarises at a time."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from xassess.fields import Array

Predictor = Literal["pred", "baseline"]
#: The forms that the observations have too.
FormOfAnySide = Literal[
    "number",
    # What users' own metrics see: the number, or after `.event` or `.classes` the outcome.
    "value",
    # 1 for yes and 0 for no.
    "event",
    # The number of the class, from 0.
    "class",
    # The event or the class, whichever is scored.
    "outcome",
    # An event is that a level reaches a cut.
    "level",
    "cut",
]
Form = Literal[
    FormOfAnySide,
    # The mean of the observations in each value's group and cell, from an earlier pass.
    "mean",
    # The observations before any modifier, for their annual cycle.
    "unmodified",
    # Each case's score, from its members, probabilities or quantiles.
    "crps",
    "brier",
    "rps",
    "log_loss",
    "log_density",
    "energy",
    "variogram",
    "variance",
    "expected_square_error",
    "fair_square_error",
    "seeps",
    "coverage",
    "interval_score",
    # Of the event. A `share` may also be a plain yes or no, and a `score` anything that ranks.
    "probability",
    "share",
    "score",
    "quantile",
    "quantile_level",
    # From where to where the observation ranks among the members.
    "ranks",
    # The same, or of a normal prediction its standardised error.
    "pit",
    # Of vectors, whose number is their squared length: that of the error.
    "squared_error",
    # What a job has beside its sides.
    "weight",
    # Along the axis that is named: x, y and z in space, or on a plane with z at 0.
    "position",
    "run",
    "time",
    # An array that the metric of this name was given.
    "given",
    # The same, as a distance in the data's units.
    "limit",
    # The number, where the limit of this name has a value.
    "limited",
    # The relative precision in which the sides were stored.
    "rounding",
    # Summaries that were made earlier, with their fields along a first axis.
    "sums",
]


class Operand(NamedTuple):
    #: A baseline has observations of its own where each model is held against its own analysis.
    side: Literal["obs", "baseline_obs", Predictor, None]
    form: Form = "number"
    #: Whether a score takes out the sampling noise of an ensemble.
    fair: bool = False
    #: The share that an interval should hold; None for that of the outer quantiles.
    level: float | None = None
    #: Tells apart several operands of one form.
    name: str = ""


OBS, PRED = Operand("obs"), Operand("pred")
WEIGHT, RUN = Operand(None, "weight"), Operand(None, "run")


@dataclass(frozen=True)
class Tile:
    """Named arrays on the same axes, of size 1 where they broadcast.

    The `slots` add up to the number of the summary that a value goes to, one of `n_slots`, or to
    a negative number for none. They stay apart because their sum would fill the whole tile.
    """

    shape: tuple[int, ...]
    reduced: tuple[bool, ...]
    operands: Mapping[Operand, Array]
    slots: tuple[Array, ...]
    n_slots: int
    dims: tuple[Hashable, ...] = ()

    @property
    def weight(self) -> Array | None:
        return self.operands.get(WEIGHT)

    @property
    def kept_shape(self) -> tuple[int, ...]:
        return tuple(n for n, reduced in zip(self.shape, self.reduced, strict=True) if not reduced)

    def places(self, bins: Array | int) -> Array:
        """Each value's place in a flat array of (bin, slot, cell), with a first slot for none."""
        on_kept = [1 if reduced else n for n, reduced in zip(self.shape, self.reduced, strict=True)]
        cells, slots = prod(on_kept), np.maximum(sum(self.slots), -1) + 1
        within = slots * cells + np.arange(cells).reshape(on_kept)
        return np.broadcast_to(
            np.multiply(bins, (self.n_slots + 1) * cells, dtype=np.int64) + within, self.shape
        ).ravel()

    def sums(self, places: Array, values: Array, n_bins: int) -> Array:
        """The values summed by their `places`, as (bin, slot, *kept axes)."""
        shape = n_bins, self.n_slots + 1, *self.kept_shape
        return np.bincount(
            places, np.broadcast_to(values, self.shape).ravel(), prod(shape)
        ).reshape(shape)[:, 1:]

    def _as_series(self, array: Array) -> Array:
        """As (cell, step), or (1, step) if it is the same in all cells."""
        order = np.argsort(self.reduced, kind="stable")
        varies = any(n > 1 and not r for n, r in zip(array.shape, self.reduced, strict=True))
        shape = [n if varies or r else 1 for n, r in zip(self.shape, self.reduced, strict=True)]
        series = np.broadcast_to(array, shape).transpose(order)
        return np.ascontiguousarray(series).reshape(prod(self.kept_shape) if varies else 1, -1)

    def series(self, *arrays: Array) -> Iterator[tuple[Array | None, list[Array]]]:
        """For each slot, the arrays as (cell, step), and which values belong to it if not all."""
        series = [self._as_series(array) for array in arrays]
        if not self.slots:
            yield None, series
            return
        slots = self._as_series(reduce(np.add, self.slots))
        if len(slots) > 1:
            for slot in range(self.n_slots):
                steps = np.flatnonzero((slots == slot).any(axis=0))
                yield slots[:, steps] == slot, [values.take(steps, axis=1) for values in series]
            return
        order = np.argsort(slots[0], kind="stable")
        starts = np.searchsorted(slots[0, order], np.arange(self.n_slots))
        for steps in np.split(order, starts)[1:]:
            yield None, [values.take(steps, axis=1) for values in series]
