"""Hydrology, warnings, distributions and probabilistic scores, each against its reference."""

import HydroErr
import hydroeval
import numpy as np
import pandas as pd
import pytest
import scores
import scoringrules as sr
import xarray as xr
import xskillscore
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.metrics import average_precision_score

import xassess as xa

RNG = np.random.default_rng(0)
COORDS = {"time": pd.date_range("2001", periods=240), "site": [1, 2, 3]}
SMOOTH = xr.DataArray(RNG.gamma(3, 2, (240, 3)) + 1, COORDS)
OBS = SMOOTH.round(0).where(RNG.random((240, 3)) > 0.1)
PRED = (SMOOTH * RNG.lognormal(0.1, 0.3, (240, 3)) + 1).round(0).where(RNG.random((240, 3)) > 0.1)
COPIES = xr.DataArray(RNG.integers(0, 4, 240), {"time": COORDS["time"]})
C = xa.catalogue


def flow_duration(part, o, p):
    """Yilmaz and others 2008, equations A2 to A4."""
    n, features = len(o), []
    for flows in (np.sort(o)[::-1], np.sort(p)[::-1]):
        low = np.log(flows[-round(0.3 * n) :])
        middle = np.log(flows[round(0.2 * n)] / flows[round(0.7 * n)])
        high = flows[: round(0.02 * n)].sum()
        features.append({"high": high, "middle": middle, "low": (low - low.min()).sum()}[part])
    return (-100 if part == "low" else 100) * (features[1] / features[0] - 1)


def nonparametric(o, p):
    """hydroeval's, whose ranks do not allow for ties."""
    _, _, alpha, beta = hydroeval.evaluator(hydroeval.kgenp, p, o).ravel()
    return 1 - np.linalg.norm(np.array([stats.spearmanr(o, p)[0], alpha, beta]) - 1)


def arrays(func):
    return lambda o, p: float(func(xr.DataArray(p, dims="t"), xr.DataArray(o, dims="t")))


def table(name):
    def score(p, o):
        events = scores.categorical.BinaryContingencyManager(1.0 * (p >= 8), 1.0 * (o >= 8))
        return getattr(events, name)()

    return arrays(score)


def rates(o, p):
    return np.log(
        [(p[o >= 8] >= 8).mean(), (p[o < 8] >= 8).mean(), (o >= 8).mean(), (p >= 8).mean()]
    )


def economic_value(o, p, cost=0.3):
    hit, alarm, s, _ = np.exp(rates(o, p))
    return (min(cost, s) - alarm * cost * (1 - s) + hit * s * (1 - cost) - s) / (
        min(cost, s) - s * cost
    )


NUMBERS = [
    (C.legates_e1(), lambda o, p: HydroErr.lm_index(p, o)),
    (C.willmott_d1(), lambda o, p: HydroErr.d1(p, o)),
    (C.volumetric_efficiency(), lambda o, p: HydroErr.ve(p, o)),
    (C.kge(version="nonparametric"), nonparametric),
    (C.kendall_tau(), lambda o, p: stats.kendalltau(o, p)[0]),
    (C.smape(), arrays(xskillscore.smape)),
    (C.share_within(2), arrays(lambda p, o: scores.continuous.percent_within_x(p, o, 2) / 100)),
    (C.wasserstein(), stats.wasserstein_distance),
    (C.ks_distance(), lambda o, p: stats.ks_2samp(o, p, method="asymp")[0]),
]
CURVES = [
    (C.flow_duration_bias(part), lambda o, p, part=part: flow_duration(part, o, p))
    for part in ("high", "middle", "low")
]
EVENTS = [
    (C.npv(), table("negative_predictive_value")),
    (C.orss(), table("odds_ratio_skill_score")),
    (C.edi(), lambda o, p: (lambda h, f, s, q: (f - h) / (f + h))(*rates(o, p))),
    (C.seds(), lambda o, p: (lambda h, f, s, q: (q - h) / (s + h))(*rates(o, p))),
    (C.economic_value(0.3), economic_value),
    (C.average_precision(), lambda o, p: average_precision_score(o >= 8, p)),
]


def each(cases):
    return pytest.mark.parametrize(
        ("metric", "reference"), cases, ids=[m.name + m.variant for m, _ in cases]
    )


