"""Folds whose test samples lie as far from the training samples as the map does from all."""

import heapq
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.areas import Area, targets_of
from xassess.folds.blocks import balanced
from xassess.folds.distances import first_of, mismatch
from xassess.folds.feature_space import FeatureSpace, check_features
from xassess.folds.partition import Numbers, Partition
from xassess.folds.places import Places
from xassess.folds.source import Source
from xassess.folds.spatial import leave_places_out, require_places
from xassess.folds.splitter import Division, Splitter, check_count
from xassess.geo.distance import Points, some_of
from xassess.threads import each, n_threads

Floats = NDArray[np.float64]

# Ward's tree is quadratic in memory; further samples follow the nearest one that is in it.
_MAX_IN_TREE = 5_000
_CANDIDATES = 100
_NEIGHBOURS = 32
_MAX_FOLDS = 100
_MAX_THREADS = 8
_MAX_PLACES = 20_000


def _require_area(splitter: "KNNDM | NNDM") -> None:
    if splitter.area is None:
        raise InputError(
            f"{type(splitter).__name__} needs area=, the region to be mapped: a mask, a raster, a "
            "polygon or points."
        )


@dataclass(frozen=True, repr=False)
class KNNDM(Splitter):
    """k-fold nearest neighbour distance matching (Linnenbrink and others, 2024).

    Of up to 100 clusterings, from coarse to fine, it keeps the one with the smallest W (see
    `Folds.distances`). Samples that are not clustered within the area get random folds, as the
    repr says. Samples at one place stay in one fold.

    Parameters
    ----------
    n_folds
        The number of folds, at most 100.
    area
        The region to be mapped: a mask, a raster, a polygon or points.
    max_share
        The largest share of the samples that one fold may hold.
    x, y
        The coordinates, where names and CF attributes do not say.
    features
        The names of numeric predictors. Distances are then taken between their standardised
        values instead of on the map, and `area` is a raster or a table that holds them.
    seed
        The seed of random folds, and of the 5,000 samples that stand for a larger set.
    """

    n_folds: int = 5
    area: Area | None = None
    _: KW_ONLY
    max_share: float = 0.5
    x: Hashable | None = None
    y: Hashable | None = None
    features: Sequence[Hashable] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_count(self.n_folds, "n_folds", 2)
        check_count(self.seed, "seed", 0)
        _require_area(self)
        check_features(self.features, x=self.x, y=self.y)
        if self.n_folds > _MAX_FOLDS:
            raise InputError(f"n_folds={self.n_folds} is more than {_MAX_FOLDS}. Use NNDM.")
        if not isinstance(self.max_share, Real) or not 0 < self.max_share <= 1:
            raise InputError(f"max_share={self.max_share!r} must be above 0 and at most 1.")

    @cached_property
    def _inner_targets(self) -> dict[Hashable, Points]:
        """By coordinate system, so that tuning does not read a raster for each training part."""
        return {}

    def _divide(self, source: Source) -> Division:
        from scipy.stats import ks_2samp

        places = (
            FeatureSpace(source, self.features) if self.features else Places(source, self.x, self.y)
        )
        site = require_places(places, self.n_folds)[1]
        points, rng = places.points[places.valid], np.random.default_rng(self.seed)
        if isinstance(places, Places):
            known = self._inner_targets if source.nested else {}
            if (system := (places.names, places.units, places.horizontal.crs)) not in known:
                known[system] = targets_of(self.area, places)
            mapped = known[system]
        else:
            mapped = places.targets(self.area)
        target = points.nearest(mapped)[0]
        chosen = some_of(len(points), _MAX_IN_TREE, rng)
        near = points.neighbours(points[chosen], _NEIGHBOURS)
        if ks_2samp(near[0][:, 1], target, alternative="greater", method="asymp").pvalue >= 0.05:
            folds = balanced(np.bincount(site), self.n_folds, rng)[site]
            outcome = "random folds, since the samples are not clustered within the area"
        else:

            def scored(candidate: tuple[int, Array]) -> tuple[float, int, Array]:
                return mismatch(_held_out(points, candidate[1], chosen, near), target), *candidate

            # Building and searching trees releases the GIL.
            found = each(
                scored, list(self._candidates(points, chosen)), min(n_threads(), _MAX_THREADS)
            )
            best = min(found, key=lambda candidate: candidate[0], default=None)
            if best is None:
                raise InputError(
                    f"No clustering fills {self.n_folds} folds with at most max_share="
                    f"{self.max_share} of the samples in each. Raise it, or change n_folds."
                )
            w, n_clusters, folds = best
            outcome = (
                f"{n_clusters:,} clusters, W = {w:.4g} {places.distance_attrs.get('units', '')}"
            )
        if not places.valid.all():
            folds = folds[points.nearest(places.points)[1]]
        labels = places.per_sample(folds)[None]
        return places.samples, Partition.build(self.n_folds, labels, places.known), outcome.strip()

    def _candidates(self, points: Points, chosen: Numbers) -> Iterator[tuple[int, Array]]:
        """Each cut of the tree that makes acceptable folds: its clusters, and each point's fold."""
        from scipy.cluster.hierarchy import fcluster, ward

        k, n = self.n_folds, len(points)
        tree, leaf = ward(points.cartesian[chosen]), points[chosen].nearest(points)[1]
        centred = points.cartesian - points.cartesian.mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        for count in np.unique(np.geomspace(k, max(len(chosen) - 2, k), _CANDIDATES).round()):
            cluster = np.unique(fcluster(tree, count, "maxclust")[leaf], return_inverse=True)[1]
            sizes = np.bincount(cluster)
            order = np.argsort(np.bincount(cluster, along) / sizes)
            large = sizes[order] >= n / k
            n_large, fold = int(large.sum()), np.empty(len(sizes), np.intp)
            fold[order[large]] = np.arange(n_large)
            fold[order[~large]] = n_large + np.arange(len(sizes) - n_large) % max(k - n_large, 1)
            loads = np.bincount(fold, sizes, k)
            # Two folds of an odd number of samples cannot both hold at most half.
            if loads.all() and loads.max() <= np.ceil(self.max_share * n):
                yield len(sizes), fold.astype(np.int8)[cluster]


