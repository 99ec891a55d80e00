"""The modifiers, each of which gives a new plan, and the scores and comparisons of a plan."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self, TypeAlias

import xarray as xr
from numpy.typing import ArrayLike

from xassess.bootstrap import comparison
from xassess.bootstrap.results import score_replicates
from xassess.bootstrap.settings import Bootstrap
from xassess.coords.calendars import Duration
from xassess.coords.inputs import UserData
from xassess.engine import groups
from xassess.engine.adjustments import find_debiasing, find_transform
from xassess.engine.anomalies import BY_MONTH, Climate, find_anomalies
from xassess.engine.classes import ClassRule, ClassSet, find_rule
from xassess.engine.distributions import QUANTILE
from xassess.engine.normal import find_normal
from xassess.engine.plan import Plan
from xassess.engine.regions import Regions, by_regions, lies_alike
from xassess.engine.thresholds import find_event
from xassess.engine.weights import find_weights
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds import Folds
from xassess.folds.folds import labels_for
from xassess.metrics import cuts, relative
from xassess.metrics.catalogue import AllScores, catalogue, fair_form, find_metric, find_metrics
from xassess.metrics.collocation import COLLOCATION
from xassess.metrics.metric import Dims, Known, Metric, Result
from xassess.pairing.models import on_circle
from xassess.pairing.pair import Pair
from xassess.plans import Plans

#: Data to compare with, the name of their variable, or the label of one of the models.
Baseline: TypeAlias = UserData | Hashable
#: What says which group each value is in: an array of labels, its name, or folds.
GroupLabels: TypeAlias = groups.Given | Folds
#: Any number of such groupings, or xarray's Groupers by the name of what they group.
GroupBy: TypeAlias = GroupLabels | Sequence[GroupLabels] | Mapping[str, xr.groupers.Grouper] | None


def _names(plan: Plan) -> list[str]:
    pred = plan.pair.pred
    if plan.held_scores:
        return [name for name in plan.held_scores if name != "count"]
    if plan.is_vector:
        return ["rmse", "spread", "spread_skill_ratio"] if plan.consumed else ["rmse"]
    if plan.kind == "numbers":
        if plan.pair.obs.period is not None:
            return ["bias", "mae", "rmse"]
        if pred.sizes.get(QUANTILE, 1) > 1:
            return ["pinball", "coverage", "interval_score"]
        return [
            "bias",
            "rmse",
            *(["crps", "spread", "spread_skill_ratio"] if plan.is_distribution else ["r2"]),
        ]
    if plan.consumed and plan.kind == "classes":
        return ["rps" if plan.class_set.is_ordered else "brier", "accuracy", "pss"]
    if plan.is_distribution:
        return ["brier", "auc", "pss"]
    is_probability = pred.dtype.kind == "f" and not pred.holds_classes
    if plan.kind == "events" and plan.event is None and is_probability:
        return ["brier", "auc"]
    return ["bias_ratio", "accuracy", "pss", "hss", "f1"]


def recommended(plan: Plan) -> list[Metric]:
    return [replace(catalogue.count(), name="n"), *find_metrics(_names(plan), plan.known)]


def _grouping(plan: Plan, by: GroupLabels) -> groups.Grouping:
    return groups.by_labels(plan.pair, labels_for(by, plan.pair) if isinstance(by, Folds) else by)


class Scoring(AllScores[Result]):
    """The modifiers and scores of an `Assessment`, on which its figures are built."""

    def __init__(self, plans: Plans) -> None:
        self._fixed = plans

    @property
    def _plans(self) -> Plans:
        return self._fixed

    def _like(self, plans: Plans) -> Self:
        return type(self)(plans)

    def _changed(self, change: Callable[[Plan], Plan]) -> Self:
        return self._like(self._plans.changed(change))

    def _on_values(self, modifier: str, change: Callable[[Plan], Plan]) -> Self:
        """A change that needs the values themselves, and not only sums of them."""
        self._plans.require_values(f".{modifier}")
        return self._changed(change)

    def weighted(
        self, weights: xr.DataArray | str | None = None, *, area: bool | None = None
    ) -> Self:
        """Weight every mean by a DataArray or a variable of that name; NaN counts as 0.

        Where a grid is reduced, cell areas apply too. They apply under a mask, which is boolean,
        all 0 and 1, or a CF mask or area fraction. Other weights that vary with latitude are used
        as they are, and None counts all cells equally. ``area=True`` or ``False`` overrides that.

        Examples
        --------
        >>> error = xr.DataArray([1.0, 3.0, 9.0], {"lat": [0, 60, 80]})
        >>> a = assess(error, obs=0 * error)
        >>> float(a.weighted(error.lat < 70, area=False).bias())
        2.0
        """
        return self._changed(
            lambda plan: replace(plan, given_weights=find_weights(plan.pair, weights, area))
        )

    def circular(self, period: float | None = 360) -> Self:
        """Take the values as directions, or as anything else that repeats after `period`.

        Errors go the short way round, and means over time, space or members are those of unit
        vectors. Scores that mean nothing on a circle, such as a correlation, are refused. A CF
        standard name such as "wind_from_direction" has the same effect, and None turns it off.

        Examples
        --------
        >>> float(assess([359.0, 10.0], obs=[1.0, 8.0]).circular().mae())
        2.0
        """
        if period is not None and not (isinstance(period, Real) and 0 < period < float("inf")):
            raise InputError(f"period= is one turn in the data's units, as 360 is, not {period!r}.")
        return self._on_values(
            "circular", lambda plan: replace(plan, pair=on_circle(plan.pair, period))
        )

    def groupby(self, by: GroupBy = None, **groupers: xr.groupers.Grouper) -> Self:
        """Score each group by itself, along a new dim.

        `by` is a name such as "time.season", a DataArray of labels, `Folds`, or a list of these.
        xarray's Groupers go by keyword, as in ``groupby(lat=BinGrouper([-90, 0, 90]))``.
        """
        if isinstance(by, Mapping):
            by_name: Mapping[Any, Any] = by
            by, groupers = None, {**by_name, **groupers}
        each = groups.each_of(by)
        if not each and not groupers:
            raise InputError("groupby needs something to group by, such as 'time.season'.")

        def grouped(plan: Plan) -> Plan:
            for item in each:
                plan = plan.grouped(_grouping(plan, item))
            for name, grouper in groupers.items():
                plan = plan.grouped(groups.by_grouper(plan.pair, name, grouper))
            return plan

        return self._changed(grouped)

    def regions(self, regions: Regions) -> Self:
        """Score each region by itself, along a new dim `region`.

        Regions may overlap, which costs no more than one does, and cell areas still apply.

        Parameters
        ----------
        regions
            A dict of regions by name, a boolean DataArray with a dim `region` as regionmask makes
            it, or a GeoDataFrame, whose index names its polygons. In a dict, each region is a
            boolean mask, a polygon, or a box such as ``{"lat": slice(20, 90)}``. A box includes
            its limits, its longitudes run eastwards from the first limit, and ``{}`` is
            everything. A polygon holds the cells whose centres lie in it.

        Examples
        --------
        >>> error = xr.DataArray([1.0, 2.0, 3.0], {"lat": [-30, 0, 30]})
        >>> regions = {"all": {}, "north": {"lat": slice(20, 90)}}
        >>> assess(error, obs=0 * error).regions(regions).bias().values.round(2).tolist()
        [2.0, 3.0]
        """
        found: list[tuple[Pair, groups.Grouping]] = []

        def grouped(plan: Plan) -> Plan:
            # Most variables of a Dataset lie on the same places, and so in the same regions.
            known = (grouping for pair, grouping in found if lies_alike(grouping, pair, plan.pair))
            if (grouping := next(known, None)) is None:
                grouping = by_regions(plan.pair, regions)
                found.append((plan.pair, grouping))
            return plan.grouped(grouping)

        return self._changed(grouped)

    def vector(self, dim: Hashable = None, /, **vectors: Sequence[Hashable]) -> Self:
        """Score vectors such as the wind, by the length of their error.

        A pair needs all of its components. `rmse`, `mse`, `sse`, `mae`, `uncentered_r`,
        `activity`, `spread`, `spread_skill_ratio`, `fair_rmse`, `energy_score` and
        `variogram_score` have a meaning for vectors. Any other score is left out for them.

        Parameters
        ----------
        dim
            The dim that the components lie along, which results then lack.
        **vectors
            The variables that are the components of each vector, as in ``wind=("u", "v")``. The
            vector is scored beside them, under its name.

        Examples
        --------
        >>> pred = xr.Dataset({"u": ("case", [3.0]), "v": ("case", [4.0])})
        >>> float(assess(pred, obs=0 * pred).vector(wind=("u", "v")).rmse().wind)
        5.0
        """
        self._plans.require_values(".vector")
        return self._like(self._plans.with_vectors(dim, vectors))

    def transform(self, how: str | Callable[[Array], Array], offset: UserData | str = 0) -> Self:
        """Score the "log", "sqrt" or "inverse" of the values, or an elementwise function of them.

        `offset`, a number or an array, is added first. It applies to both sides, to baselines and
        to a given climatology, before any other modifier. Thresholds, limits and an `sd` are then
        on the new scale. A value that it makes undefined, such as the log of 0, is an error.

        Examples
        --------
        >>> a = assess([0.0, 9.0], obs=[0.0, 99.0])
        >>> round(float(a.transform("log", offset=1).rmse()), 2)  # the RMSLE
        1.63
        """
        if any(plan.transform for plan in self._plans.paired.values()):
            raise InputError("There is a transform already. Give one function that does both.")
        return self._on_values(
            "transform",
            lambda plan: replace(plan, transform=find_transform(plan.pair, how, offset)),
        )

    def detrended(self, by: groups.By = None) -> Self:
        """Take from each side its least-squares line along time, and keep its mean.

        Each cell, lead, model and group of `by` has its own line, through at least three pairs.

        Examples
        --------
        >>> years = {"time": [2001, 2002, 2003]}
        >>> pred, obs = xr.DataArray([1.0, 2.0, 3.0], years), xr.DataArray([3.0, 2.0, 1.0], years)
        >>> float(assess(pred, obs=obs).detrended().rmse())
        0.0
        """
        return self._on_values(
            "detrended", lambda plan: replace(plan, detrending=Climate.of(plan.pair, by))
        )

    def debiased(self, by: groups.By = BY_MONTH) -> Self:
        """Take from the prediction its mean error in the other years.

        That is found for each cell, lead, model and group of `by`. The scored year has no say in
        its own correction, so the scores are those that a corrected forecast would get.

        Examples
        --------
        >>> obs = xr.DataArray([1.0, 5.0, 3.0], {"time": [2001, 2002, 2003]})
        >>> float(assess(obs + 2, obs=obs).debiased().rmse())
        0.0
        """
        return self._on_values(
            "debiased", lambda plan: replace(plan, debiasing=find_debiasing(plan.pair, by))
        )

    def normal(self, sd: UserData | str) -> Self:
        """Take the prediction as the mean of a normal distribution with this standard deviation.

        `sd` is a number, an array or a variable's name. It gives `crps`, `log_loss`,
        `pit_histogram`, `spread`, `coverage` and `interval_score`, and with `.event` the scores
        of probabilities. Scores of one value see the mean.

        Examples
        --------
        >>> round(float(assess([0.0], obs=[0.0]).normal(1).crps()), 3)
        0.234
        """
        return self._on_values(
            "normal", lambda plan: replace(plan, normal=find_normal(plan.pair, sd))
        )

    def anomalies(
        self,
        by: groups.By = BY_MONTH,
        *,
        climatology: UserData | None = None,
    ) -> Self:
        """Score departures from each side's own mean along time, per cell, lead and group of `by`.

        The means run over the valid pairs and need three of them; ``by=None`` makes no groups.
        A given `climatology`, on the data's dims or on `month` and the like, is taken from both
        sides instead. Beside a climatology that leaves out the scored year, so do the means.
        """
        return self._on_values(
            "anomalies",
            lambda plan: replace(plan, anomalies=find_anomalies(plan.pair, by, climatology)),
        )

    def event(self, op: str | Callable[..., Any], threshold: UserData | None = None) -> Self:
        """Score whether each side is ">=", ">", "<=", "<", "==" or "!=" a threshold.

        A list of thresholds adds a `threshold` dim, and a DataArray varies by cell. They are
        compared in the data's own precision. A boolean side stays as it is.
        """
        return self._on_values(
            "event", lambda plan: replace(plan, event=find_event(plan.pair, op, threshold))
        )

    def classes(
        self,
        edges: UserData | None = None,
        labels: ArrayLike | Sequence[Hashable] | None = None,
        *,
        quantiles: ArrayLike | None = None,
        by: groups.By = BY_MONTH,
    ) -> Self:
        """Score several classes.

        `edges` cuts numbers: one class lies below the first edge, and one starts at each.
        `quantiles`, such as ``[1/3, 2/3]``, cuts each side at its own along time instead, per cell,
        lead and group of `by`. `labels` lists the classes in their order, or names those cut.
        With none of these, and no categories or CF flags, the labels are found by one pass over
        the values, chunked ones too.
        """
        return self._on_values(
            "classes",
            lambda plan: replace(plan, classes=find_rule(plan.pair, edges, labels, quantiles, by)),
        )

    def ensemble(self, member: Hashable = "member") -> Self:
        """Take this dim of the prediction as the members of an ensemble; missing ones are left out.

        Scores of one value see the members' mean. With `.event` or `.classes`, the members' shares
        are the probabilities.
        """
        return self._on_values("ensemble", lambda plan: plan.as_ensemble(member))

    def bootstrap(
        self,
        n_resamples: int = 1000,
        *,
        over: Dims = None,
        block: int | Duration | GroupLabels | None = "auto",
        strata: GroupLabels | None = None,
        method: Literal["auto", "studentized", "percentile", "bca"] = "auto",
        confidence: float = 0.95,
        seed: int = 0,
    ) -> Self:
        """Add the dim `stat`: estimate, lower, upper and se.

        By default it resamples blocks of time where time is reduced, else blocks of space, else
        rows, and allows for errors that persist or are skewed. The attr `bootstrap_population`
        says whom the interval speaks for. Where the record is too short for the memory of its
        errors, `se` is infinite and `bootstrap_caution` says so.

        Parameters
        ----------
        over
            The reduced dims to resample; the others stay whole. ``["station", "time"]`` gives an
            interval for other stations and other times.
        block
            Independent blocks instead: a number of steps (1 for single rows), a period ("YS"), a
            distance ("200 km"), or labels, as a DataArray, a name or `Folds`.
        strata
            The stratum of each row of a probability sample, which is drawn within them. Each
            stratum keeps its weight where observations are missing.
        method
            "auto" is "studentized". "percentile" and "bca" make no allowance for persistence.
        """
        settings = Bootstrap(n_resamples, over, block, strata, method, confidence, seed)

        def with_strata(plan: Plan) -> Plan:
            return replace(plan, strata=None if strata is None else _grouping(plan, strata))

        return self._like(replace(self._plans.changed(with_strata), bootstrap=settings))

    @property
    def _known(self) -> Known:
        return self._plans.known

    def _score(self, metric: Metric, dim: Dims) -> Any:
        if metric.parts:
            return self._table(lambda plan: list(metric.parts), dim)
        plans = self._plans
        return plans.one(plans.scoring(lambda plan: [metric]), dim)

    def _table(self, metrics: Callable[[Plan], list[Metric]], dim: Dims) -> xr.Dataset:
        plans = self._plans
        return plans.table(plans.scoring(metrics), dim)

    def metrics(
        self, metrics: Iterable[str | Metric] | str | Metric, dim: Dims = None
    ) -> xr.Dataset:
        """Several metrics from one read of the data, as one variable each."""
        found = find_metrics(metrics, self._known)
        return self._table(lambda plan: found, dim)

    def summary(self, dim: Dims = None) -> xr.Dataset:
        """The count `n` and the recommended scores.

        For numbers these are bias, rmse and r2; for events and classes bias_ratio, accuracy, pss,
        hss and f1; for ensembles bias, rmse, crps, spread and spread_skill_ratio, or of their
        events and classes the scores of probabilities.
        """
        return self._table(recommended, dim)

    def best_threshold(self, score: str | Metric = "pss", dim: Dims = None) -> xr.Dataset:
        """The cut of the prediction that scores best, as `threshold`, and that `score`.

        All distinct predicted values are tried, and of equally good ones the lowest is taken.
        Predictions at or above it are events; after ``.event("<", ...)``, at or below it.
        The score flatters: judge the cut on other data.
        """
        metric = find_metric(score)

        def parts(plan: Plan) -> list[Metric]:
            return list(cuts.best_threshold(metric, plan.scores_are_negated).parts)

        renamed = self._changed(
            lambda p: replace(p, event=p.event and p.event.with_dim("observed_threshold"))
        )
        return renamed._table(parts, dim)

    def best_edges(self, score: str | Metric = "pss", dim: Dims = None) -> xr.Dataset:
        """The `edges` that best cut a numeric prediction into the ordered observed classes.

        They are exact for accuracy, pss, hss and gerrity, and for other scores such that moving
        any one does no better. The `score` flatters: judge the edges on other data.
        """
        metric = find_metric(score)

        def of_observed_classes(plan: Plan) -> Plan:
            rule = plan.classes or ClassRule()
            classes = ClassSet.of(rule, plan.sides[:1])
            classes.require_order()
            return replace(plan, classes=replace(rule, labels=classes.labels))

        return self._changed(of_observed_classes)._table(
            lambda plan: list(cuts.best_edges(metric, len(plan.class_set.labels)).parts), dim
        )

    def replicates(self, metric: str | Metric, dim: Dims = None) -> Result:
        """The metric of each of the bootstrap's resamples, along the dim `replicate`."""
        plans, metrics = self._plans, [find_metric(metric, self._known)]
        settings = plans.bootstrap or Bootstrap()
        return plans.one(
            lambda plan: score_replicates(plan.for_metrics(metrics), metrics, settings),
            dim,
        )

    def _against(self, metric: str | Metric, baseline: Baseline) -> tuple[Plans, Metric]:
        found = find_metric(metric, self._known)
        if isinstance(metric, str):
            each = self._plans.by_variable.values()
            found = fair_form(found, is_ensemble=any(plan.member is not None for plan in each))
        return self._plans.changed(lambda plan: comparison.against(plan, [found], baseline)), found

    def skill(
        self,
        metric: str | Metric,
        baseline: Baseline = None,
        dim: Dims = None,
        *,
        single_valued: bool = False,
    ) -> Result:
        """1 − |score − best| / |baseline's score − best|, both pooled over their common pairs.

        The baseline is a `model` label, a variable's name or a DataArray. Of ensembles, "crps",
        "rps", "brier" and "energy_score" are the fair forms. The CRPS needs an ensemble as
        baseline, or `single_valued=True`.
        """
        plans, found = self._against(metric, baseline)
        for plan in plans.by_variable.values():
            base = plan.sides[-1]
            has_spread = {plan.member, QUANTILE} & set(base.sizes) or (
                plan.normal and plan.baseline_model is not None
            )
            if found.name == "crps" and not has_spread and not single_valued:
                raise InputError(
                    "A baseline of single values flatters the CRPS. Use an ensemble, such as "
                    f"xa.climatology(obs, member={plan.member or 'member'!r}), or pass "
                    "single_valued=True."
                )
        return plans.one(plans.scoring(lambda plan: [relative.skill(found)]), dim)

    def compare(
        self, metric: str | Metric, baseline: Baseline = None, dim: Dims = None
    ) -> xr.Dataset:
        """Whether the model beats a baseline, by paired resamples of a preceding `.bootstrap`.

        It gives `difference` (model less baseline, or their distances from a best value inside the
        range), its `lower` and `upper` limit and `p_value`, the `q_value` that controls the false
        discovery rate over all kept cells, and from that the `verdict`: 1 better, -1 worse or 0
        undecided, as it is where the record is too short. Scores are averaged over a `repeat` dim.
        """
        plans, found = self._against(metric, baseline)
        settings = plans.bootstrap or Bootstrap()
        return plans.table(
            lambda plan: comparison.compare_each(plan.for_metrics([found]), [found], settings)[0],
            dim,
        )

    def triple_collocation(self, third: Baseline, dim: Dims = None) -> xr.Dataset:
        """As `xassess.triple_collocation` of the observations, the prediction and `third`.

        This form takes weights, groups, anomalies and intervals.

        Examples
        --------
        >>> truth, *errors = np.random.default_rng(0).normal(size=(4, 10_000))
        >>> x, y, z = truth + np.array(errors) * [[0.1], [0.2], [0.3]]
        >>> assess(y, obs=x).triple_collocation(z).error_std.values.round(1)
        array([0.1, 0.2, 0.3])
        """
        self._plans.require_values("triple_collocation")
        with_third = self._changed(lambda plan: comparison.against(plan, [], third))
        return with_third._table(
            lambda plan: [*COLLOCATION, replace(catalogue.count(), name="n")], dim
        )

    def diebold_mariano(
        self,
        metric: str | Metric = "mse",
        baseline: Baseline = None,
        dim: Dims = None,
        *,
        horizon: int = 1,
        variance: Literal["acf", "bartlett"] = "acf",
    ) -> xr.Dataset:
        """The test of equal loss: `difference`, `statistic` and two-sided `p_value`.

        It takes the differences in loss to be correlated over fewer than `horizon` steps, where
        `compare` finds that out; "bartlett" tapers those lags. Source: Diebold and Mariano 1995,
        with the small-sample correction of Harvey, Leybourne and Newbold 1997.
        """
        plans, found = self._against(metric, baseline)
        return plans.table(
            lambda plan: comparison.diebold_mariano(
                plan.for_metrics([found]), found, horizon, variance
            ),
            dim,
        )
