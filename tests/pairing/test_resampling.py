"""The bootstrap's options: blocks, strata, methods, replicates, and every kind of metric."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from metric_table import NUMBERS, ONE_EVENT, OVERALL
from reference import assert_same, autoregressive, cube
from scipy import stats

import xassess as xa
from xassess.bootstrap.settings import Draws


def drawn(n, n_resamples, serial=False, strata=None):
    """The rows of each resample."""
    counts = np.concatenate(list(Draws(n_resamples, 0, serial, strata).counts(n)))
    return [np.repeat(np.arange(n), row.astype(int)) for row in counts]


@pytest.fixture(scope="module")
def series():
    return cube((144, 1, 1), gaps=0).squeeze(drop=True)


@pytest.mark.parametrize("name", ["rmse", "pearson_r", "spearman_r", "median_absolute_error"])
@pytest.mark.parametrize("block", ["auto", 1])
def test_replicates_equal_resampling_by_index(series, name, block):
    replicates = series.chunk(time=50).assess.bootstrap(30, block=block).replicates(name)
    expected = [
        series.isel(time=rows).assess.metrics(name)[name]
        for rows in drawn(144, 30, block == "auto")
    ]
    np.testing.assert_allclose(replicates, expected)
    assert replicates.dims == ("replicate",)


def test_independent_draws_are_uniform_and_stay_in_their_strata():
    rows = np.array(drawn(40, 4000, strata=(10, 30)))
    assert ((rows < 10).sum(axis=1) == 10).all()
    assert stats.chisquare(np.bincount(rows.ravel())).pvalue > 0.01


@pytest.mark.parametrize("block", [12, "120D", "labels", "name"])
def test_given_blocks_are_drawn_whole(series, block):
    labels = xr.DataArray(np.arange(144) // 12, series.coords)
    given = {"labels": labels[::-1], "name": "farm"}.get(block, block)
    a = series.assign(farm=labels).assess.bootstrap(40, block=given)
    means = (series.pred - series.obs).values.reshape(12, 12).mean(axis=1)
    np.testing.assert_allclose(a.replicates("bias"), [means[rows].mean() for rows in drawn(12, 40)])
    np.testing.assert_allclose(
        a.bias()[1:3], stats.t(11, means.mean(), stats.sem(means)).ppf([0.025, 0.975])
    )
    assert "12 independent" in a.bias().bootstrap_blocks


def test_blocks_of_space_by_distance_or_cells_and_fields_stay_whole():
    ds = cube((40, 6, 12), gaps=0)
    ds.x.attrs["units"] = ds.y.attrs["units"] = "km"
    errors = ds.pred - ds.obs
    expected = stats.sem(errors.mean("time").coarsen(x=3, y=3).mean().values.ravel())
    for block in ("30 km", 30.0, 3):
        assert ds.assess.bootstrap(over=["y", "x"], block=block).bias()[3] == pytest.approx(
            expected
        )
    assert ds.assess.bootstrap(block=1).bias()[3] == pytest.approx(
        stats.sem(errors.mean(["y", "x"]))
    )
    assert "along space" in ds.assess.bootstrap().bias(["y", "x"]).bootstrap_blocks


def test_many_rows_are_bundled_without_changing_the_standard_error():
    errors = np.sort(np.random.default_rng(0).normal(size=100_000))
    result = xa.assess(errors, obs=0 * errors).bootstrap(100).bias()
    assert result[3] == pytest.approx(stats.sem(errors), rel=0.03)


@pytest.mark.parametrize("method", ["studentized", "percentile", "bca"])
def test_methods_agree_with_scipy_on_rows(method):
    obs, noise = np.random.default_rng(0).gamma(2, size=(2, 300))
    theirs = stats.bootstrap(
        (noise,),
        lambda e, axis: (e**2).mean(axis),
        method="percentile" if method == "percentile" else "BCa",
        rng=0,
    )
    ours = xa.assess(obs + noise, obs=obs).bootstrap(9999, method=method).mse()
    np.testing.assert_allclose(
        ours[1:], [*theirs.confidence_interval, theirs.standard_error], rtol=0.03
    )
    assert (ours.bootstrap_method, ours.seed) == (method, 0)


def test_published_intervals(shared):
    cases = {case["id"]: case for case in json.loads(shared("published.json").read_text())}
    for name, metric in [
        ("law_school_se", "pearson_r"),
        ("law_school_intervals", "pearson_r"),
        ("mouse_mean", "bias"),
    ]:
        given, results = cases[name]["inputs"], {}
        a = xa.assess(given["x"], obs=given.get("y", np.zeros(len(given["x"]))))
        for method in ("bca", "percentile"):
            estimate, *rest = (
                a.bootstrap(given["n_resamples"], method=method).metrics(metric)[metric].values
            )
            results |= dict(
                zip([f"{method}_lo", f"{method}_hi", "bootstrap_se"], rest, strict=True)
            )
        for key, expected in cases[name]["expected"].items():
            assert results.get(key, estimate) == pytest.approx(
                expected, abs=cases[name]["tolerance"][key]
            ), key


OWN = [
    xa.Metric.from_mean("cubed", lambda obs, pred: (pred - obs) ** 3),
    xa.Metric.from_series("skew", lambda obs, pred: np.mean((pred - obs) ** 3)),
]
KINDS = {
    "numbers": (
        lambda a: a,
        [
            m
            for m, _ in NUMBERS
            if m.name not in ("count", "max_error", "fac2") and m.variant != "range"
        ]
        + OWN[:1],
    ),
    "events": (
        lambda a: a.event(">", 10.5),
        [m for m, _ in OVERALL + ONE_EVENT] + [xa.catalogue.auc()],
    ),
    "classes": (
        lambda a: a.classes([9.8, 11.2]),
        [m for m, _ in OVERALL + ONE_EVENT] + [xa.catalogue.confusion()],
    ),
    "anomalies": (lambda a: a.anomalies(None), ["pearson_r", "rmse"]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_standard_error_is_the_spread_of_its_estimate(kind):
    modify, metrics = KINDS[kind]
    ds = cube((600, 1, 250)).squeeze("y", drop=True)
    ds["pred"] = 0.8 * ds.pred + 2.5
    a = modify(ds.assess.weighted(1 + ds.time.dt.month % 2))
    results, estimates = (
        a.bootstrap(20, block=1).metrics(metrics, "time"),
        a.metrics(metrics, "time"),
    )
    for name, result in results.items():
        assert_same(result.sel(stat="estimate", drop=True), estimates[name])
        # The outer classes have cells that are all but empty.
        result = result.isel(
            dict.fromkeys(["label", "predicted", "observed"], 1), missing_dims="ignore"
        )
        ratio = np.sqrt((result.sel(stat="se") ** 2).mean("x")) / result.sel(stat="estimate").std(
            "x"
        )
        assert ((ratio > 0.85) & (ratio < 1.2)).all(), name


def test_an_own_series_metric_gets_the_interval_of_its_twin(series):
    result = series.assess.groupby("time.year").bootstrap(200).metrics(["count", *OWN])
    np.testing.assert_allclose(result.skew[:, 3], result.cubed[:, 3], rtol=0.2)
    assert_same(result.skew[:, 0], result.cubed[:, 0])


@pytest.mark.parametrize(
    "options", [{}, {"block": "YS"}, {"method": "bca"}, {"strata": "time.month"}], ids=str
)
def test_no_option_depends_on_chunks_or_order(options):
    ds = cube((300, 2, 2))

    def result(ds):
        a = ds.assess.groupby((ds.y > 5).astype(int)).bootstrap(100, **options)
        return a.metrics(["count", "kge", "spearman_r"], ["time", "y"]).rename(y="half")

    for name, other in result(ds.chunk(time=70, x=1).isel(time=slice(None, None, -1))).items():
        assert other.notnull().all()
        assert_same(other, result(ds)[name], rtol=1e-7)


def test_rare_events_are_covered():
    obs, noise = np.moveaxis(autoregressive(np.random.default_rng(0), 0.8, (480, 1000, 2)), -1, 0)
    ds = xr.Dataset({"obs": (("time", "n"), obs), "pred": (("time", "n"), 0.8 * obs + 0.6 * noise)})
    truth = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]).cdf([stats.norm.ppf(0.1)] * 2) / 0.1
    _, lower, upper, _ = ds.assess.event(">", stats.norm.ppf(0.9)).bootstrap(300).hit_rate("time").T
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.9


def test_what_cannot_be_resampled_is_refused(series):
    ds = cube()
    for call, message in [
        (lambda: ds.assess.bootstrap(over="x").bias("time"), "over="),
        (lambda: ds.assess.bootstrap(block="frm").bias(), "block='frm'"),
        (lambda: ds.assess.bootstrap(block=500).bias(), "single block"),
        (lambda: ds.assess.bootstrap(block=ds.x).bias("time"), "not resampled"),
        (lambda: ds.assess.bootstrap(block="time.year", strata="time.month").bias(), "one stratum"),
        (lambda: ds.assess.bootstrap(method="basic"), "method="),
        (lambda: ds.assess.bootstrap().f_test(), "no interval"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()
    assert series.assess.bootstrap().max_error()[1:].isnull().all()
    numbered = series.rename(time="step").assign_coords(step=pd.RangeIndex(144))
    assert numbered.assess.bootstrap(over="step").bias()[3] > 0


@pytest.mark.parametrize("block", ["auto", 1])
def test_shares_near_one_are_covered_like_wilsons_interval(block):
    right = xr.DataArray(np.random.default_rng(0).random((240, 1000)) < 0.98, dims=("time", "cell"))
    _, lower, upper, _ = (
        right.assess(obs=xr.ones_like(right)).bootstrap(block=block).accuracy("time").T
    )
    assert ((lower < 0.98) & (upper > 0.98)).mean() > 0.93
    obs = np.arange(100) % 2 == 0
    wilson = stats.binomtest(99, 100).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        xa.assess(obs ^ (np.arange(100) == 0), obs=obs).bootstrap().accuracy()[1:3],
        wilson,
        atol=0.05,
    )


@pytest.mark.parametrize(("n", "share"), [(6, "1/6"), (29, "1/29"), (30, "5/30"), (500, "12/144")])
def test_the_stated_blocks_are_those_used(n, share):
    obs = xr.DataArray(np.zeros(n), {"time": xr.date_range("2000", periods=n)})
    a = xa.assess(obs + np.random.default_rng(0).normal(size=n), obs=obs)
    assert f"each {share} of the series" in a.bootstrap().bias().bootstrap_blocks
