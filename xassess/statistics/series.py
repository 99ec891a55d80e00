"""States that must see each series whole: ranks, medians, best cuts and users' functions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from xassess.fields import Array
from xassess.statistics.base import State, Sums
from xassess.statistics.rows import as_native
from xassess.statistics.tile import OBS, PRED, Operand, Tile

#: From weights as (cell, step), which are 0 for gaps, to values as (cell,) or (value, cell).
Evaluate = Callable[[Array], Array]


class SeriesValues(Sums):
    @property
    def values(self) -> Array:
        return np.where(self.weight.real > 0, self.fields[2:], np.nan)

    @property
    def value(self) -> Array:
        return self.values[0]


@dataclass(frozen=True)
class Series(State):
    """The values of a function of whole series.

    `prepare` takes the operands named in `of` as (cell, step). It does the work that does not
    depend on the weights, such as sorting, so that a bootstrap can try many weights cheaply.
    """

    prepare: Callable[..., Evaluate]
    of: tuple[Operand, ...] = (OBS, PRED)
    n_values: int = 1
    #: Like `prepare`, but gives how much each pair moves the value, up to a multiple of its weight.
    influence: Callable[..., Evaluate] | None = None
    #: Of several values, a state for each, since a bootstrap follows one value at a time.
    each: tuple["Series", ...] = field(default=(), kw_only=True)
    in_place = False
    needs_series = True
    adds = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return self.of

    @property
    def n_fields(self) -> int:
        return 2 + self.n_values

    def fields_of(self, valid: Array, weight: Array, *arrays: Array) -> ArrayLike:
        """The summary of one slot."""
        values = np.reshape(self.prepare(*arrays)(weight), (self.n_values, -1))
        count = np.count_nonzero(valid, axis=1) if len(valid) > 1 else [np.count_nonzero(valid)]
        return [count, count if weight is valid else weight.sum(axis=1), *values]

    def summarise(self, tile: Tile) -> Array:
        cells = prod(tile.kept_shape)
        summary = np.zeros((self.n_fields, tile.n_slots, cells))
        given = [x if x.dtype.kind in "MmO" else as_native(x) for x in self.operands(tile)]
        weights = [] if tile.weight is None else [np.fmax(tile.weight, 0, dtype=np.float64)]
        for slot, (belongs, arrays) in enumerate(tile.series(*given, *weights)):
            if not arrays[0].shape[1]:
                continue
            arrays = [np.broadcast_to(array, (cells, array.shape[1])) for array in arrays]
            valid = (arrays[0] == arrays[0]) & (arrays[1] == arrays[1])
            valid = valid if belongs is None else valid & belongs
            summary[:, slot] = self.fields_of(
                valid, valid * arrays.pop() if weights else valid, *arrays
            )
        return summary.reshape(self.n_fields, tile.n_slots, *tile.kept_shape)

    def read(self, fields: Array) -> SeriesValues:
        return SeriesValues(fields)
