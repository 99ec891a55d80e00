"""Coverage, size and power on errors as users have them: skewed, seasonal, drifting and more.

Each case makes observations and two equally good models, for many series. The truth is the score
of all those series pooled. Size is the share of series in which `compare` gives the two models a
p-value under 0.05, and power that share once the errors of one are 30% smaller.

Command-line words pick the cases whose name contains one of them, and a number is the seed. A
folder with ahccd_1950-2013.nc, CanESM2_1950-2100.nc and q_sim.nc of xclim-testdata adds single
years of those records.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from interval_coverage import as_cell, autoregressive, measured
from scipy import stats

import xassess as xa

SEED, N_SERIES = 2718, 2000


@dataclass
class Case:
    name: str
    #: From a random generator to the observations and two models, as (time, series, ...).
    make: Callable
    #: The first is also the one that is compared.
    metrics: tuple[str, ...]
    dims: tuple[str, ...] = ("time",)
    over: tuple[str, ...] | None = None
    threshold: float | None = None


def season(n):
    return np.sin(2 * np.pi * np.arange(n)[:, None] / 365.25)


def flow(n, rng):
    """Log-normal, with a season and long recessions."""
    shape = n, N_SERIES
    logs = 0.8 * season(n) + 0.8 * autoregressive(rng, 0.95, shape)
    models = (0.9 * logs + 0.4 * autoregressive(rng, 0.9, shape) for _ in range(2))
    return np.exp(logs), *map(np.exp, models)


def rain(n, rng):
    """Two days in three are dry, and the amounts have a Weibull tail."""

    def amounts(normal, wet):
        return 5 * np.log(np.maximum(wet / stats.norm.sf(normal), 1)) ** 1.3

    weather, *others = (autoregressive(rng, 0.4, (n, N_SERIES)) for _ in range(3))
    return amounts(weather, 0.33), *(amounts(0.8 * weather + 0.6 * own, 0.4) for own in others)


def seasonal(n, bias, size, rng):
    """Temperatures, with an annual cycle in the errors' mean or in their size."""
    shape = n, N_SERIES
    obs = 10 + 8 * season(n) + 2 * autoregressive(rng, 0.7, shape)
    noises = ((1 + size * season(n)) * autoregressive(rng, 0.5, shape) for _ in range(2))
    return obs, *(obs + bias * season(n) + noise for noise in noises)


def ozone(rng):
    """Seventeen stations that share their weather, and exceed the limit only in summer."""
    shape = 365, N_SERIES // 4, 17
    shared = 80 + 45 * season(365) + 8 * autoregressive(rng, 0.6, shape[:2])
    obs = shared[..., None] + 8 * rng.normal(size=shape)
    return obs, *(obs + 15 * autoregressive(rng, 0.3, shape) for _ in range(2))


def persistent(rho, n, rng):
    obs = 5 + autoregressive(rng, 0.7, (n, N_SERIES))
    return obs, *(obs + autoregressive(rng, rho, obs.shape) for _ in range(2))


def network(rng):
    """Twenty stations, each with a bias of its own, under errors that they partly share."""
    shape = 365, N_SERIES // 2, 20

    def errors():
        shared = autoregressive(rng, 0.6, shape[:2])[..., None]
        return 0.5 * rng.normal(size=shape[1:]) + 0.5 * shared + autoregressive(rng, 0.6, shape)

    obs = 5 + rng.normal(size=shape)
    return obs, obs + errors(), obs + errors()


def by_year(series, first, last):
    """The first 365 days of each year that has nine tenths of them, as (time, year)."""
    years = [series.sel(time=str(year)).values[:365] for year in range(first, last + 1)]
    return np.stack([year for year in years if np.isfinite(year).sum() > 328], axis=1)


def stations(folder, name, rng):
    """Each year at three stations. The models are years of a free-running climate model."""
    observed = xr.load_dataset(folder / "ahccd_1950-2013.nc")[name]
    modelled = xr.load_dataset(folder / "CanESM2_1950-2100.nc")[name]
    modelled = modelled - 273.15 if name == "tasmax" else modelled * 86400
    for place in observed.location.values:
        obs = by_year(observed.sel(location=place), 1950, 2013)
        runs = by_year(modelled.sel(location=place), 1950, 2013)
        yield obs, *(runs[:, rng.permutation(runs.shape[1])[: obs.shape[1]]] for _ in range(2))


def yesterday(folder, name, rng):
    """The same years. The day before and the day after are equally good predictions."""
    for obs, _, _ in stations(folder, name, rng):
        edge = np.full((1, obs.shape[1]), np.nan)
        yield obs, np.vstack([edge, obs[:-1]]), np.vstack([obs[1:], edge])


