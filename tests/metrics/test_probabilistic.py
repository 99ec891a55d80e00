"""Ensembles, probabilities and quantiles, against scores, scoringrules and scikit-learn."""

import pickle

import numpy as np
import pytest
import scores.probability as sp
import scoringrules as sr
import xarray as xr
import xskillscore as xs
from reference import assert_same, by_group, score
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import xassess as xa
from xassess import catalogue as c

EDGES = [-0.5, 0.6]


@pytest.fixture(scope="module")
def ds():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(120, 3))
    obs = (signal + rng.normal(0, 0.7, signal.shape)).round(1)
    members = (signal[..., None] + rng.normal(0.2, 0.5, (120, 3, 7))).round(1)
    obs[rng.random(obs.shape) < 0.1] = np.nan
    variables = {"obs": (("time", "cell"), obs), "pred": (("time", "cell", "member"), members)}
    columns = {"w": ("time", rng.integers(0, 4, 120)), "group": ("time", rng.integers(0, 2, 120))}
    return xr.Dataset(variables | columns)


def check(ds, assessed, metric, cases, finish=lambda mean: mean):
    """The metric must be the mean of the cases' scores: plain, weighted, grouped and chunked."""
    cases = ds.obs.copy(data=np.asarray(cases)).where(ds.obs.notnull())
    assert_same(assessed(ds).metrics(metric, "time")[metric.name], finish(cases.mean("time")))
    expected = finish(by_group("bias", cases, 0 * cases, "time", [ds.group], ds.w))
    for given in (ds.transpose("member", ...), ds.chunk(time=50, member=3)):
        a = assessed(given).weighted(ds.w).groupby(ds.group)
        result = pickle.loads(pickle.dumps(a.metrics(metric, "time")))
        assert_same(result[metric.name], expected)
        assert_same(
            a.bootstrap(50).metrics(metric, "time")[metric.name].isel(stat=0, drop=True), expected
        )


def ensemble(ds):
    return ds.assess.ensemble("member")


def shares(ds):
    return np.stack([(np.digitize(ds.pred, EDGES) == k).mean(-1) for k in range(3)], -1)


@pytest.mark.parametrize("fair", [False, True])
def test_crps(ds, fair):
    cases = sr.crps_ensemble(
        ds.obs.values, ds.pred.values, estimator="fair" if fair else "nrg", backend="numpy"
    )
    check(ds, ensemble, c.crps(fair=fair), cases)
    gappy = ds.assign(pred=ds.pred.where((ds.pred * 10).round() % 5 > 0))
    gappy["pred"][..., :2] = ds.pred[..., :2]
    theirs = sp.crps_for_ensemble(
        gappy.pred, ds.obs, "member", method="fair" if fair else "ecdf", preserve_dims="all"
    )
    check(gappy, ensemble, c.crps(fair=fair), theirs)


def test_spread_and_the_mean(ds):
    check(ds, ensemble, c.spread(), ds.pred.var("member", ddof=1), np.sqrt)
    check(ds, ensemble, c.mse(), (ds.pred.mean("member") - ds.obs) ** 2)
    result = ensemble(ds).summary("time")
    assert_same(result.spread_skill_ratio, result.spread * np.sqrt(8 / 7) / result.rmse)
    assert_same(result.n, ds.obs.count("time"))
    assert_same(
        ensemble(ds).event(">", 0.05).pss(),
        ds.pred.mean("member").assess(obs=ds.obs).event(">", 0.05).pss(),
    )


def test_rank_histogram_shares_ties_and_stays_flat_with_missing_members(ds):
    theirs = sp.rank_histogram(ds.pred, ds.obs, "member", reduce_dims="time") * ds.obs.count("time")
    assert_same(ensemble(ds.chunk(member=2, time=50)).rank_histogram("time"), theirs)
    values = xr.DataArray(
        np.random.default_rng(0).normal(size=(20_000, 6)), dims=("time", "member")
    )
    members = values[:, 1:].where(np.random.default_rng(1).random((20_000, 5)) < 0.6)
    a = members.assess(obs=values[:, 0]).ensemble()
    np.testing.assert_allclose(a.rank_histogram(), a.count().item() / 6, rtol=0.03)


