"""Finding the prediction and the observations: names, models, Datasets and tables."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same, cube, score

import xassess as xa


def named(*names):
    return xr.Dataset({name: ("time", [float(i), 2.0 * i]) for i, name in enumerate(names)})


@pytest.mark.parametrize(
    "names",
    [
        ("obs", "pred"),
        ("Observed", "FCST"),
        ("q_obs", "q_sim", "n_obs"),
        ("obs_t2m", "t2m_forecast"),
        ("truth", "sim", "q_obs", "q_sim"),
    ],
)
def test_sides_are_found_by_name(names):
    assert named(*names).assess.bias() == 1.5


@pytest.mark.parametrize(
    "names",
    [("n_obs", "q_sim"), ("a", "b"), ("obs", "pred", "sim"), ("q_obs", "q_sim", "t_obs", "t_sim")],
)
def test_without_exactly_one_pair_the_error_shows_the_call(names):
    with pytest.raises(xa.InputError, match=rf"{names[0]}, {names[1]}.*ds\.assess\(pred="):
        named(*names).assess.bias()
    assert "Name them" in repr(named(*names).assess)


def test_one_named_side_finds_the_other():
    assert named("obs", "rf").assess(pred="rf").bias() == 1.5
    assert named("t2m", "t2m_fcst").assess(obs="t2m").bias() == 1.5


def test_obs_is_only_a_keyword():
    ds = cube()
    for call in (lambda: xa.assess(ds.pred, ds.obs), lambda: ds.assess("pred", "obs")):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(xa.InputError, match="leave out pred="):
        ds.pred.assess(ds.obs)


@pytest.mark.parametrize("chunks", [None, {"time": 11}])
@pytest.mark.parametrize("form", ["names", "dict", "dim"])
def test_models_are_ranked_on_one_sample(form, chunks):
    ds = cube().assign(other=cube(seed=1).pred)
    both = ds[["pred", "other"]].to_dataarray("model").assign_attrs(units="K")
    given = ds.chunk(chunks) if chunks else ds
    a = {
        "names": lambda: given.assess(pred=["pred", "other"], obs="obs"),
        "dict": lambda: xa.assess({"pred": given.pred, "other": ds.other[::-1]}, obs=given.obs),
        "dim": lambda: (both.chunk(model=1) if chunks else both).assess(obs=given.obs),
    }[form]()
    common = ds.obs.where(both.notnull().all("model"))
    for name in ("count", "rmse", "willmott_d"):
        assert_same(a.metrics([name], "time")[name], score(name, both, common, "time"))
    assert a.rmse().dims == ("model",)


def test_models_on_other_periods_share_their_overlap():
    ds = cube()
    result = xa.assess({"early": ds.pred[:30], "late": ds.pred[10:] + 1}, obs=ds.obs).bias()
    expected = (ds.pred - ds.obs)[10:30].mean().item()
    np.testing.assert_allclose(result, [expected, expected + 1])


def test_default_dims_keep_what_only_the_prediction_has():
    ds = cube()
    members = ds.pred + xr.DataArray([0, 1], dims="member")
    assert_same(members.assess(obs=ds.obs).bias(), score("bias", members, ds.obs, ds.dims))
    climate = ds.obs.mean("time")
    assert_same(climate.assess(obs=ds.obs).rmse(), score("rmse", climate, ds.obs, ds.dims))


def test_datasets_pair_by_variable_name():
    ds = cube()
    pred = xr.Dataset({"tas": ds.pred, "PR": 2 * ds.pred[:, 0].drop_vars("y"), "unused": ds.pred})
    obs = xr.Dataset({"pr": ds.obs[:, 0].drop_vars("y"), "tas": ds.obs})
    result = pred.assess(obs=obs).rmse(["time", "y"])
    assert set(result) == {"tas", "pr"}
    assert_same(result.pr, score("rmse", pred.PR, obs.pr, "time"))
    assert_same(result.tas, score("rmse", ds.pred, ds.obs, ["time", "y"]))
    assert set(xa.assess(pred, obs=obs).metrics(["bias", "r2"])) == {
        "tas_bias",
        "tas_r2",
        "pr_bias",
        "pr_r2",
    }
    with pytest.raises(xa.InputError, match="no variable in common"):
        pred[["unused"]].assess(obs=obs)
    with pytest.raises(xa.InputError, match="tmie"):
        pred.assess(obs=obs).rmse("tmie")


def test_tables_with_repeated_labels_and_nullable_columns():
    table = pd.DataFrame(
        {
            "rf": pd.array([1, 2, None, 6], "Int64"),
            "ph": [2.0, 1, 4, 3],
            "farm": ["a", "a", "b", "b"],
            "date": ["2020-01-05", "2021-01-05", "2020-01-05", "2021-01-05"],
        },
        index=[0, 0, 1, 1],
    )
    a = xa.assess(table, pred="rf", obs="ph")
    assert a.bias() == 1
    assert a.groupby("farm").bias().to_series().to_dict() == {"a": 0, "b": 3}
    assert a.groupby("date.year").bias().to_series().to_dict() == {2020: -1, 2021: 2}
    assert xa.assess(table.rf, obs=table.ph).bias() == 1


def test_a_multi_index_becomes_dims():
    ds = cube((8, 2, 3))
    assert_same(xa.assess(ds.to_dataframe()).rmse("time"), score("rmse", ds.pred, ds.obs, "time"))


def test_series_match_by_label_and_arrays_by_position():
    pred, obs = pd.Series([1.0, 5, 9], list("abc")), pd.Series([7.0, 4], list("cb"))
    assert xa.assess(pred, obs=obs).bias() == 1.5
    assert xa.assess([1, 2, None], obs=np.ma.masked_equal([0, 9, 3], 9)).summary().n == 1
    assert xa.assess(np.array([8.0, 6]), obs=obs).bias() == 1.5
    with pytest.raises(xa.InputError, match="one shape"):
        xa.assess(np.ones((3, 1)), obs=np.ones(3))


def test_column_names_may_be_words_and_dates_that_are_text_are_named():
    table = pd.DataFrame({"date": ["01/02/2001", "02/02/2001"], "Q Obs": [1, 2], "Q-sim": [2, 3]})
    assert xa.assess(table).bias() == 1
    with pytest.raises(xa.InputError, match="'date' holds 01/02/2001.*to_datetime"):
        xa.assess(table).groupby("time.month")
