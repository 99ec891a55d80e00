import numpy as np
import pytest
import xarray as xr
from reference import assert_same, by_group, cube, score
from xarray.groupers import BinGrouper, SeasonGrouper, SeasonResampler, TimeResampler, UniqueGrouper

import xassess as xa

ALL = ["time", "y", "x"]


@pytest.fixture(params=[None, {"time": 9, "x": 13}], ids=["memory", "chunked"])
def data(request):
    """A cube with a region map, and the same as the library gets it."""
    ds = cube((50, 4, 30))
    region = np.random.default_rng(0).integers(0, 3, (4, 30)).astype(float)
    region[0, :5] = np.nan
    ds["region"] = ("y", "x"), region
    return ds, ds.chunk(request.param) if request.param else ds


@pytest.mark.parametrize("name", ["count", "rmse", "r2", "willmott_d"])
@pytest.mark.parametrize(
    ("by", "dims"),
    [
        (["time.season"], ["time"]),
        (["region"], ["y", "x"]),
        (["region"], ["time", "x"]),
        (["time.year", "region"], ALL),
        (["time.season", "time.year"], ["time", "y"]),
    ],
    ids=str,
)
def test_groupby_equals_a_loop(data, name, by, dims):
    ds, given = data
    result = given.assess.groupby(by).weighted(ds.x + 1).metrics([name], dims)[name]
    expected = by_group(
        name, ds.pred, ds.obs, dims, [ds[b].rename(b.split(".")[-1]) for b in by], ds.x + 1
    )
    assert_same(result, expected)
    assert result.dims[: len(by)] == tuple(b.split(".")[-1] for b in by)


def test_labels_travel_with_their_values(data):
    ds, given = data
    zone = xr.where(ds.x < 100, "west", "east").rename("zone")
    result = given.assess.groupby(zone[::-1]).bias()
    assert_same(result, by_group("bias", ds.pred, ds.obs, ALL, [zone]))


@pytest.mark.parametrize(
    "groupers",
    [
        {"time": TimeResampler("QS")},
        {"time": SeasonGrouper(["DJFM", "MAMJ", "SON"])},
        {"time": SeasonResampler(["DJF", "MAM", "JJA", "SON"])},
        {"region": UniqueGrouper()},
        {"x": BinGrouper([0, 95, 400], labels=["near", "far"])},
    ],
    ids=lambda groupers: type(*groupers.values()).__name__,
)
def test_groupers_agree_with_xarray(data, groupers):
    ds, given = data
    errors = (ds.pred - ds.obs).assign_coords(region=ds.region)
    with xr.set_options(use_flox=False):
        expected = errors.groupby(**groupers).mean(...)
    expected = expected.assign_coords({d: np.asarray(expected[d].values) for d in expected.dims})
    assert_same(given.isel(time=slice(None, None, -1)).assess.groupby(**groupers).bias(), expected)


def test_bins_of_chunked_values_stay_lazy_and_come_back_as_text(no_compute):
    ds = cube()
    with no_compute():
        result = ds.chunk(time=9).assess.groupby(obs=BinGrouper([0, 10, 20, 99])).bias()
    assert list(result.obs_bins) == ["(0, 10]", "(10, 20]", "(20, 99]"]
    assert list(result.obs_bins_left) == [0, 10, 20]
    errors = ds.pred - ds.obs
    expected = [errors.where(ds.obs <= 10).mean(), errors.where(ds.obs > 10).mean(), np.nan]
    np.testing.assert_allclose(result, expected)


@pytest.mark.parametrize(
    "splitter", [xa.TimeBlocks(3, block=4, repeats=2), xa.SpaceBlocks(3, size=40)], ids=repr
)
def test_grouping_by_folds_scores_each_test_set(data, splitter):
    ds, given = data
    folds = ds.assess.folds(splitter)
    result = given.isel(x=slice(None, None, -1)).assess.groupby(folds).rmse()
    assert_same(result, score("rmse", ds.pred, ds.obs.where(folds.test), ALL))


def test_groups_along_kept_dims_are_refused():
    with pytest.raises(xa.InputError, match="'season' lie along time"):
        cube().assess.groupby("time.season").rmse("x")
    with pytest.raises(xa.InputError, match="no part of dates"):
        cube().assess.groupby("time.seson")


def test_folds_refuse_to_group_renumbered_rows():
    table = cube((60, 1, 1)).to_dataframe().reset_index(drop=True)
    folds = xa.KFold(3).split(table)
    assert xa.assess(table).groupby(folds).count().sum() == len(table.dropna())
    with pytest.raises(xa.InputError):
        xa.assess(table.sort_values("obs", ignore_index=True)).groupby(folds)
