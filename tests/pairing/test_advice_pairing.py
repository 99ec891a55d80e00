"""Each fix that a refusal names gives the right number: sides, labels, tables and values."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import as_advised, series

import xassess as xa


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def refused(phrase):
    return pytest.raises(xa.InputError, match=phrase)


def assert_errors(assessment, errors):
    """The count, bias and RMSE are those of these errors, so that a mismatched pair shows."""
    errors = np.ravel(errors)
    scores = assessment.metrics(["count", "bias", "rmse"], ...).to_array().values.ravel()
    expected = [errors.size, errors.mean(), np.sqrt(np.mean(errors**2))]
    np.testing.assert_allclose(scores, expected, rtol=1e-6, atol=1e-9)


P, O = noise(6, seed=1), noise(6)  # noqa: E741
PRED, OBS = series("2020", P), series("2020", O)


def test_sides_that_must_be_named():
    ds = xr.Dataset({"q_sim": PRED, "q_obs": OBS, "t_sim": OBS, "t_obs": PRED})
    with refused(r"ds.assess\(pred='q_sim', obs='q_obs'\)"):
        xa.assess(ds)
    with refused("Did you mean 'q_sim'"):
        ds.assess(pred="qsim", obs="q_obs")
    assert_errors(ds.assess(pred="q_sim", obs="q_obs"), P - O)


def test_a_side_too_few_or_too_many():
    with refused("Give both sides"):
        xa.assess(PRED)
    with refused("leave out pred="):
        xa.assess(PRED, pred=PRED, obs=OBS)
    assert_errors(PRED.assess(obs=OBS), P - O)
    assert_errors(xa.assess(PRED, obs=OBS), P - O)


def test_plain_arrays_of_other_shapes():
    column = P[:, None]
    with refused("Reshape one, or wrap both in DataArrays"):
        xa.assess(column, obs=O)
    assert_errors(xa.assess(column.reshape(6), obs=O), P - O)
    wrapped = xr.DataArray(column, dims=("row", "output"))
    assert_errors(xa.assess(wrapped, obs=xr.DataArray(O, dims="row")), P - O)


def test_models_without_names():
    with refused("pass a dict"):
        xa.assess([PRED, 2 * PRED], obs=OBS)
    bias = xa.assess({"raw": PRED, "new": 2 * PRED}, obs=OBS).bias()
    np.testing.assert_allclose(bias.sel(model=["raw", "new"]), [np.mean(k * P - O) for k in (1, 2)])


def test_datasets_without_a_common_variable():
    pred, obs = xr.Dataset({"tas": PRED}), xr.Dataset({"t2m": OBS, "tp": 2 * OBS})
    with refused(r"obs=ds\['t2m'\]"):
        xa.assess(pred.tas, obs=obs)
    with refused("Rename one, or pass two DataArrays"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred["tas"], obs=obs["t2m"]), P - O)
    assert_errors(xa.assess(pred.rename(tas="t2m"), obs=obs), P - O)


def test_trees_without_a_common_node():
    pred = xr.DataTree.from_dict({"model": xr.Dataset({"t": PRED})})
    obs = xr.DataTree.from_dict({"gauges": xr.Dataset({"t": OBS})})
    with refused("same paths, or pass one node of each"):
        xa.assess(pred, obs=obs)
    moved = xr.DataTree.from_dict({"gauges": pred["model"].dataset})
    assert xa.assess(moved, obs=obs).rmse()["gauges/t"] == pytest.approx(
        np.mean((P - O) ** 2) ** 0.5
    )
    assert_errors(xa.assess(pred["model"].dataset, obs=obs["gauges"].dataset), P - O)


def test_a_model_that_is_several_already():
    several = xr.concat([PRED, PRED + 1], pd.Index(["a", "b"], name="model"))
    with refused("assess it by itself, or select one model"):
        xa.assess({"several": several, "other": PRED + 2}, obs=OBS)
    np.testing.assert_allclose(xa.assess(several, obs=OBS).bias(), np.mean(P - O) + np.r_[0, 1])
    a = xa.assess({"b": several.sel(model="b"), "other": PRED + 2}, obs=OBS)
    np.testing.assert_allclose(a.bias(), np.mean(P - O) + np.r_[1, 2])


def test_models_on_other_dims():
    first, second = PRED + xr.DataArray([0, 1], dims="run"), PRED + xr.DataArray([2, 3], dims="set")
    with refused("Give them the same dims"):
        xa.assess({"a": first, "b": second}, obs=OBS)
    bias = xa.assess({"a": first, "b": second.rename(set="run")}, obs=OBS).bias()
    np.testing.assert_allclose(
        bias.transpose("model", "run"), np.mean(P - O) + np.c_[[0, 2], [1, 3]]
    )


def test_one_dim_under_two_names():
    pred, obs = xr.DataArray(P, {"a": list("uvwxyz")}), xr.DataArray(O, {"b": list("zyxwvu")})
    with refused(r"rename\(\{'a': 'b'\}\)"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred.rename({"a": "b"}), obs=obs), P[::-1] - O)


def test_a_slice_against_the_direction_of_its_labels():
    pred, obs = (xr.DataArray(values, {"depth": [50, 40, 30, 20, 10, 0]}) for values in (P, O))
    with refused("direction of its labels"):
        xa.assess(pred.sel(depth=slice(10, 30)), obs=obs)
    assert_errors(xa.assess(pred.sel(depth=slice(30, 10)), obs=obs), (P - O)[2:5])


def test_complex_values():
    pred = PRED + 2j * OBS
    with refused("is complex"):
        xa.assess(pred, obs=OBS)
    for part, values in [(pred.real, P), (pred.imag, 2 * O), (abs(pred), np.hypot(P, 2 * O))]:
        assert_errors(xa.assess(part, obs=OBS), values - O)


def test_a_single_label_against_many():
    with refused(r"expand_dims\('time'\).*drop_vars\('time'\)"):
        xa.assess(PRED[2], obs=OBS)
    assert_errors(xa.assess(PRED[2].expand_dims("time"), obs=OBS), P[2] - O[2])
    assert_errors(xa.assess(PRED[2].drop_vars("time"), obs=OBS), P[2] - O)


def test_sides_of_other_lengths_without_labels():
    pred = xr.DataArray(P[2:], dims="time")
    with refused(r"assign_coords\(time="):
        xa.assess(pred, obs=OBS)
    assert_errors(xa.assess(pred.assign_coords(time=OBS.time[2:]), obs=OBS), (P - O)[2:])


def test_labels_that_are_spelt_differently():
    pred = xr.DataArray(P[:2], {"station": ["ST-b", "ST-a"]})
    obs = xr.DataArray(O[:2], {"station": ["a", "b"]})
    with refused("spelling of the labels"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred.assign_coords(station=["b", "a"]), obs=obs), P[[1, 0]] - O[:2])


def test_missing_labels():
    obs = xr.DataArray(O[:4], {"station": [7, np.nan, 3, np.nan]})
    pred = xr.DataArray(P[:2], {"station": [3, 7]})
    with refused("missing labels"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred, obs=obs.isel(station=obs.station.notnull())), P[:2] - O[[2, 0]])


def test_duplicate_labels():
    twice = xr.concat([OBS, OBS[:2] + 1], "time")
    with refused(r"drop_duplicates\('time'\).*groupby\('time'\).mean\(\)"):
        xa.assess(PRED, obs=twice)
    assert_errors(xa.assess(PRED, obs=twice.drop_duplicates("time")), P - O)
    assert_errors(xa.assess(PRED, obs=twice.groupby("time").mean()), P - O - [0.5, 0.5, 0, 0, 0, 0])


def table(values, **columns):
    """Three days at each of two places."""
    return pd.DataFrame({"date": np.tile(OBS.time[:3], 2), "t": values, **columns})


def cube(values):
    return xr.DataArray(values.reshape(2, 3), {"station": [11, 12], "time": OBS.time[:3]}, name="t")


IDS = np.repeat([11, 12], 3)


def test_dates_that_repeat_for_each_station():
    obs = table(O, ort=IDS).set_index("date")
    with refused("duplicate labels.*column of ids 'station'"):
        xa.assess(cube(P), obs=obs)
    assert_errors(xa.assess(cube(P), obs=obs.rename(columns={"ort": "station"})), P - O)


def test_rows_that_repeat_against_a_cube():
    obs = table(O, station=IDS)
    twice = pd.concat([obs, obs[:2]], ignore_index=True)
    with refused(r"drop_duplicates\(\['station', 'date'\]\)"):
        xa.assess(cube(P), obs=twice)
    assert_errors(xa.assess(cube(P), obs=twice.drop_duplicates(["station", "date"])), P - O)
    with refused("a column 'station' of their ids"):
        xa.assess(cube(P), obs=table(O, ort=IDS))
    assert_errors(xa.assess(cube(P), obs=obs), P - O)


def test_two_tables_of_several_series_without_ids():
    with refused("a column 'station' of their ids"):
        xa.assess(table(P)[::-1], obs=table(O))
    assert_errors(xa.assess(table(P, station=IDS)[::-1], obs=table(O, station=IDS)), P - O)


def test_a_column_of_ids_that_is_empty():
    obs = table(O, station=np.nan)[:3]
    with refused("Drop that column"):
        xa.assess(cube(P), obs=obs)
    assert_errors(xa.assess(cube(P), obs=obs.drop(columns="station")), P.reshape(2, 3) - O[:3])


def test_a_table_whose_stations_share_no_dates():
    n = 7200
    pred = xr.DataArray(noise(n, 2), {"station": np.arange(n) + 10, "time": OBS.time[:2]}, name="t")
    dates = OBS.time.values[0] + pd.to_timedelta(np.arange(n) * 100, "ms")
    obs = pd.DataFrame({"station": pred.station, "date": dates, "t": noise(n, seed=1)})
    errors = pred.values[:, 0] - obs.t
    with refused(r"dt.round\('h'\), or score a part"):
        xa.assess(pred, obs=obs, tolerance="1h")
    rounded = obs.assign(date=obs.date.dt.round("h"))
    assert_errors(xa.assess(pred, obs=rounded, tolerance="1h"), errors)
    assert_errors(xa.assess(pred, obs=obs[:50], tolerance="1h"), errors[:50])


def test_columns_of_one_name():
    both = pd.DataFrame(np.c_[P, O, 2 * O], columns=["pred", "obs", "obs"])
    with refused("rename or drop them"):
        xa.assess(both)
    assert_errors(xa.assess(both.set_axis(["pred", "obs", "other"], axis=1)), P - O)
    assert_errors(xa.assess(both.loc[:, ~both.columns.duplicated()]), P - O)


WEIGHTS = series("2020", noise(6, seed=2))


def assert_weighted(weights, expected=WEIGHTS.values, obs=OBS):
    bias = xa.assess(PRED, obs=obs).weighted(weights).bias()
    assert bias == pytest.approx(np.average(P - O, weights=expected))


def test_weights_that_are_not_found_or_have_no_dims():
    a = xa.assess(PRED, obs=OBS.assign_coords(effort=WEIGHTS))
    for weights, phrase in [
        ("efort", "Did you mean 'effort'"),
        ("w", "Pass a DataArray"),
        (WEIGHTS.values[:, None], "DataArray with named dims, or as a variable's name"),
    ]:
        with refused(phrase):
            a.weighted(weights)
    assert_weighted("effort", obs=OBS.assign_coords(effort=WEIGHTS))
    assert_weighted(WEIGHTS)


def test_weights_with_a_dim_that_the_data_lack():
    a, unnamed = xa.assess(PRED, obs=OBS), xr.DataArray(WEIGHTS.values)
    both = xr.concat([1 - WEIGHTS, WEIGHTS], pd.Index(["old", "new"], name="version"))
    for weights in (unnamed, both):
        with refused("Rename it, or select one label"):
            a.weighted(weights)
    assert_weighted(unnamed.rename(dim_0="time"))
    assert_weighted(both.sel(version="new"))


def test_weights_that_lack_labels():
    with refused(r"reindex\(time=..., fill_value=...\), or select the data"):
        xa.assess(PRED, obs=OBS).weighted(WEIGHTS[2:])
    assert_weighted(WEIGHTS[2:].reindex(time=OBS.time, fill_value=1), np.r_[1, 1, WEIGHTS[2:]])
    assert_weighted(WEIGHTS[2:], np.r_[0, 0, WEIGHTS[2:]], obs=OBS[2:])


def test_a_baseline_with_other_quantiles():
    def quantiles(centre, levels):
        return centre + xr.DataArray(np.subtract(levels, 0.5), {"quantile": levels})

    def pinball(pred):
        errors = OBS - pred
        return np.maximum(pred["quantile"] * errors, (pred["quantile"] - 1) * errors).mean("time")

    pred, baseline = quantiles(PRED, [0.1, 0.9]), quantiles(WEIGHTS, [0.1, 0.9])
    with refused("needs the model's"):
        xa.assess(pred, obs=OBS).skill("pinball", quantiles(WEIGHTS, [0.25, 0.75]))
    skill = xa.assess(pred, obs=OBS).skill("pinball", baseline)
    np.testing.assert_allclose(skill, 1 - pinball(pred) / pinball(baseline))


def test_units_that_are_stated_wrongly():
    pred, obs = PRED.assign_attrs(units="K"), OBS.assign_attrs(units="mm")
    with refused("Correct the attribute"):
        xa.assess(pred, obs=obs)
    assert_errors(xa.assess(pred.assign_attrs(units="cm"), obs=obs, units="convert"), 10 * P - O)


@pytest.fixture
def stored(tmp_path):
    """Writes numbers to a file as they are, and gives a function that opens it."""

    def write(values, **attrs):
        path = tmp_path / "v.nc"
        xr.Dataset({"v": ("row", values, attrs)}).to_netcdf(path)
        return lambda **options: xr.open_dataset(path, **options).v

    with xr.set_options(keep_attrs=True):
        yield write


def test_packing_after_arithmetic(stored):
    opened = stored(np.int16([10, 25, 31, -99]), scale_factor=0.1, _FillValue=-99)
    with refused("may have been applied.*mask_and_scale=True"):
        xa.assess(opened(mask_and_scale=False) / 7, obs=np.zeros(4))
    a = xa.assess(opened(mask_and_scale=True) / 7, obs=np.zeros(4))
    assert_errors(a, np.r_[1, 2.5, 3.1] / 7)


def test_a_fill_value_after_arithmetic(stored):
    opened = stored(np.int16([10, 25, -9999]), _FillValue=-9999)
    tenths = opened(mask_and_scale=False) / 10
    with refused("-999.9, which seems to be its fill value"):
        xa.assess(tenths, obs=np.zeros(3))
    assert_errors(xa.assess(opened(mask_and_scale=True) / 10, obs=np.zeros(3)), [1, 2.5])
    assert_errors(xa.assess(tenths.where(tenths != -999.9), obs=np.zeros(3)), [1, 2.5])
    del tenths.attrs["_FillValue"]
    assert_errors(xa.assess(tenths, obs=np.zeros(3)), [1, 2.5, -999.9])


def test_a_zero_that_is_a_fill_value(stored):
    opened = stored(np.uint8([1, 0, 1]), _FillValue=0)
    with refused("only 0 and 1.*mask_and_scale=True"):
        xa.assess(opened(mask_and_scale=False) * 1.0, obs=O[:3])
    assert_errors(xa.assess(opened(mask_and_scale=True) * 1.0, obs=O[:3]), 1 - O[[0, 2]])


@pytest.mark.parametrize("attrs", [{"valid_range": [0.0, 10]}, {"valid_max": 10.0}])
def test_values_outside_their_valid_range(stored, attrs):
    v = stored([1.0, 2, 254], **attrs)()
    with refused("valid range"):
        xa.assess(v, obs=np.zeros(3)).bias()
    assert_errors(xa.assess(v.where(v <= 10), obs=np.zeros(3)), [1, 2])
    del v.attrs[next(iter(attrs))]
    assert_errors(xa.assess(v, obs=np.zeros(3)), [1, 2, 254])


def test_a_gap_in_chunks_of_integers(tmp_path):
    coords = {"lat": [0.0, 1], "lon": [0.0, 1]}
    grid = xr.DataArray(np.int16([[1, 2], [3, 255]]), coords, attrs={"valid_max": np.int16(100)})
    grid.to_dataset(name="v").to_netcdf(tmp_path / "v.nc")
    v, at = xr.open_dataset(tmp_path / "v.nc", chunks=1).v, pd.DataFrame({"lon": [0, 1], "lat": 1})
    with refused("in chunks of integers"):
        xa.sample(v, at).compute()
    np.testing.assert_array_equal(xa.sample(v.where(v != 255), at), [3, np.nan])
    np.testing.assert_array_equal(xa.sample(v.load(), at), [3, np.nan])


def test_duplicate_and_missing_dates_in_pandas():
    pred, obs = PRED.to_series(), OBS.to_series()
    twice = pd.concat([obs, obs[:1] + 2])
    with refused(r"data\[~data.index.duplicated\(\)\].*groupby\(level=0\)"):
        xa.assess(pred, obs=twice)
    assert_errors(xa.assess(pred, obs=twice[~twice.index.duplicated()]), P - O)
    assert_errors(xa.assess(pred, obs=twice.groupby(level=0).mean()), P - O - np.eye(6)[0])


@pytest.mark.parametrize("stamp", ["19:30", "22:40", "23:45"])
def test_the_advised_shift_reaches_midnight(stamp):
    evening = series(f"2019-12-31 {stamp}", O)
    assert_errors(as_advised(PRED, evening, time="D"), P - O)
