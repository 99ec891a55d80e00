"""`Folds`: what a splitter makes of given data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.axes import Labelled
from xassess.coords.inputs import as_labelled
from xassess.coords.times import as_valid_time
from xassess.folds import stored
from xassess.folds.areas import Area
from xassess.folds.distances import distances
from xassess.folds.matching import locate, locate_rows
from xassess.folds.partition import Partition
from xassess.folds.rows import RowSplits
from xassess.folds.samples import Samples
from xassess.folds.source import Tabular
from xassess.folds.subsets import subset
from xassess.pairing.pair import Pair

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from xassess.drawing.canvas import Drawn
    from xassess.folds.splitter import Splitter

Parts = TypeVar("Parts", xr.Dataset, xr.DataArray, pd.DataFrame, "pd.Series[Any]")

_LARGEST_MASK_IN_MEMORY = 2**28


class Folds:
    """The samples that each fold tests and trains on. Made by ``ds.assess.folds(splitter)``.

    Train is not the complement of test: a buffer leaves samples unused.
    """

    def __init__(
        self,
        samples: Samples,
        partition: Partition,
        description: str,
        splitter: Splitter | None = None,
    ) -> None:
        #: The recipe that made these folds. Stored folds have none.
        self.splitter = splitter
        #: The recipe and what it came to, in words.
        self.description = description
        self._samples = samples
        self._partition = partition

    @property
    def n_folds(self) -> int:
        """The number of folds in each repeat."""
        return self._partition.n_folds

    @property
    def repeats(self) -> int:
        """How many times the samples were divided."""
        return len(self._partition.labels)

    def __len__(self) -> int:
        """The number of train and test pairs: folds times repeats."""
        return len(self._partition)

    @property
    def test(self) -> xr.DataArray:
        """True where a fold tests a sample, over `fold`, `repeat` if any, and the split dims."""
        return self._masks(self._partition.test, "test")

    @property
    def train(self) -> xr.DataArray:
        """True where a fold trains on a sample, over the same dims as `test`."""
        return self._masks(self._partition.train, "train")

    @property
    def labels(self) -> xr.DataArray:
        """The fold that tests each sample, or -1, over `repeat` if any and the split dims."""
        return self._samples.label(self._partition.labels.copy(), self._repeat_dim, "fold")

    def labels_like(self, obj: Tabular) -> xr.DataArray:
        """`labels` for the samples of `obj`, in its order. They are matched as in `apply`."""
        obj = as_labelled(obj)
        found = locate(self._samples, obj, strict=False)
        every = xr.Variable(("repeat", *found.dims), self._partition.labels[:, found.values])
        along = obj.coords.to_dataset().drop_dims(set(obj.dims) - set(found.dims), errors="ignore")
        along = along.drop_vars([name for name in along.coords if not along[name].ndim])
        along = along.drop_vars("fold", errors="ignore")
        labels = xr.DataArray(every, along.coords, name="fold")
        return labels.assign_coords(repeat=range(self.repeats)) if self.repeats > 1 else labels[0]

    def apply(self, obj: Parts) -> Iterator[tuple[Parts, Parts]]:
        """The training and the test part of `obj` for each fold, repeat by repeat.

        Samples are matched by label, so `obj` may be in another order, or a subset. Along one dim
        the parts are selections. A grid keeps its shape, with the other cells missing.
        Chunked data stay lazy. A bootstrap's training part repeats samples as they were drawn; on
        a grid it has their counts as the coordinate `draws`.
        """
        if isinstance(obj, pd.DataFrame | pd.Series):
            rows = map(self.to_sklearn(obj).at, range(len(self)))
            return ((obj.take(train), obj.take(test)) for train, test in rows)
        found = locate(self._samples, obj)

        def part(mask: NDArray[np.bool_]) -> Parts:
            return subset(obj, found.copy(data=mask[found.values]), self._samples.keys)

        train, test = self._partition.copies, self._partition.test
        return ((part(train(split)), part(test(split))) for split in range(len(self)))

    def to_sklearn(self, like: Tabular | None = None) -> RowSplits:
        """A scikit-learn ``cv=`` for the rows of a table, or of ``like.values.ravel()``.

        `like` is a DataFrame, Series, Dataset or DataArray, and is matched as in `apply`.
        Without `like`, the rows are the samples that the folds were built on.
        """
        if like is None:
            return RowSplits(self._partition, np.arange(len(self._samples)))
        return RowSplits(self._partition, locate_rows(self._samples, like))

    def distances(
        self, area: Area, *, x: Hashable | None = None, y: Hashable | None = None
    ) -> xr.Dataset:
        """Whether these folds resemble predicting `area`: a mask, a raster, a polygon or points.

        `target` is the distance from points of the area to the nearest sample, `loo` from each
        sample to the nearest other, and `cv` to the nearest one trained on when it is tested.
        `w` is the Wasserstein distance between `cv` and `target`; smaller is better.
        """
        if x is None and y is None:
            x, y = self._axes
        return distances(self._samples, self._partition, area, x, y)

    def plot(
        self, fold: int | Sequence[int] | None = None, *, repeat: int = 0, ax: Axes | None = None
    ) -> Drawn:
        """What each fold trains on, tests and leaves unused, as a timeline or as maps.

        Of very many folds it draws a selection, unless `fold` names some.
        """
        from xassess.folds.figures import draw_folds

        return draw_folds(self._samples, self._partition, self._axes, fold, repeat, ax)

    def plot_distances(
        self,
        area: Area,
        *,
        x: Hashable | None = None,
        y: Hashable | None = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """The distributions of `distances`. Good folds follow the curve of the area."""
        from xassess.folds.figures import draw_distances

        return draw_distances(self.distances(area, x=x, y=y), ax)

    def to_dataset(self) -> xr.Dataset:
        """The folds as a plain Dataset, to write to netCDF or Zarr."""
        return stored.write(self._samples, self._partition, self.description)

    @classmethod
    def from_dataset(cls, ds: xr.Dataset) -> Folds:
        """The folds that `to_dataset` stored."""
        return cls(*stored.read(ds))

    def __repr__(self) -> str:
        samples = self._samples
        test, train = self._partition.sizes(np.ones_like(samples.valid))
        table = pd.DataFrame({"test": test, "train": train, "unused": len(samples) - test - train})
        if not samples.valid.all():
            table["test with values"] = self._partition.sizes(samples.valid)[0]
        repeat, fold = np.divmod(np.arange(len(self)), self.n_folds)
        table.insert(0, "fold", fold)
        if self.repeats > 1:
            table.insert(0, "repeat", repeat)
        over = ", ".join(f"{dim}: {size}" for dim, size in samples.sizes.items())
        rows = table.to_string(index=False, max_rows=20)
        return f"<xassess.Folds ({over})>\n{self.description}\n{rows}"

    @property
    def _axes(self) -> tuple[Hashable | None, Hashable | None]:
        return getattr(self.splitter, "x", None), getattr(self.splitter, "y", None)

    @property
    def _repeat_dim(self) -> dict[str, int]:
        return {"repeat": self.repeats} if self.repeats > 1 else {}

    def _masks(self, mask_of: Callable[[int], NDArray[np.bool_]], name: str) -> xr.DataArray:
        def stack(splits: NDArray[np.intp]) -> NDArray[np.bool_]:
            masks = np.stack([mask_of(split) for split in splits.ravel().tolist()])
            return masks.reshape(*splits.shape, -1)

        splits = np.arange(len(self)).reshape(self.repeats, self.n_folds).T
        n = len(self._samples)
        if len(self) * n <= _LARGEST_MASK_IN_MEMORY:
            masks = stack(splits)
        else:
            import dask.array

            folds_per_chunk = max(_LARGEST_MASK_IN_MEMORY // (8 * n * self.repeats), 1)
            lazy = dask.array.from_array(splits, chunks=(folds_per_chunk, -1))
            meta = np.empty((0, 0, 0), bool)
            masks = lazy.map_blocks(stack, new_axis=2, chunks=(*lazy.chunks, (n,)), meta=meta)
        return self._samples.label(masks, {"fold": self.n_folds, **self._repeat_dim}, name)


def rows_of(folds: Folds, obj: Labelled) -> tuple[dict[Hashable, int], RowSplits]:
    """The dims of `obj` that the folds split, and the splits of its samples in C order."""
    found = locate(folds._samples, obj)
    return dict(found.sizes), RowSplits(folds._partition, found.values.ravel())


def labels_for(folds: Folds, pair: Pair) -> xr.DataArray:
    """The fold of each of a pair's values. Folds of a forecast's observations go by valid time."""
    obs = pair.given.obs
    time = obs.time if obs.time in obs.sizes else obs.times.start_dim
    index: pd.Index = folds._samples.frame.indexes.get(time)
    observed = obs.index(time)
    is_observed = index is not None and observed is not None and index.equals(observed)
    if pair.times.is_forecast and is_observed and not index.equals(pair.index_of_starts):
        return as_valid_time(folds.labels.reset_coords(drop=True), time)
    return folds.labels_like(pair.placeholder())


def columns_of(folds: Folds) -> set[Hashable]:
    """The variables that the folds were split by, and those that say where their samples are."""
    return set(folds._samples.frame.variables)
