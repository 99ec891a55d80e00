"""Drawn shapes, chunks, dtypes, gaps and modifiers together, against plain xarray and NumPy."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_same, by_group, cube, mean

import xassess as xa
from xassess.engine import running

ALL = ("time", "y", "x")


def subsets(least=0):
    return st.lists(st.sampled_from(ALL), unique=True, min_size=least)


@given(st.data())
def test_any_combination_of_modifiers(data):
    draw, rng = data.draw, np.random.default_rng(0)
    shape = draw(st.sampled_from([4, 29])), draw(st.integers(1, 3)), draw(st.sampled_from([2, 26]))
    ds = cube(shape, draw(st.sampled_from([0, 0.3])), dtype=draw(st.sampled_from(["f8", ">f8"])))
    other = cube(shape, 0.2, seed=1).pred
    dims = draw(subsets(1))

    def drawn(name, along, high):
        values = rng.integers(0, high, [ds.sizes[dim] for dim in along]) * 1.0
        return xr.DataArray(values, {dim: ds[dim] for dim in along}, along, name)

    def chunked(array):
        sizes = {dim: draw(st.sampled_from([3, 11, -1])) for dim in array.dims}
        return array.chunk(sizes) if draw(st.booleans()) else array

    labels = drawn("label", sorted({dims[0], *draw(subsets())}), 2)
    weights = drawn("weight", sorted(set(draw(subsets())) - {"time"}), 3)
    a = xa.assess({"a": chunked(ds.pred), "b": chunked(other)}, obs=chunked(ds.obs))
    modifiers = [lambda a: a.groupby(labels), lambda a: a.weighted(chunked(weights))]
    pred = xr.concat([ds.pred, other], "model").assign_coords(model=["a", "b"])
    valid = ds.obs.notnull() & pred.notnull().all("model")
    sides, name, reference = [pred.where(valid), ds.obs.where(valid)], "rmse", "rmse"
    if is_anomaly := draw(st.booleans()):
        modifiers.append(lambda a: a.anomalies(None))
        sides = [(side - side.mean("time")).where(valid.sum("time") >= 3) for side in sides]
    if kind := draw(st.sampled_from([None, "event", "classes"])):
        cut = 0.1 if is_anomaly else 10
        modifiers.append(lambda a: a.event(">=", cut) if kind == "event" else a.classes([cut]))
        sides = [(side >= cut).where(side.notnull()) for side in sides]
        name, reference = "accuracy", lambda o, p, w: mean(o == p, w)
    for modify in draw(st.permutations(modifiers)):
        a = modify(a)
    expected = by_group(reference, *sides, dims, [labels], weights)
    assert_same(getattr(a, name)(dims), expected)
    assert_same(getattr(a.bootstrap(20), name)(dims).isel(stat=0, drop=True), expected)


@pytest.mark.parametrize(
    "rework",
    [
        lambda ds: ds,
        lambda ds: ds.isel(time=slice(1, None)),
        lambda ds: ds.chunk(time=11),
        lambda ds: xr.concat([ds.isel(time=slice(20)), ds.isel(time=slice(20, None))], "time") * 2,
    ],
)
def test_a_second_pass_over_large_data_reads_them_again(monkeypatch, rework):
    monkeypatch.setattr(running, "HELD_BYTES", 0)
    reads, ds = [], cube()
    lazy = ds.chunk(time=8).persist()
    lazy["pred"].data = lazy.pred.data.map_blocks(
        lambda block: reads.append(1) or block, meta=lazy.pred.data
    )
    lazy, ds = rework(lazy).assess, rework(ds).assess
    assert_same(lazy.anomalies().rmse("time"), ds.anomalies().rmse("time"))
    assert len(reads) == 10
    assert_same(lazy.willmott_d("time"), ds.willmott_d("time"))
    assert_same(lazy.anomalies().rmse(["y", "x"])[0], ds.anomalies().rmse(["y", "x"])[0])


def _predictions(kind, rng):
    """Two models of this kind with gaps, observations, and which cases a model predicts."""
    obs = cube((24, 2, 3), 0.1).obs - 10
    own = {"member": [0, 1, 2], "quantile": [0.1, 0.5, 0.9], "label": [0, 1, 2]}[kind]
    values = np.sort(rng.normal(size=(2, 3, *obs.shape)), axis=1)
    pred = xr.DataArray(
        values, {"model": ["a", "b"], kind: own, **obs.coords}, ("model", kind, *ALL)
    )
    if kind == "label":
        pred, obs = np.exp(pred) / np.exp(pred).sum(kind), (obs > 0) * 1.0 + (obs > 1) + 0 * obs
    gaps = pred[:, 0].drop_vars(kind) if kind == "label" else pred
    pred = pred.where(gaps.copy(data=rng.random(gaps.shape) < (0.6 if kind == "member" else 0.9)))
    return pred, obs, pred.notnull().any(kind) if kind == "member" else pred.notnull().all(kind)


@pytest.mark.parametrize(
    ("kind", "score"),
    [
        (
            "member",
            lambda a: a.ensemble().metrics(["count", "crps", "rmse", "rank_histogram"], "time"),
        ),
        ("member", lambda a: a.ensemble().event(">", [0, 1]).metrics(["brier", "pss"], "time")),
        ("member", lambda a: a.ensemble().classes([-0.5, 0.5]).rps("time")),
        ("member", lambda a: a.ensemble().classes(quantiles=[0.5], by=None).rps("time")),
        ("member", lambda a: a.ensemble().anomalies(None).crps("time")),
        ("quantile", lambda a: a.metrics(["coverage", "interval_score"], "time")),
        ("label", lambda a: a.metrics(["count", "brier", "log_loss", "rps", "accuracy"], "time")),
    ],
)
def test_models_share_their_cases_in_any_order_of_dims(kind, score):
    rng = np.random.default_rng(0)
    pred, obs, predicted = _predictions(kind, rng)
    common = obs.where(predicted.all("model"))
    expected = xr.concat([score(own.assess(obs=common)) for own in pred], "model")
    by_name = {name: pred.sel(model=name, drop=True) for name in "ab"}
    for own in [
        pred,
        pred.chunk(5),
        by_name,
        *(pred.transpose(*rng.permutation(pred.dims)) for _ in range(6)),
    ]:
        xr.testing.assert_allclose(
            score(xa.assess(own, obs=obs)).transpose(*expected.dims),
            expected.transpose(*expected.dims),
        )
