"""What importing adds to xarray's import, and the first score with a cold and a warm cache."""

import os
import subprocess
import sys
import tempfile

FIRST_SCORE = """
import time, numpy as np, xarray as xr
lat = ("lat", np.arange(40.0), {"units": "degrees_north"})
coords = {"time": xr.date_range("2000", periods=50), "lat": lat}
side = xr.DataArray(np.ones((50, 40), "f4"), coords, ("time", "lat"), attrs={"units": "K"})
start = time.perf_counter()
import xassess
imported = time.perf_counter()
(side + 1).assess(obs=side).rmse(dim="time")
print(f"import {imported - start:.2f} s, first score {time.perf_counter() - imported:.2f} s")
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
        for cache in ("cold", "warm"):
            print(f"{cache} cache:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", FIRST_SCORE], env=environment, check=True)
