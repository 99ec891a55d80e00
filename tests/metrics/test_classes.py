import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_same, cube
from sklearn.metrics import confusion_matrix

import xassess as xa

NAMES = np.array(["well", "moderate", "poor"])
OBS, PRED = np.random.default_rng(0).integers(0, [[2], [3]], (2, 200))
TABLE = confusion_matrix(OBS, PRED).T


def flagged(codes, values):
    order = np.argsort(values)
    attrs = {"flag_values": np.sort(values), "flag_meanings": " ".join(NAMES[order])}
    return xr.DataArray(np.array(values)[codes], attrs=attrs)


SPELLINGS = {
    "text": lambda codes: xr.DataArray(NAMES[codes]),
    "padded bytes": lambda codes: xr.DataArray(np.char.encode(np.char.ljust(NAMES[codes], 9))),
    "objects": lambda codes: xr.DataArray(NAMES[codes].astype(object)).chunk(70),
    "categories": lambda codes: xr.DataArray(
        pd.Categorical(NAMES[codes], NAMES, ordered=True), dims="dim_0"
    ),
    "flags": lambda codes: flagged(codes, [10, 20, 30]),
    "other flags": lambda codes: flagged(codes, [3, 1, 2]).astype("f4").chunk(70),
}


@pytest.mark.parametrize("pred", SPELLINGS)
@pytest.mark.parametrize("obs", SPELLINGS)
def test_classes_match_by_meaning_and_may_occur_on_one_side_only(obs, pred):
    table = xa.assess(SPELLINGS[pred](PRED), obs=SPELLINGS[obs](OBS)).confusion()
    np.testing.assert_array_equal(table.sel(predicted=NAMES, observed=NAMES), TABLE)


@pytest.mark.parametrize("labels", [[0, 1, 2], [-5, 300, 10**9], [0.1, 0.7, 2.5]], ids=str)
@pytest.mark.parametrize("dtype", [None, "f4"])
def test_numbers_as_labels(labels, dtype):
    pred, obs = (xr.DataArray(np.array(labels, dtype)[codes]) for codes in (PRED, OBS))
    for given in (None, labels):
        table = pred.assess(obs=obs.chunk(70)).classes(labels=given).confusion()
        np.testing.assert_array_equal(table, TABLE)
        np.testing.assert_allclose(table.observed, labels)


def test_chunked_labels_take_one_pass_unless_they_are_listed(no_compute):
    reads = []
    pred = xr.DataArray(PRED).chunk(100)
    pred.data = pred.data.map_blocks(lambda block: reads.append(1) or block, meta=pred.data)
    a = pred.assess(obs=xr.DataArray(OBS)).classes()
    a.summary(), a.confusion()
    assert len(reads) == 2
    with no_compute():
        a.classes(labels=[0, 1, 2]).summary()


def test_gaps_of_any_kind_are_left_out():
    table = pd.DataFrame(
        {"obs": ["a", "b", None, "b", ""], "pred": pd.array(["a", "a", "b", pd.NA, "b"], "string")}
    )
    result = xa.assess(table).summary()
    assert (result.n, result.accuracy) == (2, 0.5)
    assert result.f1.to_series().to_dict() == {"a": 2 / 3, "b": 0}


def test_ordered_scores_need_an_order():
    a = xa.assess(NAMES[PRED], obs=NAMES[OBS])
    with pytest.raises(xa.InputError, match="labels="):
        a.hss(weighting="linear")
    expected = xa.assess(PRED, obs=OBS).classes().hss(weighting="linear")
    assert a.classes(labels=NAMES).hss(weighting="linear") == expected
    assert (
        xa.assess(NAMES[PRED], obs=SPELLINGS["categories"](OBS)).hss(weighting="linear") == expected
    )


def test_edges_cut_a_numeric_side_into_the_others_classes():
    table = xa.assess(PRED + 0.2, obs=NAMES[OBS]).classes([1, 2], NAMES).confusion()
    np.testing.assert_array_equal(table, TABLE)


def test_edges_may_vary_by_cell_and_outer_infinities_are_optional():
    ds = cube()
    edges = xr.concat([9 + ds.y / 40, 11 + ds.y / 40], "edge")
    expected = (ds - ds.y / 40).assess.classes([-np.inf, 9, 11, np.inf]).hss("time")
    assert_same(ds.chunk(y=2).assess.classes(edges).hss("time"), expected)


def test_tables_per_cell_and_group_write_to_netcdf(tmp_path):
    ds = cube()
    a = ds.assess.classes([9, 11]).groupby("time.year")
    assert_same(a.confusion("time").sum(["y", "x"]), a.confusion())
    result = a.metrics(["confusion", "f1"], "time")
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


def test_what_cannot_be_classes_is_refused():
    for call, message in [
        (cube().assess.classes().accuracy, "over 2,000 distinct"),
        (xa.assess(PRED, obs=OBS).classes(labels=[0, 1]).accuracy, "holds 2, which is not among"),
        (xa.assess(PRED, obs=NAMES[OBS]).accuracy, "mix text and numbers"),
        (xa.assess(["1.5", "n.d."], obs=[1.0, 2]).rmse, "text, such as 'n.d.'"),
        (lambda: cube().assess.classes([3, 1]), "rise"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()


@pytest.mark.parametrize("chunks", [None, 70])
def test_many_classes_score_as_their_whole_table_does(chunks):
    from sklearn import metrics

    rng = np.random.default_rng(0)
    obs, other = rng.integers(40, size=(2, 3000))
    pred, weights = np.where(rng.random(3000) < 0.6, obs, other), rng.random(3000)
    ds = xr.Dataset({"obs": ("row", obs), "pred": ("row", pred), "w": ("row", weights)})
    a = xa.assess(ds if chunks is None else ds.chunk(chunks)).classes().weighted("w")
    # Intervals count only the hits, false alarms and misses of each class.
    found = a.bootstrap().metrics(["kappa", "mcc", "f1", "specificity"]).sel(stat="estimate")
    options = {"sample_weight": weights}
    np.testing.assert_allclose(found.kappa, metrics.cohen_kappa_score(obs, pred, **options))
    np.testing.assert_allclose(found.mcc, metrics.matthews_corrcoef(obs, pred, **options))
    np.testing.assert_allclose(found.f1, metrics.f1_score(obs, pred, average=None, **options))
    beside_table = a.metrics(["specificity", "confusion"])
    np.testing.assert_allclose(found.specificity, beside_table.specificity)
