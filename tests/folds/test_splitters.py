import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import xassess as xa


def table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 1000, (2, n))
    columns = {"x": x, "y": y, "z": rng.normal(size=n), "soil": rng.choice(list("aab"), n)}
    return xr.Dataset({name: ("row", values) for name, values in columns.items()})


def stations():
    coords = {"station": list("abcdef"), "time": pd.date_range("2020", periods=24, freq="MS")}
    return xr.DataArray(np.arange(144.0).reshape(6, 24), coords, name="q").to_dataset()


@given(st.integers(0, 99), st.integers(2, 7))
def test_kfold_deals_valid_samples_and_classes_evenly(seed, k):
    ds = table(seed=seed)
    ds["z"] = ds.z.where(ds.z > -1)
    labels = ds.assess.folds(xa.KFold(k, "soil", seed=seed, repeats=2), target="z").labels
    assert ((labels < 0) == ds.z.isnull()).all()
    assert (labels[0] != labels[1]).any()
    for members in (ds.z.notnull(), ds.z.notnull() & (ds.soil == "b")):
        assert np.ptp(np.bincount(labels[0][members], minlength=k)) <= 1


def test_a_hold_out_has_its_size_its_strata_and_a_warning():
    ds = table(400)
    assert ds.assess.folds(xa.HoldOut()).test.sum() == 80
    test = ds.assess.folds(xa.HoldOut(n=100, stratify="soil", repeats=9)).test[0]
    assert (abs((test & (ds.soil == "b")).sum("row") - (ds.soil == "b").sum() / 4) < 1).all()
    with pytest.warns(UserWarning, match="only 29 samples"):
        assert "under 30" in repr(ds.assess.folds(xa.HoldOut(n=29)))


def test_the_chance_to_be_held_out_follows_the_weights():
    ds = table(100).assign(w=("row", [0] * 10 + [1] * 40 + [2] * 48 + [999] * 2))
    test = ds.assess.folds(xa.HoldOut(n=36, weights="w", repeats=500)).test[0]
    assert (test.sum("row") == 36).all()
    np.testing.assert_allclose(test.mean("repeat").groupby(ds.w).mean(), [0, 0.25, 0.5, 1], 0.02)


def test_out_of_bag_repeats_its_draws_also_from_a_file(tmp_path):
    ds = table()
    folds = ds.assess.folds(xa.OutOfBag(30))
    folds.to_dataset().to_netcdf(tmp_path / "folds.nc")
    again = xa.Folds.from_dataset(xr.load_dataset(tmp_path / "folds.nc"))
    for (train, test), (stored, _) in zip(folds.apply(ds), again.apply(ds), strict=True):
        assert train.sizes["row"] == 60
        assert set(test.z.values) == set(ds.z.values) - set(train.z.values)
        xr.testing.assert_identical(train, stored)
    assert float(folds.test.mean()) == pytest.approx(np.exp(-1), abs=0.02)


def test_groups_stay_whole_and_those_without_a_label_are_unused():
    ds = stations()
    years = ds.assess.folds(xa.Groups("time.year"))
    np.testing.assert_array_equal(years.labels, ds.time.dt.year - 2020)
    basin = xr.DataArray(["n", "n", "s", "", "s", "w"], {"station": list("abcdef")})
    folds = ds.assess.folds(xa.Groups(basin[::-1]))
    assert folds.labels.values.tolist() == [0, 0, 1, -1, 1, 2]
    assert not folds.train.sel(station="d").any()


@given(st.integers(0, 3), st.sampled_from([None, 1, 5]))
def test_forward_equals_sklearn(gap, window):
    folds = stations().assess.folds(xa.Forward(3, gap, window))
    expected = TimeSeriesSplit(3, gap=gap, max_train_size=window).split(np.zeros(24))
    for ours, theirs in zip(folds.to_sklearn(), expected, strict=True):
        assert [own.tolist() for own in ours] == [own.tolist() for own in theirs]


