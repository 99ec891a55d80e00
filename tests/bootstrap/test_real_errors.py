"""Intervals and verdicts on skewed, seasonal, drifting and networked errors."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from reference import assert_same, autoregressive
from scipy import stats

import xassess as xa

POOLED = ["time", "station"]


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


def daily(values, freq="D"):
    time = pd.date_range("1990", periods=len(values), freq=freq)
    return xr.DataArray(values, {"time": time}, ("time", "series", "station")[: values.ndim])


def of_errors(errors):
    return xa.assess(errors, obs=xr.zeros_like(errors))


def limits(result):
    return result.sel(stat="lower", drop=True), result.sel(stat="upper", drop=True)


def covers(result, truth):
    lower, upper = limits(result)
    return float(((lower <= truth) & (truth <= upper)).mean())


def relative_width(result):
    lower, upper = limits(result)
    return float((upper - lower).median() / (3.92 * result.sel(stat="estimate").std()))


def flows(rng, shape):
    logs = autoregressive(rng, 0.95, shape)
    models = (0.9 * logs + 0.4 * autoregressive(rng, 0.9, shape) for _ in range(2))
    return (daily(np.exp(own)) for own in (logs, *models))


def season(n):
    return np.sin(2 * np.pi * np.arange(n)[:, None] / 365.25)


def test_scores_of_skewed_flow_are_covered(rng):
    obs, pred, _ = flows(rng, (2500, 600))
    a, names = xa.assess(pred, obs=obs), ["nse", "pearson_r", "kge", "concordance"]
    results, truths = a.bootstrap(300).metrics(names, "time"), a.metrics(names)
    for name in names:
        assert covers(results[name], truths[name]) > 0.92, name


@pytest.mark.parametrize("metric", ["nse", "rmse", "mae", "willmott_d"])
def test_equal_models_of_flow_are_rarely_told_apart(rng, metric):
    obs, pred, other = flows(rng, (1096, 800))
    result = xa.assess(pred, obs=obs).bootstrap(300).compare(metric, other, "time")
    assert (result.p_value < 0.05).mean() < 0.075
    excludes_zero = (result.lower > 0) | (result.upper < 0)
    assert (excludes_zero == (result.p_value < 0.05)).mean() > 0.99


def test_skewed_independent_rows_are_covered(rng):
    logs = rng.normal(size=(150, 1000))
    obs, pred = (
        xr.DataArray(np.exp(own), dims=("sample", "survey"))
        for own in (logs, 0.8 * logs + 0.5 * rng.normal(size=logs.shape))
    )
    a = xa.assess(pred, obs=obs)
    assert covers(a.bootstrap(300).r2("sample"), a.r2()) > 0.9


def test_a_series_with_empty_runs_gets_the_interval_that_it_has_alone(rng):
    obs, pred, _ = flows(rng, (100, 8))
    obs[10:30, 2], obs[3:, 5] = np.nan, np.nan
    together = xa.assess(pred, obs=obs).bootstrap().nse("time")
    for i in (0, 2, 5):
        assert_same(together[i], xa.assess(pred[:, i], obs=obs[:, i]).bootstrap().nse())


def test_dry_days_leave_the_share_within_a_factor_of_two_its_interval(rng):
    obs, pred = daily(np.maximum(rng.normal(size=200), 0)), daily(rng.gamma(1, size=200))
    result = xa.assess(pred, obs=obs).bootstrap(block=1).metrics(["fac2", "mape"])
    within = (pred >= obs / 2) & (pred <= 2 * obs)
    assert_allclose(result.fac2[[0, 3]], [within.mean(), stats.sem(within)])
    assert result.mape[0] == np.inf
    assert result.mape[1:].isnull().all()


def test_one_large_error_leaves_a_finite_interval(rng):
    errors = 1e-6 * rng.normal(size=365)
    errors[100] = 50
    results = of_errors(daily(errors)).bootstrap().metrics(["bias", "mae", "rmse"])
    assert (results.sel(stat="upper").to_dataarray() < 50).all()


@pytest.mark.parametrize("metric", ["bias", "percent_bias", "multiplicative_bias"])
def test_opposite_biases_are_equally_good(rng, metric):
    shape = 365, 800
    obs, shared = daily(10 + rng.normal(size=shape)), autoregressive(rng, 0.5, shape)
    pred, other = (obs + bias + shared + 0.15 * rng.normal(size=shape) for bias in (0.05, -0.05))
    a = xa.assess(pred, obs=obs).bootstrap(300)
    result = a.compare(metric, other, "time")
    assert (result.p_value < 0.05).mean() < 0.07
    assert ((result.lower <= 0) & (result.upper >= 0)).mean() > 0.93
    assert covers(a.skill(metric, other, "time"), 0) > 0.93
    assert (a.compare(metric, other + 1, "time").verdict == 1).mean() > 0.95


def test_one_year_of_a_seasonal_bias_is_no_drift(rng):
    shape = 365, 600
    obs = daily(8 * season(365) + rng.normal(size=shape))
    errors = 2 * season(365) + autoregressive(rng, 0.5, shape)
    result = xa.assess(obs + errors, obs=obs).bootstrap(300).bias("time")
    assert covers(result, 0) > 0.93
    assert relative_width(result) < 1.5
    # Where the observations have no cycle, the same errors may as well be a slow drift.
    assert np.isinf(of_errors(daily(errors)).bootstrap(300).bias("time").sel(stat="se")).all()


def test_errors_whose_size_follows_the_observed_cycle_are_no_drift(rng):
    obs = daily(8 * season(365) + rng.normal(size=(365, 600)))
    sizes = 1 + 0.6 * season(365)
    errors = sizes * autoregressive(rng, 0.5, obs.shape)
    result = xa.assess(obs + errors, obs=obs).bootstrap(300).rmse("time")
    assert covers(result, np.sqrt(np.mean(sizes**2))) > 0.93
    assert relative_width(result) < 1.5


def test_the_cycle_of_one_year_reaches_scores_of_whole_series_and_chunks(rng):
    obs = daily(8 * season(365) + rng.normal(size=(365, 30)))
    pred = obs + 5 + 2 * season(365) + 0.3 * rng.normal(size=obs.shape)
    names = ["bias", xa.Metric.from_series("mean_error", lambda obs, pred: np.mean(pred - obs))]
    result = xa.assess(pred, obs=obs).bootstrap().metrics(names, "time")
    for name in result:
        assert result[name].sel(stat="se").max() < 0.05
    chunked = xa.assess(pred.chunk(time=100, series=7), obs=obs).bootstrap().metrics(names, "time")
    xr.testing.assert_allclose(chunked.compute(), result)


def test_a_year_of_ozone_exceedances_has_a_usable_interval(shared):
    pred = xr.load_dataset(shared("fvg_aq_forecast_hourly.nc"))
    obs = xr.load_dataset(shared("fvg_aq_obs_o3.nc"))
    a = xa.assess(pred.o3, obs=obs.o3, time="D", how="max").event(">", 120)
    lower, upper = limits(a.bootstrap().accuracy())
    assert lower < a.accuracy() < upper < lower + 0.3


def test_a_drift_is_named_and_gives_no_verdict(rng, tmp_path):
    errors = daily(np.linspace(-1, 3, 120) + 0.3 * rng.normal(size=120))
    a = xa.assess(errors, obs=daily(0.1 * rng.normal(size=120)))
    bias = a.bootstrap().bias()
    assert errors.min() < bias.sel(stat="lower") < 1 < bias.sel(stat="upper") < errors.max()
    assert bias.sel(stat="se") == np.inf
    assert "too short" in bias.bootstrap_caution
    result = a.compare("mse", 0.5 * errors)
    assert result.difference > 0
    assert result.verdict == 0
    assert result.p_value.isnull()
    assert "too short" in result.verdict.bootstrap_caution
    text = a.report(tmp_path / "drift.html", baseline=0.5 * errors).read_text()
    assert "†" in text
    assert "too short" in text
    assert "They speak for other times" in text


def test_only_the_drifting_cells_of_a_map_lose_their_verdict(rng):
    errors = daily(autoregressive(rng, 0.5, (365, 10)))
    errors[:, :3] = errors[:, :3] / 10 + np.linspace(0, 3, 365)[:, None]
    result = of_errors(errors).compare("mae", 2 * errors, "time")
    assert result.verdict.values.tolist() == [0] * 3 + [1] * 7
    assert result.verdict.bootstrap_caution.startswith("In 3 of 10")
    chunked = of_errors(errors.chunk(50)).compare("mae", 2 * errors, "time")
    xr.testing.assert_allclose(chunked.compute(), result)
    assert "bootstrap_caution" not in of_errors(errors[:, 3:]).bootstrap().mae("time").attrs


def test_too_few_blocks_are_named_and_give_no_verdict(rng):
    errors = daily(rng.normal(size=1095))
    result = of_errors(errors).bootstrap(block="YS").compare("mse", 3 * errors)
    assert result.verdict == 0
    assert "too few" in result.verdict.bootstrap_caution


def network(rng, n_series):
    own = 0.5 * rng.normal(size=(n_series, 20))
    return daily(
        own + 0.5 * rng.normal(size=(200, n_series, 1)) + rng.normal(size=(200, *own.shape))
    )


def test_resampling_stations_too_covers_other_stations(rng):
    errors = network(rng, 400)
    a = of_errors(errors)
    both = a.bootstrap(300, over=POOLED)
    assert covers(a.bootstrap(300).bias(POOLED), 0) < 0.75
    assert covers(both.bias(POOLED), 0) > 0.925
    assert covers(both.rmse(POOLED), np.sqrt(1.5)) > 0.925
    result = both.compare("mse", network(rng, 400), POOLED)
    assert (result.p_value < 0.05).mean() < 0.075
    assert (((result.lower > 0) | (result.upper < 0)) == (result.p_value < 0.05)).all()
    assert (
        0.8 < both.replicates("bias", POOLED).std("replicate").mean() / a.bias(POOLED).std() < 1.2
    )


def test_the_arms_of_two_ways_add_in_quadrature_in_cubes_chunks_and_tables(rng):
    errors = network(rng, 1).squeeze().assign_coords(station=list("abcdefghijklmnopqrst"))
    a = of_errors(errors)
    arms = [a.bootstrap(over=dim, seed=i).bias()[1:3] - a.bias() for i, dim in enumerate(POOLED)]
    expected = a.bias().item() + np.hypot(*arms).values * [-1, 1]
    table = errors.to_dataframe("pred").reset_index().assign(obs=0.0)
    for given in (a, of_errors(errors.chunk(7)), xa.assess(table, pred="pred", obs="obs")):
        result = given.bootstrap(over=POOLED).bias()
        assert_allclose(result[1:3], expected, rtol=0.03)
        assert result.bootstrap_population == "other times, other stations"
        assert given.bootstrap().bias().bootstrap_population == "these stations, other times"


@pytest.mark.parametrize("block", [1, 7, "MS", "station", "zone"])
def test_blocks_in_a_table_stand_in_for_one_way_as_in_a_cube(rng, block):
    errors = network(rng, 1).squeeze().assign_coords(station=list("abcdefghijklmnopqrst"))
    errors = errors.assign_coords(zone=("station", np.arange(20) // 2))
    table = errors.to_dataframe("pred").reset_index().assign(obs=0.0)
    cube, rows = (
        a.bootstrap(over=POOLED, block=block).bias()
        for a in (of_errors(errors), xa.assess(table, pred="pred", obs="obs"))
    )
    assert_allclose(rows.sel(stat="se"), cube.sel(stat="se"))
    assert "other times" in rows.bootstrap_population


def test_a_map_resamples_what_is_left_of_two_ways(rng):
    a = of_errors(network(rng, 1).squeeze())
    assert_same(a.bootstrap(over=POOLED).bias("time"), a.bootstrap(block=None).bias("time"))


def test_results_name_their_population(rng):
    coords = {"time": pd.date_range("2000", periods=40), "lat": np.arange(8), "lon": np.arange(8)}
    grid = of_errors(xr.DataArray(rng.normal(size=(40, 8, 8)), coords))
    rows = pd.DataFrame({"pred": rng.normal(size=60), "obs": 0.0, "farm": np.arange(60) // 6})
    for result, population in [
        (grid.bootstrap().bias(), "these places, other times"),
        (grid.bootstrap().bias(["lat", "lon"]), "these times, other places"),
        (grid.bootstrap(over=list(coords)).bias(), "other times, other places"),
        (xa.assess(rows).bootstrap().bias(), "other rows"),
        (xa.assess(rows).bootstrap(block="farm").bias(), "other farms"),
        (xa.assess(rows.assign(grid=rows.farm)).bootstrap(block="grid").bias(), "other grids"),
    ]:
        assert result.bootstrap_population == population


@pytest.mark.parametrize("hits", [0, 3])
def test_a_share_that_never_varies_gets_wilsons_interval(hits):
    obs = daily(np.isin(np.arange(365), [20, 140, 300]))
    result = xa.assess(obs & bool(hits), obs=obs).bootstrap().hit_rate()
    assert_allclose(result[1:3], stats.binomtest(hits, 3).proportion_ci(method="wilson"))


def test_wilsons_interval_counts_one_event_at_many_stations_once():
    obs = daily(np.repeat((np.arange(100) == 50)[:, None], 17, axis=1))
    result = xa.assess(obs, obs=obs).bootstrap().hit_rate()
    assert_allclose(result[1:3], stats.binomtest(1, 1).proportion_ci(method="wilson"))


def other_years(values):
    return (values.sum("time") - values) / (values.sizes["time"] - 1)


def test_anomalies_leave_out_the_year_that_a_climatology_does(rng):
    obs, pred = (daily(size * rng.normal(size=(20, 30)), "YS") for size in (1, 0.2))
    climatology = xa.climatology(obs)
    errors = pred - other_years(pred) + other_years(obs) - obs
    expected = [(errors**2).mean(), ((other_years(obs) - obs) ** 2).mean()]
    for own in (pred, pred.chunk(7)):
        result = xa.assess(own, obs=obs).anomalies().compare("mse", climatology).compute()
        assert_allclose(result.difference, expected[0] - expected[1])
        assert result.verdict != 1
        models = xa.assess({"noise": own, "climate": climatology}, obs=obs).anomalies()
        assert_allclose(pickle.loads(pickle.dumps(models)).mse(), expected)


@pytest.mark.parametrize("freq", ["MS", "D"])
def test_a_constant_has_no_skill_whatever_years_the_climatology_is_of(rng, freq):
    time = pd.date_range("1990", "2019-12-31", freq=freq)
    obs = xr.DataArray(time.year / 10 + time.month + rng.normal(size=len(time)), {"time": time})
    constant = xr.zeros_like(obs.sel(time=slice("2008", None)))
    a = xa.assess(constant, obs=obs).anomalies()
    for years in (obs, obs.sel(time=constant.time)):
        for by in ("time.month", "time.season"):
            assert a.skill("mse", xa.climatology(years, by)) == pytest.approx(0, abs=1e-9)


def test_a_forecast_built_on_a_climatology_keeps_its_anomalies(rng):
    obs = daily(rng.normal(size=(30, 20)), "YS")
    forecast = xa.climatology(obs)
    forecast += 0.8 * obs.values
    assert xa.assess(forecast, obs=obs).anomalies().pearson_r() > 0.99


@pytest.mark.parametrize(("freq", "n", "rho"), [("YS", 6, 0), ("D", 2191, 0.8)])
def test_intervals_of_anomalies_reach_the_error_that_own_means_hide(rng, freq, n, rho):
    errors = daily(autoregressive(rng, rho, (n, 60, 40)), freq)
    a = of_errors(errors).anomalies()
    results = a.bootstrap(200).metrics(["rmse", "mae"], POOLED)
    assert_same(results.rmse.sel(stat="estimate", drop=True), a.rmse(POOLED))
    assert a.rmse() < 0.985
    assert covers(results.rmse, 1) > 0.88
    assert covers(results.mae, np.sqrt(2 / np.pi)) > 0.88


def test_rounding_noise_has_no_difference_and_no_skill(rng):
    obs = daily(280 + rng.normal(size=240), "MS")
    pred, other = (obs + rng.normal(size=240) for _ in range(2))
    a = xa.assess(pred, obs=obs).anomalies()
    result = a.compare("bias", other)
    assert result.difference.isnull()
    assert result.verdict == 0
    assert a.skill("bias", other).isnull()
    assert a.groupby("time.year").skill("bias", other).notnull().all()


def no_skill(rng, dry, years=30, cells=300):
    values = np.maximum(rng.normal(size=(years, cells, 16)) - stats.norm.ppf(dry), 0)
    values = daily(values, "YS").rename(station="member")
    return values[..., 0], values[..., 1:]


@pytest.mark.parametrize("dry", [1e-9, 0.5, 0.8])
@pytest.mark.parametrize("metric", ["rps", "brier"])
def test_noise_has_no_tercile_skill_however_many_values_tie(rng, dry, metric):
    obs, members = no_skill(rng, dry, cells=1000)
    a = xa.assess(members, obs=obs).ensemble().classes(quantiles=[1 / 3, 2 / 3])
    for member in (None, "member"):
        assert abs(a.skill(metric, xa.climatology(obs, member=member))) < 0.02


def test_a_climatology_of_dry_years_predicts_the_shares_of_the_other_years(rng):
    obs, members = no_skill(rng, 0.95, years=60, cells=5)
    wet, chance = obs > 0, (members > 0).mean("member")
    usual = other_years(wet)
    expected = ((chance - wet) ** 2).mean() / ((usual - wet) ** 2).mean()
    for own in (members, members.chunk(time=11)):
        a = xa.assess(own, obs=obs).ensemble().classes(quantiles=[1 / 3, 2 / 3])
        assert_allclose(a.skill(xa.catalogue.rps(), xa.climatology(obs)), 1 - expected)


def test_a_forecast_built_on_a_climatology_is_not_taken_for_its_shares(rng, tmp_path):
    obs, members = no_skill(rng, 1e-9, cells=20)
    a = xa.assess(members, obs=obs).ensemble().classes(quantiles=[1 / 3, 2 / 3])
    climatology = xa.climatology(obs, member="member")
    forecast = (0.01 * climatology + obs).assign_attrs(climatology.attrs)
    with pytest.raises(xa.InputError, match="delete its attrs"):
        a.compare("rps", forecast)
    del forecast.attrs["baseline"]
    assert_allclose(a.compare("rps", forecast).difference, a.rps(fair=True), atol=0.01)
    climatology.to_netcdf(tmp_path / "climatology.nc")
    climatology.to_zarr(tmp_path / "climatology.zarr", consolidated=False)
    stored = xr.load_dataarray(tmp_path / "climatology.nc")
    assert_same(a.skill("rps", stored), a.skill("rps", climatology))


def test_a_calibrated_ensemble_without_skill_is_no_worse_than_climatology(rng):
    obs, members = no_skill(rng, 1e-9, cells=20 * 100)
    a = xa.assess(members, obs=obs).ensemble().groupby(obs.series // 20).bootstrap(300)
    climatology = xa.climatology(obs, member="member")
    for metric, own in [("rps", a.classes(quantiles=[1 / 3, 2 / 3])), ("brier", a.event(">", 6))]:
        assert (own.compare(metric, climatology).p_value < 0.05).mean() < 0.1


@pytest.mark.parametrize("years", [8, 25])
def test_anomalies_of_an_ensemble_without_skill_have_none(rng, years):
    obs, members = no_skill(rng, 1e-9, years, cells=4000)
    a, climatology = (
        xa.assess(members, obs=obs).ensemble().anomalies(),
        xa.climatology(obs, member="member"),
    )
    assert abs(a.skill("crps", climatology)) < 0.1 / years
    assert abs(a.event(">", 0.4).skill("brier", climatology)) < 0.2 / years


def survey(rng):
    frame = pd.DataFrame({"map": np.repeat(["forest", "water"], 100)})
    wrong = rng.random(200) < np.where(frame["map"] == "forest", 0.4, 0.1)
    frame["ref"] = frame["map"].where(~wrong, "crop").where(frame.index < 140)
    right = (frame["map"] == frame.ref)[frame.ref.notnull()].groupby(frame["map"])
    shares = pd.Series({"forest": 0.3, "water": 0.7})
    accuracy, se = shares @ right.mean(), np.sqrt(shares**2 @ (right.var() / right.count()))
    return frame, xa.stratified_weights(frame["map"], shares), accuracy, se


def test_a_stratum_keeps_its_weight_where_labels_are_missing(rng):
    frame, weights, accuracy, se = survey(rng)
    a = xa.assess(frame, pred="map", obs="ref")
    assert_allclose(a.weighted(weights).accuracy(), accuracy)
    assert_allclose(a.weighted(weights).bootstrap(strata="map").accuracy()[[0, 3]], [accuracy, se])
    plain = xa.assess(frame.assign(w=weights.values), pred="map", obs="ref")
    assert_allclose(plain.bootstrap(strata="map").weighted("w").accuracy()[0], accuracy)
    without_rows = xa.assess(frame["map"], obs=frame.ref.dropna())
    assert_allclose(without_rows.weighted(weights).accuracy(), accuracy)
    table = frame.assign(w=weights.values, sampled_stratum=frame["map"])
    assert_allclose(xa.assess(table, pred="map", obs="ref").weighted("w").accuracy(), accuracy)
    codes = frame.map({"forest": 0, "water": 1, "crop": 2}.get).astype(float).to_xarray().chunk(30)
    lazy = xa.assess(codes, pred="map", obs="ref").classes().weighted(weights)
    assert_allclose(lazy.accuracy(), accuracy)


def test_the_producers_accuracy_of_a_rare_class_allows_for_misses_that_were_not_drawn(rng):
    mapped = xr.DataArray(np.repeat([False, True], [100, 50]), dims="sample")
    chance = xr.where(mapped, 0.9, 0.01).values[:, None]
    found = xr.DataArray(rng.random((150, 400)) < chance, dims=("sample", "survey"))
    weights = xa.stratified_weights(mapped, {False: 0.99, True: 0.01})
    a = (
        xa.assess(mapped.broadcast_like(found), obs=found)
        .weighted(weights)
        .bootstrap(strata=mapped)
    )
    assert covers(a.hit_rate("sample"), 0.009 / (0.009 + 0.0099)) > 0.925
    assert covers(a.bias_ratio("sample"), 0.01 / 0.0189) > 0.925
    assert (
        covers(a.hit_rate("sample", average="macro"), (0.009 / 0.0189 + 0.9801 / 0.9811) / 2)
        > 0.925
    )
    assert relative_width(a.precision("sample")) < 1.3


def test_a_drawn_sample_keeps_its_strata_where_references_are_dropped(rng):
    coords = {"y": np.arange(40.0), "x": np.arange(40.0)}
    mapped = xr.DataArray(rng.choice(2, (40, 40), p=[0.8, 0.2]), coords)
    sites = xa.stratified_sample(mapped, 200, allocation="equal")
    found = sites.stratum.where(rng.random(200) < np.where(sites.stratum, 0.5, 0.95), 2)
    found = found.where((sites.stratum == 1) | (rng.random(200) < 0.4))
    right = (found == sites.stratum).where(found.notnull())
    expected = sum((mapped == k).mean() * right[sites.stratum == k].mean() for k in (0, 1))
    for obs in (found, found.dropna("sample")):
        a = xa.assess(sites.stratum, obs=obs).classes().weighted(sites.weight)
        assert_allclose(a.accuracy(), expected)
        assert_allclose(a.bootstrap(strata=sites.stratum).accuracy()[0], expected)


def test_samples_that_were_dropped_may_lack_a_label_or_lie_outside(rng):
    frame, weights, accuracy, _ = survey(rng)
    rest = frame.dropna()
    a = xa.assess(rest, pred="map", obs="ref")
    with pytest.raises(xa.InputError, match="stratified_weights on the rest.*from the weights too"):
        a.weighted(weights)
    anew = xa.stratified_weights(rest["map"], {"forest": 0.3, "water": 0.7})
    assert_allclose(a.weighted(anew).accuracy(), accuracy)
    part = weights[: len(rest)]
    assert_allclose(a.weighted(part).accuracy(), np.average(rest["map"] == rest.ref, weights=part))


def test_a_stratum_without_any_label_is_refused(rng):
    frame, weights, _, _ = survey(rng)
    frame.loc[100:, "ref"] = None
    with pytest.raises(xa.InputError, match="water.*drop their samples"):
        xa.assess(frame, pred="map", obs="ref").weighted(weights).accuracy()
    rest = frame[:100]
    found = xa.assess(rest, pred="map", obs="ref").weighted(weights).accuracy()
    assert_allclose(found, (rest["map"] == rest.ref).mean())


def test_intervals_of_many_classes_need_little_memory(rng):
    obs = rng.integers(100, size=20_000)
    right = rng.random(20_000) < 0.7
    a = xa.assess(np.where(right, obs, (obs + 1) % 100), obs=obs).classes().bootstrap()
    a.accuracy()
    tracemalloc.start()
    results = a.metrics(["accuracy", "hit_rate", "kappa"])
    table = a.confusion()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
    assert_allclose(results.accuracy[[0, 3]], [right.mean(), stats.sem(right)], rtol=0.02)
    own = right[obs == 7]
    assert_allclose(results.hit_rate.sel(label=7)[[0, 3]], [own.mean(), stats.sem(own)], rtol=0.05)
    assert table.sel(predicted=7, observed=7, stat="estimate") == own.sum()
