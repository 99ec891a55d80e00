import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import FORMULAS, assert_same, by_group, cube, score

import xassess as xa
from xassess.engine import blocks, graph, tiles

NAMES = ["count", *FORMULAS]
DIMS = [["time"], ["y"], ["x"], ["y", "x"], ["time", "x"], ["time", "y", "x"], []]


def series(values, **attrs):
    return xr.DataArray(np.asarray(values), dims="time", attrs=attrs)


@pytest.fixture
def tiny_tiles(monkeypatch):
    """Make small arrays take the paths of large ones."""
    for name, size in [("_LARGE_TILE", 700), ("_SMALL_TILE", 300), ("_THREAD_WORK", 50)]:
        monkeypatch.setattr(tiles, name, size)
    monkeypatch.setattr(tiles, "_STRETCH", 32)
    monkeypatch.setattr(tiles, "_SUMMARY_BYTES", 20_000)
    monkeypatch.setattr(graph, "_PARTIAL_BYTES", 10_000)
    monkeypatch.setattr(blocks, "_MIN_STEPS", 2)


@pytest.mark.parametrize("dims", DIMS, ids=str)
@pytest.mark.parametrize("chunks", [None, {"time": 7, "x": 11}])
def test_every_metric_equals_its_formula(dims, chunks):
    ds = cube((20, 4, 30))
    result = (ds.chunk(chunks) if chunks else ds).assess.metrics(NAMES, dims).compute()
    for name in NAMES:
        assert_same(result[name], score(name, ds.pred, ds.obs, dims))
    assert result["count"].dtype == np.int64
    assert result["rmse"].dtype == np.float64


@pytest.mark.parametrize("dims", DIMS[:-1], ids=str)
@pytest.mark.parametrize("chunks", [None, {"time": 7, "x": 11}])
def test_tiles_threads_and_merges_change_nothing(dims, chunks, tiny_tiles):
    ds = cube()
    ds["obs"][:25, 0] = np.nan
    labels = [ds.time.dt.season] if "time" in dims else []
    a = (ds.chunk(chunks) if chunks else ds).assess().weighted(ds.y + ds.x)
    result = (a.groupby(labels) if labels else a).metrics(NAMES, dims).compute()
    for name in ("count", "rmse", "pearson_r", "willmott_d"):
        args = name, ds.pred, ds.obs, dims
        expected = by_group(*args, labels, ds.y + ds.x) if labels else score(*args, ds.y + ds.x)
        assert_same(result[name], expected)


@given(st.data())
def test_no_result_depends_on_layout_or_chunks(data):
    shape = [data.draw(st.sampled_from([1, 2, 5, 27])) for _ in range(3)]
    ds = cube(shape, gaps=data.draw(st.sampled_from([0, 0.3, 1.5])))
    dims = data.draw(st.sampled_from(DIMS))
    along = data.draw(st.lists(st.sampled_from(list(ds.dims)), unique=True))
    rng = np.random.default_rng(1)
    weights = xr.DataArray(rng.integers(0, 4, [ds.sizes[d] for d in along]) * 1.0, dims=along)

    def disguised(array):
        array = array.transpose(*data.draw(st.permutations(array.dims)))
        array = array.copy(data=np.ascontiguousarray(array))
        for dim in data.draw(st.lists(st.sampled_from(array.dims), unique=True)):
            order = data.draw(
                st.sampled_from([slice(None, None, -1), rng.permutation(ds.sizes[dim])])
            )
            array = array.isel({dim: order})
        sizes = {dim: data.draw(st.sampled_from([4, 13, -1])) for dim in array.dims}
        return array.chunk(sizes) if data.draw(st.booleans()) else array

    a = disguised(ds.pred).assess(obs=disguised(ds.obs))
    result = a.weighted(weights.assign_coords({d: ds[d] for d in along})).metrics(
        ["rmse", "r2"], dims
    )
    for name in result:
        assert_same(result[name], score(name, ds.pred, ds.obs, dims, weights), rtol=1e-7)


