import numpy as np
import pytest
import xarray as xr
from reference import assert_same, cube, score

import xassess as xa


def own_anomalies(side, valid, by):
    side = side.where(valid)
    if by is None:
        return (side - side.mean("time")).where(side.count("time") >= 3)
    return side.groupby(by).map(lambda part: own_anomalies(part, True, None))


@pytest.mark.parametrize("by", ["time.month", None])
@pytest.mark.parametrize("chunks", [None, {"time": 30, "x": 2}])
def test_each_side_loses_its_own_mean_over_the_common_pairs(by, chunks, no_compute):
    ds = cube((70, 2, 3), gaps=0.2).assign(other=cube((70, 2, 3), seed=1).pred + 5)
    preds = ds[["pred", "other"]].to_dataarray("model")
    valid = ds.obs.notnull() & preds.notnull().all("model")
    pred, obs = own_anomalies(preds, valid, by), own_anomalies(ds.obs, valid, by)
    with no_compute():
        a = (
            (ds.chunk(chunks) if chunks else ds)
            .assess(pred=["pred", "other"], obs="obs")
            .anomalies(by)
        )
        result, hits = (
            a.metrics(["count", "pearson_r", "rmse"], ["time", "y"]),
            a.event(">", 0).accuracy(),
        )
    for name in result:
        assert_same(result[name], score(name, pred, obs, ["time", "y"]))
    assert_same(hits, ((pred > 0) == (obs > 0)).where(obs.notnull()).mean(ds.dims))


def test_a_given_climatology_is_taken_from_both_sides():
    ds = cube((70, 2, 3))
    climatology = ds.obs.groupby("time.season").mean()
    anomalies = ds.groupby("time.season") - climatology
    result = ds.assess.anomalies(climatology=climatology[::-1]).metrics(
        ["pearson_r", "bias"], "time"
    )
    assert_same(result.pearson_r, score("pearson_r", anomalies.pred, anomalies.obs, "time"))
    assert_same(result.bias, ds.assess.bias("time"))


def test_a_hindcast_loses_its_drift_per_lead(shared):
    pred = xr.open_dataset(shared("CESM-DP-LE.SST.eastern_pacific.nc")).SST
    a = xa.assess(pred, obs=xr.open_dataset(shared("FOSI.SST.eastern_pacific.nc")).SST)
    assert_same(a.anomalies().rmse("init"), a.centered_rmse("init"), rtol=1e-7)


def test_a_seasonal_forecast_by_its_valid_month(shared):
    pred, obs = (xr.open_dataset(shared(f"med_tas_{name}.nc")).tas for name in ("seas5", "era5"))
    pred = pred.mean("member")
    expected = score(
        "pearson_r", pred - pred.mean("sdate"), obs - obs.mean("sdate"), ["sdate", "ftime"]
    )
    assert_same(xa.assess(pred, obs=obs).anomalies().pearson_r(["sdate", "ftime"]), expected)
    assert np.isfinite(expected).all()


def test_ratios_of_means_and_pooled_stations_are_refused():
    with pytest.raises(xa.InputError, match="divides by a mean"):
        cube().assess.anomalies().kge()
    ds = cube((70, 2, 1))
    table = xa.assess(ds.to_dataframe().reset_index())
    with pytest.raises(xa.InputError, match="several series"):
        table.anomalies()
    assert table.anomalies(["y", "time.month"]).rmse() == pytest.approx(
        ds.assess.anomalies().rmse().item()
    )
