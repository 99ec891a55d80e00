import threading

import dask
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import xassess as xa

SQUARE = shapely.box(0, 0, 1000, 1000)
CALLS, LOCK = [], threading.Lock()


def table(n=90, seed=0):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    soil = rng.choice(["clay", "loam", "sand"], n)
    x, y = rng.uniform(0, 1000, (2, n))
    z = 2 * a - b + (soil == "clay") + noise
    return pd.DataFrame({"x": x, "y": y, "a": a, "b": b, "soil": soil, "z": z}).to_xarray()


def cube(seed=0, stations=6, steps=8):
    rng = np.random.default_rng(seed)
    dims, shape = ("station", "time"), (stations, steps)
    a, x, y = rng.normal(size=shape), *rng.uniform(0, 400, (2, stations))
    z = np.where(rng.random(shape) < 0.1, np.nan, a + rng.normal(size=shape))
    return xr.Dataset(
        {
            "z": (dims, z, {"units": "K"}),
            "a": (dims, a),
            "id": (dims, np.arange(z.size).reshape(shape)),
            "b": ("time", rng.normal(size=steps)),
        },
        {
            "station": [f"s{i}" for i in range(stations)],
            "time": pd.date_range("2020", periods=steps),
            "x": ("station", x),
            "y": ("station", y),
        },
    )


def run(ds, model=None, **options):
    options = {"target": "z", "features": ["a", "b"], "folds": xa.KFold(3)} | options
    return ds.assess.cross_validate(Ridge() if model is None else model, **options)


class Spy(RegressorMixin, BaseEstimator):
    def __init__(self, knob=0):
        self.knob = knob

    def fit(self, X, y):
        self.seen_ = X["id"].tolist()
        return self

    def predict(self, X):
        with LOCK:
            CALLS.append((self.seen_, X["id"].tolist()))
        return np.zeros(len(X))


def spy(train, test, knob):
    assert test.z.isnull().all()
    CALLS.append((train.id.values[train.z.notnull()].tolist(), []))
    return xr.zeros_like(test.z)


SPLITTERS = [
    xa.KFold(3, repeats=2),
    xa.HoldOut(n=9),
    xa.LeaveOneOut(dim="time"),
    xa.LeaveOneOut("40 m"),
    xa.OutOfBag(3),
    xa.Groups("station", 3),
    xa.TimeBlocks(4, block=2, buffer=1),
    xa.Forward(2),
    xa.SpaceBlocks(3, size=50),
    xa.SpaceBlocks(2, size="auto"),
    xa.Clusters(3),
    xa.KNNDM(3, SQUARE),
    xa.NNDM(SQUARE),
    xa.Crossed(xa.Groups("station", 2), xa.TimeBlocks(2)),
]


@pytest.mark.filterwarnings("ignore:.*samples to test on")
@pytest.mark.parametrize("model", [Spy(), spy], ids=["estimator", "function"])
@pytest.mark.parametrize("recipe", SPLITTERS, ids=lambda recipe: type(recipe).__name__)
def test_no_fit_sees_a_test_row(recipe, model, monkeypatch):
    ds = cube(stations=25 if "auto" in repr(recipe) else 6)
    folds = ds.assess.folds(recipe, target="z")
    valid = ds.z.notnull().values.ravel()
    outer = [(a[valid[a]], b[valid[b]]) for a, b in folds.to_sklearn(like=ds.z)]
    outer = [(train, test) for train, test in outer if test.size]
    CALLS.clear()
    # As one task, the calls come in order: the searches fold by fold, then the final fits.
    monkeypatch.setattr("xassess.crossval.fits._MAX_TASKS", 1)
    marks, score = [0], lambda *_: marks.append(len(CALLS)) or 0.0
    run(ds, model, features=["id"], folds=folds, tune={"knob": [1]}, scoring=score)
    assert len(marks) == len(outer) + 1
    for i, (train, test) in enumerate(outer):
        searched, final = CALLS[marks[i] : marks[i + 1]], CALLS[marks[-1] + i]
        assert searched
        assert not set(train) & set(test)
        for seen, asked in searched:
            assert set(seen + asked) <= set(train)
            assert not set(seen) & set(asked)
        assert set(final[0]) == set(train)
        if isinstance(model, Spy):
            assert final == (train.tolist(), test.tolist())


