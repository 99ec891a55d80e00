import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from xassess.errors import InputError
from xassess.folds import SpaceBlocks
from xassess.geo.distance import Points


def points(**columns):
    return xr.Dataset({name: ("point", np.asarray(values)) for name, values in columns.items()})


def haversine_km(lon, lat):
    lon, lat = np.radians(np.ravel(lon)), np.radians(np.ravel(lat))
    across = np.cos(lat[:, None]) * np.cos(lat) * np.sin((lon[:, None] - lon) / 2) ** 2
    half = np.sin((lat[:, None] - lat) / 2) ** 2 + across
    return 2 * 6371.010 * np.arcsin(np.sqrt(np.minimum(half, 1)))


def assert_buffer_is_exact(folds, close):
    tests, trains = (mask.values.reshape(len(folds), -1) for mask in (folds.test, folds.train))
    for test, train in zip(tests, trains, strict=True):
        assert test.any()
        np.testing.assert_array_equal(train, ~close[:, test].any(axis=1))


@pytest.fixture
def meuse(shared):
    return pd.read_csv(shared("meuse.csv")).to_xarray()


def test_nearest_distances_follow_great_circles():
    lon, lat = np.random.default_rng(0).uniform([-180, -90], [360, 90], (60, 2)).T
    places = Points.at(lon, lat, geographic=True)
    distance, position = places[:3].nearest(places[3:])
    expected = haversine_km(lon, lat)[3:, :3]
    np.testing.assert_allclose(distance, 1000 * expected.min(axis=1))
    np.testing.assert_array_equal(position, expected.argmin(axis=1))


@given(
    st.integers(0, 99),
    st.sampled_from([0, 100, 180]),
    st.sampled_from([-90, -30, 0, 70]),
    st.sampled_from([4, None]),
    st.integers(1, 150),
)
def test_buffer_is_exact_anywhere_on_the_sphere(seed, meridian, south, n_folds, km):
    lon, lat = np.random.default_rng(seed).uniform([-25, 0], [25, 20], (150, 2)).T
    lon, lat = (lon + meridian + 180) % 360 - 180, lat + south
    folds = SpaceBlocks(n_folds, "400 km", f"{km} km").split(points(lon=lon, lat=lat))
    assert_buffer_is_exact(folds, haversine_km(lon, lat) <= km)
    assert (folds.test.sum("fold") == 1).all()


@pytest.mark.parametrize("n_folds", [5, None])
def test_buffer_is_exact_on_projected_points(meuse, n_folds):
    xy = np.c_[meuse.x, meuse.y]
    folds = SpaceBlocks(n_folds, "0.5 km", "200 m").split(meuse)
    assert_buffer_is_exact(folds, cdist(xy, xy) <= 200)
    xr.testing.assert_identical(folds.train, SpaceBlocks(n_folds, 500, 200).split(meuse).train)
    assert "taken as metres" in repr(folds)


def test_a_neighbour_at_exactly_the_buffer_is_left_out():
    grid = xr.Dataset(coords={"y": 700 + np.arange(12) * 0.1, "x": np.arange(12) * 0.1})
    whole = np.indices((12, 12)).reshape(2, -1).T
    assert_buffer_is_exact(SpaceBlocks(3, 0.4, 0.1).split(grid), cdist(whole, whole) <= 1)


@pytest.mark.parametrize(
    "name", ["med_tas_era5.nc", "FOSI.SST.eastern_pacific.nc"], ids=["rectilinear", "curvilinear"]
)
def test_real_grids_have_even_folds_and_exact_buffers(shared, name):
    with xr.open_dataset(shared(name)) as ds:
        lat, lon = xr.broadcast(*((ds.lat, ds.lon) if "lat" in ds else (ds.TLAT, ds.TLONG)))
        folds = SpaceBlocks(4, "400 km", "120 km").split(ds)
        (data,) = ds.data_vars.values()
        valid = data.notnull().any(set(data.dims) - set(lat.dims))
    assert_buffer_is_exact(folds, haversine_km(lon, lat) <= 120)
    sizes = (folds.test & valid).sum(lat.dims)
    assert sizes.sum() == valid.sum()
    assert sizes.max() < 1.1 * sizes.min()


@pytest.mark.parametrize("size", [None, 10, "900 km"])
def test_blocks_do_not_depend_on_the_longitude_convention(shared, size):
    with xr.open_dataset(shared("med_tas_era5.nc")) as ds:
        signed = ds.assign_coords(lon=(ds.lon + 180) % 360 - 180).sortby(["lon", "lat"])
        ours, theirs = (SpaceBlocks(4, size).split(data).labels for data in (ds, signed))
    assert set(np.unique(ours)) == {0, 1, 2, 3}
    theirs = theirs.assign_coords(lon=theirs.lon % 360).reindex_like(ours)
    np.testing.assert_array_equal(ours, theirs)


def test_a_size_in_km_holds_at_every_latitude():
    rng = np.random.default_rng(0)
    lon, lat = rng.uniform(-180, 180, 60_000), np.degrees(np.arcsin(rng.uniform(-1, 1, 60_000)))
    block = SpaceBlocks(None, "2000 km").split(points(lon=lon, lat=lat)).labels.values
    expected = 60_000 * 2000**2 / (4 * np.pi * 6371**2)
    # The two outer rows overhang the poles.
    inner = (pd.Series(abs(lat)).groupby(block).max() < 80).to_numpy() | (np.bincount(block) > 300)
    np.testing.assert_allclose(np.bincount(block)[inner], expected, rtol=0.25)
    for own in range(block.max() + 1):
        assert haversine_km(lon[block == own][:80], lat[block == own][:80]).max() < 2 * 2000