def river(folder, rng):
    """Each year of one river. The two models are its simulation with errors of their own."""
    ds = xr.load_dataset(folder / "q_sim.nc").squeeze()
    years = ds.time.dt.year.values
    obs, simulated = (
        by_year(ds[name].where(ds.q_obs.notnull()), years[0] + 1, years[-1] - 1)
        for name in ("q_obs", "q_sim")
    )
    factors = np.exp(0.1 * autoregressive(rng, 0.9, (*obs.shape, 2)))
    yield obs, simulated * factors[..., 0], simulated * factors[..., 1]


def cases():
    of_flow, of_sizes = ("nse", "pearson_r", "kge", "rmse"), ("rmse", "bias")
    pooled = ("time", "station")
    yield Case("Gaussian, AR(1) 0.7, 480 days", partial(persistent, 0.7, 480), of_sizes)
    yield Case("skewed: 3 years of flow", partial(flow, 1096), of_flow)
    yield Case("skewed: 10 years of flow", partial(flow, 3652), of_flow)
    yield Case("intermittent: 90 days of rain", partial(rain, 90), of_flow)
    yield Case("intermittent: 3 years of rain", partial(rain, 1096), of_flow)
    yield Case("seasonal: 1 year of bias", partial(seasonal, 365, 2, 0), of_sizes)
    yield Case("seasonal: 3 years of bias", partial(seasonal, 1096, 2, 0), of_sizes)
    yield Case("seasonal: 1 year, in size alone", partial(seasonal, 365, 0, 0.6), of_sizes)
    yield Case("seasonal: 1 year of ozone", ozone, ("accuracy", "hit_rate"), pooled, threshold=120)
    yield Case("drifting: AR(1) 0.95, 365 days", partial(persistent, 0.95, 365), of_sizes)
    yield Case("drifting: AR(1) 0.99, 120 days", partial(persistent, 0.99, 120), of_sizes)
    yield Case("networked: other stations and times", network, of_sizes, pooled, over=pooled)
    for folder in (Path(word) for word in sys.argv[1:] if Path(word).is_dir()):
        for name, label in [("tasmax", "maximum temperature"), ("pr", "precipitation")]:
            for make, model in [(stations, "a climate model"), (yesterday, "persistence")]:
                make = partial(make, folder, name)
                yield Case(f"real years: {label}, {model}", make, ("rmse", "bias", "pearson_r"))
        yield Case("real years: river flow", partial(river, folder), of_flow)


def assessed(case, obs, pred):
    a = xa.assess(pred, obs=obs)
    return a if case.threshold is None else a.event(">", case.threshold)


def of_one_population(case, arrays):
    """The intervals in units of the spread around the truth, and the p-values of the two tests."""
    time = {"time": pd.date_range("2001", periods=len(arrays[0]))}
    dims = ("time", "series", "station")[: arrays[0].ndim]
    obs, pred, other = (xr.DataArray(values, time, dims) for values in arrays)
    truths = assessed(case, obs, pred).metrics(case.metrics)
    intervals = assessed(case, obs, pred).bootstrap(over=case.over).metrics(case.metrics, case.dims)
    spreads = intervals.sel(stat="estimate", drop=True).std()
    size, power = (
        assessed(case, obs, own)
        .bootstrap(over=case.over)
        .compare(case.metrics[0], other, case.dims)
        for own in (pred, obs + 0.7 * (pred - obs))
    )
    return ((intervals - truths) / spreads).assign(size=size.p_value, power=power.p_value)


def row(case, seed):
    made = case.make(np.random.default_rng(seed))
    populations = [made] if isinstance(made, tuple) else made
    found = xr.concat([of_one_population(case, arrays) for arrays in populations], "series")
    coverages = as_cell({name: measured(found[name], 0) for name in case.metrics})
    is_short = np.isinf(found[case.metrics[0]].sel(stat="se"))
    shares = (100 * float(x.mean()) for x in (is_short, found["size"] < 0.05, found.power < 0.05))
    return f"| {case.name} | {coverages} | {' | '.join(f'{share:.1f}' for share in shares)} |"


if __name__ == "__main__":
    seed = next((int(word) for word in sys.argv[1:] if word.isdigit()), SEED)
    words = [word for word in sys.argv[1:] if not word.isdigit() and not Path(word).is_dir()]
    print("| Case | Coverage in % (width) | Too short | Size | Power |\n|---|---|---|---|---|")
    for case in cases():
        if not words or any(word in case.name for word in words):
            print(row(case, seed), flush=True)
