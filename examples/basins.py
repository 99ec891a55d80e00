"""Two runoff models in 400 basins: NSE, log-NSE, and how the scores are distributed.

The flows are simulated, by a linear reservoir under random rain.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import xassess as xa

rng = np.random.default_rng(0)
coords = {"basin": np.arange(400), "time": pd.date_range("2011", "2015-12-31")}
rain = rng.gamma(0.15, 20, (400, 1826))
keeps = rng.uniform(0.7, 0.95, 400)


def runoff(rain, keeps):
    flows = [lfilter([1 - k], [1, -k], series) for k, series in zip(keeps, rain, strict=True)]
    return xr.DataArray(flows, coords, attrs={"units": "mm/day"})


gauged = runoff(rain, keeps).where(rng.random(rain.shape) > 0.05)
models = {
    "noisy rain": runoff(rain * rng.lognormal(-0.1, 0.45, rain.shape), keeps),
    "drains too fast": runoff(rain, keeps - rng.uniform(0, 0.08, 400)),
}

a = xa.assess(models, obs=gauged)
low_flows = a.transform("log", offset=gauged.mean("time") / 100)
scores = xr.Dataset(
    {
        "NSE": a.nse("time"),
        "log-NSE": low_flows.nse("time"),
        "bias of high flows (%)": a.flow_duration_bias("high", "time"),
    }
)
print(scores.median("basin").to_pandas().round(2))

figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for (name, score), ax in zip(scores.items(), axes, strict=True):
    for model in models:
        ax.ecdf(score.sel(model=model), label=model)
    ax.set_xlabel(name)
axes[0].set_ylabel("share of basins")
axes[0].legend()
figure.savefig("basins.png", dpi=120)
