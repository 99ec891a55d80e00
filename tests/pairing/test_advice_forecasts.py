"""Each fix that a refusal names gives the right number: starts, leads and valid times."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import series
from test_advice_pairing import OBS, O, assert_errors, noise, refused

import xassess as xa

STARTS, LEADS = OBS.time.values[:4], pd.to_timedelta([1, 2], "D")
F = noise(4, 2, seed=1)
FORECAST = xr.DataArray(F, {"init": STARTS, "lead": LEADS})
#: The observations at each start and lead.
TRUTH = O[np.arange(4)[:, None] + [1, 2]]


def test_a_time_that_may_be_the_start_or_the_valid_time():
    pred = FORECAST.rename(init="time")
    with refused(r"init='time'.*rename\(time='valid_time'\)"):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred, obs=OBS, init="time"), F - TRUTH)
    assert_errors(xa.assess(pred.rename(time="valid_time"), obs=OBS), F - O[:4, None])


def test_a_baseline_whose_time_may_be_the_start_or_the_valid_time():
    a, baseline = xa.assess(FORECAST, obs=OBS), (2 * FORECAST).rename(init="time")
    with refused(r"rename\(time='init'\).*rename\(time='valid_time'\)"):
        a.skill("mse", baseline)
    ours, theirs = (F - TRUTH) ** 2, (2 * F - TRUTH) ** 2
    skill = a.skill("mse", baseline.rename(time="init"))
    np.testing.assert_allclose(skill, 1 - ours.mean(axis=0) / theirs.mean(axis=0))
    skill = a.skill("mse", baseline.rename(time="valid_time"))
    assert skill[0] == pytest.approx(1 - ours[:3, 0].mean() / np.mean((2 * F[1:, 0] - O[1:4]) ** 2))


def test_leads_without_labels():
    pred = FORECAST.drop_vars("lead")
    with refused(r"assign_coords\(lead=pd.to_timedelta\(\[1, 2\], 'D'\)\)"):
        xa.assess(pred, obs=OBS)
    assert_errors(
        xa.assess(pred.assign_coords(lead=pd.to_timedelta([1, 2], "D")), obs=OBS), F - TRUTH
    )


def test_a_baseline_whose_leads_have_no_labels():
    a, baseline = xa.assess(FORECAST, obs=OBS), xa.persistence(OBS, FORECAST.lead).drop_vars("lead")
    with refused("no labels for its leads"):
        a.skill("mse", baseline)
    expected = 1 - np.mean((F - TRUTH) ** 2, axis=0) / np.mean((O[:4, None] - TRUTH) ** 2, axis=0)
    np.testing.assert_allclose(a.skill("mse", baseline.assign_coords(lead=LEADS)), expected)


@pytest.mark.parametrize(
    ("units", "freq"), [("hours", "h"), ("days", "D"), ("months", "MS"), ("years", "YS")]
)
def test_leads_without_units(units, freq):
    obs = series("2020", O, freq)
    pred = xr.DataArray(F, {"init": obs.time.values[:4], "lead": [1, 2]})
    with refused(f"lead_units=.*'{units}'"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs, lead_units=units), F - TRUTH)
    pred.lead.attrs["units"] = units
    assert_errors(xa.assess(pred, obs=obs), F - TRUTH)


def test_starts_that_are_no_dates():
    pred = FORECAST.assign_coords(init=range(4))
    with refused("Assign dates to 'init'"):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred.assign_coords(init=STARTS), obs=OBS), F - TRUTH)


def test_starts_in_years_against_dates():
    pred = xr.DataArray(F, {"init": range(2020, 2024), "lead": [1, 2]})
    obs = series("2020", O, "YS")
    with refused("For years, pass time='YS'"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs, time="YS"), F - TRUTH)


def test_axes_with_unknown_names():
    pred = xr.DataArray(F, {"run": range(2020, 2024), "horizon": [1, 2]})
    obs = xr.DataArray(O, {"year": range(2020, 2026)})
    with refused("name its axes with init= and lead="):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs, init="run", lead="horizon"), F - TRUTH)


def test_starts_without_a_lead():
    pred = xr.DataArray(F[:, 1], {"init": STARTS, "ahead": 2}, "init")
    with refused(r"coordinate with lead=.*rename\(init='valid_time'\)"):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred, obs=OBS, lead="ahead", lead_units="days"), (F - TRUTH)[:, 1])
    assert_errors(xa.assess(pred.rename(init="valid_time"), obs=OBS), F[:, 1] - O[:4])


def test_equal_starts_and_leads_with_other_valid_times():
    valid = FORECAST.init + FORECAST.lead
    pred = FORECAST.assign_coords(valid_time=valid)
    arranged = pred.copy(data=TRUTH).assign_coords(valid_time=valid - LEADS[0])
    with refused("observations on plain time"):
        xa.assess(pred, obs=arranged)
    assert_errors(xa.assess(pred, obs=OBS), F - TRUTH)


@pytest.mark.parametrize("options", [{}, {"time": "D"}])
def test_leads_in_the_wrong_units(options):
    pred = FORECAST.assign_coords(lead=[24, 48])
    with refused("the lead's units"):
        xa.assess(pred[:, 0], obs=OBS, lead_units="days", **options)
    assert_errors(xa.assess(pred[:, 0], obs=OBS, lead_units="hours", **options), (F - TRUTH)[:, 0])


def test_leads_of_half_a_day_against_days():
    values = noise(4, 2, 2)
    pred = xr.DataArray(
        values.reshape(4, 4), {"init": STARTS, "lead": pd.to_timedelta([24, 36, 48, 60], "h")}
    )
    with refused("time='D'.*how='sum'.*tolerance='6h'.*select the leads"):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred, obs=OBS, time="D"), values.mean(axis=2) - TRUTH)
    assert_errors(xa.assess(pred, obs=OBS, time="D", how="sum"), values.sum(axis=2) - TRUTH)
    assert_errors(xa.assess(pred, obs=OBS, tolerance="6h"), values[..., 0] - TRUTH)
    assert_errors(xa.assess(pred.sel(lead=LEADS), obs=OBS), values[..., 0] - TRUTH)


def test_leads_of_days_against_hours():
    hours = noise(6, 24)
    pred, obs = FORECAST.assign_coords(lead=[1, 2]), series("2020", hours.ravel(), "h")
    with refused("time='D' to bring both"):
        xa.assess(pred, obs=obs, lead_units="days")
    days = hours.mean(axis=1)[np.arange(4)[:, None] + [1, 2]]
    assert_errors(xa.assess(pred, obs=obs, lead_units="days", time="D"), F - days)


def test_totals_whose_starts_are_not_known():
    valid = (FORECAST.init + FORECAST.lead).values
    coords = {"cycle": ("run", STARTS), "valid_time": (("run", "ahead"), valid)}
    pred = xr.DataArray(F.cumsum(axis=1), coords, ("run", "ahead"))
    with refused("name them with init="):
        xa.assess(pred, obs=OBS, accumulated="start")
    a = xa.assess(pred, obs=OBS, accumulated="start", init="cycle")
    assert_errors(a, F - O[np.arange(4)[:, None] + [0, 1]])


def test_monthly_leads_that_start_their_month():
    starts, leads = pd.to_datetime(["2021-07-01", "2022-07-01"]), pd.to_timedelta([31, 62], "D")
    pred, months = xr.DataArray(F[:2], {"init": starts, "lead": leads}), noise(2, 12)
    obs = series("2021", months.ravel(), "MS")
    with refused("pred_shift='0h' if it starts there"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs, pred_shift="0h"), F[:2] - months[:, 7:9])


def test_a_baseline_of_one_lead():
    a, first = xa.assess(FORECAST, obs=OBS), FORECAST.isel(lead=0)
    with refused(r"drop_vars\(\['lead'\]\).rename\(init='init'\).*one of the models"):
        a.skill("mse", first)
    skill = a.skill("mse", first.drop_vars(["lead"]).rename(init="init"))
    expected = 1 - np.mean((F - TRUTH) ** 2, axis=0) / np.mean((F[:, :1] - TRUTH) ** 2, axis=0)
    np.testing.assert_allclose(skill, expected)
    skill = xa.assess({"all": FORECAST, "first": first}, obs=OBS).skill("mse", "first")
    ours, theirs = (F - TRUTH)[:3, 1], (F - TRUTH)[1:, 0]
    np.testing.assert_allclose(skill.squeeze(), [0, 1 - np.mean(ours**2) / np.mean(theirs**2)])


def test_persistence_of_observations_on_starts_and_leads():
    arranged = FORECAST.copy(data=TRUTH)
    with refused("plain time, or steps=1"):
        xa.persistence(arranged, FORECAST.lead)
    on_time = xa.persistence(OBS, FORECAST.lead).transpose("time", "lead")
    np.testing.assert_array_equal(on_time[2:], np.c_[O[1:-1], O[:-2]])
    np.testing.assert_array_equal(xa.persistence(arranged, steps=1)[1:], TRUTH[:-1])