@pytest.mark.parametrize("fair", [False, True])
def test_brier_of_an_ensemble(ds, fair):
    theirs = sp.brier_score_for_ensemble(
        ds.pred, ds.obs, "member", 0.3, fair_correction=fair, preserve_dims="all"
    )
    check(ds, lambda ds: ensemble(ds).event(">=", 0.3), c.brier(fair=fair), theirs.squeeze())


def test_rps_of_an_ensemble(ds):
    classes = np.digitize(ds.obs.fillna(0), EDGES) + 1
    check(
        ds,
        lambda ds: ensemble(ds).classes(EDGES),
        c.rps(),
        sr.rps_score(classes, shares(ds), backend="numpy"),
    )
    theirs = xs.rps(ds.obs.fillna(0), ds.pred, np.array(EDGES), dim=[], fair=True)
    check(ds, lambda ds: ensemble(ds).classes(EDGES), c.rps(fair=True), theirs)


@pytest.mark.parametrize("chunks", [None, {"time": 50, "member": 3}])
def test_terciles_of_each_sides_own_climatology(ds, chunks):
    biased = ds.assign(pred=(3 * ds.pred + 20).where(ds.obs.notnull()))
    edges = [
        side.quantile([1 / 3, 2 / 3], [d for d in side.dims if d != "cell"])
        for side in (biased.obs, biased.pred)
    ]
    obs, pred = (
        (side < own).where(side.notnull())
        for side, own in zip((biased.obs, biased.pred), edges, strict=True)
    )
    expected = ((pred.mean("member") - obs) ** 2).sum("quantile", min_count=1).mean("time")
    a = ensemble(biased.chunk(chunks) if chunks else biased).classes(
        quantiles=[1 / 3, 2 / 3], labels=["low", "usual", "high"]
    )
    assert_same(a.summary("time").rps, expected)


def probabilities(ds):
    share = 0.05 + 0.9 * (ds.pred > 0.3).mean("member")
    return share.assess(obs=(ds.obs > 0.3).where(ds.obs.notnull()))


def test_probabilities_given_directly(ds):
    share, happened = (
        0.05 + 0.9 * (ds.pred > 0.3).mean("member").values,
        (ds.obs > 0.3).values * 1.0,
    )
    check(ds, probabilities, c.brier(), sr.brier_score(happened, share, backend="numpy"))
    check(ds, probabilities, c.log_loss(), sr.log_score(happened, share, backend="numpy"))
    valid = ds.obs.notnull().values
    o, p, w = happened[valid], share[valid], ds.w.broadcast_like(ds.obs).values[valid]
    a = probabilities(ds.chunk(time=50))
    frequency, mean = calibration_curve(o, p, n_bins=4)
    np.testing.assert_allclose(
        a.reliability(bins=4)[["frequency", "probability"]].to_dataarray(), [frequency, mean]
    )
    false_alarms, hits, cuts = sk.roc_curve(o, p, sample_weight=w, drop_intermediate=False)
    curve = a.weighted(ds.w).roc(cuts=cuts[1:]).sel(cut=cuts)
    np.testing.assert_allclose(curve.to_dataarray(), [hits, false_alarms])
    for own in (a, ensemble(ds).event(">", 0.3), ensemble(ds).event("<=", 0.3)):
        curve = own.roc().compute()
        assert own.auc().compute() == pytest.approx(sk.roc_auc_score(o, p))
        assert -np.trapezoid(curve.hit_rate, curve.false_alarm_rate) == pytest.approx(
            sk.roc_auc_score(o, p)
        )


