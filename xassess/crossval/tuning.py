"""The candidates of a search, and how their inner predictions are ranked."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xassess.crossval.learners import Estimator, Learner, Parameters, Prediction
from xassess.crossval.target import Target
from xassess.errors import InputError, did_you_mean, examples
from xassess.fields import Array
from xassess.folds.partition import Numbers

#: The values to try, by parameter.
Grid = Mapping[str, Sequence[Any] | Array]
#: One grid or several, for all models or by the name of the model.
Grids = Grid | Sequence[Grid] | Mapping[Any, Grid | Sequence[Grid]]
#: As in scikit-learn: ``scorer(model, X, y)``, where higher is better.
Scorer = Callable[..., float]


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
