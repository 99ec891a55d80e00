"""Scores of a Zarr store much larger than the cluster's memory, and the size of a very large graph.

    python benchmarks/scale.py [gigabytes [words that pick jobs]]

The store, 8 GB by default, is written to a temporary folder. Two workers have 1 GB each.
"""

import sys
import tempfile
import threading
import time

import dask.array as da
import numpy as np
import psutil
import xarray as xr
from distributed import Client, LocalCluster

import xassess as xa

DIMS = ("time", "lat", "lon")


def cube(obs, pred, freq):
    coords = {
        "time": xr.date_range("1980", periods=len(obs), freq=freq),
        "lat": np.linspace(-89, 89, obs.shape[1]),
        "lon": np.linspace(0, 360, obs.shape[2], endpoint=False),
    }
    return xr.Dataset({"obs": (DIMS, obs), "pred": (DIMS, pred)}, coords)


def jobs(ds):
    """Each job, and the value that its mean must have."""
    a = ds.assess()
    spearman = 6 / np.pi * np.arcsin(3 / np.sqrt(10) / 2)
    yield "summary map", lambda: a.summary("time").compute().rmse, 1
    yield "seasonal scores", lambda: a.groupby("time.season").summary("time").compute().rmse, 1
    yield "interval map, 1,000 replicates", lambda: a.bootstrap().rmse("time").compute()[..., 0], 1
    yield (
        "comparison map",
        lambda: a.compare("rmse", xa.persistence(ds.obs), "time").compute().verdict,
        1,
    )
    yield "Spearman map", lambda: a.spearman_r("time").compute(), spearman
    yield (
        "per-fold scores",
        lambda: a.groupby(ds.assess.folds(xa.TimeBlocks(5))).rmse("time").compute(),
        1,
    )
    yield (
        "skill against climatology",
        lambda: a.skill("mse", xa.climatology(ds.obs), "time").compute(),
        0.9,
    )
    fitting = {"target": "pred", "features": ["obs"], "folds": xa.TimeBlocks(4)}
    yield (
        "CellRegression",
        lambda: (
            ds.assess.cross_validate(xa.CellRegression(), **fitting).assess.rmse("time").compute()
        ),
        1,
    )
    yield (
        "anomaly correlation map",
        lambda: a.anomalies().pearson_r("time").compute(),
        3 / np.sqrt(10),
    )


def with_peak_memory(job, workers):
    """The job's result, and the most that any worker held meanwhile."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.05):
            peak[0] = max(peak[0], *(worker.memory_info().rss for worker in workers))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return job(), peak[0]
    finally:
        done.set()
        watcher.join()


def large_graph():
    sides = (da.full((350_640, 721, 1440), k, dtype="f4", chunks=(4, -1, -1)) for k in (0, 1))
    ds = cube(*sides, "h")
    start = time.perf_counter()
    tasks, chunks = len(dict(ds.assess.rmse("time").data.dask)), ds.obs.data.npartitions
    seconds = time.perf_counter() - start
    print(
        f"RMSE map of {chunks:,} chunks a side: {seconds:.1f} s to build, {tasks / chunks:.2f} "
        "tasks per pair"
    )


def main(gigabytes):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory() as folder:
        shape, rng = (round(gigabytes * 1e9 / (8 * 180 * 360)), 180, 360), da.random.default_rng(0)
        obs, error = (rng.standard_normal(shape, chunks=(60, -1, -1), dtype="f4") for _ in range(2))
        written = cube(3 * obs, 3 * obs + error, "D")
        written.to_zarr(
            folder, encoding={name: {"compressors": None} for name in written}, consolidated=False
        )
        with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
            workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
            print("| Job | Seconds | Peak of a worker, MB |\n|---|---|---|")
            for name, job, expected in jobs(xr.open_zarr(folder, consolidated=False)):
                if sys.argv[2:] and not any(word in name for word in sys.argv[2:]):
                    continue
                start = time.perf_counter()
                result, peak = with_peak_memory(job, workers)
                np.testing.assert_allclose(result.mean(), expected, rtol=0.02)
                assert all(worker.is_running() for worker in workers), "a worker was restarted"
                print(f"| {name} | {time.perf_counter() - start:.1f} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    if not sys.argv[2:]:
        large_graph()
    main(float(sys.argv[1]) if sys.argv[1:] else 8)
