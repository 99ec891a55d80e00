import json

import numpy as np
import pytest
import xarray as xr
from reference import assert_same, autoregressive, cube, score
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import xassess as xa


@pytest.fixture
def ds():
    ds = cube((150, 2, 3))
    return ds.assign(
        raw=ds.obs + 1.5 * (cube((150, 2, 3), seed=1).pred - cube((150, 2, 3), seed=1).obs) - 1
    )


def errors(ratio, cells):
    model, baseline = np.moveaxis(
        autoregressive(np.random.default_rng(0), 0.7, (480, cells, 2)), -1, 0
    )
    values = {"obs": 0 * model, "pred": ratio * model, "raw": baseline}
    return xr.Dataset({name: (("time", "cell"), x) for name, x in values.items()})


@pytest.mark.parametrize("chunks", [None, {"time": 40}])
def test_every_way_to_name_a_baseline_scores_the_common_pairs(ds, chunks, no_compute):
    common = ds.obs.where(ds.pred.notnull() & ds.raw.notnull())
    model, baseline = (score("mse", side, common, "time") for side in (ds.pred, ds.raw))
    given = ds.chunk(chunks) if chunks else ds
    both = given[["raw", "pred"]].to_dataarray("model")
    for a, name in [
        (given.assess(), "raw"),
        (given.assess(), ds.raw[::-1]),
        (given.assess(pred=["raw", "pred"], obs="obs"), "raw"),
        (both.assess(obs=given.obs), "raw"),
    ]:
        with no_compute():
            skill, compared = a.skill("mse", name, "time"), a.compare("mse", name, "time")
        assert_same(skill.squeeze(drop=True), 1 - model / baseline)
        assert_same(compared.difference.squeeze(drop=True), model - baseline)


def test_the_interval_follows_that_of_the_paired_differences(ds):
    differences = (abs(ds.pred - ds.obs) - abs(ds.raw - ds.obs)).drop_attrs()
    for options in ({}, {"block": 10, "confidence": 0.8}, {"method": "bca", "n_resamples": 200}):
        expected = differences.assess(obs=0 * differences).bootstrap(**options).bias("time")
        result = ds.assess.bootstrap(**options).compare("mae", "raw", "time")
        found = result[["difference", "lower", "upper"]].to_dataarray().values
        expected = expected.transpose("stat", ...)[:3].values
        np.testing.assert_allclose(found[0], expected[0])
        # Only the jackknife differs, which takes the ratio of the two scores.
        slack = 1e-9 if "method" in options else 0.1
        assert (abs(found - expected) <= slack * (expected[2] - expected[1])).all()
        assert ((result.p_value < 1 - result.lower.confidence) == (result.upper < 0)).all()


def test_verdicts_know_which_way_is_better(ds):
    a = ds.assess()
    for metric, sign in [("rmse", -1), ("r2", 1), ("spearman_r", 1), ("bias", -1)]:
        result = a.compare(metric, "raw")
        assert (result.verdict, np.sign(result.difference)) == (1, sign)
        assert ds.assess(pred="raw", obs="obs").compare(metric, "pred").verdict == -1
    both = ds.assess(pred=["pred", "raw"], obs="obs").bias()
    assert a.compare("bias", "raw").difference == pytest.approx(
        (abs(both[0]) - abs(both[1])).item()
    )
    assert a.skill("bias", "raw") == pytest.approx(1 - abs(both[0] / both[1]).item())
    assert a.event(">", 10).compare("pss", "raw").verdict == 1
    same = a.compare("rmse", ds.pred)
    assert (same.difference, same.verdict) == (0, 0) and same.p_value.isnull()


def test_equal_models_get_even_p_values_and_no_verdicts():
    ds = errors(1, 1500)
    ds["obs"][:, :100] = np.nan
    result = (
        ds.chunk(cell=400)
        .assess.compare("rmse", "raw", "time")
        .compute()
        .isel(cell=slice(100, None))
    )
    assert 0.025 < (result.p_value < 0.05).mean() < 0.075
    assert (result.verdict != 0).sum() <= 1
    np.testing.assert_allclose(result.q_value, stats.false_discovery_control(result.p_value))


def test_a_strong_effect_in_a_hundredth_of_a_map_is_found():
    result = (
        errors(np.where(np.arange(1000) < 10, 0.2, 1), 1000)
        .assess.bootstrap(200)
        .compare("mse", "raw", "time")
    )
    assert (result.verdict[:10] == 1).sum() >= 8
    assert (result.verdict[10:] != 0).sum() <= 2


