"""Where values lie: one set of points and one grid in every form, cell areas, and levels."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterix
import rioxarray
import shapely
import xarray as xr
import xvec  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import as_advised
from sklearn.linear_model import Ridge

import xassess as xa

UTM = 32632


def raster():
    axes = xr.Dataset(
        coords={"y": 5.51e6 - np.arange(21) * 500.0, "x": 5e5 + np.arange(21) * 500.0}
    )
    return ((axes.y - 5.5e6) / 100 + (axes.x - 5e5) / 1000).rename("z").rio.write_crs(UTM)


def points_in_every_form(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 1e4, (2, 60)) + np.array([[5e5], [5.5e6]])
    table = pd.DataFrame(
        {"x": x, "y": y, "z": (y - 5.5e6) / 100 + (x - 5e5) / 1000, "f": rng.random(60)}
    )
    table.attrs["crs"] = f"EPSG:{UTM}"
    ds = xr.Dataset({name: ("plot", column) for name, column in table.items()}, attrs=table.attrs)
    shapes = gpd.GeoDataFrame(table[["z", "f"]], geometry=gpd.points_from_xy(x, y), crs=UTM)
    lon, lat = shapes.to_crs(4326).get_coordinates().to_numpy().T
    in_km = {name: ("plot", ds[name].values / 1000, {"units": "km"}) for name in "xy"}
    cube = xr.Dataset(
        {name: ("geometry", table[name]) for name in "zf"}, {"geometry": shapes.geometry.values}
    )
    return {
        "table": table,
        "Dataset": ds,
        "km": ds.assign(in_km),
        "GeoDataFrame": shapes,
        "xvec": cube.xvec.set_geom_indexes("geometry", crs=UTM),
        "GeoDataFrame in degrees": shapes.to_crs(4326),
        "GeoDataFrame with outdated columns": shapes.assign(x=x, y=y).to_crs(3035),
        "longitudes": table[["z", "f"]].assign(lon=lon, lat=lat),
    }


@settings(max_examples=3)
@given(st.integers(0, 100))
def test_points_agree_in_every_form(seed):
    forms = points_in_every_form(seed)
    forms["longitudes"].attrs = {}
    table, area = forms["table"], gpd.GeoSeries([shapely.box(5e5, 5.5e6, 5.1e5, 5.51e6)], crs=UTM)
    blocks = xa.SpaceBlocks(4, size="3 km")
    weights = xa.thiessen_weights(table, area.iloc[0])
    for name, points in forms.items():
        np.testing.assert_allclose(
            xa.sample(raster(), points, "linear"), table.z, atol=0.003, err_msg=name
        )
        assert xa.assess(raster() + 1, obs=points, interp="linear").bias() == pytest.approx(1, 1e-3)
        backwards = forms["GeoDataFrame"][::-1].reset_index(drop=True)
        assert xa.assess(backwards, obs=points).mae().z == 0
        for region in (area, area.to_crs(4326), raster()):
            shares = xa.thiessen_weights(points, region)
            tolerance = 0.015 if isinstance(region, xr.DataArray) else 3e-4
            np.testing.assert_allclose(
                shares / shares.sum(), weights / weights.sum(), atol=tolerance
            )
        cv = xa.cross_validate(points, Ridge(), target="z", features=["f"], folds=blocks)
        if name in ("Dataset", "km", "GeoDataFrame", "xvec"):  # the same plane, so the same blocks
            np.testing.assert_array_equal(cv.fold, blocks.split(table).labels)
        stored = xa.Folds.from_dataset(blocks.split(points).to_dataset())
        np.testing.assert_array_equal(stored.labels_like(points), cv.fold)
        assert cv.assess.bootstrap(50).rmse().notnull().all()


def test_a_geoseries_gives_positions():
    shapes = points_in_every_form(0)["GeoDataFrame"]
    np.testing.assert_allclose(
        xa.sample(raster(), shapes.geometry.to_crs(4326), "linear"), shapes.z, atol=1e-6
    )
    distances = xa.KFold(3).split(shapes).distances(shapes.geometry.to_crs(3035))
    assert distances.target.max() < 1e-3


def grid_in_every_form(values):
    lat, lon = np.arange(-80.0, 81, 20), np.arange(10.0, 360, 20)
    regular = xr.DataArray(values, {"lat": lat, "lon": lon}, name="v")
    stacked, plane = regular.stack(cell=["lat", "lon"]), regular.rename(lat="y", lon="x")
    two = dict(zip(("lat", "lon"), xr.broadcast(plane.y, plane.x), strict=True))
    radians = (
        {"standard_name": "latitude", "units": "radian"},
        {"standard_name": "longitude", "units": "radian"},
    )
    return {
        "regular": regular,
        "stacked": stacked,
        "stacked and saved": stacked.reset_index("cell"),
        "x and y with an attribute": plane.assign_attrs(crs="EPSG:4326"),
        "x and y from rioxarray": plane.rio.write_crs(4326),
        "rasterix": rasterix.assign_index(plane.rio.write_crs(4326), x_dim="x", y_dim="y"),
        "radians": plane.assign_coords(
            y=("y", np.radians(lat), radians[0]), x=("x", np.radians(lon), radians[1])
        ),
        "rotated": regular.rename(lat="rlat", lon="rlon"),
        "curvilinear": plane.assign_coords(two).drop_vars(["x", "y"]),
    }


@settings(max_examples=3)
@given(st.integers(0, 100), st.booleans())
def test_a_grid_agrees_in_every_form(seed, chunked):
    rng = np.random.default_rng(seed)
    values, land = rng.random((9, 18)) + np.arange(9)[:, None] ** 2 / 20, rng.random((9, 18)) < 0.5
    areas = np.cos(np.radians(np.arange(-80, 81, 20)))[:, None] * np.ones(18)
    masks, regular = grid_in_every_form(land), grid_in_every_form(values)["regular"]
    blocks = xa.SpaceBlocks(3, size="6000 km")
    for name, grid in grid_in_every_form(values).items():
        grid = grid.chunk(5) if chunked else grid
        a, tolerance = xa.assess(grid, obs=0 * grid), 0.01 if name == "curvilinear" else 1e-9
        assert a.bias() == pytest.approx(np.average(values, weights=areas), rel=tolerance), name
        masked = np.average(values, weights=areas * land)
        for mask in (
            masks[name],
            masks[name].astype(float).chunk(),
            masks[name].where(masks[name]),
        ):
            assert a.weighted(mask).bias() == pytest.approx(masked, rel=tolerance)
        np.testing.assert_array_equal(
            blocks.split(grid).labels.values.ravel(), blocks.split(regular).labels.values.ravel()
        )
        if name.startswith(("x and y", "rasterix", "radians")):
            assert xa.assess(grid, obs=regular[::-1]).mae() == 0
            assert xa.sample(grid, pd.DataFrame({"lon": [-10.0], "lat": [20.0]})) == values[5, -1]


def test_area_says_whether_cell_areas_apply():
    error = xr.DataArray([1.0, 4.0], {"lat": [15, 45]})
    a, areas, weights = xa.assess(error, obs=0 * error), np.cos(np.radians([15, 45])), error * 20
    fraction = weights.assign_attrs(standard_name="land_area_fraction")
    for result, expected in [
        (a.weighted(weights), weights),
        (a.weighted(weights.chunk()), weights),
        (a.weighted(weights, area=True), weights * areas),
        (a.weighted(fraction), weights * areas),
        (a.weighted(fraction, area=False), weights),
        (a.weighted(error > 0, area=False), None),
        (a.weighted(area=True), areas),
        (a.weighted(None), None),
    ]:
        assert result.bias() == pytest.approx(np.average(error, weights=expected))


def test_stations_on_a_lattice_and_scattered_points_are_not_weighted():
    cells = xr.DataArray(np.arange(12.0).reshape(4, 3), {"lat": [0, 20, 40, 60], "lon": [0, 1, 2]})
    stations = cells.stack(station=["lat", "lon"]).reset_index("station")
    rng = np.random.default_rng(0)
    rounded = pd.DataFrame({"lat": rng.uniform(0, 70, 500), "lon": rng.uniform(0, 70, 500)}).round(
        1
    )
    assert xa.assess(stations, obs=0 * stations).bias() == 5.5
    assert xa.assess(rounded.assign(obs=0, pred=rounded.lat)).bias() == pytest.approx(
        rounded.lat.mean()
    )


def test_cell_measures_weigh_scores_and_cross_validations():
    ds = xr.Dataset({"areacello": ("ncells", [1.0, 10, 10, 9]), "f": ("ncells", [0.0, 1, 2, 3])})
    ds["tos"] = ("ncells", [1.0, 0, 0, 0], {"cell_measures": "area: areacello volume: volcello"})
    scores = xa.assess(ds, obs=ds.drop_attrs().drop_vars("areacello") * 0).bias()
    assert list(scores) == ["f", "tos"] and scores.tos == pytest.approx(1 / 30)
    np.testing.assert_allclose(xa.area_weights(ds), ds.areacello / 7.5)
    cv = xa.cross_validate(ds, lambda train, test: 0, target="tos", folds=xa.KFold(2))
    assert cv.assess.bias() == pytest.approx(-1 / 30)


@pytest.mark.parametrize("part", [slice(None), slice(100, 900)])
def test_a_reduced_gaussian_grid(part):
    sines, bands = np.polynomial.legendre.leggauss(32)
    counts = 20 + 4 * np.minimum(np.arange(32), np.arange(32)[::-1])
    lat = np.repeat(np.degrees(np.arcsin(sines)), counts)
    lon = np.concatenate([np.arange(n) * 360 / n for n in counts])
    grid = xr.DataArray(
        lat**2, {"latitude": ("values", lat), "longitude": ("values", lon)}, "values"
    )
    expected = np.average(grid[part], weights=np.repeat(bands / counts, counts)[part])
    assert xa.assess(grid[part], obs=0 * grid[part]).bias() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("crs", "reach"), [(3857, 1e7), (3413, 4e6), (3035, 2e6)])
def test_projected_cells_have_their_true_areas(crs, reach):
    edges = np.linspace(0, reach, 21) + 3e6 * (crs == 3035)
    centres = (edges[1:] + edges[:-1]) / 2
    grid = xr.DataArray(np.ones((20, 20)), {"y": centres, "x": centres}).rio.write_crs(crs)
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    true = np.empty((20, 20))
    for i, j in np.ndindex(20, 20):
        outline = shapely.segmentize(
            shapely.box(edges[j], edges[i], edges[j + 1], edges[i + 1]), reach / 200
        )
        true[i, j] = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
            *to_degrees.transform(*outline.exterior.xy)
        )[0]
    np.testing.assert_allclose(xa.area_weights(grid), true / true.mean(), rtol=0.012)
    error = grid * grid.y
    for form in (
        error,
        error.stack(cell=["y", "x"]),
        error.assign_coords(
            x=("x", centres / 1000, {"units": "km"}), y=("y", centres / 1000, {"units": "km"})
        ),
    ):
        bias = xa.assess(form, obs=0 * form).bias()
        assert bias == pytest.approx(np.average(error, weights=true), rel=3e-3)
        assert (bias.weighting == "none") == (crs == 3035)


def test_rasters_in_two_systems_meet_with_interp(tmp_path):
    raster().rio.to_raster(tmp_path / "model.tif")
    axes = xr.Dataset(coords={"y": np.linspace(49.72, 49.68, 5), "x": np.linspace(9.02, 9.1, 6)})
    x, y = pyproj.Transformer.from_crs(4326, UTM, always_xy=True).transform(
        *np.meshgrid(axes.x, axes.y)
    )
    obs = xr.DataArray((y - 5.5e6) / 100 + (x - 5e5) / 1000, axes.coords, ("y", "x")).rio.write_crs(
        4326
    )
    with rioxarray.open_rasterio(tmp_path / "model.tif") as model:
        assert as_advised(model, obs).count().item() == 30
        assert xa.assess(model, obs=obs, interp="linear").mae().item() == pytest.approx(0, abs=1e-4)


def test_stations_on_a_rotated_grid():
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    attrs = {"grid_mapping_name": "rotated_latitude_longitude", **pole}
    coords = {"rlat": [-1.0, 0, 1], "rlon": [-1.0, 0, 1], "rotated_pole": ((), 0, attrs)}
    grid = xr.DataArray(np.arange(9.0).reshape(3, 3), coords, ("rlat", "rlon"))
    stations = pd.DataFrame({"lon": [18.0, 18.0], "lat": [50.75, 51.25]})
    np.testing.assert_allclose(xa.sample(grid, stations, "linear"), [4, 5.5])


def test_coordinates_in_feet_and_the_vertical_unit_of_a_compound_crs():
    for crs, per_step in [("EPSG:26910+6360", 100.0), ("EPSG:2227", 328.083333)]:
        axis = np.arange(100) * per_step
        dem = xr.DataArray(np.ones((100, 100)), {"y": axis + 2e6, "x": axis + 6e5}).rio.write_crs(
            crs
        )
        assert dem.assess.folds(xa.SpaceBlocks(None, size="1 km")).n_folds == 100


def nest(speed):
    dims = ("Time", "south_north", "west_east")
    step, lat, lon = np.meshgrid(
        np.arange(3.0), np.arange(0.0, 80, 20), np.arange(6.0), indexing="ij"
    )
    times = pd.date_range("2020", periods=3)
    coords = {"XLAT": (dims, lat), "XLONG": (dims, lon + speed * step), "XTIME": ("Time", times)}
    return xr.DataArray(lon + speed * step + lat, coords, dims)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_moving_grid_is_never_taken_at_its_first_step(chunked):
    moving, still = (nest(speed).chunk(Time=1) if chunked else nest(speed) for speed in (1, 0))
    station = xr.DataArray(
        np.full(3, 23.0), {"time": moving.XTIME.values, "lon": 3.0, "lat": 20.0}, "time"
    )
    assert xa.assess(still, obs=station, interp="nearest").mae() == 0
    with pytest.raises(xa.InputError, match="moves with time"):
        xa.assess(moving, obs=station, interp="nearest")
    by_step = xr.concat([xa.sample(step, station) for step in moving], "Time")
    assert (by_step == 23).all()
    with pytest.raises(xa.InputError, match="different places"):
        xa.assess(moving, obs=nest(2)).mae().compute()
    assert xa.assess(moving, obs=0 * moving).bias() == pytest.approx(
        xa.assess(still, obs=0 * still).bias().values + 1
    )


def healpix(level, **attrs):
    crs = {"grid_mapping_name": "healpix", "refinement_level": level, **attrs}
    n = 12 * 4**level
    return xr.DataArray(np.arange(float(n)), {"cell": range(n), "crs": ((), 0, crs)}, "cell")


def test_healpix_pairs_only_at_one_level_and_order():
    assert xa.assess(healpix(1)[5:], obs=healpix(1, indexing_scheme="nested")).mae() == 0
    for other in (healpix(2), healpix(1, indexing_scheme="ring")):
        with pytest.raises(xa.InputError, match="HEALPix"):
            xa.assess(other, obs=healpix(1))


def profile(name, levels, values, **attrs):
    return xr.DataArray(np.array(values, float), {name: (name, levels, attrs)})


def test_vertical_axes_meet_by_their_attrs():
    cmip = profile("plev", [85000.0, 50000], [1, 2], units="Pa", standard_name="air_pressure")
    era5 = profile("pressure_level", [500, 850], [2, 1], units="hPa")
    auxiliary = (
        era5.rename(pressure_level="p")
        .swap_dims(p="lev")
        .assign_coords(p=lambda x: x.p.assign_attrs(axis="Z"))
    )
    for obs in (era5, auxiliary):
        assert xa.assess(cmip, obs=obs).metrics(["count", "mae"]).to_array().values.tolist() == [
            2,
            0,
        ]
    assert xa.assess(profile("level", [850, 500], [1, 2]), obs=era5).mae() == 0
    up = profile("z", [-0.1, -0.5], [1, 2], units="m", positive="up")
    down = profile("soil", [50, 10], [2, 1], units="cm", standard_name="depth")
    assert xa.assess(up, obs=down).metrics(["count", "mae"]).to_array().values.tolist() == [2, 0]
    with pytest.raises(xa.InputError, match="levels 'plev' are in 'Pa'|are in 'Pa'"):
        xa.assess(cmip, obs=profile("plev", [850, 500], [1, 2], units="m", positive="up"))


def test_single_levels():
    cmip = profile("plev", [85000.0, 50000], [1, 2], units="Pa").expand_dims(x=2)
    era5 = profile("level", [500, 850], [2, 1], units="hPa").expand_dims(x=2)
    assert xa.assess(cmip.sel(plev=50000), obs=era5.sel(level=500)).mae() == 0
    with pytest.raises(xa.InputError, match=r"drop_vars\('plev'\)"):
        xa.assess(cmip.sel(plev=85000), obs=era5.sel(level=500))
    assert xa.assess(cmip.sel(plev=85000).drop_vars("plev"), obs=era5.sel(level=500)).mae() == 1
    with pytest.raises(xa.InputError, match=r"expand_dims\('plev'\)"):
        xa.assess(cmip.sel(plev=85000), obs=era5)
    assert xa.assess(cmip.sel(plev=85000).expand_dims("plev"), obs=era5).mae() == 0
    two, ten = (
        xr.DataArray([1.0], {name: ((), at, {"units": "m"})}, "x")
        for name, at in [("height", 2), ("heightAboveGround", 10)]
    )
    assert "pred is at height 2 m, and obs at 10 m" in repr(xa.assess(two, obs=ten))


def test_labels_of_a_source_are_no_obstacle():
    obs = xr.DataArray([1.0, 2], {"x": [0, 1], "number": 0, "band": 1}, "x")
    members = obs.drop_vars(["number", "band"]).expand_dims(number=[1, 2])
    assert xa.assess(members, obs=obs).ensemble("number").crps() == 0
    assert xa.assess(members, obs=obs.expand_dims("band")).ensemble("number").crps() == 0
    assert (
        xa.assess(obs.assign_coords(band=3), obs=obs).weighted(obs.expand_dims("band")).mae() == 0
    )


def test_class_codes_are_not_averaged():
    codes = xr.DataArray(np.tile(np.uint8([10, 40]), (4, 2)), {"y": range(4), "x": range(4)})
    obs = codes.assign_coords(x=codes.x + 0.25)[:, :3]
    linear = xa.assess(codes, obs=obs, interp="linear")
    for a in (linear.classes(), linear.event("==", 10)):
        with pytest.raises(xa.InputError, match="interp='nearest'"):
            a.accuracy()
    assert xa.assess(codes, obs=obs, interp="nearest").classes().accuracy() == 1
    assert linear.classes(edges=[25]).accuracy() == 1


def test_linear_reading_keeps_infinity_to_its_own_cell():
    grid = xr.DataArray([[1.0, np.inf], [1, 1]], {"lat": [0.0, 1], "lon": [0.0, 1]})
    at = pd.DataFrame({"lon": [1.0, 0, 0.5], "lat": [0.0, 0, 1]})
    assert xa.sample(grid, at, "linear").values.tolist() == [np.inf, 1, 1]


def test_a_repeated_meridian_keeps_its_neighbours():
    pred, obs = (
        xr.DataArray(np.array([row, row], bool), {"lat": [-10, 10], "lon": range(0, 361, 90)})
        for row in ([1, 0, 0, 0, 1], [0, 0, 0, 1, 0])
    )
    assert xa.assess(pred, obs=obs).weighted(None).fss(2).item() == pytest.approx(0.5)


@pytest.mark.parametrize("rotated", [True, False])
def test_cells_without_a_position_are_still_scored(rotated):
    lat = np.array([15.0, 45]) + np.arange(3)[:, None]
    coords = {"lat": (("rlon", "rlat"), lat), "lon": (("rlon", "rlat"), np.full((3, 2), np.nan))}
    errors = xr.DataArray(np.tile([1.0, 0], (3, 1)), coords, ("rlon", "rlat"))
    if rotated:
        errors = errors.assign_coords(rlon=[0, 30, 60], rlat=[15, 45])
    a = xa.assess(errors, obs=0 * errors)
    expected = np.sin(np.pi / 6) / np.sin(np.pi / 3) if rotated else 0.5
    assert a.bias() == pytest.approx(expected)
    assert a.bootstrap(20).bias().sel(stat="estimate") == pytest.approx(expected)


def test_a_buffer_on_web_mercator_is_a_distance_on_the_ground():
    x, y = np.random.default_rng(0).uniform(0, 5000, (2, 150))
    points = gpd.points_from_xy(5e5 + x, 5.8e6 + y, crs=UTM)
    plots = gpd.GeoDataFrame({"ph": x}, geometry=points).to_crs(3857)
    folds = xa.LeaveOneOut("800 m").split(plots)
    apart = np.hypot(x[:, None] - x, y[:, None] - y)[folds.test.values.argmax(1)]
    clear = np.abs(apart - 800) > 8
    np.testing.assert_array_equal(folds.train.values[clear], apart[clear] > 800)


def test_a_longitude_of_minus_999_is_no_place():
    grid = xr.DataArray(np.ones((2, 36)), {"lat": [0, 1], "lon": np.arange(0, 360, 10)}, name="v")
    table = pd.DataFrame({"lon": [-999, 10], "lat": 0, "v": 1})
    assert xa.assess(grid, obs=table, interp="nearest").count() == 1
