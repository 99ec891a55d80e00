"""Rasters on other grids, and stations on masked cells."""

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from numpy.testing import assert_allclose
from rasterio.enums import Resampling

import xassess as xa

RNG = np.random.default_rng(0)
GRID = {"y": 5.5e6 - 5 - 10.0 * np.arange(120), "x": 5e5 + 5 + 10.0 * np.arange(150)}
FINE = xr.DataArray(RNG.normal(size=(120, 150)), GRID).rio.write_crs(32632)
COVER = FINE.copy(data=RNG.choice([10, 20, 80], FINE.shape, p=[0.4, 0.35, 0.25]))
COARSE = FINE.coarsen(y=5, x=5).mean().rio.write_crs(32632)


@pytest.mark.parametrize("chunks", [None, {"y": 37, "x": 64}])
def test_the_mean_of_the_fine_cells(chunks):
    gappy = FINE.where(RNG.random(FINE.shape) > 0.1)
    found = xa.sample(gappy.chunk(chunks) if chunks else gappy, COARSE, "mean")
    assert bool(found.chunks) == bool(chunks)
    assert_allclose(found, gappy.coarsen(y=5, x=5).mean())


@pytest.mark.parametrize("chunks", [None, {"y": 37, "x": 64}])
def test_the_mode_is_a_most_common_class(chunks):
    found = xa.sample(COVER.chunk(chunks) if chunks else COVER, COARSE, "mode").values
    counts = {k: (k == COVER).coarsen(y=5, x=5).sum().values for k in (10, 20, 80)}
    of_found = sum(n * (found == k) for k, n in counts.items())
    assert (of_found == np.max([*counts.values()], axis=0)).all()


def test_whichever_side_is_finer_is_averaged():
    assert xa.assess(FINE, obs=COARSE + 1, interp="mean").bias() == pytest.approx(-1)
    a = xa.assess(COARSE + 1, obs=FINE, interp="mean")
    assert a.rmse() == pytest.approx(1) and a.count() == COARSE.size


def test_another_crs_agrees_with_gdal():
    smooth = (np.sin(FINE.x / 300) + np.cos(FINE.y / 200) + 0 * FINE).transpose("y", "x")
    smooth = smooth.rio.write_crs(32632).rio.write_nodata(np.nan)
    other = smooth.rio.reproject(4326, resolution=0.0015, resampling=Resampling.average)[2:-2, 2:-2]
    a = xa.assess(smooth, obs=other, interp="mean")
    assert a.count() == other.size and a.rmse() < 0.02


def test_a_coastal_station_takes_the_nearest_cell_with_data():
    grid = {"lat": [50.0, 50.1, 50.2], "lon": [3.0, 3.1, 3.2]}
    land = xr.DataArray([[np.nan, np.nan, 1], [np.nan, 2, 3], [4, 5, 6]], grid, name="t")
    stations = pd.DataFrame({"lon": [3.01, 3.2], "lat": [50.09, 50.2], "t": [0.0, 0]})
    assert_allclose(xa.sample(land, stations, within="10 km"), [2, 6])
    assert_allclose(xa.sample(land, stations, within="5 km"), [np.nan, 6])
    assert xa.assess(land, obs=stations, interp="nearest", within="10 km").bias() == 4
