import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same, by_group, score

import xassess as xa

DAYS = [0, 1, 2, 5]


@pytest.fixture
def case():
    """Observations, a forecast, and the observations arranged like it by hand."""
    rng = np.random.default_rng(0)
    obs = xr.DataArray(
        rng.normal(size=(70, 3)),
        {"time": pd.date_range("2000-01-10", periods=70)},
        ("time", "site"),
    )
    coords = {
        "init": pd.date_range("2000-01-07", periods=36, freq="2D"),
        "lead": pd.to_timedelta(DAYS, "D"),
    }
    pred = xr.DataArray(rng.normal(size=(36, 4, 3)), coords, ("init", "lead", "site"))
    by_lead = [obs.reindex(time=pred.init.values + lead).values for lead in pred.lead.values]
    return pred, obs, pred.copy(data=np.stack(by_lead, axis=1))


def cf(pred):
    pred = pred.rename(init="a", lead="b").assign_coords(b=np.multiply(DAYS, 24))
    pred.a.attrs["standard_name"] = "forecast_reference_time"
    pred.b.attrs.update(standard_name="forecast_period", units="hours")
    return pred, {}


CONVENTIONS = {
    "init": lambda p: (p, {}),
    "cf": cf,
    "cfgrib": lambda p: (
        p.assign_coords(valid_time=p.init + p.lead).rename(init="time", lead="step"),
        {},
    ),
    "step": lambda p: (p.rename(init="time", lead="step"), {}),
    "numbers": lambda p: (p.assign_coords(lead=DAYS), {"lead_units": "days"}),
    "named": lambda p: (p.rename(init="run", lead="horizon"), {"init": "run", "lead": "horizon"}),
    "noleap": lambda p: (p, {}),
}