def test_the_parts_of_the_brier_score(ds):
    a = ensemble(ds).event(">", 0.3)
    table = (
        xr.Dataset(
            {"p": (ds.pred > 0.3).mean("member"), "o": (ds.obs > 0.3).where(ds.obs.notnull())}
        )
        .to_dataframe()
        .dropna()
    )
    frequency, base = table.groupby("p").o.transform("mean"), table.o.mean()
    expected = [
        ((table.p - frequency) ** 2).mean(),
        ((frequency - base) ** 2).mean(),
        base * (1 - base),
    ]
    np.testing.assert_allclose(a.brier_decomposition().to_dataarray(), expected)
    parts = a.brier_decomposition("time", bins=3)
    assert_same(parts.reliability - parts.resolution + parts.uncertainty, a.brier("time"))
    assert a.reliability()["count"].sum() == a.count()


def test_probabilities_of_classes(ds):
    names = np.array(["low", "mid", "high"])
    given = xr.DataArray(0.1 + 0.7 * shares(ds), {"label": names}, ("time", "cell", "label"))
    obs = ds.obs.copy(data=names[np.digitize(ds.obs, EDGES)]).where(ds.obs.notnull())
    valid = ds.obs.notnull().values
    o, p = obs.values[valid], given.sortby("label").values[valid]
    beside = xr.Dataset({"obs": obs, "pred": given.idxmax("label"), "probability": given})
    for a in (given.chunk(label=1).assess(obs=obs), beside.assess()):
        assert a.log_loss().compute() == pytest.approx(sk.log_loss(o, p))
        assert a.brier().compute() == pytest.approx(sk.brier_score_loss(o, p))
        assert a.accuracy().compute() == pytest.approx(
            (given.idxmax("label") == obs).sum().item() / valid.sum()
        )
        assert a.event("==", "high").auc().compute() == pytest.approx(
            sk.roc_auc_score(o == "high", p[:, 0])
        )
        expected = sr.rps_score(
            np.digitize(ds.obs.values[valid], EDGES) + 1, given.values[valid], backend="numpy"
        ).mean()
        assert a.classes(labels=names).rps().compute() == pytest.approx(expected)


def quantiles(ds):
    return (
        ds.pred.chunk(member=-1).quantile([0.05, 0.25, 0.75, 0.95], "member")
        if ds.chunks
        else ds.pred.quantile([0.05, 0.25, 0.75, 0.95], "member")
    )


def test_quantiles(ds):
    def assessed(ds):
        return quantiles(ds).assess(obs=ds.obs)

    q, obs = quantiles(ds).values, ds.obs.values
    check(
        ds, assessed, c.interval_score(), sr.interval_score(obs, q[0], q[3], 0.1, backend="numpy")
    )
    check(ds, assessed, c.coverage(level=0.5), (q[1] <= obs) & (obs <= q[2]))
    result = assessed(ds).metrics(["pinball", "coverage"], "time")
    assert (result.pinball.dims, result.coverage.dims) == (("quantile", "cell"), ("cell",))
    expected = score(
        lambda o, p, w: sk.mean_pinball_loss(o, p, alpha=0.25), quantiles(ds)[1], ds.obs, "time"
    )
    assert_same(result.pinball.sel(quantile=0.25), expected)


def test_ensembles_of_other_sizes_and_single_values_are_ranked_together(ds):
    models = {"all": ds.pred, "three": ds.pred[..., :3], "mean": ds.pred.mean("member")}
    a = xa.assess(models, obs=ds.obs).ensemble()
    alone = [ensemble(ds).crps(), ensemble(ds.isel(member=slice(3))).crps(), ensemble(ds).mae()]
    np.testing.assert_allclose(a.crps(), alone)
    assert a.compare("crps", "mean").verdict[0] == 1


