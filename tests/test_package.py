import os
import subprocess
import sys


def run(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_slow_libraries_wait_for_their_first_use():
    code = """
import sys, xarray
before = set(sys.modules)
import xassess
slow = {"numba", "scipy", "pint", "dask", "cf_xarray", "matplotlib", "sklearn"}
print(sorted(slow & (set(sys.modules) - before)))
"""
    assert run(code) == "[]"


def test_scores_work_where_no_cache_can_be_written():
    # With only this locator, numba finds no cache folder for a file on disk.
    code = "import xassess as xa; print(xa.assess([1.0, 5], obs=[1.0, 1]).mse().item())"
    assert run(code, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator") == "8.0"
