import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same, autoregressive
from scipy import stats

import xassess as xa


def unrelated(rho, n, cells=1):
    values = autoregressive(np.random.default_rng(0), rho, (n, cells, 2))
    sides = {name: (("time", "cell"), values[..., i]) for i, name in enumerate(["obs", "pred"])}
    return xr.Dataset(sides, {"time": pd.date_range("2000", periods=n, freq="MS")})


def test_independent_pairs_give_the_textbook_values():
    ds = unrelated(0.7, 50).squeeze()
    expected = stats.linregress(ds.obs, ds.pred)
    for a, options in [
        (ds.assess(), {"independent": True}),
        (ds.rename(time="site").drop_vars("site").assess(), {}),
    ]:
        t, f = a.correlation_test(**options), a.f_test(**options)
        np.testing.assert_allclose(
            t.to_dataarray(), [expected.slope / expected.stderr, expected.pvalue, 50]
        )
        np.testing.assert_allclose(f.to_dataarray(), [t.statistic**2, expected.pvalue])
    f, r2 = ds.assess.f_test(n_predictors=3, independent=True), expected.rvalue**2
    assert f.p_value == pytest.approx(stats.f.sf(r2 / 3 / ((1 - r2) / 46), 3, 46))


def test_n_follows_the_interval_of_r_whatever_the_order_gaps_or_chunks():
    ds = unrelated(0.8, 200).squeeze()
    ds["obs"][50:60] = np.nan
    r, _, _, se = ds.assess.bootstrap().pearson_r().values
    n = 3 + ((1 - r**2) / se) ** 2
    assert n < 100
    for given in (ds, ds.dropna("time").isel(time=slice(None, None, -1)).chunk(time=33)):
        result = given.assess.correlation_test().compute()
        assert result.effective_n == pytest.approx(n)
        assert result.statistic == pytest.approx(r * np.sqrt((n - 2) / (1 - r**2)))
        assert result.p_value >= 2 * stats.t.sf(abs(result.statistic), n - 2)


def test_unrelated_maps_are_rarely_significant_and_related_ones_are():
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).normal(size=(2, 400, 30, 30))
    obs, other = (
        xr.DataArray(own, {"y": np.arange(30.0), "x": np.arange(30.0)}, ("map", "y", "x"))
        for own in gaussian_filter(noise, (0, 0, 1.5, 1.5))
    )
    a = xa.assess(other, obs=obs)
    assert (a.correlation_test(["y", "x"], independent=True).p_value < 0.05).mean() > 0.5
    for result in (a.correlation_test(["y", "x"]), a.f_test(["y", "x"])):
        assert (result.p_value < 0.05).mean() < 0.11
    related = xa.assess(obs + other, obs=obs).correlation_test(["y", "x"])
    assert (related.p_value < 0.05).mean() > 0.95


def test_a_perfect_correlation_is_significant():
    obs = unrelated(0.5, 60).obs
    assert xa.assess(2 * obs + 1, obs=obs).correlation_test().p_value < 1e-100


def test_unrelated_persistent_series_are_rarely_significant():
    a = unrelated(0.8, 300, 1500).assess()
    assert 0.03 < (a.correlation_test("time").p_value < 0.05).mean() < 0.075
    assert (a.correlation_test("time", independent=True).p_value < 0.05).mean() > 0.25


def test_groups_equal_a_loop_and_weights_shrink_n():
    ds = unrelated(0.9, 240, 2)
    result = ds.assess.groupby("time.month").correlation_test("time")
    assert_same(
        result.p_value.sel(month=3),
        ds.isel(time=slice(2, None, 12)).assess.correlation_test("time").p_value,
    )
    w = ds.time.dt.month
    assert ds.assess.weighted(w).correlation_test("time", independent=True).effective_n[
        0
    ] == pytest.approx(w.sum() ** 2 / (w**2).sum())
    assert list(xa.assess(ds).metrics(["f_test", "rmse"])) == [
        "f_test_statistic",
        "f_test_p_value",
        "rmse",
    ]


def test_copies_of_a_series_add_no_pairs():
    ds = unrelated(0.5, 60).squeeze()
    xr.testing.assert_allclose(
        ds.expand_dims(site=50).assess.correlation_test(), ds.assess.correlation_test()
    )
