"""Each fix that a refusal names gives the right number: grids, points, levels and areas."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from test_advice_pairing import OBS, O, P, assert_errors, noise, refused

import xassess as xa

G = noise(3, 4, seed=1)
GRID = xr.DataArray(G, {"lat": [45.0, 46, 47], "lon": [7.0, 8, 9, 10]}, name="t")
POINTS = pd.DataFrame({"lon": [8.0, 10], "lat": [45.0, 47], "t": O[:2]})
AT_POINTS = G[[0, 2], [1, 3]]
UTM = xr.DataArray(G, {"y": 5e6 + np.arange(3) * 1e3, "x": 5e5 + np.arange(4) * 1e3}, name="t")
UTM_POINTS = pd.DataFrame({"x": UTM.x.values[[1, 3]], "y": UTM.y.values[[0, 2]], "t": O[:2]})
LON, LAT = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(
    UTM_POINTS.x, UTM_POINTS.y
)


def curvilinear(grid):
    """The same grid with 2-D coordinates."""
    coords = {dim: (("j", "i"), grid[dim].broadcast_like(grid).values) for dim in grid.dims}
    return xr.DataArray(grid.values, coords, ("j", "i"))


def a_quarter_cell_east(grid):
    x = grid[grid.dims[1]].values
    return grid[:, :3].copy(data=noise(3, 3)).assign_coords({grid.dims[1]: x[:3] + np.diff(x) / 4})


EAST = a_quarter_cell_east(GRID)


@pytest.mark.parametrize(
    ("pred", "obs", "phrase"),
    [
        (GRID, EAST, "different grids"),
        (GRID, curvilinear(EAST), "another grid"),
        (curvilinear(UTM), curvilinear(a_quarter_cell_east(UTM)), "different places"),
    ],
)
def test_another_grid(pred, obs, phrase):
    with refused(f"{phrase}.*interp='nearest' or 'linear'"):
        xa.assess(pred, obs=obs)
    for interp, read in [("nearest", G[:, :3]), ("linear", 0.75 * G[:, :3] + 0.25 * G[:, 1:])]:
        errors = xa.assess(pred, obs=obs, interp=interp).bias([])
        np.testing.assert_allclose(errors, read - obs.values)


def test_weights_on_another_grid():
    a = xa.assess(EAST, obs=0 * EAST)
    with refused("with xa.sample"):
        a.weighted(GRID)
    assert a.weighted(xa.sample(GRID, EAST)).bias() == pytest.approx(
        np.average(EAST, weights=G[:, :3])
    )


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_grids_in_two_systems():
    # The southern zone is the northern one with 10,000 km added to y.
    pred = UTM.rio.write_crs(32632)
    obs = UTM.copy(data=noise(3, 4)).assign_coords(y=UTM.y + 1e7).rio.write_crs(32732)
    with refused("interp='nearest' or 'linear'.*reproject_match"):
        xa.assess(pred, obs=obs)
    for interp in ("nearest", "linear"):
        assert_errors(xa.assess(pred, obs=obs, interp=interp), G - obs.values)
    assert_errors(xa.assess(pred.rio.reproject_match(obs), obs=obs), G - obs.values)


def test_a_crs_that_cannot_be_read():
    obs = (0 * UTM).assign_attrs(crs="EPSG:32632")
    with refused("correct it, or drop it"):
        xa.assess(UTM.assign_attrs(crs="UTM 32"), obs=obs)
    assert_errors(xa.assess(UTM.assign_attrs(crs="EPSG:32632"), obs=obs), G)
    assert_errors(xa.assess(UTM, obs=obs), G)


def test_chunked_coordinates_in_another_order():
    obs = curvilinear(0 * GRID)
    pred = curvilinear(GRID)[::-1].chunk()
    with refused(r"load\(\) those coordinates"):
        xa.assess(pred, obs=obs).bias().compute()
    pred = pred.assign_coords(lat=pred.lat.load(), lon=pred.lon.load())
    np.testing.assert_allclose(xa.assess(pred, obs=obs).bias([]), G)


def test_points_at_other_places():
    pred = POINTS.assign(t=P[:2], lon=POINTS.lon + 0.1)
    with refused("Label the points with ids, or drop one side's coordinates"):
        xa.assess(pred, obs=POINTS)
    named = pred.assign(station=["a", "b"])[::-1].reset_index(drop=True)
    assert_errors(xa.assess(named, obs=POINTS.assign(station=["a", "b"])), P[:2] - O[:2])
    assert_errors(xa.assess(pred.drop(columns=["lon", "lat"]), obs=POINTS), P[:2] - O[:2])


def test_points_that_share_a_place():
    obs = pd.DataFrame({"lon": [8.0, 8, 9], "lat": 45.0, "t": O[:3]})
    pred = obs.assign(t=P[:3])[::-1].reset_index(drop=True)
    with refused("share a location"):
        xa.assess(pred, obs=obs)
    a = xa.assess(pred.assign(id=list("cba")), obs=obs.assign(id=list("abc")))
    assert_errors(a, P[:3] - O[:3])


def test_healpix_grids_of_two_levels():
    def healpix(values, level):
        crs = ((), 0, {"grid_mapping_name": "healpix", "refinement_level": level})
        return xr.DataArray(values, {"cell": range(len(values)), "crs": crs}, "cell")

    fine, coarse = noise(12, 4), noise(12, seed=1)
    with refused("one level and order"):
        xa.assess(healpix(fine.ravel(), 1), obs=healpix(coarse, 0))
    a = xa.assess(healpix(fine.mean(axis=1), 0), obs=healpix(coarse, 0))
    assert_errors(a, fine.mean(axis=1) - coarse)


def test_swapped_coordinates():
    swapped = POINTS.rename(columns={"lon": "lat", "lat": "lon"})
    with refused("not swapped"):
        xa.assess(GRID, obs=swapped, interp="nearest")
    assert_errors(xa.assess(GRID, obs=POINTS, interp="nearest"), AT_POINTS - O[:2])


def test_a_grid_without_known_coordinates():
    grid = GRID.rename(lat="north", lon="east")
    with refused("such as lon and lat, or x and y"):
        xa.sample(grid, POINTS)
    np.testing.assert_array_equal(
        xa.sample(grid.rename(north="lat", east="lon"), POINTS), AT_POINTS
    )


def test_points_without_the_coordinates_of_the_grid():
    unknown = UTM_POINTS.rename(columns={"x": "E", "y": "N"})
    in_degrees = pd.DataFrame({"lon": LON, "lat": LAT})
    for points in (unknown, in_degrees):
        with refused("State the CRS.*name their coordinates so"):
            xa.sample(UTM, points)
    named = unknown.rename(columns={"E": "x", "N": "y"})
    np.testing.assert_array_equal(xa.sample(UTM, named), AT_POINTS)
    np.testing.assert_array_equal(
        xa.sample(UTM.assign_attrs(crs="EPSG:32632"), in_degrees), AT_POINTS
    )


def test_coordinates_in_units_that_do_not_compare():
    def points(x, y, units):
        return xr.Dataset(coords={"x": ("p", x, {"units": units}), "y": ("p", y, {"units": units})})

    grid = UTM.assign_coords({dim: UTM[dim].assign_attrs(units="m") for dim in "xy"})
    in_km, in_degrees = UTM_POINTS[["x", "y"]].values.T / 1000, points(LON, LAT, "degrees")
    for at in (points(*in_km, "kg"), in_degrees):
        with refused(r"Correct their attrs\['units'\], or state each side's CRS"):
            xa.sample(grid, at)
    np.testing.assert_array_equal(xa.sample(grid, points(*in_km, "km")), AT_POINTS)
    read = xa.sample(grid.assign_attrs(crs="EPSG:32632"), in_degrees.assign_attrs(crs="EPSG:4326"))
    np.testing.assert_array_equal(read, AT_POINTS)


def test_a_dim_that_the_grid_and_the_points_both_have():
    grid, points = GRID + xr.DataArray([0, 1], dims="n"), POINTS.rename_axis("n").to_xarray()
    with refused("both have the dim 'n'"):
        xa.sample(grid, points)
    np.testing.assert_allclose(xa.sample(grid, points.rename(n="site")), [AT_POINTS, AT_POINTS + 1])


def test_events_are_read_at_the_nearest_cell():
    with refused("use 'nearest'"):
        xa.sample(GRID > 0.6, EAST, "linear")
    np.testing.assert_array_equal(xa.sample(GRID > 0.6, EAST, "nearest"), G[:, :3] > 0.6)


MOVIE = (xr.DataArray(np.arange(6.0), {"time": OBS.time}) + GRID).rename("t")


def test_points_whose_times_are_text():
    points = POINTS.assign(date=["02/01/2020", "04/01/2020"])
    with refused("Convert them, or drop the points'"):
        xa.sample(MOVIE, points)
    dated = points.assign(date=pd.to_datetime(points.date, format="%d/%m/%Y"))
    np.testing.assert_allclose(xa.sample(MOVIE, dated), AT_POINTS + np.r_[1, 3])
    at_all_times = xa.sample(MOVIE, points.drop(columns="date"))
    np.testing.assert_allclose(at_all_times, AT_POINTS + np.arange(6)[:, None])


def test_a_track_outside_the_selected_times():
    track = POINTS.assign(time=OBS.time.values[4:])
    with refused("no time in common"):
        xa.assess(MOVIE[:2], obs=track, interp="nearest")
    assert_errors(
        xa.assess(MOVIE[3:], obs=track, interp="nearest"), AT_POINTS + np.r_[4, 5] - O[:2]
    )


def test_a_track_against_a_forecast():
    leads = xr.DataArray([10.0, 20], {"lead": pd.to_timedelta([1, 2], "D")})
    pred = (MOVIE.rename(time="init") + leads).rename("t")
    track = POINTS.assign(time=OBS.time.values[[2, 5]])
    with refused("Select one lead"):
        xa.assess(pred, obs=track, interp="nearest")
    a = xa.assess(pred.isel(lead=1), obs=track, interp="nearest")
    assert_errors(a, AT_POINTS + np.r_[20, 23] - O[:2])


def test_levels_in_units_that_do_not_compare():
    def profile(values, levels, units):
        return xr.DataArray(values, {"level": ("level", levels, {"units": units})})

    pred = profile(P[:2], [850, 500], "hPa")
    with refused("Interpolate one side.*correct their attrs"):
        xa.assess(pred, obs=profile(O[:2], [50000, 85000], "m"))
    assert_errors(xa.assess(pred, obs=profile(O[:2], [50000, 85000], "Pa")), P[:2] - O[[1, 0]])
    obs = profile(O[:1], [3500], "m")
    with refused("Interpolate one side"):
        xa.assess(pred, obs=obs)
    heights = profile(P[:2], [1500, 5500], "m")
    assert_errors(xa.assess(heights.interp(level=obs.level), obs=obs), P[:2].mean() - O[0])


def test_latitudes_that_are_metres():
    errors = UTM.rename(y="lat", x="lon")
    with refused(r"Name a projected axis y.*weighted\(None\)"):
        xa.assess(errors, obs=0 * errors).bias()
    renamed = errors.rename(lat="y")
    assert_errors(xa.assess(renamed, obs=0 * renamed), G)
    assert_errors(xa.assess(errors, obs=0 * errors).weighted(None), G)


def test_areas_of_points():
    a = xa.assess(POINTS.assign(pred=P[:2], w=[1.0, 3]), obs="t")
    with refused("weights of your own"):
        a.weighted(area=True)
    assert a.weighted("w").bias() == pytest.approx(np.average(P[:2] - O[:2], weights=[1, 3]))


#: Three plots in a row, which are nearest to 2, 4 and 4 km of a strip.
PLOTS = pd.DataFrame({"x": [1e3, 3e3, 9e3], "y": 500.0})
STRIP = shapely.box(0, 0, 1e4, 1e3)


def test_coordinates_that_are_text_or_half_named():
    plots = PLOTS.assign(x=PLOTS.x.astype(str), east=PLOTS.x)
    with refused("pd.to_numeric, or name other coordinates"):
        xa.thiessen_weights(plots, STRIP)
    with refused("both x= and y=, or neither"):
        xa.thiessen_weights(plots, STRIP, x="east")
    numbers = plots.assign(x=pd.to_numeric(plots.x))
    np.testing.assert_allclose(xa.thiessen_weights(numbers, STRIP), [2e6, 4e6, 4e6])
    np.testing.assert_allclose(xa.thiessen_weights(plots, STRIP, x="east", y="y"), [2e6, 4e6, 4e6])


def test_areas_that_are_no_polygons():
    with refused("Pass a shapely polygon"):
        xa.thiessen_weights(PLOTS, {"type": "Box", "coordinates": [0, 0, 1e4, 1e3]})
    along = pd.DataFrame({"x": np.arange(500, 1e4, 1e3), "y": 500.0})
    with refused("Pass a polygon, or points as a table"):
        xa.thiessen_weights(PLOTS, shapely.MultiPoint(along.values))
    np.testing.assert_allclose(xa.thiessen_weights(PLOTS, STRIP), [2e6, 4e6, 4e6])
    np.testing.assert_allclose(xa.thiessen_weights(PLOTS, along), [2, 4, 4])


def test_an_area_that_is_too_thin():
    folds, x, y = xa.KFold(3).split(PLOTS), [0, 1e4, 0], [500, 500, 5e3]
    with refused("Pass points or a mask"):
        folds.distances(shapely.MultiPoint(np.c_[x, y]).buffer(0.001))
    mask = xr.DataArray([[True, True], [True, False]], {"y": [500, 5e3], "x": [0, 1e4]})
    for area in (pd.DataFrame({"x": x, "y": y}), mask):
        distances = np.sort(folds.distances(area).target)
        np.testing.assert_allclose(distances, [1e3, 1e3, np.hypot(1e3, 4500)])


def test_a_length_for_coordinates_in_unknown_units():
    units = {"units": "gridpoints"}
    plots = xr.Dataset(coords={"x": ("p", [0, 50, 250, 590], units), "y": ("p", [0] * 4, units)})
    with refused("as a number in those units"):
        xa.SpaceBlocks(None, size="200 km").split(plots)
    assert xa.SpaceBlocks(None, size=200).split(plots).labels.values.tolist() == [0, 0, 1, 2]


def test_a_variogram_of_too_few_places_or_of_a_constant():
    # On a line of slope 1 per km, the semivariance is half the squared distance.
    km = np.arange(20.0)
    line = pd.DataFrame({"x": 5e5 + 1e3 * km, "y": 5e6, "z": km, "constant": 1.0})
    for call in (
        lambda: xa.variogram(line[:5], "z"),
        lambda: xa.variogram(line, "constant"),
        lambda: xa.SpaceBlocks(None, size="auto", variable="constant").split(line),
    ):
        with refused("more places or another variable=.*size="):
            call()
    found = xa.variogram(line, variable="z")
    np.testing.assert_allclose(found.semivariance, (found.distance / 1e3) ** 2 / 2)
    blocks = xa.SpaceBlocks(None, size="10 km").split(line)
    assert np.bincount(blocks.labels).tolist() == [10, 10]
