import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same

import xassess as xa


def dated(start, periods, freq, calendar=None, values=None, **attrs):
    times = xr.date_range(
        start,
        periods=periods,
        freq=freq,
        **({"calendar": calendar, "use_cftime": True} if calendar else {}),
    )
    values = np.random.default_rng(periods).normal(size=periods) if values is None else values
    return xr.DataArray(values * np.ones(periods), {"time": times}, "time", "v", attrs)


def with_bounds(array, stamp):
    """A Dataset of monthly values whose stamps are the start, middle or end of their bounds."""
    edges = xr.date_range(array.time.values[0], periods=array.size + 1, freq="MS")
    bounds = np.stack([edges[:-1], edges[1:]], axis=1)
    stamps = {
        "start": edges[:-1],
        "end": edges[1:],
        "middle": edges[:-1] + (edges[1:] - edges[:-1]) / 2,
    }
    ds = array.assign_coords(time=("time", stamps[stamp], {"bounds": "time_bnds"})).to_dataset()
    return ds.assign(time_bnds=(("time", "nv"), bounds))


@pytest.mark.parametrize("calendar", ["noleap", "all_leap", "julian", "standard"])
def test_calendars_are_matched_by_date(calendar):
    def numbered(array):
        return array.copy(data=array.time.dt.month * 100.0 + array.time.dt.day)

    pred, obs = (
        numbered(dated("1999-01-01", 800, "D", calendar)),
        numbered(dated("1999-01-01", 731, "D")),
    )
    for a in (pred.assess(obs=obs), obs.assess(obs=pred)):
        assert (a.mae(), a.count()) == (0, 730 if calendar == "noleap" else 731)


def test_days_of_a_360_day_year_match_only_by_month():
    pred, obs = dated("2000-01-01", 720, "D", "360_day"), dated("2000-01-01", 731, "D")
    for options in ({}, {"time": "D"}):
        with pytest.raises(xa.InputError, match="time='MS'"):
            pred.assess(obs=obs, **options)
    expected = pred.resample(time="MS").mean().values - obs.resample(time="MS").mean().values
    np.testing.assert_allclose(pred.assess(obs=obs, time="MS").bias([]), expected)


