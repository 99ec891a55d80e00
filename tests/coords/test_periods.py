"""What a stamp stands for: bounds, totals, extremes, changing steps and irregular readings."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import as_advised, series
from sklearn.linear_model import Ridge

import xassess as xa


@pytest.fixture(params=[False, True], ids=["memory", "chunked"])
def held(request):
    return lambda data: data.chunk(7) if request.param else data


def noise(n, seed=0):
    return np.random.default_rng(seed).random(n)


def stamped_at_end(n, freq):
    edges = pd.date_range("2020", periods=n + 1, freq=freq)
    data = {"v": ("time", noise(n)), "tb": (("time", "nb"), np.c_[edges[:-1], edges[1:]])}
    return xr.Dataset(data, {"time": ("time", edges[1:], {"bounds": "tb"})})


def test_bounds_place_values_in_groups_baselines_folds_and_cross_validation(held):
    ds = held(stamped_at_end(36, "MS"))
    by_year = ds.v.values.reshape(3, 12)
    others = (by_year.sum(axis=0) - by_year) / 2
    np.testing.assert_allclose(xa.climatology(ds).v, others.ravel())
    bias = xa.assess(xa.climatology(ds), obs=ds).groupby("time.year").bias().v
    np.testing.assert_allclose(bias, (others - by_year).mean(axis=1))
    for splitter in (xa.TimeBlocks(None, block="YS"), xa.Groups("time.year")):
        np.testing.assert_array_equal(ds.assess.folds(splitter).labels, np.repeat([0, 1, 2], 12))
    cv = xa.cross_validate(ds, Ridge(), target="v", features=["time.month"], folds=xa.KFold(3))
    assert cv.assess.groupby("time.year").count().values.tolist() == [12, 12, 12]


def test_months_without_their_bounds_wait_for_a_shift():
    v = stamped_at_end(24, "MS").v
    with pytest.raises(xa.InputError, match="'-1MS' for both"):
        xa.assess(v, obs=v).groupby("time.year")
    shifted = xa.assess(v, obs=v, obs_shift="-1MS", pred_shift="-1MS")
    assert shifted.groupby("time.year").count().values.tolist() == [12, 12]
    assert xa.assess(v + 1, obs=v).anomalies(by=None).count() == 24
    starting = v.assign_coords(
        time=("time", pd.date_range("2020", periods=24, freq="MS"), v.time.attrs)
    )
    for splitter in (xa.TimeBlocks(None, block="YS"), xa.Groups("time.year")):
        with pytest.raises(xa.InputError, match=r"del data\['time'\].attrs\['bounds'\]"):
            starting.assess.folds(splitter)
    del starting["time"].attrs["bounds"]
    assert np.bincount(starting.assess.folds(xa.Groups("time.year")).labels).tolist() == [12, 12]


def test_anomalies_need_not_know_which_month_a_stamp_names():
    v = stamped_at_end(48, "MS").v
    anomalies = v.values.reshape(4, 12) - v.values.reshape(4, 12).mean(axis=0)
    assert xa.assess(2 * v, obs=v).anomalies().mse() == pytest.approx((anomalies**2).mean())


@pytest.mark.parametrize("options", [{}, {"time": "5D"}])
def test_days_without_their_bounds_are_refused_only_against_others(options):
    ds = stamped_at_end(10, "D")
    obs = series("2020", ds.v.values)
    for pred in (ds.v, ds[["v"]]):
        with pytest.raises(xa.InputError, match="pred_shift='-1D' if they end it"):
            xa.assess(pred, obs=obs, **options)
        assert xa.assess(pred, obs=obs, pred_shift="-1D", **options).mae() == 0
    assert as_advised(ds, obs, **options).mae() == 0
    assert xa.assess(ds.v + 1, obs=ds.v).groupby("time.month").bias() == pytest.approx(1)


@pytest.mark.parametrize("how", ["max", "min"])
def test_extremes_of_periods(held, how):
    hourly = series("2020", noise(24 * 60), "h")
    hourly[5:9] = hourly[30:40] = np.nan
    daily = getattr(hourly.resample(time="D"), how)()
    a = xa.assess(held(hourly), obs=daily, time="D", how=how)
    assert (a.count(), a.mae()) == (59, 0)
    # Stated on the daily side, the extreme is taken over each day, and months are their means.
    stated = daily.assign_attrs(cell_methods=f"area: mean time: {how}imum (interval: 1 hour)")
    for period in ("D", "MS"):
        assert xa.assess(held(hourly), obs=stated, time=period).mae() == pytest.approx(0)
    monthly = stated.resample(time="MS").mean()
    assert xa.assess(held(stated), obs=monthly, time="MS").mae() == pytest.approx(0)


def test_stated_totals_are_summed_and_one_alone_is_refused(held):
    daily = series("2020", noise(91), units="mm", cell_methods="time: sum")
    monthly = daily.resample(time="MS").sum(keep_attrs=True)
    assert xa.assess(held(daily), obs=monthly, time="MS").mae() == pytest.approx(0)
    for sides in [(daily.drop_attrs(), monthly), (daily, monthly.drop_attrs())]:
        with pytest.raises(xa.InputError, match="how='sum'"):
            xa.assess(sides[0], obs=sides[1], time="MS")
        assert as_advised(*sides).mae() == pytest.approx(0)


def test_grib_totals_end_their_step(held):
    rain = noise(72)
    hourly = series("2020-01-30 01:00", rain, "h", GRIB_stepType="accum")
    daily = series("2020-01-30", rain.reshape(3, 24).sum(axis=1))
    assert as_advised(held(hourly), daily).metrics(
        ["count", "mae"]
    ).to_array().values == pytest.approx([3, 0])
    by_hand = xa.assess(hourly, obs=daily, time="D", how="sum", pred_shift="-1h")
    assert by_hand.mae() == pytest.approx(0)
    by_month = xa.assess(hourly, obs=hourly).groupby("time.month").count()
    assert by_month.values.tolist() == [48, 24]
    assert np.bincount(hourly.assess.folds(xa.Groups("time.month")).labels).tolist() == [48, 24]


def test_daily_grib_totals_need_a_shift_unless_both_sides_are_such():
    grib = series("2020-01-02", noise(5), GRIB_stepType="accum")
    gauge = series("2020-01-01", grib.values)
    with pytest.raises(xa.InputError, match="pred_shift='0h' .* pred_shift='-1D'"):
        xa.assess(grib, obs=gauge)
    assert xa.assess(grib, obs=gauge, pred_shift="-1D").mae() == 0
    assert xa.assess(grib + 1, obs=grib).bias() == pytest.approx(1)


@pytest.mark.parametrize("accumulated", ["start", "step"])
@pytest.mark.parametrize(
    "hours", [range(0, 73, 6), [3, 6, 9, 12, 18, 24, 36, 48, 60, 72], [24, 48, 72]]
)
def test_totals_along_a_lead(held, accumulated, hours):
    rain, hours = series("2020", noise(24 * 12), "h"), np.array(hours)
    since_start = np.stack([np.r_[0, rain[24 * day :].cumsum()][hours] for day in range(5)])
    totals = since_start if accumulated == "start" else np.diff(since_start, prepend=0)
    coords = {"time": pd.date_range("2020", periods=5), "step": pd.to_timedelta(hours, "h")}
    tp = held(xr.DataArray(totals, coords, attrs={"GRIB_stepType": "accum"}))
    daily = rain.resample(time="D").sum()
    with pytest.raises(xa.InputError, match="accumulated='start'.*accumulated='step'"):
        xa.assess(tp, obs=daily, time="D", how="sum")
    a = xa.assess(tp, obs=daily, time="D", how="sum", accumulated=accumulated)
    np.testing.assert_allclose(a.mae(), [0, 0, 0], atol=1e-12)
    np.testing.assert_array_equal(a.count().step, pd.to_timedelta([0, 1, 2], "D"))
    if hours[0] == 24:
        np.testing.assert_allclose(
            xa.assess(tp, obs=daily, accumulated=accumulated).mae(), 0, atol=1e-12
        )
        one = xa.assess(tp.isel(step=0), obs=daily, accumulated=accumulated)
        assert one.mae() == pytest.approx(0)


def test_accumulated_is_only_for_the_variables_that_are():
    coords = {"time": pd.date_range("2020", periods=2), "step": pd.to_timedelta([1, 2], "D")}
    ones = xr.DataArray(np.ones((2, 2)), coords)
    tp = ones.cumsum("step").assign_attrs(GRIB_stepType="accum")
    pred = xr.Dataset({"tp": tp.assign_coords(coords), "t2m": ones})
    obs = xr.Dataset(dict.fromkeys(pred, series("2020", np.ones(6))))
    assert not xa.assess(pred, obs=obs, accumulated="start").mae().to_array().any()


def test_short_forecasts_that_follow_each_other_are_a_series(held):
    """As cfgrib gives ERA5's totals: two starts a day, with 12 hourly steps each."""
    rain = noise(96)
    coords = {
        "time": pd.date_range("2019-12-31 18:00", periods=8, freq="12h"),
        "step": pd.to_timedelta(range(1, 13), "h"),
    }
    era5 = held(xr.DataArray(rain.reshape(8, 12), coords, attrs={"GRIB_stepType": "accum"}))
    daily = series("2020", rain[6:78].reshape(3, 24).sum(axis=1))
    options = {"time": "D", "how": "sum", "accumulated": "step"}
    for a in (xa.assess(era5, obs=daily, **options), xa.assess(daily, obs=era5, **options)):
        assert (a.count(), a.mae()) == (3, pytest.approx(0))


