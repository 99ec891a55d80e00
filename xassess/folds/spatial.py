"""Splitters in space."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from xassess.errors import InputError
from xassess.folds.blocks import Blocks, BlockSplitter
from xassess.folds.cells import Board
from xassess.folds.partition import Numbers, Partition, Withhold
from xassess.folds.places import Places
from xassess.folds.samples import Samples
from xassess.geo.axes import Labelled
from xassess.geo.distance import METRES_PER_DEGREE, Points
from xassess.units import conversion

_BLOCKS_PER_FOLD = 5


@dataclass(frozen=True, repr=False)
class SpaceBlocks(BlockSplitter):
    """Folds of whole square blocks of space, for grids and points, projected or on the sphere.

    Parameters
    ----------
    n_folds
        The number of folds. None leaves one block out at a time.
    size
        The side of a block: a length ("200 km"), or a number in the coordinates' units. By
        default about five blocks per fold cover the data.
    buffer
        Samples at most this far from a test sample are not trained on. On the sphere distances
        follow great circles, and a number is in degrees of one.
    x, y
        The coordinates, where names and CF attributes do not say.
    assign
        "random" balances the folds in valid samples; "systematic" deals the blocks in turn, row
        by row; "checkerboard" gives each diagonal to one fold.
    seed, repeats
        The seed of the random assignment, and how many are drawn.

    Projected coordinates that state no units are taken as metres, unless they could be degrees.
    Samples without coordinates are neither tested nor trained on.
    """

    size: float | str | None = None
    buffer: float | str | None = None
    _: KW_ONLY
    x: Hashable | None = None
    y: Hashable | None = None

    _ASSIGNMENTS: ClassVar[tuple[str, ...]] = ("random", "systematic", "checkerboard")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_length(self.size, "size", may_be_zero=False)
        _check_length(self.buffer, "buffer", may_be_zero=True)

    def _divide(self, obj: Labelled) -> tuple[Samples, Partition, str]:
        places = Places(obj, self.x, self.y)
        board = Board(places)
        if self.size is not None:
            blocks = _blocks(places, board, self.size)
        else:
            n_folds = self.n_folds or 5
            size = board.size_for(_BLOCKS_PER_FOLD * n_folds)
            # Clustered samples leave most of their box empty.
            for halvings in range(16):
                blocks = _blocks(places, board, _rounded(size / 2**halvings, places))
                if np.count_nonzero(blocks.weights) >= n_folds:
                    break
        withhold = _within(places, self.buffer) if self.buffer else None
        return self._partition(places.samples, places.known, blocks, withhold)


def _blocks(places: Places, board: Board, size: float | str) -> Blocks:
    cell, diagonal = board.cut(places.length(size, "size"), true_width=isinstance(size, str))
    valid = places.samples.valid
    weights = np.bincount(
        cell if valid.all() else cell[valid[places.known]], minlength=len(diagonal)
    )
    advice = "Use a smaller size= or fewer folds, or name other coordinates with x= and y=."
    return Blocks(cell, weights, f"block(s) of {places.describe(size)}", advice, diagonal)


def _rounded(size: float, places: Places) -> float | str:
    """A size as someone would have written it, so that the repr can be copied."""
    if places.geographic:
        return f"{float(f'{size * METRES_PER_DEGREE / 1000:.2g}'):g} km"
    return float(f"{size:.2g}")


def _within(places: Places, buffer: float | str) -> Withhold:
    radius = places.length(buffer, "buffer") * (METRES_PER_DEGREE if places.geographic else 1)
    points = Points.at(places.x, places.y, geographic=places.geographic)
    sample_of_point, point_of_sample = np.flatnonzero(places.known), np.cumsum(places.known) - 1

    def withhold(test: Numbers) -> Numbers:
        return sample_of_point[points.around(points[point_of_sample[test]], radius)]

    return withhold


def _check_length(length: object, argument: str, *, may_be_zero: bool) -> None:
    if length is None:
        return
    value = np.nan
    if isinstance(length, str):
        value, _ = conversion(length, "m") or (np.nan, 0)
    elif isinstance(length, Real) and not isinstance(length, bool):
        value = float(length)
    if not (0 < value < np.inf or (may_be_zero and value == 0)):
        raise InputError(
            f"{argument}={length!r} must be a positive length such as '200 km', or a positive "
            "number in the coordinates' units."
        )
