"""The state of the fractions skill score: moments of both sides' shares of events in windows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.states.base import GridAxis, Scored, State
from xassess.states.moments import Comoments
from xassess.states.operands import Operand
from xassess.states.rows import Rows
from xassess.states.tile import Tile


@dataclass(frozen=True)
class Fractions(Comoments):
    """Each window counts at its middle cell, if it lies inside the grid and has a valid pair."""

    window: int = 1
    #: The dims that the user named, if any.
    space: tuple[Hashable, ...] | None = None
    axes: tuple[GridAxis, ...] = ()

    in_place = False
    includes = ()

    @property
    def reads(self) -> tuple[Operand, ...]:
        return Operand("obs", "event"), Operand("pred", "share")

    @property
    def whole_dims(self) -> tuple[Hashable, ...]:
        return tuple(axis.dim for axis in self.axes)

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        axes = data.grid_axes(self.space)
        sizes = [len(axis.order) for axis in axes]
        if self.window > min(sizes):
            raise InputError(
                f"A window of {self.window} cells does not fit into the grid of {sizes}."
            )
        return replace(self, space=None, axes=axes)

    def summarise(self, tile: Tile) -> Array:
        from xassess.states.window_kernels import window_means

        axes = [tile.dims.index(dim) for dim in self.whole_dims]
        sides = np.broadcast_arrays(*self.operands(tile))
        shape = np.moveaxis(sides[0], axes, (-2, -1)).shape
        obs, pred = (np.moveaxis(side, axes, (-2, -1)).reshape(-1, *shape[-2:]) for side in sides)
        layout = [np.array(index) for axis in self.axes for index in (axis.order, axis.pieces)]
        means = window_means(
            np.ascontiguousarray(obs), np.ascontiguousarray(pred), self.window, *layout
        )
        obs, pred = (np.moveaxis(side.reshape(shape), (-2, -1), axes) for side in means)
        return Comoments.of_rows(Rows(tile, obs, pred))
