"""The studentized bootstrap of a sum of influences: its standard error, and its pivot's limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xassess.fields import Array
from xassess.inference.draws import AT_ONCE, Draws, in_batches
from xassess.inference.settings import FEWEST_FOR_BLOCKS, block_length
from xassess.inference.tails import Sorted

# Independent draws are made again for each batch of series, so these are larger.
_PIVOTS_OF_ONE_DRAW = 2**21


class _Batch(NamedTuple):
    series: Array
    se: Array
    freedom: int
    #: As (series, replicate); None where Student's t stands in for them.
    pivots: Array | None


def centred(influence: Array, weights: Array) -> Array:
    return influence - weights * (influence.sum(axis=0) / weights.sum(axis=0))


def _pivots(counts: Array, u: Array, squares: Array, sizes: Array) -> Array:
    variance = raw = counts @ squares
    total = np.zeros_like(raw)
    for size, end in zip(sizes, sizes.cumsum(), strict=True):
        own = counts[:, end - size : end] @ u[end - size : end]
        total, variance = total + own, variance - own * own / (size - 1)
    return np.where(variance > 1e-12 * raw, total / np.sqrt(variance), np.nan)


@dataclass(frozen=True)
class Studentizer:
    """Of one metric, for series whose runs have `weights`, as (run, series)."""

    weights: Array
    draws: Draws
    #: The annual harmonics of each group's runs, and each series' group.
    seasons: Array
    season_of: Array
    n_estimates: int
    #: For shares. Their scale has taken out the skew, and pivots of a few cases would add one.
    is_symmetric: bool

    def _serial(self, influence: Array) -> Iterator[_Batch]:
        from xassess.inference import kernels

        n = self.draws.n_resamples
        se, runs, sums = kernels.block_sums(
            influence.T.copy(),
            self.weights.T.copy(),
            self.seasons,
            self.season_of,
            self.n_estimates,
        )
        for m in np.unique(runs[se > 0]).tolist():
            series = np.flatnonzero((runs == m) & (se > 0))
            freedom = m // block_length(m) - 1
            if m < FEWEST_FOR_BLOCKS or self.is_symmetric:
                yield _Batch(series, se[series], freedom, None)
                continue
            for own in in_batches(series, max(AT_ONCE // n, 8)):
                pivots = np.empty((len(own), n))
                kernels.pivots(sums, own, self.draws.starts(m), pivots)
                yield _Batch(own, se[own], freedom, pivots)

    def _independent(self, influence: Array) -> Iterator[_Batch]:
        draws, influence = self.draws, centred(influence, self.weights)
        for record, runs in draws.records(self.weights):
            sizes = np.array(draws.strata or [len(runs)])
            freedom = int((self.weights[:, record[0]] > 0).sum()) - len(sizes)
            for batch in in_batches(
                np.arange(len(record)), _PIVOTS_OF_ONE_DRAW // draws.n_resamples
            ):
                u = influence[runs[:, batch % runs.shape[1]], record[batch]]
                means = np.add.reduceat(u, sizes.cumsum() - sizes) / sizes[:, None]
                u = u - np.repeat(means, sizes, axis=0)
                squares, pivots = u * u * np.repeat(sizes / (sizes - 1), sizes)[:, None], None
                if freedom + 1 >= FEWEST_FOR_BLOCKS and not self.is_symmetric:
                    pivots = np.hstack(
                        [_pivots(c, u, squares, sizes).T for c in draws.counts(len(u))]
                    )
                yield _Batch(record[batch], np.sqrt(squares.sum(axis=0)), freedom, pivots)

    def __call__(
        self, influence: Array, unseen: Array, confidence: float, distance: Array | None
    ) -> Array:
        """The standard error, with an `unseen` variance, and the pivot's lower and upper limit.

        With a `distance` of each estimate from the null, also its two-sided p-value.
        """
        from scipy.special import stdtr, stdtrit

        shares = np.array([[1 - confidence], [1 + confidence]]) / 2
        out = np.full((3 if distance is None else 4, len(unseen)), np.nan)
        for series, se, freedom, pivots in (
            self._serial if self.draws.is_serial else self._independent
        )(influence):
            ordered = None if pivots is None else Sorted(pivots)
            out[0, series] = se = np.sqrt(se**2 + unseen[series])
            out[1:3, series] = (
                stdtrit(freedom, shares) if ordered is None else ordered.quantiles(shares)
            )
            if distance is not None:
                t = distance[series] / se
                tail = (
                    stdtr(freedom, -abs(t))
                    if ordered is None
                    else ordered.tails(t, freedom).min(axis=0)
                )
                out[3, series] = 2 * tail
        return out
