import numpy as np
import pytest
import xarray as xr
from reference import cube
from xarray.groupers import BinGrouper

import xassess as xa  # noqa: F401


@pytest.mark.parametrize(
    ("units", "squared"), [("K", "K2"), ("m s-1", "m2 s-2"), ("mm/day", "(mm/day)^2")]
)
def test_results_carry_their_own_units_and_names(units, squared):
    ds = cube()
    for side in ds.values():
        side.attrs = {"units": units, "long_name": "wind", "standard_name": "wind_speed"}
    result = ds.assess.metrics(["count", "bias", "mse", "pearson_r"])
    assert [array.units for array in result.values()] == ["1", units, squared, "1"]
    assert result.mse.long_name == "mean squared error of wind"
    assert "standard_name" not in result.mse.attrs


def test_kept_coordinates_and_the_crs_stay():
    ds = cube().assign(crs=((), 0, {"grid_mapping_name": "lambert_conformal_conic"}))
    ds = ds.assign_coords(height=2.0, depth=ds.y * ds.x, month=ds.time.dt.month)
    result = ds.assess.rmse("time")
    assert set(result.coords) == {"y", "x", "height", "depth", "crs"}
    assert result.grid_mapping == "crs"
    assert "grid_mapping" not in ds.assess.rmse(["y", "x"]).attrs


@pytest.mark.parametrize("store", ["result.nc", "result.zarr"])
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_results_write_as_they_are(tmp_path, store):
    ds = cube().assign(other=lambda ds: ds.pred + 1).assign_coords(depth=lambda ds: ds.x / 2)
    ds.chunk(x=7).to_zarr(tmp_path / "input.zarr")
    ds = xr.open_zarr(tmp_path / "input.zarr").isel(x=slice(3, None))
    a = ds.assess(pred=["pred", "other"], obs="obs").groupby(
        "time.season", y=BinGrouper([-1, 15, 99])
    )
    result = a.bootstrap(50).summary(["time", "y"])
    (result.to_netcdf if store.endswith("nc") else result.to_zarr)(tmp_path / store)
    with xr.open_dataset(tmp_path / store) as stored:
        xr.testing.assert_identical(stored, result.compute())
        assert stored.n.dtype == np.int64
