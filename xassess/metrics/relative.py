"""A metric of a model against the same metric of a baseline."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.metrics.metric import UP_TO_ONE, Metric, ratio
from xassess.metrics.scales import LINEAR, SHORTFALL
from xassess.states.tile import Array


def _best(metric: Metric, purpose: str) -> float:
    if metric.best is None:
        raise InputError(
            f"{purpose} needs to know the best value of {metric.name}. Give your own "
            "metric best=, and coverage its level=."
        )
    return metric.best


def _distance(score: Array, best: float) -> Array:
    return (score - best) * np.sign(np.real(score) - best)


def _of_both(metric: Metric, combine: Callable[[Array, Array], Array], **changes: Any) -> Metric:
    n = len(metric.states)

    def formula(*views: Any) -> Array:
        return combine(metric.formula(*views[:n]), metric.formula(*views[n:]))

    states = (*metric.states, *(replace(state, side="baseline") for state in metric.states))
    return replace(metric, formula=formula, states=states, **changes)


def higher_is_better(metric: Metric) -> bool:
    return metric.best == metric.bounds[1]


def difference(metric: Metric) -> Metric:
    """Model less baseline; in distance from the best value, where that lies inside the range."""
    best = _best(metric, "compare")
    is_interior = best not in metric.bounds

    def combine(model: Array, baseline: Array) -> Array:
        gap = (
            _distance(model, best) - _distance(baseline, best) if is_interior else model - baseline
        )
        # Scores that differ by rounding alone, as after rescaling a prediction, are equal.
        return np.where(abs(gap.real) < 1e-11 * abs(baseline.real), gap - gap.real, gap)

    name = f"difference in {f'distance from {best:g} of the ' * is_interior}{metric.long_name}"
    scale = metric.scale and LINEAR
    return _of_both(
        metric, combine, long_name=name, best=None, bounds=(-np.inf, np.inf), scale=scale
    )


def skill(metric: Metric) -> Metric:
    best = _best(metric, "skill")
    if not np.isfinite(best):
        raise InputError(
            f"{metric.name} has no finite best value, so it has no skill score. Use compare."
        )

    def combine(model: Array, baseline: Array) -> Array:
        return 1 - ratio(_distance(model, best), _distance(baseline, best))

    # A distance from an interior value can be 0, where a root has no slope.
    scale = metric.scale and (SHORTFALL if best in metric.bounds else LINEAR)
    names = {"name": f"{metric.name}_skill", "long_name": f"skill in {metric.long_name}"}
    return _of_both(metric, combine, units=0, best=1, bounds=UP_TO_ONE, scale=scale, **names)
