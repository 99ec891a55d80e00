import os
from contextlib import contextmanager
from pathlib import Path

import dask
import pytest
import xarray as xr
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# Numba reads this on import. An index outside an array is then an error, not a corrupt heap.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The path of a real data or reference file. The test skips where it is absent."""

    def path(name):
        for folder in ("data", "reference"):
            if (SHARED / folder / name).exists():
                return SHARED / folder / name
        pytest.skip(f"{name} is not in a folder `shared` beside the checkout")

    return path


@pytest.fixture
def no_compute():
    """A context in which any dask computation fails."""

    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    @contextmanager
    def context():
        with dask.config.set(scheduler=refuse):
            yield

    return context


@pytest.fixture
def figures():
    """Figures are drawn without a screen, and closed afterwards."""
    import matplotlib.pyplot as plt

    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def closed_files(monkeypatch):
    """Left to the garbage collector, a file may be closed while another thread is in HDF5."""
    opened, open_dataset = [], xr.open_dataset

    def remembered(*args, **kwargs):
        opened.append(open_dataset(*args, **kwargs))
        return opened[-1]

    monkeypatch.setattr(xr, "open_dataset", remembered)
    yield
    for ds in opened:
        ds.close()
