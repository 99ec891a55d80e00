"""XGBoost's classifiers take only the classes 0, 1, 2 and so on. This lets them take any."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier

from xassess.crossval.nesting import parts_of
from xassess.fields import Array


class AnyLabels(ClassifierMixin, BaseEstimator):
    """It has the parameters and attributes of its `model`, so a search's grid still holds."""

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(self, model: Any) -> None:
        self.model = model

    def __getattr__(self, name: str) -> Any:
        if name == "model" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __sklearn_clone__(self) -> "AnyLabels":
        return AnyLabels(clone(self.model))

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()

    def __repr__(self) -> str:
        return f"AnyLabels({self.model!r})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.model.get_params(deep)

    def set_params(self, **parameters: Any) -> Self:
        self.model.set_params(**parameters)
        return self

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.model.fit(X, codes, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        return self.classes_.take(self.model.predict(X), mode="clip")

    def predict_proba(self, X: Any) -> Array:
        if len(self.classes_) == 1:
            return np.ones((np.shape(X)[0], 1))
        return self.model.predict_proba(X)


def taking_any_labels(model: BaseEstimator) -> BaseEstimator:
    """The model, with each of XGBoost's classifiers in it wrapped."""
    for prefix, part in parts_of(model).items():
        is_xgboost = any(kind.__module__.startswith("xgboost.") for kind in type(part).__mro__)
        if is_xgboost and is_classifier(part):
            if not prefix:
                return AnyLabels(part)
            model.set_params(**{prefix.removesuffix("__"): AnyLabels(part)})
    return model
