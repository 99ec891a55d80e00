"""Memory and graphs grow no faster than the job, and what would is refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xassess as xa

RNG = np.random.default_rng(0)


def with_peak(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_climatology_of_many_numbered_steps():
    obs = xr.DataArray(RNG.random(5000), {"time": np.arange(5000)})
    found, peak = with_peak(lambda: xa.climatology(obs))
    assert_allclose(found, (obs.sum() - obs) / 4999)
    assert peak < 20e6


def test_a_climatology_with_members_has_few_tasks_and_one_copy():
    coords = {"time": pd.date_range("2001", "2010-12-31"), "site": np.arange(10)}
    obs = xr.DataArray(RNG.random((3652, 10), "f4"), coords)
    found, lazy = (xa.climatology(each, member="m") for each in (obs, obs.chunk(time=365)))
    assert len(lazy.data.dask) < 100
    xr.testing.assert_equal(found, lazy.compute())
    assert_allclose(found.mean("m"), xa.climatology(obs), rtol=1e-4)


def test_the_best_threshold_of_many_pairs():
    score = RNG.random(2_000_000)
    a = xa.assess(score, obs=score >= 0.9)
    xa.assess(score[:9], obs=score[:9] > 0.5).best_threshold()
    found, peak = with_peak(a.best_threshold)
    assert found.threshold == score[score >= 0.9].min() and found.score == 1
    assert peak < 10 * score.nbytes


def test_endless_thresholds_bins_and_members_are_refused():
    obs = xr.DataArray(RNG.random(50_000), {"time": np.arange(50_000)})
    a = xa.assess(obs, obs=obs)
    with pytest.raises(xa.InputError, match="at most 10,000"):
        a.event(">", np.arange(20_000))
    with pytest.raises(xa.InputError, match="at most 100,000 bins"):
        a.groupby(time=xr.groupers.BinGrouper(10**9))
    with pytest.raises(xa.InputError, match="Use smaller groups"):
        xa.climatology(obs, member="member")


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 0), ("u1", 255), ("i1", -128), ("i2", -9999)])
@pytest.mark.parametrize("chunks", [None, 16])
def test_land_cover_with_nodata_is_counted_as_it_is_stored(dtype, nodata, chunks, tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    codes, sides = np.array([nodata, 10, 20, 95], dtype), []
    numbers = RNG.integers(4, size=(2, 30, 40))
    for i in range(2):
        raster = xr.DataArray(codes[numbers[i]], {"y": -np.arange(30.0), "x": np.arange(40.0)})
        raster.rio.write_nodata(nodata).rio.to_raster(tmp_path / f"{i}.tif")
        sides.append(rioxarray.open_rasterio(tmp_path / f"{i}.tif", chunks=chunks))
    a = xa.assess(sides[0], obs=sides[1])
    found = a.classes().confusion()
    assert found.observed.values.tolist() == [10, 20, 95]
    assert_allclose(found, pd.crosstab(*numbers.reshape(2, -1)).values[1:, 1:])
    used = (numbers > 0).all(axis=0)
    assert a.mean_obs() == pytest.approx(codes[numbers[1]][used].mean())
