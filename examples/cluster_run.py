"""Scores, intervals and a report on a dask cluster.

    python examples/cluster_run.py

For a real cluster, give `Client` its scheduler's address. The workers need xassess and the files.
The data are OSTIA monthly means along the equator (Met Office, UK Open Government Licence).
"""

import dask
import iris_sample_data
import xarray as xr
from distributed import Client, LocalCluster

import xassess as xa


def main():
    ds = xr.open_dataset(f"{iris_sample_data.path}/ostia_monthly.nc", chunks={})
    sst = ds.surface_temperature.chunk(time=18, longitude=216)
    a = xa.assess(xa.persistence(sst), obs=sst)

    # Nothing is read so far. One compute reads each chunk once for both results.
    scores, errors = dask.compute(a.bootstrap().summary(), a.rmse(dim="time"))
    print(scores.reset_coords(drop=True).to_pandas().round(3))
    print(f"The RMSE of a cell runs from {errors.min():.2f} to {errors.max():.2f} K")
    print("Saved", a.report("cluster_report.html"))
    return scores


if __name__ == "__main__":  # each worker process imports this file
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with local as cluster, Client(cluster):
        scores = main()
