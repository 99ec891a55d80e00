"""Distance matching, applicability, Thiessen areas and variograms, against R and brute force.

R's values are from CAST 1.1.0, gstat 2.1 and sf 1.0-9.
"""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from scipy.stats import wasserstein_distance

import xassess as xa

SQUARE = shapely.box(0, 0, 1000, 1000)


@pytest.fixture
def r(shared):
    return json.loads(shared("spatial.json").read_text())


@pytest.fixture
def read(shared):
    return lambda name: pd.read_csv(shared(f"{name}.csv"))


def clustered(seed=0, n=60):
    rng = np.random.default_rng(seed)
    places = rng.uniform(100, 900, (6, 2))[np.arange(n) % 6] + rng.normal(0, 25, (n, 2))
    return pd.DataFrame(places, columns=["x", "y"])


def test_nndm_excludes_what_r_does(r, read):
    expected, grid = r["nndm_meuse"]["outputs"], read("meuse_grid")
    folds = xa.NNDM(grid).split(read("meuse"))
    unused = [(np.flatnonzero(own) + 1).tolist() for own in (~folds.train & ~folds.test).values]
    assert unused == [sorted(own) for own in expected["exclude_1based"]]
    found = folds.distances(grid)
    np.testing.assert_allclose(found.cv, expected["Gjstar"])
    assert float(found.w) == pytest.approx(expected["W"])


@pytest.mark.parametrize("case", ["knndm_landslides", "knndm_chile_lonlat", "knndm_4000"])
def test_knndm_matches_as_well_as_r(case, r, shared):
    given, expected = r[case]["input"], r[case]["outputs"]
    points, area = (pd.read_csv(shared(given[key].split("/")[1])) for key in ("train", "pred"))
    points = points[points.Country == "Chile"] if "chile" in case else points
    folds = xa.KNNDM(r[case]["parameters"]["k"], area).split(points)
    assert float(folds.distances(area).w) <= 1.02 * expected["W"]
    if "fold_1based" in expected:
        theirs = xa.Groups("r").split(points.assign(r=expected["fold_1based"])).distances(area)
        np.testing.assert_allclose(theirs.cv, expected["Gjstar"], 1e-6)
        assert float(theirs.w) == pytest.approx(expected["W"], 1e-6)


def test_knndm_is_random_only_for_samples_that_cover_the_area(monkeypatch):
    even = pd.DataFrame(np.random.default_rng(0).uniform(0, 1000, (99, 2)), columns=["x", "y"])
    assert "random folds" in repr(xa.KNNDM(3, SQUARE).split(even))
    monkeypatch.setattr("xassess.folds.matched._MAX_IN_TREE", 50)
    points = pd.concat([clustered()] * 2, ignore_index=True)
    folds = xa.KNNDM(3, SQUARE).split(points)
    np.testing.assert_array_equal(folds.labels[:60], folds.labels[60:])
    assert folds.distances(SQUARE).w < xa.KFold(3).split(points).distances(SQUARE).w / 2


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([xa.KFold(3), xa.LeaveOneOut(60), xa.OutOfBag(1)]))
def test_distances_equal_brute_force(seed, recipe):
    points, area = clustered(seed), clustered(seed + 1, 40)
    folds = recipe.split(points)
    found, between = folds.distances(area), cdist(points, points)
    cv = np.full(60, np.nan)
    for train, test in folds.to_sklearn():
        cv[test] = between[np.ix_(test, train)].min(axis=1)
    target = cdist(area, points).min(axis=1)
    np.testing.assert_allclose(found.cv, cv)
    np.testing.assert_allclose(found.loo, np.sort(between)[:, 1])
    np.testing.assert_allclose(found.target, target)
    assert float(found.w) == pytest.approx(wasserstein_distance(cv[cv > 0], target))


