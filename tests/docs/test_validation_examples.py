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


def test_the_meuse_map_has_no_negative_limit(shared, monkeypatch, tmp_path, figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["meuse_zinc.py", str(shared("meuse.csv").parent)])
    found = runpy.run_path(EXAMPLES / "meuse_zinc.py")["found"]
    assert found.pred.count() == 3103 and found.lower.min() >= 0


def test_basins_rank_the_models_differently_at_low_flows(monkeypatch, tmp_path, figures):
    monkeypatch.chdir(tmp_path)
    worst = runpy.run_path(EXAMPLES / "basins.py")["scores"].quantile(0.05, "basin")
    assert worst["NSE"].idxmax() != worst["log-NSE"].idxmax()


def test_a_corrected_hindcast_loses_its_bias(run, shared):
    table = run("corrected_hindcast.py", "med_tas_seas5.nc", str(shared("med_tas_era5.nc")))[
        "table"
    ]
    assert abs(table.loc["bias (K)", "debiased"]) < 1e-6 < abs(table.loc["bias (K)", "as issued"])


def test_a_free_running_model_is_nearest_at_vancouver(run, shared, monkeypatch, tmp_path, figures):
    stations = str(shared("ahccd_1950-2013.nc"))
    monkeypatch.chdir(tmp_path)
    found = run("free_running_model.py", "CanESM2_1950-2100.nc", stations)["distances"]
    assert found.mean("season").idxmin() == "Vancouver"
