"""Folds and cross-validation on tables, as they come from a CSV file and as users rework them."""

import zlib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import cdist
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression, Ridge

import xassess as xa


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 3000, (2, 120))
    a, noise = rng.normal(size=(2, 120))
    station = rng.choice(list("pqrstu"), 120)
    return pd.DataFrame({"x": x, "y": y, "a": a, "z": 9 + a + noise, "station": station})


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("engine", ["netcdf4", "zarr"])
@pytest.mark.parametrize("kind", ["str", "object", "category", "boolean"])
def test_stored_groups_know_samples_without_a_label(sites, kind, engine, tmp_path):
    labels = sites.a > 0 if kind == "boolean" else sites.station
    sites["station"] = labels.astype(kind).where(sites.index != 7, None)
    folds, path = xa.Groups("station", 2).split(sites), tmp_path / "folds"
    ds = folds.to_dataset()
    ds.to_zarr(path) if engine == "zarr" else ds.to_netcdf(path)
    again = xa.Folds.from_dataset(xr.load_dataset(path, engine=engine))
    assert folds.labels[7] == -1
    np.testing.assert_array_equal(again.labels_like(sites), folds.labels)
    backwards = sites[::-1].reset_index(drop=True)
    np.testing.assert_array_equal(again.labels_like(backwards), folds.labels[::-1])