def test_other_steps_stamps_and_periods_are_refused():
    obs = dated("2000-01-01", 24, "MS")
    middles = obs.assign_coords(time=obs.time + np.timedelta64(14, "D"))
    for pred, message in [
        (dated("2000-01-01", 700, "D"), "different steps.*1 day and 1 month.*time='MS'"),
        (middles, "stamped differently.*time='MS'"),
        (dated("2010-01-01", 24, "MS"), "no label in common"),
        (obs.assign_coords(time=np.arange(24)), "only one .* has dates"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            pred.assess(obs=obs)
    assert middles.assess(obs=obs, time="MS").mae() == 0


def test_absent_and_sparse_dates_are_an_overlap():
    daily = dated("2000-01-01", 400, "D")
    for sampled in (
        daily[np.random.default_rng(0).random(400) < 0.7],
        daily[[3, 40, 82, 133, 390]],
    ):
        a = (daily + 1).assess(obs=sampled)
        assert (a.count(), a.mae()) == (sampled.size, pytest.approx(1))


def test_dates_decoded_from_floats_still_match():
    obs = dated("2000-01-01", 100, "h")
    jitter = np.random.default_rng(0).integers(-(10**8), 10**8, 100).astype("m8[ns]")
    pred = obs.assign_coords(time=obs.time + jitter)
    assert pred.assess(obs=obs).count() == 100
    assert pred.assess(obs=obs, time="D").mae() == pytest.approx(0)


@pytest.mark.parametrize("chunks", [None, 50])
@pytest.mark.parametrize("how", ["mean", "sum"])
def test_periods_need_enough_of_their_steps(chunks, how):
    hourly, daily = dated("2000-01-01 12:00", 24 * 9, "h"), dated("2000-01-01", 10, "D")
    hourly[12:18] = hourly[36:43] = np.nan
    hourly = hourly.drop_isel(time=range(60, 67))
    days = hourly.resample(time="D")
    pred = (hourly.chunk(chunks) if chunks else hourly)[::-1]
    expected = getattr(days, how)().where(days.count() >= (18 if how == "mean" else 24)) - daily
    assert_same(pred.assess(obs=daily, time="D", how=how).bias([]), expected)
    assert pred.assess(obs=daily, time="D", how=how, min_coverage=0).count() == 10


def test_months_weigh_by_their_length_in_a_year():
    daily = dated("2000-01-01", 731, "D")
    assert daily.resample(time="MS").mean().assess(obs=daily, time="YS").mae() == pytest.approx(0)


def test_the_total_of_a_rate_is_an_amount():
    flux = dated("2000-01-01", 24 * 31, "h", values=1 / 86400, units="kg m-2 s-1")
    for obs in (
        dated("2000-01-01", 31, "D", values=0, units="mm/day"),
        dated("2000-01-01", 1, "MS", values=0, units="mm"),
    ):
        bias = flux.assess(obs=obs, time="MS", how="sum", units="convert").bias()
        assert (bias.item(), bias.units) == (pytest.approx(31), "mm")


def test_a_period_shorter_than_the_step_is_refused():
    with pytest.raises(xa.InputError, match="step of 1 month"):
        dated("2000", 90, "D").assess(obs=dated("2000", 3, "MS"), time="D")


def test_bounds_say_which_period_a_value_covers():
    monthly = dated("2000-01-01", 24, "MS")
    for stamp in ("start", "middle", "end"):
        assert with_bounds(monthly, "end").assess(obs=with_bounds(monthly, stamp)).mae().v == 0
    assert with_bounds(monthly, "end").assess(obs=monthly.to_dataset(), time="MS").mae().v == 0
    with pytest.raises(xa.InputError, match="time='MS'"):
        with_bounds(monthly, "end").assess(obs=monthly.to_dataset())


@pytest.mark.parametrize("options", [{}, {"time": "MS"}])
def test_edge_stamps_without_their_bounds_are_refused(options):
    monthly = dated("2000-01-01", 24, "MS")
    ending = with_bounds(monthly, "end").v
    with pytest.raises(xa.InputError, match="Pass the Dataset.*pred_shift='-1MS'"):
        ending.assess(obs=monthly, **options)
    assert ending.assess(obs=monthly, pred_shift="-1MS", **options).mae() == 0
    assert (ending + 1).assess(obs=ending.copy(deep=True)).bias() == pytest.approx(1)


def test_a_named_weight_moves_with_its_shifted_side():
    obs = dated("2000-01-01", 5, "D", values=0).to_dataset().assign(w=("time", [1, 0, 0, 0, 0]))
    pred = dated("2000-01-01", 7, "D", values=np.arange(7.0))
    assert pred.assess(obs=obs, obs_shift="2D").weighted("w").bias() == 2


def test_time_zones_meet_on_one_clock():
    utc = pd.Series(np.arange(48.0), pd.date_range("2020-03-28", periods=48, freq="h", tz="UTC"))
    rome = utc.tz_convert("Europe/Rome")
    assert xa.assess(rome, obs=utc).summary().to_dataarray().values.tolist() == [48, 0, 0, 1]
    assert xa.assess(utc, obs=utc.tz_localize(None)).mae() == 0
    with pytest.raises(xa.InputError, match="tz_localize"):
        xa.assess(rome, obs=utc.tz_localize(None))


def test_a_tables_date_column_meets_a_time_dim():
    pred = dated("2000-01-01", 10, "D")
    table = pd.DataFrame({"Date": ["2000-01-03", "2000-01-02"], "flow": pred.values[[2, 1]] - 1})
    assert xa.assess(pred, obs=table).bias() == pytest.approx(1)


@pytest.mark.parametrize("period", ["QS-DEC", "YS-OCT", "7D"])
def test_the_suggested_period_holds_the_coarser_values_whole(period):
    daily = dated("1999-10-01", 1900, "D")
    coarse = daily.resample(time=period).mean()[1:-1]
    with pytest.raises(xa.InputError, match=f"time='{period}'"):
        coarse.assess(obs=daily[3:])
    assert coarse.assess(obs=daily[3:], time=period).mae() == pytest.approx(0)
    with pytest.raises(xa.InputError, match="straddle"):
        coarse.assess(obs=daily, time={"QS-DEC": "QS", "YS-OCT": "YS", "7D": "MS"}[period])


def test_annual_values_may_be_stamped_anywhere_in_their_year():
    daily = dated("2000-01-01", 1096, "D")
    ends = daily.resample(time="YE").mean()
    for annual in (ends, ends.assign_coords(time=ends.time - np.timedelta64(182, "D"))):
        assert annual.assess(obs=daily, time="YS").mae() == pytest.approx(0)


def test_weeks_stamped_on_sundays_need_a_shift():
    daily = dated("2000-01-03", 70, "D")
    weekly = daily.resample(time="W").mean()
    with pytest.raises(xa.InputError, match="obs_shift='-6D'"):
        daily.assess(obs=weekly, time="W")
    assert daily.assess(obs=weekly, time="W", obs_shift="-6D").mae() == pytest.approx(0)


def test_rates_per_month_use_each_months_length():
    per_day = dated("2000-01-01", 12, "MS", values=1, units="mm/day")
    per_month = (per_day * per_day.time.dt.days_in_month).assign_attrs(units="mm/month")
    for pred, obs in [(per_day, per_month), (per_month, per_day)]:
        assert pred.assess(obs=obs, units="convert").mae() == pytest.approx(0)
        assert pred.assess(obs=obs, time="MS", how="sum").mae() == pytest.approx(0)
    with pytest.raises(xa.InputError, match="rates or amounts"):
        per_day.assess(obs=per_month.drop_attrs(), time="MS", how="sum")


def test_groups_follow_the_bounds_not_an_end_stamp():
    ending = with_bounds(dated("2000-01-01", 24, "MS"), "end")
    assert ending.assess(obs=ending).groupby("time.year").count().v.values.tolist() == [12, 12]


def test_two_tables_are_matched_by_their_dates_not_their_row_numbers():
    table = pd.DataFrame({"date": pd.date_range("2000", periods=9), "flow": np.arange(9.0)})
    assert xa.assess(table[3:].reset_index(drop=True), obs=table).summary().flow_rmse == 0
