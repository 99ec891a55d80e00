"""What a number or a label stands for: gap codes, packing, units, directions and ids."""

import pickle
import tracemalloc

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from reference import cube, series
from sklearn.linear_model import LogisticRegression

import xassess as xa


@pytest.fixture(params=[None, {"x": 4}], ids=["memory", "chunked"])
def geotiff(request, tmp_path):
    opened = []

    def written(values, nodata, masked=False, **attrs):
        path = tmp_path / f"{len(opened)}.tif"
        values = np.reshape(values, (2, -1))
        coords = {"y": [1.0, 0], "x": np.arange(float(values.shape[1]))}
        xr.DataArray(values, coords, attrs=attrs).rio.write_nodata(nodata).rio.to_raster(path)
        opened.append(rioxarray.open_rasterio(path, masked=masked, chunks=request.param))
        return opened[-1]

    with xr.set_options(keep_attrs=True):
        yield written
    for raster in opened:
        raster.close()


def test_comparisons_of_rasters_keep_their_zeros(geotiff):
    pred, obs = (geotiff(np.uint8(codes), 0) for codes in ([10, 10, 20, 20], [10, 20, 10, 20]))
    assert xa.assess(pred == 10, obs=obs == 10).accuracy() == 0.5
    as_numbers = (obs == 10).astype("u1")
    with pytest.raises(xa.InputError, match=r"delete attrs\['_FillValue'\]"):
        xa.assess(pred == 10, obs=as_numbers)
    for name in ("_FillValue", "add_offset", "scale_factor"):
        del as_numbers.attrs[name]
    assert xa.assess(pred == 10, obs=as_numbers).accuracy() == 0.5
    assert xa.assess(pred, obs=geotiff(np.uint8([0, 1, 1, 0]), 0)).count() == 2


def test_packing_is_undone_once(geotiff):
    counts = np.r_[np.arange(39) * 137 + 11, -3000].astype("i2")
    raw, masked = (geotiff(counts, -3000, masked, scale_factor=1e-4) for masked in (False, True))
    truth = (
        raw.copy(data=np.where(counts < 0, 0, counts / 1e4).reshape(raw.shape))
        .drop_attrs()
        .drop_encoding()
    )
    for pred in (raw, masked, raw * 1e-4, masked * 1e-4, raw.where(raw != -3000), raw + 0):
        scores = xa.assess(pred, obs=truth).metrics(["count", "mae"]).compute()
        assert (scores["count"], scores.mae) == (39, pytest.approx(0, abs=1e-7))
    with pytest.raises(xa.InputError, match="may have been applied"):
        xa.assess(masked / 7, obs=truth)
    assert xa.assess((masked / 7).drop_attrs(deep=False), obs=truth * 1e4 / 7).mae() < 1e-4


def test_a_fill_value_that_arithmetic_has_changed_is_refused(geotiff):
    tenths = geotiff(np.int16([10, 20, 30, -9999]), -9999)
    truth = geotiff(np.float32([1, 2, 3, 0]), np.nan)
    with pytest.raises(xa.InputError, match="-999.9, which seems to be its fill value"):
        xa.assess(tenths / 10, obs=truth).mae().compute()
    assert xa.assess(tenths.where(tenths != -9999) / 10, obs=truth).mae() == 0


@pytest.mark.parametrize("name", ["nodata", "fill_value"])
def test_other_names_for_a_fill_value(name):
    obs = xr.DataArray(np.int16([1, 2, -9999]), attrs={name: -9999})
    assert xa.assess([1, 2, 3], obs=obs).metrics(["count", "mae"]).to_array().values.tolist() == [
        2,
        0,
    ]


@pytest.mark.parametrize("chunks", [None, 2])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i4"])
def test_what_netcdf_never_wrote_is_missing(tmp_path, dtype, chunks):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 4)
        file.createVariable("v", dtype, ("time",))[:3] = [1, 2, 3]
    v = xr.open_dataset(tmp_path / "a.nc", chunks=chunks).v
    assert xa.assess(np.zeros(4), obs=v).bias() == -2
    np.testing.assert_array_equal(xa.persistence(v[::-1]), [np.nan, np.nan, 3, 2])


