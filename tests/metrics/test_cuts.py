from itertools import combinations_with_replacement

import numpy as np
import pytest
import xarray as xr
from metric_table import ONE_EVENT, OVERALL
from reference import cube

import xassess as xa

REFERENCES = {metric.name + metric.variant: (metric, func) for metric, func in ONE_EVENT + OVERALL}


@pytest.mark.parametrize("name", ["pss", "hss", "f1", "bias_ratio", "false_alarm_ratio"])
@pytest.mark.parametrize("op", [">=", "<="])
def test_the_best_threshold_is_the_best_of_all_predicted_values(name, op):
    ds = (cube((60, 1, 2)) * 2).round()
    weights = xr.DataArray(np.arange(60) % 3, dims="time")
    metric, reference = REFERENCES[name]
    result = (
        ds.chunk(time=25)
        .assess.weighted(weights)
        .event(op, 21)
        .best_threshold(name, "time")
        .compute()
    )
    sign = 1 if op == ">=" else -1
    for x in (0, 1):
        cell = ds.isel(y=0, x=x).assign(w=weights).where(weights > 0).dropna("time")
        o, p, w = sign * cell.obs.values >= sign * 21, sign * cell.pred.values, cell.w.values
        scores = {sign * cut: reference(o, p >= cut, w) for cut in np.unique(p)}
        best = min(abs(score - metric.best) for score in scores.values())
        assert abs(result.score[0, x] - metric.best) == pytest.approx(best)
        assert scores[result.threshold[0, x].item()] == pytest.approx(result.score[0, x].item())


def test_without_events_there_is_no_best_threshold():
    result = xa.assess([0.1, 0.4], obs=[False, False]).best_threshold()
    assert result.to_dataarray().isnull().all()
    with pytest.raises(xa.InputError, match="confusion table"):
        xa.assess([0.1, 0.4], obs=[False, True]).best_threshold("rmse")


@pytest.mark.parametrize("name", ["accuracy", "pss", "hss", "hssquadratic", "gerrity"])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_best_edges_are_the_best_of_all_combinations(name, seed):
    rng = np.random.default_rng(seed)
    obs = rng.choice(4, 60, p=[0.5, 0.1, 0.3, 0.1])
    pred = np.clip(obs + rng.normal(0, 1.3, 60), -1, 4).round()
    metric, reference = REFERENCES[name]
    result = xa.assess(pred, obs=obs).best_edges(metric)

    def score(edges):
        return reference(obs, np.digitize(pred, edges), np.ones(60))

    assert result.score == pytest.approx(
        max(map(score, combinations_with_replacement([*np.unique(pred), np.inf], 3)))
    )
    assert score(result.edges.values) == pytest.approx(result.score.item())


def test_best_edges_undo_a_bias_per_cell():
    ds = cube((300, 2, 1))
    ds["pred"] = ds.obs + ds.y
    result = ds.assess.classes([9, 11]).best_edges("mcc", "time").squeeze("x")
    np.testing.assert_allclose(result.edges, [[9, 11], [19, 21]], atol=0.1)
    np.testing.assert_allclose(result.score, 1)


def test_several_observed_thresholds_each_get_their_cut():
    a = cube().assess()
    result = a.event(">", [9, 12]).best_threshold()
    assert (
        result.threshold.sel(observed_threshold=12) == a.event(">", 12).best_threshold().threshold
    )
