"""Forecasts on any chunks, against their own analyses, and on common dates."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from forecast_data import (
    CLIM,
    DATES,
    DIMS,
    LEAD,
    MODELS,
    OBS,
    RNG,
    TRUTH,
    USUAL,
    VALID,
    assert_same,
    at_valid_times,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import xassess as xa
from xassess.engine import blocks, graph

PRED = MODELS["new"].t2m


def mean(values, dims=DIMS):
    return values.weighted(xa.area_weights(OBS.t2m.isel(time=0, drop=True))).mean(dims)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=False), st.sampled_from([DIMS, ["time"], DIMS[1:]]))
def test_any_chunks_and_order_of_forecast_observations_and_climatology(random, dims):
    def scrambled(array):
        array = array.transpose(*random.sample(array.dims, array.ndim))
        chunks = {
            dim: random.choice([n, max(n // 3, 1), min(n, 4)]) for dim, n in array.sizes.items()
        }
        return array.chunk(chunks) if random.random() < 0.8 else array

    obs = OBS.t2m.drop_isel(time=[3, 20, 21])
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        patch.setattr(blocks, "BLOCK_SIZE", random.choice([500, 10**6]))
        patch.setattr(blocks, "_LARGE_FIELD", random.choice([1, 10**6]))
        patch.setattr(graph, "HELD_BYTES", random.choice([0, 10**9]))
        patch.setattr(graph, "_BUNDLE_BYTES", random.choice([0, 10**9]))
        a = xa.assess(scrambled(PRED), obs=scrambled(obs), init="time")
        found = a.anomalies(climatology=scrambled(CLIM.t2m)).activity(dims).compute()
    squares = ((PRED - USUAL.t2m) ** 2).where(VALID.isin(obs.time))
    assert_same(found, np.sqrt(squares.mean("time") if dims == ["time"] else mean(squares, dims)))


def _lazy_forecast(n, obs_chunk, pred_chunks):
    def ones(shape, chunks):
        return da.ones(shape, chunks=chunks, dtype="f4").map_blocks(np.copy)

    dates = pd.date_range("2000", periods=n + 40)
    obs = xr.DataArray(ones((n + 40, 4000), (obs_chunk, -1)), {"time": dates}, ("time", "cell"))
    coords = {"init": dates[:n], "lead": pd.to_timedelta(np.arange(40), "D")}
    pred = xr.DataArray(ones((n, 40, 4000), (*pred_chunks, -1)), coords, ("init", "lead", "cell"))
    days = {"dayofyear": np.arange(1, 367)}
    clim = xr.DataArray(ones((366, 4000), (obs_chunk, -1)), days, ("dayofyear", "cell"))
    return xa.assess(pred, obs=obs).anomalies(climatology=clim).rmse()


def test_nothing_is_held_for_each_lead():
    _lazy_forecast(10, 30, (-1, 1)).compute()
    result = _lazy_forecast(300, 30, (-1, 1))  # 192 MB in chunks of 5 MB
    tracemalloc.start()
    result.compute(scheduler="sync")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


@pytest.mark.parametrize("summaries_are_small", [True, False])
def test_large_observations_do_not_wait_for_the_last_lead(monkeypatch, summaries_are_small):
    monkeypatch.setattr(graph, "HELD_BYTES", 0)
    monkeypatch.setattr(graph, "_BUNDLE_BYTES", 10**9 if summaries_are_small else 0)
    result, held = _lazy_forecast(320, 4, (4, 10)), []

    def count(key, value, graph, state, worker):
        held.append(sum(getattr(x, "shape", ()) == (4, 4000) for x in state["cache"].values()))

    with Callback(posttask=count):
        assert not result.compute(scheduler="sync").any()
    assert 0 < max(held) < 0.4 * (90 + 90)


def test_tasks_follow_the_chunks():
    n_chunks = 100 + 140 + 366
    assert len(_lazy_forecast(100, 1, (1, -1)).__dask_graph__()) < 3 * n_chunks


ANALYSES = {"new": OBS.t2m, "old": (OBS.t2m + 0.5).where(RNG.random(OBS.t2m.shape) > 0.1)[2:]}
IS_COMMON = at_valid_times(ANALYSES["old"].reindex(time=DATES)).notnull()


@pytest.mark.parametrize("lazy", [False, True])
def test_each_model_against_its_own_analysis_on_common_pairs(lazy):
    models = {
        name: model.t2m.chunk(time=9) if lazy else model.t2m for name, model in MODELS.items()
    }
    a = xa.assess(models, obs=ANALYSES, init="time")
    errors = {"new": PRED - TRUTH.t2m, "old": MODELS["old"].t2m - (TRUTH.t2m + 0.5)}
    mse = {name: mean(error.where(IS_COMMON) ** 2) for name, error in errors.items()}
    for name, expected in mse.items():
        assert_same(a.mse().sel(model=name), expected, rtol=1e-4)
    assert_same(a.compare("mse", "old").difference.squeeze("model"), mse["new"] - mse["old"], 1e-4)
    for score in ("willmott_d", "r2"):
        each = getattr(a.anomalies(), score)()
        difference = a.anomalies().compare(score, "old").difference.squeeze("model")
        assert_same(difference, each.sel(model="new") - each.sel(model="old"))


def test_own_analyses_of_datasets_and_of_periods():
    series = {"a": OBS + 1, "b": OBS + 5}
    found = xa.assess(series, obs={"b": OBS + 2, "a": OBS}, time="2D").bias()
    np.testing.assert_allclose(found.to_dataarray(), [[1, 3]] * 3, rtol=1e-5)
    with pytest.raises(xa.InputError, match="those very models"):
        xa.assess(series, obs={"a": OBS})


@pytest.mark.parametrize("lazy", [False, True])
def test_common_dates_leave_out_what_any_lead_lacks(lazy):
    pred = PRED.where(PRED.time != DATES[10])
    a = xa.assess(pred.chunk(time=6) if lazy else pred, obs=OBS.t2m, init="time", common_dates=True)
    common = DATES[3:41].drop(DATES[11:14])
    assert_same(a.mse(), mean((pred - TRUTH.t2m).where(VALID.isin(common)) ** 2))
    assert (a.count() == len(common) * 48).all()
    with pytest.raises(xa.InputError, match="every 'prediction_timedelta'"):
        xa.assess(pred[::2], obs=OBS.t2m, init="time", common_dates=True).rmse()


def test_common_dates_of_a_forecast_on_valid_time():
    pred = (OBS.t2m + xr.DataArray([1.0, 2, 3], {LEAD: PRED[LEAD]})).rename(time="valid_time")
    pred = pred.where((pred.valid_time > DATES[5]) | (pred[LEAD] < pred[LEAD][2]))
    assert (xa.assess(pred, obs=OBS.t2m, common_dates=True).count() == 38 * 48).all()


def test_common_dates_do_not_wait_for_an_empty_lead():
    dates = pd.date_range("2020", periods=40)
    obs = xr.DataArray(np.zeros(40), {"time": dates})
    axes = {"init": dates[:30], "step": pd.to_timedelta([0, 1, 2], "D")}
    forecast = xr.DataArray(np.ones((30, 3)) * [np.nan, 1, 1], axes)
    assert xa.assess(forecast, obs=obs, common_dates=True).count().values.tolist() == [0, 29, 29]
