"""How the time to build folds grows with the table."""

import warnings
from functools import partial

import numpy as np
import xarray as xr
from harness import best_time, duration

import xassess as xa

SIZES = (10_000, 100_000)
SPLITTERS = {
    "KFold": xa.KFold(5),
    "HoldOut": xa.HoldOut(),
    "OutOfBag, 100 resamples": xa.OutOfBag(),
    "Groups": xa.Groups("farm", 5),
    "TimeBlocks with a buffer": xa.TimeBlocks(5, block="30D", buffer="5D"),
    "Forward": xa.Forward(5),
    "SpaceBlocks with a buffer": xa.SpaceBlocks(5, size="200km", buffer="20km"),
    "Clusters": xa.Clusters(5),
    "LeaveOneOut with a buffer": xa.LeaveOneOut("5km"),
    "Crossed": xa.Crossed(xa.TimeBlocks(3), xa.SpaceBlocks(3, size="200km")),
}


def table(n):
    rng = np.random.default_rng(0)
    columns = {
        "lon": rng.uniform(0, 20, n),
        "lat": rng.uniform(40, 55, n),
        "time": np.datetime64("2000-01-01", "s") + rng.integers(0, 3650, n).astype("m8[D]"),
        "farm": rng.integers(0, 1000, n),
    }
    coords = {name: ("row", values) for name, values in columns.items()}
    return xr.Dataset({"value": ("row", rng.normal(size=n))}, coords)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = list(map(table, SIZES))
    print(f"| Splitter | {' | '.join(f'{n:,} rows' for n in SIZES)} |\n|---|---|---|")
    for name, splitter in SPLITTERS.items():
        seconds = (best_time(partial(own.assess.folds, splitter), 0.2)[0] for own in tables)
        print(f"| {name} | {' | '.join(map(duration, seconds))} |")
