"""Sides that name, order or type their labels differently."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_same, cube, score

import xassess as xa


def along(dim, labels, values=None):
    values = np.arange(len(labels), dtype=float) if values is None else values
    return xr.DataArray(values, {dim: labels}, dim)


@pytest.fixture(scope="module")
def globe():
    ds = cube((5, 8, 36)).rename(y="lat", x="lon")
    return ds.assign_coords(lat=np.arange(8) * 0.1 + 10, lon=np.arange(36) * 10.0 + 0.1)


RESPELLINGS = {
    "reversed": lambda x: x.isel({x.dims[1]: slice(None, None, -1)}),
    "180": lambda x: x.assign_coords({x.dims[2]: (x[x.dims[2]] + 180) % 360 - 180}).sortby(
        x.dims[2]
    ),
    "float32": lambda x: x.assign_coords({d: x[d].astype("f4") for d in x.dims[1:]}),
    "upcast": lambda x: x.assign_coords({d: x[d].astype("f4").astype("f8") for d in x.dims[1:]}),
    "renamed": lambda x: x.rename(dict(zip(x.dims, ["Date", "Latitude", "LON"], strict=True))),
    "kelvin": lambda x: x.assign_attrs(units="kelvin"),
    "noleap": lambda x: (
        x.rename({x.dims[0]: "time"}).convert_calendar("noleap").rename(time=x.dims[0])
    ),
    "chunked": lambda x: x.chunk(3),
}


@given(st.lists(st.sampled_from(list(RESPELLINGS)), unique=True), st.booleans())
def test_any_respelling_gives_the_clean_result(globe, changes, of_obs):
    changed = globe.obs if of_obs else globe.pred
    for change in changes:
        changed = RESPELLINGS[change](changed)
    a = globe.pred.assess(obs=changed) if of_obs else changed.assess(obs=globe.obs)
    result = a.summary(["lat", "lon"])
    np.testing.assert_allclose(
        result.to_dataarray(), globe.assess.summary(["lat", "lon"]).to_dataarray(), rtol=1e-6
    )


def test_cf_attributes_find_axes_with_any_name(globe):
    pred = globe.pred.rename(lat="row", lon="column").transpose()
    pred["row"].attrs["units"], pred["column"].attrs["standard_name"] = "degrees_north", "longitude"
    assert_same(pred.assess(obs=globe.obs).rmse(["row", "lon"]), globe.assess.rmse(["lat", "lon"]))


@pytest.mark.parametrize(
    "ids",
    [
        [b"7  ", b"12 ", b"3  "],
        ["007", "012", "003"],
        [7, 12, 3],
        [7.0, 12.0, 3.0],
        np.array(["7", "12", "3"], object),
    ],
    ids=str,
)
def test_station_ids_match_however_they_are_typed(ids):
    a = along("station", ids, [1.0, 2, 3]).assess(obs=along("station", [3, 5, 7], [0.0, 0, 0]))
    assert a.bias([]).to_series().to_dict() == {3: 3, 7: 1}


def test_letter_case_of_ids_counts_only_where_it_must():
    assert along("site", [b"AMOS", b"Van"]).assess(obs=along("Site", ["van", "Amos"])).bias(
        []
    ).values.tolist() == [1, -1]
    assert along("site", ["a", "A"]).assess(obs=along("site", ["A", "a"])).bias(
        []
    ).values.tolist() == [1, -1]


def test_large_ids_are_not_rounded_together():
    assert along("id", [1e9, 2e9]).assess(obs=along("id", [1e9 + 1, 2e9])).count() == 1


def test_ids_in_a_coordinate_and_locations_stand_in_for_an_index():
    obs = xr.DataArray([1.0, 2, 3], {"lon": ("n", [350.0, 10, 20]), "lat": ("n", [1.0, 2, 3])}, "n")
    pred = (obs + 1)[[2, 0]].rename(n="point")
    assert pred.assign_coords(lon=pred.lon.astype("f4") - 360).assess(obs=obs).bias(
        []
    ).values.tolist() == [1, 1]
    obs = obs.drop_vars(["lon", "lat"]).assign_coords(name=("n", list("abc")))
    assert (obs + 1)[::-1].assess(obs=obs).mae() == 1


def test_partial_overlaps_are_scored_and_reported(globe):
    a = globe.pred[:, :6, 20:].assess(obs=globe.obs[1:, 2:].roll(lon=10, roll_coords=True))
    common = globe.isel(time=slice(1, None), lat=slice(2, 6), lon=slice(20, None))
    assert_same(a.rmse("time"), common.assess.rmse("time"))
    lat = a.pairing.dims["lat"]
    assert (lat.pred.size, lat.obs.size, lat.matched.size) == (6, 6, 4)
    assert "lat: 2 only in pred, left out (10, 10.1)" in repr(a)


def test_names_stay_text_in_html():
    ds = cube().rename(x="<b>x", obs="<script>")
    html = ds.assess(pred="pred", obs="<script>").groupby("<b>x")._repr_html_()
    assert "<script>" not in html and "<b>x" not in html and "&lt;script&gt;" in html


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x[:, :, ::2], "different grids along 'lon'.*interp="),
        (lambda x: x.assign_coords(lat=x.lat + 0.05), "different grids along 'lat'"),
        (lambda x: x.assign_coords(lat=x.lat + 50), "no label in common along 'lat'"),
        (lambda x: x[[0, 1, 1]], "duplicate labels along 'time'"),
        (lambda x: x.rename(time="sample").drop_vars("sample"), "Each side has a dim"),
        (lambda x: x.sel(lat=slice(90, 0)), "empty along 'lat'"),
        (lambda x: x.drop_vars("lon")[..., 1:], "without labels"),
        (lambda x: x[0], "single 'time'"),
        (lambda x: x.assign_attrs(units="degC"), "units='convert'"),
        (lambda x: x.assign_attrs(units="m"), "cannot be converted"),
    ],
)
def test_what_has_two_readings_is_refused(globe, change, message):
    with pytest.raises(xa.InputError, match=message):
        change(globe.pred).assess(obs=globe.obs)


@pytest.fixture
def curvilinear():
    ds = cube((4, 6, 9)).drop_vars(["x", "y"])
    j, i = np.meshgrid(np.arange(9), np.arange(6))
    return ds.assign_coords(lon=(("y", "x"), 176 + j + 0.2 * i), lat=(("y", "x"), 40 + i - 0.1 * j))


def test_two_dimensional_coordinates_match_flipped_cut_and_renamed(curvilinear):
    pred = curvilinear.pred[:, ::-1, 2:].rename(y="j", x="i", lat="nav_lat", lon="nav_lon")
    pred = pred.assign_coords(nav_lon=((pred.nav_lon + 180) % 360 - 180).astype("f4"))
    expected = score("rmse", curvilinear.pred, curvilinear.obs, "time")[:, 2:]
    assert_same(pred.assess(obs=curvilinear.obs).rmse("time"), expected)


@pytest.mark.parametrize(
    "change", [lambda x: x.assign_coords(lat=x.lat + 0.4), lambda x: x[:, ::2, ::2]]
)
def test_other_two_dimensional_coordinates_are_refused(curvilinear, change):
    with pytest.raises(xa.InputError, match="different places.*interp="):
        change(curvilinear.pred).assess(obs=curvilinear.obs)


def test_chunked_coordinates_are_compared_inside_the_graph(curvilinear, no_compute):
    obs, pred = curvilinear.obs.chunk(y=4), curvilinear.pred.chunk(x=4)
    with no_compute():
        same, other = (
            pred.assess(obs=obs).rmse(),
            pred.assign_coords(lat=pred.lat + 0.4).assess(obs=obs).rmse(),
        )
    assert_same(same, curvilinear.assess.rmse())
    with pytest.raises(xa.InputError, match="different places"):
        other.compute()


def test_another_crs_is_refused_and_another_spelling_is_not():
    import pyproj

    def placed(array, attrs):
        return array.assign_coords(spatial_ref=((), 0, attrs))

    ds, dutch = cube(), pyproj.CRS(28992)
    obs = placed(ds.obs, dutch.to_cf())
    assert (
        placed(ds.pred, {"crs_wkt": dutch.to_wkt("WKT1_GDAL")}).assess(obs=obs).rmse()
        == ds.assess.rmse()
    )
    for pred in (
        placed(ds.pred, pyproj.CRS(21781).to_cf()),
        ds.pred.assign_attrs(crs="EPSG:21781"),
    ):
        with pytest.raises(xa.InputError, match="reproject_match"):
            pred.assess(obs=obs)


@pytest.mark.parametrize(
    ("have", "want", "expected"),
    [
        ("degC", "degrees_Celsius", 300),
        ("ug/m3", "µg m-3", 300),
        ("mm d**-1", "mm/day", 300),
        ("psu", "psu", 300),
        (None, "K", 300),
        ("K", "degC", 26.85),
        ("degF", "kelvin", (300 + 459.67) / 1.8),
        ("kg m-2 s-1", "mm/day", 300 * 86400),
        ("%", "1", 3),
        ("mb", "Pa", 30000),
        ("mm/3h", "MM/DAY", 2400),
        ("cfs", "cms", 300 * 0.3048**3),
        ("g/kg", "kg kg-1", 0.3),
    ],
)
def test_units(have, want, expected):
    pred = along("time", [0], np.float32([300])).assign_attrs({"units": have} if have else {})
    obs = along("time", [0]).assign_attrs(units=want)
    bias = pred.assess(obs=obs, **({} if expected == 300 else {"units": "convert"})).bias()
    assert (bias.item(), bias.units) == (pytest.approx(expected, rel=1e-12), want)
    assert pred.assess(obs=obs, units="ignore").bias() == 300


@pytest.mark.parametrize("chunked", [False, True])
def test_fill_values_packing_and_times_are_decoded(tmp_path, chunked):
    ds = cube()
    packing = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 10.0, "_FillValue": -9999}
    ds.to_netcdf(tmp_path / "packed.nc", encoding={"obs": packing}, format="NETCDF3_CLASSIC")
    with xr.open_dataset(
        tmp_path / "packed.nc", decode_cf=False, chunks={} if chunked else None
    ) as raw:
        result = ds.pred.assess(obs=raw.obs).summary("time")
        xr.testing.assert_allclose(result.compute(), ds.assess.summary("time"), atol=1e-3)
        assert raw.obs.attrs["_FillValue"] == -9999


def test_labels_in_other_units_are_converted():
    obs = along("plev", [1000, 850, 10]).assign_coords(
        plev=("plev", [1000, 850, 10], {"units": "hPa"})
    )
    pred = obs.assign_coords(plev=("plev", [100000, 85000, 1000], {"units": "Pa"}))
    assert pred.assess(obs=obs).metrics(["count", "mae"]).to_dataarray().values.tolist() == [3, 0]


def test_mass_ratios_and_models_in_two_units_are_refused():
    obs = along("time", [0, 1])
    with pytest.raises(xa.InputError, match="cannot be converted"):
        obs.assign_attrs(units="kg kg-1").assess(
            obs=obs.assign_attrs(units="ppbv"), units="convert"
        )
    with pytest.raises(xa.InputError, match="units="):
        xa.assess({units: obs.assign_attrs(units=units) for units in ("K", "degC")}, obs=obs)


@pytest.mark.parametrize(
    "attrs", [{"missing_value": -999.9}, {"_FillValue": "-999.9"}, {"nodatavals": (-999.9,)}]
)
def test_fill_values_are_compared_in_the_datas_precision(attrs):
    obs = along("time", [0, 1], np.float32([-999.9, 1])).assign_attrs(attrs)
    assert along("time", [0, 1]).assess(obs=obs).mae() == 0
