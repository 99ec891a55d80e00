"""The artists of each figure hold the right numbers."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import dates
from matplotlib.text import Text
from sklearn import metrics as sk

import xassess as xa

pytestmark = pytest.mark.usefixtures("figures")

rng = np.random.default_rng(0)
COORDS = {"time": pd.date_range("2020", periods=200), "lat": [20, 10, 0], "lon": [0, 10, 340, 350]}
OBS = xr.DataArray(rng.normal(0, 2, (200, 3, 4)), COORDS, attrs={"units": "K"})
PRED = OBS + rng.normal(0.5, 1, OBS.shape)
ROUGH = OBS + rng.normal(0.5, 1, OBS.shape) * 5
ROUGH = ROUGH.where(OBS.lon > 180, PRED)
A = xa.assess(PRED, obs=OBS).weighted(None)
BOTH = xa.assess({"fine": PRED, "rough": ROUGH}, obs=OBS).weighted(None)


def as_drawn(field):
    return field.sel(lat=[0, 10, 20], lon=[340, 350, 0, 10]).values


def test_a_map_is_in_one_piece_and_centred_on_the_best_value():
    (mesh,) = A.plot.map("bias").collections
    expected = as_drawn((PRED - OBS).mean("time"))
    np.testing.assert_allclose(mesh.get_array(), expected)
    np.testing.assert_allclose(mesh.get_coordinates()[0, :, 0], [-25, -15, -5, 5, 15])
    assert mesh.get_clim() == pytest.approx((-expected.max(), expected.max()))
    assert mesh.colorbar.ax.get_ylabel() == "bias (K)"


@pytest.mark.parametrize(("metric", "centre"), [("slope", 1), ("r2", 0), ("auc", 0.5)])
def test_diverging_maps_are_centred(metric, centre):
    (mesh,) = (A.event(">", 0) if metric == "auc" else A).plot.map(metric).collections
    assert mesh.norm(centre) == pytest.approx(0.5)


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_verdicts_are_dotted_and_better_is_blue(metric):
    mesh, dots = BOTH.plot.map(metric, baseline="rough").collections
    assert {tuple(xy) for xy in dots.get_offsets()} == {
        (x, y) for x in (-20, -10) for y in (0, 10, 20)
    }
    red, _, blue, _ = mesh.to_rgba(mesh.get_array())[0, 0]
    assert blue > red


def test_rows_at_one_place_are_scored_together():
    table = pd.DataFrame({"x": [5, 1, 5, 1, 9], "y": [0, 2, 0, 2, 2], "obs": 0.0})
    table = table.assign(pred=[1.0, 2, 3, 6, 7]).set_axis([9, 3, 7, 1, 5])
    (points,) = xa.assess(table).plot.map("bias").collections
    drawn = dict(zip(map(tuple, points.get_offsets()), points.get_array(), strict=True))
    assert drawn == {(1, 2): 4, (5, 0): 2, (9, 2): 7}


def test_stations_of_real_files(shared):
    pred, obs = (xr.load_dataset(shared(f"fvg_aq_{n}.nc")) for n in ("forecast_hourly", "obs_o3"))
    (points,) = xa.assess(pred, obs=obs).plot.map("bias").collections
    bias = (pred.o3.reset_coords(drop=True) - obs.o3).mean("time")
    drawn, expected = (
        np.c_[points.get_offsets(), points.get_array()],
        np.c_[bias.lon, bias.lat, bias],
    )
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(expected, axis=0), rtol=1e-4)


def test_a_series_has_a_line_and_a_band_per_model():
    ax = BOTH.bootstrap(100).plot.series("mse", "time.month")
    limits = BOTH.bootstrap(100).groupby("time.month").mse().sel(stat=["lower", "upper"])
    bands = ax.collections[::2]
    for line, band, pred, own in zip(ax.lines, bands, [PRED, ROUGH], limits, strict=True):
        expected = ((pred - OBS) ** 2).groupby("time.month").mean(...)
        np.testing.assert_allclose(line.get_xydata(), np.c_[expected.month, expected])
        assert set(band.get_paths()[0].vertices[:, 1]) == set(own.values.ravel())
    assert [text.get_text() for text in ax.figure.legends[0].texts] == ["fine", "rough"]


def test_a_series_breaks_at_absent_steps_and_orders_seasons():
    pred = PRED.isel(time=[0, 1, 2, 3, 8, 9])
    x, y = xa.assess(pred, obs=OBS).weighted(None).plot.series("bias").lines[0].get_data()
    np.testing.assert_allclose(y, np.insert((pred - OBS).mean(["lat", "lon"]).values, 4, np.nan))
    assert x[0] == dates.date2num(np.datetime64("2020-01-01"))
    ax = A.plot.series("bias", "time.season")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["DJF", "MAM", "JJA"]
    expected = (PRED - OBS).groupby("time.season").mean(...).sel(season=["DJF", "MAM", "JJA"])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)


def test_a_model_calendar_is_drawn_at_real_dates():
    time = xr.date_range("2001-02-01", periods=31, calendar="360_day", use_cftime=True)
    obs = xr.DataArray(np.arange(31.0), {"time": time})
    x = xa.assess(obs, obs=obs).plot.series().lines[0].get_xdata()
    np.testing.assert_allclose(
        x, dates.date2num(np.datetime64("2001-02-01")) + np.r_[:31] * 28 / 30
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_distances_in_a_taylor_diagram(sign):
    ax = xa.assess(sign * PRED, obs=OBS).weighted(None).plot.taylor()
    ((x, y),) = next(line for line in ax.lines if line.get_label() == "scores").get_xydata()
    assert np.hypot(x, y) == pytest.approx(float(PRED.std() / OBS.std()))
    assert np.hypot(x - 1, y) == pytest.approx(float((sign * PRED - OBS).std() / OBS.std()))
    assert ax.get_xlim()[0] < x


def test_confusion_has_observed_classes_across():
    ax = xa.assess(["a", "b", "b", "b"], obs=["a", "a", "a", "b"]).plot.confusion()
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "1", (0, 1): "2", (1, 0): "0", (1, 1): "1"}
    np.testing.assert_allclose(ax.images[0].get_array(), [[1 / 3, 0], [2 / 3, 1]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("observed", "predicted")


@pytest.mark.parametrize(("op", "sign"), [(">", 1), ("<", -1)])
def test_a_score_against_the_cut_is_exact(op, sign):
    pred, weights = PRED.round(1), OBS.lat + 1.0
    a = xa.assess(pred.chunk(time=70), obs=OBS).weighted(weights).event(op, 1)
    cuts, scores = a.plot.threshold("accuracy").lines[0].get_data()
    happened = sign * OBS > sign * 1
    warned = sign * pred >= sign * xr.DataArray(cuts, dims="cut")
    np.testing.assert_allclose(scores, (warned == happened).weighted(weights).mean(OBS.dims))
    assert cuts.min() <= pred.min() and pred.max() <= cuts.max()


def test_a_list_of_thresholds_moves_both_sides():
    line = A.event(">", [0, 2]).plot.threshold("accuracy").lines[0]
    expected = [(t, float(((t < PRED) == (t < OBS)).mean())) for t in (0, 2)]
    np.testing.assert_allclose(line.get_xydata(), expected)


def test_roc_curves_lie_on_the_exact_one():
    happened, chance = OBS > 1, (1 / (1 + np.exp(1 - PRED))).drop_attrs()
    exact = np.column_stack(
        sk.roc_curve(happened.values.ravel(), PRED.values.ravel(), drop_intermediate=False)[:2]
    )
    area = sk.roc_auc_score(happened.values.ravel(), PRED.values.ravel())
    for a in (A.event(">", 1), xa.assess(chance, obs=happened).weighted(None)):
        line = a.plot.roc().lines[1]
        points = line.get_xydata()
        assert abs(points[:, None] - exact).sum(axis=2).min(axis=1).max() < 1e-12
        assert {(0, 0), (1, 1)} <= set(map(tuple, points.round(12)))
        assert line.get_label() == f"AUC {area:.3f}"


def test_reliability_and_ranks_of_an_ensemble():
    members = xr.concat([PRED, ROUGH + 0.1, PRED - 1], "member")
    a = xa.assess(members, obs=OBS).weighted(None).ensemble()
    heights = [bar.get_height() for bar in a.plot.rank_histogram().patches]
    ranks = (members < OBS).sum("member").values.ravel()
    np.testing.assert_allclose(heights, np.bincount(ranks) / ranks.size)
    shares = (members > 1).mean("member").values.ravel()
    expected = pd.Series((OBS > 1).values.ravel()).groupby(shares).mean().reset_index()
    np.testing.assert_allclose(a.event(">", 1).plot.reliability().lines[1].get_xydata(), expected)


def test_a_scorecard_of_two_variables():
    pred = xr.Dataset({"t": PRED, "u": ROUGH})
    a = xa.assess(pred, obs=xr.Dataset({"t": OBS, "u": OBS})).weighted(None)
    ax = a.plot.scorecard("mse", baseline=xr.Dataset({"t": ROUGH, "u": PRED}))
    gain = float(((ROUGH - OBS) ** 2 - (PRED - OBS) ** 2).mean())
    assert [text.get_text() for text in ax.texts] == [f"▲ −{gain:.1f}", f"▼ +{gain:.1f}"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["t", "u"]
    with pytest.raises(xa.InputError, match=r"plot\['t'\]"):
        a.plot.taylor()
    assert a.plot["u"].series("mse").lines[0].get_ydata().mean() == pytest.approx(
        float(((ROUGH - OBS) ** 2).mean())
    )


def test_each_repeat_of_each_strategy_is_a_dot():
    errors = xr.DataArray([[1, 2, 6], [4, np.nan, np.nan]], dims=("strategy", "repeat"))
    ax = xa.assess(OBS + errors, obs=OBS).plot.strategies("bias")
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, errors.values.ravel())
    assert x.round().tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose([bar[0, 1] for bar in ax.collections[0].get_segments()], [3, 4])


def test_names_stay_text():
    name = r"_cost in $ & \$ of $\nonsense{x$"
    obs = OBS.assign_attrs(long_name=name, units="$/$")
    a = xa.assess({name: PRED.drop_attrs(), "other": ROUGH.drop_attrs()}, obs=obs)
    for drawn in (a.plot.series().figure, a.plot.scatter().fig, a.plot.taylor().figure):
        drawn.canvas.draw()  # as a formula it would fail
        texts = [" ".join(own.get_text().split()) for own in drawn.findobj(Text)]
        assert name in [text.replace(r"\$", "$") for text in texts]


def test_a_given_axes_is_the_only_one_touched():
    figure, (left, right) = plt.subplots(1, 2)
    size = figure.get_size_inches().tolist()
    assert BOTH.plot.map(sel={"model": "rough"}, ax=left) is left
    np.testing.assert_allclose(
        left.collections[0].get_array(), as_drawn((ROUGH - OBS).mean("time"))
    )
    assert BOTH.plot.series(ax=right) is right and left.get_title() == "rough"
    assert plt.get_fignums() == [figure.number] and figure.get_size_inches().tolist() == size


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BOTH.plot.scatter(ax=plt.gca()), "2 panels.*sel="),
        (lambda: A.plot.scatter(ax=plt.subplots(2)[1]), "one matplotlib Axes"),
        (lambda: A.plot.scatter(dim=["lat", "lon"]), "200 panels.*time"),
        (lambda: A.plot.scatter(dim=[]), "2,400 parts"),
        (lambda: BOTH.plot.map(sel={"model": "x"}), "fine, rough"),
        (lambda: A.plot.scatter(line="loess"), "'smooth'"),
        (lambda: A.event(">", 0).plot.scatter(), "confusion"),
        (lambda: A.plot.map(dim="lat"), "keeps lat"),
        (lambda: A.plot.map("confusion"), "no single score"),
        (lambda: A.plot.series(along="time", dim="time"), "take that out"),
        (lambda: A.event(">", 0).plot.threshold("rmse"), "confusion table"),
        (lambda: A.plot.strategies(), "strategy"),
        (lambda: A.plot.scorecard(), "baseline="),
        (lambda: A.plot(), "scatter"),
        (lambda: xa.assess([1.0], obs=[1.0]).plot.map(), "longitude and latitude"),
        (lambda: xa.assess([1.0], obs=[1.0]).plot.series(), "along="),
    ],
)
def test_bad_input_names_the_fix(call, message):
    with pytest.raises(xa.InputError, match=message):
        call()
