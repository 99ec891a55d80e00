"""Scatter plots show the pairs that are scored, however the data are cut."""

import tracemalloc

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xassess as xa
from xassess.statistics.cloud import BINS, edges_over

pytestmark = pytest.mark.usefixtures("figures")


def sides(n_steps, lat=(0, 30, 60)):
    rng = np.random.default_rng(0)
    obs = xr.DataArray(rng.normal(280, 5, (n_steps, len(lat))), dims=("step", "lat"))
    obs = obs + xr.DataArray(np.linspace(0, 40, n_steps), dims="step")  # chunks differ in range
    obs = obs.assign_coords(lat=list(lat)).assign_attrs(units="K", long_name="air temperature")
    pred = 0.8 * obs + rng.normal(60, 2, obs.shape)
    return pred.where(rng.random(obs.shape) > 0.1), obs.where(rng.random(obs.shape) > 0.1)


def valid(pred, obs):
    both = (pred + obs).notnull().values
    return obs.values[both], pred.values[both], both


def density(ax):
    corners = ax.collections[0].get_coordinates()
    return ax.collections[0].get_array().filled(0).T, (corners[0, :, 0], corners[:, 0, 1])


def rows(points):
    return sorted(map(tuple, np.asarray(points)))


@given(st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4))
def test_bins_hold_their_range_and_only_join_as_it_grows(values):
    a, b, c, d = sorted(values)
    inner, outer = edges_over(b, c), edges_over(a, d)
    assert len(inner) == BINS + 1 and inner[0] <= b and c < inner[-1]
    assert (outer[1] - outer[0]) % (inner[1] - inner[0]) == 0


@pytest.mark.parametrize("chunks", [None, 7])
def test_few_pairs_are_points_with_their_line_and_scores(chunks):
    pred, obs = sides(50)
    x, y, _ = valid(pred, obs)
    ax = xa.assess(pred.chunk(chunks) if chunks else pred, obs=obs).weighted(None).plot.scatter()
    assert rows(ax.collections[0].get_offsets()) == rows(np.c_[x, y])
    assert ax.get_xlim() == ax.get_ylim() and ax.get_aspect() == 1
    diagonal, fitted = (line.get_xydata().T for line in ax.lines)
    np.testing.assert_array_equal(*diagonal)
    np.testing.assert_allclose(fitted[1], np.polyval(np.polyfit(x, y, 1), fitted[0]))
    mse = np.mean((y - x) ** 2)
    assert ax.texts[0].get_text().splitlines() == [
        f"n = {len(x)}",
        f"bias = {np.mean(y - x):#.3g} K".replace("-", "−"),
        f"RMSE = {mse**0.5:.2f} K",
        f"R² = {1 - mse / x.var():.3f}",
    ]
    assert ax.get_xlabel() == "observed air temperature (K)"


@pytest.mark.parametrize("chunks", [None, {"step": 333, "lat": 2}])
def test_many_pairs_are_their_weighted_histogram(chunks):
    pred, obs = sides(4000)
    x, y, both = valid(pred, obs)
    w = xr.DataArray([3.0, 2, 1], {"lat": obs.lat})
    ax = xa.assess(pred.chunk(chunks) if chunks else pred, obs=obs).weighted(w).plot.scatter()
    counts, edges = density(ax)
    weights = np.broadcast_to(w, obs.shape)[both]
    expected = np.histogram2d(x, y, edges, weights=weights / weights.mean())[0]
    np.testing.assert_allclose(counts, expected)
    assert counts.sum() == pytest.approx(len(x))


def test_models_and_groups_get_panels_on_common_pairs_and_bins():
    pred, obs = sides(9000)
    other = (obs * 1.5).where(obs.step % 5 > 0)
    late = (obs.step >= 4000).rename("late")
    a = xa.assess({"a": pred, "b": other}, obs=obs).weighted(None).groupby(late)
    panels = a.plot.scatter().axs
    for (i, j), ax in np.ndenumerate(panels):
        x, y, _ = valid([pred, other][i], obs.where((pred + other).notnull() & (late == j)))
        counts, edges = density(ax)
        np.testing.assert_array_equal(counts, np.histogram2d(x, y, edges)[0])
        np.testing.assert_array_equal(edges, density(panels[0, 0])[1])
    assert panels[1, 0].get_title() == "b, late False"


def test_residuals_and_their_running_mean():
    pred = xr.DataArray(np.linspace(0, 10, 2000))
    obs = pred - (2 + 0.5 * pred)
    ax = xa.assess(pred, obs=obs).plot.residuals()
    assert rows(ax.collections[0].get_offsets()) == rows(np.c_[pred, pred - obs])
    x, y = ax.lines[-1].get_data()
    np.testing.assert_allclose(y, 2 + 0.5 * x, atol=0.02)
    assert np.ptp(x) > 8


def test_an_ensemble_is_drawn_as_its_mean():
    members = xr.DataArray([[1.0, 3], [4, np.nan]], dims=("case", "member"))
    a = xa.assess(members, obs=xr.DataArray([0.0, 5], dims="case")).ensemble()
    assert rows(a.plot.scatter().collections[0].get_offsets()) == [(0, 2), (5, 4)]


@pytest.mark.parametrize(
    ("pred", "obs", "n_drawn", "text"),
    [
        ([1, np.inf, 3], [1, 2, 3], 2, "1 infinite, not drawn"),
        ([np.nan, 1], [1, np.nan], 0, "n = 0"),
        ([0, 0], [0, 0], 2, "R² = –"),
    ],
)
def test_odd_values_are_owned_up_to(pred, obs, n_drawn, text):
    ax = xa.assess(np.array(pred, float), obs=np.array(obs, float)).plot.scatter(line="smooth")
    assert len(ax.collections[0].get_offsets()) == n_drawn and text in ax.texts[0].get_text()
    ax.figure.canvas.draw()


def test_memory_does_not_grow_with_the_data():
    def peak(n_chunks):
        obs = xr.DataArray(da.random.default_rng(0).random(n_chunks * 2**17, chunks=2**17))
        tracemalloc.start()
        xa.assess(obs + 1, obs=obs).plot.scatter(ax=plt.subplots()[1])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    with dask.config.set(scheduler="synchronous"):
        assert peak(48) < 0.3 * 48 * 2**17 * 16
