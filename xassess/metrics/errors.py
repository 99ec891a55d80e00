"""Scores of the size of errors. o is observed, p predicted and e = p − o; variances divide by n."""

from numbers import Real
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import (
    LOGIT,
    POSITIVE,
    SHARE,
    SQUARE,
    Dims,
    Family,
    Metric,
    Result,
    all_cases,
    one_of,
    ratio,
    variant_of,
)
from xassess.statistics.base import Sums
from xassess.statistics.moments import (
    COMOMENTS,
    ERRORS,
    MOMENTS,
    SQUARES,
    ComomentSums,
    ErrorSums,
    MomentSums,
    SquareSums,
)
from xassess.statistics.terms import Extremes, ExtremeValues, Ratios, SymmetricErrors, Within

RATIOS = (Ratios(),)


def _unsystematic_mse(sums: MomentSums) -> Array:
    # From the error's moments, which keep their digits when pred follows obs closely.
    square = sums.var_error - ratio(sums.cov_error_obs**2, sums.var_obs)
    return np.where(square.real < 0, 0, square)


class ErrorScores(Family[Result]):
    """Errors"""

    def count(self, dim: Dims = None) -> Result:
        """The number of valid pairs.

        It is never weighted.
        """

        def formula(sums: Sums) -> Array:
            return sums.count

        metric = Metric(
            "count",
            "number of pairs",
            formula=formula,
            states=(),
            units=0,
            best=None,
            bounds=POSITIVE,
            of_vectors=True,
            counts="pairs",
        )
        return self._score(metric, dim)

    def bias(self, dim: Dims = None) -> Result:
        """mean(e); positive is over-prediction.

        Any value; best 0. Some texts use o − p. Source: Wilks 2019, chapter 9.
        Also called: mean error, ME, MBE.
        """

        def formula(sums: ErrorSums) -> Array:
            return sums.bias

        return self._score(
            Metric(
                "bias",
                "bias",
                formula=formula,
                states=ERRORS,
                units=1,
                best=0,
                of_errors=True,
            ),
            dim,
        )

    def mae(self, dim: Dims = None) -> Result:
        """mean(|e|).

        From 0, the best, upwards. Source: Wilks 2019, chapter 9.
        """

        def formula(sums: ErrorSums) -> Array:
            return sums.mae

        metric = Metric(
            "mae",
            "mean absolute error",
            formula=formula,
            states=ERRORS,
            units=1,
            best=0,
            bounds=POSITIVE,
            of_vectors=True,
            of_errors=True,
        )
        return self._score(metric, dim)

    def mse(self, dim: Dims = None) -> Result:
        """mean(e²).

        From 0, the best, upwards. Source: Wilks 2019, chapter 9.
        """

        def formula(sums: SquareSums) -> Array:
            return sums.mse

        metric = Metric(
            "mse",
            "mean squared error",
            formula=formula,
            states=SQUARES,
            units=2,
            best=0,
            bounds=POSITIVE,
            of_vectors=True,
            of_errors=True,
        )
        return self._score(metric, dim)

    def rmse(self, dim: Dims = None) -> Result:
        """√mean(e²).

        From 0, the best, upwards. Source: Wilks 2019, chapter 9.
        Also called: RMSD.
        """

        def formula(sums: SquareSums) -> Array:
            return np.sqrt(sums.mse)

        name = "root mean squared error"
        metric = Metric(
            "rmse",
            name,
            formula=formula,
            states=SQUARES,
            units=1,
            best=0,
            bounds=POSITIVE,
            of_vectors=True,
            scale=SQUARE,
            of_errors=True,
        )
        return self._score(metric, dim)

    def sse(self, dim: Dims = None) -> Result:
        """Σe², or Σwe² with weights.

        From 0, the best, upwards. Source: Allen 1974, for PRESS.
        Also called: PRESS, of leave-one-out predictions.
        """

        def formula(sums: SquareSums) -> Array:
            return sums.sse

        metric = Metric(
            "sse",
            "sum of squared errors",
            formula=formula,
            states=SQUARES,
            units=2,
            best=0,
            bounds=POSITIVE,
            of_vectors=True,
            of_errors=True,
        )
        return self._score(metric, dim)

    def rmse_systematic(self, dim: Dims = None) -> Result:
        """rms(q − o), where q is the least-squares line of p on o.

        From 0, the best, upwards. Its square is bias² + (slope − 1)² var o. Source: Willmott 1981.
        Also called: RMSEs.
        """

        def formula(sums: MomentSums) -> Array:
            return np.sqrt(sums.bias**2 + ratio(sums.cov_error_obs**2, sums.var_obs))

        metric = Metric(
            "rmse_systematic",
            "systematic RMSE",
            formula=formula,
            states=MOMENTS,
            units=1,
            best=0,
            bounds=POSITIVE,
            scale=SQUARE,
        )
        return self._score(metric, dim)

    def rmse_unsystematic(self, dim: Dims = None) -> Result:
        """rms(p − q); its square and that of `rmse_systematic` add up to the MSE.

        From 0, the best, upwards. Source: Willmott 1981.
        Also called: RMSEu.
        """

        def formula(sums: MomentSums) -> Array:
            return np.sqrt(_unsystematic_mse(sums))

        metric = Metric(
            "rmse_unsystematic",
            "unsystematic RMSE",
            formula=formula,
            states=MOMENTS,
            units=1,
            best=0,
            bounds=POSITIVE,
            scale=SQUARE,
        )
        return self._score(metric, dim)

    def centered_rmse(self, dim: Dims = None) -> Result:
        """sd e, the distance in a Taylor diagram.

        From 0, the best, upwards. Source: Taylor 2001.
        Also called: ubRMSE, CRMSD.
        """

        def formula(sums: MomentSums) -> Array:
            return np.sqrt(sums.var_error)

        metric = Metric(
            "centered_rmse",
            "centred RMSE",
            formula=formula,
            states=MOMENTS,
            units=1,
            best=0,
            bounds=POSITIVE,
            scale=SQUARE,
            of_errors=True,
        )
        return self._score(metric, dim)

    def nrmse(
        self, dim: Dims = None, *, by: Literal["mean", "sd", "range"] | None = None
    ) -> Result:
        """The RMSE over the mean, sd or range of o, as `by=` says.

        From 0, the best, upwards. `by` is required, since all three are in use.
        Source: Janssen and Heuberger 1995.
        Also called: RSR with the sd; CV(RMSE) or scatter index with the mean.
        """
        one_of(by, ("mean", "sd", "range"), "nrmse's by")

        def formula(sums: ComomentSums, *ends: ExtremeValues) -> Array:
            if ends:
                return ratio(np.sqrt(sums.mse), ends[0].range_obs)
            size = sums.mean_obs * np.sign(sums.mean_obs.real) if by == "mean" else sums.sd_obs
            return ratio(np.sqrt(sums.mse), size)

        states = (*COMOMENTS, Extremes()) if by == "range" else COMOMENTS
        name = f"RMSE over the observed {by}"
        return self._score(
            Metric(
                "nrmse",
                name,
                formula=formula,
                states=states,
                units=0,
                best=0,
                bounds=POSITIVE,
                scale=SQUARE,
                variant=str(by),
                divides_by_mean=by == "mean",
            ),
            dim,
        )

    def max_error(self, dim: Dims = None) -> Result:
        """max(|e|).

        From 0, the best, upwards. No resample exceeds the sample's maximum, so it has no
        interval. Source: Janssen and Heuberger 1995.
        """

        def formula(sums: ExtremeValues) -> Array:
            return sums.largest("absolute_error")

        states = (Extremes(),)
        metric = Metric(
            "max_error",
            "largest absolute error",
            formula=formula,
            states=states,
            units=1,
            best=0,
            bounds=POSITIVE,
            scale=None,
            of_errors=True,
        )
        return self._score(metric, dim)

    def mape(self, dim: Dims = None) -> Result:
        """mean(|e / o|), as a fraction.

        From 0, the best, upwards. It is infinite if an observed 0 is missed.
        Source: Hyndman and Koehler 2006.
        Also called: MNGE.
        """
        name = "mean absolute relative error"
        return self._score(
            Metric(
                "mape",
                name,
                formula=lambda sums: sums.mean("relative_error"),
                states=RATIOS,
                units=0,
                best=0,
                bounds=POSITIVE,
            ),
            dim,
        )

    def percent_bias(self, dim: Dims = None) -> Result:
        """100 Σe / Σo.

        Any value; best 0. Positive is over-prediction; the source and hydroeval have the opposite
        sign. Source: Gupta, Sorooshian and Yapo 1999.
        Also called: PBIAS, normalised mean bias, NMB.
        """

        def formula(sums: ComomentSums) -> Array:
            return 100 * ratio(sums.bias, sums.mean_obs)

        return self._score(
            Metric(
                "percent_bias",
                "percent bias",
                formula=formula,
                states=COMOMENTS,
                units="%",
                best=0,
                divides_by_mean=True,
            ),
            dim,
        )

    def multiplicative_bias(self, dim: Dims = None) -> Result:
        """mean p / mean o.

        Any value; best 1. Source: Jolliffe and Stephenson 2012.
        Also called: KGE's β.
        """

        def formula(sums: ComomentSums) -> Array:
            return ratio(sums.mean_pred, sums.mean_obs)

        return self._score(
            Metric(
                "multiplicative_bias",
                "multiplicative bias",
                formula=formula,
                states=COMOMENTS,
                units=0,
                best=1,
                divides_by_mean=True,
            ),
            dim,
        )

    def fractional_bias(self, dim: Dims = None) -> Result:
        """2 (mean p − mean o) / (mean p + mean o).

        From −2 to 2 for positive data; best 0. The source has the opposite sign.
        Source: Chang and Hanna 2004.
        Also called: FB.
        """

        def formula(sums: ComomentSums) -> Array:
            return 2 * ratio(sums.bias, sums.mean_pred + sums.mean_obs)

        return self._score(
            Metric(
                "fractional_bias",
                "fractional bias",
                formula=formula,
                states=COMOMENTS,
                units=0,
                best=0,
                divides_by_mean=True,
            ),
            dim,
        )

    def mean_fractional_bias(self, dim: Dims = None) -> Result:
        """mean(2e / (p + o)).

        From −2 to 2 for positive data; best 0. A pair of zeros adds 0.
        Source: Boylan and Russell 2006.
        Also called: MFB, MNMB.
        """
        name = "mean fractional bias"
        return self._score(
            Metric(
                "mean_fractional_bias",
                name,
                formula=lambda sums: sums.mean("fractional_bias"),
                states=RATIOS,
                units=0,
                best=0,
            ),
            dim,
        )

    def fac2(self, dim: Dims = None) -> Result:
        """The share of pairs with 0.5 ≤ p / o ≤ 2.

        From 0 to 1, the best. A pair of zeros is within. Source: Chang and Hanna 2004.
        """
        name = "share within a factor of two"
        metric = Metric(
            "fac2",
            name,
            formula=lambda sums: sums.mean("within_factor_two"),
            states=RATIOS,
            units=0,
            best=1,
            bounds=SHARE,
            scale=LOGIT,
            cases=all_cases,
        )
        return self._score(metric, dim)

    def smape(self, dim: Dims = None) -> Result:
        """mean(|e| / (|p| + |o|)), as a fraction.

        From 0, the best, to 1. A pair of zeros adds 0. Source: Chen and Yang 2004, who
        have twice this.
        Also called: symmetric mean absolute percentage error.

        Examples
        --------
        >>> float(assess([3.0, 1.0], obs=[1.0, 1.0]).smape())
        0.25
        """
        metric = Metric(
            "smape",
            "symmetric mean absolute relative error",
            formula=attrgetter("term"),
            states=(SymmetricErrors(),),
            units=0,
            best=0,
            bounds=SHARE,
        )
        return self._score(metric, dim)

    def share_within(self, limit: Any = None, dim: Dims = None) -> Result:
        """The share of pairs with |e| ≤ `limit`, a number or an array in the data's units.

        From 0 to 1, the best. An error that exceeds the limit only by the rounding of floats is
        within it. Source: `percent_within_x` in the package scores.
        Also called: percent within x, as a fraction.

        Examples
        --------
        >>> float(assess([21.0, 25.0], obs=[20.0, 20.0]).share_within(2))
        0.5
        """
        if limit is None or (isinstance(limit, Real) and not float(limit) >= 0):
            raise InputError(
                f"share_within needs the largest error that counts as right, not {limit!r}. In a "
                "list of metrics, write xa.catalogue.share_within(2)."
            )
        name = f"limit {variant_of(limit)}"
        metric = Metric(
            "share_within",
            f"share of errors within {variant_of(limit)}",
            formula=attrgetter("term"),
            states=(Within(name),),
            units=0,
            best=1,
            bounds=SHARE,
            scale=LOGIT,
            variant=variant_of(limit),
            cases=all_cases,
            of_errors=True,
            given={name: limit},
        )
        return self._score(metric, dim)
