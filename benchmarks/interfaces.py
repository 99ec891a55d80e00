"""Each family of scores through each interface, against peers on the same arrays, worst first."""

import dask
import numpy as np
import scores.categorical as cat
import scores.continuous as sc
import scores.probability as sp
import xarray as xr
import xskillscore as xs
from core import FIVE, five_with_scores, five_with_xarray
from harness import Row, cluster, cube, run
from scores.spatial import fss_2d

import xassess as xa

EDGES = np.array([-np.inf, 13, 17, np.inf])


def whole(*sides):
    """For peers that refuse chunks along the reduced dim."""
    return [side.chunk(time=-1, lat=20) if side.chunks else side for side in sides]


def anomalies(side):
    return side.groupby("time.month") - side.groupby("time.month").mean()


def willmott_d(obs, pred):
    reach = abs(pred - obs.mean("time")) + abs(obs - obs.mean("time"))
    return 1 - ((pred - obs) ** 2).sum("time") / (reach**2).sum("time")


def pss_with_scores(obs, pred):
    table = cat.ThresholdEventOperator(default_event_threshold=18).make_contingency_manager(
        pred, obs
    )
    return table.transform(reduce_dims="time").peirce_skill_score()


def jobs(ds):
    """Each job's name, our call, and the peers'."""
    a, obs, pred = ds.assess, ds.obs, ds.pred
    yield (
        "five scores",
        lambda: a.metrics(FIVE, "time"),
        {
            "scores": lambda: xr.Dataset(five_with_scores(obs, pred)),
            "xarray": lambda: xr.Dataset(five_with_xarray(obs, pred)),
        },
    )
    yield "Willmott's d", lambda: a.willmott_d("time"), {"xarray": lambda: willmott_d(obs, pred)}
    yield (
        "Spearman",
        lambda: a.spearman_r("time"),
        {"xskillscore": lambda: xs.spearman_r(*whole(obs, pred), "time", skipna=True)},
    )
    yield (
        "RMSE by season",
        lambda: a.groupby("time.season").rmse("time"),
        {"flox": lambda: np.sqrt(((pred - obs) ** 2).groupby("time.season").mean())},
    )
    yield (
        "area-weighted RMSE",
        lambda: a.rmse(["lat", "lon"]),
        {
            "scores": lambda: sc.rmse(
                pred, obs, preserve_dims="time", weights=np.cos(np.deg2rad(ds.lat))
            )
        },
    )
    yield (
        "anomaly correlation",
        lambda: a.anomalies().pearson_r("time"),
        {"flox and xarray": lambda: xr.corr(anomalies(obs), anomalies(pred), "time")},
    )
    yield (
        "PSS of an event",
        lambda: a.event(">=", 18).pss("time"),
        {"scores": lambda: pss_with_scores(obs, pred)},
    )
    yield (
        "HSS of three classes",
        lambda: a.classes(EDGES).hss("time"),
        {"xskillscore": lambda: xs.Contingency(obs, pred, EDGES, EDGES, "time").heidke_score()},
    )
    options = {"event_threshold": 18, "window_size": (9, 9), "spatial_dims": ("lat", "lon")}
    yield (
        "FSS",
        lambda: xa.assess(pred.fillna(0), obs=obs.fillna(0)).weighted(None).event(">", 18).fss(9),
        {"scores": lambda: fss_2d(pred.fillna(0).compute(), obs.fillna(0).compute(), **options)},
    )
    yield (
        "Brier score",
        lambda: xa.assess(ds.chance, obs=ds.happened).brier("time"),
        {
            "scores": lambda: sp.brier_score(
                ds.chance, ds.happened, reduce_dims="time", check_args=False
            )
        },
    )
    yield (
        "CRPS of 5 members",
        lambda: xa.assess(ds.members, obs=obs).ensemble().crps("time"),
        {"xskillscore": lambda: xs.crps_ensemble(obs, ds.members, dim="time")},
    )


def rows_of(interface, ds):
    def computed(call):
        return lambda: dask.compute(call())[0]

    for name, ours, peers in jobs(ds):
        yield Row(
            f"{name}, {interface}", computed(ours), {k: computed(own) for k, own in peers.items()}
        )


def rows():
    ds = cube((730, 80, 170))
    ds["pred"] = ds.pred.where(ds.obs.notnull())  # peers take each side's mean over its own values
    ds["chance"], ds["happened"] = 1 / (1 + np.exp((18 - ds.pred) / 2)), (ds.obs > 18).astype("f4")
    ds["members"] = xr.DataArray(np.linspace(-1, 1, 5, dtype="f4"), dims="member") + ds.pred
    yield from rows_of("NumPy", ds)
    yield from rows_of("dask threads", ds.chunk(time=146).persist())
    with cluster():
        yield from rows_of("a cluster", ds.chunk(time=146).persist())


if __name__ == "__main__":
    run(rows(), worst_first=True)
