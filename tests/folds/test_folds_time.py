from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import assume, given
from hypothesis import strategies as st

from xassess.errors import InputError
from xassess.folds import TimeBlocks


def series(time):
    return xr.DataArray(np.ones(len(time)), {"time": time})


def days(n=1096, start="2000-01-01", **options):
    return series(xr.date_range(start, periods=n, **options))


def assert_buffer_is_exact(folds, close):
    """`close[i, j]` says whether samples i and j are within the buffer of each other."""
    for test, train in zip(folds.test.values, folds.train.values, strict=True):
        np.testing.assert_array_equal(train, ~close[:, test].any(axis=1))


def assert_whole(folds, blocks):
    assert (pd.Series(folds.labels.values).groupby(np.asarray(blocks)).nunique() == 1).all()


@given(
    st.lists(st.integers(0, 400), min_size=12, max_size=60),
    st.sampled_from([None, 1, 3, "10D", "MS"]),
    st.integers(0, 6),
    st.booleans(),
    st.sampled_from(["s", "ms", "us", "ns"]),
)
def test_buffer_is_exact_on_unsorted_gappy_repeated_dates(offsets, block, width, steps, unit):
    offsets = np.array(offsets)
    dates = (np.datetime64("1969-07-01") + offsets).astype(f"M8[{unit}]")
    table = xr.Dataset({"date": ("row", dates), "q": ("row", np.ones(len(dates)))})
    try:
        folds = TimeBlocks(3, block, width if steps else f"{width}D").split(table)
    except InputError as error:
        assume("need as many blocks" not in str(error) and "no training" not in str(error))
        raise
    place = pd.Series(offsets).rank(method="dense").to_numpy() if steps else offsets
    assert_buffer_is_exact(folds, abs(place[:, None] - place) <= width)
    assert_whole(folds, offsets)
    assert (folds.test.sum("fold") == 1).all()
    assert folds.test.any("row").all()


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
def test_calendar_blocks_and_buffers_hold_in_every_calendar(calendar):
    data = days(1440, calendar=calendar, use_cftime=True)[::-1]
    folds = TimeBlocks(None, "YS", timedelta(days=30)).split(data)
    np.testing.assert_array_equal(folds.labels, data.time.dt.year - 2000)
    assert_buffer_is_exact(folds, abs(np.arange(1440)[:, None] - np.arange(1440)) <= 30)


def test_seasons_keep_december_with_the_next_january():
    data = days()
    folds = TimeBlocks(4, "QS-DEC").split(data)
    assert_whole(folds, data.indexes["time"].to_period("Q-NOV").astype(str))


def test_a_buffer_of_months_follows_the_calendar():
    data = days(500)
    time, month = data.indexes["time"], pd.DateOffset(months=1)
    close = ((time - month).values[:, None] <= time.values) & (
        time.values <= (time + month).values[:, None]
    )
    assert_buffer_is_exact(TimeBlocks(None, "MS", "1MS").split(data), close | close.T)


def test_a_month_of_buffer_is_one_step_of_mid_month_stamps(shared):
    with xr.open_dataset(shared("tas_Amon_CanESM2_rcp85_r1i1p1_200701-200712.nc")) as ds:
        folds = TimeBlocks(None, buffer="1MS").split(ds)
    assert_buffer_is_exact(folds, abs(np.arange(12)[:, None] - np.arange(12)) <= 1)


def test_stretches_are_contiguous_and_balanced_in_valid_samples(shared):
    with xr.open_dataset(shared("q_sim.nc")) as ds:
        flow = ds.q_obs.load()
    folds = TimeBlocks(5).split(flow)
    assert (np.diff(folds.labels) >= 0).all()
    assert np.ptp((folds.test & flow.notnull()).sum(["time", "nbasins"]).values) <= 1


@given(st.lists(st.sampled_from([1, 1, 2, 200]), min_size=4, max_size=9))
def test_a_crowded_date_leaves_no_stretch_empty(rows):
    table = xr.Dataset({"year": ("row", np.repeat(np.arange(len(rows)), rows))})
    assert TimeBlocks(4).split(table).test.any("row").all()


def test_bounds_crs_and_fill_values_are_not_data():
    values = np.r_[np.full(60, -999), np.ones(40, int)]
    ds = days(100).copy(data=values).assign_attrs(_FillValue=-999).to_dataset(name="q")
    ds = ds.assign(edges=(("time", "two"), np.ones((100, 2))), crs=0)
    ds.time.attrs["bounds"] = "edges"
    for data in (ds, ds.chunk(time=7)):
        assert TimeBlocks(2).split(data).test.sum("time").values.tolist() == [80, 20]


def test_large_variables_are_read_in_parts(monkeypatch):
    values = np.random.default_rng(0).choice([1, np.nan], (3, 50, 2), p=[0.1, 0.9])
    data = xr.DataArray(values, dims=("a", "time", "b"))
    expected = TimeBlocks(None).split(data).labels
    np.testing.assert_array_equal(expected >= 0, data.notnull().any(["a", "b"]))
    monkeypatch.setattr("xassess.folds.samples._MAX_READ_AT_ONCE", 16)
    xr.testing.assert_identical(TimeBlocks(None).split(data).labels, expected)


