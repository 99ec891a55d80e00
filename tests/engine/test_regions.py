"""Regions against masked means by xarray."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from forecast_data import (
    DIMS,
    LAND,
    MASKS,
    MODELS,
    OBS,
    REGIONS,
    SPACE,
    TRUTH,
    assert_same,
    regional_mean,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import xassess as xa

PRED, ERROR = MODELS["new"].u, MODELS["new"].u - TRUTH.u
A = xa.assess(PRED, obs=OBS.u, init="time")


@pytest.mark.parametrize(
    "regions", [REGIONS, MASKS, MASKS.rename(latitude="lat").astype(int).chunk(2)]
)
@pytest.mark.parametrize("chunks", [None, {"time": 7}, {"latitude": 2, "longitude": 5}])
def test_boxes_and_masks_keep_cell_areas(regions, chunks):
    a = xa.assess(PRED.chunk(chunks) if chunks else PRED, obs=OBS.u, init="time").regions(regions)
    assert_same(a.mse(DIMS), regional_mean(ERROR**2))
    assert_same(a.bias(SPACE), regional_mean(ERROR, SPACE))
    assert a.bias().region.values.tolist() == list(REGIONS)


@pytest.mark.parametrize("score", ["kge", "max_error", "spearman_r", "willmott_d", "count"])
def test_every_kind_of_score_is_that_of_the_region_alone(score):
    found = getattr(A.regions(REGIONS).groupby("time.month"), score)()
    for name in REGIONS:
        inside = PRED.where(MASKS.sel(region=name, drop=True))
        alone = xa.assess(inside, obs=OBS.u, init="time").groupby("time.month")
        assert_same(found.sel(region=name), getattr(alone, score)())


@pytest.mark.parametrize("dim", [DIMS, SPACE])
def test_intervals_are_those_of_the_region_alone(dim):
    found = A.regions(REGIONS).bootstrap(50).rmse(dim)
    for name, mask in zip(REGIONS, MASKS, strict=True):
        alone = A.groupby(mask.where(mask).drop_vars("region").rename("inside")).bootstrap(50)
        assert_same(found.sel(region=name), alone.rmse(dim).squeeze("inside"), rtol=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 9), st.floats(0.05, 0.95))
def test_any_overlap(seed, n, share):
    masks = xr.DataArray(np.random.default_rng(seed).random((n, 6, 8)) < share, dims=MASKS.dims)
    masks[0, 0, 0] = True
    expected = ERROR.weighted(masks * xa.area_weights(LAND)).mean(DIMS)
    assert_same(A.regions(masks.assign_coords(LAND.coords)).bias(DIMS), expected)


def test_an_infinite_error_stays_in_its_regions():
    pred = PRED.where(PRED.latitude > -70, np.inf)
    rmse = xa.assess(pred, obs=OBS.u, init="time").regions(REGIONS).rmse(...)
    assert np.isinf(rmse.sel(region="globe")) and np.isfinite(rmse.sel(region="north"))


def test_polygons_in_any_crs_and_across_the_date_line():
    shapes = {"west": shapely.box(-100, 0, 10, 50), "pacific": shapely.box(170, -20, 230, 20)}
    masks = {
        "west": LAND.latitude.isin([15, 45]) & LAND.longitude.isin([270, 315, 0]),
        "pacific": LAND.latitude.isin([15, -15]) & LAND.longitude.isin([180, 225]),
    }
    expected = A.regions(masks).rmse()
    assert_same(A.regions(shapes).rmse(), expected)
    table = gpd.GeoDataFrame(geometry=[shapes["west"]], index=["west"], crs=4326).to_crs(3857)
    assert_same(A.regions(table).rmse(), expected.sel(region=["west"]))


def test_a_centre_on_a_shared_edge_counts_once():
    halves = {"west": shapely.box(-180, -90, 0, 90), "east": shapely.box(0, -90, 180, 90)}
    assert A.regions(halves).count(...).sum() == A.count(...)


def test_boxes_of_stations_and_of_rounded_labels():
    lat = np.array([0.1, 0.7, 5], "f4")
    table = pd.DataFrame({"lat": lat, "lon": [-10, 350, 20], "obs": 0.0, "pred": [1, 3, 8]})
    boxes = {
        "low": {"lat": slice(0.1, 0.7)},
        "west": {"lon": slice(340, 0)},
        "none": {"lat": slice(50, 60)},
    }
    np.testing.assert_array_equal(xa.assess(table).regions(boxes).bias(), [2, 2, np.nan])


@pytest.mark.parametrize(
    ("regions", "advice"),
    [
        (LAND, "Name a single mask"),
        ({"land": LAND * 0.7}, "land > 0.5"),
        ({"north": {"lat": (20, 90)}}, r"slice\(20, 90\)"),
        ({"east": {"lon": slice(20, None)}}, "both limits"),
        ({"north": [20, 90]}, "A box is written"),
        ({"pole": {"lat": slice(89, 90)}}, "holds any of the data"),
        ([LAND], "takes a dict"),
        ({}, "1 to 100,000"),
    ],
)
def test_refusals(regions, advice):
    with pytest.raises(xa.InputError, match=advice):
        A.regions(regions)


def test_a_polygon_holds_the_same_cells_in_float32():
    coords = {"lat": np.arange(350, 360) / 10, "lon": np.arange(3500, 3510) / 10}
    grid = xr.DataArray(np.ones((10, 10)), {k: v.astype("f4") for k, v in coords.items()})
    box = {"box": shapely.box(-9.9, 35.1, -9.6, 35.4)}
    assert xa.assess(grid, obs=grid).regions(box).count() == 9


def test_clouds_of_overlapping_regions_are_those_of_each_alone(figures):
    coords = {"lat": np.arange(-75.0, 90, 30), "lon": np.arange(0.0, 360, 45)}
    obs = xr.DataArray(np.random.default_rng(0).normal(size=(6, 8)), coords)
    regions = {"globe": {}, "north": {"lat": slice(20, 90)}}
    drawn = np.ravel(xa.assess(2 * obs, obs=obs).regions(regions).plot.scatter().axs)
    found = [np.sort(c.get_offsets()[:, 0]) for ax in drawn for c in ax.collections]
    for points, expected in zip(found, [obs, obs.sel(lat=slice(20, 90))], strict=True):
        np.testing.assert_allclose(points, np.sort(expected, axis=None))
