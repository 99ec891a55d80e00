"""`cross_validate`: from what the user gives to the Dataset of held-out predictions."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.axes import Labelled, role_of
from xassess.coords.decoding import decoded
from xassess.coords.inputs import data_names
from xassess.crossval.cells import CellRegression
from xassess.crossval.features import Features, Target, as_dataset, feature_names
from xassess.crossval.fits import Fit, Work, run_fits
from xassess.crossval.learners import (
    Estimator,
    Function,
    Grids,
    Inputs,
    Learner,
    Parameters,
    Scorer,
    candidates,
    find_scorer,
    is_estimator,
)
from xassess.crossval.matching_folds import matching_folds
from xassess.crossval.results import Results, require_free_names
from xassess.crossval.strategy import ALL, InnerFolds, Strategy
from xassess.crossval.weights import given_weights, require_taking_weights, row_weights
from xassess.engine.weights import FIT_WEIGHT
from xassess.errors import InputError
from xassess.folds.folds import Folds, columns_of
from xassess.folds.source import Column, Source, Tabular
from xassess.folds.splitter import Splitter, check_count, inner_recipe, make_folds, no_splitter
from xassess.geo.rasters import by_band
from xassess.geo.sampling import sample

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


Split = Folds | Splitter
Model: TypeAlias = "BaseEstimator | CellRegression | Callable[..., ArrayLike]"
#: The names of variables, or a raster to read at the data's places.
Predictors: TypeAlias = Sequence[Hashable] | xr.DataArray | xr.Dataset


class Matching(NamedTuple):
    """In place of folds: those that match the new data, or else the raster of the features."""

    new: xr.Dataset | None
    n_folds: int
    #: If it is settled already. Like a matched one, it gets fewer folds where the data are few.
    splitter: Splitter | None = None


@dataclass(frozen=True, eq=False)
class Validation:
    ds: xr.Dataset
    folds: Mapping[Hashable, Folds]
    weights: xr.Variable | None
    work: Work
    results: Results

    def dataset(self, in_sample: bool = False) -> xr.Dataset:
        features, made = self.results.features, self.folds
        keys = {
            key for folds in made.values() for key in columns_of(folds) if key in self.ds.data_vars
        }
        described = [
            folds.description if name is None else f"{name}: {folds.description}"
            for name, folds in made.items()
        ]
        cv = self.results.dataset(self.ds, keys, in_sample)
        cv.attrs |= {"target": str(self.results.target.name), "folds": "\n".join(described)}
        if features is not None:
            cv.attrs["n_features"] = len(features.variables)
        return cv if self.weights is None else cv.assign_coords({FIT_WEIGHT: self.weights})


def cross_validate(
    data: Tabular,
    model: "Model | Mapping[Any, Model]",
    *,
    target: Hashable,
    features: Predictors | None = None,
    folds: Split | Mapping[Any, Split],
    tune: Grids | None = None,
    inner: Splitter | None = None,
    scoring: str | Scorer | None = None,
    weights: Column | None = None,
    in_sample: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> xr.Dataset:
    """Predict each sample from a model that was not trained on it.

    Parameters
    ----------
    data
        A Dataset or a DataFrame.
    model
        A scikit-learn estimator or Pipeline, `CellRegression()`, a function
        ``(train, test) -> DataArray`` on Datasets, or a dict of these, which adds a `model` dim.
        A function's `test` holds no values of the target.
    target, features
        Names of variables. Features on fewer dims are broadcast, and rows without a target are left
        out. A function needs no `features`, and then gets all variables. `features` may also be a
        raster, whose bands or variables are read at the data's places.
    folds
        A splitter, `Folds`, or a dict of these, which adds a `strategy` dim.
    tune
        Lists of values by parameter, or such dicts by model. They are chosen anew inside each
        training part. A function gets them as keywords.
    inner
        The splitter for tuning, and for each search, selector or stack in the model whose `cv` is
        at its default. By default one of the same kind as `folds`.
    scoring
        A scikit-learn scorer or its name, applied to the pooled inner predictions. By default the
        mean squared error, or the accuracy.
    weights
        A name or a DataArray. They weight the fits, the tuning and the scores of the result.
    in_sample
        Also predict all rows from a fit to all rows, as the variable `in_sample`.
    seed
        For each `random_state` in the model that is None.
    progress
        Show a bar on runs of more than a few seconds.

    Returns
    -------
    A Dataset of `obs`, `pred` and `fold` in the target's shape, to be scored with ``.assess``.
    Classifiers add `probability`; tuning adds `chosen_<parameter>` and `inner_score`.
    """
    validation = validate(
        data,
        model,
        target=target,
        features=features,
        folds=folds,
        tune=tune,
        inner=inner,
        scoring=scoring,
        weights=weights,
        seed=seed,
        progress=progress,
        to_all_rows="predict" if in_sample else None,
    )
    return validation.dataset(in_sample)


def validate(
    data: Tabular,
    model: "Model | Mapping[Any, Model]",
    *,
    target: Hashable,
    features: Predictors | None,
    folds: Split | Matching | Mapping[Any, Split],
    tune: Grids | None,
    inner: Splitter | None = None,
    scoring: str | Scorer | None = None,
    weights: Column | None = None,
    seed: int,
    progress: bool,
    to_all_rows: Literal["predict", "keep"] | None,
) -> Validation:
    """Make every fit. `to_all_rows` says what becomes of one more, to all rows."""
    check_count(seed, "seed", 0)
    ds, models = as_dataset(data, "The data"), _by_name(model, "model")
    learners = {
        name: _learner(m, seed) for name, m in models.items() if not isinstance(m, CellRegression)
    }
    estimators = {name: each for name, each in learners.items() if isinstance(each, Estimator)}
    response = Target(ds, target, _as_classes(models.values()))
    require_free_names(response)
    raster = by_band(features) if isinstance(features, Labelled) else None
    names = features if not isinstance(features, Labelled) else None
    if raster is not None:
        ds, names = _with_raster(ds, raster, response)
    has_functions = len(estimators) < len(learners)
    only_functions = not estimators and len(learners) == len(models)
    predictors = None
    if names is not None or not only_functions:
        predictors = _features(ds, names, response)
        if not only_functions:
            predictors.require_within(response.sizes)
    grids, scorer = candidates(tune, list(models), learners), find_scorer(scoring)
    has_folds = any(each.has_folds(grids.get(name, ())) for name, each in estimators.items())
    if not grids and (scoring is not None or (inner is not None and not has_folds)):
        raise InputError("inner= and scoring= are for tuning. Give tune= too, or leave them out.")
    if learners:
        response.load()
    given = None if weights is None else _weights(ds, weights, response, models)
    if isinstance(folds, Matching):
        folds = _matching(folds, ds, response, raster, seed)
    made = {name: _folds(each, ds, response) for name, each in _by_name(folds, "folds").items()}
    strategies = {name: Strategy.of(each, ds, response) for name, each in made.items()}
    dividers = {name: InnerFolds(ds, strategies[name], _recipe(made[name], inner)) for name in made}

    inputs = Inputs(response)
    if estimators and predictors is not None:
        inputs = replace(inputs, table=predictors.table(response.sizes, response.elements))
    if has_functions:
        dataset = _for_functions(ds, response, predictors)
        dataset = dataset if given is None else dataset.assign_coords({FIT_WEIGHT: given})
        inputs = replace(inputs, dataset=dataset)
    if learners:
        inputs = replace(inputs, weights=row_weights(ds, given, response, is_tuned=bool(grids)))
    work = Work(
        inputs,
        learners,
        strategies,
        scorer,
        inner=dividers if has_folds else {},
        keeps_model=to_all_rows == "keep",
    )
    outcomes = {}
    if learners:
        fits = _fits(learners, strategies, grids, in_sample=to_all_rows is not None)
        outcomes = run_fits(work, fits, grids, dividers, progress)
    results = Results(response, predictors, models, strategies, outcomes, grids)
    return Validation(ds, made, given, work, results)


def _with_raster(
    ds: xr.Dataset, raster: xr.Dataset, target: Target
) -> tuple[xr.Dataset, list[Hashable]]:
    """The data with the raster's values, and their names. Rows that get none are left out."""
    read = sample(raster, ds).compute()
    values = {name: read.variables[name] for name in data_names(read) if read[name].ndim}
    has_any = reduce(or_, (each.notnull() for each in values.values()), xr.Variable((), False))
    if not has_any.any():
        raise InputError(
            "The raster has no value at any of the points. Check that they lie on it, and that "
            "both state their CRS."
        )
    if not has_any.all() and set(has_any.dims) <= set(target.sizes):
        target.leave_out(has_any)
    return ds.drop_vars(values, errors="ignore").assign(values), list(values)


