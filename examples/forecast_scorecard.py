"""A scorecard of two weather models, by variable, level, lead and region.

The data are simulated, in WeatherBench's layout. For real ones, replace `simulated` by
xr.open_zarr of your stores.
"""

import numpy as np
import pandas as pd
import xarray as xr

import xassess as xa

REGIONS = {
    "northern extratropics": {"lat": slice(20, 90)},
    "tropics": {"lat": slice(-20, 20)},
    "Europe": {"lat": slice(35, 75), "lon": slice(-12.5, 42.5)},
}
UNITS = {"z": "m2 s-2", "t": "K", "u": "m s-1", "v": "m s-1", "t2m": "K"}


def simulated(n_starts=60, n_leads=10):
    """The new model starts better, and loses that lead over the days, first in the tropics."""
    rng = np.random.default_rng(0)
    grid = {"latitude": np.arange(-82.5, 90, 15), "longitude": np.arange(0.0, 360, 15)}
    level = xr.DataArray([250, 500, 850], dims="level", attrs={"units": "hPa"})

    def noise(**coords):
        variables = {}
        for name, units in UNITS.items():
            dims = coords | ({} if name == "t2m" else {"level": level}) | grid
            values = rng.standard_normal([len(labels) for labels in dims.values()], "f4")
            variables[name] = xr.DataArray(values, dims, tuple(dims), attrs={"units": units})
        return xr.Dataset(variables)

    dates = pd.date_range("2024-01-01", periods=n_starts + n_leads)
    climatology = noise(dayofyear=np.arange(1, 367))
    usual = climatology.sel(dayofyear=xr.DataArray(dates.dayofyear, {"time": dates}))
    analysis = usual.drop_vars("dayofyear") + noise(time=dates)
    axes = {
        "time": dates[:n_starts],
        "prediction_timedelta": pd.to_timedelta(range(1, n_leads + 1), "D"),
    }
    layout = xr.Dataset(coords=axes)
    valid = layout.time + layout.prediction_timedelta
    truth = analysis.rename(time="valid").sel(valid=valid).drop_vars("valid")
    days = layout.prediction_timedelta.dt.days
    advantage = 0.15 - days * xr.where(abs(truth.latitude) < 20, 0.035, 0.016)
    models = {
        "new": truth + noise(**axes) * 0.1 * days * (1 - advantage),
        "old": truth + noise(**axes) * 0.1 * days,
    }
    return models, analysis, climatology


if __name__ == "__main__":
    models, analysis, climatology = simulated()
    a = (
        xa.assess(models, obs=analysis, init="time")
        .anomalies(climatology=climatology)
        .vector(wind=("u", "v"))
        .regions(REGIONS)
    )
    scores = a.metrics(
        ["rmse", "bias", "uncentered_r", "activity"], ["time", "latitude", "longitude"]
    )
    print("Anomaly correlation of z at 500 hPa over Europe")
    print(scores.z_uncentered_r.sel(level=500, region="Europe").to_pandas().T.round(3))

    shown = {"variable": ["z", "t", "wind", "t2m"]}
    card = a.plot.scorecard(baseline="old", relative=True, sel=shown)
    card.fig.savefig("scorecard.png", dpi=150)
