"""Scores of ensembles of numbers, and of predicted quantiles. x are the m members present."""

from numbers import Real
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import (
    LOG,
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
from xassess.statistics.moments import SQUARES, SquareSums
from xassess.statistics.tables import Pit, Ranks
from xassess.statistics.terms import Mean, Pinball, TermSums
from xassess.statistics.tile import Operand

_MAX_PIT_BINS = 1000


def mean_term(sums: TermSums) -> Array:
    return sums.term


def _counts(sums: Sums) -> Array:
    return np.where(sums.count.real > 0, sums.fields[2:] * (sums.count / sums.weight), 0)


def _level(level: float | None) -> str:
    if level is not None and not 0 < level < 1:
        raise InputError(f"level= is a share such as 0.9, not {level!r}.")
    return "" if level is None else f"{level:.12g}"


class EnsembleScores(Family[Result]):
    """Ensembles and quantiles"""

    def crps(
        self, dim: Dims = None, *, fair: bool = False, above: Any = None, below: Any = None
    ) -> Result:
        """mean|x − o| − Σ|xi − xj| / (2m²); `fair=True` divides by 2m(m − 1).

        From 0, the best, upwards; of a single member it is the absolute error. The fair form does
        not favour larger ensembles. After `.normal` it is exact, and of quantiles it is twice the
        mean pinball loss. `above` and `below`, numbers or arrays, keep it to that range of values,
        by clipping both sides. Source: Hersbach 2000; Ferro 2014; Gneiting and Ranjan 2011.
        Also called: continuous ranked probability score; with a range, twCRPS.

        Examples
        --------
        >>> members = xr.DataArray([[1.0, 3.0]], dims=("case", "member"))
        >>> a = assess(members, obs=xr.DataArray([5.0], dims="case")).ensemble()
        >>> float(a.crps()), float(a.crps(above=4))
        (2.5, 1.0)
        """
        one_of(fair, (False, True), "fair")
        if isinstance(above, Real) and isinstance(below, Real) and not above < below:
            raise InputError(f"No value is above {above} and below {below}. Swap the two.")
        limits = {"above": above, "below": below}
        words = [f"{key}_{variant_of(limit)}" for key, limit in limits.items() if limit is not None]
        stretch, name = "_".join(words), "continuous ranked probability score"
        name = f"threshold-weighted {name}" if stretch else name
        metric = Metric(
            "crps",
            f"fair {name}" if fair else name,
            formula=mean_term,
            states=(Mean(Operand("pred", "crps", fair=fair, name=stretch)),),
            units=1,
            best=0,
            bounds=POSITIVE,
            variant="_".join(["fair", *words] if fair else words),
            spans="quantile" if self._known.has_quantiles else None,
            given={stretch: (above, below)} if stretch else {},
        )
        return self._score(metric, dim)

    def energy_score(self, dim: Dims = None, *, fair: bool = False) -> Result:
        """mean‖x − o‖ − Σ‖xi − xj‖ / (2m²), the CRPS of vectors.

        From 0, the best, upwards. `fair=True` divides by 2m(m − 1). Source: Gneiting and Raftery
        2007.

        Examples
        --------
        >>> members = xr.DataArray([[3.0, 4.0], [0.0, 0.0]], dims=("member", "component"))
        >>> a = assess(members, obs=xr.DataArray([0.0, 0.0], dims="component"))
        >>> float(a.ensemble().vector("component").energy_score())
        1.25
        """
        one_of(fair, (False, True), "fair")
        metric = Metric(
            "energy_score",
            "fair energy score" if fair else "energy score",
            formula=mean_term,
            states=(Mean(Operand("pred", "energy", fair=fair)),),
            units=1,
            best=0,
            bounds=POSITIVE,
            variant="fair" if fair else "",
            of_vectors=True,
            needs_vectors=True,
        )
        return self._score(metric, dim)

    def variogram_score(self, dim: Dims = None, *, order: float = 0.5) -> Result:
        """Σ(mean|xk − xl|^order − |ok − ol|^order)², over the ordered pairs of components k, l.

        From 0, the best, upwards. It sees wrong correlations between the components of a vector,
        which the energy score hardly does. Source: Scheuerer and Hamill 2015.

        Examples
        --------
        >>> members = xr.DataArray([[0.0, 4.0], [0.0, 0.0]], dims=("member", "component"))
        >>> a = assess(members, obs=xr.DataArray([0.0, 0.0], dims="component"))
        >>> float(a.ensemble().vector("component").variogram_score())
        2.0
        """
        if not isinstance(order, Real) or not 0 < order < np.inf:
            raise InputError(f"order= is a positive number such as 0.5, not {order!r}.")
        metric = Metric(
            "variogram_score",
            "variogram score",
            formula=mean_term,
            states=(Mean(Operand("pred", "variogram", level=float(order))),),
            units=int(2 * order) if 2 * order % 1 == 0 else None,
            best=0,
            bounds=POSITIVE,
            variant=variant_of(order),
            of_vectors=True,
            needs_vectors=True,
        )
        return self._score(metric, dim)

    def fair_rmse(self, dim: Dims = None) -> Result:
        """√mean((mean x − o)² − var x / m), the RMSE that the mean of endless members would have.

        From 0, the best, upwards. It lets ensembles of different sizes be compared, since the mean
        of few members errs by chance too. A mean square that comes out negative counts as 0.
        Source: Ferro 2014, for fair scores; WeatherBench-X.
        Also called: unbiased RMSE of the ensemble mean.

        Examples
        --------
        >>> members = xr.DataArray([[1.0, 3.0]], dims=("case", "member"))
        >>> a = assess(members, obs=xr.DataArray([5.0], dims="case")).ensemble()
        >>> float(a.rmse()), round(float(a.fair_rmse()), 2)
        (3.0, 2.83)
        """

        def formula(sums: TermSums) -> Array:
            return np.sqrt(np.where(sums.term.real < 0, 0, sums.term))

        metric = Metric(
            "fair_rmse",
            "fair RMSE of the ensemble mean",
            formula=formula,
            states=(Mean(Operand("pred", "fair_square_error")),),
            units=1,
            best=0,
            bounds=POSITIVE,
            scale=SQUARE,
            of_vectors=True,
        )
        return self._score(metric, dim)

    def spread(self, dim: Dims = None) -> Result:
        """The root of the mean variance of the members, each divided by m − 1.

        From 0 upwards, with no best value. Cases with one member are left out.
        Source: Fortin and others 2014.
        """

        def formula(sums: TermSums) -> Array:
            return np.sqrt(sums.term)

        states = (Mean(Operand("pred", "variance")),)
        return self._score(
            Metric(
                "spread",
                "ensemble spread",
                formula=formula,
                states=states,
                units=1,
                best=None,
                bounds=POSITIVE,
                of_vectors=True,
                scale=SQUARE,
            ),
            dim,
        )

    def spread_skill_ratio(self, dim: Dims = None) -> Result:
        """`spread` · √((m + 1) / m) over the RMSE of the ensemble mean.

        From 0 upwards; best 1, and below it the ensemble is too sure.
        Source: Fortin and others 2014.
        """

        def formula(errors: SquareSums, expected: TermSums) -> Array:
            return np.sqrt(ratio(expected.term, errors.mse))

        states = (*SQUARES, Mean(Operand("pred", "expected_square_error")))
        return self._score(
            Metric(
                "spread_skill_ratio",
                "spread-skill ratio",
                formula=formula,
                states=states,
                units=0,
                best=1,
                bounds=POSITIVE,
                of_vectors=True,
                scale=LOG,
            ),
            dim,
        )

    def rank_histogram(self, dim: Dims = None) -> Result:
        """The number of cases in which o has each `rank` among the members, from 1, the lowest.

        Flat is best. Ties, and cases with missing members, share their count evenly among the ranks
        that they could have. With weights it still sums to `count`. Source: Hamill 2001.
        Also called: Talagrand diagram.
        """
        return self._score(
            Metric(
                "rank_histogram",
                "rank histogram",
                formula=_counts,
                states=(Ranks(),),
                units=0,
                best=None,
                bounds=POSITIVE,
                dims=("rank",),
            ),
            dim,
        )

    def pit_histogram(self, bins: int = 10, dim: Dims = None) -> Result:
        """The number of cases in which the predicted probability of at most o is in each `bin`.

        Flat is best. It is for `.normal` predictions. Of an ensemble it is the rank histogram in
        that many bins. With weights it still sums to `count`. Source: Gneiting and others 2007.
        Also called: probability integral transform.

        Examples
        --------
        >>> assess([0.0, 0.0, 0.0], obs=[-3.0, 1.0, 2.0]).normal(1).pit_histogram(2).values
        array([1., 2.])
        """
        if not isinstance(bins, int | np.integer) or not 2 <= bins <= _MAX_PIT_BINS:
            raise InputError(f"bins= is a whole number from 2 to {_MAX_PIT_BINS:,}, not {bins!r}.")
        metric = Metric(
            "pit_histogram",
            "PIT histogram",
            formula=_counts,
            states=(Pit(int(bins) - 1),),
            units=0,
            best=None,
            bounds=POSITIVE,
            dims=("bin",),
        )
        return self._score(metric, dim)

    def pinball(self, dim: Dims = None) -> Result:
        """mean(max(τ (o − p), (τ − 1)(o − p))), for each level τ of the dim `quantile`.

        From 0, the best, upwards. Source: Koenker and Bassett 1978.
        Also called: quantile score.
        """
        states = (Pinball(),)
        return self._score(
            Metric(
                "pinball",
                "pinball loss",
                formula=mean_term,
                states=states,
                units=1,
                best=0,
                bounds=POSITIVE,
            ),
            dim,
        )

    def coverage(self, dim: Dims = None, *, level: float | None = None) -> Result:
        """The share of o in the central interval of that `level`, or of the outer quantiles.

        From 0 to 1; best is the level. The limits count as inside.
        Source: Gneiting and others 2007.
        Also called: PICP.
        """
        states = (Mean(Operand("pred", "coverage", level=level)),)
        metric = Metric(
            "coverage",
            "coverage",
            formula=mean_term,
            states=states,
            units=0,
            best=level,
            bounds=SHARE,
            scale=LOGIT,
            cases=all_cases,
            variant=_level(level),
            spans="quantile",
        )
        return self._score(metric, dim)

    def interval_score(self, dim: Dims = None, *, level: float | None = None) -> Result:
        """The width of that interval, plus 2 / (1 − level) times the distance by which o misses it.

        From 0, the best, upwards. Source: Gneiting and Raftery 2007.
        Also called: Winkler score.
        """
        states = (Mean(Operand("pred", "interval_score", level=level)),)
        metric = Metric(
            "interval_score",
            "interval score",
            formula=mean_term,
            states=states,
            units=1,
            best=0,
            bounds=POSITIVE,
            variant=_level(level),
            spans="quantile",
        )
        return self._score(metric, dim)
