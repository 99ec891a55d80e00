"""A climate model against stations, by distribution, since its days are not the real ones.

    python examples/free_running_model.py CanESM2_1950-2100.nc ahccd_1950-2013.nc

The files are CanESM2 (CCCma) and the Adjusted and Homogenized Canadian Climate Data (ECCC) at
three places, from the test data of xclim.
"""

import sys

import matplotlib.pyplot as plt
import xarray as xr

import xassess as xa

if len(sys.argv) != 3:
    sys.exit(__doc__)

model, stations = (xr.load_dataset(path).tasmax for path in sys.argv[1:])
a = xa.assess(model, obs=stations, units="convert")

distances = a.groupby("time.season").wasserstein("time")
print("Wasserstein distance of daily maxima (°C)", distances.to_pandas().round(1), sep="\n")

quantiles = a.qq(dim="time")
figure, ax = plt.subplots(figsize=(4.5, 4.5), layout="constrained")
for place in quantiles.location.values:
    here = quantiles.sel(location=place)
    ax.plot(here.obs, here.pred, ".", label=place)
ax.axline((0, 0), slope=1, color="black", linewidth=1)
ax.set(xlabel="observed percentile (°C)", ylabel="modelled percentile (°C)", aspect=1)
ax.legend()
figure.savefig("quantiles.png", dpi=120)
