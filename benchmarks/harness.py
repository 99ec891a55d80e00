"""Timing one job against its peers in the same run, with the answers compared."""

import logging
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numba
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster

THREADS = numba.config.NUMBA_NUM_THREADS
POOL = ThreadPoolExecutor(THREADS)


@dataclass
class Row:
    job: str
    ours: Callable
    peers: dict[str, Callable]
    #: Times faster than the fastest peer that the project aims for.
    target: float = 2
    #: The arrays whose one read is the floor.
    inputs: list = field(default_factory=list)
    #: Raises unless our answer and a peer's agree.
    compare: Callable | None = None


def best_time(func, seconds=0.6, most=60):
    """The shortest of several calls after a warm-up, and the answer."""
    answer, times = func(), []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        func()
        times.append(time.perf_counter() - start)
    return min(times), answer


@numba.njit(nogil=True)
def _fold(words):
    total = np.uint32(0)
    for i in range(len(words)):
        total = np.uint32(total ^ words[i])
    return total


def read_time(arrays):
    """The time that all cores take to read these arrays once."""
    words = [np.ascontiguousarray(array).ravel().view(np.uint32) for array in arrays]
    parts = [part for array in words for part in np.array_split(array, THREADS)]
    return best_time(lambda: list(POOL.map(_fold, parts)), 0.3)[0]


def same_values(ours, theirs, rtol=2e-3, atol=2e-4):
    """Peers sum in float32, so the tolerance is theirs."""
    if isinstance(ours, xr.Dataset):
        for name in ours:
            same_values(ours[name], theirs[name], rtol, atol)
        return
    if isinstance(theirs, xr.DataArray) and set(theirs.dims) == set(ours.dims):
        theirs = theirs.transpose(*ours.dims)
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol)


def cube(shape=(730, 170, 350), gaps=0.03, dtype="f4"):
    """Daily obs and pred on a latitude-longitude grid, with gaps in obs."""
    rng = np.random.default_rng(0)
    obs = rng.standard_normal(shape, "f4") * 3 + 15
    pred = obs + rng.standard_normal(shape, "f4") + np.float32(0.2)
    if gaps:
        obs[rng.random(shape, "f4") < gaps] = np.nan
    coords = {
        "time": xr.date_range("2001-01-01", periods=shape[0]),
        "lat": np.linspace(-84.5, 84.5, shape[1]),
        "lon": np.linspace(0, 349, shape[2]),
    }
    arrays = {"obs": obs.astype(dtype, copy=False), "pred": pred.astype(dtype, copy=False)}
    return xr.Dataset({name: (list(coords), x) for name, x in arrays.items()}, coords)


@contextmanager
def cluster():
    """Two worker processes, as the default scheduler."""
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "silence_logs": logging.ERROR,
    }
    with LocalCluster(host="127.0.0.1", **options) as workers, Client(workers):
        yield


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _timed(row):
    """The ratio to the fastest peer, and the row's line in a table."""
    ours, answer = best_time(row.ours)
    peers = {}
    for name, peer in row.peers.items():
        peers[name], theirs = best_time(peer, most=10)
        (row.compare or same_values)(answer, theirs)
    name = min(peers, key=peers.get)
    ratio, reads = peers[name] / ours, ours / read_time(row.inputs) if row.inputs else None
    met = ratio >= row.target or (reads is not None and reads <= 1.25)
    return ratio, (
        f"| {row.job} | {duration(ours)} | {name}, {duration(peers[name])} | {ratio:.1f} "
        f"| {row.target:g}{'' if met else ', missed'} | {f'{reads:.2f}' if reads else ''} |"
    )


def run(rows, worst_first=False):
    """Print a Markdown table. Command-line words pick the rows whose job contains one of them."""
    warnings.simplefilter("ignore")
    words = sys.argv[1:] or [""]
    timed = (_timed(row) for row in rows if any(word in row.job for word in words))
    print(
        "| Job | xassess | Fastest peer | Times faster | Aim | Reads |\n|---|---|---|---|---|---|"
    )
    for _, line in sorted(timed) if worst_first else timed:
        print(line)
