"""The code in the README, the docs and the examples runs."""

import doctest
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xassess as xa
from xassess.metrics.catalogue import NAMES

matplotlib.use("Agg")

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, figures):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "py(?:thon|con)")], ids=lambda p: p.name
)
def test_code_runs_and_prints_what_the_page_shows(page):
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    shown = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), names, page.name, None, 0
    )
    assert (
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        .run(shown)
        .failed
        == 0
    )


def test_the_examples_in_docstrings_run():
    names = {"np": np, "pd": pd, "xr": xr} | {name: getattr(xa, name) for name in xa.__all__}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for found in pkgutil.walk_packages(xa.__path__, "xassess."):
        for example in doctest.DocTestFinder().find(import_module(found.name), globs=names):
            runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_sst_example_prints_a_table_and_saves_a_map(capsys):
    runpy.run_path(ROOT / "examples/sst_persistence.py")
    assert re.search(r"persistence +bias .* rmse +0\.680 \[", capsys.readouterr().out)
    assert Path("sst_errors.png").stat().st_size > 10_000
    with xr.open_dataarray("sst_errors.nc") as errors:
        assert (errors.dims, errors.units) == (("model", "latitude", "longitude"), "K")


def test_the_table_of_metrics_is_current():
    script = runpy.run_path(ROOT / "docs/make_metric_table.py")
    assert script["page"]() == script["PAGE"].read_text("utf-8"), "run docs/make_metric_table.py"


def test_every_metric_states_its_source():
    for name in set(NAMES) - {"count"}:
        assert re.search("Source:|nother name for", getattr(xa.catalogue, name).__doc__), name


def run_example(name, monkeypatch, *paths):
    monkeypatch.setattr("sys.argv", [name, *map(str, paths)])
    return runpy.run_path(ROOT / "examples" / name, run_name="__main__")


def test_the_ozone_example(shared, monkeypatch):
    files = shared("fvg_aq_forecast_hourly.nc"), shared("fvg_aq_obs_o3.nc")
    names = run_example("ozone_episodes.py", monkeypatch, *files)
    pred, obs = xr.align(names["pred"], names["obs"])
    observed = (obs > 120) & pred.notnull()
    expected = (observed & (pred > 120)).sum() / observed.sum()
    assert names["scores"].hit_rate.sel(threshold=120) == pytest.approx(expected.item())


def test_the_drainage_example(shared, monkeypatch):
    names = run_example("soil_drainage.py", monkeypatch, shared("berne.csv"))
    test = names["test"].dropna(subset="dclass")
    assert names["scores"].accuracy == pytest.approx((test.forest == test.dclass).mean())


def test_the_hindcast_example(shared, monkeypatch):
    files = shared("CESM-DP-LE.SST.eastern_pacific.nc"), shared("FOSI.SST.eastern_pacific.nc")
    result = run_example("hindcast_verdicts.py", monkeypatch, *files)["result"]
    assert result.verdict.dims == ("lead", "nlat", "nlon")
    assert (result.verdict == 1).any() and Path("hindcast_verdicts.png").exists()


def test_the_seasonal_forecast_example(shared, monkeypatch):
    files = shared("med_tas_seas5.nc"), shared("med_tas_era5.nc")
    names = run_example("seasonal_ensemble.py", monkeypatch, *files)
    estimate, lower, upper, _ = names["skill"]
    assert lower < estimate < upper
    assert names["ranks"].sum() == pytest.approx(names["obs"].count().item())


def test_the_scorecard_example(monkeypatch):
    names = run_example("forecast_scorecard.py", monkeypatch)
    rmse = names["scores"].wind_rmse.sel(region="tropics", level=500)
    # Two components, each with errors of 0.1 for each day of lead.
    np.testing.assert_allclose(rmse.sel(model="old"), 0.1 * 2**0.5 * np.arange(1, 11), rtol=0.05)
    assert Path("scorecard.png").stat().st_size > 10_000


def test_the_example_of_running_sums(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    names = run_example("running_sums.py", monkeypatch)
    whole = xa.assess(names["models"], obs=names["analysis"], init="time").regions(names["REGIONS"])
    xr.testing.assert_allclose(names["total"].rmse(), whole.rmse())
