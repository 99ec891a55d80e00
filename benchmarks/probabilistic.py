"""Ensemble, probability, quantile and neighbourhood scores against their peers."""

import numpy as np
import scores.probability as sp
import scoringrules as sr
import xarray as xr
import xskillscore as xs
from harness import Row, cube, run, same_values
from scores.continuous import interval_score, quantile_score
from scores.spatial import fss_2d
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import xassess as xa


def ensemble(members, member_first=True):
    """Some 34 million values, on as many cases as that leaves."""
    rng, cells = np.random.default_rng(0), 33_660_000 // members // 60
    obs = xr.DataArray(rng.standard_normal((60, cells), "f4"), dims=("time", "cell"))
    pred = xr.DataArray(rng.standard_normal((members, 60, cells), "f4"), dims=("member", *obs.dims))
    if not member_first:
        pred = pred.transpose(..., "member")
        pred = pred.copy(data=np.ascontiguousarray(pred))
    return pred, obs


def crps_row(members, first):
    pred, obs = ensemble(members, first)
    axis = pred.get_axis_num("member")
    peers = {
        "xskillscore": lambda: xs.crps_ensemble(obs, pred, dim="time"),
        "scoringrules": lambda: sr.crps_ensemble(
            obs.values, pred.values, axis, estimator="qd", backend="numba"
        ).mean(0),
    }
    if members == 5:  # it takes the square of the members in time
        peers["scores"] = lambda: sp.crps_for_ensemble(pred, obs, "member", reduce_dims="time")
    job = f"CRPS, {members:,} members {'first' if first else 'last'}, {obs.size:,} cases"
    return Row(
        job,
        lambda: pred.assess(obs=obs).ensemble().crps("time"),
        peers,
        6 if members == 51 else 2,
        [pred, obs],
    )


def ensemble_rows():
    pred, obs = ensemble(51)
    a, edges = pred.assess(obs=obs).ensemble(), np.array([-0.4, 0.4])
    yield Row(
        "rank histogram",
        a.rank_histogram,
        {"scores": lambda: sp.rank_histogram(pred, obs, "member") * obs.size},
    )
    yield Row(
        "Brier score of an ensemble",
        lambda: a.event(">=", 1).brier("time"),
        {
            "scores": lambda: sp.brier_score_for_ensemble(
                pred, obs, "member", 1, reduce_dims="time", fair_correction=False
            ).squeeze(),
            "xskillscore": lambda: xs.brier_score(obs >= 1, pred >= 1, dim="time"),
        },
    )
    yield Row(
        "RPS of an ensemble",
        lambda: a.classes(edges).rps("time"),
        {"xskillscore": lambda: xs.rps(obs, pred, edges, dim="time")},
    )
    yield Row(
        "spread",
        lambda: a.spread("time"),
        {"xarray": lambda: np.sqrt(pred.var("member", ddof=1).mean("time"))},
    )


def probability_rows():
    ds = cube((100, 160, 350), gaps=0)
    obs, pred = ds.obs > 18, 1 / (1 + np.exp((18 - ds.pred) / 2))
    a, o, p = xa.assess(pred, obs=obs).weighted(None), obs.values.ravel(), pred.values.ravel()
    brier = {
        "scores": lambda: sp.brier_score(pred, obs),
        "scikit-learn": lambda: sk.brier_score_loss(o, p),
        "scoringrules": lambda: sr.brier_score(o, p, backend="numba").mean(),
    }
    yield Row("Brier score of probabilities", a.brier, brier)
    yield Row(
        "log loss",
        a.log_loss,
        {
            "scikit-learn": lambda: sk.log_loss(o, p),
            "scoringrules": lambda: sr.log_score(o * np.float32(1), p, backend="numba").mean(),
        },
    )
    yield Row(
        "reliability",
        lambda: a.reliability().frequency,
        {"scikit-learn": lambda: calibration_curve(o, p, n_bins=10)[0]},
    )

    def same_area(ours, theirs):
        same_values(-np.trapezoid(ours.hit_rate, ours.false_alarm_rate), sk.auc(*theirs[:2]))

    yield Row("ROC curve", a.roc, {"scikit-learn": lambda: sk.roc_curve(o, p)}, compare=same_area)
    quantiles = ds.pred + xr.DataArray(np.float32([-1.5, 1.5]), {"quantile": [0.1, 0.9]})
    low, high = (quantiles.isel(quantile=i, drop=True).copy() for i in (0, 1))
    pinball = {"scores": lambda: quantile_score(high, ds.obs, 0.9, reduce_dims=["time"])}
    yield Row(
        "pinball loss",
        lambda: xa.assess(high.assign_coords(quantile=0.9), obs=ds.obs).pinball("time"),
        pinball,
    )
    stacked = xr.concat([low, high], quantiles["quantile"])
    peers = {
        "scores": lambda: interval_score(low, high, ds.obs, 0.8, reduce_dims=["time"]).total,
        "scoringrules": lambda: sr.interval_score(
            ds.obs.values, low.values, high.values, 0.2, backend="numba"
        ).mean(0),
    }
    yield Row(
        "interval score", lambda: xa.assess(stacked, obs=ds.obs).interval_score("time"), peers
    )


def fss_row():
    ds = cube((60, 170, 350), gaps=0)
    options = {"event_threshold": 18, "window_size": (9, 9), "spatial_dims": ("lat", "lon")}
    return Row(
        "FSS, window 9, 60 fields of 170 x 350",
        lambda: ds.assess.weighted(None).event(">", 18).fss(9),
        {"scores": lambda: fss_2d(ds.pred, ds.obs, **options)},
        5,
    )


def rows():
    for members in (51, 5, 1000):
        yield from (crps_row(members, first) for first in (True, False))
    yield fss_row()
    yield from ensemble_rows()
    yield from probability_rows()


if __name__ == "__main__":
    run(rows())