@pytest.mark.parametrize(
    "spellings",
    [
        ("M/S", "m s-1", "m s**-1"),
        ("psu", "PSU", "PSS-78", "1e-3", "0.001"),
        ("psu", "1"),
        ("degree_true", "degrees", "deg", "Degrees True"),
        ("K day-1", "degC/day", "degC d-1", "°C/day"),
        ("mg/kg", "ppm", "mg kg-1"),
        ("vol%", "%", "Vol.-%"),
        ("KG/M2", "kg m-2"),
        ("W/M2", "W m-2"),
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_of_one_unit(spellings):
    for units in spellings[1:]:
        assert (
            xa.assess(
                series("2020", [1], units=spellings[0]), obs=series("2020", [1], units=units)
            ).mae()
            == 0
        )


@pytest.mark.parametrize(
    ("have", "want", "message"),
    [
        ("ppb", "ug m-3", "molar mass"),
        ("mg m-3", "ppmv", "molar mass"),
        ("kg kg-1", "ppb", "molar mass"),
        ("kg m-3", "m3 m-3", "cannot be converted"),
        ("Pa", "m2 s-2", "cannot be converted"),
        ("kg s-1", "m3 s-1", "cannot be converted"),
        ("dB", "1", "cannot be converted"),
        ("dBZ", "mm/h", "cannot be converted"),
    ],
)
def test_only_depths_of_water_convert_through_a_density(have, want, message):
    pred, obs = series("2020", [40], units=have), series("2020", [40], units=want)
    for options in ({}, {"units": "convert"}):
        with pytest.raises(xa.InputError, match=message) as caught:
            xa.assess(pred, obs=obs, **options)
        assert "'convert'" not in str(caught.value)
    assert xa.assess(pred, obs=obs, units="ignore").mae() == 0


def test_ozone_converted_as_advised():
    pred = series("2020", [40.0]) * 48 / 24.06
    assert (
        xa.assess(
            pred.assign_attrs(units="ug/m3"), obs=series("2020", [79.8], units="µg m-3")
        ).mae()
        < 0.01
    )


@pytest.mark.parametrize(
    "stated",
    [{"units_metadata": "temperature: difference"}, {"standard_name": "air_temperature_anomaly"}],
)
def test_temperature_differences_take_no_offset(stated):
    obs = series("2020", [5], units="K", **stated)
    assert xa.assess(series("2020", [5], units="degC", **stated), obs=obs).mae() == 0
    assert xa.assess(
        series("2020", [9], units="degF"), obs=obs, units="convert"
    ).mae() == pytest.approx(0)


WIND = {"standard_name": "wind_from_direction", "units": "degree"}


@pytest.mark.parametrize("chunks", [None, 7])
def test_errors_of_directions_go_the_short_way_round(chunks):
    import scores.continuous

    rng = np.random.default_rng(0)
    obs = series("2020", rng.uniform(0, 360, 100))
    errors = rng.normal(10, 40, 100)
    pred = (obs + errors) % 360
    pred = pred.chunk(chunks) if chunks else pred
    for a in (
        xa.assess(pred, obs=obs).circular(),
        xa.assess(pred.assign_attrs(WIND), obs=obs),
        xa.assess(
            np.radians(pred).assign_attrs(units="rad"), obs=obs.assign_attrs(WIND), units="convert"
        ),
    ):
        assert a.rmse() == pytest.approx(scores.continuous.rmse(pred, obs, is_angular=True).values)
        assert a.summary().bias == pytest.approx(errors.mean())
        assert a.median_absolute_error() == pytest.approx(np.median(np.abs(errors)))
        assert a.bootstrap().skill("mae", (obs - 90) % 360)[0] == pytest.approx(
            1 - np.abs(errors).mean() / 90
        )
        assert a.event(">", 180).accuracy() == ((pred > 180) == (obs > 180)).mean()
        for refused in (a.pearson_r, a.r2, a.percent_bias, a.anomalies().rmse):
            with pytest.raises(xa.InputError, match=r"circular\(None\)"):
                refused()
        assert a.circular(None).pearson_r() == pytest.approx(np.corrcoef(pred, obs)[0, 1])


def test_directions_are_averaged_as_vectors(tmp_path, figures):
    north = series("2020", [0.0, 0])
    hourly = series("2020", np.tile([350.0, 10], 24), "h")
    assert xa.assess(hourly, obs=north, time="D").circular().mae() == pytest.approx(0)
    assert xa.assess(hourly.chunk(20) / 15, obs=north, time="D").circular(
        24
    ).mae() == pytest.approx(0)
    members = xr.concat([north + 350, north + 10], "member")
    assert xa.assess(members, obs=north).ensemble().circular().mae() == pytest.approx(0)
    grid = xr.DataArray([[350.0, 10]] * 2, {"lat": [0, 1], "lon": [0, 1]}, attrs=WIND)
    assert xa.sample(grid, pd.DataFrame({"lon": [0.5], "lat": [0.5]}), "linear") == pytest.approx(0)
    years = series("2020", [350.0, 10, 90], "YS", **WIND)
    assert xa.climatology(years)[2] == pytest.approx(0)
    page = xa.assess(hourly + 5, obs=hourly).circular().report(tmp_path / "wind.html").read_text()
    assert "short way round" in page and "Not drawn" not in page


def test_padding_is_dropped_everywhere():
    table = pd.DataFrame(
        {"station": ["Aston", "Aston ", " Brill", "Brill", ""], "obs": 1.0, "pred": 2.0}
    )
    assert xa.assess(table).groupby("station").count().to_series().to_dict() == {
        "Aston": 2,
        "Brill": 2,
    }
    assert xa.Groups("station").split(table).labels.values.tolist() == [0, 0, 1, 1, -1]
    assert xa.stratified_weights(table.station, {"Aston": 2, "Brill": 4})[:4].values.tolist() == [
        1,
        1,
        2,
        2,
    ]
    a = xa.assess(table.station.str.strip().str.upper(), obs=table.station)
    assert a.accuracy() == 1
    assert (
        xa.assess(table.station.str.strip(), obs=table.station).event("==", "Aston").accuracy() == 1
    )


def test_labels_that_differ_only_in_case_are_refused():
    table = pd.DataFrame({"site": ["a", "A", "b", "b"] * 3, "obs": 1.0, "pred": 2.0})

    def n_groups(table):
        return [
            lambda: xa.assess(table).groupby("site").count().size,
            lambda: len(xa.Groups("site").split(table)),
            lambda: len(xa.assess(table.site, obs=table.site).hit_rate()),
        ]

    for count in [*n_groups(table), lambda: xa.KFold(2, stratify="site").split(table)]:
        with pytest.raises(xa.InputError, match="differ only in case"):
            count()
    assert [count() for count in n_groups(table.assign(site=table.site.str.lower()))] == [2] * 3
    assert [count() for count in n_groups(table.astype({"site": "category"}))] == [3] * 3
    assert len(xa.assess(table.site, obs=table.site).classes(labels=list("aAb")).hit_rate()) == 3


def test_variables_that_are_not_scored_are_named(tmp_path, figures):
    t = series("2020", np.arange(40.0)).expand_dims(x=[0, 1])
    obs = xr.Dataset({"t": t, "rain": t, "mask": ("x", [0.0, 1])})
    a = xa.assess({"full": obs + 1, "dry": obs.drop_vars("rain").assign(snow=t)}, obs=obs, time="D")
    assert list(a.bias()) == ["t", "mask"]
    assert list(a.groupby("time.month").bias()) == ["t"]
    for text in (repr(a), a.report(tmp_path / "a.html").read_text()):
        assert "rain is not scored: dry lacks it" in text and "snow is not scored: obs" in text


def test_trees_are_scored_node_by_node():
    ds = xr.Dataset({"t": series("2020", [1.0, 2])})
    obs = xr.DataTree.from_dict({"land/north": ds, "sea": ds + 5, "ice": ds})
    pred = xr.DataTree.from_dict({"land/north": ds + 1, "sea": ds + 7})
    a = pred.assess(obs=obs)
    assert (a.bias()["land/north/t"], a.summary()["sea/t_bias"]) == (1, 2)
    assert "/ice is not scored" in repr(a)
    assert xa.assess({"a": pred, "b": obs}, obs=ds).bias()["sea/t"].values.tolist() == [7, 5]
    inside = xr.DataTree.from_dict({"sea": xr.Dataset({"obs": ds.t, "pred": ds.t + 3})})
    assert inside.assess.bias()["sea/bias"] == 3


@pytest.mark.parametrize("engine", ["netcdf4", "zarr"])
def test_a_file_without_chunks_is_read_in_pieces_when_scored(tmp_path, engine, monkeypatch):
    monkeypatch.setattr("xassess.fields._MAX_BYTES_AT_ONCE", 2**20)
    monkeypatch.setattr("xassess.fields._PIECE_BYTES", 2**19)
    ds = cube((400, 80, 100))[["obs"]].astype("f4")
    if engine == "zarr":
        ds.chunk(time=10).to_zarr(tmp_path / "a", zarr_format=2)
    else:
        ds.to_netcdf(tmp_path / "a")
    first, second = (xr.open_dataset(tmp_path / "a", engine=engine).obs for _ in range(2))
    xa.assess(first[:50], obs=second).rmse()
    tracemalloc.start()
    try:
        a = xa.assess(first, obs=second)
        when_paired = tracemalloc.get_traced_memory()[1]
        results = a.rmse(), xa.assess(first, obs=ds.obs[[3, 4, 300]]).rmse()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert when_paired < ds.nbytes / 20 and peak < ds.nbytes / 2
    assert all(result.chunks is None and result == 0 for result in results)
    assert xa.assess(ds.obs + 1, obs=ds.obs).skill("mse", first).chunks is None
    assert xa.persistence(first).chunks is None


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", "i2", "i8", "bool"])
def test_chunked_baselines_equal_those_in_memory(dtype):
    obs = series("2000", np.random.default_rng(0).random(48) * 3, "MS").astype(dtype)
    for baseline in (xa.persistence, xa.climatology, lambda x: xa.climatology(x, member="m")):
        eager, lazy = baseline(obs), baseline(obs.chunk(time=(20, 0, 28)))
        assert eager.dtype == lazy.dtype == lazy.compute().dtype
        xr.testing.assert_identical(eager, lazy.compute())


def test_big_endian_labels_and_empty_chunks():
    obs = xr.DataArray(np.arange(4.0), {"site": np.array([4, 2, 7, 5], ">i4")})
    labels = obs.copy(data=np.array([1, 1, 2, 2], ">i4")).rename("region")
    for held in (lambda x: x, lambda x: x.chunk(site=(2, 0, 2))):
        a = xa.assess(held(2 * obs)[::-1], obs=held(obs))
        assert a.groupby(held(labels)).bias().values.tolist() == [0.5, 2.5]
        assert a.weighted(held(labels)).bias() == pytest.approx(11 / 6)
        assert xa.assess(held(labels), obs=labels).classes().accuracy() == 1
        assert len(xa.Groups(held(labels)).split(obs)) == 2


def test_metrics_assessments_and_lazy_results_pickle():
    def again(obj):
        return pickle.loads(pickle.dumps(obj))

    ds = cube((60, 3, 4)).chunk(time=25)
    own = xa.Metric.from_mean("cubed", lambda o, p: (p - o) ** 3)
    members = xr.concat([ds.pred, ds.pred + 1], "member")
    for a, metrics in [
        (ds.assess, ["rmse", "kge", "spearman_r", "willmott_d", own]),
        (ds.assess.anomalies().groupby("time.season").bootstrap(50), ["pearson_r"]),
        (xa.assess({"a": ds.pred, "b": ds.obs}, obs=ds.obs, time="YS").circular(), ["mae"]),
        (ds.assess.event(">", 10).weighted(ds.x > 0), ["pss", "auc"]),
        (xa.assess(members, obs=ds.obs).ensemble().classes(quantiles=[0.5]), ["rps"]),
        (xa.assess(members, obs=ds.obs).ensemble(), ["crps", "spread"]),
    ]:
        expected = a.metrics(metrics)
        xr.testing.assert_identical(again(expected).compute(), expected.compute())
        xr.testing.assert_identical(again(a).metrics(again(metrics)).compute(), expected.compute())
    for lazy in (
        ds.assess.compare("mse", xa.climatology(ds.obs)),
        ds.assess.diebold_mariano("mse", xa.persistence(ds.obs)),
    ):
        xr.testing.assert_identical(again(lazy).compute(), lazy.compute())


def test_a_function_model_gets_copies():
    def model(train, test):
        train["f"] -= 100
        test["f"].values[:] = 0
        return train.y.mean("time")

    ds = xr.Dataset({"f": ("station", [1.0, 2]), "y": (("time", "station"), np.ones((8, 2)))})
    ds.assess.cross_validate(model, target="y", folds=xa.TimeBlocks(4))
    assert ds.f.values.tolist() == [1, 2]


def test_a_failed_report_leaves_the_previous_one(tmp_path, monkeypatch, figures):
    x, path = series("2020", np.arange(20.0)), tmp_path / "report.html"
    old = xa.assess(2 * x, obs=x).report(path, title="Z\udcfcrich").read_text()

    def full_disk(self, text, *args, **kwargs):
        self.write_bytes(text[:10].encode())
        raise OSError("No space left on device")

    monkeypatch.setattr("pathlib.Path.write_text", full_disk)
    with pytest.raises(OSError, match="No space"):
        xa.assess(3 * x, obs=x).report(path)
    assert path.read_text() == old and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("label", [0, 1])
def test_the_probability_of_one_of_two_classes(label):
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=200)})
    table["t"] = (table.a + rng.normal(size=200) > 1).astype(int)
    cv = xa.cross_validate(
        table, LogisticRegression(), target="t", features=["a"], folds=xa.KFold(5)
    )
    p, happened = cv.probability.sel(label=label), table.t.values == label
    a = xa.assess(p, obs=cv.obs)
    assert a.auc() == pytest.approx(roc_auc_score(happened, p))
    assert a.brier() == pytest.approx(((p - happened) ** 2).mean().item())
    with pytest.raises(xa.InputError, match=r"obs=\(obs == label\)"):
        a.event("==", label).auc()
    assert xa.assess(p, obs=cv.obs == label).auc() == pytest.approx(a.auc().item())


