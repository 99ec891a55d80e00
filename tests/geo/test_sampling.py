import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same

import xassess as xa


def points(lon, lat):
    return xr.Dataset(
        coords={"lon": ("site", np.asarray(lon, float)), "lat": ("site", np.asarray(lat, float))}
    )


def field(lon, lat):
    coords = {"time": [0, 1, 2], "lat": lat, "lon": lon}
    return xr.DataArray(
        np.random.default_rng(0).normal(size=(3, len(lat), len(lon))), coords, name="t"
    )


@pytest.mark.parametrize("chunks", [None, {"time": 2, "lat": 4, "lon": 7}])
@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_a_global_grid_matches_xarray_across_the_date_line(chunks, method):
    grid = field(np.arange(0, 360, 10.0), np.arange(80, -81, -10.0))
    rng = np.random.default_rng(1)
    at = points(rng.uniform(-180, 180, 300), rng.uniform(-80, 80, 300))
    closed = xr.concat([grid, grid[..., :1].assign_coords(lon=[360.0])], "lon").sortby("lat")
    expected = closed.interp(lon=at.lon % 360, lat=at.lat, method=method)
    result = xa.sample(grid.chunk(chunks) if chunks else grid, at=at, method=method)
    assert_same(result, expected)
    assert result.points_outside == 0


@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_points_off_the_grid_are_missing_and_counted(method):
    grid = field([0.0, 1, 2, 358, 359], [10.0, 11, 12])
    at = pd.DataFrame(
        {"Longitude": [-0.6, 2.4, 2.6, 180, 1, np.nan], "Latitude": [11, 11, 11, 11, 13, 11]}
    )
    result = xa.sample(grid.to_dataset(), at=at, method=method).t[0]
    on_grid = [True, method == "nearest", False, False, False, False]
    assert result.notnull().values.tolist() == on_grid
    assert result.points_outside == on_grid.count(False)


def test_a_gap_spreads_only_where_it_has_weight():
    grid = field([0.0, 1, 2], [0.0, 1])
    grid[:, :, 2] = np.nan
    result = xa.sample(grid, at=points([1, 1.5], [0.5, 0.5]), method="linear")
    np.testing.assert_allclose(result[:, 0], grid[:, :, 1].mean("lat"))
    assert result[:, 1].isnull().all()


def test_only_the_chunks_needed_are_read():
    read = []

    def spy(block, block_id=None):
        read.append(block_id)
        return block

    grid = field(np.arange(40.0), np.arange(40.0)).chunk(lat=10, lon=10)
    grid.data = grid.data.map_blocks(spy, meta=grid.data)
    xa.sample(grid, at=points([15, 16, 35, 99], [25, 26, 35, 0]), method="linear").compute()
    assert sorted(read) == [(0, 2, 1), (0, 3, 3)]


def test_a_curvilinear_grid_across_the_date_line():
    def place(i, j):
        return (170 + j + 0.3 * i + 180) % 360 - 180, 40 + i - 0.2 * j

    i, j = np.mgrid[:12, :20].astype(float)
    coords = {name: (("y", "x"), c) for name, c in zip(("lon", "lat"), place(i, j), strict=True)}
    grid = xr.DataArray(100 * i + j, coords, ("y", "x"))
    rng = np.random.default_rng(0)
    i, j = rng.uniform(0, 11, 200), rng.uniform(0, 19, 200)
    np.testing.assert_allclose(
        xa.sample(grid, at=points(*place(i, j)), method="linear"), 100 * i + j, atol=0.5
    )
    i, j = np.array([3.1, -0.4, -0.6, 5, 5]), np.array([9.9, 2, 2, 19.7, 200])
    np.testing.assert_array_equal(
        xa.sample(grid.chunk(5), at=points(*place(i, j))), [310, 2, *[np.nan] * 3]
    )


@pytest.mark.parametrize("chunked", [False, True])
def test_another_grid_is_read_at_the_observed_cells(chunked):
    pred, obs = (
        field(np.arange(0, 20, 2.0), np.arange(0, 12, 2.0)),
        field(np.arange(3.0, 25), np.arange(1.0, 8)),
    )
    given = (pred.chunk(lon=4) if chunked else pred).rename(lat="latitude")
    with pytest.raises(xa.InputError, match="interp="):
        given.assess(obs=obs)
    a = given.assess(obs=obs, interp="linear")
    assert_same(a.bias("time"), (pred.interp_like(obs) - obs).mean("time"))
    assert "42 of 154 places are off its grid" in repr(a)


def test_one_station_with_scalar_coordinates():
    grid = field([0.0, 1, 2], [0.0, 1])
    with pytest.raises(xa.InputError, match="at points.*interp="):
        grid.assess(obs=grid[:, 1, 2])
    assert grid.assess(obs=grid[:, 1, 2] - 1, interp="nearest").bias() == pytest.approx(1)


def test_classes_keep_their_type_and_refuse_linear():
    grid = (field([0.0, 1], [0.0, 1]) > 0).astype("u1").assign_attrs(flag_values=[0, 1])
    assert xa.sample(grid, at=points([1], [1])).dtype == "u1"
    with pytest.raises(xa.InputError, match="nearest"):
        xa.sample(grid, at=points([1], [1]), method="linear")


def test_degrees_against_a_projected_grid_are_refused():
    with pytest.raises(xa.InputError, match="State the CRS"):
        xa.sample(field([0.0, 1], [0.0, 1]).rename(lon="x", lat="y"), at=points([1], [1]))