def assessed(metric, pred=PRED, obs=OBS):
    a = xa.assess(pred, obs=obs)
    return a.event(">=", 8) if any(metric is m for m, _ in EVENTS) else a


def by_site(reference, copies=1):
    found = []
    for o, p in zip(OBS.values.T, PRED.values.T, strict=True):
        n = np.isfinite(o + p) * np.asarray(copies)
        found.append(reference(o.repeat(n), p.repeat(n)))
    return found


@each(NUMBERS + CURVES + EVENTS)
def test_with_gaps_and_ties_in_any_chunks(metric, reference):
    for pred in (PRED, PRED.chunk(time=100, site=2)):
        assert_allclose(
            assessed(metric, pred).metrics(metric, "time")[metric.name], by_site(reference)
        )


@each(NUMBERS + EVENTS)
def test_weights_count_as_copies(metric, reference):
    found = assessed(metric).weighted(COPIES / 7).metrics(metric, "time")[metric.name]
    assert_allclose(found, by_site(reference, COPIES))


@each(NUMBERS + CURVES + EVENTS)
def test_groups_intervals_and_comparisons(metric, reference):
    a = assessed(metric, {"new": PRED, "old": 0.7 * PRED.roll(time=9).fillna(7) + SMOOTH / 99})
    halves = a.groupby(OBS.time.dt.month > 4).metrics(metric, "time")[metric.name]
    assert_allclose(halves.sel(model="new")[1], by_site(reference, OBS.time.dt.month > 4))
    a = a.bootstrap(99, block=12)
    found = a.metrics(metric)[metric.name].sel(model="new")
    assert found.sel(stat="lower") <= found.sel(stat="estimate") < found.sel(stat="upper")
    assert np.isfinite(a.compare(metric, "old").p_value)


@pytest.mark.parametrize("metric", [C.smape(), C.share_within(2), C.volumetric_efficiency()])
def test_sums_add(metric):
    parts = (xa.assess(PRED[at], obs=OBS).sums(metric) for at in (slice(99), slice(99, None)))
    total = xa.Sums.from_dataset(sum(parts).to_dataset())
    xr.testing.assert_allclose(total.metrics(metric), xa.assess(PRED, obs=OBS).metrics(metric))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_error_on_the_limit_is_within_it(dtype):
    obs, pred = ((np.arange(500) + k) / 10 for k in (0, 1))
    a = xa.assess(pred.astype(dtype), obs=obs.astype(dtype))
    assert a.share_within(0.1) == 1 and a.share_within(0.0999) == 0
    kelvins = xr.DataArray((pred + 273.15).astype(dtype), attrs={"units": "K"})
    a = xa.assess(kelvins, obs=xr.DataArray(obs, attrs={"units": "degC"}), units="convert")
    assert a.share_within(0.1) == 1 and a.share_within(0.099) == 0


def test_a_pair_without_a_limit_is_left_out():
    limit = (0 * SMOOTH + 2).where(SMOOTH > 5)
    found = xa.assess({"a": PRED, "b": PRED}, obs=OBS).share_within(limit)
    assert_allclose(found, xa.assess(PRED.where(SMOOTH > 5), obs=OBS).share_within(2))


def test_a_limit_is_converted_as_a_difference():
    obs = OBS.assign_attrs(units="degC")
    a = xa.assess(PRED, obs=obs, units="convert")
    for limit, units in ((2, "K"), (2000, "mK")):
        assert a.share_within(xr.DataArray(limit, attrs={"units": units})) == a.share_within(2)


def test_economic_value_along_cost_and_class():
    found = xa.assess(PRED, obs=OBS).classes([8]).economic_value([0.3, 0.6], "time")
    for cost in (0.3, 0.6):
        expected = by_site(lambda o, p, cost=cost: economic_value(o, p, cost))
        assert_allclose(found.isel(label=1).sel(cost_loss=cost), expected)


