"""Sums of batches give what the whole gives."""

import json
import pickle
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from forecast_data import CLIM, DATES, DIMS, LAND, LEAD, MODELS, OBS, REGIONS, RNG, SPACE
from hypothesis import given, settings
from hypothesis import strategies as st

import xassess as xa

SCORES = ["rmse", "bias", "kge", "uncentered_r", "max_error", "sse", "count"]
OWN = xa.Metric.from_mean("cubed", lambda obs, pred: abs(pred - obs) ** 3, best=0)
SERIES = {
    "new": OBS.u + RNG.normal(0, 0.5, OBS.u.shape),
    "old": OBS.u + RNG.normal(size=OBS.u.shape),
}


def same(found, expected):
    xr.testing.assert_allclose(found, expected, rtol=1e-7, check_dim_order=False)


def forecasts(starts=slice(None), lazy=False):
    models = {name: model.isel(time=starts) for name, model in MODELS.items()}
    a = xa.assess(models, obs=OBS.chunk(time=5) if lazy else OBS, init="time")
    return a.anomalies(climatology=CLIM).vector(wind=("u", "v")).regions(REGIONS)


def series(**where):
    return xa.assess(
        {name: pred.isel(where) for name, pred in SERIES.items()}, obs=OBS.u.isel(where)
    )


@pytest.mark.parametrize(("suffix", "lazy"), [("nc", False), ("zarr", True)])
@pytest.mark.filterwarnings("ignore:.*(onsolidated|Zarr V3)")
def test_stored_forecasts_give_scores_groups_intervals_and_verdicts(tmp_path, suffix, lazy):
    cuts = slice(25, None), slice(10), slice(10, 25)
    first, second, last = (forecasts(cut, lazy).sums(SCORES, SPACE) for cut in cuts)
    ds, path = (first + second).to_dataset(), tmp_path / f"sums.{suffix}"
    ds.to_netcdf(path) if suffix == "nc" else ds.to_zarr(path)
    total, whole = (xa.Sums.from_dataset(xr.load_dataset(path)) + last).compute(), forecasts()
    same(total.metrics(SCORES, DIMS), whole.metrics(SCORES, DIMS))
    same(total.groupby("time.month").rmse("time"), whole.groupby("time.month").rmse(DIMS))
    same(total.bootstrap(50).rmse("time"), whole.bootstrap(50).rmse(DIMS))
    same(total.compare("rmse", "old", DIMS), whole.compare("rmse", "old", DIMS))
    same(total.skill("kge", "old", DIMS), whole.skill("kge", "old", DIMS))
    assert total.rmse().wind.attrs == whole.rmse().wind.attrs
    assert [name for name in total.summary() if name.startswith("wind")][:2] == [
        "wind_n",
        "wind_rmse",
    ]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(["time", "latitude", "longitude"]),
    st.sampled_from([None, SPACE, ["time"], ["longitude"], ["latitude", "level"], []]),
    st.sampled_from([2, 4]),
)
def test_batches_along_any_dim_keep_cell_areas(along, dim, cut):
    parts = [
        series(**{along: part}).sums([*SCORES, OWN], dim) for part in (slice(cut, None), slice(cut))
    ]
    total = xa.Sums.from_dataset(sum(parts).to_dataset())
    same(total.metrics([*SCORES, OWN]), series().metrics([*SCORES, OWN]))


def test_regions_and_weights_along_kept_dims():
    sums = series().sums(SCORES, "time")
    same(sums.regions(REGIONS).metrics(SCORES), series().regions(REGIONS).metrics(SCORES))
    same(sums.weighted(LAND).kge(), series().weighted(LAND).kge())
    same(sums.weighted(None).kge(), series().weighted(None).kge())
    same(sums.sse([]), series().sse("time"))


MEMBERS = OBS.v + xr.DataArray(RNG.normal(size=(5, *OBS.v.shape)), dims=("member", *OBS.v.dims))