def _weights(
    ds: xr.Dataset, weights: Column, target: Target, models: Mapping[Hashable, Any]
) -> xr.Variable:
    for model in models.values():
        if isinstance(model, CellRegression):
            raise InputError(
                "CellRegression takes no weights=. Weight its scores, with cv.assess.weighted(...)."
            )
        if is_estimator(model):
            require_taking_weights(model)
    return given_weights(ds, weights, target)


def _matching(
    wanted: Matching, ds: xr.Dataset, target: Target, raster: xr.Dataset | None, seed: int
) -> Folds:
    new = raster if wanted.new is None else wanted.new
    splitter = wanted.splitter or matching_folds(ds, target.variable, new, wanted.n_folds, seed)
    return make_folds(splitter, Source(ds, target.variable, nested=True))


def _features(ds: xr.Dataset, features: Sequence[Hashable] | None, target: Target) -> Features:
    names = feature_names(features)
    if target.name in names:
        raise InputError(
            f"features= holds the target, {target.name!r}, so the model would be told the answer. "
            "Remove it."
        )
    return Features.of(ds, names)


def _by_name(given: Any, argument: str) -> dict[Hashable, Any]:
    """A dict as it is, and anything else under the name None."""
    if not isinstance(given, Mapping) or isinstance(given, xr.Dataset):
        return {None: given}
    if not given or None in given:
        raise InputError(f"{argument}= as a dict needs at least one entry, each with a name.")
    return dict(given)


