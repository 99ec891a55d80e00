"""`cross_validate`: from what the user gives to the Dataset of held-out predictions."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.axes import role_of
from xassess.coords.decoding import decoded
from xassess.crossval.cells import CellRegression, predict_cells
from xassess.crossval.features import Features, Target, as_dataset, feature_names, result_on
from xassess.crossval.fits import ALL, Fit, Outcome, Strategy, Work, run_fits
from xassess.crossval.learners import (
    Estimator,
    Function,
    Grids,
    Inputs,
    Learner,
    Parameters,
    Scorer,
    as_array,
    candidates,
    find_scorer,
    is_estimator,
)
from xassess.errors import InputError
from xassess.fields import Array, is_present
from xassess.folds.folds import Folds, columns_of
from xassess.folds.source import Source, Tabular
from xassess.folds.splitter import Splitter, inner_recipe, make_folds, no_splitter

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


_OWN_NAMES = {"obs", "pred", "fold", "probability", "in_sample"}
Split = Folds | Splitter
Model: TypeAlias = "BaseEstimator | CellRegression | Callable[..., ArrayLike]"

_OWN_NAMES |= {"model", "strategy", "repeat", "label", "outer_fold"}


def require_free_names(target: Target) -> None:
    # A dim `obs` is common in CF's point data; `model` is in multi-model ensembles.
    if taken := [dim for dim in target.sizes if dim in _OWN_NAMES]:
        raise InputError(
            f"The result has a {taken[0]!r} of its own. Rename the data's dim, as in "
            f"ds.rename({taken[0]}='sample')."
        )


@dataclass(frozen=True, eq=False)
class Results:
    """Variables are built with all of `model`, `strategy` and `repeat`, and lose the idle ones."""

    target: Target
    features: Features | None
    models: Mapping[Hashable, Any]
    strategies: Mapping[Hashable, Strategy]
    outcomes: Mapping[Fit, Outcome]
    grids: Mapping[Hashable, list[Parameters]]

    def dataset(self, ds: xr.Dataset, keys: Iterable[Hashable], in_sample: bool) -> xr.Dataset:
        """The result, with the columns `keys` of `ds` among its coordinates."""
        target = self.target
        variables = {
            "obs": target.observed(),
            "pred": target.predicted(self._stack(self._encoded, False)),
            "fold": _joined([self._labels(s) for s in self.strategies.values()], "strategy"),
        }
        has_probability = any(o.prediction.probability is not None for o in self.outcomes.values())
        if has_probability:
            variables["probability"] = self._stack(self._probability, False)
        if in_sample:
            variables["in_sample"] = target.predicted(self._stack(self._encoded, True))
            if has_probability:
                variables["in_sample_probability"] = self._stack(self._probability, True)
        labels: dict[str, Any] = {
            "model": [] if None in self.models else list(self.models),
            "strategy": [] if None in self.strategies else list(self.strategies),
            "repeat": np.arange(self._repeats) if self._repeats > 1 else [],
        }
        if has_probability:
            labels["label"] = target.labels
        if self.grids:
            variables |= self._chosen()
            labels["outer_fold"] = np.arange(variables["inner_score"].sizes["outer_fold"])
        idle = {dim: 0 for dim, values in labels.items() if not len(values)}
        variables = {
            name: variable.isel(idle, missing_dims="ignore") for name, variable in variables.items()
        }
        cv = result_on(
            ds.set_coords(list(keys)),
            target.sizes,
            variables,
            {target.name, *_OWN_NAMES},
            target.variable.attrs,
        )
        return cv.assign_coords({dim: labels[dim] for dim in labels if dim not in idle})

    @property
    def _repeats(self) -> int:
        return max(len(strategy.samples.partition.labels) for strategy in self.strategies.values())

    def _stack(
        self, part: Callable[[Hashable, Hashable, bool], xr.Variable], whole: bool
    ) -> xr.Variable:
        """Held-out values, or with `whole` those of the fit to all rows."""
        # Cells depend on the dims that a strategy splits, and tuning on its folds.
        has_cells = any(isinstance(model, CellRegression) for model in self.models.values())
        shared = whole and not self.grids and not has_cells
        names = list(self.strategies)[:1] if shared else list(self.strategies)
        rows = [
            _joined([part(model, name, whole) for name in names], "strategy")
            for model in self.models
        ]
        stacked = _joined(rows, "model")
        if shared:
            return stacked.isel(repeat=0, strategy=0)
        return stacked.isel(repeat=0) if whole else stacked

    def _outcomes_of(
        self, model: Hashable, name: Hashable, whole: bool
    ) -> list[tuple[int, Outcome]]:
        """The outcomes of one model and strategy, each with its repeat."""
        if whole:
            name = name if model in self.grids else next(iter(self.strategies))
            return [(0, self.outcomes[Fit(model, name, ALL)])]
        rows = self.strategies[name].rows
        n_folds = rows.partition.n_folds
        return [(s // n_folds, self.outcomes[Fit(model, name, s)]) for s in rows.numbers]

    def _encoded(self, model: Hashable, name: Hashable, whole: bool) -> xr.Variable:
        strategy, repeats = self.strategies[name], 1 if whole else self._repeats
        if isinstance(self.models[model], CellRegression):
            assert self.features is not None
            splits = None if whole else strategy.samples
            found = predict_cells(self.target, self.features, strategy.sizes, splits)
            missing = repeats - found.sizes["repeat"]
            return found.pad(repeat=(0, missing)) if missing else found
        values = np.full((repeats, len(self.target.elements)), np.nan)
        for repeat, outcome in self._outcomes_of(model, name, whole):
            values[repeat, outcome.rows] = outcome.prediction.encoded
        return self.target.spread(values, ("repeat",))

    def _probability(self, model: Hashable, name: Hashable, whole: bool) -> xr.Variable:
        shape = 1 if whole else self._repeats, len(self.target.labels), len(self.target.elements)
        values = np.full(shape, np.nan)
        for repeat, outcome in self._outcomes_of(model, name, whole):
            if outcome.prediction.probability is not None:
                values[repeat][:, outcome.rows] = outcome.prediction.probability.T
        return self.target.spread(values, ("repeat", "label")).transpose(..., "label")

    def _labels(self, strategy: Strategy) -> xr.Variable:
        folds = strategy.samples.labels
        folds = np.pad(folds, [(0, self._repeats - len(folds)), (0, 0)], constant_values=-1)
        labels = xr.Variable(
            ("repeat", *strategy.sizes), folds.reshape(-1, *strategy.sizes.values())
        )
        obs = self.target.variable
        has_value = obs.notnull() if obs.chunks else xr.Variable(obs.dims, is_present(obs.values))
        return ((labels + 1) * has_value - 1).transpose("repeat", *obs.dims)

    def _chosen(self) -> dict[str, xr.Variable]:
        dims = ("model", "strategy", "repeat", "outer_fold")
        models, names = list(self.models), list(self.strategies)
        n_folds = {name: self.strategies[name].samples.partition.n_folds for name in names}
        shape = len(models), len(names), self._repeats, max(n_folds.values())
        scores = np.full(shape, np.nan)
        chosen: dict[str, tuple[Array, Array]] = {}
        for fit, outcome in self.outcomes.items():
            if fit.split == ALL:
                continue
            at = (
                models.index(fit.model),
                names.index(fit.strategy),
                *divmod(fit.split, n_folds[fit.strategy]),
            )
            scores[at] = outcome.inner_score
            for parameter, value in outcome.parameters.items():
                if parameter not in chosen:
                    chosen[parameter] = np.empty(shape, object), np.zeros(shape, bool)
                chosen[parameter][0][at], chosen[parameter][1][at] = value, True
        found = {
            f"chosen_{name}": xr.Variable(dims, as_array(values, filled))
            for name, (values, filled) in chosen.items()
        }
        described = {"long_name": "inner score of the chosen parameters; higher is better"}
        return found | {"inner_score": xr.Variable(dims, scores, described)}


def _joined(parts: list[xr.Variable], dim: str) -> xr.Variable:
    if len(parts) == 1:  # without a copy
        return xr.Variable((dim, *parts[0].dims), parts[0].data[None])
    return xr.Variable.concat(parts, dim)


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
