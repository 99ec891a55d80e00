"""Folds as a scikit-learn cross-validator."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.folds.partition import Numbers, Partition


class RowSplits:
    """Row numbers to train and test on, made one split at a time. Pass it as `cv=`."""

    def __init__(self, partition: Partition, sample_of_row: Numbers) -> None:
        self._partition = partition
        self._sample_of_row = sample_of_row
        present = np.zeros_like(partition.usable)
        present[sample_of_row] = True
        # scikit-learn cannot score a fold that has no rows among a subset.
        self._splits = np.flatnonzero(partition.sizes(present)[0])

    def __len__(self) -> int:
        return len(self._splits)

    def __iter__(self) -> Iterator[tuple[Numbers, Numbers]]:
        for split in self._splits.tolist():
            train, test = self._partition.train(split), self._partition.test(split)
            yield (
                np.flatnonzero(train[self._sample_of_row]),
                np.flatnonzero(test[self._sample_of_row]),
            )

    def __repr__(self) -> str:
        return f"<{len(self)} splits of {len(self._sample_of_row):,} rows>"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self)

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Numbers, Numbers]]:
        expected = len(self._sample_of_row)
        rows = expected if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != expected:
            raise InputError(
                f"X has {rows} rows, but these splits are for {expected}. Pass the target as "
                "to_sklearn(like=), after dropping the same rows from it as from X."
            )
        return iter(self)
