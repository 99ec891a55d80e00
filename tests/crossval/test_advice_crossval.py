"""Whoever follows the advice of a refused cross-validation gets the right predictions."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xassess as xa

rng = np.random.default_rng(0)
ROW = np.arange(36)
TABLE = pd.DataFrame({"a": rng.normal(size=36), "b": rng.normal(size=36), "farm": ROW % 3})
TABLE["z"] = TABLE.a + rng.normal(size=36)
NEW = pd.DataFrame(rng.normal(size=(5, 2)), columns=["a", "b"])
FARMS, ALPHAS = xa.Groups("farm"), [0.1, 10, 1000]
SOIL = np.array(["clay", "sand"])[ROW // 3 % 2]


def refused(phrase):
    return pytest.raises(xa.InputError, match=phrase)


def validate(data=TABLE, model=None, **options):
    options = {"target": "z", "features": ["a", "b"], "folds": FARMS} | options
    return xa.cross_validate(data, Ridge() if model is None else model, **options)


def by_sklearn(table=TABLE, model=None, features=("a", "b"), **options):
    """Each farm's rows, predicted from the other farms."""
    model, cv = model or Ridge(), LeaveOneGroupOut()
    X = table[list(features)]
    return cross_val_predict(model, X, table.z, groups=table.farm, cv=cv, **options)


def tuned_by_sklearn(loss=sk.mean_squared_error):
    """The same, with the alpha that does best between those other farms."""
    pred = np.empty(36)
    for farm in range(3):
        train = TABLE[TABLE.farm != farm]
        alpha = min(ALPHAS, key=lambda alpha: loss(train.z, by_sklearn(train, Ridge(alpha))))
        pred[TABLE.farm == farm] = by_sklearn(model=Ridge(alpha))[TABLE.farm == farm]
    return pred


def farm_means(table=TABLE):
    return [table.z[table.farm != farm].mean() for farm in table.farm]


# Features


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"features": None}, "list the predictors' names"),
        ({"features": ["a", "b", "a"]}, "Remove one"),
        ({"features": ["a", "b", "z"]}, "holds the target"),
        ({"target": TABLE.z}, "name of a variable"),
        ({"model": Ridge}, r"Ridge\(\)"),
        ({"model": {}}, "at least one entry"),
        ({"model": "ridge"}, "scikit-learn estimator"),
        ({"folds": 3}, "takes a splitter"),
        ({"inner": FARMS}, "leave them out"),
    ],
)
def test_a_slip_in_one_argument(options, phrase):
    with refused(phrase):
        validate(**options)
    assert_allclose(validate(model=Ridge(), features=["a", "b"]).pred, by_sklearn())


def test_bands_become_features():
    bands = xr.DataArray(TABLE, dims=("row", "band"))
    with refused(r"to_dataset\('band'\)"):
        validate(bands)
    assert_allclose(validate(bands.to_dataset("band")).pred, by_sklearn())


def test_a_feature_with_a_dim_of_its_own():
    ds = TABLE[["farm", "z"]].to_xarray()
    ds["clay"] = xr.DataArray(TABLE[["a", "b"]], dims=("index", "depth"))
    with refused(r"Select along it.*to_dataset\('depth'\)"):
        validate(ds, features=["clay"])
    assert_allclose(validate(ds.sel(depth="a"), features=["clay"]).pred, by_sklearn(features="a"))
    assert_allclose(validate(ds.merge(ds.clay.to_dataset("depth"))).pred, by_sklearn())


