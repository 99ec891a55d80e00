"""Does last month's sea surface temperature predict this month's better than the climatology?

The data are OSTIA monthly means along the equator (Met Office, UK Open Government Licence).
"""

import iris_sample_data
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import xassess as xa

ds = xr.open_dataset(f"{iris_sample_data.path}/ostia_monthly.nc", chunks={})
sst = ds.surface_temperature.chunk(time=12)

folds = sst.assess.folds(xa.TimeBlocks(4, buffer=1))
print(folds)

# Each month's climatology is fitted on the training part of the fold that tests it.
models = {"persistence": xa.persistence(sst), "climatology": xa.climatology(sst, folds=folds)}
a = xa.assess(models, obs=sst)

table = a.bootstrap().metrics(["bias", "rmse", "r2"]).compute()
print("\nArea-weighted scores with 95% intervals (bias and RMSE in K)")
for model in table.model.values:
    cells = [
        "{} {:6.3f} [{:6.3f}, {:6.3f}]".format(name, *score.sel(model=model).values)
        for name, score in table.items()
    ]
    print(f"{model:12}", *cells, sep="   ")

is_short = np.isinf(table.bias.sel(stat="se"))
for model in table.model.values[is_short]:
    print(f"The bias of the {model} has too long a memory for this record: its limits are rough.")

result = a.compare("rmse", baseline="climatology").sel(model="persistence").compute()
print(
    f"\nPersistence less climatology: {result.difference:.3f} K in RMSE "
    f"[{result.lower:.3f}, {result.upper:.3f}], p = {result.p_value:.2f}"
)

errors = a.rmse(dim="time").compute()
errors.to_netcdf("sst_errors.nc")
panels = errors.plot(row="model", figsize=(9, 4), vmin=0, cbar_kwargs={"label": "RMSE (K)"})
panels.set_titles("{value}")
panels.set_axis_labels("longitude (°E)", "latitude (°N)")
plt.savefig("sst_errors.png", dpi=120, bbox_inches="tight")
print("\nSaved the map of errors as sst_errors.png and sst_errors.nc")
