"""One forecast, as five tools lay it out, gives the numbers of plain NumPy formulas."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xassess as xa

DAYS = pd.date_range("2001-01-01", "2004-12-31")
CYCLE = 10 * np.cos(2 * np.pi * np.arange(1, 367) / 365.25)


class Layout(NamedTuple):
    start: str
    lead: str
    #: Takes a forecast on `init` and `lead`.
    write: object
    options: dict = {}  # noqa: RUF012


def numbered(forecast, units, size, **attrs):
    counts = forecast.lead.values // np.timedelta64(size)
    return forecast.assign_coords(lead=("lead", counts, {"units": units, **attrs}))


def as_cfgrib(forecast):
    forecast = forecast.assign_coords(valid_time=forecast.init + forecast.lead)
    forecast.init.attrs["standard_name"] = "forecast_reference_time"
    forecast.lead.attrs["standard_name"] = "forecast_period"
    forecast.valid_time.attrs["standard_name"] = "time"
    return forecast.assign_coords(number=0)


def as_cf(forecast):
    valid = (forecast.init + forecast.lead).assign_attrs(standard_name="time").variable
    hours = numbered(forecast, "hours", pd.Timedelta("1h"), standard_name="forecast_period")
    return hours.assign_coords(valid=valid)


LAYOUTS = {
    "WeatherBench 2": Layout("time", "prediction_timedelta", lambda x: x, {"init": "time"}),
    "WeatherBench 2 in hours": Layout(
        "time",
        "prediction_timedelta",
        lambda x: numbered(x, "hours", pd.Timedelta("1h")),
        {"init": "time"},
    ),
    "WeatherBench-X": Layout("init_time", "lead_time", lambda x: x),
    "cfgrib": Layout("time", "step", as_cfgrib),
    "cfgrib without attrs": Layout("time", "step", lambda x: x),
    "climpred": Layout("init", "lead", lambda x: numbered(x, "days", pd.Timedelta("1D"))),
    "CF": Layout("forecast_reference_time", "forecast_period", as_cf),
}


class Case:
    """A forecast in one layout, beside plain arrays on (start, lead, site)."""

    def __init__(self, name, seed, chunked, selected):
        rng, self.layout = np.random.default_rng(seed), LAYOUTS[name]
        values = CYCLE[DAYS.day_of_year - 1, None] + rng.normal(size=(len(DAYS), 2))
        values[rng.random(values.shape) < 0.03] = np.nan
        self.obs = xr.DataArray(values, {"time": DAYS}, ("time", "site"), "t")
        first, leads = np.arange(3, 1390, rng.integers(6, 12)), np.array([1, 14, 42])
        truth = values[first[:, None] + leads]
        forecast = xr.DataArray(
            np.nan_to_num(truth) + rng.normal(size=truth.shape),
            {"init": DAYS[first], "lead": pd.to_timedelta(leads, "D")},
            ("init", "lead", "site"),
            "t",
        )
        self.plain_layout = forecast
        written = self.layout.write(forecast.copy(deep=True))
        written = written.rename(init=self.layout.start, lead=self.layout.lead)
        written = written.rename(valid="time") if "valid" in written.coords else written
        rows = slice(40, 41) if selected == "start" else slice(None)
        columns = slice(2, 3) if selected == "lead" else slice(None)
        if selected:
            position = {"start": {self.layout.start: 40}, "lead": {self.layout.lead: 2}}[selected]
            written = written.isel(position)
            self.plain_layout = forecast.isel(init=rows, lead=columns)
        self.first, self.leads = first[rows], leads[columns]
        self.p, self.o = forecast.values[rows, columns], truth[rows, columns]
        self.p = np.where(np.isnan(self.o), np.nan, self.p)
        self.valid = DAYS[(self.first[:, None] + self.leads).ravel()]
        if chunked:
            written = written.chunk(dict(zip(written.dims, (50, 2, 1), strict=False)))
        self.forecast, self.selected = written, selected
        obs = self.obs.chunk(time=400) if chunked else self.obs
        self.a = xa.assess(written, obs=obs, **self.layout.options)

    def part(self, name):
        return np.asarray(getattr(self.valid, name)).reshape(*self.p.shape[:2], 1)

    def check(self, result, expected):
        """`expected` has the leads last."""
        assert (self.layout.lead in result.dims) == (self.selected != "lead")
        assert self.layout.start not in result.dims
        values = result.transpose(..., self.layout.lead, missing_dims="ignore").values
        np.testing.assert_allclose(values.reshape(np.shape(expected)), expected, atol=1e-9)


def mean(values):
    counts = np.isfinite(values).sum(axis=(0, 2))
    return np.nansum(values, axis=(0, 2)) / np.where(counts, counts, np.nan)


def of_scores(case):
    case.check(case.a.mse(), mean((case.p - case.o) ** 2))
    case.check(case.a.bias(["time", "site"]), mean(case.p - case.o))


def of_groups(case):
    starts = DAYS.month.values[case.first, None, None]
    for name, months in [
        ("time.month", case.part("month")),
        ("valid_time.month", case.part("month")),
        ("init.month", starts),
    ]:
        errors = [np.where(months == m, case.p - case.o, np.nan) for m in np.unique(months)]
        case.check(case.a.groupby(name).bias(), list(map(mean, errors)))


def of_anomalies(case):
    cycle = xr.DataArray(CYCLE, {"dayofyear": np.arange(1, 367)})
    at_valid = CYCLE[case.part("day_of_year") - 1]
    expected = mean(((case.p - at_valid) > 0) + 0 * case.o + 0.0) - mean(
        ((case.o - at_valid) > 0) + 0 * case.o + 0.0
    )
    signs = xa.Metric.from_mean("signs", lambda o, p: 1.0 * (p > 0) - (o > 0))
    by_hour = xr.concat([cycle, cycle + 99], pd.Index([0, 12], name="hour"))
    on_time = xr.DataArray(CYCLE[DAYS.day_of_year - 1], {"time": DAYS})
    for climatology in (cycle, by_hour, by_hour.T, on_time):
        case.check(case.a.anomalies(climatology=climatology).metrics(signs).signs, expected)


def of_own_anomalies(case):
    errors, months = case.p - case.o, case.part("month")
    left = np.full(errors.shape, np.nan)
    for month in range(1, 13):
        within = np.where(months == month, errors, np.nan)
        counts = np.isfinite(within).sum(axis=0)
        means = np.nansum(within, axis=0) / np.where(counts >= 3, counts, np.nan)
        left = np.where(months == month, errors - means, left)
    case.check(case.a.anomalies().mse(), mean(left**2))


def of_thresholds(case):
    cuts = case.obs.groupby("time.month").quantile(0.7)
    at_valid = cuts.transpose("month", "site").values[case.part("month")[..., 0] - 1]
    agree = ((case.p > at_valid) == (case.o > at_valid)) + 0 * case.o
    case.check(case.a.event(">", cuts).accuracy(), mean(agree))


def of_baselines(case):
    values = case.obs.values
    others = np.full(case.o.shape, np.nan)
    for year, month in set(zip(case.valid.year, case.valid.month, strict=True)):
        pool = values[(DAYS.month == month) & (DAYS.year != year)]
        is_then = (case.part("year") == year) & (case.part("month") == month)
        others = np.where(is_then, np.nanmean(pool, axis=0), others)
    persisted = values[case.first, None]
    for baseline, plain in [
        (xa.climatology(case.obs), others),
        (xa.persistence(case.obs, case.forecast[case.layout.lead]), persisted),
        (case.forecast + 1, case.p + 1),
        (case.plain_layout.squeeze() + 1, case.p + 1),
    ]:
        ours, theirs = (case.p - case.o + 0 * plain) ** 2, (plain - case.o) ** 2
        case.check(case.a.skill("mse", baseline), 1 - mean(ours) / mean(theirs))


def of_intervals(case):
    series = [
        xr.DataArray(x, {"time": DAYS[case.first]}, ("time", "k", "site")) for x in (case.p, case.o)
    ]
    expected = xa.assess(series[0], obs=series[1]).bootstrap(100).rmse(["time", "site"])
    case.check(case.a.bootstrap(100).rmse(), expected.transpose("stat", "k").values)


def of_models(case):
    others = {name: Case(name, case.seed, False, case.selected).forecast for name in LAYOUTS}
    models = {"this": case.forecast, **others, "analysis": case.obs}
    result = xa.assess(models, obs=case.obs, init="time").mse()
    errors = mean((case.p - case.o) ** 2)
    case.check(result, [errors] * (len(LAYOUTS) + 1) + [0 * errors])


def of_folds(case):
    if case.selected == "start":
        return
    valid = case.first[:, None] + case.leads
    for splitter in (xa.Forward(3), xa.TimeBlocks(3)):
        folds = case.forecast.assess.folds(splitter)
        for test, train in zip(folds.test.values, folds.train.values, strict=True):
            if isinstance(splitter, xa.Forward):
                expected = valid.max(axis=1) < valid[test].min()
            else:
                expected = ~test & ~np.isin(valid, valid[test]).any(axis=1)
            np.testing.assert_array_equal(train, expected)
    named = case.forecast.rename(time="init") if case.layout.options else case.forecast
    labels = named.assess.folds(xa.Groups("time.year")).labels
    np.testing.assert_array_equal(labels.values.ravel(), case.valid.year - 2001)


CHECKS = [
    of_scores,
    of_groups,
    of_anomalies,
    of_own_anomalies,
    of_thresholds,
    of_baselines,
    of_intervals,
    of_models,
    of_folds,
]


@pytest.mark.parametrize("selected", [None, "lead", "start"])
@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_layouts_agree(name, selected, seed):
    case = Case(name, seed, seed != 0, selected)
    case.seed = seed
    for check in CHECKS:
        check(case)


def grib_field(start, hours, seed):
    """As cfgrib opens it: with one start or one step, these are scalars."""
    axes = xr.Dataset(coords={"time": pd.to_datetime(start), "step": pd.to_timedelta(hours, "h")})
    axes = axes.assign_coords(valid_time=axes.time + axes.step, site=[1, 2, 3])
    values = np.random.default_rng(seed).random(tuple(axes.sizes.values()))
    return xr.DataArray(values, axes.coords, tuple(axes.sizes))


@pytest.mark.parametrize("layout", ["series", "analysis", "forecast", "field"])
def test_a_single_grib_field_serves_at_all_times(layout):
    start, hours = {"forecast": (DAYS[:4], [24, 48]), "field": (DAYS[0], 24)}.get(
        layout, (DAYS[:4], 0)
    )
    pred, obs, static = (
        grib_field(start, hours, 1),
        grib_field(start, hours, 2),
        grib_field("1990", 0, 3),
    )
    if layout == "series":
        pred, obs = (side.drop_vars(["step", "valid_time"]) for side in (pred, obs))
    a, errors = xa.assess(pred, obs=obs), pred.values - obs.values
    weights = np.broadcast_to(static.values, errors.shape)
    assert a.weighted(static).bias() == pytest.approx(np.average(errors, weights=weights))
    skill = 1 - np.mean(errors**2) / np.mean((static.values - obs.values) ** 2)
    assert a.skill("mse", static) == pytest.approx(skill)


@pytest.mark.parametrize(("start", "hours"), [(DAYS[1], [24, 48]), (DAYS[0], [48, 72])])
def test_a_single_run_meets_a_baseline_at_the_same_valid_times(start, hours):
    pred, obs = (grib_field(DAYS[1], [24, 48], seed) for seed in (1, 2))
    baseline = grib_field(start, hours, 3)
    skill = 1 - np.mean((pred - obs).values ** 2) / np.mean((baseline.values - obs.values) ** 2)
    assert xa.assess(pred, obs=obs).skill("mse", baseline) == pytest.approx(skill)


@pytest.mark.parametrize("chunks", [None, 3])
def test_masks_and_folds_of_an_analysis_go_by_valid_time(chunks):
    pred, obs = grib_field(DAYS[:8], [0, 48], 1), grib_field(DAYS[:14], 0, 2)
    valid = np.arange(8)[:, None] + [0, 2]
    errors, is_high = pred.values - obs.values[valid], obs.values[valid] > 0.5
    obs = obs if chunks is None else obs.chunk(time=chunks)
    a = xa.assess(pred, obs=obs)
    np.testing.assert_allclose(a.weighted(obs > 0.5).bias(), errors.mean((0, 2), where=is_high))
    folds = obs.assess.folds(xa.TimeBlocks(2))
    counts = a.groupby(folds).count().sel(fold=int(folds.labels[0]))
    assert counts.values.tolist() == (3 * (valid < 7).sum(0)).tolist()


def test_a_mask_at_lead_zero_on_the_starts_has_two_readings():
    pred, obs = grib_field(DAYS[:8], [0, 48], 1), grib_field(DAYS[:8], 0, 2)
    a, mask = xa.assess(pred, obs=obs), obs > 0.5
    with pytest.raises(xa.InputError, match=r"reset_coords\(drop=True\)"):
        a.weighted(mask)
    by_start = a.weighted(mask.reset_coords(drop=True).rename(time="init")).bias()
    errors = pred.values[:6, 1] - obs.values[2:]
    assert by_start[1] == pytest.approx(errors[mask.values[:6]].mean())


@pytest.mark.parametrize("splitter", [xa.Groups("init.month"), xa.LeaveOneOut(dim="init")])
def test_no_splitter_of_starts_trains_on_a_tested_time(splitter):
    leads = pd.to_timedelta([7, 14], "D")
    ds = xr.DataArray(np.ones((70, 2)), {"init": DAYS[:70], "lead": leads})
    folds, valid = ds.assess.folds(splitter), (ds.init + ds.lead).values
    for train, test in zip(folds.train.values, folds.test.values, strict=True):
        np.testing.assert_array_equal(train, ~np.isin(valid, valid[test]).any(1))


def test_a_buffer_covers_leads_without_units():
    ds = xr.DataArray(np.ones((20, 2)), {"init": DAYS[:20], "lead": [1, 2]})
    assert ds.assess.folds(xa.TimeBlocks(2, buffer=2)).train.sum("init").values.tolist() == [8, 8]


def test_a_forecast_on_valid_time_and_start():
    obs = xr.DataArray(np.arange(6.0), {"time": DAYS[:6]})
    axes = {
        "verifying_time": ("verifying_time", DAYS[2:6], {"standard_name": "time"}),
        "time": ("time", DAYS[:2], {"standard_name": "forecast_reference_time"}),
    }
    pred = xr.DataArray(obs.values[2:, None] + [1, 2], axes, tuple(axes))
    assert xa.assess(pred, obs=obs).bias().values.tolist() == [1, 2]


def test_the_starts_of_a_series_along_valid_time():
    obs = xr.DataArray(np.zeros(60), {"time": DAYS[:60]})
    coords = {
        "time": ("time", DAYS[7:57], {"standard_name": "time"}),
        "forecast_reference_time": ("time", DAYS[:50]),
        "forecast_period": ((), 168, {"units": "hours"}),
    }
    pred = xr.DataArray(np.zeros(50), coords, "time")
    assert xa.assess(pred, obs=obs).groupby("init.month").count().values.tolist() == [31, 19]


def test_the_short_runs_of_a_reanalysis_as_observations():
    pred = grib_field(DAYS[1:3], [12, 24], 1)
    obs = grib_field(pd.date_range("2001-01-01 06:00", periods=8, freq="12h"), [6, 12], 2)
    errors = pred.values - obs.values[2:6, 0].reshape(2, 2, 3)
    np.testing.assert_allclose(xa.assess(pred, obs=obs).bias(), errors.mean((0, 2)))
