"""Values on a circle, such as the direction of the wind."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from xassess.fields import Array

DEGREES_PER_TURN = 360.0


def one_turn(attrs: Mapping[Hashable, Any]) -> float:
    return 2 * np.pi if str(attrs.get("units")).lower().startswith("rad") else DEGREES_PER_TURN


def point_opposite_ways(first: Mapping[Hashable, Any], second: Mapping[Hashable, Any]) -> bool:
    """Whether one says where a flow comes from, and the other where it goes."""
    names = f"{first.get('standard_name')} {second.get('standard_name')}"
    return "_from_direction" in names and bool(re.search("_to_direction|direction_of_", names))


def period_of(attrs: Mapping[Hashable, Any]) -> float | None:
    """One turn in the values' units, if their CF standard name says that they are directions."""
    name = attrs.get("standard_name")
    if name is None or not re.search(r"_direction(_at_\w+)?$|^direction_of_", str(name)):
        return None
    return one_turn(attrs)


def nearest_turn(period: float, obs: Array, pred: Array) -> Array:
    """The prediction, moved by whole turns so that its error goes the short way round."""
    errors = np.subtract(pred, obs, dtype=np.float64)
    return obs + ((errors + period / 2) % period - period / 2)


def within_turn(period: float, values: Array, cut: Array) -> Array:
    """Directions from 0 to a turn, or around 0 where the cut to hold them against is negative."""
    start = np.where(cut < 0, -period / 2, 0)
    turns = np.floor((values - start) / period)
    return (values - turns * period).astype(np.result_type(values.dtype, np.float32))


def mean_direction(average: Callable[[Any], Any], values: Any, period: float | None) -> Any:
    """`average` of the values; with a `period`, the direction of their average unit vector."""
    if period is None:
        return average(values)
    angles = values.astype(np.float64) * (2 * np.pi / period)
    mean = np.arctan2(average(np.sin(angles)), average(np.cos(angles)))
    # Rounding must not take due north to the far end of the range.
    return (mean * (period / (2 * np.pi))).round(12) % period
