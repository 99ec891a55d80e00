"""How far held-out samples lie from those trained on, and the map from the samples."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.places import find_horizontal
from xassess.errors import InputError, examples
from xassess.folds.areas import Area, targets_of
from xassess.folds.partition import Partition, RowSplits
from xassess.folds.places import Places
from xassess.folds.samples import Samples
from xassess.folds.source import Source
from xassess.geo.distance import Points

# Up to this many folds, a tree for each is quicker than looking through neighbours.
_FEW_FOLDS = 20
_NEIGHBOURS = (4, 32, 256)
_PAIRS_AT_ONCE = 2**21


def to_training(points: Points, splits: RowSplits) -> NDArray[np.float64]:
    """(repeat, row): the distance to the nearest row trained on when it is tested, else NaN."""
    partition, sample, labels = splits.partition, splits.sample_of_row, splits.labels
    found = np.full(labels.shape, np.nan)
    neighbour_counts = _NEIGHBOURS if partition.n_folds > _FEW_FOLDS else ()
    for repeat, (fold_of_row, out) in enumerate(zip(labels, found, strict=True)):
        split = fold_of_row + np.int64(repeat * partition.n_folds)
        pending = np.flatnonzero(fold_of_row >= 0)
        for k in neighbour_counts:
            for start in range(0, len(pending), _PAIRS_AT_ONCE // k):
                rows = pending[start : start + _PAIRS_AT_ONCE // k]
                distance, other = points.neighbours(points[rows], k)
                out[rows] = first_of(distance, partition.trains(split[rows, None], sample[other]))
            pending = pending[np.isnan(out[pending])]
        for number in np.unique(split[pending]).tolist():
            rows, train = pending[split[pending] == number], partition.train(number)[sample]
            if train.any():
                out[rows] = points[train].nearest(points[rows])[0]
    return found


def first_of(distances: NDArray[np.float64], allowed: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The first allowed distance in each row, or NaN."""
    first = np.arange(len(distances)), allowed.argmax(axis=1)
    return np.where(allowed[first], distances[first], np.nan)


def mismatch(held_out: NDArray[np.float64], target: NDArray[np.float64]) -> float:
    """W, the Wasserstein distance between two sets of distances."""
    from scipy.stats import wasserstein_distance

    held_out = held_out[~np.isnan(held_out)]
    return float(wasserstein_distance(held_out, target)) if held_out.size else np.nan


def distances(
    samples: Samples, partition: Partition, area: Area, x: Hashable | None, y: Hashable | None
) -> xr.Dataset:
    if x is None and y is None and find_horizontal(samples.frame) is None:
        raise InputError(
            f"These folds split {examples(samples.sizes)}, and know no positions along that. Build "
            "them on data whose x and y are coordinates, and name unusual ones with x= and y=."
        )
    places = Places(Source(samples.frame), x, y, samples)
    points, numbers = places.points[places.valid], places.sample_of_point[places.valid]
    target = points.nearest(targets_of(area, places))[0]
    loo, cv = np.full(len(samples), np.nan), np.full(partition.labels.shape, np.nan)
    loo[numbers] = points.neighbours(points, 2)[0][:, -1]
    cv[:, numbers] = to_training(points, RowSplits(partition, numbers))
    w = np.array([mismatch(held_out, target) for held_out in cv])
    repeats = {"repeat": len(cv)} if len(cv) > 1 else {}
    ds = xr.Dataset(
        {
            "target": ("target_point", target),
            "loo": samples.label(loo, {}, "loo"),
            "cv": samples.label(cv, repeats, "cv"),
            "w": (list(repeats), w if repeats else w[0]),
        }
    )
    for name, meaning in [
        ("target", "distance from the area to the nearest sample"),
        ("loo", "distance to the nearest other sample"),
        ("cv", "distance to the nearest training sample"),
        ("w", "Wasserstein distance between cv and target"),
    ]:
        ds[name].attrs = {"long_name": meaning} | places.distance_attrs
    return ds
