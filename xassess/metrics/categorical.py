"""Scores of events and classes: a hits, b false alarms, c misses, d correct negatives.

On classes, a score of one event is given for each class against the rest, along `label`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import (
    FISHER,
    LOG,
    LOGIT,
    POSITIVE,
    SHARE,
    SHORTFALL,
    SIGNED_SHARE,
    UP_TO_ONE,
    Dims,
    Family,
    Metric,
    Result,
    Scale,
    all_cases,
    one_of,
    ratio,
    renamed,
)
from xassess.statistics.tables import Confusion, Table

Average = Literal["macro", "weighted", None]
_MAX_RATIOS = 1000
TABLE, WHOLE_TABLE = (Confusion(),), (Confusion(needs_cells=True),)
ORDERED_TABLE = (Confusion(needs_order=True, needs_cells=True),)


def _cases_in(cells: str, table: Table) -> Array:
    return np.sum([getattr(table.counts, cell) for cell in cells], axis=0)


def per_class(
    name: str,
    long_name: str,
    score: Callable[[Array, Array, Array, Array], Array],
    average: Average,
    best: float | None = 1,
    bounds: tuple[float, float] = SHARE,
    scale: Scale = LOGIT,
    share_of: str = "",
) -> Metric:
    """`share_of` names the cells that the score is a share of, such as "ac"."""
    one_of(average, (None, "macro", "weighted"), "average")

    def formula(table: Table) -> Array:
        if average is None:
            return score(*table.counts)
        scores, counts = score(*table.by_class), table.by_class
        # A class whose score is undefined is left out.
        shares = ~np.isnan(scores) * (counts.a + counts.c if average == "weighted" else 1)
        return ratio(np.where(shares == 0, 0, scores * shares).sum(axis=0), shares.sum(axis=0))

    long_name = f"{average} average of the {long_name}" if average else long_name
    dims = () if average else ("label",)
    return Metric(
        name,
        long_name,
        formula=formula,
        states=TABLE,
        units=0,
        best=best,
        bounds=bounds,
        scale=scale,
        dims=dims,
        variant=average or "",
        cases=partial(_cases_in, share_of) if share_of and average is None else None,
        is_per_class=True,
    )


def _beyond_chance(table: Table) -> Array:
    """n² times the accuracy less that of chance, in a form that stays exact for rare events."""
    a, b, c, d = table.by_class
    return (a * d - b * c).sum(axis=0)


def _sedi(a: Array, b: Array, c: Array, d: Array) -> Array:
    hit, miss, alarm, quiet = (
        np.log(x) for x in (a / (a + c), c / (a + c), b / (b + d), d / (b + d))
    )
    return (alarm - hit - quiet + miss) / (alarm + hit + quiet + miss)


def _shares_of_table(table: Table) -> Array:
    return table.cells / table.weight


_SHARES_OF_TABLE = Metric(
    "confusion",
    "confusion table in shares",
    formula=_shares_of_table,
    states=WHOLE_TABLE,
    units=0,
    best=None,
    bounds=SHARE,
    dims=("predicted", "observed"),
    variant="normalized",
)


class CategoricalScores(Family[Result]):
    """Events and classes"""

    def confusion(self, dim: Dims = None, *, normalize: bool = False) -> Result:
        """The number of pairs of each `predicted` and `observed` class.

        With weights, it is scaled so that it still sums to `count`. `normalize=True` gives each
        cell's share of the whole instead; with a survey's weights, that is its share of the map.
        Source: Wilks 2019, chapter 9.
        Also called: contingency table, error matrix.
        """
        one_of(normalize, (False, True), "normalize")
        if normalize:
            return self._score(_SHARES_OF_TABLE, dim)

        def formula(table: Table) -> Array:
            return np.where(table.count.real > 0, table.cells * (table.count / table.weight), 0)

        dims = ("predicted", "observed")
        metric = Metric(
            "confusion",
            "confusion table",
            formula=formula,
            states=WHOLE_TABLE,
            units=0,
            best=None,
            bounds=POSITIVE,
            dims=dims,
            counts="cells",
        )
        return self._score(metric, dim)

    def area(self, dim: Dims = None) -> Result:
        """The area that each class truly covers, in the units of the strata's sizes.

        From 0 upwards, with no best value. It is the summed weight of the samples in which the
        class was observed, so it needs ``.weighted(xa.stratified_weights(...))``. After
        ``.bootstrap(strata=...)`` it has the standard error of a stratified sample, and limits
        that lie 1.96 of those to either side, for 95%. Source: Olofsson and others 2014.

        Examples
        --------
        >>> mapped, observed = [0, 0, 1, 1], [0, 1, 1, 1]
        >>> weights = stratified_weights(mapped, {0: 30, 1: 70})
        >>> assess(mapped, obs=observed).classes().weighted(weights).area().values.tolist()
        [15.0, 85.0]
        """

        def formula(table: Table) -> Array:
            return np.where(table.count.real > 0, table.counts.a + table.counts.c, np.nan)

        metric = Metric(
            "area",
            "area",
            formula=formula,
            states=TABLE,
            units=None,
            best=None,
            bounds=POSITIVE,
            dims=("label",),
            totals_weights=True,
        )
        return self._score(metric, dim)

    def accuracy(self, dim: Dims = None) -> Result:
        """(a + d) / n, the share of pairs in the same class.

        From 0 to 1, the best. For a rare event, never predicting it scores high.
        Source: Finley 1884.
        Also called: percentage correct, overall accuracy.
        """

        def formula(table: Table) -> Array:
            a, _, c, _ = table.by_class
            return ratio(a.sum(axis=0), (a + c).sum(axis=0))

        metric = Metric(
            "accuracy",
            "accuracy",
            formula=formula,
            states=TABLE,
            units=0,
            best=1,
            bounds=SHARE,
            scale=LOGIT,
            cases=all_cases,
        )
        return self._score(metric, dim)

    def pss(self, dim: Dims = None) -> Result:
        """(ad − bc) / ((a + c)(b + d)); for classes (accuracy − Σfg) / (1 − Σg²).

        From −1 to 1, the best; 0 is no skill. f and g are the predicted and observed shares.
        Source: Peirce 1884.
        Also called: `success_index`, true skill statistic, Hanssen-Kuipers, Youden's J.
        """

        def formula(table: Table) -> Array:
            a, b, c, d = table.by_class
            return ratio(_beyond_chance(table), ((a + c) * (b + d)).sum(axis=0))

        return self._score(
            Metric(
                "pss",
                "Peirce skill score",
                formula=formula,
                states=TABLE,
                units=0,
                best=1,
                bounds=SIGNED_SHARE,
                scale=FISHER,
            ),
            dim,
        )

    def success_index(self, dim: Dims = None) -> Result:
        """Another name for `pss`. The critical success index is `csi`."""
        return self._score(renamed(CategoricalScores.pss, "success_index"), dim)

    def hss(
        self, dim: Dims = None, *, weighting: Literal["linear", "quadratic", None] = None
    ) -> Result:
        """2(ad − bc) / ((a + c)(c + d) + (a + b)(b + d)); for classes (accuracy − Σfg) / (1 − Σfg).

        From −1 to 1, the best; 0 is no skill. For ordered classes, `weighting` counts an error by
        the number of classes that it is off, or by its square. Source: Heidke 1926; Cohen 1968.
        Also called: `kappa`, Cohen's κ.
        """
        one_of(weighting, (None, "linear", "quadratic"), "weighting")

        def formula(table: Table) -> Array:
            a, b, c, d = table.by_class
            if weighting is None:
                return ratio(_beyond_chance(table), ((a + b) * (b + d)).sum(axis=0))
            ranks = np.arange(len(a))
            cost = abs(ranks[:, None] - ranks) ** (1 if weighting == "linear" else 2)
            by_chance = np.einsum("ij,i...,j...->...", cost, a + b, a + c)
            return 1 - ratio(
                np.einsum("ij,ij...->...", cost, table.cells) * (a + c).sum(axis=0), by_chance
            )

        name = f"Heidke skill score with {weighting} weights" if weighting else "Heidke skill score"
        states = ORDERED_TABLE if weighting else TABLE
        metric = Metric(
            "hss",
            name,
            formula=formula,
            states=states,
            units=0,
            best=1,
            bounds=SIGNED_SHARE,
            scale=FISHER,
            variant=weighting or "",
        )
        return self._score(metric, dim)

    def kappa(
        self, dim: Dims = None, *, weighting: Literal["linear", "quadratic", None] = None
    ) -> Result:
        """Another name for `hss`."""
        return self._score(renamed(CategoricalScores.hss, "kappa", weighting=weighting), dim)

    def mcc(self, dim: Dims = None) -> Result:
        """(ad − bc) / √((a + b)(a + c)(b + d)(c + d)), and its form for classes.

        From −1 to 1, the best. Source: Matthews 1975; Gorodkin 2004.
        Also called: phi coefficient.
        """

        def formula(table: Table) -> Array:
            a, b, c, d = table.by_class
            spreads = ((a + b) * (c + d)).sum(axis=0) * ((a + c) * (b + d)).sum(axis=0)
            return ratio(_beyond_chance(table), np.sqrt(spreads))

        return self._score(
            Metric(
                "mcc",
                "Matthews correlation",
                formula=formula,
                states=TABLE,
                units=0,
                best=1,
                bounds=SIGNED_SHARE,
                scale=FISHER,
            ),
            dim,
        )

    def gerrity(self, dim: Dims = None) -> Result:
        """The mean `pss` of the events above each edge between ordered classes.

        From −1 to 1, the best; 0 is no skill. It needs observations in the lowest and the highest
        class. Source: Gerrity 1992.
        """

        def formula(table: Table) -> Array:
            cuts = [table.cut_at(edge) for edge in range(1, max(len(table.cells), 2))]
            return np.mean([ratio(a, a + c) - ratio(b, b + d) for a, b, c, d in cuts], axis=0)

        metric = Metric(
            "gerrity",
            "Gerrity score",
            formula=formula,
            states=ORDERED_TABLE,
            units=0,
            best=1,
            bounds=SIGNED_SHARE,
            scale=FISHER,
        )
        return self._score(metric, dim)

    def hit_rate(self, dim: Dims = None, *, average: Average = None) -> Result:
        """a / (a + c).

        From 0 to 1, the best. Source: Wilks 2019, chapter 9.
        Also called: POD, recall, sensitivity, TPR, producer's accuracy.
        """
        return self._score(
            per_class(
                "hit_rate", "hit rate", lambda a, b, c, d: ratio(a, a + c), average, share_of="ac"
            ),
            dim,
        )

    def false_alarm_rate(self, dim: Dims = None, *, average: Average = None) -> Result:
        """b / (b + d), the share of non-events that were predicted as events.

        From 0, the best, to 1. Source: Wilks 2019, chapter 9.
        Also called: POFD, FPR.
        """
        metric = per_class(
            "false_alarm_rate",
            "false alarm rate",
            lambda a, b, c, d: ratio(b, b + d),
            average,
            0,
            share_of="bd",
        )
        return self._score(metric, dim)

    def specificity(self, dim: Dims = None, *, average: Average = None) -> Result:
        """d / (b + d), or 1 − `false_alarm_rate`.

        From 0 to 1, the best. Source: Yerushalmy 1947.
        Also called: TNR.
        """
        return self._score(
            per_class(
                "specificity",
                "specificity",
                lambda a, b, c, d: ratio(d, b + d),
                average,
                share_of="bd",
            ),
            dim,
        )

    def false_alarm_ratio(self, dim: Dims = None, *, average: Average = None) -> Result:
        """b / (a + b), the share of predicted events that did not happen.

        From 0, the best, to 1. Source: Wilks 2019, chapter 9.
        Also called: false discovery rate, commission error.
        """
        metric = per_class(
            "false_alarm_ratio",
            "false alarm ratio",
            lambda a, b, c, d: ratio(b, a + b),
            average,
            0,
            share_of="ab",
        )
        return self._score(metric, dim)

    def precision(self, dim: Dims = None, *, average: Average = None) -> Result:
        """a / (a + b), or 1 − `false_alarm_ratio`.

        From 0 to 1, the best. Source: van Rijsbergen 1979.
        Also called: user's accuracy, success ratio, PPV.
        """
        return self._score(
            per_class(
                "precision", "precision", lambda a, b, c, d: ratio(a, a + b), average, share_of="ab"
            ),
            dim,
        )

    def bias_ratio(self, dim: Dims = None, *, average: Average = None) -> Result:
        """(a + b) / (a + c).

        From 0 upwards; best 1. Source: Wilks 2019, chapter 9.
        Also called: frequency bias.
        """
        metric = per_class(
            "bias_ratio",
            "bias ratio",
            lambda a, b, c, d: ratio(a + b, a + c),
            average,
            1,
            POSITIVE,
            LOG,
        )
        return self._score(metric, dim)

    def f1(self, dim: Dims = None, *, average: Average = None) -> Result:
        """2a / (2a + b + c).

        From 0 to 1, the best. Source: van Rijsbergen 1979.
        Also called: Dice coefficient.
        """
        return self._score(
            per_class(
                "f1",
                "F1 score",
                lambda a, b, c, d: ratio(2 * a, 2 * a + b + c),
                average,
                share_of="abc",
            ),
            dim,
        )

    def csi(self, dim: Dims = None, *, average: Average = None) -> Result:
        """a / (a + b + c).

        From 0 to 1, the best. Source: Gilbert 1884.
        Also called: threat score, Jaccard index, IoU.
        """
        metric = per_class(
            "csi",
            "critical success index",
            lambda a, b, c, d: ratio(a, a + b + c),
            average,
            share_of="abc",
        )
        return self._score(metric, dim)

    def ets(self, dim: Dims = None, *, average: Average = None) -> Result:
        """(a − r) / (a + b + c − r), where r = (a + b)(a + c) / n hits come by chance.

        From −1/3 to 1, the best; 0 is no skill. Source: Gilbert 1884.
        Also called: Gilbert skill score.
        """

        def score(a: Array, b: Array, c: Array, d: Array) -> Array:
            return ratio(a * d - b * c, a * d - b * c + (b + c) * (a + b + c + d))

        return self._score(
            per_class("ets", "equitable threat score", score, average, 1, (-1 / 3, 1), FISHER), dim
        )

    def sedi(self, dim: Dims = None, *, average: Average = None) -> Result:
        """(ln F − ln H − ln(1 − F) + ln(1 − H)) / (ln F + ln H + ln(1 − F) + ln(1 − H)).

        From −1 to 1, the best. H is the hit rate and F the false alarm rate; it is undefined
        where either is 0 or 1. Source: Ferro and Stephenson 2011.
        """
        name = "symmetric extremal dependence index"
        return self._score(per_class("sedi", name, _sedi, average, 1, SIGNED_SHARE, FISHER), dim)

    def odds_ratio(self, dim: Dims = None, *, average: Average = None) -> Result:
        """ad / bc.

        From 0 to infinity, the best; 1 is no skill. Source: Stephenson 2000.
        """
        metric = per_class(
            "odds_ratio",
            "odds ratio",
            lambda a, b, c, d: a * d / (b * c),
            average,
            np.inf,
            POSITIVE,
            LOG,
        )
        return self._score(metric, dim)

    def npv(self, dim: Dims = None, *, average: Average = None) -> Result:
        """d / (c + d), the share of all-clears that were right.

        From 0 to 1, the best. Source: Altman and Bland 1994.
        Also called: negative predictive value.

        Examples
        --------
        >>> a = assess([1, 1, 1, 0, 0, 0, 0, 0], obs=[1, 1, 0, 1, 0, 0, 0, 0])
        >>> round(float(a.npv()), 2)
        0.8
        """

        def score(a: Array, b: Array, c: Array, d: Array) -> Array:
            return ratio(d, c + d)

        return self._score(
            per_class("npv", "negative predictive value", score, average, share_of="cd"), dim
        )

    def orss(self, dim: Dims = None, *, average: Average = None) -> Result:
        """(ad − bc) / (ad + bc), the odds ratio on a scale from −1 to 1.

        1 is the best, and 0 is no skill. Source: Stephenson 2000.
        Also called: Yule's Q.

        Examples
        --------
        >>> a = assess([1, 1, 1, 0, 0, 0, 0, 0], obs=[1, 1, 0, 1, 0, 0, 0, 0])
        >>> round(float(a.orss()), 2)
        0.78
        """

        def score(a: Array, b: Array, c: Array, d: Array) -> Array:
            return ratio(a * d - b * c, a * d + b * c)

        return self._score(
            per_class("orss", "odds ratio skill score", score, average, 1, SIGNED_SHARE, FISHER),
            dim,
        )

    def edi(self, dim: Dims = None, *, average: Average = None) -> Result:
        """(ln F − ln H) / (ln F + ln H), of the hit rate H and the false alarm rate F.

        From −1 to 1, the best. It does not fade as events get rarer, and is undefined where H or F
        is 0. Source: Ferro and Stephenson 2011.
        Also called: extremal dependence index.

        Examples
        --------
        >>> a = assess([1, 1, 1, 0, 0, 0, 0, 0], obs=[1, 1, 0, 1, 0, 0, 0, 0])
        >>> round(float(a.edi()), 2)
        0.6
        """

        def score(a: Array, b: Array, c: Array, d: Array) -> Array:
            hit, alarm = np.log(a / (a + c)), np.log(b / (b + d))
            return ratio(alarm - hit, alarm + hit)

        return self._score(
            per_class("edi", "extremal dependence index", score, average, 1, SIGNED_SHARE, FISHER),
            dim,
        )

    def seds(self, dim: Dims = None, *, average: Average = None) -> Result:
        """(ln q − ln H) / (ln s + ln H), of the predicted rate q, the base rate s and the hit rate.

        From −1 to 1, the best. It is undefined without hits. Source: Hogan and others 2009.
        Also called: symmetric extreme dependency score.

        Examples
        --------
        >>> a = assess([1, 1, 1, 0, 0, 0, 0, 0], obs=[1, 1, 0, 1, 0, 0, 0, 0])
        >>> round(float(a.seds()), 2)
        0.42
        """

        def score(a: Array, b: Array, c: Array, d: Array) -> Array:
            n, hit = a + b + c + d, np.log(a / (a + c))
            return ratio(np.log((a + b) / n) - hit, np.log((a + c) / n) + hit)

        return self._score(
            per_class(
                "seds",
                "symmetric extreme dependency score",
                score,
                average,
                1,
                SIGNED_SHARE,
                FISHER,
            ),
            dim,
        )

    def economic_value(
        self, cost_loss: float | Sequence[float] | None = None, dim: Dims = None
    ) -> Result:
        """The share of a perfect forecast's savings that a user gets by acting on each warning.

        At most 1, the best; at 0, always or never acting does as well. `cost_loss` is the cost of
        protection over the loss that it prevents. A list adds that dim, by default in steps of
        0.05. Source: Richardson 2000.
        Also called: relative economic value.

        Examples
        --------
        >>> a = assess([1, 1, 1, 0, 0, 0, 0, 0], obs=[1, 1, 0, 1, 0, 0, 0, 0])
        >>> round(float(a.economic_value(0.5)), 2)
        0.33
        """
        given = np.arange(1, 20) / 20 if cost_loss is None else np.asarray(cost_loss)
        are_ratios = given.dtype.kind == "f" and ((given > 0) & (given < 1)).all()
        if not are_ratios or given.ndim > 1 or not 0 < given.size <= _MAX_RATIOS:
            raise InputError(
                f"cost_loss= takes 1 to {_MAX_RATIOS:,} ratios between 0 and 1, such as 0.1."
            )

        def score(a: Array, b: Array, c: Array, d: Array) -> Array:
            cost = given.reshape(*given.shape, *(1,) * np.ndim(a))
            always, never = cost * (a + b + c + d), a + c
            cheapest = np.where(always.real < never.real, always, never)
            return ratio(cheapest - cost * (a + b) - c, cheapest - cost * never)

        metric = per_class("economic_value", "economic value", score, None, 1, UP_TO_ONE, SHORTFALL)
        if given.ndim:
            metric = replace(metric, dims=("cost_loss", "label"), labels=tuple(given.tolist()))
        return self._score(replace(metric, variant="" if given.ndim else f"{given:g}"), dim)
