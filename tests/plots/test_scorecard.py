"""The scorecard shows the numbers and verdicts of `compare`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from forecast_data import DIMS, MODELS, OBS, REGIONS, SPACE

import xassess as xa

pytestmark = pytest.mark.usefixtures("figures")
A = xa.assess(MODELS, obs=OBS, init="time").vector(wind=("u", "v")).regions(REGIONS).bootstrap(50)


def rows(ax):
    return [tick.get_text() for tick in ax.get_yticklabels()]


def shades(ax):
    return ax.collections[0].get_array()


def test_levels_are_rows_leads_are_columns_and_regions_are_panels():
    grid = A.plot.scorecard(baseline="old", relative=True)
    assert [ax.get_title() for ax in grid.axs.flat] == list(REGIONS)
    assert rows(grid.axs.flat[0]) == [
        "u 500",
        "u 850",
        "v 500",
        "v 850",
        "t2m",
        "wind 500",
        "wind 850",
    ]
    rmse = A.rmse(DIMS).sel(stat="estimate", region="land")
    change = 100 * (rmse.sel(model="new") / rmse.sel(model="old") - 1)
    np.testing.assert_allclose(shades(grid.axs.flat[3])[4], change.t2m)
    np.testing.assert_allclose(shades(grid.axs.flat[3])[6], change.wind.sel(level=850))


def test_sums_give_the_same_scorecard_and_sel_chooses_by_variable():
    sel = {"region": "north", "level": 850, "variable": ["t2m", "wind"]}
    sums = xa.assess(MODELS, obs=OBS, init="time").vector(wind=("u", "v")).regions(REGIONS)
    sums = sums.sums(["rmse", "bias"], SPACE).bootstrap(50)
    ours, theirs = (
        x.plot.scorecard(["rmse", "bias"], DIMS, baseline="old", sel=sel) for x in (sums, A)
    )
    assert rows(ours) == ["t2m, RMSE", "t2m, |bias|", "wind 850, RMSE"]
    assert [text.get_text() for text in ours.texts] == [text.get_text() for text in theirs.texts]


def test_the_false_discovery_rate_holds_over_all_variables():
    """Of 60 variables without a difference, about 3 would get a verdict one by one."""
    rng, coords = np.random.default_rng(1), {"time": pd.date_range("2020", periods=60)}

    def noise():
        return xr.Dataset({f"v{k}": xr.DataArray(rng.normal(size=60), coords) for k in range(60)})

    a = xa.assess({"new": noise(), "old": noise()}, obs=noise()).bootstrap(
        200, confidence=0.8, block=1
    )
    one_by_one = a.compare("mse", "old")
    assert sum(one_by_one[f"v{k}_verdict"].item() != 0 for k in range(60)) >= 5
    assert not shades(a.plot.scorecard("mse", baseline="old")).any()


def test_many_models_run_across_and_many_leads_get_marks():
    obs = OBS.isel(latitude=0, longitude=0, drop=True)
    ax = xa.assess({f"m{k}": obs + 1 + k for k in range(31)}, obs=obs).plot.scorecard(
        baseline="m9", dim="time", relative=True, ax=plt.subplots()[1]
    )
    assert shades(ax).shape == (5, 30) and not ax.texts
    np.testing.assert_allclose(shades(ax)[4, :3], [-90, -80, -70], rtol=1e-3)
