"""The tables of calls are true, and the examples with figures run."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import iris_sample_data
import numpy as np
import pandas as pd
import pytest
import scores
import xarray as xr
import xskillscore as xs
from sklearn import feature_selection
from sklearn.linear_model import LinearRegression

import xassess as xa

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("figures")


def calls(*libraries):
    """The first call in each cell of those libraries' tables."""
    sections = (ROOT / "docs/migrating.md").read_text("utf-8").split("\n## ")
    text = "".join(own for own in sections if own.split()[0] in libraries)
    return re.findall(r"^\| `(.*?)` \| `(.*?)`", text, re.M)


@pytest.mark.parametrize(("theirs", "ours"), calls("xskillscore", "scores"))
def test_both_calls_give_the_same_values(theirs, ours):
    rng = np.random.default_rng(0)
    coords = {"time": pd.date_range("2020", periods=40), "site": [1, 2]}
    obs = xr.DataArray(rng.normal(10, 2, (40, 2)), coords)
    members = obs + xr.DataArray(rng.normal(0.5, 2, (40, 2, 4)), dims=(*coords, "member"))
    pred, chance, happened = members.mean("member"), (members > 10).mean("member"), obs > 10
    names = {"xs": xs, "scores": scores, "xa": xa, "obs": obs, "pred": pred, "members": members}
    names |= {"chance": chance, "happened": happened, "edges": np.array([-99, 9, 11, 99])}
    names |= {"w": obs.time.dt.day, "a": xa.assess(pred, obs=obs)}
    names |= {"e": xa.assess(members, obs=obs).ensemble(), "p": xa.assess(chance, obs=happened)}
    np.testing.assert_allclose(eval(ours, names), eval(theirs, names))


@pytest.mark.parametrize(("theirs", "ours"), calls("verde", "CAST"))
def test_the_calls_on_folds_run_on_points(theirs, ours):
    x, y = np.random.default_rng(0).uniform(0, 1000, (2, 90))
    columns = {"x": x, "y": y, "z": x + 2 * y, "site": np.r_[:90] // 9, "year": np.r_[:90] % 3}
    ds = pd.DataFrame(columns).to_xarray()
    folds, area = ds.assess.folds(xa.SpaceBlocks(5, 200)), ds[["x", "y"]] + 30
    cv = ds.assess.cross_validate(LinearRegression(), target="z", features=["x", "y"], folds=folds)
    names = {"xa": xa, "ds": ds, "new": ds, "folds": folds, "area": area, "cv": cv}
    result = eval(
        ours,
        names
        | {"LinearRegression": LinearRegression, "model": LinearRegression()}
        | vars(feature_selection),
    )
    if isinstance(result, xa.Splitter):
        assert (ds.assess.folds(result).test.sum("fold") == 1).all()
    elif "r2()" in ours:
        np.testing.assert_allclose(result, [1] * 5)


def test_the_climate_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["climate_grid.py"])
    names = runpy.run_path(ROOT / "examples/climate_grid.py", run_name="__main__")
    errors = (names["simulated"] - names["reference"]).sel(time=slice("2030", None))
    expected = errors.weighted(np.cos(np.radians(errors.latitude))).mean()
    assert names["scores"].bias.sel(model="raw") == pytest.approx(float(expected), rel=1e-4)
    assert "Comparison with raw" in Path("climate_report.html").read_text("utf-8")


def test_the_cluster_example(tmp_path):
    script = [sys.executable, ROOT / "examples/cluster_run.py"]
    subprocess.run(script, cwd=tmp_path, check=True, timeout=300)
    sst = xr.load_dataset(f"{iris_sample_data.path}/ostia_monthly.nc").surface_temperature
    rmse = (sst.diff("time") ** 2).weighted(np.cos(np.radians(sst.latitude))).mean() ** 0.5
    assert f"<td>{rmse:.3f} [" in (tmp_path / "cluster_report.html").read_text("utf-8")


def test_the_readme_figure_can_be_drawn_again():
    figure = runpy.run_path(ROOT / "docs/make_figure.py")["draw"]()
    assert "RMSE = 0.680 K" in figure.axes[0].texts[0].get_text()
