"""Real files, against other libraries."""

import HydroErr
import numpy as np
import pytest
import scores.continuous as sc
import xarray as xr
import xskillscore as xs
from reference import assert_same

import xassess as xa


@pytest.mark.parametrize("chunks", [None, {"time": 500}])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_streamflow_matches_hydroerr(shared, chunks):
    ds = xr.open_dataset(shared("q_sim.nc"), chunks=chunks)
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
def test_ozone_at_partly_shared_stations_matches_xskillscore(shared, chunks):
    pred = xr.open_dataset(shared("fvg_aq_forecast_hourly.nc"), chunks=chunks)
    obs = xr.open_dataset(shared("fvg_aq_obs_o3.nc"), chunks=chunks)
    result = pred.assess(obs=obs).metrics(["mae", "rmse", "r2", "pearson_r"], "time")
    p, o = xr.align(pred.o3.compute().astype(float), obs.o3.compute().astype(float))
    for name in ("mae", "rmse", "r2", "pearson_r"):
        assert_same(result[f"o3_{name}"], getattr(xs, name)(o, p, "time", skipna=True))


@pytest.mark.parametrize("chunks", [None, {"sdate": 4, "lat": 9}])
def test_seasonal_forecast_matches_scores(shared, chunks):
    pred = xr.open_dataset(shared("med_tas_seas5.nc"), chunks=chunks).tas
    obs = xr.open_dataset(shared("med_tas_era5.nc"), chunks=chunks).tas
    result = xa.assess(pred, obs=obs).metrics(["bias", "mae", "rmse"])
    options = {"preserve_dims": ["member"], "weights": np.cos(np.deg2rad(obs.lat))}
    for name, peer in {"bias": sc.additive_bias, "mae": sc.mae, "rmse": sc.rmse}.items():
        assert_same(result[name], peer(pred.compute(), obs.compute(), **options))
