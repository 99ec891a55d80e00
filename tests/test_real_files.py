"""Files as opened, in one call each, against an alignment by hand."""

import numpy as np
import pytest
import xarray as xr
from reference import assert_same, score

import xassess as xa


@pytest.fixture(params=[None, {}], ids=["memory", "chunked"])
def opened(shared, request):
    return lambda name: xr.open_dataset(shared(name), chunks=request.param)


def test_hourly_pm10_against_daily_observations(opened):
    pred, obs = opened("fvg_aq_forecast_hourly.nc"), opened("fvg_aq_obs_pm10.nc")
    with pytest.raises(xa.InputError, match="time='D'"):
        pred.assess(obs=obs)
    with pytest.raises(xa.InputError, match="obs_shift='1h'"):
        pred.assess(obs=obs, time="D")
    r = pred.assess(obs=obs, time="D", obs_shift="1h").pearson_r().pm10
    days = pred.pm10.compute().astype(float).resample(time="D")
    shifted = obs.pm10.compute().assign_coords(time=obs.time + np.timedelta64(1, "h"))
    assert_same(
        r, score("pearson_r", *xr.align(days.mean().where(days.count() >= 18), shifted), obs.dims)
    )
    assert r == pytest.approx(0.754, abs=1e-3)


def test_the_hindcast_against_its_reconstruction_by_lead(opened):
    pred, obs = opened("CESM-DP-LE.SST.eastern_pacific.nc"), opened("FOSI.SST.eastern_pacific.nc")
    r = pred.assess(obs=obs).pearson_r("init").SST.compute()
    for lead in (1, 10):
        valid = pred.SST.sel(lead=lead).rename(init="time")
        valid = valid.assign_coords(time=valid.time.astype(int) + lead).compute()
        assert_same(
            r.sel(lead=lead), score("pearson_r", *xr.align(valid, obs.SST.compute()), "time")
        )
    assert pred.SST.assess(obs=obs.SST, lead_units="years").rmse().dims == ("lead",)


def test_climate_model_against_stations_in_other_units(opened):
    pred, obs = opened("CanESM2_1950-2100.nc"), opened("ahccd_1950-2013.nc")
    with pytest.raises(xa.InputError, match="units="):
        pred.assess(obs=obs)
    bias = pred.assess(obs=obs, units="convert").bias("time")
    pred, obs = xr.align(pred.compute().astype(float), obs.compute())
    assert_same(bias.tasmax, score("bias", pred.tasmax - 273.15, obs.tasmax, "time"))
    assert_same(bias.pr, score("bias", pred.pr * 86400, obs.pr, "time"))
    assert (bias.tasmax.units, bias.pr.units) == ("degC", "mm day-1")


@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_the_global_monthly_grid_at_the_stations(opened, method):
    grid, obs = (
        opened("tas_Amon_CanESM2_rcp85_r1i1p1_200701-200712.nc"),
        opened("ahccd_1950-2013.nc"),
    )
    bias = xa.assess(grid.tas, obs=obs.tasmax, interp=method, time="MS", units="convert").bias(
        "time"
    )
    obs = obs.tasmax.compute().astype(float)
    months = obs.sel(time=slice("2006-12", "2007-11")).resample(time="MS")
    monthly = months.mean().where(months.count() >= 0.75 * months.mean().time.dt.days_in_month)
    there = grid.tas.compute().astype(float).interp(lon=obs.lon % 360, lat=obs.lat, method=method)
    assert_same(
        bias, score("bias", there.assign_coords(time=monthly.time) - 273.15, monthly, "time")
    )


def test_respelt_longitudes_and_names(opened):
    pred, obs = opened("med_tas_seas5.nc").tas, opened("med_tas_era5.nc").tas
    respelt = pred.assign_coords(lon=(pred.lon + 180) % 360 - 180).sortby(["lon", "lat"])
    result = (
        respelt.rename(lat="latitude", lon="Longitude")
        .assess(obs=obs)
        .rmse(["member", "sdate", "ftime"])
    )
    assert result.sizes["lon"] == 53
    assert_same(result, np.sqrt(((pred - obs) ** 2).mean(["member", "sdate", "ftime"])).compute())