def test_repeats_are_averaged_and_add_no_samples(ds):
    ds = ds.isel(y=0, x=0)
    same = (
        ds.assign(pred=ds.pred.expand_dims(repeat=4))
        .assess.groupby("time.year")
        .compare("rmse", "raw")
    )
    xr.testing.assert_allclose(same, ds.assess.groupby("time.year").compare("rmse", "raw"))
    pred = ds.pred + xr.DataArray([0, 1, 2], dims="repeat")
    for metric in ("rmse", "median_absolute_error"):
        each = xa.assess({"new": pred, "raw": ds.raw}, obs=ds.obs).metrics(metric)[metric]
        assert_same(
            pred.assess(obs=ds.obs).compare(metric, ds.raw).difference, (each[0] - each[1]).mean()
        )


def test_skill_takes_the_bootstrap(ds):
    estimate, lower, upper, _ = ds.assess.bootstrap().skill("mse", "raw")
    assert 0 < lower < estimate < upper < 1
    assert estimate == pytest.approx(ds.assess.skill("mse", "raw").item(), rel=1e-12)


def test_a_baseline_is_brought_to_the_periods_of_the_sides():
    times = xr.date_range("2000", periods=24 * 40, freq="h")
    obs = xr.DataArray(np.random.default_rng(0).normal(size=len(times)), {"time": times})
    a = (obs + 1).assess(obs=obs, time="D", obs_shift="0h")
    assert a.skill("mae", obs - 4) == pytest.approx(0.75)


def test_diebold_mariano_matches_r(shared):
    case = next(
        c for c in json.loads(shared("published.json").read_text()) if c["id"].startswith("diebold")
    )
    model, baseline = (xr.DataArray(case["inputs"][name], dims="time") for name in ("e1", "e2"))
    for key, expected in case["expected"].items():
        name, horizon, power, variance = key.split("_")
        metric = {"power1": "mae", "power2": "mse"}[power]
        result = (
            model.chunk(30)
            .assess(obs=0 * model)
            .diebold_mariano(metric, baseline, horizon=int(horizon[1]), variance=variance)
        )
        assert result[{"p": "p_value"}.get(name, name)].compute() == pytest.approx(
            expected, abs=case["tolerance"]
        )


def test_comparisons_without_meaning_are_refused(ds):
    a = ds.assess()
    for call, message in [
        (lambda: a.event(">", 10).skill("odds_ratio", "raw"), "no finite best"),
        (lambda: a.compare("count", "raw"), "best value"),
        (lambda: a.compare("rmse", "rwa"), "baseline="),
        (lambda: a.compare("pearson_r", xa.climatology(ds.obs)), "by construction"),
        (lambda: a.compare("rmse", ds.raw.assign_attrs(units="degC")), "units="),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()


@pytest.mark.parametrize("cut", [1.64, 2.33])
def test_a_few_events_give_equal_models_no_verdicts(cut):
    obs, *noise = np.random.default_rng(0).normal(size=(3, 240, 1000))
    sides = {"obs": obs, "pred": obs + noise[0], "raw": obs + noise[1]}
    ds = xr.Dataset({name: (("time", "cell"), x) for name, x in sides.items()})
    result = ds.assess.event(">", cut).compare("pss", "raw", "time")
    assert (result.p_value < 0.05).mean() < 0.075
    assert (result.verdict != 0).sum() <= 1


def test_rounding_gets_no_verdict():
    ds = cube((240, 1, 100))
    for metric, baseline in [("pearson_r", 3 * ds.pred + 1), ("centered_rmse", ds.pred + 273.15)]:
        assert (ds.assess.compare(metric, baseline, "time").verdict == 0).all()


def test_datasets_take_datasets_as_baselines_and_thresholds(ds):
    obs, pred = (xr.Dataset({"a": side, "b": 2 * side}) for side in (ds.obs, ds.pred))
    a = pred.assess(obs=obs)
    for result in (a.skill("mse", xa.climatology(obs)), a.event(">", obs.median("time")).pss()):
        assert result.a == pytest.approx(result.b.item())


def test_cross_validations_compare_by_their_predictions_and_the_repeats_they_have():
    rng = np.random.default_rng(0)
    table = xr.Dataset({name: ("row", rng.normal(size=90)) for name in "ab"})
    table["target"] = table.a + rng.normal(size=90) > 0
    options = {
        "target": "target",
        "features": ["a", "b"],
        "folds": {"twice": xa.KFold(3, repeats=2), "once": xa.KFold(4)},
    }
    good, poor = (
        table.assess.cross_validate(LogisticRegression(C=c), in_sample=True, **options)
        for c in (1, 1e-6)
    )
    expected = (good.assess.brier() - poor.assess.brier()).mean("repeat")
    assert expected.notnull().all()
    assert_same(good.assess.compare("brier", poor).difference, expected)
    fitted = (
        LogisticRegression()
        .fit(features := table[["a", "b"]].to_pandas(), table.target)
        .predict_proba(features)
    )
    assert good.assess(pred="in_sample").auc() == pytest.approx(
        roc_auc_score(table.target, fitted[:, 1])
    )
    with pytest.raises(xa.InputError, match="needs probabilities"):
        xa.assess(good.pred, obs=good.obs).auc()
