"""States of events and classes: weighted counts of each predicted and observed class."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xassess.fields import Array
from xassess.states.base import PairSums, Scored, State, Sums, Values, cached
from xassess.states.operands import Operand
from xassess.states.rows import Rows
from xassess.states.tile import Tile

# A whole table is quicker to count, but with more classes too large for each run of a bootstrap.
_FEW_CLASSES = 24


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
        from xassess.states import kernels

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
