"""`Folds`: what a splitter makes of given data, and their form as a plain Dataset."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.axes import Labelled, without_bounds
from xassess.coords.dates import clock_values, with_dates
from xassess.coords.decoding import decoded
from xassess.coords.inputs import as_labelled, data_names
from xassess.coords.times import as_valid_time
from xassess.errors import InputError
from xassess.fields import Array, is_present
from xassess.folds.areas import Area
from xassess.folds.distances import distances
from xassess.folds.matching import locate, locate_rows
from xassess.folds.partition import Partition, RowSplits, positions
from xassess.folds.samples import Samples
from xassess.folds.source import Tabular
from xassess.pairing.pair import Pair

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from xassess.drawing.canvas import Drawn
    from xassess.folds.splitter import Splitter


Data = TypeVar("Data", xr.Dataset, xr.DataArray)
FORMAT_VERSION = 1
_VERSION_ATTR = "xassess_folds_version"
_OWN_VARIABLES = [
    "fold_label",
    "fold_usable",
    "fold_valid",
    "fold_withheld",
    "fold_draws",
    "fold_fingerprint",
]
Parts = TypeVar("Parts", xr.Dataset, xr.DataArray, pd.DataFrame, "pd.Series[Any]")
_LARGEST_MASK_IN_MEMORY = 2**28


def subset(obj: Data, mask: xr.Variable, keys: Sequence[Hashable]) -> Data:
    """Along one dim, the selected samples. On a grid, which keeps its shape, the rest missing.

    `mask` may count a bootstrap's draws. A grid cannot repeat cells, and gets them as a coordinate.
    """
    if mask.ndim == 1:
        return obj.isel({mask.dims[0]: positions(mask.values)})
    if mask.dtype != bool:
        obj, mask = obj.assign_coords(draws=mask), mask > 0
    if isinstance(obj, xr.DataArray):
        blanked = _blank(obj.variable, mask)
        part = obj.copy(deep=False, data=blanked.data)
        part.encoding = blanked.encoding
        return part
    on_grid = [name for name in data_names(obj, keys) if set(mask.dims) <= set(obj[name].dims)]
    return obj.assign({name: _blank(obj.variables[name], mask) for name in on_grid})


def _blank(variable: xr.Variable, mask: xr.Variable) -> xr.Variable:
    # xarray would make objects of booleans, which nothing can compute with.
    values = variable.astype(np.float32) if variable.dtype == bool else variable
    # The rest of the encoding may be for a dtype that cannot hold a gap.
    encoding = {key: value for key, value in variable.encoding.items() if key == "grid_mapping"}
    return xr.Variable(variable.dims, values.where(mask).data, variable.attrs, encoding)


def write(samples: Samples, partition: Partition, description: str) -> xr.Dataset:
    frame, dims, shape = samples.frame, list(samples.sizes), tuple(samples.sizes.values())
    # Neither file format holds a MultiIndex.
    stacked = {
        dim: list(index.names)
        for dim in dims
        if isinstance(index := frame.indexes.get(dim), pd.MultiIndex)
    }
    frame = frame.reset_index(list(stacked))
    variables = {
        name: (
            variable.dims,
            _storable(variable),
            without_bounds(variable.attrs),
        )
        for name, variable in frame.variables.items()
    }
    variables["fold_label"] = (("repeat", *dims), partition.labels.reshape(-1, *shape), {})
    variables["fold_usable"] = (tuple(dims), partition.usable.reshape(shape), {})
    variables["fold_valid"] = (tuple(dims), samples.valid.reshape(shape), {})
    if partition.withheld.size:  # netCDF takes a dim of length 0 for an unlimited one
        variables["fold_withheld"] = (("fold_run", "fold_edge"), partition.withheld, {})
    if partition.draws is not None:
        variables["fold_draws"] = (("repeat", *dims), partition.draws.reshape(-1, *shape), {})
    if samples.fingerprints:
        prints = np.stack(list(samples.fingerprints.values()))
        variables["fold_fingerprint"] = (("fold_column", *dims), prints, {})
    attrs = {
        **samples.frame.attrs,
        _VERSION_ATTR: FORMAT_VERSION,
        "n_folds": partition.n_folds,
        "description": description,
        "keys": json.dumps(samples.keys),
        "stacked": json.dumps(stacked),
        "columns": json.dumps(list(samples.fingerprints)),
    }
    ds = xr.Dataset(variables, attrs=attrs).set_coords(list(frame.coords)).copy(deep=True)
    return ds.assign_attrs(checksum=_checksum(ds))


def _storable(variable: xr.Variable) -> Array:
    """The values, with gaps among objects as NaN or empty text, which files can hold."""
    values = decoded(xr.Variable(variable.dims, clock_values(variable))).values
    if values.dtype == object and not (known := is_present(values)).all():
        return np.where(known, values, "")
    return values


def read(ds: xr.Dataset) -> tuple[Samples, Partition, str]:
    version = ds.attrs.get(_VERSION_ATTR) if isinstance(ds, xr.Dataset) else None
    if not isinstance(version, int | np.integer):
        raise InputError(
            f"These are not stored folds: expected a Dataset with the attribute {_VERSION_ATTR!r}, "
            "as Folds.to_dataset() returns."
        )
    if version > FORMAT_VERSION:
        raise InputError(
            f"These folds are stored in format {version}, and this xassess reads up to format "
            f"{FORMAT_VERSION}. Upgrade xassess."
        )
    try:
        return _read_version_1(ds.compute().copy(deep=True))
    except (KeyError, ValueError) as error:
        raise InputError(
            f"These stored folds were changed or are incomplete ({error}). Read them whole, and "
            "select from the data instead."
        ) from error


def _read_version_1(ds: xr.Dataset) -> tuple[Samples, Partition, str]:
    if ds.attrs["checksum"] != _checksum(ds):
        raise ValueError("the checksum differs")
    sizes = dict(ds["fold_usable"].sizes)
    usable, valid = (ds[name].values.astype(bool).ravel() for name in ("fold_usable", "fold_valid"))
    labels = ds["fold_label"].values.astype(np.int32).reshape(-1, len(usable))
    withheld = np.asarray(ds.get("fold_withheld", np.empty((0, 2))), np.int64)
    frame = ds.drop_vars(_OWN_VARIABLES, errors="ignore").set_index(json.loads(ds.attrs["stacked"]))
    frame.attrs = {"crs": ds.attrs["crs"]} if "crs" in ds.attrs else {}
    draws = ds["fold_draws"].values.astype(np.int16) if "fold_draws" in ds else None
    draws = None if draws is None else draws.reshape(labels.shape)
    keys, prints = tuple(json.loads(ds.attrs["keys"])), {}
    if "fold_fingerprint" in ds:
        rows = ds["fold_fingerprint"].values.astype(np.int32)
        prints = dict(zip(json.loads(ds.attrs["columns"]), rows, strict=True))
    return (
        Samples(
            sizes, with_dates(frame, strict=False).drop_encoding(), keys, valid, fingerprints=prints
        ),
        Partition(int(ds.attrs["n_folds"]), labels, usable, withheld, draws),
        str(ds.attrs["description"]),
    )


def _checksum(ds: xr.Dataset) -> str:
    """Withheld runs go by position, so sorting or cutting a stored Dataset would make them leak."""
    content = b"".join(
        ds[name].values.astype("<i8").tobytes() for name in _OWN_VARIABLES if name in ds
    )
    return f"{zlib.crc32(content):08x}"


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
        return write(self._samples, self._partition, self.description)

    @classmethod
    def from_dataset(cls, ds: xr.Dataset) -> Folds:
        """The folds that `to_dataset` stored."""
        return cls(*read(ds))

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
