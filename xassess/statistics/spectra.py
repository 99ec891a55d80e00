"""The power of each side by wavenumber, summed over the rows of a grid."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array, as_slice
from xassess.statistics.base import GridAxis, Scored, State, Sums
from xassess.statistics.tile import Tile

_NOT_YET_KNOWN = GridAxis(None, (), ())


class Powers(Sums):
    @property
    def of_obs(self) -> Array:
        return np.split(self.fields[2:], 2)[0] / self.weight

    @property
    def of_pred(self) -> Array:
        return np.split(self.fields[2:], 2)[1] / self.weight


def _for_whole_rows(marks: Array, axis: int) -> Array:
    """Weights or groups, with one value for each row."""
    first = marks.take([0], axis)
    if marks.shape[axis] > 1 and not np.allclose(marks, first, 1e-3, 0, equal_nan=True):
        raise InputError(
            "spectrum takes whole rows of the grid, so weights, groups and regions must not "
            "change along them. Use bands of latitude, or select the longitudes first."
        )
    return first


@dataclass(frozen=True)
class Spectrum(State):
    """A row counts if both sides have all of its values."""

    axis: GridAxis = _NOT_YET_KNOWN
    in_place = False

    @property
    def whole_dims(self) -> tuple[Hashable, ...]:
        return (self.axis.dim,)

    @property
    def n_waves(self) -> int:
        return len(self.axis.order) // 2 + 1

    @property
    def n_fields(self) -> int:
        return 2 + 2 * self.n_waves

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        return replace(self, axis=data.zonal_axis())

    def labels(self, dim: str, data: Scored) -> dict[Hashable, Any]:
        return {dim: np.arange(self.n_waves)}

    def summarise(self, tile: Tile) -> Array:
        from scipy.fft import rfft

        from xassess.statistics.window_kernels import add_powers

        axis, n = tile.dims.index(self.axis.dim), len(self.axis.order)
        shape = tuple(1 if i == axis else size for i, size in enumerate(tile.shape))
        slots = tuple(_for_whole_rows(slot, axis) for slot in tile.slots)
        places = Tile(shape, tile.reduced, {}, slots, tile.n_slots).places(0)
        weights = np.ones(1) if tile.weight is None else _for_whole_rows(tile.weight, axis)
        weights = np.fmax(np.broadcast_to(weights, shape), 0, dtype=np.float64).ravel()
        # Where a whole circle begins does not change its power.
        order = np.array(self.axis.order)
        order = np.roll(order, -order.argmin()) if self.axis.wraps else order
        rows = as_slice(order) or order
        waves = (
            rfft(np.moveaxis(np.broadcast_to(side, tile.shape), axis, -1)[..., rows])
            for side in self.operands(tile)
        )
        obs, pred = (np.ascontiguousarray(side).reshape(-1, self.n_waves) for side in waves)
        sums = np.zeros(((tile.n_slots + 1) * prod(tile.kept_shape), self.n_fields))
        add_powers(obs, pred, weights, places, sums)
        # Each wave stands for its mirror image too, but for the mean and the shortest of all.
        twice = np.where(2 * np.arange(self.n_waves) % n == 0, 1, 2) / n
        sums *= np.r_[n, n, twice, twice]
        return sums.T.reshape(self.n_fields, tile.n_slots + 1, *tile.kept_shape)[:, 1:]

    def read(self, fields: Array) -> Powers:
        return Powers(fields)
