"""Splitters that draw samples at random, wherever and whenever they lie."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from xassess.errors import InputError
from xassess.folds.partition import Numbers, Partition, untested
from xassess.folds.samples import Samples, classes_of
from xassess.folds.source import Column, Dims, Source, column
from xassess.folds.splitter import Division, Splitter, check_count, require_enough

_MIN_TO_TEST = 30
_INNER_RESAMPLES = 10


@dataclass(frozen=True, repr=False)
class _Random(Splitter):
    _: KW_ONLY
    dim: Dims = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_count(self.seed, "seed", 0)

    def _samples(self, source: Source) -> tuple[Samples, Numbers]:
        """The samples, and the numbers of the valid ones."""
        samples = Samples.along(source, source.dims_to_split(self.dim))
        return samples, np.flatnonzero(samples.valid)

    def _testing_all(self) -> Splitter:
        if isinstance(self, KFold):
            return self
        return KFold(stratify=getattr(self, "stratify", None), dim=self.dim, seed=self.seed)


@dataclass(frozen=True, repr=False)
class KFold(_Random):
    """Random folds that differ in size by at most one valid sample.

    Parameters
    ----------
    n_folds
        The number of folds.
    stratify
        A name or a DataArray whose classes each fold gets in equal shares. Numbers with many
        distinct values are cut into deciles.
    dim
        The dim or dims to split. By default all of them, so that each value is a sample.
    seed, repeats
        The seed of the draw, and how many are made.
    """

    n_folds: int = 5
    stratify: Column | None = None
    _: KW_ONLY
    repeats: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.n_folds, "n_folds", 2)
        check_count(self.repeats, "repeats", 1)

    def _divide(self, source: Source) -> Division:
        samples, valid = self._samples(source)
        require_enough(
            self.n_folds,
            len(valid),
            f"n_folds={self.n_folds} is more than the {len(valid)} valid samples. Use fewer folds.",
        )
        strata = _strata(source, samples, self.stratify)
        labels, rng = untested(self.repeats, len(samples)), np.random.default_rng(self.seed)
        in_turn = np.tile(np.arange(self.n_folds, dtype=np.int32), len(valid) // self.n_folds + 1)
        for fold_of_sample in labels:
            order = _shuffled(len(valid), strata, rng)
            rows = order if len(valid) == len(fold_of_sample) else valid[order]
            fold_of_sample[rows] = in_turn[: len(valid)]
        return samples, Partition.build(self.n_folds, labels), f"{len(valid):,} samples"


@dataclass(frozen=True, repr=False)
class HoldOut(_Random):
    """One random test set; the other samples are trained on.

    Parameters
    ----------
    fraction, n
        The share of the valid samples to test on, by default 0.2, or their number.
    weights
        A name or a DataArray. A sample's chance to be tested is proportional to it, up to 1.
        Missing weights count as 0.
    stratify, dim, seed, repeats
        As in `KFold`.

    It warns when fewer than 30 samples are left to test on.
    """

    fraction: float | None = None
    weights: Column | None = None
    stratify: Column | None = None
    _: KW_ONLY
    n: int | None = None
    repeats: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.repeats, "repeats", 1)
        if self.n is not None:
            check_count(self.n, "n", 1)
        if self.fraction is None:
            return
        if self.n is not None:
            raise InputError("Give fraction= or n=, not both.")
        if not isinstance(self.fraction, Real) or not 0 < float(self.fraction) < 1:
            raise InputError(
                f"fraction={self.fraction!r} must lie between 0 and 1. Give a count as n=."
            )

    def _divide(self, source: Source) -> Division:
        samples, valid = self._samples(source)
        n = self.n or max(round((self.fraction or 0.2) * len(valid)), 1)
        if source.nested and self.n:  # the same share as outside
            n = max(n * len(valid) // (n + len(valid)), 1)
        if n >= len(valid):
            raise InputError(
                f"{self!r} tests {n} of {len(valid)} valid samples, which leaves none to train "
                "on. Use a smaller fraction= or n=."
            )
        chances = _chances(self._weights(source, samples, n), n)
        strata = _strata(source, samples, self.stratify)
        labels, rng = untested(self.repeats, len(samples)), np.random.default_rng(self.seed)
        for fold_of_sample in labels:
            # Systematic sampling keeps each sample's chance and each stratum's share.
            order = _shuffled(len(valid), strata, rng)
            ends = np.cumsum(chances[order])
            steps = (rng.uniform(1e-6, 1 - 1e-6) + np.arange(n)) * (ends[-1] / n)
            fold_of_sample[valid[order[np.searchsorted(ends, steps)]]] = 0
        outcome = f"{n:,} of {len(valid):,} samples"
        if n < _MIN_TO_TEST and not source.nested:
            outcome += f", under {_MIN_TO_TEST} to test on"
            warnings.warn(
                f"{self!r} leaves only {n} samples to test on, so its score is very uncertain. "
                "KFold tests every sample.",
                stacklevel=6,
            )
        return samples, Partition.build(1, labels), outcome

    def _weights(self, source: Source, samples: Samples, n: int) -> NDArray[np.float64]:
        if self.weights is None:
            return np.ones(np.count_nonzero(samples.valid))
        weights = samples.column(source, self.weights, "weights")[samples.valid]
        if weights.dtype.kind not in "biuf" or (weights < 0).any() or np.isinf(weights).any():
            raise InputError("weights= must be finite numbers, none of them negative.")
        weights = np.nan_to_num(weights.astype(np.float64))
        if (positive := np.count_nonzero(weights)) < n:
            raise InputError(
                f"Only {positive} samples have weights= above 0, and {n} are to be tested. "
                "Use a smaller fraction= or n=."
            )
        return weights


@dataclass(frozen=True, repr=False)
class OutOfBag(_Random):
    """Bootstrap resamples: each trains on a draw with replacement and tests the rest.

    Each resample is one repeat with one fold. `dim` and `seed` are as in `KFold`.
    """

    n_resamples: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.n_resamples, "n_resamples", 1)

    def _inner(self) -> Splitter:
        return replace(self, n_resamples=min(self.n_resamples, _INNER_RESAMPLES))

    def _divide(self, source: Source) -> Division:
        samples, valid = self._samples(source)
        if (n := len(valid)) < 2:
            raise InputError("OutOfBag needs at least 2 valid samples. Check dim=.")
        labels = untested(self.n_resamples, len(samples), "n_resamples")
        draws, rng = np.zeros(labels.shape, np.int16), np.random.default_rng(self.seed)
        for fold_of_sample, drawn in zip(labels, draws, strict=True):
            while (counts := np.bincount(rng.integers(n, size=n), minlength=n)).all():
                pass  # a draw of every sample has none to test
            drawn[valid] = counts
            fold_of_sample[valid[counts == 0]] = 0
        return (
            samples,
            replace(Partition.build(1, labels, samples.valid), draws=draws),
            f"{n:,} samples",
        )


def _strata(source: Source, samples: Samples, stratify: Column | None) -> Numbers | None:
    """The stratum of each valid sample. Those without a label form one."""
    if stratify is None:
        return None
    values = samples.column(source, stratify, "stratify")[samples.valid]
    return classes_of(values, column(source.obj, stratify, "stratify"))


def _shuffled(n: int, strata: Numbers | None, rng: np.random.Generator) -> Numbers:
    """A random order, stratum by stratum."""
    order = rng.permutation(n)
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]


def _chances(weights: NDArray[np.float64], n: int) -> NDArray[np.float64]:
    """Chances that sum to `n` and follow the weights; what would exceed 1 goes to the others."""
    descending = np.sort(weights)[::-1]
    scales = (n - np.arange(n)) / np.cumsum(descending[::-1])[::-1][:n]
    return np.minimum(weights * scales[np.argmax(descending[:n] * scales <= 1 + 1e-12)], 1)
