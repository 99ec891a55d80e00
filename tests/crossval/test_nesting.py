"""Inner folds, weights, labels and seeds reach every part of an estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import xassess as xa

RNG = np.random.default_rng(0)
FARM = RNG.permutation(np.arange(96) % 6)
TABLE = pd.DataFrame({"farm": FARM, "a": RNG.normal(size=96), "b": RNG.normal(size=6)[FARM]})
TABLE["z"] = np.exp(TABLE.a / 2 + RNG.normal(size=6)[FARM] + RNG.normal(0, 0.1, 96))
TABLE["w"] = RNG.gamma(1, size=96)
TABLE["date"] = pd.date_range("2020", periods=96)
TASK = {"target": "z", "features": ["a", "b"], "folds": xa.Groups("farm"), "progress": False}
DEPTHS = {"max_depth": [1, 2, 8]}
TREE = DecisionTreeRegressor(random_state=0)


def by_hand(fit):
    pred = np.empty(len(TABLE))
    for farm in range(6):
        train = TABLE[farm != FARM]
        pred[farm == FARM] = fit(train).predict(TABLE.loc[farm == FARM, ["a", "b"]])
    return pred


@pytest.mark.parametrize("stored", [False, True])
def test_a_search_is_tuned_on_whole_farms(stored):
    def search(train):
        grid = GridSearchCV(TREE, DEPTHS, cv=LeaveOneGroupOut())
        return grid.fit(train[["a", "b"]], train.z, groups=train.farm)

    folds = xa.Groups("farm").split(TABLE)
    folds = xa.Folds.from_dataset(folds.to_dataset()) if stored else folds
    cv = xa.cross_validate(TABLE, GridSearchCV(TREE, DEPTHS), **TASK | {"folds": folds})
    assert_allclose(cv.pred, by_hand(search))
    on_rows = xa.cross_validate(TABLE, GridSearchCV(TREE, DEPTHS, cv=KFold(5)), **TASK)
    assert not np.allclose(on_rows.pred, cv.pred)


class NewFarmsOnly(RegressorMixin, BaseEstimator):
    """Feature b names the farm. It fails if asked about one that it has seen."""

    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, X, y, sample_weight=None):
        self.seen_, self.mean_ = np.asarray(X)[:, -1], np.average(y, weights=sample_weight)
        return self

    def predict(self, X):
        assert not np.isin(np.asarray(X)[:, -1], self.seen_).any()
        return np.full(len(X), self.mean_ + self.shift)


def search(model=None, name="shift", **options):
    return GridSearchCV(model or NewFarmsOnly(), {name: [0, 1]}, error_score="raise", **options)


def stack(model):
    return StackingRegressor([("first", model)])


NESTED = {
    "after a scaler": make_pipeline(StandardScaler(), search()),
    "put in by a grid": GridSearchCV(
        Pipeline([("m", Ridge())]), {"m": [search()]}, error_score="raise"
    ),
    "in a stack": stack(search()),
    "around a stack": search(stack(NewFarmsOnly()), "first__shift"),
    "on logarithms": stack(
        TransformedTargetRegressor(
            make_pipeline(StandardScaler(), search()), func=np.log, inverse_func=np.exp
        )
    ),
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", NESTED)
def test_no_inner_fit_meets_its_own_farms(name, weights):
    task = TASK | {"folds": xa.Groups("farm", 3), "weights": weights}
    assert xa.cross_validate(TABLE, NESTED[name], **task).pred.notnull().all()
    with pytest.raises(xa.InputError, match="AssertionError"):
        xa.cross_validate(TABLE, NESTED[name], **task, inner=xa.KFold(3))


def test_an_estimator_may_name_its_own_splitter():
    task = TASK | {"folds": xa.Groups("farm", 2), "inner": xa.KFold(3)}
    assert xa.cross_validate(TABLE, search(cv=xa.Groups("farm")), **task).pred.all()


@pytest.mark.parametrize(
    "folds", [xa.Forward(3), xa.HoldOut(), xa.OutOfBag(2), xa.KFold(3, repeats=2)]
)
@pytest.mark.parametrize("stored", [False, True])
def test_a_stack_gets_a_partition(folds, stored):
    folds = folds.split(TABLE)
    inner = xa.KFold(3) if stored and folds.n_folds == 1 else None
    if stored and "Forward" in folds.description:
        inner = xa.Forward(2)  # its first fold has no earlier one to lend
    folds = xa.Folds.from_dataset(folds.to_dataset()) if stored else folds
    cv = xa.cross_validate(TABLE, stack(Ridge()), **TASK | {"folds": folds}, inner=inner)
    assert (cv.pred.notnull() == (cv.fold >= 0)).all()


POISONED = {
    "selector": make_pipeline(
        StandardScaler(),
        SequentialFeatureSelector(Ridge(), n_features_to_select=1),
        LassoCV(alphas=3),
    ),
    "elimination": RFECV(Ridge()),
    "stack": stack(GridSearchCV(TREE, {"max_depth": [1, 8]})),
    "calibrated": CalibratedClassifierCV(LogisticRegression(), ensemble=False),
    "stack of classifiers": StackingClassifier([("first", LogisticRegression())]),
}


@pytest.mark.parametrize("name", POISONED)
def test_poisoned_test_targets_change_nothing(name):
    table = (
        TABLE.assign(z=TABLE.a + np.log(TABLE.w) > 0) if is_classifier(POISONED[name]) else TABLE
    )
    task = TASK | {"folds": xa.Groups("farm", 3), "weights": "w"}
    clean = xa.cross_validate(table, POISONED[name], **task)
    is_tested = clean.fold.values == 0
    poison = ~table.z if table.z.dtype == bool else 1e6 * table.a
    poisoned = table.assign(z=table.z.mask(is_tested, poison))
    found = xa.cross_validate(poisoned, POISONED[name], **task)
    for variable in {"pred", "probability"} & set(clean):
        assert_allclose(found[variable][is_tested], clean[variable][is_tested])
    assert not np.allclose(found.pred, clean.pred)


def test_a_fitted_search_is_stored_without_the_data():
    fitted = xa.fit(TABLE.assign(secret="a farmer's name"), GridSearchCV(TREE, DEPTHS), **TASK)
    stored = pickle.dumps(fitted.estimator)
    assert b"farmer" not in stored and pickle.loads(stored).n_splits_ == 6
    assert fitted.estimator.fit(TABLE[["a", "b"]][:50], TABLE.z[:50]).n_splits_ == 5


@pytest.mark.parametrize("wrap", [lambda m: m, make_pipeline, TransformedTargetRegressor])
def test_weights_reach_fits_and_scores(wrap):
    cv = xa.cross_validate(TABLE, wrap(LinearRegression()), **TASK, weights="w")
    pred = by_hand(lambda t: LinearRegression().fit(t[["a", "b"]], t.z, sample_weight=t.w))
    assert_allclose(cv.pred, pred)
    assert cv.assess.mse() == pytest.approx(np.average((pred - TABLE.z) ** 2, weights=TABLE.w))
    assert cv.assess.weighted(None).mse() == pytest.approx(np.mean((pred - TABLE.z) ** 2))


def test_weights_need_a_model_that_takes_them():
    xa.cross_validate(
        TABLE,
        make_pipeline(StandardScaler(), AdaBoostRegressor(n_estimators=2)),
        **TASK,
        weights="w",
    )
    with pytest.raises(xa.InputError, match="KNeighborsRegressor cannot be fitted with weights"):
        xa.cross_validate(TABLE, make_pipeline(KNeighborsRegressor()), **TASK, weights="w")
    with pytest.raises(xa.InputError, match="not negative"):
        xa.cross_validate(TABLE, Ridge(), **TASK, weights="a")


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_tuning_on_a_grid_is_weighted_by_area(scoring):
    coords = {
        "time": pd.date_range("2020", periods=6),
        "lat": np.arange(5.0, 90, 10),
        "lon": [0, 9],
    }
    is_north = xr.DataArray(np.zeros((6, 9, 2)), coords).pipe(lambda z: z + (z.lat > 40))
    ds = xr.Dataset({"z": is_north, "a": 0 * is_north})
    task = {"target": "z", "features": ["a"], "folds": xa.TimeBlocks(3), "scoring": scoring}
    model, tune = DummyRegressor(strategy="constant"), {"constant": [0, 1]}
    assert (xa.cross_validate(ds, model, **task, tune=tune).chosen_constant == 0).all()
    by_rows = xa.cross_validate(ds, model, **task, tune=tune, weights=1 + ds.lat / 1e3)
    assert (by_rows.chosen_constant == 1).all()


def test_xgboost_takes_any_labels_also_where_a_fold_lacks_one():
    xgboost = pytest.importorskip("xgboost")
    table = TABLE.assign(z=np.where(FARM == 0, "bog", np.where(TABLE.a > 0, "oak", "pine")))
    model = xgboost.XGBClassifier(n_estimators=9, min_child_weight=0, n_jobs=1)
    for each in (model, GridSearchCV(make_pipeline(model), {"xgbclassifier__max_depth": [1, 2]})):
        cv = xa.cross_validate(table, each, **TASK | {"folds": xa.Groups("farm", 3)}, weights="w")
        assert (cv.pred == cv.obs)[(FARM != 0) & (cv.pred != "bog").values].mean() > 0.85
        assert (cv.probability.sel(label="bog")[FARM == 0] == 0).all()


def test_runs_repeat_and_the_model_stays_as_it_was():
    forest = RandomForestRegressor(2)
    first, second, other = (
        xa.cross_validate(TABLE, make_pipeline(forest), **TASK, seed=seed).pred
        for seed in (0, 0, 1)
    )
    assert first.equals(second) and not first.equals(other) and forest.random_state is None


def test_a_frozen_model_is_left_alone():
    fitted = RidgeCV().fit(TABLE[["a", "b"]], TABLE.w)
    forest = RandomForestRegressor(2).fit(TABLE[["a", "b"]], TABLE.w)
    for model in (fitted, forest):
        cv = xa.cross_validate(TABLE, make_pipeline(FrozenEstimator(model)), **TASK)
        assert_allclose(cv.pred, model.predict(TABLE[["a", "b"]]))
    assert forest.random_state is None and fitted.cv is None


def test_the_f_test_knows_the_number_of_features():
    a = xa.cross_validate(TABLE, Ridge(), **TASK).assess
    assert a.f_test().equals(a.f_test(n_predictors=2))
    assert not a.f_test().equals(a.f_test(n_predictors=1))
