"""Scores of the two sides' distributions, in which it does not matter when a value occurs."""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import POSITIVE, SHARE, Dims, Family, Metric, Result, one_of, ratio
from xassess.metrics.ranks import in_order
from xassess.statistics.series import Evaluate, Series, SeriesValues
from xassess.statistics.spectra import Spectrum

_MAX_LEVELS = 10_000
Part = Literal["high", "middle", "low"]


def _distance(which: int, obs: Array, pred: Array) -> Evaluate:
    from xassess.statistics.order_kernels import distances

    sides, unscaled = (*in_order(obs), *in_order(pred)), np.ones(len(obs))
    return lambda weights: distances(*sides, weights, unscaled)[which]


def _quantiles(side: int, levels: tuple[float, ...], *sides: Array) -> Evaluate:
    from xassess.statistics.order_kernels import interpolated_quantiles

    quantiles = partial(interpolated_quantiles, *in_order(sides[side]), np.array(levels))
    return quantiles if len(levels) > 1 else lambda weights: quantiles(weights)[0]


def _all_values(*views: SeriesValues) -> Array:
    return np.concatenate(np.broadcast_arrays(*(view.values for view in views)))


def _feature_of_curve(part: Part, side: tuple[Array, Array], weights: Array) -> Array:
    """The stretches of a flow duration curve end at whole steps."""
    from xassess.statistics.order_kernels import means_from_top

    n = np.count_nonzero(weights, axis=1)
    if part == "high":
        top = np.maximum(np.rint(0.02 * n), 1) / n
        return means_from_top(*side, weights, 0 * top[None], top[None], False)[0]
    if part == "middle":
        starts = np.rint(np.outer([0.2, 0.7], n)) / n
        stops = starts + 1 / n
    else:  # the lowest 30%, and the very lowest value
        starts = 1 - np.array([np.rint(0.3 * n), np.full(len(n), 1e-3)]) / n
        stops = np.ones(starts.shape)
    higher, lower = means_from_top(*side, weights, starts, stops, True)
    return np.where(np.isfinite(lower), higher - lower, np.nan)


def _flow_duration_bias(part: Part, obs: Array, pred: Array) -> Evaluate:
    sides = in_order(obs), in_order(pred)

    def evaluate(weights: Array) -> Array:
        observed, predicted = (_feature_of_curve(part, side, weights) for side in sides)
        return (-100 if part == "low" else 100) * ratio(predicted - observed, observed)

    return evaluate


