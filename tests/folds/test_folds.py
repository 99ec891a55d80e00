import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from xassess.errors import InputError
from xassess.folds import Folds, SpaceBlocks, TimeBlocks

IN_TIME = TimeBlocks(3, block=2, buffer=1, repeats=2)
IN_SPACE = SpaceBlocks(3, size="400 km", buffer="130 km")


def cube(**calendar):
    """Every value of `id` is different, so a value tells where it came from."""
    ids = xr.DataArray(np.arange(24 * 8 * 10).reshape(24, 8, 10), dims=("time", "lat", "lon"))
    ds = xr.Dataset(
        {"id": ids, "text": ids.astype(str), "wet": ids % 2 == 0, "crs": 0},
        {
            "time": xr.date_range("2000", periods=24, freq="MS", **calendar),
            "lat": ("lat", 40.1 + np.arange(8), {"bounds": "lat_bounds"}),
            "lon": np.arange(-4.7, 5),
        },
    )
    return ds.assign(
        lat_bounds=(("lat", "two"), ds.lat.values[:, None] + [-0.5, 0.5]), oni=ids[:, 0, 0].variable
    )


def table():
    lon, lat = np.random.default_rng(0).uniform(0, 12, (2, 80))
    return xr.Dataset({"lon": ("row", lon), "lat": ("row", lat), "id": ("row", np.arange(80))})


def curvilinear():
    ds = cube().drop_vars("lat_bounds").rename_dims(lat="j", lon="i").drop_indexes(["lat", "lon"])
    return ds.assign_coords(lat=ds.lat + 0.1 * ds.lon, lon=ds.lon + 0.1 * ds.lat)


def ids(part):
    values = part.id.values.ravel()
    return set(values[~np.isnan(values)].astype(int))


def assert_same_parts(folds, original, changed):
    for before, after in zip(folds.apply(original), folds.apply(changed), strict=True):
        for old, new in zip(before, after, strict=True):
            assert ids(new) == ids(old) & ids(changed)


def assert_same_folds(ours, theirs):
    for name in ("test", "train", "labels"):
        xr.testing.assert_equal(getattr(ours, name), getattr(theirs, name))
    assert repr(ours) == repr(theirs)


def test_masks_and_labels_cover_the_split_dims_only():
    folds = IN_TIME.split(cube())
    assert folds.test.dims == folds.train.dims == ("fold", "repeat", "time")
    assert (len(folds), folds.n_folds, folds.repeats) == (6, 3, 2)
    assert folds.labels.name == "fold"
    assert (folds.test == (folds.labels == folds.test.fold)).all()
    assert IN_SPACE.split(cube()).train.dims == ("fold", "lat", "lon")


@pytest.mark.parametrize("recipe", [IN_TIME, IN_SPACE])
def test_parts_hold_exactly_what_the_masks_say(recipe):
    ds = cube()
    folds = recipe.split(ds)
    for split, parts in enumerate(folds.apply(ds)):
        repeat, fold = divmod(split, 3)
        for part, masks in zip(parts, (folds.train, folds.test), strict=True):
            mask = masks.isel(fold=fold, repeat=repeat, missing_dims="ignore")
            expected = set(ds.id.values[mask.broadcast_like(ds.id).transpose(*ds.id.dims).values])
            assert ids(part) == expected
            assert {
                int(text) for text in part.text.values.flat if isinstance(text, str)
            } == expected
            assert part.wet.count() == len(expected)
            assert part.wet.dtype != object
            xr.testing.assert_identical(part.lat_bounds, ds.lat_bounds)
            assert (part.crs.dims, part.oni.dims) == ((), ("time",))
    xr.testing.assert_identical(ds, cube())


@pytest.mark.parametrize(
    ("recipe", "make"),
    [(IN_TIME, cube), (IN_SPACE, cube), (IN_SPACE, table), (IN_SPACE, curvilinear)],
)
def test_chunked_data_stay_lazy(recipe, make, no_compute):
    ds = make().chunk(5)
    folds = recipe.split(ds)
    assert_same_folds(folds, recipe.split(make()))
    with no_compute():
        parts = [part for pair in folds.apply(ds) for part in pair]
        array, _ = next(folds.apply(ds.id))
    assert all(part.id.chunks for part in parts)
    xr.testing.assert_identical(array, next(folds.apply(make()))[0].id)