def test_masks_rasters_and_polygons_are_the_same_area():
    points, centres = clustered(), np.arange(2.5, 1000, 5)
    raster = xr.DataArray(np.full((200, 200), 7.0), {"y": centres, "x": centres})
    raster, half = raster.where(raster.x < 500), shapely.box(0, 0, 500, 1000)
    folds, exact = xa.KFold().split(points), xa.thiessen_weights(points, half)
    for area in (raster, raster.notnull(), raster.chunk(50).to_dataset(name="z")):
        assert float(folds.distances(area).w) == pytest.approx(float(folds.distances(half).w), 0.02)
        np.testing.assert_allclose(xa.thiessen_weights(points, area) * 25, exact, 0.02, 200)
    for area, message in [
        (raster.notnull().astype(int), "area == 1"),
        (shapely.box(5, -9, 6, -8), "degrees"),
        (pd.DataFrame({"lon": [5.0], "lat": [50.0]}), "same kind"),
        ("area.shp", "Open a file"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            folds.distances(area)


def test_thiessen_areas_equal_r(r, read, shared):
    outline, meuse = json.loads(shared("meuse_area.geojson").read_text()), read("meuse")
    expected = np.array(r["thiessen_meuse"]["outputs"]["area_m2"])
    np.testing.assert_allclose(xa.thiessen_weights(meuse, outline), expected, 1e-6)
    twice = xa.thiessen_weights(pd.concat([meuse, meuse[:1]], ignore_index=True), outline)
    np.testing.assert_allclose(twice[[0, -1]], expected[0] / 2, 1e-6)


def test_thiessen_areas_on_the_sphere():
    points = pd.DataFrame({"lon": [0.0, 0], "lat": [90.0, -30]})
    cap = xa.thiessen_weights(points, shapely.box(-180, -90, 180, 90))
    np.testing.assert_allclose(cap, 2 * np.pi * 6_371_010.0**2, 2e-3)


def test_the_variogram_equals_gstat_and_sizes_blocks(r, read):
    expected, meuse = r["variogram_meuse"]["outputs"], read("meuse").eval("z = log(zinc)")
    found = xa.variogram(meuse, "z")
    for ours, theirs in [("pairs", "np"), ("distance", "dist"), ("semivariance", "gamma")]:
        np.testing.assert_allclose(found[ours], expected["empirical"][theirs])
    for shape, name in [("spherical", "Sph"), ("exponential", "Exp")]:
        fit = [found[key].sel(shape=shape) for key in ("nugget", "partial_sill", "range")]
        np.testing.assert_allclose(fit, list(expected["fits"][name].values())[:3], 2e-3, 1e-4)
    assert "of 897" in repr(xa.SpaceBlocks(size="auto").split(meuse, "z"))
    with pytest.raises(xa.InputError, match="variable="):
        xa.SpaceBlocks(size="auto").split(meuse)
    with pytest.raises(xa.InputError, match="level off"):
        xa.SpaceBlocks(size="auto", variable="y").split(meuse)


@pytest.mark.parametrize("case", ["no_folds", "cyclic5"])
def test_applicability_equals_r(case, r, read):
    expected = r["applicability_meuse"]["outputs"][case]
    meuse = read("meuse").assign(part=np.arange(155) % 5)
    folds = xa.Groups("part") if case == "cyclic5" else None
    found = xa.applicability(meuse, read("meuse_grid"), features=["x", "y", "dist"], folds=folds)
    np.testing.assert_allclose(found.dissimilarity, expected["DI"], atol=1e-8)
    assert float(found.threshold) == pytest.approx(expected["threshold"])
    assert found.inside.sum() == expected["n_inside"]


def test_applicability_is_lazy_with_weights_classes_and_gaps(no_compute, tmp_path):
    rng = np.random.default_rng(0)
    train = pd.DataFrame({"a": rng.normal(size=300), "soil": rng.choice(["p", "q"], 300)})
    a = rng.normal(size=(4, 3))
    a[0, 0] = np.nan
    new = xr.Dataset({"a": (("j", "i"), a), "soil": ("i", ["p", "q", "new"])})
    with no_compute():
        found = xa.applicability(train, new.chunk(2), features=["a", "soil"], weights={"a": 3})
    known = np.c_[train.a, train.soil == "p", train.soil == "q"]
    asked = np.c_[a.ravel(), np.tile(np.eye(3)[:, :2], (4, 1))]
    scale = [3, 1, 1] / known.std(axis=0, ddof=1)
    expected = cdist(asked * scale, known * scale).min(axis=1) / pdist(known * scale).mean()
    np.testing.assert_allclose(found.dissimilarity.values.ravel(), expected)
    assert not found.inside[0, 0]
    assert not found.inside[:, 2].any()
    found.to_netcdf(tmp_path / "inside.nc")
