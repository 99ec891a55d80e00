"""Scores that depend on the order of a whole series. Weights count as repeated pairs."""

from functools import partial

import numpy as np

from xassess.fields import Array
from xassess.metrics.metric import (
    FISHER,
    LOGIT,
    POSITIVE,
    SHARE,
    SIGNED_SHARE,
    Dims,
    Family,
    Metric,
    Result,
)
from xassess.statistics.series import Evaluate, Series, SeriesValues
from xassess.statistics.tile import Operand


def _absolute_error(obs: Array, pred: Array) -> Array:
    errors = np.asarray(np.subtract(pred, obs, dtype=np.float64))
    return np.abs(errors, out=errors)


def in_order(series: Array) -> tuple[Array, Array]:
    """The series without NaN, which has no weight and slows sorting fivefold, and their order."""
    series = np.fmin(series, np.inf) if series.dtype.kind == "f" else np.ascontiguousarray(series)
    if series.dtype != np.float32 or series.shape[1] > 2**31:
        return series, np.argsort(series, axis=1)
    # Sorting each value's bits with its position behind them takes half as long.
    bits = series.view(np.int32)
    keys = np.left_shift(bits ^ (bits >> 31 & 2**31 - 1), 32, dtype=np.int64)
    keys |= np.arange(series.shape[1])
    keys.sort(axis=1)
    return series, np.bitwise_and(keys, 2**32 - 1, out=keys)


def _spearman(obs: Array, pred: Array) -> Evaluate:
    from xassess.statistics.order_kernels import rank_correlation

    return partial(rank_correlation, *in_order(obs), *in_order(pred))


def _kendall(obs: Array, pred: Array) -> Evaluate:
    from xassess.statistics.order_kernels import kendall_tau

    return partial(kendall_tau, *in_order(obs), *in_order(pred))


def _average_precision(events: Array, scores: Array) -> Evaluate:
    from xassess.statistics.order_kernels import average_precision

    return partial(average_precision, np.ascontiguousarray(events), *in_order(scores))


def nonparametric_kge(obs: Array, pred: Array) -> Evaluate:
    from xassess.statistics.order_kernels import distances, rank_correlation

    sides = (*in_order(obs), *in_order(pred))

    def evaluate(weights: Array) -> Array:
        total_obs, total_pred = (
            np.einsum("ij,ij->i", np.where(weights > 0, side, 0), weights, dtype=np.float64)
            for side in (obs, pred)
        )
        means = np.where((total_obs > 0) & (total_pred > 0), total_pred / total_obs, np.nan)
        apart = distances(*sides, weights, 1 / means)[0] * weights.sum(axis=1) / total_obs
        r = rank_correlation(*sides, weights)
        return 1 - np.sqrt((r - 1) ** 2 + (apart / 2) ** 2 + (means - 1) ** 2)

    return evaluate


def _within_one(sums: SeriesValues) -> Array:
    return np.where(abs(sums.value.real) > 1, np.sign(sums.value.real), sums.value)


def _median_error(obs: Array, pred: Array) -> Evaluate:
    from xassess.statistics.order_kernels import quantile

    sizes, halves = _absolute_error(obs, pred), np.full(len(obs), 0.5)
    return lambda weights: quantile(sizes, weights, halves)


def _share_below(series: Array) -> Evaluate:
    from xassess.statistics.order_kernels import mass_below

    return partial(mass_below, *in_order(series))


def _shares(weights: Array) -> Array:
    return weights / weights.sum(axis=1, keepdims=True)


def _mean(values: Array, shares: Array) -> Array:
    return np.einsum("ij,ij->i", values, shares)[:, None]


def _auc(events: Array, scores: Array) -> Evaluate:
    below = _share_below(scores)

    def evaluate(weights: Array) -> Array:
        yes, no = weights * (events == 1), weights * (events == 0)
        return _mean(below(no), yes)[:, 0] / yes.sum(axis=1) / no.sum(axis=1)

    return evaluate


def _auc_influence(events: Array, scores: Array) -> Evaluate:
    below = _share_below(scores)

    def evaluate(weights: Array) -> Array:
        yes, no = _shares(weights * (events == 1)), _shares(weights * (events == 0))
        beaten, beating = below(no), 1 - below(yes)
        return yes * (beaten - _mean(beaten, yes)) + no * (beating - _mean(beating, no))

    return evaluate