def test_predictions_equal_sklearn_with_text_gaps_and_broadcasting():
    ds = cube(steps=20).assign(soil=("station", list("ababcc")))
    encoder = make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough")
    model, before = make_pipeline(encoder, Ridge()), ds.copy(deep=True)
    cv = run(ds.chunk(time=7), model, features=["a", "b", "soil"], in_sample=True)
    rows = xr.merge([ds, cv.fold], compat="override").to_dataframe(cv.obs.dims).dropna()
    splits = [(np.flatnonzero(rows.fold != k), np.flatnonzero(rows.fold == k)) for k in range(3)]
    X, known = rows[["a", "b", "soil"]], ds.z.notnull().values
    np.testing.assert_allclose(
        cv.pred.values[known], cross_val_predict(model, X, rows.z, cv=splits)
    )
    np.testing.assert_allclose(cv.in_sample.values[known], model.fit(X, rows.z).predict(X))
    assert ((cv.fold == -1) == ds.z.isnull()).all()
    assert (cv.pred.isnull() == ds.z.isnull()).all()
    assert cv.assess.rmse().units == "K"
    assert cv.assess(pred="in_sample").rmse() < cv.assess.rmse()
    xr.testing.assert_identical(ds, before)


def test_tuning_equals_a_nested_loop():
    ds, alphas = table(), [0.01, 3, 10, 30]
    ds["part"], X, z = ds.index % 4, np.c_[ds.a, ds.b], ds.z.values
    options = {"tune": {"alpha": alphas}, "scoring": "neg_mean_absolute_error"}
    cv, part = run(ds, folds=xa.Groups("part"), **options), ds.part.values
    for k in range(4):
        train, own = part != k, part[part != k]
        splits = [(np.flatnonzero(own != j), np.flatnonzero(own == j)) for j in set(own)]
        errors = [
            np.abs(cross_val_predict(Ridge(alpha), X[train], z[train], cv=splits) - z[train]).mean()
            for alpha in alphas
        ]
        best = alphas[np.argmin(errors)]
        assert cv.chosen_alpha[k] == best
        assert float(cv.inner_score[k]) == pytest.approx(-min(errors))
        expected = Ridge(best).fit(X[train], z[train]).predict(X[~train])
        np.testing.assert_allclose(cv.pred[~train], expected)


def test_models_strategies_and_repeats_share_one_dataset(tmp_path):
    ds = table()
    ds["soil"] = ("index", pd.Categorical(ds.soil.values))
    models = {
        "tree": DecisionTreeRegressor(random_state=0),
        "mean": lambda train, test: train.z.mean(),
        "line": xa.CellRegression(),
    }
    folds = {"random": xa.KFold(3, repeats=2), "blocks": xa.SpaceBlocks(4)}
    tune = {"tree": {"max_depth": [2, None], "min_samples_leaf": [1, 5]}}
    cv = run(ds.set_coords("soil"), models, folds=folds, tune=tune, in_sample=True)
    cv.to_netcdf(tmp_path / "cv.nc")
    scores = xr.load_dataset(tmp_path / "cv.nc").assess.summary()
    assert set(scores.n.dims) == {"model", "strategy", "repeat"}
    assert scores.n.sel(model="mean").transpose("strategy", ...).values.tolist() == [
        [90, 90],
        [90, 0],
    ]
    assert cv.assess.groupby("fold").rmse().sizes["fold"] == 4
    assert {"x", "y"} <= set(cv.coords)
    alone = run(ds, LinearRegression(), folds=folds["blocks"])
    np.testing.assert_allclose(cv.pred.sel(model="line", strategy="blocks", repeat=0), alone.pred)


