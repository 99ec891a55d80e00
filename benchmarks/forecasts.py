"""The forecast scorecard, from Zarr stores in WeatherBench's layout, beside one read of them.

python benchmarks/forecasts.py [scorecard] [ensemble] [training] [scale]
"""

import sys
import tempfile
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scores
import xarray as xr
from distributed import Client, LocalCluster
from harness import best_time, cluster, duration
from scipy.ndimage import gaussian_filter
from zarr.codecs import BloscCodec

import xassess as xa

GRID = {"longitude": np.arange(240) * 1.5, "latitude": np.linspace(-90, 90, 121)}
LEVELS, LEADS = [500, 700, 850], pd.to_timedelta(12 * np.arange(1, 21), "h")
MEANS = {"z": 5e4, "t": 260, "u": 5, "v": 0, "t2m": 285}
SCORES, DIMS = ["rmse", "bias", "uncentered_r", "activity"], ["time", "latitude", "longitude"]
LEAD = "prediction_timedelta"
BOXES = {
    "global": (-90, 90, 0, 360),
    "tropics": (-20, 20, 0, 360),
    "north": (20, 90, 0, 360),
    "south": (-90, -20, 0, 360),
    "arctic": (60, 90, 0, 360),
    "antarctic": (-90, -60, 0, 360),
    "europe": (35, 75, -12.5, 42.5),
    "north america": (25, 60, 240, 285),
    "north atlantic": (25, 65, 290, 350),
    "north pacific": (25, 60, 145, 230),
    "east asia": (25, 60, 102.5, 150),
    "australia": (-45, -12.5, 120, 175),
}


