"""Scores of hydrology, distributions and probabilistic forecasts against their peers."""

from functools import partial

import HydroErr
import hydroeval
import numpy as np
import scores
import scoringrules as sr
import xarray as xr
import xskillscore as xs
from harness import Row, cube, run, same_values
from scipy import stats
from sklearn.metrics import average_precision_score

import xassess as xa


def looped(func, ds, dim="time"):
    """A peer that takes one series at a time."""
    dims = [[dim], [dim]]
    options = {"input_core_dims": dims, "vectorize": True, "dask": "parallelized"}
    return lambda: xr.apply_ufunc(func, ds.pred, ds.obs, **options, output_dtypes=[float]).compute()


def plain_rows(ds, label):
    a, pred, obs = ds.assess, ds.pred, ds.obs
    inputs = [] if ds.chunks else [pred, obs]
    yield Row(
        f"smape, {label}",
        lambda: a.smape("time").compute(),
        {"xskillscore": lambda: xs.smape(pred, obs, "time").compute()},
        inputs=inputs,
    )
    yield Row(
        f"share_within, {label}",
        lambda: 100 * a.share_within(1, "time").compute(),
        {
            "scores": lambda: scores.continuous.percent_within_x(
                pred, obs, 1, reduce_dims="time"
            ).compute()
        },
        inputs=inputs,
        # An error within rounding of the limit counts here, and not there.
        compare=partial(same_values, atol=101 / len(obs)),
    )
    yield Row(
        f"qq, {label}",
        lambda: a.qq([0.1, 0.5, 0.9], "time").compute().pred,
        {"xarray": lambda: ds.quantile([0.1, 0.5, 0.9], "time", skipna=False).compute().pred},
    )
    sd = abs(pred) / 10
    yield Row(
        f"normal CRPS, {label}",
        lambda: a.normal(sd).crps("time").compute(),
        {
            "xskillscore": lambda: xs.crps_gaussian(obs, pred, sd, "time").compute(),
            "scoringrules": lambda: (
                xr.apply_ufunc(sr.crps_normal, obs, pred, sd, dask="parallelized")
                .mean("time")
                .compute()
            ),
        },
    )


def series_rows(ds, label):
    a = ds.assess
    for name, peer, func in [
        ("legates_e1", "HydroErr", HydroErr.lm_index),
        ("volumetric_efficiency", "HydroErr", HydroErr.ve),
        ("kendall_tau", "SciPy", lambda p, o: stats.kendalltau(p, o)[0]),
        ("wasserstein", "SciPy", stats.wasserstein_distance),
    ]:
        yield Row(
            f"{name}, {label}",
            lambda n=name: getattr(a, n)("time").compute(),
            {peer: looped(func, ds)},
        )
    if ds.chunks:
        return
    pred, obs = (side.values.reshape(len(side), -1) for side in (ds.pred, ds.obs))
    yield Row(
        f"ks_distance, {label}",
        lambda: a.ks_distance("time").values.ravel(),
        {"SciPy": lambda: stats.ks_2samp(pred, obs, method="asymp").statistic},
    )
    yield Row(
        f"nonparametric KGE, {label}",
        lambda: a.kge("time", version="nonparametric"),
        {"hydroeval": looped(lambda p, o: hydroeval.kgenp(p[:, None], o[:, None])[0, 0], ds)},
    )


def ensemble_rows():
    rng = np.random.default_rng(0)
    members = xr.DataArray(rng.standard_normal((100_000, 20, 2)), dims=("case", "member", "k"))
    obs = xr.DataArray(rng.standard_normal((100_000, 2)), dims=("case", "k"))
    a = xa.assess(members, obs=obs).ensemble()
    backends = ("numpy", "numba")

    def peers(func, *arrays, **options):
        values = [array.values for array in arrays]
        return {
            f"scoringrules ({b})": lambda b=b: func(*values, **options, backend=b).mean()
            for b in backends
        }

    yield Row("energy score", a.vector("k").energy_score, peers(sr.es_ensemble, obs, members))
    yield Row(
        "variogram score", a.vector("k").variogram_score, peers(sr.vs_ensemble, obs, members, p=0.5)
    )
    by_case = members.transpose(..., "member")
    yield Row(
        "threshold-weighted CRPS",
        lambda: a.crps(above=1),
        peers(sr.twcrps_ensemble, obs, by_case, a=1.0),
    )
    levels = np.arange(1, 20) / 20
    quantiles = members.quantile(levels, "member", skipna=False).transpose(..., "quantile")
    yield Row(
        "CRPS of quantiles",
        xa.assess(quantiles, obs=obs).crps,
        peers(sr.crps_quantile, obs, quantiles, alpha=levels),
    )
    score, event = rng.random(2_000_000), rng.random(2_000_000) < 0.1
    yield Row(
        "average precision",
        xa.assess(score, obs=event).average_precision,
        {"scikit-learn": lambda: average_precision_score(event, score)},
    )


def rows():
    large = cube((365, 90, 180), gaps=0) + 10
    short = cube((12, 600, 600), gaps=0) + 10
    yield Row(
        "log-RMSE",
        lambda: large.assess.transform("log").rmse("time"),
        {"NumPy's log of both": lambda: (np.log(large.pred.values), np.log(large.obs.values))},
        0.77,
        compare=lambda ours, logs: np.testing.assert_allclose(
            ours, np.sqrt(((logs[0] - logs[1]) ** 2).mean(0)), 1e-3
        ),
    )
    yield Row(
        "spectrum",
        lambda: large.assess.weighted(None).spectrum().obs,
        {
            "NumPy's FFT of both": lambda: [
                np.fft.rfft(side.values) for side in (large.obs, large.pred)
            ]
        },
        0.77,
        compare=lambda ours, waves: np.testing.assert_allclose(
            ours[5], 2 * (abs(waves[0][..., 5] / 180) ** 2).mean(), 1e-3
        ),
    )
    yield from plain_rows(large, "a cube")
    yield from plain_rows(large.chunk(lat=23), "dask")
    yield from plain_rows(short, "short series")
    some = large.isel(lat=slice(8))
    yield from series_rows(some, "a cube")
    yield from series_rows(some.chunk(lat=4), "dask")
    yield from series_rows(short.isel(lat=slice(4)), "short series")
    yield from ensemble_rows()


if __name__ == "__main__":
    run(rows())
