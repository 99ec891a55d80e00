"""A small archive of forecasts in WeatherBench's layout, and its scores by plain xarray."""

import numpy as np
import pandas as pd
import xarray as xr

import xassess as xa

RNG = np.random.default_rng(0)
GRID = {"latitude": np.linspace(75, -75, 6), "longitude": np.arange(8) * 45.0}
DATES = pd.date_range("2020-02-20", periods=44, freq="12h")
LEAD, LEADS = "prediction_timedelta", pd.to_timedelta([12, 24, 36], "h")
DIMS, SPACE = ["time", "latitude", "longitude"], ["latitude", "longitude"]


def fields(coords, sd=1.0):
    def field(mean, **more):
        dims = {**coords, **more, **GRID}
        values = RNG.normal(mean, sd, [len(labels) for labels in dims.values()])
        return xr.DataArray(values.astype("f4"), dims)

    return xr.Dataset(
        {"u": field(5, level=[500, 850]), "v": field(0, level=[500, 850]), "t2m": field(280)}
    )


OBS = fields({"time": DATES})
OBS["u"] = OBS.u.where(RNG.random(OBS.u.shape) > 0.05)
CLIM = fields({"hour": [0, 12], "dayofyear": np.arange(1, 367)}, 0.3)
FORECAST = {"time": DATES[:40], LEAD: LEADS}
VALID = xr.DataArray(DATES[:40], {"time": DATES[:40]}) + xr.DataArray(LEADS, {LEAD: LEADS})


def at_valid_times(obs):
    return obs.rename(time="valid").sel(valid=VALID, drop=True).drop_vars("valid", errors="ignore")


TRUTH = at_valid_times(OBS).astype(float)
USUAL = (
    CLIM.sel(hour=VALID.dt.hour, dayofyear=VALID.dt.dayofyear)
    .drop_vars(["hour", "dayofyear"])
    .astype(float)
)
MODELS = {
    name: (TRUTH.fillna(5) + fields(FORECAST, sd) - fields(FORECAST, 0) + 0.1).astype("f4")
    for name, sd in (("new", 0.5), ("old", 0.8))
}
LAND = xr.DataArray(RNG.random((6, 8)) < 0.4, GRID)
REGIONS = {
    "globe": {},
    "north": {"lat": slice(15, 90)},
    "europe": {"lat": slice(35, 75), "lon": slice(-45, 45)},
    "land": LAND,
}
MASKS = xr.concat(
    [
        LAND | True,
        (LAND | True) & (LAND.latitude >= 15),
        (LAND.latitude >= 35) & LAND.longitude.isin([315, 0, 45]),
        LAND,
    ],
    pd.Index(list(REGIONS), name="region"),
)


def regional_mean(values, dims=DIMS):
    return values.weighted(MASKS * xa.area_weights(LAND)).mean(dims)


def assert_same(found, expected, rtol=1e-9):
    assert set(found.dims) == set(expected.dims)
    np.testing.assert_allclose(found, expected.transpose(*found.dims), rtol=rtol, atol=1e-12)
