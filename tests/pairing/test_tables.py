"""Long tables and tracks, against each other and against cubes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import as_advised

import xassess as xa

DAYS = pd.date_range("2020", periods=40)
SITES = pd.DataFrame({"station": list("abc"), "lon": [0.5, 1.2, 1.9], "lat": [0.2, 1.7, 0.9]})


def field(time, lon, lat):
    return (time - np.datetime64("2020")) / np.timedelta64(1, "D") + 10 * lon + 100 * lat


def grid(times=DAYS):
    axes = xr.Dataset(coords={"time": times, "lat": [0.0, 1, 2], "lon": [0.0, 1, 2]})
    return field(axes.time, axes.lon, axes.lat).rename("t")


def long_table(times=DAYS):
    table = SITES.merge(pd.DataFrame({"date": times}), how="cross")
    return table.assign(
        t=field(table.date, table.lon, table.lat),
        kind=table.station.map({"a": "x", "b": "y", "c": "y"}),
    )


def shuffled(table, seed=0, share=1):
    return table.sample(frac=share, random_state=seed).reset_index(drop=True)


CHANGES = {
    "shuffled": shuffled,
    "padded": lambda table: table.assign(station=table.station + " "),
    "capitals": lambda table: table.assign(station=table.station.str.upper()),
    "categorical": lambda table: table.astype({"station": "category"}),
    "text dates": lambda table: table.assign(date=table.date.astype(str)),
    "no positions": lambda table: table.drop(columns=["lon", "lat"], errors="ignore"),
}
FORMS = {
    "table": lambda table: table,
    "other names": lambda table: table.rename(columns={"station": "Site_ID", "date": "Time"}),
    "dates as index": lambda table: table.set_index("date"),
    "two indexes": lambda table: table.set_index(["station", "date"]),
    "cube": lambda table: (
        table.astype({"station": str, "date": "M8[us]"})
        .set_index(["date", "station"])
        .t.to_xarray()
        .to_dataset()
    ),
    "chunked rows": lambda table: xr.Dataset(
        {name: ("row", np.asarray(column)) for name, column in table.items()}
    ).assign(t=lambda ds: ds.t.chunk(25)),
}


@given(
    st.sets(st.sampled_from(list(CHANGES))),
    st.sampled_from(list(FORMS)),
    st.sampled_from(list(FORMS)),
)
def test_long_tables_pair_on_id_and_date(changes, pred_form, obs_form):
    obs = shuffled(long_table(), 1, 0.9)
    pred = long_table().eval("t = t + lon")
    for change in sorted(changes, key=list(CHANGES).index):
        pred = CHANGES[change](pred)
    a = xa.assess(FORMS[pred_form](pred), obs=FORMS[obs_form](obs))
    assert (a.count().t, a.bias().t) == (len(obs), pytest.approx(obs.lon.mean()))
    monthly = xa.assess(
        FORMS[pred_form](pred), obs=FORMS[obs_form](obs), time="MS", min_coverage=0.1
    )
    assert monthly.bias().t == pytest.approx(SITES.lon.mean())


def test_rows_are_told_apart_by_whatever_they_need():
    obs = long_table().merge(pd.DataFrame({"depth": [5, 20]}), how="cross").eval("t = t + depth")
    for table in (
        obs,
        obs.drop(columns="station"),
        obs.rename(columns={"station": "ort"}).drop(columns=["lon", "lat"]),
    ):
        scores = xa.assess(shuffled(table).eval("t = t + 1"), obs=table).bias()
        assert list(scores) == ["t"] and scores.t == pytest.approx(1)
    plots = pd.DataFrame({"probe": list("abcd"), "ph": [4.0, 5, 6, 7]})
    assert xa.assess(plots[::-1].reset_index(drop=True), obs=plots).mae().ph == 0
    numbered = plots.assign(probe=[7, 3, 9, 1]).rename(columns={"probe": "plot_id"})
    assert xa.assess(shuffled(numbered), obs=numbered).mae().to_array().values.tolist() == [0]


def test_repeated_rows_and_other_steps_are_refused_with_a_fix():
    table = long_table()
    twice = pd.concat([table, table[:3]], ignore_index=True)
    with pytest.raises(xa.InputError, match=r"drop_duplicates\(\['station', 'date'\]\)"):
        xa.assess(twice, obs=table)
    assert xa.assess(twice.drop_duplicates(["station", "date"]), obs=table).mae().t == 0
    hourly = long_table(pd.date_range("2020", periods=96, freq="h"))
    assert as_advised(hourly, table).bias().t == pytest.approx(11.5 / 24)


@pytest.mark.parametrize("sparser", ["pred", "obs"])
def test_a_tolerance_holds_within_each_station(sparser):
    dense = long_table()
    visits = shuffled(dense, share=0.2)
    visits["date"] += pd.to_timedelta(
        np.random.default_rng(0).integers(-9000, 9000, len(visits)), "s"
    )
    cube = dense.set_index(["station", "date"]).t.to_xarray().to_dataset()
    for other in (dense, cube):
        pred, obs = (visits, other) if sparser == "pred" else (other, visits)
        a = as_advised(pred, obs)
        assert (a.count().t, a.mae().t) == (len(visits), 0)


@pytest.mark.parametrize("chunks", [None, {"time": 7, "lat": 2}])
def test_a_grid_is_read_at_each_rows_place_and_time(chunks):
    model, table = grid().chunk(chunks) if chunks else grid(), shuffled(long_table(), share=0.7)
    table["w"] = np.arange(len(table))
    a = xa.assess((model + model.lon).rename("t"), obs=table, interp="linear")
    np.testing.assert_allclose(a.groupby("station").bias(), SITES.lon)
    assert a.weighted("w").bias() == pytest.approx(np.average(table.lon, weights=table.w))
    np.testing.assert_allclose(xa.sample(model, table, "linear"), table.t)
    weekly = xa.assess(
        (model + model.lon).rename("t"), obs=long_table(), interp="linear", time="10D"
    )
    for kinds in ("kind", long_table().kind):
        np.testing.assert_allclose(weekly.groupby(kinds).bias(), [0.5, 1.55])
    with pytest.raises(xa.InputError, match="interp="):
        xa.assess(model, obs=table)


def test_a_forecast_meets_a_table_and_a_table_of_forecasts_a_series():
    leads = xr.DataArray(pd.to_timedelta([1, 3], "D"), dims="lead")
    cube = xr.concat([grid()[:30] + 2 * k for k in (1, 3)], leads.assign_coords(lead=leads)).rename(
        time="init"
    )
    np.testing.assert_allclose(xa.assess(cube, obs=long_table(), interp="linear").bias(), [1, 3])
    rows = (
        long_table(DAYS[:30])
        .rename(columns={"date": "init"})
        .merge(pd.DataFrame({"lead": [1, 3]}), how="cross")
    )
    rows = shuffled(rows.eval("t = t + 2 * lead"))
    np.testing.assert_allclose(
        xa.assess(rows, obs=long_table(), lead_units="days").bias().t, [1, 3]
    )
    timed = rows.assign(lead=pd.to_timedelta(rows.lead, "D"))
    for table in (timed, timed.rename(columns={"init": "time"})):
        np.testing.assert_allclose(as_advised(table, long_table()).bias().t, [1, 3])


@pytest.mark.parametrize("chunks", [None, {"time": 3, "lon": 2}])
@pytest.mark.parametrize("form", ["table", "on time"])
def test_a_track_is_read_at_its_own_times(form, chunks):
    rng, model = np.random.default_rng(0), grid().chunk(chunks) if chunks else grid()
    times = DAYS[0] + pd.to_timedelta(np.sort(rng.integers(0, 38 * 86400, 200)), "s")
    track = pd.DataFrame({"time": times, "lon": 2 * rng.random(200), "lat": 2 * rng.random(200)})
    track["t"] = field(times.round("D"), track.lon, track.lat)
    obs = track if form == "table" else track.set_index("time").to_xarray()
    a = as_advised(model, obs, interp="linear")
    assert (a.count(), a.mae()) == (200, pytest.approx(0))
    by_day = xa.assess(model, obs=obs, interp="linear", time="D").bias()
    assert by_day == pytest.approx(-(times.hour >= 12).mean())
    with pytest.raises(xa.InputError, match="tolerance='12h'"):
        xa.sample(model, obs)
    np.testing.assert_allclose(xa.sample(model, obs, "linear", tolerance="12h"), track.t)


def test_one_long_table_with_both_sides_takes_periods():
    table = long_table().rename(columns={"t": "obs"}).eval("pred = obs + lon")
    bias = xa.assess(table, time="MS", min_coverage=0).bias("time")
    np.testing.assert_allclose(bias, SITES.lon)


def test_date_columns_in_two_time_zones_meet_at_the_same_instant():
    table = long_table(pd.date_range("2020-10-24", periods=72, freq="h"))
    utc = table.assign(date=table.date.dt.tz_localize("UTC"))
    local = utc.assign(date=utc.date.dt.tz_convert("Europe/Rome"))
    for pred in (local, local.assign(date=local.date.astype(str))):
        a = xa.assess(shuffled(pred), obs=utc)
        assert (a.count().t, a.mae().t) == (len(table), 0)


LAYERS = {"pollutant": ["no2", "o3"], "depth": [5.0, 30], "depth_cm": [5, 15]}


def layered(name):
    """A cube whose two layers are 90 apart, and a table of it that is 1 too low."""
    cube = (grid() + xr.DataArray([0, 90], {name: LAYERS[name]})).rename("v")
    rows = long_table()
    rows["v"] = field(rows.date, rows.lon, rows.lat) - 1
    layers = [rows.assign(v=rows.v + 90 * i, **{name: x}) for i, x in enumerate(LAYERS[name])]
    return cube, shuffled(pd.concat(layers, ignore_index=True))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("chunks", [None, 1])
def test_each_row_meets_its_own_layer(name, chunks):
    cube, table = layered(name)
    cube = cube if chunks is None else cube.chunk(chunks)
    one_layer = cube.isel({name: 1})
    for pred, n in [(cube, len(table)), (one_layer, len(table) // 2)]:
        for obs in (table, table.rename(columns={name: name.upper()})):
            scores = xa.assess(pred, obs=obs, interp="linear").metrics(["count", "mae"])
            assert (scores["count"], scores.mae) == (n, pytest.approx(1))


@pytest.mark.parametrize("name", LAYERS)
def test_layers_tell_apart_the_rows_of_two_tables(name):
    table = layered(name)[1]
    pred = shuffled(table.assign(v=table.v + 1), seed=1)
    assert xa.assess(pred, obs=table).mae().v == pytest.approx(1)
    cube = pred.set_index(["station", "date", name]).v.to_xarray()
    assert xa.assess(cube, obs=table).mae() == pytest.approx(1)


def test_layers_between_those_of_the_grid_are_refused():
    cube, table = layered("depth")
    with pytest.raises(xa.InputError, match=r"\.interp\(depth="):
        xa.assess(cube, obs=table.replace({"depth": {30: 20}}), interp="linear")
    read = cube.interp(depth=[5, 20])
    a = xa.assess(read, obs=table.replace({"depth": {30: 20}}), interp="linear")
    assert a.bias() == pytest.approx(1 - 36 / 2)


def test_what_is_given_by_station_goes_to_its_rows():
    obs = pd.DataFrame({"station": list("aaabbb"), "date": [*DAYS[:3]] * 2, "v": np.arange(6.0)})
    pred = obs.assign(v=obs.v + np.r_[1, 1, 1, 1, 1, 7])
    cube, a = pred.set_index(["station", "date"]).v.to_xarray(), xa.assess(pred[::-1], obs=obs)
    kinds = xr.DataArray(["urban", "rural"], {"station": ["a", "b"]}, name="kind")
    assert a.groupby(kinds).bias().v.values.tolist() == [3, 1]
    assert a.event(">", kinds.copy(data=[1.5, 4.5])).accuracy().v == pytest.approx(4 / 6)
    assert a.weighted(kinds.copy(data=[3, 1])).bias().v == pytest.approx(1.5)
    assert a.skill("mse", baseline=cube).v == pytest.approx(0)
    models = xa.assess({"table": pred, "cube": cube.to_dataset()}, obs=obs)
    assert models.bias().v.values.tolist() == [2, 2]


def test_ids_of_an_unknown_name_are_not_passed_over():
    obs = pd.DataFrame({"comid": [101, 102, 103], "ph": [4.0, 6, 8]})
    pred = obs[::-1].reset_index(drop=True)
    with pytest.raises(xa.InputError, match="rename that column 'id'"):
        xa.assess(pred, obs=obs)
    pred, obs = (table.rename(columns={"comid": "id"}) for table in (pred, obs))
    assert xa.assess(pred, obs=obs).mae().ph == 0


def test_headers_may_be_padded():
    table = long_table()
    obs = shuffled(table).rename(columns=" {} ".format)
    assert xa.assess(table.assign(t=table.t + 1), obs=obs).mae()[" t "] == pytest.approx(1)


@pytest.mark.parametrize("name", LAYERS)
def test_a_baseline_meets_each_rows_own_layer(name):
    table = layered(name)[1][["station", "date", name, "v"]]
    pred, baseline = (shuffled(table.assign(v=table.v + error), error) for error in (1, 2))
    cube = pred.set_index(["station", "date", name]).v.to_xarray()
    for a in (xa.assess(cube, obs=table), xa.assess(pred, obs=table)):
        for held in (baseline, cube + 1, (cube + 1).isel({name: 1})):
            skill = a.skill("mse", baseline=held)
            assert getattr(skill, "v", skill) == pytest.approx(0.75)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("options", [{}, {"time": "2D"}])
def test_a_table_of_one_layer_meets_only_that_layer(name, options):
    table = layered(name)[1][["station", "date", name, "v"]]
    pred, is_second = table.assign(v=table.v + 1), table[name] == LAYERS[name][1]
    for sides in [(pred[is_second], table), (pred, table[is_second])]:
        assert xa.assess(sides[0], obs=sides[1], **options).mae().v == pytest.approx(1)


def test_the_baselines_of_a_long_table_are_those_of_each_station():
    days = pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"] * 2)
    table = pd.DataFrame({"station": list("aaabbb"), "date": days, "v": [1.0, 2, 3, 101, 102, 103]})
    np.testing.assert_allclose(xa.climatology(table).v, [2.5, 2, 1.5, 102.5, 102, 101.5])
    np.testing.assert_allclose(xa.persistence(table).v, [np.nan, 1, 2, np.nan, 101, 102])


def test_soil_horizons_pair_by_profile_and_depth():
    obs = pd.DataFrame({"profile_id": [7, 7, 9, 9], "top": [0, 30] * 2, "soc": [40.0, 9, 20, 5]})
    pred = shuffled(obs.assign(soc=obs.soc + 1), seed=1)
    assert xa.assess(pred, obs=obs).mae().soc == 1


def test_whole_measurements_beside_replicates_are_no_key():
    pred = pd.DataFrame({"station": list("ab"), "count": [1, 2], "mass": [5.0, 7]})
    obs = pd.DataFrame({"station": list("aabb"), "count": [1, 2, 1, 2], "mass": [4.0, 4, 4, 4]})
    scores = xa.assess(pred, obs=obs).bias()
    assert (scores["count"], scores.mass) == (0, 2)


def test_a_table_of_members_meets_a_table():
    obs = long_table()[["station", "date", "t"]]
    pred = pd.concat([obs.assign(member=i, t=obs.t + i) for i in range(3)], ignore_index=True)
    np.testing.assert_allclose(xa.assess(pred, obs=obs).bias().t, [0, 1, 2], atol=1e-12)


def test_a_column_of_pressures():
    obs = pd.DataFrame({"station": list("aabb"), "pressure": [850.0, 500] * 2, "v": 0.0})
    a = xa.assess(obs.assign(v=[1.0, 5] * 2), obs=obs)
    assert a.weighted(xr.DataArray([1, 3], {"pressure": [500, 850]})).bias().v == 2
    at_850 = long_table().assign(pressure=850)
    with pytest.raises(xa.InputError, match="other labels of 'pressure'"):
        xa.assess(grid().assign_coords(pressure=500), obs=at_850, interp="linear")


HOURS = pd.date_range("2021-03-01", periods=96, freq="h")


def reports_at_other_minutes():
    """Hourly values by station, and their table, in which a reports at :53 and b at :56."""
    values = np.random.default_rng(0).random((96, 2))
    cube = xr.DataArray(values, {"time": HOURS, "station": ["a", "b"]}, name="t")
    table = cube.to_dataframe().reset_index()
    minutes = pd.to_timedelta(np.where(table.station == "a", 53, 56), "min")
    return cube, table.assign(time=table.time + minutes)


@pytest.mark.parametrize("held", [xr.DataArray.copy, xr.DataArray.chunk])
def test_each_station_meets_its_own_nearest_reading(held):
    cube, table = reports_at_other_minutes()
    table["w"] = table.t + 1
    nearest, sparse = cube.values[2:-1:3], held(0 * cube[3::3])
    a = xa.assess(sparse, obs=table[["time", "station", "t"]], tolerance="15min")
    np.testing.assert_allclose(a.bias("time"), -nearest.mean(axis=0))
    a = xa.assess(sparse, obs=table, tolerance="15min")
    assert a.weighted("w").bias() == pytest.approx(-np.average(nearest, weights=nearest + 1))
    reverse = xa.assess(table, obs=sparse, tolerance="15min")
    np.testing.assert_allclose(reverse.bias("time"), nearest.mean(axis=0))

    times = table.time.to_numpy().reshape(96, 2).T
    coords = {"station": ["a", "b"], "time": (("station", "obs"), times)}
    ragged = held(xr.DataArray(cube.values.T, coords, ("station", "obs")))
    a = xa.assess(sparse, obs=ragged, tolerance="15min")
    np.testing.assert_allclose(a.bias("time"), -nearest.mean(axis=0))

    coords = {"init": HOURS[::24], "lead": pd.to_timedelta([6, 12], "h"), "station": ["a", "b"]}
    forecast = held(xr.DataArray(np.zeros((4, 2, 2)), coords, name="t"))
    a = xa.assess(forecast, obs=table, tolerance="15min")
    np.testing.assert_allclose(a.bias(), [-cube[5::24].mean(), -cube[11::24].mean()])


@pytest.mark.parametrize("how", ["mean", "sum", "max"])
def test_stations_that_report_at_other_minutes_fill_their_days(how):
    cube, table = reports_at_other_minutes()
    daily = getattr(cube.resample(time="D"), how)()
    for pred in (0 * cube, (0 * cube).chunk(time=30), 0 * daily):
        a = xa.assess(pred, obs=table, time="D", how=how)
        np.testing.assert_allclose(a.bias([]).transpose(*daily.dims), -daily)
    a = xa.assess(table.assign(t=0.0), obs=table, time="D", how=how)
    np.testing.assert_allclose(a.bias([]).t.transpose(*daily.dims), -daily)
    a = xa.assess(0 * cube.isel(station=0, drop=True), obs=table, time="D", how=how)
    np.testing.assert_allclose(a.bias([]).transpose(*daily.dims), -daily)
    baseline = xa.persistence(table, "24h")
    skill = xa.assess(0 * cube, obs=table, time="D", how=how).skill("mse", baseline=baseline)
    assert skill == pytest.approx(1 - (daily[1:] ** 2).mean() / (daily.diff("time") ** 2).mean())


def test_each_station_persists_by_its_own_step():
    table = reports_at_other_minutes()[1]
    for rows in (table, table[(table.station == "a") | (table.time.dt.hour % 3 == 0)]):
        np.testing.assert_array_equal(xa.persistence(rows).t, rows.groupby("station").t.shift())


def test_stations_with_other_steps_are_not_dropped_from_periods():
    cube, table = reports_at_other_minutes()
    table = table[(table.station == "a") | (table.time.dt.hour % 3 == 0)]
    with pytest.raises(xa.InputError, match="every 3h.*min_coverage=0"):
        xa.assess(0 * cube, obs=table, time="D")
    a = xa.assess(0 * cube, obs=table, time="D", min_coverage=0)
    np.testing.assert_allclose(a.bias("time"), -table.groupby("station").t.mean())
