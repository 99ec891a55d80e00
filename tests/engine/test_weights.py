import numpy as np
import pytest
import xarray as xr
from reference import FORMULAS, assert_same, cube, score

import xassess as xa

SPACE = ["lat", "lon"]


@pytest.fixture
def globe():
    ds = cube((6, 7, 30)).rename(y="lat", x="lon")
    return ds.assign_coords(lat=np.linspace(-75, 75, 7), lon=np.arange(30) * 12.0)


def cosines(ds):
    return np.cos(np.deg2rad(ds.lat))


def test_integer_weights_equal_repeated_rows():
    ds = cube()
    times = np.random.default_rng(0).integers(0, 4, ds.sizes["time"])
    weighted = ds.assess.weighted(xr.DataArray(times, dims="time")).metrics(list(FORMULAS), "time")
    repeated = ds.isel(time=np.repeat(np.arange(len(times)), times)).assess.metrics(
        list(FORMULAS), "time"
    )
    for name in FORMULAS:
        assert_same(weighted[name], repeated[name])


@pytest.mark.parametrize("names", [("lat", "lon"), ("Latitude", "Longitude")])
def test_reducing_latitude_weights_by_area(globe, names):
    result = globe.rename(dict(zip(SPACE, names, strict=True))).assess.summary(names)
    assert_same(result.rmse, score("rmse", globe.pred, globe.obs, SPACE, cosines(globe)))
    assert_same(result.n, score("count", globe.pred, globe.obs, SPACE))
    assert (result.rmse.weighting, result.n.weighting) == ("cell area", "none")


def test_the_default_equals_explicit_area_weights(globe):
    explicit = globe.assess.weighted(xa.area_weights(globe)).metrics(list(FORMULAS))
    xr.testing.assert_allclose(globe.assess.metrics(list(FORMULAS)), explicit)


def test_none_or_weights_along_latitude_replace_the_areas(globe):
    assert_same(
        globe.assess.weighted(None).rmse(SPACE), score("rmse", globe.pred, globe.obs, SPACE)
    )
    own = globe.lat + 100
    assert_same(
        globe.assess.weighted(own).rmse(SPACE), score("rmse", globe.pred, globe.obs, SPACE, own)
    )


def test_weights_along_time_keep_the_areas(globe):
    days = globe.time.dt.day
    expected = score("rmse", globe.pred, globe.obs, globe.dims, days * cosines(globe))
    assert_same(globe.assess.weighted(days).rmse(), expected)


def test_stations_are_not_weighted_by_latitude(globe):
    stations = globe.isel(
        lat=xr.DataArray([0, 3, 6], dims="site"), lon=xr.DataArray([1, 2, 3], dims="site")
    )
    assert_same(stations.assess.rmse("site"), score("rmse", stations.pred, stations.obs, "site"))


def test_float32_cosines_at_the_poles_and_nan_count_as_zero(globe):
    globe = globe.assign_coords(lat=np.linspace(-90, 90, 7))
    weights = np.cos(np.deg2rad(globe.lat.astype("f4"))).where(globe.lon < 300)
    assert weights.min() < 0
    globe["pred"] = globe.pred.where(globe.lon < 300, np.inf)
    weights = weights.assign_coords(lat=weights.lat.astype("f4"))
    result = globe.assess.weighted(weights.rename(lat="latitude")[::-1]).r2(SPACE)
    expected = score(
        "r2", globe.pred, globe.obs, SPACE, weights.fillna(0).clip(0).assign_coords(lat=globe.lat)
    )
    assert_same(result, expected)


@pytest.mark.parametrize("bad", [-1, np.inf])
def test_bad_weights_are_refused_even_where_data_are_missing(globe, bad, no_compute):
    globe["obs"][:, 0] = np.nan
    weights = xr.ones_like(globe.lat).where(globe.lat > -75, bad)
    with pytest.raises(xa.InputError, match="not negative"):
        globe.assess.weighted(weights)
    with no_compute():
        lazy = globe.assess.weighted(weights.chunk(2)).rmse()
    with pytest.raises(xa.InputError, match="not negative"):
        lazy.compute()