def test_quantiles_of_each_side():
    a, levels = xa.assess(PRED.chunk(site=1), obs=SMOOTH), [0, 0.1, 0.55, 1]
    found = a.qq(levels, "time").transpose("quantile", ...)
    assert_allclose(found.pred, PRED.quantile(levels, "time"))
    assert_allclose(found.obs, SMOOTH.where(PRED.notnull()).quantile(levels, "time"))
    limits = a.bootstrap(99, block=20).qq([0.3, 0.6]).obs
    assert_allclose(limits.sel(stat="estimate"), a.qq([0.3, 0.6]).obs)
    assert (limits.sel(stat="lower") < limits.sel(stat="upper")).all()


def test_a_flow_of_zero_has_no_logarithm():
    assert xa.assess(PRED, obs=OBS.where(OBS != 3, 0)).flow_duration_bias("low").isnull()


GLOBE = {"time": COORDS["time"][:6], "lat": [-60.0, -20, 20, 60], "lon": np.arange(-180.0, 180, 20)}
FIELD = xr.DataArray(RNG.normal(3, 1, (6, 4, 18)), GLOBE)
BLURRED = (FIELD + FIELD.roll(lon=1)) / 2


@pytest.mark.parametrize("n", [18, 9])
def test_a_spectrum_adds_up_to_the_mean_square(n):
    obs = FIELD[..., :n].copy()
    obs[0, 0, 3] = np.nan
    pred = BLURRED[..., :n].transpose("lon", ...).chunk(lon=4, time=2)
    found = xa.assess(pred, obs=obs).spectrum()
    whole = obs.where(obs.notnull().all("lon"))
    assert_allclose(found.obs.sum(), (whole**2).weighted(xa.area_weights(obs)).mean())
    row = xa.assess(pred, obs=obs).spectrum("lon").pred.isel(time=1, lat=2)
    assert_allclose(row[1:4], 2 * abs(np.fft.fft(BLURRED[1, 2, :n])[1:4] / n) ** 2)


def test_spectra_by_band_in_any_order_and_as_sums():
    a, bands = xa.assess(BLURRED, obs=FIELD), {"all": {}, "north": {"lat": slice(0, 90)}}
    expected = xa.assess(BLURRED[:, 2:], obs=FIELD[:, 2:]).spectrum()
    assert_allclose(a.regions(bands).spectrum().pred[1], expected.pred)
    shuffled = FIELD.isel(lon=RNG.permutation(18))
    xr.testing.assert_allclose(xa.assess(BLURRED, obs=shuffled).spectrum(), a.spectrum())
    total = sum(xa.assess(BLURRED[i : i + 3], obs=FIELD).sums("spectrum") for i in (0, 3))
    xr.testing.assert_allclose(xa.Sums.from_dataset(total.to_dataset()).spectrum(), a.spectrum())
    assert a.bootstrap(50, block=1).spectrum().obs.notnull().all()
    with pytest.raises(xa.InputError, match="whole rows"):
        a.weighted(FIELD.lon > 0).spectrum()
    with pytest.raises(xa.InputError, match="among those that are reduced"):
        a.spectrum("time")


def test_fss_wraps_round_the_globe():
    shares = [
        (sum(side.roll(lon=k) > 3 for k in (-1, 0, 1)) / 3).rolling(lat=3).mean()
        for side in (BLURRED, FIELD)
    ]
    expected = 1 - ((shares[0] - shares[1]) ** 2).sum() / (shares[0] ** 2 + shares[1] ** 2).sum()
    for order in (FIELD.dims, FIELD.dims[::-1]):
        a = xa.assess(BLURRED, obs=FIELD.transpose(*order)).event(">", 3).weighted(None)
        assert a.fss(3) == pytest.approx(float(expected))


def test_fss_windows_as_lengths():
    axes = {name: (name, 2.0 * np.arange(30), {"units": "km"}) for name in "yx"}
    pred, obs = (xr.DataArray(RNG.random((30, 30)) < 0.3, axes, ("y", "x")) for _ in range(2))
    a = xa.assess(pred, obs=obs)
    assert_allclose(a.fss(["6 km", "10000 m"]), a.fss([3, 5]))
    assert a.sums(C.fss("6 km")).fss("6 km") == pytest.approx(float(a.fss(3)))
    # At 60° a degree of longitude is half as long, so three rows go with six columns.
    north = {"lat": [59.9, 60, 60.1], "lon": np.arange(30) / 10}
    pred, obs = (xr.DataArray(side.values[:3], north) for side in (pred, obs))
    p, o = (side.mean("lat").rolling(lon=6).mean() for side in (pred, obs))
    expected = 1 - ((p - o) ** 2).sum() / (p**2 + o**2).sum()
    assert xa.assess(pred, obs=obs).fss("33 km") == pytest.approx(float(expected))