def test_crps_skill_is_fair_and_against_an_ensemble(shared):
    pred, obs = (xr.open_dataset(shared(f"med_tas_{name}.nc")).tas for name in ("seas5", "era5"))
    a = pred.chunk(member=4).assess(obs=obs).ensemble()
    baseline = xa.climatology(obs, member="member")
    options = {"method": "fair", "weights": np.cos(np.deg2rad(obs.lat))}
    model, reference = (
        sp.crps_for_ensemble(side, obs, "member", **options) for side in (pred, baseline)
    )
    assert_same(a.skill("crps", baseline), 1 - model / reference)
    with pytest.raises(xa.InputError, match="flatters"):
        a.skill("crps", xa.climatology(obs))
    assert (
        a.skill("crps", xa.climatology(obs), single_valued=True) > a.skill("crps", baseline) + 0.4
    )


def test_anomalies_move_all_members_by_their_mean(ds):
    valid = ds.obs.notnull()
    anomalies = ds.assign(
        obs=ds.obs - ds.obs.mean("time"),
        pred=ds.pred - ds.pred.where(valid).mean(["time", "member"]),
    )
    assert_same(ensemble(ds).anomalies().crps("time"), ensemble(anomalies).crps("time"))


def test_what_is_no_probability_is_refused(ds):
    happened = ds.obs > 0
    for call, message in [
        ((100 * (ds.pred > 0).mean("member")).assess(obs=happened).brier, "percent"),
        (ds.pred[..., 0].assess(obs=ds.obs).event(">", 0).brier, "could be probabilities"),
        (ds.assess.crps, ".ensemble"),
        (ds.assess.spread, ".ensemble"),
        (ensemble(ds).event(">", 0).crps, "without .event"),
        (lambda: ds.assess.ensemble("time"), "only the prediction"),
        (ds.assess.pinball, "'quantile'"),
        (lambda: quantiles(ds).assess(obs=ds.obs).coverage(level=0.8), "0.1 and 0.9"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()


def test_tercile_skill_is_against_equal_thirds_and_each_ensemble_keeps_its_terciles(shared):
    pred, obs = (
        xr.open_dataset(shared(f"med_tas_{name}.nc")).tas[..., ::4, ::9]
        for name in ("seas5", "era5")
    )

    def terciles(pred):
        return xa.assess(pred, obs=obs).ensemble().classes(quantiles=[1 / 3, 2 / 3])

    for member in (None, "member"):
        assert_same(
            terciles(pred).skill("rps", xa.climatology(obs, member=member)),
            1 - terciles(pred).rps(fair=True) * 9 / 4,
        )
    np.testing.assert_allclose(
        terciles({"all": pred, "five": pred[:5]}).rps(),
        [terciles(p).rps() for p in (pred, pred[:5])],
    )


def test_what_would_score_something_else_is_refused(ds):
    predicted = quantiles(ds).assess(obs=ds.obs)
    for call, message in [
        (
            lambda: ensemble(ds).event(">", 0).skill("brier", (ds.obs > 0).mean("time")),
            "could be probabilities",
        ),
        (predicted.anomalies, "climatology="),
        (lambda: predicted.skill("interval_score", quantiles(ds)[1:3]), "needs the model's"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()
    assert list(predicted.summary()) == ["n", "pinball", "coverage", "interval_score"]


def test_means_of_float32_values_reach_the_threshold_that_those_do():
    time = xr.date_range("2001", periods=48, freq="h")
    obs = xr.DataArray(np.full(48, 0.7, "f4"), {"time": time})
    members = xa.assess(obs.expand_dims(member=3), obs=obs).ensemble()
    assert members.event(">=", 0.7).hit_rate() == 1
    assert xa.assess(obs, obs=obs, time="D").event(">=", 0.7).hit_rate() == 1


def test_the_log_loss_has_all_its_digits():
    chances = np.r_[10.0 ** np.linspace(-320, 0, 999), np.linspace(0.5, 1, 999), 0]
    losses = xa.assess(chances, obs=np.ones(len(chances), bool)).log_loss([])
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(losses, -np.log(chances), rtol=1e-15)


@pytest.mark.parametrize("name", ["crps", "brier", "rps"])
def test_fair_is_true_or_false(name):
    with pytest.raises(xa.InputError, match="fair= is one of"):
        getattr(xa.catalogue, name)(fair="no")