def test_strided_views_are_read_in_place_correctly():
    ds = cube((30, 8, 90))
    for view in ({"time": slice(None, None, -2)}, {"y": slice(1, 7, 2), "x": slice(5, 70)}):
        part = ds.isel(view)
        for dims in (["time"], ["y", "x"]):
            assert_same(part.assess.r2(dims), score("r2", part.pred, part.obs, dims))


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", ">i4", "f2", ">f4", ">f8", "g", "?"])
@pytest.mark.parametrize("chunked", [False, True])
def test_every_dtype_and_byte_order(dtype, chunked):
    pred, obs = series(np.array([10, 200, 30, 0], dtype)), series(np.array([40, 100, 35, 1], dtype))
    expected = np.sqrt(np.mean((pred.values.astype(float) - obs.values.astype(float)) ** 2))
    assert (pred.chunk(2) if chunked else pred).assess(obs=obs).rmse() == pytest.approx(expected)


def test_unsigned_errors_do_not_wrap_around():
    pred, obs = series(np.uint8([10, 200, 30])), series(np.uint8([40, 100, 35]))
    assert pred.assess(obs=obs).rmse() == pytest.approx(60.3462, abs=1e-4)


def test_durations_and_integers_against_gaps_have_a_value():
    days = np.array([1, 2, "NaT"], "timedelta64[D]")
    bias = series(days + np.timedelta64(1, "h")).assess(obs=series(days)).bias()
    assert (bias, bias.units) == (3600, "s")
    assert series([1, 2, 7]).assess(obs=series([2, np.nan, 4])).bias() == 1


def test_complex_numbers_are_refused():
    with pytest.raises(xa.InputError, match="complex"):
        series([1j]).assess(obs=series([1.0]))


@pytest.mark.parametrize("chunks", [None, 300_000])
def test_float32_far_from_zero_keeps_its_correlation(chunks):
    rng = np.random.default_rng(0)
    obs = rng.normal(1e5, 1, (1_000_000, 2)).astype("f4")
    pred = (obs + rng.normal(0, 0.4, obs.shape)).astype("f4")
    ds = xr.Dataset({"obs": (("time", "cell"), obs), "pred": (("time", "cell"), pred)})
    expected = [np.corrcoef(obs[:, i].astype(float), pred[:, i])[0, 1] for i in (0, 1)]
    r = (ds.chunk(time=chunks) if chunks else ds).assess.pearson_r("time")
    np.testing.assert_allclose(r, expected, rtol=1e-10)


def test_a_tiny_error_beside_a_large_spread_keeps_its_size():
    ds = cube(gaps=0)
    ds["pred"] = ds.obs + 1e-9 * (ds.pred - ds.obs)
    result = ds.chunk(time=9).assess.metrics(["mse", "r2"], "time")
    assert_same(result.mse, score("mse", ds.pred, ds.obs, "time"), atol=0)


@pytest.mark.parametrize("chunks", [None, {"time": 3}])
@pytest.mark.parametrize("dims", ["time", "x"])
def test_constant_observations_have_no_r2_or_correlation(chunks, dims, tiny_tiles):
    ds = cube()
    ds["obs"] = ds.obs * 0 + 0.1
    result = (ds.chunk(chunks) if chunks else ds).assess.metrics(["r2", "pearson_r"], dims)
    assert result.to_dataarray().isnull().all()


@pytest.mark.parametrize("at", [0, 3])
def test_infinity_is_a_value(at):
    obs, pred = series([1.0, 2, 3, 4]), series([2.0, 2, 5, 4])
    pred[at] = np.inf
    result = pred.assess(obs=obs).metrics(["count", "bias", "rmse", "r2"])
    assert [x.item() for x in result.values()] == [4, np.inf, np.inf, -np.inf]
    obs[at] = pred[at] = -np.inf
    result = pred.assess(obs=obs).summary()
    assert result.n == 4
    assert result[["bias", "rmse", "r2"]].to_dataarray().isnull().all()


def test_min_count_blanks_thin_cells_but_not_their_count():
    ds = cube(gaps=0.8)
    result, count = ds.assess(min_count=15).summary("time"), score("count", ds.pred, ds.obs, "time")
    assert 0 < (count < 15).sum() < count.size
    assert_same(result.n, count)
    assert_same(result.rmse, score("rmse", ds.pred, ds.obs, "time").where(count >= 15))


