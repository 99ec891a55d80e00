"""Figures of folds show who trains, who tests and who does neither."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import dates
from scipy.spatial.distance import cdist

import xassess as xa

pytestmark = pytest.mark.usefixtures("figures")

rng = np.random.default_rng(0)
XY = rng.uniform(0, 1000, (60, 2))
SITES = xr.Dataset({"z": ("site", XY[:, 0])}, {"x": ("site", XY[:, 0]), "y": ("site", XY[:, 1])})


def roles(folds):
    return xr.where(folds.test, 2, xr.where(folds.train, 0, 1))


def test_a_timeline_covers_each_step_in_its_role_and_no_hole():
    time = pd.date_range("2020", periods=40).delete([20, 21, 22])
    folds = xr.DataArray(np.ones(37), {"time": time}).assess.folds(xa.TimeBlocks(3, buffer=2))
    ax = folds.plot()
    days = dates.date2num(pd.date_range("2020", periods=40))
    drawn = np.full((3, 40), np.nan)
    for bars in ax.collections:
        for path in bars.get_paths():
            box = path.get_extents()
            role = ["train", "buffer or unused", "test"].index(bars.get_label())
            drawn[round(box.y0 + 0.4), (box.x0 < days) & (days < box.x1)] = role
    np.testing.assert_array_equal(
        drawn, roles(folds).reindex(time=pd.date_range("2020", periods=40))
    )


def test_maps_of_points_in_a_chosen_repeat():
    folds = SITES.assess.folds(xa.SpaceBlocks(3, 300, buffer=80, repeats=2))
    for ax, expected in zip(folds.plot(repeat=1).axs.flat, roles(folds).sel(repeat=1), strict=True):
        (points,) = ax.collections
        drawn = dict(zip(map(tuple, points.get_offsets()), points.get_array(), strict=True))
        assert drawn == dict(zip(map(tuple, XY), expected.values, strict=True))


def test_maps_of_a_grid_leave_out_cells_without_values():
    grid = xr.DataArray(np.ones((6, 4)), {"x": np.arange(6.0), "y": np.arange(4.0)[::-1]})
    grid[0, 0] = np.nan
    folds = grid.assess.folds(xa.SpaceBlocks(2, 2, buffer=1))
    (mesh,) = folds.plot(1).collections
    expected = roles(folds).sel(fold=1).where(grid.notnull()).sortby("y").transpose("y", "x")
    np.testing.assert_array_equal(mesh.get_array().filled(np.nan), expected)


def test_crossed_folds_are_not_flattened_onto_time_or_place():
    cube = SITES.expand_dims(time=pd.date_range("2020", periods=6))
    folds = cube.assess.folds(xa.Crossed(xa.SpaceBlocks(2, 500), xa.TimeBlocks(2)))
    image = folds.plot(3).images[0].get_array()
    np.testing.assert_array_equal(image, roles(folds).sel(fold=3).transpose("site", "time"))


def test_many_folds_are_a_selection_that_says_so():
    folds = SITES.assess.folds(xa.LeaveOneOut())
    assert folds.plot().fig.get_suptitle() == "12 of 60 folds"
    with pytest.raises(xa.InputError, match="0 to 59"):
        folds.plot(60)


def test_distances():
    folds, area = SITES.assess.folds(xa.SpaceBlocks(3, 300)), rng.uniform(0, 1000, (40, 2))
    ax = folds.plot_distances(xr.Dataset({"x": ("p", area[:, 0]), "y": ("p", area[:, 1])}))
    between, labels = cdist(XY, XY), folds.labels.values
    expected = [
        cdist(area, XY),
        np.where(labels[:, None] != labels, between, np.inf),
        np.where(between > 0, between, np.inf),
    ]
    for line, own in zip(ax.lines, expected, strict=True):
        np.testing.assert_allclose(line.get_xdata()[1:], np.sort(own.min(axis=1)))
