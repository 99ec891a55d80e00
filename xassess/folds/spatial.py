"""Splitters in space, and the range of autocorrelation that sizes their blocks."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.inputs import data_names
from xassess.errors import InputError, examples
from xassess.folds.blocks import BlockGrid, Blocks, BlockSplitter
from xassess.folds.feature_space import FeatureSpace, check_features
from xassess.folds.partition import Numbers, Partition, Withhold, untested
from xassess.folds.places import Located, Places, check_length
from xassess.folds.samples import flatten
from xassess.folds.source import Column, Source, Tabular, column
from xassess.folds.splitter import Division, Splitter, check_count, require_enough
from xassess.geo.distance import METRES_PER_DEGREE, Points, fitted, some_of

_MAX_PLACES = 3_000
_MAX_SLICES = 24
# A model that explains less of the sill than this is fitted to noise.
_LEAST_STRUCTURE = 0.1
_BLOCKS_PER_FOLD = 5
_MAX_CLUSTERS = 1_000
_MAX_CLUSTERED = 20_000
_MAX_WITHHELD = 10**8


def variogram(
    data: Tabular,
    variable: Column | None = None,
    *,
    x: Hashable | None = None,
    y: Hashable | None = None,
) -> xr.Dataset:
    """The empirical variogram of a variable, with a spherical and an exponential model.

    It has `semivariance`, `pairs` and `distance` for 15 lags up to a third of the data's diagonal,
    and `nugget`, `partial_sill`, `range`, `practical_range` and `sse` for each `shape`. Fits are
    weighted by pairs over squared distance. Larger data are represented by 3,000 random places
    and, along other dims such as time, by 24 slices.
    """
    source = Source.of(data)
    return of_places(Places(source, x, y), source, variable)


def of_places(places: Places, source: Source, variable: Column | None) -> xr.Dataset:
    values, sizes = _response(source, places, variable), places.samples.sizes
    if values.dtype.kind not in "biuf" or not set(sizes) <= set(values.dims):
        raise InputError(
            f"A variogram needs numbers along {examples(sizes)}. Name them with variable=, or "
            "give a size= of your own."
        )
    rng = np.random.default_rng(0)
    kept = np.flatnonzero(places.valid)
    kept = kept[some_of(len(kept), _MAX_PLACES, rng)]
    others = {dim: size for dim, size in values.sizes.items() if dim not in sizes}
    slices = some_of(int(np.prod(list(others.values()))), _MAX_SLICES, rng)
    if others:
        at = np.unravel_index(slices, tuple(others.values()))
        values = values.isel(
            {d: xr.Variable("<slice>", i) for d, i in zip(others, at, strict=True)}
        )
    table = flatten(values, {"<slice>": len(slices), **sizes}).reshape(len(slices), -1)
    found = fitted(places.points[kept], table[:, places.sample_of_point[kept]])
    for name in ("distance", "range", "practical_range"):
        found[name].attrs = places.distance_attrs
    return found


def practical_range(places: Places, source: Source, variable: Column | None) -> float:
    """The distance beyond which values are unrelated, by the model that fits best."""
    found = of_places(places, source, variable)
    best = found.isel(shape=int(found["sse"].values.argmin()))
    reach, lags = float(best["practical_range"]), found["distance"].values
    rise = float(best["partial_sill"]) * min(lags[-1] / reach, 1)
    if rise <= _LEAST_STRUCTURE * (rise + float(best["nugget"])):
        return float(lags[0])
    if reach >= found.attrs["diagonal"]:
        raise InputError(
            "size='auto' found a variogram that does not level off within the data, as with a "
            "trend. Give a model's residuals as variable=, or a size= of your own."
        )
    return max(reach, float(lags[0]))


def _response(source: Source, places: Places, variable: Column | None) -> xr.Variable:
    obj = source.obj
    if variable is not None:
        return column(obj, variable, "variable")
    if source.target is not None:
        return source.target
    if isinstance(obj, xr.DataArray):
        return column(obj, obj, "variable")
    names = data_names(obj, places.samples.keys)
    names = [name for name in names if set(places.samples.sizes) <= set(obj[name].dims)]
    if len(names) != 1:
        raise InputError(
            f"A variogram needs one variable, and there are {examples(names, 8)}. Name the "
            "response or the residuals with variable=."
        )
    return column(obj, names[0], "variable")


@dataclass(frozen=True, repr=False)
class SpaceBlocks(BlockSplitter):
    """Folds of whole square blocks of space, for grids and points, projected or on the sphere.

    Parameters
    ----------
    n_folds
        The number of folds. None leaves one block out at a time.
    size
        The side of a block: a length ("200 km"), or a number in the coordinates' units. By
        default about five blocks per fold cover the data. "auto" is the practical range of the
        variogram of `variable`.
    buffer
        Samples at most this far from a test sample are not trained on. On the sphere distances
        follow great circles, and a number is in degrees of one.
    x, y
        The coordinates, where names and CF attributes do not say.
    variable
        For ``size="auto"``, the response or a model's residuals, as a name or a DataArray. By
        default the target, or the only variable.
    assign
        "random" balances the folds in valid samples; "systematic" deals the blocks in turn, row
        by row; "checkerboard" gives each diagonal to one fold.
    stratify
        A name or a DataArray of classes. Blocks are dealt so that each fold holds each class in
        about equal shares, and holds even a rare one if enough blocks do.
    seed, repeats
        The seed of the random assignment, and how many are drawn.

    Projected coordinates that state no units are taken as metres, unless they could be degrees.
    Samples without coordinates are neither tested nor trained on.
    """

    size: float | str | None = None
    buffer: float | str | None = None
    _: KW_ONLY
    x: Hashable | None = None
    y: Hashable | None = None
    variable: Column | None = None

    _ASSIGNMENTS: ClassVar[tuple[str, ...]] = ("random", "systematic", "checkerboard")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size != "auto":
            check_length(self.size, "size", may_be_zero=False)
            if self.variable is not None:
                raise InputError("variable= is for size='auto'. Give that, or leave it out.")
        check_length(self.buffer, "buffer", may_be_zero=True)

    def _divide(self, source: Source) -> Division:
        places = Places(source, self.x, self.y)
        board = BlockGrid(places)
        if self.size == "auto":
            blocks = self._by_variogram(places, board, source)
        elif self.size is not None:
            blocks = _blocks(places, board, self.size)
        else:
            blocks = self._by_extent(places, board)
        withhold = _within(places, self.buffer) if self.buffer else None
        return self._partition(source, places.samples, places.known, blocks, withhold)

    def _by_extent(self, places: Places, board: BlockGrid) -> Blocks:
        n_folds = self.n_folds or 5
        size = board.size_for(_BLOCKS_PER_FOLD * n_folds)
        # Clustered samples leave most of their box empty.
        for halvings in range(16):
            blocks = _blocks(places, board, _rounded(size / 2**halvings, places))
            if np.count_nonzero(blocks.weights) >= n_folds:
                break
        return blocks

    def _by_variogram(self, places: Places, board: BlockGrid, source: Source) -> Blocks:
        try:
            size = practical_range(places, source, self.variable)
            if places.geographic:
                size /= METRES_PER_DEGREE
            blocks = _blocks(places, board, _rounded(size, places, digits=3))
            if not source.nested or np.count_nonzero(blocks.weights) > 1:
                return blocks
        except InputError:
            # A training part may show no usable range where the whole data did.
            if not source.nested:
                raise
        return self._by_extent(places, board)


@dataclass(frozen=True, repr=False)
class Clusters(Splitter):
    """Folds that are the k-means clusters of the samples' positions.

    `n_folds` is at most 1,000. `buffer`, `x` and `y` are as in `SpaceBlocks`. Each of the `repeats`
    starts from other centres, drawn from `seed`. The folds are compact, and unequal in size.
    With `features`, the names of numeric predictors, the clusters are those of the standardised
    features instead, so that each fold tests conditions which the others lack.
    """

    n_folds: int = 5
    buffer: float | str | None = None
    _: KW_ONLY
    x: Hashable | None = None
    y: Hashable | None = None
    features: Sequence[Hashable] | None = None
    seed: int = 0
    repeats: int = 1

    def __post_init__(self) -> None:
        check_count(self.n_folds, "n_folds", 2)
        check_count(self.seed, "seed", 0)
        check_count(self.repeats, "repeats", 1)
        check_length(self.buffer, "buffer", may_be_zero=True)
        check_features(self.features, buffer=self.buffer, x=self.x, y=self.y)
        if self.n_folds > _MAX_CLUSTERS:
            raise InputError(
                f"n_folds={self.n_folds} is more than {_MAX_CLUSTERS:,}. For so many folds, use "
                "SpaceBlocks(None) with a small size=."
            )

    def _divide(self, source: Source) -> Division:
        places = (
            FeatureSpace(source, self.features) if self.features else Places(source, self.x, self.y)
        )
        sites = places.points[require_places(places, self.n_folds)[0]]
        labels, rng = untested(self.repeats, len(places.samples)), np.random.default_rng(self.seed)
        for fold_of_sample in labels:
            centres = _centres(sites[some_of(len(sites), _MAX_CLUSTERED, rng)], self.n_folds, rng)
            fold_of_sample[:] = places.per_sample(centres.nearest(places.points)[1])
        withhold = (
            _within(places, self.buffer) if self.buffer and isinstance(places, Places) else None
        )
        partition = Partition.build(self.n_folds, labels, places.known, withhold)
        return places.samples, partition, f"{len(sites):,} places in {places.names}"


def _centres(sites: Points, k: int, rng: np.random.Generator) -> Points:
    from scipy.cluster.vq import ClusterError, kmeans2

    middle = sites.cartesian.mean(axis=0)
    for _ in range(20):
        try:
            found, _ = kmeans2(
                sites.cartesian - middle, k, 30, minit="++", missing="raise", seed=rng
            )
        except ClusterError:
            continue
        centres = Points(found + middle, sites.geographic)
        if len(np.unique(centres.nearest(sites)[1])) == k:
            return centres
    raise InputError(f"k-means keeps leaving one of n_folds={k} clusters empty. Use fewer folds.")


def require_places(places: Located, n_folds: int) -> tuple[Numbers, Numbers]:
    """`places.sites()`, if there are enough of them."""
    first, site = places.sites()
    require_enough(
        n_folds,
        len(first),
        f"{n_folds} folds need as many places with values, but {places.names} give {len(first)}. "
        "Use fewer folds, or name other coordinates with x= and y=.",
    )
    return first, site


def leave_places_out(places: Places, radius: float | NDArray[np.float64]) -> Division:
    """One fold for each place, with a buffer of one radius for all or of one for each."""
    first, site = places.sites()
    points, radii = places.points, np.broadcast_to(radius, len(first))
    probes = some_of(len(first), 100, np.random.default_rng(0))
    expected = len(first) * np.mean([len(points.ball(first[i], radii[i])) for i in probes])
    if expected > _MAX_WITHHELD:
        raise InputError(
            f"The buffers of {len(first):,} places hold about {expected:.0e} samples in all, and "
            f"may hold {_MAX_WITHHELD:.0e}. Use a smaller buffer=, SpaceBlocks or KNNDM."
        )
    folds = np.full(len(points), -1)
    folds[places.valid] = site
    labels = places.per_sample(folds)

    def withhold(test: Numbers) -> Numbers:
        fold = labels[test[0]]
        return places.sample_of_point[points.ball(first[fold], radii[fold])]

    partition = Partition.build(len(first), labels[None], places.known, withhold)
    return places.samples, partition, f"{len(first):,} places in {places.names}"


def _blocks(places: Places, board: BlockGrid, size: float | str) -> Blocks:
    cell, diagonal = board.cut(places.length(size, "size"), true_width=isinstance(size, str))
    valid = places.samples.valid
    weights = np.bincount(
        cell if valid.all() else cell[valid[places.known]], minlength=len(diagonal)
    )
    advice = "Use a smaller size= or fewer folds, or name other coordinates with x= and y=."
    return Blocks(cell, weights, f"block(s) of {places.describe(size)}", advice, diagonal)


def _rounded(size: float, places: Places, digits: int = 2) -> float | str:
    """A size as someone would have written it, so that the repr can be copied."""
    if places.geographic:
        return f"{float(f'{size * METRES_PER_DEGREE / 1000:.{digits}g}'):g} km"
    return float(f"{size:.{digits}g}")


def _within(places: Places, buffer: float | str) -> Withhold:
    radius, points = places.distance(buffer, "buffer"), places.points
    point_of_sample = np.cumsum(places.known) - 1

    def withhold(test: Numbers) -> Numbers:
        return places.sample_of_point[points.around(points[point_of_sample[test]], radius)]

    return withhold