def test_sides_of_one_step_share_their_gaps(held):
    obs = series("2020", np.arange(91.0))
    day = obs.time.dt.day
    early, late = obs.where(day > 3), obs.where(day < 29).drop_isel(time=[40])
    at_noon = early.assign_coords(time=early.time + np.timedelta64(12, "h"))
    for pred in (early, at_noon, early.expand_dims(member=2), xr.concat([early, obs], "model")):
        assert (xa.assess(held(pred), obs=late, time="MS").mae() == 0).all()
    models = {"early": held(early), "late": late + 1, "whole": obs + 2}
    np.testing.assert_allclose(xa.assess(models, obs=obs, time="MS").bias(), [0, 1, 2])
    skill = xa.assess(held(early) + 1, obs=obs, time="MS").skill("mse", baseline=late + 2)
    assert skill == pytest.approx(0.75)


def test_leads_and_observations_of_one_step_share_their_gaps(held):
    obs = series("2020", np.arange(40.0), "6h")
    leads = pd.to_timedelta(range(6, 49, 6), "h")
    values = 4 * np.arange(5.0)[:, None] + np.arange(1, 9)
    perfect = xr.DataArray(values, {"init": obs.time.values[:20:4], "lead": leads})
    bias = xa.assess(held(perfect), obs=obs.drop_isel(time=[9]), time="D").bias()
    np.testing.assert_allclose(bias, [0, 0, np.nan])


