"""The code in the README, the docs and the examples runs."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib
import pytest
import xarray as xr

matplotlib.use("Agg")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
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