@pytest.mark.parametrize("dtype", [int, bool, float])
def test_whole_probabilities_along_label(dtype):
    pred = xr.DataArray(
        np.array([[1, 0], [0, 1], [0, 1], [1, 0]], dtype), {"label": [0, 1]}, ("row", "label")
    )
    assert xa.assess(pred, obs=xr.DataArray([0, 1, 1, 1], dims="row")).accuracy() == 0.75


def test_edges_that_are_numbers_and_fields():
    obs = xr.DataArray([[0.0, 1, 9], [0, 1, 9]], {"x": [0, 1], "time": [0, 1, 2]})
    heavy = xr.DataArray([20.0, 5], {"x": [1, 0]})
    for given in (heavy, heavy.chunk(1)):
        accuracy = xa.assess(obs + 5, obs=obs).classes(edges=[0.25, given]).accuracy("time")
        np.testing.assert_allclose(accuracy, [1 / 3, 2 / 3])


def test_one_band_of_a_raster(geotiff):
    pred, obs = (geotiff(np.float32([1, 2, 3, last]), -9999) for last in (-9999, 4))
    assert xa.assess(pred.squeeze(), obs=obs.sel(band=1)).count() == 3
    assert xa.assess(pred[0, ::-1], obs=obs[0, :, [1]]).count() == 1