def test_inputs_are_never_changed():
    ds = cube()
    before = ds.copy(deep=True)
    ds.obs.values.flags.writeable = False
    ds.assess.weighted("y").groupby("time.season").bootstrap(50).metrics(NAMES, ["time", "y"])
    xr.testing.assert_identical(ds, before)


def test_the_accessor_sees_later_changes():
    ds = cube()
    first = ds.assess.bias()
    ds["pred"] = ds.pred + 1
    assert ds.assess.bias() == pytest.approx(first + 1)


def test_unknown_names_suggest_the_nearest():
    with pytest.raises(xa.InputError, match="Did you mean 'time'"):
        cube().assess.rmse("tmie")
    with pytest.raises(xa.InputError, match="Did you mean 'rmse'"):
        cube().assess.metrics(["rsme"])


def test_ranks_are_taken_after_masking():
    a = xa.assess([1, 3, np.nan, 6, 4, 9], obs=[2, 1, 4, 5, 7, 8])
    assert a.spearman_r() == pytest.approx(0.8)
    assert xa.assess([1, 2, 3], obs=[0.1] * 3).spearman_r().isnull()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=30))
def test_a_weighted_median_equals_that_of_repeated_rows(rows):
    errors, weights = np.transpose(rows)
    expected = np.median(np.repeat(errors, weights)) if weights.any() else np.nan
    a = xa.assess(errors, obs=0 * errors).weighted(weights * 0.1)
    np.testing.assert_equal(a.median_absolute_error().item(), expected)


@pytest.mark.parametrize("dims", DIMS[:-1], ids=str)
@pytest.mark.parametrize("chunks", [None, {"time": 7, "x": 11}])
def test_whole_series_and_extremes_survive_tiles_and_chunks(dims, chunks, tiny_tiles):
    ds = cube()
    labels = ((ds.time.dt.month + ds.y / 10 + ds.x // 100) % 2).rename("parity")
    a = (ds.chunk(chunks) if chunks else ds).assess.groupby(labels)
    for name, func in [("median_absolute_error", np.median), ("max_error", np.max)]:
        expected = by_group(lambda o, p, w, f=func: f(abs(p - o)), ds.pred, ds.obs, dims, [labels])
        assert_same(getattr(a, name)(dims), expected)


def test_own_functions_cannot_change_the_data_or_misuse_weights():
    ds = cube()
    with pytest.raises(ValueError, match="read-only"):
        ds.assess.metrics(xa.Metric.from_mean("e", lambda o, p: np.subtract(p, o, out=p)))
    with pytest.raises(xa.InputError, match="from_series"):
        ds.assess.metrics(xa.Metric.from_mean("e", lambda o, p: np.nanmean(p - o)))
    with pytest.raises(xa.InputError, match="argument `weights`"):
        ds.assess.weighted(ds.x / 7).metrics(xa.Metric.from_series("e", lambda o, p: p.max()))


@pytest.mark.parametrize("period", [1, 12])
def test_the_median_of_a_long_series_is_exact_whatever_a_sample_says(period):
    errors = np.random.default_rng(0).random(100_000) + (np.arange(100_000) % period == 0)
    assert xa.assess(errors, obs=0 * errors).median_absolute_error() == np.median(errors)


def test_own_functions_get_obs_by_name_and_a_series_in_the_order_of_time():
    ds = cube().isel(y=0, x=0)
    excess = xa.Metric.from_mean("excess", lambda sim, obs: sim - obs)
    last = xa.Metric.from_series("last", lambda obs, pred: obs[-1])
    result = ds.isel(time=slice(None, None, -1)).assess.metrics([excess, last, "bias"])
    assert (result.excess, result["last"]) == (
        pytest.approx(result.bias.item()),
        ds.dropna("time").obs[-1],
    )
    missed = xa.Metric.from_mean("missed", lambda obs, pred: obs > pred)
    a = ds.assess.event(">", 10)
    assert a.metrics(missed).missed == a.confusion()[0, 1] / a.count()
