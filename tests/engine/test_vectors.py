"""Vectors against their lengths and dot products by xarray."""

import numpy as np
import pytest
import xarray as xr
from forecast_data import (
    CLIM,
    DIMS,
    MODELS,
    OBS,
    REGIONS,
    RNG,
    TRUTH,
    USUAL,
    assert_same,
    regional_mean,
)

import xassess as xa

SCORES = ["rmse", "mae", "bias", "uncentered_r", "activity", "count"]


def stacked(ds):
    return ds[["u", "v"]].to_dataarray("component")


def dot(first, second):
    return (first * second).sum("component", skipna=False)


OBSERVED, PREDICTED = (stacked(side - USUAL) for side in (TRUTH, MODELS["new"]))
IS_PAIR = dot(OBSERVED, PREDICTED).notnull()


def mean_dot(first, second):
    return regional_mean(dot(first, second).where(IS_PAIR))


@pytest.mark.parametrize("lazy", [False, True])
def test_named_components_in_any_order_of_modifiers(lazy):
    pred, obs, clim = (ds.chunk(level=1) if lazy else ds for ds in (MODELS["new"], OBS, CLIM))
    a, error = xa.assess(pred, obs=obs, init="time"), PREDICTED - OBSERVED
    found = (
        a.anomalies(climatology=clim).vector(wind=("u", "v")).regions(REGIONS).metrics(SCORES, DIMS)
    )
    again = (
        a.regions(REGIONS).vector(wind=["u", "v"]).anomalies(climatology=clim).metrics(SCORES, DIMS)
    )
    xr.testing.assert_allclose(found, again)
    assert "wind_bias" not in found and "u_bias" in found
    assert_same(found.wind_rmse, np.sqrt(mean_dot(error, error)))
    assert_same(found.wind_mae, regional_mean(np.sqrt(dot(error, error))))
    squares = mean_dot(PREDICTED, PREDICTED), mean_dot(OBSERVED, OBSERVED)
    assert_same(found.wind_activity, np.sqrt(squares[0]))
    assert_same(
        found.wind_uncentered_r, mean_dot(PREDICTED, OBSERVED) / np.sqrt(squares[0] * squares[1])
    )
    assert_same(found.wind_count.sel(region="globe"), IS_PAIR.sum(DIMS))


def test_components_along_a_dim_compare_as_named_ones_do():
    named = (
        xa.assess(MODELS, obs=OBS, init="time").vector(wind=("u", "v")).anomalies(climatology=CLIM)
    )
    models = {name: stacked(model) for name, model in MODELS.items()}
    along = xa.assess(models, obs=stacked(OBS), init="time").vector("component")
    along = along.anomalies(climatology=stacked(CLIM))
    assert_same(along.uncentered_r(), named.uncentered_r().wind)
    expected = named.bootstrap(50).compare("rmse", "old")
    assert_same(along.bootstrap(50).compare("rmse", "old").lower, expected.wind_lower)
    rmse = named.rmse().wind
    assert_same(
        expected.wind_difference.squeeze("model"), rmse.sel(model="new") - rmse.sel(model="old")
    )
    with pytest.raises(xa.InputError, match="no meaning for vectors"):
        along.bias()


def test_an_ensemble_of_vectors():
    obs = xr.DataArray(RNG.normal(size=(2, 50)), dims=("component", "case"))
    members = obs + xr.DataArray(RNG.normal(size=(4, 2, 50)), dims=("member", *obs.dims))
    a = xa.assess(members, obs=obs).ensemble().vector("component")
    variance = members.var("member", ddof=1).sum("component").mean()
    square = ((members.mean("member") - obs) ** 2).sum("component").mean()
    assert_same(a.spread(), np.sqrt(variance))
    assert_same(a.fair_rmse() ** 2, (square - variance / 4).clip(0))
    assert_same(a.spread_skill_ratio(), np.sqrt(variance * 5 / 4 / square))


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda a: a.vector(), "takes the components"),
        (lambda a: a.vector(("u", "v")), "takes the components"),
        (lambda a: a.vector(wind=("u", "w")), "two or more of the scored"),
        (lambda a: a.vector(wind=("u", "u")), "two or more of the scored"),
        (lambda a: a.vector(u=("u", "v")), "another name"),
        (lambda a: a.vector(wind=("u", "t2m")), "different dims"),
        (lambda a: a.vector("axis"), "not among"),
    ],
)
def test_refusals(call, advice):
    with pytest.raises(xa.InputError, match=advice):
        call(xa.assess(MODELS["new"], obs=OBS, init="time"))


def test_a_member_that_lacks_a_component_is_left_out():
    dims = ("case", "member")
    pred = xr.Dataset({"u": (dims, [[np.nan, 1, 3]]), "v": (dims, [[90.0, 1, 3]])})
    obs = xr.Dataset({"u": ("case", [0.0]), "v": ("case", [0.0])})
    for given in (pred, {"a": pred, "b": pred}):
        found = xa.assess(given, obs=obs).ensemble().vector(wind=("u", "v")).rmse()
        np.testing.assert_allclose(found.wind, np.sqrt(8))
