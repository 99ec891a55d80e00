"""What each side is like by itself, on the pairs that are scored."""

from operator import attrgetter

import numpy as np

from xassess.fields import Array
from xassess.metrics.categorical import per_class
from xassess.metrics.metric import POSITIVE, SQUARE, Dims, Family, Metric, Result, ratio
from xassess.statistics.moments import COMOMENTS, ComomentSums, LengthSums


def _mean(side: str, long_name: str) -> Metric:
    name = f"mean_{side}"
    return Metric(name, long_name, formula=attrgetter(name), states=COMOMENTS, units=1, best=None)


def _standard_deviation(side: str, long_name: str) -> Metric:
    return Metric(
        f"std_{side}",
        long_name,
        formula=attrgetter(f"sd_{side}"),
        states=COMOMENTS,
        units=1,
        best=None,
        bounds=POSITIVE,
        scale=SQUARE,
    )


def _observed_share(a: Array, b: Array, c: Array, d: Array) -> Array:
    return ratio(a + c, a + b + c + d)


def _predicted_share(a: Array, b: Array, c: Array, d: Array) -> Array:
    return ratio(a + b, a + b + c + d)


class SideStatistics(Family[Result]):
    """Each side by itself"""

    def mean_obs(self, dim: Dims = None) -> Result:
        """The mean of the observations.

        It describes one side on the valid pairs, and has no best value. Source: Wilks 2019,
        chapter 3.

        Examples
        --------
        >>> float(assess([1.0, 7.0, float("nan")], obs=[2.0, 4.0, 9.0]).mean_obs())
        3.0
        """
        return self._score(_mean("obs", "observed mean"), dim)

    def mean_pred(self, dim: Dims = None) -> Result:
        """The mean of the prediction.

        It describes one side on the valid pairs, and has no best value. Source: Wilks 2019,
        chapter 3.

        Examples
        --------
        >>> float(assess([1.0, 7.0, float("nan")], obs=[2.0, 4.0, 9.0]).mean_pred())
        4.0
        """
        return self._score(_mean("pred", "predicted mean"), dim)

    def std_obs(self, dim: Dims = None) -> Result:
        """The standard deviation of the observations, divided by n.

        It describes one side on the valid pairs, and has no best value. Source: Wilks 2019,
        chapter 3.

        Examples
        --------
        >>> float(assess([1.0, 7.0, float("nan")], obs=[2.0, 4.0, 9.0]).std_obs())
        1.0
        """
        return self._score(_standard_deviation("obs", "observed standard deviation"), dim)

    def std_pred(self, dim: Dims = None) -> Result:
        """The standard deviation of the prediction, divided by n.

        It describes one side on the valid pairs, and has no best value. Source: Wilks 2019,
        chapter 3.

        Examples
        --------
        >>> float(assess([1.0, 7.0, float("nan")], obs=[2.0, 4.0, 9.0]).std_pred())
        3.0
        """
        return self._score(_standard_deviation("pred", "predicted standard deviation"), dim)

    def activity(self, dim: Dims = None) -> Result:
        """√mean(p²), the size of the predicted anomalies.

        From 0 upwards, with no best value. It needs `.anomalies`, or data that are anomalies
        already. A forecast that lowers its RMSE by blurring loses activity with the lead.
        Source: WeatherBench-X.

        Examples
        --------
        >>> float(assess([13.0, 7.0], obs=[12.0, 9.0]).anomalies(climatology=10).activity())
        3.0
        """

        def formula(sums: ComomentSums | LengthSums) -> Array:
            return np.sqrt(sums.mean_square_pred)

        metric = Metric(
            "activity",
            "forecast activity",
            formula=formula,
            states=COMOMENTS,
            units=1,
            best=None,
            bounds=POSITIVE,
            scale=SQUARE,
            of_vectors=True,
        )
        return self._score(metric, dim)

    def base_rate(self, dim: Dims = None) -> Result:
        """The share of pairs in which the event, or each class, was observed.

        It describes one side on the valid pairs, and has no best value. Source: Wilks 2019,
        chapter 9.
        Also called: prevalence.

        Examples
        --------
        >>> float(assess([5, 5, 0, 5], obs=[5, 0, 0, 0]).event(">", 1).base_rate())
        0.25
        """
        return self._score(
            per_class("base_rate", "base rate", _observed_share, None, best=None, share_of="abcd"),
            dim,
        )

    def forecast_rate(self, dim: Dims = None) -> Result:
        """The share of pairs in which the event, or each class, was predicted.

        It describes one side on the valid pairs, and has no best value. Source: Wilks 2019,
        chapter 9.

        Examples
        --------
        >>> float(assess([5, 5, 0, 5], obs=[5, 0, 0, 0]).event(">", 1).forecast_rate())
        0.75
        """
        return self._score(
            per_class(
                "forecast_rate", "forecast rate", _predicted_share, None, best=None, share_of="abcd"
            ),
            dim,
        )
