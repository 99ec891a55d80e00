"""Estimators and functions behind one interface, and the search for their parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xassess.crossval.features import Floats, Target
from xassess.crossval.nesting import all_parts, parts_with_folds, with_inner_folds
from xassess.crossval.strategy import InnerFolds
from xassess.crossval.weights import RowWeights, keywords_for_weights, request_weights
from xassess.errors import InputError, did_you_mean, examples
from xassess.fields import Array
from xassess.folds.folds import subset
from xassess.folds.partition import Numbers
from xassess.folds.samples import flatten
from xassess.folds.source import column

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


Parameters = Mapping[str, Any]
#: The values to try, by parameter.
Grid = Mapping[str, Sequence[Any] | Array]
#: One grid or several, for all models or by the name of the model.
Grids = Grid | Sequence[Grid] | Mapping[Any, Grid | Sequence[Grid]]
#: As in scikit-learn: ``scorer(model, X, y)``, where higher is better.
Scorer = Callable[..., float]


@dataclass(frozen=True, eq=False)
class Inputs:
    """What all fits share, and a cluster is sent once."""

    target: Target
    # One row for each of the target's, for estimators.
    table: pd.DataFrame | None = None
    # For functions.
    dataset: xr.Dataset | None = None
    weights: RowWeights = field(default_factory=RowWeights)


class Part(NamedTuple):
    """The rows of one fit."""

    train: Numbers
    test: Numbers
    #: The dims that are split.
    dims: tuple[Hashable, ...]
    #: None if no estimator asks for them.
    inner: InnerFolds | None


class Prediction(NamedTuple):
    encoded: Floats
    # (row, label)
    probability: Floats | None = None


class Learner(ABC):
    @abstractmethod
    def predict(self, inputs: Inputs, parameters: Parameters, part: Part) -> Prediction:
        """Fit afresh on the training rows, and predict the test rows."""

    def advice(self, inputs: Inputs) -> str:
        """The likely fix, after a failure."""
        return ""


def _will_predict(model: Any) -> bool:
    from sklearn.base import is_classifier, is_regressor

    return hasattr(model, "__sklearn_tags__") and (is_classifier(model) or is_regressor(model))


def is_estimator(model: Any) -> bool:
    has_methods = hasattr(model, "fit") and hasattr(model, "get_params")
    # A stack can tell that it predicts only once it is fitted.
    has_methods = has_methods and (hasattr(model, "predict") or _will_predict(model))
    if has_methods and not hasattr(model, "__sklearn_tags__"):
        raise InputError(
            f"{type(model).__name__} does not say whether it predicts classes. Derive it "
            "from scikit-learn's RegressorMixin or ClassifierMixin, and BaseEstimator."
        )
    return has_methods


def _settings() -> dict[str, Any]:
    import sklearn

    return sklearn.get_config()


@dataclass(frozen=True, eq=False)
class Estimator(Learner):
    model: "BaseEstimator"
    seed: int = 0
    # scikit-learn keeps its settings per thread, so tasks would not see the user's.
    settings: dict[str, Any] = field(default_factory=_settings)

    def configured(self, parameters: Parameters) -> "BaseEstimator":
        from sklearn.base import clone

        from xassess.crossval.any_labels import taking_any_labels

        model = clone(self.model).set_params(**clone(dict(parameters), safe=False))
        for part in all_parts(model):
            if part.get_params(deep=False).get("random_state", self.seed) is None:
                part.set_params(random_state=self.seed)
        return taking_any_labels(model)

    def has_folds(self, candidates: Iterable[Parameters]) -> bool:
        """Whether it searches, selects or stacks on folds of its own, with any of these values."""
        return any(parts_with_folds(self.configured(values)) for values in [{}, *candidates])

    def context(self) -> AbstractContextManager[None]:
        from sklearn import config_context

        return config_context(**self.settings)

    def fit(self, inputs: Inputs, parameters: Parameters, part: Part) -> "BaseEstimator":
        from sklearn import config_context

        model, rows, weights = self.configured(parameters), part.train, inputs.weights.of_fits
        folds = nullcontext() if part.inner is None else with_inner_folds(model, part.inner, rows)
        X, y = rows_at(inputs, rows), inputs.target.values[rows]
        with self.context(), folds:
            keywords = None if weights is None else keywords_for_weights(model)
            if weights is None:
                model.fit(X, y)
            elif keywords and not self.settings["enable_metadata_routing"]:
                model.fit(X, y, **dict.fromkeys(keywords, weights[rows]))
            else:
                with config_context(enable_metadata_routing=True):
                    request_weights(model)
                    model.fit(X, y, sample_weight=weights[rows])
        return model

    def predict(self, inputs: Inputs, parameters: Parameters, part: Part) -> Prediction:
        model, target, test = self.fit(inputs, parameters, part), inputs.target, part.test
        with self.context():
            encoded = target.encode(model.predict(rows_at(inputs, test))).reshape(len(test))
            if not target.is_classes or not hasattr(model, "predict_proba"):
                return Prediction(encoded)
            known = model.predict_proba(rows_at(inputs, test))
        # A class that the training part lacks has no column.
        probability = np.zeros((len(test), len(target.labels)))
        probability[:, target.encode(model.classes_).astype(np.intp)] = known
        return Prediction(encoded, probability)

    def advice(self, inputs: Inputs) -> str:
        assert inputs.table is not None
        table, advice = inputs.table, ""
        if others := list(table.select_dtypes(exclude=["number", "bool"])):
            advice += f"\nText or dates ({examples(others)}) need an encoder in a Pipeline."
        if gaps := list(table.columns[table.isna().any()]):
            advice += f"\nFeatures with gaps ({examples(gaps)}) may need an imputer in a Pipeline."
        return advice


def rows_at(inputs: Inputs, rows: Numbers) -> pd.DataFrame:
    assert inputs.table is not None
    # Numbered afresh: copies of a row must not share an index label.
    return inputs.table.take(rows).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Function(Learner):
    func: Callable[..., ArrayLike]

    def predict(self, inputs: Inputs, parameters: Parameters, part: Part) -> Prediction:
        assert inputs.dataset is not None
        ds, target, dims = inputs.dataset, inputs.target, part.dims
        trained, tested = _copies(target, part.train), _copies(target, part.test)
        seen = ds[target.name].variable
        if not (_over(trained, dims) > 0).set_dims(target.sizes).equals(trained > 0):
            seen = seen.where(trained > 0)
        # The function is never shown the values that it is to predict.
        hidden = xr.Variable(seen.dims, np.broadcast_to(np.nan, seen.shape), seen.attrs)
        asked = subset(
            ds.assign({target.name: hidden, "<tested>": tested}), _over(tested, dims), ()
        )
        wanted = asked.variables["<tested>"]
        asked = asked.drop_vars("<tested>")
        given = subset(ds.assign({target.name: seen}), _over(trained, dims), ())
        # Copies, since a function may change what it is given.
        answer = self.func(given.copy(deep=True), asked.copy(deep=True), **parameters)
        if not isinstance(answer, xr.DataArray):
            if np.shape(answer) != wanted.shape and not np.isscalar(answer):
                raise InputError(
                    f"It returned a {type(answer).__name__}. Return a DataArray on the dims of "
                    f"test[{target.name!r}], which are {dict(wanted.sizes)}."
                )
            answer = xr.DataArray(np.broadcast_to(answer, wanted.shape), dims=wanted.dims)
        values = flatten(column(asked[target.name], answer, "Its result"), wanted.sizes)
        return Prediction(target.encode(values[wanted.values.ravel() > 0]))


def _copies(target: Target, rows: Numbers) -> xr.Variable:
    counts = np.bincount(target.elements[rows], minlength=target.variable.size)
    return xr.Variable(target.variable.dims, counts.reshape(target.variable.shape))


def _over(copies: xr.Variable, dims: tuple[Hashable, ...]) -> xr.Variable:
    """How often each sample of the split dims is taken; a mask, unless one is taken twice."""
    counts = copies.max([dim for dim in copies.dims if dim not in dims])
    return counts if counts.max() > 1 else counts > 0


@contextmanager
def reporting(what: str, learner: Learner, inputs: Inputs) -> Iterator[None]:
    """Say which fit failed. The cause stays chained."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        advice = learner.advice(inputs) if isinstance(error, ValueError | TypeError) else ""
        raise InputError(f"{what} failed. {type(error).__name__}: {error}{advice}") from error