def regions():
    """Twelve boxes, and the land in each. The land is smoothed noise with many coasts."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(240, 121)), 4, mode="wrap")
    land = xr.DataArray(noise > np.quantile(noise, 0.67), GRID)
    masks = {}
    for name, (south, north, west, east) in BOXES.items():
        between = (land.latitude >= south) & (land.latitude <= north)
        masks[name] = ((land.longitude - west) % 360 <= east - west) & between
        masks[f"{name}, land"] = masks[name] & land
    return xr.concat(masks.values(), pd.Index(list(masks), name="region"))


def store(path, coords, chunks, seed, noise=1.0, names=MEANS):
    rng, variables = da.random.default_rng(seed), {}
    for name in names:
        dims = {**coords, **({} if name == "t2m" else {"level": LEVELS}), **GRID}
        shape = [len(labels) for labels in dims.values()]
        values = rng.standard_normal(shape, dtype="f4", chunks=[chunks.get(d, -1) for d in dims])
        variables[name] = xr.DataArray(values * np.float32(noise) + MEANS[name], dims)
    encoding = {name: {"compressors": [BloscCodec(cname="lz4")]} for name in names}
    xr.Dataset(variables).to_zarr(path, encoding=encoding)
    return path


def stores(folder, n_starts=24, n_members=0, n_models=2, names=MEANS):
    starts = pd.date_range("2020-01-01", periods=n_starts, freq="12h")
    dates = pd.date_range("2020-01-01", periods=n_starts + len(LEADS), freq="12h")
    members = {"number": np.arange(n_members)} if n_members else {}
    forecast = {"time": starts, **members, LEAD: LEADS}
    chunks = {"time": 1, LEAD: 1 if n_members else 10}
    days = {"hour": [0, 12], "dayofyear": np.arange(1, dates.dayofyear.max() + 1)}
    paths = {
        "obs": store(folder / "obs", {"time": dates}, {"time": 1}, 0, 1, names),
        "clim": store(folder / "clim", days, {"dayofyear": 1}, 1, 0.2, names),
    }
    for k, name in enumerate(["new", "old"][:n_models]):
        paths[name] = store(folder / name, forecast, chunks, 2 + k, 1 + k / 50, names)
    return paths


def touch(chunk):
    return chunk[(slice(1),) * chunk.ndim].copy()


def read(paths):
    """Open the stores and decompress every chunk."""
    arrays = [v.data for path in paths for v in xr.open_zarr(path).data_vars.values()]
    dask.compute([array.map_blocks(touch, chunks=(1,) * array.ndim) for array in arrays])


def assessment(paths, models, masks):
    preds = {name: xr.open_zarr(paths[name]) for name in models}
    pred = preds if len(preds) > 1 else preds[models[0]]
    a = xa.assess(pred, obs=xr.open_zarr(paths["obs"]), init="time")
    return (
        a.anomalies(climatology=xr.open_zarr(paths["clim"])).vector(wind=("u", "v")).regions(masks)
    )


def by_hand(paths, masks, name="t"):
    """Plain xarray, for one variable."""
    pred, obs, clim = (xr.open_zarr(paths[key])[name].load() for key in ("new", "obs", "clim"))
    valid = pred.time + pred[LEAD]
    clim = clim.sel(hour=valid.dt.hour, dayofyear=valid.dt.dayofyear).astype(float)
    pred, obs = pred - clim, obs.sel(time=valid).drop_vars("time") - clim
    weights = masks * xa.area_weights(masks)

    def mean(values):
        return xr.dot(values.mean("time"), weights, dim=DIMS[1:]) / weights.sum(DIMS[1:])

    return {
        "rmse": np.sqrt(mean((pred - obs) ** 2)),
        "uncentered_r": mean(pred * obs) / np.sqrt(mean(pred**2) * mean(obs**2)),
    }


def line(job, where, ours, reading):
    print(f"| {job} | {where} | {duration(ours)} | {duration(reading)} | {ours / reading:.1f} |")


def scorecard(folder):
    paths, masks = stores(folder), regions()
    jobs = {
        "four scores": (["new"], lambda a: a.metrics(SCORES, DIMS)),
        "two models": (["new", "old"], lambda a: a.metrics(SCORES, DIMS)),
        "compare": (["new", "old"], lambda a: a.compare("rmse", "old", DIMS)),
    }
    found = assessment(paths, ["new"], masks).metrics(SCORES, DIMS)
    for name, expected in by_hand(paths, masks).items():
        ours = found[f"t_{name}"].compute()
        np.testing.assert_allclose(ours, expected.transpose(*ours.dims), rtol=1e-6)
    for where, scheduler in (("threads", nullcontext), ("cluster", cluster)):
        with scheduler():
            for job, (models, score) in jobs.items():
                used = [paths[key] for key in ("obs", "clim", *models)]
                reading = best_time(lambda used=used: read(used), 2)[0]
                ours = best_time(
                    lambda m=models, f=score: f(assessment(paths, m, masks)).compute(), 4
                )
                line(job, where, ours[0], reading)


def ensemble(folder):
    paths, masks = stores(folder, n_starts=4, n_members=20, n_models=1), regions()
    metrics = [xa.catalogue.crps(fair=True), "spread", "fair_rmse"]

    def ours():
        return assessment(paths, ["new"], masks).ensemble("number").metrics(metrics, DIMS).compute()

    pred, obs = (xr.open_zarr(paths[key]).t2m.isel(time=[0, 1]) for key in ("new", "obs"))
    pred, obs = pred.isel({LEAD: 0, "time": 0}, drop=True), obs.isel(time=1, drop=True)
    expected = scores.probability.crps_for_ensemble(pred, obs, "number", method="fair")
    found = xa.assess(pred, obs=obs).ensemble("number").weighted(None).crps(fair=True)
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    for where, scheduler in (("threads", nullcontext), ("cluster", cluster)):
        with scheduler():
            reading = best_time(lambda: read(paths.values()), 2)[0]
            line("20 members", where, best_time(ours, 4)[0], reading)


def training(folder):
    rng, dims = np.random.default_rng(0), ("batch", "latitude", "longitude")
    pred, obs = (
        xr.Dataset(
            {f"v{k}": (dims, rng.standard_normal((4, 121, 240), "f4")) for k in range(20)}, GRID
        )
        for _ in range(2)
    )
    weights = xa.area_weights(obs.v0.isel(batch=0, longitude=[0])).squeeze(drop=True)
    total = xa.assess(pred, obs=obs).sums("rmse")
    ours, running = best_time(lambda: total + xa.assess(pred, obs=obs).sums("rmse"), 2)
    theirs, expected = best_time(lambda: scores.continuous.rmse(pred, obs, weights=weights), 2)
    plain = best_time(lambda: scores.continuous.rmse(pred, obs), 2)[0]
    xr.testing.assert_allclose(running.rmse(), expected, rtol=1e-4)
    print(
        f"Adding a batch takes {duration(ours)}. scores takes {duration(theirs)} with area weights "
        f"({theirs / ours:.1f} times), and {duration(plain)} without ({plain / ours:.1f} times)."
    )


def scale(folder):
    masks, options = regions(), {"threads_per_worker": 1, "dashboard_address": None}
    for n_starts in (24, 240):
        paths = stores(folder / str(n_starts), n_starts, n_models=1)
        with (
            LocalCluster(host="127.0.0.1", n_workers=2, memory_limit="1GB", **options) as workers,
            Client(workers) as client,
        ):
            before = set(client.nthreads())
            assessment(paths, ["new"], masks).metrics(SCORES, DIMS).t_rmse[0, 0].compute()
            start = time.perf_counter()
            assessment(paths, ["new"], masks).metrics(SCORES, DIMS).compute()
            seconds, restarts = time.perf_counter() - start, len(before - set(client.nthreads()))
            peak = max(client.run(peak_memory).values())
            print(
                f"{n_starts} starts: {duration(seconds)}, {restarts} restarts, peak {peak:.0f} MB"
            )


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Job | On | xassess | One read | Reads |\n|---|---|---|---|---|")
    for part in (scorecard, ensemble, training, scale):
        if part.__name__ in (sys.argv[1:] or ["scorecard", "ensemble", "training"]):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
