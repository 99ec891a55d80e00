"""Two splitters at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xassess.errors import InputError
from xassess.folds.partition import Partition, untested
from xassess.folds.samples import Samples, numbers_within
from xassess.folds.source import Source
from xassess.folds.splitter import Division, Splitter, divide, no_splitter


@dataclass(frozen=True, repr=False)
class Crossed(Splitter):
    """New places and new times at once: one fold for each pair of a fold of `a` and one of `b`.

    It tests the samples that both test, and trains on those that both train on, so a sample that
    shares only its place or only its time with the test set is unused. Pairs that would test no
    valid sample are dropped.
    """

    a: Splitter
    b: Splitter

    def __post_init__(self) -> None:
        for given in (self.a, self.b):
            if not isinstance(given, Splitter):
                example = "Crossed(Groups('station', 5), TimeBlocks(4))"
                raise no_splitter(given, f"Crossed takes two splitters, as in {example}")

    def _inner(self) -> Splitter:
        return Crossed(self.a._inner(), self.b._inner())

    def _divide(self, source: Source) -> Division:
        (of_a, a, said_a), (of_b, b, said_b) = divide(self.a, source), divide(self.b, source)
        if a.draws is not None or b.draws is not None:
            raise InputError(
                "OutOfBag cannot be crossed. Use KFold or Groups with repeats= and n_folds=."
            )
        repeats = max(len(a.labels), len(b.labels))
        if {len(a.labels), len(b.labels)} - {1, repeats}:
            raise InputError("Give both crossed splitters the same repeats=, or only one of them.")
        # Keys stand for a sample only if they settle both of its folds.
        keys = list(dict.fromkeys(of_a.keys + of_b.keys)) if of_a.keys and of_b.keys else []
        also = [*of_a.frame.data_vars, *of_b.frame.data_vars]
        samples = Samples.of(source, [*of_a.sizes, *of_b.sizes], keys, also)
        in_a, in_b = (numbers_within(part.sizes, samples.sizes) for part in (of_a, of_b))
        first, second = a.labels[:, in_a], b.labels[:, in_b]
        pair = np.where((first < 0) | (second < 0), -1, first * np.int64(b.n_folds) + second)
        pairs = np.setdiff1d(pair[:, samples.valid], [-1])
        if not pairs.size:
            raise InputError(f"{self!r} tests nothing: no valid sample is tested by both.")
        labels, tested = untested(repeats, len(samples)), np.isin(pair, pairs)
        labels[tested] = np.searchsorted(pairs, pair[tested])

        def train(split: int) -> NDArray[np.bool_]:
            repeat, fold = divmod(split, len(pairs))
            i, j = divmod(int(pairs[fold]), b.n_folds)
            by_a = a.train(repeat % len(a.labels) * a.n_folds + i)
            return by_a[in_a] & b.train(repeat % len(b.labels) * b.n_folds + j)[in_b]

        usable = a.usable[in_a] & b.usable[in_b]
        return (
            samples,
            Partition.of_masks(len(pairs), labels, usable, train),
            f"{said_a} by {said_b}",
        )