def test_all_zero_weights_give_nan(globe):
    assert (
        globe.assess.weighted(globe.lat * 0).metrics(list(FORMULAS)).to_dataarray().isnull().all()
    )


def test_weights_must_cover_the_data_and_add_no_dim(globe):
    with pytest.raises(xa.InputError, match="lacks 2 of the data's labels along 'lat'"):
        globe.assess.weighted(cosines(globe)[2:])
    with pytest.raises(xa.InputError, match="'depth'"):
        globe.assess.weighted(xr.DataArray([1, 2], dims="depth"))


def test_gaussian_grid_with_and_without_bounds(shared):
    ds = xr.open_dataset(shared("tas_Amon_CanESM2_rcp85_r1i1p1_200701-200712.nc"))
    bands = np.sin(np.deg2rad(ds.lat_bnds)).diff("bnds").squeeze()
    for source in (ds, ds.tas, ds.chunk()):
        assert_same(
            xa.area_weights(source), (bands / bands.mean()).broadcast_like(ds.tas[0]), rtol=1e-6
        )
    gaussian = np.polynomial.legendre.leggauss(64)[1]
    np.testing.assert_allclose(xa.area_weights(ds.tas)[1:-1, 0] / 32, gaussian[1:-1], rtol=0.01)


def test_bounds_win_over_spacing():
    ds = xr.Dataset(
        {
            "lat_bnds": (("lat", "nv"), [[0, 30], [30, 90]]),
            "lon_bnds": (("lon", "nv"), [[350, 10], [10, 70]]),
        },
        {
            "lat": ("lat", [10, 40], {"bounds": "lat_bnds"}),
            "lon": ("lon", [0, 20], {"bounds": "lon_bnds"}),
        },
    )
    np.testing.assert_allclose(xa.area_weights(ds), [[0.5, 1.5], [0.5, 1.5]])


def test_a_grid_across_greenwich_has_even_columns(shared):
    ds = xr.open_dataset(shared("med_tas_era5.nc"))
    assert_same(xa.area_weights(ds), (cosines(ds) / cosines(ds).mean()).broadcast_like(ds.lon))


def test_curvilinear_areas_match_the_ocean_model(shared, no_compute):
    ds = xr.open_dataset(shared("FOSI.SST.eastern_pacific.nc"), chunks={"nlat": 10})
    with no_compute():
        weights = xa.area_weights(ds)
    assert_same(weights, (ds.TAREA / ds.TAREA.mean()).compute(), rtol=2e-3)


def test_points_have_no_area():
    points = xr.Dataset(coords={"lat": ("site", [1.0, 2]), "lon": ("site", [3.0, 4])})
    with pytest.raises(xa.InputError, match="need a grid"):
        xa.area_weights(points)


def test_places_that_repeat_or_move_along_time_are_no_grid():
    ds = cube((30, 4, 1)).squeeze("x", drop=True).rename(y="station")
    expected = score("rmse", ds.pred, ds.obs, ds.dims)
    fixed = ds.assign_coords(lat=ds.station + 0 * ds.obs, lon=ds.station + 0 * ds.obs)
    for placed in (fixed, fixed.assign_coords(lat=ds.obs.fillna(3) * 4)):
        assert_same(xa.assess(placed.to_dataframe()).rmse(), expected)


def test_grid_coordinates_that_repeat_along_time_are_a_grid(globe):
    lon, lat = (c.broadcast_like(globe.obs).variable for c in (globe.lon, globe.lat))
    wrf = (
        globe.drop_vars(SPACE)
        .assign_coords(XLONG=lon, XLAT=lat)
        .rename(lat="south_north", lon="west_east")
    )
    for given in (wrf, wrf.chunk()):
        assert_same(given.assess.rmse(), globe.assess.rmse(), rtol=1e-3)
        assert_same(xa.sample(given.obs, at=globe.isel(lat=2, lon=3)), globe.obs[:, 2, 3])
