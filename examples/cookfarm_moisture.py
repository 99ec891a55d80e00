"""Soil moisture at new stations and in new years: random folds promise far too much.

    python cookfarm_moisture.py cookfarm.nc

The data are daily readings at 42 stations of the Cook Agronomy Farm (Gasch and others, 2015),
from the R package CAST. The file holds `VW` on (station, time, depth), and the covariates named
below on any of those dims.
"""

import argparse

import xarray as xr
from sklearn.ensemble import RandomForestRegressor

import xassess as xa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="cookfarm.nc")
ds = xr.load_dataset(parser.parse_args().path).thin(time=14)

stations, years = xa.Groups("station", 4), xa.Groups("time.year")
cv = ds.assess.cross_validate(
    RandomForestRegressor(20, max_features=4, min_samples_leaf=5, random_state=0),
    target="VW",
    features=["depth", "DEM", "TWI", "NDRE.M", "Bt", "BLD", "Precip_cum", "MaxT_wrcc", "cday"],
    folds={
        "random": xa.KFold(4),
        "new years": years,
        "new stations": stations,
        "both": xa.Crossed(stations, years),
    },
)
print(cv.assess.metrics(["rmse", "r2"]).to_pandas().round(3))
print("\nRMSE by depth")
print(cv.assess.rmse(dim=["station", "time"]).to_pandas().round(3))