@given(st.integers(0, 99), st.sampled_from([cube, table, curvilinear]), st.booleans())
def test_shuffled_subsets_are_matched_by_label(seed, make, in_time):
    ds, rng = make(), np.random.default_rng(seed)
    ds = ds.drop_vars(["text", "wet"], errors="ignore")
    folds = (TimeBlocks(2, buffer=1) if in_time and "time" in ds else IN_SPACE).split(ds)
    picks = {dim: rng.permutation(n)[: rng.integers(2, n + 1)] for dim, n in ds.sizes.items()}
    assert_same_parts(folds, ds, ds.isel(picks).transpose(*list(ds.dims)[::-1]))


@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds.assign_coords(lon=ds.lon % 360).sortby("lon"),
        lambda ds: ds.assign_coords(lat=ds.lat.astype("f4"), lon=ds.lon.astype("f4")),
        lambda ds: ds.assign_coords(time=ds.time.astype("M8[s]"))[{"time": slice(3, None)}],
        lambda ds: ds.convert_calendar("noleap"),
        lambda ds: ds[["id"]].stack(cell=["lon", "lat"]),
        lambda ds: ds.isel(lat=2),
    ],
)
@pytest.mark.parametrize("recipe", [IN_TIME, IN_SPACE])
def test_the_same_samples_written_differently_are_recognised(recipe, change):
    assert_same_parts(recipe.split(cube()), cube(), change(cube()))


def test_renumbered_rows_are_matched_by_place():
    frame = table().to_dataframe()
    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True).rename_axis("row")
    folds = IN_SPACE.split(frame.to_xarray())
    assert_same_parts(folds, frame.to_xarray(), shuffled.to_xarray())
    labels = folds.labels_like(shuffled.to_xarray())
    np.testing.assert_array_equal(labels, folds.labels.values[shuffled.id])


def test_labels_like_the_same_data_are_the_labels():
    for recipe in (IN_TIME, IN_SPACE):
        folds = recipe.split(cube())
        xr.testing.assert_identical(folds.labels_like(cube().id), folds.labels)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (table, lambda ds: ds.assign(lon=ds.lon + 0.01)),
        (table, lambda ds: ds.assign(lon=ds.lon + 0.01).chunk()),
        (table, lambda ds: ds.id[:40]),
        (cube, lambda ds: ds.assign_coords(lat=ds.lat + 1)),
        (cube, lambda ds: ds.drop_vars("lat")),
        (cube, lambda ds: ds.oni),
        (curvilinear, lambda ds: ds.assign_coords(lat=ds.lat + 0.01)),
    ],
)
def test_other_data_are_refused_at_once(make, change):
    with pytest.raises(InputError, match="do not describe"):
        IN_SPACE.split(make()).apply(change(make()))


def test_later_edits_do_not_reach_the_folds():
    ds = table()
    folds = IN_SPACE.split(ds)
    ds.lon.values[:] = 0
    folds.labels.values[:] = 0
    assert_same_folds(Folds.from_dataset(folds.to_dataset()), IN_SPACE.split(table()))
    assert len(list(folds.apply(table()))) == 3


@pytest.mark.parametrize("recipe", [IN_TIME, IN_SPACE])
def test_sklearn_rows_are_those_of_the_raveled_target(recipe):
    folds = recipe.split(cube())
    like = cube().id.transpose("lon", "time", "lat")[::-1, 2:]
    for rows, parts in zip(folds.to_sklearn(like), folds.apply(like), strict=True):
        for own, part in zip(rows, parts, strict=True):
            assert set(like.values.ravel()[own]) == ids(part.to_dataset())


def test_sklearn_takes_it_as_cv():
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV

    ds = table()
    cv, features = IN_SPACE.split(ds).to_sklearn(like=ds.id), np.c_[ds.lon, ds.lat]
    search = GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=pickle.loads(pickle.dumps(cv)))
    assert search.fit(features, ds.id).n_splits_ == 3
    with pytest.raises(InputError, match="79 rows"):
        cv.split(features[1:])
    with pytest.raises(InputError, match="not a ndarray"):
        IN_SPACE.split(ds).to_sklearn(like=ds.id.values)