def _learner(model: Model, seed: int) -> Learner:
    if isinstance(model, type):
        raise InputError(f"model is a class. Make one of it: {model.__name__}().")
    if is_estimator(model):
        return Estimator(model, seed)
    if callable(model):
        return Function(model)
    raise InputError(
        "model must be a scikit-learn estimator that predicts, a function (train, test), "
        f"CellRegression() or a dict of these, not a {type(model).__name__}."
    )


def _as_classes(models: Iterable[Model]) -> bool | None:
    """Whether the models predict classes. Functions do not say."""
    kinds = {False for model in models if isinstance(model, CellRegression)}
    if estimators := [model for model in models if is_estimator(model)]:
        from sklearn.base import is_classifier

        kinds |= {bool(is_classifier(model)) for model in estimators}
    if len(kinds) > 1:
        raise InputError("model mixes classifiers and regressors. Validate them in two calls.")
    return next(iter(kinds), None)


def _folds(given: Split, ds: xr.Dataset, target: Target) -> Folds:
    if isinstance(given, Splitter):
        return make_folds(given, Source(ds, target.variable))
    if not isinstance(given, Folds):
        raise no_splitter(
            given, "folds= takes a splitter such as xa.KFold(5), Folds, or a dict of these"
        )
    return given


def _recipe(folds: Folds, inner: Splitter | None) -> Splitter | None:
    if inner is not None and not isinstance(inner, Splitter):
        raise no_splitter(inner, "inner= takes a splitter such as xa.KFold(5)")
    return inner_recipe(folds) if inner is None else inner


def _for_functions(ds: xr.Dataset, target: Target, features: Features | None) -> xr.Dataset:
    if features is not None:
        axes = [name for name in ds.data_vars if role_of(name, ds.variables[name])]
        ds = ds.drop_vars(set(ds.data_vars) - {*axes, *features.variables})
    # As a coordinate, the target would pass through every selection.
    ds = ds.drop_vars([target.name], errors="ignore")
    clean = {name: decoded(variable) for name, variable in ds.data_vars.variables.items()}
    return ds.assign(clean | {target.name: target.variable}).compute()


def _fits(
    learners: Mapping[Hashable, Learner],
    strategies: Mapping[Hashable, Strategy],
    tuned: Mapping[Hashable, list[Parameters]],
    in_sample: bool,
) -> list[Fit]:
    fits = []
    for position, (name, strategy) in enumerate(strategies.items()):
        if not strategy.rows.numbers:
            raise InputError(
                "The folds test no row that has a target. Pass the splitter itself as folds=."
            )
        for model in learners:
            fits += [Fit(model, name, split) for split in strategy.rows.numbers]
            # Only tuning makes the fit to all rows depend on the strategy.
            if in_sample and (position == 0 or model in tuned):
                fits.append(Fit(model, name, ALL))
    return fits
