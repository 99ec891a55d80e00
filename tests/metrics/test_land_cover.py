"""Areas from a stratified survey, and Moran's I."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import xassess as xa

# Olofsson and others 2014, tables 8 and 9.
COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
SAMPLE = pd.DataFrame(np.argwhere(COUNTS >= 0).repeat(COUNTS.ravel(), 0), columns=["map", "ref"])
SIZES = xr.DataArray([18000, 13500, 288000, 580500], {"map": range(4)}, attrs={"units": "ha"})
PLAIN = xa.assess(SAMPLE, pred="map", obs="ref").classes()
SURVEY = PLAIN.weighted(xa.stratified_weights(SAMPLE["map"], SIZES))


def test_the_published_areas():
    found = SURVEY.bootstrap(strata="map").area()
    estimate, se, low, high = (
        found.sel(stat=s).values for s in ("estimate", "se", "lower", "upper")
    )
    assert_allclose(estimate, [21158, 11686, 285770, 581386], atol=0.5)
    assert_allclose(1.96 * se, [6158, 3756, 15510, 16282], atol=1)
    assert_allclose([estimate - low, high - estimate], [1.96 * se] * 2, rtol=1e-4)
    assert found.units == "ha"


def test_the_published_shares():
    found = SURVEY.confusion(normalize=True).transpose("predicted", "observed")
    assert_allclose(found[0], [0.0176, 0, 0.0013, 0.0011], atol=5e-5)
    assert found.sum() == pytest.approx(1)


def test_the_area_in_a_part_of_the_map_allows_for_that_part_s_size():
    table = SAMPLE.assign(east=np.random.default_rng(0).random(len(SAMPLE)) < 0.5)
    counted = ((table.ref == 2) & table.east).groupby(table["map"])
    expected = np.sqrt((SIZES.values**2 * counted.var() / counted.size()).sum())
    weights = xa.stratified_weights(table["map"], SIZES)
    grouped = xa.assess(table, pred="map", obs="ref").groupby("east")
    masked = xa.assess(table.assign(part=table["map"].where(table.east)), pred="part", obs="ref")
    for a in (grouped, masked):
        found = a.classes().weighted(weights).bootstrap(strata="map").area()
        assert found.sel(label=2, stat="se").values.ravel()[-1] == pytest.approx(expected)


def test_an_area_needs_weights():
    with pytest.raises(xa.InputError, match="stratified_weights"):
        PLAIN.area()


@pytest.mark.parametrize("k", [1, 8])
def test_morans_i_is_that_of_the_weight_matrix(k):
    rng = np.random.default_rng(k)
    table = pd.DataFrame(rng.uniform(0, 1e4, (80, 3)), columns=["x", "y", "obs"])
    table["pred"] = table.obs + np.sin(table.x / 2e3) + rng.normal(0, 0.5, 80)
    ranks = cdist(table[["x", "y"]], table[["x", "y"]]).argsort(axis=1).argsort(axis=1)
    w, e = (ranks >= 1) & (ranks <= k), (table.pred - table.obs).values
    z = e - e.mean()
    expected = len(z) / w.sum() * (z @ w @ z) / (z @ z)
    assert xa.assess(table).morans_i(neighbours=k) == pytest.approx(expected)