MEMBERS = SMOOTH + xr.DataArray(RNG.normal(0, 2, (240, 3, 7)), dims=("time", "site", "member"))
SD = xr.DataArray(RNG.uniform(0.5, 3, (240, 3)), COORDS)


def test_threshold_weighted_crps():
    limit = SMOOTH.mean("time")
    a = xa.assess(MEMBERS.chunk(time=100), obs=OBS).ensemble()
    for key, tail in (("above", "upper"), ("below", "lower")):
        expected = scores.probability.tail_tw_crps_for_ensemble(
            MEMBERS, OBS, "member", limit, tail=tail
        )
        assert a.crps(**{key: limit}) == pytest.approx(float(expected))
    both = a.metrics([C.crps(above=7), C.crps(below=7), C.crps()])
    assert both.crps_above_7 + both.crps_below_7 == pytest.approx(float(both.crps))


def test_crps_of_quantiles():
    levels = np.arange(1, 10) / 10
    quantiles = MEMBERS.quantile(levels, "member")
    expected = np.nanmean(
        sr.crps_quantile(OBS.values, quantiles.transpose(..., "quantile").values, levels)
    )
    a = xa.assess(quantiles, obs=OBS)
    assert a.crps() == pytest.approx(expected) == a.sums("crps").crps()
    assert a.metrics(["crps", "pinball"]).crps == pytest.approx(expected)


def test_normal_predictions():
    a, given = (
        xa.assess(PRED.chunk(site=1), obs=OBS).normal(SD),
        (OBS.values, PRED.values, SD.values),
    )
    assert a.crps() == pytest.approx(np.nanmean(sr.crps_normal(*given)))
    assert a.log_loss() == pytest.approx(np.nanmean(sr.logs_normal(*given)))
    assert a.sums("log_loss").log_loss() == pytest.approx(float(a.log_loss()))
    shares = stats.norm.cdf(*given)[np.isfinite(OBS + PRED)]
    assert_allclose(a.pit_histogram(5), np.histogram(shares, 5, (0, 1))[0])
    assert a.coverage(level=0.8) == pytest.approx(np.mean(abs(shares - 0.5) <= 0.4))
    assert a.spread() ** 2 == pytest.approx(float((SD**2).where(OBS + PRED > 0).mean()))
    chance = stats.norm.cdf(8.5, PRED, SD)
    expected = ((chance - (OBS < 8.5)) ** 2).where(OBS.notnull()).mean()
    assert a.event("<", 8.5).brier() == pytest.approx(float(expected))
    assert a.event("<", 8.5).auc() > 0.7 and "crps" in a.summary()


def test_a_normal_prediction_in_a_range_and_with_a_negative_log_loss():
    def square(x):
        return (stats.norm.cdf(x, 1, 2) - (x >= 2.5)) ** 2

    found = xa.assess([1.0], obs=[2.5]).normal(2).crps(above=0, below=4)
    assert found == pytest.approx(integrate.quad(square, 0, 4, points=[2.5])[0])
    sharp = xa.assess(SMOOTH + SD / 1e3, obs=SMOOTH).normal(0.01).bootstrap(99).metrics("log_loss")
    assert sharp.log_loss.sel(stat="upper") < -3


def test_the_normal_crps_from_a_hit_to_far_out():
    obs = np.r_[0, np.geomspace(1e-6, 50, 999)]
    found = xa.assess(0 * obs, obs=obs).normal(1.5).crps([])
    assert_allclose(found, sr.crps_normal(obs, 0, 1.5), rtol=1e-12)
    assert_allclose(xa.assess(0 * obs, obs=obs).normal(0).crps([]), obs)