@pytest.mark.parametrize(
    ("modify", "metrics"),
    [
        (lambda a: a.ensemble(), ["crps", "spread", "fair_rmse", "rank_histogram", "count"]),
        (lambda a: a.ensemble().event("<", [0, 1]), ["brier", "reliability", "roc", "pss"]),
        (lambda a: a.ensemble().classes([-1, 1]), ["rps", "confusion", "gerrity", "f1"]),
        (lambda a: a.event(">", 0).weighted(None), ["confusion", xa.catalogue.fss(window=[1, 3])]),
        (lambda a: a.circular(3).groupby("level"), ["mae"]),
    ],
)
def test_every_kind_of_sum_adds_and_is_stored(tmp_path, modify, metrics):
    parts = [
        modify(xa.assess(MEMBERS, obs=OBS.v[k : k + 22])).sums(metrics, [*SPACE, "level"])
        for k in (0, 22)
    ]
    reduce(add, parts).to_dataset().to_netcdf(tmp_path / "sums.nc")
    total = xa.Sums.from_dataset(xr.load_dataset(tmp_path / "sums.nc"))
    same(total.metrics(metrics), modify(xa.assess(MEMBERS, obs=OBS.v)).metrics(metrics))


def test_single_days_join_along_time():
    total = sum(series(time=day).sums("rmse", [*SPACE, "level"]) for day in range(8, -1, -1))
    same(total.compare("rmse", "old"), series(time=slice(9)).compare("rmse", "old"))


def test_single_starts_join_as_their_leads_are_observed():
    def arrived(start, dates):
        pred = MODELS["new"].t2m.isel(time=start)
        return xa.assess(pred, obs=OBS.t2m[dates], init="time").sums("rmse", SPACE)

    total = arrived(0, slice(3)) + arrived(1, slice(None)) + arrived(0, slice(3, None))
    same(total.rmse(), xa.assess(MODELS["new"].t2m[:2], obs=OBS.t2m, init="time").rmse())
    with pytest.raises(xa.InputError, match="count twice"):
        total + arrived(0, slice(2, None))


def test_intervals_see_the_annual_cycle_of_the_observations():
    days = pd.date_range("2001", periods=365)
    cycle = xr.DataArray(np.sin(np.arange(365) / 58.1), {"time": days})
    obs = 10 * cycle + xr.DataArray(RNG.normal(size=(365, 3)), {"time": days, "site": [0, 1, 2]})
    a = xa.assess(obs + cycle + RNG.normal(size=obs.shape), obs=obs)
    same(a.sums("bias", "site").bootstrap().bias(), a.bootstrap().bias())


@pytest.mark.parametrize("dim", [None, SPACE, ["time"]])
def test_nothing_is_added_twice(dim):
    total = series(time=slice(10)).sums("rmse", dim) + series(time=slice(20, 30)).sums("rmse", dim)
    total = xa.Sums.from_dataset(total.to_dataset())
    with pytest.raises(xa.InputError, match="count twice"):
        total + series(time=slice(29, 40), latitude=slice(2, 5)).sums("rmse", dim)
    assert (total + series(time=slice(10, 20)).sums("rmse", dim)).count()[0] == OBS.u[:30].count()


def test_rows_of_tables_are_known_by_date_and_station():
    rows = pd.DataFrame(
        {"date": DATES[[0, 2, 0, 2]], "station": list("abba"), "obs": 0.0, "pred": [1, 2, 3, 6]}
    )
    first, second = (xa.assess(rows[k : k + 2].reset_index(drop=True)).sums("bias") for k in (0, 2))
    assert (first + second).bias() == 3
    with pytest.raises(xa.InputError, match="count twice"):
        first + xa.assess(rows[1:3]).sums("bias")


def test_batches_without_dates_add_unchecked():
    batch = xa.assess(OBS.drop_vars("time") + 2, obs=OBS.drop_vars("time")).sums("bias")
    assert pickle.loads(pickle.dumps(batch + batch)).count().t2m == 2 * OBS.t2m.size


def test_models_that_are_added_apart_share_their_dates():
    def alone(name, dates):
        return xa.assess({name: SERIES[name][dates]}, obs=OBS.u).sums("rmse", [*SPACE, "level"])

    total = alone("new", slice(None)) + alone("old", slice(30))
    same(total.rmse(), series(time=slice(30)).rmse())


LATER = series(time=slice(30, None))


