"""Intervals for new observations, from bootstrap refits and their out-of-bag residuals."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from xassess.crossval.features import Features, Floats, Target, as_dataset, result_on
from xassess.crossval.fits import Runner, Strategy
from xassess.crossval.learners import Estimator, Inputs, is_estimator, reporting, rows_at
from xassess.crossval.validate import features_for
from xassess.errors import InputError
from xassess.folds.partition import Numbers, RowSplits
from xassess.folds.random import OutOfBag
from xassess.folds.source import Dims, Source, Tabular
from xassess.folds.splitter import check_count, make_folds

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True, eq=False)
class _Ensemble:
    learner: Estimator
    models: list["BaseEstimator"]
    # The features that no training row lacked, so that the models may not handle their gaps.
    required: list[Hashable]
    # The variance of an observation around the refits' mean, and the factor that calibrates se.
    noise: float
    scale: float


def prediction_intervals(
    data: Tabular,
    model: "BaseEstimator",
    *,
    target: Hashable,
    features: Sequence[Hashable],
    new: Tabular,
    level: float | Sequence[float] = 0.9,
    n_resamples: int = 100,
    dim: Dims = None,
    seed: int = 0,
    progress: bool = True,
) -> xr.Dataset:
    """Predict `new` with intervals that hold a share `level` of new observations.

    A scikit-learn regressor is refitted on `n_resamples` bootstrap draws of the rows, or of the
    whole slices along `dim`. `pred` is the mean of the refits. `se` is the standard error of
    predicting one observation: it joins the refits' spread at that place with the noise in the
    out-of-bag residuals. `quantiles` are `pred` plus `se` times the quantiles of those residuals
    over their own `se`, on a dim `quantile`: 0.05 and 0.95 for a level of 0.9.

    The coverage holds on average over data like the training data, not at each place.
    The result is lazy if `new` is chunked; the refits are made at once.
    """
    ds, new = as_dataset(data, "The data"), as_dataset(new, "new")
    levels, learner = _levels(level), _regressor(model)
    check_count(n_resamples, "n_resamples", 20)
    response = Target(ds, target, as_classes=False)
    response.load()
    trained = features_for(ds, features, response)
    trained.require_within(response.sizes)
    asked = replace(
        Features.of(new, list(trained.variables), "features in new"), categories=trained.categories
    )
    asked.require_same_units(trained)
    # n residuals tell apart the levels from 1 / (n + 1) to n / (n + 1).
    if (n := len(response.elements)) + 1 < 1 / levels[0] - 1e-6:
        raise InputError(
            f"level={level!r} needs at least {np.ceil(1 / levels[0] - 1 - 1e-6):.0f} rows with a "
            f"target, and there are {n}. Use a lower level."
        )
    folds = make_folds(OutOfBag(n_resamples, dim=dim, seed=seed), Source(ds, response.variable))
    splits = Strategy.of(folds, ds, response).rows
    table = trained.table(response.sizes, response.elements)
    runner = Runner((learner, Inputs(response, table), splits), progress)
    models, rows, held_out = zip(*runner.map(_refit, range(n_resamples), "refitting"), strict=True)

    mean, variance = _moments(n, zip(rows, held_out, strict=True))
    known = ~np.isnan(variance)
    residuals, variance = (response.values - mean)[known], variance[known]
    # The refits of an unstable model differ by far more than their mean errs.
    noise = max(np.mean(residuals**2) - variance.mean(), np.mean(residuals**2) / 2)
    standard = residuals / np.sqrt(variance + noise) if noise else residuals
    scale = float(np.sqrt(np.mean(standard**2)))
    factors = np.quantile(standard / (scale or 1), levels, method="weibull")

    required = list(table.columns[table.notna().all()])
    found = asked.map(_predict, _Ensemble(learner, list(models), required, noise, scale), 2)
    pred, se = response.predicted(found[0]), found[1]
    quantiles = (pred + se * xr.Variable("quantile", factors)).transpose("quantile", ...)
    se.attrs = {"long_name": "standard error of prediction"}
    se.attrs |= {key: value for key, value in pred.attrs.items() if key == "units"}
    variables = {"pred": pred, "se": se, "quantiles": response.predicted(quantiles)}
    return result_on(new, asked.sizes, variables, {"quantile", target}).assign_coords(
        quantile=levels
    )


def _levels(level: float | Sequence[float]) -> Floats:
    shares = np.ravel(level)
    if shares.dtype.kind != "f" or not shares.size or not ((shares > 0) & (shares < 1)).all():
        raise InputError(f"level={level!r} must lie between 0 and 1, such as 0.9.")
    return np.unique(np.round([(1 - shares) / 2, (1 + shares) / 2], 12))


def _regressor(model: "BaseEstimator") -> Estimator:
    from sklearn.base import is_classifier

    if isinstance(model, type) or not is_estimator(model) or is_classifier(model):
        raise InputError(
            f"Prediction intervals need a scikit-learn regressor or a Pipeline that ends in one, "
            f"not {model!r}."
        )
    return Estimator(model)


def _refit(
    shared: tuple[Estimator, Inputs, RowSplits], split: int
) -> tuple["BaseEstimator", Numbers, Floats]:
    learner, inputs, splits = shared
    train, test = splits.at(split)
    with reporting(f"The model on resample {split}", learner, inputs), learner.context():
        model = learner.fit(inputs, {}, train)
        return model, test, np.ravel(model.predict(rows_at(inputs, test)))


def _moments(n: int, parts: Iterable[tuple[Numbers | slice, Floats]]) -> tuple[Floats, Floats]:
    """Each row's mean and variance over the parts that hold it, by Welford's updates."""
    count, mean, squares = np.zeros((3, n))
    for rows, values in parts:
        count[rows] += 1
        step = values - mean[rows]
        mean[rows] += step / count[rows]
        squares[rows] += step * (values - mean[rows])
    return mean, squares / np.where(count > 1, count - 1, np.nan)


def _predict(ensemble: _Ensemble, table: pd.DataFrame) -> Floats:
    given = table.notna()
    usable = (given[ensemble.required].all(axis=1) & given.any(axis=1)).to_numpy()
    out = np.full((2, len(table)), np.nan)
    if usable.any():
        table = table[usable].reset_index(drop=True)
        with ensemble.learner.context():
            parts = ((slice(None), np.ravel(m.predict(table.copy()))) for m in ensemble.models)
            mean, variance = _moments(len(table), parts)
        out[:, usable] = mean, ensemble.scale * np.sqrt(variance + ensemble.noise)
    return out