@pytest.mark.parametrize("name", ["time", "sampled"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M+02:00"])
def test_iso_text_is_split_as_dates(sites, name, form):
    dates = sites.assign(**{name: pd.date_range("2020", periods=120, freq="10D")})
    text = sites.assign(**{name: dates[name].dt.strftime(form)})
    for recipe in (
        xa.TimeBlocks(3, block="YS", buffer="30D", dim=name),
        xa.Forward(2, gap="30D", dim=name),
        xa.Groups(f"{name}.year"),
    ):
        folds, expected = recipe.split(text), recipe.split(dates)
        np.testing.assert_array_equal(folds.train, expected.train)
        np.testing.assert_array_equal(folds.labels_like(dates), expected.labels)
        cv = xa.cross_validate(text, lambda train, test: train.z.mean(), target="z", folds=recipe)
        np.testing.assert_array_equal(cv.fold, expected.labels)
        with pytest.raises(xa.InputError, match="to_datetime"):
            recipe.split(sites.assign(**{name: dates[name].dt.strftime("%d/%m/%Y")}))


def test_an_index_of_iso_text_is_split_as_dates(sites):
    days = pd.date_range("2020", periods=120, name="date")
    text = sites.set_axis(days.strftime("%Y-%m-%d"))
    folds = xa.TimeBlocks(None, block="MS").split(text)
    np.testing.assert_array_equal(folds.labels_like(text[::-1]), days.month[::-1] - 1)
    assert len(xa.Groups(text.station).split(text)) == 6


def validate(data, folds, **options):
    return xa.cross_validate(data, Ridge(), target="z", features=["a"], folds=folds, **options)


@pytest.mark.parametrize(
    ("given", "message"), [(model_selection.KFold(3), "scikit-learn's"), (xa.KFold, "Call it")]
)
def test_what_only_looks_like_a_splitter_is_named(sites, given, message):
    for call in (
        lambda: validate(sites, given),
        lambda: validate(sites, xa.KFold(), tune={"alpha": [1, 2]}, inner=given),
        lambda: xa.applicability(sites, sites, features=["a"], folds=given),
        lambda: xa.Crossed(xa.KFold(), given),
    ):
        with pytest.raises(xa.InputError, match=message):
            call()


@pytest.mark.parametrize("labels", [["low", "so so", "high", "top"], [3, 1, 2, 0], None])
@pytest.mark.parametrize("top", [11, 50])
def test_ordered_classes_keep_their_order(sites, labels, top, tmp_path):
    ordered = pd.cut(sites.z, [-5, 8, 10, top, 99], labels=labels)
    task = {"target": "z", "features": ["a"], "folds": xa.KFold(3, repeats=2)}
    found = xa.cross_validate(sites.assign(z=ordered), LogisticRegression(), **task)
    found.to_netcdf(tmp_path / "cv.nc")
    codes = xa.cross_validate(sites.assign(z=ordered.cat.codes), LogisticRegression(), **task)
    gerrity = codes.assess.classes(labels=range(4)).gerrity()
    rps = xa.assess(codes.probability, obs=codes.obs).classes(labels=range(4)).rps()
    for cv in (found, xr.load_dataset(tmp_path / "cv.nc")):
        np.testing.assert_allclose(cv.assess.gerrity(), gerrity)
        np.testing.assert_allclose(xa.assess(cv.probability, obs=cv.obs).rps(), rps, rtol=1e-5)


def test_the_column_that_was_split_by_becomes_a_coordinate(sites):
    groups = xa.Groups("station", 3)
    for data, folds in [
        (sites, groups),
        (sites, xa.Groups(sites.station, 3)),
        (sites.astype({"station": "category"}), {"random": xa.KFold(), "groups": groups}),
        (sites, xa.Folds.from_dataset(groups.split(sites).to_dataset())),
        (sites.to_xarray().drop_vars("index"), xa.Crossed(groups, xa.KFold(2))),
    ]:
        cv = validate(data, folds)
        counts = cv.assess.groupby("station").count().transpose(..., "station")
        assert (counts.values == sites.groupby("station").size().values).all()
    validate(sites, groups).assess.bootstrap(20, block="station").rmse()


BLOCKS = xa.SpaceBlocks(3, size=700, buffer=200)


def renumbered(frame, by="z"):
    return frame.sort_values(by).reset_index(drop=True)


def nearest(frame, cv):
    places = frame[["x", "y"]].to_numpy()
    return min(cdist(places[train], places[test]).min() for train, test in cv)


def test_meuse_keeps_its_buffer_and_its_hold_out_when_sorted(shared):
    meuse = pd.read_csv(shared("meuse.csv")).assign(z=lambda m: np.log(m.zinc), a=lambda m: m.dist)
    folds, by_zinc = BLOCKS.split(meuse), renumbered(meuse, "zinc")
    assert nearest(by_zinc, folds.to_sklearn(like=by_zinc)) > 200
    with pytest.raises(xa.InputError, match="whole table, with 'x' and 'y'"):
        folds.to_sklearn(like=by_zinc.to_xarray().z)
    held = xa.HoldOut(n=40).split(meuse)
    tested = by_zinc[validate(by_zinc, held).fold.values == 0]
    assert len(tested) == 40
    assert set(map(tuple, tested[["x", "y"]].values)) == set(
        map(tuple, meuse[["x", "y"]].values[held.labels == 0])
    )


def test_sklearn_rows_follow_a_table(sites):
    folds, other = BLOCKS.split(sites), renumbered(sites)
    for like in (sites, sites.z, sites.z.astype("f4"), sites.to_xarray().z, sites.to_xarray().y):
        assert nearest(sites, folds.to_sklearn(like=like)) > 200
    for like in (other, other.to_xarray(), sites.sort_values("z").z):
        assert nearest(other, folds.to_sklearn(like=like)) > 200


@pytest.mark.parametrize("recipe", [BLOCKS, xa.HoldOut(n=40), xa.Groups("station")])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_renumbered_column_is_refused(sites, recipe, chunked):
    built = recipe.split(sites.to_xarray().chunk(50) if chunked else sites)
    for folds in (built, xa.Folds.from_dataset(built.to_dataset())):
        folds.to_sklearn(like=sites.z[:50])
        for z in (renumbered(sites).z, sites.z.drop(3).reset_index(drop=True)):
            for like in (z, z.to_xarray().chunk(), np.log(z), z.rename("other")):
                with pytest.raises(xa.InputError, match="row numbers"):
                    folds.to_sklearn(like=like)
            with pytest.raises(xa.InputError, match="row numbers"):
                folds.apply(z.to_xarray())


@pytest.mark.parametrize("recipe", [xa.HoldOut(n=40), xa.KFold(), xa.LeaveOneOut()])
def test_random_folds_follow_positions_or_dates_or_refuse(sites, recipe):
    bare = sites[["a", "z"]]
    for frame in (sites, bare.assign(date=pd.date_range("2020", periods=120))):
        folds = recipe.split(frame)
        expected = folds.labels.values[np.argsort(frame.z.values)]
        np.testing.assert_array_equal(validate(renumbered(frame), folds).fold, expected)
    for frame in (bare, sites.assign(x=sites.x // 1000, y=0)):
        with pytest.raises(xa.InputError, match="original index"):
            validate(renumbered(frame), recipe.split(frame))
    folds = recipe.split(bare)
    for z in (np.log(bare.z), bare.z.values[::-1]):
        np.testing.assert_array_equal(validate(bare.assign(z=z), folds).fold, folds.labels)


def test_tables_are_divided_into_tables(sites):
    folds, other = BLOCKS.split(sites), renumbered(sites)
    for (train, test), (_, expected) in zip(folds.apply(other), folds.apply(sites.z), strict=True):
        pd.testing.assert_frame_equal(train, other.loc[train.index])
        assert test.z.tolist() == sorted(expected)
    assert len(next(xa.OutOfBag(2).split(sites).apply(sites))[0]) == 120
    levels = sites.assign(visit=sites.groupby("station").cumcount()).set_index(["station", "visit"])
    parts = xa.Groups("station", assign="systematic").split(levels).apply(levels)
    for name, (_, test) in zip("pqrstu", parts, strict=True):
        pd.testing.assert_frame_equal(test, levels.loc[[name]])


@pytest.mark.parametrize("by", ["date.year", "date.season"])
def test_a_missing_date_is_in_no_group(sites, by):
    days = pd.date_range("2020", periods=120, freq="10D").strftime("%Y-%m-%d")
    folds = xa.Groups(by).split(sites.assign(date=days.where(sites.index != 3)))
    assert (len(folds), int(folds.labels[3])) == (4, -1)


def test_fingerprints_are_as_the_format_states():
    table = pd.DataFrame(
        {
            "depth": [1.5, np.nan, -0.0],
            "site": ["Göttingen", None, "b"],
            "seen": pd.to_datetime(["2001-02-03", None, "1969-12-31"]),
        }
    )
    words = [
        [0x3FC00000, None, 0],
        [zlib.crc32("Göttingen".encode()), None, zlib.crc32(b"b")],
        [981_158_400 * 10**6, None, -86_400 * 10**6],
    ]
    expected = [
        [0 if word is None else max(word * 0x9E3779B97F4A7C15 % 2**64 >> 33, 1) for word in column]
        for column in words
    ]
    assert xa.KFold(2).split(table).to_dataset().fold_fingerprint.values.tolist() == expected
