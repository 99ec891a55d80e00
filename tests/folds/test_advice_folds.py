"""Whoever follows the advice of a refused split gets the right folds."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from scipy.spatial.distance import cdist
from sklearn import model_selection

import xassess as xa

rng = np.random.default_rng(0)
# Twelve rows in each corner of a square of 1 km, on consecutive days.
ROW = np.arange(48)
CORNER = ROW % 4
XY = np.c_[CORNER % 2, CORNER // 2] * 900 + rng.uniform(0, 100, (48, 2)) + [500_000, 5_000_000]
TABLE = pd.DataFrame(
    {
        "x": XY[:, 0],
        "y": XY[:, 1],
        "date": pd.date_range("2020", periods=48),
        "farm": CORNER,
        "z": rng.normal(size=48),
    }
)
METRES, DAYS = cdist(XY, XY), abs(ROW[:, None] - ROW)
MIDDLE = shapely.box(500_400, 5_000_400, 500_600, 5_000_600)
CENTRES = {"y": np.arange(50, 1000, 100) + 5_000_000, "x": np.arange(50, 1000, 100) + 500_000}
RASTER = xr.DataArray(np.ones((10, 10)), CENTRES)
CUBE = xr.DataArray(
    rng.normal(size=(6, 4)),
    {"time": pd.date_range("2020", periods=6), "site": list("abcd")},
    name="z",
).assign_coords(x=("site", [0.0, 1000, 2000, 3000]), y=("site", [0.0] * 4))
QUARTERS = xa.SpaceBlocks(None, 500)


def refused(phrase):
    return pytest.raises(xa.InputError, match=phrase)


def assert_groups(labels, groups):
    """Each fold is one of the groups, whatever its number."""
    assert_array_equal(pd.factorize(np.ravel(labels))[0], pd.factorize(np.ravel(groups))[0])


def assert_whole(labels, groups):
    assert (pd.Series(np.ravel(labels)).groupby(np.ravel(groups)).nunique() == 1).all()


def assert_buffer(folds, distances, buffer):
    """Each fold trains on all that is further than the buffer from its test samples."""
    assert_array_equal(folds.train, folds.test.values @ (distances <= buffer) == 0)


def sizes(folds):
    """How many samples each fold tests."""
    return folds.test.values.reshape(len(folds), -1).sum(axis=1).tolist()


def nearest_cells(raster):
    """How many cells with a value lie nearest to each row of the table."""
    cells = raster.to_series().dropna().reset_index()[["x", "y"]]
    return np.bincount(cdist(cells, XY).argmin(axis=1), minlength=48)


# Choosing a splitter


def test_own_splitters_in_place_of_scikit_learns():
    ds = TABLE.to_xarray()
    with refused("such as xa.TimeBlocks"):
        ds.assess.folds(5)
    with refused("Call it"):
        ds.assess.folds(xa.KFold)
    with refused("scikit-learn's"):
        ds.assess.folds(model_selection.KFold(4))
    labels = ds.assess.folds(xa.KFold(4, stratify="farm")).labels
    assert (pd.crosstab(labels, CORNER) == 3).all(axis=None)
    with pytest.warns(match="only 10 samples"):
        assert sizes(ds.assess.folds(xa.HoldOut())) == [10]
    for ours, theirs in [
        (xa.Groups("farm"), model_selection.PredefinedSplit(CORNER)),
        (xa.LeaveOneOut(), model_selection.LeaveOneOut()),
        (xa.TimeBlocks(4), model_selection.KFold(4)),
        (xa.Forward(5), model_selection.TimeSeriesSplit(5)),
    ]:
        np.testing.assert_equal(list(ds.assess.folds(ours).to_sklearn()), list(theirs.split(XY)))


def test_a_column_is_kept_together_by_groups():
    with refused(r"Groups\('farm'\)"):
        xa.KFold(dim="farm").split(TABLE)
    assert_groups(xa.Groups("farm").split(TABLE).labels, CORNER)


def test_suggested_spellings():
    with refused("Did you mean 'time'"):
        xa.KFold(3, dim="tmie").split(CUBE)
    assert np.bincount(xa.KFold(3, dim="time").split(CUBE).labels).tolist() == [2, 2, 2]
    with refused("Did you mean 'systematic'"):
        xa.TimeBlocks(3, 4, assign="sistematic")
    assert_array_equal(xa.TimeBlocks(3, 4, assign="systematic").split(TABLE).labels, ROW // 4 % 3)


def test_repeats_need_blocks_to_draw():
    with refused("Give block="):
        xa.TimeBlocks(3, repeats=2)
    for options in ({"n_folds": None}, {"n_folds": 3, "assign": "systematic"}):
        with refused("a number of folds and assign='random'"):
            xa.TimeBlocks(block=4, repeats=2, **options)
    first, second = xa.TimeBlocks(3, block=4, repeats=2, assign="random").split(TABLE).labels
    assert (first != second).any()
    for labels in (first, second):
        assert_whole(labels, ROW // 4)
        assert np.bincount(labels).tolist() == [16, 16, 16]


def test_crossing_takes_two_splitters_with_repeats_that_fit():
    halves = xa.TimeBlocks(2, block=1, repeats=2)
    with refused("Crossed takes two splitters"):
        xa.Crossed("site", "time")
    with refused("KFold or Groups with repeats="):
        xa.Crossed(xa.OutOfBag(2, dim="site"), halves).split(CUBE)
    with refused("the same repeats="):
        xa.Crossed(xa.Groups("site", 2, repeats=3), halves).split(CUBE)
    for sites in (
        xa.KFold(2, dim="site", repeats=2),
        xa.Groups("site", 2, repeats=2),
        xa.Groups("site", 2),
    ):
        folds = xa.Crossed(sites, halves).split(CUBE)
        assert sizes(folds) == [6] * 8
        assert_array_equal(folds.train, ~folds.test.any("site") & ~folds.test.any("time"))


# Too few samples, or too many folds


def test_fewer_folds_than_samples():
    with refused("Use fewer folds"):
        xa.KFold(50).split(TABLE)
    assert sizes(xa.KFold(48).split(TABLE)) == [1] * 48
    with refused("Use fewer folds"):
        xa.TimeBlocks(7).split(CUBE)
    assert_array_equal(xa.TimeBlocks(3).split(CUBE).labels, [0, 0, 1, 1, 2, 2])


def test_fewer_folds_or_finer_groups():
    with refused("fewer folds, or a finer by="):
        xa.Groups("farm", 8).split(TABLE)
    assert_groups(xa.Groups("farm", 4).split(TABLE).labels, CORNER)
    labels = xa.Groups(["farm", "date.month"], 8).split(TABLE).labels
    assert_groups(labels, CORNER + 4 * (ROW > 30))


def test_fewer_folds_or_shorter_blocks():
    for splitter in (xa.TimeBlocks(3, "MS"), xa.Forward(3, block="MS")):
        with refused("shorter block="):
            splitter.split(TABLE)
    assert_groups(xa.TimeBlocks(2, "MS").split(TABLE).labels, ROW > 30)
    assert_groups(xa.TimeBlocks(3, "16D").split(TABLE).labels, ROW // 16)
    assert_array_equal(xa.Forward(1, block="MS").split(TABLE).labels, (ROW > 30) - 1)
    assert_array_equal(xa.Forward(3, block="12D").split(TABLE).labels, ROW // 12 - 1)


def test_smaller_blocks_fewer_folds_or_other_coordinates():
    with refused("smaller size="):
        xa.SpaceBlocks(4, 2000).split(TABLE)
    with refused("fewer folds"):
        xa.SpaceBlocks(5, 500).split(TABLE)
    assert_groups(xa.SpaceBlocks(4, 500).split(TABLE).labels, CORNER)
    of_town = TABLE.assign(x=500_000, y=5_000_000, u=TABLE.x, v=TABLE.y)
    for kind, options in [(xa.SpaceBlocks, {"size": 500}), (xa.Clusters, {})]:
        with refused("other coordinates with x= and y="):
            kind(4, **options).split(of_town)
        assert_groups(kind(4, x="u", y="v", **options).split(of_town).labels, CORNER)
    at_farms = TABLE.round({"x": -3, "y": -3})
    with refused("as many places"):
        xa.Clusters(5).split(at_farms)
    assert_groups(xa.Clusters(4).split(at_farms).labels, CORNER)


def test_a_checkerboard_fills_fewer_folds_or_has_smaller_squares():
    grid = xr.Dataset(coords={"y": np.arange(4), "x": np.arange(4)})
    with refused("checkerboard"):
        xa.SpaceBlocks(4, 2, assign="checkerboard").split(grid)
    for n, size in [(3, 2), (4, 1)]:
        labels = xa.SpaceBlocks(n, size, assign="checkerboard").split(grid).labels
        assert_array_equal(labels, (np.indices((4, 4)) // size).sum(axis=0) % n)


def test_a_fold_is_left_something_to_train_on():
    in_turn = {"assign": "systematic"}
    for splitter in (xa.TimeBlocks(2, 4, buffer=4, **in_turn), xa.Forward(3, gap=12)):
        with refused("no training data"):
            splitter.split(TABLE)
    for n, block, buffer in [(2, 4, 1), (2, 12, 4), (4, 4, 4)]:
        assert_buffer(xa.TimeBlocks(n, block, buffer, **in_turn).split(TABLE), DAYS, buffer)
    assert_array_equal(xa.Forward(3, gap=2).split(TABLE).train, np.c_[[10, 22, 34]] > ROW)


def test_a_hold_out_is_a_share_or_a_count_that_the_data_can_give():
    weighed = TABLE.assign(w=1.0 * (ROW < 36))
    for call, phrase in [
        (lambda: xa.HoldOut(36), "count as n="),
        (lambda: xa.HoldOut(0.75, n=36), "not both"),
        (lambda: xa.HoldOut(n=48).split(TABLE), "none to train"),
        (lambda: xa.HoldOut(n=40, weights="w").split(weighed), "smaller fraction= or n="),
    ]:
        with refused(phrase):
            call()
    for size in ({"n": 36}, {"fraction": 0.75}):
        assert sizes(xa.HoldOut(**size).split(TABLE)) == [36]
        assert_array_equal(xa.HoldOut(weights="w", **size).split(weighed).test[0], ROW < 36)


def test_a_dim_with_one_sample_is_not_the_one_to_split():
    day = CUBE[:1]
    for kind in (xa.LeaveOneOut, xa.OutOfBag):
        with refused("Check dim="):
            kind(dim="time").split(day)
    assert_array_equal(xa.LeaveOneOut(dim="site").split(day).test, np.eye(4))
    for train, test in xa.OutOfBag(3, dim="site").split(day).to_sklearn():
        assert len(train) == 4 and set(test) == {0, 1, 2, 3} - set(train)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
def test_places_that_all_but_coincide_fill_fewer_clusters():
    table = pd.DataFrame({"x": [1e9, 0, 1e-9, 2e-9], "y": 1000.0})
    with refused("k-means.*fewer folds"):
        xa.Clusters(4).split(table)
    assert_groups(xa.Clusters(2).split(table).labels, [0, 1, 1, 1])


def test_very_many_clusters_become_blocks():
    with refused(r"SpaceBlocks\(None\)"):
        xa.Clusters(2000)
    at_farms = TABLE.round({"x": -3, "y": -3})
    assert_groups(xa.SpaceBlocks(None).split(at_farms).labels, CORNER)


def test_very_many_repeats_become_fewer_or_split_fewer_dims():
    wide = xr.DataArray(np.ones((4, 250_000)), dims=("time", "cell"))
    with refused("split fewer dims"):
        xa.KFold(2, repeats=2000).split(wide)
    assert (xa.KFold(2, repeats=2).split(wide).labels.sum(wide.dims) == wide.size / 2).all()
    assert (xa.KFold(2, repeats=2000, dim="time").split(wide).labels.sum("time") == 2).all()


def test_very_many_forward_folds_become_fewer():
    series = xr.DataArray(np.ones(200_000), dims="time")
    with refused("smaller n_folds="):
        xa.Forward(150_000).split(series)
    assert_array_equal(xa.Forward(3).split(series).labels, np.arange(200_000) // 50_000 - 1)


# What is split


def test_a_dim_called_fold_is_renamed():
    with refused("Rename the data's"):
        xa.LeaveOneOut().split(xr.DataArray([1.0, 2, 3], dims="fold"))
    renamed = xr.DataArray([1.0, 2, 3], dims="fold").rename(fold="part")
    assert_array_equal(xa.LeaveOneOut().split(renamed).test, np.eye(3))


def test_the_dims_to_split_are_named():
    ds = xr.Dataset({"rain": CUBE[:, 0].reset_coords(drop=True), "clay": ("site", np.ones(4))})
    with refused("Name those to split"):
        xa.LeaveOneOut().split(ds)
    with refused("only dims that it has"):
        xa.LeaveOneOut(dim="time").split(ds, "clay")
    assert_array_equal(xa.LeaveOneOut(dim="site").split(ds, "clay").test, np.eye(4))
    assert_array_equal(xa.LeaveOneOut(dim="time").split(ds).test, np.eye(6))


def test_strata_are_reduced_to_the_split_dim():
    wet = xr.ones_like(CUBE) * (CUBE.x > 1500)
    with refused("Reduce it to one value"):
        xa.KFold(2, wet, dim="site").split(CUBE)
    labels = xa.KFold(2, wet.max("time"), dim="site").split(CUBE).labels.values
    assert sorted(labels[:2]) == sorted(labels[2:]) == [0, 1]


def test_labels_of_groups_are_made_to_fit_the_data():
    def farms(labels, sites=None, dim="site"):
        return xr.DataArray(labels, sites and {dim: list(sites)}, dim)

    misnamed, twice = farms([2, 1, 1, 2], "dbac", "plot"), farms([1, 1, 2, 2, 2], "abcdd")
    by_year, longer = farms([1, 1, 2, 2]).expand_dims(year=[2020]), farms([1, 1, 2, 2, 3])
    for by, phrase, fixed in [
        (misnamed, "Rename it", misnamed.rename(plot="site")),
        (by_year, "select along it", by_year.sel(year=2020)),
        (longer, "both labels along it", longer.assign_coords(site=list("abcde"))),
        (longer, "the same length", longer[:4]),
        (twice, "Drop the duplicates", twice.drop_duplicates("site")),
        (farms([1, 1, 2], "abc"), "a value for each", farms([1, 1, 2, 2], "abcd")),
        (farms([np.nan] * 4), "Name another variable", farms([1, 1, 2, 2])),
    ]:
        with refused(phrase):
            xa.Groups(by).split(CUBE)
        assert_array_equal(xa.Groups(fixed).split(CUBE).labels, [0, 0, 1, 1])


# Time


def test_the_time_is_named():
    table = TABLE.rename(columns={"date": "sown"})[::-1].reset_index(drop=True)
    for data, options, phrase in [
        (table.assign(sown=ROW[::-1]), {}, "Found no time"),
        (table.assign(time=pd.NaT), {}, "another time with dim="),
        (table.assign(time="noon"), {"dim": "time"}, "another time with dim="),
        (table.assign(time=ROW), {"buffer": "2D", "dim": "time"}, "the dates with dim="),
    ]:
        with refused(phrase):
            xa.TimeBlocks(3, **options).split(data)
        folds = xa.TimeBlocks(3, **options | {"dim": "sown"}).split(data)
        assert_array_equal(folds.labels, ROW[::-1] // 16)


def test_text_is_converted_to_dates():
    text = TABLE.assign(date=TABLE.date.dt.strftime("%d %B %Y"))
    with refused("to_datetime"):
        xa.TimeBlocks(3).split(text)
    dated = text.assign(date=pd.to_datetime(text.date))
    assert_array_equal(xa.TimeBlocks(3).split(dated).labels, ROW // 16)


def test_a_lead_is_told_what_it_counts():
    data = xr.DataArray(np.ones((48, 3)), {"init": TABLE.date.values, "lead": [0, 1, 2]})
    with refused("Say what it counts"):
        xa.TimeBlocks(3).split(data)
    data["lead"].attrs["units"] = "days"
    assert_buffer(xa.TimeBlocks(3).split(data), DAYS, 2)


def test_a_buffer_is_said_to_be_in_space_or_in_time():
    with refused("a distance or a number of steps"):
        xa.LeaveOneOut(1).split(CUBE)
    with refused("Leave out dim=, or give a duration"):
        xa.LeaveOneOut("1 km", dim="time").split(CUBE)
    for splitter, n in [
        (xa.LeaveOneOut("1 km"), 4),
        (xa.LeaveOneOut(1000, dim="site"), 4),
        (xa.LeaveOneOut(1000, x="x", y="y"), 4),
        (xa.LeaveOneOut("1D"), 6),
        (xa.LeaveOneOut("1D", dim="time"), 6),
        (xa.LeaveOneOut(1, dim="time"), 6),
    ]:
        assert_array_equal(splitter.split(CUBE).train, DAYS[:n, :n] > 1)


# Space


def test_the_coordinates_are_named():
    table = TABLE.rename(columns={"x": "u", "y": "v"})
    for data, phrase in [(table, "Name them"), (table.assign(x=np.nan, y=np.nan), "Give other")]:
        with refused(f"{phrase}.* x= and y="):
            QUARTERS.split(data)
        assert_groups(xa.SpaceBlocks(None, 500, x="u", y="v").split(data).labels, CORNER)


def test_latitudes_are_not_swapped_and_their_gaps_are_nan():
    table = pd.DataFrame({"lon": [120.0, 120.1, 130, 130.1], "lat": [30.0, 30, 30, -999]})
    blocks = xa.SpaceBlocks(None, "200 km")
    for data in (table, table[:3].rename(columns={"lon": "lat", "lat": "lon"})):
        with refused("no latitude"):
            blocks.split(data)
    assert_array_equal(blocks.split(table[:3]).labels, [0, 0, 1])
    assert_array_equal(blocks.split(table.replace(-999, np.nan)).labels, [0, 0, 1, -1])


def test_small_coordinates_are_given_units():
    def plots(x_units=None, y_units=None):
        x, y = ({"units": own} if own else {} for own in (x_units, y_units))
        return xr.Dataset(coords={"x": ("i", ROW[:6] * 1.0, x), "y": ("i", np.zeros(6), y)})

    with refused("could be degrees"):
        xa.LeaveOneOut("1.5 m").split(plots())
    for buffer, data in [
        ("1.5 m", plots("m", "m")),
        ("150 km", plots("degrees_east", "degrees_north")),
        (1.5, plots()),
    ]:
        assert_array_equal(xa.LeaveOneOut(buffer).split(data).train, DAYS[:6, :6] > 1)


def test_a_size_is_a_length_or_in_the_units_of_the_coordinates():
    for size, phrase in [("500", "such as '200 km'"), (1e-7, "Check its units")]:
        with refused(phrase):
            xa.SpaceBlocks(None, size).split(TABLE)
    for size in ("0.5 km", 500):
        assert_groups(xa.SpaceBlocks(None, size).split(TABLE).labels, CORNER)


def test_an_automatic_size_is_given_residuals_or_a_size():
    x, y = np.random.default_rng(0).uniform(1000, 2000, (2, 400))
    residuals = np.sin(x / 40) * np.sin(y / 40)
    table = pd.DataFrame({"x": x, "y": y, "z": x / 10 + residuals, "residuals": residuals})
    table["soil"] = "clay"
    for options, phrase in [
        ({"size": "auto"}, "needs one variable"),
        ({"size": "auto", "variable": "soil"}, "needs numbers"),
        ({"size": "auto", "variable": "z"}, "does not level off"),
        ({"variable": "residuals"}, "is for size='auto'"),
    ]:
        with refused(phrase):
            xa.SpaceBlocks(None, **options).split(table)
    fits = xa.variogram(table, variable="residuals")
    reach = fits.practical_range[fits.sse.argmin(...)].item()
    for options, size in [
        ({"size": "auto", "variable": "residuals"}, float(f"{reach:.3g}")),
        ({"size": 300}, 300),
    ]:
        # The blocks are centred on the data.
        i, j = ((v - v.min() + (size - np.ptp(v) % size) / 2) // size for v in (x, y))
        assert_groups(xa.SpaceBlocks(None, **options).split(table).labels, 100 * i + j)


def test_very_large_buffers_become_smaller_or_blocks():
    x, y = np.indices((110, 110)).reshape(2, -1) * 10.0
    table = pd.DataFrame({"x": x, "y": y})
    with refused("smaller buffer=, SpaceBlocks or KNNDM"):
        xa.LeaveOneOut(1000).split(table)
    train, test = next(iter(xa.LeaveOneOut(15).split(table).to_sklearn()))
    assert_array_equal(train, np.flatnonzero(np.hypot(x - x[test], y - y[test]) > 15))
    assert_groups(xa.SpaceBlocks(4, 550).split(table).labels, 2 * (x // 550) + y // 550)


# The area to be mapped


def test_distance_matching_is_given_an_area():
    with refused("needs area="):
        xa.KNNDM(4)
    # The middle is far from all samples, so only whole corners are far enough apart.
    raster = RASTER[4:6, 4:6]
    for area in (raster > 0, raster, MIDDLE, raster.to_dataframe("z").reset_index()):
        assert_groups(xa.KNNDM(4, area=area).split(TABLE).labels, CORNER)


def test_folds_may_hold_a_larger_share_or_be_more():
    with refused("Raise it, or change n_folds"):
        xa.KNNDM(2, MIDDLE, max_share=0.3).split(TABLE)
    assert sizes(xa.KNNDM(2, MIDDLE, max_share=0.5).split(TABLE)) == [24, 24]
    assert_groups(xa.KNNDM(4, MIDDLE, max_share=0.3).split(TABLE).labels, CORNER)


def test_many_folds_take_nndm_and_many_places_knndm():
    with refused("Use NNDM"):
        xa.KNNDM(101, MIDDLE)
    assert_array_equal(xa.NNDM(MIDDLE).split(TABLE).test, np.eye(48))
    x, y = np.random.default_rng(0).uniform(1000, 2000, (2, 20_005))
    table, area = pd.DataFrame({"x": x, "y": y}), shapely.box(1100, 1100, 1900, 1900)
    with refused("Use KNNDM"):
        xa.NNDM(area).split(table)
    assert_allclose(sizes(xa.KNNDM(area=area).split(table)), [4001] * 5, rtol=0.05)


def test_an_area_is_opened_or_wrapped(tmp_path):
    RASTER.to_netcdf(path := tmp_path / "area.nc")
    for area in (str(path), CENTRES):
        with refused("Open a file first; wrap coordinates"):
            xa.thiessen_weights(TABLE, area)
    for area in (xr.open_dataset(path), xr.Dataset(coords=CENTRES)):
        assert_allclose(xa.thiessen_weights(TABLE, area), nearest_cells(RASTER))


def test_an_area_is_true_where_the_map_is_made():
    area = RASTER * (RASTER.x < 500_300)
    for given, phrase in [(area, "only 0 and 1"), (area > 1, "false everywhere")]:
        with refused(phrase):
            xa.thiessen_weights(TABLE, given)
    assert_allclose(xa.thiessen_weights(TABLE, area == 1), nearest_cells(RASTER[:, :3]))
    assert_allclose(xa.thiessen_weights(TABLE, area.notnull()), nearest_cells(RASTER))


def test_an_area_in_other_coordinates_than_the_samples():
    to_degrees = Transformer.from_crs(32632, 4326, always_xy=True).transform
    cells = RASTER.to_dataframe("z").reset_index()[["x", "y"]]
    lon, lat = to_degrees(cells.x, cells.y)
    named, unnamed = pd.DataFrame({"lon": lon, "lat": lat}), pd.DataFrame({"x": lon, "y": lat})
    with refused("same kind and names"):
        xa.thiessen_weights(TABLE, named)
    with refused("State the CRS of each"):
        xa.thiessen_weights(TABLE, unnamed)
    stated = TABLE.to_xarray().assign_attrs(crs="EPSG:32632")
    both = TABLE.assign(**dict(zip(["lon", "lat"], to_degrees(*XY.T), strict=True)))
    for weights in (
        xa.thiessen_weights(TABLE, cells),
        xa.thiessen_weights(both, named, x="lon", y="lat"),
        xa.thiessen_weights(stated, named),
        xa.thiessen_weights(stated, unnamed.to_xarray().assign_attrs(crs="EPSG:4326")),
    ):
        assert_allclose(weights, nearest_cells(RASTER))


def test_distances_need_positions():
    unusual = TABLE.rename(columns={"x": "u", "y": "v"}).to_xarray()
    with refused("know no positions"):
        xa.Groups("farm").split(unusual).distances(MIDDLE)
    folds = xa.Groups("farm").split(unusual.set_coords(["u", "v"]))
    expected = np.where(CORNER[:, None] != CORNER, METRES, np.inf).min(axis=1)
    assert_allclose(folds.distances(MIDDLE, x="u", y="v").cv, expected)


# Using folds on other data


def folds_of_rows(folds, like):
    """The fold that tests each row of a table."""
    labels = np.full(len(like), -1)
    for fold, (_, test) in enumerate(folds.to_sklearn(like=like).split(like)):
        labels[test] = fold
    return labels


def test_a_sorted_table_is_passed_whole_or_gets_new_folds():
    folds, table = QUARTERS.split(TABLE), TABLE.sort_values("z", ignore_index=True)
    for part, phrase in [
        (table.z, "the whole table, with 'x' and 'y'"),
        (table.z.rename("other"), "only row numbers"),
        (table.z.to_xarray().rename(index="row"), "do not describe these data"),
    ]:
        with refused(phrase):
            folds.to_sklearn(like=part)
    for own in (folds, QUARTERS.split(table)):
        assert_array_equal(folds_of_rows(own, table), table.farm)


def test_a_sorted_table_keeps_its_index():
    for columns, phrase in [(["z"], "at other row numbers"), (["x", "y", "z"], "differ from")]:
        table = TABLE.round({"x": -3, "y": -3})[columns]
        folds, order = xa.KFold(3).split(table), np.argsort(table.z.values)
        with refused(f"{phrase}.*original index"):
            folds.to_sklearn(like=table.sort_values("z", ignore_index=True))
        assert_array_equal(folds_of_rows(folds, table.sort_values("z")), folds.labels[order])


def test_further_samples_are_left_out_or_get_new_folds():
    folds = xa.TimeBlocks(2).split(CUBE[:4])
    with refused("Select the samples they were built on"):
        folds.labels_like(CUBE)
    assert_array_equal(folds.labels_like(CUBE.sel(time=folds.labels.time)), [0, 0, 1, 1])
    assert_array_equal(xa.TimeBlocks(2).split(CUBE).labels_like(CUBE), [0, 0, 0, 1, 1, 1])


def test_rows_dropped_from_x_are_dropped_from_like():
    folds, kept = xa.Groups("farm").split(TABLE), TABLE[TABLE.z > 0]
    with refused("dropping the same rows"):
        folds.to_sklearn().split(kept)
    assert_array_equal(folds_of_rows(folds, kept), kept.farm)


def test_rows_have_the_order_of_the_target():
    ds = xr.Dataset({"z": CUBE, "rain": CUBE.T})
    folds = xa.TimeBlocks(2).split(ds)
    with refused("Keep only the target"):
        folds.to_sklearn(like=ds)
    (_, first), (_, second) = folds.to_sklearn(like=ds[["z"]])
    assert_array_equal([first, second], np.arange(24).reshape(2, 12))


def test_stored_folds_are_read_whole():
    stored = xa.TimeBlocks(2).split(CUBE).to_dataset()
    with refused("as Folds.to_dataset"):
        xa.Folds.from_dataset(CUBE.to_dataset())
    with refused("Read them whole"):
        xa.Folds.from_dataset(stored.isel(time=slice(2, None)))
    assert_array_equal(xa.Folds.from_dataset(stored).labels_like(CUBE[2:]), [0, 1, 1, 1])


def test_one_fold_is_drawn_on_given_axes(figures):
    folds = QUARTERS.split(TABLE)
    with refused("choose it with fold="):
        folds.plot(ax=plt.gca())
    (points,) = folds.plot(fold=1, ax=plt.gca()).collections
    tested = points.get_offsets()[points.get_array() == points.get_array().max()]
    assert set(map(tuple, tested)) == set(map(tuple, XY[CORNER == 1]))