@pytest.mark.parametrize("chunked", ["", "pred", "obs", "both"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_forecasts_are_scored_at_their_valid_time(case, convention, chunked, no_compute):
    pred, obs, arranged = case
    if convention == "noleap":
        obs = obs.convert_calendar("noleap")
        arranged = arranged.where(pred.init + pred.lead != np.datetime64("2000-02-29"))
    given, options = CONVENTIONS[convention](pred)
    given = given.chunk({given.dims[0]: 10}) if chunked in ("pred", "both") else given
    obs = obs.chunk(time=25) if chunked in ("obs", "both") else obs
    if convention == "cfgrib":
        given.valid_time.load()
    with no_compute():
        a = given.assess(obs=obs, **options)
        pooled, by_site = a.rmse(), a.rmse("time")
    np.testing.assert_allclose(pooled, score("rmse", pred, arranged, ["init", "site"]))
    np.testing.assert_allclose(by_site, score("rmse", pred, arranged, "init"))


def test_groups_and_weights_follow_the_valid_time(case):
    pred, obs, arranged = case
    valid = pred.init + pred.lead
    weights = xr.DataArray(
        coords={"time": pd.date_range("2000", periods=99)}, dims=["time"]
    ).time.dt.day
    result = pred.assess(obs=obs).groupby("time.month").weighted(weights).r2()
    assert_same(
        result, by_group("r2", pred, arranged, ["init", "site"], [valid.dt.month], valid.dt.day)
    )


def test_the_bootstrap_resamples_start_dates(case):
    pred, obs, arranged = case
    expected = (
        pred.rename(init="time")
        .assess(obs=arranged.rename(init="time"))
        .bootstrap()
        .bias(["time", "site"])
    )
    assert_same(pred.assess(obs=obs).bootstrap().bias(), expected)


def test_one_selected_lead_is_not_ignored(case):
    pred, obs, arranged = case
    expected = score("rmse", pred, arranged, ["init", "site"])[2].item()
    assert CONVENTIONS["cfgrib"](pred)[0].isel(step=2).assess(obs=obs).rmse() == pytest.approx(
        expected
    )
    assert pred.isel(lead=2).assess(obs=obs, lead="lead").rmse() == pytest.approx(expected)
    assert pred.isel(lead=2).assess(obs=obs).rmse() == pytest.approx(expected)


def test_scalar_forecast_coordinates_are_no_axes(case):
    obs = case[1]
    pred = (obs + 1).assign_coords(forecast_period=6, forecast_reference_time=obs.time.values[0])
    assert pred.assess(obs=obs).bias() == pytest.approx(1)


def test_bare_leads_and_other_steps_are_refused(case):
    pred, obs, _ = case
    with pytest.raises(xa.InputError, match="lead_units="):
        pred.assign_coords(lead=DAYS).assess(obs=obs)
    with pytest.raises(xa.InputError, match="time='D'"):
        pred.assign_coords(lead=DAYS).assess(obs=obs, lead_units="hours")
    with pytest.raises(xa.InputError, match="time='MS'"):
        pred.assign_coords(lead=DAYS).assess(obs=obs, lead_units="months")


def test_monthly_leads_meet_monthly_means():
    obs = (
        xr.DataArray(
            coords={"time": pd.date_range("2000", "2001-12-31")}, dims=["time"]
        ).time.dt.month
        * 1.0
    )
    pred = xr.DataArray(
        np.zeros((2, 3)), {"init": pd.to_datetime(["2000-11-01", "2001-02-01"]), "lead": [0, 1, 2]}
    )
    bias = pred.assess(obs=obs, lead_units="months", time="MS").bias([])
    np.testing.assert_allclose(-bias, [[11, 12, 1], [2, 3, 4]])


def test_hourly_leads_are_combined_into_days(case):
    obs = case[1]
    coords = {"init": obs.time.values[:5], "lead": pd.to_timedelta(range(60), "h")}
    pred = xr.DataArray(
        np.random.default_rng(1).normal(size=(5, 60, 3)), coords, ("init", "lead", "site")
    )
    bias = pred.assess(obs=obs, time="D").bias()
    expected = [
        pred[:, 24 * day : 24 * day + 24].mean() - obs[day : day + 5].mean() for day in (0, 1)
    ]
    np.testing.assert_allclose(bias, [*expected, np.nan])


def test_observations_are_not_copied_per_lead():
    obs = xr.DataArray(
        np.ones((400, 2000), "f4"), {"time": pd.date_range("2000", periods=400)}, ("time", "cell")
    )
    coords = {"init": obs.time.values, "lead": pd.to_timedelta(range(40), "D")}
    pred = xr.DataArray(np.zeros((400, 40, 2000), "f4"), coords, ("init", "lead", "cell"))
    pred.assess(obs=obs).bias()
    tracemalloc.start()
    bias = pred.assess(obs=obs).bias()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (bias == -1).all()
    assert peak < pred.nbytes / 2


@pytest.mark.parametrize("name", ["lead", "prediction_timedelta"])
def test_time_beside_a_lead_must_say_which_date_it_is(case, name):
    pred, obs, _ = case
    expected, given = pred.assess(obs=obs).rmse(), pred.rename(init="time", lead=name)
    with pytest.raises(xa.InputError, match="init='time'"):
        given.assess(obs=obs)
    np.testing.assert_allclose(given.assess(obs=obs, init="time").rmse(), expected)
    numbered = given.assign_coords({name: DAYS}).rename({name: "step"})
    np.testing.assert_allclose(numbered.assess(obs=obs, lead_units="days").rmse(), expected)
    numbered.step.attrs["units"] = "days"
    np.testing.assert_allclose(numbered.assess(obs=obs).rmse(), expected)


@pytest.mark.parametrize("convention", ["init", "cfgrib", "step"])
def test_several_models_meet_at_their_valid_times(case, convention):
    _, obs, arranged = case
    perfect = CONVENTIONS[convention](arranged)[0]
    assert (xa.assess({"forecast": perfect, "analysis": obs}, obs=obs).rmse() == 0).all()
    if convention == "cfgrib":
        assert (
            xa.assess({"day 0": perfect[:, 0], "day 2": perfect[:, 2]}, obs=obs).rmse() == 0
        ).all()


def test_cfgrib_forecasts_against_a_cfgrib_analysis(case):
    pred, obs, arranged = case
    given = CONVENTIONS["cfgrib"](pred)[0]
    analysis = obs.assign_coords(step=np.timedelta64(0, "h"), valid_time=obs.time)
    analysis.time.attrs["standard_name"] = "forecast_reference_time"
    expected = by_group(
        "rmse", pred, arranged, ["init", "site"], [(pred.init + pred.lead).dt.month]
    )
    np.testing.assert_allclose(
        given.assess(obs=analysis).groupby("valid_time.month").rmse(),
        expected.transpose("month", ...),
    )
    assert given[:, 2].assess(obs=analysis).rmse() == pytest.approx(
        pred.assess(obs=obs).rmse()[2].item()
    )


def test_two_sides_on_start_dates_alone_are_paired_by_those():
    obs = xr.DataArray(np.arange(4.0), {"sdate": xr.date_range("2001", periods=4, freq="YS")})
    assert xa.assess(obs[::-1] + 1, obs=obs).rmse("sdate") == 1


@pytest.mark.parametrize("has_attrs", [True, False])
def test_one_lead_along_its_valid_times_keeps_its_starts_aside(has_attrs):
    days = pd.date_range("2020-01-25", periods=30)
    obs = xr.DataArray(np.arange(30.0), {"time": days}, name="v")
    coords = {"time": days[:10], "step": pd.Timedelta("2D"), "valid_time": ("time", days[2:12])}
    pred = xr.DataArray(np.arange(2.0, 12) + 1, coords, "time", "v")
    if has_attrs:
        pred.time.attrs["standard_name"] = "forecast_reference_time"
    swapped = pred.swap_dims(time="valid_time")
    a = xa.assess(swapped, obs=obs)
    assert (a.count(), a.bias()) == (10, 1)
    assert a.groupby("time.month").count().values.tolist() == [5, 5]
    assert xa.assess(obs, obs=swapped).bias() == -1
    assert xa.assess(obs + 2, obs=obs).skill("mse", baseline=swapped) == 1 - 4
    if has_attrs:
        assert a.groupby("init.month").count().values.tolist() == [7, 3]
