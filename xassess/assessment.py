"""`Assessment`: scores, figures and a report of a pair, and `assess`, which makes one."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

import xarray as xr

from xassess.coords.inputs import Predictions, UserData
from xassess.engine.pairs import pairs_of
from xassess.errors import examples
from xassess.metrics.metric import Dims, Metric, Result
from xassess.pairing.options import PairingOptions
from xassess.pairing.report import Pairing
from xassess.plans import Plans
from xassess.scoring import Baseline, Scoring
from xassess.sums.sums import Sums, sums_of

if TYPE_CHECKING:
    from xassess.plots.figures import Figures


class Assessment(Scoring[Result]):
    """A prediction paired with observations. It computes nothing until a score is asked for.

    Modifiers return a new Assessment and combine in any order. Every score takes `dim`, the dims
    to reduce; None reduces those of the observations and keeps what only the prediction has.
    """

    @property
    def plot(self) -> "Figures":
        """The standard figures, such as ``a.plot.scatter()`` and ``a.plot.map("bias")``."""
        from xassess.plots.figures import Figures

        return Figures(self._plans)

    def pairs(self) -> xr.Dataset:
        """The values that are scored, as a Dataset of `obs` and `pred`. It is lazy if they are.

        They are matched and modified, and each is missing where the other is. Do anything with
        them in xarray, and score the result with ``.assess``. Weights, groups and the modifiers
        `ensemble`, `normal` and `vector` must then be given again. Call `ensemble` beforehand too,
        or each member gets a bias, a trend and anomalies of its own.

        Examples
        --------
        >>> obs = xr.DataArray([1.0, 3.0, np.nan, 3.0], dims="time")
        >>> pairs = assess(xr.DataArray([3.0, 1.0, 9.0, 3.0], dims="time"), obs=obs).pairs()
        >>> float(pairs.coarsen(time=2).mean().assess.rmse())
        0.0
        """
        self._plans.require_values("pairs")
        paired = replace(self._plans, vectors={}, component_dim=None, are_components=False)
        return paired.table(pairs_of, ...)

    def sums(
        self, metrics: Iterable[str | Metric] | str | Metric, dim: Dims = None
    ) -> Sums[Result]:
        """The sums behind these scores, which add to those of other batches; see `Sums`.

        `dim` are the dims to sum over. Keep the time to have groups of dates, intervals and
        comparisons later. Sums of chunked data are lazy until their `compute`.

        Examples
        --------
        >>> total = assess([1.0, 1.0], obs=[0.0, 0.0]).sums(["bias", "rmse"])
        >>> total += assess([4.0], obs=[0.0]).sums(["bias", "rmse"])
        >>> float(total.bias())
        2.0
        """
        return sums_of(self._plans, metrics, dim)

    def report(
        self,
        path: str | PathLike[str],
        *,
        baseline: Baseline = None,
        title: str | None = None,
        progress: bool = True,
    ) -> Path:
        """Write one self-contained HTML page: pairing, scores, figures and a paragraph of methods.

        Models are compared with `baseline`, by default the first of several. Intervals follow a
        preceding `.bootstrap`, or its defaults.
        """
        from xassess.plots.report import write_report

        return write_report(self._plans, path, baseline, title, progress)

    @property
    def pairing(self) -> Pairing | dict[Hashable, Pairing]:
        """What each side had, what matched, and what was converted or left out.

        For Datasets, one such report per variable.
        """
        plans = self._plans
        reports = {name: plan.pair.report for name, plan in plans.paired.items()}
        return reports if plans.as_datasets else next(iter(reports.values()))

    def _modifiers(self) -> list[str]:
        plans = self._plans
        plan = next(iter(plans.by_variable.values()))
        lines = [f"weights: {plan.given_weights.description}"] if plan.given_weights else []
        lines += [f"{name}: {text}" for name, text in plan.modifier_attrs.items()]
        if plan.normal is not None:
            lines.append("normal: with the given sd")
        if plan.member is not None:
            lines.append(f"ensemble: {plan.member} ({plan.n_members})")
        lines += [f"groups: {g.dim} ({g.codes.n})" for g in plan.groupings]
        lines += [f"vector: {name} of {examples(parts)}" for name, parts in plans.vectors.items()]
        if plans.component_dim is not None:
            lines.append(f"vector: along {plans.component_dim}")
        if plan.pair.obs.period is not None:
            lines.append(f"circular: period {plan.pair.obs.period:g}")
        if plans.bootstrap is not None:
            lines.append(f"bootstrap: {plans.bootstrap.n_resamples} resamples")
        return lines + plans.omissions

    def __repr__(self) -> str:
        reports = [repr(plan.pair.report) for plan in self._plans.paired.values()]
        return "\n".join(["<xassess.Assessment>", *reports, *self._modifiers()])

    def _repr_html_(self) -> str | None:
        reports = [plan.pair.report._repr_html_() for plan in self._plans.paired.values()]
        lines = [f"<div>{escape(line)}</div>" for line in self._modifiers()]
        return f"<div><div>xassess.Assessment</div>{''.join(reports + lines)}</div>"


@overload
def assess(
    data: xr.Dataset, /, *, obs: xr.Dataset, **options: Unpack[PairingOptions]
) -> Assessment[xr.Dataset]: ...
@overload
def assess(
    data: Any = None, /, *, pred: Any = None, obs: Any = None, **options: Unpack[PairingOptions]
) -> Assessment[xr.DataArray]: ...
def assess(
    data: Predictions | None = None,
    /,
    *,
    pred: Predictions | None = None,
    obs: UserData | None = None,
    **options: Unpack[PairingOptions],
) -> Assessment[Any]:
    """Pair a prediction with observations.

    Parameters
    ----------
    data
        The prediction: a DataArray, Dataset, DataTree, table, Series or plain array, or a dict of
        these for several models. Or a Dataset or DataFrame that holds both sides.
    pred, obs
        Arrays, or names in `data`; a list of predictions adds a `model` dim. In a Dataset, names
        such as "pred" and "obs", or "q_sim" and "q_obs", are found without them. With a dict of
        predictions, `obs` may be a dict too, which holds each model against its own analysis.
    time, how, min_coverage
        Bring both sides to a period such as "D" or "MS". `how` is "mean", "sum", "max" or "min";
        by default it is what the sides' `cell_methods` state, or else the mean. A total needs all
        of its steps and the others 75%, unless `min_coverage` says otherwise.
    tolerance
        A duration such as "30min". Each value of the sparser side is paired with the nearest of
        the other side that is at most this far off.
    obs_shift, pred_shift
        Move a side's dates first, by a duration ("1h") or by months ("-1MS").
    init, lead, lead_units
        A forecast's start dates and leads, where their names do not tell, and what a lead counts.
    accumulated
        For a forecast of totals: "start" if each runs from the start of the forecast, "step" if
        each covers the step before it.
    units
        "convert" puts the prediction in the observations' units; "ignore" takes both as they are.
    interp
        "nearest" or "linear" reads a gridded prediction at the places of the observations.
        "mean" and "mode" bring the finer of two grids onto the coarser, by cell centre and area.
    within
        With "nearest", how far to look for a cell that has data, such as "20 km".
    common_dates
        Whether to score every lead of a forecast on the same valid times: those that all have.
    min_count
        Scores from fewer pairs are NaN.
    """
    return Assessment(Plans.of(data, pred, obs, options))


def triple_collocation(
    x: UserData, y: UserData, z: UserData, dim: Dims = None, **options: Unpack[PairingOptions]
) -> xr.Dataset:
    """The errors of three data sets of one quantity, none of which is the truth.

    The error variance of y is C_yy − C_xy C_yz / C_xz, from the covariances where all three have a
    value. That holds if each is linear in the truth, and their errors are unrelated to it and to
    each other. `options` pair them as in `assess`. Source: Stoffelen 1998; McColl and others 2014.

    Returns
    -------
    Along `dataset`, the `error_variance` and `error_std` in each one's own units, and the
    `correlation` with the truth; and the count `n`. A negative variance shows too few values or
    related errors, and the other two are then missing.

    Examples
    --------
    >>> truth, *errors = np.random.default_rng(0).normal(size=(4, 10_000))
    >>> x, y, z = truth + np.array(errors) * [[0.1], [0.2], [0.3]]
    >>> triple_collocation(x, y, z).error_std.values.round(1)
    array([0.1, 0.2, 0.3])
    """
    options.setdefault("units", "ignore")
    return assess(y, obs=x, **options).triple_collocation(z, dim)
