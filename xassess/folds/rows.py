"""Folds as row numbers, and so as a scikit-learn cross-validator."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.partition import Numbers, Partition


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

    def take(self, rows: Numbers) -> "RowSplits":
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
