"""Estimators and functions behind one interface, and the search for their parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xassess.crossval.features import Floats, Target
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


class Prediction(NamedTuple):
    encoded: Floats
    # (row, label)
    probability: Floats | None = None


class Learner(ABC):
    @abstractmethod
    def predict(
        self,
        inputs: Inputs,
        parameters: Parameters,
        train: Numbers,
        test: Numbers,
        dims: tuple[Hashable, ...],
    ) -> Prediction:
        """Fit afresh on the `train` rows and predict `test`. `dims` are those that are split."""

    def advice(self, inputs: Inputs) -> str:
        """The likely fix, after a failure."""
        return ""


def is_estimator(model: Any) -> bool:
    has_methods = all(hasattr(model, name) for name in ("fit", "predict", "get_params"))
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
    # scikit-learn keeps its settings per thread, so tasks would not see the user's.
    settings: dict[str, Any] = field(default_factory=_settings)

    def configured(self, parameters: Parameters) -> "BaseEstimator":
        from sklearn.base import clone

        return clone(self.model).set_params(**clone(dict(parameters), safe=False))

    def context(self) -> AbstractContextManager[None]:
        from sklearn import config_context

        return config_context(**self.settings)

    def fit(self, inputs: Inputs, parameters: Parameters, train: Numbers) -> "BaseEstimator":
        model = self.configured(parameters)
        with self.context():
            model.fit(rows_at(inputs, train), inputs.target.values[train])
        return model

    def predict(
        self,
        inputs: Inputs,
        parameters: Parameters,
        train: Numbers,
        test: Numbers,
        dims: tuple[Hashable, ...],
    ) -> Prediction:
        model, target = self.fit(inputs, parameters, train), inputs.target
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

    def predict(
        self,
        inputs: Inputs,
        parameters: Parameters,
        train: Numbers,
        test: Numbers,
        dims: tuple[Hashable, ...],
    ) -> Prediction:
        assert inputs.dataset is not None
        ds, target = inputs.dataset, inputs.target
        trained, tested = _copies(target, train), _copies(target, test)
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
    scorer: Scorer | None, target: Target, rows: Numbers, parts: list[Prediction]
) -> float:
    """One score of all inner predictions; higher is better. By default -MSE, or accuracy."""
    encoded = np.concatenate([part.encoded for part in parts])
    made = ~np.isnan(encoded)
    if not made.any():
        return np.nan
    obs, pred = target.values[rows[made]], encoded[made]
    if target.is_classes:
        pred = target.labels[pred.astype(np.intp)]
    if scorer is None:
        return float(np.mean(obs == pred) if target.is_classes else -np.mean((obs - pred) ** 2))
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
    return float(scorer(pooled(), np.empty((len(obs), 0)), obs))


def as_array(chosen: NDArray[np.object_], filled: NDArray[np.bool_]) -> Array:
    """The chosen values of one parameter in a form that netCDF holds: numbers, or else text."""
    values = chosen[filled].tolist()
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        numbers = np.array(values).reshape(chosen.shape) if filled.all() else None
        return np.where(filled, chosen, np.nan).astype(float) if numbers is None else numbers
    text = np.full(chosen.shape, "", object)
    text[filled] = [str(value) for value in values]
    return text.astype(str)