def test_one_place_is_in_one_fold_however_it_is_written():
    grid = xr.Dataset(coords={"lat": np.arange(-90, 91, 10), "lon": np.arange(-180, 181, 10)})
    for size in ("1500 km", 25):
        labels = SpaceBlocks(5, size).split(grid).labels
        np.testing.assert_array_equal(labels.sel(lon=-180), labels.sel(lon=180))
        assert (labels.sel(lat=[-90, 90]).std("lon") == 0).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cells_have_the_size_asked_for_and_share_the_overhang(dtype):
    grid = xr.Dataset(coords={"y": [0.0], "x": (40 + np.arange(14) * 0.1).astype(dtype)})
    assert SpaceBlocks(None, 0.4).split(grid).test.sum(["x", "y"]).values.tolist() == [3, 4, 4, 3]
    on_edges = SpaceBlocks(None, 0.2).split(grid.isel(x=slice(13)))
    assert on_edges.test.sum(["x", "y"]).values.tolist() == [1] + [2] * 6


def test_patterns():
    grid = xr.Dataset(coords={"y": np.arange(8), "x": np.arange(8)})
    row, column = np.indices((8, 8)) // 2
    board = SpaceBlocks(2, 2, assign="checkerboard").split(grid)
    np.testing.assert_array_equal(board.labels, (row + column) % 2)
    in_turn = SpaceBlocks(3, 2, assign="systematic").split(grid)
    np.testing.assert_array_equal(in_turn.labels, (4 * row + column) % 3)
    with pytest.raises(InputError, match="empty"):
        SpaceBlocks(2, 1, assign="checkerboard").split(points(x=[0, 1], y=[0, 1]))


def test_folds_are_balanced_in_samples_with_values_not_in_rows():
    x, y = np.random.default_rng(0).uniform(0, 100, (2, 5000))
    table = points(x=x, y=y, ph=np.where(x + y < 70, 1.0, np.nan))
    for size in (1, 8):
        folds = SpaceBlocks(5, size).split(table)
        sizes = (folds.test & table.ph.notnull()).sum("point")
        assert sizes.max() < 1.05 * sizes.min()
        assert (folds.labels.values[x + y > 90] == -1).all()


def test_samples_without_coordinates_are_never_used(meuse):
    meuse["x"] = meuse.x.where(meuse.index != 7)
    folds = SpaceBlocks(3, 500, 100).split(meuse)
    assert not (folds.test | folds.train).sel(index=7).any()
    rest = SpaceBlocks(3, 500, 100).split(meuse.drop_sel(index=7))
    xr.testing.assert_identical(folds.train.drop_sel(index=7), rest.train)


def test_station_series_split_along_stations_only(shared):
    with xr.open_dataset(shared("cookfarm.nc"), chunks={}) as ds:
        folds = SpaceBlocks().split(ds)
    assert folds.test.dims == ("fold", "station")
    assert np.ptp(folds.test.sum("station").values) <= 2


def test_the_default_size_copes_with_lines_and_clusters():
    line = points(x=np.arange(50.0), y=np.zeros(50))
    clusters = points(x=np.r_[np.arange(10), 9000 + np.arange(10)], y=np.repeat([0, 9000], 10))
    for data in (line, clusters):
        assert SpaceBlocks(5).split(data).test.any("point").all()


def test_lengths_follow_stated_units_and_the_crs(meuse):
    pyproj = pytest.importorskip("pyproj")
    expected = SpaceBlocks(4, 700, 150).split(meuse).train
    km = meuse.assign({name: (meuse[name] / 1000).assign_attrs(units="km") for name in "xy"})
    feet = meuse.assign({name: meuse[name] * 3937 / 1200 for name in "xy"})
    feet["crs"] = ((), 0, pyproj.CRS(2263).to_cf())
    for data in (km, feet):
        xr.testing.assert_equal(SpaceBlocks(4, "700 m", "150 m").split(data).train, expected)


def test_longitude_and_latitude_win_over_columns_that_are_just_called_x_and_y(shared):
    plots = pd.read_csv(shared("splot_points.csv")).to_xarray()
    recipe = SpaceBlocks(5, "500 km")
    expected = recipe.split(plots).labels
    assert recipe.split(plots.assign(x=plots.index, y=plots.index)).labels.equals(expected)
    radians = {
        name: np.radians(plots[name]).assign_attrs(units="radian") for name in ("lon", "lat")
    }
    assert recipe.split(plots.assign(radians)).labels.equals(expected)


def test_a_tiny_size_costs_no_memory(meuse):
    assert len(SpaceBlocks(None, "1 mm").split(meuse)) == 155


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "positive"),
        ({"size": "200"}, "200 km"),
        ({"size": "3 kg"}, "200 km"),
        ({"buffer": -1}, "positive"),
        ({"size": np.nan}, "positive"),
        ({"size": 1e-300}, "units"),
        ({"size": 1e5}, "smaller size"),
        ({"buffer": "50 km"}, "smaller buffer"),
        ({"x": "x"}, "both"),
        ({"x": "x", "y": "landuse"}, "numbers"),
        ({"n_folds": None, "repeats": 2}, "same folds"),
    ],
)
def test_bad_recipes_name_the_fix(meuse, options, message):
    with pytest.raises(InputError, match=message):
        SpaceBlocks(**options).split(meuse)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (points(a=[1, 2]), "x= and y="),
        (points(x=[5, 9], y=[45, 50]), "could be degrees"),
        (points(lon=[5, 9], lat=[45, 120]), "no latitude"),
        (points(lon=[5, 9], lat=[np.nan] * 2), "has both"),
    ],
)
def test_bad_coordinates_name_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        SpaceBlocks(2, "1 km").split(data)