def test_forward_by_calendar_and_by_valid_time():
    ds = stations()
    folds = ds.assess.folds(xa.Forward(1, gap="2MS", window="6MS", block="YS"))
    assert np.flatnonzero(folds.train).tolist() == [4, 5, 6, 7, 8, 9]
    lead = pd.to_timedelta([0, 70], "D")
    forecasts = ds.rename(time="init").expand_dims(lead=lead)
    assert np.flatnonzero(forecasts.assess.folds(xa.Forward(1)).train).max() == 9


def test_crossed_trains_on_neither_the_places_nor_the_times_that_it_tests():
    ds = stations()
    folds = ds.assess.folds(
        xa.Crossed(xa.Groups("station", 3, repeats=2), xa.TimeBlocks(2, buffer=1))
    )
    assert (folds.test.sum("fold") == 1).all()
    times = folds.test.any("station").astype(int).rolling(time=3, center=True, min_periods=1).max()
    assert (folds.train == (~folds.test.any("time") & (times == 0))).all()


@given(st.integers(0, 99))
def test_a_buffer_around_each_place_is_exact(seed):
    ds = table(30, seed).isel(row=[0, *range(30)])
    folds = ds.assess.folds(xa.LeaveOneOut("200 m"))
    places = np.c_[ds.x, ds.y]
    np.testing.assert_array_equal(folds.train, cdist(places[1:], places) > 200)
    assert folds.labels.values.tolist() == [0, *range(30)]


def test_leaving_one_out_along_a_dim_in_time_and_among_many():
    assert stations().assess.folds(xa.LeaveOneOut(dim="station")).test.shape == (6, 6)
    assert stations().assess.folds(xa.LeaveOneOut(2)).train[5].sum() == 19
    folds = table(100_000).assess.folds(xa.LeaveOneOut())
    assert folds.to_dataset().nbytes < 5e6
    assert np.flatnonzero(~folds.train[777].values).tolist() == [777]


def test_clusters_are_nearest_to_their_own_centre_across_the_date_line():
    ds = table(200)
    labels, places = ds.assess.folds(xa.Clusters(4)).labels.values, np.c_[ds.x, ds.y]
    centres = [places[labels == k].mean(axis=0) for k in range(4)]
    np.testing.assert_array_equal(cdist(places, centres).argmin(axis=1), labels)
    globe = pd.DataFrame({"lon": [179.0, -179, 1, -1], "lat": [0.0] * 4})
    a, b, c, d = xa.Clusters(2).split(globe).labels.values
    assert a == b != c == d


@pytest.mark.parametrize("recipe", [xa.KFold(3), xa.OutOfBag(3), xa.Groups("soil"), xa.Clusters(3)])
def test_grid_search_takes_them(recipe):
    ds = table()
    folds = ds.assess.folds(recipe)
    search = GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=folds.to_sklearn(like=ds.z))
    assert search.fit(np.c_[ds.x], ds.z).n_splits_ == len(folds)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xa.KFold(61), "60 valid samples"),
        (lambda: xa.KFold(dim="soil"), "Groups"),
        (lambda: xa.KFold(stratify="sol"), "Did you mean 'soil'"),
        (lambda: xa.KFold(repeats=10**8), "repeats="),
        (lambda: xa.HoldOut(30), "n="),
        (lambda: xa.HoldOut(n=60), "none to train"),
        (lambda: xa.HoldOut(weights="z"), "negative"),
        (lambda: xa.Groups("soil", 3), "2 group"),
        (lambda: xa.LeaveOneOut("2 km"), "smaller buffer"),
        (lambda: xa.Forward(60, dim="row"), "fewer folds"),
        (lambda: xa.Crossed(xa.OutOfBag(2), xa.KFold()), "cannot be crossed"),
        (lambda: xa.KNNDM(5), "area="),
        (lambda: xa.Clusters(2000), "n_folds="),
    ],
)
def test_bad_recipes_name_the_cause(make, message):
    with pytest.raises(xa.InputError, match=message):
        table().assess.folds(make())
