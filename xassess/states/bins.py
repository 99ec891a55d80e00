"""States that are histograms: of predicted probabilities, and of the observation's rank."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.states.base import Scored, State, Sums
from xassess.states.labels import number_bins
from xassess.states.operands import OBS, Operand
from xassess.states.tile import Tile

_MAX_SHARES = 100


def _used(tile: Tile, *arrays: Array) -> tuple[Array, Array]:
    """Which pairs are valid, and their weights, 0 for the others."""
    valid = (arrays[0] == arrays[0]) & (arrays[1] == arrays[1])
    return valid, valid if tile.weight is None else valid * np.fmax(tile.weight, 0)


class BinSums(Sums):
    """By bin, along a first axis: the weight of events and non-events, and of their predictions."""

    def __init__(self, fields: Array) -> None:
        super().__init__(fields)
        by_bin = fields[3:].reshape(2, -1, 2, *fields.shape[1:])
        self.non_events, self.events = by_bin[0, :, 0], by_bin[0, :, 1]
        self.weights, self.predicted = by_bin.sum(axis=2)

    @property
    def brier(self) -> Array:
        return self.fields[2] / self.weight


@dataclass(frozen=True)
class Bins(State):
    """Events and non-events by the bin of their prediction. Each edge starts a bin."""

    #: None stands for the default edges, which depend on the prediction.
    edges: tuple[float, ...] | None
    of_probabilities: bool = True
    in_place = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        pred = Operand("pred", "probability" if self.of_probabilities else "score")
        return Operand("obs", "event"), pred

    @property
    def n_bins(self) -> int:
        return len(self.edges or ()) + 1

    @property
    def n_fields(self) -> int:
        return 3 + 4 * self.n_bins

    def _default_edges(self, data: Scored) -> tuple[float, ...]:
        m = data.n_members
        if self.of_probabilities and 0 < m <= _MAX_SHARES:
            return tuple((k + 0.5) / m for k in range(m))
        if self.of_probabilities:
            return tuple(k / 10 for k in range(1, 10))
        if data.predicts_event_by_number:
            raise InputError(
                "roc needs cuts=, the predicted values to warn from, unless they are probabilities."
            )
        n = m or 1000
        return tuple(k / n for k in range(1, n + 1))

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        if self.edges is None:
            return replace(self, edges=self._default_edges(data))
        if not self.of_probabilities and data.scores_are_negated:
            return replace(self, edges=tuple(-edge for edge in reversed(self.edges)))
        return self

    def labels(self, dim: str, data: Scored) -> dict[Hashable, Any]:
        if dim != "bin":
            sign = -1 if data.scores_are_negated else 1
            return {dim: sign * np.r_[-np.inf, self.edges or (), np.inf]}
        edges = np.r_[0, self.edges or (), 1]
        return {
            dim: np.arange(self.n_bins),
            "bin_left": (dim, edges[:-1]),
            "bin_right": (dim, edges[1:]),
        }

    def summarise(self, tile: Tile) -> Array:
        obs, pred = self.operands(tile)
        valid, weight = _used(tile, obs, pred)
        edges = np.array(self.edges, np.result_type(pred, np.float32)).reshape(
            -1, *(1,) * pred.ndim
        )
        places = tile.places(2 * np.fmax(number_bins(pred, edges), 0).astype(np.int32) + (obs == 1))
        sums = [
            tile.sums(places, values, 2 * self.n_bins)
            for values in (weight, weight * np.where(valid, pred, 0))
        ]
        squares = weight * np.where(valid, np.subtract(pred, obs, dtype=np.float64), 0) ** 2
        count = sums[0] if weight is valid else tile.sums(places, valid, 2 * self.n_bins)
        totals = (count, sums[0], tile.sums(places, squares, 2 * self.n_bins))
        return np.concatenate([[by_bin.sum(axis=0) for by_bin in totals], *sums])

    def read(self, fields: Array) -> BinSums:
        return BinSums(fields)


@dataclass(frozen=True)
class Ranks(State):
    """Each case's weight, spread evenly over the ranks that it could have in a full ensemble."""

    n_members: int = 0
    in_place = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return OBS, Operand("pred", "ranks")

    @property
    def n_fields(self) -> int:
        return 3 + self.n_members

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        return replace(self, n_members=data.n_members)

    def labels(self, dim: str, data: Scored) -> dict[Hashable, Any]:
        return {dim: np.arange(1, self.n_members + 2)}

    def summarise(self, tile: Tile) -> Array:
        obs, ranges = self.operands(tile)
        valid, weight = _used(tile, obs, ranges[0])
        n = self.n_members + 1
        ends = np.nan_to_num(ranges) * n
        start, stop = np.where(abs(ends - np.rint(ends)) < 1e-9, np.rint(ends), ends)
        density = weight / np.where(valid, stop - start, 1)
        # The density steps up at the start and down at the stop, each within two ranks.
        steps: Array = np.zeros(1)
        for end, sign in ((start, 1), (stop, -1)):
            rank = end.astype(np.int32)
            for place, share in ((rank, 1 - (end - rank)), (rank + 1, end - rank)):
                steps = steps + sign * tile.sums(tile.places(place), density * share, n + 2)
        totals = [tile.sums(tile.places(0), values, 1) for values in (valid, weight)]
        return np.concatenate([*totals, np.maximum(steps.cumsum(axis=0)[:n], 0)])