def candidates(
    tune: Grids | None, names: Iterable[Hashable], learners: Mapping[Hashable, Learner]
) -> dict[Hashable, list[Parameters]]:
    """The parameters to try, for each model that is tuned."""
    if not tune:
        return {}
    grids: dict[Any, Any]
    if isinstance(tune, Mapping) and tune.keys() <= set(names):
        grids = dict(tune)
    else:
        grids = dict.fromkeys(names, tune)
    found = {}
    for name, grid in grids.items():
        if name not in learners:
            raise InputError(
                "CellRegression has nothing to tune. Give tune= by model, as in {'forest': {...}}."
            )
        found[name] = _expanded(grid)
        if isinstance(learner := learners[name], Estimator):
            for parameters in found[name]:
                _require_known(learner, parameters)
    return found


def _expanded(grids: Grids) -> list[Parameters]:
    found: list[Parameters] = []
    for grid in grids if isinstance(grids, list | tuple) else [grids]:
        if not isinstance(grid, Mapping) or not all(
            isinstance(values, list | tuple | range | np.ndarray) and len(values)
            for values in grid.values()
        ):
            raise InputError(
                "tune= takes lists of values, as in {'alpha': [0.1, 1]}, or such dicts by the "
                f"names of the models, not {grid!r}."
            )
        found += [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return found


def _require_known(learner: Estimator, parameters: Parameters) -> None:
    try:
        learner.configured(parameters)
    except (ValueError, AttributeError) as error:
        known = learner.model.get_params()
        name = next((name for name in parameters if name not in known), "")
        nested = [key for key in known if key.endswith(f"__{name}")]
        raise InputError(
            f"tune= names {name!r}, which {type(learner.model).__name__} lacks: it has "
            f"{examples(known, 12)}."
            + (f" Did you mean {nested[0]!r}?" if nested else did_you_mean(name, known))
        ) from error


def find_scorer(scoring: str | Scorer | None) -> Scorer | None:
    if scoring is None or callable(scoring):
        return scoring
    from sklearn.metrics import get_scorer, get_scorer_names

    if scoring not in get_scorer_names():
        raise InputError(
            f"scoring={scoring!r} is none of scikit-learn's scorers, such as "
            "'neg_mean_absolute_error' or 'roc_auc'." + did_you_mean(scoring, get_scorer_names())
        )
    return get_scorer(scoring)


def pooled_score(
    scorer: Scorer | None, inputs: Inputs, rows: Numbers, parts: list[Prediction]
) -> float:
    """One score of all inner predictions; higher is better. By default -MSE, or accuracy."""
    encoded = np.concatenate([part.encoded for part in parts])
    target, weights = inputs.target, inputs.weights.of_scores
    made = ~np.isnan(encoded) & (True if weights is None else weights[rows] > 0)
    if not made.any():
        return np.nan
    obs, pred = target.values[rows[made]], encoded[made]
    if target.is_classes:
        pred = target.labels[pred.astype(np.intp)]
    weights = None if weights is None else weights[rows[made]]
    if scorer is None:
        gains = obs == pred if target.is_classes else -((obs - pred) ** 2)
        return float(np.average(gains, weights=weights))
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

    def predict(self: BaseEstimator, X: Array) -> Array:
        return pred

    def predict_proba(self: BaseEstimator, X: Array) -> NDArray[np.float64]:
        return np.concatenate(known)[made][:, np.argsort(target.labels)]

    # Scorers ask a model, so a stand-in answers with the pooled predictions.
    members: dict[str, Any] = {"predict": predict}
    if target.is_classes:
        members["classes_"] = np.sort(target.labels)
    if known := [part.probability for part in parts if part.probability is not None]:
        members["predict_proba"] = predict_proba
    kind = ClassifierMixin if target.is_classes else RegressorMixin
    pooled = type("PooledPredictions", (kind, BaseEstimator), members)
    score = partial(scorer, pooled(), np.empty((len(obs), 0)), obs)
    try:
        return float(score() if weights is None else score(sample_weight=weights))
    except TypeError as error:
        # Some scores, such as the largest error, have no use for cell areas.
        if "sample_weight" not in str(error) or inputs.weights.of_fits is not None:
            raise
        return float(score())


def as_array(chosen: NDArray[np.object_], filled: NDArray[np.bool_]) -> Array:
    """The chosen values of one parameter in a form that netCDF holds: numbers, or else text."""
    values = chosen[filled].tolist()
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        numbers = np.array(values).reshape(chosen.shape) if filled.all() else None
        return np.where(filled, chosen, np.nan).astype(float) if numbers is None else numbers
    text = np.full(chosen.shape, "", object)
    text[filled] = [str(value) for value in values]
    return text.astype(str)
