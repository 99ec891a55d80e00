import operator

import numpy as np
import pytest
import xarray as xr
from reference import assert_same, cube

import xassess as xa

OPERATORS = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}


def counted(pred, obs, valid, dims):
    sides = [xr.DataArray([False, True], {dim: [False, True]}) for dim in ("predicted", "observed")]
    return ((pred == sides[0]) & (obs == sides[1]) & valid).sum(dims)


def assert_counts(table, expected):
    np.testing.assert_array_equal(table, expected.transpose(*table.dims))


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("dims", ["time", "x"])
@pytest.mark.parametrize("chunks", [None, {"time": 17}])
def test_thresholds_one_several_and_per_cell(op, dims, chunks):
    ds = cube().round() - 10
    a = (ds.chunk(chunks) if chunks else ds).assess()
    per_cell = (ds.y / 10 - 2).where(ds.x < 250)
    for given, threshold in [
        (0, 0),
        ([2, -1], xr.DataArray([2, -1], dims="threshold")),
        (per_cell[::-1], per_cell),
    ]:
        valid = ds.obs.notnull() & ds.pred.notnull() & (threshold == threshold)
        expected = counted(
            OPERATORS[op](ds.pred, threshold), OPERATORS[op](ds.obs, threshold), valid, dims
        )
        assert_counts(a.event(op, given).confusion(dims), expected)
        assert_counts(a.event(op, given).count(dims), expected.sum(["predicted", "observed"]))


def test_thresholds_are_compared_in_each_sides_own_precision():
    sides = {
        str(dtype): xr.DataArray(np.array([0.7, 0.1], dtype)) for dtype in ("f2", "f4", ">f4", "f8")
    }
    a = xa.assess(sides, obs=sides["f4"])
    assert (
        a.event(">=", np.float64(0.7)).confusion().sel(predicted=True, observed=True) == 1
    ).all()
    assert (a.event(">", 0.1).confusion().sel(predicted=False, observed=False) == 1).all()
    assert (a.classes([0.7]).pss() == 1).all()
    assert xa.assess(np.uint8([2, 3]), obs=np.uint8([2, 3])).event(">=", 2.5).pss() == 1


@pytest.mark.parametrize("op", [">", "<", "!="])
def test_a_boolean_side_stays_as_it_is(op):
    ds = cube(gaps=0).round()
    expected = ds.assess.event(op, 10).confusion()
    assert_counts(ds.pred.assess(obs=OPERATORS[op](ds.obs, 10)).event(op, 10).confusion(), expected)
    assert_counts(OPERATORS[op](ds.pred, 10).assess(obs=ds.obs).event(op, 10).confusion(), expected)


def test_numbers_that_are_all_0_or_1_are_events(no_compute):
    ds = cube()
    binary = (ds > 10).where(ds.notnull())
    assert_same(binary.assess.pss("time"), ds.assess.event(">", 10).pss("time"))
    assert set(binary.assess.summary()) == {"n", "bias", "rmse", "r2"}
    assert list((ds > 10).assess.summary()) == ["n", "bias_ratio", "accuracy", "pss", "hss", "f1"]
    with no_compute():
        lazy = ds.chunk().assess.pss()
    with pytest.raises(xa.InputError, match="needs yes or no"):
        lazy.compute()


def test_a_monthly_threshold_is_read_at_each_date():
    ds = cube(gaps=0)
    by_month = ds.obs.groupby("time.month").quantile(0.6).drop_vars("quantile")
    at_dates = by_month.sel(month=ds.time.dt.month).drop_vars("month")
    assert_counts(
        ds.assess.event(">", by_month).confusion(),
        counted(ds.pred > at_dates, ds.obs > at_dates, True, ds.dims),
    )


def test_one_label_of_text_is_an_event():
    a = xa.assess(["wet", "dry", "wet", None], obs=["wet", "wet", "bog", "wet"]).event("==", "wet")
    assert a.confusion().values.tolist() == [[0, 1], [1, 1]]


def test_combinations_without_meaning_are_refused():
    a = cube().assess.event(">", 10)
    for call, message in [
        (a.rmse, "without .event"),
        (lambda: a.classes([1]), "not both"),
        (lambda: a.event("=>", 1), "comparison"),
        (lambda: a.event(">", xr.DataArray(10, attrs={"units": "degC"})), "units="),
        (a.nrmse, "'mean', 'sd', 'range'"),
    ]:
        with pytest.raises(xa.InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("name", "meanings"),
    [("far", "ratio.*rate"), ("FA", "ratio.*rate"), ("ta", "hit_rate.*accuracy")],
)
def test_names_with_two_meanings_explain_them(name, meanings):
    with pytest.raises(xa.InputError, match=meanings):
        cube().assess.metrics([name])
    with pytest.raises(AttributeError, match=meanings):
        getattr(cube().assess, name)
