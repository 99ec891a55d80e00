"""States that count: tables of events and classes, and histograms of probabilities and ranks."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.statistics.base import PairSums, Scored, State, Sums, Values, cached
from xassess.statistics.labels import number_bins
from xassess.statistics.rows import Rows
from xassess.statistics.tile import OBS, Operand, Tile

# A whole table is quicker to count, but with more classes too large for each run of a bootstrap.
_FEW_CLASSES = 24
_MAX_SHARES = 100


class Counts(NamedTuple):
    """Hits, false alarms, misses and correct negatives."""

    a: Array
    b: Array
    c: Array
    d: Array


class Table(Sums):
    """A confusion table, as (predicted, observed, ...). For events the classes are no and yes."""

    def __init__(self, fields: Array, cells: Array, of_events: bool) -> None:
        super().__init__(fields)
        self.cells, self.of_events = cells, of_events

    @cached
    def by_class(self) -> Counts:
        """Each class against the rest, along a first axis."""
        cells = self.cells
        if len(cells) == 2:
            right, wrong = cells[[0, 1], [0, 1]], cells[[0, 1], [1, 0]]
            return Counts(right, wrong, wrong[::-1], right[::-1])
        # Sums, not differences, so that an empty cell is exactly 0.
        others = 1 - np.eye(len(cells))
        hits = np.einsum("ii...->i...", cells)
        false_alarms = np.einsum("ij,ij...->i...", others, cells)
        misses = np.einsum("ij,ij...->j...", others, cells)
        not_observed = np.einsum("ij,j...->i...", others, hits + misses)
        return Counts(hits, false_alarms, misses, not_observed - false_alarms)

    @property
    def counts(self) -> Counts:
        """Of the event, or of each class."""
        if self.of_events:
            return Counts(self.cells[1, 1], self.cells[1, 0], self.cells[0, 1], self.cells[0, 0])
        return self.by_class

    def cut_at(self, edge: int) -> Counts:
        """Of the event that a value is in class `edge` or above."""
        low, high = slice(edge), slice(edge, None)
        quarters = [(high, high), (high, low), (low, high), (low, low)]
        return Counts(*(self.cells[quarter].sum(axis=(0, 1)) for quarter in quarters))


class ClassCounts(Sums):
    """What a `Table` tells of each class against the rest, without its cells."""

    def __init__(self, fields: Array, of_events: bool = False) -> None:
        super().__init__(fields)
        self.of_events = of_events

    @cached
    def by_class(self) -> Counts:
        hits, false_alarms, misses = self.fields[2:].reshape(3, -1, *self.fields.shape[1:])
        observed = hits + misses
        return Counts(hits, false_alarms, misses, observed.sum(axis=0) - observed - false_alarms)

    @property
    def counts(self) -> Counts:
        return Counts(*(both[1] for both in self.by_class)) if self.of_events else self.by_class


@dataclass(frozen=True)
class Confusion(State):
    """Stands for the table that suits the data: `Events` or `Classes`."""

    needs_order: bool = False
    #: Whether it matters which class is taken for which.
    needs_cells: bool = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return ()

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        if data.kind != "classes":
            return Events(data.is_below, side=self.side)
        n = data.n_classes(in_order=self.needs_order)
        by_class = in_runs and n > _FEW_CLASSES and not self.needs_cells
        return Classes(n, by_class=by_class, side=self.side)


@dataclass(frozen=True)
class Events(PairSums):
    """The table of whether each side reaches its cut. With `below`, falling short is the event."""

    below: bool = False
    fields = ("neither", "only_obs", "only_pred", "both")
    is_table = True
    n_estimates = 2

    @property
    def reads(self) -> tuple[Operand, ...]:
        return (
            Operand("obs", "level"),
            Operand("pred", "level"),
            Operand("obs", "cut"),
            Operand("pred", "cut"),
        )

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        observed, predicted = pair.obs >= pair.x, pair.pred >= pair.y
        yes, no = (pair.weight if predicted else 0.0), (0.0 if predicted else pair.weight)
        return (
            0.0 if observed else no,
            no if observed else 0.0,
            0.0 if observed else yes,
            yes if observed else 0.0,
        )

    def read(self, fields: Array) -> Table:
        cells = fields[2:].reshape(2, 2, *fields.shape[1:])
        return Table(fields, cells[::-1, ::-1] if self.below else cells, of_events=True)


@dataclass(frozen=True)
class Classes(State):
    n: int
    #: Whether it holds three counts for each class, in place of n² cells.
    by_class: bool = False
    is_table = True
    n_estimates = 2

    @property
    def reads(self) -> tuple[Operand, ...]:
        return Operand("obs", "class"), Operand("pred", "class")

    @property
    def n_fields(self) -> int:
        return 2 + (3 * self.n if self.by_class else self.n**2)

    def covers(self, other: State) -> bool:
        return other in (self, replace(self, by_class=True))

    def summarise(self, tile: Tile) -> Array:
        from xassess.statistics import kernels

        rows = Rows(tile, *self.operands(tile))
        out = np.zeros(rows.out_shape(self.n_fields))
        spans = rows.with_spans(*rows.with_lines())
        table = self.n, self.by_class
        kernels.tally(table, rows.operands, rows.cells, *spans, out.shape, out.ravel())
        # A wrong pair is both a false alarm and a miss, so the total leaves out the misses.
        weights = out[2 : 2 + 2 * self.n] if self.by_class else out[2:]
        out[1] = weights.sum(axis=0)
        return rows.as_summary(out)

    def read(self, fields: Array) -> Table | ClassCounts:
        if self.by_class:
            return ClassCounts(fields)
        return Table(fields, fields[2:].reshape(self.n, self.n, *fields.shape[1:]), of_events=False)


def _used(tile: Tile, *arrays: Array) -> tuple[Array, Array]:
    """Which pairs are valid, and their weights, 0 for the others."""
    valid = (arrays[0] == arrays[0]) & (arrays[1] == arrays[1])
    return valid, valid if tile.weight is None else valid * np.fmax(tile.weight, 0)


def _bin_labels(dim: str, edges: Array) -> dict[Hashable, Any]:
    numbers = np.arange(len(edges) - 1)
    return {dim: numbers, "bin_left": (dim, edges[:-1]), "bin_right": (dim, edges[1:])}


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
        return _bin_labels(dim, np.r_[0, self.edges or (), 1])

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


@dataclass(frozen=True)
class Pit(Ranks):
    """`Ranks` in one bin more than `n_members`. A normal prediction puts each case into one bin."""

    @property
    def reads(self) -> tuple[Operand, ...]:
        return OBS, Operand("pred", "pit")

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        return self

    def labels(self, dim: str, data: Scored) -> dict[Hashable, Any]:
        return _bin_labels(dim, np.linspace(0, 1, self.n_members + 2))

    def summarise(self, tile: Tile) -> Array:
        from scipy.special import ndtri

        obs, (z, *upper) = self.operands(tile)
        if upper:
            return super().summarise(tile)
        (valid, weight), n = _used(tile, obs, z), self.n_members + 1
        edges = ndtri(np.arange(1, n) / n).reshape(-1, *(1,) * z.ndim)
        places = tile.places(np.fmax(number_bins(z, edges), 0).astype(np.int32))
        sums = tile.sums(places, weight, n)
        count = sums if weight is valid else tile.sums(places, valid, n)
        return np.concatenate([[count.sum(axis=0), sums.sum(axis=0)], sums])
