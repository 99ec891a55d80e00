"""Folds as they fall on a target, and the inner folds of any training part."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from xassess.crossval.features import Target
from xassess.errors import InputError, examples
from xassess.folds.folds import Folds, rows_of
from xassess.folds.partition import Numbers, RowSplits
from xassess.folds.source import Source
from xassess.folds.splitter import Splitter, make_folds

# In place of a split's number: train and test on all rows.
ALL = -1
_LENT_RESAMPLES = 10


@dataclass(frozen=True, eq=False)
class Strategy:
    """Folds, as they fall on a target."""

    sizes: dict[Hashable, int]
    # Over the samples of the split dims, in the order of the data.
    samples: RowSplits
    target: Target

    @classmethod
    def of(cls, folds: Folds, ds: xr.Dataset, target: Target) -> "Strategy":
        sizes, samples = rows_of(folds, ds)
        if not sizes.keys() <= target.sizes.keys():
            raise InputError(
                f"The folds split {examples(sizes)}, but the target lies along "
                f"{examples(target.sizes)}. Split only dims that it has."
            )
        return cls(sizes, samples, target)

    @cached_property
    def rows(self) -> RowSplits:
        return self.samples.take(self.target.positions(self.sizes))

    def at(self, split: int) -> tuple[Numbers, Numbers]:
        every = np.arange(len(self.target.elements)) if split == ALL else None
        return self.rows.at(split) if every is None else (every, every)

    def name_of(self, split: int) -> str:
        if split == ALL:
            return "all rows"
        partition = self.samples.partition
        repeat, fold = divmod(split, partition.n_folds)
        return f"fold {fold}" + (f" of repeat {repeat}" if len(partition.labels) > 1 else "")


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """Divides the training parts of one strategy."""

    ds: xr.Dataset
    outer: Strategy
    #: None for stored folds, which lend their other folds.
    recipe: Splitter | None

    def of(self, rows: Numbers) -> Strategy:
        """The other rows count as missing, so blocks keep their edges."""
        outer, target = self.outer, self.outer.target
        if self.recipe is None:
            partition = outer.samples.partition
            lent = partition.first_repeats(1 if partition.n_folds > 1 else _LENT_RESAMPLES)
            return Strategy(outer.sizes, RowSplits(lent, outer.samples.sample_of_row), target)
        source = Source(self.ds, target.only(rows), tuple(outer.sizes), nested=True)
        try:
            return Strategy.of(make_folds(self.recipe, source), self.ds, target)
        except InputError as error:
            raise InputError(
                f"A training part cannot be tuned with {self.recipe!r}. {error} Or give another "
                "splitter as inner=."
            ) from error


NO_INNER_FOLD = (
    "has no inner fold with training data. Give inner= a splitter such as xa.KFold(5), or one "
    "with a smaller buffer or gap."
)
