"""SEEPS, the fair RMSE and the rates of classes."""

import numpy as np
import pandas as pd
import pytest
import scores
import xarray as xr

import xassess as xa

RNG = np.random.default_rng(0)
COORDS = {"time": pd.date_range("2001", periods=730), "site": [0, 1, 2, 3]}
IS_WET = RNG.random((730, 4)) < [0.5, 0.3, 0.05, 0.7]
RAIN = xr.DataArray((RNG.gamma(1, 6, (730, 4)) * IS_WET).round(1), COORDS, attrs={"units": "mm"})
FORECAST = (RAIN * RNG.lognormal(size=RAIN.shape) + RNG.normal(size=RAIN.shape)).clip(0).round(1)
FORECAST = FORECAST.where(RNG.random(RAIN.shape) > 0.05).assign_attrs(units="mm")
SHARE, HEAVY = (
    (RAIN <= 0.2).mean("time"),
    RAIN.where(RAIN > 0.2).quantile(2 / 3, "time").drop_vars("quantile"),
)


@pytest.mark.filterwarnings("ignore")
def test_seeps_is_that_of_scores_with_ties_and_gaps():
    expected = scores.categorical.seeps(FORECAST, RAIN, SHARE, HEAVY, preserve_dims=["site"])
    a = xa.assess(FORECAST, obs=RAIN)
    assert np.isnan(expected[2])
    np.testing.assert_allclose(a.seeps("time", dry_share=SHARE, heavy=HEAVY), expected)
    np.testing.assert_allclose(a.seeps("time", by=None), expected)
    pred, obs = ((side / 1000).astype("f4").assign_attrs(units="m") for side in (FORECAST, RAIN))
    found = xa.assess(pred.chunk(time=99), obs=obs).seeps("time", by=None)
    np.testing.assert_allclose(found, expected, rtol=5e-3)


def test_seeps_by_month_from_the_observations_or_given():
    share = (RAIN <= 0.2).groupby("time.month").mean()
    heavy = RAIN.where(RAIN > 0.2).groupby("time.month").quantile(2 / 3).drop_vars("quantile")
    # Rounding would decide for values that lie exactly on a threshold.
    heavy, forecast = heavy + 1e-9, FORECAST + 1e-3
    a = xa.assess({"new": forecast, "dry": 0 * RAIN}, obs=RAIN)
    given = xa.catalogue.seeps(dry_share=share, heavy=heavy)
    xr.testing.assert_allclose(a.seeps(), a.metrics([given]).seeps)
    assert a.seeps().sel(model="dry") == pytest.approx(1, abs=0.02)
    assert a.compare(given, "dry").verdict == 1


def test_seeps_drops_no_short_month_unseen():
    a = xa.assess(FORECAST[:45], obs=RAIN)
    with pytest.raises(xa.InputError, match=r"one has 14.*by=None"):
        a.seeps()
    assert a.seeps(by=None) > 0


def test_seeps_needs_to_know_the_units():
    with pytest.raises(xa.InputError, match="with dry="):
        xa.assess(FORECAST.drop_attrs(), obs=RAIN.drop_attrs()).seeps()


@pytest.mark.parametrize("m", [2, 5, 30])
def test_the_fair_rmse_does_not_depend_on_the_number_of_members(m):
    members = xr.DataArray(RNG.normal(size=(m, 40_000)), dims=("member", "case"))
    obs = xr.DataArray(RNG.normal(size=40_000), dims="case")
    found = xa.assess(members, obs=obs).ensemble().fair_rmse()
    expected = ((members.mean("member") - obs) ** 2 - members.var("member", ddof=1) / m).mean()
    assert found**2 == pytest.approx(expected) and found == pytest.approx(1, abs=0.03)


def test_acc_names_both_forms():
    with pytest.raises(xa.InputError, match=r"pearson_r.*uncentered_r"):
        xa.assess(FORECAST, obs=RAIN).metrics("ACC")
