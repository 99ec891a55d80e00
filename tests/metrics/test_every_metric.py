"""Every metric against an independent reference, weighted, grouped and chunked."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from metric_table import NUMBERS, ONE_EVENT, OVERALL, sklearn
from reference import assert_same, by_group, score
from sklearn.metrics import confusion_matrix, roc_auc_score

import xassess as xa
from xassess.metrics.association import AssociationTests
from xassess.metrics.catalogue import NAMES
from xassess.metrics.ensembles import EnsembleScores
from xassess.metrics.probabilities import ProbabilityScores

EDGES = [2.0, 4.5]


@pytest.fixture(scope="module")
def ds():
    rng = np.random.default_rng(0)
    obs = rng.gamma(3, 1.2, (400, 2)).round(1) + 0.1
    pred = np.abs(obs + rng.normal(0.3, 1.8, obs.shape)).round(1) + 0.1
    obs[rng.random(obs.shape) < 0.1] = pred[rng.random(obs.shape) < 0.1] = np.nan
    dims = ("time", "cell")
    columns = {"w": ("time", rng.integers(0, 4, 400)), "group": ("time", rng.integers(0, 2, 400))}
    return xr.Dataset({"obs": (dims, obs), "pred": (dims, pred), **columns})


def check(ds, modify, metric, reference, sides, select=lambda result: result):
    pred, obs = sides
    plain = modify(ds.assess()).metrics([metric], "time")[metric.name]
    assert_same(select(plain), score(reference, pred, obs, "time"))
    expected = by_group(reference, pred, obs, "time", [ds.group], ds.w)
    for given in (ds, ds.chunk(time=150, cell=1)):
        a = modify(given.assess.weighted("w").groupby("group"))
        result = pickle.loads(pickle.dumps(a.metrics([metric], "time")))
        assert_same(select(result[metric.name]), expected)


def cut(ds, func):
    return [func(side).where(side.notnull()) for side in (ds.pred, ds.obs)]


def classes(ds):
    return cut(ds, lambda side: side.copy(data=np.digitize(side, EDGES)))


def table(rows):
    return pytest.mark.parametrize(
        ("metric", "reference"), rows, ids=[m.name + m.variant for m, _ in rows]
    )


@table(NUMBERS)
def test_numbers(ds, metric, reference):
    check(ds, lambda a: a, metric, reference, (ds.pred, ds.obs))


@table(OVERALL + ONE_EVENT)
def test_events(ds, metric, reference):
    check(ds, lambda a: a.event("<=", 3), metric, reference, cut(ds, lambda side: side <= 3))


@table(OVERALL)
def test_classes(ds, metric, reference):
    check(ds, lambda a: a.classes(EDGES), metric, reference, classes(ds))


@table(ONE_EVENT)
def test_each_class_against_the_rest(ds, metric, reference):
    sides = [(side == 1).where(side.notnull()) for side in classes(ds)]
    check(
        ds, lambda a: a.classes(EDGES), metric, reference, sides, lambda r: r.sel(label="[2, 4.5)")
    )


def test_confusion(ds):
    def cell(o, p, w):
        return confusion_matrix(o, p, sample_weight=w, normalize="all")[2, 0]

    def share(table):
        return table.isel(observed=2, predicted=0) / table.sum(["observed", "predicted"])

    check(ds, lambda a: a.classes(EDGES), xa.catalogue.confusion(), cell, classes(ds), share)
    a = ds.assess.classes(EDGES)
    assert a.confusion().dtype == np.int64
    assert a.weighted("w").confusion().sum() == pytest.approx(a.count().item())


def test_auc(ds):
    sides = ds.pred, cut(ds, lambda side: side > 3)[1]
    check(ds, lambda a: a.event(">", 3), xa.catalogue.auc(), sklearn(roc_auc_score), sides)
    assert_same(ds.assess.event("<=", 3).auc("time"), ds.assess.event(">", 3).auc("time"))


def test_own_metrics(ds):
    cubed = xa.Metric.from_mean("cubed", lambda pred, obs: (pred - obs) ** 3, units=3)
    check(
        ds,
        lambda a: a,
        cubed,
        lambda o, p, w: np.average((p - o) ** 3, weights=w),
        (ds.pred, ds.obs),
    )
    for func in (
        lambda o, p: np.std(p) - o.min(),
        lambda o, p, weights: np.sqrt(np.cov(p, aweights=weights, ddof=0)) - o.min(),
    ):
        own = xa.Metric.from_series("own", func)
        check(
            ds,
            lambda a: a,
            own,
            lambda o, p, w: np.repeat(p, w.astype(int)).std() - o.min(),
            (ds.pred, ds.obs),
        )


def test_no_metric_is_left_out():
    tested = {metric.name for metric, _ in NUMBERS + OVERALL + ONE_EVENT}
    elsewhere = {*vars(AssociationTests), *vars(EnsembleScores), *vars(ProbabilityScores)}
    further = Path(__file__).with_name("test_further_scores.py").read_text("utf-8")
    untested = {name for name in set(NAMES) - tested - elsewhere if f".{name}(" not in further}
    assert untested <= {"area", "auc", "confusion", "seeps"}


def test_all_numbers_together_equal_each_alone(ds):
    metrics = [metric for metric, _ in NUMBERS]
    together = ds.assess.metrics(metrics, "time")
    assert {"kge_2009", "kge_2012", "nrmse_sd"} < set(together)
    for metric, result in zip(metrics, together.values(), strict=True):
        assert_same(result, ds.assess.metrics(metric, "time")[metric.name])
