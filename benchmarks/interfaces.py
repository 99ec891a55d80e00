"""Each family of scores, and the report, through each interface, with the answers compared."""

import tempfile
from functools import partial

import numpy as np
import xarray as xr
from distributed import Client, LocalCluster
from harness import best_time, cube, duration, same_values

import xassess as xa


def crps(ds):
    members = xr.DataArray(np.linspace(-1, 1, 5, dtype="f4"), dims="member")
    return xa.assess(ds.pred + members, obs=ds.obs).ensemble("member").crps("time")


def report(ds):
    with tempfile.TemporaryDirectory() as folder:
        ds.assess.report(f"{folder}/report.html", progress=False)


JOBS = {
    "summary": lambda ds: ds.assess.summary("time"),
    "Willmott's d": lambda ds: ds.assess.willmott_d("time"),
    "Spearman": lambda ds: ds.assess.spearman_r("time"),
    "PSS of an event": lambda ds: ds.assess.event(">", 18).pss("time"),
    "kappa of three classes": lambda ds: ds.assess.classes(edges=[13, 17]).kappa("time"),
    "CRPS, with making 5 members": crps,
    "anomaly correlation": lambda ds: ds.assess.anomalies().pearson_r("time"),
    "RMSE interval": lambda ds: ds.assess.bootstrap().rmse("time"),
    "report": report,
}


def computed(job, ds):
    result = job(ds)
    return None if result is None else result.compute()


def timed(ds):
    return [best_time(partial(computed, job, ds), most=5) for job in JOBS.values()]


if __name__ == "__main__":
    ds = cube((730, 80, 170))
    columns = [timed(ds), timed(ds.chunk(time=146))]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        columns.append(timed(ds.chunk(time=146).persist()))
    print("| Job | NumPy | dask threads | A cluster |\n|---|---|---|---|")
    for name, *row in zip(JOBS, *columns, strict=True):
        seconds, (answer, *others) = zip(*row, strict=True)
        for other in others * (answer is not None):
            same_values(other, answer, rtol=1e-6, atol=1e-9)
        print(f"| {name} | {' | '.join(map(duration, seconds))} |")
