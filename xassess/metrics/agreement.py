"""Scores of how well two series agree. o is observed, p predicted and e = p − o."""

from dataclasses import replace
from operator import attrgetter
from typing import Literal

import numpy as np

from xassess.fields import Array
from xassess.metrics.metric import (
    DISTANCE,
    FISHER,
    LOG,
    POSITIVE,
    SHARE,
    SHORTFALL,
    SIGNED_SHARE,
    UP_TO_ONE,
    Dims,
    Family,
    Metric,
    Result,
    one_of,
    ratio,
    renamed,
)
from xassess.metrics.ranks import nonparametric_kge
from xassess.statistics.moments import (
    COMOMENTS,
    MOMENTS,
    Agreement,
    AgreementSums,
    ComomentSums,
    LengthSums,
    MomentSums,
)
from xassess.statistics.series import Series


class AgreementScores(Family[Result]):
    """Agreement"""

    def r2(self, dim: Dims = None) -> Result:
        """1 − Σe² / Σ(o − mean o)².

        At most 1, the best; below 0 the observed mean predicts better. It is not the square of the
        correlation. Source: Nash and Sutcliffe 1970.
        Also called: `nse`, model efficiency, MEC, Q².
        """

        def formula(sums: ComomentSums) -> Array:
            return 1 - ratio(sums.mse, sums.var_obs)

        name = "coefficient of determination"
        return self._score(
            Metric(
                "r2",
                name,
                formula=formula,
                states=COMOMENTS,
                units=0,
                best=1,
                bounds=UP_TO_ONE,
                scale=SHORTFALL,
            ),
            dim,
        )

    def nse(self, dim: Dims = None) -> Result:
        """The Nash-Sutcliffe efficiency: another name for `r2`."""
        return self._score(renamed(AgreementScores.r2, "nse"), dim)

    def pearson_r(self, dim: Dims = None) -> Result:
        """cov(o, p) / (sd o · sd p).

        From −1 to 1, the best. It is blind to an offset or a wrong amplitude. Source: Pearson 1895.
        Also called: the centred anomaly correlation or ACC, after `.anomalies()`.
        """

        def formula(sums: ComomentSums) -> Array:
            return sums.correlation

        name = "Pearson correlation"
        metric = Metric(
            "pearson_r",
            name,
            formula=formula,
            states=COMOMENTS,
            units=0,
            best=1,
            bounds=SIGNED_SHARE,
            scale=FISHER,
        )
        return self._score(metric, dim)

    def uncentered_r(self, dim: Dims = None) -> Result:
        """Σpo / √(Σp² Σo²), a correlation that does not forgive a bias.

        From −1 to 1, the best. It is meant for anomalies from a given climatology. Of vectors it
        takes dot products. Source: Wilks 2019, chapter 9.
        Also called: WeatherBench's ACC; of vectors, the bivariate correlation of the MJO.

        Examples
        --------
        >>> a = assess([2.0, 0.0], obs=[1.0, -1.0])
        >>> float(a.pearson_r()), round(float(a.uncentered_r()), 2)
        (1.0, 0.71)
        """

        def formula(sums: ComomentSums | LengthSums) -> Array:
            r = ratio(sums.mean_product, np.sqrt(sums.mean_square_obs * sums.mean_square_pred))
            return np.where(abs(r.real) > 1, np.sign(r.real), r)

        metric = Metric(
            "uncentered_r",
            "uncentred correlation",
            formula=formula,
            states=COMOMENTS,
            units=0,
            best=1,
            bounds=SIGNED_SHARE,
            scale=FISHER,
            of_vectors=True,
        )
        return self._score(metric, dim)

    def pearson_r2(self, dim: Dims = None) -> Result:
        """The square of `pearson_r`; never below `r2`.

        From 0 to 1, the best. Source: Legates and McCabe 1999.
        Also called: r².
        """

        def formula(sums: ComomentSums) -> Array:
            return sums.correlation**2

        name = "squared Pearson correlation"
        metric = Metric(
            "pearson_r2",
            name,
            formula=formula,
            states=COMOMENTS,
            units=0,
            best=1,
            bounds=SHARE,
            scale=SHORTFALL,
        )
        return self._score(metric, dim)

    def willmott_d(self, dim: Dims = None) -> Result:
        """1 − Σe² / Σ(|p − mean o| + |o − mean o|)².

        From 0 to 1, the best. Source: Willmott 1981.
        Also called: `index_of_agreement`, IOA.
        """

        def formula(sums: ComomentSums, around: AgreementSums) -> Array:
            return 1 - ratio(sums.mse, around.potential_error)

        metric = Metric(
            "willmott_d",
            "index of agreement",
            formula=formula,
            states=(*COMOMENTS, Agreement()),
            units=0,
            best=1,
            bounds=SHARE,
            scale=SHORTFALL,
        )
        return self._score(metric, dim)

    def index_of_agreement(self, dim: Dims = None) -> Result:
        """Another name for `willmott_d`."""
        return self._score(renamed(AgreementScores.willmott_d, "index_of_agreement"), dim)

    def willmott_dr(self, dim: Dims = None) -> Result:
        """1 − A/B if A ≤ B, else B/A − 1, where A = Σ|e| and B = 2Σ|o − mean o|.

        From −1 to 1, the best. Source: Willmott, Robeson and Matsuura 2012.
        Also called: refined index of agreement.
        """

        def formula(sums: MomentSums, around: AgreementSums) -> Array:
            a, b = sums.mae, 2 * around.mean_deviation
            return np.where(a.real <= b.real, 1 - a / b, b / a - 1)

        name = "refined index of agreement"
        return self._score(
            Metric(
                "willmott_dr",
                name,
                formula=formula,
                states=(*MOMENTS, Agreement()),
                units=0,
                best=1,
                bounds=SIGNED_SHARE,
                scale=SHORTFALL,
            ),
            dim,
        )

    def willmott_d1(self, dim: Dims = None) -> Result:
        """1 − Σ|e| / Σ(|p − mean o| + |o − mean o|).

        From 0 to 1, the best. Source: Willmott and others 1985.
        Also called: modified index of agreement.

        Examples
        --------
        >>> round(float(assess([2.0, 3.0, 8.0], obs=[1.0, 3.0, 8.0]).willmott_d1()), 2)
        0.93
        """

        def formula(sums: MomentSums, around: AgreementSums) -> Array:
            return 1 - ratio(sums.mae, around.mean_reach)

        metric = Metric(
            "willmott_d1",
            "modified index of agreement",
            formula=formula,
            states=(*MOMENTS, Agreement()),
            units=0,
            best=1,
            bounds=SHARE,
            scale=SHORTFALL,
        )
        return self._score(metric, dim)

    def legates_e1(self, dim: Dims = None) -> Result:
        """1 − Σ|e| / Σ|o − mean o|, an efficiency in which peaks count less than in `nse`.

        At most 1, the best. Source: Legates and McCabe 1999.
        Also called: modified NSE, COE.

        Examples
        --------
        >>> round(float(assess([2.0, 3.0, 8.0], obs=[1.0, 3.0, 8.0]).legates_e1()), 2)
        0.88
        """

        def formula(sums: MomentSums, around: AgreementSums) -> Array:
            return 1 - ratio(sums.mae, around.mean_deviation)

        metric = Metric(
            "legates_e1",
            "Legates-McCabe efficiency",
            formula=formula,
            states=(*MOMENTS, Agreement()),
            units=0,
            best=1,
            bounds=UP_TO_ONE,
            scale=SHORTFALL,
        )
        return self._score(metric, dim)

    def volumetric_efficiency(self, dim: Dims = None) -> Result:
        """1 − Σ|e| / Σo, the share of the water that arrives at the right time.

        At most 1, the best, for positive data. Source: Criss and Winston 2008.
        Also called: VE.

        Examples
        --------
        >>> round(float(assess([2.0, 3.0, 8.0], obs=[1.0, 3.0, 8.0]).volumetric_efficiency()), 2)
        0.92
        """

        def formula(sums: MomentSums) -> Array:
            return 1 - ratio(sums.mae, sums.mean_obs)

        metric = Metric(
            "volumetric_efficiency",
            "volumetric efficiency",
            formula=formula,
            states=MOMENTS,
            units=0,
            best=1,
            bounds=UP_TO_ONE,
            scale=SHORTFALL,
            divides_by_mean=True,
        )
        return self._score(metric, dim)

    def kge(
        self, dim: Dims = None, *, version: Literal[2009, 2012, "nonparametric"] = 2009
    ) -> Result:
        """1 − the distance of (r, sd p / sd o, mean p / mean o) from (1, 1, 1).

        At most 1, the best. `version=2012` takes the ratio of the coefficients of variation in
        place of the sds'. "nonparametric" takes Spearman's r, and 1 − ½ Σ|p₍ₖ₎/Σp − o₍ₖ₎/Σo| of
        the sorted values; it needs positive means. Source: Gupta and others 2009; Kling, Fuchs and
        Paulin 2012; Pool, Vis and Seibert 2018.
        Also called: Kling-Gupta efficiency.
        """
        one_of(version, (2009, 2012, "nonparametric"), "version")

        def formula(sums: ComomentSums) -> Array:
            means, spreads = ratio(sums.mean_pred, sums.mean_obs), ratio(sums.sd_pred, sums.sd_obs)
            spreads = ratio(spreads, means) if version == 2012 else spreads
            return 1 - np.sqrt((sums.correlation - 1) ** 2 + (spreads - 1) ** 2 + (means - 1) ** 2)

        name = f"Kling-Gupta efficiency ({version})"
        metric = Metric(
            "kge",
            name,
            formula=formula,
            states=COMOMENTS,
            units=0,
            best=1,
            bounds=UP_TO_ONE,
            scale=DISTANCE,
            variant=str(version),
            divides_by_mean=True,
        )
        if version == "nonparametric":
            states = (Series(nonparametric_kge),)
            metric = replace(metric, formula=attrgetter("value"), states=states)
        return self._score(metric, dim)

    def concordance(self, dim: Dims = None) -> Result:
        """2 cov(o, p) / (var p + var o + bias²).

        From −1 to 1, the best. Source: Lin 1989.
        Also called: Lin's coefficient, CCC.
        """

        def formula(sums: ComomentSums) -> Array:
            return ratio(2 * sums.covariance, sums.var_pred + sums.var_obs + sums.bias**2)

        name = "concordance correlation"
        return self._score(
            Metric(
                "concordance",
                name,
                formula=formula,
                states=COMOMENTS,
                units=0,
                best=1,
                bounds=SIGNED_SHARE,
                scale=FISHER,
            ),
            dim,
        )

    def slope(self, dim: Dims = None) -> Result:
        """cov(o, p) / var o, of the least-squares line of p on o.

        Any value; best 1. Source: Willmott 1981.
        """

        def formula(sums: ComomentSums) -> Array:
            return ratio(sums.covariance, sums.var_obs)

        return self._score(
            Metric("slope", "regression slope", formula=formula, states=COMOMENTS, units=0, best=1),
            dim,
        )

    def intercept(self, dim: Dims = None) -> Result:
        """mean p − slope · mean o, of the same line.

        Any value; best 0. Source: Willmott 1981.
        """

        def formula(sums: ComomentSums) -> Array:
            return sums.bias - ratio(sums.cov_error_obs, sums.var_obs) * sums.mean_obs

        return self._score(
            Metric(
                "intercept",
                "regression intercept",
                formula=formula,
                states=COMOMENTS,
                units=1,
                best=0,
            ),
            dim,
        )

    def std_ratio(self, dim: Dims = None) -> Result:
        """sd p / sd o.

        From 0 upwards; best 1. Source: Taylor 2001.
        Also called: KGE's α, normalised standard deviation.
        """

        def formula(sums: ComomentSums) -> Array:
            return ratio(sums.sd_pred, sums.sd_obs)

        name = "ratio of standard deviations"
        return self._score(
            Metric(
                "std_ratio",
                name,
                formula=formula,
                states=COMOMENTS,
                units=0,
                best=1,
                bounds=POSITIVE,
                scale=LOG,
            ),
            dim,
        )
