"""What CF attributes and other kinds of arrays say about the values."""

import dask.array as da
import numpy as np
import pint
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

import xassess as xa


def from_file(tmp_path, values, attrs, **options):
    xr.Dataset({"lai": ("row", values, attrs)}).to_netcdf(tmp_path / "lai.nc")
    return xr.open_dataset(tmp_path / "lai.nc", **options).lai


OPENED = pytest.mark.parametrize("options", [{}, {"chunks": 2}, {"mask_and_scale": False}])


@OPENED
@pytest.mark.parametrize(
    "stated",
    [{"valid_range": np.int16([0, 100])}, {"valid_max": np.int16(100)}, {"valid_range": "0, 100"}],
)
def test_integers_outside_their_valid_range_are_gaps(tmp_path, stated, options):
    attrs = {"scale_factor": 0.1, **stated}
    lai = from_file(tmp_path, np.int16([10, 20, 101, 100]), attrs, **options)
    scores = xa.assess(np.ones(4), obs=lai).metrics(["count", "bias"]).compute()
    assert (scores["count"], scores.bias) == (3, pytest.approx(-10 / 3))


@OPENED
def test_values_outside_a_range_in_floats_are_refused(tmp_path, options):
    attrs = {"scale_factor": 0.1, "valid_range": np.float32([0, 10])}
    lai = from_file(tmp_path, np.int16([10, 20, 254, 100]), attrs, **options)
    with pytest.raises(xa.InputError, match="holds 25.4, but its valid range is .* to 10"):
        xa.assess(np.ones(4), obs=lai).bias().compute()
    assert xa.assess(np.ones(3), obs=lai[[0, 1, 3]]).bias() == pytest.approx(-10 / 3)


def test_the_valid_range_lets_converted_and_barely_outside_values_pass(tmp_path):
    humidity = from_file(tmp_path, [50.0, 100.2], {"valid_range": [20.0, 100.0]})
    assert xa.assess(np.zeros(2), obs=humidity).mae() == pytest.approx(75.1)
    with xr.set_options(keep_attrs=True):
        assert xa.assess(np.zeros(2), obs=humidity / 100).mae() == pytest.approx(0.751)


def test_a_feature_with_codes_is_refused_and_an_unused_variable_is_not(tmp_path):
    ds = from_file(tmp_path, np.r_[np.arange(9.0), 254], {"valid_max": 10.0}).to_dataset()
    ds = ds.assign(x=("row", np.arange(10.0)), z=("row", np.arange(10.0)))
    options = {"target": "z", "folds": xa.KFold(2)}
    assert ds.assess.cross_validate(Ridge(0), features=["x"], **options).assess.rmse() < 1e-9
    with pytest.raises(xa.InputError, match="'lai' holds 254"):
        ds.assess.cross_validate(Ridge(), features=["lai"], **options)


def test_masked_chunks_have_gaps():
    obs = da.from_array(np.ma.masked_equal([1, 2, -9999, 4], -9999), 2, asarray=False)
    scores = xa.assess(np.array([1, 2, 3, 7]), obs=obs).metrics(["count", "bias"])
    assert (scores["count"], scores.bias) == (3, 1)


def test_pint_arrays_keep_their_units():
    quantity = pint.UnitRegistry().Quantity
    pred, obs = (
        xr.DataArray(quantity(np.array(values), units))
        for values, units in [([1.0, 2.0], "km"), ([1000.0, 1990.0], "m")]
    )
    with pytest.raises(xa.InputError, match="units='convert'"):
        xa.assess(pred, obs=obs)
    assert xa.assess(pred, obs=obs, units="convert").bias() == pytest.approx(5)


@pytest.mark.parametrize("as_coords", [False, True])
@pytest.mark.parametrize("named", ["utm", "wgs: lat lon utm: x y"])
def test_the_grid_mapping_is_the_one_that_the_variable_names(named, as_coords):
    values = xr.DataArray(
        np.arange(6.0).reshape(2, 3),
        {"y": [5e6, 5.001e6], "x": [4e5, 4.01e5, 4.02e5]},
        attrs={"grid_mapping": named},
    )
    mappings = {"wgs": "latitude_longitude", "utm": "transverse_mercator"}
    ds = xr.Dataset({name: ((), 0, {"grid_mapping_name": own}) for name, own in mappings.items()})
    ds = (ds.set_coords(mappings) if as_coords else ds).assign(obs=values, pred=values + 2)
    assert ds.assess.rmse() == 2
    assert ds.assess.rmse("x").grid_mapping == "utm"
    np.testing.assert_allclose(xa.area_weights(ds), 1)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("stating", [["a", "b"], ["x", "y"]])
def test_data_and_axes_that_state_their_own_crs_are_kept(stating, rows):
    values = np.arange(3.0 * rows).reshape(rows, 3)
    ds = xr.Dataset(
        {"a": (("y", "x"), values), "b": (("y", "x"), -values)},
        {"y": [0.0, 10][:rows], "x": [0.0, 10, 20]},
    )
    for name in stating:
        ds[name].attrs["grid_mapping_name"] = "transverse_mercator"
    flipped = ds.isel(x=slice(None, None, -1), y=slice(None, None, -1))
    assert xa.assess(flipped.a, obs=ds.a).mae() == 0
    errors = xa.assess(flipped, obs=ds).mae("x")
    assert list(errors) == ["a", "b"] and errors.y.equals(ds.y) and not errors.to_array().any()
    if rows > 1:
        sampled = xa.sample(ds, xr.Dataset(coords={"x": ("p", [10.0]), "y": ("p", [10.0])}))
        assert (sampled.a, sampled.b) == (4, -4)


def test_a_grid_mapping_that_concat_has_repeated_is_no_data():
    step = xr.Dataset({"crs": ((), 0, {"grid_mapping_name": "transverse_mercator"})})
    step["t"] = "x", [1.0, 2], {"grid_mapping": "crs"}
    ds = xr.concat([step, step], "time", data_vars="all")
    assert list(xa.assess(ds, obs=ds).bias()) == ["t"]


def test_the_bounds_of_a_climatology_are_no_data():
    time = xr.date_range("1961-01-01", periods=12, freq="MS")
    ds = xr.Dataset(
        {"t": ("time", np.arange(12.0)), "span": (("time", "nv"), np.ones((12, 2)))},
        {"time": ("time", time, {"climatology": "span"})},
    )
    bias = xa.assess(ds, obs=ds).bias([])
    assert list(bias) == ["t"] and not bias.time.attrs


def test_times_without_dates_are_refused_with_a_fix_that_works():
    time = xr.Variable("time", np.arange(5), {"units": "months since 1960-01-01"})
    obs = xr.DataArray(np.arange(5.0), {"time": time})
    with pytest.raises(xa.InputError, match="360_day"):
        xa.assess(obs + 1, obs=obs)
    obs.time.attrs["calendar"] = "360_day"
    assert xa.assess(obs + 1, obs=obs).bias() == 1


def test_empty_chunks_fall_into_periods():
    obs = xr.DataArray(np.arange(59.0), {"time": xr.date_range("2001-01-01", periods=59)})
    pred = (2 * obs).chunk(time=(0, 30, 0, 29, 0))
    np.testing.assert_allclose(xa.assess(pred, obs=obs, time="MS").bias([]), [15, 44.5])
