"""Scores that depend on the order of a whole series. Weights count as repeated pairs."""

from functools import partial

import numpy as np

from xassess.metrics.metric import POSITIVE, SHARE, SIGNED_SHARE, Dims, Family, Metric, Result
from xassess.metrics.scales import FISHER, LOGIT
from xassess.states.series import Evaluate, Series, SeriesValues
from xassess.states.tile import Array


def in_order(series: Array) -> tuple[Array, Array]:
    """The series without NaN, which has no weight and slows sorting fivefold, and their order."""
    series = np.fmin(series, np.inf) if series.dtype.kind == "f" else np.ascontiguousarray(series)
    return series, np.argsort(series, axis=1)


def _spearman(obs: Array, pred: Array) -> Evaluate:
    from xassess.states.order_kernels import rank_correlation

    return partial(rank_correlation, *in_order(obs), *in_order(pred))


def _median_error(obs: Array, pred: Array) -> Evaluate:
    from xassess.states.order_kernels import quantile

    return partial(quantile, np.abs(np.subtract(pred, obs, dtype=np.float64)), share=0.5)


def _auc(events: Array, scores: Array) -> Evaluate:
    from xassess.states.order_kernels import area_under_curve

    return partial(area_under_curve, np.ascontiguousarray(events), *in_order(scores))


class RankScores(Family[Result]):
    """Ranks and medians"""

    def spearman_r(self, dim: Dims = None) -> Result:
        """The correlation of the mid-ranks of the valid pairs.

        From −1 to 1, the best. Source: Spearman 1904.
        Also called: rank correlation, ρ.
        """

        def formula(s: SeriesValues) -> Array:
            return np.where(abs(s.value.real) > 1, np.sign(s.value.real), s.value)

        name, states = "Spearman correlation", (Series(_spearman),)
        return self._score(
            Metric("spearman_r", name, formula, states, 0, 1, SIGNED_SHARE, FISHER), dim
        )

    def median_absolute_error(self, dim: Dims = None) -> Result:
        """median(|e|).

        From 0, the best, upwards. Source: Hyndman and Koehler 2006.
        Also called: MdAE.
        """
        name, states = "median absolute error", (Series(_median_error),)
        return self._score(
            Metric("median_absolute_error", name, lambda s: s.value, states, 1, 0, POSITIVE), dim
        )

    def auc(self, dim: Dims = None) -> Result:
        """The chance that an observed event has a higher prediction than a non-event.

        From 0 to 1, the best; 0.5 is no skill. It is exact, ties count half, and the prediction
        may be on any scale. Source: Hanley and McNeil 1982.
        Also called: area under the ROC curve.
        """
        name, states = "area under the ROC curve", (Series(_auc, ("obs_event", "pred_score")),)
        return self._score(Metric("auc", name, lambda s: s.value, states, 0, 1, SHARE, LOGIT), dim)
