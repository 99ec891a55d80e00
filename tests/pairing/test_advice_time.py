"""Each fix that a refusal names gives the right number: dates, periods and baselines."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import series
from test_advice_pairing import OBS, PRED, O, P, assert_errors, noise, refused

import xassess as xa

HOURS = noise(6, 24, seed=2)
HOURLY = series("2020", HOURS.ravel(), "h")


def test_a_duration_without_a_unit():
    with refused("like '6h' or '30D'"):
        xa.assess(series("2020-01-01 06:00", P), obs=OBS, obs_shift=6)
    assert_errors(xa.assess(series("2020-01-01 06:00", P), obs=OBS, obs_shift="6h"), P - O)
    assert_errors(xa.assess(series("2020-01-31", P), obs=OBS, obs_shift="30D"), P - O)


def test_options_that_need_time_or_exclude_it():
    with refused("give time= too, as in time='D'"):
        xa.assess(HOURLY, obs=OBS, how="sum")
    assert_errors(xa.assess(HOURLY, obs=OBS, how="sum", time="D"), HOURS.sum(axis=1) - O)
    with refused("give one of the two"):
        xa.assess(HOURLY, obs=OBS, time="D", tolerance="30min")
    assert_errors(xa.assess(HOURLY, obs=OBS, time="D"), HOURS.mean(axis=1) - O)
    assert_errors(xa.assess(HOURLY, obs=OBS, tolerance="30min"), HOURS[:, 0] - O)


def test_months_since_a_date():
    pred = xr.DataArray(P, {"time": ("time", range(6), {"units": "months since 2020-01-01"})})
    obs = series("2020", O, "MS")
    with refused("xr.date_range.*360_day"):
        xa.assess(pred, obs=obs)
    dated = pred.assign_coords(time=xr.date_range("2020", periods=6, freq="MS"))
    assert_errors(xa.assess(dated, obs=obs), P - O)
    pred.time.attrs["calendar"] = "360_day"
    assert_errors(xa.assess(pred, obs=obs), P - O)


def test_dates_without_a_time_zone():
    hours = pd.date_range("2020", periods=6, freq="h")
    pred, obs = pd.Series(P, hours.tz_localize("Europe/Rome")), pd.Series(O, hours)
    with refused("tz_localize"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs.tz_localize("UTC")), P[1:] - O[:-1])


def test_missing_dates():
    data = OBS.assign_coords(time=OBS.time.where(np.arange(6) != 2))
    with refused(r"isel\(time=data\['time'\].notnull\(\)\)"):
        xa.assess(PRED, obs=data)
    assert_errors(xa.assess(PRED, obs=data.isel(time=data["time"].notnull())), np.delete(P - O, 2))


def test_dates_that_are_text():
    labels = ["30/01/2020", "31/01/2020", "01/02/2020", "02/02/2020", "03/02/2020", "04/02/2020"]
    pred, obs = (xr.DataArray(values, {"time": labels}) for values in (P, O))
    for call, phrase in [
        (lambda: xa.assess(series("2020-01-30", P), obs=obs), "only one .* has dates"),
        (lambda: xa.assess(pred, obs=obs).groupby("time.month"), "needs dates"),
        (lambda: xa.persistence(obs), "order in time"),
    ]:
        with refused(f"{phrase}.*pd.to_datetime"):
            call()
    obs["time"] = pred["time"] = pd.to_datetime(labels, format="%d/%m/%Y")
    assert_errors(xa.assess(series("2020-01-30", P), obs=obs), P - O)
    by_month = xa.assess(pred, obs=obs).groupby("time.month").bias()
    np.testing.assert_allclose(by_month, [np.mean((P - O)[:2]), np.mean((P - O)[2:])])
    np.testing.assert_array_equal(xa.persistence(obs), np.r_[np.nan, O[:-1]])


def test_years_against_dates():
    pred, obs = xr.DataArray(P, {"year": range(2001, 2007)}), series("2000", O, "YE")
    with refused("for years, pass time='YS'"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs, time="YS"), P[:-1] - O[1:])


def test_numbered_times_of_other_steps():
    pred, obs = xr.DataArray(P, {"time": np.arange(6) / 2}), xr.DataArray(O[:3], {"time": range(3)})
    with refused("same step first"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred[::2], obs=obs), P[::2] - O[:3])


def test_hours_against_days():
    with refused("time='D'.*how='sum'.*tolerance='30min'.*select the same dates"):
        xa.assess(HOURLY, obs=OBS)
    assert_errors(xa.assess(HOURLY, obs=OBS, time="D"), HOURS.mean(axis=1) - O)
    assert_errors(xa.assess(HOURLY, obs=OBS, time="D", how="sum"), HOURS.sum(axis=1) - O)
    assert_errors(xa.assess(HOURLY, obs=OBS, tolerance="30min"), HOURS[:, 0] - O)
    assert_errors(xa.assess(HOURLY.sel(time=OBS.time), obs=OBS), HOURS[:, 0] - O)


def test_days_against_a_value_every_third_day():
    obs = series("2020", O[:2], "3D")
    with refused("tolerance='12h'.*time='3D' if they are means"):
        xa.assess(PRED, obs=obs)
    assert_errors(xa.assess(PRED, obs=obs, tolerance="12h"), P[::3] - O[:2])
    assert_errors(xa.assess(PRED, obs=obs, time="3D"), P.reshape(2, 3).mean(axis=1) - O[:2])


@pytest.mark.parametrize(
    "fix",
    [
        {"time": "D"},
        {"time": "D", "how": "sum"},
        {"obs_shift": "12h"},
        {"pred_shift": "-12h"},
    ],
    ids=str,
)
def test_noon_against_midnight(fix):
    pred = series("2020-01-01 12:00", P)
    with refused("stamped differently.*time='D'.*obs_shift= or pred_shift="):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred, obs=OBS, **fix), P - O)


def test_readings_shortly_before_midnight():
    pred = series("2019-12-31 23:00", P)
    with refused("stamped differently.*tolerance='12h'"):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred, obs=OBS, tolerance="12h"), P - O)


def with_bounds(values, stamps, starts):
    edges = pd.date_range(starts, periods=len(values) + 1, freq="MS")
    time = ("time", pd.date_range(stamps, periods=len(values), freq="MS"), {"bounds": "bnds"})
    bounds = (("time", "nv"), np.c_[edges[:-1], edges[1:]])
    return xr.Dataset({"v": ("time", values), "bnds": bounds}, {"time": time})


def test_equal_stamps_with_other_bounds_in_chunks():
    pred, obs = with_bounds(P, "2020-02", "2020-01").chunk(), with_bounds(O, "2020-02", "2020-02")
    with refused("other bounds.*time='MS'"):
        xa.assess(pred, obs=obs).bias().compute()
    assert_errors(xa.assess(pred, obs=obs, time="MS"), P[1:] - O[:-1])


def test_stamps_that_start_their_months_and_have_lost_their_bounds():
    pred, obs = (with_bounds(values, "2019-11", "2019-11") for values in (P, O))
    plain = series("2019-11", O, "MS").rename("v")
    with refused("Pass the Dataset.*pred_shift='0h' if stamps start"):
        xa.assess(pred.v, obs=plain)
    assert_errors(xa.assess(pred, obs=plain), P - O)
    assert_errors(xa.assess(pred.v, obs=plain, pred_shift="0h"), P - O)
    with refused("Pass the Dataset.*obs_shift='0h' and pred_shift='0h'"):
        xa.assess(pred.v, obs=obs.v).groupby("time.year")
    by_year = [np.mean((P - O)[:2]), np.mean((P - O)[2:])]
    np.testing.assert_allclose(xa.assess(pred, obs=obs).groupby("time.year").bias().v, by_year)
    a = xa.assess(pred.v, obs=obs.v, obs_shift="0h", pred_shift="0h")
    np.testing.assert_allclose(a.groupby("time.year").bias(), by_year)


def test_grib_totals_that_were_resampled():
    pred = PRED.assign_attrs(GRIB_stepType="accum")
    with refused("GRIB totals.*pred_shift='0h' if stamps start"):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred, obs=OBS, pred_shift="0h"), P - O)


def test_weeks_that_start_on_sundays():
    days = noise(6, 7)
    pred, obs = series("2020-01-05", days.ravel()), series("2020-01-05", O, "7D")
    with refused("Sundays.*'0h' if it starts"):
        xa.assess(pred, obs=obs, time="7D")
    assert_errors(xa.assess(pred, obs=obs, time="7D", obs_shift="0h"), days.mean(axis=1) - O)


@pytest.mark.parametrize(
    ("first", "shift"),
    [
        ("2019-12-31 22:00", "2h"),
        ("2020-01-01 22:00", "0h"),
        ("2020-01-01 09:00", "0h"),
        ("2020-01-02 09:00", "-1D"),
    ],
)
def test_days_stamped_at_an_odd_hour(first, shift):
    obs = series(first, O)
    with refused(f"day that they stand for.*obs_shift='{shift}'"):
        xa.assess(HOURLY, obs=obs, time="D")
    assert_errors(xa.assess(HOURLY, obs=obs, time="D", obs_shift=shift), HOURS.mean(axis=1) - O)


@pytest.mark.parametrize(
    ("ours", "theirs", "how"), [("sum", "point", "sum"), ("maximum", "minimum", "max")]
)
def test_sides_that_sum_up_their_steps_differently(ours, theirs, how):
    pred = PRED.assign_attrs(cell_methods=f"time: {ours}")
    obs = OBS.assign_attrs(cell_methods=f"time: {theirs}")
    with refused(f"how='{how}'.*how='mean'"):
        xa.assess(pred, obs=obs, time="3D")
    for method in (how, "mean"):
        p, o = (getattr(values.reshape(2, 3), method)(axis=1) for values in (P, O))
        assert_errors(xa.assess(pred, obs=obs, time="3D", how=method), p - o)


def test_a_total_of_directions():
    pred = series("2020", np.tile([350, 30], 2), "12h", standard_name="wind_from_direction")
    obs = series("2020", [5, 355])
    with refused("how='mean'"):
        xa.assess(pred, obs=obs, time="D", how="sum")
    assert_errors(xa.assess(pred, obs=obs, time="D", how="mean"), [5, 15])


@pytest.mark.parametrize(("units", "days"), [("mm", 1), ("mm/day", 3)])
def test_a_total_of_values_that_may_be_rates_or_amounts(units, days):
    pred, obs = PRED.assign_attrs(units="mm/day"), series("2020", O[:2], "3D")
    with refused("rates or amounts"):
        xa.assess(pred, obs=obs, time="3D", how="sum")
    a = xa.assess(pred, obs=obs.assign_attrs(units=units), time="3D", how="sum")
    assert_errors(a, P.reshape(2, 3).sum(axis=1) - days * O[:2])


def test_a_period_shorter_than_the_step():
    obs, days = OBS[::2], HOURS.mean(axis=1)
    with refused("at least that long.*reindex"):
        xa.assess(HOURLY, obs=obs, time="D")
    assert_errors(xa.assess(HOURLY, obs=obs, time="2D"), days.reshape(3, 2).mean(axis=1) - O[::2])
    assert_errors(xa.assess(HOURLY, obs=obs.reindex(time=OBS.time), time="D"), (days - O)[::2])


def test_values_that_straddle_the_periods():
    months = noise(6, 3)
    pred = series("2019-12", months.ravel(), "MS")
    obs, days = series("2019-12", O, "QS-DEC"), pred.time.dt.days_in_month.values.reshape(6, 3)
    with refused("time='QS-DEC', or move both sides"):
        xa.assess(pred, obs=obs, time="QS")
    errors = np.average(months, axis=1, weights=days) - O
    assert_errors(xa.assess(pred, obs=obs, time="QS-DEC"), errors)
    moved = xa.assess(pred, obs=obs, time="QS", how="sum", obs_shift="1MS", pred_shift="1MS")
    assert_errors(moved, months.sum(axis=1) - O)


def test_irregular_readings_that_fill_no_period():
    minutes = np.array([7, 611, 1500, 3003, 3541, 4210])
    obs = xr.DataArray(O, {"time": OBS.time.values[0] + minutes.astype("m8[m]")})
    with refused("min_coverage=0.*tolerance="):
        xa.assess(HOURLY, obs=obs, time="D")
    days = pd.Series(O).groupby(minutes // 1440).mean()
    a = xa.assess(HOURLY, obs=obs, time="D", min_coverage=0)
    assert_errors(a, HOURS[:3].mean(axis=1) - days)
    nearest = HOURLY.values[np.rint(minutes / 60).astype(int)]
    assert_errors(xa.assess(HOURLY, obs=obs, tolerance="30min"), nearest - O)


def test_a_climatology_with_other_labels():
    pred, obs = series("2020", P, "MS"), series("2020", O, "MS")
    named = xr.DataArray(np.arange(6.0), {"month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun"]})
    with refused(r"groupby\('time.month'\)"):
        xa.assess(pred, obs=obs).skill("mse", named)
    skill = xa.assess(pred, obs=obs).skill("mse", named.assign_coords(month=range(1, 7)))
    assert skill == pytest.approx(1 - np.mean((P - O) ** 2) / np.mean((np.arange(6) - O) ** 2))


def test_persistence_along_numbers():
    obs = xr.DataArray(O, {"year": range(2000, 2006)})
    with refused("counts steps"):
        xa.persistence(obs, "2YS")
    np.testing.assert_array_equal(xa.persistence(obs, 2), np.r_[np.nan, np.nan, O[:-2]])


def test_a_climatology_from_folds():
    values = noise(6, 2)
    obs = xr.DataArray(values, {"time": OBS.time, "station": ["a", "b"]})
    in_time = obs.assess.folds(xa.TimeBlocks(2))
    with refused("needs folds in time"):
        xa.climatology(obs, folds=obs.assess.folds(xa.Groups("station")))
    with refused("folds= or in_sample=True"):
        xa.climatology(obs, folds=in_time, in_sample=True)
    other_half = np.repeat([values[3:].mean(axis=0), values[:3].mean(axis=0)], 3, axis=0)
    np.testing.assert_allclose(xa.climatology(obs, folds=in_time), other_half)
    np.testing.assert_allclose(xa.climatology(obs, in_sample=True), [values.mean(axis=0)] * 6)


@pytest.mark.parametrize("zone_of_model", ["Europe/Rome", "UTC"])
def test_a_baseline_of_local_days(zone_of_model):
    hours = pd.date_range("2021-10-25", "2021-11-04", freq="h", tz="Europe/Rome", name="time")[:-1]
    hourly = pd.Series(noise(len(hours)), hours, name="v")
    daily = hourly.resample("D").mean()
    pred, obs = (hourly + 1).tz_convert(zone_of_model).reset_index(), daily.reset_index()
    a, expected = xa.assess(pred, obs=obs, time="D"), 1 - 1 / (daily.diff() ** 2).mean()
    assert a.skill("mse", baseline=xa.persistence(obs)).v == pytest.approx(expected)
    data = xa.persistence(daily.tz_localize(None).reset_index())
    with refused("tz_localize") as error:
        a.skill("mse", baseline=data)
    advice = str(error.value).partition("that is ")[2].removesuffix(".")
    zoned = eval(f"data{advice}", {"pd": pd, "data": data, "zone": "Europe/Rome"})
    assert a.skill("mse", baseline=zoned).v == pytest.approx(expected)


def test_models_and_baselines_in_other_zones_are_on_one_clock():
    hours = pd.date_range("2021-06-01", periods=96, freq="h", tz="Europe/Rome")
    obs = pd.Series(noise(96), hours)
    models = {"local": obs + 1, "utc": obs.tz_convert("UTC") + 1}
    np.testing.assert_allclose(xa.assess(models, obs=obs).mse(), 1)
    a = xa.assess(models["utc"], obs=obs, time="D")
    assert a.skill("mse", baseline=obs + 2) == pytest.approx(1 - 1 / 4)
    late = obs.shift(freq="1h")
    a = xa.assess(obs + 1, obs=late, obs_shift="-1h")
    assert a.skill("mse", baseline=late + 2) == pytest.approx(1 - 1 / 4)


@pytest.mark.parametrize("zone", ["Europe/Rome", "America/St_Johns"])
@pytest.mark.parametrize("written", [str, lambda date: datetime.fromisoformat(str(date))])
def test_days_whose_offsets_change_with_summer_time(zone, written):
    hours = pd.date_range("2021-03-01", "2021-05-01", freq="h", name="time")
    model = pd.Series(noise(len(hours)), hours, name="v")
    local = model.tz_localize("UTC").tz_convert(zone)
    daily = local.resample("D").mean()[2:-2]
    dates = pd.Series([written(date) for date in daily.index], dtype=object)
    table = pd.DataFrame({"time": dates, "v": daily.to_numpy()})
    with refused("such as 'UTC', with .tz_localize"):
        xa.assess(model, obs=table, time="D")
    for pred in (model.tz_localize("UTC"), local):
        a = xa.assess(pred, obs=table, time="D")
        assert (a.count(), a.mae()) == (len(daily), pytest.approx(0, abs=1e-12))
    by_month = xa.assess(daily, obs=table).groupby("time.month")
    np.testing.assert_array_equal(by_month.count(), daily.groupby(daily.index.month).size())
    np.testing.assert_array_equal(xa.persistence(table).v, daily.shift())


def test_days_of_stations_in_several_zones():
    hours = pd.date_range("2021-06-01", periods=480, freq="h", tz="UTC", name="time")
    model, tables = pd.Series(noise(480), hours, name="v"), []
    for zone in ("Europe/Rome", "America/Chicago"):
        daily = model.tz_convert(zone).resample("D").mean()[2:-2].reset_index()
        tables.append(daily.assign(station=zone, time=daily.time.map(str)))
    with refused("Score the stations of each zone by themselves"):
        xa.assess(model, obs=pd.concat(tables, ignore_index=True), time="D")
    for table in tables:
        assert xa.assess(model, obs=table, time="D").mae() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("freq", ["h", "D"])
@pytest.mark.parametrize("zone_of_model", ["Europe/Rome", "UTC"])
def test_folds_of_local_months_serve_a_pair_on_any_clock(freq, zone_of_model):
    dates = pd.date_range("2021-09-25", "2021-11-03", freq=freq, tz="Europe/Rome")
    table = pd.DataFrame({"time": dates.map(str), "v": 0.0})
    folds = xa.TimeBlocks(None, block="MS").split(table)
    a = xa.assess(table.assign(time=dates.tz_convert(zone_of_model)), obs=table)
    np.testing.assert_array_equal(a.groupby(folds).count().v, table.groupby(dates.month).size())
