import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import FORMULAS, assert_same, autoregressive, cube
from scipy import stats

import xassess as xa
from xassess.engine import graph, tiles


def errors_as_pair(errors, times=None):
    times = np.arange(len(errors)) if times is None else times
    pred = xr.DataArray(errors, {"time": times}, ("time", "cell")[: errors.ndim])
    return xr.Dataset({"pred": pred, "obs": xr.zeros_like(pred)})


def covers(result, truth):
    return float(((result.sel(stat="lower") <= truth) & (truth <= result.sel(stat="upper"))).mean())


def inflation(rho, x):
    return (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**x) / (x * (1 - rho) ** 2)


def circular_sums(u, length):
    return sum(np.roll(u, -k) for k in range(length))


def persistence(u, length, h):
    sums, count, block = circular_sums(u, h), len(u) / h, length / h
    r = np.corrcoef(sums, np.roll(sums, -h))[0, 1]
    rho = np.clip(r + (1 + 4 * r) / count, 0, 0.97)
    whole = inflation(rho, count)
    return (1 - block / count) * whole / (inflation(rho, block) - block / count * whole)


def by_the_book(influence, n_resamples, seed, n_estimates=0):
    """The standard error and the pivots of a mean, resampling an influence series by index."""
    n = len(influence)
    m = min(n, 144)
    u = np.bincount(np.arange(n) * m // n, influence - influence.mean()) * m / n
    length = int(np.sqrt(m))
    sums, k = circular_sums(u, length), m // length
    factor = max(persistence(u, length, h) for h in (1, length // 2))
    variance = np.mean(sums**2) / (m * length) * factor
    variance *= 1 + n_estimates * variance / np.mean(u**2)
    starts = (np.random.default_rng(seed).random((n_resamples, 14))[:, :k] * m).astype(int)
    drawn = u[(starts[..., None] + np.arange(length)) % m].sum(-1)
    pivots = drawn.sum(1) / np.sqrt(k * drawn.var(1))
    return np.sqrt(variance), np.quantile(pivots, [0.975, 0.025], method="weibull")


def by_deleting_blocks(statistic, n):
    """The jackknife's limits for a function of the steps that are kept."""
    m = min(n, 144)
    run, length = np.arange(n) * m // n, int(np.sqrt(m))
    d = np.array([statistic((run - first) % m >= length) for first in range(m)])
    dof = np.clip(2 * (m // length) / (stats.kurtosis(d) + 2), 2, m // length - 1)
    se = np.sqrt((m - length) / length * d.var())
    return stats.t(dof, statistic(run >= 0), se).ppf([0.025, 0.975])


def envelope(first, second):
    return min(first[0], second[0]), max(first[1], second[1])


@pytest.mark.parametrize("n", [40, 144, 1000])
def test_intervals_equal_resampling_by_index(n):
    e = autoregressive(np.random.default_rng(n), 0.6, n) + 0.5
    result = errors_as_pair(e).assess.bootstrap(500, seed=3).metrics(["bias", "rmse"])
    se, pivots = by_the_book(e, 500, 3)
    limits = envelope(e.mean() - se * pivots, by_deleting_blocks(lambda kept: e[kept].mean(), n))
    np.testing.assert_allclose(result.bias, [e.mean(), *limits, se])
    se, pivots = by_the_book(e**2, 500, 3)
    mse = np.mean(e**2)
    logs = by_deleting_blocks(lambda kept: np.log(np.mean(e[kept] ** 2)), n)
    limits = envelope(mse - se * pivots, np.exp(logs))
    np.testing.assert_allclose(result.rmse, [*np.sqrt([mse, *limits]), se / 2 / np.sqrt(mse)])


def test_a_correlation_is_studentized_on_fishers_scale():
    o, noise = autoregressive(np.random.default_rng(0), 0.5, (300, 2)).T
    ds = errors_as_pair(o + noise).assign(obs=("time", o))
    r, x, y = np.corrcoef(o, o + noise)[0, 1], stats.zscore(o), stats.zscore(o + noise)
    se, pivots = by_the_book((x * y - r * (x**2 + y**2) / 2) / (1 - r**2), 1000, 0, n_estimates=5)
    deleted = by_deleting_blocks(lambda kept: np.arctanh(np.corrcoef(x[kept], y[kept])[0, 1]), 300)
    limits = envelope(np.arctanh(r) - se * pivots, deleted)
    np.testing.assert_allclose(ds.assess.bootstrap().pearson_r()[1:3], np.tanh(limits))


def test_short_series_take_students_t_and_very_short_ones_nan():
    e = np.random.default_rng(0).normal(size=12)
    u = e - e.mean()
    se = np.sqrt(u.var(ddof=1) * persistence(u, 1, 1) / 12)
    expected = stats.t(11, e.mean(), se).ppf([0.05, 0.95])
    np.testing.assert_allclose(
        errors_as_pair(e).assess.bootstrap(confidence=0.9).bias()[1:3], expected
    )
    result = errors_as_pair(e[:4]).assess.bootstrap().bias()
    assert result[0] == pytest.approx(e[:4].mean())
    assert result[1:].isnull().all()


def test_errors_that_never_vary_give_nan_not_zero_width():
    ds = cube(gaps=0.1).round()
    ds["pred"] = ds.obs + 0.1
    assert (
        ds.assess.bootstrap()
        .metrics(["bias", "rmse"], "time")
        .to_dataarray()[..., 1:]
        .isnull()
        .all()
    )


@pytest.mark.parametrize(("rho", "n"), [(0, 120), (0.8, 480)])
def test_intervals_cover_under_autocorrelation(rho, n):
    ds = errors_as_pair(autoregressive(np.random.default_rng(1), rho, (n, 1500)))
    result = ds.assess.bootstrap(500).metrics(["bias", "rmse"], "time")
    assert 0.93 < covers(result.bias, 0) < 0.98
    assert 0.93 < covers(result.rmse, 1) < 0.98


def test_each_group_is_cut_over_its_own_steps():
    times = pd.date_range("2000", periods=1461)
    ds = errors_as_pair(
        autoregressive(np.random.default_rng(0), 0.5, (1461, 3)) + times.month.values[:, None],
        times,
    )
    result = ds.assess.bootstrap(200).groupby("time.year").bias("time")
    for year in (2000, 2002):
        assert_same(
            result.sel(year=year), ds.sel(time=str(year)).assess.bootstrap(200).bias("time")
        )
    seasons = ds.assess.bootstrap(200).groupby("time.season").bias("time").sel(cell=0)
    assert seasons.sel(season="MAM", stat="upper") < 7 < seasons.sel(season="SON", stat="lower")


def test_a_short_record_is_resampled_as_if_alone():
    e = autoregressive(np.random.default_rng(0), 0.5, (144, 2))
    e[:90, 1] = np.nan
    assert_same(
        errors_as_pair(e).assess.bootstrap().bias("time")[1],
        errors_as_pair(e[90:, 1]).assess.bootstrap().bias(),
    )


def test_absent_steps_keep_their_place_like_gaps():
    e = autoregressive(np.random.default_rng(0), 0.5, 600)
    e[100:230] = e[300::7] = np.nan
    ds = errors_as_pair(e, pd.date_range("2000", periods=600))
    assert_same(ds.dropna("time").assess.bootstrap().rmse(), ds.assess.bootstrap().rmse())


def test_one_draw_serves_all_cells_and_models():
    ds = cube((100, 2, 3), gaps=0)
    ds["other"] = ds.pred + 1
    result = ds.assess(pred=["pred", "other"], obs="obs").bootstrap().bias("time")
    assert_same(result[1, ..., :3], result[0, ..., :3] + 1)
    assert_same(result[0, 1, 2], ds.isel(y=1, x=2).assess.bootstrap().bias())
    assert not np.allclose(result[0], ds.assess.bootstrap(seed=1).bias("time"))


@pytest.mark.parametrize("dims", [["time"], ["time", "x"], ["y", "x"]], ids=str)
def test_chunks_tiles_and_order_change_only_the_rounding(dims, monkeypatch):
    ds = cube((200, 7, 8))
    by = "time.season" if "time" in dims else (ds.x // 30).rename("strip")

    def result(ds):
        return ds.assess.weighted("y").groupby(by).bootstrap(100).metrics(list(FORMULAS), dims)

    expected = result(ds)
    monkeypatch.setattr(graph, "_PARTIAL_BYTES", 200_000)
    monkeypatch.setattr(tiles, "_SUMMARY_BYTES", 200_000)
    backwards = ds.isel(time=slice(None, None, -1), x=slice(None, None, -1))
    for other in (ds.chunk(time=33, y=4), backwards.transpose("x", "time", "y")):
        for name, array in result(other).compute().items():
            assert array.notnull().any()
            assert_same(array, expected[name])


def test_an_annual_cycle_does_not_widen_the_interval():
    times = pd.date_range("2000", periods=3653)
    size = 1 + 0.6 * np.sin(2 * np.pi * times.day_of_year.values / 365.25)[:, None]
    e = size * autoregressive(np.random.default_rng(0), 0.5, (3653, 600))
    mse = errors_as_pair(e, times).assess.bootstrap(300).mse("time")
    assert 0.92 < covers(mse, np.mean(size**2)) < 0.99
    assert mse.sel(stat="se").median() < 1.2 * mse.sel(stat="estimate").std()


def test_numbers_that_could_be_steps_or_rows_are_refused():
    with pytest.raises(xa.InputError, match="'step' could be"):
        errors_as_pair(np.arange(50.0)).rename(time="step").assess.bootstrap().bias()


@pytest.mark.parametrize("options", [{"n_resamples": 10**9}, {"confidence": 95}, {"seed": None}])
def test_bad_settings_name_their_argument(options):
    with pytest.raises(xa.InputError, match=next(iter(options))):
        cube().assess.bootstrap(**options)


def test_year_month_and_day_columns_order_a_table():
    ds = errors_as_pair(
        autoregressive(np.random.default_rng(0), 0.5, 400), pd.date_range("2000", periods=400)
    )
    table = ds.to_dataframe().assign(
        Year=ds.time.dt.year, Month=ds.time.dt.month, Day=ds.time.dt.day
    )
    shuffled = table.sample(frac=1, random_state=0).reset_index(drop=True)
    assert_same(xa.assess(shuffled).bootstrap().bias(), ds.assess.bootstrap().bias())
