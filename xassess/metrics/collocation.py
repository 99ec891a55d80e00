"""Triple collocation: the errors of three data sets of one quantity, none of which is the truth."""

from dataclasses import dataclass

import numpy as np

from xassess.fields import Array
from xassess.metrics.metric import POSITIVE, SHARE, Metric, ratio
from xassess.statistics.base import PairSums, Values
from xassess.statistics.moments import Comoments, ComomentSums
from xassess.statistics.terms import TermSums
from xassess.statistics.tile import OBS, PRED, Operand


@dataclass(frozen=True)
class SquaresToThird(PairSums):
    """The squared differences between the prediction and the baseline."""

    fields = ("square",)
    view = TermSums

    @property
    def reads(self) -> tuple[Operand, ...]:
        return OBS, PRED, Operand("baseline")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        return (pair.weight * (pair.pred - pair.x) ** 2,)


def _signal_and_total(xy: ComomentSums, xz: ComomentSums, yz: TermSums) -> tuple[Array, Array]:
    """The variance of the truth as each of the three sees it, and their own variances."""
    var_difference = yz.term - (xy.mean_pred - xz.mean_pred) ** 2
    c_xy, c_xz = xy.covariance, xz.covariance
    c_yz = (xy.var_pred + xz.var_pred - var_difference) / 2
    signal = [ratio(c_xy * c_xz, c_yz), ratio(c_xy * c_yz, c_xz), ratio(c_xz * c_yz, c_xy)]
    unbiased = ratio(xy.count, xy.count - 1)
    total = np.broadcast_arrays(xy.var_obs, xy.var_pred, xz.var_pred)
    return unbiased * np.stack(np.broadcast_arrays(*signal)), unbiased * np.stack(total)


def _error_variance(xy: ComomentSums, xz: ComomentSums, yz: TermSums) -> Array:
    signal, total = _signal_and_total(xy, xz, yz)
    return total - signal


def _error_std(xy: ComomentSums, xz: ComomentSums, yz: TermSums) -> Array:
    variance = _error_variance(xy, xz, yz)
    return np.sqrt(np.where(variance.real < 0, np.nan, variance))


def _correlation(xy: ComomentSums, xz: ComomentSums, yz: TermSums) -> Array:
    share = ratio(*_signal_and_total(xy, xz, yz))
    return np.sqrt(np.where((share.real < 0) | (share.real > 1), np.nan, share))


COLLOCATION = [
    Metric(
        name,
        long_name,
        formula=formula,
        states=(Comoments(), Comoments(side="baseline"), SquaresToThird()),
        units=units,
        best=None,
        bounds=bounds,
        dims=("dataset",),
        labels=("x", "y", "z"),
    )
    for name, long_name, formula, units, bounds in [
        ("error_variance", "variance of the error", _error_variance, None, (-np.inf, np.inf)),
        ("error_std", "standard deviation of the error", _error_std, None, POSITIVE),
        ("correlation", "correlation with the truth", _correlation, 0, SHARE),
    ]
]
