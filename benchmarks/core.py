"""The main job against its peers: scores, weights, groups, dask, intervals and folds."""

import dask
import numpy as np
import scores.continuous as sc
import verde
import xarray as xr
import xskillscore as xs
from harness import Row, cube, run

import xassess as xa

FIVE = ["bias", "mae", "rmse", "r2", "pearson_r"]


def rmse_peers(ds, dim, skipna=True, finish=lambda result: result):
    obs, pred = ds.obs, ds.pred
    return {
        "scores": lambda: finish(sc.rmse(pred, obs, reduce_dims=dim)),
        "xskillscore": lambda: finish(xs.rmse(pred, obs, dim, skipna=skipna)),
        "xarray": lambda: finish(np.sqrt(((pred - obs) ** 2).mean(dim, skipna=skipna))),
    }


def five_with_scores(obs, pred):
    functions = [sc.additive_bias, sc.mae, sc.rmse, sc.nse, sc.correlation.pearsonr]
    return {name: f(pred, obs, reduce_dims="time") for name, f in zip(FIVE, functions, strict=True)}


def five_with_xskillscore(obs, pred):
    results = {"bias": xs.me(pred, obs, "time", skipna=True)}
    return results | {name: getattr(xs, name)(obs, pred, "time", skipna=True) for name in FIVE[1:]}


def five_with_xarray(obs, pred):
    error = pred - obs
    mse = (error**2).mean("time")
    values = [error.mean("time"), abs(error).mean("time"), np.sqrt(mse), 1 - mse / obs.var("time")]
    return dict(zip(FIVE, [*values, xr.corr(obs, pred, "time")], strict=True))


def scores_rows():
    ds = cube()
    obs, pred, inputs = ds.obs, ds.pred, [ds.obs, ds.pred]
    yield Row("RMSE over time", lambda: ds.assess.rmse("time"), rmse_peers(ds, "time"), 8, inputs)
    full = cube(gaps=0)
    peers = rmse_peers(full, "time", skipna=False)
    yield Row("the same without gaps", lambda: full.assess.rmse("time"), peers, 3, inputs)
    yield Row(
        "bias, MAE, RMSE, R², r together",
        lambda: ds.assess.metrics(FIVE, "time"),
        {
            "scores": lambda: five_with_scores(obs, pred),
            "xskillscore": lambda: five_with_xskillscore(obs, pred),
            "xarray": lambda: five_with_xarray(obs, pred),
        },
        80,
        inputs,
    )
    space = ["lat", "lon"]
    weights = np.cos(np.deg2rad(ds.lat)).astype("f4")
    field = weights.broadcast_like(obs[0]).drop_vars("time", errors="ignore")
    yield Row(
        "area-weighted RMSE over space",
        lambda: ds.assess.rmse(space),
        {
            "scores": lambda: sc.rmse(pred, obs, reduce_dims=space, weights=weights),
            "xskillscore": lambda: xs.rmse(pred, obs, space, weights=field, skipna=True),
            "xarray": lambda: np.sqrt(((pred - obs) ** 2).weighted(weights).mean(space)),
        },
        12,
        inputs,
    )

    def by_season(**options):
        return np.sqrt(((pred - obs) ** 2).groupby("time.season").mean(**options))

    yield Row(
        "RMSE by season",
        lambda: ds.assess.groupby("time.season").rmse("time"),
        {
            f"flox ({engine})": lambda e=engine: by_season(engine=e)
            for engine in ("numbagg", "flox")
        },
        8,
        inputs,
    )
    lazy = ds.chunk(time=73).persist()
    peers = rmse_peers(lazy, "time", finish=lambda result: result.compute())
    del peers["xskillscore"]  # it refuses chunks along a reduced dim
    job = "RMSE, dask chunks along time"
    yield Row(job, lambda: lazy.assess.rmse("time").compute(), peers, 3, inputs)


def interval_row():
    ds = cube((480, 20, 35), gaps=0)
    squares = (ds.pred - ds.obs) ** 2

    def peer(resample):
        replicates = np.sqrt(resample(squares, 1000, "time").mean("time"))
        return replicates.quantile([0.025, 0.975], "iteration")

    def similar(ours, theirs):
        # On independent errors the two methods differ by their noise, and ours is a little wider.
        limits = ours.sel(stat=["lower", "upper"]).mean(["lat", "lon"])
        np.testing.assert_allclose(limits, theirs.mean(["lat", "lon"]), rtol=0.02)

    return Row(
        "RMSE interval, 480 x 700 values, 1,000 replicates",
        lambda: ds.assess.bootstrap(1000).rmse("time"),
        {"xskillscore": lambda: peer(xs.resample_iterations_idx)},
        25,
        compare=similar,
    )


def folds_row(n_blocks):
    xy = np.random.default_rng(0).uniform(0, 100_000, (300_000, 2))
    points = xr.Dataset(coords={"x": ("point", xy[:, 0].copy()), "y": ("point", xy[:, 1].copy())})
    size = 100_000 / np.sqrt(n_blocks)

    def ours():
        folds = points.assess.folds(xa.SpaceBlocks(5, size=size))
        return folds.train, folds.test

    def equally_balanced(masks, splits):
        sizes = [len(test) for _, test in splits]
        np.testing.assert_allclose(masks[1].sum("point"), sizes, rtol=0.03)

    peer = verde.BlockKFold(spacing=size, n_splits=5, shuffle=True, random_state=0)
    job = f"5 spatial block folds of 300,000 points, {n_blocks:,} blocks"
    return Row(job, ours, {"verde": lambda: list(peer.split(xy))}, 30, compare=equally_balanced)


def rows():
    yield from scores_rows()
    yield interval_row()
    yield from map(folds_row, (400, 2500))


if __name__ == "__main__":
    with dask.config.set(scheduler="threads"):
        run(rows())
