"""From points and a raster to a map with its limits."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import xassess as xa

RNG = np.random.default_rng(0)
GRID = {"y": 5.5e6 - 100.0 * np.arange(30), "x": 5e5 + 100.0 * np.arange(40)}
BANDS = RNG.integers(0, 1000, (2, 30, 40)).astype("int16")
BANDS[:, :3, :3] = -9999
ROW, COLUMN = np.divmod(np.r_[0, RNG.choice(np.arange(120, 1200), 199, replace=False)], 40)
TABLE = pd.DataFrame(BANDS[:, ROW, COLUMN].T / 10, columns=["height", "wetness"])
TABLE["ph"] = 4 + TABLE.height / 50 + RNG.normal(0, 0.2, 200)
PLACES = geopandas.points_from_xy(GRID["x"][COLUMN], GRID["y"][ROW])
POINTS = geopandas.GeoDataFrame(TABLE[["ph"]], geometry=PLACES, crs=32632).to_crs(4326)
BLOCKS = xa.SpaceBlocks(4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "terrain.tif"
    corner = rasterio.Affine(100, 0, 5e5 - 50, 0, -100, 5.5e6 + 50)
    layout = {"count": 2, "height": 30, "width": 40, "dtype": "int16", "nodata": -9999}
    with rasterio.open(path, "w", crs="EPSG:32632", transform=corner, **layout) as file:
        file.write(BANDS)
        file.descriptions, file.scales = ("height", "wetness"), (0.1, 0.1)
    return path


OPENERS = {
    "raw": rioxarray.open_rasterio,
    "masked": lambda path: rioxarray.open_rasterio(path, masked=True),
    "scaled": lambda path: rioxarray.open_rasterio(path, mask_and_scale=True, chunks=16),
    "variables": lambda path: rioxarray.open_rasterio(path, band_as_variable=True),
    "dataset": lambda path: xr.open_dataset(path, engine="rasterio"),
    "reordered": lambda path: rioxarray.open_rasterio(path).sel(band=[2, 1]),
}


@pytest.mark.parametrize("opener", OPENERS)
def test_a_geotiff_however_it_is_opened_gives_the_same_geotiff(path, opener, tmp_path):
    raster = OPENERS[opener](path)
    fitted = xa.fit(POINTS, LinearRegression(), target="ph", features=raster, folds=BLOCKS)
    assert fitted.cv.pred.isnull().values.tolist() == [True] + 199 * [False]
    fitted.predict(raster).rio.to_raster(tmp_path / "ph.tif")
    by_hand = LinearRegression().fit(TABLE.values[1:, :2], TABLE.ph[1:])
    expected = by_hand.predict(BANDS.reshape(2, -1).T / 10).reshape(30, 40)
    with rasterio.open(tmp_path / "ph.tif") as found, rasterio.open(path) as given:
        assert found.descriptions == ("pred", "lower", "upper", "dissimilarity", "inside")
        assert (found.crs, found.transform) == (given.crs, given.transform)
        assert np.isnan(found.nodata)
        assert_allclose(found.read(1), np.where(BANDS[0] < 0, np.nan, expected), rtol=1e-5)


def test_each_band_keeps_its_own_scale_and_place(path):
    raster = OPENERS["raw"](path).assign_attrs(scales=(0.1, 0.001))
    del raster.attrs["scale_factor"]
    expected = {"height": TABLE.height[1], "wetness": TABLE.wetness[1] / 100}
    points = POINTS.assign(ph=TABLE.height + TABLE.wetness / 100)
    for given in (raster.sel(band=[2, 1]), raster.to_dataset("band")):
        fitted = xa.fit(points, LinearRegression(), target="ph", features=given, folds=BLOCKS)
        assert_allclose(fitted.estimator.coef_, 1, rtol=1e-3)
    assert_allclose(xa.sample(raster, POINTS)[:, 1], [*expected.values()], rtol=1e-6)
    assert_allclose(xa.sample(raster.sel(band=[2]), POINTS)[0, 1], expected["wetness"], rtol=1e-6)


def test_files_of_one_band_can_be_joined(path, tmp_path):
    raster = OPENERS["masked"](path).drop_attrs(deep=False).assign_coords(band=[1, 1])
    fitted = xa.fit(POINTS, Ridge(), target="ph", features=raster, folds=BLOCKS)
    assert fitted.estimator.feature_names_in_.tolist() == ["band_1", "band_2"]
    fitted.predict(raster.transpose("x", "y", "band")).rio.to_raster(tmp_path / "ph.tif")


def test_a_map_is_lazy_and_writes_to_netcdf(path, no_compute, tmp_path):
    raster = OPENERS["scaled"](path)
    fitted = xa.fit(POINTS, Ridge(), target="ph", features=raster, tune={"alpha": [1, 1e7]})
    assert fitted.estimator.alpha == 1 and "KNNDM" in repr(fitted)
    with no_compute():
        found = fitted.predict(raster)
    found.to_netcdf(tmp_path / "ph.nc")
    xr.testing.assert_allclose(found.compute(), fitted.predict(raster.compute()))
    assert xr.load_dataset(tmp_path / "ph.nc", decode_coords="all").rio.crs == raster.rio.crs
    assert list(fitted.predict(raster, level=None, dissimilarity=False)) == ["pred"]


def test_the_dissimilarity_is_that_of_applicability():
    task = {"target": "ph", "features": ["height", "wetness"], "folds": xa.KFold(4)}
    new = TABLE[1:] * 1.3
    found = xa.fit(TABLE[1:], Ridge(), **task).predict(new)
    expected = xa.applicability(TABLE[1:], new, **task)
    assert_allclose(found.dissimilarity, expected.dissimilarity)
    assert found.inside.equals(expected.inside) and 0 < found.inside.mean() < 1


def test_a_classifier_gives_classes_and_probabilities(path, tmp_path):
    raster, points = (
        OPENERS["raw"](path),
        POINTS.assign(soil=np.where(POINTS.ph > 5, "rich loam", "peat")),
    )
    fitted = xa.fit(points, LogisticRegression(), target="soil", features=raster, folds=BLOCKS)
    found, table = fitted.predict(raster), TABLE[["height", "wetness"]][1:]
    assert found.pred.flag_meanings == "peat rich_loam"
    expected = fitted.estimator.predict_proba(table)
    assert_allclose(found.probability_peat.values[ROW, COLUMN][1:], expected[:, 0], atol=1e-5)
    assert_allclose(found.pred.values[ROW, COLUMN][1:], expected.argmax(axis=1))
    assert (fitted.predict(table).pred == fitted.estimator.predict(table)).all()
    found.rio.to_raster(tmp_path / "soil.tif")


def test_points_beside_the_raster_are_refused(path):
    beside = POINTS.set_geometry(POINTS.translate(3, 0))
    with pytest.raises(xa.InputError, match="no value at any of the points"):
        xa.fit(beside, Ridge(), target="ph", features=OPENERS["raw"](path))


def noisy(n, rng):
    x = rng.random(n)
    return pd.DataFrame({"f": x, "z": 2 * x + (0.1 + x) * rng.normal(size=n)})


def test_limits_follow_the_local_noise():
    rng, hits = np.random.default_rng(1), []
    for _ in range(10):
        new = noisy(2000, rng)
        found = xa.fit(noisy(400, rng), Ridge(0.01), target="z", features=["f"]).predict(new)
        inside = (found.lower.values <= new.z) & (new.z <= found.upper.values)
        hits.append(inside.groupby(new.f // 0.2).mean())
    assert_allclose(np.mean(hits, axis=0), 0.9, atol=0.045)


def test_no_limit_is_negative_unless_a_target_is():
    table = noisy(200, RNG)
    for z, is_clipped in ((table.z.abs(), True), (table.z.abs() - 0.1, False)):
        found = xa.fit(table.assign(z=z), Ridge(), target="z", features=["f"]).predict(table, 0.98)
        assert (found.lower.min() == 0) == is_clipped


def test_limits_cover_the_map_from_clustered_plots():
    rng, hits = np.random.default_rng(2), []

    def plots(n, each):
        centres = rng.normal(size=(n, 4)).repeat(each, 0)
        table = pd.DataFrame(centres + rng.normal(0, 0.02, centres.shape), columns=[*"xyab"])
        return table.assign(
            z=table.a + rng.normal(size=n).repeat(each) + rng.normal(0, 0.3, n * each)
        )

    for _ in range(3):
        new, task = plots(1000, 1), {"target": "z", "features": ["a", "b"]}
        found = xa.prediction_intervals(plots(30, 10), RandomForestRegressor(5), new=new, **task)
        hits.append(((found.quantiles[0] <= new.z) & (new.z <= found.quantiles[1])).mean())
    assert 0.8 < np.mean(hits) < 0.97


def test_the_folds_match_the_new_data():
    stations = {"station": [f"s{i}" for i in range(12)], "time": pd.date_range("2020", periods=20)}
    ds = xr.Dataset({name: xr.DataArray(RNG.normal(size=(12, 20)), stations) for name in "fz"})
    placed = ds.assign_coords({name: ("station", RNG.uniform(0, 9, 12)) for name in ("lon", "lat")})
    elsewhere = {"station": ds.station + "b"}
    for data, new, kind in [
        (ds, ds, "TimeBlocks"),
        (ds, ds.assign_coords(elsewhere), "Groups"),
        (ds.to_dataframe().reset_index(), pd.DataFrame({"f": [0.0]}), "Groups"),
        (ds.drop_vars(stations), pd.DataFrame({"f": [0.0]}), "KFold(n_folds=10, dim=['station'])"),
        (placed, placed, "TimeBlocks"),
        (placed, placed.assign_coords(lon=placed.lon + 0.5), "KNNDM"),
        (placed, pd.DataFrame({"f": [0.0]}), "SpaceBlocks"),
        (noisy(50, RNG), noisy(5, RNG), "KFold(n_folds=10)"),
    ]:
        found = xa.prediction_intervals(
            data, DecisionTreeRegressor(), target="z", features=["f"], new=new
        )
        assert found.attrs["folds"].startswith(kind)


def test_poisoned_targets_reach_only_the_residuals_of_their_own_fold():
    table, folds = noisy(100, RNG), xa.KFold(4)
    task = {"target": "z", "features": ["f"], "folds": folds, "tune": {"max_depth": [1, 3, 9]}}
    clean = xa.fit(table, DecisionTreeRegressor(), **task).cv
    is_tested = clean.fold.values == 2
    found = xa.fit(table.assign(z=table.z.mask(is_tested, 1e6)), DecisionTreeRegressor(), **task).cv
    assert_allclose(found.pred[is_tested], clean.pred[is_tested])
    assert found.inner_score[2] == clean.inner_score[2] and found.inner_score[1] < -1e9
