"""The studentized bootstrap of a sum of influences: its standard error, and its pivot's limits."""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from xassess.fields import Array
from xassess.inference.draws import AT_ONCE, Draws, in_batches
from xassess.inference.settings import FEWEST_FOR_BLOCKS
from xassess.inference.tails import Sorted

# Independent draws are made again for each batch of series, so these are larger.
_PIVOTS_OF_ONE_DRAW = 2**21


class _Batch(NamedTuple):
    series: Array
    se: Array
    freedom: int
    #: As (series, replicate); None where Student's t stands in for them.
    pivots: Array | None


def _serial(
    influence: Array,
    weights: Array,
    draws: Draws,
    seasons: Array,
    season_of: Array,
    n_estimates: int,
) -> Iterator[_Batch]:
    from xassess.inference import kernels

    se, runs, sums = kernels.block_sums(
        influence.T.copy(), weights.T.copy(), seasons, season_of, n_estimates
    )
    for m in np.unique(runs[se > 0]).tolist():
        series = np.flatnonzero((runs == m) & (se > 0))
        if m < FEWEST_FOR_BLOCKS:
            yield _Batch(series, se[series], m - 1, None)
            continue
        for own in in_batches(series, max(AT_ONCE // draws.n_resamples, 8)):
            pivots = np.empty((len(own), draws.n_resamples))
            kernels.pivots(sums, own, draws.starts(m), pivots)
            yield _Batch(own, se[own], m // isqrt(m) - 1, pivots)


def centred(influence: Array, weights: Array) -> Array:
    return influence - weights * (influence.sum(axis=0) / weights.sum(axis=0))


def _independent(influence: Array, weights: Array, draws: Draws) -> Iterator[_Batch]:
    influence = centred(influence, weights)
    for record, runs in draws.records(weights):
        sizes = np.array(draws.strata or [len(runs)])
        starts, freedom = (
            sizes.cumsum() - sizes,
            int((weights[:, record[0]] > 0).sum()) - len(sizes),
        )
        for batch in in_batches(np.arange(len(record)), _PIVOTS_OF_ONE_DRAW // draws.n_resamples):
            u = influence[runs[:, batch % runs.shape[1]], record[batch]]
            u = u - np.repeat(np.add.reduceat(u, starts) / sizes[:, None], sizes, axis=0)
            squares = u * u * np.repeat(sizes / (sizes - 1), sizes)[:, None]
            pivots = None
            if freedom + 1 >= FEWEST_FOR_BLOCKS:
                pivots = np.concatenate(
                    [_pivots(c, u, squares, sizes) for c in draws.counts(len(u))]
                ).T.copy()
            yield _Batch(record[batch], np.sqrt(squares.sum(axis=0)), freedom, pivots)


def _pivots(counts: Array, u: Array, squares: Array, sizes: Array) -> Array:
    variance = raw = counts @ squares
    total = np.zeros_like(raw)
    for size, end in zip(sizes, sizes.cumsum(), strict=True):
        own = counts[:, end - size : end] @ u[end - size : end]
        total, variance = total + own, variance - own * own / (size - 1)
    return np.where(variance > 1e-12 * raw, total / np.sqrt(variance), np.nan)


def studentize(
    influence: Array,
    weights: Array,
    draws: Draws,
    seasons: Array,
    season_of: Array,
    confidence: float,
    distance: Array | None,
    n_estimates: int,
) -> Array:
    """For influences as (run, series): the standard error and the pivot's lower and upper limit.

    With a `distance` of each estimate from the null, also its two-sided p-value.
    """
    from scipy.special import stdtr, stdtrit

    shares = np.array([[1 - confidence], [1 + confidence]]) / 2
    out = np.full((3 if distance is None else 4, weights.shape[1]), np.nan)
    batches = (
        _serial(influence, weights, draws, seasons, season_of, n_estimates)
        if draws.is_serial
        else _independent(influence, weights, draws)
    )
    for series, se, freedom, pivots in batches:
        ordered = None if pivots is None else Sorted(pivots)
        out[0, series] = se
        out[1:3, series] = (
            stdtrit(freedom, shares) if ordered is None else ordered.quantiles(shares)
        )
        if distance is not None:
            t = distance[series] / se
            out[3, series] = 2 * (
                stdtr(freedom, -abs(t))
                if ordered is None
                else ordered.tails(t, freedom).min(axis=0)
            )
    return out
