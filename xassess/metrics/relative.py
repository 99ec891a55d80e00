"""A metric of a model against the same metric of a baseline."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import LINEAR, SHORTFALL, UP_TO_ONE, Metric, ratio
from xassess.statistics.base import Sums

_ANY_VALUE = (-np.inf, np.inf)


def _best(metric: Metric, purpose: str) -> float:
    if metric.best is None:
        raise InputError(
            f"{purpose} needs to know the best value of {metric.name}, which has none. Leave it "
            "out; a metric of your own takes best=, and coverage its level=."
        )
    return metric.best


def _distance(score: Array, best: float) -> Array:
    return (score - best) * np.sign(np.real(score) - best)


def _rounding(metric: Metric, view: Sums) -> Array | float:
    """The distance from the best value that rounding alone may give the score."""
    if metric.units in (0, "%"):
        return 1e-10 if metric.units == "%" else 1e-12
    if has_interior_best(metric) and isinstance(metric.units, int) and hasattr(view, "mse"):
        # Errors that cancel leave a remainder in proportion to their size, in float32 too.
        return 1e-6 * np.sqrt(view.mse.real) ** metric.units
    return 0.0


def _of_both(
    metric: Metric, combine: Callable[[Array, Array, Array, Array], Array], **changes: Any
) -> Metric:
    """`combine` takes both scores, then whether each is the best value but for rounding."""
    # Formulas travel with each task, which the user's data must not.
    n, given, metric = len(metric.states), metric.given, replace(metric, given={})

    def formula(*views: Sums) -> Array:
        sides = views[:n], views[n:]
        scores = [metric.formula(*side) for side in sides]
        is_noise = [
            abs(score.real - metric.best) < _rounding(metric, side[0])
            for score, side in zip(scores, sides, strict=True)
        ]
        return combine(*scores, *is_noise)

    states = (*metric.states, *(replace(state, side="baseline") for state in metric.states))
    return replace(
        metric, formula=formula, states=states, compares=metric, cases=None, given=given, **changes
    )


def higher_is_better(metric: Metric) -> bool:
    return metric.best == metric.bounds[1]


def has_interior_best(metric: Metric) -> bool:
    return metric.best not in metric.bounds


def is_skill(relative: Metric) -> bool:
    """Whether this result of `skill` or `difference` is the former."""
    return relative.best is not None


def sides(relative: Metric) -> tuple[Metric, Metric]:
    """The model's and the baseline's score in a difference or a skill, on its states."""
    assert relative.compares is not None
    n = len(relative.states) // 2
    return (
        replace(relative.compares, states=relative.states[:n]),
        replace(relative.compares, states=relative.states[n:]),
    )


def signed_distances(relative: Metric, sign: int) -> Metric:
    """The model's signed distance from the best value, plus `sign` times the baseline's."""
    model, baseline = sides(relative)
    n = len(model.states)

    def formula(*views: Sums) -> Array:
        u, v = model.formula(*views[:n]) - model.best, baseline.formula(*views[n:]) - model.best
        return u + sign * v

    return replace(relative, formula=formula, compares=None, bounds=_ANY_VALUE, scale=LINEAR)


def difference(metric: Metric) -> Metric:
    """Model less baseline; in distance from the best value, where that lies inside the range."""
    best = _best(metric, "compare")
    is_interior = has_interior_best(metric)

    def combine(model: Array, baseline: Array, *is_noise: Array) -> Array:
        gap = (
            _distance(model, best) - _distance(baseline, best) if is_interior else model - baseline
        )
        # Scores that differ by rounding alone, as after rescaling a prediction, are equal.
        gap = np.where(abs(gap.real) < 1e-11 * abs(baseline.real), gap - gap.real, gap)
        return np.where(is_noise[0] & is_noise[1], np.nan, gap) if is_interior else gap

    distance = f"distance from {best:g} of the " if is_interior else ""
    name = f"difference in {distance}{metric.long_name}"
    scale = metric.scale and LINEAR
    return _of_both(metric, combine, long_name=name, best=None, bounds=_ANY_VALUE, scale=scale)


def skill(metric: Metric) -> Metric:
    best = _best(metric, "skill")
    if not np.isfinite(best):
        raise InputError(
            f"{metric.name} has no finite best value, so it has no skill score. Use compare."
        )

    def combine(model: Array, baseline: Array, *is_noise: Array) -> Array:
        score = 1 - ratio(_distance(model, best), _distance(baseline, best))
        return np.where(is_noise[1], np.nan, score)

    # A distance from an interior value can be 0, where a root has no slope.
    scale = metric.scale and (LINEAR if has_interior_best(metric) else SHORTFALL)
    names = {"name": f"{metric.name}_skill", "long_name": f"skill in {metric.long_name}"}
    return _of_both(metric, combine, units=0, best=1, bounds=UP_TO_ONE, scale=scale, **names)
