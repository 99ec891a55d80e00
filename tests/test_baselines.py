import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same, cube, score

import xassess as xa


@pytest.fixture(params=[None, {"time": 40, "x": 2}], ids=["memory", "chunked"])
def obs(request):
    obs = cube((150, 2, 3)).obs
    return obs.chunk(request.param) if request.param else obs


@pytest.mark.parametrize("steps", [2, "20D", np.timedelta64(20, "D")])
def test_persistence_goes_by_the_clock(obs, steps, no_compute):
    given = obs.drop_isel(time=[5, 30, 31])[::-1]
    with no_compute():
        result = xa.persistence(given, steps)
    assert_same(result, given.reindex(time=obs.time).shift(time=2).sel(time=given.time))
    assert result.units == "K"


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_persistence_of_months_stamped_in_their_middle(calendar):
    edges = xr.date_range("2000", periods=15, freq="MS", calendar=calendar).values
    obs = xr.DataArray(np.arange(14.0), {"time": edges[:-1] + (edges[1:] - edges[:-1]) / 2})
    np.testing.assert_array_equal(xa.persistence(obs), obs.shift(time=1))


def test_persistence_by_lead_is_the_value_at_the_start(obs):
    leads = pd.to_timedelta([10, 30], "D")
    pred = xr.concat([obs.shift(time=-k) + 1 for k in (1, 3)], pd.Index(leads, name="lead")).rename(
        time="init"
    )
    at_valid, at_start = pred - 1, obs.rename(time="init")
    expected = 1 - 1 / score("mse", at_start.compute(), at_valid.compute(), ["init", "y", "x"])
    assert_same(pred.assess(obs=obs).skill("mse", xa.persistence(obs, pred.lead)), expected)
    assert_same(xa.persistence(obs, pred.lead).assess(obs=obs).mse(), 1 / (1 - expected))


def others(obs, t, allowed):
    return obs.where((obs.time.dt.month == obs.time.dt.month[t]) & allowed)


def test_a_climatology_is_of_the_other_years(obs, no_compute):
    with no_compute():
        mean, members = xa.climatology(obs), xa.climatology(obs, member="member")
    for t in (0, 77, 149):
        expected = others(obs, t, obs.time.dt.year != obs.time.dt.year[t]).compute()
        assert_same(mean[t], expected.mean("time"))
        assert_same(members[:, t].std("member"), expected.std("time"))
    plain = obs.groupby("time.month").mean().sel(month=obs.time.dt.month)
    assert_same(xa.climatology(obs, in_sample=True), plain.compute())


@pytest.mark.parametrize("repeats", [1, 2])
def test_with_folds_a_climatology_is_of_the_training_part(obs, repeats):
    folds = obs.assess.folds(xa.TimeBlocks(3, block=20, buffer=4, repeats=repeats))
    mean, members = (
        xa.climatology(obs[::-1], folds=folds, member=m).sortby("time") for m in (None, "member")
    )
    assert_same(members.mean("member"), mean.compute())
    labels, train, mean = (
        x.isel(repeat=-1, missing_dims="ignore") for x in (folds.labels, folds.train, mean)
    )
    for t in (0, 61, 149):
        assert_same(mean[t], others(obs, t, train[labels[t].item()]).mean("time").compute())


def test_no_value_reaches_its_own_prediction():
    obs = cube((150, 1, 1)).obs
    changed = obs.copy()
    changed[60] = np.inf
    for options in ({}, {"by": None}, {"folds": obs.assess.folds(xa.TimeBlocks(4))}):
        assert xa.climatology(changed, **options)[60] == xa.climatology(obs, **options)[60]


def test_leaving_one_winter_out(shared):
    obs = xr.open_dataset(shared("med_tas_era5.nc")).tas
    assert_same(xa.climatology(obs), (obs.sum("sdate") - obs) / 5)
    assert xa.climatology(obs, member="member").sizes["member"] == 5