@pytest.mark.parametrize("labels", [[False, True], [3, 7], ["dry", "wet land"]])
def test_classes_are_marked_and_have_probabilities(labels, tmp_path):
    ds = table(200)
    ds["z"] = ("index", np.array(labels)[(ds.z > 0).values.astype(int)])
    options = {"tune": {"C": [1]}, "scoring": "roc_auc", "inner": xa.KFold(2), "in_sample": True}
    cv = run(ds, LogisticRegression(), folds=xa.HoldOut(), **options)
    test, X = (cv.fold == 0).values, np.c_[ds.a, ds.b]
    model = LogisticRegression().fit(X[~test], ds.z[~test])
    np.testing.assert_array_equal(cv.pred[test], model.predict(X[test]))
    expected = model.predict_proba(X[test])[:, 1]
    np.testing.assert_allclose(cv.probability.sel(label=labels[1])[test], expected, 1e-6)
    assert cv.inner_score > 0.85
    if isinstance(labels[0], str):
        assert (cv.pred[~test] == "").all()
    else:
        assert cv.pred[~test].isnull().all()
        assert cv.pred.flag_values.tolist() == labels
        assert cv.obs.dtype == bool or cv.obs.flag_values.tolist() == labels
    cv.to_netcdf(tmp_path / "cv.nc")
    assert xr.load_dataset(tmp_path / "cv.nc").assess.summary().n == 40


def test_selecting_covariates_inside_the_folds_shows_no_skill_on_noise():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(60, 500))).add_prefix("c")
    ds, select = noise.assign(z=rng.normal(size=60)).to_xarray(), SelectKBest(f_regression, k=10)
    picked = select.fit(noise, ds.z).get_feature_names_out()
    assert run(ds, features=picked).assess.r2() > 0.3
    assert run(ds, make_pipeline(select, Ridge()), features=noise.columns).assess.r2() < 0


def test_a_cluster_gives_the_same_and_reports_failures():
    from distributed import Client

    ds, options = table(), {"tune": {"alpha": [1, 50]}}
    expected = run(ds, **options)
    with Client(processes=False, n_workers=2, dashboard_address=None, protocol="inproc://"):
        xr.testing.assert_identical(run(ds, **options), expected)
        with pytest.raises(xa.InputError, match=r"'bad' on fold \d failed. ZeroDivision"):
            run(ds, {"bad": lambda train, test: 1 / 0})


def test_a_cluster_of_processes_gives_the_same_as_threads():
    from distributed import Client, LocalCluster

    ds, options = table(), {"folds": xa.SpaceBlocks(3), "tune": {"ridge": {"alpha": [1, 50]}}}
    models = {"ridge": Ridge(), "mean": lambda train, test: train.z.mean()}
    expected = run(ds, models, **options)
    workers = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", processes=True, **workers) as cluster, Client(cluster):
        xr.testing.assert_identical(run(ds, models, **options), expected)


def test_long_runs_show_progress(monkeypatch, capsys):
    run(table())
    assert not capsys.readouterr().err
    monkeypatch.setattr("xassess.crossval.fits._QUIET_SECONDS", 0)
    run(table())
    assert "fitting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["a", "z"]}, "holds the target"),
        ({"features": ["aa"]}, "Did you mean 'a'"),
        ({"features": None}, "features="),
        ({"features": ["soil"]}, r"(?s)on fold \d failed.*soil\) need an encoder"),
        ({"target": "soil"}, "classifier"),
        ({"model": LogisticRegression()}, "fractions"),
        ({"model": Ridge}, r"Ridge\(\)"),
        ({"model": lambda train, test: train.z}, "lacks labels"),
        ({"folds": 5}, "KFold"),
        ({"tune": {"alpah": [1]}}, "Did you mean 'alpha'"),
        ({"tune": {"alpha": 1}}, "lists"),
        ({"tune": {"alpha": range(300)}, "folds": xa.LeaveOneOut()}, "inner="),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(xa.InputError, match=message):
        run(table(), **options)


