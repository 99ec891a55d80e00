"""Whoever follows the advice of a refused score, interval or figure gets the right number."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import xassess as xa

rng = np.random.default_rng(0)
COORDS = {"time": pd.date_range("2020", periods=48, freq="MS"), "y": [0, 1, 2], "x": [0, 1, 2, 3]}
OBS = xr.DataArray(rng.normal(10, 2, (48, 3, 4)), COORDS)
PRED, ROUGH = (OBS + rng.normal(0.5, sd, OBS.shape) for sd in (1, 3))
MEMBERS = PRED + xr.DataArray(rng.normal(size=(5, *OBS.shape)), dims=("member", *OBS.dims))
ERROR, HAPPENED, CHANCE = PRED - OBS, OBS > 10, (MEMBERS > 10).mean("member")
A, ENSEMBLE = xa.assess(PRED, obs=OBS), xa.assess(MEMBERS, obs=OBS).ensemble()
COVER = xr.DataArray(["crop", "wood", "town", "wood", "crop"], dims="row")
MAPPED = xr.DataArray(["crop", "wood", "wood", "town", "wood"], dims="row")
SHARES = xr.DataArray(
    rng.dirichlet([1, 1, 1], 5), {"label": ["crop", "town", "wood"]}, ("row", "label")
)


@pytest.fixture(autouse=True)
def plain_xarray():
    """Its accelerators would take seconds to compile for the expected values."""
    with xr.set_options(use_numbagg=False, use_flox=False):
        yield


def refused(phrase):
    return pytest.raises(xa.InputError, match=phrase)


def rms(errors, dim=None):
    return np.sqrt((errors**2).mean(dim))


def agreement(pred, obs, edges):
    return np.mean(np.digitize(pred, edges) == np.digitize(obs, edges))


def pinball(quantiles, obs):
    level, miss = quantiles["quantile"], obs - quantiles
    return np.maximum(level * miss, (level - 1) * miss).mean(obs.dims)


def fair_crps(members):
    m, apart = members.count("member"), abs(members - members.rename(member="other"))
    spread = apart.sum(["member", "other"]) / (2 * m * (m - 1))
    return (abs(members - OBS).mean("member") - spread).mean()


def other_years():
    """For each month, the same month of the three other years as members."""
    return xr.concat([OBS.roll(time=12 * k) for k in (1, 2, 3)], "member")


# Dims, groups and weights


def test_a_suggested_dim_or_metric():
    with refused("Did you mean 'time'"):
        A.rmse("tmie")
    assert_allclose(A.rmse("time"), rms(ERROR, "time"))
    with refused("Did you mean 'bias'"):
        A.metrics(["mbe"])
    with pytest.raises(AttributeError, match="Did you mean 'bias'"):
        A.mbe()
    assert_allclose([A.metrics(["bias"]).bias, A.bias()], ERROR.mean())


def test_each_meaning_of_an_ambiguous_name():
    (no, false), (missed, hit) = sk.confusion_matrix(
        HAPPENED.values.ravel(), (PRED > 10).values.ravel()
    )
    a = A.event(">", 10)
    for name, meaning, expected in [
        ("far", "false_alarm_ratio", false / (false + hit)),
        ("far", "false_alarm_rate", false / (false + no)),
        ("ta", "hit_rate", hit / (hit + missed)),
        ("ta", "accuracy", (hit + no) / OBS.size),
    ]:
        with refused(meaning):
            a.metrics([name])
        assert a.metrics([meaning])[meaning] == approx(expected)


def test_something_to_group_by():
    with refused("such as 'time.season'"):
        A.groupby()
    assert_allclose(A.groupby("time.season").bias(), ERROR.groupby("time.season").mean(...))
    with refused(r"write groupby\('x'\)"):
        A.groupby(x=True)
    assert_allclose(A.groupby("x").bias(), ERROR.mean(["time", "y"]))


def test_groups_along_a_kept_dim():
    a = A.groupby("time.season")
    with refused("to dim=, or leave out groupby"):
        a.bias("x")
    expected = ERROR.groupby("time.season").mean(["x", "time"])
    assert_allclose(a.bias(["x", "time"]).transpose(*expected.dims), expected)
    assert_allclose(A.bias("x"), ERROR.mean("x"))


def test_groups_whose_name_is_taken():
    east, north = (OBS.x > 1).rename("side"), (OBS.y > 1).rename("side")
    with refused("both add the dim 'side'"):
        A.groupby([east, north])
    found = A.groupby([east, north.rename("north")]).bias()
    assert_allclose(found.sel(side=True, north=False), ERROR.where(east & ~north).mean())
    with refused("both called 'y'"):
        A.groupby(east.rename("y")).bias(["time", "x"])
    found = A.groupby(east).bias(["time", "x"])
    assert_allclose(found.sel(side=True), ERROR.where(east).mean(["time", "x"]))


def test_a_dim_that_the_result_needs():
    with refused("needs the dim 'stat'"):
        xa.assess(PRED.rename(x="stat"), obs=OBS.rename(x="stat")).bootstrap(20).bias("time")
    found = xa.assess(PRED.rename(x="site"), obs=OBS.rename(x="site")).bootstrap(20).bias("time")
    assert_allclose(found.sel(stat="estimate"), ERROR.mean("time"))


def test_too_many_groups_are_binned():
    depth = xr.DataArray(np.arange(10**7 + 1.0), dims="row")
    ds = xr.Dataset({"pred": depth, "obs": depth.copy(data=np.zeros(depth.size))}, {"depth": depth})
    a = xa.assess(ds)
    with refused("BinGrouper"):
        a.groupby("depth")
    bins = xr.groupers.BinGrouper([-1, 100, 10**7])
    assert_allclose(a.groupby(depth=bins).bias(), [50, (101 + 10**7) / 2])


@pytest.mark.parametrize("nothing", [0, np.nan])
def test_cells_to_leave_out(nothing):
    with refused("0 or NaN"):
        A.weighted(xr.where(OBS.x > 0, OBS.x, -999.0))
    found = A.weighted(xr.where(OBS.x > 0, OBS.x, nothing)).bias()
    assert found == approx(np.average(ERROR.mean(["time", "y"])[1:], weights=[1, 2, 3]))


def test_areas_of_ones_own():
    areas = OBS.y + 0.5
    with refused("as weights"):
        A.weighted(area="cell_area")
    assert_allclose(A.weighted(areas).bias(), ERROR.weighted(areas).mean())


# Anomalies and directions


def test_a_climatology_needs_a_dim_called_time():
    pred, obs = (side.drop_vars("time").rename(time="run") for side in (PRED, OBS))
    with refused("to 'time'"):
        xa.assess(pred, obs=obs).anomalies()
    a = xa.assess(pred.rename(run="time"), obs=obs.rename(run="time"))
    assert_allclose(a.anomalies().rmse(), rms(ERROR - ERROR.mean("time")))


def test_stations_in_one_table_have_their_own_climatology():
    table = xr.Dataset({"pred": PRED, "obs": OBS}).isel(y=0, drop=True).rename(x="station")
    table = table.to_dataframe().reset_index()
    with refused("several series"):
        xa.assess(table).anomalies()
    errors = table.pred - table.obs
    errors -= errors.groupby([table.station, table.time.dt.month]).transform("mean")
    found = xa.assess(table).anomalies(by=["station", "time.month"]).rmse()
    assert found == approx(np.sqrt(np.mean(errors**2)))


def test_quantiles_take_a_given_climatology():
    quantiles, normal = MEMBERS.quantile([0.1, 0.9], "member"), OBS.mean("time")
    a = xa.assess(quantiles, obs=OBS)
    with refused("give climatology="):
        a.anomalies()
    found = a.anomalies(climatology=normal).pinball()
    assert_allclose(found, pinball(quantiles - normal, OBS - normal))


def test_a_ratio_of_means_without_anomalies():
    with refused("without .anomalies"):
        A.anomalies().percent_bias()
    assert_allclose(A.percent_bias(), 100 * ERROR.sum() / OBS.sum())


def test_anomalies_are_cut_into_classes():
    with refused("Anomalies are numbers"):
        A.anomalies().classes(labels=[-1, 0, 1]).accuracy()
    pred, obs = (s.groupby("time.month") - s.groupby("time.month").mean() for s in (PRED, OBS))
    assert A.anomalies().classes(edges=[-1, 1]).accuracy() == approx(agreement(pred, obs, [-1, 1]))


def test_directions_are_scored_by_their_errors_or_sectors():
    a = xa.assess([350.0, 100, 200], obs=[10.0, 80, 190]).circular()
    with refused("bias, mae or rmse, or sectors"):
        a.r2()
    assert_allclose([a.bias(), a.mae(), a.rmse()], [10 / 3, 50 / 3, 300**0.5])
    assert a.classes(edges=[90, 180, 270]).accuracy() == approx(1 / 3)


def test_directions_have_no_anomalies():
    a = A.circular(12).anomalies(by=None)
    with refused("as they are"):
        a.rmse()
    assert_allclose(A.circular(12).rmse(), rms((ERROR + 6) % 12 - 6))
    assert_allclose(a.circular(None).rmse(), rms(ERROR - ERROR.mean("time")))


# Events and classes


def test_numbers_become_one_event_or_classes():
    pred, obs = PRED.round(), OBS.round()
    a = xa.assess(pred, obs=obs)
    for call, phrase in [
        (a.pss, "needs yes or no"),
        (lambda: a.event(10), "a comparison"),
        (lambda: a.event(">=", xr.DataArray("high")), "numbers take a number"),
        (lambda: a.event(">=", 10).classes(), "not both"),
    ]:
        with refused(phrase):
            call()
    yes, happened = (pred >= 10).values.ravel(), (obs >= 10).values.ravel()
    assert a.event(">=", 10).pss() == approx(yes[happened].mean() - yes[~happened].mean())
    assert_allclose(a.classes().accuracy(), (pred == obs).mean())


def test_a_score_of_numbers_without_the_modifier():
    for a, modifier in [(A.event(">", 10), "event"), (A.classes([10]), "classes")]:
        with refused(f"without .{modifier}"):
            a.rmse()
    assert_allclose(A.rmse(), rms(ERROR))


def test_each_form_of_threshold():
    with refused("a list of distinct ones"):
        A.event(">", [[9, 10], [10, 11]])
    for given in (9, [9, 11], OBS.x + 8.0):
        cut = xr.DataArray(given, dims="threshold") if isinstance(given, list) else given
        expected = ((cut < PRED) == (cut < OBS)).mean(OBS.dims)
        assert_allclose(A.event(">", given).accuracy(), expected)


def test_text_takes_one_label_as_the_event():
    a = xa.assess(MAPPED, obs=COVER)
    with refused("Text takes '=='"):
        a.event(">", "wood")
    assert a.event("==", "wood").accuracy() == approx(2 / 5)


def test_text_is_scored_as_classes_or_converted():
    pred, obs = pd.Series(["1", "2", "4"]), pd.Series(["1", "3", "4"])
    with refused("pd.to_numeric"):
        xa.assess(pred, obs=obs).bias()
    assert xa.assess(pred, obs=obs).accuracy() == approx(2 / 3)
    assert xa.assess(pd.to_numeric(pred), obs=pd.to_numeric(obs)).bias() == approx(-1 / 3)


def test_flags_are_scored_as_classes_or_dropped():
    obs = xr.DataArray([1, 3, 2], attrs={"flag_values": [1, 2, 3], "flag_meanings": "lo mid hi"})
    with refused("drop that attribute"):
        xa.assess([1, 2, 2], obs=obs).bias()
    assert xa.assess([1, 2, 2], obs=obs).accuracy() == approx(2 / 3)
    del obs.attrs["flag_values"]
    assert xa.assess([1, 2, 2], obs=obs).bias() == approx(-1 / 3)


def test_both_sides_get_one_kind_of_label():
    codes = xr.DataArray([1, 2, 2, 3, 2], dims="row")
    text = xr.DataArray(["1", "2", "3", "2", "1"], dims="row")
    for obs in (text, COVER):
        with refused("mix text and numbers"):
            xa.assess(codes, obs=obs).accuracy()
    assert xa.assess(codes.astype(str), obs=text).accuracy() == approx(2 / 5)
    assert xa.assess(codes, obs=text.astype(int)).classes().accuracy() == approx(2 / 5)
    flagged = codes.assign_attrs(flag_values=[1, 2, 3], flag_meanings="crop wood town")
    assert xa.assess(flagged, obs=COVER).accuracy() == approx(2 / 5)


def test_numbers_are_cut_at_edges_or_at_quantiles():
    pred, obs = np.random.default_rng(0).normal(size=(2, 1500))
    a = xa.assess(pred, obs=obs)
    with refused("Cut numbers into classes"):
        a.classes().accuracy()
    with refused("edges= or quantiles="):
        a.classes([0], quantiles=[0.5])
    assert a.classes(edges=[0]).accuracy() == approx(agreement(pred, obs, [0]))
    halves = agreement(pred - np.median(pred), obs - np.median(obs), [0])
    assert a.classes(quantiles=[0.5]).accuracy() == approx(halves)


def test_labels_name_each_class_that_is_cut():
    pred, obs = np.array([1.0, 2, 3, 4]), np.array([1.0, 3, 2, 4])
    for cut in ({"edges": [2.5]}, {"quantiles": [0.5]}):
        with refused("labels= must name each"):
            xa.assess(pred, obs=obs).classes(labels=["low"], **cut)
        table = xa.assess(pred, obs=obs).classes(labels=["low", "high"], **cut).confusion()
        assert table.sel(observed="low", predicted="high") == 1


def test_labels_give_the_order_of_classes():
    order = ["wood", "crop", "town"]
    a = xa.assess(MAPPED, obs=COVER)
    with refused("order of the classes"):
        a.hss(weighting="linear")
    expected = sk.cohen_kappa_score(COVER, MAPPED, labels=order, weights="linear")
    assert a.classes(labels=order).hss(weighting="linear") == approx(expected)
    a = xa.assess([15.0, 5, 25, 15, 5], obs=COVER)
    with refused("which stands for each"):
        a.classes(edges=[10, 20]).accuracy()
    assert a.classes(edges=[10, 20], labels=order).accuracy() == approx(3 / 5)


def test_other_classes_are_listed_or_masked():
    a = xa.assess(MAPPED, obs=COVER)
    with refused("List every class"):
        a.classes(labels=["crop", "wood"]).accuracy()
    assert a.classes(labels=["crop", "wood", "town"]).accuracy() == approx(2 / 5)
    masked = xa.assess(MAPPED.where(MAPPED != "town"), obs=COVER.where(COVER != "town"))
    assert masked.classes(labels=["crop", "wood"]).accuracy() == approx(2 / 3)


def test_class_codes_are_not_averaged_over_time():
    days = {"time": pd.date_range("2020", periods=4)}
    pred, obs = xr.DataArray([1, 3, 3, 1], days), xr.DataArray([1, 3, 1, 3], days)
    with refused("Leave out time="):
        xa.assess(pred, obs=obs, time="2D").classes().accuracy()
    assert xa.assess(pred, obs=obs).classes().accuracy() == 0.5


def test_fss_is_told_its_grid_and_its_window():
    pred, obs = (xr.DataArray(np.eye(3, k=k) > 0, dims=("a", "b")) for k in (0, 1))
    pred[0, 1] = True
    a = xa.assess(pred, obs=obs)
    with refused("needs a window"):
        a.fss(space=["a", "b"])
    with refused("with space="):
        a.fss(3)
    assert a.fss(3, space=["a", "b"]) == approx(1 - (4 - 2) ** 2 / (4**2 + 2**2))


def test_cuts_are_chosen_by_a_single_score_of_the_table():
    a = xa.assess([1.0, 2, 3, 4, 5, 6], obs=[0, 0, 1, 0, 1, 1])
    with refused("such as 'pss'"):
        a.best_threshold("rmse")
    with refused("without .bootstrap"):
        a.bootstrap().best_threshold("pss")
    best = a.best_threshold("pss")
    assert_allclose([best.threshold, best.score], [3, 2 / 3])
    a = xa.assess([1.0, 2, 3, 4, 5, 6], obs=[0, 0, 1, 1, 2, 1])
    with refused("average='macro'"):
        a.best_edges("f1")
    expected = sk.f1_score([0, 0, 1, 1, 2, 1], [0, 0, 1, 1, 2, 2], average="macro")
    assert a.best_edges(xa.catalogue.f1(average="macro")).score == approx(expected)


def test_roc_of_values_takes_cuts():
    with refused("cuts="):
        A.event(">", 10).roc()
    roc = A.event(">", 10).roc(cuts=[9, 11]).sel(cut=11)
    warned = (PRED >= 11).values
    assert roc.hit_rate == approx(warned[HAPPENED].mean())
    assert roc.false_alarm_rate == approx(warned[~HAPPENED].mean())


# Ensembles and probabilities


def test_members_are_named():
    a = xa.assess(MEMBERS, obs=OBS)
    for call, phrase in [
        (a.spread, "needs an ensemble"),
        (a.crps, ".ensemble for members"),
        (lambda: a.ensemble("time"), "here member"),
    ]:
        with refused(phrase):
            call()
    assert_allclose(a.ensemble("member").spread(), MEMBERS.var("member", ddof=1).mean() ** 0.5)
    assert_allclose(a.ensemble().crps(fair=True), fair_crps(MEMBERS))


def test_quantiles_are_made_and_scored_by_pinball():
    with refused(r"pred.quantile\(\[0.1, 0.9\], 'member'\)"):
        xa.assess(MEMBERS, obs=OBS).pinball()
    quantiles = MEMBERS.quantile([0.1, 0.9], "member")
    with refused("name it in text"):
        xa.assess(quantiles, obs=OBS).metrics(xa.catalogue.crps())
    assert_allclose(xa.assess(quantiles, obs=OBS).crps(), 2 * pinball(quantiles, OBS).mean())
    assert_allclose(xa.assess(quantiles, obs=OBS).pinball(), pinball(quantiles, OBS))


def test_a_baseline_for_the_crps():
    normal = OBS.mean("time")
    with refused("flatters the CRPS"):
        ENSEMBLE.skill("crps", normal)
    found = ENSEMBLE.skill("crps", xa.climatology(OBS, member="member"))
    assert_allclose(found, 1 - fair_crps(MEMBERS) / fair_crps(other_years()))
    found = ENSEMBLE.skill("crps", normal, single_valued=True)
    assert_allclose(found, 1 - fair_crps(MEMBERS) / abs(normal - OBS).mean())


def test_a_baseline_for_an_event_is_given_members():
    a = ENSEMBLE.event(">", 10)
    with refused("Give it members"):
        a.skill("brier", xa.climatology(OBS))

    def fair_brier(members):
        chance = members.mean("member")
        noise = chance * (1 - chance) / (members.sizes["member"] - 1)
        return float(((chance - HAPPENED) ** 2 - noise).mean())

    expected = 1 - fair_brier(MEMBERS > 10) / fair_brier(other_years() > 10)
    assert_allclose(a.skill("brier", xa.climatology(OBS, member="member")), expected)


def test_probabilities_are_scored_against_the_observed_event():
    obs = OBS.where(OBS.x > 0)
    with refused("make the observations the event"):
        xa.assess(CHANCE, obs=obs).event(">", 10).brier()
    found = xa.assess(CHANCE, obs=(obs > 10).where(obs.notnull())).brier()
    assert_allclose(found, rms((CHANCE - HAPPENED)[..., 1:]) ** 2)


def test_percent_is_divided_by_100():
    percent = 100 * CHANCE
    with refused("divide it by 100"):
        xa.assess(percent, obs=HAPPENED).brier()
    assert_allclose(xa.assess(percent / 100, obs=HAPPENED).brier(), rms(CHANCE - HAPPENED) ** 2)


def test_one_of_several_classes_is_the_event():
    wood = SHARES.sel(label="wood", drop=True)
    a = xa.assess(SHARES, obs=COVER)
    with refused("choose a class"):
        a.auc()
    with refused("take one threshold"):
        a.event("==", ["wood", "town"]).auc()
    codes = xr.DataArray([1, 3, 2, 3, 1], dims="row")
    with refused(r"obs=\(obs == label\)"):
        xa.assess(wood, obs=codes).classes().auc()
    expected = sk.roc_auc_score(COVER == "wood", wood)
    assert a.event("==", "wood").auc() == approx(expected)
    assert xa.assess(wood, obs=codes == 3).auc() == approx(expected)


def test_classes_get_probabilities_from_members_or_along_label():
    with refused("probabilities of the classes"):
        xa.assess(MAPPED, obs=COVER).brier()
    expected = ((SHARES - (SHARES.label == COVER)) ** 2).sum("label").mean()
    assert_allclose(xa.assess(SHARES, obs=COVER).brier(), expected)
    # In three of five rows, one of the two members is wrong.
    members = xr.concat([MAPPED, COVER], "member")
    assert xa.assess(members, obs=COVER).ensemble().brier() == approx(3 / 5 * (0.25 + 0.25))


# Metrics of one's own, and comparisons


def test_a_function_is_wrapped_as_a_mean_or_as_a_series():
    def cubed(obs, pred):
        return (pred - obs) ** 3

    def peak(obs, pred):
        return pred.max() - obs.max()

    with refused("Metric.from_mean"):
        A.metrics([cubed])
    assert_allclose(A.metrics([xa.Metric.from_mean("cubed", cubed)]).cubed, (ERROR**3).mean())
    with refused("Metric.from_series"):
        A.metrics(xa.Metric.from_mean("peak", peak))
    assert_allclose(A.metrics(xa.Metric.from_series("peak", peak)).peak, PRED.max() - OBS.max())


def test_a_function_takes_weights_or_goes_without():
    weights = OBS.x / 7
    plain = xa.Metric.from_series("e", lambda obs, pred: np.mean(pred - obs))
    weighed = xa.Metric.from_series("e", lambda o, p, weights: np.average(p - o, weights=weights))
    a = A.weighted(weights)
    with refused("unequal weights"):
        a.metrics(plain)
    assert_allclose(a.metrics(weighed).e, ERROR.weighted(weights).mean())
    assert_allclose(a.weighted(None).metrics(plain).e, ERROR.mean())


def test_skill_is_told_the_best_value():
    def miss(obs, pred):
        return abs(pred - obs)

    with refused("best="):
        A.skill(xa.Metric.from_mean("miss", miss), ROUGH)
    found = A.skill(xa.Metric.from_mean("miss", miss, best=0), ROUGH)
    assert_allclose(found, 1 - miss(OBS, PRED).mean() / miss(OBS, ROUGH).mean())
    width = xr.DataArray([-1, 1], {"quantile": [0.1, 0.9]})
    a = xa.assess(PRED + width, obs=OBS)
    with refused("level="):
        a.skill("coverage", ROUGH + width)
    ours, theirs = (abs((miss(OBS, side) <= 1).mean() - 0.8) for side in (PRED, ROUGH))
    assert_allclose(a.skill(xa.catalogue.coverage(level=0.8), ROUGH + width), 1 - ours / theirs)


def test_a_score_without_a_finite_best_is_compared():
    def odds_ratio(pred):
        table = sk.confusion_matrix(HAPPENED.values.ravel(), (pred > 10).values.ravel())
        return table[0, 0] * table[1, 1] / (table[0, 1] * table[1, 0])

    a = A.event(">", 10)
    with refused("Use compare"):
        a.skill("odds_ratio", ROUGH)
    found = a.compare("odds_ratio", ROUGH)
    assert found.difference == approx(odds_ratio(PRED) - odds_ratio(ROUGH))
    assert found.verdict == 1


def test_a_correlation_is_tested_and_not_held_against_a_climatology():
    with refused("correlation_test, or compare the MSE"):
        A.compare("pearson_r", xa.climatology(OBS))
    expected = rms(ERROR) ** 2 - rms(other_years().mean("member") - OBS) ** 2
    assert_allclose(A.compare("mse", xa.climatology(OBS)).difference, expected)
    with refused("without .bootstrap"):
        A.bootstrap().correlation_test()
    expected = stats.linregress(OBS.values.ravel(), PRED.values.ravel())
    assert A.correlation_test(independent=True).statistic == approx(
        expected.slope / expected.stderr
    )


def test_a_loss_over_space_is_compared():
    with refused("Use compare"):
        A.diebold_mariano("mse", ROUGH, ["y", "x"])
    expected = (ERROR**2 - (ROUGH - OBS) ** 2).mean(["y", "x"])
    assert_allclose(A.compare("mse", ROUGH, ["y", "x"]).difference, expected)


# Intervals and probability samples


def standard_error(bootstrapped):
    return bootstrapped.bias().sel(stat="se").item()


def test_numbers_along_a_dim_are_rows_or_steps():
    errors = xr.DataArray(np.repeat(np.random.default_rng(0).normal(size=60), 10), dims="step")
    a = xa.assess(errors, obs=0 * errors)
    with refused("could be steps"):
        a.bootstrap().bias()
    with refused("make it smaller"):
        a.bootstrap(block=600).bias()
    of_rows, of_blocks = stats.sem(errors), stats.sem(errors[::10])
    assert standard_error(a.bootstrap(block=1)) == approx(of_rows, rel=0.1)
    assert standard_error(a.bootstrap(block=10)) == approx(of_blocks, rel=0.1)
    # A series has to find its memory from the data, so its standard error is rough.
    assert of_blocks / 2 < standard_error(a.bootstrap(over="step")) < 2 * of_blocks


def test_resampled_units_lie_within_strata():
    errors = xr.DataArray(np.random.default_rng(0).normal(size=200), dims="row")
    strata = xr.DataArray(np.arange(200) // 100, dims="row")
    a = xa.assess(errors + 50 * strata, obs=0 * errors)
    with refused("within one stratum"):
        a.bootstrap(block=3, strata=strata).bias()
    expected = np.hypot(*stats.sem(errors.values.reshape(2, 50, 2).mean(axis=2), axis=1)) / 2
    assert standard_error(a.bootstrap(block=2, strata=strata)) == approx(expected, rel=0.1)


def test_a_continuous_raster_is_cut_into_strata():
    height = xr.DataArray(np.arange(3000.0).reshape(50, 60), dims=("j", "i"))
    with refused("cut it into classes"):
        xa.stratified_sample(height, 30)
    sample = xa.stratified_sample(height // 2000, 30)
    assert sample.stratum.to_series().value_counts().to_dict() == {0: 20, 1: 10}
    assert_allclose(sample.weight, 100)


def test_a_stratum_without_samples_is_merged_or_left_out():
    labels = ["a", "a", "b"]
    with refused("no sample"):
        xa.stratified_weights(labels, {"a": 10, "b": 4, "c": 2})
    assert_allclose(xa.stratified_weights(labels, {"a": 10, "b": 4 + 2}), [5, 5, 6])
    assert_allclose(xa.stratified_weights(labels, {"a": 10, "b": 4}), [5, 5, 4])


# Figures


def dots(ax):
    """The points of a scatter plot, as rows of observation and prediction in rising order."""
    points = np.asarray(ax.collections[0].get_offsets())
    return points[np.argsort(points[:, 0])]


def pairs(pred, obs):
    return np.c_[obs.values.ravel(), pred.values.ravel()][np.argsort(obs.values.ravel())]


def test_one_figure_of_one_variable_is_chosen(figures):
    a = xa.assess(xr.Dataset({"t": PRED, "u": ROUGH}), obs=xr.Dataset({"t": OBS, "u": OBS}))
    with refused("Choose a figure"):
        a.plot()
    with refused(r"plot\['t'\].scatter"):
        a.plot.scatter()
    assert_allclose(dots(a.plot["t"].scatter()), pairs(PRED, OBS))


def test_too_many_panels_are_chosen_from_or_pooled(figures):
    with refused("Choose with sel={'x'"):
        A.plot.scatter(["time", "y"], ax=plt.gca())
    chosen = A.plot.scatter(["time", "y"], sel={"x": 2}, ax=plt.gca())
    assert_allclose(dots(chosen), pairs(PRED.sel(x=2), OBS.sel(x=2)))
    assert_allclose(dots(A.plot.scatter(["time", "y", "x"])), pairs(PRED, OBS))


def test_too_many_parts_are_selected_from_or_pooled(figures):
    obs = xr.DataArray(np.arange(2200.0).reshape(2, 1100), dims=("row", "site"))
    with refused("Select fewer"):
        xa.assess(2 * obs, obs=obs).plot.scatter("row")
    for own, dim in [(obs.isel(site=[7]), "row"), (obs, ["row", "site"])]:
        assert_allclose(dots(xa.assess(2 * own, obs=own).plot.scatter(dim)), pairs(2 * own, own))


def test_events_are_drawn_as_a_table(figures):
    with refused("plot.confusion"):
        A.event(">", 10).plot.scatter()
    counts = [int(text.get_text()) for text in A.event(">", 10).plot.confusion().texts]
    expected = sk.confusion_matrix((PRED > 10).values.ravel(), HAPPENED.values.ravel())
    assert counts == expected.ravel().tolist()


def test_a_map_needs_places_that_it_keeps_and_a_single_score(figures):
    pred, obs = (side[:, 0].drop_vars(["x", "y"]).rename(x="site") for side in (PRED, OBS))
    with refused("assign_coords"):
        xa.assess(pred, obs=obs).plot.map()
    obs = obs.assign_coords(lon=("site", [1.0, 2, 3, 4]), lat=("site", [5.0, 6, 7, 8]))
    drawn = xa.assess(pred, obs=obs).plot.map().collections[0]
    assert_allclose(drawn.get_array(), ERROR[:, 0].mean("time"))
    with refused("out of dim="):
        A.plot.map("rmse", ["time", "x"])
    with refused("no single score"):
        A.plot.map("confusion")
    with refused("ax.set_xlim"):
        A.plot.map("rmse", sel={"x": [0, 1]})
    ax = A.plot.map("rmse", ["time"])
    ax.set_xlim(-0.5, 1.5)
    assert_allclose(ax.collections[0].get_array(), rms(ERROR, "time"))


def test_a_series_is_told_what_it_runs_along(figures):
    a = xa.assess(PRED[0].drop_vars("time"), obs=OBS[0].drop_vars("time"))
    with refused("Say with along="):
        a.plot.series("bias")
    with refused("out of dim="):
        a.plot.series("bias", along="x", dim=["y", "x"])
    found = a.plot.series("bias", along="x", dim=["y"]).lines[0].get_ydata()
    assert_allclose(found, ERROR[0].mean("y"))
    found = a.plot.series("bias", along=OBS.x // 2).lines[0].get_ydata()
    assert_allclose(found, [ERROR[0, :, :2].mean(), ERROR[0, :, 2:].mean()])


def test_a_score_of_the_table_runs_along_cuts_or_thresholds(figures):
    pred = PRED.where(PRED < 14, np.inf)
    with refused("a list of thresholds"):
        A.event(">", 10).plot.threshold("auc")
    with refused("bound it with .clip"):
        xa.assess(pred, obs=OBS).event(">", 10).plot.threshold("pss")
    a = xa.assess(pred.clip(max=14), obs=OBS).event(">", 10)
    cuts, found = a.plot.threshold("pss").lines[0].get_data()
    warned = pred.clip(max=14).values[..., None] >= cuts
    assert_allclose(found, warned[HAPPENED].mean(0) - warned[~HAPPENED].mean(0), atol=1e-12)
    found = A.event(">", [9, 11]).plot.threshold("auc").lines[0].get_ydata()
    areas = [sk.roc_auc_score(OBS.values.ravel() > t, PRED.values.ravel()) for t in (9, 11)]
    assert_allclose(found, areas)


def written(ax):
    return [float(text.get_text().lstrip("▲▼ ").replace("−", "-")) for text in ax.texts]


def test_a_scorecard_averages_over_classes(figures):
    a = A.classes([9, 11])
    with refused("average='macro'"):
        a.plot.scorecard("f1", baseline=ROUGH)
    obs, *both = (np.digitize(side, [9, 11]).ravel() for side in (OBS, PRED, ROUGH))
    ours, theirs = (sk.f1_score(obs, side, average="macro") for side in both)
    ax = a.plot.scorecard(xa.catalogue.f1(average="macro"), baseline=ROUGH)
    assert written(ax) == approx([ours - theirs], rel=0.01)


def test_a_large_scorecard_is_chosen_from_or_pooled(figures):
    errors = xr.DataArray(np.tile(np.arange(1300.0), (6, 1)) / 100, dims=("row", "site"))
    a = xa.assess(errors, obs=0 * errors).bootstrap(20)
    with refused("Choose with sel="):
        a.plot.scorecard("mse", "row", baseline=0 * errors)
    assert written(a.plot.scorecard("mse", "row", baseline=0 * errors, sel={"site": 300})) == [9]
    pooled = a.plot.scorecard("mse", ["row", "site"], baseline=0 * errors)
    assert written(pooled) == approx([np.mean(errors.values**2)], rel=0.01)


def test_variables_with_different_dims_share_a_scorecard(figures):
    pred = xr.Dataset({"t": PRED, "u": MEMBERS[..., :2]})
    a = xa.assess(pred, obs=xr.Dataset({"t": OBS, "u": OBS}))
    baseline = xr.Dataset({"t": ROUGH, "u": ROUGH})
    assert len(a.plot.scorecard("mse", baseline=baseline).texts) == 3
    for name in pred:
        expected = ((pred[name] - OBS) ** 2 - (ROUGH - OBS) ** 2).mean(OBS.dims)
        ax = a.plot[name].scorecard("mse", baseline=baseline)
        assert_allclose(written(ax), expected, rtol=0.01)
