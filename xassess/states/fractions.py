"""The state of the fractions skill score: moments of both sides' shares of events in windows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xassess.states.moments import Comoments
from xassess.states.operands import Operand
from xassess.states.rows import Rows
from xassess.states.tile import Array, Tile


class GridAxis(NamedTuple):
    dim: Hashable
    #: The positions in their order in space, and for each the unbroken piece that it belongs to.
    order: tuple[int, ...]
    pieces: tuple[int, ...]


@dataclass(frozen=True)
class Fractions(Comoments):
    """Each window counts at its middle cell, if it lies inside the grid and has a valid pair."""

    window: int = 1
    #: The dims that the user named, or None; the engine replaces this by two `GridAxis`.
    space: Any = None
    in_place = False
    includes = ()

    @property
    def reads(self) -> tuple[Operand, ...]:
        return Operand("obs", "event"), Operand("pred", "share")

    @property
    def whole_dims(self) -> tuple[Hashable, ...]:
        return tuple(axis.dim for axis in self.space)

    def summarise(self, tile: Tile) -> Array:
        from xassess.states.window_kernels import window_means

        axes = [tile.dims.index(dim) for dim in self.whole_dims]
        sides = np.broadcast_arrays(*self.operands(tile))
        shape = np.moveaxis(sides[0], axes, (-2, -1)).shape
        obs, pred = (np.moveaxis(side, axes, (-2, -1)).reshape(-1, *shape[-2:]) for side in sides)
        layout = [np.array(index) for axis in self.space for index in (axis.order, axis.pieces)]
        means = window_means(
            np.ascontiguousarray(obs), np.ascontiguousarray(pred), self.window, *layout
        )
        obs, pred = (np.moveaxis(side.reshape(shape), (-2, -1), axes) for side in means)
        return Comoments.of_rows(Rows(tile, obs, pred))