@pytest.mark.parametrize(
    ("other", "advice"),
    [
        (lambda: LATER.sums("kge", SPACE), "same scores"),
        (lambda: LATER.sums("rmse"), "same dim="),
        (lambda: LATER.weighted(None).sums("rmse", SPACE), "weighting"),
        (lambda: LATER.anomalies(climatology=CLIM.u).sums("rmse", SPACE), "anomalies"),
        (
            lambda: xa.assess(SERIES, obs=OBS.u[30:].assign_attrs(units="m/s")).sums("rmse", SPACE),
            "units",
        ),
        (lambda: LATER.sums("rmse", SPACE).bootstrap(), "Call those last"),
        (lambda: LATER.sums("spearman_r"), "whole record"),
        (lambda: LATER.sums("willmott_d"), "whole record"),
        (lambda: LATER.anomalies().sums("rmse"), "one climatology"),
        (lambda: LATER.classes(quantiles=[0.5]).sums("hss"), "same edges"),
        (lambda: LATER.sums("rmse").mae(), "do not hold"),
        (lambda: LATER.sums("rmse").event(">", 1), "needs the values"),
        (lambda: LATER.sums("rmse").compare("rmse", OBS.u), "only the models"),
        (lambda: xa.Sums.from_dataset(OBS), "no Dataset of sums"),
        (
            lambda: xa.Sums.from_dataset(
                LATER.sums("rmse").to_dataset().assign_attrs(xassess_sums_format=2)
            ),
            "Upgrade",
        ),
    ],
)
def test_refusals(other, advice):
    with pytest.raises(xa.InputError, match=advice):
        series(time=slice(30)).sums("rmse", SPACE) + other()


def test_leads_join_by_label():
    parts = [
        xa.assess(MODELS["new"].isel({LEAD: k}), obs=OBS, init="time").sums("rmse", SPACE)
        for k in ([2], [0, 1])
    ]
    same(sum(parts).rmse(), xa.assess(MODELS["new"], obs=OBS, init="time").rmse())


def test_sums_of_format_1_still_open():
    """The file is of errors 1, 2, ... 8 on eight days, for two members that lie 1 apart."""
    total = xa.Sums.from_dataset(xr.load_dataset(Path(__file__).with_name("format_1.nc")))
    found = total.metrics(["bias", "rmse", "pearson_r", "max_error", "crps", "count"])
    expected = [4.5, np.sqrt(25.5), 1, 8, 4.25, 8]
    np.testing.assert_allclose(found.to_dataarray(), expected)
    again = xr.DataArray([0.0], {"time": pd.to_datetime(["2020-01-08"])})
    members = again.expand_dims(member=2)
    names = ["bias", "pearson_r", "max_error", "crps"]
    with pytest.raises(xa.InputError, match="count twice"):
        total + xa.assess(members, obs=again).ensemble().sums(names, [])


def test_the_kinds_of_sums_keep_their_names_arguments_and_fields():
    """Stored sums name them, so a change here needs a migration in `sums/stored.py`."""
    a = xa.assess(MEMBERS, obs=OBS.v)
    made = [
        a.ensemble().sums(["rank_histogram", "kge", "mape", OWN]),
        a.sums(["mae", "smape", "spectrum", xa.catalogue.share_within(1)]),
        a.ensemble().sums("pit_histogram"),
        a.ensemble().event("<", 0).sums(["brier", "log_loss", "reliability", "pss"]),
        a.event("<", 0).sums([xa.catalogue.fss(window=3)]),
        a.classes([0, 1]).sums("hss"),
        a.vector("level").sums("rmse"),
        xa.assess(MEMBERS.quantile([0.5], "member"), obs=OBS.v).sums("pinball"),
    ]
    found = {
        kind["kind"]: [sorted(kind["arguments"]), kind["fields"]]
        for sums in made
        for kind in json.loads(sums.to_dataset().xassess_sums)["variables"][0]["sums"].values()
    }
    assert found == json.loads(Path(__file__).with_name("format_1.json").read_text())


@pytest.mark.parametrize(("dim", "cut"), [("lat", 4), ("lon", 5)])
def test_a_tile_one_cell_wide_needs_bounds(dim, cut):
    axes = {"lat": np.arange(-80.0, 90, 40), "lon": np.arange(0.0, 360, 60)}
    rng = np.random.default_rng(0)
    ds = xr.Dataset({name: xr.DataArray(rng.normal(size=(5, 6)), axes) for name in ("obs", "pred")})

    def in_tiles(ds):
        return sum(ds.isel({dim: at}).assess.sums("rmse") for at in (slice(cut), slice(cut, None)))

    with pytest.raises(xa.InputError, match="grid cell bounds"):
        in_tiles(ds)
    for name, half in (("lat", 20), ("lon", 30)):
        ds.coords[f"{name}_bnds"] = (name, "side"), axes[name][:, None] + [-half, half]
        ds[name].attrs["bounds"] = f"{name}_bnds"
    assert in_tiles(ds).rmse() == pytest.approx(float(ds.assess.rmse()))
