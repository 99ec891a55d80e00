"""Scores of numbers. o is observed, p predicted and e = p − o; variances divide by n."""

import numpy as np

from xassess.metrics.metric import FISHER, SQUARE, Dims, Family, Metric, Result
from xassess.states.moments import Agreement, AgreementSums, Errors, Moments, MomentSums, Squares
from xassess.states.rows import Array

SQUARES, ERRORS = (Squares(),), (Errors(),)
MOMENTS, TWO_PASSES = (Moments(),), (Moments(), Agreement())
POSITIVE, UP_TO_ONE = (0, np.inf), (-np.inf, 1)


def ratio(top: Array, bottom: Array) -> Array:
    """A quotient that is undefined, not infinite, where the divisor is 0."""
    return top / np.where(bottom.real == 0, np.nan, bottom)


class ContinuousScores(Family[Result]):
    def count(self, dim: Dims = None) -> Result:
        """The number of valid pairs. It is never weighted."""
        metric = Metric("count", "number of pairs", lambda s: s.count, (), 0, None, is_count=True)
        return self._score(metric, dim)

    def bias(self, dim: Dims = None) -> Result:
        """Mean error, mean(e). Positive is over-prediction; best 0."""
        return self._score(Metric("bias", "bias", lambda s: s.bias, ERRORS, 1, 0), dim)

    def mae(self, dim: Dims = None) -> Result:
        """Mean absolute error, mean(|e|). From 0, the best, upwards."""
        metric = Metric("mae", "mean absolute error", lambda s: s.mae, ERRORS, 1, 0, POSITIVE)
        return self._score(metric, dim)

    def mse(self, dim: Dims = None) -> Result:
        """Mean squared error, mean(e²). From 0, the best, upwards."""
        metric = Metric("mse", "mean squared error", lambda s: s.mse, SQUARES, 2, 0, POSITIVE)
        return self._score(metric, dim)

    def rmse(self, dim: Dims = None) -> Result:
        """Root mean squared error, √mean(e²). From 0, the best, upwards."""
        name = "root mean squared error"
        metric = Metric("rmse", name, lambda s: np.sqrt(s.mse), SQUARES, 1, 0, POSITIVE, SQUARE)
        return self._score(metric, dim)

    def sse(self, dim: Dims = None) -> Result:
        """Sum of squared errors, Σe², or Σwe² with weights. From 0, the best, upwards."""
        metric = Metric("sse", "sum of squared errors", lambda s: s.sse, SQUARES, 2, 0, POSITIVE)
        return self._score(metric, dim)

    def r2(self, dim: Dims = None) -> Result:
        """Coefficient of determination, 1 − Σe² / Σ(o − mean o)². At most 1, the best."""

        def formula(s: MomentSums) -> Array:
            return 1 - ratio(s.mse, s.var_obs)

        metric = Metric("r2", "coefficient of determination", formula, MOMENTS, 0, 1, UP_TO_ONE)
        return self._score(metric, dim)

    def pearson_r(self, dim: Dims = None) -> Result:
        """Pearson correlation, cov(o, p) / (sd o · sd p). From −1 to 1, the best."""
        name = "Pearson correlation"
        metric = Metric("pearson_r", name, lambda s: s.correlation, MOMENTS, 0, 1, (-1, 1), FISHER)
        return self._score(metric, dim)

    def willmott_d(self, dim: Dims = None) -> Result:
        """Index of agreement, 1 − Σe² / Σ(|p − mean o| + |o − mean o|)². From 0 to 1, the best."""

        def formula(s: MomentSums, around: AgreementSums) -> Array:
            return 1 - ratio(s.mse, around.potential_error(s))

        metric = Metric("willmott_d", "index of agreement", formula, TWO_PASSES, 0, 1, (0, 1))
        return self._score(metric, dim)
