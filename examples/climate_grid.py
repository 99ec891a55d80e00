"""Evaluating gridded climate simulations against a reference.

    python examples/climate_grid.py [simulation.nc reference.nc variable]

Without paths, two runs of the Met Office's HadCM3 over North America (UK Open Government Licence)
stand in: scenario A1B as the simulation and E1 as the reference, in the years after they part.
"""

import sys

import iris_sample_data
import xarray as xr

import xassess as xa

if len(sys.argv) == 4:
    *paths, name = sys.argv[1:]
    years = slice(None)
elif len(sys.argv) == 1:
    paths = [f"{iris_sample_data.path}/{run}_north_america.nc" for run in ("A1B", "E1")]
    name, years = "air_temperature", slice("2000", "2059")
else:
    sys.exit(__doc__)
simulated, reference = (xr.open_dataset(path, chunks={})[name].sel(time=years) for path in paths)

# A free run does not follow the reference's weather, so the mean fields are what compares.
means = [side.mean("time", keep_attrs=True) for side in (simulated, reference)]
pattern = xa.assess(means[0], obs=means[1]).metrics(["bias", "centered_rmse", "pearson_r"])
print(f"Mean fields, weighted by area\n{pattern.compute().to_pandas().round(3).to_string()}")

# The correction is fitted on the first half of the years and judged on the second.
middle = str(reference.time.dt.year.values[reference.sizes["time"] // 2])
raw, later = (side.sel(time=slice(middle, None)) for side in (simulated, reference))
first = [side.drop_sel(time=own.time) for side, own in [(simulated, raw), (reference, later)]]
offset = xa.assess(first[0], obs=first[1]).bias(dim="time")
models = {"raw": raw, "bias-corrected": (raw - offset).assign_attrs(raw.attrs)}
a = xa.assess(models, obs=later)
scores = a.summary().compute()
print(f"\nThe second half, step by step\n{scores.reset_coords(drop=True).to_pandas().round(3)}")

a.plot.map("bias").fig.savefig("climate_bias.png", dpi=120)
print("\nSaved climate_bias.png and", a.report("climate_report.html", title="Climate evaluation"))