def test_leaving_one_of_many_out_builds_no_square_mask():
    folds = TimeBlocks(None).split(xr.Dataset(coords={"time": np.arange(100_000)}))
    assert folds.to_dataset().nbytes < 2e6
    assert len(repr(folds).splitlines()) < 30
    assert folds.train.chunks
    assert np.flatnonzero(~folds.train[77_777].values).tolist() == [77_777]


def test_lazy_masks_equal_those_in_memory(monkeypatch):
    folds = [SpaceBlocks(3, 3, 1, repeats=2).split(cube()), IN_TIME.split(cube())]
    expected = [own.train for own in folds]
    monkeypatch.setattr("xassess.folds.folds._LARGEST_MASK_IN_MEMORY", 100)
    for own, mask in zip(folds, expected, strict=True):
        xr.testing.assert_identical(own.train.compute(), mask)


def labelled_table():
    frame = table().to_dataframe().assign(soil=pd.Categorical(["a", "b"] * 40))
    return (
        frame.set_axis(pd.Index([f"s{i}" for i in range(80)], name="site"))
        .to_xarray()
        .set_coords("soil")
    )


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("engine", ["netcdf4", "zarr"])
@pytest.mark.parametrize(
    ("recipe", "make"),
    [
        (IN_TIME, cube),
        (TimeBlocks(2), lambda: cube(calendar="360_day")),
        (IN_SPACE, table),
        (IN_SPACE, labelled_table),
        (IN_SPACE, curvilinear),
        (IN_SPACE, lambda: cube()[["id"]].stack(cell=["lat", "lon"])),
    ],
)
def test_folds_come_back_whole_from_a_file(recipe, make, engine, tmp_path):
    folds, path = recipe.split(make()), tmp_path / "folds"
    ds = folds.to_dataset()
    ds.to_zarr(path) if engine == "zarr" else ds.to_netcdf(path)
    with xr.open_dataset(path, engine=engine, chunks={}) as opened:
        again = Folds.from_dataset(opened)
    assert_same_folds(again, folds)
    for ours, theirs in zip(next(again.apply(make())), next(folds.apply(make())), strict=True):
        assert ids(ours) == ids(theirs)


def test_a_file_of_format_1_stays_readable():
    with xr.open_dataset(Path(__file__).parent / "stored" / "folds_v1.nc") as ds:
        folds = Folds.from_dataset(ds)
    assert folds.labels.values.tolist() == [0, 0, 1, 1, 2, 2, -1]
    expected = [[0, 0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 0, 0]]
    np.testing.assert_array_equal(folds.train, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ds: cube(), "not stored folds"),
        (lambda ds: "folds.nc", "not stored folds"),
        (lambda ds: ds.assign_attrs(xassess_folds_version=2), "Upgrade"),
        (lambda ds: ds.drop_vars("fold_withheld"), "incomplete"),
        (lambda ds: ds.sortby("time", ascending=False), "changed"),
    ],
)
def test_anything_but_whole_stored_folds_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Folds.from_dataset(change(IN_TIME.split(cube()).to_dataset()))


def test_the_repr_gives_each_folds_sizes():
    lines = repr(TimeBlocks(3, buffer=2).split(cube())).splitlines()
    assert lines[1].startswith("TimeBlocks(n_folds=3, buffer=2)")
    assert [line.split() for line in lines[2:5]] == [
        ["fold", "test", "train", "unused"],
        ["0", "8", "14", "2"],
        ["1", "8", "12", "4"],
    ]


def test_recipes_are_immutable_values():
    assert repr(IN_SPACE) == "SpaceBlocks(n_folds=3, size='400 km', buffer='130 km')"
    assert {pickle.loads(pickle.dumps(IN_TIME))} == {IN_TIME}
    with pytest.raises(dataclasses.FrozenInstanceError):
        IN_TIME.n_folds = 4
