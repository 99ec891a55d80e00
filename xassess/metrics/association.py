"""Tests of whether prediction and observations are associated. They say nothing of accuracy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.metrics.metric import POSITIVE, SHARE, Dims, Family, Metric, Result
from xassess.states.base import State
from xassess.states.moments import COMOMENTS, ComomentSums
from xassess.states.series import Evaluate, Series, SeriesValues
from xassess.states.terms import SquaredWeights, WeightSums
from xassess.states.tile import Array


def neighbours(times: Array, places: Array) -> tuple[Array, Array]:
    """The positions of the values that follow each other at one place, one usual step apart."""
    order = np.lexsort((times, places))
    gaps = np.where(np.diff(places[order]) == 0, np.diff(times[order]), np.nan)
    if not (gaps > 0).any():
        return order[:0], order[:0]
    # Months differ in length, but by less than this.
    adjoining = np.flatnonzero((gaps > 0) & (gaps < 1.5 * np.median(gaps[gaps > 0])))
    return order[adjoining], order[adjoining + 1]


def _design_effect(obs: Array, pred: Array, weights: Array, steps: Array) -> Array:
    """How much more the correlation varies because the places of one step move together."""
    shares = weights / weights.sum(axis=1, keepdims=True)

    def mean(values: Array) -> Array:
        return (shares * values).sum(axis=1, keepdims=True)

    x, y = (np.where(shares > 0, side, 0.0) for side in (obs, pred))
    x, y = ((side - mean(side)) / np.sqrt(mean((side - mean(side)) ** 2)) for side in (x, y))
    influence = shares * (x * y - mean(x * y) * (x * x + y * y) / 2)
    by_step = np.stack([np.bincount(steps, own) for own in influence])
    return (by_step**2).sum(axis=1) / (influence**2).sum(axis=1)


def _independent_share(obs: Array, pred: Array, times: Array, places: Array) -> Evaluate:
    from xassess.states.order_kernels import lag_correlation

    lags, steps = neighbours(times[0], places[0]), np.unique(times[0], return_inverse=True)[1]
    obs, pred = np.ascontiguousarray(obs), np.ascontiguousarray(pred)

    def evaluate(w: Array) -> Array:
        product = np.fmax(lag_correlation(obs, w, *lags) * lag_correlation(pred, w, *lags), 0)
        effect = _design_effect(obs, pred, w, steps) if steps.max() + 1 < len(steps) else 1
        return (1 - product) / (1 + product) / np.fmax(effect, 1)

    return evaluate


#: The share of the pairs that count as independent. It is left out where time is not reduced.
LAGS = Series(_independent_share, ("obs", "pred", "time", "place"))


def _effective_n(s: ComomentSums, weights: WeightSums, lags: SeriesValues | None = None) -> Array:
    return weights.effective_count * (1 if lags is None else lags.value)


def _test(name: str, long_name: str, independent: bool, **formulas: Callable[..., Any]) -> Metric:
    states: tuple[State, ...] = (*COMOMENTS, SquaredWeights(), *[LAGS] * (not independent))
    described = {
        "statistic": (f"statistic of the {long_name}", (-np.inf, np.inf)),
        "p_value": (f"p-value of the {long_name}", SHARE),
        "effective_n": ("effective number of pairs", POSITIVE),
    }
    parts = tuple(
        Metric(part, described[part][0], formula, states, 0, None, described[part][1], None)
        for part, formula in formulas.items()
    )
    return Metric(name, long_name, formulas["statistic"], states, 0, None, scale=None, parts=parts)


def _f_statistic(k: int, s: ComomentSums, *others: Any) -> tuple[Array, Array]:
    """F for k predictors, and the residual degrees of freedom."""
    freedom = _effective_n(s, *others) - k - 1
    freedom = np.where(freedom > 0, freedom, np.nan)
    return s.correlation**2 / k / (1 - s.correlation**2) * freedom, freedom


def _p_value(k: int, *views: Any) -> Array:
    from scipy.special import fdtrc

    statistic, freedom = _f_statistic(k, *views)
    return fdtrc(k, freedom, statistic)


class AssociationTests(Family[Result]):
    """Tests of association"""

    def f_test(self, dim: Dims = None, *, n_predictors: int = 1, independent: bool = False) -> Any:
        """F = (r²/k) / ((1 − r²)/(n − k − 1)), for k predictors: `statistic` and `p_value`.

        F runs from 0 upwards and follows F(k, n − k − 1) without association. Along time, n is
        reduced for autocorrelation as in `correlation_test`. Source: Draper and Smith 1998.
        """
        k = n_predictors
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"n_predictors= is a whole number from 1, not {k!r}.")
        metric = _test(
            "f_test",
            "F test",
            independent,
            statistic=lambda *views: _f_statistic(k, *views)[0],
            p_value=lambda *views: _p_value(k, *views),
        )
        return self._score(metric, dim)

    def correlation_test(self, dim: Dims = None, *, independent: bool = False) -> Any:
        """t = r √((n − 2) / (1 − r²)): `statistic`, two-sided `p_value` and `effective_n`.

        t takes any value. With weights, n is (Σw)² / Σw². Along time it is multiplied by
        (1 − r_o r_p) / (1 + r_o r_p), at most 1, from the lag-1 autocorrelations, and reduced
        where places move together, unless `independent=True`. Source: Bretherton and others 1999.
        """
        metric = _test(
            "correlation_test",
            "t test of the correlation",
            independent,
            statistic=lambda s, *views: (
                np.sign(s.correlation) * np.sqrt(_f_statistic(1, s, *views)[0])
            ),
            p_value=lambda *views: _p_value(1, *views),
            effective_n=_effective_n,
        )
        return self._score(metric, dim)