def test_a_record_whose_step_changes_keeps_its_days(held):
    hourly = series("2020", noise(24 * 20), "h")
    record = xr.concat([hourly[: 24 * 8 : 3], hourly[24 * 8 :]], "time")
    a = xa.assess(record.resample(time="D").mean(), obs=held(record), time="D")
    assert (a.count(), a.mae()) == (20, pytest.approx(0))


@pytest.mark.parametrize("lead_units", ["days", "weeks"])
def test_weeks_count_from_each_start(held, lead_units):
    obs = series("2020", noise(100))
    first = np.arange(0, 60, 4)
    weeks = obs.values[first[:, None] + np.arange(21)]
    weeks = weeks if lead_units == "days" else weeks.reshape(-1, 3, 7).mean(axis=2)
    pred = xr.DataArray(weeks, {"init": obs.time.values[first], "lead": range(weeks.shape[1])})
    for given in (obs, obs.resample(time="6h").ffill()):
        a = xa.assess(held(pred), obs=held(given), lead_units=lead_units, time="7D")
        np.testing.assert_allclose(a.mae(), [0, 0, 0], atol=1e-12)
        assert (a.count() == 15).all()


def test_daily_leads_make_calendar_months_from_any_start(held):
    obs = series("2020", noise(500))
    starts = pd.date_range("2020", periods=6, freq="MS")
    values = obs.values[(starts - starts[0]).days.values[:, None] + np.arange(92)]
    pred = xr.DataArray(values, {"init": starts, "lead": pd.to_timedelta(range(92), "D")})
    errors = xa.assess(held(pred), obs=obs.resample(time="MS").mean(), time="MS").mae()
    np.testing.assert_allclose(errors[:3], 0, atol=1e-12)
    assert errors.lead.values.tolist()[:3] == [0, 1, 2] and errors.lead.units == "months"


def test_starts_at_noon_and_midnight_share_their_days():
    obs = series("2020", noise(24 * 10), "h")
    first = np.arange(0, 96, 12)
    coords = {"init": obs.time.values[first], "lead": pd.to_timedelta(range(72), "h")}
    pred = xr.DataArray(obs.values[first[:, None] + np.arange(72)], coords)
    a = xa.assess(pred, obs=obs.resample(time="D").mean(), time="D")
    assert a.count().values.tolist() == [4, 8, 8, 0] and a.mae().max() < 1e-12


