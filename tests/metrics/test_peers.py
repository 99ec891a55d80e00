"""Real files, and generated ones of the same shape, against other libraries."""

import HydroErr
import numpy as np
import pandas as pd
import pytest
import scores.continuous as sc
import xarray as xr
import xskillscore as xs
from reference import assert_same

import xassess as xa


def generated_files():
    rng = np.random.default_rng(0)

    def array(coords, gaps=0.0):
        shape = [len(labels) for labels in coords.values()]
        values = np.where(rng.random(shape) < gaps, np.nan, rng.gamma(4, 10, shape))
        return xr.DataArray(values, coords)

    days, hours = ({"time": pd.date_range("2016", periods=1500, freq=step)} for step in "Dh")
    grid = {"sdate": range(6), "lat": np.arange(48.0, 27, -1), "lon": np.arange(10.0)}
    return {
        "q_sim.nc": {"q_sim": array(days), "q_obs": array(days, gaps=0.25)},
        "fvg_aq_forecast_hourly.nc": {"o3": array({**hours, "station": list("ABCDE")})[100:]},
        "fvg_aq_obs_o3.nc": {"o3": array({**hours, "station": list("BDE")}, gaps=0.1)[:-50]},
        "med_tas_seas5.nc": {"tas": array({"member": range(5), **grid})},
        "med_tas_era5.nc": {"tas": array(grid)},
    }


@pytest.fixture(params=["generated", "real"])
def path_of(request, shared, tmp_path):
    def written(name):
        xr.Dataset(generated_files()[name]).to_netcdf(tmp_path / name)
        return tmp_path / name

    return shared if request.param == "real" else written


@pytest.mark.parametrize("chunks", [None, {"time": 500}])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_streamflow_matches_hydroerr(path_of, chunks):
    ds = xr.open_dataset(path_of("q_sim.nc"), chunks=chunks)
    theirs = {
        "bias": "me",
        "mae": "mae",
        "mse": "mse",
        "rmse": "rmse",
        "r2": "nse",
        "pearson_r": "pearson_r",
        "willmott_d": "d",
    }
    result = ds.assess.metrics(list(theirs), "time").compute()
    for name, peer in theirs.items():
        expected = getattr(HydroErr, peer)(ds.q_sim.values.ravel(), ds.q_obs.values.ravel())
        assert result[name].item() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("chunks", [None, {"time": 1000}])
def test_ozone_at_partly_shared_stations_matches_xskillscore(path_of, chunks):
    pred = xr.open_dataset(path_of("fvg_aq_forecast_hourly.nc"), chunks=chunks)
    obs = xr.open_dataset(path_of("fvg_aq_obs_o3.nc"), chunks=chunks)
    result = pred.assess(obs=obs).metrics(["mae", "rmse", "r2", "pearson_r"], "time")
    p, o = xr.align(pred.o3.compute().astype(float), obs.o3.compute().astype(float))
    for name in ("mae", "rmse", "r2", "pearson_r"):
        assert_same(result[f"o3_{name}"], getattr(xs, name)(o, p, "time", skipna=True))


@pytest.mark.parametrize("chunks", [None, {"sdate": 4, "lat": 9}])
def test_seasonal_forecast_matches_scores(path_of, chunks):
    pred = xr.open_dataset(path_of("med_tas_seas5.nc"), chunks=chunks).tas
    obs = xr.open_dataset(path_of("med_tas_era5.nc"), chunks=chunks).tas
    result = xa.assess(pred, obs=obs).metrics(["bias", "mae", "rmse"])
    options = {"preserve_dims": ["member"], "weights": np.cos(np.deg2rad(obs.lat))}
    for name, peer in {"bias": sc.additive_bias, "mae": sc.mae, "rmse": sc.rmse}.items():
        assert_same(result[name], peer(pred.compute(), obs.compute(), **options))
