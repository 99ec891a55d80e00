"""Maps: the cost of predicting and reading, a raster larger than memory, and coverage.

python benchmarks/maps.py [speed] [scale] [coverage]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import rasterio
import rioxarray
import xarray as xr
from distributed import Client, LocalCluster, Lock
from harness import Row, run
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import xassess as xa

RNG = np.random.default_rng(0)


def as_raster(bands):
    depth, height, width = bands.shape
    coords = {
        "band": np.arange(1, depth + 1),
        "y": 5.5e6 - 30.0 * np.arange(height),
        "x": 5e5 + 30.0 * np.arange(width),
    }
    return xr.DataArray(bands, coords).rio.write_crs(32632)


def points_on(raster, n):
    places = {axis: RNG.choice(raster[axis].values, n) for axis in "xy"}
    return pd.DataFrame(places)


def predicting():
    raster = as_raster(RNG.standard_normal((6, 500, 500), "f4"))
    points = points_on(raster, 1000)
    trained = xa.sample(raster, points).transpose(..., "band").values
    points["z"] = trained[:, 0] + RNG.normal(size=1000)
    forest = RandomForestRegressor(100)
    fitted = xa.fit(points, forest, target="z", features=raster, folds=xa.KFold(3), progress=False)
    cells = raster.values.reshape(6, -1).T
    table = pd.DataFrame(cells, columns=fitted.estimator.feature_names_in_)

    def bare():
        return fitted.estimator.predict(table).reshape(500, 500)

    def bare_and_tree():
        KDTree(trained).query(cells, workers=-1)
        return bare()

    def ours(new, **options):
        return lambda: fitted.predict(new, **options).compute().pred

    job = "a forest's map of 250,000 cells with limits"
    yield Row(job, ours(raster, dissimilarity=False), {"its bare predict": bare}, 0.77)
    chunked = raster.chunk(y=125)
    yield Row(
        "the same, dask threads",
        ours(chunked, dissimilarity=False),
        {"its bare predict": bare},
        0.77,
    )
    yield Row(
        "the same with the dissimilarity", ours(raster), {"that and a KD-tree": bare_and_tree}, 0.77
    )


def reading(folder):
    raster = as_raster(RNG.integers(0, 10_000, (20, 2000, 2000), "i2"))
    points = points_on(raster, 10_000)
    layouts = {"in strips": {}, "in compressed tiles": {"tiled": True, "compress": "deflate"}}
    for name, layout in layouts.items():
        raster.rio.to_raster(path := folder / f"{name}.tif", **layout)

        def ours(path=path):
            with rioxarray.open_rasterio(path) as opened:
                return xa.sample(opened, points).transpose(..., "band").values

        def theirs(path=path):
            with rasterio.open(path) as opened:
                return np.array(list(opened.sample(points.values)))

        yield Row(f"10,000 points from a 20-band GeoTIFF {name}", ours, {"rasterio": theirs})


def scale(folder):
    """A raster of 2.4 GB becomes a GeoTIFF of 2.4 GB, on two workers of 1 GB."""
    from threading import Lock as ThreadLock

    bands = da.random.default_rng(0).random((6, 10_000, 10_000), "f4", chunks=(6, 1024, 1024))
    as_raster(bands).rio.to_raster(folder / "large.tif", tiled=True, lock=ThreadLock())
    raster = rioxarray.open_rasterio(folder / "large.tif", lock=False)
    points = points_on(raster, 500).assign(z=RNG.normal(size=500))
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as workers,
        Client(workers) as client,
    ):
        before, start = client.scheduler_info()["workers"].keys(), time.perf_counter()
        fitted = xa.fit(points, Ridge(), target="z", features=raster, folds=xa.SpaceBlocks(5))
        found = fitted.predict(raster, dissimilarity=False)
        found.rio.to_raster(folder / "map.tif", tiled=True, lock=Lock("map"))
        seconds = time.perf_counter() - start
        peaks = client.run(lambda dask_worker: max(dask_worker.monitor.quantities["memory"]))
        assert peaks.keys() == before, "a worker was restarted"
    corner = {"y": slice(-50, None), "x": slice(-50, None)}
    written = rioxarray.open_rasterio(folder / "map.tif")[0].isel(corner)
    np.testing.assert_allclose(written, fitted.predict(raster.isel(corner)).pred, rtol=1e-5)
    size = (folder / "map.tif").stat().st_size / 1e9
    print(f"{size:.1f} GB in {seconds:.0f} s, peak {max(peaks.values()) / 1e6:.0f} MB")


def landscape(rng, is_skewed):
    """Five smooth features, a smooth part that none explains, and noise."""
    fields = np.array(
        [gaussian_filter(rng.normal(size=(100, 100)), s) for s in (3, 5, 8, 8, 12, 6)]
    )
    fields /= fields.std(axis=(1, 2), keepdims=True)
    z = (
        fields[0]
        + np.sin(2 * fields[1])
        + fields[2]
        + 0.7 * fields[5]
        + rng.normal(0, 0.3, (100, 100))
    )
    return as_raster(fields[:5]), np.exp(z / 2) if is_skewed else z


def coverage(n_maps=20):
    print("| Samples | Target | Default folds | The worst map | `KFold` |\n|---|---|---|---|---|")
    for design, n_clusters in {"random": 300, "30 clusters": 30, "10 clusters": 10}.items():
        for kind in ("symmetric", "skewed"):
            covered = []
            for seed in range(n_maps):
                rng = np.random.default_rng(seed)
                raster, z = landscape(rng, kind == "skewed")
                cells = rng.integers(100, size=(n_clusters, 2)).repeat(300 // n_clusters, 0)
                row, column = (cells + rng.integers(-2, 3, cells.shape)).clip(0, 99).T
                points = pd.DataFrame(
                    {"x": raster.x[column], "y": raster.y[row], "z": z[row, column]}
                )
                for folds in (None, xa.KFold(10)):
                    forest = RandomForestRegressor(20, max_features=2)
                    fitted = xa.fit(
                        points, forest, target="z", features=raster, folds=folds, progress=False
                    )
                    found = fitted.predict(raster, dissimilarity=False)
                    covered.append(100 * float(((found.lower <= z) & (z <= found.upper)).mean()))
            matched, at_random = np.reshape(covered, (-1, 2)).T
            figures = (f"{x:.0f}" for x in (matched.mean(), matched.min(), at_random.mean()))
            print("|", " | ".join([design, kind, *figures]), "|")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts, sys.argv[1:] = sys.argv[1:] or ["speed", "scale", "coverage"], []
    with tempfile.TemporaryDirectory() as temporary:
        if "speed" in parts:
            run([*predicting(), *reading(Path(temporary))])
        if "scale" in parts:
            scale(Path(temporary))
    if "coverage" in parts:
        coverage()