def test_a_fill_value_times_any_factor_is_refused(geotiff):
    carbon = geotiff(np.float32([1, 2, 3, -9999]), -9999)
    with pytest.raises(xa.InputError, match="seems to be its fill value"):
        xa.assess(carbon * 1.724, obs=carbon).bias().compute()
    matter = carbon.where(carbon != -9999) * 1.724
    assert xa.assess(matter, obs=carbon).bias() == pytest.approx(2 * 0.724)


def test_a_fill_value_that_its_tag_rounds(geotiff):
    pred = geotiff(np.float32([1, 2, 3, np.finfo("f4").min]), -3.4e38)
    assert xa.assess(pred, obs=geotiff(np.float32([1, 2, 3, 4]), np.nan)).count() == 3


def test_bands_meet_by_name_and_keep_their_own_scales():
    obs = xr.DataArray(
        [[6.5], [65]], {"band": [1, 2], "x": [0]}, attrs={"long_name": ("ph", "soc")}
    )
    pred = obs.copy(data=[[66], [7.0]]).assign_attrs(long_name=("soc", "ph"))
    np.testing.assert_allclose(xa.assess(pred, obs=obs).bias("x"), [0.5, 1])
    assert xa.assess(obs.sel(band=[2, 1]), obs=obs).mae() == 0
    with pytest.raises(xa.InputError, match="a scale or an offset for each band"):
        xa.assess(pred.assign_attrs(scales=(0.1, 0.01)), obs=obs)


