"""The studentized bootstrap of a sum of influences: its standard error, and its pivot's limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xassess.fields import Array
from xassess.inference.draws import AT_ONCE, Draws, in_batches
from xassess.inference.settings import MIN_FOR_BLOCKS, block_length
from xassess.inference.tails import Sorted

# Independent draws are made again for each batch of series, so these are larger.
_PIVOTS_OF_ONE_DRAW = 2**21


class Blocks(NamedTuple):
    """What the circular blocks of each series show. Series come first."""

    se: Array
    n_runs: Array
    #: The sums of the blocks, and those of an annual cycle that was taken out of them.
    sums: Array
    cycles: Array
    #: The least and the greatest departure of a twelfth of the record, or NaN.
    ranges: Array
    is_short: Array


class Pivot(NamedTuple):
    """For each series its standard error, the limits of its t statistic, and the p-value."""

    se: Array
    low: Array
    high: Array
    p_value: Array
    blocks: Blocks | None


class _Batch(NamedTuple):
    series: Array
    se: Array
    dof: int
    #: As (series, replicate); None where Student's t stands in for them.
    pivots: Array | None


def centred(influence: Array, weights: Array) -> Array:
    return influence - weights * (influence.sum(axis=0) / weights.sum(axis=0))


def _pivots(counts: Array, u: Array, squares: Array, sizes: Array) -> Array:
    variance = raw = counts @ squares
    total = np.zeros_like(raw)
    for size, end in zip(sizes, sizes.cumsum(), strict=True):
        stratum_sum = counts[:, end - size : end] @ u[end - size : end]
        total, variance = total + stratum_sum, variance - stratum_sum * stratum_sum / (size - 1)
    return np.where(variance > 1e-12 * raw, total / np.sqrt(variance), np.nan)


@dataclass(frozen=True)
class Studentizer:
    """Of one metric, for series whose runs have `weights`, as (run, series)."""

    weights: Array
    draws: Draws
    #: The annual harmonics of each group's runs, and each series' group.
    seasons: Array
    season_of: Array
    #: The weights and sums of the observations as (series, 2, run); no runs if they were not read.
    observed: Array
    #: As `weights`: whether each unit of a survey has an observation, in any group.
    is_labelled: Array | None
    n_estimates: int = 0
    #: Use Student's t, as for shares: their scale removes skew, and few events upset the pivots.
    is_symmetric: bool = False

    def _blocks(self, influence: Array) -> Blocks:
        from xassess.inference import kernels

        by_series = influence.T.copy(), self.weights.T.copy()
        seasons = self.seasons, self.season_of, self.observed
        return Blocks(*kernels.block_sums(*by_series, *seasons, self.n_estimates))

    def _serial(self, blocks: Blocks) -> Iterator[_Batch]:
        from xassess.inference import kernels

        n, se, runs = self.draws.n_resamples, blocks.se, blocks.n_runs
        for m in np.unique(runs[se >= 0]).tolist():
            series = np.flatnonzero((runs == m) & (se >= 0))
            dof = m // block_length(m) - 1
            if m < MIN_FOR_BLOCKS or self.is_symmetric:
                yield _Batch(series, se[series], dof, None)
                continue
            for batch in in_batches(series, max(AT_ONCE // n, 8)):
                pivots = np.empty((len(batch), n))
                kernels.pivots(blocks.sums, batch, self.draws.starts(m), pivots)
                yield _Batch(batch, se[batch], dof, pivots)

    def _independent(self, influence: Array) -> Iterator[_Batch]:
        draws, influence = self.draws, centred(influence, self.weights)
        for record, runs in draws.records(self.weights):
            sizes = np.array(draws.strata or [len(runs)])
            dof = int((self.weights[:, record[0]] > 0).sum()) - len(sizes)
            for batch in in_batches(
                np.arange(len(record)), _PIVOTS_OF_ONE_DRAW // draws.n_resamples
            ):
                u = influence[runs[:, batch % runs.shape[1]], record[batch]]
                labelled = np.ones((len(u), 1))
                if self.is_labelled is not None:
                    labelled = self.is_labelled[:, record[batch]]
                starts = sizes.cumsum() - sizes
                n = np.repeat(np.add.reduceat(labelled * 1.0, starts), sizes, axis=0)
                u = u - labelled * np.repeat(np.add.reduceat(u, starts), sizes, axis=0) / n
                squares, pivots = u * u * (n / (n - 1)), None
                if dof + 1 >= MIN_FOR_BLOCKS and not self.is_symmetric:
                    pivots = np.hstack(
                        [_pivots(c, u, squares, sizes).T for c in draws.counts(len(u))]
                    )
                yield _Batch(record[batch], np.sqrt(squares.sum(axis=0)), dof, pivots)

    def __call__(
        self, influence: Array, unseen: Array, confidence: float, distance: Array | None
    ) -> Pivot:
        """`unseen` is a variance to add, and `distance` that of each estimate from the null."""
        from scipy.special import stdtr, stdtrit

        shares = np.array([[1 - confidence], [1 + confidence]]) / 2
        out = np.full((4, len(unseen)), np.nan)
        blocks = self._blocks(influence) if self.draws.is_serial else None
        batches = self._independent(influence) if blocks is None else self._serial(blocks)
        for series, se, dof, pivots in batches:
            ordered = None if pivots is None else Sorted(pivots)
            # Where no run differs from the others, a sum of them is certain.
            out[0, series] = se = np.where(se > 0, np.sqrt(se**2 + unseen[series]), se)
            limits = stdtrit(dof, shares) if ordered is None else ordered.quantiles(shares)
            out[1:3, series] = np.where(se == 0, 0, limits)
            if distance is not None:
                t = distance[series] / se
                tail = stdtr(dof, -abs(t)) if ordered is None else ordered.tails(t, dof).min(axis=0)
                out[3, series] = np.where(se == 0, distance[series] == 0, 2 * tail)
        return Pivot(se=out[0], low=out[1], high=out[2], p_value=out[3], blocks=blocks)
