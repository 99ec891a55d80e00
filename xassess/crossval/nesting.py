"""Inner folds for the searches, selectors and stacks inside an estimator.

scikit-learn tells a splitter nothing but X and y, which may be transformed and may be any inner
training part. So every part that is handed out is noted, and known again by its length and y.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from inspect import signature
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xassess.crossval.strategy import NO_INNER_FOLD, InnerFolds
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.partition import Numbers
from xassess.folds.splitter import Splitter

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Splits = list[tuple[Numbers, Numbers]]


def parts_of(model: "BaseEstimator") -> dict[str, Any]:
    """The model and each estimator inside it, by the prefix of its parameters.

    What a FrozenEstimator holds is left out: it is never fitted, and is still the user's object.
    """
    from sklearn.frozen import FrozenEstimator

    parts = {"": model} | {
        f"{name}__": part
        for name, part in model.get_params(deep=True).items()
        if hasattr(part, "get_params") and not isinstance(part, type)
    }
    frozen = tuple(prefix for prefix, part in parts.items() if isinstance(part, FrozenEstimator))
    return {prefix: part for prefix, part in parts.items() if not prefix.startswith(frozen)}


def all_parts(model: "BaseEstimator") -> list[Any]:
    """`parts_of`, and those of the estimators that a search's grid puts in their place."""
    found = list(parts_of(model).values())
    for part in found[:]:
        grids = getattr(part, "param_grid", None) or getattr(part, "param_distributions", ())
        for grid in [grids] if isinstance(grids, Mapping) else grids:
            listed = (values for values in grid.values() if isinstance(values, list | tuple))
            for value in chain.from_iterable(listed):
                found += all_parts(value) if hasattr(value, "get_params") else []
    return found


def _takes_inner_folds(part: Any) -> bool:
    import sklearn
    from sklearn.preprocessing import TargetEncoder

    cv, declared = getattr(part, "cv", None), signature(type(part)).parameters.get("cv")
    if isinstance(cv, Splitter):
        return True
    release = tuple(map(int, sklearn.__version__.split(".")[:2]))
    takes_only_a_number = isinstance(part, TargetEncoder) and release < (1, 9)
    if declared is None or takes_only_a_number or getattr(part, "store_cv_results", False):
        return False
    return isinstance(cv, int | None) and cv == declared.default


def parts_with_folds(model: "BaseEstimator") -> list[Any]:
    """Those whose `cv` is at its default, or one of our splitters."""
    return list(filter(_takes_inner_folds, all_parts(model)))


def _must_test_each_row_once(part: Any) -> bool:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import StackingClassifier, StackingRegressor
    from sklearn.preprocessing import TargetEncoder

    if isinstance(part, CalibratedClassifierCV):
        return part.ensemble is False
    return isinstance(part, StackingClassifier | StackingRegressor | TargetEncoder)


def _testing_each_once(splits: Splits, n_rows: int) -> Splits:
    """The first splits that share no test row, and one more for the rows that they leave."""
    kept, is_tested = [], np.zeros(n_rows, bool)
    for train, test in splits:
        if not is_tested[test].any():
            kept.append((train, test))
            is_tested[test] = True
    if not is_tested.all():
        kept.append((np.flatnonzero(is_tested), np.flatnonzero(~is_tested)))
    return kept


class _KnownParts:
    """The rows of one fit, and of every inner training part that was made of them."""

    def __init__(self, rows: Numbers, values: Array) -> None:
        self.whole, self._values = rows, values
        self._by_length: dict[int, dict[bytes, Numbers]] = defaultdict(dict)
        self.add(rows)

    def add(self, rows: Numbers) -> None:
        self._by_length[len(rows)][rows.tobytes()] = rows

    def find(self, n_rows: int, y: Any) -> Numbers | None:
        found = list(self._by_length[n_rows].values())
        if len(found) > 1 and y is not None:
            # Logarithms and codes of classes keep the order of the values.
            ranks = _ranks(np.asarray(y).reshape(n_rows, -1)[:, 0])
            found = [rows for rows in found if np.array_equal(_ranks(self._values[rows]), ranks)]
        return found[0] if found else None


def _ranks(values: Array) -> Array:
    return pd.factorize(values, sort=True)[0]


class EstimatorFolds:
    """What an estimator gets as its `cv`."""

    def __init__(self, inner: InnerFolds, known: _KnownParts, part: Any) -> None:
        self._each_once = _must_test_each_row_once(part)
        recipe = part.cv if isinstance(part.cv, Splitter) else inner.recipe
        if recipe is not None and recipe is not part.cv:
            recipe = recipe._for_estimators()
        if recipe is not None and self._each_once:
            recipe = recipe._testing_all()
        self._inner: InnerFolds | None = replace(inner, recipe=recipe)
        self._known, self._owner, self._recipe = known, type(part).__name__, repr(recipe or "folds")
        self._made: dict[bytes, Splits] = {}

    def __sklearn_clone__(self) -> "EstimatorFolds":
        return self

    def __repr__(self) -> str:
        return f"<inner {self._recipe}>"

    def forget_data(self) -> None:
        """So that a fitted model is stored and sent without the training data."""
        self._inner = None

    def _divide(self, inner: InnerFolds, rows: Numbers) -> Splits:
        splits = [(train, test) for train, test in inner.of(rows).rows.take(rows) if train.size]
        if not splits:
            raise InputError(f"{self._owner} {NO_INNER_FOLD}")
        splits = _testing_each_once(splits, len(rows)) if self._each_once else splits
        for train, _ in splits:
            self._known.add(rows[train])
        return splits

    def _splits(self, X: Any, y: Any) -> Splits:
        rows = self._known.whole if X is None else self._known.find(np.shape(X)[0], y)
        if rows is not None and rows.tobytes() not in self._made and self._inner is not None:
            self._made[rows.tobytes()] = self._divide(self._inner, rows)
        if rows is None or rows.tobytes() not in self._made:
            raise InputError(
                f"{self._owner} is fitted on rows whose places and times are not known, so it "
                "cannot get the inner folds. Leave cv= at its default in the estimators around "
                "it, or give it a splitter of scikit-learn's as its own cv=."
            )
        return self._made[rows.tobytes()]

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Numbers, Numbers]]:
        return iter(self._splits(X, y))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self._splits(X, y))


@contextmanager
def with_inner_folds(model: "BaseEstimator", inner: InnerFolds, rows: Numbers) -> Iterator[None]:
    """Lend each part its inner folds, while the model is fitted to these rows."""
    known = _KnownParts(rows, inner.outer.target.values)
    lent = [(part, part.cv, EstimatorFolds(inner, known, part)) for part in parts_with_folds(model)]
    for part, _, folds in lent:
        part.set_params(cv=folds)
    yield
    for part, own, folds in lent:
        part.set_params(cv=own)
        folds.forget_data()
