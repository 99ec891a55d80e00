"""`fit` and `prediction_intervals`: a validated model, and its predictions for new data."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.labels import flag_meanings
from xassess.coords.places import find_layout, grid_mapping
from xassess.crossval.applicability import Applicable
from xassess.crossval.features import Features, Floats, as_new_data, result_on
from xassess.crossval.fits import Fit
from xassess.crossval.intervals import LocalNoise, Residuals, quantile_levels
from xassess.crossval.learners import Estimator, Grids, Scorer, is_estimator
from xassess.crossval.strategy import ALL
from xassess.crossval.validate import Matching, Predictors, Split, Validation, validate
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds import KFold, Splitter
from xassess.folds.source import Column, Dims, Tabular
from xassess.folds.splitter import check_count

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_N_FOLDS = 10


@dataclass(frozen=True, eq=False)
class _Predictor:
    """All that a chunk of new data needs, and a cluster is sent once."""

    learner: Estimator
    model: Any
    #: The features that no training row lacked, so that the model may not handle their gaps.
    required: list[Hashable]
    #: Of a classifier, its classes in the order of the results, and the number that each gets.
    labels: Array | None = None
    codes: Floats | None = None
    #: Of a regressor, each further result lies this many times the local noise from the prediction.
    noise: LocalNoise | None = None
    factors: Sequence[float] = ()
    least: float = -np.inf
    #: For `se`, this many times the local noise.
    rms: float | None = None
    applicable: Applicable | None = None

    @property
    def probable(self) -> list[Any]:
        """The classes that get a probability."""
        has_any = self.labels is not None and hasattr(self.model, "predict_proba")
        return self.labels.tolist() if has_any and self.labels is not None else []

    @property
    def width(self) -> int:
        optional = (self.rms is not None) + (self.applicable is not None)
        return 1 + len(self.probable) + len(self.factors) + optional

    def _results(self, table: pd.DataFrame) -> list[Array]:
        # A step of a Pipeline may change the table that it is given.
        pred = np.ravel(self.model.predict(table.copy()))
        if self.labels is not None and self.codes is not None:
            results = [self.codes[pd.Index(self.labels).get_indexer(pred)]]
            if self.probable:
                columns = pd.Index(self.model.classes_).get_indexer(pd.Index(self.labels))
                results += list(self.model.predict_proba(table.copy())[:, columns].T)
        elif self.noise is not None:
            size = self.noise.at(pred)
            results = [pred, *(np.maximum(pred + k * size, self.least) for k in self.factors)]
            results += [] if self.rms is None else [self.rms * size]
        else:
            results = [pred]
        return results + ([self.applicable.dissimilarity(table)] if self.applicable else [])

    def __call__(self, table: pd.DataFrame) -> Floats:
        given = table.notna() & (table != np.inf) & (table != -np.inf)
        usable = (given[self.required].all(axis=1) & given.any(axis=1)).to_numpy()
        out = np.full((self.width, len(table)), np.nan)
        if usable.any():
            rows = slice(None) if usable.all() else usable
            with self.learner.context():
                results = self._results(table[rows].reset_index(drop=True))
            for row, values in zip(out, results, strict=True):
                row[rows] = values
        return out


def _as_bands(found: xr.Dataset) -> xr.Dataset:
    """With the order of dims, the one nodata value and the CRS that a GeoTIFF needs."""
    grid = find_layout(found)
    if grid is not None and grid.is_grid and grid.x.ndim == 1:
        found = found.transpose(..., *grid.y.dims, *grid.x.dims)
    crs = grid_mapping(found)
    names = [name for name in found.coords if found.variables[name] is crs]
    for variable in found.data_vars.variables.values():
        variable.encoding = {"_FillValue": np.nan} if variable.dtype.kind == "f" else {}
        # A band is named by its long name, which all would share.
        variable.attrs = {k: v for k, v in variable.attrs.items() if k != "long_name"}
        variable.encoding |= {"grid_mapping": names[0]} if names else {}
    return found


class Fitted:
    """A model that was fitted to all rows, with its cross-validation. Made by `xassess.fit`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = pd.DataFrame({"rain": np.arange(40.0), "ph": 5 + np.arange(40) / 20})
    >>> fitted = fit(plots, Ridge(), target="ph", features=["rain"], tune={"alpha": [1, 1000]})
    >>> fitted.estimator, round(float(fitted.cv.assess.r2()), 3)
    (Ridge(alpha=1, random_state=0), 1.0)
    """

    def __init__(self, validation: Validation) -> None:
        #: The held-out predictions, as from `cross_validate`; with tuning, nested.
        self.cv = validation.dataset()
        #: The scikit-learn estimator, tuned on and fitted to all rows.
        self.estimator = validation.results.outcomes[Fit(None, None, ALL)].model
        self._results, self._work = validation.results, validation.work

    def __repr__(self) -> str:
        target, features = self._results.target, self._table.columns
        return (
            f"<xassess.Fitted>\n{self.estimator!r}\n{target.name!r} from "
            f"{', '.join(map(str, features))}, on {len(target.elements):,} of "
            f"{target.variable.size:,} rows\n{self.cv.attrs['folds']}"
        )

    @property
    def _table(self) -> pd.DataFrame:
        assert self._work.inputs.table is not None
        return self._work.inputs.table

    @property
    def _features(self) -> Features:
        assert self._results.features is not None
        return self._results.features

    @cached_property
    def _residuals(self) -> Residuals:
        folds = self._results.strategies[None].rows.labels[0]
        weights = self._work.inputs.weights.of_fits
        return Residuals.of(
            self._results.target.values, self._results.held_out(None, None), folds, weights
        )

    @cached_property
    def _applicable(self) -> Applicable:
        varying = {name: 1.0 for name in self._table if self._table[name].nunique() > 1}
        if not varying:
            raise InputError("No feature varies in the training rows. Pass dissimilarity=False.")
        splits = self._results.strategies[None].rows
        return Applicable.of(self._table, self._features, varying, splits)

    def _predictor(self, levels: Floats | None) -> _Predictor:
        learner, target = self._work.learners[None], self._results.target
        assert isinstance(learner, Estimator)
        required = list(self._table.columns[self._table.notna().all()])
        predictor = _Predictor(learner, self.estimator, required)
        if target.is_classes:
            labels = target.labels
            codes = np.arange(len(labels)) if labels.dtype.kind == "U" else labels
            return replace(predictor, labels=labels, codes=codes.astype(float))
        if levels is None:
            return predictor
        residuals = self._residuals
        factors = residuals.quantiles(levels).tolist()
        return replace(predictor, noise=residuals.noise, factors=factors, least=residuals.least)

    def _map(self, predictor: _Predictor, new: xr.Dataset) -> xr.Variable:
        trained = self._features
        asked = Features.of(new, list(trained.variables), "features in new")
        asked.require_same_units(trained)
        for name, variable in asked.variables.items():
            kinds = {each.dtype.kind in "OU" for each in (variable, trained.variables[name])}
            if len(kinds) > 1 and name not in trained.categories:
                raise InputError(
                    f"{name!r} is text in only one of the training data and new. Convert one."
                )
        asked = replace(asked, categories=trained.categories)
        return asked.map(_Predictor.__call__, predictor, predictor.width)

    def _classes(self, predictor: _Predictor, codes: xr.Variable) -> xr.Variable:
        """A raster holds no text, so there text becomes numbers with CF flags."""
        target = self._results.target
        if target.labels.dtype.kind == "U" and codes.ndim == 1:
            return target.predicted(codes.compute())
        flags = {"flag_values": predictor.codes, "flag_meanings": flag_meanings(target.labels)}
        return xr.Variable(codes.dims, codes.data, flags)

    def predict(
        self, new: Tabular, level: float | None = 0.9, *, dissimilarity: bool = True
    ) -> xr.Dataset:
        """Predict a raster or a table. It is lazy if that is chunked or a large file.

        Parameters
        ----------
        new
            The features by name, or as bands, which are named by their descriptions.
        level
            The share of new observations that `lower` and `upper` are to hold, or None for no
            limits. A classifier gives a `probability_<class>` for each class in their place.
        dissimilarity
            Whether to add `dissimilarity` and `inside`, as from `applicability` with these folds.

        Examples
        --------
        >>> from sklearn.linear_model import Ridge
        >>> plots = pd.DataFrame({"rain": np.arange(40.0), "ph": 5 + np.arange(40) / 20})
        >>> fitted = fit(plots, Ridge(), target="ph", features=["rain"])
        >>> found = fitted.predict(pd.DataFrame({"rain": [20, 100]}))
        >>> found.pred.values.round(1), found.inside.values
        (array([ 6., 10.]), array([ True, False]))
        """
        if not isinstance(level, Real | None):
            raise InputError("level= is one share, such as 0.9. Predict again for another.")
        new, target = as_new_data(new), self._results.target
        predictor = self._predictor(None if level is None else quantile_levels(level))
        predictor = replace(predictor, applicable=self._applicable if dissimilarity else None)
        found = self._map(predictor, new)
        if target.is_classes:
            variables = {"pred": self._classes(predictor, found[0])}
            for i, label in enumerate(predictor.probable, start=1):
                variables[f"probability_{label}"] = found[i]
        else:
            names = ("pred", "lower", "upper") if predictor.factors else ("pred",)
            variables = {name: target.predicted(found[i]) for i, name in enumerate(names)}
        if predictor.applicable is not None:
            variables |= predictor.applicable.variables(found[-1])
        return _as_bands(result_on(new, found[0].sizes, variables, {target.name}))


def _require_estimator(model: Any, folds: Any) -> None:
    if isinstance(model, type) or not is_estimator(model):
        raise InputError(
            f"New data are predicted by a scikit-learn estimator or a Pipeline that ends in one, "
            f"not by {model!r}. Other models, and several at once, go to cross_validate."
        )
    if isinstance(folds, Mapping):
        raise InputError("folds= is one splitter here. Compare several with cross_validate.")


def fit(
    data: Tabular,
    model: "BaseEstimator",
    *,
    target: Hashable,
    features: Predictors,
    folds: Split | None = None,
    tune: Grids | None = None,
    inner: Splitter | None = None,
    scoring: str | Scorer | None = None,
    weights: Column | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Fitted:
    """Cross-validate an estimator, then tune and fit it on all rows, ready to predict a map.

    The arguments are those of `cross_validate`. Without `folds`, they are matched to the raster
    that is given as `features`, or else go by place or station where the data have those.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> grid = {"y": np.arange(20.0), "x": np.arange(20.0)}
    >>> raster = xr.DataArray(np.arange(400.0).reshape(20, 20), grid, name="height")
    >>> plots = pd.DataFrame({"x": np.arange(40) * 7 % 20, "y": np.arange(40) // 2})
    >>> plots["ph"] = 5 + (20 * plots.y + plots.x) / 200
    >>> fitted = fit(plots, Ridge(), target="ph", features=raster, folds=SpaceBlocks(4))
    >>> list(fitted.predict(raster))
    ['pred', 'lower', 'upper', 'dissimilarity', 'inside']
    """
    _require_estimator(model, folds)
    validation = validate(
        data,
        model,
        target=target,
        features=features,
        folds=Matching(None, _N_FOLDS) if folds is None else folds,
        tune=tune,
        inner=inner,
        scoring=scoring,
        weights=weights,
        seed=seed,
        progress=progress,
        to_all_rows="keep",
    )
    return Fitted(validation)


def prediction_intervals(
    data: Tabular,
    model: "BaseEstimator",
    *,
    target: Hashable,
    features: Predictors,
    new: Tabular,
    level: float | Sequence[float] = 0.9,
    folds: Split | None = None,
    tune: Grids | None = None,
    n_resamples: int = 100,
    dim: Dims = None,
    seed: int = 0,
    progress: bool = True,
) -> xr.Dataset:
    """Predict `new` with intervals that hold a share `level` of new observations.

    `pred` is from a regressor fitted to all rows. `se` is the standard error of predicting one
    observation, and `quantiles` are the limits that `fit` gives, on a dim `quantile`: 0.05 and
    0.95 for a level of 0.9. Both come from the residuals that `folds` hold out.

    Without `folds` there are ten, or `n_resamples` if that is fewer. They hold whole slices along
    `dim`, or else match `new`: by place or station where the data have those, by time if `new` is
    at the same ones, and otherwise at random. The result is lazy if `new` is chunked.
    """
    from sklearn.base import is_classifier

    _require_estimator(model, folds)
    if is_classifier(model):
        raise InputError(
            f"Prediction intervals need a scikit-learn regressor or a Pipeline that ends in one, "
            f"not {model!r}. For the probabilities of classes, use xa.fit."
        )
    check_count(n_resamples, "n_resamples", 2)
    new, levels, n_folds = as_new_data(new), quantile_levels(level), min(n_resamples, _N_FOLDS)
    if folds is not None and dim is not None:
        raise InputError("dim= is for the folds that are picked for you. Give it or folds=.")
    matching = Matching(new, n_folds, None if dim is None else KFold(n_folds, dim=dim, seed=seed))
    validation = validate(
        data,
        model,
        target=target,
        features=features,
        folds=matching if folds is None else folds,
        tune=tune,
        seed=seed,
        progress=progress,
        to_all_rows="keep",
    )
    fitted, response = Fitted(validation), validation.results.target
    found = fitted._map(replace(fitted._predictor(levels), rms=fitted._residuals.rms), new)
    pred, se = response.predicted(found[0]), found[-1]
    se.attrs = {"long_name": "standard error of prediction"}
    se.attrs |= {key: value for key, value in pred.attrs.items() if key == "units"}
    quantiles = response.predicted(xr.Variable(("quantile", *pred.dims), found.data[1:-1]))
    variables = {"pred": pred, "se": se, "quantiles": quantiles}
    result = result_on(new, pred.sizes, variables, {"quantile", target})
    return result.assign_coords(quantile=levels).assign_attrs(folds=fitted.cv.attrs["folds"])