def test_seasonal_grib_counts_months_after_a_shift(held):
    starts, steps = pd.date_range("2016", periods=3, freq="MS"), [29, 31, 60, 61]
    values = [[np.nan, 1, 2, np.nan], [2, np.nan, 3, np.nan], [np.nan, 3, np.nan, 4]]
    pred = xr.DataArray(values, {"time": starts, "step": pd.to_timedelta(steps, "D")})
    obs = series("2016", np.arange(1.0, 8), "MS")
    a = as_advised(held(pred), obs)
    assert a.count().to_series().to_dict() == {0: 3, 1: 3} and not a.mae().any()
    # With values at the other steps too, it is a daily forecast.
    assert xa.assess(pred.fillna(0), obs=series("2016", np.zeros(200))).count().sum() == 12


@pytest.mark.parametrize(
    ("units", "freq"), [("pentads", "5D"), ("weeks", "7D"), ("seasons", "3MS")]
)
def test_leads_in_longer_units(units, freq):
    obs = series("2000-03", np.arange(12.0), freq)
    coords = {"init": obs.time.values[:6], "lead": ("lead", [1, 2], {"units": units})}
    assert (
        not xa.assess(xr.DataArray(np.arange(6.0)[:, None] + [1, 2], coords), obs=obs).mae().any()
    )


@pytest.mark.parametrize(
    ("name", "leads", "freq"), [("forecastMonth", [1, 2], "MS"), ("fhr", [0, 1], "h")]
)
def test_leads_whose_name_says_what_they_count(name, leads, freq):
    obs = series("2016", np.arange(8.0), freq)
    pred = xr.DataArray(
        np.arange(4.0)[:, None] + [0, 1], {"time": obs.time.values[:4], name: leads}
    )
    assert not as_advised(pred, obs).mae().any()
    for lead in pred[name]:
        one = pred.sel({name: lead})
        assert as_advised(one, obs).mae() == 0
        baseline = xa.persistence(obs, pred[name])
        assert (xa.assess(baseline, obs=obs).bias() == [0, -1]).all()


@pytest.mark.parametrize("sparser", ["pred", "obs"])
def test_irregular_readings_meet_the_nearest_value(held, sparser):
    hourly, rng = series("2020", noise(2400), "h"), np.random.default_rng(1)
    stamps = hourly.time[6::48] + rng.integers(-1500, 1500, 50).astype("m8[s]")
    readings = xr.DataArray(hourly.values[6::48], {"time": stamps.values})
    pred, obs = (readings, held(hourly)) if sparser == "pred" else (held(hourly), readings)
    with pytest.raises(xa.InputError, match=r"\. Pass tolerance='30min'"):
        xa.assess(pred + 1, obs=obs)
    a = as_advised(pred + 1, obs)
    assert (a.count(), a.bias()) == (50, pytest.approx(1))
    assert a.skill("mse", baseline=hourly + 2) == pytest.approx(0.75)
    near = np.abs(stamps.values - hourly.time.values[6::48]) <= np.timedelta64(10, "m")
    assert xa.assess(pred, obs=obs, tolerance="10min").count() == near.sum()


def test_irregular_readings_make_periods_only_when_told_to():
    daily = series("2020", np.ones(366))
    seconds = np.sort(np.random.default_rng(0).integers(0, 360 * 86400, 60))
    wells = xr.DataArray(np.ones(60), {"time": daily.time.values[0] + seconds.astype("m8[s]")})
    with pytest.raises(xa.InputError, match="min_coverage=0"):
        xa.assess(daily, obs=wells, time="MS")
    a = xa.assess(daily, obs=wells, time="MS", min_coverage=0)
    assert a.count() == len(set(wells.time.dt.month.values))


def test_a_forecast_meets_readings_within_a_tolerance():
    obs = series("2020-01-01 00:10", np.arange(10.0))
    coords = {"init": pd.date_range("2020", periods=5), "lead": pd.to_timedelta([1, 2], "D")}
    pred = xr.DataArray(np.arange(5.0)[:, None] + [1, 2], coords)
    assert not as_advised(pred, obs).mae().any()


SPELLINGS = {
    "digits": lambda dates: dates.strftime("%Y%m%d").astype(int),
    "digits with hours": lambda dates: dates.strftime("%Y%m%d%H").astype(float),
    "WRF": lambda dates: dates.strftime("%Y-%m-%d_%H:%M:%S").values.astype("S19"),
    "Arrow timestamps": lambda dates: pd.array(dates, "timestamp[s][pyarrow]"),
    "Arrow dates": lambda dates: pd.array(dates.date, "date32[pyarrow]"),
    "Arrow in UTC": lambda dates: pd.array(
        dates.tz_localize("UTC"), "timestamp[ms, tz=UTC][pyarrow]"
    ),
    "in UTC": lambda dates: dates.tz_localize("UTC"),
    "with an offset": lambda dates: dates.strftime("%Y-%m-%dT%H:%MZ"),
    "periods": lambda dates: dates.to_period("D"),
}