@pytest.mark.parametrize(
    ("value", "have", "expected", "want"),
    [
        (200, "0.1 degC", 293.15, "K"),
        (68, "degF", 200, "0.1 degC"),
        (1, "ºC", 274.15, "K"),
        (50, "Mm-1", 0.05, "km-1"),
        (1, "kgm-2s-1", 86400, "mmd-1"),
        (1, "ms-1", 100, "cm/s"),
        (1, "ton/ha", 1000, "kg/ha"),
        (1, "g/100g", 10, "g/kg"),
        (1, "gC/m2/d", 0.001, "kgC m-2 d-1"),
    ],
)
def test_customary_units_convert(value, have, expected, want):
    pred, obs = series("2020", [value], units=have), series("2020", [expected], units=want)
    assert xa.assess(pred, obs=obs, units="convert").bias() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("have", "want"), [("m3/m3", "g/g"), ("pH*10", "pH"), ("gC", "g")])
def test_units_that_only_look_alike_are_refused(have, want):
    pred, obs = series("2020", [1], units=have), series("2020", [1], units=want)
    with pytest.raises(xa.InputError, match="cannot be converted"):
        xa.assess(pred, obs=obs, units="convert")


def test_both_units_of_practical_salinity():
    pred = series("2020", [35], units="1e-3", standard_name="sea_water_salinity")
    assert xa.assess(pred, obs=series("2020", [35], units="1"), units="convert").bias() == 0


