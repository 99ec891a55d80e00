"""Transforms, trends, biases, and the pairs themselves."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_log_error

import xassess as xa

RNG = np.random.default_rng(0)
COORDS = {"time": pd.date_range("2001", periods=96, freq="MS"), "site": [1, 2, 3]}
WHOLE = xr.DataArray(RNG.gamma(2, 3, (96, 3)), COORDS, attrs={"units": "mm"})
OBS = WHOLE.where(RNG.random((96, 3)) > 0.1)
PRED = WHOLE * RNG.lognormal(0.3, 0.3, (96, 3)) + np.arange(96)[:, None] / 9
MEMBERS = PRED + xr.DataArray(RNG.random((96, 4)), dims=("time", "member"))


def test_a_logarithm_with_an_offset():
    a = xa.assess(PRED, obs=WHOLE).transform("log", offset=1)
    assert a.rmse() == pytest.approx(
        root_mean_squared_log_error(WHOLE.values.ravel(), PRED.values.ravel())
    )
    assert "units" not in a.rmse().attrs and a.rmse().transform == "log(x + 1)"
    offset = OBS.mean("time") / 100
    found = xa.assess(PRED.chunk(site=1), obs=OBS).transform("log", offset[::-1]).nse("time")
    assert_allclose(found, xa.assess(np.log(PRED + offset), obs=np.log(OBS + offset)).nse("time"))


@pytest.mark.parametrize(
    ("how", "func"), [("sqrt", np.sqrt), ("inverse", np.reciprocal), (lambda x: x**0.3,) * 2]
)
def test_baselines_members_and_a_climatology_are_transformed_too(how, func):
    climate, base = WHOLE.groupby("time.month").mean(), MEMBERS.roll(time=1)
    found = xa.assess(MEMBERS, obs=OBS).anomalies(climatology=climate).ensemble().transform(how)
    expected = (
        xa.assess(func(MEMBERS), obs=func(OBS)).ensemble().anomalies(climatology=func(climate))
    )
    assert_allclose(found.uncentered_r(), expected.uncentered_r())
    assert_allclose(found.skill("crps", base), expected.skill("crps", func(base)))


@pytest.mark.parametrize("how", ["log", "inverse", lambda x: 1 / x])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_an_undefined_value_names_the_offset(how, dtype):
    obs = WHOLE.where(WHOLE > 1, 0).astype(dtype)
    for given in (obs, obs.chunk()):
        with pytest.raises(xa.InputError, match=r"holds 0.*offset="):
            xa.assess(PRED, obs=given).transform(how).rmse().compute()


def test_sums_remember_their_transform():
    first, second = (xa.assess(PRED[at], obs=OBS) for at in (slice(40), slice(40, None)))
    total = first.transform("log").sums("rmse") + second.transform("log").sums("rmse")
    xr.testing.assert_allclose(total.rmse(), xa.assess(PRED, obs=OBS).transform("log").rmse())
    with pytest.raises(xa.InputError, match="differ in their transform"):
        total + second.sums("rmse")
    for a in (first.detrended(), first.debiased()):
        with pytest.raises(xa.InputError, match="do not add"):
            a.sums("rmse")


def without_line(side):
    line = xr.polyval(side.time, side.polyfit("time", 1).polyfit_coefficients)
    return side - line + side.mean("time")


def test_each_side_loses_its_own_line_on_the_common_pairs():
    found = xa.assess({"a": PRED.chunk(time=40), "b": -PRED}, obs=OBS).detrended().pairs()
    assert_allclose(found.obs, without_line(OBS))
    assert_allclose(
        found.pred.sel(model="b").transpose(*OBS.dims), without_line(-PRED.where(OBS > 0))
    )


def debiased_by_hand(pred, obs):
    errors, corrected = pred - obs, []
    for _, year in pred.groupby("time.year"):
        others = errors.drop_sel(time=year.time).groupby("time.month").mean()
        corrected.append(year.groupby("time.month") - others)
    return xr.concat(corrected, "time").where(obs.notnull())


def test_a_bias_comes_from_the_other_years():
    expected = debiased_by_hand(MEMBERS.mean("member"), OBS)
    found = xa.assess(MEMBERS.chunk(time=40), obs=OBS).ensemble().debiased().pairs()
    assert_allclose(found.pred.mean("member"), expected)
    assert_allclose(found.pred.std("member"), MEMBERS.std("member").where(OBS > 0))
    poisoned = xa.assess(PRED, obs=OBS + 1e6 * (OBS.time.dt.year == 2003)).debiased().pairs()
    assert_allclose(poisoned.pred.sel(time="2003"), debiased_by_hand(PRED, OBS).sel(time="2003"))


def test_each_model_is_debiased_against_its_own_analysis():
    found = xa.assess({"a": PRED, "b": PRED}, obs={"a": OBS, "b": 2 * OBS}).debiased().rmse()
    assert_allclose(found, [xa.assess(PRED, obs=k * OBS).debiased().rmse() for k in (1, 2)])


def test_each_lead_has_its_own_bias_and_trend():
    leads = xr.DataArray([1.0, 5.0], {"lead": ("lead", [1, 2], {"units": "months"})}, "lead")
    forecast = xr.concat([WHOLE.shift(time=-k) for k in (1, 2)], leads.lead).rename(time="init")
    drifting = forecast + leads * ((forecast.init - forecast.init[0]) / np.timedelta64(30, "D"))
    assert_allclose(xa.assess(forecast + leads, obs=OBS).debiased().rmse(), 0, atol=1e-9)
    assert_allclose(xa.assess(drifting, obs=OBS).detrended().centered_rmse("init"), 0, atol=1e-9)


def test_a_climatology_is_not_debiased():
    a, climate = xa.assess(PRED, obs=OBS), xa.climatology(OBS)
    expected = xa.assess(a.debiased().pairs().pred, obs=OBS).skill("mse", climate)
    assert_allclose(a.debiased().skill("mse", climate), expected)


def test_mixes_without_a_meaning_are_refused():
    with pytest.raises(xa.InputError, match="only one year"):
        xa.assess(PRED[:18], obs=OBS).debiased()
    with pytest.raises(xa.InputError, match="plain numbers"):
        xa.assess(PRED, obs=OBS).circular().detrended().rmse()
    with pytest.raises(xa.InputError, match="does not go with"):
        xa.assess(MEMBERS, obs=OBS).ensemble().normal(1).crps()


def test_the_order_of_calls_does_not_matter():
    a = xa.assess(PRED, obs=OBS)
    found = a.event(">", 2).debiased().detrended().transform("sqrt").pss()
    pred, obs = (without_line(np.sqrt(side.where(OBS > 0))) for side in (PRED, OBS))
    assert found == pytest.approx(
        float(xa.assess(debiased_by_hand(pred, obs) > 2, obs=obs).event(">", 2).pss())
    )


MODIFIERS = {
    "plain": lambda a: a,
    "anomalies": lambda a: a.anomalies(),
    "event": lambda a: a.event(">", [4, 8]),
    "classes": lambda a: a.classes([4, 8], ["low", "usual", "very high"]),
}


@pytest.mark.parametrize("name", MODIFIERS)
def test_pairs_go_back_in_and_give_the_same_scores(name, no_compute):
    a = MODIFIERS[name](xa.assess({"a": PRED.chunk(time=40), "b": PRED.shift(time=1)}, obs=OBS))
    with no_compute():
        pairs = a.pairs()
    assert (pairs.obs.isnull() == pairs.pred.isnull()).all()
    score = "rmse" if name in ("plain", "anomalies") else "accuracy"
    found, expected = (each.metrics(score, ["time", "site"])[score] for each in (pairs.assess, a))
    assert_allclose(found.transpose(*expected.dims), expected)


def test_pairs_of_a_forecast_and_of_datasets():
    daily = WHOLE.assign_coords(time=pd.date_range("2001", periods=96))
    forecast = daily.rename(time="init").expand_dims(lead=pd.to_timedelta([1, 3], "D"))
    a = xa.assess(forecast, obs=daily)
    xr.testing.assert_allclose(a.pairs().assess.rmse(), a.rmse())
    pairs = xa.assess(
        xr.Dataset({"t": PRED, "u": PRED}), obs=xr.Dataset({"t": WHOLE, "u": OBS})
    ).pairs()
    assert list(pairs) == ["t_obs", "t_pred", "u_obs", "u_pred"] and pairs.t_obs.units == "mm"
    assert pairs.assess.count().u == OBS.count()
    assert not np.shares_memory(pairs.t_obs, WHOLE) and not np.shares_memory(pairs.t_pred, PRED)


def test_pairs_keep_every_member_of_unequal_ensembles():
    models = {"large": MEMBERS, "small": MEMBERS[..., :2], "single": PRED}
    a = xa.assess(models, obs=OBS).ensemble()
    assert_allclose(a.pairs().assess.ensemble().crps(), a.crps())


def test_an_undefined_value_that_is_never_scored_does_no_harm():
    found = xa.assess(PRED.where(OBS.notnull(), 0), obs=OBS).transform("log").nse()
    assert found == xa.assess(PRED, obs=OBS).transform("log").nse()


def test_transforms_that_would_mislead_are_refused():
    quantiles = xa.assess(MEMBERS.quantile([0.1, 0.9], "member"), obs=OBS)
    assert quantiles.transform("log").coverage() == quantiles.coverage()
    with pytest.raises(xa.InputError, match="order of the quantiles"):
        quantiles.transform("inverse").coverage()
    with pytest.raises(xa.InputError, match="already"):
        quantiles.transform("sqrt").transform("log")
