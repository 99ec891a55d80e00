"""Every metric with an independent reference, as a function of (obs, pred, weights)."""

import warnings

import HydroErr
import numpy as np
from reference import FORMULAS, cov, mean
from scipy import stats
from sklearn import metrics as sk

from xassess import catalogue as c


def repeated(func):
    """For references without weights; the tests' weights are whole numbers."""
    return lambda o, p, w: func(np.repeat(o, w.astype(int)), np.repeat(p, w.astype(int)))


def hydro(func, **options):
    return repeated(lambda o, p: func(p, o, **options))


def sklearn(func, **options):
    def reference(o, p, w):
        with warnings.catch_warnings(action="ignore"):
            return func(o, p, sample_weight=w, **options)

    return reference


def line(o, p):
    return np.polyval(np.polyfit(o, p, 1), o)


def rms(x):
    return np.sqrt(np.mean(x**2))


NUMBERS = [
    *((getattr(c, name)(), formula) for name, formula in FORMULAS.items()),
    (c.count(), "count"),
    (c.uncentered_r(), lambda o, p, w: w @ (o * p) / np.sqrt(w @ o**2 * (w @ p**2))),
    (c.activity(), repeated(lambda o, p: rms(p))),
    (c.mean_obs(), repeated(lambda o, p: o.mean())),
    (c.mean_pred(), repeated(lambda o, p: p.mean())),
    (c.std_obs(), repeated(lambda o, p: o.std())),
    (c.std_pred(), repeated(lambda o, p: p.std())),
    (c.nse(), hydro(HydroErr.nse)),
    (c.index_of_agreement(), hydro(HydroErr.d)),
    (c.willmott_dr(), hydro(HydroErr.dr)),
    (c.kge(), hydro(HydroErr.kge_2009)),
    (c.kge(version=2012), hydro(HydroErr.kge_2012)),
    (c.pearson_r2(), hydro(HydroErr.r_squared)),
    (c.nrmse(by="mean"), hydro(HydroErr.nrmse_mean)),
    (c.nrmse(by="range"), hydro(HydroErr.nrmse_range)),
    (c.nrmse(by="sd"), repeated(lambda o, p: rms(p - o) / o.std())),
    (c.rmse_systematic(), repeated(lambda o, p: rms(line(o, p) - o))),
    (c.rmse_unsystematic(), repeated(lambda o, p: rms(p - line(o, p)))),
    (c.centered_rmse(), repeated(lambda o, p: np.std(p - o))),
    (c.slope(), repeated(lambda o, p: stats.linregress(o, p).slope)),
    (c.intercept(), repeated(lambda o, p: stats.linregress(o, p).intercept)),
    (c.std_ratio(), repeated(lambda o, p: p.std() / o.std())),
    (
        c.concordance(),
        lambda o, p, w: (
            1 - mean((p - o) ** 2, w) / (cov(o, o, w) + cov(p, p, w) + mean(p - o, w) ** 2)
        ),
    ),
    (c.percent_bias(), lambda o, p, w: 100 * (w @ p / (w @ o) - 1)),
    (c.multiplicative_bias(), lambda o, p, w: w @ p / (w @ o)),
    (c.fractional_bias(), lambda o, p, w: 2 * (w @ p - w @ o) / (w @ p + w @ o)),
    (c.mean_fractional_bias(), lambda o, p, w: mean((p - o) / ((p + o) / 2), w)),
    (c.fac2(), lambda o, p, w: mean((p / o >= 0.5) & (p / o <= 2), w)),
    (c.mape(), sklearn(sk.mean_absolute_percentage_error)),
    (c.max_error(), repeated(sk.max_error)),
    (c.median_absolute_error(), repeated(sk.median_absolute_error)),
    (c.spearman_r(), repeated(lambda o, p: stats.spearmanr(o, p).statistic)),
]


def peirce(o, p, w):
    table = sk.confusion_matrix(o, p, sample_weight=w, normalize="all")
    observed, predicted = table.sum(1), table.sum(0)
    return (np.trace(table) - observed @ predicted) / (1 - observed @ observed)


def gerrity(o, p, w):
    table = sk.confusion_matrix(o, p, sample_weight=w, normalize="all")
    below, k = table.sum(1).cumsum()[:-1], len(table)
    odds = (1 - below) / below
    return sum(
        table[i, j]
        * ((1 / odds[: min(i, j)]).sum() - abs(i - j) + odds[max(i, j) :].sum())
        / (k - 1)
        for i, j in np.ndindex(k, k)
    )


def of_counts(formula):
    def reference(o, p, w):
        d, b, c, a = sk.confusion_matrix(o, p, sample_weight=w, labels=[0, 1]).ravel()
        return formula(a, b, c, d)

    return reference


def sedi(a, b, c, d):
    h, f = a / (a + c), b / (b + d)
    return np.log(f * (1 - h) / (h * (1 - f))) / np.log(f * h * (1 - f) * (1 - h))


def ets(a, b, c, d):
    chance = (a + b) * (a + c) / (a + b + c + d)
    return (a - chance) / (a + b + c - chance)


OVERALL = [
    (c.accuracy(), sklearn(sk.accuracy_score)),
    (c.hss(), sklearn(sk.cohen_kappa_score)),
    (c.kappa(weighting="linear"), sklearn(sk.cohen_kappa_score, weights="linear")),
    (c.hss(weighting="quadratic"), sklearn(sk.cohen_kappa_score, weights="quadratic")),
    (c.mcc(), sklearn(sk.matthews_corrcoef)),
    (c.pss(), peirce),
    (c.success_index(), peirce),
    (c.gerrity(), gerrity),
    (c.f1(average="macro"), sklearn(sk.f1_score, average="macro")),
    (c.precision(average="weighted"), sklearn(sk.precision_score, average="weighted")),
]
ONE_EVENT = [
    (c.hit_rate(), sklearn(sk.recall_score)),
    (c.precision(), sklearn(sk.precision_score)),
    (c.specificity(), sklearn(sk.recall_score, pos_label=0)),
    (c.f1(), sklearn(sk.f1_score)),
    (c.csi(), sklearn(sk.jaccard_score)),
    (c.false_alarm_rate(), of_counts(lambda a, b, c, d: 1 - d / (b + d))),
    (c.false_alarm_ratio(), of_counts(lambda a, b, c, d: 1 - a / (a + b))),
    (c.bias_ratio(), lambda o, p, w: w @ p / (w @ o)),
    (c.ets(), of_counts(ets)),
    (c.sedi(), of_counts(sedi)),
    (c.base_rate(), lambda o, p, w: mean(o, w)),
    (c.forecast_rate(), lambda o, p, w: mean(p, w)),
    (c.odds_ratio(), of_counts(lambda a, b, c, d: (a / c) / (b / d))),
]