def _held_out(
    points: Points, folds: Numbers, rows: Numbers, near: tuple[Floats, Numbers]
) -> Floats:
    """The distance from `rows` to another fold. Their `near` neighbours settle most fine cuts."""
    fold_of_row = folds[rows]
    found = first_of(near[0], folds[near[1]] != fold_of_row[:, None])
    pending = np.isnan(found)
    for fold in np.unique(fold_of_row[pending]):
        asking = pending & (fold_of_row == fold)
        found[asking] = points[folds != fold].nearest(points[rows[asking]])[0]
    return found


@dataclass(frozen=True, repr=False)
class NNDM(Splitter):
    """Nearest neighbour distance matching (Milà and others, 2022).

    It leaves out one place at a time, with a buffer of its own around each, so that the distances
    to the training samples follow those from `area` to the samples. A place's buffer stops growing
    once it trains on at most half the places. It takes up to 20,000 places; `KNNDM` takes more.
    `area`, `x` and `y` are as there.
    """

    area: Area | None = None
    _: KW_ONLY
    x: Hashable | None = None
    y: Hashable | None = None

    def __post_init__(self) -> None:
        _require_area(self)

    def _divide(self, source: Source) -> Division:
        places = Places(source, self.x, self.y)
        sites = places.points[places.sites()[0]]
        if not 2 <= len(sites) <= _MAX_PLACES:
            raise InputError(
                f"NNDM fits once for each place and takes 2 to {_MAX_PLACES:,}, not "
                f"{len(sites):,}. {'Use KNNDM for more.' if len(sites) > 1 else 'Check x and y.'}"
            )
        target = np.sort(sites.nearest(targets_of(self.area, places))[0])
        return leave_places_out(places, _radii(sites, target))


def _radii(sites: Points, target: Floats) -> Floats:
    """The radius of each site's buffer, from the shortest held-out distance upwards."""
    n = len(sites)
    # Each site's distances in order, starting with its own 0, and how many of them are left out.
    ordered, dropped = list(sites.neighbours(sites, _NEIGHBOURS)[0]), [1] * n
    radii, settled = np.zeros(n), 0
    waiting = sorted((float(distances[1]), j) for j, distances in enumerate(ordered))
    while waiting:
        r, tied = waiting[0][0], []
        while waiting and waiting[0][0] == r:
            tied.append(heapq.heappop(waiting)[1])
        share = target.searchsorted(r, "right") / len(target)
        for done, j in enumerate(tied):
            left = len(tied) - done
            stays = (settled + left - 1) / n < share or n - dropped[j] <= n / 2
            while not stays and ordered[j][-1] <= r and len(ordered[j]) < n:
                ordered[j] = sites.neighbours(sites[[j]], 2 * len(ordered[j]))[0][0]
            if stays or ordered[j][-1] <= r:
                settled += left
                break
            radii[j], dropped[j] = r, int(ordered[j].searchsorted(r, "right"))
            heapq.heappush(waiting, (float(ordered[j][dropped[j]]), j))
    return radii