def test_a_raster_is_read_at_the_points():
    cells = {"latitude": range(6), "longitude": range(6)}
    raster = xr.DataArray(TABLE.a.values.reshape(6, 6), cells)
    points = TABLE.to_xarray().assign_coords(lon=("index", ROW % 6), lat=("index", ROW // 6))
    with refused("xa.sample"):
        validate(points.assign(a=raster))
    assert_allclose(validate(points.assign(a=xa.sample(raster, points))).pred, by_sklearn())


def test_text_gets_an_encoder_and_gaps_an_imputer():
    table = TABLE.assign(soil=SOIL, a=TABLE.a.where(ROW > 2))
    for feature, step, phrase in [
        ("soil", OneHotEncoder(sparse_output=False), "an encoder in a Pipeline"),
        ("a", SimpleImputer(), "an imputer in a Pipeline"),
    ]:
        with refused(phrase):
            validate(table, features=[feature])
        model = make_pipeline(step, Ridge())
        found = validate(table, model, features=[feature]).pred
        assert_allclose(found, by_sklearn(table, model, [feature]))


def test_cell_regression_is_given_numbers():
    table = TABLE.assign(a=pd.date_range("2020", periods=36), b=SOIL)
    days, sand = (table.a - table.a[0]).dt.days, 1 * (table.b == "sand")
    for partly in (table.assign(a=days), table.assign(b=sand)):
        with refused("takes numbers"):
            validate(partly, xa.CellRegression())
    table = table.assign(a=days, b=sand)
    assert_allclose(
        validate(table, xa.CellRegression()).pred, by_sklearn(table, LinearRegression())
    )


# The target


def test_a_dim_called_obs_is_renamed():
    ds = TABLE.to_xarray().rename(index="obs")
    with refused(r"ds.rename\(obs='sample'\)"):
        validate(ds)
    assert_allclose(validate(ds.rename(obs="sample")).pred, by_sklearn())


def test_durations_are_converted():
    table = TABLE.assign(z=pd.to_timedelta(TABLE.z, "D"))
    with refused("Convert it"):
        validate(table)
    assert_allclose(validate(table.assign(z=table.z / pd.Timedelta("1D"))).pred, by_sklearn())


def test_infinity_is_made_missing():
    table = TABLE.assign(z=TABLE.z.where(ROW > 0, -np.inf))
    with refused("holds infinity"):
        validate(table)
    found = validate(table.assign(z=table.z.where(np.isfinite(table.z)))).pred
    assert_allclose(found, np.r_[np.nan, by_sklearn(TABLE[1:])])


def test_text_takes_a_classifier_or_becomes_numbers():
    text = TABLE.assign(z=np.where(TABLE.z > 0, "1", "0"))
    with refused("Use a classifier, or convert"):
        validate(text)
    model = LogisticRegression()
    assert_array_equal(validate(text, model).pred, by_sklearn(text, model))
    numbers = text.assign(z=pd.to_numeric(text.z))
    assert_allclose(validate(numbers).pred, by_sklearn(numbers))


def test_classifiers_and_regressors_each_get_their_own_target_and_call():
    classes, model = TABLE.assign(z=TABLE.z > 0), LogisticRegression()
    with refused("Use a regressor, or make classes"):
        validate(TABLE, model)
    with refused("two calls"):
        validate(classes, {"logistic": model, "ridge": Ridge()})
    assert_array_equal(validate(classes, model).pred, by_sklearn(classes, model))
    assert_allclose(validate(classes, Ridge()).pred, by_sklearn(classes))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_very_many_classes_take_a_regressor():
    table = pd.concat([TABLE] * 30, ignore_index=True).assign(z=np.arange(1080))
    with refused("1,080 classes"):
        validate(table, DummyClassifier())
    assert_allclose(validate(table, Ridge()).pred, by_sklearn(table))


def test_probabilities_are_found_beside_the_predicted_classes():
    table, model = TABLE.assign(z=np.where(TABLE.z > 0, "wet", "dry")), LogisticRegression()
    cv = validate(table, model)
    with refused("use cv.assess"):
        xa.assess(cv.pred, obs=cv.obs).brier()
    wet = by_sklearn(table, model, method="predict_proba")[:, 1]
    assert cv.assess.brier() == approx(sk.brier_score_loss(table.z == "wet", wet))


# Models of one's own


def test_a_function_returns_a_data_array_like_the_target():
    with refused("Return a DataArray"):
        validate(model=lambda train, test: [train.z.mean()] * 2)
    found = validate(model=lambda train, test: xr.full_like(test.z, train.z.mean())).pred
    assert_allclose(found, farm_means())


def test_a_function_predicts_numbers_for_a_float_target():
    def mean(train, test):
        return train.z.mean()

    table = TABLE.assign(z=TABLE.z > 0)
    with refused("a plain float"):
        validate(table, mean)
    assert_allclose(validate(table.astype({"z": float}), mean).pred, farm_means(table))


def test_an_estimator_derives_from_scikit_learns_classes():
    class Largest:
        def fit(self, X, y):
            self.largest_ = y.max()
            return self

        def predict(self, X):
            return np.full(len(X), self.largest_)

        def get_params(self, deep=True):
            return {}

    class Regressor(Largest, RegressorMixin, BaseEstimator):
        pass

    class Classifier(Largest, ClassifierMixin, BaseEstimator):
        pass

    table = TABLE.assign(z=TABLE.farm)
    with refused("RegressorMixin or ClassifierMixin"):
        validate(table, Largest())
    assert validate(table, Regressor()).assess.bias() == approx((2 + 1 - 1) / 3)
    assert_array_equal(validate(table, Classifier()).pred, np.where(table.farm == 2, 1, 2))


# Folds


def test_folds_are_built_on_the_target():
    table = TABLE.assign(date=pd.date_range("2020", periods=36))
    for known, phrase in [(ROW >= 18, "no training row"), (ROW < 18, "test no row")]:
        data = table.assign(z=table.z.where(known))
        with refused(f"{phrase}.*the splitter itself"):
            validate(data, folds=xa.Forward(1).split(data))
        train, test = data[known][:9], data[known][9:]
        expected = Ridge().fit(train[["a", "b"]], train.z).predict(test[["a", "b"]])
        assert_allclose(validate(data, folds=xa.Forward(1)).pred[test.index], expected)


def test_folds_split_only_dims_of_the_target():
    ds = TABLE.to_xarray().assign(rain=("time", np.ones(4)))
    with refused("only dims that it has"):
        validate(ds, folds=xa.TimeBlocks(2).split(ds))
    assert_allclose(validate(ds, folds=FARMS.split(ds)).pred, by_sklearn())


def test_strategies_or_repeats_or_single_folds_are_drawn(figures):
    cv = validate()
    with refused("`strategy` or a `repeat`"):
        cv.assess.plot.strategies("bias")
    errors = by_sklearn() - TABLE.z
    drawn = cv.assess.plot.series("bias", along="fold").lines[0].get_ydata()
    assert_allclose(drawn, errors.groupby(TABLE.farm).mean())
    for folds in ({"one": FARMS, "other": FARMS}, xa.Groups("farm", 3, repeats=2)):
        drawn = validate(folds=folds).assess.plot.strategies("bias").lines[0].get_ydata()
        assert_allclose(drawn, [errors.mean()] * 2)


# Tuning


def test_tuning_is_given_lists_by_name():
    for options, phrase in [
        ({"inner": FARMS}, "Give tune= too"),
        ({"tune": {"alpha": 10}}, "lists of values"),
        ({"tune": {"alpah": ALPHAS}}, "Did you mean 'alpha'"),
        ({"tune": {"alpha": ALPHAS}, "inner": 2}, "inner= takes a splitter"),
    ]:
        with refused(phrase):
            validate(**options)
    assert_allclose(validate(tune={"alpha": ALPHAS}, inner=FARMS).pred, tuned_by_sklearn())
    with refused("Did you mean 'ridge__alpha'"):
        validate(model=make_pipeline(Ridge()), tune={"alpha": ALPHAS})
    found = validate(model=make_pipeline(Ridge()), tune={"ridge__alpha": ALPHAS}).pred
    assert_allclose(found, tuned_by_sklearn())


def test_tuning_is_given_by_model():
    models = {"ridge": Ridge(), "cells": xa.CellRegression()}
    with refused("Give tune= by model"):
        validate(model=models, tune={"alpha": ALPHAS})
    found = validate(model=models, tune={"ridge": {"alpha": ALPHAS}}).pred
    assert_allclose(found, [tuned_by_sklearn(), by_sklearn(model=LinearRegression())])


def test_another_scoring():
    for scoring, phrase in [
        ("mean_absolute_error", "Did you mean 'neg_mean_absolute_error'"),
        (lambda model, X, y: np.nan, "another scoring="),
    ]:
        with refused(phrase):
            validate(tune={"alpha": ALPHAS}, scoring=scoring)
    found = validate(tune={"alpha": ALPHAS}, scoring="neg_mean_absolute_error").pred
    assert_allclose(found, tuned_by_sklearn(sk.mean_absolute_error))


def test_another_inner_splitter():
    table = TABLE.assign(date=pd.date_range("2020", periods=3)[TABLE.farm])
    stored = xa.Folds.from_dataset(FARMS.split(table).to_dataset())
    found = validate(table, tune={"alpha": ALPHAS}, folds=stored).pred
    assert_allclose(found, tuned_by_sklearn())
    for options, phrase in [
        ({"inner": xa.TimeBlocks(2, "YS")}, "another splitter as inner="),
        ({"inner": xa.TimeBlocks(2, buffer="5D")}, "smaller buffer or gap"),
    ]:
        with refused(phrase):
            validate(table, tune={"alpha": ALPHAS}, **options)
        options |= {"inner": xa.TimeBlocks(2, buffer="12h")}
        found = validate(table, tune={"alpha": ALPHAS}, **options).pred
        assert_allclose(found, tuned_by_sklearn())


def test_too_many_fits_become_fewer():
    def shifted(train, test, shift):
        return train.z.mean() + shift

    with refused("fewer values in tune="):
        validate(model=shifted, tune={"shift": range(30_000)}, inner=xa.LeaveOneOut())
    for inner in (xa.LeaveOneOut(), xa.KFold(5)):
        found = validate(model=shifted, tune={"shift": [0, 9]}, inner=inner).pred
        assert_allclose(found, farm_means())


def test_too_many_folds_become_fewer():
    table = pd.concat([TABLE] * 30, ignore_index=True)
    with refused("fewer folds= or repeats="):
        validate(table, folds=xa.KFold(1000, repeats=2001))
    cv = validate(table, folds=xa.KFold(3))
    assert_allclose(cv.pred, by_sklearn(table.assign(farm=cv.fold)))


# Prediction intervals


def test_intervals_take_a_regressor_and_a_level_that_the_rows_can_give():
    def intervals(model, level):
        options = {"target": "z", "features": ["a", "b"], "new": NEW, "n_resamples": 50}
        return xa.prediction_intervals(TABLE, model, level=level, **options)

    for model, level, phrase in [
        (xa.CellRegression(), 0.9, "a Pipeline that ends in one"),
        (LinearRegression(), 90, "such as 0.9"),
        (LinearRegression(), 0.99, "a lower level"),
    ]:
        with refused(phrase):
            intervals(model, level)
    found = intervals(make_pipeline(StandardScaler(), LinearRegression()), 0.9)
    fitted = LinearRegression().fit(TABLE[["a", "b"]], TABLE.z)
    noise = np.std(TABLE.z - fitted.predict(TABLE[["a", "b"]]), ddof=3)
    assert_allclose(found.pred, fitted.predict(NEW), atol=noise / 4)
    assert_allclose(found.se, noise, rtol=0.25)
    with refused("`quantiles` of prediction_intervals"):
        xa.assess(found.pred, obs=found.pred).pinball()
    obs = found.pred + xr.DataArray([0, 0, 0, 9, -9], dims=found.pred.dims)
    assert xa.assess(found.quantiles, obs=obs).coverage() == approx(3 / 5)


# Applicability


def dissimilarity(train, new, trained_on=slice(None)):
    train, new = ((side - train.mean()) / train.std() for side in (train, new))
    return cdist(new, train[trained_on]).min(axis=1) / pdist(train).mean()


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        (np.nan, "Drop the emptiest"),
        (1.0, "the same in all training rows"),
        (np.arange(1080).astype(str), "1,000 categories"),
    ],
)
def test_a_useless_feature_is_removed(values, phrase):
    train = pd.concat([TABLE] * 30, ignore_index=True).assign(c=values)
    new = NEW.assign(c=train.c[0])
    with refused(phrase):
        xa.applicability(train, new, features=["a", "b", "c"])
    found = xa.applicability(train, new, features=["a", "b"]).dissimilarity
    assert_allclose(found, dissimilarity(train[["a", "b"]], NEW))