@pytest.mark.parametrize("as_index", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_however_they_are_stored(spelling, as_index):
    obs = series("2012-12-01", noise(62))
    table = pd.DataFrame({"date": SPELLINGS[spelling](obs.indexes["time"]), "v": obs.values + 1})
    table = table.set_index("date") if as_index else table
    a = xa.assess(table[::-1], obs=obs.rename("v"))
    np.testing.assert_allclose(
        a.groupby("time.year").metrics(["count", "bias"]).to_array(), [[31, 31], [1, 1]]
    )
    assert np.bincount(xa.TimeBlocks(None, block="YS").split(table).labels).tolist() == [31, 31]


def wrf(start, n=6):
    time, dims = pd.date_range(start, periods=n, freq="h"), ("Time", "south_north", "west_east")
    lon, lat = np.broadcast_to(np.array(np.meshgrid([0.0, 1], [40.0, 41]))[:, None], (2, n, 2, 2))
    text = time.strftime("%Y-%m-%d_%H:%M:%S").values.astype("S19")
    data = {"T2": (dims, time.hour.values[:, None, None] + 0 * lat), "Times": ("Time", text)}
    return xr.Dataset(data, {"XLAT": (dims, lat), "XLONG": (dims, lon), "XTIME": ("Time", time)})


def test_wrf_is_paired_by_its_auxiliary_times(held):
    for pred in (wrf("2020-01-01 03:00"), wrf("2020-01-01 03:00").drop_vars("XTIME")):
        a = xa.assess(held(pred), obs=held(wrf("2020")))
        assert (a.count().T2, a.mae().T2) == (12, 0)
        assert a.mae("time").T2.XLAT.shape == (2, 2)
    station = series("2020", [11.5]).assign_coords(lon=0.5, lat=40.5)
    assert xa.assess(held(wrf("2020", 24).T2), obs=station, interp="linear", time="D").mae() == 0


def test_stations_with_times_of_their_own(held):
    model = series("2020", np.arange(8.0)).expand_dims(station=["a", "b"])
    times = model.time.values[[[0, 1, 2], [3, 5, 6]]]
    times[0, 2] = np.datetime64("NaT")
    values = [[0, 1, np.nan], [3, 5, 6]]
    obs = xr.DataArray(
        values, {"station": ["a", "b"], "time": (("station", "obs"), times)}, ("station", "obs")
    )
    other = obs.isel(obs=[2, 0, 1])
    for pred in (model, other):
        a = xa.assess(held(pred), obs=held(obs))
        assert a.count("obs").values.tolist() == [2, 3] and a.mae() == 0


def test_start_and_valid_time_as_two_dims_fix_the_lead():
    obs = series("2020", np.arange(6.0))
    pred = (obs + 1).expand_dims(init=obs.time.values[:2])
    counts = xa.assess(pred, obs=obs).groupby("lead").count(["init", "time"])
    assert counts.values.tolist() == [1, 2, 2, 2, 2, 2, 1]


def test_valid_time_and_lead_fix_the_start():
    obs = series("2020-01-28", np.arange(10.0))
    leads = xr.DataArray(pd.to_timedelta([1, 3], "D"), dims="step")
    a = xa.assess(xa.persistence(obs, leads), obs=obs)
    assert a.groupby("init.month").count().values.tolist() == [[4, 4], [5, 3]]
    forecast = xr.DataArray(np.zeros((10, 2)), {"init": obs.time.values, "lead": leads.values})
    both = xa.assess({"forecast": forecast, "persistence": xa.persistence(obs, leads)}, obs=obs)
    np.testing.assert_allclose(a.skill("mae", forecast), 1 - both.mae()[1] / both.mae()[0])


def test_observations_in_a_forecasts_layout():
    obs = series("2020", noise(30))
    coords = {"init": obs.time.values[:20], "lead": pd.to_timedelta([1, 2], "D")}
    truth = xr.DataArray(obs.values[np.arange(20)[:, None] + [1, 2]], coords)
    for pred in (
        obs,
        truth,
        truth.isel(lead=1),
        truth.isel(init=3),
        truth.rename(init="time", lead="step"),
    ):
        assert xa.assess(pred + 1, obs=truth).mse() == pytest.approx(1)
    lone = truth.rename(init="time")
    assert xa.assess(lone + 1, obs=lone).mse() == pytest.approx(1)
    with pytest.raises(xa.InputError, match="init='time'"):
        xa.assess(lone, obs=lone).groupby("time.day")
    counts = xa.assess(lone, obs=lone, init="time").groupby("time.day").count()
    assert counts.day.values.tolist() == list(range(2, 23))


def test_labels_on_a_time_that_may_be_the_start_or_the_valid_time():
    obs = series("2020-01-25", np.zeros(20))
    coords = {"time": obs.time.values, "step": pd.to_timedelta([0, 3], "D")}
    pred = xr.DataArray(np.ones((20, 2)), coords)
    a, months = xa.assess(pred, obs=obs), obs.time.dt.month
    with pytest.raises(xa.InputError, match=r"rename\(time='init'\)"):
        a.groupby(months)
    assert a.groupby(months.rename(time="init")).count()[0].values.tolist() == [7, 7]
    assert a.groupby(months.rename(time="valid_time")).count()[0].values.tolist() == [7, 4]
    # Where only the forecast has those dates, they are its starts.
    assert xa.assess(pred[:15], obs=obs).groupby(months[:15]).count()[0].values.tolist() == [7, 7]


def test_a_baseline_of_one_lead_says_how_it_is_held():
    obs = series("2020", np.arange(20.0))
    coords = {"init": obs.time.values[:10], "lead": pd.to_timedelta([0, 2], "D")}
    pred = xr.DataArray(np.arange(10.0)[:, None] + [0, 3], coords)
    with pytest.raises(xa.InputError, match=r"drop_vars\(\['lead'\]\)"):
        xa.assess(pred, obs=obs).skill("mae", pred.isel(lead=0))
    assert xa.assess(pred, obs=obs).skill("mae", pred.isel(lead=0).drop_vars(["lead"]))[1] == 0.5


def test_folds_need_to_know_what_a_lead_counts():
    pred = xr.DataArray(
        np.ones((30, 5)), {"init": pd.date_range("2020", periods=30), "lead": range(5)}
    )
    with pytest.raises(xa.InputError, match="attrs\\['units'\\] = 'days'"):
        pred.assess.folds(xa.Forward(1))
    pred["lead"].attrs["units"] = "days"
    assert pred.assess.folds(xa.Forward(1)).train.sum() == 11
    years = pred.assign_coords(init=range(1990, 2020), lead=range(5))
    assert years.assess.folds(xa.Forward(1)).train.sum() == 11
    table = pred.assign_coords(lead=pd.to_timedelta(range(5), "D")).to_dataframe("v").reset_index()
    train, test = next(xa.Forward(1).split(table).apply(table))
    assert (train.init + train.lead).max() + pd.Timedelta("1D") == (test.init + test.lead).min()


@pytest.mark.parametrize("shared", [[0], [0, 6]])
def test_a_short_overlap_of_months_makes_no_year(shared):
    pred = series("2020", noise(12), "MS")
    obs = series("2019", noise(24, 1), "MS").isel(time=[*range(12), *np.add(shared, 12)])
    assert xa.assess(pred, obs=obs, time="YS").count() == 0


def test_years_stamped_in_june_need_no_bounds_for_groups():
    obs = series("2001-06", noise(4), "YS-JUN")
    obs.time.attrs["bounds"] = "time_bnds"
    by_year = xa.assess(2 * obs, obs=obs).groupby("time.year").bias()
    assert by_year.sel(year=2002) == pytest.approx(obs.values[1])


def test_a_climatology_is_averaged_over_the_periods(held):
    days = pd.date_range("2021", "2022-12-31")
    cycle = xr.DataArray(np.sin(np.arange(365) / 58), {"dayofyear": np.arange(1, 366)})
    errors = [pd.Series(noise(730, seed), days) for seed in (1, 2)]
    pred, obs = (held(series("2021", np.tile(cycle, 2) + own)) for own in errors)
    ours, theirs = (own.resample("MS").mean() for own in errors)
    a = xa.assess(pred, obs=obs, time="MS")
    assert a.anomalies(climatology=cycle).pearson_r() == pytest.approx(ours.corr(theirs))
    skill = 1 - ((ours - theirs) ** 2).mean() / (theirs**2).mean()
    assert a.skill("mse", baseline=cycle) == pytest.approx(skill)
    monthly = obs.resample(time="MS").mean()
    with pytest.raises(xa.InputError, match="Give one on 'month'"):
        xa.assess(monthly, obs=monthly).anomalies(climatology=cycle)


def test_baselines_of_weekly_means_from_any_weekday(held):
    values, valid = noise(150), np.arange(14, 100, 3)[:, None] + np.arange(14)
    obs = held(series("2020", values))
    axes = {"init": obs.time.values[valid[:, 0]], "lead": pd.to_timedelta(range(14), "D")}
    pred = held(xr.DataArray(np.zeros(valid.shape), axes))
    weeks = values[valid].reshape(-1, 2, 7).mean(2)
    a = xa.assess(pred, obs=obs, time="7D")
    baselines = [
        (obs / 2, weeks / 2),
        (xa.persistence(obs, pred.lead), values[valid[:, :1]]),
        # The week that begins at the start is not known then.
        (xa.persistence(obs, a.mse().lead), values[valid[:, :7] - 7].mean(1, keepdims=True)),
    ]
    for baseline, expected in baselines:
        skill = 1 - (weeks**2).mean(0) / ((expected - weeks) ** 2).mean(0)
        np.testing.assert_allclose(a.skill("mse", baseline=baseline), skill)


def test_grib_maxima_along_a_lead_end_their_step(held):
    values, starts = noise(24).reshape(3, 8), pd.date_range("2020", periods=3, freq="2D")
    axes = {"time": starts, "step": pd.to_timedelta(range(6, 49, 6), "h")}
    pred = held(xr.DataArray(values, axes, attrs={"GRIB_stepType": "max"}))
    obs = series("2020", values.reshape(6, 4).max(1))
    assert xa.assess(pred, obs=obs, time="D").mae().values.tolist() == [0, 0]
    daily = pred[:, 3::4].copy(data=obs.values.reshape(3, 2))
    with pytest.raises(xa.InputError, match="pred_shift='-1D' if they end it"):
        xa.assess(daily, obs=obs)
    assert xa.assess(daily, obs=obs, pred_shift="-1D").mae().values.tolist() == [0, 0]


@pytest.mark.parametrize("selected", [{}, {"step": 1}, {"time": 1}])
def test_a_part_of_a_seasonal_grib_file(selected):
    obs, starts = series("2001", noise(8), "MS"), pd.date_range("2001", periods=3, freq="MS")
    steps = pd.to_timedelta([28, 31, 59, 61], "D")
    pred = xr.DataArray(np.full((3, 4), np.nan), {"time": starts, "step": steps})
    for start, step, month in [(0, 1, 0), (0, 2, 1), (1, 0, 1), (1, 2, 2), (2, 1, 2), (2, 3, 3)]:
        pred[start, step] = obs.values[month]
    pred = pred.assign_attrs(GRIB_paramId=167).isel(selected)
    a = as_advised(pred, obs)
    assert (a.count(...), a.mae(...)) == (pred.count(), 0)


def test_bounds_that_a_change_of_calendar_has_left(held):
    edges = xr.date_range("2003", periods=731, calendar="noleap", use_cftime=True)
    noons = (edges[:-1] + pd.Timedelta("12h")).values
    data = {"v": ("time", noise(730)), "tb": (("time", "nb"), np.c_[edges[:-1], edges[1:]])}
    ds = xr.Dataset(data, {"time": ("time", noons, {"bounds": "tb"})}).convert_calendar("standard")
    obs = ds.v.assign_coords(time=ds.time.dt.floor("D").values).to_dataset()
    a = xa.assess(held(ds), obs=obs, time="D")
    assert (a.count().v, a.mae().v) == (730, 0)


@pytest.mark.parametrize("zone_of_model", ["Europe/Berlin", "UTC"])
def test_local_days_have_23_and_25_hours(zone_of_model):
    hours = pd.date_range("2021", "2022", freq="h", tz="Europe/Berlin", inclusive="left")
    rain = pd.Series(noise(len(hours)), hours)
    daily = rain.resample("D").sum()
    a = xa.assess(rain.tz_convert(zone_of_model), obs=daily, time="D", how="sum")
    assert (a.count(), a.mae()) == (365, pytest.approx(0, abs=1e-12))
    hourly = xa.assess(2 * rain, obs=rain, time="D", how="sum")
    np.testing.assert_allclose(hourly.bias([]), daily)
    persistence = xa.assess(xa.persistence(rain), obs=rain)
    assert persistence.mae() == pytest.approx(rain.diff().abs().mean())


@pytest.mark.parametrize("end", ["2021-10-30", "2021-11-02"])
def test_parts_of_dates_are_local_also_when_an_hour_comes_twice(end):
    hours = pd.date_range("2021-09-25", end, freq="h", tz="Europe/Rome", name="time")
    errors = pd.Series(noise(len(hours)), hours, name="v")
    for a in (
        xa.assess(errors, obs=0 * errors),
        xa.assess(errors, obs=0 * errors, tolerance="10min"),
        xa.assess(errors.reset_index().assign(o=0.0), pred="v", obs="o"),
    ):
        for part in ("hour", "month", "day"):
            expected = errors.groupby(getattr(hours, part)).mean()
            np.testing.assert_allclose(a.groupby(f"time.{part}").bias(), expected)
        np.testing.assert_allclose(a.groupby("time").bias(), errors)
    sparse = xa.assess(errors[::5], obs=0 * errors, tolerance="10min").groupby("time.hour")
    np.testing.assert_allclose(sparse.bias(), errors[::5].groupby(hours[::5].hour).mean())
    usual = xa.climatology(errors, "time.hour", in_sample=True)
    np.testing.assert_allclose(usual, errors.groupby(hours.hour).transform("mean"))


def test_sub_daily_totals_meet_the_gauge_that_is_stamped_where_they_end(held):
    rain, steps = noise(20), pd.to_timedelta(np.arange(9) * 6, "h")
    gauge = series("2020-01-01 06:00", rain, "6h")
    coords = {"time": pd.to_datetime(["2020-01-02"]), "step": steps}
    tp = held(xr.DataArray([np.r_[0, (rain[4:12] + 1).cumsum()]], coords))
    for options in ({}, {"time": "6h", "how": "sum", "obs_shift": "-6h"}):
        a = xa.assess(tp, obs=gauge, accumulated="start", **options)
        np.testing.assert_allclose(a.bias(), np.ones(8))


@pytest.mark.parametrize("hours", [range(0, 49, 6), [24, 48]])
def test_persistence_of_a_gauge_for_totals_along_a_lead(held, hours):
    hourly, hours = series("2020", noise(24 * 12), "h"), np.array(hours)
    daily = hourly.resample(time="D").sum()
    coords = {"time": daily.time[3:8], "step": pd.to_timedelta(hours, "h")}
    tp = held(xr.DataArray(np.tile(hours / 2, (5, 1)), coords, attrs={"GRIB_stepType": "accum"}))
    observed = np.stack([daily[3:8], daily[4:9]])
    expected = 1 - ((12 - observed) ** 2).sum(1) / ((daily.values[2:7] - observed) ** 2).sum(1)
    options = {"accumulated": "start", "time": "D", "how": "sum"}
    a = xa.assess(tp, obs=daily, **options)
    skill = a.skill("mse", baseline=xa.persistence(held(daily), tp.step))
    np.testing.assert_allclose(skill, expected)
    a = xa.assess(tp, obs=hourly, **options)
    with pytest.raises(xa.InputError, match=r"xa.persistence\(obs, a.count\(\)\['step'\]\)"):
        a.skill("mse", baseline=xa.persistence(hourly, tp.step))
    skill = a.skill("mse", baseline=xa.persistence(hourly, a.count()["step"]))
    np.testing.assert_allclose(skill, expected)


def test_persistence_of_daily_means_for_hourly_leads():
    daily = series("2020", noise(12))
    coords = {"init": daily.time.values[3:8], "lead": pd.to_timedelta(range(0, 48, 6), "h")}
    pred, observed = xr.DataArray(np.zeros((5, 8)), coords), np.stack([daily[3:8], daily[4:9]])
    skill = xa.assess(pred, obs=daily, time="D").skill(
        "mse", baseline=xa.persistence(daily, pred.lead)
    )
    expected = 1 - (observed**2).sum(1) / ((daily.values[2:7] - observed) ** 2).sum(1)
    np.testing.assert_allclose(skill, expected)


@pytest.mark.parametrize("lead", [7, [7]])
def test_one_lead_within_a_day_is_not_its_mean(held, lead):
    obs, leads = series("2020", noise(80), "6h"), pd.to_timedelta(np.arange(12) * 6, "h")
    values = obs.values[np.arange(20)[:, None] + np.arange(12)]
    perfect = held(xr.DataArray(values, {"init": obs.time.values[:20], "lead": leads}))
    once_a_day = perfect[::4, lead]
    with pytest.raises(xa.InputError, match="single lead.*leave out time=.*pred_shift='0h'"):
        xa.assess(once_a_day, obs=obs, time="D")
    assert xa.assess(once_a_day, obs=obs).mae() == 0
    means = obs.values.reshape(-1, 4).mean(axis=1)[1:6]
    of_days = once_a_day.copy(data=means.reshape(once_a_day.shape))
    a = xa.assess(of_days, obs=obs, time="D", pred_shift="0h")
    np.testing.assert_allclose(a.mae(), 0, atol=1e-12)
    # Four starts a day fill the days together.
    np.testing.assert_allclose(xa.assess(perfect[:, lead], obs=obs, time="D").mae(), 0, atol=1e-12)
