"""Whether the prediction is associated with the observations, and errors with their neighbours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import POSITIVE, SHARE, Dims, Family, Metric, Result
from xassess.statistics.moments import COMOMENTS, ComomentSums
from xassess.statistics.series import Evaluate, Series, SeriesValues
from xassess.statistics.terms import SquaredWeights, WeightSums
from xassess.statistics.tile import OBS, PRED, Operand

#: From the correlation, the effective number of pairs, and a p-value not to go below.
OfCorrelation = Callable[[Array, Array, Array], Array]
_MAX_NEIGHBOURS = 200


def _f_statistic(k: int, r: Array, n: Array, least_p: Array) -> Array:
    return r**2 / k / (1 - r**2) * np.where(n > k + 1, n - k - 1, np.nan)


def _t_statistic(r: Array, n: Array, least_p: Array) -> Array:
    return np.sign(r) * np.sqrt(_f_statistic(1, r, n, least_p))


def _p_value(k: int, r: Array, n: Array, least_p: Array) -> Array:
    from scipy.special import fdtrc

    return np.maximum(fdtrc(k, n - k - 1, _f_statistic(k, r, n, least_p)), least_p)


def _effective_n(r: Array, n: Array, least_p: Array) -> Array:
    return n


def _of_independent_pairs(func: OfCorrelation, sums: ComomentSums, weights: WeightSums) -> Array:
    return func(sums.correlation, weights.effective_count, np.zeros(()))


def _part(name: str, test: str, func: OfCorrelation, independent: bool) -> Metric:
    long_name, bounds = {
        "statistic": (f"statistic of the {test}", (-np.inf, np.inf)),
        "p_value": (f"p-value of the {test}", SHARE),
        "effective_n": ("effective number of pairs", POSITIVE),
    }[name]
    return Metric(
        name,
        long_name,
        formula=partial(_of_independent_pairs, func),
        states=(*COMOMENTS, SquaredWeights()),
        units=0,
        best=None,
        bounds=bounds,
        scale=None,
        of_correlation=None if independent else func,
    )


def _test(name: str, long_name: str, independent: bool, **funcs: OfCorrelation) -> Metric:
    parts = tuple(_part(part, long_name, func, independent) for part, func in funcs.items())
    first = parts[0]
    return Metric(
        name,
        long_name,
        formula=first.formula,
        states=first.states,
        units=0,
        best=None,
        scale=None,
        parts=parts,
    )


#: The number of pairs; with weights, Kish's effective number.
PAIRS = _part("effective_n", "", _effective_n, independent=True)


def _morans_i(n_neighbours: int, obs: Array, pred: Array, *axes: Array) -> Evaluate:
    from scipy.spatial import KDTree

    def evaluate(weights: Array) -> Array:
        found, last = np.full(len(obs), np.nan), None
        for cell in range(len(obs)):
            positions = np.column_stack([axis[cell] for axis in axes])
            used = (weights[cell] > 0) & np.isfinite(positions).all(axis=1)
            if last is None or not np.array_equal(last, positions[used]):  # most cells share them
                last = positions[used]
                place = (
                    pd.DataFrame(last).groupby(list(range(len(axes))), sort=False).ngroup().values
                )
                places = last[np.unique(place, return_index=True)[1]]
                if len(places) > n_neighbours:
                    near = KDTree(places).query(places, np.arange(2, n_neighbours + 2), workers=-1)[
                        1
                    ]
            if len(places) > n_neighbours:
                errors = np.subtract(pred[cell][used], obs[cell][used], dtype=np.float64)
                weight = weights[cell][used]
                z = np.bincount(place, weight * errors) / np.bincount(place, weight)
                z -= z.mean()
                found[cell] = z @ z[near].mean(axis=1) / (z @ z)
        return found

    return evaluate


class AssociationTests(Family[Result]):
    """Tests of association"""

    def f_test(
        self, dim: Dims = None, *, n_predictors: int | None = None, independent: bool = False
    ) -> Any:
        """F = (r²/k) / ((1 − r²)/(n − k − 1)), for k predictors: `statistic` and `p_value`.

        F runs from 0 upwards and follows F(k, n − k − 1) without association. Along time or
        space, n is reduced for dependence as in `correlation_test`. By default k is 1, or of a
        cross-validation its number of features. Source: Draper and Smith 1998.
        """
        k = self._known.n_features if n_predictors is None else n_predictors
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"n_predictors= is a whole number from 1, not {k!r}.")
        metric = _test(
            "f_test",
            "F test",
            independent,
            statistic=partial(_f_statistic, k),
            p_value=partial(_p_value, k),
        )
        return self._score(metric, dim)

    def correlation_test(self, dim: Dims = None, *, independent: bool = False) -> Any:
        """t = r √((n − 2) / (1 − r²)): `statistic`, two-sided `p_value` and `effective_n`.

        t takes any value. With weights, n is (Σw)² / Σw². Along time or space, n is at most
        3 + 1 / se², with the bootstrap's standard error of atanh r, and the p-value is at least
        that of r's interval, unless `independent=True`. Source: Fisher 1921.
        """
        metric = _test(
            "correlation_test",
            "t test of the correlation",
            independent,
            statistic=_t_statistic,
            p_value=partial(_p_value, 1),
            effective_n=_effective_n,
        )
        return self._score(metric, dim)

    def morans_i(self, dim: Dims = None, *, neighbours: int = 8) -> Result:
        """Σ z · (the mean z of its nearest neighbours) / Σz², where z is e − mean e.

        From about −1 to 1; near 0, the best, errors are unrelated in space. Above that, nearby
        errors are alike, so the model misses a spatial pattern. Errors at one place are averaged
        first, and all places then count equally. It has no interval. Source: Moran 1950.

        Examples
        --------
        >>> line = pd.DataFrame({"x": np.arange(50.0), "y": 0.0, "obs": 0.0})
        >>> round(float(assess(line.assign(pred=line.x)).morans_i(neighbours=2)), 2)
        0.99
        """
        if not isinstance(neighbours, int | np.integer) or not 1 <= neighbours <= _MAX_NEIGHBOURS:
            raise InputError(
                f"neighbours= is a whole number from 1 to {_MAX_NEIGHBOURS}, not {neighbours!r}."
            )

        def formula(sums: SeriesValues) -> Array:
            return sums.value

        positions = (Operand(None, "position", name=axis) for axis in "xyz")
        metric = Metric(
            "morans_i",
            "Moran's I of the errors",
            formula=formula,
            states=(Series(partial(_morans_i, int(neighbours)), (OBS, PRED, *positions)),),
            units=0,
            best=0,
            scale=None,
            of_errors=True,
        )
        return self._score(metric, dim)
