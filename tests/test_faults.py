"""Threads, forks, interrupts, dying workers and inputs past the limits."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from reference import cube
from sklearn.linear_model import Ridge

import xassess as xa
from xassess.engine import running

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
LARGE = """
import numpy as np, xarray as xr, xassess as xa
values = xr.DataArray(np.random.default_rng(0).random((2000, 2000)), dims=("time", "cell"))
a = xa.assess(values + 1, obs=values)
"""


def python(code):
    return [sys.executable, "-W", "ignore", "-c", LARGE + code]


def test_calls_from_many_threads_agree():
    a = cube((400, 30, 30)).assess.groupby("time.season").bootstrap(50)
    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(lambda _: a.rmse("time"), range(6))
    for other in others:
        xr.testing.assert_identical(first, other)


@posix_only
def test_a_forked_child_can_score():
    code = """
import multiprocessing
def score(_):
    return round(a.rmse().item(), 6)
score(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(score, range(2)))
"""
    assert subprocess.check_output(python(code), text=True, timeout=120).strip() == "[1.0, 1.0]"


@posix_only
@pytest.mark.parametrize(
    "call", ['xa.assess(endless, obs=endless).rmse("time")', 'noisy.bootstrap(10**6).rmse("time")']
)
def test_ctrl_c_stops_a_call_that_would_take_an_hour(call):
    code = """
endless = xr.DataArray(np.broadcast_to(values[0].values, (10**9, 2000)), dims=values.dims)
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
noisy = xa.assess(endless[:50].expand_dims(level=200), obs=values[:50])
a.rmse("time"), noisy.bootstrap(20).rmse()
print(flush=True)
"""
    with subprocess.Popen(
        python(code + call), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()


def test_a_dying_worker_and_cold_caches_change_nothing(tmp_path):
    def die_once(marker):
        try:
            (tmp_path / marker).touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    def read(block, block_id=None):
        if block_id[0] == 5:
            die_once("bootstrap")
        return block

    class Fragile(Ridge):
        def fit(self, features, target):
            die_once("fit")
            return super().fit(features, target)

    ds = cube((160, 3, 6), gaps=0)
    lazy = ds.chunk(time=20)
    lazy["pred"].data = lazy.pred.data.map_blocks(read, meta=lazy.pred.data)
    fitting = {"target": "obs", "features": ["pred"], "folds": xa.TimeBlocks(4)}
    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "dashboard_address": None,
        "silence_logs": 100,
    }
    with (
        LocalCluster(
            host="127.0.0.1", env={"NUMBA_CACHE_DIR": str(tmp_path)}, **options
        ) as cluster,
        Client(cluster),
    ):
        interval = lazy.assess.bootstrap(100).rmse("time").compute()
        fitted = ds.assess.cross_validate(Fragile(), **fitting)
    assert (tmp_path / "bootstrap").exists() and (tmp_path / "fit").exists()
    xr.testing.assert_allclose(interval, ds.assess.bootstrap(100).rmse("time"), rtol=1e-9)
    xr.testing.assert_allclose(fitted.pred, ds.assess.cross_validate(Ridge(), **fitting).pred)


@posix_only
def test_past_a_limit_the_refusal_names_the_argument_within_little_memory_and_time():
    code = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
x, y = np.random.default_rng(0).random((2, 10**6))
points = xr.Dataset(coords={"x": ("point", x), "y": ("point", y)})
for call in [
    lambda: a.bootstrap(10**12),
    lambda: a.classes().accuracy(),
    lambda: a.classes(edges=np.arange(10**6)).accuracy(),
    lambda: a.groupby([values.rename("one"), values.rename("other")]).rmse(),
    lambda: a.reliability(bins=10**12),
    lambda: points.assess.folds(xa.KFold(5, repeats=10**9)),
    lambda: points.assess.folds(xa.NNDM(area=points)),
]:
    try:
        call()
    except xa.InputError as error:
        print(error)
"""
    messages = subprocess.check_output(python(code), text=True, timeout=120).splitlines()
    arguments = ["n_resamples", "edges", "edges", "groupby", "bins", "repeats", "NNDM"]
    assert [name in message for name, message in zip(arguments, messages, strict=True)] == [
        True
    ] * 7


def test_an_in_memory_score_needs_under_a_tenth_more_memory():
    import tracemalloc

    ds = (
        cube((730, 100, 150), dtype="f4")
        .rename(y="lat", x="lon")
        .assign_coords(lat=np.arange(100) * 0.5, lon=np.arange(150.0))
    )
    calls = [
        lambda: ds.assess.summary("time"),
        ds.assess.willmott_d,
        lambda: ds.assess.groupby("time.season").rmse("time"),
    ]
    for call in calls:
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < ds.nbytes / 10


def test_a_metric_of_ones_own_may_itself_score():
    def inner_rmse(obs, pred):
        return xa.assess(pred, obs=obs).rmse().item()

    obs, pred = np.random.default_rng(0).normal(size=(2, 6, 400_000))
    values = xa.assess(pred, obs=obs).metrics(xa.Metric.from_series("own", inner_rmse), "dim_1").own
    np.testing.assert_allclose(values, np.sqrt(((pred - obs) ** 2).mean(axis=1)))


def test_work_within_a_task_and_second_passes_on_a_cluster(monkeypatch):
    def validated(ds):
        return xa.cross_validate(
            ds, Ridge(), target="obs", features=["pred"], folds=xa.KFold(3)
        ).pred

    monkeypatch.setattr(running, "HELD_BYTES", 0)
    ds = cube((80, 4, 6), gaps=0)
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        inside = client.submit(validated, ds).result(timeout=60)
        held = ds.chunk(time=-1, y=1).persist()
        with dask.config.set({"array.rechunk.method": "p2p"}):
            shuffled = held.chunk(time=10, y=-1)
        indices = [own.assess.willmott_d().compute() for own in (held, shuffled)]
    xr.testing.assert_allclose(inside, validated(ds))
    np.testing.assert_allclose(indices, ds.assess.willmott_d().item())


def test_each_compiled_signature_has_a_cache_file_of_its_own(tmp_path):
    code = "a.rmse(); xa.assess(values.astype('f4'), obs=values).rmse()"
    subprocess.run(python(code), env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.nbc"))) == 2
