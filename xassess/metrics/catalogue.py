"""Every built-in metric as an object, and by name."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from xassess.errors import InputError, did_you_mean
from xassess.metrics.agreement import AgreementScores
from xassess.metrics.association import AssociationTests
from xassess.metrics.categorical import CategoricalScores
from xassess.metrics.distributions import DistributionScores
from xassess.metrics.ensembles import EnsembleScores
from xassess.metrics.errors import ErrorScores
from xassess.metrics.metric import Known, Metric, Result
from xassess.metrics.probabilities import ProbabilityScores
from xassess.metrics.rain import RainScores
from xassess.metrics.ranks import RankScores
from xassess.metrics.sides import SideStatistics

_FALSE_ALARMS = (
    "`false_alarm_ratio`, the share of predicted events that did not happen, or "
    "`false_alarm_rate`, the share of non-events that were predicted as events"
)
_TWO_MEANINGS = {
    "acc": "`pearson_r` of anomalies, the centred form, or `uncentered_r` after "
    ".anomalies(climatology=...), as in WeatherBench",
    "far": _FALSE_ALARMS,
    "fa": _FALSE_ALARMS + ". Air-quality papers mostly mean the ratio",
    "ta": "`hit_rate`, the share of events that were predicted, or `accuracy`, the share of all "
    "predictions that were right",
}
_OTHER_NAMES = {
    **dict.fromkeys(["me", "mbe", "mean_error"], "bias"),
    **dict.fromkeys(["r", "corr", "correlation"], "pearson_r"),
    **dict.fromkeys(["pod", "recall", "sensitivity", "tpr"], "hit_rate"),
    **dict.fromkeys(["pofd", "fpr"], "false_alarm_rate"),
    **dict.fromkeys(["tss", "peirce"], "pss"),
    **{
        "kendall": "kendall_tau",
        "emd": "wasserstein",
        "ks": "ks_distance",
        "ve": "volumetric_efficiency",
    },
    **{"pbias": "percent_bias", "ubrmse": "centered_rmse", "ccc": "concordance", "heidke": "hss"},
}


def _advice(name: str, known: Iterable[str]) -> str:
    if name.lower() in _TWO_MEANINGS:
        return f" Sources use that name for two things: {_TWO_MEANINGS[name.lower()]}."
    return did_you_mean(_OTHER_NAMES.get(name.lower(), name), known)


class AllScores(
    ErrorScores[Result],
    AgreementScores[Result],
    SideStatistics[Result],
    RankScores[Result],
    DistributionScores[Result],
    AssociationTests[Result],
    CategoricalScores[Result],
    EnsembleScores[Result],
    ProbabilityScores[Result],
    RainScores[Result],
):
    """The methods of all families."""

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> None:
            known = [method for method in dir(type(self)) if not method.startswith("_")]
            raise AttributeError(f"There is no score or method {name!r}.{_advice(name, known)}")


class Catalogue(AllScores[Metric]):
    """The scoring methods, each returning its `Metric` for use in `metrics([...])`."""

    def __init__(self, known: Known | None = None) -> None:
        self._of_prediction = known or Known()

    @property
    def _known(self) -> Known:
        return self._of_prediction


catalogue = Catalogue()
NAMES = tuple(name for name in dir(Catalogue) if not name.startswith("_"))


def find_metric(metric: str | Metric, known: Known | None = None) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if getattr(metric, "__self__", None) is catalogue:
        metric = getattr(metric, "__name__", metric)
    if not isinstance(metric, str):
        raise InputError(
            f"A metric is a name or a Metric, not {metric!r}. Wrap a function with "
            "xa.Metric.from_mean."
        )
    name = metric.strip().lower()
    if name not in NAMES:
        raise InputError(f"There is no metric {metric!r}.{_advice(name, NAMES)}")
    return getattr(Catalogue(known), name)()


def fair_form(metric: Metric, *, is_ensemble: bool) -> Metric:
    """The form by which ensembles of any size compare, if the metric has one."""
    is_plain_crps = metric.name == "crps" and metric.spans is None
    if is_plain_crps or (is_ensemble and metric.name in ("rps", "brier", "energy_score")):
        return getattr(catalogue, metric.name)(fair=True)
    return metric


def find_metrics(
    given: Iterable[str | Metric] | str | Metric, known: Known | None = None
) -> list[Metric]:
    """The metrics with distinct names, and those that give a Dataset as its variables."""
    found = [find_metric(m, known) for m in ([given] if isinstance(given, str | Metric) else given)]
    uses, metrics = Counter(metric.name for metric in found), []
    for metric in found:
        name = (
            f"{metric.name}_{metric.variant}"
            if metric.variant and uses[metric.name] > 1
            else metric.name
        )
        parts = [replace(part, name=f"{name}_{part.name}") for part in metric.parts]
        metrics += parts or [metric if name == metric.name else replace(metric, name=name)]
    names = [metric.name for metric in metrics]
    if not names or len(set(names)) < len(names):
        raise InputError(f"metrics takes at least one metric and each name once, not {names}.")
    return metrics
