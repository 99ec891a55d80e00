"""Whole jobs, from opening the files to the numbers, beside the best way by hand.

python benchmarks/whole_jobs.py [--scale=10] [words that pick jobs]

Each job writes its files, and gives three functions: ours, the one by hand, and one that only
reads the inputs.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import rioxarray
import scores
import xarray as xr
import xskillscore as xs
from harness import best_time, duration

import xassess as xa

RNG = np.random.default_rng(0)
JOBS = {}


def job(title):
    return lambda func: JOBS.setdefault(title, func)


def noise(mean=0.0, units=None, **coords):
    values = RNG.standard_normal([len(labels) for labels in coords.values()], "f4")
    return xr.DataArray(
        values + np.float32(mean), coords, name="t", attrs={"units": units} if units else {}
    )


def globe(step):
    return {"lat": np.arange(-90 + step / 2, 90, step), "lon": np.arange(0.0, 360, step)}


def dates(n, freq="D"):
    return pd.date_range("2001", periods=n, freq=freq)


def stored(folder, kind="nc", chunks=None, **arrays):
    """Write the arrays, and give a function that opens them."""
    for name, array in arrays.items():
        if kind == "zarr":
            array.chunk(chunks).to_zarr(folder / name)
        else:
            array.to_netcdf(folder / name)
    engine, opened = ("zarr", {}) if kind == "zarr" else ("netcdf4", chunks)
    return lambda: [
        xr.open_dataarray(folder / name, engine=engine, chunks=opened) for name in arrays
    ]


def reading(opened):
    def read():
        arrays = opened()
        return dask.compute(
            *(array.data.sum() if array.chunks else array.values for array in arrays)
        )

    return read


def pair_of(opened, ours, by_hand):
    return lambda: ours(*opened()).compute(), lambda: by_hand(*opened()).compute(), reading(opened)


def area_rmse(pred, obs, dim):
    return np.sqrt(((pred - obs) ** 2).weighted(np.cos(np.radians(obs.lat))).mean(dim))


@job("bias, MAE and RMSE by station and lead, Parquet")
def by_station(folder, scale):
    n = 3_000_000 * scale // 3
    names = np.array([f"station {i:04}" for i in range(2000)])
    table = pd.DataFrame({"station": RNG.choice(names, n), "step": RNG.integers(1, 11, n)})
    table.assign(obs=RNG.normal(size=n), pred=RNG.normal(size=n)).to_parquet(path := folder / "t")

    def ours():
        a = xa.assess(pd.read_parquet(path)).groupby(["station", "step"])
        return a.metrics(["bias", "mae", "rmse"]).rmse.values.ravel()

    def by_hand():
        table = pd.read_parquet(path)
        error = table.pred - table.obs
        terms = table[["station", "step"]].assign(bias=error, mae=abs(error), mse=error**2)
        return np.sqrt(terms.groupby(["station", "step"]).mean().mse.values)

    return ours, by_hand, lambda: pd.read_parquet(path)


@job("confusion of two land-cover GeoTIFFs with nodata, chunked")
def land_cover(folder, scale):
    side, codes = int(3500 * scale**0.5), np.array([0, 10, 20, 30, 40, 50, 60, 80, 95], "u1")
    grid = {"y": 5e6 - 10.0 * np.arange(side), "x": 5e5 + 10.0 * np.arange(side)}
    for name in ("map", "reference"):
        classes = xr.DataArray(codes[RNG.integers(9, size=(side, side), dtype="u1")], grid)
        classes.rio.write_crs(32632).rio.write_nodata(0).rio.to_raster(
            folder / f"{name}.tif", tiled=True
        )

    def opened():
        paths = folder / "map.tif", folder / "reference.tif"
        return [rioxarray.open_rasterio(path, chunks=2048, lock=False) for path in paths]

    def counts(pred, obs):
        return np.bincount((pred.astype("u2") << 8 | obs).ravel(), minlength=2**16)

    def by_hand(pred, obs):
        blocks = (side.data.to_delayed().ravel() for side in (pred, obs))
        total = sum(map(dask.delayed(counts), *blocks))
        return total.reshape(256, 256)[codes[1:]][:, codes[1:]]

    return pair_of(
        opened, lambda pred, obs: xa.assess(pred, obs=obs).classes().confusion(), by_hand
    )


@job("hourly K against daily °C, netCDF")
def hourly(folder, scale):
    pred = noise(288, "K", time=dates(24 * 60 * scale, "h"), **globe(3))
    opened = stored(folder, pred=pred, obs=noise(15, "degC", time=dates(60 * scale), **globe(3)))
    return pair_of(
        opened,
        lambda pred, obs: xa.assess(pred, obs=obs, time="D", units="convert").rmse("time"),
        lambda pred, obs: scores.continuous.rmse(
            pred.load().resample(time="D").mean() - 273.15, obs, reduce_dims="time"
        ),
    )


@job("a coarse grid read linearly on a fine one, netCDF")
def regridded(folder, scale):
    time, fine = dates(100 * scale), {"lat": np.arange(30, 70, 0.25), "lon": np.arange(1, 61, 0.25)}
    opened = stored(folder, pred=noise(time=time, **globe(2)), obs=noise(time=time, **fine))
    return pair_of(
        opened,
        lambda pred, obs: xa.assess(pred, obs=obs, interp="linear").rmse("time"),
        lambda pred, obs: scores.continuous.rmse(pred.interp(fine), obs, reduce_dims="time"),
    )


@job("anomaly correlation with a climatology on hour and day of year, netCDF")
def hourly_anomalies(folder, scale):
    time = dates(1460 * scale, "6h")
    climate = noise(hour=[0, 6, 12, 18], dayofyear=np.arange(1, 367), **globe(4))
    sides = {name: noise(time=time, **globe(4)) for name in ("pred", "obs")}

    def by_hand(pred, obs, climate):
        mean = climate.load().sel(hour=obs.time.dt.hour, dayofyear=obs.time.dt.dayofyear)
        return xs.pearson_r(pred - mean, obs - mean, "time")

    return pair_of(
        stored(folder, **sides, climate=climate),
        lambda pred, obs, climate: (
            xa.assess(pred, obs=obs).anomalies(climatology=climate).pearson_r("time")
        ),
        by_hand,
    )


def daily_pair(scale, step=2):
    return {name: noise(5, time=dates(365 * scale), **globe(step)) for name in ("pred", "obs")}


@job("area-weighted RMSE by season over land, Zarr")
def seasons(folder, scale):
    opened, land = (
        stored(folder, "zarr", {"time": 73}, **daily_pair(scale)),
        noise(**globe(2)) > 0.5,
    )

    def by_hand(pred, obs):
        weights = land * np.cos(np.radians(obs.lat))
        squares = ((pred - obs) ** 2).weighted(weights).mean(["lat", "lon"])
        return np.sqrt(squares.groupby("time.season").mean())

    return pair_of(
        opened,
        lambda pred, obs: xa.assess(pred, obs=obs).weighted(land).groupby("time.season").rmse(),
        by_hand,
    )


@job("a correlation map from monthly files, the model on 0 to 360 and the data on -180 to 180")
def many_files(folder, scale):
    sides = daily_pair(scale)
    turned = sides["obs"].assign_coords(lon=(sides["obs"].lon + 180) % 360 - 180).sortby("lon")
    for name, side in {**sides, "obs": turned}.items():
        for month, part in side.resample(time="MS"):
            part.to_netcdf(folder / f"{name}_{str(month)[:7]}.nc")

    def opened():
        return [xr.open_mfdataset(sorted(folder.glob(f"{name}_*"))).t for name in sides]

    def by_hand(pred, obs):
        pred = pred.assign_coords(lon=(pred.lon + 180) % 360 - 180).sortby("lon")
        return xr.corr(pred, obs, "time")

    return pair_of(opened, lambda pred, obs: xa.assess(pred, obs=obs).pearson_r("time"), by_hand)


@job("a grid at 3,000 stations, chunked netCDF")
def stations(folder, scale):
    obs = noise(time=dates(365 * scale), station=np.arange(3000))
    places = {"lat": RNG.uniform(-80, 80, 3000), "lon": RNG.uniform(0, 358, 3000)}
    obs = obs.assign_coords({name: ("station", values) for name, values in places.items()})
    opened = stored(folder, chunks={"time": 73}, pred=daily_pair(scale)["pred"], obs=obs)

    def by_hand(pred, obs):
        there = pred.sel(lat=obs.lat.compute(), lon=obs.lon.compute(), method="nearest")
        return np.sqrt(((there.variable - obs) ** 2).mean("time"))

    return pair_of(
        opened, lambda pred, obs: xa.assess(pred, obs=obs, interp="nearest").rmse("time"), by_hand
    )


@job("RMSE of a forecast by lead, Zarr")
def by_lead(folder, scale):
    leads, n = pd.to_timedelta(np.arange(1, 11), "D"), 60 * scale
    pred = noise(init=dates(n), lead=leads, **globe(2))
    open_pred = stored(folder, "zarr", {"init": 5}, pred=pred)
    open_obs = stored(folder, "zarr", {"time": 30}, obs=noise(time=dates(n + 10), **globe(2)))
    return pair_of(
        lambda: open_pred() + open_obs(),
        lambda pred, obs: xa.assess(pred, obs=obs).rmse(),
        lambda pred, obs: area_rmse(
            pred, obs.sel(time=pred.init + pred.lead), ["init", "lat", "lon"]
        ),
    )


@job("CRPS of a 25-member ensemble, netCDF")
def ensemble(folder, scale):
    time = dates(60 * scale)
    pred = noise(time=time, member=np.arange(25), **globe(3))
    return pair_of(
        stored(folder, pred=pred, obs=noise(time=time, **globe(3))),
        lambda pred, obs: xa.assess(pred, obs=obs).ensemble().crps("time"),
        lambda pred, obs: xs.crps_ensemble(obs, pred, dim="time"),
    )


@job("ETS at three thresholds, Zarr")
def events(folder, scale):
    def by_hand(pred, obs):
        limits = xr.DataArray([4, 5, 6], dims="threshold")
        tables = scores.categorical.BinaryContingencyManager(pred >= limits, obs >= limits)
        return tables.transform(reduce_dims="time").equitable_threat_score()

    return pair_of(
        stored(folder, "zarr", {"time": 73}, **daily_pair(scale, 3)),
        lambda pred, obs: xa.assess(pred, obs=obs).event(">=", [4, 5, 6]).ets("time"),
        by_hand,
    )


@job("log-NSE of 600 basins, netCDF")
def basins(folder, scale):
    coords = {"basin": np.arange(600 * scale), "time": dates(10_957)}
    obs = np.exp(noise(**coords))
    opened = stored(folder, pred=np.exp(noise(**coords)), obs=obs.where(obs < 9))

    def by_hand(pred, obs):
        pred, obs = np.log(pred + 0.01), np.log(obs + 0.01)
        return 1 - ((pred - obs) ** 2).mean("time") / obs.var("time")

    return pair_of(
        opened,
        lambda pred, obs: xa.assess(pred, obs=obs).transform("log", 0.01).nse("time"),
        by_hand,
    )


@job("detrended anomaly correlation of 40 monthly years, netCDF")
def hindcast(folder, scale):
    coords = {"time": dates(480, "MS"), **globe(2 / scale**0.5)}

    def anomalies(side):
        side = side - xr.polyval(side.time, side.polyfit("time", 1).polyfit_coefficients)
        return side.groupby("time.month") - side.groupby("time.month").mean()

    return pair_of(
        stored(folder, pred=noise(**coords), obs=noise(**coords)),
        lambda pred, obs: xa.assess(pred, obs=obs).detrended().anomalies().pearson_r("time"),
        lambda pred, obs: xs.pearson_r(anomalies(pred.load()), anomalies(obs.load()), "time"),
    )


@job("skill against persistence, netCDF")
def persistence(folder, scale):
    def by_hand(pred, obs):
        errors = ((side - obs)[1:] ** 2 for side in (pred, obs.load().shift(time=1)))
        return 1 - next(errors).mean("time") / next(errors).mean("time")

    return pair_of(
        stored(folder, **daily_pair(scale)),
        lambda pred, obs: xa.assess(pred, obs=obs).skill("mse", xa.persistence(obs), "time"),
        by_hand,
    )


@job("two long tables of stations and dates, Parquet")
def tables(folder, scale):
    names = [f"station {i:04}" for i in range(500 * scale)]
    for name in ("pred", "obs"):
        table = noise(station=names, time=dates(1000)).to_dataframe().reset_index()
        table.sample(frac=0.95, random_state=len(name)).to_parquet(folder / name)

    def opened():
        return [pd.read_parquet(folder / name) for name in ("pred", "obs")]

    def ours():
        pred, obs = opened()
        found = xa.assess(pred, obs=obs).groupby("station").rmse()
        return found.t if isinstance(found, xr.Dataset) else found

    def by_hand():
        both = pd.merge(*opened(), on=["station", "time"])
        return np.sqrt(((both.t_x - both.t_y) ** 2).groupby(both.station).mean())

    return ours, by_hand, opened


@job("Spearman's r of each cell, Zarr chunked along time")
def ranks(folder, scale):
    coords = {"time": dates(365), **globe(4 / scale**0.5)}
    return pair_of(
        stored(folder, "zarr", {"time": 73}, pred=noise(**coords), obs=noise(**coords)),
        lambda pred, obs: xa.assess(pred, obs=obs).spearman_r("time"),
        lambda pred, obs: xs.spearman_r(pred.chunk(time=-1), obs.chunk(time=-1), "time"),
    )


@job("monthly totals from a daily rate against mm, netCDF")
def monthly(folder, scale):
    time = dates(730 * scale)
    pred = noise(3, "mm/day", time=time, **globe(3))
    obs = noise(90, "mm", time=time[time.day == 1], **globe(3))

    def by_hand(pred, obs):
        totals = pred.load().resample(time="MS").sum()
        return (totals - obs).mean("time")

    return pair_of(
        stored(folder, pred=pred, obs=obs[:-1]),
        lambda pred, obs: xa.assess(pred, obs=obs, time="MS", how="sum").bias("time"),
        by_hand,
    )


@job("wind RMSE in three regions, Zarr")
def wind(folder, scale):
    sides = {
        f"{side}_{part}": daily_pair(scale, 3)["obs"] for side in ("pred", "obs") for part in "uv"
    }
    bands = {"globe": (-90, 90), "north": (20, 90), "tropics": (-20, 20)}

    def ours(pu, pv, ou, ov):
        a = xa.assess(xr.Dataset({"u": pu, "v": pv}), obs=xr.Dataset({"u": ou, "v": ov}))
        regions = {name: {"lat": slice(*band)} for name, band in bands.items()}
        return a.vector(wind=("u", "v")).regions(regions).rmse().wind

    def by_hand(pu, pv, ou, ov):
        rows = ((pu - ou) ** 2 + (pv - ov) ** 2).mean(["time", "lon"])
        parts = (rows.sel(lat=slice(*band)) for band in bands.values())
        return np.sqrt(
            xr.concat([p.weighted(np.cos(np.radians(p.lat))).mean() for p in parts], "region")
        )

    return pair_of(stored(folder, "zarr", {"time": 73}, **sides), ours, by_hand)


@job("three models against gappy observations, chunked netCDF")
def models(folder, scale):
    sides = {name: daily_pair(scale, 3)["obs"] for name in ("a", "b", "c", "obs")}
    sides["obs"] = sides["obs"].where(sides["obs"] < 6.5)

    def by_hand(*sides):
        return area_rmse(xr.concat(sides[:3], "model"), sides[3], ["time", "lat", "lon"])

    return pair_of(
        stored(folder, chunks={"time": 73}, **sides),
        lambda a, b, c, obs: xa.assess({"a": a, "b": b, "c": c}, obs=obs).rmse(),
        by_hand,
    )


@job("a fine grid averaged onto a coarse one, netCDF")
def coarsened(folder, scale):
    time = dates(20 * scale)
    fine = {"y": 10.0 * np.arange(600) + 5, "x": 10.0 * np.arange(600) + 5}
    coarse = {name: labels.reshape(-1, 5).mean(axis=1) for name, labels in fine.items()}
    return pair_of(
        stored(folder, pred=noise(time=time, **coarse), obs=noise(time=time, **fine)),
        lambda pred, obs: xa.assess(pred, obs=obs, interp="mean").mae("time"),
        lambda pred, obs: abs(pred - obs.coarsen(y=5, x=5).mean()).mean("time"),
    )


def main(words, scale):
    print("| Job | xassess | By hand | Times faster | Reads |\n|---|---|---|---|---|")
    for title, prepare in JOBS.items():
        if any(word in title for word in words):
            with tempfile.TemporaryDirectory() as folder:
                timed = [best_time(func, 1, 5) for func in prepare(Path(folder), scale)]
            (ours, found), (by_hand, expected), (read, _) = timed
            if isinstance(expected, xr.DataArray):
                expected = expected.transpose(*found.dims)
            np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-4, err_msg=title)
            cells = duration(ours), duration(by_hand), f"{by_hand / ours:.1f}", f"{ours / read:.1f}"
            print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scales = [int(word.partition("=")[2]) for word in sys.argv[1:] if word.startswith("--scale=")]
    main(
        [word for word in sys.argv[1:] if not word.startswith("--")] or [""], max(scales, default=1)
    )
