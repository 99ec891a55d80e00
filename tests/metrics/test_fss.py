import numpy as np
import pytest
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from reference import assert_same, cube
from scores.spatial import fss_2d

import xassess as xa


def by_hand(ds, window):
    valid = (ds.obs.notnull() & ds.pred.notnull()).values
    n, o, p = (
        sliding_window_view(x & valid, (window, window), (1, 2)).sum((-1, -2))
        for x in (valid, ds.obs.values > 11, ds.pred.values > 11)
    )
    o, p = o[n > 0] / n[n > 0], p[n > 0] / n[n > 0]
    return np.array([((p - o) ** 2).sum(), (p**2 + o**2).sum()])


@pytest.mark.parametrize("chunks", [None, {"time": 2, "y": 5, "x": 7}])
def test_windows_with_gaps_on_any_chunks_and_order(chunks):
    ds = cube((5, 12, 17), gaps=0.5)
    given = (
        (ds.chunk(chunks) if chunks else ds)
        .isel(x=np.random.default_rng(0).permutation(17))
        .transpose("x", "time", "y")
    )
    expected = [1 - np.divide(*by_hand(ds, window)) for window in (1, 2, 5, 12)]
    np.testing.assert_allclose(given.assess.event(">", 11).fss([1, 2, 5, 12]), expected)


def test_each_field_matches_scores():
    ds = cube((4, 12, 17), gaps=0)
    options = {
        "event_threshold": 11,
        "window_size": (3, 3),
        "spatial_dims": ("y", "x"),
        "preserve_dims": ["time"],
    }
    bare = ds.drop_vars(["x", "y"]).rename(x="i", y="j")
    assert_same(
        bare.assess.event(">", 11).fss(3, ["j", "i"], space=["j", "i"]),
        fss_2d(ds.pred, ds.obs, **options),
    )


def test_windows_follow_the_globe_and_stop_at_holes():
    ds = cube((3, 6, 14), gaps=0)
    lon = np.r_[355:360, 0:4, 100:105]
    placed = ds.rename(x="lon", y="lat").assign_coords(lon=lon).sortby("lon")
    sums = by_hand(ds.isel(x=slice(9)), 3) + by_hand(ds.isel(x=slice(9, None)), 3)
    assert placed.assess.weighted(None).event(">", 11).fss(3) == pytest.approx(
        1 - sums[0] / sums[1]
    )


def test_it_takes_groups_intervals_and_comparisons():
    ds = cube((60, 8, 9))
    a = ds.assess.event(">", [10, 11])
    result = a.groupby("time.year").bootstrap(100).metrics(["count", xa.catalogue.fss([3, 5])])
    assert result.fss.sel(year=2001, threshold=11, window=3)[0] == pytest.approx(
        1 - np.divide(*by_hand(ds.sel(time="2001"), 3))
    )
    assert_same(result["count"].sum("year").isel(stat=0, drop=True), a.count())
    assert (a.compare(xa.catalogue.fss(3), cube((60, 8, 9), seed=1).pred).verdict == 1).all()
    assert xr.zeros_like(ds).assess.event(">", 1).fss(3).isnull()
    with pytest.raises(xa.InputError, match="does not fit"):
        a.fss(9)