def test_negative_importances_are_set_to_0():
    with refused("negative importances to 0"):
        xa.applicability(TABLE, NEW, features=["a", "b"], weights=[2, -0.1])
    found = xa.applicability(TABLE, NEW, features=["a", "b"], weights=[2, 0]).dissimilarity
    assert_allclose(found, dissimilarity(TABLE[["a"]], NEW[["a"]]))


def test_a_feature_is_converted_to_the_units_of_the_training_data():
    train, new = TABLE.to_xarray(), NEW.to_xarray()
    train["a"].attrs["units"] = "m"
    new["a"] = (new.a / 1000).assign_attrs(units="km")
    with refused("Convert one"):
        xa.applicability(train, new, features=["a", "b"])
    new["a"] = (new.a * 1000).assign_attrs(units="m")
    found = xa.applicability(train, new, features=["a", "b"]).dissimilarity
    assert_allclose(found, dissimilarity(TABLE[["a", "b"]], NEW))


def test_a_feature_is_text_on_both_sides_or_on_neither():
    train, new = TABLE[["a", "farm"]], NEW[["a"]].assign(farm=[0, 1, 2, 0, 1])
    text = [side.astype({"farm": str}) for side in (train, new)]
    for mixed in [(text[0], new), (train, text[1])]:
        with refused("Convert one"):
            xa.applicability(*mixed, features=["a", "farm"])
    for sides in (text, (train, new)):
        found = xa.applicability(*sides, features=["a", "farm"]).dissimilarity
        assert_allclose(found, dissimilarity(*(pd.get_dummies(s, dtype=float) for s in sides)))


