"""The draw. It never looks at the values, so one serves all cells and models."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import numpy as np

from xassess.fields import Array
from xassess.inference.settings import MAX_RUNS, MIN_FOR_BLOCKS, MIN_UNITS

# Numbers held at a time, so that they stay in the cache.
AT_ONCE = 2**17


@lru_cache(maxsize=16)
def _starts(seed: int, n_resamples: int, m: int) -> Array:
    # Records of any length share the same uniform numbers.
    uniform = np.random.default_rng(seed).random((n_resamples, isqrt(MAX_RUNS) + 2))
    return (uniform[:, : m // isqrt(m)] * m).astype(np.int64)


def in_batches(items: Array, size: int) -> list[Array]:
    return np.split(items, range(max(size, 1), len(items), max(size, 1)))


@dataclass(frozen=True)
class Draws:
    n_resamples: int
    seed: int
    is_serial: bool
    strata: tuple[int, ...] | None

    def starts(self, m: int) -> Array:
        """The first run of each circular block, as (replicate, block)."""
        return _starts(self.seed, self.n_resamples, m)

    def records(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        """The series that share a draw, and the runs of each that are drawn from, as (run, series).

        A series' empty runs are dropped, except in strata, whose sizes are part of the design.
        """
        present = weights > 0
        counts = present.sum(axis=0)
        for m in np.unique(counts[counts >= MIN_UNITS]).tolist():
            series = np.flatnonzero(counts == m)
            if self.strata or m == len(weights):
                yield series, np.arange(len(weights))[:, None]
            else:
                yield series, np.argsort(~present[:, series], axis=0, kind="stable")[:m]

    def counts(self, m: int) -> Iterator[Array]:
        """How often each of m runs is drawn, as batches of (replicate, run)."""
        from xassess.inference.kernels import draw_units

        for replicates in in_batches(np.arange(self.n_resamples), AT_ONCE // m):
            counts = np.empty((len(replicates), m))
            if self.is_serial and m >= MIN_FOR_BLOCKS:
                runs = (self.starts(m)[replicates, :, None] + np.arange(isqrt(m))) % m
                counts[:] = 0
                np.add.at(counts, (np.arange(len(replicates))[:, None, None], runs), 1)
            else:
                draw_units(self.seed, replicates[0], np.array(self.strata or [m]), counts)
            yield counts