def test_rows_without_a_date_are_never_used():
    dates = pd.to_datetime(["2000-01-01", None, "2001-01-01", "2002-01-01"])
    folds = TimeBlocks(3, buffer="1D").split(xr.Dataset({"date": ("row", dates)}))
    assert folds.labels.values.tolist() == [0, -1, 1, 2]
    assert not folds.train[:, 1].any()


def test_dates_with_a_time_zone_are_dates():
    dates = pd.date_range("2000", periods=12, tz="Europe/Rome")
    table = pd.DataFrame({"date": dates, "q": 1.0}).to_xarray()
    folds = TimeBlocks(3, buffer="1D").split(table)
    assert [len(train.q) for train, _ in folds.apply(table)] == [7, 6, 7]


def test_numeric_years_count_steps(shared):
    with xr.open_dataset(shared("FOSI.SST.eastern_pacific.nc")) as ds:
        folds = TimeBlocks(3, block=10, buffer=2).split(ds)
        assert_whole(folds, (ds.time - 1948) // 10)
        assert_buffer_is_exact(folds, abs(ds.time.values[:, None] - ds.time.values) <= 2)
        with pytest.raises(InputError, match="whole number of steps"):
            TimeBlocks(3, "YS").split(ds)


def test_elapsed_time_takes_durations():
    data = series(pd.to_timedelta(np.arange(48), "h"))
    folds = TimeBlocks(None, "12h", np.timedelta64(2, "h")).split(data)
    np.testing.assert_array_equal(folds.labels, np.arange(48) // 12)
    assert_buffer_is_exact(folds, abs(np.arange(48)[:, None] - np.arange(48)) <= 2)


def test_forecasts_are_split_by_start_date_and_buffered_by_valid_time(shared):
    with xr.open_dataset(shared("med_tas_seas5.nc")) as ds:
        assert TimeBlocks(None, "YS").split(ds).train.sum("sdate").values.tolist() == [5] * 6
        # January is ten months before the next start, though the starts are twelve apart.
        buffered = TimeBlocks(None, "YS", "320D").split(ds)
        assert buffered.train.sum("sdate").values.tolist() == [4, 3, 3, 3, 3, 4]
        by_valid_time = TimeBlocks(None, "YS", dim="valid_time").split(ds)
        np.testing.assert_array_equal(by_valid_time.labels, ds.valid_time.dt.year - 2000)


@pytest.mark.parametrize("use_cftime", [False, True])
def test_no_valid_time_is_both_tested_and_trained_on(use_cftime):
    starts = xr.date_range("2000", periods=30, use_cftime=use_cftime)
    ds = xr.Dataset(coords={"init": starts, "lead": pd.to_timedelta([1, 2, 3, 4], "D")})
    close = abs(np.arange(30)[:, None] - np.arange(30)) <= 3
    assert_buffer_is_exact(TimeBlocks(3).split(ds), close)


def test_dim_names_a_bare_dim_a_column_or_the_rows_of_a_table():
    assert TimeBlocks(2, dim="i").split(xr.DataArray(np.ones(4), dims="i")).labels[2] == 1
    table = xr.Dataset({"when": ("row", pd.to_datetime(["2001", "2000", "2001", "2000"]))})
    for dim in (None, "when", "row"):
        assert TimeBlocks(2, dim=dim).split(table).labels.values.tolist() == [1, 0, 1, 0]


def test_seeds_and_repeats_differ_and_are_reproducible():
    first, again, other = (TimeBlocks(4, "MS", seed=s, repeats=2).split(days()) for s in (0, 0, 1))
    xr.testing.assert_identical(first.labels, again.labels)
    assert not first.labels.equals(other.labels)
    assert (first.labels[0] != first.labels[1]).any()
    assert np.ptp(first.test.sum("time").values) <= 10


def test_systematic_blocks_are_dealt_in_turn():
    folds = TimeBlocks(3, 2, assign="systematic").split(days(12))
    np.testing.assert_array_equal(folds.labels, np.arange(12) // 2 % 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_folds": 1}, "at least 2"),
        ({"n_folds": 2.5}, "whole number"),
        ({"block": 0}, "at least 1"),
        ({"block": 1.5}, "whole number"),
        ({"block": "fortnight"}, "no duration"),
        ({"buffer": "-3D"}, "at least 0"),
        ({"seed": None}, "seed"),
        ({"repeats": 2}, "block="),
        ({"assign": "checkerboard"}, "systematic"),
        ({"block": "YS"}, "shorter block"),
        ({"buffer": "2000D"}, "smaller buffer"),
        ({"dim": "tmie"}, "Did you mean 'time'"),
    ],
)
def test_bad_recipes_name_the_fix(options, message):
    with pytest.raises(InputError, match=message):
        TimeBlocks(**options).split(days())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (xr.DataArray([1, 2]), "dim="),
        (series(["01/01/2000", "02/01/2000"]), "to_datetime"),
        (days() * np.nan, "all values are missing"),
        (days()[:0], "nothing to split"),
        (np.zeros(3), "Expected a Dataset"),
    ],
)
def test_bad_data_name_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        TimeBlocks(2).split(data)