def test_directions_in_radians_in_sectors_and_from_opposite_ends():
    pred, obs = series("2020", [-10, 100, -100]), series("2020", [350, 100, 260])
    a = xa.assess(pred, obs=obs).circular()
    assert a.classes(edges=[90, 180, 270]).accuracy() == 1
    assert a.classes(edges=[-45, 45, 135]).accuracy() == 1
    assert a.event(">", 180).accuracy() == 1
    radians = [np.deg2rad(side).assign_attrs(units="rad") for side in (pred + 1, obs)]
    assert xa.assess(radians[0], obs=radians[1]).circular().mae() == pytest.approx(np.pi / 180)
    comes_from = obs.assign_attrs(standard_name="wind_from_direction")
    goes_to = (pred + 180).assign_attrs(standard_name="wind_to_direction")
    with pytest.raises(xa.InputError, match="Add half a turn"):
        xa.assess(goes_to, obs=comes_from)
    assert xa.assess((goes_to + 180).assign_attrs(comes_from.attrs), obs=comes_from).mae() == 0


def test_the_advised_event_keeps_the_gaps_of_classes():
    obs = series("2020", [1, 2, np.nan, 3], flag_values=[1, 2, 3], flag_meanings="a b c")
    pred = series("2020", [0.9, 0.2, 0.8, 0.1])
    with pytest.raises(xa.InputError, match=r"\.where\(obs.notnull\(\)\)\.drop_attrs"):
        xa.assess(pred, obs=obs).event("==", 1).brier()
    event = (obs == 1).where(obs.notnull()).drop_attrs()
    assert xa.assess(pred, obs=event).brier() == pytest.approx(0.02)


def test_bands_as_variables_keep_their_fill_value(geotiff):
    pred, obs = (geotiff(np.float32([1, 2, 3, last]), -9999) for last in (-9999, 4))
    assert xa.assess(pred.to_dataset("band"), obs=obs.to_dataset("band")).count()[1] == 3
