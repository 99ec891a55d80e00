"""Keep running sums of daily forecasts in a file, and judge the models without the data.

The forecasts are the simulated ones of forecast_scorecard.py, taken as if one arrived each day.
"""

from pathlib import Path

import xarray as xr
from forecast_scorecard import REGIONS, simulated

import xassess as xa

STORE = Path("running_sums.nc")


def add_to_store(models, analysis):
    """What a daily job would run."""
    a = xa.assess(models, obs=analysis, init="time").regions(REGIONS)
    total = a.sums(["rmse", "bias"], dim=["latitude", "longitude"])
    if STORE.exists():
        total = xa.Sums.from_dataset(xr.load_dataset(STORE)) + total
    # A job that is killed while it writes must not take the earlier days with it.
    unfinished = STORE.with_suffix(".part")
    total.to_dataset().to_netcdf(unfinished)
    unfinished.replace(STORE)


if __name__ == "__main__":
    models, analysis, _ = simulated(n_starts=30, n_leads=5)
    models = {name: model[["z", "t2m"]] for name, model in models.items()}
    STORE.unlink(missing_ok=True)
    for start in models["new"].time.values:
        add_to_store({name: model.sel(time=start) for name, model in models.items()}, analysis)

    total = xa.Sums.from_dataset(xr.load_dataset(STORE))
    print(total, f"in {STORE.stat().st_size / 1000:.0f} kB")
    verdicts = total.compare("rmse", baseline="old")
    print(verdicts.t2m_verdict.sel(model="new").to_pandas())
    total.plot.scorecard(baseline="old", relative=True).fig.savefig("running_scorecard.png")
