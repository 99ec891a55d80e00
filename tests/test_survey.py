import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xassess as xa
from xassess import survey


@pytest.fixture
def strata():
    classes = np.random.default_rng(0).choice(
        [1, 2, 3, np.nan], (60, 50), p=[0.7, 0.2, 0.007, 0.093]
    )
    return xr.DataArray(classes, {"y": np.arange(60) * 30.0, "x": np.arange(50) * 30.0})


@pytest.mark.parametrize(
    ("n", "allocation", "counts"),
    [
        (100, "proportional", [77, 21, 2]),
        (30, "equal", [10, 10, 10]),
        (None, {1: 5, 2: 9, 3: 4}, [5, 9, 4]),
    ],
)
def test_allocations_and_weights(strata, n, allocation, counts):
    sample = xa.stratified_sample(strata, n, allocation=allocation)
    np.testing.assert_allclose(
        sample.stratum.groupby(sample.stratum).count(), counts, atol=1 if n == 100 else 0
    )
    assert (
        sample.sizes["sample"]
        == sum(counts)
        == len(set(zip(sample.x.values, sample.y.values, strict=True)))
    )
    np.testing.assert_array_equal(xa.sample(strata, at=sample), sample.stratum)
    np.testing.assert_allclose(
        sample.weight.groupby(sample.stratum).sum(), strata.groupby(strata.rename("s")).count()
    )


def test_chunks_and_slabs_do_not_change_the_sample(strata, monkeypatch):
    expected = xa.stratified_sample(strata, 50, seed=4)
    monkeypatch.setattr(survey, "_CELLS_AT_ONCE", 400)
    xr.testing.assert_identical(xa.stratified_sample(strata.chunk(x=17), 50, seed=4), expected)
    assert not expected.equals(xa.stratified_sample(strata, 50))


def test_a_mask_on_the_globe_is_sampled_by_area():
    mask = xr.DataArray(
        np.ones((180, 200), bool), {"lat": np.arange(-89.5, 90), "lon": np.arange(200.0)}
    )
    sample = xa.stratified_sample(mask & (mask.lon < 150), 2000)
    assert (sample.lon < 150).all()
    assert (abs(sample.lat) < 30).mean() == pytest.approx(0.5, abs=0.035)


def test_map_accuracy_has_the_textbook_standard_error():
    # Olofsson and others 2014, Remote Sensing of Environment 148, table 8: 0.95 ± 0.02.
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    shares = np.array([0.02, 0.015, 0.32, 0.645])
    mapped, found = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices((4, 4)))
    table = pd.DataFrame({"pred": mapped, "obs": found}).sample(frac=1, random_state=0)
    weights = xa.stratified_weights(table.pred, dict(enumerate(shares)))
    estimate, lower, upper, se = (
        xa.assess(table).classes().weighted(weights).bootstrap(strata="pred").accuracy()
    )
    users = counts.diagonal() / counts.sum(axis=1)
    assert estimate == pytest.approx(shares @ users)
    assert se == pytest.approx(
        np.sqrt(shares**2 @ (users * (1 - users) / (counts.sum(axis=1) - 1)))
    )
    assert (round(estimate.item(), 2), round((upper - lower).item() / 2, 2)) == (0.95, 0.02)


def test_designs_that_cannot_work_are_refused(strata):
    for call, message in [
        (lambda: xa.stratified_sample(strata, 4), "n= must be from 6"),
        (lambda: xa.stratified_sample(strata, allocation={1: 5}), "each stratum"),
        (lambda: xa.stratified_weights(["a", "b"], {"a": 1}), "no area"),
        (lambda: xa.stratified_weights(["a", "a"], {"a": 1, "b": 2}), "no sample"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()