def whisker(train, groups):
    own = [dissimilarity(train, train[i : i + 1], groups != groups[i])[0] for i in range(36)]
    lower, upper = np.quantile(own, [0.25, 0.75])
    return min(upper + 1.5 * (upper - lower), max(own))


def test_the_response_says_which_rows_the_folds_split():
    ds = TABLE.to_xarray()
    ds["z"] = ds.z.expand_dims(time=3).where(ds.farm == xr.DataArray([0, 1, 2], dims="time"))
    options = {"features": ["a", "b"], "folds": xa.TimeBlocks(3)}
    with refused("with target="):
        xa.applicability(ds, NEW, **options)
    found = xa.applicability(ds, NEW, target="z", **options).threshold
    assert found == approx(whisker(TABLE[["a", "b"]], ROW % 3))


def test_folds_are_built_on_the_rows_that_have_all_features():
    gappy = pd.concat([TABLE, TABLE.assign(a=np.nan)], ignore_index=True)
    gappy["date"] = pd.date_range("2020", periods=72)
    with refused("Build new folds"):
        xa.applicability(gappy, NEW, features=["a", "b"], folds=xa.Forward(1).split(gappy))
    with refused("Folds or a splitter"):
        xa.applicability(gappy, NEW, features=["a", "b"], folds=3)
    found = xa.applicability(gappy, NEW, features=["a", "b"], folds=FARMS.split(gappy)).threshold
    assert found == approx(whisker(TABLE[["a", "b"]], ROW % 3))
