import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(shared, monkeypatch):
    def example(script, data, *options):
        monkeypatch.setattr("sys.argv", [script, str(shared(data)), *options])
        return runpy.run_path(EXAMPLES / script)

    return example


def test_berne_blocks_score_worse_and_knndm_matches_best(run):
    table = run("berne_ph.py", "berne.csv")["table"]
    assert table.r2["random"] > table.r2["blocks"] > 0
    assert table["W (m)"].idxmin() == "kNNDM"


def test_cook_farm_skill_falls_at_new_stations_and_times(run):
    r2 = run("cookfarm_moisture.py", "cookfarm.nc")["cv"].assess.r2().to_pandas()
    assert (r2.idxmax(), r2.idxmin()) == ("random", "both")


def test_landslides_give_the_published_auc(run):
    found = run("landslides.py", "lsl.csv", "--repeats=20")["table"]["mean AUC per fold"]
    assert found.tolist() == pytest.approx([0.8097, 0.7726], abs=0.015)


def test_the_meuse_map_has_no_negative_limit(shared, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["meuse_zinc.py", str(shared("meuse.csv").parent)])
    found = runpy.run_path(EXAMPLES / "meuse_zinc.py")["found"]
    assert found.pred.count() == 3103 and found.lower.min() >= 0
