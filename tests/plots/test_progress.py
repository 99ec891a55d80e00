"""A long report shows a bar on a cluster too."""

import time

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import xassess as xa


def slowly(values):
    time.sleep(0.1)
    return values


@pytest.mark.parametrize("progress", [True, False])
def test_a_bar_on_a_cluster(progress, figures, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("xassess.plots.report._QUIET_SECONDS", 0.01)
    obs = xr.DataArray(np.random.default_rng(0).normal(size=60), dims="row").chunk(30)
    pred = obs.copy(data=(obs.data + 1).map_blocks(slowly, dtype=float))
    with Client(processes=False, n_workers=1, dashboard_address=None):
        path = xa.assess(pred, obs=obs).report(tmp_path / "report.html", progress=progress)
    assert ("Completed" in capsys.readouterr().out) == progress
    assert "RMSE" in path.read_text("utf-8")