class DistributionScores(Family[Result]):
    """Distributions"""

    def wasserstein(self, dim: Dims = None) -> Result:
        """mean|p₍ₖ₎ − o₍ₖ₎|, of each side's values in sorted order.

        From 0, the best, upwards. It is how far the predicted values must move on average to have
        the observed distribution. Two samples of one distribution score above 0, the more so the
        shorter they are. Source: SciPy's `wasserstein_distance`.
        Also called: earth mover's distance.

        Examples
        --------
        >>> a = assess([4.0, 2.0, 3.0], obs=[1.0, 2.0, 3.0])
        >>> round(float(a.wasserstein()), 2)
        1.0
        """
        metric = Metric(
            "wasserstein",
            "Wasserstein distance",
            formula=attrgetter("value"),
            states=(Series(partial(_distance, 0)),),
            units=1,
            best=0,
            bounds=POSITIVE,
        )
        return self._score(metric, dim)

    def ks_distance(self, dim: Dims = None) -> Result:
        """The widest gap between the two sides' cumulative distributions.

        From 0, the best, to 1. It has no p-value, since the usual one needs independent values.
        Source: Wilks 2019, chapter 5.
        Also called: Kolmogorov-Smirnov statistic.

        Examples
        --------
        >>> float(assess([3.0, 4.0, 5.0, 6.0], obs=[1.0, 2.0, 3.0, 4.0]).ks_distance())
        0.5
        """
        metric = Metric(
            "ks_distance",
            "Kolmogorov-Smirnov distance",
            formula=attrgetter("value"),
            states=(Series(partial(_distance, 1)),),
            units=0,
            best=0,
            bounds=SHARE,
        )
        return self._score(metric, dim)

    def qq(self, levels: Iterable[float] | None = None, dim: Dims = None) -> Any:
        """The quantiles of `obs` and of `pred`, along `quantile`; by default each percentile.

        It is best where the two agree. Without weights they are NumPy's default quantiles of the
        valid pairs; with weights, each value stands at the middle of its weight.
        Source: Wilks 2019, chapter 4.
        Also called: quantile-quantile plot.

        Examples
        --------
        >>> found = assess([0.0, 20.0, 40.0], obs=[3.0, 2.0, 1.0]).qq([0.25, 0.5])
        >>> found.obs.values, found.pred.values
        (array([1.5, 2. ]), array([10., 20.]))
        """
        given = np.arange(1, 100) / 100 if levels is None else np.ravel(np.asarray(levels))
        are_shares = given.dtype.kind in "iuf" and ((given >= 0) & (given <= 1)).all()
        if not are_shares or not 0 < len(given) <= _MAX_LEVELS:
            raise InputError(
                f"levels= takes 1 to {_MAX_LEVELS:,} shares from 0 to 1, such as [0.1, 0.9]. Name "
                "the dims with dim=."
            )
        shares = tuple(np.unique(given).astype(float).tolist())

        def of_side(side: int, name: str, long_name: str) -> Metric:
            each = tuple(Series(partial(_quantiles, side, (share,))) for share in shares)
            state = Series(partial(_quantiles, side, shares), n_values=len(shares), each=each)
            return Metric(
                name,
                long_name,
                formula=_all_values,
                states=(state,),
                units=1,
                best=None,
                dims=("quantile",),
                labels=shares,
            )

        parts = of_side(0, "obs", "observed quantile"), of_side(1, "pred", "predicted quantile")
        return self._score(Metric.of_parts("qq", parts), dim)

    def flow_duration_bias(self, part: Part = "high", dim: Dims = None) -> Result:
        """The percent bias in the "high", "middle" or "low" part of the flow duration curve.

        Any value; best 0. "high" compares the mean of the highest 2% of flows, and "middle" the
        slope of the logarithms from 20% to 70% exceedance. "low" compares how far the logarithms
        of the lowest 30% lie above that of the very lowest, with the sign turned. Those two are
        undefined where a flow that they need is 0. Source: Yilmaz, Gupta and Wagener 2008.
        Also called: FHV, FMS and FLV.

        Examples
        --------
        >>> flow = np.arange(1.0, 101)
        >>> round(float(assess(1.2 * flow[::-1], obs=flow).flow_duration_bias("high")))
        20
        """
        one_of(part, ("high", "middle", "low"), "part")
        metric = Metric(
            "flow_duration_bias",
            f"bias of the flow duration curve's {part} part",
            formula=attrgetter("value"),
            states=(Series(partial(_flow_duration_bias, part)),),
            units="%",
            best=0,
            variant=part,
            divides_by_mean=True,
        )
        return self._score(metric, dim)

    def spectrum(self, dim: Dims = None) -> Any:
        """The power of `obs` and of `pred` by zonal `wavenumber`, which adds up to the mean square.

        It is best where the two agree; a blurred prediction has too little power in short waves.
        A wavenumber counts the waves in one row of the grid. Rows with a gap are left out.
        Source: WeatherBench 2's zonal energy spectrum, without its factor of the row's length.

        Examples
        --------
        >>> lon = np.arange(0, 360, 45)
        >>> wave = xr.DataArray(2 * np.cos(2 * np.radians(lon)), {"lon": lon})
        >>> assess(wave / 2, obs=wave).spectrum().sel(wavenumber=2).pred.round(2).item()
        0.5
        """
        parts = tuple(
            Metric(
                name,
                f"{word} power",
                formula=attrgetter(f"of_{name}"),
                states=(Spectrum(),),
                units=2,
                best=None,
                bounds=POSITIVE,
                dims=("wavenumber",),
            )
            for name, word in (("obs", "observed"), ("pred", "predicted"))
        )
        return self._score(Metric.of_parts("spectrum", parts), dim)
