import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from reference import FORMULAS, cube

import xassess as xa


def everything(ds):
    a = ds.assess(pred=["pred", "other"], obs="obs").weighted("weight").groupby("time.season")
    return a.bootstrap(100).metrics(list(FORMULAS), ["time", "y"])


@pytest.fixture
def ds():
    ds = cube((160, 3, 6))
    return ds.assign(other=ds.pred * 1.1, weight=ds.y + ds.x)


def test_building_a_result_computes_nothing(ds, no_compute):
    with no_compute():
        result = everything(ds.chunk(time=50, x=4))
        repr(ds.chunk(time=50).assess())
    assert all(array.chunks for array in result.values())
    xr.testing.assert_allclose(result.compute(), everything(ds), rtol=1e-9)


def test_a_cluster_of_processes_gives_the_same_answer(ds):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        result = everything(ds.chunk(time=50, x=4).persist()).compute()
    xr.testing.assert_allclose(result, everything(ds), rtol=1e-9)


def test_several_metrics_read_each_chunk_once():
    reads = []

    def read(block):
        reads.append(1)
        return block

    ds = cube().chunk(time=8)
    ds["pred"].data = ds.pred.data.map_blocks(read, meta=ds.pred.data)
    ds.assess.metrics(["count", *FORMULAS], "time").compute()
    assert len(reads) == 5


def test_results_that_differ_do_not_collide_in_one_graph(ds):
    a = ds.chunk(time=50).assess(pred="pred", obs="obs")
    variants = [
        a,
        a.weighted("weight"),
        a.bootstrap(50),
        a.bootstrap(50, seed=1),
        ds.chunk(time=50).assess(pred="other", obs="obs"),
    ]
    results = [metric(v) for v in variants for metric in (xa.Assessment.bias, xa.Assessment.mae)]
    for together, alone in zip(dask.compute(*results), results, strict=True):
        xr.testing.assert_identical(together, alone.compute())


def test_a_graph_has_few_tasks_per_chunk():
    def side(seed):
        return xr.DataArray(
            da.random.default_rng(seed).random((8000, 700, 1400), chunks=(4, -1, -1)),
            dims=("time", "a", "b"),
        )

    result = side(0).assess(obs=side(1)).rmse("time")
    assert len(result.data.dask) < 4 * 2000


def test_empty_chunks_and_crossed_chunks_are_fine():
    ds = cube()
    obs = ds.obs.chunk(time=(0, 15, 0, 25))
    for pred in (ds.pred.chunk(x=1), ds.pred.chunk(time=7)):
        np.testing.assert_allclose(pred.assess(obs=obs).r2("time"), ds.assess.r2("time"))