def test_each_model_has_its_own_sd():
    sd = xr.concat([SD, 9 * SD], pd.Index(["sharp", "wide"], name="model"))
    a = xa.assess({"wide": PRED, "sharp": PRED}, obs=OBS).normal(sd)
    sharp, wide = (xa.assess(PRED, obs=OBS).normal(k * SD).crps() for k in (1, 9))
    assert_allclose(a.crps(), [wide, sharp])
    assert_allclose(a.skill("crps", "wide"), 1 - sharp / wide)
    assert_allclose(
        a.bootstrap(99).compare("log_loss", "wide").difference, a.log_loss().diff("model")
    )
    twins = xa.assess({"a": PRED, "b": PRED}, obs=OBS).normal(SD).bootstrap(99)
    assert (
        twins.compare("crps", "b").difference
        == 0
        == twins.event(">", 8).compare("brier", "b").difference
    )


def test_the_pit_of_an_ensemble_is_its_rank_histogram():
    a = xa.assess(MEMBERS, obs=OBS).ensemble()
    assert_allclose(a.pit_histogram(4), a.rank_histogram().values.reshape(4, 2).sum(axis=1))


@pytest.mark.parametrize("chunks", [None, {"time": 100, "member": 3}])
def test_scores_of_ensembles_of_vectors(chunks):
    members = MEMBERS.chunk(chunks) if chunks else MEMBERS
    given = OBS.dropna("time").values, MEMBERS[OBS.notnull().all("site")].values.swapaxes(1, 2)
    a = xa.assess({"a": members, "b": members + 1}, obs=OBS).ensemble().vector("site")
    assert_allclose(a.energy_score()[0], sr.es_ensemble(*given).mean())
    assert_allclose(a.energy_score(fair=True)[0], sr.es_ensemble(*given, estimator="fair").mean())
    for order in (0.5, 1, 1.5):
        assert_allclose(a.variogram_score(order=order)[0], sr.vs_ensemble(*given, p=order).mean())
    assert a.bootstrap(99).compare("energy_score", "b").verdict == 1


def test_the_energy_score_leaves_out_missing_members_and_plain_variables():
    pred, obs = MEMBERS.to_dataset("site"), SMOOTH.to_dataset("site")
    gappy = pred.assign({1: pred[1].where(pred.member > 1)})
    found, expected = (
        xa.assess(p, obs=obs).ensemble().vector(wind=(1, 2)).energy_score()
        for p in (gappy, pred.isel(member=slice(2, None)))
    )
    assert list(found) == ["wind"] and found.wind == pytest.approx(float(expected.wind))


def test_triple_collocation():
    third = 3 * SMOOTH + SD + 100
    found = xa.triple_collocation(OBS, PRED.chunk(time=99), third, "time").isel(site=0)
    c = (
        pd.DataFrame({i: side[:, 0] for i, side in enumerate((OBS, PRED, third))})
        .dropna()
        .cov()
        .values
    )
    expected = [
        c[i, i] - c[i, j] * c[i, k] / c[j, k] for i, j, k in ((0, 1, 2), (1, 0, 2), (2, 0, 1))
    ]
    assert_allclose(found.error_variance, expected)
    assert_allclose(found.correlation[1] ** 2, 1 - expected[1] / c[1, 1])
    limits = (
        xa.assess(PRED, obs=OBS).bootstrap(99).triple_collocation(third).error_std.sel(dataset="y")
    )
    assert limits.sel(stat="lower") < limits.sel(stat="estimate") < limits.sel(stat="upper")


def test_own_metrics_take_fields_and_times():
    limit = SD.where(SD < 2.5).sortby("site", ascending=False)

    def scaled(obs, pred, limit):
        return abs(pred - obs) / limit

    def worst_day(obs, pred, time, limit):
        return pd.Timestamp(time[scaled(obs, pred, limit).argmax()]).dayofyear

    metrics = [
        xa.Metric.from_mean("mean", scaled, fields={"limit": limit}),
        xa.Metric.from_series("day", worst_day, fields={"limit": limit}),
    ]
    found = xa.assess(PRED.chunk(time=99), obs=OBS[::-1]).metrics(metrics, "time")
    expected = scaled(OBS, PRED, limit).sel(site=found.site)
    assert_allclose(found["mean"], expected.mean("time"))
    assert_allclose(found.day, expected.idxmax("time").dt.dayofyear)
