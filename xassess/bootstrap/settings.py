"""The arguments of `.bootstrap`, the constants of its method, and the draws that they make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from numbers import Integral
from typing import Any

import numpy as np

from xassess.engine.groups import Given
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds import Folds
from xassess.metrics.metric import Dims, one_of

MIN_RESAMPLES, MAX_RESAMPLES = 20, 10**6
#: A series of any length is cut into at most this many runs.
MAX_RUNS = 144
#: More independent units than this are dealt at random into this many bundles.
MAX_UNITS = 2**14
#: With fewer runs or units there is no interval.
MIN_UNITS = 5
#: With fewer, there are too few to draw from, and Student's t takes over.
MIN_FOR_BLOCKS = 30
#: Units are also bundled until they have no more sums than this for one series.
MAX_SUMS = 2**22
#: A record shorter than this, in years, shows too little of an annual cycle to fit one.
LEAST_OF_A_YEAR = 0.75
#: From this length on, the cycle repeats, and so can be told from slow errors.
TWO_YEARS = 1.98
STUDENT_T = "Student's t"
# Numbers held at a time, so that they stay in the cache.
AT_ONCE = 2**17


def block_length(n_runs: int) -> int:
    """The runs in one circular block."""
    return isqrt(n_runs) if n_runs >= MIN_FOR_BLOCKS else 1


@dataclass(frozen=True)
class Bootstrap:
    n_resamples: int = 1000
    over: Dims = None
    block: Any = "auto"
    strata: Given | Folds | None = None
    method: str = "auto"
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        n = self.n_resamples
        if not isinstance(n, Integral) or not MIN_RESAMPLES <= n <= MAX_RESAMPLES:
            raise InputError(
                f"n_resamples= is a whole number from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}, "
                f"not {n!r}."
            )
        if not 0 < self.confidence < 1:
            raise InputError(f"confidence= is a share such as 0.95, not {self.confidence!r}.")
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**63:
            raise InputError(
                f"seed= is a whole number from 0, so that results repeat, not {self.seed!r}."
            )
        if self.block is None:
            object.__setattr__(self, "block", "auto")
        object.__setattr__(self, "method", str(self.method).lower())
        one_of(self.method, ("auto", "studentized", "percentile", "bca"), "method")

    @property
    def has_own_blocks(self) -> bool:
        return not isinstance(self.block, str) or self.block != "auto"

    @property
    def is_studentized(self) -> bool:
        return self.method in ("auto", "studentized")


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
        from xassess.bootstrap.kernels import draw_units

        for replicates in in_batches(np.arange(self.n_resamples), AT_ONCE // m):
            counts = np.empty((len(replicates), m))
            if self.is_serial and m >= MIN_FOR_BLOCKS:
                runs = (self.starts(m)[replicates, :, None] + np.arange(isqrt(m))) % m
                counts[:] = 0
                np.add.at(counts, (np.arange(len(replicates))[:, None, None], runs), 1)
            else:
                draw_units(self.seed, replicates[0], np.array(self.strata or [m]), counts)
            yield counts
