"""Which samples each fold tests and trains on: by number, and as scikit-learn takes them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xassess.errors import InputError
from xassess.fields import Array

Numbers = NDArray[np.intp]
# Given a fold's test samples, those it must not train on, in any order and with any overlap.
Withhold = Callable[[Numbers], Numbers]
_MAX_LABELS = 10**9
_MAX_MASKED = 2 * 10**10


@dataclass(frozen=True, eq=False)
class Partition:
    """A split is one fold of one repeat; splits are numbered repeat by repeat.

    A split trains on the usable samples that it neither tests nor withholds.
    """

    n_folds: int
    # (repeat, sample): the fold that tests a sample, or -1.
    labels: NDArray[np.int32]
    # (sample,): False where a sample is in no set at all.
    usable: NDArray[np.bool_]
    # (run, 2): ascending starts and stops of the withheld runs, as split * samples + sample.
    withheld: NDArray[np.int64]
    # (repeat, sample): how often a bootstrap drew each sample.
    draws: NDArray[np.int16] | None = None

    @classmethod
    def build(
        cls,
        n_folds: int,
        labels: NDArray[np.int32],
        usable: NDArray[np.bool_] | None = None,
        withhold: Withhold | None = None,
    ) -> Partition:
        usable = np.ones(labels.shape[1], bool) if usable is None else usable
        runs = [np.empty((0, 2), np.int64)]
        if withhold is None:
            return cls(n_folds, labels, usable, runs[0])
        for repeat, fold_of_sample in enumerate(labels):
            order = np.argsort(fold_of_sample, kind="stable")
            tests = np.split(order, np.searchsorted(fold_of_sample[order], np.arange(n_folds)))[1:]
            for fold, test in enumerate(tests):
                near = np.sort(withhold(test))
                near = near[(fold_of_sample[near] != fold) & usable[near]]
                if near.size:
                    breaks = np.flatnonzero(np.diff(near) > 1)
                    edges = near[np.r_[0, breaks + 1]], near[np.r_[breaks, -1]] + 1
                    offset = (repeat * n_folds + fold) * len(fold_of_sample)
                    runs.append(np.column_stack(edges) + offset)
        return cls(n_folds, labels, usable, np.concatenate(runs))

    @classmethod
    def of_masks(
        cls,
        n_folds: int,
        labels: NDArray[np.int32],
        usable: NDArray[np.bool_],
        train: Callable[[int], NDArray[np.bool_]],
    ) -> Partition:
        """From each split's training mask, for splitters that withhold much of the data."""
        if n_folds * labels.size > _MAX_MASKED:
            raise InputError(
                f"{n_folds * len(labels):,} folds of {len(usable):,} samples are too many: their "
                f"product may reach {_MAX_MASKED:.0e}. Use a smaller n_folds= or repeats=."
            )
        runs = []
        for split in range(n_folds * len(labels)):
            unused = usable & ~train(split) & (labels[split // n_folds] != split % n_folds)
            edges = np.flatnonzero(np.diff(unused, prepend=False, append=False))
            runs.append(edges.reshape(-1, 2) + split * len(usable))
        return cls(n_folds, labels, usable, np.concatenate(runs))

    def __len__(self) -> int:
        return self.n_folds * len(self.labels)

    def first_repeats(self, n: int) -> Partition:
        is_kept = self.withheld[:, 0] < n * self.n_folds * len(self.usable)
        draws = None if self.draws is None else self.draws[:n]
        return Partition(self.n_folds, self.labels[:n], self.usable, self.withheld[is_kept], draws)

    def test(self, split: int) -> NDArray[np.bool_]:
        repeat, fold = divmod(split, self.n_folds)
        return self.labels[repeat] == fold

    def train(self, split: int) -> NDArray[np.bool_]:
        train = self.usable & ~self.test(split)
        offset = split * len(train)
        # bisect reads the column in place, whereas searchsorted would copy it for every split.
        first, last = (
            bisect_left(self.withheld[:, 0], edge) for edge in (offset, offset + len(train))
        )
        train[expand(*(self.withheld[first:last] - offset).T)] = False
        return train

    def copies(self, split: int) -> Array:
        """How often a split trains on each sample: a mask, or a bootstrap's counts."""
        return self.train(split) if self.draws is None else self.draws[split]

    def trains(self, splits: NDArray[np.int64], samples: Numbers) -> NDArray[np.bool_]:
        """Whether each split trains on the sample beside it. The two broadcast."""
        repeat, fold = np.divmod(splits, self.n_folds)
        # Inside a run, an odd number of edges lie at or before a position.
        edges = np.searchsorted(self.withheld.ravel(), splits * len(self.usable) + samples, "right")
        return self.usable[samples] & (self.labels[repeat, samples] != fold) & (edges % 2 == 0)

    def sizes(self, counted: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """How many of the `counted` samples each split tests, and how many it trains on."""
        counted = counted & self.usable
        kept = self.labels if counted.all() else self.labels[:, counted]
        test = np.concatenate(
            [np.bincount(folds + 1, minlength=self.n_folds + 1)[1:] for folds in kept]
        )
        train = kept.shape[1] - test
        if self.withheld.size:
            split = self.withheld[:, 0] // len(counted)
            before = np.r_[0, np.cumsum(counted)][self.withheld - split[:, None] * len(counted)]
            np.subtract.at(train, split, before[:, 1] - before[:, 0])
        return test, train


def untested(repeats: int, n_samples: int, argument: str = "repeats") -> NDArray[np.int32]:
    """Labels to be filled in."""
    if repeats > 1 and repeats * n_samples > _MAX_LABELS:
        raise InputError(
            f"{argument}={repeats:,} of {n_samples:,} samples are too many: their product may "
            f"reach {_MAX_LABELS:.0e}. Use fewer, or split fewer dims."
        )
    return np.full((repeats, n_samples), -1, np.int32)


def expand(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> Numbers:
    """The ranges from each start to its stop, one after the other."""
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


class RowSplits:
    """Row numbers to train and test on, made one split at a time. Pass it as `cv=`."""

    def __init__(self, partition: Partition, sample_of_row: Numbers) -> None:
        self.partition = partition
        self.sample_of_row = sample_of_row

    @cached_property
    def _rows(self) -> Numbers | slice:
        """`sample_of_row`, as a slice where that spares a copy."""
        rows = self.sample_of_row
        return slice(len(rows)) if (rows == np.arange(len(rows))).all() else rows

    @cached_property
    def numbers(self) -> list[int]:
        """The splits that test any row: scikit-learn cannot score the others."""
        present = np.zeros_like(self.partition.usable)
        present[self._rows] = True
        return np.flatnonzero(self.partition.sizes(present)[0]).tolist()

    @property
    def labels(self) -> NDArray[np.int32]:
        """(repeat, row): the fold that tests each row, or -1."""
        return self.partition.labels[:, self.sample_of_row]

    def take(self, rows: Numbers) -> RowSplits:
        """The splits of a table made of these rows. Copies of one row stay together."""
        return RowSplits(self.partition, self.sample_of_row[rows])

    def at(self, split: int) -> tuple[Numbers, Numbers]:
        """The training rows, each as often as it was drawn, and the test rows."""
        train, test = self.partition.copies(split), self.partition.test(split)
        return positions(train[self._rows]), positions(test[self._rows])

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[tuple[Numbers, Numbers]]:
        return map(self.at, self.numbers)

    def __repr__(self) -> str:
        return f"<{len(self)} splits of {len(self.sample_of_row):,} rows>"

    def get_n_splits(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> int:
        return len(self)

    def split(
        self, X: Any = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[Numbers, Numbers]]:
        expected = len(self.sample_of_row)
        if X is None:
            return iter(self)
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != expected:
            raise InputError(
                f"X has {rows} rows, but these splits are for {expected}. Pass their table as "
                "to_sklearn(like=), after dropping the same rows from it as from X."
            )
        return iter(self)


def positions(copies: Array) -> Numbers:
    """Each position as often as a mask or a count says."""
    if copies.dtype == bool:
        return np.flatnonzero(copies)
    return np.repeat(np.arange(len(copies)), copies)
