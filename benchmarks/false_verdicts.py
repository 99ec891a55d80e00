"""How often tests find what is not there, and how often a better model gets its verdict.

A number on the command line is the seed.
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr
from interval_coverage import autoregressive
from scipy import stats

import xassess as xa

SEED = 3141


def dated(values, freq="D"):
    time = pd.date_range("1981", periods=len(values), freq=freq)
    return xr.DataArray(values, {"time": time}, ("time", "series", "cell", "member")[: values.ndim])


def opposite_biases(rng):
    shared = autoregressive(rng, 0.5, (365, 2000))
    pred, other = (dated(b + shared + 0.15 * rng.normal(size=shared.shape)) for b in (0.05, -0.05))
    return xa.assess(pred, obs=0 * pred).compare("bias", other, "time").p_value < 0.05


def maps_of_basins(rng):
    logs = autoregressive(rng, 0.95, (1096, 100 * 100))
    pred, other = (
        dated(np.exp(0.9 * logs + 0.4 * autoregressive(rng, 0.9, logs.shape))) for _ in range(2)
    )
    p_values = xa.assess(pred, obs=dated(np.exp(logs))).compare("nse", other, "time").p_value
    by_map = p_values.fillna(1).values.reshape(100, 100)
    return (stats.false_discovery_control(by_map, axis=1) < 0.05).any(axis=1)


def noise_against_climatology(rng):
    obs, pred = (dated(size * rng.normal(size=(20, 400, 100)), "YS") for size in (1, 0.2))
    a = xa.assess(pred, obs=obs).anomalies()
    result = a.compare("mse", xa.climatology(obs), ["time", "cell"])
    return (result.p_value < 0.05) & (result.difference < 0)


def ensemble_without_skill(dry, rng):
    values = dated(np.maximum(rng.normal(size=(30, 400, 50, 16)), stats.norm.ppf(dry)), "YS")
    obs = values.isel(member=0)
    a = xa.assess(values[..., 1:], obs=obs).ensemble().classes(quantiles=[1 / 3, 2 / 3])
    return a.compare("rps", xa.climatology(obs), ["time", "cell"]).p_value < 0.05


def unrelated_maps(rng):
    places = np.indices((24, 24)).reshape(2, -1).T
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    fields = np.linalg.cholesky(np.exp(-distances / 2)) @ rng.normal(size=(2, len(places), 2000))
    coords = {"y": np.arange(24.0), "x": np.arange(24.0)}
    pred, obs = (xr.DataArray(own.reshape(24, 24, -1), coords, ("y", "x", "map")) for own in fields)
    return xa.assess(pred, obs=obs).correlation_test(["y", "x"]).p_value < 0.05


def unrelated_series(rng):
    shape = 480, 2000
    pred, obs = (dated(autoregressive(rng, 0.95, shape) + rng.normal(size=shape)) for _ in range(2))
    return xa.assess(pred, obs=obs).correlation_test("time").p_value < 0.05


def smaller_errors(rng):
    pred, other = (dated(size * autoregressive(rng, 0.7, (480, 4000))) for size in (0.7, 1))
    return xa.assess(pred, obs=0 * pred).compare("rmse", other, "time").verdict == 1


CASES = {
    "small opposite biases: p < 0.05": opposite_biases,
    "maps of 100 basins with equal models of flow: any verdict on the NSE": maps_of_basins,
    "anomalies of pure noise against a climatology: called better": noise_against_climatology,
    "15 members without skill against a climatology, tercile RPS: p < 0.05": (
        lambda rng: ensemble_without_skill(0, rng)
    ),
    "the same where four years in five are dry": lambda rng: ensemble_without_skill(0.8, rng),
    "unrelated maps, each correlated over a quarter of its side: p < 0.05": unrelated_maps,
    "unrelated series of slow and fast noise: p < 0.05": unrelated_series,
    "30% smaller errors, AR(1) 0.7, 480 days: called better": smaller_errors,
}

if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else SEED
    print("| Case | How often, in % |\n|---|---|")
    for name, case in CASES.items():
        print(f"| {name} | {100 * float(np.mean(case(np.random.default_rng(seed)))):.1f} |")
