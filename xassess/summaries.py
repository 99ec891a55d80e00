"""The scores that `summary` recommends for each kind of data."""

from dataclasses import replace

from xassess.engine.distributions import QUANTILE
from xassess.engine.plan import Plan
from xassess.metrics.catalogue import catalogue, find_metrics
from xassess.metrics.metric import Metric


def _names(plan: Plan) -> list[str]:
    pred = plan.pair.pred
    if plan.kind == "numbers":
        if plan.pair.obs.period is not None:
            return ["bias", "mae", "rmse"]
        if pred.sizes.get(QUANTILE, 1) > 1:
            return ["pinball", "coverage", "interval_score"]
        return [
            "bias",
            "rmse",
            *(["crps", "spread", "spread_skill_ratio"] if plan.consumed else ["r2"]),
        ]
    if plan.consumed and plan.kind == "classes":
        return ["rps" if plan.class_set.is_ordered else "brier", "accuracy", "pss"]
    if plan.consumed:
        return ["brier", "auc", "pss"]
    is_probability = pred.dtype.kind == "f" and not pred.holds_classes
    if plan.kind == "events" and plan.event is None and is_probability:
        return ["brier", "auc"]
    return ["bias_ratio", "accuracy", "pss", "hss", "f1"]


def recommended(plan: Plan) -> list[Metric]:
    return [replace(catalogue.count(), name="n"), *find_metrics(_names(plan))]