@settings(max_examples=15)
@given(
    st.integers(0, 99),
    st.sampled_from(
        [xa.TimeBlocks(3, buffer=1), xa.LeaveOneOut(dim="time"), xa.OutOfBag(2, dim="time")]
    ),
)
def test_cell_regression_equals_a_loop_of_fits(seed, recipe):
    ds = cube(seed, 3, 24)
    # One feature is constant, and another is decided by a single step.
    ds = ds.assign(b=ds.b + 1e5, spike=ds.time == ds.time[3], flat=0.1 + 0 * ds.x)
    features, folds = ["a", "b", "flat", "spike"], ds.assess.folds(recipe)
    cv = run(ds, xa.CellRegression(), features=features, folds=folds, in_sample=True)
    for station in range(3):
        own = run(
            ds.isel(station=station),
            LinearRegression(),
            features=features,
            folds=folds,
            in_sample=True,
        )
        for name in ("pred", "in_sample", "fold"):
            ours = cv[name].isel(station=station).where(own.obs.notnull())
            np.testing.assert_allclose(ours, own[name].where(own.obs.notnull()), atol=1e-7)


def test_cell_regression_is_lazy_and_gives_press(no_compute):
    ds = cube(steps=30).fillna(0)
    folds = ds.assess.folds(xa.LeaveOneOut(dim="time"))
    with no_compute():
        cv = run(ds.chunk(time=7, station=4), xa.CellRegression(), folds=folds)
    X = np.c_[np.ones(30), ds.a[5], ds.b]
    hat = X @ np.linalg.pinv(X)
    press = (((ds.z[5] - hat @ ds.z[5].values) / (1 - np.diag(hat))) ** 2).sum()
    assert dask.is_dask_collection(cv.pred)
    assert float(cv.assess.sse("time")[5]) == pytest.approx(float(press))


@pytest.mark.parametrize("model", [LinearRegression(), DecisionTreeRegressor(random_state=0)])
def test_prediction_intervals_cover_their_level(model):
    new, covered = table(2000, 99), []
    for seed in range(5):
        found = table(300, seed).assess.prediction_intervals(
            model, target="z", features=["a", "b"], new=new, n_resamples=30
        )
        low, high = (found.quantiles.sel(quantile=level) for level in (0.05, 0.95))
        covered.append(((low <= new.z) & (new.z <= high)).mean())
        assert float(((new.z - found.pred) / found.se).std()) == pytest.approx(1, abs=0.15)
    assert 0.87 <= np.mean(covered) <= 0.93


def test_prediction_intervals_map_a_chunked_raster_and_widen_far_out():
    new = xr.Dataset({"a": (("j", "i"), [[0, 40.0], [np.nan, 1]]), "b": ("i", [0.0, 0])})
    options = {"target": "z", "features": ["a", "b"], "n_resamples": 20}
    found = xa.prediction_intervals(table(), Ridge(), new=new.chunk(1), **options)
    assert found.quantiles.chunks
    xr.testing.assert_allclose(found, xa.prediction_intervals(table(), Ridge(), new=new, **options))
    assert found.se[0, 1] > 2 * found.se[0, 0]
    assert found.pred[1, 0].isnull()
    with pytest.raises(xa.InputError, match="lower level"):
        xa.prediction_intervals(table(), Ridge(), new=new, level=0.99, **options)


def test_lazy_cell_regressions_write_to_zarr_from_any_chunks(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 40, 3))
    ds = xr.Dataset({name: (("time", "cell"), own) for name, own in zip("xz", values, strict=True)})
    options = {"target": "z", "features": ["x"], "folds": xa.KFold(4, dim="time")}
    xa.cross_validate(ds.chunk(time=(1, 20, 3, 16)), xa.CellRegression(), **options).to_zarr(
        tmp_path / "cv"
    )
    expected = xa.cross_validate(ds, xa.CellRegression(), **options)
    xr.testing.assert_allclose(xr.open_zarr(tmp_path / "cv").compute(), expected)


def test_a_model_without_tags_is_told_what_to_derive_from():
    class Mean:
        fit = predict = get_params = None

    ds = xr.Dataset({name: ("row", np.arange(9.0)) for name in "az"})
    with pytest.raises(xa.InputError, match="RegressorMixin"):
        xa.cross_validate(ds, Mean(), target="z", features=["a"], folds=xa.KFold(3))