def _spearman_influence(obs: Array, pred: Array) -> Evaluate:
    """A pair moves the correlation by its own ranks, and by shifting those above it."""
    obs_below, pred_below = _share_below(obs), _share_below(pred)

    def evaluate(weights: Array) -> Array:
        w = _shares(weights)
        x, y = obs_below(w) - 0.5, pred_below(w) - 0.5
        xx, yy, xy = _mean(x * x, w), _mean(y * y, w), _mean(x * y, w)
        of_xy = x * y - obs_below(w * y) - pred_below(w * x)
        of_xx, of_yy = x * x - 2 * obs_below(w * x), y * y - 2 * pred_below(w * y)
        return w * (of_xy - xy / 2 * (of_xx / xx + of_yy / yy)) / np.sqrt(xx * yy)

    return evaluate


def _median_influence(obs: Array, pred: Array) -> Evaluate:
    """The side of the median that a pair is on, over the density there."""
    from xassess.statistics.order_kernels import quantile

    sizes = _absolute_error(obs, pred)

    def evaluate(weights: Array) -> Array:
        reach = np.minimum(np.count_nonzero(weights, axis=1) ** (-1 / 3), 0.4)
        low, middle, high = (quantile(sizes, weights, 0.5 + k * reach) for k in (-1, 0, 1))
        sides = np.sign(np.nan_to_num(sizes - middle[:, None]))
        return _shares(weights) * sides * ((high - low) / (4 * reach))[:, None]

    return evaluate


class RankScores(Family[Result]):
    """Ranks and medians"""

    def spearman_r(self, dim: Dims = None) -> Result:
        """The correlation of the mid-ranks of the valid pairs.

        From −1 to 1, the best. Source: Spearman 1904.
        Also called: rank correlation, ρ.
        """
        name, states = "Spearman correlation", (Series(_spearman, influence=_spearman_influence),)
        return self._score(
            Metric(
                "spearman_r",
                name,
                formula=_within_one,
                states=states,
                units=0,
                best=1,
                bounds=SIGNED_SHARE,
                scale=FISHER,
            ),
            dim,
        )

    def kendall_tau(self, dim: Dims = None) -> Result:
        """τ-b: how much more often two pairs are in the same order on both sides than not.

        From −1 to 1, the best. It allows for ties. Source: Kendall 1945.

        Examples
        --------
        >>> round(float(assess([1.0, 3.0, 2.0], obs=[1.0, 2.0, 3.0]).kendall_tau()), 2)
        0.33
        """
        metric = Metric(
            "kendall_tau",
            "Kendall's tau",
            formula=_within_one,
            states=(Series(_kendall),),
            units=0,
            best=1,
            bounds=SIGNED_SHARE,
            scale=FISHER,
        )
        return self._score(metric, dim)

    def median_absolute_error(self, dim: Dims = None) -> Result:
        """median(|e|).

        From 0, the best, upwards. Source: Hyndman and Koehler 2006.
        Also called: MdAE.
        """

        def formula(sums: SeriesValues) -> Array:
            return sums.value

        name = "median absolute error"
        states = (Series(_median_error, influence=_median_influence),)
        return self._score(
            Metric(
                "median_absolute_error",
                name,
                formula=formula,
                states=states,
                units=1,
                best=0,
                bounds=POSITIVE,
                of_errors=True,
            ),
            dim,
        )

    def auc(self, dim: Dims = None) -> Result:
        """The chance that an observed event has a higher prediction than a non-event.

        From 0 to 1, the best; 0.5 is no skill. It is exact, ties count half, and the prediction
        may be on any scale. Source: Hanley and McNeil 1982.
        Also called: area under the ROC curve.
        """

        def formula(sums: SeriesValues) -> Array:
            return sums.value

        name = "area under the ROC curve"
        operands = Operand("obs", "event"), Operand("pred", "score")
        states = (Series(_auc, operands, influence=_auc_influence),)
        return self._score(
            Metric(
                "auc",
                name,
                formula=formula,
                states=states,
                units=0,
                best=1,
                bounds=SHARE,
                scale=LOGIT,
            ),
            dim,
        )

    def average_precision(self, dim: Dims = None) -> Result:
        """The mean, over the observed events, of the precision of warning from their prediction on.

        From 0 to 1, the best; without skill it is the base rate. Unlike the AUC, it falls where
        most warnings of a rare event are false. Source: scikit-learn.
        Also called: area under the precision-recall curve.

        Examples
        --------
        >>> a = assess([0.9, 0.8, 0.7, 0.1], obs=[True, False, True, False])
        >>> round(float(a.average_precision()), 2)
        0.83
        """
        metric = Metric(
            "average_precision",
            "average precision",
            formula=_within_one,
            states=(
                Series(_average_precision, (Operand("obs", "event"), Operand("pred", "score"))),
            ),
            units=0,
            best=1,
            bounds=SHARE,
            scale=LOGIT,
        )
        return self._score(metric, dim)
