"""What matching costs on a short series, and reading a grid at stations."""

import numpy as np
import scores.continuous as sc
import xarray as xr
from harness import Row, cube, run

import xassess as xa


def rows():
    short = cube((100, 1, 1)).isel(lat=0, lon=0, drop=True)
    pred, obs = (short[name].copy(deep=True).assign_attrs(units="K") for name in ("pred", "obs"))
    yield Row(
        "a whole call on 100 values",
        lambda: pred.assess(obs=obs).rmse(dim="time"),
        {"scores": lambda: sc.rmse(pred, obs, reduce_dims="time")},
        target=1,
    )
    grid = cube().pred.chunk(time=73, lat=85, lon=88).persist()
    rng = np.random.default_rng(0)
    lon, lat = rng.uniform(0, 349, 5000), rng.uniform(-84, 84, 5000)
    at = xr.Dataset(coords={"lon": ("site", lon), "lat": ("site", lat)})
    peers = {
        "nearest": {
            "xarray sel": lambda: grid.sel(lon=at.lon, lat=at.lat, method="nearest").compute()
        },
        "linear": {"xarray interp": lambda: grid.interp(lon=at.lon, lat=at.lat).compute()},
    }
    for method, peer in peers.items():
        job = f"5,000 stations from a chunked cube, {method}"
        yield Row(job, lambda method=method: xa.sample(grid, at, method).compute(), peer)


if __name__ == "__main__":
    run(rows())
