"""`cross_validate`: from what the user gives to the Dataset of held-out predictions."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.axes import role_of
from xassess.coords.decoding import decoded
from xassess.crossval.cells import CellRegression
from xassess.crossval.features import Features, as_dataset, feature_names
from xassess.crossval.fits import ALL, Fit, Strategy, Work, run_fits
from xassess.crossval.learners import Estimator, Function, Inputs, Learner, Parameters, is_estimator
from xassess.crossval.results import Results, require_free_names
from xassess.crossval.target import Target
from xassess.crossval.tuning import Grids, Scorer, candidates, find_scorer
from xassess.errors import InputError
from xassess.folds.folds import Folds, columns_of
from xassess.folds.source import Source, Tabular
from xassess.folds.splitter import Splitter, inner_recipe, make_folds, no_splitter

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Split = Folds | Splitter
Model: TypeAlias = "BaseEstimator | CellRegression | Callable[..., ArrayLike]"


def cross_validate(
    data: Tabular,
    model: "Model | Mapping[Any, Model]",
    *,
    target: Hashable,
    features: Sequence[Hashable] | None = None,
    folds: Split | Mapping[Any, Split],
    tune: Grids | None = None,
    inner: Splitter | None = None,
    scoring: str | Scorer | None = None,
    in_sample: bool = False,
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
        out. A function needs no `features`, and then gets all variables.
    folds
        A splitter, `Folds`, or a dict of these, which adds a `strategy` dim.
    tune
        Lists of values by parameter, or such dicts by model. They are chosen anew inside each
        training part. A function gets them as keywords.
    inner
        The splitter for tuning. By default one of the same kind as `folds`.
    scoring
        A scikit-learn scorer or its name, applied to the pooled inner predictions. By default the
        mean squared error, or the accuracy.
    in_sample
        Also predict all rows from a fit to all rows, as the variable `in_sample`.
    progress
        Show a bar on runs of more than a few seconds.

    Returns
    -------
    A Dataset of `obs`, `pred` and `fold` in the target's shape, to be scored with ``.assess``.
    Classifiers add `probability`; tuning adds `chosen_<parameter>` and `inner_score`.
    """
    ds, models = as_dataset(data, "The data"), _by_name(model, "model")
    learners = {
        name: _learner(m) for name, m in models.items() if not isinstance(m, CellRegression)
    }
    response = Target(ds, target, _as_classes(models.values()))
    require_free_names(response)
    is_function = [isinstance(learner, Function) for learner in learners.values()]
    only_functions = sum(is_function) == len(models)
    predictors = None
    if features is not None or not only_functions:
        predictors = features_for(ds, features, response)
        if not only_functions:
            predictors.require_within(response.sizes)
    grids, scorer = candidates(tune, list(models), learners), find_scorer(scoring)
    if not grids and (inner is not None or scoring is not None):
        raise InputError("inner= and scoring= are for tuning. Give tune= too, or leave them out.")
    if learners:
        response.load()
    made = {name: _folds(given, ds, response) for name, given in _by_name(folds, "folds").items()}
    strategies = {name: Strategy.of(fold_set, ds, response) for name, fold_set in made.items()}
    recipes = {name: _recipe(fold_set, inner) for name, fold_set in made.items()} if grids else {}

    outcomes = {}
    if learners:
        table = None
        if not all(is_function):
            assert predictors is not None
            table = predictors.table(response.sizes, response.elements)
        dataset = _for_functions(ds, response, predictors) if any(is_function) else None
        fits = _fits(learners, strategies, grids, in_sample)
        work = Work(Inputs(response, table, dataset), learners, strategies, scorer)
        outcomes = run_fits(work, ds, fits, grids, recipes, progress)
    results = Results(response, predictors, models, strategies, outcomes, grids)
    described = [
        fold_set.description if name is None else f"{name}: {fold_set.description}"
        for name, fold_set in made.items()
    ]
    keys = {
        name for fold_set in made.values() for name in columns_of(fold_set) if name in ds.data_vars
    }
    return results.dataset(ds, keys, in_sample).assign_attrs(
        target=str(target), folds="\n".join(described)
    )


def features_for(ds: xr.Dataset, features: Sequence[Hashable] | None, target: Target) -> Features:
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


def _learner(model: Model) -> Learner:
    if isinstance(model, type):
        raise InputError(f"model is a class. Make one of it: {model.__name__}().")
    if is_estimator(model):
        return Estimator(model)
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


def _recipe(folds: Folds, inner: Splitter | None) -> Splitter:
    recipe = inner_recipe(folds) if inner is None else inner
    if recipe is None:
        raise InputError(
            "Tuning needs a splitter such as xa.KFold(5) as inner=, to divide each training part: "
            "stored folds do not keep theirs."
        )
    if not isinstance(recipe, Splitter):
        raise no_splitter(recipe, "inner= takes a splitter such as xa.KFold(5)")
    return recipe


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
