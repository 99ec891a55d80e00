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


def test_n_shrinks_by_the_lag_correlations_whatever_the_order_gaps_or_chunks():
    ds = unrelated(0.8, 200).squeeze()
    ds["obs"][50:60] = np.nan
    table = ds.to_dataframe()[["obs", "pred"]].where(lambda t: t.obs.notna(), axis=0)
    product = table.obs.autocorr() * table.pred.autocorr()
    for given in (ds, ds.dropna("time").isel(time=slice(None, None, -1)).chunk(time=33)):
        assert given.assess.correlation_test().effective_n == pytest.approx(
            190 * (1 - product) / (1 + product)
        )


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
