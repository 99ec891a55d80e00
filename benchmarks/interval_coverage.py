"""How often nominal 95% intervals hold the truth, and their median width over the true one.

The true width is that between the 2.5% and 97.5% points of the estimates. A missing interval counts
as a miss. Command-line words pick the cases whose name contains one of them; a path to berne.csv
adds those sites.
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, stats

import xassess as xa

DIMS = ("time", "series")


def autoregressive(rng, rho, shape):
    noise = rng.normal(size=shape)
    noise[1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=0)


def mixed(rng, shape):
    return (autoregressive(rng, 0.95, shape) + rng.normal(size=shape)) / np.sqrt(2)


def daily(obs, pred):
    coords = {"time": pd.date_range("2000", periods=len(obs))}
    return xr.Dataset({"obs": (DIMS, obs), "pred": (DIMS, pred)}, coords)


def of_errors(errors):
    return daily(np.zeros(errors.shape), errors)


def measured(result, truth):
    """Coverage in percent, and the relative width."""
    estimate, lower, upper = (
        result.sel(stat=stat).values.ravel() for stat in ("estimate", "lower", "upper")
    )
    width = np.nanmedian(upper - lower) / np.diff(np.nanquantile(estimate, [0.025, 0.975]))[0]
    return 100 * np.mean((lower <= truth) & (truth <= upper)), width


def as_cell(coverages):
    return ", ".join(
        f"{metric} {share:.1f} ({width:.2f})" for metric, (share, width) in coverages.items()
    )


def sizes(a, dim="time", names=("bias", "rmse"), select=lambda result: result, rmse=1):
    truths = {"bias": 0, "mae": np.sqrt(2 / np.pi), "rmse": rmse}
    results = select(a.bootstrap().metrics(names, dim))
    return {name: measured(results[name], truths[name]) for name in names}


def with_truth(make, score, rng, shape):
    """Scores whose truth is taken from four million independent pairs."""
    truths = score(make(rng.normal(size=(3, 4_000_000, 1))).assess(pred="pred", obs="obs"))
    series = np.stack([autoregressive(rng, shape[0], shape[1:]) for _ in range(3)])
    results = score(make(series).assess(pred="pred", obs="obs").bootstrap())
    return {name: measured(results[name], truths[name].item()) for name in results}


def forecast(series):
    obs = 5 + series[0]
    ds = xr.Dataset({"obs": (DIMS, obs), "pred": (DIMS, 1.5 + 0.8 * obs + 0.6 * series[1])})
    return ds.assign(baseline=(DIMS, obs + series[2]))


def agreement(a):
    return a.metrics(["r2", "pearson_r", "kge", "willmott_d"], "time").assign(
        skill=a.skill("mse", "baseline", "time")
    )


def ranks(a):
    return a.metrics(["spearman_r", "median_absolute_error"], "time")


def rare(series):
    both = {"obs": series[0], "pred": 0.8 * series[0] + 0.6 * series[1]}
    return xr.Dataset({name: (DIMS, values > stats.norm.ppf(0.9)) for name, values in both.items()})


def events(a):
    return a.metrics(["pss", "hss", "hit_rate"], "time")


def field(rng, x, y, n_series):
    """Errors at points, whose correlation falls to 5% within a tenth of the longer side."""
    distance = np.hypot(x - x[:, None], y - y[:, None]) / max(np.ptp(x), np.ptp(y))
    errors = np.linalg.cholesky(np.exp(-30 * distance) + 1e-9 * np.eye(len(x))) @ rng.normal(
        size=(len(x), n_series)
    )
    pred = xr.DataArray(errors, {"x": ("site", x), "y": ("site", y)}, ("site", "series"))
    return sizes(pred.assess(obs=0 * pred), "site")


def awkward_cases(rng, n_series):
    def errors(n, rho=0.5):
        return autoregressive(rng, rho, (n, n_series))

    def masked(n, missing):
        return of_errors(np.where(missing, np.nan, errors(n))).assess()

    def area_weighted():
        ds = of_errors(errors(480))
        ds = xr.concat([ds, *(of_errors(errors(480)) for _ in range(2))], "lat").assign_coords(
            lat=[0, 40, 80]
        )
        return sizes(ds.assess(), ["time", "lat"])

    def fold():
        ds = of_errors(errors(1000))
        return sizes(
            ds.assess.groupby(ds.assess.folds(xa.TimeBlocks(5))), select=lambda r: r.sel(fold=2)
        )

    def year():
        ds = of_errors(errors(14610).astype("f4"))
        a = ds.assess.groupby(ds.time.dt.year.where(ds.time.dt.year == 2020, 0))
        return sizes(a, select=lambda result: result.sel(year=2020))

    def cycle(years):
        size = 1 + 0.6 * np.sin(2 * np.pi * np.arange(365 * years) / 365.25)[:, None]
        return sizes(of_errors(size * errors(len(size))).assess(), rmse=np.sqrt(np.mean(size**2)))

    steps = np.arange(1000)[:, None]
    yield "30% gaps", lambda: sizes(masked(480, rng.random((480, n_series)) < 0.3))
    yield "a long hole", lambda: sizes(masked(1000, abs(steps - 450) < 200))
    yield "area weights", area_weighted
    yield (
        "per season",
        lambda: sizes(
            of_errors(errors(1461)).assess.groupby("time.season"),
            select=lambda r: r.sel(season="DJF"),
        ),
    )
    yield "one year of 40", year
    yield "one fold of five", fold
    yield "a record a fifth of the axis", lambda: sizes(masked(1000, steps < 800))
    for years in (3, 4, 10):
        yield f"an annual cycle in the size, {years} years", lambda years=years: cycle(years)
    yield "no cycle, AR(1) 0.8, 3 years", lambda: sizes(of_errors(errors(1096, 0.8)).assess())


def cases(rng, n_series):
    def plain(rho, n, **options):
        return sizes(of_errors(autoregressive(rng, rho, (n, n_series))).assess(), **options)

    for rho, n in [(0, 120), (0.5, 120), (0.8, 120), (0.8, 480), (0, 2000), (0.8, 2000)]:
        name, shape = f"AR(1) {rho}, n {n}", (rho, n, n_series)
        yield name, lambda rho=rho, n=n: plain(rho, n, names=("bias", "mae", "rmse"))
        yield f"{name}, agreement", lambda shape=shape: with_truth(forecast, agreement, rng, shape)
    yield "AR(1) 0.8, n 480, ranks", lambda: with_truth(forecast, ranks, rng, (0.8, 480, n_series))
    for n in (480, 2000):
        yield (
            f"half AR(1) 0.95, half noise, n {n}",
            lambda n=n: sizes(of_errors(mixed(rng, (n, n_series))).assess()),
        )
    yield from awkward_cases(rng, n_series)
    for n in (120, 480, 2000):
        yield (
            f"10% events, AR(1) 0.8, n {n}",
            lambda n=n: with_truth(rare, events, rng, (0.8, n, n_series)),
        )
    yield (
        "a grid of 40 x 40",
        lambda: field(rng, *np.indices((40, 40)).reshape(2, -1) * 1.0, n_series),
    )
    for path in (word for word in sys.argv[1:] if word.endswith(".csv")):
        yield (
            "the Berne sites",
            lambda path=path: field(
                rng, *pd.read_csv(path)[["x", "y"]].to_numpy(float).T, n_series
            ),
        )
    yield "AR(1) 0.5, n 20", lambda: plain(0.5, 20)
    yield "memory as long as the series: AR(1) 0.99, n 120", lambda: plain(0.99, 120)


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if not word.endswith(".csv")]
    rng = np.random.default_rng(0)
    print("| Case | Coverage in % (width) |\n|---|---|")
    for name, case in cases(rng, 4000):
        if not words or any(word in name for word in words):
            print(f"| {name} | {as_cell(case())} |")
