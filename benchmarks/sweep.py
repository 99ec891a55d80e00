"""Shapes, dims, dtypes, layouts, modifiers and interfaces, from the worst ratio to the best."""

import tempfile

import flox.xarray
import numpy as np
import scores.continuous as sc
import xarray as xr
import xskillscore as xs
from core import rmse_peers
from harness import Row, cluster, cube, run, same_values
from sklearn import model_selection

import xassess as xa

CUBE = (365, 160, 350)
SPACE = ["lat", "lon"]


def computed(result):
    return result.compute()


def correlation_peers(ds, dim):
    obs, pred = ds.obs, ds.pred
    peers = {"scores": lambda: sc.correlation.pearsonr(pred, obs, reduce_dims=dim).compute()}
    if not ds.chunks:
        peers["xskillscore"] = lambda: xs.pearson_r(obs, pred, dim, skipna=bool(obs.isnull().any()))
    return peers


def both_scores(name, ds, dim, small=False):
    a, target, peers = (
        ds.assess.weighted(None),
        1 if small else 2,
        rmse_peers(ds, dim, finish=computed),
    )
    inputs = [] if small or ds.chunks else [ds.obs, ds.pred]
    if ds.chunks:
        del peers["xskillscore"]  # it refuses chunks along a reduced dim
    yield Row(
        f"RMSE, {name}", lambda: ds.assess.weighted(None).rmse(dim).compute(), peers, target, inputs
    )
    yield Row(
        f"r, {name}", lambda: a.pearson_r(dim).compute(), correlation_peers(ds, dim), target, inputs
    )


def shape_rows():
    for name, shape in [("a short series", (100, 1, 1)), ("a long series", (20_000_000, 1, 1))]:
        ds = cube(shape[::-1]).isel(time=0, lat=0, drop=True).drop_vars("lon").rename(lon="time")
        yield from both_scores(name, ds, "time", small=shape[0] == 100)
    dated = cube((100, 1, 1)).squeeze(drop=True)
    yield from both_scores("a short series with dates", dated, "time", small=True)
    many = cube((12, 1000, 1700))
    yield from both_scores("many short series", many, "time")
    last = many.transpose(..., "time").map(lambda side: side.copy(data=np.ascontiguousarray(side)))
    yield from both_scores("many short series, time last", last, "time")
    ds = cube(CUBE)
    for name, dim in [
        ("first", "time"),
        ("middle", "lat"),
        ("last", "lon"),
        ("all", ["time", *SPACE]),
    ]:
        yield from both_scores(f"a cube, {name} dims", ds, dim)
    yield from both_scores("float64", cube(CUBE, dtype="f8"), "time")
    yield from both_scores("int16", cube(CUBE, gaps=0, dtype="i2"), "time")
    yield from both_scores(
        "a window of a cube", ds.isel(lat=slice(10, 150), lon=slice(20, 330)), "time"
    )
    yield from both_scores("every other column", ds.isel(lon=slice(None, None, 2)), "time")


def modifier_rows():
    ds = cube(CUBE)
    a, obs, pred = ds.assess.weighted(None), ds.obs, ds.pred
    region = ((ds.lat // 30) * 10 + ds.lon // 60).rename("region")

    def grouped(*labels, dim):
        squares = ((pred - obs) ** 2).assign_coords({label.name: label for label in labels})
        return np.sqrt(squares.groupby([label.name for label in labels]).mean(dim))

    for name, labels, dim in [
        ("month", [ds.time.dt.month], "time"),
        ("region", [region], SPACE),
        ("season and region", [ds.time.dt.season, region], ["time", *SPACE]),
    ]:
        peers = {"flox": lambda labels=labels, dim=dim: grouped(*labels, dim=dim)}
        yield Row(
            f"RMSE by {name}",
            lambda labels=labels, dim=dim: a.groupby(labels).rmse(dim),
            peers,
            2,
            [obs, pred],
        )

    rng = np.random.default_rng(0)
    cover = xr.DataArray(rng.integers(0, 20, CUBE[1:]), dims=SPACE, name="cover")
    peers = {"flox": lambda: grouped(cover, dim=SPACE)}
    yield Row(
        "RMSE by land cover, which changes with each cell",
        lambda: a.groupby(cover).rmse(SPACE),
        peers,
        2,
        [obs, pred],
    )
    bins = [0, 10, 15, 20, 40]
    yield Row(
        "bias by bins of the observations",
        lambda: a.groupby(obs=xr.groupers.BinGrouper(bins)).bias(),
        {
            "flox": lambda: flox.xarray.xarray_reduce(
                pred - obs, obs, func="nanmean", expected_groups=np.array(bins), isbin=True
            )
        },
        compare=lambda ours, theirs: same_values(ours, theirs.values, atol=2e-3),
    )

    def anomaly_correlation():
        sides = (
            side.groupby("time.month") - side.groupby("time.month").mean()
            for side in (obs, pred.where(obs.notnull()))
        )
        return xs.pearson_r(*sides, "time", skipna=True)

    yield Row(
        "anomaly correlation",
        lambda: a.anomalies().pearson_r("time"),
        {"flox and xskillscore": anomaly_correlation},
    )
    models = xr.concat([pred + k for k in range(3)], "model")
    peers = {"scores": lambda: sc.rmse(models, obs, reduce_dims="time")}
    yield Row(
        "RMSE of three models", lambda: models.assess(obs=obs).rmse("time"), peers, 2, [obs, models]
    )


def splitter_rows():
    rng = np.random.default_rng(0)
    table = xr.Dataset(
        {"value": ("row", rng.normal(size=10**6)), "farm": ("row", rng.integers(0, 1000, 10**6))}
    )

    def same_sizes(ours, theirs):
        np.testing.assert_allclose(
            *([len(test) for _, test in own] for own in (ours, theirs)), rtol=0.02
        )

    for ours, theirs, groups in [
        (xa.KFold(5), model_selection.KFold(5, shuffle=True), None),
        (xa.Groups("farm", 5), model_selection.GroupKFold(5), table.farm.values),
    ]:
        yield Row(
            f"{type(ours).__name__} of a million rows",
            lambda ours=ours: list(table.assess.folds(ours).to_sklearn().split(table.value)),
            {
                "scikit-learn": lambda theirs=theirs, groups=groups: list(
                    theirs.split(table.value.values, groups=groups)
                )
            },
            compare=same_sizes,
        )


def chunked_rows(interface):
    ds = cube(CUBE)
    for name, chunks in [
        ("5 chunks", {"time": 73}),
        ("365 chunks", {"time": 1}),
        ("40 chunks in space", {"lat": 40, "lon": 35}),
    ]:
        yield from both_scores(f"{interface}, {name}", ds.chunk(chunks).persist(), "time")


def rows():
    yield from shape_rows()
    yield from modifier_rows()
    yield from splitter_rows()
    yield from chunked_rows("dask threads")
    with tempfile.TemporaryDirectory() as folder:
        cube().chunk(time=73).to_zarr(folder, consolidated=False)
        ds = xr.open_zarr(folder, consolidated=False)
        job, peers = "r from a compressed Zarr store", correlation_peers(ds, "time")
        yield Row(job, lambda: ds.assess.pearson_r("time").compute(), peers, 2.5)
    with cluster():
        yield from chunked_rows("a cluster")


if __name__ == "__main__":
    run(rows(), worst_first=True)
